//! Pipelines. Creating one makes no system call but the disk cache's, unless the heap for code has to grow.

pub mod binary;
pub mod cache;
pub mod compute;
mod creation;
pub mod executable;
mod parallel;
pub mod program;
pub mod stage;

use ash::vk::{self, PipelineCreateFlags2KHR as Flags, TaggedStructure};

use crate::boundary::In;
use crate::descriptor::layout::PipelineLayout;
use crate::device::Device;
use crate::graph::GraphPipeline;
use crate::graphics::pipeline::GraphicsPipeline;
use crate::graphics::pipeline::description::Description;
use crate::object::{self, Allocator};
use crate::rays::pipeline::RayPipeline;
use crate::{Error, Result};
use cache::{Entry, PipelineCache};
pub use compute::ComputePipeline;
pub use creation::Creation;
use executable::Executable;
pub use parallel::{WORDS_PER_THREAD, in_parallel};

pub struct Pipeline {
    pub kind: Kind,
    /// What its binaries would hold, if the application has said that it will ask for them.
    captured: Vec<Entry>,
}

pub enum Kind {
    Compute(Box<ComputePipeline>),
    Graph(Box<GraphPipeline>),
    Graphics(Box<GraphicsPipeline>),
    GraphicsLibrary(Box<Description>),
    Rays(Box<RayPipeline>),
}

impl Pipeline {
    pub fn executables(&self) -> &[Executable] {
        match &self.kind {
            Kind::Compute(pipeline) => std::slice::from_ref(&pipeline.executable),
            Kind::Graph(pipeline) => &pipeline.executables,
            Kind::Graphics(pipeline) => &pipeline.executables,
            Kind::GraphicsLibrary(_) => &[],
            Kind::Rays(pipeline) => &pipeline.executables,
        }
    }
}

/// The create info of any kind of pipeline.
pub trait CreateInfo: TaggedStructure + Sync {
    fn narrow_flags(&self) -> vk::PipelineCreateFlags;
}

macro_rules! create_infos {
    ($($info:ty),*) => {$(
        impl CreateInfo for $info {
            fn narrow_flags(&self) -> vk::PipelineCreateFlags {
                self.flags
            }
        }
    )*};
}

create_infos!(
    vk::ComputePipelineCreateInfo<'_>,
    vk::ExecutionGraphPipelineCreateInfoAMDX<'_>,
    vk::GraphicsPipelineCreateInfo<'_>,
    vk::RayTracingPipelineCreateInfoKHR<'_>
);

/// The flags in a create info's chain, or else its own.
pub fn flags<T: CreateInfo>(info: In<T>) -> Flags {
    let wide = info.next::<vk::PipelineCreateFlags2CreateInfoKHR>();
    wide.map_or(Flags::from_raw(info.narrow_flags().as_raw().into()), |wide| wide.flags)
}

/// A create info's layout, for the kinds of pipeline that must have one.
pub fn required(layout: Option<&PipelineLayout>) -> Result<&PipelineLayout> {
    layout.ok_or_else(|| Error::UNKNOWN.because("a pipeline has no layout"))
}

/// Creates a batch of pipelines of any kind, on up to `threads` threads.
pub fn create_all<'a, T: CreateInfo>(
    device: &'a Device,
    cache: Option<&'a PipelineCache>,
    infos: In<'a, [T]>,
    threads: usize,
    allocator: Allocator,
    out: &mut [vk::Pipeline],
    create: impl Fn(&'a Device, &mut Creation<'a>, In<'a, T>) -> Result<Kind> + Sync,
) -> Result {
    let create_one = |info| Creation::new(device, cache, info).run(info, |creation| create(device, creation, info));
    out.fill(vk::Pipeline::null());
    let stops_on_failure = |info| flags(info).contains(Flags::EARLY_RETURN_ON_FAILURE);
    let is_parallel = threads.min(infos.len()) > 1 && !infos.iter().any(stops_on_failure);
    let mut made_ahead = is_parallel.then(|| in_parallel(infos.iter(), threads, create_one)).transpose()?;
    // Allocation callbacks may be called only from this thread.
    let mut outcome = Ok(());
    for (info, handle) in infos.iter().zip(out) {
        let pipeline = made_ahead.as_mut().and_then(Iterator::next).unwrap_or_else(|| create_one(info));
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
