//! Makes descriptors uniform, as the hardware needs them to be.
//!
//! Where lanes may differ, a loop serves those that agree with the first one, until none is left. Later accesses
//! through the same descriptors join that loop, where they can merge and their latencies overlap.

use smallvec::SmallVec;

use super::rebuild::Rebuild;
use crate::analysis::Divergence;
use crate::builder::Builder;
use crate::memory::{AccessFlags, Space};
use crate::op::{Input, IntOp, LaneOp, Op};
use crate::shader::{Inst, Type, Value};

/// How far to look for accesses that can share a loop, and how many registers their results may take.
const MAX_DISTANCE: usize = 256;
const MAX_WORDS: u32 = 32;
/// How many instructions may move up for one access's operands.
const MAX_MOVED: u32 = 32;

/// Which of an instruction's operands are descriptors that are not known to be uniform.
pub(super) type Operands = SmallVec<[usize; 2]>;

/// The descriptors of an instruction that are not known to be uniform, and whether they really may differ.
pub(super) fn descriptors(divergence: &Divergence, inst: Inst) -> (Operands, bool) {
    let all: &[usize] = match inst.op {
        Op::Image(image) if image.has_sampler() => &[0, 2],
        op if op.has_descriptor() => &[0],
        _ => &[],
    };
    let operands: Operands =
        all.iter().copied().filter(|&operand| divergence.is_divergent(inst.args[operand])).collect();
    let differ = inst.op.is_non_uniform() && !operands.is_empty();
    (operands, differ)
}

/// Takes the first lane's descriptors, where the shader has promised that they are uniform.
pub(super) fn trust(b: &mut Builder, mut inst: Inst, operands: &[usize]) -> Inst {
    operands.iter().for_each(|&operand| inst.args[operand] = first_lanes(b, inst.args[operand]).0);
    inst
}

/// Emits instructions that have the same descriptors, in one loop. Returns their results.
pub(super) fn serve(b: &mut Builder, insts: &[Inst], operands: &[usize]) -> Vec<Value> {
    // Word by word, so that those which nothing reads are not fetched.
    let words = Vec::from_iter((0..insts.iter().map(|inst| inst.ty.words()).sum()).map(|_| b.declare(Type::WORD)));
    b.repeat(|b, served| {
        let (mut uniform, mut agrees) = (insts[0].args, b.bool(true));
        for &operand in operands {
            let (descriptor, same) = first_lanes(b, uniform[operand]);
            (uniform[operand], agrees) = (descriptor, b.and(agrees, same));
        }
        b.if_then(agrees, |b| {
            let mut words = words.iter();
            for mut inst in insts.iter().copied() {
                operands.iter().for_each(|&operand| inst.args[operand] = uniform[operand]);
                // A scalar load would be waited for in each turn, and copied a word at a time.
                if let Op::Load(access) = &mut inst.op {
                    access.flags -= AccessFlags::READ_ONLY;
                }
                let value = b.emit(inst);
                for (index, &variable) in (0..inst.ty.words()).zip(&mut words) {
                    let word = b.extract(value, index);
                    b.set(variable, word);
                }
            }
            b.exit(served);
        });
    });
    let mut rest = words.iter();
    let mut result = |inst: &Inst| {
        let parts: SmallVec<[Value; 4]> = rest.by_ref().take(inst.ty.words().into()).map(|&word| b.get(word)).collect();
        if parts.is_empty() { b.undef(Type::Void) } else { b.tuple(&parts) }
    };
    let results = insts.iter().map(&mut result).collect();
    words.into_iter().for_each(|word| b.forget(word));
    results
}

/// The accesses after `leader` that can run in its loop, in old values. `is_alike` tells those of its kind.
pub(super) fn followers(r: &Rebuild, leader: Value, is_alike: impl Fn(Value) -> bool) -> Vec<Value> {
    let (mut found, mut words) = (Vec::new(), u32::from(r.old.ty(leader).words()));
    let mut has_passed_read = false;
    let after = r.old.range(leader.next()..Value(r.old.value_count() as u32)).take(MAX_DISTANCE);
    for (value, inst) in after.filter(|&(value, _)| r.uses.is_live(value)) {
        let mut allowance = MAX_MOVED;
        let can_join = is_alike(value)
            && !(has_passed_read && inst.op.has_effect())
            && inst.operands().iter().all(|&operand| can_move_up(r, operand, leader, &mut allowance));
        if can_join {
            words += u32::from(inst.ty.words());
            if words > MAX_WORDS {
                break;
            }
            found.push(value);
        } else if inst.op.has_effect() || inst.op.is_marker() || matches!(inst.op, Op::Clock(_)) {
            break;
        } else {
            has_passed_read |= !inst.op.is_pure() && !matches!(inst.op, Op::Param { .. });
        }
    }
    found
}

fn is_ready(r: &Rebuild, value: Value, position: Value) -> bool {
    value < position || r.old[value].op.floats() || matches!(r.old[value].op, Op::Param { .. })
}

fn can_move_up(r: &Rebuild, value: Value, position: Value, allowance: &mut u32) -> bool {
    if is_ready(r, value, position) {
        return true;
    }
    let inst = &r.old[value];
    // These are the pure operations that need no expanding.
    let is_plain = match inst.op {
        Op::Load(access) => access.space == Space::Constant && access.is_read_only(),
        Op::Image(_) | Op::Int(IntOp::DivU | IntOp::DivS | IntOp::RemU | IntOp::RemS) => false,
        op => op.is_pure(),
    };
    is_plain
        && allowance.checked_sub(1).map(|left| *allowance = left).is_some()
        && inst.operands().iter().all(|&operand| can_move_up(r, operand, position, allowance))
}

/// A follower with new operands, which are computed now. The sweep will find them again by their numbers.
pub(super) fn moved_up(r: &mut Rebuild, value: Value, position: Value) -> Inst {
    let mut inst = r.old[value];
    for operand in inst.operands_mut() {
        *operand = if is_ready(r, *operand, position) {
            r.map(*operand)
        } else {
            let source = moved_up(r, *operand, position);
            r.b.emit(source)
        };
    }
    inst
}

/// The first lane's descriptor, and whether each lane's is the same.
pub(super) fn first_lanes(b: &mut Builder, descriptor: Value) -> (Value, Value) {
    let mut agrees = b.bool(true);
    let mut first = |b: &mut Builder, word: Value| {
        let is_uniform = matches!(b[word].op, Op::Input(Input::UserRegister(_)));
        let uniform = if is_uniform { word } else { b.lanes(LaneOp::ReadFirst, &[word]) };
        let same = b.equal(uniform, word);
        agrees = b.and(agrees, same);
        uniform
    };
    let source = b[descriptor];
    let uniform = match source.op {
        // Comparing where it came from takes one word instead of all.
        Op::Load(access) if access.space == Space::Constant => {
            let (pointer, offset) = (first(b, source.args[0]), first(b, source.args[1]));
            b.load(access, pointer, offset)
        }
        _ => {
            let words: SmallVec<[Value; 8]> = (0..source.ty.words())
                .map(|index| {
                    let word = b.extract(descriptor, index);
                    first(b, word)
                })
                .collect();
            b.tuple(&words)
        }
    };
    (uniform, agrees)
}
