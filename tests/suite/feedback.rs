//! Shaders that read the attachments that they draw to.

use anyhow::Result;
use ash::vk::{
    self, AccessFlags2 as Access, DescriptorType, ImageLayout, ImageUsageFlags as Usage, PipelineStageFlags2 as Stages,
};
use ochre_client::{Canvas, Commands, Family, Gpu, GraphicsInfo, Pipeline};

use crate::objects::set_layout;
use crate::stages::{SIDE, Stage, fragment, marks, pipeline, pushed_point};
use crate::support::Uses;

const ZERO: &str = "%u32x2 = OpTypeVector %u32 2  %origin = OpConstantNull %u32x2";

/// Declares `%input`, an image of the type that `operands` give, in a shader whose body leaves `%word`.
fn reader(body: &str, operands: &str, decorations: &str) -> Stage {
    fragment(&format!("%image = OpLoad %Image %input  {body}")).with(
        "OpCapability InputAttachment",
        &format!("OpDecorate %input DescriptorSet 0  OpDecorate %input Binding 0  {decorations}"),
        &format!(
            "{ZERO}  %Image = OpTypeImage %f32 {operands} Unknown  %image_at = OpTypePointer UniformConstant %Image
            %input = OpVariable %image_at UniformConstant"
        ),
    )
}

/// A pipeline that writes depth, and whose shader's `%input` is of this kind.
fn reading(gpu: &Gpu, canvas: &Canvas, shader: Stage, kind: DescriptorType, info: GraphicsInfo) -> Result<Pipeline> {
    let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(kind).descriptor_count(1);
    let bindings = [binding.stage_flags(vk::ShaderStageFlags::FRAGMENT)];
    let pushed = vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR;
    let set = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings).flags(pushed);
    let sets = &[set_layout(gpu, set)?];
    let info = GraphicsInfo { sets, depth_test: Some(vk::CompareOp::ALWAYS), ..info };
    pipeline(gpu, canvas, &[pushed_point(), shader], info)
}

/// Draws pixel 0 once for each value and depth, and lets each draw see what came before it.
fn draw_each(
    commands: &Commands,
    pipeline: Pipeline,
    input: (DescriptorType, vk::DescriptorImageInfo),
    draws: &[[u32; 2]],
) {
    let (gpu, is_attachment) = (commands.gpu, input.0 == DescriptorType::INPUT_ATTACHMENT);
    let tests = Stages::EARLY_FRAGMENT_TESTS | Stages::LATE_FRAGMENT_TESTS;
    let barriers = [vk::MemoryBarrier2::default()
        .src_stage_mask(Stages::COLOR_ATTACHMENT_OUTPUT | tests)
        .src_access_mask(Access::COLOR_ATTACHMENT_WRITE | Access::DEPTH_STENCIL_ATTACHMENT_WRITE)
        .dst_stage_mask(Stages::FRAGMENT_SHADER)
        .dst_access_mask(if is_attachment { Access::INPUT_ATTACHMENT_READ } else { Access::SHADER_SAMPLED_READ })];
    let dependency =
        vk::DependencyInfo::default().memory_barriers(&barriers).dependency_flags(vk::DependencyFlags::BY_REGION);
    let images = [input.1];
    let write = vk::WriteDescriptorSet::default().descriptor_type(input.0).image_info(&images);
    let pusher = ash::khr::push_descriptor::Device::new(&gpu.instance, &gpu.device);
    commands.bind_graphics(pipeline, &[]);
    unsafe {
        pusher.cmd_push_descriptor_set(commands.handle, vk::PipelineBindPoint::GRAPHICS, pipeline.layout, 0, &[write]);
        for pushed in draws {
            gpu.device.cmd_pipeline_barrier2(commands.handle, &dependency);
            commands.push(pipeline, pushed);
            gpu.device.cmd_draw(commands.handle, 1, 1, 0, 0);
        }
    }
}

fn image(image_view: vk::ImageView, image_layout: ImageLayout) -> vk::DescriptorImageInfo {
    vk::DescriptorImageInfo { image_view, image_layout, ..Default::default() }
}

/// The operands of an input attachment's type, and of a read of it.
fn subpass_operands(samples: u32) -> [&'static str; 2] {
    if samples == 1 { ["SubpassData 0 0 0 2", ""] } else { ["SubpassData 0 0 1 2", "Sample %_2"] }
}

