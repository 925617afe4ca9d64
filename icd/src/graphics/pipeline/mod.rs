//! Graphics pipelines.
//!
//! A library keeps its description, and the stages are compiled together when a whole pipeline is made. Five things
//! that extensions make dynamic change the code: how vertex attributes are fetched, two-source blending, alpha to
//! coverage, alpha to one and smooth lines. A pipeline that leaves one open is compiled for the usual case, and again
//! when a draw differs. So is one whose vertex attributes turn out to be misaligned.

pub mod description;
pub mod shaders;

use std::sync::OnceLock;

use ash::vk::{
    self, GraphicsPipelineLibraryFlagsEXT as Parts, LineRasterizationModeKHR as LineMode,
    PipelineCreateFlags2KHR as Flags,
};
use ochre_compiler::Binary;
use ochre_hw::regs::{BlendFactor, ExportFormat, OutputPrimitive, Topology};
use ochre_ir::FragmentModes;
use ochre_stages::{ColorTarget, Linked, Stages, State as CodeState};

use super::state::{Dirty, State};
use super::target;
use crate::boundary::In;
use crate::descriptor::layout::LayoutSizes;
use crate::device::Device;
use crate::object::Allocator;
use crate::pipeline::cache::PipelineCache;
use crate::pipeline::executable::Executable;
use crate::pipeline::stage::Stage;
use crate::pipeline::{Creation, Kind, create_all};
use crate::{Error, Result, graph};
use description::Description;
use shaders::Shaders;

pub struct GraphicsPipeline {
    pub(super) state: State,
    /// The fields of `state` that binding the pipeline sets.
    pub(super) fixed: Dirty,
    /// The fields that the code depends on.
    pub(super) selects_code: Dirty,
    pub(super) sizes: LayoutSizes,
    variants: Variant,
    /// Kept only if more variants may be needed.
    description: Option<Box<Description>>,
    pub executables: Vec<Executable>,
}

/// A list that only grows, so draws read it without a lock.
struct Variant {
    code_state: CodeState,
    shaders: Shaders,
    next: OnceLock<Box<Variant>>,
}

impl Variant {
    fn new(device: &Device, description: &Description, code_state: CodeState, linked: &Linked<Binary>) -> Result<Self> {
        let mut shaders = Shaders::new(device, linked)?;
        if description.formats.is_depth_read || linked.fragment.modes.contains(FragmentModes::READS_DEPTH) {
            shaders.depth_control.z_order = shaders.order_for_reading_depth();
        }
        // An alpha that is exported only for coverage must not reach an attachment that the pipeline leaves alone.
        if description.color_format(0).is_none() {
            shaders.colors.components[0] = 0;
        }
        Ok(Self { code_state, shaders, next: OnceLock::new() })
    }
}

impl GraphicsPipeline {
    pub(super) fn shaders(&self, device: &Device, state: &State, split_attributes: u32) -> Result<&Shaders> {
        let mut variant = &self.variants;
        let Some(description) = &self.description else { return Ok(&variant.shaders) };
        if self.selects_code.is_empty() && split_attributes == variant.code_state.split_attributes {
            return Ok(&variant.shaders);
        }
        let wanted = description.code_state(state, split_attributes, variant.shaders.mesh_primitive);
        while variant.code_state != wanted {
            variant = match variant.next.get() {
                Some(next) => next,
                None => {
                    let linked = compile(&mut Creation::late(device), &description.stages()?, wanted)?;
                    let new = Variant::new(device, description, wanted, &linked)?;
                    variant.next.get_or_init(|| Box::new(new))
                }
            };
        }
        Ok(&variant.shaders)
    }
}

