//! `vkCmdTraceRays` and its indirect forms. The shaders read the tables and the size from memory in every case.

use std::mem::offset_of;

use ash::vk::{self, StridedDeviceAddressRegionKHR as Region};
use ochre_ir::abi::UserData;
use ochre_rays::function::{Launch, Table, Tables, WAVE_SIZE};
use ochre_rays::pipeline::TILE;

use super::pipeline::Launcher;
use crate::Error;
use crate::boundary::In;
use crate::command::CommandBuffer;
use crate::command::bindings::BindPoint;
use crate::command::compute::Grid;

#[derive(Default)]
pub struct RayState {
    pub launcher: Option<&'static Launcher>,
    stack_bytes: u32,
}

/// `vkCmdSetRayTracingPipelineStackSizeKHR`
pub fn set_stack_size(cmd: &mut CommandBuffer, bytes: u32) {
    cmd.rays.stack_bytes = bytes;
}

fn upload_tables(cmd: &mut CommandBuffer, [generation, miss, hit, callable]: [In<Region>; 4]) -> u64 {
    let [miss, hit, callable] = [miss, hit, callable].map(|region| Table {
        address: region.device_address,
        bytes: region.size,
        stride: region.stride,
    });
    cmd.upload(&[Tables {
        ray_generation: generation.device_address,
        ray_generation_bytes: generation.size,
        miss,
        hit,
        callable,
    }])
}

fn launch(cmd: &mut CommandBuffer, tables: u64, size: u64, grid: Grid, is_linear: bool) {
    let Some(launcher) = cmd.rays.launcher else {
        return cmd.fail(Error::UNKNOWN.because("rays were traced with no ray-tracing pipeline bound"));
    };
    let mut bound = |data| cmd.user_register(BindPoint::Rays, data, launcher.sizes);
    let arguments = Launch {
        push_constants: std::array::from_fn(|word| bound(UserData::PushWord(word as u8))),
        sets: std::array::from_fn(|set| bound(UserData::Set(set as u8))),
        dynamic_buffers: bound(UserData::DynamicBuffers),
        traversal: launcher.traversal,
        tables,
        size,
        skipped: launcher.skipped,
        is_linear: is_linear.into(),
    };
    let stack_bytes = launcher.stack_bytes.unwrap_or(cmd.rays.stack_bytes).saturating_add(launcher.own_stack_bytes);
    let scratch =
        stack_bytes.max(1).saturating_mul(WAVE_SIZE).checked_next_multiple_of(cmd.device.chip().scratch_granule());
    cmd.needs.scratch_bytes_per_wave = cmd.needs.scratch_bytes_per_wave.max(scratch.unwrap_or(u32::MAX));
    let pointer = cmd.upload(&[arguments]) as u32;
    cmd.run_program(&launcher.prolog, &[pointer], grid);
}

/// `vkCmdTraceRaysKHR`
pub fn trace(
    cmd: &mut CommandBuffer,
    generation: In<Region>,
    miss: In<Region>,
    hit: In<Region>,
    callable: In<Region>,
    width: u32,
    height: u32,
    depth: u32,
) {
    let (tables, size) = (upload_tables(cmd, [generation, miss, hit, callable]), [width, height, depth]);
    // Tiles would leave most lanes of a single row idle.
    let is_linear = height == 1;
    let tile = if is_linear { [WAVE_SIZE, 1, 1] } else { TILE };
    let (groups, size) = (std::array::from_fn(|axis| size[axis].div_ceil(tile[axis])), cmd.upload(&size));
    launch(cmd, tables, size, Grid::Groups(groups), is_linear);
}

/// `vkCmdTraceRaysIndirectKHR`
pub fn trace_indirect(
    cmd: &mut CommandBuffer,
    generation: In<Region>,
    miss: In<Region>,
    hit: In<Region>,
    callable: In<Region>,
    size: u64,
) {
    let tables = upload_tables(cmd, [generation, miss, hit, callable]);
    launch(cmd, tables, size, Grid::InvocationsAt(size), false);
}

/// `vkCmdTraceRaysIndirect2KHR`
pub fn trace_indirect2(cmd: &mut CommandBuffer, command: u64) {
    let size = command + offset_of!(vk::TraceRaysIndirectCommand2KHR, width) as u64;
    launch(cmd, command, size, Grid::InvocationsAt(size), false);
}
