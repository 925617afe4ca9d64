//! Task shaders. A compute ring fills the draw ring, one entry for each workgroup, and the graphics ring empties it.
//!
//! An entry is a mesh grid and a flags word. Its ready flag must equal the parity of the pass round the ring. The
//! firmware closes each packet's entries with one of its own, marked as the end.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ochre_hw::pm4::*;
use ochre_hw::regs::ComputeDispatchInitiator;

use super::draw::{ArgumentList, check_initiator};
use super::ensure_aligned;
use super::ring::Ring;
use crate::fault::{Result, ensure, fault};
use crate::order::{Gate, Unit};

const READY: u32 = 1;
const END_OF_PACKET: u32 = 2;

/// The offsets of the control block's counters. They only ever rise.
const WRITTEN: u64 = 0;
const READ: u64 = 8;
const FREED: u64 = 16;

#[derive(Clone, Copy)]
pub struct TaskRing {
    control: u64,
    entries: u64,
    draw_ring: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    groups: [u32; 3],
    flags: u32,
}

impl TaskRing {
    fn entry(self, counter: u64) -> u64 {
        self.draw_ring + counter % self.entries * size_of::<Entry>() as u64
    }

    /// An address within an entry, which stands for one of the counters passing it.
    fn token(self, entry: u64, counter: u64) -> u64 {
        self.entry(entry) + counter / 2
    }

    fn ready_flag(self, counter: u64) -> u32 {
        (counter / self.entries) as u32 & READY
    }
}

