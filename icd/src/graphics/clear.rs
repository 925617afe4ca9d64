//! Clears attachments by drawing rectangles, one instance to a layer.
//!
//! A draw needs only the registers of the attachments, so it also works in a secondary command buffer, which does not
//! know its images. It keeps its place among other draws with no wait, and conditional rendering applies to it.

use std::sync::OnceLock;

use ash::vk::{self, ImageAspectFlags as Aspects};
use ochre_hw::regs::{CompareFunction, ExportFormat, StencilOp, Topology};
use ochre_ir::{Builder, Builtin, Float, Info, Shader, Slot, Stage, StageOp, Varying};
use ochre_stages::{ColorTarget, Stages};

use super::pipeline::shaders::Shaders;
use super::rendering::layer_runs;
use super::state::{Dirty, State, StencilOps};
use super::{MAX_COLOR_ATTACHMENTS, target};
use crate::Result;
use crate::command::CommandBuffer;
use crate::descriptor::layout::LayoutSizes;
use crate::device::Device;
use crate::once::get_or_make;

const EXPORT_FORMATS: usize = ExportFormat::ABGR32.0 as usize + 1;

#[derive(Clone, Copy, Default)]
pub struct Clear {
    /// The attachment's index, and its value.
    color: Option<(usize, [u32; 4])>,
    pub depth: Option<f32>,
    pub stencil: Option<u32>,
}

impl Clear {
    pub fn new(aspects: Aspects, color_index: u32, value: vk::ClearValue) -> Self {
        // SAFETY: each member of the union is plain words.
        let (color, vk::ClearDepthStencilValue { depth, stencil }) =
            unsafe { (value.color.uint32, value.depth_stencil) };
        Self {
            color: aspects.contains(Aspects::COLOR).then_some((color_index as usize, color)),
            depth: aspects.contains(Aspects::DEPTH).then_some(depth),
            stencil: aspects.contains(Aspects::STENCIL).then_some(stencil),
        }
    }

    fn state(self, samples: u32) -> State {
        let mut write_masks = [vk::ColorComponentFlags::empty(); _];
        self.color.inspect(|&(index, _)| write_masks[index] = vk::ColorComponentFlags::RGBA);
        State {
            topology: Topology::RECTANGLE_LIST,
            samples,
            write_masks,
            depth_test: self.depth.is_some(),
            depth_write: true,
            depth_compare: CompareFunction::ALWAYS,
            stencil_test: self.stencil.is_some(),
            stencil_ops: [StencilOps { ops: [StencilOp::REPLACE_TEST; 3], compare: CompareFunction::ALWAYS }; 2],
            stencil_write_masks: [u32::MAX; 2],
            stencil_references: [self.stencil.unwrap_or(0); 2],
            ..State::default()
        }
    }
}

/// By attachment and export format, each compiled on first use.
pub struct ClearShaders([[OnceLock<Box<Shaders>>; EXPORT_FORMATS]; MAX_COLOR_ATTACHMENTS]);

impl Default for ClearShaders {
    fn default() -> Self {
        Self([const { [const { OnceLock::new() }; _] }; _])
    }
}

impl ClearShaders {
    fn get(&self, device: &Device, index: usize, format: ExportFormat) -> Result<&Shaders> {
        let make = || {
            let mut state = ochre_stages::State { never_points: true, ..Default::default() };
            state.targets[index] = ColorTarget { format, ..Default::default() };
            let stages = Stages { task: None, geometry: rectangle(), fragment: Some(constant_color()) };
            let linked = ochre_compiler::compile_graphics_ir(device.chip(), stages, &state);
            Shaders::new(device, &linked?).map(Box::new)
        };
        Ok(get_or_make(&self.0[index][usize::from(format.0)], make)?)
    }

    /// Shaders whose fragment stage does nothing.
    pub(super) fn without_color(&self, device: &Device) -> Result<&Shaders> {
        self.get(device, 0, ExportFormat::ZERO)
    }
}

fn builder(name: &str, stage: Stage) -> Builder {
    Builder::new(Info { stage, ..Info::compute(name, [64, 1, 1], 64) }, 32)
}

