//! What Linux's amdgpu driver does for one open render node.
//!
//! Calls fail as in Linux 7.2, with its error numbers. Where the kernel would leave the caller guessing, a line on stderr says why.

mod buffers;
mod debugger;
mod descriptors;
mod errno;
mod fence;
mod handles;
mod info;
mod injection;
mod lent;
mod queue;
mod submit;
mod syncobj;
mod user;

use std::ffi::c_void;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;

use descriptors::Object;
pub use descriptors::release_closed;
pub use errno::Errno;
use handles::Handles;
use ochre_hw::Chip;
use ochre_hw::amdgpu::*;
use parking_lot::Mutex;
use user::User;

use crate::memory::{AddressSpace, Buffer};
use crate::order::Tracker;
use crate::settings::Settings;

type Result<T> = std::result::Result<T, Errno>;

pub struct Device {
    chip: Chip,
    settings: Settings,
    /// First, so that its jobs have stopped before anything else is dropped.
    contexts: Handles<queue::Context>,
    /// Freed while they still had jobs.
    draining_contexts: Mutex<Vec<Arc<queue::Context>>>,
    space: Arc<AddressSpace>,
    order: Arc<Tracker>,
    buffers: Handles<Buffer>,
    syncobjs: Handles<syncobj::Syncobj>,
    last_page_fault: Arc<Mutex<VmFaultInfo>>,
    calls: Arc<injection::Calls>,
}

/// Makes a device, which lives until every copy of the descriptor is closed.
pub fn open(chip: Chip, settings: Settings) -> Result<OwnedFd> {
    buffers::allow_many_files();
    descriptors::create(Object::Device(Arc::new(Device {
        chip,
        settings,
        contexts: Handles::new("context", Errno::INVALID),
        draining_contexts: Mutex::default(),
        space: Arc::default(),
        order: Tracker::new(settings.rigour()),
        buffers: Handles::new("buffer", Errno(libc::ENOENT)),
        syncobjs: Handles::new("sync object", Errno(libc::ENOENT)),
        last_page_fault: Arc::default(),
        calls: injection::Calls::shared(),
    })))
}

/// The device behind a descriptor, if it is one of ours.
pub fn device(fd: RawFd) -> Option<Arc<Device>> {
    match descriptors::find(fd)? {
        Object::Device(device) => Some(device),
        _ => None,
    }
}

impl Device {
    /// # Safety
    /// `argument` is valid for the size in `request`, and every pointer in it is valid as the interface requires.
    pub unsafe fn ioctl(&self, request: u32, argument: *mut c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        let user = unsafe { User::new() };
        self.disturb_ioctl(request, argument as u64, user)?;
        macro_rules! dispatch {
            ($($type:ident => $handler:ident,)*) => {
                match request as u8 {
                    $($type::NUMBER => user.with_argument::<$type>(request, argument as u64, |args| self.$handler(args, user)),)*
                    number => Err(Errno::INVALID.because(format_args!("ioctl {number:#x} is not modelled"))),
                }
            };
        }
        dispatch! {
            Version => version,
            GetClient => get_client,
            GetCap => get_cap,
            Info => info,
            GemCreate => gem_create,
            GemUserptr => gem_userptr,
            GemClose => gem_close,
            GemMmap => gem_mmap,
            GemVa => gem_va,
            GemOp => gem_op,
            GemMetadata => gem_metadata,
            GemWaitIdle => gem_wait_idle,
            PrimeHandleToFd => export_buffer,
            PrimeFdToHandle => import_buffer,
            Ctx => context,
            Cs => submit,
            WaitCs => wait_for_job,
            SyncobjCreate => syncobj_create,
            SyncobjDestroy => syncobj_destroy,
            SyncobjHandleToFd => syncobj_export,
            SyncobjFdToHandle => syncobj_import,
            SyncobjWait => syncobj_wait,
            SyncobjTimelineWait => syncobj_timeline_wait,
            SyncobjReset => syncobj_reset,
            SyncobjSignal => syncobj_signal,
            SyncobjTimelineSignal => syncobj_timeline_signal,
            SyncobjQuery => syncobj_query,
            SyncobjTransfer => syncobj_transfer,
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let left @ [buffers, syncobjs, contexts] =
            [self.buffers.all().len(), self.syncobjs.all().len(), self.contexts.all().len()];
        if self.settings.fail.is_some() && left != [0; 3] {
            ochre_hw::diagnose!(
                "ochre-sim: {buffers} buffers, {syncobjs} sync objects and {contexts} contexts were leaked"
            );
        }
    }
}
