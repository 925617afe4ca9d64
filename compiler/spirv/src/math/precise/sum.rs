//! Numbers of twice a format's precision, as the sum of two floats (Dekker, 1971).

use std::ops::{Add, Mul, Neg};

use super::ratio;
use crate::math::Real;

/// A constant as the nearest f64, and what that lacks.
pub type Constant = [f64; 2];

/// If `high` is not finite, `low` means nothing.
#[derive(Clone, Copy)]
pub struct Sum<'e> {
    pub high: Real<'e>,
    pub low: Real<'e>,
}

impl<'e> From<Real<'e>> for Sum<'e> {
    fn from(high: Real<'e>) -> Self {
        Self { high, low: high.like(0.0) }
    }
}

impl<'e> Sum<'e> {
    pub fn constant(beside: Real<'e>, [near, rest]: Constant) -> Self {
        let high = beside.by_format(f64::from(near as f32), near);
        Self { high: beside.like(high), low: beside.like(near - high + rest) }
    }

    /// Exactly `a + b`.
    pub fn of(a: Real<'e>, b: Real<'e>) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// Exactly `a * b`.
    pub fn product(a: Real<'e>, b: Real<'e>) -> Self {
        let high = a * b;
        Self { high, low: a.fma(b, -high) }
    }

    pub fn reciprocal(x: Real<'e>) -> Self {
        let high = ratio(x.like(1.0), x);
        Self { high, low: (-x).fma(high, 1.0) * high }
    }

    /// Makes `high` the float nearest to the sum.
    pub fn normalized(self) -> Self {
        let high = self.rounded();
        Self { high, low: self.low - (high - self.high) }
    }

    pub fn rounded(self) -> Real<'e> {
        (self.high + self.low).when(self.high.is_finite(), self.high)
    }
}

impl Neg for Sum<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

impl Add for Sum<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let Self { high, low } = Self::of(self.high, other.high);
        Self { high, low: low + (self.low + other.low) }
    }
}

impl Mul for Sum<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let Self { high, low } = Self::product(self.high, other.high);
        Self { high, low: self.high.fma(other.low, self.low.fma(other.high, low)) }
    }
}

impl Mul<Constant> for Sum<'_> {
    type Output = Self;

    fn mul(self, constant: Constant) -> Self {
        self * Self::constant(self.high, constant)
    }
}
