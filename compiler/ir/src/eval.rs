//! Computes an operation on constants, for folding and for counting a loop's iterations.
//!
//! Gives up wherever the hardware's result would depend on the float mode or on a NaN's payload.

use half::f16;

use crate::info::FloatMode;
use crate::op::{Convert, Float, FloatCmp, FloatOp, IntCmp, IntOp, Op};
use crate::shader::{Inst, Type};

/// `args` holds the operands' bits, and `operand_type` is the first one's type. No value is wider than a Pair.
pub(crate) fn evaluate(inst: &Inst, operand_type: Type, args: [u64; 4], mode: FloatMode) -> Option<u64> {
    let [a, b, c, _] = args;
    let bits = match inst.op {
        Op::Copy | Op::Low | Op::Widen => a,
        Op::High => a >> 16,
        Op::Pack => a | b << 16,
        Op::Tuple => a | b << 32,
        Op::Extract(first) => a >> (32 * first),
        Op::Select => [c, b][a as usize],
        Op::Int(op) if operand_type == Type::PAIR => wide_int(op, a, b)?,
        Op::Int(op) => int(op, a as u32, b as u32, c as u32)?,
        Op::IntCmp(cmp) => compare(cmp, operand_type, a, b).into(),
        Op::Float(op, Float::F16x2) => {
            let half = |shift: u32| float(op, Float::F16, [a, b, c].map(|x| x >> shift & 0xffff), mode);
            half(0)? | half(16)? << 16
        }
        Op::Float(op, format) => float(op, format, [a, b, c], mode)?,
        Op::FloatCmp(cmp, format) => float_compare(cmp, decode(format, a)?, decode(format, b)?).into(),
        Op::Convert(Convert::F32ToF16x2Zero) => half_towards_zero(a)? | half_towards_zero(b)? << 16,
        Op::Convert(conversion) => convert(conversion, a, mode)?,
        _ => return None,
    };
    Some(bits & all_ones(inst.ty))
}

pub(crate) fn all_ones(ty: Type) -> u64 {
    match ty {
        Type::Bool => 1,
        Type::Half => 0xffff,
        Type::PAIR => u64::MAX,
        _ => u32::MAX.into(),
    }
}

fn int(op: IntOp, a: u32, b: u32, c: u32) -> Option<u64> {
    use IntOp::*;
    let (signed_a, signed_b) = (a as i32, b as i32);
    let field_mask = (1u32 << (c & 31)) - 1;
    let word = match op {
        MulWideU => return Some(u64::from(a) * u64::from(b)),
        MulWideS => return Some((i64::from(signed_a) * i64::from(signed_b)) as u64),
        MulHighU => return Some(int(MulWideU, a, b, c)? >> 32),
        MulHighS => return Some(int(MulWideS, a, b, c)? >> 32),
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        DivU => a.checked_div(b)?,
        DivS => signed_a.checked_div(signed_b)? as u32,
        RemU => a.checked_rem(b)?,
        RemS => signed_a.checked_rem(signed_b)? as u32,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        Shl => a.wrapping_shl(b),
        ShrU => a.wrapping_shr(b),
        ShrS => signed_a.wrapping_shr(b) as u32,
        MinU => a.min(b),
        MinS => signed_a.min(signed_b) as u32,
        MaxU => a.max(b),
        MaxS => signed_a.max(signed_b) as u32,
        AddSatU => a.saturating_add(b),
        AddSatS => signed_a.saturating_add(signed_b) as u32,
        SubSatU => a.saturating_sub(b),
        SubSatS => signed_a.saturating_sub(signed_b) as u32,
        FieldU => a.wrapping_shr(b) & field_mask,
        FieldS => {
            let field = signed_a.wrapping_shr(b) as u32 & field_mask;
            if field > field_mask / 2 { field | !field_mask } else { field }
        }
        BitSelect => b & a | c & !a,
        BitCount => a.count_ones(),
        BitReverse => a.reverse_bits(),
        LeadingZeros | TrailingZeros if a == 0 => u32::MAX,
        LeadingZeros => a.leading_zeros(),
        TrailingZeros => a.trailing_zeros(),
    };
    Some(word.into())
}

fn wide_int(op: IntOp, a: u64, b: u64) -> Option<u64> {
    Some(match op {
        IntOp::Add => a.wrapping_add(b),
        IntOp::Sub => a.wrapping_sub(b),
        IntOp::Shl => a.wrapping_shl(b as u32),
        IntOp::ShrU => a.wrapping_shr(b as u32),
        IntOp::ShrS => (a as i64).wrapping_shr(b as u32) as u64,
        _ => return None,
    })
}

fn compare(cmp: IntCmp, ty: Type, a: u64, b: u64) -> bool {
    let signed = |x: u64| if ty == Type::PAIR { x as i64 } else { i64::from(x as i32) };
    match cmp {
        IntCmp::Eq => a == b,
        IntCmp::Ne => a != b,
        IntCmp::LtU => a < b,
        IntCmp::LeU => a <= b,
        IntCmp::LtS => signed(a) < signed(b),
        IntCmp::LeS => signed(a) <= signed(b),
    }
}

fn sign_bit(format: Float) -> u64 {
    match format {
        Float::F16 => 0x8000,
        Float::F16x2 => 0x8000_8000,
        Float::F32 => 1 << 31,
        Float::F64 => 1 << 63,
    }
}

