//! Floating-point rules that the host lacks: flushing, directed rounding, halves, and the hardware's minimum and maximum.
//!
//! The host always rounds to nearest. Other modes take the exact result in integers, and round that.

use crate::shader::wave::{Precision, Rounding};

pub trait Float: Copy + PartialOrd + Into<f64> {
    const MANTISSA_BITS: i32;
    const EXPONENT_BITS: i32;

    fn bits(self) -> u64;
    fn with_bits(bits: u64) -> Self;
    /// Replaces a denormal by a zero of its sign.
    fn flushed_if(self, flush: bool) -> Self;
    /// Ignores a NaN, and orders −0 before +0. In IEEE mode a signalling NaN gives a quiet one.
    fn least(self, other: Self, ieee: bool) -> Self;
    fn greatest(self, other: Self, ieee: bool) -> Self;
    /// To [0, 1], where −0 becomes +0.
    fn saturated(self, clamps_nan: bool) -> Self;
}

macro_rules! floats {
    ($($float:ident, $bits:ty, $signed:ty, $mantissa:literal, $exponent:literal;)*) => {$(
        impl Float for $float {
            const MANTISSA_BITS: i32 = $mantissa;
            const EXPONENT_BITS: i32 = $exponent;

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits() as u64
            }

            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }

            #[inline(always)]
            fn flushed_if(self, flush: bool) -> Self {
                let keep = if flush { (-0.0 as $float).to_bits() } else { <$bits>::MAX };
                let bits = self.to_bits();
                Self::from_bits(if bits & Self::INFINITY.to_bits() == 0 { bits & keep } else { bits })
            }

            #[inline(always)]
            fn least(self, other: Self, ieee: bool) -> Self {
                -(-self).greatest(-other, ieee)
            }

            #[inline(always)]
            fn greatest(self, other: Self, ieee: bool) -> Self {
                const QUIET: $bits = 1 << ($mantissa - 1);
                let (a, b) = (self.to_bits(), other.to_bits());
                let first = other.is_nan() | (self > other) | ((self == other) & (a as $signed > b as $signed));
                let chosen = if first { a } else { b };
                let chosen = if ieee & other.is_nan() & (b & QUIET == 0) { b | QUIET } else { chosen };
                Self::from_bits(if ieee & self.is_nan() & (a & QUIET == 0) { a | QUIET } else { chosen })
            }

            #[inline(always)]
            fn saturated(self, clamps_nan: bool) -> Self {
                let floored = if (self > 0.0) | (self.is_nan() & !clamps_nan) { self } else { 0.0 };
                if floored > 1.0 { 1.0 } else { floored }
            }
        }
    )*};
}

floats! {
    f32, u32, i32, 23, 8;
    f64, u64, i64, 52, 11;
}

impl Rounding {
    /// Whether a directed mode increases the magnitude of an inexact result.
    #[inline(always)]
    fn is_away(self, negative: bool) -> bool {
        (self == Rounding::Up) & !negative | (self == Rounding::Down) & negative
    }
}

/// A finite value, `mantissa · 2^exponent`. The lowest bit may stand for any amount too small to affect rounding.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    mantissa: u128,
    exponent: i32,
}

impl Exact {
    fn of(value: f64) -> Exact {
        let (bits, negative) = (value.to_bits(), value.is_sign_negative());
        let (field, fraction) = ((bits >> 52 & 0x7ff) as i32, bits & ((1 << 52) - 1));
        Exact { negative, mantissa: (fraction | u64::from(field > 0) << 52).into(), exponent: field.max(1) - 1075 }
    }

    fn top_bit(self) -> i32 {
        self.exponent + 127 - self.mantissa.leading_zeros() as i32
    }

    /// The mantissa for another exponent. Bits shifted out stick to the lowest.
    fn mantissa_at(self, exponent: i32) -> u128 {
        match (exponent - self.exponent).min(127) {
            left @ ..=0 => self.mantissa << -left,
            right => self.mantissa >> right | u128::from(self.mantissa << (128 - right) != 0),
        }
    }

