//! Integer division. The IR divides Words itself; Pairs are divided here, without branches.

use ochre_ir::{Convert, Flags, Float, FloatOp, IntOp};

use super::{Int, convert};

impl Int<'_> {
    /// Rounds towards zero.
    pub fn quotient(self, divisor: Self, signed: bool) -> Self {
        if !self.is_pair() {
            return self.apply(if signed { IntOp::DivS } else { IntOp::DivU }, divisor);
        }
        if !signed {
            return divide_pairs(self, divisor)[0];
        }
        let sign = (self ^ divisor).sign_mask();
        (divide_pairs(self.abs(), divisor.abs())[0] ^ sign) - sign
    }

    /// Has the dividend's sign.
    pub fn remainder(self, divisor: Self, signed: bool) -> Self {
        if !self.is_pair() {
            return self.apply(if signed { IntOp::RemS } else { IntOp::RemU }, divisor);
        }
        if !signed {
            return divide_pairs(self, divisor)[1];
        }
        (divide_pairs(self.abs(), divisor.abs())[1] ^ self.sign_mask()) - self.sign_mask()
    }

    /// Has the divisor's sign.
    pub fn modulo(self, divisor: Self) -> Self {
        if divisor.known().is_some_and(u64::is_power_of_two) && divisor.is_negative().known() == Some(0) {
            return self & (divisor - 1);
        }
        let remainder = self.remainder(divisor, true);
        (remainder + divisor).when((remainder ^ divisor).is_negative() & remainder.differs(0), remainder)
    }
}

/// The quotient and remainder of unsigned Pairs.
///
/// One Newton step makes the divisor's reciprocal good to 2^-42, and shrinking it by 2^-40 makes every estimate an
/// underestimate, in any rounding mode. The first leaves less than 2^26 divisors, and the second less than two.
fn divide_pairs<'e>(n: Int<'e>, d: Int<'e>) -> [Int<'e>; 2] {
    match (n.known(), d.known()) {
        (Some(a), Some(b @ 1..)) => return [a / b, a % b].map(|result| n.like(result as i64)),
        (_, Some(power)) if power.is_power_of_two() => return [n >> i64::from(power.ilog2()), n & (d - 1)],
        _ if n.top().known() == Some(0) && d.top().known() == Some(0) => {
            return [IntOp::DivU, IntOp::RemU].map(|op| n.bottom().apply(op, d.bottom()).resize(32, 64, false));
        }
        _ => {}
    }
    // The bounds hold only for the float operations as they are written.
    let outer = std::mem::replace(&mut n.emitter.builder().float_flags, Flags::EXACT);
    let real = |x| convert::int_to_float(x, 64, false, Float::F64);
    let rough = real(d).unary(FloatOp::Rcp);
    let reciprocal = (-real(d)).fma(rough, 1.0).fma(rough, rough) * (1.0 - 0.5f64.powi(40));

    let first = convert::float_to_int(real(n) * reciprocal, 64, false);
    let left = n - first * d;
    let second = (real(left) * reciprocal).convert(Convert::F64ToU32).resize(32, 64, false);
    n.emitter.builder().float_flags = outer;
    let left = left - second * d;
    let done = left.below(d);
    [first + second + (!done).count().resize(32, 64, false), left.when(done, left - d)]
}
