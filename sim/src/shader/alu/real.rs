//! Kernels for floating-point operations. Halves reach them widened to `f32`, and are narrowed afterwards.
//!
//! Transcendental results are within the hardware's documented error, but are not its exact bits.

use ochre_hw::isa::Opcode::{self, *};

use super::Kernel;
use super::float::{Float, from_half, product, scale, scaled_fma, sum_to_odd, to_bfloat};
use super::lanewise::{Context, InQuad, fast, plain};
use super::transcendental::{exp2, log2, sine};
use crate::shader::wave::{FloatMode, Rounding};

/// The kernel for an opcode, if it works on floats. Comparisons take their condition as the step's option.
pub fn kernel(op: Opcode, mode: FloatMode) -> Option<Kernel> {
    let single = (mode.single().rounding != Rounding::NearestEven).then(|| directed_single(op));
    let double = (mode.half_and_double().rounding != Rounding::NearestEven).then(|| directed_double(op));
    single.flatten().or(double.flatten()).or_else(|| arithmetic(op)).or_else(|| conversion(op))
}

/// One kernel for an interpolation and its choice of lanes, which most of a pixel shader's inputs need twice.
pub fn interpolation(op: Opcode, mode: FloatMode) -> Option<Kernel> {
    match op {
        _ if mode.single().rounding != Rounding::NearestEven => None,
        VInterpP10F32 => Some(fast!(|a: InQuad<1>, b: f32, c: InQuad<0>| a.0.mul_add(b, c.0))),
        VInterpP2F32 => Some(fast!(|a: InQuad<2>, b: f32, c: f32| a.0.mul_add(b, c))),
        _ => None,
    }
}

fn directed_single(op: Opcode) -> Option<Kernel> {
    fn rounding(cx: Context) -> Rounding {
        cx.mode.single().rounding
    }
    Some(match op {
        VAddF32 => plain!(cx, |a: f32, b: f32| scaled_fma(a, 1.0, b, 0, rounding(cx))),
        VSubF32 => plain!(cx, |a: f32, b: f32| scaled_fma(b, -1.0, a, 0, rounding(cx))),
        VMulF32 => plain!(cx, |a: f32, b: f32| product(a, b, rounding(cx))),
        VFmaF32 => plain!(cx, |a: f32, b: f32, c: f32| scaled_fma(a, b, c, 0, rounding(cx))),
        VMulDx9ZeroF32 => plain!(cx, |a: f32, b: f32| if has_zero(a, b) { 0.0 } else { product(a, b, rounding(cx)) }),
        VFmaDx9ZeroF32 => {
            plain!(cx, |a: f32, b: f32, c: f32| if has_zero(a, b) { c } else { scaled_fma(a, b, c, 0, rounding(cx)) })
        }
        VLdexpF32 => plain!(cx, |a: f32, b: i32| scale::<f32>(a.into(), b, rounding(cx))),
        VCvtF32I32 => plain!(cx, |a: i32| scale::<f32>(a.into(), 0, rounding(cx))),
        VCvtF32U32 => plain!(cx, |a: u32| scale::<f32>(a.into(), 0, rounding(cx))),
        VCvtF32F64 => plain!(cx, |a: f64| scale::<f32>(a, 0, rounding(cx))),
        _ => return None,
    })
}

fn directed_double(op: Opcode) -> Option<Kernel> {
    fn rounding(cx: Context) -> Rounding {
        cx.mode.half_and_double().rounding
    }
    Some(match op {
        VAddF64 => plain!(cx, |a: f64, b: f64| scaled_fma(a, 1.0, b, 0, rounding(cx))),
        VMulF64 => plain!(cx, |a: f64, b: f64| product(a, b, rounding(cx))),
        VFmaF64 => plain!(cx, |a: f64, b: f64, c: f64| scaled_fma(a, b, c, 0, rounding(cx))),
        _ => return None,
    })
}

#[inline(always)]
fn has_zero(a: f32, b: f32) -> bool {
    (a == 0.0) | (b == 0.0)
}

