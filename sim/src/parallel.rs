//! Spreads a list of work over the host's cores.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::fault::Result;

/// Applies `work` to every item, starting them in order, and returns the results in order.
///
/// Each of at most `max_workers` workers gets its own state from `start`, which is given the worker's number.
/// After a fault no more items start, and the earliest item's fault is returned.
pub fn map<'i, I: Sync, S, T: Send>(
    items: &'i [I],
    max_workers: usize,
    start: impl Fn(usize) -> S + Sync,
    work: impl Fn(&mut S, &'i I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let serve = |worker| {
        let (mut state, mut results) = (start(worker), Vec::new());
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(index)
        {
            let result = work(&mut state, item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed));
            results.push((index, result));
        }
        results
    };
    let mut results = match items.len().min(max_workers) {
        0 => Vec::new(),
        1 => serve(0),
        workers => (0..workers.min(rayon::current_num_threads())).into_par_iter().flat_map_iter(serve).collect(),
    };
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
