//! Lays down branches and labels, leaving out those that turn out to be needless when their label arrives.

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{Flags, Salu};

use super::{Class, Code, Node};
use crate::mir::{Label, Program};

/// Running this many cycles' worth of instructions with no active lane is no slower than branching around them.
const BRANCH_COST: u32 = 20;

/// The branch that is taken when `opcode` is not.
pub fn inverted(opcode: Opcode) -> Opcode {
    match opcode {
        SCbranchScc0 => SCbranchScc1,
        SCbranchScc1 => SCbranchScc0,
        SCbranchExecz => SCbranchExecnz,
        _ => SCbranchExecz,
    }
}

#[derive(Default)]
pub struct Branches {
    /// How many branches go to each label.
    references: Vec<u32>,
}

impl Branches {
    pub fn reset(&mut self, program: &Program) {
        self.references.clear();
        self.references.extend(program.labels.iter().map(|label| u32::from(label.is_loop)));
    }

    pub fn new_label(&mut self, code: &mut Code) -> Label {
        self.references.push(0);
        code.label_count = self.references.len();
        Label(code.label_count as u32 - 1)
    }

    pub fn branch(&mut self, code: &mut Code, opcode: Opcode, target: Label) {
        self.references[target.index()] += 1;
        code.nodes
            .push(Node { class: Class::Branch(target), ..Node::new(Salu::control(opcode, 0).into(), code.wave()) });
    }

    pub fn place(&mut self, code: &mut Code, label: Label) {
        let nodes = &mut code.nodes;
        loop {
            let end = nodes.iter().rposition(|node| !matches!(node.class, Class::Label(_))).map_or(0, |last| last + 1);
            let goes_here = |node: &Node| node.class == Class::Branch(label);
            let needless = match &nodes[..end] {
                [.., last] if goes_here(last) => end - 1,
                [.., around, jump] if goes_here(around) && around.inst.op() != SBranch && jump.inst.op() == SBranch => {
                    nodes[end - 1].inst = Salu::control(inverted(nodes[end - 2].inst.op()), 0).into();
                    end - 2
                }
                earlier => match cheap_skip(earlier) {
                    Some(skip) if goes_here(&earlier[skip]) => skip,
                    _ => break,
                },
            };
            nodes.remove(needless);
            self.references[label.index()] -= 1;
        }
        if self.references[label.index()] > 0 {
            nodes.push(Node::without_inst(Class::Label(label)));
        }
    }
}

/// The position of the last `s_cbranch_execz`, if what follows it is short, and harmless without active lanes.
fn cheap_skip(nodes: &[Node]) -> Option<usize> {
    let mut cost = 0;
    for (position, node) in nodes.iter().enumerate().rev() {
        cost += match node.class {
            Class::Branch(_) if node.inst.op() == SCbranchExecz => return Some(position),
            _ if node.writes_exec && node.class == Class::Salu || node.inst.op().has(Flags::SCALAR_RESULT) => {
                return None;
            }
            Class::Salu | Class::Valu => node.timing().1,
            Class::Transcendental | Class::Shared => 4,
            Class::VectorMemory => 8,
            _ => return None,
        };
        if cost > BRANCH_COST {
            break;
        }
    }
    None
}
