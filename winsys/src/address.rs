//! GPU addresses, which on amdgpu are the process's to assign.
//!
//! The space has four parts. Its first 4 GiB are the window that shaders reach with 32-bit pointers. Its upper half, and
//! the end of the window, are kept for addresses that a later run may ask for again, so that nothing else can have taken them.

use std::ops::Range;

use crate::{Error, PAGE_BYTES, Ranges, Result};

/// Where a buffer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Anywhere,
    Window,
    Replayable,
    ReplayableWindow,
    /// Where a replayable buffer was.
    Exactly(u64),
}

const REPLAYABLE_WINDOW_BYTES: u64 = 256 << 20;

pub struct AddressSpace {
    /// The window, its replayable end, the general part and the replayable part, each with its first address.
    parts: [(u64, Ranges); 4],
}

impl AddressSpace {
    pub fn new(all: Range<u64>) -> Self {
        let general = all.start + (1 << 32);
        let replayable = all.start + (all.end - all.start).next_power_of_two() / 2;
        let window_end = general - REPLAYABLE_WINDOW_BYTES;
        // The window's first pages stay unmapped, so that a null 32-bit pointer faults.
        let parts =
            [all.start + 16 * PAGE_BYTES..window_end, window_end..general, general..replayable, replayable..all.end];
        Self { parts: parts.map(|part| (part.start, Ranges::new(part))) }
    }

    pub fn take(&mut self, wanted: Address, bytes: u64, alignment: u64) -> Result<u64> {
        let [(_, window), (_, window_end), (_, general), (_, replayable)] = &mut self.parts;
        let part = match wanted {
            Address::Window => window,
            Address::Anywhere => general,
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
        if let Some((_, part)) = self.parts.iter_mut().rfind(|(start, _)| *start <= range.start) {
            part.give_back(range);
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
