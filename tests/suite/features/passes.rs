//! Render pass objects, and what happens to attachments at either end of a pass.

use anyhow::Result;
use ash::vk::{
    self, AttachmentLoadOp as Load, AttachmentStoreOp as Store, Format, ImageLayout as Layout,
    SampleCountFlags as Samples,
};
use ochre_client::{Commands, Family, Gpu, Image, clear_color};

use super::compute::{Item, Set, contents, filled};
use super::drawing::{COLOR, Drawing, GENERAL, Pen, attachment, cleared, render_to, sheet, tile, tiles};
use super::fragments::ADD;
use super::{cases, commands_of};
use crate::objects::query_pool;
use crate::stages::{PIXELS, SIDE};
use crate::support::Uses;

const AREA: vk::Rect2D =
    vk::Rect2D { offset: vk::Offset2D { x: 0, y: 0 }, extent: vk::Extent2D { width: SIDE, height: SIDE } };

/// An attachment that stays in the general layout.
fn described(format: Format, load: Load) -> vk::AttachmentDescription2<'static> {
    let description = vk::AttachmentDescription2::default().format(format).samples(Samples::TYPE_1).load_op(load);
    description.stencil_load_op(load).initial_layout(GENERAL).final_layout(GENERAL)
}

fn reference(attachment: u32) -> vk::AttachmentReference2<'static> {
    vk::AttachmentReference2::default().attachment(attachment).layout(GENERAL).aspect_mask(vk::ImageAspectFlags::COLOR)
}

/// A render pass of one subpass, and its framebuffer.
struct Pass(vk::RenderPass, vk::Framebuffer);

impl Pass {
    fn new(
        gpu: &Gpu,
        attachments: &[vk::AttachmentDescription2],
        subpass: vk::SubpassDescription2,
        framebuffer: vk::FramebufferCreateInfo,
    ) -> Result<Self> {
        let subpasses = [subpass];
        let info = vk::RenderPassCreateInfo2::default().attachments(attachments).subpasses(&subpasses);
        unsafe {
            let pass = gpu.own(gpu.device.create_render_pass2(&info, None)?, ash::Device::destroy_render_pass);
            let framebuffer = framebuffer.render_pass(pass).width(SIDE).height(SIDE).layers(1);
            Ok(Self(
                pass,
                gpu.own(gpu.device.create_framebuffer(&framebuffer, None)?, ash::Device::destroy_framebuffer),
            ))
        }
    }

    fn begin_info(&self) -> vk::RenderPassBeginInfo<'static> {
        vk::RenderPassBeginInfo::default().render_pass(self.0).framebuffer(self.1).render_area(AREA)
    }

    fn pipeline(&self, gpu: &Gpu, drawing: Drawing) -> Result<ochre_client::Pipeline> {
        let in_pass =
            |info: &mut vk::GraphicsPipelineCreateInfo| (info.p_next, info.render_pass) = (std::ptr::null(), self.0);
        drawing.adjusted(&in_pass).pipeline(gpu, &gpu.canvas([SIDE; 2], drawing.samples, 0)?)
    }

    fn run(gpu: &Gpu, begin: vk::RenderPassBeginInfo, draw: impl FnOnce(&Commands)) -> Result<()> {
        gpu.run(Family::Graphics, |commands| unsafe {
            commands.barrier();
            gpu.device.cmd_begin_render_pass(commands.handle, &begin, vk::SubpassContents::INLINE);
            draw(commands);
            gpu.device.cmd_end_render_pass(commands.handle);
        })
    }
}

