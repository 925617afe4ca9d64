//! Compute pipelines, and the layouts and modules that every kind of pipeline takes.

use std::ffi::CStr;

use anyhow::Result;
use ash::vk;

use crate::Gpu;

const PUSH_CONSTANT_BYTES: u32 = 256;

#[derive(Clone, Copy)]
pub struct PipelineInfo<'a> {
    pub spirv: &'a [u32],
    pub entry: &'a CStr,
    pub sets: &'a [vk::DescriptorSetLayout],
    /// The values of specialization constants 0, 1 and so on.
    pub constants: &'a [u32],
    pub subgroup_size: Option<u32>,
    pub flags: vk::PipelineCreateFlags,
    pub cache: vk::PipelineCache,
}

impl<'a> PipelineInfo<'a> {
    pub fn new(spirv: &'a [u32], sets: &'a [vk::DescriptorSetLayout]) -> Self {
        Self {
            spirv,
            entry: c"main",
            sets,
            constants: &[],
            subgroup_size: None,
            flags: Default::default(),
            cache: Default::default(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    pub handle: vk::Pipeline,
    pub layout: vk::PipelineLayout,
}

/// The map of specialization constants 0, 1 and so on, each of one word.
pub(crate) fn word_constants(count: usize) -> Vec<vk::SpecializationMapEntry> {
    (0..count as u32).map(|id| vk::SpecializationMapEntry { constant_id: id, offset: 4 * id, size: 4 }).collect()
}

pub(crate) fn required_subgroup_size(lanes: u32) -> vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo<'static> {
    vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default().required_subgroup_size(lanes)
}

impl Gpu {
    /// A layout whose bindings are numbered from zero, each with a type and a count.
    pub fn set_layout(
        &self,
        bindings: &[(vk::DescriptorType, u32)],
        flags: vk::DescriptorSetLayoutCreateFlags,
    ) -> Result<vk::DescriptorSetLayout> {
        let describe = |(binding, &(descriptor_type, descriptor_count))| vk::DescriptorSetLayoutBinding {
            binding,
            descriptor_type,
            descriptor_count,
            stage_flags: vk::ShaderStageFlags::ALL,
            ..Default::default()
        };
        let bindings: Vec<_> = (0..).zip(bindings).map(describe).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings).flags(flags);
        // SAFETY: the call is valid.
        unsafe {
            Ok(self.own(
                self.device.create_descriptor_set_layout(&info, None)?,
                ash::Device::destroy_descriptor_set_layout,
            ))
        }
    }

    /// A layout of `count` storage buffers, for [`Commands::bind`](crate::Commands::bind).
    pub fn storage_layout(&self, count: usize) -> Result<vk::DescriptorSetLayout> {
        self.set_layout(
            &vec![(vk::DescriptorType::STORAGE_BUFFER, 1); count],
            vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR,
        )
    }

    pub fn pipeline_layout(&self, sets: &[vk::DescriptorSetLayout]) -> Result<vk::PipelineLayout> {
        let push =
            [vk::PushConstantRange { stage_flags: vk::ShaderStageFlags::ALL, offset: 0, size: PUSH_CONSTANT_BYTES }];
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(sets).push_constant_ranges(&push);
        // SAFETY: the call is valid.
        unsafe { Ok(self.own(self.device.create_pipeline_layout(&info, None)?, ash::Device::destroy_pipeline_layout)) }
    }

    pub(crate) fn module(&self, spirv: &[u32]) -> Result<vk::ShaderModule> {
        let info = vk::ShaderModuleCreateInfo::default().code(spirv);
        // SAFETY: the call is valid if the shader is, and Ochre checks the shader.
        unsafe { Ok(self.own(self.device.create_shader_module(&info, None)?, ash::Device::destroy_shader_module)) }
    }

    pub fn pipeline(&self, info: PipelineInfo) -> Result<Pipeline> {
        let layout = self.pipeline_layout(info.sets)?;
        let entries = word_constants(info.constants.len());
        let constants =
            vk::SpecializationInfo::default().map_entries(&entries).data(bytemuck::cast_slice(info.constants));
        let mut subgroup = info.subgroup_size.map(required_subgroup_size);
        // SAFETY: the calls are valid if the shader is, and Ochre checks the shader.
        unsafe {
            let module =
                self.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(info.spirv), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE);
            let stage = stage.module(module).name(info.entry).specialization_info(&constants);
            let stage = subgroup.as_mut().map_or(stage, |subgroup| stage.push_next(subgroup));
            let create = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout).flags(info.flags);
            let created = self.device.create_compute_pipelines(info.cache, &[create], None);
            self.device.destroy_shader_module(module, None);
            Ok(Pipeline {
                handle: self.own(created.map_err(|(_, error)| error)?[0], ash::Device::destroy_pipeline),
                layout,
            })
        }
    }
}
