//! Graphics shaders written in a few lines. They draw points, each of which gives one pixel of a canvas a number.

use std::collections::BTreeSet;

use anyhow::Result;
use ash::vk::ShaderStageFlags as Stages;
use ochre_client::{Canvas, Gpu, GraphicsInfo, Pipeline};

use crate::support::{Uses, constants_of};

/// The canvas is a square of this many pixels each way.
pub const SIDE: u32 = 64;
pub const PIXELS: usize = (SIDE * SIDE) as usize;

/// One shader. `%_N` is the constant N, `%push_N` is that word of the push constants, and `%Name` is the input built-in
/// of that name, or its x. `OpFunctionCall %f32x4 %centre PIXEL DEPTH` gives a position, with the depth in 256ths.
#[derive(Clone, Default)]
pub struct Stage {
    pub model: &'static str,
    pub capabilities: String,
    /// Execution modes and decorations.
    pub header: String,
    pub declarations: String,
    pub body: String,
}

const BUILT_INS: [&str; 6] =
    ["VertexIndex", "InstanceIndex", "DrawIndex", "ViewIndex", "LocalInvocationIndex", "WorkgroupId"];

impl Stage {
    pub fn text(&self) -> String {
        let Self { model, capabilities, header, declarations, body } = self;
        let [mut decorations, mut inputs, mut loads] = [const { String::new() }; 3];
        for name in BTreeSet::from_iter(body.split_whitespace().filter_map(|word| word.strip_prefix('%'))) {
            if BUILT_INS.contains(&name) {
                let (ty, x) = if name == "WorkgroupId" { ("u32x3", "%_0") } else { ("u32", "") };
                decorations += &format!("OpDecorate %{name}_in BuiltIn {name}\n");
                inputs += &format!("%{name}_in = OpVariable %in_{ty} Input\n");
                loads +=
                    &format!("%{name}_at = OpAccessChain %in_u32 %{name}_in {x}  %{name} = OpLoad %u32 %{name}_at\n");
            } else if let Some(word) = name.strip_prefix("push_") {
                loads += &format!(
                    "%{name}_at = OpAccessChain %pushed %push %_0 %_{word}  %{name} = OpLoad %u32 %{name}_at\n"
                );
            }
        }
        let rest = format!("{inputs} {declarations} {loads} {body} %_0 %_4 %_{SIDE}");
        let words: Vec<_> = rest.split_whitespace().collect();
        let constants = constants_of(&rest);
        let is_global = |it: &&[&str]| it[2] == "OpVariable" && it[4] != "Function" && !it[0].starts_with("%unlisted");
        let interface: Vec<_> = words.windows(5).filter(is_global).map(|it| it[0]).collect();
        let interface = interface.join(" ");
        let ending = if body.contains("OpEmitMeshTasksEXT") { "" } else { "OpReturn" };
        format!(
            "; Version: 1.5
            OpCapability Shader  OpCapability DrawParameters  OpCapability MultiView  {capabilities}
            %glsl = OpExtInstImport \"GLSL.std.450\"  OpMemoryModel Logical GLSL450
            OpEntryPoint {model} %main \"main\" %push {interface}
            {header} {decorations}
            OpDecorate %words ArrayStride 4  OpDecorate %Push Block  OpMemberDecorate %Push 0 Offset 0
            %void = OpTypeVoid  %bool = OpTypeBool  %u32 = OpTypeInt 32 0  %f32 = OpTypeFloat 32
            %u32x3 = OpTypeVector %u32 3  %f32x4 = OpTypeVector %f32 4
            {constants}
            %one = OpConstant %f32 1  %depth_step = OpConstant %f32 0.00390625
            %step = OpConstant %f32 {step}  %start = OpConstant %f32 {start}
            %words = OpTypeArray %u32 %_4  %Push = OpTypeStruct %words
            %all_pushed = OpTypePointer PushConstant %Push  %pushed = OpTypePointer PushConstant %u32
            %in_u32 = OpTypePointer Input %u32  %in_u32x3 = OpTypePointer Input %u32x3
            %out_u32 = OpTypePointer Output %u32  %out_f32 = OpTypePointer Output %f32
            %out_f32x4 = OpTypePointer Output %f32x4  %local_u32 = OpTypePointer Function %u32
            %signature = OpTypeFunction %void  %placing = OpTypeFunction %f32x4 %u32 %u32
            %push = OpVariable %all_pushed PushConstant
            {inputs} {declarations}
            %centre = OpFunction %f32x4 None %placing
            %c_pixel = OpFunctionParameter %u32  %c_depth = OpFunctionParameter %u32  %c_entry = OpLabel
            %c_column = OpUMod %u32 %c_pixel %_{SIDE}  %c_row = OpUDiv %u32 %c_pixel %_{SIDE}
            %c_i = OpConvertUToF %f32 %c_column  %c_j = OpConvertUToF %f32 %c_row  %c_k = OpConvertUToF %f32 %c_depth
            %c_x = OpExtInst %f32 %glsl Fma %c_i %step %start  %c_y = OpExtInst %f32 %glsl Fma %c_j %step %start
            %c_z = OpFMul %f32 %c_k %depth_step  %c_position = OpCompositeConstruct %f32x4 %c_x %c_y %c_z %one
            OpReturnValue %c_position  OpFunctionEnd
            %main = OpFunction %void None %signature  %entry = OpLabel
            {loads} {body}
            {ending} OpFunctionEnd",
            step = 2.0 / SIDE as f32,
            start = 1.0 / SIDE as f32 - 1.0,
        )
    }

