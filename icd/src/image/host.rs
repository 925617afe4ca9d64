//! Copies of images that the CPU makes. The "memcpy" form of a subresource is just its packed rows.

use ash::vk;
use ochre_hw::surface::Addresses;

use super::region::{self, Corner, Rows};
use crate::boundary::In;
use crate::device::Device;
use crate::{Error, Result};

/// The image layouts in which the host can copy, which is any.
pub const LAYOUTS: [vk::ImageLayout; 16] = {
    use vk::ImageLayout as Layout;
    [
        Layout::GENERAL,
        Layout::PREINITIALIZED,
        Layout::COLOR_ATTACHMENT_OPTIMAL,
        Layout::DEPTH_STENCIL_ATTACHMENT_OPTIMAL,
        Layout::DEPTH_STENCIL_READ_ONLY_OPTIMAL,
        Layout::SHADER_READ_ONLY_OPTIMAL,
        Layout::TRANSFER_SRC_OPTIMAL,
        Layout::TRANSFER_DST_OPTIMAL,
        Layout::DEPTH_READ_ONLY_STENCIL_ATTACHMENT_OPTIMAL,
        Layout::DEPTH_ATTACHMENT_STENCIL_READ_ONLY_OPTIMAL,
        Layout::DEPTH_ATTACHMENT_OPTIMAL,
        Layout::DEPTH_READ_ONLY_OPTIMAL,
        Layout::STENCIL_ATTACHMENT_OPTIMAL,
        Layout::STENCIL_READ_ONLY_OPTIMAL,
        Layout::READ_ONLY_OPTIMAL,
        Layout::ATTACHMENT_OPTIMAL,
    ]
};

/// Finds a region's elements: given a row and a slice, it gives a function from a column to a pointer.
trait Elements {
    fn row(&self, y: u32, z: u32) -> impl Fn(usize) -> *mut u8;
}

struct Tiled {
    start: *mut u8,
    addresses: Addresses,
    at: [u32; 3],
    columns: Vec<ochre_hw::surface::Part>,
}

impl Tiled {
    fn new(Corner { image, plane, level, at }: Corner, width: u32) -> Result<Self> {
        let (memory, offset) = image.memory(plane).ok_or_else(|| Error::UNKNOWN.because("an image has no memory"))?;
        let start = memory.map()?.wrapping_add(offset as usize);
        let addresses = Addresses::new(&plane.surface, image.pipes_log2, level);
        let columns = (0..width).map(|x| addresses.part(0, (at[0] + x) * plane.format.parts())).collect();
        Ok(Self { start, columns, addresses, at })
    }
}

impl Elements for Tiled {
    fn row(&self, y: u32, z: u32) -> impl Fn(usize) -> *mut u8 {
        let (y, z) = (self.addresses.part(1, self.at[1] + y), self.addresses.part(2, self.at[2] + z));
        move |x| self.start.wrapping_add(self.addresses.offset([self.columns[x], y, z]) as usize)
    }
}

impl Elements for (*mut u8, &Rows<'_>) {
    fn row(&self, y: u32, z: u32) -> impl Fn(usize) -> *mut u8 {
        let &(start, Rows { corner, pitches, .. }) = self;
        let (first, bytes) =
            ((u64::from(y) * pitches[0] + u64::from(z) * pitches[1]) as usize, corner.plane.format.bytes() as usize);
        move |x| start.wrapping_add((first + x) * bytes)
    }
}

/// Both sides must be valid for every element of the region.
unsafe fn copy(from: &impl Elements, to: &impl Elements, [width, height, depth]: [u32; 3], element_bytes: u32) {
    /// As `copy`, for one row.
    unsafe fn row<T>(from: impl Fn(usize) -> *mut u8, to: impl Fn(usize) -> *mut u8, width: u32) {
        // SAFETY: the caller's promise.
        (0..width as usize)
            .for_each(|x| unsafe { to(x).cast::<T>().write_unaligned(from(x).cast::<T>().read_unaligned()) });
    }
    for (y, z) in (0..depth).flat_map(|z| (0..height).map(move |y| (y, z))) {
        let row = match element_bytes {
            1 => row::<u8>,
            2 => row::<u16>,
            4 => row::<u32>,
            8 => row::<u64>,
            12 => row::<[u32; 3]>,
            _ => row::<u128>,
        };
        // SAFETY: the caller's promise.
        unsafe { row(from.row(y, z), to.row(y, z), width) };
    }
}

/// `vkCopyMemoryToImage`
pub fn to_image(_: &Device, info: In<vk::CopyMemoryToImageInfoEXT>) -> Result {
    info.regions().iter().try_for_each(|it| {
        let rows = Rows::new(
            info.dst_image(),
            it.image_subresource,
            it.image_offset,
            it.image_extent,
            [it.memory_row_length, it.memory_image_height],
        );
        let (memory, image) = ((it.p_host_pointer.cast_mut().cast(), &rows), Tiled::new(rows.corner, rows.size[0])?);
        // SAFETY: a valid region lies within the image and the memory.
        unsafe { copy(&memory, &image, rows.size, rows.corner.plane.format.bytes()) };
        Ok(())
    })
}

/// `vkCopyImageToMemory`
pub fn to_memory(_: &Device, info: In<vk::CopyImageToMemoryInfoEXT>) -> Result {
    info.regions().iter().try_for_each(|it| {
        let rows = Rows::new(
            info.src_image(),
            it.image_subresource,
            it.image_offset,
            it.image_extent,
            [it.memory_row_length, it.memory_image_height],
        );
        // SAFETY: a valid region lies within the image and the memory.
        unsafe {
            copy(
                &Tiled::new(rows.corner, rows.size[0])?,
                &(it.p_host_pointer.cast(), &rows),
                rows.size,
                rows.corner.plane.format.bytes(),
            )
        };
        Ok(())
    })
}

/// `vkCopyImageToImage`
pub fn between_images(_: &Device, info: In<vk::CopyImageToImageInfoEXT>) -> Result {
    let regions = info.regions().get().iter().map(region::from_version_2);
    regions.flat_map(|it| region::between(info.src_image(), info.dst_image(), it)).try_for_each(|([from, to], size)| {
        // SAFETY: a valid region lies within both images.
        unsafe { copy(&Tiled::new(from, size[0])?, &Tiled::new(to, size[0])?, size, from.plane.format.bytes()) };
        Ok(())
    })
}

/// `vkTransitionImageLayout`. Every layout is the same bytes.
pub fn transition(_: &Device, _: In<[vk::HostImageLayoutTransitionInfoEXT]>) -> Result {
    Ok(())
}
