//! Clipping, culling, polygon modes, lines and depth bias.

use ash::vk::{self, LineRasterizationModeKHR as LineMode};
use ochre_hw::regs::*;

use super::Draw;
use crate::command::stream::Stream;

/// The stipple pattern starts again at each line, or at each strip.
const RESET_EACH_LINE: u32 = 1;
const RESET_EACH_STRIP: u32 = 2;

pub fn modes(Draw { state, .. }: &Draw, stream: &mut Stream) {
    let clips_depth = state.depth_clip.unwrap_or(!state.depth_clamp);
    let clip = PaClClipCntl {
        dx_clip_space_def: !state.signed_depth,
        dx_linear_attr_clip_ena: true,
        dx_rasterization_kill: state.discard,
        zclip_near_disable: !clips_depth,
        zclip_far_disable: !clips_depth,
        clip_disable: false,
    };
    let polygons = match state.polygon_mode {
        vk::PolygonMode::POINT => PolygonMode::POINTS,
        vk::PolygonMode::LINE => PolygonMode::LINES,
        _ => PolygonMode::FILL,
    };
    let setup = PaSuScModeCntl {
        cull_front: state.cull.contains(vk::CullModeFlags::FRONT),
        cull_back: state.cull.contains(vk::CullModeFlags::BACK),
        face: state.front_face == vk::FrontFace::CLOCKWISE,
        poly_mode: (polygons != PolygonMode::FILL).into(),
        polymode_front_ptype: polygons,
        polymode_back_ptype: polygons,
        poly_offset_front_enable: state.has_depth_bias,
        poly_offset_back_enable: state.has_depth_bias,
        poly_offset_para_enable: state.has_depth_bias,
        provoking_vtx_last: state.provoking_vertex == vk::ProvokingVertexModeEXT::LAST_VERTEX,
        // The pieces that these modes make of one primitive must reach the scan converter together.
        keep_together_enable: polygons != PolygonMode::FILL || state.line_mode == LineMode::RECTANGULAR,
    };
    stream.set_registers(PaClClipCntl::REG, &[clip.bits(), setup.bits()]);
}

pub fn lines(Draw { state, shaders, .. }: &Draw, stream: &mut Stream) {
    let (factor, pattern) = state.stipple;
    let is_strip = shaders.mesh_primitive.is_none()
        && !matches!(state.topology, Topology::LINE_LIST | Topology::LINE_LIST_ADJACENCY);
    let stipple = PaScLineStipple {
        line_pattern: pattern.into(),
        repeat_count: factor.clamp(1, 256) - 1,
        auto_reset_cntl: if is_strip { RESET_EACH_STRIP } else { RESET_EACH_LINE },
        pattern_bit_order: false,
    };
    let width = PaSuLineCntl { width: ((8.0 * state.line_width) as u16).into() };
    stream.set_registers(PaSuLineCntl::REG, &[width.bits(), stipple.bits()]);
    stream
        .set(PaScLineCntl { perpendicular_endcap_ena: state.line_mode == LineMode::RECTANGULAR, ..Default::default() });
}

pub fn depth_bias(draw: &Draw, stream: &mut Stream) {
    let [constant, clamp, slope] = draw.state.depth_bias;
    let values = [clamp, 16.0 * slope, constant, 16.0 * slope, constant];
    stream.set_registers(PaSuPolyOffsetClamp::REG, &values.map(f32::to_bits));
}
