//! Opens the regions that [`structure`] finds, where a shader's merge instructions would.

use ochre_ir::{Hint, Type, Variable};
use spirv::Op;

use super::structure::{self, Node};
use super::survey::Facts;
use crate::error::{Result, ensure};
use crate::module::BlockId;
use crate::reader::Id;
use crate::translate::Translator;
use crate::translate::control::Next;

#[derive(Default)]
pub struct Control {
    /// By block. Filled when its function is first called.
    nodes: Vec<Option<Node>>,
    /// The block that an edge to a loop with several entries is meant for.
    destination: Option<Variable>,
}

impl Translator<'_> {
    fn successors(&self, block: BlockId) -> Result<Vec<usize>> {
        let terminator = self.module.reader.at(self.module.blocks[block as usize].terminator).inst()?;
        let labels: Vec<Id> = match (terminator.op, terminator.operands) {
            (Op::Branch, &[label, ..]) => vec![label],
            (Op::BranchConditional, &[_, first, second, ..]) => vec![first, second],
            (Op::Switch, &[selector, default, ref cases @ ..]) => {
                let words = if self.kernel.survey.has(selector, Facts::LONG) { 3 } else { 2 };
                cases.chunks_exact(words).map(|case| case[words - 1]).chain([default]).collect()
            }
            _ => Vec::new(),
        };
        let (first, mut seen) = (self.call().blocks.start, hashbrown::HashSet::new());
        let index = |label| {
            let successor = self.block(label).map_err(|error| terminator.blame(error))?;
            ensure!(successor != first, "a branch leads to %{label}, a function's first block");
            Ok((successor - first) as usize)
        };
        labels.into_iter().filter(|&label| seen.insert(label)).map(index).collect()
    }

    /// Finds the structure of the function that has just been called.
    pub(in crate::translate) fn find_structure(&mut self) -> Result<()> {
        let (blocks, control) = (self.call().blocks.clone(), &mut self.kernel.control);
        control.nodes.resize(self.module.blocks.len(), None);
        control.destination.get_or_insert_with(|| self.b.declare(Type::WORD));
        if control.nodes[blocks.start as usize].is_none() {
            let successors = blocks.clone().map(|block| self.successors(block)).collect::<Result<_>>()?;
            for (block, node) in blocks.zip(structure::find(successors, &mut self.budget)?) {
                self.kernel.control.nodes[block as usize] = Some(node);
            }
        }
        Ok(())
    }

    fn node(&self, block: BlockId) -> &Node {
        self.kernel.control.nodes[block as usize].as_ref().expect("the function's structure was found")
    }

    fn destination(&self) -> Variable {
        self.kernel.control.destination.expect("the function's structure was found")
    }

    /// The block that an edge to this one must go to.
    pub(in crate::translate) fn route(&mut self, block: BlockId) -> BlockId {
        let node = self.node(block);
        let header = node.header.map(|header| self.call().blocks.start + header as BlockId);
        if header.is_some() || !node.entries.is_empty() {
            let number = self.b.word(block);
            self.b.set(self.destination(), number);
        }
        header.unwrap_or(block)
    }

    /// Opens what begins at a block. Returns where its code leads, and whether it may be reached again.
    pub(in crate::translate) fn open_regions(&mut self, block: BlockId, mut next: Next) -> Result<(Next, bool)> {
        let (Node { is_loop, exits, joins, entries, header }, first) =
            (self.node(block).clone(), self.call().blocks.start);
        let absolute = |index: &usize| first + *index as BlockId;
        self.budget.spend(exits.len() + joins.len())?;
        if !entries.is_empty() {
            // Their variables must outlive an iteration, even if no edge from outside has set them.
            for entry in entries.iter().map(absolute).chain([block]) {
                self.declare_phis(entry)?;
                self.flow.blocks[entry as usize].dominator = Some(self.dominance.current());
            }
        }
        for exit in exits.iter().rev().map(absolute) {
            next = self.open_join(exit, next)?;
        }
        if is_loop {
            self.repeat_at(block, self.module.blocks[block as usize].merge.map_or(Hint::None, |merge| merge.hint))?;
            next = Next::Block(block);
        }
        for join in joins.iter().rev().map(absolute) {
            next = self.open_join(join, next)?;
        }
        for entry in entries.iter().map(absolute) {
            let destination = self.b.get(self.destination());
            let is_meant = self.b.equal(destination, entry);
            self.b.exit_if(is_meant, self.flow.blocks[entry as usize].open.expect("an entry is among the joins"));
        }
        if !entries.is_empty() {
            // The header's values are not those of the other entries.
            self.dominance.descend();
        }
        Ok((next, is_loop || header.is_some()))
    }
}
