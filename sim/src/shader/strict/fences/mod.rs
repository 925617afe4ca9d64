//! Finds stores that reach another wave of the same launch without the waits and invalidations of a fence.
//!
//! A wave hands its stores to its workgroup at `s_barrier`, and to the others by an atomic or a store with GLC. Only a
//! wave that goes on to use those bytes is at fault, so a barrier that guards other memory needs nothing.
//!
//! | Between | The writer first waits until its store | The reader then invalidates |
//! |---|---|---|
//! | Waves on one compute unit | Has been sent, as their LDS and their vector cache keep order | |
//! | Waves on both units of a workgroup processor | Has finished | The vector cache |
//! | Workgroups | Has finished | The vector cache and L1 |
//! | A task workgroup and its meshes | Has finished | |
//!
//! These are the rules that ACO and LLVM build their fences by. A load with GLC passes the caches, and may be polling.

mod payloads;
mod stores;

use std::ops::Range;

use ochre_hw::address::sign_extended;
use ochre_hw::crash::Role;
use ochre_hw::isa::{Encoding, Flags, Inst, Opcode};
pub use payloads::EarlyPayloads;
pub use stores::Published;
use stores::{Handover, Handovers, MOST_KEPT, Queue, Store};

use super::Waits;
use crate::fault::{Fault, Result, fault};
use crate::order::{Path, Use};
use crate::shader::{Launch, Stage};

#[derive(Default)]
struct WaveStores {
    lds: Queue,
    memory: Queue,
    /// How far `memory` has been handed over early, to the workgroup and to the launch.
    seen_at_barrier: u64,
    seen_at_signal: u64,
    /// When it last invalidated its vector cache.
    invalidated_l0: u64,
}

/// Of one workgroup.
#[derive(Default)]
pub struct Fences {
    waves: Vec<WaveStores>,
    /// Unique in the launch, once it has handed anything over.
    group: Option<u64>,
    /// The stores to LDS that the last barrier did not order.
    early_lds: Handovers,
    /// The stores to memory that barriers did not order, or that lie in another unit's cache.
    handed: Handovers,
    /// The stores that barriers have ordered. Any wave's signal publishes them.
    ordered: Vec<Store>,
    /// When any of its waves last invalidated each cache.
    invalidated_l0: u64,
    invalidated_l1: u64,
    /// When any last ran an atomic, and so may have heard another workgroup's signal.
    listened: u64,
    /// The running wave, and the address of its instruction.
    wave: usize,
    instruction: u64,
}

impl Fences {
    pub fn reset(&mut self, waves: usize) {
        self.waves.resize_with(waves, WaveStores::default);
        for wave in &mut self.waves {
            wave.lds.clear();
            wave.memory.clear();
            (wave.seen_at_barrier, wave.seen_at_signal, wave.invalidated_l0) = (0, 0, 0);
        }
        self.early_lds.clear();
        self.handed.clear();
        self.ordered.clear();
        (self.group, self.invalidated_l0, self.invalidated_l1, self.listened) = (None, 0, 0, 0);
    }

    #[inline]
    pub fn wait(&mut self, wave: usize, waits: Waits) {
        let WaveStores { lds, memory, .. } = &mut self.waves[wave];
        memory.wait(waits.vs.into(), waits.has_sent);
        lds.wait(waits.lgkm.into(), waits.has_sent);
        lds.take_up_to(lds.finished).for_each(drop);
    }

    /// Comes before a memory instruction. Returns whether [`Self::follow_memory`] needs to know its accesses.
    #[inline]
    pub fn begin(&mut self, launch: &Launch, wave: usize, inst: &Inst, address: u64, path: Path) -> bool {
        (self.wave, self.instruction) = (wave, address);
        let op = inst.op();
        if matches!(op.encoding(), Encoding::Ds | Encoding::Flat) {
            self.waves[wave].lds.issue();
        }
        let returns = match inst {
            Inst::Buffer(inst) => inst.returns(),
            Inst::Flat(inst) => inst.returns(),
            Inst::Image(inst) => inst.returns(),
            _ => return false,
        };
        match op {
            Opcode::BufferGl0Inv => {
                self.invalidated_l0 = launch.published.tick();
                self.waves[wave].invalidated_l0 = self.invalidated_l0;
            }
            Opcode::BufferGl1Inv => self.invalidated_l1 = launch.published.tick(),
            _ if op.has(Flags::ATOMIC) || op.has(Flags::STORE) && path == Path::Coherent => self.signal(launch),
            _ => {}
        }
        if op.has(Flags::STORE | Flags::ATOMIC) && !returns {
            self.waves[wave].memory.issue();
        }
        op.has(Flags::STORE) || !self.handed.is_empty() || launch.published.is_used() || follows_tasks(launch)
    }

    fn group(&mut self, launch: &Launch) -> u64 {
        *self.group.get_or_insert_with(|| launch.published.tick())
    }

    fn signal(&mut self, launch: &Launch) {
        if self.waves[self.wave].memory.is_empty() && self.ordered.is_empty() {
            return;
        }
        let (group, time, mut published) = (self.group(launch), launch.published.tick(), launch.published.lock());
        let WaveStores { memory, seen_at_signal, .. } = &mut self.waves[self.wave];
        let finished = self.ordered.drain(..).chain(memory.take_up_to(memory.finished));
        finished.for_each(|store| published.insert(&store, group, time, false));
        memory.unseen(seen_at_signal).for_each(|store| published.insert(store, group, time, true));
    }

