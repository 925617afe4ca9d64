//! Recording and running command buffers.

use anyhow::Result;
use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stages};
use bytemuck::Pod;

use crate::{Buffer, Family, Gpu, Pipeline};

/// A command buffer that is being recorded.
pub struct Commands<'a> {
    pub gpu: &'a Gpu,
    pub handle: vk::CommandBuffer,
}

impl Gpu {
    /// Records a command buffer, whose results the host can read once it has run.
    pub fn record(
        &self,
        family: Family,
        level: vk::CommandBufferLevel,
        record: impl FnOnce(&Commands),
    ) -> Result<vk::CommandBuffer> {
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(self.family_index(family));
        let inheritance = vk::CommandBufferInheritanceInfo::default();
        let begin = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        // SAFETY: the calls are valid.
        unsafe {
            let pool = self.own(self.device.create_command_pool(&pool, None)?, ash::Device::destroy_command_pool);
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).level(level).command_buffer_count(1);
            let commands = Commands { gpu: self, handle: self.device.allocate_command_buffers(&info)?[0] };
            self.device.begin_command_buffer(commands.handle, &begin.inheritance_info(&inheritance))?;
            record(&commands);
            commands.barrier_to(Stages::HOST, Access::HOST_READ);
            self.device.end_command_buffer(commands.handle)?;
            Ok(commands.handle)
        }
    }

    /// Records commands, runs them and waits.
    pub fn run(&self, family: Family, record: impl FnOnce(&Commands)) -> Result<()> {
        let buffers = [self.record(family, vk::CommandBufferLevel::PRIMARY, record)?];
        // SAFETY: the buffer was recorded for this queue.
        unsafe {
            let done = self.own(self.device.create_fence(&Default::default(), None)?, ash::Device::destroy_fence);
            self.submit(family, vk::SubmitInfo::default().command_buffers(&buffers), done)?;
            Ok(self.device.wait_for_fences(&[done], true, u64::MAX)?)
        }
    }
}

impl Commands<'_> {
    /// Orders everything before against everything after.
    pub fn barrier(&self) {
        self.barrier_to(Stages::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE);
    }

    fn barrier_to(&self, stages: Stages, access: Access) {
        let barrier =
            vk::MemoryBarrier2::default().src_stage_mask(Stages::ALL_COMMANDS).src_access_mask(Access::MEMORY_WRITE);
        let barriers = [barrier.dst_stage_mask(stages).dst_access_mask(access)];
        // SAFETY: the buffer is being recorded.
        unsafe {
            self.gpu
                .device
                .cmd_pipeline_barrier2(self.handle, &vk::DependencyInfo::default().memory_barriers(&barriers))
        }
    }

    /// Binds a pipeline, and `buffers` as its set 0, which must then be a [`Gpu::storage_layout`].
    pub fn bind(&self, pipeline: Pipeline, buffers: &[Buffer]) {
        self.bind_at(vk::PipelineBindPoint::COMPUTE, pipeline, buffers);
    }

    pub(crate) fn bind_at(&self, point: vk::PipelineBindPoint, pipeline: Pipeline, buffers: &[Buffer]) {
        let infos: Vec<_> = buffers.iter().map(Buffer::whole).collect();
        let write =
            vk::WriteDescriptorSet::default().descriptor_type(vk::DescriptorType::STORAGE_BUFFER).buffer_info(&infos);
        // SAFETY: the buffer is being recorded, and the objects live as long as the `Gpu`.
        unsafe {
            self.gpu.device.cmd_bind_pipeline(self.handle, point, pipeline.handle);
            if !buffers.is_empty() {
                let pusher = ash::khr::push_descriptor::Device::new(&self.gpu.instance, &self.gpu.device);
                pusher.cmd_push_descriptor_set(self.handle, point, pipeline.layout, 0, &[write]);
            }
        }
    }

    pub fn push<T: Pod>(&self, pipeline: Pipeline, constants: &[T]) {
        let bytes = bytemuck::cast_slice(constants);
        // SAFETY: the buffer is being recorded.
        unsafe { self.gpu.device.cmd_push_constants(self.handle, pipeline.layout, vk::ShaderStageFlags::ALL, 0, bytes) }
    }

    /// Records commands that run only if the buffer's first word is not zero, or if inverted, only if it is.
    pub fn conditionally(&self, predicate: Buffer, is_inverted: bool, record: impl FnOnce()) {
        let extension = ash::ext::conditional_rendering::Device::new(&self.gpu.instance, &self.gpu.device);
        let flags = if is_inverted { vk::ConditionalRenderingFlagsEXT::INVERTED } else { Default::default() };
        let info = vk::ConditionalRenderingBeginInfoEXT::default().buffer(predicate.handle).flags(flags);
        // SAFETY: the buffer is being recorded.
        unsafe { (extension.fp().cmd_begin_conditional_rendering_ext)(self.handle, &info) };
        record();
        // SAFETY: as above.
        unsafe { (extension.fp().cmd_end_conditional_rendering_ext)(self.handle) };
    }

    pub fn dispatch(&self, [x, y, z]: [u32; 3]) {
        // SAFETY: the buffer is being recorded.
        unsafe { self.gpu.device.cmd_dispatch(self.handle, x, y, z) }
    }
}
