//! Values that are made on first use.

use std::sync::OnceLock;

use crate::Result;

/// A failure is not remembered, as there may be memory next time. If two threads race, one's value is dropped.
pub fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
