//! Wayland surfaces, through `wl_shm`.
//!
//! A commit also applies whatever the application has set on its surface, such as a new size or scale, so it must be
//! made during the application's call. Shared memory carries no fence, so that call has to wait for the GPU.

use std::error::Error;
use std::ffi::c_void;
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use ash::vk::{CompositeAlphaFlagsKHR as Alpha, PresentModeKHR as Mode};
use wayland_client::backend::{Backend, ObjectId, WaylandError};
use wayland_client::globals::{GlobalListContents, registry_queue_init};
use wayland_client::protocol::wl_buffer::{self, WlBuffer};
use wayland_client::protocol::wl_callback::{self, WlCallback};
use wayland_client::protocol::wl_registry::{self, WlRegistry};
use wayland_client::protocol::wl_shm::{self, WlShm};
use wayland_client::protocol::wl_shm_pool::WlShmPool;
use wayland_client::protocol::wl_surface::WlSurface;
use wayland_client::{Connection, Dispatch, EventQueue, Proxy, QueueHandle, delegate_noop};

use super::{BGRA8, Description, Output, PATIENCE, Picture, Shape, Window, lost, shared_memory, wait_for_socket};
use crate::Result;

type WlResult<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// With this many in the compositor's hands, a picture waits for one to come back, and is dropped if none does.
const PLENTY_OF_BUFFERS: usize = 4;

pub struct Surface {
    display: *mut c_void,
    surface: *mut c_void,
}

// SAFETY: libwayland may be called from any thread.
unsafe impl Send for Surface {}
// SAFETY: as for `Send`.
unsafe impl Sync for Surface {}

impl Surface {
    /// # Safety
    /// They must be a `wl_display` and a `wl_surface` of it, which last while the result and its outputs are used.
    pub unsafe fn new(display: *mut c_void, surface: *mut c_void) -> Self {
        Self { display, surface }
    }

    fn connect(&self) -> WlResult<WaylandOutput> {
        // SAFETY: the promise made to `new`. The backend keeps its objects on an event queue of its own.
        let (backend, id) = unsafe {
            let id = ObjectId::from_ptr(WlSurface::interface(), self.surface.cast())?;
            (Backend::from_foreign_display(self.display.cast()), id)
        };
        let connection = Connection::from_backend(backend);
        let (globals, queue) = registry_queue_init(&connection)?;
        let shm = globals.bind(&queue.handle(), 1..=1, ())?;
        Ok(WaylandOutput {
            surface: WlSurface::from_id(&connection, id)?,
            shm,
            state: State::default(),
            queue,
            connection,
        })
    }
}

impl Window for Surface {
    /// These are the formats that every compositor must take. None tears, so there is no immediate mode.
    fn describe(&self) -> Result<Description> {
        let (modes, alpha) = (&[Mode::FIFO, Mode::MAILBOX], Alpha::OPAQUE | Alpha::PRE_MULTIPLIED);
        Ok(Description { size: None, formats: BGRA8, modes, alpha })
    }

    fn open(&self) -> Result<Option<Box<dyn Output>>> {
        Ok(Some(Box::new(self.connect().map_err(lost)?)))
    }
}

struct WaylandOutput {
    surface: WlSurface,
    shm: WlShm,
    state: State,
    queue: EventQueue<State>,
    connection: Connection,
}

/// What events change.
#[derive(Default)]
struct State {
    buffers: Vec<Buffer>,
    /// It fires when the compositor is ready for the next frame.
    refresh: Option<WlCallback>,
}

impl State {
    fn has_room(&self) -> bool {
        self.buffers.iter().filter(|buffer| buffer.is_busy).count() < PLENTY_OF_BUFFERS
    }
}

struct Buffer {
    proxy: WlBuffer,
    file: File,
    shape: Shape,
    is_busy: bool,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.proxy.destroy();
    }
}

