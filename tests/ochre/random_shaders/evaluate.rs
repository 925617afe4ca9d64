//! Runs a [`Program`] on the CPU, a workgroup at a time, with all its invocations in step.

use super::program::*;

const LANES: usize = INVOCATIONS as usize;

/// One bit for each invocation.
type Mask = u128;
type Values = [u32; LANES];

pub struct Inputs {
    pub push: Vec<u32>,
    pub buffer: Vec<u32>,
}

#[derive(Clone)]
struct Invocation {
    words: [u32; WORDS],
    flags: [bool; FLAGS],
    arrays: [Vec<u32>; ARRAYS.len()],
    shared: Vec<u32>,
    output: Vec<u32>,
}

struct Workgroup<'a> {
    program: &'a Program,
    inputs: &'a Inputs,
    id: u32,
    wave_size: usize,
    invocations: Vec<Invocation>,
}

/// The invocations that left some statements, by how.
#[derive(Clone, Copy, Default)]
struct Outcome {
    finished: Mask,
    broke: Mask,
    continued: Mask,
}

impl Outcome {
    fn and(self, other: Self) -> Self {
        let (broke, continued) = (self.broke | other.broke, self.continued | other.continued);
        Self { finished: self.finished | other.finished, broke, continued }
    }
}

fn lanes(mask: Mask) -> impl Iterator<Item = usize> + Clone {
    (0..LANES).filter(move |lane| mask >> lane & 1 == 1)
}

fn those(mask: Mask, chosen: impl Fn(usize) -> bool) -> Mask {
    lanes(mask).filter(|&lane| chosen(lane)).map(|lane| 1 << lane).sum()
}

/// The whole output buffer, which starts as zeros.
pub fn evaluate(program: &Program, inputs: &Inputs, wave_size: u32) -> Vec<u32> {
    let mut output = Vec::new();
    for id in 0..WORKGROUPS {
        let start = |lane: usize| Invocation {
            words: std::array::from_fn(|word| {
                if word < UNIFORM_WORDS {
                    inputs.push[word]
                } else {
                    inputs.buffer[(lane + word * 5) % inputs.buffer.len()]
                }
            }),
            flags: [false; FLAGS],
            arrays: ARRAYS.map(|length| vec![0; length as usize]),
            shared: vec![0; OWN_WORDS as usize],
            output: vec![0; OWN_WORDS as usize],
        };
        let invocations = (0..LANES).map(start).collect();
        let mut group = Workgroup { program, inputs, id, wave_size: wave_size as usize, invocations };
        for function in &program.functions {
            group.run(function, (1 << LANES) - 1);
            let last: Vec<u32> = group.invocations.iter().map(|invocation| invocation.words[WORDS - 1]).collect();
            (0..LANES).for_each(|lane| group.invocations[lane].words[WORDS - 1] = last[(lane + 1) % LANES]);
        }
        for invocation in group.invocations {
            output.extend(invocation.output.into_iter().chain(invocation.words).chain(invocation.flags.map(u32::from)));
        }
    }
    output
}

