//! `vkCmdTraceRays` and its indirect forms. The shaders read the tables and the size from memory in every case.

use std::mem::offset_of;

use ash::vk::{self, StridedDeviceAddressRegionKHR as Region};
use ochre_hw::regs::ComputeTmpringSize;
use ochre_ir::abi::UserData;
use ochre_rays::function::{Launch, Table, Tables, WAVE_SIZE};
use ochre_rays::pipeline::TILE;
use ochre_winsys::Span;

use super::pipeline::Launcher;
use crate::Error;
use crate::boundary::In;
use crate::command::CommandBuffer;
use crate::command::bindings::BindPoint;
use crate::command::compute::Grid;
use crate::command::flush::Flush;

#[derive(Default)]
pub struct RayState {
    pub launcher: Option<&'static Launcher>,
    stack_bytes: u32,
}

/// `vkCmdSetRayTracingPipelineStackSizeKHR`
pub fn set_stack_size(cmd: &mut CommandBuffer, bytes: u32) {
    cmd.rays.stack_bytes = bytes;
}

/// What a launch uploads. The application's own memory may stand in for the last two.
#[repr(C)]
struct Upload {
    launch: Launch,
    tables: Tables,
    size: [u32; 3],
}

/// Writes the start of one field of an [`Upload`].
macro_rules! put {
    ($upload:ident.$($field:ident).+ = $words:expr) => {
        $upload.write(offset_of!(Upload, $($field).+), $words)
    };
}

#[inline(always)]
fn put_tables(upload: Span, [generation, miss, hit, callable]: [In<Region>; 4]) -> u64 {
    let table =
        |region: In<Region>| Table { address: region.device_address, bytes: region.size, stride: region.stride };
    let tables = Tables {
        ray_generation: generation.device_address,
        ray_generation_bytes: generation.size,
        miss: table(miss),
        hit: table(hit),
        callable: table(callable),
    };
    put!(upload.tables = &[tables]);
    upload.address() + offset_of!(Upload, tables) as u64
}

/// Most of a [`Launch`] is room for push constants, of which only those that the pipeline has are written.
#[inline(always)]
fn launch(cmd: &mut CommandBuffer, upload: Span, tables: u64, size: u64, grid: Grid, is_linear: bool) {
    let Some(launcher) = cmd.rays.launcher else {
        return cmd.fail(Error::UNKNOWN.because("rays were traced with no ray-tracing pipeline bound"));
    };
    let (push_constants, sets) = cmd.bound_words(BindPoint::Rays, launcher.sizes);
    put!(upload.launch.push_constants = push_constants);
    put!(upload.launch.sets = sets);
    if launcher.sizes.dynamic_buffers > 0 {
        let table = cmd.user_register(BindPoint::Rays, UserData::DynamicBuffers, launcher.sizes);
        put!(upload.launch.dynamic_buffers = &[table]);
    }
    put!(upload.launch.traversal = &[launcher.traversal]);
    put!(upload.launch.tables = &[tables]);
    put!(upload.launch.size = &[size]);
    put!(upload.launch.skipped = &[launcher.skipped]);
    put!(upload.launch.is_linear = &[u32::from(is_linear)]);

    let stack_bytes = launcher.stack_bytes.unwrap_or(cmd.rays.stack_bytes).saturating_add(launcher.own_stack_bytes);
    if stack_bytes.max(1).saturating_mul(WAVE_SIZE) > cmd.needs.scratch_bytes_per_wave {
        grow_stack(cmd, stack_bytes.max(1));
    }
    cmd.run_program(&launcher.prolog, &[upload.address() as u32], grid);
}

/// The compiler keeps each frame within what a wave can have, but not their sum.
#[cold]
fn grow_stack(cmd: &mut CommandBuffer, bytes: u32) {
    let granule = cmd.device.chip().scratch_granule();
    let most = ((1 << ComputeTmpringSize::wavesize().1) - 1) * granule / WAVE_SIZE;
    if bytes > most {
        let cause = format_args!("each ray needs a stack of {bytes} bytes, and can have {most}");
        return cmd.fail(Error::OUT_OF_DEVICE_MEMORY.because(cause));
    }
    cmd.needs.scratch_bytes_per_wave = (bytes * WAVE_SIZE).next_multiple_of(granule);
}

/// Shaders read the arguments too, but a barrier for indirect reads leaves their caches alone.
fn launch_indirectly(cmd: &mut CommandBuffer, upload: Span, tables: u64, size: u64) {
    cmd.pending |= Flush::FOR_SHADERS;
    launch(cmd, upload, tables, size, Grid::InvocationsAt(size), false);
}

/// `vkCmdTraceRaysKHR`
#[inline]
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
    let Some(upload) = cmd.allocate(size_of::<Upload>()) else { return };
    let (tables, size) = (put_tables(upload, [generation, miss, hit, callable]), [width, height, depth]);
    // Tiles would leave most lanes of a single row idle.
    let is_linear = height == 1;
    let in_tiles = |tile: [u32; 3]| std::array::from_fn(|axis| size[axis].div_ceil(tile[axis]));
    let groups = if is_linear { in_tiles([WAVE_SIZE, 1, 1]) } else { in_tiles(TILE) };
    put!(upload.size = &size);
    launch(cmd, upload, tables, upload.address() + offset_of!(Upload, size) as u64, Grid::Groups(groups), is_linear);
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
    let Some(upload) = cmd.allocate(size_of::<Upload>()) else { return };
    let tables = put_tables(upload, [generation, miss, hit, callable]);
    launch_indirectly(cmd, upload, tables, size);
}

/// `vkCmdTraceRaysIndirect2KHR`
pub fn trace_indirect2(cmd: &mut CommandBuffer, command: u64) {
    let size = command + offset_of!(vk::TraceRaysIndirectCommand2KHR, width) as u64;
    let Some(upload) = cmd.allocate(size_of::<Upload>()) else { return };
    launch_indirectly(cmd, upload, command, size);
}