fn arithmetic(op: Opcode) -> Option<Kernel> {
    Some(match op {
        VAddF32 => fast!(|a: f32, b: f32| a + b),
        VSubF32 => fast!(|a: f32, b: f32| a - b),
        // The product of two halves is exact.
        VMulF32 | VMulF16 => fast!(|a: f32, b: f32| a * b),
        VFmaF32 => fast!(|a: f32, b: f32, c: f32| a.mul_add(b, c)),
        VAddF16 => fast!(|a: f32, b: f32| sum_to_odd(a, b)),
        VSubF16 => fast!(|a: f32, b: f32| sum_to_odd(a, -b)),
        VFmaF16 => fast!(|a: f32, b: f32, c: f32| sum_to_odd(a * b, c)),
        VInterpP10RtzF16F32 => plain!(|a: f32, b: f32, c: f32| scaled_fma(a, b, c, 0, Rounding::TowardZero)),
        VMulDx9ZeroF32 => fast!(|a: f32, b: f32| if has_zero(a, b) { 0.0 } else { a * b }),
        VFmaDx9ZeroF32 => plain!(|a: f32, b: f32, c: f32| if has_zero(a, b) { c } else { a.mul_add(b, c) }),
        VMullitF32 => plain!(|a: f32, b: f32, c: f32| match b > f32::MIN && c > 0.0 {
            true if has_zero(a, b) => 0.0,
            true => a * b,
            false => f32::MIN,
        }),
        VAddF64 => plain!(|a: f64, b: f64| a + b),
        VMulF64 => plain!(|a: f64, b: f64| a * b),
        VFmaF64 => fast!(|a: f64, b: f64, c: f64| a.mul_add(b, c)),

        VMinF32 | VMinF16 => fast!(cx, |a: f32, b: f32| a.least(b, cx.mode.ieee())),
        VMaxF32 | VMaxF16 => fast!(cx, |a: f32, b: f32| a.greatest(b, cx.mode.ieee())),
        VMinF64 => plain!(cx, |a: f64, b: f64| a.least(b, cx.mode.ieee())),
        VMaxF64 => plain!(cx, |a: f64, b: f64| a.greatest(b, cx.mode.ieee())),
        VMed3F32 | VMed3F16 => fast!(cx, |a: f32, b: f32, c: f32| median(a, b, c, cx.mode.ieee())),

        VTruncF32 | VTruncF16 => fast!(|a: f32| a.trunc()),
        VCeilF32 | VCeilF16 => fast!(|a: f32| a.ceil()),
        VFloorF32 | VFloorF16 => fast!(|a: f32| a.floor()),
        VRndneF32 | VRndneF16 => fast!(|a: f32| a.round_ties_even()),
        VFractF32 => fast!(|a: f32| below(a - a.floor(), 1f32.next_down())),
        VFractF16 => plain!(|a: f32| below(a - a.floor(), from_half(0x3bff, false))),
        VTruncF64 => plain!(|a: f64| a.trunc()),
        VCeilF64 => plain!(|a: f64| a.ceil()),
        VFloorF64 => plain!(|a: f64| a.floor()),
        VRndneF64 => plain!(|a: f64| a.round_ties_even()),
        VFractF64 => plain!(|a: f64| below(a - a.floor(), 1f64.next_down())),

        // These always flush single-precision denormals.
        VRcpF32 | VRcpIflagF32 | VRcpF16 => fast!(|a: f32| (1.0 / a.flushed_if(true)).flushed_if(true)),
        VSqrtF32 | VSqrtF16 => fast!(|a: f32| a.flushed_if(true).sqrt()),
        VRsqF32 | VRsqF16 => fast!(|a: f32| (1.0 / f64::from(a.flushed_if(true)).sqrt()) as f32),
        VExpF32 | VExpF16 => fast!(|a: f32| exp2(a).flushed_if(true)),
        VLogF32 | VLogF16 => fast!(|a: f32| log2(a.flushed_if(true))),
        VSinF32 | VSinF16 => fast!(|a: f32| if a == 0.0 { a } else { sine(a, 0.0) }),
        VCosF32 | VCosF16 => fast!(|a: f32| sine(a, 0.25)),
        VRcpF64 => plain!(|a: f64| 1.0 / a),
        VSqrtF64 => plain!(|a: f64| a.sqrt()),
        VRsqF64 => plain!(|a: f64| 1.0 / a.sqrt()),

        // The product is exact in double precision.
        VLdexpF32 => {
            fast!(|a: f32, b: i32| (f64::from(a) * f64::from_bits(((1023 + b.clamp(-300, 300)) as u64) << 52)) as f32)
        }
        VLdexpF16 => plain!(|a: f32, b: i32| scale::<f32>(a.into(), b.clamp(-64, 64), Rounding::NearestEven)),
        VLdexpF64 => plain!(cx, |a: f64, b: i32| scale::<f64>(a, b, cx.mode.half_and_double().rounding)),
        VFrexpMantF32 | VFrexpMantF16 => plain!(|a: f32| libm::frexpf(a).0),
        VFrexpExpI32F32 | VFrexpExpI16F16 => plain!(|a: f32| libm::frexpf(a).1),
        VFrexpMantF64 => plain!(|a: f64| libm::frexp(a).0),
        VFrexpExpI32F64 => plain!(|a: f64| libm::frexp(a).1),

        VDivScaleF32 => plain!(|a: f32, b: f32, c: f32| division_scale(a, b, c)),
        VDivScaleF64 => plain!(|a: f64, b: f64, c: f64| division_scale(a, b, c)),
        VDivFixupF32 | VDivFixupF16 => plain!(|a: f32, b: f32, c: f32| division_fixup(a, b, c)),
        VDivFixupF64 => plain!(|a: f64, b: f64, c: f64| division_fixup(a, b, c)),

        VCubeidF32 => plain!(|x: f32, y: f32, z: f32| cube_face(x, y, z)[0]),
        VCubescF32 => plain!(|x: f32, y: f32, z: f32| cube_face(x, y, z)[1]),
        VCubetcF32 => plain!(|x: f32, y: f32, z: f32| cube_face(x, y, z)[2]),
        VCubemaF32 => plain!(|x: f32, y: f32, z: f32| cube_face(x, y, z)[3] * 2.0),

        VDot2F32F16 | VDot2F16F16 => fast!(|a: u32, b: u32, c: f32| {
            let low = from_half(a, false).mul_add(from_half(b, false), c);
            from_half(a >> 16, false).mul_add(from_half(b >> 16, false), low)
        }),
        VDot2F32Bf16 => plain!(|a: u32, b: u32, c: f32| bfloat_dot(a, b, c)),
        VDot2Bf16Bf16 => plain!(|a: u32, b: u32, c: u32| to_bfloat(bfloat_dot(a, b, f32::from_bits(c << 16)))),

        VCmpClassF16 => plain!(|a: u32, b: u32| b >> class(a.into(), 5, 10) & 1 != 0),
        VCmpClassF32 => plain!(|a: u32, b: u32| b >> class(a.into(), 8, 23) & 1 != 0),
        VCmpClassF64 => plain!(|a: u64, b: u32| b >> class(a, 11, 52) & 1 != 0),
        _ => return None,
    })
}

