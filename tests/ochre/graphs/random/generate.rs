//! The shape of a random graph. Nodes come in families, each with one name and payload, that feed only later ones.

use std::ffi::CString;
use std::ops::Range;

use fastrand::Rng;

/// A payload is a grid in 12 bytes, its seed, a sum, padding, and the seed's complement.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// One or three words, or two halves.
    pub axes: usize,
    pub words: u32,
    /// The last of a payload's workgroups reports the sum, to which they all have added.
    pub is_tracked: bool,
}

impl Layout {
    /// One in four is empty.
    pub fn grid(self, seed: u32) -> [u32; 3] {
        let sides = [seed >> 4 & 3, 1 + (seed >> 8 & 1), 1 + (seed >> 12 & 1)];
        std::array::from_fn(|axis| if axis < self.axes { sides[axis] } else { 1 })
    }

    /// With a spare word after each.
    pub fn encode(self, seeds: &[u32]) -> Vec<u32> {
        let encode = |&seed: &u32| {
            let [x, y, z] = self.grid(seed);
            let mut words = vec![if self.axes == 2 { x | y << 16 } else { x }, y, z, seed];
            words.resize(self.words as usize - 1, 0);
            words.into_iter().chain([!seed, 0])
        };
        seeds.iter().flat_map(encode).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launch {
    Static([u32; 3]),
    Dynamic,
    Coalescing(u32),
}

#[derive(Clone, Debug)]
pub struct Output {
    pub family: usize,
    /// The shader picks one of these. The first is the base index.
    pub indices: Range<u32>,
    pub is_sparse: bool,
    pub is_per_invocation: bool,
    /// It allocates this many or, unless it is fixed, any number up to this.
    pub most: u32,
    pub is_fixed: bool,
    /// Out of 65536. The model chooses it, so that the work neither dies out nor explodes.
    pub chance: u32,
    /// It asks whether the node is valid. Otherwise payloads for a missing node are dropped.
    pub is_careful: bool,
    /// It writes through a copy of the allocation, as DXC does.
    pub is_aliased: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: CString,
    pub family: usize,
    pub index: u32,
    /// The index comes from the API, and not from the module.
    pub is_renumbered: bool,
    pub invocations: u32,
    pub launch: Launch,
    pub recursions: u32,
    /// The position of the node whose input it shares.
    pub source: Option<usize>,
    pub outputs: Vec<Output>,
    /// The seeds of the payloads that are dispatched to it.
    pub inputs: Vec<u32>,
}

pub struct Graph {
    /// By family.
    pub layouts: Vec<Layout>,
    pub nodes: Vec<Node>,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Node {
    fn new(rng: &mut Rng, name: String, family: usize, index: u32, is_tracked: bool) -> Self {
        let invocations = pick(rng, &[1, 1, 5, 32, 70]);
        let launch = match rng.u32(..if is_tracked { 3 } else { 5 }) {
            0 => Launch::Static(pick(rng, &[[1, 1, 1], [3, 1, 1], [2, 2, 3], [1, 5, 1]])),
            1 | 2 => Launch::Dynamic,
            _ => Launch::Coalescing(rng.u32(1..=invocations)),
        };
        let (name, is_renumbered) = (CString::new(name).unwrap(), rng.bool());
        let (outputs, inputs) = (Vec::new(), Vec::new());
        Self { name, family, index, is_renumbered, invocations, launch, recursions: 0, source: None, outputs, inputs }
    }

    fn add_output(&mut self, rng: &mut Rng, family: usize, indices: &[u32]) {
        let is_per_invocation = matches!(self.launch, Launch::Coalescing(_)) || rng.bool();
        let limit = if family == self.family { 2 } else { 256 / if is_per_invocation { self.invocations } else { 1 } };
        let (first, last) = (pick(rng, indices), indices[indices.len() - 1]);
        self.outputs.push(Output {
            family,
            indices: first..1 + if rng.u32(..4) == 0 { first } else { last },
            is_sparse: last as usize >= indices.len(),
            is_per_invocation,
            most: pick(rng, &[1, 2, 3, 4, 4, 9, 256]).min(limit),
            is_fixed: rng.bool(),
            chance: 0,
            is_careful: rng.bool(),
            is_aliased: rng.bool(),
        });
    }
}

impl Graph {
    /// Has `depth` levels, unless no output happens to reach a recursive node.
    pub fn new(rng: &mut Rng, depth: u32) -> Self {
        let (mut layouts, mut nodes, mut members, mut levels) = (Vec::new(), Vec::new(), Vec::new(), 0);
        while levels < depth {
            let family = layouts.len();
            let is_tracked = family > 0 && rng.u32(..6) == 0;
            layouts.push(Layout { axes: rng.usize(1..=3), words: pick(rng, &[6, 6, 7, 16, 32]), is_tracked });
            let indices: &[u32] = pick(rng, &[&[0][..], &[0], &[0], &[0, 1, 2], &[2, 5]]);
            let first = nodes.len();
            nodes.extend(indices.iter().map(|&index| Node::new(rng, format!("f{family}"), family, index, is_tracked)));
            if indices.len() == 1 && rng.bool() {
                nodes[first].recursions = rng.u32(1..=5).min(depth - levels - 1);
            }
            if !is_tracked && (family == 0 || rng.u32(..5) == 0) {
                let count = pick(rng, &[4, 9, 30, 200]);
                nodes[first].inputs = (0..count).map(|_| rng.u32(..)).collect();
            }
            if !is_tracked && rng.u32(..4) == 0 {
                nodes.push(Node { source: Some(first), ..Node::new(rng, format!("s{family}"), family, 0, false) });
            }
            levels += 1 + nodes[first].recursions;
            members.push(indices);
        }
        for node in &mut nodes {
            let (own, later) = (node.family, node.family + 1..layouts.len());
            let next = later.clone().next();
            let further = next.filter(|_| rng.bool()).map(|_| rng.usize(later));
            for family in [(node.recursions > 0).then_some(own), next, further].into_iter().flatten() {
                node.add_output(rng, family, members[family]);
            }
        }
        Self { layouts, nodes }
    }
}
