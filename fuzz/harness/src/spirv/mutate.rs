//! Changes a module. Half the changes aim to leave it valid, so that they reach the passes and the back end.

use fastrand::Rng;
use rspirv::grammar::{INSTRUCTION_TABLE, OperandKind, OperandQuantifier};
use rspirv::spirv::Op;

use super::OPTIONS_WORD;
use crate::random::{changes, other_word, pick, rearrange};

const BOUND_WORD: usize = 3;

/// Its opcode and operands. The word count is put back at the end.
#[derive(Clone)]
struct Inst(Vec<u32>);

impl Inst {
    fn new(op: Op, operands: &[u32]) -> Self {
        Self([&[op as u32], operands].concat())
    }

    fn is(&self, op: Op) -> bool {
        self.0[0] == op as u32
    }

    /// The kind of each word after the first, as far as the grammar tells without reading them.
    fn kinds(&self) -> impl Iterator<Item = OperandKind> + use<> {
        let grammar = INSTRUCTION_TABLE.lookup_opcode(self.0[0]).map_or(&[][..], |found| found.operands);
        let repeated = grammar.last().filter(|last| last.quantifier == OperandQuantifier::ZeroOrMore);
        let rest = repeated.map_or(OperandKind::IdRef, |last| last.kind);
        grammar.iter().map(|operand| operand.kind).chain(std::iter::repeat(rest)).take(self.0.len() - 1)
    }

    fn positions_of_ids(&self) -> Vec<usize> {
        let is_id = |kind| matches!(kind, OperandKind::IdRef | OperandKind::PairIdRefIdRef);
        (1..).zip(self.kinds()).filter_map(|(position, kind)| is_id(kind).then_some(position)).collect()
    }

    /// Its type and its id, if it makes a value.
    fn value(&self) -> Option<[u32; 2]> {
        let [_, ty, id, ..] = self.0[..] else { return None };
        (Op::from_u32(self.0[0]).is_some_and(|op| !op.is_debug() && !op.is_annotation())
            && self.kinds().next() == Some(OperandKind::IdResultType))
        .then_some([ty, id])
    }
}

struct Module {
    header: [u32; 5],
    insts: Vec<Inst>,
}

impl Module {
    fn read(words: &[u32]) -> Option<Self> {
        let (&header, mut rest) = words.split_first_chunk()?;
        let next = || {
            let (first, operands) = rest.split_off(..(*rest.first()? >> 16) as usize)?.split_first()?;
            Some(Inst([&[first & 0xffff], operands].concat()))
        };
        Some(Self { header, insts: std::iter::from_fn(next).collect() })
    }

    fn words(mut self) -> Vec<u32> {
        self.insts.iter_mut().for_each(|Inst(words)| words[0] = words[0] & 0xffff | (words.len() as u32) << 16);
        self.header.into_iter().chain(self.insts.into_iter().flat_map(|inst| inst.0)).collect()
    }

    fn new_id(&mut self) -> u32 {
        self.header[BOUND_WORD] = self.header[BOUND_WORD].wrapping_add(1);
        self.header[BOUND_WORD].wrapping_sub(1)
    }

    fn first(&self, op: Op) -> Option<usize> {
        self.insts.iter().position(|inst| inst.is(op))
    }

    /// A position after the declarations.
    fn in_code(&self, rng: &mut Rng) -> Option<usize> {
        Some(rng.usize(self.first(Op::Function)?..self.insts.len()))
    }

    /// The type and id of each value that is made before a position, the latest first.
    fn values(&self, before: usize) -> impl Iterator<Item = [u32; 2]> {
        self.insts[..before].iter().rev().filter_map(Inst::value)
    }

    /// A recent one most often, as that is the likeliest to dominate.
    fn value_of_type(&self, ty: u32, before: usize, rng: &mut Rng) -> Option<u32> {
        let reach = if rng.bool() { 4 } else { 64 };
        let found = Vec::from_iter(self.values(before).filter(|value| value[0] == ty).take(reach));
        Some(pick(&found, rng)?[1])
    }

    fn change_operand(&mut self, at: usize, rng: &mut Rng) -> Option<()> {
        let position = rng.choice(self.insts[at].positions_of_ids())?;
        let [ty, _] = self.values(at).find(|value| value[1] == self.insts[at].0[position])?;
        self.insts[at].0[position] = self.value_of_type(ty, at, rng)?;
        Some(())
    }

    /// Neighbouring opcodes, and neighbouring extended instructions, mostly take the same operands.
    fn change_operation(&mut self, at: usize, rng: &mut Rng) -> Option<()> {
        let position = if self.insts[at].is(Op::ExtInst) { 4 } else { 0 };
        let word = self.insts[at].0.get_mut(position)?;
        *word = word.wrapping_add_signed(rng.i32(-12..=12));
        Some(())
    }

    fn change_constant(&mut self, rng: &mut Rng) -> Option<()> {
        let constants = self.insts.iter_mut().filter(|inst| inst.is(Op::Constant) || inst.is(Op::SpecConstant));
        let word = rng.choice(Vec::from_iter(constants))?.0.get_mut(3)?;
        *word = other_word(*word, rng);
        Some(())
    }

