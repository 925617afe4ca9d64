//! The error and gamma functions.

use std::f64::consts::FRAC_2_SQRT_PI;

use ochre_ir::Float;

use super::exponential::{exp_of, log_of};
use super::sum::{Constant, Sum};
use super::trigonometric::sinpi;
use super::{INFINITY, divide, factorial, ratio, series};
use crate::math::convert::float_to_float;
use crate::math::elementary::polynomial;
use crate::math::{Int, Real};

/// Chebyshev fits to `(1 + 2x) e^x² erfc(x)` in `(x - 4) / (x + 4)`, for `x` from [`ERF_SERIES_END`] to [`ERFC_END`].
#[rustfmt::skip]
const SCALED_ERFC: [&[f64]; 2] = [
    &[
        0.004782136382028207, -0.017092583364422518, 0.037253914432827884, -0.06591128547607168, 0.09372863605846975,
        -0.10112223612352118, 0.06809529290751033, 0.015385536698630216, -0.13962098628608394, 1.2329950511005734,
    ],
    &[
        -1.0476718674668371e-8, -1.2224048303152388e-8, 1.0568025135820959e-7, 6.702452833728971e-8,
        -8.22559563206072e-7, 2.9955790685567077e-7, 5.7086428044048145e-6, -1.12247322473501e-5,
        -2.4398983809134553e-5, 0.00015062249512264785, -0.00019925671345040716, -0.0007577734486762808,
        0.0050319699756138135, -0.01619773403826592, 0.03716751553818893, -0.06633036581360713, 0.09373283499828751,
        -0.10103906603625375, 0.0680970542546948, 0.015379652102619027, -0.13962111684056253, 1.2329951186255526,
    ],
];
const ERF_SERIES_END: f64 = 0.5;
/// Here even an f64 has vanished.
const ERFC_END: f64 = 28.0;

const LN_PI: Constant = [1.144_729_885_849_400_2, 1.026_595_116_270_782_6e-17];
const HALF_LN_TAU: Constant = [0.918_938_533_204_672_8, -3.878_294_158_067_241_4e-17];
/// Stirling's series, `B(2n) / (2n (2n - 1))` from the eighth down, which is enough from [`STIRLING_START`] on.
const STIRLING: [f64; 8] = [
    -3617.0 / 122_400.0,
    1.0 / 156.0,
    -691.0 / 360_360.0,
    1.0 / 1188.0,
    -1.0 / 1680.0,
    1.0 / 1260.0,
    -1.0 / 360.0,
    1.0 / 12.0,
];
const STIRLING_START: u8 = 10;
/// Closer to zero than this, Γ is odd.
const NEAR_POLE: f64 = 1e-100;

/// `erf` near zero, `erfc` of the size elsewhere, and which of them holds.
fn error_functions(x: Real) -> (Real, Real, Int) {
    let near = x * series(-x * x, x.by_format(6, 12), |n| FRAC_2_SQRT_PI / (factorial(n) * f64::from(2 * n + 1)));
    let size = x.abs().at_most(ERFC_END);
    let scaled = polynomial(ratio(size - 4.0, size + 4.0), SCALED_ERFC[x.by_format(0, 1)]);
    (near, ratio(scaled, size.fma(2.0, 1.0)) * exp_of(-Sum::product(size, size)), size.less(ERF_SERIES_END))
}

pub fn erf(x: Real) -> Real {
    let (near, far, is_near) = error_functions(x);
    near.when(is_near, (-far + 1.0).with_sign_of(x))
}

pub fn erfc(x: Real) -> Real {
    let (near, far, is_near) = error_functions(x);
    (-near + 1.0).when(is_near, (-far + 2.0).when(x.has_sign(), far))
}

/// The logarithm of the size of Γ(x), as a sum of f64, and whether Γ(x) is negative. Not for the poles.
fn log_gamma(x: Real) -> (Sum, Int) {
    let size = float_to_float(x, Float::F64).abs();
    let is_small = size.less(f64::from(STIRLING_START));
    let z = Sum::of(size, size.like(0.0).except(is_small, STIRLING_START.into()));
    let (log, inverse) = (log_of(z.high), divide(size.like(1.0), z.high));
    let correction = (log.high - inverse * 0.5).fma(z.low, inverse * polynomial(inverse * inverse, &STIRLING));
    let stirling = Sum::of(z.high, size.like(-0.5)) * log + Sum::from(-z.high) + Sum::constant(size, HALF_LN_TAU);
    let of_z = stirling + correction.into();

    // Γ(z) is Γ(size + 1) times these factors, or divided by the size if that was not raised.
    let factors = (2..STIRLING_START).fold(size + 1.0, |product, step| product * (size + f64::from(step)));
    let (of_factors, of_size) = (log_of(factors.when(is_small, 1.0)), log_of(size));
    let reflects = x.has_sign() & size.exceeds(NEAR_POLE);
    let has_size = is_small ^ reflects;
    let of_size = Sum { high: of_size.high.when(has_size, 0.0), low: of_size.low.when(has_size, 0.0) };
    // Γ(-s) is -π / (sin(πs) Γ(s + 1)).
    let sine = sinpi(size);
    let positive = of_z + -of_factors + -of_size;
    let negative = Sum::constant(size, LN_PI) + -log_of(sine.abs()) + -(of_z + -of_factors + of_size);
    let [high, low] = [(negative.high, positive.high), (negative.low, positive.low)].map(|(a, b)| a.when(reflects, b));
    let high = high.except(size.equals(INFINITY), INFINITY);
    (Sum { high, low }.normalized(), x.has_sign() & !sine.has_sign())
}

fn is_pole(x: Real) -> Int {
    x.is_whole() & !x.exceeds(0.0)
}

pub fn tgamma(x: Real) -> Real {
    let (log, is_negative) = log_gamma(x);
    let gamma = float_to_float(exp_of(log), x.format).negated_if(is_negative).except(is_pole(x), f64::NAN);
    x.like(INFINITY).with_sign_of(x).when(x.equals(0.0), gamma)
}

/// With the sign of Γ(x), which is 0 at a pole.
pub fn lgamma(x: Real) -> (Real, Int) {
    let (log, is_negative) = log_gamma(x);
    let log = float_to_float(log.high, x.format).except(x.equals(1.0) | x.equals(2.0), 0.0);
    (log.except(is_pole(x), INFINITY), (-is_negative.count() | 1).when(!is_pole(x), 0))
}
