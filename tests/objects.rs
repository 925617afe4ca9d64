//! Objects that many tests make. Each is destroyed with its device.

use anyhow::Result;
use ash::{Device, vk};
use ochre_client::Gpu;

pub fn shader_module(gpu: &Gpu, spirv: &[u32]) -> Result<vk::ShaderModule> {
    let info = vk::ShaderModuleCreateInfo::default().code(spirv);
    unsafe { Ok(gpu.own(gpu.device.create_shader_module(&info, None)?, Device::destroy_shader_module)) }
}

pub fn set_layout(gpu: &Gpu, info: vk::DescriptorSetLayoutCreateInfo) -> Result<vk::DescriptorSetLayout> {
    unsafe { Ok(gpu.own(gpu.device.create_descriptor_set_layout(&info, None)?, Device::destroy_descriptor_set_layout)) }
}

pub fn sampler(gpu: &Gpu, info: vk::SamplerCreateInfo) -> Result<vk::Sampler> {
    unsafe { Ok(gpu.own(gpu.device.create_sampler(&info, None)?, Device::destroy_sampler)) }
}

/// Its queries have been reset.
pub fn query_pool(gpu: &Gpu, info: vk::QueryPoolCreateInfo) -> Result<vk::QueryPool> {
    unsafe {
        let pool = gpu.own(gpu.device.create_query_pool(&info, None)?, Device::destroy_query_pool);
        gpu.device.reset_query_pool(pool, 0, info.query_count);
        Ok(pool)
    }
}
