//! Collapses the binary tree into box nodes of four children, so that the sum of their areas is least.
//!
//! A subtree can fill one, two or three *slots* of the box above it: one if it becomes a box itself or is a leaf, and
//! more if it is opened. Joining two subtrees prices each choice (Ylitie and others, "Efficient Incoherent Ray Traversal
//! on GPUs Through Compressed Wide BVHs", 2017), and leaves in each child a table from its parent's slots to its own.
//! A node then finds its slots by composing the tables above it, which needs no pass from the top down.
//!
//! Slots are counted from zero here: 0 is one slot.

use ochre_kernel::{Data, Place, Real, Var, Word, argument, choose, data, invocation, repeat, when};

use super::{Node, Totals, Work, array, node, take_numbers, totals};
use crate::format::{self, BOX, BoxNode, HEADER_AT, Header, INSTANCE, InstanceNode, LEAVES_AT, Leaf, NO_NODE};
use crate::geometry::Bounds;

/// A link is the parent's index above a table of three entries of two bits.
const TABLE_BITS: u32 = 6;
const IDENTITY: u32 = 2 << 4 | 1 << 2;
/// Makes fewer boxes cheaper even where they have no area.
const LEAST_COST: f32 = 1e-30;

data! {
    pub struct Subtree {
        bounds: Bounds,
        node: Word,
        /// The least area of boxes with which it fits in one, two and three slots.
        costs: [Real; 3],
    }
}

fn look_up(table: Word, slots: Word) -> Word {
    table.field(slots << 1, 2)
}

fn table_of(entries: [Word; 3]) -> Word {
    entries[0] | entries[1] << 2 | entries[2] << 4
}

impl Subtree {
    pub fn load(index: Word) -> Self {
        let stored = node(index).coherent();
        let costs = [0.0.into(); 3].or_else(index.lt(argument(Work::leaves)), stored.get(Node::costs));
        Self { bounds: stored.get(Node::bounds).into(), node: index, costs }
    }

    /// Makes an inner node.
    pub fn join(left: Self, right: Self, index: Word) -> Self {
        // The cheapest way to share some slots, and how many of them go to the left.
        let share = |slots: usize| {
            let options = (0..slots - 1)
                .map(|taken| (left.costs[taken] + right.costs[slots - 2 - taken], Word::from(taken as u32)));
            options.reduce(|best, option| option.or_else(option.0.lt(best.0), best)).expect("there are two slots")
        };
        let (bounds, [four, two, three]) = (left.bounds.union(right.bounds), [4, 2, 3].map(share));
        let closed = bounds.area().max(LEAST_COST) + four.0;
        let costs = [closed, closed.min(two.0), closed.min(two.0).min(three.0)];

        let to_left = [four.1, two.1, three.1];
        let to_right = [Word::from(2) - four.1, 0.into(), Word::from(1) - three.1];
        for (child, given) in [(left, to_left), (right, to_right)] {
            let used = given.map(|slots| look_up(child.slots_worth_using(), slots));
            node(child.node).coherent().set(Node::link, index << TABLE_BITS | table_of(used));
        }
        let stored = node(index).coherent();
        stored.set(Node::bounds, bounds);
        stored.set(Node::children, [left.node, right.node]);
        stored.set(Node::costs, costs);
        Self { bounds, node: index, costs }
    }

    /// A table from the slots that it is offered to the fewest that are as cheap.
    fn slots_worth_using(self) -> Word {
        let of_two = self.costs[1].lt(self.costs[0]).word();
        table_of([0.into(), of_two, self.costs[2].lt(self.costs[1]).select(2, of_two)])
    }
}

pub fn make_root(index: Word) {
    node(index).coherent().set(Node::link, NO_NODE);
}

/// By inner node: its box's number, if it has one. Then, by box: its inner node.
fn box_of(inner: Word) -> Place<u32> {
    array::<u32>(Work::spare_at).nth(inner - argument(Work::leaves))
}

fn node_of(number: Word) -> Place<u32> {
    array::<u32>(Work::spare_at).nth(argument(Work::leaves) + number)
}

