//! The kernel that plans each step of a dispatch, and the one that copies in large inputs.
//!
//! The planner is one wave, and runs while no node does. It picks the shallowest level that has payloads, so that
//! deeper queues fill up and launch in large batches. But if a queue is over half full, the deepest such queue's level
//! goes first. Every queue below the chosen level thus has at least half of its units free, and the planner launches
//! no more workgroups with outputs than the fullest has free units. Each step launches a workgroup or empties a
//! level, and payloads only go deeper, so any finite work ends.
//!
//! A level's queues fill from their start, and go back to it once all of them are empty.

mod feed;
mod launch;
mod list;

use ochre_ir::{Barrier, Info, Modes, Reduction, Scope, Semantics, Shader};
use ochre_kernel::{Bool, Long, Place, Var, Word, argument, emit, for_range, lane, repeat, shader, when};

use crate::abi::{Arguments, Control, Queue, QueueState, STEP_COPY, STEP_NONE};
pub use feed::copy;

const LANES: u32 = 64;

fn in_scratch<T>(offset: Word) -> Place<T> {
    Place::<u32>::at(argument(Arguments::scratch)).coherent().offset(offset)
}

fn control() -> Place<Control> {
    in_scratch(0.into())
}

/// Lets every lane see what any has stored. Within one wave that costs no instruction.
fn settle() {
    let (execution, memory) = (Scope::Invocation, Scope::Workgroup);
    emit(|b| b.barrier(Barrier { execution, memory, semantics: Semantics::all(), modes: Modes::BUFFER }));
}

/// One queue, or one for each lane.
#[derive(Clone, Copy)]
struct Slot {
    index: Word,
    queue: Place<Queue>,
    state: Place<QueueState>,
}

impl Slot {
    fn at(index: Word) -> Self {
        let queue = Place::constant(argument(Arguments::queues)).nth(index);
        Self { index, queue, state: in_scratch(argument(Arguments::states)).nth(index) }
    }

    /// Visits the queues a wave at a time, with all lanes active. Those past the end are told so, and see queue 0.
    fn for_each(visit: impl FnOnce(Self, Bool)) {
        let count = argument(Arguments::queue_count);
        for_range(0, count, LANES, |first| {
            let exists = (first + lane()).lt(count);
            visit(Self::at(exists.select(first + lane(), 0)), exists);
        });
    }

    fn level(self) -> Word {
        self.queue.get(Queue::level)
    }

    fn has(self, flag: u32) -> Bool {
        self.queue.get(Queue::flags).has(flag)
    }

    fn start(self) -> Word {
        argument(Arguments::payloads) + self.queue.get(Queue::units_before) * argument(Arguments::units)
    }

    fn used_bytes(self) -> Word {
        self.state.get(QueueState::cursor) - self.start()
    }

    /// Where the payloads that it must launch end.
    fn tail(self) -> Word {
        Self::at(self.queue.get(Queue::source)).state.get(QueueState::cursor)
    }

    fn rewind(self) {
        self.state.set(QueueState::cursor, self.start());
        self.state.set(QueueState::head, self.start());
        self.state.set(QueueState::launched, 0);
    }
}

/// The levels that have payloads. Each is 0 if there is none.
struct Levels {
    shallowest: Word,
    deepest: Word,
    deepest_crowded: Word,
}

impl Levels {
    fn survey() -> Self {
        let [above_shallowest, deepest, crowded] = [u32::MAX, 0, 0].map(Var::<Word>::new);
        Slot::for_each(|slot, _| {
            let half = (argument(Arguments::units) >> 1) * slot.queue.get(Queue::unit_bytes);
            let level_if_over = |bytes| slot.used_bytes().gt(bytes).select(slot.level(), 0);
            above_shallowest.update(|level| level.min(level_if_over(0.into()) - 1));
            deepest.update(|level| level.max(level_if_over(0.into())));
            crowded.update(|level| level.max(level_if_over(half)));
        });
        Self {
            shallowest: above_shallowest.get().reduce(Reduction::MinU) + 1,
            deepest: deepest.get().reduce(Reduction::MaxU),
            deepest_crowded: crowded.get().reduce(Reduction::MaxU),
        }
    }
}

fn decide(step: impl Into<Word>, is_last: impl Into<Bool>) {
    control().set(Control::step, Long::from(step.into()));
    control().set(Control::is_last, Long::from(is_last.into().word()));
}

/// Run as one workgroup.
pub fn plan() -> Shader {
    shader(Info::compute("plan_graph_step", [LANES, 1, 1], LANES), || {
        when(argument(Arguments::is_first).ne(0), || {
            Slot::for_each(|slot, _| slot.rewind());
            control().set(Control::progress, [0.into(); 2]);
            settle();
        });
        repeat(|planned| {
            let Levels { shallowest, deepest, deepest_crowded } = Levels::survey();
            let has_inputs = feed::has_inputs();
            when(deepest.ne(0), || {
                let level = deepest_crowded.ne(0).select(deepest_crowded, shallowest);
                let leaves_nothing = launch::plan(level);
                decide(level, leaves_nothing & shallowest.eq(deepest) & !has_inputs);
                planned.take();
            });
            when(!has_inputs, || {
                decide(STEP_NONE, true);
                planned.take();
            });
            when(feed::take_inputs(), || {
                decide(STEP_COPY, false);
                planned.take();
            });
        });
    })
}
