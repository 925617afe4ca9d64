//! Loads the most used descriptors, uniform data and fragment inputs once, at the start, instead of in each branch
//! and iteration that needs them. Value numbering then finds them wherever the sweep meets them again.

use smallvec::{SmallVec, smallvec};

use super::rebuild::Rebuild;
use crate::info::Stage;
use crate::memory::{AccessFlags, Space};
use crate::op::{LaneOp, Op};
use crate::shader::{RegionKind, Shader, Value};

/// Scalar registers to spend, together with the push constants that are loaded at the start.
const SCALAR_WORDS: u32 = 40;
const VECTOR_WORDS: u32 = 40;
/// The most that one scalar load fetches. What a shader reads in such a range of a buffer moves as one.
const RANGE_BYTES: u32 = 64;
/// More fetches than anything has that is hoisted only for speed.
const URGENT: u32 = 1 << 30;

/// What one instruction will fetch.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Whole(Op, [Value; 4]),
    Range { descriptor: Value, index: u32 },
}

struct Candidate {
    source: Source,
    loads: SmallVec<[Value; 4]>,
    /// A bit for each word.
    words: u32,
    /// Its fetches, with those in loops counted several times.
    fetches: u32,
    /// Where the latest stretch without control flow that fetches it begins.
    stretch: Value,
}

pub(super) fn repeated(r: &mut Rebuild) {
    if r.old.region_count() == 0 {
        return;
    }
    let push_constants = r.b.iter().filter(|(_, inst)| matches!(inst.op, Op::Load(_))).count() as u32;
    most_used(r, |op| matches!(op, Op::Load(_)), SCALAR_WORDS.saturating_sub(push_constants));
    if r.old.info.stage == Stage::Fragment {
        most_used(r, Op::loads_parameter, VECTOR_WORDS);
    }
}

/// Whether a load has a constant address, and is safe on paths that do not make it.
pub(super) fn can_load_anywhere(shader: &Shader, value: Value) -> bool {
    let (inst, [base, offset, ..]) = (&shader[value], shader[value].args);
    let Op::Load(access) = inst.op else { return false };
    access.flags.contains(AccessFlags::ALWAYS_THERE)
        && access.suits_scalar_unit()
        && shader[offset].op.floats()
        && (shader[base].op.floats() || can_load_anywhere(shader, base))
}

fn source_of(shader: &Shader, value: Value) -> Option<(Source, u32)> {
    let inst = &shader[value];
    let words = u32::MAX >> (32 - inst.ty.words());
    match inst.op {
        Op::Load(_) if !can_load_anywhere(shader, value) => None,
        Op::Load(access) if access.space == Space::Buffer => {
            let offset = shader.constant(inst.args[1])?;
            let source = Source::Range { descriptor: inst.args[0], index: offset / RANGE_BYTES };
            Some((source, words << (offset % RANGE_BYTES / 4)))
        }
        op => inst.operands().iter().all(|&x| shader[x].op.floats()).then_some((Source::Whole(op, inst.args), words)),
    }
}

fn needs_neighbours(op: Op) -> bool {
    matches!(op, Op::Image(image) if image.needs_quad()) || matches!(op, Op::Lanes(LaneOp::QuadPermute(_)))
}

fn is_part(shader: &Shader, part: Value, tuple: Value) -> bool {
    shader[tuple].op == Op::Tuple && shader[tuple].operands().contains(&part)
}

fn most_used(r: &mut Rebuild, is_wanted: impl Fn(Op) -> bool, mut budget: u32) {
    let old = r.old;
    let mut candidates: Vec<Candidate> = Vec::new();
    let (mut loops, mut depth, mut stretch) = (0, 0, Value(1));
    for (value, inst) in old.iter().filter(|&(value, _)| r.uses.is_live(value)) {
        depth += i32::from(matches!(inst.op, Op::If(_) | Op::Block(_) | Op::Loop(_)))
            - i32::from(matches!(inst.op, Op::End(_)));
        match inst.op {
            Op::Loop(_) => (loops, stretch) = (loops + 1, value),
            Op::End(region) if old[region].kind == RegionKind::Loop => (loops, stretch) = (loops - 1, value),
            op if op.is_marker() => stretch = value,
            // Its neighbours may have taken another path. That is undefined, but programs rely on its working.
            op if depth > 0 && needs_neighbours(op) => {
                let is_coordinate = |&load: &Value| {
                    old[load].op.loads_parameter()
                        && inst.operands().iter().any(|&x| x == load || is_part(old, load, x))
                };
                let coordinates = candidates.iter_mut().filter(|known| known.loads.iter().any(is_coordinate));
                coordinates.for_each(|known| known.fetches = known.fetches.max(URGENT));
            }
            op if is_wanted(op) => {
                let Some((source, words)) = source_of(old, value) else { continue };
                let weight = 1 + 4 * loops;
                match candidates.iter().position(|known| known.source == source) {
                    Some(index) => {
                        let known = &mut candidates[index];
                        known.fetches +=
                            if std::mem::replace(&mut known.stretch, stretch) == stretch { 0 } else { weight };
                        known.words |= words;
                        known.loads.push(value);
                    }
                    None if candidates.len() < 2 * budget as usize => {
                        candidates.push(Candidate { source, loads: smallvec![value], words, fetches: weight, stretch });
                    }
                    None => {}
                }
            }
            _ => {}
        }
    }
    candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.fetches));
    for Candidate { source, loads, words, .. } in candidates.into_iter().filter(|candidate| candidate.fetches > 1) {
        let Some(left) = budget.checked_sub(words.count_ones()) else { continue };
        budget = left;
        for load in loads {
            let mut inst = old[load];
            if let Source::Range { descriptor, .. } = source {
                let descriptor = r.mapped(descriptor);
                [inst.args[0], inst.args[1]] = [r.b.emit(descriptor), r.map(inst.args[1])];
            } else {
                inst = r.mapped(load);
            }
            // As the sweep will leave it, or value numbering would not find it.
            inst.op.set_non_uniform(false);
            r.b.emit(inst);
        }
    }
}
