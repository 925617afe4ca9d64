//! Words pass between the waves of one dispatch. Each shader has one fence, whose parts the mutator then removes.

use anyhow::Result;
use ochre_client::Family;

use super::cases;
use super::compute::{assemble, create, describe};
use crate::support::{Uses, words};

const MEMORY_MODEL: Uses = Uses("vulkanMemoryModel vulkanMemoryModelDeviceScope");
const VULKAN_MODEL: &str = "OpCapability VulkanMemoryModel  OpCapability VulkanMemoryModelDeviceScope
    OpMemoryModel PhysicalStorageBuffer64 Vulkan";
/// Acquire and release buffer memory; and also make it available and visible.
const ORDERED: &str = "%_72";
const VISIBLE: &str = "%_24648";
/// With this much shared memory, more workgroups fit if each may use both compute units of a processor.
const SPANNING_WORDS: u32 = 10_240;

/// The first 256 words of `%out`. The body may use the 512 after them, which start at zero.
fn run(uses: Uses, body: &str, groups: u32) -> Result<Vec<u32>> {
    let gpu = uses.gpu()?;
    let (pipeline, out) = (create(&gpu, describe(&gpu, &assemble(body)?, None)?)?, gpu.buffer(&[0u32; 768])?);
    gpu.run(Family::Compute, |commands| {
        commands.bind(pipeline, &[out]);
        commands.dispatch([groups, 1, 1]);
    })?;
    Ok(out.read::<u32>()[..256].to_vec())
}

/// One workgroup of 256, in which `%y` is the mirror image of `%x`, and `%own` and `%other` are their shared words.
fn mirrored(shared_words: u32, body: &str) -> String {
    format!(
        "OpExecutionMode %main LocalSize 256 1 1  %y = OpISub %u32 %_255 %x
        %shared = OpVariable %Workgroup*u32[{shared_words}] Workgroup
        %own = OpAccessChain %Workgroup*u32 %shared %x  %other = OpAccessChain %Workgroup*u32 %shared %y  {body}"
    )
}

fn through_shared_memory(shared_words: u32) -> Result<()> {
    let body = "OpStore %own %x  OpControlBarrier %_2 %_2 %_264  %result = OpLoad %u32 %other";
    assert_eq!(run(Uses(""), &mirrored(shared_words, body), 1)?, words(256, |x| 255 - x));
    Ok(())
}

fn through_a_buffer(shared_words: u32) -> Result<()> {
    let body = format!(
        "{VULKAN_MODEL}  %i = OpIAdd %u32 %x %_256  %to = OpAccessChain %word_ptr %out %_0 %i
        OpStore %to %x NonPrivatePointer  OpControlBarrier %_2 %_2 {VISIBLE}
        %j = OpIAdd %u32 %y %_256  %from = OpAccessChain %word_ptr %out %_0 %j
        %word = OpLoad %u32 %from NonPrivatePointer
        OpAtomicStore %own %_2 %_0 %word  %result = OpAtomicLoad %u32 %own %_2 %_0"
    );
    assert_eq!(run(MEMORY_MODEL, &mirrored(shared_words, &body), 1)?, words(256, |x| 255 - x));
    Ok(())
}

/// Four workgroups of 64 store their ids and count themselves. For each lane, the last to arrive sums all four.
fn to_the_last_workgroup(uses: Uses, model: &str, access: &str, semantics: &str) -> Result<()> {
    let term = |group: u32| {
        format!(
            "%j{group} = OpIAdd %u32 %lane %_{}  %from{group} = OpAccessChain %word_ptr %out %_0 %j{group}
            %word{group} = OpLoad %u32 %from{group} {access}  %sum{} = OpIAdd %u32 %sum{group} %word{group}\n",
            256 + 64 * group,
            group + 1
        )
    };
    let body = format!(
        "{model}  %i = OpIAdd %u32 %x %_256  %to = OpAccessChain %word_ptr %out %_0 %i  OpStore %to %x {access}
        %lane = OpUMod %u32 %x %_64  %k = OpIAdd %u32 %lane %_512  %counter = OpAccessChain %word_ptr %out %_0 %k
        %earlier = OpAtomicIAdd %u32 %counter %_1 {semantics} %_1  %is_last = OpIEqual %bool %earlier %_3
        OpSelectionMerge %end None  OpBranchConditional %is_last %add %end  %add = OpLabel
        %sum0 = OpCopyObject %u32 %_0  {}  OpBranch %end  %end = OpLabel  %result = OpPhi %u32 %sum4 %add %_0 %entry",
        String::from_iter((0..4).map(term))
    );
    let sums = run(uses, &body, 4)?;
    let of_lane = |lane: u32| sums.iter().skip(lane as usize).step_by(64).sum();
    assert_eq!(words(64, of_lane), words(64, |lane| 4 * lane + 64 + 128 + 192));
    Ok(())
}

cases! {
    shared_words_cross_a_barrier: through_shared_memory(256);
    shared_words_cross_a_barrier_in_a_wide_workgroup: through_shared_memory(SPANNING_WORDS);
    buffer_words_cross_a_barrier: through_a_buffer(256);
    buffer_words_cross_a_barrier_in_a_wide_workgroup: through_a_buffer(SPANNING_WORDS);
    visible_words_reach_the_last_workgroup:
        to_the_last_workgroup(MEMORY_MODEL, VULKAN_MODEL, "NonPrivatePointer", VISIBLE);
    coherent_words_reach_the_last_workgroup:
        to_the_last_workgroup(Uses(""), "OpMemberDecorate %Words 0 Coherent", "", ORDERED);
}
