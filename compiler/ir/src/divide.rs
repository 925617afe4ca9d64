//! Expands 32-bit division, which the hardware lacks.

use crate::builder::Builder;
use crate::op::{Convert, Float, FloatOp, IntOp};
use crate::shader::{Flags, Value};

/// Multiplies by a scaled reciprocal, after Granlund and Montgomery, "Division by Invariant Integers".
pub(crate) fn by_constant(b: &mut Builder, op: IntOp, x: Value, divisor: u32) -> Value {
    let quotient = match op {
        IntOp::RemU if divisor.is_power_of_two() => return b.and(x, divisor - 1),
        IntOp::DivU | IntOp::RemU => unsigned_by_constant(b, x, divisor),
        _ => signed_by_constant(b, x, divisor as i32),
    };
    if matches!(op, IntOp::DivU | IntOp::DivS) {
        return quotient;
    }
    let multiple = b.mul(quotient, divisor);
    b.sub(x, multiple)
}

/// `ceil(2^shift / divisor)`, if multiplying by it and shifting divides everything up to `max`.
fn reciprocal(divisor: u32, max: u32, shift: u32) -> Option<u64> {
    let factor = (1u128 << shift).div_ceil(divisor.into());
    let excess = factor * u128::from(divisor) - (1 << shift);
    (excess * u128::from(max) < 1 << shift).then_some(factor as u64)
}

fn unsigned_by_constant(b: &mut Builder, x: Value, divisor: u32) -> Value {
    let max = b.bits(x).max;
    if divisor > max {
        return b.word(0);
    }
    if divisor.is_power_of_two() {
        return b.shr_u(x, divisor.trailing_zeros());
    }
    let (factor, shift) = (0..=64)
        .find_map(|shift| Some((reciprocal(divisor, max, shift)?, shift)))
        .expect("64 bits suffice for any 32-bit divisor");
    if factor.saturating_mul(max.into()) <= u32::MAX.into() {
        let product = b.mul(x, factor as u32);
        return b.shr_u(product, shift);
    }
    let shift = shift.max(32);
    let factor = reciprocal(divisor, max, shift).expect("more bits are no less precise");
    if factor <= u32::MAX.into() {
        let high = b.mul_high_u(x, factor as u32);
        return b.shr_u(high, shift - 32);
    }
    if divisor.is_multiple_of(2) {
        let halved = b.shr_u(x, divisor.trailing_zeros());
        return unsigned_by_constant(b, halved, divisor >> divisor.trailing_zeros());
    }
    // The factor has 33 bits. Add its top bit's share without overflowing.
    let high = b.mul_high_u(x, factor as u32);
    let rest = b.sub(x, high);
    let half = b.shr_u(rest, 1);
    let sum = b.add(half, high);
    b.shr_u(sum, shift - 33)
}

fn signed_by_constant(b: &mut Builder, x: Value, divisor: i32) -> Value {
    let size = divisor.unsigned_abs();
    let quotient = if size.is_power_of_two() {
        let sign = b.shr_s(x, 31);
        let bias = b.and(sign, size - 1);
        let biased = b.add(x, bias);
        b.shr_s(biased, size.trailing_zeros())
    } else {
        let (factor, shift) = (32..64)
            .find_map(|shift| Some((reciprocal(size, 1 << 31, shift)? as u32, shift)))
            .expect("63 bits suffice for any 31-bit divisor");
        let multiplier = b.word(factor);
        let high = b.int(IntOp::MulHighS, &[x, multiplier]);
        let high = if factor >> 31 == 1 { b.add(high, x) } else { high };
        let (floor, negative) = (b.shr_s(high, shift - 32), b.shr_u(x, 31));
        b.add(floor, negative)
    };
    if divisor < 0 { b.negate(quotient) } else { quotient }
}

/// Estimates in floating point and corrects, after Rodeheffer, "Software Integer Division". What depends only on
/// the divisor, and what a quotient and a remainder have in common, is shared by value numbering.
pub(crate) fn by_variable(b: &mut Builder, op: IntOp, x: Value, y: Value) -> Value {
    if matches!(op, IntOp::DivU | IntOp::RemU) {
        return unsigned(b, x, y)[usize::from(op == IntOp::RemU)];
    }
    let [x_size, y_size] = [x, y].map(|value| {
        let negated = b.negate(value);
        b.max_s(value, negated)
    });
    let result = unsigned(b, x_size, y_size)[usize::from(op == IntOp::RemS)];
    let sign = if op == IntOp::RemS { x } else { b.xor(x, y) };
    let (negative, negated) = (b.lt_s(sign, 0), b.negate(result));
    b.select(negative, negated, result)
}

/// The quotient and the remainder.
fn unsigned(b: &mut Builder, x: Value, y: Value) -> [Value; 2] {
    /// Enough below 2^32 that the estimate is never too high.
    const SCALE: f32 = 4_294_966_784.0;
    let flags = std::mem::replace(&mut b.float_flags, Flags::EXACT);
    let divisor = b.convert(Convert::U32ToF32, &[y]);
    let (inverse, scale) = (b.float(FloatOp::Rcp, Float::F32, &[divisor]), b.word(SCALE.to_bits()));
    let scaled = b.fmul(Float::F32, inverse, scale);
    let estimate = b.convert(Convert::F32ToU32, &[scaled]);
    b.float_flags = flags;

    let negated = b.negate(y);
    let error = b.mul(estimate, negated);
    let step = b.mul_high_u(estimate, error);
    let inverse = b.add(estimate, step);

    let mut quotient = b.mul_high_u(x, inverse);
    let multiple = b.mul(quotient, y);
    let mut remainder = b.sub(x, multiple);
    for _ in 0..2 {
        let too_low = b.le_u(y, remainder);
        let (more, less) = (b.add(quotient, 1), b.sub(remainder, y));
        (quotient, remainder) = (b.select(too_low, more, quotient), b.select(too_low, less, remainder));
    }
    [quotient, remainder]
}
