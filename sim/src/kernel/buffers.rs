//! Buffer ioctls: creation, mapping for the CPU and the GPU, and sharing. A dma-buf is the buffer's memory file.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Weak};

use ochre_hw::amdgpu::*;
use parking_lot::Mutex;

use super::errno::{require, require_known_flags};
use super::info::{HIGH_ADDRESSES, LOW_ADDRESSES};
use super::{Device, Errno, Result, User, fence};
use crate::memory::{ADDRESS_MASK, Buffer, Mapping};

/// An `mmap` offset holds the handle above this many bits of offset within the buffer.
const MMAP_OFFSET_BITS: u32 = 40;

/// Encryption is among the rest, as the device has no trusted memory zone.
const BUFFER_FLAGS: u64 = {
    use gem_flag::*;
    let placement = CPU_ACCESS_REQUIRED | NO_CPU_ACCESS | CPU_GTT_USWC | VM_ALWAYS_VALID | DISCARDABLE;
    placement | VRAM_CLEARED | VRAM_WIPE_ON_RELEASE | EXPLICIT_SYNC | COHERENT | UNCACHED | EXT_COHERENT | GFX12_DCC
};

/// Exported buffers by device and inode, so that importing one in this process gives the same object and its metadata.
static EXPORTED: Mutex<BTreeMap<(u64, u64), Weak<Buffer>>> = Mutex::new(BTreeMap::new());

/// Every buffer holds a file, and Vulkan promises 4,096 allocations: more than the usual soft limit.
pub fn allow_many_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is valid for both calls.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(1 << 16));
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

impl Device {
    pub(super) fn gem_create(&self, args: &mut GemCreate, _: User) -> Result<()> {
        require!(args.size > 0, "a buffer cannot be empty");
        require!(
            args.domains & !(domain::CPU | domain::GTT | domain::VRAM | domain::GDS | domain::OA) == 0,
            "memory domains {:#x} are not modelled",
            args.domains
        );
        require_known_flags(args.flags, BUFFER_FLAGS, "a buffer")?;
        if args.domains & (domain::GDS | domain::OA) != 0 {
            require!(args.domains.is_power_of_two(), "a buffer in on-chip memory can have no other domain");
            require!(args.flags & gem_flag::VM_ALWAYS_VALID == 0, "a buffer in on-chip memory must be listed");
        }
        // A buffer that may be evicted to system memory must fit there.
        let heap = if args.domains & domain::GTT != 0 { domain::GTT } else { args.domains };
        if args.size >= self.heap_bytes(heap) {
            return Err(Errno(libc::ENOMEM));
        }
        let buffer = Buffer::new(GemCreate { size: args.size.next_multiple_of(PAGE_SIZE), ..*args })
            .and_then(|buffer| if self.settings.strict { buffer.poison().map(|()| buffer) } else { Ok(buffer) })
            .map_err(|error| Errno(libc::ENOMEM).because(format_args!("the host cannot back a buffer: {error}")))?;
        *args = GemCreate::with_handle(self.buffers.insert(Arc::new(buffer)));
        Ok(())
    }

    pub(super) fn gem_close(&self, args: &mut GemClose, _: User) -> Result<()> {
        self.buffers.remove(args.handle).map(|buffer| self.space.unmap_buffer(&buffer))
    }

    pub(super) fn gem_mmap(&self, args: &mut GemMmap, _: User) -> Result<()> {
        let handle = args.handle_or_offset as u32;
        let buffer = self.buffers.get(handle)?;
        if buffer.file().is_none() || buffer.info.flags & gem_flag::NO_CPU_ACCESS != 0 {
            return Err(Errno(libc::EPERM).because("host memory and NO_CPU_ACCESS buffers cannot be mapped"));
        }
        args.handle_or_offset = u64::from(handle) << MMAP_OFFSET_BITS;
        Ok(())
    }

    /// # Safety
    /// As for `mmap`: with `MAP_FIXED`, whatever is at `address` is replaced.
    pub unsafe fn mmap(
        &self,
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        offset: u64,
    ) -> Result<*mut c_void> {
        self.refuse_if_asked("mmap")?;
        let buffer = self.buffers.get((offset >> MMAP_OFFSET_BITS) as u32)?;
        let offset = offset & ((1 << MMAP_OFFSET_BITS) - 1);
        require!(
            offset.saturating_add(length as u64) <= buffer.size(),
            "a CPU mapping runs past the end of its buffer"
        );
        let file = buffer.file().ok_or(Errno(libc::EPERM))?;
        // SAFETY: the caller's promise.
        match unsafe { libc::mmap(address, length, protection, flags, file.as_raw_fd(), offset as libc::off_t) } {
            libc::MAP_FAILED => Err(std::io::Error::last_os_error().into()),
            mapped => Ok(mapped),
        }
    }

