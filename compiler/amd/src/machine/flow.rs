//! Carries a pass's state along every path through the code.
//!
//! One forward sweep. A loop is swept again only if its back edge brings something new to its header.

use ochre_hw::isa::Opcode;

use super::{Class, Code, Node};

pub trait State: Clone + Default {
    /// Adds what `other` knows, and returns whether that was anything new.
    fn merge(&mut self, other: &Self) -> bool;

    /// Sets the waits that `node` needs, replacing any from an earlier visit, and moves past it.
    fn visit(&mut self, node: &mut Node);
}

#[derive(Clone, Default)]
struct LabelState<S> {
    state: Option<S>,
    position: Option<usize>,
}

pub fn sweep<S: State>(code: &mut Code, mut state: S) {
    let mut labels = vec![LabelState::<S>::default(); code.label_count];
    let mut falls_through = true;
    let mut position = 0;
    while let Some(node) = code.nodes.get_mut(position) {
        match node.class {
            Class::Label(label) => {
                let label = &mut labels[label.index()];
                match &label.state {
                    Some(known) if falls_through => _ = state.merge(known),
                    Some(known) => state.clone_from(known),
                    None => {}
                }
                (label.position, falls_through) = (Some(position), true);
                label.state.get_or_insert_default().clone_from(&state);
            }
            Class::Branch(target) => {
                state.visit(node);
                falls_through = node.inst.op() != Opcode::SBranch;
                let label = &mut labels[target.index()];
                let is_new = label.state.as_mut().is_none_or(|known| known.merge(&state));
                label.state.get_or_insert_with(|| state.clone());
                if let Some(header) = label.position.filter(|&header| is_new && header < position) {
                    (position, falls_through) = (header, false);
                    continue;
                }
            }
            _ => state.visit(node),
        }
        position += 1;
    }
}
