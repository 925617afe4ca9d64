//! Builds and updates. The builds of one call go through each step together, and share its barrier.

use ash::vk::{self, BuildAccelerationStructureFlagsKHR as Flags, Format, GeometryTypeKHR as GeometryType};
use ochre_rays::build::leaves::{Component, Geometry};
use ochre_rays::build::{Kernel, Plan, Primitives, Step};

use super::structure::{self, Structure};
use crate::boundary::{self, In, Out};
use crate::command::CommandBuffer;
use crate::command::flush::Flush;
use crate::device::Device;
use crate::{Error, Result, fallible, kernels};

type Info<'a> = In<'a, vk::AccelerationStructureBuildGeometryInfoKHR<'a>>;
type Range = vk::AccelerationStructureBuildRangeInfoKHR;

/// How a vertex format is read, if a structure can be built from it.
pub fn vertex_format(format: Format) -> Option<u32> {
    use Component::*;
    let families = [
        (Float32, [Format::R32G32_SFLOAT, Format::R32G32B32_SFLOAT, Format::R32G32B32A32_SFLOAT]),
        (Float16, [Format::R16G16_SFLOAT, Format::R16G16B16_SFLOAT, Format::R16G16B16A16_SFLOAT]),
        (Snorm16, [Format::R16G16_SNORM, Format::R16G16B16_SNORM, Format::R16G16B16A16_SNORM]),
        (Unorm16, [Format::R16G16_UNORM, Format::R16G16B16_UNORM, Format::R16G16B16A16_UNORM]),
        (Snorm8, [Format::R8G8_SNORM, Format::R8G8B8_SNORM, Format::R8G8B8A8_SNORM]),
        (Unorm8, [Format::R8G8_UNORM, Format::R8G8B8_UNORM, Format::R8G8B8A8_UNORM]),
    ];
    let (component, [flat, ..]) = families.into_iter().find(|(_, formats)| formats.contains(&format))?;
    Some(Geometry::vertex_format(component, format != flat))
}

fn geometries<'a>(info: Info<'a>) -> impl Iterator<Item = &'a vk::AccelerationStructureGeometryKHR<'a>> {
    let count = info.geometry_count as usize;
    // SAFETY: in a valid input, one of the two is null and the other has that many elements.
    let (direct, listed) =
        unsafe { (boundary::slice(info.p_geometries, count), boundary::slice(info.pp_geometries, count)) };
    // SAFETY: and each pointer in the list is valid.
    direct.iter().chain(listed.iter().map(|&geometry| unsafe { &*geometry }))
}

/// All of a structure's geometries are of one type.
fn primitives(info: Info) -> Primitives {
    match geometries(info).next().map(|geometry| geometry.geometry_type) {
        Some(GeometryType::INSTANCES) => Primitives::Instances,
        Some(GeometryType::AABBS) => Primitives::Boxes,
        _ => Primitives::Triangles,
    }
}

fn plan(info: Info, counts: impl Iterator<Item = u32>) -> Plan {
    Plan::new(primitives(info), counts.map(u64::from).sum())
}

/// `vkGetAccelerationStructureBuildSizesKHR`
pub fn sizes<'a>(
    _: &Device,
    _: vk::AccelerationStructureBuildTypeKHR,
    info: Info<'a>,
    counts: &[u32],
    mut out: Out<vk::AccelerationStructureBuildSizesInfoKHR>,
) {
    let plan = plan(info, counts.iter().copied());
    (out.acceleration_structure_size, out.build_scratch_size) = (plan.structure_bytes, plan.scratch_bytes);
    // An update needs none, but applications make a buffer of this size, which cannot be empty.
    out.update_scratch_size = if info.flags.contains(Flags::ALLOW_UPDATE) { 4 } else { 0 };
}

/// What the kernels need to know about one geometry, but for its place in the structure.
fn describe(geometry: &vk::AccelerationStructureGeometryKHR, range: &Range) -> Result<Geometry> {
    let (offset, base) =
        (u64::from(range.primitive_offset), Geometry { count: range.primitive_count, ..Geometry::default() });
    // SAFETY: the type tells which member is valid, and a command on the device is given device addresses.
    unsafe {
        Ok(match geometry.geometry_type {
            GeometryType::TRIANGLES => {
                let triangles = &geometry.geometry.triangles;
                let index_bytes = match triangles.index_type {
                    vk::IndexType::UINT32 => 4,
                    vk::IndexType::UINT16 => 2,
                    vk::IndexType::UINT8_KHR => 1,
                    _ => 0,
                };
                let skipped = u64::from(range.first_vertex) * triangles.vertex_stride;
                let transform = triangles.transform_data.device_address;
                let unknown =
                    || Error::unsupported(format_args!("building from vertices in {:?}", triangles.vertex_format));
                Geometry {
                    data: triangles.vertex_data.device_address + skipped + if index_bytes == 0 { offset } else { 0 },
                    indices: triangles.index_data.device_address.wrapping_add(offset),
                    transform: if transform == 0 { 0 } else { transform + u64::from(range.transform_offset) },
                    stride: triangles.vertex_stride as u32,
                    indirection: index_bytes,
                    format: vertex_format(triangles.vertex_format).ok_or_else(unknown)?,
                    ..base
                }
            }
            GeometryType::AABBS => {
                let boxes = &geometry.geometry.aabbs;
                Geometry { data: boxes.data.device_address + offset, stride: boxes.stride as u32, ..base }
            }
            _ => {
                let instances = &geometry.geometry.instances;
                Geometry {
                    data: instances.data.device_address + offset,
                    indirection: instances.array_of_pointers,
                    ..base
                }
            }
        })
    }
}

