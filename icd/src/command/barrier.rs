//! Pipeline barriers, and words that the GPU writes or waits for.
//!
//! Caches are flushed whole, and no resource has a layout or an owner that the hardware cares about. So a barrier comes
//! down to its stages and accesses.

use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stages};
use ochre_hw::pm4::{Event, ReleaseData, WaitStage};
use ochre_winsys::Engine;

use super::CommandBuffer;
use super::flush::{self, Flush};
use crate::boundary::In;
use crate::buffer::Buffer;

/// The union of a command's barriers.
#[derive(Clone, Copy, Default)]
pub struct Dependency {
    pub after: Stages,
    writes: Access,
    reads: Access,
}

impl Dependency {
    #[inline]
    pub fn new(info: In<vk::DependencyInfo>) -> Self {
        let memory =
            info.memory_barriers().iter().map(|it| (it.src_stage_mask, it.src_access_mask, it.dst_access_mask));
        let buffers =
            info.buffer_memory_barriers().iter().map(|it| (it.src_stage_mask, it.src_access_mask, it.dst_access_mask));
        let images =
            info.image_memory_barriers().iter().map(|it| (it.src_stage_mask, it.src_access_mask, it.dst_access_mask));
        memory.chain(buffers).chain(images).fold(Self::default(), Self::and)
    }

    /// From the barriers of Vulkan 1.0, whose flags have the same bits.
    pub fn legacy(
        after: vk::PipelineStageFlags,
        memory: &[vk::MemoryBarrier],
        buffers: &[vk::BufferMemoryBarrier],
        images: &[vk::ImageMemoryBarrier],
    ) -> Self {
        let memory = memory.iter().map(|it| [it.src_access_mask, it.dst_access_mask]);
        let buffers = buffers.iter().map(|it| [it.src_access_mask, it.dst_access_mask]);
        let images = images.iter().map(|it| [it.src_access_mask, it.dst_access_mask]);
        let accesses =
            memory.chain(buffers).chain(images).map(|pair| pair.map(|it| Access::from_raw(it.as_raw().into())));
        let start = Self { after: widen(after), ..Self::default() };
        accesses.fold(start, |sum, [writes, reads]| sum.and((Stages::NONE, writes, reads)))
    }

    /// From a subpass dependency.
    pub fn narrow(after: vk::PipelineStageFlags, writes: vk::AccessFlags, reads: vk::AccessFlags) -> Self {
        Self::legacy(after, &[vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(reads)], &[], &[])
    }

    pub fn and(self, (after, writes, reads): (Stages, Access, Access)) -> Self {
        Self { after: self.after | after, writes: self.writes | writes, reads: self.reads | reads }
    }

    pub fn visibility(self) -> Flush {
        Flush::between(self.writes, self.reads)
    }

    #[inline]
    pub fn flush(self) -> Flush {
        Flush::after(self.after) | self.visibility()
    }
}

pub fn widen(stages: vk::PipelineStageFlags) -> Stages {
    Stages::from_raw(stages.as_raw().into())
}

impl CommandBuffer {
    /// Writes a word once earlier commands have passed `stages`. Later commands do not wait for it.
    pub fn write_after(&mut self, stages: Stages, address: u64, value: u32) {
        self.flush();
        if Flush::after(stages).is_empty() {
            self.stream.write_word(address, value);
        } else {
            self.write_at_end_of_pipe(ReleaseData::VALUE_32, address, value);
            self.has_late_write = true;
        }
    }

    /// Such writes land in the order in which they are recorded.
    pub fn write_at_end_of_pipe(&mut self, data_select: ReleaseData, address: u64, value: u32) {
        self.wait_for_tasks();
        flush::write_at_end_of_pipe(&mut self.stream, data_select, address, value);
    }

    /// Has later commands wait for those writes, and for the counters that queries have sampled.
    pub fn wait_for_end_of_pipe(&mut self) {
        self.has_late_write = false;
        match self.stream.engine() {
            Engine::Graphics => {
                flush::drain(&mut self.stream, Event::BOTTOM_OF_PIPE_TS, WaitStage::PFP, Default::default())
            }
            Engine::Compute => {
                let word = self.upload(&[0u32]);
                flush::drain_compute_ring(&mut self.stream, word);
            }
        }
    }
}

/// `vkCmdPipelineBarrier`
pub fn barrier(
    cmd: &mut CommandBuffer,
    after: vk::PipelineStageFlags,
    _: vk::PipelineStageFlags,
    _: vk::DependencyFlags,
    memory: In<[vk::MemoryBarrier]>,
    buffers: In<[vk::BufferMemoryBarrier]>,
    images: In<[vk::ImageMemoryBarrier]>,
) {
    cmd.pending |= Dependency::legacy(after, &memory, &buffers, &images).flush();
}

/// `vkCmdPipelineBarrier2`
pub fn barrier2(cmd: &mut CommandBuffer, info: In<vk::DependencyInfo>) {
    cmd.pending |= Dependency::new(info).flush();
}

/// `vkCmdWriteBufferMarkerAMD`
pub fn write_marker(cmd: &mut CommandBuffer, stage: vk::PipelineStageFlags, buffer: &Buffer, offset: u64, marker: u32) {
    write_marker2(cmd, widen(stage), buffer, offset, marker);
}

/// `vkCmdWriteBufferMarker2AMD`
pub fn write_marker2(cmd: &mut CommandBuffer, stages: Stages, buffer: &Buffer, offset: u64, marker: u32) {
    cmd.write_after(stages, buffer.address(offset), marker);
}
