//! Fences and semaphores. All of them are points on kernel timelines.
//!
//! A binary object moves on to a new point each time it is used again. Resetting one therefore needs no system call, and
//! a submission that is held back keeps the meaning that it had when the application made it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk;
use ochre_winsys::{Point, Timeline, Until};
use smallvec::SmallVec;

use crate::boundary::In;
use crate::device::Device;
use crate::{Error, Result};

pub struct Fence {
    timeline: Arc<Timeline>,
    /// The point that counts as signalled.
    point: AtomicU64,
}

impl Fence {
    pub fn point(&self) -> Point {
        Point { timeline: self.timeline.clone(), value: self.point.load(Relaxed) }
    }
}

pub struct Semaphore {
    timeline: Arc<Timeline>,
    /// For a binary semaphore, the point of its latest signal operation.
    latest: Option<AtomicU64>,
}

impl Semaphore {
    /// The point that a wait for `value` waits for.
    pub fn wait_point(&self, value: u64) -> Point {
        Point {
            timeline: self.timeline.clone(),
            value: self.latest.as_ref().map_or(value, |latest| latest.load(Relaxed)),
        }
    }

    /// The point that a new signal of `value` reaches.
    pub fn signal_point(&self, value: u64) -> Point {
        let value = self.latest.as_ref().map_or(value, |latest| latest.fetch_add(1, Relaxed) + 1);
        Point { timeline: self.timeline.clone(), value }
    }
}

fn wait(device: &Device, points: impl Iterator<Item = Point>, all: bool, timeout_ns: u64) -> Result {
    let points: SmallVec<[Point; 4]> = points.collect();
    let until = if all { Until::AllReached } else { Until::AnyReached };
    if device.gpu.wait(&points, until, timeout_ns)? { Ok(()) } else { Err(Error::TIMEOUT) }
}

/// `vkCreateFence`
pub fn create_fence(device: &Device, info: In<vk::FenceCreateInfo>) -> Result<Fence> {
    let point = if info.flags.contains(vk::FenceCreateFlags::SIGNALED) { 0 } else { 1 };
    Ok(Fence { timeline: Timeline::new(&device.gpu)?, point: AtomicU64::new(point) })
}

/// `vkResetFences`
pub fn reset_fences(_: &Device, fences: In<[vk::Fence]>) -> Result {
    for fence in fences.objects().flatten() {
        // Another thread may be waiting on a fence that is already unsignalled, so its point must not move.
        fence.point.store(fence.timeline.promised() + 1, Relaxed);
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

/// `vkCreateSemaphore`
pub fn create_semaphore(device: &Device, info: In<vk::SemaphoreCreateInfo>) -> Result<Semaphore> {
    let timeline = Timeline::new(&device.gpu)?;
    match info.next::<vk::SemaphoreTypeCreateInfo>().filter(|it| it.semaphore_type == vk::SemaphoreType::TIMELINE) {
        Some(kind) => {
            timeline.signal(kind.initial_value)?;
            Ok(Semaphore { timeline, latest: None })
        }
        None => Ok(Semaphore { timeline, latest: Some(AtomicU64::new(0)) }),
    }
}

/// `vkGetSemaphoreCounterValue`
pub fn semaphore_value(_: &Device, semaphore: &Semaphore, value: &mut u64) -> Result {
    *value = semaphore.timeline.value()?;
    Ok(())
}

/// `vkSignalSemaphore`
pub fn signal_semaphore(_: &Device, info: In<vk::SemaphoreSignalInfo>) -> Result {
    Ok(info.semaphore().timeline.signal(info.value)?)
}

/// `vkWaitSemaphores`
pub fn wait_semaphores(device: &Device, info: In<vk::SemaphoreWaitInfo>, timeout_ns: u64) -> Result {
    let points = info.semaphores().objects().flatten().zip(info.values()).map(|(it, &value)| it.wait_point(value));
    wait(device, points, !info.flags.contains(vk::SemaphoreWaitFlags::ANY), timeout_ns)
}
