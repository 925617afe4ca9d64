//! Dynamic rendering, on which render passes are built too.
//!
//! Attachments are drawn to in place. A load operation that clears is a draw, and a resolve is a compute kernel.

use ash::vk::{self, ImageAspectFlags as Aspects, RenderingFlags as Flags};
use ochre_hw::regs::{PaScWindowScissorBr, PaScWindowScissorTl, Register};
use smallvec::SmallVec;

use super::clear::Clear;
use super::state::Dirty;
use super::target::{self, Attachment, Formats};
use super::{MAX_COLOR_ATTACHMENTS, bits};
use crate::boundary::In;
use crate::command::CommandBuffer;
use crate::command::flush::Flush;
use crate::image::region::Corner;

/// The rendering that is going on. A secondary command buffer that continues one knows only its formats and samples.
#[derive(Default)]
pub struct Rendering {
    pub formats: Formats,
    pub samples: u32,
    area: vk::Rect2D,
    layers: u32,
    /// To be done at the end.
    resolves: SmallVec<[Resolve; 2]>,
}

#[derive(Clone, Copy, Default)]
pub struct Targets<'a> {
    pub colors: [Option<&'a Attachment>; MAX_COLOR_ATTACHMENTS],
    pub depth: Option<&'a Attachment>,
    pub stencil: Option<&'a Attachment>,
    pub area: vk::Rect2D,
    /// Unless there are views.
    pub layers: u32,
    pub view_mask: u32,
}

struct Resolve {
    from: Attachment,
    to: Attachment,
    aspect: Aspects,
    mode: vk::ResolveModeFlags,
}

/// The first layer and the length of each run of layers that a command covers: its own, or else those of the views.
pub fn layer_runs(view_mask: u32, first: u32, count: u32) -> impl Iterator<Item = (u32, u32)> {
    let starts = bits(view_mask & !(view_mask << 1));
    let views = starts.map(move |view| (view, (view_mask >> view).trailing_ones()));
    views.chain((view_mask == 0).then_some((first, count)))
}

impl CommandBuffer {
    pub(super) fn start_rendering(&mut self, targets: &Targets) {
        let Targets { colors, depth, stencil, area, layers, view_mask } = *targets;
        (0..).zip(colors).for_each(|(index, color)| target::set_color(&mut self.stream, index, color));
        target::set_depth_stencil(&mut self.stream, depth, stencil);
        let (x, y) = (area.offset.x as u32, area.offset.y as u32);
        let corners = [
            PaScWindowScissorTl { x, y, window_offset_disable: true }.bits(),
            PaScWindowScissorBr { x: x + area.extent.width, y: y + area.extent.height }.bits(),
        ];
        self.stream.set_registers(PaScWindowScissorTl::REG, &corners);

        let has = |attachment: Option<&Attachment>, aspect| attachment.and_then(|it| it.planes.get(aspect)).is_some();
        let formats = Formats {
            colors: colors.map(|color| color?.planes.get(Aspects::COLOR)),
            has_depth: has(depth, Aspects::DEPTH),
            has_stencil: has(stencil, Aspects::STENCIL),
            view_mask,
            ..Formats::default()
        };
        let any = colors.into_iter().chain([depth, stencil]).flatten().next();
        self.continue_rendering(formats, any.map_or(1, |it| it.image.shape().samples));
        (self.graphics.rendering.area, self.graphics.rendering.layers) = (area, layers);
    }

    /// Draws to attachments whose registers are already set.
    pub(super) fn continue_rendering(&mut self, formats: Formats, samples: u32) {
        (self.graphics.rendering.formats, self.graphics.rendering.samples) = (formats, samples);
        self.graphics.dirty |= Dirty::ATTACHMENTS;
    }

    /// A load operation: clears the whole area, whatever conditional rendering says.
    pub(super) fn clear_on_load(&mut self, clear: Clear) {
        let Rendering { area: rect, layers: layer_count, .. } = self.graphics.rendering;
        self.unconditionally(|cmd| cmd.clear(clear, &[vk::ClearRect { rect, base_array_layer: 0, layer_count }]));
    }

    pub(super) fn resolve_at_end(
        &mut self,
        from: &Attachment,
        to: &Attachment,
        aspect: Aspects,
        mode: vk::ResolveModeFlags,
    ) {
        if mode != vk::ResolveModeFlags::NONE && from.planes.get(aspect).and(to.planes.get(aspect)).is_some() {
            self.graphics.rendering.resolves.push(Resolve { from: *from, to: *to, aspect, mode });
        }
    }

