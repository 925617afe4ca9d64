//! Waits and cache operations.
//!
//! Every unit of the GPU, the command processor included, reads and writes through L2, and the caches in front of it
//! write through. So within the GPU a write needs only waiting for, and a read only its own cache invalidating. L2
//! matters only to the host. The exceptions are the colour and depth caches, which every wait for draws empties.

use ash::vk::{AccessFlags2 as Access, PipelineStageFlags2 as Stages};
use ochre_hw::pm4::{self, CacheControl, Event, EventWrite, ReleaseData, WaitStage};
use ochre_winsys::Engine;

use super::stream::Stream;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flush: u32 {
        /// Waits for dispatches to finish.
        const WAIT_COMPUTE = 1;
        /// Keeps the graphics ring's prefetch parser, which reads indirect arguments, from running ahead.
        const HOLD_PREFETCH = 1 << 1;
        const INVALIDATE_CODE = 1 << 2;
        const INVALIDATE_SCALAR = 1 << 3;
        const INVALIDATE_VECTOR = 1 << 4;
        const WRITE_BACK_L2 = 1 << 5;
        /// Also writes back.
        const INVALIDATE_L2 = 1 << 6;
        /// Waits for draws to finish, and writes back and invalidates the colour and depth caches.
        const WAIT_DRAWS = 1 << 7;
    }
}

impl Flush {
    /// Makes writes that have reached L2 visible to shaders.
    pub const FOR_SHADERS: Self = Self::INVALIDATE_SCALAR.union(Self::INVALIDATE_VECTOR);
    const CACHES: Self = Self::WAIT_COMPUTE.union(Self::HOLD_PREFETCH).union(Self::WAIT_DRAWS).complement();

    /// Waits for earlier work in `stages`. The command processor's own transfers always finish before it goes on.
    #[inline]
    pub fn after(stages: Stages) -> Self {
        let runs_no_shader = Stages::TOP_OF_PIPE | Stages::HOST;
        let transfers = Stages::ALL_TRANSFER | Stages::COPY | Stages::BLIT | Stages::RESOLVE | Stages::CLEAR;
        let mut flush = Self::empty();
        flush.set(Self::WAIT_COMPUTE | Self::HOLD_PREFETCH, !runs_no_shader.contains(stages));
        flush.set(Self::WAIT_DRAWS, !(runs_no_shader | transfers | Stages::COMPUTE_SHADER).contains(stages));
        flush
    }

    /// Makes `writes` visible to `reads`.
    #[inline]
    pub fn between(writes: Access, reads: Access) -> Self {
        let bypass_shader_caches = Access::HOST_READ | Access::HOST_WRITE | Access::INDIRECT_COMMAND_READ;
        let mut flush = Self::empty();
        flush.set(Self::FOR_SHADERS, !bypass_shader_caches.contains(reads));
        flush.set(Self::HOLD_PREFETCH, reads.intersects(Access::INDIRECT_COMMAND_READ | Access::MEMORY_READ));
        flush.set(Self::WRITE_BACK_L2, reads.intersects(Access::HOST_READ | Access::HOST_WRITE));
        flush.set(Self::INVALIDATE_L2, writes.contains(Access::HOST_WRITE));
        let attachments = Access::COLOR_ATTACHMENT_READ
            | Access::COLOR_ATTACHMENT_WRITE
            | Access::DEPTH_STENCIL_ATTACHMENT_READ
            | Access::DEPTH_STENCIL_ATTACHMENT_WRITE;
        flush.set(
            Self::WAIT_DRAWS,
            (writes | reads).intersects(attachments | Access::MEMORY_READ | Access::MEMORY_WRITE),
        );
        flush
    }

    pub fn emit(self, stream: &mut Stream) {
        if self.contains(Self::WAIT_COMPUTE) {
            stream.packet(EventWrite::new(Event::CS_PARTIAL_FLUSH));
        }
        if self.contains(Self::WAIT_DRAWS) && stream.engine() == Engine::Graphics {
            drain(stream, Event::CACHE_FLUSH_AND_INV_TS, WaitStage::PFP, self.caches());
        } else if self.intersects(Self::CACHES) {
            // The prefetch parser waits for this packet too.
            stream.packet(pm4::AcquireMem::everywhere(self.caches()));
        } else if self.contains(Self::HOLD_PREFETCH) && stream.engine() == Engine::Graphics {
            stream.packet(pm4::PfpSyncMe::default());
        }
    }

    #[inline(always)]
    fn caches(self) -> CacheControl {
        // The metadata cache cannot write back without invalidating.
        let write_back = self.intersects(Self::WRITE_BACK_L2 | Self::INVALIDATE_L2);
        CacheControl {
            gli_inv: self.contains(Self::INVALIDATE_CODE).into(),
            glk_inv: self.contains(Self::INVALIDATE_SCALAR),
            glv_inv: self.contains(Self::INVALIDATE_VECTOR),
            gl1_inv: self.intersects(Self::FOR_SHADERS),
            gl2_inv: self.contains(Self::INVALIDATE_L2),
            gl2_wb: write_back,
            glm_wb: write_back,
            glm_inv: write_back,
            ..Default::default()
        }
    }
}

/// Holds `stage` back until `event` has gone through the whole pipeline, and then acts on `caches`.
pub fn drain(stream: &mut Stream, event: Event, stage: WaitStage, caches: CacheControl) {
    stream.packet(pm4::ReleaseMem { event, index: event.index(), pws_enable: true, ..Default::default() });
    let everywhere = pm4::AcquireMem::everywhere(caches);
    stream.packet(pm4::AcquireMem {
        pws_stage: stage,
        pws_enable: true,
        pws_enable2: true,
        poll_interval: 0,
        ..everywhere
    });
}

pub fn write_at_end_of_pipe(stream: &mut Stream, data_select: ReleaseData, address: u64, value: u32) {
    /// Sends the data once earlier writes are confirmed, and raises no interrupt.
    const AFTER_CONFIRMATION: u32 = 3;
    let (event, data, interrupt) = (Event::BOTTOM_OF_PIPE_TS, value.into(), AFTER_CONFIRMATION);
    let index = event.index();
    stream.packet(pm4::ReleaseMem { event, index, interrupt, data_select, address, data, ..Default::default() });
}

/// A compute ring cannot wait for an event itself, only for the `word` that one writes.
pub fn drain_compute_ring(stream: &mut Stream, word: u64) {
    stream.write_word(word, 0);
    write_at_end_of_pipe(stream, ReleaseData::VALUE_32, word, 1);
    stream.wait_for_word(word, 1);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_touches_l2() {
        assert_eq!(Flush::between(Access::SHADER_WRITE, Access::UNIFORM_READ), Flush::FOR_SHADERS);
        assert_eq!(Flush::between(Access::SHADER_WRITE, Access::INDIRECT_COMMAND_READ), Flush::HOLD_PREFETCH);
        assert_eq!(Flush::between(Access::TRANSFER_WRITE, Access::HOST_READ), Flush::WRITE_BACK_L2);
        assert_eq!(Flush::between(Access::HOST_WRITE, Access::SHADER_READ), Flush::FOR_SHADERS | Flush::INVALIDATE_L2);
    }
}
