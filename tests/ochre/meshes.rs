//! `VK_NV_mesh_shader` and mesh queries, which RADV lacks, and mesh shaders that break the rules.

use anyhow::Result;
use ash::vk::{self, QueryPipelineStatisticFlags as Statistics};
use ochre_client::{Commands, GraphicsInfo};

use crate::objects::query_pool;
use crate::stages::Flavour::{Ext, Nv};
use crate::stages::{PIXELS, Payload, SIDE, Stage, marks, pipeline, set_vertex};
use crate::suite::meshes::{check_payloads, drawn, relay};
use crate::support::{Uses, error_code, gpu, in_child};

fn nv(commands: &Commands) -> ash::nv::mesh_shader::Device {
    ash::nv::mesh_shader::Device::new(&commands.gpu.instance, &commands.gpu.device)
}

fn draw(commands: &Commands, tasks: u32) {
    unsafe { nv(commands).cmd_draw_mesh_tasks(commands.handle, tasks, 0) };
}

/// Each of eight invocations puts its vertex at its own pixel, with ten more than that as its value.
fn eight_vertices() -> String {
    let own = "%pixel = OpCopyObject %u32 %LocalInvocationIndex  %value = OpIAdd %u32 %pixel %_10";
    format!("{own}  {}\n", set_vertex("%pixel"))
}

#[test]
fn payloads_of_any_size_and_type_reach_the_mesh_shader() -> Result<()> {
    check_payloads(Nv, draw)
}

#[test]
fn a_payload_in_shared_memory_need_not_be_written_whole() -> Result<()> {
    let payload = Some(Payload { bits: 8, count: 64 });
    let at = "%at = OpAccessChain %item %payload %_0 %_1";
    let task = format!("{at}  %narrow = OpUConvert %u8 %_9  OpStore %at %narrow  %groups = OpCopyObject %u32 %_1");
    let mesh =
        format!("{at}  %narrow = OpLoad %u8 %at  %value = OpUConvert %u32 %narrow  %pixel = OpCopyObject %u32 %_0");
    let stages = [Nv.task(1, payload, &task), Nv.point(payload, &mesh)];
    assert_eq!(drawn(&Nv.uses().gpu()?, &stages, |commands| draw(commands, 1))?, [(0, 9)]);
    Ok(())
}

#[test]
fn the_first_task_is_added_in_every_kind_of_draw() -> Result<()> {
    let gpu = Nv.uses().and(Uses("multiDrawIndirect drawIndirectCount")).gpu()?;
    let alone = [Nv.point(None, "%pixel = OpCopyObject %u32 %WorkgroupId  %value = OpIAdd %u32 %DrawIndex %_1")];
    let arguments = gpu.buffer(&[2, 10, 0, 1, 20, 0, 1, 30, 2u32])?.handle;
    for stages in [&alone[..], &relay(Nv)] {
        let marks = drawn(&gpu, stages, |commands| unsafe {
            nv(commands).cmd_draw_mesh_tasks_indirect_count(commands.handle, arguments, 0, arguments, 32, 3, 12);
            nv(commands).cmd_draw_mesh_tasks(commands.handle, 2, 5);
        })?;
        assert_eq!(marks, [(5, 1), (6, 1), (10, 1), (11, 1), (20, 2)]);
        let marks = drawn(&gpu, stages, |commands| unsafe {
            nv(commands).cmd_draw_mesh_tasks_indirect(commands.handle, arguments, 12, 2, 12);
        })?;
        assert_eq!(marks, [(20, 1), (30, 2)]);
    }
    Ok(())
}

#[test]
fn packed_indices_choose_the_vertices_even_if_their_variable_is_not_listed() -> Result<()> {
    let body = eight_vertices()
        + "OpWritePackedPrimitiveIndices4x8NV %_0 %_0x07050301  OpWritePackedPrimitiveIndices4x8NV %_4 %_0x02020206
        OpStore %count %_5";
    let listed = Nv.mesh(8, None, &body);
    let rename = |text: &str| text.replace("%indices", "%unlisted");
    let unlisted =
        Stage { header: rename(&listed.header), declarations: rename(&listed.declarations), ..listed.clone() };
    for stage in [listed, unlisted] {
        assert_eq!(
            drawn(&Nv.uses().gpu()?, &[stage], |it| draw(it, 1))?,
            [1, 3, 5, 6, 7].map(|pixel| (pixel, pixel + 10))
        );
    }
    Ok(())
}

