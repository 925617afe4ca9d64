//! Culling and clipping in clip space. Sides are clipped only at the guard band; the scissor does the rest.

use ochre_hw::regs::*;
use smallvec::SmallVec;

use super::meshlet::Vertex;
use crate::fault::Result;
use crate::registers::Registers;

/// A point of a primitive. Everything in it varies linearly in clip space.
#[derive(Clone, Copy, Debug)]
pub struct Corner {
    pub position: [f64; 4],
    /// The weights of the primitive's second and third vertices.
    pub weights: [f64; 2],
}

pub type Polygon = SmallVec<[Corner; 8]>;

/// Keeps what is behind the eye from being projected when depth clipping is off.
const SMALLEST_W: f64 = 1e-20;

#[derive(Clone, Copy)]
enum Plane {
    /// Inside where the dot product with the position is at least the constant.
    Fixed([f64; 4], f64),
    Distance(usize),
}

pub struct Clipper {
    /// What is wholly outside one of these is dropped.
    cull: Vec<Plane>,
    clip: Vec<Plane>,
}

impl Corner {
    pub fn of(vertices: &[Vertex; 3]) -> [Self; 3] {
        let weights = [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]];
        [0, 1, 2].map(|index| Self { position: vertices[index].position.map(f64::from), weights: weights[index] })
    }

    fn towards(self, other: Self, fraction: f64) -> Self {
        let mix = |from: f64, to: f64| from + (to - from) * fraction;
        Self {
            position: std::array::from_fn(|axis| mix(self.position[axis], other.position[axis])),
            weights: std::array::from_fn(|axis| mix(self.weights[axis], other.weights[axis])),
        }
    }
}

impl Plane {
    fn distance(self, corner: &Corner, vertices: &[Vertex; 3]) -> f64 {
        match self {
            Self::Fixed(normal, limit) => normal.iter().zip(corner.position).map(|(a, b)| a * b).sum::<f64>() - limit,
            Self::Distance(index) => {
                let ([a, b, c], [i, j]) = (vertices.map(|vertex| f64::from(vertex.distances[index])), corner.weights);
                a * (1.0 - i - j) + b * i + c * j
            }
        }
    }

    /// Always measured from the inside, so that primitives that share an edge get the same point.
    fn crossing(self, a: Corner, b: Corner, vertices: &[Vertex; 3]) -> Option<Corner> {
        let (from_a, from_b) = (self.distance(&a, vertices), self.distance(&b, vertices));
        match (from_a >= 0.0, from_b >= 0.0) {
            (true, false) => Some(a.towards(b, from_a / (from_a - from_b))),
            (false, true) => Some(b.towards(a, from_b / (from_b - from_a))),
            _ => None,
        }
    }
}

impl Clipper {
    pub fn new(registers: &Registers) -> Result<Self> {
        let (control, outputs) = (registers.get::<PaClClipCntl>()?, registers.get::<PaClVsOutCntl>()?);
        if control.clip_disable {
            return Ok(Self { cull: Vec::new(), clip: Vec::new() });
        }
        let sides = |x: f32, y: f32| {
            let (x, y) = (f64::from(x), f64::from(y));
            [[1.0, 0.0, 0.0, x], [-1.0, 0.0, 0.0, x], [0.0, 1.0, 0.0, y], [0.0, -1.0, 0.0, y]]
                .map(|normal| Plane::Fixed(normal, 0.0))
        };
        let near = [0.0, 0.0, 1.0, if control.dx_clip_space_def { 0.0 } else { 1.0 }];
        let depth = [(near, control.zclip_near_disable), ([0.0, 0.0, -1.0, 1.0], control.zclip_far_disable)];
        let depth = depth.into_iter().filter(|(_, disabled)| !disabled).map(|(normal, _)| Plane::Fixed(normal, 0.0));
        let distances = |mask: u32| (0..8).filter(move |index| mask >> index & 1 != 0).map(Plane::Distance);
        let guard_band =
            sides(registers.get::<PaClGbHorzClipAdj>()?.value, registers.get::<PaClGbVertClipAdj>()?.value);
        let discard_band =
            sides(registers.get::<PaClGbHorzDiscAdj>()?.value, registers.get::<PaClGbVertDiscAdj>()?.value);
        let eye = Plane::Fixed([0.0, 0.0, 0.0, 1.0], SMALLEST_W);
        Ok(Self {
            cull: distances(outputs.cull_dist_ena).chain(discard_band).collect(),
            clip: depth.chain(distances(outputs.clip_dist_ena)).chain(guard_band).chain([eye]).collect(),
        })
    }

    pub fn culls(&self, vertices: &[Vertex; 3]) -> bool {
        let corners = Corner::of(vertices);
        let is_outside = |plane: &Plane| corners.iter().all(|corner| plane.distance(corner, vertices) < 0.0);
        !vertices.iter().flat_map(|vertex| vertex.position).all(f32::is_finite) || self.cull.iter().any(is_outside)
    }

    pub fn keeps(&self, point: &Corner, vertices: &[Vertex; 3]) -> bool {
        self.clip.iter().all(|plane| plane.distance(point, vertices) >= 0.0)
    }

    pub fn line(&self, mut ends: [Corner; 2], vertices: &[Vertex; 3]) -> Option<[Corner; 2]> {
        for plane in &self.clip {
            if let Some(outside) = ends.iter().position(|end| plane.distance(end, vertices) < 0.0) {
                ends[outside] = plane.crossing(ends[0], ends[1], vertices)?;
            }
        }
        Some(ends)
    }

    pub fn triangle(&self, vertices: &[Vertex; 3]) -> Polygon {
        let mut polygon = Polygon::from_slice(&Corner::of(vertices));
        for plane in &self.clip {
            let is_inside = |corner: &Corner| plane.distance(corner, vertices) >= 0.0;
            if !polygon.iter().all(is_inside) {
                let edges = polygon.iter().zip(polygon.iter().cycle().skip(1));
                let kept = edges.flat_map(|(&a, &b)| [is_inside(&a).then_some(a), plane.crossing(a, b, vertices)]);
                polygon = kept.flatten().collect();
            }
        }
        polygon
    }
}
