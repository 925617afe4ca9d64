//! Swapchains: their images, and acquiring them.
//!
//! An image is handed out only once the GPU and the window system have both finished with it, so the application's
//! semaphore and fence are signalled at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ash::vk::{self, ImageCreateFlags as Create};
use ochre_winsys::{Placement, Point, Until};
use parking_lot::Mutex;

use super::presenter::{Frame, Presenter};
use super::readback::Readback;
use super::rotation::{Rotation, is_usable};
use super::window::Shape;
use crate::boundary::{Enumeration, In};
use crate::device::Device;
use crate::memory::DeviceMemory;
use crate::object::{self, Owned};
use crate::queue::Queue;
use crate::sync::{Fence, Semaphore};
use crate::{Error, Result, fallible, image};

pub struct Swapchain {
    device: &'static Device,
    slots: Vec<Slot>,
    rotation: Arc<Rotation>,
    /// A headless surface has none.
    presenter: Option<Arc<Presenter>>,
    mode: Mutex<vk::PresentModeKHR>,
    is_retired: AtomicBool,
}

struct Slot {
    image: Owned<vk::Image>,
    memory: Owned<vk::DeviceMemory>,
    /// Only where there is a presenter to read it.
    readback: Option<Mutex<Readback>>,
    /// When the GPU has done its part of the latest presentation.
    idle: Mutex<Option<Point>>,
}

impl Slot {
    fn new(device: &Device, info: In<vk::ImageCreateInfo>, shown_opaque: Option<bool>) -> Result<Self> {
        let image = Owned::<vk::Image>::new(image::create(device, info)?)?;
        let mut needs = vk::MemoryRequirements::default();
        image::requirements(device, &image, &mut needs);
        let memory = Owned::new(super::allocate(device, needs.size, Placement::Vram)?)?;
        let pixel_bytes = image.plane(vk::ImageAspectFlags::COLOR).format.bytes();
        let shape = |is_opaque| Shape { size: [info.extent.width, info.extent.height], pixel_bytes, is_opaque };
        let readback = shown_opaque.map(|it| Readback::new(device, shape(it)).map(Mutex::new)).transpose()?;
        let slot = Self { image, memory, readback, idle: Mutex::new(None) };
        image::bind(device, &slot.image, slot.memory(), 0)?;
        Ok(slot)
    }

    fn memory(&self) -> &'static DeviceMemory {
        // SAFETY: the application may not use an image that is bound to it once the swapchain has been destroyed.
        unsafe { object::from_handle(self.memory.handle()) }
    }

    fn wait_until_idle(&self, device: &Device, timeout_ns: u64) -> Result<bool> {
        Ok(device.gpu.wait(self.idle.lock().as_slice(), Until::AllReached, timeout_ns)?)
    }
}

impl Swapchain {
    pub(super) fn set_mode(&self, mode: vk::PresentModeKHR) {
        *self.mode.lock() = mode;
    }

    /// The waits and the fence take effect even if the surface has been lost.
    pub(super) fn present<'a>(
        &self,
        queue: &mut Queue,
        index: u32,
        waits: impl Iterator<Item = &'a Semaphore>,
        fence: Option<&Fence>,
    ) -> Result {
        let slot = &self.slots[index as usize];
        let mut readback = slot.readback.as_ref().filter(|_| is_usable(self.rotation.status())).map(Mutex::lock);
        let copy = readback.as_mut().map(|it| it.commands(self.device, queue.engine(), &slot.image)).transpose()?;
        let copied = queue.run_after(waits.map(|it| -> &Semaphore { it }), copy, fence)?;
        *slot.idle.lock() = Some(copied.clone());
        let loan = self.rotation.lend(index);
        if let (Some(presenter), Some(readback)) = (&self.presenter, readback) {
            let (gpu, rows, mode) = (self.device.gpu.clone(), readback.rows.clone(), *self.mode.lock());
            presenter.push(Frame { gpu, rows, copied, mode, loan });
        }
        Ok(())
    }

    /// The result of a presentation that has been queued.
    pub(super) fn outcome(&self) -> Result {
        if self.presenter.as_ref().is_some_and(|presenter| presenter.is_synchronous) {
            self.rotation.wait_for_loans();
        }
        self.rotation.status()
    }

    fn take_idle_image(&self, timeout_ns: u64) -> Result<Option<u32>> {
        let deadline = Instant::now().checked_add(Duration::from_nanos(timeout_ns)).filter(|_| timeout_ns != u64::MAX);
        let Some(index) = self.rotation.take(deadline)? else { return Ok(None) };
        // The GPU can still be at work on an image that the presenter has passed over.
        let left_ns = deadline.map_or(u64::MAX, |it| it.saturating_duration_since(Instant::now()).as_nanos() as u64);
        let is_idle = self.slots[index as usize].wait_until_idle(self.device, left_ns);
        if is_idle != Ok(true) {
            self.rotation.put_back(index);
        }
        Ok(is_idle?.then_some(index))
    }
}

