//! A best-fit allocator of ranges of numbers, which joins free neighbours. Each operation takes logarithmic time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub struct Ranges {
    /// The free ranges' ends, by start.
    ends: BTreeMap<u64, u64>,
    /// The same ranges, as lengths and starts.
    by_length: BTreeSet<(u64, u64)>,
}

impl Ranges {
    pub fn new(all: Range<u64>) -> Self {
        let mut ranges = Self { ends: BTreeMap::new(), by_length: BTreeSet::new() };
        ranges.insert(all);
        ranges
    }

    /// Takes `length` numbers, and returns the first.
    pub fn take(&mut self, length: u64, alignment: u64) -> Option<u64> {
        let aligned = |&(free_length, start): &(u64, u64)| {
            start.checked_next_multiple_of(alignment).filter(|aligned| aligned - start <= free_length - length)
        };
        // The best fit may be misaligned. One that is longer by the alignment always fits.
        let best_from = |least: u64| self.by_length.range((least, 0)..).next().and_then(aligned);
        let start = best_from(length).or_else(|| best_from(length.checked_add(alignment - 1)?))?;
        self.take_exactly(start..start + length).then_some(start)
    }

    /// Takes `range` if all of it is free.
    pub(crate) fn take_exactly(&mut self, range: Range<u64>) -> bool {
        let around = self.ends.range(..=range.start).next_back().filter(|(_, end)| range.end <= **end);
        let Some((&start, &end)) = around else { return false };
        self.remove(start..end);
        self.insert(start..range.start);
        self.insert(range.end..end);
        true
    }

    /// Returns a range that was taken.
    pub fn give_back(&mut self, Range { mut start, mut end }: Range<u64>) {
        if let Some((&before, _)) = self.ends.range(..start).next_back().filter(|(_, end)| **end == start) {
            self.remove(before..start);
            start = before;
        }
        if let Some(&after) = self.ends.get(&end) {
            self.remove(end..after);
            end = after;
        }
        self.insert(start..end);
    }

    pub fn longest(&self) -> u64 {
        self.by_length.last().map_or(0, |&(length, _)| length)
    }

    fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.by_length.insert((range.end - range.start, range.start));
        }
    }

    fn remove(&mut self, range: Range<u64>) {
        self.ends.remove(&range.start);
        self.by_length.remove(&(range.end - range.start, range.start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_ranges_never_overlap_and_join_up_again() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut ranges = Ranges::new(3..4099);
        let mut taken: Vec<Range<u64>> = Vec::new();
        for _ in 0..20_000 {
            let (length, alignment) = (random.u64(1..200), 1 << random.u32(..7));
            if random.bool() && !taken.is_empty() {
                ranges.give_back(taken.swap_remove(random.usize(..taken.len())));
            } else if let Some(start) = ranges.take(length, alignment) {
                assert!(start % alignment == 0 && start >= 3 && start + length <= 4099);
                assert!(taken.iter().all(|other| other.end <= start || start + length <= other.start));
                taken.push(start..start + length);
            } else {
                assert!(ranges.longest() < length + alignment - 1);
            }
        }
        taken.into_iter().for_each(|range| ranges.give_back(range));
        assert_eq!(ranges.longest(), 4096);
    }

    #[test]
    fn an_exact_range_must_be_wholly_free() {
        let mut ranges = Ranges::new(0..100);
        assert!(ranges.take_exactly(10..20));
        assert!(!ranges.take_exactly(19..30) && !ranges.take_exactly(5..11) && !ranges.take_exactly(90..101));
        assert!(ranges.take_exactly(20..100));
        assert_eq!(ranges.take(u64::MAX, 8), None);
    }
}
