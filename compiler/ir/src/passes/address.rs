//! Moves the constants in an address to its outside, so that neighbouring accesses share everything else.
//!
//! `(i + 1) * 4 + base` becomes `(i * 4 + base) + 4`. Word arithmetic wraps, so this is exact.

use hashbrown::HashMap;

use crate::builder::Builder;
use crate::fold::{narrowed, scaled};
use crate::memory::{Access, Space};
use crate::op::{IntOp, Op};
use crate::shader::{Inst, Shader, Value};

/// Index arithmetic is shallow, and the search must stay cheap on long chains.
const MAX_DEPTH: u32 = 8;

#[derive(Default)]
pub(super) struct Splitter {
    known: HashMap<Value, (Value, u32)>,
}

impl Splitter {
    pub fn tidy(&mut self, b: &mut Builder, access: Access, inst: &mut Inst) {
        let [base, offset, ..] = &mut inst.args;
        if access.space != Space::Global {
            let (variable, constant) = self.split(b, *offset, MAX_DEPTH);
            *offset = b.add(variable, constant);
            return;
        }
        // The hardware adds a 32-bit offset to an address for free.
        let (address, displacement) = split_address(b, *base);
        let (Some(constant), Some([x, y, ..])) = (b.constant(*offset), b.as_op(address, Op::Int(IntOp::Add))) else {
            return;
        };
        if let Some((address, word)) = [(x, y), (y, x)].into_iter().find_map(|(p, q)| Some((p, narrowed(b, q)?))) {
            let displacement = b.typed_constant(b.ty(address), displacement.wrapping_add(constant.into()));
            (*base, *offset) = (b.add(address, displacement), word);
        }
    }

    /// A value and a constant whose sum is `value`.
    fn split(&mut self, b: &mut Builder, value: Value, depth: u32) -> (Value, u32) {
        if let Some(constant) = b.constant(value) {
            return (b.word(0), constant);
        }
        let is_arithmetic =
            matches!(b[value].op, Op::Int(IntOp::Add | IntOp::Sub | IntOp::Or | IntOp::Mul | IntOp::Shl | IntOp::ShrU));
        if depth == 0 || !is_arithmetic {
            return (value, 0);
        }
        if let Some(&parts) = self.known.get(&value).filter(|parts| b.is_visible(parts.0)) {
            return parts;
        }
        let parts = self.split_inst(b, value, depth - 1).unwrap_or((value, 0));
        self.known.insert(value, parts);
        parts
    }

    fn split_inst(&mut self, b: &mut Builder, value: Value, depth: u32) -> Option<(Value, u32)> {
        if let Some((inner, factor)) = scaled(b, value) {
            let (variable, constant) = self.split(b, inner, depth);
            return (variable != inner).then(|| (b.mul(variable, factor), constant.wrapping_mul(factor)));
        }
        let [x, y, ..] = b[value].args;
        match b[value].op {
            Op::Int(IntOp::Or) if b.bits(x).maybe & b.bits(y).maybe != 0 => None,
            Op::Int(op @ (IntOp::Add | IntOp::Sub | IntOp::Or)) => {
                let ((p, first), (q, second)) = (self.split(b, x, depth), self.split(b, y, depth));
                ((p, q) != (x, y)).then(|| match op {
                    IntOp::Sub => (b.sub(p, q), first.wrapping_sub(second)),
                    _ => (b.add(p, q), first.wrapping_add(second)),
                })
            }
            Op::Int(IntOp::ShrU) => {
                let count = b.constant(y)? & 31;
                let (variable, constant) = self.split(b, x, depth);
                let bits = b.bits(variable);
                let low = (1 << count) - 1;
                let no_carry = (bits.maybe & low) + (constant & low) <= low && bits.max.checked_add(constant).is_some();
                (variable != x && no_carry).then(|| (b.shr_u(variable, count), constant >> count))
            }
            _ => None,
        }
    }
}

/// A 64-bit address as another one and a constant.
pub(super) fn split_address(shader: &Shader, address: Value) -> (Value, u64) {
    let parts = shader.as_op(address, Op::Int(IntOp::Add));
    parts.and_then(|[inner, constant, ..]| Some((inner, shader.wide_constant(constant)?))).unwrap_or((address, 0))
}
