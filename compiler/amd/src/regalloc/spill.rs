//! Chooses what to spill, and gives spilled values their slots and stores.
//!
//! The victim is the value whose next use is furthest away (Belady). A spilled value is stored where it is defined,
//! which dominates every reload, so evicting it costs no code. None of the tables here is built until the first spill.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::bank::{Bank, REGISTERS};
use super::{Allocation, Place, Step, Sweep};
use crate::liveness::Liveness;
use crate::mir::{EdgeKind, File, Label, Op, PerFile, Program, Temp};
use crate::refill;

/// Added to the position of a use that lies beyond the current loop.
const BEYOND_LOOP: u32 = 1 << 28;
/// The position of a use that does not exist.
const NEVER: u32 = BEYOND_LOOP;

/// When a register's value is next needed. That stands until the sweep passes its next use.
#[derive(Clone, Copy)]
struct Outlook {
    temp: Temp,
    next_use: u32,
    /// A position, which for a use in the loop's next iteration counts on from the back edge.
    needed_at: u32,
}

#[derive(Default)]
pub struct Spills {
    spilled: Vec<Temp>,
    /// Every use, sorted by temporary and then by position.
    uses: Vec<u32>,
    /// Where each temporary's uses begin in `uses`.
    first_use: Vec<u32>,
    /// By register, as seen from inside the loop `within`.
    outlooks: PerFile<Vec<Outlook>>,
    within: Option<Label>,
    /// The positions of each loop's header and back edge.
    loop_extents: Vec<(u32, u32)>,
}

impl Spills {
    pub fn reset(&mut self) {
        self.spilled.clear();
        self.first_use.clear();
    }

    pub fn mark(&mut self, temp: Temp) {
        self.spilled.push(temp);
    }

    fn index_uses(&mut self, program: &Program) {
        if !self.first_use.is_empty() {
            return;
        }
        let reads = |inst| program.srcs(inst).iter().filter(|src| src.file().is_some()).flat_map(|src| src.temps());
        self.first_use.resize(program.temps.len() + 1, 0);
        program.insts.iter().flat_map(reads).for_each(|temp| self.first_use[temp.index()] += 1);
        let mut total = 0;
        for count in &mut self.first_use {
            total += *count;
            *count = total;
        }
        self.uses.resize(total as usize, 0);
        self.forget_outlooks();
        self.loop_extents.resize(program.labels.len(), (0, 0));
        for (position, inst) in program.insts.iter().enumerate().rev() {
            for temp in reads(inst) {
                self.first_use[temp.index()] -= 1;
                self.uses[self.first_use[temp.index()] as usize] = position as u32;
            }
            match inst.op {
                Op::Label(label) => self.loop_extents[label.index()].0 = position as u32,
                Op::Edge(edge) if edge.is_backward => self.loop_extents[edge.target.index()].1 = position as u32,
                _ => {}
            }
        }
    }

    fn first_use_from(&self, temp: Temp, from: u32) -> u32 {
        let uses = &self.uses[self.first_use[temp.index()] as usize..self.first_use[temp.index() + 1] as usize];
        uses.get(uses.partition_point(|&at| at < from)).copied().unwrap_or(NEVER)
    }

    fn outlook(&self, temp: Temp, position: u32) -> Outlook {
        let next_use = self.first_use_from(temp, position);
        let (header, end) = self.within.map_or((position, NEVER - 1), |label| self.loop_extents[label.index()]);
        let needed_at = if next_use <= end {
            next_use
        } else {
            match self.first_use_from(temp, header) {
                again if again < position => end + (again - header),
                _ => BEYOND_LOOP + next_use,
            }
        };
        Outlook { temp, next_use, needed_at }
    }

    /// Of the values in `bank` that may leave, the one that is needed last, and when.
    fn furthest_used(&mut self, file: File, bank: &Bank, position: u32, within: Option<Label>) -> Option<(u32, Temp)> {
        if std::mem::replace(&mut self.within, within) != within {
            self.forget_outlooks();
        }
        let mut outlooks = std::mem::take(&mut self.outlooks[file]);
        let rank = |index: usize| {
            let (outlook, temp) = (&mut outlooks[index], bank.holder[index]);
            if outlook.temp != temp || outlook.next_use <= position {
                *outlook = self.outlook(temp, position);
            }
            // One number compares without a branch.
            u64::from(outlook.needed_at) << 32 | u64::from(temp.0)
        };
        let furthest = (bank.occupied & !bank.locked).iter().map(rank).max();
        self.outlooks[file] = outlooks;
        furthest.map(|rank| ((rank >> 32) as u32, Temp(rank as u32)))
    }

    fn forget_outlooks(&mut self) {
        let stale = Outlook { temp: Temp(0), next_use: 0, needed_at: 0 };
        File::ALL.into_iter().for_each(|file| refill(&mut self.outlooks[file], REGISTERS, stale));
    }

