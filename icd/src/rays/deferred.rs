//! Deferred host operations: a list of tasks that any joining thread can take from, and a last step.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::boundary::catch;
use crate::device::Device;
use crate::{Error, Result};

/// Work that has been put off. What it borrows, the application keeps until it is complete.
pub trait Work: Send + Sync {
    fn task_count(&self) -> usize;

    fn run_task(&self, index: usize);

    /// Runs once, after every task has ended or panicked.
    fn finish(&self) -> Result;
}

struct Progress {
    work: Box<dyn Work>,
    /// There is always at least one task, so that someone finishes.
    tasks: usize,
    started: AtomicUsize,
    finished: AtomicUsize,
}

pub struct DeferredOperation(Mutex<State>);

enum State {
    Running(Arc<Progress>),
    Complete(Result),
}

impl DeferredOperation {
    pub fn defer(&self, work: Box<dyn Work>) -> Result {
        let (tasks, started, finished) = (work.task_count().max(1), 0.into(), 0.into());
        *self.0.lock() = State::Running(Arc::new(Progress { work, tasks, started, finished }));
        Err(Error::OPERATION_DEFERRED)
    }

    fn progress(&self) -> Option<Arc<Progress>> {
        if let State::Running(progress) = &*self.0.lock() { Some(progress.clone()) } else { None }
    }

    fn result(&self) -> Result {
        if let State::Complete(result) = *self.0.lock() { result } else { Err(Error::NOT_READY) }
    }

    /// The operation must complete even after a panic, or else the application would poll it for ever.
    fn join(&self) -> Result {
        let Some(progress) = self.progress() else { return Ok(()) };
        let Progress { work, tasks, started, finished } = &*progress;
        while let index = started.fetch_add(1, Ordering::Relaxed)
            && index < *tasks
        {
            if index < work.task_count() {
                catch(|| work.run_task(index));
            }
            if finished.fetch_add(1, Ordering::AcqRel) + 1 == *tasks {
                let result = catch(|| work.finish());
                *self.0.lock() = State::Complete(result);
                return Ok(());
            }
        }
        Err(Error::THREAD_DONE)
    }
}

/// `vkCreateDeferredOperationKHR`
pub fn create(_: &Device) -> Result<DeferredOperation> {
    Ok(DeferredOperation(Mutex::new(State::Complete(Ok(())))))
}

/// `vkGetDeferredOperationMaxConcurrencyKHR`
pub fn concurrency(_: &Device, operation: &DeferredOperation) -> u32 {
    let waiting = |progress: Arc<Progress>| progress.tasks.saturating_sub(progress.started.load(Ordering::Relaxed));
    operation.progress().map_or(0, |progress| waiting(progress).max(1) as u32)
}

/// `vkGetDeferredOperationResultKHR`
pub fn result(_: &Device, operation: &DeferredOperation) -> Result {
    operation.result()
}

/// `vkDeferredOperationJoinKHR`
pub fn join(_: &Device, operation: &DeferredOperation) -> Result {
    operation.join()
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Broken;

    impl Work for Broken {
        fn task_count(&self) -> usize {
            2
        }

        fn run_task(&self, _: usize) {
            panic!("in a task");
        }

        fn finish(&self) -> Result {
            panic!("at the end");
        }
    }

    #[test]
    fn work_that_panics_completes_with_an_error() {
        let operation = DeferredOperation(Mutex::new(State::Complete(Ok(()))));
        assert_eq!(operation.defer(Box::new(Broken)), Err(Error::OPERATION_DEFERRED));
        assert_eq!(operation.result(), Err(Error::NOT_READY));
        assert_eq!(operation.join(), Ok(()));
        assert_eq!(operation.result(), Err(Error::UNKNOWN));
    }
}
