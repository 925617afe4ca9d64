//! Compute pipelines.

use ash::vk;

use super::cache::PipelineCache;
use super::executable::Executable;
use super::program::Program;
use super::stage::{self, Stage};
use super::{Creation, Kind, WORDS_PER_THREAD, create_all};
use crate::boundary::In;
use crate::descriptor::layout::LayoutSizes;
use crate::device::Device;
use crate::object::Allocator;
use crate::{Result, graph};

pub struct ComputePipeline {
    pub program: Program,
    pub sizes: LayoutSizes,
    pub(super) executable: Executable,
}

pub fn create_one(device: &Device, creation: &mut Creation, info: In<vk::ComputePipelineCreateInfo>) -> Result<Kind> {
    let layout = super::required(info.layout())?;
    if creation.flags.contains(graph::AS_NODE) {
        let (member, executable) = graph::compile_node(device, creation, info.stage(), layout, info)?;
        return Ok(Kind::of_node(member, vec![executable]));
    }
    let binary = creation.code(&Stage::new(device, info.stage(), layout, info)?.request())?;
    let program = Program::new(device, &binary)?;
    let executable = creation.executable(vk::ShaderStageFlags::COMPUTE, binary);
    Ok(Kind::Compute(Box::new(ComputePipeline { program, sizes: layout.sizes, executable })))
}

/// `vkCreateComputePipelines`
pub fn create(
    device: &Device,
    cache: Option<&PipelineCache>,
    infos: In<[vk::ComputePipelineCreateInfo]>,
    allocator: Allocator,
    out: &mut [vk::Pipeline],
) -> Result {
    let words: usize = infos.iter().map(|info| stage::words(info.stage(), info)).sum();
    create_all(device, cache, infos, words / WORDS_PER_THREAD, allocator, out, create_one)
}
