//! Structured control flow: ifs, blocks, loops and exits.
//!
//! Regions that do nothing are never made, or become [`Op::Nop`]: an if on a constant, a block without exits, a
//! loop that cannot repeat. An if whose first arm exits ends there, and its second arm simply follows it.

use super::Builder;
use super::variables::{Checkpoint, Edge};
use crate::op::Op;
use crate::shader::{Flags, Hint, Inst, List, Region, RegionData, RegionKind, Type, Value};

/// An open block, for [`Builder::exit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

enum Frame {
    /// An if without markers. `other_arm` tells whether its second arm, if still to come, can be reached;
    /// `joined`, whether its first arm reached its end.
    Inline {
        other_arm: Option<bool>,
        joined: bool,
    },
    Then(Open),
    Else(Open, Option<Edge>),
    Block(Open, Vec<Edge>),
    Loop(Open),
}

#[derive(Clone, Copy)]
struct Open {
    region: Region,
    checkpoint: Checkpoint,
}

#[derive(Default)]
pub(super) struct Stack {
    frames: Vec<Frame>,
}

impl Stack {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }
}

impl Builder {
    fn marker(&mut self, op: Op, operands: &[Value]) -> Value {
        let mut inst = Inst::new(op, Type::Void, operands);
        inst.flags.set(Flags::UNREACHED, !self.reachable);
        self.append(inst)
    }

    fn open(&mut self, kind: RegionKind, hint: Hint, op: fn(Region) -> Op, operands: &[Value]) -> Open {
        let region = Region(self.regions.len() as u32);
        let begin = self.marker(op(region), operands);
        let (params, edges) = (List::default(), List::default());
        self.shader.regions.push(RegionData { kind, hint, begin, middle: begin, end: begin, params, edges });
        Open { region, checkpoint: self.variables.checkpoint() }
    }

    /// Ends a path with a marker, and undoes its writes.
    fn leave(&mut self, open: Open, op: Op) -> Option<Edge> {
        let marker = self.marker(op, &[]);
        let data = &mut self.shader.regions[open.region.index()];
        data.end = marker;
        if data.middle == data.begin {
            data.middle = marker;
        }
        let edge = self.reachable.then(|| self.edge(open.checkpoint, marker));
        self.variables.undo(open.checkpoint);
        edge
    }

    fn join(&mut self, open: Open, edges: &[Edge]) {
        self.variables.release(open.checkpoint);
        self.reachable = !edges.is_empty();
        self.merge(open.region, edges);
    }

    /// Every `begin_` call is closed by [`Builder::end`]. [`Builder::begin_else`] is optional.
    pub fn begin_if(&mut self, condition: Value, hint: Hint) {
        let known = if self[condition].op == Op::Undef { Some(false) } else { self.truth(condition) };
        let frame = if known.is_some() || !self.reachable {
            let other_arm = Some(self.reachable && known == Some(false));
            self.reachable &= known == Some(true);
            Frame::Inline { other_arm, joined: false }
        } else {
            let open = self.open(RegionKind::If, hint, Op::If, &[condition]);
            self.assume(condition, true);
            Frame::Then(open)
        };
        self.control.frames.push(frame);
    }

    pub fn begin_else(&mut self) {
        let frame = match self.control.frames.pop() {
            Some(Frame::Inline { other_arm: Some(reachable), .. }) => {
                Frame::Inline { other_arm: None, joined: std::mem::replace(&mut self.reachable, reachable) }
            }
            Some(Frame::Then(open)) => {
                let edge = self.leave(open, Op::Else(open.region));
                self.hide_after(self[open.region].begin);
                self.reachable = true;
                let frame = if edge.is_some() {
                    Frame::Else(open, edge)
                } else {
                    self.end_if(open, None);
                    Frame::Inline { other_arm: None, joined: false }
                };
                self.assume(self[self[open.region].begin].args[0], false);
                frame
            }
            _ => panic!("an else without an if"),
        };
        self.control.frames.push(frame);
    }

    fn end_if(&mut self, open: Open, first_arm: Option<Edge>) {
        let second_arm = self.leave(open, Op::End(open.region));
        self.hide_after(self[open.region].begin);
        let edges: smallvec::SmallVec<[Edge; 2]> = first_arm.into_iter().chain(second_arm).collect();
        self.join(open, &edges);
    }

