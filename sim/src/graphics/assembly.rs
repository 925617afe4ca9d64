//! From a draw's indices to subgroups: the batches of vertices and primitives that one vertex workgroup receives.

use ochre_hw::regs::*;

use crate::fault::{Result, ensure, fault};
use crate::memory::Port;
use crate::registers::Registers;
use crate::shader::Environment;
use crate::watchdog::ensure_not_cancelled;

/// Indices that make no primitive launch no shader, which would have noticed that the job is cancelled.
const INDICES_BETWEEN_CHECKS: u32 = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct VertexDraw {
    pub count: u32,
    pub instances: u32,
    pub indices: Option<IndexBuffer>,
}

#[derive(Clone, Copy, Debug)]
pub struct IndexBuffer {
    pub address: u64,
    /// Indices from here on read as zero.
    pub length: u32,
    pub first: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputVertex {
    pub index: u32,
    pub instance: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputPrimitive {
    /// Positions in the subgroup's vertices.
    pub vertices: [u32; 3],
    pub id: u32,
    pub continues_strip: bool,
}

#[derive(Debug, Default)]
pub struct Subgroup {
    pub vertices: Vec<InputVertex>,
    pub primitives: Vec<InputPrimitive>,
}

/// Which of a run's indices make up each primitive.
#[derive(Clone, Copy)]
struct Walk {
    topology: Topology,
    corners: usize,
    /// Indices that the first primitive spans, and that each further one adds.
    span: usize,
    step: usize,
    provoking_last: bool,
}

impl Walk {
    fn new(topology: Topology, provoking_last: bool) -> Result<Self> {
        let (corners, span, step) = match topology {
            Topology::POINT_LIST => (1, 1, 1),
            Topology::LINE_LIST => (2, 2, 2),
            Topology::LINE_STRIP => (2, 2, 1),
            Topology::LINE_LIST_ADJACENCY => (2, 4, 4),
            Topology::LINE_STRIP_ADJACENCY => (2, 4, 1),
            Topology::TRIANGLE_LIST | Topology::RECTANGLE_LIST => (3, 3, 3),
            Topology::TRIANGLE_STRIP | Topology::TRIANGLE_FAN => (3, 3, 1),
            Topology::TRIANGLE_LIST_ADJACENCY => (3, 6, 6),
            Topology::TRIANGLE_STRIP_ADJACENCY => (3, 6, 2),
            _ => return Err(fault!("topology {topology:?} is not modelled")),
        };
        Ok(Self { topology, corners, span, step, provoking_last })
    }

    /// Keeps the winding, and puts the provoking vertex first or last.
    fn primitive(self, number: usize) -> [usize; 3] {
        let strip = match (number % 2, self.provoking_last) {
            (0, _) => [0, 1, 2],
            (_, false) => [0, 2, 1],
            (_, true) => [1, 0, 2],
        };
        let offsets = match self.topology {
            Topology::TRIANGLE_FAN if self.provoking_last => return [0, number + 1, number + 2],
            Topology::TRIANGLE_FAN => return [number + 1, number + 2, 0],
            Topology::TRIANGLE_STRIP => strip,
            Topology::TRIANGLE_STRIP_ADJACENCY => strip.map(|offset| 2 * offset),
            Topology::TRIANGLE_LIST_ADJACENCY => [0, 2, 4],
            Topology::LINE_LIST_ADJACENCY | Topology::LINE_STRIP_ADJACENCY => [1, 2, 0],
            _ => [0, 1, 2],
        };
        offsets.map(|offset| number * self.step + offset)
    }
}

pub struct Assembler {
    walk: Walk,
    max_vertices: usize,
    max_primitives: usize,
    reuses_vertices: bool,
}

/// Reads one draw's indices.
struct IndexReader {
    buffer: Option<(IndexBuffer, u32)>,
    restart: Option<u32>,
    offset: u32,
    range: [u32; 2],
}

impl IndexReader {
    fn new(registers: &Registers, indices: Option<IndexBuffer>) -> Result<Self> {
        let (offset, reset) = (registers.get::<GeIndxOffset>()?.value, registers.get::<GeMultiPrimIbResetEn>()?);
        let range = [registers.get::<GeMinVtxIndx>()?.value, registers.get::<GeMaxVtxIndx>()?.value];
        let Some(buffer) = indices else { return Ok(Self { buffer: None, restart: None, offset, range }) };
        let bytes = match registers.get::<VgtIndexType>()?.index_type {
            IndexType::U8 => 1,
            IndexType::U16 => 2,
            IndexType::U32 => 4,
            other => return Err(fault!("{other:?} is not an index type")),
        };
        let compared = if reset.match_all_bits { u32::MAX } else { u32::MAX >> (32 - 8 * bytes) };
        let restart = reset.reset_en.then(|| registers.get::<VgtMultiPrimIbResetIndx>()).transpose()?;
        Ok(Self { buffer: Some((buffer, bytes)), restart: restart.map(|index| index.value & compared), offset, range })
    }

    fn raw(&self, port: &mut Port, position: u32) -> Result<u32> {
        let Some((buffer, bytes)) = self.buffer else { return Ok(position) };
        match buffer.first.checked_add(position).filter(|&position| position < buffer.length) {
            Some(position) => {
                crate::texel::read_element(port, buffer.address + u64::from(position) * u64::from(bytes), bytes)
                    .map(|index| index as u32)
            }
            None => Ok(0),
        }
    }

    fn vertex(&self, port: &mut Port, position: u32) -> Result<u32> {
        Ok(self.raw(port, position)?.wrapping_add(self.offset).max(self.range[0]).min(self.range[1]))
    }
}

impl Assembler {
    pub fn new(registers: &Registers) -> Result<Self> {
        let provoking_last = registers.get::<PaSuScModeCntl>()?.provoking_vtx_last;
        let walk = Walk::new(registers.get::<VgtPrimitiveType>()?.topology, provoking_last)?;
        let GeCntl { prims_per_subgrp, verts_per_subgrp, .. } = registers.get()?;
        let (max_vertices, max_primitives) = (verts_per_subgrp as usize, prims_per_subgrp as usize);
        let is_valid = (walk.corners..=256).contains(&max_vertices) && (1..=256).contains(&max_primitives);
        ensure!(is_valid, "GE_CNTL asks for subgroups of {max_vertices} vertices and {max_primitives} primitives");
        let reuses_vertices = !registers.get::<VgtPrimitiveidEn>()?.ngg_disable_provok_reuse;
        Ok(Self { walk, max_vertices, max_primitives, reuses_vertices })
    }

    /// Gives `launch` each subgroup, in order. Returns the number of vertices read, not counting restarts.
    pub fn assemble(
        &self,
        registers: &Registers,
        environment: Environment,
        draw: VertexDraw,
        mut launch: impl FnMut(Subgroup) -> Result<()>,
    ) -> Result<u64> {
        let (reader, walk, port) = (IndexReader::new(registers, draw.indices)?, self.walk, &mut environment.port());
        let (mut subgroup, mut vertices_read) = (Subgroup::default(), 0);
        for instance in 0..if draw.count == 0 { 0 } else { draw.instances } {
            let (mut run_start, mut number, mut id) = (0, 0, 0);
            for position in 0..draw.count {
                if position.is_multiple_of(INDICES_BETWEEN_CHECKS) {
                    ensure_not_cancelled(environment.cancel)?;
                }
                if reader.restart.is_some() && reader.restart == Some(reader.raw(port, position)?) {
                    (run_start, number) = (position + 1, 0);
                    continue;
                }
                vertices_read += 1;
                if (position - run_start) as usize + 1 < walk.span + number * walk.step {
                    continue;
                }
                if subgroup.primitives.len() == self.max_primitives
                    || subgroup.vertices.len() + walk.corners > self.max_vertices
                {
                    launch(std::mem::take(&mut subgroup))?;
                }
                let mut vertices = [0; 3];
                for (slot, offset) in vertices.iter_mut().zip(walk.primitive(number)).take(walk.corners) {
                    let index = reader.vertex(port, run_start + offset as u32)?;
                    *slot = subgroup.place(InputVertex { index, instance }, self.reuses_vertices);
                }
                subgroup.primitives.push(InputPrimitive { vertices, id, continues_strip: number > 0 });
                (number, id) = (number + 1, id + 1);
            }
        }
        if !subgroup.primitives.is_empty() {
            launch(subgroup)?;
        }
        Ok(vertices_read)
    }
}

impl Subgroup {
    /// How far back the hardware looks for a vertex to use again.
    const REUSE_DEPTH: usize = 30;

    fn place(&mut self, vertex: InputVertex, reuse: bool) -> u32 {
        let depth = if reuse { Self::REUSE_DEPTH } else { 0 };
        let back = self.vertices.iter().rev().take(depth).position(|&own| own == vertex);
        if back.is_none() {
            self.vertices.push(vertex);
        }
        (self.vertices.len() - 1 - back.unwrap_or(0)) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strips_and_fans_keep_winding_and_provoking_vertex() {
        let second = |topology, provoking_last| Walk::new(topology, provoking_last).unwrap().primitive(1);
        assert_eq!(second(Topology::TRIANGLE_STRIP, false), [1, 3, 2]);
        assert_eq!(second(Topology::TRIANGLE_STRIP, true), [2, 1, 3]);
        assert_eq!(second(Topology::TRIANGLE_FAN, false), [2, 3, 0]);
        assert_eq!(second(Topology::TRIANGLE_FAN, true), [0, 2, 3]);
        assert_eq!(second(Topology::TRIANGLE_STRIP_ADJACENCY, false), [2, 6, 4]);
    }
}
