//! Command buffers.
//!
//! Recording writes packets straight into GPU memory. It takes no lock and allocates nothing, except when it outgrows
//! the memory that the buffer had last time. State and cache flushes are held back until a command needs them.

mod arena;
pub mod barrier;
pub mod bindings;
pub mod compute;
pub mod conditional;
pub mod flush;
pub mod image;
pub mod pool;
pub mod stream;
pub mod transfer;

use ash::vk;
use bytemuck::Pod;
use ochre_winsys::{Engine, Span};

use crate::boundary::In;
use crate::debug::trail::{Kept, Trail};
use crate::descriptor::buffer::MAX_DESCRIPTOR_BUFFERS;
use crate::device::Device;
use crate::graph::LinkedGraph;
use crate::graphics::Graphics;
use crate::graphics::gang::Gang;
use crate::pipeline::{Kind, Pipeline};
use crate::preamble::Needs;
use crate::rays::launch::RayState;
use crate::{Error, Result};
use arena::Arena;
use bindings::{BindPoint, Bindings, PushConstants};
use compute::ComputeState;
use conditional::Condition;
use flush::Flush;
use stream::Stream;

/// Of uploaded data. The scalar unit may read up to the next multiple.
const UPLOAD_ALIGNMENT: usize = 64;

pub struct CommandBuffer {
    pub device: &'static Device,
    pub stream: Stream,
    pub needs: Needs,
    /// What must happen before the next command that touches memory.
    pub pending: Flush,
    /// An event or marker may be on its way to the end of the pipe, where a wait for shaders does not cover it.
    has_late_write: bool,
    pub condition: Condition,
    pub graphics: Graphics,
    pub graph: Option<&'static LinkedGraph>,
    pub gang: Gang,
    pub rays: RayState,
    /// How many queries of pipeline statistics are active.
    pub statistics_queries: u32,
    /// While recording, on the simulator or with `OCHRE_DEBUG=hang`.
    pub trail: Option<Box<Trail>>,
    /// What the trail has become.
    pub recording: Option<Kept>,
    is_secondary: bool,
    uploads: Arena,
    upload_space: Span<'static>,
    push_constants: PushConstants,
    bindings: [Bindings; BindPoint::COUNT],
    /// Their 32-bit addresses.
    descriptor_buffers: [u32; MAX_DESCRIPTOR_BUFFERS],
    compute: ComputeState,
}

impl CommandBuffer {
    pub fn new(device: &'static Device, engine: Engine, is_secondary: bool) -> Self {
        Self {
            device,
            stream: Stream::new(&device.heaps.commands, engine),
            needs: Needs::default(),
            pending: Flush::empty(),
            has_late_write: false,
            condition: Condition::default(),
            graphics: Graphics::default(),
            graph: None,
            gang: Gang::new(&device.heaps.commands),
            rays: RayState::default(),
            statistics_queries: 0,
            trail: None,
            recording: None,
            is_secondary,
            uploads: Arena::new(&device.heaps.commands),
            upload_space: Span::EMPTY,
            push_constants: PushConstants::default(),
            bindings: Default::default(),
            descriptor_buffers: [0; _],
            compute: ComputeState::default(),
        }
    }

    fn reset(&mut self, release: bool) {
        self.recording = None;
        self.stream.reset(release);
        self.uploads.reset(release);
        self.upload_space = Span::EMPTY;
        self.needs = Needs::default();
        (self.pending, self.has_late_write) = (Flush::empty(), false);
        self.push_constants.uploaded = None;
        self.bindings.iter_mut().for_each(Bindings::reset);
        (self.condition, self.graphics, self.statistics_queries) = Default::default();
        self.graph = None;
        self.gang.reset(release);
        self.rays = RayState::default();
        self.compute = ComputeState::default();
    }

    /// Makes `vkEndCommandBuffer` fail.
    pub fn fail(&mut self, error: Error) {
        self.stream.fail(error);
    }

