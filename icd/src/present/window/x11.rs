//! X11 windows, through xcb or Xlib.
//!
//! A picture goes to the server through shared memory, or else in requests. It lands in a pixmap, which the Present
//! extension copies to the window at the next refresh, or else straight in the window.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use ash::vk::{self, CompositeAlphaFlagsKHR as Alpha, Format, PresentModeKHR as Mode};
use x11rb::connection::{Connection, RequestConnection};
use x11rb::cookie::VoidCookie;
use x11rb::errors::ReplyOrIdError;
use x11rb::protocol::shm::{self, ConnectionExt as _};
use x11rb::protocol::xproto::{self, ConnectionExt as _, ImageFormat, ImageOrder, VisualClass};
use x11rb::x11_utils::X11Error;
use x11rb::xcb_ffi::{XCBConnection, load_libxcb};

use super::x11_refresh::Refresh;
use super::{ALL_MODES, BGRA8, Description, Output, Picture, Shape, Window, lost, shared_memory};
use crate::{Error, Result};

pub(super) type XResult<T = ()> = std::result::Result<T, ReplyOrIdError>;

/// With a length in the form that long requests use.
const PUT_IMAGE_HEADER_BYTES: usize = 28;

/// The formats that suit each size of pixel, in bits, and each mask of red, green and blue.
const VISUALS: [(u8, [u32; 3], &[Format]); 5] = [
    (32, [0xff << 16, 0xff << 8, 0xff], BGRA8),
    (32, [0xff, 0xff << 8, 0xff << 16], &[Format::R8G8B8A8_SRGB, Format::R8G8B8A8_UNORM]),
    (32, [0x3ff << 20, 0x3ff << 10, 0x3ff], &[Format::A2R10G10B10_UNORM_PACK32]),
    (32, [0x3ff, 0x3ff << 10, 0x3ff << 20], &[Format::A2B10G10R10_UNORM_PACK32]),
    (16, [0x1f << 11, 0x3f << 5, 0x1f], &[Format::R5G6B5_UNORM_PACK16]),
];

fn failed(error: ReplyOrIdError) -> Error {
    match error {
        ReplyOrIdError::X11Error(X11Error { request_name, error_kind, .. }) => {
            lost(format_args!("the X server refused {} with Bad{error_kind:?}", request_name.unwrap_or("a request")))
        }
        other => lost(other),
    }
}

/// The application's connection. Every request on it is checked or has its error dropped, so none reaches the
/// application.
pub struct Server(Arc<XCBConnection>);

impl Server {
    /// # Safety
    /// `connection` must be an `xcb_connection_t` that stays open while the result is used.
    pub unsafe fn from_xcb(connection: *mut c_void) -> Result<Self> {
        load_libxcb().map_err(lost)?;
        // SAFETY: the caller's promise.
        Ok(Self(Arc::new(unsafe { XCBConnection::from_raw_xcb_connection(connection, false) }.map_err(lost)?)))
    }

    /// # Safety
    /// `display` must be a `Display` that stays open while the result is used.
    pub unsafe fn from_xlib(display: *mut c_void) -> Result<Self> {
        // SAFETY: the library's function has this type, and returns the connection that the display owns.
        unsafe {
            let library = libloading::Library::new("libX11-xcb.so.1").map_err(lost)?;
            let connection_of = library.get::<unsafe extern "C" fn(*mut c_void) -> *mut c_void>(b"XGetXCBConnection");
            Self::from_xcb(connection_of.map_err(lost)?(display))
        }
    }

    pub fn window(self, id: xproto::Window) -> impl Window {
        X11Window { server: self, id }
    }

    pub fn can_show(&self, visual: xproto::Visualid) -> bool {
        self.formats(visual).is_some()
    }

    /// The formats that suit a visual, and whether it has alpha.
    fn formats(&self, id: xproto::Visualid) -> Option<(&'static [Format], bool)> {
        let setup = self.0.setup();
        let mut depths = setup.roots.iter().flat_map(|screen| &screen.allowed_depths);
        let (depth, visual) =
            depths.find_map(|it| Some((it.depth, it.visuals.iter().find(|it| it.visual_id == id)?)))?;
        let packing = setup.pixmap_formats.iter().find(|packing| packing.depth == depth)?;
        let masks = [visual.red_mask, visual.green_mask, visual.blue_mask];
        let &(.., formats) = VISUALS.iter().find(|it| (it.0, it.1) == (packing.bits_per_pixel, masks))?;
        let is_plain = matches!(visual.class, VisualClass::TRUE_COLOR | VisualClass::DIRECT_COLOR)
            && setup.image_byte_order == ImageOrder::LSB_FIRST
            && packing.scanline_pad == 32;
        is_plain.then_some((formats, masks.map(u32::count_ones).iter().sum::<u32>() < depth.into()))
    }
}

struct X11Window {
    server: Server,
    id: xproto::Window,
}

impl X11Window {
    fn ask(&self) -> XResult<Description> {
        let connection = &*self.server.0;
        let (attributes, geometry) = (connection.get_window_attributes(self.id)?, connection.get_geometry(self.id)?);
        let (attributes, geometry) = (attributes.reply(), geometry.reply());
        let (formats, has_alpha) = self.server.formats(attributes?.visual).unwrap_or_default();
        Ok(Description {
            size: Some(geometry.map(|it| vk::Extent2D { width: it.width.into(), height: it.height.into() })?),
            formats,
            modes: ALL_MODES,
            alpha: Alpha::INHERIT | if has_alpha { Alpha::PRE_MULTIPLIED } else { Alpha::OPAQUE },
        })
    }
}

