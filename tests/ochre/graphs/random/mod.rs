//! Seeded random graphs, against a model that is a plain walk over lists of payloads.
//!
//! Each invocation hashes all that it was launched with, and adds 1 and that hash to its node's totals. So the totals
//! agree only if every payload arrived once, whole, at the right node, with the right grid and recursion count.

mod generate;
mod model;
mod spirv;

use anyhow::{Context, Result, ensure};
use ash::vk;
use fastrand::Rng;
use ochre_client::{Driver, Family, Gpu, GraphInfo, GraphInput, NodeInfo, Pipeline};

use self::generate::Graph;
use super::Guarded;
use crate::support::{gpu, run_tests};

/// `FIRST..END`, for a longer search than the default.
const SEEDS: &str = "OCHRE_TEST_GRAPHS";

pub fn modules(seed: u64) -> Result<Vec<Vec<u32>>> {
    spirv::modules(&model::settle(Graph::new(&mut Rng::with_seed(seed), 6)).0)
}

/// Two nodes in three come through libraries: of one compute pipeline, or of a graph.
fn link(gpu: &Gpu, graph: &Graph, subgroup_size: u32) -> Result<Pipeline> {
    let (modules, layout) = (spirv::modules(graph)?, gpu.pipeline_layout(&[gpu.storage_layout(1)?])?);
    let nodes = graph.nodes.iter().zip(&modules).map(|(node, spirv)| NodeInfo {
        index: node.is_renumbered.then_some(node.index),
        subgroup_size: Some(subgroup_size),
        ..NodeInfo::new(spirv, &node.name)
    });
    let [own, alone, together] = [0, 1, 2].map(|first| Vec::from_iter(nodes.clone().skip(first).step_by(3)));
    let mut libraries = alone.into_iter().map(|node| gpu.compute_node(node, layout)).collect::<Result<Vec<_>>>()?;
    let flags = vk::PipelineCreateFlags::LIBRARY_KHR;
    libraries.push(gpu.graph(GraphInfo { nodes: &together, layout, flags, ..Default::default() })?.handle);
    gpu.graph(GraphInfo { nodes: &own, libraries: &libraries, layout, ..Default::default() })
}

fn check(seed: u64) -> Result<()> {
    let (gpu, mut rng) = (gpu()?, Rng::with_seed(seed));
    let (graph, expected) = model::settle(Graph::new(&mut rng, [32, 3, 6, 12, 5][seed as usize % 5]));
    let pipeline = link(&gpu, &graph, [32, 64][seed as usize % 2])?;
    let sizes = gpu.scratch_sizes(pipeline)?;
    let extra =
        if seed % 16 == 7 { sizes.max } else { sizes.granularity * [0, 1, 0, 2, 7, 30, 200][seed as usize % 7] };
    let guarded = Guarded::new(&gpu, sizes.max.min(sizes.min + extra))?;

    let entries = graph.nodes.iter().filter(|node| !node.inputs.is_empty());
    let payloads = Vec::from_iter(entries.clone().map(|node| graph.layouts[node.family].encode(&node.inputs)));
    let (mut inputs, mut infos) = (Vec::new(), Vec::new());
    for (node, words) in entries.zip(&payloads) {
        let (index, count) = (gpu.node_index(pipeline, &node.name, node.index)?, node.inputs.len() as u32);
        let stride = (size_of_val(&words[..]) / node.inputs.len()) as u64;
        inputs.push(GraphInput { node: index, count, stride, bytes: bytemuck::cast_slice(words) });
        infos.push([u64::from(index) | u64::from(count) << 32, gpu.buffer(words)?.address, stride, 0]);
    }
    let (count, infos, out) =
        (infos.len() as u32, gpu.buffer(&infos)?.address, gpu.buffer(&vec![0u32; expected.len()])?);
    let (list, family) = (gpu.buffer(&[count.into(), infos, 32])?, Family::ALL[rng.usize(..2)]);
    let commands = gpu.record(family, vk::CommandBufferLevel::PRIMARY, |commands| {
        commands.bind_graph(pipeline, &[out]);
        match seed % 3 {
            0 => commands.dispatch_graph(guarded.scratch(), &inputs),
            1 => commands.dispatch_graph_indirect(guarded.scratch(), count, infos, 32),
            _ => commands.dispatch_graph_counted(guarded.scratch(), list.address),
        }
    })?;
    gpu.run(family, |commands| commands.initialise_graph(pipeline, guarded.scratch()))?;
    for runs in 1..=2u32 {
        let submission = [vk::SubmitInfo::default().command_buffers(std::slice::from_ref(&commands))];
        unsafe { gpu.device.queue_submit(gpu.queue(family), &submission, vk::Fence::null())? };
        unsafe { gpu.device.device_wait_idle()? };
        for (node, (found, once)) in graph.nodes.iter().zip(out.read::<u32>().chunks(2).zip(expected.chunks(2))) {
            let expected = [once[0] * runs, once[1].wrapping_mul(runs)];
            ensure!(found == expected, "after run {runs}, {found:?} should be {expected:?} for {node:?}");
        }
    }
    println!("seed {seed}: {} nodes, {} invocations", graph.nodes.len(), expected.iter().step_by(2).sum::<u32>());
    guarded.check()
}

#[test]
fn every_payload_arrives_exactly_once() -> Result<()> {
    let range = std::env::var(SEEDS).unwrap_or("0..12".into());
    let (first, end) = range.split_once("..").with_context(|| format!("{SEEDS} is FIRST..END"))?;
    (first.parse()?..end.parse()?).try_for_each(|seed| check(seed).with_context(|| format!("seed {seed}")))
}

#[test]
fn the_order_of_waves_and_the_debug_switches_change_nothing() -> Result<()> {
    let runs = [
        ("strict,seed=1", "validate", "21..25"),
        ("strict,seed=2", "sync", "26..30"),
        ("strict,seed=3", "validate,noopt", "31..35"),
    ];
    runs.into_iter().try_for_each(|(simulator, debug, seeds)| {
        let variables = [("OCHRE_SIM", simulator), ("OCHRE_DEBUG", debug), (SEEDS, seeds)];
        run_tests("every_payload_arrives_exactly_once", Driver::Ochre, &variables).map(drop)
    })
}
