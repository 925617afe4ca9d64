//! Which pixels a primitive covers, and at what depth.

use anyhow::Result;
use ash::vk::{
    self, CompareOp, DynamicState as Dynamic, LineRasterizationModeKHR as Mode, PrimitiveTopology as Topology,
};

use super::compute::contents;
use super::drawing::{COLOR, Drawing, Vertex, attachment, cleared, render_to, sheet, tile, tiles};
use super::{cases, commands_of};
use crate::stages::{PIXELS, SIDE, marks};
use crate::support::{Uses, words};

const STATES: Uses = Uses("VK_EXT_extended_dynamic_state3");
const OPAQUE: u32 = 0xff00_0000;

/// How a pipeline learns that there is one sample.
#[derive(Clone, Copy, PartialEq)]
pub enum Samples {
    Static,
    Dynamic,
}

/// The alpha of each pixel in the column at x = 10, for a line from `from` that is as long as `along`.
fn across_a_line(
    uses: Uses,
    (mode, samples): (Mode, Samples),
    width: f32,
    from: [f32; 2],
    along: [f32; 2],
) -> Result<Vec<u32>> {
    let counted =
        if samples == Samples::Dynamic { Uses("extendedDynamicState3RasterizationSamples") } else { Uses("") };
    let gpu = uses.and(STATES).and(Uses("extendedDynamicState3LineRasterizationMode")).and(counted).gpu()?;
    let ends = [0.0, 1.0].map(|t| Vertex([from[0] + t * along[0], from[1] + t * along[1], 0.0], OPAQUE));
    let mut dynamic = vec![Dynamic::LINE_WIDTH, Dynamic::LINE_RASTERIZATION_MODE_EXT];
    dynamic.extend((samples == Samples::Dynamic).then_some(Dynamic::RASTERIZATION_SAMPLES_EXT));
    let (drawing, states) =
        (Drawing::of(Topology::LINE_LIST, &dynamic), commands_of!(gpu, ext::extended_dynamic_state3));
    let picture = drawing.paint(&gpu, &ends, |pen| unsafe {
        gpu.device.cmd_set_line_width(pen.handle, width);
        states.cmd_set_line_rasterization_mode(pen.handle, mode);
        if samples == Samples::Dynamic {
            states.cmd_set_rasterization_samples(pen.handle, vk::SampleCountFlags::TYPE_1);
        }
        pen.draw(0, 2);
    })?;
    Ok(picture.iter().skip(10).step_by(SIDE as usize).map(|pixel| pixel >> 24).collect())
}

/// A diagonal that is three pixels wide covers this many on either side of its centre in a column.
fn diagonal(uses: Uses, mode: Mode, reach: u32) -> Result<()> {
    let column = across_a_line(uses, (mode, Samples::Static), 3.0, [2.5; 2], [20.0; 2])?;
    assert_eq!(column, words(SIDE, |y| if y.abs_diff(10) <= reach { 255 } else { 0 }));
    Ok(())
}

fn stipple(uses: Uses, set: fn(&ochre_client::Gpu, vk::CommandBuffer)) -> Result<()> {
    let gpu = uses.and(STATES).and(Uses("bresenhamLines extendedDynamicState3LineRasterizationMode")).gpu()?;
    let dynamic = [Dynamic::LINE_RASTERIZATION_MODE_EXT, Dynamic::LINE_STIPPLE_ENABLE_EXT, Dynamic::LINE_STIPPLE_KHR];
    let (ends, states) =
        ([0.5, 60.5].map(|x| Vertex([x, 0.5, 0.0], 1)), commands_of!(gpu, ext::extended_dynamic_state3));
    let picture = Drawing::of(Topology::LINE_LIST, &dynamic).paint(&gpu, &ends, |pen| unsafe {
        states.cmd_set_line_rasterization_mode(pen.handle, Mode::BRESENHAM);
        states.cmd_set_line_stipple_enable(pen.handle, true);
        set(&gpu, pen.handle);
        pen.draw(0, 2);
    })?;
    assert_eq!(picture[..48], words(48, |x| 0x0b0f >> (x / 2 % 16) & 1));
    Ok(())
}

