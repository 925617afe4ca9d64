//! From ALU instructions to steps.
//!
//! A vector instruction becomes: steps that prepare each source in a temporary, if it needs any; the operation; and
//! steps that scale, clamp and narrow the result. The lowering is valid for one wave size and one float mode.

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{Dual, Encoding, Flags, Inst, Operand, OutputScale, Salu, Type, Valu, Vgpr, WaveSize};

use super::cross_lane::{self, Permutation};
use super::half::{self, option};
use super::simd::wide;
use super::{Kernel, Step, integer, perturbed, real, scalar, wmma};
use crate::shader::wave::{FloatMode, Scalar, TEMPORARIES, Wave, slot};

/// Where an operand of a vector step is.
#[derive(Clone, Copy)]
enum Value {
    /// A row, or for a lane mask a scalar slot.
    At(u16),
    /// To be copied to every lane.
    Uniform(Scalar),
}

const UNUSED: Value = Value::At(0);

pub struct Lowering<'s> {
    steps: &'s mut Vec<Step>,
    halves: usize,
    mode: FloatMode,
    /// Makes approximate results less exact.
    seed: Option<u32>,
    /// The next free temporary register.
    temporary: usize,
    /// A register whose old value is to be read from elsewhere.
    moved: Option<(Vgpr, u16)>,
}

/// The first temporary. Those before it hold broadcast values.
const FIRST_TEMPORARY: usize = 2;

impl<'s> Lowering<'s> {
    pub fn new(steps: &'s mut Vec<Step>, wave: WaveSize, mode: FloatMode, seed: Option<u32>) -> Self {
        Self { steps, halves: wave.mask_dwords().into(), mode, seed, temporary: FIRST_TEMPORARY, moved: None }
    }

    /// Appends the steps of an instruction that only computes. For any other, appends nothing and returns false.
    pub fn lower(mut self, inst: &Inst) -> bool {
        let start = self.steps.len();
        let lowered = match inst {
            Inst::Salu(inst) => self.salu(inst),
            Inst::Valu(inst) => self.valu(inst),
            Inst::Dual(pair) if self.halves == 1 => self.dual(pair),
            _ => None,
        };
        self.steps.truncate(if lowered.is_some() { usize::MAX } else { start });
        lowered.is_some()
    }

    fn salu(&mut self, inst: &Salu) -> Option<()> {
        let info = inst.op.info();
        let kernel = scalar::kernel(inst.op)?;
        let immediate = if info.src[0] == Type::U32 { inst.imm.into() } else { inst.imm as i16 as u64 };
        let sources: Vec<Scalar> = (0..info.sources())
            .map(|index| Scalar::of(inst.src[index], info.src[index]))
            .chain((info.encoding == Encoding::Sopk).then_some(Scalar::Constant(immediate)))
            .chain(inst.op.has(Flags::ACCUMULATES).then(|| Scalar::of(inst.dst, info.dst)))
            .collect();
        let mut step =
            Step { option: scalar::option(inst.op), ..Step::new(kernel, Scalar::destination(inst.dst).into(), [0; 3]) };
        self.scalar_sources(&mut step, 0, &sources);
        self.steps.push(step);
        Some(())
    }

    /// Sets up to two sources of a step, from `first` on, to scalars. It has room for one constant of its own.
    fn scalar_sources(&mut self, step: &mut Step, first: usize, sources: &[Scalar]) {
        let mut constant = None;
        for (index, &source) in sources.iter().enumerate() {
            step.src[first + index] = match source {
                Scalar::Slot(slot) => slot,
                Scalar::Constant(value) if *constant.get_or_insert(value) == value => slot::CONSTANT,
                Scalar::Constant(value) => {
                    let copy = Step::new(scalar::copy(true), slot::TEMPORARY.into(), [slot::CONSTANT.into(); 3]);
                    self.steps.push(Step { constant: value, ..copy });
                    slot::TEMPORARY
                }
            }
            .into();
        }
        step.constant = constant.unwrap_or(0);
    }

    fn dual(&mut self, Dual { x, y }: &Dual) -> Option<()> {
        let overwritten = y.src.contains(&x.dst.into());
        let old = overwritten.then(|| (x.dst, self.compute(integer::copy(), &[Value::At(self.row(x.dst))], 0)));
        self.valu(&x.alone())?;
        self.moved = old;
        self.valu(&y.alone())
    }

