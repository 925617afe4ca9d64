//! Turns SPIR-V's structured graph of blocks into nested regions.
//!
//! A block that several paths reach (a merge block, a continue target, a case that another falls into) is *opened*
//! as an IR block before them and translated after its end, so a branch to it is an exit. Any other block is
//! translated in place at its one branch. A branch that would reach its target anyway, by falling off the ends of
//! the arms around it, needs no exit. Phis are builder variables, set on each edge.
//!
//! What remains to be done is an explicit stack of steps, so deep nesting cannot overflow the thread's stack.

use ochre_ir::{Hint, Label, Value};
use spirv::Op;

use super::Translator;
use super::calls::Call;
use super::dominance::Node;
use super::switch::Test;
use super::values::Registers;
use crate::error::{Result, bail, ensure, error};
use crate::limits;
use crate::module::{BlockId, Merge, Role};
use crate::reader::{Id, Inst};
use crate::types::Shape;

/// Past this nesting, a conditional branch to the end of its construct exits instead of nesting what follows it.
const DEEP: usize = 32;

/// Where falling off the end of the current arm leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// Nowhere that a branch wants to go.
    Nowhere,
    Block(BlockId),
    Return,
}

/// The block that an edge leaves.
#[derive(Clone, Copy)]
pub struct Origin {
    pub block: BlockId,
    pub node: Node,
}

#[derive(Clone, Copy)]
pub enum Step {
    /// Translates a function's first block.
    Enter(BlockId),
    Edge(Origin, BlockId, Next),
    If(Test),
    Else,
    End,
    Open(BlockId),
    /// Ends an open block's region, and translates the block.
    Join(BlockId, Next),
    /// Ends the loop of this header.
    Repeat(BlockId),
    /// Ends the innermost call.
    Return,
}

#[derive(Clone, Copy, Default)]
pub struct BlockState {
    pub open: Option<Label>,
    /// The serial number of the call that last translated it.
    entered_in: u32,
    /// Of the edges seen so far.
    pub dominator: Option<Node>,
    phis: Option<Registers>,
    /// The serial number of the last search for fall-throughs that saw it.
    pub searched_in: u32,
    /// It is the first block of a function that is being called.
    pub is_called: bool,
}

pub struct Flow {
    pub steps: Vec<Step>,
    pub blocks: Vec<BlockState>,
    pub calls: Vec<Call>,
    /// The literals of every switch, which each [`Test`] has a run of.
    pub literals: Vec<u64>,
    nesting: usize,
    serial: u32,
}

impl Flow {
    pub fn new(blocks: usize) -> Self {
        let blocks = vec![BlockState::default(); blocks];
        Self { steps: Vec::new(), blocks, calls: Vec::new(), literals: Vec::new(), nesting: 0, serial: 0 }
    }

    pub fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub fn is_open(&self, block: BlockId) -> bool {
        self.blocks[block as usize].open.is_some()
    }

    /// Runs these steps next, in order.
    pub fn schedule(&mut self, steps: &[Step]) {
        self.steps.extend(steps.iter().rev());
    }

    pub fn nest(&mut self) -> Result<()> {
        self.nesting += 1;
        if self.nesting > limits::NESTING {
            bail!(TooLarge, "control flow and calls are nested more than {} deep", limits::NESTING);
        }
        Ok(())
    }
}