    pub(super) fn gem_va(&self, args: &mut GemVa, _: User) -> Result<()> {
        let GemVa { handle, operation, flags, address, offset, size, .. } = *args;
        let allowed = |half: &std::ops::Range<u64>| half.contains(&address) && size <= half.end - address;
        require!(
            allowed(&LOW_ADDRESSES) || allowed(&HIGH_ADDRESSES),
            "{size} bytes at {address:#x} are outside the GPU's address space"
        );
        let access =
            va_flag::READABLE | va_flag::WRITEABLE | va_flag::EXECUTABLE | va_flag::MTYPE_MASK | va_flag::NOALLOC;
        let known = va_flag::DELAY_UPDATE | if flags & va_flag::PRT != 0 { va_flag::PRT } else { access };
        require_known_flags(flags, known, "a mapping")?;
        let has_buffer = operation != va_op::CLEAR && flags & va_flag::PRT == 0;
        let buffer = has_buffer.then(|| self.buffers.get(handle)).transpose()?;
        let start = address & ADDRESS_MASK;
        if operation == va_op::UNMAP {
            let found = self.space.unmap(start, buffer.as_deref());
            return found
                .then_some(())
                .ok_or_else(|| Errno(libc::ENOENT).because(format_args!("the buffer has no mapping at {address:#x}")));
        }
        require!(
            size > 0 && (address | offset | size).is_multiple_of(PAGE_SIZE),
            "{size} bytes at {address:#x} are not whole pages"
        );
        let mapping = Mapping { range: start..start + size, buffer, offset, flags };
        match operation {
            va_op::MAP => require!(
                self.space.map(mapping),
                "{size} bytes at {address:#x} overlap a mapping or exceed their buffer"
            ),
            va_op::REPLACE => require!(self.space.replace(mapping), "{size} bytes at {address:#x} exceed their buffer"),
            va_op::CLEAR => self.space.clear(mapping.range),
            _ => return Err(Errno::INVALID.because(format_args!("{operation} is not an address operation"))),
        }
        Ok(())
    }

    pub(super) fn gem_op(&self, args: &mut GemOp, user: User) -> Result<()> {
        require!(args.op == GemOp::GET_CREATE_INFO, "buffer operation {} is not modelled", args.op);
        user.write(args.value, usize::MAX, bytemuck::bytes_of(&self.buffers.get(args.handle)?.info))
    }

    pub(super) fn gem_metadata(&self, args: &mut GemMetadata, _: User) -> Result<()> {
        let buffer = self.buffers.get(args.handle)?;
        match args.op {
            GemMetadata::SET if args.bytes as usize <= size_of_val(&args.data) => *buffer.metadata.lock() = *args,
            GemMetadata::GET => *args = GemMetadata { handle: args.handle, op: args.op, ..*buffer.metadata.lock() },
            op => {
                return Err(
                    Errno::INVALID.because(format_args!("metadata operation {op} of {} bytes is invalid", args.bytes))
                );
            }
        }
        Ok(())
    }

    pub(super) fn gem_wait_idle(&self, args: &mut GemWaitIdle, _: User) -> Result<()> {
        let buffer = self.buffers.get(args.handle)?;
        let mut users = fence::Fence::default();
        self.contexts.all().iter().for_each(|(_, context)| users.merge(&context.jobs_using(&buffer)));
        let busy = fence::wait_until(args.timeout, || users.is_signalled().then_some(())).is_none();
        *args = GemWaitIdle { handle: busy.into(), ..GemWaitIdle::default() };
        Ok(())
    }

    pub(super) fn export_buffer(&self, args: &mut PrimeHandleToFd, _: User) -> Result<()> {
        require_known_flags(args.flags, (libc::O_CLOEXEC | libc::O_RDWR) as u32, "a dma-buf")?;
        let buffer = self.buffers.get(args.handle)?;
        let refusal = || Errno(libc::EPERM).because("host memory and VM_ALWAYS_VALID buffers cannot be exported");
        let file = buffer.file().filter(|_| !buffer.always_resident()).ok_or_else(refusal)?;
        let mut exported = EXPORTED.lock();
        exported.retain(|_, buffer| buffer.strong_count() > 0);
        exported.insert(identity(file)?, Arc::downgrade(&buffer));
        args.fd = file.try_clone()?.into_raw_fd();
        if args.flags & libc::O_CLOEXEC as u32 == 0 {
            // SAFETY: the descriptor is ours until we return.
            unsafe { libc::fcntl(args.fd, libc::F_SETFD, 0) };
        }
        Ok(())
    }

    pub(super) fn import_buffer(&self, args: &mut PrimeFdToHandle, _: User) -> Result<()> {
        if args.fd < 0 {
            return Err(Errno(libc::EBADF));
        }
        // SAFETY: the descriptor is only duplicated, which fails if it is not open.
        let file = File::from(unsafe { BorrowedFd::borrow_raw(args.fd) }.try_clone_to_owned()?);
        let (identity, size) = (identity(&file)?, file.metadata()?.len());
        let mut exported = EXPORTED.lock();
        let buffer = match exported.get(&identity).and_then(Weak::upgrade) {
            Some(buffer) => buffer,
            None => {
                require!(size > 0 && size.is_multiple_of(PAGE_SIZE), "descriptor {} is not a dma-buf", args.fd);
                Arc::new(Buffer::from_file(file, GemCreate { size, domains: domain::GTT, ..GemCreate::default() })?)
            }
        };
        exported.insert(identity, Arc::downgrade(&buffer));
        let known = self.buffers.all().into_iter().find(|(_, own)| own.id == buffer.id);
        args.handle = known.map_or_else(|| self.buffers.insert(buffer), |(handle, _)| handle);
        Ok(())
    }
}

fn identity(file: &File) -> std::io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}