impl Description {
    fn stages(&self) -> Result<Stages<Stage<'_>>> {
        let geometry = self.geometry.as_ref();
        let geometry =
            geometry.ok_or_else(|| Error::UNKNOWN.because("a graphics pipeline has no vertex or mesh shader"))?;
        let mut stages = Stages { task: self.task.as_ref(), geometry, fragment: self.fragment.as_ref() }
            .try_map(|it| Ok::<_, Error>(it.with(&self.layout)))?;
        if self.is_node {
            if stages.task.is_some() || !self.has_mesh_shader() {
                return Err(Error::UNKNOWN.because("a graphics node needs a mesh shader, and can have no task shader"));
            }
            stages.geometry = stages.geometry.into_node(self.label.request);
        }
        Ok(stages)
    }

    /// The fields whose change can call for another variant.
    fn selects_code(&self) -> Dirty {
        let output = Dirty::BLENDS | Dirty::EQUATIONS | Dirty::ALPHA_TO_COVERAGE | Dirty::ALPHA_TO_ONE;
        let mut fields = (Dirty::VERTEX_INPUT | output) & self.dynamic;
        if self.dynamic.contains(Dirty::LINE_MODE) || self.state.line_mode == LineMode::RECTANGULAR_SMOOTH {
            fields |= Dirty::LINE_MODE | Dirty::TOPOLOGY | Dirty::POLYGON_MODE;
        }
        fields
    }

    /// Where dynamic state could ask for less, this asks for the most, so that it needs no variant.
    fn code_state(&self, state: &State, split_attributes: u32, mesh_primitive: Option<OutputPrimitive>) -> CodeState {
        let is_dynamic = |fields| self.dynamic.intersects(fields);
        let is_smooth = state.line_mode_of(state.primitive(mesh_primitive)) == Some(LineMode::RECTANGULAR_SMOOTH);
        let export = |index: usize| {
            let covers = index == 0 && state.alpha_to_coverage;
            let is_written = is_dynamic(Dirty::WRITE_MASKS) || !state.write_masks[index].is_empty();
            let Some(format) = self.color_format(index).filter(|_| is_written) else {
                let format = if covers { ExportFormat::AR32 } else { ExportFormat::ZERO };
                return ColorTarget { format, ..Default::default() };
            };
            let (blends, equation) = (is_dynamic(Dirty::BLENDS) || state.blends[index], state.equations[index]);
            let reads_alpha = |factor| {
                use BlendFactor as F;
                matches!(
                    factor,
                    F::SRC_ALPHA
                        | F::ONE_MINUS_SRC_ALPHA
                        | F::SRC_ALPHA_SATURATE
                        | F::SRC1_ALPHA
                        | F::ONE_MINUS_SRC1_ALPHA
                )
            };
            let by_alpha = is_dynamic(Dirty::EQUATIONS)
                || reads_alpha(equation.color_srcblend)
                || reads_alpha(equation.color_destblend);
            ColorTarget {
                location: self.locations[index] as u8,
                is_smoothed: is_smooth && !format.is_integer(),
                is_opaque: state.alpha_to_one && !format.is_integer(),
                ..target::export(format, blends, covers || blends && by_alpha)
            }
        };
        // The command buffer can hold vertex input from an earlier pipeline, which a mesh shader ignores.
        let vertex_state = if self.has_mesh_shader() { &State::default() } else { state };
        let may_be_points = is_dynamic(Dirty::TOPOLOGY | Dirty::POLYGON_MODE)
            || vertex_state.topology == Topology::POINT_LIST
            || state.polygon_mode == vk::PolygonMode::POINT;
        let samples = if is_dynamic(Dirty::SAMPLES) { f32::MAX } else { state.samples as f32 };
        CodeState {
            attribute_rates: vertex_state.vertex_input.rates_by_location(),
            split_attributes: if self.has_mesh_shader() { 0 } else { split_attributes },
            never_points: !may_be_points,
            topology: (!is_dynamic(Dirty::TOPOLOGY)).then(|| vertex_state.assembled()),
            multiview: self.formats.view_mask != 0,
            hides_view: [Parts::PRE_RASTERIZATION_SHADERS, Parts::FRAGMENT_SHADER]
                .map(|it| self.view_from_device.contains(it)),
            targets: std::array::from_fn(export),
            dual_source: state.has_dual_source(),
            alpha_to_coverage: state.alpha_to_coverage,
            sample_shading: self.min_sample_shading * samples > 1.0,
        }
    }
}

