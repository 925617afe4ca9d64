//! Command pools. Each buffer keeps its own memory, so a pool is only their owner.

use ash::vk;
use ochre_winsys::Engine;

use super::CommandBuffer;
use crate::Result;
use crate::boundary::In;
use crate::device::Device;
use crate::object::{Allocator, Pooled};
use crate::physical::queues::FAMILIES;

pub struct CommandPool {
    engine: Engine,
    buffers: Pooled<vk::CommandBuffer>,
}

/// `vkCreateCommandPool`
pub fn create(_: &Device, info: In<vk::CommandPoolCreateInfo>, allocator: Allocator) -> Result<CommandPool> {
    Ok(CommandPool { engine: FAMILIES[info.queue_family_index as usize], buffers: Pooled::new(allocator) })
}

/// `vkResetCommandPool`
pub fn reset(_: &Device, pool: &mut CommandPool, flags: vk::CommandPoolResetFlags) -> Result {
    pool.buffers.for_each(|buffer| buffer.reset(flags.contains(vk::CommandPoolResetFlags::RELEASE_RESOURCES)));
    Ok(())
}

/// `vkTrimCommandPool`. A freed buffer's memory has already gone back to the device.
pub fn trim(_: &Device, _: &CommandPool, _: vk::CommandPoolTrimFlags) {}

/// `vkAllocateCommandBuffers`
pub fn allocate(
    device: &'static Device,
    info: In<vk::CommandBufferAllocateInfo>,
    out: &mut [vk::CommandBuffer],
) -> Result {
    // SAFETY: the pool is live, and the application must keep other threads from it.
    let pool: &mut CommandPool = unsafe { crate::object::from_handle(info.command_pool) };
    let is_secondary = info.level == vk::CommandBufferLevel::SECONDARY;
    pool.buffers.insert_all(&mut (), out, |_, _| Ok(CommandBuffer::new(device, pool.engine, is_secondary)), |_, _| {})
}

/// `vkFreeCommandBuffers`
pub fn free(_: &Device, pool: &mut CommandPool, buffers: In<[vk::CommandBuffer]>) {
    pool.buffers.remove_all(buffers, |_| {});
}
