//! Attachments as the colour and depth blocks see them. None has compression metadata.

use ash::vk::{self, ImageAspectFlags as Aspects};
use ochre_hw::descriptor::{ImageDescriptor, Select};
use ochre_hw::format::{Encoding, Format as Data};
use ochre_hw::regs::*;
use ochre_stages::ColorTarget;

use super::MAX_COLOR_ATTACHMENTS;
use crate::command::stream::Stream;
use crate::format::{Format, Planes};
use crate::image::{Image, Plane};

/// What pipelines and secondary command buffers know of the attachments.
#[derive(Clone, Copy, Default)]
pub struct Formats {
    pub colors: [Option<Format>; MAX_COLOR_ATTACHMENTS],
    pub has_depth: bool,
    pub has_stencil: bool,
    /// The depth and stencil attachment is also an input attachment.
    pub is_depth_read: bool,
    pub view_mask: u32,
}

impl Formats {
    pub fn new(
        colors: impl IntoIterator<Item = vk::Format>,
        depth: vk::Format,
        stencil: vk::Format,
        view_mask: u32,
    ) -> Self {
        let has = |format, aspect| Planes::of(format).and_then(|planes| planes.get(aspect)).is_some();
        let mut formats = Self {
            has_depth: has(depth, Aspects::DEPTH),
            has_stencil: has(stencil, Aspects::STENCIL),
            view_mask,
            ..Self::default()
        };
        let colors = colors.into_iter().map(|format| Planes::of(format)?.get(Aspects::COLOR));
        super::state::fill(&mut formats.colors, 0, colors);
        formats
    }
}

/// The part of an image that a view lets draws write.
#[derive(Clone, Copy)]
pub struct Attachment {
    pub image: &'static Image,
    pub planes: Planes,
    /// The plane that is drawn to as colour.
    pub color_plane: Aspects,
    pub level: u32,
    pub first_layer: u32,
    pub layers: u32,
}

/// A plane of an attachment, in the terms that both blocks use.
struct Target {
    format: Format,
    surface: ImageDescriptor,
    level: u32,
    last_level: u32,
    /// The first and the last.
    layers: [u32; 2],
    samples_log2: u32,
}

impl Attachment {
    pub fn plane(&self, aspect: Aspects) -> &'static Plane {
        self.image.plane(if aspect == Aspects::COLOR { self.color_plane } else { aspect })
    }

    fn target(&self, aspect: Aspects) -> Option<Target> {
        let (format, shape) = (self.planes.get(aspect)?, self.image.shape());
        let (surface, described) = self.image.describe_level(self.plane(aspect), format, self.level, self.first_layer);
        let (level, last_level) = if shape.samples > 1 { (0, 0) } else { (surface.base_level, surface.max_mip) };
        let first = self.first_layer - described.start;
        Some(Target {
            format,
            surface,
            level,
            last_level,
            layers: [first, first + self.layers - 1],
            samples_log2: shape.samples.ilog2(),
        })
    }
}

impl Target {
    /// The low and the high register of the address.
    fn base(&self) -> [u32; 2] {
        [self.surface.base as u32, (self.surface.base >> 32) as u32 & 0xff]
    }
}

pub fn set_color(stream: &mut Stream, index: u32, attachment: Option<&Attachment>) {
    let Some((attachment, target)) = attachment.and_then(|it| Some((it, it.target(Aspects::COLOR)?))) else {
        return stream.set_registers(CbColorInfo::at(index), &[CbColorInfo::default().bits()]);
    };
    let Target { format, surface, layers: [slice_start, slice_max], .. } = target;
    let is_normalised = matches!(format.info.number, NumberType::UNORM | NumberType::SNORM | NumberType::SRGB);
    let view = CbColorView { slice_start, slice_max, mip_level: target.level };
    let info = CbColorInfo {
        format: ColorFormat::from_encoding(format.info.encoding).unwrap_or_default(),
        number_type: format.info.number,
        comp_swap: component_swap(format),
        blend_clamp: is_normalised,
        blend_bypass: format.is_integer(),
        simple_float: true,
        round_mode: !is_normalised,
    };
    let attributes =
        CbColorAttrib { num_fragments: target.samples_log2, force_dst_alpha_1: format.select[3] == Select::ONE };
    let size = CbColorAttrib2 { mip0_width: surface.width, mip0_height: surface.height, max_mip: target.last_level };
    let tiling = CbColorAttrib3 {
        mip0_depth: surface.depth,
        color_sw_mode: surface.swizzle_mode,
        resource_type: attachment.image.shape().dimensions as u32,
        ..Default::default()
    };
    let no_compression = CbColorFdccControl::default();
    stream.set_registers(CbColorView::at(index), &[view.bits(), info.bits(), attributes.bits(), no_compression.bits()]);
    let [low, high] = target.base();
    let rest = [CbColorBase::at, CbColorBaseExt::at, CbColorAttrib2::at, CbColorAttrib3::at];
    for (register, value) in rest.into_iter().zip([low, high, size.bits(), tiling.bits()]) {
        stream.set_registers(register(index), &[value]);
    }
}

