//! Image and sampler descriptors. An image descriptor of all zeros is the null descriptor.

use super::Select;
use crate::bits::{enumerations, layout};
use crate::format::Format;
use crate::regs::{CompareFunction, SwizzleMode};

enumerations! {
    ImageKind { D1 = 8, D2 = 9, D3 = 10, CUBE = 11, D1_ARRAY = 12, D2_ARRAY = 13, D2_MSAA = 14, D2_MSAA_ARRAY = 15 }
    /// How the border colour's components line up with those stored in the image.
    BorderSwizzle { XYZW = 0, XWYZ = 1, WZYX = 2, WXYZ = 3, ZYXW = 4, YXWZ = 5 }
    AddressMode {
        WRAP = 0, MIRROR = 1, CLAMP_LAST_TEXEL = 2, MIRROR_ONCE_LAST_TEXEL = 3, CLAMP_HALF_BORDER = 4,
        MIRROR_ONCE_HALF_BORDER = 5, CLAMP_BORDER = 6, MIRROR_ONCE_BORDER = 7,
    }
    Filter { POINT = 0, BILINEAR = 1, ANISO_POINT = 2, ANISO_BILINEAR = 3 }
    /// Between levels or between slices.
    LevelFilter { NONE = 0, POINT = 1, LINEAR = 2 }
    Reduction { BLEND = 0, MIN = 1, MAX = 2 }
    BorderColor { TRANSPARENT_BLACK = 0, OPAQUE_BLACK = 1, OPAQUE_WHITE = 2, TABLE = 3 }
}

impl ImageKind {
    #[inline]
    pub const fn is_multisampled(self) -> bool {
        matches!(self, Self::D2_MSAA | Self::D2_MSAA_ARRAY)
    }
}

layout!(ImageDescriptor, 8 {
    /// Address bits 8 to 47. In `_X` swizzle modes, those below the block size are XORed into every texel's address.
    base: u64 = [0..=39],
    /// The last level that the surface has. With multisampling, the logarithm of the sample count.
    max_mip: u32 = 1[16..=19],
    format: Format = 1[20..=27],
    /// Of level 0, in pixels, less one.
    width: u32 = 1[30..=43],
    height: u32 = 2[14..=27],
    select: [Select; 4] = 3[0..=11],
    base_level: u32 = 3[12..=15],
    /// With multisampling, the logarithm of the sample count.
    last_level: u32 = 3[16..=19],
    swizzle_mode: SwizzleMode = 3[20..=24],
    border_swizzle: BorderSwizzle = 3[25..=27],
    kind: ImageKind = 3[28..=31],
    /// The last layer or slice. In a linear 1D or 2D image, a pitch less one, if that is wider than the image.
    depth: u32 = 4[0..=13],
    base_array: u32 = 4[16..=28],
    /// In a 3D image, 1 makes `base_array` and `depth` the first and last slice of the base level.
    array_pitch: u32 = 5[0..=3],
    perf_mod: u32 = 5[20..=22],
    /// In 4.8 fixed point.
    min_lod: u32 = 5[27..=38],
    compression: bool = 6[21],
});

layout!(SamplerDescriptor, 4 {
    address_modes: [AddressMode; 3] = [0..=8],
    /// A logarithm.
    max_aniso_ratio: u32 = [9..=11],
    compare: CompareFunction = [12..=14],
    unnormalized: bool = [15],
    aniso_threshold: u32 = [16..=18],
    force_degamma: bool = [20],
    aniso_bias: u32 = [21..=26],
    /// Point sampling truncates coordinates, where otherwise it rounds them to 8 fractional bits first.
    trunc_coord: bool = [27],
    disable_cube_wrap: bool = [28],
    reduction: Reduction = [29..=30],
    skip_degamma: bool = [31],
    /// In 4.8 fixed point.
    min_lod: u32 = 1[0..=11],
    max_lod: u32 = 1[12..=23],
    perf_mip: u32 = 1[24..=27],
    /// In 6.8 fixed point.
    lod_bias: i32 = 2[0..=13],
    mag_filter: Filter = 2[20..=21],
    min_filter: Filter = 2[22..=23],
    z_filter: LevelFilter = 2[24..=25],
    mip_filter: LevelFilter = 2[26..=27],
    aniso_override: bool = 2[29],
    /// An entry of 16 bytes in the table at `TaBcBaseAddr` or `TaCsBcBaseAddr`.
    border_color_index: u32 = 3[18..=29],
    border_color: BorderColor = 3[30..=31],
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Layout;

    #[test]
    fn a_descriptor_made_by_radv_reads_back() {
        let words = [0x0100_1400, 0xc050_0080, 0x003f_c03f, 0x93b0_0204, 0, 0x0040_0000, 0, 0];
        let image = ImageDescriptor::unpack(&words);
        assert_eq!((image.width, image.height, image.format), (255, 255, Format::R8_UINT));
        assert_eq!((image.kind, image.swizzle_mode), (ImageKind::D2, SwizzleMode::R_64KB_X));
        assert_eq!(image.pack(), words);
    }
}
