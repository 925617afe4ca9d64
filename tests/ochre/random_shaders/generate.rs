//! Makes a random [`Program`] from a seed.

use super::program::*;

/// What the statements being made may do.
#[derive(Clone, Copy)]
struct Context {
    depth: u32,
    may_break: bool,
    may_continue: bool,
    /// Which lanes run a switch's cases together is not defined, so nothing inside one may observe it.
    may_observe_lanes: bool,
    uniform: bool,
}

struct Generator {
    rng: fastrand::Rng,
    /// For each function so far: whether it is free of subgroup operations.
    lane_blind: Vec<bool>,
}

pub fn generate(seed: u64) -> Program {
    let mut generator = Generator { rng: fastrand::Rng::with_seed(seed), lane_blind: Vec::new() };
    let function = |_| {
        let may_observe_lanes = generator.rng.bool();
        let context = Context { depth: 4, may_break: false, may_continue: false, may_observe_lanes, uniform: false };
        let body = generator.statements(context, 8);
        generator.lane_blind.push(!may_observe_lanes);
        body
    };
    Program { functions: (0..3).map(function).collect() }
}

impl Generator {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn statements(&mut self, context: Context, most: u32) -> Vec<Statement> {
        let mut body = Vec::new();
        for _ in 0..self.rng.u32(most / 3..=most) {
            self.statement(context, &mut body);
        }
        body
    }

    /// A body that may end in a jump.
    fn arm(&mut self, context: Context) -> Vec<Statement> {
        let mut body = self.statements(Context { depth: context.depth - 1, ..context }, 2);
        match self.rng.u32(..12) {
            0..3 if context.may_break => body.push(Statement::Break),
            3..5 if context.may_continue => body.push(Statement::Continue),
            5 => body.push(Statement::Return),
            _ => {}
        }
        body
    }

    fn statement(&mut self, context: Context, body: &mut Vec<Statement>) {
        let control = Context { uniform: self.rng.u32(..3) == 0, ..context };
        let statement = match self.rng.u32(..if context.depth == 0 { 9 } else { 18 }) {
            0..5 => {
                let word = self.rng.usize(..WORDS);
                Statement::Assign(word, self.expr(Context { uniform: word < UNIFORM_WORDS, ..context }, 3))
            }
            5 => {
                let flag = self.rng.usize(..FLAGS);
                Statement::AssignFlag(flag, self.condition(Context { uniform: flag == 0, ..context }, 2))
            }
            6 | 7 => Statement::Store(self.place(context, 1, true), self.expr(context, 2)),
            8 => return self.neighbouring_accesses(context, body),
            9..14 => {
                let otherwise = if self.rng.bool() { self.arm(context) } else { Vec::new() };
                Statement::If(self.condition(control, 2), self.arm(context), otherwise)
            }
            14 | 15 => {
                let count = if self.rng.bool() { Expr::Constant(self.rng.u32(..5)) } else { self.expr(control, 1) };
                let inside =
                    Context { depth: context.depth.saturating_sub(2), may_break: true, may_continue: true, ..context };
                let mut body = self.statements(Context { depth: inside.depth + 1, ..inside }, 3);
                body.extend(
                    self.rng.bool().then(|| Statement::If(self.condition(control, 1), vec![Statement::Break], vec![])),
                );
                Statement::Loop { count, word: self.rng.usize(..WORDS), unroll: self.rng.u32(..4) == 0, body }
            }
            16 => {
                let inside = Context { may_break: true, may_observe_lanes: false, ..context };
                let count = self.rng.usize(1..=4);
                let case = |_| Case { body: self.arm(inside), falls_through: self.rng.u32(..3) == 0 };
                let cases = (0..count).map(case).collect();
                Statement::Switch(self.expr(control, 1), cases)
            }
            _ => match self.lane_blind.iter().rposition(|&blind| blind || context.may_observe_lanes) {
                Some(function) if !context.may_continue => Statement::Call(function),
                _ => return,
            },
        };
        body.push(statement);
    }

    /// A run of loads and stores that the compiler may merge, some of which overlap.
    fn neighbouring_accesses(&mut self, context: Context, body: &mut Vec<Statement>) {
        let Place { memory, mask, .. } = self.place(context, 0, false);
        let index = self.rng.usize(..WORDS / 2);
        for _ in 0..self.rng.u32(2..8) {
            let place = Place {
                memory,
                index: Expr::Word(index),
                mask,
                offset: self.rng.u32(..(memory.elements() - mask).min(6)),
            };
            let word = self.rng.usize(WORDS / 2..WORDS);
            body.push(match memory {
                Memory::Input(_) => Statement::Assign(word, Expr::Load(Box::new(place))),
                _ if self.rng.bool() => Statement::Assign(word, Expr::Load(Box::new(place))),
                _ => Statement::Store(place, Expr::Word(word)),
            });
        }
    }

