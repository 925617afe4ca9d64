//! Second addresses for parts of buffers. They bring any memory within reach of a 32-bit pointer.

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

    /// Makes the addresses lead to `buffer`, from the page at `offset` on.
    pub fn show(&self, buffer: &Buffer, offset: u64) -> Result {
        let map = GemVa { operation: va_op::MAP, handle: buffer.handle, flags: FULL_ACCESS, offset, ..self.range() };
        self.gpu.kernel.request(map).map(drop)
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
