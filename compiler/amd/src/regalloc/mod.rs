//! Assigns registers, in one forward sweep.
//!
//! Every dword is a temporary of its own, so the members of a tuple die, move and spill separately; an instruction
//! that reads a scattered tuple gathers it first. A value moves only when a tuple finds no room, and spills only when
//! the file is full. The first edge to reach a label decides where its values live, and later edges conform
//! (second-chance binpacking: Traub, Holloway and Smith, 1998).
//!
//! The result is a register in every operand, and a list of [`Step`]s that [`check`] verifies.

mod affinity;
mod bank;
pub mod check;
mod edges;
mod moves;
mod spill;

use self::affinity::Affinities;
use self::bank::{Bank, RegSet};
pub use self::moves::ParallelMove;
use self::spill::Spills;
use crate::liveness::Liveness;
use crate::mir::{File, Flags, Inst, Kind, Label, Op, Operand, PerFile, Program, Reg, Temp};
use crate::resources::within_code_limit;
use crate::{Error, refill};

/// Where one dword is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Reg(Reg),
    /// A lane of a reserved VGPR for a scalar, a dword of scratch memory for a vector.
    Slot(File, u32),
    Constant(u32),
}

impl Place {
    fn reg(self) -> Option<Reg> {
        if let Self::Reg(reg) = self { Some(reg) } else { None }
    }
}

/// One element of the allocated program.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// The instruction at this position. A copy's or an edge's moves have been made already.
    Inst(u32),
    Move {
        to: Place,
        from: Place,
    },
    Swap(Reg, Reg),
    /// Keeps EXEC in [`Reg::SAVED_EXEC`] for the detour of a coming fork.
    SaveExec,
    /// What follows, up to the conditional edge at this position, happens only if the edge is taken.
    Detour(u32),
}

/// How many registers the allocator may use.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Where to start. The file grows from there when nothing is free.
    pub initial: PerFile<u16>,
    /// Exceeded only when a value would otherwise be spilled.
    pub target: PerFile<u16>,
    /// Exceeded only when a single instruction needs more.
    pub spill_above: PerFile<u16>,
    /// Whether neighbouring results should alternate between even and odd registers, as dual issue requires.
    pub alternate_banks: bool,
}

#[derive(Default)]
pub struct Allocation {
    pub steps: Vec<Step>,
    pub registers: PerFile<u16>,
    pub slots: PerFile<u32>,
    pub spilled: PerFile<u32>,
    /// For each call in order, the registers whose values are needed after it, scalars first.
    pub live_across_calls: Vec<Vec<Reg>>,
    /// For each label parameter, where its edges leave it.
    param_places: Vec<Place>,
    /// The registers at each label, parallel to [`Liveness::live_in`].
    entry_locations: Vec<Reg>,
    /// Each temporary's slot. Empty if none was spilled.
    temp_slots: Vec<Option<u32>>,
}

/// The allocator's tables, kept between shaders.
#[derive(Default)]
pub struct Allocator {
    pub result: Allocation,
    banks: PerFile<Bank>,
    /// Each live temporary's register; [`Reg::NONE`] when only its spill slot holds it.
    location: Vec<Reg>,
    is_reached: Vec<PerFile<bool>>,
    affinities: Affinities,
    moves: ParallelMove,
    spills: Spills,
    /// Registers that hold a second copy of a value for the current instruction only.
    borrowed: Vec<Reg>,
    limit: PerFile<u16>,
    parity: RegSet,
}

/// One run of the allocator.
struct Sweep<'a> {
    state: &'a mut Allocator,
    program: &'a mut Program,
    liveness: &'a Liveness,
    budget: Budget,
    position: u32,
    /// The innermost loop around `position`.
    current_loop: Option<Label>,
    /// How many of [`Liveness::edge_deaths`] belong to edges not yet seen.
    deaths_left: usize,
}

