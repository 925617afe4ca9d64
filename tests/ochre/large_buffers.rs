//! Buffers of more than 4 GiB. The simulator backs only the pages that are touched.

use anyhow::Result;
use ash::vk::{self, BufferUsageFlags as Usage};
use ochre_client::Family;

use crate::support::{gpu, multiply_add, plain_pipeline, properties, words};

#[test]
fn transfers_and_shaders_reach_past_four_gibibytes() -> Result<()> {
    const EDGE: u64 = 1 << 32;
    let gpu = gpu()?;
    let pipeline = plain_pipeline(&gpu, &multiply_add().assemble()?)?;
    let out = gpu.buffer(&[0u32; 4096 + 64])?;
    let usage = Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
    unsafe {
        let large = gpu.device.create_buffer(&vk::BufferCreateInfo::default().size(EDGE + 8192).usage(usage), None)?;
        let needs = gpu.device.get_buffer_memory_requirements(gpu.own(large, ash::Device::destroy_buffer));
        gpu.device.bind_buffer_memory(large, gpu.memory(needs, Default::default())?, 0)?;
        gpu.run(Family::Compute, |commands| {
            gpu.device.cmd_fill_buffer(commands.handle, large, 0, 256, 1);
            gpu.device.cmd_fill_buffer(commands.handle, large, EDGE - 8192, vk::WHOLE_SIZE, 5);
            commands.barrier();
            commands.bind(pipeline, &[]);
            let range = [vk::DescriptorBufferInfo { buffer: large, offset: EDGE, range: vk::WHOLE_SIZE }];
            let write = vk::WriteDescriptorSet::default().descriptor_type(vk::DescriptorType::STORAGE_BUFFER);
            ash::khr::push_descriptor::Device::new(&gpu.instance, &gpu.device).cmd_push_descriptor_set(
                commands.handle,
                vk::PipelineBindPoint::COMPUTE,
                pipeline.layout,
                0,
                &[write.buffer_info(&range)],
            );
            commands.push(pipeline, &[100u32]);
            commands.dispatch([1, 1, 1]);
            commands.barrier();
            let across = vk::BufferCopy { src_offset: EDGE - 8192, dst_offset: 0, size: 16384 };
            let start = vk::BufferCopy { src_offset: 0, dst_offset: 16384, size: 256 };
            gpu.device.cmd_copy_buffer(commands.handle, large, out.handle, &[across, start]);
        })?;
    }
    let expected = |i| match i {
        2048..2112 => 500 + i - 2048,
        4096.. => 1,
        _ => 5,
    };
    assert!(out.read::<u32>() == words(4096 + 64, expected));
    Ok(())
}

#[test]
fn the_largest_allocation_can_be_made_although_system_memory_is_smaller() -> Result<()> {
    let gpu = gpu()?;
    let limits: vk::PhysicalDeviceVulkan11Properties = properties(&gpu);
    assert!(limits.max_memory_allocation_size > 20 << 30);
    let needs = vk::MemoryRequirements::default().size(limits.max_memory_allocation_size).memory_type_bits(1);
    gpu.memory(needs, vk::MemoryPropertyFlags::DEVICE_LOCAL).map(drop)
}