    /// Neither may be zero.
    fn plus(self, other: Exact) -> Exact {
        let exponent = self.top_bit().max(other.top_bit()) - 124;
        let signed = |term: Exact| term.mantissa_at(exponent) as i128 * if term.negative { -1 } else { 1 };
        let sum = signed(self) + signed(other);
        Exact { negative: sum < 0, mantissa: sum.unsigned_abs(), exponent }
    }

    fn rounded<F: Float>(self, rounding: Rounding) -> F {
        let sign = u64::from(self.negative) << (F::MANTISSA_BITS + F::EXPONENT_BITS);
        if self.mantissa == 0 {
            return F::with_bits(sign);
        }
        let (bias, infinity) =
            ((1 << (F::EXPONENT_BITS - 1)) - 1, ((1u64 << F::EXPONENT_BITS) - 1) << F::MANTISSA_BITS);
        let top = self.top_bit().max(1 - bias);
        let guarded = self.mantissa_at(top - F::MANTISSA_BITS - 2) as u64;
        let (nearest, away) = (rounding == Rounding::NearestEven, rounding.is_away(self.negative));
        let increment = if nearest { (guarded & 3) + (guarded >> 2 & 1) > 2 } else { away && guarded & 3 != 0 };
        let field = (top + bias - 1).min(2 * bias) as u64;
        let bits = (field << F::MANTISSA_BITS) + (guarded >> 2) + u64::from(increment);
        F::with_bits(sign | bits.min(infinity - u64::from(!nearest && !away)))
    }
}

/// `value · 2^power` as `F`, rounded once.
pub fn scale<F: Float>(value: f64, power: i32, rounding: Rounding) -> F {
    if !value.is_finite() {
        return F::with_bits(if F::MANTISSA_BITS == 23 { (value as f32).bits() } else { (value + 0.0).bits() });
    }
    let exact = Exact::of(value);
    Exact { exponent: exact.exponent + power.clamp(-4000, 4000), ..exact }.rounded(rounding)
}

/// `(a · b + c) · 2^power`, rounded once.
pub fn scaled_fma<F: Float>(a: F, b: F, c: F, power: i32, rounding: Rounding) -> F {
    let [a, b, c]: [f64; 3] = [a.into(), b.into(), c.into()];
    let [x, y, addend] = [a, b, c].map(Exact::of);
    let product = Exact {
        negative: x.negative != y.negative,
        mantissa: x.mantissa * y.mantissa,
        exponent: x.exponent + y.exponent,
    };
    let mut sum = match (product.mantissa, addend.mantissa) {
        _ if !(a.is_finite() && b.is_finite() && c.is_finite()) => return scale(a.mul_add(b, c), 0, rounding),
        (0, _) => addend,
        (_, 0) => product,
        _ => product.plus(addend),
    };
    if sum.mantissa == 0 && product.negative != addend.negative {
        sum.negative = rounding == Rounding::Down;
    }
    Exact { exponent: sum.exponent + power, ..sum }.rounded(rounding)
}

/// `a · b`, rounded once.
pub fn product<F: Float>(a: F, b: F, rounding: Rounding) -> F {
    let zero_of_its_sign = (a.bits() ^ b.bits()) & 1 << (F::MANTISSA_BITS + F::EXPONENT_BITS);
    scaled_fma(a, b, F::with_bits(zero_of_its_sign), 0, rounding)
}

/// `a + b`, rounded to odd, so that a later rounding to a half is as good as the only one.
#[inline(always)]
pub fn sum_to_odd(a: f32, b: f32) -> f32 {
    let sum = a + b;
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    let truncated = sum.to_bits().wrapping_sub((sum.to_bits() ^ error.to_bits()) >> 31);
    if error.abs() > 0.0 { f32::from_bits(truncated | 1) } else { sum }
}

/// The half in the low bits of `bits`. NaNs keep their payload, and stay signalling.
#[inline(always)]
pub fn from_half(bits: u32, flush: bool) -> f32 {
    let magnitude = bits & 0x7fff;
    let unit = if flush { 0.0 } else { 1.0 / (1 << 24) as f32 };
    let bias = if magnitude >= 0x7c00 { 224 << 23 } else { 112 << 23 };
    let wide = if magnitude < 0x400 { (magnitude as i32 as f32 * unit).to_bits() } else { (magnitude << 13) + bias };
    f32::from_bits(wide | (bits & 0x8000) << 16)
}

