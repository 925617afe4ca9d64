//! Reads `VkGraphicsPipelineCreateInfo` into a description that owns all it needs, and merges those of libraries.
//!
//! Vulkan lets the pointer to any state that a pipeline does not use dangle. So each is followed only under the
//! condition that the specification gives for it.

use std::sync::Arc;

use ash::vk::{self, GraphicsPipelineLibraryFlagsEXT as Parts, PipelineCreateFlags2KHR as Flags, ShaderStageFlags};

use crate::boundary::In;
use crate::descriptor::layout::PipelineLayout;
use crate::device::Device;
use crate::format::Format;
use crate::graph::Label;
use crate::graphics::MAX_COLOR_ATTACHMENTS;
use crate::graphics::samples::SampleLocations;
use crate::graphics::state::{self, Dirty, ShadingRate, State, StencilOps, fill};
use crate::graphics::target::Formats;
use crate::pipeline::Kind;
use crate::pipeline::stage::{KeptStage, Stage};
use crate::{Error, Result};

type Info<'a> = In<'a, vk::GraphicsPipelineCreateInfo<'a>>;

const ALL_PARTS: Parts = Parts::from_raw(0xf);

#[derive(Clone, Default)]
pub struct Description {
    parts: Parts,
    pub state: State,
    pub dynamic: Dirty,
    pub task: Option<Arc<KeptStage>>,
    /// The vertex or mesh stage.
    pub geometry: Option<Arc<KeptStage>>,
    pub fragment: Option<Arc<KeptStage>>,
    /// What an execution graph would call the mesh stage.
    pub label: Label,
    pub is_node: bool,
    pub layout: PipelineLayout,
    pub formats: Formats,
    /// By colour attachment: the location of the output that it takes, or `VK_ATTACHMENT_UNUSED`.
    pub locations: [u32; MAX_COLOR_ATTACHMENTS],
    /// The parts whose shaders take the device index for the view index.
    pub view_from_device: Parts,
    /// Zero without sample shading.
    pub min_sample_shading: f32,
}

impl Description {
    pub fn new(device: &Device, info: Info, flags: Flags, is_library: bool) -> Result<Self> {
        let mut description = Self { locations: std::array::from_fn(|index| index as u32), ..Self::default() };
        let libraries =
            info.next::<vk::PipelineLibraryCreateInfoKHR>().map(|it| it.libraries()).filter(|it| !it.is_empty());
        for library in libraries.into_iter().flat_map(In::objects).flatten() {
            let Kind::GraphicsLibrary(library) = &library.kind else {
                return Err(Error::UNKNOWN.because("a graphics pipeline links a pipeline that is no graphics library"));
            };
            description.merge(library);
        }
        let implied = if is_library || libraries.is_some() { Parts::empty() } else { ALL_PARTS };
        let parts = info.next::<vk::GraphicsPipelineLibraryCreateInfoEXT>().map_or(implied, |it| it.flags);
        if !is_library || parts.intersects(Parts::PRE_RASTERIZATION_SHADERS | Parts::FRAGMENT_SHADER) {
            // SAFETY: the layout is ignored only by a library that has no shaders of its own.
            unsafe { info.layout() }.inspect(|layout| description.layout.merge(layout));
        }
        let own = parts & !description.parts;
        if flags.contains(Flags::VIEW_INDEX_FROM_DEVICE_INDEX) {
            description.view_from_device |= own;
        }
        description.state.depth_feedback |= flags.contains(Flags::DEPTH_STENCIL_ATTACHMENT_FEEDBACK_LOOP_EXT);
        description.read(device, info, own)?;
        Ok(description)
    }

    /// Whether it has all the parts that a pipeline with a mesh shader needs.
    pub fn is_whole(&self) -> bool {
        (self.parts | Parts::VERTEX_INPUT_INTERFACE) == ALL_PARTS
    }

    pub fn has_mesh_shader(&self) -> bool {
        self.geometry.as_ref().is_some_and(|stage| stage.kind() == ochre_ir::Stage::Mesh)
    }

    /// That of a colour attachment that the pipeline can write.
    pub fn color_format(&self, index: usize) -> Option<Format> {
        self.formats.colors[index].filter(|_| (self.locations[index] as usize) < MAX_COLOR_ATTACHMENTS)
    }

