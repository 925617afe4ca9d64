//! Task and mesh shaders.

use anyhow::Result;
use ochre_client::{Commands, Gpu, GraphicsInfo};

use crate::stages::{Flavour, Payload, SIDE, Stage, marks, pipeline, set_vertex};
use crate::support::{Uses, gpu};

const ONE_WORD: Option<Payload> = Some(Payload { bits: 32, count: 1 });

/// Each task launches one mesh workgroup, which marks the task's pixel with one more than its draw's index.
pub fn relay(flavour: Flavour) -> [Stage; 2] {
    let task = "%draw = OpIMul %u32 %DrawIndex %_65536  %both = OpIAdd %u32 %draw %WorkgroupId
        %at = OpAccessChain %item %payload %_0 %_0  OpStore %at %both  %groups = OpCopyObject %u32 %_1";
    let mesh = "%at = OpAccessChain %item %payload %_0 %_0  %both = OpLoad %u32 %at
        %pixel = OpUMod %u32 %both %_65536  %draw = OpUDiv %u32 %both %_65536  %value = OpIAdd %u32 %draw %_1";
    [flavour.task(1, ONE_WORD, task), flavour.point(ONE_WORD, mesh)]
}

/// The marks that `draw` makes with these stages.
pub fn drawn(gpu: &Gpu, stages: &[Stage], draw: impl FnOnce(&Commands)) -> Result<Vec<(u32, u32)>> {
    let canvas = gpu.canvas([SIDE; 2], 1, 0)?;
    let pipeline = pipeline(gpu, &canvas, stages, GraphicsInfo::default())?;
    let picture = gpu.paint(&canvas, |commands| {
        commands.bind_graphics(pipeline, &[]);
        commands.render(&canvas, 0, || draw(commands));
    })?;
    Ok(marks(&picture))
}

/// Runs `body` with `%i` at `first`, and at each `step` after it below `end`. `name` keeps loops' labels apart.
fn repeat(name: &str, [first, end, step]: [&str; 3], body: &str) -> String {
    let body = body.replace("%i ", &format!("%{name} "));
    format!(
        "OpBranch %{name}_before  %{name}_before = OpLabel  OpBranch %{name}_head  %{name}_head = OpLabel
        %{name} = OpPhi %u32 {first} %{name}_before %{name}_next %{name}_body
        %{name}_sum = OpPhi %u32 %_0 %{name}_before %{name}_total %{name}_body
        %{name}_more = OpULessThan %bool %{name} {end}
        OpLoopMerge %{name}_end %{name}_body None  OpBranchConditional %{name}_more %{name}_body %{name}_end
        %{name}_body = OpLabel  {body}
        %{name}_total = OpIAdd %u32 %{name}_sum %{name}_term  %{name}_next = OpIAdd %u32 %{name} {step}
        OpBranch %{name}_head  %{name}_end = OpLabel\n"
    )
}

/// Three tasks of several waves each fill a payload, whose items one mesh workgroup each then weighs and sums.
pub fn check_payloads(flavour: Flavour, draw: fn(&Commands, u32)) -> Result<()> {
    const INVOCATIONS: u32 = 96;
    let gpu = flavour.uses().gpu()?;
    for (bits, is_atomic) in [(8, false), (16, false), (32, false), (32, true)] {
        for bytes in [4, 20, 16384] {
            let payload @ Payload { count, .. } = Payload { bits, count: bytes * 8 / bits };
            let (end, convert) = (&format!("%_{count}"), if bits == 32 { "OpCopyObject" } else { "OpUConvert" });
            let fill = format!(
                "%scaled = OpIMul %u32 %i %_7  %fill_term = OpIAdd %u32 %scaled %WorkgroupId
                %narrow = {convert} %u{bits} %fill_term  %at = OpAccessChain %item %payload %_0 %i  OpStore %at %narrow"
            );
            let mut task = repeat("fill", ["%LocalInvocationIndex", end, &format!("%_{INVOCATIONS}")], &fill);
            if is_atomic {
                task += &format!(
                    "OpControlBarrier %_2 %_2 %_264
                    %last = OpAccessChain %item %payload %_0 %_{}  %old = OpAtomicIAdd %u32 %last %_2 %_0 %_1\n",
                    count - 1
                );
            }
            let weigh = format!(
                "%at = OpAccessChain %item %payload %_0 %i  %narrow = OpLoad %u{bits} %at  %wide = {convert} %u32 %narrow
                %weight = OpIAdd %u32 %i %_1  %weigh_term = OpIMul %u32 %wide %weight"
            );
            // The tasks launch two, one and no workgroups, so the first pixel keeps the second sum.
            let mesh = repeat("weigh", ["%_0", end, "%_1"], &weigh)
                + "%pixel = OpCopyObject %u32 %WorkgroupId  %value = OpCopyObject %u32 %weigh_sum";
            task += "%groups = OpISub %u32 %_2 %WorkgroupId";
            let stages = [flavour.task(INVOCATIONS, Some(payload), &task), flavour.point(Some(payload), &mesh)];
            let sum = |task: u32| {
                let terms = (0..count).map(|i| ((7 * i + task) & (u32::MAX >> (32 - bits))).wrapping_mul(i + 1));
                terms.fold(u32::from(is_atomic) * INVOCATIONS * count, u32::wrapping_add)
            };
            let expected = marks(&[sum(1), sum(0)]);
            assert_eq!(
                drawn(&gpu, &stages, |commands| draw(commands, 3))?,
                expected,
                "{payload:?}, atomic: {is_atomic}"
            );
        }
    }
    Ok(())
}