impl WaylandOutput {
    /// Handles events until `is_done`, or until patience runs out.
    fn wait_until(&mut self, is_done: impl Fn(&State) -> bool) -> WlResult {
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.queue.dispatch_pending(&mut self.state)?;
            let left = deadline.saturating_duration_since(Instant::now());
            if is_done(&self.state) || left.is_zero() {
                return Ok(());
            }
            if let Some(reader) = self.queue.prepare_read()
                && wait_for_socket(reader.connection_fd(), libc::POLLIN, left)
            {
                would_block(reader.read())?;
            }
        }
    }

    fn make_buffer(&self, shape: Shape) -> WlResult<Buffer> {
        let (file, handle) = (shared_memory(shape.bytes())?, self.queue.handle());
        let format = if shape.is_opaque { wl_shm::Format::Xrgb8888 } else { wl_shm::Format::Argb8888 };
        let [width, height] = shape.size.map(|side| side as i32);
        let pool = self.shm.create_pool(file.as_fd(), shape.bytes().try_into()?, &handle, ());
        let proxy = pool.create_buffer(0, width, height, shape.row_bytes() as i32, format, &handle, ());
        pool.destroy();
        Ok(Buffer { proxy, file, shape, is_busy: false })
    }

    fn commit(&mut self, picture: &Picture, mode: Mode) -> WlResult {
        self.wait_until(State::has_room)?;
        if !self.state.has_room() {
            return Ok(());
        }
        self.state.buffers.retain(|buffer| buffer.is_busy || buffer.shape == picture.shape);
        let mut buffer = match self.state.buffers.iter().position(|buffer| !buffer.is_busy) {
            Some(index) => self.state.buffers.swap_remove(index),
            None => self.make_buffer(picture.shape)?,
        };
        buffer.file.write_all_at(picture.bytes, 0)?;
        buffer.is_busy = true;
        self.surface.attach(Some(&buffer.proxy), 0, 0);
        self.state.buffers.push(buffer);
        self.surface.damage(0, 0, i32::MAX, i32::MAX);
        self.state.refresh = (mode == Mode::FIFO).then(|| self.surface.frame(&self.queue.handle(), ()));
        self.surface.commit();
        // What a stalled compositor does not take goes with a later flush.
        while would_block(self.connection.flush())? && wait_for_socket(self.connection.as_fd(), libc::POLLOUT, PATIENCE)
        {
        }
        Ok(())
    }
}

/// Tells a socket that is not ready from one that has failed.
fn would_block<T>(result: std::result::Result<T, WaylandError>) -> WlResult<bool> {
    match result {
        Ok(_) => Ok(false),
        Err(WaylandError::Io(error)) if error.kind() == ErrorKind::WouldBlock => Ok(true),
        Err(error) => Err(error.into()),
    }
}

impl Output for WaylandOutput {
    fn is_synchronous(&self) -> bool {
        true
    }

    fn wait_for_refresh(&mut self) -> Result {
        self.wait_until(|state| state.refresh.is_none()).map_err(lost)
    }

    fn show(&mut self, picture: &Picture, mode: Mode) -> Result {
        self.commit(picture, mode).map_err(lost)
    }
}

impl Dispatch<WlBuffer, ()> for State {
    /// The only event is the buffer's release.
    fn event(state: &mut Self, proxy: &WlBuffer, _: wl_buffer::Event, _: &(), _: &Connection, _: &QueueHandle<Self>) {
        state.buffers.iter_mut().filter(|buffer| buffer.proxy == *proxy).for_each(|buffer| buffer.is_busy = false);
    }
}

impl Dispatch<WlCallback, ()> for State {
    fn event(
        state: &mut Self,
        proxy: &WlCallback,
        _: wl_callback::Event,
        _: &(),
        _: &Connection,
        _: &QueueHandle<Self>,
    ) {
        state.refresh.take_if(|awaited| awaited == proxy);
    }
}

impl Dispatch<WlRegistry, GlobalListContents> for State {
    /// Globals that come later are of no interest.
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

delegate_noop!(State: ignore WlShm);
delegate_noop!(State: WlShmPool);
