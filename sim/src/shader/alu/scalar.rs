//! Kernels for the scalar ALU. As for vector kernels, a function's types say how its operands are read and written.
//!
//! The sources are the instruction's own, with the immediate of SOPK among them; then the destination, if the opcode
//! reads it; and SCC is always the third. A `bool` result goes to SCC.

use ochre_hw::isa::Opcode::{self, *};

use super::{Kernel, Step};
use crate::shader::wave::{Wave, slot, whole_quads};

trait Value: Copy + Default + PartialEq {
    fn read(wave: &Wave, slot: u8) -> Self;
    fn write(self, wave: &mut Wave, slot: u8);
}

macro_rules! values {
    ($($type:ty, $read:ident, $write:ident;)*) => {$(
        impl Value for $type {
            #[inline(always)]
            fn read(wave: &Wave, slot: u8) -> Self {
                wave.$read(slot) as Self
            }

            #[inline(always)]
            fn write(self, wave: &mut Wave, slot: u8) {
                wave.$write(slot, self as _);
            }
        }
    )*};
}

values! {
    u32, sgpr, set_sgpr;
    i32, sgpr, set_sgpr;
    u64, pair, set_pair;
    i64, pair, set_pair;
}

impl Value for bool {
    #[inline(always)]
    fn read(wave: &Wave, _: u8) -> bool {
        wave.sgpr(slot::SCC) != 0
    }

    #[inline(always)]
    fn write(self, wave: &mut Wave, _: u8) {
        wave.set_sgpr(slot::SCC, self.into());
    }
}

impl<T: Value> Value for (T, bool) {
    #[inline(always)]
    fn read(wave: &Wave, slot: u8) -> Self {
        (T::read(wave, slot), bool::read(wave, slot))
    }

    #[inline(always)]
    fn write(self, wave: &mut Wave, slot: u8) {
        self.0.write(wave, slot);
        self.1.write(wave, slot);
    }
}

/// A result, and SCC set if it is not zero.
#[inline(always)]
fn tested<T: Value>(value: T) -> (T, bool) {
    (value, value != T::default())
}

macro_rules! scalar {
    (|$($name:ident: $type:ty),*| $body:expr) => {
        |wave: &mut Wave, step: &Step| {
            wave.set_pair(slot::CONSTANT, step.constant);
            let mut sources = step.src.into_iter();
            $(let $name = <$type>::read(wave, sources.next().unwrap_or_default() as u8);)*
            Value::write($body, wave, step.dst as u8);
        }
    };
}

pub fn copy(wide: bool) -> Kernel {
    if wide { scalar!(|a: u64| a) } else { scalar!(|a: u32| a) }
}

/// Picks the 32- or 64-bit form of an operation that is written alike for both.
macro_rules! either_width {
    ($op:ident, $T:ident, $($function:tt)*) => {
        if $op.info().dst.is_64_bit() || $op.info().src[0].is_64_bit() {
            type $T = u64;
            scalar!($($function)*)
        } else {
            type $T = u32;
            scalar!($($function)*)
        }
    };
}

/// Sets EXEC to a function of the source and EXEC. The destination gets the old EXEC, or for `wrexec` the new.
macro_rules! exec_logic {
    ($op:ident, |$a:ident, $exec:ident| $body:expr) => {{
        fn run<T>(wave: &mut Wave, step: &Step)
        where
            T: Value + std::ops::Not<Output = T> + std::ops::BitAnd<Output = T>,
            T: std::ops::BitOr<Output = T> + std::ops::BitXor<Output = T>,
        {
            wave.set_pair(slot::CONSTANT, step.constant);
            let ($a, $exec) = (T::read(wave, step.src[0] as u8), T::read(wave, slot::EXEC));
            let result = $body;
            tested(result).write(wave, slot::EXEC);
            (if step.option == WRITES_NEW_EXEC { result } else { $exec }).write(wave, step.dst as u8);
        }
        if $op.info().dst.is_64_bit() { run::<u64> } else { run::<u32> }
    }};
}

const WRITES_NEW_EXEC: u32 = 1;

/// The step's option for an opcode.
pub fn option(op: Opcode) -> u32 {
    match op {
        SAndNot0WrexecB32 | SAndNot0WrexecB64 | SAndNot1WrexecB32 | SAndNot1WrexecB64 => WRITES_NEW_EXEC,
        _ => 0,
    }
}

/// The kernel for an opcode that only computes.
pub fn kernel(op: Opcode) -> Option<Kernel> {
    arithmetic(op).or_else(|| bitwise(op)).or_else(|| comparison(op))
}

