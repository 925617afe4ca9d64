//! Contexts and their queues. Each queue runs its jobs in order on its own thread, so one that waits holds up no other.
//!
//! A fault loses the context, as a GPU reset does: its remaining jobs are skipped but still signal, and it accepts no more.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use ochre_hw::amdgpu::VmFaultInfo;
use ochre_hw::crash::Record;
use parking_lot::Mutex;

use super::fence::{self, Fence, Progress};
use super::{Errno, Result};
use crate::command::{self, RingId, Stopped};
use crate::memory::Buffer;

pub struct Job {
    pub work: command::Job,
    pub dependencies: Fence,
    /// A buffer and an aligned offset within it, which receive the sequence number.
    pub user_fence: Option<(Arc<Buffer>, usize)>,
}

pub struct Context {
    shared: Arc<Shared>,
    queues: Mutex<BTreeMap<RingId, ServedQueue>>,
}

type ServedQueue = (Arc<Queue>, JoinHandle<()>);

/// What a context's threads see of it.
#[derive(Default)]
struct Shared {
    lost: AtomicBool,
    /// Nothing more will be submitted.
    closed: AtomicBool,
    /// Running jobs are to stop.
    cancelled: AtomicBool,
    last_page_fault: Arc<Mutex<VmFaultInfo>>,
    crash: OnceLock<Record>,
}

#[derive(Default)]
struct Queue {
    progress: Arc<Progress>,
    submitted: AtomicU64,
    /// The front one is running.
    jobs: Mutex<VecDeque<(u64, Arc<Job>)>>,
}

impl Context {
    pub fn new(last_page_fault: Arc<Mutex<VmFaultInfo>>) -> Self {
        Self { shared: Arc::new(Shared { last_page_fault, ..Shared::default() }), queues: Mutex::default() }
    }

    pub fn is_lost(&self) -> bool {
        self.shared.lost.load(Ordering::Acquire)
    }

    pub fn crash_record(&self) -> Option<Record> {
        self.shared.crash.get().copied()
    }

    /// Returns the job's sequence number and its fence.
    pub fn push(&self, ring: RingId, job: Job) -> Result<(u64, Fence)> {
        let mut queues = self.queues.lock();
        if let Entry::Vacant(entry) = queues.entry(ring) {
            let queue = Arc::new(Queue::default());
            let (own, shared) = (queue.clone(), self.shared.clone());
            let thread = command::thread_for(ring).spawn(move || own.serve(&shared))?;
            entry.insert((queue, thread));
        }
        let queue = queues[&ring].0.clone();
        let sequence = queue.submitted.fetch_add(1, Ordering::Relaxed) + 1;
        queue.jobs.lock().push_back((sequence, Arc::new(job)));
        drop(queues);
        fence::announce();
        Ok((sequence, Fence::new(&queue.progress, sequence)))
    }

    /// The fence of a job, or for `u64::MAX` of the latest.
    pub fn fence(&self, ring: RingId, sequence: u64) -> Result<Fence> {
        let queue = self.queues.lock().get(&ring).map(|(queue, _)| queue.clone()).unwrap_or_default();
        match queue.submitted.load(Ordering::Relaxed) {
            latest if sequence <= latest || sequence == u64::MAX => {
                Ok(Fence::new(&queue.progress, sequence.min(latest)))
            }
            _ => Err(Errno::INVALID.because(format_args!("job {sequence} of {ring} has not been submitted"))),
        }
    }

    pub fn jobs_using(&self, buffer: &Buffer) -> Fence {
        let mut fence = Fence::default();
        for (queue, _) in self.queues.lock().values() {
            if let Some((sequence, _)) = queue.jobs.lock().iter().rfind(|(_, job)| job.work.view.uses(buffer)) {
                fence.merge(&Fence::new(&queue.progress, *sequence));
            }
        }
        fence
    }

    /// Lets the jobs already submitted finish. Returns whether they have.
    pub fn close(&self) -> bool {
        self.shared.closed.store(true, Ordering::Release);
        fence::announce();
        self.queues.lock().values().all(|(queue, _)| queue.jobs.lock().is_empty())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.shared.cancelled.store(true, Ordering::Release);
        self.close();
        for (_, thread) in std::mem::take(self.queues.get_mut()).into_values() {
            // A panic in the thread has already been printed.
            let _ = thread.join();
        }
    }
}

impl Queue {
    fn serve(&self, shared: &Shared) {
        let is_cancelled = || shared.cancelled.load(Ordering::Acquire);
        let next = || match self.jobs.lock().front() {
            Some(front) => (is_cancelled() || front.1.dependencies.is_signalled()).then(|| Some(front.clone())),
            None => shared.closed.load(Ordering::Acquire).then_some(None),
        };
        while let Some((sequence, job)) = fence::wait_until(u64::MAX, next).flatten() {
            if !is_cancelled() {
                shared.run(&job, sequence);
            }
            if is_cancelled() {
                shared.await_loss();
            }
            self.jobs.lock().pop_front();
            drop(job);
            self.progress.finish(sequence);
        }
    }
}

impl Shared {
    /// A fault cancels the other queues' jobs before it is reported. Were one to signal in between, it would seem to
    /// have run.
    fn await_loss(&self) {
        let is_settled = || self.lost.load(Ordering::Acquire) || self.closed.load(Ordering::Acquire);
        fence::wait_until(u64::MAX, || is_settled().then_some(()));
    }

    fn run(&self, job: &Job, sequence: u64) {
        match job.work.run(&self.cancelled) {
            Ok(()) => {
                if let Some((buffer, offset)) = &job.user_fence {
                    // SAFETY: submission checked that the offset is aligned and inside the buffer, which the job holds.
                    unsafe { AtomicU64::from_ptr(buffer.host().add(*offset).cast()) }
                        .store(sequence, Ordering::Release);
                }
            }
            Err(Stopped::Cancelled) => {}
            Err(Stopped::Fault(fault)) => {
                fault.report();
                self.crash.get_or_init(|| fault.record());
                if let Some(page_fault) = fault.page_fault() {
                    *self.last_page_fault.lock() = page_fault;
                }
                self.lost.store(true, Ordering::Release);
            }
        }
    }
}