impl Window for X11Window {
    fn describe(&self) -> Result<Description> {
        self.ask().map_err(failed)
    }

    fn open(&self) -> Result<Option<Box<dyn Output>>> {
        Ok(Some(Box::new(X11Output::new(self.server.0.clone(), self.id).map_err(failed)?)))
    }
}

struct X11Output {
    connection: Arc<XCBConnection>,
    window: xproto::Window,
    depth: u8,
    context: xproto::GcontextWrapper<Arc<XCBConnection>>,
    /// For pictures of the latest shape.
    store: Option<Store>,
    refresh: Option<Refresh>,
}

struct Store {
    shape: Shape,
    pixmap: xproto::PixmapWrapper<Arc<XCBConnection>>,
    segment: Option<(shm::SegWrapper<Arc<XCBConnection>>, File)>,
}

impl X11Output {
    fn new(connection: Arc<XCBConnection>, window: xproto::Window) -> XResult<Self> {
        let depth = connection.get_geometry(window)?.reply()?.depth;
        let id = connection.generate_id()?;
        connection.create_gc(id, window, &xproto::CreateGCAux::new().graphics_exposures(0))?.check()?;
        let context = xproto::GcontextWrapper::for_gcontext(connection.clone(), id);
        Ok(Self { refresh: Refresh::new(&connection, window)?, connection, window, depth, context, store: None })
    }

    fn make_store(&self, shape: Shape) -> XResult<Store> {
        let ([width, height], id) = (shape.size.map(|side| side as u16), self.connection.generate_id()?);
        self.connection.create_pixmap(self.depth, id, self.window, width, height)?.check()?;
        let pixmap = xproto::PixmapWrapper::for_pixmap(self.connection.clone(), id);
        Ok(Store { shape, pixmap, segment: self.share(shape.bytes()) })
    }

    /// Memory that the server shares, if it can.
    fn share(&self, bytes: usize) -> Option<(shm::SegWrapper<Arc<XCBConnection>>, File)> {
        // A descriptor can travel only over a local socket.
        UnixStream::from(self.connection.as_fd().try_clone_to_owned().ok()?).local_addr().ok()?;
        let (file, id) = (shared_memory(bytes).ok()?, self.connection.generate_id().ok()?);
        self.connection.shm_attach_fd(id, file.try_clone().ok()?, true).ok()?.check().ok()?;
        Some((shm::SegWrapper::for_seg(self.connection.clone(), id), file))
    }

    fn put(&self, picture: &Picture, store: &Store, target: xproto::Drawable) -> XResult {
        let (connection, context, depth) = (&*self.connection, self.context.gcontext(), self.depth);
        let ([width, height], format) = (picture.shape.size.map(|side| side as u16), ImageFormat::Z_PIXMAP);
        if let Some((segment, file)) = &store.segment
            && file.write_all_at(picture.bytes, 0).is_ok()
        {
            let request = shm::PutImageRequest {
                drawable: target,
                gc: context,
                total_width: width,
                total_height: height,
                src_width: width,
                src_height: height,
                depth,
                format: format.into(),
                shmseg: segment.seg(),
                ..Default::default()
            };
            return Ok(connection.send_trait_request_without_reply(request).map(VoidCookie::ignore_error)?);
        }
        let row_bytes = picture.shape.row_bytes() as usize;
        let rows_per_request = ((connection.maximum_request_bytes() - PUT_IMAGE_HEADER_BYTES) / row_bytes).max(1);
        for (index, band) in picture.bytes.chunks(rows_per_request * row_bytes).enumerate() {
            let (top, rows) = ((index * rows_per_request) as i16, (band.len() / row_bytes) as u16);
            connection.put_image(format, target, context, width, rows, 0, top, 0, depth, band)?.ignore_error();
        }
        Ok(())
    }

    /// Tells whether the picture fitted the window.
    fn draw(&mut self, picture: &Picture, mode: Mode) -> XResult<bool> {
        let kept = self.store.take().filter(|store| store.shape == picture.shape);
        let store = kept.map_or_else(|| self.make_store(picture.shape), Ok)?;
        let is_paced = self.refresh.is_some() && mode != Mode::IMMEDIATE;
        self.put(picture, &store, if is_paced { store.pixmap.pixmap() } else { self.window })?;
        if let Some(refresh) = self.refresh.as_mut().filter(|_| is_paced) {
            refresh.present(store.pixmap.pixmap())?;
        }
        self.store = Some(store);
        // The reply also proves that the server has finished reading the shared memory.
        let geometry = self.connection.get_geometry(self.window)?.reply()?;
        Ok([geometry.width, geometry.height].map(u32::from) == picture.shape.size)
    }
}

impl Output for X11Output {
    fn is_synchronous(&self) -> bool {
        false
    }

    fn wait_for_refresh(&mut self) -> Result {
        self.refresh.iter_mut().for_each(Refresh::wait);
        Ok(())
    }

    fn show(&mut self, picture: &Picture, mode: Mode) -> Result {
        if self.draw(picture, mode).map_err(failed)? { Ok(()) } else { Err(Error::SUBOPTIMAL) }
    }
}