    /// Comes when all waves have reached a barrier.
    pub fn pass_barrier(&mut self, launch: &Launch) {
        self.early_lds.clear();
        if self.waves.iter().all(|wave| wave.lds.is_empty() && wave.memory.is_empty()) {
            return;
        }
        let (spans_units, time) = (launch.program.spans_compute_units, launch.published.tick());
        let ordered_up_to = |queue: &Queue| if spans_units { queue.finished } else { queue.sent };
        if self.ordered.len() > MOST_KEPT {
            self.ordered.clear();
        }
        for WaveStores { lds, memory, seen_at_barrier, .. } in &mut self.waves {
            lds.take_up_to(ordered_up_to(lds)).for_each(drop);
            lds.unseen(&mut 0).for_each(|store| self.early_lds.insert(store, 0, time, true));
            for store in memory.take_up_to(ordered_up_to(memory)) {
                match spans_units {
                    true => self.handed.insert(&store, 0, time, false),
                    false => self.handed.remove(&store.bytes),
                }
                self.ordered.push(store);
            }
            memory.unseen(seen_at_barrier).for_each(|store| self.handed.insert(store, 0, time, true));
        }
    }

    fn store(&self, bytes: Range<u64>, usage: Use) -> Store {
        Store { bytes, wave: self.wave, instruction: self.instruction, is_atomic: usage == Use::Atomic }
    }

    /// Takes the running instruction's accesses to LDS.
    #[inline]
    pub fn follow_lds(&mut self, runs: impl Iterator<Item = Range<usize>>, usage: Use) -> Result<()> {
        if self.waves.len() == 1 || usage == Use::Read && self.early_lds.is_empty() {
            return Ok(());
        }
        for bytes in runs.map(|run| run.start as u64..run.end as u64) {
            let races = |it: &Handover| it.wave != self.wave && !(it.is_atomic && usage == Use::Atomic);
            if let Some((offset, handover)) = self.early_lds.of(&bytes).find(|(_, it)| races(it)) {
                let wave = handover.wave;
                let fault = fault!(
                    "missing fence: at {offset} in shared memory, wave {wave} did not wait for its store before the barrier"
                );
                return Err(fault.at(Role::EarlierInstruction, handover.instruction));
            }
            if usage != Use::Read {
                let store = self.store(bytes, usage);
                self.waves[self.wave].lds.push(store);
            }
        }
        Ok(())
    }

    /// Takes its accesses to memory.
    pub fn follow_memory(&mut self, launch: &Launch, accesses: &[(Range<u64>, Use)], path: Path) -> Result<()> {
        let mut published = (!accesses.is_empty() && launch.published.is_used()).then(|| launch.published.lock());
        for (bytes, usage) in accesses {
            match usage {
                Use::Write => {
                    self.handed.remove(bytes);
                    published.iter_mut().for_each(|published| published.remove(bytes));
                    let store = self.store(bytes.clone(), *usage);
                    self.waves[self.wave].memory.push(store);
                }
                Use::Read => {
                    for (address, handover) in self.handed.of(bytes).filter(|(_, it)| it.wave != self.wave) {
                        self.check_in_workgroup(launch, handover, path)
                            .map_err(|lack| blame(address, handover, lack))?;
                    }
                    let all = published.iter().flat_map(|published| published.of(bytes));
                    for (address, handover) in all.filter(|(_, it)| Some(it.group) != self.group) {
                        self.check_in_launch(launch, handover, path).map_err(|lack| blame(address, handover, lack))?;
                    }
                    if follows_tasks(launch) && (path != Path::Coherent || launch.environment.settings.pedantic) {
                        launch.environment.early_payloads.check_read(bytes)?;
                    }
                }
                Use::Atomic => self.listened = launch.published.tick(),
            }
        }
        Ok(())
    }

    fn check_in_workgroup(&self, launch: &Launch, handover: &Handover, path: Path) -> Result<(), &'static str> {
        let (settings, is_cached) = (launch.environment.settings, path != Path::Coherent);
        if handover.is_early && (is_cached || settings.pedantic) {
            Err("another wave, which did not wait for it before the barrier (s_waitcnt_vscnt)")
        } else if is_cached && settings.warm && self.waves[self.wave].invalidated_l0 < handover.time {
            Err("another wave, and the vector cache is not invalidated after the barrier (buffer_gl0_inv)")
        } else {
            Ok(())
        }
    }

    fn check_in_launch(&self, launch: &Launch, handover: &Handover, path: Path) -> Result<(), &'static str> {
        let (settings, is_cached) = (launch.environment.settings, path != Path::Coherent);
        let own_l0 = self.waves[self.wave].invalidated_l0;
        let invalidated_l0 = if launch.program.spans_compute_units { own_l0 } else { self.invalidated_l0 };
        if handover.is_early && (is_cached || settings.pedantic && self.listened > handover.time) {
            Err("another workgroup, which did not wait for it before it signalled (s_waitcnt_vscnt)")
        } else if is_cached && settings.warm && self.invalidated_l1 < handover.time {
            Err("another workgroup, and the L1 cache is not invalidated after its signal (buffer_gl1_inv)")
        } else if is_cached && settings.warm && invalidated_l0 < handover.time {
            Err("another workgroup, and the vector cache is not invalidated after its signal (buffer_gl0_inv)")
        } else {
            Ok(())
        }
    }
}

#[inline]
fn follows_tasks(launch: &Launch) -> bool {
    launch.program.stage == Stage::Mesh && launch.environment.early_payloads.may_exist()
}

fn blame(address: u64, handover: &Handover, lack: &str) -> Fault {
    let fault = fault!("missing fence: at {:#x}, this read follows a write by {lack}", sign_extended(address));
    fault.at(Role::Data, address).at(Role::EarlierInstruction, handover.instruction)
}
