//! Kernels for integer and bitwise operations, and for comparisons. 16-bit operands reach them extended to 32 bits.

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{Condition, Type};

use super::Kernel;
use super::lanewise::{fast, plain};

pub fn copy() -> Kernel {
    fast!(|a: u32| a)
}

/// The kernel for an opcode, if it works on integers. `clamp` saturates those that can.
pub fn kernel(op: Opcode, clamp: bool) -> Option<Kernel> {
    clamp.then(|| saturating(op)).flatten().or_else(|| arithmetic(op)).or_else(|| bitwise(op))
}

fn saturating(op: Opcode) -> Option<Kernel> {
    let kernel = match op {
        VAddNcU32 | VAddCoU32 => fast!(|a: u32, b: u32| (a.saturating_add(b), a > !b)),
        VSubNcU32 | VSubCoU32 | VSubNcU16 => fast!(|a: u32, b: u32| (a.saturating_sub(b), a < b)),
        VAddCoCiU32 => plain!(|a: u32, b: u32, c: bool| {
            let sum = u64::from(a) + u64::from(b) + u64::from(c);
            (sum.min(u32::MAX.into()) as u32, sum >> 32 != 0)
        }),
        VSubCoCiU32 => plain!(|a: u32, b: u32, c: bool| {
            let difference = i64::from(a) - i64::from(b) - i64::from(c);
            (difference.max(0) as u32, difference < 0)
        }),
        VAddNcI32 => plain!(|a: i32, b: i32| a.saturating_add(b)),
        VSubNcI32 => plain!(|a: i32, b: i32| a.saturating_sub(b)),
        VMulU32U24 => plain!(|a: u32, b: u32| low24(a).saturating_mul(low24(b))),
        VMulI32I24 => plain!(|a: i32, b: i32| signed24(a).saturating_mul(signed24(b))),
        VMadU32U24 | VMadU32U16 => plain!(|a: u32, b: u32, c: u32| low24(a).saturating_mul(low24(b)).saturating_add(c)),
        VMadI32I24 | VMadI32I16 => plain!(|a: i32, b: i32, c: i32| {
            (i64::from(signed24(a)) * i64::from(signed24(b)) + i64::from(c)).clamp(i32::MIN.into(), i32::MAX.into())
                as i32
        }),
        VMadU64U32 => plain!(|a: u32, b: u32, c: u64| {
            let product = u64::from(a) * u64::from(b);
            (product.saturating_add(c), product > !c)
        }),
        VDot4I32Iu8 => plain!(cx, |a: u32, b: u32, c: i32| dot::<8>(a, b, cx.option).saturating_add(c)),
        VDot8I32Iu4 => plain!(cx, |a: u32, b: u32, c: i32| dot::<4>(a, b, cx.option).saturating_add(c)),
        VDot4U32U8 => plain!(|a: u32, b: u32, c: u32| (dot::<8>(a, b, 0) as u32).saturating_add(c)),
        VDot8U32U4 => plain!(|a: u32, b: u32, c: u32| (dot::<4>(a, b, 0) as u32).saturating_add(c)),
        VSadU8 => plain!(|a: u32, b: u32, c: u32| differences(a, b, false).saturating_add(c)),
        VMsadU8 => plain!(|a: u32, b: u32, c: u32| differences(a, b, true).saturating_add(c)),
        VSadU32 => plain!(|a: u32, b: u32, c: u32| a.abs_diff(b).saturating_add(c)),
        _ => return None,
    };
    Some(kernel)
}

