//! Simplifies each instruction as the builder receives it.

use crate::builder::Builder;
use crate::shader::{Inst, Value};

pub(crate) fn fold(b: &mut Builder, inst: &mut Inst) -> Option<Value> {
    (b.simplifies && inst.op == crate::Op::Copy).then_some(inst.args[0])
}
