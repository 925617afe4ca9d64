//! Unrolls loops whose iterations can be counted.
//!
//! Counting runs the loop's exit test on constants. It is only a forecast: if the last copy can still repeat, the
//! loop stays after it, so a wrong count costs size and nothing else. Outer loops go first, which gives inner loops
//! constant bounds. But a loop is copied with a loop left inside it only if that frees an array.

use smallvec::SmallVec;

use super::rebuild::{Pass, Rebuild, rebuild};
use crate::analysis::Uses;
use crate::eval::evaluate;
use crate::memory::Space;
use crate::op::Op;
use crate::shader::{Flags, Hint, Region, Shader, Type, Value};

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

/// Counting looks this many loops inwards.
const MAX_NESTING: u32 = 6;

pub(super) fn run(shader: &Shader) -> Shader {
    rebuild(shader, &Uses::of(shader), true, &mut Unroll)
}

struct Unroll;

#[derive(Default)]
struct Body {
    /// Without the inner loops.
    size: u32,
    inner_loops: SmallVec<[Region; 2]>,
    indexes_array: bool,
    /// Conditions, tested in every iteration, with the value on which they leave the loop.
    exit_tests: SmallVec<[(Value, bool); 2]>,
}

impl Body {
    fn of(shader: &Shader, uses: &Uses, region: Region) -> Self {
        let data = shader[region];
        let mut body = Self::default();
        let (mut conditional_until, mut inner_until) = (data.begin, data.begin);
        for (value, inst) in shader.range(data.begin.next()..data.end).filter(|&(value, _)| uses.is_live(value)) {
            match inst.op {
                Op::Load(access) | Op::Store(access) if access.space == Space::Local => {
                    body.indexes_array |= inst.args[1] > data.begin && shader.constant(inst.args[1]).is_none();
                }
                _ if value <= inner_until => {}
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
                    body.inner_loops.push(inner);
                    inner_until = shader[inner].end;
                }
                _ => {}
            }
            body.size += if value > inner_until { super::flatten::cost(inst) } else { 0 };
        }
        body
    }
}

/// What a loop will become.
struct Forecast {
    /// How many times its top is reached, or 0 if it stays a loop.
    copies: u32,
    size: u32,
}

/// Parameters whose values are known.
type Known = SmallVec<[(Value, u64); 4]>;

struct Forecaster<'a, 'b> {
    r: &'a mut Rebuild<'b>,
    /// Where the outermost loop begins. What comes before has been rebuilt.
    start: Value,
}

impl Forecaster<'_, '_> {
    /// The new value, if there is one yet.
    fn rebuilt(&mut self, value: Value) -> Option<Value> {
        let old = self.r.old;
        let position = if let Op::Param { region, .. } = old[value].op { old[region].begin } else { value };
        (position < self.start || old[value].op.floats()).then(|| self.r.map(value))
    }

    fn value(&mut self, value: Value, known: &Known, depth: u32) -> Option<u64> {
        let old = self.r.old;
        let inst = &old[value];
        if let Some(new) = self.rebuilt(value) {
            return self.r.b.wide_constant(new);
        }
        if let Op::Param { .. } = inst.op {
            return known.iter().find(|param| param.0 == value).map(|param| param.1);
        }
        let mut args = [0; 4];
        for (bits, &operand) in args.iter_mut().zip(inst.operands()) {
            *bits = self.value(operand, known, depth.checked_sub(1)?)?;
        }
        evaluate(inst, old.ty(inst.args[0]), args, old.info.float_mode).filter(|_| inst.ty.words() <= 2)
    }

    /// How many times the loop's top is reached, if that is at most `limit`.
    fn count(&mut self, region: Region, mut known: Known, tests: &[(Value, bool)], limit: u32) -> Option<u32> {
        let old = self.r.old;
        for count in 1..=limit {
            let leaves = |&(test, exits): &(Value, bool)| Some(self.value(test, &known, MAX_DEPTH)? == exits.into());
            if tests.iter().filter_map(leaves).reduce(|a, b| a || b)? {
                return Some(count);
            }
            let next = |&(param, _): &(Value, u64)| {
                let Op::Param { index, .. } = old[param].op else { return None };
                Some((param, self.value(old.operands(old[region].end)[index as usize], &known, MAX_DEPTH)?))
            };
            known = known.iter().filter_map(next).collect();
        }
        None
    }

    fn visits(&mut self, region: Region, tests: &[(Value, bool)], limit: u32) -> Option<u32> {
        let (old, uses) = (self.r.old, self.r.uses);
        let (mut known, mut guessed) = (Known::new(), Known::new());
        let firsts = old.params(region).iter().zip(old.operands(old[region].begin));
        for (&param, &first) in firsts.filter(|(param, _)| uses.is_live(**param)) {
            let bits = self.rebuilt(first).map_or(old.bits(first), |new| self.r.b.bits(new));
            match self.value(first, &Known::new(), MAX_DEPTH) {
                Some(constant) => known.push((param, constant)),
                // `for (i = lane; i < n; i += size)` runs longest for the lowest lane.
                None if old.ty(first) == Type::WORD && bits.fits(16) => guessed.push((param, bits.min.into())),
                None => {}
            }
        }
        self.count(region, known, tests, limit).or_else(|| self.count(region, guessed, tests, 2))
    }

    fn forecast(&mut self, region: Region, nesting: u32) -> Forecast {
        let (body, hint) = (Body::of(self.r.old, self.r.uses, region), self.r.old[region].hint);
        let budget = match hint {
            Hint::Never => Budget { iterations: 1, size: u32::MAX },
            Hint::Always => REQUESTED,
            Hint::None if body.indexes_array => INDEXES_ARRAY,
            Hint::None => ORDINARY,
        };
        // The last visit usually stops at the test.
        let visits = self.visits(region, &body.exit_tests, budget.iterations + 1);
        let Some(copies) = visits.filter(|_| nesting < MAX_NESTING) else {
            return Forecast { copies: 0, size: body.size };
        };
        let (mut once, mut keeps_loop) = (body.size, false);
        for &inner in &body.inner_loops {
            let inner = self.forecast(inner, nesting + 1);
            (once, keeps_loop) = (once.saturating_add(inner.size), keeps_loop || inner.copies == 0);
        }
        let size = once.saturating_mul(copies.max(2) - 1);
        let pays = size <= budget.size && (!keeps_loop || hint == Hint::Always && body.indexes_array);
        if copies <= 2 || pays { Forecast { copies, size } } else { Forecast { copies: 0, size: once } }
    }
}

impl Pass for Unroll {
    fn peels(&mut self, r: &mut Rebuild, region: Region) -> u32 {
        let start = r.old[region].begin;
        let Forecast { copies, size } = Forecaster { r, start }.forecast(region, 0);
        let grown = (r.b.value_count() + size as usize).saturating_sub(r.old.value_count());
        if grown > MAX_GROWTH { 0 } else { copies }
    }
}
