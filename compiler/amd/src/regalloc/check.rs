//! Proves an allocation right by executing it symbolically, in one sweep.
//!
//! Moves copy what a register or slot holds, definitions replace it, and every operand must find its temporary where it
//! says it is. A label knows only what liveness and the allocator claim for it, and each of its edges must make those
//! claims true. So a wrong claim can fail a proof, but never pass one.

use hashbrown::HashMap;

use super::{Allocation, Place, Step};
use crate::liveness::Liveness;
use crate::mir::{Edge, EdgeKind, File, Flags, Inst, Kind, Label, Op, Operand, PerFile, Program, Reg, Temp};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Symbol {
    Temp { temp: Temp, version: u32 },
    Constant(u32),
}

struct Checker<'a> {
    program: &'a Program,
    claims: Claims<'a>,
    contents: HashMap<Place, Option<Symbol>>,
    /// How often each temporary has been defined. Updating one in place leaves its other copies stale.
    versions: Vec<u32>,
    /// Whether each file's flow reaches the current step.
    is_flowing: PerFile<bool>,
    is_reached: Vec<PerFile<bool>>,
    /// During a detour, what it has overwritten.
    overwritten: Option<Vec<(Place, Option<Symbol>)>>,
    /// Whether a vector was moved since the last instruction.
    has_moved_vector: bool,
}

/// Where values are said to be at each label.
#[derive(Clone, Copy)]
struct Claims<'a> {
    program: &'a Program,
    liveness: &'a Liveness,
    allocation: &'a Allocation,
}

impl Claims<'_> {
    /// A value that is ever spilled is in its slot for as long as it lives.
    fn slot(self, temp: Temp) -> Option<Place> {
        Some(Place::Slot(self.program.file(temp), (*self.allocation.temp_slots.get(temp.index())?)?))
    }

    fn of_live_values(self, label: Label, file: File) -> impl Iterator<Item = (Temp, Place)> {
        self.liveness.range(label, file).flat_map(move |index| {
            let (temp, reg) = (self.liveness.live_in[index], self.allocation.entry_locations[index]);
            let register = (reg != Reg::NONE).then_some(Place::Reg(reg));
            register.into_iter().chain(self.slot(temp)).map(move |place| (temp, place))
        })
    }

    /// A parameter without a place is unread; if that is wrong, its reader will fail.
    fn of_param(self, param: Temp) -> impl Iterator<Item = Place> {
        self.allocation.param_places[param.index()].reg().map(Place::Reg).into_iter().chain(self.slot(param))
    }
}

/// Returns a description of the first fault.
pub fn check(program: &Program, liveness: &Liveness, allocation: &Allocation) -> Result<(), String> {
    let mut checker = Checker {
        program,
        claims: Claims { program, liveness, allocation },
        contents: HashMap::new(),
        versions: vec![0; program.temps.len()],
        is_flowing: PerFile([true; 2]),
        is_reached: vec![PerFile::default(); program.labels.len()],
        overwritten: None,
        has_moved_vector: false,
    };
    allocation.steps.iter().try_for_each(|&step| checker.execute(step))
}

fn file_of(place: Place) -> File {
    match place {
        Place::Reg(reg) => reg.file(),
        Place::Slot(file, _) => file,
        Place::Constant(_) => File::Scalar,
    }
}

