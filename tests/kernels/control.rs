//! Random graphs of blocks with no structure, most of them irreducible, against a walk on the CPU.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::launch::Device;
use crate::numbers::random_rows;
use crate::source::{Map, Source};

/// After this many blocks, each branch takes its first target.
const FUEL: u32 = 40;
const FACTOR: u32 = 0x9e37_79b1;

/// Each block's targets. The first is a later block, and the one past the last ends the walk.
fn generate(random: &mut Rng) -> Vec<Vec<usize>> {
    let count = random.usize(2..14);
    let targets = |block: usize| {
        let mut targets = vec![random.usize(block + 1..=count.min(block + 3))];
        targets.extend((0..[0, 1, 1, 1, 3][random.usize(..5)]).map(|_| random.usize(1..=count)));
        targets
    };
    (0..count).map(targets).collect()
}

/// The hash of the path, and the sum of its blocks' numbers.
fn walk(graph: &[Vec<usize>], mut hash: u32) -> [u64; 2] {
    let (mut block, mut steps, mut sum) = (0, 0, 0);
    while let Some(targets) = graph.get(block) {
        (hash, steps, sum) = (hash.wrapping_add(block as u32).wrapping_mul(FACTOR), steps + 1, sum + block as u64);
        block = targets[if steps < FUEL { (hash >> 20) as usize % targets.len() } else { 0 }];
    }
    [hash.into(), sum]
}

/// The hash and the steps pass through phis, unless a block has one predecessor. The sum is a variable.
fn body(graph: &[Vec<usize>]) -> Result<String> {
    let mut reached = vec![0];
    for _ in graph {
        reached = (0..=graph.len())
            .filter(|&b| {
                b == 0 || reached.iter().any(|&from| graph.get(from).is_some_and(|to: &Vec<_>| to.contains(&b)))
            })
            .collect();
    }
    let mut text = String::from("%sum = OpVariable %private_i32 Function %i32_0 OpBranch %b0\n");
    for &block in &reached {
        writeln!(text, "%b{block} = OpLabel")?;
        let sources =
            Vec::from_iter(reached.iter().filter(|&&from| graph.get(from).is_some_and(|to| to.contains(&block))));
        for (name, first) in [("hash", "%a"), ("steps", "%i32_0")] {
            let definition = match sources[..] {
                [] => format!("OpCopyObject %i32 {first}"),
                [from] => format!("OpCopyObject %i32 %{name}{from}"),
                _ => sources.iter().fold("OpPhi %i32".into(), |phi, from| format!("{phi} %{name}{from} %b{from}")),
            };
            writeln!(text, "%old_{name}{block} = {definition}")?;
        }
        let Some(targets) = graph.get(block) else { break };
        let (b, count) = (block, targets.len());
        writeln!(
            text,
            "%mixed{b} = OpIAdd %i32 %old_hash{b} %i32_{b} %hash{b} = OpIMul %i32 %mixed{b} %i32_{FACTOR}
            %steps{b} = OpIAdd %i32 %old_steps{b} %i32_1
            %before{b} = OpLoad %i32 %sum %after{b} = OpIAdd %i32 %before{b} %i32_{b} OpStore %sum %after{b}
            %top{b} = OpShiftRightLogical %i32 %hash{b} %i32_20 %free{b} = OpUMod %i32 %top{b} %i32_{count}
            %fresh{b} = OpULessThan %bool %steps{b} %i32_{FUEL} %pick{b} = OpSelect %i32 %fresh{b} %free{b} %i32_0"
        )?;
        match targets[..] {
            [only] => writeln!(text, "OpBranch %b{only}")?,
            [first, second] => {
                writeln!(text, "%t{b} = OpIEqual %bool %pick{b} %i32_0 OpBranchConditional %t{b} %b{first} %b{second}")?
            }
            _ => {
                let cases = String::from_iter((1..count).map(|case| format!(" {case} %b{}", targets[case])));
                let ty = if b % 2 == 0 { "i64" } else { "i8" };
                writeln!(text, "%t{b} = OpUConvert %{ty} %pick{b} OpSwitch %t{b} %b{}{cases}", targets[0])?;
            }
        }
    }
    Ok(format!("{text}%r0 = OpCopyObject %i32 %old_hash{} %r1 = OpLoad %i32 %sum", graph.len()))
}

#[test]
fn random_graphs_are_walked_as_on_the_cpu() -> Result<()> {
    let mut device = Device::open()?;
    for seed in 0..random_rows() as u64 / 8 {
        let mut random = Rng::with_seed(seed);
        let (graph, rows) = (generate(&mut random), Vec::from_iter((0..64).map(|_| [random.u32(..).into(), 0, 0])));
        let source = Source { body: &body(&graph)?, ..Source::default() };
        let map = Map { operands: &["i32"], results: &["i32"; 2], source };
        let columns = map.run(&mut device, &rows).with_context(|| format!("seed {seed}: {graph:?}"))?;
        for (index, row) in rows.iter().enumerate() {
            ensure!([columns[0][index], columns[1][index]] == walk(&graph, row[0] as u32), "seed {seed}: {graph:?}");
        }
    }
    Ok(())
}

#[test]
fn lanes_meet_again_after_a_loop() -> Result<()> {
    let body = "OpBranch %loop
        %loop = OpLabel %i = OpPhi %i32 %i32_0 %start %next %loop
        %next = OpIAdd %i32 %i %i32_1 %more = OpULessThan %bool %next %a OpBranchConditional %more %loop %after
        %after = OpLabel %r0 = OpGroupIAdd %i32 %i32_3 Reduce %next";
    let (rows, source) = (Vec::from_iter((1..=64).map(|trips| [trips, 0, 0])), Source { body, ..Source::default() });
    let sums = Map { operands: &["i32"], results: &["i32"], source }.run(&mut Device::open()?, &rows)?;
    let wave = sums[0].iter().filter(|&&sum| sum == sums[0][0]).count() as u64;
    assert!(wave >= 32 && sums[0][0] == (1..=wave).sum::<u64>(), "{sums:?}");
    Ok(())
}
