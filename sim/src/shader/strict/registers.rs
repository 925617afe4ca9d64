//! Scalar and vector registers in one numbering, and what an instruction does with them.

use std::ops::{BitAnd, BitOrAssign, Range, Sub};

use ochre_hw::isa::{Inst, RegFile, RegUse, Role, Sgpr, WaveSize};
use smallvec::SmallVec;

pub const FIRST_VGPR: usize = 128;
pub const REGISTERS: usize = FIRST_VGPR + 256;

#[inline(always)]
pub fn numbers(file: RegFile, indices: Range<usize>) -> Range<usize> {
    let first = if file == RegFile::Vector { FIRST_VGPR } else { 0 };
    (first + indices.start).min(REGISTERS)..(first + indices.end).min(REGISTERS)
}

#[inline(always)]
pub fn numbers_of(registers: &RegUse) -> Range<usize> {
    numbers(registers.file, registers.indices())
}

pub fn name(number: usize) -> String {
    match Sgpr(number as u8) {
        _ if number >= FIRST_VGPR => format!("v{}", number - FIRST_VGPR),
        Sgpr::VCC => "vcc_lo".into(),
        Sgpr::VCC_HI => "vcc_hi".into(),
        Sgpr::M0 => "m0".into(),
        Sgpr::EXEC => "exec".into(),
        _ => format!("s{number}"),
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegisterSet([u64; REGISTERS / 64]);

impl RegisterSet {
    pub const ALL: Self = Self([u64::MAX; _]);
    pub const SGPRS: Self = Self([u64::MAX, u64::MAX, 0, 0, 0, 0]);

    #[inline(always)]
    pub fn set(&mut self, number: usize, present: bool) {
        let word = &mut self.0[number / 64];
        *word = *word & !(1 << (number % 64)) | u64::from(present) << (number % 64);
    }

    #[inline(always)]
    pub fn contains(&self, number: usize) -> bool {
        self.0.get(number / 64).is_some_and(|word| word >> (number % 64) & 1 != 0)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    /// One bit for each SGPR.
    pub fn sgprs(&self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }

    /// Visits the members in ascending order.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize)) {
        for (index, mut word) in self.0.into_iter().enumerate() {
            while word != 0 {
                visit(64 * index + word.trailing_zeros() as usize % 64);
                word &= word - 1;
            }
        }
    }

    pub fn first(&self) -> Option<usize> {
        self.0.iter().position(|&word| word != 0).map(|index| 64 * index + self.0[index].trailing_zeros() as usize)
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }
}

impl Sub for RegisterSet {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.bitand(Self(other.0.map(|word| !word)))
    }
}

impl BitOrAssign for RegisterSet {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own |= other);
    }
}

/// An instruction with its registers, which are summarised when it is decoded.
pub struct Listed {
    pub inst: Inst,
    pub address: u64,
    pub registers: SmallVec<[RegUse; 6]>,
    /// In any way, and as a lane mask.
    pub(super) reads: RegisterSet,
    pub(super) masks: u128,
    pub(super) writes: RegisterSet,
    /// The index after its last VGPR.
    pub(super) vgpr_end: usize,
}

impl Listed {
    pub fn new(inst: Inst, address: u64, wave: WaveSize) -> Self {
        let (registers, reads, writes) = Default::default();
        let mut listed = Self { inst, address, registers, reads, masks: 0, writes, vgpr_end: 0 };
        inst.registers(wave, |used| {
            listed.registers.push(used);
            let set = if used.role == Role::Write { &mut listed.writes } else { &mut listed.reads };
            numbers_of(&used).for_each(|number| set.set(number, true));
            match (used.file, used.role) {
                (RegFile::Vector, _) => listed.vgpr_end = listed.vgpr_end.max(used.indices().end),
                (_, Role::ReadMask) => listed.masks |= ((1 << used.count) - 1) << (used.first % 128),
                _ => {}
            }
        });
        listed
    }

    pub fn writes_exec(&self) -> bool {
        self.writes.sgprs() >> Sgpr::EXEC.0 != 0
    }

    pub(super) fn vgprs(&self) -> RegisterSet {
        let mut all = self.reads;
        all |= self.writes;
        all - RegisterSet::SGPRS
    }
}
