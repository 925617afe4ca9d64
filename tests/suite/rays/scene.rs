//! Random scenes, and what a ray hits in them by brute force.

use std::array::from_fn;

use fastrand::Rng;

pub type Point = [f32; 3];
pub type Triangle = [Point; 3];
/// The origin and the least distance, then the direction and the greatest.
pub type Ray = [[f32; 4]; 2];

/// The shaders' cull mask.
const MASK: u8 = 15;
/// Closer than this to an edge or to the ray's ends, rounding may decide.
const DOUBT: f64 = 1e-4;
/// Vulkan lets a driver enlarge boxes. This covers rounding their corners outwards to f16.
const BOX_GROWTH: f32 = 2e-3;
/// The scale of the triangles that lie far from all others.
pub const FAR: f32 = 1e3;

#[derive(Clone, Default)]
pub struct Model {
    /// The first geometry is opaque, and the second is not.
    pub triangles: [Vec<Triangle>; 2],
    /// A model with boxes has no triangles.
    pub boxes: Vec<[Point; 2]>,
}

#[derive(Clone, Copy)]
pub struct Placement {
    /// `None` is an inactive instance.
    pub model: Option<usize>,
    pub transform: [[f32; 4]; 3],
    pub mask: u8,
}

#[derive(Clone)]
pub struct Scene {
    pub models: Vec<Model>,
    pub placements: Vec<Placement>,
}

/// Something on a ray's way.
pub struct Crossing {
    pub identity: u32,
    /// A box has no distance.
    pub t: Option<f64>,
    pub is_opaque: bool,
}

fn near(rng: &mut Rng, centre: Point, reach: f32) -> Point {
    centre.map(|x| x + reach * (2.0 * rng.f32() - 1.0))
}

fn random_triangles(rng: &mut Rng, count: usize) -> Vec<Triangle> {
    let mut triangles = Vec::<Triangle>::new();
    let size = 2.0 / (count as f32).cbrt();
    // One triangle that is far away leaves all the others with the same Morton code.
    let has_outlier = rng.u8(..4) == 0;
    while triangles.len() < count {
        let centre = near(rng, [0.0; 3], 1.0);
        let [a, b, c] = from_fn(|_| near(rng, centre, size));
        triangles.push(match (rng.u8(..32), triangles.last()) {
            (0, _) => [a, a, c],
            (1, _) => [a; 3],
            (2, _) => [[f32::NAN, a[1], a[2]], b, c],
            (3..6, Some(&last)) => last,
            (6, _) if rng.usize(..count) < 32 => [[-1e4, -1e4, a[2]], [1e4, -1e4, a[2]], [0.0, 1e4, a[2]]],
            (7, _) if has_outlier => [a, b, c].map(|corner| corner.map(|x| (x + 8.0) * FAR)),
            _ => [a, b, c],
        });
    }
    triangles
}

impl Model {
    fn random(rng: &mut Rng, count: usize) -> Self {
        if rng.u8(..4) > 0 {
            let opaque = rng.usize(..=count);
            return Self {
                triangles: [opaque, count - opaque].map(|count| random_triangles(rng, count)),
                boxes: Vec::new(),
            };
        }
        let random_box = |_| {
            let low = near(rng, [0.0; 3], 1.0);
            let high = near(rng, low.map(|x| x + 0.2), 0.2);
            [if rng.u8(..16) == 0 { [f32::NAN, low[1], low[2]] } else { low }, high]
        };
        Self { boxes: (0..count).map(random_box).collect(), ..Self::default() }
    }
}

impl Scene {
    /// A model of each size, placed `instances` times in all.
    pub fn random(rng: &mut Rng, sizes: &[usize], instances: usize) -> Self {
        let models = sizes.iter().map(|&size| Model::random(rng, size)).collect();
        let place = |index| Placement {
            model: (index < sizes.len() || rng.u8(..8) > 0).then_some(index % sizes.len()),
            transform: from_fn(|row| {
                let [x, y, z] = near(rng, from_fn(|column| f32::from(row == column)), 0.3);
                [x, y, z, 2.0 * rng.f32() - 1.0]
            }),
            mask: if index < sizes.len() { MASK } else { 1 << rng.u8(..5) },
        };
        Self { models, placements: (0..instances).map(place).collect() }
    }

    /// The same primitives and instances, somewhere else.
    pub fn moved(&self, rng: &mut Rng) -> Self {
        let mut moved = self.clone();
        for model in &mut moved.models {
            let shapes = model
                .triangles
                .iter_mut()
                .flatten()
                .map(|it| &mut it[..])
                .chain(model.boxes.iter_mut().map(|it| &mut it[..]));
            for corners in shapes {
                let step = near(rng, [0.0; 3], 0.5);
                corners.iter_mut().for_each(|corner| *corner = from_fn(|axis| corner[axis] + step[axis]));
            }
        }
        moved.placements.iter_mut().for_each(|placement| placement.transform[0][3] += rng.f32());
        moved
    }