    /// With further capabilities, execution modes and decorations, and declarations.
    pub fn with(self, capabilities: &str, header: &str, declarations: &str) -> Self {
        // Extensions follow all capabilities, and execution modes precede all decorations.
        let join = |own: &str, new: &str, late: &str| {
            let at = own.find(late).unwrap_or(own.len());
            format!("{}  {new}  {}", &own[..at], &own[at..])
        };
        Self {
            capabilities: join(&self.capabilities, capabilities, "OpExtension"),
            header: join(&self.header, header, "OpDecorate"),
            declarations: format!("{}  {declarations}", self.declarations),
            ..self
        }
    }

    fn flag(&self) -> Stages {
        match self.model {
            "Vertex" => Stages::VERTEX,
            "TaskEXT" | "TaskNV" => Stages::TASK_EXT,
            "MeshEXT" | "MeshNV" => Stages::MESH_EXT,
            _ => Stages::FRAGMENT,
        }
    }
}

/// A pipeline of these stages. If none is a fragment shader, it gets one that writes the word at location 0 as its
/// pixel's four bytes.
pub fn pipeline(gpu: &Gpu, canvas: &Canvas, stages: &[Stage], info: GraphicsInfo) -> Result<Pipeline> {
    let fragment = fragment("%word = OpLoad %u32 %value");
    let assemble = |stage: &Stage| Ok((stage.flag(), ochre_spirv_asm::assemble(&stage.text())?));
    let fragment = stages.iter().all(|stage| stage.flag() != Stages::FRAGMENT).then_some(&fragment);
    let modules = stages.iter().chain(fragment).map(assemble).collect::<Result<Vec<_>>>()?;
    let stages: Vec<_> = modules.iter().map(|(flag, spirv)| (*flag, &spirv[..], c"main")).collect();
    gpu.graphics_pipeline(canvas, GraphicsInfo { stages: &stages, ..info })
}

