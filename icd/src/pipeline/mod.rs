//! Pipelines. Creating one makes no system call, unless the heap for code has to grow.

pub mod cache;
pub mod executable;
pub mod program;
pub mod serial;
pub mod stage;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use ash::vk::{self, PipelineCreateFlags2KHR as Flags, PipelineCreationFeedbackFlags as Feedback, TaggedStructure};
use ochre_compiler::{Binary, settings};

use crate::boundary::{self, In};
use crate::descriptor::layout::LayoutSizes;
use crate::device::Device;
use crate::graph::{self, GraphPipeline};
use crate::graphics::pipeline::GraphicsPipeline;
use crate::graphics::pipeline::description::Description;
use crate::object::{self, Allocator};
use crate::rays::pipeline::RayPipeline;
use crate::{Error, Result};
use cache::{Key, PipelineCache};
use executable::Executable;
use program::Program;
use serial::Serial;
use stage::Stage;

/// Another thread is worth starting for about this much SPIR-V.
pub const WORDS_PER_THREAD: usize = 4096;

pub enum Pipeline {
    Compute(Box<ComputePipeline>),
    Graph(Box<GraphPipeline>),
    Graphics(Box<GraphicsPipeline>),
    GraphicsLibrary(Box<Description>),
    Rays(Box<RayPipeline>),
}

pub struct ComputePipeline {
    pub program: Program,
    pub sizes: LayoutSizes,
    executable: Executable,
}

impl Pipeline {
    fn executables(&self) -> &[Executable] {
        match self {
            Self::Compute(pipeline) => std::slice::from_ref(&pipeline.executable),
            Self::Graph(pipeline) => &pipeline.executables,
            Self::Graphics(pipeline) => &pipeline.executables,
            Self::GraphicsLibrary(_) => &[],
            Self::Rays(pipeline) => &pipeline.executables,
        }
    }
}

/// What the creation of every kind of pipeline shares.
#[derive(Clone, Copy)]
pub struct Creation<'a> {
    pub flags: Flags,
    cache: Option<&'a PipelineCache>,
    /// Unless nothing has been looked up.
    was_cached: Option<bool>,
}

impl Creation<'_> {
    /// Takes compiled code from the cache, or else compiles it if the application allows.
    pub fn cached<T: Serial>(&mut self, key: impl FnOnce() -> Key, compile: impl FnOnce() -> Result<T>) -> Result<T> {
        let cache = self.cache.filter(|_| !settings().no_cache && !settings().dumps_shaders()).map(|it| (it, key()));
        let hit = cache.and_then(|(cache, key)| cache.get(&key));
        self.was_cached = Some(hit.is_some() && self.was_cached != Some(false));
        match hit {
            Some(code) => Ok(code),
            None if self.flags.contains(Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED) => Err(Error::COMPILE_REQUIRED),
            None => compile().inspect(|code| _ = cache.inspect(|(cache, key)| cache.insert(*key, code))),
        }
    }

    /// Takes account of a copy that made a part of the pipeline.
    pub fn include(&mut self, part: Creation) {
        self.was_cached = [self.was_cached, part.was_cached].into_iter().flatten().min();
    }

    pub fn executable(&self, stage: vk::ShaderStageFlags, binary: Binary) -> Executable {
        let captures = self.flags.intersects(Flags::CAPTURE_STATISTICS | Flags::CAPTURE_INTERNAL_REPRESENTATIONS);
        Executable { stage, wave_size: binary.wave_size, captured: captures.then(|| Box::new(binary)) }
    }

    fn report(&self, feedback: In<vk::PipelineCreationFeedbackCreateInfo>, start: Instant) {
        let hit =
            if self.was_cached == Some(true) { Feedback::APPLICATION_PIPELINE_CACHE_HIT } else { Feedback::empty() };
        let report =
            vk::PipelineCreationFeedback { flags: Feedback::VALID | hit, duration: start.elapsed().as_nanos() as u64 };
        let stages = feedback.pipeline_stage_creation_feedback_count as usize;
        // SAFETY: in a valid input, these point to one report and to that many.
        unsafe {
            feedback.p_pipeline_creation_feedback.write(report);
            boundary::slice_mut(feedback.p_pipeline_stage_creation_feedbacks, stages).fill(report);
        }
    }
}

