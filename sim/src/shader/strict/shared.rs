//! Finds reads of LDS that the workgroup has not written.
//!
//! Such a read gives an [undefined](super::undefined) value, which is a fault only once it is used: shaders often load a
//! whole tile and discard a part. Storing the value to LDS again leaves those bytes unwritten.

use std::ops::Range;

use ochre_hw::isa::{AtomicOp, Flags};

use super::Undefined;
use crate::shader::memory::Transfer;
use crate::shader::wave::{ROW_LANES, Row, lanes_of};

/// One flag for each byte of a workgroup's LDS.
#[derive(Default)]
pub struct WrittenLds(Vec<bool>);

impl WrittenLds {
    /// The launch writes the first `given` bytes.
    pub fn reset(&mut self, bytes: usize, given: usize) {
        self.0.clear();
        self.0.resize(given, true);
        self.0.resize(bytes, false);
    }

    #[inline(always)]
    pub fn mark(&mut self, bytes: Range<usize>, is_written: bool) {
        self.0.get_mut(bytes).unwrap_or_default().fill(is_written);
    }

    /// Bytes past the end have a check of their own.
    #[inline(always)]
    fn is_unwritten(&self, bytes: Range<usize>) -> bool {
        self.0.get(bytes).is_some_and(|flags| flags.iter().fold(true, |none, &is_written| none & !is_written))
    }

    /// Comes before `lanes` of one half of a wave access LDS at `offsets`.
    pub fn follow(&mut self, undefined: &mut Undefined, transfer: &Transfer, offsets: &Row, lanes: u32, half: usize) {
        // A size that is known here makes each lane's check one load or store.
        match transfer.bytes {
            1 => self.follow_parts::<1>(undefined, transfer, offsets, lanes, half),
            2 => self.follow_parts::<2>(undefined, transfer, offsets, lanes, half),
            _ => self.follow_parts::<4>(undefined, transfer, offsets, lanes, half),
        }
    }

    fn follow_parts<const BYTES: usize>(
        &mut self,
        undefined: &mut Undefined,
        transfer: &Transfer,
        offsets: &Row,
        lanes: u32,
        half: usize,
    ) {
        let (op, shift) = (transfer.op, half * ROW_LANES);
        for part in 0..transfer.bytes as usize / BYTES {
            let bytes = |lane: usize| {
                let start = offsets.0[lane] as usize + part * BYTES;
                start..start + BYTES
            };
            // The other half of the register may be defined.
            if let Some(dst) = transfer.dst.filter(|_| !op.has(Flags::D16)) {
                let unwritten = lanes_of(lanes).fold(0, |all, it| all | u64::from(self.is_unwritten(bytes(it))) << it);
                undefined.loaded_unwritten_lds(usize::from(dst.0) + part, unwritten << shift);
            }
            if op.has(Flags::STORE) {
                let copied = undefined.holding_unwritten_lds(usize::from(transfer.data[0].0) + part) >> shift;
                lanes_of(lanes).for_each(|lane| self.mark(bytes(lane), copied >> lane & 1 == 0));
            } else if op.info().atomic.is_some_and(can_initialise) {
                lanes_of(lanes).for_each(|lane| self.mark(bytes(lane), true));
            }
        }
    }
}

/// Whether some bits of the result can be known without the old value. A sum or a maximum stays unwritten.
fn can_initialise(op: AtomicOp) -> bool {
    matches!(op, AtomicOp::Swap | AtomicOp::CompareSwap | AtomicOp::And | AtomicOp::Or | AtomicOp::MaskOr)
}
