//! Shader modules, and the compiler's view of one stage of a pipeline.

use std::borrow::Cow;

use ash::vk::{self, PipelineRobustnessBufferBehaviorEXT as Behavior, PipelineShaderStageCreateFlags as Flags};
use ochre_compiler::{Bounds, NodeRequest, Request, Robustness, Specialization, WaveRequest, settings};
use ochre_hw::WaveSize;
use ochre_ir::{Stage as Kind, layout as ir};
use smallvec::SmallVec;

use super::cache::Source;
use super::{CreateInfo, binary};
use crate::boundary::{self, In};
use crate::debug::names::Name;
use crate::descriptor::layout::PipelineLayout;
use crate::device::Device;
use crate::generated::features::Feature;
use crate::object::Header;
use crate::{Error, Result, fallible};

/// The code is checked when a pipeline uses it. A size that is no whole number of words is kept as no code.
pub struct ShaderModule(Box<[u32]>);

fn code<'a>(info: In<'a, vk::ShaderModuleCreateInfo>) -> &'a [u32] {
    let words = if info.code_size.is_multiple_of(4) { info.code_size / 4 } else { 0 };
    // SAFETY: in a valid input, the pointer has that many bytes.
    unsafe { boundary::slice(info.p_code, words) }
}

/// `vkCreateShaderModule`
pub fn create_module(_: &Device, info: In<vk::ShaderModuleCreateInfo>) -> Result<ShaderModule> {
    Ok(ShaderModule(fallible::copy(code(info))?.into()))
}

pub type Info<'a> = In<'a, vk::PipelineShaderStageCreateInfo<'a>>;

/// A stage's code: from its module or its chain, unless the pipeline is made from binaries.
fn spirv<'a, T: CreateInfo>(info: Info<'a>, pipeline: In<'a, T>, kind: Kind) -> Option<&'a [u32]> {
    match binary::supplied(pipeline) {
        Some(binaries) => Some(binaries.spirv(kind)),
        None => info.module().map(|module| &*module.0).or_else(|| info.next().map(code)).filter(|it| !it.is_empty()),
    }
}

/// How much SPIR-V a stage may have to compile.
pub fn words<'a, T: CreateInfo>(info: Info<'a>, pipeline: In<'a, T>) -> usize {
    kind(info.stage).and_then(|kind| spirv(info, pipeline, kind)).map_or(0, <[u32]>::len)
}

/// A request to the compiler, with the lists that it borrows.
pub struct Stage<'a> {
    /// All but those lists.
    request: Request<'a>,
    specialization: Cow<'a, [Specialization]>,
    sets: SmallVec<[ir::SetLayout<'a>; 8]>,
    label: Option<Name>,
}

impl<'a> Stage<'a> {
    pub fn new<T: CreateInfo>(
        device: &Device,
        info: Info<'a>,
        layout: &'a PipelineLayout,
        pipeline: In<'a, T>,
    ) -> Result<Self> {
        let kind =
            kind(info.stage).ok_or_else(|| Error::unsupported(format_args!("the {:?} shader stage", info.stage)))?;
        let spirv = spirv(info, pipeline, kind).ok_or_else(|| {
            Error::UNKNOWN.because("invalid SPIR-V: the code is empty, or not a whole number of words")
        })?;
        let entry = info.name().and_then(|name| name.to_str().ok());
        let entry = entry.ok_or_else(|| Error::UNKNOWN.because("an entry point's name is not UTF-8"))?;
        let required = info.next::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>();
        let chosen = info.next::<vk::PipelineRobustnessCreateInfoEXT>().or(pipeline.next());
        let chosen = chosen.map(|chosen| *chosen).unwrap_or_default();
        let bounds = |choice| match choice {
            Behavior::DEVICE_DEFAULT if device.features.has(Feature::RobustBufferAccess2) => Bounds::Exact,
            Behavior::DEVICE_DEFAULT if device.features.has(Feature::RobustBufferAccess) => Bounds::Contained,
            Behavior::ROBUST_BUFFER_ACCESS_2 => Bounds::Exact,
            Behavior::ROBUST_BUFFER_ACCESS => Bounds::Contained,
            _ => Bounds::Unchecked,
        };
        let request = Request {
            robustness: Robustness {
                uniform_buffers: bounds(chosen.uniform_buffers),
                storage_buffers: bounds(chosen.storage_buffers),
            },
            wave: WaveRequest {
                required: required.and_then(|required| WaveSize::from_lanes(required.required_subgroup_size)),
                allow_varying: info.flags.contains(Flags::ALLOW_VARYING_SUBGROUP_SIZE),
            },
            ..Request::new(device.chip(), spirv, entry, kind)
        };
        let specialization = info.specialization_info().map_or(Ok(Vec::new()), constants)?.into();
        // Dumps bypass the caches, whose keys must not depend on a name. With binaries, the module may dangle.
        let is_named = settings().dumps_shaders() && binary::supplied(pipeline).is_none();
        let module = is_named.then(|| info.module()).flatten();
        // SAFETY: it came by its handle.
        let label = module.and_then(|module| unsafe { Header::before(module) }.name());
        Ok(Self { request, specialization, sets: layout.for_compiler(), label })
    }

