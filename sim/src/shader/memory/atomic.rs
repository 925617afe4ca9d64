//! Atomic operations, on LDS and on memory that other threads share.

use std::sync::atomic::Ordering::SeqCst;

use ochre_hw::isa::{AtomicOp, Opcode, Type};

use crate::fault::Result;
use crate::memory::Port;
use crate::shader::alu::float::Float;
use crate::shader::control::not_modelled;
use crate::shader::wave::{FloatMode, Precision};

#[derive(Clone, Copy)]
pub struct Atomic {
    op: AtomicOp,
    ty: Type,
    bytes: u32,
    precision: Precision,
}

impl Atomic {
    pub fn new(opcode: Opcode, bytes: u32, mode: FloatMode, in_lds: bool) -> Result<Atomic> {
        let info = opcode.info();
        let (op, ty) = (info.atomic.ok_or_else(not_modelled)?, if in_lds { info.src[1] } else { info.dst });
        let mut precision = if bytes == 4 { mode.single() } else { mode.half_and_double() };
        // The cache's adder always flushes its inputs.
        precision.flush_inputs |= op == AtomicOp::Add && !in_lds;
        Ok(Atomic { op, ty, bytes, precision })
    }

    /// Applies the operation to GPU memory, and returns the old value.
    pub fn at(self, port: &mut Port, address: u64, operands: [u64; 2]) -> Result<u64> {
        Ok(match self.bytes {
            4 => port.atomic_u32(address)?.update(SeqCst, SeqCst, |old| self.apply(old.into(), operands) as u32).into(),
            _ => port.atomic_u64(address)?.update(SeqCst, SeqCst, |old| self.apply(old, operands)),
        })
    }

    /// Applies the operation to bytes that no other thread sees, and returns the old value.
    pub fn in_place(self, stored: &mut [u8], operands: [u64; 2]) -> u64 {
        let mut old = [0; 8];
        old[..stored.len()].copy_from_slice(stored);
        let old = u64::from_le_bytes(old);
        stored.copy_from_slice(&self.apply(old, operands).to_le_bytes()[..stored.len()]);
        old
    }

    fn apply(self, old: u64, [data, second]: [u64; 2]) -> u64 {
        match self.ty {
            Type::F32 => return self.apply_float::<f32>(old, data, second),
            Type::F64 => return self.apply_float::<f64>(old, data, second),
            _ => {}
        }
        let sign = u64::from(self.ty.is_signed()) << (8 * self.bytes - 1);
        match self.op {
            AtomicOp::Swap => data,
            AtomicOp::CompareSwap if old == second => data,
            AtomicOp::CompareSwap => old,
            AtomicOp::Add => old.wrapping_add(data),
            AtomicOp::Sub => old.wrapping_sub(data),
            AtomicOp::ReverseSub => data.wrapping_sub(old),
            AtomicOp::ClampedSub => old.saturating_sub(data),
            AtomicOp::Min => (old ^ sign).min(data ^ sign) ^ sign,
            AtomicOp::Max => (old ^ sign).max(data ^ sign) ^ sign,
            AtomicOp::And => old & data,
            AtomicOp::Or => old | data,
            AtomicOp::Xor => old ^ data,
            AtomicOp::MaskOr => old & !data | second,
            AtomicOp::Increment if old >= data => 0,
            AtomicOp::Increment => old + 1,
            AtomicOp::Decrement if old == 0 || old > data => data,
            AtomicOp::Decrement => old - 1,
        }
    }

    fn apply_float<F: Float + std::ops::Add<Output = F>>(self, old: u64, data: u64, second: u64) -> u64 {
        let [a, b, c] = [old, data, second].map(|bits| F::with_bits(bits).flushed_if(self.precision.flush_inputs));
        let result = match self.op {
            AtomicOp::Add => return (a + b).flushed_if(self.precision.flush_results).bits(),
            AtomicOp::Min => a.least(b, true),
            AtomicOp::Max => a.greatest(b, true),
            _ => return if a == c { b.bits() } else { a.bits() },
        };
        // Flushing affects only which operand is chosen.
        match result.bits() {
            bits if bits == a.bits() => old,
            bits if bits == b.bits() => data,
            quieted => quieted,
        }
    }
}
