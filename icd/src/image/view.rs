//! Views of images and buffers. A view is its finished descriptors, and what draws need to know.

use std::ops::Range;

use ash::vk::{self, ImageViewType as ViewType};
use ochre_hw::Layout;
use ochre_hw::descriptor::{BufferDescriptor, ImageDescriptor, ImageKind};
use ochre_hw::surface::{Dimensions, Shape};
use ochre_ir::ycbcr::{MAX_PARTS, PARTS_POINTER_WORD};
use ochre_winsys::Block;
use smallvec::SmallVec;

use super::{Image, Plane};
use crate::boundary::In;
use crate::device::Device;
use crate::format::ycbcr::Ycbcr;
use crate::format::{Format, Planes};
use crate::graphics::target::Attachment;
use crate::{Error, Result};

/// How much a sampler's filtering short cuts count: the middle of the scale, as in RADV.
const PERF_MOD: u32 = 4;

pub struct ImageView {
    pub sampled: [u32; 8],
    pub storage: [u32; 8],
    pub attachment: Attachment,
    /// The descriptors of chroma, which `sampled` points to.
    _parts: Option<Block>,
}

pub struct BufferView(pub [u32; 4]);

/// `count` items from `first`, which may be Vulkan's "all the remaining".
pub fn range(first: u32, count: u32, total: u32) -> Range<u32> {
    first..if count == vk::REMAINING_ARRAY_LAYERS { total } else { first + count }
}

impl Image {
    /// One level of a plane. If that cannot be described whole, only the slab that holds slice or layer `z` is.
    /// Also returns the slices or layers that are described; the first of them has coordinate 0.
    pub fn describe_level(&self, plane: &Plane, format: Format, level: u32, z: u32) -> (ImageDescriptor, Range<u32>) {
        let at = |level, whole: ImageDescriptor| match whole.kind.is_multisampled() {
            true => whole,
            false => ImageDescriptor { base_level: level, last_level: level, ..whole },
        };
        let [width, height, count] = plane.format.elements(plane.size(level));
        let whole = match format.is_compressed() || format.parts() > 1 {
            true => Some(Shape { size: plane.size(0), ..plane.surface.shape }),
            false => plane.surface.stretched(level, [width, height]),
        };
        if let Some(shape) = whole {
            return (at(level, describe(self.address(plane), plane, shape, format)), 0..count);
        }
        let depth = plane.surface.block[2];
        let alias = plane.surface.alias(self.pipes_log2, level, z / depth, [width, height, count]);
        let first = z - z % depth;
        (
            at(alias.level, describe(self.address(plane) + alias.offset, plane, alias.shape, format)),
            first..first + depth,
        )
    }

    /// The parts in which a conversion samples the image, which has one level and one layer.
    fn describe_parts(&self, format: Ycbcr) -> SmallVec<[[u32; 8]; MAX_PARTS]> {
        let part = |plane: &Plane, size, format| {
            let whole = describe(self.address(plane), plane, Shape { size, ..plane.surface.shape }, format);
            ImageDescriptor { kind: ImageKind::D2, ..whole }.pack()
        };
        let luma = format.half_of_pair().map(|half| part(&self.planes[0], self.size(0), half));
        luma.into_iter()
            .chain(self.planes.iter().map(|plane| part(plane, plane.surface.shape.size, plane.format)))
            .collect()
    }
}

fn describe(address: u64, plane: &Plane, shape: Shape, format: Format) -> ImageDescriptor {
    let (kind, last_level) = match shape.dimensions {
        Dimensions::One => (ImageKind::D1_ARRAY, shape.levels - 1),
        Dimensions::Two if shape.samples > 1 => (ImageKind::D2_MSAA_ARRAY, shape.samples.ilog2()),
        Dimensions::Two => (ImageKind::D2_ARRAY, shape.levels - 1),
        Dimensions::Three => (ImageKind::D3, shape.levels - 1),
    };
    let [width, height, depth] = shape.size.map(|size| size - 1);
    ImageDescriptor {
        base: address >> 8,
        max_mip: last_level,
        last_level,
        format: format.data,
        select: format.select,
        border_swizzle: format.border_swizzle(),
        swizzle_mode: plane.surface.mode,
        kind,
        width,
        height,
        depth,
        perf_mod: PERF_MOD,
        ..Default::default()
    }
}

