//! Images that not every driver for a Radeon offers, or gets right.

use anyhow::Result;
use ash::vk::{self, Filter, Format, ImageType, ImageUsageFlags as Usage};
use ochre_client::{Family, Image};

use crate::objects::sampler;
use crate::suite::sampling::{POINTS, Sampler, sample, view};
use crate::suite::ycbcr::{CONVERSIONS, check_conversions};
use crate::support::{Uses, error_code, gpu};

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
fn regions_that_overlap_in_the_buffer_land_in_order() -> Result<()> {
    let gpu = gpu()?;
    let usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
    let image = gpu.image(Image::info(Format::R32_UINT, 2, 2).mip_levels(2).usage(usage))?;
    let (source, target) = (gpu.buffer(&[1u32, 2, 3, 4, 5])?, gpu.buffer(&[0u32; 5])?);
    gpu.run(Family::Compute, |commands| {
        commands.copy_to_image(source, image, image.level(0));
        commands.copy_to_image(source, image, image.level(1).buffer_offset(16));
        commands.barrier();
        let regions = [image.level(0), image.level(1).buffer_offset(16), image.level(1).buffer_offset(12)];
        let layout = vk::ImageLayout::GENERAL;
        unsafe { gpu.device.cmd_copy_image_to_buffer(commands.handle, image.handle, layout, target.handle, &regions) };
    })?;
    assert_eq!(target.read::<u32>(), [1, 2, 3, 5, 5]);
    Ok(())
}

/// Each last level is 2 by 2 blocks, where halving the first level's blocks would give 1 by 1.
fn check_views_of_blocks(cases: &[(vk::ImageType, u32, u32)]) -> Result<()> {
    let gpu = gpu()?;
    for &(image_type, size, level) in cases {
        let flags = vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::BLOCK_TEXEL_VIEW_COMPATIBLE;
        let mut info = Image::info(Format::BC7_UNORM_BLOCK, size, size).image_type(image_type).mip_levels(level + 1);
        let is_3d = image_type == vk::ImageType::TYPE_3D;
        (info.extent.depth, info.array_layers) = if is_3d { (4 << level, 1) } else { (1, 4) };
        let image = gpu.image(info.flags(flags).usage(Usage::SAMPLED | Usage::TRANSFER_DST))?;
        let blocks: [[u32; 4]; POINTS] = std::array::from_fn(|block| [block as u32 + 1; 4]);
        let source = gpu.buffer(&blocks)?;
        gpu.run(Family::Compute, |commands| commands.copy_to_image(source, image, image.level(level)))?;

        let info = vk::ImageViewCreateInfo::default()
            .image(image.handle)
            .view_type(if is_3d { vk::ImageViewType::TYPE_3D } else { vk::ImageViewType::TYPE_2D_ARRAY })
            .format(Format::R32G32B32A32_UINT)
            .subresource_range(image.whole().base_mip_level(level).level_count(1));
        let centre = |index: usize, count: usize| ((index % count) as f32 + 0.5) / count as f32;
        let z = |slice| if is_3d { centre(slice, 4) } else { slice as f32 };
        let points = std::array::from_fn(|block| [centre(block, 2), centre(block / 2, 2), z(block / 4)]);
        let nearest = sampler(&gpu, Default::default())?;
        assert_eq!(
            sample(&gpu, view(&gpu, info)?, (Sampler::Written(nearest), "u32"), points)?,
            blocks,
            "{size} pixels"
        );
    }
    Ok(())
}

#[test]
fn views_of_blocks_reach_every_slice_of_a_volume() -> Result<()> {
    check_views_of_blocks(
        &[(22, 2), (45, 3), (170, 5), (330, 6)].map(|(size, level)| (ImageType::TYPE_3D, size, level)),
    )
}

/// Ochre does not promise these, but some programs do not ask.
#[test]
fn views_of_blocks_reach_every_layer_of_the_upper_levels() -> Result<()> {
    check_views_of_blocks(&[(22, 2), (45, 3), (180, 5)].map(|(size, level)| (ImageType::TYPE_2D, size, level)))
}

#[test]
fn a_volume_whose_blocks_could_not_be_viewed_is_not_created() -> Result<()> {
    let flags = vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::BLOCK_TEXEL_VIEW_COMPATIBLE;
    let info = Image::info(Format::BC7_UNORM_BLOCK, 1, 1).image_type(ImageType::TYPE_3D).mip_levels(6).flags(flags);
    let gpu = gpu()?;
    let refusal = |width, depth| error_code(gpu.image(info.extent(vk::Extent3D { width, height: 4, depth })));
    assert_eq!([refusal(170, 1055), refusal(256, 1056)], [None; 2]);
    assert_eq!(refusal(170, 1056), Some(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY));
    Ok(())
}
