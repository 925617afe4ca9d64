//! The formats in which compiled pipelines are kept: checked [`Entry`]s, and the [`Ring`] that holds them in a file.
//!
//! Whatever is read may be any bytes. Damage gives a miss, and never a wrong entry or a panic.

#![forbid(unsafe_code)]

mod entry;
mod ring;

pub use entry::{Entry, Identity, Key, Source};
pub use ring::{Found, MIN_CAPACITY, Ring};
