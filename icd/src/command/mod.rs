//! Command buffers.
//!
//! Recording writes packets straight into GPU memory. It takes no lock and allocates nothing, except when it outgrows
//! the memory that the buffer had last time. State and cache flushes are held back until a command needs them.

mod arena;
pub mod barrier;
pub mod bindings;
pub mod compute;
pub mod flush;
pub mod image;
pub mod pool;
pub mod stream;
pub mod transfer;

use ash::vk;
use bytemuck::Pod;
use ochre_winsys::{Engine, Span};

use crate::boundary::In;
use crate::device::Device;
use crate::preamble::Needs;
use crate::{Error, Result};
use arena::Arena;
use bindings::{Bindings, PushConstants};
use compute::ComputeState;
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
    uploads: Arena,
    upload_space: Span<'static>,
    push_constants: PushConstants,
    compute_bindings: Bindings,
    compute: ComputeState,
}

impl CommandBuffer {
    fn new(device: &'static Device, engine: Engine) -> Self {
        Self {
            device,
            stream: Stream::new(&device.heaps.commands, engine),
            needs: Needs::default(),
            pending: Flush::empty(),
            uploads: Arena::new(&device.heaps.commands),
            upload_space: Span::EMPTY,
            push_constants: PushConstants::default(),
            compute_bindings: Bindings::default(),
            compute: ComputeState::default(),
        }
    }

    fn reset(&mut self, release: bool) {
        self.stream.reset(release);
        self.uploads.reset(release);
        self.upload_space = Span::EMPTY;
        self.needs = Needs::default();
        self.pending = Flush::empty();
        self.push_constants.uploaded = None;
        self.compute_bindings.reset();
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
            std::mem::take(&mut self.pending).emit(&mut self.stream);
        }
    }

    /// Memory for data that the recorded commands read. It lasts until the buffer is reset.
    #[inline]
    fn allocate(&mut self, bytes: usize) -> Option<Span<'static>> {
        let bytes = bytes.next_multiple_of(UPLOAD_ALIGNMENT);
        if self.upload_space.bytes() < bytes {
            let chunk = self.uploads.next(bytes);
            self.upload_space = self.check(chunk)?;
        }
        self.upload_space.take(bytes)
    }

    /// The GPU address of a copy of `data`, or zero if recording has failed.
    #[inline]
    pub fn upload<T: Pod>(&mut self, data: &[T]) -> u64 {
        self.allocate(size_of_val(data)).inspect(|space| space.write(0, data)).map_or(0, Span::address)
    }
}

/// `vkBeginCommandBuffer`. The GPU never writes to a command buffer, so any may be pending many times at once.
pub fn begin(cmd: &mut CommandBuffer, _: In<vk::CommandBufferBeginInfo>) -> Result {
    cmd.reset(false);
    Ok(())
}

/// `vkEndCommandBuffer`
pub fn end(cmd: &mut CommandBuffer) -> Result {
    cmd.flush();
    cmd.stream.finish()
}

/// `vkResetCommandBuffer`
pub fn reset(cmd: &mut CommandBuffer, flags: vk::CommandBufferResetFlags) -> Result {
    cmd.reset(flags.contains(vk::CommandBufferResetFlags::RELEASE_RESOURCES));
    Ok(())
}

/// `vkCmdExecuteCommands`
pub fn execute(cmd: &mut CommandBuffer, secondaries: In<[vk::CommandBuffer]>) {
    cmd.flush();
    for secondary in secondaries.objects().flatten() {
        cmd.stream.append(&secondary.stream);
        cmd.needs = cmd.needs.and(secondary.needs);
    }
    cmd.compute.forget_registers();
}

/// `vkCmdSetDeviceMask`. A group has one device, so there is one valid mask.
pub fn set_device_mask(_: &mut CommandBuffer, _: u32) {}
