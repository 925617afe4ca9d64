//! `vkCreateRayTracingPipelinesKHR`, now or deferred.
//!
//! Where several threads can help, each stage of each pipeline is first compiled as a task of its own. One thread then
//! puts the pipelines together, and compiles whatever is still missing.

use std::collections::BTreeMap;

use ash::vk::{self, PipelineCreateFlags2KHR as Flags};
use ochre_compiler::Binary;
use parking_lot::Mutex;

use super::deferred::{DeferredOperation, Work};
use super::pipeline::{Info, RayPipeline, layout};
use crate::Result;
use crate::boundary::{self, In};
use crate::device::Device;
use crate::object::Allocator;
use crate::pipeline::cache::{Key, PipelineCache};
use crate::pipeline::stage::{self, Stage};
use crate::pipeline::{self, Creation, Pipeline};

/// Another thread is worth starting for about this much SPIR-V.
const WORDS_PER_THREAD: usize = 1 << 15;

type StageInfo = In<'static, vk::PipelineShaderStageCreateInfo<'static>>;

struct Batch {
    device: &'static Device,
    cache: Option<&'static PipelineCache>,
    infos: In<'static, [vk::RayTracingPipelineCreateInfoKHR<'static>]>,
    allocator: Allocator,
    out: Mutex<&'static mut [vk::Pipeline]>,
    tasks: Vec<(Info<'static>, StageInfo)>,
    compiled: Mutex<BTreeMap<Key, Binary>>,
}

// SAFETY: Vulkan lets any thread that joins a deferred operation use its allocation callbacks, and the rest is shareable.
unsafe impl Send for Batch {}
// SAFETY: as for `Send`.
unsafe impl Sync for Batch {}

impl Batch {
    fn stage(&self, info: Info<'static>, stage: StageInfo) -> Result<Stage<'static>> {
        Stage::new(self.device, stage, layout(info)?, info.next())
    }

    fn create(&self, creation: &mut Creation, info: Info<'static>) -> Result<Pipeline> {
        let binary_of = |stage| {
            let stage = self.stage(info, stage)?;
            let ahead = || {
                let compiled = self.compiled.lock();
                if compiled.is_empty() { None } else { compiled.get(&stage::key(&stage)).cloned() }
            };
            creation.cached(|| stage::key(&stage), || ahead().map_or_else(|| stage.compile(), Ok))
        };
        let binaries = info.stages().iter().map(binary_of).collect::<Result<_>>()?;
        Ok(Pipeline::Rays(Box::new(RayPipeline::new(self.device, creation, info, binaries)?)))
    }
}

impl Work for Batch {
    fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// A failure is left for the last step to meet again and report.
    fn run_task(&self, index: usize) {
        let (info, stage) = self.tasks[index];
        let Ok(stage) = self.stage(info, stage) else { return };
        let key = stage::key(&stage);
        if self.cache.is_none_or(|cache| cache.get::<Binary>(&key).is_none())
            && let Ok(binary) = ochre_compiler::compile(&stage.request())
        {
            self.compiled.lock().insert(key, binary);
        }
    }

    fn finish(&self) -> Result {
        let create = |creation: &mut Creation, info| self.create(creation, info);
        pipeline::create_all(self.cache, self.infos, 1, self.allocator, &mut self.out.lock(), |info| info.flags, create)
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
    let may_compile =
        |info: &Info| !pipeline::flags(*info, info.flags).contains(Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED);
    let tasks = infos.iter().filter(may_compile).flat_map(|info| info.stages().iter().map(move |stage| (info, stage)));
    let batch =
        Batch { device, cache, infos, allocator, out: out.into(), tasks: tasks.collect(), compiled: Mutex::default() };
    if let Some(operation) = operation {
        return operation.defer(Box::new(batch));
    }
    let words: usize = batch.tasks.iter().map(|&(_, stage)| stage::spirv(stage).map_or(0, <[u32]>::len)).sum();
    let threads = (words / WORDS_PER_THREAD).min(batch.tasks.len());
    if threads > 1 {
        pipeline::in_parallel(&Vec::from_iter(0..batch.tasks.len()), threads, |index| batch.run_task(index));
    }
    batch.finish()
}
