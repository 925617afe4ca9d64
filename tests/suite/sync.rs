//! Fences, semaphores and events.

use anyhow::Result;
use ash::vk::{self, PipelineStageFlags2 as Stages};
use ochre_client::{Buffer, Family, Gpu};

use crate::support::{Uses, gpu};

const MILLISECOND: u64 = 1_000_000;

pub fn fence(gpu: &Gpu, flags: vk::FenceCreateFlags) -> Result<vk::Fence> {
    unsafe {
        Ok(gpu.own(
            gpu.device.create_fence(&vk::FenceCreateInfo::default().flags(flags), None)?,
            ash::Device::destroy_fence,
        ))
    }
}

pub fn semaphore(gpu: &Gpu, kind: vk::SemaphoreType, initial: u64) -> Result<vk::Semaphore> {
    let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(kind).initial_value(initial);
    let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
    unsafe { Ok(gpu.own(gpu.device.create_semaphore(&info, None)?, ash::Device::destroy_semaphore)) }
}

/// Submits a copy of word `index` to the next, between a wait and a signal.
fn pass_on(gpu: &Gpu, family: Family, buffer: Buffer, index: u64, semaphores: [(vk::Semaphore, u64); 2]) -> Result<()> {
    let region = vk::BufferCopy { src_offset: 4 * index, dst_offset: 4 * index + 4, size: 4 };
    let commands = gpu.record(family, vk::CommandBufferLevel::PRIMARY, |commands| unsafe {
        gpu.device.cmd_copy_buffer(commands.handle, buffer.handle, buffer.handle, &[region]);
    })?;
    let info = |(semaphore, value)| {
        [vk::SemaphoreSubmitInfo::default().semaphore(semaphore).value(value).stage_mask(Stages::ALL_COMMANDS)]
    };
    let ([waits, signals], commands) =
        (semaphores.map(info), [vk::CommandBufferSubmitInfo::default().command_buffer(commands)]);
    let submit = vk::SubmitInfo2::default()
        .wait_semaphore_infos(&waits)
        .command_buffer_infos(&commands)
        .signal_semaphore_infos(&signals);
    unsafe { Ok(gpu.device.queue_submit2(gpu.queue(family), &[submit], vk::Fence::null())?) }
}

#[test]
fn a_fence_can_be_used_again_and_again() -> Result<()> {
    let gpu = gpu()?;
    let [fence, never] = [fence(&gpu, vk::FenceCreateFlags::SIGNALED)?, fence(&gpu, Default::default())?];
    for family in Family::ALL.repeat(2) {
        unsafe {
            assert!(gpu.device.get_fence_status(fence)?);
            gpu.device.reset_fences(&[fence, never])?;
            assert!(!gpu.device.get_fence_status(fence)?);
            gpu.device.queue_submit(gpu.queue(family), &[], fence)?;
            gpu.device.wait_for_fences(&[never, fence], false, u64::MAX)?;
            assert_eq!(gpu.device.wait_for_fences(&[never, fence], true, MILLISECOND), Err(vk::Result::TIMEOUT));
            gpu.device.wait_for_fences(&[fence], true, u64::MAX)?;
        }
    }
    Ok(())
}

#[test]
fn work_may_be_submitted_before_what_it_waits_for() -> Result<()> {
    let gpu = Uses("VK_KHR_timeline_semaphore timelineSemaphore").gpu()?;
    let buffer = gpu.buffer(&[9u32, 0, 0, 0, 0])?;
    let (timeline, binary) =
        (semaphore(&gpu, vk::SemaphoreType::TIMELINE, 5)?, semaphore(&gpu, vk::SemaphoreType::BINARY, 0)?);
    let wait = |value, timeout| unsafe {
        gpu.device.wait_semaphores(&vk::SemaphoreWaitInfo::default().semaphores(&[timeline]).values(&[value]), timeout)
    };
    pass_on(&gpu, Family::Compute, buffer, 1, [(timeline, 7), (timeline, 8)])?;
    pass_on(&gpu, Family::Graphics, buffer, 0, [(timeline, 6), (timeline, 7)])?;
    assert_eq!(wait(7, MILLISECOND), Err(vk::Result::TIMEOUT));
    assert_eq!(
        (unsafe { gpu.device.get_semaphore_counter_value(timeline)? }, buffer.read::<u32>()),
        (5, vec![9, 0, 0, 0, 0])
    );

    unsafe { gpu.device.signal_semaphore(&vk::SemaphoreSignalInfo::default().semaphore(timeline).value(6))? };
    pass_on(&gpu, Family::Graphics, buffer, 2, [(timeline, 8), (binary, 0)])?;
    pass_on(&gpu, Family::Compute, buffer, 3, [(binary, 0), (timeline, 20)])?;
    wait(20, u64::MAX)?;
    assert_eq!((unsafe { gpu.device.get_semaphore_counter_value(timeline)? }, buffer.read::<u32>()), (20, vec![9; 5]));
    Ok(())
}

#[test]
fn an_event_orders_commands_and_tells_the_host() -> Result<()> {
    let gpu = Uses("VK_KHR_synchronization2 synchronization2").gpu()?;
    for family in Family::ALL {
        let buffer = gpu.buffer(&[0u32; 4096])?;
        let event = unsafe { gpu.own(gpu.device.create_event(&Default::default(), None)?, ash::Device::destroy_event) };
        let barrier = vk::MemoryBarrier2::default()
            .src_stage_mask(Stages::TRANSFER)
            .src_access_mask(vk::AccessFlags2::TRANSFER_WRITE);
        let barriers = [barrier.dst_stage_mask(Stages::TRANSFER).dst_access_mask(vk::AccessFlags2::TRANSFER_READ)];
        let dependency = vk::DependencyInfo::default().memory_barriers(&barriers);
        unsafe {
            assert!(!gpu.device.get_event_status(event)?);
            gpu.run(family, |commands| {
                gpu.device.cmd_fill_buffer(commands.handle, buffer.handle, 0, 8192, 3);
                gpu.device.cmd_set_event2(commands.handle, event, &dependency);
                gpu.device.cmd_wait_events2(commands.handle, &[event], &[dependency]);
                let region = vk::BufferCopy { src_offset: 0, dst_offset: 8192, size: 8192 };
                gpu.device.cmd_copy_buffer(commands.handle, buffer.handle, buffer.handle, &[region]);
            })?;
            assert!(gpu.device.get_event_status(event)?);
            gpu.run(family, |commands| gpu.device.cmd_reset_event2(commands.handle, event, Stages::ALL_COMMANDS))?;
            assert!(!gpu.device.get_event_status(event)?);
        }
        assert!(buffer.read::<u32>() == [3; 4096]);
    }
    Ok(())
}
