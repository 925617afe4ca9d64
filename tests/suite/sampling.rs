//! Samplers and views: border colours, and compressed images seen as their blocks.

use anyhow::Result;
use ash::vk::{self, DescriptorType as Type, Format, ImageUsageFlags as Usage};
use ochre_client::{Family, Gpu, Image, PipelineInfo};

use crate::objects::{sampler, set_layout};
use crate::support::{Shader, Uses, gpu};

pub const POINTS: usize = 16;
const BORDERS: Uses = Uses("VK_EXT_custom_border_color customBorderColors");

/// A conversion needs an immutable sampler, and a custom border colour must not have one.
#[derive(Clone, Copy)]
pub enum Sampler {
    Written(vk::Sampler),
    Immutable(vk::Sampler),
}

/// Samples level 0 of a view at points of x, y and layer.
pub fn sample(
    gpu: &Gpu,
    (view, kind): (vk::ImageView, vk::ImageViewType),
    (sampler, component): (Sampler, &str),
    points: [[f32; 3]; POINTS],
) -> Result<Vec<[u32; 4]>> {
    let shape = match kind {
        vk::ImageViewType::TYPE_2D => "2D 0 0",
        vk::ImageViewType::TYPE_2D_ARRAY => "2D 0 1",
        _ => "3D 0 0",
    };
    let to_word = if component == "u32" { "OpCopyObject" } else { "OpBitcast" };
    let shader = Shader {
        interface: "%texture",
        decorations: "OpDecorate %texture DescriptorSet 0  OpDecorate %texture Binding 1",
        declarations: &format!(
            "%Color = OpTypeVector %{component} 4  %f32x3 = OpTypeVector %f32 3  %zero = OpConstant %f32 0
            %Image = OpTypeImage %{component} {shape} 0 1 Unknown  %Texture = OpTypeSampledImage %Image
            %texture_ptr = OpTypePointer UniformConstant %Texture  %texture = OpVariable %texture_ptr UniformConstant"
        ),
        body: &format!(
            "%point = OpUDiv %u32 %x %_4  %channel = OpUMod %u32 %x %_4
            %start = OpIMul %u32 %point %_4  %i0 = OpIAdd %u32 %start %_64
            %i1 = OpIAdd %u32 %start %_65  %i2 = OpIAdd %u32 %start %_66
            %p0 = OpAccessChain %word_ptr %out %_0 %i0  %w0 = OpLoad %u32 %p0
            %p1 = OpAccessChain %word_ptr %out %_0 %i1  %w1 = OpLoad %u32 %p1
            %p2 = OpAccessChain %word_ptr %out %_0 %i2  %w2 = OpLoad %u32 %p2
            %bits = OpCompositeConstruct %u32x3 %w0 %w1 %w2  %at = OpBitcast %f32x3 %bits
            %t = OpLoad %Texture %texture  %color = OpImageSampleExplicitLod %Color %t %at Lod %zero
            %chosen = OpVectorExtractDynamic %{component} %color %channel  %result = {to_word} %u32 %chosen"
        ),
    };
    let out = gpu.buffer(&[[[0.0; 4]; POINTS], points.map(|[x, y, z]| [x, y, z, 0.0])])?;
    let binding =
        vk::DescriptorSetLayoutBinding::default().descriptor_count(1).stage_flags(vk::ShaderStageFlags::COMPUTE);
    let texture = binding.binding(1).descriptor_type(Type::COMBINED_IMAGE_SAMPLER);
    let (texture, sampler) = match &sampler {
        Sampler::Written(sampler) => (texture, *sampler),
        Sampler::Immutable(sampler) => (texture.immutable_samplers(std::slice::from_ref(sampler)), vk::Sampler::null()),
    };
    let bindings = [binding.descriptor_type(Type::STORAGE_BUFFER), texture];
    let layout = vk::DescriptorSetLayoutCreateInfo::default()
        .bindings(&bindings)
        .flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR);
    let layout = set_layout(gpu, layout)?;
    let pipeline = gpu.pipeline(PipelineInfo::new(&shader.assemble()?, &[layout]))?;
    let images = [vk::DescriptorImageInfo { sampler, image_view: view, image_layout: vk::ImageLayout::GENERAL }];
    let write = vk::WriteDescriptorSet::default().dst_binding(1).descriptor_type(texture.descriptor_type);
    let pusher = ash::khr::push_descriptor::Device::new(&gpu.instance, &gpu.device);
    gpu.run(Family::Compute, |commands| {
        commands.barrier();
        commands.bind(pipeline, &[out]);
        let (point, writes) = (vk::PipelineBindPoint::COMPUTE, [write.image_info(&images)]);
        unsafe { pusher.cmd_push_descriptor_set(commands.handle, point, pipeline.layout, 0, &writes) };
        commands.dispatch([1, 1, 1]);
    })?;
    Ok(out.read()[..POINTS].to_vec())
}

