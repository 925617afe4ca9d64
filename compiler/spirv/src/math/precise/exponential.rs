//! Exponentials, logarithms, powers and the hyperbolic functions.

use std::f64::consts::{self, FRAC_1_SQRT_2};

use ochre_ir::{Float, FloatOp};

use super::sum::{Constant, Sum};
use super::{INFINITY, divide, factorial, ratio, series, sqrt};
use crate::math::convert::{float_to_int, int_to_float};
use crate::math::{Int, Real, elementary};

const LN_2: Constant = [consts::LN_2, 2.319_046_813_846_299_6e-17];
const LN_10: Constant = [consts::LN_10, -2.170_756_223_382_249_4e-16];
const LOG2_E: Constant = [consts::LOG2_E, 2.035_527_374_093_103_3e-17];
const LOG10_E: Constant = [consts::LOG10_E, 1.098_319_650_216_765e-17];
const LOG10_2: Constant = [consts::LOG10_2, -2.803_728_127_785_170_4e-18];
const TWO_THIRDS: Constant = [2.0 / 3.0, 3.700_743_415_417_188e-17];

/// Any exponential of more than this overflows, and its reciprocal vanishes.
const HUGE_EXPONENT: f64 = 1000.0;
/// Beyond this, a hyperbolic function has only one term that shows.
const ONE_SIDED: f64 = 20.0;
/// Beyond this, adding 1 to a square does not change it.
const HUGE_ROOT: f64 = (1 << 28) as f64;

/// `p` and `k` such that `e^x` is `(1 + p) * 2^k`.
fn reduce(x: Sum) -> (Real, Int) {
    let is_huge = x.high.abs().exceeds(HUGE_EXPONENT);
    let high = x.high.like(HUGE_EXPONENT).with_sign_of(x.high).when(is_huge, x.high);
    let (k, ln_2) = ((high * LOG2_E[0]).unary(FloatOp::RoundEven), Sum::constant(high, LN_2));
    let r = (-k).fma(ln_2.high, high) + (-k).fma(ln_2.low, x.low.except(is_huge, 0.0));
    ((r * r).fma(series(r, r.by_format(6, 12), |n| factorial(n + 2).recip()), r), float_to_int(k, 32, true))
}

pub(super) fn exp_of(x: Sum) -> Real {
    let (p, k) = reduce(x);
    (p + 1.0).scale(k)
}

pub fn exp(x: Real) -> Real {
    exp_of(x.into())
}

pub fn exp2(x: Real) -> Real {
    if x.format == Float::F32 { elementary::exp2(x) } else { exp_of(Sum::from(x) * LN_2) }
}

pub fn exp10(x: Real) -> Real {
    exp_of(Sum::from(x) * LN_10)
}

pub fn expm1(x: Real) -> Real {
    // Half the scale is finite for everything that just overflows.
    let (p, k) = reduce(x.at_most(x.by_format(88.8, 709.9)).into());
    let half = x.like(0.5).scale(k);
    p.with_sign_of(x).when(k.equals(0), half.fma(p, half - 0.5) * 2.0)
}

/// Half of `e^x`, which is finite a little further.
fn half_exp(x: Real) -> Real {
    let (p, k) = reduce(x.into());
    (p + 1.0).scale(k - 1)
}

/// With `m` near 1 and `s = (m - 1) / (m + 1)`, the logarithm of `m` is `2s + 2s³/3 + 2s⁵/5 …`.
pub(super) fn log_of(x: Real) -> Sum {
    let (mantissa, exponent) = x.frexp();
    let doubling = mantissa.less(FRAC_1_SQRT_2).count();
    let (f, exponent) = (mantissa.scale(doubling) - 1.0, int_to_float(exponent - doubling, 32, true, x.format));
    let reciprocal = ratio(x.like(1.0), f + 2.0);
    let high = f * reciprocal;
    let s = Sum { high, low: (-high).fma(f, high.fma(-2.0, f)) * reciprocal };
    let (square, twice) = (s * s, Sum { high: s.high * 2.0, low: s.low * 2.0 });
    let rest = square.high * series(square.high, x.by_format(5, 11), |n| 2.0 / f64::from(2 * n + 5));
    let tail = square * s * (Sum::constant(x, TWO_THIRDS) + rest.into());
    let Sum { high, low } = (Sum::from(exponent) * LN_2 + (twice + tail)).normalized();
    let special = x.except(x.less(0.0), f64::NAN).except(x.equals(0.0), -INFINITY);
    Sum { high: high.when(x.exceeds(0.0) & x.is_finite(), special), low }
}

