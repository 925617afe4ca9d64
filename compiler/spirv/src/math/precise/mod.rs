//! Functions of an f32 or f64 to the accuracy that OpenCL asks, over the whole range and with C's special values.
//!
//! Each formula serves both formats, with as many terms as the format needs. All need denormals to be kept, rounding
//! to nearest, and the builder's flags to be [`STRICT`].

pub mod exact;
pub mod exponential;
pub mod special;
mod sum;
pub mod trigonometric;

use ochre_ir::{Flags, Float, FloatCmp, FloatOp};

use super::elementary::{self, refined};
use super::geometry::{Vector, dot};
use super::{Int, Real};

pub const STRICT: Flags = Flags::EXACT.union(Flags::SPECIALS);
const INFINITY: f64 = f64::INFINITY;

impl<'e> Real<'e> {
    pub fn is_nan(self) -> Int<'e> {
        self.compare(FloatCmp::Unordered, self)
    }

    pub fn is_finite(self) -> Int<'e> {
        self.abs().less(INFINITY)
    }

    pub fn has_sign(self) -> Int<'e> {
        self.bits().extend(self.width(), true).is_negative()
    }

    fn equals(self, number: f64) -> Int<'e> {
        self.compare(FloatCmp::Eq, number)
    }

    fn exceeds(self, number: f64) -> Int<'e> {
        self.like(number).less(self)
    }

    fn is_whole(self) -> Int<'e> {
        self.compare(FloatCmp::Eq, self.unary(FloatOp::Trunc))
    }

    fn negated_if(self, condition: Int<'e>) -> Self {
        (-self).when(condition, self)
    }

    /// This one, unless `condition` holds.
    fn except(self, condition: Int<'e>, number: f64) -> Self {
        self.like(number).when(condition, self)
    }

    /// A NaN stays one.
    fn at_most(self, limit: f64) -> Self {
        self.except(self.exceeds(limit), limit)
    }

    /// A number from 0.5 to 1, and its power of two. Zeros, infinities and NaNs stay as they are.
    pub fn frexp(self) -> (Self, Int<'e>) {
        (self.unary(FloatOp::Mantissa), self.exponent(32))
    }

    /// The first for an f32, and the second for an f64.
    fn by_format<T>(self, single: T, double: T) -> T {
        if self.format == Float::F64 { double } else { single }
    }
}

/// The first `terms` of a power series.
fn series(x: Real, terms: u32, coefficient: impl Fn(u32) -> f64) -> Real {
    elementary::polynomial(x, &Vec::from_iter((0..terms).rev().map(coefficient)))
}

fn factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// A quotient, where neither it nor the divisor is near the ends of the range.
fn ratio<'e>(a: Real<'e>, b: Real<'e>) -> Real<'e> {
    if a.format == Float::F64 {
        return a / b;
    }
    let reciprocal = b.unary(FloatOp::Rcp);
    refined(a * reciprocal, |rough| (-b).fma(rough, a).fma(reciprocal, rough))
}

/// The nearest f64 to a quotient of mantissas. By Markstein's theorem, that takes the nearest to the reciprocal, which
/// Newton's method finds for every divisor but the one whose bits are all set.
fn nearest_ratio<'e>(a: Real<'e>, b: Real<'e>) -> Real<'e> {
    let found = refined(elementary::reciprocal(b), |r| (-b).fma(r, 1.0).fma(r, r));
    let reciprocal = b.like(1f64.next_up()).with_sign_of(b).when(b.abs().equals(1f64.next_down()), found);
    let step = |quotient| (-b).fma(quotient, a).fma(reciprocal, quotient);
    refined(a * reciprocal, |rough| step(step(rough)))
}

pub fn divide<'e>(a: Real<'e>, b: Real<'e>) -> Real<'e> {
    let ((a, up), (b, down)) = (a.frexp(), b.frexp());
    let quotient = if a.format == Float::F64 { nearest_ratio(a, b) } else { ratio(a, b) };
    quotient.scale(up - down)
}

/// Applies `root` to the mantissa alone, and returns half the exponent with it.
fn of_mantissa<'e>(x: Real<'e>, root: impl FnOnce(Real<'e>) -> Real<'e>) -> (Real<'e>, Int<'e>) {
    let (mantissa, exponent) = x.frexp();
    (root(mantissa.scale(exponent & 1)), exponent.apply(ochre_ir::IntOp::ShrS, 1))
}

pub fn sqrt(x: Real) -> Real {
    if x.format != Float::F64 {
        return elementary::sqrt(x);
    }
    let (root, exponent) = of_mantissa(x, |x| {
        refined(elementary::sqrt(x), |rough| (-rough).fma(rough, x).fma(elementary::inverse_sqrt(x) * 0.5, rough))
    });
    root.scale(exponent)
}

pub fn inverse_sqrt(x: Real) -> Real {
    if x.format != Float::F64 {
        return elementary::inverse_sqrt(x);
    }
    let (root, exponent) = of_mantissa(x, elementary::inverse_sqrt);
    root.scale(-exponent)
}

/// Scales a vector so that its squares neither overflow nor vanish, and returns the exponent that undoes that.
fn rescaled(v: Vector) -> (Vector, Int) {
    let exponent = v.map(Real::abs).reduce(Real::max).exponent(32);
    (v.map(|x| x.scale(-exponent)), exponent)
}

pub fn length(v: Vector) -> Real {
    let (v, exponent) = rescaled(v);
    elementary::sqrt(dot(v, v)).scale(exponent)
}

pub fn hypot<'e>(x: Real<'e>, y: Real<'e>) -> Real<'e> {
    length(Vector::of(&[x, y])).except(x.abs().equals(INFINITY) | y.abs().equals(INFINITY), INFINITY)
}

/// A zero vector stays as it is, and beside an infinite component the finite ones count as zero.
pub fn normalize(v: Vector) -> Vector {
    let is_infinite = v.map(Real::abs).reduce(Real::max).equals(INFINITY);
    let (v, _) =
        rescaled(v.map(|x| x.like(1.0).with_sign_of(x).when(x.abs().equals(INFINITY), (x * 0.0).when(is_infinite, x))));
    let square = dot(v, v);
    let factor = elementary::inverse_sqrt(square).except(square.equals(0.0), 1.0);
    v.map(|x| x * factor)
}
