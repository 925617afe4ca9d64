//! Device memory, and addresses.

use anyhow::Result;
use ash::vk;
use ochre_client::Family;

use crate::support::{Shader, Uses, alone, plain_pipeline, words};

#[test]
fn a_shader_reads_through_a_buffer_address() -> Result<()> {
    let shader = Shader {
        declarations: "%far_ptr = OpTypePointer PhysicalStorageBuffer %Words  %far_word_ptr = OpTypePointer PhysicalStorageBuffer %u32",
        body: "%low_at = OpAccessChain %push_word_ptr %push %_0 %_0  %low = OpLoad %u32 %low_at
            %high_at = OpAccessChain %push_word_ptr %push %_0 %_1  %high = OpLoad %u32 %high_at
            %halves = OpCompositeConstruct %u32x2 %low %high  %far = OpBitcast %far_ptr %halves
            %at = OpAccessChain %far_word_ptr %far %_0 %x  %result = OpLoad %u32 %at Aligned 4",
        ..Shader::default()
    };
    let gpu = Uses("VK_KHR_buffer_device_address bufferDeviceAddress VK_KHR_storage_buffer_storage_class").gpu()?;
    let pipeline = plain_pipeline(&gpu, &shader.assemble()?)?;
    let (far, out) = (gpu.buffer(&words(64, |x| x * x))?, gpu.buffer(&[0u32; 64])?);
    gpu.run(Family::Compute, |commands| {
        commands.bind(pipeline, &[out]);
        commands.push(pipeline, &[far.address]);
        commands.dispatch([1, 1, 1]);
    })?;
    assert_eq!(out.read::<u32>(), far.read::<u32>());
    Ok(())
}

#[test]
fn the_gpu_writes_to_imported_host_memory() -> Result<()> {
    #[repr(align(4096))]
    struct Pages([u32; 2048]);

    let mut pages = Box::new(Pages([0; 2048]));
    let gpu = Uses("VK_EXT_external_memory_host").gpu()?;
    let kind = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
    let mut import =
        vk::ImportMemoryHostPointerInfoEXT::default().handle_type(kind).host_pointer(pages.0.as_mut_ptr().cast());
    let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(kind);
    let mut properties = vk::MemoryHostPointerPropertiesEXT::default();
    unsafe {
        let host = ash::ext::external_memory_host::Device::new(&gpu.instance, &gpu.device);
        (host.fp().get_memory_host_pointer_properties_ext)(host.device(), kind, import.p_host_pointer, &mut properties)
            .result()?;
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(8192)
            .memory_type_index(properties.memory_type_bits.trailing_zeros());
        let memory = gpu.own(gpu.device.allocate_memory(&info.push_next(&mut import), None)?, ash::Device::free_memory);
        let info = vk::BufferCreateInfo::default()
            .size(8192)
            .usage(vk::BufferUsageFlags::TRANSFER_DST)
            .push_next(&mut external);
        let buffer = gpu.own(gpu.device.create_buffer(&info, None)?, ash::Device::destroy_buffer);
        gpu.device.bind_buffer_memory(buffer, memory, 0)?;
        gpu.run(Family::Graphics, |commands| gpu.device.cmd_fill_buffer(commands.handle, buffer, 4, 8188, 6))?;
    }
    drop(gpu);
    assert!(pages.0[..] == words(2048, |i| if i == 0 { 0 } else { 6 }));
    Ok(())
}

#[test]
fn a_captured_address_can_be_had_again() -> Result<()> {
    let gpu = Uses("bufferDeviceAddressCaptureReplay").gpu()?;
    let allocate = |address| unsafe {
        let flags = vk::MemoryAllocateFlags::DEVICE_ADDRESS | vk::MemoryAllocateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY;
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(flags);
        let mut wanted = vk::MemoryOpaqueCaptureAddressAllocateInfo::default().opaque_capture_address(address);
        let info =
            vk::MemoryAllocateInfo::default().allocation_size(1 << 16).push_next(&mut flags).push_next(&mut wanted);
        let memory = gpu.device.allocate_memory(&info, None)?;
        let address = gpu.device.get_device_memory_opaque_capture_address(
            &vk::DeviceMemoryOpaqueCaptureAddressInfo::default().memory(memory),
        );
        anyhow::Ok((memory, address))
    };
    let captures = [allocate(0)?, allocate(0)?];
    captures.iter().for_each(|&(memory, _)| unsafe { gpu.device.free_memory(memory, None) });
    gpu.buffer(&[0u8; 1 << 16])?;
    let (memory, address) = allocate(captures[1].1)?;
    unsafe { gpu.device.free_memory(memory, None) };
    assert_eq!(address, captures[1].1);
    Ok(())
}

/// Usage is the whole process's, so another test could hide the rise by freeing memory.
#[test]
fn the_budget_counts_what_is_allocated() -> Result<()> {
    alone(|| {
        let gpu = Uses("VK_EXT_memory_budget VK_KHR_get_physical_device_properties2").gpu()?;
        let usage = || {
            let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
            let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
            unsafe { gpu.instance.get_physical_device_memory_properties2(gpu.physical, &mut properties) };
            budget.heap_usage.iter().sum::<u64>()
        };
        let before = usage();
        gpu.memory(vk::MemoryRequirements::default().size(64 << 20).memory_type_bits(1), Default::default())?;
        assert!(usage() >= before + (64 << 20));
        Ok(())
    })
}
