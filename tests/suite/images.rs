//! Images: their transfers, on the GPU and the host, and their use by shaders.

use anyhow::Result;
use ash::vk::{self, DescriptorType as Type, Format, ImageUsageFlags as Usage};
use ochre_client::{Family, Gpu, Image, PipelineInfo};

use crate::objects::{sampler, set_layout};
use crate::support::{Shader, Uses, gpu, words};

pub const HOST_COPIES: Uses = Uses("VK_EXT_host_image_copy hostImageCopy textureCompressionBC");
const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;

/// Formats, with the bytes and the width and height of their elements.
const FORMATS: [(Format, usize, u32); 10] = [
    (Format::S8_UINT, 1, 1),
    (Format::D16_UNORM, 2, 1),
    (Format::D32_SFLOAT, 4, 1),
    (Format::R8_UINT, 1, 1),
    (Format::R16_UINT, 2, 1),
    (Format::R8G8B8A8_SRGB, 4, 1),
    (Format::R32G32_UINT, 8, 1),
    (Format::R32G32B32A32_UINT, 16, 1),
    (Format::BC1_RGBA_UNORM_BLOCK, 8, 4),
    (Format::BC7_UNORM_BLOCK, 16, 4),
];

/// An image of any shape for host transfers, and noise for each of its levels.
pub fn random_image(random: &mut fastrand::Rng) -> (vk::ImageCreateInfo<'static>, Vec<Vec<u8>>) {
    let (format, bytes, block) = FORMATS[random.usize(..FORMATS.len())];
    let largest = block * if random.bool() { 20 } else { 140 };
    let (width, height, count) =
        (random.u32(1..largest), random.u32(1..largest), random.u32(1..=600 * block / largest));
    let mut info = Image::info(format, width, height).array_layers(count);
    match random.u32(..5) {
        _ if matches!(format, Format::S8_UINT | Format::D16_UNORM | Format::D32_SFLOAT) => {}
        0 if block == 1 => (info.image_type, info.extent.height) = (vk::ImageType::TYPE_1D, 1),
        1 | 2 => (info.image_type, info.extent.depth, info.array_layers) = (vk::ImageType::TYPE_3D, count, 1),
        _ => {}
    }
    info.usage |= Usage::HOST_TRANSFER_EXT | Usage::SAMPLED;
    let full_chain = width.max(info.extent.height).max(info.extent.depth).ilog2() + 1;
    info.mip_levels = if random.bool() { full_chain } else { random.u32(1..=full_chain) };
    let noise = |level: u32| {
        let [width, height, depth] = [width, info.extent.height, info.extent.depth].map(|size| (size >> level).max(1));
        let mut data =
            vec![0; (width.div_ceil(block) * height.div_ceil(block) * depth * info.array_layers) as usize * bytes];
        random.fill(&mut data);
        if format == Format::D32_SFLOAT {
            // Depth must lie between zero and one.
            data.iter_mut().skip(3).step_by(4).for_each(|exponent| *exponent = 0x3e);
        }
        data
    };
    (info, (0..info.mip_levels).map(noise).collect())
}

pub fn write_from_host(gpu: &Gpu, image: Image, levels: &[Vec<u8>]) -> Result<()> {
    let region = |(level, data): (u32, &Vec<u8>)| {
        let whole = image.level(level);
        vk::MemoryToImageCopyEXT::default()
            .host_pointer(data.as_ptr().cast())
            .image_subresource(whole.image_subresource)
            .image_extent(whole.image_extent)
    };
    let regions: Vec<_> = (0..).zip(levels).map(region).collect();
    let info =
        vk::CopyMemoryToImageInfoEXT::default().dst_image(image.handle).dst_image_layout(GENERAL).regions(&regions);
    unsafe { Ok(ash::ext::host_image_copy::Device::new(&gpu.instance, &gpu.device).copy_memory_to_image(&info)?) }
}

fn read_on_host(gpu: &Gpu, image: Image, level: u32, bytes: usize) -> Result<Vec<u8>> {
    let (mut data, whole) = (vec![0u8; bytes], image.level(level));
    let region = vk::ImageToMemoryCopyEXT::default().host_pointer(data.as_mut_ptr().cast());
    let regions = [region.image_subresource(whole.image_subresource).image_extent(whole.image_extent)];
    let info =
        vk::CopyImageToMemoryInfoEXT::default().src_image(image.handle).src_image_layout(GENERAL).regions(&regions);
    unsafe { ash::ext::host_image_copy::Device::new(&gpu.instance, &gpu.device).copy_image_to_memory(&info)? };
    Ok(data)
}

