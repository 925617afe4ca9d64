//! Runs the waves of one workgroup to their end, on one thread.
//!
//! Waves take turns. One runs until it ends, meets a barrier, sleeps, or has branched backwards often enough, so a wave
//! that spins on another's write lets that other run.

use std::cell::RefCell;

use ochre_hw::crash;
use ochre_hw::isa::{Inst, RegFile, Role, Sgpr, Vgpr};

use super::code::{Block, CodeCache, Key};
use super::control::{Flow, Unit};
use super::meter::Meter;
use super::progress::{Effort, Progress};
use super::strict::{Checker, Fences, Listed, Transitions, Waits, WrittenLds};
use super::wave::{ROW_LANES, Row, Wave, slot};
use super::{Launch, Outputs};
use crate::fault::{Fault, Result, ensure};
use crate::memory::{POISON, Port};
use crate::order::Path;
use crate::statistics::Statistics;

const LDS_BYTES: usize = 64 << 10;
/// Backward branches in one turn. Long turns keep a wave's registers in the host's cache.
const TURN: u32 = 64;
/// A core tells its launch of its work in batches of this much, so that threads seldom meet.
const WORK_BATCH: u64 = 1 << 16;

/// What distinguishes one workgroup of a launch.
pub struct Workgroup<'a> {
    /// For messages, and to vary seeded schedules.
    pub id: [u32; 3],
    pub waves: usize,
    /// What LDS starts with: the parameters of a pixel shader.
    pub lds: &'a [u32],
    /// Sets the registers of the wave with this index.
    pub start: &'a mut dyn FnMut(usize, &mut WaveStart),
    pub outputs: &'a mut dyn Outputs,
}

/// A wave that is about to start. EXEC is zero, and registers that are not set count as never written.
pub struct WaveStart<'a> {
    wave: &'a mut Wave,
    checker: &'a mut Checker,
}

