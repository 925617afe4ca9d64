//! Known bits: what can be said about a Word from the instruction that makes it.

use crate::info::Stage;
use crate::op::{Input, IntOp, LaneOp, Op};
use crate::shader::{Inst, Shader, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// The bits that may be set.
    pub maybe: u32,
    /// Unsigned bounds.
    pub min: u32,
    pub max: u32,
}

/// All bits up to the highest one of `x`.
fn smear(x: u32) -> u32 {
    u32::MAX.checked_shr(x.leading_zeros()).unwrap_or(0)
}

/// The bits from `count` upwards.
fn from_bit(count: u32) -> u32 {
    u32::MAX.checked_shl(count).unwrap_or(0)
}

impl Bits {
    pub const UNKNOWN: Self = Self { maybe: u32::MAX, min: 0, max: u32::MAX };

    fn new(maybe: u32, max: u32) -> Self {
        let maybe = maybe & smear(max);
        Self { maybe, min: 0, max: max.min(maybe) }
    }

    fn at_most(max: u32) -> Self {
        Self::new(u32::MAX, max)
    }

    pub fn trailing_zeros(self) -> u32 {
        self.maybe.trailing_zeros()
    }

    /// Whether the value is below `1 << width`.
    pub fn fits(self, width: u32) -> bool {
        self.maybe & from_bit(width) == 0
    }

    pub(crate) fn either(self, other: Self) -> Self {
        Self { maybe: self.maybe | other.maybe, min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    #[inline]
    pub(crate) fn of(shader: &Shader, inst: &Inst) -> Self {
        if inst.ty != Type::WORD {
            return Self::UNKNOWN;
        }
        let arg = |i: usize| shader.bits(inst.args[i]);
        match inst.op {
            Op::Const(bits) => Self { maybe: bits, min: bits, max: bits },
            Op::Int(op) => Self::of_int(shader, op, inst),
            Op::Select => arg(1).either(arg(2)),
            Op::Load(access) if access.bytes < 4 => Self::at_most(!from_bit(u32::from(access.bytes) * 8)),
            Op::Input(Input::LocalId(axis)) => Self::at_most(shader.info.workgroup_size[axis as usize] - 1),
            Op::Input(Input::LaneId) if shader.info.stage == Stage::Compute => {
                Self::at_most(shader.info.wave_size.min(shader.info.invocations()) - 1)
            }
            Op::Input(Input::LaneId) => Self::at_most(shader.info.wave_size - 1),
            Op::Input(Input::WaveId) => Self::at_most(shader.info.waves() - 1),
            Op::Lanes(LaneOp::CountBelow) => Self::at_most(shader.info.wave_size - 1),
            Op::Lanes(LaneOp::ReadFirst) => arg(0),
            Op::Pack if shader.constant(inst.args[1]) == Some(0) => Self::at_most(0xffff),
            _ => Self::UNKNOWN,
        }
    }

    fn of_int(shader: &Shader, op: IntOp, inst: &Inst) -> Self {
        use IntOp::*;
        let (a, b) = (shader.bits(inst.args[0]), shader.bits(inst.args[1]));
        let constant = |i: usize| shader.constant(inst.args[i]).map(|count| count & 31);
        match op {
            Add => {
                let either = a.maybe | b.maybe;
                let maybe = if a.maybe & b.maybe == 0 { either } else { from_bit(either.trailing_zeros()) };
                match a.max.checked_add(b.max) {
                    Some(max) => Self { min: a.min + b.min, ..Self::new(maybe, max) },
                    None => Self::new(maybe, u32::MAX),
                }
            }
            Sub => Self::new(from_bit((a.maybe | b.maybe).trailing_zeros()), u32::MAX),
            Mul => Self::new(from_bit(a.trailing_zeros() + b.trailing_zeros()), a.max.saturating_mul(b.max)),
            MulHighU => Self::at_most(((u64::from(a.max) * u64::from(b.max)) >> 32) as u32),
            And => Self::new(a.maybe & b.maybe, a.max.min(b.max)),
            Or | Xor => Self::new(a.maybe | b.maybe, a.max.saturating_add(b.max)),
            Shl => match constant(1) {
                Some(count) => Self::new(a.maybe << count, a.max.saturating_mul(1 << count)),
                None => Self::new(from_bit(a.trailing_zeros()), a.max.saturating_mul(1 << b.max.min(31))),
            },
            ShrU => constant(1).map_or(Self::at_most(a.max), |count| Self::new(a.maybe >> count, a.max >> count)),
            MinU => Self::new(a.maybe | b.maybe, a.max.min(b.max)),
            MinS | MaxU | MaxS => a.either(b),
            FieldU => {
                let source = constant(1).map_or(smear(a.max), |offset| a.maybe >> offset);
                Self::new(source & constant(2).map_or(u32::MAX, |count| !from_bit(count)), u32::MAX)
            }
            BitCount => Self::at_most(a.maybe.count_ones()),
            _ => Self::UNKNOWN,
        }
    }
}
