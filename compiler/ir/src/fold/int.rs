//! Arithmetic rules for Words. Subtracting a constant is adding one, and multiplying by a power of two is a shift.

use super::bitwise;
use crate::bits::Bits;
use crate::builder::Builder;
use crate::op::{IntOp, Op};
use crate::shader::{Inst, Type, Value};

pub(super) fn simplify(b: &mut Builder, op: IntOp, inst: &Inst) -> Option<Value> {
    use IntOp::*;
    if inst.ty == Type::WORD && Bits::of(b, inst).max == 0 {
        return Some(b.word(0));
    }
    let [x, y, z, _] = inst.args;
    match op {
        Add => add(b, x, y),
        Sub => subtract(b, x, y),
        Mul => multiply(b, x, b.constant(y)?),
        MulWideU if b.bits(x).max.checked_mul(b.bits(y).max).is_some() => {
            let product = b.mul(x, y);
            Some(b.pair(product, 0))
        }
        DivU | DivS | RemU | RemS => divide(b, op, x, y),
        MinU | MinS | MaxU | MaxS => extreme(b, op, x, y),
        AddSatU | AddSatS | SubSatU | SubSatS => (b.constant(y) == Some(0)).then_some(x),
        And => bitwise::and(b, x, y),
        Or | Xor => bitwise::or_xor(b, op, x, y),
        Not => b.as_op(x, Op::Int(Not)).map(|args| args[0]),
        Shl | ShrU | ShrS => bitwise::shift(b, op, x, y),
        FieldU | FieldS => bitwise::field(b, op, x, b.constant(y)? & 31, b.constant(z)? & 31),
        BitSelect => bitwise::bit_select(b, x, y, z),
        _ => None,
    }
}

fn negated(b: &Builder, value: Value) -> Option<Value> {
    b.as_op(value, Op::Int(IntOp::Sub)).filter(|args| b.constant(args[0]) == Some(0)).map(|args| args[1])
}

fn add(b: &mut Builder, x: Value, y: Value) -> Option<Value> {
    if let Some(constant) = b.constant(y) {
        if constant == 0 {
            return Some(x);
        }
        if let Some((inner, first)) = b.as_op_with_constant(x, IntOp::Add) {
            return Some(b.add(inner, first.wrapping_add(constant)));
        }
        let [first, inner, ..] = b.as_op(x, Op::Int(IntOp::Sub))?;
        return b.constant(first).map(|first| b.sub(first.wrapping_add(constant), inner));
    }
    for (x, y) in [(x, y), (y, x)] {
        if let Some(y) = negated(b, y) {
            return Some(b.sub(x, y));
        }
        if let Some([whole, _, ..]) = b.as_op(x, Op::Int(IntOp::Sub)).filter(|args| args[1] == y) {
            return Some(whole);
        }
    }
    None
}

fn subtract(b: &mut Builder, x: Value, y: Value) -> Option<Value> {
    if let Some(constant) = b.constant(y) {
        return Some(b.add(x, constant.wrapping_neg()));
    }
    if let Some(y) = negated(b, y) {
        return Some(b.add(x, y));
    }
    let ((x_part, x_constant), (y_part, y_constant)) = (b.split_constant(x), b.split_constant(y));
    if x_part == y_part {
        return Some(b.word(x_constant.wrapping_sub(y_constant)));
    }
    let [p, q, ..] = b.as_op(x, Op::Int(IntOp::Add))?;
    [(p, q), (q, p)].into_iter().find(|pair| pair.0 == y).map(|pair| pair.1)
}

fn multiply(b: &mut Builder, x: Value, factor: u32) -> Option<Value> {
    if factor.is_power_of_two() {
        return Some(b.shl(x, factor.trailing_zeros()));
    }
    if factor == u32::MAX {
        return Some(b.negate(x));
    }
    let (inner, first) = scaled(b, x)?;
    Some(b.mul(inner, first.wrapping_mul(factor)))
}

/// `(x, c)` if `value` is `x` times a constant `c`.
pub(crate) fn scaled(shader: &crate::Shader, value: Value) -> Option<(Value, u32)> {
    let shifted = || shader.as_op_with_constant(value, IntOp::Shl).map(|(x, count)| (x, 1 << (count & 31)));
    shader.as_op_with_constant(value, IntOp::Mul).or_else(shifted)
}

fn divide(b: &mut Builder, op: IntOp, x: Value, y: Value) -> Option<Value> {
    let quotient = matches!(op, IntOp::DivU | IntOp::DivS);
    if matches!(op, IntOp::DivS | IntOp::RemS) && b.bits(x).fits(31) && b.bits(y).fits(31) {
        return Some(b.int(if quotient { IntOp::DivU } else { IntOp::RemU }, &[x, y]));
    }
    let divisor = b.constant(y).filter(|&divisor| divisor != 0)?;
    Some(crate::divide::by_constant(b, op, x, divisor))
}

fn extreme(b: &mut Builder, op: IntOp, x: Value, y: Value) -> Option<Value> {
    if x == y {
        return Some(x);
    }
    let limit = b.constant(y)?;
    let compares_unsigned = matches!(op, IntOp::MinU | IntOp::MaxU) || b.bits(x).fits(31) && b.bits(y).fits(31);
    let (lower, higher) = match () {
        () if compares_unsigned && b.bits(x).max <= limit => (x, y),
        () if compares_unsigned && limit == 0 => (y, x),
        () => return None,
    };
    Some(if matches!(op, IntOp::MinU | IntOp::MinS) { lower } else { higher })
}