    fn row(&self, register: Vgpr) -> u16 {
        Wave::row_of(register, self.halves) as u16
    }

    fn temporaries(&mut self, count: usize) -> u16 {
        self.temporary += count;
        assert!(self.temporary <= TEMPORARIES, "an instruction needs too many temporaries");
        ((self.temporary - count) * self.halves) as u16
    }

    /// Appends a vector step. It can broadcast one scalar itself; others get steps of their own.
    fn emit(&mut self, kernel: Kernel, dst: u16, sources: &[Value], option: u32) -> &mut Step {
        let mut step = Step { option, ..Step::new(kernel, dst, [0; 3]) };
        for (index, &source) in sources.iter().enumerate() {
            step.src[index] = match source {
                Value::At(place) => place,
                Value::Uniform(_) if step.broadcast.is_some() => self.compute(integer::copy(), &[source], 0),
                Value::Uniform(scalar) => {
                    (step.broadcast, step.constant) = match scalar {
                        Scalar::Slot(slot) => (Some(slot), 0),
                        Scalar::Constant(value) => (Some(slot::CONSTANT), value),
                    };
                    Step::BROADCAST
                }
            };
        }
        self.steps.push_mut(step)
    }

    /// Appends a step whose result is a new temporary.
    fn compute(&mut self, kernel: Kernel, sources: &[Value], option: u32) -> u16 {
        let dst = self.temporaries(1);
        self.emit(kernel, dst, sources, option);
        dst
    }

    /// An operand as it stands.
    fn operand(&mut self, operand: Operand, ty: Type) -> Value {
        match (operand, Scalar::of(operand, ty)) {
            _ if ty == Type::None => UNUSED,
            (_, Scalar::Slot(slot)) if ty == Type::Mask => Value::At(slot.into()),
            (_, Scalar::Constant(_)) if ty == Type::Mask => {
                let mut copy = Step::new(scalar::copy(true), slot::TEMPORARY.into(), [0; 3]);
                self.scalar_sources(&mut copy, 0, &[Scalar::of(operand, ty)]);
                self.steps.push(copy);
                Value::At(slot::TEMPORARY.into())
            }
            (Operand::Vgpr(register), _) => {
                Value::At(self.moved.filter(|moved| moved.0 == register).map_or(self.row(register), |moved| moved.1))
            }
            (_, scalar) if ty.is_64_bit() => {
                let high = match scalar {
                    Scalar::Slot(slot) => Scalar::Slot(slot + 1),
                    Scalar::Constant(value) => Scalar::Constant(value >> 32),
                };
                Value::At([scalar, high].map(|dword| self.compute(integer::copy(), &[Value::Uniform(dword)], 0))[0])
            }
            (_, scalar) => Value::Uniform(scalar),
        }
    }

    fn permuted(&mut self, source: Value, permutation: Permutation) -> Value {
        let dst = self.temporaries(1);
        let kernel = wide!(|wave, step| cross_lane::permute(wave, step, step.constant));
        self.emit(kernel, dst, &[source], permutation.option()).constant = permutation.sources;
        Value::At(dst)
    }

    /// Applies a source's modifiers, and widens it if it is half a register.
    fn prepared(&mut self, value: Value, ty: Type, modifiers: u32) -> Value {
        Value::At(match ty {
            _ if ty.is_16_bit() => {
                let signed = if ty.is_signed() { option::SIGNED } else { 0 };
                self.compute(half::widen(ty == Type::F16), &[value], modifiers | signed)
            }
            _ if ty == Type::Mask || modifiers & (option::ABS | option::NEG) == 0 => return value,
            _ => {
                let dst = self.temporaries(1 + usize::from(ty.is_64_bit()));
                self.emit(half::modify(ty.is_64_bit()), dst, &[value], modifiers);
                dst
            }
        })
    }