    pub fn into_node(mut self, request: NodeRequest) -> Self {
        self.request.node = Some(request);
        self
    }

    pub fn request(&self) -> Request<'_> {
        let layout = Some(ir::PipelineLayout { sets: &self.sets });
        let label = self.label.as_ref().map_or("", Name::as_str);
        Request { specialization: &self.specialization, layout, label, ..self.request }
    }

    pub fn keep(self) -> Result<KeptStage> {
        let Self { request, specialization, label, .. } = self;
        let (spirv, rest) = (fallible::copy(request.spirv)?.into(), request.detached());
        Ok(KeptStage { spirv, entry: request.entry.into(), specialization: specialization.into_owned(), label, rest })
    }
}

/// A stage that outlives its create info, to be compiled with a layout that may not be known yet.
pub struct KeptStage {
    spirv: Box<[u32]>,
    entry: Box<str>,
    specialization: Vec<Specialization>,
    label: Option<Name>,
    rest: Request<'static>,
}

impl KeptStage {
    pub fn kind(&self) -> Kind {
        self.rest.stage
    }

    pub fn source(&self) -> Source<&[u32]> {
        Source { stage: self.kind(), spirv: &self.spirv }
    }

    pub fn with<'a>(&'a self, layout: &'a PipelineLayout) -> Stage<'a> {
        let request = Request { spirv: &self.spirv, entry: &self.entry, ..self.rest };
        Stage {
            request,
            specialization: Cow::Borrowed(&self.specialization),
            sets: layout.for_compiler(),
            label: self.label.clone(),
        }
    }
}

fn kind(stage: vk::ShaderStageFlags) -> Option<Kind> {
    use vk::ShaderStageFlags as Stages;
    Some(match stage {
        Stages::COMPUTE => Kind::Compute,
        Stages::VERTEX => Kind::Vertex,
        Stages::TASK_EXT => Kind::Task,
        Stages::MESH_EXT => Kind::Mesh,
        Stages::FRAGMENT => Kind::Fragment,
        Stages::RAYGEN_KHR => Kind::RayGeneration,
        Stages::INTERSECTION_KHR => Kind::Intersection,
        Stages::ANY_HIT_KHR => Kind::AnyHit,
        Stages::CLOSEST_HIT_KHR => Kind::ClosestHit,
        Stages::MISS_KHR => Kind::Miss,
        Stages::CALLABLE_KHR => Kind::Callable,
        _ => return None,
    })
}

fn constants(info: In<vk::SpecializationInfo>) -> Result<Vec<Specialization>> {
    let read = |entry: &vk::SpecializationMapEntry| {
        let bytes = info.data().get(entry.offset as usize..).and_then(|rest| rest.get(..entry.size));
        let outside = || {
            Error::UNKNOWN.because(format_args!("specialization constant {} lies outside its data", entry.constant_id))
        };
        let bits = bytes.ok_or_else(outside)?.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Ok(Specialization { id: entry.constant_id, bits })
    };
    fallible::try_collect(info.map_entries().iter().map(read))
}
