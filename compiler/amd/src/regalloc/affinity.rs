//! Groups into webs the temporaries that would save a move by sharing a register.
//!
//! A web is only a hint, so its members may interfere. Each temporary joins at most one other: the one it flows into
//! last. The root of a web is a member of its widest tuple, so the first member defined can leave room for the rest.

use crate::liveness::Liveness;
use crate::mir::{Flags, Op, Operand, Program, Reg, Temp};

#[derive(Clone, Copy)]
struct Node {
    parent: Temp,
    /// At a root: how many members are still to be defined.
    pending: u32,
    /// At a root: the register that the web wants, once there is one.
    preferred: Reg,
    flows_on: bool,
}

#[derive(Default)]
pub struct Affinities {
    nodes: Vec<Node>,
}

impl Affinities {
    pub fn find(&mut self, program: &Program, liveness: &Liveness) {
        self.nodes.clear();
        self.nodes.extend((0..program.temps.len() as u32).map(|temp| Node {
            parent: Temp(temp),
            pending: 1,
            preferred: Reg::NONE,
            flows_on: false,
        }));
        for inst in program.insts.iter().rev() {
            match inst.op {
                Op::Edge(edge) => {
                    for (param, arg) in program.params(edge.target).zip(program.srcs(inst)) {
                        if arg.file() == Some(program.file(param)) && !liveness.is_unread(param) {
                            self.join(program, arg.temp(), param);
                        }
                    }
                }
                Op::Copy => {
                    let def = program.defs(inst)[0];
                    for (index, src) in program.srcs(inst).iter().enumerate() {
                        self.join_if_last_use(program, src, &def.part(index, 1));
                    }
                }
                _ if inst.flags.intersects(Flags::TIED | Flags::ACCUMULATES) => {
                    if let Some(src) = program.srcs(inst).last() {
                        self.join_if_last_use(program, src, &program.defs(inst)[0]);
                    }
                }
                _ => {}
            }
        }
    }

    fn join_if_last_use(&mut self, program: &Program, src: &Operand, def: &Operand) {
        if src.file().is_some() && src.file() == def.file() && src.is_last_use() {
            for (from, to) in src.temps().zip(def.temps()) {
                self.join(program, from, to);
            }
        }
    }

    fn join(&mut self, program: &Program, from: Temp, to: Temp) {
        if std::mem::replace(&mut self.nodes[from.index()].flows_on, true) {
            return;
        }
        let (mut child, mut root) = (self.root(from), self.root(to));
        if child == root {
            return;
        }
        if program.temps[child.index()].tuple_size > program.temps[root.index()].tuple_size {
            std::mem::swap(&mut child, &mut root);
        }
        self.nodes[child.index()].parent = root;
        self.nodes[root.index()].pending += self.nodes[child.index()].pending;
    }

    #[inline]
    pub fn root(&mut self, mut temp: Temp) -> Temp {
        loop {
            let parent = self.nodes[temp.index()].parent;
            if parent == temp {
                return temp;
            }
            let grandparent = self.nodes[parent.index()].parent;
            self.nodes[temp.index()].parent = grandparent;
            temp = grandparent;
        }
    }

    #[inline]
    pub fn preferred(&mut self, temp: Temp) -> Option<Reg> {
        let root = self.root(temp);
        Some(self.nodes[root.index()].preferred).filter(|&reg| reg != Reg::NONE)
    }

    /// Gives the web of `temp` a register unless it has one; returns whether it now waits for that register.
    pub fn suggest(&mut self, temp: Temp, reg: Reg) -> bool {
        let root = self.root(temp);
        let node = &mut self.nodes[root.index()];
        let is_taken = node.preferred == Reg::NONE && node.pending > 0;
        if is_taken {
            node.preferred = reg;
        }
        is_taken
    }

    /// Makes `reg` the register of the web of `temp`, whatever it wanted before.
    pub fn redirect(&mut self, temp: Temp, reg: Reg) {
        let root = self.root(temp);
        self.nodes[root.index()].preferred = reg;
    }

    /// Notes that `temp` was defined in `reg`. Returns its web's register, and whether more members are to come.
    #[inline]
    pub fn define(&mut self, temp: Temp, reg: Reg) -> (Reg, bool) {
        let root = self.root(temp);
        let node = &mut self.nodes[root.index()];
        if node.preferred == Reg::NONE {
            node.preferred = reg;
        }
        node.pending = node.pending.saturating_sub(1);
        (node.preferred, node.pending > 0)
    }
}
