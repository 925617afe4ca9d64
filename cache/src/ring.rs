//! A map from keys to bytes in one file of bounded size, which any number of processes can share.
//!
//! The file is a head, an index and a log. The log is a ring in which new values overwrite the oldest, so nothing is
//! ever scanned, deleted or left behind. The head and the index count in positions, which go on rising as it wraps.
//!
//! **A value that comes back may be wrong, and the caller must check it.** In return there is no lock between
//! processes and no sync: a write that is cut short or raced spoils a value or two, and never the map. The file is
//! not mapped, as a full disk or a truncation would then raise a signal in the application.

use std::io;
use std::os::unix::fs::FileExt;

use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;

use crate::Key;

pub const MIN_CAPACITY: u64 = 64 << 10;
/// The index has a slot for every so many bytes of the file, which is less than a typical value.
const BYTES_PER_SLOT: u64 = 2048;
const INDEX_AT: u64 = size_of::<Bucket>() as u64;

/// Keeps this process's threads from choosing the same room or slot. Each device has its own ring on the one file.
static WRITER: Mutex<()> = Mutex::new(());

type Bucket = [Slot; 16];

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Slot {
    position: u64,
    /// A part of the key.
    tag: u32,
    /// Zero if the slot is free.
    bytes: u32,
}

pub struct Ring<F> {
    file: F,
    buckets: u64,
    log_at: u64,
    log_bytes: u64,
}

pub struct Found {
    pub value: Vec<u8>,
    /// It is in the quarter of the log that will be overwritten next.
    pub is_old: bool,
}

impl<F: FileExt> Ring<F> {
    /// An empty file is an empty map. It never grows beyond `capacity`, which is at least [`MIN_CAPACITY`].
    pub fn new(file: F, capacity: u64) -> Self {
        let buckets = capacity / BYTES_PER_SLOT / Bucket::zeroed().len() as u64;
        let log_at = INDEX_AT + buckets * size_of::<Bucket>() as u64;
        Self { file, buckets, log_at, log_bytes: capacity - log_at }
    }

    pub fn get(&self, key: &Key) -> io::Result<Option<Found>> {
        let (bucket_at, tag) = self.place(key);
        let bucket: Bucket = self.read(bucket_at)?;
        let Some(slot) = bucket.iter().find(|slot| slot.tag == tag && self.can_hold(slot.bytes as usize)) else {
            return Ok(None);
        };
        // A damaged slot can claim a quarter of the file.
        let mut value = Vec::new();
        value.try_reserve_exact(slot.bytes as usize)?;
        value.resize(slot.bytes as usize, 0);
        self.file.read_exact_at(&mut value, self.offset(slot.position))?;
        let age = self.read::<u64>(0)?.wrapping_sub(slot.position);
        Ok(Some(Found { value, is_old: age > self.log_bytes / 4 * 3 }))
    }

    /// A value that would push out a quarter of the others is not kept.
    pub fn insert(&self, key: &Key, value: &[u8]) -> io::Result<()> {
        if !self.can_hold(value.len()) {
            return Ok(());
        }
        let _turn = WRITER.lock();
        let position = self.reserve(value.len() as u64)?;
        self.file.write_all_at(value, self.offset(position))?;

        let (bucket_at, tag) = self.place(key);
        let bucket: Bucket = self.read(bucket_at)?;
        let dispensability = |slot: &Slot| (slot.bytes == 0, position.wrapping_sub(slot.position));
        // Damage or a race can give several slots one tag, and `get` finds the first.
        let own = bucket.iter().position(|slot| slot.tag == tag);
        let spare = || (0..bucket.len()).rev().max_by_key(|&index| dispensability(&bucket[index]));
        let index = own.or_else(spare).unwrap_or_default();
        let slot = Slot { position, tag, bytes: value.len() as u32 };
        self.file.write_all_at(bytemuck::bytes_of(&slot), bucket_at + (index * size_of::<Slot>()) as u64)
    }

    /// Moves the head past room that does not straddle the end of the log, and returns where that starts.
    fn reserve(&self, bytes: u64) -> io::Result<u64> {
        // A damaged head could be about to overflow.
        let head = Some(self.read::<u64>(0)?).filter(|&head| head < u64::MAX / 2).unwrap_or(0);
        let fits = head % self.log_bytes + bytes <= self.log_bytes;
        let position = if fits { head } else { head.next_multiple_of(self.log_bytes) };
        self.file.write_all_at(&(position + bytes).to_ne_bytes(), 0)?;
        Ok(position)
    }

    fn can_hold(&self, bytes: usize) -> bool {
        (1..=(self.log_bytes / 4).min(u32::MAX.into())).contains(&(bytes as u64))
    }

    /// The offset of a key's bucket, and its tag.
    fn place(&self, key: &Key) -> (u64, u32) {
        let [number, tag, ..]: [u64; 4] = bytemuck::cast(*key);
        (INDEX_AT + number % self.buckets * size_of::<Bucket>() as u64, tag as u32)
    }

    fn offset(&self, position: u64) -> u64 {
        self.log_at + position % self.log_bytes
    }

