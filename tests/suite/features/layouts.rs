//! How shaders reach memory: narrow types, block layouts, pointers and the memory model.

use anyhow::Result;
use ash::vk::DescriptorType as Type;

use super::cases;
use super::compute::{RAMP_WORD, Set, buffer, gives, ramp, run};
use crate::support::{Uses, words};

/// Runs a body whose `%block` is a `%Block` in that storage class, over the [`ramp`].
fn in_block(uses: Uses, class: &str, body: &str, expected: impl FnMut(u32) -> u32) -> Result<()> {
    let gpu = uses.gpu()?;
    let ty = if class == "Uniform" { Type::UNIFORM_BUFFER } else { Type::STORAGE_BUFFER };
    let set = Set::of(&gpu, &[(ty, &[buffer(&gpu, &ramp())?])])?;
    let text = format!("OpDecorate %Block Block  {body}  %block = OpVariable %{class}*Block {class}");
    let text = if class == "PushConstant" { text } else { text.replace("%block", "%binding0") };
    assert_eq!(run(&gpu, &text, Some(set))?, words(64, expected));
    Ok(())
}

fn ramp_at(offset: u32, bytes: u32) -> u32 {
    (0..bytes).map(|byte| (offset + byte) << (8 * byte)).sum()
}

fn narrow(uses: Uses, class: &str, capability: &str, bits: u32) -> Result<()> {
    let body = format!(
        "OpCapability {capability}  OpMemberDecorate %Block 0 Offset 6  %Block = OpTypeStruct %u{bits}
        %at = OpAccessChain %{class}*u{bits} %block %_0  %part = OpLoad %u{bits} %at  %result = OpUConvert %u32 %part"
    );
    in_block(uses, class, &body, |_| ramp_at(6, bits / 8))
}

/// Reads the last word of element x % 16 of an array that starts at byte 4.
fn packed(uses: Uses, class: &str, element: &str, bytes: u32) -> Result<()> {
    let component = if bytes > 4 { format!("%_{}", bytes / 4 - 1) } else { String::new() };
    let body = format!(
        "OpMemberDecorate %Block 0 Offset 4  OpDecorate %Array ArrayStride {bytes}
        %Array = OpTypeArray %{element} %_16  %Block = OpTypeStruct %Array  %i = OpUMod %u32 %x %_16
        %at = OpAccessChain %{class}*u32 %block %_0 %i {component}  %result = OpLoad %u32 %at"
    );
    in_block(uses, class, &body, |x| ramp_at(bytes * (x % 16 + 1), 4))
}

/// Fills workgroup memory with the ramp through one block, and reads element x % 16 through another.
fn aliased(uses: Uses, capabilities: &str, element: &str, stride: u32) -> Result<()> {
    let read = match element {
        "u32x3" => "OpCompositeExtract %u32 %part 0",
        "u32" => "OpCopyObject %u32 %part",
        _ => "OpUConvert %u32 %part",
    };
    let body = format!(
        "OpCapability WorkgroupMemoryExplicitLayoutKHR  OpExtension \"SPV_KHR_workgroup_memory_explicit_layout\"
        {capabilities}  OpDecorate %Parts Block  OpMemberDecorate %Parts 0 Offset 0
        OpDecorate %parts ArrayStride {stride}
        %parts = OpTypeArray %{element} %_16  %Parts = OpTypeStruct %parts  OpDecorate %a Aliased  OpDecorate %b Aliased
        %a = OpVariable %Workgroup*Push Workgroup  %b = OpVariable %Workgroup*Parts Workgroup
        {RAMP_WORD}  %to = OpAccessChain %Workgroup*u32 %a %_0 %x  OpStore %to %word  OpControlBarrier %_2 %_2 %_264
        %i = OpUMod %u32 %x %_16  %at = OpAccessChain %Workgroup*{element} %b %_0 %i
        %part = OpLoad %{element} %at  %result = {read}"
    );
    gives(uses, &body, |x| ramp_at(x % 16 * stride, stride.min(4)))
}

/// Each invocation makes a word available at `scope`, and reads another's after barriers that reach the device.
pub fn exchange(uses: Uses, scope: u32) -> Result<()> {
    let body = format!(
        "OpCapability VulkanMemoryModel  OpCapability VulkanMemoryModelDeviceScope
        OpMemoryModel PhysicalStorageBuffer64 Vulkan  OpMemberDecorate %Block 0 Offset 0  %Block = OpTypeStruct %words
        %own = OpAccessChain %word_ptr %block %_0 %x  OpStore %own %x MakePointerAvailable|NonPrivatePointer %_{scope}
        OpControlBarrier %_2 %_2 %_72  OpControlBarrier %_2 %_1 %_24648  %mirrored = OpISub %u32 %_63 %x
        %other = OpAccessChain %word_ptr %block %_0 %mirrored  %result = OpLoad %u32 %other NonPrivatePointer"
    );
    in_block(uses, "StorageBuffer", &body, |x| 63 - x)
}

