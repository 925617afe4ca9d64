//! Small blocks of mapped memory in the 32-bit window, for the driver's own code, commands and descriptors.
//!
//! Blocks are cut from large buffers, so that most cost no system call.

use std::marker::PhantomData;
use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::{Address, Buffer, Error, Gpu, Placement, Ranges, Result};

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
        let start = self.buffer.map().ok()?;
        let offset = self.free.take(bytes, 1)?;
        let (end, to_gpu) = (start.addr().get() + self.buffer.bytes() as usize, self.buffer.address());
        let whole = Span { start, end, to_gpu: to_gpu.wrapping_sub(start.addr().get() as u64), memory: PhantomData };
        Some(whole.part(offset as usize, bytes as usize))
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

/// Memory that the CPU shares with the GPU. Accesses are bounds-checked, but ordering them is up to the user.
///
/// Recording takes from a span for every packet, so the fields are such that this changes only one.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    start: NonNull<u8>,
    end: usize,
    /// Added to an address of the CPU's, gives the GPU's.
    to_gpu: u64,
    memory: PhantomData<&'a [u8]>,
}

// SAFETY: the memory is outside the program's own, and no plain reference to it is ever made.
unsafe impl Send for Span<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Span<'_> {}

impl<'a> Span<'a> {
    pub const EMPTY: Self = Self {
        start: NonNull::without_provenance(NonZero::<usize>::MIN),
        end: 1,
        to_gpu: u64::MAX,
        memory: PhantomData,
    };

    #[inline]
    pub fn address(self) -> u64 {
        self.to_gpu.wrapping_add(self.start.addr().get() as u64)
    }

    #[inline]
    pub fn bytes(self) -> usize {
        self.end - self.start.addr().get()
    }

    #[inline]
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(bytes <= self.bytes() && offset <= self.bytes() - bytes, "access outside a block of GPU memory");
        // SAFETY: the offset is within the span.
        let start = unsafe { self.start.add(offset) };
        Self { start, end: start.addr().get() + bytes, ..self }
    }

    /// Splits off and returns the first `bytes`, if there are that many.
    #[inline]
    pub fn take(&mut self, bytes: usize) -> Option<Self> {
        let taken = (bytes <= self.bytes()).then(|| self.part(0, bytes))?;
        // SAFETY: that is within the span.
        self.start = unsafe { self.start.add(bytes) };
        Some(taken)
    }

    #[inline]
    pub fn write<T: Pod>(self, offset: usize, data: &[T]) {
        let target = self.part(offset, size_of_val(data));
        // SAFETY: the target is mapped and of that size, and `data` cannot be a reference into it.
        unsafe { target.start.as_ptr().copy_from_nonoverlapping(data.as_ptr().cast(), size_of_val(data)) }
    }

    #[inline]
    pub fn read<T: Pod>(self, offset: usize, data: &mut [T]) {
        let source = self.part(offset, size_of_val(data));
        // SAFETY: as for `write`, and any bytes are a valid `T`.
        unsafe { source.start.as_ptr().copy_to_nonoverlapping(data.as_mut_ptr().cast(), size_of_val(data)) }
    }

    /// Overwrites the start of this span with `source`.
    #[inline]
    pub fn copy_from(self, source: Span) {
        // SAFETY: both are mapped and of that size.
        unsafe { self.part(0, source.bytes()).start.copy_from(source.start, source.bytes()) }
    }

    pub fn fill(self, byte: u8) {
        // SAFETY: the span is mapped.
        unsafe { self.start.write_bytes(byte, self.bytes()) }
    }

    /// A word that the GPU may change at any time.
    pub fn word(self, offset: usize) -> &'a AtomicU32 {
        let word = self.part(offset, 4).start.cast::<AtomicU32>();
        assert!(word.is_aligned());
        // SAFETY: it is aligned, and mapped for `'a`.
        unsafe { word.as_ref() }
    }

    /// # Safety
    /// The result must not be used once the block is gone.
    pub unsafe fn detach(self) -> Span<'static> {
        Span { start: self.start, end: self.end, to_gpu: self.to_gpu, memory: PhantomData }
    }
}
