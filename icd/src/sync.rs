//! Fences and semaphores.
//!
//! Unless it is shared, a binary one is a point on a kernel timeline, and moves on to a new point each time it is used
//! again. Resetting it therefore needs no system call, and a submission that is held back keeps the meaning that it had
//! when the application made it.

use std::os::fd::{BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;

use ash::vk;
use ochre_winsys::{Point, Timeline, Until};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::boundary::In;
use crate::device::Device;
use crate::{Error, Result};

/// A payload, and one that stands in for it until the next reset or wait.
struct Payloads {
    permanent: Point,
    temporary: Option<Point>,
}

impl Payloads {
    fn new(timeline: Arc<Timeline>, value: u64) -> Mutex<Self> {
        Mutex::new(Self { permanent: Point { timeline, value }, temporary: None })
    }

    fn current(&mut self) -> &mut Point {
        self.temporary.as_mut().unwrap_or(&mut self.permanent)
    }

    fn replace(&mut self, payload: Point, temporarily: bool) {
        if temporarily {
            self.temporary = Some(payload);
        } else {
            *self = Self { permanent: payload, temporary: None };
        }
    }

    fn signal_temporarily(&mut self, device: &Device) -> Result {
        let own = &self.permanent.timeline;
        // The application may export a shared one, so that needs an object of its own.
        let timeline = if own.is_binary() { Timeline::binary(&device.gpu, true)? } else { own.clone() };
        self.temporary = Some(Point { timeline, value: 0 });
        Ok(())
    }

    /// Exporting a sync file has the effect of a reset or a wait.
    fn export(&mut self, as_sync_file: bool) -> Result<i32> {
        let timeline = &self.current().timeline;
        let fd = if as_sync_file { timeline.take_as_sync_file() } else { timeline.export() };
        let fd = fd.map_err(Error::from_export)?;
        self.temporary.take_if(|_| as_sync_file);
        Ok(fd.into_raw_fd())
    }
}

/// What a file descriptor holds.
#[derive(Clone, Copy)]
enum Imported {
    Binary,
    Timeline,
    /// The descriptor -1 stands for one that has been signalled.
    SyncFile,
}

impl Imported {
    /// Takes over `fd` if it can be imported.
    fn payload(self, device: &Device, fd: i32) -> Result<Point> {
        // SAFETY: the application must pass an open descriptor.
        let borrowed = (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) });
        let timeline = match (self, borrowed) {
            (Self::Binary, Some(fd)) => Timeline::import(&device.gpu, fd, true),
            (Self::Timeline, Some(fd)) => Timeline::import(&device.gpu, fd, false),
            (Self::SyncFile, Some(fd)) => Timeline::import_sync_file(&device.gpu, fd),
            (Self::SyncFile, None) => Timeline::binary(&device.gpu, true),
            (_, None) => return Err(Error::INVALID_EXTERNAL_HANDLE),
        };
        let payload = Point { timeline: timeline.map_err(Error::from_import)?, value: 0 };
        // SAFETY: a successful import passes the descriptor to the driver.
        drop(borrowed.map(|_| unsafe { OwnedFd::from_raw_fd(fd) }));
        Ok(payload)
    }
}

/// The payload's value is the point that counts as signalled.
pub struct Fence(Mutex<Payloads>);

impl Fence {
    pub fn point(&self) -> Point {
        self.0.lock().current().clone()
    }

    /// Makes the fence signalled until it is reset.
    pub fn signal_temporarily(&self, device: &Device) -> Result {
        self.0.lock().signal_temporarily(device)
    }
}

/// In a binary semaphore, the payload's value is the point of its latest signal.
pub struct Semaphore {
    payloads: Mutex<Payloads>,
    is_binary: bool,
}

impl Semaphore {
    fn timeline_point(&self, value: u64) -> Point {
        Point { timeline: self.payloads.lock().current().timeline.clone(), value }
    }

    /// The point that a queue must wait for. This uses up a binary semaphore's signal.
    pub fn wait_point(&self, value: u64) -> Result<Point> {
        if !self.is_binary {
            return Ok(self.timeline_point(value));
        }
        let mut payloads = self.payloads.lock();
        let point = payloads.temporary.take().unwrap_or_else(|| payloads.permanent.clone());
        Ok(if point.timeline.is_binary() { point.timeline.take_as_point()? } else { point })
    }

    /// Makes a binary semaphore signalled until it is waited for.
    pub fn signal_temporarily(&self, device: &Device) -> Result {
        self.payloads.lock().signal_temporarily(device)
    }

    /// The point that a new signal reaches.
    pub fn signal_point(&self, value: u64) -> Point {
        let mut payloads = self.payloads.lock();
        let point = payloads.current();
        if !point.timeline.is_binary() {
            point.value = if self.is_binary { point.value + 1 } else { value };
        }
        point.clone()
    }
}

fn wait(device: &Device, points: impl Iterator<Item = Point>, all: bool, timeout_ns: u64) -> Result {
    let mut listed = SmallVec::<[Point; 4]>::new();
    listed.try_reserve(points.size_hint().1.unwrap_or(0))?;
    points.for_each(|point| listed.push(point));
    let until = if all { Until::AllReached } else { Until::AnyReached };
    if device.gpu.wait(&listed, until, timeout_ns)? { Ok(()) } else { Err(Error::TIMEOUT) }
}