/// Of three tiles, the first is inside a plane, the second outside it, and the third's vertices are on both sides.
fn plane(uses: Uses, kind: &str, expected: [u32; 3]) -> Result<()> {
    let vertex = &format!(
        "OpCapability {kind}  OpDecorate %distances BuiltIn {kind}  %distances = OpVariable %Output*f32[1] Output
        %distance_at = OpAccessChain %out_f32 %distances %_0  %distance = OpBitcast %f32 %value
        OpStore %distance_at %distance  OpStore %output %_1"
    );
    let (inside, outside) = (1f32.to_bits(), (-1f32).to_bits());
    let mut vertices = tiles(&[inside, outside, outside]);
    vertices[6].1 = inside;
    assert_eq!(
        Drawing { vertex, ..Drawing::triangles(&[]) }.paint(&uses.gpu()?, &vertices, |pen| pen.draw(0, 9))?[..3],
        expected
    );
    Ok(())
}

/// Each tile's number picks its viewport, and the second is ten pixels to the right.
fn viewports(uses: Uses, capability: &str) -> Result<()> {
    let gpu = uses.gpu()?;
    let vertex = &format!(
        "{capability}  OpCapability MultiViewport  OpDecorate %viewport BuiltIn ViewportIndex
        %viewport = OpVariable %out_u32 Output  %odd = OpBitwiseAnd %u32 %value %_1  OpStore %viewport %odd"
    );
    let whole = vk::Viewport::default().width(SIDE as f32).height(SIDE as f32).max_depth(1.0);
    let drawing =
        Drawing { vertex, ..Drawing::triangles(&[Dynamic::VIEWPORT_WITH_COUNT, Dynamic::SCISSOR_WITH_COUNT]) };
    let uncounted = vk::PipelineViewportStateCreateInfo::default();
    let uncount = |info: &mut vk::GraphicsPipelineCreateInfo| info.p_viewport_state = (&raw const uncounted).cast();
    let picture = drawing.adjusted(&uncount).paint(&gpu, &tiles(&[2, 3]), |pen| unsafe {
        gpu.device.cmd_set_viewport_with_count(pen.handle, &[whole, whole.x(10.0)]);
        gpu.device.cmd_set_scissor_with_count(pen.handle, &[vk::Extent2D { width: SIDE, height: 1 }.into(); 2]);
        pen.draw(0, 6);
    })?;
    assert_eq!(marks(&picture), [(0, 2), (11, 3)]);
    Ok(())
}

cases! {
    a_bresenham_line_is_wide_along_an_axis:
        diagonal(Uses("VK_KHR_line_rasterization bresenhamLines wideLines"), Mode::BRESENHAM, 1);
    a_rectangular_line_is_wide_across_itself:
        diagonal(Uses("VK_KHR_line_rasterization rectangularLines wideLines"), Mode::RECTANGULAR, 2);
    a_line_is_stippled: stipple(
        Uses("VK_KHR_line_rasterization stippledBresenhamLines extendedDynamicState3LineStippleEnable"),
        |gpu, handle| unsafe {
            (commands_of!(gpu, khr::line_rasterization).fp().cmd_set_line_stipple_khr)(handle, 2, 0x0b0f)
        },
    );
    a_line_is_stippled_by_the_older_command: stipple(
        Uses("VK_EXT_line_rasterization stippledBresenhamLines extendedDynamicState3LineStippleEnable"),
        |gpu, handle| unsafe {
            (commands_of!(gpu, ext::line_rasterization).fp().cmd_set_line_stipple_ext)(handle, 2, 0x0b0f)
        },
    );
    a_clip_plane_cuts_a_triangle: plane(Uses("shaderClipDistance"), "ClipDistance", [1, 0, 0]);
    a_cull_plane_drops_only_whole_triangles: plane(Uses("shaderCullDistance"), "CullDistance", [1, 0, 1]);
    a_vertex_picks_its_viewport:
        viewports(Uses("multiViewport shaderOutputViewportIndex"), "OpCapability ShaderViewportIndex");
    a_vertex_picks_its_viewport_through_the_extension: viewports(
        Uses("VK_EXT_shader_viewport_index_layer multiViewport shaderOutputViewportIndex shaderOutputLayer"),
        "OpCapability ShaderViewportIndexLayerEXT  OpExtension \"SPV_EXT_shader_viewport_index_layer\"",
    );
}