    fn place(&mut self, context: Context, depth: u32, writable: bool) -> Place {
        let bits = self.pick(&[8, 16, 32, 32]);
        let memory = match self.rng.u32(..if writable { 4 } else { 6 }) {
            _ if context.uniform => Memory::Input(bits),
            0 | 1 => Memory::Array(self.rng.usize(..ARRAYS.len())),
            2 => Memory::Shared,
            3 => Memory::Output(bits),
            _ => Memory::Input(bits),
        };
        let mask = self.pick(&[0, 1, memory.elements() / 2 - 1, (memory.elements() / 2 - 1) & !3]);
        Place { memory, index: self.expr(context, depth), mask, offset: self.rng.u32(..memory.elements() - mask) }
    }

    fn constant(&mut self) -> u32 {
        let power = 1u32 << self.rng.u32(..32);
        let options =
            [self.rng.u32(..4), self.rng.u32(..70), 0xff, power, power - 1, power.wrapping_neg(), self.rng.u32(..)];
        self.pick(&options)
    }

    fn expr(&mut self, context: Context, depth: u32) -> Expr {
        use IntOp::*;
        if depth == 0 || self.rng.u32(..5) == 0 {
            return match self.rng.u32(..12) {
                0..3 => Expr::Constant(self.constant()),
                3 => Expr::Push(self.rng.u32(..PUSH_WORDS)),
                4 => Expr::WorkgroupId,
                5 if !context.uniform => Expr::LocalIndex,
                _ => Expr::Word(self.rng.usize(..if context.uniform { UNIFORM_WORDS } else { WORDS })),
            };
        }
        let depth = depth - 1;
        match self.rng.u32(..20) {
            0 | 1 => {
                let op = self.pick(&[FloatOp::MulAdd, FloatOp::AbsDifference, FloatOp::NegatedMinimum, FloatOp::Clamp]);
                let operands = Box::new([(); 3].map(|()| self.expr(context, depth)));
                Expr::Float { op, bits: self.pick(&[16, 32, 32, 64]), operands }
            }
            2 => {
                let offset = self.pick(&[0, 3, 8, 16, 24]);
                let count = self.pick(&[1, 4, 8, 16, 32]).min(32 - offset);
                Expr::Field { signed: self.rng.bool(), offset, count, of: Box::new(self.expr(context, depth)) }
            }
            3 => Expr::BitCount(Box::new(self.expr(context, depth))),
            4 | 5 => {
                let parts = (self.condition(context, depth), self.expr(context, depth), self.expr(context, depth));
                Expr::Select(Box::new(parts))
            }
            6..9 => Expr::Load(Box::new(self.place(context, depth, false))),
            9 if context.may_observe_lanes => {
                use SubgroupOp::*;
                let ops = [First, Sum, Ballot, ExclusiveSum, InclusiveMax, ClusteredXor];
                let op = self.pick(&ops[..if context.uniform { 3 } else { 6 }]);
                Expr::Subgroup(op, Box::new(self.expr(Context { uniform: false, ..context }, depth)))
            }
            _ => {
                let op = self.pick(&[
                    Add, Add, Add, Sub, Mul, And, Or, Xor, Xor, Shl, ShrU, ShrS, DivU, DivS, RemU, RemS, MinU, MaxS,
                ]);
                let divides = matches!(op, DivU | DivS | RemU | RemS);
                let bits = self.pick(&[8, 16, 32, 32, 32, 32, 32, if divides && depth > 0 { 32 } else { 64 }]);
                let operands = Box::new([(); 2].map(|()| self.expr(context, depth)));
                Expr::Int { op, bits, signed: self.rng.bool(), operands }
            }
        }
    }

    fn condition(&mut self, context: Context, depth: u32) -> Condition {
        use Comparison::*;
        match self.rng.u32(..if depth == 0 { 6 } else { 10 }) {
            0 | 1 => Condition::Flag(self.rng.usize(..if context.uniform { 1 } else { FLAGS })),
            2 | 3 => {
                let bit = Expr::Field {
                    signed: false,
                    offset: self.rng.u32(..4),
                    count: 1,
                    of: Box::new(self.expr(context, 0)),
                };
                Condition::Compare(self.pick(&[Eq, Ne]), Box::new([bit, Expr::Constant(0)]))
            }
            6 => Condition::Not(Box::new(self.condition(context, depth - 1))),
            7 => Condition::And(Box::new([(); 2].map(|()| self.condition(context, depth - 1)))),
            8 => Condition::Or(Box::new([(); 2].map(|()| self.condition(context, depth - 1)))),
            9 if context.may_observe_lanes => {
                Condition::Any(Box::new(self.condition(Context { uniform: false, ..context }, depth - 1)))
            }
            _ => {
                let operands = Box::new([(); 2].map(|()| self.expr(context, depth.min(1))));
                Condition::Compare(self.pick(&[Eq, Ne, LtU, GeU, LtS, GtS]), operands)
            }
        }
    }
}
