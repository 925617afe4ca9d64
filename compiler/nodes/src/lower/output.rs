//! Allocates payloads, with one atomic addition for each workgroup, or for each node that a wave's lanes name.
//!
//! The scheduler launches a workgroup only if its burst fits every queue, so an allocation never looks for room.
//! In return no workgroup may pass its limit: where the code does not prove that, a meter counts.

use ochre_ir::node::{NodeInfo, Output};
use ochre_ir::{AtomicOp, Builder, Reduction, Scope};
use ochre_kernel::{Bool, Place, Var, Word, emit, synchronise, when};

use super::{in_scratch, once_for_wave, once_for_workgroup, user_data};
use crate::abi::{self, Route};

/// Counts what a workgroup has allocated for one output.
#[derive(Clone, Copy)]
enum Meter {
    Unneeded,
    /// For a workgroup of one invocation, which may share its wave with others.
    Private(Var<Word>),
    Shared(Place<u32>),
}

impl Meter {
    /// `count` if it keeps the total within `limit`, else 0.
    fn grant(self, count: Word, limit: u32) -> Word {
        let asked = count.min(limit + 1);
        let fits = match self {
            Self::Unneeded => return count,
            Self::Private(total) => {
                let fits = (total.get() + asked).le(limit);
                total.update(|total| total + fits.select(count, 0));
                fits
            }
            Self::Shared(total) => {
                let fits = (total.atomic(AtomicOp::Add, asked) + asked).le(limit);
                when(!fits, || _ = total.atomic(AtomicOp::Sub, asked));
                fits
            }
        };
        fits.select(count, 0)
    }
}

pub struct Producer<'a> {
    node: &'a NodeInfo,
    meters: Vec<Meter>,
    /// In a workgroup, as the shader declared it.
    invocations: u32,
}

impl<'a> Producer<'a> {
    pub fn new(node: &'a NodeInfo, demands: &[u32], invocations: u32) -> Self {
        let meter = |(output, &demand): (&Output, _)| match invocations {
            _ if demand <= output.limit => Meter::Unneeded,
            1 => Meter::Private(Var::new(0)),
            _ => Meter::Shared(Place::shared(1)),
        };
        let meters: Vec<_> = node.outputs.iter().zip(demands).map(meter).collect();
        let mut shared = meters.iter().filter_map(|&it| if let Meter::Shared(total) = it { Some(total) } else { None });
        if let Some(first) = shared.next() {
            let is_first = Word(emit(Builder::local_index)).eq(0);
            when(is_first, || shared.chain([first]).for_each(|total| total.store(0)));
            synchronise();
        }
        Self { node, meters, invocations }
    }

    /// The offset of the cursor of the node that an output names by `index`.
    pub fn cursor(&self, output: usize, index: Word) -> Word {
        let routes = user_data(abi::ROUTES);
        let route = Place::<u32>::constant(routes).offset::<Route>(4).nth(output as u32);
        let target = route.get(Route::target);
        match self.node.outputs[output].only {
            Some(_) => target,
            None => Place::<u32>::constant(routes + target).nth(index.min(route.get(Route::length))).load(),
        }
    }

    /// The payloads' start and number.
    pub fn allocate(&self, output: usize, scope: Scope, count: Word, index: Word, repeats: bool) -> [Word; 2] {
        let (Output { payload, only, is_sparse, limit, .. }, meter) = (&self.node.outputs[output], self.meters[output]);
        // Linking has made sure of such a node. Only the last of a recursive node's queues loses its way to itself.
        let is_sure = only.is_some() && !is_sparse && self.node.recursions == 0;
        let advance = |cursor, count: Word| in_scratch::<u32>(cursor).atomic(AtomicOp::Add, count * payload.stride());
        let grant = |cursor: Word| {
            let exists = if is_sure { true.into() } else { cursor.ne(abi::NO_CURSOR) };
            exists.select(meter.grant(count, *limit), 0)
        };
        let or_sink = |start: Word, granted: Word| granted.ne(0).select(start, abi::SINK);

        if scope == Scope::Workgroup && self.invocations > 1 {
            return once_for_workgroup(repeats, || {
                let cursor = self.cursor(output, index);
                let granted = grant(cursor);
                [or_sink(advance(cursor, granted), granted), granted]
            });
        }
        let cursor = self.cursor(output, index);
        let granted = grant(cursor);
        // Whether the node exists is the same for all who allocate together, and without it the sum does not matter.
        let share = if matches!(meter, Meter::Unneeded) { count } else { granted };
        let together = |cursor| {
            let [before, total] = sums(share);
            once_for_wave(|| [advance(cursor, total)])[0] + before * payload.stride()
        };
        let start = if only.is_some() {
            together(cursor)
        } else {
            let start = Var::<Word>::new(0);
            cursor.for_each_distinct(|cursor| start.set(together(cursor)));
            start.get()
        };
        [or_sink(start, granted), granted]
    }
}

/// The sum of `count` over the active lanes below this one, and over them all.
fn sums(count: Word) -> [Word; 2] {
    let (bits, constant) = emit(|b| (b.bits(count.0), b.constant(count.0)));
    // Counting lanes is far cheaper than adding across them.
    let Some(each) = constant.or((bits.maybe.count_ones() == 1).then_some(bits.maybe)) else {
        return [count.sum_below(), count.reduce(Reduction::Add)];
    };
    count_lanes(count.ne(0)).map(|lanes| lanes * each)
}

fn count_lanes(condition: Bool) -> [Word; 2] {
    emit(|b| {
        let mask = b.lanes(ochre_ir::LaneOp::Ballot, &[condition.0]);
        let total = b.count_lanes(mask);
        [b.lanes(ochre_ir::LaneOp::CountBelow, &[mask]), total].map(Word)
    })
}
