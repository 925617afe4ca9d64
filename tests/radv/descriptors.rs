//! The descriptors that the two drivers make of the same objects, field by field.

use anyhow::Result;
use ash::vk::{self, DescriptorType as Type, Format, ImageUsageFlags as Usage, ImageViewType as View};
use ochre_client::{Driver, Gpu, Image};
use ochre_hw::Layout;
use ochre_hw::descriptor::{BufferDescriptor, ImageDescriptor, SamplerDescriptor};

use super::differences::Differences;
use super::trace::fields;
use crate::objects::sampler;
use crate::simulator;
use crate::suite::sampling::view;
use crate::support::in_child;

/// The kind of descriptor, what it describes, and its fields as text.
type Described = (&'static str, String, String);

fn describe<L: Layout>(gpu: &Gpu, ty: Type, data: vk::DescriptorDataEXT) -> String {
    let mut words = vec![0u32; L::DWORDS];
    let info = vk::DescriptorGetInfoEXT::default().ty(ty).data(data);
    let calls = ash::ext::descriptor_buffer::Device::new(&gpu.instance, &gpu.device);
    unsafe { calls.get_descriptor(&info, bytemuck::cast_slice_mut(&mut words)) };
    let known = L::unpack(&words);
    let unnamed = Vec::from_iter(words.iter().zip(known.pack().as_ref()).map(|(word, named)| word ^ named));
    format!("{known} unnamed={unnamed:x?}")
}

fn buffers(gpu: &Gpu) -> Result<Vec<Described>> {
    let range = vk::DescriptorAddressInfoEXT::default().address(gpu.buffer(&[0u8; 1000])?.address).range(960);
    let texels = [Format::R8_UNORM, Format::B8G8R8A8_UNORM, Format::R16G16_SFLOAT, Format::R32G32B32_UINT];
    let plain = [Type::UNIFORM_BUFFER, Type::STORAGE_BUFFER].map(|ty| (ty, Format::UNDEFINED));
    let describe = |(ty, format)| {
        let data = vk::DescriptorDataEXT { p_storage_buffer: &range.format(format) };
        ("buffer", format!("{ty:?} {format:?}"), describe::<BufferDescriptor>(gpu, ty, data))
    };
    Ok(texels.map(|format| (Type::UNIFORM_TEXEL_BUFFER, format)).into_iter().chain(plain).map(describe).collect())
}

fn samplers(gpu: &Gpu) -> Result<Vec<Described>> {
    let mut random = fastrand::Rng::with_seed(1);
    let describe = |_| {
        let mut number = |count| random.i32(0..count);
        let info = vk::SamplerCreateInfo::default()
            .min_filter(vk::Filter::from_raw(number(2)))
            .mag_filter(vk::Filter::from_raw(number(2)))
            .mipmap_mode(vk::SamplerMipmapMode::from_raw(number(2)))
            .address_mode_u(vk::SamplerAddressMode::from_raw(number(5)))
            .address_mode_w(vk::SamplerAddressMode::from_raw(number(5)))
            .border_color(vk::BorderColor::from_raw(number(6)))
            .anisotropy_enable(number(2) == 0)
            .max_anisotropy(1.0 + number(16) as f32)
            .compare_enable(number(2) == 0)
            .compare_op(vk::CompareOp::from_raw(number(8)))
            .mip_lod_bias(number(64) as f32 / 4.0 - 8.0)
            .min_lod(number(8) as f32 / 4.0)
            .max_lod([2.5, vk::LOD_CLAMP_NONE][number(2) as usize]);
        let data = vk::DescriptorDataEXT { p_sampler: &sampler(gpu, info)? };
        Ok(("sampler", format!("{info:?}"), describe::<SamplerDescriptor>(gpu, Type::SAMPLER, data)))
    };
    (0..100).map(describe).collect()
}

fn images(gpu: &Gpu, formats: &[Format]) -> Result<Vec<Described>> {
    let flat = |format| Image::info(format, 120, 120).mip_levels(3).usage(Usage::SAMPLED);
    let (color, storage) = (flat(Format::R8G8B8A8_UNORM), Usage::SAMPLED | Usage::STORAGE);
    let sized = |ty, height, depth| color.image_type(ty).extent(vk::Extent3D { width: 120, height, depth });
    let mut cases = vec![
        (sized(vk::ImageType::TYPE_1D, 1, 1).usage(storage), View::TYPE_1D),
        (sized(vk::ImageType::TYPE_1D, 1, 1).array_layers(5), View::TYPE_1D_ARRAY),
        (sized(vk::ImageType::TYPE_3D, 50, 20).usage(storage), View::TYPE_3D),
        (color.array_layers(5).usage(storage), View::TYPE_2D_ARRAY),
        (color.array_layers(5), View::TYPE_2D),
        (color.array_layers(7).flags(vk::ImageCreateFlags::CUBE_COMPATIBLE).usage(storage), View::CUBE),
        (color.array_layers(13).flags(vk::ImageCreateFlags::CUBE_COMPATIBLE), View::CUBE_ARRAY),
        (color.mip_levels(1).tiling(vk::ImageTiling::LINEAR), View::TYPE_2D),
        (color.mip_levels(1).samples(vk::SampleCountFlags::TYPE_4), View::TYPE_2D),
        (color.mip_levels(1).samples(vk::SampleCountFlags::TYPE_2).array_layers(3), View::TYPE_2D_ARRAY),
    ];
    cases.extend(formats.iter().map(|&format| (flat(format), View::TYPE_2D)));
    let mut described = Vec::new();
    for (info, kind) in cases {
        let image = gpu.image(info)?;
        let (whole, skipped) = (image.whole(), u32::from(info.array_layers > 1));
        let layers = if kind == View::TYPE_2D { 1 } else { info.array_layers - skipped };
        let first_aspect = vk::ImageAspectFlags::from_raw(1 << whole.aspect_mask.as_raw().trailing_zeros());
        let range = whole.aspect_mask(first_aspect).base_array_layer(skipped).layer_count(layers);
        let range = range.base_mip_level(info.mip_levels / 2).level_count(info.mip_levels.div_ceil(2));
        let create = vk::ImageViewCreateInfo::default().image(image.handle).format(info.format).view_type(kind);
        let bound = vk::DescriptorImageInfo::default().image_layout(vk::ImageLayout::GENERAL);
        let bound = bound.image_view(view(gpu, create.subresource_range(range))?.0);
        for (usage, ty) in [(Usage::SAMPLED, Type::SAMPLED_IMAGE), (Usage::STORAGE, Type::STORAGE_IMAGE)] {
            if info.usage.contains(usage) {
                let text = describe::<ImageDescriptor>(gpu, ty, vk::DescriptorDataEXT { p_sampled_image: &bound });
                described.push(("image", format!("{ty:?} {kind:?} {:?}", info.format), text));
            }
        }
    }
    Ok(described)
}

#[test]
fn descriptors_differ_only_as_explained() -> Result<()> {
    let body = || {
        let gpus = [Gpu::open(Driver::Ochre)?, Gpu::open(Driver::Loader)?];
        let is_sampled = |&format: &Format| {
            let properties =
                |gpu: &Gpu| unsafe { gpu.instance.get_physical_device_format_properties(gpu.physical, format) };
            gpus.iter()
                .all(|gpu| properties(gpu).optimal_tiling_features.contains(vk::FormatFeatureFlags::SAMPLED_IMAGE))
        };
        let all_of_vulkan_1_0 = (1..=Format::BC7_SRGB_BLOCK.as_raw()).map(Format::from_raw);
        let formats = Vec::from_iter(all_of_vulkan_1_0.filter(is_sampled));
        let all = |gpu| anyhow::Ok([buffers(gpu)?, samplers(gpu)?, images(gpu, &formats)?].concat());
        let (mut differences, ours, theirs) = (Differences::default(), all(&gpus[0])?, all(&gpus[1])?);
        for ((kind, object, own), (_, _, other)) in ours.iter().zip(&theirs) {
            differences.compare(kind, [Some(&fields(own)), Some(&fields(other))], object);
        }
        println!("{} descriptors were compared", ours.len());
        differences.assert_explained();
        Ok(())
    };
    in_child(&super::radv_settings(&simulator()?), body, |output| print!("{output}"))
}
