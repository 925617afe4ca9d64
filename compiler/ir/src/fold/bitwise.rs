//! Rules for masks, shifts and bit fields. Most come from integers narrower than a Word.
//!
//! An unsigned field at a constant position is a mask if it starts at bit 0, a shift if it reaches the top, and
//! otherwise a `FieldU`.

use crate::builder::Builder;
use crate::op::{IntOp, Op};
use crate::shader::Value;

fn low_bits(count: u32) -> u32 {
    u32::MAX.checked_shr(32 - count).unwrap_or(0)
}

/// `(x, offset, count)` if `value` is an `op` at a constant position.
fn as_field(b: &Builder, value: Value, op: IntOp) -> Option<(Value, u32, u32)> {
    let [x, offset, count, _] = b.as_op(value, Op::Int(op))?;
    Some((x, b.constant(offset)? & 31, b.constant(count)? & 31))
}

/// An operand of `value` that agrees with it on the `wanted` bits.
fn agreeing_operand(b: &Builder, value: Value, wanted: u32) -> Option<Value> {
    let [x, y, ..] = b[value].args;
    match b[value].op {
        Op::Int(IntOp::And) => b.constant(y).is_some_and(|mask| mask & wanted == wanted).then_some(x),
        Op::Int(IntOp::Or | IntOp::Xor) => {
            [(x, y), (y, x)].into_iter().find(|pair| b.bits(pair.1).maybe & wanted == 0).map(|pair| pair.0)
        }
        Op::Int(IntOp::Add) => {
            let carries = low_bits(32 - wanted.leading_zeros());
            [(x, y), (y, x)].into_iter().find(|pair| b.bits(pair.1).maybe & carries == 0).map(|pair| pair.0)
        }
        Op::Int(IntOp::FieldS) => {
            as_field(b, value, IntOp::FieldS).filter(|f| f.1 == 0 && wanted & !low_bits(f.2) == 0).map(|f| f.0)
        }
        _ => None,
    }
}

pub(super) fn and(b: &mut Builder, x: Value, y: Value) -> Option<Value> {
    if x == y {
        return Some(x);
    }
    let mask = b.constant(y)?;
    let maybe = b.bits(x).maybe;
    if maybe & !mask == 0 {
        return Some(x);
    }
    if let Some((inner, first)) = b.as_op_with_constant(x, IntOp::And) {
        return Some(b.and(inner, first & mask));
    }
    if let Some(inner) = agreeing_operand(b, x, mask) {
        return Some(b.and(inner, mask));
    }
    let count = mask.trailing_ones();
    if mask != low_bits(count) {
        return None;
    }
    let (inner, offset) = match b[x].op {
        Op::Int(op @ (IntOp::ShrU | IntOp::ShrS)) => {
            b.as_op_with_constant(x, op).filter(|&(_, offset)| offset.saturating_add(count) <= 32)?
        }
        Op::Int(op @ (IntOp::FieldU | IntOp::FieldS)) => {
            as_field(b, x, op).filter(|f| count <= f.2 && f.1 + count <= 32).map(|f| (f.0, f.1))?
        }
        _ => return None,
    };
    Some(b.field(inner, offset, count, false))
}

pub(super) fn or_xor(b: &mut Builder, op: IntOp, x: Value, y: Value) -> Option<Value> {
    if x == y {
        return Some(if op == IntOp::Or { x } else { b.word(0) });
    }
    match b.constant(y) {
        Some(0) => Some(x),
        Some(u32::MAX) => Some(if op == IntOp::Or { y } else { b.not(x) }),
        Some(mask) => {
            let (inner, first) = b.as_op_with_constant(x, op)?;
            Some(if op == IntOp::Or { b.or(inner, first | mask) } else { b.xor(inner, first ^ mask) })
        }
        None => rejoin(b, x, y),
    }
}

/// `(x, mask)` if `value` is `x & mask`, however it is spelt.
fn as_masked(b: &Builder, value: Value) -> (Value, u32) {
    let moved_back = || {
        let (part, count) = b.as_op_with_constant(value, IntOp::Shl)?;
        let top = || b.as_op_with_constant(part, IntOp::ShrU).map(|(x, offset)| (x, offset, 32));
        let (x, offset, width) = as_field(b, part, IntOp::FieldU).or_else(top)?;
        (offset == count && count < 32).then(|| (x, low_bits(width) << count))
    };
    b.as_op_with_constant(value, IntOp::And).or_else(moved_back).unwrap_or((value, u32::MAX))
}

/// Puts disjoint pieces of one word back together, as when bytes are unpacked and packed again.
fn rejoin(b: &mut Builder, x: Value, y: Value) -> Option<Value> {
    let ((whole, first), (other, second)) = (as_masked(b, x), as_masked(b, y));
    (whole == other && first & second == 0).then(|| b.and(whole, first | second))
}

