//! Records render passes: each subpass is a barrier, its clears, and one dynamic rendering.
//!
//! An input attachment is an ordinary image read, which the dependency before its subpass makes safe.

use ash::vk::{self, ImageAspectFlags as Aspects};

use super::clear::Clear;
use super::pass::{FirstUse, Framebuffer, RenderPass};
use super::rendering::Targets;
use super::target::Attachment;
use crate::boundary::In;
use crate::command::CommandBuffer;
use crate::{Result, fallible, object};

/// A render pass that has begun.
#[derive(Default)]
pub struct Instance {
    pass: Option<&'static RenderPass>,
    subpass: usize,
    attachments: Vec<Attachment>,
    clear_values: Vec<vk::ClearValue>,
    area: vk::Rect2D,
    layers: u32,
}

impl Instance {
    fn attachment(&self, index: u32) -> Option<&Attachment> {
        self.attachments.get(index as usize)
    }

    fn targets(&self, colors: &[u32], depth_stencil: Option<u32>, view_mask: u32) -> Targets<'_> {
        let depth = depth_stencil.and_then(|index| self.attachment(index));
        let colors = std::array::from_fn(|slot| self.attachment(*colors.get(slot)?));
        Targets { colors, depth, stencil: depth, area: self.area, layers: self.layers, view_mask }
    }

    fn start_subpass(&self, cmd: &mut CommandBuffer) {
        let Some(subpass) = self.pass.map(|pass| &pass.subpasses[self.subpass]) else { return };
        let view_mask = subpass.formats.view_mask;
        cmd.pending |= subpass.before;
        let slot = |it: &FirstUse| match subpass.depth_stencil {
            _ if it.view_mask != view_mask => None,
            Some(depth_stencil) if depth_stencil == it.attachment => Some(0),
            _ => subpass.colors.iter().position(|&color| color == it.attachment),
        };
        let clear =
            |it: &FirstUse, slot| Clear::new(it.aspects, slot as u32, self.clear_values[it.attachment as usize]);
        // What the subpass does not draw to, or not in just those views, is cleared in a rendering of its own.
        for it in subpass.clears.iter().filter(|it| slot(it).is_none()) {
            cmd.start_rendering(&match it.aspects {
                Aspects::COLOR => self.targets(&[it.attachment], None, it.view_mask),
                _ => self.targets(&[], Some(it.attachment), it.view_mask),
            });
            cmd.clear_on_load(clear(it, 0));
        }
        cmd.start_rendering(&self.targets(&subpass.colors, subpass.depth_stencil, view_mask));
        subpass.clears.iter().filter_map(|it| Some(clear(it, slot(it)?))).for_each(|clear| cmd.clear_on_load(clear));
        for &(from, to, aspect, mode) in &subpass.resolves {
            if let (Some(from), Some(to)) = (self.attachment(from), self.attachment(to)) {
                cmd.resolve_at_end(from, to, aspect, mode);
            }
        }
    }
}

/// Changes the instance and starts its subpass. Its arrays are kept for the next pass.
fn advance(cmd: &mut CommandBuffer, change: impl FnOnce(&mut Instance) -> Result) {
    let mut instance = std::mem::take(&mut cmd.graphics.pass);
    if cmd.check(change(&mut instance)).is_some() {
        instance.start_subpass(cmd);
        cmd.graphics.pass = instance;
    }
}

/// `vkCmdBeginRenderPass`
pub fn begin(cmd: &mut CommandBuffer, info: In<vk::RenderPassBeginInfo>, _: vk::SubpassContents) {
    // SAFETY: the pass, the framebuffer and its views must all outlast the recording.
    let (pass, framebuffer, views) = unsafe {
        let framebuffer: &Framebuffer = object::from_handle(info.framebuffer);
        (object::from_handle(info.render_pass), framebuffer, In::new(&framebuffer.views[..]))
    };
    let given = info.next::<vk::RenderPassAttachmentBeginInfo>().filter(|_| views.is_empty());
    advance(cmd, |instance| {
        (instance.pass, instance.subpass) = (Some(pass), 0);
        (instance.area, instance.layers) = (info.render_area, framebuffer.layers);
        instance.attachments.clear();
        let views = given.map_or(views, |given| given.attachments());
        fallible::extend(&mut instance.attachments, views.objects().flatten().map(|view| view.attachment))?;
        instance.clear_values.clear();
        if pass.subpasses.iter().any(|subpass| !subpass.clears.is_empty()) {
            // SAFETY: the values are ignored only if nothing is cleared.
            fallible::extend(&mut instance.clear_values, unsafe { info.clear_values() }.iter().copied())?;
        }
        Ok(())
    });
}

/// `vkCmdBeginRenderPass2`
pub fn begin2(cmd: &mut CommandBuffer, info: In<vk::RenderPassBeginInfo>, subpass: In<vk::SubpassBeginInfo>) {
    begin(cmd, info, subpass.contents);
}

/// `vkCmdNextSubpass`
pub fn next(cmd: &mut CommandBuffer, _: vk::SubpassContents) {
    cmd.finish_rendering();
    advance(cmd, |instance| {
        instance.subpass += 1;
        Ok(())
    });
}

/// `vkCmdNextSubpass2`
pub fn next2(cmd: &mut CommandBuffer, subpass: In<vk::SubpassBeginInfo>, _: In<vk::SubpassEndInfo>) {
    next(cmd, subpass.contents);
}

/// `vkCmdEndRenderPass`
pub fn end(cmd: &mut CommandBuffer) {
    cmd.finish_rendering();
    cmd.pending |= cmd.graphics.pass.pass.take().map(|pass| pass.after).unwrap_or_default();
}

/// `vkCmdEndRenderPass2`
pub fn end2(cmd: &mut CommandBuffer, _: In<vk::SubpassEndInfo>) {
    end(cmd);
}
