//! Queues, and submission.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk;
use ochre_winsys::{self as winsys, Engine, Gpu, Heap, Point, Priority, Streams, Submission, Until};

use crate::boundary::In;
use crate::command::CommandBuffer;
use crate::command::stream::Stream;
use crate::object::Header;
use crate::preamble::{Needs, Preamble};
use crate::sync::{Fence, Semaphore};
use crate::{Error, Result};

pub struct Queue {
    ring: winsys::Queue,
    gpu: Arc<Gpu>,
    heap: Arc<Heap>,
    engine: Engine,
    /// What every submission needs.
    needs: Needs,
    /// Made by the first submission, and again by any that needs more.
    preamble: Option<Preamble>,
    /// Earlier preambles, each with the point at which the GPU is done with it.
    retired: Vec<(Point, Preamble)>,
}

impl Queue {
    pub fn new(
        gpu: &Arc<Gpu>,
        heap: &Arc<Heap>,
        engine: Engine,
        index: u32,
        priority: Priority,
        needs: Needs,
    ) -> Result<Self> {
        let ring = winsys::Queue::new(gpu, engine, index, priority)?;
        Ok(Self { ring, gpu: gpu.clone(), heap: heap.clone(), engine, needs, preamble: None, retired: Vec::new() })
    }

    fn preamble(&mut self, needs: Needs) -> Result<&Preamble> {
        self.retired.retain(|(end, _)| self.gpu.wait(std::slice::from_ref(end), Until::AllReached, 0) != Ok(true));
        let needs = self.preamble.as_ref().map_or(needs, |current| current.meets.and(needs));
        if let Some(outgrown) = self.preamble.take_if(|current| current.meets != needs) {
            self.retired.push((self.ring.latest(), outgrown));
        }
        match &mut self.preamble {
            Some(current) => Ok(current),
            missing => Ok(missing.insert(Preamble::new(&self.gpu, &self.heap, self.engine, needs)?)),
        }
    }

    fn submit<'a>(
        &mut self,
        waits: impl Iterator<Item = (&'a Semaphore, u64)>,
        buffers: impl Iterator<Item = &'a CommandBuffer> + Clone,
        signals: impl Iterator<Item = (&'a Semaphore, u64)>,
        fence: Option<&Fence>,
    ) -> Result {
        let preamble = self.preamble(buffers.clone().fold(self.needs, |needs, buffer| needs.and(buffer.needs)))?;
        if ochre_compiler::settings().dumps("pm4") {
            dump(preamble, buffers.clone());
        }
        let mut submission = Submission { preamble: preamble.streams(), ..Submission::default() };
        let most = |hint: (usize, Option<usize>)| hint.1.unwrap_or(hint.0);
        submission.waits.try_reserve(most(waits.size_hint()))?;
        submission.commands.try_reserve(most(buffers.size_hint()))?;
        // The queue adds a signal of its own.
        submission.signals.try_reserve(most(signals.size_hint()) + usize::from(fence.is_some()) + 1)?;
        for (semaphore, value) in waits {
            submission.waits.push(semaphore.wait_point(value).map_err(|_| self.fail_midway())?);
        }
        for buffer in buffers {
            submission.commands.push(Streams { own: buffer.stream.start(), gang: buffer.gang.stream.start() });
        }
        let signals = signals.map(|(semaphore, value)| semaphore.signal_point(value));
        signals.chain(fence.map(Fence::point)).for_each(|point| submission.signals.push(point));
        Ok(self.ring.submit(submission)?)
    }

    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// Submits work of the driver's own behind binary semaphores, and returns the point at which it is done.
    pub fn run_after<'a>(
        &mut self,
        waits: impl Iterator<Item = &'a Semaphore>,
        commands: Option<&'a CommandBuffer>,
        fence: Option<&Fence>,
    ) -> Result<Point> {
        self.submit(waits.map(|semaphore| (semaphore, 0)), commands.into_iter(), [].into_iter(), fence)?;
        Ok(self.ring.latest())
    }

