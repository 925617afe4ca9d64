//! The named values of register fields.

use crate::bits::enumerations;

enumerations! {
    Topology {
        POINT_LIST = 1, LINE_LIST = 2, LINE_STRIP = 3, TRIANGLE_LIST = 4, TRIANGLE_FAN = 5, TRIANGLE_STRIP = 6,
        PATCH = 9, LINE_LIST_ADJACENCY = 10, LINE_STRIP_ADJACENCY = 11, TRIANGLE_LIST_ADJACENCY = 12,
        TRIANGLE_STRIP_ADJACENCY = 13, RECTANGLE_LIST = 17,
    }
    OutputPrimitive { POINTS = 0, LINES = 1, TRIANGLES = 2, RECTANGLES = 3 }
    IndexType { U16 = 0, U32 = 1, U8 = 2 }
    IndexSource { MEMORY = 0, AUTO = 2 }
    PolygonMode { POINTS = 0, LINES = 1, FILL = 2 }
    /// Joins the shading rate so far with another. Numbered as in Vulkan.
    RateCombiner { KEEP = 0, REPLACE = 1, MIN = 2, MAX = 3, MULTIPLY = 4 }
    SpriteSource { ZERO = 0, ONE = 1, S = 2, T = 3, NONE = 4 }
    /// How a pixel shader export packs its four components.
    ExportFormat { ZERO = 0, R32 = 1, GR32 = 2, AR32 = 3, FP16 = 4, UNORM16 = 5, SNORM16 = 6, UINT16 = 7, SINT16 = 8, ABGR32 = 9 }
    /// Numbered as in Vulkan: one bit each for less, equal and greater.
    CompareFunction {
        NEVER = 0, LESS = 1, EQUAL = 2, LESS_EQUAL = 3, GREATER = 4, NOT_EQUAL = 5, GREATER_EQUAL = 6, ALWAYS = 7,
    }
    StencilOp {
        KEEP = 0, ZERO = 1, ONES = 2, REPLACE_TEST = 3, REPLACE_OP = 4, ADD_CLAMP = 5, SUB_CLAMP = 6, INVERT = 7,
        ADD_WRAP = 8, SUB_WRAP = 9,
    }
    ZOrder { LATE = 0, EARLY_THEN_LATE = 1, RE_Z = 2, EARLY_THEN_RE_Z = 3 }
    DepthFormat { INVALID = 0, UNORM16 = 1, UNORM24 = 2, FLOAT32 = 3 }
    BlendFactor {
        ZERO = 0, ONE = 1, SRC_COLOR = 2, ONE_MINUS_SRC_COLOR = 3, SRC_ALPHA = 4, ONE_MINUS_SRC_ALPHA = 5,
        DST_ALPHA = 6, ONE_MINUS_DST_ALPHA = 7, DST_COLOR = 8, ONE_MINUS_DST_COLOR = 9, SRC_ALPHA_SATURATE = 10,
        CONSTANT_COLOR = 11, ONE_MINUS_CONSTANT_COLOR = 12, SRC1_COLOR = 13, ONE_MINUS_SRC1_COLOR = 14,
        SRC1_ALPHA = 15, ONE_MINUS_SRC1_ALPHA = 16, CONSTANT_ALPHA = 17, ONE_MINUS_CONSTANT_ALPHA = 18,
    }
    BlendFunction { ADD = 0, SUBTRACT = 1, MIN = 2, MAX = 3, REVERSE_SUBTRACT = 4 }
    ColorMode { DISABLE = 0, NORMAL = 1, ELIMINATE_FAST_CLEAR = 2, DCC_DECOMPRESS = 3 }
    /// Component widths, most significant first.
    ColorFormat {
        INVALID = 0, C8 = 1, C16 = 2, C8_8 = 3, C32 = 4, C16_16 = 5, C10_11_11 = 6, C11_11_10 = 7, C10_10_10_2 = 8,
        C2_10_10_10 = 9, C8_8_8_8 = 10, C32_32 = 11, C16_16_16_16 = 12, C32_32_32_32 = 14, C5_6_5 = 16,
        C1_5_5_5 = 17, C5_5_5_1 = 18, C4_4_4_4 = 19, C5_9_9_9 = 24,
    }
    NumberType { UNORM = 0, SNORM = 1, USCALED = 2, SSCALED = 3, UINT = 4, SINT = 5, SRGB = 6, FLOAT = 7 }
    /// Which shader output each stored component holds: RGBA, BGRA, ABGR or ARGB when there are four.
    ComponentSwap { STANDARD = 0, ALTERNATE = 1, STANDARD_REVERSED = 2, ALTERNATE_REVERSED = 3 }
    /// A surface's tiling: block size, then Standard, Display, depth (Z) or Render order; `X` spreads it over pipes.
    SwizzleMode {
        LINEAR = 0, D_256B = 2, S_4KB = 5, D_4KB = 6, S_64KB = 9, D_64KB = 10, S_64KB_T = 17, D_64KB_T = 18,
        S_4KB_X = 21, D_4KB_X = 22, Z_64KB_X = 24, S_64KB_X = 25, D_64KB_X = 26, R_64KB_X = 27, Z_256KB_X = 28,
        S_256KB_X = 29, D_256KB_X = 30, R_256KB_X = 31,
    }
}

impl CompareFunction {
    #[inline]
    pub fn passes<T: PartialOrd>(self, reference: T, stored: T) -> bool {
        match reference.partial_cmp(&stored) {
            Some(order) => self.0 >> (order as i8 + 1) & 1 != 0,
            None => matches!(self, Self::NOT_EQUAL | Self::ALWAYS),
        }
    }
}

bitflags::bitflags! {
    /// What a pixel shader finds in its first VGPRs, in this order.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct PixelInputs: u32 {
        const PERSP_SAMPLE = 1 << 0;
        const PERSP_CENTER = 1 << 1;
        const PERSP_CENTROID = 1 << 2;
        const PERSP_PULL_MODEL = 1 << 3;
        const LINEAR_SAMPLE = 1 << 4;
        const LINEAR_CENTER = 1 << 5;
        const LINEAR_CENTROID = 1 << 6;
        const LINE_STIPPLE = 1 << 7;
        const POS_X = 1 << 8;
        const POS_Y = 1 << 9;
        const POS_Z = 1 << 10;
        const POS_W = 1 << 11;
        const FRONT_FACE = 1 << 12;
        const ANCILLARY = 1 << 13;
        const SAMPLE_COVERAGE = 1 << 14;
        const POS_FIXED = 1 << 15;
    }
}

impl PixelInputs {
    /// The VGPRs that these inputs fill.
    pub fn vgprs(self) -> u32 {
        let size = |input: Self| match input {
            Self::PERSP_PULL_MODEL => 3,
            _ if input.bits() < Self::LINE_STIPPLE.bits() => 2,
            _ => 1,
        };
        self.iter().map(size).sum()
    }
}
