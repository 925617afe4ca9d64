//! xcb and Xlib surfaces, under Xvfb.

use std::ffi::{CString, c_char, c_void};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use ash::khr::{xcb_surface, xlib_surface};
use ash::vk;
use ochre_client::{Family, Gpu};
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{ConfigureWindowAux, ConnectionExt, ImageFormat, Screen, Window, WindowClass};
use x11rb::xcb_ffi::XCBConnection;

use super::{Server, eventually};
use crate::suite::present::{SWAPCHAINS, Surface, Swapchain, noise};
use crate::support::Uses;

/// An odd width gives 16-bit rows padding.
const SIZE: [u32; 2] = [75, 41];

fn gpu() -> Result<Gpu> {
    SWAPCHAINS.and(Uses("VK_KHR_xcb_surface")).gpu()
}

/// A server with one window.
struct Desktop {
    connection: XCBConnection,
    screen: Screen,
    window: Window,
    name: CString,
    _server: Server,
}

impl Desktop {
    fn new(depth: u8, options: &[&str]) -> Result<Self> {
        let mut command = Command::new("Xvfb");
        command.args(["-displayfd", "1", "-nolisten", "tcp", "-extension", "GLX"]).args(options);
        let mut server = Server::start(
            command.args(["-screen", "0", &format!("160x120x{depth}")]).stdout(Stdio::piped()).stderr(Stdio::null()),
        )?;
        let number = server.0.stdout.as_mut().and_then(|pipe| BufReader::new(pipe).lines().next());
        let name = CString::new(format!(":{}", number.context("Xvfb has stopped")??))?;
        let (connection, screen) = XCBConnection::connect(Some(&name))?;
        let (screen, window) = (connection.setup().roots[screen].clone(), connection.generate_id()?);
        let ([width, height], class) = (SIZE.map(|side| side as u16), WindowClass::INPUT_OUTPUT);
        connection.create_window(0, window, screen.root, 3, 5, width, height, 0, class, 0, &Default::default())?;
        connection.map_window(window)?.check()?;
        Ok(Self { connection, screen, window, name, _server: server })
    }

    fn surface<'a>(&self, gpu: &'a Gpu) -> Result<Surface<'a>> {
        let (calls, raw) =
            (xcb_surface::Instance::new(&gpu.entry, &gpu.instance), self.connection.get_raw_xcb_connection());
        unsafe {
            assert!(calls.get_physical_device_xcb_presentation_support(
                gpu.physical,
                0,
                &mut *raw,
                self.screen.root_visual
            ));
            let info = vk::XcbSurfaceCreateInfoKHR::default().connection(raw).window(self.window);
            Ok(Surface::own(gpu, calls.create_xcb_surface(&info, None)?))
        }
    }

    /// Waits until the window has these pixels, but for the bits beyond its depth.
    fn shows(&self, [width, height]: [u32; 2], pixels: &[u32]) -> Result<()> {
        let (depth, format) = (self.screen.root_depth, ImageFormat::Z_PIXMAP);
        let (pixel_bytes, mask) = (usize::from(depth).next_power_of_two() / 8, u32::MAX >> (32 - depth));
        let read = |bytes: &[u8]| bytes.iter().rfold(0, |pixel, &byte| pixel << 8 | u32::from(byte)) & mask;
        eventually("the window showed the picture", || {
            let image =
                self.connection.get_image(format, self.window, 0, 0, width as u16, height as u16, !0)?.reply()?;
            let rows = image.data.chunks(image.data.len() / height as usize);
            let shown = rows.flat_map(|row| row.chunks(pixel_bytes).take(width as usize).map(read));
            Ok(shown.eq(pixels.iter().map(|pixel| pixel & mask)))
        })
    }

    fn assert_undisturbed(&self) -> Result<()> {
        self.connection.get_input_focus()?.reply()?;
        let event = self.connection.poll_for_event()?;
        assert!(event.is_none(), "the application was sent {event:?}");
        Ok(())
    }
}

fn show_in_each_mode(desktop: &Desktop, gpu: &Gpu, surface: Surface) -> Result<()> {
    let mut frame = 0;
    for mode in surface.modes()? {
        let swapchain = Swapchain::new(gpu, surface.describe(SIZE)?.present_mode(mode))?;
        for family in Family::ALL {
            // In a burst longer than the swapchain, the last frame must win.
            for _ in 0..5 {
                frame += 1;
                assert!(!swapchain.show(family, &noise(SIZE, frame))?.1);
            }
            desktop.shows(SIZE, &noise(SIZE, frame))?;
        }
    }
    desktop.assert_undisturbed()
}

#[test]
fn an_xcb_window_shows_each_mode_from_each_queue() -> Result<()> {
    let (desktop, gpu) = (Desktop::new(24, &[])?, gpu()?);
    show_in_each_mode(&desktop, &gpu, desktop.surface(&gpu)?)
}