#[test]
fn texels_survive_a_trip_through_the_host_and_the_gpu() -> Result<()> {
    let (gpu, mut random) = (HOST_COPIES.gpu()?, fastrand::Rng::with_seed(4));
    for _ in 0..40 {
        let (info, levels) = random_image(&mut random);
        // RADV 26.2 loses blocks from some small levels of compressed volumes.
        let is_compressed = FORMATS.iter().any(|&(format, _, block)| format == info.format && block > 1);
        if is_compressed && info.image_type == vk::ImageType::TYPE_3D && gpu.name().contains("RADV") {
            continue;
        }
        // The middle image has the layout that suits the GPU alone.
        let [first, middle, last] =
            [gpu.image(info)?, gpu.image(info.usage(info.usage & !Usage::HOST_TRANSFER_EXT))?, gpu.image(info)?];
        write_from_host(&gpu, first, &levels)?;
        let buffers = levels.iter().map(|data| gpu.buffer(&vec![0u8; data.len()])).collect::<Result<Vec<_>>>()?;
        gpu.run(Family::Graphics, |commands| {
            for (level, &buffer) in (0..).zip(&buffers) {
                let whole = first.level(level);
                let region = vk::ImageCopy::default()
                    .src_subresource(whole.image_subresource)
                    .dst_subresource(whole.image_subresource);
                unsafe {
                    gpu.device.cmd_copy_image(
                        commands.handle,
                        first.handle,
                        GENERAL,
                        middle.handle,
                        GENERAL,
                        &[region.extent(whole.image_extent)],
                    )
                };
                commands.barrier();
                commands.copy_from_image(middle, buffer, whole);
                commands.barrier();
                commands.copy_to_image(buffer, last, whole);
            }
        })?;
        for ((level, data), buffer) in (0..).zip(&levels).zip(buffers) {
            assert!(buffer.read::<u8>() == *data, "level {level} of {info:?}");
            assert!(read_on_host(&gpu, last, level, data.len())? == *data, "level {level} of {info:?}");
        }
    }
    Ok(())
}

#[test]
fn a_region_goes_to_its_place_in_spaced_rows() -> Result<()> {
    let gpu = gpu()?;
    let image = gpu.image(Image::info(Format::R32_UINT, 10, 10).array_layers(3))?;
    let (source, target) = (gpu.buffer(&words(300, |i| i))?, gpu.buffer(&[0u32; 16])?);
    gpu.run(Family::Compute, |commands| {
        let mut region = image.level(0);
        commands.copy_to_image(source, image, region);
        commands.barrier();
        region.image_subresource = region.image_subresource.base_array_layer(1).layer_count(2);
        let region = region.image_offset(vk::Offset3D { x: 7, y: 4, z: 0 }).image_extent(vk::Extent3D {
            width: 2,
            height: 2,
            depth: 1,
        });
        commands.copy_from_image(image, target, region.buffer_offset(4).buffer_row_length(3).buffer_image_height(3));
    })?;
    assert_eq!(target.read::<u32>(), [0, 147, 148, 0, 157, 158, 0, 0, 0, 0, 247, 248, 0, 257, 258, 0]);
    Ok(())
}

#[test]
fn a_clear_colour_is_stored_as_each_format_says() -> Result<()> {
    let expected = [
        (Format::B8G8R8A8_UNORM, 0xffff_3300),
        (Format::R8G8B8A8_SRGB, 0xff00_7cff),
        (Format::R5G6B5_UNORM_PACK16, 0xf9a0_f9a0),
        (Format::B4G4R4A4_UNORM_PACK16, 0x03ff_03ff),
        (Format::A2R10G10B10_UNORM_PACK32, 0xfff3_3400),
        (Format::R32_SFLOAT, 1f32.to_bits()),
    ];
    let gpu = gpu()?;
    for (format, word) in expected {
        let (image, buffer) =
            (gpu.image(Image::info(format, 18, 18).mip_levels(2).array_layers(2))?, gpu.buffer(&[0u32; 162])?);
        let color = vk::ClearColorValue { float32: [1.0, 0.2, 0.0, 1.0] };
        gpu.run(Family::Compute, |commands| {
            unsafe {
                gpu.device.cmd_clear_color_image(commands.handle, image.handle, GENERAL, &color, &[image.whole()])
            };
            commands.barrier();
            commands.copy_from_image(image, buffer, image.level(1));
        })?;
        assert_eq!(buffer.read::<u32>()[..81], [word; 81], "{format:?}");
    }
    Ok(())
}