/// `vkCreateFence`
pub fn create_fence(device: &Device, info: In<vk::FenceCreateInfo>) -> Result<Fence> {
    let signalled = info.flags.contains(vk::FenceCreateFlags::SIGNALED);
    Ok(Fence(match info.next::<vk::ExportFenceCreateInfo>().filter(|export| !export.handle_types.is_empty()) {
        Some(_) => Payloads::new(Timeline::binary(&device.gpu, signalled)?, 0),
        None => Payloads::new(Timeline::new(&device.gpu)?, (!signalled).into()),
    }))
}

/// `vkResetFences`
pub fn reset_fences(_: &Device, fences: In<[vk::Fence]>) -> Result {
    for fence in fences.objects().flatten() {
        let Payloads { permanent, temporary } = &mut *fence.0.lock();
        *temporary = None;
        if permanent.timeline.is_binary() {
            permanent.timeline.reset()?;
        } else {
            // Another thread may be waiting on a fence that is already unsignalled, so its point must not move.
            permanent.value = permanent.timeline.promised() + 1;
        }
    }
    Ok(())
}

/// `vkGetFenceStatus`
pub fn fence_status(device: &Device, fence: &Fence) -> Result {
    if device.gpu.wait(&[fence.point()], Until::AllReached, 0)? { Ok(()) } else { Err(Error::NOT_READY) }
}

/// `vkWaitForFences`
pub fn wait_for_fences(device: &Device, fences: In<[vk::Fence]>, all: bool, timeout_ns: u64) -> Result {
    wait(device, fences.objects().flatten().map(Fence::point), all, timeout_ns)
}

/// `vkImportFenceFdKHR`
pub fn import_fence(device: &Device, info: In<vk::ImportFenceFdInfoKHR>) -> Result {
    let kind = match info.handle_type {
        vk::ExternalFenceHandleTypeFlags::SYNC_FD => Imported::SyncFile,
        _ => Imported::Binary,
    };
    let payload = kind.payload(device, info.fd)?;
    info.fence().0.lock().replace(payload, info.flags.contains(vk::FenceImportFlags::TEMPORARY));
    Ok(())
}

/// `vkGetFenceFdKHR`
pub fn export_fence(_: &Device, info: In<vk::FenceGetFdInfoKHR>, fd: &mut i32) -> Result {
    *fd = info.fence().0.lock().export(info.handle_type == vk::ExternalFenceHandleTypeFlags::SYNC_FD)?;
    Ok(())
}

/// `vkCreateSemaphore`
pub fn create_semaphore(device: &Device, info: In<vk::SemaphoreCreateInfo>) -> Result<Semaphore> {
    let counter =
        info.next::<vk::SemaphoreTypeCreateInfo>().filter(|it| it.semaphore_type == vk::SemaphoreType::TIMELINE);
    let is_shared = info.next::<vk::ExportSemaphoreCreateInfo>().is_some_and(|export| !export.handle_types.is_empty());
    let timeline =
        if is_shared && counter.is_none() { Timeline::binary(&device.gpu, false) } else { Timeline::new(&device.gpu) }?;
    timeline.signal(counter.map_or(0, |counter| counter.initial_value))?;
    Ok(Semaphore { payloads: Payloads::new(timeline, 0), is_binary: counter.is_none() })
}

/// `vkGetSemaphoreCounterValue`
pub fn semaphore_value(_: &Device, semaphore: &Semaphore, value: &mut u64) -> Result {
    *value = semaphore.timeline_point(0).timeline.value()?;
    Ok(())
}

/// `vkSignalSemaphore`
pub fn signal_semaphore(_: &Device, info: In<vk::SemaphoreSignalInfo>) -> Result {
    Ok(info.semaphore().timeline_point(0).timeline.signal(info.value)?)
}

/// `vkWaitSemaphores`
pub fn wait_semaphores(device: &Device, info: In<vk::SemaphoreWaitInfo>, timeout_ns: u64) -> Result {
    let points = info.semaphores().objects().flatten().zip(info.values()).map(|(it, &value)| it.timeline_point(value));
    wait(device, points, !info.flags.contains(vk::SemaphoreWaitFlags::ANY), timeout_ns)
}

/// `vkImportSemaphoreFdKHR`
pub fn import_semaphore(device: &Device, info: In<vk::ImportSemaphoreFdInfoKHR>) -> Result {
    let Semaphore { payloads, is_binary } = info.semaphore();
    let kind = match info.handle_type {
        vk::ExternalSemaphoreHandleTypeFlags::SYNC_FD => Imported::SyncFile,
        _ if *is_binary => Imported::Binary,
        _ => Imported::Timeline,
    };
    let payload = kind.payload(device, info.fd)?;
    payloads.lock().replace(payload, info.flags.contains(vk::SemaphoreImportFlags::TEMPORARY));
    Ok(())
}

/// `vkGetSemaphoreFdKHR`
pub fn export_semaphore(_: &Device, info: In<vk::SemaphoreGetFdInfoKHR>, fd: &mut i32) -> Result {
    *fd = info.semaphore().payloads.lock().export(info.handle_type == vk::ExternalSemaphoreHandleTypeFlags::SYNC_FD)?;
    Ok(())
}
