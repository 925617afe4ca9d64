//! Calls that fail because `OCHRE_SIM` asks them to, to test how a program copes.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use ochre_hw::amdgpu::*;
use parking_lot::Mutex;

use super::{Device, Errno, Result, User};

/// Counts the calls on all devices, from when none was open.
#[derive(Default)]
pub struct Calls(AtomicU64);

impl Calls {
    pub fn shared() -> Arc<Self> {
        static CURRENT: Mutex<Weak<Calls>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock();
        let calls = current.upgrade().unwrap_or_default();
        *current = Arc::downgrade(&calls);
        calls
    }
}

impl Device {
    pub(super) fn disturb_ioctl(&self, request: u32, argument: u64, user: User) -> Result<()> {
        if self.settings.interrupt {
            interrupt()?;
        }
        if self.settings.fail.is_none() || is_release(request, argument, user)? {
            return Ok(());
        }
        self.refuse_if_asked(format_args!("ioctl {:#x}", request as u8))
    }

    pub(super) fn refuse_if_asked(&self, call: impl Display) -> Result<()> {
        match self.settings.fail {
            Some(refused) if self.calls.0.fetch_add(1, Ordering::Relaxed) + 1 == refused => {
                Err(Errno(libc::ENOMEM).because(format_args!("call {refused}, {call}, is refused as asked")))
            }
            _ => Ok(()),
        }
    }
}

/// These need no memory, and a caller could do nothing about their failure.
fn is_release(request: u32, argument: u64, user: User) -> Result<bool> {
    Ok(match request as u8 {
        GemClose::NUMBER | SyncobjDestroy::NUMBER => true,
        Ctx::NUMBER => user.read::<Ctx>(argument)?.op == ctx_op::FREE,
        GemVa::NUMBER => user.read::<GemVa>(argument)?.operation == va_op::UNMAP,
        _ => false,
    })
}

/// Lets every third call of a thread through.
fn interrupt() -> Result<()> {
    thread_local!(static ATTEMPT: Cell<usize> = const { Cell::new(0) });
    let outcomes = [Err(Errno(libc::EINTR)), Err(Errno(libc::EAGAIN)), Ok(())];
    outcomes[ATTEMPT.replace((ATTEMPT.get() + 1) % outcomes.len())]
}
