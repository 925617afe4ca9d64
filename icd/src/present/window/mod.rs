//! Window systems, as places to put rows of pixels.
//!
//! Each speaks over the application's own connection, through libraries that are loaded on first use, and keeps its
//! events and errors out of the application's queue.

pub mod wayland;
pub mod x11;
mod x11_refresh;

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::time::Duration;

use ash::vk::{self, CompositeAlphaFlagsKHR as Alpha, Format, PresentModeKHR as Mode};

use crate::{Error, Result};

/// The longest that a frame waits for the display. A hidden window may never be refreshed, and must not hang its owner.
const PATIENCE: Duration = Duration::from_secs(1);

const BGRA8: &[Format] = &[Format::B8G8R8A8_SRGB, Format::B8G8R8A8_UNORM];
const ALL_MODES: &[Mode] = &[Mode::FIFO, Mode::MAILBOX, Mode::IMMEDIATE];

pub struct Description {
    /// `None` if the window takes the size of what it is given.
    pub size: Option<vk::Extent2D>,
    pub formats: &'static [Format],
    pub modes: &'static [Mode],
    pub alpha: Alpha,
}

pub trait Window: Send + Sync {
    fn describe(&self) -> Result<Description>;

    /// `None` if nobody would see the pictures.
    fn open(&self) -> Result<Option<Box<dyn Output>>>;
}

/// The resources with which one thread draws on a window.
pub trait Output: Send {
    /// Whether the window system must have a picture before the application's call to present it returns.
    fn is_synchronous(&self) -> bool;

    /// Waits until the last picture has reached the display, if its mode calls for that.
    fn wait_for_refresh(&mut self) -> Result;

    /// Copies the picture. One that is shown although it does not fit the window gives [`Error::SUBOPTIMAL`].
    fn show(&mut self, picture: &Picture, mode: Mode) -> Result;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub size: [u32; 2],
    pub pixel_bytes: u32,
    pub is_opaque: bool,
}

impl Shape {
    /// Rows are padded to whole words, as X11 has them.
    pub fn row_bytes(self) -> u32 {
        (self.size[0] * self.pixel_bytes).next_multiple_of(4)
    }

    pub fn bytes(self) -> usize {
        self.row_bytes() as usize * self.size[1] as usize
    }
}

pub struct Picture<'a> {
    pub shape: Shape,
    pub bytes: &'a [u8],
}

pub struct Headless;

impl Window for Headless {
    fn describe(&self) -> Result<Description> {
        let formats = &[Format::B8G8R8A8_SRGB, Format::B8G8R8A8_UNORM, Format::R8G8B8A8_SRGB, Format::R8G8B8A8_UNORM];
        Ok(Description { size: None, formats, modes: ALL_MODES, alpha: Alpha::OPAQUE | Alpha::PRE_MULTIPLIED })
    }

    fn open(&self) -> Result<Option<Box<dyn Output>>> {
        Ok(None)
    }
}

fn lost(cause: impl Display) -> Error {
    Error::SURFACE_LOST.because(format_args!("a surface was lost: {cause}"))
}

/// A file in memory, to share with the window system.
fn shared_memory(bytes: usize) -> io::Result<File> {
    // SAFETY: the name is a C string.
    let fd = unsafe { libc::memfd_create(c"ochre-frame".as_ptr(), libc::MFD_CLOEXEC) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the kernel has just opened it.
    let file = unsafe { File::from_raw_fd(fd) };
    file.set_len(bytes as u64).map(|()| file)
}

/// Tells whether the socket got one of `poll`'s `events`, or failed, within the time.
fn wait_for_socket(socket: BorrowedFd, events: i16, timeout: Duration) -> bool {
    let mut request = libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 };
    // SAFETY: the pointer has one element.
    unsafe { libc::poll(&mut request, 1, timeout.as_micros().div_ceil(1000) as i32) > 0 }
}
