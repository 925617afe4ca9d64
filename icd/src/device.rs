//! Logical devices. Each opens the GPU afresh, and so has an address space of its own.

use std::sync::Arc;

use ochre_hw::Chip;
use ochre_winsys::{Gpu, Heap, Placement, Priority};

use crate::boundary::In;
use crate::debug::loss::Evidence;
use crate::generated::extensions::DEVICE_EXTENSIONS;
use crate::generated::features::Feature;
use crate::generated::vk;
use crate::graphics::clear::ClearShaders;
use crate::graphics::rings::Rings;
use crate::image::border::BorderColors;
use crate::kernels::Kernels;
use crate::lookup::Enabled;
use crate::object::{Allocator, Owned, Parent};
use crate::physical::PhysicalDevice;
use crate::physical::features::Features;
use crate::physical::queues::{FAMILIES, PRIORITIES};
use crate::pipeline::cache::Caches;
use crate::preamble::Needs;
use crate::queue::Queue;
use crate::rays::code::BuiltIns;
use crate::{Error, Result};

pub struct Device {
    pub physical: &'static PhysicalDevice,
    pub gpu: Arc<Gpu>,
    pub enabled: Enabled,
    pub features: Features,
    pub heaps: Heaps,
    pub caches: Caches,
    pub kernels: Kernels,
    pub rays: BuiltIns,
    pub clears: ClearShaders,
    pub rings: Rings,
    /// If the feature is enabled.
    pub border_colors: Option<Arc<BorderColors>>,
    /// Whether every dispatch and draw is followed by a full flush, to show up a missing barrier.
    pub synchronous: bool,
    /// Whether memory and buffers get addresses that show up bad pointers.
    pub guarded: bool,
    pub evidence: Arc<Evidence>,
    allocator: Allocator,
    /// By family, then by index.
    queues: [Vec<Owned<vk::Queue>>; FAMILIES.len()],
}

/// The driver's own GPU memory.
pub struct Heaps {
    /// Shaders and descriptors, which the CPU writes once and the GPU reads often.
    pub resident: Arc<Heap>,
    /// Packets and the data that they point to, which the CPU also reads back.
    pub commands: Arc<Heap>,
    /// Events and query results.
    pub watched: Arc<Heap>,
}

/// Shaders must start at a multiple of this, and it is more than any ring asks of its packets.
const CODE_ALIGNMENT: u64 = 256;
const CACHE_LINE: u64 = 64;

impl Device {
    pub fn chip(&self) -> Chip {
        self.gpu.info.chip
    }
}

impl Parent for Device {
    fn allocator(&self) -> Allocator {
        self.allocator
    }
}

/// `vkCreateDevice`
pub fn create(
    physical: &'static PhysicalDevice,
    info: In<vk::DeviceCreateInfo>,
    allocator: Allocator,
) -> Result<Device> {
    let enabled = physical.enabled.clone().with(info.enabled_extension_names(), DEVICE_EXTENSIONS)?;
    let features = Features::requested(info)?;
    let gpu = physical.adapter.open()?;
    let evidence = Evidence::watching(&gpu);
    let heaps = Heaps {
        resident: Heap::new(&gpu, Placement::VisibleVram, CODE_ALIGNMENT),
        commands: Heap::new(&gpu, Placement::Cached, CODE_ALIGNMENT),
        watched: Heap::new(&gpu, Placement::Coherent, CACHE_LINE),
    };
    let border_colors =
        features.has(Feature::CustomBorderColors).then(|| BorderColors::new(&heaps.resident)).transpose()?;
    let needs = Needs { border_colors: border_colors.as_ref().map(|table| table.address()), ..Needs::default() };
    let mut queues = FAMILIES.map(|_| Vec::new());
    for request in info.queue_create_infos().iter() {
        let family = request.queue_family_index as usize;
        let engine = *FAMILIES.get(family).ok_or(Error::INITIALIZATION_FAILED)?;
        let global = request.next::<vk::DeviceQueueGlobalPriorityCreateInfoKHR>().map(|it| it.global_priority);
        let priority = PRIORITIES.iter().find(|(name, _)| Some(*name) == global).map_or(Priority::Normal, |it| it.1);
        for index in 0..request.queue_count {
            let queue = Queue::new(&gpu, &heaps.commands, engine, index, priority, needs)?;
            queues[family].push(Owned::new_in(queue, allocator)?);
        }
    }
    let control = info.next::<vk::DevicePipelineBinaryInternalCacheControlKHR>();
    let caches = Caches::new(gpu.info.chip, control.is_none_or(|it| it.disable_internal_cache == vk::FALSE));
    let synchronous = ochre_compiler::settings().sync;
    Ok(Device {
        physical,
        gpu,
        enabled,
        features,
        heaps,
        caches,
        kernels: Kernels::default(),
        rays: BuiltIns::default(),
        clears: ClearShaders::default(),
        rings: Rings::default(),
        border_colors,
        synchronous,
        guarded: ochre_compiler::settings().switches.guard,
        evidence,
        allocator,
        queues,
    })
}

/// `vkGetDeviceQueue`
pub fn queue(device: &Device, family: u32, index: u32, out: &mut vk::Queue) {
    let queue = device.queues.get(family as usize).and_then(|queues| queues.get(index as usize));
    *out = queue.map(Owned::handle).unwrap_or_default();
}

/// `vkGetDeviceQueue2`
pub fn queue2(device: &Device, info: In<vk::DeviceQueueInfo2>, out: &mut vk::Queue) {
    *out = vk::Queue::null();
    // No queue is created with flags.
    if info.flags.is_empty() {
        queue(device, info.queue_family_index, info.queue_index, out);
    }
}

/// `vkDeviceWaitIdle`
pub fn wait_idle(device: &Device) -> Result {
    device.queues.iter().flatten().try_for_each(|queue| crate::queue::wait_idle(queue))
}

/// `vkGetDeviceGroupPeerMemoryFeatures`. A group has one device, which can do anything with its own memory.
pub fn peer_memory_features(_: &Device, _: u32, _: u32, _: u32, out: &mut vk::PeerMemoryFeatureFlags) {
    use vk::PeerMemoryFeatureFlags as Can;
    *out = Can::COPY_SRC | Can::COPY_DST | Can::GENERIC_SRC | Can::GENERIC_DST;
}
