//! The graphics stages: what front ends emit ([`StageOp`]), and what that is lowered to ([`RasterOp`]).

use crate::names::named_enum;
use crate::shader::Type;

/// One word of a stage's interface. Narrower values are converted to 32 bits, and wider ones take two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Varying {
    pub slot: Slot,
    /// For a slot with locations, four times the location plus the component. Otherwise the element.
    pub word: u8,
}

impl Varying {
    pub fn new(slot: Slot, word: u8) -> Self {
        Self { slot, word }
    }
}

named_enum! {
    pub enum Slot {
        /// Has locations.
        Generic = "generic",
        Position = "position",
        PointSize = "point_size",
        ClipDistance = "clip_distance",
        CullDistance = "cull_distance",
        /// Has locations.
        PerPrimitive = "per_primitive",
        PrimitiveId = "primitive_id",
        Layer = "layer",
        Viewport = "viewport",
        /// As in SPIR-V: the base 2 logarithm of the height in bits 0 and 1, and of the width in 2 and 3.
        ShadingRate = "shading_rate",
        /// 0 or 1.
        CullPrimitive = "cull_primitive",
        /// A primitive's vertices.
        Indices = "indices",
        /// `VK_NV_mesh_shader`: all primitives' vertices, in one array.
        FlatIndices = "flat_indices",
        /// `VK_NV_mesh_shader`: `PrimitiveCountNV`, or `TaskCountNV` in a task shader. Its index is 0.
        Count = "count",
        PointCoord = "point_coord",
        /// Has locations.
        Color = "color",
        /// Location 0's second source for blending.
        SecondColor = "second_color",
        Depth = "depth",
        Stencil = "stencil",
        SampleMask = "sample_mask",
    }
}

named_enum! {
    /// All are Words but `FrontFacing`. The layer, viewport and primitive id of a fragment are flat varyings.
    pub enum Builtin {
        VertexIndex = "vertex_index",
        InstanceIndex = "instance_index",
        BaseVertex = "base_vertex",
        BaseInstance = "base_instance",
        DrawIndex = "draw_index",
        ViewIndex = "view_index",
        FragCoordX = "frag_coord.x",
        FragCoordY = "frag_coord.y",
        FragCoordZ = "frag_coord.z",
        FragCoordW = "frag_coord.w",
        FrontFacing = "front_facing",
        SampleId = "sample_id",
        SamplePositionX = "sample_position.x",
        SamplePositionY = "sample_position.y",
        SampleMask = "coverage",
        /// Encoded like [`Slot::ShadingRate`].
        ShadingRate = "fragment_size",
    }
}

named_enum! {
    pub enum Interpolation {
        Perspective = "perspective",
        Linear = "linear",
    }
}

named_enum! {
    /// Where in a pixel to interpolate.
    pub enum Spot {
        Sample = "sample",
        Center = "center",
        Centroid = "centroid",
        /// `[sample]`.
        AtSample = "at_sample",
        /// `[x, y]` from the centre.
        AtOffset = "at_offset",
    }
}

/// Gone before the back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StageOp {
    Builtin(Builtin),
    /// The four Words of the vertex attribute at this location.
    Attribute(u8),
    /// A Pair.
    Barycentrics(Interpolation, Spot),
    /// `[barycentrics]`.
    Interpolate(Varying),
    Flat(Varying),
    /// An input as the primitive's vertex 0, 1 or 2 wrote it.
    PerVertex(Varying, u8),
    /// `[barycentrics]`: the weight of the primitive's vertex 0, 1 or 2.
    VertexWeight(u8),
    /// `[word]`. Vertex and fragment shaders write each output once, at their end, outside every region.
    Output(Varying),
    /// `[index, word]`: an output of one vertex or primitive of a mesh.
    MeshOutput(Varying),
    /// `[index]`.
    ReadMeshOutput(Varying),
    /// `[vertices, primitives]`.
    MeshCounts,
    /// `[x, y, z]` mesh workgroups. Ends the task shader.
    Launch,
}

impl StageOp {
    pub fn has_effect(self) -> bool {
        matches!(self, Self::Output(_) | Self::MeshOutput(_) | Self::MeshCounts | Self::Launch)
    }

