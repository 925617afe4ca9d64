//! What can be shared with other devices, processes and interfaces.

use ash::vk::{self, ExternalMemoryFeatureFlags as MemoryFeatures, ExternalMemoryHandleTypeFlags as MemoryHandle};

use super::PhysicalDevice;
use crate::boundary::{In, Out};

/// No features if memory cannot be shared in this way. An image's layout follows from its description alone.
pub fn memory(handle: MemoryHandle) -> vk::ExternalMemoryProperties {
    let (external_memory_features, export_from_imported_handle_types) = match handle {
        MemoryHandle::OPAQUE_FD => (MemoryFeatures::IMPORTABLE | MemoryFeatures::EXPORTABLE, handle),
        MemoryHandle::HOST_ALLOCATION_EXT => (MemoryFeatures::IMPORTABLE, MemoryHandle::empty()),
        _ => Default::default(),
    };
    vk::ExternalMemoryProperties {
        external_memory_features,
        export_from_imported_handle_types,
        compatible_handle_types: handle,
    }
}

/// `vkGetPhysicalDeviceExternalBufferProperties`
pub fn buffer(
    _: &PhysicalDevice,
    info: In<vk::PhysicalDeviceExternalBufferInfo>,
    mut out: Out<vk::ExternalBufferProperties>,
) {
    out.external_memory_properties = memory(info.handle_type);
}

/// `vkGetPhysicalDeviceExternalFenceProperties`
pub fn fence(
    _: &PhysicalDevice,
    info: In<vk::PhysicalDeviceExternalFenceInfo>,
    mut out: Out<vk::ExternalFenceProperties>,
) {
    use vk::{ExternalFenceFeatureFlags as Features, ExternalFenceHandleTypeFlags as Handle};
    let handles = Handle::OPAQUE_FD | Handle::SYNC_FD;
    (out.compatible_handle_types, out.export_from_imported_handle_types, out.external_fence_features) =
        if handles.intersects(info.handle_type) {
            (handles, handles, Features::IMPORTABLE | Features::EXPORTABLE)
        } else {
            Default::default()
        };
}

/// `vkGetPhysicalDeviceExternalSemaphoreProperties`
pub fn semaphore(
    _: &PhysicalDevice,
    info: In<vk::PhysicalDeviceExternalSemaphoreInfo>,
    mut out: Out<vk::ExternalSemaphoreProperties>,
) {
    use vk::{ExternalSemaphoreFeatureFlags as Features, ExternalSemaphoreHandleTypeFlags as Handle};
    let is_timeline =
        info.next::<vk::SemaphoreTypeCreateInfo>().is_some_and(|it| it.semaphore_type == vk::SemaphoreType::TIMELINE);
    let handles = if is_timeline { Handle::OPAQUE_FD } else { Handle::OPAQUE_FD | Handle::SYNC_FD };
    (out.compatible_handle_types, out.export_from_imported_handle_types, out.external_semaphore_features) =
        if handles.intersects(info.handle_type) {
            (handles, handles, Features::IMPORTABLE | Features::EXPORTABLE)
        } else {
            Default::default()
        };
}