    fn valu(&mut self, inst: &Valu) -> Option<()> {
        let info = inst.op.info();
        if inst.op.has(Flags::READS_M0) {
            return None;
        }
        let dst = match inst.dst {
            Operand::Vgpr(register) => self.row(register),
            scalar => Scalar::destination(scalar).into(),
        };
        if matches!(inst.op, VNop | VPipeflush) || self.lane_access(inst, dst) {
            return Some(());
        }
        let mut types = info.src;
        let mut operands = inst.src;
        if inst.op.has(Flags::ACCUMULATES) {
            (operands[2], types[2]) = (inst.dst, info.dst);
        }
        for (index, ty) in types.iter_mut().enumerate().filter(|_| inst.op.has(Flags::MIXED)) {
            *ty = if inst.opsel_hi >> index & 1 != 0 { Type::F16 } else { Type::F32 };
        }
        let mut values = [0, 1, 2].map(|index| self.operand(operands[index], types[index]));
        if let Some(kernel) = real::interpolation(inst.op, self.mode).filter(|_| inst.neg == 0) {
            self.emit(kernel, dst, &values, 0);
            self.output_modifiers(inst, dst, Type::F32);
            return Some(());
        }
        let permutation = self.permute_sources(inst, &mut values);
        match inst.op {
            _ if inst.op.has(Flags::WMMA) => self.wmma(inst, dst, values),
            VSwapB32 | VSwapB16 => self.swap(inst, dst, values[0])?,
            VPermlane64B32 => _ = self.emit(cross_lane::swap_halves, dst, &values[..1], 0),
            VMqsadU32U8 => self.sliding_differences(dst, values)?,
            op if let Some(each) = packed_operation(op) => self.packed(inst, each, dst, values)?,
            _ => self.ordinary(inst, dst, values, types)?,
        }
        if permutation.is_some_and(Permutation::narrows_exec) && !inst.op.has(Flags::WRITES_EXEC) {
            self.steps.push(Step::new(scalar::copy(true), slot::EXEC.into(), [slot::SAVED_EXEC.into(); 3]));
        }
        Some(())
    }

    /// Lowers the instructions that reach single lanes, whatever EXEC is.
    fn lane_access(&mut self, inst: &Valu, dst: u16) -> bool {
        let scalars = [0, 1].map(|index| Scalar::of(inst.src[index], Type::B32));
        let (kernel, first_scalar): (Kernel, _) = match inst.op {
            VReadfirstlaneB32 => (cross_lane::read_first_lane, 2),
            VReadlaneB32 => (cross_lane::read_lane, 1),
            VWritelaneB32 => (cross_lane::write_lane, 0),
            _ => return false,
        };
        let row = if let Operand::Vgpr(register) = inst.src[0] { self.row(register) } else { 0 };
        let mut step = Step::new(kernel, dst, [row; 3]);
        self.scalar_sources(&mut step, first_scalar, &scalars[first_scalar..]);
        self.steps.push(step);
        true
    }

    /// Applies DPP, or the lane selection that is part of the opcode.
    fn permute_sources(&mut self, inst: &Valu, values: &mut [Value; 3]) -> Option<Permutation> {
        let quad_lane = |source: u32| Permutation::new(|lane| Some(lane & 12 | source));
        let permutation = match inst.op {
            VInterpP10F32 | VInterpP10F16F32 | VInterpP10RtzF16F32 => {
                values[2] = self.permuted(values[2], quad_lane(0));
                quad_lane(1)
            }
            VInterpP2F32 | VInterpP2F16F32 | VInterpP2RtzF16F32 => quad_lane(2),
            VPermlane16B32 | VPermlanex16B32 => {
                let (fetch_inactive, bound_zero) = (inst.opsel & 1 != 0, inst.opsel & 2 != 0);
                let from_other_row = inst.op == VPermlanex16B32;
                let permutation = Permutation { fetch_inactive, bound_zero, from_other_row, ..quad_lane(0) };
                let kernel = wide!(|wave, step| {
                    wave.set_pair(slot::CONSTANT, step.constant);
                    let [low, high] = [step.src[1], step.src[2]].map(|slot| u64::from(wave.sgpr(slot as u8)));
                    cross_lane::permute(wave, step, high << 32 | low)
                });
                let Value::At(source) = values[0] else { return None };
                let mut step =
                    Step { option: permutation.option(), ..Step::new(kernel, self.temporaries(1), [source; 3]) };
                self.scalar_sources(&mut step, 1, &[1, 2].map(|index| Scalar::of(inst.src[index], Type::B32)));
                *values = [Value::At(step.dst), UNUSED, UNUSED];
                self.steps.push(step);
                return Some(permutation);
            }
            _ => Permutation::of(inst.dpp)?,
        };
        values[0] = self.permuted(values[0], permutation);
        Some(permutation)
    }