    pub fn ty(self) -> Type {
        match self {
            _ if self.has_effect() => Type::Void,
            Self::Builtin(Builtin::FrontFacing) => Type::Bool,
            Self::Attribute(_) => Type::Words(4),
            Self::Barycentrics(..) => Type::PAIR,
            _ => Type::WORD,
        }
    }

    pub(crate) fn operand_types(self) -> &'static [Type] {
        let words = match self {
            Self::Interpolate(_) | Self::VertexWeight(_) => return &[Type::PAIR],
            Self::Launch => 3,
            Self::Barycentrics(_, Spot::AtOffset) | Self::MeshOutput(_) | Self::MeshCounts => 2,
            Self::Barycentrics(_, Spot::AtSample) | Self::Output(_) | Self::ReadMeshOutput(_) => 1,
            _ => 0,
        };
        &[Type::WORD; 3][..words]
    }
}

/// Talks to the fixed-function hardware. Derivatives are differences of [`LaneOp::QuadPermute`](crate::LaneOp).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RasterOp {
    /// `[i, j]`: this word of the pixel's parameters, four to a parameter.
    Interpolate(u8),
    /// One of the three values behind this word of the pixel's parameters. A flat parameter has only the first.
    Parameter { word: u8, vertex: u8 },
    /// `[condition]`: where it holds, the lane goes on as a helper, with no effects. Front ends emit this too.
    Demote,
    /// A Bool. Front ends emit this too.
    IsHelper,
    /// `[four words]`, then a uniform row in a mesh shader. Earlier attribute stores complete first.
    /// The dual-source targets run on whole quads.
    Export { target: u8, channels: u8, done: bool },
    /// `[primitives << 12 | vertices]`: the `GS_ALLOC_REQ` message.
    Allocate,
    /// `[ring descriptor, index, uniform offset, four words]`: stores this parameter in the attribute ring.
    StoreAttribute(u8),
}

impl RasterOp {
    pub fn ty(self) -> Type {
        match self {
            Self::Interpolate(_) | Self::Parameter { .. } => Type::WORD,
            Self::IsHelper => Type::Bool,
            _ => Type::Void,
        }
    }

    pub(crate) fn accepts(self, operands: &[Type]) -> bool {
        const FOUR: Type = Type::Words(4);
        match self {
            Self::Interpolate(_) => operands == [Type::WORD; 2],
            Self::Parameter { .. } | Self::IsHelper => operands.is_empty(),
            Self::Demote => operands == [Type::Bool],
            Self::Export { .. } => operands == [FOUR] || operands == [FOUR, Type::WORD],
            Self::Allocate => operands == [Type::WORD],
            Self::StoreAttribute(_) => operands == [FOUR, Type::WORD, Type::WORD, FOUR],
        }
    }
}

named_enum! {
    #[derive(Default, serde::Serialize, serde::Deserialize)]
    pub enum Topology {
        Points = "points",
        Lines = "lines",
        #[default]
        Triangles = "triangles",
    }
}

impl Topology {
    pub fn vertices(self) -> u8 {
        self as u8 + 1
    }
}

/// What a task or mesh shader declares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct MeshInfo {
    /// Follows `VK_NV_mesh_shader`.
    pub is_nv: bool,
    pub payload_bytes: u32,
    pub topology: Topology,
    pub max_vertices: u32,
    pub max_primitives: u32,
}

bitflags::bitflags! {
    /// What a fragment shader declares.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
    pub struct FragmentModes: u8 {
        const EARLY_TESTS = 1;
        /// It names the sample's id or position, or has an input that is decorated `Sample`.
        const PER_SAMPLE = 1 << 1;
        const DEPTH_GREATER = 1 << 2;
        const DEPTH_LESS = 1 << 3;
        /// Helper lanes fill every quad, even if no derivative needs them.
        const FULL_QUADS = 1 << 4;
        /// Its coverage input leaves out the samples that failed the early tests.
        const POST_DEPTH_COVERAGE = 1 << 5;
        /// It has an input attachment with no index, which is the depth or stencil attachment.
        const READS_DEPTH = 1 << 6;
    }
}
