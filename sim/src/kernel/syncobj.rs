//! DRM sync objects. A binary object is a timeline whose only point is 0.

use std::cell::Cell;
use std::collections::VecDeque;
use std::os::fd::IntoRawFd;
use std::sync::Arc;

use ochre_hw::amdgpu::*;
use parking_lot::Mutex;

use super::descriptors::{self, Object};
use super::errno::{require, require_known_flags};
use super::fence::{self, Fence};
use super::{Device, Errno, Result, User};
use crate::clock;

/// How long the kernel lets a submission or a transfer wait for a point to be attached.
const SUBMIT_TIMEOUT_NANOSECONDS: u64 = 5_000_000_000;

const WAIT_FLAGS: u32 = syncobj_flag::WAIT_ALL | syncobj_flag::WAIT_FOR_SUBMIT | syncobj_flag::WAIT_DEADLINE;

/// A thread that has asked this often in a row whether the same work is done is spinning, on a core that the work needs.
const SPINNING_POLLS: u32 = 16;
/// How long each of its further polls may sleep. The work's end wakes it at once.
const SPINNING_NAP_NANOSECONDS: u64 = 1_000_000;

#[derive(Default)]
pub struct Syncobj {
    /// In rising order. Each fence includes those before it.
    points: Mutex<VecDeque<(u64, Fence)>>,
}

impl Syncobj {
    /// Adds a point or, for point 0, replaces the whole timeline.
    pub fn attach(&self, mut point: u64, mut fence: Fence) {
        let mut points = self.points.lock();
        if point == 0 {
            points.clear();
        }
        if let Some((last_point, last_fence)) = points.back() {
            point = point.max(*last_point);
            fence.merge(last_fence);
        }
        points.push_back((point, fence));
        while points.get(1).is_some_and(|(_, fence)| fence.is_signalled()) {
            points.pop_front();
        }
        drop(points);
        fence::announce();
    }

    fn fence(&self, point: u64) -> Option<Fence> {
        let points = self.points.lock();
        let found = if point == 0 { points.back() } else { points.iter().find(|(own, _)| *own >= point) };
        found.map(|(_, fence)| fence.clone())
    }
}

impl Device {
    /// The fence of a point, which must have been attached unless `flags` says to wait for that.
    pub(super) fn fence_of(&self, handle: u32, point: u64, flags: u32) -> Result<Fence> {
        let syncobj = self.syncobjs.get(handle)?;
        require_known_flags(flags, syncobj_flag::WAIT_FOR_SUBMIT, "a dependency")?;
        if flags & syncobj_flag::WAIT_FOR_SUBMIT == 0 {
            let missing =
                || Errno::INVALID.because(format_args!("sync object {handle} has no fence for point {point}"));
            return syncobj.fence(point).ok_or_else(missing);
        }
        let deadline = clock::monotonic_nanoseconds() + SUBMIT_TIMEOUT_NANOSECONDS;
        fence::wait_until(deadline, || syncobj.fence(point)).ok_or(Errno(libc::ETIME))
    }

    fn syncobj_points(&self, handles: u64, points: u64, count: u32, user: User) -> Result<Vec<(Arc<Syncobj>, u64)>> {
        require!(count > 0, "a sync object call names no objects");
        let handles = user.read_array::<u32>(handles, count)?;
        let points = if points == 0 { vec![0; handles.len()] } else { user.read_array(points, count)? };
        handles.into_iter().zip(points).map(|(handle, point)| Ok((self.syncobjs.get(handle)?, point))).collect()
    }

    pub(super) fn syncobj_create(&self, args: &mut SyncobjCreate, _: User) -> Result<()> {
        require_known_flags(args.flags, syncobj_flag::CREATE_SIGNALED, "a new sync object")?;
        let syncobj = Arc::new(Syncobj::default());
        if args.flags & syncobj_flag::CREATE_SIGNALED != 0 {
            syncobj.attach(0, Fence::default());
        }
        args.handle = self.syncobjs.insert(syncobj);
        Ok(())
    }

    pub(super) fn syncobj_destroy(&self, args: &mut SyncobjDestroy, _: User) -> Result<()> {
        require_no_padding(args.pad)?;
        self.syncobjs.remove(args.handle).map(drop)
    }

    pub(super) fn syncobj_export(&self, args: &mut SyncobjHandleToFd, _: User) -> Result<()> {
        let point = point_of_file(args.flags, args.pad, args.point)?;
        let object = if args.flags & syncobj_flag::SYNC_FILE != 0 {
            Object::SyncFile(self.fence_of(args.handle, point, 0)?)
        } else {
            Object::Syncobj(self.syncobjs.get(args.handle)?)
        };
        args.fd = descriptors::create(object)?.into_raw_fd();
        Ok(())
    }

    pub(super) fn syncobj_import(&self, args: &mut SyncobjFdToHandle, _: User) -> Result<()> {
        let point = point_of_file(args.flags, args.pad, args.point)?;
        match (descriptors::find(args.fd), args.flags & syncobj_flag::SYNC_FILE != 0) {
            (Some(Object::Syncobj(syncobj)), false) => args.handle = self.syncobjs.insert(syncobj),
            (Some(Object::SyncFile(fence)), true) => self.syncobjs.get(args.handle)?.attach(point, fence),
            _ => return Err(Errno::INVALID.because("only sync objects and files made in this process can be imported")),
        }
        Ok(())
    }

