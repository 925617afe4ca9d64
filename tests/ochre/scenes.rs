//! Short workloads that between them make every type of object and run every kind of pipeline. Each checks its result.

use std::os::fd::{FromRawFd, OwnedFd};

use anyhow::Result;
use ash::vk::{self, DescriptorType as Type};
use ash::{Device, ext, khr};
use ochre_client::{Family, Geometry, Gpu, Instance, PipelineInfo};

use super::graphs::cases::check_one_edge;
use crate::objects::query_pool;
use crate::stages::{Flavour, SIDE};
use crate::suite::descriptors::{allocate, bordered, pool};
use crate::suite::features::binaries::{Binaries, saved_compute_pipeline};
use crate::suite::features::drawing::COLOR;
use crate::suite::features::vertices::{PARTS, library, link_and_draw};
use crate::suite::meshes::{drawn, relay};
use crate::suite::pipelines::{cache, constant, first_word};
use crate::suite::present::{Surface, Swapchain};
use crate::suite::rays::{GROUPS, Linking, Push, Tracer};
use crate::suite::sync::{fence, semaphore};

pub type Scene = (&'static str, fn(&Gpu) -> Result<()>);

/// Threads can run these at the same time on one device.
pub const CONCURRENT: [Scene; 7] = [
    ("objects", objects),
    ("compute", compute),
    ("queues", queues),
    ("vertices", vertices),
    ("meshes", meshes),
    ("rays", rays),
    ("graph", check_one_edge),
];

pub fn all() -> impl Iterator<Item = Scene> {
    CONCURRENT.into_iter().chain([("sharing", sharing as fn(&Gpu) -> _), ("present", present)])
}

/// Those that no other scene needs.
fn objects(gpu: &Gpu) -> Result<()> {
    let (device, buffer) = (&gpu.device, gpu.buffer(&[0u32; 4])?);
    let layout = gpu.set_layout(&[(Type::STORAGE_BUFFER_DYNAMIC, 2)], Default::default())?;
    allocate(gpu, pool(gpu, 2)?, &[layout; 2])?;
    let _ = bordered(gpu)?;
    query_pool(gpu, vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1))?;
    unsafe {
        let entries = [vk::DescriptorUpdateTemplateEntry::default().descriptor_type(Type::STORAGE_BUFFER_DYNAMIC)];
        let info = vk::DescriptorUpdateTemplateCreateInfo::default().descriptor_set_layout(layout);
        let template = device.create_descriptor_update_template(&info.descriptor_update_entries(&entries), None)?;
        gpu.own(template, Device::destroy_descriptor_update_template);
        let info = vk::BufferViewCreateInfo::default().buffer(buffer.handle).format(COLOR).range(vk::WHOLE_SIZE);
        gpu.own(device.create_buffer_view(&info, None)?, Device::destroy_buffer_view);
        let info = vk::SamplerYcbcrConversionCreateInfo::default().format(vk::Format::G8_B8R8_2PLANE_420_UNORM);
        gpu.own(device.create_sampler_ycbcr_conversion(&info, None)?, Device::destroy_sampler_ycbcr_conversion);

        let subpasses = [vk::SubpassDescription::default()];
        let pass = device.create_render_pass(&vk::RenderPassCreateInfo::default().subpasses(&subpasses), None)?;
        let info = vk::FramebufferCreateInfo::default().render_pass(gpu.own(pass, Device::destroy_render_pass));
        gpu.own(device.create_framebuffer(&info.width(1).height(1).layers(1), None)?, Device::destroy_framebuffer);

        let event = gpu.own(device.create_event(&Default::default(), None)?, Device::destroy_event);
        let slot = device.create_private_data_slot(&Default::default(), None)?;
        device.set_private_data(event, gpu.own(slot, Device::destroy_private_data_slot), 5)?;
        assert_eq!((device.get_private_data(event, slot), device.get_event_status(event)?), (5, false));

        let info = vk::BufferCreateInfo::default().size(64).usage(vk::BufferUsageFlags::SAMPLER_DESCRIPTOR_BUFFER_EXT);
        let descriptors = gpu.own(device.create_buffer(&info, None)?, Device::destroy_buffer);
        let memory = gpu.memory(device.get_buffer_memory_requirements(descriptors), Default::default())?;
        device.bind_buffer_memory(descriptors, memory, 0)?;

        let deferred = khr::deferred_host_operations::Device::new(&gpu.instance, device);
        deferred.destroy_deferred_operation(deferred.create_deferred_operation(None)?, None);
        let debug = ext::debug_utils::Instance::new(&gpu.entry, &gpu.instance);
        debug.destroy_debug_utils_messenger(debug.create_debug_utils_messenger(&Default::default(), None)?, None);
    }
    Ok(())
}

