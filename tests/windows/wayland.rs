//! Wayland surfaces, under a headless Weston whose one window is centred on black.

use std::fs::{self, File};
use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ash::khr::wayland_surface;
use ash::vk::{self, CompositeAlphaFlagsKHR as Alpha};
use ochre_client::{Family, Gpu};
use wayland_client::globals::{GlobalListContents, registry_queue_init};
use wayland_client::protocol::wl_compositor::WlCompositor;
use wayland_client::protocol::wl_registry::{self, WlRegistry};
use wayland_client::protocol::wl_surface::WlSurface;
use wayland_client::{Connection, Dispatch, EventQueue, Proxy, QueueHandle, delegate_noop};
use wayland_protocols::xdg::shell::client::xdg_surface::{self, XdgSurface};
use wayland_protocols::xdg::shell::client::{xdg_toplevel::XdgToplevel, xdg_wm_base::XdgWmBase};

use super::{Server, eventually};
use crate::suite::present::{SWAPCHAINS, Surface, Swapchain, noise};
use crate::support::{Uses, in_child};

const SCREEN: [u32; 2] = [96, 64];
const SOCKET: &str = "wayland";

fn gpu() -> Result<Gpu> {
    SWAPCHAINS.and(Uses("VK_KHR_wayland_surface")).gpu()
}

struct Desktop {
    window: WlSurface,
    _queue: EventQueue<IsConfigured>,
    connection: Connection,
    server: Option<Server>,
    /// Holds the socket and the screenshots.
    folder: PathBuf,
}

struct IsConfigured(bool);

fn weston(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.envs([("XDG_RUNTIME_DIR", folder), ("XDG_PICTURES_DIR", folder)]).env("WAYLAND_DISPLAY", SOCKET);
    command.stderr(Stdio::null());
    command
}

impl Desktop {
    fn new(name: &str) -> Result<Self> {
        let folder = std::env::temp_dir().join(format!("ochre-weston-{}-{name}", std::process::id()));
        fs::create_dir(&folder)?;
        let [width, height] = SCREEN;
        let options = format!(
            "--backend=headless --renderer=pixman --shell=kiosk --no-config --debug \
             --socket={SOCKET} --width={width} --height={height}"
        );
        let server = Server::start(weston("weston", &folder).args(options.split(' ')))?;
        eventually("Weston listened", || Ok(UnixStream::connect(folder.join(SOCKET)).is_ok()))?;

        let connection = Connection::from_socket(UnixStream::connect(folder.join(SOCKET))?)?;
        let (globals, mut queue) = registry_queue_init(&connection)?;
        let handle = queue.handle();
        let window = globals.bind::<WlCompositor, _, _>(&handle, 1..=4, ())?.create_surface(&handle, ());
        let shell: XdgWmBase = globals.bind(&handle, 1..=1, ())?;
        shell.get_xdg_surface(&window, &handle, ()).get_toplevel(&handle, ());
        window.commit();
        let mut state = IsConfigured(false);
        while !state.0 {
            queue.blocking_dispatch(&mut state)?;
        }
        Ok(Self { window, _queue: queue, connection, server: Some(server), folder })
    }

    fn surface<'a>(&self, gpu: &'a Gpu) -> Result<Surface<'a>> {
        let calls = wayland_surface::Instance::new(&gpu.entry, &gpu.instance);
        let (display, surface) = (self.connection.backend().display_ptr().cast(), self.window.id().as_ptr().cast());
        unsafe {
            assert!(calls.get_physical_device_wayland_presentation_support(gpu.physical, 0, &mut *display));
            let info = vk::WaylandSurfaceCreateInfoKHR::default().display(display).surface(surface);
            Ok(Surface::own(gpu, calls.create_wayland_surface(&info, None)?))
        }
    }

    /// As `0xRRGGBB`.
    fn screenshot(&self) -> Result<Vec<u32>> {
        ensure!(weston("weston-screenshooter", &self.folder).status()?.success(), "the screenshot failed");
        let mut files = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        let path =
            files.find(|path| path.extension().is_some_and(|it| it == "png")).context("there is no screenshot")?;
        let mut reader = png::Decoder::new(BufReader::new(File::open(&path)?)).read_info()?;
        let mut bytes = vec![0; reader.output_buffer_size().unwrap_or_default()];
        let samples = reader.next_frame(&mut bytes)?.color_type.samples();
        fs::remove_file(path)?;
        Ok(bytes.chunks(samples).map(|rgb| u32::from_be_bytes([0, rgb[0], rgb[1], rgb[2]])).collect())
    }

    fn shows(&self, [width, height]: [u32; 2], pixels: &[u32]) -> Result<()> {
        let (left, top) = ((SCREEN[0] - width) / 2, (SCREEN[1] - height) / 2);
        let mut expected = vec![0; (SCREEN[0] * SCREEN[1]) as usize];
        for (i, pixel) in (0..).zip(pixels) {
            expected[((top + i / width) * SCREEN[0] + left + i % width) as usize] = pixel & 0xff_ff_ff;
        }
        eventually("the screen showed the picture", || Ok(self.screenshot()? == expected))
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        self.server = None;
        let _ = fs::remove_dir_all(&self.folder);
    }
}

