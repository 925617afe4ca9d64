//! Indices and vertex input, and pipelines that are linked from libraries.

use anyhow::Result;
use ash::vk::{self, DynamicState as Dynamic, GraphicsPipelineLibraryFlagsEXT as Parts};
use ochre_client::{Canvas, Gpu, Pipeline};

use super::drawing::{Drawing, paint_with, tile, tiles};
use super::{append, cases, commands_of};
use crate::stages::SIDE;
use crate::support::Uses;

/// Three indices, with the vertex offset that turns them into the second tile's.
fn indexed<T: bytemuck::Pod>(uses: Uses, ty: vk::IndexType, indices: [T; 3], offset: i32) -> Result<()> {
    let gpu = uses.gpu()?;
    let indices = gpu.buffer(&indices)?.handle;
    let picture = Drawing::triangles(&[]).paint(&gpu, &tiles(&[1, 2]), |pen| unsafe {
        gpu.device.cmd_bind_index_buffer(pen.handle, indices, 0, ty);
        gpu.device.cmd_draw_indexed(pen.handle, 3, 1, 0, offset, 0);
    })?;
    assert_eq!(picture[..2], [0, 2]);
    Ok(())
}

/// Each instance is a pixel further right, and takes its number from a buffer of its own.
fn divided(uses: Uses, divisor: u32, expected: [u32; 4]) -> Result<()> {
    let gpu = uses.and(Uses("VK_EXT_vertex_input_dynamic_state vertexInputDynamicState")).gpu()?;
    let vertex = "%instance = OpConvertUToF %f32 %InstanceIndex  %left = OpCompositeExtract %f32 %placed 0
        %moved = OpExtInst %f32 %glsl Fma %instance %step %left  %new = OpCompositeInsert %f32x4 %moved %placed 0
        OpStore %position %new";
    let binding = vk::VertexInputBindingDescription2EXT::default().stride(16).divisor(1);
    let bindings = [binding, binding.binding(1).stride(4).input_rate(vk::VertexInputRate::INSTANCE).divisor(divisor)];
    let attribute = vk::VertexInputAttributeDescription2EXT::default();
    let attributes =
        [attribute.format(vk::Format::R32G32B32_SFLOAT), attribute.location(1).binding(1).format(vk::Format::R32_UINT)];
    let (numbers, drawing) = (gpu.buffer(&[5u32, 6, 7, 8])?, Drawing::triangles(&[Dynamic::VERTEX_INPUT_EXT]));
    let picture = Drawing { vertex, ..drawing }.paint(&gpu, &tile(0, 0.0, 0), |pen| unsafe {
        commands_of!(gpu, ext::vertex_input_dynamic_state).cmd_set_vertex_input(pen.handle, &bindings, &attributes);
        gpu.device.cmd_bind_vertex_buffers(pen.handle, 1, &[numbers.handle], &[0]);
        gpu.device.cmd_draw(pen.handle, 3, 4, 0, 0);
    })?;
    assert_eq!(picture[..4], expected);
    Ok(())
}

cases! {
    indices_are_bytes:
        indexed(Uses("VK_KHR_index_type_uint8 indexTypeUint8"), vk::IndexType::UINT8_KHR, [203u8, 204, 205], -200);
    indices_are_bytes_through_the_older_extension:
        indexed(Uses("VK_EXT_index_type_uint8 indexTypeUint8"), vk::IndexType::UINT8_EXT, [3u8, 4, 5], 0);
    indices_use_all_their_bits:
        indexed(Uses("fullDrawIndexUint32"), vk::IndexType::UINT32, [3, 4, 5].map(|it| it + (7u32 << 28)), -7 << 28);
    instances_share_an_attribute:
        divided(Uses("VK_KHR_vertex_attribute_divisor vertexAttributeInstanceRateDivisor"), 3, [5, 5, 5, 6]);
    all_instances_share_an_attribute: divided(
        Uses("VK_EXT_vertex_attribute_divisor vertexAttributeInstanceRateDivisor
        vertexAttributeInstanceRateZeroDivisor"),
        0,
        [5; 4],
    );
}

pub const LIBRARIES: Uses = Uses("VK_KHR_pipeline_library VK_EXT_graphics_pipeline_library graphicsPipelineLibrary");
pub const PARTS: [Parts; 4] = [
    Parts::VERTEX_INPUT_INTERFACE,
    Parts::PRE_RASTERIZATION_SHADERS,
    Parts::FRAGMENT_SHADER,
    Parts::FRAGMENT_OUTPUT_INTERFACE,
];

/// One part of a pipeline that draws triangles. `adjust` has the last word.
pub fn library(
    gpu: &Gpu,
    canvas: &Canvas,
    part: Parts,
    adjust: impl Fn(&mut vk::GraphicsPipelineCreateInfo),
) -> Result<Pipeline> {
    let mut chosen = vk::GraphicsPipelineLibraryCreateInfoEXT::default().flags(part);
    let chosen = &raw mut chosen;
    let only_the_part = |info: &mut vk::GraphicsPipelineCreateInfo| {
        info.flags = vk::PipelineCreateFlags::LIBRARY_KHR;
        info.p_stages = info.p_stages.wrapping_add((part == Parts::FRAGMENT_SHADER).into());
        info.stage_count = part.intersects(Parts::PRE_RASTERIZATION_SHADERS | Parts::FRAGMENT_SHADER).into();
        append(&mut info.p_next, chosen);
        adjust(info);
    };
    Drawing::triangles(&[]).adjusted(&only_the_part).pipeline(gpu, canvas)
}

/// Links the parts, and checks that the pipeline draws.
pub fn link_and_draw(gpu: &Gpu, canvas: &Canvas, parts: &[Pipeline]) -> Result<()> {
    let handles = Vec::from_iter(parts.iter().map(|part| part.handle));
    let mut libraries = vk::PipelineLibraryCreateInfoKHR::default().libraries(&handles);
    let info = vk::GraphicsPipelineCreateInfo::default().layout(parts[0].layout).push_next(&mut libraries);
    let linked = unsafe { gpu.device.create_graphics_pipelines(vk::PipelineCache::null(), &[info], None) };
    let handle = unsafe { gpu.own(linked.map_err(|(_, error)| error)?[0], ash::Device::destroy_pipeline) };
    let pipeline = Pipeline { handle, layout: info.layout };
    assert_eq!(paint_with(gpu, canvas, pipeline, &tiles(&[8, 9]), |pen| pen.draw(0, 6))?[..3], [8, 9, 0]);
    Ok(())
}

#[test]
fn four_libraries_make_a_pipeline() -> Result<()> {
    let gpu = LIBRARIES.gpu()?;
    let canvas = gpu.canvas([SIDE; 2], 1, 0)?;
    let parts = PARTS.map(|part| library(&gpu, &canvas, part, |_| {}));
    link_and_draw(&gpu, &canvas, &parts.into_iter().collect::<Result<Vec<_>>>()?)
}
