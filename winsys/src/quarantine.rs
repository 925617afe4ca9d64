//! Addresses for finding an application's bad pointers: far apart, and long unused once they are freed.

use std::collections::VecDeque;
use std::ops::Range;

use crate::Ranges;

/// Unmapped after each range. That leaves room for a million ranges.
const GAP_BYTES: u64 = 32 << 20;
/// How many freed ranges are kept from reuse.
const HELD: usize = 1 << 16;

/// The freed ranges that are being kept, with their gaps, oldest first.
#[derive(Default)]
pub(crate) struct Quarantine(VecDeque<Range<u64>>);

impl Quarantine {
    /// Ends the oldest ranges' quarantine early if there is no other room.
    pub fn take(&mut self, free: &mut Ranges, bytes: u64, alignment: u64) -> Option<u64> {
        loop {
            match free.take(bytes.checked_add(GAP_BYTES)?, alignment) {
                Some(start) => return Some(start),
                None => free.give_back(self.0.pop_front()?),
            }
        }
    }

    pub fn give_back(&mut self, free: &mut Ranges, range: Range<u64>) {
        self.0.push_back(range.start..range.end + GAP_BYTES);
        self.0.drain(..self.0.len().saturating_sub(HELD)).for_each(|oldest| free.give_back(oldest));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_returns_only_when_no_other_is_left() {
        let (mut free, mut quarantine) = (Ranges::new(0..3 * (GAP_BYTES + 8)), Quarantine::default());
        let starts = [(); 5].map(|()| {
            let start = quarantine.take(&mut free, 8, 8).unwrap();
            quarantine.give_back(&mut free, start..start + 8);
            start / (GAP_BYTES + 8)
        });
        assert_eq!(starts, [0, 1, 2, 0, 1]);
        assert_eq!(quarantine.take(&mut free, 3 * GAP_BYTES, 8), None);
    }
}
