//! Proves an allocation right by executing it symbolically.
//!
//! Each register and slot holds the set of values that it is known to equal. Moves copy sets, definitions replace
//! them, and labels intersect them, to a fixed point; every operand must find its temporary where it says it is. The
//! checker uses neither liveness nor any of the allocator's state.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{Allocation, Place, Step};
use crate::mir::{Edge, EdgeKind, File, Flags, Inst, Kind, Op, Operand, PerFile, Program, Reg, Temp};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Symbol {
    Temp(Temp),
    Constant(u32),
}

type Symbols = SmallVec<[Symbol; 2]>;

/// What the places of one file hold.
type Contents = HashMap<Place, Symbols>;

struct Checker<'a> {
    program: &'a Program,
    allocation: &'a Allocation,
    /// Nothing for a file whose flow does not reach the current step.
    now: PerFile<Option<Contents>>,
    before_detour: Option<PerFile<Option<Contents>>>,
    at_labels: Vec<PerFile<Option<Contents>>>,
    has_changed: bool,
    /// Whether a vector was moved since the last instruction.
    has_moved_vector: bool,
}

/// Returns a description of the first fault.
pub fn check(program: &Program, allocation: &Allocation) -> Result<(), String> {
    let at_labels = vec![PerFile::default(); program.labels.len()];
    let mut checker = Checker {
        program,
        allocation,
        now: PerFile::default(),
        before_detour: None,
        at_labels,
        has_changed: true,
        has_moved_vector: false,
    };
    while std::mem::take(&mut checker.has_changed) {
        checker.now = PerFile::from_fn(|_| Some(Contents::default()));
        allocation.steps.iter().try_for_each(|&step| checker.execute(step))?;
    }
    Ok(())
}

fn file_of(place: Place) -> File {
    match place {
        Place::Reg(reg) => reg.file(),
        Place::Slot(file, _) => file,
        Place::Constant(_) => File::Scalar,
    }
}