/// The line covers a quarter of one row and three quarters of the next.
pub fn smooth_line(samples: Samples) -> Result<()> {
    let uses = Uses("VK_KHR_line_rasterization smoothLines");
    let column = across_a_line(uses, (Mode::RECTANGULAR_SMOOTH, samples), 1.0, [2.0, 4.25], [20.0, 0.0])?;
    assert_eq!(column[2..6], [0, 64, 191, 0]);
    Ok(())
}

/// Given a static count of one, Mesa 26.2 takes a fragment's coverage mask to be one bit, also where it smooths a line
/// with four samples. Each pixel then gets a quarter. So that case is among Ochre's own tests.
#[test]
fn a_smooth_line_shares_its_alpha_between_two_rows() -> Result<()> {
    smooth_line(Samples::Dynamic)
}

#[test]
fn a_vertex_picks_its_layer() -> Result<()> {
    let gpu = Uses("shaderOutputLayer").gpu()?;
    let vertex = "OpCapability ShaderLayer  OpDecorate %layer BuiltIn Layer  %layer = OpVariable %out_u32 Output
        OpStore %layer %value";
    let mut formats = vk::PipelineRenderingCreateInfo::default().color_attachment_formats(&[COLOR]);
    let formats = &raw mut formats;
    let no_depth = |info: &mut vk::GraphicsPipelineCreateInfo| info.p_next = formats.cast();
    let drawing = Drawing { vertex, ..Drawing::triangles(&[]) }.adjusted(&no_depth);
    let pipeline = drawing.pipeline(&gpu, &gpu.canvas([SIDE; 2], 1, 0)?)?;
    let (image, view) = attachment(&gpu, sheet(COLOR).array_layers(3))?;
    let colors = [cleared(view)];
    render_to(&gpu, vk::RenderingInfo::default().color_attachments(&colors).layer_count(3), pipeline, &tiles(&[2, 1]))?;
    assert_eq!(marks(&contents(&gpu, image)?), [(PIXELS as u32 + 1, 1), (2 * PIXELS as u32, 2)]);
    Ok(())
}

#[test]
fn a_triangle_is_drawn_as_its_edges() -> Result<()> {
    let gpu = STATES.and(Uses("fillModeNonSolid extendedDynamicState3PolygonMode")).gpu()?;
    let corners = [[2.5, 2.5], [20.5, 2.5], [2.5, 20.5]].map(|[x, y]| Vertex([x, y, 0.0], 1));
    let picture = Drawing::triangles(&[Dynamic::POLYGON_MODE_EXT]).paint(&gpu, &corners, |pen| unsafe {
        commands_of!(gpu, ext::extended_dynamic_state3).cmd_set_polygon_mode(pen.handle, vk::PolygonMode::LINE);
        pen.triangle(0);
    })?;
    assert_eq!([[6, 2], [2, 6], [6, 6]].map(|[x, y]| picture[y * SIDE as usize + x]), [1, 1, 0]);
    Ok(())
}

