//! The ray unit: tests one ray against one node of a bounding volume hierarchy.
//!
//! Node formats, culling and the order of children follow AMD's software model in GPURT. Triangle tests are watertight,
//! and a ray through a shared edge hits exactly one side, but their last bits are not the hardware's.

use half::f16;
use ochre_hw::Layout;
use ochre_hw::descriptor::{BoxOrder, BvhDescriptor};

use crate::fault::{Result, ensure, fault};
use crate::memory::Port;

pub const NO_NODE: u32 = u32::MAX;

type Vector = [f32; 3];

#[derive(Clone, Copy, Debug)]
pub struct Ray {
    pub extent: f32,
    pub origin: Vector,
    pub direction: Vector,
    pub inverse_direction: Vector,
}

bitflags::bitflags! {
    /// The top ten bits of a node pointer, if the descriptor enables them.
    #[derive(Clone, Copy)]
    struct Culling: u64 {
        const FORCE_OPAQUE = 1 << 54;
        const FORCE_NON_OPAQUE = 1 << 55;
        const NO_FACE_CULLING = 1 << 56;
        const FLIP_FACING = 1 << 57;
        const BACK_FACES = 1 << 58;
        const FRONT_FACES = 1 << 59;
        const OPAQUE = 1 << 60;
        const NON_OPAQUE = 1 << 61;
        const TRIANGLES = 1 << 62;
        const PROCEDURAL = 1 << 63;
    }
}

impl Culling {
    /// Whether geometry that is known to be all opaque, or all not, is culled for that.
    fn by_opacity(self, opaque: bool, non_opaque: bool) -> bool {
        let (forced, forced_not) = (self.contains(Self::FORCE_OPAQUE), self.contains(Self::FORCE_NON_OPAQUE));
        (opaque || forced) && !forced_not && self.contains(Self::OPAQUE)
            || (non_opaque || forced_not) && !forced && self.contains(Self::NON_OPAQUE)
    }

    /// `contents` says that a subtree is only opaque, only non-opaque, only triangles, or only procedural.
    fn culls_subtree(self, contents: u8) -> bool {
        let only = |bit: u8| contents >> bit & 1 != 0;
        self.by_opacity(only(0), only(1))
            || only(2) && self.contains(Self::TRIANGLES)
            || only(3) && self.contains(Self::PROCEDURAL)
    }
}

pub struct Bvh(BvhDescriptor);

impl Bvh {
    pub fn new(words: &[u32]) -> Result<Self> {
        let descriptor = BvhDescriptor::unpack(words);
        ensure!(descriptor.kind == BvhDescriptor::KIND, "{:08x?} is not a BVH descriptor", &words[..4]);
        Ok(Self(descriptor))
    }

    /// For a box node, the children that the ray hits, in order. For a triangle, the numerator and denominator of the
    /// distance, and then the barycentrics' numerators or the triangle's id and whether it was hit.
    pub fn intersect(&self, port: &mut Port, pointer: u64, ray: &Ray) -> Result<[u32; 4]> {
        let culling = Culling::from_bits_truncate(if self.0.pointer_flags { pointer } else { 0 });
        let node = (pointer & !culling.bits()) >> 3;
        ensure!(node <= self.0.last_node, "node pointer {pointer:#x} is past the end of its BVH");
        let address = (self.0.base << 8).wrapping_add(node << 6);
        Ok(match pointer & 7 {
            triangle @ 0..=3 => self.triangle(port.read(address)?, triangle as usize, culling, ray)?,
            4 => {
                let (children, bounds): ([u32; 4], [[u16; 6]; 4]) = (port.read(address)?, port.read(address + 16)?);
                self.boxes(children, bounds.map(|corners| corners.map(|bits| f16::from_bits(bits).to_f32())), ray)
            }
            5 => {
                let (children, contents): ([u32; 4], [u8; 4]) = (port.read(address)?, port.read(address + 112)?);
                let kept =
                    |index: usize| if culling.culls_subtree(contents[index]) { NO_NODE } else { children[index] };
                self.boxes([0, 1, 2, 3].map(kept), port.read(address + 16)?, ray)
            }
            // Instances and procedural leaves are for the shader to handle.
            _ => [NO_NODE; 4],
        })
    }

