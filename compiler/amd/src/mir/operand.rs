//! Registers, temporaries and the operands that name them.

use std::ops::{Index, IndexMut};

use ochre_hw::isa::{self, Sgpr, Vgpr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    Scalar,
    Vector,
}

impl File {
    pub const ALL: [Self; 2] = [Self::Scalar, Self::Vector];

    /// How many registers the allocator can hand out, beside VCC.
    pub const fn capacity(self) -> u16 {
        match self {
            Self::Scalar => Reg::MOVE_TEMP.0,
            Self::Vector => 256,
        }
    }

    /// The multiple at which a tuple must start.
    #[inline]
    pub const fn alignment(self, size: usize) -> usize {
        match (self, size) {
            (Self::Vector, _) | (_, 1) => 1,
            (_, 2) => 2,
            _ => 4,
        }
    }
}

/// One `T` for each register file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerFile<T>(pub [T; 2]);

impl<T> PerFile<T> {
    #[inline]
    pub fn from_fn(mut make: impl FnMut(File) -> T) -> Self {
        Self([make(File::Scalar), make(File::Vector)])
    }
}

impl<T: Copy + Ord> PerFile<T> {
    #[inline]
    pub fn max(self, other: Self) -> Self {
        Self::from_fn(|file| self[file].max(other[file]))
    }
}

impl<T> Index<File> for PerFile<T> {
    type Output = T;

    #[inline]
    fn index(&self, file: File) -> &T {
        &self.0[file as usize]
    }
}

impl<T> IndexMut<File> for PerFile<T> {
    #[inline]
    fn index_mut(&mut self, file: File) -> &mut T {
        &mut self.0[file as usize]
    }
}

/// A physical register, by its 9-bit operand code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(u16);

impl Reg {
    pub const COUNT: usize = 512;
    pub const NONE: Self = Self(0x4000);
    /// The stack pointer, in a program that has one.
    pub const STACK: Self = Self(102);
    /// Reserved for breaking cycles of scalar moves, and for moves that involve spill slots.
    pub const MOVE_TEMP: Self = Self(103);
    /// A pair, reserved for moves that only some lanes make.
    pub const SAVED_EXEC: Self = Self(104);
    pub const VCC: Self = Self(Sgpr::VCC.0 as u16);
    pub const NULL: Self = Self(Sgpr::NULL.0 as u16);
    pub const M0: Self = Self(Sgpr::M0.0 as u16);
    pub const EXEC: Self = Self(Sgpr::EXEC.0 as u16);

    #[inline]
    pub const fn new(file: File, index: usize) -> Self {
        Self(256 * file as u16 + index as u16)
    }

    #[inline]
    pub const fn file(self) -> File {
        if self.0 < 256 { File::Scalar } else { File::Vector }
    }

    /// The position within its file.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize % 256
    }

    /// The position among all registers.
    #[inline]
    pub const fn number(self) -> usize {
        self.0 as usize % Self::COUNT
    }

    #[inline]
    pub const fn offset(self, by: usize) -> Self {
        Self(self.0 + by as u16)
    }

    #[inline]
    pub const fn sgpr(self) -> Sgpr {
        Sgpr(self.0 as u8)
    }

    #[inline]
    pub const fn vgpr(self) -> Vgpr {
        Vgpr(self.0 as u8)
    }
}

impl From<Reg> for isa::Operand {
    #[inline]
    fn from(reg: Reg) -> Self {
        match reg.file() {
            File::Scalar => reg.sgpr().into(),
            File::Vector => reg.vgpr().into(),
        }
    }
}

/// One dword of a value. A tuple is a run of consecutive temporaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Temp(pub u32);

impl Temp {
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Temporaries, from `id` on.
    Scalar,
    Vector,
    /// The bits in `id`. With a size of two they are sign-extended, or with [`Mods::HIGH`] are the upper dword.
    Constant,
    /// The register in `reg`, which the allocator does not manage.
    Fixed,
    /// Reserved VGPR number `id`. No lane keeps a value there, so it may be written with every lane enabled.
    WholeWave,
    /// Any bits; for an optional operand, none.
    Undefined,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Mods: u8 {
        const NEG = 1;
        /// Applied before [`Mods::NEG`].
        const ABS = 1 << 1;
        /// Reads or writes the upper half. In a packed operation, for the lower result.
        const HIGH = 1 << 2;
        /// A packed operation takes its upper result from the lower half.
        const LOW_FOR_HIGH = 1 << 3;
        /// A mixed-precision operation reads an f16.
        const HALF = 1 << 4;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub kind: Kind,
    size: u8,
    pub mods: Mods,
    /// Set by the allocator.
    pub reg: Reg,
    /// Set by liveness, one bit for each dword: a source's last use, or a result that nothing reads.
    pub ends: u16,
    pub id: u32,
}

impl Operand {
    pub const NONE: Self = Self::new(Kind::Undefined, 0, 1);
    pub const ZERO: Self = Self::constant(0);

    #[inline]
    pub const fn new(kind: Kind, id: u32, size: usize) -> Self {
        Self { kind, size: size as u8, mods: Mods::empty(), reg: Reg::NONE, ends: 0, id }
    }

    #[inline]
    pub const fn temps_of(file: File, first: Temp, size: usize) -> Self {
        Self::new(if matches!(file, File::Scalar) { Kind::Scalar } else { Kind::Vector }, first.0, size)
    }

    #[inline]
    pub const fn constant(bits: u32) -> Self {
        Self::new(Kind::Constant, bits, 1)
    }

    pub const fn fixed(reg: Reg, size: usize) -> Self {
        Self { reg, ..Self::new(Kind::Fixed, 0, size) }
    }

    #[inline]
    pub const fn size(&self) -> usize {
        self.size as usize
    }

    /// The file of a temporary.
    #[inline]
    pub const fn file(&self) -> Option<File> {
        match self.kind {
            Kind::Scalar => Some(File::Scalar),
            Kind::Vector => Some(File::Vector),
            _ => None,
        }
    }

    #[inline]
    pub const fn is_vector(&self) -> bool {
        matches!(self.kind, Kind::Vector | Kind::WholeWave)
    }

    #[inline]
    pub const fn temp(&self) -> Temp {
        Temp(self.id)
    }

    #[inline]
    pub fn temps(&self) -> impl Iterator<Item = Temp> + use<> {
        (self.id..self.id + u32::from(self.size)).map(Temp)
    }

    /// The bits of a constant.
    #[inline]
    pub const fn bits(&self) -> u64 {
        match self.size {
            1 => self.id as u64,
            _ if self.mods.contains(Mods::HIGH) => (self.id as u64) << 32,
            _ => self.id as i32 as u64,
        }
    }

    /// `size` dwords, from `offset` on.
    #[inline]
    pub fn part(&self, offset: usize, size: usize) -> Self {
        match self.kind {
            Kind::Constant if size == 1 => Self::constant((self.bits() >> (32 * offset)) as u32),
            Kind::Constant => *self,
            Kind::Fixed => Self::fixed(self.reg.offset(offset), size),
            kind => Self::new(kind, self.id + offset as u32, size),
        }
    }

    #[inline]
    pub fn with(self, mods: Mods) -> Self {
        Self { mods: self.mods | mods, ..self }
    }

    #[inline]
    pub const fn is_last_use(&self) -> bool {
        self.ends.count_ones() == self.size as u32
    }

    /// Whether the allocated operand includes `reg`.
    pub fn covers(&self, reg: Reg) -> bool {
        (self.reg.0..self.reg.0 + u16::from(self.size)).contains(&reg.0)
    }
}
