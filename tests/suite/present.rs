//! Swapchains on headless surfaces. The outside tests use the same helpers on real windows.

use std::ops::Deref;

use anyhow::Result;
use ash::prelude::VkResult;
use ash::vk::{self, ImageLayout as Layout, ImageUsageFlags as Usage, PresentModeKHR as Mode};
use ash::{ext, khr};
use ochre_client::{Commands, Driver, Family, Gpu, Image, clear_color};

use crate::support::{Uses, driver, words};

pub const SWAPCHAINS: Uses = Uses("VK_KHR_surface VK_KHR_swapchain");
const CAPABILITIES2: Uses = Uses("VK_KHR_get_surface_capabilities2");
const MAINTENANCE_EXT: Uses = Uses("VK_EXT_surface_maintenance1 VK_EXT_swapchain_maintenance1 swapchainMaintenance1");
const MAINTENANCE_KHR: Uses = Uses("VK_KHR_surface_maintenance1 VK_KHR_swapchain_maintenance1 swapchainMaintenance1");

const FORMAT: vk::Format = vk::Format::B8G8R8A8_UNORM;

pub struct Surface<'a> {
    gpu: &'a Gpu,
    pub calls: khr::surface::Instance,
    pub handle: vk::SurfaceKHR,
}

impl<'a> Surface<'a> {
    pub fn own(gpu: &'a Gpu, handle: vk::SurfaceKHR) -> Self {
        Self { gpu, calls: khr::surface::Instance::new(&gpu.entry, &gpu.instance), handle }
    }

    pub fn headless(gpu: &'a Gpu) -> Result<Self> {
        let calls = ext::headless_surface::Instance::new(&gpu.entry, &gpu.instance);
        Ok(Self::own(gpu, unsafe { calls.create_headless_surface(&Default::default(), None) }?))
    }

    pub fn capabilities(&self) -> VkResult<vk::SurfaceCapabilitiesKHR> {
        unsafe { self.calls.get_physical_device_surface_capabilities(self.gpu.physical, self.handle) }
    }

    pub fn modes(&self) -> VkResult<Vec<Mode>> {
        unsafe { self.calls.get_physical_device_surface_present_modes(self.gpu.physical, self.handle) }
    }

    /// A swapchain that both queue families can copy to and from.
    pub fn describe(&self, [width, height]: [u32; 2]) -> Result<vk::SwapchainCreateInfoKHR<'static>> {
        Ok(vk::SwapchainCreateInfoKHR::default()
            .surface(self.handle)
            .min_image_count(self.capabilities()?.min_image_count + 1)
            .image_format(FORMAT)
            .image_extent(vk::Extent2D { width, height })
            .image_array_layers(1)
            .image_usage(Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::COLOR_ATTACHMENT)
            .image_sharing_mode(vk::SharingMode::CONCURRENT)
            .queue_family_indices(&[Family::Graphics as u32, Family::Compute as u32])
            .pre_transform(vk::SurfaceTransformFlagsKHR::IDENTITY)
            .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
            .present_mode(Mode::FIFO))
    }
}

impl Drop for Surface<'_> {
    fn drop(&mut self) {
        unsafe { self.calls.destroy_surface(self.handle, None) }
    }
}

pub struct Swapchain<'a> {
    gpu: &'a Gpu,
    calls: khr::swapchain::Device,
    pub handle: vk::SwapchainKHR,
    images: Vec<Image>,
}

impl Deref for Swapchain<'_> {
    type Target = khr::swapchain::Device;

    fn deref(&self) -> &Self::Target {
        &self.calls
    }
}

impl<'a> Swapchain<'a> {
    pub fn new(gpu: &'a Gpu, info: vk::SwapchainCreateInfoKHR) -> VkResult<Self> {
        let calls = khr::swapchain::Device::new(&gpu.instance, &gpu.device);
        let handle = unsafe { calls.create_swapchain(&info, None) }?;
        let vk::Extent2D { width, height } = info.image_extent;
        let info = Image::info(info.image_format, width, height).usage(info.image_usage);
        let images = unsafe { calls.get_swapchain_images(handle) }?;
        let images = images.into_iter().map(|handle| Image { handle, memory: Default::default(), info }).collect();
        Ok(Self { gpu, calls, handle, images })
    }

