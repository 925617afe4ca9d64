//! Queues: submissions that run in order on one ring.
//!
//! The kernel cannot wait for a point whose signal it has not been told of. A queue therefore holds such a submission
//! back, with all that follow it, on a thread that it starts when it first needs one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use ochre_hw::amdgpu::{
    self, BoList, BoListEntry, ChunkIb, ChunkSyncobj, Cs, CsChunk, Ctx, chunk, ctx_op, syncobj_flag,
};
use smallvec::SmallVec;

use crate::{Errno, Error, Gpu, Point, Result, Timeline, Until};

/// The kernel can run out of memory for a moment while it moves buffers about.
const OUT_OF_MEMORY_RETRIES: u32 = 1000;
/// How often the thread that holds submissions back looks up to see whether its queue is closing.
const CLOSING_CHECK_NS: u64 = 100_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Engine {
    Graphics = amdgpu::ip::GFX,
    Compute = amdgpu::ip::COMPUTE,
}

/// Those above `Normal` need privileges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Low = -512,
    Normal = 0,
    High = 512,
    Highest = 1023,
}

/// Packets in GPU memory, aligned and padded for the ring.
#[derive(Clone, Copy, Debug, Default)]
pub struct Commands {
    pub address: u64,
    pub dwords: u32,
}

/// Packets for the queue's own ring, and for a compute ring that runs beside it in a gang. Either may be empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Streams {
    pub own: Commands,
    pub gang: Commands,
}

#[derive(Default)]
pub struct Submission {
    pub waits: SmallVec<[Point; 2]>,
    /// Sets the rings up. It runs first, and again wherever the kernel's limits split the submission.
    pub preamble: Streams,
    pub commands: SmallVec<[Streams; 4]>,
    pub signals: SmallVec<[Point; 3]>,
}

pub struct Queue {
    ring: Arc<Ring>,
    /// Counts the submissions.
    progress: Arc<Timeline>,
    held_back: Option<(mpsc::Sender<Submission>, JoinHandle<()>)>,
}

impl Queue {
    pub fn new(gpu: &Arc<Gpu>, engine: Engine, index: u32, priority: Priority) -> Result<Self> {
        let progress = Timeline::new(gpu)?;
        let context = gpu
            .kernel
            .request(Ctx { op: ctx_op::ALLOC, priority: priority as i32, ..Default::default() })?
            .allocated_id();
        gpu.contexts.write().push(context);
        let ring = Arc::new(Ring { gpu: gpu.clone(), context, engine, index, closing: false.into() });
        Ok(Self { ring, progress, held_back: None })
    }

    /// The point that is reached when everything submitted so far has finished.
    pub fn latest(&self) -> Point {
        Point { timeline: self.progress.clone(), value: self.progress.promised() }
    }

    /// Returns without waiting, even for signals that have not been submitted yet.
    #[inline]
    pub fn submit(&mut self, mut submission: Submission) -> Result {
        self.ring.gpu.alive()?;
        for signal in &submission.signals {
            signal.timeline.promised.fetch_max(signal.value, Ordering::Relaxed);
        }
        let previous = self.latest();
        let can_go_now = previous.is_submitted() && submission.waits.iter().all(Point::is_submitted);
        // Only this queue raises its own count.
        self.progress.promised.store(previous.value + 1, Ordering::Relaxed);
        submission.signals.push(Point { value: previous.value + 1, ..previous });
        if can_go_now {
            return self.ring.submit(&submission);
        }
        let (sender, _) = match &mut self.held_back {
            Some(running) => running,
            stopped => stopped.insert(self.ring.clone().start_thread()?),
        };
        sender.send(submission).map_err(|_| self.ring.gpu.lose())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.held_back.take() {
            self.ring.closing.store(true, Ordering::Relaxed);
            drop(sender);
            let _ = thread.join();
        }
    }
}

/// One ring of one kernel context.
struct Ring {
    gpu: Arc<Gpu>,
    context: u32,
    engine: Engine,
    index: u32,
    closing: AtomicBool,
}

impl Ring {
    fn start_thread(self: Arc<Self>) -> Result<(mpsc::Sender<Submission>, JoinHandle<()>)> {
        let (sender, receiver) = mpsc::channel();
        let gpu = self.gpu.clone();
        let run = move || {
            if receiver.iter().try_for_each(|submission| self.submit_when_ready(&submission)).is_err() {
                self.gpu.lose();
            }
        };
        Ok((sender, std::thread::Builder::new().name("ochre-queue".into()).spawn(run).map_err(|_| gpu.lose())?))
    }

    fn submit_when_ready(&self, submission: &Submission) -> Result {
        while !patiently(|| self.gpu.wait(&submission.waits, Until::AllSubmitted, CLOSING_CHECK_NS))? {
            if self.closing.load(Ordering::Relaxed) {
                return Ok(());
            }
        }
        self.submit(submission)
    }

