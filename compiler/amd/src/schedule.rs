//! Moves loads up, into batches, as far as the register limit allows.
//!
//! Works between fences. A batch is formed where a stretch begins, at a load that no batch took, and where the last
//! batch's results are first needed. It takes each later load whose address can be computed there, with the
//! instructions that compute it. A load from read-only memory may also pass a short if. Everything else keeps
//! its order; [`crate::machine`] interleaves arithmetic later.

use std::ops::Range;

use ochre_hw::isa::{self, Encoding};
use ochre_ir::Access;

use crate::liveness::{Liveness, Pressure};
use crate::mir::{File, Flags, Inst, Op, PerFile, Program};

/// The most loads in one batch, and the most of one unit that may fail to join it.
const MAX_BATCH: usize = 32;
const MAX_FAILURES: usize = 6;
/// The most instructions that are moved for one load's address.
const MAX_SLICE: usize = 64;
/// How far past its fence a stretch looks for read-only loads.
const MAX_BEYOND: usize = 192;

/// Kinds of memory that never overlap, in the order in which a batch issues them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Parameter,
    Scalar,
    Vector,
    Scratch,
    Shared,
}

impl Unit {
    #[inline]
    pub fn of(inst: &Inst) -> Option<Self> {
        let opcode = inst.opcode().filter(|opcode| opcode.has(isa::Flags::LOAD | isa::Flags::STORE))?;
        Some(match opcode.encoding() {
            Encoding::Smem => Self::Scalar,
            Encoding::Ds => Self::Shared,
            Encoding::Ldsdir => Self::Parameter,
            Encoding::Scratch => Self::Scratch,
            _ => Self::Vector,
        })
    }

