//! Gives each node its levels: one past every node that feeds it, and one more for each recursion. A node that shares
//! an input has the levels of the node that owns it.

use std::ops::Range;

use super::edges::Edges;
use super::{LinkError, MAX_DEPTH, Node};

/// By node. Levels count from 1.
pub fn assign(nodes: &[Node], edges: &Edges) -> Result<Vec<Range<u32>>, LinkError> {
    let mut successors: Vec<Vec<usize>> =
        (0..nodes.len()).map(|node| edges.of(node).map(|edge| edge.1).filter(|&to| to != node).collect()).collect();
    edges
        .sources
        .iter()
        .enumerate()
        .filter(|&(node, &source)| source != node)
        .for_each(|(node, &source)| successors[source].push(node));
    let mut waiting = vec![0u32; nodes.len()];
    successors.iter().flatten().for_each(|&node| waiting[node] += 1);

    let mut levels = vec![1..1; nodes.len()];
    let mut ready: Vec<_> = (0..nodes.len()).filter(|&node| waiting[node] == 0).collect();
    while let Some(node) = ready.pop() {
        levels[node] = match edges.sources[node] {
            source if source != node => levels[source].clone(),
            _ => own_levels(&nodes[node], levels[node].start, edges.of(node).any(|edge| edge.1 == node))?,
        };
        for &next in &successors[node] {
            levels[next].start = levels[next].start.max(levels[node].end);
            waiting[next] -= 1;
            ready.extend((waiting[next] == 0).then_some(next));
        }
    }
    match waiting.iter().position(|&count| count > 0) {
        Some(stuck) => Err(LinkError::Cycle(cycle_before(stuck, nodes, &successors, &waiting))),
        None => Ok(levels),
    }
}

fn own_levels(node: &Node, first: u32, feeds_itself: bool) -> Result<Range<u32>, LinkError> {
    if feeds_itself && node.info.recursions == 0 {
        return Err(LinkError::UndeclaredRecursion(node.to_string()));
    }
    let depth = u64::from(first) + if feeds_itself { node.info.recursions.into() } else { 0 };
    if depth > MAX_DEPTH.into() {
        return Err(LinkError::TooDeep { node: node.to_string(), depth });
    }
    Ok(first..depth as u32 + 1)
}

/// Every node that still waits does so for another, so walking backwards must come round.
fn cycle_before(stuck: usize, nodes: &[Node], successors: &[Vec<usize>], waiting: &[u32]) -> String {
    let mut feeder = vec![0; nodes.len()];
    for node in (0..nodes.len()).filter(|&node| waiting[node] > 0) {
        successors[node].iter().for_each(|&next| feeder[next] = node);
    }
    let on_cycle = (0..nodes.len()).fold(stuck, |node, _| feeder[node]);
    let before = std::iter::successors(Some(feeder[on_cycle]), |&node| (node != on_cycle).then(|| feeder[node]));
    let mut names: Vec<_> = [on_cycle].into_iter().chain(before).map(|node| nodes[node].to_string()).collect();
    names.reverse();
    names.join(" -> ")
}
