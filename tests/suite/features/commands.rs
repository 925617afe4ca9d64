//! The device commands of small extensions, called by the names that those give them.

use anyhow::Result;
use ash::vk::{self, BufferUsageFlags as Usage, Format, MemoryPropertyFlags as Properties};
use ochre_client::{Family, Image};

use super::commands_of;
use super::compute::{assemble, contents, create, describe, dispatch, filled};
use super::drawing::{Drawing, GENERAL, tiles};
use crate::stages::{SIDE, marks};
use crate::support::{Uses, words};

#[test]
fn a_buffer_is_sized_bound_and_mapped_through_structures() -> Result<()> {
    let uses =
        Uses("VK_KHR_get_memory_requirements2 VK_KHR_bind_memory2 VK_KHR_map_memory2 VK_KHR_dedicated_allocation");
    let gpu = uses.gpu()?;
    let (mut needs, mappings) = (vk::MemoryRequirements2::default(), commands_of!(gpu, khr::map_memory2));
    unsafe {
        let info = vk::BufferCreateInfo::default().size(512).usage(Usage::TRANSFER_DST);
        let buffer = gpu.own(gpu.device.create_buffer(&info, None)?, ash::Device::destroy_buffer);
        let named = vk::BufferMemoryRequirementsInfo2::default().buffer(buffer);
        commands_of!(gpu, khr::get_memory_requirements2).get_buffer_memory_requirements2(&named, &mut needs);
        let types = gpu.instance.get_physical_device_memory_properties(gpu.physical).memory_types;
        let index = types.iter().take_while(|it| !it.property_flags.contains(Properties::HOST_COHERENT)).count();
        let mut dedicated = vk::MemoryDedicatedAllocateInfo::default().buffer(buffer);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.memory_requirements.size)
            .memory_type_index(index as u32);
        let memory =
            gpu.own(gpu.device.allocate_memory(&info.push_next(&mut dedicated), None)?, ash::Device::free_memory);
        let bind = vk::BindBufferMemoryInfo::default().buffer(buffer).memory(memory);
        (commands_of!(gpu, khr::bind_memory2).fp().bind_buffer_memory2_khr)(gpu.device.handle(), 1, &bind).result()?;
        gpu.run(Family::Compute, |commands| gpu.device.cmd_fill_buffer(commands.handle, buffer, 256, 4, 77))?;
        let (part, mut mapping) =
            (vk::MemoryMapInfoKHR::default().memory(memory).offset(256).size(4), std::ptr::null_mut());
        (mappings.fp().map_memory2_khr)(gpu.device.handle(), &part, &mut mapping).result()?;
        assert_eq!(mapping.cast::<u32>().read(), 77);
        Ok((mappings.fp().unmap_memory2_khr)(gpu.device.handle(), &vk::MemoryUnmapInfoKHR::default().memory(memory))
            .result()?)
    }
}

#[test]
fn an_image_is_copied_through_a_structure() -> Result<()> {
    let gpu = Uses("VK_KHR_copy_commands2").gpu()?;
    let info = Image::info(Format::R32_UINT, 4, 1);
    let (from, to) = (filled(&gpu, info, &[&[1u32, 2, 3, 4]])?, filled(&gpu, info, &[&[0u32; 4]])?);
    let part = from.level(0).image_subresource;
    let region =
        vk::ImageCopy2::default().src_subresource(part).dst_subresource(part).src_offset(vk::Offset3D::default().x(2));
    let regions = [region.extent(vk::Extent3D { width: 2, height: 1, depth: 1 })];
    let copy = vk::CopyImageInfo2::default().src_image(from.handle).dst_image(to.handle).regions(&regions);
    gpu.run(Family::Compute, |commands| unsafe {
        commands.barrier();
        let copy = copy.src_image_layout(GENERAL).dst_image_layout(GENERAL);
        commands_of!(gpu, khr::copy_commands2).cmd_copy_image2(commands.handle, &copy);
    })?;
    assert_eq!(contents::<u32>(&gpu, to)?, [3, 4, 0, 0]);
    Ok(())
}

