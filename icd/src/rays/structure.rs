//! Acceleration structures as objects, and the commands that copy and measure them.

use ash::vk;
use ochre_rays::build::Kernel;
use ochre_rays::build::copy::{Direction, Measurement, Transfer};

use crate::boundary::In;
use crate::buffer::Buffer;
use crate::command::CommandBuffer;
use crate::device::Device;
use crate::physical::properties;
use crate::query::QueryPool;
use crate::{Result, kernels};

/// What Vulkan asks of a structure's offset in its buffer.
pub const ALIGNMENT: u64 = 256;
/// The bytes that a lane copies, unless the structure is so large that there would be more than the most lanes.
const BYTES_PER_LANE: u64 = 64;
const MOST_LANES: u64 = 1 << 16;

/// Only a range of a buffer, whose memory may be bound later.
pub struct Structure {
    buffer: &'static Buffer,
    offset: u64,
    bytes: u64,
}

impl Structure {
    pub fn address(&self) -> u64 {
        self.buffer.address(self.offset)
    }
}

/// `vkCreateAccelerationStructureKHR`. To replay an address is to replay the buffer's.
pub fn create(_: &Device, info: In<vk::AccelerationStructureCreateInfoKHR>) -> Result<Structure> {
    // SAFETY: the buffer must be live whenever the structure is used.
    let buffer = unsafe { crate::object::from_handle(info.buffer) };
    Ok(Structure { buffer, offset: info.offset, bytes: info.size })
}

/// `vkGetAccelerationStructureDeviceAddressKHR`
pub fn device_address(_: &Device, info: In<vk::AccelerationStructureDeviceAddressInfoKHR>) -> u64 {
    info.acceleration_structure().address()
}

/// What starts a serialised structure: the driver's UUID, and one that changes with the format.
fn version() -> [[u8; vk::UUID_SIZE]; 2] {
    [properties::driver_uuid(), properties::uuid(&[ochre_rays::format::VERSION.as_bytes()])]
}

/// `vkGetDeviceAccelerationStructureCompatibilityKHR`
pub fn compatibility(
    _: &Device,
    info: In<vk::AccelerationStructureVersionInfoKHR>,
    out: &mut vk::AccelerationStructureCompatibilityKHR,
) {
    // SAFETY: in a valid input, the pointer has two UUIDs.
    let given = unsafe { *info.p_version_data };
    *out = match given == version().as_flattened() {
        true => vk::AccelerationStructureCompatibilityKHR::COMPATIBLE,
        false => vk::AccelerationStructureCompatibilityKHR::INCOMPATIBLE,
    };
}

/// Copies as much as is in use, which is at most `bytes`.
fn transfer(cmd: &mut CommandBuffer, direction: Direction, from: u64, to: u64, bytes: u64) {
    let invocations = (bytes / BYTES_PER_LANE).clamp(1, MOST_LANES).next_multiple_of(64) as u32;
    let arguments = Transfer { from, to, version: bytemuck::cast(version()), invocations, unused: 0 };
    cmd.run_kernel(kernels::Kernel::Rays(Kernel::Copy(direction)), &arguments, [invocations, 1, 1]);
}

pub(super) fn clone(cmd: &mut CommandBuffer, from: &Structure, to: &Structure) {
    transfer(cmd, Direction::Clone, from.address(), to.address(), from.bytes.min(to.bytes));
}

/// `vkCmdCopyAccelerationStructureKHR`. Every copy is compact.
pub fn copy(cmd: &mut CommandBuffer, info: In<vk::CopyAccelerationStructureInfoKHR>) {
    clone(cmd, info.src(), info.dst());
}

/// `vkCmdCopyAccelerationStructureToMemoryKHR`
pub fn serialise(cmd: &mut CommandBuffer, info: In<vk::CopyAccelerationStructureToMemoryInfoKHR>) {
    // SAFETY: a command on the device is given a device address.
    let to = unsafe { info.dst.device_address };
    transfer(cmd, Direction::Serialise, info.src().address(), to, info.src().bytes);
}

/// `vkCmdCopyMemoryToAccelerationStructureKHR`
pub fn deserialise(cmd: &mut CommandBuffer, info: In<vk::CopyMemoryToAccelerationStructureInfoKHR>) {
    // SAFETY: a command on the device is given a device address.
    let from = unsafe { info.src.device_address };
    transfer(cmd, Direction::Deserialise, from, info.dst().address(), info.dst().bytes);
}

/// How to answer a type of query about a structure with room for `bytes`, if it is such a type.
pub fn measurement(ty: vk::QueryType, bytes: u64) -> Option<Measurement> {
    let nothing = Measurement::default();
    Some(match ty {
        vk::QueryType::ACCELERATION_STRUCTURE_COMPACTED_SIZE_KHR => Measurement { per_byte: 1, ..nothing },
        vk::QueryType::ACCELERATION_STRUCTURE_SERIALIZATION_SIZE_KHR => Measurement::serialised_size(),
        vk::QueryType::ACCELERATION_STRUCTURE_SIZE_KHR => Measurement { constant: bytes, ..nothing },
        vk::QueryType::ACCELERATION_STRUCTURE_SERIALIZATION_BOTTOM_LEVEL_POINTERS_KHR => {
            Measurement { per_instance: 1, ..nothing }
        }
        _ => return None,
    })
}

/// `vkCmdWriteAccelerationStructuresPropertiesKHR`
pub fn write_properties(
    cmd: &mut CommandBuffer,
    structures: In<[vk::AccelerationStructureKHR]>,
    ty: vk::QueryType,
    pool: &QueryPool,
    first: u32,
) {
    for (query, structure) in (first..).zip(structures.objects().flatten()) {
        let Some(measurement) = measurement(ty, structure.bytes) else { return };
        let arguments = Measurement { structure: structure.address(), to: pool.value_address(query), ..measurement };
        cmd.run_kernel(kernels::Kernel::Rays(Kernel::Measure), &arguments, [1; 3]);
        crate::query::make_available(cmd, pool, query);
    }
}
