//! The scalar types and their arithmetic.

use std::ops;

use ochre_ir::{Convert, Float, FloatCmp, FloatOp, IntCmp, IntOp, Type, Value};

use crate::{Data, emit};

macro_rules! scalars {
    ($($(#[$doc:meta])* $name:ident: $ty:expr, from $host:ty => $bits:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name(pub Value);

        impl Data for $name {
            fn build(next: &mut impl FnMut(Type) -> Value) -> Self {
                Self(next($ty))
            }

            fn visit(self, each: &mut impl FnMut(Value)) {
                each(self.0);
            }
        }

        impl From<$host> for $name {
            fn from(constant: $host) -> Self {
                Self(emit(|b| b.typed_constant($ty, $bits(constant).into())))
            }
        }
    )*};
}

scalars! {
    /// A `u32`. Arithmetic wraps.
    Word: Type::WORD, from u32 => u32::from;
    /// A `u64`, such as an address.
    Long: Type::PAIR, from u64 => u64::from;
    /// An `f32`.
    Real: Type::WORD, from f32 => f32::to_bits;
    Bool: Type::Bool, from bool => u32::from;
}

macro_rules! operators {
    ($($name:ident with $other:ident: $($operator:ident::$method:ident => $op:ident),*;)*) => {$($(
        impl<T: Into<$other>> ops::$operator<T> for $name {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let operands = [self.0, other.into().0];
                Self(emit(|b| b.int(IntOp::$op, &operands)))
            }
        }
    )*)*};
}

operators! {
    Word with Word: Add::add => Add, Sub::sub => Sub, Mul::mul => Mul, Div::div => DivU, Rem::rem => RemU;
    Word with Word: BitAnd::bitand => And, BitOr::bitor => Or, BitXor::bitxor => Xor, Shl::shl => Shl, Shr::shr => ShrU;
    Long with Long: Add::add => Add, Sub::sub => Sub, BitAnd::bitand => And;
    Long with Word: Shl::shl => Shl, Shr::shr => ShrU;
    Bool with Bool: BitAnd::bitand => And, BitOr::bitor => Or, BitXor::bitxor => Xor;
}

macro_rules! methods {
    ($name:ident -> $result:ident, |$b:ident, $op:ident, $operands:ident| $make:expr; $($method:ident => $value:expr),*) => {
        impl $name {$(
            pub fn $method(self, other: impl Into<Self>) -> $result {
                let ($op, $operands) = ($value, [self.0, other.into().0]);
                $result(emit(|$b| $make))
            }
        )*}
    };
}

methods!(Word -> Word, |b, op, x| b.int(op, &x); min => IntOp::MinU, max => IntOp::MaxU, sub_sat => IntOp::SubSatU);
methods!(Word -> Bool, |b, op, x| b.compare(op, &x); eq => IntCmp::Eq, ne => IntCmp::Ne, lt => IntCmp::LtU, le => IntCmp::LeU);
methods!(Word -> Bool, |b, op, x| b.compare(op, &[x[1], x[0]]); gt => IntCmp::LtU, ge => IntCmp::LeU);
methods!(Long -> Bool, |b, op, x| b.compare(op, &x); eq => IntCmp::Eq, ne => IntCmp::Ne);
methods!(Real -> Real, |b, op, x| b.float(op, Float::F32, &x); min => FloatOp::Min, max => FloatOp::Max);
methods!(Real -> Bool, |b, op, x| b.fcompare(op, Float::F32, x[0], x[1]);
    lt => FloatCmp::Lt, le => FloatCmp::Le, either_is_nan => FloatCmp::Unordered);

impl ops::Not for Word {
    type Output = Self;

    fn not(self) -> Self {
        Self(emit(|b| b.not(self.0)))
    }
}

impl ops::Not for Bool {
    type Output = Self;

    fn not(self) -> Self {
        Self(emit(|b| b.not(self.0)))
    }
}

impl Bool {
    pub fn select(self, if_true: impl Into<Word>, if_false: impl Into<Word>) -> Word {
        if_true.into().or_else(self, if_false.into())
    }

    /// 0 or 1.
    pub fn word(self) -> Word {
        self.select(1, 0)
    }
}

impl Word {
    /// Whether any of these bits is set.
    pub fn has(self, bits: impl Into<Self>) -> Bool {
        (self & bits).ne(0)
    }

    /// `count` bits from `first` on. Both are below 32.
    pub fn field(self, first: impl Into<Self>, count: impl Into<Self>) -> Self {
        let (first, count) = (first.into(), count.into());
        Self(emit(|b| b.field(self.0, first.0, count.0, false)))
    }

    /// The low `bits`, with their sign extended.
    pub fn extend_sign(self, bits: u32) -> Self {
        Self(emit(|b| b.field(self.0, 0, bits, true)))
    }

    /// The sum of the two must not wrap.
    pub fn div_ceil(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        (self + divisor - 1) / divisor
    }

    pub fn widening_mul(self, other: impl Into<Self>) -> Long {
        let operands = [self.0, other.into().0];
        Long(emit(|b| b.int(IntOp::MulWideU, &operands)))
    }

    /// The value as a signed number.
    pub fn to_real(self) -> Real {
        Real(emit(|b| b.convert(Convert::S32ToF32, &[self.0])))
    }

    /// Reads the low half as an f16.
    pub fn half_to_real(self) -> Real {
        let half = emit(|b| b.low(self.0));
        Real(emit(|b| b.convert(Convert::F16ToF32, &[half])))
    }
}

impl From<Word> for Long {
    fn from(word: Word) -> Self {
        Self(emit(|b| b.pair(word.0, 0)))
    }
}

impl Long {
    pub fn low(self) -> Word {
        Word(emit(|b| b.extract(self.0, 0)))
    }

    /// Shifts right, and extends the sign.
    pub fn shr_signed(self, count: u32) -> Self {
        Self(emit(|b| b.shr_s(self.0, count)))
    }
}

impl Real {
    fn apply<const N: usize>(op: FloatOp, operands: [Self; N]) -> Self {
        Self(emit(|b| b.float(op, Float::F32, &operands.map(|operand| operand.0))))
    }

    /// To about one unit in the last place.
    pub fn recip(self) -> Self {
        Self::apply(FloatOp::Rcp, [self])
    }

    pub fn abs(self) -> Self {
        Self::apply(FloatOp::Abs, [self])
    }

    pub fn sqrt(self) -> Self {
        Self::apply(FloatOp::Sqrt, [self])
    }

    pub fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        Self::apply(FloatOp::Fma, [self, factor.into(), addend.into()])
    }

    /// Truncates and saturates. NaN gives 0.
    pub fn to_word(self) -> Word {
        Word(emit(|b| b.convert(Convert::F32ToU32, &[self.0])))
    }

    pub fn to_bits(self) -> Word {
        Word(self.0)
    }
}

impl ops::Neg for Real {
    type Output = Self;

    fn neg(self) -> Self {
        Self::apply(FloatOp::Neg, [self])
    }
}

macro_rules! real_operators {
    ($($operator:ident::$method:ident => $op:ident, $second:expr;)*) => {$(
        impl<T: Into<Real>> ops::$operator<T> for Real {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                Self::apply(FloatOp::$op, [self, $second(other.into())])
            }
        }
    )*};
}

real_operators! {
    Add::add => Add, Real::from;
    Sub::sub => Add, ops::Neg::neg;
    Mul::mul => Mul, Real::from;
    Div::div => Mul, Real::recip;
}
