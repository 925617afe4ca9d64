//! Divides scratch memory.
//!
//! Memory is counted in *units*. One unit of a queue holds the most that any one workgroup can add to it, and every
//! queue has the same number of units. With one, the scheduler can always run some workgroup; with `n`, up to `n`
//! workgroups that have outputs in each step.

use super::{Graph, LinkError};
use crate::abi::{QueueState, SINK, Workgroup};

const ALIGNMENT: u64 = 64;
/// Offsets are words, and the scheduler adds a little to them.
const MOST_BYTES: u64 = 1 << 31;
/// Beyond either of these, a step already fills the GPU many times over.
const USEFUL_BYTES: u64 = 256 << 20;
const USEFUL_UNITS: u64 = 1 << 16;
/// The list holds this many workgroups, and this many more for each unit.
const LIST_LENGTH: [u32; 2] = [1024, 4];

#[derive(Default)]
pub struct Needs {
    /// The largest payload array that a shader can index. Both the sink and the padding hold one.
    pub array_bytes: u32,
    /// One unit of every queue.
    pub unit_bytes: u64,
    pub has_list: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScratchSizes {
    pub min: u64,
    pub max: u64,
    pub granularity: u64,
}

/// As in [`Arguments`](crate::abi::Arguments).
#[derive(Clone, Copy, Debug)]
pub struct ScratchLayout {
    pub states: u32,
    pub list: u32,
    pub list_length: u32,
    pub payloads: u32,
    pub units: u32,
}

impl Graph {
    /// The offset of a queue's state.
    pub fn state(&self, queue: usize) -> u32 {
        SINK + self.scratch.array_bytes.next_multiple_of(ALIGNMENT as u32) + (queue * size_of::<QueueState>()) as u32
    }

    fn layout(&self, units: u32) -> ScratchLayout {
        let list = self.state(self.queues.len()).next_multiple_of(ALIGNMENT as u32);
        let list_length = if self.scratch.has_list { LIST_LENGTH[0] + LIST_LENGTH[1] * units } else { 0 };
        let payloads = list + list_length * size_of::<Workgroup>() as u32;
        ScratchLayout { states: self.state(0), list, list_length, payloads, units }
    }

    pub fn scratch_sizes(&self) -> ScratchSizes {
        let [none, one] = [0, 1].map(|units| u64::from(self.layout(units).payloads));
        let granularity = (one - none + self.scratch.unit_bytes).next_multiple_of(ALIGNMENT).max(ALIGNMENT);
        let min = (none + u64::from(self.scratch.array_bytes)).next_multiple_of(ALIGNMENT) + granularity;
        let units = (USEFUL_BYTES / granularity).clamp(1, USEFUL_UNITS);
        ScratchSizes { min, max: min + (units - 1) * granularity, granularity }
    }

    /// `None` if that is less than the least.
    pub fn scratch_layout(&self, bytes: u64) -> Option<ScratchLayout> {
        let ScratchSizes { min, max, granularity } = self.scratch_sizes();
        Some(self.layout(1 + (bytes.min(max).checked_sub(min)? / granularity) as u32))
    }

    pub(super) fn check_scratch(&self) -> Result<(), LinkError> {
        let bytes = self.scratch_sizes().max;
        if bytes > MOST_BYTES { Err(LinkError::TooLarge(bytes)) } else { Ok(()) }
    }
}