    fn boxes(&self, children: [u32; 4], bounds: [[f32; 6]; 4], ray: &Ray) -> [u32; 4] {
        let growth = 1.0 + self.0.box_growth as f32 / (1 << 24) as f32;
        let mut hits = [0, 1, 2, 3].map(|index| {
            let (mut enters, mut leaves) = (f32::NAN, f32::NAN);
            for axis in 0..3 {
                let inverse = ray.inverse_direction[axis];
                let [low, high] = [axis, axis + 3].map(|plane| (bounds[index][plane] - ray.origin[axis]) * inverse);
                let (near, far) = if inverse >= 0.0 { (low, high) } else { (high, low) };
                (enters, leaves) = (enters.max(near), leaves.min(far));
            }
            let (start, end) = (enters.max(0.0), leaves.min(ray.extent));
            let is_hit = !enters.is_nan() && !leaves.is_nan() && start <= end * growth;
            let key = match self.0.box_order {
                BoxOrder::LARGEST_FIRST => start - end,
                BoxOrder::CLOSEST_MIDPOINT => enters + leaves,
                _ => start,
            };
            (if is_hit { children[index] } else { NO_NODE }, key)
        });
        for (a, b) in [(0, 2), (1, 3), (0, 1), (2, 3), (1, 2)].into_iter().filter(|_| self.0.sort_boxes) {
            if hits[a].0 == NO_NODE || (hits[b].0 != NO_NODE && hits[b].1 < hits[a].1) {
                hits.swap(a, b);
            }
        }
        hits.map(|(child, _)| child)
    }

    /// A node holds five vertices, which make up to four triangles, and a byte of flags for each.
    fn triangle(&self, node: [f32; 16], index: usize, culling: Culling, ray: &Ray) -> Result<[u32; 4]> {
        let vertices = [[0, 1, 2], [1, 3, 2], [2, 3, 4], [2, 4, 0]][index].map(|vertex| node.as_chunks().0[vertex]);
        let id = node[15].to_bits();
        let flags = id >> (8 * index);
        let [is_double_sided, is_flipped, is_opaque] = [4, 5, 7].map(|bit| flags >> bit & 1 != 0);
        let sign = if culling.contains(Culling::FLIP_FACING) != is_flipped { -1.0 } else { 1.0 };
        let hit = hit_triangle(vertices, ray).filter(|hit| {
            let face = if hit.denominator * sign >= 0.0 { Culling::FRONT_FACES } else { Culling::BACK_FACES };
            let face_culled = culling.contains(face) && !culling.contains(Culling::NO_FACE_CULLING) && !is_double_sided;
            !face_culled && !culling.contains(Culling::TRIANGLES) && !culling.by_opacity(is_opaque, !is_opaque)
        });
        let bits = |value: f64| ((value * sign) as f32).to_bits();
        let [distance, denominator] =
            hit.map_or([f32::INFINITY, 1.0].map(f32::to_bits), |hit| [hit.distance, hit.denominator].map(bits));
        if !self.0.return_barycentrics {
            return Ok([distance, denominator, id, hit.is_some().into()]);
        }
        let weight = |shift: u32| match hit.map_or([0.0; 3], |hit| hit.weights).get(flags as usize >> shift & 3) {
            Some(&weight) => Ok(bits(weight)),
            None => Err(fault!("triangle id {id:#x} names a fourth vertex")),
        };
        Ok([distance, denominator, weight(0)?, weight(2)?])
    }
}