    pub(super) fn syncobj_wait(&self, args: &mut SyncobjWait, user: User) -> Result<()> {
        let SyncobjWait { handles, timeout, count, flags, .. } = *args;
        require_known_flags(flags, WAIT_FLAGS, "a wait")?;
        let mut timeline = SyncobjTimelineWait { handles, timeout, count, flags, ..Default::default() };
        self.syncobj_timeline_wait(&mut timeline, user).map(|()| args.first_signaled = timeline.first_signaled)
    }

    pub(super) fn syncobj_timeline_wait(&self, args: &mut SyncobjTimelineWait, user: User) -> Result<()> {
        require_known_flags(args.flags, WAIT_FLAGS | syncobj_flag::WAIT_AVAILABLE, "a wait")?;
        if args.count == 0 {
            return Ok(());
        }
        let has = |flag| args.flags & flag != 0;
        let wanted = self.syncobj_points(args.handles, args.points, args.count, user)?;
        // A fence, once seen, is the one waited for, even if the object is then reset.
        let mut fences: Vec<_> = wanted.iter().map(|(syncobj, point)| syncobj.fence(*point)).collect();
        if !has(syncobj_flag::WAIT_FOR_SUBMIT | syncobj_flag::WAIT_AVAILABLE) && fences.iter().any(Option::is_none) {
            return Err(Errno::INVALID);
        }
        let is_done = |fence: &Option<Fence>| {
            fence.as_ref().is_some_and(|fence| has(syncobj_flag::WAIT_AVAILABLE) || fence.is_signalled())
        };
        let mut deadline = args.timeout.max(0) as u64;
        if let ([(syncobj, point)], [fence @ Some(_)]) = (&wanted[..], &fences[..])
            && is_spinning((!is_done(fence)).then_some((Arc::as_ptr(syncobj), *point)))
        {
            deadline = deadline.max(clock::monotonic_nanoseconds() + SPINNING_NAP_NANOSECONDS);
        }
        let first = fence::wait_until(deadline, || {
            for (fence, (syncobj, point)) in fences.iter_mut().zip(&wanted).filter(|(fence, _)| fence.is_none()) {
                *fence = syncobj.fence(*point);
            }
            fences.iter().position(is_done).filter(|_| !has(syncobj_flag::WAIT_ALL) || fences.iter().all(is_done))
        });
        args.first_signaled = first.ok_or(Errno(libc::ETIME))? as u32;
        Ok(())
    }

    pub(super) fn syncobj_reset(&self, args: &mut SyncobjReset, user: User) -> Result<()> {
        require_no_padding(args.pad)?;
        for (syncobj, _) in self.syncobj_points(args.handles, 0, args.count, user)? {
            syncobj.points.lock().clear();
        }
        Ok(())
    }

    pub(super) fn syncobj_signal(&self, args: &mut SyncobjSignal, user: User) -> Result<()> {
        require_no_padding(args.pad)?;
        let mut timeline = SyncobjTimelineSignal { handles: args.handles, count: args.count, ..Default::default() };
        self.syncobj_timeline_signal(&mut timeline, user)
    }

    pub(super) fn syncobj_timeline_signal(&self, args: &mut SyncobjTimelineSignal, user: User) -> Result<()> {
        require_known_flags(args.flags, 0, "a signal")?;
        for (syncobj, point) in self.syncobj_points(args.handles, args.points, args.count, user)? {
            syncobj.attach(point, Fence::default());
        }
        Ok(())
    }

    pub(super) fn syncobj_query(&self, args: &mut SyncobjQuery, user: User) -> Result<()> {
        require_known_flags(args.flags, syncobj_flag::QUERY_LAST_SUBMITTED, "a query")?;
        let submitted = args.flags & syncobj_flag::QUERY_LAST_SUBMITTED != 0;
        let value = |(syncobj, _): &(Arc<Syncobj>, u64)| {
            let points = syncobj.points.lock();
            points.iter().rfind(|(_, fence)| submitted || fence.is_signalled()).map_or(0, |(point, _)| *point)
        };
        let values: Vec<u64> = self.syncobj_points(args.handles, 0, args.count, user)?.iter().map(value).collect();
        user.write(args.points, usize::MAX, bytemuck::cast_slice(&values))
    }

    pub(super) fn syncobj_transfer(&self, args: &mut SyncobjTransfer, _: User) -> Result<()> {
        require_no_padding(args.pad)?;
        let fence = self.fence_of(args.source, args.source_point, args.flags)?;
        self.syncobjs.get(args.destination).map(|syncobj| syncobj.attach(args.destination_point, fence))
    }
}

/// Notes the unfinished point that this thread asks about, if any.
fn is_spinning(unfinished: Option<(*const Syncobj, u64)>) -> bool {
    thread_local! {
        static LAST: Cell<Option<(*const Syncobj, u64)>> = const { Cell::new(None) };
        static POLLS: Cell<u32> = const { Cell::new(0) };
    }
    let is_repeat = LAST.replace(unfinished) == unfinished && unfinished.is_some();
    POLLS.set(if is_repeat { POLLS.get().saturating_add(1) } else { 0 });
    POLLS.get() >= SPINNING_POLLS
}

fn require_no_padding(padding: u32) -> Result<()> {
    require!(padding == 0, "the padding of a sync object call is not zero");
    Ok(())
}

/// Checks the arguments of an export or an import.
fn point_of_file(flags: u32, padding: u32, point: u64) -> Result<u64> {
    require_no_padding(padding)?;
    require_known_flags(flags, syncobj_flag::SYNC_FILE | syncobj_flag::FD_TIMELINE, "a sync object's descriptor")?;
    require!(point == 0 || flags & syncobj_flag::SYNC_FILE != 0, "only a sync file can stand for a point");
    Ok(if flags & syncobj_flag::FD_TIMELINE != 0 { point } else { 0 })
}
