//! The one interface below which a real device and the simulator differ.

use std::ffi::{c_int, c_ulong, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::{fmt, io};

use bytemuck::Pod;
use ochre_hw::Chip;
use ochre_hw::amdgpu::{self, Ioctl};
use ochre_hw::crash::Record;

use crate::simulator::Simulated;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

impl Errno {
    fn last() -> Self {
        Self(io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO))
    }

    fn during(self, call: &'static str) -> Error {
        match self.0 {
            libc::ENOMEM | libc::ENOSPC => Error::OutOfMemory,
            libc::EACCES => Error::NotPermitted,
            libc::ECANCELED | libc::ENODATA | libc::ENODEV | libc::EHWPOISON => Error::Lost,
            _ => Error::Refused { call, errno: self },
        }
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        io::Error::from_raw_os_error(self.0).fmt(f)
    }
}

/// An open amdgpu device file, which has its own buffer handles and GPU address space.
pub trait Kernel: Send + Sync {
    /// # Safety
    /// `argument`, and the pointers in it, must be what `request` expects.
    unsafe fn ioctl(&self, request: c_ulong, argument: *mut c_void) -> std::result::Result<(), Errno>;

    /// Maps a buffer for reading and writing, until `munmap`. Returns `MAP_FAILED` on failure.
    fn mmap(&self, bytes: usize, offset: u64) -> *mut c_void;

    /// Where the device was when it was lost. A real kernel tells only its administrator.
    fn crash_record(&self) -> Option<Record> {
        None
    }

    /// Has accesses to some bytes of a mapped page fault, which a real GPU cannot do.
    fn forbid(&self, _addresses: Range<u64>) {}
}

impl dyn Kernel {
    /// Makes a call, again if it is interrupted, and returns the argument as the kernel left it.
    ///
    /// # Safety
    /// The pointers in `argument` must be what the call expects.
    pub unsafe fn call<T: Ioctl>(&self, argument: T) -> Result<T> {
        loop {
            // The kernel may have overwritten the input, so each attempt gets a new copy.
            let mut copy = argument;
            // SAFETY: the type gives the request, and the caller vouches for the pointers.
            match unsafe { self.ioctl(T::REQUEST as c_ulong, (&raw mut copy).cast()) } {
                Ok(()) => return Ok(copy),
                Err(Errno(libc::EINTR | libc::EAGAIN)) => {}
                Err(errno) => return Err(errno.during(std::any::type_name::<T>().rsplit("::").next().unwrap_or(""))),
            }
        }
    }

    /// Makes a call whose argument holds no pointer.
    pub fn request<T: Plain>(&self, argument: T) -> Result<T> {
        // SAFETY: there are no pointers to vouch for.
        unsafe { self.call(argument) }
    }

    /// Asks one of the [`amdgpu::query`] questions.
    pub fn query<T: Pod>(&self, query: u32, arguments: [u32; 4]) -> Result<T> {
        let mut reply = T::zeroed();
        let return_pointer = &raw mut reply as u64;
        // SAFETY: the kernel writes at most `return_size` bytes, and any bytes are a valid `T`.
        unsafe { self.call(amdgpu::Info { return_pointer, return_size: size_of::<T>() as u32, query, arguments }) }?;
        Ok(reply)
    }

    pub fn map(&self, handle: u32, bytes: usize) -> Result<NonNull<u8>> {
        let offset = self.request(amdgpu::GemMmap { handle_or_offset: handle.into() })?.handle_or_offset;
        let start = Some(self.mmap(bytes, offset)).filter(|&start| start != libc::MAP_FAILED);
        start.and_then(|start| NonNull::new(start.cast())).ok_or(Error::OutOfMemory)
    }
}

/// An ioctl argument that holds no pointer.
pub trait Plain: Ioctl {}

impl Plain for amdgpu::Ctx {}
impl Plain for amdgpu::GemClose {}
impl Plain for amdgpu::GemCreate {}
impl Plain for amdgpu::GemMmap {}
impl Plain for amdgpu::GemVa {}
impl Plain for amdgpu::PrimeFdToHandle {}
impl Plain for amdgpu::PrimeHandleToFd {}
impl Plain for amdgpu::SyncobjCreate {}
impl Plain for amdgpu::SyncobjDestroy {}
impl Plain for amdgpu::SyncobjFdToHandle {}
impl Plain for amdgpu::SyncobjHandleToFd {}
impl Plain for amdgpu::SyncobjTransfer {}

/// A device that can be opened any number of times.
#[derive(Clone, Debug)]
pub enum Source {
    RenderNode(PathBuf),
    Simulator(Chip),
}

impl Source {
    pub fn open(&self) -> Result<Box<dyn Kernel>> {
        Ok(match self {
            Self::RenderNode(path) => {
                let file = File::options().read(true).write(true).open(path);
                Box::new(RenderNode(
                    file.map_err(|error| Error::Setup(format!("cannot open {}: {error}", path.display())))?,
                ))
            }
            Self::Simulator(chip) => Box::new(Simulated::open(*chip)?),
        })
    }
}

/// Every call goes through libc, so that a preloaded library can stand in for the kernel.
struct RenderNode(File);

impl Kernel for RenderNode {
    unsafe fn ioctl(&self, request: c_ulong, argument: *mut c_void) -> std::result::Result<(), Errno> {
        // SAFETY: the caller's promise.
        if unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, argument) } == 0 {
            Ok(())
        } else {
            Err(Errno::last())
        }
    }

    fn mmap(&self, bytes: usize, offset: u64) -> *mut c_void {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choice, disturbs no other.
        unsafe {
            libc::mmap64(std::ptr::null_mut(), bytes, access, libc::MAP_SHARED, self.0.as_raw_fd(), offset as i64)
        }
    }
}
