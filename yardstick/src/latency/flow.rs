//! Finds the loops of a shader's machine code, and runs the timing model over all of it.
//!
//! Which branches a wave takes is unknown, so every instruction counts, on both sides of an if. That also keeps a
//! flattened if comparable with a real one. Loops are found in the control-flow graph, so their layout does not matter.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, Result};
use ochre_hw::isa::{self, Flags, Inst, Opcode, WaveSize};
use ochre_timing::{Cost, Cycles, Timeline};

/// How often a loop repeats, by the number of loops around it. Deeper loops are mostly searches that end early.
const TRIPS: [u64; 3] = [8, 4, 2];

struct Block {
    insts: Range<usize>,
    successors: Vec<usize>,
    /// Whether it ends in a jump that counts as taken: an unconditional one, or one that goes back.
    jumps: bool,
    /// The loops that hold it, outermost first.
    loops: Vec<usize>,
}

pub struct Estimate {
    pub cycles: Cycles,
    pub loops: usize,
    /// Each instruction, with its share of the cycles.
    pub listing: Vec<(Inst, Cycles)>,
}

pub fn estimate(code: &[u32], wave: WaveSize) -> Result<Estimate> {
    let (insts, targets) = decode(code)?;
    let mut blocks = blocks(&insts, &targets);
    let loops = loops(&blocks);
    for (index, members) in loops.iter().enumerate() {
        members.iter().for_each(|&member| blocks[member].loops.push(index));
    }
    let costs = Vec::from_iter(insts.iter().map(|inst| Cost::of(inst, wave)));
    let shares = vec![Cycles::default(); insts.len()];
    let mut walk = Walk { blocks: &blocks, loops: &loops, costs, shares, timeline: Timeline::default() };
    walk.run(&Vec::from_iter(0..blocks.len()), 0, 1);
    let cycles = walk.shares.iter().fold(Cycles::default(), |sum, &share| sum + share);
    Ok(Estimate { cycles, loops: loops.len(), listing: insts.into_iter().zip(walk.shares).collect() })
}

/// The instructions, and for each branch the index of its target.
fn decode(code: &[u32]) -> Result<(Vec<Inst>, BTreeMap<usize, usize>)> {
    let (mut insts, mut starts, mut branches, mut next) = (Vec::new(), Vec::new(), Vec::new(), 0);
    while next < code.len() {
        let (inst, length) = isa::decode(&code[next..]).with_context(|| format!("at offset {:#x}", 4 * next))?;
        starts.push(next);
        next += length;
        if let Inst::Salu(branch) = inst
            && branch.op.has(Flags::BRANCH)
        {
            branches.push((insts.len(), next.wrapping_add_signed((branch.imm as i16).into())));
        }
        insts.push(inst);
    }
    // A branch may also leave the code, for another part of the same shader.
    let targets = branches.into_iter().filter_map(|(branch, word)| Some((branch, starts.binary_search(&word).ok()?)));
    Ok((insts, targets.collect()))
}

fn blocks(insts: &[Inst], targets: &BTreeMap<usize, usize>) -> Vec<Block> {
    let stops = |index: usize| matches!(insts[index].op(), Opcode::SBranch | Opcode::SEndpgm | Opcode::SSetpcB64);
    let ends = (0..insts.len()).filter(|&index| stops(index) || targets.contains_key(&index)).map(|index| index + 1);
    let bounds = Vec::from_iter(BTreeSet::from_iter(ends.chain(targets.values().copied()).chain([0, insts.len()])));
    let block = |(&first, &end): (&usize, &usize)| {
        let (last, target) = (end - 1, targets.get(&(end - 1)).copied());
        let following = (!stops(last) && end < insts.len()).then_some(end);
        Block {
            insts: first..end,
            successors: following.into_iter().chain(target).map(|it| bounds.partition_point(|&at| at < it)).collect(),
            jumps: target.is_some_and(|target| target <= last || stops(last)),
            loops: Vec::new(),
        }
    };
    bounds.iter().zip(&bounds[1..]).map(block).collect()
}