    fn wmma(&mut self, inst: &Valu, dst: u16, mut values: [Value; 3]) {
        if let (Operand::Inline(inline), Some(ty)) = (inst.src[2], narrow_accumulator(inst.op)) {
            values[2] = Value::Uniform(Scalar::Constant(inline.bits(ty) * 0x1_0001));
        }
        let option = u32::from(inst.neg | inst.neg_hi << 3) | flag(inst.opsel & 4 != 0, wmma::HIGH_HALF);
        self.emit(wmma::kernel(inst.op), dst, &values, option | flag(inst.clamp, wmma::CLAMP));
    }

    fn swap(&mut self, inst: &Valu, dst: u16, source: Value) -> Option<()> {
        let Value::At(source) = source else { return None };
        let places = [(dst, inst.opsel & Valu::DST_HIGH), (source, inst.opsel & 1)];
        let places = places.map(|(row, high)| (row, flag(high != 0, option::HIGH)));
        let (read, write) = match inst.op {
            VSwapB16 => (half::widen(false), half::insert(false)),
            _ => (integer::copy(), integer::copy()),
        };
        let old = places.map(|(row, option)| self.compute(read, &[Value::At(row)], option));
        for ((row, option), value) in places.into_iter().zip([old[1], old[0]]) {
            self.emit(write, row, &[Value::At(value), Value::At(row)], option);
        }
        Some(())
    }

    fn sliding_differences(&mut self, dst: u16, [a, b, sums]: [Value; 3]) -> Option<()> {
        let Value::At(sums) = sums else { return None };
        for dword in 0..4 {
            let step = dword * self.halves as u16;
            self.emit(integer::sliding_masked_differences(), dst + step, &[a, b, Value::At(sums + step)], dword.into());
        }
        Some(())
    }

    /// Runs the 16-bit operation `each` on both halves.
    fn packed(&mut self, inst: &Valu, each: Opcode, dst: u16, values: [Value; 3]) -> Option<()> {
        let info = each.info();
        let kernel = self.kernel(each, inst.clamp)?;
        // `v_pk_fmac_f16` has no selects, and repeats an inline constant.
        let repeats = u8::from(matches!(inst.src[0], Operand::Inline(_)));
        let opsel_hi = if inst.op == VPkFmacF16 { 7 - repeats } else { inst.opsel_hi };
        let results = [(inst.opsel, inst.neg), (opsel_hi, inst.neg_hi)].map(|(high, neg)| {
            let sources =
                [0, 1, 2].map(|index| self.prepared(values[index], info.src[index], modifiers(index, high, 0, neg)));
            let result = self.compute(kernel, &sources, 0);
            if inst.clamp && info.dst.is_float() {
                self.emit(real::clamp(false), result, &[Value::At(result)], 0);
            }
            Value::At(result)
        });
        self.emit(half::pack(info.dst.is_float()), dst, &results, narrowing(each, inst.clamp));
        Some(())
    }

    fn kernel(&self, op: Opcode, clamp: bool) -> Option<Kernel> {
        match op {
            _ if op.condition().is_some() => Some(integer::comparison(op.info().src[0])),
            VDivFmasF32 | VDivFmasF64 => Some(real::division_fma_kernel(op)),
            VCvtPkRtzF16F32 => Some(half::pack_toward_zero()),
            VPackB32F16 => Some(half::join()),
            _ => real::kernel(op, self.mode).or_else(|| integer::kernel(op, clamp)),
        }
    }

