//! Surfaces, and what can be presented to them.

use std::ffi::{c_ulong, c_void};
use std::sync::{Arc, Weak};

use ash::vk::{self, DeviceGroupPresentModeFlagsKHR as GroupModes, ImageUsageFlags as Usage};
use parking_lot::Mutex;

use super::presenter::Presenter;
use super::window::{Description, Headless, Window, wayland, x11};
use crate::boundary::{Enumeration, In, Out};
use crate::device::Device;
use crate::instance::Instance;
use crate::physical::PhysicalDevice;
use crate::physical::formats::MAX_IMAGE_SIZE;
use crate::{Error, Result};

/// One for the application to draw while the presenter reads the other. The window system holds none.
const FEWEST_IMAGES: u32 = 2;

pub struct Surface {
    window: Box<dyn Window>,
    /// It lasts as long as the surface has swapchains.
    presenter: Mutex<Weak<Presenter>>,
}

impl Surface {
    fn new(window: impl Window + 'static) -> Self {
        Self { window: Box::new(window), presenter: Mutex::default() }
    }

    pub(super) fn presenter(&self) -> Result<Option<Arc<Presenter>>> {
        let mut running = self.presenter.lock();
        if let Some(presenter) = running.upgrade() {
            return Ok(Some(presenter));
        }
        let started = self.window.open()?.map(Presenter::start).transpose()?.map(Arc::new);
        Ok(started.inspect(|presenter| *running = Arc::downgrade(presenter)))
    }

    /// Refuses a swapchain whose pixels the window system would misread.
    pub(super) fn check(&self, info: &vk::SwapchainCreateInfoKHR) -> Result {
        let (formats, wanted) = (self.window.describe()?.formats, info.image_format);
        if !formats.contains(&wanted) {
            return Err(
                Error::INITIALIZATION_FAILED.because(format_args!("the surface takes {formats:?}, not {wanted:?}"))
            );
        }
        Ok(())
    }

    fn formats(&self) -> Result<impl Iterator<Item = vk::SurfaceFormatKHR>> {
        let color_space = vk::ColorSpaceKHR::SRGB_NONLINEAR;
        Ok(self.window.describe()?.formats.iter().map(move |&format| vk::SurfaceFormatKHR { format, color_space }))
    }
}

/// `vkCreateHeadlessSurfaceEXT`
pub fn create_headless(_: &Instance, _: In<vk::HeadlessSurfaceCreateInfoEXT>) -> Result<Surface> {
    Ok(Surface::new(Headless))
}

/// `vkCreateXcbSurfaceKHR`
pub fn create_xcb(_: &Instance, info: In<vk::XcbSurfaceCreateInfoKHR>) -> Result<Surface> {
    // SAFETY: the application must keep its connection open for as long as it uses the surface.
    Ok(Surface::new(unsafe { x11::Server::from_xcb(info.connection) }?.window(info.window)))
}

/// `vkCreateXlibSurfaceKHR`
pub fn create_xlib(_: &Instance, info: In<vk::XlibSurfaceCreateInfoKHR>) -> Result<Surface> {
    // SAFETY: as for `create_xcb`.
    Ok(Surface::new(unsafe { x11::Server::from_xlib(info.dpy) }?.window(info.window as u32)))
}

/// `vkCreateWaylandSurfaceKHR`
pub fn create_wayland(_: &Instance, info: In<vk::WaylandSurfaceCreateInfoKHR>) -> Result<Surface> {
    // SAFETY: the application must keep both for as long as it uses the surface.
    Ok(Surface::new(unsafe { wayland::Surface::new(info.display, info.surface) }))
}

/// `vkGetPhysicalDeviceXcbPresentationSupportKHR`
pub fn supports_xcb(_: &PhysicalDevice, _: u32, connection: *mut c_void, visual: u32) -> vk::Bool32 {
    // SAFETY: the application must pass an open connection.
    unsafe { x11::Server::from_xcb(connection) }.is_ok_and(|server| server.can_show(visual)).into()
}

/// `vkGetPhysicalDeviceXlibPresentationSupportKHR`
pub fn supports_xlib(_: &PhysicalDevice, _: u32, display: *mut c_void, visual: c_ulong) -> vk::Bool32 {
    // SAFETY: the application must pass an open display.
    unsafe { x11::Server::from_xlib(display) }.is_ok_and(|server| server.can_show(visual as u32)).into()
}

/// `vkGetPhysicalDeviceWaylandPresentationSupportKHR`. Every compositor takes shared memory.
pub fn supports_wayland(_: &PhysicalDevice, _: u32, _: *mut c_void) -> vk::Bool32 {
    vk::TRUE
}

/// `vkGetPhysicalDeviceSurfaceSupportKHR`. Every queue can copy an image, and so can present.
pub fn supports(_: &PhysicalDevice, _: u32, surface: &Surface, out: &mut vk::Bool32) -> Result {
    *out = (!surface.window.describe()?.formats.is_empty()).into();
    Ok(())
}

