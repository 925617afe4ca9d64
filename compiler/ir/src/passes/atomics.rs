//! Gives an atomic at a uniform address to one lane, which brings the whole wave's sum.
//!
//! Memory takes a wave's atomics on one word one after the other, so this saves up to 63 trips. Each lane then works
//! out what it would have seen, had the lanes gone in order.

use crate::analysis::{Divergence, Uses};
use crate::builder::Builder;
use crate::info::Stage;
use crate::memory::{AtomicOp, Space};
use crate::op::{IntCmp, IntOp, LaneOp, Op, Reduction};
use crate::shader::{Inst, Shader, Type, Value};
use crate::stage::RasterOp;

/// How deep to look in a condition for the test that picks one lane.
const MAX_DEPTH: u32 = 4;

/// The atomics that are worth combining, in order.
pub(super) fn find(shader: &Shader, uses: &Uses, divergence: &Divergence) -> Vec<Value> {
    let (mut found, mut alone_until) = (Vec::new(), Value(0));
    if shader.info.stage == Stage::Compute && shader.info.invocations() == 1 {
        return found;
    }
    for (value, inst) in shader.iter() {
        match inst.op {
            Op::If(region) if picks_one_lane(shader, divergence, inst.args[0], MAX_DEPTH) => {
                alone_until = alone_until.max(shader[region].middle);
            }
            Op::Atomic(op, access) if value > alone_until && uses.is_live(value) => {
                let is_shared = matches!(access.space, Space::Buffer | Space::Global | Space::Shared);
                let is_uniform = inst.args[..2].iter().all(|&operand| !divergence.is_divergent(operand));
                let is_plain = access.bytes == 4 && !access.is_volatile() && operations(op).is_some();
                found.extend((is_shared && is_uniform && is_plain).then_some(value));
            }
            _ => {}
        }
    }
    found
}

/// A guess: a shader that compares something of each lane's for equality is usually choosing a leader.
fn picks_one_lane(shader: &Shader, divergence: &Divergence, condition: Value, depth: u32) -> bool {
    let inst = &shader[condition];
    let is_index = |mut value: Value| {
        for _ in 0..MAX_DEPTH {
            match shader[value].op {
                Op::Input(_) | Op::Lanes(LaneOp::CountBelow) => break,
                Op::Int(_) => value = *shader.operands(value).iter().find(|&&x| divergence.is_divergent(x))?,
                _ => return None,
            }
        }
        Some(())
    };
    match inst.op {
        Op::Lanes(LaneOp::Elect) => true,
        Op::IntCmp(IntCmp::Eq) => inst.operands().iter().any(|&x| divergence.is_divergent(x) && is_index(x).is_some()),
        Op::Int(IntOp::And) if depth > 0 => {
            inst.operands().iter().any(|&part| picks_one_lane(shader, divergence, part, depth - 1))
        }
        _ => false,
    }
}

/// How the lanes' operands add up, and how that sum changes memory.
fn operations(op: AtomicOp) -> Option<(Reduction, IntOp)> {
    Some(match op {
        AtomicOp::Add => (Reduction::Add, IntOp::Add),
        AtomicOp::Sub => (Reduction::Add, IntOp::Sub),
        AtomicOp::MinU => (Reduction::MinU, IntOp::MinU),
        AtomicOp::MinS => (Reduction::MinS, IntOp::MinS),
        AtomicOp::MaxU => (Reduction::MaxU, IntOp::MaxU),
        AtomicOp::MaxS => (Reduction::MaxS, IntOp::MaxS),
        AtomicOp::And => (Reduction::And, IntOp::And),
        AtomicOp::Or => (Reduction::Or, IntOp::Or),
        AtomicOp::Xor => (Reduction::Xor, IntOp::Xor),
        _ => return None,
    })
}

/// Emits one of the atomics that [`find`] gave. `is_uniform` is about its operand.
pub(super) fn emit(b: &mut Builder, inst: Inst, is_uniform: bool) -> Value {
    if b.info.stage != Stage::Fragment {
        return combine(b, inst, is_uniform);
    }
    // A helper lane must neither count nor be the one that goes.
    let is_helper = b.raster(RasterOp::IsHelper, &[]);
    let is_live = b.not(is_helper);
    only_if(b, is_live, |b| combine(b, inst, is_uniform))
}

fn only_if(b: &mut Builder, condition: Value, word: impl FnOnce(&mut Builder) -> Value) -> Value {
    let variable = b.declare(Type::WORD);
    b.if_then(condition, |b| {
        let word = word(b);
        b.set(variable, word);
    });
    let result = b.get(variable);
    b.forget(variable);
    result
}

fn combine(b: &mut Builder, mut inst: Inst, is_uniform: bool) -> Value {
    let Op::Atomic(op, _) = inst.op else { unreachable!("only atomics are found") };
    let (reduction, change) = operations(op).expect("only these are found");
    let operand = inst.args[2];
    let everyone = b.bool(true);
    let active = b.lanes(LaneOp::Ballot, &[everyone]);
    let counts = matches!(reduction, Reduction::Add | Reduction::Xor);
    let times = |b: &mut Builder, count: Value| {
        let count = if reduction == Reduction::Xor { b.and(count, 1) } else { count };
        b.mul(operand, count)
    };

    inst.args[2] = match (is_uniform, counts) {
        (true, true) => {
            let count = b.count_lanes(active);
            times(b, count)
        }
        (true, false) => operand,
        (false, _) => b.lanes(LaneOp::Reduce(reduction, b.info.wave_size as u8), &[operand]),
    };
    let is_first = b.lanes(LaneOp::Elect, &[]);
    let seen = only_if(b, is_first, |b| b.emit(inst));

    // Unless the result is read, all that follows is dead.
    let seen = b.lanes(LaneOp::ReadFirst, &[seen]);
    let earlier = match (is_uniform, counts) {
        (true, true) => {
            let count = b.lanes(LaneOp::CountBelow, &[active]);
            times(b, count)
        }
        (true, false) => {
            let changed = b.int(change, &[seen, operand]);
            return b.select(is_first, seen, changed);
        }
        (false, _) => b.lanes(LaneOp::ExclusiveScan(reduction), &[operand]),
    };
    b.int(change, &[seen, earlier])
}
