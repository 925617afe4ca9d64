//! Fences, and waiting. One condition variable serves the whole process: waiters are few, and each checks again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use smallvec::{SmallVec, smallvec};

static LOCK: Mutex<()> = Mutex::new(());
static CHANGED: Condvar = Condvar::new();

/// The number of the last job that a queue finished.
#[derive(Debug, Default)]
pub struct Progress(AtomicU64);

impl Progress {
    pub fn finish(&self, sequence: u64) {
        self.0.store(sequence, Ordering::Release);
        super::descriptors::wake_sync_files();
        announce();
    }
}

/// Signals when each of some queues has finished a given job. The default has signalled.
#[derive(Clone, Debug, Default)]
pub struct Fence(SmallVec<[(Arc<Progress>, u64); 1]>);

impl Fence {
    pub fn new(progress: &Arc<Progress>, sequence: u64) -> Self {
        Self(smallvec![(progress.clone(), sequence)])
    }

    pub fn is_signalled(&self) -> bool {
        self.0.iter().all(is_reached)
    }

    /// Makes this fence wait for `other` too.
    pub fn merge(&mut self, other: &Self) {
        for job in other.0.iter().filter(|job| !is_reached(job)) {
            match self.0.iter_mut().find(|own| Arc::ptr_eq(&own.0, &job.0)) {
                Some(own) => own.1 = own.1.max(job.1),
                None => self.0.push(job.clone()),
            }
        }
    }
}

fn is_reached((progress, sequence): &(Arc<Progress>, u64)) -> bool {
    progress.0.load(Ordering::Acquire) >= *sequence
}

/// Wakes every waiter. Call it after changing what one might wait for, with no lock held.
pub fn announce() {
    let _lock = LOCK.lock();
    CHANGED.notify_all();
}

/// Waits until `poll` has an answer, or the monotonic clock reaches `deadline` nanoseconds.
pub fn wait_until<T>(deadline: u64, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let mut lock = LOCK.lock();
    loop {
        let answer = poll();
        let remaining = deadline.saturating_sub(crate::clock::monotonic_nanoseconds());
        if answer.is_some() || remaining == 0 {
            return answer;
        }
        CHANGED.wait_for(&mut lock, Duration::from_nanos(remaining));
    }
}
