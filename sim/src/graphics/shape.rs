//! The one thing that the rasteriser draws: a convex outline, with planes that give each point's interpolants.
//!
//! Outlines are exact, in 1/256 of a pixel. A sample on an edge belongs to the shape if that edge is a top or left one,
//! so shapes that share an edge never share or miss a sample.

use super::rate::Rate;
use crate::shader::{Lanes, ROW_LANES, each, mask_where};

pub const SUBPIXEL_BITS: u32 = 8;
pub const PIXEL: i64 = 1 << SUBPIXEL_BITS;

/// In subpixels.
pub type Point = [i64; 2];
/// The x and the y of a point on the screen for each lane.
pub type Points = [Lanes<i32>; 2];

/// Pixels from `min` up to, but not including, `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub min: [i32; 2],
    pub max: [i32; 2],
}

impl Rect {
    #[inline(always)]
    pub fn intersect(self, other: Self) -> Self {
        Self {
            min: [self.min[0].max(other.min[0]), self.min[1].max(other.min[1])],
            max: [self.max[0].min(other.max[0]), self.max[1].min(other.max[1])],
        }
    }

    /// The least that holds both.
    pub fn union(self, other: Self) -> Self {
        Self {
            min: [self.min[0].min(other.min[0]), self.min[1].min(other.min[1])],
            max: [self.max[0].max(other.max[0]), self.max[1].max(other.max[1])],
        }
    }

    pub fn is_empty(self) -> bool {
        self.min[0] >= self.max[0] || self.min[1] >= self.max[1]
    }

    #[inline(always)]
    pub fn contains(self, [x, y]: [i32; 2]) -> bool {
        (self.min[0] <= x) & (x < self.max[0]) & (self.min[1] <= y) & (y < self.max[1])
    }
}

/// The inside is where `x * point.x + y * point.y + constant` is not negative.
#[derive(Clone, Copy, Debug, Default)]
struct Edge {
    x: i64,
    y: i64,
    constant: i64,
}

impl Edge {
    #[inline(always)]
    fn at(self, [x, y]: Point) -> i64 {
        self.x * x + self.y * y + self.constant
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Outline {
    edges: [Edge; 4],
    pub bounds: Rect,
}

/// Twice the area; positive if the points run clockwise on the screen.
pub fn signed_area(points: &[Point]) -> i64 {
    let [x, y] = points[0];
    points.windows(2).map(|pair| (pair[0][0] - x) * (pair[1][1] - y) - (pair[1][0] - x) * (pair[0][1] - y)).sum()
}

impl Outline {
    /// Takes three or four points in either winding. `None` if they enclose nothing within the scissor.
    pub fn new(points: &[Point], scissor: Rect) -> Option<Self> {
        let winding = signed_area(points).signum();
        let mut edges = [Edge::default(); 4];
        for (edge, (from, to)) in edges.iter_mut().zip(points.iter().zip(points.iter().cycle().skip(1))) {
            let (x, y) = ((from[1] - to[1]) * winding, (to[0] - from[0]) * winding);
            let is_top_left = x > 0 || (x == 0 && y >= 0);
            *edge = Edge { x, y, constant: -x * from[0] - y * from[1] - i64::from(!is_top_left) };
        }
        let pixels = |axis: usize| points.iter().map(move |point| (point[axis] >> SUBPIXEL_BITS) as i32);
        let (min, max) = (
            [0, 1].map(|axis| pixels(axis).fold(i32::MAX, i32::min)),
            [0, 1].map(|axis| pixels(axis).fold(i32::MIN, i32::max) + 1),
        );
        let bounds = Rect { min, max }.intersect(scissor);
        (winding != 0 && !bounds.is_empty()).then_some(Self { edges, bounds })
    }

    /// The lanes whose points are inside.
    #[inline(always)]
    pub fn covers(&self, [x, y]: &Points) -> u32 {
        let mut signs = [0; ROW_LANES];
        // A triangle's fourth edge leaves everything inside.
        for edge in self.edges.iter().filter(|edge| edge.x != 0 || edge.y != 0) {
            signs = each(|lane| signs[lane] | edge.at([x[lane].into(), y[lane].into()]));
        }
        mask_where(|lane| signs[lane] >= 0)
    }

    #[inline(always)]
    pub fn overlap(&self, rect: Rect) -> Overlap {
        let first = [i64::from(rect.min[0]) * PIXEL, i64::from(rect.min[1]) * PIXEL];
        let reach = |axis: usize| i64::from(rect.max[axis] - rect.min[axis]) * PIXEL - 1;
        let (mut least, mut greatest) = (0, 0);
        for edge in &self.edges {
            let (corner, across, down) = (edge.at(first), edge.x * reach(0), edge.y * reach(1));
            // Only the signs matter.
            least |= corner + across.min(0) + down.min(0);
            greatest |= corner + across.max(0) + down.max(0);
        }
        match (least >= 0, greatest >= 0) {
            (true, _) => Overlap::Whole,
            (false, true) => Overlap::Unknown,
            (false, false) => Overlap::None,
        }
    }
}

/// How many of a rectangle's samples an outline covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    None,
    Unknown,
    Whole,
}

/// A value that is linear across the screen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plane {
    /// At the shape's origin.
    pub value: f64,
    /// For each pixel across and down.
    pub slope: [f64; 2],
}

