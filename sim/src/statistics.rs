//! Counts of work done, for queries and for `OCHRE_SIM=stats`.

use bytemuck::{Pod, Zeroable};

/// The leading fields are in the order in which `SAMPLE_PIPELINESTAT` writes them.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Statistics {
    pub pixel_invocations: u64,
    pub primitives_after_clipping: u64,
    pub primitives_before_clipping: u64,
    pub vertex_invocations: u64,
    pub geometry: [u64; 2],
    pub input_primitives: u64,
    pub input_vertices: u64,
    pub tessellation: [u64; 2],
    /// On a compute ring, this includes task shaders.
    pub compute_invocations: u64,
    pub mesh_invocations: u64,
    pub mesh_primitives: u64,
    pub task_invocations: u64,

    pub samples_passed: u64,
    pub waves: u64,
    pub instructions: u64,
    /// Tests of one ray against one BVH node.
    pub ray_nodes: u64,

    // Only `OCHRE_SIM=stats` counts the rest, which docs/simulator.md defines.
    pub vector_requests: u64,
    pub scalar_requests: u64,
    pub lds_requests: u64,
    pub waits: u64,
    pub cycles: u64,
    pub busy_cycles: u64,
}

impl Statistics {
    pub fn query_results(&self) -> &[u64] {
        bytemuck::cast_slice(&bytemuck::bytes_of(self)[..std::mem::offset_of!(Self, samples_passed)])
    }
}

impl std::ops::AddAssign for Statistics {
    fn add_assign(&mut self, other: Self) {
        let sums: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(self));
        sums.iter_mut().zip(bytemuck::cast_slice::<_, u64>(&[other])).for_each(|(sum, count)| *sum += count);
    }
}

impl std::iter::Sum for Statistics {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}
