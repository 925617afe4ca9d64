//! The circular functions and their inverses, of radians and of half turns.

use std::f64::consts::{self, FRAC_1_PI, FRAC_2_PI, SQRT_2};

use ochre_ir::{Float, FloatOp, IntOp};

use super::sum::{Constant, Sum};
use super::{INFINITY, divide, factorial, ratio, series, sqrt};
use crate::math::convert::{float_to_float, float_to_int, int_to_float};
use crate::math::{Int, Real};

const PI: Constant = [consts::PI, 1.224_646_799_147_353_2e-16];
const HALF_PI: Constant = [PI[0] / 2.0, PI[1] / 2.0];
const HALF_PI_THIRD_PART: f64 = -1.497_384_904_859_169_8e-33;
/// Below this, three floats hold enough of π.
const SMALL_ANGLE: f64 = (1 << 17) as f64;

/// The bits of 2/π, the highest first, after two words of zeros.
#[rustfmt::skip]
const TWO_OVER_PI: [u32; 39] = [
    0, 0, 0xa2f9_836e, 0x4e44_1529, 0xfc27_57d1, 0xf534_ddc0, 0xdb62_9599, 0x3c43_9041,
    0xfe51_63ab, 0xdebb_c561, 0xb724_6e3a, 0x424d_d2e0, 0x0649_2eea, 0x09d1_921c, 0xfe1d_eb1c, 0xb129_a73e,
    0xe882_35f5, 0x2ebb_4484, 0xe99c_7026, 0xb45f_7e41, 0x3991_d639, 0x8353_39f4, 0x9c84_5f8b, 0xbdf9_283b,
    0x1ff8_97ff, 0xde05_980f, 0xef2f_118b, 0x5a0a_6d1f, 0x6d36_7ecf, 0x27cb_09b7, 0x4f46_3f66, 0x9e5f_ea2d,
    0x7527_bac7, 0xebe5_f17b, 0x3d07_39f7, 0x8a52_92ea, 0x6bfb_5fb1, 0x1f8d_5d08, 0x5603_3046,
];

/// The size of an angle, as a number of quarter turns and a rest of up to an eighth either way.
#[derive(Clone, Copy)]
struct Angle<'e> {
    quarters: Int<'e>,
    rest: Real<'e>,
}

impl<'e> Angle<'e> {
    fn of_radians(x: Real<'e>) -> Self {
        let x = x.abs();
        let (k, half_pi) = ((x * FRAC_2_PI).unary(FloatOp::RoundEven), Sum::constant(x, HALF_PI));
        let beyond_one = HALF_PI[0] - f64::from(HALF_PI[0] as f32);
        let third =
            x.by_format(beyond_one - f64::from((beyond_one + HALF_PI[1]) as f32) + HALF_PI[1], HALF_PI_THIRD_PART);
        let rest = [half_pi.high, half_pi.low, x.like(third)].into_iter().fold(x, |rest, part| (-k).fma(part, rest));
        let is_large = x.exceeds(SMALL_ANGLE) & x.is_finite();
        let [quarters, rest] = is_large.branch([float_to_int(k, 32, true), rest.bits()], || {
            let Self { quarters, rest } = Self::of_large(float_to_float(x, Float::F64));
            [quarters, float_to_float(rest, x.format).bits()]
        });
        Self { quarters, rest: x.with_bits(rest) }
    }