fn capabilities_of(window: &Description) -> vk::SurfaceCapabilitiesKHR {
    let size_or = |side| window.size.unwrap_or(vk::Extent2D { width: side, height: side });
    let copies = Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
    vk::SurfaceCapabilitiesKHR {
        min_image_count: FEWEST_IMAGES,
        max_image_count: 0,
        current_extent: size_or(u32::MAX),
        min_image_extent: size_or(1),
        max_image_extent: size_or(MAX_IMAGE_SIZE),
        max_image_array_layers: 1,
        supported_transforms: vk::SurfaceTransformFlagsKHR::IDENTITY,
        current_transform: vk::SurfaceTransformFlagsKHR::IDENTITY,
        supported_composite_alpha: window.alpha,
        supported_usage_flags: copies
            | Usage::SAMPLED
            | Usage::STORAGE
            | Usage::COLOR_ATTACHMENT
            | Usage::INPUT_ATTACHMENT,
    }
}

/// `vkGetPhysicalDeviceSurfaceCapabilitiesKHR`
pub fn capabilities(_: &PhysicalDevice, surface: &Surface, out: &mut vk::SurfaceCapabilitiesKHR) -> Result {
    *out = capabilities_of(&surface.window.describe()?);
    Ok(())
}

fn named(info: In<'_, vk::PhysicalDeviceSurfaceInfo2KHR<'_>>) -> Result<&'static Surface> {
    // SAFETY: the handle is null or live.
    let surface: Option<_> = unsafe { crate::object::from_handle(info.surface) };
    surface.ok_or_else(|| Error::SURFACE_LOST.because("a query about a surface names none"))
}

/// `vkGetPhysicalDeviceSurfaceCapabilities2KHR`
pub fn capabilities2(
    _: &PhysicalDevice,
    info: In<vk::PhysicalDeviceSurfaceInfo2KHR>,
    mut out: Out<vk::SurfaceCapabilities2KHR>,
) -> Result {
    let window = named(info)?.window.describe()?;
    let capabilities = capabilities_of(&window);
    out.surface_capabilities = capabilities;
    if let Some(protection) = out.next::<vk::SurfaceProtectedCapabilitiesKHR>() {
        protection.supports_protected = vk::FALSE;
    }
    if let Some(scaling) = out.next::<vk::SurfacePresentScalingCapabilitiesEXT>() {
        *scaling = vk::SurfacePresentScalingCapabilitiesEXT {
            p_next: scaling.p_next,
            min_scaled_image_extent: capabilities.min_image_extent,
            max_scaled_image_extent: capabilities.max_image_extent,
            ..Default::default()
        };
    }
    if let Some(compatible) = out.next::<vk::SurfacePresentModeCompatibilityEXT>() {
        // A swapchain can change to any mode. The one that was asked about must survive a list that is cut short.
        let asked = info.next::<vk::SurfacePresentModeEXT>().map(|it| it.present_mode);
        let others = window.modes.iter().copied().filter(|&mode| Some(mode) != asked);
        // SAFETY: the members of a valid output are a count and an array of that length, or null.
        let list = unsafe { Enumeration::new(&mut compatible.present_mode_count, compatible.p_present_modes) };
        let _ = list.write(asked.into_iter().chain(others));
    }
    Ok(())
}

/// `vkGetPhysicalDeviceSurfaceFormatsKHR`
pub fn formats(_: &PhysicalDevice, surface: &Surface, out: Enumeration<vk::SurfaceFormatKHR>) -> Result {
    out.write(surface.formats()?)
}

/// `vkGetPhysicalDeviceSurfaceFormats2KHR`
pub fn formats2(
    _: &PhysicalDevice,
    info: In<vk::PhysicalDeviceSurfaceInfo2KHR>,
    out: Enumeration<vk::SurfaceFormat2KHR>,
) -> Result {
    out.fill(named(info)?.formats()?, |mut out, format| out.surface_format = format)
}

/// `vkGetPhysicalDeviceSurfacePresentModesKHR`
pub fn modes(_: &PhysicalDevice, surface: &Surface, out: Enumeration<vk::PresentModeKHR>) -> Result {
    out.write(surface.window.describe()?.modes.iter().copied())
}

/// `vkGetPhysicalDevicePresentRectanglesKHR`
pub fn rectangles(_: &PhysicalDevice, surface: &Surface, out: Enumeration<vk::Rect2D>) -> Result {
    out.write([capabilities_of(&surface.window.describe()?).current_extent.into()])
}

/// `vkGetDeviceGroupPresentCapabilitiesKHR`. A group has one device, which presents its own images.
pub fn group_capabilities(_: &Device, mut out: Out<vk::DeviceGroupPresentCapabilitiesKHR>) -> Result {
    out.present_mask = std::array::from_fn(|device| (device == 0).into());
    out.modes = GroupModes::LOCAL;
    Ok(())
}

/// `vkGetDeviceGroupSurfacePresentModesKHR`
pub fn group_modes(_: &Device, _: &Surface, out: &mut GroupModes) -> Result {
    *out = GroupModes::LOCAL;
    Ok(())
}
