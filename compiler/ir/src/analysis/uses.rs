//! Finds what is live, and counts its uses.
//!
//! Marks backwards from the instructions that have effects, so dead cycles through loops stay dead. A region lives
//! if something in it or one of its parameters does; a loop is assumed to end.

use crate::op::Op;
use crate::shader::{Region, RegionKind, Shader, Value};

pub struct Uses {
    counts: Vec<u32>,
    live: Vec<bool>,
}

struct Marker<'a> {
    shader: &'a Shader,
    uses: Uses,
    /// By value: the marker that begins the innermost region around it, or 0.
    parents: Vec<Value>,
    /// The sweep from the end has come this far. What is marked behind it waits in `pending`.
    position: Value,
    pending: Vec<Value>,
}

impl Uses {
    pub fn of(shader: &Shader) -> Self {
        let count = shader.value_count();
        let uses = Uses { counts: vec![0; count], live: vec![false; count] };
        let (parents, position) = (Vec::with_capacity(count), Value(count as u32));
        let mut marker = Marker { shader, uses, parents, position, pending: Vec::new() };
        let mut parent = Value(0);
        for (value, inst) in shader.iter() {
            marker.parents.push(parent);
            match inst.op {
                Op::If(_) | Op::Block(_) | Op::Loop(_) => parent = value,
                Op::End(region) => parent = marker.parents[shader[region].begin.index()],
                op if op.has_effect() => marker.mark(value),
                _ => {}
            }
        }
        // Going in order, and not along the operands, keeps to memory that is in the cache.
        for position in (0..count as u32).rev().map(Value) {
            marker.position = position;
            let mut next = marker.uses.is_live(position).then_some(position);
            while let Some(value) = next {
                marker.visit(value);
                next = marker.pending.pop();
            }
        }
        marker.uses.live[0] = false;
        marker.uses
    }

    /// Whether the instruction must be kept. All markers of a region, and its exits, agree.
    #[inline]
    pub fn is_live(&self, value: Value) -> bool {
        self.live[value.index()]
    }

    /// How many operands of live instructions, and arguments of live parameters, name the value.
    #[inline]
    pub fn count(&self, value: Value) -> u32 {
        self.counts[value.index()]
    }
}

impl Marker<'_> {
    #[inline]
    fn mark(&mut self, value: Value) {
        let was_live = std::mem::replace(&mut self.uses.live[value.index()], true);
        if value > self.position && !was_live {
            self.pending.push(value);
        }
    }

    #[inline]
    fn mark_use(&mut self, value: Value) {
        self.uses.counts[value.index()] += 1;
        self.mark(value);
    }

    fn mark_region(&mut self, region: Region) {
        let data = self.shader[region];
        self.uses.live[data.middle.index()] = true;
        self.uses.live[data.end.index()] = true;
        if data.kind == RegionKind::Block {
            self.shader.edges(region).iter().for_each(|&edge| self.mark(edge));
        }
    }

    fn visit(&mut self, value: Value) {
        let shader = self.shader;
        let inst = &shader[value];
        inst.operands().iter().for_each(|&operand| self.mark_use(operand));
        match inst.op {
            Op::Param { region, index } => {
                shader.incoming(region, index).for_each(|argument| self.mark_use(argument));
                return self.mark(shader[region].begin);
            }
            Op::If(region) | Op::Block(region) | Op::Loop(region) => self.mark_region(region),
            Op::Const(_) | Op::Undef | Op::Input(_) => return,
            _ => {}
        }
        self.mark(self.parents[value.index()]);
    }
}