#[test]
fn depth_and_stencil_are_cleared_and_copied_apart() -> Result<()> {
    let gpu = gpu()?;
    let image = gpu.image(Image::info(Format::D32_SFLOAT_S8_UINT, 4, 4))?;
    let [depth, stencil] = [gpu.buffer(&[0f32; 16])?, gpu.buffer(&[0u8; 16])?];
    gpu.run(Family::Graphics, |commands| {
        let value = vk::ClearDepthStencilValue { depth: 0.25, stencil: 0x109 };
        unsafe {
            gpu.device.cmd_clear_depth_stencil_image(commands.handle, image.handle, GENERAL, &value, &[image.whole()])
        };
        commands.barrier();
        for (buffer, aspect) in [(depth, vk::ImageAspectFlags::DEPTH), (stencil, vk::ImageAspectFlags::STENCIL)] {
            let whole = image.level(0);
            commands.copy_from_image(
                image,
                buffer,
                whole.image_subresource(whole.image_subresource.aspect_mask(aspect)),
            );
        }
    })?;
    assert_eq!((depth.read::<f32>(), stencil.read::<u8>()), (vec![0.25; 16], vec![9; 16]));
    Ok(())
}

#[test]
fn a_blit_scales_mirrors_and_converts() -> Result<()> {
    let gpu = gpu()?;
    let (from, to) =
        (gpu.image(Image::info(Format::R8G8_UNORM, 4, 1))?, gpu.image(Image::info(Format::B8G8R8A8_UNORM, 2, 1))?);
    let (source, target) = (gpu.buffer(&[[10u8, 0], [30, 2], [100, 200], [120, 220]])?, gpu.buffer(&[0u32; 2])?);
    let corners = |first, second| [vk::Offset3D { x: first, y: 0, z: 0 }, vk::Offset3D { x: second, y: 1, z: 1 }];
    let part = from.level(0).image_subresource;
    let region = vk::ImageBlit {
        src_subresource: part,
        src_offsets: corners(0, 4),
        dst_subresource: part,
        dst_offsets: corners(2, 0),
    };
    gpu.run(Family::Graphics, |commands| {
        commands.copy_to_image(source, from, from.level(0));
        commands.barrier();
        unsafe {
            gpu.device.cmd_blit_image(
                commands.handle,
                from.handle,
                GENERAL,
                to.handle,
                GENERAL,
                &[region],
                vk::Filter::LINEAR,
            )
        };
        commands.barrier();
        commands.copy_from_image(to, target, to.level(0));
    })?;
    assert_eq!(target.read::<[u8; 4]>(), [[0, 210, 110, 255], [0, 1, 20, 255]]);
    Ok(())
}