impl Checker<'_> {
    fn read(&self, place: Place) -> Symbols {
        match (place, &self.now[file_of(place)]) {
            (Place::Constant(bits), _) => SmallVec::from_slice(&[Symbol::Constant(bits)]),
            (_, contents) => contents.as_ref().and_then(|contents| contents.get(&place).cloned()).unwrap_or_default(),
        }
    }

    fn write(&mut self, place: Place, symbols: Symbols) {
        if let Some(contents) = &mut self.now[file_of(place)] {
            contents.insert(place, symbols);
        }
    }

    /// Makes each place the only holder of its temporary's new value.
    fn define(&mut self, values: &[(Temp, Place)]) {
        for contents in self.now.0.iter_mut().flatten() {
            for symbols in contents.values_mut() {
                symbols.retain(|symbol| !values.iter().any(|&(temp, _)| *symbol == Symbol::Temp(temp)));
            }
        }
        for &(temp, place) in values {
            self.write(place, SmallVec::from_slice(&[Symbol::Temp(temp)]));
        }
    }

    fn expect(&self, place: Place, src: &Operand) -> Result<(), String> {
        let symbol = match src.kind {
            Kind::Scalar | Kind::Vector => Symbol::Temp(src.temp()),
            Kind::Constant => Symbol::Constant(src.id),
            _ => return Ok(()),
        };
        if self.read(place).contains(&symbol) { Ok(()) } else { Err(format!("{place:?} does not hold {src}")) }
    }

    fn execute(&mut self, step: Step) -> Result<(), String> {
        match step {
            Step::Move { to, from } => {
                let symbols = self.read(from);
                self.has_moved_vector |= file_of(to) == File::Vector;
                // Moves that touch a slot may pass through the scalar temporary.
                if to.reg().is_none() || from.reg().is_none() {
                    self.write(Place::Reg(Reg::MOVE_TEMP), Symbols::new());
                }
                self.write(to, symbols);
            }
            Step::Swap(a, b) => {
                let (in_a, in_b) = (self.read(Place::Reg(a)), self.read(Place::Reg(b)));
                self.write(Place::Reg(a), in_b);
                self.write(Place::Reg(b), in_a);
            }
            Step::SaveExec => {}
            Step::Detour(_) => self.before_detour = Some(self.now.clone()),
            Step::Inst(position) => {
                let inst = &self.program.insts[position as usize];
                let is_for_wrong_lanes = std::mem::take(&mut self.has_moved_vector) && self.before_detour.is_none();
                let verdict = match inst.op {
                    Op::Edge(edge) if edge.kind == EdgeKind::Fork && is_for_wrong_lanes => {
                        Err("a vector was moved after its lanes were switched off".into())
                    }
                    Op::Label(label) => {
                        self.now = self.at_labels[label.index()].clone();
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
        let mut values = Vec::new();
        for def in defs.iter().filter(allocated) {
            self.check_range(def)?;
            let overlaps = |src: &Operand| (0..def.size()).any(|offset| src.covers(def.reg.offset(offset)));
            if inst.flags.contains(Flags::EARLY_CLOBBER) && srcs.iter().filter(allocated).any(overlaps) {
                return Err(format!("{def} overlaps a source"));
            }
            values.extend(def.temps().enumerate().map(|(offset, temp)| (temp, Place::Reg(def.reg.offset(offset)))));
        }
        self.define(&values);
        Ok(())
    }

    fn check_range(&self, operand: &Operand) -> Result<(), String> {
        let (file, start) = (operand.reg.file(), operand.reg.index());
        let end = start + operand.size();
        let is_vcc = file == File::Scalar && start >= Reg::VCC.index() && end <= Reg::VCC.index() + 2;
        let is_declared = is_vcc || end <= self.allocation.registers[file].into();
        let is_legal = is_declared && operand.file() == Some(file) && start % file.alignment(operand.size()) == 0;
        if is_legal { Ok(()) } else { Err(format!("{operand} is misaligned or out of range")) }
    }

    fn follow(&mut self, inst: &Inst, edge: Edge) -> Result<(), String> {
        let mut params = Vec::new();
        for (param, arg) in self.program.params(edge.target).zip(self.program.srcs(inst)) {
            // A parameter without a place is unread; if that is wrong, its reader will fail.
            let place = self.allocation.param_places[param.index()];
            if !matches!(place, Place::Constant(_)) {
                self.expect(place, arg)?;
                params.push((param, place, arg));
            }
        }
        let staying = self.before_detour.take().unwrap_or_else(|| self.now.clone());
        for contents in self.now.0.iter_mut().flatten() {
            for (&place, symbols) in contents {
                let holds = |arg: &Operand| match arg.kind {
                    Kind::Constant => symbols.contains(&Symbol::Constant(arg.id)),
                    _ => arg.file().is_some() && symbols.contains(&Symbol::Temp(arg.temp())),
                };
                // Any bits serve for an undefined argument, including those in the parameter's slot.
                let is_spare_slot = |arg: &Operand| arg.kind == Kind::Undefined && place.reg().is_none();
                let equal = params.iter().filter(|&&(_, home, arg)| home == place || holds(arg) || is_spare_slot(arg));
                let equal: Symbols = equal.map(|&(param, ..)| Symbol::Temp(param)).collect();
                symbols.retain(|symbol| !params.iter().any(|&(param, ..)| *symbol == Symbol::Temp(param)));
                symbols.extend(equal);
            }
        }
        for &(param, place, _) in &params {
            if !self.read(place).contains(&Symbol::Temp(param)) {
                self.write(place, SmallVec::from_slice(&[Symbol::Temp(param)]));
            }
        }
        let leaving = std::mem::replace(&mut self.now, staying);
        for (file, arriving) in File::ALL.into_iter().zip(leaving.0).filter(|&(file, _)| edge.kind.carries(file)) {
            let arriving = arriving.ok_or("the edge is unreachable")?;
            match &mut self.at_labels[edge.target.index()][file] {
                Some(known) => {
                    for (place, symbols) in known {
                        let before = symbols.len();
                        symbols.retain(|symbol| arriving.get(place).is_some_and(|other| other.contains(symbol)));
                        self.has_changed |= edge.is_backward && symbols.len() != before;
                    }
                }
                unknown => *unknown = Some(arriving),
            }
            if !edge.kind.is_conditional() {
                self.now[file] = None;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::liveness::Liveness;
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

    fn allocated() -> (Program, Allocation) {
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
        (program, allocator.result)
    }

    #[test]
    fn a_lost_reload_is_caught() {
        let (program, mut allocation) = allocated();
        assert_eq!(check(&program, &allocation), Ok(()));
        let is_reload = |step: &Step| matches!(step, Step::Move { from: Place::Slot(..), .. });
        let reloads: Vec<usize> =
            (0..allocation.steps.len()).filter(|&index| is_reload(&allocation.steps[index])).collect();
        assert!(reloads.len() > 2);
        for index in reloads {
            let reload = allocation.steps.remove(index);
            assert!(check(&program, &allocation).is_err(), "nothing missed {reload:?}");
            allocation.steps.insert(index, reload);
        }
    }

    #[test]
    fn a_wrong_register_is_caught() {
        let (mut program, allocation) = allocated();
        let multiply = program.insts.iter().find(|inst| inst.opcode() == Some(ochre_hw::isa::Opcode::VMulLoU32));
        let first_source = multiply.unwrap().ranges().1.start;
        program.operands[first_source].reg = program.operands[first_source + 1].reg;
        assert!(check(&program, &allocation).unwrap_err().contains("does not hold"));
    }
}