    /// Submits each batch with `submit`, and has the fence signalled after the last, even if there are none.
    fn submit_batches<'a, T>(
        &mut self,
        batches: In<'a, [T]>,
        fence: Option<&Fence>,
        submit: impl Fn(&mut Self, In<'a, T>, Option<&Fence>) -> Result,
    ) -> Result {
        if batches.is_empty() && fence.is_some() {
            return self.submit([].into_iter(), [].into_iter(), [].into_iter(), fence);
        }
        batches.iter().enumerate().try_for_each(|(i, batch)| {
            let outcome = submit(self, batch, fence.filter(|_| i + 1 == batches.len()));
            outcome.map_err(|error| if i == 0 { error } else { self.fail_midway() })
        })
    }

    /// A submission may report lack of memory only if it has changed nothing.
    fn fail_midway(&self) -> Error {
        self.gpu.lose().into()
    }
}

fn dump<'a>(preamble: &Preamble, buffers: impl Iterator<Item = &'a CommandBuffer>) {
    static SUBMISSIONS: AtomicU64 = AtomicU64::new(0);
    let describe = |title: &str, own: &Stream, gang: Option<&Stream>| match gang.filter(|it| it.start().dwords > 0) {
        Some(gang) => format!("; {title}\n{own}; {title}, on the gang's compute ring\n{gang}"),
        None => format!("; {title}\n{own}"),
    };
    let title = format!("preamble of a {:?} queue", preamble.stream.engine());
    let mut text = describe(&title, &preamble.stream, preamble.gang.as_ref().map(|gang| &gang.stream));
    for (index, buffer) in buffers.enumerate() {
        // SAFETY: it was submitted by its handle.
        let name = unsafe { Header::before(buffer) }.name().map(|name| format!(", {name}")).unwrap_or_default();
        text += &describe(&format!("command buffer {index}{name}"), &buffer.stream, Some(&buffer.gang.stream));
    }
    ochre_compiler::dump(&format!("submission-{:04}.pm4", SUBMISSIONS.fetch_add(1, Ordering::Relaxed)), &text);
}

/// `vkQueueSubmit`
pub fn submit(queue: &mut Queue, batches: In<[vk::SubmitInfo]>, fence: Option<&Fence>) -> Result {
    fn with_values<'a>(
        semaphores: In<'a, [vk::Semaphore]>,
        values: Option<&'a [u64]>,
    ) -> impl Iterator<Item = (&'a Semaphore, u64)> {
        semaphores.objects().flatten().zip(values.unwrap_or_default().iter().copied().chain(std::iter::repeat(0)))
    }
    queue.submit_batches(batches, fence, |queue, batch, fence| {
        let values = batch.next::<vk::TimelineSemaphoreSubmitInfo>();
        queue.submit(
            with_values(batch.wait_semaphores(), values.map(|values| values.wait_semaphore_values())),
            batch.command_buffers().objects().flatten(),
            with_values(batch.signal_semaphores(), values.map(|values| values.signal_semaphore_values())),
            fence,
        )
    })
}

/// `vkQueueSubmit2`
pub fn submit2(queue: &mut Queue, batches: In<[vk::SubmitInfo2]>, fence: Option<&Fence>) -> Result {
    queue.submit_batches(batches, fence, |queue, batch, fence| {
        queue.submit(
            batch.wait_semaphore_infos().iter().map(|info| (info.semaphore(), info.value)),
            batch.command_buffer_infos().iter().map(|info| info.command_buffer()),
            batch.signal_semaphore_infos().iter().map(|info| (info.semaphore(), info.value)),
            fence,
        )
    })
}

/// `vkQueueWaitIdle`
pub fn wait_idle(queue: &Queue) -> Result {
    queue.gpu.wait(&[queue.ring.latest()], Until::AllReached, u64::MAX)?;
    Ok(())
}
