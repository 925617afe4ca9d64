//! Compacts, serialises and restores acceleration structures.

use anyhow::Result;
use ash::vk::{self, BuildAccelerationStructureFlagsKHR as Flags};
use fastrand::Rng;
use ochre_client::{Family, Gpu, Structure};

use super::scene::{Model, Scene};
use super::{Querying, Tracer, build, check, geometries};
use crate::support::gpu;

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
    assert!(check(&gpu, &[Tracer::query(&gpu, Querying::default())?], &scene, restored, &mut rng)? > 0);
    Ok(())
}