fn compute(gpu: &Gpu) -> Result<()> {
    let (spirv, sets, cache) = (constant().assemble()?, [gpu.storage_layout(1)?], cache(gpu, &[])?);
    let pipeline = gpu.pipeline(PipelineInfo { cache, constants: &[7], ..PipelineInfo::new(&spirv, &sets) })?;
    assert_eq!(first_word(gpu, pipeline)?, 7);
    Binaries::load(gpu, &saved_compute_pipeline(gpu)?).map(drop)
}

/// A copy on one queue follows a secondary command buffer's fill on the other.
fn queues(gpu: &Gpu) -> Result<()> {
    let (device, buffer, done) = (&gpu.device, gpu.buffer(&[0u32; 2])?, fence(gpu, Default::default())?);
    let filled = [semaphore(gpu, vk::SemaphoreType::TIMELINE, 3)?];
    unsafe {
        let inner = gpu.record(Family::Compute, vk::CommandBufferLevel::SECONDARY, |commands| {
            device.cmd_fill_buffer(commands.handle, buffer.handle, 0, 4, 9);
        })?;
        let primary = vk::CommandBufferLevel::PRIMARY;
        let fill = [gpu.record(Family::Compute, primary, |it| device.cmd_execute_commands(it.handle, &[inner]))?];
        let region = [vk::BufferCopy { src_offset: 0, dst_offset: 4, size: 4 }];
        let copy = [gpu.record(Family::Graphics, primary, |commands| {
            device.cmd_copy_buffer(commands.handle, buffer.handle, buffer.handle, &region);
        })?];
        let values = vk::TimelineSemaphoreSubmitInfo::default();
        let (mut waited, mut signalled) = (values.wait_semaphore_values(&[4]), values.signal_semaphore_values(&[4]));
        let batch = vk::SubmitInfo::default().command_buffers(&fill).signal_semaphores(&filled);
        gpu.submit(Family::Compute, batch.push_next(&mut signalled), vk::Fence::null())?;
        let batch = vk::SubmitInfo::default().command_buffers(&copy).wait_semaphores(&filled);
        let batch = batch.wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS]);
        gpu.submit(Family::Graphics, batch.push_next(&mut waited), done)?;
        device.wait_for_fences(&[done], true, u64::MAX)?;
        assert_eq!((buffer.read::<u32>(), device.get_semaphore_counter_value(filled[0])?), (vec![9; 2], 4));
    }
    Ok(())
}

fn vertices(gpu: &Gpu) -> Result<()> {
    let canvas = gpu.canvas([SIDE; 2], 1, 0)?;
    let parts = PARTS.into_iter().map(|part| library(gpu, &canvas, part, |_| {})).collect::<Result<Vec<_>>>()?;
    link_and_draw(gpu, &canvas, &parts)
}

fn meshes(gpu: &Gpu) -> Result<()> {
    assert_eq!(drawn(gpu, &relay(Flavour::Ext), |commands| commands.draw_meshes([2, 1, 1]))?, [(0, 1), (1, 1)]);
    Ok(())
}