    /// An image that is ready for use.
    fn acquire(&self, timeout_ns: u64) -> VkResult<u32> {
        let fence = fence(self.gpu)?;
        let (index, _) = unsafe { self.acquire_next_image(self.handle, timeout_ns, vk::Semaphore::null(), fence) }?;
        unsafe { self.gpu.device.wait_for_fences(&[fence], true, u64::MAX) }.map(|()| index)
    }

    /// Has `record` overwrite an acquired image, which it finds in the general layout.
    fn paint(&self, index: u32, record: impl FnOnce(&Commands, Image)) -> Result<()> {
        let image = self.images[index as usize];
        self.gpu.run(Family::Graphics, |commands| to_present(commands, image, || record(commands, image)))
    }

    fn read(&self, image: Image) -> Result<Vec<u32>> {
        let pixels = self.gpu.buffer(&words(image.info.extent.width * image.info.extent.height, |_| 0))?;
        self.gpu.run(Family::Graphics, |commands| {
            change_layout(commands, image, Layout::PRESENT_SRC_KHR, Layout::GENERAL);
            commands.copy_from_image(image, pixels, image.level(0));
            change_layout(commands, image, Layout::GENERAL, Layout::PRESENT_SRC_KHR);
        })?;
        Ok(pixels.read())
    }

    fn present(&self, family: Family, index: u32, info: vk::PresentInfoKHR) -> VkResult<bool> {
        let (swapchains, indices) = ([self.handle], [index]);
        unsafe { self.queue_present(self.gpu.queue(family), &info.swapchains(&swapchains).image_indices(&indices)) }
    }

    /// Shows one frame as an application would, ordered by semaphores alone. Returns its image, and whether the
    /// swapchain was called suboptimal.
    pub fn show<T: bytemuck::Pod>(&self, family: Family, pixels: &[T]) -> Result<(u32, bool)> {
        let (gpu, pixels) = (self.gpu, self.gpu.buffer(pixels)?);
        let (acquired, drawn) = ([semaphore(gpu)?], [semaphore(gpu)?]);
        let (index, was_suboptimal) =
            unsafe { self.acquire_next_image(self.handle, u64::MAX, acquired[0], vk::Fence::null()) }?;
        let image = self.images[index as usize];
        let buffers = [gpu.record(Family::Graphics, vk::CommandBufferLevel::PRIMARY, |commands| {
            to_present(commands, image, || commands.copy_to_image(pixels, image, image.level(0)));
        })?];
        let batch = vk::SubmitInfo::default()
            .wait_semaphores(&acquired)
            .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
            .command_buffers(&buffers)
            .signal_semaphores(&drawn);
        unsafe { gpu.device.queue_submit(gpu.queue(Family::Graphics), &[batch], vk::Fence::null()) }?;
        let is_suboptimal = self.present(family, index, vk::PresentInfoKHR::default().wait_semaphores(&drawn))?;
        Ok((index, was_suboptimal || is_suboptimal))
    }
}

impl Drop for Swapchain<'_> {
    fn drop(&mut self) {
        unsafe {
            let _ = self.gpu.device.device_wait_idle();
            self.destroy_swapchain(self.handle, None);
        }
    }
}

fn gpu(more: Uses<impl AsRef<str>>) -> Result<Gpu> {
    SWAPCHAINS.and(Uses("VK_EXT_headless_surface")).and(more).gpu()
}

fn fence(gpu: &Gpu) -> VkResult<vk::Fence> {
    unsafe { Ok(gpu.own(gpu.device.create_fence(&Default::default(), None)?, ash::Device::destroy_fence)) }
}

fn semaphore(gpu: &Gpu) -> VkResult<vk::Semaphore> {
    unsafe { Ok(gpu.own(gpu.device.create_semaphore(&Default::default(), None)?, ash::Device::destroy_semaphore)) }
}

fn change_layout(commands: &Commands, image: Image, from: Layout, to: Layout) {
    let (stages, access) =
        (vk::PipelineStageFlags2::ALL_COMMANDS, vk::AccessFlags2::MEMORY_READ | vk::AccessFlags2::MEMORY_WRITE);
    let barriers = [vk::ImageMemoryBarrier2::default()
        .image(image.handle)
        .subresource_range(image.whole())
        .old_layout(from)
        .new_layout(to)
        .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
        .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
        .src_stage_mask(stages)
        .src_access_mask(access)
        .dst_stage_mask(stages)
        .dst_access_mask(access)];
    let dependency = vk::DependencyInfo::default().image_memory_barriers(&barriers);
    unsafe { commands.gpu.device.cmd_pipeline_barrier2(commands.handle, &dependency) }
}

