//! Integers and Booleans in formulas.

use std::ops;

use ochre_ir::{Builder, Float, Hint, IntCmp, IntOp, Type, Value, Variable};

use super::{Emitter, Real};

/// A Bool, Word or Pair. `>>` is the unsigned shift.
#[derive(Clone, Copy)]
pub struct Int<'e> {
    pub(super) emitter: &'e dyn Emitter,
    pub value: Value,
}

/// An [`Int`], or a number that takes the type of the other operand.
pub trait IntOperand: Copy {
    fn typed(self, builder: &mut Builder, ty: Type) -> Value;
}

impl IntOperand for Int<'_> {
    fn typed(self, _: &mut Builder, _: Type) -> Value {
        self.value
    }
}

impl IntOperand for i64 {
    fn typed(self, builder: &mut Builder, ty: Type) -> Value {
        builder.typed_constant(ty, self as u64)
    }
}

macro_rules! operators {
    ($($name:ident::$method:ident => $op:ident,)*) => {$(
        impl<'e, T: IntOperand> ops::$name<T> for Int<'e> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.apply(IntOp::$op, other)
            }
        }
    )*};
}

operators! {
    Add::add => Add,
    Sub::sub => Sub,
    Mul::mul => Mul,
    BitAnd::bitand => And,
    BitOr::bitor => Or,
    BitXor::bitxor => Xor,
    Shl::shl => Shl,
    Shr::shr => ShrU,
}

impl ops::Not for Int<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(IntOp::Not)
    }
}

impl ops::Neg for Int<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.emit(|b| b.negate(self.value))
    }
}

impl<'e> Int<'e> {
    pub fn new(emitter: &'e dyn Emitter, value: Value) -> Self {
        Self { emitter, value }
    }

    #[inline]
    pub fn emit(self, make: impl FnOnce(&mut Builder) -> Value) -> Self {
        Self { value: make(&mut self.emitter.builder()), ..self }
    }

    /// Brings another value into the formula.
    pub fn with(self, value: Value) -> Self {
        Self { value, ..self }
    }

    pub fn is_pair(self) -> bool {
        self.emitter.builder().ty(self.value) == Type::PAIR
    }

    pub fn known(self) -> Option<u64> {
        self.emitter.builder().wide_constant(self.value)
    }

    /// Whether a Word is known to be below `1 << bits`.
    pub fn fits(self, bits: u32) -> bool {
        self.emitter.builder().bits(self.value).fits(bits)
    }

    /// A constant of this one's type.
    pub fn like(self, number: i64) -> Self {
        self.emit(|b| number.typed(b, b.ty(self.value)))
    }

    pub fn word(self, number: u32) -> Self {
        self.emit(|b| b.word(number))
    }