fn rays(gpu: &Gpu) -> Result<()> {
    let corners = &[[[-1.0, -1.0, 2.0], [7.0, -1.0, 2.0], [-1.0, 9.0, 2.0]]];
    let model = [gpu.prepare_build(&[Geometry::Triangles { corners, is_opaque: true }], Default::default(), None)?];
    let instances = [Instance::of(model[0].structure)];
    let top = [gpu.prepare_build(&[Geometry::Instances(&instances)], Default::default(), None)?];
    gpu.run(Family::Compute, |commands| [&model, &top].iter().for_each(|builds| commands.build(*builds)))?;
    let tracer = Tracer::pipeline(gpu, &GROUPS, Linking::Alone)?;
    let ray = [[0.0; 4], [0.0, 0.0, 1.0, 9.0]];
    let found = tracer.trace(gpu, Push { structure: top[0].structure.address, ..Push::default() }, &[ray; 64])?;
    assert!(found.iter().all(|hit| (hit.t - 2.0).abs() < 1e-4), "{found:?}");
    Ok(())
}

/// Memory and a semaphore go out as descriptors and come back, and a submission is held back for the host's signal.
fn sharing(gpu: &Gpu) -> Result<()> {
    let device = &gpu.device;
    // A descriptor stays the caller's unless its import succeeds.
    let close = |fd| drop(unsafe { OwnedFd::from_raw_fd(fd) });
    unsafe {
        let kind = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;
        let info = vk::MemoryAllocateInfo::default().allocation_size(4096);
        let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(kind);
        let memory = gpu.own(device.allocate_memory(&info.push_next(&mut export), None)?, Device::free_memory);
        let request = vk::MemoryGetFdInfoKHR::default().memory(memory).handle_type(kind);
        let fd = khr::external_memory_fd::Device::new(&gpu.instance, device).get_memory_fd(&request)?;
        let mut import = vk::ImportMemoryFdInfoKHR::default().handle_type(kind).fd(fd);
        let imported = device.allocate_memory(&info.push_next(&mut import), None).inspect_err(|_| close(fd))?;
        gpu.own(imported, Device::free_memory);

        let (kind, calls) =
            (vk::ExternalFenceHandleTypeFlags::SYNC_FD, khr::external_fence_fd::Device::new(&gpu.instance, device));
        let mut export = vk::ExportFenceCreateInfo::default().handle_types(kind);
        let info = vk::FenceCreateInfo::default().push_next(&mut export);
        let done = gpu.own(device.create_fence(&info, None)?, Device::destroy_fence);
        let gate = [semaphore(gpu, vk::SemaphoreType::TIMELINE, 0)?];
        let mut values = vk::TimelineSemaphoreSubmitInfo::default().wait_semaphore_values(&[1]);
        let batch = vk::SubmitInfo::default().wait_semaphores(&gate).push_next(&mut values);
        gpu.submit(Family::Compute, batch.wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS]), done)?;
        // The device could not be closed with the gate shut.
        let open = || device.signal_semaphore(&vk::SemaphoreSignalInfo::default().semaphore(gate[0]).value(1));
        open().inspect_err(|_| open().unwrap())?;
        let fd = calls.get_fence_fd(&vk::FenceGetFdInfoKHR::default().fence(done).handle_type(kind))?;
        let info = vk::ImportFenceFdInfoKHR::default().fence(done).flags(vk::FenceImportFlags::TEMPORARY);
        calls.import_fence_fd(&info.handle_type(kind).fd(fd)).inspect_err(|_| close(fd))?;
        Ok(device.wait_for_fences(&[done], true, u64::MAX)?)
    }
}

fn present(gpu: &Gpu) -> Result<()> {
    let surface = Surface::headless(gpu)?;
    Swapchain::new(gpu, surface.describe([4, 4])?)?.show(Family::Graphics, &[1u32; 16]).map(drop)
}
