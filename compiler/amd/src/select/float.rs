//! Floating-point arithmetic, conversions, and the halves of a register.

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{self, Encoding, OutputScale};
use ochre_ir::{self as ir, Convert, Float, FloatOp, IntOp, Value};

use smallvec::SmallVec;

use super::Selector;
use crate::mir::{File, Flags, Kind, Mods, Operand};

/// Picks among the f16, f32 and f64 forms of an opcode.
pub(super) fn by_format([half, single, double]: [Opcode; 3], format: Float) -> Option<Opcode> {
    match format {
        Float::F16 => Some(half),
        Float::F32 => Some(single),
        Float::F64 => Some(double),
        Float::F16x2 => None,
    }
}

pub(super) fn opcode_for(op: FloatOp, format: Float) -> Option<Opcode> {
    use FloatOp::*;
    let narrow = |half, single| by_format([half, single, single], format).filter(|_| format != Float::F64);
    let packable = |opcodes, packed| by_format(opcodes, format).or(Some(packed));
    match op {
        Add => packable([VAddF16, VAddF32, VAddF64], VPkAddF16),
        Mul => packable([VMulF16, VMulF32, VMulF64], VPkMulF16),
        Fma => packable([VFmaF16, VFmaF32, VFmaF64], VPkFmaF16),
        Min => packable([VMinF16, VMinF32, VMinF64], VPkMinF16),
        Max | Saturate => packable([VMaxF16, VMaxF32, VMaxF64], VPkMaxF16),
        Floor => by_format([VFloorF16, VFloorF32, VFloorF64], format),
        Ceil => by_format([VCeilF16, VCeilF32, VCeilF64], format),
        Trunc => by_format([VTruncF16, VTruncF32, VTruncF64], format),
        RoundEven => by_format([VRndneF16, VRndneF32, VRndneF64], format),
        Fract => by_format([VFractF16, VFractF32, VFractF64], format),
        Rcp => by_format([VRcpF16, VRcpF32, VRcpF64], format),
        Rsq => by_format([VRsqF16, VRsqF32, VRsqF64], format),
        Sqrt => by_format([VSqrtF16, VSqrtF32, VSqrtF64], format),
        Exp2 => narrow(VExpF16, VExpF32),
        Log2 => narrow(VLogF16, VLogF32),
        Sin => narrow(VSinF16, VSinF32),
        Cos => narrow(VCosF16, VCosF32),
        Ldexp => by_format([VLdexpF16, VLdexpF32, VLdexpF64], format),
        Mantissa => by_format([VFrexpMantF16, VFrexpMantF32, VFrexpMantF64], format),
        Exponent => by_format([VFrexpExpI16F16, VFrexpExpI32F32, VFrexpExpI32F64], format),
        CubeFace => Some(VCubeidF32),
        CubeS => Some(VCubescF32),
        CubeT => Some(VCubetcF32),
        CubeMajor => Some(VCubemaF32),
        Neg | Abs => None,
    }
}

/// Applies `outer`, the modifiers gathered so far, to a source that has its own.
fn compose(mut src: Operand, outer: Mods) -> Operand {
    if outer.contains(Mods::ABS) {
        src.mods = (src.mods - Mods::NEG) | Mods::ABS;
    }
    src.mods ^= outer & Mods::NEG;
    src
}

