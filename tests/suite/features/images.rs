//! Optional formats, views, samplers and image instructions.

use anyhow::Result;
use ash::vk::{
    self, DescriptorType as Type, Filter, Format, ImageCreateFlags as Create, ImageUsageFlags as Usage,
    ImageViewType as Kind,
};
use ochre_client::{Gpu, Image};

use super::cases;
use super::compute::{Item, Set, contents, filled, run, viewed};
use crate::support::{Uses, words};

/// Runs a body that samples `%texture`, at `%u` = x / 16 if it likes, into `%texel`. Gives the four bytes of that.
fn sample(gpu: &Gpu, view: vk::ImageView, shape: &str, sampler: vk::SamplerCreateInfo, body: &str) -> Result<Vec<u32>> {
    let sampler = crate::objects::sampler(gpu, sampler.max_lod(vk::LOD_CLAMP_NONE))?;
    let body = format!(
        "%glsl = OpExtInstImport \"GLSL.std.450\"  %Image = OpTypeImage %f32 {shape} 0 1 Unknown
        %Texture = OpTypeSampledImage %Image  %binding0 = OpVariable %UniformConstant*Texture UniformConstant
        %texture = OpLoad %Texture %binding0  %real = OpConvertUToF %f32 %x
        %u = OpExtInst %f32 %glsl Fma %real %f32:0.0625 %f32:0.03125  %uv = OpCompositeConstruct %f32x2 %u %f32:0.5
        {body}  %result = OpExtInst %u32 %glsl PackUnorm4x8 %texel"
    );
    run(gpu, &body, Some(Set::of(gpu, &[(Type::COMBINED_IMAGE_SAMPLER, &[Item::Image(view, sampler)])])?))
}

const AT_U: &str = "%texel = OpImageSampleExplicitLod %f32x4 %texture %uv Lod %f32:0";
const RGBA: Format = Format::R8G8B8A8_UNORM;

fn sample_2d<T: bytemuck::Pod>(
    uses: Uses,
    info: vk::ImageCreateInfo<'static>,
    levels: &[&[T]],
    sampler: vk::SamplerCreateInfo,
    body: &str,
) -> Result<Vec<u32>> {
    let gpu = uses.gpu()?;
    let image = filled(&gpu, info, levels)?;
    sample(&gpu, gpu.view(image, Kind::TYPE_2D, image.whole())?, "2D 0 0", sampler, body)
}

/// Every texel of the image has this colour.
fn decodes(uses: Uses, format: Format, side: u32, element: &[u8], expected: u32) -> Result<()> {
    assert_eq!(sample_2d(uses, Image::info(format, side, side), &[element], Default::default(), AT_U)?, [expected; 64]);
    Ok(())
}

cases! {
    alpha_leads_red_in_four_bits: decodes(
        Uses("VK_EXT_4444_formats formatA4R4G4B4"),
        Format::A4R4G4B4_UNORM_PACK16,
        1,
        &[0x34, 0x12],
        0x1144_3322,
    );
    alpha_leads_blue_in_four_bits: decodes(
        Uses("VK_EXT_4444_formats formatA4B4G4R4"),
        Format::A4B4G4R4_UNORM_PACK16,
        1,
        &[0x34, 0x12],
        0x1122_3344,
    );
    a_block_is_decompressed: decodes(
        Uses("textureCompressionBC"),
        Format::BC1_RGB_UNORM_BLOCK,
        4,
        &[0, 0xf8, 0x1f, 0, 0x55, 0x55, 0x55, 0x55],
        0xffff_0000,
    );
}

#[test]
fn a_coordinate_is_mirrored_once() -> Result<()> {
    let sampler = vk::SamplerCreateInfo::default().address_mode_u(vk::SamplerAddressMode::MIRROR_CLAMP_TO_EDGE);
    let body = "%left = OpFNegate %f32x2 %uv  %texel = OpImageSampleExplicitLod %f32x4 %texture %left Lod %f32:0";
    let uses = Uses("VK_KHR_sampler_mirror_clamp_to_edge samplerMirrorClampToEdge");
    assert_eq!(
        sample_2d(uses, Image::info(RGBA, 16, 1), &[&words(16, |x| x)], sampler, body)?,
        words(64, |x| x.min(15))
    );
    Ok(())
}