    fn merge(&mut self, library: &Self) {
        if library.parts.contains(Parts::FRAGMENT_OUTPUT_INTERFACE) {
            self.locations = library.locations;
        }
        if library.geometry.is_some() {
            self.label = library.label.clone();
        }
        self.parts |= library.parts;
        self.state.copy(&library.state, Dirty::of_parts(library.parts));
        self.dynamic |= library.dynamic;
        self.view_from_device |= library.view_from_device;
        for (own, theirs) in [
            (&mut self.task, &library.task),
            (&mut self.geometry, &library.geometry),
            (&mut self.fragment, &library.fragment),
        ] {
            *own = own.take().or_else(|| theirs.clone());
        }
        self.layout.merge(&library.layout);
        self.take_formats(library.formats, library.parts);
        self.min_sample_shading = self.min_sample_shading.max(library.min_sample_shading);
    }

    fn take_formats(&mut self, formats: Formats, parts: Parts) {
        let view_mask = self.formats.view_mask | formats.view_mask;
        let is_depth_read = self.formats.is_depth_read || formats.is_depth_read;
        let source = if parts.contains(Parts::FRAGMENT_OUTPUT_INTERFACE) { formats } else { self.formats };
        self.formats = Formats { view_mask, is_depth_read, ..source };
    }

    fn read(&mut self, device: &Device, info: Info, mut parts: Parts) -> Result {
        let dynamic = info.dynamic_state().map_or(&[][..], |it| it.dynamic_states());
        self.dynamic |= dynamic.iter().copied().map(Dirty::of_dynamic).collect::<Dirty>() & Dirty::of_parts(parts);
        self.parts |= parts;
        if parts.contains(Parts::PRE_RASTERIZATION_SHADERS) {
            self.read_stages(device, info, !ShaderStageFlags::FRAGMENT)?;
            // SAFETY: it belongs to this part.
            unsafe { info.rasterization_state() }.inspect(|&it| self.read_rasterization(it));
            if let Some(it) = info.next::<vk::PipelineFragmentShadingRateStateCreateInfoKHR>() {
                self.state.shading_rate = ShadingRate::new(it.fragment_size, it.combiner_ops);
            }
        }
        if parts.contains(Parts::VERTEX_INPUT_INTERFACE) && !self.has_mesh_shader() {
            self.read_vertex_input(info)?;
        }
        let rasterises = !self.state.discard || self.dynamic.contains(Dirty::DISCARD);
        if !rasterises {
            parts &= !(Parts::FRAGMENT_SHADER | Parts::FRAGMENT_OUTPUT_INTERFACE);
        } else if parts.contains(Parts::PRE_RASTERIZATION_SHADERS) {
            // SAFETY: it belongs to this part, when primitives are rasterised.
            unsafe { info.viewport_state() }.inspect(|&it| self.read_viewports(it));
        }
        if !(parts & !Parts::VERTEX_INPUT_INTERFACE).is_empty() {
            self.read_fragment_parts(device, info, parts)?;
        }
        Ok(())
    }

    fn read_fragment_parts(&mut self, device: &Device, info: Info, parts: Parts) -> Result {
        let (has_shader, has_output) =
            (parts.contains(Parts::FRAGMENT_SHADER), parts.contains(Parts::FRAGMENT_OUTPUT_INTERFACE));
        // SAFETY: only the vertex input part ignores the render pass.
        let pass = unsafe { info.render_pass() };
        let formats = match (pass, info.next::<vk::PipelineRenderingCreateInfo>()) {
            (Some(pass), _) => pass.subpasses[info.subpass as usize].formats,
            (None, Some(it)) if has_output => {
                // SAFETY: the formats belong to the output part.
                let colors = unsafe { it.color_attachment_formats() }.iter().copied();
                Formats::new(colors, it.depth_attachment_format, it.stencil_attachment_format, it.view_mask)
            }
            (None, it) => Formats { view_mask: it.map_or(0, |it| it.view_mask), ..Formats::default() },
        };
        self.take_formats(formats, parts);
        if pass.is_none() {
            self.read_local_access(info, has_shader, has_output);
        }
        if has_shader {
            self.read_stages(device, info, ShaderStageFlags::FRAGMENT)?;
        }
        if has_shader && (formats.has_depth || formats.has_stencil || pass.is_none() && !has_output) {
            // SAFETY: it belongs to this part, unless that is known to have no such attachment.
            unsafe { info.depth_stencil_state() }.inspect(|it| self.read_depth_stencil(it));
        }
        if has_shader || has_output {
            // SAFETY: it belongs to both of these parts.
            unsafe { info.multisample_state() }.inspect(|&it| self.read_multisample(it, has_output));
        }
        if has_output && formats.colors.iter().any(Option::is_some) {
            // SAFETY: it belongs to this part, when that has colour attachments.
            unsafe { info.color_blend_state() }.inspect(|&it| self.read_blending(it));
        }
        Ok(())
    }