    /// The value, or else `None` after noting the error.
    pub fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        result.inspect_err(|&error| self.fail(error)).ok()
    }

    #[inline]
    pub fn flush(&mut self) {
        if !self.pending.is_empty() {
            self.flush_pending();
        }
    }

    fn flush_pending(&mut self) {
        let mut flush = std::mem::take(&mut self.pending);
        if self.has_late_write && flush.contains(Flush::WAIT_COMPUTE) {
            self.wait_for_end_of_pipe();
        }
        if flush.contains(Flush::WAIT_DRAWS) {
            self.wait_for_tasks();
            flush.set(Flush::WAIT_DRAWS, std::mem::take(&mut self.graphics.is_busy));
        }
        flush.emit(&mut self.stream);
        self.gang.is_behind = true;
    }

    /// Follows each dispatch and draw.
    #[inline]
    pub fn after_launch(&mut self) {
        if self.device.synchronous {
            self.pending = Flush::all();
        }
    }

    /// Memory for data that the recorded commands read. It lasts until the buffer is reset.
    #[inline(always)]
    pub fn allocate(&mut self, bytes: usize) -> Option<Span<'static>> {
        let bytes = bytes.next_multiple_of(UPLOAD_ALIGNMENT);
        if self.upload_space.bytes() < bytes {
            self.open_upload_chunk(bytes)?;
        }
        self.upload_space.take(bytes)
    }

    #[cold]
    fn open_upload_chunk(&mut self, bytes: usize) -> Option<()> {
        let chunk = self.uploads.next(bytes);
        self.check(chunk).map(|chunk| self.upload_space = chunk)
    }

    /// The GPU address of a copy of `data`, or zero if recording has failed.
    #[inline]
    pub fn upload<T: Pod>(&mut self, data: &[T]) -> u64 {
        self.allocate(size_of_val(data)).inspect(|space| space.write(0, data)).map_or(0, Span::address)
    }
}

/// `vkBeginCommandBuffer`. The GPU never writes to a command buffer's packets, so any may be pending many times at once.
pub fn begin(cmd: &mut CommandBuffer, info: In<vk::CommandBufferBeginInfo>) -> Result {
    cmd.reset(false);
    cmd.trail = Trail::if_useful(cmd.device)?;
    // SAFETY: only a primary command buffer ignores it.
    if let Some(inherited) = cmd.is_secondary.then(|| unsafe { info.inheritance_info() }).flatten() {
        cmd.statistics_queries = (!inherited.pipeline_statistics.is_empty()).into();
        cmd.inherit(inherited, info.flags.contains(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE));
    }
    Ok(())
}

/// `vkEndCommandBuffer`
pub fn end(cmd: &mut CommandBuffer) -> Result {
    cmd.end_trail();
    // The barriers of later command buffers would not know of it.
    if cmd.has_late_write {
        cmd.wait_for_end_of_pipe();
    }
    cmd.flush();
    cmd.disband_gang();
    cmd.stream.finish().and(cmd.gang.stream.finish()).inspect(|()| cmd.keep_trail())
}

/// `vkResetCommandBuffer`
pub fn reset(cmd: &mut CommandBuffer, flags: vk::CommandBufferResetFlags) -> Result {
    cmd.reset(flags.contains(vk::CommandBufferResetFlags::RELEASE_RESOURCES));
    Ok(())
}

/// `vkCmdExecuteCommands`
pub fn execute(cmd: &mut CommandBuffer, secondaries: In<[vk::CommandBuffer]>) {
    cmd.flush();
    cmd.wait_for_tasks();
    for secondary in secondaries.objects().flatten() {
        cmd.mark_copy(secondary);
        cmd.stream.append(&secondary.stream);
        cmd.gang.stream.append(&secondary.gang.stream);
        cmd.needs = cmd.needs.and(secondary.needs);
    }
    cmd.compute.forget_registers();
    cmd.graphics.forget_registers();
    cmd.gang.is_behind = true;
}

/// `vkCmdBindPipeline`
pub fn bind_pipeline(cmd: &mut CommandBuffer, point: vk::PipelineBindPoint, pipeline: &'static Pipeline) {
    if cmd.trail.is_some() {
        cmd.mark_binding(point, pipeline);
    }
    match &pipeline.kind {
        Kind::Compute(pipeline) => cmd.compute.bind(pipeline),
        Kind::Graph(pipeline) => cmd.graph = pipeline.linked.as_ref(),
        Kind::Graphics(pipeline) => cmd.graphics.bind(pipeline),
        Kind::Rays(pipeline) => cmd.rays.launcher = pipeline.launcher.as_ref(),
        Kind::GraphicsLibrary(_) => cmd.fail(Error::UNKNOWN.because("a pipeline library was bound")),
    }
}

/// `vkCmdSetDeviceMask`. A group has one device, so there is one valid mask.
pub fn set_device_mask(_: &mut CommandBuffer, _: u32) {}