fn arithmetic(op: Opcode) -> Option<Kernel> {
    Some(match op {
        SAddU32 => scalar!(|a: u32, b: u32| a.overflowing_add(b)),
        SSubU32 => scalar!(|a: u32, b: u32| a.overflowing_sub(b)),
        SAddI32 | SAddkI32 => scalar!(|a: i32, b: i32| a.overflowing_add(b)),
        SSubI32 => scalar!(|a: i32, b: i32| a.overflowing_sub(b)),
        SAddcU32 => scalar!(|a: u32, b: u32, c: bool| a.carrying_add(b, c)),
        SSubbU32 => scalar!(|a: u32, b: u32, c: bool| a.borrowing_sub(b, c)),
        SLshl1AddU32 => scalar!(|a: u32, b: u32| shift_add(a, 1, b)),
        SLshl2AddU32 => scalar!(|a: u32, b: u32| shift_add(a, 2, b)),
        SLshl3AddU32 => scalar!(|a: u32, b: u32| shift_add(a, 3, b)),
        SLshl4AddU32 => scalar!(|a: u32, b: u32| shift_add(a, 4, b)),
        SAbsI32 => scalar!(|a: i32| tested(a.wrapping_abs())),
        SAbsdiffI32 => scalar!(|a: i32, b: i32| tested(a.wrapping_sub(b).wrapping_abs())),
        SMinI32 => scalar!(|a: i32, b: i32| (a.min(b), a < b)),
        SMinU32 => scalar!(|a: u32, b: u32| (a.min(b), a < b)),
        SMaxI32 => scalar!(|a: i32, b: i32| (a.max(b), a > b)),
        SMaxU32 => scalar!(|a: u32, b: u32| (a.max(b), a > b)),
        SMulI32 | SMulkI32 => scalar!(|a: u32, b: u32| a.wrapping_mul(b)),
        SMulHiU32 => scalar!(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        SMulHiI32 => scalar!(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        SSextI32I8 => scalar!(|a: i32| i32::from(a as i8)),
        SSextI32I16 => scalar!(|a: i32| i32::from(a as i16)),
        _ => return None,
    })
}

fn bitwise(op: Opcode) -> Option<Kernel> {
    Some(match op {
        SMovB32 | SMovkI32 | SMovB64 => copy(op == SMovB64),
        SCselectB32 | SCselectB64 | SCmovB32 | SCmovB64 | SCmovkI32 => {
            either_width!(op, T, |a: T, b: T, c: bool| if c { a } else { b })
        }
        SNotB32 | SNotB64 => either_width!(op, T, |a: T| tested(!a)),
        SAndB32 | SAndB64 => either_width!(op, T, |a: T, b: T| tested(a & b)),
        SOrB32 | SOrB64 => either_width!(op, T, |a: T, b: T| tested(a | b)),
        SXorB32 | SXorB64 => either_width!(op, T, |a: T, b: T| tested(a ^ b)),
        SNandB32 | SNandB64 => either_width!(op, T, |a: T, b: T| tested(!(a & b))),
        SNorB32 | SNorB64 => either_width!(op, T, |a: T, b: T| tested(!(a | b))),
        SXnorB32 | SXnorB64 => either_width!(op, T, |a: T, b: T| tested(!(a ^ b))),
        SAndNot1B32 | SAndNot1B64 => either_width!(op, T, |a: T, b: T| tested(a & !b)),
        SOrNot1B32 | SOrNot1B64 => either_width!(op, T, |a: T, b: T| tested(a | !b)),

        SAndSaveexecB32 | SAndSaveexecB64 => exec_logic!(op, |a, exec| a & exec),
        SOrSaveexecB32 | SOrSaveexecB64 => exec_logic!(op, |a, exec| a | exec),
        SXorSaveexecB32 | SXorSaveexecB64 => exec_logic!(op, |a, exec| a ^ exec),
        SNandSaveexecB32 | SNandSaveexecB64 => exec_logic!(op, |a, exec| !(a & exec)),
        SNorSaveexecB32 | SNorSaveexecB64 => exec_logic!(op, |a, exec| !(a | exec)),
        SXnorSaveexecB32 | SXnorSaveexecB64 => exec_logic!(op, |a, exec| !(a ^ exec)),
        SOrNot0SaveexecB32 | SOrNot0SaveexecB64 => exec_logic!(op, |a, exec| !a | exec),
        SOrNot1SaveexecB32 | SOrNot1SaveexecB64 => exec_logic!(op, |a, exec| a | !exec),
        SAndNot0SaveexecB32 | SAndNot0SaveexecB64 | SAndNot0WrexecB32 | SAndNot0WrexecB64 => {
            exec_logic!(op, |a, exec| !a & exec)
        }
        SAndNot1SaveexecB32 | SAndNot1SaveexecB64 | SAndNot1WrexecB32 | SAndNot1WrexecB64 => {
            exec_logic!(op, |a, exec| a & !exec)
        }

        SLshlB32 | SLshlB64 => either_width!(op, T, |a: T, b: u32| tested(a.wrapping_shl(b))),
        SLshrB32 | SLshrB64 => either_width!(op, T, |a: T, b: u32| tested(a.wrapping_shr(b))),
        SAshrI32 => scalar!(|a: i32, b: u32| tested(a.wrapping_shr(b))),
        SAshrI64 => scalar!(|a: i64, b: u32| tested(a.wrapping_shr(b))),
        SBfeU32 | SBfeU64 => {
            either_width!(op, T, |a: T, b: u32| tested(a.wrapping_shr(b) & !T::MAX.unbounded_shl(b >> 16 & 127)))
        }
        SBfeI32 => scalar!(|a: i32, b: u32| tested(sign_extended(a.wrapping_shr(b).into(), b >> 16 & 127) as i32)),
        SBfeI64 => scalar!(|a: i64, b: u32| tested(sign_extended(a.wrapping_shr(b), b >> 16 & 127))),
        SBfmB32 | SBfmB64 => either_width!(op, T, |a: u32, b: u32| (!T::MAX.wrapping_shl(a)).wrapping_shl(b)),
        SBitset0B32 | SBitset0B64 => either_width!(op, T, |a: u32, old: T| old & !T::wrapping_shl(1, a)),
        SBitset1B32 | SBitset1B64 => either_width!(op, T, |a: u32, old: T| old | T::wrapping_shl(1, a)),

        SBrevB32 | SBrevB64 => either_width!(op, T, |a: T| a.reverse_bits()),
        SBcnt0I32B32 | SBcnt0I32B64 => either_width!(op, T, |a: T| tested(a.count_zeros())),
        SBcnt1I32B32 | SBcnt1I32B64 => either_width!(op, T, |a: T| tested(a.count_ones())),
        SCtzI32B32 | SCtzI32B64 => either_width!(op, T, |a: T| if a == 0 { u32::MAX } else { a.trailing_zeros() }),
        SClzI32U32 | SClzI32U64 => either_width!(op, T, |a: T| if a == 0 { u32::MAX } else { a.leading_zeros() }),
        SClsI32 | SClsI32I64 => {
            either_width!(op, T, |a: T| if a == 0 || !a == 0 {
                u32::MAX
            } else {
                a.leading_zeros().max(a.leading_ones())
            })
        }
        SWqmB32 => scalar!(|a: u32| tested(whole_quads(a.into()) as u32)),
        SWqmB64 => scalar!(|a: u64| tested(whole_quads(a))),
        SQuadmaskB32 | SQuadmaskB64 => either_width!(op, T, |a: T| {
            tested((0..T::BITS / 4).map(|quad| T::from(a >> (4 * quad) & 15 != 0) << quad).sum::<T>())
        }),
        SBitreplicateB64B32 => {
            scalar!(|a: u32| (0..32).map(|bit| u64::from(a >> bit & 1) * (3 << (2 * bit))).sum::<u64>())
        }
        SPackLlB32B16 => scalar!(|a: u32, b: u32| a & 0xffff | b << 16),
        SPackLhB32B16 => scalar!(|a: u32, b: u32| a & 0xffff | b & 0xffff_0000),
        SPackHlB32B16 => scalar!(|a: u32, b: u32| a >> 16 | b << 16),
        SPackHhB32B16 => scalar!(|a: u32, b: u32| a >> 16 | b & 0xffff_0000),
        _ => return None,
    })
}

fn comparison(op: Opcode) -> Option<Kernel> {
    Some(match op {
        SCmpEqI32 | SCmpEqU32 | SCmpkEqI32 | SCmpkEqU32 | SCmpEqU64 => either_width!(op, T, |a: T, b: T| a == b),
        SCmpLgI32 | SCmpLgU32 | SCmpkLgI32 | SCmpkLgU32 | SCmpLgU64 => either_width!(op, T, |a: T, b: T| a != b),
        SCmpGtI32 | SCmpkGtI32 => scalar!(|a: i32, b: i32| a > b),
        SCmpGeI32 | SCmpkGeI32 => scalar!(|a: i32, b: i32| a >= b),
        SCmpLtI32 | SCmpkLtI32 => scalar!(|a: i32, b: i32| a < b),
        SCmpLeI32 | SCmpkLeI32 => scalar!(|a: i32, b: i32| a <= b),
        SCmpGtU32 | SCmpkGtU32 => scalar!(|a: u32, b: u32| a > b),
        SCmpGeU32 | SCmpkGeU32 => scalar!(|a: u32, b: u32| a >= b),
        SCmpLtU32 | SCmpkLtU32 => scalar!(|a: u32, b: u32| a < b),
        SCmpLeU32 | SCmpkLeU32 => scalar!(|a: u32, b: u32| a <= b),
        SBitcmp0B32 | SBitcmp0B64 => either_width!(op, T, |a: T, b: u32| a.wrapping_shr(b) & 1 == 0),
        SBitcmp1B32 | SBitcmp1B64 => either_width!(op, T, |a: T, b: u32| a.wrapping_shr(b) & 1 == 1),
        _ => return None,
    })
}

fn shift_add(a: u32, shift: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

fn sign_extended(value: i64, bits: u32) -> i64 {
    let unused = 64u32.saturating_sub(bits);
    value.unbounded_shl(unused).unbounded_shr(unused)
}
