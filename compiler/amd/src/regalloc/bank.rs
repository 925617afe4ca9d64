//! The occupancy of one register file at one point of the program.

use std::num::NonZeroU64;
use std::ops::{BitAnd, BitOr, Not};

use crate::mir::{File, Reg, Temp};

/// The most in any file.
pub const REGISTERS: usize = 256;

/// A set of registers of one file, by index within the file.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RegSet([u64; 4]);

impl RegSet {
    pub const EMPTY: Self = Self([0; 4]);
    pub const EVEN: Self = Self([0x5555_5555_5555_5555; 4]);
    const EVERY_FOURTH: Self = Self([0x1111_1111_1111_1111; 4]);

    /// The registers `0..count`.
    pub fn below(count: usize) -> Self {
        Self(std::array::from_fn(|word| match count.saturating_sub(word * 64) {
            bits @ 0..64 => (1 << bits) - 1,
            _ => u64::MAX,
        }))
    }

    #[inline]
    pub fn contains(&self, index: usize) -> bool {
        self.0.get(index / 64).is_some_and(|word| word >> (index % 64) & 1 != 0)
    }

    #[inline]
    pub fn contains_run(&self, base: usize, size: usize) -> bool {
        (base..base + size).all(|index| self.contains(index))
    }

    #[inline]
    pub fn insert(&mut self, index: usize) {
        self.0[index / 64 % 4] |= 1 << (index % 64);
    }

    #[inline]
    pub fn remove(&mut self, index: usize) {
        self.0[index / 64 % 4] &= !(1 << (index % 64));
    }

    #[inline]
    pub fn first(self) -> Option<usize> {
        self.0.iter().position(|&word| word != 0).map(|word| word * 64 + self.0[word].trailing_zeros() as usize)
    }

    #[inline]
    pub fn last(self) -> Option<usize> {
        self.0.iter().rposition(|&word| word != 0).map(|word| word * 64 + self.0[word].ilog2() as usize)
    }

    pub fn count(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().zip([0, 64, 128, 192]).flat_map(|(mut word, base)| {
            std::iter::from_fn(move || {
                let lowest = NonZeroU64::new(word)?.trailing_zeros();
                word &= word - 1;
                Some(base + lowest as usize)
            })
        })
    }

    /// The registers at which a tuple of `size` dwords can start and lie wholly within the set.
    #[inline]
    pub fn starts(self, file: File, size: usize) -> Self {
        let mut starts = self;
        for _ in 1..size {
            let words = starts.0;
            starts = self & Self(std::array::from_fn(|i| words[i] >> 1 | words.get(i + 1).map_or(0, |up| up << 63)));
        }
        match file.alignment(size) {
            1 => starts,
            2 => starts & Self::EVEN,
            _ => starts & Self::EVERY_FOURTH,
        }
    }
}

impl BitAnd for RegSet {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

impl BitOr for RegSet {
    type Output = Self;
    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl Not for RegSet {
    type Output = Self;
    #[inline]
    fn not(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}

/// Which temporary each register of a file holds, and which registers the allocator should keep clear of.
pub struct Bank {
    /// Meaningful for occupied registers only.
    pub holder: [Temp; REGISTERS],
    pub occupied: RegSet,
    /// The registers that may be handed out. It grows only when nothing else helps.
    pub usable: RegSet,
    /// Operands of the instruction being allocated, which must stay where they are.
    pub locked: RegSet,
    /// Registers in which some value yet to be defined would save a move.
    pub claimed: RegSet,
    /// Registers read a moment ago, in two generations. Overwriting one would tie the instructions' order.
    pub recent: [RegSet; 2],
    /// Every register that was ever handed out.
    pub touched: RegSet,
}

impl Default for Bank {
    fn default() -> Self {
        Self {
            holder: [Temp(0); REGISTERS],
            occupied: RegSet::EMPTY,
            usable: RegSet::EMPTY,
            locked: RegSet::EMPTY,
            claimed: RegSet::EMPTY,
            recent: [RegSet::EMPTY; 2],
            touched: RegSet::EMPTY,
        }
    }
}

impl Bank {
    #[inline]
    pub fn free(&self) -> RegSet {
        self.usable & !self.occupied
    }

    /// Chooses a place within `among`. Single registers fill the file from the bottom and tuples from the top, so that
    /// the former do not break up the room for the latter.
    #[inline]
    pub fn choose(&self, file: File, size: usize, among: RegSet, parity: Option<RegSet>) -> Option<usize> {
        let unclaimed = among & !self.claimed;
        if size > 1 {
            let pick = |set: RegSet| match file {
                File::Vector => set.starts(file, size).last(),
                File::Scalar => set.starts(file, size).first(),
            };
            return pick(unclaimed & !(self.recent[0] | self.recent[1]))
                .or_else(|| pick(unclaimed))
                .or_else(|| pick(among));
        }
        let rested = unclaimed & !(self.recent[0] | self.recent[1]);
        parity
            .and_then(|parity| (rested & parity).first())
            .or_else(|| rested.first())
            .or_else(|| unclaimed.first())
            .or_else(|| among.first())
    }

    /// How many registers the shader must declare. VCC is not counted.
    pub fn extent(&self, file: File) -> u16 {
        let counted = match file {
            File::Scalar => self.touched & RegSet::below(Reg::VCC.index()),
            File::Vector => self.touched,
        };
        counted.last().map_or(0, |last| last as u16 + 1)
    }
}
