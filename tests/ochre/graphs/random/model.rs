//! What a random graph must do, node by node, with no queues, levels or budgets.

use super::generate::{Graph, Launch, Layout, Node, Output};
use crate::ochre::graphs::source::mix;

/// About this many payloads leave through each output.
const TRAFFIC: u32 = 24;

/// A payload's seed, and how often it has recursed.
type Payload = (u32, u32);

/// The hash of each of a payload's workgroups, with those of its invocations.
fn launch(node: &Node, layout: Layout, (seed, turn): Payload) -> Vec<(u32, Vec<u32>)> {
    let (grid @ [width, height, depth], invocations) = match node.launch {
        Launch::Static(grid) => (grid, node.invocations),
        Launch::Dynamic => (layout.grid(seed), node.invocations),
        Launch::Coalescing(_) => ([1; 3], 1),
    };
    let common = [!seed, node.recursions.saturating_sub(turn), node.index].into_iter().chain(grid).fold(seed, mix);
    let workgroup = |number| {
        let hash = [number % width, number / width % height, number / width / height].into_iter().fold(common, mix);
        (hash, (0..invocations).map(|invocation| mix(hash, invocation)).collect())
    };
    (0..width * height * depth).map(workgroup).collect()
}

/// The hashes of those who decide on an output.
fn deciders(output: &Output, workgroups: &[(u32, Vec<u32>)]) -> Vec<u32> {
    workgroups.iter().flat_map(|(own, all)| if output.is_per_invocation { all.clone() } else { vec![*own] }).collect()
}

/// Runs the graph, choosing each output's chance on the way. Returns each node's count and sum of hashes.
pub fn settle(mut graph: Graph) -> (Graph, Vec<u32>) {
    let mut inboxes: Vec<Vec<Payload>> =
        graph.nodes.iter().map(|node| node.inputs.iter().map(|&seed| (seed, 0)).collect()).collect();
    let mut totals = Vec::new();
    for position in 0..graph.nodes.len() {
        let (node, layout) = (graph.nodes[position].clone(), graph.layouts[graph.nodes[position].family]);
        if let Some(source) = node.source {
            inboxes[position] = inboxes[source].clone();
        }
        let first: Vec<_> = inboxes[position].iter().flat_map(|&payload| launch(&node, layout, payload)).collect();
        for output in &mut graph.nodes[position].outputs {
            let offered = deciders(output, &first).len() as u32 * output.most;
            let wanted = if output.family == node.family {
                inboxes[position].len() as u32
            } else {
                TRAFFIC.max(2 * output.most)
            };
            output.chance = (u64::from(wanted) << 16).checked_div(offered.into()).unwrap_or(0).min(1 << 16) as u32;
        }
        let (mut count, mut sum, mut next) = (0, 0u32, 0);
        while let Some(&payload) = inboxes[position].get(next) {
            next += 1;
            let workgroups = launch(&node, layout, payload);
            let hashes = workgroups.iter().flat_map(|workgroup| &workgroup.1);
            (count, sum) = hashes.fold((count, sum), |(count, sum), &hash| (count + 1, sum.wrapping_add(hash)));
            if layout.is_tracked && !workgroups.is_empty() {
                sum =
                    sum.wrapping_add(mix(workgroups.iter().fold(0, |all, workgroup| workgroup.0.wrapping_add(all)), 0));
            }
            for (number, output) in (0..).zip(&graph.nodes[position].outputs) {
                for hash in deciders(output, &workgroups).into_iter().map(|hash| mix(hash, number)) {
                    let index = output.indices.start + mix(hash, 7) % output.indices.len() as u32;
                    let target = graph
                        .nodes
                        .iter()
                        .position(|it| (it.family, it.index, it.source) == (output.family, index, None));
                    let turn = if target == Some(position) { payload.1 + 1 } else { 0 };
                    let Some(target) = target.filter(|_| hash & 0xffff < output.chance && turn <= node.recursions)
                    else {
                        continue;
                    };
                    let count = if output.is_fixed { output.most } else { 1 + (hash >> 16) % output.most };
                    inboxes[target].extend((0..count).map(|child| (mix(hash, child), turn)));
                }
            }
        }
        totals.extend([count, sum]);
    }
    (graph, totals)
}