    /// What lies beyond the end of the file is zero.
    fn read<T: Pod>(&self, offset: u64) -> io::Result<T> {
        let mut value = T::zeroed();
        self.file.read_at(bytemuck::bytes_of_mut(&mut value), offset)?;
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::sync::Barrier;

    use super::*;

    /// A file that takes only so many more bytes, like one on a full disk or of a process that is about to be killed.
    struct Failing {
        bytes: RefCell<Vec<u8>>,
        allowance: Cell<usize>,
    }

    impl FileExt for Failing {
        fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
            io::Read::read(&mut self.bytes.borrow().get(offset as usize..).unwrap_or_default(), buffer)
        }

        fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
            let (mut bytes, count) = (self.bytes.borrow_mut(), buffer.len().min(self.allowance.get()));
            let length = bytes.len().max(offset as usize + count);
            bytes.resize(length, 0);
            bytes[offset as usize..][..count].copy_from_slice(&buffer[..count]);
            self.allowance.update(|left| left - count);
            Ok(count)
        }
    }

    /// A file that lets other threads run before each write.
    struct Shared<'a>(&'a Mutex<Failing>);

    impl FileExt for Shared<'_> {
        fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
            self.0.lock().read_at(buffer, offset)
        }

        fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
            std::thread::yield_now();
            self.0.lock().write_at(buffer, offset)
        }
    }

    fn ring(bytes: Vec<u8>) -> Ring<Failing> {
        Ring::new(Failing { bytes: bytes.into(), allowance: usize::MAX.into() }, MIN_CAPACITY)
    }

    /// A key and its value.
    fn item(seed: u64, bytes: usize) -> (Key, Vec<u8>) {
        let (mut random, mut key, mut value) = (fastrand::Rng::with_seed(seed), Key::default(), vec![0; bytes]);
        random.fill(&mut key);
        random.fill(&mut value);
        (key, value)
    }

    fn holds(ring: &Ring<impl FileExt>, (key, value): &(Key, Vec<u8>)) -> bool {
        ring.get(key).is_ok_and(|found| found.is_some_and(|found| found.value == *value))
    }

    #[test]
    fn from_any_contents_the_newest_values_are_kept_within_the_capacity() {
        let mut random = fastrand::Rng::with_seed(1);
        for contents in [Vec::new(), vec![0xff; MIN_CAPACITY as usize], item(0, MIN_CAPACITY as usize).1] {
            let ring = ring(contents);
            let items = Vec::from_iter((1..300).map(|seed| item(seed, random.usize(1..5000))));
            for (count, (key, value)) in items.iter().enumerate() {
                ring.insert(key, value).unwrap();
                assert!(items[count.saturating_sub(10)..=count].iter().all(|item| holds(&ring, item)), "{count}");
            }
            assert!(ring.file.bytes.borrow().len() as u64 <= MIN_CAPACITY && !holds(&ring, &items[0]));
        }
    }

    #[test]
    fn threads_lose_no_value_whether_or_not_they_share_a_ring() {
        for (round, ring_count) in (0..100).zip([1, 4].into_iter().cycle()) {
            // No more than one bucket takes, so that nothing has to make room.
            let items = Vec::from_iter((0..16).map(|index| item(round * 16 + index, 100)));
            let (file, start) = (Mutex::new(ring(Vec::new()).file), Barrier::new(4));
            let rings = Vec::from_iter((0..ring_count).map(|_| Ring::new(Shared(&file), MIN_CAPACITY)));
            std::thread::scope(|scope| {
                for (share, ring) in items.chunks(4).zip(rings.iter().cycle()) {
                    scope.spawn(|| {
                        start.wait();
                        share.iter().for_each(|(key, value)| ring.insert(key, value).unwrap());
                    });
                }
            });
            assert!(items.iter().all(|item| holds(&rings[0], item)), "round {round}");
        }
    }

    #[test]
    fn a_value_is_found_although_older_slots_have_its_tag() {
        let (ring, item) = (ring(Vec::new()), item(1, 100));
        let (bucket_at, tag) = ring.place(&item.0);
        let slots = [2, 1].map(|position| Slot { position, tag, bytes: 1 });
        ring.file.write_all_at(bytemuck::bytes_of(&slots), bucket_at).unwrap();
        ring.file.write_all_at(&1000u64.to_ne_bytes(), 0).unwrap();
        ring.insert(&item.0, &item.1).unwrap();
        assert!(holds(&ring, &item));
    }

    #[test]
    fn a_write_that_stops_at_any_byte_harms_no_other_value_and_can_be_repeated() {
        let [earlier, cut, later] = [1, 2, 3].map(|seed| item(seed, 100));
        for allowance in 0..size_of::<u64>() + cut.1.len() + size_of::<Slot>() {
            let ring = ring(Vec::new());
            ring.insert(&earlier.0, &earlier.1).unwrap();
            ring.file.allowance.set(allowance);
            assert!(ring.insert(&cut.0, &cut.1).is_err());
            ring.file.allowance.set(usize::MAX);
            [&later, &cut].iter().for_each(|(key, value)| ring.insert(key, value).unwrap());
            assert!([&earlier, &cut, &later].iter().all(|item| holds(&ring, item)), "after {allowance} bytes");
        }
    }
}
