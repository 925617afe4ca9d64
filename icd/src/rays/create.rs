//! `vkCreateRayTracingPipelinesKHR`, now or deferred.
//!
//! Where several threads can help, each stage of each pipeline is first compiled as a task of its own. One thread then
//! puts the pipelines together, and compiles whatever is still missing.

use ash::vk;
use ochre_compiler::Binary;
use parking_lot::Mutex;

use super::deferred::{DeferredOperation, Work};
use super::pipeline::{Info, RayPipeline, layout};
use crate::Result;
use crate::boundary::{self, In};
use crate::device::Device;
use crate::object::Allocator;
use crate::pipeline::cache::PipelineCache;
use crate::pipeline::stage::{self, Stage};
use crate::pipeline::{self, Creation, Kind};

/// Another thread is worth starting for about this much SPIR-V.
const WORDS_PER_THREAD: usize = 1 << 15;

type StageInfo<'a> = In<'a, vk::PipelineShaderStageCreateInfo<'a>>;
type Compiled<'a> = (Result<Binary>, Creation<'a>);

/// One stage of one pipeline.
struct Task {
    pipeline: Info<'static>,
    number: usize,
    stage: StageInfo<'static>,
    compiled: Mutex<Option<Compiled<'static>>>,
}

struct Batch {
    device: &'static Device,
    cache: Option<&'static PipelineCache>,
    infos: In<'static, [vk::RayTracingPipelineCreateInfoKHR<'static>]>,
    allocator: Allocator,
    out: Mutex<&'static mut [vk::Pipeline]>,
    /// In order of pipeline, and then of stage.
    tasks: Vec<Task>,
}

// SAFETY: Vulkan lets any thread that joins a deferred operation use its allocation callbacks, and the rest is shareable.
unsafe impl Send for Batch {}
// SAFETY: as for `Send`.
unsafe impl Sync for Batch {}

fn compile<'a>(device: &Device, mut part: Creation<'a>, pipeline: Info, stage: StageInfo) -> Compiled<'a> {
    let stage = layout(pipeline).and_then(|layout| Stage::new(device, stage, layout, pipeline));
    (stage.and_then(|stage| part.code(&stage.request())), part)
}

pub fn create_one<'a>(device: &Device, creation: &mut Creation<'a>, info: Info) -> Result<Kind> {
    assemble(device, creation, info, |_| None)
}

/// `ahead` gives each stage that has been compiled already, by its number.
fn assemble<'a>(
    device: &Device,
    creation: &mut Creation<'a>,
    info: Info,
    ahead: impl Fn(usize) -> Option<Compiled<'a>>,
) -> Result<Kind> {
    let compiled =
        |(number, stage)| ahead(number).unwrap_or_else(|| compile(device, creation.part(number), info, stage));
    let parts = Vec::from_iter(info.stages().iter().enumerate().map(compiled));
    let binaries = creation.join(parts)?;
    Ok(Kind::Rays(Box::new(RayPipeline::new(device, creation, info, binaries)?)))
}

impl Work for Batch {
    fn task_count(&self) -> usize {
        self.tasks.len()
    }

    fn run_task(&self, index: usize) {
        let Task { pipeline, number, stage, ref compiled } = self.tasks[index];
        let part = Creation::new(self.device, self.cache, pipeline).part(number);
        *compiled.lock() = Some(compile(self.device, part, pipeline, stage));
    }

    fn finish(&self) -> Result {
        let create = |device, creation: &mut _, info: Info<'static>| {
            let first = self.tasks.partition_point(|task| std::ptr::from_ref(task.pipeline.get()) < info.get());
            assemble(device, creation, info, |number| self.tasks[first + number].compiled.lock().take())
        };
        pipeline::create_all(self.device, self.cache, self.infos, 1, self.allocator, &mut self.out.lock(), create)
    }
}

/// `vkCreateRayTracingPipelinesKHR`
pub fn create(
    device: &'static Device,
    operation: Option<&DeferredOperation>,
    cache: Option<&'static PipelineCache>,
    infos: In<[vk::RayTracingPipelineCreateInfoKHR]>,
    allocator: Allocator,
    out: &'static mut [vk::Pipeline],
) -> Result {
    // SAFETY: the application keeps every parameter until a deferred operation is complete.
    let infos =
        unsafe { In::new(boundary::slice(infos.as_ptr().cast::<vk::RayTracingPipelineCreateInfoKHR>(), infos.len())) };
    let tasks = |pipeline: Info<'static>| {
        let task = move |(number, stage)| Task { pipeline, number, stage, compiled: Mutex::default() };
        pipeline.stages().iter().enumerate().map(task)
    };
    let batch =
        Batch { device, cache, infos, allocator, out: out.into(), tasks: infos.iter().flat_map(tasks).collect() };
    if let Some(operation) = operation {
        return operation.defer(Box::new(batch));
    }
    let words: usize = batch.tasks.iter().map(|task| stage::words(task.stage, task.pipeline)).sum();
    let threads = (words / WORDS_PER_THREAD).min(batch.tasks.len());
    if threads > 1 {
        pipeline::in_parallel(&Vec::from_iter(0..batch.tasks.len()), threads, |index| batch.run_task(index));
    }
    batch.finish()
}
