//! How mesh nodes are launched. `ochre demo graph` checks what they draw.

use anyhow::Result;
use ochre_client::{GraphInfo, GraphInput, NodeInfo};

use super::Guarded;
use super::source::{Source, read};
use crate::support::{Uses, words};

const FRAGMENT: &str = "OpCapability Shader  OpMemoryModel Logical GLSL450  OpEntryPoint Fragment %main \"main\"
    OpExecutionMode %main OriginUpperLeft  %void = OpTypeVoid  %nothing = OpTypeFunction %void
    %main = OpFunction %void None %nothing  %entry = OpLabel  OpReturn  OpFunctionEnd";
/// More workgroups than one draw can number.
const GRID: [u32; 3] = [300, 110, 2];

/// Each workgroup adds its payload's last word to a word of its own, and draws nothing.
fn node(launch: &str) -> Source {
    let source = Source::mesh().mode(launch).payload("Job", &[("u32x3", 0), ("u32", 12)]);
    (source.decorate("OpMemberDecorate %Job 0 PayloadDispatchIndirectAMDX").input("Job", 1))
        .then(&read("amount", "%in", "%_0", 1))
        .then(&format!(
            "%layer = OpIMul %u32 %gz %_{}  %row = OpIAdd %u32 %layer %gy  %start = OpIMul %u32 %row %_{}",
            GRID[1], GRID[0]
        ))
        .then("%at = OpIAdd %u32 %start %gx  %old = OpFunctionCall %u32 %add %at %amount  OpSetMeshOutputsEXT %_0 %_0")
}

#[test]
fn mesh_nodes_take_grids_from_payloads_share_inputs_and_use_the_graph_s_descriptors() -> Result<()> {
    let mut sharer = node("StaticNumWorkgroupsAMDX %_3 %_1 %_1").mode("SharesInputWithAMDX %owner %_0");
    sharer.declarations += " %owner = OpConstantStringAMDX \"draw\"";
    let (owner, sharer) = (node("MaxNumWorkgroupsAMDX %_512 %_512 %_2").assemble()?, sharer.assemble()?);
    let uses = Uses(
        "VK_AMDX_shader_enqueue shaderEnqueue shaderMeshEnqueue VK_KHR_pipeline_library maintenance5
        VK_EXT_mesh_shader meshShader",
    );
    let (gpu, fragment) = (uses.gpu()?, ochre_spirv_asm::assemble(FRAGMENT)?);
    let layout = gpu.pipeline_layout(&[gpu.storage_layout(1)?])?;
    let canvas = gpu.canvas([8, 8], 1, 0)?;
    let library = |node| gpu.mesh_node(&canvas, [node, NodeInfo::new(&fragment, c"")], layout);
    let libraries = [library(NodeInfo::new(&owner, c"draw"))?, library(NodeInfo::new(&sharer, c"also"))?];
    let graph = gpu.graph(GraphInfo { libraries: &libraries, layout, ..Default::default() })?;
    let (sizes, count) = (gpu.scratch_sizes(graph)?, GRID.iter().product());

    let payloads = [[GRID[0], GRID[1], GRID[2], 1], [0, 5, 1, 10], [2, 1, 1, 100]];
    let input = GraphInput::new(gpu.node_index(graph, c"draw", 0)?, &payloads);
    for bytes in [sizes.min, sizes.max] {
        let (out, guarded) = (gpu.buffer(&vec![0u32; count as usize])?, Guarded::new(&gpu, bytes)?);
        gpu.paint(&canvas, |commands| {
            commands.initialise_graph(graph, guarded.scratch());
            commands.barrier();
            commands.render(&canvas, 0, || {
                commands.set_viewport(8);
                commands.bind_graph(graph, &[out]);
                commands.dispatch_graph(guarded.scratch(), &[input]);
            });
        })?;
        assert!(
            out.read::<u32>() == words(count, |at| 1 + if at < 2 { 100 } else { 0 } + if at < 3 { 111 } else { 0 })
        );
        guarded.check()?;
    }
    Ok(())
}
