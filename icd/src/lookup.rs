//! The symbols that the loader links to, and commands by name.
//!
//! A command is found only if the version or an extension that provides it is enabled.

use std::ffi::{CStr, c_char};

use ash::vk;

use crate::device::Device;
use crate::generated::entries::ENTRIES;
use crate::generated::extensions::{API_MINOR, DEVICE_EXTENSIONS, EXTENSION_COUNT, Extension, ExtensionList};
use crate::instance::Instance;
use crate::{Error, Result, boundary, object};

const LOADER_INTERFACE: u32 = 7;

/// What a command is called on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Global,
    Instance,
    PhysicalDevice,
    Device,
}

#[derive(Clone, Copy)]
pub enum Provider {
    /// A minor version of Vulkan 1.
    Version(u32),
    Extension(Extension),
}

pub struct Entry {
    name: &'static str,
    function: *const (),
    level: Level,
    providers: &'static [Provider],
}

impl Entry {
    pub const fn new(name: &'static str, function: *const (), level: Level, providers: &'static [Provider]) -> Self {
        Self { name, function, level, providers }
    }

    fn find(name: Option<&CStr>) -> Option<&'static Self> {
        let name = name?.to_bytes();
        ENTRIES.binary_search_by_key(&name, |entry| entry.name.as_bytes()).ok().map(|index| &ENTRIES[index])
    }

    fn function_if(&self, enabled: &Enabled) -> vk::PFN_vkVoidFunction {
        let provided = self.providers.iter().any(|&provider| match provider {
            Provider::Version(minor) => minor <= enabled.minor,
            Provider::Extension(extension) => enabled.extensions[extension as usize],
        });
        erase(self.function).filter(|_| provided)
    }
}

fn erase(function: *const ()) -> vk::PFN_vkVoidFunction {
    // SAFETY: it is a function's address, and the caller casts it back to that function's type.
    unsafe { std::mem::transmute(function) }
}

/// The version and extensions that an application asked for.
#[derive(Clone)]
pub struct Enabled {
    minor: u32,
    extensions: [bool; EXTENSION_COUNT],
}

impl Enabled {
    pub fn version(minor: u32) -> Self {
        Self { minor, extensions: [false; EXTENSION_COUNT] }
    }

    pub fn with<'a>(mut self, names: impl Iterator<Item = &'a CStr>, offered: ExtensionList) -> Result<Self> {
        for name in names {
            let &(extension, ..) = offered.iter().find(|offer| offer.1 == name).ok_or(Error::EXTENSION_NOT_PRESENT)?;
            self.extensions[extension as usize] = true;
        }
        Ok(self)
    }

    pub fn has(&self, extension: Extension) -> bool {
        self.extensions[extension as usize]
    }

    /// An instance also hands out the commands that one of its devices might enable.
    fn through_instance(&self) -> Self {
        let mut enabled = Self { minor: API_MINOR, ..self.clone() };
        DEVICE_EXTENSIONS.iter().for_each(|&(extension, ..)| enabled.extensions[extension as usize] = true);
        enabled
    }
}

/// `vkGetInstanceProcAddr`
pub fn instance_command(instance: Option<&Instance>, name: Option<&CStr>) -> vk::PFN_vkVoidFunction {
    match name?.to_bytes() {
        b"vk_icdNegotiateLoaderICDInterfaceVersion" => return erase(vk_icdNegotiateLoaderICDInterfaceVersion as _),
        b"vk_icdGetPhysicalDeviceProcAddr" => return erase(vk_icdGetPhysicalDeviceProcAddr as _),
        _ => {}
    }
    let entry = Entry::find(name)?;
    match entry.level {
        Level::Global => erase(entry.function),
        _ => entry.function_if(&instance?.enabled.through_instance()),
    }
}

/// `vkGetDeviceProcAddr`
pub fn device_command(device: &Device, name: Option<&CStr>) -> vk::PFN_vkVoidFunction {
    Entry::find(name).filter(|entry| entry.level == Level::Device)?.function_if(&device.enabled)
}

/// # Safety
/// `instance` must be null or live, and `name` a C string.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn vk_icdGetInstanceProcAddr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the caller's promise.
    boundary::guard(|| unsafe { instance_command(object::from_handle(instance), boundary::string(name)) })
}

/// # Safety
/// As for [`vk_icdGetInstanceProcAddr`].
#[unsafe(no_mangle)]
pub unsafe extern "system" fn vk_icdGetPhysicalDeviceProcAddr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the caller's promise.
    unsafe {
        Entry::find(boundary::string(name)).filter(|entry| entry.level == Level::PhysicalDevice)?;
        vk_icdGetInstanceProcAddr(instance, name)
    }
}

#[unsafe(no_mangle)]
pub extern "system" fn vk_icdNegotiateLoaderICDInterfaceVersion(version: &mut u32) -> vk::Result {
    *version = LOADER_INTERFACE.min(*version);
    vk::Result::SUCCESS
}
