//! Descriptor sets, and each way of writing them.

use anyhow::Result;
use ash::vk::{self, DescriptorType as Type, PipelineBindPoint};
use ochre_client::{Family, Gpu, Image, PipelineInfo};

use crate::objects::sampler;
use crate::support::{Shader, Uses, gpu, words};

pub fn pool(gpu: &Gpu, max_sets: u32) -> Result<vk::DescriptorPool> {
    let types = [Type::STORAGE_BUFFER, Type::STORAGE_BUFFER_DYNAMIC, Type::INLINE_UNIFORM_BLOCK];
    let mutable = gpu.has("VK_EXT_mutable_descriptor_type").then_some(Type::MUTABLE_EXT);
    let types = types.into_iter().chain([Type::SAMPLER, Type::SAMPLED_IMAGE]).chain(mutable);
    let sizes = Vec::from_iter(types.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 32 }));
    let mut inline = vk::DescriptorPoolInlineUniformBlockCreateInfo::default().max_inline_uniform_block_bindings(1);
    let info = vk::DescriptorPoolCreateInfo::default().flags(vk::DescriptorPoolCreateFlags::FREE_DESCRIPTOR_SET);
    let info = info.max_sets(max_sets).pool_sizes(&sizes).push_next(&mut inline);
    unsafe { Ok(gpu.own(gpu.device.create_descriptor_pool(&info, None)?, ash::Device::destroy_descriptor_pool)) }
}

pub fn allocate(
    gpu: &Gpu,
    pool: vk::DescriptorPool,
    layouts: &[vk::DescriptorSetLayout],
) -> Result<Vec<vk::DescriptorSet>> {
    let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(layouts);
    unsafe { Ok(gpu.device.allocate_descriptor_sets(&info)?) }
}

fn write(gpu: &Gpu, set: vk::DescriptorSet, ty: Type, buffers: &[vk::DescriptorBufferInfo]) {
    let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(ty).buffer_info(buffers);
    unsafe { gpu.device.update_descriptor_sets(&[write], &[]) }
}

/// Adds up word x of the storage buffers at these sets and bindings.
pub fn sum_of(places: &[(u32, u32)]) -> Result<Vec<u32>> {
    let each = |text: &dyn Fn(usize, (u32, u32)) -> String| {
        places.iter().enumerate().map(|(i, &at)| text(i, at)).collect::<String>()
    };
    let add = |i, _| {
        format!(
            "%p{i} = OpAccessChain %word_ptr %in{i} %_0 %x  %v{i} = OpLoad %u32 %p{i}  %s{} = OpIAdd %u32 %s{i} %v{i}\n",
            i + 1
        )
    };
    Shader {
        interface: &each(&|i, _| format!("%in{i} ")),
        decorations: &each(&|i, (set, binding)| {
            format!("OpDecorate %in{i} DescriptorSet {set} OpDecorate %in{i} Binding {binding}\n")
        }),
        declarations: &each(&|i, _| format!("%in{i} = OpVariable %buffer_ptr StorageBuffer\n")),
        body: &format!("%s0 = OpCopyObject %u32 %_0  {}  %result = OpCopyObject %u32 %s{}", each(&add), places.len()),
    }
    .assemble()
}

/// Runs one workgroup with the result buffer as set 0 and `sets` after it.
pub fn run(
    gpu: &Gpu,
    spirv: &[u32],
    layouts: &[vk::DescriptorSetLayout],
    sets: &[vk::DescriptorSet],
    offsets: &[u32],
) -> Result<Vec<u32>> {
    let pipeline = gpu.pipeline(PipelineInfo::new(spirv, &[&[gpu.storage_layout(1)?], layouts].concat()))?;
    let out = gpu.buffer(&[0u32; 64])?;
    gpu.run(Family::Compute, |commands| unsafe {
        commands.bind(pipeline, &[out]);
        gpu.device.cmd_bind_descriptor_sets(
            commands.handle,
            PipelineBindPoint::COMPUTE,
            pipeline.layout,
            1,
            sets,
            offsets,
        );
        commands.dispatch([1, 1, 1]);
    })?;
    Ok(out.read())
}

#[test]
fn a_shader_can_use_more_sets_than_there_are_registers() -> Result<()> {
    let gpu = gpu()?;
    let layouts = [gpu.set_layout(&[(Type::STORAGE_BUFFER, 1)], Default::default())?; 20];
    let sets = allocate(&gpu, pool(&gpu, 20)?, &layouts)?;
    for (bit, &set) in sets.iter().enumerate() {
        write(&gpu, set, Type::STORAGE_BUFFER, &[gpu.buffer(&[1u32 << bit; 64])?.whole()]);
    }
    let spirv = sum_of(&Vec::from_iter((1..=20).map(|set| (set, 0))))?;
    assert_eq!(run(&gpu, &spirv, &layouts, &sets, &[])?, [(1 << 20) - 1; 64]);
    Ok(())
}