#[test]
fn outputs_can_be_read_back_by_other_invocations_after_a_barrier() -> Result<()> {
    let body = eight_vertices()
        + "%own_index = OpAccessChain %out_u32 %indices %pixel  OpStore %own_index %pixel  OpStore %count %_3
        OpControlBarrier %_2 %_2 %_0
        %mirror = OpISub %u32 %_7 %pixel  %their_value_at = OpAccessChain %out_u32 %values %mirror
        %their_index_at = OpAccessChain %out_u32 %indices %mirror
        %their_value = OpLoad %u32 %their_value_at  %their_index = OpLoad %u32 %their_index_at  %three = OpLoad %u32 %count
        OpControlBarrier %_2 %_2 %_0
        %new_value = OpIMul %u32 %their_value %three  OpStore %value_at %new_value  OpStore %own_index %their_index";
    assert_eq!(drawn(&Nv.uses().gpu()?, &[Nv.mesh(8, None, &body)], |it| draw(it, 1))?, [(5, 36), (6, 33), (7, 30)]);
    Ok(())
}

#[test]
fn per_view_outputs_give_each_view_its_own_position_and_value() -> Result<()> {
    let gpu = Nv.uses().gpu()?;
    let mut stage = Nv.mesh(
        1,
        None,
        "%views = OpLoad %u32 %view_count  %slot = OpISub %u32 %views %_1
        %view_at = OpAccessChain %in_u32 %view_indices %slot  %view = OpLoad %u32 %view_at
        %placed = OpFunctionCall %f32x4 %centre %view %_0  %value = OpIAdd %u32 %view %_40
        %position_at = OpAccessChain %out_f32x4 %vertices %_0 %_0 %slot  OpStore %position_at %placed
        %size_at = OpAccessChain %out_f32 %vertices %_0 %_1  OpStore %size_at %one
        %value_at = OpAccessChain %out_u32 %values %_0 %slot  OpStore %value_at %value
        %index_at = OpAccessChain %out_u32 %indices %_0  OpStore %index_at %_0  OpStore %count %_1",
    );
    stage.header = stage.header.replace("BuiltIn Position", "BuiltIn PositionPerViewNV")
        + "OpMemberDecorate %Vertex 0 PerViewNV  OpDecorate %values PerViewNV
        OpDecorate %view_count BuiltIn MeshViewCountNV  OpDecorate %view_indices BuiltIn MeshViewIndicesNV";
    stage.declarations =
        "%Positions = OpTypeArray %f32x4 %_4  %Four = OpTypeArray %u32 %_4  %Values = OpTypeArray %Four %_8
        %out_values = OpTypePointer Output %Values  %in_four = OpTypePointer Input %Four
        %view_count = OpVariable %in_u32 Input  %view_indices = OpVariable %in_four Input\n"
            .to_owned()
            + &stage
                .declarations
                .replace("Struct %f32x4", "Struct %Positions")
                .replace("%values = OpVariable %out_words", "%values = OpVariable %out_values");
    let canvas = gpu.canvas([SIDE; 2], 1, 0b111)?;
    let pipeline = pipeline(&gpu, &canvas, &[stage], GraphicsInfo::default())?;
    let picture = gpu.paint(&canvas, |commands| {
        commands.bind_graphics(pipeline, &[]);
        commands.render(&canvas, 0, || draw(commands, 1));
    })?;
    assert_eq!(Vec::from_iter(picture.chunks(PIXELS).map(marks)), [[(0, 40)], [(1, 41)], [(2, 42)]]);
    Ok(())
}

#[test]
fn a_count_that_is_never_written_is_zero() -> Result<()> {
    let (gpu, mesh) =
        (Nv.uses().gpu()?, Nv.point(None, "%pixel = OpCopyObject %u32 %WorkgroupId  %value = OpCopyObject %u32 %_9"));
    let two_more = Nv.task(
        64,
        None,
        "%zero = OpLoad %u32 %task_count  OpControlBarrier %_2 %_2 %_0  %groups = OpIAdd %u32 %zero %_2",
    );
    assert_eq!(drawn(&gpu, &[two_more, mesh.clone()], |it| draw(it, 1))?, [(0, 9), (1, 9)]);
    assert_eq!(drawn(&gpu, &[Nv.task(64, None, ""), mesh], |it| draw(it, 40))?, []);
    assert_eq!(drawn(&gpu, &[Nv.mesh(8, None, &eight_vertices())], |it| draw(it, 40))?, []);
    Ok(())
}

#[test]
fn a_primitive_is_kept_unless_its_own_flag_culls_it() -> Result<()> {
    let body = format!(
        "OpSetMeshOutputsEXT %_1 %_128  %pixel = OpCopyObject %u32 %_5  %value = OpCopyObject %u32 %_9  {}
        %further = OpIAdd %u32 %LocalInvocationIndex %_64
        %own_index = OpAccessChain %out_u32 %indices %LocalInvocationIndex  OpStore %own_index %_0
        %further_index = OpAccessChain %out_u32 %indices %further  OpStore %further_index %_0
        %own_flag = OpAccessChain %out_bool %culls %LocalInvocationIndex  OpStore %own_flag %true",
        set_vertex("%_0")
    );
    let mut stage = Ext.mesh(64, None, &body);
    stage.header = stage.header.replace("OutputPrimitivesEXT 8", "OutputPrimitivesEXT 128")
        + "OpDecorate %culls BuiltIn CullPrimitiveEXT  OpDecorate %culls PerPrimitiveEXT";
    stage.declarations = "%true = OpConstantTrue %bool  %out_bool = OpTypePointer Output %bool
        %Flags = OpTypeArray %bool %_128  %out_flags = OpTypePointer Output %Flags  %culls = OpVariable %out_flags Output
        %Indices = OpTypeArray %u32 %_128  %out_indices = OpTypePointer Output %Indices\n"
        .to_owned()
        + &stage.declarations.replace("%indices = OpVariable %out_words", "%indices = OpVariable %out_indices");
    assert_eq!(drawn(&Ext.uses().gpu()?, &[stage], |it| it.draw_meshes([1, 1, 1]))?, [(5, 9)]);
    Ok(())
}