#[test]
fn a_filter_takes_the_greater_texel() -> Result<()> {
    let mut greatest = vk::SamplerReductionModeCreateInfo::default().reduction_mode(vk::SamplerReductionMode::MAX);
    let sampler =
        vk::SamplerCreateInfo::default().mag_filter(Filter::LINEAR).min_filter(Filter::LINEAR).push_next(&mut greatest);
    let (uses, info) = (Uses("VK_EXT_sampler_filter_minmax samplerFilterMinmax"), Image::info(Format::R8_UNORM, 2, 1));
    assert_eq!(sample_2d(uses, info, &[&[10u8, 90]], sampler, AT_U)?, [0xff00_005a; 64]);
    Ok(())
}

/// Each level has its number in every texel.
fn level_of(uses: Uses, sampler: vk::SamplerCreateInfo, capability: &str, operands: &str) -> Result<Vec<u32>> {
    let levels = [0u32, 1, 2, 3].map(|level| vec![level; 64 >> (2 * level)]);
    let body = format!(
        "{capability}  %along = OpConstantComposite %f32x2 %f32:0.5 %f32:0
        %across = OpConstantComposite %f32x2 %f32:0 %f32:0.125
        %texel = OpImageSampleExplicitLod %f32x4 %texture %uv {operands}"
    );
    sample_2d(uses, Image::info(RGBA, 8, 8).mip_levels(4), &levels.each_ref().map(|level| &level[..]), sampler, &body)
}

#[test]
fn an_anisotropic_filter_keeps_the_level_of_the_short_axis() -> Result<()> {
    for (is_on, level) in [(false, 2), (true, 0)] {
        let sampler = vk::SamplerCreateInfo::default().mag_filter(Filter::LINEAR).min_filter(Filter::LINEAR);
        let sampler = sampler.anisotropy_enable(is_on).max_anisotropy(16.0);
        assert_eq!(level_of(Uses("samplerAnisotropy"), sampler, "", "Grad %along %across")?, [level; 64]);
    }
    Ok(())
}

#[test]
fn a_shader_sets_the_least_level() -> Result<()> {
    let operands = "Grad|MinLod %along %across %f32:3";
    assert_eq!(level_of(Uses("shaderResourceMinLod"), Default::default(), "OpCapability MinLod", operands)?, [3; 64]);
    Ok(())
}

#[test]
fn each_lane_gathers_at_its_own_offset() -> Result<()> {
    let body = "OpCapability ImageGatherExtended  %low = OpBitwiseAnd %u32 %x %_3
        %offset = OpCompositeConstruct %u32x2 %low %_0
        %centre = OpConstantComposite %f32x2 %f32:0.5 %f32:0.5
        %texel = OpImageGather %f32x4 %texture %centre %_0 Offset %offset";
    let found = sample_2d(
        Uses("shaderImageGatherExtended"),
        Image::info(RGBA, 16, 2),
        &[&words(32, |i| i)],
        Default::default(),
        body,
    )?;
    assert_eq!(found, words(64, |x| u32::from_le_bytes([23, 24, 8, 7].map(|texel| texel + x as u8 % 4))));
    Ok(())
}

#[test]
fn a_cube_array_has_six_layers_for_each_cube() -> Result<()> {
    let gpu = Uses("imageCubeArray").gpu()?;
    let image =
        filled(&gpu, Image::info(RGBA, 1, 1).array_layers(12).flags(Create::CUBE_COMPATIBLE), &[&words(12, |i| i)])?;
    let body = "OpCapability SampledCubeArray  %down = OpCompositeConstruct %f32x4 %f32:0 %f32:-1 %f32:0 %real
        %texel = OpImageSampleExplicitLod %f32x4 %texture %down Lod %f32:0";
    let view = gpu.view(image, Kind::CUBE_ARRAY, image.whole())?;
    assert_eq!(sample(&gpu, view, "Cube 0 1", Default::default(), body)?, words(64, |x| 3 + 6 * x.min(1)));
    Ok(())
}