#[test]
fn a_framebuffer_gets_its_image_when_the_pass_begins() -> Result<()> {
    let gpu = Uses("VK_KHR_imageless_framebuffer imagelessFramebuffer VK_KHR_create_renderpass2").gpu()?;
    let ((image, view), colors) = (attachment(&gpu, sheet(COLOR))?, [reference(0)]);
    let wanted = vk::FramebufferAttachmentImageInfo::default().usage(image.info.usage).view_formats(&[COLOR]);
    let wanted = [wanted.width(SIDE).height(SIDE).layer_count(1)];
    let mut wanted = vk::FramebufferAttachmentsCreateInfo::default().attachment_image_infos(&wanted);
    let framebuffer =
        vk::FramebufferCreateInfo::default().flags(vk::FramebufferCreateFlags::IMAGELESS).attachment_count(1);
    let subpass = vk::SubpassDescription2::default().color_attachments(&colors);
    let pass = Pass::new(&gpu, &[described(COLOR, Load::CLEAR)], subpass, framebuffer.push_next(&mut wanted))?;
    let (views, clears, passes) = ([view], [clear_color(7)], commands_of!(gpu, khr::create_renderpass2));
    let mut given = vk::RenderPassAttachmentBeginInfo::default().attachments(&views);
    let begin = pass.begin_info().clear_values(&clears).push_next(&mut given);
    gpu.run(Family::Graphics, |commands| unsafe {
        passes.cmd_begin_render_pass2(commands.handle, &begin, &Default::default());
        passes.cmd_end_render_pass2(commands.handle, &Default::default());
    })?;
    assert_eq!(contents::<u32>(&gpu, image)?, [7; PIXELS]);
    Ok(())
}

#[test]
fn input_attachments_are_indexed() -> Result<()> {
    let gpu = Uses("shaderInputAttachmentArrayDynamicIndexing shaderInputAttachmentArrayNonUniformIndexing").gpu()?;
    let input = |word: u32| {
        let usage = vk::ImageUsageFlags::INPUT_ATTACHMENT | vk::ImageUsageFlags::TRANSFER_DST;
        let image = filled(&gpu, sheet(COLOR).usage(usage), &[&[word; PIXELS]])?;
        gpu.view(image, vk::ImageViewType::TYPE_2D, image.whole())
    };
    let (image, view) = attachment(&gpu, sheet(COLOR))?;
    let (views, references) = ([input(10)?, input(20)?, view], [0, 1, 2].map(reference));
    let subpass =
        vk::SubpassDescription2::default().input_attachments(&references[..2]).color_attachments(&references[2..]);
    let pass = Pass::new(
        &gpu,
        &[described(COLOR, Load::LOAD); 3],
        subpass,
        vk::FramebufferCreateInfo::default().attachments(&views),
    )?;
    let items = [0, 1].map(|index| Item::Image(views[index], vk::Sampler::null()));
    let set = Set::of(&gpu, &[(vk::DescriptorType::INPUT_ATTACHMENT, &items)])?;
    let fragment = "OpCapability InputAttachment  OpCapability ShaderNonUniform
        OpCapability InputAttachmentArrayDynamicIndexing  OpCapability InputAttachmentArrayNonUniformIndexing
        %Input = OpTypeImage %f32 SubpassData 0 0 0 2 Unknown  %here = OpConstantNull %i32x2
        OpDecorate %binding0 InputAttachmentIndex 0  %binding0 = OpVariable %UniformConstant*Input[2] UniformConstant
        OpDecorate %own_at NonUniform  %own_at = OpAccessChain %UniformConstant*Input %binding0 %value
        OpDecorate %own NonUniform  %own = OpLoad %Input %own_at  %a = OpImageRead %f32x4 %own %here
        %common_at = OpAccessChain %UniformConstant*Input %binding0 %push_0  %common = OpLoad %Input %common_at
        %b = OpImageRead %f32x4 %common %here  %sum = OpFAdd %f32x4 %a %b  OpStore %color %sum";
    let (sets, mut drawing) = ([gpu.storage_layout(1)?, set.layout], Drawing { fragment, ..Drawing::triangles(&[]) });
    drawing.info.sets = &sets;
    let (pipeline, vertices) = (pass.pipeline(&gpu, drawing)?, gpu.buffer(&tiles(&[0, 1]))?);
    Pass::run(&gpu, pass.begin_info(), |commands| {
        set.bind(commands, vk::PipelineBindPoint::GRAPHICS, pipeline);
        commands.push(pipeline, &[1]);
        Pen::new(commands, pipeline, vertices).draw(0, 6);
    })?;
    assert_eq!(contents::<u32>(&gpu, image)?[..2], [30, 40]);
    Ok(())
}

