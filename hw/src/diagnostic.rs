//! Messages from the libraries, which share the standard error stream with the program that loaded them.

use std::fmt::Arguments;
use std::io::{self, Write};

/// Like `eprintln!`, but the lines of threads do not interleave, and a full or broken stream causes no panic.
#[macro_export]
macro_rules! diagnose {
    ($($text:tt)*) => {
        $crate::diagnostic::write_line(format_args!($($text)*))
    };
}

#[doc(hidden)]
pub fn write_line(text: Arguments) {
    _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
