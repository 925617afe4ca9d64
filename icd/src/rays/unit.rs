//! Divides a ray-tracing pipeline's stages into the units that are compiled and cached.
//!
//! A small pipeline is one unit, so that its shaders can be inlined. A large one may still join its any-hit and
//! intersection shaders. Libraries, and pipelines that link them, join nothing, so linking compiles no shader again.

use ash::vk::{PipelineCreateFlags2KHR as Flags, ShaderStageFlags as Stages};
use ochre_compiler::{RayCode, RayRequest, Traversal};
use ochre_rays::link::{HitGroup, Joining, MOST_SHADERS};
use smallvec::{SmallVec, smallvec};

use super::pipeline::{Info, libraries, skipped};
use crate::device::Device;
use crate::pipeline::stage::{self, Info as StageInfo, Stage};
use crate::pipeline::{self, Creation, binary};
use crate::{Result, fallible};

/// Another thread is worth starting for about this much SPIR-V, so no more is joined.
pub const WORDS_PER_THREAD: usize = 1 << 15;

pub struct Unit<'a> {
    pub pipeline: Info<'a>,
    /// Each with its index in the pipeline.
    stages: SmallVec<[(usize, StageInfo<'a>); 1]>,
    is_joined: bool,
}

/// In the order of their first stages.
pub fn split<'a>(pipeline: Info<'a>) -> impl Iterator<Item = Unit<'a>> {
    let stages = move || pipeline.stages().iter().enumerate();
    let join = |kinds: Stages| {
        let joined = stages().filter(|(_, stage)| kinds.contains(stage.stage)).take(MOST_SHADERS + 1).collect();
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
    let unit_from = move |(index, stage): (usize, StageInfo<'a>)| match kinds {
        Some(kinds) if kinds.contains(stage.stage) => joined.take(),
        _ => Some(Unit { pipeline, stages: smallvec![(index, stage)], is_joined: false }),
    };
    stages().filter_map(unit_from)
}

/// Makes the code of a pipeline's units into that of its stages, in their order.
pub fn unite<'a, 'info: 'a>(units: impl Iterator<Item = &'a Unit<'info>>, code: Vec<RayCode>) -> Result<RayCode> {
    let (mut shaders, mut traversal) = (Vec::new(), Traversal::Shared);
    for (unit, code) in units.zip(code) {
        fallible::extend(&mut shaders, unit.stages.iter().map(|&(index, _)| index).zip(code.shaders))?;
        if unit.is_joined {
            traversal = code.traversal;
        }
    }
    shaders.sort_unstable_by_key(|&(index, _)| index);
    Ok(RayCode { shaders: fallible::collect(shaders.into_iter().map(|(_, shader)| shader))?, traversal })
}

impl Unit<'_> {
    pub fn words(&self) -> usize {
        self.stages.iter().map(|&(_, stage)| stage::words(stage, self.pipeline)).sum()
    }

    pub fn code(&self, device: &Device, creation: &mut Creation) -> Result<RayCode> {
        let layout = pipeline::required(self.pipeline.layout())?;
        let stages = self.stages.iter().map(|&(_, stage)| Stage::new(device, stage, layout, self.pipeline));
        let stages = stages.collect::<Result<Vec<_>>>()?;
        let groups = self.is_joined.then(|| self.hit_groups()).transpose()?;
        let joining = groups.map(|groups| Joining { groups, skipped: skipped(creation.flags) });
        creation.code(&RayRequest { stages: stages.iter().map(Stage::request).collect(), joining })
    }

    fn hit_groups(&self) -> Result<Vec<HitGroup>> {
        let place = |shader: u32| self.stages.iter().position(|&(index, _)| index == shader as usize);
        let mut groups = fallible::collect(self.pipeline.groups().iter().map(|group| HitGroup {
            any_hit: place(group.any_hit_shader),
            intersection: place(group.intersection_shader),
        }))?;
        groups.sort_unstable();
        groups.dedup();
        Ok(groups)
    }
}
