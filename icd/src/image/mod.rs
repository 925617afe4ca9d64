//! Images. None is compressed behind the application's back, so every Vulkan layout is the same bytes.

pub mod host;
pub mod region;
pub mod sampler;
pub mod view;

use std::sync::OnceLock;

use ash::vk::{self, ImageAspectFlags as Aspects};
use ochre_hw::surface::{Dimensions, Purpose, Shape, Surface};
use smallvec::SmallVec;

use crate::boundary::{Enumeration, In, Out};
use crate::device::Device;
use crate::format::{Format, Planes};
use crate::memory::{DeviceMemory, bind_each, write_requirements};
use crate::physical::memory::{ALL_MEMORY_TYPES, MAPPABLE_MEMORY_TYPES};
use crate::{Error, Result};

pub struct Image {
    /// Colour, or depth and stencil.
    planes: SmallVec<[Plane; 1]>,
    /// In pixels.
    extent: [u32; 3],
    memory_types: u32,
    pipes_log2: u32,
    /// The memory and the offset into it.
    bound: OnceLock<(&'static DeviceMemory, u64)>,
}

pub struct Plane {
    pub aspect: Aspects,
    pub format: Format,
    pub surface: Surface,
    offset: u64,
}

impl Plane {
    /// The same memory, in the format that a view gives it.
    pub fn viewed_as(&self, formats: Planes) -> Self {
        Self { format: formats.get(self.aspect).unwrap_or(self.format), ..*self }
    }
}

impl Image {
    fn new(device: &Device, info: &vk::ImageCreateInfo) -> Result<Self> {
        let formats = Planes::of(info.format).filter(|formats| !formats.image_features(info.tiling).is_empty());
        let formats = formats
            .ok_or_else(|| Error::unsupported(format_args!("{:?} with {:?} tiling", info.format, info.tiling)))?;
        let extent = [info.extent.width, info.extent.height, info.extent.depth];
        let dimensions = match info.image_type {
            vk::ImageType::TYPE_1D => Dimensions::One,
            vk::ImageType::TYPE_2D => Dimensions::Two,
            _ => Dimensions::Three,
        };
        let for_host = info.usage.contains(vk::ImageUsageFlags::HOST_TRANSFER_EXT);
        let mut end = 0u64;
        let lay_out = |(aspect, format): (Aspects, Format)| {
            let size = format.elements([extent[0], extent[1], extent[2] * info.array_layers]);
            let shape = Shape {
                dimensions,
                element_bytes: format.bytes(),
                size,
                levels: info.mip_levels,
                samples: info.samples.as_raw(),
            };
            let needs_addresses = for_host || format.is_compressed();
            let purpose = match info.flags.contains(vk::ImageCreateFlags::TYPE_2D_ARRAY_COMPATIBLE) {
                _ if aspect != Aspects::COLOR => Purpose::DepthOrStencil,
                as_layers if info.tiling == vk::ImageTiling::LINEAR || (as_layers && needs_addresses) => {
                    Purpose::Linear
                }
                true => Purpose::Slices,
                false if needs_addresses => Purpose::Addressable,
                false => Purpose::Color,
            };
            let surface = Surface::choose(shape, purpose);
            let offset = end.next_multiple_of(surface.alignment());
            end = offset + surface.bytes();
            Plane { aspect, format, surface, offset }
        };
        Ok(Self {
            planes: formats.iter().map(lay_out).collect(),
            extent,
            memory_types: if for_host { MAPPABLE_MEMORY_TYPES } else { ALL_MEMORY_TYPES },
            pipes_log2: device.chip().addr_config.num_pipes,
            bound: OnceLock::new(),
        })
    }

    pub fn planes(&self, aspects: Aspects) -> impl Iterator<Item = &Plane> {
        self.planes.iter().filter(move |plane| aspects.contains(plane.aspect))
    }

    /// The first plane among `aspects`.
    pub fn plane(&self, aspects: Aspects) -> &Plane {
        self.planes(aspects).next().unwrap_or(&self.planes[0])
    }

    /// The same for every plane, but for the size of an element.
    pub fn shape(&self) -> &Shape {
        &self.planes[0].surface.shape
    }

    pub fn is_3d(&self) -> bool {
        self.shape().dimensions == Dimensions::Three
    }

    /// A level's width and height in pixels, then its slices or layers.
    pub fn size(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.extent.map(|size| (size >> level).max(1));
        [width, height, if self.is_3d() { depth } else { self.shape().size[2] }]
    }

    fn address(&self, plane: &Plane) -> u64 {
        self.bound.get().map_or(0, |(memory, offset)| memory.buffer.address() + offset) + plane.offset
    }

    fn requirements(&self) -> vk::MemoryRequirements {
        let size = self.planes.last().map_or(0, |last| last.offset + last.surface.bytes());
        vk::MemoryRequirements {
            size,
            alignment: self.planes[0].surface.alignment(),
            memory_type_bits: self.memory_types,
        }
    }

