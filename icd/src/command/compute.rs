//! Dispatches, of the application's pipelines and of the driver's own kernels.

use bytemuck::Pod;
use ochre_hw::pm4;
use ochre_hw::regs::{ComputeDispatchInitiator, ComputeStart, ComputeUserData, Register};
use ochre_ir::abi::UserData;
use ochre_winsys::Engine;

use super::CommandBuffer;
use super::bindings::BindPoint;
use crate::Error;
use crate::buffer::Buffer;
use crate::kernels::Kernel;
use crate::pipeline::ComputePipeline;
use crate::pipeline::program::Program;

/// The `SetBase` index of indirect arguments.
pub const ARGUMENT_BASE: u32 = 1;

/// How much to dispatch.
#[derive(Clone, Copy)]
pub enum Grid {
    Groups([u32; 3]),
    /// The GPU reads three counts of invocations here.
    InvocationsAt(u64),
}

#[derive(Default)]
pub struct ComputeState {
    pipeline: Option<&'static ComputePipeline>,
    /// The pipeline's program, while the registers describe it and hold its user data.
    ready: Option<&'static Program>,
    /// The code address of the program that the registers describe, or zero if that is not known.
    loaded: u64,
}

impl ComputeState {
    pub(super) fn bind(&mut self, pipeline: &'static ComputePipeline) {
        (self.pipeline, self.ready) = (Some(pipeline), None);
    }

    pub(super) fn user_data_changed(&mut self) {
        self.ready = None;
    }

    pub(super) fn forget_registers(&mut self) {
        (self.loaded, self.ready) = (0, None);
    }
}

impl CommandBuffer {
    /// Does all that comes before a dispatch of the bound pipeline.
    #[inline(always)]
    fn prepare_dispatch(&mut self) -> Option<&'static Program> {
        self.flush();
        self.compute.ready.or_else(|| self.load_compute_pipeline())
    }

    #[inline(never)]
    fn load_compute_pipeline(&mut self) -> Option<&'static Program> {
        let Some(ComputePipeline { program, sizes, .. }) = self.compute.pipeline else {
            self.fail(Error::UNKNOWN.because("a dispatch was recorded with no compute pipeline bound"));
            return None;
        };
        self.load(program);
        self.set_user_data(program, |cmd, data| cmd.user_register(BindPoint::Compute, data, *sizes));
        self.compute.ready = Some(program);
        self.compute.ready
    }

    pub fn forget_compute_registers(&mut self) {
        self.compute.forget_registers();
    }

    #[inline(always)]
    pub fn load(&mut self, program: &Program) {
        self.flush();
        if self.compute.loaded != program.address() {
            self.stream.emit(&program.packets);
            self.needs.scratch_bytes_per_wave = self.needs.scratch_bytes_per_wave.max(program.scratch_bytes_per_wave);
            (self.compute.loaded, self.compute.ready) = (program.address(), None);
        }
    }

    #[inline(always)]
    pub fn set_user_data(&mut self, program: &Program, value: impl FnMut(&mut Self, UserData) -> u32) {
        let place = self.stream.reserve_registers(ComputeUserData::REG, program.user_data.len());
        self.fill_user_registers(place, &program.user_data, value);
    }

    #[inline(always)]
    fn launch(&mut self, program: &Program, base: [u32; 3], count: [u32; 3]) {
        if let Some(register) = program.grid_size {
            self.stream.set_registers(register, &count);
        }
        if base == [0; 3] {
            self.launch_packet(pm4::DispatchDirect { groups: count, initiator: program.initiator() });
        } else {
            self.stream.set_registers(ComputeStart::REG, &base);
            let initiator = ComputeDispatchInitiator { force_start_at_000: false, ..program.initiator() };
            self.launch_packet(pm4::DispatchDirect { groups: std::array::from_fn(|i| base[i] + count[i]), initiator });
        }
        self.after_launch();
    }

    /// Runs a kernel on a grid of at least `invocations`, leaving the application's state as it was.
    pub fn run_kernel<T: Pod>(&mut self, kernel: Kernel, arguments: &T, invocations: [u32; 3]) {
        let device = self.device;
        let Some(program) = self.check(device.kernels.get(device, kernel)) else { return };
        let groups = std::array::from_fn(|i| invocations[i].div_ceil(program.workgroup_size[i]));
        self.run_program(program, bytemuck::cast_slice(std::slice::from_ref(arguments)), Grid::Groups(groups));
    }

    /// Runs one of the driver's own programs, with `words` as its push constants.
    #[inline(always)]
    pub fn run_program(&mut self, program: &Program, words: &[u32], grid: Grid) {
        self.load(program);
        // A kernel has no descriptor sets, so the one pointer that it can want is to its arguments.
        self.set_user_data(program, |cmd, data| match data {
            UserData::PushWord(word) => words[usize::from(word)],
            _ => cmd.upload(words) as u32,
        });
        self.compute.user_data_changed();
        let launch = |cmd: &mut Self| match grid {
            Grid::Groups(groups) => cmd.launch(program, [0; 3], groups),
            Grid::InvocationsAt(address) => cmd.launch_indirect(
                address,
                ComputeDispatchInitiator { use_thread_dimensions: true, ..program.initiator() },
            ),
        };
        self.unconditionally(|cmd| cmd.without_statistics(launch));
    }

    pub fn launch_indirect(&mut self, address: u64, initiator: ComputeDispatchInitiator) {
        match self.stream.engine() {
            Engine::Compute => self.launch_packet(pm4::DispatchIndirectCompute { address, initiator }),
            Engine::Graphics => {
                self.stream.compute_packet(pm4::SetBase { index: ARGUMENT_BASE, address });
                self.launch_packet(pm4::DispatchIndirect { offset: 0, initiator });
            }
        }
        self.after_launch();
    }
}

/// `vkCmdDispatch`
#[inline]
pub fn dispatch(cmd: &mut CommandBuffer, x: u32, y: u32, z: u32) {
    if let Some(program) = cmd.prepare_dispatch() {
        cmd.launch(program, [0; 3], [x, y, z]);
    }
}

/// `vkCmdDispatchBase`
pub fn dispatch_base(cmd: &mut CommandBuffer, base_x: u32, base_y: u32, base_z: u32, x: u32, y: u32, z: u32) {
    if let Some(program) = cmd.prepare_dispatch() {
        cmd.launch(program, [base_x, base_y, base_z], [x, y, z]);
    }
}

/// `vkCmdDispatchIndirect`
pub fn dispatch_indirect(cmd: &mut CommandBuffer, buffer: &Buffer, offset: u64) {
    let Some(program) = cmd.prepare_dispatch() else { return };
    let address = buffer.address(offset);
    if let Some(register) = program.grid_size {
        cmd.stream.packet(pm4::LoadShRegIndex { address, first_reg: register.offset(), pairs: false, count: 3 });
    }
    cmd.launch_indirect(address, program.initiator());
}
