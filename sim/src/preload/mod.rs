//! The simulator as a render node: under `LD_PRELOAD`, these replace libc's functions so that an unmodified driver
//! finds the device. Anything that does not concern the node goes on to libc untouched.
//!
//! Every function has the safety requirements of its namesake. On 64-bit Linux a function and its `64` variant are the
//! same, and a variadic argument is passed like a fixed one.

mod files;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use files::Entry;
use libc::{DIR, FILE, dirent64, off_t, stat};
use parking_lot::Mutex;

use crate::exports;
use crate::kernel::{self, Errno};

/// Defines each name as a function whose body returns `Some` to answer the call, or `None` to pass it on.
macro_rules! interpose {
    ($(fn [$($name:ident),+] $parameters:tt -> $result:ty $body:block)*) => {
        $($(interpose!(@one $name $parameters $result $body);)+)*
    };
    (@one $name:ident ($($parameter:ident: $type:ty),*) $result:ty $body:block) => {
        const _: () = {
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
                #[allow(unused_variables)]
                fn answer($($parameter: $type),*) -> Option<$result> $body

                static NEXT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
                answer($($parameter),*).unwrap_or_else(|| {
                    let next = next_definition(&NEXT, concat!(stringify!($name), "\0"));
                    // SAFETY: this is libc's function of the same name and type, given the caller's own arguments.
                    unsafe { std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(next)($($parameter),*) }
                })
            }
        };
    };
}

fn next_definition(cache: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    if cache.load(Ordering::Relaxed).is_null() {
        // SAFETY: the name ends in a nul.
        cache.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) }, Ordering::Relaxed);
    }
    cache.load(Ordering::Relaxed)
}

/// A caller's C string.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Path(*const c_char);

impl Path {
    fn entry(self) -> Option<Entry> {
        // SAFETY: only C callers make a `Path`, and they pass a string or null.
        files::lookup((!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })?.to_str().ok()?)
    }

    fn open(self) -> Option<c_int> {
        matches!(self.entry()?, Entry::Node)
            .then(|| exports::open(&files::model()).unwrap_or_else(|errno| errno.set(-1)))
    }
}

/// Our open directories, by the address of the real stream that stands for each.
static DIRECTORIES: Mutex<BTreeMap<usize, Listing>> = Mutex::new(BTreeMap::new());

struct Listing {
    entries: Box<[dirent64]>,
    next: usize,
}

interpose! {
    fn [open, open64] (path: Path, flags: c_int, mode: c_uint) -> c_int { path.open() }
    fn [__open_2, __open64_2] (path: Path, flags: c_int) -> c_int { path.open() }
    fn [openat, openat64] (directory: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int { path.open() }
    fn [access] (path: Path, mode: c_int) -> c_int { path.entry().map(|_| 0) }

    fn [ioctl] (fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
        let is_drm = (request >> 8) as u8 == b'd';
        (is_drm && kernel::device(fd).is_some()).then(|| {
            // SAFETY: the caller's promise to `ioctl`.
            match unsafe { exports::ochre_sim_ioctl(fd, request, argument) } {
                0 => 0,
                negated => Errno(-negated).set(-1),
            }
        })
    }

    fn [mmap, mmap64] (address: *mut c_void, length: usize, protection: c_int, flags: c_int, fd: c_int, offset: off_t) -> *mut c_void {
        let device = (flags & libc::MAP_ANONYMOUS == 0).then(|| kernel::device(fd))??;
        // SAFETY: the caller's promise to `mmap`.
        let mapped = unsafe { device.mmap(address, length, protection, flags, offset as u64) };
        Some(mapped.unwrap_or_else(|errno| errno.set(libc::MAP_FAILED)))
    }

    fn [stat, stat64] (path: Path, status: *mut stat) -> c_int {
        // SAFETY: the caller's promise to `stat`.
        path.entry().map(|entry| unsafe { status.write(entry.status()) }).map(|()| 0)
    }

    fn [fstat, fstat64] (fd: c_int, status: *mut stat) -> c_int {
        // SAFETY: the caller's promise to `fstat`.
        kernel::device(fd).map(|_| unsafe { status.write(Entry::Node.status()) }).map(|()| 0)
    }

    fn [readlink] (path: Path, buffer: *mut u8, capacity: usize) -> isize {
        let Entry::Link(target) = path.entry()? else { return None };
        let length = target.len().min(capacity);
        // SAFETY: the caller's buffer holds `capacity` bytes.
        unsafe { buffer.copy_from(target.as_ptr(), length) };
        Some(length as isize)
    }

    fn [fopen, fopen64] (path: Path, mode: *const c_char) -> *mut FILE {
        let Entry::Text(text) = path.entry()? else { return None };
        // SAFETY: the stream allocates its own buffer, and is used only if it opened.
        unsafe {
            let stream = libc::fmemopen(null_mut(), text.len() + 1, c"w+".as_ptr());
            if !stream.is_null() {
                libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
                libc::rewind(stream);
            }
            Some(stream)
        }
    }

    fn [opendir] (path: Path) -> *mut DIR {
        let Entry::Directory = path.entry()? else { return None };
        // SAFETY: the path is a C string.
        let stream = unsafe { libc::opendir(c"/".as_ptr()) };
        if !stream.is_null() {
            DIRECTORIES.lock().insert(stream.addr(), Listing { entries: Box::new([files::node_listing()]), next: 0 });
        }
        Some(stream)
    }

    fn [readdir, readdir64] (stream: *mut DIR) -> *mut dirent64 {
        let mut directories = DIRECTORIES.lock();
        let listing = directories.get_mut(&stream.addr())?;
        listing.next += 1;
        Some(listing.entries.get_mut(listing.next - 1).map_or(null_mut(), std::ptr::from_mut))
    }

    fn [closedir] (stream: *mut DIR) -> c_int {
        DIRECTORIES.lock().remove(&stream.addr());
        None
    }
}
