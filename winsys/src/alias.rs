//! Second addresses for parts of buffers. They bring any memory within reach of a 32-bit pointer, or keep
//! neighbours apart.

use std::ops::Range;
use std::sync::Arc;

use ochre_hw::amdgpu::{GemVa, va_op};

use crate::buffer::FULL_ACCESS;
use crate::{Address, Buffer, Error, Gpu, PAGE_BYTES, Result};

/// Whole pages of GPU addresses. It may outlive the buffer that it shows.
pub struct Alias {
    gpu: Arc<Gpu>,
    address: u64,
    bytes: u64,
}

impl Alias {
    /// Takes the addresses, which lead nowhere yet.
    pub fn new(gpu: &Arc<Gpu>, bytes: u64, address: Address) -> Result<Self> {
        let bytes = bytes.max(1).checked_next_multiple_of(PAGE_BYTES).ok_or(Error::OutOfMemory)?;
        Ok(Self { gpu: gpu.clone(), address: gpu.addresses.lock().take(address, bytes, PAGE_BYTES)?, bytes })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Makes the first addresses lead to the pages that hold `part` of `buffer`. Returns the address of its first byte.
    pub fn show(&self, buffer: &Buffer, part: Range<u64>) -> Result<u64> {
        let offset = part.start - part.start % PAGE_BYTES;
        let size = part.end.next_multiple_of(PAGE_BYTES) - offset;
        let map =
            GemVa { operation: va_op::MAP, handle: buffer.handle, flags: FULL_ACCESS, offset, size, ..self.range() };
        self.gpu.kernel.request(map).map(|_| self.address + part.start - offset)
    }

    /// Makes an access to any of the other addresses a fault. Within a page, only the simulator can.
    pub fn confine(&self, to: Range<u64>) {
        self.gpu.kernel.forbid(self.address..to.start);
        self.gpu.kernel.forbid(to.end..self.address + self.bytes);
    }

    fn range(&self) -> GemVa {
        GemVa { address: self.address, size: self.bytes, ..Default::default() }
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        // Unmapping would need the buffer's handle, which may be closed by now. Addresses that stay mapped stay taken.
        if self.gpu.kernel.request(GemVa { operation: va_op::CLEAR, ..self.range() }).is_ok() {
            self.gpu.addresses.lock().give_back(self.address..self.address + self.bytes);
        }
    }
}
