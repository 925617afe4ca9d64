//! Waits for memory results before their registers are touched, and for accesses that a barrier orders.
//!
//! Most kinds of operation finish in order among themselves, so one can be waited for by the number of its kind that
//! were issued after it. Scalar loads and exports do not, and need a count of zero (RDNA3 manual, section 5.6).

use ochre_hw::isa::{Encoding, ExportTarget, Flags, Inst, Opcode, Sgpr, WaitCounts};
use ochre_ir::Modes;
use smallvec::SmallVec;

use super::flow::{self, State};
use super::{Class, Code, Node, Span};

/// An export reads it only when its turn comes, as it does its data (RDNA3 manual, chapter 14).
const EXEC: Span = Span { first: Sgpr::EXEC.0 as u16, count: 1, is_lane_mask: false };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Queue {
    Vector,
    Sampler,
    Ray,
    Shared,
    Scalar,
    Parameter,
    /// An export holds the registers that it reads.
    Export,
}

impl Queue {
    #[inline]
    fn of(node: &Node) -> Option<Self> {
        match node.class {
            Class::VectorMemory if node.inst.op().has(Flags::SAMPLER) => Some(Self::Sampler),
            Class::VectorMemory if node.inst.op().has(Flags::BVH) => Some(Self::Ray),
            Class::VectorMemory => Some(Self::Vector),
            Class::Shared => Some(Self::Shared),
            Class::ScalarMemory => Some(Self::Scalar),
            Class::Parameter => Some(Self::Parameter),
            Class::Control if node.inst.op() == Opcode::SSendmsgRtnB64 => Some(Self::Scalar),
            Class::Control if node.inst.op() == Opcode::Exp => Some(Self::Export),
            _ => None,
        }
    }

    const fn is_ordered(self) -> bool {
        !matches!(self, Self::Scalar | Self::Export)
    }

    fn counter(self, counts: &mut WaitCounts) -> &mut u8 {
        match self {
            Self::Vector | Self::Sampler | Self::Ray => &mut counts.vm,
            Self::Shared | Self::Scalar => &mut counts.lgkm,
            Self::Parameter | Self::Export => &mut counts.exp,
        }
    }
}

/// Registers that an unfinished operation will write.
#[derive(Clone, Copy)]
struct Pending {
    span: Span,
    queue: Queue,
    /// The fewest operations that can have entered the queue since.
    younger: u8,
}

#[derive(Default)]
struct Outstanding {
    results: SmallVec<[Pending; 16]>,
    /// A bit for each register in `results`, by its number modulo 128, to make the common case quick.
    filter: u128,
    has_shared: bool,
    has_stores: bool,
}

impl Clone for Outstanding {
    fn clone(&self) -> Self {
        Self { results: SmallVec::from_slice(&self.results), ..*self }
    }
}

pub fn insert(code: &mut Code) {
    flow::sweep(code, Outstanding { has_stores: code.is_called, ..Outstanding::default() });
    merge(&mut code.nodes);
}

/// Lets a wait also stand for those that follow soon. The wave loses at most the few instructions between them.
fn merge(nodes: &mut [Node]) {
    const MAX_DISTANCE: usize = 8;
    let mut first: Option<usize> = None;
    for position in 0..nodes.len() {
        let wait = nodes[position].wait;
        match first.filter(|first| position - first <= MAX_DISTANCE) {
            _ if wait == WaitCounts::NONE => {}
            Some(first) => {
                let WaitCounts { vm, exp, lgkm } = &mut nodes[first].wait;
                (*vm, *exp, *lgkm) = (wait.vm.min(*vm), wait.exp.min(*exp), wait.lgkm.min(*lgkm));
                nodes[position].wait = WaitCounts::NONE;
            }
            None => first = Some(position),
        }
        // Anything else may change the counts, or be reached another way.
        let Node { class, .. } = nodes[position];
        let is_store = class == Class::VectorMemory && nodes[position].inst.op().has(Flags::STORE);
        first = first.filter(|_| class.is_valu() || class == Class::Salu || is_store);
    }
}

#[inline]
fn filter_of(span: Span) -> u128 {
    let shift = if span.is_vector() {
        u32::from(span.first)
    } else {
        128 - u32::from(span.first % 112) - u32::from(span.count)
    };
    ((1u128 << span.count) - 1).rotate_left(shift)
}

