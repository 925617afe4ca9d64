//! A list that each value stays in for as long as its owner lives. It is searched only after a loss.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub struct Registry<T>(Arc<Mutex<BTreeMap<u64, Arc<T>>>>);

/// Dropping it takes the value off the list.
pub struct Registered<T> {
    pub value: Arc<T>,
    key: u64,
    registry: Registry<T>,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Registry<T> {
    pub fn add(&self, value: T) -> Registered<T> {
        let (value, mut values) = (Arc::new(value), self.0.lock());
        let key = values.last_key_value().map_or(0, |(last, _)| last + 1);
        values.insert(key, value.clone());
        Registered { value, key, registry: Self(self.0.clone()) }
    }

    /// The latest first.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.lock().values().rev().cloned().collect()
    }
}

impl<T> Drop for Registered<T> {
    fn drop(&mut self) {
        self.registry.0.lock().remove(&self.key);
    }
}