#[test]
fn a_shader_samples_fetches_and_stores_through_views() -> Result<()> {
    let shader = Shader {
        interface: "%texture %texels %canvas",
        decorations: "OpDecorate %texture DescriptorSet 0  OpDecorate %texture Binding 1
            OpDecorate %texels DescriptorSet 0  OpDecorate %texels Binding 2
            OpDecorate %canvas DescriptorSet 0  OpDecorate %canvas Binding 3",
        declarations: "%u32x4 = OpTypeVector %u32 4  %f32x2 = OpTypeVector %f32 2
            %zero = OpConstant %f32 0  %quarter = OpConstant %f32 0.25  %eighth = OpConstant %f32 0.125
            %Image = OpTypeImage %u32 2D 0 0 0 1 Unknown  %Texture = OpTypeSampledImage %Image
            %Texels = OpTypeImage %u32 Buffer 0 0 0 1 Unknown  %Canvas = OpTypeImage %u32 2D 0 0 0 2 R32ui
            %texture_ptr = OpTypePointer UniformConstant %Texture  %texture = OpVariable %texture_ptr UniformConstant
            %texels_ptr = OpTypePointer UniformConstant %Texels  %texels = OpVariable %texels_ptr UniformConstant
            %canvas_ptr = OpTypePointer UniformConstant %Canvas  %canvas = OpVariable %canvas_ptr UniformConstant",
        body: "%t = OpLoad %Texture %texture  %b = OpLoad %Texels %texels  %c = OpLoad %Canvas %canvas
            %fx = OpConvertUToF %f32 %x  %left = OpFMul %f32 %fx %quarter  %u = OpFAdd %f32 %left %eighth
            %uv = OpCompositeConstruct %f32x2 %u %eighth
            %sampled = OpImageSampleExplicitLod %u32x4 %t %uv Lod %zero  %fetched = OpImageFetch %u32x4 %b %x
            %xy = OpCompositeConstruct %u32x2 %x %_0  OpImageWrite %c %xy %fetched
            %result = OpCompositeExtract %u32 %sampled 0",
    };
    let gpu = Uses("VK_KHR_push_descriptor pushDescriptor").gpu()?;
    let texture = gpu.image(
        Image::info(Format::R32_UINT, 8, 2).mip_levels(2).array_layers(2).usage(Usage::SAMPLED | Usage::TRANSFER_DST),
    )?;
    let canvas = gpu.image(Image::info(Format::R32_UINT, 64, 1).usage(Usage::STORAGE | Usage::TRANSFER_SRC))?;
    let (numbers, out, drawn) =
        (gpu.buffer(&words(64, |i| 100 + i))?, gpu.buffer(&[0u32; 64])?, gpu.buffer(&[1u32; 64])?);
    let last_level_and_layer = texture.whole().base_mip_level(1).level_count(1).base_array_layer(1).layer_count(1);
    let image_info = |view| [vk::DescriptorImageInfo::default().image_view(view).image_layout(GENERAL)];
    let sampled = image_info(gpu.view(texture, vk::ImageViewType::TYPE_2D, last_level_and_layer)?);
    let stored = image_info(gpu.view(canvas, vk::ImageViewType::TYPE_2D, canvas.whole())?);
    unsafe {
        let texels = vk::BufferViewCreateInfo::default()
            .buffer(numbers.handle)
            .format(Format::R32_UINT)
            .offset(16)
            .range(vk::WHOLE_SIZE);
        let texels = [gpu.own(gpu.device.create_buffer_view(&texels, None)?, ash::Device::destroy_buffer_view)];
        let repeating = [sampler(&gpu, Default::default())?];
        let types =
            [Type::STORAGE_BUFFER, Type::COMBINED_IMAGE_SAMPLER, Type::UNIFORM_TEXEL_BUFFER, Type::STORAGE_IMAGE];
        let binding =
            vk::DescriptorSetLayoutBinding::default().descriptor_count(1).stage_flags(vk::ShaderStageFlags::COMPUTE);
        let mut bindings = [0, 1, 2, 3].map(|number| binding.binding(number).descriptor_type(types[number as usize]));
        bindings[1] = bindings[1].immutable_samplers(&repeating);
        let layout = vk::DescriptorSetLayoutCreateInfo::default()
            .bindings(&bindings)
            .flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR);
        let layout = set_layout(&gpu, layout)?;
        let pipeline = gpu.pipeline(PipelineInfo::new(&shader.assemble()?, &[layout]))?;
        let write =
            |number: u32| vk::WriteDescriptorSet::default().dst_binding(number).descriptor_type(types[number as usize]);
        let writes = [write(1).image_info(&sampled), write(2).texel_buffer_view(&texels), write(3).image_info(&stored)];
        let pusher = ash::khr::push_descriptor::Device::new(&gpu.instance, &gpu.device);
        gpu.run(Family::Compute, |commands| {
            commands.copy_to_image(numbers, texture, texture.level(1));
            commands.barrier();
            commands.bind(pipeline, &[out]);
            pusher.cmd_push_descriptor_set(
                commands.handle,
                vk::PipelineBindPoint::COMPUTE,
                pipeline.layout,
                0,
                &writes,
            );
            commands.dispatch([1, 1, 1]);
            commands.barrier();
            commands.copy_from_image(canvas, drawn, canvas.level(0));
        })?;
    }
    assert_eq!(out.read::<u32>(), words(64, |x| 104 + x % 4));
    assert_eq!(drawn.read::<u32>(), words(64, |x| if x < 60 { 104 + x } else { 0 }));
    Ok(())
}
