//! The optional parts of ray tracing.

use anyhow::Result;
use ash::vk::{
    self, BuildAccelerationStructureFlagsKHR as Build, PipelineCreateFlags as Flags, ShaderStageFlags as Stages,
};
use ochre_client::{Family, Geometry, Gpu, Instance, Pipeline, RayPipelineInfo, Structure};

use super::binaries::{BINARIES, Binaries, capturing};
use super::compute::{Item, Set, assemble, create, describe, dispatch};
use super::{append, commands_of};
use crate::objects::shader_module;
use crate::support::{Uses, properties, words};

const STRUCTURES: Uses = Uses("VK_KHR_acceleration_structure accelerationStructure VK_KHR_deferred_host_operations");
const PIPELINES: Uses = Uses(
    "VK_KHR_ray_tracing_pipeline rayTracingPipeline VK_KHR_pipeline_library VK_KHR_ray_tracing_maintenance1
    rayTracingMaintenance1",
);
const CORNERS: [[f32; 3]; 3] = [[0.0, 0.0, 2.0], [7.0, 0.0, 3.0], [0.0, 9.0, 4.0]];

/// Ray x leaves the triangle behind it, with a mask of x + 40. The miss shader writes the mask to word x of the
/// results.
const SHADERS: &str = "; Version: 1.5
    OpCapability RayTracingKHR  OpCapability RayCullMaskKHR  OpCapability PhysicalStorageBufferAddresses
    OpExtension \"SPV_KHR_ray_tracing\"  OpExtension \"SPV_KHR_ray_cull_mask\"
    OpMemoryModel PhysicalStorageBuffer64 GLSL450
    OpEntryPoint RayGenerationKHR %generate \"generate\" %push %id %payload
    OpEntryPoint MissKHR %miss \"miss\" %push %id %mask
    OpDecorate %id BuiltIn LaunchIdKHR  OpDecorate %mask BuiltIn CullMaskKHR
    OpDecorate %Push Block  OpMemberDecorate %Push 0 Offset 0  OpMemberDecorate %Push 1 Offset 8
    OpDecorate %words ArrayStride 4  OpDecorate %Words Block  OpMemberDecorate %Words 0 Offset 0
    %void = OpTypeVoid  %Main = OpTypeFunction %void  %u32 = OpTypeInt 32 0  %f32 = OpTypeFloat 32
    %u32x2 = OpTypeVector %u32 2  %u32x3 = OpTypeVector %u32 3  %f32x3 = OpTypeVector %f32 3
    %0 = OpConstant %u32 0  %1 = OpConstant %u32 1  %40 = OpConstant %u32 40  %zero = OpConstant %f32 0
    %one = OpConstant %f32 1  %back = OpConstant %f32 -1  %away = OpConstantComposite %f32x3 %zero %zero %back
    %Structure = OpTypeAccelerationStructureKHR  %words = OpTypeRuntimeArray %u32  %Words = OpTypeStruct %words
    %list_ptr = OpTypePointer PhysicalStorageBuffer %Words  %word_ptr = OpTypePointer PhysicalStorageBuffer %u32
    %Push = OpTypeStruct %u32x2 %u32x2  %push_ptr = OpTypePointer PushConstant %Push
    %push = OpVariable %push_ptr PushConstant
    %id_ptr = OpTypePointer Input %u32x3  %id = OpVariable %id_ptr Input
    %mask_ptr = OpTypePointer Input %u32  %mask = OpVariable %mask_ptr Input
    %payload_ptr = OpTypePointer RayPayloadKHR %u32  %payload = OpVariable %payload_ptr RayPayloadKHR
    %generate = OpFunction %void None %Main  %g_entry = OpLabel
    %g_id = OpLoad %u32x3 %id  %g_x = OpCompositeExtract %u32 %g_id 0  %g_mask = OpIAdd %u32 %g_x %40
    %g_push = OpLoad %Push %push  %g_address = OpCompositeExtract %u32x2 %g_push 0
    %g_structure = OpConvertUToAccelerationStructureKHR %Structure %g_address
    OpTraceRayKHR %g_structure %0 %g_mask %0 %0 %0 %away %zero %away %one %payload  OpReturn  OpFunctionEnd
    %miss = OpFunction %void None %Main  %m_entry = OpLabel
    %m_id = OpLoad %u32x3 %id  %m_x = OpCompositeExtract %u32 %m_id 0  %m_mask = OpLoad %u32 %mask
    %m_push = OpLoad %Push %push  %m_address = OpCompositeExtract %u32x2 %m_push 1
    %m_list = OpBitcast %list_ptr %m_address
    %m_at = OpAccessChain %word_ptr %m_list %0 %m_x  OpStore %m_at %m_mask Aligned 4  OpReturn  OpFunctionEnd";
