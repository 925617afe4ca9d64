//! Orders the leaves along a Morton curve, with a stable radix sort from the lowest digit up.
//!
//! A pass is two dispatches. Each wave counts the digits in its tile; then each sums all the counts for itself, which
//! spares a third dispatch and any waiting, and moves its items.

use std::array::from_fn;

use ochre_ir::{AtomicOp, Input};
use ochre_kernel::{
    Data, Long, Mask, Place, Real, Var, Word, argument, for_range, input, invocation, lane, synchronise, when,
};

use super::leaves::from_sortable;
use super::{Item, LANES, Node, Totals, Work, array, node, totals};
use crate::format::NO_NODE;
use crate::geometry::Bounds;

pub const DIGIT_BITS: u32 = 8;
pub const DIGITS: u32 = 1 << DIGIT_BITS;
/// An even number, so that the items end where they began.
pub const PASSES: usize = 4;
const AXIS_BITS: u32 = 10;
/// Puts the empty leaves in a subtree of their own.
const EMPTY_KEY: u32 = 1 << (3 * AXIS_BITS);

/// One lane's share of a wave's counts.
const SHARE: usize = (DIGITS / LANES) as usize;
type Counts = [u32; SHARE];

/// Puts two zeros between each two of ten bits.
fn spread(bits: Word) -> Word {
    let steps = [(16u32, 0x0300_00ffu32), (8, 0x0300_f00f), (4, 0x030c_30c3), (2, 0x0924_9249)];
    steps.into_iter().fold(bits, |bits, (shift, mask)| (bits | bits << shift) & mask)
}

pub fn keys() {
    let index = invocation(0);
    when(index.lt(argument(Work::leaves)), || {
        let scene = Bounds::from(totals().read_only().get(Totals::centres).map(|corner| corner.map(from_sortable)));
        // Cells are cubes, so that neighbours on the curve are close in a long or flat scene too.
        let [x, y, z] = from_fn(|axis| scene.high[axis] - scene.low[axis]);
        let scale = Real::from((1 << AXIS_BITS) as f32) / x.max(y).max(z);
        let bounds = Bounds::from(node(index).read_only().get(Node::bounds));
        let cell =
            |axis: usize| ((bounds.centre()[axis] - scene.low[axis]) * scale).to_word().min((1 << AXIS_BITS) - 1);
        let [x, y, z] = from_fn(|axis| spread(cell(axis)));
        let item = array::<Item>(Work::items_at).nth(index);
        item.set(Item::key, bounds.is_empty().select(EMPTY_KEY, x << 2 | y << 1 | z));
        item.set(Item::node, index);
        array::<u32>(Work::meetings_at).nth(index).store(NO_NODE);
    });
}

fn this_tile() -> Word {
    input(Input::WorkgroupId(0))
}

/// Gives `visit` each item of the wave's tile in order, with its digit.
fn for_each_item(visit: impl FnOnce(Place<Item>, Word)) {
    let start = this_tile() * argument(Work::tile);
    for_range(start + lane(), (start + argument(Work::tile)).min(argument(Work::leaves)), LANES, |index| {
        let item = array::<Item>(Work::items_at).read_only().nth(index);
        visit(item, item.get(Item::key).field(argument(Work::shift), DIGIT_BITS));
    });
}

fn counts_of(tile: Word) -> Place<Counts> {
    array::<Counts>(Work::digit_counts_at).nth(tile * LANES + lane())
}

pub fn count_digits() {
    let counts = Place::<Counts>::shared(LANES);
    counts.nth(lane()).store([0.into(); SHARE]);
    synchronise();
    for_each_item(|_, digit| _ = counts.element(digit).atomic(AtomicOp::Add, 1));
    synchronise();
    counts_of(this_tile()).store(counts.nth(lane()).load());
}

pub fn scatter() {
    let sums = Var::<[Word; SHARE]>::new([0.into(); SHARE]);
    let add_tiles = |start: Word, end: Word| {
        for_range(start, end, 1, |tile| {
            let counts = counts_of(tile).read_only().load();
            sums.update(|sums| from_fn(|digit| sums[digit] + counts[digit]));
        });
        sums.get()
    };
    let tiles = (argument(Work::leaves) + argument(Work::tile) - 1) / argument(Work::tile);
    let (earlier, all) = (add_tiles(0.into(), this_tile()), add_tiles(this_tile(), tiles));
    let sum = |counts: &[Word]| counts.iter().fold(Word::from(0), |sum, &count| sum + count);
    let smaller = sum(&all).sum_below();
    let cursors = Place::<Counts>::shared(LANES);
    cursors.nth(lane()).store(from_fn(|digit| smaller + sum(&all[..digit]) + earlier[digit]));
    synchronise();

    for_each_item(|item, digit| {
        let peers = (0..DIGIT_BITS).fold(Mask::of(true.into()).0.cast::<[Word; 2]>(), |peers, bit| {
            let (set, own) = (Mask::of(digit.has(1u32 << bit)).0.cast::<[Word; 2]>(), (digit >> bit).extend_sign(1));
            from_fn(|half| peers[half] & !(set[half] ^ own))
        });
        let position = cursors.element(digit).load() + Mask(peers.cast::<Long>()).count_below();
        synchronise();
        cursors.element(digit).atomic(AtomicOp::Add, 1);
        synchronise();
        let moved = array::<Item>(Work::spare_at).nth(position);
        moved.set(Item::key, item.get(Item::key));
        moved.set(Item::node, item.get(Item::node));
    });
}
