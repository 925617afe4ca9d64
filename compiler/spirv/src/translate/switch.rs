//! Turns a switch into ifs.
//!
//! Cases that fall into one another form a *chain*, and each chain is one arm. The default's comes last and needs no
//! test. Within a chain, every case is an open block that the one before it falls off the end of.

use hashbrown::HashMap;
use ochre_ir::{Hint, Value};
use spirv::Op;

use super::Translator;
use super::control::{Next, Origin, Step};
use crate::error::{Result, ensure};
use crate::module::{BlockId, Merge};
use crate::reader::Inst;

/// More arms than this follow one another and exit, since each level of else costs a saved lane mask.
const MOST_NESTED_ARMS: usize = 8;

/// Whether the selector equals any of a run of [`Flow::literals`](super::control::Flow).
#[derive(Clone, Copy)]
pub struct Test {
    selector: Value,
    start: u32,
    end: u32,
    pub hint: Hint,
}

#[derive(Default)]
struct Case {
    block: BlockId,
    literals: Vec<u64>,
    falls_into: Option<usize>,
    is_fallen_into: bool,
}

/// The cases by their blocks. The default is the first.
#[derive(Default)]
struct Cases {
    list: Vec<Case>,
    by_block: HashMap<BlockId, usize>,
}

impl Cases {
    fn at(&mut self, block: BlockId) -> &mut Case {
        let index = *self.by_block.entry(block).or_insert(self.list.len());
        if index == self.list.len() {
            self.list.push(Case { block, ..Case::default() });
        }
        &mut self.list[index]
    }

    /// Each chain's cases in order, and the default's chain last.
    fn chains(&self) -> Result<Vec<Vec<usize>>> {
        let heads = (0..self.list.len()).filter(|&case| !self.list[case].is_fallen_into);
        let follow = |head| std::iter::successors(Some(head), |&case: &usize| self.list[case].falls_into).collect();
        let mut chains: Vec<Vec<usize>> = heads.map(follow).collect();
        ensure!(
            chains.iter().map(Vec::len).sum::<usize>() == self.list.len(),
            "cases fall into each other in a circle"
        );
        chains.sort_by_key(|chain| chain.contains(&0));
        Ok(chains)
    }
}

