//! Conversions between all widths, each rounded just once. [`Conversion`] covers them all.

use ochre_ir::{Convert, Denormals, Flags, Float, FloatCmp, FloatOp, IntOp, Value};

use super::{Emitter, Int, Real, bits};

const TWO_TO_32: f64 = 4_294_967_296.0;
const SMALLEST_NORMAL_F16: f64 = 1.0 / 16_384.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    /// To a float, as the shader's mode says. To an integer, towards zero.
    Default,
    NearestEven,
    TowardsZero,
    Up,
    Down,
}

impl Rounding {
    /// Moves a result that was rounded towards zero on by one, if it is inexact and this mode leads away from zero.
    fn direct<'e>(self, truncated: Real<'e>, is_inexact: Int<'e>) -> Real<'e> {
        let leads_away = match self {
            Self::Up => !truncated.has_sign(),
            Self::Down => truncated.has_sign(),
            _ => return truncated,
        };
        truncated.with_bits(truncated.bits() + (is_inexact & leads_away).count().resize(32, truncated.width(), false))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    Int { bits: u8, signed: bool },
    Float(Float),
}

/// From any kind of number to any other.
#[derive(Clone, Copy)]
pub struct Conversion {
    pub from: Number,
    pub to: Number,
    pub rounding: Rounding,
    /// An integer result is the nearest that fits, and 0 for a NaN. Otherwise an integer wraps, and a float out of
    /// range gives any value.
    pub saturates: bool,
}

impl Conversion {
    #[inline]
    pub fn apply(self, emitter: &dyn Emitter, x: Value) -> Value {
        let (int, real) = (Int::new(emitter, x), |format| Real::new(emitter, format, x));
        match (self.from, self.to) {
            (Number::Int { bits, signed }, Number::Int { bits: to, signed: to_signed }) => {
                let x = if self.saturates { clamp(int, (bits, signed), (to, to_signed)) } else { int };
                x.resize(bits, to, signed).value
            }
            (Number::Int { bits, signed }, Number::Float(to)) => match self.rounding {
                Rounding::Default | Rounding::NearestEven => int_to_float(int, bits, signed, to).value,
                rounding => int_to_directed(int, bits, signed, to, rounding).value,
            },
            (Number::Float(format), Number::Int { bits, signed }) => {
                let x = match self.rounding {
                    Rounding::Default | Rounding::TowardsZero => real(format),
                    Rounding::NearestEven => real(format).unary(FloatOp::RoundEven),
                    Rounding::Up => real(format).unary(FloatOp::Ceil),
                    Rounding::Down => real(format).unary(FloatOp::Floor),
                };
                if self.saturates { float_to_saturated(x, bits, signed) } else { float_to_int(x, bits, signed) }.value
            }
            (Number::Float(from), Number::Float(to)) if precision(to) < precision(from) => {
                narrow(real(from), to, self.rounding).value
            }
            (Number::Float(from), Number::Float(to)) => float_to_float(real(from), to).value,
        }
    }
}

/// The bits of a mantissa.
fn precision(format: Float) -> u8 {
    match format {
        Float::F16 | Float::F16x2 => 11,
        Float::F32 => 24,
        Float::F64 => 53,
    }
}

/// The least and the greatest integer of a width.
fn range(bits: u8, signed: bool) -> [i128; 2] {
    let end = 1 << (bits - u8::from(signed));
    [if signed { -end } else { 0 }, end - 1]
}

/// Keeps an integer of one width and signedness within the range of another.
fn clamp(x: Int, (bits, signed): (u8, bool), (to, to_signed): (u8, bool)) -> Int {
    let ([least, most], [low, high]) = (range(bits, signed), range(to, to_signed));
    let x = x.extend(bits, signed);
    let x = if low > least { x.apply(IntOp::MaxS, low as i64) } else { x };
    if high < most { x.apply(if signed { IntOp::MinS } else { IntOp::MinU }, high as i64) } else { x }
}

fn float_to_saturated(x: Real, bits: u8, signed: bool) -> Int {
    let x = if x.format == Float::F16 { to_f32(x) } else { x };
    if bits <= 32 {
        // The hardware saturates to a Word.
        return clamp(float_to_int(x, 32, signed), (32, signed), (bits, signed));
    }
    let [low, high] = range(bits, signed);
    let inside = float_to_int(x, bits, signed).when(x.like(low as f64).less(x), low as i64);
    inside.when(x.less((high + 1) as f64), high as i64).when(!x.is_nan(), 0)
}

/// Drops the bits that the float cannot hold, so that the hardware has nothing to round.
fn int_to_directed(x: Int, bits: u8, signed: bool, to: Float, rounding: Rounding) -> Real {
    if bits <= precision(to) {
        return int_to_float(x, bits, signed, to);
    }
    if to == Float::F16 {
        return narrow(int_to_float(x, bits, signed, Float::F32), to, rounding);
    }
    let x = x.extend(bits, signed);
    let size = if signed { x.abs() } else { x };
    let excess = (bits::highest_set(size, bits, false) + 1 - i64::from(precision(to))).apply(IntOp::MaxS, 0);
    let kept = size >> excess << excess;
    let truncated = int_to_float(kept, bits, false, to);
    rounding.direct(if signed { (-truncated).when(x.is_negative(), truncated) } else { truncated }, kept.differs(size))
}

fn converted(x: Int, conversion: Convert, format: Float) -> Real {
    x.emit(|b| b.convert(conversion, &[x.value])).as_real(format)
}

pub fn to_f32(x: Real) -> Real {
    float_to_float(x, Float::F32)
}

/// Rounds as the shader's mode says.
pub fn float_to_float(x: Real, to: Float) -> Real {
    let conversion = match (x.format, to) {
        (Float::F16, Float::F32) => Convert::F16ToF32,
        (Float::F16, Float::F64) => return float_to_float(to_f32(x), to),
        (Float::F32, Float::F16) => Convert::F32ToF16,
        (Float::F32, Float::F64) => Convert::F32ToF64,
        (Float::F64, Float::F16) => return float_to_float(round_to_odd(x), to),
        (Float::F64, Float::F32) => Convert::F64ToF32,
        _ => return x,
    };
    x.convert(conversion).as_real(to)
}

/// Narrows an f32 or f64, whatever the shader's mode.
pub fn narrow(x: Real, to: Float, rounding: Rounding) -> Real {
    let of_shader = if x.rounds_to_zero(to) { Rounding::TowardsZero } else { Rounding::NearestEven };
    if rounding == Rounding::Default || rounding == of_shader {
        return float_to_float(x, to);
    }
    x.flagged(Flags::EXACT | Flags::SPECIALS, || match (x.format, to, rounding) {
        (Float::F64, Float::F16, _) => narrow(round_to_odd(x), to, rounding),
        (_, Float::F16, Rounding::TowardsZero) => pack_towards_zero([x, x.like(0.0)]).halves()[0],
        (_, _, Rounding::TowardsZero) => truncate(x, to),
        (_, _, Rounding::Up | Rounding::Down) => {
            let truncated = narrow(x, to, Rounding::TowardsZero);
            rounding.direct(truncated, x.compare(FloatCmp::LessOrGreater, float_to_float(truncated, x.format)))
        }
        _ => nearest_from_truncated(x, to),
    })
}

pub fn pack_towards_zero<'e>([low, high]: [Real<'e>; 2]) -> Real<'e> {
    low.emit(Float::F16x2, |b| b.convert(Convert::F32ToF16x2Zero, &[low.value, high.value]))
}

