//! Images. None is compressed behind the application's back, so every Vulkan layout is the same bytes.

pub mod border;
pub mod conversion;
pub mod host;
pub mod region;
pub mod sampler;
pub mod view;

use std::ops::Range;
use std::sync::OnceLock;

use ash::vk::{self, ImageAspectFlags as Aspects};
use ochre_hw::surface::{Dimensions, Purpose, Shape, Surface};
use smallvec::SmallVec;

use crate::boundary::{Enumeration, In, Out};
use crate::device::Device;
use crate::format::ycbcr::PLANE_ASPECTS;
use crate::format::{Format, Planes};
use crate::memory::{DeviceMemory, bind_each, write_requirements};
use crate::physical::memory::{ALL_MEMORY_TYPES, MAPPABLE_MEMORY_TYPES};
use crate::{Error, Result};

pub struct Image {
    /// Colour, depth and stencil, or luma and chroma.
    planes: SmallVec<[Plane; 1]>,
    memory_types: u32,
    pipes_log2: u32,
    /// Memory and an offset into it. Only a disjoint image uses more than the first.
    bound: [OnceLock<(&'static DeviceMemory, u64)>; PLANE_ASPECTS.len()],
    /// Of the binding that was made first. They are still known when the memory has been freed.
    pub addresses: OnceLock<Range<u64>>,
}

pub struct Plane {
    pub aspect: Aspects,
    pub format: Format,
    pub surface: Surface,
    /// In its own pixels.
    extent: [u32; 3],
    /// Which of the image's memory bindings holds it, and where in that.
    binding: usize,
    offset: u64,
}

impl Plane {
    /// The same memory, in the format that a view gives it.
    pub fn viewed_as(&self, formats: Planes) -> Self {
        Self { format: formats.get(self.aspect).or(formats.get(Aspects::COLOR)).unwrap_or(self.format), ..*self }
    }

    /// A level's width and height in pixels, then its slices or layers.
    pub fn size(&self, level: u32) -> [u32; 3] {
        level_size(self.extent, &self.surface.shape, level)
    }

    /// The first level whose elements no one descriptor can reach.
    fn level_without_view(&self) -> Option<u32> {
        let has_view = |level| self.surface.can_view_whole(level, self.format.elements(self.size(level)));
        (0..self.surface.shape.levels).find(|&level| !has_view(level))
    }
}

fn level_size(extent: [u32; 3], shape: &Shape, level: u32) -> [u32; 3] {
    let [width, height, depth] = extent.map(|size| (size >> level).max(1));
    [width, height, if shape.dimensions == Dimensions::Three { depth } else { shape.size[2] }]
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
        let has_views_of_blocks = info.flags.contains(vk::ImageCreateFlags::BLOCK_TEXEL_VIEW_COMPATIBLE);
        let mut end = 0u64;
        let is_disjoint = info.flags.contains(vk::ImageCreateFlags::DISJOINT) && matches!(formats, Planes::Ycbcr(_));
        let lay_out = |(index, (aspect, format)): (usize, (Aspects, Format))| {
            let extent = formats.extent(aspect, extent);
            let size = format.elements([extent[0] * format.parts(), extent[1], extent[2] * info.array_layers]);
            let shape = Shape {
                dimensions,
                element_bytes: format.bytes() / format.parts(),
                size,
                levels: info.mip_levels,
                samples: info.samples.as_raw(),
            };
            let needs_addresses = for_host || format.is_compressed();
            let purpose = match info.flags.contains(vk::ImageCreateFlags::TYPE_2D_ARRAY_COMPATIBLE) {
                _ if matches!(formats, Planes::DepthStencil { .. }) => Purpose::DepthOrStencil,
                _ if matches!(formats, Planes::Ycbcr(it) if it.half_of_pair().is_some()) => Purpose::Linear,
                as_layers if info.tiling == vk::ImageTiling::LINEAR || (as_layers && needs_addresses) => {
                    Purpose::Linear
                }
                true => Purpose::Slices,
                false if needs_addresses => Purpose::Addressable,
                false => Purpose::Color,
            };
            let mut surface = Surface::choose(shape, purpose);
            if has_views_of_blocks {
                surface = surface.viewable(|level| format.elements(level_size(extent, &shape, level)));
            }
            let (binding, offset) =
                if is_disjoint { (index, 0) } else { (0, end.next_multiple_of(surface.alignment())) };
            end = offset + surface.bytes();
            Plane { aspect, format, surface, extent, binding, offset }
        };
        Ok(Self {
            planes: formats.iter().enumerate().map(lay_out).collect(),
            memory_types: if for_host { MAPPABLE_MEMORY_TYPES } else { ALL_MEMORY_TYPES },
            pipes_log2: device.chip().addr_config.num_pipes,
            bound: Default::default(),
            addresses: OnceLock::new(),
        })
    }

    pub fn planes(&self, aspects: Aspects) -> impl Iterator<Item = &Plane> {
        self.planes.iter().filter(move |plane| aspects.contains(plane.aspect))
    }

    /// The first plane among `aspects`.
    pub fn plane(&self, aspects: Aspects) -> &Plane {
        self.planes(aspects).next().unwrap_or(&self.planes[0])
    }

    /// That of the first plane. The others differ only in the size and number of their elements.
    pub fn shape(&self) -> &Shape {
        &self.planes[0].surface.shape
    }

    pub fn is_3d(&self) -> bool {
        self.shape().dimensions == Dimensions::Three
    }

    /// As [`Plane::size`], for the first plane.
    pub fn size(&self, level: u32) -> [u32; 3] {
        self.planes[0].size(level)
    }

    /// The memory that holds a plane, and the plane's offset in it.
    fn memory(&self, plane: &Plane) -> Option<(&'static DeviceMemory, u64)> {
        self.bound[plane.binding].get().map(|&(memory, offset)| (memory, offset + plane.offset))
    }

    pub fn address(&self, plane: &Plane) -> u64 {
        self.memory(plane).map_or(0, |(memory, offset)| memory.buffer.address() + offset)
    }

    /// For the binding that holds the plane `aspect`. That is the whole image, unless it is disjoint.
    fn requirements(&self, aspect: Aspects) -> vk::MemoryRequirements {
        let binding = self.plane(aspect).binding;
        let planes = || self.planes.iter().filter(|plane| plane.binding == binding);
        vk::MemoryRequirements {
            size: planes().map(|plane| plane.offset + plane.surface.bytes()).fold(0, u64::max),
            alignment: planes().map(|plane| plane.surface.alignment()).fold(1, u64::max),
            memory_type_bits: self.memory_types,
        }
    }

    fn bind(&self, aspect: Aspects, memory: &'static DeviceMemory, offset: u64) -> Result {
        let start = memory.buffer.address() + offset;
        self.addresses.get_or_init(|| start..start + self.requirements(aspect).size);
        let bound = self.bound[self.plane(aspect).binding].set((memory, offset));
        bound.map_err(|_| Error::UNKNOWN.because("an image was bound to memory twice"))
    }

    /// Only linear images have a layout that means anything to the application.
    fn layout(&self, subresource: vk::ImageSubresource) -> vk::SubresourceLayout {
        let (plane @ Plane { surface, offset, format, .. }, level) =
            (self.plane(subresource.aspect_mask), subresource.mip_level);
        let [_, rows, slices] = format.elements(plane.size(level));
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
            let plane @ &Plane { format, .. } = self.plane(subresource.aspect_mask);
            let [width, height, slices] = format.elements(plane.size(subresource.mip_level)).map(u64::from);
            memcpy.size = width * height * if self.is_3d() { slices } else { 1 } * u64::from(format.bytes());
        }
    }
}

