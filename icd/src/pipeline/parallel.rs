//! Compiling on several threads. They last for one call, as a driver must leave no pool in its application.

use parking_lot::Mutex;

use crate::{Result, fallible};

/// Another thread is worth starting for about this much SPIR-V.
pub const WORDS_PER_THREAD: usize = 4096;

/// In the order of their items.
type Results<R> = std::iter::Flatten<std::vec::IntoIter<Option<R>>>;

/// Applies `work` to every item on up to `threads` threads, this one included.
pub fn in_parallel<T, R: Send>(
    items: impl ExactSizeIterator<Item = T> + Send,
    threads: usize,
    work: impl Fn(T) -> R + Sync,
) -> Result<Results<R>> {
    let mut results = fallible::collect((0..items.len()).map(|_| None))?;
    let threads = threads.min(items.len());
    {
        let waiting = Mutex::new(items.zip(&mut results));
        let next = || waiting.lock().next();
        on_threads(threads, || std::iter::from_fn(next).for_each(|(item, result)| *result = Some(work(item))));
    }
    Ok(results.into_iter().flatten())
}

fn on_threads(threads: usize, run: impl Fn() + Sync) {
    // Counting the processors reads several files.
    if threads <= 1 {
        return run();
    }
    let threads = threads.min(std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| {
        // If a thread cannot be had, the others do its share.
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, &run).ok();
        let helpers: Vec<_> = (1..threads).map_while(start).collect();
        run();
        // The scope alone would not wait for a thread to leave the library, which may then be unloaded.
        for helper in helpers {
            helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
    });
}
