//! Unrolls loops whose iterations can be counted.
//!
//! Counting runs the loop's exit test on constants. It is only a forecast: if the last copy can still repeat, the
//! loop stays after it, so a wrong count costs size and nothing else. Outer loops go first, which gives inner loops
//! constant bounds. A loop that is not marked for unrolling waits until it has no inner loop.

use smallvec::SmallVec;

use super::rebuild::{Pass, Rebuild, rebuild};
use crate::analysis::Uses;
use crate::eval::evaluate;
use crate::memory::Space;
use crate::op::Op;
use crate::shader::{Flags, Hint, Region, RegionKind, Shader, Type, Value};

/// How many iterations, and how many instructions in all.
#[derive(Clone, Copy)]
struct Budget {
    iterations: u32,
    size: u32,
}

const ORDINARY: Budget = Budget { iterations: 32, size: 800 };
/// Unrolling may turn an array into registers.
const INDEXES_ARRAY: Budget = Budget { iterations: 64, size: 4_000 };
const REQUESTED: Budget = Budget { iterations: 1024, size: 40_000 };
/// Nothing more is unrolled once the shader has grown by this much.
const MAX_GROWTH: usize = 150_000;
/// An exit test is a few operations away from the induction variables.
const MAX_DEPTH: u32 = 6;

/// Also tells whether another round could unroll more.
pub(super) fn run(shader: &Shader) -> (Shader, bool) {
    let mut pass = Unroll { waiting: Vec::new(), more: false };
    (rebuild(shader, &Uses::of(shader), true, &mut pass), pass.more)
}

struct Unroll {
    /// Countable loops that have inner loops.
    waiting: Vec<Region>,
    more: bool,
}

struct Body {
    size: u32,
    has_loop: bool,
    indexes_array: bool,
    /// Conditions, tested in every iteration, with the value on which they leave the loop.
    exit_tests: SmallVec<[(Value, bool); 2]>,
}

impl Body {
    fn of(shader: &Shader, uses: &Uses, region: Region) -> Self {
        let data = shader[region];
        let mut body = Self { size: 0, has_loop: false, indexes_array: false, exit_tests: SmallVec::new() };
        let mut conditional_until = data.begin;
        for (value, inst) in shader.range(data.begin.next()..data.end).filter(|&(value, _)| uses.is_live(value)) {
            body.size += super::flatten::cost(inst);
            match inst.op {
                Op::If(test) if value > conditional_until => {
                    let leaves = |end: Value| {
                        let last = shader.range(value..end).rfind(|(_, inst)| inst.op.is_marker());
                        let exits = |op| matches!(op, Op::Exit(block) if shader[block].begin < data.begin);
                        shader[end].flags.contains(Flags::UNREACHED) && last.is_some_and(|(_, inst)| exits(inst.op))
                    };
                    let arms = [(shader[test].middle, true), (shader[test].end, false)];
                    body.exit_tests.extend(arms.iter().filter(|arm| leaves(arm.0)).map(|arm| (inst.args[0], arm.1)));
                    conditional_until = shader[test].end;
                }
                Op::Loop(inner) => {
                    body.has_loop = true;
                    conditional_until = conditional_until.max(shader[inner].end);
                }
                Op::Load(access) | Op::Store(access) if access.space == Space::Local => {
                    body.indexes_array |= inst.args[1] > data.begin && shader.constant(inst.args[1]).is_none();
                }
                _ => {}
            }
        }
        body
    }
}

/// The loop's parameters at the top of one iteration, where they are known.
struct Simulation<'a, 'b> {
    r: &'a mut Rebuild<'b>,
    region: Region,
    params: SmallVec<[(Value, u64); 4]>,
}

impl Simulation<'_, '_> {
    fn value(&mut self, value: Value, depth: u32) -> Option<u64> {
        let old = self.r.old;
        let inst = &old[value];
        let is_outer_param = matches!(inst.op, Op::Param { region, .. }
            if old[region].kind == RegionKind::Loop && old[region].begin < old[self.region].begin);
        if value < old[self.region].begin || inst.op.floats() || is_outer_param {
            let new = self.r.map(value);
            return self.r.b.wide_constant(new);
        }
        if let Op::Param { .. } = inst.op {
            return self.params.iter().find(|param| param.0 == value).map(|param| param.1);
        }
        let mut args = [0; 4];
        for (bits, &operand) in args.iter_mut().zip(inst.operands()) {
            *bits = self.value(operand, depth.checked_sub(1)?)?;
        }
        evaluate(inst, old.ty(inst.args[0]), args, old.info.float_mode).filter(|_| inst.ty.words() <= 2)
    }

    /// How many times the loop's top is reached, if that is at most `limit`.
    fn count(&mut self, tests: &[(Value, bool)], limit: u32) -> Option<u32> {
        let old = self.r.old;
        for count in 1..=limit {
            let results: SmallVec<[_; 2]> =
                tests.iter().filter_map(|&(test, exits)| Some(self.value(test, MAX_DEPTH)? == exits.into())).collect();
            if results.into_iter().reduce(|a, b| a || b)? {
                return Some(count);
            }
            let mut next = self.params.clone();
            next.retain(|(param, bits)| {
                let Op::Param { index, .. } = old[*param].op else { return false };
                let argument = old.operands(old[self.region].end)[index as usize];
                self.value(argument, MAX_DEPTH).map(|new| *bits = new).is_some()
            });
            self.params = next;
        }
        None
    }
}

impl Pass for Unroll {
    fn peels(&mut self, r: &mut Rebuild, region: Region) -> u32 {
        let (old, data) = (r.old, r.old[region]);
        let (mut params, mut guessed) = (SmallVec::<[(Value, u64); 4]>::new(), SmallVec::new());
        for (&param, &first) in old.params(region).iter().zip(old.operands(data.begin)) {
            if r.uses.is_live(param) {
                let first = r.map(first);
                match r.b.wide_constant(first) {
                    Some(bits) => params.push((param, bits)),
                    // `for (i = lane; i < n; i += size)` runs longest for the lowest lane.
                    None if r.b.ty(first) == Type::WORD && r.b.bits(first).fits(16) => {
                        guessed.push((param, r.b.bits(first).min.into()));
                    }
                    None => {}
                }
            }
        }
        let body = Body::of(old, r.uses, region);
        let budget = match data.hint {
            Hint::Never => Budget { iterations: 1, size: u32::MAX },
            Hint::Always => REQUESTED,
            Hint::None if body.indexes_array => INDEXES_ARRAY,
            Hint::None => ORDINARY,
        };
        let mut count = |params, limit: u32| Simulation { r, region, params }.count(&body.exit_tests, limit);
        // The last visit usually stops at the test.
        let Some(visits) = count(params, budget.iterations + 1).or_else(|| count(guessed, 2)) else { return 0 };
        let size = body.size.saturating_mul(visits - 1);
        let grown = (r.b.value_count() + size as usize).saturating_sub(old.value_count());
        if visits > 2 && (size > budget.size || grown > MAX_GROWTH) {
            return 0;
        }
        if visits > 2 && body.has_loop && data.hint != Hint::Always {
            self.waiting.push(region);
            return 0;
        }
        self.waiting.retain(|&outer| old[outer].contains(data.begin));
        self.more |= !self.waiting.is_empty();
        visits
    }
}