#[test]
fn dynamic_offsets_go_to_their_own_buffers() -> Result<()> {
    let gpu = gpu()?;
    let layouts = [gpu.set_layout(&[(Type::STORAGE_BUFFER_DYNAMIC, 1); 2], Default::default())?; 2];
    let sets = allocate(&gpu, pool(&gpu, 2)?, &layouts)?;
    for (&set, scales) in sets.iter().zip([[1, 100], [10_000, 1_000_000]]) {
        let [first, second] = scales.map(|scale| gpu.buffer(&words(640, |i| i / 64 * scale)));
        write(
            &gpu,
            set,
            Type::STORAGE_BUFFER_DYNAMIC,
            &[first?.whole().range(256), second?.whole().offset(256).range(256)],
        );
    }
    let spirv = sum_of(&[(1, 0), (1, 1), (2, 0), (2, 1)])?;
    assert_eq!(run(&gpu, &spirv, &layouts, &sets, &[256, 512, 1280, 1536])?, [7_050_301; 64]);
    Ok(())
}

#[test]
fn reads_outside_a_range_or_of_a_null_descriptor_give_zero() -> Result<()> {
    let gpu = Uses("robustBufferAccess VK_EXT_robustness2 robustBufferAccess2 nullDescriptor").gpu()?;
    let layouts = [gpu.set_layout(&[(Type::STORAGE_BUFFER, 1); 2], Default::default())?];
    let sets = allocate(&gpu, pool(&gpu, 1)?, &layouts)?;
    let null = vk::DescriptorBufferInfo::default().range(vk::WHOLE_SIZE);
    write(&gpu, sets[0], Type::STORAGE_BUFFER, &[gpu.buffer(&[7u32; 64])?.whole().range(40), null]);
    assert_eq!(
        run(&gpu, &sum_of(&[(1, 0), (1, 1)])?, &layouts, &sets, &[])?,
        words(64, |x| if x < 10 { 7 } else { 0 })
    );
    Ok(())
}

#[test]
fn a_read_before_the_start_does_not_spoil_its_neighbour() -> Result<()> {
    let shader = Shader {
        interface: "%in",
        decorations: "OpDecorate %in DescriptorSet 1  OpDecorate %in Binding 0  OpDecorate %in NonWritable",
        declarations: "%in = OpVariable %buffer_ptr StorageBuffer",
        body: "%before_at = OpAccessChain %word_ptr %in %_0 %_4294967294  %before = OpLoad %u32 %before_at
            %first_at = OpAccessChain %word_ptr %in %_0 %_0  %first = OpLoad %u32 %first_at
            %result = OpIAdd %u32 %before %first",
    };
    let gpu = gpu()?;
    let layouts = [gpu.set_layout(&[(Type::STORAGE_BUFFER, 1)], Default::default())?];
    let sets = allocate(&gpu, pool(&gpu, 1)?, &layouts)?;
    write(&gpu, sets[0], Type::STORAGE_BUFFER, &[gpu.buffer(&[7u32; 4])?.whole()]);
    assert_eq!(run(&gpu, &shader.assemble()?, &layouts, &sets, &[])?, [7; 64]);
    Ok(())
}

#[test]
fn templates_and_copies_run_on_into_the_next_binding() -> Result<()> {
    let gpu = Uses("VK_KHR_descriptor_update_template").gpu()?;
    let storage = |count| (Type::STORAGE_BUFFER, count);
    let layouts = [gpu.set_layout(&[storage(1), storage(0), storage(1), storage(1)], Default::default())?; 2];
    let sets = allocate(&gpu, pool(&gpu, 2)?, &layouts)?;
    let [a, b, c] = [1u32, 10, 100].map(|word| gpu.buffer(&[word; 64]).map(|buffer| (buffer.whole(), 0u64)));
    let data = [a?, b?, c?];
    let entry = vk::DescriptorUpdateTemplateEntry::default().descriptor_type(Type::STORAGE_BUFFER).descriptor_count(3);
    let entries =
        [entry.offset(std::mem::offset_of!((vk::DescriptorBufferInfo, u64), 0)).stride(size_of_val(&data[0]))];
    let info = vk::DescriptorUpdateTemplateCreateInfo::default()
        .descriptor_update_entries(&entries)
        .descriptor_set_layout(layouts[0]);
    unsafe {
        let template = gpu.device.create_descriptor_update_template(&info, None)?;
        let templates = ash::khr::descriptor_update_template::Device::new(&gpu.instance, &gpu.device);
        let update = templates.fp().update_descriptor_set_with_template_khr;
        update(gpu.device.handle(), sets[0], template, data.as_ptr().cast());
        gpu.device.destroy_descriptor_update_template(template, None);
        let copy =
            vk::CopyDescriptorSet::default().src_set(sets[0]).src_binding(2).dst_set(sets[1]).descriptor_count(2);
        gpu.device.update_descriptor_sets(&[], &[copy]);
    }
    assert_eq!(run(&gpu, &sum_of(&[(1, 0), (1, 2), (1, 3), (2, 0), (2, 2)])?, &layouts, &sets, &[])?, [221; 64]);
    Ok(())
}

