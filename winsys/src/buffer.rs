//! Kernel buffers, each mapped at a GPU address for as long as it lives.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use ochre_hw::amdgpu::{
    BoListEntry, GemClose, GemCreate, GemUserptr, GemVa, MAX_LISTED_BUFFERS, PrimeFdToHandle, PrimeHandleToFd, domain,
    gem_flag, userptr_flag, va_flag, va_op,
};
use parking_lot::Mutex;

use crate::{Address, Error, Gpu, PAGE_BYTES, Result};

/// The largest block of a tiled image. Addresses are aligned to it so that any image can be bound to any buffer.
const TILE_BYTES: u64 = 256 << 10;
pub(crate) const FULL_ACCESS: u32 = va_flag::READABLE | va_flag::WRITEABLE | va_flag::EXECUTABLE;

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

/// The buffers that others can also reach. Each submission must name these; the kernel keeps the rest resident untold.
#[derive(Default)]
pub(crate) struct SharedBuffers {
    pub entries: Vec<BoListEntry>,
    /// How many [`Buffer`]s have each entry's handle: importing a buffer again gives the same one.
    users: Vec<u32>,
}

impl SharedBuffers {
    /// Lists the handle that `open` gives. The list's lock keeps an earlier import from closing it meanwhile.
    fn add(&mut self, open: impl FnOnce() -> Result<u32>) -> Result<u32> {
        // With one more, the kernel would refuse every submission.
        if self.entries.len() == MAX_LISTED_BUFFERS {
            return Err(Error::OutOfMemory);
        }
        let handle = open()?;
        match self.entries.iter().position(|entry| entry.handle == handle) {
            Some(index) => self.users[index] += 1,
            None => {
                self.entries.push(BoListEntry { handle, priority: 0 });
                self.users.push(1);
            }
        }
        Ok(handle)
    }

    /// Tells whether that was the handle's last user.
    fn remove(&mut self, handle: u32) -> bool {
        let Some(index) = self.entries.iter().position(|entry| entry.handle == handle) else { return true };
        self.users[index] -= 1;
        let was_last = self.users[index] == 0;
        if was_last {
            self.entries.swap_remove(index);
            self.users.swap_remove(index);
        }
        was_last
    }
}

