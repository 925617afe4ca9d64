//! The rules that no Vulkan program on a right driver can reach.

use std::sync::Arc;

use ochre_hw::amdgpu::ip;
use ochre_hw::pm4::{AcquireMem, CacheControl, DmaData, Event, Opcode, ReleaseMem, WaitStage};

use super::*;
use crate::command::RingId;
use crate::fault::Result;
use crate::memory::View;

const GRAPHICS: RingId = RingId { ip: ip::GFX, index: 0 };
const COMPUTE: RingId = RingId { ip: ip::COMPUTE, index: 0 };
const DATA: u64 = 0x1_0000;

struct Rig {
    tracker: Arc<Tracker>,
    view: View,
}

fn shader() -> Client {
    Client::shader(Unit::Compute, Path::Vector)
}

fn invalidate_all(timeline: Timeline) {
    let caches = CacheControl { glv_inv: true, gl1_inv: true, gl2_inv: true, ..Default::default() };
    timeline.begin(Opcode::ACQUIRE_MEM, 0);
    assert!(timeline.acquire(&AcquireMem::everywhere(caches)));
}

fn drain(timeline: Timeline, event: Event) {
    timeline.begin(Opcode::RELEASE_MEM, 0);
    timeline.release(&ReleaseMem { event, pws_enable: true, ..Default::default() });
    assert!(timeline.acquire(&AcquireMem { pws_enable: true, pws_stage: WaitStage::PFP, ..Default::default() }));
}

#[track_caller]
fn assert_says(outcome: Result<()>, part: &str) {
    let message = outcome.expect_err(part).to_string();
    assert!(message.contains(part), "{message}");
}

impl Rig {
    fn new() -> Self {
        Self {
            tracker: Tracker::new(Rigour { is_warm: true, is_pedantic: false }),
            view: View::of_zeros(DATA, 8192).unwrap(),
        }
    }

    fn submit(&self, ring: RingId, is_held_back: bool) -> Submission {
        self.tracker.submit((1, ring), [ring].into_iter(), is_held_back)
    }

    /// Each access is a packet of its own.
    fn write(&self, timeline: Timeline, client: Client, offset: u64) -> Result<()> {
        timeline.begin(Opcode::NOP, 0);
        self.view.port_for(Some(timeline), client).write(DATA + offset, 1u16)
    }

    fn read(&self, timeline: Timeline, client: Client, offset: u64) -> Result<()> {
        timeline.begin(Opcode::NOP, 0);
        self.view.port_for(Some(timeline), client).read::<u16>(DATA + offset).map(drop)
    }
}

#[test]
fn single_bytes_conflict_even_across_pages() {
    let rig = Rig::new();
    let job = rig.submit(COMPUTE, false);
    let ring = job.start(COMPUTE).unwrap();
    [4095, 4093, 4097].into_iter().for_each(|offset| rig.write(ring, shader(), offset).unwrap());
    assert_says(rig.write(ring, shader(), 4098), "at 0x11002");
}

#[test]
fn a_job_follows_another_ring_s_only_if_it_was_held_back_or_submitted_after_its_end() {
    for (is_held_back, is_late) in [(false, false), (true, false), (false, true)] {
        let rig = Rig::new();
        let first = rig.submit(GRAPHICS, false);
        let early = rig.submit(COMPUTE, is_held_back);
        rig.write(first.start(GRAPHICS).unwrap(), Client::COLOR, 0).unwrap();
        first.finish().unwrap();
        let second = if is_late { rig.submit(COMPUTE, false) } else { early };
        assert_eq!(rig.write(second.start(COMPUTE).unwrap(), shader(), 0).is_ok(), is_held_back || is_late);
    }
}

#[test]
fn the_depth_cache_keeps_what_it_has_read_until_it_is_flushed() {
    for event in [Event::BOTTOM_OF_PIPE_TS, Event::CACHE_FLUSH_AND_INV_TS] {
        let rig = Rig::new();
        let job = rig.submit(GRAPHICS, false);
        let ring = job.start(GRAPHICS).unwrap();
        invalidate_all(ring);
        rig.read(ring, Client::DEPTH, 0).unwrap();
        drain(ring, Event::BOTTOM_OF_PIPE_TS);
        rig.write(ring, shader(), 0).unwrap();
        drain(ring, event);
        assert_eq!(rig.read(ring, Client::DEPTH, 0).is_ok(), event == Event::CACHE_FLUSH_AND_INV_TS);
    }
}

#[test]
fn an_invalidation_counts_only_after_the_wait() {
    let rig = Rig::new();
    let job = rig.submit(GRAPHICS, false);
    let ring = job.start(GRAPHICS).unwrap();
    assert_says(rig.read(ring, shader(), 4096), "may miss what the host wrote");
    rig.write(ring, shader(), 0).unwrap();
    invalidate_all(ring);
    ring.event(Event::CS_PARTIAL_FLUSH);
    assert_says(rig.read(ring, shader(), 0), "the vector cache");
    invalidate_all(ring);
    rig.read(ring, shader(), 0).unwrap();
}

#[test]
fn a_cache_that_is_not_taken_to_be_warm_is_stale_only_in_the_lines_that_were_read() {
    let rig = Rig { tracker: Tracker::new(Rigour::default()), ..Rig::new() };
    let job = rig.submit(COMPUTE, false);
    let ring = job.start(COMPUTE).unwrap();
    invalidate_all(ring);
    rig.read(ring, shader(), 0).unwrap();
    [126, 128].into_iter().for_each(|offset| rig.write(ring, shader(), offset).unwrap());
    ring.event(Event::CS_PARTIAL_FLUSH);
    rig.read(ring, shader(), 128).unwrap();
    assert_says(rig.read(ring, shader(), 126), "is not invalidated");
}

#[test]
fn accesses_with_glc_may_overlap_unless_they_are_taken_for_data() {
    for is_pedantic in [false, true] {
        let rig = Rig { tracker: Tracker::new(Rigour { is_warm: true, is_pedantic }), ..Rig::new() };
        let (job, coherent) = (rig.submit(COMPUTE, false), Client::shader(Unit::Compute, Path::Coherent));
        let ring = job.start(COMPUTE).unwrap();
        invalidate_all(ring);
        rig.write(ring, coherent, 0).unwrap();
        assert_eq!(rig.read(ring, coherent, 0).is_err(), is_pedantic);
        ring.event(Event::CS_PARTIAL_FLUSH);
        rig.read(ring, coherent, 0).unwrap();
    }
}

#[test]
fn dma_reads_its_own_writes_only_when_told_to_wait_and_must_not_outlive_its_job() {
    for raw_wait in [false, true] {
        let rig = Rig::new();
        let job = rig.submit(GRAPHICS, false);
        let ring = job.start(GRAPHICS).unwrap();
        invalidate_all(ring);
        rig.write(ring, Client::DMA, 0).unwrap();
        ring.dma(&DmaData { raw_wait, ..Default::default() });
        assert_eq!(rig.read(ring, Client::DMA, 0).is_ok(), raw_wait);
        assert_says(job.finish(), "the submission can end during");
    }
}