#[test]
fn a_view_has_a_listed_format_and_a_usage_of_its_own() -> Result<()> {
    let gpu = Uses("VK_KHR_image_format_list VK_KHR_maintenance2").gpu()?;
    let formats = vk::ImageFormatListCreateInfo::default().view_formats(&[Format::R32_UINT, Format::R8G8B8A8_SRGB]);
    let info =
        Image::info(Format::R32_UINT, 1, 1).flags(Create::MUTABLE_FORMAT).usage(Usage::STORAGE | Usage::TRANSFER_DST);
    let image =
        filled(&gpu, vk::ImageCreateInfo { p_next: (&raw const formats).cast(), ..info }, &[&[0x80ff_00bcu32]])?;
    let mut usage = vk::ImageViewUsageCreateInfo::default().usage(Usage::SAMPLED);
    let view = vk::ImageViewCreateInfo::default()
        .image(image.handle)
        .view_type(Kind::TYPE_2D)
        .subresource_range(image.whole());
    let view = view.format(Format::R8G8B8A8_SRGB).push_next(&mut usage);
    let view = unsafe { gpu.own(gpu.device.create_image_view(&view, None)?, ash::Device::destroy_image_view) };
    assert_eq!(sample(&gpu, view, "2D 0 0", Default::default(), AT_U)?, [0x80ff_0080; 64]);
    Ok(())
}

/// Doubles each texel of a storage image of two bytes a texel.
fn doubles(uses: Uses, capabilities: &str, format: &str) -> Result<()> {
    let gpu = uses.gpu()?;
    let info = Image::info(Format::R8G8_UINT, 64, 1);
    let image = filled(&gpu, info.usage(info.usage | Usage::STORAGE), &[&Vec::from_iter(0..128u8)])?;
    let body = format!(
        "{capabilities}  %Image = OpTypeImage %u32 2D 0 0 0 2 {format}
        %binding0 = OpVariable %UniformConstant*Image UniformConstant
        %image = OpLoad %Image %binding0  %xy = OpCompositeConstruct %u32x2 %x %_0  %old = OpImageRead %u32x4 %image %xy
        %new = OpIAdd %u32x4 %old %old  OpImageWrite %image %xy %new  %result = OpCopyObject %u32 %x"
    );
    run(&gpu, &body, Some(Set::of(&gpu, &[(Type::STORAGE_IMAGE, &[viewed(&gpu, image)?])])?))?;
    assert_eq!(contents::<[u8; 2]>(&gpu, image)?, Vec::from_iter((0..64).map(|x| [4 * x, 4 * x + 2])));
    Ok(())
}

cases! {
    a_storage_image_has_an_extended_format:
        doubles(Uses("shaderStorageImageExtendedFormats"), "OpCapability StorageImageExtendedFormats", "Rg8ui");
    a_storage_image_needs_no_format_in_the_shader: doubles(
        Uses("shaderStorageImageReadWithoutFormat shaderStorageImageWriteWithoutFormat"),
        "OpCapability StorageImageReadWithoutFormat  OpCapability StorageImageWriteWithoutFormat",
        "Unknown",
    );
}

#[test]
fn each_sample_of_a_storage_image_is_its_own() -> Result<()> {
    let gpu = Uses("shaderStorageImageMultisample").gpu()?;
    let image =
        gpu.image(Image::info(Format::R32_UINT, 16, 1).samples(vk::SampleCountFlags::TYPE_4).usage(Usage::STORAGE))?;
    let body = "OpCapability StorageImageMultisample  %Image = OpTypeImage %u32 2D 0 0 1 2 R32ui
        OpDecorate %binding0 Coherent  %binding0 = OpVariable %UniformConstant*Image UniformConstant
        %image = OpLoad %Image %binding0  %column = OpUDiv %u32 %x %_4  %xy = OpCompositeConstruct %u32x2 %column %_0
        %own = OpUMod %u32 %x %_4  %new = OpCompositeConstruct %u32x4 %x %x %x %x
        OpImageWrite %image %xy %new Sample %own
        OpControlBarrier %_2 %_2 %_2056  %other = OpBitwiseXor %u32 %own %_3
        %texel = OpImageRead %u32x4 %image %xy Sample %other  %result = OpCompositeExtract %u32 %texel 0";
    let set = Set::of(&gpu, &[(Type::STORAGE_IMAGE, &[viewed(&gpu, image)?])])?;
    assert_eq!(run(&gpu, body, Some(set))?, words(64, |x| x ^ 3));
    Ok(())
}
