//! Pipeline creation, caches and statistics.

use anyhow::Result;
use ash::vk;
use ochre_client::{Gpu, Pipeline, PipelineInfo};

use crate::objects::shader_module;
use crate::support::{Shader, Uses, error_code, gpu, plain_pipeline, run_workgroup};

pub const CACHE_CONTROL: Uses = Uses("VK_EXT_pipeline_creation_cache_control pipelineCreationCacheControl");

/// Stores its specialization constant 0.
pub fn constant() -> Shader<'static> {
    let (decorations, declarations) = ("OpDecorate %result SpecId 0", "%result = OpSpecConstant %u32 1");
    Shader { decorations, declarations, ..Shader::default() }
}

pub fn cache(gpu: &Gpu, data: &[u8]) -> Result<vk::PipelineCache> {
    let info = vk::PipelineCacheCreateInfo::default().initial_data(data);
    unsafe { Ok(gpu.own(gpu.device.create_pipeline_cache(&info, None)?, ash::Device::destroy_pipeline_cache)) }
}

pub fn first_word(gpu: &Gpu, pipeline: Pipeline) -> Result<u32> {
    let buffer = gpu.buffer(&[0u32; 64])?;
    run_workgroup(gpu, pipeline, buffer)?;
    Ok(buffer.read()[0])
}

#[test]
fn saved_and_merged_caches_spare_another_device_from_compiling() -> Result<()> {
    let spirv = constant().assemble()?;
    let create = |gpu: &Gpu, cache, constant, flags| {
        gpu.pipeline(PipelineInfo {
            cache,
            constants: &[constant],
            flags,
            ..PipelineInfo::new(&spirv, &[gpu.storage_layout(1)?])
        })
    };
    let (first, second) = (CACHE_CONTROL.gpu()?, CACHE_CONTROL.gpu()?);
    let merged = cache(&second, &[])?;
    for constant in [70, 80] {
        let saved = cache(&first, &[])?;
        create(&first, saved, constant, Default::default())?;
        unsafe {
            second
                .device
                .merge_pipeline_caches(merged, &[cache(&second, &first.device.get_pipeline_cache_data(saved)?)?])?
        };
    }
    let no_compiling = vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
    for constant in [70, 80] {
        assert_eq!(first_word(&second, create(&second, merged, constant, no_compiling)?)?, constant);
    }
    assert_eq!(error_code(create(&second, merged, 90, no_compiling)), Some(vk::Result::PIPELINE_COMPILE_REQUIRED));
    Ok(())
}

#[test]
fn many_pipelines_from_one_call_come_back_in_order() -> Result<()> {
    let (gpu, spirv) = (gpu()?, constant().assemble()?);
    let layout = plain_pipeline(&gpu, &spirv)?.layout;
    let (values, entries) = (Vec::from_iter(0..64u32), [vk::SpecializationMapEntry::default().size(4)]);
    let specialise = |value| vk::SpecializationInfo::default().map_entries(&entries).data(bytemuck::bytes_of(value));
    let constants: Vec<_> = values.iter().map(specialise).collect();
    let handles = unsafe {
        let stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE).name(c"main");
        let stage = stage.module(shader_module(&gpu, &spirv)?);
        let info = |constants| {
            vk::ComputePipelineCreateInfo::default().layout(layout).stage(stage.specialization_info(constants))
        };
        let infos: Vec<_> = constants.iter().map(info).collect();
        gpu.device.create_compute_pipelines(vk::PipelineCache::null(), &infos, None).map_err(|(_, error)| error)?
    };
    for (handle, value) in handles.into_iter().zip(0..) {
        assert_eq!(
            first_word(&gpu, Pipeline { handle: unsafe { gpu.own(handle, ash::Device::destroy_pipeline) }, layout })?,
            value
        );
    }
    Ok(())
}

#[test]
fn statistics_have_the_names_that_tools_know() -> Result<()> {
    let (gpu, spirv) =
        (Uses("VK_KHR_pipeline_executable_properties pipelineExecutableInfo").gpu()?, constant().assemble()?);
    let flags = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR;
    let pipeline = gpu.pipeline(PipelineInfo { flags, ..PipelineInfo::new(&spirv, &[gpu.storage_layout(1)?]) })?;
    let executables = ash::khr::pipeline_executable_properties::Device::new(&gpu.instance, &gpu.device);
    let statistics = unsafe {
        executables
            .get_pipeline_executable_statistics(&vk::PipelineExecutableInfoKHR::default().pipeline(pipeline.handle))?
    };
    let value = |name| statistics.iter().find(|it| it.name_as_c_str() == Ok(name)).map(|it| unsafe { it.value.u64 });
    assert_eq!([value(c"VMEM"), value(c"Scratch size"), value(c"Spilled VGPRs")], [Some(1), Some(0), Some(0)]);
    assert!(value(c"Code size") >= value(c"Instructions").map(|count| 4 * count) && value(c"Instructions") > Some(2));
    Ok(())
}
