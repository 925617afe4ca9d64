//! Rules for Bools and selects.

use crate::builder::Builder;
use crate::op::{IntCmp, IntOp, Op};
use crate::shader::{Inst, Type, Value};

fn as_not(b: &Builder, value: Value) -> Option<Value> {
    b.as_op(value, Op::Int(IntOp::Not)).map(|args| args[0])
}

/// Negating a comparison makes another one, which no longer names the first.
fn are_opposite(b: &Builder, x: Value, y: Value) -> bool {
    let ([p, q, ..], other) = (b[x].args, b[y]);
    match b[x].op {
        Op::IntCmp(cmp) if other.op == Op::IntCmp(cmp.negated_swapped()) => {
            other.operands() == [q, p] || matches!(cmp, IntCmp::Eq | IntCmp::Ne) && other.operands() == [p, q]
        }
        Op::FloatCmp(cmp, format) if other.op == Op::FloatCmp(cmp.negated(), format) => other.operands() == [p, q],
        _ => as_not(b, x) == Some(y) || as_not(b, y) == Some(x),
    }
}

pub(super) fn bool_op(b: &mut Builder, op: IntOp, x: Value, y: Value) -> Option<Value> {
    if op == IntOp::Not {
        return not(b, x);
    }
    if are_opposite(b, x, y) {
        return Some(b.bool(op != IntOp::And));
    }
    match (op, b.constant(y)) {
        (IntOp::And, Some(0)) | (IntOp::Or, Some(1)) => Some(y),
        (IntOp::Xor, Some(1)) => Some(b.not(x)),
        (_, Some(_)) => Some(x),
        (IntOp::Xor, None) => (x == y).then(|| b.bool(false)),
        _ if x == y => Some(x),
        // `a | (!a & b)` and `a & (!a | b)`, which are how `||` and `&&` come out of their branches.
        _ if let Some((kept, rest)) = absorbed(b, op, x, y).or_else(|| absorbed(b, op, y, x)) => {
            Some(b.int(op, &[kept, rest]))
        }
        // `a & (a & b)` and `a | (a | b)`.
        _ => b.as_op(y, Op::Int(op)).filter(|args| args[..2].contains(&x)).map(|_| y),
    }
}

fn absorbed(b: &Builder, op: IntOp, kept: Value, other: Value) -> Option<(Value, Value)> {
    let [p, q, ..] = b.as_op(other, Op::Int(if op == IntOp::Or { IntOp::And } else { IntOp::Or }))?;
    [(p, q), (q, p)].into_iter().find(|&(guard, _)| are_opposite(b, guard, kept)).map(|(_, rest)| (kept, rest))
}

fn not(b: &mut Builder, x: Value) -> Option<Value> {
    let inst = b[x];
    let [p, q, ..] = inst.args;
    match inst.op {
        Op::Int(IntOp::Not) => Some(p),
        Op::IntCmp(cmp) => Some(b.compare(cmp.negated_swapped(), &[q, p])),
        Op::FloatCmp(cmp, format) => Some(b.emit(Inst { op: Op::FloatCmp(cmp.negated(), format), ..inst })),
        _ => None,
    }
}

pub(super) fn select(b: &mut Builder, condition: Value, x: Value, y: Value) -> Option<Value> {
    if x == y || b[y].op == Op::Undef || b.truth(condition) == Some(true) {
        return Some(x);
    }
    if b[x].op == Op::Undef || b.truth(condition) == Some(false) {
        return Some(y);
    }
    if let Some(opposite) = as_not(b, condition) {
        return Some(b.select(opposite, y, x));
    }
    let on_same = |value: Value| b.as_op(value, Op::Select).filter(|args| args[0] == condition);
    let (inner_x, inner_y) = (on_same(x).map_or(x, |args| args[1]), on_same(y).map_or(y, |args| args[2]));
    if (inner_x, inner_y) != (x, y) {
        return Some(b.select(condition, inner_x, inner_y));
    }
    match b.ty(x) {
        Type::Bool => select_bool(b, condition, x, y),
        Type::WORD => select_extreme(b, condition, x, y),
        // Choosing word by word drops the words that agree.
        Type::PAIR if b[x].op == Op::Tuple && b[y].op == Op::Tuple => {
            let (xs, ys) = (b.split(x), b.split(y));
            let [low, high] = [0, 1].map(|i| b.select(condition, xs[i], ys[i]));
            Some(b.pair(low, high))
        }
        _ => None,
    }
}

fn select_bool(b: &mut Builder, condition: Value, x: Value, y: Value) -> Option<Value> {
    let truth = |value: Value, if_condition: u32| match value {
        _ if value == condition => Some(if_condition),
        _ if are_opposite(b, value, condition) => Some(1 - if_condition),
        _ => b.constant(value),
    };
    match (truth(x, 1), truth(y, 0)) {
        (Some(1), _) => Some(b.or(condition, y)),
        (_, Some(0)) => Some(b.and(condition, x)),
        (Some(_), _) => {
            let opposite = b.not(condition);
            Some(b.and(opposite, y))
        }
        (_, Some(_)) => {
            let opposite = b.not(condition);
            Some(b.or(opposite, x))
        }
        _ => None,
    }
}

/// `x < y ? x : y` and its mirror images.
fn select_extreme(b: &mut Builder, condition: Value, x: Value, y: Value) -> Option<Value> {
    use IntCmp::*;
    let [p, q, ..] = b[condition].args;
    let Op::IntCmp(cmp) = b[condition].op else { return None };
    let picks_lower = (p, q) == (x, y);
    if !picks_lower && (p, q) != (y, x) {
        return None;
    }
    let op = match (cmp, picks_lower) {
        (Eq, _) => return Some(y),
        (Ne, _) => return Some(x),
        (LtU | LeU, true) => IntOp::MinU,
        (LtU | LeU, false) => IntOp::MaxU,
        (LtS | LeS, true) => IntOp::MinS,
        (LtS | LeS, false) => IntOp::MaxS,
    };
    Some(b.int(op, &[x, y]))
}
