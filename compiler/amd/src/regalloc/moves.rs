//! Orders a set of simultaneous moves so that none overwrites what another still has to read.

use super::{Place, Step};
use crate::mir::{File, Reg};

/// Moves that take effect at once. No two have the same destination, and no spill slot is both read and written.
pub struct ParallelMove {
    moves: Vec<(Place, Place)>,
    /// For each register: where its new value comes from, and how many pending moves read its old one.
    source: [Reg; Reg::COUNT],
    readers: [u16; Reg::COUNT],
}

impl Default for ParallelMove {
    fn default() -> Self {
        Self { moves: Vec::new(), source: [Reg::NONE; Reg::COUNT], readers: [0; Reg::COUNT] }
    }
}

impl ParallelMove {
    #[inline]
    pub fn add(&mut self, to: Place, from: Place) {
        if to != from {
            self.moves.push((to, from));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.moves.is_empty()
    }

    pub fn destinations(&self) -> impl Iterator<Item = Place> {
        self.moves.iter().map(|&(to, _)| to)
    }

    /// Appends the moves to `steps`, and forgets them.
    pub fn flush(&mut self, steps: &mut Vec<Step>) {
        if self.moves.is_empty() {
            return;
        }
        let moves = std::mem::take(&mut self.moves);
        for &(to, from) in &moves {
            match (to, from) {
                (Place::Reg(to), Place::Reg(from)) => {
                    self.source[to.number()] = from;
                    self.readers[from.number()] += 1;
                }
                (Place::Reg(_), _) => {}
                _ => steps.push(Step::Move { to, from }),
            }
        }
        let registers = || moves.iter().filter_map(|&(to, _)| to.reg());
        registers().for_each(|to| self.unwind_chain(to, steps));
        registers().for_each(|to| self.rotate_cycle(to, steps));
        let loads = moves.iter().filter(|(to, from)| to.reg().is_some() && from.reg().is_none());
        steps.extend(loads.map(|&(to, from)| Step::Move { to, from }));
        self.moves = moves;
        self.moves.clear();
    }

    /// Writes `to` if nothing reads it, which may in turn release its source.
    fn unwind_chain(&mut self, mut to: Reg, steps: &mut Vec<Step>) {
        while self.readers[to.number()] == 0 && self.source[to.number()] != Reg::NONE {
            let from = std::mem::replace(&mut self.source[to.number()], Reg::NONE);
            steps.push(Step::Move { to: Place::Reg(to), from: Place::Reg(from) });
            self.readers[from.number()] -= 1;
            to = from;
        }
    }

    fn rotate_cycle(&mut self, start: Reg, steps: &mut Vec<Step>) {
        let mut to = start;
        while self.source[to.number()] != Reg::NONE {
            let from = std::mem::replace(&mut self.source[to.number()], Reg::NONE);
            self.readers[from.number()] = 0;
            let copy = |to, from| Step::Move { to: Place::Reg(to), from: Place::Reg(from) };
            match (start.file(), from == start) {
                (File::Vector, false) => steps.push(Step::Swap(to, from)),
                (File::Vector, true) => {}
                (File::Scalar, false) if to == start => steps.extend([copy(Reg::MOVE_TEMP, to), copy(to, from)]),
                (File::Scalar, false) => steps.push(copy(to, from)),
                (File::Scalar, true) => steps.push(copy(to, Reg::MOVE_TEMP)),
            }
            to = from;
        }
    }
}
