//! Memory heaps, types and budgets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk::{self, MemoryPropertyFlags as Flags};
use ochre_winsys::{Adapter, PAGE_BYTES, Placement};
use parking_lot::Mutex;

use super::PhysicalDevice;
use crate::boundary::Out;

/// The memory types, in the order that Vulkan prescribes: no type comes after one that has all its flags and more.
pub const MEMORY_TYPES: [Placement; 4] =
    [Placement::Vram, Placement::WriteCombined, Placement::VisibleVram, Placement::Cached];
pub const ALL_MEMORY_TYPES: u32 = (1 << MEMORY_TYPES.len()) - 1;
pub const MAPPABLE_MEMORY_TYPES: u32 = ALL_MEMORY_TYPES & !1;
/// Imported host memory is ordinary cached memory.
pub const HOST_POINTER_MEMORY_TYPES: u32 = 1 << 3;

pub struct Heap {
    pub bytes: u64,
    /// Bytes that this process has allocated.
    pub used: AtomicU64,
}

const VRAM: usize = 0;
const SYSTEM: usize = 1;
/// The part of VRAM that the CPU sees is a heap of its own, unless it is nearly all of it.
const VISIBLE_VRAM: usize = 2;

pub struct MemoryLayout {
    heaps: Arc<[Heap]>,
    largest_heap: u64,
}

impl MemoryLayout {
    pub fn new(adapter: &Adapter) -> Self {
        // Usage is counted for the process, so all instances share a device's heaps.
        static BY_LOCATION: Mutex<BTreeMap<String, Arc<[Heap]>>> = Mutex::new(BTreeMap::new());
        let memory = adapter.info.memory;
        let sizes = match memory.vram.saturating_sub(memory.visible_vram) {
            hidden if hidden > memory.vram / 10 => vec![hidden, memory.system, memory.visible_vram],
            _ => vec![memory.vram, memory.system],
        };
        let largest_heap = sizes.iter().copied().fold(0, u64::max);
        let heaps = || sizes.into_iter().map(|bytes| Heap { bytes, used: AtomicU64::new(0) }).collect();
        Self { heaps: BY_LOCATION.lock().entry(adapter.location()).or_insert_with(heaps).clone(), largest_heap }
    }

    pub fn heap(&self, placement: Placement) -> &Heap {
        &self.heaps[self.heap_index(placement)]
    }

    /// The kernel refuses a buffer that would fill its heap.
    pub fn largest_allocation(&self) -> u64 {
        self.largest_heap.saturating_sub(PAGE_BYTES)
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
