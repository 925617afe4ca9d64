//! Instructions, execution modes and annotations that are optional in compute shaders.

use anyhow::Result;
use ash::vk::{self, DescriptorType as Type};

use super::cases;
use super::compute::{Item, RAMP_WORD, Set, assemble, create, describe, dispatch, gives, run};
use crate::support::{Uses, words};

/// In a full subgroup, of either size.
const LANE: &str = "OpDecorate %lane_in BuiltIn SubgroupLocalInvocationId  %lane_in = OpVariable %Input*u32 Input
    %lane = OpLoad %u32 %lane_in";

/// Counts the lanes that are active again after a branch.
fn reconverges(uses: Uses, extension: &str, mode: &str) -> Result<()> {
    let body = format!(
        "OpExtension \"{extension}\"  OpExecutionMode %main {mode}  OpCapability GroupNonUniformClustered
        %is_low = OpULessThan %bool %x %_5  OpSelectionMerge %merge None  OpBranchConditional %is_low %low %merge
        %low = OpLabel  OpStore %slot %x  OpBranch %merge
        %merge = OpLabel  %result = OpGroupNonUniformIAdd %u32 %_3 ClusteredReduce %_1 %_32"
    );
    gives(uses, &body, |_| 32)
}

/// Gives the change of the invocation's squared index along its quad's y.
fn derivative(uses: Uses, kind: &str, size: &str, expected: impl FnMut(u32) -> u32) -> Result<()> {
    let body = format!(
        "OpCapability ComputeDerivativeGroup{kind}KHR  OpExtension \"SPV_KHR_compute_shader_derivatives\"
        OpCapability DerivativeControl  OpExecutionMode %main LocalSize {size}
        OpExecutionMode %main DerivativeGroup{kind}KHR
        OpDecorate %index_in BuiltIn LocalInvocationIndex  %index_in = OpVariable %Input*u32 Input
        %index = OpLoad %u32 %index_in  %real = OpConvertUToF %f32 %index  %square = OpFMul %f32 %real %real
        %change = OpDPdyFine %f32 %square  %whole = OpConvertFToU %u32 %change
        %own = OpAccessChain %word_ptr %out %_0 %index  OpStore %own %whole  OpReturn
        %unreached = OpLabel  %result = OpCopyObject %u32 %_0"
    );
    gives(uses, &body, expected)
}

fn clock(uses: Uses, scope: u32) -> Result<()> {
    let body = format!(
        "OpCapability ShaderClockKHR  OpExtension \"SPV_KHR_shader_clock\"  OpCapability Int64
        %before = OpReadClockKHR %u64 %_{scope}  %old = OpAtomicIAdd %u32 %slot %_1 %_0 %_1
        %after = OpReadClockKHR %u64 %_{scope}  %is_later = OpUGreaterThanEqual %bool %after %before
        %next = OpIAdd %u32 %old %_5  %result = OpSelect %u32 %is_later %next %_9"
    );
    gives(uses, &body, |_| 5)
}

