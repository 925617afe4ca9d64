//! How a sampler with a Y'CbCr conversion reads its image. The driver decides; the front end emits the code.
//!
//! A view is sampled in up to three parts, each with its own image descriptor. Part 0 is the descriptor in the set, and
//! holds luma. Its last word points to the descriptors of the others, so a descriptor of any format has the same size.

/// The word of an image descriptor that points to parts 1 and 2. The hardware reads it only in images with metadata.
pub const PARTS_POINTER_WORD: usize = 7;
pub const MAX_PARTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conversion {
    /// Cr, Y', Cb and alpha, or red, green, blue and alpha.
    pub components: [Component; 4],
    /// The significant bits of a stored component.
    pub bits: u8,
    /// The unused bits below those.
    pub padding: u8,
    pub model: Model,
    /// Whether values leave headroom and footroom, so that 8-bit luma runs from 16 to 235.
    pub is_narrow: bool,
    /// How the parts after the first are filtered, if they have fewer texels than it.
    pub chroma_filter: Option<ChromaFilter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Component {
    Zero,
    One,
    Stored { part: u8, channel: u8 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Model {
    /// Changes no value.
    Rgb,
    /// Only expands the range.
    Ycbcr,
    Bt601,
    Bt709,
    Bt2020,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ChromaFilter {
    Nearest,
    /// Along each axis, whether a chroma texel lies on the first of its two luma texels instead of between them.
    Linear {
        is_cosited: [bool; 2],
    },
}
