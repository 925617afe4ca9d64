//! Predecoded basic blocks, cached per core.
//!
//! A block is decoded when a wave first reaches it, so data and padding among the code are never decoded. It keeps the
//! words it was made from, and is compared with memory once per launch, since drivers reuse code memory.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use hashbrown::HashMap;
use ochre_hw::WaveSize;
use ochre_hw::isa::{self, Flags, Inst, Opcode};

use super::alu::{Lowering, Step};
use super::memory::Transfer;
use super::progress::Effort;
use super::strict::{Footprint, Listed, Waits};
use super::wave::FloatMode;
use crate::fault::{Fault, Result};
use crate::memory::{Access, Port};

/// Bounds the work wasted on a block that faults early, and the time between checks for cancellation.
const LONGEST_BLOCK: u64 = 1024;
/// The cache is emptied when it holds more code than this.
const CACHED_DWORDS: usize = 1 << 18;
/// How far the hardware may fetch ahead: three cache lines.
const PREFETCH_BYTES: u64 = 192;

/// All that a block's predecoded form depends on, beside its words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub address: u64,
    pub wave: WaveSize,
    pub mode: FloatMode,
    /// Gives each instruction an [`Op`] of its own, so that it can be traced.
    pub stepwise: bool,
    pub strict: bool,
    pub seed: Option<u32>,
}

/// Some steps, and then at most one instruction that is more than arithmetic.
pub struct Op {
    pub steps: Range<usize>,
    /// The last instruction covered.
    pub inst: Inst,
    pub transfer: Transfer,
    pub address: u64,
    /// The address of the next instruction.
    pub next: u64,
    /// Whether `inst` remains to be executed after the steps.
    pub has_effect: bool,
    /// Those of all its instructions.
    pub waits: Waits,
}

/// Straight-line code. Only its last instruction can branch, wait at a barrier, or change the float mode.
pub struct Block {
    pub key: Key,
    pub ops: Vec<Op>,
    pub steps: Vec<Step>,
    /// Every instruction, if the block is strict or stepwise.
    pub listing: Vec<Listed>,
    /// That of each op, if the block is strict.
    pub footprints: Vec<Footprint>,
    /// No other block has ever had it.
    pub id: u64,
    pub instructions: u64,
    pub effort: Effort,
    /// What happens to a wave that runs off the end, if the block was cut short by something that cannot execute.
    pub fault: Option<Fault>,
    words: Vec<u32>,
    /// The launch in which `words` last equalled memory.
    launch: u64,
    /// The blocks that last came next: without a jump, and with one.
    successors: [usize; 2],
}

impl Block {
    pub fn end(&self) -> u64 {
        self.key.address + 4 * self.words.len() as u64
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }

    fn decode(key: Key, port: &mut Port) -> Block {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (ops, steps, listing, footprints, instructions, effort, fault, words, launch, successors) =
            Default::default();
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let mut block =
            Block { key, ops, steps, listing, footprints, id, instructions, effort, fault, words, launch, successors };
        while block.instructions < LONGEST_BLOCK {
            match block.append(port) {
                // An export asks what is pending, which strict mode knows only at the end of a block.
                Ok(inst) if ends_block(inst.op()) || key.strict && inst.op() == Opcode::Exp => break,
                Ok(_) => {}
                Err(fault) => {
                    block.fault = Some(fault);
                    break;
                }
            }
        }
        block
    }

