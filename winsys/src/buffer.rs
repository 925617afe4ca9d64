//! Kernel buffers, each mapped at a GPU address for as long as it lives.

use std::ptr::NonNull;
use std::sync::Arc;

use ochre_hw::amdgpu::{
    BoListEntry, GemClose, GemCreate, GemUserptr, GemVa, domain, gem_flag, userptr_flag, va_flag, va_op,
};
use parking_lot::Mutex;

use crate::{Address, Error, Gpu, PAGE_BYTES, Result};

/// The largest block of a tiled image. Addresses are aligned to it so that any image can be bound to any buffer.
const TILE_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Video memory that the CPU never touches.
    Vram,
    /// Video memory that the CPU writes quickly and reads slowly.
    VisibleVram,
    /// System memory that the CPU writes quickly and reads slowly.
    WriteCombined,
    /// Ordinary system memory.
    Cached,
    /// System memory that the GPU does not cache, for words that both sides watch while work runs.
    Coherent,
}

pub struct Buffer {
    gpu: Arc<Gpu>,
    handle: u32,
    bytes: u64,
    /// Zero only while the buffer is being made.
    address: u64,
    cpu: Cpu,
}

enum Cpu {
    /// Made on first use.
    Mapping(Mutex<Option<NonNull<u8>>>),
    Imported(NonNull<u8>),
}

// SAFETY: the pointers are only handed out, and memory belongs to no thread.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(gpu: &Arc<Gpu>, bytes: u64, placement: Placement, address: Address) -> Result<Self> {
        let bytes = bytes.max(1).checked_next_multiple_of(PAGE_BYTES).ok_or(Error::OutOfMemory)?;
        // Allowing system memory too lets the kernel evict without failing a submission.
        let (domains, flags) = match placement {
            Placement::Vram => (domain::VRAM | domain::GTT, gem_flag::NO_CPU_ACCESS),
            Placement::VisibleVram => {
                (domain::VRAM | domain::GTT, gem_flag::CPU_ACCESS_REQUIRED | gem_flag::CPU_GTT_USWC)
            }
            Placement::WriteCombined => (domain::GTT, gem_flag::CPU_ACCESS_REQUIRED | gem_flag::CPU_GTT_USWC),
            Placement::Cached | Placement::Coherent => (domain::GTT, gem_flag::CPU_ACCESS_REQUIRED),
        };
        let flags = flags | gem_flag::VM_ALWAYS_VALID | gem_flag::EXPLICIT_SYNC;
        let handle = gpu.kernel.request(GemCreate { size: bytes, alignment: PAGE_BYTES, domains, flags })?.handle();
        let caching = if placement == Placement::Coherent { va_flag::MTYPE_UNCACHED } else { 0 };
        Self { gpu: gpu.clone(), handle, bytes, address: 0, cpu: Cpu::Mapping(Mutex::new(None)) }
            .place(address, caching)
    }

    /// Lets the GPU use whole pages of the process's own memory.
    ///
    /// # Safety
    /// The memory must stay allocated for as long as the buffer lives.
    pub unsafe fn from_host(gpu: &Arc<Gpu>, start: *mut u8, bytes: u64, address: Address) -> Result<Self> {
        let flags = userptr_flag::ANONONLY | userptr_flag::REGISTER | userptr_flag::VALIDATE;
        // SAFETY: the caller's promise.
        let handle =
            unsafe { gpu.kernel.call(GemUserptr { address: start as u64, size: bytes, flags, handle: 0 }) }?.handle;
        gpu.listed.write().push(BoListEntry { handle, priority: 0 });
        let cpu = Cpu::Imported(NonNull::new(start).unwrap_or(NonNull::dangling()));
        Self { gpu: gpu.clone(), handle, bytes, address: 0, cpu }.place(address, 0)
    }

    fn place(mut self, wanted: Address, caching: u32) -> Result<Self> {
        let fragment = self.gpu.info.fragment_bytes;
        let alignment = if self.bytes >= fragment {
            fragment.max(TILE_BYTES)
        } else {
            TILE_BYTES.min(self.bytes.next_power_of_two())
        };
        self.address = self.gpu.addresses.lock().take(wanted, self.bytes, alignment)?;
        self.change_mapping(va_op::MAP, va_flag::READABLE | va_flag::WRITEABLE | va_flag::EXECUTABLE | caching)?;
        Ok(self)
    }

    fn change_mapping(&self, operation: u32, flags: u32) -> Result {
        let Self { handle, address, bytes: size, .. } = *self;
        self.gpu.kernel.request(GemVa { handle, operation, flags, address, size, ..Default::default() }).map(drop)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Where the CPU sees the buffer, until it is dropped.
    pub fn map(&self) -> Result<NonNull<u8>> {
        match &self.cpu {
            Cpu::Imported(start) => Ok(*start),
            Cpu::Mapping(mapping) => match &mut *mapping.lock() {
                Some(start) => Ok(*start),
                unmapped => Ok(*unmapped.insert(self.gpu.kernel.map(self.handle, self.bytes as usize)?)),
            },
        }
    }
}

impl Drop for Buffer {
    // Nothing can be done about a failure here: closing the device frees whatever is left.
    fn drop(&mut self) {
        match &mut self.cpu {
            Cpu::Imported(_) => self.gpu.listed.write().retain(|entry| entry.handle != self.handle),
            Cpu::Mapping(mapping) => {
                if let Some(start) = mapping.get_mut() {
                    // SAFETY: `map` made this mapping, and promised it only until now.
                    unsafe { libc::munmap(start.as_ptr().cast(), self.bytes as usize) };
                }
            }
        }
        if self.address != 0 {
            let _ = self.change_mapping(va_op::UNMAP, 0);
        }
        let _ = self.gpu.kernel.request(GemClose { handle: self.handle, pad: 0 });
        if self.address != 0 {
            self.gpu.addresses.lock().give_back(self.address..self.address + self.bytes);
        }
    }
}