    /// Prepares source `index` of an operation that is not packed.
    fn source(&mut self, inst: &Valu, index: usize, value: Value, ty: Type) -> Value {
        let op = inst.op;
        let is_accumulator = index == 2 && op.has(Flags::ACCUMULATES);
        let high = if is_accumulator { inst.opsel >> 1 } else { inst.opsel };
        match ty {
            _ if op.has(Flags::PERMLANE) || matches!(op, VDot4I32Iu8 | VDot8I32Iu4) => value,
            Type::PkF16 | Type::PkBf16 => {
                let is_packed_format = op.encoding() == Encoding::Vop3p;
                let repeats = matches!(inst.src[index], Operand::Inline(_)) && op != VDot2F32F16;
                let (low, high, neg_hi) =
                    if is_packed_format { (high, inst.opsel_hi, inst.neg_hi) } else { (0, 7, inst.neg) };
                let low = modifiers(index, if repeats { 0 } else { low }, inst.abs, inst.neg);
                let high = modifiers(index, if repeats { 0 } else { high }, inst.abs, neg_hi);
                match (low, high) {
                    (0, option::HIGH) => value,
                    _ => Value::At(self.compute(half::rearrange(), &[value], low | high << option::SECOND)),
                }
            }
            // These take the bits as they are.
            Type::F16 if matches!(op, VCmpClassF16 | VCmpxClassF16 | VPackB32F16) => {
                self.prepared(value, Type::B16, modifiers(index, high, inst.abs, inst.neg))
            }
            _ => {
                // Packed formats have no abs field, and use `neg_hi` for a 32-bit source's.
                self.prepared(value, ty, modifiers(index, high, inst.abs | inst.neg_hi, inst.neg))
            }
        }
    }

    fn ordinary(&mut self, inst: &Valu, dst: u16, values: [Value; 3], types: [Type; 3]) -> Option<()> {
        let mut sources = [0, 1, 2].map(|index| self.source(inst, index, values[index], types[index]));
        let (mut op, reversed) = plain_form(inst.op);
        if reversed {
            sources.swap(0, 1);
        }
        if let Some((first, second)) = two_stages(op) {
            sources = [Value::At(self.compute(self.kernel(first, false)?, &sources[..2], 0)), sources[2], UNUSED];
            op = second;
        }
        let kernel = self.kernel(op, inst.clamp)?;
        let option = match op {
            VDot4I32Iu8 | VDot8I32Iu4 => inst.neg.into(),
            VCvtF32Ubyte1 | VCvtF32Ubyte2 | VCvtF32Ubyte3 => op as u32 - VCvtF32Ubyte0 as u32,
            _ => op.condition().map_or(0, |condition| condition.bits().into()),
        };
        let (kernel, option) = perturbed::kernel(op).zip(self.seed).unwrap_or((kernel, option));

        let ty = if inst.op.has(Flags::HALF_RESULT) { Type::F16 } else { inst.op.info().dst };
        let result = if ty.is_16_bit() { self.temporaries(1) } else { dst };
        let step = self.emit(kernel, result, &sources, option);
        if inst.op.has(Flags::CARRY_OUT) {
            step.carry = Scalar::destination(inst.carry.into());
        }
        if matches!(ty, Type::F16 | Type::F32 | Type::F64) {
            self.output_modifiers(inst, result, ty);
        }
        if ty.is_16_bit() {
            let high = inst.op == VFmaMixhiF16 || inst.opsel & Valu::DST_HIGH != 0;
            let option = narrowing(inst.op, inst.clamp) | flag(high, option::HIGH);
            self.emit(half::insert(ty == Type::F16), dst, &[Value::At(result), Value::At(dst)], option);
        }
        Some(())
    }

    fn output_modifiers(&mut self, inst: &Valu, result: u16, ty: Type) {
        let factor: f32 = match inst.scale {
            OutputScale::One => 1.0,
            OutputScale::Two => 2.0,
            OutputScale::Four => 4.0,
            OutputScale::Half => 0.5,
        };
        let precision = if ty == Type::F32 { self.mode.single() } else { self.mode.half_and_double() };
        // The hardware ignores the scale if it could give a denormal, or in IEEE mode.
        if factor != 1.0 && precision.flush_results && !self.mode.ieee() {
            self.emit(real::output_scale(ty == Type::F64), result, &[Value::At(result)], factor.to_bits());
        }
        if inst.clamp && !matches!(inst.op, VDot2F16F16 | VDot2F32F16 | VDot2F32Bf16) {
            self.emit(real::clamp(ty == Type::F64), result, &[Value::At(result)], 0);
        }
    }
}

fn flag(set: bool, bit: u32) -> u32 {
    if set { bit } else { 0 }
}

/// The option for source `index`, from an instruction's masks.
fn modifiers(index: usize, high: u8, abs: u8, neg: u8) -> u32 {
    let bit = |mask: u8, option| flag(mask >> index & 1 != 0, option);
    bit(high, option::HIGH) | bit(abs, option::ABS) | bit(neg, option::NEG)
}

