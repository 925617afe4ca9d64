//! Buffers. A buffer is only a range of GPU addresses: its memory's, unless it holds descriptors or is guarded.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk::{self, BufferUsageFlags as Usage};
use ochre_winsys::{Address, Alias, PAGE_BYTES};

use crate::boundary::{In, Out};
use crate::device::Device;
use crate::memory::{DeviceMemory, bind_each, write_requirements};
use crate::physical::memory::ALL_MEMORY_TYPES;
use crate::{Error, Result};

/// Enough for the widest load, and for the dword that bounds checks round a range up to.
const ALIGNMENT: u64 = 16;

pub struct Buffer {
    bytes: u64,
    usage: Usage,
    /// Zero until memory is bound.
    address: AtomicU64,
    /// Shaders reach descriptors with 32-bit pointers, so a buffer of them gets addresses of its own in the window.
    /// With `OCHRE_DEBUG=guard` any other gets its own too, far from those of its neighbours in memory.
    alias: Option<Box<Alias>>,
}

impl Buffer {
    pub fn address(&self, offset: u64) -> u64 {
        self.address.load(Ordering::Relaxed).wrapping_add(offset)
    }

    /// Empty until memory is bound.
    pub fn addresses(&self) -> Range<u64> {
        let start = self.address(0);
        start..if start == 0 { 0 } else { start + self.bytes }
    }

    /// Returns the buffer's address.
    #[cold]
    fn show(&self, alias: &Alias, memory: &DeviceMemory, offset: u64) -> Result<u64> {
        let address = alias.show(&memory.buffer, offset..offset + self.bytes)?;
        if self.usage.contains(Usage::SHADER_DEVICE_ADDRESS) && !holds_descriptors(self.usage) {
            // Descriptors round their ranges up to a dword.
            alias.confine(address..address + self.bytes.next_multiple_of(4));
        }
        Ok(address)
    }

    /// The length of a range, which may be given as `VK_WHOLE_SIZE`.
    pub fn range(&self, offset: u64, bytes: u64) -> u64 {
        if bytes == vk::WHOLE_SIZE { self.bytes.saturating_sub(offset) } else { bytes }
    }
}

fn usage(info: In<vk::BufferCreateInfo>) -> Usage {
    let wide = info.next::<vk::BufferUsageFlags2CreateInfoKHR>();
    wide.map_or(info.usage, |wide| Usage::from_raw(wide.usage.as_raw() as u32))
}

fn holds_descriptors(usage: Usage) -> bool {
    usage.intersects(Usage::SAMPLER_DESCRIPTOR_BUFFER_EXT | Usage::RESOURCE_DESCRIPTOR_BUFFER_EXT)
}

fn requirements_for(bytes: u64, usage: Usage) -> vk::MemoryRequirements {
    let (granule, alignment) = if holds_descriptors(usage) {
        (PAGE_BYTES, PAGE_BYTES)
    } else if usage.contains(Usage::ACCELERATION_STRUCTURE_STORAGE_KHR) {
        (ALIGNMENT, crate::rays::structure::ALIGNMENT)
    } else {
        (ALIGNMENT, ALIGNMENT)
    };
    let size = bytes.checked_next_multiple_of(granule).unwrap_or(u64::MAX);
    vk::MemoryRequirements { size, alignment, memory_type_bits: ALL_MEMORY_TYPES }
}

#[cold]
fn alias_in_window(device: &Device, info: In<vk::BufferCreateInfo>) -> Result<Box<Alias>> {
    let place = match info.next::<vk::BufferOpaqueCaptureAddressCreateInfo>().map(|it| it.opaque_capture_address) {
        Some(captured @ 1..) => Address::Exactly(captured),
        _ if info.flags.contains(vk::BufferCreateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY) => Address::ReplayableWindow,
        _ => Address::Window,
    };
    Ok(Box::new(Alias::new(&device.gpu, info.size, place)?))
}

/// A buffer that may be replayed must have its memory's addresses.
#[cold]
fn guarded_alias(device: &Device, info: In<vk::BufferCreateInfo>) -> Result<Option<Box<Alias>>> {
    if info.flags.contains(vk::BufferCreateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY) {
        return Ok(None);
    }
    // It may start anywhere in its first page.
    Ok(Some(Box::new(Alias::new(&device.gpu, info.size + PAGE_BYTES, Address::Guarded)?)))
}

/// `vkCreateBuffer`
#[inline]
pub fn create(device: &Device, info: In<vk::BufferCreateInfo>) -> Result<Buffer> {
    let (bytes, usage) = (info.size, usage(info));
    if bytes > device.physical.memory.largest_allocation() {
        return Err(Error::OUT_OF_DEVICE_MEMORY);
    }
    let alias = match holds_descriptors(usage) {
        true => Some(alias_in_window(device, info)?),
        false if device.guarded => guarded_alias(device, info)?,
        false => None,
    };
    Ok(Buffer { bytes, usage, address: AtomicU64::new(0), alias })
}

/// `vkGetBufferMemoryRequirements`
pub fn requirements(_: &Device, buffer: &Buffer, out: &mut vk::MemoryRequirements) {
    *out = requirements_for(buffer.bytes, buffer.usage);
}

/// `vkGetBufferMemoryRequirements2`
pub fn requirements2(_: &Device, info: In<vk::BufferMemoryRequirementsInfo2>, out: Out<vk::MemoryRequirements2>) {
    write_requirements(requirements_for(info.buffer().bytes, info.buffer().usage), out);
}

/// `vkGetDeviceBufferMemoryRequirements`
pub fn requirements_in_advance(
    _: &Device,
    info: In<vk::DeviceBufferMemoryRequirements>,
    out: Out<vk::MemoryRequirements2>,
) {
    write_requirements(requirements_for(info.create_info().size, usage(info.create_info())), out);
}

/// `vkBindBufferMemory`
pub fn bind(_: &Device, buffer: &Buffer, memory: &DeviceMemory, offset: u64) -> Result {
    let address = match &buffer.alias {
        Some(alias) => buffer.show(alias, memory, offset)?,
        None => memory.buffer.address() + offset,
    };
    buffer.address.store(address, Ordering::Relaxed);
    Ok(())
}

/// `vkBindBufferMemory2`
pub fn bind2(device: &Device, infos: In<[vk::BindBufferMemoryInfo]>) -> Result {
    bind_each(infos, |info| bind(device, info.buffer(), info.memory(), info.memory_offset))
}

/// `vkGetBufferDeviceAddress`
pub fn device_address(_: &Device, info: In<vk::BufferDeviceAddressInfo>) -> u64 {
    info.buffer().address(0)
}

/// `vkGetBufferOpaqueCaptureAddress`. An address that comes from the buffer's memory is captured with that.
pub fn capture_address(_: &Device, info: In<vk::BufferDeviceAddressInfo>) -> u64 {
    let Buffer { alias, usage, .. } = info.buffer();
    alias.as_deref().filter(|_| holds_descriptors(*usage)).map_or(0, Alias::address)
}
