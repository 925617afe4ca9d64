//! Nests any graph of blocks in loops and regions, after Ramsey, "Beyond Relooper" (2022).
//!
//! A block that several edges reach follows a region that begins at its dominator. A block that a loop exits to
//! follows the loop, so that lanes meet again before it. Any other block stands at its one branch.
//!
//! A loop with several entries gets one of them as its header. Edges to the others go to the header instead, which
//! then branches on. No block is copied.

use crate::error::Result;
use crate::limits::Budget;

/// What begins at a block. Blocks are numbered from the function's first, and lists are in the order of the code.
#[derive(Clone, Default)]
pub struct Node {
    pub is_loop: bool,
    /// The blocks that follow its loop.
    pub exits: Vec<usize>,
    /// The blocks that follow it, inside its loop if it has one.
    pub joins: Vec<usize>,
    /// The other entries of its loop.
    pub entries: Vec<usize>,
    /// It is an entry of this header's loop.
    pub header: Option<usize>,
}

struct Graph {
    successors: Vec<Vec<usize>>,
    nodes: Vec<Node>,
    /// The header of the innermost loop that holds each block. Block 0 stands for the function.
    loops: Vec<usize>,
    /// For a header: that of the loop around its own.
    parents: Vec<usize>,
    /// These two describe the latest [`Graph::order`].
    positions: Vec<usize>,
    predecessors: Vec<Vec<usize>>,
}

/// No edge may lead to block 0.
pub fn find(successors: Vec<Vec<usize>>, budget: &mut Budget) -> Result<Vec<Node>> {
    let count = successors.len();
    let mut graph = Graph {
        successors,
        nodes: vec![Node::default(); count],
        loops: vec![0; count],
        parents: vec![0; count],
        positions: vec![0; count],
        predecessors: vec![Vec::new(); count],
    };
    let mut pending = vec![0];
    while let Some(header) = pending.pop() {
        let order = graph.order(header, Some(header), budget)?;
        pending.extend(order[1..].iter().filter(|&&first| graph.find_loop(first, header)));
    }
    let order = graph.order(0, None, budget)?;
    graph.place(&order, budget)?;
    Ok(graph.nodes)
}

impl Graph {
    /// The blocks that `root` reaches, in one loop or in all, in reverse postorder.
    fn order(&mut self, root: usize, within: Option<usize>, budget: &mut Budget) -> Result<Vec<usize>> {
        let (mut order, mut path) = (Vec::new(), vec![(root, 0)]);
        let mut seen = hashbrown::HashSet::<usize>::from_iter([root]);
        while let Some((block, next)) = path.pop() {
            budget.spend(1)?;
            // Searching the last successor first puts the first one first in the order.
            let Some(&successor) = self.successors[block].iter().rev().nth(next) else {
                order.push(block);
                continue;
            };
            path.push((block, next + 1));
            if successor != root && within.is_none_or(|header| self.loops[successor] == header) {
                if seen.insert(successor) {
                    self.predecessors[successor].clear();
                    path.push((successor, 0));
                }
                self.predecessors[successor].push(block);
            }
        }
        order.reverse();
        order.iter().enumerate().for_each(|(position, &block)| self.positions[block] = position);
        Ok(order)
    }

    /// Makes a loop of the cycles through `first` that avoid `outer` (Kosaraju), if there are any.
    fn find_loop(&mut self, first: usize, outer: usize) -> bool {
        if self.loops[first] != outer {
            return false;
        }
        let (mut members, mut searched) = (vec![first], 0);
        while let Some(&member) = members.get(searched) {
            for &block in &self.predecessors[member] {
                if self.loops[block] == outer && self.positions[block] > self.positions[first] {
                    self.loops[block] = first;
                    members.push(block);
                }
            }
            searched += 1;
        }
        if members.len() == 1 && !self.successors[first].contains(&first) {
            return false;
        }
        (self.loops[first], self.parents[first], self.nodes[first].is_loop) = (first, outer, true);
        for &entry in &members[1..] {
            if self.predecessors[entry].iter().any(|&block| self.loops[block] != first) {
                for &block in &self.predecessors[entry] {
                    self.successors[block].iter_mut().filter(|to| **to == entry).for_each(|to| *to = first);
                }
                self.successors[first].push(entry);
                self.nodes[first].entries.push(entry);
                self.nodes[entry].header = Some(first);
            }
        }
        true
    }

    /// Every loop has one entry by now, so the forward edges decide dominance, in one sweep.
    fn place(&mut self, order: &[usize], budget: &mut Budget) -> Result<()> {
        let mut dominators = vec![0; self.nodes.len()];
        for &block in &order[1..] {
            let forward =
                || self.predecessors[block].iter().filter(|&&from| self.positions[from] < self.positions[block]);
            let mut dominator = *forward().next().expect("the search came from an earlier block");
            for &(mut other) in forward() {
                while other != dominator {
                    budget.spend(1)?;
                    let later =
                        if self.positions[other] > self.positions[dominator] { &mut other } else { &mut dominator };
                    *later = dominators[*later];
                }
            }
            dominators[block] = dominator;

            let around = if self.nodes[block].is_loop { self.parents[block] } else { self.loops[block] };
            let enclosing = std::iter::successors(Some(self.loops[dominator]), |&header| Some(self.parents[header]));
            if let Some(outermost_left) = enclosing.take_while(|&header| header != around && header != 0).last() {
                self.nodes[outermost_left].exits.push(block);
            } else if forward().count() > 1 || self.nodes[block].header.is_some() {
                self.nodes[dominator].joins.push(block);
            }
        }
        Ok(())
    }
}
