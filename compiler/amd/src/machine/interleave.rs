//! Reorders nearby instructions so that fewer wait for their operands, and pairs them for dual issue in wave32.
//!
//! A list scheduler over a small sliding window. It issues the oldest instruction that would not stall, or else the
//! one that stalls least. Memory instructions keep their order, and pass nothing, so batches of loads stay together.

use ochre_hw::WaveSize;
use ochre_hw::isa::{Dpp, Dual, DualHalf, Inst, Operand, Valu};

use super::{Class, Code, Node};
use crate::mir::Reg;

/// The window holds this many instructions, from a stretch of at most [`RING`].
const WINDOW: u32 = 16;
const RING: usize = 32;

/// A set of instructions in the window, by position modulo [`RING`].
type Slots = u32;

#[derive(Clone, Copy, Default)]
struct Register {
    readers: Slots,
    writer: Slots,
    /// When the last issued write completes.
    ready_at: u32,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// What must issue first, and what waits for this one's results.
    follows: Slots,
    feeds: Slots,
    ready_at: u32,
}

pub struct Interleaver {
    registers: [Register; Reg::COUNT],
    entries: [Entry; RING],
    pending: Slots,
    pairable: Slots,
    cycle: u32,
    order: Vec<Node>,
}

impl Default for Interleaver {
    fn default() -> Self {
        let (registers, entries) = ([Register::default(); Reg::COUNT], [Entry::default(); RING]);
        Self { registers, entries, pending: 0, pairable: 0, cycle: 0, order: Vec::new() }
    }
}

const fn slot(position: usize) -> Slots {
    1 << (position % RING)
}

/// The positions in `slots`, oldest first. None is before `oldest`.
fn positions(slots: Slots, oldest: usize) -> impl Iterator<Item = usize> {
    let mut rest = slots.rotate_right((oldest % RING) as u32);
    std::iter::from_fn(move || {
        let offset = (rest != 0).then(|| rest.trailing_zeros())?;
        rest &= rest - 1;
        Some(oldest + offset as usize)
    })
}

impl Interleaver {
    pub fn run(&mut self, code: &mut Code) {
        self.registers.fill(Register::default());
        (self.pending, self.cycle) = (0, 0);
        self.order.clear();
        let (nodes, wave) = (&code.nodes, code.wave());
        let is_movable = |node: &Node| {
            (node.class.is_valu() || node.class.is_memory() || node.class == Class::Salu) && !node.writes_exec
        };
        let (mut oldest, mut next) = (0, 0);
        while oldest < nodes.len() {
            while self.pending.count_ones() < WINDOW && next - oldest < RING && nodes.get(next).is_some_and(is_movable)
            {
                self.admit(&nodes[next], next, wave);
                next += 1;
            }
            if self.pending == 0 {
                self.order.push(nodes[next]);
                self.cycle += 1;
                next += 1;
            } else {
                self.issue_best(nodes, oldest, wave);
            }
            oldest = positions(self.pending, oldest).next().unwrap_or(next);
        }
        std::mem::swap(&mut code.nodes, &mut self.order);
    }

    #[inline]
    fn admit(&mut self, node: &Node, position: usize, wave: WaveSize) {
        let this = slot(position);
        let (mut producers, mut follows, mut ready_at) = (0, 0, 0);
        for span in node.reads() {
            for register in &mut self.registers[span.registers()] {
                producers |= register.writer;
                ready_at = ready_at.max(register.ready_at);
                register.readers |= this;
            }
        }
        for span in node.writes() {
            for register in &mut self.registers[span.registers()] {
                follows |= std::mem::replace(&mut register.writer, this) | std::mem::take(&mut register.readers);
            }
        }
        positions(producers, 0).for_each(|producer| self.entries[producer].feeds |= this);
        if node.class.is_memory() {
            (follows, ready_at) = (self.pending, 0);
        }
        self.entries[position % RING] = Entry { follows: (follows | producers) & !this, feeds: 0, ready_at };
        self.pending |= this;
        let is_pairable = wave == WaveSize::Wave32 && matches!(&node.inst, Inst::Valu(valu) if half_of(valu).is_some());
        self.pairable = self.pairable & !this | if is_pairable { this } else { 0 };
    }