    pub fn begin_block(&mut self) -> Label {
        let frame = if self.reachable {
            Frame::Block(self.open(RegionKind::Block, Hint::None, Op::Block, &[]), Vec::new())
        } else {
            Frame::Inline { other_arm: None, joined: false }
        };
        self.control.frames.push(frame);
        Label(self.control.frames.len() as u32 - 1)
    }

    /// Leaves an open block. Nothing is reachable until the next merge.
    pub fn exit(&mut self, label: Label) {
        if !self.reachable {
            return;
        }
        let marker = Value(self.value_count() as u32);
        let Frame::Block(open, _) = self.control.frames[label.0 as usize] else {
            panic!("an exit from a closed block");
        };
        let edge = self.edge(open.checkpoint, marker);
        if let Frame::Block(_, edges) = &mut self.control.frames[label.0 as usize] {
            edges.push(edge);
        }
        self.marker(Op::Exit(open.region), &[]);
        self.reachable = false;
    }

    pub fn exit_if(&mut self, condition: Value, label: Label) {
        self.if_then(condition, |b| b.exit(label));
    }

    fn end_block(&mut self, open: Open, mut edges: Vec<Edge>) {
        let begin = self[open.region].begin;
        let last = Value(self.value_count() as u32 - 1);
        if edges.pop_if(|edge| edge.marker == last).is_some() {
            // Falling off the end is the same as this exit.
            self.shader[last].op = Op::Nop;
            self.reachable = true;
        }
        let Some(first_exit) = edges.first().map(|edge| edge.marker) else {
            self.shader[begin].op = Op::Nop;
            return self.variables.release(open.checkpoint);
        };
        edges.extend(self.leave(open, Op::End(open.region)));
        self.hide_after(first_exit);
        self.join(open, &edges);
    }

    /// Starts a loop, which repeats when a path reaches its end. To leave it, exit a block around it.
    pub fn begin_loop(&mut self, hint: Hint) {
        let frame = if self.reachable {
            let open = self.open(RegionKind::Loop, hint, Op::Loop, &[]);
            self.variables.open_loop(open.region);
            Frame::Loop(open)
        } else {
            Frame::Inline { other_arm: None, joined: false }
        };
        self.control.frames.push(frame);
    }

    fn end_loop(&mut self, open: Open) {
        let begin = self[open.region].begin;
        let back_edge = self.leave(open, Op::End(open.region));
        let markers = [begin, self[open.region].end];
        self.variables.release(open.checkpoint);
        let at_exits = self.close_loop(&markers, back_edge.as_ref().map_or(&[], |edge| &edge.writes));
        for frame in &mut self.control.frames {
            if let Frame::Block(_, edges) = frame {
                let left_this_loop = edges.iter_mut().rev().take_while(|edge| edge.marker > begin);
                for edge in left_this_loop {
                    self.shader.merge_work += 1 + at_exits.len();
                    edge.writes.extend(if self.shader.is_too_large() { &[] } else { &at_exits[..] });
                }
            }
        }
        if back_edge.is_none() {
            markers.iter().for_each(|&marker| self.shader[marker].op = Op::Nop);
        }
        self.hide_after(begin);
        self.reachable = false;
    }

    /// Closes the innermost if, block or loop.
    pub fn end(&mut self) {
        if let Some(Frame::Then(_) | Frame::Inline { other_arm: Some(_), .. }) = self.control.frames.last() {
            self.begin_else();
        }
        match self.control.frames.pop().expect("an end without a beginning") {
            Frame::Inline { joined, .. } => self.reachable |= joined,
            Frame::Then(_) => unreachable!("the second arm was just begun"),
            Frame::Else(open, first_arm) => self.end_if(open, first_arm),
            Frame::Block(open, edges) => self.end_block(open, edges),
            Frame::Loop(open) => self.end_loop(open),
        }
    }

    /// How many ifs, blocks and loops are open.
    pub(crate) fn depth(&self) -> usize {
        self.control.frames.len()
    }

    pub fn if_then(&mut self, condition: Value, arm: impl FnOnce(&mut Self)) {
        self.begin_if(condition, Hint::None);
        arm(self);
        self.end();
    }

    /// Runs `body` until it exits the label that it is given.
    pub fn repeat(&mut self, body: impl FnOnce(&mut Self, Label)) {
        let done = self.begin_block();
        self.begin_loop(Hint::None);
        body(self, done);
        self.end();
        self.end();
    }
}
