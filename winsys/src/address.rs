//! GPU addresses, which on amdgpu are the process's to assign.
//!
//! The space has five parts. Its first 4 GiB are the window that shaders reach with 32-bit pointers. Its upper half, and
//! the end of the window, are kept for addresses that a later run may ask for again, so that nothing else can have taken them.
//! The second quarter is for guarded addresses.

use std::ops::Range;

use crate::quarantine::Quarantine;
use crate::{Error, PAGE_BYTES, Ranges, Result};

/// Where a buffer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Anywhere,
    /// Far from any other, and not used again for a long time after it is freed.
    Guarded,
    Window,
    Replayable,
    ReplayableWindow,
    /// Where a replayable buffer was.
    Exactly(u64),
}

const GUARDED_PART: usize = 3;
const REPLAYABLE_WINDOW_BYTES: u64 = 256 << 20;

pub struct AddressSpace {
    /// The window, its replayable end, and the general, guarded and replayable parts, each with its first address.
    parts: [(u64, Ranges); 5],
    quarantine: Quarantine,
}

impl AddressSpace {
    pub fn new(all: Range<u64>) -> Self {
        let general = all.start + (1 << 32);
        let replayable = all.start + (all.end - all.start).next_power_of_two() / 2;
        let guarded = all.start.midpoint(replayable).max(general);
        let window_end = general - REPLAYABLE_WINDOW_BYTES;
        // The window's first pages stay unmapped, so that a null 32-bit pointer faults.
        let parts = [
            all.start + 16 * PAGE_BYTES..window_end,
            window_end..general,
            general..guarded,
            guarded..replayable,
            replayable..all.end,
        ];
        Self { parts: parts.map(|part| (part.start, Ranges::new(part))), quarantine: Quarantine::default() }
    }

    pub fn take(&mut self, wanted: Address, bytes: u64, alignment: u64) -> Result<u64> {
        let [(_, window), (_, window_end), (_, general), (_, guarded), (_, replayable)] = &mut self.parts;
        let part = match wanted {
            Address::Window => window,
            Address::Anywhere => general,
            Address::Guarded => return self.quarantine.take(guarded, bytes, alignment).ok_or(Error::OutOfMemory),
            Address::Replayable => replayable,
            Address::ReplayableWindow => window_end,
            Address::Exactly(start) => {
                let end = start.checked_add(bytes).filter(|_| start % PAGE_BYTES == 0);
                return end
                    .filter(|&end| replayable.take_exactly(start..end) || window_end.take_exactly(start..end))
                    .map(|_| start)
                    .ok_or(Error::AddressTaken);
            }
        };
        part.take(bytes, alignment).ok_or(Error::OutOfMemory)
    }

    pub fn give_back(&mut self, range: Range<u64>) {
        match self.parts.iter_mut().enumerate().rfind(|(_, (start, _))| *start <= range.start) {
            Some((GUARDED_PART, (_, part))) => self.quarantine.give_back(part, range),
            Some((_, (_, part))) => part.give_back(range),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_serves_its_own_requests() {
        let mut space = AddressSpace::new(0xffff_8000_0000_0000..0xffff_ffff_ffe0_0000);
        assert_eq!(space.take(Address::Window, 4096, 4096).unwrap() >> 32, 0xffff_8000);
        assert_eq!(space.take(Address::Window, 1 << 32, 4096), Err(Error::OutOfMemory));
        assert_eq!(space.take(Address::Anywhere, 4096, 4096), Ok(0xffff_8001_0000_0000));

        let captured = space.take(Address::Replayable, 4096, 4096).unwrap();
        assert_eq!(space.take(Address::Exactly(captured), 4096, 4096), Err(Error::AddressTaken));
        space.give_back(captured..captured + 4096);
        assert_eq!(space.take(Address::Exactly(captured), 4096, 4096), Ok(captured));
    }
}