    #[inline]
    fn issue_best(&mut self, nodes: &[Node], oldest: usize, wave: WaveSize) {
        let is_free = |&position: &usize| self.entries[position % RING].follows == 0;
        let ready_at = |position: usize| self.entries[position % RING].ready_at;
        let mut best = oldest;
        if !nodes[oldest].class.is_memory() {
            for position in positions(self.pending, oldest).filter(is_free) {
                best = if ready_at(position) < ready_at(best) { position } else { best };
                if ready_at(best) <= self.cycle {
                    break;
                }
            }
            self.cycle = self.cycle.max(ready_at(best));
        }
        let partners = if self.pairable & slot(best) != 0 { self.pending & self.pairable & !slot(best) } else { 0 };
        let mut partners =
            positions(partners, oldest).filter(is_free).filter(|&other| ready_at(other) <= self.cycle + 2);
        match partners.find_map(|other| Some((other, pair(&nodes[best].inst, &nodes[other].inst)?))) {
            Some((other, dual)) => {
                self.retire(&nodes[other], other);
                self.order.push(Node { line: nodes[best].line, ..Node::new(dual.into(), wave) });
            }
            None => self.order.push(nodes[best]),
        }
        self.cycle += self.retire(&nodes[best], best);
    }

    /// Takes an issued instruction out of the window, and returns the cycles that it takes to issue.
    #[inline]
    fn retire(&mut self, node: &Node, position: usize) -> u32 {
        let (this, (latency, cycles)) = (slot(position), node.timing());
        let ready_at = self.cycle + latency;
        for span in node.reads() {
            self.registers[span.registers()].iter_mut().for_each(|register| register.readers &= !this);
        }
        for span in node.writes() {
            for register in &mut self.registers[span.registers()] {
                (register.writer, register.ready_at) = (register.writer & !this, ready_at);
            }
        }
        for user in positions(self.entries[position % RING].feeds, 0) {
            self.entries[user].ready_at = self.entries[user].ready_at.max(ready_at);
        }
        self.pending &= !this;
        self.entries.iter_mut().for_each(|entry| entry.follows &= !this);
        cycles
    }
}

#[inline]
fn half_of(valu: &Valu) -> Option<DualHalf> {
    let Operand::Vgpr(dst) = valu.dst else { return None };
    let is_plain = valu.op.info().dual.is_some() && valu.dpp == Dpp::None && valu.fits_short();
    is_plain.then_some(DualHalf { op: valu.op, dst, src: valu.src })
}

/// Tries both orders, and exchanging each one's sources to avoid a conflict of register banks.
fn pair(a: &Inst, b: &Inst) -> Option<Dual> {
    let (Inst::Valu(a), Inst::Valu(b)) = (a, b) else { return None };
    let (a, b) = (half_of(a)?, half_of(b)?);
    if (a.dst.0 ^ b.dst.0) & 1 == 0 {
        return None;
    }
    let fits_first = |half: &DualHalf| half.op.info().dual.is_some_and(|number| number < 16);
    let (x, y) = [(a, b), (b, a)].into_iter().find(|(x, _)| fits_first(x))?;
    let commuted = |half: DualHalf| {
        let [a, b, c] = half.src;
        Some(DualHalf { op: half.op.swapped().filter(|_| a.is_vgpr())?, src: [b, a, c], ..half })
    };
    let legal = |x, y| Some(Dual { x, y }).filter(|dual| dual.validate().is_ok());
    legal(x, y).or_else(|| legal(commuted(x)?, y)).or_else(|| legal(x, commuted(y)?))
}