/// A fragment shader whose body leaves its pixel's four bytes in `%word`. `%value` is a flat input at location 0.
pub fn fragment(body: &str) -> Stage {
    let [decoration, variable] = match body.contains("%value") {
        true => ["OpDecorate %value Location 0  OpDecorate %value Flat", "%value = OpVariable %in_u32 Input"],
        false => [""; 2],
    };
    Stage {
        model: "Fragment",
        header: format!("OpExecutionMode %main OriginUpperLeft  {decoration}  OpDecorate %color Location 0"),
        declarations: format!("{variable}  %color = OpVariable %out_f32x4 Output"),
        body: format!("{body}  %bytes = OpExtInst %f32x4 %glsl UnpackUnorm4x8 %word  OpStore %color %bytes"),
        ..Stage::default()
    }
}

/// The pixels that are not zero, with their numbers.
pub fn marks(picture: &[u32]) -> Vec<(u32, u32)> {
    (0..).zip(picture.iter().copied()).filter(|&(_, value)| value != 0).collect()
}

/// A vertex shader whose body leaves `%pixel`, `%depth` and `%value`. `%attribute` is the word at location 0.
pub fn vertex(body: &str) -> Stage {
    let [decoration, variable, load] = match body.contains("%attribute") {
        true => {
            ["OpDecorate %input Location 0", "%input = OpVariable %in_u32 Input", "%attribute = OpLoad %u32 %input"]
        }
        false => [""; 3],
    };
    Stage {
        model: "Vertex",
        header: format!(
            "{decoration}  OpDecorate %position BuiltIn Position  OpDecorate %size BuiltIn PointSize
            OpDecorate %output Location 0"
        ),
        declarations: format!(
            "{variable}  %position = OpVariable %out_f32x4 Output  %size = OpVariable %out_f32 Output
            %output = OpVariable %out_u32 Output"
        ),
        body: format!(
            "{load}  {body}  %placed = OpFunctionCall %f32x4 %centre %pixel %depth
            OpStore %position %placed  OpStore %size %one  OpStore %output %value"
        ),
        ..Stage::default()
    }
}

/// Draws at the vertex's index, with the value and then the depth in push constants.
pub fn pushed_point() -> Stage {
    vertex(
        "%pixel = OpCopyObject %u32 %VertexIndex  %depth = OpCopyObject %u32 %push_1  %value = OpCopyObject %u32 %push_0",
    )
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Ext,
    Nv,
}

/// A task payload: an array of `count` unsigned integers of `bits` each.
#[derive(Clone, Copy, Debug)]
pub struct Payload {
    pub bits: u32,
    pub count: u32,
}

impl Flavour {
    pub fn uses(self) -> Uses {
        match self {
            Self::Ext => Uses("VK_EXT_mesh_shader taskShader meshShader shaderInt8 shaderInt16"),
            Self::Nv => Uses("VK_NV_mesh_shader taskShader meshShader shaderInt8 shaderInt16"),
        }
    }

    fn stage(self, is_task: bool, invocations: u32, payload: Option<Payload>) -> Stage {
        let (name, models) = match self {
            Self::Ext => ("EXT", ["MeshEXT", "TaskEXT"]),
            Self::Nv => ("NV", ["MeshNV", "TaskNV"]),
        };
        let mut stage = Stage {
            model: models[usize::from(is_task)],
            capabilities: format!(
                "OpCapability Int8  OpCapability Int16  OpCapability MeshShading{name}  OpExtension \"SPV_{name}_mesh_shader\""
            ),
            header: format!("OpExecutionMode %main LocalSize {invocations} 1 1\n"),
            ..Stage::default()
        };
        if !is_task {
            stage.header += "OpExecutionMode %main OutputPoints
                OpExecutionMode %main OutputVertices 8  OpExecutionMode %main OutputPrimitivesEXT 8\n";
        }
        let Some(Payload { bits, count }) = payload else { return stage };
        let class = match self {
            Self::Ext => "TaskPayloadWorkgroupEXT",
            Self::Nv => {
                stage.header += &format!(
                    "OpDecorate %items ArrayStride {}  OpDecorate %Payload Block
                    OpMemberDecorate %Payload 0 Offset 0  OpMemberDecorate %Payload 0 PerTaskNV\n",
                    bits / 8
                );
                if is_task { "Output" } else { "Input" }
            }
        };
        let narrow = if bits < 32 { format!("%u{bits} = OpTypeInt {bits} 0") } else { String::new() };
        stage.declarations = format!(
            "{narrow}  %items = OpTypeArray %u{bits} %_{count}  %Payload = OpTypeStruct %items
            %whole_payload = OpTypePointer {class} %Payload  %item = OpTypePointer {class} %u{bits}
            %payload = OpVariable %whole_payload {class}\n"
        );
        stage
    }

