//! Commands by name, host memory and private data.

use std::alloc::{self, Layout};
use std::collections::HashMap;
use std::ffi::{CStr, c_void};

use anyhow::Result;
use ash::vk;
use ochre_client::PipelineInfo;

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

/// An allocator that runs out.
struct Rationed {
    left: usize,
    live: HashMap<*mut u8, Layout>,
}

impl Rationed {
    fn new(ration: usize) -> Self {
        Self { left: ration, live: HashMap::new() }
    }
}

fn callbacks(allocator: *mut Rationed) -> vk::AllocationCallbacks<'static> {
    vk::AllocationCallbacks::default().user_data(allocator.cast()).pfn_allocation(Some(allocate)).pfn_free(Some(free))
}

unsafe extern "system" fn allocate(
    this: *mut c_void,
    size: usize,
    alignment: usize,
    _: vk::SystemAllocationScope,
) -> *mut c_void {
    let this = unsafe { &mut *this.cast::<Rationed>() };
    let (Some(left), Ok(layout)) = (this.left.checked_sub(1), Layout::from_size_align(size, alignment)) else {
        return std::ptr::null_mut();
    };
    let memory = unsafe { alloc::alloc(layout) };
    this.left = left;
    this.live.insert(memory, layout);
    memory.cast()
}

unsafe extern "system" fn free(this: *mut c_void, memory: *mut c_void) {
    if let Some(layout) = unsafe { &mut *this.cast::<Rationed>() }.live.remove(&memory.cast()) {
        unsafe { alloc::dealloc(memory.cast(), layout) };
    }
}

#[test]
fn running_out_of_host_memory_at_any_point_leaks_nothing() -> Result<()> {
    let gpu = gpu()?;
    for ration in 0..=4 {
        let mut allocator = Rationed::new(ration);
        let callbacks = callbacks(&raw mut allocator);
        let outcome = unsafe {
            gpu.device.create_command_pool(&Default::default(), Some(&callbacks)).and_then(|pool| {
                let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(3);
                let buffers = gpu.device.allocate_command_buffers(&info);
                gpu.device.destroy_command_pool(pool, Some(&callbacks));
                buffers
            })
        };
        assert_eq!(outcome.err(), (ration < 4).then_some(vk::Result::ERROR_OUT_OF_HOST_MEMORY));
        assert!(allocator.live.is_empty());
    }
    Ok(())
}

#[test]
fn an_object_without_callbacks_uses_those_of_its_parent() -> Result<()> {
    let entry = driver().load()?;
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    for ration in 0..=3 {
        let mut allocator = Rationed::new(ration);
        let callbacks = callbacks(&raw mut allocator);
        let make_fence = |device: ash::Device| unsafe {
            let made = device.create_fence(&Default::default(), None).map(|fence| device.destroy_fence(fence, None));
            device.destroy_device(None);
            made
        };
        let make_device = |instance: ash::Instance| unsafe {
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
            let physical = instance.enumerate_physical_devices()?[0];
            let made = instance.create_device(physical, &info, None).and_then(make_fence);
            instance.destroy_instance(Some(&callbacks));
            made
        };
        let outcome = unsafe { entry.create_instance(&Default::default(), Some(&callbacks)) }.and_then(make_device);
        assert_eq!(outcome.err(), (ration < 3).then_some(vk::Result::ERROR_OUT_OF_HOST_MEMORY));
        assert!(allocator.live.is_empty());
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
