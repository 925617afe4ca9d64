//! The commands that set dynamic state.

use ash::vk::{self, StencilFaceFlags as Faces};

use super::samples::SampleLocations;
use super::state::{self, Dirty, ShadingRate, State, StencilOps, fill};
use crate::boundary::In;
use crate::command::CommandBuffer;

impl CommandBuffer {
    /// The state, in which `fields` are about to change.
    #[inline]
    pub(super) fn change(&mut self, fields: Dirty) -> &mut State {
        self.graphics.dirty |= fields;
        &mut self.graphics.state
    }
}

fn set_faces<T: Copy>([front, back]: &mut [T; 2], faces: Faces, value: T) {
    for (slot, face) in [(front, Faces::FRONT), (back, Faces::BACK)] {
        if faces.contains(face) {
            *slot = value;
        }
    }
}

/// `vkCmdSetPrimitiveTopology`
pub fn topology(cmd: &mut CommandBuffer, value: vk::PrimitiveTopology) {
    cmd.change(Dirty::TOPOLOGY).topology = state::topology(value);
}

/// `vkCmdSetPrimitiveRestartEnable`
pub fn restart(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::RESTART).restart = value;
}

/// `vkCmdSetDepthClampEnableEXT`
pub fn depth_clamp(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::DEPTH_CLAMP).depth_clamp = value;
}

/// `vkCmdSetDepthClipEnableEXT`
pub fn depth_clip(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::DEPTH_CLIP).depth_clip = Some(value);
}

/// `vkCmdSetDepthClipNegativeOneToOneEXT`
pub fn signed_depth(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::SIGNED_DEPTH).signed_depth = value;
}

/// `vkCmdSetRasterizerDiscardEnable`
pub fn discard(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::DISCARD).discard = value;
}

/// `vkCmdSetPolygonModeEXT`
pub fn polygon_mode(cmd: &mut CommandBuffer, value: vk::PolygonMode) {
    cmd.change(Dirty::POLYGON_MODE).polygon_mode = value;
}

/// `vkCmdSetCullMode`
pub fn cull(cmd: &mut CommandBuffer, value: vk::CullModeFlags) {
    cmd.change(Dirty::CULL).cull = value;
}

/// `vkCmdSetFrontFace`
pub fn front_face(cmd: &mut CommandBuffer, value: vk::FrontFace) {
    cmd.change(Dirty::FRONT_FACE).front_face = value;
}

/// `vkCmdSetDepthBiasEnable`
pub fn has_depth_bias(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::HAS_DEPTH_BIAS).has_depth_bias = value;
}

/// `vkCmdSetProvokingVertexModeEXT`
pub fn provoking_vertex(cmd: &mut CommandBuffer, value: vk::ProvokingVertexModeEXT) {
    cmd.change(Dirty::PROVOKING_VERTEX).provoking_vertex = value;
}

/// `vkCmdSetLineWidth`
pub fn line_width(cmd: &mut CommandBuffer, value: f32) {
    cmd.change(Dirty::LINE_WIDTH).line_width = value;
}

/// `vkCmdSetLineRasterizationModeEXT`
pub fn line_mode(cmd: &mut CommandBuffer, value: vk::LineRasterizationModeKHR) {
    cmd.change(Dirty::LINE_MODE).line_mode = value;
}

/// `vkCmdSetLineStippleEnableEXT`
pub fn has_stipple(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::HAS_STIPPLE).has_stipple = value;
}

/// `vkCmdSetDepthTestEnable`
pub fn depth_test(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::DEPTH_TEST).depth_test = value;
}

/// `vkCmdSetDepthWriteEnable`
pub fn depth_write(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::DEPTH_WRITE).depth_write = value;
}

/// `vkCmdSetDepthCompareOp`
pub fn depth_compare(cmd: &mut CommandBuffer, value: vk::CompareOp) {
    cmd.change(Dirty::DEPTH_COMPARE).depth_compare = state::compare_function(value);
}

/// `vkCmdSetDepthBoundsTestEnable`
pub fn bounds_test(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::BOUNDS_TEST).bounds_test = value;
}

/// `vkCmdSetStencilTestEnable`
pub fn stencil_test(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::STENCIL_TEST).stencil_test = value;
}

/// `vkCmdSetRasterizationSamplesEXT`
pub fn samples(cmd: &mut CommandBuffer, value: vk::SampleCountFlags) {
    cmd.change(Dirty::SAMPLES).samples = value.as_raw();
}

/// `vkCmdSetAlphaToCoverageEnableEXT`
pub fn alpha_to_coverage(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::ALPHA_TO_COVERAGE).alpha_to_coverage = value;
}

/// `vkCmdSetAlphaToOneEnableEXT`
pub fn alpha_to_one(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::ALPHA_TO_ONE).alpha_to_one = value;
}

/// `vkCmdSetSampleLocationsEnableEXT`
pub fn has_locations(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::HAS_LOCATIONS).has_locations = value;
}

/// `vkCmdSetSampleLocationsEXT`
pub fn locations(cmd: &mut CommandBuffer, info: In<vk::SampleLocationsInfoEXT>) {
    cmd.change(Dirty::LOCATIONS).locations = SampleLocations::custom(info.sample_locations());
}

/// `vkCmdSetAttachmentFeedbackLoopEnableEXT`. Colour is never compressed, and is written only after the shader has run.
pub fn feedback(cmd: &mut CommandBuffer, aspects: vk::ImageAspectFlags) {
    let tested = vk::ImageAspectFlags::DEPTH | vk::ImageAspectFlags::STENCIL;
    cmd.change(Dirty::DEPTH_FEEDBACK).depth_feedback = aspects.intersects(tested);
}

