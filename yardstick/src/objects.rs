//! Creates buffers and images, and destroys them together.

use std::cell::RefCell;

use anyhow::{Context, Result};
use ash::vk::{self, BufferUsageFlags as Usage, ImageUsageFlags, ImageViewType as ViewType, MemoryPropertyFlags};
use bytemuck::Pod;

use crate::device::Gpu;
use crate::pipeline::DEPTH_FORMAT;

pub struct Objects<'a> {
    gpu: &'a Gpu,
    destructors: RefCell<Vec<Box<dyn FnOnce() + 'a>>>,
}

/// Mapped, and fit for any use.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub handle: vk::Buffer,
    pub address: u64,
    mapped: *mut u8,
}

impl Buffer {
    pub unsafe fn write<T: Pod>(&self, offset: u64, values: &[T]) {
        self.mapped.add(offset as usize).copy_from(values.as_ptr().cast(), size_of_val(values));
    }

    pub unsafe fn read(&self, bytes: usize) -> Vec<u8> {
        std::slice::from_raw_parts(self.mapped, bytes).to_vec()
    }
}

/// An image, and its one view.
#[derive(Clone, Copy)]
pub struct Shape {
    pub view: ViewType,
    pub format: vk::Format,
    pub size: [u32; 3],
    pub layers: u32,
    pub levels: u32,
    pub usage: ImageUsageFlags,
}

impl Shape {
    /// It has a layer for each of two views.
    pub fn target(format: vk::Format, side: u32) -> Self {
        let usage = match format {
            DEPTH_FORMAT => ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT,
            _ => ImageUsageFlags::COLOR_ATTACHMENT,
        };
        Self { view: ViewType::TYPE_2D_ARRAY, format, size: [side, side, 1], layers: 2, levels: 1, usage }
    }

    pub fn extent(&self, level: u32) -> vk::Extent3D {
        let [width, height, depth] = self.size.map(|size| (size >> level).max(1));
        vk::Extent3D { width, height, depth }
    }

    pub fn aspect(&self) -> vk::ImageAspectFlags {
        if self.format == DEPTH_FORMAT { vk::ImageAspectFlags::DEPTH } else { vk::ImageAspectFlags::COLOR }
    }
}

impl<'a> Objects<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, destructors: RefCell::default() }
    }

    pub fn on_drop(&self, destructor: impl FnOnce() + 'a) {
        self.destructors.borrow_mut().push(Box::new(destructor));
    }

    pub unsafe fn own<H: Copy + 'a>(
        &self,
        handle: H,
        destroy: unsafe fn(&ash::Device, H, Option<&vk::AllocationCallbacks>),
    ) -> H {
        let device = &self.gpu.device;
        self.on_drop(move || destroy(device, handle, None));
        handle
    }

    unsafe fn memory(&self, needs: vk::MemoryRequirements, flags: MemoryPropertyFlags) -> Result<vk::DeviceMemory> {
        let types = self.gpu.memory.memory_types_as_slice();
        let fits = |&i: &usize| needs.memory_type_bits >> i & 1 == 1 && types[i].property_flags.contains(flags);
        let index = (0..types.len()).find(fits).context("no fitting memory type")?;
        let mut address = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index as u32);
        Ok(self.own(self.gpu.device.allocate_memory(&info.push_next(&mut address), None)?, ash::Device::free_memory))
    }

    pub unsafe fn buffer(&self, bytes: u64) -> Result<Buffer> {
        let device = &self.gpu.device;
        let mut usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::SHADER_DEVICE_ADDRESS;
        usage |= Usage::INDIRECT_BUFFER | Usage::VERTEX_BUFFER | Usage::INDEX_BUFFER;
        usage |= Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        if self.gpu.rays.is_some() {
            usage |= Usage::SHADER_BINDING_TABLE_KHR;
        }
        if self.gpu.structures.is_some() {
            usage |=
                Usage::ACCELERATION_STRUCTURE_STORAGE_KHR | Usage::ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_KHR;
        }
        let handle = device.create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(usage), None)?;
        self.own(handle, ash::Device::destroy_buffer);
        let host = MemoryPropertyFlags::HOST_VISIBLE | MemoryPropertyFlags::HOST_COHERENT;
        let memory = self.memory(device.get_buffer_memory_requirements(handle), host)?;
        device.bind_buffer_memory(handle, memory, 0)?;
        let address = device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(handle));
        Ok(Buffer { handle, address, mapped: device.map_memory(memory, 0, bytes, Default::default())?.cast() })
    }

    /// Records its transition to the general layout in `commands`.
    pub unsafe fn image(&self, commands: vk::CommandBuffer, shape: &Shape) -> Result<(vk::Image, vk::ImageView)> {
        let device = &self.gpu.device;
        let (image_type, flags) = match shape.view {
            ViewType::TYPE_1D | ViewType::TYPE_1D_ARRAY => (vk::ImageType::TYPE_1D, Default::default()),
            ViewType::TYPE_3D => (vk::ImageType::TYPE_3D, Default::default()),
            ViewType::CUBE | ViewType::CUBE_ARRAY => (vk::ImageType::TYPE_2D, vk::ImageCreateFlags::CUBE_COMPATIBLE),
            _ => (vk::ImageType::TYPE_2D, Default::default()),
        };
        let info = vk::ImageCreateInfo::default()
            .flags(flags)
            .image_type(image_type)
            .format(shape.format)
            .extent(shape.extent(0))
            .mip_levels(shape.levels)
            .array_layers(shape.layers)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(shape.usage | ImageUsageFlags::TRANSFER_SRC | ImageUsageFlags::TRANSFER_DST);
        let image = self.own(device.create_image(&info, None)?, ash::Device::destroy_image);
        let memory = self.memory(device.get_image_memory_requirements(image), Default::default())?;
        device.bind_image_memory(image, memory, 0)?;

        let range = vk::ImageSubresourceRange::default().aspect_mask(shape.aspect());
        let range = range.level_count(shape.levels).layer_count(shape.layers);
        let barriers = [vk::ImageMemoryBarrier2::default()
            .image(image)
            .subresource_range(range)
            .dst_stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
            .dst_access_mask(vk::AccessFlags2::MEMORY_READ | vk::AccessFlags2::MEMORY_WRITE)
            .new_layout(vk::ImageLayout::GENERAL)];
        device.cmd_pipeline_barrier2(commands, &vk::DependencyInfo::default().image_memory_barriers(&barriers));
        let info = vk::ImageViewCreateInfo::default().image(image).view_type(shape.view).format(shape.format);
        let view = device.create_image_view(&info.subresource_range(range), None)?;
        Ok((image, self.own(view, ash::Device::destroy_image_view)))
    }
}

impl Drop for Objects<'_> {
    fn drop(&mut self) {
        self.destructors.take().into_iter().rev().for_each(|destroy| destroy());
    }
}
