//! The dominator tree of the blocks as they are walked, to refuse a use that its definition does not dominate.
//!
//! The path from the root to the current block is kept marked, so each use costs one look-up.

/// One visit to a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Node(u32);

impl Node {
    /// Dominates everything.
    pub const ROOT: Self = Self(0);
}

struct Link {
    parent: Node,
    on_path: bool,
}

pub struct Dominance {
    links: Vec<Link>,
    current: Node,
}

impl Dominance {
    pub fn new() -> Self {
        Self { links: vec![Link { parent: Node::ROOT, on_path: true }], current: Node::ROOT }
    }

    #[inline]
    pub fn current(&self) -> Node {
        self.current
    }

    /// Whether `node` dominates the current block.
    #[inline]
    pub fn dominates(&self, node: Node) -> bool {
        self.links[node.0 as usize].on_path
    }

    /// The closest block that dominates both `node` and the current one.
    pub fn common(&self, mut node: Node) -> Node {
        while !self.dominates(node) {
            node = self.links[node.0 as usize].parent;
        }
        node
    }

    /// Returns the number of steps taken.
    pub fn move_to(&mut self, node: Node) -> usize {
        let (fork, mut steps) = (self.common(node), 0);
        for (mut cursor, on_path) in [(self.current, false), (node, true)] {
            while cursor != fork {
                let link = &mut self.links[cursor.0 as usize];
                (link.on_path, cursor, steps) = (on_path, link.parent, steps + 1);
            }
        }
        self.current = node;
        steps
    }

    /// Starts a block that the current one immediately dominates.
    pub fn descend(&mut self) {
        self.links.push(Link { parent: self.current, on_path: true });
        self.current = Node(self.links.len() as u32 - 1);
    }
}
