//! Ray tracing at its limits: awkward scenes, edited copies, stale addresses, forced spilling and a very large build.

use anyhow::Result;
use ash::vk::{self, BuildAccelerationStructureFlagsKHR as Flags};
use fastrand::Rng;
use ochre_client::{Driver, Family, Geometry, Gpu, Instance, Structure};

use crate::suite::rays::scene::{Model, Scene, random_ray};
use crate::suite::rays::terrain::build_and_trace;
use crate::suite::rays::{GROUPS, Push, Tracer, build, geometries, top_of};
use crate::support::{gpu, in_child, is_child, run_tests, work};

#[test]
fn random_scenes_give_the_hits_of_brute_force() -> Result<()> {
    let (gpu, mut rng) = (gpu()?, Rng::with_seed(1));
    let tracers =
        [Tracer::query(&gpu, false, Some(64))?, Tracer::query(&gpu, true, Some(32))?, Tracer::pipeline(&gpu, &GROUPS)?];
    let scenes: [(&[usize], usize); 4] =
        [(&[0], 0), (&[0, 1, 2, 3, 5], 7), (&[31, 33, 64, 65, 9], 70), (&[700, 1500], 3)];
    for (sizes, instances) in scenes {
        for flags in [Flags::PREFER_FAST_BUILD, Flags::PREFER_FAST_TRACE] {
            let scene = Scene::random(&mut rng, sizes, instances);
            let top = top_of(&build(&gpu, &scene, flags, &[])?);
            for tracer in tracers {
                let crossed = tracer.check(&gpu, &scene, top, &mut rng)?;
                assert!(crossed > 0 || instances == 0, "no ray was checked");
            }
        }
    }
    Ok(())
}

fn measure(gpu: &Gpu, structure: Structure, ty: vk::QueryType) -> Result<u64> {
    let info = vk::QueryPoolCreateInfo::default().query_type(ty).query_count(1);
    let pool = unsafe { gpu.own(gpu.device.create_query_pool(&info, None)?, ash::Device::destroy_query_pool) };
    gpu.run(Family::Graphics, |commands| unsafe {
        gpu.device.cmd_reset_query_pool(commands.handle, pool, 0, 1);
        gpu.structures().cmd_write_acceleration_structures_properties(
            commands.handle,
            &[structure.handle],
            ty,
            pool,
            0,
        );
    })?;
    let mut value = [0u64];
    unsafe { gpu.device.get_query_pool_results(pool, 0, &mut value, vk::QueryResultFlags::TYPE_64) }?;
    Ok(value[0])
}

#[test]
fn a_deserialised_structure_can_point_to_a_compacted_one() -> Result<()> {
    const ADDRESSES_AT: usize = 7;
    let (gpu, mut rng) = (gpu()?, Rng::with_seed(4));
    let scene = Scene::random(&mut rng, &[400], 9);
    let [model, top] = build(&gpu, &scene, Flags::ALLOW_COMPACTION, &[])?[..] else { unreachable!() };
    let small =
        gpu.structure(model.kind, measure(&gpu, model, vk::QueryType::ACCELERATION_STRUCTURE_COMPACTED_SIZE_KHR)?)?;
    let bytes = measure(&gpu, top, vk::QueryType::ACCELERATION_STRUCTURE_SERIALIZATION_SIZE_KHR)?;
    let (saved, functions) = (gpu.buffer(&vec![0u64; bytes.div_ceil(8) as usize])?, gpu.structures());
    gpu.run(Family::Graphics, |commands| unsafe {
        let compact = vk::CopyAccelerationStructureInfoKHR::default().src(model.handle).dst(small.handle);
        functions.cmd_copy_acceleration_structure(
            commands.handle,
            &compact.mode(vk::CopyAccelerationStructureModeKHR::COMPACT),
        );
        let save = vk::CopyAccelerationStructureToMemoryInfoKHR::default()
            .mode(vk::CopyAccelerationStructureModeKHR::SERIALIZE);
        let save = save.src(top.handle).dst(vk::DeviceOrHostAddressKHR { device_address: saved.address });
        functions.cmd_copy_acceleration_structure_to_memory(commands.handle, &save);
    })?;

    let mut words = saved.read::<u64>();
    let [.., total, restored_bytes, instances] = words[..ADDRESSES_AT] else { unreachable!() };
    assert_eq!(total, bytes);
    let addresses = words[ADDRESSES_AT..][..instances as usize].iter_mut().filter(|address| **address == model.address);
    assert_eq!(
        addresses.map(|address| *address = small.address).count(),
        scene.placements.iter().flat_map(|it| it.model).count()
    );
    let (restored, edited) = (gpu.structure(top.kind, restored_bytes)?, gpu.buffer(&words)?);
    let empty = gpu.prepare_build(&geometries(&Model::default()), Flags::empty(), None)?;
    gpu.run(Family::Graphics, |commands| unsafe {
        let load = vk::CopyMemoryToAccelerationStructureInfoKHR::default()
            .mode(vk::CopyAccelerationStructureModeKHR::DESERIALIZE);
        let load = load.src(vk::DeviceOrHostAddressConstKHR { device_address: edited.address }).dst(restored.handle);
        functions.cmd_copy_memory_to_acceleration_structure(commands.handle, &load);
        // Nothing may still need the original.
        let mut wipe = empty;
        wipe.structure = model;
        commands.build(&[wipe]);
    })?;
    assert!(Tracer::query(&gpu, false, None)?.check(&gpu, &scene, restored, &mut rng)? > 0);
    Ok(())
}

fn loses_the_device(body: impl FnOnce(&Gpu) -> Result<()>, address: &str) -> Result<()> {
    let body = || {
        let code = body(&gpu()?).err().and_then(|error| error.downcast().ok());
        assert_eq!(code, Some(vk::Result::ERROR_DEVICE_LOST));
        Ok(())
    };
    in_child(&[], body, |output| assert!(output.contains(address), "{output}"))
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

#[test]
fn a_garbage_entry_in_a_binding_table_loses_the_device() -> Result<()> {
    let body = |gpu: &Gpu| {
        let Tracer::Pipeline(pipeline, mut tables) = Tracer::pipeline(gpu, &GROUPS)? else { unreachable!() };
        tables[1].device_address = gpu.buffer(&[0xdead_bee0u32; 16])?.address;
        let mut rng = Rng::with_seed(1);
        let top = top_of(&build(gpu, &Scene::random(&mut rng, &[0], 0), Flags::empty(), &[])?);
        let push = Push { structure: top.address, ..Push::default() };
        Tracer::Pipeline(pipeline, tables).trace(gpu, push, &[random_ray(&mut rng); 64]).map(drop)
    };
    loses_the_device(body, "deadbee0")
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
        let [small, _, _, large, ..] = work(output)[..] else { panic!("{output}") };
        assert!(large.instructions < 100 * small.instructions * 6 / 4, "{small:?} and {large:?}");
        assert_eq!(large.bvh_nodes, 0, "that was not the build");
    })
}