impl Drop for Swapchain {
    fn drop(&mut self) {
        self.rotation.wait_for_loans();
        // A lost device does no more work, so a failure is as good as success.
        self.slots.iter().for_each(|slot| _ = slot.wait_until_idle(self.device, u64::MAX));
    }
}

/// The memory of the swapchain image of which a binding makes an alias, if it makes one.
pub fn aliased_memory(binding: In<vk::BindImageMemoryInfo>) -> Option<&'static DeviceMemory> {
    let alias = binding.next::<vk::BindImageMemorySwapchainInfoKHR>()?;
    // SAFETY: the handle is null or live.
    let swapchain: Option<&Swapchain> = unsafe { object::from_handle(alias.swapchain) };
    Some(swapchain?.slots[alias.image_index as usize].memory())
}

/// `vkCreateSwapchainKHR`
pub fn create(device: &'static Device, info: In<vk::SwapchainCreateInfoKHR>) -> Result<Swapchain> {
    if let Some(old) = info.old_swapchain() {
        old.is_retired.store(true, Ordering::Relaxed);
    }
    let surface = info.surface();
    surface.check(&info)?;
    let presenter = surface.presenter()?;

    let is_mutable = info.flags.contains(vk::SwapchainCreateFlagsKHR::MUTABLE_FORMAT);
    let image = vk::ImageCreateInfo::default()
        .flags(if is_mutable { Create::MUTABLE_FORMAT | Create::EXTENDED_USAGE } else { Create::empty() })
        .image_type(vk::ImageType::TYPE_2D)
        .format(info.image_format)
        .extent(info.image_extent.into())
        .mip_levels(1)
        .array_layers(info.image_array_layers)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(info.image_usage);
    // SAFETY: it holds no pointers.
    let image = unsafe { In::new(&image) };
    let shown_opaque = presenter.as_ref().map(|_| info.composite_alpha == vk::CompositeAlphaFlagsKHR::OPAQUE);
    Ok(Swapchain {
        device,
        slots: fallible::try_collect((0..info.min_image_count).map(|_| Slot::new(device, image, shown_opaque)))?,
        rotation: Rotation::new(info.min_image_count),
        presenter,
        mode: Mutex::new(info.present_mode),
        is_retired: false.into(),
    })
}

/// `vkGetSwapchainImagesKHR`
pub fn images(_: &Device, swapchain: &Swapchain, out: Enumeration<vk::Image>) -> Result {
    out.write(swapchain.slots.iter().map(|slot| slot.image.handle()))
}

/// `vkAcquireNextImageKHR`
pub fn acquire(
    device: &Device,
    swapchain: &Swapchain,
    timeout_ns: u64,
    semaphore: Option<&Semaphore>,
    fence: Option<&Fence>,
    index: &mut u32,
) -> Result {
    if swapchain.is_retired.load(Ordering::Relaxed) {
        return Err(Error::OUT_OF_DATE);
    }
    let too_late = if timeout_ns == 0 { Error::NOT_READY } else { Error::TIMEOUT };
    *index = swapchain.take_idle_image(timeout_ns)?.ok_or(too_late)?;
    let signalled = semaphore.map_or(Ok(()), |semaphore| semaphore.signal_temporarily(device));
    let signalled = signalled.and_then(|()| fence.map_or(Ok(()), |fence| fence.signal_temporarily(device)));
    signalled.inspect_err(|_| swapchain.rotation.put_back(*index))?;
    // The image is the application's now, so a failure that has just come in must wait for the next call.
    swapchain.rotation.status().or_else(|status| if status == Error::SUBOPTIMAL { Err(status) } else { Ok(()) })
}

/// `vkAcquireNextImage2KHR`
pub fn acquire2(device: &Device, info: In<vk::AcquireNextImageInfoKHR>, index: &mut u32) -> Result {
    acquire(device, info.swapchain(), info.timeout, info.semaphore(), info.fence(), index)
}

/// `vkReleaseSwapchainImagesKHR`
pub fn release(_: &Device, info: In<vk::ReleaseSwapchainImagesInfoEXT>) -> Result {
    info.image_indices().iter().for_each(|&index| info.swapchain().rotation.put_back(index));
    Ok(())
}
