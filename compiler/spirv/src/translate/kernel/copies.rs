//! Copies and clears runs of bytes.

use ochre_ir::Value;
use spirv::Op;

use super::memory::{Runs, runs};
use super::pointers::Address;
use super::survey::Facts;
use crate::error::Result;
use crate::reader::{Id, Inst};
use crate::translate::Translator;
use crate::types::Scalar;

/// The most that one access moves.
const CHUNK_BYTES: u32 = 16;
/// Longer copies are loops.
const MOST_UNROLLED_BYTES: u32 = 1024;

impl Translator<'_> {
    /// Moves the piece with this index, of those of `bytes` each, without a loop. No source means zeros.
    pub(super) fn move_piece(
        &mut self,
        to: (Address, Value),
        from: Option<(Address, Value)>,
        bytes: u32,
    ) -> Result<()> {
        let runs: Runs = runs(0, Scalar::WORD, bytes / 4).chain(runs(bytes & !3, Scalar::Int(8), bytes % 4)).collect();
        let data = match from {
            Some((from, index)) => {
                let from = self.displaced(from, index, bytes);
                self.read(from, &runs)?
            }
            None => smallvec::smallvec![self.b.word(0); (bytes / 4 + bytes % 4) as usize],
        };
        let to = self.displaced(to.0, to.1, bytes);
        self.write(to, &runs, &data)
    }

    /// `bytes` is a Pair. No source means zeros.
    pub(super) fn copy_bytes(&mut self, to: Address, from: Option<Address>, bytes: Value) -> Result<()> {
        let piece = |this: &mut Self, index, size| this.move_piece((to, index), from.map(|from| (from, index)), size);
        let zero = self.b.pair(0, 0);
        if let Some(known) = self.b.wide_constant(bytes).filter(|&bytes| bytes <= MOST_UNROLLED_BYTES.into()) {
            return piece(self, zero, known as u32);
        }
        let chunks = self.b.shr_u(bytes, CHUNK_BYTES.ilog2());
        self.count([zero, chunks], 1, |this, index| piece(this, index, CHUNK_BYTES))?;
        let copied = self.b.shl(chunks, CHUNK_BYTES.ilog2());
        self.count([copied, bytes], 1, |this, index| piece(this, index, 1))
    }

    pub(super) fn copy_through(&mut self, inst: Inst) -> Result<()> {
        let (is_sized, [destination, source]) = (inst.op == Op::CopyMemorySized, inst.first()?);
        let first = inst.skip(2 + usize::from(is_sized)).operands;
        let (to, pointee, second) = self.accessed(destination, first)?;
        let (from, ..) = self.accessed(source, if second.is_empty() { first } else { second })?;
        let bytes = if is_sized {
            self.size_operand(inst.first::<3>()?[2])?
        } else {
            self.b.pair(self.c_type(pointee).bytes, 0)
        };
        self.copy_bytes(to, (!self.kernel.survey.has(source, Facts::ZEROS)).then_some(from), bytes)
    }

    /// An unsigned integer of any width, as a Pair.
    pub(super) fn size_operand(&mut self, id: Id) -> Result<Value> {
        let (size, bits) = self.integer(id)?;
        Ok(self.int_formula(size, |size| size.resize(bits, 64, false)))
    }
}
