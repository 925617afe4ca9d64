//! Ray tracing at its limits: enormous triangles, stale addresses, forced spilling and a very large build.

use anyhow::Result;
use ash::vk::{self, BuildAccelerationStructureFlagsKHR as Flags, ShaderStageFlags as Stages};
use fastrand::Rng;
use ochre_client::{Driver, Family, Geometry, Gpu, Instance, Pipeline};

use super::losses::{assert_lost, says};
use crate::objects::shader_module;
use crate::suite::rays::scene::{FAR, Scene, random_ray};
use crate::suite::rays::terrain::build_and_trace;
use crate::suite::rays::{GROUPS, HIT, Linking, Push, Tracer, build, check_random_scenes, shaders, top_of};
use crate::support::{gpu, in_child, is_child, run_tests, work};

/// The areas of their bounds overflow, and a box kept as a centre and a radius would lose its near side to rounding.
#[test]
fn enormous_triangles_hide_no_others() -> Result<()> {
    check_random_scenes(|scene| {
        let triangles = scene.models.iter_mut().flat_map(|model| model.triangles.iter_mut().flatten());
        let far = triangles.filter(|triangle| triangle.as_flattened().iter().all(|&x| x > FAR));
        far.flatten().flatten().for_each(|x| *x *= 1e30 / FAR);
    })
}

#[test]
fn shaders_are_inlined_as_far_as_the_pipeline_allows() -> Result<()> {
    let gpu = gpu()?;
    let functions = ash::khr::pipeline_executable_properties::Device::new(&gpu.instance, &gpu.device);
    let stages = |linking: Linking| {
        let info = vk::PipelineInfoKHR::default().pipeline(linking.pipeline(&gpu, &GROUPS)?.handle);
        let executables = unsafe { functions.get_pipeline_executable_properties(&info) }?;
        anyhow::Ok(executables.iter().fold(Stages::empty(), |all, executable| all | executable.stages))
    };
    assert_eq!(stages(Linking::Alone)?, Stages::RAYGEN_KHR);
    assert_eq!(stages(Linking::WithAnotherRayGeneration)?, Stages::RAYGEN_KHR | Stages::CLOSEST_HIT_KHR);
    assert!(stages(Linking::FromLibrary)?.contains(Stages::ANY_HIT_KHR | Stages::INTERSECTION_KHR));
    Ok(())
}

fn loses_the_device(body: impl FnOnce(&Gpu) -> Result<()>, address: &str) -> Result<()> {
    in_child(&[], || gpu().map(|gpu| assert_lost(body(&gpu))), says(&[address]))
}

#[test]
fn an_instance_of_unmapped_memory_loses_the_device() -> Result<()> {
    let body = |gpu: &Gpu| {
        let model = build(gpu, &Scene::random(&mut Rng::with_seed(1), &[3], 1), Flags::empty(), &[])?[0];
        let stale = Instance { structure: 0xffff_8bad_0000_0000, ..Instance::of(model) };
        let top = gpu.prepare_build(&[Geometry::Instances(&[stale])], Flags::empty(), None)?;
        gpu.run(Family::Compute, |commands| commands.build(&[top]))
    };
    loses_the_device(body, "8bad0000")
}

fn trace_with_a_garbage_entry(linking: Linking) -> Result<()> {
    let body = |gpu: &Gpu| {
        let Tracer::Pipeline(pipeline, mut tables) = Tracer::pipeline(gpu, &GROUPS, linking)? else { unreachable!() };
        tables[1].device_address = gpu.buffer(&[0xdead_bee0u32; 16])?.address;
        let mut rng = Rng::with_seed(1);
        let top = top_of(&build(gpu, &Scene::random(&mut rng, &[0], 0), Flags::empty(), &[])?);
        let push = Push { structure: top.address, ..Push::default() };
        Tracer::Pipeline(pipeline, tables).trace(gpu, push, &[random_ray(&mut rng); 64]).map(drop)
    };
    loses_the_device(body, "deadbee0")
}

#[test]
fn a_garbage_entry_in_a_binding_table_loses_the_device() -> Result<()> {
    trace_with_a_garbage_entry(Linking::FromLibrary)
}

#[test]
fn a_garbage_entry_loses_the_device_where_shaders_are_inlined() -> Result<()> {
    trace_with_a_garbage_entry(Linking::Alone)
}

