//! Rules for integer comparisons.

use super::wide::narrowed;
use crate::builder::Builder;
use crate::op::{IntCmp, IntOp, Op};
use crate::shader::{Type, Value};

pub(super) fn simplify(b: &mut Builder, cmp: IntCmp, x: Value, y: Value) -> Option<Value> {
    use IntCmp::*;
    if x == y {
        return Some(b.bool(matches!(cmp, Eq | LeU | LeS)));
    }
    let unsigned = match cmp {
        LtS => LtU,
        LeS => LeU,
        other => other,
    };
    if b.ty(x) != Type::WORD {
        let operands = [narrowed(b, x)?, narrowed(b, y)?];
        return Some(b.compare(unsigned, &operands));
    }
    if cmp != unsigned && b.bits(x).fits(31) && b.bits(y).fits(31) {
        return Some(b.compare(unsigned, &[x, y]));
    }
    let range = |value: Value| (b.bits(value).min, b.bits(value).max);
    let ((x_min, x_max), (y_min, y_max)) = (range(x), range(y));
    let known = match cmp {
        LtU if x_max < y_min || x_min >= y_max => Some(x_max < y_min),
        LeU if x_max <= y_min || x_min > y_max => Some(x_max <= y_min),
        Eq | Ne if y_min == y_max && (y_min & !b.bits(x).maybe != 0 || y_min > x_max || y_min < x_min) => {
            Some(cmp == Ne)
        }
        LtS if b.bits(x).fits(31) && b.constant(y).is_some_and(|limit| limit as i32 <= 0) => Some(false),
        _ => None,
    };
    if let Some(truth) = known {
        return Some(b.bool(truth));
    }
    match (cmp, b.constant(x), b.constant(y)) {
        (LtU, Some(0), _) | (LeU, Some(1), _) => Some(b.unequal(y, 0)),
        (LeU, _, Some(0)) | (LtU, _, Some(1)) => Some(b.equal(x, 0)),
        (Eq | Ne, _, Some(constant)) => equals_constant(b, cmp, x, constant),
        _ => None,
    }
}

fn equals_constant(b: &mut Builder, cmp: IntCmp, x: Value, constant: u32) -> Option<Value> {
    let [p, q, r, _] = b[x].args;
    match b[x].op {
        Op::Select => {
            let arms = [b.constant(q)?, b.constant(r)?].map(|arm| (arm == constant) == (cmp == IntCmp::Eq));
            let [if_true, if_false] = arms.map(|truth| b.bool(truth));
            Some(b.select(p, if_true, if_false))
        }
        Op::Int(IntOp::Add) => {
            let moved = b.word(constant.wrapping_sub(b.constant(q)?));
            Some(b.compare(cmp, &[p, moved]))
        }
        Op::Int(IntOp::Sub | IntOp::Xor) if constant == 0 => Some(b.compare(cmp, &[p, q])),
        _ => None,
    }
}