#[test]
fn a_negative_viewport_flips_and_a_trimmed_pool_keeps_its_buffers() -> Result<()> {
    let gpu = Uses("VK_KHR_maintenance1").gpu()?;
    let flipped = vk::Viewport::default().width(SIDE as f32).y(SIDE as f32).height(-(SIDE as f32));
    let picture = Drawing::triangles(&[vk::DynamicState::VIEWPORT]).paint(&gpu, &tiles(&[1]), |pen| unsafe {
        gpu.device.cmd_set_viewport(pen.handle, 0, &[flipped]);
        pen.triangle(0);
    })?;
    assert_eq!(marks(&picture), [(SIDE * (SIDE - 1), 1)]);

    let (device, word) = (&gpu.device, gpu.buffer(&[0u32])?);
    unsafe {
        let pool = gpu.own(device.create_command_pool(&Default::default(), None)?, ash::Device::destroy_command_pool);
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        let buffers = device.allocate_command_buffers(&info)?;
        device.begin_command_buffer(buffers[0], &Default::default())?;
        device.cmd_fill_buffer(buffers[0], word.handle, 0, 4, 5);
        device.end_command_buffer(buffers[0])?;
        commands_of!(gpu, khr::maintenance1).trim_command_pool(pool, Default::default());
        device.queue_submit(
            gpu.queue(Family::Graphics),
            &[vk::SubmitInfo::default().command_buffers(&buffers)],
            vk::Fence::null(),
        )?;
    }
    gpu.run(Family::Graphics, |_| {})?;
    assert_eq!(word.read::<u32>(), [5]);
    Ok(())
}

#[test]
fn a_layout_is_supported_unless_it_is_huge() -> Result<()> {
    let gpu = Uses("VK_KHR_maintenance3").gpu()?;
    let is_supported = |count| {
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(vk::DescriptorType::STORAGE_BUFFER);
        let (bindings, mut support) = ([binding.descriptor_count(count)], Default::default());
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        unsafe { commands_of!(gpu, khr::maintenance3).get_descriptor_set_layout_support(&info, &mut support) };
        support.supported == vk::TRUE
    };
    assert_eq!([1000, 1 << 30].map(is_supported), [true, false]);
    Ok(())
}

#[test]
fn a_module_is_chained_in_place_of_its_handle() -> Result<()> {
    let (gpu, spirv) = (Uses("VK_KHR_maintenance5 maintenance5").gpu()?, assemble("%result = OpIAdd %u32 %x %x")?);
    let (mut info, mut code) = (describe(&gpu, &spirv, None)?, vk::ShaderModuleCreateInfo::default().code(&spirv));
    info.stage = info.stage.module(vk::ShaderModule::null()).push_next(&mut code);
    assert_eq!(dispatch(&gpu, create(&gpu, info)?, None, || {})?, words(64, |x| 2 * x));
    Ok(())
}

#[test]
fn constants_are_pushed_through_a_structure_and_a_null_index_buffer_holds_zeros() -> Result<()> {
    let gpu = Uses("VK_KHR_maintenance6 maintenance6 VK_EXT_robustness2 nullDescriptor").gpu()?;
    let vertex = "OpDecorate %size BuiltIn PointSize  %size = OpVariable %out_f32 Output  OpStore %size %one
        %sum = OpIAdd %u32 %value %push_1  OpStore %output %sum";
    let points = [0, 1].map(|x| super::drawing::Vertex([x as f32 + 0.5, 0.5, 0.0], x));
    let picture = Drawing { vertex, ..Drawing::of(vk::PrimitiveTopology::POINT_LIST, &[]) }.paint(
        &gpu,
        &points,
        |pen| unsafe {
            let push =
                vk::PushConstantsInfoKHR::default().layout(pen.pipeline.layout).stage_flags(vk::ShaderStageFlags::ALL);
            (commands_of!(gpu, khr::maintenance6).fp().cmd_push_constants2_khr)(
                pen.handle,
                &push.values(&[0, 0, 0, 0, 8, 0, 0, 0]),
            );
            gpu.device.cmd_bind_index_buffer(pen.handle, vk::Buffer::null(), 0, vk::IndexType::UINT16);
            gpu.device.cmd_draw_indexed(pen.handle, 2, 1, 0, 1, 0);
        },
    )?;
    assert_eq!(marks(&picture), [(1, 9)]);
    Ok(())
}

