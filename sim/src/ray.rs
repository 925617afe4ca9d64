//! The ray unit: tests one ray against one node of a bounding volume hierarchy.
//!
//! Node formats, culling and the order of children follow AMD's software model in GPURT. Triangle tests are watertight,
//! and a ray through a shared edge hits exactly one side, but their last bits are not the hardware's.

use std::array::from_fn;
use std::hint::{black_box, select_unpredictable};

use half::f16;
use ochre_hw::Layout;
use ochre_hw::descriptor::{BoxOrder, BvhDescriptor};

use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::shader::simd::transposed;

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
    #[inline(always)]
    pub fn new(words: &[u32]) -> Result<Self> {
        let descriptor = BvhDescriptor::unpack(words);
        ensure!(descriptor.kind == BvhDescriptor::KIND, "{:08x?} is not a BVH descriptor", &words[..4]);
        Ok(Self(descriptor))
    }

    /// Whether a pointer that ends in these bits is to a box node with 32-bit bounds.
    #[inline(always)]
    pub fn is_full_box(pointer: u32) -> bool {
        pointer & 7 == 5
    }

    /// A node's address, and the flags in its pointer.
    #[inline(always)]
    fn locate(&self, pointer: u64) -> Result<(u64, Culling)> {
        let culling = Culling::from_bits_truncate(if self.0.pointer_flags { pointer } else { 0 });
        let node = (pointer & !culling.bits()) >> 3;
        ensure!(node <= self.0.last_node, "node pointer {pointer:#x} is past the end of its BVH");
        Ok(((self.0.base << 8).wrapping_add(node << 6), culling))
    }

    /// The children that the ray hits, in order. `copy` is for a node that straddles mappings.
    #[inline(always)]
    pub fn intersect_full_box(
        &self,
        port: &mut Port,
        pointer: u64,
        ray: &Ray,
        copy: &mut [u32; 29],
    ) -> Result<[u32; 4]> {
        let (address, culling) = self.locate(pointer)?;
        let node = port.locate(address, copy)?.cast::<u32>();
        // SAFETY: all 29 dwords can be read, and no four that are asked for start after the 25th.
        let four = |first: usize| unsafe { node.add(first).cast::<[u32; 4]>().read_unaligned() };
        let mut children = four(0);
        if !culling.is_empty() {
            for (child, contents) in children.iter_mut().zip(four(25)[3].to_le_bytes()) {
                *child = if culling.culls_subtree(contents) { NO_NODE } else { *child };
            }
        }
        Ok(self.boxes(children, |first| four(4 + first), ray))
    }

    /// For a triangle, the numerator and denominator of the distance, and then the barycentrics' numerators or the
    /// triangle's id and whether it was hit.
    pub fn intersect_other(&self, port: &mut Port, pointer: u64, ray: &Ray) -> Result<[u32; 4]> {
        let (address, culling) = self.locate(pointer)?;
        Ok(match pointer & 7 {
            triangle @ 0..=3 => self.triangle(port.read(address)?, triangle as usize, culling, ray)?,
            4 => {
                let (children, bounds): ([u32; 4], [u16; 24]) = (port.read(address)?, port.read(address + 16)?);
                let four = |first: usize| from_fn(|index| f16::from_bits(bounds[first + index]).to_f32().to_bits());
                self.boxes(children, four, ray)
            }
            // Instances and procedural leaves are for the shader to handle.
            _ => [NO_NODE; 4],
        })
    }

    /// Each child has six bounds, and `bounds` gives any four in a row.
    ///
    /// Rays diverge, so this has no branch that depends on them. Its inner loops are over the children, and vectorise.
    #[inline(always)]
    fn boxes(&self, mut children: [u32; 4], bounds: impl Fn(usize) -> [u32; 4], ray: &Ray) -> [u32; 4] {
        let growth = 1.0 + self.0.box_growth as f32 / (1 << 24) as f32;
        let [lows @ .., _] = transposed([bounds(0), bounds(6), bounds(12), bounds(18)]);
        let [_, highs @ ..] = transposed([bounds(2), bounds(8), bounds(14), bounds(20)]);
        let (mut enters, mut leaves) = ([f32::NAN; 4], [f32::NAN; 4]);
        for axis in 0..3 {
            let (origin, inverse) = (ray.origin[axis], ray.inverse_direction[axis]);
            let swap = u32::from(inverse >= 0.0).wrapping_sub(1);
            for child in 0..4 {
                let (low, high) = (lows[axis][child], highs[axis][child]);
                let distance = |plane: u32| (f32::from_bits(plane ^ (low ^ high) & swap) - origin) * inverse;
                (enters[child], leaves[child]) = (enters[child].max(distance(low)), leaves[child].min(distance(high)));
            }
        }
        let (mut keys, order) = ([0; 4], self.0.box_order);
        for child in 0..4 {
            let (enters, leaves) = (enters[child], leaves[child]);
            let (start, end) = (enters.max(0.0), leaves.min(ray.extent));
            let is_hit = !enters.is_nan() & !leaves.is_nan() & (start <= end * growth);
            children[child] |= u32::from(is_hit).wrapping_sub(1);
            let other = select_unpredictable(order == BoxOrder::CLOSEST_MIDPOINT, enters + leaves, start);
            keys[child] = select_unpredictable(order == BoxOrder::LARGEST_FIRST, start - end, other).to_bits();
        }
        if self.0.sort_boxes {
            // In sight of this scalar code, the vectors above would be taken apart.
            (children, keys) = *black_box(&(children, keys));
            let mut order = |a: usize, b: usize| {
                let is_nearer = f32::from_bits(keys[b]) < f32::from_bits(keys[a]);
                let swaps = (children[a] == NO_NODE) | (children[b] != NO_NODE) & is_nearer;
                for values in [&mut children, &mut keys] {
                    (values[a], values[b]) =
                        select_unpredictable(swaps, (values[b], values[a]), (values[a], values[b]));
                }
            };
            for (a, b) in [(0, 2), (1, 3), (0, 1), (2, 3), (1, 2)] {
                order(a, b);
            }
        }
        children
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
        let bounds = [at(5.0), at(-9.0), at(200.0), at(2.0)];
        let four = |first: usize| from_fn(|index| bounds.as_flattened()[first + index].to_bits());
        let children = bvh.boxes([10, 11, 12, 13], four, &ray([0.0; 3], [0.0, 0.0, 1.0]));
        assert_eq!(children, [13, 10, NO_NODE, NO_NODE]);
    }
}
