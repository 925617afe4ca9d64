//! Merges neighbouring loads and stores, drops the words that nothing reads, and makes every access legal.
//!
//! Accesses in straight-line code that differ only by a constant form a *group*, until something that may overlap
//! comes between. Each access is cut into *atoms* of at most a word, and a group's atoms are packed into *chunks*,
//! the machine's accesses. A load chunk is issued when its first atom is needed; a store chunk, with its last.

mod channels;
mod chunks;
mod emit;
mod groups;

use std::ops::Range;

use super::rebuild::rebuild;
use crate::analysis::{Divergence, Uses};
use crate::memory::Access;
use crate::shader::{Shader, Value};

pub(super) fn run(shader: &Shader, optimise: bool) -> Shader {
    let uses = Uses::of(shader);
    let mut plan = groups::plan(shader, &uses, &Divergence::of(shader), optimise);
    rebuild(shader, &uses, optimise, &mut plan)
}

/// All of an address but its constant part, in old values.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    base: Value,
    offset: Option<Value>,
}

struct Atom {
    /// Bytes from the [`Place`].
    offset: i64,
    bytes: u8,
    /// Bytes from the start of the access that it was cut from.
    in_access: u8,
    /// Its chunk, and its position in that chunk's data. `None` for a store that is overwritten.
    home: Option<(u32, u8)>,
}

struct Chunk {
    place: Place,
    offset: i64,
    access: Access,
    /// For a pair of shared-memory elements, the bytes from one to the other.
    distance: Option<u32>,
    /// A load's result, once issued.
    loaded: Option<Value>,
    /// A store's atoms so far, as position, size and data, and how many are to come.
    stored: smallvec::SmallVec<[(u8, u8, Value); 4]>,
    awaited: u8,
}

struct Plan {
    /// By value: a mask of the words that are read.
    words_read: Vec<u16>,
    /// By value: its atoms.
    cuts: Vec<Range<u32>>,
    atoms: Vec<Atom>,
    chunks: Vec<Chunk>,
}
