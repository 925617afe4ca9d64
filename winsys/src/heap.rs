//! Small blocks of mapped memory in the 32-bit window, for the driver's own code, commands and descriptors.
//!
//! Blocks are cut from large buffers, so that most cost no system call.

use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::{Address, Buffer, Error, Gpu, Placement, Ranges, Result, Span};

const REGION_BYTES: u64 = 2 << 20;

pub struct Heap {
    gpu: Arc<Gpu>,
    placement: Placement,
    /// Of every block's address and size.
    alignment: u64,
    regions: Mutex<Vec<Region>>,
}

struct Region {
    buffer: Buffer,
    /// Offsets into the buffer.
    free: Ranges,
}

impl Region {
    fn is_unused(&self) -> bool {
        self.free.longest() == self.buffer.bytes()
    }

    fn take(&mut self, bytes: u64) -> Option<Span<'static>> {
        let whole = Span::of(&self.buffer).ok()?;
        let offset = self.free.take(bytes, 1)?;
        // SAFETY: a region is dropped only once all its blocks are back.
        Some(unsafe { whole.part(offset as usize, bytes as usize).detach() })
    }
}

impl Heap {
    pub fn new(gpu: &Arc<Gpu>, placement: Placement, alignment: u64) -> Arc<Self> {
        Arc::new(Self { gpu: gpu.clone(), placement, alignment, regions: Mutex::default() })
    }

    /// A block of at least `bytes`, with whatever contents its last user left.
    pub fn allocate(self: &Arc<Self>, bytes: u64) -> Result<Block> {
        let bytes = bytes.max(1).checked_next_multiple_of(self.alignment).ok_or(Error::OutOfMemory)?;
        let mut regions = self.regions.lock();
        let span = match regions.iter_mut().rev().find_map(|region| region.take(bytes)) {
            Some(span) => span,
            None => {
                let buffer = Buffer::new(&self.gpu, bytes.max(REGION_BYTES), self.placement, Address::Window)?;
                let mut region = Region { free: Ranges::new(0..buffer.bytes()), buffer };
                let span = region.take(bytes).ok_or(Error::OutOfMemory)?;
                regions.push(region);
                span
            }
        };
        Ok(Block { heap: self.clone(), span })
    }

    /// A block that holds `data`.
    pub fn upload<T: Pod>(self: &Arc<Self>, data: &[T]) -> Result<Block> {
        let block = self.allocate(size_of_val(data) as u64)?;
        block.span().write(0, data);
        Ok(block)
    }

    fn free(&self, span: Span) {
        let mut regions = self.regions.lock();
        let offset_in = |region: &Region| span.address().wrapping_sub(region.buffer.address());
        let Some(index) = regions.iter().position(|region| offset_in(region) < region.buffer.bytes()) else { return };
        let offset = offset_in(&regions[index]);
        regions[index].free.give_back(offset..offset + span.bytes() as u64);
        // One unused region is kept, or else a loop that allocates and frees would make a buffer each time round.
        let is_surplus = |region: &Region| {
            region.buffer.bytes() > REGION_BYTES || regions.iter().filter(|it| it.is_unused()).count() > 1
        };
        if regions[index].is_unused() && is_surplus(&regions[index]) {
            regions.remove(index);
        }
    }
}

pub struct Block {
    heap: Arc<Heap>,
    span: Span<'static>,
}

impl Block {
    #[inline]
    pub fn span(&self) -> Span<'_> {
        self.span
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.span.address()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.heap.free(self.span);
    }
}
