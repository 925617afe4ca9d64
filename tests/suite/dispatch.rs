//! Dispatches, and the state that reaches a shader in registers.

use anyhow::Result;
use ash::vk;
use ochre_client::{Family, PipelineInfo};

use crate::support::{Shader, Uses, gpu, multiply_add, plain_pipeline, run_workgroup, words};

#[test]
fn dispatches_see_each_other_through_barriers_transfers_and_secondaries() -> Result<()> {
    let gpu = gpu()?;
    let pipeline = plain_pipeline(&gpu, &multiply_add().assemble()?)?;
    for family in Family::ALL {
        let (buffer, other) = (gpu.buffer(&[0u32; 2048])?, gpu.buffer(&[0u32; 2048])?);
        let step = |commands: &ochre_client::Commands, factor: u32| {
            commands.push(pipeline, &[factor]);
            commands.barrier();
            commands.dispatch([32, 1, 1]);
        };
        let secondary = gpu.record(family, vk::CommandBufferLevel::SECONDARY, |commands| {
            commands.bind(pipeline, &[other]);
            step(commands, 5);
        })?;
        gpu.run(family, |commands| unsafe {
            commands.bind(pipeline, &[buffer]);
            step(commands, 2);
            commands.barrier();
            // This is large enough to need a shader of the driver's, which must leave ours bound.
            gpu.device.cmd_copy_buffer(
                commands.handle,
                buffer.handle,
                other.handle,
                &[vk::BufferCopy::default().size(8192)],
            );
            commands.barrier();
            commands.dispatch([32, 1, 1]);
            gpu.device.cmd_execute_commands(commands.handle, &[secondary]);
            commands.bind(pipeline, &[buffer]);
            step(commands, 7);
        })?;
        assert!(buffer.read::<u32>() == words(2048, |x| 22 * x), "{family:?}");
        assert!(other.read::<u32>() == words(2048, |x| 6 * x), "{family:?}");
    }
    Ok(())
}

#[test]
fn the_grid_is_right_in_direct_offset_and_indirect_dispatches() -> Result<()> {
    let shader = Shader {
        interface: "%groups",
        decorations: "OpDecorate %groups BuiltIn NumWorkgroups",
        declarations: "%groups = OpVariable %input3_ptr Input",
        body: "%grid = OpLoad %u32x3 %groups
            %across = OpCompositeExtract %u32 %grid 0  %deep = OpCompositeExtract %u32 %grid 2
            %tens = OpIMul %u32 %across %_10  %result = OpIAdd %u32 %tens %deep",
    };
    let (gpu, spirv) = (Uses("VK_KHR_device_group VK_KHR_device_group_creation").gpu()?, shader.assemble()?);
    let sets = [gpu.storage_layout(1)?];
    let pipeline = gpu
        .pipeline(PipelineInfo { flags: vk::PipelineCreateFlags::DISPATCH_BASE, ..PipelineInfo::new(&spirv, &sets) })?;
    for family in Family::ALL {
        let (buffer, arguments) = (gpu.buffer(&[0u32; 6 * 64])?, gpu.buffer(&[0u32; 4])?);
        gpu.run(family, |commands| unsafe {
            commands.bind(pipeline, &[buffer]);
            gpu.device.cmd_dispatch_base(commands.handle, 3, 0, 0, 2, 1, 1);
            gpu.device.cmd_update_buffer(commands.handle, arguments.handle, 4, bytemuck::bytes_of(&[3u32, 1, 1]));
            commands.barrier();
            gpu.device.cmd_dispatch_indirect(commands.handle, arguments.handle, 4);
            commands.barrier();
            commands.dispatch([1, 1, 1]);
            commands.dispatch([0, 1, 1]);
        })?;
        assert_eq!(buffer.read::<u32>(), words(6 * 64, |x| [11, 31, 31, 21, 21, 0][x as usize / 64]), "{family:?}");
    }
    Ok(())
}

#[test]
fn push_constants_can_be_indexed_and_changed_in_part() -> Result<()> {
    let body = "%at = OpAccessChain %push_word_ptr %push %_0 %_63  %index = OpLoad %u32 %at
        %picked = OpAccessChain %push_word_ptr %push %_0 %index  %result = OpLoad %u32 %picked";
    let gpu = gpu()?;
    let pipeline = plain_pipeline(&gpu, &Shader { body, ..Shader::default() }.assemble()?)?;
    let buffers = [gpu.buffer(&[0u32; 64])?, gpu.buffer(&[0u32; 64])?];
    gpu.run(Family::Graphics, |commands| {
        commands.push(pipeline, &words(64, |i| 64 - i));
        commands.bind(pipeline, &buffers[..1]);
        commands.dispatch([1, 1, 1]);
        commands.push(pipeline, &[0, 500]);
        commands.bind(pipeline, &buffers[1..]);
        commands.dispatch([1, 1, 1]);
    })?;
    assert_eq!(buffers.map(|buffer| buffer.read::<u32>()), [[63; 64], [500; 64]]);
    Ok(())
}

#[test]
fn a_pipeline_gets_the_subgroup_size_that_it_requires() -> Result<()> {
    let shader = Shader {
        interface: "%size",
        decorations: "OpDecorate %size BuiltIn SubgroupSize",
        declarations: "%input_ptr = OpTypePointer Input %u32  %size = OpVariable %input_ptr Input",
        body: "%result = OpLoad %u32 %size",
    };
    let (gpu, spirv) = (Uses("VK_EXT_subgroup_size_control subgroupSizeControl").gpu()?, shader.assemble()?);
    let (sets, buffer) = ([gpu.storage_layout(1)?], gpu.buffer(&[0u32; 64])?);
    for subgroup_size in [Some(32), Some(64), None] {
        let pipeline = gpu.pipeline(PipelineInfo { subgroup_size, ..PipelineInfo::new(&spirv, &sets) })?;
        run_workgroup(&gpu, pipeline, buffer)?;
        assert_eq!(buffer.read::<u32>(), [subgroup_size.unwrap_or(64); 64]);
    }
    Ok(())
}

#[test]
fn scratch_grows_with_the_shaders_that_need_it() -> Result<()> {
    let shader = Shader {
        interface: "%array",
        decorations: "OpDecorate %length SpecId 0",
        declarations: "%length = OpSpecConstant %u32 1  %Array = OpTypeArray %u32 %length
            %array_ptr = OpTypePointer Private %Array  %element_ptr = OpTypePointer Private %u32
            %array = OpVariable %array_ptr Private",
        body: "%old = OpLoad %u32 %slot  %written = OpUMod %u32 %x %length  %read = OpUMod %u32 %old %length
            %to = OpAccessChain %element_ptr %array %written  OpStore %to %x
            %from = OpAccessChain %element_ptr %array %read  %kept = OpLoad %u32 %from
            %result = OpIAdd %u32 %kept %length",
    };
    let (gpu, spirv) = (gpu()?, shader.assemble()?);
    let sets = [gpu.storage_layout(1)?];
    for family in Family::ALL {
        for length in [300, 1000, 500] {
            let pipeline = gpu.pipeline(PipelineInfo { constants: &[length], ..PipelineInfo::new(&spirv, &sets) })?;
            let buffer = gpu.buffer(&words(1024, |x| x))?;
            gpu.run(family, |commands| {
                commands.bind(pipeline, &[buffer]);
                commands.dispatch([16, 1, 1]);
            })?;
            assert!(buffer.read::<u32>() == words(1024, |x| x + length), "{family:?} {length}");
        }
    }
    Ok(())
}