const GROUPS: [ochre_client::Group; 2] = [&[(Stages::RAYGEN_KHR, c"generate")], &[(Stages::MISS_KHR, c"miss")]];

fn one_triangle(gpu: &Gpu, flags: Build) -> Result<Structure> {
    let model = [gpu.prepare_build(&[Geometry::Triangles { corners: &[CORNERS], is_opaque: true }], flags, None)?];
    let top = [gpu.prepare_build(&[Geometry::Instances(&[Instance::of(model[0].structure)])], Build::empty(), None)?];
    gpu.run(Family::Compute, |commands| [&model, &top].iter().for_each(|builds| commands.build(*builds)))?;
    Ok(top[0].structure)
}

/// Checks the five rays that `launch` must trace with [`SHADERS`].
fn check(gpu: &Gpu, pipeline: Pipeline, launch: impl FnOnce(&ochre_client::Commands)) -> Result<()> {
    let (top, results) = (one_triangle(gpu, Build::empty())?, gpu.buffer(&[0u32; 6])?);
    gpu.run(Family::Compute, |commands| {
        commands.bind_rays(pipeline, &[top.address, results.address]);
        launch(commands);
    })?;
    assert_eq!(results.read::<u32>(), [40, 41, 42, 43, 44, 0]);
    Ok(())
}

fn tables(gpu: &Gpu, pipeline: Pipeline) -> Result<ochre_client::Tables> {
    let mut tables = gpu.tables(pipeline, [&[(0, &[])], &[(1, &[])], &[], &[]])?;
    tables[2] = tables[0].device_address(gpu.buffer(&[0u8; 64])?.address);
    Ok(tables)
}

/// A pipeline of [`SHADERS`], which the caller destroys. `adjust` may change its stages and groups.
fn pipeline(
    gpu: &Gpu,
    mut info: vk::RayTracingPipelineCreateInfoKHR,
    adjust: impl Fn(usize, &mut vk::PipelineShaderStageCreateInfo, &mut vk::RayTracingShaderGroupCreateInfoKHR),
) -> Result<Pipeline> {
    let stage =
        vk::PipelineShaderStageCreateInfo::default().module(shader_module(gpu, &ochre_spirv_asm::assemble(SHADERS)?)?);
    let unused = vk::SHADER_UNUSED_KHR;
    let group = vk::RayTracingShaderGroupCreateInfoKHR::default().closest_hit_shader(unused).any_hit_shader(unused);
    let mut stages = GROUPS.map(|group| stage.stage(group[0].0).name(group[0].1));
    let mut groups = [0, 1].map(|index| group.intersection_shader(unused).general_shader(index));
    (0..2).for_each(|index| adjust(index, &mut stages[index], &mut groups[index]));
    info.layout = gpu.pipeline_layout(&[])?;
    let infos = [info.stages(&stages).groups(&groups).max_pipeline_ray_recursion_depth(1)];
    let created =
        unsafe { gpu.rays().create_ray_tracing_pipelines(Default::default(), Default::default(), &infos, None) };
    Ok(Pipeline { handle: created.map_err(|(_, error)| error)?[0], layout: info.layout })
}

fn check_and_destroy(gpu: &Gpu, pipeline: Pipeline) -> Result<()> {
    unsafe { gpu.own(pipeline.handle, ash::Device::destroy_pipeline) };
    let tables = tables(gpu, pipeline)?;
    check(gpu, pipeline, |commands| commands.trace(&tables, [5, 1, 1]))
}

