//! Lists whose length the application decides. Lack of memory for one is an error, where `Vec` would end the process.

use std::collections::TryReserveError;

use crate::{Error, Result};

impl From<TryReserveError> for Error {
    fn from(_: TryReserveError) -> Self {
        Self::OUT_OF_HOST_MEMORY
    }
}

impl From<smallvec::CollectionAllocErr> for Error {
    fn from(_: smallvec::CollectionAllocErr) -> Self {
        Self::OUT_OF_HOST_MEMORY
    }
}

/// An empty list with room for `length` items.
pub fn room_for<T>(length: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(length)?;
    Ok(list)
}

pub fn collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    try_collect(items.into_iter().map(Ok))
}

/// Stops at the first error.
pub fn try_collect<T>(items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut list = room_for(items.size_hint().0)?;
    for item in items {
        push(&mut list, item?)?;
    }
    Ok(list)
}

pub fn extend<T>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Result {
    let mut items = items.into_iter();
    list.try_reserve(items.size_hint().0)?;
    items.try_for_each(|item| push(list, item))
}

pub fn copy<T: Copy>(items: &[T]) -> Result<Vec<T>> {
    let mut list = room_for(items.len())?;
    list.extend_from_slice(items);
    Ok(list)
}

pub fn push<T>(list: &mut Vec<T>, item: T) -> Result {
    list.try_reserve(1)?;
    list.push(item);
    Ok(())
}