impl Workgroup<'_> {
    fn run(&mut self, body: &[Statement], active: Mask) -> Outcome {
        let mut outcome = Outcome { finished: active, ..Outcome::default() };
        for statement in body {
            let active = std::mem::take(&mut outcome.finished);
            if active != 0 {
                outcome = outcome.and(self.statement(statement, active));
            }
        }
        outcome
    }

    fn statement(&mut self, statement: &Statement, active: Mask) -> Outcome {
        let none = Outcome::default();
        match statement {
            Statement::Assign(word, expr) => {
                let values = self.expr(expr, active);
                lanes(active).for_each(|lane| self.invocations[lane].words[*word] = values[lane]);
            }
            Statement::AssignFlag(flag, condition) => {
                let truth = self.condition(condition, active);
                lanes(active).for_each(|lane| self.invocations[lane].flags[*flag] = truth >> lane & 1 == 1);
            }
            Statement::Store(place, expr) => {
                let (elements, values) = (self.elements(place, active), self.expr(expr, active));
                lanes(active).for_each(|lane| self.invocations[lane].store(place.memory, elements[lane], values[lane]));
            }
            Statement::If(condition, then, otherwise) => {
                let truth = self.condition(condition, active);
                return self.run(then, truth).and(self.run(otherwise, active & !truth));
            }
            Statement::Loop { count, word, body, .. } => {
                let (counts, mut looping, mut finished) = (self.expr(count, active), active, 0);
                for counter in 0..8 {
                    let staying = those(looping, |lane| counter < counts[lane] & 7);
                    lanes(staying).for_each(|lane| self.invocations[lane].words[*word] = counter);
                    let outcome = self.run(body, staying);
                    finished |= looping & !staying | outcome.broke;
                    looping = outcome.finished | outcome.continued;
                }
                return Outcome { finished, ..none };
            }
            Statement::Switch(selector, cases) => {
                let (selectors, mut outcome, mut fallen) = (self.expr(selector, active), none, 0);
                for (index, case) in cases.iter().enumerate() {
                    let chosen = those(active, |lane| (selectors[lane] as usize & 3).min(cases.len() - 1) == index);
                    let mut left = self.run(&case.body, chosen | fallen);
                    fallen = if case.falls_through { std::mem::take(&mut left.finished) } else { 0 };
                    outcome = outcome.and(left);
                }
                return Outcome { finished: outcome.finished | outcome.broke | fallen, broke: 0, ..outcome };
            }
            Statement::Break => return Outcome { broke: active, ..none },
            Statement::Continue => return Outcome { continued: active, ..none },
            Statement::Return => return none,
            Statement::Call(function) => _ = self.run(&self.program.functions[*function], active),
        }
        Outcome { finished: active, ..none }
    }

    fn elements(&self, place: &Place, active: Mask) -> Values {
        self.expr(&place.index, active).map(|index| (index & place.mask) + place.offset)
    }

    /// The active invocations in the same subgroup.
    fn neighbours(&self, lane: usize, active: Mask) -> Mask {
        active & ((1 << self.wave_size) - 1) << (lane / self.wave_size * self.wave_size)
    }

    fn condition(&self, condition: &Condition, active: Mask) -> Mask {
        match condition {
            Condition::Flag(flag) => those(active, |lane| self.invocations[lane].flags[*flag]),
            Condition::Compare(comparison, operands) => {
                let [a, b] = operands.each_ref().map(|operand| self.expr(operand, active));
                those(active, |lane| match comparison {
                    Comparison::Eq => a[lane] == b[lane],
                    Comparison::Ne => a[lane] != b[lane],
                    Comparison::LtU => a[lane] < b[lane],
                    Comparison::GeU => a[lane] >= b[lane],
                    Comparison::LtS => (a[lane] as i32) < b[lane] as i32,
                    Comparison::GtS => a[lane] as i32 > b[lane] as i32,
                })
            }
            Condition::Not(inner) => active & !self.condition(inner, active),
            Condition::And(both) => self.condition(&both[0], active) & self.condition(&both[1], active),
            Condition::Or(both) => self.condition(&both[0], active) | self.condition(&both[1], active),
            Condition::Any(inner) => {
                let truth = self.condition(inner, active);
                those(active, |lane| self.neighbours(lane, truth) != 0)
            }
        }
    }

    fn expr(&self, expr: &Expr, active: Mask) -> Values {
        use std::array::from_fn;
        match expr {
            Expr::Constant(value) => [*value; LANES],
            Expr::Word(word) => from_fn(|lane| self.invocations[lane].words[*word]),
            Expr::Push(word) => [self.inputs.push[*word as usize]; LANES],
            Expr::LocalIndex => from_fn(|lane| lane as u32),
            Expr::WorkgroupId => [self.id; LANES],
            Expr::Int { op, bits, signed, operands } => {
                let [a, b] = operands.each_ref().map(|operand| self.expr(operand, active));
                from_fn(|lane| int(*op, *bits, *signed, a[lane], b[lane]))
            }
            Expr::Float { op, operands, .. } => {
                let [a, b, c] = operands.each_ref().map(|operand| self.expr(operand, active).map(|x| x as i32 & 31));
                from_fn(|i| (float(*op, a[i], b[i], c[i]) ^ float(*op, b[i], c[i], a[i]) << 12) as u32)
            }
            Expr::Field { signed, offset, count, of } => {
                self.expr(of, active).map(|x| extend((x >> offset).into(), *count, *signed) as u32)
            }
            Expr::BitCount(of) => self.expr(of, active).map(u32::count_ones),
            Expr::Select(parts) => {
                let truth = self.condition(&parts.0, active);
                let (if_true, if_false) = (self.expr(&parts.1, active), self.expr(&parts.2, active));
                from_fn(|lane| if truth >> lane & 1 == 1 { if_true[lane] } else { if_false[lane] })
            }
            Expr::Load(place) => {
                let elements = self.elements(place, active);
                from_fn(|lane| self.invocations[lane].load(place.memory, elements[lane], &self.inputs.buffer))
            }
            Expr::Subgroup(op, of) => {
                let values = self.expr(of, active);
                from_fn(|lane| subgroup(*op, &values, lane, self.neighbours(lane, active), self.wave_size))
            }
        }
    }
}

