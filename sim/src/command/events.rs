//! Events, releases and acquires, and the counters that events sample.

use std::fmt;

use ochre_hw::pm4::*;

use super::ensure_aligned;
use super::ring::Ring;
use crate::clock;
use crate::fault::{Result, ensure, fault};
use crate::order::Client;
use crate::statistics::Statistics;

#[derive(Default)]
pub struct Counters {
    pub packets: u64,
    pub dispatches: u64,
    pub draws: u64,
    /// Everything that the job has done.
    total: Statistics,
    /// What it did while counting was on.
    counted: Statistics,
    is_paused: bool,
}

impl Counters {
    pub fn add(&mut self, work: Statistics) {
        self.total += work;
        if !self.is_paused {
            self.counted += work;
        }
    }

    pub fn instructions(&self) -> u64 {
        self.total.instructions
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { packets, dispatches, draws, total: Statistics { waves, instructions, ray_nodes, .. }, .. } = self;
        write!(
            f,
            "{packets} packets, {dispatches} dispatches, {draws} draws, {waves} waves and {instructions} instructions"
        )?;
        if *ray_nodes > 0 {
            write!(f, ", which visited {ray_nodes} BVH nodes")?;
        }
        if *waves > 0 {
            let Statistics { vector_requests, scalar_requests, lds_requests, waits, cycles, busy_cycles, .. } =
                self.total;
            write!(f, ", with {vector_requests} vector requests, {scalar_requests} scalar requests, ")?;
            write!(f, "{lds_requests} LDS requests, {waits} waits and about {cycles} cycles, {busy_cycles} busy,")?;
        }
        Ok(())
    }
}

impl Ring<'_> {
    pub fn event(&mut self, packet: RawPacket) -> Result<()> {
        let EventWrite { event, index } = packet.parse()?;
        ensure!(event.name().is_some(), "event {event:?} is not modelled");
        ensure!(index == event.index(), "{event:?} needs index {}, not {index}", event.index());
        ensure!(!is_release(event), "{event:?} belongs in RELEASE_MEM");
        let address = || packet.parse::<EventWriteAddress>().map(|packet| packet.address);
        self.order(|timeline| timeline.event(event));
        match event {
            Event::PIPELINESTAT_START => self.counters.is_paused = false,
            Event::PIPELINESTAT_STOP => self.counters.is_paused = true,
            Event::SAMPLE_PIPELINESTAT => {
                let counted = self.counters.counted;
                let values =
                    if self.id.has_graphics() { counted.query_results() } else { &[counted.compute_invocations] };
                self.store_u64s(Client::POSTED, address()?, values)?;
            }
            Event::CS_PARTIAL_FLUSH => {}
            _ if !self.id.has_graphics() => return Err(fault!("a compute ring has no event {event:?}")),
            Event::PIXEL_PIPE_STAT_DUMP => self.write_occlusion_counts(address()?)?,
            _ => {}
        }
        Ok(())
    }

    /// The first render backend is credited with every sample. Bit 63 marks a count as written.
    pub fn write_occlusion_counts(&mut self, address: u64) -> Result<()> {
        (0..u64::from(self.job.chip.render_backends)).try_for_each(|backend| {
            let count = if backend == 0 { self.counters.total.samples_passed } else { 0 };
            self.store_u64s(Client::POSTED, address + 16 * backend, &[count | 1 << 63])
        })
    }

    pub fn release(&mut self, packet: ReleaseMem) -> Result<()> {
        let ReleaseMem { event, index, address, data, .. } = packet;
        ensure!(is_release(event), "{event:?} does not mark the end of a pipeline stage");
        ensure!(index == event.index(), "{event:?} needs index {}, not {index}", event.index());
        self.order(|timeline| timeline.release(&packet));
        match packet.data_select {
            ReleaseData::NONE => Ok(()),
            ReleaseData::VALUE_32 => self.store(Client::RELEASE, Location::MEMORY, address, &[data as u32]),
            ReleaseData::VALUE_64 => self.store_u64s(Client::RELEASE, address, &[data]),
            ReleaseData::TIMESTAMP => self.store_u64s(Client::RELEASE, address, &[clock::ticks()]),
            other => Err(fault!("releasing {other:?} is not modelled")),
        }
    }

    pub fn acquire(&self, packet: AcquireMem) -> Result<()> {
        ensure!(packet.pws_enable == packet.pws_enable2, "pixel wait sync needs both of its enable bits");
        ensure!(!packet.pws_enable || self.id.has_graphics(), "a compute ring has no pixel wait sync");
        let has_release = self.timeline.is_none_or(|timeline| timeline.acquire(&packet));
        ensure!(has_release, "no {:?} release precedes this wait", packet.pws_counter);
        Ok(())
    }

    fn store_u64s(&mut self, client: Client, address: u64, values: &[u64]) -> Result<()> {
        ensure_aligned(address, 8)?;
        self.store(client, Location::MEMORY, address, bytemuck::cast_slice(values))
    }
}

fn is_release(event: Event) -> bool {
    event.index() >= Event::BOTTOM_OF_PIPE_TS.index()
}