#[test]
fn a_pass_without_attachments_mixes_sample_counts() -> Result<()> {
    let gpu = Uses("variableMultisampleRate sampleRateShading fragmentStoresAndAtomics").gpu()?;
    let (pass, sets) = (Pass::new(&gpu, &[], Default::default(), Default::default())?, [gpu.storage_layout(1)?]);
    let fragment = &format!(
        "OpCapability SampleRateShading  OpDecorate %sample BuiltIn SampleId  OpDecorate %sample Flat
        %sample = OpVariable %in_u32 Input  %id = OpLoad %u32 %sample  %bit = OpShiftLeftLogical %u32 %value %id  {}",
        ADD.replace("%value", "%bit")
    );
    let pipeline = |samples| {
        let mut drawing = Drawing { fragment, samples, has_color: false, ..Drawing::triangles(&[]) };
        drawing.info.sets = &sets;
        pass.pipeline(&gpu, drawing)
    };
    let (pipelines, total, vertices) =
        ([pipeline(2)?, pipeline(4)?], gpu.buffer(&[0u32])?, gpu.buffer(&tiles(&[1, 16]))?);
    Pass::run(&gpu, pass.begin_info(), |commands| {
        for (index, pipeline) in (0..).zip(pipelines) {
            commands.bind_graphics(pipeline, &[total]);
            Pen::new(commands, pipeline, vertices).triangle(index);
        }
    })?;
    assert_eq!(total.read::<u32>(), [0xf3]);
    Ok(())
}

#[test]
fn a_secondary_counts_towards_its_primary_s_query() -> Result<()> {
    let gpu = Uses("inheritedQueries occlusionQueryPrecise").gpu()?;
    let pass = Pass::new(&gpu, &[], Default::default(), Default::default())?;
    let (pipeline, vertices) =
        (pass.pipeline(&gpu, Drawing { has_color: false, ..Drawing::triangles(&[]) })?, gpu.buffer(&tiles(&[1; 5]))?);
    let pool =
        query_pool(&gpu, vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::OCCLUSION).query_count(1))?;
    let (device, precise, mut counted) = (&gpu.device, vk::QueryControlFlags::PRECISE, [0u64]);
    let inheritance = vk::CommandBufferInheritanceInfo::default()
        .render_pass(pass.0)
        .occlusion_query_enable(true)
        .query_flags(precise);
    let begin = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE);
    unsafe {
        let buffers =
            gpu.own(device.create_command_pool(&Default::default(), None)?, ash::Device::destroy_command_pool);
        let info =
            vk::CommandBufferAllocateInfo::default().command_pool(buffers).level(vk::CommandBufferLevel::SECONDARY);
        let secondary =
            Commands { gpu: &gpu, handle: device.allocate_command_buffers(&info.command_buffer_count(1))?[0] };
        device.begin_command_buffer(secondary.handle, &begin.inheritance_info(&inheritance))?;
        Pen::new(&secondary, pipeline, vertices).draw(0, 15);
        device.end_command_buffer(secondary.handle)?;
        gpu.run(Family::Graphics, |commands| {
            device.cmd_begin_query(commands.handle, pool, 0, precise);
            device.cmd_begin_render_pass(
                commands.handle,
                &pass.begin_info(),
                vk::SubpassContents::SECONDARY_COMMAND_BUFFERS,
            );
            device.cmd_execute_commands(commands.handle, &[secondary.handle]);
            device.cmd_end_render_pass(commands.handle);
            device.cmd_end_query(commands.handle, pool, 0);
        })?;
        device.get_query_pool_results(
            pool,
            0,
            &mut counted,
            vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT,
        )?;
    }
    assert_eq!(counted, [5]);
    Ok(())
}