impl Selector<'_> {
    /// Strips sign operations, and returns them as modifiers.
    #[inline]
    fn peel_signs(&self, mut value: Value, format: Float) -> (Value, Mods) {
        let mut mods = Mods::empty();
        loop {
            let inst = &self.shader[value];
            match inst.op {
                ir::Op::Float(FloatOp::Neg, of) if of == format => {
                    mods.set(Mods::NEG, mods.contains(Mods::NEG) == mods.contains(Mods::ABS))
                }
                ir::Op::Float(FloatOp::Abs, of) if of == format && format != Float::F16x2 => mods |= Mods::ABS,
                _ => return (value, mods),
            }
            value = inst.args[0];
        }
    }

    /// The register that holds a Half, with [`Mods::HIGH`] if it is the upper half.
    pub(super) fn half_source(&mut self, value: Value) -> Operand {
        match self.shader.as_op(value, ir::Op::High).map(|[word, ..]| self.operand(word)) {
            Some(word) if word.file().is_some() => word.with(Mods::HIGH),
            _ => self.operand(value),
        }
    }

    /// A source of a float instruction, with sign operations and the choice of half as modifiers.
    #[inline]
    pub(super) fn float_source(&mut self, value: Value, format: Float) -> Operand {
        let (value, mods) = self.peel_signs(value, format);
        let src = match format {
            Float::F32 => self.operand(value),
            Float::F16 => self.half_source(value),
            Float::F16x2 => self.packed_source(value),
            Float::F64 => match self.shader.wide_constant(value) {
                Some(bits) if bits as u32 == 0 => Operand::new(Kind::Constant, (bits >> 32) as u32, 2).with(Mods::HIGH),
                _ => self.operand(value),
            },
        };
        src.with(mods)
    }

    /// Halves of one register, in any order, need no packing.
    fn packed_source(&mut self, value: Value) -> Operand {
        if let Some(bits) = self.shader.constant(value).filter(|bits| bits >> 16 == bits & 0xffff) {
            return Operand::constant(bits >> 16).with(Mods::LOW_FOR_HIGH);
        }
        if let Some([low, high, ..]) = self.shader.as_op(value, ir::Op::Pack) {
            let (low, high) = (self.half_source(low), self.half_source(high));
            if low.file().is_some() && (low.kind, low.id) == (high.kind, high.id) {
                return low.with(if high.mods.contains(Mods::HIGH) { Mods::empty() } else { Mods::LOW_FOR_HIGH });
            }
        }
        self.operand(value)
    }

    pub(super) fn float(&mut self, op: FloatOp, format: Float, inst: &ir::Inst) -> Option<Operand> {
        let [a, b, c, _] = inst.args;
        match op {
            FloatOp::Neg if let Some(negated) = self.negate_in_place(a, format) => return Some(negated),
            FloatOp::Neg | FloatOp::Abs => return Some(self.change_sign(op, format, a)),
            FloatOp::Mul if let Some(scaled) = self.scale_in_place(inst, format) => return Some(scaled),
            FloatOp::Fma => return self.multiply_add(format, [a, b, c], Mods::empty()),
            FloatOp::Add if !inst.flags.contains(ir::Flags::EXACT) => {
                // Absorbing the later product leaves the earlier one time to finish.
                for (product, addend) in [(a.max(b), a.min(b)), (a.min(b), a.max(b))] {
                    if let Some(([x, y], mods)) = self.as_product(product, format) {
                        return self.multiply_add(format, [x, y, addend], mods);
                    }
                }
            }
            FloatOp::Saturate => return self.saturate(format, a),
            FloatOp::Min | FloatOp::Max => {
                if let Some(fused) = self.three_way(op, format, a, b) {
                    return Some(fused);
                }
            }
            _ => {}
        }
        if matches!(op, FloatOp::Add | FloatOp::Mul) && format == Float::F32 && self.favours_mix(&[a, b]) {
            let (a, b) = (self.mixed_source(a), self.mixed_source(b));
            let (one, minus_zero) = (Operand::constant(1f32.to_bits()), Operand::ZERO.with(Mods::NEG));
            return Some(self.valu(VFmaMixF32, &if op == FloatOp::Add { [a, one, b] } else { [a, b, minus_zero] }));
        }
        let opcode = opcode_for(op, format)?;
        let mut srcs = [Operand::NONE; 3];
        for (index, &value) in inst.operands().iter().enumerate() {
            let is_exponent = op == FloatOp::Ldexp && index == 1;
            srcs[index] = if is_exponent { self.half_source(value) } else { self.float_source(value, format) };
        }
        Some(self.valu(opcode, &srcs[..op.operand_count()]))
    }

    /// Notes which operands `inst` could absorb: products in a sum, and conversions from f16.
    pub(super) fn count_absorbers(&mut self, op: FloatOp, format: Float, inst: &ir::Inst) {
        for &operand in inst.operands() {
            let inner = self.peel_signs(operand, format).0;
            let can_absorb = match self.shader[inner].op {
                ir::Op::Float(FloatOp::Mul, _) => op == FloatOp::Add && !inst.flags.contains(ir::Flags::EXACT),
                ir::Op::Convert(Convert::F16ToF32) => matches!(op, FloatOp::Add | FloatOp::Mul | FloatOp::Fma),
                _ => false,
            };
            if can_absorb && (inner == operand || self.uses.count(operand) == 1) {
                let absorbers = &mut self.tables.values[inner.index()].absorbers;
                *absorbers = absorbers.saturating_add(1);
            }
        }
    }

    /// Whether the instruction of `value` disappears if each of its users absorbs it.
    fn is_absorbed_by_all(&self, value: Value) -> bool {
        let uses = self.uses.count(value);
        self.is_near(value) && (uses == 1 || uses == self.tables.values[value.index()].absorbers.into())
    }

    /// The factors of a product that may be fused, and its sign.
    fn as_product(&self, value: Value, format: Float) -> Option<([Value; 2], Mods)> {
        let (product, mods) = self.peel_signs(value, format);
        let [x, y, ..] = self
            .shader
            .as_op(product, ir::Op::Float(FloatOp::Mul, format))
            .filter(|_| self.is_absorbed_by_all(product))?;
        let is_allowed = !self.shader[product].flags.contains(ir::Flags::EXACT) && !mods.contains(Mods::ABS);
        is_allowed.then_some(([x, y], mods))
    }

    fn multiply_add(&mut self, format: Float, values: [Value; 3], product_sign: Mods) -> Option<Operand> {
        let is_mixed = format == Float::F32 && self.favours_mix(&values);
        let mut srcs =
            values.map(|value| if is_mixed { self.mixed_source(value) } else { self.float_source(value, format) });
        srcs[0] = compose(srcs[0], product_sign);
        let result = self.valu(if is_mixed { VFmaMixF32 } else { opcode_for(FloatOp::Fma, format)? }, &srcs);
        self.flag_last(Flags::ACCUMULATES);
        Some(result)
    }

    /// Whether mixed-precision instructions would make a conversion of one of `values` needless. They cannot be
    /// dual-issued, so in wave32 a conversion with many users is worth keeping.
    fn favours_mix(&self, values: &[Value]) -> bool {
        values.iter().map(|&value| self.peel_signs(value, Float::F32).0).any(|value| {
            let is_widened = self.shader[value].op == ir::Op::Convert(Convert::F16ToF32);
            is_widened && self.is_absorbed_by_all(value) && (self.is_wave64() || self.uses.count(value) <= 2)
        })
    }

    /// The instruction that makes `value`, if its only user may emit a variant of it. The original is left as it is, for
    /// a later pattern that looks through that user.
    fn repeatable(&mut self, value: Value) -> Option<(Opcode, SmallVec<[Operand; 4]>)> {
        let (opcode, srcs, clamp) = self.repeatable_with_clamp(value)?;
        clamp.is_empty().then_some((opcode, srcs))
    }

    fn repeatable_with_clamp(&mut self, value: Value) -> Option<(Opcode, SmallVec<[Operand; 4]>, Flags)> {
        let inst =
            *self.amendable(value).filter(|inst| inst.dpp == isa::Dpp::None && inst.scale == OutputScale::One)?;
        self.is_near(value).then_some((inst.opcode()?, self.program.srcs(&inst).into(), inst.flags & Flags::CLAMP))
    }

    /// Repeats an f32 instruction with an output modifier, in place of multiplying its result. The modifier turns -0
    /// into +0, and is ignored while denormals are kept (RDNA3 manual, section 7.2.3.1).
    fn scale_in_place(&mut self, product: &ir::Inst, format: Float) -> Option<Operand> {
        let [value, factor, ..] = product.args;
        let scale = match self.shader.float_value(format, factor)? {
            0.5 => OutputScale::Half,
            2.0 => OutputScale::Two,
            4.0 => OutputScale::Four,
            _ => return None,
        };
        let is_free = format == Float::F32
            && product.flags.is_empty()
            && !self.shader.info.float_mode.keeps_denormals(format)
            && matches!(self.shader[value].op, ir::Op::Float(_, Float::F32) | ir::Op::Convert(_));
        let (opcode, srcs) = self.repeatable(value).filter(|_| is_free)?;
        let has_modifier = matches!(opcode.encoding(), Encoding::Vop1 | Encoding::Vop2 | Encoding::Vop3);
        if !has_modifier || opcode.info().dst != isa::Type::F32 {
            return None;
        }
        let def = self.program.new_temps(File::Vector, 1);
        self.push(opcode, &[def], &srcs).scale = scale;
        Some(def)
    }

    /// Repeats a product or a sum with its sources negated. A sum that cancels is +0 either way.
    fn negate_in_place(&mut self, value: Value, format: Float) -> Option<Operand> {
        let is_free = format == Float::F32 && self.shader[value].flags.is_empty();
        let (opcode, mut srcs) = self.repeatable(value).filter(|_| is_free)?;
        let negated: &[usize] = match opcode {
            VMulF32 => &[0],
            VAddF32 => &[0, 1],
            VFmaF32 => &[0, 2],
            _ => return None,
        };
        negated.iter().for_each(|&index| srcs[index].mods ^= Mods::NEG);
        Some(self.valu(opcode, &srcs))
    }

    /// Repeats a multiplication or multiply-add with an f16 result, in place of converting its f32 one.
    fn narrow_in_place(&mut self, value: Value) -> Option<Operand> {
        let mode = self.shader.info.float_mode;
        let is_free = !self.shader[value].flags.contains(ir::Flags::EXACT)
            && mode.keeps_denormals(Float::F16)
            && !mode.f16_f64.round_to_zero
            && !mode.f32.round_to_zero;
        let (opcode, srcs) = self.repeatable(value).filter(|_| is_free)?;
        let srcs = match (opcode, &srcs[..]) {
            (VFmaF32 | VFmaMixF32, &[a, b, c]) => [a, b, c],
            (VMulF32, &[a, b]) => [a, b, Operand::ZERO.with(Mods::NEG)],
            _ => return None,
        };
        Some(self.valu(VFmaMixloF16, &srcs))
    }

    fn mixed_source(&mut self, value: Value) -> Operand {
        let (value, mods) = self.peel_signs(value, Float::F32);
        let half = self.shader.as_op(value, ir::Op::Convert(Convert::F16ToF32)).filter(|_| self.is_near(value));
        match half.map(|[half, ..]| self.float_source(half, Float::F16)).filter(|half| half.file().is_some()) {
            Some(half) => compose(half, mods).with(Mods::HALF),
            None => self.operand(value).with(mods),
        }
    }

    fn three_way(&mut self, op: FloatOp, format: Float, a: Value, b: Value) -> Option<Operand> {
        use FloatOp::{Max, Min};
        let mut candidates = [(a, b), (b, a)].into_iter().flat_map(|pair| [(pair, Min), (pair, Max)]);
        let (inner_op, values) = candidates.find_map(|((inner, z), inner_op)| {
            self.absorb(inner, ir::Op::Float(inner_op, format)).map(|[x, y, ..]| (inner_op, [x, y, z]))
        })?;
        let [half, single] = match (op, inner_op) {
            (Min, Min) => [VMin3F16, VMin3F32],
            (Max, Max) => [VMax3F16, VMax3F32],
            (Min, _) => [VMaxminF16, VMaxminF32],
            _ => [VMinmaxF16, VMinmaxF32],
        };
        let opcode = by_format([half, single, single], format).filter(|_| format != Float::F64)?;
        let srcs = values.map(|value| self.float_source(value, format));
        Some(self.valu(opcode, &srcs))
    }

    fn saturate(&mut self, format: Float, value: Value) -> Option<Operand> {
        let is_same_format = matches!(self.shader[value].op, ir::Op::Float(_, of) if of == format);
        let can_clamp = |opcode: Opcode| opcode.info().dst.is_float() && opcode.encoding() != Encoding::Sop2;
        if let Some(inst) = self.amendable(value).filter(|inst| is_same_format && inst.opcode().is_some_and(can_clamp))
        {
            inst.flags |= Flags::CLAMP;
            return Some(self.operand(value));
        }
        let src = self.float_source(value, format);
        let result = self.valu(opcode_for(FloatOp::Saturate, format)?, &[src, src]);
        self.flag_last(Flags::CLAMP);
        Some(result)
    }

    /// For users that have no modifiers.
    fn change_sign(&mut self, op: FloatOp, format: Float, value: Value) -> Operand {
        let sign: u32 = match format {
            Float::F16 => 0x8000,
            Float::F16x2 => 0x8000_8000,
            Float::F32 | Float::F64 => 0x8000_0000,
        };
        let (scalar, vector, mask) =
            if op == FloatOp::Neg { (SXorB32, VXorB32, sign) } else { (SAndB32, VAndB32, !sign) };
        let srcs = [Operand::constant(mask), self.part(value, usize::from(format == Float::F64))];
        let top = if srcs[1].is_vector() { self.valu(vector, &srcs) } else { self.salu(scalar, &srcs) };
        if format != Float::F64 {
            return top;
        }
        let parts = [self.part(value, 0), top];
        self.build(if parts.iter().any(Operand::is_vector) { File::Vector } else { File::Scalar }, &parts)
    }

    pub(super) fn convert(&mut self, value: Value, conversion: Convert, inst: &ir::Inst) -> Operand {
        use Convert::*;
        let [a, b, ..] = inst.args;
        if matches!(conversion, U32ToF32 | S32ToF32)
            && let Some((word, byte)) = self.as_byte(a)
        {
            return self.valu_of([VCvtF32Ubyte0, VCvtF32Ubyte1, VCvtF32Ubyte2, VCvtF32Ubyte3][byte], [word]);
        }
        if conversion == F32ToF16
            && !inst.flags.contains(ir::Flags::EXACT)
            && let Some(narrowed) = self.narrow_in_place(a)
        {
            return narrowed;
        }
        let (opcode, format) = match conversion {
            F32ToF16x2Zero => (VCvtPkRtzF16F32, Some(Float::F32)),
            F32ToUnorm16x2 => (VCvtPkNormU16F32, Some(Float::F32)),
            F32ToSnorm16x2 => (VCvtPkNormI16F32, Some(Float::F32)),
            U32ToU16x2 => (VCvtPkU16U32, None),
            S32ToS16x2 => (VCvtPkI16I32, None),
            F16ToF32 => (VCvtF32F16, Some(Float::F16)),
            F32ToF16 => (VCvtF16F32, Some(Float::F32)),
            F32ToF64 => (VCvtF64F32, Some(Float::F32)),
            F64ToF32 => (VCvtF32F64, Some(Float::F64)),
            U32ToF32 => (VCvtF32U32, None),
            S32ToF32 => (VCvtF32I32, None),
            F32ToU32 => (VCvtU32F32, Some(Float::F32)),
            F32ToS32 => (VCvtI32F32, Some(Float::F32)),
            U32ToF64 => (VCvtF64U32, None),
            S32ToF64 => (VCvtF64I32, None),
            F64ToU32 => (VCvtU32F64, Some(Float::F64)),
            F64ToS32 => (VCvtI32F64, Some(Float::F64)),
            U16ToF16 => (VCvtF16U16, None),
            S16ToF16 => (VCvtF16I16, None),
            F16ToU16 => (VCvtU16F16, Some(Float::F16)),
            F16ToS16 => (VCvtI16F16, Some(Float::F16)),
        };
        let mut source = |value| match format {
            Some(format) => self.float_source(value, format),
            None => self.half_source(value),
        };
        let srcs = [source(a), if conversion.packs() { source(b) } else { Operand::NONE }];
        let result = self.valu(opcode, &srcs[..opcode.info().sources()]);
        // Integer work tends to follow, and is best left to the scalar unit.
        if matches!(conversion, F32ToU32 | F32ToS32) && !self.divergence.is_divergent(value) {
            self.remember_copy(value, File::Vector, result);
            return self.first_lane(result);
        }
        result
    }

    /// The word and the index of the byte that `value` is.
    fn as_byte(&self, value: Value) -> Option<(Value, usize)> {
        let shifted = |value| self.shader.as_op_with_constant(value, IntOp::ShrU).filter(|(_, count)| count % 8 == 0);
        let (word, offset) = match self.shader[value] {
            _ if !self.is_near(value) => return None,
            ir::Inst { op: ir::Op::Int(IntOp::FieldU), args: [word, offset, count, _], .. } => {
                (word, self.shader.constant(offset).filter(|_| self.shader.constant(count) == Some(8))?)
            }
            _ => match self.shader.as_op_with_constant(value, IntOp::And) {
                Some((word, 0xff)) => shifted(word).unwrap_or((word, 0)),
                _ => shifted(value).filter(|_| self.shader.bits(value).fits(8))?,
            },
        };
        (offset % 8 == 0).then_some((word, offset as usize % 32 / 8))
    }

    pub(super) fn high_half(&mut self, word: Value) -> Operand {
        let (word, count) = (self.operand(word), Operand::constant(16));
        if word.is_vector() { self.valu(VLshrrevB32, &[count, word]) } else { self.salu(SLshrB32, &[word, count]) }
    }

    pub(super) fn pack(&mut self, low: Value, high: Value) -> Operand {
        let halves = [self.half_source(low), self.half_source(high)];
        let is_high = halves.map(|half| half.mods.contains(Mods::HIGH));
        let [a, b] = halves.map(|half| half.part(0, 1));
        if !a.is_vector() && !b.is_vector() {
            let opcodes = [[SPackLlB32B16, SPackLhB32B16], [SPackHlB32B16, SPackHhB32B16]];
            return self.salu(opcodes[usize::from(is_high[0])][usize::from(is_high[1])], &[a, b]);
        }
        match (a, b, is_high) {
            (_, Operand::ZERO, [false, _]) => return self.valu(VAndB32, &[Operand::constant(0xffff), a]),
            (_, Operand::ZERO, _) => return self.valu(VLshrrevB32, &[Operand::constant(16), a]),
            (Operand::ZERO, _, [_, false]) => return self.valu(VLshlrevB32, &[Operand::constant(16), b]),
            _ => {}
        }
        if !is_high[0]
            && let Some(packed) = self.write_high_half(a, high)
        {
            return packed;
        }
        // `v_pack_b32_f16` is a float instruction: it may flush denormals, and quiets an integer that looks like a NaN.
        let is_float = |half: Value| match self.shader[half].op {
            ir::Op::Float(op, _) => op != FloatOp::Exponent,
            ir::Op::Convert(conversion) => !matches!(conversion, Convert::F16ToU16 | Convert::F16ToS16),
            _ => false,
        };
        if is_float(low) && is_float(high) && self.shader.info.float_mode.keeps_denormals(Float::F16) {
            let srcs = [self.float_source(low, Float::F16), self.float_source(high, Float::F16)];
            return self.valu(VPackB32F16, &srcs);
        }
        let selector = 0x0504_0100 + 0x0202 * u32::from(is_high[0]) + 0x0202_0000 * u32::from(is_high[1]);
        self.valu(VPermB32, &[b, a, Operand::constant(selector)])
    }

    /// Repeats the instruction that makes `high`, so that it writes the upper half of the register that holds `low`.
    fn write_high_half(&mut self, low: Operand, high: Value) -> Option<Operand> {
        let (opcode, mut srcs, clamp) = self.repeatable_with_clamp(high).filter(|_| low.kind == Kind::Vector)?;
        let (opcode, half) = match opcode {
            VFmaMixloF16 => (VFmaMixhiF16, Mods::empty()),
            opcode if opcode.info().dst == isa::Type::F16 => (opcode, Mods::HIGH),
            _ => return None,
        };
        srcs.push(low);
        let def = self.program.new_temps(File::Vector, 1);
        self.push(opcode, &[def.with(half)], &srcs).flags |= Flags::TIED | clamp;
        Some(def)
    }
}