impl Invocation {
    fn load(&self, memory: Memory, element: u32, input: &[u32]) -> u32 {
        let (words, bits) = match memory {
            Memory::Array(index) => (&self.arrays[index][..], 32),
            Memory::Shared => (&self.shared[..], 32),
            Memory::Output(bits) => (&self.output[..], bits),
            Memory::Input(bits) => (input, bits),
        };
        extend((words[(element * bits / 32) as usize] >> (element * bits % 32)).into(), bits, false) as u32
    }

    fn store(&mut self, memory: Memory, element: u32, value: u32) {
        let (words, bits) = match memory {
            Memory::Array(index) => (&mut self.arrays[index], 32),
            Memory::Shared => (&mut self.shared, 32),
            Memory::Output(bits) => (&mut self.output, bits),
            Memory::Input(_) => unreachable!("the input is never stored to"),
        };
        let (word, shift) = (&mut words[(element * bits / 32) as usize], element * bits % 32);
        let mask = u32::MAX >> (32 - bits) << shift;
        *word = *word & !mask | value << shift & mask;
    }
}

fn extend(value: u64, bits: u32, signed: bool) -> u64 {
    let top = value << (64 - bits);
    if signed { (top as i64 >> (64 - bits)) as u64 } else { top >> (64 - bits) }
}

fn int(op: IntOp, bits: u32, signed: bool, a: u32, b: u32) -> u32 {
    let (a, b) = (u64::from(a), u64::from(b));
    let (a, b) = if bits == 64 { (a | b << 32, b | (a & 0xff) << 32) } else { (a, b) };
    let (a, b) = (extend(a, bits, false), extend(b, bits, false));
    let (signed_a, signed_b) = (extend(a, bits, true) as i64, extend(b, bits, true) as i64);
    let (count, divisor) = (b & u64::from(bits - 1), (b >> 1).max(1));
    let result = match op {
        IntOp::Add => a.wrapping_add(b),
        IntOp::Sub => a.wrapping_sub(b),
        IntOp::Mul => a.wrapping_mul(b),
        IntOp::And => a & b,
        IntOp::Or => a | b,
        IntOp::Xor => a ^ b,
        IntOp::Shl => a << count,
        IntOp::ShrU => a >> count,
        IntOp::ShrS => (signed_a >> count) as u64,
        IntOp::DivU => a / divisor,
        IntOp::DivS => (signed_a / divisor as i64) as u64,
        IntOp::RemU => a % divisor,
        // Vulkan leaves a signed remainder of a negative number undefined.
        IntOp::RemS => (a >> 1) % divisor,
        IntOp::MinU => a.min(b),
        IntOp::MaxS => signed_a.max(signed_b) as u64,
    };
    if bits == 64 { (result ^ result >> 32) as u32 } else { extend(result, bits, signed) as u32 }
}

fn float(op: FloatOp, a: i32, b: i32, c: i32) -> i32 {
    match op {
        FloatOp::MulAdd => a * b - c,
        FloatOp::AbsDifference => (a - b).abs() * c,
        FloatOp::NegatedMinimum => -a.min(b) + c,
        FloatOp::Clamp => (a - b).clamp(0, 1) * c,
    }
}

fn subgroup(op: SubgroupOp, values: &Values, lane: usize, group: Mask, wave_size: usize) -> u32 {
    let of = |chosen: &dyn Fn(usize) -> bool| lanes(those(group, chosen)).map(|other| values[other]);
    match op {
        SubgroupOp::First => of(&|_| true).next().unwrap_or(0),
        SubgroupOp::Sum => of(&|_| true).fold(0, u32::wrapping_add),
        SubgroupOp::ExclusiveSum => of(&|other| other < lane).fold(0, u32::wrapping_add),
        SubgroupOp::InclusiveMax => of(&|other| other <= lane).fold(0, u32::max),
        SubgroupOp::ClusteredXor => of(&|other| other / 4 == lane / 4).fold(0, |a, b| a ^ b),
        SubgroupOp::Ballot => {
            lanes(group).fold(0, |ballot, other| ballot ^ (values[other] & 1) << (other % wave_size % 32))
        }
    }
}
