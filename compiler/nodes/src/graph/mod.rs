//! Links nodes into a graph: checks it, gives each node its queues, and makes the tables that the GPU reads.

mod dot;
mod edges;
mod levels;
mod scratch;
mod tables;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use ochre_ir::node::NodeInfo;

use self::edges::{Edges, Reach};
pub use self::scratch::{ScratchLayout, ScratchSizes};
use crate::abi::Queue;

/// The most nodes that a payload's descendants pass through, with each recursion counted.
pub const MAX_DEPTH: u32 = 32;

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    /// As lowering left it.
    pub info: Arc<NodeInfo>,
    pub is_mesh: bool,
}

impl Node {
    fn key(&self) -> (&str, u32) {
        (&self.name, self.info.index)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}[{}]", plain(&self.name), self.info.index)
    }
}

/// A node's name for a message: on one line, and cut short before Graphviz would refuse it.
pub fn plain(name: &str) -> String {
    const MOST_CHARACTERS: usize = 200;
    let end = name.char_indices().nth(MOST_CHARACTERS).map_or(name.len(), |(end, _)| end);
    format!("{}{}", name[..end].escape_debug(), if end < name.len() { "..." } else { "" })
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("there are two nodes called {0}")]
    Duplicate(String),
    #[error("node {node} {relation} {missing}, which is not in the graph")]
    Missing { node: String, relation: &'static str, missing: String },
    #[error("node {node} {relation} {other}, but their payloads differ: {ours} against {theirs}")]
    PayloadMismatch { node: String, relation: &'static str, other: String, ours: String, theirs: String },
    #[error("node {node} {relation} {other}, which has no input of its own: it shares another node's")]
    Sharer { node: String, relation: &'static str, other: String },
    #[error("node {0} shares a payload whose writers are tracked, which only one node can receive")]
    SharedWriters(String),
    #[error("the nodes form a cycle: {0}")]
    Cycle(String),
    #[error("node {0} enqueues for itself, which is a cycle unless it declares MaxNodeRecursionAMDX")]
    UndeclaredRecursion(String),
    #[error("node {node} is at depth {depth}, recursion included, and the limit is {MAX_DEPTH}")]
    TooDeep { node: String, depth: u64 },
    #[error("node {node} can enqueue for {target}, and a node array has at most {} indices", tables::MAX_ARRAY)]
    ArrayTooLong { node: String, target: String },
    #[error("the graph needs {0} bytes of scratch memory at the least, and can address 2 GiB")]
    TooLarge(u64),
}

pub struct Graph {
    /// Sorted by name and index.
    nodes: Vec<Node>,
    /// By node: its place among those that [`Graph::link`] was given.
    origins: Vec<usize>,
    edges: Edges,
    /// Sorted by level.
    queues: Vec<Queue>,
    /// By queue: its node, and how many times that has recursed.
    owners: Vec<(usize, u32)>,
    /// By node: its queue for each recursion.
    queues_of: Vec<Vec<u32>>,
    scratch: scratch::Needs,
}

impl Graph {
    pub fn link(nodes: impl IntoIterator<Item = Node>) -> Result<Self, LinkError> {
        let mut sorted: Vec<_> = nodes.into_iter().enumerate().collect();
        sorted.sort_by(|a, b| a.1.key().cmp(&b.1.key()));
        let (origins, nodes): (Vec<_>, Vec<_>) = sorted.into_iter().unzip();
        if let Some([node, _]) = nodes.array_windows().find(|[a, b]| a.key() == b.key()) {
            return Err(LinkError::Duplicate(node.to_string()));
        }
        let arrange = |reach| {
            let edges = Edges::find(&nodes, reach)?;
            Ok((levels::assign(&nodes, &edges)?, edges))
        };
        // AMD's own sample declares arrays of three nodes and enqueues for hundreds, so reach those where that links.
        let (levels, edges) = arrange(Reach::WholeName).or_else(|_: LinkError| arrange(Reach::AsDeclared))?;

        let mut owners: Vec<_> =
            (0..nodes.len()).flat_map(|node| (0..levels[node].len() as u32).map(move |turn| (node, turn))).collect();
        owners.sort_by_key(|&(node, turn)| levels[node].start + turn);
        let mut queues_of = vec![Vec::new(); nodes.len()];
        (0..).zip(&owners).for_each(|(queue, &(node, _))| queues_of[node].push(queue));

        let scratch = scratch::Needs::default();
        let mut graph = Self { nodes, origins, edges, queues: Vec::new(), owners, queues_of, scratch };
        graph.describe_queues(&levels)?;
        Ok(graph)
    }

    /// Sorted by level.
    pub fn queues(&self) -> &[Queue] {
        &self.queues
    }

    /// The node that a queue launches, and its place among those that were linked.
    pub fn node_of(&self, queue: usize) -> (&Node, usize) {
        let node = self.owners[queue].0;
        (&self.nodes[node], self.origins[node])
    }

    /// Each node, with its queues.
    pub fn nodes(&self) -> impl Iterator<Item = (&Node, &[u32])> {
        self.nodes.iter().zip(self.queues_of.iter().map(Vec::as_slice))
    }

    /// The queue to which a command gives a node's payloads.
    pub fn first_queue(&self, name: &str, index: u32) -> Option<u32> {
        edges::find(&self.nodes, name, index).map(|node| self.queues_of[node][0])
    }
}
