//! Loads the most used descriptors once, at the start, instead of in each branch and iteration that needs them.

use super::rebuild::Rebuild;
use crate::memory::AccessFlags;
use crate::op::Op;
use crate::shader::{RegionKind, Value};

/// Scalar registers to spend, together with the push constants that are loaded at the start.
const BUDGET_WORDS: usize = 40;

/// Emits the loads. Value numbering then finds them wherever the sweep meets them again.
pub(super) fn descriptors(r: &mut Rebuild) {
    let old = r.old;
    // One of each load, and what it would save.
    let mut candidates: Vec<(Value, u32)> = Vec::new();
    let mut loops = 0u32;
    for (value, inst) in old.iter().filter(|&(value, _)| r.uses.is_live(value)) {
        match inst.op {
            Op::Loop(_) => loops += 1,
            Op::End(region) if old[region].kind == RegionKind::Loop => loops -= 1,
            Op::Load(access)
                if access.flags.contains(AccessFlags::ALWAYS_THERE)
                    && inst.operands().iter().all(|&x| old[x].op.floats()) =>
            {
                let weight = 1 + 4 * loops;
                match candidates.iter().position(|&(other, _)| (old[other].op, old[other].args) == (inst.op, inst.args))
                {
                    Some(index) => candidates[index].1 += weight,
                    None if candidates.len() < BUDGET_WORDS => candidates.push((value, weight)),
                    None => {}
                }
            }
            _ => {}
        }
    }
    let mut budget = BUDGET_WORDS.saturating_sub(r.b.iter().filter(|(_, inst)| matches!(inst.op, Op::Load(_))).count());
    candidates.sort_by_key(|&(_, saving)| std::cmp::Reverse(saving));
    for (value, _) in candidates.into_iter().filter(|&(_, saving)| saving > 1) {
        if let Some(left) = budget.checked_sub(old.ty(value).words().into()) {
            budget = left;
            let load = r.mapped(value);
            r.b.emit(load);
        }
    }
}
