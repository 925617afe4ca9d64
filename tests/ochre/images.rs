//! Images that not every driver for a Radeon offers, or gets right.

use anyhow::Result;
use ash::vk::{Filter, Format, ImageType};

use crate::suite::sampling::check_views_of_blocks;
use crate::suite::ycbcr::{CONVERSIONS, check_conversions};
use crate::support::Uses;

#[test]
fn packed_and_padded_formats_are_converted_exactly_with_a_filter_for_chroma_alone() -> Result<()> {
    let layouts = [
        (Format::G8B8G8R8_422_UNORM, 8, [2, 1], &["GBGR"][..]),
        (Format::B10X6G10X6R10X6G10X6_422_UNORM_4PACK16, 10, [2, 1], &["BGRG"]),
        (Format::G10X6_B10X6R10X6_2PLANE_420_UNORM_3PACK16, 10, [2, 2], &["G", "BR"]),
        (Format::G12X4_B12X4R12X4_2PLANE_444_UNORM_3PACK16, 12, [1, 1], &["G", "BR"]),
    ];
    let gpu = CONVERSIONS.and(Uses("VK_EXT_ycbcr_2plane_444_formats ycbcr2plane444Formats")).gpu()?;
    check_conversions(gpu, &layouts, Some(Filter::NEAREST), 1e-5)
}

#[test]
fn views_of_blocks_reach_levels_that_need_a_larger_swizzle() -> Result<()> {
    check_views_of_blocks(&[(ImageType::TYPE_2D, 180, 5), (ImageType::TYPE_3D, 22, 2), (ImageType::TYPE_3D, 45, 3)])
}
