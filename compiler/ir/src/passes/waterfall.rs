//! Makes descriptors uniform, as the hardware needs them to be.

use smallvec::SmallVec;

use crate::builder::Builder;
use crate::memory::{Access, AccessFlags, Space};
use crate::op::{Input, LaneOp, Op};
use crate::shader::{Inst, Type, Value};

/// Emits a memory access. `per_lane` tells that its descriptor is not known to be uniform.
pub(super) fn emit(b: &mut Builder, mut inst: Inst, access: Access, per_lane: bool) -> Value {
    inst.op = inst.op.with_access(Access { flags: access.flags - AccessFlags::NON_UNIFORM, ..access });
    if !per_lane {
        return b.emit(inst);
    }
    if !access.flags.contains(AccessFlags::NON_UNIFORM) {
        inst.args[0] = first_lanes(b, inst.args[0]).0;
        return b.emit(inst);
    }
    // Serve the lanes that agree with the first one, until none is left.
    let result = b.declare(inst.ty);
    b.repeat(|b, served| {
        let (descriptor, agrees) = first_lanes(b, inst.args[0]);
        b.if_then(agrees, |b| {
            inst.args[0] = descriptor;
            let value = b.emit(inst);
            if inst.ty != Type::Void {
                b.set(result, value);
            }
            b.exit(served);
        });
    });
    let value = b.get(result);
    b.forget(result);
    value
}

/// The first lane's descriptor, and whether each lane's is the same.
fn first_lanes(b: &mut Builder, descriptor: Value) -> (Value, Value) {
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