    /// Multiplies an f64's mantissa by only those bits of 2/π that give neither whole turns nor too little to show
    /// (Payne and Hanek, 1983).
    fn of_large(x: Real<'e>) -> Self {
        const WORDS: usize = 6;
        let (low, high, wide) = (x.bits().bottom(), x.bits().top(), |word: Int<'e>| word.resize(32, 64, false));
        let first_bit = (high >> 20) - (1023 + 52 - 62);
        let table = low.emit(|b| {
            let start = b.table(&TWO_OVER_PI);
            b.word(start)
        });
        let word = |index: usize| {
            let offset = table + ((first_bit >> 5) + index as i64) * 4;
            offset.emit(|b| b.load_table(offset.value, 4))
        };
        // The lowest word comes first in these.
        let window: [Int; WORDS] =
            std::array::from_fn(|i| (word(WORDS - i).with_top(word(WORDS - 1 - i)) << (first_bit & 31)).top());
        let mut product = [low.like(0); WORDS];
        for (shift, factor) in [low, (high & 0xf_ffff) | 0x10_0000].into_iter().enumerate() {
            let mut carry = low.like(0);
            for (sum, &word) in product[shift..].iter_mut().zip(&window) {
                let total = factor.apply(IntOp::MulWideU, word) + wide(*sum) + wide(carry);
                (*sum, carry) = (total.bottom(), total.top());
            }
        }
        // Two bits count the quarters. The fraction after them is read as signed.
        let top = product[WORDS - 1];
        let part = |place: i32, word, signed| int_to_float(word, 32, signed, Float::F64) * 0.5f64.powi(30 + 32 * place);
        let leading = Sum::of(part(0, top.extend(30, true), true), part(1, product[WORDS - 2], false));
        let trailing = Sum::of(part(2, product[WORDS - 3], false), part(3, product[WORDS - 4], false));
        Self { quarters: (top + (1 << 29)) >> 30, rest: ((leading + trailing) * HALF_PI).rounded() }
    }

    fn of_half_turns(x: Real<'e>) -> Self {
        let turn = (x.abs() * 0.5).unary(FloatOp::Trunc).fma(-2.0, x.abs());
        let k = (turn * 2.0).unary(FloatOp::RoundEven);
        Self { quarters: float_to_int(k, 32, true), rest: (Sum::from(k.fma(-0.5, turn)) * PI).rounded() }
    }

    /// A zero is positive.
    fn sine(self) -> Real<'e> {
        let (r, square) = (self.rest, self.rest * self.rest);
        let tail = |first| series(-square, r.by_format(5, 8), |n| factorial(2 * n + first).recip());
        let (sine, cosine) = ((-square * r).fma(tail(3), r), (-square).fma(tail(2), 1.0));
        cosine.when((self.quarters & 1).differs(0), sine).negated_if((self.quarters & 2).differs(0)) + 0.0
    }

    fn cosine(self) -> Real<'e> {
        Self { quarters: self.quarters + 1, ..self }.sine()
    }

    fn tangent(self) -> Real<'e> {
        divide(self.sine(), self.cosine())
    }
}

pub fn sin_cos(x: Real) -> [Real; 2] {
    let angle = Angle::of_radians(x);
    [angle.sine().negated_if(x.has_sign()), angle.cosine()]
}

pub fn tan(x: Real) -> Real {
    Angle::of_radians(x).tangent().negated_if(x.has_sign())
}

pub fn sinpi(x: Real) -> Real {
    Angle::of_half_turns(x).sine().negated_if(x.has_sign())
}

pub fn cospi(x: Real) -> Real {
    Angle::of_half_turns(x).cosine()
}

pub fn tanpi(x: Real) -> Real {
    Angle::of_half_turns(x).tangent().negated_if(x.has_sign())
}

pub fn atan2<'e>(y: Real<'e>, x: Real<'e>) -> Real<'e> {
    let (least, most) = (y.abs().min(x.abs()), y.abs().max(x.abs()));
    let slope = divide(least, most).except(most.equals(0.0), 0.0).except(least.equals(INFINITY), 1.0);
    // Past a sixteenth of a turn, the angle is measured from the diagonal, so that the series stays short.
    let is_steep = slope.exceeds(SQRT_2 - 1.0);
    let t = ratio(slope - 1.0, slope + 1.0).when(is_steep, slope);
    let small = (-t * t * t).fma(series(-t * t, x.by_format(9, 20), |n| f64::from(2 * n + 3).recip()), t);

    let (mut eighths, mut rest) = (x.like(0.0).except(is_steep, 1.0), small);
    for (mirrors, about) in [(x.abs().less(y.abs()), 2.0), (x.has_sign(), 4.0)] {
        (eighths, rest) = ((-eighths + about).when(mirrors, eighths), rest.negated_if(mirrors));
    }
    let eighth = Sum::constant(x, PI.map(|part| part / 4.0));
    eighths.fma(eighth.high, eighths.fma(eighth.low, rest)).with_sign_of(y).except(x.is_nan() | y.is_nan(), f64::NAN)
}

pub fn atan(x: Real) -> Real {
    atan2(x, x.like(1.0))
}

pub fn asin(x: Real) -> Real {
    atan2(x, sqrt((-x).fma(x, 1.0)))
}

pub fn acos(x: Real) -> Real {
    atan2(sqrt((-x).fma(x, 1.0)), x)
}

pub fn in_half_turns(radians: Real) -> Real {
    radians * FRAC_1_PI
}
