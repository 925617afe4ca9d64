//! What one vertex or mesh workgroup produced, held on the host until its pixels are drawn.

use super::rate::{ExportedRates, Rate};

/// The attribute ring interleaves this many vertices in each slot.
pub const RING_INTERLEAVE: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Vertex {
    pub position: [f32; 4],
    /// Clip distances, then cull distances.
    pub distances: [f32; 8],
    pub point_size: f32,
    pub rate: Rate,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    pub layer: u32,
    pub viewport: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Primitive {
    /// Each is one of the meshlet's vertices. A point or a line repeats its last.
    pub vertices: [usize; 3],
    /// Which of them was exported first.
    pub rotation: usize,
    pub provoking: usize,
    /// Its row of per-primitive attributes.
    pub row: usize,
    pub target: Target,
    pub rates: ExportedRates,
    pub continues_strip: bool,
}

#[derive(Debug, Default)]
pub struct Meshlet {
    pub vertices: Vec<Vertex>,
    pub primitives: Vec<Primitive>,
    /// A copy of the workgroup's part of the attribute ring.
    pub attributes: Vec<[u32; 4]>,
    pub slots: usize,
}

impl Meshlet {
    /// `row` is a vertex or a primitive.
    pub fn attribute(&self, row: usize, slot: usize) -> [u32; 4] {
        self.attributes[(row / RING_INTERLEAVE * self.slots + slot) * RING_INTERLEAVE + row % RING_INTERLEAVE]
    }
}