    pub(super) fn finish_rendering(&mut self) {
        let Rendering { formats, area, layers, resolves, .. } = std::mem::take(&mut self.graphics.rendering);
        if resolves.is_empty() {
            return;
        }
        self.pending |= Flush::WAIT_DRAWS | Flush::FOR_SHADERS;
        for Resolve { from, to, aspect, mode } in resolves {
            let planes = [from, to].map(|it| it.plane(aspect).viewed_as(it.planes));
            for (first, count) in layer_runs(formats.view_mask, 0, layers) {
                let corner = |attachment: Attachment, plane| Corner {
                    image: attachment.image,
                    plane,
                    level: attachment.level,
                    at: [area.offset.x as u32, area.offset.y as u32, attachment.first_layer + first],
                };
                let size = [area.extent.width, area.extent.height, count];
                self.resolve_texels(corner(from, &planes[0]), corner(to, &planes[1]), size, mode);
            }
        }
        // To the application these were attachment accesses, which later draws follow without a barrier.
        self.pending |= Flush::WAIT_COMPUTE;
    }

    /// Takes over what a secondary command buffer inherits.
    pub fn inherit(&mut self, info: In<vk::CommandBufferInheritanceInfo>, continues_rendering: bool) {
        self.graphics.count_samples(info.occlusion_query_enable != 0);
        if !continues_rendering {
            return;
        }
        // SAFETY: a command buffer that continues rendering has a valid render pass or none.
        if let Some(pass) = unsafe { info.render_pass() } {
            let subpass = &pass.subpasses[info.subpass as usize];
            self.continue_rendering(subpass.formats, subpass.samples);
        } else if let Some(info) = info.next::<vk::CommandBufferInheritanceRenderingInfo>() {
            let colors = info.color_attachment_formats().iter().copied();
            let formats =
                Formats::new(colors, info.depth_attachment_format, info.stencil_attachment_format, info.view_mask);
            self.continue_rendering(formats, info.rasterization_samples.as_raw().max(1));
        }
    }
}

/// `vkCmdBeginRendering`
pub fn begin(cmd: &mut CommandBuffer, info: In<vk::RenderingInfo>) {
    fn view<'a>(info: In<'a, vk::RenderingAttachmentInfo<'a>>) -> Option<&'a Attachment> {
        info.image_view().map(|view| &view.attachment)
    }
    let mut targets = Targets {
        depth: info.depth_attachment().and_then(view),
        stencil: info.stencil_attachment().and_then(view),
        area: info.render_area,
        layers: info.layer_count,
        view_mask: info.view_mask,
        ..Targets::default()
    };
    super::state::fill(&mut targets.colors, 0, info.color_attachments().iter().map(view));
    cmd.start_rendering(&targets);

    let colors = info.color_attachments().iter().map(|color| (Aspects::COLOR, Some(color)));
    let all = colors.chain([(Aspects::DEPTH, info.depth_attachment()), (Aspects::STENCIL, info.stencil_attachment())]);
    let mut depth_stencil = Clear::default();
    for (index, (aspect, attachment)) in (0..).zip(all) {
        let Some((attachment, from)) = attachment.and_then(|it| Some((it, view(it)?))) else { continue };
        if attachment.load_op == vk::AttachmentLoadOp::CLEAR && !info.flags.contains(Flags::RESUMING) {
            let clear = Clear::new(aspect, index, attachment.clear_value);
            match aspect {
                Aspects::COLOR => cmd.clear_on_load(clear),
                Aspects::DEPTH => depth_stencil.depth = clear.depth,
                _ => depth_stencil.stencil = clear.stencil,
            }
        }
        if attachment.resolve_mode != vk::ResolveModeFlags::NONE
            && !info.flags.contains(Flags::SUSPENDING)
            && let Some(to) = attachment.resolve_image_view()
        {
            cmd.resolve_at_end(from, &to.attachment, aspect, attachment.resolve_mode);
        }
    }
    cmd.clear_on_load(depth_stencil);
}

/// `vkCmdSetRenderingAttachmentLocations`. They must be those of the pipeline, whose code already follows them.
pub fn set_locations(_: &mut CommandBuffer, _: In<vk::RenderingAttachmentLocationInfoKHR>) {}

/// `vkCmdSetRenderingInputAttachmentIndices`. An input attachment is read through its descriptor, whatever its index.
pub fn set_input_indices(_: &mut CommandBuffer, _: In<vk::RenderingInputAttachmentIndexInfoKHR>) {}

/// `vkCmdEndRendering`
pub fn end(cmd: &mut CommandBuffer) {
    cmd.finish_rendering();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn views_replace_layers_and_neighbours_merge() {
        assert_eq!(Vec::from_iter(layer_runs(0, 2, 5)), [(2, 5)]);
        assert_eq!(Vec::from_iter(layer_runs(0b1001_1101, 2, 5)), [(0, 1), (2, 3), (7, 1)]);
    }
}
