//! One process's GPU page tables, as ranges. Changes take effect at once, also for jobs already submitted.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::Buffer;

/// How many unmapped ranges are remembered, to tell a use of freed memory from a wild address.
const REMEMBERED: usize = 4096;

#[derive(Clone, Debug)]
pub struct Mapping {
    /// Within [`ADDRESS_MASK`](super::ADDRESS_MASK).
    pub range: Range<u64>,
    /// `None` for a partially resident range, where reads give zero and writes are dropped.
    pub buffer: Option<Arc<Buffer>>,
    pub offset: u64,
    /// [`va_flag`](ochre_hw::amdgpu::va_flag) bits.
    pub flags: u32,
}

/// Mappings never overlap, and each lies within its buffer.
#[derive(Debug, Default)]
pub struct AddressSpace {
    by_start: RwLock<BTreeMap<u64, Mapping>>,
    /// The latest first.
    freed: Mutex<VecDeque<Range<u64>>>,
}

impl AddressSpace {
    /// Returns false, and changes nothing, if the range is in use or runs past the buffer's end.
    #[must_use]
    pub fn map(&self, mapping: Mapping) -> bool {
        let mut by_start = self.by_start.write();
        let Range { start, end } = mapping.range;
        let free = by_start.range(..end).next_back().is_none_or(|(_, before)| before.range.end <= start);
        let valid = free && mapping.fits();
        if valid {
            by_start.insert(start, mapping);
        }
        valid
    }

    /// Maps over whatever is there, in one step. Returns false if the range runs past the buffer's end.
    #[must_use]
    pub fn replace(&self, mapping: Mapping) -> bool {
        let valid = mapping.fits();
        if valid {
            let mut by_start = self.by_start.write();
            cut_out(&mut by_start, &mapping.range);
            by_start.insert(mapping.range.start, mapping);
        }
        valid
    }

    /// Removes the mapping of `buffer` that starts at `start`. Returns false if there is none.
    #[must_use]
    pub fn unmap(&self, start: u64, buffer: Option<&Buffer>) -> bool {
        let mut by_start = self.by_start.write();
        self.note_freed(by_start.extract_if(start..=start, |_, mapping| mapping.is_of(buffer)).map(|it| it.1.range))
    }

    pub fn unmap_buffer(&self, buffer: &Buffer) {
        let mut by_start = self.by_start.write();
        self.note_freed(by_start.extract_if(.., |_, mapping| mapping.is_of(Some(buffer))).map(|it| it.1.range));
    }

    pub fn clear(&self, range: Range<u64>) {
        let mut by_start = self.by_start.write();
        let starting_inside = by_start.range(range.start..).map(|it| &it.1.range).take_while(|it| it.start < range.end);
        self.note_freed(starting_inside.map(|it| it.start..it.end.min(range.end)));
        cut_out(&mut by_start, &range);
    }

    /// Like [`Self::clear`], for bytes that never held anything.
    pub fn forbid(&self, range: Range<u64>) {
        if !range.is_empty() {
            cut_out(&mut self.by_start.write(), &range);
        }
    }

    /// Returns whether there were any.
    fn note_freed(&self, ranges: impl Iterator<Item = Range<u64>>) -> bool {
        let mut freed = self.freed.lock();
        let before = freed.len();
        ranges.for_each(|range| freed.push_front(range));
        let has_grown = freed.len() > before;
        freed.truncate(REMEMBERED);
        has_grown
    }

    pub(super) fn was_freed(&self, address: u64) -> bool {
        self.freed.lock().iter().any(|range| range.contains(&address))
    }

    pub(super) fn mappings(&self) -> Vec<Mapping> {
        self.by_start.read().values().cloned().collect()
    }

    /// The mapping that holds `address`, or else the nearest below it.
    pub(super) fn at_or_below(&self, address: u64) -> Option<Mapping> {
        self.by_start.read().range(..=address).next_back().map(|(_, mapping)| mapping.clone())
    }
}

impl Mapping {
    fn fits(&self) -> bool {
        let end = self.offset.checked_add(self.range.end.wrapping_sub(self.range.start));
        !self.range.is_empty() && end.is_some_and(|end| self.buffer.as_ref().is_none_or(|buffer| end <= buffer.size()))
    }

    fn is_of(&self, buffer: Option<&Buffer>) -> bool {
        self.buffer.as_ref().map(|own| own.id) == buffer.map(|other| other.id)
    }
}

/// Unmaps `hole`, keeping the parts of mappings that lie on either side.
fn cut_out(by_start: &mut BTreeMap<u64, Mapping>, hole: &Range<u64>) {
    while let Some((&start, last)) = by_start.range(..hole.end).next_back()
        && last.range.end > hole.start
    {
        let last = last.clone();
        by_start.remove(&start);
        if last.range.end > hole.end {
            let offset = last.offset + (hole.end - start);
            by_start.insert(hole.end, Mapping { range: hole.end..last.range.end, offset, ..last.clone() });
        }
        if start < hole.start {
            by_start.insert(start, Mapping { range: start..hole.start, ..last });
        }
    }
}
