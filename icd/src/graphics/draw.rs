//! Draws of vertices: direct, indexed, indirect and counted.

use ash::vk;
use ochre_hw::Layout;
use ochre_hw::pm4::{self, Packet};
use ochre_hw::regs::{IndexSource, Reg, VgtDrawInitiator};

use super::pipeline::shaders::Shaders;
use crate::boundary::In;
use crate::buffer::Buffer;
use crate::command::CommandBuffer;
use crate::command::compute::ARGUMENT_BASE;

pub(super) const NOT_INDEXED: VgtDrawInitiator =
    VgtDrawInitiator { source_select: IndexSource::AUTO, not_eop: false, use_opaque: false };
const INDEXED: VgtDrawInitiator = VgtDrawInitiator { source_select: IndexSource::MEMORY, ..NOT_INDEXED };

/// The arguments of indirect draws.
#[derive(Clone, Copy)]
pub(super) struct Indirect {
    pub address: u64,
    pub count: u32,
    pub stride: u32,
    /// Where a smaller count may be found.
    pub count_address: Option<u64>,
}

impl Indirect {
    pub fn new(buffer: &Buffer, offset: u64, count: u32, stride: u32) -> Self {
        // With one draw the stride may be anything.
        Self { address: buffer.address(offset), count, stride: if count > 1 { stride } else { 0 }, count_address: None }
    }

    pub fn counted_by(self, buffer: &Buffer, offset: u64) -> Self {
        Self { count_address: Some(buffer.address(offset)), ..self }
    }
}

/// How a packet names a user register that it writes, if the shader has it.
pub(super) fn named(register: Option<Reg>) -> u32 {
    register.map_or(0, Reg::offset)
}

impl CommandBuffer {
    /// Sets the first vertex, the first instance and the number of instances.
    #[inline(always)]
    pub(super) fn set_draw_parameters(&mut self, shaders: &Shaders, new @ [vertex, instance, count]: [u32; 3]) {
        let old = self.graphics.draw_parameters.replace(new);
        if let Some(register) = shaders.geometry.base_vertex
            && old.is_none_or(|old| old[0] != vertex || old[1] != instance)
        {
            self.stream.set_registers(register, &[vertex, instance]);
        }
        if old.is_none_or(|old| old[2] != count) {
            self.stream.packet(pm4::NumInstances { count });
        }
    }

    #[inline(always)]
    pub(super) fn draw_vertices(&mut self, count: u32) {
        self.launch_packet(pm4::DrawIndexAuto { count, initiator: NOT_INDEXED });
    }

    /// Records direct draws, each with its place in the list as its `DrawIndex`.
    fn number_draws<T>(&mut self, draws: impl Iterator<Item = T>, mut record: impl FnMut(&mut Self, T)) {
        let Some(shaders) = self.prepare_draw() else { return };
        let register = shaders.geometry.draw_index;
        for (index, draw) in (0..).zip(draws) {
            register.inspect(|&register| self.stream.set_registers(register, &[index]));
            record(self, draw);
        }
        register.inspect(|&register| self.stream.set_registers(register, &[0]));
    }

    /// Records indirect draws of any kind, which leave their last arguments in registers.
    pub(super) fn draw_each_view_indirectly(&mut self, shaders: &Shaders, address: u64, packet: impl Packet) {
        self.stream.packet(pm4::SetBase { index: ARGUMENT_BASE, address });
        self.for_each_view(shaders, |cmd| cmd.launch_packet(packet));
        self.graphics.user_data_changed();
    }

    fn draw_indirect(&mut self, Indirect { address, count, stride, count_address }: Indirect, is_indexed: bool) {
        let Some(shaders) = self.prepare_draw().filter(|_| count > 0) else { return };
        let registers = &shaders.geometry;
        let packet = pm4::DrawIndirectMulti {
            offset: 0,
            first_vertex_reg: named(registers.base_vertex.or(registers.spare)),
            first_instance_reg: named(registers.base_vertex.map(|register| register.plus(1))),
            draw_index_reg: named(registers.draw_index),
            draw_index_enable: registers.draw_index.is_some(),
            count,
            count_indirect: count_address.is_some(),
            count_address: count_address.unwrap_or(0),
            stride,
            initiator: if is_indexed { INDEXED } else { NOT_INDEXED },
        };
        if is_indexed {
            // Direct draws overwrite these with their own.
            self.stream.packet(pm4::IndexBase { address: self.graphics.index_buffer.address });
            self.stream.packet(pm4::IndexBufferSize { indices: self.graphics.index_buffer.indices });
            // The two packets have the same body.
            self.draw_each_view_indirectly(shaders, address, pm4::DrawIndexIndirectMulti::unpack(&packet.pack()));
        } else {
            self.draw_each_view_indirectly(shaders, address, packet);
        }
    }
}