    /// The same bits.
    pub fn as_real(self, format: Float) -> Real<'e> {
        Real::new(self.emitter, format, self.value)
    }

    pub fn unary(self, op: IntOp) -> Self {
        self.emit(|b| b.int(op, &[self.value]))
    }

    #[inline]
    pub fn apply(self, op: IntOp, other: impl IntOperand) -> Self {
        self.emit(|b| {
            let is_shift = matches!(op, IntOp::Shl | IntOp::ShrU | IntOp::ShrS);
            let other = other.typed(b, if is_shift { Type::WORD } else { b.ty(self.value) });
            b.int(op, &[self.value, other])
        })
    }

    #[inline]
    pub fn compare(self, cmp: IntCmp, other: impl IntOperand) -> Self {
        self.emit(|b| {
            let other = other.typed(b, b.ty(self.value));
            b.compare(cmp, &[self.value, other])
        })
    }

    pub fn equals(self, other: impl IntOperand) -> Self {
        self.compare(IntCmp::Eq, other)
    }

    pub fn differs(self, other: impl IntOperand) -> Self {
        self.compare(IntCmp::Ne, other)
    }

    /// Unsigned.
    pub fn below(self, other: impl IntOperand) -> Self {
        self.compare(IntCmp::LtU, other)
    }

    pub fn is_negative(self) -> Self {
        self.top().compare(IntCmp::LtS, 0)
    }

    /// This one where `condition` holds.
    pub fn when(self, condition: Self, otherwise: impl IntOperand) -> Self {
        self.emit(|b| {
            let otherwise = otherwise.typed(b, b.ty(self.value));
            b.select(condition.value, self.value, otherwise)
        })
    }

    /// What `arm` gives where this Bool holds. Unlike [`Int::when`], it skips the work if no lane needs it.
    pub fn branch<const N: usize>(self, otherwise: [Self; N], arm: impl FnOnce() -> [Self; N]) -> [Self; N] {
        let variables = otherwise.map(Self::kept);
        self.emitter.builder().begin_if(self.value, Hint::None);
        self.finish_region(variables, arm(), 1)
    }

    /// Applies `step` for as long as `goes_on`.
    pub fn repeat<const N: usize>(
        start: [Self; N],
        goes_on: impl FnOnce([Self; N]) -> Self,
        step: impl FnOnce([Self; N]) -> [Self; N],
    ) -> [Self; N] {
        let (any, variables) = (start[0], start.map(Self::kept));
        let done = any.emitter.builder().begin_block();
        any.emitter.builder().begin_loop(Hint::None);
        let state = variables.map(|variable| any.emit(|b| b.get(variable)));
        let stops = !goes_on(state);
        any.emitter.builder().exit_if(stops.value, done);
        any.finish_region(variables, step(state), 2)
    }

    fn kept(self) -> Variable {
        let mut b = self.emitter.builder();
        let ty = b.ty(self.value);
        let variable = b.declare(ty);
        b.set(variable, self.value);
        variable
    }

    /// Sets the variables, ends `depth` regions, and reads the variables for the last time.
    fn finish_region<const N: usize>(self, variables: [Variable; N], values: [Self; N], depth: u8) -> [Self; N] {
        let mut b = self.emitter.builder();
        variables.into_iter().zip(values).for_each(|(variable, x)| b.set(variable, x.value));
        (0..depth).for_each(|_| b.end());
        let results = variables.map(|variable| self.with(b.get(variable)));
        variables.into_iter().for_each(|variable| b.forget(variable));
        results
    }

    /// A Bool as 0 or 1.
    pub fn count(self) -> Self {
        self.word(1).when(self, 0)
    }

    /// A Word itself, or a Pair's low Word.
    pub fn bottom(self) -> Self {
        if self.is_pair() { self.emit(|b| b.extract(self.value, 0)) } else { self }
    }

    /// A Word itself, or a Pair's high Word.
    pub fn top(self) -> Self {
        if self.is_pair() { self.emit(|b| b.extract(self.value, 1)) } else { self }
    }

    pub fn with_top(self, top: Self) -> Self {
        self.emit(|b| b.pair(self.value, top.value))
    }

    /// All ones if negative, else 0.
    pub fn sign_mask(self) -> Self {
        let mask = self.top().apply(IntOp::ShrS, 31);
        if self.is_pair() { mask.with_top(mask) } else { mask }
    }

    pub fn abs(self) -> Self {
        if self.is_pair() { (self ^ self.sign_mask()) - self.sign_mask() } else { self.apply(IntOp::MaxS, -self) }
    }

    /// Makes the bits above an integer of this width follow from it.
    #[inline]
    pub fn extend(self, bits: u8, signed: bool) -> Self {
        match bits {
            32.. => self,
            _ if self.fits(u32::from(bits) - u32::from(signed)) => self,
            _ if signed => self.emit(|b| b.field(self.value, 0, u32::from(bits), true)),
            _ => self & ((1 << bits) - 1),
        }
    }

    /// Converts between widths.
    pub fn resize(self, from: u8, to: u8, signed: bool) -> Self {
        if to <= from {
            return if to == 64 { self } else { self.bottom() };
        }
        let word = self.extend(from, signed);
        match to {
            64 if signed => word.with_top(word.sign_mask()),
            64 => word.with_top(word.word(0)),
            _ => word,
        }
    }

    /// The sum of two integers of this width, or the nearest that fits.
    pub fn saturating_add(self, other: Self, bits: u8, signed: bool) -> Self {
        match (bits, signed) {
            (32, _) => self.apply(if signed { IntOp::AddSatS } else { IntOp::AddSatU }, other),
            (64, false) => self.like(-1).when((self + other).below(self), self + other),
            (64, true) => {
                let sum = self + other;
                (self.sign_mask() ^ i64::MAX).when(((self ^ sum) & (other ^ sum)).is_negative(), sum)
            }
            _ => (self.extend(bits, signed) + other.extend(bits, signed)).saturate(bits, signed),
        }
    }

    /// The difference of two integers of this width, or the nearest that fits.
    pub fn saturating_sub(self, other: Self, bits: u8, signed: bool) -> Self {
        match (bits, signed) {
            (64, false) => (self - other).when(other.below(self), 0),
            (64, true) => {
                let difference = self - other;
                (self.sign_mask() ^ i64::MAX).when(((self ^ difference) & (self ^ other)).is_negative(), difference)
            }
            (_, false) => self.extend(bits, false).apply(IntOp::SubSatU, other.extend(bits, false)),
            (32, true) => self.apply(IntOp::SubSatS, other),
            _ => (self.extend(bits, true) - other.extend(bits, true)).saturate(bits, true),
        }
    }

    /// `self * factor + addend` for integers of this width, or the nearest that fits.
    pub fn saturating_mad(self, factor: Self, addend: Self, bits: u8, signed: bool) -> Self {
        if bits < 32 {
            let [a, b, c] = [self, factor, addend].map(|x| x.extend(bits, signed));
            return (a * b + c).saturate(bits, signed);
        }
        let [low, high] = self.wide_mul(factor, bits, signed);
        let low = low + addend;
        let high = high + low.below(addend).count().resize(32, bits, false);
        if !signed {
            return low.when(high.equals(0), -1);
        }
        let high = high + addend.sign_mask();
        low.when(high.equals(low.sign_mask()), high.sign_mask() ^ (i64::MAX >> (64 - bits)))
    }

    /// Clamps to the range of a narrower integer.
    pub fn saturate(self, bits: u8, signed: bool) -> Self {
        let end = 1 << (bits - u8::from(signed));
        if signed {
            self.apply(IntOp::MaxS, -end).apply(IntOp::MinS, end - 1)
        } else {
            self.apply(IntOp::MinU, end - 1)
        }
    }

    /// The low and the high half of the full product of two integers of this width.
    pub fn wide_mul(self, other: Self, bits: u8, signed: bool) -> [Self; 2] {
        let high = match bits {
            32 => self.apply(if signed { IntOp::MulHighS } else { IntOp::MulHighU }, other),
            64 => {
                let product = |a: Self, b: Self| a.apply(IntOp::MulWideU, b);
                let wide = |word: Self| word.resize(32, 64, false);
                let middle = product(self.top(), other.bottom()) + wide(product(self.bottom(), other.bottom()).top());
                let crossed = product(self.bottom(), other.top()) + wide(middle.bottom());
                let high = product(self.top(), other.top()) + wide(middle.top()) + wide(crossed.top());
                if signed { high - (self.sign_mask() & other) - (other.sign_mask() & self) } else { high }
            }
            _ => (self.extend(bits, signed) * other.extend(bits, signed)) >> i64::from(bits),
        };
        [self * other, high]
    }
}
