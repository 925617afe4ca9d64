//! The pipeline state that changes the code. Everything else can be dynamic.

use ochre_hw::regs::ExportFormat;
use ochre_ir::{Stage, Topology};

pub const MAX_ATTRIBUTES: usize = 32;
/// The hardware measures the coverage of a smooth line with this many samples.
pub const SMOOTHING_SAMPLES: u32 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    /// By location.
    pub attribute_rates: [Rate; MAX_ATTRIBUTES],
    /// A mask of the locations whose four channels are each fetched through a descriptor of their own.
    pub split_attributes: u32,
    /// The point size is never used, unless a mesh shader's own primitives are points.
    pub never_points: bool,
    /// What a vertex shader's draws make, unless that can change.
    pub topology: Option<Topology>,
    /// Each view is a draw of its own, to the layer of that number.
    pub multiview: bool,
    /// Before rasterisation, and after it: `ViewIndex` gives the device's index, which is zero.
    pub hides_view: [bool; 2],
    /// By attachment.
    pub targets: [ColorTarget; 8],
    pub dual_source: bool,
    pub alpha_to_coverage: bool,
    /// `sampleShadingEnable`, with more than one sample to shade.
    pub sample_shading: bool,
}

impl State {
    pub(crate) fn shows_view(&self, stage: Stage) -> bool {
        self.multiview && !self.hides_view[usize::from(stage == Stage::Fragment)]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rate {
    #[default]
    Vertex,
    /// 0 gives every instance the first one's element.
    Instance { divisor: u32 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ColorTarget {
    /// `ZERO` for no attachment.
    pub format: ExportFormat,
    /// Of the output that it takes.
    pub location: u8,
    /// For `UINT16` and `SINT16` exports: the attachment's 8 or 10 bits a channel, to which the shader must clamp.
    pub integer_bits: Option<u8>,
    /// Alpha is scaled by how much of the pixel a smooth line covers.
    pub is_smoothed: bool,
    /// Alpha becomes one, after it has been used for coverage.
    pub is_opaque: bool,
}