#[test]
fn calls_survive_spilling_and_need_no_optimisation() -> Result<()> {
    let cases = [("libraries", "validate,noopt"), ("libraries", "validate,spill"), ("random_scenes", "validate,spill")];
    for (test, debug) in cases.into_iter().filter(|_| !is_child()) {
        run_tests(&format!("rays::{test}"), Driver::Ochre, &[("OCHRE_DEBUG", debug)])?;
    }
    Ok(())
}

#[test]
fn a_million_triangles_take_work_in_proportion() -> Result<()> {
    let body =
        || [10_000, 1_000_000].into_iter().try_for_each(|count| build_and_trace(count, Flags::PREFER_FAST_TRACE));
    in_child(&[("OCHRE_SIM", "stats")], body, |output| {
        let [small, _, _, _, large, ..] = work(output)[..] else { panic!("{output}") };
        assert!(large.instructions < 100 * small.instructions * 6 / 4, "{small:?} and {large:?}");
        assert_eq!(large.bvh_nodes, 0, "that was not the build");
    })
}

/// A ray generation shader and a closest-hit shader, with a stack whose size is dynamic. The groups are the first
/// shader's, and then one of the second for each of `general_shaders`.
fn with_hit_groups(gpu: &Gpu, general_shaders: &[u32]) -> Result<Pipeline> {
    use vk::RayTracingShaderGroupTypeKHR as Type;
    let (layout, unused) = (gpu.pipeline_layout(&[])?, vk::SHADER_UNUSED_KHR);
    let stage = vk::PipelineShaderStageCreateInfo::default().module(shader_module(gpu, &shaders()?)?);
    let stages = [GROUPS[0][0], HIT].map(|(kind, name)| stage.stage(kind).name(name));
    let group = vk::RayTracingShaderGroupCreateInfoKHR::default().any_hit_shader(unused).intersection_shader(unused);
    let hit = |&general| group.ty(Type::TRIANGLES_HIT_GROUP).general_shader(general).closest_hit_shader(1);
    let first = group.ty(Type::GENERAL).general_shader(0).closest_hit_shader(unused);
    let groups = Vec::from_iter([first].into_iter().chain(general_shaders.iter().map(hit)));
    let dynamic = vk::PipelineDynamicStateCreateInfo::default()
        .dynamic_states(&[vk::DynamicState::RAY_TRACING_PIPELINE_STACK_SIZE_KHR]);
    let info = vk::RayTracingPipelineCreateInfoKHR::default().stages(&stages).groups(&groups).layout(layout);
    let infos = [info.dynamic_state(&dynamic).max_pipeline_ray_recursion_depth(1)];
    unsafe {
        let created = gpu.rays().create_ray_tracing_pipelines(Default::default(), Default::default(), &infos, None);
        let handle = created.map_err(|(_, error)| error)?[0];
        Ok(Pipeline { handle: gpu.own(handle, ash::Device::destroy_pipeline), layout })
    }
}

#[test]
fn a_hit_group_may_leave_its_general_shader_zero() -> Result<()> {
    let gpu = gpu()?;
    let pipeline = with_hit_groups(&gpu, &[vk::SHADER_UNUSED_KHR, 0])?;
    let handle = |group| unsafe { gpu.rays().get_ray_tracing_shader_group_handles(pipeline.handle, group, 1, 32) };
    assert_eq!(handle(1)?, handle(2)?);
    Ok(())
}

#[test]
fn a_stack_that_no_wave_can_have_is_refused() -> Result<()> {
    let body = || {
        let gpu = gpu()?;
        let pipeline = with_hit_groups(&gpu, &[])?;
        let tables = gpu.tables(pipeline, [&[(0, &[])], &[], &[], &[]])?;
        let refusal = |bytes| {
            let recorded = gpu.record(Family::Compute, vk::CommandBufferLevel::PRIMARY, |commands| {
                commands.bind_rays(pipeline, &Push::default());
                unsafe { gpu.rays().cmd_set_ray_tracing_pipeline_stack_size(commands.handle, bytes) };
                commands.trace(&tables, [1; 3]);
            });
            recorded.err().and_then(|error| error.downcast().ok())
        };
        let too_large = Some(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
        assert_eq!([250 << 10, 256 << 10, u32::MAX].map(refusal), [None, too_large, too_large]);
        Ok(())
    };
    in_child(&[], body, says(&["each ray needs a stack of", "and can have 262136"]))
}
