//! What a ring's packets make certain, at each gate of its pipeline.

use std::collections::VecDeque;
use std::sync::Arc;

use ochre_hw::pm4::{AcquireMem, DmaData, Engine, Event, Opcode, ReleaseMem, WaitCounter, WaitStage};
use parking_lot::{MappedMutexGuard, MutexGuard};

use super::client::{Gate, Unit};
use super::knowledge::{Cache, Knowledge, Moment};
use super::rules::{Access, Command};
use super::tracker::Tracker;
use crate::command::RingId;
use crate::memory::ADDRESS_MASK;

/// A pixel-wait-sync acquire counts back in six bits.
const REMEMBERED_RELEASES: usize = 64;

/// One ring's state, which lasts from one of its jobs to the next.
pub(super) struct Pipeline {
    /// The packet that is running.
    pub command: Command,
    gates: [Knowledge; Gate::COUNT],
    /// Events reach the end of the pipe in order, so each vouches for those before.
    end_of_pipe: Knowledge,
    /// For each [`WaitCounter`], latest first.
    releases: [VecDeque<Knowledge>; 3],
    /// The job's last access by each unit.
    pub latest: [Option<Access>; Unit::COUNT],
    /// Whether the packet's shaders have used atomics where those of an unfinished packet did. They may then have
    /// ordered their other accesses themselves, as RADV's do in updating an acceleration structure.
    pub synchronises_itself: bool,
    /// Memory that the hardware itself hands from wave to wave: the attribute ring.
    pub managed: std::ops::Range<u64>,
}

/// The units whose work an event waits for. None waits for the DMA engine.
fn drained_by(event: Event) -> &'static [Unit] {
    use Unit::*;
    match event {
        Event::CS_PARTIAL_FLUSH | Event::CS_DONE => &[Compute],
        Event::VS_PARTIAL_FLUSH => &[Geometry],
        Event::PS_PARTIAL_FLUSH | Event::PS_DONE => &[Geometry, Pixel],
        Event::BOTTOM_OF_PIPE_TS => &[Compute, Geometry, Pixel, Posted],
        Event::FLUSH_AND_INV_CB_DATA_TS => &[Compute, Geometry, Pixel, Posted, Color],
        Event::FLUSH_AND_INV_DB_DATA_TS => &[Compute, Geometry, Pixel, Posted, Depth],
        Event::CACHE_FLUSH_TS | Event::CACHE_FLUSH_AND_INV_TS => &[Compute, Geometry, Pixel, Posted, Color, Depth],
        _ => &[],
    }
}

/// `flags` are in the order of [`Cache`].
fn invalidate(known: &mut Knowledge, flags: [bool; 5]) {
    let caches = [Cache::Code, Cache::Scalar, Cache::Vector, Cache::L1, Cache::L2].into_iter().zip(flags);
    caches.filter(|&(_, is_set)| is_set).for_each(|(cache, _)| known.invalidate(cache));
}

impl Gate {
    pub fn of(engine: Engine) -> Self {
        if engine == Engine::PFP { Self::Prefetcher } else { Self::Engine }
    }
}

impl Pipeline {
    pub fn new(ring: RingId, number: usize) -> Self {
        let command = Command { moment: Moment { ring: number, time: 0 }, ring, opcode: Opcode::NOP, address: 0 };
        let (gates, end_of_pipe, releases, latest, synchronises_itself, managed) = Default::default();
        Self { command, gates, end_of_pipe, releases, latest, synchronises_itself, managed }
    }

    pub fn start(&mut self, known: &Knowledge) {
        self.latest = Default::default();
        self.hold(Gate::Prefetcher, known);
    }

    /// A compute ring has no prefetch parser, so its engine does that work too.
    fn place(&self, gate: Gate) -> usize {
        (if self.command.ring.has_graphics() { gate } else { gate.max(Gate::Engine) }) as usize
    }

    pub fn known_at(&self, gate: Gate) -> &Knowledge {
        &self.gates[self.place(gate)]
    }

    fn from(&mut self, gate: Gate) -> impl Iterator<Item = &mut Knowledge> {
        self.gates[gate as usize..Gate::Packet as usize].iter_mut()
    }

    fn hold(&mut self, gate: Gate, known: &Knowledge) {
        self.from(gate).for_each(|own| own.learn(known));
    }

    fn wait(&mut self, gate: Gate, units: &[Unit]) {
        let moment = self.command.moment;
        self.from(gate).for_each(|known| known.finish(units, moment));
    }

    /// What is certain once `event` has gone through.
    fn after(&self, event: Event) -> Knowledge {
        let (mut known, units) = (self.known_at(Gate::Engine).clone(), drained_by(event));
        known.finish(units, self.command.moment);
        if units.contains(&Unit::Posted) {
            known.learn(self.known_at(Gate::Color));
            known.learn(&self.end_of_pipe);
        }
        known
    }

    /// The kernel ends each job with this event, but the next job does not wait for it.
    pub fn fence(&mut self) -> Knowledge {
        self.end_of_pipe = self.after(Event::CACHE_FLUSH_AND_INV_TS);
        self.end_of_pipe.clone()
    }

    /// An access of this job that is not `known` to have finished.
    pub fn unfinished(&self, known: &Knowledge) -> Option<Access> {
        self.latest.into_iter().flatten().find(|access| !known.has_finished(access.awaited_as(), access.command.moment))
    }
}

/// A ring's handle on the tracker, for one job.
#[derive(Clone, Copy)]
pub struct Timeline<'t> {
    pub(super) tracker: &'t Tracker,
    pub(super) ring: usize,
    pub(super) submitted: Moment,
}