/// Steps back where the hardware rounded away from zero.
fn truncate(x: Real, to: Float) -> Real {
    let rounded = float_to_float(x, to);
    rounded.with_bits(rounded.bits() - x.abs().less(float_to_float(rounded, x.format).abs()).count())
}

/// An f64 as an f32 whose last bit tells whether anything was lost, so that narrowing it again rounds rightly.
fn round_to_odd(x: Real) -> Real {
    x.flagged(Flags::EXACT | Flags::SPECIALS, || {
        let lost = x.compare(FloatCmp::LessOrGreater, float_to_float(to_f32(x), x.format));
        (truncate(x, Float::F32).bits() | lost.count()).as_real(Float::F32)
    })
}

/// Rounds to nearest even when the hardware truncates: steps on if `x` is past the middle of the gap.
fn nearest_from_truncated(x: Real, to: Float) -> Real {
    let lower = float_to_float(x, to);
    let upper = lower.with_bits(lower.bits() + 1);
    let past_largest = if to == Float::F16 { 65_536.0 } else { TWO_TO_32.powi(4) };
    let [low, high] = [lower, upper].map(|bound| float_to_float(bound, x.format).abs());
    let middle = (low + high.min(past_largest)) * 0.5;
    let tie_goes_up = x.abs().compare(FloatCmp::Eq, middle) & (lower.bits() & 1).differs(0);
    upper.when(middle.less(x.abs()) | tie_goes_up, lower)
}