pub fn view(gpu: &Gpu, info: vk::ImageViewCreateInfo) -> Result<(vk::ImageView, vk::ImageViewType)> {
    let view = unsafe { gpu.own(gpu.device.create_image_view(&info, None)?, ash::Device::destroy_image_view) };
    Ok((view, info.view_type))
}

/// Makes a sampler whose border is `color`. The caller destroys it.
fn bordered(gpu: &Gpu, format: Format, kind: vk::BorderColor, color: [u32; 4]) -> Result<vk::Sampler> {
    let mut custom = vk::SamplerCustomBorderColorCreateInfoEXT::default()
        .custom_border_color(vk::ClearColorValue { uint32: color })
        .format(format);
    let info = vk::SamplerCreateInfo::default().address_mode_u(vk::SamplerAddressMode::CLAMP_TO_BORDER);
    unsafe { Ok(gpu.device.create_sampler(&info.border_color(kind).push_next(&mut custom), None)?) }
}

#[test]
fn custom_border_colours_keep_their_order_in_every_format() -> Result<()> {
    let gpu = BORDERS.and(Uses("customBorderColorWithoutFormat")).gpu()?;
    let (floats, integers) = (vk::BorderColor::FLOAT_CUSTOM_EXT, vk::BorderColor::INT_CUSTOM_EXT);
    let color = [0.0, 1.0 / 3.0, 2.0 / 3.0, 1.0].map(f32::to_bits);
    let cases = [
        (Format::R8G8B8A8_UNORM, Format::UNDEFINED, floats, color),
        (Format::B8G8R8A8_UNORM, Format::UNDEFINED, floats, color),
        (Format::R4G4B4A4_UNORM_PACK16, Format::R4G4B4A4_UNORM_PACK16, floats, color),
        (Format::B4G4R4A4_UNORM_PACK16, Format::B4G4R4A4_UNORM_PACK16, floats, color),
        (Format::R16G16B16A16_UINT, Format::UNDEFINED, integers, [7, 300, 0, 65535]),
    ];
    for (format, told, kind, color) in cases {
        let image = gpu.image(Image::info(format, 2, 2).usage(Usage::SAMPLED))?;
        let view = (gpu.view(image, vk::ImageViewType::TYPE_2D, image.whole())?, vk::ImageViewType::TYPE_2D);
        let sampler = unsafe { gpu.own(bordered(&gpu, told, kind, color)?, ash::Device::destroy_sampler) };
        let component = if kind == floats { "f32" } else { "u32" };
        assert_eq!(
            sample(&gpu, view, (Sampler::Written(sampler), component), [[-1.0; 3]; POINTS])?,
            [color; POINTS],
            "{format:?}"
        );
    }
    Ok(())
}

#[test]
fn destroyed_samplers_give_their_border_colours_back() -> Result<()> {
    let gpu = BORDERS.gpu()?;
    let image = gpu.image(Image::info(Format::R32G32B32A32_UINT, 2, 2).usage(Usage::SAMPLED))?;
    let view = (gpu.view(image, vk::ImageViewType::TYPE_2D, image.whole())?, vk::ImageViewType::TYPE_2D);
    let make = |number| bordered(&gpu, image.info.format, vk::BorderColor::INT_CUSTOM_EXT, [number; 4]);
    let first = unsafe { gpu.own(make(1)?, ash::Device::destroy_sampler) };
    for number in 2..5000 {
        unsafe { gpu.device.destroy_sampler(make(number)?, None) };
    }
    let last = unsafe { gpu.own(make(5000)?, ash::Device::destroy_sampler) };
    for (sampler, number) in [(first, 1), (last, 5000)] {
        assert_eq!(sample(&gpu, view, (Sampler::Written(sampler), "u32"), [[2.0; 3]; POINTS])?, [[number; 4]; POINTS]);
    }
    Ok(())
}

