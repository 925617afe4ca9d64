//! Draw packets: direct, indexed, indirect and counted, for vertices and for mesh workgroups.

use std::ops::Range;

use ochre_hw::pm4::*;
use ochre_hw::regs::{
    IndexSource, Register, Space, SpiAttributeRingBase, SpiAttributeRingSize, VgtDrawInitiator, VgtNumInstances,
};

use super::ring::Ring;
use crate::fault::{Result, ensure, fault};
use crate::graphics::{IndexBuffer, Pipeline, VertexDraw};
use crate::registers::Work;
use crate::watchdog::ensure_not_cancelled;

/// The index buffer of indirect draws.
#[derive(Default)]
pub struct IndexState {
    address: Option<u64>,
    length: u32,
}

/// The arguments that an indirect packet steps through.
pub struct ArgumentList {
    pub address: u64,
    pub stride: u32,
    pub count: u32,
    /// Where a smaller count may be found.
    pub count_address: Option<u64>,
}

impl<'j> Ring<'j> {
    pub fn execute_draw(&mut self, packet: RawPacket) -> Result<()> {
        match packet.header.opcode {
            Opcode::NUM_INSTANCES => {
                self.write_register(VgtNumInstances::REG, packet.parse::<NumInstances>()?.count)?
            }
            Opcode::INDEX_BASE => self.indices.address = Some(packet.parse::<IndexBase>()?.address),
            Opcode::INDEX_BUFFER_SIZE => self.indices.length = packet.parse::<IndexBufferSize>()?.indices,
            Opcode::DRAW_INDEX_AUTO => {
                let DrawIndexAuto { count, initiator } = packet.parse()?;
                self.draw_direct(count, None, initiator)?;
            }
            Opcode::DRAW_INDEX_2 => {
                let DrawIndex2 { max_indices, address, count, initiator } = packet.parse()?;
                self.draw_direct(count, Some(IndexBuffer { address, length: max_indices, first: 0 }), initiator)?;
            }
            // The indexed packets have the same bodies as the others.
            opcode @ (Opcode::DRAW_INDIRECT | Opcode::DRAW_INDEX_INDIRECT) => {
                let DrawIndirect { offset, first_vertex_reg, first_instance_reg, initiator } = packet.parse()?;
                let one = DrawIndirectMulti {
                    offset,
                    first_vertex_reg,
                    first_instance_reg,
                    initiator,
                    count: 1,
                    ..Default::default()
                };
                self.draw_indirect(packet.header, one, opcode == Opcode::DRAW_INDEX_INDIRECT)?;
            }
            opcode @ (Opcode::DRAW_INDIRECT_MULTI | Opcode::DRAW_INDEX_INDIRECT_MULTI) => {
                self.draw_indirect(packet.header, packet.parse()?, opcode == Opcode::DRAW_INDEX_INDIRECT_MULTI)?;
            }
            Opcode::DISPATCH_MESH_DIRECT => {
                let DispatchMeshDirect { groups, initiator } = packet.parse()?;
                check_initiator(initiator, false)?;
                self.with_pipeline(|ring, pipeline| pipeline.draw_mesh(&ring.registers, groups))?;
            }
            Opcode::DISPATCH_MESH_INDIRECT_MULTI => self.draw_mesh_indirect(packet.header, packet.parse()?)?,
            Opcode::DISPATCH_TASKMESH_GFX => self.draw_launched_meshes(packet.parse()?)?,
            opcode => return Err(fault!("packet {opcode:?} is unknown")),
        }
        Ok(())
    }

