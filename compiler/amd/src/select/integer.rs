//! Integer arithmetic, on the scalar unit when all operands are scalars.

use ochre_hw::isa::Opcode::{self, *};
use ochre_ir::IntOp::{self, *};
use ochre_ir::{self as ir, Type, Value};

use super::Selector;
use crate::mir::{File, Flags, Kind, Mods, Operand};

const ALL_ONES: Operand = Operand::constant(u32::MAX);

/// `outer(inner(x, y), z)` as one vector instruction on `x, y, z`.
const FUSIONS: [(IntOp, IntOp, Opcode); 16] = [
    (Add, Shl, VLshlAddU32),
    (Add, Add, VAdd3U32),
    (Add, Xor, VXadU32),
    (Shl, Add, VAddLshlU32),
    (Or, Shl, VLshlOrB32),
    (Or, And, VAndOrB32),
    (Or, Or, VOr3B32),
    (Xor, Xor, VXor3B32),
    (MinU, MinU, VMin3U32),
    (MinS, MinS, VMin3I32),
    (MaxU, MaxU, VMax3U32),
    (MaxS, MaxS, VMax3I32),
    (MinU, MaxU, VMaxminU32),
    (MinS, MaxS, VMaxminI32),
    (MaxU, MinU, VMinmaxU32),
    (MaxS, MinS, VMinmaxI32),
];