fn to_present(commands: &Commands, image: Image, record: impl FnOnce()) {
    change_layout(commands, image, Layout::UNDEFINED, Layout::GENERAL);
    record();
    change_layout(commands, image, Layout::GENERAL, Layout::PRESENT_SRC_KHR);
}

pub fn noise([width, height]: [u32; 2], seed: u64) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    words(width * height, |_| random.u32(..))
}

#[test]
fn both_forms_of_each_surface_query_agree() -> Result<()> {
    let gpu = gpu(CAPABILITIES2.and(Uses("VK_KHR_surface_protected_capabilities")))?;
    let surface = Surface::headless(&gpu)?;
    let calls = khr::get_surface_capabilities2::Instance::new(&gpu.entry, &gpu.instance);
    let named = vk::PhysicalDeviceSurfaceInfo2KHR::default().surface(surface.handle);
    unsafe {
        let formats = surface.calls.get_physical_device_surface_formats(gpu.physical, surface.handle)?;
        let mut formats2 =
            vec![Default::default(); calls.get_physical_device_surface_formats2_len(gpu.physical, &named)?];
        calls.get_physical_device_surface_formats2(gpu.physical, &named, &mut formats2)?;
        assert_eq!(Vec::from_iter(formats2.iter().map(|it| it.surface_format)), formats);
        assert!(formats.iter().any(|it| it.format == FORMAT));

        let mut protection = vk::SurfaceProtectedCapabilitiesKHR::default().supports_protected(true);
        let mut capabilities = vk::SurfaceCapabilities2KHR::default().push_next(&mut protection);
        calls.get_physical_device_surface_capabilities2(gpu.physical, &named, &mut capabilities)?;
        assert_eq!(format!("{:?}", capabilities.surface_capabilities), format!("{:?}", surface.capabilities()?));
        assert_eq!(capabilities.surface_capabilities.current_extent.width, u32::MAX);
        assert_eq!(protection.supports_protected, vk::FALSE);
    }
    Ok(())
}

#[test]
fn images_go_round_and_keep_what_was_presented() -> Result<()> {
    let (gpu, size) = (gpu(Uses(""))?, [37, 21]);
    let surface = Surface::headless(&gpu)?;
    for mode in surface.modes()? {
        let swapchain = Swapchain::new(&gpu, surface.describe(size)?.present_mode(mode))?;
        let mut presented = vec![None; swapchain.images.len()];
        for frame in 0..2 * presented.len() as u64 {
            let (index, is_suboptimal) = swapchain.show(Family::Graphics, &noise(size, frame))?;
            assert!(!is_suboptimal);
            presented[index as usize] = Some(noise(size, frame));
        }
        let index = swapchain.acquire(u64::MAX)? as usize;
        assert_eq!(Some(swapchain.read(swapchain.images[index])?), presented[index], "{mode:?}");
    }
    Ok(())
}

#[test]
fn acquiring_gives_up_until_an_image_is_released() -> Result<()> {
    let gpu = gpu(CAPABILITIES2.and(MAINTENANCE_EXT))?;
    let surface = Surface::headless(&gpu)?;
    let swapchain = Swapchain::new(&gpu, surface.describe([8, 8])?)?;
    let held = swapchain.images.iter().map(|_| swapchain.acquire(0)).collect::<VkResult<Vec<_>>>()?;
    assert!(held.iter().enumerate().all(|(i, index)| !held[..i].contains(index)), "{held:?}");
    assert_eq!(swapchain.acquire(0), Err(vk::Result::NOT_READY));
    // RADV's headless swapchain gives the wrong code here.
    if driver() == Driver::Ochre {
        assert_eq!(swapchain.acquire(1000), Err(vk::Result::TIMEOUT));
    }

    let release = vk::ReleaseSwapchainImagesInfoEXT::default().swapchain(swapchain.handle).image_indices(&held[1..2]);
    unsafe { ext::swapchain_maintenance1::Device::new(&gpu.instance, &gpu.device).release_swapchain_images(&release) }?;
    assert_eq!(swapchain.acquire(0), Ok(held[1]));
    Ok(())
}

