//! What the driver must know about lowered shaders to program the hardware around them.

use ochre_hw::regs::ExportFormat;
use ochre_ir::{FragmentModes, MeshInfo};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct GeometryInterface {
    /// A mask of the locations that [`UserData::VertexAttributes`](ochre_ir::abi::UserData) must describe.
    pub attributes: u32,
    /// Position vectors, of four words each: the position; then size, rate, layer and viewport; then the distances.
    pub positions: u8,
    pub writes_point_size: bool,
    pub writes_layer: bool,
    pub writes_viewport: bool,
    pub writes_shading_rate: bool,
    /// Whether the layer, viewport and shading rate go with the primitive instead of its vertices.
    pub layer_per_primitive: bool,
    /// The clip distances come first, and the cull distances straight after.
    pub clip_distances: u8,
    pub cull_distances: u8,
    /// Slots in the attribute ring. There is always room for one for each vertex.
    pub vertex_parameters: u8,
    pub primitive_parameters: u8,
    pub mesh: Option<MeshInfo>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ParameterKind {
    Smooth,
    Flat,
    /// Each of the primitive's vertices' own value, in their original order.
    PerVertex,
    PointCoord,
    PerPrimitive,
}

/// One `SPI_PS_INPUT_CNTL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Parameter {
    pub kind: ParameterKind,
    /// In the attribute ring, counting the vertex parameters first.
    pub slot: u8,
}

/// The shader expects `BC_OPTIMIZE_DISABLE`, the facing as a float, and positions at the sample if it is `per_sample`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct FragmentInterface {
    /// Those for each primitive come last.
    pub parameters: Vec<Parameter>,
    /// Both `SPI_PS_INPUT_ENA` and `SPI_PS_INPUT_ADDR`.
    pub inputs: u32,
    /// `SPI_SHADER_COL_FORMAT`: in order of export.
    pub color_formats: [ExportFormat; 8],
    /// `CB_SHADER_MASK`: four bits for each attachment.
    pub color_mask: u32,
    pub depth_format: ExportFormat,
    pub writes_depth: bool,
    pub writes_stencil: bool,
    pub writes_sample_mask: bool,
    pub demotes: bool,
    pub writes_memory: bool,
    pub modes: FragmentModes,
}