impl Allocator {
    pub fn run(&mut self, program: &mut Program, liveness: &Liveness, budget: Budget) -> Result<(), Error> {
        refill(&mut self.location, program.temps.len(), Reg::NONE);
        refill(&mut self.result.param_places, program.temps.len(), Place::Constant(0));
        refill(&mut self.result.entry_locations, liveness.live_in.len(), Reg::NONE);
        refill(&mut self.is_reached, program.labels.len(), PerFile::default());
        self.result.steps.clear();
        self.result.live_across_calls.clear();
        self.banks = PerFile::default();
        self.parity = RegSet::EVEN;
        self.affinities.find(program, liveness);
        self.spills.reset();

        let deaths_left = liveness.edge_deaths.len();
        let mut sweep = Sweep { state: self, program, liveness, budget, position: 0, current_loop: None, deaths_left };
        File::ALL.into_iter().for_each(|file| sweep.set_limit(file, budget.initial[file]));
        for position in 0..sweep.program.insts.len() as u32 {
            sweep.position = position;
            sweep.visit(sweep.program.insts[position as usize]);
            within_code_limit(sweep.state.result.steps.len())?;
        }
        self.result.registers = PerFile::from_fn(|file| self.banks[file].extent(file));
        self.spills.finish(program, liveness, &mut self.result);
        Ok(())
    }
}