#[test]
fn a_colour_attachment_is_read_in_place_and_written_from_another_location() -> Result<()> {
    let gpu = Uses("VK_KHR_dynamic_rendering_local_read dynamicRenderingLocalRead").gpu()?;
    let local = ash::khr::dynamic_rendering_local_read::Device::new(&gpu.instance, &gpu.device);
    for samples in [1, 4] {
        let canvas = gpu.canvas_with([SIDE; 2], samples, 0, vk::Format::D32_SFLOAT, Usage::INPUT_ATTACHMENT)?;
        let [of_type, of_read] = subpass_operands(samples);
        let body = format!(
            "%texel = OpImageRead %f32x4 %image %origin {of_read}  %old = OpExtInst %u32 %glsl PackUnorm4x8 %texel
            %moved = OpIMul %u32 %old %_256  %new = OpLoad %u32 %value  %word = OpIAdd %u32 %moved %new"
        );
        let mut shader = reader(&body, of_type, "OpDecorate %input InputAttachmentIndex 0");
        shader.header = shader.header.replace("%color Location 0", "%color Location 5");
        let kind = DescriptorType::INPUT_ATTACHMENT;
        let pipeline = reading(&gpu, &canvas, shader, kind, GraphicsInfo { location: 5, ..Default::default() })?;
        let picture = gpu.paint(&canvas, |commands| {
            commands.render(&canvas, 0, || unsafe {
                let locations = vk::RenderingAttachmentLocationInfoKHR::default().color_attachment_locations(&[5]);
                let indices = vk::RenderingInputAttachmentIndexInfoKHR::default().color_attachment_input_indices(&[0]);
                (local.fp().cmd_set_rendering_attachment_locations_khr)(commands.handle, &locations);
                (local.fp().cmd_set_rendering_input_attachment_indices_khr)(commands.handle, &indices);
                let input = (kind, image(canvas.views[1], ImageLayout::GENERAL));
                draw_each(commands, pipeline, input, &[[1, 0], [2, 0], [3, 0]]);
            });
        })?;
        assert_eq!(marks(&picture), [(0, 0x01_0203)], "{samples} samples");
    }
    Ok(())
}

const DEPTH_AS_WORD: &str = "%depth = OpCompositeExtract %f32 %texel 0  %word = OpBitcast %u32 %depth";

#[test]
fn a_depth_input_is_read_before_its_own_fragment_writes_it() -> Result<()> {
    let gpu = Uses("VK_KHR_dynamic_rendering_local_read dynamicRenderingLocalRead").gpu()?;
    for samples in [1, 4] {
        let canvas = gpu.canvas_with([SIDE; 2], samples, 0, vk::Format::D32_SFLOAT, Usage::INPUT_ATTACHMENT)?;
        let ([of_type, of_read], kind) = (subpass_operands(samples), DescriptorType::INPUT_ATTACHMENT);
        let shader =
            reader(&format!("%texel = OpImageRead %f32x4 %image %origin {of_read}  {DEPTH_AS_WORD}"), of_type, "");
        let pipeline = reading(&gpu, &canvas, shader, kind, GraphicsInfo::default())?;
        let input = (kind, image(canvas.views[2], ImageLayout::GENERAL));
        let picture = gpu.paint(&canvas, |commands| {
            commands.render(&canvas, 0, || draw_each(commands, pipeline, input, &[[0, 64], [0, 128]]));
        })?;
        assert_eq!(marks(&picture), [(0, 0.25f32.to_bits())], "{samples} samples");
    }
    Ok(())
}

#[test]
fn depth_in_a_feedback_loop_is_sampled_before_its_own_fragment_writes_it() -> Result<()> {
    let gpu = Uses(
        "VK_KHR_dynamic_rendering_local_read dynamicRenderingLocalRead
        VK_EXT_attachment_feedback_loop_layout attachmentFeedbackLoopLayout
        VK_EXT_attachment_feedback_loop_dynamic_state attachmentFeedbackLoopDynamicState",
    )
    .gpu()?;
    let usage = Usage::SAMPLED | Usage::ATTACHMENT_FEEDBACK_LOOP_EXT;
    let mut canvas = gpu.canvas_with([SIDE; 2], 1, 0, vk::Format::D32_SFLOAT, usage)?;
    canvas.depth_layout = ImageLayout::ATTACHMENT_FEEDBACK_LOOP_OPTIMAL_EXT;
    gpu.run(Family::Graphics, |commands| commands.start_layout(canvas.depth, canvas.depth_layout))?;

    let shader = reader(&format!("%texel = OpImageFetch %f32x4 %image %origin  {DEPTH_AS_WORD}"), "2D 0 0 0 1", "");
    let (kind, dynamic) = (DescriptorType::SAMPLED_IMAGE, &[vk::DynamicState::ATTACHMENT_FEEDBACK_LOOP_ENABLE_EXT]);
    let pipeline = reading(&gpu, &canvas, shader, kind, GraphicsInfo { dynamic, ..Default::default() })?;
    let input =
        (kind, image(gpu.view(canvas.depth, vk::ImageViewType::TYPE_2D, canvas.depth.whole())?, canvas.depth_layout));
    let loops = ash::ext::attachment_feedback_loop_dynamic_state::Device::new(&gpu.instance, &gpu.device);
    let picture = gpu.paint(&canvas, |commands| {
        unsafe {
            (loops.fp().cmd_set_attachment_feedback_loop_enable_ext)(commands.handle, vk::ImageAspectFlags::DEPTH)
        };
        commands.render(&canvas, 0, || draw_each(commands, pipeline, input, &[[0, 64]]));
    })?;
    assert_eq!(marks(&picture), [(0, 1f32.to_bits())]);
    Ok(())
}
