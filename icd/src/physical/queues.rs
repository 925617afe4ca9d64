//! Queue families: one for each kind of ring.

use ash::vk::{self, QueueFlags, QueueGlobalPriorityKHR as GlobalPriority};
use ochre_winsys::{Engine, Priority};

use super::PhysicalDevice;
use crate::boundary::Enumeration;

/// The engine of each queue family.
pub const FAMILIES: [Engine; 2] = [Engine::Graphics, Engine::Compute];

pub const PRIORITIES: [(GlobalPriority, Priority); 4] = [
    (GlobalPriority::LOW, Priority::Low),
    (GlobalPriority::MEDIUM, Priority::Normal),
    (GlobalPriority::HIGH, Priority::High),
    (GlobalPriority::REALTIME, Priority::Highest),
];

fn families(physical: &PhysicalDevice) -> impl Iterator<Item = vk::QueueFamilyProperties> {
    let describe = |engine| {
        let graphics = if engine == Engine::Graphics { QueueFlags::GRAPHICS } else { QueueFlags::empty() };
        vk::QueueFamilyProperties {
            queue_flags: graphics | QueueFlags::COMPUTE | QueueFlags::TRANSFER,
            queue_count: physical.adapter.info.rings(engine),
            timestamp_valid_bits: 64,
            min_image_transfer_granularity: vk::Extent3D { width: 1, height: 1, depth: 1 },
        }
    };
    FAMILIES.into_iter().map(describe).filter(|family| family.queue_count > 0)
}

/// `vkGetPhysicalDeviceQueueFamilyProperties`
pub fn properties(physical: &PhysicalDevice, out: Enumeration<vk::QueueFamilyProperties>) {
    let _ = out.write(families(physical));
}

/// `vkGetPhysicalDeviceQueueFamilyProperties2`
pub fn properties2(physical: &PhysicalDevice, out: Enumeration<vk::QueueFamilyProperties2>) {
    let _ = out.fill(families(physical), |mut out, family| {
        out.queue_family_properties = family;
        if let Some(global) = out.next::<vk::QueueFamilyGlobalPriorityPropertiesKHR>() {
            global.priority_count = PRIORITIES.len() as u32;
            global.priorities[..PRIORITIES.len()].copy_from_slice(&PRIORITIES.map(|(priority, _)| priority));
        }
    });
}
