//! The data formats of buffer and image descriptors. Numbers below 64 also work in buffers.
//!
//! Names list components from the least significant bit, where AMD's list them from the most.

use crate::bits::enumerations;
use crate::regs::{ColorFormat, NumberType};

/// How the bits of one element are arranged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// The widths of x, y, z and w, from the least significant bit; 0 if absent.
    Plain([u8; 4]),
    /// Three 9-bit mantissas and a 5-bit exponent.
    SharedExponent,
    /// Two pixels in four bytes, which share all but one component.
    Subsampled { luma_first: bool },
    /// A 4 by 4 block of BC1 to BC7. The signed ones have the number type `SNORM`, even BC6.
    Compressed(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FormatInfo {
    pub encoding: Encoding,
    pub number: NumberType,
}

impl FormatInfo {
    /// The size of an element: a pixel, or a block of them.
    #[inline]
    pub const fn bytes(self) -> u32 {
        match self.encoding {
            Encoding::Plain([x, y, z, w]) => (x + y + z + w) as u32 / 8,
            Encoding::SharedExponent | Encoding::Subsampled { .. } => 4,
            Encoding::Compressed(1 | 4) => 8,
            Encoding::Compressed(_) => 16,
        }
    }

    /// What the address of a formatted buffer access must be a multiple of (RDNA3 manual, §9.5). Less can hang the GPU.
    #[inline]
    pub const fn buffer_alignment(self) -> u32 {
        if self.bytes() < 4 { self.bytes() } else { 4 }
    }

    /// The width and height of an element, in pixels.
    #[inline]
    pub const fn block(self) -> [u32; 2] {
        match self.encoding {
            Encoding::Plain(_) | Encoding::SharedExponent => [1, 1],
            Encoding::Subsampled { .. } => [2, 1],
            Encoding::Compressed(_) => [4, 4],
        }
    }
}

macro_rules! formats {
    ($($(#[$doc:meta])* $name:ident = $number:literal, $encoding:expr, $type:ident;)*) => {
        enumerations! { Format { INVALID = 0, $($(#[$doc])* $name = $number),* } }

        impl Format {
            /// `None` for `INVALID`, and for numbers that have no name.
            #[inline]
            pub const fn info(self) -> Option<FormatInfo> {
                use Encoding::*;
                match self {
                    $(Self::$name => Some(FormatInfo { encoding: $encoding, number: NumberType::$type }),)*
                    _ => None,
                }
            }
        }
    };
}

formats! {
    R8_UNORM = 1, Plain([8, 0, 0, 0]), UNORM;
    R8_SNORM = 2, Plain([8, 0, 0, 0]), SNORM;
    R8_USCALED = 3, Plain([8, 0, 0, 0]), USCALED;
    R8_SSCALED = 4, Plain([8, 0, 0, 0]), SSCALED;
    R8_UINT = 5, Plain([8, 0, 0, 0]), UINT;
    R8_SINT = 6, Plain([8, 0, 0, 0]), SINT;
    R16_UNORM = 7, Plain([16, 0, 0, 0]), UNORM;
    R16_SNORM = 8, Plain([16, 0, 0, 0]), SNORM;
    R16_USCALED = 9, Plain([16, 0, 0, 0]), USCALED;
    R16_SSCALED = 10, Plain([16, 0, 0, 0]), SSCALED;
    R16_UINT = 11, Plain([16, 0, 0, 0]), UINT;
    R16_SINT = 12, Plain([16, 0, 0, 0]), SINT;
    R16_FLOAT = 13, Plain([16, 0, 0, 0]), FLOAT;
    RG8_UNORM = 14, Plain([8, 8, 0, 0]), UNORM;
    RG8_SNORM = 15, Plain([8, 8, 0, 0]), SNORM;
    RG8_USCALED = 16, Plain([8, 8, 0, 0]), USCALED;
    RG8_SSCALED = 17, Plain([8, 8, 0, 0]), SSCALED;
    RG8_UINT = 18, Plain([8, 8, 0, 0]), UINT;
    RG8_SINT = 19, Plain([8, 8, 0, 0]), SINT;
    R32_UINT = 20, Plain([32, 0, 0, 0]), UINT;
    R32_SINT = 21, Plain([32, 0, 0, 0]), SINT;
    R32_FLOAT = 22, Plain([32, 0, 0, 0]), FLOAT;
    RG16_UNORM = 23, Plain([16, 16, 0, 0]), UNORM;
    RG16_SNORM = 24, Plain([16, 16, 0, 0]), SNORM;
    RG16_USCALED = 25, Plain([16, 16, 0, 0]), USCALED;
    RG16_SSCALED = 26, Plain([16, 16, 0, 0]), SSCALED;
    RG16_UINT = 27, Plain([16, 16, 0, 0]), UINT;
    RG16_SINT = 28, Plain([16, 16, 0, 0]), SINT;
    RG16_FLOAT = 29, Plain([16, 16, 0, 0]), FLOAT;
    R11G11B10_FLOAT = 30, Plain([11, 11, 10, 0]), FLOAT;
    R10G11B11_FLOAT = 31, Plain([10, 11, 11, 0]), FLOAT;
    R2GBA10_UNORM = 32, Plain([2, 10, 10, 10]), UNORM;
    R2GBA10_SNORM = 33, Plain([2, 10, 10, 10]), SNORM;
    R2GBA10_UINT = 34, Plain([2, 10, 10, 10]), UINT;
    R2GBA10_SINT = 35, Plain([2, 10, 10, 10]), SINT;
    RGB10A2_UNORM = 36, Plain([10, 10, 10, 2]), UNORM;
    RGB10A2_SNORM = 37, Plain([10, 10, 10, 2]), SNORM;
    RGB10A2_USCALED = 38, Plain([10, 10, 10, 2]), USCALED;
    RGB10A2_SSCALED = 39, Plain([10, 10, 10, 2]), SSCALED;
    RGB10A2_UINT = 40, Plain([10, 10, 10, 2]), UINT;
    RGB10A2_SINT = 41, Plain([10, 10, 10, 2]), SINT;
    RGBA8_UNORM = 42, Plain([8, 8, 8, 8]), UNORM;
    RGBA8_SNORM = 43, Plain([8, 8, 8, 8]), SNORM;
    RGBA8_USCALED = 44, Plain([8, 8, 8, 8]), USCALED;
    RGBA8_SSCALED = 45, Plain([8, 8, 8, 8]), SSCALED;
    RGBA8_UINT = 46, Plain([8, 8, 8, 8]), UINT;
    RGBA8_SINT = 47, Plain([8, 8, 8, 8]), SINT;
    RG32_UINT = 48, Plain([32, 32, 0, 0]), UINT;
    RG32_SINT = 49, Plain([32, 32, 0, 0]), SINT;
    RG32_FLOAT = 50, Plain([32, 32, 0, 0]), FLOAT;
    RGBA16_UNORM = 51, Plain([16, 16, 16, 16]), UNORM;
    RGBA16_SNORM = 52, Plain([16, 16, 16, 16]), SNORM;
    RGBA16_USCALED = 53, Plain([16, 16, 16, 16]), USCALED;
    RGBA16_SSCALED = 54, Plain([16, 16, 16, 16]), SSCALED;
    RGBA16_UINT = 55, Plain([16, 16, 16, 16]), UINT;
    RGBA16_SINT = 56, Plain([16, 16, 16, 16]), SINT;
    RGBA16_FLOAT = 57, Plain([16, 16, 16, 16]), FLOAT;
    RGB32_UINT = 58, Plain([32, 32, 32, 0]), UINT;
    RGB32_SINT = 59, Plain([32, 32, 32, 0]), SINT;
    RGB32_FLOAT = 60, Plain([32, 32, 32, 0]), FLOAT;
    RGBA32_UINT = 61, Plain([32, 32, 32, 32]), UINT;
    RGBA32_SINT = 62, Plain([32, 32, 32, 32]), SINT;
    RGBA32_FLOAT = 63, Plain([32, 32, 32, 32]), FLOAT;
    R8_SRGB = 64, Plain([8, 0, 0, 0]), SRGB;
    RG8_SRGB = 65, Plain([8, 8, 0, 0]), SRGB;
    RGBA8_SRGB = 66, Plain([8, 8, 8, 8]), SRGB;
    R5G6B5_UNORM = 68, Plain([5, 6, 5, 0]), UNORM;
    RGB5A1_UNORM = 69, Plain([5, 5, 5, 1]), UNORM;
    R1GBA5_UNORM = 70, Plain([1, 5, 5, 5]), UNORM;
    RGBA4_UNORM = 71, Plain([4, 4, 4, 4]), UNORM;
    RG4_UNORM = 72, Plain([4, 4, 0, 0]), UNORM;
    RGB9E5_FLOAT = 67, SharedExponent, FLOAT;
    /// Depth comparisons clamp their reference to [0, 1].
    R32_FLOAT_CLAMP = 75, Plain([32, 0, 0, 0]), FLOAT;
    GBGR8_UNORM = 82, Subsampled { luma_first: false }, UNORM;
    BGRG8_UNORM = 86, Subsampled { luma_first: true }, UNORM;
    BC1_UNORM = 109, Compressed(1), UNORM;
    BC1_SRGB = 110, Compressed(1), SRGB;
    BC2_UNORM = 111, Compressed(2), UNORM;
    BC2_SRGB = 112, Compressed(2), SRGB;
    BC3_UNORM = 113, Compressed(3), UNORM;
    BC3_SRGB = 114, Compressed(3), SRGB;
    BC4_UNORM = 115, Compressed(4), UNORM;
    BC4_SNORM = 116, Compressed(4), SNORM;
    BC5_UNORM = 117, Compressed(5), UNORM;
    BC5_SNORM = 118, Compressed(5), SNORM;
    BC6_UFLOAT = 119, Compressed(6), FLOAT;
    BC6_SFLOAT = 120, Compressed(6), SNORM;
    BC7_UNORM = 121, Compressed(7), UNORM;
    BC7_SRGB = 122, Compressed(7), SRGB;
}

impl ColorFormat {
    /// `None` for `INVALID`, and for numbers that have no name.
    pub const fn encoding(self) -> Option<Encoding> {
        Some(Encoding::Plain(match self {
            Self::C8 => [8, 0, 0, 0],
            Self::C16 => [16, 0, 0, 0],
            Self::C8_8 => [8, 8, 0, 0],
            Self::C32 => [32, 0, 0, 0],
            Self::C16_16 => [16, 16, 0, 0],
            Self::C10_11_11 => [11, 11, 10, 0],
            Self::C11_11_10 => [10, 11, 11, 0],
            Self::C10_10_10_2 => [2, 10, 10, 10],
            Self::C2_10_10_10 => [10, 10, 10, 2],
            Self::C8_8_8_8 => [8; 4],
            Self::C32_32 => [32, 32, 0, 0],
            Self::C16_16_16_16 => [16; 4],
            Self::C32_32_32_32 => [32; 4],
            Self::C5_6_5 => [5, 6, 5, 0],
            Self::C1_5_5_5 => [5, 5, 5, 1],
            Self::C5_5_5_1 => [1, 5, 5, 5],
            Self::C4_4_4_4 => [4; 4],
            Self::C5_9_9_9 => return Some(Encoding::SharedExponent),
            _ => return None,
        }))
    }

    /// The colour target format that stores `encoding`, if there is one.
    pub fn from_encoding(encoding: Encoding) -> Option<Self> {
        (0..32).map(Self).find(|format| format.encoding() == Some(encoding))
    }
}
