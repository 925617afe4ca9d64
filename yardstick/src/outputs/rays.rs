//! What rays need: an acceleration structure, and shader binding tables.

use anyhow::{Context, Result};
use ash::vk::{self, AccelerationStructureTypeKHR as Level, ShaderStageFlags as Stage};

use crate::objects::Objects;
use crate::pipeline::Pipeline;
use crate::rig::Rig;

/// Of each table. Shaders choose among them with small numbers.
const RECORDS: u64 = 8;
/// A handle, and then data for the shader.
const RECORD_BYTES: u64 = 128;
/// Enough for scratch memory and for tables.
const ALIGNMENT: u64 = 256;

/// Records the build of one instance of these triangles. They are opaque, as any-hit shaders run in no fixed order.
pub unsafe fn build<'a>(
    rig: &'a Rig,
    objects: &Objects<'a>,
    corners: &[[f32; 3]],
) -> Result<vk::AccelerationStructureKHR> {
    let structures = rig.gpu.structures.as_ref().context("no acceleration structures")?;
    let upload = |bytes: &[u8]| {
        let buffer = objects.buffer(bytes.len() as u64)?;
        buffer.write(0, bytes);
        anyhow::Ok(vk::DeviceOrHostAddressConstKHR { device_address: buffer.address })
    };
    let build = |level, geometry_type, geometry, count: u32| {
        let flags = vk::GeometryFlagsKHR::OPAQUE;
        let geometries =
            [vk::AccelerationStructureGeometryKHR { geometry_type, geometry, flags, ..Default::default() }];
        let info = vk::AccelerationStructureBuildGeometryInfoKHR::default().ty(level).geometries(&geometries);
        let (on_device, mut sizes) = (vk::AccelerationStructureBuildTypeKHR::DEVICE, Default::default());
        structures.get_acceleration_structure_build_sizes(on_device, &info, &[count], &mut sizes);

        let size = sizes.acceleration_structure_size;
        let create = vk::AccelerationStructureCreateInfoKHR::default().ty(level).size(size);
        let handle = structures.create_acceleration_structure(&create.buffer(objects.buffer(size)?.handle), None)?;
        objects.on_drop(move || structures.destroy_acceleration_structure(handle, None));
        let device_address = objects.buffer(sizes.build_scratch_size + ALIGNMENT)?.address.next_multiple_of(ALIGNMENT);
        let info = info.dst_acceleration_structure(handle).scratch_data(vk::DeviceOrHostAddressKHR { device_address });
        let range = vk::AccelerationStructureBuildRangeInfoKHR::default().primitive_count(count);
        structures.cmd_build_acceleration_structures(rig.commands, &[info], &[&[range]]);
        rig.barrier();
        anyhow::Ok(handle)
    };

    let triangles = vk::AccelerationStructureGeometryTrianglesDataKHR::default()
        .vertex_format(vk::Format::R32G32B32_SFLOAT)
        .vertex_data(upload(bytemuck::cast_slice(corners))?)
        .vertex_stride(12)
        .max_vertex(corners.len() as u32 - 1)
        .index_type(vk::IndexType::NONE_KHR);
    let geometry = vk::AccelerationStructureGeometryDataKHR { triangles };
    let bottom = build(Level::BOTTOM_LEVEL, vk::GeometryTypeKHR::TRIANGLES, geometry, corners.len() as u32 / 3)?;

    let info = vk::AccelerationStructureDeviceAddressInfoKHR::default().acceleration_structure(bottom);
    let [low, high]: [u32; 2] = bytemuck::cast(structures.get_acceleration_structure_device_address(&info));
    let (one, full_mask) = (1f32.to_bits(), 0xff << 24);
    let instance = [[one, 0, 0, 0], [0, one, 0, 0], [0, 0, one, 0], [full_mask, 0, low, high]];
    let instances =
        vk::AccelerationStructureGeometryInstancesDataKHR::default().data(upload(bytemuck::cast_slice(&instance))?);
    build(Level::TOP_LEVEL, vk::GeometryTypeKHR::INSTANCES, vk::AccelerationStructureGeometryDataKHR { instances }, 1)
}

/// The ray generation, miss, hit and callable tables. Each cycles through the pipeline's groups of its kind.
pub unsafe fn tables(
    rig: &Rig,
    objects: &Objects,
    pipeline: &Pipeline,
) -> Result<[vk::StridedDeviceAddressRegionKHR; 4]> {
    let (rays, size) = (rig.gpu.rays.as_ref().context("no ray tracing")?, rig.gpu.ray_limits.shader_group_handle_size);
    let count = pipeline.groups.len() as u32;
    let handles = rays.get_ray_tracing_shader_group_handles(pipeline.handle, 0, count, (count * size) as usize)?;
    let buffer = objects.buffer(4 * RECORDS * RECORD_BYTES + ALIGNMENT)?;
    let mut next = buffer.address.next_multiple_of(ALIGNMENT);
    Ok([Stage::RAYGEN_KHR, Stage::MISS_KHR, Stage::CLOSEST_HIT_KHR, Stage::CALLABLE_KHR].map(|stage| {
        let own = handles.chunks(size as usize).zip(&pipeline.groups).filter(|group| *group.1 == stage);
        let (device_address, mut own) = (next, own.map(|group| group.0).cycle());
        for _ in 0..RECORDS {
            buffer.write(next - buffer.address, &[0.5f32; RECORD_BYTES as usize / 4]);
            // A handle of zeros stands for no shader.
            buffer.write(next - buffer.address, own.next().unwrap_or(&vec![0; size as usize]));
            next += RECORD_BYTES;
        }
        let records = if stage == Stage::RAYGEN_KHR { 1 } else { RECORDS };
        vk::StridedDeviceAddressRegionKHR { device_address, stride: RECORD_BYTES, size: records * RECORD_BYTES }
    }))
}