/// Three corners of the viewport, at a depth of zero.
fn rectangle() -> Shader {
    let mut b = builder("clear_rectangle", Stage::Vertex);
    let [vertex, instance] =
        [Builtin::VertexIndex, Builtin::InstanceIndex].map(|it| b.stage(StageOp::Builtin(it), &[]));
    let [low, zero, one] = [-1.0, 0.0, 1.0].map(|number| b.float_constant(Float::F32, number));
    let [x, y] = [2, 1].map(|far_corner| {
        let is_far = b.equal(vertex, far_corner);
        b.select(is_far, one, low)
    });
    for (word, value) in (0..).zip([x, y, zero, one]) {
        b.stage(StageOp::Output(Varying::new(Slot::Position, word)), &[value]);
    }
    b.stage(StageOp::Output(Varying::new(Slot::Layer, 0)), &[instance]);
    b.finish()
}

/// Writes the first four push constants.
fn constant_color() -> Shader {
    let mut b = builder("clear_color", Stage::Fragment);
    for channel in 0..4 {
        let value = b.push_constant(4 * u32::from(channel), 4);
        b.stage(StageOp::Output(Varying::new(Slot::Color, channel)), &[value]);
    }
    b.finish()
}

impl CommandBuffer {
    /// Leaves the application's state as it was.
    pub(super) fn clear(&mut self, clear: Clear, rects: &[vk::ClearRect]) {
        let (device, formats) = (self.device, self.graphics.rendering.formats);
        let color = clear.color.and_then(|(index, value)| Some((index, (*formats.colors.get(index)?)?, value)));
        let shaders = match color {
            Some((index, format, _)) => device.clears.get(device, index, target::export(format, false, false).format),
            None if clear.depth.is_some() && formats.has_depth || clear.stencil.is_some() && formats.has_stencil => {
                device.clears.without_color(device)
            }
            None => return,
        };
        let Some(shaders) = self.check(shaders) else { return };
        let theirs = std::mem::replace(&mut self.graphics.state, clear.state(self.graphics.rendering.samples));
        let changed = theirs.clone().copy(&self.graphics.state, Dirty::all()) | Dirty::OCCLUSION | Dirty::USER_DATA;
        let counted = std::mem::take(&mut self.graphics.counts_samples);
        let was_dirty = self.graphics.dirty;
        self.graphics.dirty |= changed;
        self.flush();
        self.graphics.is_busy = true;
        self.without_statistics(|cmd| {
            cmd.with_push_constants(color.map_or([0; 4], |color| color.2), |cmd| {
                rects.iter().for_each(|rect| cmd.clear_rect(shaders, rect, clear.depth.unwrap_or(0.0)));
            });
        });
        (self.graphics.state, self.graphics.counts_samples) = (theirs, counted);
        self.graphics.dirty |= was_dirty | changed | Dirty::PIPELINE | Dirty::VIEWPORTS | Dirty::SCISSORS;
    }

    fn clear_rect(&mut self, shaders: &'static Shaders, rect: &vk::ClearRect, depth: f32) {
        let vk::Rect2D { offset, extent } = rect.rect;
        let [x, y, width, height] = [offset.x as f32, offset.y as f32, extent.width as f32, extent.height as f32];
        let state = self.change(Dirty::VIEWPORTS | Dirty::SCISSORS);
        state.viewports[0] = (&vk::Viewport { x, y, width, height, min_depth: depth, max_depth: depth }).into();
        state.scissors[0] = rect.rect;
        self.emit_state(shaders, LayoutSizes { push_constant_words: 4, dynamic_buffers: 0 });
        let view_mask = self.graphics.rendering.formats.view_mask;
        for (first, count) in layer_runs(view_mask, rect.base_array_layer, rect.layer_count).filter(|run| run.1 > 0) {
            self.set_draw_parameters(shaders, [0, first, count]);
            self.draw_vertices(3);
        }
    }
}

/// `vkCmdClearAttachments`
pub fn clear_attachments(cmd: &mut CommandBuffer, attachments: &[vk::ClearAttachment], rects: &[vk::ClearRect]) {
    for attachment in attachments {
        cmd.clear(Clear::new(attachment.aspect_mask, attachment.color_attachment, attachment.clear_value), rects);
    }
}
