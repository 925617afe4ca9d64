//! Events: words of uncached memory, which the host and the command processor set and watch.

use std::sync::atomic::{AtomicU32, Ordering};

use ash::vk;
use ochre_winsys::Block;

use crate::boundary::In;
use crate::command::CommandBuffer;
use crate::command::barrier::{Dependency, widen};
use crate::command::flush::Flush;
use crate::device::Device;
use crate::{Error, Result};

const RESET: u32 = 0;
const SET: u32 = 1;

pub struct Event(Block);

impl Event {
    fn word(&self) -> &AtomicU32 {
        self.0.span().word(0)
    }
}

/// `vkCreateEvent`
pub fn create(device: &Device, _: In<vk::EventCreateInfo>) -> Result<Event> {
    Ok(Event(device.heaps.watched.upload(&[RESET])?))
}

/// `vkGetEventStatus`
pub fn status(device: &Device, event: &Event) -> Result {
    if event.word().load(Ordering::Acquire) == SET {
        return Err(Error::EVENT_SET);
    }
    // An application may poll for an event that a lost device will never set.
    device.gpu.check_for_reset()?;
    Err(Error::EVENT_RESET)
}

/// `vkSetEvent`
pub fn set(_: &Device, event: &Event) -> Result {
    event.word().store(SET, Ordering::Release);
    Ok(())
}

/// `vkResetEvent`
pub fn reset(_: &Device, event: &Event) -> Result {
    event.word().store(RESET, Ordering::Release);
    Ok(())
}

/// `vkCmdSetEvent`
pub fn record_set(cmd: &mut CommandBuffer, event: &Event, after: vk::PipelineStageFlags) {
    cmd.write_after(widen(after), event.0.address(), SET);
}

/// `vkCmdSetEvent2`
pub fn record_set2(cmd: &mut CommandBuffer, event: &Event, info: In<vk::DependencyInfo>) {
    cmd.write_after(Dependency::new(info).after, event.0.address(), SET);
}

/// `vkCmdResetEvent`
pub fn record_reset(cmd: &mut CommandBuffer, event: &Event, after: vk::PipelineStageFlags) {
    record_reset2(cmd, event, widen(after));
}

/// `vkCmdResetEvent2`
pub fn record_reset2(cmd: &mut CommandBuffer, event: &Event, after: vk::PipelineStageFlags2) {
    cmd.write_after(after, event.0.address(), RESET);
}

/// The events stand for the work before them, so only the caches are left to see to.
fn wait(cmd: &mut CommandBuffer, events: In<[vk::Event]>, visibility: Flush) {
    cmd.flush();
    events.objects().flatten().for_each(|event| cmd.stream.wait_for_word(event.0.address(), SET));
    cmd.pending |= visibility | Flush::HOLD_PREFETCH;
}

/// `vkCmdWaitEvents`
pub fn record_wait(
    cmd: &mut CommandBuffer,
    events: In<[vk::Event]>,
    after: vk::PipelineStageFlags,
    _: vk::PipelineStageFlags,
    memory: In<[vk::MemoryBarrier]>,
    buffers: In<[vk::BufferMemoryBarrier]>,
    images: In<[vk::ImageMemoryBarrier]>,
) {
    wait(cmd, events, Dependency::legacy(after, &memory, &buffers, &images).visibility());
}

/// `vkCmdWaitEvents2`
pub fn record_wait2(cmd: &mut CommandBuffer, events: In<[vk::Event]>, infos: In<[vk::DependencyInfo]>) {
    wait(cmd, events, infos.iter().map(|info| Dependency::new(info).visibility()).collect());
}
