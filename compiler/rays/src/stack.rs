//! The short stack of nodes that a ray has still to visit.
//!
//! It is a ring. Pushing too much overwrites the oldest entries, and popping clears an entry, so one that was lost
//! comes back as [`NO_NODE`]. A stack's state is one word, which grows and shrinks with its depth.

use ochre_ir::{Builder, RayOp, Value};
use ochre_kernel::{Data, Place, Tuple, Var, Word, emit, lane, when, when_else};

use crate::format::NO_NODE;

/// What popping gives when nothing is left.
pub const EMPTY: u32 = NO_NODE - 1;
/// As the child last visited, this passes over all children. It is no node's id, so it is never among them.
pub const ALL_VISITED: u32 = NO_NODE - 1;

const SHARED_ENTRIES: u32 = 16;
/// The hardware interleaves the rings of this many lanes.
const INTERLEAVED: u32 = 32;
const BASE_SHIFT: u32 = 16;
/// Too many to be promoted to registers.
const PRIVATE_ENTRIES: u32 = 32;

#[derive(Clone, Copy)]
pub enum Stack {
    /// In shared memory from this byte on, where one instruction does all the work.
    Shared { start: u32 },
    /// In a local array, for shaders that have no shared memory to spare.
    Private(Value),
}

impl Stack {
    /// How much shared memory a workgroup's stacks take.
    pub const fn shared_bytes(invocations: u32) -> u32 {
        invocations.next_multiple_of(INTERLEAVED) * SHARED_ENTRIES * 4
    }

    pub fn private(b: &mut Builder) -> Self {
        Self::Private(b.local(4 * PRIVATE_ENTRIES))
    }

    pub(crate) fn empty(self) -> Word {
        let Self::Shared { start } = self else { return 0.into() };
        // A called shader has no local id.
        let index = if emit(|b| b.info.waves()) == 1 { lane() } else { Word(emit(Builder::local_index)) };
        (index / INTERLEAVED * Self::shared_bytes(INTERLEAVED) + index % INTERLEAVED * 4 + start) << BASE_SHIFT
    }

    /// Takes back the pop that gave `popped`, which is [`NO_NODE`] or [`EMPTY`].
    pub(crate) fn unpop(state: Word, popped: Word) -> Word {
        state + (popped - EMPTY)
    }

    /// The first of `children` after the one `visited`, or else a popped entry; and the new state. If none was
    /// visited, which is [`NO_NODE`], the other children are pushed. Otherwise they may be.
    pub(crate) fn step(self, state: Word, visited: Word, children: Tuple<4>) -> (Word, Word) {
        let Self::Private(array) = self else {
            let operands = [state.0, visited.0, children.0];
            return Tuple::<2>(emit(|b| b.ray(RayOp::Stack(SHARED_ENTRIES as u8), &operands))).cast();
        };
        let children: [Word; 4] = children.cast();
        let (next, depth) = (Var::<Word>::new(children[0]), Var::<Word>::new(state));
        let top = || Place::<u32>::local(array).nth(depth.get() % PRIVATE_ENTRIES);
        let push = || {
            for child in children.into_iter().skip(1).rev() {
                when(child.ne(NO_NODE), || {
                    top().store(child);
                    depth.update(|depth| depth + 1);
                });
            }
        };
        let follower = |next: Word, pair: &[Word]| pair[0].eq(visited).select(pair[1], next);
        when_else(visited.eq(NO_NODE), push, || next.set(children.windows(2).fold(NO_NODE.into(), follower)));
        when(next.get().eq(NO_NODE), || {
            next.set(EMPTY);
            when(state.ne(0), || {
                depth.set(state - 1);
                next.set(top().load());
                top().store(NO_NODE);
            });
        });
        (next.get(), depth.get())
    }
}
