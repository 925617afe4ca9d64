//! Spares a load whose bytes this invocation has just read or written.
//!
//! Without a barrier between the two, nobody else may change those bytes. So what is known lasts until a barrier, or a
//! store that may overlap it. It does not enter a loop, as a store further down would come between.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::rebuild::Rebuild;
use crate::memory::{Access, AccessFlags, Space};
use crate::op::Op;
use crate::shader::{Inst, Value};

/// How many stores to look back over.
const MAX_STORES: usize = 16;

/// An access of at most a word, in new values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Cell {
    space: Space,
    base: Value,
    variable: Option<Value>,
    constant: u32,
    bytes: u8,
}

#[derive(Clone, Copy)]
struct Known {
    /// It is this word of that value.
    data: (Value, u8),
    /// The new load or store, which must still be in scope, and where it stood in the old shader.
    source: Value,
    position: Value,
    /// How many stores came before.
    stores: usize,
}

#[derive(Default)]
pub(super) struct Memory {
    known: HashMap<Cell, Known>,
    /// With their whole sizes.
    stores: Vec<(Access, Cell)>,
}

impl Cell {
    fn words(self) -> impl Iterator<Item = (u8, Self)> {
        let word = move |index: u8| Self {
            constant: self.constant.wrapping_add(4 * u32::from(index)),
            bytes: self.bytes.min(4),
            ..self
        };
        (0..self.bytes.div_ceil(4)).map(move |index| (index, word(index)))
    }

    fn is_beside(self, other: Self) -> bool {
        (self.space, self.base, self.variable) == (other.space, other.base, other.variable)
            && other.constant.wrapping_sub(self.constant) >= self.bytes.into()
            && self.constant.wrapping_sub(other.constant) >= other.bytes.into()
    }
}

impl Memory {
    pub fn forget(&mut self) {
        if !self.known.is_empty() {
            self.known = HashMap::new();
        }
        self.stores.clear();
    }

    /// Emits any access that stands at the old `position`, unless its result is known.
    pub fn emit(&mut self, r: &mut Rebuild, position: Value, inst: Inst) -> Value {
        let (Op::Load(access) | Op::Store(access)) = inst.op else {
            if inst.op.has_effect() {
                self.forget();
            }
            return r.b.emit(inst);
        };
        if access.is_read_only() {
            return r.b.emit(inst);
        }
        if access.flags.intersects(AccessFlags::COHERENT | AccessFlags::VOLATILE) {
            self.forget();
            return r.b.emit(inst);
        }
        let (variable, constant) = r.b.split_constant(inst.args[1]);
        let whole = Cell { space: access.space, base: inst.args[0], variable, constant, bytes: access.bytes };
        let is_load = matches!(inst.op, Op::Load(_));
        if is_load && let Some(words) = whole.words().map(|(_, cell)| self.find(r, access, cell)).collect() {
            let words: SmallVec<[(Value, u8); 4]> = words;
            let words: SmallVec<[Value; 4]> = words.into_iter().map(|(data, index)| r.b.extract(data, index)).collect();
            return r.b.tuple(&words);
        }

        let first_new = Value(r.b.value_count() as u32);
        let source = r.b.emit(inst);
        if !is_load {
            self.stores.push((access, whole));
        }
        // A narrow store's data has more bits than memory keeps, and a store out of bounds must not be read back.
        let is_kept = is_load || access.bytes >= 4 && !access.flags.contains(AccessFlags::EXACT_BOUNDS);
        if is_kept && source >= first_new && r.b[source].op == inst.op {
            let (data, stores) = (if is_load { source } else { r.b[source].args[2] }, self.stores.len());
            let known = |(index, cell)| (cell, Known { data: (data, index), source, position, stores });
            self.known.extend(whole.words().map(known));
        }
        source
    }

    fn find(&self, r: &Rebuild, access: Access, cell: Cell) -> Option<(Value, u8)> {
        let known = self.known.get(&cell)?;
        let since = &self.stores[known.stores..];
        let is_unchanged = since.len() <= MAX_STORES
            && since.iter().all(|&(other, stored)| !access.may_overlap(other) || stored.is_beside(cell));
        (is_unchanged && r.b.is_visible(known.source) && known.position > r.loop_start()).then_some(known.data)
    }
}