/// Numbers the inner nodes that become boxes. The root is the first.
pub fn choose_boxes() {
    let link_of = |index: Word| node(index).read_only().get(Node::link);
    let (inner, exists) = (argument(Work::leaves) + invocation(0), invocation(0).lt(argument(Work::leaves) - 1));
    let own_link = choose(exists, || link_of(inner), || NO_NODE.into());
    let (link, table) = (Var::<Word>::new(own_link), Var::<Word>::new(IDENTITY));
    repeat(|known| {
        known.take_if(link.get().eq(NO_NODE));
        table.update(|table| table_of([0u32, 1, 2].map(|slots| look_up(table, look_up(link.get(), slots.into())))));
        // Once all entries agree, nothing further up matters.
        known.take_if(!(table.get() ^ table.get() >> 2).has(0xf));
        link.set(link_of(link.get() >> TABLE_BITS));
    });
    let (is_box, is_root) = (exists & look_up(table.get(), 0.into()).eq(0), own_link.eq(NO_NODE));
    let number = is_root.select(0, take_numbers(totals().field(Totals::boxes), is_box & !is_root));
    when(is_box, || {
        box_of(inner).store(number);
        node_of(number).store(inner);
    });
}

fn box_offset(number: Word) -> Word {
    number.eq(0).select(0, argument(Work::boxes_at) + (number - 1) * size_of::<BoxNode>() as u32)
}

/// The node that fills one slot of the box that `inner` becomes, or [`NO_NODE`].
fn occupant(inner: Word, slot: Word) -> Word {
    let state = Var::<[Word; 3]>::new([inner, 0.into(), slot]);
    repeat(|found| {
        let [parent, slots, slot] = state.get();
        let [left, right] = node(parent).read_only().get(Node::children);
        let [to_left, to_right] = [left, right].map(|child| look_up(node(child).read_only().get(Node::link), slots));
        let [child, slots, slot] =
            [left, to_left, slot].or_else(slot.le(to_left), [right, to_right, slot - to_left - 1]);
        let is_filled = slot.le(slots);
        state.set([is_filled.select(child, NO_NODE), slots, slot]);
        found.take_if(slots.eq(0) | !is_filled);
    });
    state.get()[0]
}

/// Four lanes write each box, a slot each.
pub fn write_boxes() {
    let (number, slot, count) = (invocation(0) / 4, invocation(0) % 4, totals().read_only().get(Totals::boxes));
    let (structure, kind) = (argument(Work::structure), argument(Work::leaf_kind));
    when(number.lt(count), || {
        let (offset, child) = (box_offset(number), occupant(node_of(number).read_only().load(), slot));
        let (id, bounds) = (Var::<Word>::new(NO_NODE), Var::<Bounds>::new(Bounds::empty()));
        let is_leaf = child.lt(argument(Work::primitives));
        when(is_leaf | child.ge(argument(Work::leaves)) & child.ne(NO_NODE), || {
            let leaf_bytes = kind.eq(INSTANCE).select(size_of::<InstanceNode>() as u32, size_of::<Leaf>() as u32);
            let leaf = || format::id_of(child * leaf_bytes + LEAVES_AT, kind);
            id.set(choose(is_leaf, leaf, || format::id_of(box_offset(box_of(child).read_only().load()), BOX)));
            bounds.set(node(child).read_only().get(Node::bounds));
            format::parent_link(structure, id.get()).store(format::id_of(offset, slot));
        });
        let written = Place::<BoxNode>::at(structure).offset::<BoxNode>(offset);
        written.field(BoxNode::children).element(slot).store(id.get());
        written.field(BoxNode::bounds).element(slot).store(bounds.get());
        when(slot.eq(0), || {
            written.set(BoxNode::culling_hints, 0);
            written.set(BoxNode::arrivals, 0);
        });
        when(invocation(0).eq(0), || {
            written.set(BoxNode::parent, NO_NODE);
            let header = written.offset::<Header>(HEADER_AT);
            header.set(Header::bytes, argument(Work::boxes_at) + (count - 1) * size_of::<BoxNode>() as u32);
            header.set(Header::instances, kind.eq(INSTANCE).select(argument(Work::primitives), 0));
        });
    });
}
