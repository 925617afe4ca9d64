//! The registers of one wave.
//!
//! Vector registers are rows of 32 lanes. A wave64 has two halves, and so two adjacent rows per register. Both register
//! files also hold slots that no instruction can name, for use within one instruction.

use std::hint::black_box;
use std::ops::Range;

use ochre_hw::WaveSize;
use ochre_hw::isa::{Operand, Sgpr, Special, Type, Vgpr};

pub const ROW_LANES: usize = 32;

/// One register of 32 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Row(pub [u32; ROW_LANES]);

impl Row {
    pub const ZERO: Row = Row([0; ROW_LANES]);

    /// Unlike `array::from_fn`, this is sure to inline into a caller with more target features.
    #[inline(always)]
    pub fn from_fn(mut lane: impl FnMut(usize) -> u32) -> Row {
        let mut row = Row::ZERO;
        for index in 0..ROW_LANES {
            row.0[index] = lane(index);
        }
        row
    }

    /// All ones in the lanes of `mask`. Testing bits lane by lane would keep the callers' loops from vectorising.
    #[inline(always)]
    pub fn of_mask(mask: u32) -> Row {
        static EIGHT_LANES: [[u32; 8]; 256] = {
            let mut table = [[0; 8]; 256];
            let mut index = 0;
            while index < 256 * 8 {
                table[index / 8][index % 8] = ((index as u32 / 8) >> (index % 8) & 1).wrapping_neg();
                index += 1;
            }
            table
        };
        let [a, b, c, d] = mask.to_le_bytes();
        let eight = |byte: u8| EIGHT_LANES[usize::from(byte)];
        Row(bytemuck::cast([eight(a), eight(b), eight(c), eight(d)]))
    }

    #[inline(always)]
    pub fn plus(&self, addend: u32) -> Row {
        Row::from_fn(|lane| self.0[lane].wrapping_add(addend))
    }

    /// The same row, but the compiler forgets what it knew of single lanes. Given that, it takes vectors apart.
    #[inline(always)]
    pub fn opaque(&self) -> &Row {
        black_box(self)
    }

    /// The value in the lowest lane of `mask`.
    #[inline(always)]
    pub fn first_of(&self, mask: u32) -> u32 {
        self.opaque().0[mask.trailing_zeros() as usize % ROW_LANES]
    }

    /// The mask of the lanes whose values pass.
    #[inline(always)]
    pub fn lanes_where(&self, test: impl Fn(u32) -> bool) -> u32 {
        let row = self.opaque();
        mask_where(|lane| test(row.0[lane]))
    }

    /// What `bytes` bytes at each of these offsets cover. Lanes that follow on from each other make one range.
    #[inline]
    pub fn runs(&self, lanes: u32, bytes: usize) -> impl Iterator<Item = Range<usize>> {
        let mut starts = lanes_of(lanes).map(|lane| self.0[lane] as usize).peekable();
        std::iter::from_fn(move || {
            let start = starts.next()?;
            let mut end = start + bytes;
            while let Some(next) = starts.next_if(|next| (start..=end).contains(next)) {
                end = end.max(next + bytes);
            }
            Some(start..end)
        })
    }

    /// Takes the lanes of `mask` from `other`.
    #[inline(always)]
    pub fn blend(&mut self, other: &Row, mask: u32) {
        if mask == u32::MAX {
            *self = *other;
        } else {
            let taken = Row::of_mask(mask);
            *self = Row::from_fn(|lane| self.0[lane] ^ (self.0[lane] ^ other.0[lane]) & taken.0[lane]);
        }
    }
}

pub type Lanes<T> = [T; ROW_LANES];

/// As [`Row::from_fn`], for values that are not dwords.
#[inline(always)]
pub fn each<T: Copy + Default>(mut lane: impl FnMut(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); ROW_LANES];
    for (index, value) in values.iter_mut().enumerate() {
        *value = lane(index);
    }
    values
}

#[inline(always)]
pub fn has_lane(mask: u32, lane: usize) -> bool {
    mask >> lane & 1 != 0
}

