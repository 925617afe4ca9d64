//! Describes an image instruction, at the hardware's level: cube coordinates are already projected, and layers rounded.

use crate::memory::{AccessFlags, AtomicOp};
use crate::names::named_enum;
use crate::shader::Type;

/// Operands: `[descriptor, address]`, then the sampler or the data.
///
/// The descriptor is 8 words, or 4 for [`Dim::Buffer`]. The address is a tuple, in this order, of whichever apply:
/// packed offsets, bias, reference, gradients (all along x, then all along y), coordinates, sample, level or clamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub op: ImageOp,
    pub dim: Dim,
    pub level: Level,
    pub extras: Extras,
    /// The channels that are read or written, one word each. A gather reads one channel of four texels, and an
    /// atomic has one bit for each word of its result.
    pub channels: u8,
    pub flags: AccessFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageOp {
    Sample,
    Gather,
    /// The clamped and the unclamped level of detail.
    QueryLevel,
    Load,
    Store,
    /// The data of a compare-exchange is the new value, then the expected one.
    Atomic(AtomicOp),
}

named_enum! {
    pub enum Dim {
        /// A typed buffer, addressed by element.
        Buffer = "texels",
        D1 = "1d",
        D2 = "2d",
        D3 = "3d",
        Cube = "cube",
        D1Array = "1d_array",
        D2Array = "2d_array",
        D2Samples = "2d_samples",
        D2SamplesArray = "2d_samples_array",
    }
}

named_enum! {
    /// How the mip level is chosen. Loads and stores use only `Zero` and `Explicit`.
    pub enum Level {
        Zero = "level_zero",
        Explicit = "level",
        /// From the differences across a quad, like `Bias`.
        Implicit = "implicit",
        Bias = "bias",
        Gradients = "gradients",
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Extras: u8 {
        /// Signed 6-bit texel offsets, a byte for each axis.
        const OFFSET = 1;
        const COMPARE = 1 << 1;
        /// A lowest level of detail.
        const CLAMP = 1 << 2;
    }
}

impl Image {
    /// At level 0, on all four channels.
    pub fn new(op: ImageOp, dim: Dim) -> Self {
        Self { op, dim, level: Level::Zero, extras: Extras::empty(), channels: 0xf, flags: AccessFlags::empty() }
    }

    pub fn has_sampler(self) -> bool {
        matches!(self.op, ImageOp::Sample | ImageOp::Gather | ImageOp::QueryLevel)
    }

    pub fn writes(self) -> bool {
        matches!(self.op, ImageOp::Store | ImageOp::Atomic(_))
    }

    /// Whether it reads the other lanes of its quad.
    pub fn needs_quad(self) -> bool {
        matches!(self.level, Level::Implicit | Level::Bias)
    }

    pub fn ty(self) -> Type {
        match self.op {
            ImageOp::Store => Type::Void,
            ImageOp::Gather => Type::Words(4),
            _ => Type::Words(self.channels.count_ones() as u8),
        }
    }
}
