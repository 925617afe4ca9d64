//! Ray-tracing pipelines and libraries. Linking shares the libraries' code, and compiles nothing of the application's.

use std::sync::Arc;

use ash::vk::{self, PipelineCreateFlags2KHR as Flags, ShaderGroupShaderKHR as Role, ShaderStageFlags as Stages};
use bytemuck::Zeroable;
use ochre_compiler::{RayCode, RayShader, Traversal};
use ochre_rays::function::Handle;
use ochre_rays::walk::flag;
use ochre_winsys::Address;

use super::code::{Code, Demands, frame_bytes};
use crate::boundary::In;
use crate::descriptor::layout::LayoutSizes;
use crate::device::Device;
use crate::pipeline::executable::Executable;
use crate::pipeline::program::Program;
use crate::pipeline::{Creation, Kind, Pipeline, required};
use crate::{Error, Result, fallible};

pub type Info<'a> = In<'a, vk::RayTracingPipelineCreateInfoKHR<'a>>;

/// What it takes to replay a group's handle: where its pipeline's code was.
pub type ReplayHandle = u64;

/// In the order of [`Contents::frames`].
const STAGES: [Stages; 6] = [
    Stages::RAYGEN_KHR,
    Stages::CLOSEST_HIT_KHR,
    Stages::MISS_KHR,
    Stages::INTERSECTION_KHR,
    Stages::ANY_HIT_KHR,
    Stages::CALLABLE_KHR,
];

pub const ALL_STAGES: Stages = Stages::from_raw(0x3f * Stages::RAYGEN_KHR.as_raw());

#[derive(Clone, Copy)]
struct Group {
    handle: Handle,
    replay: ReplayHandle,
    /// By `VkShaderGroupShaderKHR`.
    frames: [u32; 4],
}

/// What a library gives to those that link it.
#[derive(Default)]
struct Contents {
    code: Vec<Arc<Code>>,
    /// What each one's handles hold, and its frame size.
    shaders: Vec<(u32, u32)>,
    groups: Vec<Group>,
    demands: Demands,
    /// Those with a shader that is called.
    stages: Stages,
    /// The largest frame in each stage.
    frames: [u32; STAGES.len()],
}

pub struct RayPipeline {
    contents: Contents,
    pub executables: Vec<Executable>,
    /// A library has none.
    pub launcher: Option<Launcher>,
}

pub struct Launcher {
    pub prolog: Program,
    pub traversal: u32,
    pub sizes: LayoutSizes,
    /// Ray flags that every ray gets.
    pub skipped: u32,
    /// The stack that the application's shaders need, unless that is dynamic state.
    pub stack_bytes: Option<u32>,
    /// What the driver's shaders add to it.
    pub own_stack_bytes: u32,
}

/// Where a pipeline's code must go, if its handles are to come out the same in another run.
fn replayable_address(info: Info, flags: Flags) -> Option<Address> {
    let captured = |group: In<vk::RayTracingShaderGroupCreateInfoKHR>| {
        // SAFETY: in a valid input that allows replay, this is null or points to a replay handle.
        let bytes = unsafe { group.p_shader_group_capture_replay_handle.cast::<[u8; 8]>().as_ref() }?;
        Some(Address::Exactly(ReplayHandle::from_ne_bytes(*bytes)))
    };
    let allows_replay = flags.contains(Flags::RAY_TRACING_SHADER_GROUP_HANDLE_CAPTURE_REPLAY);
    allows_replay.then(|| info.groups().iter().find_map(captured).unwrap_or(Address::ReplayableWindow))
}

