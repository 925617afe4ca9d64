//! Render pass and framebuffer objects. Creating a pass works out what each subpass must wait for and clear.

use ash::vk::{self, ImageAspectFlags as Aspects, ResolveModeFlags as Mode};
use smallvec::SmallVec;

use super::target::Formats;
use crate::boundary::In;
use crate::command::barrier::Dependency;
use crate::command::flush::Flush;
use crate::device::Device;
use crate::format::Planes;
use crate::{Result, fallible};

pub struct RenderPass {
    pub subpasses: Vec<Subpass>,
    /// For the dependencies on what follows the pass.
    pub after: Flush,
}

/// Attachments are named by index, which may be `VK_ATTACHMENT_UNUSED`.
#[derive(Default)]
pub struct Subpass {
    pub colors: SmallVec<[u32; 8]>,
    pub depth_stencil: Option<u32>,
    /// From, to, which aspect and how.
    pub resolves: Vec<(u32, u32, Aspects, Mode)>,
    pub formats: Formats,
    pub samples: u32,
    pub before: Flush,
    pub clears: Vec<FirstUse>,
}

/// An attachment that a subpass is the first to use, and whose load operation clears it.
pub struct FirstUse {
    pub attachment: u32,
    pub aspects: Aspects,
    /// The views that no earlier subpass has used, or zero in a pass without views.
    pub view_mask: u32,
}

pub struct Framebuffer {
    /// Empty if each pass brings its own.
    pub views: Vec<vk::ImageView>,
    pub layers: u32,
}

struct Description {
    format: vk::Format,
    samples: vk::SampleCountFlags,
    /// For colour or depth, then for stencil.
    load_ops: [vk::AttachmentLoadOp; 2],
}

impl Description {
    fn cleared_aspects(&self) -> Aspects {
        let aspects = Planes::of(self.format).into_iter().flat_map(Planes::iter).map(|(aspect, _)| aspect);
        let cleared =
            aspects.filter(|&it| self.load_ops[usize::from(it == Aspects::STENCIL)] == vk::AttachmentLoadOp::CLEAR);
        cleared.fold(Aspects::NONE, |all, aspect| all | aspect)
    }
}

impl Subpass {
    fn new(
        colors: impl Iterator<Item = u32>,
        resolves: impl Iterator<Item = u32>,
        mut inputs: impl Iterator<Item = u32>,
        depth_stencil: Option<u32>,
        view_mask: u32,
    ) -> Self {
        let colors: SmallVec<_> = colors.collect();
        let resolves =
            colors.iter().zip(resolves).map(|(&from, to)| (from, to, Aspects::COLOR, Mode::AVERAGE)).collect();
        let is_depth_read = inputs.any(|input| input != vk::ATTACHMENT_UNUSED && Some(input) == depth_stencil);
        let formats = Formats { view_mask, is_depth_read, ..Formats::default() };
        Self { colors, depth_stencil, resolves, formats, ..Self::default() }
    }
}

impl RenderPass {
    /// Each dependency comes with the subpasses that it leads from and to.
    fn new(
        attachments: &[Description],
        mut subpasses: Vec<Subpass>,
        dependencies: impl Iterator<Item = ([u32; 2], Dependency)>,
    ) -> Result<Self> {
        let mut used_views = fallible::collect(attachments.iter().map(|_| 0))?;
        for subpass in &mut subpasses {
            let described = |index: u32| attachments.get(index as usize);
            let format = |index| described(index).map_or(vk::Format::UNDEFINED, |it| it.format);
            let (depth_stencil, view_mask) =
                (subpass.depth_stencil.map_or(vk::Format::UNDEFINED, format), subpass.formats.view_mask);
            let formats =
                Formats::new(subpass.colors.iter().copied().map(format), depth_stencil, depth_stencil, view_mask);
            subpass.formats = Formats { is_depth_read: subpass.formats.is_depth_read, ..formats };
            let drawn = subpass.colors.iter().copied().chain(subpass.depth_stencil);
            subpass.samples = drawn.clone().find_map(described).map_or(1, |it| it.samples.as_raw());
            for attachment in drawn.chain(subpass.resolves.iter().map(|resolve| resolve.1)) {
                let Some(description) = described(attachment) else { continue };
                let used = &mut used_views[attachment as usize];
                let (fresh, aspects) = (view_mask.max(1) & !*used, description.cleared_aspects());
                *used |= fresh;
                if fresh != 0 && !aspects.is_empty() {
                    subpass.clears.push(FirstUse { attachment, aspects, view_mask: view_mask & fresh });
                }
            }
        }
        let mut after = Flush::empty();
        // A subpass's dependency on itself only allows barriers within it.
        for ([_, to], dependency) in dependencies.filter(|([from, to], _)| from != to) {
            *subpasses.get_mut(to as usize).map_or(&mut after, |subpass| &mut subpass.before) |= dependency.flush();
        }
        Ok(Self { subpasses, after })
    }
}