    /// Everything on the ray's way, unless rounding could change that.
    pub fn crossings(&self, [from, to]: Ray) -> Option<Vec<Crossing>> {
        let (mut crossings, range) = (Vec::new(), [from[3], to[3]].map(f64::from));
        for (instance, placement) in (0u32..).zip(&self.placements).filter(|(_, placement)| placement.mask & MASK != 0)
        {
            let Some(model) = placement.model.map(|index| &self.models[index]) else { continue };
            let column = |column: usize| placement.transform.map(|row| f64::from(row[column]));
            let undo = |vector| solve([column(0), column(1), column(2)], vector);
            let origin = undo(from_fn(|axis| f64::from(from[axis]) - column(3)[axis]));
            let direction = undo(from_fn(|axis| f64::from(to[axis])));
            let identity = |geometry: u32, primitive: u32| instance << 24 | geometry << 22 | primitive;
            for (geometry, triangles) in (0..).zip(&model.triangles) {
                for (primitive, &triangle) in (0..).zip(triangles) {
                    let (t, margin) = meet_triangle(triangle, origin, direction, range);
                    if is_inside(margin)? {
                        crossings.push(Crossing {
                            identity: identity(geometry, primitive),
                            t: Some(t),
                            is_opaque: geometry == 0,
                        });
                    }
                }
            }
            for (primitive, &corners) in (0..).zip(&model.boxes).filter(|(_, corners)| !corners[0][0].is_nan()) {
                // A box that lies wholly before the least distance may be a candidate too.
                let grown = [corners[0].map(|x| x - BOX_GROWTH), corners[1].map(|x| x + BOX_GROWTH)];
                let [strictly, loosely] = [(corners, range[0]), (grown, 0.0)]
                    .map(|(corners, start)| is_inside(meet_box(corners, origin, direction, [start, range[1]])));
                if strictly.filter(|_| strictly == loosely)? {
                    crossings.push(Crossing { identity: identity(0, primitive), t: None, is_opaque: false });
                }
            }
        }
        Some(crossings)
    }
}

pub fn random_ray(rng: &mut Rng) -> Ray {
    let (origin, target) = (near(rng, [0.0; 3], 3.0), near(rng, [0.0; 3], 1.0));
    let mut direction: Point = from_fn(|axis| target[axis] - origin[axis]);
    if rng.u8(..8) == 0 {
        direction[rng.usize(..2)] = 0.0;
    }
    [
        [origin[0], origin[1], origin[2], 0.1 * rng.f32()],
        [direction[0], direction[1], direction[2], 0.5 + 2.0 * rng.f32()],
    ]
}

fn is_inside(margin: f64) -> Option<bool> {
    (margin.is_nan() || margin.abs() > DOUBT).then_some(margin > 0.0)
}

fn determinant([a, b, c]: [f64; 3], [d, e, f]: [f64; 3], [g, h, i]: [f64; 3]) -> f64 {
    a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)
}

/// The weights with which three columns sum to `target`, by Cramer's rule.
fn solve([a, b, c]: [[f64; 3]; 3], target: [f64; 3]) -> [f64; 3] {
    let whole = determinant(a, b, c);
    [determinant(target, b, c) / whole, determinant(a, target, c) / whole, determinant(a, b, target) / whole]
}

/// The distance, and how far inside the triangle and the range the hit is. This runs millions of times and is not
/// optimised, so it does without iterators.
fn meet_triangle([a, b, c]: Triangle, origin: [f64; 3], [x, y, z]: [f64; 3], [start, end]: [f64; 2]) -> (f64, f64) {
    let wide = |[x, y, z]: Point| [x as f64, y as f64, z as f64];
    let a = wide(a);
    let from_a = |[x, y, z]: [f64; 3]| [x - a[0], y - a[1], z - a[2]];
    let [u, v, t] = solve([from_a(wide(b)), from_a(wide(c)), [-x, -y, -z]], from_a(origin));
    let margin = u.min(v).min(1.0 - u - v).min(t - start).min(end - t);
    (t, if (u + v + t).is_finite() { margin } else { f64::NAN })
}

/// The length of the ray's way through the box.
fn meet_box(corners: [Point; 2], origin: [f64; 3], direction: [f64; 3], range: [f64; 2]) -> f64 {
    let [start, end] = (0..3).fold(range, |[start, end], axis| {
        let [a, b] = corners.map(|corner| (f64::from(corner[axis]) - origin[axis]) / direction[axis]);
        [start.max(a.min(b)), end.min(a.max(b))]
    });
    end - start
}
