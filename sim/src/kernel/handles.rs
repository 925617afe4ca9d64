//! The numbers by which a caller names its objects.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Errno, Result};

/// Handles start at 1. Freed ones are used again, as libdrm indexes a table by them.
pub struct Handles<T> {
    kind: &'static str,
    /// For the use of a handle that names nothing. Freeing one is always `EINVAL`.
    missing: Errno,
    table: Mutex<Table<T>>,
}

struct Table<T> {
    slots: Vec<Option<Arc<T>>>,
    free: Vec<u32>,
}

impl<T> Handles<T> {
    pub fn new(kind: &'static str, missing: Errno) -> Self {
        Self { kind, missing, table: Mutex::new(Table { slots: vec![None], free: Vec::new() }) }
    }

    pub fn insert(&self, object: Arc<T>) -> u32 {
        let mut table = self.table.lock();
        let handle = table.free.pop().unwrap_or_else(|| {
            table.slots.push(None);
            table.slots.len() as u32 - 1
        });
        table.slots[handle as usize] = Some(object);
        handle
    }

    pub fn get(&self, handle: u32) -> Result<Arc<T>> {
        self.table
            .lock()
            .slots
            .get(handle as usize)
            .cloned()
            .flatten()
            .ok_or_else(|| self.unknown(handle, self.missing))
    }

    pub fn remove(&self, handle: u32) -> Result<Arc<T>> {
        let mut table = self.table.lock();
        let object = table
            .slots
            .get_mut(handle as usize)
            .and_then(Option::take)
            .ok_or_else(|| self.unknown(handle, Errno::INVALID))?;
        table.free.push(handle);
        Ok(object)
    }

    pub fn all(&self) -> Vec<(u32, Arc<T>)> {
        (0..).zip(&self.table.lock().slots).filter_map(|(handle, slot)| Some((handle, slot.clone()?))).collect()
    }

    fn unknown(&self, handle: u32, errno: Errno) -> Errno {
        errno.because(format_args!("no {} has the handle {handle}", self.kind))
    }
}
