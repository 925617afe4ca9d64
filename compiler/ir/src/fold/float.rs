//! Rules for floats. Each states what it may give up: exactness, special values, or a required flush of denormals.

use crate::builder::Builder;
use crate::info::Denormals;
use crate::op::{Convert, Float, FloatOp, Op};
use crate::shader::{Flags, Inst, Type, Value};

struct Rules<'a> {
    b: &'a mut Builder,
    format: Float,
    flags: Flags,
}

impl Rules<'_> {
    fn number(&self, value: Value) -> Option<f64> {
        self.b.float_value(self.format, value)
    }

    fn operands(&self, value: Value, op: FloatOp) -> Option<[Value; 4]> {
        self.b.as_op(value, Op::Float(op, self.format))
    }

    fn inner(&self, value: Value, op: FloatOp) -> Option<Value> {
        self.operands(value, op).map(|args| args[0])
    }

    fn make(&mut self, op: FloatOp, operands: &[Value]) -> Option<Value> {
        let mut inst = Inst::new(Op::Float(op, self.format), self.format.ty(), operands);
        inst.flags = self.flags;
        Some(self.b.emit(inst))
    }

    /// May change rounding, and the sign of a zero, an infinity or a NaN.
    fn is_loose(&self) -> bool {
        self.flags.is_empty() && !self.b.info.float_mode.of(self.format).round_to_zero
    }

    /// An operation that would only flush a denormal may be dropped.
    fn may_skip(&self) -> bool {
        self.b.info.float_mode.of(self.format).denormals != Denormals::Flush
    }

    /// `op(op(x, c), d)` is `op(x, op(c, d))`, if the new constant is an ordinary number.
    fn gather_constants(&mut self, op: FloatOp, x: Value, second: Value) -> Option<Value> {
        let [inner, first, ..] = self.operands(x, op).filter(|_| self.is_loose() && self.b[x].flags.is_empty())?;
        self.number(first).and(self.number(second))?;
        let both = self.make(op, &[first, second])?;
        self.number(both).filter(|number| number.is_normal())?;
        self.make(op, &[inner, both])
    }

    fn add(&mut self, x: Value, y: Value) -> Option<Value> {
        let zero = self.number(y).filter(|&number| number == 0.0);
        if zero.is_some_and(|zero| zero.is_sign_negative() || !self.flags.contains(Flags::SPECIALS)) && self.may_skip()
        {
            return Some(x);
        }
        self.gather_constants(FloatOp::Add, x, y)
    }

    fn multiply(&mut self, x: Value, y: Value) -> Option<Value> {
        match self.number(y) {
            Some(1.0) if self.may_skip() => return Some(x),
            Some(-1.0) if self.may_skip() => return self.make(FloatOp::Neg, &[x]),
            Some(0.0) if self.is_loose() => return Some(self.b.float_constant(self.format, 0.0)),
            _ => {}
        }
        let Some(positive) = self.inner(x, FloatOp::Neg) else { return self.gather_constants(FloatOp::Mul, x, y) };
        self.inner(y, FloatOp::Neg).or(self.number(y).map(|_| y))?;
        let negated = self.make(FloatOp::Neg, &[y])?;
        self.make(FloatOp::Mul, &[positive, negated])
    }

    fn fma(&mut self, x: Value, y: Value, z: Value) -> Option<Value> {
        match (self.number(y), self.number(z)) {
            (Some(1.0), _) => self.make(FloatOp::Add, &[x, z]),
            (Some(0.0), _) if self.is_loose() && self.may_skip() => Some(z),
            (_, Some(0.0)) if !self.flags.contains(Flags::SPECIALS) => self.make(FloatOp::Mul, &[x, y]),
            _ => None,
        }
    }

    fn extreme(&mut self, op: FloatOp, x: Value, y: Value) -> Option<Value> {
        if x == y && self.may_skip() {
            return Some(x);
        }
        let (other, own_limit, other_limit) =
            if op == FloatOp::Min { (FloatOp::Max, 1.0, 0.0) } else { (FloatOp::Min, 0.0, 1.0) };
        let [inner, limit, ..] = self.operands(x, other).filter(|_| !self.flags.contains(Flags::SPECIALS))?;
        let clamps = self.number(y) == Some(own_limit) && self.number(limit) == Some(other_limit);
        // The other order turns a NaN into 1.
        if clamps && (op == FloatOp::Min || self.is_loose()) { self.make(FloatOp::Saturate, &[inner]) } else { None }
    }
}