pub struct Buffer {
    gpu: Arc<Gpu>,
    pub(crate) handle: u32,
    bytes: u64,
    /// Zero only while the buffer is being made.
    address: u64,
    cpu: Cpu,
    is_shared: bool,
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
        Self::create(gpu, bytes, placement, address, false)
    }

    /// A buffer that can be exported. It adds a little to the cost of every submission.
    pub fn exportable(gpu: &Arc<Gpu>, bytes: u64, placement: Placement, address: Address) -> Result<Self> {
        Self::create(gpu, bytes, placement, address, true)
    }

    fn create(gpu: &Arc<Gpu>, bytes: u64, placement: Placement, address: Address, is_shared: bool) -> Result<Self> {
        let bytes = bytes.max(1).checked_next_multiple_of(PAGE_BYTES).ok_or(Error::OutOfMemory)?;
        // Allowing system memory too lets the kernel evict without failing a submission, but it then refuses a buffer
        // that would not fit there.
        let video = domain::VRAM | if bytes < gpu.info.memory.system { domain::GTT } else { 0 };
        let (domains, flags) = match placement {
            Placement::Vram => (video, gem_flag::NO_CPU_ACCESS),
            Placement::VisibleVram => (video, gem_flag::CPU_ACCESS_REQUIRED | gem_flag::CPU_GTT_USWC),
            Placement::WriteCombined => (domain::GTT, gem_flag::CPU_ACCESS_REQUIRED | gem_flag::CPU_GTT_USWC),
            Placement::Cached | Placement::Coherent => (domain::GTT, gem_flag::CPU_ACCESS_REQUIRED),
        };
        let flags = flags | gem_flag::EXPLICIT_SYNC | if is_shared { 0 } else { gem_flag::VM_ALWAYS_VALID };
        let open =
            || Ok(gpu.kernel.request(GemCreate { size: bytes, alignment: PAGE_BYTES, domains, flags })?.handle());
        let handle = if is_shared { gpu.shared.write().add(open) } else { open() }?;
        let caching = if placement == Placement::Coherent { va_flag::MTYPE_UC } else { 0 };
        Self { gpu: gpu.clone(), handle, bytes, address: 0, cpu: Cpu::Mapping(Mutex::new(None)), is_shared }
            .place(address, caching)
    }

    /// Lets the GPU use whole pages of the process's own memory.
    ///
    /// # Safety
    /// The memory must stay allocated for as long as the buffer lives.
    pub unsafe fn from_host(gpu: &Arc<Gpu>, start: *mut u8, bytes: u64, address: Address) -> Result<Self> {
        let flags = userptr_flag::ANONONLY | userptr_flag::REGISTER | userptr_flag::VALIDATE;
        let request = GemUserptr { address: start as u64, size: bytes, flags, handle: 0 };
        // SAFETY: the caller's promise.
        let handle = gpu.shared.write().add(|| Ok(unsafe { gpu.kernel.call(request) }?.handle))?;
        let cpu = Cpu::Imported(NonNull::new(start).unwrap_or(NonNull::dangling()));
        Self { gpu: gpu.clone(), handle, bytes, address: 0, cpu, is_shared: true }.place(address, 0)
    }

    /// The first `bytes` of a buffer that was exported.
    pub fn import(gpu: &Arc<Gpu>, fd: BorrowedFd, bytes: u64, address: Address) -> Result<Self> {
        let bytes = bytes.checked_next_multiple_of(PAGE_BYTES).ok_or(Error::OutOfMemory)?;
        let request = PrimeFdToHandle { fd: fd.as_raw_fd(), ..Default::default() };
        let handle = gpu.shared.write().add(|| Ok(gpu.kernel.request(request)?.handle))?;
        Self { gpu: gpu.clone(), handle, bytes, address: 0, cpu: Cpu::Mapping(Mutex::new(None)), is_shared: true }
            .place(address, 0)
    }

    pub fn export(&self) -> Result<OwnedFd> {
        let flags = (libc::O_CLOEXEC | libc::O_RDWR) as u32;
        let fd = self.gpu.kernel.request(PrimeHandleToFd { handle: self.handle, flags, fd: -1 })?.fd;
        // SAFETY: the kernel has just opened it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    fn place(mut self, wanted: Address, caching: u32) -> Result<Self> {
        let fragment = self.gpu.info.fragment_bytes;
        let alignment = if self.bytes >= fragment {
            fragment.max(TILE_BYTES)
        } else {
            TILE_BYTES.min(self.bytes.next_power_of_two())
        };
        self.address = self.gpu.addresses.lock().take(wanted, self.bytes, alignment)?;
        if let Err(error) = self.change_mapping(va_op::MAP, FULL_ACCESS | caching) {
            self.give_back_address();
            return Err(error);
        }
        Ok(self)
    }

    fn give_back_address(&mut self) {
        let start = std::mem::take(&mut self.address);
        self.gpu.addresses.lock().give_back(start..start + self.bytes);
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
        if let Cpu::Mapping(mapping) = &mut self.cpu
            && let Some(start) = mapping.get_mut()
        {
            // SAFETY: `map` made this mapping, and promised it only until now.
            unsafe { libc::munmap(start.as_ptr().cast(), self.bytes as usize) };
        }
        // Addresses that stay mapped stay taken.
        if self.address != 0 && self.change_mapping(va_op::UNMAP, 0).is_ok() {
            self.give_back_address();
        }
        let mut shared = self.is_shared.then(|| self.gpu.shared.write());
        if shared.as_mut().is_none_or(|shared| shared.remove(self.handle)) {
            let _ = self.gpu.kernel.request(GemClose { handle: self.handle, pad: 0 });
        }
    }
}