    fn read_local_access(&mut self, info: Info, has_shader: bool, has_output: bool) {
        if has_shader && let Some(it) = info.next::<vk::RenderingInputAttachmentIndexInfoKHR>() {
            let mut indices = [it.depth_input_attachment_index(), it.stencil_input_attachment_index()].into_iter();
            self.formats.is_depth_read |= indices.any(|index| index.is_some_and(|it| *it != vk::ATTACHMENT_UNUSED));
        }
        if has_output && let Some(it) = info.next::<vk::RenderingAttachmentLocationInfoKHR>() {
            // SAFETY: they belong to the output part, and are null or one for each attachment.
            fill(&mut self.locations, 0, unsafe { it.color_attachment_locations() }.iter().copied());
        }
    }

    fn read_stages(&mut self, device: &Device, info: Info, wanted: ShaderStageFlags) -> Result {
        // SAFETY: the stages belong to the two parts that have shaders.
        for stage in unsafe { info.stages() }.iter().filter(|it| wanted.contains(it.stage)) {
            let kept = Some(Arc::new(Stage::new(device, stage, &self.layout, info)?.keep()?));
            match stage.stage {
                ShaderStageFlags::TASK_EXT => self.task = kept,
                ShaderStageFlags::FRAGMENT => self.fragment = kept,
                _ => (self.geometry, self.label) = (kept, Label::of(stage)),
            }
        }
        Ok(())
    }

    fn read_vertex_input(&mut self, info: Info) -> Result {
        // SAFETY: it belongs to this part, without a mesh shader.
        if let Some(assembly) = unsafe { info.input_assembly_state() } {
            self.state.topology = state::topology(assembly.topology);
            self.state.restart = assembly.primitive_restart_enable != 0;
        }
        // SAFETY: as above, and it is not dynamic.
        let input = (!self.dynamic.contains(Dirty::VERTEX_INPUT)).then(|| unsafe { info.vertex_input_state() });
        let Some(input) = input.flatten() else { return Ok(()) };
        let divisors = input.next::<vk::PipelineVertexInputDivisorStateCreateInfoKHR>();
        let divisors = divisors.map_or(&[][..], |it| it.vertex_binding_divisors());
        for it in input.vertex_binding_descriptions() {
            let divisor = divisors.iter().find(|other| other.binding == it.binding).map_or(1, |other| other.divisor);
            self.state.set_binding(it.binding, it.stride, it.input_rate, divisor);
        }
        let mut attributes = input.vertex_attribute_descriptions().iter();
        attributes.try_for_each(|it| self.state.set_attribute(it.location, it.binding, it.format, it.offset))
    }

    fn read_viewports(&mut self, info: In<vk::PipelineViewportStateCreateInfo>) {
        self.state.viewport_count = info.viewport_count as usize;
        let control = info.next::<vk::PipelineViewportDepthClipControlCreateInfoEXT>();
        self.state.signed_depth = control.is_some_and(|it| it.negative_one_to_one != 0);
        if !self.dynamic.contains(Dirty::VIEWPORTS) {
            // SAFETY: they are not dynamic.
            fill(&mut self.state.viewports, 0, unsafe { info.viewports() }.iter().map(Into::into));
        }
        if !self.dynamic.contains(Dirty::SCISSORS) {
            // SAFETY: they are not dynamic.
            fill(&mut self.state.scissors, 0, unsafe { info.scissors() }.iter().copied());
        }
    }

    fn read_rasterization(&mut self, info: In<vk::PipelineRasterizationStateCreateInfo>) {
        let state = &mut self.state;
        state.depth_clamp = info.depth_clamp_enable != 0;
        state.discard = info.rasterizer_discard_enable != 0;
        (state.polygon_mode, state.cull, state.front_face) = (info.polygon_mode, info.cull_mode, info.front_face);
        state.has_depth_bias = info.depth_bias_enable != 0;
        state.depth_bias = [info.depth_bias_constant_factor, info.depth_bias_clamp, info.depth_bias_slope_factor];
        state.line_width = info.line_width;
        state.depth_clip =
            info.next::<vk::PipelineRasterizationDepthClipStateCreateInfoEXT>().map(|it| it.depth_clip_enable != 0);
        if let Some(it) = info.next::<vk::PipelineRasterizationProvokingVertexStateCreateInfoEXT>() {
            state.provoking_vertex = it.provoking_vertex_mode;
        }
        if let Some(it) = info.next::<vk::PipelineRasterizationLineStateCreateInfoKHR>() {
            (state.line_mode, state.has_stipple) = (it.line_rasterization_mode, it.stippled_line_enable != 0);
            state.stipple = (it.line_stipple_factor, it.line_stipple_pattern);
        }
    }