#[test]
fn a_query_counts_only_the_task_and_mesh_invocations_within_it() -> Result<()> {
    let gpu = Ext.uses().and(Uses("pipelineStatisticsQuery meshShaderQueries")).gpu()?;
    let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::PIPELINE_STATISTICS).query_count(1);
    let counters = Statistics::TASK_SHADER_INVOCATIONS_EXT | Statistics::MESH_SHADER_INVOCATIONS_EXT;
    let pool = query_pool(&gpu, info.pipeline_statistics(counters))?;
    let stages =
        [Ext.task(4, None, "%groups = OpCopyObject %u32 %_3"), Ext.mesh(2, None, "OpSetMeshOutputsEXT %_0 %_0")];
    drawn(&gpu, &stages, |commands| unsafe {
        commands.draw_meshes([5, 1, 1]);
        gpu.device.cmd_begin_query(commands.handle, pool, 0, Default::default());
        commands.draw_meshes([5, 2, 1]);
        gpu.device.cmd_end_query(commands.handle, pool, 0);
        commands.draw_meshes([5, 1, 1]);
    })?;
    let mut counts = [[0u32; 2]];
    unsafe { gpu.device.get_query_pool_results(pool, 0, &mut counts, vk::QueryResultFlags::WAIT)? };
    assert_eq!(counts, [[10 * 4, 10 * 3 * 2]]);
    Ok(())
}

#[test]
fn with_no_task_shader_the_payload_reads_as_zero() -> Result<()> {
    let [_, mesh] = relay(Ext);
    assert_eq!(drawn(&Ext.uses().gpu()?, &[mesh], |it| it.draw_meshes([1, 1, 1]))?, [(0, 1)]);
    Ok(())
}

#[test]
fn indices_and_counts_out_of_range_stay_within_the_mesh() -> Result<()> {
    let gpu = gpu()?;
    let wild = eight_vertices()
        + "%far = OpIMul %u32 %pixel %_123456789  %own_index = OpAccessChain %out_u32 %indices %pixel  OpStore %own_index %far
        %outside = OpIAdd %u32 %WorkgroupId %_4000000  %nowhere = OpAccessChain %out_u32 %values %outside  OpStore %nowhere %_17";
    let ext = Ext.mesh(8, None, &format!("OpSetMeshOutputsEXT %_100000 %_4000000000  {wild}"));
    assert_eq!(drawn(&gpu, &[ext], |it| it.draw_meshes([2, 1, 1]))?, [(0, 10), (7, 17)]);
    let nv = Nv.mesh(8, None, &format!("{wild}  OpStore %count %_4000000000"));
    assert_eq!(drawn(&gpu, &[nv], |it| draw(it, 2))?, [(0, 10), (7, 17)]);
    Ok(())
}

#[test]
fn a_mesh_shader_beyond_the_limits_or_misdecorated_is_refused_with_its_cause() -> Result<()> {
    let mistakes = [
        ("OutputVertices 8", "OutputVertices 257", "OutputVertices is 257, and the limit is 256"),
        ("OutputPrimitivesEXT 8", "OutputPrimitivesEXT 300", "OutputPrimitivesEXT is 300"),
        ("LocalSize 1 1 1", "LocalSize 32 16 1", "512 invocations"),
        ("ArrayStride 4", "ArrayStride 20000", "payload takes 20000 bytes"),
        ("%values Location 0", "%values Location 0  OpDecorate %values PerTaskNV", "PerTaskNV"),
    ];
    let body = || {
        let gpu = gpu()?;
        let [task, mesh] = relay(Nv);
        for (right, wrong, _) in mistakes {
            let mesh = Stage { header: mesh.header.replace(right, wrong), ..mesh.clone() };
            let error = error_code(drawn(&gpu, &[task.clone(), mesh], |_| {}));
            assert_eq!(error, Some(vk::Result::ERROR_UNKNOWN), "{wrong}");
        }
        Ok(())
    };
    in_child(&[], body, |output| mistakes.iter().for_each(|(_, _, cause)| assert!(output.contains(cause), "{output}")))
}
