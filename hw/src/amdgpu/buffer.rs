//! Buffer objects, their sharing and their GPU addresses.

use super::abi;

/// The granularity of buffers and GPU mappings.
pub const PAGE_SIZE: u64 = 4096;

/// Bits of [`GemCreate::domains`].
pub mod domain {
    pub const CPU: u64 = 0x1;
    pub const GTT: u64 = 0x2;
    pub const VRAM: u64 = 0x4;
    pub const GDS: u64 = 0x8;
    pub const OA: u64 = 0x20;
}

/// Bits of [`GemCreate::flags`].
pub mod gem_flag {
    pub const CPU_ACCESS_REQUIRED: u64 = 1 << 0;
    pub const NO_CPU_ACCESS: u64 = 1 << 1;
    pub const CPU_GTT_USWC: u64 = 1 << 2;
    pub const VRAM_CLEARED: u64 = 1 << 3;
    /// Resident for every submission without being listed. Such a buffer cannot be exported.
    pub const VM_ALWAYS_VALID: u64 = 1 << 6;
    pub const EXPLICIT_SYNC: u64 = 1 << 7;
    pub const VRAM_WIPE_ON_RELEASE: u64 = 1 << 9;
    pub const DISCARDABLE: u64 = 1 << 12;
    pub const COHERENT: u64 = 1 << 13;
    pub const UNCACHED: u64 = 1 << 14;
    pub const EXT_COHERENT: u64 = 1 << 15;
    pub const GFX12_DCC: u64 = 1 << 16;
}

/// Bits of [`GemUserptr::flags`].
pub mod userptr_flag {
    pub const READONLY: u32 = 1 << 0;
    pub const ANONONLY: u32 = 1 << 1;
    pub const VALIDATE: u32 = 1 << 2;
    /// Required unless `READONLY`.
    pub const REGISTER: u32 = 1 << 3;
}

/// Values of [`GemVa::operation`].
pub mod va_op {
    pub const MAP: u32 = 1;
    pub const UNMAP: u32 = 2;
    pub const CLEAR: u32 = 3;
    pub const REPLACE: u32 = 4;
}

/// Bits of [`GemVa::flags`].
pub mod va_flag {
    pub const DELAY_UPDATE: u32 = 1 << 0;
    pub const READABLE: u32 = 1 << 1;
    pub const WRITEABLE: u32 = 1 << 2;
    pub const EXECUTABLE: u32 = 1 << 3;
    /// No buffer: reads give zero and writes are dropped.
    pub const PRT: u32 = 1 << 4;
    pub const MTYPE_MASK: u32 = 0xf << 5;
    pub const MTYPE_UC: u32 = 4 << 5;
    pub const NOALLOC: u32 = 1 << 9;
}

abi! {
    GemClose = W 0x09 { handle: u32, pad: u32 }
    /// `flags` takes `O_CLOEXEC` and `O_RDWR`.
    PrimeHandleToFd = RW 0x2d { handle: u32, flags: u32, fd: i32 }
    PrimeFdToHandle = RW 0x2e { handle: u32, flags: u32, fd: i32 }
    GemCreate = RW 0x40 { size: u64, alignment: u64, domains: u64, flags: u64 }
    /// The handle goes in, and the offset to give to `mmap` comes out.
    GemMmap = RW 0x41 { handle_or_offset: u64 }
    GemMetadata = RW 0x46 { handle: u32, op: u32, flags: u64, tiling_info: u64, bytes: u32, data: [u32; 64], pad: u32 }
    /// Returns 1 in `handle` if the buffer is still busy. `timeout` is an absolute monotonic time in nanoseconds.
    GemWaitIdle = RW 0x47 { handle: u32, flags: u32, timeout: u64 }
    GemVa = W 0x48 { handle: u32, pad: u32, operation: u32, flags: u32, address: u64, offset: u64, size: u64 }
    GemOp = RW 0x50 { handle: u32, op: u32, value: u64 }
    GemUserptr = RW 0x51 { address: u64, size: u64, flags: u32, handle: u32 }
}

impl GemCreate {
    pub fn handle(&self) -> u32 {
        self.size as u32
    }

    pub fn with_handle(handle: u32) -> Self {
        Self { size: handle.into(), ..Self::default() }
    }
}

impl GemMetadata {
    pub const SET: u32 = 1;
    pub const GET: u32 = 2;
}

impl GemOp {
    /// `value` points to a [`GemCreate`] to fill.
    pub const GET_CREATE_INFO: u32 = 0;
}