#[test]
fn a_query_fetches_the_corners_from_a_structure_that_is_bound_late() -> Result<()> {
    let uses = Uses(
        "VK_KHR_ray_query rayQuery VK_KHR_ray_tracing_position_fetch rayTracingPositionFetch
        descriptorBindingAccelerationStructureUpdateAfterBind",
    );
    let (gpu, ty) = (uses.and(STRUCTURES).gpu()?, vk::DescriptorType::ACCELERATION_STRUCTURE_KHR);
    let body = "OpCapability RayQueryKHR  OpCapability RayQueryPositionFetchKHR  OpExtension \"SPV_KHR_ray_query\"
        OpExtension \"SPV_KHR_ray_tracing_position_fetch\"  %Structure = OpTypeAccelerationStructureKHR
        %Query = OpTypeRayQueryKHR
        %binding0 = OpVariable %UniformConstant*Structure UniformConstant  %query = OpVariable %Private*Query Private
        %origin = OpConstantComposite %f32x3 %f32:1 %f32:1 %f32:0
        %ahead = OpConstantComposite %f32x3 %f32:0 %f32:0 %f32:1
        %top = OpLoad %Structure %binding0  OpRayQueryInitializeKHR %query %top %_0 %_255 %origin %f32:0 %ahead %f32:9
        %more = OpRayQueryProceedKHR %bool %query
        %corners = OpRayQueryGetIntersectionTriangleVertexPositionsKHR %f32x3[3] %query %_1
        %copy = OpVariable %Private*f32x3[3] Private  OpStore %copy %corners
        %third = OpUDiv %u32 %x %_3  %corner = OpUMod %u32 %third %_3  %axis = OpUMod %u32 %x %_3
        %at = OpAccessChain %Private*f32 %copy %corner %axis  %real = OpLoad %f32 %at
        %result = OpConvertFToU %u32 %real";
    let top = Item::Structure(one_triangle(&gpu, Build::ALLOW_DATA_ACCESS)?.handle);
    let set = Set::empty(&gpu, &[(ty, 1, vk::DescriptorBindingFlags::UPDATE_AFTER_BIND)])?;
    let pipeline = create(&gpu, describe(&gpu, &assemble(body)?, Some(set))?)?;
    let found = dispatch(&gpu, pipeline, Some(set), || set.write(&gpu, 0, ty, &[top]))?;
    assert_eq!(found, words(64, |x| CORNERS.as_flattened()[x as usize % 9] as u32));
    Ok(())
}

#[test]
fn a_library_s_handles_serve_in_tables_that_are_read_from_memory() -> Result<()> {
    trace_as_memory_says(vk::PipelineStageFlags2::ALL_COMMANDS, vk::AccessFlags2::MEMORY_READ)
}

/// The GPU writes the command, and a barrier makes it visible to this scope.
pub fn trace_as_memory_says(stages: vk::PipelineStageFlags2, access: vk::AccessFlags2) -> Result<()> {
    let uses =
        Uses("VK_EXT_pipeline_library_group_handles pipelineLibraryGroupHandles rayTracingPipelineTraceRaysIndirect2");
    let gpu = uses.and(STRUCTURES).and(PIPELINES).gpu()?;
    let base = RayPipelineInfo { spirv: &ochre_spirv_asm::assemble(SHADERS)?, depth: 1, ..Default::default() };
    let library = gpu.ray_pipeline(RayPipelineInfo { groups: &GROUPS, flags: Flags::LIBRARY_KHR, ..base })?;
    let linked = gpu.ray_pipeline(RayPipelineInfo { libraries: &[library.handle], ..base })?;
    let [generation, others @ ..] = tables(&gpu, library)?;
    let others = others.map(|table| [table.device_address, table.size, table.stride]);
    let words = [&[generation.device_address, generation.size], others.as_flattened(), &[5 | 1 << 32, 1]].concat();
    let command = gpu.buffer(&vec![0u64; words.len()])?;
    let barriers = [vk::MemoryBarrier2::default()
        .src_stage_mask(vk::PipelineStageFlags2::ALL_TRANSFER)
        .src_access_mask(vk::AccessFlags2::TRANSFER_WRITE)
        .dst_stage_mask(stages)
        .dst_access_mask(access)];
    check(&gpu, linked, |commands| unsafe {
        gpu.device.cmd_update_buffer(commands.handle, command.handle, 0, bytemuck::cast_slice(&words));
        gpu.device.cmd_pipeline_barrier2(commands.handle, &vk::DependencyInfo::default().memory_barriers(&barriers));
        commands_of!(gpu, khr::ray_tracing_maintenance1).cmd_trace_rays_indirect2(commands.handle, command.address);
    })
}