    /// Stores each spilled value after its definitions, and packs the slots.
    pub fn finish(&mut self, program: &Program, liveness: &Liveness, result: &mut Allocation) {
        (result.slots, result.spilled, result.temp_slots) = Default::default();
        if self.spilled.is_empty() {
            return;
        }
        let mut slots = SlotAssigner::new(program, liveness, &self.spilled);
        let mut steps = Vec::with_capacity(result.steps.len() + self.spilled.len());
        // Where the lanes that are about to fork were last active.
        let mut before_fork = None;
        for &step in &result.steps {
            match step {
                Step::Inst(position) => {
                    let inst = &program.insts[position as usize];
                    if let Op::Edge(edge) = inst.op {
                        for param in program.params(edge.target).take(program.srcs(inst).len()) {
                            let from = result.param_places[param.index()];
                            let to = slots.slot_of(param).filter(|_| from.reg().is_some());
                            let at = before_fork.filter(|_| edge.kind == EdgeKind::Fork).unwrap_or(steps.len());
                            to.into_iter().for_each(|to| steps.insert(at, Step::Move { to, from }));
                        }
                    }
                    before_fork = Some(steps.len());
                    steps.push(step);
                    for def in program.defs(inst).iter().filter(|def| def.file().is_some()) {
                        for (offset, temp) in def.temps().enumerate() {
                            let from = Place::Reg(def.reg.offset(offset));
                            steps.extend(slots.slot_of(temp).map(|to| Step::Move { to, from }));
                        }
                    }
                    slots.position = position;
                }
                Step::Move { to, from } => steps.push(Step::Move { to: slots.resolve(to), from: slots.resolve(from) }),
                Step::Detour(_) => {
                    before_fork = None;
                    steps.push(step);
                }
                _ => steps.push(step),
            }
        }
        result.steps = steps;
        result.param_places.iter_mut().for_each(|place| *place = slots.resolve(*place));
        (result.slots, result.spilled, result.temp_slots) = (slots.count, slots.spilled, slots.slots);
    }
}

/// Hands out slots by linear scan, in the order in which values are first stored.
struct SlotAssigner<'a> {
    program: &'a Program,
    liveness: &'a Liveness,
    slots: Vec<Option<u32>>,
    is_spilled: Vec<bool>,
    /// Slots in use, by the position at which each falls free.
    held: PerFile<BinaryHeap<Reverse<(u32, u32)>>>,
    count: PerFile<u32>,
    spilled: PerFile<u32>,
    position: u32,
}

impl<'a> SlotAssigner<'a> {
    fn new(program: &'a Program, liveness: &'a Liveness, spilled: &[Temp]) -> Self {
        let mut is_spilled = vec![false; program.temps.len()];
        spilled.iter().for_each(|temp| is_spilled[temp.index()] = true);
        let (slots, held) = (vec![None; program.temps.len()], PerFile::default());
        Self {
            program,
            liveness,
            slots,
            is_spilled,
            held,
            count: PerFile::default(),
            spilled: PerFile::default(),
            position: 0,
        }
    }

    fn slot_of(&mut self, temp: Temp) -> Option<Place> {
        if !self.is_spilled[temp.index()] {
            return None;
        }
        let file = self.program.file(temp);
        let slot = *self.slots[temp.index()].get_or_insert_with(|| {
            let held = &mut self.held[file];
            let slot = match held.peek() {
                Some(&Reverse((end, slot))) if end < self.position => held.pop().map_or(slot, |_| slot),
                _ => self.count[file],
            };
            self.count[file] = self.count[file].max(slot + 1);
            self.spilled[file] += 1;
            held.push(Reverse((self.liveness.end[temp.index()], slot)));
            slot
        });
        Some(Place::Slot(file, slot))
    }

    fn resolve(&mut self, place: Place) -> Place {
        match place {
            Place::Slot(_, temp) => self.slot_of(Temp(temp)).expect("a value in no register was spilled"),
            _ => place,
        }
    }
}

impl Sweep<'_> {
    /// Returns false if every value in the file is pinned.
    pub(super) fn spill_one(&mut self, file: File) -> bool {
        let victim = self.furthest_used(file, self.current_loop);
        victim.inspect(|&(_, temp)| self.spill(temp)).is_some()
    }

    /// Spills, ahead of a loop that will overflow the file, values that it does not use. Otherwise they would be
    /// evicted and reloaded in every iteration.
    pub(super) fn spill_around_loop(&mut self, header: Label, file: File) {
        let room = usize::from(self.budget.spill_above[file]);
        if usize::from(self.liveness.max_pressure[file]) <= room {
            return;
        }
        self.state.spills.index_uses(self.program);
        let (start, end) = self.state.spills.loop_extents[header.index()];
        let pressure = &self.liveness.pressure[start as usize..=end as usize];
        let peak = pressure.iter().map(|pressure| usize::from(pressure[file])).max().unwrap_or(0);
        let live = &self.liveness.live_in[self.liveness.range(header, file)];
        let in_slots = live.iter().filter(|&&temp| self.place_of(temp).reg().is_none()).count();
        for _ in room + in_slots..peak {
            match self.furthest_used(file, Some(header)) {
                Some((BEYOND_LOOP.., temp)) => self.spill(temp),
                _ => break,
            }
        }
    }

    fn furthest_used(&mut self, file: File, within: Option<Label>) -> Option<(u32, Temp)> {
        self.state.spills.index_uses(self.program);
        self.state.spills.furthest_used(file, &self.state.banks[file], self.position, within)
    }

    fn spill(&mut self, temp: Temp) {
        self.state.spills.mark(temp);
        self.vacate(temp);
    }
}
