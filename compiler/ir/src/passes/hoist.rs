//! Makes the most used descriptors and fragment inputs once, at the start, instead of in each branch and iteration
//! that needs them. Value numbering then finds them wherever the sweep meets them again.

use super::rebuild::Rebuild;
use crate::info::Stage;
use crate::memory::AccessFlags;
use crate::op::Op;
use crate::shader::{RegionKind, Value};

/// Scalar registers to spend, together with the push constants that are loaded at the start.
const SCALAR_WORDS: usize = 40;
const VECTOR_WORDS: usize = 40;

pub(super) fn repeated(r: &mut Rebuild) {
    if r.old.region_count() == 0 {
        return;
    }
    let push_constants = r.b.iter().filter(|(_, inst)| matches!(inst.op, Op::Load(_))).count();
    let is_descriptor = |op| matches!(op, Op::Load(access) if access.flags.contains(AccessFlags::ALWAYS_THERE));
    most_used(r, is_descriptor, SCALAR_WORDS.saturating_sub(push_constants));
    if r.old.info.stage == Stage::Fragment {
        most_used(r, Op::loads_parameter, VECTOR_WORDS);
    }
}

fn most_used(r: &mut Rebuild, is_wanted: impl Fn(Op) -> bool, mut budget: usize) {
    let old = r.old;
    // One of each, and what it would save.
    let mut candidates: Vec<(Value, u32)> = Vec::new();
    let mut loops = 0u32;
    for (value, inst) in old.iter().filter(|&(value, _)| r.uses.is_live(value)) {
        match inst.op {
            Op::Loop(_) => loops += 1,
            Op::End(region) if old[region].kind == RegionKind::Loop => loops -= 1,
            op if is_wanted(op) && inst.operands().iter().all(|&x| old[x].op.floats()) => {
                let weight = 1 + 4 * loops;
                match candidates.iter().position(|&(other, _)| (old[other].op, old[other].args) == (op, inst.args)) {
                    Some(index) => candidates[index].1 += weight,
                    None if candidates.len() < 2 * budget => candidates.push((value, weight)),
                    None => {}
                }
            }
            _ => {}
        }
    }
    candidates.sort_by_key(|&(_, saving)| std::cmp::Reverse(saving));
    for (value, _) in candidates.into_iter().filter(|&(_, saving)| saving > 1) {
        if let Some(left) = budget.checked_sub(old.ty(value).words().into()) {
            budget = left;
            let inst = r.mapped(value);
            r.b.emit(inst);
        }
    }
}
