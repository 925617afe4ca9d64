//! `vkCreateRayTracingPipelinesKHR`, now or deferred.
//!
//! Where several threads can help, each [`Unit`] of each pipeline is first compiled as a task of its own. One thread then
//! puts the pipelines together, and compiles whatever is still missing.

use ash::vk;
use ochre_compiler::RayCode;
use parking_lot::Mutex;

use super::deferred::{DeferredOperation, Work};
use super::pipeline::{Info, RayPipeline};
use super::unit::{self, Unit, WORDS_PER_THREAD};
use crate::boundary::{self, In};
use crate::device::Device;
use crate::object::Allocator;
use crate::pipeline::cache::PipelineCache;
use crate::pipeline::{self, Creation, Kind};
use crate::{Result, fallible};

type Compiled<'a> = (Result<RayCode>, Creation<'a>);

struct Task<'a> {
    unit: Unit<'a>,
    /// Among its pipeline's units.
    number: usize,
    compiled: Mutex<Option<Compiled<'a>>>,
}

struct Batch {
    device: &'static Device,
    cache: Option<&'static PipelineCache>,
    infos: In<'static, [vk::RayTracingPipelineCreateInfoKHR<'static>]>,
    allocator: Allocator,
    out: Mutex<&'static mut [vk::Pipeline]>,
    /// In order of pipeline, and then of unit.
    tasks: Vec<Task<'static>>,
}

// SAFETY: Vulkan lets any thread that joins a deferred operation use its allocation callbacks, and the rest is shareable.
unsafe impl Send for Batch {}
// SAFETY: as for `Send`.
unsafe impl Sync for Batch {}

impl<'a> Task<'a> {
    fn all_of(pipeline: Info<'a>) -> impl Iterator<Item = Self> {
        let task = |(number, unit)| Self { unit, number, compiled: Mutex::default() };
        unit::split(pipeline).enumerate().map(task)
    }

    fn compile(&self, device: &Device, creation: &Creation<'a>) -> Compiled<'a> {
        let mut part = creation.part(self.number);
        (self.unit.code(device, &mut part), part)
    }
}

pub fn create_one<'a>(device: &Device, creation: &mut Creation<'a>, info: Info<'a>) -> Result<Kind> {
    assemble(device, creation, info, &fallible::collect(Task::all_of(info))?)
}

/// Runs those of the pipeline's `tasks` that no thread has run.
fn assemble<'a>(device: &Device, creation: &mut Creation<'a>, info: Info, tasks: &[Task<'a>]) -> Result<Kind> {
    let compiled = |task: &Task<'a>| task.compiled.lock().take().unwrap_or_else(|| task.compile(device, creation));
    let parts = fallible::collect(tasks.iter().map(compiled))?;
    let code = unit::unite(tasks.iter().map(|task| &task.unit), creation.join(parts)?)?;
    Ok(Kind::Rays(Box::new(RayPipeline::new(device, creation, info, code)?)))
}

impl Work for Batch {
    fn task_count(&self) -> usize {
        self.tasks.len()
    }

    fn run_task(&self, index: usize) {
        let task = &self.tasks[index];
        let creation = Creation::new(self.device, self.cache, task.unit.pipeline);
        *task.compiled.lock() = Some(task.compile(self.device, &creation));
    }

    fn finish(&self) -> Result {
        let create = |device, creation: &mut _, info: Info<'static>| {
            let order = |task: &Task<'static>| {
                std::ptr::from_ref(task.unit.pipeline.get()).cmp(&std::ptr::from_ref(info.get()))
            };
            let tasks = &self.tasks[self.tasks.partition_point(|task| order(task).is_lt())..];
            assemble(device, creation, info, &tasks[..tasks.partition_point(|task| order(task).is_eq())])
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
    out.fill(vk::Pipeline::null());
    let tasks = fallible::collect(infos.iter().flat_map(Task::all_of))?;
    let batch = Batch { device, cache, infos, allocator, out: out.into(), tasks };
    if let Some(operation) = operation {
        return operation.defer(Box::new(batch));
    }
    let words: usize = batch.tasks.iter().map(|task| task.unit.words()).sum();
    let threads = (words / WORDS_PER_THREAD).min(batch.tasks.len());
    if threads > 1 {
        pipeline::in_parallel(0..batch.tasks.len(), threads, |index| batch.run_task(index)).map(drop)?;
    }
    batch.finish()
}
