//! The values that reach the depth and stencil attachment.

use anyhow::Result;
use ash::vk::{self, CompareOp, DynamicState, ImageAspectFlags as Aspects, ImageUsageFlags as Usage};
use ochre_client::{Canvas, Commands, Gpu, GraphicsInfo};

use crate::stages::{PIXELS, SIDE, fragment, marks, pipeline, pushed_point};
use crate::support::Uses;

const WRITES_DEPTH: Option<CompareOp> = Some(CompareOp::ALWAYS);

fn canvas(gpu: &Gpu) -> Result<Canvas> {
    gpu.canvas_with([SIDE; 2], 1, 0, vk::Format::D32_SFLOAT_S8_UINT, Usage::TRANSFER_SRC)
}

/// One aspect of the depth and stencil attachment, as it was left.
fn stored<T: bytemuck::Pod>(gpu: &Gpu, canvas: &Canvas, aspect: Aspects) -> Result<Vec<T>> {
    let (buffer, mut region) = (gpu.buffer(&[T::zeroed(); PIXELS])?, canvas.depth.level(0));
    region.image_subresource.aspect_mask = aspect;
    gpu.paint(canvas, |commands| {
        commands.barrier();
        commands.copy_from_image(canvas.depth, buffer, region);
    })?;
    Ok(buffer.read())
}

fn draw_at(commands: &Commands, pixel: u32) {
    unsafe { commands.gpu.device.cmd_draw(commands.handle, 1, 1, pixel, 0) }
}

#[test]
fn depth_can_run_from_minus_one() -> Result<()> {
    let gpu = Uses(
        "VK_EXT_depth_clip_control depthClipControl VK_EXT_extended_dynamic_state3
        extendedDynamicState3DepthClipNegativeOneToOne",
    )
    .gpu()?;
    let (canvas, states) = (canvas(&gpu)?, ash::ext::extended_dynamic_state3::Device::new(&gpu.instance, &gpu.device));
    let mut shader = pushed_point();
    shader.body += "  %z_at = OpAccessChain %out_f32 %position %_2  %z = OpBitcast %f32 %push_2  OpStore %z_at %z";
    let dynamic = &[DynamicState::DEPTH_CLIP_NEGATIVE_ONE_TO_ONE_EXT];
    let info = GraphicsInfo { depth_test: WRITES_DEPTH, dynamic, ..Default::default() };
    let pipeline = pipeline(&gpu, &canvas, &[shader], info)?;
    gpu.paint(&canvas, |commands| {
        commands.bind_graphics(pipeline, &[]);
        commands.render(&canvas, 0, || {
            for (pixel, (z, is_signed)) in (0..).zip([(0.5, false), (-0.5, false), (0.5, true), (-0.5f32, true)]) {
                unsafe { states.cmd_set_depth_clip_negative_one_to_one(commands.handle, is_signed) };
                commands.push(pipeline, &[0, 0, z.to_bits()]);
                draw_at(commands, pixel);
            }
        });
    })?;
    assert_eq!(stored::<f32>(&gpu, &canvas, Aspects::DEPTH)?[..4], [0.5, 1.0, 0.75, 0.25]);
    Ok(())
}

#[test]
fn depth_is_clamped_unless_its_range_is_unrestricted() -> Result<()> {
    let mut shader = fragment("%word = OpLoad %u32 %value").with(
        "",
        "OpExecutionMode %main DepthReplacing  OpDecorate %depth BuiltIn FragDepth",
        "%depth = OpVariable %out_f32 Output",
    );
    shader.body += "  %given = OpBitcast %f32 %word  OpStore %depth %given";
    let devices = [
        (Uses("VK_EXT_depth_clamp_zero_one depthClampZeroOne"), [0.0, 0.5, 1.0]),
        (Uses("VK_EXT_depth_range_unrestricted"), [-2.0, 0.5, 3.0]),
    ];
    for (uses, expected) in devices {
        let gpu = uses.gpu()?;
        let (canvas, info) = (canvas(&gpu)?, GraphicsInfo { depth_test: WRITES_DEPTH, ..Default::default() });
        let pipeline = pipeline(&gpu, &canvas, &[pushed_point(), shader.clone()], info)?;
        gpu.paint(&canvas, |commands| {
            commands.bind_graphics(pipeline, &[]);
            commands.render(&canvas, 0, || {
                for (pixel, depth) in (0..).zip([-2.0, 0.5, 3f32]) {
                    commands.push(pipeline, &[depth.to_bits(), 0]);
                    draw_at(commands, pixel);
                }
            });
        })?;
        assert_eq!(stored::<f32>(&gpu, &canvas, Aspects::DEPTH)?[..3], expected);
    }
    Ok(())
}

