//! Device memory. Each allocation is one kernel buffer, mapped on first use and until it is freed.

use std::ffi::c_void;
use std::os::fd::{BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::atomic::Ordering;

use ash::vk::{self, ExternalMemoryHandleTypeFlags as HandleType};
use ochre_winsys::{self as winsys, Address, Placement};

use crate::boundary::{In, Out, Outcome};
use crate::device::Device;
use crate::physical::memory::{HOST_POINTER_MEMORY_TYPES, Heap, MEMORY_TYPES};
use crate::{Error, Result};

pub struct DeviceMemory {
    pub buffer: winsys::Buffer,
    heap: &'static Heap,
}

impl DeviceMemory {
    pub fn map(&self) -> Result<*mut u8> {
        Ok(self.buffer.map().map_err(|error| Error::MEMORY_MAP_FAILED.because(error))?.as_ptr())
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        self.heap.used.fetch_sub(self.buffer.bytes(), Ordering::Relaxed);
    }
}

/// `vkAllocateMemory`
pub fn allocate(device: &Device, info: In<vk::MemoryAllocateInfo>) -> Result<DeviceMemory> {
    let placement: Placement = MEMORY_TYPES[info.memory_type_index as usize];
    let heap = device.physical.memory.heap(placement);
    let bytes = info.allocation_size;
    if bytes > heap.bytes {
        return Err(Error::OUT_OF_DEVICE_MEMORY);
    }
    let flags = info.next::<vk::MemoryAllocateFlagsInfo>().map(|it| it.flags).unwrap_or_default();
    let address = match info.next::<vk::MemoryOpaqueCaptureAddressAllocateInfo>().map(|it| it.opaque_capture_address) {
        Some(captured @ 1..) => Address::Exactly(captured),
        _ if flags.contains(vk::MemoryAllocateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY) => Address::Replayable,
        _ if device.guarded => Address::Guarded,
        _ => Address::Anywhere,
    };
    let buffer = match import(device, info, address)? {
        Some(imported) => imported,
        None if info.next::<vk::ExportMemoryAllocateInfo>().is_some_and(|export| !export.handle_types.is_empty()) => {
            winsys::Buffer::exportable(&device.gpu, bytes, placement, address)?
        }
        None => winsys::Buffer::new(&device.gpu, bytes, placement, address)?,
    };
    heap.used.fetch_add(buffer.bytes(), Ordering::Relaxed);
    Ok(DeviceMemory { buffer, heap })
}

/// The memory that `info` imports, if it imports any.
fn import(device: &Device, info: In<vk::MemoryAllocateInfo>, address: Address) -> Result<Option<winsys::Buffer>> {
    let host = info.next::<vk::ImportMemoryHostPointerInfoEXT>().filter(|it| !it.handle_type.is_empty());
    let file = info.next::<vk::ImportMemoryFdInfoKHR>().filter(|it| !it.handle_type.is_empty());
    let (gpu, bytes) = (&device.gpu, info.allocation_size);
    let imported = match (host, file) {
        (None, None) => return Ok(None),
        (Some(host), _) if host.handle_type == HandleType::HOST_ALLOCATION_EXT => {
            // SAFETY: the application must keep the memory allocated until it frees this object.
            unsafe { winsys::Buffer::from_host(gpu, host.p_host_pointer.cast(), bytes, address) }
        }
        (_, Some(file)) if file.handle_type == HandleType::OPAQUE_FD && file.fd >= 0 => {
            // SAFETY: the application must pass an open descriptor, which becomes the driver's if the import succeeds.
            unsafe {
                winsys::Buffer::import(gpu, BorrowedFd::borrow_raw(file.fd), bytes, address)
                    .inspect(|_| drop(OwnedFd::from_raw_fd(file.fd)))
            }
        }
        _ => return Err(Error::INVALID_EXTERNAL_HANDLE),
    };
    imported.map(Some).map_err(Error::from_import)
}

/// `vkGetMemoryFdKHR`
pub fn export(_: &Device, info: In<vk::MemoryGetFdInfoKHR>, fd: &mut i32) -> Result {
    *fd = info.memory().buffer.export().map_err(Error::from_export)?.into_raw_fd();
    Ok(())
}

/// `vkGetMemoryFdPropertiesKHR`. It may not be asked about opaque descriptors, and those are the only kind.
pub fn fd_properties(_: &Device, _: HandleType, _: i32, _: Out<vk::MemoryFdPropertiesKHR>) -> Result {
    Err(Error::INVALID_EXTERNAL_HANDLE)
}

/// `vkMapMemory`
pub fn map(
    _: &Device,
    memory: &DeviceMemory,
    offset: u64,
    _: u64,
    _: vk::MemoryMapFlags,
    out: &mut *mut c_void,
) -> Result {
    *out = memory.map()?.wrapping_add(offset as usize).cast();
    Ok(())
}

/// `vkMapMemory2`
pub fn map2(device: &Device, info: In<vk::MemoryMapInfoKHR>, out: &mut *mut c_void) -> Result {
    map(device, info.memory(), info.offset, info.size, info.flags, out)
}

/// `vkUnmapMemory`. The mapping is kept, since making it again would cost a system call and a fault for each page.
pub fn unmap(_: &Device, _: &DeviceMemory) {}

/// `vkUnmapMemory2`
pub fn unmap2(device: &Device, info: In<vk::MemoryUnmapInfoKHR>) -> Result {
    unmap(device, info.memory());
    Ok(())
}

/// `vkFlushMappedMemoryRanges`. Every type that can be mapped is coherent.
pub fn flush(_: &Device, _: In<[vk::MappedMemoryRange]>) -> Result {
    Ok(())
}

/// `vkInvalidateMappedMemoryRanges`
pub fn invalidate(_: &Device, _: In<[vk::MappedMemoryRange]>) -> Result {
    Ok(())
}

/// `vkGetDeviceMemoryCommitment`
pub fn commitment(_: &Device, memory: &DeviceMemory, bytes: &mut u64) {
    *bytes = memory.buffer.bytes();
}

/// `vkGetDeviceMemoryOpaqueCaptureAddress`
pub fn capture_address(_: &Device, info: In<vk::DeviceMemoryOpaqueCaptureAddressInfo>) -> u64 {
    info.memory().buffer.address()
}

/// `vkGetMemoryHostPointerPropertiesEXT`
pub fn host_pointer_properties(
    _: &Device,
    kind: HandleType,
    _: *const u8,
    mut out: Out<vk::MemoryHostPointerPropertiesEXT>,
) -> Result {
    if kind != HandleType::HOST_ALLOCATION_EXT {
        return Err(Error::INVALID_EXTERNAL_HANDLE);
    }
    out.memory_type_bits = HOST_POINTER_MEMORY_TYPES;
    Ok(())
}

/// Answers a query for memory requirements. No resource gains from an allocation of its own.
pub fn write_requirements(requirements: vk::MemoryRequirements, mut out: Out<vk::MemoryRequirements2>) {
    out.memory_requirements = requirements;
    if let Some(dedicated) = out.next::<vk::MemoryDedicatedRequirements>() {
        dedicated.prefers_dedicated_allocation = vk::FALSE;
        dedicated.requires_dedicated_allocation = vk::FALSE;
    }
}

/// Makes every binding, even after one has failed, and gives its result to an application that asks.
pub fn bind_each<'a, T: vk::TaggedStructure>(infos: In<'a, [T]>, bind: impl Fn(In<'a, T>) -> Result) -> Result {
    let mut overall = Ok(());
    for info in infos.iter() {
        let outcome = bind(info);
        if let Some(status) = info.next::<vk::BindMemoryStatusKHR>() {
            // SAFETY: the member of a valid input points to a writable result.
            unsafe { status.p_result.write(outcome.into_raw()) };
        }
        overall = overall.and(outcome);
    }
    overall
}