/// The option with which the 16-bit result of `op` is narrowed.
fn narrowing(op: Opcode, clamp: bool) -> u32 {
    let saturates = clamp && matches!(op, VAddNcU16 | VAddNcI16 | VSubNcU16 | VSubNcI16 | VMadU16 | VMadI16);
    flag(saturates, option::SATURATE)
        | flag(op.info().dst.is_signed(), option::SIGNED)
        | flag(op == VInterpP2RtzF16F32, option::TOWARD_ZERO)
}

fn narrow_accumulator(op: Opcode) -> Option<Type> {
    match op {
        VWmmaF1616x16x16F16 => Some(Type::F16),
        VWmmaBf1616x16x16Bf16 => Some(Type::Bf16),
        _ => None,
    }
}

/// The opcode that computes the same from prepared sources, and whether it takes the first two reversed.
fn plain_form(op: Opcode) -> (Opcode, bool) {
    let plain = match op {
        VSubrevF32 | VSubrevF16 | VSubrevNcU32 | VSubrevCoU32 | VSubrevCoCiU32 => {
            return (op.swapped().unwrap_or(op), true);
        }
        VFmacF32 | VFmamkF32 | VFmaakF32 | VFmaMixF32 | VFmaMixloF16 | VFmaMixhiF16 => VFmaF32,
        VInterpP10F32 | VInterpP2F32 | VInterpP10F16F32 | VInterpP2F16F32 => VFmaF32,
        VInterpP2RtzF16F32 => VInterpP10RtzF16F32,
        VFmacF16 | VFmamkF16 | VFmaakF16 => VFmaF16,
        VFmacDx9ZeroF32 => VFmaDx9ZeroF32,
        VDot2accF32F16 => VDot2F32F16,
        VDot2accF32Bf16 => VDot2F32Bf16,
        VCmpxClassF16 => VCmpClassF16,
        VCmpxClassF32 => VCmpClassF32,
        VCmpxClassF64 => VCmpClassF64,
        _ => op,
    };
    (plain, false)
}

/// Three-source minima and maxima, as two operations. Extended 16-bit integers order as signed 32-bit ones.
fn two_stages(op: Opcode) -> Option<(Opcode, Opcode)> {
    Some(match op {
        VMin3F32 | VMin3F16 => (VMinF32, VMinF32),
        VMax3F32 | VMax3F16 => (VMaxF32, VMaxF32),
        VMinmaxF32 | VMinmaxF16 => (VMinF32, VMaxF32),
        VMaxminF32 | VMaxminF16 => (VMaxF32, VMinF32),
        VMin3I32 | VMin3I16 | VMin3U16 => (VMinI32, VMinI32),
        VMax3I32 | VMax3I16 | VMax3U16 => (VMaxI32, VMaxI32),
        VMinmaxI32 => (VMinI32, VMaxI32),
        VMaxminI32 => (VMaxI32, VMinI32),
        VMin3U32 => (VMinU32, VMinU32),
        VMax3U32 => (VMaxU32, VMaxU32),
        VMinmaxU32 => (VMinU32, VMaxU32),
        VMaxminU32 => (VMaxU32, VMinU32),
        _ => return None,
    })
}

/// The operation that a packed opcode applies to each half.
fn packed_operation(op: Opcode) -> Option<Opcode> {
    Some(match op {
        VPkFmaF16 | VPkFmacF16 => VFmaF16,
        VPkAddF16 => VAddF16,
        VPkMulF16 => VMulF16,
        VPkMinF16 => VMinF16,
        VPkMaxF16 => VMaxF16,
        VPkMadI16 => VMadI16,
        VPkMadU16 => VMadU16,
        VPkMulLoU16 => VMulLoU16,
        VPkAddI16 => VAddNcI16,
        VPkAddU16 => VAddNcU16,
        VPkSubI16 => VSubNcI16,
        VPkSubU16 => VSubNcU16,
        VPkMinI16 => VMinI16,
        VPkMinU16 => VMinU16,
        VPkMaxI16 => VMaxI16,
        VPkMaxU16 => VMaxU16,
        VPkLshlrevB16 => VLshlrevB16,
        VPkLshrrevB16 => VLshrrevB16,
        VPkAshrrevI16 => VAshrrevI16,
        _ => return None,
    })
}
