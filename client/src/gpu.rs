//! An instance and a device, with every feature that the demos and tests use.

use std::ffi::CStr;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use ash::vk;

use crate::Driver;

/// Enabled where the device has them.
const EXTENSIONS: &[&CStr] = &[
    ash::amd::buffer_marker::NAME,
    vk::AMDX_SHADER_ENQUEUE_NAME,
    ash::ext::conditional_rendering::NAME,
    ash::ext::external_memory_host::NAME,
    ash::ext::host_image_copy::NAME,
    ash::ext::memory_budget::NAME,
    ash::ext::mesh_shader::NAME,
    ash::ext::robustness2::NAME,
    ash::khr::acceleration_structure::NAME,
    ash::khr::calibrated_timestamps::NAME,
    ash::khr::deferred_host_operations::NAME,
    ash::khr::external_fence_fd::NAME,
    ash::khr::external_memory_fd::NAME,
    ash::khr::external_semaphore_fd::NAME,
    ash::khr::fragment_shading_rate::NAME,
    ash::khr::maintenance5::NAME,
    ash::khr::pipeline_executable_properties::NAME,
    ash::khr::pipeline_library::NAME,
    ash::khr::push_descriptor::NAME,
    ash::khr::ray_query::NAME,
    ash::khr::ray_tracing_pipeline::NAME,
    ash::nv::mesh_shader::NAME,
];

/// The first two queue families of a Radeon, under any of its drivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Graphics,
    Compute,
}

impl Family {
    pub const ALL: [Self; 2] = [Self::Graphics, Self::Compute];
}

type Destructor = Box<dyn FnOnce(&ash::Device) + Send>;

pub struct Gpu {
    pub entry: ash::Entry,
    pub instance: ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub device: ash::Device,
    destructors: Mutex<Vec<Destructor>>,
}

impl Gpu {
    /// Opens the driver's first device.
    pub fn open(driver: Driver) -> Result<Self> {
        let entry = driver.load()?;
        let application = vk::ApplicationInfo::default().api_version(vk::make_api_version(0, 1, 4, 0));
        // SAFETY: the calls are valid, and the device is asked only for what it reports.
        unsafe {
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let physical = *instance.enumerate_physical_devices()?.first().context("there is no Vulkan device")?;

            let families = instance.get_physical_device_queue_family_properties(physical);
            ensure!(families.len() >= Family::ALL.len(), "the device has no compute queue of its own");

            let mut v11 = vk::PhysicalDeviceVulkan11Features::default();
            let mut v12 = vk::PhysicalDeviceVulkan12Features::default();
            let mut v13 = vk::PhysicalDeviceVulkan13Features::default();
            let mut robustness = vk::PhysicalDeviceRobustness2FeaturesEXT::default();
            let mut host_copies = vk::PhysicalDeviceHostImageCopyFeaturesEXT::default();
            let mut executables = vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default();
            let mut conditions = vk::PhysicalDeviceConditionalRenderingFeaturesEXT::default();
            let mut meshes = vk::PhysicalDeviceMeshShaderFeaturesEXT::default();
            let mut shading_rates = vk::PhysicalDeviceFragmentShadingRateFeaturesKHR::default();
            let features =
                vk::PhysicalDeviceFeatures2::default().push_next(&mut v11).push_next(&mut v12).push_next(&mut v13);
            let mut features = features
                .push_next(&mut robustness)
                .push_next(&mut host_copies)
                .push_next(&mut executables)
                .push_next(&mut conditions)
                .push_next(&mut meshes)
                .push_next(&mut shading_rates);
            let mut structures = vk::PhysicalDeviceAccelerationStructureFeaturesKHR::default();
            let mut ray_queries = vk::PhysicalDeviceRayQueryFeaturesKHR::default();
            let mut ray_pipelines = vk::PhysicalDeviceRayTracingPipelineFeaturesKHR::default();
            features = features.push_next(&mut structures).push_next(&mut ray_queries).push_next(&mut ray_pipelines);
            let offered = instance.enumerate_device_extension_properties(physical)?;
            let is_offered = |name: &&CStr| offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name));
            let mut graphs = crate::graph::Features::default();
            if is_offered(&vk::AMDX_SHADER_ENQUEUE_NAME) {
                features = features.push_next(&mut graphs);
            }
            instance.get_physical_device_features2(physical, &mut features);

            let extensions: Vec<_> = EXTENSIONS.iter().copied().filter(is_offered).map(CStr::as_ptr).collect();
            let queue = |family| {
                vk::DeviceQueueCreateInfo::default().queue_family_index(family as u32).queue_priorities(&[1.0])
            };
            let queues = Family::ALL.map(queue);
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
            let device = instance.create_device(physical, &info.push_next(&mut features), None)?;
            Ok(Self { entry, instance, physical, device, destructors: Mutex::default() })
        }
    }

    pub fn properties(&self) -> vk::PhysicalDeviceProperties {
        // SAFETY: the device is this instance's.
        unsafe { self.instance.get_physical_device_properties(self.physical) }
    }

    pub fn name(&self) -> String {
        self.properties().device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn queue(&self, family: Family) -> vk::Queue {
        // SAFETY: the device has one queue of each family.
        unsafe { self.device.get_device_queue(family as u32, 0) }
    }

    /// Takes charge of a new object, as in `gpu.own(device.create_fence(..)?, ash::Device::destroy_fence)`.
    ///
    /// # Safety
    /// `destroy` must be right for the handle, which nothing else may destroy.
    pub unsafe fn own<H: Copy + Send + 'static>(
        &self,
        handle: H,
        destroy: unsafe fn(&ash::Device, H, Option<&vk::AllocationCallbacks>),
    ) -> H {
        // SAFETY: the caller's promise. It runs once the device is idle.
        self.on_drop(move |device| unsafe { destroy(device, handle, None) });
        handle
    }

    pub(crate) fn on_drop(&self, destructor: impl FnOnce(&ash::Device) + Send + 'static) {
        self.destructors.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push(Box::new(destructor));
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let destructors = self.destructors.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner());
        // SAFETY: once the device is idle or lost, nothing uses its objects.
        unsafe {
            let _ = self.device.device_wait_idle();
            destructors.drain(..).rev().for_each(|destroy| destroy(&self.device));
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}
