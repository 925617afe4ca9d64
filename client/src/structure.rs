//! Acceleration structures.

use anyhow::Result;
use ash::khr::acceleration_structure::Device as Functions;
use ash::vk::{self, BuildAccelerationStructureFlagsKHR as Flags, BuildAccelerationStructureModeKHR as Mode};

use crate::{Buffer, Commands, Gpu};

/// The most that a driver may ask of the address of scratch memory.
const SCRATCH_ALIGNMENT: u64 = 256;

#[derive(Clone, Copy)]
pub struct Structure {
    pub handle: vk::AccelerationStructureKHR,
    pub address: u64,
    pub kind: vk::AccelerationStructureTypeKHR,
}

#[derive(Clone, Copy)]
pub struct Instance {
    /// Three rows, each ending in its translation.
    pub transform: [[f32; 4]; 3],
    pub structure: u64,
    pub mask: u8,
    /// Of its entries in the table of hit groups.
    pub table_offset: u32,
}

impl Instance {
    pub fn of(structure: Structure) -> Self {
        let transform = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
        Self { transform, structure: structure.address, mask: u8::MAX, table_offset: 0 }
    }

    fn words(&self) -> [u32; 16] {
        let mut words = [0; 16];
        words[..12].copy_from_slice(bytemuck::cast_slice(&self.transform));
        let address = [self.structure as u32, (self.structure >> 32) as u32];
        words[12..].copy_from_slice(&[u32::from(self.mask) << 24, self.table_offset, address[0], address[1]]);
        words
    }
}

#[derive(Clone, Copy)]
pub enum Geometry<'a> {
    Triangles {
        corners: &'a [[[f32; 3]; 3]],
        is_opaque: bool,
    },
    /// The low and the high corner of each. They are not opaque.
    Boxes(&'a [[[f32; 3]; 2]]),
    Instances(&'a [Instance]),
}

/// A build whose input is in GPU memory.
pub struct Build<'a> {
    pub structure: Structure,
    geometries: Vec<vk::AccelerationStructureGeometryKHR<'a>>,
    ranges: Vec<vk::AccelerationStructureBuildRangeInfoKHR>,
    flags: Flags,
    scratch: u64,
    source: Option<Structure>,
}

impl Gpu {
    pub fn structures(&self) -> Functions {
        Functions::new(&self.instance, &self.device)
    }

    pub fn structure(&self, kind: vk::AccelerationStructureTypeKHR, bytes: u64) -> Result<Structure> {
        let (functions, buffer) = (self.structures(), self.buffer(&vec![0u8; bytes as usize])?);
        let info = vk::AccelerationStructureCreateInfoKHR::default().buffer(buffer.handle).size(bytes).ty(kind);
        // SAFETY: the calls are valid, and nothing else destroys the structure.
        unsafe {
            let handle = functions.create_acceleration_structure(&info, None)?;
            let named = vk::AccelerationStructureDeviceAddressInfoKHR::default().acceleration_structure(handle);
            let address = functions.get_acceleration_structure_device_address(&named);
            self.on_drop(move |_| functions.destroy_acceleration_structure(handle, None));
            Ok(Structure { handle, address, kind })
        }
    }

