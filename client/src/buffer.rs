//! Mapped buffers that can be used for anything.

use std::marker::PhantomData;

use anyhow::{Context, Result};
use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Properties};
use bytemuck::Pod;

use crate::Gpu;

/// What else a buffer is for on a device that has the extension.
const EXTENSION_USAGES: &[(&str, Usage)] = &[
    ("VK_EXT_conditional_rendering", Usage::CONDITIONAL_RENDERING_EXT),
    ("VK_KHR_acceleration_structure", Usage::ACCELERATION_STRUCTURE_STORAGE_KHR),
    ("VK_KHR_acceleration_structure", Usage::ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_KHR),
    ("VK_KHR_ray_tracing_pipeline", Usage::SHADER_BINDING_TABLE_KHR),
];

#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    pub handle: vk::Buffer,
    pub address: u64,
    pub bytes: u64,
    mapping: *mut u8,
    gpu: PhantomData<&'a Gpu>,
}

impl Gpu {
    pub fn buffer<T: Pod>(&self, contents: &[T]) -> Result<Buffer<'_>> {
        let bytes = size_of_val(contents) as u64;
        let shaders =
            Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::STORAGE_TEXEL_BUFFER | Usage::UNIFORM_TEXEL_BUFFER;
        let usage =
            shaders | Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::INDIRECT_BUFFER | Usage::SHADER_DEVICE_ADDRESS;
        let usage = usage | Usage::VERTEX_BUFFER | Usage::INDEX_BUFFER;
        let usage = EXTENSION_USAGES.iter().filter(|it| self.has(it.0)).fold(usage, |usage, it| usage | it.1);
        let (sharing, families) = self.sharing();
        let info = vk::BufferCreateInfo::default().size(bytes).usage(usage);
        let info = info.sharing_mode(sharing).queue_family_indices(families);
        // SAFETY: the calls are valid, and the mapping has room for the contents.
        unsafe {
            let handle = self.own(self.device.create_buffer(&info, None)?, ash::Device::destroy_buffer);
            let requirements = self.device.get_buffer_memory_requirements(handle);
            let memory = self.memory(requirements, Properties::HOST_COHERENT | Properties::HOST_CACHED)?;
            self.device.bind_buffer_memory(handle, memory, 0)?;
            let mapping = self.device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?.cast::<u8>();
            mapping.copy_from(contents.as_ptr().cast(), bytes as usize);
            let address = self.device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(handle));
            Ok(Buffer { handle, address, bytes, mapping, gpu: PhantomData })
        }
    }

    pub fn memory(&self, requirements: vk::MemoryRequirements, properties: Properties) -> Result<vk::DeviceMemory> {
        // SAFETY: the calls are valid.
        unsafe {
            let types = self.instance.get_physical_device_memory_properties(self.physical).memory_types;
            let suits = |&index: &u32| {
                requirements.memory_type_bits >> index & 1 != 0
                    && types[index as usize].property_flags.contains(properties)
            };
            let index = (0..types.len() as u32).find(suits).with_context(|| format!("no memory is {properties:?}"))?;
            let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            let info = vk::MemoryAllocateInfo::default().allocation_size(requirements.size).memory_type_index(index);
            Ok(self.own(self.device.allocate_memory(&info.push_next(&mut flags), None)?, ash::Device::free_memory))
        }
    }
}

impl Buffer<'_> {
    pub fn read<T: Pod>(&self) -> Vec<T> {
        // SAFETY: the mapping lives as long as the `Gpu`.
        bytemuck::pod_collect_to_vec(unsafe { std::slice::from_raw_parts(self.mapping, self.bytes as usize) })
    }

    pub fn whole(&self) -> vk::DescriptorBufferInfo {
        vk::DescriptorBufferInfo { buffer: self.handle, offset: 0, range: vk::WHOLE_SIZE }
    }
}
