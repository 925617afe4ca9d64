//! Divides a ray-tracing pipeline's stages into the units that are compiled and cached.
//!
//! A small pipeline is one unit, so that its shaders can be inlined. A large one may still join its any-hit and
//! intersection shaders. Libraries, and pipelines that link them, join nothing, so linking compiles no shader again.

use ash::vk::{self, PipelineCreateFlags2KHR as Flags, ShaderStageFlags as Stages};
use ochre_compiler::{RayCode, RayRequest, Traversal};
use ochre_rays::link::{HitGroup, Joining, MOST_SHADERS};

use super::pipeline::{Info, layout, libraries, skipped};
use crate::Result;
use crate::boundary::In;
use crate::device::Device;
use crate::pipeline::stage::{self, Stage};
use crate::pipeline::{self, Creation, binary};

/// Another thread is worth starting for about this much SPIR-V, so no more is joined.
pub const WORDS_PER_THREAD: usize = 1 << 15;

type StageInfo<'a> = In<'a, vk::PipelineShaderStageCreateInfo<'a>>;

pub struct Unit<'a> {
    pub pipeline: Info<'a>,
    /// Each with its index in the pipeline.
    stages: Vec<(usize, StageInfo<'a>)>,
    is_joined: bool,
}

/// In the order of their first stages.
pub fn split<'a>(pipeline: Info<'a>) -> Vec<Unit<'a>> {
    let stages = || pipeline.stages().iter().enumerate();
    let join = |kinds: Stages| {
        let joined = stages().filter(|(_, stage)| kinds.contains(stage.stage)).collect();
        let unit = Unit { pipeline, stages: joined, is_joined: true };
        let is_small = match binary::supplied(pipeline) {
            // There is no SPIR-V to measure, but there is a binary for each unit.
            Some(binaries) => binaries.job_count() + unit.stages.len() == pipeline.stages().len() + 1,
            None => unit.words() <= WORDS_PER_THREAD,
        };
        (is_small && (1..=MOST_SHADERS).contains(&unit.stages.len())).then_some((kinds, unit))
    };
    let is_complete = !pipeline::flags(pipeline).contains(Flags::LIBRARY) && libraries(pipeline).next().is_none();
    let choices = [Stages::ALL, Stages::ANY_HIT_KHR | Stages::INTERSECTION_KHR];
    let (kinds, mut joined) = choices.into_iter().filter(|_| is_complete).find_map(join).unzip();
    let unit_from = |(index, stage): (usize, StageInfo<'a>)| match kinds {
        Some(kinds) if kinds.contains(stage.stage) => joined.take(),
        _ => Some(Unit { pipeline, stages: vec![(index, stage)], is_joined: false }),
    };
    stages().filter_map(unit_from).collect()
}

/// Makes the code of a pipeline's units into that of its stages, in their order.
pub fn unite<'a>(units: impl Iterator<Item = &'a Unit<'a>>, code: Vec<RayCode>) -> RayCode {
    let (mut shaders, mut traversal) = (Vec::new(), Traversal::Shared);
    for (unit, code) in units.zip(code) {
        shaders.extend(unit.stages.iter().map(|&(index, _)| index).zip(code.shaders));
        if unit.is_joined {
            traversal = code.traversal;
        }
    }
    shaders.sort_by_key(|&(index, _)| index);
    RayCode { shaders: shaders.into_iter().map(|(_, shader)| shader).collect(), traversal }
}

impl Unit<'_> {
    pub fn words(&self) -> usize {
        self.stages.iter().map(|&(_, stage)| stage::words(stage, self.pipeline)).sum()
    }

    pub fn code(&self, device: &Device, creation: &mut Creation) -> Result<RayCode> {
        let layout = layout(self.pipeline)?;
        let stages = self.stages.iter().map(|&(_, stage)| Stage::new(device, stage, layout, self.pipeline));
        let stages = stages.collect::<Result<Vec<_>>>()?;
        let joining = self.is_joined.then(|| Joining { groups: self.hit_groups(), skipped: skipped(creation.flags) });
        creation.code(&RayRequest { stages: stages.iter().map(Stage::request).collect(), joining })
    }

    fn hit_groups(&self) -> Vec<HitGroup> {
        let place = |shader: u32| self.stages.iter().position(|&(index, _)| index == shader as usize);
        let mut groups = Vec::from_iter(self.pipeline.groups().iter().map(|group| HitGroup {
            any_hit: place(group.any_hit_shader),
            intersection: place(group.intersection_shader),
        }));
        groups.sort_unstable();
        groups.dedup();
        groups
    }
}