#[test]
fn one_call_presents_to_two_swapchains_and_signals_their_fences() -> Result<()> {
    let gpu = gpu(CAPABILITIES2.and(MAINTENANCE_KHR))?;
    let surfaces = [Surface::headless(&gpu)?, Surface::headless(&gpu)?];
    let (mut swapchains, mut indices) = (Vec::new(), Vec::new());
    for surface in &surfaces {
        let swapchain = Swapchain::new(&gpu, surface.describe([8, 8])?)?;
        indices.push(swapchain.acquire(u64::MAX)?);
        swapchain.paint(indices[swapchains.len()], |_, _| {})?;
        swapchains.push(swapchain);
    }
    let (fences, mut results) = ([fence(&gpu)?, fence(&gpu)?], [vk::Result::ERROR_UNKNOWN; 2]);
    let handles = [swapchains[0].handle, swapchains[1].handle];
    let mut with_fences = vk::SwapchainPresentFenceInfoEXT::default().fences(&fences);
    let info = vk::PresentInfoKHR::default().swapchains(&handles).image_indices(&indices).results(&mut results);
    unsafe {
        swapchains[0].queue_present(gpu.queue(Family::Graphics), &info.push_next(&mut with_fences))?;
        gpu.device.wait_for_fences(&fences, true, u64::MAX)?;
    }
    assert_eq!(results, [vk::Result::SUCCESS; 2]);
    Ok(())
}

#[test]
fn a_swapchain_changes_to_each_compatible_mode() -> Result<()> {
    [MAINTENANCE_EXT, MAINTENANCE_KHR].into_iter().try_for_each(change_modes)
}

fn change_modes(maintenance: Uses) -> Result<()> {
    let gpu = gpu(CAPABILITIES2.and(maintenance))?;
    let surface = Surface::headless(&gpu)?;
    let (mut asked, mut modes) = (vk::SurfacePresentModeEXT::default().present_mode(Mode::FIFO), [Mode::IMMEDIATE; 8]);
    let named = vk::PhysicalDeviceSurfaceInfo2KHR::default().surface(surface.handle).push_next(&mut asked);
    let mut compatible = vk::SurfacePresentModeCompatibilityEXT::default().present_modes(&mut modes);
    let mut capabilities = vk::SurfaceCapabilities2KHR::default().push_next(&mut compatible);
    let calls = khr::get_surface_capabilities2::Instance::new(&gpu.entry, &gpu.instance);
    unsafe { calls.get_physical_device_surface_capabilities2(gpu.physical, &named, &mut capabilities) }?;
    let count = compatible.present_mode_count as usize;
    assert!(modes[..count].contains(&Mode::FIFO));

    let mut allowed = vk::SwapchainPresentModesCreateInfoEXT::default().present_modes(&modes[..count]);
    let swapchain = Swapchain::new(&gpu, surface.describe([8, 8])?.push_next(&mut allowed))?;
    for mode in modes[..count].chunks(1) {
        let index = swapchain.acquire(u64::MAX)?;
        swapchain.paint(index, |_, _| {})?;
        let mut change = vk::SwapchainPresentModeInfoEXT::default().present_modes(mode);
        let info = vk::PresentInfoKHR::default().push_next(&mut change);
        assert_eq!(swapchain.present(Family::Graphics, index, info), Ok(false));
    }
    Ok(())
}

#[test]
fn a_retired_swapchain_can_still_present_what_it_has_handed_out() -> Result<()> {
    let gpu = gpu(Uses(""))?;
    let surface = Surface::headless(&gpu)?;
    let old = Swapchain::new(&gpu, surface.describe([8, 8])?)?;
    let index = old.acquire(u64::MAX)?;
    old.paint(index, |_, _| {})?;
    let new = Swapchain::new(&gpu, surface.describe([40, 9])?.old_swapchain(old.handle))?;
    old.present(Family::Graphics, index, Default::default())?;
    drop(old);
    new.show(Family::Graphics, &noise([40, 9], 1)).map(drop)
}