impl Translator<'_> {
    pub(super) fn walk(&mut self, function: Id, arguments: &[Id]) -> Result<()> {
        self.begin_call(function, arguments, None)?;
        while let Some(step) = self.flow.steps.pop() {
            match step {
                Step::Enter(block) => self.enter(block, Next::Return)?,
                Step::Edge(origin, block, next) => self.take_edge(origin, block, next)?,
                Step::If(test) => {
                    let condition = self.evaluate(test);
                    self.begin_if(condition, test.hint)?;
                }
                Step::Else => self.b.begin_else(),
                Step::End => self.end_region(),
                Step::Open(block) => self.open(block)?,
                Step::Join(block, next) => {
                    self.close(block);
                    self.enter(block, next)?;
                }
                Step::Repeat(header) => {
                    self.close(header);
                    self.end_region();
                    self.retire(header);
                }
                Step::Return => self.end_call()?,
            }
            self.check_size()?;
        }
        Ok(())
    }

    #[inline]
    fn check_size(&self) -> Result<()> {
        if self.b.is_too_large() {
            bail!(
                TooLarge,
                "it has more than {} instructions and merged values, with its calls inlined",
                limits::IR_SIZE
            );
        }
        Ok(())
    }

    pub(super) fn block(&self, label: Id) -> Result<BlockId> {
        match self.module.role(label) {
            Role::Block(block) if self.call().blocks.contains(&block) => Ok(block),
            _ => bail!(Invalid, "%{label} is not a block of this function"),
        }
    }

    pub(super) fn label(&self, block: BlockId) -> Id {
        self.module.blocks[block as usize].label
    }

    fn begin_if(&mut self, condition: Value, hint: Hint) -> Result<()> {
        self.b.begin_if(condition, hint);
        self.flow.nest()
    }

    pub(super) fn end_region(&mut self) {
        self.flow.nesting -= 1;
        self.b.end();
    }

    fn open(&mut self, block: BlockId) -> Result<()> {
        ensure!(!self.flow.is_open(block), "two constructs end at block %{}", self.label(block));
        self.flow.blocks[block as usize].open = Some(self.b.begin_block());
        self.flow.nest()
    }

    fn close(&mut self, block: BlockId) {
        self.flow.blocks[block as usize].open = None;
        self.end_region();
    }

    /// Starts a construct, and returns where its arms lead. Older compilers let it share an outer one's merge block.
    pub(super) fn open_merge(&mut self, merge: Merge, next: Next) -> Result<Next> {
        let block = self.block(merge.label)?;
        if self.flow.is_open(block) {
            return Ok(next);
        }
        self.open_join(block, next)
    }

    /// Opens a block that is translated once the steps after this are done.
    pub(super) fn open_join(&mut self, block: BlockId, next: Next) -> Result<Next> {
        self.open(block)?;
        self.flow.steps.push(Step::Join(block, next));
        Ok(Next::Block(block))
    }

    fn take_edge(&mut self, origin: Origin, block: BlockId, next: Next) -> Result<()> {
        if !self.b.is_reachable() {
            return Ok(());
        }
        self.budget.spend(1 + self.dominance.move_to(origin.node))?;
        self.set_phis(origin.block, block)?;
        let block = if self.module.is_kernel { self.route(block) } else { block };
        let state = &mut self.flow.blocks[block as usize];
        state.dominator = Some(self.dominance.common(state.dominator.unwrap_or(origin.node)));
        match state.open {
            Some(_) if next == Next::Block(block) => {}
            Some(label) => self.b.exit(label),
            None => self.enter(block, next)?,
        }
        Ok(())
    }

    /// Calls `visit` on each phi of a block.
    fn for_each_phi(&mut self, block: BlockId, mut visit: impl FnMut(&mut Self, Inst) -> Result<()>) -> Result<()> {
        let phis = &self.module.blocks[block as usize].phis;
        let mut reader = self.module.reader.at(phis.start);
        while reader.position < phis.end {
            let inst = reader.inst()?;
            self.budget.spend(1 + inst.operands.len() / 8)?;
            if inst.op == Op::Phi {
                visit(self, inst).map_err(|error| inst.blame(error))?;
            } else if self.module.is_non_semantic(inst) {
                self.follow_line(inst);
            } else {
                return Err(inst.blame(error!(Invalid, "this instruction stands before a phi")));
            }
        }
        Ok(())
    }

    /// The next phi's share of its block's variables.
    fn phi_registers(&self, all: Registers, used: &mut u32, phi: Inst) -> Result<Registers> {
        let count = self.types[self.target(phi)?.0.ty].slots();
        let start = std::mem::replace(used, used.saturating_add(count));
        all.part(start, count).ok_or_else(|| error!(Invalid, "a function's first block has a phi"))
    }

    /// The variables of a block's phis, which the first edge to it declares.
    pub(super) fn declare_phis(&mut self, block: BlockId) -> Result<Registers> {
        if let Some(all) = self.flow.blocks[block as usize].phis {
            return Ok(all);
        }
        let mut all = Registers::default();
        self.for_each_phi(block, |this, phi| {
            all = all.join(this.declare_registers(this.target(phi)?.0.ty)?);
            Ok(())
        })?;
        Ok(*self.flow.blocks[block as usize].phis.insert(all))
    }

    fn set_phis(&mut self, from: BlockId, to: BlockId) -> Result<()> {
        if self.module.blocks[to as usize].phis.is_empty() {
            return Ok(());
        }
        let line = self.b.lines.latest();
        let all = self.declare_phis(to)?;
        let (parent, mut used) = (self.label(from), 0);
        self.for_each_phi(to, |this, phi| {
            let (target, sources) = this.target(phi)?;
            let source = sources.operands.as_chunks().0.iter().find(|[_, label]| *label == parent);
            let &[id, _] = source.ok_or_else(|| error!(Invalid, "there is no value for block %{parent}"))?;
            let value = this.operand_of(id, target.ty)?;
            this.write_registers(this.phi_registers(all, &mut used, phi)?, value)
        })?;
        // The lines among the phis are for when their own block is translated.
        self.b.set_line(line);
        Ok(())
    }

    /// Forgets the edges to a block, once no more can come.
    fn retire(&mut self, block: BlockId) {
        let state = &mut self.flow.blocks[block as usize];
        state.dominator = None;
        if let Some(phis) = state.phis.take() {
            self.forget_registers(phis);
        }
    }

    /// Translates a block, if any path reaches it.
    fn enter(&mut self, block: BlockId, next: Next) -> Result<()> {
        if !self.b.is_reachable() {
            return Ok(());
        }
        let (serial, label) = (self.call().serial, self.label(block));
        let state = &mut self.flow.blocks[block as usize];
        ensure!(state.entered_in != serial, "paths meet at block %{label}, but no header names it as their merge");
        state.entered_in = serial;
        let dominator = state.dominator.unwrap_or(self.dominance.current());
        self.budget.spend(self.dominance.move_to(dominator))?;
        self.dominance.descend();

        let layout = &self.module.blocks[block as usize];
        let (next, is_revisited) = match layout.merge.and_then(|merge| Some((merge, merge.continue_target?))) {
            _ if self.module.is_kernel => self.open_regions(block, next)?,
            Some((merge, continue_target)) => {
                (self.begin_loop(block, merge, self.block(continue_target)?, next)?, true)
            }
            None => (next, false),
        };
        let (phis, mut used) = (self.flow.blocks[block as usize].phis.unwrap_or_default(), 0);
        self.for_each_phi(block, |this, phi| {
            let target = this.target(phi)?.0;
            let value = this.read_registers(this.phi_registers(phis, &mut used, phi)?, target.ty)?;
            this.define(target.id, value)
        })?;
        if !is_revisited {
            self.retire(block);
        }
        self.run_block(block, layout.phis.end, next)
    }

    /// Emits a loop of the translator's own, over an unsigned Word or Pair.
    pub(super) fn count(
        &mut self,
        [start, end]: [Value; 2],
        step: u32,
        body: impl FnOnce(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let ty = self.b.ty(start);
        let counter = self.b.declare(ty);
        self.b.set(counter, start);
        let done = self.b.begin_block();
        self.b.begin_loop(Hint::None);
        let index = self.b.get(counter);
        let is_past = self.b.le_u(end, index);
        self.b.exit_if(is_past, done);
        body(self, index)?;
        let next = self.int_formula(index, |index| index + i64::from(step));
        self.b.set(counter, next);
        self.b.end();
        self.b.end();
        self.b.forget(counter);
        Ok(())
    }

    /// Starts a loop that each edge to its header repeats.
    pub(super) fn repeat_at(&mut self, header: BlockId, hint: Hint) -> Result<()> {
        self.b.begin_loop(hint);
        self.flow.nest()?;
        self.open(header)?;
        self.flow.steps.push(Step::Repeat(header));
        Ok(())
    }

    /// Returns where the loop's body leads.
    fn begin_loop(&mut self, header: BlockId, merge: Merge, continue_target: BlockId, next: Next) -> Result<Next> {
        self.open_merge(merge, next)?;
        self.repeat_at(header, merge.hint)?;
        if continue_target != header {
            self.open(continue_target)?;
            self.flow.steps.push(Step::Join(continue_target, Next::Block(header)));
        }
        Ok(Next::Block(continue_target))
    }

    /// Translates a block from `position` to its end, or to a call. What follows becomes steps.
    pub(super) fn run_block(&mut self, block: BlockId, position: u32, next: Next) -> Result<()> {
        let terminator = self.module.blocks[block as usize].terminator;
        let mut reader = self.module.reader.at(position);
        loop {
            let inst = reader.inst()?;
            self.budget.spend(1 + inst.operands.len() / 8)?;
            self.check_size()?;
            let origin = Origin { block, node: self.dominance.current() };
            if inst.position == terminator {
                return self.terminate(inst, origin, next).map_err(|error| inst.blame(error));
            } else if inst.op == Op::FunctionCall {
                return self.call_instruction(inst, origin, reader.position, next).map_err(|error| inst.blame(error));
            }
            let executed = if self.module.is_kernel { self.execute_in_kernel(inst) } else { self.execute(inst) };
            executed.map_err(|error| inst.blame(error))?;
        }
    }

    fn terminate(&mut self, inst: Inst, origin: Origin, next: Next) -> Result<()> {
        let selection = self.module.blocks[origin.block as usize]
            .merge
            .filter(|merge| merge.continue_target.is_none() && !self.module.is_kernel);
        match inst.op {
            Op::Branch => {
                let to = self.block(inst.first::<1>()?[0])?;
                self.flow.steps.push(Step::Edge(origin, to, next));
                Ok(())
            }
            Op::BranchConditional => self.branch(inst, origin, selection, next),
            Op::Switch => self.switch(inst, origin, selection, next),
            Op::Return | Op::ReturnValue | Op::Unreachable => self.leave_function(inst, next),
            Op::IgnoreIntersectionKHR | Op::TerminateRayKHR => self.decide_hit(inst, next),
            _ => self.end_invocation(inst, next),
        }
    }

    fn branch(&mut self, inst: Inst, origin: Origin, selection: Option<Merge>, next: Next) -> Result<()> {
        let [condition, if_true, if_false] = inst.first()?;
        let mut condition = self.slots_of(condition, Shape::BOOL)?[0];
        let (mut first, mut second) = (self.block(if_true)?, self.block(if_false)?);
        let next = selection.map_or(Ok(next), |merge| self.open_merge(merge, next))?;
        let known = if first == second { Some(1) } else { self.b.constant(condition) };
        if let Some(truth) = known {
            self.flow.steps.push(Step::Edge(origin, if truth == 1 { first } else { second }, next));
            return Ok(());
        }

        let deep = selection.is_none() && self.flow.nesting > DEEP;
        let exits = |flow: &Flow, block| flow.is_open(block) && (deep || next != Next::Block(block));
        if exits(&self.flow, second) && !exits(&self.flow, first) {
            (condition, first, second) = (self.b.not(condition), second, first);
        }
        self.begin_if(condition, selection.map_or(Hint::None, |merge| merge.hint))?;
        let other = Step::Edge(origin, second, next);
        if exits(&self.flow, first) {
            self.flow.schedule(&[Step::Edge(origin, first, Next::Nowhere), Step::End, other]);
        } else {
            self.flow.schedule(&[Step::Edge(origin, first, next), Step::Else, other, Step::End]);
        }
        Ok(())
    }
}
