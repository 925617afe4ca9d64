//! How a fragment's colour reaches its attachments.

use anyhow::Result;
use ash::vk::{self, BlendFactor as Factor, ColorComponentFlags as Channels, DynamicState as Dynamic};
use ochre_client::Gpu;

use super::commands_of;
use super::compute::contents;
use super::drawing::{COLOR, Drawing, attachment, cleared, render_to, sheet, tile};
use crate::stages::SIDE;
use crate::support::Uses;

const STATES: Uses = Uses("VK_EXT_extended_dynamic_state3");

/// Draws one value over another. `set` is told which of the two draws is next.
fn overdraw(gpu: &Gpu, drawing: Drawing, values: [u32; 2], set: impl Fn(vk::CommandBuffer, bool)) -> Result<u32> {
    let picture = drawing.paint(gpu, &values.map(|value| tile(0, 0.0, value)).concat(), |pen| {
        for is_second in [false, true] {
            set(pen.handle, is_second);
            pen.triangle(is_second.into());
        }
    })?;
    Ok(picture[0])
}

#[test]
fn a_second_output_scales_what_is_there() -> Result<()> {
    let uses = Uses("dualSrcBlend extendedDynamicState3ColorBlendEnable extendedDynamicState3ColorBlendEquation");
    let gpu = uses.and(STATES).gpu()?;
    let fragment = "OpDecorate %second Location 0  OpDecorate %second Index 1  %second = OpVariable %out_f32x4 Output
        %factors = OpConstantComposite %f32x4 %f32:0.5 %f32:0.25 %f32:0 %one  OpStore %second %factors";
    let drawing = Drawing::triangles(&[Dynamic::COLOR_BLEND_ENABLE_EXT, Dynamic::COLOR_BLEND_EQUATION_EXT]);
    let equation = vk::ColorBlendEquationEXT::default().src_color_blend_factor(Factor::ONE);
    let states = commands_of!(gpu, ext::extended_dynamic_state3);
    let pixel =
        overdraw(&gpu, Drawing { fragment, ..drawing }, [0x8080_8080, 0x0001_0101], |handle, is_second| unsafe {
            states.cmd_set_color_blend_enable(handle, 0, &[is_second.into()]);
            states.cmd_set_color_blend_equation(handle, 0, &[equation.dst_color_blend_factor(Factor::SRC1_COLOR)]);
        })?;
    assert_eq!(pixel, 0x0001_2141);
    Ok(())
}

#[test]
fn a_logic_op_combines_bits() -> Result<()> {
    let uses =
        Uses("logicOp VK_EXT_extended_dynamic_state2 extendedDynamicState2LogicOp extendedDynamicState3LogicOpEnable");
    let gpu = uses.and(STATES).gpu()?;
    let drawing = Drawing::triangles(&[Dynamic::LOGIC_OP_ENABLE_EXT, Dynamic::LOGIC_OP_EXT]);
    let pixel = overdraw(&gpu, drawing, [0xff0c, 0x0f0a], |handle, is_second| unsafe {
        commands_of!(gpu, ext::extended_dynamic_state3).cmd_set_logic_op_enable(handle, is_second);
        commands_of!(gpu, ext::extended_dynamic_state2).cmd_set_logic_op(handle, vk::LogicOp::XOR);
    })?;
    assert_eq!(pixel, 0xf006);
    Ok(())
}

#[test]
fn a_write_mask_keeps_the_other_channels() -> Result<()> {
    let gpu = STATES.and(Uses("extendedDynamicState3ColorWriteMask")).gpu()?;
    let drawing = Drawing::triangles(&[Dynamic::COLOR_WRITE_MASK_EXT]);
    let pixel = overdraw(&gpu, drawing, [0x1111_1111, 0x2222_2222], |handle, is_second| unsafe {
        let mask = if is_second { Channels::G } else { Channels::RGBA };
        commands_of!(gpu, ext::extended_dynamic_state3).cmd_set_color_write_mask(handle, 0, &[mask]);
    })?;
    assert_eq!(pixel, 0x1111_2211);
    Ok(())
}

#[test]
fn colour_writes_are_turned_off() -> Result<()> {
    let gpu = Uses("VK_EXT_color_write_enable colorWriteEnable").gpu()?;
    let pixel =
        overdraw(&gpu, Drawing::triangles(&[Dynamic::COLOR_WRITE_ENABLE_EXT]), [1, 2], |handle, is_second| unsafe {
            (commands_of!(gpu, ext::color_write_enable).fp().cmd_set_color_write_enable_ext)(
                handle,
                1,
                &u32::from(!is_second),
            );
        })?;
    assert_eq!(pixel, 1);
    Ok(())
}

#[test]
fn alpha_and_a_mask_choose_the_samples() -> Result<()> {
    let uses = Uses(
        "extendedDynamicState3AlphaToCoverageEnable extendedDynamicState3RasterizationSamples
        extendedDynamicState3SampleMask",
    );
    let (gpu, four) = (uses.and(STATES).gpu()?, vk::SampleCountFlags::TYPE_4);
    let dynamic = [Dynamic::ALPHA_TO_COVERAGE_ENABLE_EXT, Dynamic::RASTERIZATION_SAMPLES_EXT, Dynamic::SAMPLE_MASK_EXT];
    let (drawing, states) =
        (Drawing { samples: 4, ..Drawing::triangles(&dynamic) }, commands_of!(gpu, ext::extended_dynamic_state3));
    let pixel = overdraw(&gpu, drawing, [200, 40], |handle, is_second| unsafe {
        states.cmd_set_rasterization_samples(handle, four);
        states.cmd_set_sample_mask(handle, four, &[0b0101]);
        states.cmd_set_alpha_to_coverage_enable(handle, is_second);
    })?;
    assert_eq!(pixel, 100);
    Ok(())
}

#[test]
fn each_attachment_blends_in_its_own_way() -> Result<()> {
    let gpu = Uses("independentBlend").gpu()?;
    let plain = vk::PipelineColorBlendAttachmentState::default().color_write_mask(Channels::RGBA);
    let blends =
        [plain, plain.blend_enable(true).src_color_blend_factor(Factor::ONE).dst_color_blend_factor(Factor::ONE)];
    let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&blends);
    let formats = vk::PipelineRenderingCreateInfo::default().color_attachment_formats(&[COLOR; 2]);
    let two = |info: &mut vk::GraphicsPipelineCreateInfo| {
        (info.p_next, info.p_color_blend_state) = ((&raw const formats).cast(), (&raw const blend).cast());
    };
    let fragment = "OpDecorate %second Location 1  %second = OpVariable %out_f32x4 Output  OpStore %second %bytes";
    let drawing = Drawing { fragment, ..Drawing::triangles(&[]) }.adjusted(&two);
    let pipeline = drawing.pipeline(&gpu, &gpu.canvas([SIDE; 2], 1, 0)?)?;
    let targets = [attachment(&gpu, sheet(COLOR))?, attachment(&gpu, sheet(COLOR))?];
    let (colors, vertices) = (targets.map(|it| cleared(it.1)), [tile(0, 0.0, 3), tile(0, 0.0, 4)].concat());
    render_to(&gpu, vk::RenderingInfo::default().color_attachments(&colors), pipeline, &vertices)?;
    assert_eq!([contents::<u32>(&gpu, targets[0].0)?[0], contents(&gpu, targets[1].0)?[0]], [4, 7]);
    Ok(())
}