impl Selector<'_> {
    pub(super) fn integer(&mut self, op: IntOp, inst: &ir::Inst) -> Option<Operand> {
        let is_scalar = !inst.operands().iter().any(|&operand| self.is_vector(operand));
        if inst.ty == Type::PAIR {
            return self.wide_integer(op, inst.args, is_scalar);
        }
        if op == FieldS
            && let Some(extended) = self.sign_extending_load(inst.args)
        {
            return Some(extended);
        }
        if is_scalar && let Some(result) = self.scalar_integer(op, inst.args) {
            return Some(result);
        }
        self.fused_integer(op, inst.args).or_else(|| self.vector_integer(op, inst.args))
    }

    fn salu_of<const N: usize>(&mut self, opcode: Opcode, values: [Value; N]) -> Operand {
        let srcs = values.map(|value| self.source(value));
        self.salu(opcode, &srcs)
    }

    /// `(x, offset, count)` if `and(a, b)` takes a field from a right shift.
    fn as_field(&self, a: Value, b: Value) -> Option<(Value, Value, u32)> {
        let mask = self.shader.constant(b).filter(|mask| mask.checked_add(1).is_some_and(u32::is_power_of_two))?;
        let [x, offset, ..] = self.shader.as_op(a, ir::Op::Int(ShrU)).filter(|_| self.is_near(a))?;
        Some((x, offset, mask.count_ones()))
    }

    fn scalar_integer(&mut self, op: IntOp, [a, b, c, _]: [Value; 4]) -> Option<Operand> {
        let either_order = [(a, b), (b, a)];
        if op == Add {
            for (shifted, addend) in either_order {
                if let Some((x, count @ 1..=4)) = self.shader.as_op_with_constant(shifted, Shl)
                    && self.is_near(shifted)
                {
                    let opcode = [SLshl1AddU32, SLshl2AddU32, SLshl3AddU32, SLshl4AddU32][count as usize - 1];
                    return Some(self.salu_of(opcode, [x, addend]));
                }
            }
        }
        if matches!(op, And | Or) {
            for (plain, negated) in either_order {
                if let Some([x, ..]) = self.absorb(negated, ir::Op::Int(Not)) {
                    return Some(self.salu_of(if op == And { SAndNot1B32 } else { SOrNot1B32 }, [plain, x]));
                }
            }
        }
        if op == And
            && let Some((x, offset, count)) = self.as_field(a, b)
            && let Some(offset) = self.shader.constant(offset)
        {
            let x = self.operand(x);
            return Some(self.salu(SBfeU32, &[x, Operand::constant(count << 16 | offset & 31)]));
        }
        let opcode = match op {
            Add => SAddU32,
            Sub => SSubU32,
            Mul => SMulI32,
            MulHighU => SMulHiU32,
            MulHighS => SMulHiI32,
            And => SAndB32,
            Or => SOrB32,
            Xor => SXorB32,
            Shl => SLshlB32,
            ShrU => SLshrB32,
            ShrS => SAshrI32,
            MinU => SMinU32,
            MinS => SMinI32,
            MaxU => SMaxU32,
            MaxS => SMaxI32,
            Not => return Some(self.salu_of(SNotB32, [a])),
            BitCount => return Some(self.salu_of(SBcnt1I32B32, [a])),
            BitReverse => return Some(self.salu_of(SBrevB32, [a])),
            LeadingZeros => return Some(self.salu_of(SClzI32U32, [a])),
            TrailingZeros => return Some(self.salu_of(SCtzI32B32, [a])),
            AddSatU | SubSatU => {
                let (opcode, bound) = if op == AddSatU { (SAddU32, ALL_ONES) } else { (SSubU32, Operand::ZERO) };
                let wrapped = self.salu_of(opcode, [a, b]);
                return Some(self.salu(SCselectB32, &[bound, wrapped]));
            }
            FieldU | FieldS => {
                let field = (self.shader.constant(c)? & 31) << 16 | self.shader.constant(b)? & 31;
                let x = self.operand(a);
                return Some(self.salu(if op == FieldU { SBfeU32 } else { SBfeI32 }, &[x, Operand::constant(field)]));
            }
            _ => return None,
        };
        Some(self.salu_of(opcode, [a, b]))
    }

    fn fits_24_bits(&self, factors: [Value; 2]) -> bool {
        factors.iter().all(|&factor| self.shader.bits(factor).fits(24))
    }

    /// Whether a vector instruction can read these three without a copy.
    fn suits_constant_bus(&self, values: [Value; 3]) -> bool {
        let operands = values.map(|value| self.part(value, 0));
        let is_literal =
            |src: &&Operand| src.kind == Kind::Constant && ochre_hw::isa::Operand::b32(src.id).literal().is_some();
        let literals = operands.iter().filter(is_literal).count();
        literals <= 1 && literals + operands.iter().filter(|src| src.kind == Kind::Scalar).count() <= 2
    }

    fn fused_integer(&mut self, op: IntOp, [a, b, ..]: [Value; 4]) -> Option<Operand> {
        if op == And
            && let Some((x, offset, count)) = self.as_field(a, b)
        {
            let srcs = [self.operand(x), self.operand(offset), Operand::constant(count)];
            return Some(self.valu(VBfeU32, &srcs));
        }
        let orders = if ir::Op::Int(op).is_commutative() { 2 } else { usize::from(op == Shl) };
        for (inner, z) in [(a, b), (b, a)].into_iter().take(orders) {
            let ir::Inst { op: ir::Op::Int(inner_op), args: [x, y, ..], .. } = self.shader[inner] else { continue };
            // With a constant operand, repeating the inner operation in each user lengthens no more lives.
            let is_cheap = matches!(inner_op, Shl | Mul) && self.shader.constant(y).is_some();
            if !self.is_near(inner) || !(self.uses.count(inner) == 1 || is_cheap) {
                continue;
            }
            let opcode = match (op, inner_op) {
                (Add, Mul) if self.fits_24_bits([x, y]) => VMadU32U24,
                (Add, Mul) if self.uses.count(inner) == 1 && self.is_vector(inner) => {
                    let addend = self.part(z, 0);
                    let addend = match addend.kind {
                        Kind::Constant if ochre_hw::isa::Inline::int((addend.id as i32).into()).is_some() => {
                            Operand::new(Kind::Constant, addend.id, 2)
                        }
                        _ => continue,
                    };
                    let srcs = [self.operand(x), self.operand(y), addend];
                    return Some(self.valu(VMadU64U32, &srcs).part(0, 1));
                }
                (Add, BitCount) => return Some(self.valu_of(VBcntU32B32, [x, z])),
                (And, Not) => {
                    let srcs = [self.operand(x), Operand::ZERO, self.operand(z)];
                    return Some(self.valu(VBfiB32, &srcs));
                }
                pair => match FUSIONS.iter().find(|&&(outer, inner, _)| (outer, inner) == pair) {
                    Some(&(.., opcode)) => opcode,
                    None => continue,
                },
            };
            if self.suits_constant_bus([x, y, z]) {
                return Some(self.valu_of(opcode, [x, y, z]));
            }
        }
        None
    }

    fn vector_integer(&mut self, op: IntOp, [a, b, c, _]: [Value; 4]) -> Option<Operand> {
        let result = match op {
            Add | AddSatU => self.valu_of(VAddNcU32, [a, b]),
            Sub | SubSatU => self.valu_of(VSubNcU32, [a, b]),
            AddSatS => self.valu_of(VAddNcI32, [a, b]),
            SubSatS => self.valu_of(VSubNcI32, [a, b]),
            Mul if self.fits_24_bits([a, b]) => self.valu_of(VMulU32U24, [a, b]),
            Mul => {
                match self.shader.constant(b).map(|factor| factor.wrapping_sub(1)).filter(|rest| rest.is_power_of_two())
                {
                    Some(rest) => {
                        let x = self.operand(a);
                        self.valu(VLshlAddU32, &[x, Operand::constant(rest.ilog2()), x])
                    }
                    None => self.valu_of(VMulLoU32, [a, b]),
                }
            }
            MulHighU if self.fits_24_bits([a, b]) => self.valu_of(VMulHiU32U24, [a, b]),
            MulHighU => self.valu_of(VMulHiU32, [a, b]),
            MulHighS => self.valu_of(VMulHiI32, [a, b]),
            And => self.valu_of(VAndB32, [a, b]),
            Or => self.valu_of(VOrB32, [a, b]),
            Xor => self.valu_of(VXorB32, [a, b]),
            Not => self.valu_of(VNotB32, [a]),
            Shl => self.valu_of(VLshlrevB32, [b, a]),
            ShrU => self.valu_of(VLshrrevB32, [b, a]),
            ShrS => self.valu_of(VAshrrevI32, [b, a]),
            MinU => self.valu_of(VMinU32, [a, b]),
            MinS => self.valu_of(VMinI32, [a, b]),
            MaxU => self.valu_of(VMaxU32, [a, b]),
            MaxS => self.valu_of(VMaxI32, [a, b]),
            FieldU => self.valu_of(VBfeU32, [a, b, c]),
            FieldS => self.valu_of(VBfeI32, [a, b, c]),
            BitSelect => self.valu_of(VBfiB32, [a, b, c]),
            BitCount => {
                let x = self.operand(a);
                self.valu(VBcntU32B32, &[x, Operand::ZERO])
            }
            BitReverse => self.valu_of(VBfrevB32, [a]),
            LeadingZeros => self.valu_of(VClzI32U32, [a]),
            TrailingZeros => self.valu_of(VCtzI32B32, [a]),
            MulWideU | MulWideS | DivU | DivS | RemU | RemS => return None,
        };
        if matches!(op, AddSatU | AddSatS | SubSatU | SubSatS) {
            self.flag_last(Flags::CLAMP);
        }
        Some(result)
    }

    fn wide_integer(&mut self, op: IntOp, [a, b, ..]: [Value; 4], is_scalar: bool) -> Option<Operand> {
        let halves = |this: &Self, value| [this.part(value, 0), this.part(value, 1)];
        let multiply_add = |op| if op == MulWideU { VMadU64U32 } else { VMadI64I32 };
        if op == Add && !is_scalar {
            for ((product, addend), op) in
                [(a, b), (b, a)].into_iter().flat_map(|pair| [(pair, MulWideU), (pair, MulWideS)])
            {
                if let Some([x, y, ..]) = self.absorb(product, ir::Op::Int(op)) {
                    return Some(self.valu_of(multiply_add(op), [x, y, addend]));
                }
            }
        }
        Some(match (op, is_scalar) {
            (Add | Sub, _) => {
                let def = self.program.new_temps(if is_scalar { File::Scalar } else { File::Vector }, 2);
                self.add_wide(def, op == Sub, halves(self, a), halves(self, b));
                def
            }
            (MulWideU | MulWideS, true) => {
                let def = self.program.new_temps(File::Scalar, 2);
                let srcs = [self.operand(a), self.operand(b)];
                self.salu_to(SMulI32, &[def.part(0, 1)], &srcs);
                self.salu_to(if op == MulWideU { SMulHiU32 } else { SMulHiI32 }, &[def.part(1, 1)], &srcs);
                def
            }
            (MulWideU | MulWideS, false) => {
                let srcs = [self.operand(a), self.operand(b), Operand::new(Kind::Constant, 0, 2)];
                self.valu(multiply_add(op), &srcs)
            }
            (Shl, true) => self.salu_of(SLshlB64, [a, b]),
            (ShrU, true) => self.salu_of(SLshrB64, [a, b]),
            (ShrS, true) => self.salu_of(SAshrI64, [a, b]),
            (Shl, false) => self.valu_of(VLshlrevB64, [b, a]),
            (ShrU, false) => self.valu_of(VLshrrevB64, [b, a]),
            (ShrS, false) => self.valu_of(VAshrrevI64, [b, a]),
            _ => return None,
        })
    }

    /// A 64-bit sum or difference, in the file of `def`.
    pub(super) fn add_wide(&mut self, def: Operand, subtract: bool, a: [Operand; 2], b: [Operand; 2]) {
        let (low, high) = (def.part(0, 1), def.part(1, 1));
        if def.is_vector() {
            let carry = self.new_mask();
            self.valu_to(if subtract { VSubCoU32 } else { VAddCoU32 }, &[low, carry], &[a[0], b[0]]);
            self.valu_to(if subtract { VSubCoCiU32 } else { VAddCoCiU32 }, &[high], &[a[1], b[1], carry]);
        } else {
            self.salu_to(if subtract { SSubU32 } else { SAddU32 }, &[low], &[a[0], b[0]]);
            self.salu_to(if subtract { SSubbU32 } else { SAddcU32 }, &[high], &[a[1], b[1]]);
        }
    }

    pub(super) fn dot4(&mut self, inst: &ir::Inst, is_signed: [bool; 2], saturate: bool) -> Operand {
        let mut srcs = [0, 1, 2].map(|index| self.operand(inst.args[index]));
        for (src, is_signed) in srcs.iter_mut().zip(is_signed) {
            src.mods.set(Mods::NEG, is_signed);
        }
        let result = self.valu(if is_signed == [false; 2] { VDot4U32U8 } else { VDot4I32Iu8 }, &srcs);
        self.flag_last(if saturate { Flags::CLAMP } else { Flags::empty() });
        result
    }
}