/// The blocks of each natural loop, with the largest loops first.
fn loops(blocks: &[Block]) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        block.successors.iter().for_each(|&successor| predecessors[successor].push(index));
    }
    // A search in depth enters each block's descendants, and no others, between entering and leaving the block.
    let (mut spans, mut clock) = (vec![None::<Range<usize>>; blocks.len()], 0);
    let mut stack = Vec::from_iter((0..blocks.len()).rev().map(|root| (root, false)));
    while let Some((index, is_leaving)) = stack.pop() {
        match &mut spans[index] {
            Some(span) if is_leaving => span.end = clock,
            Some(_) => {}
            unseen => {
                *unseen = Some(clock..clock);
                clock += 1;
                stack.push((index, true));
                stack.extend(blocks[index].successors.iter().map(|&successor| (successor, false)));
            }
        }
    }
    let spans = Vec::from_iter(spans.into_iter().flatten());

    let members_of = |header: usize| {
        let (mut members, mut pending) = (BTreeSet::new(), vec![header]);
        while let Some(block) = pending.pop() {
            let inside = predecessors[block].iter().filter(|&&it| spans[header].contains(&spans[it].start));
            pending.extend(inside.filter(|&&it| members.insert(it)));
        }
        Vec::from_iter(members)
    };
    let mut loops = Vec::from_iter((0..blocks.len()).map(members_of).filter(|members| !members.is_empty()));
    loops.sort_by_key(|members| std::cmp::Reverse(members.len()));
    loops
}

struct Walk<'a> {
    blocks: &'a [Block],
    loops: &'a [Vec<usize>],
    costs: Vec<Cost>,
    shares: Vec<Cycles>,
    timeline: Timeline,
}

impl Walk<'_> {
    /// Runs the blocks of a loop that is `depth` deep, and counts their cycles `weight` times.
    fn run(&mut self, members: &[usize], depth: usize, weight: u64) {
        for &index in members {
            let block = &self.blocks[index];
            match block.loops.get(depth).map(|&inner| &self.loops[inner]) {
                None => self.run_block(block, weight),
                Some(inner) if inner[0] != index => {}
                Some(inner) => {
                    // The second trip stands for all later ones: it meets what the first has left under way.
                    self.run(inner, depth + 1, weight);
                    if let Some(trips) = TRIPS.get(depth) {
                        self.run(inner, depth + 1, weight * (trips - 1));
                    }
                }
            }
        }
    }

    fn run_block(&mut self, block: &Block, weight: u64) {
        for index in block.insts.clone() {
            let before = self.timeline.cycles();
            self.timeline.issue(&self.costs[index]);
            if block.jumps && index + 1 == block.insts.end {
                self.timeline.jump();
            }
            self.shares[index] = self.shares[index] + (self.timeline.cycles() - before) * weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOP: u32 = 0xbf80_0000;
    const END: u32 = 0xbfb0_0000;
    /// `buffer_load_b32 v1, off, s[0:3], 0` and `s_waitcnt vmcnt(0)`.
    const LOAD: [u32; 2] = [0xe050_0000, 0x8000_0100];
    const WAIT: u32 = 0xbf89_03f7;

    /// `s_branch` and `s_cbranch_scc1`, by so many words from the next instruction.
    const fn branch(words: i16) -> u32 {
        0xbfa0_0000 | words as u16 as u32
    }

    const fn branch_if(words: i16) -> u32 {
        0xbfa2_0000 | words as u16 as u32
    }

    /// The latency and the number of loops.
    fn run(code: &[u32]) -> (u64, usize) {
        let estimate = estimate(code, WaveSize::Wave32).unwrap();
        (estimate.cycles.latency, estimate.loops)
    }

    #[test]
    fn both_sides_of_an_if_count() {
        // Five instructions and one jump.
        assert_eq!(run(&[branch_if(2), NOP, branch(1), NOP, END]), (5 + 32, 0));
    }

    #[test]
    fn loops_repeat_by_their_depth() {
        let trip = 2 + 32;
        assert_eq!(run(&[NOP, branch_if(-2), END]), (8 * trip + 1, 1));
        assert_eq!(run(&[NOP, NOP, branch_if(-2), branch_if(-4), END]), (8 * (trip + 4 * trip) + 1, 2));
    }

    #[test]
    fn a_loop_is_the_same_wherever_its_blocks_lie() {
        // It is entered in the middle, and has two backward branches to different places.
        let rotated = [branch(1), NOP, NOP, branch_if(-2), branch_if(-4), END];
        assert_eq!(run(&rotated), (33 + 8 * (4 + 2 * 32) + 1, 1));
        // The two instructions that leave this loop lie inside it, and run once.
        let with_exit = [branch_if(2), NOP, branch(1), branch(-4), END];
        assert_eq!(run(&with_exit), (8 * (2 + 32) + (2 + 32) + 1, 1));
    }

    #[test]
    fn a_load_from_the_last_trip_is_waited_for() {
        // The first trip's load starts at 2. Each later trip ends 322 cycles after the one before.
        assert_eq!(run(&[WAIT, LOAD[0], LOAD[1], branch_if(-4), END]), (36 + 7 * 322 + 1, 1));
    }
}
