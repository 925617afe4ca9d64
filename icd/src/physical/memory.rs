//! Memory heaps and types, budgets, and what can be shared with other interfaces.

use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk::{self, MemoryPropertyFlags as Flags};
use ochre_winsys::{Info, Placement};

use super::PhysicalDevice;
use crate::boundary::{In, Out};

/// The memory types, in the order that Vulkan prescribes: no type comes after one that has all its flags and more.
pub const MEMORY_TYPES: [Placement; 4] =
    [Placement::Vram, Placement::WriteCombined, Placement::VisibleVram, Placement::Cached];
pub const ALL_MEMORY_TYPES: u32 = (1 << MEMORY_TYPES.len()) - 1;
pub const MAPPABLE_MEMORY_TYPES: u32 = ALL_MEMORY_TYPES & !1;
/// Imported host memory is ordinary cached memory.
pub const HOST_POINTER_MEMORY_TYPES: u32 = 1 << 3;

pub const HOST_POINTER: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;

pub struct Heap {
    pub bytes: u64,
    /// Bytes that this instance's devices have allocated.
    pub used: AtomicU64,
}

const VRAM: usize = 0;
const SYSTEM: usize = 1;
/// The part of VRAM that the CPU sees is a heap of its own, unless it is nearly all of it.
const VISIBLE_VRAM: usize = 2;

pub struct MemoryLayout {
    heaps: Vec<Heap>,
}

impl MemoryLayout {
    pub fn new(info: &Info) -> Self {
        let memory = info.memory;
        let sizes = match memory.vram.saturating_sub(memory.visible_vram) {
            hidden if hidden > memory.vram / 10 => vec![hidden, memory.system, memory.visible_vram],
            _ => vec![memory.vram, memory.system],
        };
        Self { heaps: sizes.into_iter().map(|bytes| Heap { bytes, used: AtomicU64::new(0) }).collect() }
    }

    pub fn heap(&self, placement: Placement) -> &Heap {
        &self.heaps[self.heap_index(placement)]
    }

    pub fn largest_allocation(&self) -> u64 {
        self.heaps.iter().map(|heap| heap.bytes).max().unwrap_or(0)
    }

    fn heap_index(&self, placement: Placement) -> usize {
        match placement {
            Placement::VisibleVram if self.heaps.len() > VISIBLE_VRAM => VISIBLE_VRAM,
            Placement::Vram | Placement::VisibleVram => VRAM,
            Placement::WriteCombined | Placement::Cached | Placement::Coherent => SYSTEM,
        }
    }
}

/// `vkGetPhysicalDeviceMemoryProperties`
pub fn properties(physical: &PhysicalDevice, out: &mut vk::PhysicalDeviceMemoryProperties) {
    let layout = &physical.memory;
    *out = Default::default();
    out.memory_heap_count = layout.heaps.len() as u32;
    for (index, heap) in layout.heaps.iter().enumerate() {
        let flags = if index == SYSTEM { vk::MemoryHeapFlags::empty() } else { vk::MemoryHeapFlags::DEVICE_LOCAL };
        out.memory_heaps[index] = vk::MemoryHeap { size: heap.bytes, flags };
    }
    out.memory_type_count = MEMORY_TYPES.len() as u32;
    for (slot, placement) in out.memory_types.iter_mut().zip(MEMORY_TYPES) {
        let mapped = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        slot.heap_index = layout.heap_index(placement) as u32;
        slot.property_flags = match placement {
            Placement::Vram => Flags::DEVICE_LOCAL,
            Placement::VisibleVram => Flags::DEVICE_LOCAL | mapped,
            Placement::WriteCombined => mapped,
            Placement::Cached | Placement::Coherent => mapped | Flags::HOST_CACHED,
        };
    }
}

/// `vkGetPhysicalDeviceMemoryProperties2`
pub fn properties2(physical: &PhysicalDevice, mut out: Out<vk::PhysicalDeviceMemoryProperties2>) {
    properties(physical, &mut out.memory_properties);
    let Some(budget) = out.next::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT>() else { return };
    (budget.heap_budget, budget.heap_usage) = Default::default();
    let everyone = physical.adapter.memory_in_use().unwrap_or_default();
    let heaps = &physical.memory.heaps;
    let counted_apart = if heaps.len() > VISIBLE_VRAM { everyone.visible_vram } else { 0 };
    let in_use = [everyone.vram.saturating_sub(counted_apart), everyone.system, everyone.visible_vram];
    for (index, heap) in heaps.iter().enumerate() {
        let ours = heap.used.load(Ordering::Relaxed);
        budget.heap_usage[index] = ours;
        budget.heap_budget[index] = heap.bytes.saturating_sub(in_use[index].saturating_sub(ours)).max(1);
    }
}

/// `vkGetPhysicalDeviceExternalBufferProperties`
pub fn external_buffer(
    _: &PhysicalDevice,
    info: In<vk::PhysicalDeviceExternalBufferInfo>,
    mut out: Out<vk::ExternalBufferProperties>,
) {
    let importable = info.handle_type == HOST_POINTER;
    out.external_memory_properties = vk::ExternalMemoryProperties {
        external_memory_features: if importable {
            vk::ExternalMemoryFeatureFlags::IMPORTABLE
        } else {
            Default::default()
        },
        export_from_imported_handle_types: Default::default(),
        compatible_handle_types: info.handle_type,
    };
}

/// `vkGetPhysicalDeviceExternalFenceProperties`
pub fn external_fence(
    _: &PhysicalDevice,
    _: In<vk::PhysicalDeviceExternalFenceInfo>,
    mut out: Out<vk::ExternalFenceProperties>,
) {
    *out = vk::ExternalFenceProperties { p_next: out.p_next, ..Default::default() };
}

/// `vkGetPhysicalDeviceExternalSemaphoreProperties`
pub fn external_semaphore(
    _: &PhysicalDevice,
    _: In<vk::PhysicalDeviceExternalSemaphoreInfo>,
    mut out: Out<vk::ExternalSemaphoreProperties>,
) {
    *out = vk::ExternalSemaphoreProperties { p_next: out.p_next, ..Default::default() };
}
