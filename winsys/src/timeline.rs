//! Kernel timelines: counters that only rise, which queues and threads signal and wait for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ochre_hw::amdgpu::{
    SyncobjCreate, SyncobjDestroy, SyncobjQuery, SyncobjTimelineSignal, SyncobjTimelineWait, syncobj_flag,
};
use smallvec::SmallVec;

use crate::{Errno, Error, Gpu, Result};

/// How often a long wait looks up to see whether the device has been lost.
const WAIT_SLICE_NS: u64 = 500_000_000;

/// A timeline, which starts at zero. Its three marks spare system calls, and each is at least the next.
pub struct Timeline {
    pub(crate) gpu: Arc<Gpu>,
    pub(crate) handle: u32,
    /// See [`Timeline::binary`]. The marks then mean nothing.
    is_binary: bool,
    /// The highest value that any signal, even one that a queue still holds back, will set.
    pub(crate) promised: AtomicU64,
    /// The highest value whose signal the kernel has been told of.
    submitted: AtomicU64,
    /// The highest value known to have been reached.
    reached: AtomicU64,
}

#[derive(Clone)]
pub struct Point {
    pub timeline: Arc<Timeline>,
    pub value: u64,
}

impl Point {
    pub(crate) fn known_reached(&self) -> bool {
        !self.timeline.is_binary && self.value <= self.timeline.reached.load(Ordering::Acquire)
    }

    pub(crate) fn note_submitted(&self) {
        self.timeline.submitted.fetch_max(self.value, Ordering::Release);
    }

    pub(crate) fn is_submitted(&self) -> bool {
        self.value <= self.timeline.submitted.load(Ordering::Acquire)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    AllReached,
    AnyReached,
    /// The kernel has been told of a signal for each point.
    AllSubmitted,
}

impl Timeline {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Arc<Self>> {
        Ok(Self::adopt(gpu, gpu.kernel.request(SyncobjCreate::default())?.handle, false))
    }

    pub(crate) fn adopt(gpu: &Arc<Gpu>, handle: u32, is_binary: bool) -> Arc<Self> {
        Arc::new(Self {
            gpu: gpu.clone(),
            handle,
            is_binary,
            promised: 0.into(),
            submitted: 0.into(),
            reached: 0.into(),
        })
    }

    pub fn is_binary(&self) -> bool {
        self.is_binary
    }

    pub fn promised(&self) -> u64 {
        self.promised.load(Ordering::Relaxed)
    }

    pub fn value(&self) -> Result<u64> {
        let mut value = 0u64;
        let query =
            SyncobjQuery { handles: &raw const self.handle as u64, points: &raw mut value as u64, count: 1, flags: 0 };
        // SAFETY: each pointer has one element.
        unsafe { self.gpu.kernel.call(query) }?;
        if value > self.reached.load(Ordering::Acquire) {
            self.gpu.check_for_reset()?;
            self.reached.fetch_max(value, Ordering::Release);
        }
        self.gpu.alive().map(|()| value)
    }

    /// Raises the timeline from the CPU.
    pub fn signal(&self, value: u64) -> Result {
        // To the kernel, point zero means a binary object.
        if value > 0 {
            let (handles, points) = (&raw const self.handle as u64, &raw const value as u64);
            // SAFETY: each pointer has one element.
            unsafe { self.gpu.kernel.call(SyncobjTimelineSignal { handles, points, count: 1, flags: 0 }) }?;
            self.promised.fetch_max(value, Ordering::Relaxed);
            self.submitted.fetch_max(value, Ordering::Release);
        }
        Ok(())
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        let _ = self.gpu.kernel.request(SyncobjDestroy { handle: self.handle, pad: 0 });
    }
}

impl Gpu {
    /// Waits, and tells whether the condition came true in time.
    pub fn wait(&self, points: &[Point], until: Until, timeout_ns: u64) -> Result<bool> {
        self.alive()?;
        let (mut handles, mut values) = (SmallVec::<[_; 4]>::new(), SmallVec::<[_; 4]>::new());
        handles.try_reserve(points.len())?;
        values.try_reserve(points.len())?;
        for point in points.iter().filter(|point| !point.known_reached()) {
            handles.push(point.timeline.handle);
            values.push(point.value);
        }
        if handles.is_empty() || (until == Until::AnyReached && handles.len() < points.len()) {
            return Ok(true);
        }
        let request = SyncobjTimelineWait {
            handles: handles.as_ptr() as u64,
            points: values.as_ptr() as u64,
            count: handles.len() as u32,
            flags: syncobj_flag::WAIT_FOR_SUBMIT
                | match until {
                    Until::AllReached => syncobj_flag::WAIT_ALL,
                    Until::AnyReached => 0,
                    Until::AllSubmitted => syncobj_flag::WAIT_ALL | syncobj_flag::WAIT_AVAILABLE,
                },
            ..Default::default()
        };
        let mut limit = clock_ns(libc::CLOCK_MONOTONIC);
        let deadline = limit.saturating_add(timeout_ns);
        loop {
            limit = deadline.min(limit + WAIT_SLICE_NS);
            // SAFETY: both arrays have `count` elements.
            let outcome = unsafe { self.kernel.call(SyncobjTimelineWait { timeout: limit as i64, ..request }) };
            self.check_for_reset()?;
            match outcome {
                Ok(_) => break,
                Err(Error::Refused { errno: Errno(libc::ETIME), .. }) if limit < deadline => {}
                Err(Error::Refused { errno: Errno(libc::ETIME), .. }) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        if until == Until::AllReached {
            points.iter().for_each(|point| _ = point.timeline.reached.fetch_max(point.value, Ordering::Release));
        }
        Ok(true)
    }
}

/// Reads one of the system's clocks.
pub fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