impl Translator<'_> {
    pub(super) fn evaluate(&mut self, test: Test) -> Value {
        let mut any = self.b.bool(false);
        for &literal in &self.flow.literals[test.start as usize..test.end as usize] {
            let literal = self.b.typed_constant(self.b.ty(test.selector), literal);
            let matches = self.b.equal(test.selector, literal);
            any = self.b.or(any, matches);
        }
        any
    }

    pub(super) fn switch(&mut self, inst: Inst, origin: Origin, merge: Option<Merge>, next: Next) -> Result<()> {
        let ([selector, default], targets) = inst.split()?;
        ensure!(merge.is_some() || self.module.is_kernel, "the switch has no merge block");
        let (selector, bits) = self.integer(selector)?;
        let selector = self.int_formula(selector, |x| x.extend(bits, false));
        let next = merge.map_or(Ok(next), |merge| self.open_merge(merge, next))?;
        let hint = merge.map_or(Hint::None, |merge| merge.hint);

        let mut cases = Cases::default();
        cases.at(self.block(default)?);
        let entry_words = if bits == 64 { 3 } else { 2 };
        ensure!(targets.len().is_multiple_of(entry_words), "a case has no label");
        self.budget.spend(targets.len())?;
        for target in targets.chunks(entry_words) {
            let literal = (u64::from(target[entry_words - 2]) << 32 | u64::from(target[0])) & u64::MAX >> (64 - bits);
            cases.at(self.block(target[entry_words - 1])?).literals.push(literal);
        }
        // In a kernel, a case that another falls into is open already.
        if merge.is_some()
            && cases
                .list
                .iter()
                .any(|case| self.module.blocks[case.block as usize].branched_to && !self.flow.is_open(case.block))
        {
            self.find_fall_throughs(&mut cases)?;
        }

        let chains = cases.chains()?;
        let nested = chains.len() <= MOST_NESTED_ARMS;
        let mut steps = Vec::new();
        for (position, chain) in chains.iter().enumerate() {
            let start = self.flow.literals.len() as u32;
            let tests = chain.iter().map(|&case| {
                let start = self.flow.literals.len() as u32;
                self.flow.literals.extend(&cases.list[case].literals);
                (cases.list[case].block, Test { selector, start, end: self.flow.literals.len() as u32, hint })
            });
            let tests: Vec<_> = tests.collect();
            let untested = chain.iter().position(|&case| case == 0).unwrap_or(0);
            if position + 1 == chains.len() {
                chain_steps(&mut steps, origin, &tests, untested, next);
            } else {
                steps.push(Step::If(Test { start, ..tests[tests.len() - 1].1 }));
                chain_steps(&mut steps, origin, &tests, untested, if nested { next } else { Next::Nowhere });
                steps.push(if nested { Step::Else } else { Step::End });
            }
        }
        steps.extend(std::iter::repeat_n(Step::End, if nested { chains.len() - 1 } else { 0 }));
        self.flow.schedule(&steps);
        Ok(())
    }

    /// Searches each case for a branch to another. None can come from a nested loop or switch.
    fn find_fall_throughs(&mut self, cases: &mut Cases) -> Result<()> {
        let (serial, mut pending) = (self.flow.next_serial(), Vec::new());
        for case in 0..cases.list.len() {
            pending.extend(Some(cases.list[case].block).filter(|&block| !self.flow.is_open(block)));
            while let Some(block) = pending.pop() {
                self.budget.spend(1)?;
                let layout = &self.module.blocks[block as usize];
                let terminator = self.module.reader.at(layout.terminator).inst()?;
                let successors = match (&layout.merge, terminator.op) {
                    (Some(merge), op) if merge.continue_target.is_some() || op == Op::Switch => {
                        std::slice::from_ref(&merge.label)
                    }
                    (_, Op::Branch) => terminator.operands,
                    (_, Op::BranchConditional) => terminator.skip(1).operands,
                    _ => &[],
                };
                for &label in successors.iter().take(2) {
                    let successor = self.block(label)?;
                    let state = &mut self.flow.blocks[successor as usize];
                    match cases.by_block.get(&successor) {
                        _ if state.open.is_some() => {}
                        Some(&other) if cases.list[case].falls_into == Some(other) => {}
                        Some(&other) => {
                            let is_sole = cases.list[case].falls_into.is_none() && !cases.list[other].is_fallen_into;
                            ensure!(is_sole, "a case falls into two others, or two fall into %{label}");
                            (cases.list[case].falls_into, cases.list[other].is_fallen_into) = (Some(other), true);
                        }
                        None if state.searched_in == serial => {}
                        None => {
                            state.searched_in = serial;
                            pending.push(successor);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// Lanes that match no other case of the chain go to the `untested` one.
fn chain_steps(steps: &mut Vec<Step>, origin: Origin, cases: &[(BlockId, Test)], untested: usize, next: Next) {
    if let [(only, _)] = *cases {
        return steps.push(Step::Edge(origin, only, next));
    }
    // Each test stands directly in its own case's block. An exit costs an instruction for every block that it crosses.
    for (position, &(block, test)) in cases.iter().enumerate().rev() {
        steps.push(Step::Open(block));
        if position != untested {
            steps.extend([Step::If(test), Step::Edge(origin, block, Next::Nowhere), Step::End]);
        }
    }
    steps.push(Step::Edge(origin, cases[untested].0, Next::Block(cases[0].0)));
    let after = cases[1..].iter().map(|&(block, _)| Next::Block(block)).chain([next]);
    steps.extend(cases.iter().zip(after).map(|(&(block, _), next)| Step::Join(block, next)));
}