/// Applies `work` to every item on up to `threads` threads, this one included, and returns the results in order.
pub fn in_parallel<T: Copy + Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(T) -> R + Sync) -> Vec<R> {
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

/// The flags in a create info's chain, or else its own.
pub fn flags<T: TaggedStructure>(info: In<T>, narrow: vk::PipelineCreateFlags) -> Flags {
    let wide = info.next::<vk::PipelineCreateFlags2CreateInfoKHR>();
    wide.map_or(Flags::from_raw(narrow.as_raw().into()), |wide| wide.flags)
}

/// Creates a batch of pipelines of any kind, on up to `threads` threads.
pub fn create_all<'a, T: TaggedStructure>(
    cache: Option<&PipelineCache>,
    infos: In<'a, [T]>,
    threads: usize,
    allocator: Allocator,
    out: &mut [vk::Pipeline],
    narrow_flags: fn(&T) -> vk::PipelineCreateFlags,
    create: impl Fn(&mut Creation, In<'a, T>) -> Result<Pipeline> + Sync,
) -> Result {
    let flags = |info: In<T>| flags(info, narrow_flags(&info));
    let create_one = |info: In<'a, T>| {
        let feedback = info.next().map(|feedback| (feedback, Instant::now()));
        let mut creation = Creation { flags: flags(info), cache, was_cached: None };
        let pipeline = create(&mut creation, info)?;
        feedback.inspect(|&(feedback, start)| creation.report(feedback, start));
        Ok(pipeline)
    };
    out.fill(vk::Pipeline::null());
    let stops_on_failure = |info| flags(info).contains(Flags::EARLY_RETURN_ON_FAILURE);
    let threads = threads.min(infos.len());
    let mut made_ahead = Vec::new().into_iter();
    if threads > 1 && !infos.iter().any(stops_on_failure) {
        made_ahead = in_parallel(&Vec::from_iter(infos.iter()), threads, create_one).into_iter();
    }
    // Allocation callbacks may be called only from this thread.
    let mut outcome = Ok(());
    for (info, handle) in infos.iter().zip(out) {
        let pipeline = made_ahead.next().unwrap_or_else(|| create_one(info));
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

/// `vkCreateComputePipelines`
pub fn create_compute(
    device: &Device,
    cache: Option<&PipelineCache>,
    infos: In<[vk::ComputePipelineCreateInfo]>,
    allocator: Allocator,
    out: &mut [vk::Pipeline],
) -> Result {
    let create = |creation: &mut Creation, info: In<vk::ComputePipelineCreateInfo>| {
        let layout = info.layout().ok_or_else(|| Error::UNKNOWN.because("a pipeline has no layout"))?;
        if creation.flags.contains(graph::AS_NODE) {
            let (member, executable) = graph::compile_node(device, creation, info.stage(), layout, info.next())?;
            return Ok(Pipeline::of_node(member, vec![executable]));
        }
        let stage = Stage::new(device, info.stage(), layout, info.next())?;
        let binary = creation.cached(|| stage::key(&stage), || stage.compile())?;
        let program = Program::new(device, &binary)?;
        let executable = creation.executable(vk::ShaderStageFlags::COMPUTE, binary);
        Ok(Pipeline::Compute(Box::new(ComputePipeline { program, sizes: layout.sizes, executable })))
    };
    let words: usize = infos.iter().map(|info| stage::spirv(info.stage()).map_or(0, <[u32]>::len)).sum();
    create_all(cache, infos, words / WORDS_PER_THREAD, allocator, out, |info| info.flags, create)
}