#[test]
fn depth_is_resolved_to_its_least_sample() -> Result<()> {
    let gpu = Uses("VK_KHR_depth_stencil_resolve").gpu()?;
    let mut drawing = Drawing::triangles(&[]).testing_depth(vk::CompareOp::ALWAYS);
    drawing.info.skipped_samples = 0b1011;
    let pipeline = drawing.pipeline(&gpu, &gpu.canvas([SIDE; 2], 4, 0)?)?;
    let [color, depth] =
        [COLOR, Format::D32_SFLOAT].map(|format| attachment(&gpu, sheet(format).samples(Samples::TYPE_4)));
    let (image, resolved) = attachment(&gpu, sheet(Format::D32_SFLOAT))?;
    let far = vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 0.75, stencil: 0 } };
    let (colors, depth) =
        ([cleared(color?.1)], cleared(depth?.1).clear_value(far).resolve_mode(vk::ResolveModeFlags::MIN));
    let depth = depth.resolve_image_view(resolved).resolve_image_layout(GENERAL);
    let info = vk::RenderingInfo::default().color_attachments(&colors).depth_attachment(&depth);
    render_to(&gpu, info, pipeline, &tile(1, 0.25, 0))?;
    assert_eq!(contents::<f32>(&gpu, image)?[..3], [0.75, 0.25, 0.75]);
    Ok(())
}

#[test]
fn stencil_has_a_layout_and_a_usage_of_its_own() -> Result<()> {
    use vk::{ImageAspectFlags as Aspects, ImageUsageFlags as Usage};
    let gpu = Uses("VK_KHR_separate_depth_stencil_layouts separateDepthStencilLayouts VK_EXT_separate_stencil_usage")
        .gpu()?;
    let usage =
        vk::ImageStencilUsageCreateInfo::default().stencil_usage(Usage::DEPTH_STENCIL_ATTACHMENT | Usage::TRANSFER_SRC);
    let info = Image::info(Format::D32_SFLOAT_S8_UINT, SIDE, SIDE);
    let (image, view) = attachment(&gpu, vk::ImageCreateInfo { p_next: (&raw const usage).cast(), ..info })?;
    let mut layouts =
        vk::AttachmentDescriptionStencilLayout::default().stencil_initial_layout(GENERAL).stencil_final_layout(GENERAL);
    let description =
        described(info.format, Load::CLEAR).final_layout(Layout::DEPTH_READ_ONLY_OPTIMAL).push_next(&mut layouts);
    let (views, target) = ([view], reference(0));
    let subpass = vk::SubpassDescription2::default().depth_stencil_attachment(&target);
    let pass = Pass::new(&gpu, &[description], subpass, vk::FramebufferCreateInfo::default().attachments(&views))?;
    let clears = [vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 0.0, stencil: 9 } }];
    Pass::run(&gpu, pass.begin_info().clear_values(&clears), |_| {})?;
    let (buffer, mut region) = (gpu.buffer(&[0u8; PIXELS])?, image.level(0));
    region.image_subresource.aspect_mask = Aspects::STENCIL;
    gpu.run(Family::Graphics, |commands| {
        commands.barrier();
        commands.copy_from_image(image, buffer, region);
    })?;
    assert_eq!(buffer.read::<u8>(), [9; PIXELS]);
    Ok(())
}

fn untouched(uses: Uses) -> Result<()> {
    let gpu = uses.gpu()?;
    let info = sheet(COLOR);
    let image = filled(&gpu, info.usage(info.usage | vk::ImageUsageFlags::COLOR_ATTACHMENT), &[&[6u32; PIXELS]])?;
    let (views, colors) = ([gpu.view(image, vk::ImageViewType::TYPE_2D, image.whole())?], [reference(0)]);
    let (description, subpass) =
        (described(COLOR, Load::NONE_KHR).store_op(Store::NONE), vk::SubpassDescription2::default());
    let pass = Pass::new(
        &gpu,
        &[description],
        subpass.color_attachments(&colors),
        vk::FramebufferCreateInfo::default().attachments(&views),
    )?;
    Pass::run(&gpu, pass.begin_info(), |_| {})?;
    assert_eq!(contents::<u32>(&gpu, image)?, [6; PIXELS]);
    Ok(())
}

cases! {
    an_attachment_is_neither_loaded_nor_stored: untouched(Uses("VK_KHR_load_store_op_none"));
    an_attachment_is_left_alone_through_the_older_extension: untouched(Uses("VK_EXT_load_store_op_none"));
}
