//! Draws of mesh workgroups, for `VK_EXT_mesh_shader` and `VK_NV_mesh_shader`.
//!
//! Without a task shader, one packet launches the mesh workgroups. With one, a packet on the gang's compute ring runs
//! the task workgroups, and its partner on the graphics ring draws what they put in the task rings.
//!
//! An NV draw is an EXT draw of one row of workgroups, whose first shader adds `firstTask` from a table by draw index.

use bytemuck::Zeroable;
use ochre_hw::pm4;
use ochre_hw::regs::ComputeDispatchInitiator;

use super::draw::{Indirect, NOT_INDEXED, named};
use super::pipeline::shaders::{Shaders, Task, UserRegisters};
use crate::buffer::Buffer;
use crate::command::CommandBuffer;
use crate::command::flush::Flush;
use crate::command::stream::Stream;
use crate::descriptor::layout::LayoutSizes;
use crate::kernels::Kernel;
use crate::kernels::mesh::{Arguments, Draw};

impl Task {
    /// The ring entries of a dispatch belong together, so it must not be preempted.
    fn initiator(&self) -> ComputeDispatchInitiator {
        ComputeDispatchInitiator { force_start_at_000: false, disable_disp_prempt_en: true, ..self.program.initiator() }
    }
}

impl CommandBuffer {
    pub(super) fn load_task_shader(&mut self, task: &Task, sizes: LayoutSizes) -> Option<()> {
        self.form_gang()?;
        self.gang.stream.emit(&task.program.packets);
        let place = task.registers.reserve(&mut self.gang.stream);
        self.fill_graphics_registers(place, &task.registers, sizes);
        Some(())
    }

    /// The user registers of the first stage, and the stream that sets them.
    #[inline]
    fn first_stage<'a>(&mut self, shaders: &'a Shaders) -> (&'a UserRegisters, &mut Stream) {
        match &shaders.task {
            Some(task) => (&task.registers, &mut self.gang.stream),
            None => (&shaders.geometry, &mut self.stream),
        }
    }

    /// `draws` is the address of an NV command's [`Draw`]s.
    #[inline(always)]
    fn prepare_meshes(&mut self, draws: Option<u64>) -> Option<&'static Shaders> {
        let shaders = self.prepare_draw()?;
        self.set_draw_parameters(shaders, [0, 0, 1]);
        let (registers, stream) = self.first_stage(shaders);
        if let Some((register, draws)) = registers.first_tasks.zip(draws) {
            stream.set_registers(register, &[draws as u32 + std::mem::offset_of!(Draw, first_task) as u32]);
        }
        Some(shaders)
    }

    /// Records a task packet and its partner for each view.
    #[inline(never)]
    fn draw_tasks(&mut self, shaders: &Shaders, tasks: impl pm4::Packet) {
        let registers = &shaders.geometry;
        let meshes = pm4::DispatchTaskmeshGfx {
            groups_reg: named(registers.grid_size),
            groups_enable: registers.grid_size.is_some(),
            ring_entry_reg: named(registers.ring_entry.or(registers.spare)),
            initiator: NOT_INDEXED,
            ..Default::default()
        };
        self.release_tasks();
        self.for_each_view(shaders, |cmd| {
            cmd.condition.emit(&mut cmd.gang.stream, tasks);
            cmd.launch_packet(meshes);
        });
    }

    #[inline(always)]
    fn draw_meshes(&mut self, groups: [u32; 3], draws: Option<u64>) {
        let Some(shaders) = self.prepare_meshes(draws).filter(|_| groups.iter().all(|&count| count > 0)) else {
            return;
        };
        let (registers, stream) = self.first_stage(shaders);
        if let Some(register) = registers.grid_size {
            stream.set_registers(register, &groups);
        }
        if let Some(task) = &shaders.task {
            let ring_entry_reg = named(registers.ring_entry);
            self.draw_tasks(
                shaders,
                pm4::DispatchTaskmeshDirectAce { groups, initiator: task.initiator(), ring_entry_reg },
            );
        } else {
            self.for_each_view(shaders, |cmd| {
                cmd.launch_packet(pm4::DispatchMeshDirect { groups, initiator: NOT_INDEXED })
            });
        }
    }

    pub(super) fn draw_meshes_indirectly(&mut self, Indirect { address, count, stride, count_address }: Indirect) {
        let Some(shaders) = self.prepare_meshes(Some(address)).filter(|_| count > 0) else { return };
        let registers = self.first_stage(shaders).0;
        let meshes = pm4::DispatchMeshIndirectMulti {
            groups_reg: named(registers.grid_size),
            groups_enable: registers.grid_size.is_some(),
            draw_index_reg: named(registers.draw_index),
            draw_index_enable: registers.draw_index.is_some(),
            count,
            count_indirect: count_address.is_some(),
            count_address: count_address.unwrap_or(0),
            stride,
            initiator: NOT_INDEXED,
            ..Default::default()
        };
        let Some(task) = &shaders.task else { return self.draw_each_view_indirectly(shaders, address, meshes) };
        let tasks = pm4::DispatchTaskmeshIndirectMultiAce {
            address,
            ring_entry_reg: named(registers.ring_entry),
            groups_reg: meshes.groups_reg,
            groups_enable: meshes.groups_enable,
            draw_index_reg: meshes.draw_index_reg,
            draw_index_enable: meshes.draw_index_enable,
            count,
            count_indirect: meshes.count_indirect,
            count_address: meshes.count_address,
            stride,
            initiator: task.initiator(),
        };
        self.draw_tasks(shaders, tasks);
        self.graphics.user_data_changed();
    }

    /// The firmware reads only EXT arguments, so a kernel first rewrites the NV ones.
    fn draw_rows_indirectly(&mut self, given @ Indirect { count, .. }: Indirect) {
        let Some(draws) = self.allocate(count as usize * size_of::<Draw>()).filter(|_| count > 0) else { return };
        let arguments = Arguments { from: given.address, to: draws.address(), stride: given.stride, count };
        self.pending |= Flush::INVALIDATE_VECTOR;
        self.run_kernel(Kernel::WidenMeshDraws, &arguments, [count, 1, 1]);
        self.pending |= Flush::WAIT_COMPUTE | Flush::HOLD_PREFETCH | Flush::INVALIDATE_SCALAR;
        self.draw_meshes_indirectly(Indirect { address: draws.address(), stride: size_of::<Draw>() as u32, ..given });
    }
}