impl Checker<'_> {
    fn symbol(&self, temp: Temp) -> Symbol {
        Symbol::Temp { temp, version: self.versions[temp.index()] }
    }

    fn read(&self, place: Place) -> Option<Symbol> {
        match place {
            Place::Constant(bits) => Some(Symbol::Constant(bits)),
            _ => self.contents.get(&place).copied().flatten().filter(|_| self.is_flowing[file_of(place)]),
        }
    }

    fn write(&mut self, place: Place, symbol: Option<Symbol>) {
        let old = self.contents.insert(place, symbol).flatten();
        if let Some(overwritten) = &mut self.overwritten {
            overwritten.push((place, old));
        }
    }

    fn expect(&self, place: Place, src: &Operand) -> Result<(), String> {
        let symbol = match src.kind {
            Kind::Scalar | Kind::Vector => self.symbol(src.temp()),
            Kind::Constant => Symbol::Constant(src.id),
            _ => return Ok(()),
        };
        if self.read(place) == Some(symbol) { Ok(()) } else { Err(format!("{place:?} does not hold {src}")) }
    }

    fn execute(&mut self, step: Step) -> Result<(), String> {
        match step {
            Step::Move { to, from } => {
                let symbol = self.read(from);
                self.has_moved_vector |= file_of(to) == File::Vector;
                // Moves that touch a slot may pass through the scalar temporary.
                if to.reg().is_none() || from.reg().is_none() {
                    self.write(Place::Reg(Reg::MOVE_TEMP), None);
                }
                self.write(to, symbol);
            }
            Step::Swap(a, b) => {
                let (in_a, in_b) = (self.read(Place::Reg(a)), self.read(Place::Reg(b)));
                self.write(Place::Reg(a), in_b);
                self.write(Place::Reg(b), in_a);
            }
            Step::SaveExec => {}
            Step::Detour(_) => self.overwritten = Some(Vec::new()),
            Step::Inst(position) => {
                let inst = &self.program.insts[position as usize];
                let is_for_wrong_lanes = std::mem::take(&mut self.has_moved_vector) && self.overwritten.is_none();
                let verdict = match inst.op {
                    Op::Edge(edge) if edge.kind == EdgeKind::Fork && is_for_wrong_lanes => {
                        Err("a vector was moved after its lanes were switched off".into())
                    }
                    Op::Label(label) => {
                        self.enter(label);
                        Ok(())
                    }
                    Op::Edge(edge) => self.follow(inst, edge),
                    _ => self.compute(inst),
                };
                verdict.map_err(|fault| format!("{fault}, at {position}: {}", self.program.display(inst)))?;
            }
        }
        Ok(())
    }

    fn compute(&mut self, inst: &Inst) -> Result<(), String> {
        let (defs, srcs) = (self.program.defs(inst), self.program.srcs(inst));
        let allocated = |operand: &&Operand| operand.file().is_some();
        if inst.op == Op::Copy {
            let mut needed = srcs.iter().enumerate().filter(|(offset, _)| defs[0].ends >> offset & 1 == 0);
            needed.try_for_each(|(offset, src)| self.expect(Place::Reg(defs[0].reg.offset(offset)), src))?;
        } else {
            for src in srcs.iter().filter(allocated) {
                self.check_range(src)?;
                (0..src.size()).try_for_each(|at| self.expect(Place::Reg(src.reg.offset(at)), &src.part(at, 1)))?;
            }
        }
        if inst.flags.contains(Flags::TIED) && srcs.last().is_some_and(|src| src.reg != defs[0].reg) {
            return Err("the tied operands differ".into());
        }
        for def in defs.iter().filter(allocated) {
            self.check_range(def)?;
            let overlaps = |src: &Operand| (0..def.size()).any(|offset| src.covers(def.reg.offset(offset)));
            if inst.flags.contains(Flags::EARLY_CLOBBER) && srcs.iter().filter(allocated).any(overlaps) {
                return Err(format!("{def} overlaps a source"));
            }
            for (offset, temp) in def.temps().enumerate() {
                self.versions[temp.index()] += 1;
                self.write(Place::Reg(def.reg.offset(offset)), Some(self.symbol(temp)));
            }
        }
        Ok(())
    }

    fn check_range(&self, operand: &Operand) -> Result<(), String> {
        let (file, start) = (operand.reg.file(), operand.reg.index());
        let end = start + operand.size();
        let is_vcc = file == File::Scalar && start >= Reg::VCC.index() && end <= Reg::VCC.index() + 2;
        let is_declared = is_vcc || end <= self.claims.allocation.registers[file].into();
        let is_legal = is_declared && operand.file() == Some(file) && start % file.alignment(operand.size()) == 0;
        if is_legal { Ok(()) } else { Err(format!("{operand} is misaligned or out of range")) }
    }

    fn enter(&mut self, label: Label) {
        let claims = self.claims;
        self.contents.clear();
        self.is_flowing = self.is_reached[label.index()];
        let live = File::ALL.into_iter().flat_map(|file| claims.of_live_values(label, file));
        let params = claims.program.params(label).flat_map(|param| claims.of_param(param).map(move |at| (param, at)));
        live.chain(params).for_each(|(temp, place)| self.write(place, Some(self.symbol(temp))));
    }

    fn follow(&mut self, inst: &Inst, edge: Edge) -> Result<(), String> {
        for (param, arg) in self.program.params(edge.target).zip(self.program.srcs(inst)) {
            self.claims.of_param(param).try_for_each(|place| self.expect(place, arg))?;
        }
        for file in File::ALL.into_iter().filter(|&file| edge.kind.carries(file)) {
            if !self.is_flowing[file] {
                return Err("the edge is unreachable".into());
            }
            let mut live = self.claims.of_live_values(edge.target, file);
            live.try_for_each(|(temp, place)| self.expect(place, &Operand::temps_of(file, temp, 1)))?;
            self.is_reached[edge.target.index()][file] = true;
            self.is_flowing[file] = edge.kind.is_conditional();
        }
        self.contents.extend(self.overwritten.take().into_iter().flatten().rev());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::regalloc::{Allocator, Budget};

    /// Three values rotate in a divergent loop, with too few registers to hold them.
    const ROTATION: &str = "shader \"rotation\" compute user=push.0
        %x = block @done
            %a, %b, %c = loop local_id.x, 1, user.0
                %stop = lt.u 99, %a
                if %stop
                    exit @done %b
                end
                %d = mul %a, %c
            end %b, %c, %d
        end
        store shared 4 0, local_id.x, %x";

    fn allocated() -> (Program, Liveness, Allocation) {
        let (mut program, mut liveness, mut allocator) =
            (Program::default(), Liveness::default(), Allocator::default());
        let shader = ochre_ir::text::parse(ROTATION).unwrap();
        crate::select::select(&shader, true, &mut Default::default(), &mut program).unwrap();
        liveness.analyse(&mut program).unwrap();
        let limit = PerFile([8, 2]);
        allocator
            .run(
                &mut program,
                &liveness,
                Budget { initial: limit, target: limit, spill_above: limit, alternate_banks: false },
            )
            .unwrap();
        (program, liveness, allocator.result)
    }

    #[test]
    fn a_lost_reload_is_caught() {
        let (program, liveness, mut allocation) = allocated();
        assert_eq!(check(&program, &liveness, &allocation), Ok(()));
        let is_reload = |step: &Step| matches!(step, Step::Move { from: Place::Slot(..), .. });
        let reloads: Vec<usize> =
            (0..allocation.steps.len()).filter(|&index| is_reload(&allocation.steps[index])).collect();
        assert!(reloads.len() > 2);
        for index in reloads {
            let reload = allocation.steps.remove(index);
            assert!(check(&program, &liveness, &allocation).is_err(), "nothing missed {reload:?}");
            allocation.steps.insert(index, reload);
        }
    }

    #[test]
    fn a_wrong_claim_about_a_label_is_caught() {
        let (program, liveness, mut allocation) = allocated();
        let places = &allocation.param_places;
        let params = Vec::from_iter((0..places.len()).filter(|&index| places[index].reg().is_some()));
        assert!(!params.is_empty());
        for index in params {
            let unused = Place::Reg(Reg::new(File::Vector, 100));
            let home = std::mem::replace(&mut allocation.param_places[index], unused);
            assert!(check(&program, &liveness, &allocation).unwrap_err().contains("does not hold"));
            allocation.param_places[index] = home;
        }
    }

    #[test]
    fn a_wrong_register_is_caught() {
        let (mut program, liveness, allocation) = allocated();
        let multiply = program.insts.iter().find(|inst| inst.opcode() == Some(ochre_hw::isa::Opcode::VMulLoU32));
        let first_source = multiply.unwrap().ranges().1.start;
        program.operands[first_source].reg = program.operands[first_source + 1].reg;
        assert!(check(&program, &liveness, &allocation).unwrap_err().contains("does not hold"));
    }
}