impl Contents {
    fn new(
        device: &Device,
        info: Info,
        flags: Flags,
        shaders: &[RayShader],
        libraries: &[&RayPipeline],
    ) -> Result<Self> {
        let (mut contents, mut binaries) = (Self::default(), Vec::new());
        for (stage, shader) in info.stages().iter().zip(shaders) {
            let RayShader::Called(binary) = shader else { continue };
            fallible::push(&mut binaries, &**binary)?;
            contents.add_demands(
                stage.stage,
                Demands::of(binary),
                STAGES.map(|own| u32::from(own == stage.stage) * frame_bytes(binary)),
            );
        }
        let code = Code::new(device, &binaries, replayable_address(info, flags).filter(|_| !binaries.is_empty()))?;

        let replay = code.start();
        let mut entries = code.entries();
        contents.shaders = fallible::collect(shaders.iter().map(|shader| match shader {
            RayShader::Called(binary) => (entries.next().unwrap_or_default(), frame_bytes(binary)),
            RayShader::Inlined(identity) => (*identity, 0),
        }))?;
        drop(entries);
        contents.code.push(Arc::new(code));
        libraries.iter().try_for_each(|library| contents.link(&library.contents))?;

        // A group may name a library's shader. The pipeline's own groups come first, as its own shaders do.
        let describe = |group: In<vk::RayTracingShaderGroupCreateInfoKHR>| {
            // No rule of valid usage has a hit group say that its general shader is unused, and zero is a shader.
            let is_general = group.ty == vk::RayTracingShaderGroupTypeKHR::GENERAL;
            let general = if is_general { group.general_shader } else { vk::SHADER_UNUSED_KHR };
            let indices = [general, group.closest_hit_shader, group.any_hit_shader, group.intersection_shader];
            let shaders = indices.map(|index| contents.shaders.get(index as usize).copied().unwrap_or_default());
            let [general, closest_hit, any_hit, intersection] = shaders.map(|(address, _)| address);
            let handle = Handle { main: general | closest_hit, any_hit, intersection, ..Zeroable::zeroed() };
            Group { handle, replay, frames: shaders.map(|(_, frame)| frame) }
        };
        let linked = libraries.iter().flat_map(|library| &library.contents.groups);
        contents.groups = fallible::collect(info.groups().iter().map(describe).chain(linked.copied()))?;
        Ok(contents)
    }

    fn add_demands(&mut self, stages: Stages, demands: Demands, frames: [u32; STAGES.len()]) {
        (self.stages, self.demands) = (self.stages | stages, self.demands.and(demands));
        self.frames.iter_mut().zip(frames).for_each(|(largest, frame)| *largest = frame.max(*largest));
    }

    /// Takes all that a library has but its groups.
    fn link(&mut self, library: &Self) -> Result {
        fallible::extend(&mut self.code, library.code.iter().cloned())?;
        fallible::extend(&mut self.shaders, library.shaders.iter().copied())?;
        self.add_demands(library.stages, library.demands, library.frames);
        Ok(())
    }

    /// What the application's shaders need when no size is set, without [`Contents::search_bytes`].
    fn stack_bytes(&self, depth: u32) -> u32 {
        let [generation, closest_hit, miss, _, _, callable] = self.frames;
        generation + depth * closest_hit.max(miss) + 2 * callable
    }

    /// An intersection shader and the any-hit shader that it asks. Vulkan's formula for the stack leaves them out of
    /// all but the first ray, so the driver always adds them.
    fn search_bytes(&self) -> u32 {
        let [_, _, _, intersection, any_hit, _] = self.frames;
        intersection + any_hit
    }
}