    fn read_depth_stencil(&mut self, info: &vk::PipelineDepthStencilStateCreateInfo) {
        let (state, faces) = (&mut self.state, [info.front, info.back]);
        (state.depth_test, state.depth_write) = (info.depth_test_enable != 0, info.depth_write_enable != 0);
        state.depth_compare = state::compare_function(info.depth_compare_op);
        (state.bounds_test, state.stencil_test) = (info.depth_bounds_test_enable != 0, info.stencil_test_enable != 0);
        state.depth_bounds = [info.min_depth_bounds, info.max_depth_bounds];
        state.stencil_ops = faces.map(|it| StencilOps::new([it.fail_op, it.pass_op, it.depth_fail_op], it.compare_op));
        state.stencil_compare_masks = faces.map(|it| it.compare_mask);
        state.stencil_write_masks = faces.map(|it| it.write_mask);
        state.stencil_references = faces.map(|it| it.reference);
    }

    fn read_multisample(&mut self, info: In<vk::PipelineMultisampleStateCreateInfo>, has_output: bool) {
        if info.sample_shading_enable != 0 {
            (self.state.sample_shading, self.min_sample_shading) = (true, info.min_sample_shading);
        }
        if has_output {
            self.state.samples = info.rasterization_samples.as_raw().max(1);
            self.state.alpha_to_coverage = info.alpha_to_coverage_enable != 0;
            self.state.alpha_to_one = info.alpha_to_one_enable != 0;
            info.next().inspect(|&it| self.read_sample_locations(it));
            if !self.dynamic.contains(Dirty::SAMPLE_MASK) {
                // SAFETY: it is not dynamic, so it is null or has a word.
                self.state.sample_mask = unsafe { info.p_sample_mask.as_ref() }.copied().unwrap_or(u32::MAX);
            }
        }
    }

    fn read_sample_locations(&mut self, info: In<vk::PipelineSampleLocationsStateCreateInfoEXT>) {
        self.state.has_locations = info.sample_locations_enable != 0;
        let may_be_used = self.state.has_locations || self.dynamic.contains(Dirty::HAS_LOCATIONS);
        if may_be_used && !self.dynamic.contains(Dirty::LOCATIONS) {
            // SAFETY: they are ignored only if they are dynamic or switched off.
            let given = unsafe { In::new(&info.get().sample_locations_info) };
            self.state.locations = SampleLocations::custom(given.sample_locations());
        }
    }

    fn read_blending(&mut self, info: In<vk::PipelineColorBlendStateCreateInfo>) {
        let state = &mut self.state;
        (state.has_logic_op, state.logic_op) = (info.logic_op_enable != 0, info.logic_op);
        state.blend_constants = info.blend_constants;
        if let Some(it) =
            info.next::<vk::PipelineColorWriteCreateInfoEXT>().filter(|_| !self.dynamic.contains(Dirty::WRITES))
        {
            fill(&mut state.writes, 0, it.color_write_enables().iter().map(|&enable| enable != 0));
        }
        if self.dynamic.contains(Dirty::BLENDS | Dirty::EQUATIONS | Dirty::WRITE_MASKS) {
            return;
        }
        for (index, it) in info.attachments().iter().enumerate() {
            (state.blends[index], state.write_masks[index]) = (it.blend_enable != 0, it.color_write_mask);
            state.equations[index] = state::equation(&vk::ColorBlendEquationEXT {
                src_color_blend_factor: it.src_color_blend_factor,
                dst_color_blend_factor: it.dst_color_blend_factor,
                color_blend_op: it.color_blend_op,
                src_alpha_blend_factor: it.src_alpha_blend_factor,
                dst_alpha_blend_factor: it.dst_alpha_blend_factor,
                alpha_blend_op: it.alpha_blend_op,
            });
        }
    }
}
