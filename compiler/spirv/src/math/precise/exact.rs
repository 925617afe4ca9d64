//! The functions whose results need no rounding. Those without a division also take an f16.

use ochre_ir::{Float, FloatCmp, FloatOp, IntOp};

use super::{INFINITY, divide};
use crate::math::convert::{float_to_int, int_to_float};
use crate::math::{Int, Real, elementary};

/// A half goes away from zero.
pub fn round(x: Real) -> Real {
    let whole = x.unary(FloatOp::Trunc);
    whole + x.like(1.0).when(x.like(0.5).compare(FloatCmp::Le, (x - whole).abs()), 0.0).with_sign_of(x)
}

/// The fraction, which stays below 1, and the floor.
pub fn fract(x: Real) -> [Real; 2] {
    let (floor, below_one) = (x.unary(FloatOp::Floor), x.with_bits(x.like(1.0).bits() - 1));
    let is_ordinary = x.is_finite() & !x.equals(0.0);
    [(x - floor).min(below_one).when(is_ordinary, elementary::split_fraction(x)[0]), floor]
}

pub fn sign(x: Real) -> Real {
    x.when(x.equals(0.0), elementary::sign(x))
}

pub fn fdim<'e>(x: Real<'e>, y: Real<'e>) -> Real<'e> {
    (x - y).except(x.compare(FloatCmp::Le, y), 0.0)
}

pub fn maxmag<'e>(x: Real<'e>, y: Real<'e>) -> Real<'e> {
    x.when(y.abs().less(x.abs()), y.when(x.abs().less(y.abs()), x.max(y)))
}

pub fn minmag<'e>(x: Real<'e>, y: Real<'e>) -> Real<'e> {
    x.when(x.abs().less(y.abs()), y.when(y.abs().less(x.abs()), x.min(y)))
}

pub fn nextafter<'e>(x: Real<'e>, towards: Real<'e>) -> Real<'e> {
    let grows = x.less(towards) ^ x.has_sign();
    let next = x.with_bits(x.bits() + x.bits().like(1).when(grows, -1));
    let next = x.with_bits(x.bits().like(1)).with_sign_of(towards).when(x.equals(0.0), next);
    next.when(x.compare(FloatCmp::LessOrGreater, towards), towards.except(x.is_nan(), f64::NAN))
}

pub fn ilogb(x: Real) -> Int {
    let exponent = x.exponent(32) - 1;
    exponent.when(!x.equals(0.0), i64::from(i32::MIN)).when(x.is_finite(), i64::from(i32::MAX))
}

pub fn logb(x: Real) -> Real {
    int_to_float(x.exponent(32) - 1, 32, true, x.format).except(x.equals(0.0), -INFINITY).when(x.is_finite(), x.abs())
}

pub fn is_normal(x: Real) -> Int {
    let smallest =
        if x.format == Float::F16 { 0.5f64.powi(14) } else { x.by_format(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE) };
    x.is_finite() & !x.abs().less(smallest)
}

/// What is left of `|x|` after taking `|y|` from it as often as possible, and the low bits of how often that is.
fn long_division<'e>(x: Real<'e>, y: Real<'e>) -> (Real<'e>, Int<'e>) {
    let (divisor, is_defined) = (y.abs(), x.is_finite() & y.abs().exceeds(0.0));
    let goes_on = |[rest, _]: [Int<'e>; 2]| divisor.compare(FloatCmp::Le, x.with_bits(rest));
    let start = [x.abs().when(is_defined, f64::NAN).bits(), is_defined.word(0)];
    let [rest, quotient] = Int::repeat(start, goes_on, |[rest, quotient]| {
        // Each step finds few enough bits that its quotient is right, or too large by one.
        let rest = x.with_bits(rest);
        let shift = (rest.exponent(32) - divisor.exponent(32) - x.by_format(20, 29)).apply(IntOp::MaxS, 0);
        let step = divisor.scale(shift);
        let times = divide(rest, step).unary(FloatOp::Trunc);
        let rest = (-times).fma(step, rest);
        let times = float_to_int(times, 32, false) - rest.less(0.0).count();
        [(rest + step).when(rest.less(0.0), rest).bits(), quotient + (times << shift).when(shift.below(32), 0)]
    });
    (x.with_bits(rest), quotient)
}

pub fn fmod<'e>(x: Real<'e>, y: Real<'e>) -> Real<'e> {
    long_division(x, y).0.with_sign_of(x)
}

/// Has the divisor's sign.
pub fn modulo<'e>(x: Real<'e>, y: Real<'e>) -> Real<'e> {
    let rest = fmod(x, y);
    (rest + y).when((x.has_sign() ^ y.has_sign()) & !rest.equals(0.0), rest).with_sign_of(y)
}

/// The remainder by the nearest quotient, and seven bits of that with its sign.
pub fn remquo<'e>(x: Real<'e>, y: Real<'e>) -> (Real<'e>, Int<'e>) {
    let (rest, quotient) = long_division(x, y);
    let (twice, divisor) = (rest * 2.0, y.abs());
    let is_tie = twice.compare(FloatCmp::Eq, divisor);
    let rounds_up = divisor.less(twice) | (is_tie & (quotient & 1).differs(0));
    let quotient = (quotient + rounds_up.count()) & 0x7f;
    (
        (rest - divisor).when(rounds_up, rest).negated_if(x.has_sign()),
        (-quotient).when(x.has_sign() ^ y.has_sign(), quotient),
    )
}