struct Build<'a> {
    info: Info<'a>,
    ranges: &'a [Range],
    to: &'a Structure,
    /// For an update.
    from: Option<&'a Structure>,
    scratch: u64,
}

impl Build<'_> {
    fn plan(&self) -> Option<Plan> {
        let counts = self.ranges.iter().map(|range| range.primitive_count);
        self.from.is_none().then(|| plan(self.info, counts).at(self.to.address(), self.scratch))
    }

    fn prepare(&self, cmd: &mut CommandBuffer) {
        self.plan().inspect(|plan| run(cmd, plan.first_step()));
        if let Some(from) = self.from.filter(|from| from.address() != self.to.address()) {
            structure::clone(cmd, from, self.to);
        }
    }

    fn write_leaves(&self, cmd: &mut CommandBuffer) {
        let kernel = if self.from.is_some() { Kernel::Refit } else { Kernel::Leaves }(primitives(self.info));
        let (structure, scratch, mut first_leaf) = (self.to.address(), self.scratch, 0);
        let numbered = (0..).zip(geometries(self.info).zip(self.ranges));
        for (index, (geometry, range)) in numbered.filter(|(_, (_, range))| range.primitive_count > 0) {
            let Some(described) = cmd.check(describe(geometry, range)) else { return };
            let label = Geometry::label_of(index, geometry.flags.contains(vk::GeometryFlagsKHR::OPAQUE));
            let arguments = Geometry { structure, scratch, first_leaf, label, ..described };
            cmd.run_kernel(kernels::Kernel::Rays(kernel), &arguments, [range.primitive_count, 1, 1]);
            first_leaf += range.primitive_count;
        }
    }
}

fn run(cmd: &mut CommandBuffer, step: Step) {
    cmd.run_kernel(kernels::Kernel::Rays(step.kernel), &step.arguments, [step.invocations, 1, 1]);
}

fn wait_for_step(cmd: &mut CommandBuffer) {
    cmd.pending |= Flush::WAIT_COMPUTE | Flush::FOR_SHADERS;
}

/// `vkCmdBuildAccelerationStructuresKHR`
///
/// # Safety
/// `ranges` must have a pointer for each build, to a range for each of its geometries.
pub unsafe fn build<'a>(
    cmd: &mut CommandBuffer,
    infos: In<'a, [vk::AccelerationStructureBuildGeometryInfoKHR<'a>]>,
    ranges: &[*const Range],
) {
    let read = |(info, &ranges): (Info<'a>, _)| {
        let is_update = info.mode == vk::BuildAccelerationStructureModeKHR::UPDATE;
        // SAFETY: the caller's promise. An update has a source, and a command on the device has device addresses.
        unsafe {
            Some(Build {
                info,
                ranges: boundary::slice(ranges, info.geometry_count as usize),
                to: info.dst_acceleration_structure()?,
                from: if is_update { info.src_acceleration_structure() } else { None },
                scratch: info.scratch_data.device_address,
            })
        }
    };
    let Some(builds) = cmd.check(fallible::collect(infos.iter().zip(ranges).filter_map(read))) else { return };
    if builds.iter().filter_map(Build::plan).any(|plan| plan.structure_bytes > u32::MAX.into()) {
        return cmd.fail(Error::OUT_OF_DEVICE_MEMORY.because("an acceleration structure cannot take 4 GiB or more"));
    }
    builds.iter().for_each(|build| build.prepare(cmd));
    wait_for_step(cmd);
    builds.iter().for_each(|build| build.write_leaves(cmd));

    let steps_of =
        |build: &Build| Some(build.plan()?.later_steps(!build.info.flags.contains(Flags::PREFER_FAST_BUILD)));
    let Some(steps) = cmd.check(fallible::collect(builds.iter().filter_map(steps_of))) else { return };
    for index in 0..steps.first().map_or(0, |steps| steps.len()) {
        wait_for_step(cmd);
        steps.iter().filter_map(|steps| steps[index]).for_each(|step| run(cmd, step));
    }
}
