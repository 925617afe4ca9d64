//! The stores that a wave has not handed over yet, and the maps of those that have been.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use rangemap::RangeMap;

/// Issuing stalls while a counter is at this value.
const MOST_IN_FLIGHT: u64 = 63;
/// Beyond this many, a queue or a map forgets stores. That can hide a fault, but cannot make one.
pub const MOST_KEPT: usize = 1 << 16;

#[derive(Clone)]
pub struct Store {
    pub bytes: Range<u64>,
    pub wave: usize,
    pub instruction: u64,
    pub is_atomic: bool,
}

/// One wave's stores under one counter, each with the number of its instruction among those that count there.
#[derive(Default)]
pub struct Queue {
    stores: VecDeque<(u64, Store)>,
    issued: u64,
    /// The instructions up to these have reached their unit, and have finished.
    pub sent: u64,
    pub finished: u64,
}

impl Queue {
    pub fn clear(&mut self) {
        self.stores.clear();
        (self.issued, self.sent, self.finished) = (0, 0, 0);
    }

    #[inline]
    pub fn wait(&mut self, count: u64, has_sent: bool) {
        self.finished = self.finished.max(self.issued.saturating_sub(count));
        self.sent = if has_sent { self.issued } else { self.sent.max(self.finished) };
    }

    #[inline]
    pub fn issue(&mut self) {
        self.issued += 1;
        self.wait(MOST_IN_FLIGHT, false);
    }

    /// Adds a part of the latest instruction.
    #[inline]
    pub fn push(&mut self, store: Store) {
        if self.stores.len() == MOST_KEPT {
            self.stores.pop_front();
        }
        self.stores.push_back((self.issued, store));
    }

    pub fn is_empty(&self) -> bool {
        self.stores.is_empty()
    }

    fn count_up_to(&self, number: u64) -> usize {
        self.stores.partition_point(|&(own, _)| own <= number)
    }

    pub fn take_up_to(&mut self, number: u64) -> impl Iterator<Item = Store> {
        self.stores.drain(..self.count_up_to(number)).map(|(_, store)| store)
    }

    /// Those that came after `seen`, which then stands for all.
    pub fn unseen(&self, seen: &mut u64) -> impl Iterator<Item = &Store> + use<'_> {
        self.stores.range(self.count_up_to(std::mem::replace(seen, self.issued))..).map(|(_, store)| store)
    }
}

/// How some bytes were handed to other waves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handover {
    pub group: u64,
    pub wave: usize,
    pub instruction: u64,
    pub is_atomic: bool,
    /// The store had not been waited for.
    pub is_early: bool,
    /// By [`Published::tick`].
    pub time: u64,
}

/// The latest handover of each byte.
#[derive(Default)]
pub struct Handovers(RangeMap<u64, Handover>);

impl Handovers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn insert(&mut self, store: &Store, group: u64, time: u64, is_early: bool) {
        let &Store { ref bytes, wave, instruction, is_atomic } = store;
        self.set(bytes.clone(), Handover { group, wave, instruction, is_atomic, is_early, time });
    }

    pub fn set(&mut self, bytes: Range<u64>, handover: Handover) {
        if self.0.len() >= MOST_KEPT {
            self.clear();
        }
        self.0.insert(bytes, handover);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Range<u64>, &Handover)> {
        self.0.iter()
    }

    pub fn remove(&mut self, bytes: &Range<u64>) {
        if self.0.overlaps(bytes) {
            self.0.remove(bytes.clone());
        }
    }

    /// Those of any of `bytes`, each with the first such address.
    pub fn of<'a>(&'a self, bytes: &'a Range<u64>) -> impl Iterator<Item = (u64, &'a Handover)> {
        self.0.overlapping(bytes).map(|(own, handover)| (own.start.max(bytes.start), handover))
    }
}

/// What the workgroups of one launch have handed to each other. Threads share it.
#[derive(Default)]
pub struct Published {
    handovers: Mutex<Handovers>,
    is_used: AtomicBool,
    time: AtomicU64,
}

impl Published {
    /// A time after all that came before.
    pub fn tick(&self) -> u64 {
        self.time.fetch_add(1, Ordering::SeqCst) + 1
    }

    #[inline]
    pub fn is_used(&self) -> bool {
        self.is_used.load(Ordering::SeqCst)
    }

    pub fn lock(&self) -> MutexGuard<'_, Handovers> {
        self.is_used.store(true, Ordering::SeqCst);
        self.handovers.lock()
    }
}
