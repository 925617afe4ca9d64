//! Waits for memory results before their registers are touched, and for accesses that a barrier orders.
//!
//! Vector loads return in order, and so do shared-memory operations; each can be waited for by the number issued after
//! it. Scalar loads return in any order, so they need a count of zero (RDNA3 manual, section 5.6).

use ochre_hw::isa::{Opcode, WaitCounts};
use ochre_ir::Modes;
use smallvec::SmallVec;

use super::flow::{self, State};
use super::{Class, Code, Node, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Queue {
    Vector,
    Shared,
    Scalar,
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
    flow::sweep(code, Outstanding::default());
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
            match pending.queue {
                Queue::Vector => wait.vm = wait.vm.min(pending.younger),
                Queue::Shared => wait.lgkm = wait.lgkm.min(pending.younger),
                Queue::Scalar => wait.lgkm = 0,
            }
        }
    }

    fn apply(&mut self, wait: WaitCounts) {
        self.results.retain(|pending| match pending.queue {
            Queue::Vector => pending.younger < wait.vm,
            Queue::Shared => pending.younger < wait.lgkm,
            Queue::Scalar => wait.lgkm > 0,
        });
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
        let queue = match node.class {
            Class::VectorMemory => Some(Queue::Vector),
            Class::Shared => Some(Queue::Shared),
            Class::ScalarMemory => Some(Queue::Scalar),
            Class::Control if node.inst.op() == Opcode::SSendmsgRtnB64 => Some(Queue::Scalar),
            _ => None,
        };
        let mut wait = WaitCounts::NONE;
        if self.filter != 0 {
            // A later result from the same ordered queue cannot be overtaken.
            let ordered = queue.filter(|&queue| queue != Queue::Scalar);
            for (spans, exempt) in [(node.reads(), None), (node.writes(), ordered)] {
                spans
                    .iter()
                    .filter(|&&span| filter_of(span) & self.filter != 0)
                    .for_each(|&span| self.needs(span, exempt, &mut wait));
            }
        }
        if let Class::Fence(barrier) = node.class {
            let is_global = barrier.modes.intersects(Modes::BUFFER | Modes::IMAGE);
            node.waits_for_stores = is_global && std::mem::take(&mut self.has_stores);
            if is_global && self.results.iter().any(|pending| pending.queue == Queue::Vector) {
                wait.vm = 0;
            }
            if barrier.modes.contains(Modes::SHARED) && self.has_shared {
                wait.lgkm = 0;
            }
        }
        node.wait = wait;
        if wait != WaitCounts::NONE {
            self.apply(wait);
        }

        let Some(queue) = queue else { return };
        if queue == Queue::Vector && node.writes().is_empty() {
            self.has_stores = true;
            return;
        }
        self.has_shared |= queue == Queue::Shared;
        for pending in self.results.iter_mut().filter(|pending| pending.queue == queue && queue != Queue::Scalar) {
            pending.younger = (pending.younger + 1).min(WaitCounts::NONE.vm - 1);
        }
        for &span in node.writes() {
            self.add(Pending { span, queue, younger: 0 });
        }
    }
}
