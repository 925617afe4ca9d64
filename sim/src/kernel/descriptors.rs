//! File descriptors that stand for the simulator's objects, within one process.
//!
//! Each is one end of a socket pair, recognised by its inode. So `dup`, `poll` and `close` need no interception: our
//! end hangs up when the last copy is closed, and a byte sent from it makes a sync file readable.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use parking_lot::Mutex;

use super::fence::Fence;
use super::syncobj::Syncobj;
use super::{Device, Errno, Result};

#[derive(Clone)]
pub enum Object {
    Device(Arc<Device>),
    Syncobj(Arc<Syncobj>),
    SyncFile(Fence),
}

struct Entry {
    object: Object,
    our_end: UnixStream,
    readable: bool,
}

static BY_INODE: Mutex<BTreeMap<u64, Entry>> = Mutex::new(BTreeMap::new());

pub fn create(object: Object) -> Result<OwnedFd> {
    release_closed();
    let (their_end, our_end) = UnixStream::pair()?;
    our_end.set_nonblocking(true)?;
    let inode = socket_inode(their_end.as_raw_fd()).ok_or(Errno(libc::EIO))?;
    BY_INODE.lock().insert(inode, Entry { object, our_end, readable: false });
    wake_sync_files();
    Ok(their_end.into())
}

pub fn find(fd: RawFd) -> Option<Object> {
    let inode = socket_inode(fd)?;
    BY_INODE.lock().get(&inode).map(|entry| entry.object.clone())
}

/// Drops the objects whose descriptors have all been closed.
pub fn release_closed() {
    let hung_up = |_: &u64, entry: &mut Entry| match entry.our_end.read(&mut [0]) {
        Ok(length) => length == 0,
        Err(error) => error.kind() == ErrorKind::ConnectionReset,
    };
    // Dropping a device joins threads that take this lock.
    let closed: Vec<_> = BY_INODE.lock().extract_if(.., hung_up).collect();
    drop(closed);
}

pub fn wake_sync_files() {
    for entry in BY_INODE.lock().values_mut() {
        if !entry.readable && matches!(&entry.object, Object::SyncFile(fence) if fence.is_signalled()) {
            entry.readable = true;
            // This fails only if the descriptor has been closed, and then nobody is waiting.
            let _ = entry.our_end.write(&[1]);
        }
    }
}

fn socket_inode(fd: RawFd) -> Option<u64> {
    // SAFETY: all zeros is a `stat`.
    let mut status: libc::stat = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are valid. This is not `fstat`, which the preloaded library answers itself.
    let failed = unsafe { libc::fstatat(fd, c"".as_ptr(), &mut status, libc::AT_EMPTY_PATH) } != 0;
    (!failed && status.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(status.st_ino)
}