impl Sweep<'_> {
    fn visit(&mut self, inst: Inst) {
        match inst.op {
            Op::Removed => return,
            Op::Label(label) => self.enter_label(label),
            Op::Edge(edge) => self.take_edge(&inst, edge),
            Op::Copy => self.allocate_copy(&inst),
            Op::Input => {
                let def = self.program.defs(&inst)[0];
                self.define(inst.first as usize, def.reg);
                self.release(&def);
            }
            _ => self.allocate_inst(&inst),
        }
        self.state.result.steps.push(Step::Inst(self.position));
        let is_new_generation = self.position.is_multiple_of(4);
        for file in File::ALL {
            let bank = &mut self.state.banks[file];
            bank.recent[0] = bank.recent[0] | bank.locked;
            bank.locked = RegSet::EMPTY;
            if is_new_generation {
                bank.recent = [RegSet::EMPTY, bank.recent[0]];
            }
        }
    }

    fn allocate_inst(&mut self, inst: &Inst) {
        let (defs, srcs) = inst.ranges();
        // Operands that are in place are pinned first, so that fetching the others does not disturb them.
        let mut all_in_place = true;
        for index in srcs.clone() {
            all_in_place &= self.pin_if_in_place(index);
        }
        if !all_in_place {
            srcs.clone().for_each(|index| self.gather(index));
        }

        let mut fresh = defs.clone();
        if inst.flags.contains(Flags::TIED) {
            self.tie(fresh.next().expect("a tied instruction has a result"), srcs.end - 1);
        }
        let untied = srcs.start..srcs.end - (fresh.start - defs.start);
        for index in untied {
            let src = self.program.operands[index];
            self.release(&src);
        }
        while let Some(reg) = self.state.borrowed.pop() {
            self.state.banks[reg.file()].occupied.remove(reg.index());
        }
        if inst.op == Op::Call {
            let live = |file| self.state.banks[file].occupied.iter().map(move |index| Reg::new(file, index));
            let live = File::ALL.into_iter().flat_map(live).collect();
            self.state.result.live_across_calls.push(live);
        }
        for index in fresh {
            let def = self.program.operands[index];
            if let Some(file) = def.file() {
                let reg = self.place_result(file, &def, inst);
                self.define(index, reg);
            }
        }
        for index in defs {
            let def = self.program.operands[index];
            if def.ends != 0 {
                self.release(&def);
            }
        }
    }

    /// Returns false for a temporary that is spilled, scattered or misaligned.
    #[inline]
    fn pin_if_in_place(&mut self, index: usize) -> bool {
        let operand = &mut self.program.operands[index];
        let Some(file) = operand.file() else { return true };
        let size = operand.size();
        let locations = &self.state.location[operand.id as usize..][..size];
        let base = locations[0];
        let is_in_place = base != Reg::NONE
            && (size == 1
                || base.index().is_multiple_of(file.alignment(size))
                    && locations.iter().enumerate().all(|(offset, &reg)| reg == base.offset(offset)));
        operand.reg = if is_in_place { base } else { Reg::NONE };
        if is_in_place {
            (0..size).for_each(|offset| self.state.banks[file].locked.insert(base.index() + offset));
        }
        is_in_place
    }

    /// Brings an operand into consecutive registers.
    #[cold]
    fn gather(&mut self, index: usize) {
        let operand = self.program.operands[index];
        let Some(file) = operand.file() else { return };
        if operand.reg != Reg::NONE || self.pin_if_in_place(index) {
            return;
        }
        let base = self.find_room(file, operand.size(), true);
        for (offset, temp) in operand.temps().enumerate() {
            let (to, from) = (base.offset(offset), self.place_of(temp));
            self.state.result.steps.push(Step::Move { to: Place::Reg(to), from });
            let bank = &mut self.state.banks[file];
            if from.reg().is_some_and(|from| bank.locked.contains(from.index())) {
                bank.occupied.insert(to.index());
                bank.touched.insert(to.index());
                self.state.borrowed.push(to);
            } else {
                self.vacate(temp);
                self.occupy(temp, to);
            }
            self.state.banks[file].locked.insert(to.index());
        }
        self.program.operands[index].reg = base;
    }

    /// Puts a result in the same registers as the source that it overwrites, copying the source if it is still needed.
    fn tie(&mut self, def_index: usize, src_index: usize) {
        let (def, src) = (self.program.operands[def_index], self.program.operands[src_index]);
        let Some(file) = def.file() else { return };
        let is_own = |(offset, temp): (usize, Temp)| self.state.location[temp.index()] == src.reg.offset(offset);
        let can_overwrite =
            src.file().is_some() && (def.id == src.id || src.is_last_use()) && src.temps().enumerate().all(is_own);
        let reg = if can_overwrite {
            src.temps().for_each(|temp| self.vacate(temp));
            src.reg
        } else {
            let reg = self.find_room(file, src.size().max(def.size()), true);
            for offset in (0..src.size()).filter(|_| src.file().is_some()) {
                let (to, from) = (Place::Reg(reg.offset(offset)), Place::Reg(src.reg.offset(offset)));
                self.state.result.steps.push(Step::Move { to, from });
                self.state.banks[file].touched.insert(reg.index() + offset);
            }
            self.release(&src);
            reg
        };
        self.program.operands[src_index].reg = reg;
        self.define(def_index, reg);
    }

    fn allocate_copy(&mut self, inst: &Inst) {
        let (defs, srcs) = inst.ranges();
        let def = self.program.operands[defs.start];
        let file = def.file().expect("a copy defines a temporary");
        let dying = |this: &Self, index: usize| {
            let src = this.program.operands[index];
            let is_dying = src.file() == Some(file) && src.ends != 0;
            is_dying.then(|| this.state.location[src.id as usize]).filter(|&reg| reg != Reg::NONE)
        };
        let mut available = self.state.banks[file].free();
        srcs.clone().filter_map(|index| dying(self, index)).for_each(|reg| available.insert(reg.index()));

        // The best place is the one where most sources already are.
        let starts = available.starts(file, def.size());
        let base_for = |index: usize| dying(self, index)?.index().checked_sub(index - srcs.start);
        let in_place = srcs
            .clone()
            .filter_map(base_for)
            .filter(|&base| starts.contains(base))
            .max_by_key(|&base| srcs.clone().filter(|&index| base_for(index) == Some(base)).count());
        let base = in_place
            .or_else(|| self.follow_affinity(file, &def, available))
            .or_else(|| self.state.banks[file].choose(file, def.size(), available, None));
        let base = base.map_or_else(|| self.find_room(file, def.size(), true), |base| Reg::new(file, base));

        for (offset, index) in srcs.clone().enumerate().filter(|(offset, _)| def.ends >> offset & 1 == 0) {
            if let Some(from) = self.source_place(&self.program.operands[index]) {
                self.state.moves.add(Place::Reg(base.offset(offset)), from);
            }
        }
        self.state.moves.flush(&mut self.state.result.steps);
        srcs.for_each(|index| self.release(&{ self.program.operands[index] }));
        self.define(defs.start, base);
        self.release(&def);
    }

    #[inline]
    fn place_result(&mut self, file: File, def: &Operand, inst: &Inst) -> Reg {
        let is_early = inst.flags.contains(Flags::EARLY_CLOBBER);
        let bank = &self.state.banks[file];
        let available = if is_early { bank.free() & !bank.locked } else { bank.free() };
        let size = def.size();
        if let Some(base) = self.follow_affinity(file, def, available) {
            return Reg::new(file, base);
        }
        let bank = &self.state.banks[file];
        if inst.flags.contains(Flags::ACCUMULATES)
            && let Some(sum) = self.program.srcs(inst).last().filter(|sum| sum.file() == Some(file))
            && (available & !bank.claimed).contains_run(sum.reg.index(), size)
        {
            return sum.reg;
        }
        if file == File::Scalar && inst.flags.contains(Flags::PREFERS_VCC) && self.suits_vcc(def, available) {
            return Reg::VCC;
        }
        let parity = (file == File::Vector && self.budget.alternate_banks).then_some(self.state.parity);
        match bank.choose(file, size, available, parity) {
            Some(base) => Reg::new(file, base),
            None => self.find_room(file, size, is_early),
        }
    }

    /// VCC allows shorter encodings, so it is kept for masks that soon give it back. In wave64, rewriting a mask that
    /// was just read would cost a wait.
    fn suits_vcc(&self, def: &Operand, available: RegSet) -> bool {
        const SHORT_LIFE: u32 = 24;
        let bank = &self.state.banks[File::Scalar];
        let is_rested = def.size() == 1 || !(bank.recent[0] | bank.recent[1]).contains(Reg::VCC.index());
        let is_short = self.liveness.end[def.id as usize] <= self.position + SHORT_LIFE;
        is_rested && is_short && available.contains_run(Reg::VCC.index(), def.size())
    }

    /// The place that the webs of `def` ask for, if it is available. If they feed a wider tuple that has no place
    /// yet, this finds and claims one.
    #[inline]
    fn follow_affinity(&mut self, file: File, def: &Operand, available: RegSet) -> Option<usize> {
        let fits =
            |base: &usize| base.is_multiple_of(file.alignment(def.size())) && available.contains_run(*base, def.size());
        for (offset, temp) in def.temps().enumerate() {
            if self.state.affinities.preferred(temp).is_none() {
                self.claim_tuple(file, temp, def.size(), available);
            }
            let preferred = self.state.affinities.preferred(temp);
            if let Some(base) = preferred.and_then(|reg| reg.index().checked_sub(offset)).filter(fits) {
                return Some(base);
            }
        }
        None
    }

    #[inline]
    fn claim_tuple(&mut self, file: File, temp: Temp, wider_than: usize, available: RegSet) {
        let root = self.state.affinities.root(temp);
        let info = self.program.temps[root.index()];
        let size = usize::from(info.tuple_size);
        if size <= wider_than {
            return;
        }
        let members = (0..size).map(|offset| Temp(root.0 - u32::from(info.tuple_offset) + offset as u32));
        let settled = members
            .clone()
            .enumerate()
            .find_map(|(offset, member)| self.state.affinities.preferred(member)?.index().checked_sub(offset));
        let bank = &mut self.state.banks[file];
        let base = settled.or_else(|| bank.choose(file, size, available & !bank.claimed, None));
        let Some(base) = base.filter(|&base| bank.usable.contains_run(base, size)) else { return };
        for (offset, member) in members.enumerate() {
            if self.state.affinities.suggest(member, Reg::new(file, base + offset)) {
                bank.claimed.insert(base + offset);
            }
        }
    }

    /// Frees `size` consecutive registers, by moving their values aside, by growing the file or by spilling.
    #[cold]
    fn find_room(&mut self, file: File, size: usize, avoid_operands: bool) -> Reg {
        loop {
            let bank = &self.state.banks[file];
            let pinned = if avoid_operands { bank.locked } else { bank.locked & bank.occupied };
            if let Some(base) = bank.choose(file, size, bank.free() & !pinned, None) {
                return Reg::new(file, base);
            }
            if self.state.limit[file] < self.budget.target[file] {
                self.set_limit(file, self.budget.target[file].min(self.state.limit[file] + size as u16));
                continue;
            }
            // Moving part of a tuple may cost a gather later.
            let cost = |index| match bank.occupied.contains(index) {
                true if self.program.temps[bank.holder[index].index()].tuple_size > 1 => 3,
                occupied => 2 * u32::from(occupied),
            };
            let starts = (bank.usable & !pinned).starts(file, size);
            let cheapest = || starts.iter().min_by_key(|&base| (base..base + size).map(cost).sum::<u32>());
            if bank.free().count() >= size
                && let Some(base) = cheapest()
            {
                let window = RegSet::below(base + size) & !RegSet::below(base);
                let (evicted, spare) = (bank.occupied & window, bank.free() & !bank.locked & !window);
                if evicted.count() <= spare.count() {
                    for (from, to) in evicted.iter().zip(spare.iter()) {
                        self.relocate(self.state.banks[file].holder[from], Reg::new(file, to));
                    }
                    return Reg::new(file, base);
                }
            }
            let may_spill = starts != RegSet::EMPTY && self.state.limit[file] >= self.budget.spill_above[file];
            if !(may_spill && self.spill_one(file)) {
                assert!(self.state.limit[file] < file.capacity(), "an instruction needs more than the register file");
                self.set_limit(file, self.state.limit[file] + 1);
            }
        }
    }

    fn set_limit(&mut self, file: File, limit: u16) {
        self.state.limit[file] = limit;
        let usable = &mut self.state.banks[file].usable;
        *usable = RegSet::below(limit.into());
        if file == File::Scalar {
            (0..2).for_each(|half| usable.insert(Reg::VCC.index() + half));
        }
    }

    fn relocate(&mut self, temp: Temp, to: Reg) {
        let from = self.place_of(temp);
        self.state.result.steps.push(Step::Move { to: Place::Reg(to), from });
        self.vacate(temp);
        self.occupy(temp, to);
    }

    /// Where a live temporary is. Until [`Spills::finish`], a slot is numbered by its temporary.
    #[inline]
    fn place_of(&self, temp: Temp) -> Place {
        match self.state.location[temp.index()] {
            Reg::NONE => Place::Slot(self.program.file(temp), temp.0),
            reg => Place::Reg(reg),
        }
    }

    /// Where to find one dword of a copy or an edge; nothing if any bits will do.
    #[inline]
    fn source_place(&self, src: &Operand) -> Option<Place> {
        match src.kind {
            Kind::Scalar | Kind::Vector => Some(self.place_of(src.temp())),
            Kind::Constant => Some(Place::Constant(src.id)),
            Kind::Fixed => Some(Place::Reg(src.reg)),
            Kind::Undefined | Kind::WholeWave => None,
        }
    }

    #[inline]
    fn define(&mut self, index: usize, base: Reg) {
        self.program.operands[index].reg = base;
        for (offset, temp) in self.program.operands[index].temps().enumerate() {
            let reg = base.offset(offset);
            self.occupy(temp, reg);
            self.state.banks[reg.file()].locked.insert(reg.index());
            self.note_definition(temp, reg);
        }
        if base.file() == File::Vector {
            self.state.parity = if base.index().is_multiple_of(2) { !RegSet::EVEN } else { RegSet::EVEN };
        }
    }

    #[inline]
    fn note_definition(&mut self, temp: Temp, reg: Reg) {
        let (preferred, is_pending) = self.state.affinities.define(temp, reg);
        let claimed = &mut self.state.banks[reg.file()].claimed;
        if is_pending { claimed.insert(preferred.index()) } else { claimed.remove(preferred.index()) }
    }

    #[inline]
    fn occupy(&mut self, temp: Temp, reg: Reg) {
        let bank = &mut self.state.banks[reg.file()];
        bank.holder[reg.index()] = temp;
        bank.occupied.insert(reg.index());
        bank.touched.insert(reg.index());
        self.state.location[temp.index()] = reg;
    }

    #[inline]
    fn vacate(&mut self, temp: Temp) {
        let reg = std::mem::replace(&mut self.state.location[temp.index()], Reg::NONE);
        if reg != Reg::NONE {
            self.state.banks[reg.file()].occupied.remove(reg.index());
        }
    }

    /// Frees the dwords of `operand` whose life ends here.
    #[inline]
    fn release(&mut self, operand: &Operand) {
        let mut ends = operand.ends;
        while ends != 0 {
            self.vacate(Temp(operand.id + ends.trailing_zeros()));
            ends &= ends - 1;
        }
    }
}
