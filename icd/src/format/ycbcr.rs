//! The formats that are sampled through a Y'CbCr conversion: their planes, and where each component lies.
//!
//! All are made of plain 8- or 16-bit components. A 4:2:2 format of one plane is stored linearly, so that the same
//! rows can be sampled once as pixels, for luma, and once as pairs of pixels, for chroma.

use ash::vk::{self, FormatFeatureFlags2 as Features, ImageAspectFlags as Aspects};
use ochre_hw::format::Format as Data;
use ochre_ir::ycbcr::Component;

use super::{Format, format, when};

pub const PLANE_ASPECTS: [Aspects; 3] = [Aspects::PLANE_0, Aspects::PLANE_1, Aspects::PLANE_2];

#[derive(Clone, Copy, Debug)]
pub struct Ycbcr {
    arrangement: Arrangement,
    /// Along each axis, whether there is one chroma sample for two pixels.
    pub is_halved: [bool; 2],
    /// The significant bits of a component.
    pub bits: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Arrangement {
    Rgba,
    /// Two pixels in each element.
    Gbgr,
    Bgrg,
    TwoPlanes,
    ThreePlanes,
}

/// Each row is an arrangement and a subsampling, then its formats of 8, 10, 12 and 16 bits.
macro_rules! formats {
    ($($arrangement:ident, $halved:ident: $($vulkan:ident = $bits:literal),+;)*) => {
        impl Ycbcr {
            pub fn of(vulkan: vk::Format) -> Option<Self> {
                let (arrangement, is_halved, bits) = match vulkan {
                    $($(vk::Format::$vulkan => (Arrangement::$arrangement, $halved, $bits),)+)*
                    _ => return None,
                };
                Some(Self { arrangement, is_halved, bits })
            }
        }
    };
}

const S444: [bool; 2] = [false, false];
const S422: [bool; 2] = [true, false];
const S420: [bool; 2] = [true, true];

formats! {
    Rgba, S444: R10X6G10X6B10X6A10X6_UNORM_4PACK16 = 10, R12X4G12X4B12X4A12X4_UNORM_4PACK16 = 12;
    Gbgr, S422: G8B8G8R8_422_UNORM = 8, G10X6B10X6G10X6R10X6_422_UNORM_4PACK16 = 10,
        G12X4B12X4G12X4R12X4_422_UNORM_4PACK16 = 12, G16B16G16R16_422_UNORM = 16;
    Bgrg, S422: B8G8R8G8_422_UNORM = 8, B10X6G10X6R10X6G10X6_422_UNORM_4PACK16 = 10,
        B12X4G12X4R12X4G12X4_422_UNORM_4PACK16 = 12, B16G16R16G16_422_UNORM = 16;
    TwoPlanes, S420: G8_B8R8_2PLANE_420_UNORM = 8, G10X6_B10X6R10X6_2PLANE_420_UNORM_3PACK16 = 10,
        G12X4_B12X4R12X4_2PLANE_420_UNORM_3PACK16 = 12, G16_B16R16_2PLANE_420_UNORM = 16;
    TwoPlanes, S422: G8_B8R8_2PLANE_422_UNORM = 8, G10X6_B10X6R10X6_2PLANE_422_UNORM_3PACK16 = 10,
        G12X4_B12X4R12X4_2PLANE_422_UNORM_3PACK16 = 12, G16_B16R16_2PLANE_422_UNORM = 16;
    TwoPlanes, S444: G8_B8R8_2PLANE_444_UNORM = 8, G10X6_B10X6R10X6_2PLANE_444_UNORM_3PACK16 = 10,
        G12X4_B12X4R12X4_2PLANE_444_UNORM_3PACK16 = 12, G16_B16R16_2PLANE_444_UNORM = 16;
    ThreePlanes, S420: G8_B8_R8_3PLANE_420_UNORM = 8, G10X6_B10X6_R10X6_3PLANE_420_UNORM_3PACK16 = 10,
        G12X4_B12X4_R12X4_3PLANE_420_UNORM_3PACK16 = 12, G16_B16_R16_3PLANE_420_UNORM = 16;
    ThreePlanes, S422: G8_B8_R8_3PLANE_422_UNORM = 8, G10X6_B10X6_R10X6_3PLANE_422_UNORM_3PACK16 = 10,
        G12X4_B12X4_R12X4_3PLANE_422_UNORM_3PACK16 = 12, G16_B16_R16_3PLANE_422_UNORM = 16;
    ThreePlanes, S444: G8_B8_R8_3PLANE_444_UNORM = 8, G10X6_B10X6_R10X6_3PLANE_444_UNORM_3PACK16 = 10,
        G12X4_B12X4_R12X4_3PLANE_444_UNORM_3PACK16 = 12, G16_B16_R16_3PLANE_444_UNORM = 16;
}

impl Ycbcr {
    /// The bits that a component takes in memory.
    pub fn stored_bits(self) -> u8 {
        self.bits.next_multiple_of(8)
    }

