//! The gfx11 registers that command streams write, with typed fields.
//!
//! A type's name is the register's name in camel case. Numbered registers share one type, indexed by [`Register::at`].
//! Registers that only steer speed (cache policy, binning, throttles) are one opaque `value`.

mod compute;
mod geometry;
mod output;
mod raster;
mod values;

use std::fmt;
use std::sync::OnceLock;

pub use compute::*;
pub use geometry::*;
pub use output::*;
pub use raster::*;
pub use values::*;

use crate::bits::{Layout, layout};

/// A register's byte address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u32);

/// A range of registers with its own `SET_*_REG` packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Shader programs and their user data.
    Sh,
    /// Pipelined draw state.
    Context,
    /// Global state.
    Uconfig,
}

impl Space {
    /// The register that packets count `offset` dwords from the start of this space.
    pub const fn reg(self, offset: u32) -> Reg {
        let base = match self {
            Self::Sh => 0xb000,
            Self::Context => 0x28000,
            Self::Uconfig => 0x30000,
        };
        Reg(base + 4 * (offset & 0xffff))
    }
}

impl Reg {
    pub const fn space(self) -> Space {
        match self.0 {
            ..0x28000 => Space::Sh,
            0x28000..0x30000 => Space::Context,
            _ => Space::Uconfig,
        }
    }

    /// Dwords from the start of the register's space, as packets name it.
    pub const fn offset(self) -> u32 {
        (self.0 - self.space().reg(0).0) / 4
    }

    pub const fn plus(self, registers: u32) -> Self {
        Self(self.0 + 4 * registers)
    }

    /// The table row that covers this address, and the index within it.
    pub fn info(self) -> Option<(&'static RegisterInfo, u32)> {
        static BY_ADDRESS: OnceLock<Vec<(Reg, &RegisterInfo, u32)>> = OnceLock::new();
        let rows = BY_ADDRESS.get_or_init(|| {
            let mut rows: Vec<_> = all().flat_map(|info| (0..info.count).map(move |i| (info.at(i), info, i))).collect();
            rows.sort_by_key(|row| row.0);
            rows
        });
        rows.binary_search_by_key(&self, |row| row.0).ok().map(|found| (rows[found].1, rows[found].2))
    }

    /// Prints as `NAME <- field=value ...`.
    pub fn describe(self, value: u32) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            write!(f, "{self} <- ")?;
            let Some((info, _)) = self.info() else { return write!(f, "{value:#x}") };
            (info.describe)(value, f)?;
            match info.unnamed_bits(value) {
                0 => Ok(()),
                bits => write!(f, " unnamed={bits:#x}"),
            }
        })
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some((info, index)) = self.info() else { return write!(f, "register {:#x}", self.0) };
        for (i, letter) in info.type_name.chars().enumerate() {
            let separator = if i > 0 && letter.is_ascii_uppercase() { "_" } else { "" };
            write!(f, "{separator}{}", letter.to_ascii_uppercase())?;
        }
        if info.count > 1 { write!(f, "[{index}]") } else { Ok(()) }
    }
}

pub trait Register: Layout<Words = [u32; 1]> {
    const INFO: RegisterInfo;
    /// The address, or that of number 0.
    const REG: Reg = Self::INFO.first;

    #[inline]
    fn at(index: u32) -> Reg {
        Self::INFO.at(index)
    }

    #[inline]
    fn bits(self) -> u32 {
        self.pack()[0]
    }

    #[inline]
    fn from_bits(bits: u32) -> Self {
        Self::unpack(&[bits])
    }
}

/// One row of the table.
#[derive(Debug)]
pub struct RegisterInfo {
    type_name: &'static str,
    first: Reg,
    pub count: u32,
    stride: u32,
    named_bits: fn(u32) -> u32,
    describe: fn(u32, &mut fmt::Formatter) -> fmt::Result,
}

impl RegisterInfo {
    #[inline]
    pub const fn at(&self, index: u32) -> Reg {
        debug_assert!(index < self.count);
        Reg(self.first.0 + index * self.stride)
    }

    /// The set bits of `value` that no field covers.
    pub fn unnamed_bits(&self, value: u32) -> u32 {
        value & !(self.named_bits)(value)
    }
}

/// Every row of the table.
pub fn all() -> impl Iterator<Item = &'static RegisterInfo> {
    [compute::TABLE, geometry::TABLE, raster::TABLE, output::TABLE].into_iter().flatten()
}

/// Defines registers as `Name = address [count; byte stride] { fields }`, or `(Type)` for one whole-word `value`.
macro_rules! registers {
    ($($(#[$doc:meta])* $name:ident = $address:literal $([$count:literal; $stride:literal])? $({$($fields:tt)*})? $(($whole:ty))?;)*) => {
        $(
            $crate::bits::layout!($(#[$doc])* $name, 1 { $($($fields)*)? $(value: $whole = [0..=31])? });

            impl $crate::regs::Register for $name {
                const INFO: $crate::regs::RegisterInfo = $crate::regs::RegisterInfo {
                    type_name: stringify!($name),
                    first: $crate::regs::Reg($address),
                    count: [$($count,)? 1][0],
                    stride: [$($stride,)? 4][0],
                    named_bits: |bits| Self::from_bits(bits).bits(),
                    describe: |bits, f| std::fmt::Display::fmt(&Self::from_bits(bits), f),
                };
            }
        )*

        pub(super) static TABLE: &[$crate::regs::RegisterInfo] = &[$(<$name as $crate::regs::Register>::INFO),*];
    };
}
use registers;

layout!(
    /// The memory system's shape, as logarithms. Read through the kernel; never written.
    #[derive(Eq, Hash)]
    GbAddrConfig, 1 {
        num_pipes: u32 = [0..=2], pipe_interleave_size: u32 = [3..=5], max_compressed_frags: u32 = [6..=7],
        num_pkrs: u32 = [8..=10],
    }
);

impl GbAddrConfig {
    /// Its number in the kernel's register-read query.
    pub const DWORD_OFFSET: u32 = 0x263e;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_rows_share_an_address() {
        for info in all() {
            for index in 0..info.count {
                let (found, found_index) = info.at(index).info().unwrap();
                assert_eq!((found.type_name, found_index), (info.type_name, index));
            }
        }
    }

    #[test]
    fn writes_print_with_names() {
        let value = ComputePgmRsrc2 { user_sgpr: 2, tgid_en: [true, false, false], ..Default::default() }.bits();
        assert_eq!(value, 0x84);
        let text = ComputePgmRsrc2::REG.describe(value | 1 << 31).to_string();
        assert_eq!(text, "COMPUTE_PGM_RSRC2 <- user_sgpr=0x2 tgid_en=[true, false, false] unnamed=0x80000000");
        assert_eq!(ComputeUserData::at(3).to_string(), "COMPUTE_USER_DATA[3]");
        assert_eq!(Reg(0xbffc).describe(1).to_string(), "register 0xbffc <- 0x1");
    }
}
