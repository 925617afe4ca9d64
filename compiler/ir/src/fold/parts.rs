//! Rules for putting values together and taking them apart.

use crate::builder::Builder;
use crate::op::{IntOp, Op};
use crate::shader::{Inst, Value};

/// Adjacent pieces of one tuple are a slice of it.
pub(super) fn tuple(b: &mut Builder, inst: &Inst) -> Option<Value> {
    let parts = inst.operands();
    if parts.iter().all(|&part| b[part].op == Op::Undef) {
        return Some(b.undef(inst.ty));
    }
    let Op::Extract(first) = b[parts[0]].op else { return None };
    let whole = b[parts[0]].args[0];
    let mut next = first;
    for &part in parts {
        b.as_op(part, Op::Extract(next)).filter(|args| args[0] == whole)?;
        next += b.ty(part).words();
    }
    Some(b.slice(whole, first, next - first))
}

pub(super) fn extract(b: &mut Builder, whole: Value, first: u8, words: u8) -> Option<Value> {
    let inst = b[whole];
    if words == inst.ty.words() {
        return Some(whole);
    }
    let [x, y, ..] = inst.args;
    match inst.op {
        Op::Undef => Some(b.undef(crate::Type::Words(words))),
        Op::Extract(outer) => Some(b.slice(x, outer + first, words)),
        Op::Tuple => {
            let mut pieces = smallvec::SmallVec::<[Value; 4]>::new();
            let mut start = 0;
            for &part in inst.operands() {
                let end = start + b.ty(part).words();
                let (from, to) = (first.max(start), (first + words).min(end));
                if from < to {
                    pieces.push(b.slice(part, from - start, to - from));
                }
                start = end;
            }
            Some(b.tuple(&pieces))
        }
        // Truncating a widened computation is the narrow one.
        Op::Int(IntOp::MulWideU | IntOp::MulWideS) if first == 0 && b.simplifies => Some(b.mul(x, y)),
        Op::Int(IntOp::MulWideU) if b.simplifies => Some(b.mul_high_u(x, y)),
        _ => None,
    }
}

pub(super) fn halves(b: &mut Builder, inst: &Inst) -> Option<Value> {
    let [x, y, ..] = inst.args;
    let source = b[x];
    let [p, q, r, _] = source.args;
    match (inst.op, source.op) {
        (Op::Low | Op::High | Op::Widen, Op::Undef) => Some(b.undef(inst.ty)),
        (Op::Low, Op::Pack | Op::Widen) | (Op::Widen, Op::Low) => Some(p),
        (Op::High, Op::Pack) => Some(q),
        (Op::Low, Op::Int(IntOp::ShrU | IntOp::ShrS)) if b.constant(q) == Some(16) => Some(b.high(p)),
        (Op::High, Op::Int(IntOp::Shl)) if b.constant(q) == Some(16) => Some(b.low(p)),
        (Op::Low, Op::Int(IntOp::FieldU | IntOp::FieldS)) if b.constant(r) == Some(16) => match b.constant(q)? {
            0 => Some(b.low(p)),
            16 => Some(b.high(p)),
            _ => None,
        },
        (Op::Low, Op::Int(IntOp::And)) if b.constant(q).is_some_and(|mask| mask & 0xffff == 0xffff) => Some(b.low(p)),
        (Op::Pack, Op::Low) if b.as_op(y, Op::High).is_some_and(|args| args[0] == p) => Some(p),
        (Op::Pack, _) if b[y].op == Op::Undef => Some(b.widen(x)),
        _ => None,
    }
}