cases! {
    the_masked_bits_of_an_index_choose_no_column: gives(
        Uses(""),
        "%Matrix = OpTypeMatrix %f32x4 2  %matrix = OpVariable %Private*Matrix Private
        %low = OpConstantComposite %f32x4 %f32:1 %f32:2 %f32:3 %f32:4
        %high = OpConstantComposite %f32x4 %f32:5 %f32:6 %f32:7 %f32:8
        %first = OpAccessChain %Private*f32x4 %matrix %_0  OpStore %first %low
        %second = OpAccessChain %Private*f32x4 %matrix %_1  OpStore %second %high
        %parity = OpBitwiseAnd %u32 %x %_1  %tag = OpShiftLeftLogical %u32 %x %_28
        %both = OpBitwiseOr %u32 %parity %tag  OpStore %slot %both  %tagged = OpLoad %u32 %slot Volatile
        %column = OpBitwiseAnd %u32 %tagged %u32:0x0fffffff  %at = OpAccessChain %Private*f32 %matrix %column %_2
        %chosen = OpLoad %f32 %at  %result = OpConvertFToU %u32 %chosen",
        |x| 3 + x % 2 * 4,
    );
    a_subgroup_adds_narrow_numbers: gives(
        Uses("VK_KHR_shader_subgroup_extended_types shaderSubgroupExtendedTypes shaderInt8"),
        "OpCapability Int8  OpCapability GroupNonUniformClustered  %byte = OpUConvert %u8 %x
        %sum = OpGroupNonUniformIAdd %u8 %_3 ClusteredReduce %byte %_8  %result = OpUConvert %u32 %sum",
        |x| (x / 8 * 64 + 28) % 256,
    );
    a_subgroup_rotates: gives(
        Uses("VK_KHR_shader_subgroup_rotate shaderSubgroupRotate"),
        &format!("OpCapability GroupNonUniformRotateKHR  OpExtension \"SPV_KHR_subgroup_rotate\"  {LANE}
        %next = OpGroupNonUniformRotateKHR %u32 %_3 %lane %_3  %result = OpUMod %u32 %next %_32"),
        |x| (x + 3) % 32,
    );
    a_cluster_rotates: gives(
        Uses("shaderSubgroupRotate shaderSubgroupRotateClustered"),
        "OpCapability GroupNonUniformRotateKHR  OpExtension \"SPV_KHR_subgroup_rotate\"
        %result = OpGroupNonUniformRotateKHR %u32 %_3 %x %_3 %_8",
        |x| x / 8 * 8 + (x + 3) % 8,
    );
    a_broadcast_takes_its_lane_from_memory: gives(
        Uses("subgroupBroadcastDynamicId"),
        &format!("OpCapability GroupNonUniformBallot  {LANE}  %at = OpAccessChain %push_word_ptr %push %_0 %_3
        %word = OpLoad %u32 %at  %chosen = OpBitwiseAnd %u32 %word %_31
        %result = OpGroupNonUniformBroadcast %u32 %_3 %lane %chosen"),
        |_| 12,
    );
    a_quad_votes: gives(
        Uses("VK_KHR_shader_quad_control shaderQuadControl VK_KHR_shader_maximal_reconvergence"),
        "OpCapability QuadControlKHR  OpExtension \"SPV_KHR_quad_control\"  %is_low = OpULessThan %bool %x %_6
        %any = OpGroupNonUniformQuadAnyKHR %bool %is_low  %all = OpGroupNonUniformQuadAllKHR %bool %is_low
        %some = OpSelect %u32 %any %_1 %_0  %result = OpSelect %u32 %all %_2 %some",
        |x| 2u32.saturating_sub(x / 4),
    );
    lanes_reconverge_maximally: reconverges(
        Uses("VK_KHR_shader_maximal_reconvergence shaderMaximalReconvergence"),
        "SPV_KHR_maximal_reconvergence",
        "MaximallyReconvergesKHR",
    );
    lanes_reconverge_after_uniform_control_flow: reconverges(
        Uses("VK_KHR_shader_subgroup_uniform_control_flow shaderSubgroupUniformControlFlow"),
        "SPV_KHR_subgroup_uniform_control_flow",
        "SubgroupUniformControlFlowKHR",
    );
    derivatives_are_taken_over_rows_of_four: derivative(
        Uses("VK_KHR_compute_shader_derivatives computeDerivativeGroupLinear"),
        "Linear",
        "64 1 1",
        |x| (x | 2).pow(2) - (x & !2).pow(2),
    );
    derivatives_are_taken_over_squares: derivative(
        Uses("VK_KHR_compute_shader_derivatives computeDerivativeGroupQuads"),
        "Quads",
        "8 8 1",
        |x| (x | 8).pow(2) - (x & !8).pow(2),
    );
    the_subgroup_s_clock_does_not_go_back: clock(Uses("VK_KHR_shader_clock shaderSubgroupClock shaderInt64"), 3);
    the_device_s_clock_does_not_go_back: clock(Uses("VK_KHR_shader_clock shaderDeviceClock shaderInt64"), 1);
    a_wrong_expectation_changes_nothing: gives(
        Uses("VK_KHR_shader_expect_assume shaderExpectAssume"),
        "OpCapability ExpectAssumeKHR  OpExtension \"SPV_KHR_expect_assume\"
        %fits = OpULessThan %bool %x %_64  OpAssumeTrueKHR %fits  %result = OpExpectKHR %u32 %x %_7",
        |x| x,
    );
    sums_round_towards_zero_on_request: gives(
        Uses("VK_KHR_shader_float_controls"),
        "OpCapability RoundingModeRTZ  OpExecutionMode %main RoundingModeRTZ 32  %real = OpConvertUToF %f32 %x
        %sum = OpFAdd %f32 %real %f32:16777216  %result = OpConvertFToU %u32 %sum",
        |x| (1 << 24) + (x & !1),
    );
    an_instruction_forbids_fast_math: gives(
        Uses("VK_KHR_shader_float_controls2 shaderFloatControls2"),
        "OpCapability FloatControls2  OpExtension \"SPV_KHR_float_controls2\"  OpDecorate %sum FPFastMathMode !0
        %negative = OpBitwiseOr %u32 %x %_2147483648  %zero = OpBitwiseAnd %u32 %negative %_2147483648
        %real = OpBitcast %f32 %zero  %sum = OpFAdd %f32 %real %f32:0  %bits = OpBitcast %u32 %sum
         %result = OpIAdd %u32 %bits %_1",
        |_| 1,
    );
    packed_bytes_have_a_dot_product: gives(
        Uses("VK_KHR_shader_integer_dot_product shaderIntegerDotProduct"),
        &format!("OpCapability DotProduct  OpCapability DotProductInput4x8BitPacked
        OpExtension \"SPV_KHR_integer_dot_product\"
        {RAMP_WORD}  %result = OpSUDot %u32 %word %word PackedVectorFormat4x8Bit"),
        |x| (4 * x..4 * x + 4).map(|byte| byte as i8 as i32 * byte as i32).sum::<i32>() as u32,
    );
    the_workgroup_s_size_is_an_id: gives(
        Uses("VK_KHR_maintenance4 maintenance4"),
        "OpExecutionModeId %main LocalSizeId %_40 %_1 %_1  %result = OpCopyObject %u32 %_7",
        |x| if x < 40 { 7 } else { 0 },
    );
    a_structure_is_copied_to_another_layout: gives(
        Uses("VK_KHR_spirv_1_4"),
        "%plain_words = OpTypeArray %u32 %_64  %Plain = OpTypeStruct %plain_words
        %laid_out = OpLoad %Push %push  %plain = OpCopyLogical %Plain %laid_out
        %result = OpCompositeExtract %u32 %plain 0 1",
        |_| 0x0706_0504,
    );
    notes_without_meaning_are_passed_over: gives(
        Uses("VK_KHR_shader_non_semantic_info VK_KHR_shader_relaxed_extended_instruction
        shaderRelaxedExtendedInstruction"),
        "OpExtension \"SPV_KHR_non_semantic_info\"  OpExtension \"SPV_KHR_relaxed_extended_instruction\"
        %notes = OpExtInstImport \"NonSemantic.Notes\"  %early = OpExtInstWithForwardRefsKHR %void %notes 1 %late
        %late = OpExtInst %void %notes 2 %x  %result = OpIAdd %u32 %x %_1",
        |x| x + 1,
    );
    annotations_for_hlsl_are_passed_over: gives(
        Uses("VK_GOOGLE_decorate_string VK_GOOGLE_hlsl_functionality1 VK_GOOGLE_user_type"),
        "OpExtension \"SPV_GOOGLE_decorate_string\"  OpExtension \"SPV_GOOGLE_hlsl_functionality1\"
        OpExtension \"SPV_GOOGLE_user_type\"  OpDecorateString %id UserSemantic \"SV_DispatchThreadID\"
        OpDecorateString %out UserTypeGOOGLE \"rwbyteaddressbuffer\"  %result = OpIAdd %u32 %x %_1",
        |x| x + 1,
    );
}

#[test]
fn every_subgroup_is_full_on_request() -> Result<()> {
    let gpu = Uses("VK_EXT_subgroup_size_control computeFullSubgroups").gpu()?;
    let body = "OpCapability GroupNonUniformArithmetic  OpDecorate %size_in BuiltIn SubgroupSize
        %size_in = OpVariable %Input*u32 Input  %size = OpLoad %u32 %size_in
        %active = OpGroupNonUniformIAdd %u32 %_3 Reduce %_5  %result = OpUDiv %u32 %active %size";
    let mut info = describe(&gpu, &assemble(body)?, None)?;
    info.stage.flags = vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
    assert_eq!(dispatch(&gpu, create(&gpu, info)?, None, || {})?, [5; 64]);
    Ok(())
}

/// Stores a matrix of sevens to a buffer of which only so many words are bound.
pub fn store_a_matrix(uses: Uses, bound: u32) -> Result<()> {
    let gpu = uses.and(Uses("VK_KHR_cooperative_matrix cooperativeMatrix vulkanMemoryModel")).gpu()?;
    let body = "OpCapability CooperativeMatrixKHR  OpExtension \"SPV_KHR_cooperative_matrix\"
        OpCapability VulkanMemoryModel  OpMemoryModel PhysicalStorageBuffer64 Vulkan
        %Matrix = OpTypeCooperativeMatrixKHR %f32 %_3 %_16 %_16 %_2  %sevens = OpConstantComposite %Matrix %f32:7
        %binding0 = OpVariable %buffer_ptr StorageBuffer  %at = OpAccessChain %word_ptr %binding0 %_0 %_0
        OpCooperativeMatrixStoreKHR %at %sevens %_0 %_16  %result = OpCopyObject %u32 %x";
    let buffer = gpu.buffer(&[0u32; 256])?;
    run(
        &gpu,
        body,
        Some(Set::of(&gpu, &[(Type::STORAGE_BUFFER, &[Item::Buffer(buffer.whole().range(4 * u64::from(bound)))])])?),
    )?;
    assert_eq!(buffer.read::<u32>(), words(256, |i| if i < bound { 7f32.to_bits() } else { 0 }));
    Ok(())
}

#[test]
fn a_subgroup_stores_a_matrix() -> Result<()> {
    store_a_matrix(Uses(""), 256)
}
