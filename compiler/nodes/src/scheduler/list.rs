//! Lists the workgroups of a queue whose payloads differ in their grids, so that each finds its work with one load.
//!
//! The wave takes a payload in each lane and sums their grids. Then it takes a workgroup in each lane, and searches
//! those sums for its payload. Empty grids thus cost next to nothing, and one huge grid is shared among all lanes.

use ochre_ir::Reduction;
use ochre_ir::node::MAX_GRID;
use ochre_kernel::{Data, Mask, Var, Word, argument, choose, for_range, lane, repeat, when};

use super::launch::Launch;
use super::{LANES, Slot, in_scratch};
use crate::abi::{Arguments, Queue, QueueState, Workgroup, flags};

/// A payload's grid, cut down to the largest that the node declares.
fn grid_of(slot: Slot, payload: Word) -> [Word; 3] {
    let (most, bytes) = (slot.queue.get(Queue::grid), slot.queue.get(Queue::bytes_per_axis));
    std::array::from_fn(|axis| {
        let read = || {
            let at = payload + slot.queue.get(Queue::grid_offset) + bytes * axis as u32;
            let word = in_scratch::<u32>(at & !3).load();
            bytes.eq(4).select(word, word.field((at & 3) * 8, bytes * 8)).min(most[axis])
        };
        choose(slot.queue.get(Queue::grid_axes).gt(axis as u32), read, || most[axis])
    })
}

fn size_of_grid([x, y, z]: [Word; 3]) -> Word {
    let [low, high] = (x * y).widening_mul(z).cast();
    Word::ne(high, 0).select(MAX_GRID, Word::min(low, MAX_GRID))
}

/// The last lane whose `start` is at most `number`. Starts never decrease from one lane to the next.
fn owner_of(number: Word, start: Word) -> Word {
    (0..LANES.ilog2()).rev().fold(0.into(), |owner: Word, bit| {
        let further = owner + (1 << bit);
        start.shuffle(further).le(number).select(further, owner)
    })
}

/// Lists up to `room` workgroups, from entry `first` on. Every lane must be active.
pub fn plan(slot: Slot, first: Word, room: Word) -> Launch {
    let input = argument(Arguments::list) + first * size_of::<Workgroup>() as u32;
    let (tail, stride) = (slot.tail().first(), slot.queue.get(Queue::stride));
    let [head, launched] =
        [QueueState::head, QueueState::launched].map(|it| Var::<Word>::new(slot.state.get(it).first()));
    let groups = Var::<Word>::new(0);
    repeat(|done| {
        done.take_if(head.get().eq(tail));
        let payload = head.get() + lane() * stride;
        let (exists, skipped) = (payload.lt(tail), lane().eq(0).select(launched.get(), 0));
        let fresh = || {
            when(slot.has(flags::TRACKED), || {
                in_scratch::<u32>(payload + ((slot.queue.get(Queue::payload_bytes) + 3) & !3)).store(0)
            });
            grid_of(slot, payload)
        };
        let known = || choose(skipped.eq(0), fresh, || slot.state.get(QueueState::grid));
        let grid = choose(exists, known, || [0.into(); 3]);
        let left = size_of_grid(grid) - skipped;
        let (start, total) = (left.sum_below(), left.reduce(Reduction::Add));
        let count = total.min(room - groups.get());

        for_range(0, count, LANES, |row| {
            let number = row + lane();
            let owner = owner_of(number, start);
            let (within, [x, y, z]) = (number + (skipped - start).shuffle(owner), grid.map(|side| side.shuffle(owner)));
            when(number.lt(count), || {
                let entry = in_scratch::<Workgroup>(input).nth(groups.get() + number);
                entry.set(Workgroup::payload, head.get() + owner * stride);
                entry.set(
                    Workgroup::place,
                    [(within % x) | x << 16, (within / x % y) | y << 16, (within / x / y) | z << 16],
                );
            });
        });
        let whole = Mask::of(exists & (start + left).le(count)).count();
        head.update(|head| head + whole * stride);
        groups.update(|groups| groups + count);
        launched.set(0);
        when(count.lt(total), || {
            launched.set((skipped + count - start).of_lane(whole));
            when(lane().eq(whole), || slot.state.set(QueueState::grid, grid));
            done.take();
        });
    });
    Launch { groups: groups.get(), input, extent: 0.into(), head: head.get(), launched: launched.get() }
}