/// The distance and the weights of the vertices are still to be divided by the denominator, whose sign is the facing.
#[derive(Clone, Copy, Debug)]
struct Hit {
    distance: f64,
    denominator: f64,
    weights: [f64; 3],
}

/// Two triangles that share an edge compute exactly opposite weights for it, which is what makes this watertight.
fn hit_triangle(vertices: [Vector; 3], ray: &Ray) -> Option<Hit> {
    let relative = vertices.map(|vertex| [0, 1, 2].map(|axis| f64::from(vertex[axis] - ray.origin[axis])));
    let dot = |a: [f64; 3], b: [f64; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
    let normals = [0, 1, 2].map(|vertex| {
        let (a, b) = (relative[(vertex + 2) % 3], relative[(vertex + 1) % 3]);
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
    });
    let weights = normals.map(|normal| dot(normal, ray.direction.map(f64::from)));
    let (distance, denominator) = (dot(normals[0], relative[0]), weights.iter().sum::<f64>());
    // A ray on an edge counts as if its direction were nudged along x, then y, then z.
    let is_inside = |edge: usize| {
        let side = [weights[edge]].into_iter().chain(normals[edge]).find(|&value| value != 0.0);
        side.is_none_or(|side| side * denominator.signum() > 0.0)
    };
    let is_hit = denominator != 0.0 && (0..3).all(is_inside) && distance / denominator >= 0.0;
    // Scaling by a power of two keeps tiny and huge triangles within the range of the f32 results.
    let scale = libm::scalbn(1.0, -libm::frexp(denominator).1);
    is_hit.then(|| Hit {
        distance: distance * scale,
        denominator: denominator * scale,
        weights: weights.map(|w| w * scale),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ray(origin: Vector, direction: Vector) -> Ray {
        Ray { extent: 100.0, origin, direction, inverse_direction: direction.map(f32::recip) }
    }

    #[test]
    fn a_hit_has_its_distance_and_barycentrics() {
        let triangle = [[0.0, 0.0, 3.0], [4.0, 0.0, 3.0], [0.0, 4.0, 3.0]];
        let hit = hit_triangle(triangle, &ray([1.0, 2.0, 0.0], [0.0, 0.0, 2.0])).unwrap();
        assert_eq!(
            (hit.distance / hit.denominator, hit.weights.map(|w| w / hit.denominator)),
            (1.5, [0.25, 0.25, 0.5])
        );
        assert!(hit.denominator < 0.0);
        assert!(hit_triangle(triangle, &ray([1.0, 2.0, 0.0], [0.0, 0.0, -1.0])).is_none());
    }

    #[test]
    fn a_ray_through_a_closed_fan_hits_it_once() {
        let rim = [[2.0, 0.0], [2.0, 2.0], [0.0, 2.0], [-2.0, 0.0], [0.0, -2.0]].map(|[x, y]| [x, y, 1.0]);
        for (x, y) in (-3..=3).flat_map(|x| (-3..=3).map(move |y| (x as f32 / 4.0, y as f32 / 4.0))) {
            let hits = |index: &usize| {
                hit_triangle([[0.0, 0.0, 1.0], rim[*index], rim[(index + 1) % 5]], &ray([x, y, 0.0], [0.0, 0.0, 1.0]))
                    .is_some()
            };
            assert_eq!((0..5).filter(hits).count(), 1, "at {x}, {y}");
        }
    }

    #[test]
    fn boxes_come_back_nearest_first() {
        let at = |z: f32| [-1.0, -1.0, z, 1.0, 1.0, z + 1.0];
        let bvh = Bvh(BvhDescriptor { sort_boxes: true, ..Default::default() });
        let children =
            bvh.boxes([10, 11, 12, 13], [at(5.0), at(-9.0), at(200.0), at(2.0)], &ray([0.0; 3], [0.0, 0.0, 1.0]));
        assert_eq!(children, [13, 10, NO_NODE, NO_NODE]);
    }
}
