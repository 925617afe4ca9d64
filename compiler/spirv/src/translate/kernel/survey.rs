//! One sweep over the functions that a kernel calls, for what the walk must know beforehand.

use hashbrown::{HashMap, HashSet};
use spirv::Op;

use crate::error::{Result, bail};
use crate::module::{Module, Role};
use crate::reader::{Id, Inst};

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct Facts: u8 {
        /// The kernel may use it, so a variable needs its memory.
        const USED = 1;
        /// It is used by more than loads and stores, so a variable needs an address.
        const ADDRESSED = 1 << 1;
        /// It is a 64-bit integer, so a switch on it has literals of two words.
        const LONG = 1 << 2;
        const LONG_TYPE = 1 << 3;
        const NULL = 1 << 4;
        /// It is a constant that holds a variable's address.
        const POINTS = 1 << 5;
        /// It is a variable whose initializer points, or something that such an initializer reaches.
        const LINKED = 1 << 6;
/// It points to a private variable that starts as zeros and is only copied from, as llvm-spirv writes a `memset`.
const ZEROS = 1 << 7;
    }
}

/// By id.
#[derive(Default)]
pub struct Survey(Vec<Facts>);

/// The operands that may be pointers or functions, without most literals.
fn mentions<'a>(inst: Inst<'a>) -> &'a [Id] {
    let range = match inst.op {
        Op::Store => 1..2,
        Op::CopyMemory | Op::CopyMemorySized => 0..2,
        Op::CompositeExtract => 2..3,
        Op::CompositeInsert => 2..4,
        Op::Variable | Op::SpecConstantOp => 3..usize::MAX,
        Op::ExtInst => 4..usize::MAX,
        Op::Load | Op::LifetimeStart | Op::LifetimeStop | Op::VectorShuffle | Op::Switch | Op::Constant => 0..0,
        Op::SpecConstant | Op::ConstantSampler | Op::LoopMerge | Op::BranchConditional => 0..0,
        op if op.is_type() => 0..0,
        Op::ReturnValue | Op::AtomicStore | Op::AtomicFlagClear => 0..1,
        _ => 2..usize::MAX,
    };
    inst.operands.get(range.start..range.end.min(inst.operands.len())).unwrap_or_default()
}

/// Follows the variables of one function that start as zeros.
#[derive(Default)]
struct Zeros {
    /// Each such variable and each cast of it, with the variable.
    roots: HashMap<Id, Id>,
    /// What is used in any way that might lead to a write.
    disturbed: Vec<Id>,
}

impl Zeros {
    fn note(&mut self, survey: &Survey, inst: Inst) {
        match (inst.op, inst.operands) {
            (Op::Variable, &[_, id, _, value]) if survey.has(value, Facts::NULL) => _ = self.roots.insert(id, id),
            _ if self.roots.is_empty() => {}
            (Op::Bitcast, &[_, id, source]) if let Some(&root) = self.roots.get(&source) => {
                _ = self.roots.insert(id, root)
            }
            (Op::CopyMemory | Op::CopyMemorySized, &[destination, ..]) => self.disturbed.push(destination),
            (Op::Store, &[pointer, value, ..]) => self.disturbed.extend([pointer, value]),
            _ => self.disturbed.extend(mentions(inst)),
        }
    }

    /// A phi may name a cast before it is made, so this waits for the function's end.
    fn settle(self, survey: &mut Survey) {
        let changing: HashSet<Id> = self.disturbed.iter().filter_map(|id| self.roots.get(id).copied()).collect();
        for (&id, _) in self.roots.iter().filter(|(_, root)| !changing.contains(*root)) {
            survey.add(id, Facts::ZEROS);
        }
    }
}

impl Survey {
    pub fn of(module: &Module, entry: Id) -> Result<Self> {
        let mut survey = Self(vec![Facts::empty(); module.bound()]);
        module.declarations.iter().for_each(|&inst| survey.note_declaration(module, inst));
        let mut pending = vec![entry];
        while let Some(id) = pending.pop() {
            if let Some(name) = module.imported_name(id) {
                bail!(Unsupported, "a call to {name:?}, which the module imports; link it in first");
            }
            let (mut reader, mut zeros) = (module.reader.at(module.function(id)?.parameters), Zeros::default());
            while let inst = reader.inst()?
                && inst.op != Op::FunctionEnd
            {
                survey.note_width(inst);
                zeros.note(&survey, inst);
                if let (Op::Load, &[_, _, pointer, ..]) | (Op::Store, &[pointer, ..]) = (inst.op, inst.operands) {
                    survey.add(pointer, Facts::USED);
                }
                for &id in mentions(inst).iter().filter(|_| !module.is_non_semantic(inst)) {
                    let is_call = inst.op == Op::FunctionCall && matches!(module.role(id), Role::Function(_));
                    pending.extend((is_call && !survey.has(id, Facts::USED)).then_some(id));
                    survey.add(id, Facts::USED | Facts::ADDRESSED);
                }
            }
            zeros.settle(&mut survey);
        }
        for &inst in module.declarations.iter().rev() {
            for (own, passed_on) in [(Facts::USED, Facts::USED | Facts::ADDRESSED), (Facts::LINKED, Facts::LINKED)] {
                if inst.operands.get(1).is_some_and(|&id| survey.has(id, own)) {
                    mentions(inst).iter().for_each(|&id| survey.add(id, passed_on));
                }
            }
        }
        Ok(survey)
    }

    fn note_declaration(&mut self, module: &Module, inst: Inst) {
        self.note_width(inst);
        let points = |&id: &Id| matches!(module.role(id), Role::Pointer(_)) || self.has(id, Facts::POINTS);
        match (inst.op, inst.operands, mentions(inst).iter().any(points)) {
            (Op::ConstantNull, &[_, id], _) => self.add(id, Facts::NULL),
            (Op::Variable, &[_, id, ..], true) => self.add(id, Facts::LINKED),
            (_, &[_, id, ..], true) => self.add(id, Facts::POINTS),
            _ => {}
        }
    }

    fn note_width(&mut self, inst: Inst) {
        match (inst.op, inst.operands) {
            (Op::TypeInt, &[id, 64, ..]) => self.add(id, Facts::LONG_TYPE),
            (_, &[ty, id, ..]) if self.has(ty, Facts::LONG_TYPE) => self.add(id, Facts::LONG),
            _ => {}
        }
    }

    fn add(&mut self, id: Id, facts: Facts) {
        if let Some(known) = self.0.get_mut(id as usize) {
            *known |= facts;
        }
    }

    pub fn has(&self, id: Id, facts: Facts) -> bool {
        self.0.get(id as usize).is_some_and(|known| known.contains(facts))
    }
}