/// `vkCreateImage`
pub fn create(device: &Device, info: In<vk::ImageCreateInfo>) -> Result<Image> {
    let image = Image::new(device, &info)?;
    if image.requirements(Aspects::NONE).size > device.physical.memory.largest_allocation() {
        return Err(Error::OUT_OF_DEVICE_MEMORY);
    }
    // Vulkan has no way to withhold a view of all of a volume's slices, or a limit to describe these sizes by.
    if image.is_3d()
        && info.flags.contains(vk::ImageCreateFlags::BLOCK_TEXEL_VIEW_COMPATIBLE)
        && let Some(level) = image.planes[0].level_without_view()
    {
        let size = image.size(0);
        let cause = format_args!("no layout of a volume of {size:?} pixels lets level {level} be viewed as blocks");
        return Err(Error::OUT_OF_DEVICE_MEMORY.because(cause));
    }
    Ok(image)
}

/// `vkGetImageMemoryRequirements`
pub fn requirements(_: &Device, image: &Image, out: &mut vk::MemoryRequirements) {
    *out = image.requirements(Aspects::NONE);
}

/// `vkGetImageMemoryRequirements2`
pub fn requirements2(_: &Device, info: In<vk::ImageMemoryRequirementsInfo2>, out: Out<vk::MemoryRequirements2>) {
    let plane = info.next::<vk::ImagePlaneMemoryRequirementsInfo>().map(|it| it.plane_aspect).unwrap_or_default();
    write_requirements(info.image().requirements(plane), out);
}

/// `vkGetDeviceImageMemoryRequirements`
pub fn requirements_in_advance(
    device: &Device,
    info: In<vk::DeviceImageMemoryRequirements>,
    out: Out<vk::MemoryRequirements2>,
) {
    write_requirements(
        Image::new(device, &info.create_info()).map(|image| image.requirements(info.plane_aspect)).unwrap_or_default(),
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
    image.bind(Aspects::NONE, memory, offset)
}

/// `vkBindImageMemory2`
pub fn bind2(_: &Device, infos: In<[vk::BindImageMemoryInfo]>) -> Result {
    bind_each(infos, |info| {
        // SAFETY: the handle is ignored only for swapchain images, and memory must outlast the use of its images.
        let memory: Option<_> = unsafe { crate::object::from_handle(info.memory) };
        let place = crate::present::swapchain::aliased_memory(info).map(|memory| (memory, 0));
        let place = place.or(memory.map(|memory| (memory, info.memory_offset)));
        let (memory, offset) = place.ok_or_else(|| Error::unsupported("binding an image to no memory"))?;
        let plane = info.next::<vk::BindImagePlaneMemoryInfo>().map(|it| it.plane_aspect).unwrap_or_default();
        info.image().bind(plane, memory, offset)
    })
}
