//! What the caller decides about a translation.

use ochre_ir::Stage;
use ochre_ir::layout::PipelineLayout;

use crate::KernelRequest;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub entry_point: &'a str,
    pub stage: Stage,
    /// Constants that are not listed keep their defaults.
    pub specialization: &'a [Specialization],
    /// `None` lays out the module's own descriptors densely, in the order of their first use.
    pub layout: Option<PipelineLayout<'a>>,
    pub robustness: Robustness,
    /// Makes the shader a node of an execution graph.
    pub node: Option<NodeRequest>,
    /// Asks for an OpenCL-style kernel, whose stage is `Compute`. Without it, a module of kernels is refused.
    pub kernel: Option<KernelRequest>,
    /// Chooses 32 or 64.
    pub wave_size: &'a dyn Fn(&EntryFacts) -> u32,
}

impl<'a> Options<'a> {
    /// No specialization, layout or robustness, in wave32.
    pub fn new(entry_point: &'a str, stage: Stage) -> Self {
        let robustness = Robustness::default();
        Self {
            entry_point,
            stage,
            specialization: &[],
            layout: None,
            robustness,
            node: None,
            kernel: None,
            wave_size: &|_| 32,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Specialization {
    /// The constant's `SpecId`.
    pub id: u32,
    /// Its bytes as a little-endian number. A Boolean is true unless this is 0.
    pub bits: u64,
}

/// How each kind of buffer must behave at its bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Robustness {
    pub uniform_buffers: Bounds,
    pub storage_buffers: Bounds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Bounds {
    #[default]
    Unchecked,
    /// `robustBufferAccess`
    Contained,
    /// `robustBufferAccess2`
    Exact,
}

impl Bounds {
    pub(crate) fn flags(self) -> ochre_ir::AccessFlags {
        use ochre_ir::AccessFlags as Flags;
        match self {
            Self::Unchecked => Flags::empty(),
            Self::Contained => Flags::ROBUST,
            Self::Exact => Flags::ROBUST | Flags::EXACT_BOUNDS,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRequest {
    /// Replaces the module's own `ShaderIndexAMDX`.
    pub index: Option<u32>,
}

/// What the choice of a wave size may depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryFacts {
    /// After specialization. 1x1x1 in a stage without workgroups.
    pub workgroup_size: [u32; 3],
    /// Major and minor.
    pub spirv_version: (u8, u8),
    /// The module has a subgroup operation or built-in, so it can observe the wave size.
    pub uses_subgroups: bool,
    pub uses_ray_queries: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryPoint {
    pub name: String,
    /// `None` for an execution model that Ochre does not support.
    pub stage: Option<Stage>,
    /// SPIR-V's name for the execution model.
    pub model: String,
    /// Whether it has the modes of a node of an execution graph.
    pub is_node: bool,
    /// Whether it is an OpenCL-style kernel, which needs a [`KernelRequest`].
    pub is_kernel: bool,
}
