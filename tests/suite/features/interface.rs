//! What a driver says about itself, and what a device is created with.

use anyhow::Result;
use ash::khr;
use ash::vk::{self, PipelineCreationFeedbackFlags as Feedback, QueueGlobalPriorityKHR as Priority};

use super::cases;
use super::compute::{assemble, describe};
use crate::suite::pipelines::cache;
use crate::support::{Uses, properties};

#[test]
fn chained_properties_agree_with_those_of_the_core() -> Result<()> {
    let gpu =
        Uses("VK_KHR_get_physical_device_properties2 VK_KHR_driver_properties VK_KHR_format_feature_flags2").gpu()?;
    let queries = khr::get_physical_device_properties2::Instance::new(&gpu.entry, &gpu.instance);
    let (mut driver, mut core) =
        (vk::PhysicalDeviceDriverProperties::default(), vk::PhysicalDeviceVulkan12Properties::default());
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut driver).push_next(&mut core);
    unsafe { queries.get_physical_device_properties2(gpu.physical, &mut properties) };
    assert!(driver.driver_name == core.driver_name && !driver.driver_name_as_c_str()?.is_empty());

    let mut wide = vk::FormatProperties3::default();
    let mut format = vk::FormatProperties2::default().push_next(&mut wide);
    unsafe { queries.get_physical_device_format_properties2(gpu.physical, vk::Format::R32_UINT, &mut format) };
    let narrow = format.format_properties.optimal_tiling_features.as_raw();
    assert_eq!(wide.optimal_tiling_features.as_raw() as u32 & !(1 << 31), narrow);
    assert!(wide.optimal_tiling_features.contains(vk::FormatFeatureFlags2::STORAGE_WRITE_WITHOUT_FORMAT));
    Ok(())
}

#[test]
fn the_shader_cores_are_those_of_a_whole_chip() -> Result<()> {
    let gpu = Uses("VK_AMD_shader_core_properties VK_AMD_shader_core_properties2").gpu()?;
    let cores: vk::PhysicalDeviceShaderCorePropertiesAMD = properties(&gpu);
    let active: vk::PhysicalDeviceShaderCoreProperties2AMD = properties(&gpu);
    let shape = [cores.shader_engine_count, cores.shader_arrays_per_engine_count, cores.compute_units_per_shader_array];
    let is_navi33 = active.active_compute_unit_count == 32;
    assert_eq!(
        (shape, shape.iter().product()),
        ([if is_navi33 { 2 } else { 6 }, 2, 8], active.active_compute_unit_count)
    );
    assert_eq!([cores.simd_per_compute_unit, cores.wavefronts_per_simd, cores.wavefront_size], [2, 16, 64]);
    assert_eq!([cores.vgprs_per_simd, cores.vgpr_allocation_granularity], if is_navi33 { [512, 8] } else { [768, 12] });
    Ok(())
}

#[test]
fn memory_semaphores_and_fences_are_said_to_be_shareable() -> Result<()> {
    let gpu = Uses(
        "VK_KHR_external_memory_capabilities VK_KHR_external_semaphore_capabilities VK_KHR_external_fence_capabilities",
    )
    .gpu()?;
    let buffer =
        vk::PhysicalDeviceExternalBufferInfo::default().handle_type(vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD);
    let semaphore =
        vk::PhysicalDeviceExternalSemaphoreInfo::default().handle_type(vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD);
    let fence = vk::PhysicalDeviceExternalFenceInfo::default().handle_type(vk::ExternalFenceHandleTypeFlags::OPAQUE_FD);
    let (mut of_buffer, mut of_semaphore, mut of_fence) = Default::default();
    unsafe {
        let memory = khr::external_memory_capabilities::Instance::new(&gpu.entry, &gpu.instance);
        let semaphores = khr::external_semaphore_capabilities::Instance::new(&gpu.entry, &gpu.instance);
        let fences = khr::external_fence_capabilities::Instance::new(&gpu.entry, &gpu.instance);
        let buffer = buffer.usage(vk::BufferUsageFlags::TRANSFER_SRC);
        (memory.fp().get_physical_device_external_buffer_properties_khr)(gpu.physical, &buffer, &raw mut of_buffer);
        (semaphores.fp().get_physical_device_external_semaphore_properties_khr)(
            gpu.physical,
            &semaphore,
            &raw mut of_semaphore,
        );
        (fences.fp().get_physical_device_external_fence_properties_khr)(gpu.physical, &fence, &raw mut of_fence);
    }
    assert!(
        of_buffer
            .external_memory_properties
            .external_memory_features
            .contains(vk::ExternalMemoryFeatureFlags::IMPORTABLE)
    );
    assert!(of_semaphore.external_semaphore_features.contains(vk::ExternalSemaphoreFeatureFlags::EXPORTABLE));
    assert!(of_fence.external_fence_features.contains(vk::ExternalFenceFeatureFlags::EXPORTABLE));
    Ok(())
}