#[test]
fn a_shader_can_give_the_stencil_reference() -> Result<()> {
    use {vk::StencilFaceFlags as Faces, vk::StencilOp as Op};
    let gpu = Uses("VK_EXT_shader_stencil_export").gpu()?;
    let mut shader = fragment("%word = OpLoad %u32 %value").with(
        "OpCapability StencilExportEXT  OpExtension \"SPV_EXT_shader_stencil_export\"",
        "OpExecutionMode %main StencilRefReplacingEXT  OpDecorate %reference BuiltIn FragStencilRefEXT",
        "%reference = OpVariable %out_u32 Output",
    );
    shader.body += "  OpStore %reference %word";
    let dynamic = &[DynamicState::STENCIL_TEST_ENABLE, DynamicState::STENCIL_OP, DynamicState::STENCIL_WRITE_MASK];
    let (canvas, device) = (canvas(&gpu)?, &gpu.device);
    let pipeline = pipeline(&gpu, &canvas, &[pushed_point(), shader], GraphicsInfo { dynamic, ..Default::default() })?;
    gpu.paint(&canvas, |commands| unsafe {
        commands.bind_graphics(pipeline, &[]);
        commands.push(pipeline, &[0x5au32, 0]);
        device.cmd_set_stencil_test_enable(commands.handle, true);
        device.cmd_set_stencil_write_mask(commands.handle, Faces::FRONT_AND_BACK, 0xff);
        let (faces, always) = (Faces::FRONT_AND_BACK, CompareOp::ALWAYS);
        device.cmd_set_stencil_op(commands.handle, faces, Op::KEEP, Op::REPLACE, Op::KEEP, always);
        commands.render(&canvas, 0, || draw_at(commands, 1));
    })?;
    assert_eq!(stored::<u8>(&gpu, &canvas, Aspects::STENCIL)?[..3], [0, 0x5a, 0]);
    Ok(())
}

#[test]
fn a_pipeline_with_no_format_for_an_attachment_leaves_it_alone() -> Result<()> {
    let gpu = Uses(
        "VK_EXT_dynamic_rendering_unused_attachments dynamicRenderingUnusedAttachments
        VK_EXT_extended_dynamic_state3 extendedDynamicState3AlphaToCoverageEnable",
    )
    .gpu()?;
    let (canvas, states) = (canvas(&gpu)?, ash::ext::extended_dynamic_state3::Device::new(&gpu.instance, &gpu.device));
    let dynamic = &[DynamicState::ALPHA_TO_COVERAGE_ENABLE_EXT];
    let info = GraphicsInfo { depth_test: WRITES_DEPTH, lacks_color: true, dynamic, ..Default::default() };
    let pipeline = pipeline(&gpu, &canvas, &[pushed_point()], info)?;
    let picture = gpu.paint(&canvas, |commands| {
        commands.bind_graphics(pipeline, &[]);
        commands.render(&canvas, 0, || {
            for (pixel, (color, covers)) in (0..).zip([(9, false), (9, true), (u32::MAX, true)]) {
                unsafe { states.cmd_set_alpha_to_coverage_enable(commands.handle, covers) };
                commands.push(pipeline, &[color, 64]);
                draw_at(commands, pixel);
            }
        });
    })?;
    assert_eq!(marks(&picture), []);
    assert_eq!(stored::<f32>(&gpu, &canvas, Aspects::DEPTH)?[..3], [0.25, 1.0, 0.25]);
    Ok(())
}
