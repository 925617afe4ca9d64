//! Arrays of descriptors, late updates, and accesses out of bounds.

use anyhow::Result;
use ash::vk::{self, DescriptorBindingFlags as Flags, DescriptorType as Type, ImageUsageFlags as Usage};
use ochre_client::{Gpu, Image};

use super::cases;
use super::compute::{Item, Set, assemble, buffer, create, describe, dispatch, filled, run, texels, viewed};
use crate::support::{Uses, words};

/// A descriptor of this type whose first word is `word`.
fn item(gpu: &Gpu, ty: Type, word: u32) -> Result<Item> {
    match ty {
        Type::UNIFORM_BUFFER | Type::STORAGE_BUFFER => buffer(gpu, &[word]),
        Type::UNIFORM_TEXEL_BUFFER | Type::STORAGE_TEXEL_BUFFER => texels(gpu, &[word], 0),
        _ => {
            let info = Image::info(vk::Format::R32_UINT, 1, 1).usage(Usage::STORAGE | Usage::TRANSFER_DST);
            viewed(gpu, filled(gpu, info, &[&[word]])?)
        }
    }
}

/// The name of a type in SPIR-V's capabilities, and a body that declares `%binding0` and reads a word into `%result`
/// from descriptor `%i`, at the coordinate `%place`. Every id that leads there has `decoration`.
fn read(ty: Type, array: &str, decoration: &str) -> (&'static str, String) {
    let (name, class, image, op) = match ty {
        Type::UNIFORM_BUFFER => ("UniformBuffer", "Uniform", "", ""),
        Type::STORAGE_BUFFER => ("StorageBuffer", "StorageBuffer", "", ""),
        Type::SAMPLED_IMAGE => ("SampledImage", "UniformConstant", "2D 0 0 0 1 Unknown", "Fetch"),
        Type::STORAGE_IMAGE => ("StorageImage", "UniformConstant", "2D 0 0 0 2 R32ui", "Read"),
        Type::UNIFORM_TEXEL_BUFFER => ("UniformTexelBuffer", "UniformConstant", "Buffer 0 0 0 1 Unknown", "Fetch"),
        _ => ("StorageTexelBuffer", "UniformConstant", "Buffer 0 0 0 2 R32ui", "Read"),
    };
    let variable = format!("%Array = {array}  %binding0 = OpVariable %{class}*Array {class}");
    let coordinate = if image.starts_with("2D") { "%xy" } else { "%place" };
    let body = match image {
        "" => format!(
            "OpDecorate %Item Block  OpMemberDecorate %Item 0 Offset 0  %Item = OpTypeStruct %u32  {variable}
            %at = OpAccessChain %{class}*u32 %binding0 %i %_0  %found = OpLoad %u32 %at
            %result = OpCopyObject %u32 %found"
        ),
        _ => format!(
            "%Item = OpTypeImage %u32 {image}  {variable}  %xy = OpCompositeConstruct %u32x2 %place %_0
            %at = OpAccessChain %{class}*Item %binding0 %i  %found = OpLoad %Item %at
            %texel = OpImage{op} %u32x4 %found {coordinate}  %result = OpCompositeExtract %u32 %texel 0"
        ),
    };
    let decorated = ["%i", "%at", "%found"].iter().filter(|_| !decoration.is_empty());
    (name, decorated.fold(body, |body, id| format!("{body}  OpDecorate {id} {decoration}")))
}

const FOUR: &str = "OpTypeArray %Item %_4";
const FIRST: &str = "%i = OpCopyObject %u32 %_0  %place = OpCopyObject %u32 %_0";

/// Chooses among four descriptors by a push constant and then by lane. They are written after they are bound.
fn indexed(uses: Uses, ty: Type) -> Result<()> {
    let gpu = uses.gpu()?;
    let items = (10..14).map(|word| item(&gpu, ty, word)).collect::<Result<Vec<_>>>()?;
    let pushed = "%byte_at = OpAccessChain %push_word_ptr %push %_0 %_0  %word = OpLoad %u32 %byte_at
        %i = OpShiftRightLogical %u32 %word %_24";
    let by_lane = "OpCapability ShaderNonUniform  %i = OpUMod %u32 %x %_4";
    for (kind, decoration, index, expected) in
        [("Dynamic", "", pushed, vec![13; 64]), ("NonUniform", "NonUniform", by_lane, words(64, |x| 10 + x % 4))]
    {
        let (set, (name, read)) = (Set::empty(&gpu, &[(ty, 4, Flags::UPDATE_AFTER_BIND)])?, read(ty, FOUR, decoration));
        let body = format!("OpCapability {name}Array{kind}Indexing  {index}  %place = OpCopyObject %u32 %_0  {read}");
        let pipeline = create(&gpu, describe(&gpu, &assemble(&body)?, Some(set))?)?;
        assert_eq!(dispatch(&gpu, pipeline, Some(set), || set.write(&gpu, 0, ty, &items))?, expected);
    }
    Ok(())
}

