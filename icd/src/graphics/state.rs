//! The fixed-function state. A pipeline holds one copy and a command buffer another; nearly every field may be dynamic.

use ash::vk::{self, GraphicsPipelineLibraryFlagsEXT as Parts};
use ochre_hw::regs::{
    BlendFactor, BlendFunction, CbBlendControl, CompareFunction, GeVrsRate, OutputPrimitive, RateCombiner, StencilOp,
    Topology,
};

use super::samples::SampleLocations;
use super::vertex::VertexInput;
use super::{MAX_COLOR_ATTACHMENTS as COLORS, MAX_VERTEX_BUFFERS, MAX_VIEWPORTS};

/// Rows are `field: type = default, FLAG, [the dynamic states that cover it]`, under the part of a pipeline that sets
/// them. The flags after `+` are for what a command buffer holds beside this state.
macro_rules! state {
    (
        $($part:ident { $($(#[$doc:meta])* $field:ident: $type:ty $(= $default:expr)?, $flag:ident, [$($dynamic:ident),*];)* })*
        + $($other:ident),*
    ) => {
        #[derive(Clone)]
        pub struct State {
            $($($(#[$doc])* pub $field: $type,)*)*
        }

        impl Default for State {
            fn default() -> Self {
                Self { $($($field: [$($default,)? Default::default()][0],)*)* }
            }
        }

        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit {
            $($($flag,)*)*
            $($other,)*
        }

        bitflags::bitflags! {
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct Dirty: u64 {
                $($(const $flag = 1 << Bit::$flag as u32;)*)*
                $(const $other = 1 << Bit::$other as u32;)*
            }
        }

        impl State {
            /// Takes `fields` from `other`, and returns those that changed.
            pub fn copy(&mut self, other: &Self, fields: Dirty) -> Dirty {
                let mut changed = Dirty::empty();
                $($(if fields.contains(Dirty::$flag) && self.$field != other.$field {
                    self.$field = other.$field;
                    changed |= Dirty::$flag;
                })*)*
                changed
            }
        }

        impl Dirty {
            /// The fields that these parts of a pipeline set.
            pub fn of_parts(parts: Parts) -> Self {
                let mut fields = Self::empty();
                $(fields.set($(Self::$flag)|*, parts.contains(Parts::$part));)*
                fields
            }

            /// The fields that a dynamic state leaves to commands.
            pub fn of_dynamic(state: vk::DynamicState) -> Self {
                let mut fields = Self::empty();
                $($(fields.set(Self::$flag, [$(vk::DynamicState::$dynamic),*].contains(&state));)*)*
                fields
            }
        }
    };
}

state! {
    VERTEX_INPUT_INTERFACE {
        vertex_input: VertexInput, VERTEX_INPUT, [VERTEX_INPUT_EXT];
        strides: [u32; MAX_VERTEX_BUFFERS], STRIDES, [VERTEX_INPUT_EXT, VERTEX_INPUT_BINDING_STRIDE];
        topology: Topology = Topology::TRIANGLE_LIST, TOPOLOGY, [PRIMITIVE_TOPOLOGY];
        restart: bool, RESTART, [PRIMITIVE_RESTART_ENABLE];
    }
    PRE_RASTERIZATION_SHADERS {
        viewport_count: usize = 1, VIEWPORT_COUNT, [VIEWPORT_WITH_COUNT];
        viewports: [Viewport; MAX_VIEWPORTS], VIEWPORTS, [VIEWPORT, VIEWPORT_WITH_COUNT];
        scissors: [vk::Rect2D; MAX_VIEWPORTS], SCISSORS, [SCISSOR, SCISSOR_WITH_COUNT];
        depth_clamp: bool, DEPTH_CLAMP, [DEPTH_CLAMP_ENABLE_EXT];
        /// `None` clips unless depth is clamped.
        depth_clip: Option<bool>, DEPTH_CLIP, [DEPTH_CLIP_ENABLE_EXT];
        /// Depth runs from -1 in clip space, as in OpenGL.
        signed_depth: bool, SIGNED_DEPTH, [DEPTH_CLIP_NEGATIVE_ONE_TO_ONE_EXT];
        discard: bool, DISCARD, [RASTERIZER_DISCARD_ENABLE];
        polygon_mode: vk::PolygonMode, POLYGON_MODE, [POLYGON_MODE_EXT];
        cull: vk::CullModeFlags, CULL, [CULL_MODE];
        front_face: vk::FrontFace, FRONT_FACE, [FRONT_FACE];
        has_depth_bias: bool, HAS_DEPTH_BIAS, [DEPTH_BIAS_ENABLE];
        /// The constant factor, the clamp and the slope factor.
        depth_bias: [f32; 3], DEPTH_BIAS, [DEPTH_BIAS];
        provoking_vertex: vk::ProvokingVertexModeEXT, PROVOKING_VERTEX, [PROVOKING_VERTEX_MODE_EXT];
        line_width: f32 = 1.0, LINE_WIDTH, [LINE_WIDTH];
        line_mode: vk::LineRasterizationModeKHR, LINE_MODE, [LINE_RASTERIZATION_MODE_EXT];
        has_stipple: bool, HAS_STIPPLE, [LINE_STIPPLE_ENABLE_EXT];
        /// The factor and the pattern.
        stipple: (u32, u16), STIPPLE, [LINE_STIPPLE_KHR];
        shading_rate: ShadingRate, SHADING_RATE, [FRAGMENT_SHADING_RATE_KHR];
    }
    FRAGMENT_SHADER {
        /// `sampleShadingEnable`, however few samples it asks for.
        sample_shading: bool, SAMPLE_SHADING, [];
        depth_test: bool, DEPTH_TEST, [DEPTH_TEST_ENABLE];
        depth_write: bool, DEPTH_WRITE, [DEPTH_WRITE_ENABLE];
        depth_compare: CompareFunction, DEPTH_COMPARE, [DEPTH_COMPARE_OP];
        bounds_test: bool, BOUNDS_TEST, [DEPTH_BOUNDS_TEST_ENABLE];
        depth_bounds: [f32; 2], DEPTH_BOUNDS, [DEPTH_BOUNDS];
        stencil_test: bool, STENCIL_TEST, [STENCIL_TEST_ENABLE];
        /// This and the next three are for front faces, then back faces.
        stencil_ops: [StencilOps; 2], STENCIL_OPS, [STENCIL_OP];
        stencil_compare_masks: [u32; 2], STENCIL_COMPARE_MASKS, [STENCIL_COMPARE_MASK];
        stencil_write_masks: [u32; 2], STENCIL_WRITE_MASKS, [STENCIL_WRITE_MASK];
        stencil_references: [u32; 2], STENCIL_REFERENCES, [STENCIL_REFERENCE];
    }
    FRAGMENT_OUTPUT_INTERFACE {
        samples: u32 = 1, SAMPLES, [RASTERIZATION_SAMPLES_EXT];
        sample_mask: u32 = u32::MAX, SAMPLE_MASK, [SAMPLE_MASK_EXT];
        alpha_to_coverage: bool, ALPHA_TO_COVERAGE, [ALPHA_TO_COVERAGE_ENABLE_EXT];
        alpha_to_one: bool, ALPHA_TO_ONE, [ALPHA_TO_ONE_ENABLE_EXT];
        has_locations: bool, HAS_LOCATIONS, [SAMPLE_LOCATIONS_ENABLE_EXT];
        locations: SampleLocations, LOCATIONS, [SAMPLE_LOCATIONS_EXT];
        /// The shader may sample the depth and stencil attachment.
        depth_feedback: bool, DEPTH_FEEDBACK, [ATTACHMENT_FEEDBACK_LOOP_ENABLE_EXT];
        has_logic_op: bool, HAS_LOGIC_OP, [LOGIC_OP_ENABLE_EXT];
        logic_op: vk::LogicOp, LOGIC_OP, [LOGIC_OP_EXT];
        blends: [bool; COLORS], BLENDS, [COLOR_BLEND_ENABLE_EXT];
        equations: [CbBlendControl; COLORS], EQUATIONS, [COLOR_BLEND_EQUATION_EXT];
        write_masks: [vk::ColorComponentFlags; COLORS], WRITE_MASKS, [COLOR_WRITE_MASK_EXT];
        writes: [bool; COLORS] = [true; COLORS], WRITES, [COLOR_WRITE_ENABLE_EXT];
        blend_constants: [f32; 4], BLEND_CONSTANTS, [BLEND_CONSTANTS];
    }
    + PIPELINE, SHADERS, USER_DATA, VERTEX_BUFFERS, INDEX_BUFFER, ATTACHMENTS, OCCLUSION
}

impl State {
    /// What reaches the rasteriser, given what a mesh shader makes if there is one.
    pub fn primitive(&self, of_mesh: Option<OutputPrimitive>) -> OutputPrimitive {
        of_mesh.unwrap_or(match self.topology {
            Topology::POINT_LIST => OutputPrimitive::POINTS,
            Topology::LINE_LIST | Topology::LINE_STRIP => OutputPrimitive::LINES,
            Topology::LINE_LIST_ADJACENCY | Topology::LINE_STRIP_ADJACENCY => OutputPrimitive::LINES,
            Topology::RECTANGLE_LIST => OutputPrimitive::RECTANGLES,
            _ => OutputPrimitive::TRIANGLES,
        })
    }

    /// What the draws of a vertex shader make.
    pub fn assembled(&self) -> ochre_ir::Topology {
        match self.primitive(None) {
            OutputPrimitive::POINTS => ochre_ir::Topology::Points,
            OutputPrimitive::LINES => ochre_ir::Topology::Lines,
            _ => ochre_ir::Topology::Triangles,
        }
    }

    pub fn sample_locations(&self) -> SampleLocations {
        if self.has_locations { self.locations } else { SampleLocations::standard(self.samples) }
    }

    /// What a primitive is drawn as.
    pub fn shape(&self, primitive: OutputPrimitive) -> OutputPrimitive {
        match (primitive, self.polygon_mode) {
            (OutputPrimitive::TRIANGLES, vk::PolygonMode::POINT) => OutputPrimitive::POINTS,
            (OutputPrimitive::TRIANGLES, vk::PolygonMode::LINE) => OutputPrimitive::LINES,
            _ => primitive,
        }
    }

    /// The line mode, if it applies to a primitive.
    pub fn line_mode_of(&self, primitive: OutputPrimitive) -> Option<vk::LineRasterizationModeKHR> {
        (self.shape(primitive) == OutputPrimitive::LINES).then_some(self.line_mode)
    }

    /// Whether the first attachment's blending reads the shader's second colour.
    pub fn has_dual_source(&self) -> bool {
        let CbBlendControl { color_srcblend, color_destblend, alpha_srcblend, alpha_destblend, .. } = self.equations[0];
        let second_source = BlendFactor::SRC1_COLOR.0..=BlendFactor::ONE_MINUS_SRC1_ALPHA.0;
        let factors = [color_srcblend, color_destblend, alpha_srcblend, alpha_destblend];
        self.blends[0] && factors.iter().any(|factor| second_source.contains(&factor.0))
    }
}

/// From normalised device coordinates to the framebuffer's, along x, y and z.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Viewport {
    pub scale: [f32; 3],
    pub offset: [f32; 3],
    /// Exactly as given, which `offset + scale` need not be.
    pub max_depth: f32,
}

impl From<&vk::Viewport> for Viewport {
    fn from(&vk::Viewport { x, y, width, height, min_depth, max_depth }: &vk::Viewport) -> Self {
        let scale = [width / 2.0, height / 2.0, max_depth - min_depth];
        Self { scale, offset: [x + scale[0], y + scale[1], min_depth], max_depth }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct ShadingRate {
    pub of_draw: GeVrsRate,
    pub with_primitive: RateCombiner,
}

impl ShadingRate {
    /// The second combiner is for attachments, so it can only keep the rate.
    pub fn new(size: vk::Extent2D, [first, _]: [vk::FragmentShadingRateCombinerOpKHR; 2]) -> Self {
        let of_draw = GeVrsRate { rate_x: (size.width > 1).into(), rate_y: (size.height > 1).into() };
        Self { of_draw, with_primitive: RateCombiner(first.as_raw() as u8 & 7) }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct StencilOps {
    /// For when the stencil test fails, both tests pass, and the depth test fails.
    pub ops: [StencilOp; 3],
    pub compare: CompareFunction,
}

impl StencilOps {
    pub fn new(ops: [vk::StencilOp; 3], compare: vk::CompareOp) -> Self {
        use StencilOp as Op;
        const OPS: [Op; 8] = [
            Op::KEEP,
            Op::ZERO,
            Op::REPLACE_TEST,
            Op::ADD_CLAMP,
            Op::SUB_CLAMP,
            Op::INVERT,
            Op::ADD_WRAP,
            Op::SUB_WRAP,
        ];
        Self { ops: ops.map(|op| by_number(&OPS, op.as_raw())), compare: compare_function(compare) }
    }
}

/// Looks a Vulkan enumerant up. State that is dynamic or disabled can hold any number, which gives the default.
fn by_number<T: Copy + Default>(table: &[T], number: i32) -> T {
    table.get(number as usize).copied().unwrap_or_default()
}

pub fn compare_function(op: vk::CompareOp) -> CompareFunction {
    CompareFunction(op.as_raw() as u8 & 7)
}

pub fn topology(topology: vk::PrimitiveTopology) -> Topology {
    use Topology as T;
    #[rustfmt::skip]
    const TOPOLOGIES: [T; 10] = [
        T::POINT_LIST, T::LINE_LIST, T::LINE_STRIP, T::TRIANGLE_LIST, T::TRIANGLE_STRIP, T::TRIANGLE_FAN,
        T::LINE_LIST_ADJACENCY, T::LINE_STRIP_ADJACENCY, T::TRIANGLE_LIST_ADJACENCY, T::TRIANGLE_STRIP_ADJACENCY,
    ];
    by_number(&TOPOLOGIES, topology.as_raw())
}

pub fn equation(equation: &vk::ColorBlendEquationEXT) -> CbBlendControl {
    use {BlendFactor as F, BlendFunction as Op};
    #[rustfmt::skip]
    const FACTORS: [F; 19] = [
        F::ZERO, F::ONE, F::SRC_COLOR, F::ONE_MINUS_SRC_COLOR, F::DST_COLOR, F::ONE_MINUS_DST_COLOR, F::SRC_ALPHA,
        F::ONE_MINUS_SRC_ALPHA, F::DST_ALPHA, F::ONE_MINUS_DST_ALPHA, F::CONSTANT_COLOR, F::ONE_MINUS_CONSTANT_COLOR,
        F::CONSTANT_ALPHA, F::ONE_MINUS_CONSTANT_ALPHA, F::SRC_ALPHA_SATURATE, F::SRC1_COLOR, F::ONE_MINUS_SRC1_COLOR,
        F::SRC1_ALPHA, F::ONE_MINUS_SRC1_ALPHA,
    ];
    const FUNCTIONS: [Op; 5] = [Op::ADD, Op::SUBTRACT, Op::REVERSE_SUBTRACT, Op::MIN, Op::MAX];
    let convert = |op: vk::BlendOp, factors: [vk::BlendFactor; 2]| match by_number(&FUNCTIONS, op.as_raw()) {
        // The hardware would apply factors that Vulkan ignores.
        function @ (Op::MIN | Op::MAX) => (function, [F::ONE; 2]),
        function => (function, factors.map(|factor| by_number(&FACTORS, factor.as_raw()))),
    };
    let color = convert(equation.color_blend_op, [equation.src_color_blend_factor, equation.dst_color_blend_factor]);
    let alpha = convert(equation.alpha_blend_op, [equation.src_alpha_blend_factor, equation.dst_alpha_blend_factor]);
    CbBlendControl {
        color_comb_fcn: color.0,
        color_srcblend: color.1[0],
        color_destblend: color.1[1],
        alpha_comb_fcn: alpha.0,
        alpha_srcblend: alpha.1[0],
        alpha_destblend: alpha.1[1],
        separate_alpha_blend: color != alpha,
        enable: true,
        disable_rop3: false,
    }
}

/// Overwrites the elements of `array` from `first` on.
pub fn fill<T>(array: &mut [T], first: u32, values: impl IntoIterator<Item = T>) {
    array[first as usize..].iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copying_reports_only_the_wanted_fields_that_differ() {
        let other = State { line_width: 2.0, depth_test: true, ..State::default() };
        let mut state = State::default();
        assert_eq!(state.copy(&other, Dirty::LINE_WIDTH | Dirty::CULL), Dirty::LINE_WIDTH);
        assert_eq!((state.line_width, state.depth_test), (2.0, false));
    }

    #[test]
    fn a_dynamic_state_can_cover_two_fields() {
        assert_eq!(Dirty::of_dynamic(vk::DynamicState::VIEWPORT), Dirty::VIEWPORTS);
        assert_eq!(Dirty::of_dynamic(vk::DynamicState::VIEWPORT_WITH_COUNT), Dirty::VIEWPORTS | Dirty::VIEWPORT_COUNT);
    }
}