#[test]
fn a_mutable_swapchain_is_drawn_on_in_another_format() -> Result<()> {
    const SRGB: vk::Format = vk::Format::B8G8R8A8_SRGB;
    let gpu = gpu(Uses("VK_KHR_swapchain_mutable_format"))?;
    let surface = Surface::headless(&gpu)?;
    let mut formats = vk::ImageFormatListCreateInfo::default().view_formats(&[FORMAT, SRGB]);
    let info = surface.describe([4, 4])?.flags(vk::SwapchainCreateFlagsKHR::MUTABLE_FORMAT);
    let swapchain = Swapchain::new(&gpu, info.push_next(&mut formats))?;
    let index = swapchain.acquire(u64::MAX)?;
    let image = swapchain.images[index as usize];
    let view = gpu.view(Image { info: image.info.format(SRGB), ..image }, vk::ImageViewType::TYPE_2D, image.whole())?;
    let attachments = [vk::RenderingAttachmentInfo::default()
        .image_view(view)
        .image_layout(Layout::GENERAL)
        .load_op(vk::AttachmentLoadOp::CLEAR)
        .clear_value(clear_color(0xff_00_00_37))];
    let rendering = vk::RenderingInfo::default().render_area(info.image_extent.into()).layer_count(1);
    swapchain.paint(index, |commands, _| unsafe {
        gpu.device.cmd_begin_rendering(commands.handle, &rendering.color_attachments(&attachments));
        gpu.device.cmd_end_rendering(commands.handle);
    })?;
    // A linear 0x37 is 0x80 in sRGB.
    assert_eq!(swapchain.read(image)?, [0xff_80_00_00; 16]);
    Ok(())
}

#[test]
fn a_group_of_one_device_presents_through_an_alias() -> Result<()> {
    const LOCAL: vk::DeviceGroupPresentModeFlagsKHR = vk::DeviceGroupPresentModeFlagsKHR::LOCAL;
    let (gpu, size) = (gpu(Uses(""))?, [19, 33]);
    let surface = Surface::headless(&gpu)?;
    let info = surface.describe(size)?.image_sharing_mode(vk::SharingMode::EXCLUSIVE);
    let swapchain = Swapchain::new(&gpu, info)?;
    let mut capabilities = vk::DeviceGroupPresentCapabilitiesKHR::default();
    let acquired = fence(&gpu)?;
    let request = vk::AcquireNextImageInfoKHR::default().swapchain(swapchain.handle).fence(acquired).device_mask(1);
    unsafe {
        swapchain.get_device_group_present_capabilities(&mut capabilities)?;
        assert_eq!((&capabilities.present_mask[..2], capabilities.modes), (&[1, 0][..], LOCAL));
        assert_eq!(swapchain.get_device_group_surface_present_modes(surface.handle), Ok(LOCAL));
        let calls = khr::swapchain::Instance::new(&gpu.entry, &gpu.instance);
        assert_eq!(calls.get_physical_device_present_rectangles(gpu.physical, surface.handle)?.len(), 1);

        let (index, _) = swapchain.acquire_next_image2(&request.timeout(u64::MAX))?;
        gpu.device.wait_for_fences(&[acquired], true, u64::MAX)?;
        let image = swapchain.images[index as usize];
        let mut of_swapchain = vk::ImageSwapchainCreateInfoKHR::default().swapchain(swapchain.handle);
        let described: vk::ImageCreateInfo = image.info;
        let alias = Image { handle: gpu.device.create_image(&described.push_next(&mut of_swapchain), None)?, ..image };
        let mut place = vk::BindImageMemorySwapchainInfoKHR::default().swapchain(swapchain.handle).image_index(index);
        gpu.device
            .bind_image_memory2(&[vk::BindImageMemoryInfo::default().image(alias.handle).push_next(&mut place)])?;

        let pixels = gpu.buffer(&noise(size, 7))?;
        gpu.run(Family::Graphics, |commands| {
            to_present(commands, alias, || commands.copy_to_image(pixels, alias, alias.level(0)));
        })?;
        assert_eq!(swapchain.read(image)?, noise(size, 7));
        let mut group = vk::DeviceGroupPresentInfoKHR::default().device_masks(&[1]).mode(LOCAL);
        swapchain.present(Family::Graphics, index, vk::PresentInfoKHR::default().push_next(&mut group))?;
        gpu.device.device_wait_idle()?;
        gpu.device.destroy_image(alias.handle, None);
    }
    Ok(())
}