/// Several accesses through each lane's own descriptor, which a compiler may serve together.
#[test]
fn accesses_through_one_non_uniform_descriptor_keep_their_order() -> Result<()> {
    let gpu = Uses("shaderStorageBufferArrayNonUniformIndexing").gpu()?;
    let items = (0..4).map(|i| buffer(&gpu, &words(160, |at| 1000 * i + at))).collect::<Result<Vec<_>>>()?;
    let mut body = format!(
        "OpCapability ShaderNonUniform  OpCapability StorageBufferArrayNonUniformIndexing
        OpDecorate %Item Block  OpMemberDecorate %Item 0 Offset 0  OpDecorate %u32[160] ArrayStride 4
        %Item = OpTypeStruct %u32[160]  %Array = {FOUR}  %binding0 = OpVariable %StorageBuffer*Array StorageBuffer
        %i = OpUMod %u32 %x %_4  OpDecorate %i NonUniform"
    );
    for (name, index) in [("a", "%_0 %_0"), ("b", "%_0 %_1"), ("own", "%x %_2"), ("spare", "%x %u32:80")] {
        body += &format!(
            " %{name}_index = OpIAdd %u32 {index}  OpDecorate %{name}_at NonUniform
            %{name}_at = OpAccessChain %StorageBuffer*u32 %binding0 %i %_0 %{name}_index"
        );
    }
    body += " %a = OpLoad %u32 %a_at  %b = OpLoad %u32 %b_at  %before = OpLoad %u32 %own_at
        OpStore %own_at %x  %ab = OpIAdd %u32 %a %b  OpStore %spare_at %ab
        %after = OpLoad %u32 %own_at  %kept = OpLoad %u32 %spare_at
        %both = OpIAdd %u32 %before %after  %result = OpIAdd %u32 %both %kept";
    let set = Set::of(&gpu, &[(Type::STORAGE_BUFFER, &items)])?;
    assert_eq!(run(&gpu, &body, Some(set))?, words(64, |x| 3000 * (x % 4) + 2 * x + 3));
    Ok(())
}

/// Reads texel x of a storage image that has one.
fn beyond_an_image(uses: Uses) -> Result<()> {
    let (gpu, ty) = (uses.gpu()?, Type::STORAGE_IMAGE);
    let set = Set::of(&gpu, &[(ty, &[item(&gpu, ty, 7)?; 4])])?;
    let body = format!("%i = OpCopyObject %u32 %_0  %place = OpCopyObject %u32 %x  {}", read(ty, FOUR, "").1);
    assert_eq!(run(&gpu, &body, Some(set))?, words(64, |x| if x == 0 { 7 } else { 0 }));
    Ok(())
}