impl Ring<'_> {
    pub fn init_task_ring(&mut self, DispatchTaskStateInit { address }: DispatchTaskStateInit) -> Result<()> {
        ensure_aligned(address, 256)?;
        let entries = self.port().read::<u32>(address + 24)?;
        ensure!(entries.is_power_of_two(), "the task ring's {entries} entries are not a power of two");
        self.task_ring =
            Some(TaskRing { control: address, entries: entries.into(), draw_ring: self.port().read(address + 28)? });
        Ok(())
    }

    fn task_ring(&self) -> Result<TaskRing> {
        self.task_ring.ok_or_else(|| fault!("no DISPATCH_TASK_STATE_INIT precedes this packet"))
    }

    fn counter(&self, which: u64) -> Result<u64> {
        Ok(self.port().atomic_u64(self.task_ring()?.control + which)?.load(std::sync::atomic::Ordering::Acquire))
    }

    fn set_counter(&self, which: u64, value: u64) -> Result<()> {
        self.port().atomic_u64(self.task_ring()?.control + which)?.store(value, std::sync::atomic::Ordering::Release);
        Ok(())
    }

    /// Waits for room in the ring. Returns the write counter, and how many entries are free.
    fn free_entries(&self) -> Result<(u64, u64)> {
        let (written, entries) = (self.counter(WRITTEN)?, self.task_ring()?.entries);
        let free = || Ok(entries.saturating_sub(written.wrapping_sub(self.counter(FREED)?)));
        self.wait("the graphics ring to free a task ring entry", || free().map(|free| free > 0))?;
        free().map(|free| (written, free))
    }

    /// Tells strict mode that whoever sees `counter` pass one of these entries knows that `units` are done with it.
    fn give_entries(&self, entries: Range<u64>, counter: u64, units: &[Unit]) -> Result<()> {
        let ring = self.task_ring()?;
        self.order(|timeline| {
            timeline.signal(entries.map(|entry| (ring.token(entry, counter), 0)), Gate::Engine, units)
        });
        Ok(())
    }

    /// The other half of [`Self::give_entries`]. A ring learns only of the entries that it needs, as on the chip.
    fn take_entries(&self, entries: Range<u64>, counter: u64) -> Result<()> {
        let ring = self.task_ring()?;
        self.order(|timeline| entries.for_each(|entry| timeline.take_over(ring.token(entry, counter))));
        Ok(())
    }

    pub fn dispatch_tasks_direct(&mut self, packet: DispatchTaskmeshDirectAce) -> Result<()> {
        self.dispatch_tasks(packet.groups, packet.initiator, packet.ring_entry_reg)?;
        self.end_task_packet()
    }

    pub fn dispatch_tasks_indirect(&mut self, packet: DispatchTaskmeshIndirectMultiAce) -> Result<()> {
        let DispatchTaskmeshIndirectMultiAce { address, stride, count, .. } = packet;
        let count_address = packet.count_indirect.then_some(packet.count_address);
        self.for_each_of(ArgumentList { address, stride, count, count_address }, |ring, index, address| {
            let groups: [u32; 3] = ring.fetch(address)?;
            ring.write_user_data(packet.groups_reg * u32::from(packet.groups_enable), &groups)?;
            ring.write_user_data(packet.draw_index_reg * u32::from(packet.draw_index_enable), &[index])?;
            ring.dispatch_tasks(groups, packet.initiator, packet.ring_entry_reg)
        })?;
        self.end_task_packet()
    }

    /// Every workgroup gets the counter of the dispatch's first entry, and adds its own number.
    fn dispatch_tasks(
        &mut self,
        groups: [u32; 3],
        initiator: ComputeDispatchInitiator,
        ring_entry_reg: u32,
    ) -> Result<()> {
        // The packet implies this bit.
        let initiator = ComputeDispatchInitiator { amp_shader_en: true, ..initiator };
        self.write_user_data(ring_entry_reg, &[self.counter(WRITTEN)? as u32])?;
        let (total, mut done) = (groups.iter().map(|&count| u64::from(count)).fold(1, u64::saturating_mul), 0);
        self.counters.dispatches += 1;
        while done < total {
            let (written, free) = self.free_entries()?;
            let count = free.min(total - done);
            self.take_entries(written..written + count, FREED)?;
            self.run_workgroups(groups, initiator, done..done + count)?;
            self.give_entries(written..written + count, WRITTEN, &[Unit::Compute])?;
            self.set_counter(WRITTEN, written + count)?;
            done += count;
        }
        Ok(())
    }

    fn end_task_packet(&mut self) -> Result<()> {
        let (ring, (written, _)) = (self.task_ring()?, self.free_entries()?);
        self.take_entries(written..written + 1, FREED)?;
        self.port()
            .write(ring.entry(written), Entry { groups: [0; 3], flags: END_OF_PACKET | ring.ready_flag(written) })?;
        self.set_counter(WRITTEN, written + 1)
    }

    pub fn draw_launched_meshes(&mut self, packet: DispatchTaskmeshGfx) -> Result<()> {
        check_initiator(packet.initiator, false)?;
        ensure!(!packet.mode1, "fast launch mode 1 is not modelled");
        let task_ring = self.task_ring()?;
        self.with_pipeline(|ring, pipeline| {
            let mut has_ended = false;
            while !has_ended {
                let first @ mut read = ring.counter(READ)?;
                ring.wait("a task shader to fill a ring entry", || Ok(ring.counter(WRITTEN)? > read))?;
                let written = ring.counter(WRITTEN)?;
                while read < written && !has_ended {
                    let Entry { groups, flags } = ring.port().read(task_ring.entry(read))?;
                    ensure!(
                        flags & READY == task_ring.ready_flag(read),
                        "hang: a task workgroup ended without marking its entry ready"
                    );
                    ring.take_entries(read..read + 1, WRITTEN)?;
                    has_ended = flags & END_OF_PACKET != 0;
                    ring.write_user_data(packet.ring_entry_reg, &[read as u32])?;
                    ring.write_user_data(packet.groups_reg * u32::from(packet.groups_enable), &groups)?;
                    pipeline.draw_mesh(&ring.registers, if has_ended { [0; 3] } else { groups })?;
                    read += 1;
                }
                // Payloads may be overwritten only once their mesh workgroups have run.
                pipeline.flush(&ring.registers)?;
                ring.give_entries(first..read, FREED, &[Unit::Geometry])?;
                ring.set_counter(READ, read)?;
                ring.set_counter(FREED, read)?;
            }
            ring.early_payloads.forget();
            Ok(())
        })
    }
}