impl RayPipeline {
    /// `code` is that of the pipeline's own stages.
    pub fn new(device: &Device, creation: &Creation, info: Info, code: RayCode) -> Result<Self> {
        let libraries = fallible::try_collect(libraries(info).map(of))?;
        let mut contents = Contents::new(device, info, creation.flags, &code.shaders, &libraries)?;
        let own = info.stages().iter().zip(code.shaders).filter_map(|(stage, shader)| match shader {
            RayShader::Called(binary) => Some(creation.executable(stage.stage, *binary)),
            RayShader::Inlined(_) => None,
        });
        let linked = libraries.iter().flat_map(|library| &library.executables);
        let mut executables = fallible::collect(own.chain(linked.cloned()))?;
        if creation.flags.contains(Flags::LIBRARY) {
            return Ok(Self { contents, executables, launcher: None });
        }

        let traversal = match &code.traversal {
            Traversal::Shared => {
                let calls_on_the_way = contents.stages.intersects(Stages::ANY_HIT_KHR | Stages::INTERSECTION_KHR);
                let shared = device.rays.traversal(device, calls_on_the_way)?;
                Some((&shared.binary, shared.code.start()))
            }
            Traversal::Own(binary) => {
                let code = Code::new(device, &[binary], None)?;
                let start = code.start();
                fallible::push(&mut contents.code, Arc::new(code))?;
                Some((&**binary, start))
            }
            Traversal::Inlined => None,
        };
        let (prolog, binary) = (device.rays.prolog(device)?, traversal.map(|(binary, _)| binary));
        fallible::extend(&mut executables, binary.map(|binary| creation.executable(Stages::empty(), binary.clone())))?;
        let demands = contents.demands.and(binary.map(Demands::of).unwrap_or_default());
        let depth = info.max_pipeline_ray_recursion_depth.max(1);
        let dynamic = info.dynamic_state().map_or(&[][..], |state| state.dynamic_states());
        let launcher = Launcher {
            prolog: Program::new(device, &demands.met_by(prolog))?,
            traversal: traversal.map_or(0, |(_, start)| start as u32),
            sizes: required(info.layout())?.sizes,
            skipped: skipped(creation.flags),
            stack_bytes: (!dynamic.contains(&vk::DynamicState::RAY_TRACING_PIPELINE_STACK_SIZE_KHR))
                .then(|| contents.stack_bytes(depth)),
            own_stack_bytes: frame_bytes(prolog) + depth * binary.map_or(0, frame_bytes) + contents.search_bytes(),
        };
        Ok(Self { contents, executables, launcher: Some(launcher) })
    }
}

pub fn libraries<'a>(info: Info<'a>) -> impl Iterator<Item = &'a Pipeline> {
    info.library_info().into_iter().flat_map(|list| list.libraries().objects().flatten())
}

/// The flags that a pipeline adds to every ray.
pub fn skipped(flags: Flags) -> u32 {
    let skips = [
        (Flags::RAY_TRACING_SKIP_TRIANGLES, flag::SKIP_TRIANGLES),
        (Flags::RAY_TRACING_SKIP_AABBS, flag::SKIP_PROCEDURAL),
    ];
    skips.iter().filter(|skip| flags.contains(skip.0)).map(|skip| skip.1).sum()
}

fn of(pipeline: &Pipeline) -> Result<&RayPipeline> {
    match &pipeline.kind {
        Kind::Rays(pipeline) => Ok(pipeline),
        _ => Err(Error::UNKNOWN.because("the pipeline is not for ray tracing")),
    }
}

fn write_groups<T: bytemuck::Pod>(
    pipeline: &Pipeline,
    first: u32,
    count: u32,
    out: &mut [u8],
    part: fn(&Group) -> T,
) -> Result {
    let groups = of(pipeline)?.contents.groups.iter().skip(first as usize).take(count as usize);
    out.chunks_exact_mut(size_of::<T>())
        .zip(groups)
        .for_each(|(out, group)| out.copy_from_slice(bytemuck::bytes_of(&part(group))));
    Ok(())
}

/// `vkGetRayTracingShaderGroupHandlesKHR`
pub fn handles(_: &Device, pipeline: &Pipeline, first: u32, count: u32, out: &mut [u8]) -> Result {
    write_groups(pipeline, first, count, out, |group| group.handle)
}

/// `vkGetRayTracingCaptureReplayShaderGroupHandlesKHR`
pub fn replay_handles(_: &Device, pipeline: &Pipeline, first: u32, count: u32, out: &mut [u8]) -> Result {
    write_groups(pipeline, first, count, out, |group| group.replay)
}

/// `vkGetRayTracingShaderGroupStackSizeKHR`
pub fn stack_size(_: &Device, pipeline: &Pipeline, group: u32, role: Role) -> u64 {
    of(pipeline).map_or(0, |pipeline| pipeline.contents.groups[group as usize].frames[role.as_raw() as usize].into())
}
