//! Division, roots and the elementary functions, to the precision that Vulkan asks and no longer.
//!
//! Only division and the roots take f64. Formulas that would lose too much in f16 go through f32.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, PI, TAU};

use ochre_ir::{Denormals, Flags, Float, FloatCmp, FloatOp};

use super::Real;
use super::convert::{float_to_float, to_f32};

/// Makes any f32 denormal a normal number.
const LIFT: f64 = (1u32 << 24) as f64;

/// The transcendental unit flushes f32 denormals, whatever the mode.
fn must_lift(x: Real) -> bool {
    x.format == Float::F32 && x.denormals() == Denormals::Preserve
}

/// Applies `op` to a denormal by scaling it up, and scaling the result by `undo`.
fn lifted(x: Real, op: FloatOp, undo: f64) -> Real {
    if !must_lift(x) {
        return x.unary(op);
    }
    let tiny = x.abs().less(f64::from(f32::MIN_POSITIVE));
    (x * x.like(LIFT).when(tiny, 1.0)).unary(op) * x.like(undo).when(tiny, 1.0)
}

/// The hardware's f64 results have an f32's precision, and each Newton step doubles that. At zero and infinity the
/// steps make a NaN or lose a sign, and the rough result is exact.
pub(super) fn refined<'e>(rough: Real<'e>, step: impl Fn(Real<'e>) -> Real<'e>) -> Real<'e> {
    let fine = rough.flagged(Flags::SPECIALS, || step(rough));
    fine.when(fine.compare(FloatCmp::LessOrGreater, 0.0), rough)
}

pub(super) fn reciprocal(x: Real) -> Real {
    if x.format != Float::F64 {
        return lifted(x, FloatOp::Rcp, LIFT);
    }
    let step = |r| (-x).fma(r, 1.0).fma(r, r);
    refined(x.unary(FloatOp::Rcp), |r| step(step(r)))
}

pub fn divide<'e>(a: Real<'e>, b: Real<'e>) -> Real<'e> {
    let r = reciprocal(b);
    if a.format == Float::F64 { refined(a * r, |q| (-b).fma(q, a).fma(r, q)) } else { a * r }
}

pub fn inverse_sqrt(x: Real) -> Real {
    if x.format != Float::F64 {
        return lifted(x, FloatOp::Rsq, LIFT.sqrt());
    }
    let step = |r| (-x * r).fma(r * 0.5, 0.5).fma(r, r);
    refined(x.unary(FloatOp::Rsq), |r| step(step(r)))
}

pub fn sqrt(x: Real) -> Real {
    if x.format != Float::F64 {
        return lifted(x, FloatOp::Sqrt, LIFT.sqrt().recip());
    }
    let half_inverse = x.unary(FloatOp::Rsq) * 0.5;
    refined(x.unary(FloatOp::Sqrt), |rough| (0..2).fold(rough, |s, _| (-s).fma(s, x).fma(half_inverse, s)))
}

/// `x - y * round(x / y)`.
pub fn remainder<'e>(x: Real<'e>, y: Real<'e>, round: FloatOp) -> Real<'e> {
    (-y).mad((x / y).unary(round), x)
}

pub fn sign(x: Real) -> Real {
    Real::each([x], |[x]| x.like(1.0).with_sign_of(x).when(x.compare(FloatCmp::LessOrGreater, 0.0), 0.0))
}

/// The fraction and the whole part, both with the sign of `x`.
pub fn split_fraction(x: Real) -> [Real; 2] {
    let whole = x.unary(FloatOp::Trunc);
    if !x.has(Flags::SPECIALS) {
        return [x - whole, whole];
    }
    let is_infinite = x.abs().compare(FloatCmp::Eq, f64::INFINITY);
    [x.like(0.0).when(is_infinite, x - whole).with_sign_of(x), whole]
}

pub fn mix<'e>(x: Real<'e>, y: Real<'e>, a: Real<'e>) -> Real<'e> {
    if x.has(Flags::EXACT) || x.has(Flags::SPECIALS) { x.mad(-a + 1.0, y * a) } else { a.fma(y - x, x) }
}

pub fn step<'e>(edge: Real<'e>, x: Real<'e>) -> Real<'e> {
    Real::each([edge, x], |[edge, x]| x.like(0.0).when(x.less(edge), 1.0))
}

pub fn smooth_step<'e>(low: Real<'e>, high: Real<'e>, x: Real<'e>) -> Real<'e> {
    let t = ((x - low) / (high - low)).unary(FloatOp::Saturate);
    t * t * t.mad(-2.0, 3.0)
}

pub fn exp2(x: Real) -> Real {
    if !must_lift(x) {
        return x.unary(FloatOp::Exp2);
    }
    let tiny = x.less(f64::from(f32::MIN_POSITIVE).log2());
    (x + x.like(LIFT.log2()).when(tiny, 0.0)).unary(FloatOp::Exp2) * x.like(LIFT.recip()).when(tiny, 1.0)
}

pub fn log2(x: Real) -> Real {
    if !must_lift(x) {
        return x.unary(FloatOp::Log2);
    }
    let tiny = x.less(f64::from(f32::MIN_POSITIVE));
    (x * x.like(LIFT).when(tiny, 1.0)).unary(FloatOp::Log2) - x.like(LIFT.log2()).when(tiny, 0.0)
}

pub fn exp(x: Real) -> Real {
    exp2(x * LOG2_E)
}

pub fn log(x: Real) -> Real {
    log2(x) * LN_2
}