fn arithmetic(op: Opcode) -> Option<Kernel> {
    Some(match op {
        VAddNcU32 | VAddNcI32 | VAddNcU16 | VAddNcI16 => fast!(|a: u32, b: u32| a.wrapping_add(b)),
        VSubNcU32 | VSubNcI32 | VSubNcU16 | VSubNcI16 => fast!(|a: u32, b: u32| a.wrapping_sub(b)),
        VAddCoU32 => fast!(|a: u32, b: u32| (a.wrapping_add(b), a > !b)),
        VSubCoU32 => fast!(|a: u32, b: u32| (a.wrapping_sub(b), a < b)),
        VAddCoCiU32 => {
            fast!(|a: u32, b: u32, c: bool| (a.wrapping_add(b).wrapping_add(c.into()), (a > !b) | c & (a == !b)))
        }
        VSubCoCiU32 => {
            fast!(|a: u32, b: u32, c: bool| (a.wrapping_sub(b).wrapping_sub(c.into()), (a < b) | c & (a == b)))
        }
        VAdd3U32 => fast!(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        VXadU32 => fast!(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        VLshlAddU32 => fast!(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        VAddLshlU32 => fast!(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),

        VMulLoU32 | VMulLoU16 => fast!(|a: u32, b: u32| a.wrapping_mul(b)),
        VMulHiU32 => fast!(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        VMulHiI32 => plain!(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        VMulU32U24 => fast!(|a: u32, b: u32| low24(a).wrapping_mul(low24(b))),
        VMulI32I24 => fast!(|a: i32, b: i32| signed24(a).wrapping_mul(signed24(b))),
        VMulHiU32U24 => plain!(|a: u32, b: u32| ((u64::from(low24(a)) * u64::from(low24(b))) >> 32) as u32),
        VMulHiI32I24 => plain!(|a: i32, b: i32| ((i64::from(signed24(a)) * i64::from(signed24(b))) >> 32) as i32),
        VMadU32U24 | VMadU32U16 | VMadU16 => {
            fast!(|a: u32, b: u32, c: u32| low24(a).wrapping_mul(low24(b)).wrapping_add(c))
        }
        VMadI32I24 | VMadI32I16 | VMadI16 => {
            fast!(|a: i32, b: i32, c: i32| signed24(a).wrapping_mul(signed24(b)).wrapping_add(c))
        }
        VMadU64U32 => fast!(|a: u32, b: u32, c: u64| {
            let product = u64::from(a) * u64::from(b);
            (product.wrapping_add(c), product > !c)
        }),
        VMadI64I32 => plain!(|a: i32, b: i32, c: i64| {
            let sum = i128::from(i64::from(a) * i64::from(b)) + i128::from(c);
            (sum as i64, sum < 0)
        }),

        VMinI32 | VMinI16 => fast!(|a: i32, b: i32| a.min(b)),
        VMaxI32 | VMaxI16 => fast!(|a: i32, b: i32| a.max(b)),
        VMinU32 | VMinU16 => fast!(|a: u32, b: u32| a.min(b)),
        VMaxU32 | VMaxU16 => fast!(|a: u32, b: u32| a.max(b)),
        VMed3I32 | VMed3I16 | VMed3U16 => plain!(|a: i32, b: i32, c: i32| a.min(b).max(a.max(b).min(c))),
        VMed3U32 => plain!(|a: u32, b: u32, c: u32| a.min(b).max(a.max(b).min(c))),

        // The option says which sources are signed.
        VDot4I32Iu8 | VDot4U32U8 => fast!(cx, |a: u32, b: u32, c: i32| dot::<8>(a, b, cx.option).wrapping_add(c)),
        VDot8I32Iu4 | VDot8U32U4 => plain!(cx, |a: u32, b: u32, c: i32| dot::<4>(a, b, cx.option).wrapping_add(c)),
        VSadU8 => plain!(|a: u32, b: u32, c: u32| differences(a, b, false).wrapping_add(c)),
        VSadHiU8 => plain!(|a: u32, b: u32, c: u32| (differences(a, b, false) << 16).wrapping_add(c)),
        VMsadU8 => plain!(|a: u32, b: u32, c: u32| differences(a, b, true).wrapping_add(c)),
        VSadU16 => plain!(|a: u32, b: u32, c: u32| {
            ((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)).wrapping_add(c)
        }),
        VSadU32 => plain!(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        VQsadPkU16U8 => plain!(|a: u64, b: u32, c: u64| sliding_differences(a, b, c, false)),
        VMqsadPkU16U8 => plain!(|a: u64, b: u32, c: u64| sliding_differences(a, b, c, true)),
        VLerpU8 => plain!(|a: u32, b: u32, c: u32| {
            (0..4)
                .map(|index| (byte(a, index) + byte(b, index) + byte(c, index) % 2) / 2 * (1 << (8 * index)))
                .sum::<u32>()
        }),

        VCvtPkU16U32 => plain!(|a: u32, b: u32| a.min(0xffff) | b.min(0xffff) << 16),
        VCvtPkI16I32 => plain!(|a: i32, b: i32| a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16),
        VSatPkU8I16 => plain!(|a: i32| (a << 16 >> 16).clamp(0, 255) | (a >> 16).clamp(0, 255) << 8),
        _ => return None,
    })
}

fn bitwise(op: Opcode) -> Option<Kernel> {
    Some(match op {
        VMovB32 | VMovB16 | VCvtI32I16 | VCvtU32U16 | VPermlane16B32 | VPermlanex16B32 => copy(),
        VCndmaskB32 | VCndmaskB16 => fast!(|a: u32, b: u32, c: bool| if c { b } else { a }),
        VNotB32 | VNotB16 => fast!(|a: u32| !a),
        VAndB32 | VAndB16 => fast!(|a: u32, b: u32| a & b),
        VOrB32 | VOrB16 => fast!(|a: u32, b: u32| a | b),
        VXorB32 | VXorB16 => fast!(|a: u32, b: u32| a ^ b),
        VXnorB32 => plain!(|a: u32, b: u32| !(a ^ b)),
        VOr3B32 => fast!(|a: u32, b: u32, c: u32| a | b | c),
        VXor3B32 => fast!(|a: u32, b: u32, c: u32| a ^ b ^ c),
        VAndOrB32 => fast!(|a: u32, b: u32, c: u32| a & b | c),
        VLshlOrB32 => fast!(|a: u32, b: u32, c: u32| a.wrapping_shl(b) | c),
        VBfiB32 => fast!(|a: u32, b: u32, c: u32| a & b | !a & c),

        VLshlrevB32 => fast!(|a: u32, b: u32| b.wrapping_shl(a)),
        VLshrrevB32 => fast!(|a: u32, b: u32| b.wrapping_shr(a)),
        VAshrrevI32 => fast!(|a: u32, b: i32| b.wrapping_shr(a)),
        VLshlrevB16 => fast!(|a: u32, b: u32| b << (a % 16)),
        VLshrrevB16 | VAshrrevI16 => fast!(|a: u32, b: i32| b >> (a % 16)),
        VLshlrevB64 => fast!(|a: u32, b: u64| b.wrapping_shl(a)),
        VLshrrevB64 => fast!(|a: u32, b: u64| b.wrapping_shr(a)),
        VAshrrevI64 => plain!(|a: u32, b: i64| b.wrapping_shr(a)),
        VAlignbitB32 => fast!(|a: u32, b: u32, c: u32| (joined(a, b) >> (c % 32)) as u32),
        VAlignbyteB32 => fast!(|a: u32, b: u32, c: u32| (joined(a, b) >> (c % 4 * 8)) as u32),
        VBfeU32 => fast!(|a: u32, b: u32, c: u32| a.wrapping_shr(b) & !u32::MAX.wrapping_shl(c)),
        VBfeI32 => fast!(|a: i32, b: u32, c: u32| {
            let unused = c.wrapping_neg();
            if c.is_multiple_of(32) { 0 } else { a.wrapping_shr(b).wrapping_shl(unused).wrapping_shr(unused) }
        }),
        VBfmB32 => plain!(|a: u32, b: u32| (!u32::MAX.wrapping_shl(a)).wrapping_shl(b)),
        VPermB32 => fast!(|a: u32, b: u32, c: u32| {
            permuted(a, b, byte(c, 0))
                | permuted(a, b, byte(c, 1)) << 8
                | permuted(a, b, byte(c, 2)) << 16
                | permuted(a, b, c >> 24) << 24
        }),

        VBfrevB32 => plain!(|a: u32| a.reverse_bits()),
        VClzI32U32 => plain!(|a: u32| if a == 0 { u32::MAX } else { a.leading_zeros() }),
        VCtzI32B32 => plain!(|a: u32| if a == 0 { u32::MAX } else { a.trailing_zeros() }),
        VClsI32 => plain!(|a: i32| if a == a >> 31 { u32::MAX } else { (a ^ a >> 31).leading_zeros() }),
        VBcntU32B32 => fast!(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        VMbcntLoU32B32 => fast!(cx, |a: u32, b: u32| (a & lanes_below(cx.lane) as u32).count_ones().wrapping_add(b)),
        VMbcntHiU32B32 => {
            fast!(cx, |a: u32, b: u32| (a & (lanes_below(cx.lane) >> 32) as u32).count_ones().wrapping_add(b))
        }
        _ => return None,
    })
}

/// The kernel that compares values of a type. The step's option is the [`Condition`].
pub fn comparison(ty: Type) -> Kernel {
    #[inline(always)]
    fn holds<T: PartialOrd>(condition: u32, a: T, b: T) -> bool {
        let wants = |outcome: Condition| condition & u32::from(outcome.bits()) != 0;
        let (less, equal, greater) = (a < b, a == b, a > b);
        less & wants(Condition::LESS)
            | equal & wants(Condition::EQUAL)
            | greater & wants(Condition::GREATER)
            | !(less | equal | greater) & wants(Condition::UNORDERED)
    }
    match ty {
        Type::F16 | Type::F32 => fast!(cx, |a: f32, b: f32| holds(cx.option, a, b)),
        Type::F64 => plain!(cx, |a: f64, b: f64| holds(cx.option, a, b)),
        Type::I16 | Type::I32 => fast!(cx, |a: i32, b: i32| holds(cx.option, a, b)),
        Type::I64 => plain!(cx, |a: i64, b: i64| holds(cx.option, a, b)),
        Type::U64 => fast!(cx, |a: u64, b: u64| holds(cx.option, a, b)),
        _ => fast!(cx, |a: u32, b: u32| holds(cx.option, a, b)),
    }
}

/// One dword of `v_mqsad_u32_u8`: the step's option says which.
pub fn sliding_masked_differences() -> Kernel {
    plain!(cx, |a: u64, b: u32, c: u32| differences((a >> (8 * cx.option)) as u32, b, true).wrapping_add(c))
}

#[inline(always)]
fn low24(value: u32) -> u32 {
    value & 0xff_ffff
}

#[inline(always)]
fn signed24(value: i32) -> i32 {
    value << 8 >> 8
}

#[inline(always)]
fn byte(value: u32, index: u32) -> u32 {
    value >> (8 * index) & 0xff
}

#[inline(always)]
fn joined(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
fn lanes_below(lane: u32) -> u64 {
    !u64::MAX.wrapping_shl(lane)
}

/// The dot product of `BITS`-wide elements. Bits 0 and 1 of `signed` say how to read `a` and `b`.
#[inline(always)]
pub fn dot<const BITS: u32>(a: u32, b: u32, signed: u32) -> i32 {
    let element = |value: u32, index: u32, signed: u32| {
        let sign = (signed & 1) << (BITS - 1);
        ((value >> (BITS * index) & ((1 << BITS) - 1)) ^ sign) as i32 - sign as i32
    };
    let mut sum = 0;
    for index in 0..32 / BITS {
        sum += element(a, index, signed) * element(b, index, signed >> 1);
    }
    sum
}

/// The sum of the bytes' absolute differences. If `masked`, zero bytes of `b` are left out.
fn differences(a: u32, b: u32, masked: bool) -> u32 {
    (0..4).filter(|&index| !masked || byte(b, index) != 0).map(|index| byte(a, index).abs_diff(byte(b, index))).sum()
}

fn sliding_differences(a: u64, b: u32, sums: u64, masked: bool) -> u64 {
    let sum = |index: u32| {
        ((sums >> (16 * index)) as u16).wrapping_add(differences((a >> (8 * index)) as u32, b, masked) as u16)
    };
    (0..4).map(|index| u64::from(sum(index)) << (16 * index)).sum()
}

/// One byte of `v_perm_b32`.
#[inline(always)]
fn permuted(high: u32, low: u32, select: u32) -> u32 {
    let plain = byte(if select & 4 != 0 { high } else { low }, select % 4);
    let sign = ((if select & 2 != 0 { high } else { low }) >> (select % 2 * 16 + 15) & 1) * 0xff;
    let beyond = if select < 12 { sign } else { u32::from(select > 12) * 0xff };
    if select < 8 { plain } else { beyond }
}