    fn append(&mut self, port: &mut Port) -> Result<Inst> {
        let (address, wave) = (self.end(), self.key.wave);
        let mut words = [0; 3];
        let mut fetched = 0;
        let (inst, length) = loop {
            port.fetch(address + 4 * fetched as u64, &mut words[fetched..=fetched])?;
            fetched += 1;
            match isa::decode(&words[..fetched]) {
                Err(isa::DecodeError::Truncated) => {}
                decoded => break decoded.map_err(Fault::new)?,
            }
        };
        if self.key.strict {
            inst.validate(wave)
                .map_err(|rule| Fault::new(format_args!("`{}` is illegal: {rule}", inst.display(wave))))?;
            let ahead = port.window(address + PREFETCH_BYTES, Access::Execute);
            ahead.map_err(|fault| fault.within("instruction prefetch: pad the shader's end with s_code_end"))?;
        }
        self.words.extend(&words[..length]);
        self.instructions += 1;
        self.effort += Effort::of(&inst);

        let starts_op = self.key.stepwise || self.listing.last().is_some_and(Listed::writes_exec);
        let merged = self.ops.pop_if(|op| !op.has_effect && !starts_op);
        if self.key.strict || self.key.stepwise {
            self.listing.push(Listed::new(inst, address, wave));
        }
        if self.key.strict {
            let index = self.listing.len() - 1;
            self.footprints.resize_with(self.ops.len() + 1, Footprint::default);
            self.footprints[self.ops.len()].extend(index, &self.listing[index]);
        }
        let waits = Waits::of(&inst).and(merged.as_ref().map_or(Waits::NONE, |op| op.waits));
        let first_step = merged.map_or(self.steps.len(), |op| op.steps.start);
        let has_effect =
            !is_hint(inst.op()) && !Lowering::new(&mut self.steps, wave, self.key.mode, self.key.seed).lower(&inst);
        let (steps, transfer) = (first_step..self.steps.len(), Transfer::of(&inst));
        self.ops.push(Op { steps, inst, transfer, address, next: self.end(), has_effect, waits });
        Ok(inst)
    }

    fn matches_memory(&self, port: &mut Port, scratch: &mut Vec<u32>) -> bool {
        scratch.resize(self.words.len(), 0);
        self.fault.is_none() && port.fetch(self.key.address, scratch).is_ok() && *scratch == self.words
    }
}

fn ends_block(op: Opcode) -> bool {
    use Opcode::*;
    op.has(Flags::BRANCH)
        || matches!(op, SEndpgm | SEndpgmOrderedPsDone | SSetpcB64 | SSwappcB64 | SBarrier | SSleep | SCodeEnd)
        || matches!(op, SRoundMode | SDenormMode | SSetregB32 | SSetregImm32B32)
}

/// Whether an instruction affects only timing or caches, neither of which the simulator has.
fn is_hint(op: Opcode) -> bool {
    use Opcode::*;
    matches!(op, SNop | SClause | SDelayAlu | SSetprio | SSetInstPrefetchDistance | SWakeup | SVersion | DsNop)
        || matches!(op, SWaitcnt | SWaitcntDepctr | SWaitcntVmcnt | SWaitcntExpcnt | SWaitcntLgkmcnt | SWaitIdle)
        || matches!(op, SWaitEvent | SIncperflevel | SDecperflevel | STtracedata | STtracedataImm)
}

#[derive(Default)]
pub struct CodeCache {
    blocks: Vec<Block>,
    indices: HashMap<Key, usize>,
    /// The block with which a wave last started.
    entry: usize,
    dwords: usize,
    scratch: Vec<u32>,
}

impl CodeCache {
    /// Call this only between workgroups: it invalidates block indices.
    pub fn trim(&mut self) {
        if self.dwords > CACHED_DWORDS {
            *self = Self::default();
        }
    }

    #[inline(always)]
    pub fn block(&self, index: usize) -> &Block {
        &self.blocks[index]
    }

    /// The index of the block for `key`, which follows block `previous`, and whether it is new to this launch.
    #[inline(always)]
    pub fn find(&mut self, key: Key, previous: Option<usize>, launch: u64, port: &mut Port) -> (usize, bool) {
        let guess = *self.successor(previous, key.address);
        if self.blocks.get(guess).is_some_and(|block| block.key == key && block.launch == launch) {
            return (guess, false);
        }
        let found = self.look_up(key, launch, port);
        *self.successor(previous, key.address) = found.0;
        found
    }

    #[inline(always)]
    fn successor(&mut self, previous: Option<usize>, address: u64) -> &mut usize {
        let Some(previous) = previous.map(|index| &mut self.blocks[index]) else { return &mut self.entry };
        let way = usize::from(address != previous.end());
        &mut previous.successors[way]
    }

    fn look_up(&mut self, key: Key, launch: u64, port: &mut Port) -> (usize, bool) {
        let index = *self.indices.entry(key).or_insert(self.blocks.len());
        match self.blocks.get(index) {
            Some(block) if block.launch == launch => return (index, false),
            Some(block) if block.matches_memory(port, &mut self.scratch) => {}
            stale => {
                let block = Block::decode(key, port);
                self.dwords += block.words.len();
                if stale.is_some() { self.blocks[index] = block } else { self.blocks.push(block) }
            }
        }
        self.blocks[index].launch = launch;
        (index, true)
    }
}
