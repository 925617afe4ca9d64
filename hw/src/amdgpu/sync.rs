//! DRM sync objects. `handles` points to `u32` values and `points` to `u64` values. Timeouts are absolute times on the
//! monotonic clock, in nanoseconds; a wait that reaches one fails with `ETIME`.

use super::abi;

pub mod syncobj_flag {
    /// For `SyncobjCreate`.
    pub const CREATE_SIGNALED: u32 = 1 << 0;
    /// For the fd calls: carry the current fence as a sync file, not the object.
    pub const SYNC_FILE: u32 = 1 << 0;
    /// For the fd calls, with `SYNC_FILE`: use `point`.
    pub const FD_TIMELINE: u32 = 1 << 1;
    pub const WAIT_ALL: u32 = 1 << 0;
    /// Wait for a fence to be attached, where otherwise there being none is `EINVAL`.
    pub const WAIT_FOR_SUBMIT: u32 = 1 << 1;
    /// Wait only for a fence to be attached.
    pub const WAIT_AVAILABLE: u32 = 1 << 2;
    /// Only a hint, of when the wait should end.
    pub const WAIT_DEADLINE: u32 = 1 << 3;
    /// For `SyncobjQuery`: the last point attached, not the last signalled.
    pub const QUERY_LAST_SUBMITTED: u32 = 1 << 0;
}

abi! {
    SyncobjCreate = RW 0xbf { handle: u32, flags: u32 }
    SyncobjDestroy = RW 0xc0 { handle: u32, pad: u32 }
    SyncobjHandleToFd = RW 0xc1 { handle: u32, flags: u32, fd: i32, pad: u32, point: u64 }
    SyncobjFdToHandle = RW 0xc2 { handle: u32, flags: u32, fd: i32, pad: u32, point: u64 }
    SyncobjWait = RW 0xc3 { handles: u64, timeout: i64, count: u32, flags: u32, first_signaled: u32, pad: u32 }
    SyncobjReset = RW 0xc4 { handles: u64, count: u32, pad: u32 }
    SyncobjSignal = RW 0xc5 { handles: u64, count: u32, pad: u32 }
    SyncobjTimelineWait = RW 0xca {
        handles: u64, points: u64, timeout: i64, count: u32, flags: u32, first_signaled: u32, pad: u32,
    }
    SyncobjQuery = RW 0xcb { handles: u64, points: u64, count: u32, flags: u32 }
    SyncobjTransfer = RW 0xcc { source: u32, destination: u32, source_point: u64, destination_point: u64, flags: u32, pad: u32 }
    SyncobjTimelineSignal = RW 0xcd { handles: u64, points: u64, count: u32, flags: u32 }
}