    /// Passes a value through an operation of the donor's, on other values of its type.
    fn graft(&mut self, at: usize, donor: &Self, rng: &mut Rng) -> Option<()> {
        let position = rng.choice(self.insts[at].positions_of_ids())?;
        let [ty, old] = self.values(at).find(|value| value[1] == self.insts[at].0[position])?;
        let is_arithmetic = |inst: &&Inst| inst.is(Op::ExtInst) || inst.0[0] >= Op::ConvertFToU as u32;
        let start = donor.in_code(rng)?;
        let mut new = donor.insts[start..].iter().filter(is_arithmetic).find(|inst| inst.value().is_some())?.clone();
        (new.0[1], new.0[2]) = (ty, self.new_id());
        for (index, position) in new.positions_of_ids().into_iter().enumerate() {
            new.0[position] = match index {
                0 if new.is(Op::ExtInst) => *self.insts[self.first(Op::ExtInstImport)?].0.get(1)?,
                0 => old,
                _ => self.value_of_type(ty, at, rng)?,
            };
        }
        self.insts[at].0[position] = new.0[2];
        self.insts.insert(at, new);
        Some(())
    }

    /// Puts a run of instructions in an if, or in a loop with a break.
    fn wrap(&mut self, start: usize, rng: &mut Rng) -> Option<()> {
        let is_plain = |inst: &&Inst| !(Op::Phi as u32..=Op::Unreachable as u32).contains(&inst.0[0]);
        let run = Vec::from_iter(self.insts[start..].iter().take_while(is_plain).take(rng.usize(1..40)));
        // What is made before a store is seldom used after it.
        let end = start + 1 + run.iter().rposition(|inst| inst.is(Op::Store))?;
        let boolean = *self.insts[self.first(Op::TypeBool)?].0.get(1)?;
        let (before, after) = (self.value_of_type(boolean, start, rng)?, self.value_of_type(boolean, end, rng)?);
        let [header, body, latch, merge] = [(); 4].map(|()| self.new_id());
        let (label, branch) = (|id| Inst::new(Op::Label, &[id]), |id| Inst::new(Op::Branch, &[id]));
        let test = |condition, yes, no| Inst::new(Op::BranchConditional, &[condition, yes, no]);
        let (opening, closing) = if rng.bool() {
            let opening = vec![Inst::new(Op::SelectionMerge, &[merge, rng.u32(..3)]), test(before, body, merge)];
            (opening, vec![branch(merge)])
        } else {
            let loop_merge = Inst::new(Op::LoopMerge, &[merge, latch, rng.u32(..3)]);
            let opening = vec![branch(header), label(header), loop_merge, branch(body)];
            (opening, vec![test(after, latch, merge), label(latch), test(before, header, merge)])
        };
        self.insts.splice(end..end, closing.into_iter().chain([label(merge)]));
        self.insts.splice(start..start, opening.into_iter().chain([label(body)]));
        Some(())
    }

    /// Makes one change with no regard for the rules.
    fn damage(&mut self, donor: &Self, rng: &mut Rng) -> Option<()> {
        let (bound, given) = (self.header[BOUND_WORD], &pick(&donor.insts, rng)?.0);
        let Inst(words) = rng.choice(&mut self.insts)?;
        let position = rng.usize(..words.len());
        match rng.u32(..10) {
            0 => words.truncate(position + 1),
            1 => words.push(other_word(0, rng)),
            2 => words[0] = given[0],
            3 => words[position] = given[position.min(given.len() - 1)],
            4 | 5 => words[position] = other_word(words[position], rng),
            6 | 7 => words[position] = rng.u32(..=bound),
            _ => rearrange(&mut self.insts, &donor.insts, rng),
        }
        Some(())
    }

    fn change(&mut self, donor: &Self, rng: &mut Rng) -> Option<()> {
        match rng.u32(..16) {
            0..3 => self.change_operand(self.in_code(rng)?, rng),
            3..5 => self.change_operation(self.in_code(rng)?, rng),
            5 => self.change_constant(rng),
            6..8 => self.graft(self.in_code(rng)?, donor, rng),
            8..10 => self.wrap(self.in_code(rng)?, rng),
            _ => self.damage(donor, rng),
        }
    }
}

pub fn mutant(words: &[u32], donor: &[u32], rng: &mut Rng) -> Vec<u32> {
    let (Some(mut module), Some(donor)) = (Module::read(words), Module::read(donor)) else { return donor.to_vec() };
    for _ in 0..changes(rng) {
        // A change may find nothing to work on where it looks.
        (0..16).find_map(|_| module.change(&donor, rng));
    }
    if rng.bool() {
        module.header[OPTIONS_WORD] = rng.u32(..);
    }
    let mut words = module.words();
    if rng.u32(..32) == 0 {
        let position = rng.usize(..words.len());
        words[position] = other_word(words[position], rng);
    }
    words
}
