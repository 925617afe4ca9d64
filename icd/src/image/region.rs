//! The regions of copies, in elements, and with layers and slices both along z.

use ash::vk;

use super::view::range;
use super::{Image, Plane};

/// The corner of a region in one level of one plane.
#[derive(Clone, Copy)]
pub struct Corner<'a> {
    pub image: &'a Image,
    pub plane: &'a Plane,
    pub level: u32,
    pub at: [u32; 3],
}

impl<'a> Corner<'a> {
    pub fn new(image: &'a Image, part: vk::ImageSubresourceLayers, offset: vk::Offset3D) -> Self {
        let plane = image.plane(part.aspect_mask);
        let at = plane.format.elements([offset.x as u32, offset.y as u32, offset.z as u32 + part.base_array_layer]);
        Self { image, plane, level: part.mip_level, at }
    }

    /// The size of the region that starts here, given in this image's pixels.
    pub fn size(&self, part: vk::ImageSubresourceLayers, extent: vk::Extent3D) -> [u32; 3] {
        let layers = range(part.base_array_layer, part.layer_count, self.image.shape().size[2]).len() as u32;
        self.plane.format.elements([
            extent.width,
            extent.height,
            if self.image.is_3d() { extent.depth } else { layers },
        ])
    }
}

/// A copy between an image and rows of elements in plain memory.
pub struct Rows<'a> {
    pub corner: Corner<'a>,
    pub size: [u32; 3],
    /// Elements from one row to the next, and from one slice to the next.
    pub pitches: [u64; 2],
}

impl<'a> Rows<'a> {
    /// `spacing` is the length of a row and the height of a slice in memory, in pixels, or zero where they are packed.
    pub fn new(
        image: &'a Image,
        part: vk::ImageSubresourceLayers,
        offset: vk::Offset3D,
        extent: vk::Extent3D,
        spacing: [u32; 2],
    ) -> Self {
        let corner = Corner::new(image, part, offset);
        let [across, down, _] = corner
            .plane
            .format
            .elements([spacing[0].max(extent.width), spacing[1].max(extent.height), 1])
            .map(u64::from);
        Self { corner, size: corner.size(part, extent), pitches: [across, across * down] }
    }

    /// From the first element in memory to the end of the last.
    pub fn bytes(&self) -> u64 {
        let [width, height, depth] = self.size.map(u64::from);
        let elements = depth.saturating_sub(1) * self.pitches[1] + height.saturating_sub(1) * self.pitches[0] + width;
        elements * u64::from(self.corner.plane.format.bytes())
    }
}

/// The corners and size of a copy between images, for each plane that it covers.
pub fn between<'a>(
    from: &'a Image,
    to: &'a Image,
    region: vk::ImageCopy,
) -> impl Iterator<Item = ([Corner<'a>; 2], [u32; 3])> {
    let vk::ImageCopy { src_subresource, src_offset, dst_subresource, dst_offset, extent } = region;
    let (source, target) =
        (Corner::new(from, src_subresource, src_offset), Corner::new(to, dst_subresource, dst_offset));
    let planes = from.planes(src_subresource.aspect_mask).zip(to.planes(dst_subresource.aspect_mask));
    planes.map(move |planes| {
        (
            [Corner { plane: planes.0, ..source }, Corner { plane: planes.1, ..target }],
            source.size(src_subresource, extent),
        )
    })
}

pub fn from_version_2(region: &vk::ImageCopy2) -> vk::ImageCopy {
    let vk::ImageCopy2 { src_subresource, src_offset, dst_subresource, dst_offset, extent, .. } = *region;
    vk::ImageCopy { src_subresource, src_offset, dst_subresource, dst_offset, extent }
}
