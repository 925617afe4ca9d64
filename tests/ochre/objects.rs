//! Commands by name, host memory and private data.

use std::ffi::{CStr, c_void};

use anyhow::Result;
use ash::vk;
use ochre_client::PipelineInfo;

use super::exhaustion::Unreliable;
use crate::suite::pipelines::{constant, first_word};
use crate::support::{Uses, driver, gpu};

#[test]
fn a_device_offers_only_the_commands_that_are_enabled() -> Result<()> {
    let entry = driver().load()?;
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let extensions = [ash::khr::timeline_semaphore::NAME.as_ptr()];
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
    unsafe {
        let instance =
            entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
        let physical = instance.enumerate_physical_devices()?[0];
        let device = instance.create_device(physical, &info, None)?;
        let offers = |name: &CStr| instance.get_device_proc_addr(device.handle(), name.as_ptr()).is_some();
        assert_eq!([c"vkCmdDispatchBase", c"vkWaitSemaphoresKHR"].map(offers), [true; 2]);
        assert_eq!(
            [c"vkWaitSemaphores", c"vkCmdDispatchBaseKHR", c"vkCreateDevice", c"vkNothing"].map(offers),
            [false; 4]
        );
        device.destroy_device(None);

        let (sparse, unknown) =
            (vk::PhysicalDeviceFeatures::default().sparse_binding(true), [c"VK_EXT_nothing".as_ptr()]);
        let refusal = |info: vk::DeviceCreateInfo| instance.create_device(physical, &info, None).err();
        assert_eq!(refusal(info.enabled_features(&sparse)), Some(vk::Result::ERROR_FEATURE_NOT_PRESENT));
        assert_eq!(refusal(info.enabled_extension_names(&unknown)), Some(vk::Result::ERROR_EXTENSION_NOT_PRESENT));
        instance.destroy_instance(None);
    }
    Ok(())
}

#[test]
fn a_messenger_hears_what_it_asks_for_until_it_is_destroyed() -> Result<()> {
    use vk::{DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Type};

    unsafe extern "system" fn hear(
        _: Severity,
        _: Type,
        message: *const vk::DebugUtilsMessengerCallbackDataEXT,
        heard: *mut c_void,
    ) -> vk::Bool32 {
        unsafe { (*heard.cast::<Vec<i32>>()).push((*message).message_id_number) };
        vk::FALSE
    }

    let (gpu, mut heard) = (Uses("VK_EXT_debug_utils").gpu()?, Vec::<i32>::new());
    let extension = ash::ext::debug_utils::Instance::new(&gpu.entry, &gpu.instance);
    let say = |number, severity, kind| unsafe {
        let message = vk::DebugUtilsMessengerCallbackDataEXT::default().message_id_number(number).message(c"hello");
        extension.submit_debug_utils_message(severity, kind, &message);
    };
    let info = vk::DebugUtilsMessengerCreateInfoEXT::default().message_severity(Severity::ERROR);
    let info = info.message_type(Type::GENERAL).pfn_user_callback(Some(hear)).user_data((&raw mut heard).cast());
    let messenger = unsafe { extension.create_debug_utils_messenger(&info, None)? };
    say(1, Severity::INFO, Type::GENERAL);
    say(2, Severity::ERROR, Type::GENERAL);
    say(3, Severity::ERROR, Type::PERFORMANCE);
    unsafe { extension.destroy_debug_utils_messenger(messenger, None) };
    say(4, Severity::ERROR, Type::GENERAL);
    assert_eq!(heard, [2]);
    Ok(())
}

#[test]
fn the_callbacks_of_a_pool_serve_what_is_allocated_from_it() -> Result<()> {
    let gpu = gpu()?;
    for before_refusal in 0..=4 {
        let allocator = Unreliable::new(before_refusal);
        let callbacks = allocator.callbacks();
        let outcome = unsafe {
            gpu.device.create_command_pool(&Default::default(), Some(&callbacks)).and_then(|pool| {
                let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(3);
                let buffers = gpu.device.allocate_command_buffers(&info);
                gpu.device.destroy_command_pool(pool, Some(&callbacks));
                buffers
            })
        };
        assert_eq!(outcome.err(), (before_refusal < 4).then_some(vk::Result::ERROR_OUT_OF_HOST_MEMORY));
        assert_eq!(allocator.finish(), before_refusal < 4);
    }
    Ok(())
}

#[test]
fn private_data_dies_with_its_object() -> Result<()> {
    let gpu = gpu()?;
    unsafe {
        let slot = gpu.own(
            gpu.device.create_private_data_slot(&Default::default(), None)?,
            ash::Device::destroy_private_data_slot,
        );
        for value in [5, 6] {
            let fence = gpu.device.create_fence(&Default::default(), None)?;
            assert_eq!(gpu.device.get_private_data(fence, slot), 0);
            gpu.device.set_private_data(fence, slot, value)?;
            assert_eq!(gpu.device.get_private_data(fence, slot), value);
            gpu.device.destroy_fence(fence, None);
        }
    }
    Ok(())
}

#[test]
fn a_pipeline_may_forswear_protected_memory() -> Result<()> {
    let gpu = Uses("VK_EXT_pipeline_protected_access pipelineProtectedAccess").gpu()?;
    let (spirv, sets) = (constant().assemble()?, [gpu.storage_layout(1)?]);
    let flags = vk::PipelineCreateFlags::NO_PROTECTED_ACCESS_EXT;
    assert_eq!(first_word(&gpu, gpu.pipeline(PipelineInfo { flags, ..PipelineInfo::new(&spirv, &sets) })?)?, 1);
    Ok(())
}
