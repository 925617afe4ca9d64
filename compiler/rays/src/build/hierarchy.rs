//! Joins the sorted leaves into a binary tree, bottom up and in one dispatch.
//!
//! Both builders climb the radix tree of the keys (Apetrei, "Fast and Simple Agglomerative LBVH Construction", 2014).
//! The fast one keeps that tree. The other uses it only to gather neighbours, and joins those whose union is smallest
//! (Benthin and others, "H-PLOC", 2024). A run of items holds the roots of its subtrees at its start.

use ochre_ir::{AtomicOp, Semantics};
use ochre_kernel::{
    Bool, Data, Mask, Place, Var, Word, argument, choose, data, fence, invocation, lane, repeat, synchronise, when,
};

use super::collapse::{self, Subtree};
use super::{Item, LANES, Totals, Work, array, take_numbers, totals};
use crate::format::NO_NODE;

/// A run keeps at most this many subtrees, so that a wave can hold two runs' worth.
const KEPT: u32 = LANES / 2;
/// How far a subtree looks, each way, for a partner.
const RADIUS: u32 = 8;
/// The low bits of a pair's price, which break ties and name the partner.
const TAG_BITS: u32 = 5;

data! {
    /// The items under a node of the radix tree.
    struct Run {
        first: Word,
        /// The last item of its left child.
        middle: Word,
        last: Word,
    }
}

fn item(index: Word) -> Place<Item> {
    array::<Item>(Work::items_at).nth(index)
}

fn root_at(index: Word) -> Place<u32> {
    item(index).coherent().field(Item::node)
}

/// How unlike an item and the next are. Positions stand in for equal keys.
fn gap_after(index: Word) -> Word {
    let between = || {
        let difference = item(index).read_only().get(Item::key) ^ item(index + 1).read_only().get(Item::key);
        difference.ne(0).select(difference | 1 << 31, index ^ (index + 1))
    };
    choose(index.lt(argument(Work::leaves) - 1), between, || u32::MAX.into())
}

impl Run {
    fn of_leaf() -> Self {
        Self { first: invocation(0), middle: Word::undefined(), last: invocation(0) }
    }

    fn is_whole(self) -> Bool {
        (self.last - self.first).eq(argument(Work::leaves) - 1)
    }

    /// The parent's run, and whether the sibling has finished so that this lane is to go on.
    fn climb(self) -> (Self, Bool) {
        let is_left = gap_after(self.last).lt(gap_after(self.first - 1));
        let middle = is_left.select(self.last, self.first - 1);
        fence(Semantics::RELEASE);
        let meeting = array::<u32>(Work::meetings_at).nth(middle);
        let other = meeting.atomic(AtomicOp::Exchange, is_left.select(self.first, self.last));
        fence(Semantics::ACQUIRE);
        let (first, last) = (is_left.select(self.first, other), is_left.select(other, self.last));
        (Self { first, middle, last }, other.ne(NO_NODE))
    }
}

pub fn radix_tree() {
    let run = Var::<Run>::new(Run::of_leaf());
    when(invocation(0).lt(argument(Work::leaves)), || {
        repeat(|done| {
            let (parent, goes_on) = run.get().climb();
            done.take_if(!goes_on);
            let [left, right] = [parent.first, parent.middle + 1].map(|start| Subtree::load(root_at(start).load()));
            let joined = Subtree::join(left, right, argument(Work::leaves) + parent.middle);
            root_at(parent.first).store(joined.node);
            when(parent.is_whole(), || {
                collapse::make_root(joined.node);
                done.take();
            });
            run.set(parent);
        });
    });
}

