//! Sync objects as file descriptors, for other devices and processes.
//!
//! An opaque descriptor names the object itself. A sync file is a snapshot of one pending signal.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use ochre_hw::amdgpu::{
    SyncobjCreate, SyncobjFdToHandle, SyncobjHandleToFd, SyncobjReset, SyncobjTransfer, syncobj_flag,
};

use crate::{Gpu, Point, Result, Timeline, Until};

impl Timeline {
    /// An object with a single state, which is what other drivers expect of a shared fence or binary semaphore.
    /// Its one point has the value zero.
    pub fn binary(gpu: &Arc<Gpu>, signalled: bool) -> Result<Arc<Self>> {
        let flags = if signalled { syncobj_flag::CREATE_SIGNALED } else { 0 };
        Ok(Self::adopt(gpu, gpu.kernel.request(SyncobjCreate { handle: 0, flags })?.handle, true))
    }

    pub fn import(gpu: &Arc<Gpu>, fd: BorrowedFd, is_binary: bool) -> Result<Arc<Self>> {
        let handle = gpu.kernel.request(SyncobjFdToHandle { fd: fd.as_raw_fd(), ..Default::default() })?.handle;
        Ok(Self::adopt(gpu, handle, is_binary))
    }

    /// A binary object that is signalled when the sync file is.
    pub fn import_sync_file(gpu: &Arc<Gpu>, fd: BorrowedFd) -> Result<Arc<Self>> {
        let object = Self::binary(gpu, false)?;
        let flags = syncobj_flag::SYNC_FILE;
        gpu.kernel.request(SyncobjFdToHandle {
            handle: object.handle,
            flags,
            fd: fd.as_raw_fd(),
            ..Default::default()
        })?;
        Ok(object)
    }

    pub fn export(&self) -> Result<OwnedFd> {
        self.descriptor(0)
    }

    /// Moves a binary object's signal into a sync file.
    pub fn take_as_sync_file(self: &Arc<Self>) -> Result<OwnedFd> {
        self.take(|| self.descriptor(syncobj_flag::SYNC_FILE))
    }

    /// Moves a binary object's signal to a point of its own, which later uses of the object cannot disturb.
    pub fn take_as_point(self: &Arc<Self>) -> Result<Point> {
        self.take(|| {
            let point = Point { timeline: Self::new(&self.gpu)?, value: 1 };
            let (source, destination) = (self.handle, point.timeline.handle);
            self.gpu.kernel.request(SyncobjTransfer {
                source,
                destination,
                destination_point: point.value,
                ..Default::default()
            })?;
            point.note_submitted();
            Ok(point)
        })
    }

    /// Makes a binary object unsignalled.
    pub fn reset(&self) -> Result {
        // SAFETY: the pointer has one element.
        unsafe { self.gpu.kernel.call(SyncobjReset { handles: &raw const self.handle as u64, count: 1, pad: 0 }) }
            .map(drop)
    }

    /// The signal must have been submitted to a queue, but the queue may still be about to pass it to the kernel.
    fn take<T>(self: &Arc<Self>, copy: impl FnOnce() -> Result<T>) -> Result<T> {
        self.gpu.wait(&[Point { timeline: self.clone(), value: 0 }], Until::AllSubmitted, u64::MAX)?;
        let copy = copy()?;
        self.reset().map(|()| copy)
    }

    fn descriptor(&self, flags: u32) -> Result<OwnedFd> {
        let fd = self.gpu.kernel.request(SyncobjHandleToFd { handle: self.handle, flags, ..Default::default() })?.fd;
        // SAFETY: the kernel has just opened it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }
}
