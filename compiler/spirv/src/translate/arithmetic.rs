//! The core instructions that work component by component.

use ochre_ir::{FloatCmp, FloatOp, IntCmp, IntOp};
use spirv::Op;

use super::Translator;
use super::values::Target;
use crate::error::{Result, ensure};
use crate::few::Few;
use crate::math::{self, Int, bits, elementary};
use crate::reader::Inst;
use crate::types::{Scalar, Shape};

/// Is given the operands after the result id.
pub type Translation<'a> = fn(&mut Translator<'a>, Target, Inst) -> Result<()>;

pub fn translation<'a>(op: Op) -> Option<Translation<'a>> {
    use Op::*;
    Some(match op {
        IAdd => |t, r, i| t.ints(r, i, |[a, b], _| a + b),
        ISub => |t, r, i| t.ints(r, i, |[a, b], _| a - b),
        IMul => |t, r, i| t.ints(r, i, |[a, b], _| a * b),
        SNegate => |t, r, i| t.ints(r, i, |[a], _| -a),
        BitwiseAnd => |t, r, i| t.ints(r, i, |[a, b], _| a & b),
        BitwiseOr => |t, r, i| t.ints(r, i, |[a, b], _| a | b),
        BitwiseXor => |t, r, i| t.ints(r, i, |[a, b], _| a ^ b),
        Not => |t, r, i| t.ints(r, i, |[a], _| !a),
        BitReverse => |t, r, i| t.ints(r, i, |[a], width| bits::reverse(a, width)),
        BitCount => |t, r, i| t.int_query(r, i, bits::count),
        UDiv => |t, r, i| t.extended_ints(r, i, false, |[a, b]| a.quotient(b, false)),
        SDiv => |t, r, i| t.extended_ints(r, i, true, |[a, b]| a.quotient(b, true)),
        UMod => |t, r, i| t.extended_ints(r, i, false, |[a, b]| a.remainder(b, false)),
        SRem => |t, r, i| t.extended_ints(r, i, true, |[a, b]| a.remainder(b, true)),
        SMod => |t, r, i| t.extended_ints(r, i, true, |[a, b]| a.modulo(b)),
        ShiftLeftLogical | ShiftRightLogical | ShiftRightArithmetic => Translator::shift,
        BitFieldInsert | BitFieldSExtract | BitFieldUExtract => Translator::bit_field,
        IAddCarry | ISubBorrow | UMulExtended | SMulExtended => Translator::two_results,
        IEqual | INotEqual | ULessThan | ULessThanEqual | UGreaterThan | UGreaterThanEqual | SLessThan
        | SLessThanEqual | SGreaterThan | SGreaterThanEqual => Translator::compare_ints,

        LogicalAnd => |t, r, i| t.bools(r, i, |[a, b]| a & b),
        LogicalOr => |t, r, i| t.bools(r, i, |[a, b]| a | b),
        LogicalNot => |t, r, i| t.bools(r, i, |[a]| !a),
        LogicalEqual => |t, r, i| t.bools(r, i, |[a, b]| !(a ^ b)),
        LogicalNotEqual => |t, r, i| t.bools(r, i, |[a, b]| a ^ b),
        Any | All => Translator::any_or_all,

        FAdd => |t, r, i| t.floats(r, i, |[a, b]| a + b),
        FSub => |t, r, i| t.floats(r, i, |[a, b]| a - b),
        FMul => |t, r, i| t.floats(r, i, |[a, b]| a * b),
        FDiv => |t, r, i| t.floats(r, i, |[a, b]| a / b),
        FNegate => |t, r, i| t.floats(r, i, |[a]| math::convert::flush_if_asked(-a)),
        FRem => |t, r, i| t.floats(r, i, |[a, b]| elementary::remainder(a, b, FloatOp::Trunc)),
        FMod => |t, r, i| t.floats(r, i, |[a, b]| elementary::remainder(a, b, FloatOp::Floor)),
        FmaKHR => |t, r, i| t.floats(r, i, |[a, b, c]| a.flagged(ochre_ir::Flags::EXACT, || a.fma(b, c))),
        IsNan => |t, r, i| t.float_test(r, i, |[a]| a.compare(FloatCmp::Unordered, a)),
        IsInf => |t, r, i| t.float_test(r, i, |[a]| a.abs().compare(FloatCmp::Eq, f64::INFINITY)),
        _ if (FOrdEqual..=FUnordGreaterThanEqual).contains(&op) => Translator::compare_floats,
        _ => return None,
    })
}

