//! Resolves the names in each node's outputs and shared input. Nodes are sorted, so an array is a run of them.

use std::ops::Range;

use ochre_ir::node::{Output, Payload};

use super::{LinkError, Node};

const ENQUEUES: &str = "enqueues for";
const SHARES: &str = "shares the input of";

/// How far an output reaches into a node array.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    WholeName,
    AsDeclared,
}

pub struct Edges {
    /// By node, then by output: the nodes within its reach. It skips any that share an input.
    pub targets: Vec<Vec<Range<usize>>>,
    /// By node: the one whose payloads it reads, which is itself unless it shares.
    pub sources: Vec<usize>,
}

pub fn find(nodes: &[Node], name: &str, index: u32) -> Option<usize> {
    nodes.binary_search_by_key(&(name, index), Node::key).ok()
}

fn missing(node: &Node, relation: &'static str, name: &str, index: u32) -> LinkError {
    LinkError::Missing { node: node.to_string(), relation, missing: format!("{}[{index}]", super::plain(name)) }
}

fn describe(payload: Payload) -> String {
    let tracked = if payload.tracks_writers { " with TrackFinishWritingAMDX" } else { "" };
    format!("{} bytes{}{tracked}", payload.bytes, if payload.align == 8 { " aligned to 8" } else { "" })
}

/// Checks that `node` can give `other` such a payload, or take one from it.
fn check_pair(node: &Node, relation: &'static str, other: &Node, ours: Payload) -> Result<(), LinkError> {
    let (theirs, names) = (other.info.input, || (node.to_string(), other.to_string()));
    if other.info.shares.is_some() {
        let (node, other) = names();
        return Err(LinkError::Sharer { node, relation, other });
    }
    if (ours.bytes, ours.stride(), ours.tracks_writers) != (theirs.bytes, theirs.stride(), theirs.tracks_writers) {
        let (node, other) = names();
        return Err(LinkError::PayloadMismatch {
            node,
            relation,
            other,
            ours: describe(ours),
            theirs: describe(theirs),
        });
    }
    Ok(())
}

fn resolve(nodes: &[Node], node: &Node, output: &Output, reach: Reach) -> Result<Range<usize>, LinkError> {
    let name = output.name.as_str();
    let (first, last) = match (output.only, output.end) {
        (Some(only), _) => (only, Some(only)),
        (None, Some(end)) if reach == Reach::AsDeclared || name == node.name => (output.base, end.checked_sub(1)),
        (None, _) => (output.base, Some(u32::MAX)),
    };
    let start = nodes.partition_point(|other| other.key() < (name, first));
    let end = last.map_or(start, |last| nodes.partition_point(|other| other.key() <= (name, last))).max(start);
    if !output.is_sparse {
        let mut required = (output.base..output.end.unwrap_or(0)).chain([first]);
        if let Some(index) = required.find(|&index| find(nodes, name, index).is_none()) {
            return Err(missing(node, ENQUEUES, name, index));
        }
    }
    let is_target = |other: &&Node| output.only.is_some() || other.info.shares.is_none();
    nodes[start..end]
        .iter()
        .filter(is_target)
        .try_for_each(|other| check_pair(node, ENQUEUES, other, output.payload))?;
    Ok(start..end)
}

fn source(nodes: &[Node], position: usize) -> Result<usize, LinkError> {
    let node = &nodes[position];
    let Some((name, index)) = &node.info.shares else { return Ok(position) };
    let source = find(nodes, name, *index).ok_or_else(|| missing(node, SHARES, name, *index))?;
    check_pair(node, SHARES, &nodes[source], node.info.input)?;
    if node.info.input.tracks_writers { Err(LinkError::SharedWriters(node.to_string())) } else { Ok(source) }
}

impl Edges {
    pub fn find(nodes: &[Node], reach: Reach) -> Result<Self, LinkError> {
        let targets = |node: &Node| node.info.outputs.iter().map(|it| resolve(nodes, node, it, reach)).collect();
        Ok(Self {
            targets: nodes.iter().map(targets).collect::<Result<_, _>>()?,
            sources: (0..nodes.len()).map(|position| source(nodes, position)).collect::<Result<_, _>>()?,
        })
    }

    /// Each of a node's outputs, by its number, with each node that it can enqueue for.
    pub fn of(&self, node: usize) -> impl Iterator<Item = (usize, usize)> {
        let pairs =
            self.targets[node].iter().enumerate().flat_map(|(output, run)| run.clone().map(move |to| (output, to)));
        pairs.filter(|&(_, target)| self.sources[target] == target)
    }
}
