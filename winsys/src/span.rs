//! Bounds-checked access to memory that is mapped for both the CPU and the GPU.

use std::marker::PhantomData;
use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;

use bytemuck::Pod;

use crate::{Buffer, Result};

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

    /// All of a buffer, which this maps if need be.
    pub(crate) fn of(buffer: &'a Buffer) -> Result<Self> {
        let start = buffer.map()?;
        let (end, to_gpu) = (start.addr().get() + buffer.bytes() as usize, buffer.address());
        Ok(Self { start, end, to_gpu: to_gpu.wrapping_sub(start.addr().get() as u64), memory: PhantomData })
    }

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
