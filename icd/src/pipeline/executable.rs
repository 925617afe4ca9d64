//! What `VK_KHR_pipeline_executable_properties` tells about a pipeline's one shader.

use ash::vk;
use ochre_compiler::Binary;

use super::Pipeline;
use crate::boundary::{Enumeration, In, fixed_string};
use crate::device::Device;
use crate::{Error, Result};

fn captured(pipeline: &Pipeline) -> Result<&Binary> {
    pipeline
        .captured
        .as_deref()
        .ok_or_else(|| Error::UNKNOWN.because("the pipeline was created without a capture flag"))
}

/// `vkGetPipelineExecutablePropertiesKHR`
pub fn properties(
    _: &Device,
    info: In<vk::PipelineInfoKHR>,
    out: Enumeration<vk::PipelineExecutablePropertiesKHR>,
) -> Result {
    out.fill([&info.pipeline().program], |mut out, program| {
        out.stages = vk::ShaderStageFlags::COMPUTE;
        out.name = fixed_string("Compute Shader");
        out.description = fixed_string("The pipeline's compute shader");
        out.subgroup_size = if program.initiator.cs_w32_en { 32 } else { 64 };
    })
}

/// `vkGetPipelineExecutableStatisticsKHR`
pub fn statistics(
    _: &Device,
    info: In<vk::PipelineExecutableInfoKHR>,
    out: Enumeration<vk::PipelineExecutableStatisticKHR>,
) -> Result {
    out.fill(captured(info.pipeline())?.statistics.iter(), |mut out, statistic| {
        out.name = fixed_string(statistic.name);
        out.description = fixed_string(statistic.description);
        out.format = vk::PipelineExecutableStatisticFormatKHR::UINT64;
        out.value.u64 = statistic.value.into();
    })
}

/// `vkGetPipelineExecutableInternalRepresentationsKHR`
pub fn representations(
    _: &Device,
    info: In<vk::PipelineExecutableInfoKHR>,
    out: Enumeration<vk::PipelineExecutableInternalRepresentationKHR>,
) -> Result {
    let mut whole = Ok(());
    out.fill([captured(info.pipeline())?], |mut out, binary| {
        out.name = fixed_string("Assembly");
        out.description = fixed_string("The machine code, as text that llvm-mc assembles");
        out.is_text = vk::TRUE;
        let text = binary.disassemble();
        let data = out.p_data.cast::<u8>();
        // SAFETY: in a valid output, the pointer is null or has room for that size.
        let room = unsafe { Enumeration::new(&mut out.data_size, data) };
        // Text is terminated even when it is cut short.
        let kept = room.capacity().map_or(text.len(), |room| room.saturating_sub(1).min(text.len()));
        whole = room.write(text.bytes().take(kept).chain([0])).and(if kept < text.len() {
            Err(Error::INCOMPLETE)
        } else {
            Ok(())
        });
    })?;
    whole
}
