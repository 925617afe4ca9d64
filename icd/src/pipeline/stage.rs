//! Shader modules, and the compiler's view of one stage of a pipeline.

use std::hash::{Hash, Hasher};

use ash::vk::{self, PipelineRobustnessBufferBehaviorEXT as Behavior, PipelineShaderStageCreateFlags as Flags};
use ochre_compiler::{Binary, NodeRequest, Request, Robustness, Specialization, Switches, WaveRequest, settings};
use ochre_hw::{Chip, WaveSize};
use ochre_ir::{Stage as Kind, layout as ir};
use smallvec::SmallVec;

use super::cache::Key;
use crate::boundary::{self, In};
use crate::descriptor::layout::PipelineLayout;
use crate::device::Device;
use crate::generated::features::Feature;
use crate::{Error, Result};

/// The code is checked when a pipeline uses it. A size that is no whole number of words is kept as no code.
pub struct ShaderModule(Box<[u32]>);

fn code<'a>(info: In<'a, vk::ShaderModuleCreateInfo>) -> &'a [u32] {
    let words = if info.code_size.is_multiple_of(4) { info.code_size / 4 } else { 0 };
    // SAFETY: in a valid input, the pointer has that many bytes.
    unsafe { boundary::slice(info.p_code, words) }
}

/// `vkCreateShaderModule`
pub fn create_module(_: &Device, info: In<vk::ShaderModuleCreateInfo>) -> Result<ShaderModule> {
    Ok(ShaderModule(code(info).into()))
}

/// A stage's code, from its module or its chain.
pub fn spirv<'a>(info: In<'a, vk::PipelineShaderStageCreateInfo<'a>>) -> Option<&'a [u32]> {
    info.module().map(|module| &*module.0).or_else(|| info.next().map(code)).filter(|words| !words.is_empty())
}

/// Everything that decides a shader's machine code.
#[derive(Hash)]
pub struct Stage<'a> {
    chip: Chip,
    kind: Kind,
    spirv: &'a [u32],
    entry: &'a str,
    specialization: SmallVec<[Specialization; 16]>,
    sets: SmallVec<[ir::SetLayout<'a>; 8]>,
    robustness: Robustness,
    node: Option<NodeRequest>,
    wave: WaveRequest,
    switches: Switches,
}

impl<'a> Stage<'a> {
    pub fn new(
        device: &Device,
        info: In<'a, vk::PipelineShaderStageCreateInfo<'a>>,
        layout: &'a PipelineLayout,
        pipeline_robustness: Option<In<vk::PipelineRobustnessCreateInfoEXT>>,
    ) -> Result<Self> {
        let entry = info.name().and_then(|name| name.to_str().ok());
        let required = info.next::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>();
        let chosen = info.next().or(pipeline_robustness).map(|chosen| *chosen).unwrap_or_default();
        let by_default =
            device.features.has(Feature::RobustBufferAccess) || device.features.has(Feature::RobustBufferAccess2);
        let is_robust =
            |choice| if choice == Behavior::DEVICE_DEFAULT { by_default } else { choice != Behavior::DISABLED };
        Ok(Self {
            chip: device.chip(),
            kind: kind(info.stage)?,
            spirv: spirv(info).ok_or_else(|| {
                Error::UNKNOWN.because("invalid SPIR-V: the code is empty, or not a whole number of words")
            })?,
            entry: entry.ok_or_else(|| Error::UNKNOWN.because("an entry point's name is not UTF-8"))?,
            specialization: info.specialization_info().map_or(Ok(SmallVec::new()), constants)?,
            sets: layout.for_compiler(),
            robustness: Robustness {
                uniform_buffers: is_robust(chosen.uniform_buffers),
                storage_buffers: is_robust(chosen.storage_buffers),
            },
            node: None,
            switches: settings().switches,
            wave: WaveRequest {
                required: required.and_then(|required| WaveSize::from_lanes(required.required_subgroup_size)),
                allow_varying: info.flags.contains(Flags::ALLOW_VARYING_SUBGROUP_SIZE),
            },
        })
    }

    pub fn into_node(self, request: NodeRequest) -> Self {
        Self { node: Some(request), ..self }
    }

    pub fn request(&self) -> Request<'_> {
        Request {
            chip: self.chip,
            spirv: self.spirv,
            entry: self.entry,
            stage: self.kind,
            specialization: &self.specialization,
            layout: Some(ir::PipelineLayout { sets: &self.sets }),
            robustness: self.robustness,
            node: self.node,
            wave: self.wave,
            switches: self.switches,
        }
    }

    pub fn compile(&self) -> Result<Binary> {
        ochre_compiler::compile(&self.request()).map_err(|error| Error::UNKNOWN.because(error))
    }

    pub fn keep(self) -> KeptStage {
        let Self { spirv, entry, .. } = self;
        KeptStage { spirv: spirv.into(), entry: entry.into(), rest: self.borrowing(&[], "", SmallVec::new()) }
    }

    fn borrowing<'b>(&self, spirv: &'b [u32], entry: &'b str, sets: SmallVec<[ir::SetLayout<'b>; 8]>) -> Stage<'b> {
        let Self { chip, kind, robustness, node, wave, switches, .. } = *self;
        Stage {
            chip,
            kind,
            spirv,
            entry,
            specialization: self.specialization.clone(),
            sets,
            robustness,
            node,
            wave,
            switches,
        }
    }
}

/// A stage that outlives its create info, to be compiled with a layout that may not be known yet.
pub struct KeptStage {
    spirv: Box<[u32]>,
    entry: Box<str>,
    rest: Stage<'static>,
}

impl KeptStage {
    pub fn kind(&self) -> Kind {
        self.rest.kind
    }

    pub fn with<'a>(&'a self, layout: &'a PipelineLayout) -> Stage<'a> {
        self.rest.borrowing(&self.spirv, &self.entry, layout.for_compiler())
    }
}

/// The cache key of stages, and of whatever else decides their code.
pub fn key(inputs: &impl Hash) -> Key {
    let mut hasher = KeyHasher(blake3::Hasher::new());
    inputs.hash(&mut hasher);
    hasher.0.finalize().into()
}

fn kind(stage: vk::ShaderStageFlags) -> Result<Kind> {
    use vk::ShaderStageFlags as Stages;
    Ok(match stage {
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
        _ => return Err(Error::unsupported(format_args!("the {stage:?} shader stage"))),
    })
}

fn constants(info: In<vk::SpecializationInfo>) -> Result<SmallVec<[Specialization; 16]>> {
    let read = |entry: &vk::SpecializationMapEntry| {
        let bytes = info.data().get(entry.offset as usize..).and_then(|rest| rest.get(..entry.size));
        let outside = || {
            Error::UNKNOWN.because(format_args!("specialization constant {} lies outside its data", entry.constant_id))
        };
        let bits = bytes.ok_or_else(outside)?.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Ok(Specialization { id: entry.constant_id, bits })
    };
    info.map_entries().iter().map(read).collect()
}

/// Feeds a derived `Hash`, which leaves no field out and marks each length, to a hash that does not collide.
struct KeyHasher(blake3::Hasher);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.finalize().as_bytes().first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
    }
}