#[test]
fn the_last_vertex_provokes_on_request() -> Result<()> {
    use vk::ProvokingVertexModeEXT as Provoking;
    let gpu = STATES
        .and(Uses("VK_EXT_provoking_vertex provokingVertexLast extendedDynamicState3ProvokingVertexMode"))
        .gpu()?;
    let mut vertices = tile(0, 0.0, 1);
    vertices[2].1 = 3;
    for (mode, expected) in [(Provoking::FIRST_VERTEX, 1), (Provoking::LAST_VERTEX, 3)] {
        let picture =
            Drawing::triangles(&[Dynamic::PROVOKING_VERTEX_MODE_EXT]).paint(&gpu, &vertices, |pen| unsafe {
                commands_of!(gpu, ext::extended_dynamic_state3).cmd_set_provoking_vertex_mode(pen.handle, mode);
                pen.triangle(0);
            })?;
        assert_eq!(picture[0], expected);
    }
    Ok(())
}

#[test]
fn depth_beyond_the_far_plane_is_clamped_unless_it_is_clipped() -> Result<()> {
    let uses = Uses(
        "depthClamp VK_EXT_depth_clip_enable depthClipEnable
        extendedDynamicState3DepthClampEnable extendedDynamicState3DepthClipEnable",
    );
    let gpu = uses.and(STATES).gpu()?;
    let drawing = Drawing::triangles(&[Dynamic::DEPTH_CLAMP_ENABLE_EXT, Dynamic::DEPTH_CLIP_ENABLE_EXT]);
    let (vertices, states) =
        ([0, 1].map(|x| tile(x, 1.5, 1)).concat(), commands_of!(gpu, ext::extended_dynamic_state3));
    let picture = drawing.testing_depth(CompareOp::EQUAL).paint(&gpu, &vertices, |pen| unsafe {
        states.cmd_set_depth_clamp_enable(pen.handle, true);
        for (index, clips) in [(0, false), (1, true)] {
            states.cmd_set_depth_clip_enable(pen.handle, clips);
            pen.triangle(index);
        }
    })?;
    assert_eq!(marks(&picture), [(0, 1)]);
    Ok(())
}

#[test]
fn a_depth_bias_stops_at_its_clamp() -> Result<()> {
    let gpu = Uses("depthBiasClamp VK_EXT_extended_dynamic_state2 extendedDynamicState2").gpu()?;
    let vertices = [tile(0, 0.25, 1), tile(1, 0.25, 1), tile(0, 0.49, 2), tile(1, 0.51, 2)].concat();
    let drawing = Drawing::triangles(&[Dynamic::DEPTH_BIAS, Dynamic::DEPTH_BIAS_ENABLE]).testing_depth(CompareOp::LESS);
    let picture = drawing.paint(&gpu, &vertices, |pen| unsafe {
        gpu.device.cmd_set_depth_bias(pen.handle, 1e9, 0.25, 0.0);
        for (first, is_biased) in [(0, true), (6, false)] {
            commands_of!(gpu, ext::extended_dynamic_state2).cmd_set_depth_bias_enable(pen.handle, is_biased);
            pen.draw(first, 6);
        }
    })?;
    assert_eq!(picture[..2], [2, 1]);
    Ok(())
}

#[test]
fn depth_bounds_test_what_is_stored() -> Result<()> {
    let gpu = Uses("depthBounds VK_EXT_extended_dynamic_state extendedDynamicState").gpu()?;
    let vertices = [tile(0, 0.2, 1), tile(1, 0.5, 1), tile(2, 0.8, 1)].concat();
    let drawing = Drawing::triangles(&[Dynamic::DEPTH_BOUNDS, Dynamic::DEPTH_BOUNDS_TEST_ENABLE]);
    let picture =
        drawing.testing_depth(CompareOp::ALWAYS).paint(&gpu, &[vertices, tiles(&[2; 3])].concat(), |pen| unsafe {
            gpu.device.cmd_set_depth_bounds(pen.handle, 0.4, 0.6);
            for (first, is_tested) in [(0, false), (9, true)] {
                commands_of!(gpu, ext::extended_dynamic_state).cmd_set_depth_bounds_test_enable(pen.handle, is_tested);
                pen.draw(first, 9);
            }
        })?;
    assert_eq!(picture[..3], [1, 2, 1]);
    Ok(())
}