#[test]
fn a_count_in_memory_limits_the_draws() -> Result<()> {
    let gpu = Uses("VK_KHR_draw_indirect_count drawIndirectCount").gpu()?;
    let draws = gpu.buffer(&[3, 1, 0, 0, 3, 1, 3, 0, 1u32])?.handle;
    let picture = Drawing::triangles(&[]).paint(&gpu, &tiles(&[1, 2]), |pen| unsafe {
        commands_of!(gpu, khr::draw_indirect_count).cmd_draw_indirect_count(pen.handle, draws, 0, draws, 32, 2, 16);
    })?;
    assert_eq!(picture[..2], [1, 0]);
    Ok(())
}

#[test]
fn a_dispatch_on_the_group_s_one_device_starts_at_its_base() -> Result<()> {
    let gpu = Uses("VK_KHR_device_group VK_KHR_device_group_creation").gpu()?;
    let mut groups = [vk::PhysicalDeviceGroupProperties::default()];
    unsafe {
        ash::khr::device_group_creation::Instance::new(&gpu.entry, &gpu.instance)
            .enumerate_physical_device_groups(&mut groups)?
    };
    assert_eq!(groups[0].physical_devices_as_slice(), [gpu.physical]);
    let info = describe(&gpu, &assemble("%result = OpCopyObject %u32 %x")?, None)?;
    let (pipeline, out) =
        (create(&gpu, info.flags(vk::PipelineCreateFlags::DISPATCH_BASE))?, gpu.buffer(&[0u32; 128])?);
    gpu.run(Family::Compute, |commands| unsafe {
        commands.bind(pipeline, &[out]);
        commands_of!(gpu, khr::device_group).cmd_set_device_mask(commands.handle, 1);
        commands_of!(gpu, khr::device_group).cmd_dispatch_base(commands.handle, (1, 0, 0), (1, 1, 1));
    })?;
    assert_eq!(out.read::<u32>(), words(128, |x| if x < 64 { 0 } else { x }));
    Ok(())
}

#[test]
fn the_older_command_reads_the_host_s_clock() -> Result<()> {
    let gpu = Uses("VK_EXT_calibrated_timestamps").gpu()?;
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    let clock = [vk::CalibratedTimestampInfoEXT::default().time_domain(vk::TimeDomainEXT::CLOCK_MONOTONIC)];
    let read = || unsafe { commands_of!(gpu, ext::calibrated_timestamps).get_calibrated_timestamps(&clock) };
    assert!([now(), read()?.0[0], now()].is_sorted());
    Ok(())
}

#[test]
fn each_object_keeps_its_own_private_data() -> Result<()> {
    let gpu = Uses("VK_EXT_private_data privateData").gpu()?;
    let (data, buffers) = (commands_of!(gpu, ext::private_data), [gpu.buffer(&[0])?.handle, gpu.buffer(&[0])?.handle]);
    unsafe {
        let slot =
            gpu.own(data.create_private_data_slot(&Default::default(), None)?, ash::Device::destroy_private_data_slot);
        data.set_private_data(buffers[1], slot, 5)?;
        assert_eq!(buffers.map(|buffer| data.get_private_data(buffer, slot)), [0, 5]);
    }
    Ok(())
}
