//! 64-bit integers: expands what the hardware lacks, and narrows what needs only one word.

use crate::builder::Builder;
use crate::op::{IntCmp, IntOp, Op};
use crate::shader::Value;

pub(super) fn is_native(op: IntOp) -> bool {
    matches!(op, IntOp::Add | IntOp::Sub | IntOp::Shl | IntOp::ShrU | IntOp::ShrS)
}

pub(super) fn expand(b: &mut Builder, op: IntOp, x: Value, y: Value) -> Value {
    use IntOp::*;
    match op {
        Not => {
            let [low, high] = b.split(x).map(|word| b.not(word));
            b.pair(low, high)
        }
        And | Or | Xor => {
            let (xs, ys) = (b.split(x), b.split(y));
            let [low, high] = [0, 1].map(|i| b.int(op, &[xs[i], ys[i]]));
            b.pair(low, high)
        }
        Mul => multiply(b, x, y),
        MinU | MinS | MaxU | MaxS => {
            let less = b.compare(if matches!(op, MinU | MaxU) { IntCmp::LtU } else { IntCmp::LtS }, &[x, y]);
            if matches!(op, MinU | MinS) { b.select(less, x, y) } else { b.select(less, y, x) }
        }
        _ => panic!("{op:?} does not take 64-bit operands"),
    }
}

fn multiply(b: &mut Builder, x: Value, y: Value) -> Value {
    let ([x_low, x_high], [y_low, y_high]) = (b.split(x), b.split(y));
    for (value, factor) in [(x, y), (y, x)] {
        if let Some(factor) = b.wide_constant(factor).filter(|factor| factor.is_power_of_two()) {
            return b.shl(value, factor.trailing_zeros());
        }
    }
    if b.constant(x_high) == Some(0) && b.constant(y_high) == Some(0) {
        return b.int(IntOp::MulWideU, &[x_low, y_low]);
    }
    let extends_sign = |low: Value, high: Value| match (b.constant(low), b.constant(high)) {
        (Some(low), Some(high)) => high == (low as i32 >> 31) as u32,
        _ => b.as_op_with_constant(high, IntOp::ShrS) == Some((low, 31)),
    };
    if extends_sign(x_low, x_high) && extends_sign(y_low, y_high) {
        return b.int(IntOp::MulWideS, &[x_low, y_low]);
    }
    let (low, carry) = (b.mul(x_low, y_low), b.mul_high_u(x_low, y_low));
    let (first, second) = (b.mul(x_low, y_high), b.mul(x_high, y_low));
    let cross = b.add(first, second);
    let high = b.add(carry, cross);
    b.pair(low, high)
}

/// The Word that a Pair zero-extends.
pub(crate) fn narrowed(b: &Builder, pair: Value) -> Option<Value> {
    b.as_op(pair, Op::Tuple).filter(|parts| b.constant(parts[1]) == Some(0)).map(|parts| parts[0])
}

pub(super) fn simplify(b: &mut Builder, op: IntOp, x: Value, y: Value) -> Option<Value> {
    use IntOp::*;
    if let (Add, Some(p), Some(q)) = (op, narrowed(b, x), narrowed(b, y))
        && b.bits(p).max.checked_add(b.bits(q).max).is_some()
    {
        let sum = b.add(p, q);
        return Some(b.pair(sum, 0));
    }
    let constant = b.wide_constant(y)?;
    let count = constant as u32 & 63;
    match op {
        Add | Sub if constant == 0 => Some(x),
        Sub => {
            let negated = b.typed_constant(b.ty(x), constant.wrapping_neg());
            Some(b.add(x, negated))
        }
        Add => {
            let [inner, first, ..] = b.as_op(x, Op::Int(Add))?;
            let sum = b.typed_constant(b.ty(x), b.wide_constant(first)?.wrapping_add(constant));
            Some(b.add(inner, sum))
        }
        _ if count == 0 => Some(x),
        Shl if count >= 32 => {
            let low = b.extract(x, 0);
            let high = b.shl(low, count - 32);
            Some(b.pair(0, high))
        }
        ShrU | ShrS if count >= 32 => {
            let (high, rest) = (b.extract(x, 1), b.word(count - 32));
            let low = b.int(op, &[high, rest]);
            let fill = if op == ShrS { b.shr_s(high, 31) } else { b.word(0) };
            Some(b.pair(low, fill))
        }
        _ => {
            let word = narrowed(b, x).filter(|&word| op != Shl || b.bits(word).fits(32 - count))?;
            let shifted = if op == Shl { b.shl(word, count) } else { b.shr_u(word, count) };
            Some(b.pair(shifted, 0))
        }
    }
}