    /// Only linear images have a layout that means anything to the application.
    fn layout(&self, subresource: vk::ImageSubresource) -> vk::SubresourceLayout {
        let (Plane { surface, offset, format, .. }, level) =
            (self.plane(subresource.aspect_mask), subresource.mip_level);
        let [_, rows, slices] = format.elements(self.size(level));
        let more_slabs = if self.is_3d() { u64::from((slices - 1) / surface.block[2]) } else { 0 };
        vk::SubresourceLayout {
            offset: offset + surface.offset(level) + u64::from(subresource.array_layer) * surface.slab_bytes,
            size: more_slabs * surface.slab_bytes
                + surface.row_bytes(level) * u64::from(rows.div_ceil(surface.block[1])),
            row_pitch: surface.row_bytes(level),
            array_pitch: surface.slab_bytes,
            depth_pitch: surface.slab_bytes,
        }
    }

    fn layout2(&self, subresource: vk::ImageSubresource, mut out: Out<vk::SubresourceLayout2KHR>) {
        out.subresource_layout = self.layout(subresource);
        if let Some(memcpy) = out.next::<vk::SubresourceHostMemcpySizeEXT>() {
            let format = self.plane(subresource.aspect_mask).format;
            let [width, height, slices] = format.elements(self.size(subresource.mip_level)).map(u64::from);
            memcpy.size = width * height * if self.is_3d() { slices } else { 1 } * u64::from(format.bytes());
        }
    }
}

/// `vkCreateImage`
pub fn create(device: &Device, info: In<vk::ImageCreateInfo>) -> Result<Image> {
    let image = Image::new(device, &info)?;
    if image.requirements().size > device.physical.memory.largest_allocation() {
        Err(Error::OUT_OF_DEVICE_MEMORY)
    } else {
        Ok(image)
    }
}

/// `vkGetImageMemoryRequirements`
pub fn requirements(_: &Device, image: &Image, out: &mut vk::MemoryRequirements) {
    *out = image.requirements();
}

/// `vkGetImageMemoryRequirements2`
pub fn requirements2(_: &Device, info: In<vk::ImageMemoryRequirementsInfo2>, out: Out<vk::MemoryRequirements2>) {
    write_requirements(info.image().requirements(), out);
}

/// `vkGetDeviceImageMemoryRequirements`
pub fn requirements_in_advance(
    device: &Device,
    info: In<vk::DeviceImageMemoryRequirements>,
    out: Out<vk::MemoryRequirements2>,
) {
    write_requirements(
        Image::new(device, &info.create_info()).map(|image| image.requirements()).unwrap_or_default(),
        out,
    );
}

/// `vkGetImageSparseMemoryRequirements`. No image is sparse.
pub fn sparse_requirements(_: &Device, _: &Image, out: Enumeration<vk::SparseImageMemoryRequirements>) {
    let _ = out.write([]);
}

/// `vkGetImageSparseMemoryRequirements2`
pub fn sparse_requirements2(
    _: &Device,
    _: In<vk::ImageSparseMemoryRequirementsInfo2>,
    out: Enumeration<vk::SparseImageMemoryRequirements2>,
) {
    let _ = out.write([]);
}

/// `vkGetDeviceImageSparseMemoryRequirements`
pub fn sparse_requirements_in_advance(
    _: &Device,
    _: In<vk::DeviceImageMemoryRequirements>,
    out: Enumeration<vk::SparseImageMemoryRequirements2>,
) {
    let _ = out.write([]);
}

/// `vkGetImageSubresourceLayout`
pub fn layout(_: &Device, image: &Image, subresource: In<vk::ImageSubresource>, out: &mut vk::SubresourceLayout) {
    *out = image.layout(*subresource);
}

/// `vkGetImageSubresourceLayout2`
pub fn layout2(
    _: &Device,
    image: &Image,
    subresource: In<vk::ImageSubresource2KHR>,
    out: Out<vk::SubresourceLayout2KHR>,
) {
    image.layout2(subresource.image_subresource, out);
}

/// `vkGetDeviceImageSubresourceLayout`
pub fn layout_in_advance(
    device: &Device,
    info: In<vk::DeviceImageSubresourceInfoKHR>,
    out: Out<vk::SubresourceLayout2KHR>,
) {
    if let Ok(image) = Image::new(device, &info.create_info()) {
        image.layout2(info.subresource().image_subresource, out);
    }
}

/// `vkBindImageMemory`
pub fn bind(_: &Device, image: &Image, memory: &'static DeviceMemory, offset: u64) -> Result {
    image.bound.set((memory, offset)).map_err(|_| Error::UNKNOWN.because("an image was bound to memory twice"))
}

/// `vkBindImageMemory2`
pub fn bind2(device: &Device, infos: In<[vk::BindImageMemoryInfo]>) -> Result {
    bind_each(infos, |info| {
        // SAFETY: the handle is ignored only for swapchain images, and memory must outlast the use of its images.
        let memory: Option<_> = unsafe { crate::object::from_handle(info.memory) };
        let memory = memory.ok_or_else(|| Error::unsupported("binding an image to no memory"))?;
        bind(device, info.image(), memory, info.memory_offset)
    })
}