/// The two versions of the structures differ only in their types.
macro_rules! descriptions {
    ($info:ident) => {
        fallible::collect($info.attachments().iter().map(|it| Description {
            format: it.format,
            samples: it.samples,
            load_ops: [it.load_op, it.stencil_load_op],
        }))?
    };
}

macro_rules! subpass {
    ($info:ident, $view_mask:expr) => {
        Subpass::new(
            $info.color_attachments().iter().map(|it| it.attachment),
            $info.resolve_attachments().iter().map(|it| it.attachment),
            $info.input_attachments().iter().map(|it| it.attachment),
            $info.depth_stencil_attachment().map(|it| it.attachment),
            $view_mask,
        )
    };
}

/// `vkCreateRenderPass`
pub fn create(_: &Device, info: In<vk::RenderPassCreateInfo>) -> Result<RenderPass> {
    let masks = info.next::<vk::RenderPassMultiviewCreateInfo>().map_or(&[][..], |it| it.view_masks());
    let subpasses = info.subpasses().iter().enumerate().map(|(i, it)| subpass!(it, masks.get(i).copied().unwrap_or(0)));
    let dependencies = info.dependencies().iter().map(|it| {
        (
            [it.src_subpass, it.dst_subpass],
            Dependency::narrow(it.src_stage_mask, it.src_access_mask, it.dst_access_mask),
        )
    });
    RenderPass::new(&descriptions!(info), fallible::collect(subpasses)?, dependencies)
}

/// `vkCreateRenderPass2`
pub fn create2(_: &Device, info: In<vk::RenderPassCreateInfo2>) -> Result<RenderPass> {
    let subpasses = info.subpasses().iter().map(|it| {
        let mut subpass = subpass!(it, it.view_mask);
        if let Some(resolve) = it.next::<vk::SubpassDescriptionDepthStencilResolve>()
            && let (Some(from), Some(to)) = (subpass.depth_stencil, resolve.depth_stencil_resolve_attachment())
        {
            let modes =
                [(Aspects::DEPTH, resolve.depth_resolve_mode), (Aspects::STENCIL, resolve.stencil_resolve_mode)];
            subpass.resolves.extend(modes.map(|(aspect, mode)| (from, to.attachment, aspect, mode)));
        }
        subpass
    });
    let dependencies = info.dependencies().iter().map(|it| {
        let dependency = match it.next::<vk::MemoryBarrier2>() {
            Some(wide) => Dependency::default().and((wide.src_stage_mask, wide.src_access_mask, wide.dst_access_mask)),
            None => Dependency::narrow(it.src_stage_mask, it.src_access_mask, it.dst_access_mask),
        };
        ([it.src_subpass, it.dst_subpass], dependency)
    });
    RenderPass::new(&descriptions!(info), fallible::collect(subpasses)?, dependencies)
}

/// `vkCreateFramebuffer`
pub fn create_framebuffer(_: &Device, info: In<vk::FramebufferCreateInfo>) -> Result<Framebuffer> {
    let has_views = !info.flags.contains(vk::FramebufferCreateFlags::IMAGELESS);
    // SAFETY: the views are ignored only in an imageless framebuffer.
    let views = if has_views { fallible::copy(&unsafe { info.attachments() })? } else { Vec::new() };
    Ok(Framebuffer { views, layers: info.layers })
}

const ANY_AREA: vk::Extent2D = vk::Extent2D { width: 1, height: 1 };

/// `vkGetRenderAreaGranularity`
pub fn granularity(_: &Device, _: &RenderPass, out: &mut vk::Extent2D) {
    *out = ANY_AREA;
}

/// `vkGetRenderingAreaGranularity`
pub fn rendering_granularity(_: &Device, _: In<vk::RenderingAreaInfoKHR>, out: &mut vk::Extent2D) {
    *out = ANY_AREA;
}