pub fn pow<'e>(x: Real<'e>, y: Real<'e>) -> Real<'e> {
    // Each transcendental costs as much as four multiplications.
    let whole = [1, 2, 3, 4, 5, 6, 8, 16].into_iter().find(|&exponent| y.is(exponent.into()));
    whole.map_or_else(|| exp2(log2(x) * y), |exponent| whole_power(x, exponent))
}

fn whole_power(x: Real, exponent: u8) -> Real {
    (0..exponent.ilog2())
        .rev()
        .fold(x, |power, bit| if exponent >> bit & 1 == 0 { power * power } else { power * power * x })
}

pub fn sin(x: Real) -> Real {
    (x * TAU.recip()).unary(FloatOp::Sin)
}

pub fn cos(x: Real) -> Real {
    (x * TAU.recip()).unary(FloatOp::Cos)
}

pub fn tan(x: Real) -> Real {
    sin(x) / cos(x)
}

fn through_f32<'e, const N: usize>(operands: [Real<'e>; N], formula: impl Fn([Real<'e>; N]) -> Real<'e>) -> Real<'e> {
    Real::each(operands, |operands| float_to_float(formula(operands.map(to_f32)), operands[0].format))
}

/// The coefficients start with the highest power's.
pub(super) fn polynomial<'e>(x: Real<'e>, coefficients: &[f64]) -> Real<'e> {
    coefficients[1..].iter().fold(x.like(coefficients[0]), |sum, &coefficient| sum.fma(x, coefficient))
}

/// For 0 to 1, within 7e-5 (Abramowitz and Stegun, 4.4.45).
fn acos_of_positive(x: Real) -> Real {
    (-x + 1.0).unary(FloatOp::Sqrt) * polynomial(x, &[-0.018_729_3, 0.074_261, -0.212_114_4, 1.570_728_8])
}

pub fn acos(x: Real) -> Real {
    through_f32([x], |[x]| {
        let angle = acos_of_positive(x.abs());
        (-angle + PI).when(x.less(0.0), angle)
    })
}

/// Near zero, the error of the arc cosine would be too large a share of the result.
pub fn asin(x: Real) -> Real {
    through_f32([x], |[x]| {
        let near_zero = x * polynomial(x * x, &[0.0555, 0.075, 1.0 / 6.0, 1.0]);
        near_zero.when(x.abs().less(0.5), (-acos_of_positive(x.abs()) + FRAC_PI_2).with_sign_of(x))
    })
}

/// The angle of a point with no negative coordinate, within 2e-5 (Abramowitz and Stegun, 4.4.47). The origin's is 0.
fn first_quadrant<'e>(y: Real<'e>, x: Real<'e>) -> Real<'e> {
    let mut t = (y.min(x) / y.max(x)).unary(FloatOp::Saturate);
    if x.has(Flags::SPECIALS) {
        t = t.when(y.min(x).less(f64::INFINITY), 1.0);
    }
    let angle = t * polynomial(t * t, &[0.020_835_1, -0.085_133, 0.180_141, -0.330_299_5, 0.999_866]);
    (-angle + FRAC_PI_2).when(x.less(y), angle)
}

/// Restores a NaN that a minimum or maximum dropped.
fn unless_unordered<'e>(result: Real<'e>, a: Real<'e>, b: Real<'e>) -> Real<'e> {
    if result.has(Flags::SPECIALS) { result.when(a.compare(FloatCmp::Ordered, b), f64::NAN) } else { result }
}

pub fn atan(x: Real) -> Real {
    through_f32([x], |[x]| unless_unordered(first_quadrant(x.abs(), x.like(1.0)).with_sign_of(x), x, x))
}

pub fn atan2<'e>(y: Real<'e>, x: Real<'e>) -> Real<'e> {
    let may_be_huge = x.format == Float::F32;
    through_f32([y, x], |[y, x]| {
        let (mut rise, mut run) = (y.abs(), x.abs());
        if may_be_huge {
            // The reciprocal of one of the largest numbers would be flushed to zero.
            let scale = x.like(0.25).when(x.like(LIFT).less(rise.max(run)), 1.0);
            (rise, run) = (rise * scale, run * scale);
        }
        let angle = first_quadrant(rise, run);
        unless_unordered((-angle + PI).when(x.less(0.0), angle).with_sign_of(y), y, x)
    })
}

/// An odd function keeps the sign of zero.
fn odd<'e>(x: Real<'e>, result: Real<'e>) -> Real<'e> {
    if x.has(Flags::SPECIALS) { result.with_sign_of(x) } else { result }
}

pub fn sinh(x: Real) -> Real {
    through_f32([x], |[x]| odd(x, (exp(x) - exp2(-(x * LOG2_E))) * 0.5))
}

pub fn cosh(x: Real) -> Real {
    through_f32([x], |[x]| (exp(x) + exp2(-(x * LOG2_E))) * 0.5)
}

/// `1 - 2 / (e^2x + 1)` needs no clamp: an overflow still gives 1.
pub fn tanh(x: Real) -> Real {
    through_f32([x], |[x]| odd(x, (exp2(x * (2.0 * LOG2_E)) + 1.0).unary(FloatOp::Rcp).fma(-2.0, 1.0)))
}

pub fn asinh(x: Real) -> Real {
    through_f32([x], |[x]| log(x.abs() + sqrt(x.fma(x, 1.0))).with_sign_of(x))
}

pub fn acosh(x: Real) -> Real {
    through_f32([x], |[x]| log(x + sqrt(x.fma(x, -1.0))))
}

pub fn atanh(x: Real) -> Real {
    through_f32([x], |[x]| odd(x, log2((x + 1.0) / (-x + 1.0)) * (LN_2 / 2.0)))
}
