//! Ray-tracing pipelines, which take only push constants, and their binding tables.

use std::ffi::CStr;

use anyhow::{Result, ensure};
use ash::khr::ray_tracing_pipeline::Device as Functions;
use ash::vk::{self, RayTracingShaderGroupTypeKHR as GroupType, ShaderStageFlags as Stages};
use bytemuck::Pod;

use crate::{Commands, Gpu, Pipeline};

const HANDLE_BYTES: usize = 32;
/// A handle and as much data, at the most alignment that a driver may ask for.
const ENTRY_BYTES: usize = 64;
const PAYLOAD_BYTES: u32 = 64;

/// A group's stages and their entry points.
pub type Group<'a> = &'a [(Stages, &'a CStr)];
/// A group's number, and the data that its shaders find in their record.
pub type Entry<'a> = (u32, &'a [u32]);
/// For ray generation, misses, hits and callables.
pub type Tables = [vk::StridedDeviceAddressRegionKHR; 4];

#[derive(Clone, Copy, Default)]
pub struct RayPipelineInfo<'a> {
    pub spirv: &'a [u32],
    pub groups: &'a [Group<'a>],
    pub libraries: &'a [vk::Pipeline],
    /// Further groups, each of the general shader with this index. The libraries' shaders follow the pipeline's own.
    pub shaders: &'a [u32],
    pub depth: u32,
    pub flags: vk::PipelineCreateFlags,
    /// If not zero, this many threads create it through a deferred operation.
    pub threads: usize,
}

fn describe(group: Group, first_stage: usize) -> vk::RayTracingShaderGroupCreateInfoKHR<'static> {
    let index = |stages: Stages| {
        let found = group.iter().position(|&(stage, _)| stages.contains(stage));
        found.map_or(vk::SHADER_UNUSED_KHR, |index| (first_stage + index) as u32)
    };
    let (general, intersection) =
        (index(Stages::RAYGEN_KHR | Stages::MISS_KHR | Stages::CALLABLE_KHR), index(Stages::INTERSECTION_KHR));
    let ty = match (general, intersection) {
        (vk::SHADER_UNUSED_KHR, vk::SHADER_UNUSED_KHR) => GroupType::TRIANGLES_HIT_GROUP,
        (vk::SHADER_UNUSED_KHR, _) => GroupType::PROCEDURAL_HIT_GROUP,
        _ => GroupType::GENERAL,
    };
    let info = vk::RayTracingShaderGroupCreateInfoKHR::default().ty(ty).general_shader(general);
    let info = info.closest_hit_shader(index(Stages::CLOSEST_HIT_KHR)).any_hit_shader(index(Stages::ANY_HIT_KHR));
    info.intersection_shader(intersection)
}

impl Gpu {
    pub fn rays(&self) -> Functions {
        Functions::new(&self.instance, &self.device)
    }

    pub fn ray_pipeline(&self, info: RayPipelineInfo) -> Result<Pipeline> {
        let layout = self.pipeline_layout(&[])?;
        let stage = vk::PipelineShaderStageCreateInfo::default().module(self.module(info.spirv)?);
        let libraries = vk::PipelineLibraryCreateInfoKHR::default().libraries(info.libraries);
        let interface = vk::RayTracingPipelineInterfaceCreateInfoKHR::default()
            .max_pipeline_ray_payload_size(PAYLOAD_BYTES)
            .max_pipeline_ray_hit_attribute_size(32);
        // SAFETY: the calls are valid if the shaders are, and Ochre checks the shaders.
        unsafe {
            let (mut stages, mut groups) = (Vec::new(), Vec::new());
            for &group in info.groups {
                groups.push(describe(group, stages.len()));
                stages.extend(group.iter().map(|&(kind, name)| stage.stage(kind).name(name)));
            }
            groups.extend(
                info.shaders.iter().map(|&index| describe(&[], 0).ty(GroupType::GENERAL).general_shader(index)),
            );
            let create = vk::RayTracingPipelineCreateInfoKHR::default().stages(&stages).groups(&groups).layout(layout);
            let create = create.library_info(&libraries).library_interface(&interface).flags(info.flags);
            let handle =
                self.create_ray_pipeline(&create.max_pipeline_ray_recursion_depth(info.depth), info.threads)?;
            Ok(Pipeline { handle: self.own(handle, ash::Device::destroy_pipeline), layout })
        }
    }

    /// `info` must be valid.
    unsafe fn create_ray_pipeline(
        &self,
        info: &vk::RayTracingPipelineCreateInfoKHR,
        threads: usize,
    ) -> Result<vk::Pipeline> {
        let operations = ash::khr::deferred_host_operations::Device::new(&self.instance, &self.device);
        let (create, mut handle) = (self.rays().fp().create_ray_tracing_pipelines_khr, vk::Pipeline::null());
        // SAFETY: the caller's promise, and the parameters outlive the operation.
        unsafe {
            let operation = if threads > 0 { operations.create_deferred_operation(None)? } else { Default::default() };
            let no_cache = vk::PipelineCache::null();
            let mut outcome =
                create(self.device.handle(), operation, no_cache, 1, info, std::ptr::null(), &raw mut handle);
            if outcome == vk::Result::OPERATION_DEFERRED_KHR {
                let join =
                    || while operations.deferred_operation_join(operation) == Err(vk::Result::THREAD_IDLE_KHR) {};
                std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(join)));
                outcome = operations.get_deferred_operation_result(operation).err().unwrap_or_default();
            }
            operations.destroy_deferred_operation(operation, None);
            ensure!(outcome.as_raw() >= 0, outcome);
        }
        Ok(handle)
    }

    pub fn tables(&self, pipeline: Pipeline, entries: [&[Entry]; 4]) -> Result<Tables> {
        let mut tables = Tables::default();
        for (table, entries) in tables.iter_mut().zip(entries).filter(|(_, entries)| !entries.is_empty()) {
            let mut bytes = Vec::new();
            for &(group, data) in entries {
                ensure!(
                    HANDLE_BYTES + size_of_val(data) <= ENTRY_BYTES,
                    "group {group} has too much data for an entry"
                );
                // SAFETY: the call is valid.
                bytes.extend(unsafe {
                    self.rays().get_ray_tracing_shader_group_handles(pipeline.handle, group, 1, HANDLE_BYTES)
                }?);
                bytes.extend(bytemuck::cast_slice::<_, u8>(data));
                bytes.resize(bytes.len().next_multiple_of(ENTRY_BYTES), 0);
            }
            *table =
                table.device_address(self.buffer(&bytes)?.address).stride(ENTRY_BYTES as u64).size(bytes.len() as u64);
        }
        Ok(tables)
    }
}

impl Commands<'_> {
    pub fn bind_rays<T: Pod>(&self, pipeline: Pipeline, constants: &T) {
        self.bind_at(vk::PipelineBindPoint::RAY_TRACING_KHR, pipeline, &[]);
        self.push(pipeline, &[*constants]);
    }

    pub fn trace(&self, [generation, miss, hit, callable]: &Tables, [x, y, z]: [u32; 3]) {
        // SAFETY: the buffer is being recorded.
        unsafe { self.gpu.rays().cmd_trace_rays(self.handle, generation, miss, hit, callable, x, y, z) }
    }
}
