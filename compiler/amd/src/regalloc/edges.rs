//! Carries the allocator's state across control flow.

use super::bank::RegSet;
use super::{Place, Step, Sweep};
use crate::mir::{Edge, EdgeKind, File, Inst, Label, Operand, Reg, Temp};

impl Sweep<'_> {
    /// Takes up the state that the label's first edge left.
    pub(super) fn enter_label(&mut self, label: Label) {
        let info = &self.program.labels[label.index()];
        self.current_loop = if info.is_loop { Some(label) } else { info.outer_loop };
        for file in File::ALL {
            let bank = &mut self.state.banks[file];
            for index in std::mem::take(&mut bank.occupied).iter() {
                self.state.location[bank.holder[index].index()] = Reg::NONE;
            }
            for index in self.liveness.range(label, file) {
                let reg = self.state.result.entry_locations[index];
                if reg != Reg::NONE {
                    self.occupy(self.liveness.live_in[index], reg);
                }
            }
        }
        for param in self.program.params(label).filter(|&param| !self.liveness.is_unread(param)) {
            if let Place::Reg(reg) = self.state.result.param_places[param.index()] {
                self.occupy(param, reg);
                self.note_definition(param, reg);
            }
        }
    }

    pub(super) fn take_edge(&mut self, inst: &Inst, edge: Edge) {
        for file in File::ALL.into_iter().filter(|&file| edge.kind.carries(file)) {
            if !std::mem::replace(&mut self.state.is_reached[edge.target.index()][file], true) {
                self.settle_label(inst, edge.target, file);
            } else {
                for index in self.liveness.range(edge.target, file) {
                    let (temp, reg) = (self.liveness.live_in[index], self.state.result.entry_locations[index]);
                    if reg != Reg::NONE {
                        let from = self.place_of(temp);
                        self.state.moves.add(Place::Reg(reg), from);
                    }
                }
            }
        }
        for (param, arg) in self.program.params(edge.target).zip(self.program.srcs(inst)) {
            if let Some(from) = self.source_place(arg).filter(|_| !self.liveness.is_unread(param)) {
                self.state.moves.add(self.state.result.param_places[param.index()], from);
            }
        }
        while let Some(&(_, temp)) =
            self.liveness.edge_deaths[..self.deaths_left].last().filter(|(position, _)| *position == self.position)
        {
            self.deaths_left -= 1;
            self.vacate(temp);
        }
        if edge.kind.is_conditional() && !self.state.moves.is_empty() {
            self.move_conditionally(edge.kind == EdgeKind::Fork);
        }
        self.state.moves.flush(&mut self.state.result.steps);
    }

    /// Moves that spoil nothing for the other path are made before the paths part. The rest need a detour.
    fn move_conditionally(&mut self, is_fork: bool) {
        let state = &mut *self.state;
        // The paths of a fork part at the instruction before it, which narrows EXEC.
        let narrowing = if is_fork { state.result.steps.pop() } else { None };
        let operands = if is_fork { self.program.srcs(&self.program.insts[self.position as usize - 1]) } else { &[] };
        let is_read = |reg: Reg| operands.iter().any(|src| src.file().is_some() && src.covers(reg));
        let is_spare = |reg: Reg| !state.banks[reg.file()].occupied.contains(reg.index()) && !is_read(reg);
        if state.moves.destinations().all(|to| to.reg().is_some_and(is_spare)) {
            state.moves.flush(&mut state.result.steps);
            state.result.steps.extend(narrowing);
        } else {
            state.result.steps.extend(narrowing.into_iter().flat_map(|narrowing| [Step::SaveExec, narrowing]));
            state.result.steps.push(Step::Detour(self.position));
        }
    }

    /// Decides where the values of one file live at `label`: where they are now.
    fn settle_label(&mut self, edge: &Inst, label: Label, file: File) {
        if self.program.labels[label.index()].is_loop {
            self.spill_around_loop(label, file);
        }
        let mut taken = RegSet::EMPTY;
        for index in self.liveness.range(label, file) {
            let reg = self.state.location[self.liveness.live_in[index].index()];
            self.state.result.entry_locations[index] = reg;
            if reg != Reg::NONE {
                taken.insert(reg.index());
            }
        }

        // Arguments that can stay put go first, so that no other parameter takes their register.
        let first_arg = edge.ranges().1.start;
        for is_first_round in [true, false] {
            for (offset, param) in self.program.params(label).enumerate() {
                let is_open = matches!(self.state.result.param_places[param.index()], Place::Constant(_));
                if !is_open || self.program.file(param) != file || self.liveness.is_unread(param) {
                    continue;
                }
                let arg = self.program.operands[first_arg + offset];
                let available = self.state.banks[file].usable & !taken;
                let index = match is_first_round {
                    true => self.register_of(&arg, file).filter(|&index| available.contains(index)),
                    false => self.place_param(param, file, available),
                };
                if let Some(index) = index {
                    let reg = Reg::new(file, index);
                    taken.insert(index);
                    self.state.banks[file].touched.insert(index);
                    self.state.affinities.redirect(param, reg);
                    self.state.banks[file].claimed.insert(index);
                    self.state.result.param_places[param.index()] = Place::Reg(reg);
                } else if !is_first_round {
                    self.state.spills.mark(param);
                    self.state.result.param_places[param.index()] = Place::Slot(file, param.0);
                }
            }
        }
    }

    fn register_of(&self, arg: &Operand, file: File) -> Option<usize> {
        (arg.file() == Some(file)).then(|| self.place_of(arg.temp()).reg().map(Reg::index))?
    }

    /// A register that is also free on this side of the edge is best, since a move into it needs no detour.
    fn place_param(&mut self, param: Temp, file: File, available: RegSet) -> Option<usize> {
        let bank = &self.state.banks[file];
        let spare = available & !bank.occupied;
        let def = Operand::temps_of(file, param, 1);
        self.follow_affinity(file, &def, spare)
            .or_else(|| self.state.banks[file].choose(file, 1, spare, None))
            .or_else(|| available.first())
            .or_else(|| {
                let limit = self.state.limit[file];
                (limit < self.budget.spill_above[file]).then(|| {
                    self.set_limit(file, limit + 1);
                    limit.into()
                })
            })
    }
}