    /// The formats of one, two and four components.
    fn plain_formats(self) -> [Format; 3] {
        let [one, two, four] = match self.bits {
            8 => [Data::R8_UNORM, Data::RG8_UNORM, Data::RGBA8_UNORM],
            _ => [Data::R16_UNORM, Data::RG16_UNORM, Data::RGBA16_UNORM],
        };
        [format(one, b"x001"), format(two, b"xy01"), format(four, b"xyzw")]
    }

    pub(super) fn planes(self) -> [(Aspects, Option<Format>); 3] {
        let [one, two, four] = self.plain_formats();
        let alone = |format| [(Aspects::COLOR, Some(format)), (Aspects::NONE, None), (Aspects::NONE, None)];
        let apart = |formats: [_; 3]| std::array::from_fn(|plane| (PLANE_ASPECTS[plane], formats[plane]));
        match self.arrangement {
            Arrangement::Rgba => alone(four),
            Arrangement::Gbgr | Arrangement::Bgrg => alone(Format { block: [2, 1], ..four }),
            Arrangement::TwoPlanes => apart([Some(one), Some(two), None]),
            Arrangement::ThreePlanes => apart([Some(one); 3]),
        }
    }

    /// If each element holds two pixels, the format in which one of them is a texel.
    pub fn half_of_pair(self) -> Option<Format> {
        matches!(self.arrangement, Arrangement::Gbgr | Arrangement::Bgrg).then(|| self.plain_formats()[1])
    }

    /// Where red, green, blue and alpha are sampled from.
    pub fn components(self) -> [Component; 4] {
        let at = |part, channel| Component::Stored { part, channel };
        match self.arrangement {
            Arrangement::Rgba => [at(0, 0), at(0, 1), at(0, 2), at(0, 3)],
            Arrangement::Gbgr => [at(1, 3), at(0, 0), at(1, 1), Component::One],
            Arrangement::Bgrg => [at(1, 2), at(0, 1), at(1, 0), Component::One],
            Arrangement::TwoPlanes => [at(1, 1), at(0, 0), at(1, 0), Component::One],
            Arrangement::ThreePlanes => [at(2, 0), at(0, 0), at(1, 0), Component::One],
        }
    }

    /// What these formats have beyond being sampled and copied.
    pub(super) fn features(self) -> Features {
        let has_planes = matches!(self.arrangement, Arrangement::TwoPlanes | Arrangement::ThreePlanes);
        Features::SAMPLED_IMAGE_FILTER_LINEAR
            | Features::MIDPOINT_CHROMA_SAMPLES
            | Features::COSITED_CHROMA_SAMPLES
            | Features::SAMPLED_IMAGE_YCBCR_CONVERSION_LINEAR_FILTER
            | Features::SAMPLED_IMAGE_YCBCR_CONVERSION_SEPARATE_RECONSTRUCTION_FILTER
            | when(has_planes, Features::DISJOINT)
    }
}