impl Dispatch<XdgSurface, ()> for IsConfigured {
    fn event(
        state: &mut Self,
        window: &XdgSurface,
        event: xdg_surface::Event,
        _: &(),
        _: &Connection,
        _: &QueueHandle<Self>,
    ) {
        if let xdg_surface::Event::Configure { serial } = event {
            window.ack_configure(serial);
            state.0 = true;
        }
    }
}

impl Dispatch<WlRegistry, GlobalListContents> for IsConfigured {
    fn event(
        _: &mut Self,
        _: &WlRegistry,
        _: wl_registry::Event,
        _: &GlobalListContents,
        _: &Connection,
        _: &QueueHandle<Self>,
    ) {
    }
}

delegate_noop!(IsConfigured: WlCompositor);
delegate_noop!(IsConfigured: ignore WlSurface);
delegate_noop!(IsConfigured: ignore XdgWmBase);
delegate_noop!(IsConfigured: ignore XdgToplevel);

#[test]
fn a_window_shows_each_mode_from_each_queue() -> Result<()> {
    let (desktop, gpu, mut frame) = (Desktop::new("modes")?, gpu()?, 0);
    let surface = desktop.surface(&gpu)?;
    for mode in surface.modes()? {
        let swapchain = Swapchain::new(&gpu, surface.describe(SCREEN)?.present_mode(mode))?;
        for family in Family::ALL {
            for _ in 0..7 {
                frame += 1;
                swapchain.show(family, &noise(SCREEN, frame))?;
            }
            desktop.shows(SCREEN, &noise(SCREEN, frame))?;
        }
    }
    Ok(())
}

#[test]
fn a_window_takes_the_size_of_its_newest_swapchain() -> Result<()> {
    let (desktop, gpu, smaller) = (Desktop::new("resize")?, gpu()?, [50, 22]);
    let surface = desktop.surface(&gpu)?;
    let old = Swapchain::new(&gpu, surface.describe(SCREEN)?)?;
    old.show(Family::Graphics, &noise(SCREEN, 1))?;
    let info = surface.describe(smaller)?.old_swapchain(old.handle).composite_alpha(Alpha::PRE_MULTIPLIED);
    let new = Swapchain::new(&gpu, info)?;
    drop(old);
    new.show(Family::Graphics, &noise(smaller, 2))?;
    // Over black, premultiplied colours stay as they are.
    desktop.shows(smaller, &noise(smaller, 2))
}

#[test]
fn frames_do_not_pile_up_while_the_compositor_is_stopped() -> Result<()> {
    let body = || {
        let (desktop, gpu) = (Desktop::new("stop")?, gpu()?);
        let (surface, server) = (desktop.surface(&gpu)?, desktop.server.as_ref().context("Weston runs")?);
        let swapchain = Swapchain::new(&gpu, surface.describe(SCREEN)?.present_mode(vk::PresentModeKHR::MAILBOX))?;
        server.signal(libc::SIGSTOP);
        (0..6).try_for_each(|frame| swapchain.show(Family::Graphics, &noise(SCREEN, frame)).map(drop))?;
        let files = fs::read_dir("/proc/self/fd")?.flatten().filter_map(|entry| fs::read_link(entry.path()).ok());
        assert_eq!(files.filter(|file| file.to_string_lossy().contains("ochre-frame")).count(), 4);
        server.signal(libc::SIGCONT);
        swapchain.show(Family::Graphics, &noise(SCREEN, 6))?;
        desktop.shows(SCREEN, &noise(SCREEN, 6))
    };
    in_child(&[], body, |_| {})
}

#[test]
fn a_compositor_that_exits_loses_its_surfaces() -> Result<()> {
    let (mut desktop, gpu) = (Desktop::new("exit")?, gpu()?);
    let surface = desktop.surface(&gpu)?;
    let swapchain = Swapchain::new(&gpu, surface.describe(SCREEN)?)?;
    swapchain.show(Family::Graphics, &noise(SCREEN, 1))?;
    desktop.server = None;
    eventually("presenting failed", || {
        let outcome = swapchain.show(Family::Graphics, &noise(SCREEN, 2));
        Ok(outcome.is_err_and(|error| error.downcast_ref() == Some(&vk::Result::ERROR_SURFACE_LOST_KHR)))
    })
}
