//! Floats in formulas.

use std::ops;

use ochre_ir::{Builder, Convert, Denormals, Flags, Float, FloatCmp, FloatOp, Type, Value};

use super::{Emitter, Int, bits};

/// A float, or two f16 at once. An operation without a packed form is done on each half, and a single f16 that
/// meets a packed pair is used for both halves. Comparisons and conversions take single floats only.
#[derive(Clone, Copy)]
pub struct Real<'e> {
    emitter: &'e dyn Emitter,
    pub format: Float,
    pub value: Value,
}

/// A [`Real`], or a number that takes the format of the other operand.
pub trait RealOperand<'e>: Copy {
    fn beside(self, other: Real<'e>) -> Real<'e>;
}

impl<'e> RealOperand<'e> for Real<'e> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'e> RealOperand<'e> for f64 {
    fn beside(self, other: Real<'e>) -> Real<'e> {
        other.like(self)
    }
}

macro_rules! operators {
    ($($name:ident::$method:ident => |$a:ident, $b:ident| $formula:expr,)*) => {$(
        impl<'e, T: RealOperand<'e>> ops::$name<T> for Real<'e> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let ($a, $b) = (self, other.beside(self));
                $formula
            }
        }
    )*};
}

operators! {
    Add::add => |a, b| Real::apply(FloatOp::Add, [a, b]),
    Sub::sub => |a, b| Real::apply(FloatOp::Add, [a, -b]),
    Mul::mul => |a, b| Real::apply(FloatOp::Mul, [a, b]),
    Div::div => |a, b| super::elementary::divide(a, b),
}

impl ops::Neg for Real<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(FloatOp::Neg)
    }
}

impl<'e> Real<'e> {
    /// A Word given as [`Float::F16`] is a packed pair.
    #[inline]
    pub fn new(emitter: &'e dyn Emitter, format: Float, value: Value) -> Self {
        let packed = format == Float::F16 && emitter.builder().ty(value) == Type::WORD;
        Self { emitter, format: if packed { Float::F16x2 } else { format }, value }
    }

    #[inline]
    pub fn emit(self, format: Float, make: impl FnOnce(&mut Builder) -> Value) -> Self {
        Self { format, value: make(&mut self.emitter.builder()), ..self }
    }

    /// A constant in this one's format.
    pub fn like(self, number: f64) -> Self {
        self.emit(self.format, |b| b.float_constant(self.format, number))
    }

    /// Whether it is this constant.
    pub fn is(self, number: f64) -> bool {
        self.emitter.builder().float_value(self.format, self.value) == Some(number)
    }

