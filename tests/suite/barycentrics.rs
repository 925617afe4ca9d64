//! Barycentric coordinates, and the inputs of a primitive's own vertices.

use std::collections::BTreeSet;

use anyhow::Result;
use ash::vk::{self, DynamicState, PrimitiveTopology as Topology, ProvokingVertexModeEXT as Provoking};
use ochre_client::{Canvas, Commands, Gpu, GraphicsInfo, Pipeline};

use crate::stages::{Flavour, SIDE, Stage, fragment, marks, pipeline, set_vertex, vertex};
use crate::support::{Uses, properties};

/// The vertices lie on a parabola, so that no primitive hides the whole of another.
fn place(vertex: u32) -> [u32; 2] {
    [4 + 10 * vertex, 4 + 2 * vertex * vertex]
}

/// [`place`] in SPIR-V. The vertex's value is its number.
fn placing(index: &str) -> String {
    format!(
        "%square = OpIMul %u32 {index} {index}  %down = OpIMul %u32 %square %_{}  %across = OpIMul %u32 {index} %_10
        %moved = OpIAdd %u32 %down %across  %pixel = OpIAdd %u32 %moved %_{}
        %depth = OpCopyObject %u32 %_0  %value = OpCopyObject %u32 {index}",
        2 * SIDE,
        4 * SIDE + 4
    )
}

/// Writes the numbers of the three vertices, or if the first push constant is set, their weights.
fn reporter() -> Stage {
    let number = |k| format!("%at_{k} = OpAccessChain %in_u32 %numbers %_{k}  %number_{k} = OpLoad %u32 %at_{k}\n");
    fragment(&format!(
        "{}  %two = OpBitFieldInsert %u32 %number_0 %number_1 %_8 %_8
        %three = OpBitFieldInsert %u32 %two %number_2 %_16 %_8  %all = OpBitwiseOr %u32 %three %_16777216
        %own = OpLoad %f32x3 %weights  %padded = OpCompositeConstruct %f32x4 %own %one
        %packed = OpExtInst %u32 %glsl PackUnorm4x8 %padded
        %wants_numbers = OpIEqual %bool %push_0 %_0  %word = OpSelect %u32 %wants_numbers %all %packed",
        String::from_iter((0..3).map(number))
    ))
    .with(
        "OpCapability FragmentBarycentricKHR  OpExtension \"SPV_KHR_fragment_shader_barycentric\"",
        "OpDecorate %numbers Location 0  OpDecorate %numbers PerVertexKHR  OpDecorate %weights BuiltIn BaryCoordKHR",
        "%Three = OpTypeArray %u32 %_3  %in_three = OpTypePointer Input %Three  %numbers = OpVariable %in_three Input
        %f32x3 = OpTypeVector %f32 3  %in_f32x3 = OpTypePointer Input %f32x3  %weights = OpVariable %in_f32x3 Input",
    )
}

/// The primitives that show. Each pixel's weights must put it where it is.
fn primitives(gpu: &Gpu, canvas: &Canvas, pipeline: Pipeline, draw: impl Fn(&Commands)) -> Result<BTreeSet<[u8; 3]>> {
    let [numbers, weights] = [0u32, 1].map(|wanted| {
        gpu.paint(canvas, |commands| {
            commands.bind_graphics(pipeline, &[]);
            commands.push(pipeline, &[wanted]);
            commands.render(canvas, 0, || draw(commands));
        })
    });
    let (weights, mut seen) = (weights?, BTreeSet::new());
    for (pixel, word) in marks(&numbers?) {
        let ([vertices @ .., _], [weights @ .., _]) = (word.to_le_bytes(), weights[pixel as usize].to_le_bytes());
        for (axis, own) in [pixel % SIDE, pixel / SIDE].into_iter().enumerate() {
            let sum: u32 = (0..3).map(|k| place(vertices[k].into())[axis] * u32::from(weights[k])).sum();
            assert!(sum.abs_diff(255 * own) < 200, "pixel {pixel} gives {vertices:?} the weights {weights:?}");
        }
        assert!(vertices[1] != vertices[2] || weights[2] == 0, "a missing vertex has the weight {}", weights[2]);
        seen.insert(vertices);
    }
    Ok(seen)
}

fn set_provoking(commands: &Commands, mode: Provoking) {
    let states = ash::ext::extended_dynamic_state3::Device::new(&commands.gpu.instance, &commands.gpu.device);
    unsafe { states.cmd_set_provoking_vertex_mode(commands.handle, mode) };
}

