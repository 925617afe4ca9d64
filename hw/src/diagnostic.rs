//! Messages on standard error, a stream that the libraries share with the program that loaded them.

use std::fmt::Arguments;
use std::panic::catch_unwind;

/// Like `eprintln!`, but the lines of threads do not interleave, and a full or broken stream does no harm.
#[macro_export]
macro_rules! diagnose {
    ($($text:tt)*) => {
        $crate::diagnostic::write_line(format_args!($($text)*))
    };
}

#[doc(hidden)]
#[expect(clippy::print_stderr, reason = "the test harness captures only what these macros print")]
pub fn write_line(text: Arguments) {
    let line = format!("{text}\n");
    _ = catch_unwind(|| eprint!("{line}"));
}