cases! {
    uniform_buffers_are_indexed: indexed(
        Uses("shaderUniformBufferArrayDynamicIndexing shaderUniformBufferArrayNonUniformIndexing
            descriptorBindingUniformBufferUpdateAfterBind"),
        Type::UNIFORM_BUFFER,
    );
    storage_buffers_are_indexed: indexed(
        Uses("shaderStorageBufferArrayDynamicIndexing shaderStorageBufferArrayNonUniformIndexing
            descriptorBindingStorageBufferUpdateAfterBind"),
        Type::STORAGE_BUFFER,
    );
    sampled_images_are_indexed: indexed(
        Uses("shaderSampledImageArrayDynamicIndexing shaderSampledImageArrayNonUniformIndexing
            descriptorBindingSampledImageUpdateAfterBind"),
        Type::SAMPLED_IMAGE,
    );
    storage_images_are_indexed: indexed(
        Uses("shaderStorageImageArrayDynamicIndexing shaderStorageImageArrayNonUniformIndexing
            descriptorBindingStorageImageUpdateAfterBind"),
        Type::STORAGE_IMAGE,
    );
    uniform_texel_buffers_are_indexed: indexed(
        Uses("shaderUniformTexelBufferArrayDynamicIndexing shaderUniformTexelBufferArrayNonUniformIndexing
            descriptorBindingUniformTexelBufferUpdateAfterBind"),
        Type::UNIFORM_TEXEL_BUFFER,
    );
    storage_texel_buffers_are_indexed: indexed(
        Uses("shaderStorageTexelBufferArrayDynamicIndexing shaderStorageTexelBufferArrayNonUniformIndexing
            descriptorBindingStorageTexelBufferUpdateAfterBind"),
        Type::STORAGE_TEXEL_BUFFER,
    );
    texels_outside_a_robust_image_are_zero: beyond_an_image(Uses("VK_EXT_image_robustness robustImageAccess"));
    texels_outside_a_strictly_robust_image_are_zero: beyond_an_image(Uses("VK_KHR_robustness2 robustImageAccess2"));
}

#[test]
fn an_array_of_variable_length_is_partly_bound_and_its_unused_neighbour_updated() -> Result<()> {
    let gpu = Uses(
        "VK_EXT_descriptor_indexing descriptorIndexing runtimeDescriptorArray descriptorBindingVariableDescriptorCount
        descriptorBindingPartiallyBound descriptorBindingUpdateUnusedWhilePending",
    )
    .gpu()?;
    let (ty, flags) = (Type::STORAGE_BUFFER, Flags::VARIABLE_DESCRIPTOR_COUNT | Flags::PARTIALLY_BOUND);
    let set = Set::empty(&gpu, &[(ty, 1, Flags::UPDATE_UNUSED_WHILE_PENDING), (ty, 9, flags)])?;
    let items = [item(&gpu, ty, 5)?, item(&gpu, ty, 6)?];
    set.write(&gpu, 1, ty, &items);
    let read = read(ty, "OpTypeRuntimeArray %Item", "").1.replace("%binding0", "%binding1").replace(" %i ", " %_1 ");
    let spirv = assemble(&format!("OpCapability RuntimeDescriptorArray  {read}"))?;
    let pipeline = create(&gpu, describe(&gpu, &spirv, Some(set))?)?;
    assert_eq!(dispatch(&gpu, pipeline, Some(set), || set.write(&gpu, 0, ty, &items[..1]))?, [6; 64]);
    Ok(())
}

#[test]
fn an_inline_block_is_written_after_it_is_bound() -> Result<()> {
    let gpu = Uses("inlineUniformBlock descriptorBindingInlineUniformBlockUpdateAfterBind").gpu()?;
    let set = Set::empty(&gpu, &[(Type::INLINE_UNIFORM_BLOCK, 4, Flags::UPDATE_AFTER_BIND)])?;
    let body = "OpDecorate %Block Block  OpMemberDecorate %Block 0 Offset 0  %Block = OpTypeStruct %u32
        %binding0 = OpVariable %Uniform*Block Uniform  %at = OpAccessChain %Uniform*u32 %binding0 %_0
        %result = OpLoad %u32 %at";
    let mut data = vk::WriteDescriptorSetInlineUniformBlock::default().data(&[9, 0, 0, 0]);
    let write = vk::WriteDescriptorSet::default().dst_set(set.handle).descriptor_type(Type::INLINE_UNIFORM_BLOCK);
    let update =
        || unsafe { gpu.device.update_descriptor_sets(&[write.descriptor_count(4).push_next(&mut data)], &[]) };
    let pipeline = create(&gpu, describe(&gpu, &assemble(body)?, Some(set))?)?;
    assert_eq!(dispatch(&gpu, pipeline, Some(set), update)?, [9; 64]);
    Ok(())
}

#[test]
fn a_mutable_descriptor_changes_its_type() -> Result<()> {
    let gpu = Uses("VK_EXT_mutable_descriptor_type mutableDescriptorType").gpu()?;
    let set = Set::empty(&gpu, &[(Type::MUTABLE_EXT, 4, Flags::empty())])?;
    for (word, ty) in [(3, Type::STORAGE_BUFFER), (4, Type::UNIFORM_TEXEL_BUFFER)] {
        set.write(&gpu, 0, ty, &[item(&gpu, ty, word)?; 4]);
        assert_eq!(run(&gpu, &format!("{FIRST}  {}", read(ty, FOUR, "").1), Some(set))?, [word; 64]);
    }
    Ok(())
}

#[test]
fn a_texel_buffer_starts_at_any_texel() -> Result<()> {
    let (gpu, ty) = (Uses("VK_EXT_texel_buffer_alignment texelBufferAlignment").gpu()?, Type::UNIFORM_TEXEL_BUFFER);
    let set = Set::of(&gpu, &[(ty, &[texels(&gpu, &[5, 6], 4)?; 4])])?;
    assert_eq!(run(&gpu, &format!("{FIRST}  {}", read(ty, FOUR, "").1), Some(set))?, [6; 64]);
    Ok(())
}

#[test]
fn one_pipeline_is_robust_on_a_device_that_is_not() -> Result<()> {
    let gpu = Uses("VK_EXT_pipeline_robustness pipelineRobustness VK_EXT_robustness2").gpu()?;
    let set = Set::of(&gpu, &[(Type::STORAGE_BUFFER, &[Item::Buffer(gpu.buffer(&[7u32; 64])?.whole().range(40))])])?;
    let body = "%binding0 = OpVariable %buffer_ptr StorageBuffer
        %at = OpAccessChain %word_ptr %binding0 %_0 %x  %result = OpLoad %u32 %at";
    let mut robustness = vk::PipelineRobustnessCreateInfoEXT::default()
        .storage_buffers(vk::PipelineRobustnessBufferBehaviorEXT::ROBUST_BUFFER_ACCESS_2);
    let pipeline = create(&gpu, describe(&gpu, &assemble(body)?, Some(set))?.push_next(&mut robustness))?;
    assert_eq!(dispatch(&gpu, pipeline, Some(set), || {})?, words(64, |x| if x < 10 { 7 } else { 0 }));
    Ok(())
}