    /// A task shader that launches `%groups` workgroups after its body, or none if the body does not define that.
    pub fn task(self, invocations: u32, payload: Option<Payload>, body: &str) -> Stage {
        let mut stage = self.stage(true, invocations, payload);
        let (launches, passed) = (body.contains("%groups"), if payload.is_some() { "%payload" } else { "" });
        stage.body = match self {
            Self::Ext => {
                format!("{body}  OpEmitMeshTasksEXT {} %_1 %_1 {passed}", if launches { "%groups" } else { "%_0" })
            }
            Self::Nv => {
                stage.header += "OpDecorate %task_count BuiltIn TaskCountNV";
                stage.declarations += "%task_count = OpVariable %out_u32 Output";
                format!("{body}  {}", if launches { "OpStore %task_count %groups" } else { "" })
            }
        };
        stage
    }

    /// A mesh shader of up to eight points, with the outputs `%vertices`, `%values` and `%indices`, and for NV `%count`.
    pub fn mesh(self, invocations: u32, payload: Option<Payload>, body: &str) -> Stage {
        let mut stage = self.stage(false, invocations, payload);
        stage.header += "OpDecorate %Vertex Block  OpMemberDecorate %Vertex 0 BuiltIn Position
            OpMemberDecorate %Vertex 1 BuiltIn PointSize  OpDecorate %values Location 0\n";
        stage.declarations += "%Vertex = OpTypeStruct %f32x4 %f32  %Vertices = OpTypeArray %Vertex %_8
            %Words = OpTypeArray %u32 %_8  %out_vertices = OpTypePointer Output %Vertices
            %out_words = OpTypePointer Output %Words  %vertices = OpVariable %out_vertices Output
            %values = OpVariable %out_words Output  %indices = OpVariable %out_words Output\n";
        if self == Self::Nv {
            stage.header +=
                "OpDecorate %indices BuiltIn PrimitiveIndicesNV  OpDecorate %count BuiltIn PrimitiveCountNV\n";
            stage.declarations += "%count = OpVariable %out_u32 Output\n";
        } else {
            stage.header += "OpDecorate %indices BuiltIn PrimitivePointIndicesEXT\n";
        }
        Stage { body: body.into(), ..stage }
    }

    /// A mesh shader of one invocation, which draws one point after a body that leaves `%pixel` and `%value`.
    pub fn point(self, payload: Option<Payload>, body: &str) -> Stage {
        let count = if self == Self::Nv { "OpStore %count %_1" } else { "OpSetMeshOutputsEXT %_1 %_1" };
        let index = "%index_at = OpAccessChain %out_u32 %indices %_0  OpStore %index_at %_0";
        self.mesh(1, payload, &format!("{body}  {count}  {index}  {}", set_vertex("%_0")))
    }
}

/// Gives a mesh shader's vertex the centre of `%pixel`, and `%value`.
pub fn set_vertex(index: &str) -> String {
    format!(
        "%placed = OpFunctionCall %f32x4 %centre %pixel %_0
        %position_at = OpAccessChain %out_f32x4 %vertices {index} %_0  OpStore %position_at %placed
        %size_at = OpAccessChain %out_f32 %vertices {index} %_1  OpStore %size_at %one
        %value_at = OpAccessChain %out_u32 %values {index}  OpStore %value_at %value"
    )
}