#[inline(always)]
pub fn mask_where(mut test: impl FnMut(usize) -> bool) -> u32 {
    let mut bytes = [0u8; ROW_LANES];
    for (lane, byte) in bytes.iter_mut().enumerate() {
        *byte = u8::from(test(lane)).wrapping_neg();
    }
    sign_bits(bytes)
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn sign_bits(bytes: [u8; ROW_LANES]) -> u32 {
    use std::arch::x86_64::{__m128i, _mm_movemask_epi8};
    let [low, high]: [__m128i; 2] = bytemuck::cast(bytes);
    // SAFETY: every x86-64 processor has SSE2.
    unsafe { (_mm_movemask_epi8(low) | _mm_movemask_epi8(high) << 16) as u32 }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn sign_bits(bytes: [u8; ROW_LANES]) -> u32 {
    bytes.iter().rev().fold(0, |mask, &byte| mask << 1 | u32::from(byte >> 7))
}

/// The lanes of a mask, in ascending order.
#[inline(always)]
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % ROW_LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Sets all four bits of each quad that has any.
pub fn whole_quads(mask: u64) -> u64 {
    ((mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111) * 15
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
}

/// How arithmetic of one width treats inexact and tiny values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precision {
    pub rounding: Rounding,
    pub flush_inputs: bool,
    pub flush_results: bool,
}

/// The MODE register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FloatMode(pub u32);

impl FloatMode {
    /// The bits that the simulator models: all but those for traps and profiling.
    pub(super) const MODELLED: u32 = 0x3ff | 1 << 23;

    /// From the fields of a stage's `PGM_RSRC1`.
    pub fn new(float_mode: u32, dx10_clamp: bool, ieee: bool, fp16_overflow: bool) -> Self {
        Self(float_mode | u32::from(dx10_clamp) << 8 | u32::from(ieee) << 9 | u32::from(fp16_overflow) << 23)
    }

    #[inline(always)]
    pub(super) fn single(self) -> Precision {
        // Indexing a table would keep the callers' loops from vectorising.
        let rounding = match self.0 & 3 {
            0 => Rounding::NearestEven,
            1 => Rounding::Up,
            2 => Rounding::Down,
            _ => Rounding::TowardZero,
        };
        Precision { rounding, flush_inputs: self.0 & 0x10 == 0, flush_results: self.0 & 0x20 == 0 }
    }

    /// Halves and doubles share their fields.
    #[inline(always)]
    pub(super) fn half_and_double(self) -> Precision {
        Self(self.0 >> 2).single()
    }

    #[inline(always)]
    pub(super) fn clamps_nan(self) -> bool {
        self.0 & 1 << 8 != 0
    }

    #[inline(always)]
    pub(super) fn ieee(self) -> bool {
        self.0 & 1 << 9 != 0
    }

    #[inline(always)]
    pub(super) fn saturates_halves(self) -> bool {
        self.0 & 1 << 23 != 0
    }
}

/// Places in the scalar file. Those beyond the operand codes are pairs, and are out of reach of the widest load.
pub mod slot {
    pub const VCC: u8 = 106;
    pub const M0: u8 = 125;
    pub const EXEC: u8 = 126;
    pub const SCC: u8 = 160;
    pub const ZERO: u8 = 162;
    /// The immediate of the step that is running.
    pub const CONSTANT: u8 = 164;
    pub const TEMPORARY: u8 = 166;
    pub const SAVED_EXEC: u8 = 168;
    /// Takes writes to NULL, of any width.
    pub const DISCARD: u8 = 170;
}

/// Where flat addresses reach LDS and scratch, as the kernel sets them up. Each aperture spans 4 GiB.
pub const SHARED_APERTURE: u64 = 0x2000 << 48;
pub const PRIVATE_APERTURE: u64 = 0x1000 << 48;

/// Where a scalar operand's value is.
#[derive(Clone, Copy)]
pub enum Scalar {
    Slot(u8),
    Constant(u64),
}

impl Scalar {
    /// A missing operand, or a VGPR where none can be, reads as zero.
    #[inline]
    pub fn of(operand: Operand, ty: Type) -> Scalar {
        let aperture = |address: u64| Scalar::Constant(if ty.is_64_bit() { address } else { address & 0xffff_ffff });
        match operand {
            Operand::None | Operand::Vgpr(_) | Operand::Sgpr(Sgpr::NULL) => Scalar::Slot(slot::ZERO),
            Operand::Sgpr(Sgpr(code)) => Scalar::Slot(code),
            Operand::Inline(inline) => Scalar::Constant(inline.bits(ty)),
            Operand::Literal(bits) => Scalar::Constant(match ty {
                Type::F64 => u64::from(bits) << 32,
                Type::I64 => bits as i32 as u64,
                _ => bits.into(),
            }),
            Operand::Special(Special::Scc) => Scalar::Slot(slot::SCC),
            Operand::Special(Special::SharedBase) => aperture(SHARED_APERTURE),
            Operand::Special(Special::SharedLimit) => aperture(SHARED_APERTURE | 0xffff_ffff),
            Operand::Special(Special::PrivateBase) => aperture(PRIVATE_APERTURE),
            Operand::Special(Special::PrivateLimit) => aperture(PRIVATE_APERTURE | 0xffff_ffff),
        }
    }

    pub fn destination(operand: Operand) -> u8 {
        match operand {
            Operand::Sgpr(register) if register != Sgpr::NULL => register.0,
            _ => slot::DISCARD,
        }
    }
}

/// Unnamed vector registers, which come first in the file.
pub const TEMPORARIES: usize = 20;
/// With room for the widest operand that starts at v255.
const VECTOR_REGISTERS: usize = TEMPORARIES + 256 + 16;

#[derive(Clone)]
pub struct Wave {
    pub rows: [Row; 2 * VECTOR_REGISTERS],
    pub sgprs: [u32; 257],
    pub halves: usize,
    pub mode: FloatMode,
    pub pc: u64,
    /// The address of the wave's scratch memory.
    pub scratch: u64,
    /// Instructions executed, which also serves as the wave's clock.
    pub instructions: u64,
    /// The lanes of its atomics since the watchdog last looked.
    pub atomic_lanes: u64,
}

impl Wave {
    pub fn new() -> Box<Wave> {
        let (rows, sgprs) = ([Row::ZERO; _], [0; _]);
        Box::new(Wave {
            rows,
            sgprs,
            halves: 1,
            mode: FloatMode(0),
            pc: 0,
            scratch: 0,
            instructions: 0,
            atomic_lanes: 0,
        })
    }

    pub fn size(&self) -> WaveSize {
        if self.halves == 1 { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    /// The index in `rows` of a register's first half.
    #[inline(always)]
    pub fn row_of(register: Vgpr, halves: usize) -> usize {
        (TEMPORARIES + usize::from(register.0)) * halves
    }

    /// One half of the register `dword` after `first`.
    #[inline(always)]
    pub fn vgpr(&self, first: Vgpr, dword: usize, half: usize) -> &Row {
        &self.rows[Self::row_of(first, self.halves) + dword * self.halves + half]
    }

    #[inline(always)]
    pub fn vgpr_mut(&mut self, first: Vgpr, dword: usize, half: usize) -> &mut Row {
        &mut self.rows[Self::row_of(first, self.halves) + dword * self.halves + half]
    }

    #[inline(always)]
    pub fn sgpr(&self, slot: u8) -> u32 {
        self.sgprs[usize::from(slot)]
    }

    #[inline(always)]
    pub fn pair(&self, slot: u8) -> u64 {
        u64::from(self.sgprs[usize::from(slot) + 1]) << 32 | u64::from(self.sgpr(slot))
    }

    #[inline(always)]
    pub fn set_sgpr(&mut self, slot: u8, value: u32) {
        self.sgprs[usize::from(slot)] = value;
    }

    #[inline(always)]
    pub fn set_pair(&mut self, slot: u8, value: u64) {
        self.set_sgpr(slot, value as u32);
        self.sgprs[usize::from(slot) + 1] = (value >> 32) as u32;
    }

    /// The scalar registers from `first` on: a descriptor.
    #[inline(always)]
    pub fn sgprs_from(&self, first: Sgpr) -> &[u32] {
        &self.sgprs[usize::from(first.0)..]
    }

    #[inline]
    pub fn scalar(&self, operand: impl Into<Operand>, ty: Type) -> u64 {
        match Scalar::of(operand.into(), ty) {
            Scalar::Slot(slot) if ty.is_64_bit() => self.pair(slot),
            Scalar::Slot(slot) => self.sgpr(slot).into(),
            Scalar::Constant(value) => value,
        }
    }

    /// A lane mask, of the wave's width.
    #[inline(always)]
    pub fn mask(&self, slot: u8) -> u64 {
        if self.halves == 1 { self.sgpr(slot).into() } else { self.pair(slot) }
    }

    #[inline(always)]
    pub fn exec(&self, half: usize) -> u32 {
        self.sgprs[usize::from(slot::EXEC) + half % 2]
    }

    /// Each half that has active lanes, with their mask.
    #[inline(always)]
    pub fn active_halves(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        let exec = self.mask(slot::EXEC);
        (0..2).map(move |half| (half, (exec >> (32 * half)) as u32)).filter(|&(_, mask)| mask != 0)
    }
}