cases! {
    bytes_in_a_storage_buffer:
        narrow(Uses("VK_KHR_8bit_storage storageBuffer8BitAccess"), "StorageBuffer", "StorageBuffer8BitAccess", 8);
    bytes_in_a_uniform_buffer:
        narrow(Uses("uniformAndStorageBuffer8BitAccess"), "Uniform", "UniformAndStorageBuffer8BitAccess", 8);
    bytes_in_push_constants: narrow(Uses("storagePushConstant8"), "PushConstant", "StoragePushConstant8", 8);
    halves_in_a_storage_buffer:
        narrow(Uses("VK_KHR_16bit_storage storageBuffer16BitAccess"), "StorageBuffer", "StorageBuffer16BitAccess", 16);
    halves_in_a_uniform_buffer:
        narrow(Uses("uniformAndStorageBuffer16BitAccess"), "Uniform", "UniformAndStorageBuffer16BitAccess", 16);
    halves_in_push_constants: narrow(Uses("storagePushConstant16"), "PushConstant", "StoragePushConstant16", 16);
    a_uniform_array_of_words_is_tight:
        packed(Uses("VK_KHR_uniform_buffer_standard_layout uniformBufferStandardLayout"), "Uniform", "u32", 4);
    an_array_of_triples_is_tight:
        packed(Uses("VK_EXT_scalar_block_layout scalarBlockLayout"), "StorageBuffer", "u32x3", 12);
    a_vector_is_aligned_as_its_components: in_block(
        Uses("VK_KHR_relaxed_block_layout VK_KHR_storage_buffer_storage_class"),
        "StorageBuffer",
        "OpMemberDecorate %Block 0 Offset 4  %Block = OpTypeStruct %u32x2
        %whole = OpLoad %Block %block  %result = OpCompositeExtract %u32 %whole 0 1",
        |_| ramp_at(8, 4),
    );
    workgroup_blocks_alias:
        aliased(Uses("VK_KHR_workgroup_memory_explicit_layout workgroupMemoryExplicitLayout"), "", "u32", 8);
    workgroup_blocks_hold_bytes: aliased(
        Uses("VK_KHR_workgroup_memory_explicit_layout workgroupMemoryExplicitLayout
            workgroupMemoryExplicitLayout8BitAccess shaderInt8"),
        "OpCapability Int8  OpCapability WorkgroupMemoryExplicitLayout8BitAccessKHR",
        "u8",
        1,
    );
    workgroup_blocks_hold_halves: aliased(
        Uses("VK_KHR_workgroup_memory_explicit_layout workgroupMemoryExplicitLayout
            workgroupMemoryExplicitLayout16BitAccess shaderInt16"),
        "OpCapability Int16  OpCapability WorkgroupMemoryExplicitLayout16BitAccessKHR",
        "u16",
        2,
    );
    workgroup_blocks_hold_tight_triples: aliased(
        Uses("VK_KHR_workgroup_memory_explicit_layout workgroupMemoryExplicitLayout
            workgroupMemoryExplicitLayoutScalarBlockLayout"),
        "",
        "u32x3",
        12,
    );
    workgroup_memory_starts_at_zero: gives(
        Uses("VK_KHR_zero_initialize_workgroup_memory shaderZeroInitializeWorkgroupMemory"),
        "%zeros = OpConstantNull %u32[64]  %shared = OpVariable %Workgroup*u32[64] Workgroup %zeros
        %at = OpAccessChain %Workgroup*u32 %shared %x  %old = OpAtomicIAdd %u32 %at %_2 %_0 %_1
        %result = OpIAdd %u32 %old %x",
        |x| x,
    );
    a_pointer_into_a_buffer_is_chosen: in_block(
        Uses("VK_KHR_variable_pointers variablePointersStorageBuffer"),
        "StorageBuffer",
        "OpCapability VariablePointersStorageBuffer  OpMemberDecorate %Block 0 Offset 0  %Block = OpTypeStruct %u32x2
        %a = OpAccessChain %word_ptr %block %_0 %_0  %b = OpAccessChain %word_ptr %block %_0 %_1
        %is_low = OpULessThan %bool %x %_9  %at = OpSelect %word_ptr %is_low %a %b  %result = OpLoad %u32 %at",
        |x| ramp_at(if x < 9 { 0 } else { 4 }, 4),
    );
    a_workgroup_variable_is_chosen: gives(
        Uses("variablePointers variablePointersStorageBuffer"),
        "OpCapability VariablePointers  %a = OpVariable %Workgroup*u32 Workgroup
        %b = OpVariable %Workgroup*u32 Workgroup
        OpAtomicStore %a %_2 %_0 %_5  OpAtomicStore %b %_2 %_0 %_6  OpControlBarrier %_2 %_2 %_264
        %is_low = OpULessThan %bool %x %_9  %at = OpSelect %Workgroup*u32 %is_low %a %b  %result = OpLoad %u32 %at",
        |x| if x < 9 { 5 } else { 6 },
    );
    a_write_is_made_available_to_the_device:
        exchange(Uses("VK_KHR_vulkan_memory_model vulkanMemoryModel vulkanMemoryModelDeviceScope"), 1);
}
