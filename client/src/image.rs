//! Images, which stay in the general layout.

use anyhow::Result;
use ash::vk;

use crate::{Commands, Family, Gpu};

#[derive(Clone, Copy, Debug)]
pub struct Image {
    pub handle: vk::Image,
    /// The CPU can map it if the image is for host transfers.
    pub memory: vk::DeviceMemory,
    pub info: vk::ImageCreateInfo<'static>,
}

impl Image {
    /// A 2D image of one level and layer, for transfers.
    pub fn info(format: vk::Format, width: u32, height: u32) -> vk::ImageCreateInfo<'static> {
        vk::ImageCreateInfo {
            image_type: vk::ImageType::TYPE_2D,
            format,
            extent: vk::Extent3D { width, height, depth: 1 },
            mip_levels: 1,
            array_layers: 1,
            samples: vk::SampleCountFlags::TYPE_1,
            usage: vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST,
            ..Default::default()
        }
    }

    pub fn whole(&self) -> vk::ImageSubresourceRange {
        use vk::{Format, ImageAspectFlags as Aspects};
        let aspects = match self.info.format {
            Format::D16_UNORM | Format::D32_SFLOAT => Aspects::DEPTH,
            Format::D16_UNORM_S8_UINT | Format::D32_SFLOAT_S8_UINT => Aspects::DEPTH | Aspects::STENCIL,
            Format::S8_UINT => Aspects::STENCIL,
            _ => Aspects::COLOR,
        };
        vk::ImageSubresourceRange::default()
            .aspect_mask(aspects)
            .level_count(self.info.mip_levels)
            .layer_count(self.info.array_layers)
    }

    /// A whole level, and its packed rows at the start of a buffer.
    pub fn level(&self, level: u32) -> vk::BufferImageCopy {
        let (vk::Extent3D { width, height, depth }, whole) = (self.info.extent, self.whole());
        let [width, height, depth] = [width, height, depth].map(|size| (size >> level).max(1));
        let part = vk::ImageSubresourceLayers::default()
            .aspect_mask(whole.aspect_mask)
            .mip_level(level)
            .layer_count(whole.layer_count);
        vk::BufferImageCopy::default().image_subresource(part).image_extent(vk::Extent3D { width, height, depth })
    }
}

impl Gpu {
    pub fn image(&self, info: vk::ImageCreateInfo<'static>) -> Result<Image> {
        self.disjoint_image(info, &[])
    }

    /// An image with memory of its own for each of `planes`, if there are any. [`Image::memory`] is the last one's.
    pub fn disjoint_image(
        &self,
        mut info: vk::ImageCreateInfo<'static>,
        planes: &[vk::ImageAspectFlags],
    ) -> Result<Image> {
        let for_host = info.usage.contains(vk::ImageUsageFlags::HOST_TRANSFER_EXT);
        let properties = if for_host { vk::MemoryPropertyFlags::HOST_CACHED } else { Default::default() };
        if !planes.is_empty() {
            info.flags |= vk::ImageCreateFlags::DISJOINT;
        }
        let (sharing, families) = self.sharing();
        let shared = info.sharing_mode(sharing).queue_family_indices(families);
        // SAFETY: the calls are valid if the description is.
        unsafe {
            let handle = self.own(self.device.create_image(&shared, None)?, ash::Device::destroy_image);
            let mut image = Image { handle, memory: vk::DeviceMemory::null(), info };
            if planes.is_empty() {
                image.memory = self.memory(self.device.get_image_memory_requirements(handle), properties)?;
                self.device.bind_image_memory(handle, image.memory, 0)?;
            }
            let mut chosen: Vec<_> =
                planes.iter().map(|&plane| vk::BindImagePlaneMemoryInfo::default().plane_aspect(plane)).collect();
            let mut binds = Vec::new();
            for chosen in &mut chosen {
                let mut plane = vk::ImagePlaneMemoryRequirementsInfo::default().plane_aspect(chosen.plane_aspect);
                let (query, mut needs) = (vk::ImageMemoryRequirementsInfo2::default(), Default::default());
                self.device.get_image_memory_requirements2(&query.image(handle).push_next(&mut plane), &mut needs);
                image.memory = self.memory(needs.memory_requirements, properties)?;
                binds.push(vk::BindImageMemoryInfo::default().image(handle).memory(image.memory).push_next(chosen));
            }
            if !binds.is_empty() {
                self.device.bind_image_memory2(&binds)?;
            }
            self.run(Family::Compute, |commands| commands.start_layout(image, vk::ImageLayout::GENERAL))?;
            Ok(image)
        }
    }

    pub fn view(
        &self,
        image: Image,
        kind: vk::ImageViewType,
        range: vk::ImageSubresourceRange,
    ) -> Result<vk::ImageView> {
        let info = vk::ImageViewCreateInfo::default().image(image.handle).view_type(kind).format(image.info.format);
        // SAFETY: the call is valid if the view suits the image.
        unsafe {
            Ok(self.own(
                self.device.create_image_view(&info.subresource_range(range), None)?,
                ash::Device::destroy_image_view,
            ))
        }
    }
}

impl Commands<'_> {
    /// Puts an image in a layout, and gives up what it holds.
    pub fn start_layout(&self, image: Image, layout: vk::ImageLayout) {
        let barriers = [vk::ImageMemoryBarrier2::default()
            .image(image.handle)
            .subresource_range(image.whole())
            .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .new_layout(layout)
            .dst_stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)];
        let dependency = vk::DependencyInfo::default().image_memory_barriers(&barriers);
        // SAFETY: the buffer is being recorded, and the image lives as long as the `Gpu`.
        unsafe { self.gpu.device.cmd_pipeline_barrier2(self.handle, &dependency) }
    }

    pub fn copy_to_image(&self, buffer: crate::Buffer, image: Image, region: vk::BufferImageCopy) {
        // SAFETY: the buffer is being recorded, and the objects live as long as the `Gpu`.
        unsafe {
            self.gpu.device.cmd_copy_buffer_to_image(
                self.handle,
                buffer.handle,
                image.handle,
                vk::ImageLayout::GENERAL,
                &[region],
            )
        }
    }

    pub fn copy_from_image(&self, image: Image, buffer: crate::Buffer, region: vk::BufferImageCopy) {
        // SAFETY: as above.
        unsafe {
            self.gpu.device.cmd_copy_image_to_buffer(
                self.handle,
                image.handle,
                vk::ImageLayout::GENERAL,
                buffer.handle,
                &[region],
            )
        }
    }
}