/// `vkCmdDraw`
#[inline]
pub fn draw(cmd: &mut CommandBuffer, vertices: u32, instances: u32, first_vertex: u32, first_instance: u32) {
    // The firmware would take no instances to mean one.
    let Some(shaders) = cmd.prepare_draw().filter(|_| vertices > 0 && instances > 0) else { return };
    cmd.set_draw_parameters(shaders, [first_vertex, first_instance, instances]);
    cmd.for_each_view(shaders, |cmd| cmd.draw_vertices(vertices));
}

/// `vkCmdDrawIndexed`
pub fn draw_indexed(
    cmd: &mut CommandBuffer,
    count: u32,
    instances: u32,
    first: u32,
    vertex_offset: i32,
    first_instance: u32,
) {
    let Some(shaders) = cmd.prepare_draw().filter(|_| count > 0 && instances > 0) else { return };
    cmd.set_draw_parameters(shaders, [vertex_offset as u32, first_instance, instances]);
    let buffer = cmd.graphics.index_buffer;
    let packet = pm4::DrawIndex2 {
        address: buffer.address + u64::from(first) * u64::from(buffer.index_bytes),
        max_indices: buffer.indices.saturating_sub(first),
        count,
        initiator: INDEXED,
    };
    cmd.for_each_view(shaders, |cmd| cmd.launch_packet(packet));
}

/// `vkCmdDrawMultiEXT`
pub fn several(
    cmd: &mut CommandBuffer,
    draws: impl Iterator<Item = vk::MultiDrawInfoEXT>,
    instances: u32,
    first_instance: u32,
) {
    cmd.number_draws(draws, |cmd, it| draw(cmd, it.vertex_count, instances, it.first_vertex, first_instance));
}

/// `vkCmdDrawMultiIndexedEXT`
pub fn several_indexed(
    cmd: &mut CommandBuffer,
    draws: impl Iterator<Item = vk::MultiDrawIndexedInfoEXT>,
    instances: u32,
    first_instance: u32,
    common_offset: Option<In<i32>>,
) {
    cmd.number_draws(draws, |cmd, it| {
        let offset = common_offset.map_or(it.vertex_offset, |offset| *offset);
        draw_indexed(cmd, it.index_count, instances, it.first_index, offset, first_instance);
    });
}

/// `vkCmdDrawIndirect`
pub fn indirect(cmd: &mut CommandBuffer, buffer: &Buffer, offset: u64, count: u32, stride: u32) {
    cmd.draw_indirect(Indirect::new(buffer, offset, count, stride), false);
}

/// `vkCmdDrawIndexedIndirect`
pub fn indexed_indirect(cmd: &mut CommandBuffer, buffer: &Buffer, offset: u64, count: u32, stride: u32) {
    cmd.draw_indirect(Indirect::new(buffer, offset, count, stride), true);
}

/// `vkCmdDrawIndirectCount`
pub fn counted(
    cmd: &mut CommandBuffer,
    buffer: &Buffer,
    offset: u64,
    counter: &Buffer,
    counter_offset: u64,
    most: u32,
    stride: u32,
) {
    cmd.draw_indirect(Indirect::new(buffer, offset, most, stride).counted_by(counter, counter_offset), false);
}

/// `vkCmdDrawIndexedIndirectCount`
pub fn indexed_counted(
    cmd: &mut CommandBuffer,
    buffer: &Buffer,
    offset: u64,
    counter: &Buffer,
    counter_offset: u64,
    most: u32,
    stride: u32,
) {
    cmd.draw_indirect(Indirect::new(buffer, offset, most, stride).counted_by(counter, counter_offset), true);
}
