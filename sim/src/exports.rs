//! The C interface for a driver that loads the simulator itself. Four functions stand for the system calls of the same
//! names on a render node, and two for a debugger. No panic leaves them.
//!
//! The unit tests do not export them, or the whole simulator would be compiled a second time for those.

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::os::fd::IntoRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ochre_hw::Chip;
use ochre_hw::crash::Record;

use crate::kernel::{self, Errno};
use crate::settings::Settings;

fn guarded<T>(call: impl FnOnce() -> Result<T, Errno>) -> Result<T, Errno> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(Errno(libc::EIO)))
}

pub(crate) fn open(model: &str) -> Result<c_int, Errno> {
    guarded(|| {
        let chip = Chip::from_name(model).map_err(|error| Errno(libc::ENODEV).because(error))?;
        Ok(kernel::open(chip, Settings::from_env())?.into_raw_fd())
    })
}

/// Opens a new device with its own address space. Returns a descriptor, or a negated `errno`.
///
/// # Safety
/// `model` is a C string such as `navi31`, or null for that one.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn ochre_sim_open(model: *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    let model = (!model.is_null()).then(|| unsafe { CStr::from_ptr(model) }.to_string_lossy());
    open(model.as_deref().unwrap_or(Chip::NAVI31.name())).unwrap_or_else(|Errno(number)| -number)
}

/// Returns 0, or a negated `errno`.
///
/// # Safety
/// `argument`, and every pointer in it, is valid as the amdgpu interface requires.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn ochre_sim_ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller's promise.
    let result = guarded(|| unsafe { kernel::device(fd).ok_or(Errno(libc::EBADF))?.ioctl(request as u32, argument) });
    result.map_or_else(|Errno(number)| -number, |()| 0)
}

/// Maps a buffer for reading and writing; `munmap` releases it. On failure, sets `errno` and returns `MAP_FAILED`.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub extern "C" fn ochre_sim_mmap(fd: c_int, length: usize, offset: u64) -> *mut c_void {
    let result = guarded(|| {
        let device = kernel::device(fd).ok_or(Errno(libc::EBADF))?;
        // SAFETY: without `MAP_FIXED`, a mapping disturbs nothing.
        unsafe {
            device.mmap(std::ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, offset)
        }
    });
    result.unwrap_or_else(|errno| errno.set(libc::MAP_FAILED))
}

/// Fills `record` and returns true if a fault has lost one of the device's contexts.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub extern "C" fn ochre_sim_crash_record(fd: c_int, record: &mut Record) -> bool {
    let found = guarded(|| Ok(kernel::device(fd).and_then(|device| device.crash_record())));
    found.ok().flatten().map(|found| *record = found).is_some()
}

/// Unmaps GPU addresses that need not be whole pages, so that an object's bounds are checked to the byte. What is left
/// of a mapping must later be cleared by its range.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub extern "C" fn ochre_sim_forbid(fd: c_int, address: u64, bytes: u64) {
    let _ = catch_unwind(|| kernel::device(fd).map(|device| device.forbid(address, bytes)));
}

/// Closes a descriptor. With the device's last one, its unfinished jobs are abandoned.
///
/// # Safety
/// The caller owns `fd`.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn ochre_sim_close(fd: c_int) {
    // SAFETY: the caller's promise.
    unsafe { libc::close(fd) };
    let _ = catch_unwind(kernel::release_closed);
}