impl WaveStart<'_> {
    pub fn set_exec(&mut self, lanes: u64) {
        self.wave.set_pair(slot::EXEC, lanes);
    }

    pub fn set_sgprs(&mut self, first: usize, values: &[u32]) {
        self.wave.sgprs[first..first + values.len()].copy_from_slice(values);
        self.checker.undefined.define(RegFile::Scalar, first..first + values.len());
    }

    /// `lane` is called for every lane of the wave.
    #[inline]
    pub fn set_vgpr(&mut self, index: u8, mut lane: impl FnMut(usize) -> u32) {
        for half in 0..self.wave.halves {
            *self.wave.vgpr_mut(Vgpr(index), 0, half) = Row::from_fn(|index| lane(half * ROW_LANES + index));
        }
        self.checker.undefined.define(RegFile::Vector, index.into()..usize::from(index) + 1);
    }

    /// Every half of the wave must be set.
    #[inline(always)]
    pub fn set_vgpr_half(&mut self, index: u8, half: usize, values: &Row) {
        *self.wave.vgpr_mut(Vgpr(index), 0, half) = *values;
        if half == 0 {
            self.checker.undefined.define(RegFile::Vector, index.into()..usize::from(index) + 1);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    AtBarrier,
    Ended,
}

struct Resident {
    wave: Box<Wave>,
    checker: Checker,
    state: State,
    /// The block that it ran last, which usually knows the next.
    block: Option<usize>,
}

/// The registers, LDS and predecoded code with which one thread runs workgroups.
#[derive(Default)]
pub struct Core {
    residents: Vec<Resident>,
    lds: Vec<u8>,
    written_lds: WrittenLds,
    fences: Fences,
    code: CodeCache,
    meter: Meter,
    transitions: Transitions,
    progress: Progress,
    uncharged_work: u64,
}

impl Core {
    /// Lends out the calling thread's core. A nested call gets a new one.
    pub fn with<R>(work: impl FnOnce(&mut Core) -> R) -> R {
        thread_local!(static IDLE: RefCell<Vec<Core>> = const { RefCell::new(Vec::new()) });
        let mut core = IDLE.with_borrow_mut(Vec::pop).unwrap_or_default();
        let result = work(&mut core);
        IDLE.with_borrow_mut(|idle| idle.push(core));
        result
    }

    /// Runs a workgroup, and adds its waves and instructions to `statistics`.
    pub fn run(
        &mut self,
        launch: &Launch,
        port: &mut Port,
        mut group: Workgroup,
        statistics: &mut Statistics,
    ) -> Result<()> {
        let program = &launch.program;
        ensure!(
            program.lds_bytes as usize <= LDS_BYTES,
            "{} bytes of LDS are more than a workgroup can have",
            program.lds_bytes
        );
        let scratch = launch.scratch_slots.acquire(launch, group.waves)?;
        if launch.environment.settings.strict {
            scratch.poison(port);
        }
        self.start(launch, &mut group, scratch.addresses());
        let result = self.schedule(launch, port, &mut group, statistics);
        statistics.waves += group.waves as u64;
        statistics.instructions +=
            self.residents[..group.waves].iter().map(|resident| resident.wave.instructions).sum::<u64>();
        result?;
        self.uncharged_work += self.progress.work();
        if self.uncharged_work < WORK_BATCH { Ok(()) } else { launch.charge(std::mem::take(&mut self.uncharged_work)) }
    }

    fn start(&mut self, launch: &Launch, group: &mut Workgroup, mut scratch: impl Iterator<Item = u64>) {
        let (program, strict) = (&launch.program, launch.environment.settings.strict);
        self.code.trim();
        self.meter.start_workgroup();
        self.progress = Progress::new(launch.environment.settings.watchdog);
        let parameters: &[u8] = bytemuck::cast_slice(group.lds);
        self.lds.resize(parameters.len().max(program.lds_bytes as usize), 0);
        if strict {
            self.lds.as_chunks_mut().0.fill(POISON.to_le_bytes());
            self.written_lds.reset(self.lds.len(), parameters.len());
            self.fences.reset(group.waves);
        }
        self.lds[..parameters.len()].copy_from_slice(parameters);
        while self.residents.len() < group.waves {
            self.residents.push(Resident {
                wave: Wave::new(),
                checker: Checker::default(),
                state: State::Ready,
                block: None,
            });
        }
        for (index, Resident { wave, checker, state, block }) in self.residents[..group.waves].iter_mut().enumerate() {
            (wave.halves, wave.mode, wave.pc) = (program.wave.mask_dwords().into(), program.mode, program.address);
            (wave.scratch, wave.instructions, *state) = (scratch.next().unwrap_or(0), 0, State::Ready);
            *block = None;
            if strict {
                checker.reset(program, &mut self.transitions);
                let first = Wave::row_of(Vgpr(0), wave.halves);
                wave.rows[first..][..program.vgprs.min(256) as usize * wave.halves].fill(Row([POISON; _]));
                wave.sgprs[..Sgpr::EXEC.0.into()].fill(POISON);
            }
            wave.set_pair(slot::EXEC, 0);
            (group.start)(index, &mut WaveStart { wave, checker });
        }
    }

    fn schedule(
        &mut self,
        launch: &Launch,
        port: &mut Port,
        group: &mut Workgroup,
        statistics: &mut Statistics,
    ) -> Result<()> {
        let id = group.id.iter().fold(0, |hash: u64, &id| hash.rotate_left(21) ^ u64::from(id));
        let mut shuffle = launch.environment.settings.seed.map(|seed| fastrand::Rng::with_seed(seed ^ id));
        let mut next = 0;
        loop {
            launch.ensure_wanted()?;
            let residents = &mut self.residents[..group.waves];
            let first = shuffle.as_mut().map_or(next, |rng| rng.usize(..=residents.len()));
            let mut order = (first..residents.len()).chain(0..first);
            if let Some(index) = order.find(|&index| residents[index].state == State::Ready) {
                let blocks = shuffle.as_mut().map_or(u32::MAX, |rng| rng.u32(1..8));
                self.turn(launch, port, group, statistics, index, blocks)?;
                next = index + 1;
            } else if residents.iter().all(|resident| resident.state == State::Ended) {
                return Ok(());
            } else {
                let waiting = residents.iter_mut().filter(|resident| resident.state == State::AtBarrier);
                waiting.for_each(|resident| resident.state = State::Ready);
                if launch.environment.settings.strict {
                    self.fences.pass_barrier(launch);
                }
            }
        }
    }

    /// Gives a wave its turn, of at most `blocks` blocks.
    fn turn(
        &mut self,
        launch: &Launch,
        port: &mut Port,
        group: &mut Workgroup,
        statistics: &mut Statistics,
        index: usize,
        blocks: u32,
    ) -> Result<()> {
        let (settings, program) = (launch.environment.settings, &launch.program);
        let Resident { wave, checker, state, block: previous } = &mut self.residents[index];
        let checker = settings.strict.then_some(checker);
        let (id, lds, outputs) = (group.id, &mut self.lds[..], &mut *group.outputs);
        let (written_lds, fences) = (&mut self.written_lds, &mut self.fences);
        let mut unit = Unit { wave, checker, lds, written_lds, fences, port, launch, outputs, statistics, index };
        let place = |fault: Fault, address: u64| {
            let (stage, start) = (program.stage, program.address);
            fault.at(crash::Role::Instruction, address).within(format_args!(
                "the {stage} shader at {start:#x}, {}, wave {index} of workgroup {id:?}",
                offset(address, start)
            ))
        };
        let blame = |(fault, inst, address): (Fault, &Inst, u64)| {
            place(fault.within(format_args!("`{}`", inst.display(program.wave))), address)
        };
        let (mut backward, mut effort) = (0, Effort::default());
        let seed = settings.seed.map(|seed| (seed ^ seed >> 32) as u32);
        for _ in 0..blocks {
            let (address, stepwise) = (unit.wave.pc, settings.instructions);
            let key =
                Key { address, wave: program.wave, mode: unit.wave.mode, stepwise, strict: settings.strict, seed };
            unit.port.act_as(program.client(Path::Code));
            let (found, is_new) = self.code.find(key, *previous, launch.id, unit.port);
            *previous = Some(found);
            let block = self.code.block(found);
            if settings.trace && is_new {
                ochre_hw::diagnose!(
                    "ochre-sim: {} shader reaches {address:#x}, {}",
                    program.stage,
                    offset(address, program.address)
                );
            }
            unit.wave.instructions += block.instructions;
            if settings.stats {
                self.meter.count(index, block, unit.statistics);
            }
            effort += block.effort;
            let flow = unit.run(block, &mut self.transitions).map_err(blame)?;
            if let Some(fault) = &block.fault {
                return Err(place(fault.clone(), block.end()));
            }
            unit.wave.pc = if let Flow::Jump(target) = flow { target } else { block.end() };
            backward += u32::from(unit.wave.pc < block.end());
            match flow {
                Flow::End => *state = State::Ended,
                Flow::Barrier => *state = State::AtBarrier,
                Flow::Sleep => {}
                Flow::Next | Flow::Jump(_) if backward >= TURN => {}
                Flow::Next | Flow::Jump(_) => continue,
            }
            break;
        }
        self.progress.after_turn(settings.watchdog, index, unit.wave, effort).map_err(|fault| {
            match previous.and_then(|block| self.code.block(block).ops.last()) {
                Some(op) => blame((fault, &op.inst, op.address)),
                None => fault,
            }
        })
    }
}

/// An address as the disassembly of the shader shows it, unless it is in another shader that this one called.
fn offset(address: u64, start: u64) -> String {
    match address.checked_sub(start) {
        Some(offset) if offset < 1 << 20 => format!("offset {offset:#x}"),
        _ => format!("address {address:#x}"),
    }
}

impl Unit<'_, '_> {
    /// A fault comes with its instruction and that one's address.
    #[inline(always)]
    fn run<'b>(&mut self, block: &'b Block, transitions: &mut Transitions) -> Result<Flow, (Fault, &'b Inst, u64)> {
        let located = |(fault, listed): (Fault, &'b Listed)| (fault, &listed.inst, listed.address);
        if let Some(checker) = &mut self.checker {
            transitions.follow(&mut checker.timing, block.id, &block.listing, block.key.wave).map_err(located)?;
        }
        let mut flow = Flow::Next;
        for (index, op) in block.ops.iter().enumerate() {
            if let Some(checker) = &mut self.checker {
                let exec = self.wave.mask(slot::EXEC);
                checker.undefined.check(&block.footprints[index], &block.listing, exec).map_err(located)?;
                checker.undefined.address = op.address;
                if op.waits != Waits::NONE {
                    self.fences.wait(self.index, op.waits);
                }
            }
            let wave = &mut *self.wave;
            block.steps[op.steps.clone()].iter().for_each(|step| (step.kernel)(wave, step));
            if op.has_effect {
                let outcome = if self.checker.is_some() { self.execute_watched(op) } else { self.execute(op) };
                flow = outcome.map_err(|fault| (fault, &op.inst, op.address))?;
            }
            if block.key.stepwise {
                self.print(&block.listing[index]);
            }
        }
        Ok(flow)
    }

    /// Shows an instruction that has run, with what it wrote: for a VGPR, in the first active lane.
    #[cold]
    fn print(&self, op: &Listed) {
        let (wave, exec) = (&*self.wave, self.wave.mask(slot::EXEC));
        let lane = exec.trailing_zeros() as usize % (wave.halves * ROW_LANES);
        let written = op.registers.iter().filter(|registers| registers.role == Role::Write);
        let values = written.flat_map(|registers| {
            registers.indices().map(move |index| match registers.file {
                RegFile::Scalar => wave.sgprs[index],
                RegFile::Vector => wave.vgpr(Vgpr(0), index, lane / ROW_LANES).0[lane % ROW_LANES],
            })
        });
        let (offset, text) =
            (offset(op.address, self.launch.program.address), op.inst.display(wave.size()).to_string());
        ochre_hw::diagnose!(
            "ochre-sim: wave {} {offset} exec {exec:x}: {text:60} {:x?}",
            self.index,
            values.collect::<Vec<_>>()
        );
    }
}
