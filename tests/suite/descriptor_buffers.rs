//! Descriptors in the application's own buffers.

use anyhow::Result;
use ash::ext::descriptor_buffer;
use ash::vk::{self, BufferUsageFlags, DescriptorSetLayoutCreateFlags as LayoutFlags, DescriptorType as Type};
use ochre_client::{Commands, Family, Gpu, Pipeline, PipelineInfo};

use super::descriptors::{border_alpha, bordered, sum_of};
use crate::objects::set_layout;
use crate::support::{Uses, properties, words};

const USES: Uses = Uses("VK_EXT_descriptor_buffer descriptorBuffer descriptorBufferPushDescriptors");
const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
const FOR_BUFFERS: LayoutFlags = LayoutFlags::DESCRIPTOR_BUFFER_EXT;
const USAGE: BufferUsageFlags = BufferUsageFlags::RESOURCE_DESCRIPTOR_BUFFER_EXT;
/// A multiple of every driver's alignment.
const SET_OFFSET: u64 = 256;

struct Rig<'a> {
    gpu: &'a Gpu,
    extension: descriptor_buffer::Device,
    sizes: vk::PhysicalDeviceDescriptorBufferPropertiesEXT<'static>,
}

impl<'a> Rig<'a> {
    fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, extension: descriptor_buffer::Device::new(&gpu.instance, &gpu.device), sizes: properties(gpu) }
    }

    fn describe(&self, ty: Type, data: vk::DescriptorDataEXT, bytes: usize) -> Vec<u8> {
        let mut descriptor = vec![0xff; bytes];
        let info = vk::DescriptorGetInfoEXT::default().ty(ty).data(data);
        unsafe { self.extension.get_descriptor(&info, &mut descriptor) };
        descriptor
    }

    /// Runs a workgroup with a pushed result buffer as set 0. The GPU first copies `descriptors` to the bindings of set
    /// 1, in a buffer that does not start its memory.
    fn run(
        &self,
        spirv: &[u32],
        layouts: &[vk::DescriptorSetLayout],
        descriptors: &[Vec<u8>],
        bind_more: impl FnOnce(&Commands, Pipeline),
    ) -> Result<Vec<u32>> {
        let Self { gpu, extension, .. } = self;
        let pushed = gpu.set_layout(&[(Type::STORAGE_BUFFER, 1)], FOR_BUFFERS | LayoutFlags::PUSH_DESCRIPTOR_KHR)?;
        let (sets, flags) = ([&[pushed], layouts].concat(), vk::PipelineCreateFlags::DESCRIPTOR_BUFFER_EXT);
        let pipeline = gpu.pipeline(PipelineInfo { flags, ..PipelineInfo::new(spirv, &sets) })?;
        let out = gpu.buffer(&[0u32; 64])?;
        unsafe {
            let bytes = SET_OFFSET + extension.get_descriptor_set_layout_size(layouts[0]);
            let usage = USAGE | BufferUsageFlags::TRANSFER_DST | BufferUsageFlags::SHADER_DEVICE_ADDRESS;
            let buffer = gpu.device.create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(usage), None)?;
            let needs = gpu.device.get_buffer_memory_requirements(gpu.own(buffer, ash::Device::destroy_buffer));
            let memory = gpu.memory(needs.size(needs.alignment + needs.size), Default::default())?;
            gpu.device.bind_buffer_memory(buffer, memory, needs.alignment)?;
            let address = gpu.device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer));
            gpu.run(Family::Compute, |commands| {
                for (binding, descriptor) in (0..).zip(descriptors) {
                    let offset = SET_OFFSET + extension.get_descriptor_set_layout_binding_offset(layouts[0], binding);
                    gpu.device.cmd_update_buffer(commands.handle, buffer, offset, descriptor);
                }
                commands.barrier();
                let binding = vk::DescriptorBufferBindingInfoEXT::default().address(address).usage(USAGE);
                extension.cmd_bind_descriptor_buffers(commands.handle, &[binding]);
                commands.bind(pipeline, &[out]);
                let (handle, layout) = (commands.handle, pipeline.layout);
                extension.cmd_set_descriptor_buffer_offsets(handle, COMPUTE, layout, 1, &[0], &[SET_OFFSET]);
                bind_more(commands, pipeline);
                commands.dispatch([1, 1, 1]);
            })?;
        }
        Ok(out.read())
    }
}

#[test]
fn buffers_are_described_by_address_and_may_be_null() -> Result<()> {
    let gpu = USES.and(Uses("VK_EXT_robustness2 nullDescriptor")).gpu()?;
    let (rig, data) = (Rig::new(&gpu), gpu.buffer(&words(128, |x| x))?);
    let range = |offset| vk::DescriptorAddressInfoEXT::default().address(data.address + offset).range(256);
    let ranges = [range(0), range(256)];
    let bytes = rig.sizes.storage_buffer_descriptor_size;
    let descriptors = [&raw const ranges[0], std::ptr::null(), &raw const ranges[1]]
        .map(|p_storage_buffer| rig.describe(Type::STORAGE_BUFFER, vk::DescriptorDataEXT { p_storage_buffer }, bytes));
    let layout = gpu.set_layout(&[(Type::STORAGE_BUFFER, 1); 3], FOR_BUFFERS)?;
    let sums = rig.run(&sum_of(&[(1, 0), (1, 1), (1, 2)])?, &[layout], &descriptors, |_, _| {})?;
    assert_eq!(sums, words(64, |x| 2 * x + 64));
    Ok(())
}

#[test]
fn an_image_of_any_layout_is_read_with_an_embedded_sampler() -> Result<()> {
    let gpu = USES.and(Uses("descriptorBufferImageLayoutIgnored")).gpu()?;
    let (rig, both) = (Rig::new(&gpu), bordered(&gpu)?.image_layout(vk::ImageLayout::UNDEFINED));
    let data = vk::DescriptorDataEXT { p_sampled_image: &both };
    let image = rig.describe(Type::SAMPLED_IMAGE, data, rig.sizes.sampled_image_descriptor_size);
    let binding = vk::DescriptorSetLayoutBinding::default().stage_flags(vk::ShaderStageFlags::COMPUTE);
    let bindings = [binding.descriptor_type(Type::SAMPLER).immutable_samplers(std::slice::from_ref(&both.sampler))];
    let flags = FOR_BUFFERS | LayoutFlags::EMBEDDED_IMMUTABLE_SAMPLERS_EXT;
    let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings).flags(flags);
    let embedded = set_layout(&gpu, info)?;
    let layouts = [gpu.set_layout(&[(Type::SAMPLED_IMAGE, 1)], FOR_BUFFERS)?, embedded];
    let alphas = rig.run(&border_alpha()?, &layouts, &[image], |commands, pipeline| unsafe {
        rig.extension.cmd_bind_descriptor_buffer_embedded_samplers(commands.handle, COMPUTE, pipeline.layout, 2);
    })?;
    assert_eq!(alphas, [1; 64]);
    Ok(())
}