    /// A single f16 lies in the low end of a Word.
    pub fn bits(self) -> Int<'e> {
        let bits = Int::new(self.emitter, self.value);
        if self.format == Float::F16 { bits.emit(|b| b.widen(self.value)) } else { bits }
    }

    /// The bits in one float of its format.
    pub fn width(self) -> u8 {
        match self.format {
            Float::F16 | Float::F16x2 => 16,
            Float::F32 => 32,
            Float::F64 => 64,
        }
    }

    /// The reverse of [`Real::bits`].
    pub fn with_bits(self, bits: Int) -> Self {
        self.emit(self.format, |b| if self.format == Float::F16 { b.low(bits.value) } else { bits.value })
    }

    /// A packed pair's halves. A single float is both.
    pub fn halves(self) -> [Self; 2] {
        if self.format != Float::F16x2 {
            return [self; 2];
        }
        [Builder::low, Builder::high].map(|half| self.emit(Float::F16, |b| half(b, self.value)))
    }

    pub fn pack([low, high]: [Self; 2]) -> Self {
        low.emit(Float::F16x2, |b| b.pack(low.value, high.value))
    }

    /// Applies a formula for single floats to packed pairs too.
    pub fn each<const N: usize>(operands: [Self; N], formula: impl Fn([Self; N]) -> Self) -> Self {
        if operands.iter().all(|x| x.format != Float::F16x2) {
            return formula(operands);
        }
        let halves = operands.map(Self::halves);
        Self::pack([0, 1].map(|half| formula(halves.map(|x| x[half]))))
    }

    #[inline]
    pub fn apply<const N: usize>(op: FloatOp, operands: [Self; N]) -> Self {
        use FloatOp::*;
        let emit = |operands: [Self; N]| {
            let first = operands[0];
            first.emit(first.format, |b| b.float(op, first.format, &operands.map(|x| x.value)))
        };
        if operands.iter().all(|x| x.format != Float::F16x2) {
            emit(operands)
        } else if matches!(op, Add | Mul | Fma | Neg | Abs | Min | Max | Saturate) {
            emit(operands.map(|x| if x.format == Float::F16 { Self::pack([x; 2]) } else { x }))
        } else {
            Self::each(operands, emit)
        }
    }

    pub fn unary(self, op: FloatOp) -> Self {
        Self::apply(op, [self])
    }

    pub fn abs(self) -> Self {
        self.unary(FloatOp::Abs)
    }

    pub fn min(self, other: impl RealOperand<'e>) -> Self {
        Self::apply(FloatOp::Min, [self, other.beside(self)])
    }

    pub fn max(self, other: impl RealOperand<'e>) -> Self {
        Self::apply(FloatOp::Max, [self, other.beside(self)])
    }

    /// Rounds once.
    pub fn fma(self, factor: impl RealOperand<'e>, addend: impl RealOperand<'e>) -> Self {
        Self::apply(FloatOp::Fma, [self, factor.beside(self), addend.beside(self)])
    }

    /// Rounds once, unless the instruction forbids fusing.
    pub fn mad(self, factor: impl RealOperand<'e>, addend: impl RealOperand<'e>) -> Self {
        if self.has(Flags::EXACT) { self * factor + addend } else { self.fma(factor, addend) }
    }

    /// Multiplies by two to the power of a signed Word, which for an f16 fits in 16 bits.
    pub fn scale(self, exponent: Int) -> Self {
        self.emit(self.format, |b| {
            let exponent = if self.format == Float::F16 { b.low(exponent.value) } else { exponent.value };
            b.float(FloatOp::Ldexp, self.format, &[self.value, exponent])
        })
    }

    /// The power of two that [`FloatOp::Mantissa`] divides out, as an integer of this width.
    pub fn exponent(self, bits: u8) -> Int<'e> {
        self.unary(FloatOp::Exponent).bits().resize(if self.format == Float::F16 { 16 } else { 32 }, bits, true)
    }

    /// Comparisons always heed NaNs, since SPIR-V has ordered and unordered ones.
    pub fn compare(self, cmp: FloatCmp, other: impl RealOperand<'e>) -> Int<'e> {
        let other = other.beside(self);
        self.flagged(Flags::SPECIALS, || {
            Int::new(self.emitter, self.emitter.builder().fcompare(cmp, self.format, self.value, other.value))
        })
    }

    pub fn less(self, other: impl RealOperand<'e>) -> Int<'e> {
        self.compare(FloatCmp::Lt, other)
    }

    /// This one where `condition` holds.
    pub fn when(self, condition: Int, otherwise: impl RealOperand<'e>) -> Self {
        let otherwise = otherwise.beside(self);
        self.emit(self.format, |b| b.select(condition.value, self.value, otherwise.value))
    }

    pub fn with_sign_of(self, other: Self) -> Self {
        let magnitude = match self.format {
            Float::F16 | Float::F16x2 => 0x7fff_7fff,
            Float::F32 => i32::MAX.into(),
            Float::F64 => i64::MAX,
        };
        self.with_bits(bits::select(self.bits().like(magnitude), self.bits(), other.bits()))
    }

    /// The result's bits, in whatever type the conversion gives.
    pub fn convert(self, conversion: Convert) -> Int<'e> {
        Int::new(self.emitter, self.emitter.builder().convert(conversion, &[self.value]))
    }

    /// Whether the instruction being translated has this flag.
    pub fn has(self, flag: Flags) -> bool {
        self.emitter.builder().float_flags.contains(flag)
    }

    /// Adds flags to the instructions of a formula.
    pub fn flagged<R>(self, flags: Flags, formula: impl FnOnce() -> R) -> R {
        let outer = self.emitter.builder().float_flags;
        self.emitter.builder().float_flags |= flags;
        let result = formula();
        self.emitter.builder().float_flags = outer;
        result
    }

    /// What the shader asks of this format's denormals.
    pub fn denormals(self) -> Denormals {
        self.emitter.builder().info.float_mode.of(self.format).denormals
    }

    pub fn rounds_to_zero(self, format: Float) -> bool {
        self.emitter.builder().info.float_mode.of(format).round_to_zero
    }
}
