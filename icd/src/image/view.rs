//! Views of images and buffers. A view is its finished descriptors, and what draws need to know.

use std::ops::Range;

use ash::vk::{self, ImageViewType as ViewType};
use ochre_hw::Layout;
use ochre_hw::descriptor::{BufferDescriptor, ImageDescriptor, ImageKind};
use ochre_hw::surface::{Dimensions, Shape};

use super::{Image, Plane};
use crate::boundary::In;
use crate::device::Device;
use crate::format::{Format, Planes};
use crate::graphics::target::Attachment;
use crate::{Error, Result};

/// How much a sampler's filtering short cuts count: the middle of the scale, as in RADV.
const PERF_MOD: u32 = 4;

pub struct ImageView {
    pub sampled: [u32; 8],
    pub storage: [u32; 8],
    pub attachment: Attachment,
}

pub struct BufferView(pub [u32; 4]);

/// `count` items from `first`, which may be Vulkan's "all the remaining".
pub fn range(first: u32, count: u32, total: u32) -> Range<u32> {
    first..if count == vk::REMAINING_ARRAY_LAYERS { total } else { first + count }
}

impl Image {
    /// All levels and layers of a plane, as an array or a volume of `format`, which has elements of the same size.
    fn describe(&self, plane: &Plane, format: Format) -> ImageDescriptor {
        let size = if format.is_compressed() { self.size(0) } else { plane.surface.shape.size };
        describe(self.address(plane), plane, Shape { size, ..plane.surface.shape }, format)
    }

    /// One level of a plane. If that cannot be described whole, only the slab that holds slice or layer `z` is.
    /// Also returns the slices or layers that are described; the first of them has coordinate 0.
    pub fn describe_level(&self, plane: &Plane, format: Format, level: u32, z: u32) -> (ImageDescriptor, Range<u32>) {
        let at = |level, whole: ImageDescriptor| match whole.kind.is_multisampled() {
            true => whole,
            false => ImageDescriptor { base_level: level, last_level: level, ..whole },
        };
        let [width, height, count] = plane.format.elements(self.size(level));
        let halved = [0, 1].map(|axis| (plane.surface.shape.size[axis] >> level).max(1));
        if format.is_compressed() || halved == [width, height] {
            return (at(level, self.describe(plane, format)), 0..count);
        }
        let depth = plane.surface.block[2];
        let alias = plane.surface.alias(self.pipes_log2, level, z / depth, [width, height]);
        let first = z - z % depth;
        (
            at(alias.level, describe(self.address(plane) + alias.offset, plane, alias.shape, format)),
            first..first + depth,
        )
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

fn plane_format(format: vk::Format, aspect: vk::ImageAspectFlags) -> Result<(Planes, Format)> {
    let found = Planes::of(format).and_then(|planes| Some((planes, planes.get(aspect)?)));
    found.ok_or_else(|| Error::unsupported(format_args!("a view of format {format:?}")))
}

/// `vkCreateImageView`
pub fn create_image_view(_: &Device, info: In<vk::ImageViewCreateInfo>) -> Result<ImageView> {
    // SAFETY: an image must outlast the use of its views.
    let (image, part): (&'static Image, _) =
        (unsafe { crate::object::from_handle(info.image) }, info.subresource_range);
    let plane = image.plane(part.aspect_mask);
    let (planes, format) = plane_format(info.format, plane.aspect)?;
    let levels = range(part.base_mip_level, part.level_count, image.shape().levels);
    let layers = range(part.base_array_layer, part.layer_count, image.size(levels.start)[2]);

    let (mut view, described) = image.describe_level(plane, format, levels.start, layers.start);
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
    } else if described.end < image.size(levels.start)[2] {
        return Err(Error::unsupported("an uncompressed view of this level of a compressed 3D image"));
    }
    let is_cube = matches!(info.view_type, ViewType::CUBE | ViewType::CUBE_ARRAY);
    let kind = if is_cube { ImageKind::CUBE } else { view.kind };
    Ok(ImageView {
        sampled: ImageDescriptor { kind, select: format.swizzled(info.components), ..view }.pack(),
        storage: view.pack(),
        attachment: Attachment {
            image,
            planes,
            level: levels.start,
            first_layer: layers.start,
            layers: layers.len() as u32,
        },
    })
}

/// Describes `count` elements of a buffer.
pub fn describe_texels(address: u64, format: Format, count: u32) -> [u32; 4] {
    BufferDescriptor::typed(address, format.bytes(), count, format.data, format.select).pack()
}

impl BufferView {
    pub fn new(address: u64, bytes: u64, format: vk::Format) -> Result<Self> {
        let (_, format) = plane_format(format, vk::ImageAspectFlags::COLOR)?;
        let count = bytes / u64::from(format.bytes());
        Ok(Self(describe_texels(address, format, count.try_into().unwrap_or(u32::MAX))))
    }
}

/// `vkCreateBufferView`
pub fn create_buffer_view(_: &Device, info: In<vk::BufferViewCreateInfo>) -> Result<BufferView> {
    BufferView::new(info.buffer().address(info.offset), info.buffer().range(info.offset, info.range), info.format)
}
