//! The simulator as a [`Kernel`], through the functions that its library exports.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_ulong, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;
use ochre_hw::Chip;
use ochre_hw::crash::Record;

use crate::kernel::Kernel;
use crate::{Errno, Error, Result};

const SIMULATOR_FILE: &str = "libochre_sim.so";

/// The simulator's exports. Errors are negated `errno` values.
struct Simulator {
    open: unsafe extern "C" fn(model: *const c_char) -> c_int,
    ioctl: unsafe extern "C" fn(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int,
    mmap: unsafe extern "C" fn(fd: c_int, bytes: usize, offset: u64) -> *mut c_void,
    crash_record: extern "C" fn(fd: c_int, record: &mut Record) -> bool,
    forbid: extern "C" fn(fd: c_int, address: u64, bytes: u64),
    close: unsafe extern "C" fn(fd: c_int),
}

impl Simulator {
    /// Loads the library from beside the one that holds this code. It stays loaded, as its threads may outlive us.
    fn load() -> std::result::Result<Self, libloading::Error> {
        let path = own_file().unwrap_or_default().with_file_name(SIMULATOR_FILE);
        // SAFETY: the library is part of this project, and its exports have these types.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(Self {
                open: *library.get(b"ochre_sim_open")?,
                ioctl: *library.get(b"ochre_sim_ioctl")?,
                mmap: *library.get(b"ochre_sim_mmap")?,
                crash_record: *library.get(b"ochre_sim_crash_record")?,
                forbid: *library.get(b"ochre_sim_forbid")?,
                close: *library.get(b"ochre_sim_close")?,
            })
        }
    }
}

/// The library or program that holds this code, after following links.
fn own_file() -> Option<PathBuf> {
    // SAFETY: all zeros is a valid `Dl_info`, and on success its file name is a C string.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(own_file as _, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}

pub struct Simulated {
    simulator: &'static Simulator,
    fd: c_int,
}

impl Simulated {
    pub fn open(chip: Chip) -> Result<Self> {
        static SIMULATOR: OnceLock<std::result::Result<Simulator, libloading::Error>> = OnceLock::new();
        let loaded = SIMULATOR.get_or_init(Simulator::load).as_ref();
        let simulator = loaded.map_err(|error| Error::Setup(format!("cannot load the simulator: {error}")))?;
        let model = CString::new(chip.name()).unwrap_or_default();
        // SAFETY: the model is a C string.
        match unsafe { (simulator.open)(model.as_ptr()) } {
            fd @ 0.. => Ok(Self { simulator, fd }),
            error => Err(Error::Setup(format!("cannot start a simulated {chip}: {}", Errno(-error)))),
        }
    }
}

impl Kernel for Simulated {
    unsafe fn ioctl(&self, request: c_ulong, argument: *mut c_void) -> std::result::Result<(), Errno> {
        // SAFETY: the caller's promise.
        match unsafe { (self.simulator.ioctl)(self.fd, request, argument) } {
            0 => Ok(()),
            error => Err(Errno(-error)),
        }
    }

    fn mmap(&self, bytes: usize, offset: u64) -> *mut c_void {
        // SAFETY: the descriptor is open.
        unsafe { (self.simulator.mmap)(self.fd, bytes, offset) }
    }

    fn crash_record(&self) -> Option<Record> {
        let mut record = Record::EMPTY;
        (self.simulator.crash_record)(self.fd, &mut record).then_some(record)
    }

    fn forbid(&self, addresses: Range<u64>) {
        (self.simulator.forbid)(self.fd, addresses.start, addresses.end.saturating_sub(addresses.start));
    }
}

impl Drop for Simulated {
    fn drop(&mut self) {
        // SAFETY: the descriptor is open, and not used again.
        unsafe { (self.simulator.close)(self.fd) }
    }
}