    /// How many instructions a load may move up. More would hide no more of its latency.
    const fn reach(self) -> usize {
        match self {
            Self::Scalar => 96,
            Self::Vector | Self::Scratch => 256,
            Self::Shared | Self::Parameter => 64,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    /// Takes part in passing SCC, so it stays where it is.
    Pinned,
    InSlice,
    /// A load that is issued, and whose result nothing has needed yet.
    InFlight,
    Placed,
}

#[derive(Default)]
pub struct Scheduler {
    state: Vec<State>,
    is_scc_live: Vec<bool>,
    /// For each temporary: where it is defined, and how often it is read.
    definition: Vec<u32>,
    reads: Vec<u8>,
    /// For each temporary: whether the address of a vector load depends on it.
    leads_to_load: Vec<bool>,
    /// For the first fence of one of [`Program::asides`]: where that ends.
    aside_ends: Vec<u32>,
    /// The asides that follow the current stretch.
    passed: Vec<Range<usize>>,
    /// The positions of all loads and stores.
    accesses: Vec<u32>,
    /// Registers needed at each position, counting what has been moved past it.
    pressure: PerFile<Vec<i16>>,
    slice: Vec<u32>,
    addresses: Vec<u32>,
    batch: Vec<u32>,
    order: Vec<Inst>,
}

/// The position of the first fence from `position` on. A program ends with one.
fn next_fence(program: &Program, position: usize) -> usize {
    position + program.insts[position..].iter().position(|inst| inst.flags.contains(Flags::FENCE)).unwrap_or(0)
}

impl Scheduler {
    /// Returns whether anything moved.
    pub fn run(&mut self, program: &mut Program, liveness: &Liveness, limit: Pressure) -> bool {
        self.prepare(program, liveness);
        let (mut has_moved, mut next_access, mut end, mut horizon) = (false, 0, 0, 0);
        let mut is_due = true;
        for (position, inst) in program.insts.iter().enumerate() {
            if inst.op == Op::Removed || matches!(self.state[position], State::InFlight | State::Placed) {
                continue;
            }
            if position >= end {
                end = next_fence(program, position);
                horizon = self.look_beyond(program, end);
                is_due = true;
            }
            while self.accesses.get(next_access).is_some_and(|&access| (access as usize) < position) {
                next_access += 1;
            }
            if self.accesses.get(next_access).is_some_and(|&access| (access as usize) < horizon) {
                is_due |= self.consume(program, inst);
                is_due |= self.accesses[next_access] as usize == position && !inst.flags.contains(Flags::EFFECT);
                if is_due && !self.is_scc_live[position] {
                    is_due = false;
                    has_moved |= self.issue_batch(program, position..horizon, next_access, limit);
                }
            }
            if matches!(self.state[position], State::Waiting | State::Pinned) {
                self.state[position] = State::Placed;
                self.order.push(*inst);
            }
        }
        if has_moved {
            std::mem::swap(&mut program.insts, &mut self.order);
        }
        has_moved
    }

    /// Finds the asides from the fence at `end` on, and returns the first fence that is in none.
    fn look_beyond(&mut self, program: &Program, end: usize) -> usize {
        self.passed.clear();
        let mut fence = end;
        while let after @ 1.. = self.aside_ends[fence] as usize
            && after - end <= MAX_BEYOND
            && after < program.insts.len()
        {
            self.passed.push(fence..after);
            fence = next_fence(program, after);
        }
        fence
    }

    fn is_in_aside(&self, position: usize) -> bool {
        self.passed.iter().any(|aside| aside.contains(&position))
    }

    fn prepare(&mut self, program: &Program, liveness: &Liveness) {
        crate::refill(&mut self.state, program.insts.len(), State::Waiting);
        crate::refill(&mut self.is_scc_live, program.insts.len(), false);
        crate::refill(&mut self.definition, program.temps.len(), 0);
        crate::refill(&mut self.reads, program.temps.len(), 0);
        crate::refill(&mut self.leads_to_load, program.temps.len(), false);
        crate::refill(&mut self.aside_ends, program.insts.len(), 0);
        // Of those that begin together, the outermost comes last.
        program.asides.iter().for_each(|aside| self.aside_ends[next_fence(program, aside.start as usize)] = aside.end);
        self.accesses.clear();
        self.order.clear();
        for file in File::ALL {
            self.pressure[file].clear();
            self.pressure[file].extend(liveness.pressure.iter().map(|pressure| pressure[file] as i16));
        }
        let mut is_scc_live = false;
        for (position, inst) in program.insts.iter().enumerate().rev() {
            let feeds_scc = inst.flags.contains(Flags::WRITES_SCC) && std::mem::take(&mut is_scc_live);
            if feeds_scc || inst.flags.contains(Flags::READS_SCC) {
                self.state[position] = State::Pinned;
            }
            is_scc_live |= inst.flags.contains(Flags::READS_SCC);
            self.is_scc_live[position] = is_scc_live;
            for def in program.defs(inst).iter().filter(|def| def.file().is_some()) {
                // A mask that is updated in place counts from its last update.
                let definitions = &mut self.definition[def.id as usize..][..def.size()];
                definitions.fill(definitions[0].max(position as u32));
            }
            if let Op::Label(label) = inst.op {
                program.params(label).for_each(|param| self.definition[param.index()] = position as u32);
            }
            let unit = Unit::of(inst);
            let is_urgent =
                unit == Some(Unit::Vector) && !inst.flags.contains(Flags::EFFECT) || self.leads_on(program, inst);
            for src in program.srcs(inst).iter().filter(|src| src.file().is_some()) {
                for temp in src.temps() {
                    self.reads[temp.index()] = self.reads[temp.index()].saturating_add(1);
                    self.leads_to_load[temp.index()] |= is_urgent;
                }
            }
            self.accesses.extend(unit.map(|_| position as u32));
        }
        self.accesses.reverse();
    }

    /// Returns whether `inst` is the first to need a result of the latest batch.
    #[inline]
    fn consume(&mut self, program: &Program, inst: &Inst) -> bool {
        let mut is_first = false;
        for src in program.srcs(inst).iter().filter(|src| src.file().is_some()) {
            let definition = self.definition[src.id as usize];
            if self.state[definition as usize] == State::InFlight {
                self.state[definition as usize] = State::Placed;
                is_first |= self.batch.contains(&definition);
            }
        }
        is_first
    }

    fn issue_batch(&mut self, program: &Program, stretch: Range<usize>, first_access: usize, limit: Pressure) -> bool {
        self.batch.clear();
        self.addresses.clear();
        // For each unit, the objects that a store on the way may write.
        let mut written = [0u64; Unit::Shared as usize + 1];
        let mut failures = [0; Unit::Shared as usize + 1];
        for index in first_access..self.accesses.len() {
            let position = self.accesses[index] as usize;
            let is_too_far = position >= stretch.end.min(stretch.start + Unit::Vector.reach());
            if is_too_far || self.batch.len() == MAX_BATCH {
                break;
            }
            let inst = &program.insts[position];
            let Some(unit) = Unit::of(inst).filter(|_| self.state[position] == State::Waiting) else { continue };
            let objects = Access::overlapping(inst.object);
            if inst.flags.contains(Flags::EFFECT) {
                written[unit as usize] |= objects;
                continue;
            }
            let is_beyond = self.passed.first().is_some_and(|aside| position > aside.start);
            let reach = if self.leads_on(program, inst) { Unit::Vector } else { unit }.reach();
            let can_pass = inst.flags.contains(Flags::READ_ONLY) && unit != Unit::Parameter;
            if position - stretch.start > reach
                || is_beyond && (!can_pass || self.is_in_aside(position))
                || failures[unit as usize] >= MAX_FAILURES
            {
                continue;
            }
            let is_unordered = inst.flags.contains(Flags::READ_ONLY) || written[unit as usize] & objects == 0;
            self.slice.clear();
            let can_move = is_unordered && self.collect_slice(program, position, stretch.start);
            if can_move && (position == stretch.start || self.claim_registers(program, stretch.start, limit)) {
                self.batch.extend(self.slice.pop());
                self.addresses.extend_from_slice(&self.slice);
            } else {
                self.slice.iter().for_each(|&member| self.state[member as usize] = State::Waiting);
                // After scalar data that did not fit, a descriptor still may.
                failures[unit as usize] += if can_move && unit != Unit::Scalar { MAX_FAILURES } else { 1 };
            }
        }
        self.addresses.sort_unstable();
        self.batch.sort_unstable_by_key(|&load| (Unit::of(&program.insts[load as usize]), load));
        for (members, state) in [(&self.addresses, State::Placed), (&self.batch, State::InFlight)] {
            for &member in members {
                self.state[member as usize] = state;
                self.order.push(program.insts[member as usize]);
            }
        }
        self.batch.iter().any(|&load| load as usize != stretch.start)
    }

    #[inline]
    fn leads_on(&self, program: &Program, inst: &Inst) -> bool {
        let first = program.defs(inst).first().filter(|def| def.file().is_some());
        first.is_some_and(|def| def.temps().any(|temp| self.leads_to_load[temp.index()]))
    }

    /// Adds to `slice` the instruction at `position`, after all that it needs. Fails if one of those cannot move, or
    /// would have to wait for a slow load.
    fn collect_slice(&mut self, program: &Program, position: usize, start: usize) -> bool {
        self.state[position] = State::InSlice;
        let srcs = program.srcs(&program.insts[position]).iter().filter(|src| src.file().is_some());
        let is_complete = srcs.flat_map(|src| src.temps()).all(|temp| {
            let source = self.definition[temp.index()] as usize;
            let inst = &program.insts[source];
            match self.state[source] {
                State::Placed => true,
                State::InFlight => position == start || Unit::of(inst) != Some(Unit::Vector),
                State::InSlice => Unit::of(inst).is_none(),
                State::Pinned => false,
                State::Waiting if self.is_in_aside(source) => false,
                State::Waiting => {
                    let is_arithmetic = inst.opcode().is_none_or(|opcode| opcode.encoding() != Encoding::Ds);
                    let can_move = is_arithmetic && Unit::of(inst).is_none() && !inst.flags.contains(Flags::EFFECT);
                    can_move && self.slice.len() < MAX_SLICE && self.collect_slice(program, source, start)
                }
            }
        });
        self.slice.push(position as u32);
        is_complete
    }

    /// Accounts for moving `slice` up to `start`, unless that would pass the limit.
    fn claim_registers(&mut self, program: &Program, start: usize, limit: Pressure) -> bool {
        self.shift_pressure(program, start, 1);
        let Some(&load) = self.slice.last() else { return false };
        let def = program.defs(&program.insts[load as usize])[0];
        let fits = File::ALL.into_iter().filter(|&file| self.slice.len() > 1 || def.file() == Some(file)).all(|file| {
            self.pressure[file][start..load as usize].iter().copied().fold(0, i16::max) <= limit[file] as i16
        });
        if !fits {
            self.shift_pressure(program, start, -1);
        }
        fits
    }

    fn shift_pressure(&mut self, program: &Program, start: usize, sign: i16) {
        for &member in &self.slice {
            let inst = &program.insts[member as usize];
            let mut growth = PerFile::<i16>::default();
            for def in program.defs(inst) {
                def.file().into_iter().for_each(|file| growth[file] += def.size() as i16);
            }
            // A batch issues its scalar loads first, so they cannot have the descriptors that its other loads free.
            let is_load = Unit::of(inst).is_some();
            for src in program.srcs(inst).iter().filter(|src| !is_load || src.is_vector()) {
                let freed = || src.temps().filter(|temp| self.reads[temp.index()] == 1 && src.ends != 0).count();
                src.file().into_iter().for_each(|file| growth[file] -= freed() as i16);
            }
            for file in File::ALL.into_iter().filter(|&file| growth[file] != 0) {
                self.pressure[file][start..member as usize]
                    .iter_mut()
                    .for_each(|pressure| *pressure += sign * growth[file]);
            }
        }
    }
}
