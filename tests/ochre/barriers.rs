//! Strict mode finds an application's missing barrier, and leaves alone the work that needs none.

use anyhow::Result;
use ash::vk;
use ochre_client::{Family, PipelineInfo};

use crate::objects::query_pool;
use crate::suite::barriers::Op::{self, *};
use crate::suite::barriers::{device, pairs, run};
use crate::suite::features::rays::trace_as_memory_says;
use crate::support::{Shader, Uses, gpu, in_child};

/// What the chip needs between a pair, by the mutator's names. Written from the units that each operation uses, and
/// not from what the simulator says. `None` for task shaders, whose needs depend on how the two rings interleave.
pub fn needs([first, second]: [Op; 2]) -> Option<Vec<&'static str>> {
    let wait: &[_] = match first {
        _ if [first, second].iter().any(|op| matches!(op, TaskStore | TaskLoad)) => return None,
        ComputeStore | ComputeLoad | UniformLoad | ClearColor | CopyColor | CopyDepth => &["dispatch wait"],
        VertexStore | FragmentStore | FragmentLoad | Attribute | Index => &["draw wait"],
        Render => &["draw wait", "attachment flush"],
        // The command processor reads arguments before it goes on, and Ochre's DMA waits for itself.
        _ => &[],
    };
    let visibility: &[_] = match second {
        ComputeLoad | FragmentLoad | Attribute | CopyColor | CopyDepth => &["vector cache", "L1 cache"],
        UniformLoad => &["scalar cache", "L1 cache"],
        Index | DispatchArguments | DrawArguments | Predicate => &["prefetch hold"],
        _ => &[],
    };
    Some([wait, visibility].concat())
}

#[test]
fn a_missing_barrier_loses_the_device_wherever_the_chip_needs_it() -> Result<()> {
    let body = || {
        for (pair, needs) in pairs().into_iter().filter_map(|pair| Some((pair, needs(pair)?))) {
            assert_eq!(run(&device()?, pair, false).is_ok(), needs.is_empty(), "{pair:?}");
        }
        Ok(())
    };
    in_child(&[], body, |output| {
        assert_eq!(
            output.matches("ochre-sim: device lost: missing barrier").count(),
            output.matches("ochre-sim: device lost").count()
        );
        let parts = [
            "this read by a compute shader follows an earlier write by a compute shader, but nothing waits until dispatches",
            "this write by the DMA engine follows an earlier read by a pixel shader",
            "the scalar cache (GLK_INV) is not invalidated",
            "the colour cache is flushed",
            "after DISPATCH_DIRECT at 0x",
        ];
        parts.iter().for_each(|part| assert!(output.contains(part), "{part}\n{output}"));
    })
}

#[test]
fn neighbouring_bytes_and_atomics_need_no_barrier() -> Result<()> {
    let gpu = gpu()?;
    let decorations = "OpDecorate %total DescriptorSet 0  OpDecorate %total Binding 1";
    let (declarations, interface) = ("%total = OpVariable %buffer_ptr StorageBuffer", "%total");
    let body = "%sum = OpAccessChain %word_ptr %total %_0 %_0  %result = OpAtomicIAdd %u32 %sum %_1 %_0 %_1";
    let spirv = Shader { interface, decorations, declarations, body }.assemble()?;
    let pipeline = gpu.pipeline(PipelineInfo::new(&spirv, &[gpu.storage_layout(2)?]))?;
    let (outputs, total) = ([gpu.buffer(&[0u32; 64])?, gpu.buffer(&[0u32; 64])?], gpu.buffer(&[0u32; 2])?);
    gpu.run(Family::Compute, |commands| {
        for output in outputs {
            commands.bind(pipeline, &[output, total]);
            commands.dispatch([1; 3]);
        }
        unsafe { gpu.device.cmd_fill_buffer(commands.handle, total.handle, 4, 4, 7) };
    })?;
    assert_eq!(total.read::<u32>(), [128, 7]);
    Ok(())
}

/// Each of these is written at the end of the pipe, which neither the next packet nor a wait for shaders waits for.
/// RADV does not wait for them on a compute queue.
#[test]
fn markers_and_queries_land_before_they_are_copied_or_reset() -> Result<()> {
    let gpu = Uses("VK_AMD_buffer_marker").gpu()?;
    let (device, markers) = (&gpu.device, ash::amd::buffer_marker::Device::new(&gpu.instance, &gpu.device));
    let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1);
    let (pool, marked, copy) = (query_pool(&gpu, info)?, gpu.buffer(&[0u32])?, gpu.buffer(&[0u32])?);
    for (marker, family) in [(1, Family::Graphics), (2, Family::Compute)] {
        gpu.run(family, |it| unsafe {
            let end = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
            it.barrier();
            device.cmd_write_timestamp(it.handle, end, pool, 0);
            device.cmd_reset_query_pool(it.handle, pool, 0, 1);
            markers.cmd_write_buffer_marker(it.handle, end, marked.handle, 0, marker);
            it.barrier();
            device.cmd_copy_buffer(it.handle, marked.handle, copy.handle, &[vk::BufferCopy::default().size(4)]);
        })?;
        assert_eq!(copy.read::<u32>(), [marker]);
    }
    Ok(())
}

/// Shaders read these arguments too. RADV leaves their cache stale on a compute queue.
#[test]
fn a_barrier_for_indirect_reads_covers_an_indirect_trace() -> Result<()> {
    trace_as_memory_says(vk::PipelineStageFlags2::DRAW_INDIRECT, vk::AccessFlags2::INDIRECT_COMMAND_READ)
}
