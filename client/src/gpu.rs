//! An instance and a device, with every feature or with those that a program names.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use ash::vk;

use crate::Driver;
use crate::features::Features;

const OCHRE_EXTENSIONS: &str = include_str!("../../icd/extensions.txt");

/// The first two queue families of a Radeon, under any of its drivers. On a device with one family, both are that.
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
    enabled: BTreeSet<String>,
    families: Vec<u32>,
    destructors: Mutex<Vec<Destructor>>,
    callbacks: Option<vk::AllocationCallbacks<'static>>,
    /// Held during each submission. A `Gpu` that is shared has the same ones.
    queue_locks: Arc<[Mutex<()>; Family::ALL.len()]>,
}

fn is_ochres(name: &str) -> bool {
    !name.starts_with("VK_") || OCHRE_EXTENSIONS.lines().any(|line| line == name)
}

fn names(extensions: Vec<vk::ExtensionProperties>, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let name = |it: &vk::ExtensionProperties| it.extension_name_as_c_str().unwrap_or_default().to_string_lossy().into();
    extensions.iter().map(name).filter(|name: &String| is_wanted(name)).collect()
}

/// Gives `create` a list of these names, as Vulkan takes it.
fn with_names<R>(names: &[String], create: impl FnOnce(&[*const c_char]) -> R) -> R {
    let names = Vec::from_iter(names.iter().filter_map(|name| CString::new(&**name).ok()));
    create(&Vec::from_iter(names.iter().map(|name| name.as_ptr())))
}

impl Gpu {
    /// What this crate's own calls need.
    pub const BASICS: &str =
        "bufferDeviceAddress dynamicRendering synchronization2 VK_KHR_push_descriptor pushDescriptor";

    /// Opens the driver's first device, with all of Ochre's extensions that it has, and all of their features.
    pub fn open(driver: Driver) -> Result<Self> {
        Self::open_where(driver, None, is_ochres)
    }

    /// Like [`Self::open`]. The instance gets the callbacks, and so all else inherits them.
    ///
    /// # Safety
    /// The callbacks must work until the device is closed.
    pub unsafe fn open_with_callbacks(driver: Driver, callbacks: vk::AllocationCallbacks<'static>) -> Result<Self> {
        Self::open_where(driver, Some(callbacks), is_ochres)
    }

    /// The same device, with no objects yet.
    ///
    /// # Safety
    /// It must be dropped before `self` is, and after its work has finished.
    pub unsafe fn share(&self) -> Self {
        Self {
            entry: self.entry.clone(),
            instance: self.instance.clone(),
            device: self.device.clone(),
            enabled: self.enabled.clone(),
            families: self.families.clone(),
            destructors: Mutex::default(),
            queue_locks: self.queue_locks.clone(),
            ..*self
        }
    }

    /// Enables only these extensions and features, which are spelled as in Vulkan.
    pub fn open_with(driver: Driver, wanted: &BTreeSet<&str>) -> Result<Self> {
        let gpu = Self::open_where(driver, None, |name| wanted.contains(name))?;
        match wanted.iter().find(|name| !gpu.has(name)) {
            Some(name) => bail!("the driver does not offer {name}, or its extension was not named"),
            None => Ok(gpu),
        }
    }

    fn open_where(
        driver: Driver,
        callbacks: Option<vk::AllocationCallbacks<'static>>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let entry = driver.load()?;
        let application = vk::ApplicationInfo::default().api_version(vk::make_api_version(0, 1, 4, 0));
        // SAFETY: the calls are valid, and the instance is asked only for what is offered.
        unsafe {
            let for_instance = names(entry.enumerate_instance_extension_properties(None)?, &is_wanted);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = with_names(&for_instance, |names| {
                entry.create_instance(&info.enabled_extension_names(names), callbacks.as_ref())
            })?;
            let gpu = Self::open_device(entry, instance.clone(), for_instance, callbacks, is_wanted);
            gpu.inspect_err(|_| instance.destroy_instance(callbacks.as_ref()))
        }
    }

    /// # Safety
    /// The instance must have these extensions and callbacks. On success, the `Gpu` owns it.
    unsafe fn open_device(
        entry: ash::Entry,
        instance: ash::Instance,
        for_instance: Vec<String>,
        callbacks: Option<vk::AllocationCallbacks<'static>>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        // SAFETY: the calls are valid, and the device is asked only for what it reports.
        unsafe {
            let physical = *instance.enumerate_physical_devices()?.first().context("there is no Vulkan device")?;
            let families = instance.get_physical_device_queue_family_properties(physical).len();
            let families = Vec::from_iter(0..families.min(Family::ALL.len()) as u32);

            let extensions = names(instance.enumerate_device_extension_properties(physical)?, &is_wanted);
            let (mut offered, mut features) = (Features::new(&extensions), Features::new(&extensions));
            instance.get_physical_device_features2(physical, offered.chain());
            offered.names().filter(|name| is_wanted(name)).for_each(|name| features.enable(name));
            features.trim();

            let queue =
                |&family| vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0]);
            let queues = Vec::from_iter(families.iter().map(queue));
            let device = with_names(&extensions, |names| {
                let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(names);
                instance.create_device(physical, &info.push_next(features.chain()), None)
            })?;
            let enabled = for_instance.into_iter().chain(extensions).chain(features.names().map(Into::into)).collect();
            let (destructors, queue_locks) = Default::default();
            Ok(Self { entry, instance, physical, device, enabled, families, destructors, callbacks, queue_locks })
        }
    }

    /// The extensions and features that are enabled.
    pub fn enabled(&self) -> &BTreeSet<String> {
        &self.enabled
    }

    pub fn has(&self, name: &str) -> bool {
        self.enabled.contains(name)
    }

    pub fn properties(&self) -> vk::PhysicalDeviceProperties {
        // SAFETY: the device is this instance's.
        unsafe { self.instance.get_physical_device_properties(self.physical) }
    }

    pub fn name(&self) -> String {
        self.properties().device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn family_index(&self, family: Family) -> u32 {
        (family as u32).min(self.families.len() as u32 - 1)
    }

    /// What lets every queue use a buffer or an image.
    pub(crate) fn sharing(&self) -> (vk::SharingMode, &[u32]) {
        (if self.families.len() > 1 { vk::SharingMode::CONCURRENT } else { vk::SharingMode::EXCLUSIVE }, &self.families)
    }

    pub fn queue(&self, family: Family) -> vk::Queue {
        // SAFETY: the device has one queue of each family.
        unsafe { self.device.get_device_queue(self.family_index(family), 0) }
    }

    /// Any thread may call this at any time.
    ///
    /// # Safety
    /// The batch and the fence must be valid.
    pub unsafe fn submit(&self, family: Family, batch: vk::SubmitInfo, fence: vk::Fence) -> Result<()> {
        let _lock = self.queue_locks[self.family_index(family) as usize].lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the caller's promise, and the lock keeps other threads from the queue.
        unsafe { Ok(self.device.queue_submit(self.queue(family), &[batch], fence)?) }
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
        self.destructors.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(destructor));
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let destructors = self.destructors.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut destroy_objects = || destructors.drain(..).rev().for_each(|destroy| destroy(&self.device));
        if Arc::strong_count(&self.queue_locks) > 1 {
            return destroy_objects();
        }
        // SAFETY: once the device is idle or lost, nothing uses its objects.
        unsafe {
            let _ = self.device.device_wait_idle();
            destroy_objects();
            self.device.destroy_device(None);
            self.instance.destroy_instance(self.callbacks.as_ref());
        }
    }
}