pub(super) fn shift(b: &mut Builder, op: IntOp, x: Value, y: Value) -> Option<Value> {
    use IntOp::*;
    if op == ShrS && b.bits(x).fits(31) {
        return Some(b.shr_u(x, y));
    }
    let Some(count) = b.constant(y) else {
        return agreeing_operand(b, y, 31).map(|count| b.int(op, &[x, count]));
    };
    if count == 0 {
        return Some(x);
    }
    let again = |b: &mut Builder, x: Value, count: u32| {
        let count = b.word(count);
        Some(b.int(op, &[x, count]))
    };
    if count > 31 {
        return again(b, x, count & 31);
    }
    if let Some((inner, first)) = b.as_op_with_constant(x, op) {
        return if first + count < 32 || op == ShrS {
            again(b, inner, (first + count).min(31))
        } else {
            Some(b.word(0))
        };
    }
    let wanted = if op == Shl { u32::MAX >> count } else { u32::MAX << count };
    if let Some(inner) = agreeing_operand(b, x, wanted) {
        return again(b, inner, count);
    }
    if op == Shl {
        if let Some((inner, factor)) = b.as_op_with_constant(x, Mul) {
            return Some(b.mul(inner, factor << count));
        }
        if let Some((inner, offset, _)) = as_field(b, x, FieldU).filter(|f| f.2 + count >= 32 && f.1 == count) {
            return Some(b.and(inner, u32::MAX << offset));
        }
        let (inner, _) = b.as_op_with_constant(x, ShrU).filter(|&(_, first)| first == count)?;
        return Some(b.and(inner, u32::MAX << count));
    }
    if let Some((inner, first)) = b.as_op_with_constant(x, Shl) {
        return match first.checked_sub(count) {
            None | Some(0) => Some(b.field(inner, count - first, 32 - count, op == ShrS)),
            Some(rest) => (op == ShrU && b.bits(inner).fits(32 - first)).then(|| b.shl(inner, rest)),
        };
    }
    if op == ShrS {
        return None;
    }
    let masked = || {
        let (inner, mask) = b.as_op_with_constant(x, And)?;
        let width = (mask >> count).trailing_ones();
        (mask >> count == low_bits(width)).then_some((inner, 0, width + count))
    };
    let (inner, offset, width) = as_field(b, x, FieldU).or_else(masked).filter(|f| f.2 > count && f.1 + count < 32)?;
    Some(b.field(inner, offset + count, width - count, false))
}

pub(super) fn field(b: &mut Builder, op: IntOp, x: Value, offset: u32, count: u32) -> Option<Value> {
    let signed = op == IntOp::FieldS;
    if count == 0 {
        return Some(b.word(0));
    }
    if offset + count >= 32 {
        return Some(if signed { b.shr_s(x, offset) } else { b.shr_u(x, offset) });
    }
    let wanted = low_bits(count) << offset;
    let maybe = b.bits(x).maybe;
    if signed && maybe >> (offset + count - 1) & 1 == 0 {
        return Some(b.field(x, offset, count, false));
    }
    if !signed && offset == 0 {
        return Some(b.and(x, wanted));
    }
    if let Some(inner) = agreeing_operand(b, x, wanted) {
        return Some(b.field(inner, offset, count, signed));
    }
    let (inner, skipped) = match b[x].op {
        Op::Int(shift @ (IntOp::ShrU | IntOp::ShrS)) => {
            b.as_op_with_constant(x, shift).filter(|&(_, skipped)| skipped.saturating_add(offset + count) <= 32)?
        }
        Op::Int(outer @ (IntOp::FieldU | IntOp::FieldS)) => {
            as_field(b, x, outer).filter(|f| offset + count <= f.2 && f.1 + f.2 <= 32).map(|f| (f.0, f.1))?
        }
        Op::Int(IntOp::Shl) => {
            let (inner, raised) = b.as_op_with_constant(x, IntOp::Shl).filter(|&(_, raised)| raised <= offset)?;
            return Some(b.field(inner, offset - raised, count, signed));
        }
        _ => return (!signed && maybe >> offset >> count == 0).then(|| b.shr_u(x, offset)),
    };
    Some(b.field(inner, skipped + offset, count, signed))
}

pub(super) fn bit_select(b: &mut Builder, mask: Value, x: Value, y: Value) -> Option<Value> {
    match b.constant(mask) {
        _ if x == y => Some(x),
        Some(0) => Some(y),
        Some(u32::MAX) => Some(x),
        _ if b.constant(y) == Some(0) => Some(b.and(x, mask)),
        Some(bits) => {
            let inner = [agreeing_operand(b, x, bits), agreeing_operand(b, y, !bits)];
            (inner != [None, None])
                .then(|| b.int(IntOp::BitSelect, &[mask, inner[0].unwrap_or(x), inner[1].unwrap_or(y)]))
        }
        None => None,
    }
}
