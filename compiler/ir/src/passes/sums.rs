//! Saves the addition at the end of a sum of floats. Needs use counts, so it cannot be one of the builder's rules.

use super::rebuild::Rebuild;
use crate::op::{Float, FloatOp, Op};
use crate::shader::{Inst, Type, Value};

/// How far back a product may stand. Its factors stay in registers until the sum.
const REACH: u32 = 64;

/// `a * b + c * d + e` takes two multiply-adds if it starts from `e`, and three instructions as it is written.
pub(super) fn start_from_addend(r: &mut Rebuild, sum: Value) -> Option<Value> {
    let Inst { args: [x, y, ..], flags, .. } = r.old[sum];
    let earliest = r.region_start().max(Value(sum.0.saturating_sub(REACH)));
    let (later, earlier) = (x.max(y), x.min(y));
    let counts = [later, earlier].map(|term| products(r, term, earliest));
    let (chain, addend) = match counts {
        _ if !flags.is_empty() => return None,
        // The back end fuses a lone product with the addition.
        [Some(1), _] | [_, Some(1)] => return None,
        [Some(_), _] => (later, earlier),
        [_, Some(_)] => (earlier, later),
        _ => return None,
    };
    let addend = r.map(addend);
    Some(accumulate(r, chain, false, addend))
}

/// How many products `term` adds up, if that is all it does, and nothing else needs any part of it.
fn products(r: &Rebuild, term: Value, earliest: Value) -> Option<u32> {
    let Inst { op: Op::Float(op, Float::F32), args: [x, y, z, _], flags, .. } = r.old[term] else { return None };
    match op {
        _ if term < earliest || r.uses.count(term) != 1 || !flags.is_empty() => None,
        FloatOp::Mul => Some(1),
        FloatOp::Neg => products(r, x, earliest),
        FloatOp::Fma => Some(products(r, z, earliest)? + 1),
        FloatOp::Add => Some(products(r, x, earliest)? + products(r, y, earliest)?),
        _ => None,
    }
}

/// Adds the products of `term` to a new value, one at a time.
fn accumulate(r: &mut Rebuild, term: Value, is_negated: bool, sum: Value) -> Value {
    let Inst { op, args: [x, y, z, _], .. } = r.old[term];
    let sum = match op {
        Op::Float(FloatOp::Neg, _) => return accumulate(r, x, !is_negated, sum),
        Op::Float(FloatOp::Add, _) => {
            return [x, y].into_iter().fold(sum, |sum, part| accumulate(r, part, is_negated, sum));
        }
        Op::Float(FloatOp::Fma, _) => accumulate(r, z, is_negated, sum),
        _ => sum,
    };
    let (x, y) = (r.map(x), r.map(y));
    let x = if is_negated { r.b.fneg(Float::F32, x) } else { x };
    r.b.emit(Inst::new(Op::Float(FloatOp::Fma, Float::F32), Type::WORD, &[x, y, sum]))
}
