//! Buffers. A buffer is only a range of GPU addresses.

use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk;

use crate::boundary::{In, Out};
use crate::device::Device;
use crate::memory::{DeviceMemory, report_bound, write_requirements};
use crate::physical::memory::ALL_MEMORY_TYPES;
use crate::{Error, Result};

/// Enough for the widest load, and for the dword that bounds checks round a range up to.
const ALIGNMENT: u64 = 16;

pub struct Buffer {
    bytes: u64,
    alignment: u64,
    /// Zero until memory is bound.
    address: AtomicU64,
}

impl Buffer {
    pub fn address(&self, offset: u64) -> u64 {
        self.address.load(Ordering::Relaxed).wrapping_add(offset)
    }

    /// The length of a range, which may be given as `VK_WHOLE_SIZE`.
    pub fn range(&self, offset: u64, bytes: u64) -> u64 {
        if bytes == vk::WHOLE_SIZE { self.bytes.saturating_sub(offset) } else { bytes }
    }
}

fn unbound(info: In<vk::BufferCreateInfo>) -> Buffer {
    let wide = info.next::<vk::BufferUsageFlags2CreateInfoKHR>();
    let usage = wide.map_or(info.usage, |wide| vk::BufferUsageFlags::from_raw(wide.usage.as_raw() as u32));
    let holds_structures = usage.contains(vk::BufferUsageFlags::ACCELERATION_STRUCTURE_STORAGE_KHR);
    let alignment = if holds_structures { crate::rays::structure::ALIGNMENT } else { ALIGNMENT };
    Buffer { bytes: info.size, alignment, address: AtomicU64::new(0) }
}

fn requirements_for(buffer: &Buffer) -> vk::MemoryRequirements {
    let size = buffer.bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX);
    vk::MemoryRequirements { size, alignment: buffer.alignment, memory_type_bits: ALL_MEMORY_TYPES }
}

/// `vkCreateBuffer`
pub fn create(device: &Device, info: In<vk::BufferCreateInfo>) -> Result<Buffer> {
    if info.size > device.physical.memory.largest_allocation() {
        return Err(Error::OUT_OF_DEVICE_MEMORY);
    }
    Ok(unbound(info))
}

/// `vkGetBufferMemoryRequirements`
pub fn requirements(_: &Device, buffer: &Buffer, out: &mut vk::MemoryRequirements) {
    *out = requirements_for(buffer);
}

/// `vkGetBufferMemoryRequirements2`
pub fn requirements2(_: &Device, info: In<vk::BufferMemoryRequirementsInfo2>, out: Out<vk::MemoryRequirements2>) {
    write_requirements(requirements_for(info.buffer()), out);
}

/// `vkGetDeviceBufferMemoryRequirements`
pub fn requirements_in_advance(
    _: &Device,
    info: In<vk::DeviceBufferMemoryRequirements>,
    out: Out<vk::MemoryRequirements2>,
) {
    write_requirements(requirements_for(&unbound(info.create_info())), out);
}

/// `vkBindBufferMemory`
pub fn bind(_: &Device, buffer: &Buffer, memory: &DeviceMemory, offset: u64) -> Result {
    buffer.address.store(memory.buffer.address() + offset, Ordering::Relaxed);
    Ok(())
}

/// `vkBindBufferMemory2`
pub fn bind2(device: &Device, infos: In<[vk::BindBufferMemoryInfo]>) -> Result {
    for info in infos.iter() {
        bind(device, info.buffer(), info.memory(), info.memory_offset)?;
        report_bound(info.next());
    }
    Ok(())
}

/// `vkGetBufferDeviceAddress`
pub fn device_address(_: &Device, info: In<vk::BufferDeviceAddressInfo>) -> u64 {
    info.buffer().address(0)
}

/// `vkGetBufferOpaqueCaptureAddress`. A buffer's address comes from its memory, so there is nothing to capture.
pub fn capture_address(_: &Device, _: In<vk::BufferDeviceAddressInfo>) -> u64 {
    0
}