/// The bits of `value` as a half. With `saturate`, only infinity becomes infinite.
#[inline(always)]
pub fn to_half(value: f32, precision: Precision, saturate: bool) -> u32 {
    let (sign, magnitude) = (value.to_bits() >> 16 & 0x8000, value.to_bits() & 0x7fff_ffff);
    let field = magnitude >> 23;
    let denormal = magnitude & 0x7f_ffff | u32::from(field > 0) << 23;
    let (source, shift) =
        if field > 112 { (magnitude - (112 << 23), 13) } else { (denormal, 126u32.wrapping_sub(field).min(30)) };
    let (nearest, away) = (precision.rounding == Rounding::NearestEven, precision.rounding.is_away(sign != 0));
    let below_one = (1 << shift) - 1;
    let bias = if nearest { (below_one >> 1) + (source >> shift & 1) } else { below_one * u32::from(away) };
    let rounded = ((source + bias) >> shift).min(0x7c00 - u32::from(saturate | !(nearest | away)));
    let finite = if precision.flush_results & (rounded < 0x400) { 0 } else { rounded };
    let special = magnitude >> 13 & 0x7fff | u32::from(magnitude > 0x7f80_0000) << 9;
    sign | if field == 255 { special } else { finite }
}

/// The bits of `value` as a half, with denormals.
#[inline(always)]
pub fn round_to_half(value: f32, rounding: Rounding) -> u32 {
    to_half(value, Precision { rounding, flush_inputs: false, flush_results: false }, false)
}

/// The bits of `value` as a bfloat16, rounded to nearest.
#[inline(always)]
pub fn to_bfloat(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() { bits >> 16 | 0x40 } else { (bits + 0x7fff + (bits >> 16 & 1)) >> 16 }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::Rounding::*;
    use super::*;

    #[test]
    fn halves_convert_as_the_half_crate_has_them() {
        for bits in (0..=u16::MAX).filter(|&bits| !f16::from_bits(bits).is_nan()) {
            assert_eq!(from_half(bits.into(), false).to_bits(), f16::from_bits(bits).to_f32().to_bits());
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let value = f32::from_bits(rng.u32(0x3200_0000..0x4800_0000) & rng.choice([!0, !0xfff]).unwrap());
            let half = |value, rounding| from_half(round_to_half(value, rounding), false);
            assert_eq!(half(value, NearestEven), f16::from_f32(value).to_f32());
            assert!(half(value, Down) <= value && value <= half(value, Up));
            assert!(round_to_half(value, Up) - round_to_half(value, Down) <= 1);
            assert_eq!(half(-value, TowardZero), -half(value, Down));
        }
    }

    #[test]
    fn exact_fma_agrees_with_the_host_and_brackets_it() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..100_000 {
            let [a, b, c] = [(); 3].map(|()| f64::from_bits(rng.u64(..) >> rng.choice([0, 0, 9]).unwrap()));
            let c = if rng.bool() { c } else { -(a * b) };
            let [nearest, up, down] = [NearestEven, Up, Down].map(|rounding| scaled_fma(a, b, c, 0, rounding));
            if !nearest.is_nan() {
                assert_eq!(nearest.to_bits(), a.mul_add(b, c).to_bits(), "{a:e} {b:e} {c:e}");
                assert!(down <= nearest && nearest <= up && up <= down.next_up());
                assert_eq!(scale::<f32>(nearest, 0, NearestEven), nearest as f32);
            }
        }
        assert_eq!(scaled_fma(1.0f32, 1.0, -1e-30, 0, TowardZero), 1f32.next_down());
        assert_eq!(product(f32::MAX, 2.0, TowardZero), f32::MAX);
    }

    #[test]
    fn minimum_and_maximum_order_zeros_and_skip_nans() {
        assert_eq!((0f32.least(-0.0, false).to_bits(), (-0f32).greatest(0.0, false).to_bits()), (1 << 31, 0));
        assert_eq!((f32::NAN.least(2.0, true), 2f64.greatest(f64::NAN, false)), (2.0, 2.0));
        assert!(f32::from_bits(0x7f80_0001).greatest(2.0, true).is_nan());
    }
}
