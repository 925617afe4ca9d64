//! Memory, semaphores and fences that pass between devices as file descriptors.

use anyhow::Result;
use ash::khr::{external_fence_fd, external_memory_fd, external_semaphore_fd};
use ash::vk;
use ochre_client::{Family, Gpu};

use crate::support::Uses;

const BYTES: u64 = 4096;
const OPAQUE: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;

fn shared_buffer(gpu: &Gpu, how: &mut impl vk::ExtendsMemoryAllocateInfo) -> Result<(vk::Buffer, vk::DeviceMemory)> {
    let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(OPAQUE);
    let info = vk::BufferCreateInfo::default()
        .size(BYTES)
        .usage(vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST);
    unsafe {
        let memory = gpu
            .device
            .allocate_memory(&vk::MemoryAllocateInfo::default().allocation_size(BYTES).push_next(how), None)?;
        let buffer =
            gpu.own(gpu.device.create_buffer(&info.push_next(&mut external), None)?, ash::Device::destroy_buffer);
        gpu.device.bind_buffer_memory(buffer, memory, 0)?;
        Ok((buffer, memory))
    }
}

#[test]
fn one_device_reads_what_another_has_written() -> Result<()> {
    use vk::ExternalSemaphoreHandleTypeFlags as Handle;
    let uses =
        Uses("VK_KHR_external_memory VK_KHR_external_memory_fd VK_KHR_external_semaphore VK_KHR_external_semaphore_fd");
    let (writer, reader) = (uses.gpu()?, uses.gpu()?);
    let (written, memory) = shared_buffer(&writer, &mut vk::ExportMemoryAllocateInfo::default().handle_types(OPAQUE))?;
    let import = || unsafe {
        let info = vk::MemoryGetFdInfoKHR::default().memory(memory).handle_type(OPAQUE);
        let fd = external_memory_fd::Device::new(&writer.instance, &writer.device).get_memory_fd(&info)?;
        shared_buffer(&reader, &mut vk::ImportMemoryFdInfoKHR::default().handle_type(OPAQUE).fd(fd))
    };
    // Both imports are the same kernel object, and freeing one must not take it from the other.
    let ((_, spare), (read, imported)) = (import()?, import()?);
    unsafe {
        reader.device.free_memory(spare, None);
        reader.own(imported, ash::Device::free_memory);
        writer.own(memory, ash::Device::free_memory);
    }
    for (word, handle) in [(1, Handle::OPAQUE_FD), (2, Handle::SYNC_FD)] {
        let result = reader.buffer(&[0u32])?;
        let primary = vk::CommandBufferLevel::PRIMARY;
        unsafe {
            let mut export = vk::ExportSemaphoreCreateInfo::default().handle_types(handle);
            let signal =
                writer.device.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut export), None)?;
            let signals = [writer.own(signal, ash::Device::destroy_semaphore)];
            let fill = [writer.record(Family::Graphics, primary, |it| {
                writer.device.cmd_fill_buffer(it.handle, written, 0, 4, word)
            })?];
            let submit = vk::SubmitInfo::default().command_buffers(&fill).signal_semaphores(&signals);
            writer.device.queue_submit(writer.queue(Family::Graphics), &[submit], vk::Fence::null())?;

            let info = vk::SemaphoreGetFdInfoKHR::default().semaphore(signal).handle_type(handle);
            let fd = external_semaphore_fd::Device::new(&writer.instance, &writer.device).get_semaphore_fd(&info)?;
            let waits =
                [reader
                    .own(reader.device.create_semaphore(&Default::default(), None)?, ash::Device::destroy_semaphore)];
            let info =
                vk::ImportSemaphoreFdInfoKHR::default().semaphore(waits[0]).flags(vk::SemaphoreImportFlags::TEMPORARY);
            external_semaphore_fd::Device::new(&reader.instance, &reader.device)
                .import_semaphore_fd(&info.handle_type(handle).fd(fd))?;

            let region = [vk::BufferCopy::default().size(4)];
            let copy = [reader.record(Family::Compute, primary, |it| {
                reader.device.cmd_copy_buffer(it.handle, read, result.handle, &region)
            })?];
            let submit = vk::SubmitInfo::default()
                .wait_semaphores(&waits)
                .wait_dst_stage_mask(&[vk::PipelineStageFlags::TRANSFER]);
            reader.device.queue_submit(
                reader.queue(Family::Compute),
                &[submit.command_buffers(&copy)],
                vk::Fence::null(),
            )?;
            reader.device.device_wait_idle()?;
        }
        assert_eq!(result.read::<u32>(), [word]);
    }
    Ok(())
}

#[test]
fn a_shared_fence_is_signalled_and_reset_on_both_sides() -> Result<()> {
    let uses = Uses("VK_KHR_external_fence VK_KHR_external_fence_fd");
    let (first, second, handle) = (uses.gpu()?, uses.gpu()?, vk::ExternalFenceHandleTypeFlags::OPAQUE_FD);
    let mut export = vk::ExportFenceCreateInfo::default().handle_types(handle);
    unsafe {
        let original = first.own(
            first.device.create_fence(&vk::FenceCreateInfo::default().push_next(&mut export), None)?,
            ash::Device::destroy_fence,
        );
        let copy = second.own(second.device.create_fence(&Default::default(), None)?, ash::Device::destroy_fence);
        let info = vk::FenceGetFdInfoKHR::default().fence(original).handle_type(handle);
        let fd = external_fence_fd::Device::new(&first.instance, &first.device).get_fence_fd(&info)?;
        let info = vk::ImportFenceFdInfoKHR::default().fence(copy).handle_type(handle).fd(fd);
        external_fence_fd::Device::new(&second.instance, &second.device).import_fence_fd(&info)?;

        assert!(!second.device.get_fence_status(copy)?);
        first.device.queue_submit(first.queue(Family::Compute), &[], original)?;
        second.device.wait_for_fences(&[copy], true, u64::MAX)?;
        second.device.reset_fences(&[copy])?;
        assert!(!first.device.get_fence_status(original)?);
    }
    Ok(())
}
