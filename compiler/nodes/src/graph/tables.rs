//! The graph as the GPU reads it: a [`Queue`] for the scheduler, and [`Route`]s for the nodes.

use std::collections::HashMap;
use std::ops::Range;

use ochre_ir::node::{Launch, MAX_GRID, MAX_GRID_SIDE, NodeInfo};

use super::{Graph, LinkError};
use crate::abi::{self, NO_CURSOR, Queue, QueueState, Route, flags};

/// An array's table has a word for each index, whether or not there is such a node.
pub const MAX_ARRAY: u32 = 1 << 20;

/// The payloads and the workgroups that go together, for a node that is not listed.
fn batch_and_groups(node: &NodeInfo) -> [u32; 2] {
    match node.launch {
        Launch::Coalescing(batch) | Launch::Threads(batch) => [batch, 1],
        Launch::Static(grid) if abi::listed_grid(node).is_none() => [1, grid.iter().product()],
        _ => [1, 1],
    }
}

impl Graph {
    /// By node: the payloads in one unit. That is also a whole batch, or small scratch would starve its workgroups.
    fn units(&self) -> Vec<u32> {
        let (mut units, mut bursts) = (vec![1; self.nodes.len()], vec![0u32; self.nodes.len()]);
        for (position, node) in self.nodes.iter().enumerate() {
            let source = self.edges.sources[position];
            units[source] = units[source].max(batch_and_groups(&node.info)[0]);
            self.edges.of(position).for_each(|(output, to)| bursts[to] += node.info.outputs[output].burst.unwrap_or(0));
            self.edges.of(position).for_each(|(_, to)| units[to] = units[to].max(std::mem::take(&mut bursts[to])));
        }
        units
    }

    pub(super) fn describe_queues(&mut self, levels: &[Range<u32>]) -> Result<(), LinkError> {
        self.check_arrays()?;
        let units = self.units();
        for (queue, &(position, turn)) in self.owners.iter().enumerate() {
            let (node, source) = (&self.nodes[position], self.edges.sources[position]);
            let (info, [batch, groups]) = (&*node.info, batch_and_groups(&node.info));
            let listed = abi::listed_grid(info);
            let (grid, field) = listed.unwrap_or_default();
            let unit_bytes = (u64::from(units[source]) * u64::from(info.input.stride())).next_multiple_of(8);
            let is_routed = |(output, to): (usize, usize)| {
                info.outputs[output].burst != Some(0) && self.cursor(queue, to) != NO_CURSOR
            };
            let facts = [
                (flags::ENTRY, info.is_entry && turn == 0),
                (flags::PRODUCES, self.edges.of(position).any(is_routed)),
                (flags::LISTED, listed.is_some()),
                (flags::TRACKED, info.input.tracks_writers),
            ];
            self.queues.push(Queue {
                level: levels[position].start + turn,
                flags: facts.into_iter().filter(|fact| fact.1).map(|fact| fact.0).sum(),
                unit_bytes: unit_bytes as u32,
                units_before: self.scratch.unit_bytes as u32,
                source: self.queues_of[source][turn as usize],
                payload_bytes: info.input.bytes,
                stride: info.input.stride(),
                batch,
                groups,
                // A mesh workgroup learns its number in 16 bits.
                most_groups: if node.is_mesh { MAX_GRID_SIDE } else { MAX_GRID },
                grid,
                grid_offset: field.offset,
                grid_axes: field.axes,
                bytes_per_axis: field.bytes_per_axis,
            });
            let arrays = info.outputs.iter().map(|output| output.limit.max(1) * output.payload.stride());
            self.scratch.array_bytes = arrays.fold(self.scratch.array_bytes.max(batch * info.input.stride()), u32::max);
            self.scratch.unit_bytes += if source == position { unit_bytes } else { 0 };
            self.scratch.has_list |= listed.is_some();
        }
        for queue in 0..self.queues.len() {
            self.queues[queue].units_before = self.queues[self.queues[queue].source as usize].units_before;
        }
        self.check_scratch()
    }

    fn check_arrays(&self) -> Result<(), LinkError> {
        for (position, node) in self.nodes.iter().enumerate() {
            for (output, targets) in node.info.outputs.iter().zip(&self.edges.targets[position]) {
                let last = self.nodes[targets.clone()].last().filter(|_| output.only.is_none());
                if let Some(last) = last.filter(|last| last.info.index - output.base >= MAX_ARRAY) {
                    return Err(LinkError::ArrayTooLong { node: node.to_string(), target: last.to_string() });
                }
            }
        }
        Ok(())
    }

    /// The offset of the cursor by which a queue's workgroups enqueue for a node.
    fn cursor(&self, queue: usize, target: usize) -> u32 {
        let (node, turn) = self.owners[queue];
        let next = self.queues_of[target].get(if target == node { turn as usize + 1 } else { 0 });
        let next = next.filter(|_| self.edges.sources[target] == target);
        next.map_or(NO_CURSOR, |&next| self.state(next as usize) + QueueState::cursor.offset)
    }

    /// The words to upload, which start with the [`Queue`]s, and the offset in bytes of each queue's routes.
    pub fn tables(&self) -> (Vec<u32>, Vec<u32>) {
        let mut words: Vec<u32> = bytemuck::cast_slice(&self.queues).to_vec();
        // Only an array that holds the node itself looks different from one queue than from another.
        let mut arrays = HashMap::new();
        let starts = (self.owners.iter().enumerate()).map(|(queue, &(position, turn))| {
            let (info, start) = (&self.nodes[position].info, words.len());
            words.push(info.recursions.saturating_sub(turn));
            words.resize(start + 1 + 2 * info.outputs.len(), 0);
            for (number, (output, targets)) in info.outputs.iter().zip(&self.edges.targets[position]).enumerate() {
                let route = if output.only.is_some() {
                    Route { target: targets.clone().next().map_or(NO_CURSOR, |to| self.cursor(queue, to)), length: 0 }
                } else {
                    let key = (targets.clone(), output.base, targets.contains(&position).then_some(queue));
                    let append = || self.append_array(&mut words, queue, targets.clone(), output.base);
                    let (array, length) = *arrays.entry(key).or_insert_with(append);
                    Route { target: (4 * array as u32).wrapping_sub(4 * start as u32), length }
                };
                words[start + 1 + 2 * number..][..2].copy_from_slice(bytemuck::cast_slice(&[route]));
            }
            4 * start as u32
        });
        let starts = starts.collect();
        (words, starts)
    }

    /// Returns where the table starts, and its [`Route::length`].
    fn append_array(&self, words: &mut Vec<u32>, queue: usize, targets: Range<usize>, base: u32) -> (usize, u32) {
        let start = words.len();
        for target in targets {
            words.resize(start + (self.nodes[target].info.index - base) as usize, NO_CURSOR);
            words.push(self.cursor(queue, target));
        }
        words.push(NO_CURSOR);
        (start, (words.len() - 1 - start) as u32)
    }
}