#[test]
fn payloads_of_any_size_and_type_reach_the_mesh_shader() -> Result<()> {
    check_payloads(Flavour::Ext, |commands, tasks| commands.draw_meshes([tasks, 1, 1]))
}

#[test]
fn the_task_rings_wrap() -> Result<()> {
    const TASKS: u32 = 2500;
    let marks =
        drawn(&Flavour::Ext.uses().gpu()?, &relay(Flavour::Ext), |commands| commands.draw_meshes([TASKS, 1, 1]))?;
    assert_eq!(marks, Vec::from_iter((0..TASKS).map(|pixel| (pixel, 1))));
    Ok(())
}

/// The compute ring could otherwise run ahead, and read the arguments or the predicate before they are written.
#[test]
fn task_shaders_wait_for_barriers_and_obey_conditions() -> Result<()> {
    let gpu = Flavour::Ext
        .uses()
        .and(Uses("VK_EXT_conditional_rendering conditionalRendering multiDrawIndirect drawIndirectCount"))
        .gpu()?;
    let (canvas, meshes) =
        (gpu.canvas([SIDE; 2], 1, 0)?, ash::ext::mesh_shader::Device::new(&gpu.instance, &gpu.device));
    let pipeline = pipeline(&gpu, &canvas, &relay(Flavour::Ext), GraphicsInfo::default())?;
    let arguments = gpu.buffer(&[0u32; 7])?;
    for (count, expected) in [(2u32, &[(0, 2), (1, 1), (2, 1)][..]), (0, &[]), (1, &[(0, 1), (1, 1), (2, 1)])] {
        let picture = gpu.paint(&canvas, |commands| unsafe {
            commands.bind_graphics(pipeline, &[]);
            commands.render(&canvas, 0, || commands.draw_meshes([9, 1, 1]));
            commands.barrier();
            gpu.device.cmd_update_buffer(
                commands.handle,
                arguments.handle,
                0,
                bytemuck::bytes_of(&[count, 3, 1, 1, 1, 1, 1]),
            );
            commands.barrier();
            commands.render(&canvas, 0, || {
                meshes.cmd_draw_mesh_tasks_indirect_count(
                    commands.handle,
                    arguments.handle,
                    4,
                    arguments.handle,
                    0,
                    2,
                    12,
                );
                commands.conditionally(arguments, count != 0, || commands.draw_meshes([20, 1, 1]));
            });
        })?;
        assert_eq!(marks(&picture), expected, "{count} draws");
    }
    Ok(())
}

/// The compiler keeps outputs in registers, in shared memory or nowhere, as each of these allows.
#[test]
fn outputs_reach_their_vertices_whichever_invocation_writes_them() -> Result<()> {
    let gpu = gpu()?;
    let element = format!(
        "%pixel = OpIMul %u32 %i %_3  %value = OpIAdd %u32 %i %_10  %each_term = OpISub %u32 %_4 %i  %index_at = OpAccessChain %out_u32 %indices %i  OpStore %index_at %each_term  {}",
        set_vertex("%i")
    );
    let counts = "%five = OpIAdd %u32 %WorkgroupId %_5  OpSetMeshOutputsEXT %five %five";
    let shares =
        [(1, "%_0", 1), (4, "%_0", 1)].into_iter().chain([2, 8, 96].map(|all| (all, "%LocalInvocationIndex", all)));
    for (invocations, first, step) in shares {
        let body = format!("{counts}  {}", repeat("each", [first, "%five", &format!("%_{step}")], &element));
        let marks =
            drawn(&gpu, &[Flavour::Ext.mesh(invocations, None, &body)], |commands| commands.draw_meshes([1; 3]))?;
        assert_eq!(marks, [0, 1, 2, 3, 4].map(|i| (3 * i, 10 + i)), "{invocations} invocations from {first}");
    }
    Ok(())
}
