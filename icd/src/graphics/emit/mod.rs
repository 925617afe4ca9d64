//! Turns fixed-function state into registers. Each group of registers names all the state that it depends on.

mod output;
mod raster;
mod samples;
mod viewport;

use ash::vk::LineRasterizationModeKHR as LineMode;
use ochre_hw::pm4::set_register_indexed;
use ochre_hw::regs::*;

use super::Graphics;
use super::pipeline::shaders::Shaders;
use super::state::{Dirty, State};
use super::target::Formats;
use crate::command::stream::Stream;
use crate::device::Device;

/// Selectors of [`set_register_indexed`].
const PRIMITIVE_TYPE: u32 = 1;
const INDEX_TYPE: u32 = 2;

/// All that registers are made from.
struct Draw<'a> {
    device: &'a Device,
    graphics: &'a Graphics,
    state: &'a State,
    shaders: &'a Shaders,
    formats: &'a Formats,
    /// What reaches the rasteriser.
    primitive: OutputPrimitive,
}

type Group = (Dirty, fn(&Draw, &mut Stream));

macro_rules! group {
    ($emit:path: $($field:ident)|+) => {
        (Dirty::empty()$(.union(Dirty::$field))+, $emit)
    };
}

const GROUPS: [Group; 15] = [
    group!(assembly: SHADERS | TOPOLOGY | RESTART),
    group!(indices: SHADERS | INDEX_BUFFER),
    group!(viewport::transforms: VIEWPORT_COUNT | VIEWPORTS | DEPTH_CLAMP | SIGNED_DEPTH),
    group!(viewport::scissors: VIEWPORT_COUNT | VIEWPORTS | SCISSORS),
    group!(viewport::guard_band: VIEWPORT_COUNT | VIEWPORTS | SHADERS | TOPOLOGY | POLYGON_MODE | LINE_WIDTH),
    group!(raster::modes: DEPTH_CLAMP | DEPTH_CLIP | DISCARD | POLYGON_MODE | CULL | FRONT_FACE | HAS_DEPTH_BIAS
        | SIGNED_DEPTH | PROVOKING_VERTEX | LINE_MODE),
    group!(raster::lines: SHADERS | TOPOLOGY | LINE_WIDTH | LINE_MODE | STIPPLE),
    group!(raster::depth_bias: DEPTH_BIAS),
    group!(samples::rate: ATTACHMENTS | SHADERS | LINE_MODE | HAS_STIPPLE | SAMPLES | OCCLUSION),
    group!(samples::fragment_size: SHADERS | SHADING_RATE | SAMPLE_SHADING | SAMPLES | HAS_LOCATIONS),
    group!(samples::locations: SAMPLES | LINE_MODE | HAS_LOCATIONS | LOCATIONS),
    group!(samples::masks: SAMPLE_MASK | ALPHA_TO_COVERAGE),
    group!(output::depth_stencil: ATTACHMENTS | DEPTH_TEST | DEPTH_WRITE | DEPTH_COMPARE | BOUNDS_TEST | DEPTH_BOUNDS
        | STENCIL_TEST | STENCIL_OPS | STENCIL_COMPARE_MASKS | STENCIL_WRITE_MASKS | STENCIL_REFERENCES),
    group!(output::colors: ATTACHMENTS | SHADERS | SAMPLES | HAS_LOGIC_OP | LOGIC_OP | BLENDS | EQUATIONS | WRITE_MASKS
        | WRITES | DEPTH_FEEDBACK),
    group!(output::blend_constants: BLEND_CONSTANTS),
];

pub fn registers(stream: &mut Stream, device: &Device, graphics: &Graphics, shaders: &Shaders, mut dirty: Dirty) {
    let Graphics { state, rendering, .. } = graphics;
    let primitive = state.primitive(shaders.mesh_primitive);
    // Only in these modes does the kind of primitive decide where samples lie.
    if matches!(state.line_mode, LineMode::BRESENHAM | LineMode::RECTANGULAR_SMOOTH)
        && dirty.intersects(Dirty::SHADERS | Dirty::TOPOLOGY | Dirty::POLYGON_MODE)
    {
        dirty |= Dirty::LINE_MODE;
    }
    let draw = Draw { device, graphics, state, shaders, formats: &rendering.formats, primitive };
    for (inputs, emit) in GROUPS {
        if dirty.intersects(inputs) {
            emit(&draw, stream);
        }
    }
}

fn assembly(&Draw { state, shaders, primitive, .. }: &Draw, stream: &mut Stream) {
    // Each mesh workgroup is launched as one point.
    let topology = if shaders.mesh_primitive.is_some() { Topology::POINT_LIST } else { state.topology };
    stream.emit(&set_register_indexed(PRIMITIVE_TYPE, VgtPrimitiveType { topology }));
    stream.set(VgtGsOutPrimType { primitive });
    stream.set(GeMultiPrimIbResetEn { reset_en: state.restart, match_all_bits: false, disable_for_auto_index: true });
}

/// Mesh draws overwrite the index type, so it is set again with each change of shaders.
fn indices(draw: &Draw, stream: &mut Stream) {
    let buffer = draw.graphics.index_buffer;
    if buffer.index_bytes != 0 {
        stream.emit(&set_register_indexed(INDEX_TYPE, VgtIndexType { index_type: buffer.kind, ..Default::default() }));
    }
}