/// An f32 with an f16's precision and range, and no denormals.
pub fn quantize_to_f16(x: Real) -> Real {
    x.flagged(Flags::EXACT | Flags::SPECIALS, || {
        let quantized = to_f32(narrow(x, Float::F16, Rounding::NearestEven));
        x.like(0.0).with_sign_of(x).when(x.abs().less(SMALLEST_NORMAL_F16), quantized)
    })
}

pub fn int_to_float(x: Int, bits: u8, signed: bool, to: Float) -> Real {
    let pick = |if_signed, otherwise| if signed { if_signed } else { otherwise };
    match (bits, to) {
        (64, Float::F64) => {
            let [low, high] =
                [(x.bottom(), false), (x.top(), signed)].map(|(x, signed)| int_to_float(x, 32, signed, to));
            high.fma(TWO_TO_32, low)
        }
        (64, Float::F32) if signed => pair_to_f32(x.abs()).with_sign_of(x.top().as_real(to)),
        (64, Float::F32) => pair_to_f32(x),
        (_, Float::F64) => converted(x.extend(bits, signed), pick(Convert::S32ToF64, Convert::U32ToF64), to),
        (_, Float::F32) => converted(x.extend(bits, signed), pick(Convert::S32ToF32, Convert::U32ToF32), to),
        _ if bits <= 16 || (bits == 32 && x.fits(15)) => {
            let short = x.resize(bits, 16, signed);
            converted(short.emit(|b| b.low(short.value)), pick(Convert::S16ToF16, Convert::U16ToF16), to)
        }
        // Whatever an f32 must round is beyond an f16's range anyway.
        _ => float_to_float(int_to_float(x, bits, signed, Float::F32), to),
    }
}

/// Converts the leading 32 bits, with the last one standing for all the others.
fn pair_to_f32(x: Int) -> Real {
    let shift = x.top().unary(IntOp::LeadingZeros).apply(IntOp::MinU, 32);
    let raised = x << shift;
    let leading = raised.top() | raised.bottom().apply(IntOp::MinU, 1);
    int_to_float(leading, 32, false, Float::F32).scale(shift.like(32) - shift)
}

pub fn float_to_int(x: Real, bits: u8, signed: bool) -> Int {
    let pick = |if_signed, otherwise| if signed { if_signed } else { otherwise };
    match (x.format, bits) {
        (Float::F16, ..=16) => {
            let short = x.convert(pick(Convert::F16ToS16, Convert::F16ToU16));
            short.emit(|b| b.widen(short.value))
        }
        (Float::F16, _) => float_to_int(to_f32(x), 32, signed).resize(32, bits, signed),
        // The low Word of a negative number has more bits than an f32 holds.
        (Float::F32, 64) if signed => {
            let sign = x.bits().sign_mask().resize(32, 64, true);
            (float_to_int(x.abs(), bits, false) ^ sign) - sign
        }
        (_, 64) => {
            let whole = x.unary(FloatOp::Trunc);
            let high = (whole * TWO_TO_32.recip()).unary(FloatOp::Floor);
            float_to_int(high.fma(-TWO_TO_32, whole), 32, false).with_top(float_to_int(high, 32, signed))
        }
        (Float::F64, _) => x.convert(pick(Convert::F64ToS32, Convert::F64ToU32)),
        _ => x.convert(pick(Convert::F32ToS32, Convert::F32ToU32)),
    }
}

/// An f32 as a normalised integer of this width.
pub fn to_normalized(x: Real, bits: u8, signed: bool) -> Int {
    let clamped = if signed { x.max(-1.0).min(1.0) } else { x.unary(FloatOp::Saturate) };
    float_to_int((clamped * largest(bits, signed)).unary(FloatOp::RoundEven), 32, signed)
}

pub fn from_normalized(x: Int, bits: u8, signed: bool) -> Real {
    let scaled = int_to_float(x, bits, signed, Float::F32) * largest(bits, signed).recip();
    if signed { scaled.max(-1.0) } else { scaled }
}

fn largest(bits: u8, signed: bool) -> f64 {
    f64::from((1u32 << (bits - u8::from(signed))) - 1)
}

/// For operations that only move bits, where the shader asks that denormals be flushed.
pub fn flush_if_asked(x: Real) -> Real {
    if x.denormals() == Denormals::Flush { x.flagged(Flags::EXACT | Flags::SPECIALS, || x * 1.0) } else { x }
}