/// `vkCmdSetLogicOpEnableEXT`
pub fn has_logic_op(cmd: &mut CommandBuffer, value: bool) {
    cmd.change(Dirty::HAS_LOGIC_OP).has_logic_op = value;
}

/// `vkCmdSetLogicOpEXT`
pub fn logic_op(cmd: &mut CommandBuffer, value: vk::LogicOp) {
    cmd.change(Dirty::LOGIC_OP).logic_op = value;
}

/// `vkCmdSetFragmentShadingRateKHR`
pub fn shading_rate(cmd: &mut CommandBuffer, size: In<vk::Extent2D>, ops: [vk::FragmentShadingRateCombinerOpKHR; 2]) {
    cmd.change(Dirty::SHADING_RATE).shading_rate = ShadingRate::new(*size, ops);
}

/// `vkCmdSetBlendConstants`
pub fn blend_constants(cmd: &mut CommandBuffer, value: [f32; 4]) {
    cmd.change(Dirty::BLEND_CONSTANTS).blend_constants = value;
}

/// `vkCmdSetViewport`
pub fn viewports(cmd: &mut CommandBuffer, first: u32, values: &[vk::Viewport]) {
    fill(&mut cmd.change(Dirty::VIEWPORTS).viewports, first, values.iter().map(Into::into));
}

/// `vkCmdSetViewportWithCount`
pub fn all_viewports(cmd: &mut CommandBuffer, values: &[vk::Viewport]) {
    cmd.change(Dirty::VIEWPORT_COUNT).viewport_count = values.len();
    viewports(cmd, 0, values);
}

/// `vkCmdSetScissor`
pub fn scissors(cmd: &mut CommandBuffer, first: u32, values: &[vk::Rect2D]) {
    fill(&mut cmd.change(Dirty::SCISSORS).scissors, first, values.iter().copied());
}

/// `vkCmdSetScissorWithCount`
pub fn all_scissors(cmd: &mut CommandBuffer, values: &[vk::Rect2D]) {
    scissors(cmd, 0, values);
}

/// `vkCmdSetDepthBias`
pub fn depth_bias(cmd: &mut CommandBuffer, constant: f32, clamp: f32, slope: f32) {
    cmd.change(Dirty::DEPTH_BIAS).depth_bias = [constant, clamp, slope];
}

/// `vkCmdSetLineStipple`
pub fn stipple(cmd: &mut CommandBuffer, factor: u32, pattern: u16) {
    cmd.change(Dirty::STIPPLE).stipple = (factor, pattern);
}

/// `vkCmdSetDepthBounds`
pub fn depth_bounds(cmd: &mut CommandBuffer, min: f32, max: f32) {
    cmd.change(Dirty::DEPTH_BOUNDS).depth_bounds = [min, max];
}

/// `vkCmdSetStencilOp`
pub fn stencil_ops(
    cmd: &mut CommandBuffer,
    faces: Faces,
    fail: vk::StencilOp,
    pass: vk::StencilOp,
    depth_fail: vk::StencilOp,
    compare: vk::CompareOp,
) {
    set_faces(
        &mut cmd.change(Dirty::STENCIL_OPS).stencil_ops,
        faces,
        StencilOps::new([fail, pass, depth_fail], compare),
    );
}

/// `vkCmdSetStencilCompareMask`
pub fn stencil_compare_masks(cmd: &mut CommandBuffer, faces: Faces, value: u32) {
    set_faces(&mut cmd.change(Dirty::STENCIL_COMPARE_MASKS).stencil_compare_masks, faces, value);
}

/// `vkCmdSetStencilWriteMask`
pub fn stencil_write_masks(cmd: &mut CommandBuffer, faces: Faces, value: u32) {
    set_faces(&mut cmd.change(Dirty::STENCIL_WRITE_MASKS).stencil_write_masks, faces, value);
}

/// `vkCmdSetStencilReference`
pub fn stencil_references(cmd: &mut CommandBuffer, faces: Faces, value: u32) {
    set_faces(&mut cmd.change(Dirty::STENCIL_REFERENCES).stencil_references, faces, value);
}

/// `vkCmdSetSampleMaskEXT`
pub fn sample_mask(cmd: &mut CommandBuffer, _: vk::SampleCountFlags, value: u32) {
    cmd.change(Dirty::SAMPLE_MASK).sample_mask = value;
}

/// `vkCmdSetColorBlendEnableEXT`
pub fn blends(cmd: &mut CommandBuffer, first: u32, values: &[vk::Bool32]) {
    fill(&mut cmd.change(Dirty::BLENDS).blends, first, values.iter().map(|&value| value != 0));
}

/// `vkCmdSetColorBlendEquationEXT`
pub fn equations(cmd: &mut CommandBuffer, first: u32, values: &[vk::ColorBlendEquationEXT]) {
    fill(&mut cmd.change(Dirty::EQUATIONS).equations, first, values.iter().map(state::equation));
}

/// `vkCmdSetColorWriteMaskEXT`
pub fn write_masks(cmd: &mut CommandBuffer, first: u32, values: &[vk::ColorComponentFlags]) {
    fill(&mut cmd.change(Dirty::WRITE_MASKS).write_masks, first, values.iter().copied());
}

/// `vkCmdSetColorWriteEnableEXT`
pub fn writes(cmd: &mut CommandBuffer, values: &[vk::Bool32]) {
    fill(&mut cmd.change(Dirty::WRITES).writes, 0, values.iter().map(|&value| value != 0));
}
