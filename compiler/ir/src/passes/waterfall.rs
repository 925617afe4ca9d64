//! Makes descriptors uniform, as the hardware needs them to be.

use smallvec::SmallVec;

use crate::builder::Builder;
use crate::memory::Space;
use crate::op::{Input, LaneOp, Op};
use crate::shader::{Inst, Type, Value};

/// Emits an instruction whose `operands` are descriptors that are not known to be uniform. Unless they may `differ`,
/// the shader has promised that they are.
pub(super) fn emit(b: &mut Builder, mut inst: Inst, operands: &[usize], differ: bool) -> Value {
    let take_first = |b: &mut Builder, inst: &mut Inst| {
        operands.iter().fold(b.bool(true), |so_far, &operand| {
            let (descriptor, agrees) = first_lanes(b, inst.args[operand]);
            inst.args[operand] = descriptor;
            b.and(so_far, agrees)
        })
    };
    if operands.is_empty() {
        return b.emit(inst);
    }
    if !differ {
        take_first(b, &mut inst);
        return b.emit(inst);
    }
    // Serve the lanes that agree with the first one, until none is left.
    let result = b.declare(inst.ty);
    b.repeat(|b, served| {
        let agrees = take_first(b, &mut inst);
        b.if_then(agrees, |b| {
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