/// `vkCmdDrawMeshTasksEXT`
#[inline]
pub fn draw(cmd: &mut CommandBuffer, x: u32, y: u32, z: u32) {
    cmd.draw_meshes([x, y, z], None);
}

/// `vkCmdDrawMeshTasksIndirectEXT`
pub fn indirect(cmd: &mut CommandBuffer, buffer: &Buffer, offset: u64, count: u32, stride: u32) {
    cmd.draw_meshes_indirectly(Indirect::new(buffer, offset, count, stride));
}

/// `vkCmdDrawMeshTasksIndirectCountEXT`
pub fn counted(
    cmd: &mut CommandBuffer,
    buffer: &Buffer,
    offset: u64,
    counter: &Buffer,
    counter_offset: u64,
    most: u32,
    stride: u32,
) {
    cmd.draw_meshes_indirectly(Indirect::new(buffer, offset, most, stride).counted_by(counter, counter_offset));
}

/// `vkCmdDrawMeshTasksNV`
pub fn draw_row(cmd: &mut CommandBuffer, tasks: u32, first_task: u32) {
    let draws = cmd.upload(&[Draw { first_task, ..Draw::zeroed() }]);
    cmd.draw_meshes([tasks, 1, 1], Some(draws));
}

/// `vkCmdDrawMeshTasksIndirectNV`
pub fn indirect_rows(cmd: &mut CommandBuffer, buffer: &Buffer, offset: u64, count: u32, stride: u32) {
    cmd.draw_rows_indirectly(Indirect::new(buffer, offset, count, stride));
}

/// `vkCmdDrawMeshTasksIndirectCountNV`
pub fn counted_rows(
    cmd: &mut CommandBuffer,
    buffer: &Buffer,
    offset: u64,
    counter: &Buffer,
    counter_offset: u64,
    most: u32,
    stride: u32,
) {
    cmd.draw_rows_indirectly(Indirect::new(buffer, offset, most, stride).counted_by(counter, counter_offset));
}