    pub fn with_pipeline(&mut self, draw: impl FnOnce(&mut Self, &mut Pipeline<'j>) -> Result<()>) -> Result<()> {
        let mut pipeline = Pipeline::new(self.environment(), &self.registers)?;
        self.registers.check_for(Work::Draw)?;
        self.order(|timeline| timeline.set_attribute_ring(self.attribute_ring()));
        draw(self, &mut pipeline)?;
        self.counters.draws += 1;
        self.counters.add(pipeline.flush(&self.registers)?);
        Ok(())
    }

    fn attribute_ring(&self) -> Range<u64> {
        let start = u64::from(self.registers.or_zero::<SpiAttributeRingBase>().value);
        let units = (self.registers.or_zero::<SpiAttributeRingSize>().mem_size + 1) * self.job.chip.shader_engines;
        start << 16..(start + u64::from(units)) << 16
    }

    /// Gives `launch` the number and address of each set of arguments.
    pub fn for_each_of(
        &mut self,
        list: ArgumentList,
        mut launch: impl FnMut(&mut Self, u32, u64) -> Result<()>,
    ) -> Result<()> {
        let count = list.count_address.map_or(Ok(u32::MAX), |address| self.fetch(address))?.min(list.count);
        ensure!(
            (list.address | u64::from(list.stride)).is_multiple_of(4),
            "indirect arguments are not aligned to a dword"
        );
        (0..count).try_for_each(|index| {
            ensure_not_cancelled(self.cancel)?;
            launch(self, index, list.address + u64::from(index) * u64::from(list.stride))
        })
    }

    /// Writes the user data registers that a packet names. Offset 0 names none.
    pub fn write_user_data(&mut self, first_reg: u32, values: &[u32]) -> Result<()> {
        let writes = (first_reg..).zip(values).filter(|_| first_reg != 0);
        writes.into_iter().try_for_each(|(offset, &value)| self.write_register(Space::Sh.reg(offset), value))
    }

    fn draw_direct(&mut self, count: u32, indices: Option<IndexBuffer>, initiator: VgtDrawInitiator) -> Result<()> {
        check_initiator(initiator, indices.is_some())?;
        // The firmware takes no instances to mean one.
        let instances = self.registers.get::<VgtNumInstances>()?.value.max(1);
        self.with_pipeline(|ring, pipeline| pipeline.draw(&ring.registers, VertexDraw { count, instances, indices }))
    }

    fn draw_indirect(&mut self, header: Header, packet: DrawIndirectMulti, is_indexed: bool) -> Result<()> {
        check_initiator(packet.initiator, is_indexed)?;
        let (address, count_address) =
            (self.arguments(header, packet.offset)?, packet.count_indirect.then_some(packet.count_address));
        let draws = ArgumentList { address, stride: packet.stride, count: packet.count, count_address };
        self.with_pipeline(|ring, pipeline| {
            ring.for_each_of(draws, |ring, index, address| {
                let ([count, instances, first_vertex, first_instance], indices) = if is_indexed {
                    let [count, instances, first, vertex_offset, first_instance] = ring.fetch::<[u32; 5]>(address)?;
                    let length = ring.indices.length;
                    let address = ring
                        .indices
                        .address
                        .or((length == 0).then_some(0))
                        .ok_or_else(|| fault!("no INDEX_BASE precedes this draw"))?;
                    ([count, instances, vertex_offset, first_instance], Some(IndexBuffer { address, length, first }))
                } else {
                    (ring.fetch(address)?, None)
                };
                ring.write_user_data(packet.first_vertex_reg, &[first_vertex])?;
                ring.write_user_data(packet.first_instance_reg, &[first_instance])?;
                ring.write_user_data(packet.draw_index_reg * u32::from(packet.draw_index_enable), &[index])?;
                ring.write_register(VgtNumInstances::REG, instances)?;
                pipeline.draw(&ring.registers, VertexDraw { count, instances, indices })
            })
        })
    }

    fn draw_mesh_indirect(&mut self, header: Header, packet: DispatchMeshIndirectMulti) -> Result<()> {
        check_initiator(packet.initiator, false)?;
        ensure!(!packet.mode1, "fast launch mode 1 is not modelled");
        let (address, count_address) =
            (self.arguments(header, packet.offset)?, packet.count_indirect.then_some(packet.count_address));
        let draws = ArgumentList { address, stride: packet.stride, count: packet.count, count_address };
        self.with_pipeline(|ring, pipeline| {
            ring.for_each_of(draws, |ring, index, address| {
                let groups: [u32; 3] = ring.fetch(address)?;
                ring.write_user_data(packet.groups_reg * u32::from(packet.groups_enable), &groups)?;
                ring.write_user_data(packet.draw_index_reg * u32::from(packet.draw_index_enable), &[index])?;
                pipeline.draw_mesh(&ring.registers, groups)
            })
        })
    }
}

pub fn check_initiator(initiator: VgtDrawInitiator, is_indexed: bool) -> Result<()> {
    let expected = if is_indexed { IndexSource::MEMORY } else { IndexSource::AUTO };
    ensure!(initiator.source_select == expected, "this draw needs the index source {expected:?}");
    ensure!(!initiator.use_opaque, "drawing from transform feedback is not modelled");
    Ok(())
}