fn unsupported_view(format: vk::Format) -> Error {
    Error::unsupported(format_args!("a view of format {format:?}"))
}

/// `vkCreateImageView`
pub fn create_image_view(device: &Device, info: In<vk::ImageViewCreateInfo>) -> Result<ImageView> {
    // SAFETY: an image must outlast the use of its views.
    let (image, part): (&'static Image, _) =
        (unsafe { crate::object::from_handle(info.image) }, info.subresource_range);
    let plane = image.plane(part.aspect_mask);
    let planes = Planes::of(info.format).ok_or_else(|| unsupported_view(info.format))?;
    let format = plane.viewed_as(planes).format;
    let levels = range(part.base_mip_level, part.level_count, image.shape().levels);
    let layers = range(part.base_array_layer, part.layer_count, plane.size(levels.start)[2]);

    let (mut view, described) = image.describe_level(plane, format, levels.start, layers.start);
    let last = if info.view_type == ViewType::TYPE_3D { plane.size(levels.start)[2] } else { layers.end };
    if described.end < last {
        return Err(Error::unsupported(format_args!(
            "an uncompressed view of several layers of level {} of a compressed image of {:?} pixels",
            levels.start,
            plane.size(0)
        )));
    }
    if !view.kind.is_multisampled() {
        view.last_level = view.base_level + levels.len() as u32 - 1;
    }
    if info.view_type != ViewType::TYPE_3D {
        (view.base_array, view.depth) = (layers.start - described.start, layers.end - described.start - 1);
        // Only the array kinds take a first layer. A shader that gives no layer coordinate gets that one.
        view.kind = match (view.kind, image.shape().size[2] > 1) {
            (ImageKind::D1_ARRAY, false) => ImageKind::D1,
            (ImageKind::D2_ARRAY, false) => ImageKind::D2,
            (ImageKind::D2_MSAA_ARRAY, false) => ImageKind::D2_MSAA,
            (ImageKind::D3, _) => ImageKind::D2_ARRAY,
            (kind, _) => kind,
        };
    }
    let is_cube = matches!(info.view_type, ViewType::CUBE | ViewType::CUBE_ARRAY);
    let kind = if is_cube { ImageKind::CUBE } else { view.kind };
    let mut sampled = ImageDescriptor { kind, select: format.swizzled(info.components), ..view }.pack();
    let mut parts = None;
    if let Planes::Ycbcr(format) = planes
        && let [luma, chroma @ ..] = &image.describe_parts(format)[..]
        && !chroma.is_empty()
    {
        sampled = *luma;
        sampled[PARTS_POINTER_WORD] = parts.insert(device.heaps.resident.upload(chroma)?).address() as u32;
    }
    Ok(ImageView {
        sampled,
        _parts: parts,
        storage: view.pack(),
        attachment: Attachment {
            image,
            planes,
            color_plane: plane.aspect,
            level: levels.start,
            first_layer: layers.start,
            layers: layers.len() as u32,
        },
    })
}

impl BufferView {
    pub fn new(address: u64, bytes: u64, format: vk::Format) -> Result<Self> {
        let Some(Planes::Color(format)) = Planes::of(format) else { return Err(unsupported_view(format)) };
        let count = (bytes / u64::from(format.bytes())).try_into().unwrap_or(u32::MAX);
        Ok(Self(BufferDescriptor::typed(address, format.bytes(), count, format.data, format.select).pack()))
    }
}

/// `vkCreateBufferView`
pub fn create_buffer_view(_: &Device, info: In<vk::BufferViewCreateInfo>) -> Result<BufferView> {
    BufferView::new(info.buffer().address(info.offset), info.buffer().range(info.offset, info.range), info.format)
}
