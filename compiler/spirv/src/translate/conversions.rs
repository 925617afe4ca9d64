//! Conversions between numbers, and reinterpretation of their bits.

use ochre_ir::{Float, Type as IrType, Value};
use spirv::{Decoration, FPRoundingMode, Op, StorageClass};

use super::Translator;
use super::memory::Words;
use super::values::Target;
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::math;
use crate::math::convert::{self, Conversion, Rounding};
use crate::reader::{Id, Inst, enumerant};
use crate::types::{Kind, Scalar, Shape, TypeId};

impl Translator<'_> {
    pub(super) fn conversion(&mut self, target: Target, inst: Inst) -> Result<()> {
        let [source] = inst.first()?;
        match inst.op {
            Op::QuantizeToF16 => {
                self.expect_shape(target.ty, self.shape(target.ty)?.of(Scalar::F32))?;
                self.floats(target, inst, |[x]| convert::quantize_to_f16(x))
            }
            Op::Bitcast => {
                let (components, shape) = self.bit_pattern(source)?;
                self.define_reinterpreted(target, components, shape)
            }
            Op::ConvertPtrToU | Op::ConvertUToPtr => {
                let ((source, from), to) = (self.bit_pattern(source)?, self.bit_shape(target.ty)?);
                ensure!(from.count == 1 && to.count == 1, "an address is converted between {from} and {to}");
                let (from, to) = (from.int_bits()?, to.int_bits()?);
                let result = self.int_formula(source[0], |x| x.resize(from, to, false));
                self.define_slots(target, &[result])
            }
            _ => self.convert_numbers(target, inst),
        }
    }

    fn convert_numbers(&mut self, target: Target, inst: Inst) -> Result<()> {
        use Op::*;
        let ((components, from), to) = (self.any_components(inst.first::<1>()?[0])?, self.shape(target.ty)?.scalar);
        match (inst.op, from.scalar, to) {
            (UConvert | SConvert | SatConvertSToU | SatConvertUToS, Scalar::Int(_), Scalar::Int(_)) => {}
            (ConvertUToF | ConvertSToF, Scalar::Int(_), Scalar::Float(format))
            | (ConvertFToU | ConvertFToS, Scalar::Float(format), Scalar::Int(_)) => {
                self.use_float_controls(target.id, format)
            }
            (FConvert, Scalar::Float(old), Scalar::Float(new)) => {
                self.use_float_controls_of_both(target.id, [old, new])
            }
            _ => bail!(Invalid, "this instruction cannot convert {from} to {}", to.times(1)),
        }
        let mut conversion = Conversion {
            from: from.scalar.as_number(matches!(inst.op, SConvert | ConvertSToF | SatConvertSToU))?,
            to: to.as_number(matches!(inst.op, SConvert | ConvertFToS | SatConvertUToS))?,
            rounding: Rounding::Default,
            saturates: matches!(inst.op, SatConvertSToU | SatConvertUToS),
        };
        // Vulkan lets only a narrowing of floats say how it rounds.
        if self.module.is_kernel || inst.op == FConvert && to.bytes() < from.scalar.bytes() {
            let mode = self.module.decoration(target.id, Decoration::FPRoundingMode);
            conversion.rounding = mode.map_or(Ok(Rounding::Default), |mode| self.rounding_mode(mode))?;
            conversion.saturates |= self.module.has(target.id, Decoration::SaturatedConversion);
        }
        let results = math::with(&mut self.b, |e| components.map(|x| conversion.apply(e, x)));
        self.define_components(target, results, from.of(to))
    }

    pub(super) fn rounding_mode(&self, mode: u32) -> Result<Rounding> {
        Ok(match enumerant!(FPRoundingMode, mode)? {
            FPRoundingMode::RTE => Rounding::NearestEven,
            FPRoundingMode::RTZ => Rounding::TowardsZero,
            mode if !self.module.is_kernel => bail!(Invalid, "Vulkan does not allow the rounding mode {mode:?}"),
            FPRoundingMode::RTP => Rounding::Up,
            FPRoundingMode::RTN => Rounding::Down,
        })
    }

    /// A number's shape, or an address's.
    fn bit_shape(&self, ty: TypeId) -> Result<Shape> {
        match self.types[ty].kind {
            Kind::Pointer { class: StorageClass::PhysicalStorageBuffer, .. } => Ok(Shape::LONG),
            _ => self.shape(ty),
        }
    }

    fn bit_pattern(&mut self, id: Id) -> Result<(Few<Value>, Shape)> {
        let operand = self.operand(id)?;
        let shape = self.bit_shape(operand.ty)?;
        Ok((self.unpack(Few::of(&self.slots[self.range(operand)]), shape), shape))
    }

    /// Defines a result that has the bits of these components.
    pub(super) fn define_reinterpreted(
        &mut self,
        target: Target,
        mut components: Few<Value>,
        from: Shape,
    ) -> Result<()> {
        let to = self.bit_shape(target.ty)?;
        let fits = from.bytes() == to.bytes() && from.scalar != Scalar::Bool && to.scalar != Scalar::Bool;
        ensure!(fits, "the bits of {from} do not make {to}");
        if from.count != to.count || from.scalar.ir_type() != to.scalar.ir_type() {
            let words = self.words_from_components(components, from);
            components = self.components_from_words(&words, to);
        }
        let slots = self.pack(components, to);
        self.define_slots(target, &slots)
    }

    /// A slot on its own, in a Word or two.
    pub(super) fn slot_words(&mut self, slot: Value) -> Few<Value> {
        match self.b.ty(slot) {
            IrType::Bool => Few::one(self.b.select(slot, 1, 0)),
            IrType::Half => Few::one(self.b.widen(slot)),
            IrType::PAIR => Few::of(&self.b.split(slot)),
            _ => Few::one(slot),
        }
    }

    /// The reverse of [`Translator::slot_words`].
    pub(super) fn slot_from_words(&mut self, words: Few<Value>, ty: IrType) -> Value {
        match ty {
            IrType::Bool => self.b.unequal(words[0], 0),
            IrType::Half => self.b.low(words[0]),
            _ => self.b.tuple(&words),
        }
    }

    /// Packs components as memory holds them. What lies above the last is unspecified.
    pub(super) fn words_from_components(&mut self, components: Few<Value>, shape: Shape) -> Words {
        let mut words = Words::new();
        for group in components.chunks((4 / shape.scalar.bytes() as usize).max(1)) {
            match (shape.scalar, group) {
                (_, &[alone]) => words.extend_from_slice(&self.slot_words(alone)),
                (Scalar::Float(Float::F16), &[low, high]) => words.push(self.b.pack(low, high)),
                (Scalar::Int(16), &[low, high]) => {
                    let (low, high) = (self.b.low(low), self.b.low(high));
                    words.push(self.b.pack(low, high));
                }
                _ => words.push(self.join_bytes(group)),
            }
        }
        words
    }

    fn join_bytes(&mut self, bytes: &[Value]) -> Value {
        // Bytes that were only split off a word are that word again.
        if let Some(&word) = self.b[bytes[1]].operands().first()
            && self.b.ty(word) == IrType::WORD
            && (0..).zip(bytes).all(|(position, &byte)| self.b.field(word, 8 * position, 8, false) == byte)
        {
            return word;
        }
        self.int_formula(bytes[0], |first| {
            let placed = |i: usize| {
                let byte = first.with(bytes[i]);
                (if i + 1 == bytes.len() { byte } else { byte.extend(8, false) }) << (8 * i as i64)
            };
            Few::from_fn(bytes.len(), placed).reduce(|a, b| a | b)
        })
    }

    /// The reverse of [`Translator::words_from_components`].
    pub(super) fn components_from_words(&mut self, words: &[Value], shape: Shape) -> Few<Value> {
        let size = shape.scalar.bytes() as usize;
        Few::from_fn(shape.len(), |i| {
            let (words, shift) = (&words[i * size / 4..], (i * size % 4 * 8) as u32);
            match shape.scalar {
                Scalar::Float(Float::F16) if shift > 0 => self.b.high(words[0]),
                Scalar::Int(bits @ ..32) if shape.count > 1 => self.b.field(words[0], shift, u32::from(bits), false),
                scalar => self.slot_from_words(Few::of(&words[..size.div_ceil(4)]), scalar.ir_type()),
            }
        })
    }
}
