//! Pipelines. Creating one makes no system call, unless the heap for code has to grow.

pub mod cache;
pub mod executable;
pub mod program;
mod serial;
pub mod stage;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use ash::vk::{self, PipelineCreateFlags2KHR as Flags, PipelineCreationFeedbackFlags as Feedback};
use ochre_compiler::{Binary, settings};

use crate::boundary::{self, In};
use crate::descriptor::layout::LayoutSizes;
use crate::device::Device;
use crate::object::{self, Allocator};
use crate::{Error, Result};
use cache::PipelineCache;
use program::Program;
use stage::Stage;

/// Another thread is worth starting for about this much SPIR-V.
const WORDS_PER_THREAD: usize = 4096;

pub struct Pipeline {
    pub program: Program,
    pub sizes: LayoutSizes,
    /// Kept only if the application has said that it will ask about it.
    captured: Option<Arc<Binary>>,
}

fn flags(info: In<vk::ComputePipelineCreateInfo>) -> Flags {
    let wide = info.next::<vk::PipelineCreateFlags2CreateInfoKHR>();
    wide.map_or(Flags::from_raw(info.flags.as_raw().into()), |wide| wide.flags)
}

fn create_one(
    device: &Device,
    cache: Option<&PipelineCache>,
    info: In<vk::ComputePipelineCreateInfo>,
) -> Result<Pipeline> {
    let feedback = info.next::<vk::PipelineCreationFeedbackCreateInfo>().map(|feedback| (feedback, Instant::now()));
    let flags = flags(info);
    let layout = info.layout().ok_or_else(|| Error::UNKNOWN.because("a pipeline has no layout"))?;
    let stage = Stage::new(device, info.stage(), layout, info.next())?;

    let cache = cache.filter(|_| !settings().no_cache && !settings().dumps_shaders()).map(|cache| (cache, stage.key()));
    let hit = cache.and_then(|(cache, key)| cache.get(&key));
    let outcome =
        if hit.is_some() { Feedback::VALID | Feedback::APPLICATION_PIPELINE_CACHE_HIT } else { Feedback::VALID };
    let binary = match hit {
        Some(binary) => binary,
        None if flags.contains(Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED) => return Err(Error::COMPILE_REQUIRED),
        None => {
            let binary = Arc::new(stage.compile()?);
            cache.inspect(|(cache, key)| cache.insert(*key, binary.clone()));
            binary
        }
    };
    let program = Program::new(device, &binary)?;

    if let Some((feedback, start)) = feedback {
        let report = vk::PipelineCreationFeedback { flags: outcome, duration: start.elapsed().as_nanos() as u64 };
        let stages = feedback.pipeline_stage_creation_feedback_count as usize;
        // SAFETY: in a valid input, these point to one report and to that many.
        unsafe {
            feedback.p_pipeline_creation_feedback.write(report);
            boundary::slice_mut(feedback.p_pipeline_stage_creation_feedbacks, stages).fill(report);
        }
    }
    let capture = flags.intersects(Flags::CAPTURE_STATISTICS | Flags::CAPTURE_INTERNAL_REPRESENTATIONS);
    Ok(Pipeline { program, sizes: layout.sizes, captured: capture.then_some(binary) })
}

/// Applies `work` to every item on up to `threads` threads, this one included, and returns the results in order.
fn in_parallel<T: Copy + Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(T) -> R + Sync) -> Vec<R> {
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

/// `vkCreateComputePipelines`
pub fn create_compute(
    device: &Device,
    cache: Option<&PipelineCache>,
    infos: In<[vk::ComputePipelineCreateInfo]>,
    allocator: Allocator,
    out: &mut [vk::Pipeline],
) -> Result {
    out.fill(vk::Pipeline::null());
    let stops_on_failure = |info| flags(info).contains(Flags::EARLY_RETURN_ON_FAILURE);
    let words: usize = infos.iter().map(|info| stage::spirv(info.stage()).map_or(0, <[u32]>::len)).sum();
    let threads = infos.len().min(words / WORDS_PER_THREAD);
    let mut made_ahead = Vec::new().into_iter();
    if threads > 1 && !infos.iter().any(stops_on_failure) {
        let threads = threads.min(std::thread::available_parallelism().map_or(1, usize::from));
        made_ahead =
            in_parallel(&Vec::from_iter(infos.iter()), threads, |info| create_one(device, cache, info)).into_iter();
    }
    // Allocation callbacks may be called only from this thread.
    let mut outcome = Ok(());
    for (info, handle) in infos.iter().zip(out) {
        let pipeline = made_ahead.next().unwrap_or_else(|| create_one(device, cache, info));
        if let Err(error) = object::create(pipeline, allocator, handle) {
            if matches!(outcome, Ok(()) | Err(Error::COMPILE_REQUIRED)) {
                outcome = Err(error);
            }
            if stops_on_failure(info) {
                break;
            }
        }
    }
    outcome
}

/// `vkCreateGraphicsPipelines`
pub fn create_graphics(
    _: &Device,
    _: Option<&PipelineCache>,
    _: In<[vk::GraphicsPipelineCreateInfo]>,
    _: Allocator,
    out: &mut [vk::Pipeline],
) -> Result {
    out.fill(vk::Pipeline::null());
    Err(Error::unsupported("creating a graphics pipeline"))
}
