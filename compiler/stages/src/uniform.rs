//! Outputs that are only a copy of a push constant or of read-only memory. The fragment shader can fetch such a value
//! itself, once for a wave, which costs less than a store for each vertex and an interpolation for each pixel.
//!
//! The read then comes later than the application thinks. So a barrier after the vertex stage must wait for whole draws.

use ochre_ir::{Builder, Input, Op, Shader, Value};

/// The longest chain that is copied: enough for a word of a buffer with a dynamic offset.
const MAX_DEPTH: u32 = 6;

/// Whether any stage of the draw could work the value out, with no vector arithmetic.
pub(crate) fn is_portable(shader: &Shader, value: Value) -> bool {
    fn within(depth: u32, shader: &Shader, value: Value) -> bool {
        let inst = &shader[value];
        let is_scalar = match inst.op {
            Op::Const(_) | Op::Input(Input::Driver(_)) | Op::Tuple | Op::Extract(_) | Op::Int(_) => true,
            Op::Load(access) => access.suits_scalar_unit(),
            _ => false,
        };
        is_scalar && depth > 0 && inst.operands().iter().all(|&operand| within(depth - 1, shader, operand))
    }
    within(MAX_DEPTH, shader, value)
}

/// Emits a portable value of another shader.
pub(crate) fn copy(b: &mut Builder, from: &Shader, value: Value) -> Value {
    let mut inst = from[value];
    inst.operands_mut().iter_mut().for_each(|operand| *operand = copy(b, from, *operand));
    b.emit(inst)
}
