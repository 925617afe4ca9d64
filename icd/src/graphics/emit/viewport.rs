//! Viewports, scissors and the guard band.

use ochre_hw::regs::*;

use super::Draw;
use crate::command::stream::Stream;
use crate::generated::extensions::Extension;
use crate::graphics::preamble::MAX_POINT_SIZE;
use crate::graphics::state::Viewport;
use crate::physical::formats::MAX_IMAGE_SIZE;

/// The rasteriser's coordinates reach this far from the origin.
const SCREEN_RANGE: f32 = 32767.0;

impl Draw<'_> {
    fn viewports(&self) -> impl Iterator<Item = (u32, &Viewport)> {
        (0..).zip(&self.state.viewports[..self.state.viewport_count])
    }
}

pub fn transforms(draw: &Draw, stream: &mut Stream) {
    for (index, &Viewport { scale, offset, max_depth }) in draw.viewports() {
        let [z_scale, z_offset] = if draw.state.signed_depth {
            [scale[2], offset[2] + max_depth].map(|it| it / 2.0)
        } else {
            [scale[2], offset[2]]
        };
        let transform = [scale[0], offset[0], scale[1], offset[1], z_scale, z_offset];
        stream.set_registers(PaClVportXscale::at(index), &transform.map(f32::to_bits));
        let range =
            if draw.state.depth_clamp { [offset[2].min(max_depth), offset[2].max(max_depth)] } else { [0.0, 1.0] };
        stream.set_registers(PaScVportZmin::at(index), &range.map(f32::to_bits));
    }
    let is_unrestricted = draw.device.enabled.has(Extension::ExtDepthRangeUnrestricted);
    let disable_viewport_clamp = is_unrestricted && !draw.state.depth_clamp;
    stream.set(DbRenderOverride { disable_viewport_clamp, ..Default::default() });
}

/// Primitives are clipped only to the guard band, so each scissor must also keep them inside its viewport.
pub fn scissors(draw: &Draw, stream: &mut Stream) {
    for ((index, viewport), scissor) in draw.viewports().zip(&draw.state.scissors) {
        let span = |axis: usize, start: i32, length: u32| {
            let (centre, half) = (viewport.offset[axis], viewport.scale[axis].abs());
            let low = i64::from(start).max((centre - half) as i64);
            let high = (i64::from(start) + i64::from(length)).min((centre + half).ceil() as i64);
            [low, high.max(low)].map(|edge| edge.clamp(0, MAX_IMAGE_SIZE.into()) as u32)
        };
        let [left, right] = span(0, scissor.offset.x, scissor.extent.width);
        let [top, bottom] = span(1, scissor.offset.y, scissor.extent.height);
        let corners = [
            PaScVportScissorTl { x: left, y: top, window_offset_disable: true }.bits(),
            PaScVportScissorBr { x: right, y: bottom }.bits(),
        ];
        stream.set_registers(PaScVportScissorTl::at(index), &corners);
    }
}

/// Sets, in half viewports from the centre, where clipping starts and beyond where a primitive can be dropped.
pub fn guard_band(draw: &Draw, stream: &mut Stream) {
    let width = match draw.state.shape(draw.primitive) {
        OutputPrimitive::POINTS => MAX_POINT_SIZE,
        OutputPrimitive::LINES => draw.state.line_width,
        _ => 0.0,
    };
    let bands = [1, 0].map(|axis| {
        let (clip, discard) = draw.viewports().fold((f32::MAX, 1f32), |(clip, discard), (_, viewport)| {
            let half = viewport.scale[axis].abs().max(0.5);
            (clip.min((SCREEN_RANGE - viewport.offset[axis].abs()) / half), discard.max(1.0 + width / 2.0 / half))
        });
        [clip, discard.min(clip)].map(f32::to_bits)
    });
    stream.set_registers(PaClGbVertClipAdj::REG, bands.as_flattened());
}