impl Translator<'_> {
    /// A count beyond the width is undefined, so what lies above a narrow count does not matter.
    fn shift(&mut self, target: Target, inst: Inst) -> Result<()> {
        let ([base, count], shape) = (inst.first()?, self.shape(target.ty)?);
        let (bases, (counts, count_shape)) = (self.slots_of(base, shape)?, self.any_slots(count)?);
        let width = shape.int_bits()?;
        ensure!(count_shape == shape.of(Scalar::Int(count_shape.int_bits()?)), "{shape} is shifted by {count_shape}");
        let results = math::with(&mut self.b, |e| {
            bases.zip(counts, |x, count| {
                let (x, count) = (Int::new(e, x), Int::new(e, count).bottom());
                match inst.op {
                    Op::ShiftLeftLogical => (x << count).value,
                    Op::ShiftRightLogical => (x.extend(width, false) >> count).value,
                    _ => x.extend(width, true).apply(IntOp::ShrS, count).value,
                }
            })
        });
        self.define_slots(target, &results)
    }

    fn bit_field(&mut self, target: Target, inst: Inst) -> Result<()> {
        let [offset, count] = inst.skip(if inst.op == Op::BitFieldInsert { 2 } else { 1 }).first()?;
        let (offset, count) = (self.word(offset, false)?, self.word(count, false)?);
        if inst.op == Op::BitFieldInsert {
            return self.ints(target, inst, |[x, field], _| bits::insert(x, field, x.with(offset), x.with(count)));
        }
        let signed = inst.op == Op::BitFieldSExtract;
        self.ints(target, inst, |[x], width| bits::extract(x, x.with(offset), x.with(count), width, signed))
    }

    fn two_results(&mut self, target: Target, inst: Inst) -> Result<()> {
        let shapes @ [shape, second] = self.member_shapes(target.ty)?;
        ensure!(shape == second, "the result's members are {shape} and {second}");
        let width = shape.int_bits()?;
        let results = self.each_int(inst, shape, |[a, b]| {
            let below = |a: Int<'_>, b: Int<'_>| {
                a.extend(width, false).below(b.extend(width, false)).count().resize(32, width, false).value
            };
            match inst.op {
                Op::IAddCarry => [(a + b).value, below(a + b, a)],
                Op::ISubBorrow => [(a - b).value, below(a, b)],
                op => a.wide_mul(b, width, op == Op::SMulExtended).map(|half| half.value),
            }
        })?;
        self.define_members(target, [0, 1].map(|member| results.map(|pair| pair[member])), shapes)
    }

    fn compare_ints(&mut self, target: Target, inst: Inst) -> Result<()> {
        let cmp = match inst.op {
            Op::IEqual => IntCmp::Eq,
            Op::INotEqual => IntCmp::Ne,
            Op::ULessThan | Op::UGreaterThan => IntCmp::LtU,
            Op::ULessThanEqual | Op::UGreaterThanEqual => IntCmp::LeU,
            Op::SLessThan | Op::SGreaterThan => IntCmp::LtS,
            _ => IntCmp::LeS,
        };
        let swapped = (Op::UGreaterThan..=Op::SGreaterThanEqual).contains(&inst.op);
        let shape = self.operand_shape(inst)?;
        let width = shape.int_bits()?;
        let results = self.each_int(inst, shape, |operands| {
            let [a, b] = operands.map(|x| x.extend(width, matches!(cmp, IntCmp::LtS | IntCmp::LeS)));
            if swapped { b.compare(cmp, a).value } else { a.compare(cmp, b).value }
        })?;
        self.define_components(target, results, shape.of(Scalar::Bool))
    }

    fn compare_floats(&mut self, target: Target, inst: Inst) -> Result<()> {
        let (cmp, swapped) = match inst.op {
            Op::FOrdEqual => (FloatCmp::Eq, false),
            Op::FUnordEqual => (FloatCmp::NotLessOrGreater, false),
            Op::FOrdNotEqual => (FloatCmp::LessOrGreater, false),
            Op::FUnordNotEqual => (FloatCmp::NotEq, false),
            Op::FOrdLessThan => (FloatCmp::Lt, false),
            Op::FUnordLessThan => (FloatCmp::NotLe, true),
            Op::FOrdGreaterThan => (FloatCmp::Lt, true),
            Op::FUnordGreaterThan => (FloatCmp::NotLe, false),
            Op::FOrdLessThanEqual => (FloatCmp::Le, false),
            Op::FUnordLessThanEqual => (FloatCmp::NotLt, true),
            Op::FOrdGreaterThanEqual => (FloatCmp::Le, true),
            _ => (FloatCmp::NotLt, false),
        };
        self.float_test(target, inst, |[a, b]| if swapped { b.compare(cmp, a) } else { a.compare(cmp, b) })
    }

    fn any_or_all(&mut self, target: Target, inst: Inst) -> Result<()> {
        let shape = self.operand_shape(inst)?.of(Scalar::Bool);
        let op = if inst.op == Op::Any { IntOp::Or } else { IntOp::And };
        let result = self.slots_of(inst.operands[0], shape)?.reduce(|a, b| self.b.int(op, &[a, b]));
        self.define_components(target, Few::one(result), Shape::BOOL)
    }
}
