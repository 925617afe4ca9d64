//! Decides how many workgroups each queue of one level launches.

use ochre_ir::node::MAX_GRID;
use ochre_ir::{AtomicOp, Reduction};
use ochre_kernel::{Bool, Mask, Place, Var, Word, argument, lane, repeat, when};

use super::{Slot, list, settle};
use crate::abi::{Arguments, Queue, QueueState, Statistics, flags};

/// One queue's part of a step.
pub struct Launch {
    pub groups: Word,
    /// As in [`QueueState`].
    pub input: Word,
    pub extent: Word,
    pub head: Word,
    pub launched: Word,
}

impl Slot {
    /// Returns whether the queue still has workgroups to launch.
    fn commit(self, launch: &Launch) -> Bool {
        let statistics = argument(Arguments::statistics);
        when(statistics.ne(0u64), || {
            let payloads = (launch.head - self.state.get(QueueState::head)) / self.queue.get(Queue::stride);
            let totals = Place::<Statistics>::at(statistics).nth(self.index);
            totals.field(Statistics::payloads).atomic(AtomicOp::Add, payloads);
            totals.field(Statistics::workgroups).atomic(AtomicOp::Add, launch.groups);
        });
        let is_unfinished = launch.head.ne(self.tail());
        self.state.set(QueueState::head, launch.head);
        self.state.set(QueueState::launched, launch.launched);
        self.state.set(QueueState::input, launch.input);
        self.state.set(QueueState::extent, launch.extent);
        self.state.set(QueueState::groups, [launch.groups, 1.into(), 1.into()]);
        is_unfinished
    }
}

/// The fewest free units of any queue below a level: so many of its workgroups are sure to find room.
fn free_units_below(level: Word) -> Word {
    let most_used = Var::<Word>::new(0);
    Slot::for_each(|slot, _| {
        let used = slot.used_bytes().div_ceil(slot.queue.get(Queue::unit_bytes));
        most_used.update(|most| most.max(slot.level().gt(level).select(used, 0)));
    });
    argument(Arguments::units) - most_used.get().reduce(Reduction::MaxU)
}

/// Plans the queues that are not listed, one in each active lane. Earlier lanes have first call on the budget.
fn plan_directly(slot: Slot, budget: Word) -> Launch {
    let [stride, batch, each] = [Queue::stride, Queue::batch, Queue::groups].map(|field| slot.queue.get(field));
    let (head, launched) = (slot.state.get(QueueState::head), slot.state.get(QueueState::launched));
    let waiting = (slot.tail() - head) / stride;
    let batches = waiting.div_ceil(batch).min(Word::from(MAX_GRID) / each + 1);
    let wanted = (batches * each - launched).min(slot.queue.get(Queue::most_groups));
    let produces = slot.has(flags::PRODUCES);
    let groups = produces.select(wanted.min(budget.sub_sat(produces.select(wanted, 0).sum_below())), wanted);
    let payloads = ((launched + groups) / each * batch).min(waiting);
    let extent = each.eq(1).select(waiting, launched);
    Launch { groups, input: head, extent, head: head + payloads * stride, launched: (launched + groups) % each }
}

/// Returns whether the step empties the level and can enqueue nothing.
pub fn plan(level: Word) -> Bool {
    let granted = free_units_below(level);
    let (budget, listed) = (Var::<Word>::new(granted), Var::<Word>::new(0));
    let is_unfinished = Var::<Bool>::new(false);
    Slot::for_each(|slot, exists| {
        let is_due = exists & slot.level().eq(level);
        let spent = Var::<Word>::new(0);
        when(is_due & !slot.has(flags::LISTED), || {
            let launch = plan_directly(slot, budget.get());
            spent.set(slot.has(flags::PRODUCES).select(launch.groups, 0));
            is_unfinished.update(|others| others | slot.commit(&launch));
        });
        budget.update(|budget| budget - spent.get().reduce(Reduction::Add));

        // The whole wave works on each listed queue in turn.
        let is_pending = Var::<Bool>::new(is_due & slot.has(flags::LISTED));
        repeat(|done| {
            let pending = Mask::of(is_pending.get());
            done.take_if(pending.is_empty());
            let (owner, slot) = (lane().eq(pending.first()), Slot::at(slot.index.of_lane(pending.first())));
            is_pending.update(|is_pending| is_pending & !owner);
            let produces = slot.has(flags::PRODUCES);
            let room = (argument(Arguments::list_length) - listed.get()).min(slot.queue.get(Queue::most_groups));
            let launch = list::plan(slot, listed.get(), produces.select(room.min(budget.get()), room));
            listed.update(|listed| listed + launch.groups);
            budget.update(|budget| budget - produces.select(launch.groups, 0));
            when(owner, || is_unfinished.update(|others| others | slot.commit(&launch)));
        });
    });
    let is_emptied = Mask::of(is_unfinished.get()).is_empty();
    // Nothing enqueues for this level while it runs, so its payloads stay as they are until the step is over.
    when(is_emptied, || {
        settle();
        Slot::for_each(|slot, exists| when(exists & slot.level().eq(level), || slot.rewind()));
    });
    is_emptied & budget.get().eq(granted)
}
