//! Decides which ifs are cheaper as selects.

use crate::analysis::Uses;
use crate::op::{FloatOp, IntOp, Op};
use crate::shader::{Hint, Inst, Region, Shader};

/// A branch costs about this many instructions, counting what it does to scheduling.
const ORDINARY_LIMIT: u32 = 8;
const NESTED_IF_SAVING: u32 = 5;
const REQUESTED_LIMIT: u32 = 64;
/// However many ifs they are spread over.
const MAX_INSTRUCTIONS: usize = 128;

/// Roughly how many machine instructions this becomes.
pub(super) fn cost(inst: &Inst) -> u32 {
    match inst.op {
        op if op.floats() => 0,
        Op::Nop | Op::Param { .. } | Op::Tuple | Op::Extract(_) | Op::Low | Op::High | Op::Widen => 0,
        Op::Float(FloatOp::Neg | FloatOp::Abs, _) | Op::Block(_) | Op::Else(_) | Op::End(_) => 0,
        Op::Int(IntOp::DivU | IntOp::DivS | IntOp::RemU | IntOp::RemS) => 20,
        _ => 1,
    }
}

pub(super) fn is_worthwhile(shader: &Shader, uses: &Uses, region: Region) -> bool {
    let data = shader[region];
    let merged = || shader.params(region).iter().filter(|&&param| uses.is_live(param));
    let mut budget = match data.hint {
        Hint::None => ORDINARY_LIMIT,
        Hint::Always => REQUESTED_LIMIT,
        Hint::Never if merged().map(|&param| u32::from(shader.ty(param).words())).sum::<u32>() > ORDINARY_LIMIT => {
            return false;
        }
        Hint::Never => 0,
    };
    let mut live = shader.range(data.begin.next()..data.end).filter(|&(value, _)| uses.is_live(value));
    let fits = live.by_ref().take(MAX_INSTRUCTIONS).all(|(value, inst)| {
        let harmless = match inst.op {
            Op::If(inner) => {
                budget += NESTED_IF_SAVING;
                shader[inner].hint != Hint::Never
            }
            Op::Else(_) | Op::End(_) | Op::Param { .. } => true,
            Op::Load(_) => super::hoist::can_load_anywhere(shader, value),
            Op::Image(_) => false,
            op => op.is_pure(),
        };
        harmless && budget.checked_sub(cost(inst)).map(|left| budget = left).is_some()
    });
    fits && live.next().is_none()
}