#[test]
fn a_server_without_shared_memory_gets_the_pixels_in_requests() -> Result<()> {
    let (desktop, gpu) = (Desktop::new(24, &["-extension", "MIT-SHM"])?, gpu()?);
    show_in_each_mode(&desktop, &gpu, desktop.surface(&gpu)?)
}

#[test]
fn an_xlib_window_shows_each_mode_from_each_queue() -> Result<()> {
    let (desktop, gpu) = (Desktop::new(24, &[])?, SWAPCHAINS.and(Uses("VK_KHR_xlib_surface")).gpu()?);
    let calls = xlib_surface::Instance::new(&gpu.entry, &gpu.instance);
    unsafe {
        let xlib = libloading::Library::new("libX11.so.6")?;
        xlib.get::<extern "C" fn() -> i32>(b"XInitThreads")?();
        let display = xlib.get::<extern "C" fn(*const c_char) -> *mut c_void>(b"XOpenDisplay")?(desktop.name.as_ptr());
        assert!(calls.get_physical_device_xlib_presentation_support(
            gpu.physical,
            0,
            display,
            desktop.screen.root_visual
        ));
        let info = vk::XlibSurfaceCreateInfoKHR::default().dpy(display).window(desktop.window.into());
        show_in_each_mode(&desktop, &gpu, Surface::own(&gpu, calls.create_xlib_surface(&info, None)?))?;
        xlib.get::<extern "C" fn(*mut c_void) -> i32>(b"XCloseDisplay")?(display);
    }
    Ok(())
}

#[test]
fn screens_of_16_and_30_bits_have_formats_of_their_own() -> Result<()> {
    let (gpu, pixels) = (gpu()?, noise(SIZE, 1));
    let halves = Vec::from_iter(pixels.iter().map(|&pixel| pixel as u16));
    let cases: [(_, _, &[u8]); 2] = [
        (16, vk::Format::R5G6B5_UNORM_PACK16, bytemuck::cast_slice(&halves)),
        (30, vk::Format::A2R10G10B10_UNORM_PACK32, bytemuck::cast_slice(&pixels)),
    ];
    for (depth, format, bytes) in cases {
        let desktop = Desktop::new(depth, &[])?;
        let surface = desktop.surface(&gpu)?;
        let offered = unsafe { surface.calls.get_physical_device_surface_formats(gpu.physical, surface.handle) }?;
        assert_eq!(Vec::from_iter(offered.iter().map(|it| it.format)), [format]);
        let refused = Swapchain::new(&gpu, surface.describe(SIZE)?).err();
        assert_eq!(refused, Some(vk::Result::ERROR_INITIALIZATION_FAILED));
        let swapchain = Swapchain::new(&gpu, surface.describe(SIZE)?.image_format(format))?;
        swapchain.show(Family::Graphics, bytes)?;
        desktop.shows(SIZE, &pixels)?;
    }
    Ok(())
}

#[test]
fn a_resized_window_asks_for_a_new_swapchain() -> Result<()> {
    let (desktop, gpu, larger @ [width, height]) = (Desktop::new(24, &[])?, gpu()?, [130, 90]);
    let surface = desktop.surface(&gpu)?;
    let old = Swapchain::new(&gpu, surface.describe(SIZE)?)?;
    let change = ConfigureWindowAux::new().width(width).height(height);
    desktop.connection.configure_window(desktop.window, &change)?.check()?;
    assert_eq!(surface.capabilities()?.current_extent, vk::Extent2D { width, height });
    eventually("the swapchain was suboptimal", || Ok(old.show(Family::Graphics, &noise(SIZE, 1))?.1))?;

    let new = Swapchain::new(&gpu, surface.describe(larger)?.old_swapchain(old.handle))?;
    let refusal = old.show(Family::Graphics, &noise(SIZE, 1)).unwrap_err();
    assert_eq!(refusal.downcast::<vk::Result>()?, vk::Result::ERROR_OUT_OF_DATE_KHR);
    assert!(!new.show(Family::Graphics, &noise(larger, 2))?.1);
    drop(old);
    desktop.shows(larger, &noise(larger, 2))?;
    desktop.assert_undisturbed()
}

#[test]
fn a_destroyed_window_loses_its_surface() -> Result<()> {
    const LOST: vk::Result = vk::Result::ERROR_SURFACE_LOST_KHR;
    let (desktop, gpu) = (Desktop::new(24, &[])?, gpu()?);
    let surface = desktop.surface(&gpu)?;
    let swapchain = Swapchain::new(&gpu, surface.describe(SIZE)?)?;
    swapchain.show(Family::Graphics, &noise(SIZE, 1))?;
    desktop.connection.destroy_window(desktop.window)?.check()?;
    assert_eq!(surface.capabilities().err(), Some(LOST));
    eventually("presenting failed", || {
        let outcome = swapchain.show(Family::Graphics, &noise(SIZE, 1));
        Ok(outcome.is_err_and(|error| error.downcast_ref() == Some(&LOST)))
    })?;
    drop(swapchain);
    desktop.assert_undisturbed()
}
