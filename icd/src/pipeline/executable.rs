//! What `VK_KHR_pipeline_executable_properties` tells about each of a pipeline's shaders.

use ash::vk::{self, ShaderStageFlags as Stages};
use ochre_compiler::Binary;
use ochre_hw::WaveSize;

use crate::boundary::{Enumeration, In, fixed_string};
use crate::device::Device;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Executable {
    pub stage: Stages,
    pub wave_size: WaveSize,
    /// Kept only if the application has said that it will ask about it.
    pub captured: Option<Box<Binary>>,
}

fn captured<'a>(info: In<'a, vk::PipelineExecutableInfoKHR<'a>>) -> Result<&'a Binary> {
    let binary = info.pipeline().executables()[info.executable_index as usize].captured.as_deref();
    binary.ok_or_else(|| Error::UNKNOWN.because("the pipeline was created without a capture flag"))
}

/// `vkGetPipelineExecutablePropertiesKHR`
pub fn properties(
    _: &Device,
    info: In<vk::PipelineInfoKHR>,
    out: Enumeration<vk::PipelineExecutablePropertiesKHR>,
) -> Result {
    out.fill(info.pipeline().executables(), |mut out, executable| {
        let name = match executable.stage {
            Stages::VERTEX => "Vertex",
            Stages::TASK_EXT => "Task",
            Stages::MESH_EXT => "Mesh",
            Stages::FRAGMENT => "Fragment",
            Stages::COMPUTE => "Compute",
            Stages::RAYGEN_KHR => "Ray Generation",
            Stages::INTERSECTION_KHR => "Intersection",
            Stages::ANY_HIT_KHR => "Any-Hit",
            Stages::CLOSEST_HIT_KHR => "Closest-Hit",
            Stages::MISS_KHR => "Miss",
            Stages::CALLABLE_KHR => "Callable",
            _ => "Built-in",
        };
        out.stages = executable.stage;
        out.name = fixed_string(format!("{name} Shader"));
        out.description = fixed_string(format!("The pipeline's {} shader", name.to_lowercase()));
        out.subgroup_size = executable.wave_size.lanes();
    })
}

/// `vkGetPipelineExecutableStatisticsKHR`
pub fn statistics(
    _: &Device,
    info: In<vk::PipelineExecutableInfoKHR>,
    out: Enumeration<vk::PipelineExecutableStatisticKHR>,
) -> Result {
    out.fill(captured(info)?.statistics.iter(), |mut out, statistic| {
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
    let binary = captured(info)?;
    let (text, code) = (binary.disassemble(), bytemuck::cast_slice(binary.instructions()));
    let forms = [
        ("Assembly", "The machine code, as text that llvm-mc assembles", true, text.as_bytes()),
        ("Machine code", "The instructions, as the GPU reads them", false, code),
    ];
    let mut whole = Ok(());
    out.fill(forms, |mut out, (name, description, is_text, bytes)| {
        out.name = fixed_string(name);
        out.description = fixed_string(description);
        out.is_text = is_text.into();
        let data = out.p_data.cast::<u8>();
        // SAFETY: in a valid output, the pointer is null or has room for that size.
        let room = unsafe { Enumeration::new(&mut out.data_size, data) };
        // Text is terminated even when it is cut short.
        let kept = room.capacity().map_or(bytes.len(), |room| room.saturating_sub(is_text.into()).min(bytes.len()));
        if room.write(bytes[..kept].iter().copied().chain(is_text.then_some(0))).is_err() || kept < bytes.len() {
            whole = Err(Error::INCOMPLETE);
        }
    })?;
    whole
}