    /// Any failure loses the device, since the submission's signals have been promised.
    fn submit(&self, submission: &Submission) -> Result {
        let entry = |point: &Point, flags| ChunkSyncobj { handle: point.timeline.handle, flags, point: point.value };
        // Here and below, vectors are filled in place, because `collect` would move their inline storage.
        let (mut waits, mut signals) = (SmallVec::<[_; 4]>::new(), SmallVec::<[_; 4]>::new());
        let has_room = waits.try_reserve(submission.waits.len()).and(signals.try_reserve(submission.signals.len()));
        has_room.map_err(|_| self.gpu.lose())?;
        for point in submission.waits.iter().filter(|point| !point.known_reached()) {
            waits.push(entry(point, syncobj_flag::WAIT_FOR_SUBMIT));
        }
        submission.signals.iter().for_each(|point| signals.push(entry(point, 0)));

        let limit = |engine: Engine| amdgpu::MAX_IBS[engine as usize] as usize - 1;
        let is_gang = submission.preamble.gang.dwords > 0;
        let per_job = limit(self.engine).min(if is_gang { limit(Engine::Compute) } else { usize::MAX });
        let (mut waits, mut rest) = (&waits[..], &submission.commands[..]);
        loop {
            let commands;
            (commands, rest) = rest.split_at(per_job.min(rest.len()));
            let signals = if rest.is_empty() { &signals[..] } else { &[] };
            if let Err(error) = self.submit_job(std::mem::take(&mut waits), submission.preamble, commands, signals) {
                // A context whose job ran out of time gives that error from then on.
                if !matches!(error, Error::Lost | Error::Refused { errno: Errno(libc::ETIME), .. }) {
                    // `eprintln` panics on a broken pipe, which would leave the loss unmarked.
                    ochre_hw::diagnose!("ochre: a submission failed: {error}");
                }
                return Err(self.gpu.lose());
            }
            if rest.is_empty() {
                break;
            }
        }
        submission.signals.iter().for_each(Point::note_submitted);
        Ok(())
    }

    fn submit_job(
        &self,
        waits: &[ChunkSyncobj],
        preamble: Streams,
        commands: &[Streams],
        signals: &[ChunkSyncobj],
    ) -> Result {
        fn describe<T>(id: u32, data: &[T]) -> CsChunk {
            CsChunk { id, dwords: (size_of_val(data) / 4) as u32, data: data.as_ptr() as u64 }
        }
        let mut ibs = SmallVec::<[_; 8]>::new();
        let mut add = |Commands { address, dwords }, engine: Engine, ring| {
            if dwords > 0 {
                ibs.push([ChunkIb { address, bytes: 4 * dwords, ip_type: engine as u32, ring, ..Default::default() }]);
            }
        };
        let all = || std::iter::once(&preamble).chain(commands);
        if commands.iter().any(|streams| streams.gang.dwords > 0) {
            all().for_each(|streams| add(streams.gang, Engine::Compute, 0));
        }
        // The ring of the last buffer leads a gang.
        all().for_each(|streams| add(streams.own, self.engine, self.index));
        // The lock keeps the listed buffers alive until the kernel has them.
        let shared = self.gpu.shared.read();
        let listed = &shared.entries;
        let list = [BoList {
            operation: u32::MAX,
            list_handle: u32::MAX,
            count: listed.len() as u32,
            entry_size: size_of::<BoListEntry>() as u32,
            entries: listed.as_ptr() as u64,
        }];
        let others = [
            describe(chunk::BO_HANDLES, if listed.is_empty() { &[] } else { &list }),
            describe(chunk::SYNCOBJ_TIMELINE_WAIT, waits),
            describe(chunk::SYNCOBJ_TIMELINE_SIGNAL, signals),
        ];
        let (mut chunks, mut pointers) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 12]>::new());
        ibs.iter().for_each(|ib| chunks.push(describe(chunk::IB, ib)));
        let needed = chunks.iter().chain(&others).filter(|chunk| chunk.dwords > 0);
        needed.for_each(|chunk| pointers.push(&raw const *chunk as u64));
        let request = Cs {
            ctx_id: self.context,
            num_chunks: pointers.len() as u32,
            chunks: pointers.as_ptr() as u64,
            ..Default::default()
        };
        // SAFETY: every array that the request reaches lives until the end of this function.
        patiently(|| unsafe { self.gpu.kernel.call(request) }).map(drop)
    }
}

/// Makes a call again while the kernel lacks memory for it, where giving up would lose the device.
#[inline]
fn patiently<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..OUT_OF_MEMORY_RETRIES {
        match call() {
            Err(Error::OutOfMemory) => std::thread::sleep(Duration::from_millis(1)),
            outcome => return outcome,
        }
    }
    Err(Error::OutOfMemory)
}

impl Drop for Ring {
    fn drop(&mut self) {
        let mut contexts = self.gpu.contexts.write();
        if let Some(index) = contexts.iter().position(|&id| id == self.context) {
            contexts.swap_remove(index);
        }
        let _ = self.gpu.kernel.request(Ctx { op: ctx_op::FREE, id: self.context, ..Default::default() });
    }
}
