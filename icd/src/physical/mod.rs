//! Physical devices: what a Radeon can do, before anything is created on it.

pub mod external;
pub mod features;
pub mod formats;
pub mod graphics;
pub mod memory;
pub mod properties;
pub mod queues;

use std::ffi::CStr;

use ash::vk;
use ochre_winsys::Adapter;

use crate::Result;
use crate::boundary::Enumeration;
use crate::generated::extensions::DEVICE_EXTENSIONS;
use crate::instance::list_extensions;
use crate::lookup::Enabled;
use crate::object::{Allocator, Parent};
use memory::MemoryLayout;

pub struct PhysicalDevice {
    pub adapter: Adapter,
    /// What the instance has enabled.
    pub enabled: Enabled,
    pub memory: MemoryLayout,
    /// The instance's.
    allocator: Allocator,
}

impl PhysicalDevice {
    pub fn new(adapter: Adapter, enabled: Enabled, allocator: Allocator) -> Self {
        Self { memory: MemoryLayout::new(&adapter), adapter, enabled, allocator }
    }
}

impl Parent for PhysicalDevice {
    fn allocator(&self) -> Allocator {
        self.allocator
    }
}

/// `vkEnumerateDeviceExtensionProperties`
pub fn extensions(_: &PhysicalDevice, layer: Option<&CStr>, out: Enumeration<vk::ExtensionProperties>) -> Result {
    list_extensions(DEVICE_EXTENSIONS, layer, out)
}

/// `vkEnumerateDeviceLayerProperties`
pub fn layers(_: &PhysicalDevice, out: Enumeration<vk::LayerProperties>) -> Result {
    out.write([])
}

/// `vkGetPhysicalDeviceToolProperties`
pub fn tools(_: &PhysicalDevice, out: Enumeration<vk::PhysicalDeviceToolProperties>) -> Result {
    out.write([])
}