/// The hardware's logarithm of an f32 is good to 1 ulp.
fn logarithm(x: Real, from_natural: Constant, from_binary: Constant) -> Real {
    match x.format {
        Float::F32 => (Sum::from(elementary::log2(x)) * from_binary).rounded(),
        _ => (log_of(x) * from_natural).rounded(),
    }
}

pub fn log(x: Real) -> Real {
    logarithm(x, [1.0, 0.0], LN_2)
}

pub fn log2(x: Real) -> Real {
    if x.format == Float::F32 { elementary::log2(x) } else { (log_of(x) * LOG2_E).rounded() }
}

pub fn log10(x: Real) -> Real {
    logarithm(x, LOG10_E, LOG10_2)
}

pub fn log1p(x: Real) -> Real {
    let sum = Sum::of(x.like(1.0), x);
    let Sum { high, low } = log_of(sum.high);
    Sum { high, low: low + divide(sum.low, sum.high) }.rounded().when(!x.equals(0.0), x)
}

/// `|x|^y`. Where the product of `y` and the logarithm is a NaN, so is this.
fn magnitude<'e>(x: Real<'e>, y: Sum<'e>) -> Real<'e> {
    exp_of(log_of(x.abs()) * y)
}

pub fn pow<'e>(x: Real<'e>, y: Real<'e>) -> Real<'e> {
    let is_one = y.equals(0.0) | x.equals(1.0) | (x.equals(-1.0) & y.abs().equals(INFINITY));
    let is_odd = y.is_whole() & !(y * 0.5).is_whole();
    let is_complex = x.less(0.0) & x.is_finite() & !y.is_whole();
    magnitude(x, y.into()).negated_if(is_odd & x.has_sign()).except(is_complex, f64::NAN).except(is_one, 1.0)
}

pub fn powr<'e>(x: Real<'e>, y: Real<'e>) -> Real<'e> {
    magnitude(x, y.into()).except(x.less(0.0), f64::NAN)
}

pub fn pown<'e>(x: Real<'e>, n: Int<'e>) -> Real<'e> {
    let [high, low] = [n & !0xff, n & 0xff].map(|part| int_to_float(part, 32, true, x.format));
    magnitude(x, Sum::of(high, low)).negated_if((n & 1).differs(0) & x.has_sign()).except(n.equals(0), 1.0)
}

pub fn rootn<'e>(x: Real<'e>, n: Int<'e>) -> Real<'e> {
    let (root, is_odd) = (magnitude(x, Sum::reciprocal(int_to_float(n, 32, true, x.format))), (n & 1).differs(0));
    root.negated_if(is_odd & x.has_sign()).except(n.equals(0) | (x.less(0.0) & !is_odd), f64::NAN)
}

pub fn cbrt(x: Real) -> Real {
    magnitude(x, Sum::constant(x, TWO_THIRDS.map(|part| part / 2.0))).with_sign_of(x)
}

pub fn sinh(x: Real) -> Real {
    let t = expm1(x.abs());
    half_exp(x.abs()).when(x.abs().exceeds(ONE_SIDED), (t + ratio(t, t + 1.0)) * 0.5).with_sign_of(x)
}

pub fn cosh(x: Real) -> Real {
    let half = half_exp(x.abs());
    half + ratio(x.like(0.25), half)
}

pub fn tanh(x: Real) -> Real {
    let t = expm1(x.abs().at_most(ONE_SIDED) * 2.0);
    ratio(t, t + 2.0).with_sign_of(x)
}

/// The logarithm of `1 + excess`, or of `2x` if `x` is so large that the excess overflows.
fn area<'e>(x: Real<'e>, excess: Real<'e>) -> Real<'e> {
    let is_huge = x.exceeds(HUGE_ROOT);
    log1p((x - 1.0).when(is_huge, excess)) + x.like(0.0).except(is_huge, LN_2[0])
}

pub fn asinh(x: Real) -> Real {
    area(x.abs(), x.abs() + ratio(x * x, sqrt(x.fma(x, 1.0)) + 1.0)).with_sign_of(x)
}

pub fn acosh(x: Real) -> Real {
    let t = x - 1.0;
    area(x, t + sqrt(t.fma(t, t * 2.0))).except(x.less(1.0), f64::NAN)
}

pub fn atanh(x: Real) -> Real {
    let size = x.abs();
    (log1p(divide(size * 2.0, -size + 1.0)) * 0.5).with_sign_of(x)
}