fn compile(creation: &mut Creation, stages: &Stages<Stage>, state: CodeState) -> Result<Linked<Binary>> {
    let requests = Stages {
        task: stages.task.as_ref().map(Stage::request),
        geometry: stages.geometry.request(),
        fragment: stages.fragment.as_ref().map(Stage::request),
    };
    creation.code(&(requests, state))
}

pub fn create_one(device: &Device, creation: &mut Creation, info: In<vk::GraphicsPipelineCreateInfo>) -> Result<Kind> {
    let (is_library, is_node) = (creation.flags.contains(Flags::LIBRARY), creation.flags.contains(graph::AS_NODE));
    let mut description = Box::new(Description::new(device, info, creation.flags, is_library && !is_node)?);
    description.is_node = is_node;
    let (awaits_link, selects_code) = (is_library && !(is_node && description.is_whole()), description.selects_code());
    let may_vary = !selects_code.is_empty() || description.state.vertex_input.may_be_misaligned();
    if awaits_link || may_vary {
        let stages = [&description.task, &description.geometry, &description.fragment];
        stages.into_iter().flatten().for_each(|stage| creation.keep(stage.source()));
    }
    if awaits_link {
        return Ok(Kind::GraphicsLibrary(description));
    }
    let mut fixed = Dirty::of_parts(!Parts::empty()) - description.dynamic;
    if description.has_mesh_shader() {
        fixed -= Dirty::of_parts(Parts::VERTEX_INPUT_INTERFACE);
    }
    let mut state = State::default();
    state.copy(&description.state, fixed);
    // Buffers are usually bound at aligned offsets.
    let split_attributes = state.split_attributes(&Default::default());
    let (stages, code_state) = (description.stages()?, description.code_state(&state, split_attributes, None));
    let linked = compile(creation, &stages, code_state)?;
    let name =
        is_node.then(|| description.label.name.clone().unwrap_or_else(|| stages.geometry.request().entry.into()));
    let node = linked.stages.geometry.node.clone();
    drop(stages);

    let variants = Variant::new(device, &description, code_state, &linked)?;
    let Stages { task, geometry, fragment } = linked.stages;
    let geometry_stage =
        if description.has_mesh_shader() { vk::ShaderStageFlags::MESH_EXT } else { vk::ShaderStageFlags::VERTEX };
    let binaries = [
        (vk::ShaderStageFlags::TASK_EXT, task),
        (geometry_stage, Some(geometry)),
        (vk::ShaderStageFlags::FRAGMENT, fragment),
    ];
    let executables =
        binaries.into_iter().filter_map(|(stage, binary)| Some(creation.executable(stage, binary?))).collect();
    let (sizes, description) = (description.layout.sizes, may_vary.then_some(description));
    let mut pipeline =
        Box::new(GraphicsPipeline { state, fixed, selects_code, sizes, variants, description, executables });
    let Some(name) = name else { return Ok(Kind::Graphics(pipeline)) };
    let executables = std::mem::take(&mut pipeline.executables);
    Ok(Kind::of_node(graph::Member::new(name, node, graph::Code::Mesh(pipeline)), executables))
}

/// `vkCreateGraphicsPipelines`
pub fn create(
    device: &Device,
    cache: Option<&PipelineCache>,
    infos: In<[vk::GraphicsPipelineCreateInfo]>,
    allocator: Allocator,
    out: &mut [vk::Pipeline],
) -> Result {
    // Stages may be ignored, and so cannot be measured yet. Any whole pipeline is worth a thread.
    create_all(device, cache, infos, infos.len(), allocator, out, create_one)
}