#[test]
fn captured_handles_can_be_had_again() -> Result<()> {
    let uses = Uses("rayTracingPipelineShaderGroupHandleCaptureReplay");
    let gpu = uses.and(STRUCTURES).and(PIPELINES).gpu()?;
    let info =
        vk::RayTracingPipelineCreateInfoKHR::default().flags(Flags::RAY_TRACING_SHADER_GROUP_HANDLE_CAPTURE_REPLAY_KHR);
    let limits: vk::PhysicalDeviceRayTracingPipelinePropertiesKHR = properties(&gpu);
    let bytes = limits.shader_group_handle_capture_replay_size as usize;
    let handles =
        |pipeline: Pipeline| unsafe { gpu.rays().get_ray_tracing_shader_group_handles(pipeline.handle, 0, 2, 64) };

    let original = pipeline(&gpu, info, |_, _, _| {})?;
    let captured =
        unsafe { gpu.rays().get_ray_tracing_capture_replay_shader_group_handles(original.handle, 0, 2, 2 * bytes)? };
    let before = handles(original)?;
    unsafe { gpu.device.destroy_pipeline(original.handle, None) };
    let replayed = pipeline(&gpu, info, |index, _, group| {
        group.p_shader_group_capture_replay_handle = captured[index * bytes..].as_ptr().cast();
    })?;
    assert_eq!(handles(replayed)?, before);
    check_and_destroy(&gpu, replayed)
}

#[test]
fn a_captured_structure_s_address_can_be_had_again() -> Result<()> {
    let gpu = STRUCTURES.and(Uses("accelerationStructureCaptureReplay bufferDeviceAddressCaptureReplay")).gpu()?;
    let (device, structures) = (&gpu.device, gpu.structures());
    let addresses = |[of_buffer, of_memory, of_structure]: [u64; 3]| unsafe {
        let mut wanted = vk::BufferOpaqueCaptureAddressCreateInfo::default().opaque_capture_address(of_buffer);
        let usage =
            vk::BufferUsageFlags::ACCELERATION_STRUCTURE_STORAGE_KHR | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        let info = vk::BufferCreateInfo::default().size(4096).usage(usage).push_next(&mut wanted);
        let buffer = device.create_buffer(&info.flags(vk::BufferCreateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY), None)?;
        let flags = vk::MemoryAllocateFlags::DEVICE_ADDRESS | vk::MemoryAllocateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY;
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(flags);
        let mut wanted = vk::MemoryOpaqueCaptureAddressAllocateInfo::default().opaque_capture_address(of_memory);
        let info = vk::MemoryAllocateInfo::default().allocation_size(4096).push_next(&mut flags).push_next(&mut wanted);
        let memory = device.allocate_memory(&info, None)?;
        device.bind_buffer_memory(buffer, memory, 0)?;
        let info = vk::AccelerationStructureCreateInfoKHR::default().buffer(buffer).offset(256).size(1024);
        let info = info.create_flags(vk::AccelerationStructureCreateFlagsKHR::DEVICE_ADDRESS_CAPTURE_REPLAY);
        let structure = structures.create_acceleration_structure(&info.device_address(of_structure), None)?;
        let named = vk::AccelerationStructureDeviceAddressInfoKHR::default().acceleration_structure(structure);
        let addresses = [
            device.get_buffer_opaque_capture_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer)),
            device.get_device_memory_opaque_capture_address(
                &vk::DeviceMemoryOpaqueCaptureAddressInfo::default().memory(memory),
            ),
            structures.get_acceleration_structure_device_address(&named),
        ];
        structures.destroy_acceleration_structure(structure, None);
        device.destroy_buffer(buffer, None);
        device.free_memory(memory, None);
        anyhow::Ok(addresses)
    };
    let captured = addresses([0; 3])?;
    gpu.buffer(&[0u8; 4096])?;
    assert_eq!(addresses(captured)?, captured);
    Ok(())
}

#[test]
fn a_ray_tracing_pipeline_comes_back_from_its_binaries() -> Result<()> {
    let uses = STRUCTURES.and(PIPELINES).and(BINARIES);
    let (first, second, mut info) = (uses.gpu()?, uses.gpu()?, vk::RayTracingPipelineCreateInfoKHR::default());
    let original = pipeline(&first, info.push_next(&mut capturing(Default::default())), |_, _, _| {})?;
    unsafe { first.own(original.handle, ash::Device::destroy_pipeline) };
    let binaries = Binaries::load(&second, &Binaries::of(&first, original)?.save()?)?;
    let mut supplied = binaries.info();
    append(&mut info.p_next, &raw mut supplied);
    check_and_destroy(&second, pipeline(&second, info, |_, stage, _| stage.module = vk::ShaderModule::null())?)
}