impl Outstanding {
    fn needs(&self, span: Span, exempt: Option<Queue>, wait: &mut WaitCounts) {
        for pending in
            self.results.iter().filter(|pending| pending.span.overlaps(span) && Some(pending.queue) != exempt)
        {
            let count = pending.queue.counter(wait);
            *count = pending.younger.min(*count);
        }
    }

    fn apply(&mut self, mut wait: WaitCounts) {
        self.results.retain(|pending| pending.younger < *pending.queue.counter(&mut wait));
        self.has_shared &= wait.lgkm > 0;
        self.filter = self.results.iter().fold(0, |filter, pending| filter | filter_of(pending.span));
    }

    fn add(&mut self, new: Pending) -> bool {
        self.filter |= filter_of(new.span);
        match self.results.iter_mut().find(|known| known.span == new.span && known.queue == new.queue) {
            Some(known) if known.younger <= new.younger => false,
            Some(known) => {
                *known = new;
                true
            }
            None => {
                self.results.push(new);
                true
            }
        }
    }
}

impl State for Outstanding {
    fn merge(&mut self, other: &Self) -> bool {
        let is_new = other.has_shared && !self.has_shared || other.has_stores && !self.has_stores;
        self.has_shared |= other.has_shared;
        self.has_stores |= other.has_stores;
        other.results.iter().fold(is_new, |is_new, &pending| self.add(pending) | is_new)
    }

    #[inline]
    fn visit(&mut self, node: &mut Node) {
        let queue = Queue::of(node);
        let mut wait = WaitCounts::NONE;
        if self.filter != 0 {
            // A later result from the same ordered queue cannot be overtaken.
            let ordered = queue.filter(|queue| queue.is_ordered());
            for (spans, exempt) in [(node.reads(), Some(Queue::Export)), (node.writes(), ordered)] {
                spans
                    .iter()
                    .filter(|&&span| filter_of(span) & self.filter != 0)
                    .for_each(|&span| self.needs(span, exempt, &mut wait));
            }
        }
        if node.writes_exec {
            self.needs(EXEC, None, &mut wait);
        }
        if let Class::Fence(barrier) = node.class {
            let is_global = barrier.modes.intersects(Modes::BUFFER | Modes::IMAGE);
            node.waits_for_stores = is_global && std::mem::take(&mut self.has_stores);
            if is_global && self.results.iter().any(|pending| matches!(pending.queue, Queue::Vector | Queue::Sampler)) {
                wait.vm = 0;
            }
            if barrier.modes.contains(Modes::SHARED) && self.has_shared {
                wait.lgkm = 0;
            }
        }
        if node.leaves_shader() {
            self.results.iter().for_each(|pending| *pending.queue.counter(&mut wait) = 0);
            self.has_stores = true;
        }
        // The rasteriser may read the attribute ring as soon as it has a position or a primitive.
        if let Inst::Export(export) = node.inst {
            let is_geometry = (ExportTarget::position(0).0..=ExportTarget::PRIMITIVE.0).contains(&export.target.0);
            node.waits_for_stores = is_geometry && std::mem::take(&mut self.has_stores);
        }
        let is_interpolation = node.inst.op().encoding() == Encoding::Vinterp;
        // Parameters arrive within cycles of each other, so one wait for all is cheaper than an instruction for each.
        if wait.exp != WaitCounts::NONE.exp && !is_interpolation {
            wait.exp = 0;
        }
        if wait != WaitCounts::NONE {
            self.apply(wait);
        }
        if let Inst::Valu(valu) = &mut node.inst
            && is_interpolation
        {
            valu.wait_exp = std::mem::replace(&mut wait.exp, WaitCounts::NONE.exp);
        }
        node.wait = wait;

        let Some(queue) = queue else { return };
        if queue == Queue::Vector && node.writes().is_empty() {
            self.has_stores = true;
            return;
        }
        self.has_shared |= queue == Queue::Shared;
        let most = *queue.counter(&mut { WaitCounts::NONE }) - 1;
        for pending in self.results.iter_mut().filter(|pending| pending.queue == queue && queue.is_ordered()) {
            pending.younger = (pending.younger + 1).min(most);
        }
        let mut hold = |&span: &Span| _ = self.add(Pending { span, queue, younger: 0 });
        match queue {
            Queue::Export => node.reads().iter().filter(|span| span.is_vector()).chain([&EXEC]).for_each(&mut hold),
            _ => node.writes().iter().for_each(&mut hold),
        }
    }
}
