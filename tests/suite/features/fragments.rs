//! What only the shaders of a graphics pipeline can do.

use anyhow::Result;
use ash::vk::{self, FragmentShadingRateCombinerOpKHR as Combiner};
use ochre_client::GraphicsInfo;

use super::cases;
use super::drawing::{Drawing, tiles};
use crate::stages::{Flavour, PIXELS, SIDE, marks, pipeline};
use crate::support::Uses;

/// Adds `%value` to the first word of set 0.
pub const ADD: &str = "OpDecorate %Total Block  OpMemberDecorate %Total 0 Offset 0  %Total = OpTypeStruct %u32
    OpDecorate %total DescriptorSet 0  OpDecorate %total Binding 0
    %total = OpVariable %StorageBuffer*Total StorageBuffer
    %total_at = OpAccessChain %StorageBuffer*u32 %total %_0  %before = OpAtomicIAdd %u32 %total_at %_1 %_0 %value";

/// Draws tiles of 1, 2 and 4, and checks the picture and what the shaders added up.
fn adds(uses: Uses, vertex: &str, fragment: &str, expected: ([u32; 3], u32)) -> Result<()> {
    let gpu = uses.gpu()?;
    let (total, sets, mut drawing) = (gpu.buffer(&[0u32])?, [gpu.storage_layout(1)?], Drawing::triangles(&[]));
    (drawing.vertex, drawing.fragment, drawing.info.sets) = (vertex, fragment, &sets);
    let picture = drawing.paint(&gpu, &tiles(&[1, 2, 4]), |pen| {
        pen.commands.bind_graphics(pen.pipeline, &[total]);
        pen.draw(0, 9);
    })?;
    assert_eq!((&picture[..3], total.read::<u32>()[0]), (&expected.0[..], expected.1));
    Ok(())
}

/// Runs `ending` for the second tile, before the sum.
fn ends(uses: Uses, ending: &str) -> Result<()> {
    let fragment = format!(
        "%is_second = OpIEqual %bool %value %_2  OpSelectionMerge %merge None
        OpBranchConditional %is_second %end %merge
        %end = OpLabel  {ending}  %merge = OpLabel  {ADD}"
    );
    adds(uses, "", &fragment, ([1, 0, 4], 5))
}

cases! {
    a_vertex_shader_stores: adds(Uses("vertexPipelineStoresAndAtomics"), ADD, "", ([1, 2, 4], 21));
    a_demoted_fragment_writes_nothing: ends(
        Uses("VK_EXT_shader_demote_to_helper_invocation shaderDemoteToHelperInvocation fragmentStoresAndAtomics"),
        "OpCapability DemoteToHelperInvocation  OpExtension \"SPV_EXT_demote_to_helper_invocation\"
        OpDemoteToHelperInvocation  OpBranch %merge",
    );
    a_terminated_fragment_writes_nothing: ends(
        Uses("VK_KHR_shader_terminate_invocation shaderTerminateInvocation fragmentStoresAndAtomics"),
        "OpExtension \"SPV_KHR_terminate_invocation\"  OpTerminateInvocation",
    );
    halves_pass_between_stages: adds(
        Uses("storageInputOutput16"),
        "OpCapability StorageInputOutput16  OpDecorate %half Location 1  %half = OpVariable %Output*f16 Output
        %real = OpConvertUToF %f32 %value  %part = OpFMul %f32 %real %f32:0.2
        %narrow = OpFConvert %f16 %part  OpStore %half %narrow",
        "OpCapability StorageInputOutput16  OpDecorate %half Location 1  %half = OpVariable %Input*f16 Input
        %narrow = OpLoad %f16 %half  %red = OpFConvert %f32 %narrow  %new = OpCompositeInsert %f32x4 %red %bytes 0
        OpStore %color %new",
        ([51, 102, 204], 0),
    );
}

#[test]
fn each_sample_is_shaded_on_its_own() -> Result<()> {
    let fragment = "OpCapability SampleRateShading  OpDecorate %sample BuiltIn SampleId  OpDecorate %sample Flat
        %sample = OpVariable %in_u32 Input  %id = OpLoad %u32 %sample  %own = OpIMul %u32 %id %value
        %new = OpExtInst %f32x4 %glsl UnpackUnorm4x8 %own  OpStore %color %new";
    let drawing = Drawing { fragment, samples: 4, ..Drawing::triangles(&[]) };
    assert_eq!(drawing.paint(&Uses("sampleRateShading").gpu()?, &tiles(&[40]), |pen| pen.triangle(0))?[0], 60);
    Ok(())
}

#[test]
fn a_mesh_shader_runs_for_each_view() -> Result<()> {
    let gpu = Flavour::Ext.uses().and(Uses("multiviewMeshShader")).gpu()?;
    let canvas = gpu.canvas([SIDE; 2], 1, 0b11)?;
    let mesh = Flavour::Ext.point(None, "%pixel = OpCopyObject %u32 %ViewIndex  %value = OpIAdd %u32 %ViewIndex %_50");
    let pipeline = pipeline(&gpu, &canvas, &[mesh], GraphicsInfo::default())?;
    let picture = gpu.paint(&canvas, |commands| {
        commands.bind_graphics(pipeline, &[]);
        commands.render(&canvas, 0, || commands.draw_meshes([1, 1, 1]));
    })?;
    assert_eq!(marks(&picture), [(0, 50), (PIXELS as u32 + 1, 51)]);
    Ok(())
}

#[test]
fn a_mesh_shader_sets_its_primitive_s_shading_rate() -> Result<()> {
    const RATES: &str = "OpCapability FragmentShadingRateKHR  OpExtension \"SPV_KHR_fragment_shading_rate\"";
    let uses = Uses("VK_KHR_fragment_shading_rate primitiveFragmentShadingRate primitiveFragmentShadingRateMeshShader");
    let gpu = Flavour::Ext.uses().and(uses).gpu()?;
    let body = "%pixel = OpCopyObject %u32 %_0  %value = OpCopyObject %u32 %_0";
    let mut mesh = Flavour::Ext.point(None, body).with(
        RATES,
        "OpDecorate %rates BuiltIn PrimitiveShadingRateKHR  OpDecorate %rates PerPrimitiveEXT",
        "%rates = OpVariable %out_words Output",
    );
    mesh.body += "  %rate_at = OpAccessChain %out_u32 %rates %_0  OpStore %rate_at %_5";
    let reporter = crate::stages::fragment("%word = OpLoad %u32 %rate").with(
        RATES,
        "OpDecorate %rate BuiltIn ShadingRateKHR  OpDecorate %rate Flat",
        "%rate = OpVariable %in_u32 Input",
    );
    let canvas = gpu.canvas([SIDE; 2], 1, 0)?;
    let info = GraphicsInfo { dynamic: &[vk::DynamicState::FRAGMENT_SHADING_RATE_KHR], ..Default::default() };
    let pipeline = pipeline(&gpu, &canvas, &[mesh, reporter], info)?;
    let picture = gpu.paint(&canvas, |commands| {
        commands.bind_graphics(pipeline, &[]);
        commands.set_shading_rate([1, 1], Combiner::REPLACE);
        commands.render(&canvas, 0, || commands.draw_meshes([1, 1, 1]));
    })?;
    assert_eq!(marks(&picture), [(0, 5)]);
    Ok(())
}