/// The number that `bits` stand for, unless it is denormal. Both halves of an [`Float::F16x2`] must be equal.
pub(crate) fn decode(format: Float, bits: u64) -> Option<f64> {
    let (number, smallest_normal) = match format {
        Float::F16x2 if bits >> 16 != bits & 0xffff => return None,
        Float::F16 | Float::F16x2 => (f16::from_bits(bits as u16).to_f64(), f16::MIN_POSITIVE.to_f64()),
        Float::F32 => (f32::from_bits(bits as u32).into(), f32::MIN_POSITIVE.into()),
        Float::F64 => (f64::from_bits(bits), f64::MIN_POSITIVE),
    };
    (number == 0.0 || number.is_nan() || number.abs() >= smallest_normal).then_some(number)
}

/// The bits of the nearest float to `number`; in both halves for [`Float::F16x2`].
pub(crate) fn nearest(format: Float, number: f64) -> u64 {
    match format {
        Float::F16 => f16::from_f32(round_to_odd(number)).to_bits().into(),
        Float::F16x2 => nearest(Float::F16, number) * 0x1_0001,
        Float::F32 => (number as f32).to_bits().into(),
        Float::F64 => number.to_bits(),
    }
}

/// Narrows so that rounding once more, to f16, gives what rounding directly would.
fn round_to_odd(number: f64) -> f32 {
    let near = number as f32;
    let inexact = near.is_finite() && f64::from(near) != number;
    let towards_zero = near.to_bits() - u32::from(inexact && f64::from(near).abs() > number.abs());
    f32::from_bits(towards_zero | u32::from(inexact))
}

fn encode(format: Float, number: f64, mode: FloatMode) -> Option<u64> {
    let bits = nearest(format, number);
    let rounded = decode(format, bits).filter(|rounded| !rounded.is_nan())?;
    let known_exact = rounded == number && format != Float::F64;
    (known_exact || !mode.of(format).round_to_zero).then_some(bits)
}

fn float(op: FloatOp, format: Float, args: [u64; 3], mode: FloatMode) -> Option<u64> {
    use FloatOp::*;
    match op {
        Neg => return Some(args[0] ^ sign_bit(format)),
        Abs => return Some(args[0] & !sign_bit(format)),
        // A sum in f64 can look exact when it is not.
        Add | Fma if mode.of(format).round_to_zero => return None,
        _ => {}
    }
    let arg = |i: usize| decode(format, args[i]).filter(|number| !number.is_nan());
    let x = arg(0)?;
    let number = match op {
        Add => x + arg(1)?,
        Mul => x * arg(1)?,
        Fma if format == Float::F32 => (x as f32).mul_add(arg(1)? as f32, arg(2)? as f32).into(),
        Fma => x.mul_add(arg(1)?, arg(2)?),
        Min => std::cmp::min_by(x, arg(1)?, f64::total_cmp),
        Max => std::cmp::max_by(x, arg(1)?, f64::total_cmp),
        Saturate if x == 0.0 => return None,
        Saturate => x.clamp(0.0, 1.0),
        Floor => x.floor(),
        Ceil => x.ceil(),
        Trunc => x.trunc(),
        RoundEven => x.round_ties_even(),
        Fract if x >= 0.0 => x.fract(),
        Rcp => x.recip(),
        Rsq => x.sqrt().recip(),
        Sqrt => x.sqrt(),
        Exp2 => x.exp2(),
        Log2 => x.log2(),
        _ => return None,
    };
    encode(format, number, mode)
}

fn float_compare(cmp: FloatCmp, a: f64, b: f64) -> bool {
    match cmp {
        FloatCmp::Eq => a == b,
        FloatCmp::Lt => a < b,
        FloatCmp::Le => a <= b,
        FloatCmp::LessOrGreater => a.partial_cmp(&b).is_some_and(|order| order.is_ne()),
        FloatCmp::Ordered => a.partial_cmp(&b).is_some(),
        _ => !float_compare(cmp.negated(), a, b),
    }
}

fn half_towards_zero(single: u64) -> Option<u64> {
    let number = decode(Float::F32, single).filter(|number| !number.is_nan())?;
    let near = nearest(Float::F16, number);
    let bits = near - u64::from(decode(Float::F16, near)?.abs() > number.abs());
    decode(Float::F16, bits).map(|_| bits)
}

fn convert(conversion: Convert, bits: u64, mode: FloatMode) -> Option<u64> {
    use Convert::*;
    let number = match conversion {
        F16ToF32 | F16ToU16 | F16ToS16 => decode(Float::F16, bits)?,
        F32ToF16 | F32ToF64 | F32ToU32 | F32ToS32 => decode(Float::F32, bits)?,
        F64ToF32 | F64ToU32 | F64ToS32 => decode(Float::F64, bits)?,
        U32ToF32 | U32ToF64 | U16ToF16 => bits as f64,
        S32ToF32 | S32ToF64 => (bits as i32).into(),
        S16ToF16 => (bits as i16).into(),
        _ => return None,
    };
    match conversion {
        F32ToF16 | U16ToF16 | S16ToF16 => encode(Float::F16, number, mode),
        F16ToF32 | F64ToF32 | U32ToF32 | S32ToF32 => encode(Float::F32, number, mode),
        F32ToF64 | U32ToF64 | S32ToF64 => encode(Float::F64, number, mode),
        F32ToU32 | F64ToU32 => Some((number as u32).into()),
        F32ToS32 | F64ToS32 => Some(number as i32 as u64),
        F16ToU16 => Some((number as u16).into()),
        F16ToS16 => Some(number as i16 as u64),
        _ => None,
    }
}
