//! Instances, and the physical devices that they find.

use std::ffi::CStr;
use std::sync::OnceLock;

use ash::vk;

use crate::boundary::{Enumeration, In, fixed_string};
use crate::debug::messenger::Messengers;
use crate::generated::extensions::{API_MINOR, ExtensionList, INSTANCE_EXTENSIONS};
use crate::lookup::Enabled;
use crate::object::{Allocator, Owned, Parent};
use crate::physical::PhysicalDevice;
use crate::{Error, Result, once};

/// The revision of the specification that the driver follows. `vk_icd.json` repeats it.
const API_PATCH: u32 = 363;
pub const API_VERSION: u32 = vk::make_api_version(0, 1, API_MINOR, API_PATCH);

pub struct Instance {
    pub enabled: Enabled,
    pub messengers: Messengers,
    allocator: Allocator,
    /// Found on first use: the loader makes an instance in every driver, wanted or not.
    devices: OnceLock<Vec<Owned<vk::PhysicalDevice>>>,
}

impl Parent for Instance {
    fn allocator(&self) -> Allocator {
        self.allocator
    }
}

impl Instance {
    fn devices(&self) -> Result<impl Iterator<Item = vk::PhysicalDevice>> {
        let describe = |adapter| PhysicalDevice::new(adapter, self.enabled.clone(), self.allocator);
        let devices = once::get_or_make(&self.devices, || {
            let adapters = ochre_winsys::adapters()?.into_iter();
            adapters.map(|adapter| Owned::new_in(describe(adapter), self.allocator)).collect()
        })?;
        Ok(devices.iter().map(Owned::handle))
    }
}

/// `vkCreateInstance`
pub fn create_instance(info: In<vk::InstanceCreateInfo>, allocator: Allocator) -> Result<Instance> {
    let minor = info.application_info().map_or(0, |application| vk::api_version_minor(application.api_version));
    let enabled = Enabled::version(minor).with(info.enabled_extension_names(), INSTANCE_EXTENSIONS)?;
    Ok(Instance { enabled, messengers: Messengers::default(), allocator, devices: OnceLock::new() })
}

/// `vkEnumerateInstanceVersion`
pub fn version(version: &mut u32) -> Result {
    *version = API_VERSION;
    Ok(())
}

/// `vkEnumerateInstanceExtensionProperties`
pub fn extensions(layer: Option<&CStr>, out: Enumeration<vk::ExtensionProperties>) -> Result {
    list_extensions(INSTANCE_EXTENSIONS, layer, out)
}

pub fn list_extensions(list: ExtensionList, layer: Option<&CStr>, out: Enumeration<vk::ExtensionProperties>) -> Result {
    if layer.is_some() {
        return Err(Error::LAYER_NOT_PRESENT);
    }
    out.write(list.iter().map(|&(_, name, spec_version)| vk::ExtensionProperties {
        extension_name: fixed_string(name.to_bytes()),
        spec_version,
    }))
}

/// `vkEnumerateInstanceLayerProperties`
pub fn layers(out: Enumeration<vk::LayerProperties>) -> Result {
    out.write([])
}

/// `vkEnumeratePhysicalDevices`
pub fn physical_devices(instance: &Instance, out: Enumeration<vk::PhysicalDevice>) -> Result {
    out.write(instance.devices()?)
}

/// `vkEnumeratePhysicalDeviceGroups`
pub fn physical_device_groups(instance: &Instance, out: Enumeration<vk::PhysicalDeviceGroupProperties>) -> Result {
    out.fill(instance.devices()?, |mut group, device| {
        group.physical_device_count = 1;
        group.physical_devices = Default::default();
        group.physical_devices[0] = device;
        group.subset_allocation = vk::FALSE;
    })
}
