//! Showing a pixmap at the display's next refresh, through X11's Present extension.
//!
//! Its events must bypass the application's queue. libxcb has special queues for that, which `x11rb` does not wrap.

use std::ffi::{c_char, c_void};
use std::os::fd::AsFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use libloading::Library;
use x11rb::connection::{Connection, RequestConnection};
use x11rb::protocol::present::{self, ConnectionExt as _, EventMask};
use x11rb::protocol::xproto::{Pixmap, Window};
use x11rb::xcb_ffi::XCBConnection;

use super::x11::XResult;
use super::{PATIENCE, wait_for_socket};

/// Another thread may take an event off the socket and queue it, so a wait on the socket must keep looking up.
const QUEUE_CHECK_INTERVAL: Duration = Duration::from_millis(2);
/// Of a `PresentCompleteNotify` event.
const SERIAL_WORD: usize = 5;

/// `xcb_extension_t`. libxcb numbers it on first use.
#[repr(C)]
struct Extension {
    name: &'static c_char,
    number: AtomicI32,
}

// SAFETY: a C string has a first character.
static PRESENT: Extension = Extension { name: unsafe { &*c"Present".as_ptr() }, number: AtomicI32::new(0) };

struct SpecialQueues {
    register: unsafe extern "C" fn(*mut c_void, *const Extension, u32, *mut u32) -> Option<NonNull<c_void>>,
    poll: unsafe extern "C" fn(*mut c_void, NonNull<c_void>) -> Option<NonNull<u32>>,
    unregister: unsafe extern "C" fn(*mut c_void, NonNull<c_void>),
    _library: Library,
}

// SAFETY: the functions have these types in `xcb.h`.
static SPECIAL_QUEUES: LazyLock<Option<SpecialQueues>> = LazyLock::new(|| unsafe {
    let library = Library::new("libxcb.so.1").ok()?;
    Some(SpecialQueues {
        register: *library.get(b"xcb_register_for_special_xge").ok()?,
        poll: *library.get(b"xcb_poll_for_special_event").ok()?,
        unregister: *library.get(b"xcb_unregister_for_special_event").ok()?,
        _library: library,
    })
});

pub struct Refresh {
    connection: Arc<XCBConnection>,
    functions: &'static SpecialQueues,
    window: Window,
    selection: present::Event,
    queue: NonNull<c_void>,
    /// Of the latest presentation.
    serial: u32,
    is_pending: bool,
}

// SAFETY: libxcb locks the connection around every use of a queue.
unsafe impl Send for Refresh {}

impl Refresh {
    /// `None` if the server lacks the extension.
    pub fn new(connection: &Arc<XCBConnection>, window: Window) -> XResult<Option<Self>> {
        let extension = connection.extension_information(present::X11_EXTENSION_NAME)?;
        let Some(functions) = extension.and(SPECIAL_QUEUES.as_ref()) else { return Ok(None) };
        connection.present_query_version(1, 0)?.reply()?;
        let selection = connection.generate_id()?;
        // SAFETY: the connection is open, and the last argument is optional.
        let queue =
            unsafe { (functions.register)(connection.get_raw_xcb_connection(), &PRESENT, selection, ptr::null_mut()) };
        let Some(queue) = queue else { return Ok(None) };
        let connection = connection.clone();
        let refresh = Self { connection, functions, window, selection, queue, serial: 0, is_pending: false };
        refresh.select(EventMask::COMPLETE_NOTIFY)?;
        Ok(Some(refresh))
    }

    fn select(&self, events: EventMask) -> XResult {
        Ok(self.connection.present_select_input(self.selection, self.window, events)?.check()?)
    }

    /// The pixmap is copied, and so may be drawn on again after [`Self::wait`].
    pub fn present(&mut self, pixmap: Pixmap) -> XResult {
        self.serial = self.serial.wrapping_add(1);
        let (window, serial, options) = (self.window, self.serial, present::Option::COPY.into());
        let request = present::PixmapRequest { window, pixmap, serial, options, ..Default::default() };
        self.connection.send_trait_request_without_reply(request)?.check()?;
        self.is_pending = true;
        Ok(())
    }

    /// Waits until the latest pixmap is on the display.
    pub fn wait(&mut self) {
        let deadline = Instant::now() + PATIENCE;
        while self.is_pending && Instant::now() < deadline && self.connection.has_error().is_none() {
            match self.next_completed() {
                Some(serial) => self.is_pending = serial != self.serial,
                None => _ = wait_for_socket(self.connection.as_fd(), libc::POLLIN, QUEUE_CHECK_INTERVAL),
            }
        }
        self.is_pending = false;
    }

    fn next_completed(&self) -> Option<u32> {
        // SAFETY: the queue is registered, it selects only events that have a serial, and each is the caller's to free.
        unsafe {
            let event = (self.functions.poll)(self.connection.get_raw_xcb_connection(), self.queue)?;
            let serial = event.add(SERIAL_WORD).read();
            libc::free(event.as_ptr().cast());
            Some(serial)
        }
    }
}

impl Drop for Refresh {
    fn drop(&mut self) {
        // The reply comes after any event still on its way, which would otherwise go to the application.
        let _ = self.select(EventMask::NO_EVENT);
        // SAFETY: the queue is registered, and is not used again.
        unsafe { (self.functions.unregister)(self.connection.get_raw_xcb_connection(), self.queue) };
    }
}