pub(super) fn simplify(b: &mut Builder, op: FloatOp, format: Float, inst: &Inst) -> Option<Value> {
    use FloatOp::*;
    let [x, y, z, _] = inst.args;
    let mut rules = Rules { b, format, flags: inst.flags };
    match op {
        Add => rules.add(x, y),
        Mul => rules.multiply(x, y),
        Fma => rules.fma(x, y, z),
        Min | Max => rules.extreme(op, x, y),
        Neg => rules.inner(x, Neg),
        Abs => rules.inner(x, Neg).or(rules.inner(x, Abs)).and_then(|inner| rules.make(Abs, &[inner])),
        Saturate => rules.inner(x, Saturate).map(|_| x),
        Floor | Ceil | Trunc | RoundEven => {
            [Floor, Ceil, Trunc, RoundEven].into_iter().find_map(|rounding| rules.inner(x, rounding)).map(|_| x)
        }
        Rcp if rules.is_loose() && format != Float::F64 => match (rules.inner(x, Sqrt), rules.inner(x, Rsq)) {
            (Some(inner), _) => rules.make(Rsq, &[inner]),
            (_, Some(inner)) => rules.make(Sqrt, &[inner]),
            _ => rules.inner(x, Rcp).filter(|_| rules.may_skip()),
        },
        _ => None,
    }
}

/// Comparing a choice between two constants with a third is a test of the choice's condition.
pub(super) fn compare(b: &mut Builder, inst: &Inst) -> Option<Value> {
    let side = (0..2).find(|&side| b.wide_constant(inst.args[1 - side]).is_some())?;
    let [condition, if_true, if_false, _] = b.as_op(inst.args[side], Op::Select)?;
    b.wide_constant(if_true).and(b.wide_constant(if_false))?;
    let [if_true, if_false] = [if_true, if_false].map(|arm| {
        let mut copy = *inst;
        copy.args[side] = arm;
        b.emit(copy)
    });
    Some(b.select(condition, if_true, if_false))
}

pub(super) fn convert(b: &mut Builder, conversion: Convert, inst: &Inst) -> Option<Value> {
    use Convert::*;
    let source = b[inst.args[0]];
    let [p, q, r, _] = source.args;
    let may_skip = |format: Float| b.info.float_mode.of(format).denormals != Denormals::Flush;
    match (conversion, source.op) {
        (F32ToF16x2Zero, Op::Convert(F16ToF32)) if may_skip(Float::F16) => {
            let [high, ..] = b.as_op(inst.args[1], Op::Convert(F16ToF32))?;
            Some(b.pack(p, high))
        }
        _ if conversion.packs() => None,
        (F32ToF16, Op::Convert(F16ToF32)) => may_skip(Float::F16).then_some(p),
        (F64ToF32, Op::Convert(F32ToF64)) => may_skip(Float::F32).then_some(p),
        (F32ToU32 | F32ToS32, Op::Float(FloatOp::Trunc, Float::F32)) => Some(b.convert(conversion, &[p])),
        (F32ToU32 | F32ToS32, Op::Convert(U32ToF32)) => b.bits(p).fits(24).then_some(p),
        (S32ToF32, _) if b.bits(inst.args[0]).fits(31) => Some(b.convert(U32ToF32, inst.operands())),
        (_, Op::Select) if inst.ty != Type::PAIR && b.constant(q).and(b.constant(r)).is_some() => {
            let [if_true, if_false] = [q, r].map(|arm| b.convert(conversion, &[arm]));
            b.constant(if_true).and(b.constant(if_false)).map(|_| b.select(p, if_true, if_false))
        }
        _ => None,
    }
}
