//! Copies the application's payloads into the queues, as many at a time as fit. Nodes so find all payloads alike, and
//! may write to them.

use ochre_ir::{Info, Shader};
use ochre_kernel::{Bool, Long, Place, Var, Word, argument, for_range, invocation, lane, repeat, shader, when_else};

use super::{LANES, Slot, control, in_scratch, settle};
use crate::abi::{Arguments, Control, Input, Inputs, Queue, QueueState, Transfer, flags};

/// The planner copies this many elements itself, in less time than a step of their own would take.
const FEW_ELEMENTS: u32 = 1024;
const MOST_COPIERS: u32 = 4096 * LANES;

/// A [`Transfer`], in registers.
#[derive(Clone, Copy)]
struct Copying {
    from: Long,
    from_stride: Word,
    to: Word,
    to_stride: Word,
    bytes: Word,
    count: Word,
}

impl Copying {
    fn load(place: Place<Transfer>) -> Self {
        let fields = [Transfer::from_stride, Transfer::to, Transfer::to_stride, Transfer::bytes, Transfer::count];
        let [from_stride, to, to_stride, bytes, count] = fields.map(|field| place.get(field));
        Self { from: place.get(Transfer::from), from_stride, to, to_stride, bytes, count }
    }

    fn store(self, place: Place<Transfer>) {
        place.set(Transfer::from, self.from);
        place.set(Transfer::from_stride, self.from_stride);
        place.set(Transfer::to, self.to);
        place.set(Transfer::to_stride, self.to_stride);
        place.set(Transfer::bytes, self.bytes);
        place.set(Transfer::count, self.count);
    }

    /// Whether it can go in words. Otherwise it goes in bytes, so as never to read past the last payload.
    fn is_aligned(self) -> Bool {
        !(self.bytes | self.from_stride | self.from.low()).has(3)
    }

    fn elements_in_payload(self) -> Word {
        self.is_aligned().select(self.bytes >> 2, self.bytes)
    }

    fn elements(self) -> Word {
        self.elements_in_payload() * self.count
    }

    fn run(self, first: Word, step: impl Into<Word>) {
        for_range(first, self.elements(), step, |element| {
            let (payload, part) = (element / self.elements_in_payload(), element % self.elements_in_payload());
            let (from, to) = (self.from + payload.widening_mul(self.from_stride), self.to + payload * self.to_stride);
            when_else(
                self.is_aligned(),
                || in_scratch::<u32>(to).nth(part).store(Place::<u32>::at(from).nth(part).load()),
                || in_scratch::<u8>(to).nth(part).store(Place::<u8>::at(from).nth(part).load()),
            );
        });
    }
}

fn inputs() -> Place<Inputs> {
    Place::at(argument(Arguments::inputs)).read_only()
}

pub fn has_inputs() -> Bool {
    control().get(Control::progress)[0].first().lt(inputs().get(Inputs::count))
}

/// Takes inputs until a queue is full. True if it has left the last of them to [`copy`].
pub fn take_inputs() -> Bool {
    let [number, done] = control().get(Control::progress).map(|word| Var::<Word>::new(word.first()));
    let is_deferred = Var::<Bool>::new(false);
    repeat(|stop| {
        stop.take_if(number.get().ge(inputs().get(Inputs::count)));
        let address = inputs().get(Inputs::address) + number.get().widening_mul(inputs().get(Inputs::stride).low());
        let input = Place::<Input>::at(address).read_only();
        // Payloads for anything but an entry are dropped.
        let exists = input.get(Input::queue).lt(argument(Arguments::queue_count));
        let slot = Slot::at(exists.select(input.get(Input::queue), 0));
        let total = (exists & slot.has(flags::ENTRY)).select(input.get(Input::count), 0);

        let (to, to_stride) = (slot.state.get(QueueState::cursor).first(), slot.queue.get(Queue::stride));
        let end = slot.start() + argument(Arguments::units) * slot.queue.get(Queue::unit_bytes);
        let (count, from_stride) =
            (total.sub_sat(done.get()).min((end - to) / to_stride), input.get(Input::stride).low());
        let from = input.get(Input::address) + done.get().widening_mul(from_stride);
        let copying = Copying { from, from_stride, to, to_stride, bytes: slot.queue.get(Queue::payload_bytes), count };
        slot.state.set(QueueState::cursor, to + count * to_stride);
        settle();

        let is_whole = (done.get() + count).ge(total);
        number.update(|number| number + is_whole.word());
        done.update(|done| is_whole.select(0, done + count));
        is_deferred.set(copying.elements().gt(FEW_ELEMENTS));
        when_else(is_deferred.get(), || defer(copying), || copying.run(lane(), LANES));
        stop.take_if(is_deferred.get() | !is_whole);
    });
    control().set(Control::progress, [number.get(), done.get()]);
    settle();
    is_deferred.get()
}

fn defer(copying: Copying) {
    copying.store(control().field(Control::copy));
    let copiers = copying.elements().min(MOST_COPIERS);
    control().set(Control::copy_invocations, [copiers, 1.into(), 1.into()]);
}

/// Run on [`Control::copy_invocations`].
pub fn copy() -> Shader {
    shader(Info::compute("copy_graph_inputs", [LANES, 1, 1], LANES), || {
        let control = control().read_only();
        Copying::load(control.field(Control::copy)).run(invocation(0), control.get(Control::copy_invocations)[0]);
    })
}