impl Timeline<'_> {
    fn pipeline(&self) -> MappedMutexGuard<'_, Pipeline> {
        MutexGuard::map(self.tracker.state.lock(), |state| state.pipeline(self.ring))
    }

    /// Comes before each packet that may touch memory or wait.
    pub fn begin(&self, opcode: Opcode, address: u64) {
        let mut pipeline = self.pipeline();
        let moment = Moment { ring: self.ring, time: pipeline.command.moment.time + 1 };
        pipeline.command = Command { moment, opcode, address, ..pipeline.command };
        pipeline.synchronises_itself = false;
        // Each of the two does one thing at a time.
        pipeline.wait(Gate::Prefetcher, &[Unit::Prefetcher]);
        pipeline.wait(Gate::Engine, &[Unit::Engine]);
    }

    pub fn set_attribute_ring(&self, addresses: std::ops::Range<u64>) {
        self.pipeline().managed = addresses;
    }

    pub fn event(&self, event: Event) {
        self.pipeline().wait(Gate::Engine, drained_by(event));
    }

    pub fn hold_prefetcher(&self) {
        let mut pipeline = self.pipeline();
        let known = pipeline.known_at(Gate::Engine).clone();
        pipeline.hold(Gate::Prefetcher, &known);
    }

    pub fn dma(&self, packet: &DmaData) {
        let (mut pipeline, gate) = (self.pipeline(), Gate::of(packet.engine));
        let mut known = pipeline.known_at(gate).clone();
        known.finish(if packet.raw_wait { &[Unit::Dma] } else { &[] }, pipeline.command.moment);
        pipeline.gates[Gate::Packet as usize] = known;
        // A compute ring's packet has no such bit, and RADV counts on its always waiting.
        let waits = packet.sync || !pipeline.command.ring.has_graphics();
        pipeline.wait(gate, if waits { &[Unit::Dma] } else { &[] });
    }

    /// Leaves at [`Gate::Packet`] what is certain when the packet's data is written.
    pub fn release(&self, packet: &ReleaseMem) {
        let mut pipeline = self.pipeline();
        let mut known = pipeline.after(packet.event);
        invalidate(&mut known, [false, packet.glk_inv, packet.glv_inv, packet.gl1_inv, packet.gl2_inv]);
        let counter = WaitCounter::of(packet.event);
        if counter == WaitCounter::TIMESTAMP {
            pipeline.end_of_pipe = known.clone();
        }
        if packet.pws_enable {
            let releases = &mut pipeline.releases[usize::from(counter.0)];
            releases.truncate(REMEMBERED_RELEASES - 1);
            releases.push_front(known.clone());
        }
        known.finish(&[Unit::Posted], pipeline.command.moment);
        pipeline.gates[Gate::Packet as usize] = known;
    }

    /// Returns false if the release that it waits for was never made.
    pub fn acquire(&self, packet: &AcquireMem) -> bool {
        let mut pipeline = self.pipeline();
        let gate = match packet.pws_stage {
            _ if !packet.pws_enable => Gate::of(if packet.in_me { Engine::ME } else { Engine::PFP }),
            WaitStage::PFP => Gate::Prefetcher,
            WaitStage::ME => Gate::Engine,
            WaitStage::PRE_SHADER => Gate::Shaders,
            WaitStage::PRE_DEPTH => Gate::Depth,
            WaitStage::PRE_PIXEL_SHADER => Gate::PixelShaders,
            _ => Gate::Color,
        };
        let awaited = match packet.pws_enable {
            true => pipeline
                .releases
                .get(usize::from(packet.pws_counter.0))
                .and_then(|all| all.get(packet.pws_count as usize)),
            false => Some(pipeline.known_at(Gate::Engine)),
        };
        let Some(mut known) = awaited.cloned() else { return false };
        // Only the command processor can act on caches.
        if gate <= Gate::Engine {
            let caches = packet.caches;
            known.learn(pipeline.known_at(gate));
            invalidate(
                &mut known,
                [caches.gli_inv != 0, caches.glk_inv, caches.glv_inv, caches.gl1_inv, caches.gl2_inv],
            );
        }
        pipeline.hold(gate, &known);
        true
    }

    /// Comes before the packet writes `words` from `gate`. Whoever sees them knows that `units` have finished.
    pub fn signal(&self, words: impl Iterator<Item = (u64, u32)>, gate: Gate, units: &[Unit]) {
        let state = &mut *self.tracker.state.lock();
        let pipeline = state.pipeline(self.ring);
        let mut known = pipeline.known_at(gate).clone();
        known.finish(units, pipeline.command.moment);
        state.host.learn(&known);
        let known = Arc::new(known);
        state.signals.extend(words.map(|(address, word)| (address & ADDRESS_MASK, (word, known.clone()))));
    }

    /// `gate` has waited until it saw `word` at `address`. If no packet wrote that, the host may have.
    pub fn observe(&self, address: u64, word: u32, gate: Gate) {
        let state = &mut *self.tracker.state.lock();
        let signal = state.signals.get(&(address & ADDRESS_MASK)).filter(|(written, _)| *written == word);
        let known = signal.map_or(&state.host, |(_, known)| known).clone();
        state.pipeline(self.ring).hold(gate, &known);
    }

    /// The engine has waited for whatever was last signalled at `address`, if anything was.
    pub fn take_over(&self, address: u64) {
        let state = &mut *self.tracker.state.lock();
        if let Some((_, known)) = state.signals.remove(&(address & ADDRESS_MASK)) {
            state.pipeline(self.ring).hold(Gate::Engine, &known);
        }
    }
}