/// Lanes that have stopped climbing stay, to help with the others' runs.
pub fn clusters() {
    let clusters = Clusters { slots: Place::shared(LANES + RADIUS), offers: Place::shared(LANES + RADIUS) };
    let (run, climbs) = (Var::<Run>::new(Run::of_leaf()), Var::<Bool>::new(invocation(0).lt(argument(Work::leaves))));
    repeat(|done| {
        when(climbs.get(), || {
            let (parent, goes_on) = run.get().climb();
            run.set(parent);
            climbs.set(goes_on);
        });
        let run = run.get();
        let is_due = Var::<Bool>::new(climbs.get() & ((run.last - run.first).ge(KEPT) | run.is_whole()));
        repeat(|served| {
            let due = Mask::of(is_due.get());
            served.take_if(due.is_empty());
            clusters.reduce(run.cast::<[Word; 3]>().map(|word| word.of_lane(due.first())).cast());
            is_due.update(|is_due| is_due & lane().ne(due.first()));
        });
        climbs.update(|climbs| climbs & !run.is_whole());
        done.take_if(Mask::of(climbs.get()).is_empty());
    });
}

/// The wave's subtrees, in order, in shared memory.
struct Clusters {
    /// A [`Subtree`] each, padded for wide accesses.
    slots: Place<[u32; 12]>,
    offers: Place<u32>,
}

impl Clusters {
    fn get(&self, index: Word) -> Subtree {
        self.slots.nth(index).load().cast()
    }

    /// Closes the gaps between the subtrees that are kept, and counts them.
    fn pack(&self, subtree: Subtree, is_kept: Bool) -> Word {
        let kept = Mask::of(is_kept);
        synchronise();
        when(is_kept, || self.slots.nth(kept.count_below()).store(subtree.cast::<[Word; 12]>()));
        synchronise();
        kept.count()
    }

    /// Joins the subtrees of a run's two children until few enough are left.
    fn reduce(&self, run: Run) {
        let is_left = lane().lt(KEPT);
        let index = is_left.select(run.first, run.middle + 1) + lane() % KEPT;
        let root = choose(index.le(is_left.select(run.middle, run.last)), || root_at(index).load(), || NO_NODE.into());
        let subtree = choose(root.ne(NO_NODE), || Subtree::load(root), Subtree::undefined);
        let count = Var::<Word>::new(self.pack(subtree, root.ne(NO_NODE)));
        repeat(|done| {
            done.take_if(count.get().le(run.is_whole().select(1, KEPT)));
            count.update(|count| self.join_pairs(count));
        });
        let root = lane().lt(count.get()).select(self.get(lane()).node, NO_NODE);
        when(!run.is_whole() & is_left, || root_at(index).store(root));
        when(run.is_whole() & lane().eq(0), || collapse::make_root(root));
    }

    /// Joins the subtrees that are each other's best partner. The cheapest pair of all always is.
    fn join_pairs(&self, count: Word) -> Word {
        let (own, exists) = (self.get(lane()), lane().lt(count));
        let partner = self.best_partner(own, count);
        self.offers.nth(lane()).store(partner);
        synchronise();
        let is_paired = exists & self.offers.nth(partner).load().eq(lane());
        let joins = is_paired & lane().lt(partner);
        let id = argument(Work::leaves) + take_numbers(totals().field(Totals::inner_nodes), joins);
        let subtree = choose(joins, || Subtree::join(own, self.get(partner), id), || own);
        self.pack(subtree, exists & (joins | !is_paired))
    }

    /// Each lane prices the pairs with those after it, and offers them that price.
    fn best_partner(&self, own: Subtree, count: Word) -> Word {
        self.offers.nth(lane()).store(u32::MAX);
        synchronise();
        let ahead = (1..=RADIUS).fold(Word::from(u32::MAX), |best, distance| {
            let area = own.bounds.union(self.get(lane() + distance).bounds).area();
            // This bit alternates along a chain of equal pairs, so that half of them join at once.
            let parity = lane().field(distance.trailing_zeros(), 1);
            let price = area.to_bits() & u32::MAX << TAG_BITS | parity << 1 | (distance - 1) << 2;
            let price = (lane() + distance).lt(count).select(price, u32::MAX);
            self.offers.nth(lane() + distance).atomic(AtomicOp::MinU, price | 1);
            best.min(price)
        });
        synchronise();
        let best = ahead.min(self.offers.nth(lane()).load());
        synchronise();
        let distance = best.field(2, TAG_BITS - 2) + 1;
        best.has(1).select(lane() - distance, lane() + distance) % LANES
    }
}
