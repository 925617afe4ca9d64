//! Kernels that take operands apart before an operation, and put its result in place afterwards.

use super::Kernel;
use super::float::{from_half, to_half};
use super::lanewise::{Context, fast, plain};
use crate::shader::wave::{Precision, Rounding};

/// Bits of the step's option.
pub mod option {
    /// The register's high half.
    pub const HIGH: u32 = 16;
    pub const ABS: u32 = 1 << 5;
    pub const NEG: u32 = 1 << 6;
    pub const SIGNED: u32 = 1 << 7;
    pub const SATURATE: u32 = 1 << 8;
    pub const TOWARD_ZERO: u32 = 1 << 9;
    /// For a pair, the options of the high half are shifted by this.
    pub const SECOND: u32 = 16;
}

/// Applies `ABS` and `NEG` to the bit `sign`.
#[inline(always)]
fn modified(value: u32, option: u32, sign: u32) -> u32 {
    let bit = |flag: u32| if option & flag != 0 { sign } else { 0 };
    value & !bit(option::ABS) ^ bit(option::NEG)
}

#[inline(always)]
fn selected(value: u32, option: u32) -> u32 {
    modified(value >> (option & option::HIGH) & 0xffff, option, 0x8000)
}

#[inline(always)]
fn inserted(register: u32, half: u32, option: u32) -> u32 {
    let shift = option & option::HIGH;
    register & !(0xffff << shift) | half << shift
}

#[inline(always)]
fn narrowed_float(cx: Context, bits: u32) -> u32 {
    let precision = cx.mode.half_and_double();
    let rounding = if cx.option & option::TOWARD_ZERO != 0 { Rounding::TowardZero } else { precision.rounding };
    to_half(f32::from_bits(bits), Precision { rounding, ..precision }, cx.mode.saturates_halves())
}

#[inline(always)]
fn narrowed_integer(cx: Context, value: u32) -> u32 {
    let saturated =
        if cx.option & option::SIGNED != 0 { (value as i32).clamp(-0x8000, 0x7fff) as u32 } else { value.min(0xffff) };
    0xffff & if cx.option & option::SATURATE != 0 { saturated } else { value }
}

pub fn modify(double: bool) -> Kernel {
    match double {
        true => plain!(cx, |a: u64| u64::from(modified((a >> 32) as u32, cx.option, 1 << 31)) << 32 | a & 0xffff_ffff),
        false => fast!(cx, |a: u32| modified(a, cx.option, 1 << 31)),
    }
}

/// One half of a register as a 32-bit value.
pub fn widen(float: bool) -> Kernel {
    match float {
        true => fast!(cx, |a: u32| from_half(selected(a, cx.option), cx.mode.half_and_double().flush_inputs).to_bits()),
        false => fast!(cx, |a: u32| {
            let sign = if cx.option & option::SIGNED != 0 { 0x8000 } else { 0 };
            (selected(a, cx.option) ^ sign).wrapping_sub(sign)
        }),
    }
}

/// Chooses and negates both halves of a register.
pub fn rearrange() -> Kernel {
    plain!(cx, |a: u32| selected(a, cx.option) | selected(a, cx.option >> option::SECOND) << 16)
}

/// Narrows the first source into one half of the second.
pub fn insert(float: bool) -> Kernel {
    match float {
        true => fast!(cx, |a: u32, b: u32| inserted(b, narrowed_float(cx, a), cx.option)),
        false => fast!(cx, |a: u32, b: u32| inserted(b, narrowed_integer(cx, a), cx.option)),
    }
}

/// `v_pack_b32_f16`. It flushes denormals but leaves NaNs alone, so compilers also use it for integers.
pub fn join() -> Kernel {
    #[inline(always)]
    fn flushed(cx: Context, half: u32) -> u32 {
        if cx.mode.half_and_double().flush_inputs & (half & 0x7c00 == 0) { half & 0x8000 } else { half }
    }
    fast!(cx, |a: u32, b: u32| flushed(cx, a) | flushed(cx, b) << 16)
}

/// `v_cvt_pk_rtz_f16_f32`, which nearly every pixel shader ends with.
pub fn pack_toward_zero() -> Kernel {
    #[inline(always)]
    fn narrowed(cx: Context, bits: u32) -> u32 {
        let precision = Precision { rounding: Rounding::TowardZero, ..cx.mode.half_and_double() };
        to_half(f32::from_bits(bits), precision, cx.mode.saturates_halves())
    }
    fast!(cx, |a: u32, b: u32| narrowed(cx, a) | narrowed(cx, b) << 16)
}

/// Narrows both sources into one register.
pub fn pack(float: bool) -> Kernel {
    match float {
        true => fast!(cx, |a: u32, b: u32| narrowed_float(cx, a) | narrowed_float(cx, b) << 16),
        false => fast!(cx, |a: u32, b: u32| narrowed_integer(cx, a) | narrowed_integer(cx, b) << 16),
    }
}