impl Plane {
    #[inline(always)]
    pub fn at(self, [x, y]: [f64; 2]) -> f64 {
        self.value + self.slope[0] * x + self.slope[1] * y
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Stipple {
    pub pattern: u32,
    /// The number of the pattern bit, before wrapping.
    pub bit: Plane,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub outline: Outline,
    pub origin: Point,
    pub depth: Plane,
    /// I/W, J/W and 1/W.
    pub perspective: [Plane; 3],
    pub stipple: Option<Stipple>,
    pub source: Source,
}

/// What every shape of a primitive has in common.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// Indices of the meshlet in its batch, and of the primitive in that.
    pub primitive: [usize; 2],
    /// W of the second and third vertices, which turns I/W and J/W into weights without perspective.
    pub w: [f64; 2],
    pub is_front: bool,
    /// I and J are the coordinates within a point.
    pub is_sprite: bool,
    pub layer: u32,
    pub rate: Rate,
    pub depth_range: [f32; 2],
}

impl Shape {
    /// The value of one of its planes at each point.
    #[inline(always)]
    pub fn values(&self, plane: Plane, [x, y]: &Points) -> Lanes<f64> {
        let relative = |axis: usize, point: i32| (f64::from(point) - self.origin[axis] as f64) / PIXEL as f64;
        each(|lane| plane.at([relative(0, x[lane]), relative(1, y[lane])]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlap_agrees_with_the_points_in_its_rectangle() {
        let mut random = fastrand::Rng::with_seed(10);
        let (screen, rect) = (Rect { min: [0; 2], max: [64; 2] }, Rect { min: [24, 28], max: [32; 2] });
        let corners = [0, 1].map(|axis| {
            each(|lane| if lane >> axis & 1 == 0 { rect.min[axis] << 8 } else { (rect.max[axis] << 8) - 1 })
        });
        for _ in 0..1000 {
            let points = [(); 3].map(|()| [(); 2].map(|()| random.i64(0..16) * 4 * PIXEL));
            let Some(outline) = Outline::new(&points, screen) else { continue };
            let (overlap, covered) = (outline.overlap(rect), outline.covers(&corners));
            assert_eq!(overlap == Overlap::Whole, covered == u32::MAX, "{points:?}");
            assert!(overlap != Overlap::None || covered == 0, "{points:?}");
        }
    }

    #[test]
    fn a_fan_covers_every_sample_of_its_square_once() {
        let mut random = fastrand::Rng::with_seed(9);
        let screen = Rect { min: [0; 2], max: [8; 2] };
        for _ in 0..200 {
            // Half-pixel positions put many samples exactly on edges.
            let hub = [(); 2].map(|()| random.i64(1..16) * PIXEL / 2);
            let rim = [[0, 0], [8, 0], [8, 8], [0, 8]].map(|corner| corner.map(|pixels| pixels * PIXEL));
            let fan = [0, 1, 2, 3].map(|side| {
                let mut points = [hub, rim[side], rim[(side + 1) % 4]];
                random.shuffle(&mut points);
                Outline::new(&points, screen).unwrap()
            });
            for first in (0..256).step_by(ROW_LANES) {
                let halves = [each(|lane| (first + lane) % 16), each(|lane| (first + lane) / 16)];
                let samples = halves.map(|axis| axis.map(|half| (half as i64 * PIXEL / 2) as i32));
                let covered = fan.map(|outline| outline.covers(&samples));
                let counts = each(|lane| covered.iter().map(|lanes| lanes >> lane & 1).sum::<u32>());
                assert_eq!(counts, [1; ROW_LANES], "{hub:?}");
            }
        }
    }
}
