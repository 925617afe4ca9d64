//! For `OCHRE_SIM=stats`: counts the memory requests and waits that waves execute, and estimates their cycles.

use hashbrown::HashMap;
use ochre_hw::isa;
use ochre_timing::{Cost, Memory, Timeline};

use super::code::Block;
use crate::statistics::Statistics;

/// Costs are forgotten once there are those of this many blocks.
const CACHED_BLOCKS: usize = 1 << 14;

#[derive(Default)]
pub struct Meter {
    /// By block id.
    costs: HashMap<u64, Vec<Cost>>,
    /// For each wave of the workgroup that has started, with the address after its last block.
    waves: Vec<Option<(Timeline, u64)>>,
}

impl Meter {
    pub fn start_workgroup(&mut self) {
        self.waves.clear();
        if self.costs.len() > CACHED_BLOCKS {
            self.costs.clear();
        }
    }

    /// Adds a block that a wave is about to run.
    #[inline(never)]
    pub fn count(&mut self, wave: usize, block: &Block, statistics: &mut Statistics) {
        self.waves.resize_with(self.waves.len().max(wave + 1), || None);
        let (timeline, next) = self.waves[wave].get_or_insert_with(|| (Timeline::default(), block.key.address));
        let before = timeline.cycles();
        if std::mem::replace(next, block.end()) != block.key.address {
            timeline.jump();
        }
        for cost in &*self.costs.entry(block.id).or_insert_with(|| costs_of(block)) {
            timeline.issue(cost);
            statistics.waits += u64::from(cost.is_wait);
            match cost.memory {
                Some(Memory::Vector) => statistics.vector_requests += 1,
                Some(Memory::Scalar) => statistics.scalar_requests += 1,
                Some(Memory::Lds) => statistics.lds_requests += 1,
                None => {}
            }
        }
        let spent = timeline.cycles() - before;
        statistics.cycles += spent.latency;
        statistics.busy_cycles += spent.busy;
    }
}

fn costs_of(block: &Block) -> Vec<Cost> {
    let mut words = block.words();
    Vec::from_iter(std::iter::from_fn(|| {
        let (inst, length) = isa::decode(words).ok()?;
        words = &words[length..];
        Some(Cost::of(&inst, block.key.wave))
    }))
}
