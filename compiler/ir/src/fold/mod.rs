//! Simplifies each instruction as the builder receives it.
//!
//! A rule looks a few operands deep, and makes its replacement through the builder, which simplifies that in turn.
//! Each rule moves towards one canonical form, so the recursion ends. No rule adds work when the operands that it
//! looks through stay in use, since use counts are not known yet.

mod bitwise;
mod compare;
mod float;
mod int;
mod logic;
mod parts;
#[cfg(test)]
mod tests;
mod wide;

use smallvec::SmallVec;

pub(crate) use self::int::scaled;
pub(crate) use self::wide::narrowed;
use crate::builder::Builder;
use crate::eval::evaluate;
use crate::memory::Access;
use crate::op::{Input, LaneOp, Op};
use crate::shader::{Inst, Type, Value};

/// A rule can walk down a chain as long as the shader. This bounds its stack and its time.
const MAX_DEPTH: u32 = 16;

/// Returns a replacement, or leaves `inst` in canonical order.
#[inline]
pub(crate) fn fold(b: &mut Builder, inst: &mut Inst) -> Option<Value> {
    match inst.op {
        Op::Copy => return Some(inst.args[0]),
        Op::Load(access) => return table_entry(b, access, inst),
        Op::Store(_) | Op::StorePair(_) | Op::LoadPair(_) | Op::Atomic(..) | Op::Trap => return None,
        Op::Barrier(_) | Op::Clock(_) | Op::Image(_) | Op::Stage(_) | Op::Raster(_) | Op::Ray(_) | Op::Node(_) => {
            return None;
        }
        Op::Lanes(op) => return lanes(b, op, inst),
        Op::Tuple => return parts::tuple(b, inst),
        Op::Extract(first) => return parts::extract(b, inst.args[0], first, inst.ty.words()),
        Op::Int(op) if b.ty(inst.args[0]) == Type::PAIR && !wide::is_native(op) => {
            return Some(wide::expand(b, op, inst.args[0], inst.args[1]));
        }
        _ => {}
    }
    if matches!(inst.op, Op::Int(_) | Op::IntCmp(_) | Op::Float(..) | Op::FloatCmp(..) | Op::Convert(_)) {
        // Zero folds the furthest, and is what shaders that forget to initialise expect.
        for operand in inst.operands_mut() {
            if b[*operand].op == Op::Undef {
                *operand = b.typed_constant(b.ty(*operand), 0);
            }
        }
    }
    if let Some(bits) = constant(b, inst) {
        return Some(b.typed_constant(inst.ty, bits));
    }
    if inst.op.is_commutative() {
        // Inputs go by name, since where they stand in the array is an accident.
        let input = |value: Value| if let Op::Input(input) = b[value].op { Some(input) } else { None };
        let key = |value: Value| (b.wide_constant(value).is_some(), input(value), value);
        if key(inst.args[0]) > key(inst.args[1]) {
            inst.args.swap(0, 1);
        }
    }
    if !b.simplifies || b.fold_depth > MAX_DEPTH {
        return None;
    }
    let [x, y, z, _] = inst.args;
    match inst.op {
        Op::Int(op) if inst.ty == Type::Bool => logic::bool_op(b, op, x, y),
        Op::Int(op) if b.ty(x) == Type::PAIR => wide::simplify(b, op, x, y),
        Op::Int(op) => int::simplify(b, op, inst),
        Op::IntCmp(cmp) => compare::simplify(b, cmp, x, y),
        Op::Select => logic::select(b, x, y, z),
        Op::Float(op, format) => float::simplify(b, op, format, inst),
        Op::FloatCmp(..) => float::compare(b, inst),
        Op::Convert(conversion) => float::convert(b, conversion, inst),
        Op::Low | Op::High | Op::Pack | Op::Widen => parts::halves(b, inst),
        _ => None,
    }
}

fn constant(b: &Builder, inst: &Inst) -> Option<u64> {
    let mut args = [0; 4];
    for (bits, &operand) in args.iter_mut().zip(inst.operands()) {
        *bits = b.wide_constant(operand)?;
    }
    evaluate(inst, b.ty(inst.args[0]), args, b.info.float_mode)
}

/// Unrolling makes constants of many indices into a table.
fn table_entry(b: &mut Builder, access: Access, inst: &Inst) -> Option<Value> {
    let [base, offset, ..] = inst.args;
    if b[base].op != Op::Input(Input::DataAddress) || !b.simplifies || access.bytes < 4 {
        return None;
    }
    let first = b.constant(offset).filter(|offset| offset % 4 == 0)? as usize / 4;
    let words = SmallVec::<[u32; 4]>::from(b.info.data.get(first..first + usize::from(access.bytes / 4))?);
    let words: SmallVec<[Value; 4]> = words.into_iter().map(|word| b.word(word)).collect();
    Some(b.tuple(&words))
}

fn lanes(b: &mut Builder, op: LaneOp, inst: &Inst) -> Option<Value> {
    let [x, lane, ..] = inst.args;
    match op {
        LaneOp::Reduce(_, 1) | LaneOp::ShuffleXor(0) => Some(x),
        LaneOp::ReadFirst | LaneOp::ReadLane | LaneOp::Shuffle | LaneOp::ShuffleXor(_) | LaneOp::QuadPermute(_)
            if b.constant(x).is_some() =>
        {
            Some(x)
        }
        LaneOp::Ballot if b.constant(x) == Some(0) => Some(b.typed_constant(inst.ty, 0)),
        LaneOp::Shuffle if b.constant(lane).is_some() => Some(b.lanes(LaneOp::ReadLane, &[x, lane])),
        LaneOp::Shuffle => {
            let (own, mask) = b.as_op_with_constant(lane, crate::IntOp::Xor)?;
            (b[own].op == Op::Input(Input::LaneId) && mask < b.info.wave_size)
                .then(|| b.lanes(LaneOp::ShuffleXor(mask as u8), &[x]))
        }
        _ => None,
    }
}