    fn upload_geometry(&self, geometry: Geometry) -> Result<(vk::AccelerationStructureGeometryKHR<'static>, u32)> {
        // A buffer cannot be empty.
        let upload = |bytes: &[u8]| {
            let buffer: Result<Buffer> = self.buffer(&[bytes, &[0; 16]].concat());
            buffer.map(|buffer| vk::DeviceOrHostAddressConstKHR { device_address: buffer.address })
        };
        let once = vk::GeometryFlagsKHR::NO_DUPLICATE_ANY_HIT_INVOCATION;
        let mut described = vk::AccelerationStructureGeometryKHR::default().flags(once);
        let count = match geometry {
            Geometry::Triangles { corners, is_opaque } => {
                described.geometry.triangles = vk::AccelerationStructureGeometryTrianglesDataKHR::default()
                    .vertex_data(upload(bytemuck::cast_slice(corners))?)
                    .vertex_format(vk::Format::R32G32B32_SFLOAT)
                    .vertex_stride(size_of::<[f32; 3]>() as u64)
                    .max_vertex((3 * corners.len() as u32).saturating_sub(1))
                    .index_type(vk::IndexType::NONE_KHR);
                described.flags = if is_opaque { vk::GeometryFlagsKHR::OPAQUE | once } else { once };
                corners.len()
            }
            Geometry::Boxes(boxes) => {
                let data =
                    vk::AccelerationStructureGeometryAabbsDataKHR::default().stride(size_of::<[f32; 6]>() as u64);
                described.geometry.aabbs = data.data(upload(bytemuck::cast_slice(boxes))?);
                described.geometry_type = vk::GeometryTypeKHR::AABBS;
                boxes.len()
            }
            Geometry::Instances(instances) => {
                let data = upload(bytemuck::cast_slice(&Vec::from_iter(instances.iter().map(Instance::words))))?;
                described.geometry.instances = vk::AccelerationStructureGeometryInstancesDataKHR::default().data(data);
                described.geometry_type = vk::GeometryTypeKHR::INSTANCES;
                instances.len()
            }
        };
        Ok((described, count as u32))
    }

    /// Prepares to build a new structure, or to make it by updating a `source`.
    pub fn prepare_build(&self, geometries: &[Geometry], flags: Flags, source: Option<Structure>) -> Result<Build<'_>> {
        let kind = match geometries {
            [Geometry::Instances(_)] => vk::AccelerationStructureTypeKHR::TOP_LEVEL,
            _ => vk::AccelerationStructureTypeKHR::BOTTOM_LEVEL,
        };
        let (geometries, counts): (Vec<_>, Vec<_>) =
            geometries.iter().map(|&it| self.upload_geometry(it)).collect::<Result<_>>()?;
        let info =
            vk::AccelerationStructureBuildGeometryInfoKHR::default().ty(kind).flags(flags).geometries(&geometries);
        let (mut sizes, on_device) = (Default::default(), vk::AccelerationStructureBuildTypeKHR::DEVICE);
        // SAFETY: the call is valid.
        unsafe { self.structures().get_acceleration_structure_build_sizes(on_device, &info, &counts, &mut sizes) };
        let scratch_bytes = if source.is_some() { sizes.update_scratch_size } else { sizes.build_scratch_size };
        let scratch = self.buffer(&vec![0u8; (scratch_bytes + SCRATCH_ALIGNMENT) as usize])?;
        let range = |&count| vk::AccelerationStructureBuildRangeInfoKHR::default().primitive_count(count);
        Ok(Build {
            structure: self.structure(kind, sizes.acceleration_structure_size)?,
            ranges: counts.iter().map(range).collect(),
            scratch: scratch.address.next_multiple_of(SCRATCH_ALIGNMENT),
            geometries,
            flags,
            source,
        })
    }
}

impl Commands<'_> {
    /// Records the builds in one call, and a barrier.
    pub fn build(&self, builds: &[Build]) {
        let infos = Vec::from_iter(builds.iter().map(|build| {
            vk::AccelerationStructureBuildGeometryInfoKHR::default()
                .ty(build.structure.kind)
                .flags(build.flags)
                .mode(if build.source.is_some() { Mode::UPDATE } else { Mode::BUILD })
                .src_acceleration_structure(build.source.map(|source| source.handle).unwrap_or_default())
                .dst_acceleration_structure(build.structure.handle)
                .geometries(&build.geometries)
                .scratch_data(vk::DeviceOrHostAddressKHR { device_address: build.scratch })
        }));
        let ranges = Vec::from_iter(builds.iter().map(|build| &build.ranges[..]));
        // SAFETY: the buffer is being recorded, and the memory lives as long as the `Gpu`.
        unsafe { self.gpu.structures().cmd_build_acceleration_structures(self.handle, &infos, &ranges) };
        self.barrier();
    }
}