#[test]
fn an_inline_block_holds_its_own_data() -> Result<()> {
    let shader = Shader {
        interface: "%block",
        decorations: "OpDecorate %Inline Block  OpMemberDecorate %Inline 0 Offset 12
            OpDecorate %block DescriptorSet 1  OpDecorate %block Binding 1",
        declarations: "%Inline = OpTypeStruct %u32  %inline_ptr = OpTypePointer Uniform %Inline
            %uniform_ptr = OpTypePointer Uniform %u32  %block = OpVariable %inline_ptr Uniform",
        body: "%at = OpAccessChain %uniform_ptr %block %_0  %result = OpLoad %u32 %at",
    };
    let gpu = Uses("VK_EXT_inline_uniform_block inlineUniformBlock").gpu()?;
    let layouts = [gpu.set_layout(&[(Type::STORAGE_BUFFER, 3), (Type::INLINE_UNIFORM_BLOCK, 20)], Default::default())?];
    let sets = allocate(&gpu, pool(&gpu, 1)?, &layouts)?;
    let mut data = vk::WriteDescriptorSetInlineUniformBlock::default().data(bytemuck::bytes_of(&[5u32, 6, 7]));
    let write =
        vk::WriteDescriptorSet::default().dst_set(sets[0]).dst_binding(1).dst_array_element(8).descriptor_count(12);
    unsafe {
        gpu.device
            .update_descriptor_sets(&[write.descriptor_type(Type::INLINE_UNIFORM_BLOCK).push_next(&mut data)], &[])
    };
    assert_eq!(run(&gpu, &shader.assemble()?, &layouts, &sets, &[])?, [6; 64]);
    Ok(())
}

/// Samples the image at set 1, binding 0, outside its edge, with the sampler at set 2, binding 0.
pub fn border_alpha() -> Result<Vec<u32>> {
    Shader {
        interface: "%image %sampler",
        decorations: "OpDecorate %image DescriptorSet 1  OpDecorate %image Binding 0
            OpDecorate %sampler DescriptorSet 2  OpDecorate %sampler Binding 0",
        declarations: "%Image = OpTypeImage %u32 2D 0 0 0 1 Unknown  %Sampler = OpTypeSampler
            %Both = OpTypeSampledImage %Image  %u32x4 = OpTypeVector %u32 4  %f32x2 = OpTypeVector %f32 2
            %image_ptr = OpTypePointer UniformConstant %Image  %image = OpVariable %image_ptr UniformConstant
            %sampler_ptr = OpTypePointer UniformConstant %Sampler  %sampler = OpVariable %sampler_ptr UniformConstant
            %zero = OpConstant %f32 0  %far = OpConstant %f32 2.5  %outside = OpConstantComposite %f32x2 %far %far",
        body: "%i = OpLoad %Image %image  %s = OpLoad %Sampler %sampler  %both = OpSampledImage %Both %i %s
            %texel = OpImageSampleExplicitLod %u32x4 %both %outside Lod %zero  %result = OpCompositeExtract %u32 %texel 3",
    }
    .assemble()
}

/// An image of zeros, and a sampler whose border is all ones.
pub fn bordered(gpu: &Gpu) -> Result<vk::DescriptorImageInfo> {
    let info = Image::info(vk::Format::R8G8B8A8_UINT, 1, 1);
    let image = gpu.image(info.usage(info.usage | vk::ImageUsageFlags::SAMPLED))?;
    let zeros = gpu.buffer(&[0u32])?;
    gpu.run(Family::Compute, |commands| commands.copy_to_image(zeros, image, image.level(0)))?;
    let info = vk::SamplerCreateInfo::default().border_color(vk::BorderColor::INT_OPAQUE_WHITE);
    let info = info.address_mode_u(vk::SamplerAddressMode::CLAMP_TO_BORDER);
    Ok(vk::DescriptorImageInfo {
        sampler: sampler(gpu, info)?,
        image_view: gpu.view(image, vk::ImageViewType::TYPE_2D, image.whole())?,
        image_layout: vk::ImageLayout::GENERAL,
    })
}

#[test]
fn a_full_pool_has_room_again_for_what_is_freed() -> Result<()> {
    let gpu = gpu()?;
    let (layout, pool) = (gpu.set_layout(&[(Type::STORAGE_BUFFER, 4)], Default::default())?, pool(&gpu, 8)?);
    let mut sets = allocate(&gpu, pool, &[layout; 8])?;
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        random.shuffle(&mut sets);
        let freed = sets.split_off(random.usize(..8));
        unsafe { gpu.device.free_descriptor_sets(pool, &freed)? };
        sets.extend(allocate(&gpu, pool, &vec![layout; freed.len()])?);
    }
    for (digit, &set) in (0..).zip(&sets) {
        write(&gpu, set, Type::STORAGE_BUFFER, &[gpu.buffer(&[10u32.pow(digit); 64])?.whole(); 4]);
    }
    let spirv = sum_of(&Vec::from_iter((1..=8).map(|set| (set, 0))))?;
    assert_eq!(run(&gpu, &spirv, &[layout; 8], &sets, &[])?, [11_111_111; 64]);
    Ok(())
}
