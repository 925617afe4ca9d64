//! Compiling on several threads. They last for one call, as a driver must leave no pool in its application.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Another thread is worth starting for about this much SPIR-V.
pub const WORDS_PER_THREAD: usize = 4096;

/// Applies `work` to every item on up to `threads` threads, this one included, and returns the results in order.
pub fn in_parallel<T: Copy + Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    // Counting the processors reads several files.
    if threads <= 1 {
        return items.iter().copied().map(work).collect();
    }
    let threads = threads.min(std::thread::available_parallelism().map_or(1, usize::from));
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(*items.get(index)?)))).collect::<Vec<_>>()
    };
    let mut results = std::thread::scope(|scope| {
        // If a thread cannot be had, the others do its share.
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, take_turns).ok();
        let helpers: Vec<_> = (1..threads).map_while(start).collect();
        let mut results = take_turns();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