fn component_swap(format: Format) -> ComponentSwap {
    match format.select {
        [Select::X, ..] => ComponentSwap::STANDARD,
        [Select::Z, _, _, Select::W] => ComponentSwap::ALTERNATE,
        [Select::Z | Select::W, ..] => ComponentSwap::STANDARD_REVERSED,
        _ => ComponentSwap::ALTERNATE_REVERSED,
    }
}

/// When both are given, they are the same attachment.
pub fn set_depth_stencil(stream: &mut Stream, depth: Option<&Attachment>, stencil: Option<&Attachment>) {
    let (depth, stencil) =
        (depth.and_then(|it| it.target(Aspects::DEPTH)), stencil.and_then(|it| it.target(Aspects::STENCIL)));
    let Some(either) = depth.as_ref().or(stencil.as_ref()) else {
        // Each draw sets `DbZInfo` for its number of samples.
        stream.set(DbStencilInfo::default());
        return stream.set(PaSuPolyOffsetDbFmtCntl::default());
    };
    let (format, neg_num_db_bits) = match depth.as_ref().map(|depth| depth.format.data) {
        None => (DepthFormat::INVALID, 0),
        Some(Data::R16_UNORM) => (DepthFormat::UNORM16, -16),
        Some(_) => (DepthFormat::FLOAT32, -23),
    };
    stream.set(PaSuPolyOffsetDbFmtCntl { neg_num_db_bits, db_is_float_fmt: format == DepthFormat::FLOAT32 });

    let (sw_mode, [slice_start, slice_max]) = (either.surface.swizzle_mode, either.layers);
    let low_bits = DbDepthView::slice_max().1;
    let (slice_max, slice_max_hi) = (slice_max % (1 << low_bits), slice_max >> low_bits);
    stream.set(DbDepthView { slice_start, slice_max, slice_max_hi, mipid: either.level, ..Default::default() });
    stream.set(DbDepthSizeXy { x_max: either.surface.width, y_max: either.surface.height });
    let depth_info = DbZInfo {
        format,
        sw_mode,
        num_samples: either.samples_log2,
        maxmip: either.last_level,
        iterate_256: true,
        zrange_precision: true,
        ..Default::default()
    };
    let stencil_info =
        DbStencilInfo { has_stencil: stencil.is_some(), sw_mode, iterate_256: true, ..Default::default() };
    let [[z_low, z_high], [s_low, s_high]] = [&depth, &stencil].map(|plane| plane.as_ref().unwrap_or(either).base());
    stream.set_registers(DbZInfo::REG, &[depth_info.bits(), stencil_info.bits(), z_low, s_low, z_low, s_low]);
    stream.set_registers(DbZReadBaseHi::REG, &[z_high, s_high, z_high, s_high]);
}

/// The narrowest export that loses nothing of what the target stores. Blending can ask for more.
pub fn export(format: Format, blends: bool, needs_alpha: bool) -> ColorTarget {
    let (bits, components) = match format.info.encoding {
        Encoding::Plain(widths) => (widths[0].max(widths[1]), widths.iter().filter(|&&width| width > 0).count()),
        _ => (0, 3),
    };
    let full_width = match (components, needs_alpha) {
        (1, false) => ExportFormat::R32,
        (1, true) => ExportFormat::AR32,
        (2, false) => ExportFormat::GR32,
        _ => ExportFormat::ABGR32,
    };
    let export = match (bits, format.info.number) {
        (32, _) => full_width,
        (_, NumberType::UINT) => ExportFormat::UINT16,
        (_, NumberType::SINT) => ExportFormat::SINT16,
        (16, NumberType::UNORM | NumberType::SNORM) if blends => full_width,
        (16, NumberType::UNORM) => ExportFormat::UNORM16,
        (16, NumberType::SNORM) => ExportFormat::SNORM16,
        _ => ExportFormat::FP16,
    };
    ColorTarget {
        format: export,
        integer_bits: (format.is_integer() && bits < 16).then_some(bits),
        ..ColorTarget::default()
    }
}
