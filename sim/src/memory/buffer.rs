//! Buffer objects. Each is a memory file, so that it can be mapped again or passed on as a dma-buf, or else
//! memory lent by the application.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};

use ochre_hw::amdgpu::{GemCreate, GemMetadata, domain, gem_flag};
use parking_lot::Mutex;

use super::POISON;

/// What drivers attach to a shared buffer to describe its layout.
pub type Metadata = GemMetadata;

#[derive(Debug)]
pub struct Buffer {
    /// Unique in the process.
    pub id: u64,
    pub info: GemCreate,
    pub metadata: Mutex<Metadata>,
    pub writable: bool,
    host: NonNull<u8>,
    /// `None` for memory lent by the application.
    file: Option<File>,
}

// SAFETY: `host` is memory that the device and the application share by design. Rust code never holds a reference to
// it, other than to atomics.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Makes `info.size` bytes of zeros. Pages cost nothing until they are touched.
    pub fn new(info: GemCreate) -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let fd =
            unsafe { libc::memfd_create(c"ochre-sim buffer".as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        file.set_len(info.size)?;
        // Like a dma-buf, it keeps its size when it is passed on. A mapping past its end would raise SIGBUS.
        // SAFETY: the descriptor is open.
        if unsafe { libc::fcntl(fd, libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Self::from_file(file, info)
    }

    /// Uses the first `info.size` bytes of a file.
    pub fn from_file(file: File, info: GemCreate) -> io::Result<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let host = unsafe {
            libc::mmap(ptr::null_mut(), info.size as usize, protection, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        match NonNull::new(host.cast()) {
            Some(pointer) if host != libc::MAP_FAILED => Ok(Self::over(pointer, info, Some(file), true)),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// # Safety
    /// `host` must stay readable, and if `writable` writable, for `size` bytes for as long as the GPU uses the buffer.
    pub unsafe fn from_host(host: NonNull<u8>, size: u64, writable: bool) -> Self {
        Self::over(host, GemCreate { size, domains: domain::GTT, ..GemCreate::default() }, None, writable)
    }

    fn over(host: NonNull<u8>, info: GemCreate, file: Option<File>, writable: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), info, metadata: Mutex::default(), writable, host, file }
    }

    /// Spoils the start of new video memory that was not asked to be cleared, which older kernels hand over as they
    /// find it. The rest stays zero, so that a large buffer still costs only what is used.
    pub fn poison(&self) -> io::Result<()> {
        const MOST_BYTES: u64 = 256 << 10;
        let is_dirty = self.info.domains & domain::VRAM != 0 && self.info.flags & gem_flag::VRAM_CLEARED == 0;
        let Some(file) = self.file.as_ref().filter(|_| is_dirty) else { return Ok(()) };
        file.write_all_at(bytemuck::cast_slice(&vec![POISON; self.size().min(MOST_BYTES) as usize / 4]), 0)
    }

    pub fn size(&self) -> u64 {
        self.info.size
    }

    pub fn host(&self) -> *mut u8 {
        self.host.as_ptr()
    }

    pub fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// Whether jobs may use the buffer without listing it.
    pub fn always_resident(&self) -> bool {
        self.info.flags & gem_flag::VM_ALWAYS_VALID != 0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.file.is_some() {
            // SAFETY: `from_file` made this mapping, and every user of it holds the buffer.
            unsafe { libc::munmap(self.host().cast(), self.size() as usize) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_file_cannot_be_cut_short() {
        let buffer = Buffer::new(GemCreate { size: 8192, ..GemCreate::default() }).unwrap();
        assert!(buffer.file().unwrap().set_len(4096).is_err());
    }
}
