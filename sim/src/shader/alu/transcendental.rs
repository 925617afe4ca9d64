//! Exponentials, logarithms and sines without branches or library calls, so that they vectorise.
//!
//! Each is a Taylor series in double precision, long enough that rounding to single precision is the only error that shows.

use std::f64::consts::{LN_2, TAU};

/// The coefficients `1 / n!`, for `n` from `first` on in steps of `step`.
const fn inverse_factorials<const TERMS: usize>(first: usize, step: usize) -> [f64; TERMS] {
    let (mut terms, mut n, mut factorial) = ([0.0; TERMS], 0, 1.0);
    while n < first + TERMS * step {
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
        factorial *= n as f64;
    }
    terms
}

#[inline(always)]
fn polynomial<const TERMS: usize>(coefficients: [f64; TERMS], x: f64) -> f64 {
    let mut sum = coefficients[TERMS - 1];
    for power in (0..TERMS - 1).rev() {
        sum = sum * x + coefficients[power];
    }
    sum
}

#[inline(always)]
pub fn exp2(value: f32) -> f32 {
    /// Adding this leaves the nearest integer, with the exponent's bias, in the low bits.
    const ROUNDER: f64 = ((3u64 << 51) + 1023) as f64;
    let power = f64::from(value.clamp(-200.0, 200.0));
    let rounded = power + ROUNDER;
    let rest = (power - (rounded - ROUNDER)) * LN_2;
    (polynomial(const { inverse_factorials::<10>(0, 1) }, rest) * f64::from_bits(rounded.to_bits() << 52)) as f32
}

/// `value` must not be a denormal.
#[inline(always)]
pub fn log2(value: f32) -> f32 {
    const SERIES: [f64; 7] = [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0, 1.0 / 13.0];
    let exponent = value.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let near_one = f64::from(f32::from_bits(value.to_bits().wrapping_sub((exponent << 23) as u32)));
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let ordinary = (f64::from(exponent) + ratio * (2.0 / LN_2) * polynomial(SERIES, ratio * ratio)) as f32;
    let positive = if value == f32::INFINITY { value } else { ordinary };
    let otherwise = if value == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    if value > 0.0 { positive } else { otherwise }
}

/// The sine of `turns + phase` turns. It is exact at multiples of a quarter.
#[inline(always)]
pub fn sine(turns: f32, phase: f64) -> f32 {
    let turns = f64::from(turns - turns.trunc()) + phase;
    let centred = turns - turns.round_ties_even();
    let angle = TAU * if centred.abs() > 0.25 { 0.5f64.copysign(centred) - centred } else { centred };
    (angle * polynomial(const { inverse_factorials::<8>(1, 2) }, -angle * angle)) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_rounds(result: f32, exact: f64, argument: f32) {
        let error = (f64::from(result) - exact).abs();
        let half_a_unit = f64::from(result.abs().next_up() - result.abs()) * 0.501;
        let is_right = result == exact as f32 || error <= half_a_unit || result.is_nan() && exact.is_nan();
        assert!(is_right, "{result:e} for {argument:e}, and not {exact:e}");
    }

    #[test]
    fn results_are_the_librarys_rounded() {
        let mut random = fastrand::Rng::with_seed(4);
        let special = [0.0, -0.0, 1.0, -1.0, 128.0, -150.0, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        let drawn =
            (0..20_000).flat_map(|_| [f32::from_bits(random.u32(..)), 2.0 * random.f32(), -140.0 * random.f32()]);
        for value in special.into_iter().chain(drawn).filter(|value| !value.is_subnormal()) {
            assert_rounds(exp2(value), f64::from(value).exp2(), value);
            assert_rounds(log2(value), f64::from(value).log2(), value);
            // The library's argument is inexact, which shows where the result is zero.
            let angle = TAU * f64::from(value).fract();
            for (phase, exact) in [(0.0, angle.sin()), (0.25, angle.cos())] {
                let is_zero = (4.0 * value).fract() == 0.0 && exact.abs() < 0.5;
                assert_rounds(sine(value, phase), if is_zero { 0.0 } else { exact }, value);
            }
        }
    }
}