#[test]
fn texels_of_twelve_bytes_are_cleared_copied_and_sampled() -> Result<()> {
    let gpu = gpu()?;
    let info = Image::info(Format::R32G32B32_UINT, 25, 4).tiling(vk::ImageTiling::LINEAR);
    let image = gpu.image(info.usage(info.usage | Usage::SAMPLED))?;
    let texel = |x: u32, y: u32| if x >= 22 && y >= 1 { [x, y, x + y] } else { [7, 8, 9] };
    let source = gpu.buffer(&Vec::from_iter((0..9).map(|index| texel(22 + index % 3, 1 + index / 3))))?;
    let copy = gpu.buffer(&[[0u32; 3]; 100])?;
    gpu.run(Family::Graphics, |commands| {
        let (color, layout) = (vk::ClearColorValue { uint32: [7, 8, 9, 10] }, vk::ImageLayout::GENERAL);
        unsafe { gpu.device.cmd_clear_color_image(commands.handle, image.handle, layout, &color, &[image.whole()]) };
        commands.barrier();
        let corner = image.level(0).image_offset(vk::Offset3D { x: 22, y: 1, z: 0 });
        commands.copy_to_image(source, image, corner.image_extent(vk::Extent3D { width: 3, height: 3, depth: 1 }));
        commands.barrier();
        commands.copy_from_image(image, copy, image.level(0));
    })?;
    assert_eq!(copy.read::<[u32; 3]>(), Vec::from_iter((0..100).map(|index| texel(index % 25, index / 25))));

    let pixels: [_; POINTS] = std::array::from_fn(|point| [21 + point as u32 % 4, point as u32 / 4]);
    let points = pixels.map(|[x, y]| [(x as f32 + 0.5) / 25.0, (y as f32 + 0.5) / 4.0, 0.0]);
    let view = (gpu.view(image, vk::ImageViewType::TYPE_2D, image.whole())?, vk::ImageViewType::TYPE_2D);
    let expected = pixels.map(|[x, y]| texel(x, y)).map(|[red, green, blue]| [red, green, blue, 1]);
    assert_eq!(sample(&gpu, view, (Sampler::Written(sampler(&gpu, Default::default())?), "u32"), points)?, expected);
    Ok(())
}

#[test]
fn volumes_and_arrays_reach_8192() -> Result<()> {
    let gpu = gpu()?;
    let (flat, usage) = (Image::info(Format::R8_UINT, 1, 1), Usage::SAMPLED | Usage::TRANSFER_DST);
    let volume = flat.image_type(vk::ImageType::TYPE_3D).extent(vk::Extent3D { width: 1, height: 1, depth: 8192 });
    let source = gpu.buffer(&Vec::from_iter((0..8192).map(|z| (z % 251) as u8)))?;
    for (info, kind) in
        [(volume, vk::ImageViewType::TYPE_3D), (flat.array_layers(8192), vk::ImageViewType::TYPE_2D_ARRAY)]
    {
        let image = gpu.image(info.usage(usage))?;
        gpu.run(Family::Compute, |commands| commands.copy_to_image(source, image, image.level(0)))?;
        let slice = |point: usize| 8191 - 500 * point as u32;
        let scale = if kind == vk::ImageViewType::TYPE_3D { 8192.0 } else { 1.0 };
        let points = std::array::from_fn(|point| [0.5, 0.5, (slice(point) as f32 + 0.25) / scale]);
        let (view, nearest) = (gpu.view(image, kind, image.whole())?, sampler(&gpu, Default::default())?);
        let expected = Vec::from_iter((0..POINTS).map(|point| [slice(point) % 251, 0, 0, 1]));
        assert_eq!(sample(&gpu, (view, kind), (Sampler::Written(nearest), "u32"), points)?, expected);
    }
    Ok(())
}