#[test]
fn vertices_come_in_the_order_of_their_topology_and_provoking_mode() -> Result<()> {
    let gpu = Uses(
        "VK_KHR_fragment_shader_barycentric fragmentShaderBarycentric VK_EXT_provoking_vertex provokingVertexLast
        VK_EXT_extended_dynamic_state3 extendedDynamicState3ProvokingVertexMode",
    )
    .gpu()?;
    let (canvas, stages) = (gpu.canvas([SIDE; 2], 1, 0)?, [vertex(&placing("%VertexIndex")), reporter()]);
    let both = [DynamicState::PROVOKING_VERTEX_MODE_EXT, DynamicState::PRIMITIVE_TOPOLOGY];
    let states: vk::PhysicalDeviceExtendedDynamicState3PropertiesEXT = properties(&gpu);
    let is_unrestricted = states.dynamic_primitive_topology_unrestricted != 0;
    // With how many primitives six vertices make, and each one's vertices if the last provokes or not.
    type Order = fn(u8, bool) -> [u8; 3];
    let topologies: [(Topology, u8, Order); 6] = [
        (Topology::POINT_LIST, 6, |i, _| [i; 3]),
        (Topology::LINE_LIST, 3, |i, _| [2 * i, 2 * i + 1, 2 * i + 1]),
        (Topology::LINE_STRIP, 5, |i, _| [i, i + 1, i + 1]),
        (Topology::TRIANGLE_LIST, 2, |i, _| [3 * i, 3 * i + 1, 3 * i + 2]),
        (Topology::TRIANGLE_FAN, 4, |i, last| if last { [0, i + 1, i + 2] } else { [i + 1, i + 2, 0] }),
        (Topology::TRIANGLE_STRIP, 4, |i, last| match (i % 2, last) {
            (0, _) => [i, i + 1, i + 2],
            (_, false) => [i, i + 2, i + 1],
            (_, true) => [i + 1, i, i + 2],
        }),
    ];
    for (topology, count, order) in topologies {
        let own =
            pipeline(&gpu, &canvas, &stages, GraphicsInfo { topology, dynamic: &both[..1], ..Default::default() })?;
        // Where the device allows it, the pipeline and the draw before are for another kind of primitive.
        let other = if is_unrestricted { Topology::LINE_LIST } else { topology };
        let any_topology =
            pipeline(&gpu, &canvas, &stages, GraphicsInfo { topology: other, dynamic: &both, ..Default::default() })?;
        for mode in [Provoking::FIRST_VERTEX, Provoking::LAST_VERTEX] {
            let expected = BTreeSet::from_iter((0..count).map(|i| order(i, mode == Provoking::LAST_VERTEX)));
            for (pipeline, is_dynamic) in [(own, false), (any_topology, true)] {
                let seen = primitives(&gpu, &canvas, pipeline, |commands| unsafe {
                    set_provoking(commands, mode);
                    if is_dynamic {
                        gpu.device.cmd_set_primitive_topology(commands.handle, other);
                        gpu.device.cmd_draw(commands.handle, 1, 1, 0, 0);
                        gpu.device.cmd_set_primitive_topology(commands.handle, topology);
                    }
                    gpu.device.cmd_draw(commands.handle, 6, 1, 0, 0);
                })?;
                assert_eq!(seen, expected, "{topology:?}, {mode:?}, dynamic: {is_dynamic}");
            }
        }
    }
    Ok(())
}

#[test]
fn vertices_of_a_mesh_come_in_the_order_of_its_indices() -> Result<()> {
    let gpu = Uses(
        "VK_KHR_fragment_shader_barycentric fragmentShaderBarycentric VK_EXT_provoking_vertex provokingVertexLast
        VK_EXT_extended_dynamic_state3 extendedDynamicState3ProvokingVertexMode VK_EXT_mesh_shader meshShader
        shaderInt8 shaderInt16",
    )
    .gpu()?;
    let body = format!(
        "OpSetMeshOutputsEXT %_6 %_4  {}  {}
        %first = OpBitwiseAnd %u32 %LocalInvocationIndex %_3  %second = OpIAdd %u32 %first %_2
        %third = OpIAdd %u32 %first %_1  %corners = OpCompositeConstruct %u32x3 %first %second %third
        %corners_at = OpAccessChain %out_u32x3 %indices %first  OpStore %corners_at %corners",
        placing("%LocalInvocationIndex"),
        set_vertex("%LocalInvocationIndex")
    );
    let mut mesh = Flavour::Ext.mesh(6, None, &body);
    mesh.header = mesh.header.replace("OutputPoints", "OutputTrianglesEXT").replace("PointIndices", "TriangleIndices");
    mesh.declarations = mesh.declarations.replace(
        "%indices = OpVariable %out_words",
        "%out_u32x3 = OpTypePointer Output %u32x3  %Triangles = OpTypeArray %u32x3 %_8
        %out_triangles = OpTypePointer Output %Triangles  %indices = OpVariable %out_triangles",
    );
    let (canvas, dynamic) = (gpu.canvas([SIDE; 2], 1, 0)?, &[DynamicState::PROVOKING_VERTEX_MODE_EXT]);
    let pipeline = pipeline(&gpu, &canvas, &[mesh, reporter()], GraphicsInfo { dynamic, ..Default::default() })?;
    for mode in [Provoking::FIRST_VERTEX, Provoking::LAST_VERTEX] {
        let seen = primitives(&gpu, &canvas, pipeline, |commands| {
            set_provoking(commands, mode);
            commands.draw_meshes([1; 3]);
        })?;
        assert_eq!(seen, BTreeSet::from_iter((0..4).map(|i| [i, i + 2, i + 1])), "{mode:?}");
    }
    Ok(())
}
