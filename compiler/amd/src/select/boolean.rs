//! Comparisons, logic on Bools, and selection.
//!
//! In a register, every Bool is a lane mask, whose bits for inactive lanes are unspecified. SCC is never kept: a user
//! that needs it repeats the scalar comparison unless SCC still holds the result, and the unread mask is removed.

use ochre_hw::isa::Opcode::{self, *};
use ochre_ir::{self as ir, Float, FloatCmp, IntCmp, IntOp, Type, Value};

use super::Selector;
use super::emit::{AND, AND_NOT, NOT, OR, OR_NOT, SELECT, XOR};
use crate::mir::{File, Kind, Operand};

impl Selector<'_> {
    /// Strips negations: the Bool beneath them, and the value of it that makes `value` true.
    pub(super) fn peel_not(&self, mut value: Value) -> (Value, bool) {
        let mut sense = true;
        while let Some([inner, ..]) = self.shader.as_op(value, ir::Op::Int(IntOp::Not)) {
            (value, sense) = (inner, !sense);
        }
        (value, sense)
    }

    fn is_whole(&self, value: Value) -> bool {
        self.tables.values[value.index()].is_whole
    }

    fn is_masked(&self, value: Value) -> bool {
        self.tables.values[value.index()].masked_in == self.exec_epoch
    }

    /// The active lanes in which `value` equals `sense`.
    pub(super) fn lanes_where(&mut self, value: Value, sense: bool) -> Operand {
        let (value, polarity) = self.peel_not(value);
        let (mask, exec) = (self.operand(value), self.exec());
        match sense == polarity {
            true if self.is_masked(value) => mask,
            true => self.mask_op(AND, &[mask, exec]),
            false => self.mask_op(AND_NOT, &[exec, mask]),
        }
    }

    /// A uniform Bool as a mask whose bits are all equal.
    pub(super) fn whole_mask(&mut self, value: Value) -> Operand {
        if self.is_whole(value) { self.operand(value) } else { self.mask_from_scc(value) }
    }

    fn mask_from_scc(&mut self, value: Value) -> Operand {
        let sense = self.load_scc(value);
        self.mask_op(SELECT, &[self.constant_mask(sense), self.constant_mask(!sense)])
    }

    /// Makes SCC tell a uniform Bool, and returns the value of SCC that means true.
    pub(super) fn load_scc(&mut self, value: Value) -> bool {
        let (value, polarity) = self.peel_not(value);
        if let Some((_, sense)) = self.scc.filter(|&(held, _)| held == value) {
            return sense == polarity;
        }
        let sense = self.scalar_comparison(value).unwrap_or_else(|| {
            let mask = self.operand(value);
            if self.is_whole(value) {
                self.push(SCmpLgU32, &[], &[mask.part(0, 1), Operand::ZERO]);
            } else {
                self.mask_op(AND, &[mask, self.exec()]);
            }
            true
        });
        self.scc = Some((value, sense));
        sense == polarity
    }

    fn is_scalar_comparison(&self, value: Value) -> bool {
        let inst = &self.shader[value];
        let [a, b, ..] = inst.args;
        let has_opcode = |cmp| self.shader.ty(a) == Type::WORD || matches!(cmp, IntCmp::Eq | IntCmp::Ne);
        matches!(inst.op, ir::Op::IntCmp(cmp) if has_opcode(cmp)) && !self.is_vector(a) && !self.is_vector(b)
    }

    /// Sets SCC if the scalar unit can make this comparison, and returns the value that means true.
    fn scalar_comparison(&mut self, value: Value) -> Option<bool> {
        let ir::Inst { op: ir::Op::IntCmp(cmp), args: [a, b, ..], .. } = self.shader[value] else { return None };
        if !self.is_scalar_comparison(value) {
            return None;
        }
        if matches!(cmp, IntCmp::Eq | IntCmp::Ne)
            && self.shader.constant(b) == Some(0)
            && let Some([x, y, ..]) = self.absorb(a, ir::Op::Int(IntOp::And))
        {
            let srcs = [self.operand(x), self.operand(y)];
            self.salu(SAndB32, &srcs);
            return Some(cmp == IntCmp::Ne);
        }
        let opcode = match (cmp, self.shader.ty(a) == Type::PAIR) {
            (IntCmp::Eq, true) => SCmpEqU64,
            (_, true) => SCmpLgU64,
            (IntCmp::Eq, _) => SCmpEqU32,
            (IntCmp::Ne, _) => SCmpLgU32,
            (IntCmp::LtU, _) => SCmpLtU32,
            (IntCmp::LeU, _) => SCmpLeU32,
            (IntCmp::LtS, _) => SCmpLtI32,
            (IntCmp::LeS, _) => SCmpLeI32,
        };
        let srcs = [self.source(a), self.source(b)];
        self.salu_to(opcode, &[], &srcs);
        Some(true)
    }

    /// The opcode and sources of a comparison for the vector unit.
    pub(super) fn vector_comparison(&mut self, value: Value) -> Option<(Opcode, [Operand; 2])> {
        let inst = &self.shader[value];
        let [a, b, ..] = inst.args;
        match inst.op {
            ir::Op::IntCmp(cmp) => {
                let opcodes = match cmp {
                    IntCmp::Eq => [VCmpEqU32, VCmpEqU64],
                    IntCmp::Ne => [VCmpNeU32, VCmpNeU64],
                    IntCmp::LtU => [VCmpLtU32, VCmpLtU64],
                    IntCmp::LeU => [VCmpLeU32, VCmpLeU64],
                    IntCmp::LtS => [VCmpLtI32, VCmpLtI64],
                    IntCmp::LeS => [VCmpLeI32, VCmpLeI64],
                };
                Some((opcodes[usize::from(self.shader.ty(a) == Type::PAIR)], [self.source(a), self.source(b)]))
            }
            ir::Op::FloatCmp(cmp, format) => {
                let opcodes = match cmp {
                    FloatCmp::Eq => [VCmpEqF16, VCmpEqF32, VCmpEqF64],
                    FloatCmp::Lt => [VCmpLtF16, VCmpLtF32, VCmpLtF64],
                    FloatCmp::Le => [VCmpLeF16, VCmpLeF32, VCmpLeF64],
                    FloatCmp::LessOrGreater => [VCmpLgF16, VCmpLgF32, VCmpLgF64],
                    FloatCmp::Ordered => [VCmpOF16, VCmpOF32, VCmpOF64],
                    FloatCmp::NotEq => [VCmpNeqF16, VCmpNeqF32, VCmpNeqF64],
                    FloatCmp::NotLt => [VCmpNltF16, VCmpNltF32, VCmpNltF64],
                    FloatCmp::NotLe => [VCmpNleF16, VCmpNleF32, VCmpNleF64],
                    FloatCmp::NotLessOrGreater => [VCmpNlgF16, VCmpNlgF32, VCmpNlgF64],
                    FloatCmp::Unordered => [VCmpUF16, VCmpUF32, VCmpUF64],
                };
                let opcode = super::float::by_format(opcodes, format)?;
                Some((opcode, [self.float_source(a, format), self.float_source(b, format)]))
            }
            _ => None,
        }
    }

    pub(super) fn compare(&mut self, value: Value) -> Option<Operand> {
        if self.is_scalar_comparison(value) {
            self.tables.values[value.index()].is_whole = true;
            return Some(self.mask_from_scc(value));
        }
        let (opcode, srcs) = self.vector_comparison(value)?;
        self.tables.values[value.index()].masked_in = self.exec_epoch;
        Some(self.valu(opcode, &srcs))
    }

    /// An operation whose result is a Bool.
    pub(super) fn logic(&mut self, value: Value, inst: &ir::Inst) -> Option<Operand> {
        let [a, b, c, _] = inst.args;
        let is_whole = inst.operands().iter().all(|&operand| self.is_whole(operand));
        let (masked_a, masked_b) = (self.is_masked(a), self.is_masked(b));
        let mut is_masked = false;
        let result = match inst.op {
            ir::Op::Int(IntOp::Not) => {
                let mask = self.operand(a);
                self.mask_op(NOT, &[mask])
            }
            ir::Op::Int(op @ (IntOp::And | IntOp::Or | IntOp::Xor)) => {
                is_masked = if op == IntOp::And { masked_a || masked_b } else { masked_a && masked_b };
                self.binary_logic(op, a, b)
            }
            ir::Op::Select if self.is_whole(a) => {
                let (if_true, if_false) = (self.operand(b), self.operand(c));
                let srcs = if self.load_scc(a) { [if_true, if_false] } else { [if_false, if_true] };
                self.mask_op(SELECT, &srcs)
            }
            ir::Op::Select => {
                let [condition, if_true, if_false] = [a, b, c].map(|operand| self.operand(operand));
                let halves = [self.mask_op(AND, &[if_true, condition]), self.mask_op(AND_NOT, &[if_false, condition])];
                self.mask_op(OR, &halves)
            }
            _ => return None,
        };
        // The scalar unit sets SCC if a logical result has any bit set.
        if matches!(inst.op, ir::Op::Int(_)) && (is_whole || is_masked) {
            self.scc = Some((value, true));
        }
        let selected = &mut self.tables.values[value.index()];
        (selected.is_whole, selected.masked_in) = (is_whole, if is_masked { self.exec_epoch } else { 0 });
        Some(result)
    }

    fn binary_logic(&mut self, op: IntOp, a: Value, b: Value) -> Operand {
        let (plain, negating) = match op {
            IntOp::And => (AND, AND_NOT),
            IntOp::Or => (OR, OR_NOT),
            _ => (XOR, [SXnorB32, SXnorB64]),
        };
        let (opcode, values) = match (self.peel_not(a), self.peel_not(b)) {
            (_, (b, false)) => (negating, [a, b]),
            ((a, false), _) => (negating, [b, a]),
            _ => (plain, [a, b]),
        };
        let srcs = values.map(|value| self.operand(value));
        self.mask_op(opcode, &srcs)
    }

    /// A selection between values other than Bools.
    pub(super) fn choose(&mut self, inst: &ir::Inst) -> Operand {
        let (condition, sense) = self.peel_not(inst.args[0]);
        let arms = if sense { [inst.args[1], inst.args[2]] } else { [inst.args[2], inst.args[1]] };
        let size = usize::from(inst.ty.words());
        let is_uniform = !self.divergence.is_divergent(condition);
        if is_uniform && !arms.iter().any(|&arm| self.is_vector(arm)) && (self.is_whole(condition) || size > 1) {
            let def = self.program.new_temps(File::Scalar, size);
            let is_kept_whole = |arm: &Value| self.tables.values[arm.index()].operand.kind == Kind::Scalar;
            let step = if size % 2 == 0 && arms.iter().all(is_kept_whole) { 2 } else { 1 };
            let sense = self.load_scc(condition);
            for offset in (0..size).step_by(step) {
                let [a, b] =
                    arms.map(|arm| if step == 1 { self.part(arm, offset) } else { self.operand(arm).part(offset, 2) });
                self.salu_to(SELECT[step - 1], &[def.part(offset, step)], &if sense { [a, b] } else { [b, a] });
            }
            return def;
        }
        let mut mask = self.operand(condition);
        if mask.kind != Kind::Scalar {
            mask = self.scalar_register(condition);
        }
        // `c ? x + 1 : x`, with which every division ends, is an addition of the carry `c`.
        if self.shader.as_op_with_constant(arms[0], IntOp::Add) == Some((arms[1], 1)) && self.combine {
            let x = self.operand(arms[1]);
            return self.valu(VAddCoCiU32, &[Operand::ZERO, x, mask]);
        }
        let def = self.program.new_temps(File::Vector, size);
        for offset in 0..size {
            let [if_true, if_false] = arms.map(|arm| match inst.ty {
                Type::WORD => self.float_source(arm, Float::F32),
                _ => self.part(arm, offset),
            });
            self.valu_to(VCndmaskB32, &[def.part(offset, 1)], &[if_false, if_true, mask]);
        }
        def
    }
}
