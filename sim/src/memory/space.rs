//! One process's GPU page tables, as ranges. Changes take effect at once, also for jobs already submitted.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use super::Buffer;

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
        by_start.get(&start).is_some_and(|mapping| mapping.is_of(buffer)) && by_start.remove(&start).is_some()
    }

    pub fn unmap_buffer(&self, buffer: &Buffer) {
        self.by_start.write().retain(|_, mapping| !mapping.is_of(Some(buffer)));
    }

    pub fn clear(&self, range: Range<u64>) {
        cut_out(&mut self.by_start.write(), &range);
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