fn conversion(op: Opcode) -> Option<Kernel> {
    Some(match op {
        VCvtF16F32 | VCvtF32F16 => fast!(|a: f32| a.to_bits()),
        VCvtF32I32 | VCvtF16I16 | VCvtF16U16 => fast!(|a: i32| a as f32),
        VCvtF32U32 => fast!(|a: u32| a as f32),
        VCvtI32F32 => fast!(|a: f32| truncate(a)),
        VCvtU32F32 => fast!(|a: f32| a as u32),
        VCvtI16F16 => plain!(|a: f32| i32::from(a as i16)),
        VCvtU16F16 => plain!(|a: f32| u32::from(a as u16)),
        VCvtNearestI32F32 => plain!(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        VCvtFloorI32F32 => fast!(|a: f32| truncate(a.floor())),
        VCvtOffF32I4 => plain!(|a: i32| (a << 28 >> 28) as f32 / 16.0),
        VCvtF32Ubyte0 | VCvtF32Ubyte1 | VCvtF32Ubyte2 | VCvtF32Ubyte3 => {
            fast!(cx, |a: u32| (a >> (8 * cx.option) & 0xff) as i32 as f32)
        }
        VCvtF32F64 => plain!(|a: f64| a as f32),
        VCvtF64F32 => plain!(|a: f32| f64::from(a)),
        VCvtF64I32 => plain!(|a: i32| f64::from(a)),
        VCvtF64U32 => plain!(|a: u32| f64::from(a)),
        VCvtI32F64 => plain!(|a: f64| a as i32),
        VCvtU32F64 => plain!(|a: f64| a as u32),
        VCvtNormI16F16 => plain!(|a: f32| snorm16(a)),
        VCvtNormU16F16 => plain!(|a: f32| unorm16(a)),
        VCvtPkNormI16F32 | VCvtPkNormI16F16 => fast!(|a: f32, b: f32| snorm16(a) | snorm16(b) << 16),
        VCvtPkNormU16F32 | VCvtPkNormU16F16 => fast!(|a: f32, b: f32| unorm16(a) | unorm16(b) << 16),
        VCvtPkI16F32 => plain!(|a: f32, b: f32| u32::from(a as i16 as u16) | (b as i16 as u32) << 16),
        VCvtPkU16F32 => plain!(|a: f32, b: f32| u32::from(a as u16) | u32::from(b as u16) << 16),
        VCvtPkU8F32 => plain!(|a: f32, b: u32, c: u32| {
            let shift = b % 4 * 8;
            c & !(0xff << shift) | u32::from(a.round_ties_even() as u8) << shift
        }),
        _ => return None,
    })
}

/// `value as i32`, in a form that vectorises.
#[inline(always)]
fn truncate(value: f32) -> i32 {
    const LIMIT: f32 = 2_147_483_648.0;
    let inside = if value.abs() < LIMIT { value } else { 0.0 };
    // SAFETY: `inside` is finite and fits.
    let integer = unsafe { inside.to_int_unchecked::<i32>() };
    let capped = if value >= LIMIT { i32::MAX } else { integer };
    if value <= -LIMIT { i32::MIN } else { capped }
}

#[inline(always)]
fn unorm16(value: f32) -> u32 {
    truncate((value.saturated(true) * 65535.0).round_ties_even()) as u32
}

#[inline(always)]
fn snorm16(value: f32) -> u32 {
    truncate((value.abs().saturated(true).copysign(value) * 32767.0).round_ties_even()) as u32 & 0xffff
}

/// Caps a value, letting NaN through.
#[inline(always)]
fn below<F: Float>(value: F, limit: F) -> F {
    if value > limit { limit } else { value }
}

#[inline(always)]
fn median(a: f32, b: f32, c: f32, ieee: bool) -> f32 {
    let (low, high) = (a.least(b, ieee), a.greatest(b, ieee));
    if a.is_nan() | b.is_nan() | c.is_nan() { low.least(c, ieee) } else { low.greatest(high.least(c, false), false) }
}

fn bfloat_dot(a: u32, b: u32, sum: f32) -> f32 {
    let widen = |bits: u32| f32::from_bits(bits & 0xffff_0000).flushed_if(true);
    widen(a).mul_add(widen(b), widen(a << 16).mul_add(widen(b << 16), sum.flushed_if(true))).flushed_if(true)
}

/// The bit that stands for a float's class: two kinds of NaN, then from −∞ to +∞.
fn class(bits: u64, exponent_bits: u32, mantissa_bits: u32) -> u32 {
    let (all_ones, mantissa) = ((1 << exponent_bits) - 1, bits & ((1 << mantissa_bits) - 1));
    let magnitude = match bits >> mantissa_bits & all_ones {
        exponent if exponent == all_ones && mantissa != 0 => return (mantissa >> (mantissa_bits - 1)) as u32,
        exponent if exponent == all_ones => 3,
        0 => u32::from(mantissa != 0),
        _ => 2,
    };
    if bits >> (exponent_bits + mantissa_bits) & 1 == 1 { 5 - magnitude } else { 6 + magnitude }
}

/// The face's number, its two coordinates, and the major axis.
fn cube_face(x: f32, y: f32, z: f32) -> [f32; 4] {
    match (z.abs() >= x.abs() && z.abs() >= y.abs(), y.abs() >= x.abs()) {
        (true, _) if z < 0.0 => [5.0, -x, -y, z],
        (true, _) => [4.0, x, -y, z],
        (_, true) if y < 0.0 => [3.0, x, -z, y],
        (_, true) => [2.0, x, z, y],
        _ if x < 0.0 => [1.0, z, -y, x],
        _ => [0.0, -z, -y, x],
    }
}

fn exponent_field<F: Float>(value: F) -> i32 {
    (value.bits() >> F::MANTISSA_BITS) as i32 & ((1 << F::EXPONENT_BITS) - 1)
}

/// The power of two by which division moves its operands away from the ends of the range.
fn division_shift<F: Float>() -> i32 {
    if F::MANTISSA_BITS == 23 { 64 } else { 128 }
}

/// `v_div_scale`: the operand to iterate on, and whether `v_div_fmas` must scale the quotient back.
fn division_scale<F: Float>(operand: F, denominator: F, numerator: F) -> (F, bool) {
    let scaled = |when: bool, direction: i32| {
        scale(operand.into(), i32::from(when) * direction * division_shift::<F>(), Rounding::NearestEven)
    };
    let is_denormal = |value: f64| value != 0.0 && exponent_field(scale::<F>(value, 0, Rounding::TowardZero)) == 0;
    let (n, d): (f64, f64) = (numerator.into(), denominator.into());
    let (tiny_reciprocal, tiny_quotient) = (is_denormal(1.0 / d), is_denormal(n / d));
    match () {
        () if n == 0.0 || d == 0.0 => (scale(f64::NAN, 0, Rounding::NearestEven), false),
        () if exponent_field(numerator) - exponent_field(denominator) >= 3 << (F::EXPONENT_BITS - 3) => {
            (scaled(operand == denominator, 1), true)
        }
        () if is_denormal(d) => (scaled(true, 1), false),
        () if tiny_reciprocal && tiny_quotient => (scaled(operand == denominator, -1), true),
        () if tiny_reciprocal => (scaled(true, -1), false),
        () if tiny_quotient => (scaled(operand == numerator, 1), true),
        () => (scaled(exponent_field(numerator) <= F::MANTISSA_BITS + 1, 1), false),
    }
}

/// `v_div_fmas`. The manual has it always scale up, which cannot undo both cases of `v_div_scale`.
fn division_fma<F: Float>(a: F, b: F, c: F, rescale: bool, rounding: Rounding) -> F {
    let direction = if c.into().abs() >= 2.0 { 1 } else { -1 };
    scaled_fma(a, b, c, i32::from(rescale) * direction * division_shift::<F>(), rounding)
}

/// The kernel of `v_div_fmas`, whose fourth operand is VCC.
pub fn division_fma_kernel(op: Opcode) -> Kernel {
    use super::lanewise::each_lane;
    use crate::shader::wave::slot;
    match op {
        VDivFmasF32 => |wave, step| {
            let (vcc, rounding) = (wave.mask(slot::VCC), wave.mode.single().rounding);
            each_lane!(wave, step, cx, |a: f32, b: f32, c: f32| division_fma(
                a,
                b,
                c,
                vcc >> cx.lane & 1 != 0,
                rounding
            ))
        },
        _ => |wave, step| {
            let (vcc, rounding) = (wave.mask(slot::VCC), wave.mode.half_and_double().rounding);
            each_lane!(wave, step, cx, |a: f64, b: f64, c: f64| division_fma(
                a,
                b,
                c,
                vcc >> cx.lane & 1 != 0,
                rounding
            ))
        },
    }
}

/// `v_div_fixup`: the true quotient wherever an operand is special or the result leaves the range.
fn division_fixup<F: Float>(quotient: F, denominator: F, numerator: F) -> F {
    let (q, n, d): (f64, f64, f64) = (quotient.into(), numerator.into(), denominator.into());
    let is_ordinary = n != 0.0 && d != 0.0 && n.is_finite() && d.is_finite() && q.is_finite();
    scale(if is_ordinary { q.copysign(n / d) } else { n / d }, 0, Rounding::NearestEven)
}

/// Multiplies by the step's option, an `f32`. Zeros become positive.
pub fn output_scale(double: bool) -> Kernel {
    match double {
        true => plain!(cx, |a: f64| (a * f64::from(f32::from_bits(cx.option))).flushed_if(true) + 0.0),
        false => fast!(cx, |a: f32| (a * f32::from_bits(cx.option)).flushed_if(true) + 0.0),
    }
}

pub fn clamp(double: bool) -> Kernel {
    match double {
        true => plain!(cx, |a: u64| f64::from_bits(a).saturated(cx.mode.clamps_nan()).to_bits()),
        false => fast!(cx, |a: u32| f32::from_bits(a).saturated(cx.mode.clamps_nan()).to_bits()),
    }
}