#[test]
fn only_layers_are_tools() -> Result<()> {
    let gpu = Uses("VK_EXT_tooling_info").gpu()?;
    let tooling = ash::ext::tooling_info::Instance::new(&gpu.entry, &gpu.instance);
    let tools = unsafe { tooling.get_physical_device_tool_properties(gpu.physical)? };
    assert_eq!(tools.len(), std::env::var("VK_INSTANCE_LAYERS").iter().count());
    Ok(())
}

/// Asks for the priorities of the first family, and signals a fence on a queue of the lowest.
fn prioritised(uses: Uses, extension: &std::ffi::CStr) -> Result<()> {
    let gpu = uses.gpu()?;
    let mut offered = vk::QueueFamilyGlobalPriorityPropertiesKHR::default();
    let mut families = [vk::QueueFamilyProperties2::default().push_next(&mut offered)];
    unsafe { gpu.instance.get_physical_device_queue_family_properties2(gpu.physical, &mut families) };
    assert_eq!(offered.priorities_as_slice()[..2], [Priority::LOW, Priority::MEDIUM]);

    let mut low = vk::DeviceQueueGlobalPriorityCreateInfoKHR::default().global_priority(Priority::LOW);
    let (queues, extensions) =
        ([vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0]).push_next(&mut low)], [extension.as_ptr()]);
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
    unsafe {
        let device = gpu.instance.create_device(gpu.physical, &info, None)?;
        let fence = device.create_fence(&Default::default(), None)?;
        device.queue_submit(device.get_device_queue(0, 0), &[], fence)?;
        device.wait_for_fences(&[fence], true, u64::MAX)?;
        device.destroy_fence(fence, None);
        device.destroy_device(None);
    }
    Ok(())
}

cases! {
    a_queue_has_a_low_priority:
        prioritised(Uses("VK_KHR_global_priority globalPriorityQuery"), khr::global_priority::NAME);
    a_queue_has_a_low_priority_through_the_older_extensions: prioritised(
        Uses("VK_EXT_global_priority VK_EXT_global_priority_query globalPriorityQuery"),
        ash::ext::global_priority::NAME,
    );
}

#[test]
fn feedback_tells_a_hit_from_a_miss() -> Result<()> {
    let gpu = Uses("VK_EXT_pipeline_creation_feedback").gpu()?;
    let (info, cache) = (describe(&gpu, &assemble("%result = OpIMul %u32 %x %_77")?, None)?, cache(&gpu, &[])?);
    for expected in [Feedback::VALID, Feedback::VALID | Feedback::APPLICATION_PIPELINE_CACHE_HIT] {
        let mut report = vk::PipelineCreationFeedback::default();
        let mut feedback = vk::PipelineCreationFeedbackCreateInfo::default().pipeline_creation_feedback(&mut report);
        let created = unsafe { gpu.device.create_compute_pipelines(cache, &[info.push_next(&mut feedback)], None) };
        unsafe { gpu.own(created.map_err(|(_, error)| error)?[0], ash::Device::destroy_pipeline) };
        assert_eq!(report.flags, expected);
    }
    Ok(())
}
