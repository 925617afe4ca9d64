//! The kernel's error numbers.

use std::{fmt, io};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    pub const INVALID: Self = Self(libc::EINVAL);

    /// Tells the user why a call is being refused.
    pub fn because(self, reason: impl fmt::Display) -> Self {
        ochre_hw::diagnose!("ochre-sim: {reason}");
        self
    }

    /// Fails as libc does: sets this thread's `errno`, and returns `failure`.
    pub fn set<T>(self, failure: T) -> T {
        // SAFETY: libc gives every thread a valid `errno`.
        unsafe { *libc::__errno_location() = self.0 };
        failure
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EINVAL))
    }
}

/// Fails with `EINVAL` and a message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            return Err($crate::kernel::Errno::INVALID.because(format_args!($($format)*)));
        }
    };
}
pub(super) use require;

/// Fails with `EINVAL` if any bit outside `known` is set.
pub fn require_known_flags<T: Into<u64>>(flags: T, known: T, of: &str) -> Result<(), Errno> {
    let unknown = flags.into() & !known.into();
    require!(unknown == 0, "the kernel refuses the flags {unknown:#x} of {of}");
    Ok(())
}
