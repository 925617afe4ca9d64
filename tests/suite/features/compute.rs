//! Runs a [snippet] as the body of a [`Shader`], with a descriptor set of any contents as set 1.

use anyhow::Result;
use ash::vk::{self, DescriptorBindingFlags as Flags, DescriptorType as Type};
use bytemuck::Pod;
use ochre_client::{Commands, Family, Gpu, Image, Pipeline};

use super::snippet;
use crate::objects::{set_layout, shader_module};
use crate::support::{Shader, Uses, words};

/// What a descriptor points to.
#[derive(Clone, Copy)]
pub enum Item {
    Buffer(vk::DescriptorBufferInfo),
    Image(vk::ImageView, vk::Sampler),
    Texels(vk::BufferView),
    Structure(vk::AccelerationStructureKHR),
}

#[derive(Clone, Copy)]
pub struct Set {
    pub layout: vk::DescriptorSetLayout,
    pub handle: vk::DescriptorSet,
}

impl Set {
    /// A binding for each list of items.
    pub fn of(gpu: &Gpu, bindings: &[(Type, &[Item])]) -> Result<Self> {
        let set =
            Self::empty(gpu, &Vec::from_iter(bindings.iter().map(|it| (it.0, it.1.len() as u32, Flags::empty()))))?;
        (0..).zip(bindings).for_each(|(binding, &(ty, items))| set.write(gpu, binding, ty, items));
        Ok(set)
    }

    /// A variable count could be up to 1,000. A mutable descriptor can be a storage or a uniform texel buffer.
    pub fn empty(gpu: &Gpu, bindings: &[(Type, u32, Flags)]) -> Result<Self> {
        let describe = |(binding, &(descriptor_type, count, flags)): (u32, &(Type, u32, Flags))| {
            let is_input = descriptor_type == Type::INPUT_ATTACHMENT;
            vk::DescriptorSetLayoutBinding {
                binding,
                descriptor_type,
                descriptor_count: if flags.contains(Flags::VARIABLE_DESCRIPTOR_COUNT) { 1000 } else { count },
                stage_flags: if is_input { vk::ShaderStageFlags::FRAGMENT } else { vk::ShaderStageFlags::ALL },
                ..Default::default()
            }
        };
        let (described, flags) =
            (Vec::from_iter((0..).zip(bindings).map(describe)), Vec::from_iter(bindings.iter().map(|it| it.2)));
        let sizes =
            Vec::from_iter(bindings.iter().map(|it| vk::DescriptorPoolSize { ty: it.0, descriptor_count: it.1 }));
        let (last_count, has) = ([bindings[bindings.len() - 1].1], |ty| bindings.iter().any(|it| it.0 == ty));
        let choices = [vk::MutableDescriptorTypeListEXT::default()
            .descriptor_types(&[Type::STORAGE_BUFFER, Type::UNIFORM_TEXEL_BUFFER])];
        let mut mutable =
            [vk::MutableDescriptorTypeCreateInfoEXT::default().mutable_descriptor_type_lists(&choices); 2];
        let mut inline = vk::DescriptorPoolInlineUniformBlockCreateInfo::default().max_inline_uniform_block_bindings(1);
        let mut flagged = vk::DescriptorSetLayoutBindingFlagsCreateInfo::default().binding_flags(&flags);
        let mut layout = vk::DescriptorSetLayoutCreateInfo::default().bindings(&described).push_next(&mut flagged);
        let mut pool = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes).push_next(&mut inline);
        if has(Type::MUTABLE_EXT) {
            let [for_layout, for_pool] = &mut mutable;
            (layout, pool) = (layout.push_next(for_layout), pool.push_next(for_pool));
        }
        if flags.iter().any(|it| it.contains(Flags::UPDATE_AFTER_BIND)) {
            layout.flags = vk::DescriptorSetLayoutCreateFlags::UPDATE_AFTER_BIND_POOL;
            pool.flags = vk::DescriptorPoolCreateFlags::UPDATE_AFTER_BIND;
        }
        let layouts @ [layout] = [set_layout(gpu, layout)?];
        unsafe {
            let pool = gpu.own(gpu.device.create_descriptor_pool(&pool, None)?, ash::Device::destroy_descriptor_pool);
            let mut counts =
                vk::DescriptorSetVariableDescriptorCountAllocateInfo::default().descriptor_counts(&last_count);
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
            Ok(Self { layout, handle: gpu.device.allocate_descriptor_sets(&info.push_next(&mut counts))?[0] })
        }
    }

    /// Writes the first elements of a binding.
    pub fn write(self, gpu: &Gpu, binding: u32, ty: Type, items: &[Item]) {
        for (element, &item) in (0..).zip(items) {
            let write = vk::WriteDescriptorSet::default().dst_set(self.handle).dst_binding(binding).descriptor_type(ty);
            let update = |write: vk::WriteDescriptorSet| unsafe {
                gpu.device.update_descriptor_sets(&[write.dst_array_element(element)], &[])
            };
            let image_layout = vk::ImageLayout::GENERAL;
            match item {
                Item::Buffer(buffer) => update(write.buffer_info(&[buffer])),
                Item::Texels(view) => update(write.texel_buffer_view(&[view])),
                Item::Structure(handle) => update(write.descriptor_count(1).push_next(
                    &mut vk::WriteDescriptorSetAccelerationStructureKHR::default().acceleration_structures(&[handle]),
                )),
                Item::Image(image_view, sampler) => {
                    update(write.image_info(&[vk::DescriptorImageInfo { sampler, image_view, image_layout }]))
                }
            }
        }
    }

    pub fn bind(self, commands: &Commands, point: vk::PipelineBindPoint, pipeline: Pipeline) {
        let device = &commands.gpu.device;
        unsafe { device.cmd_bind_descriptor_sets(commands.handle, point, pipeline.layout, 1, &[self.handle], &[]) }
    }
}

/// Each byte is its own offset. The push constants hold this too.
pub fn ramp() -> [u8; 256] {
    std::array::from_fn(|offset| offset as u8)
}

/// Leaves word x of the ramp in `%word`.
pub const RAMP_WORD: &str = "%steps = OpIMul %u32 %x %u32:0x04040404  %word = OpIAdd %u32 %steps %u32:0x03020100";

pub fn buffer<T: Pod>(gpu: &Gpu, contents: &[T]) -> Result<Item> {
    Ok(Item::Buffer(gpu.buffer(contents)?.whole()))
}

pub fn texels(gpu: &Gpu, contents: &[u32], offset: u64) -> Result<Item> {
    let info = vk::BufferViewCreateInfo::default().buffer(gpu.buffer(contents)?.handle).format(vk::Format::R32_UINT);
    let view = unsafe { gpu.device.create_buffer_view(&info.offset(offset).range(vk::WHOLE_SIZE), None)? };
    Ok(Item::Texels(unsafe { gpu.own(view, ash::Device::destroy_buffer_view) }))
}

/// An image with these contents in its first levels.
pub fn filled<T: Pod>(gpu: &Gpu, info: vk::ImageCreateInfo<'static>, levels: &[&[T]]) -> Result<Image> {
    let image = gpu.image(info.usage(info.usage | vk::ImageUsageFlags::SAMPLED))?;
    for (level, contents) in (0..).zip(levels) {
        let buffer = gpu.buffer(contents)?;
        gpu.run(Family::Graphics, |commands| commands.copy_to_image(buffer, image, image.level(level)))?;
    }
    Ok(image)
}

/// A 2D view of all of an image, without a sampler.
pub fn viewed(gpu: &Gpu, image: Image) -> Result<Item> {
    Ok(Item::Image(gpu.view(image, vk::ImageViewType::TYPE_2D, image.whole())?, vk::Sampler::null()))
}

pub fn contents<T: Pod>(gpu: &Gpu, image: Image) -> Result<Vec<T>> {
    let vk::ImageCreateInfo { extent, array_layers, .. } = image.info;
    let count = extent.width * extent.height * extent.depth * array_layers;
    let buffer = gpu.buffer(&vec![T::zeroed(); count as usize])?;
    gpu.run(Family::Graphics, |commands| {
        commands.barrier();
        commands.copy_from_image(image, buffer, image.level(0));
    })?;
    Ok(buffer.read())
}

pub fn assemble(body: &str) -> Result<Vec<u32>> {
    snippet::assemble(&Shader { body, ..Shader::default() }.text())
}

/// What creates a pipeline of this code.
pub fn describe(gpu: &Gpu, spirv: &[u32], set: Option<Set>) -> Result<vk::ComputePipelineCreateInfo<'static>> {
    let sets = Vec::from_iter([gpu.storage_layout(1)?].into_iter().chain(set.map(|set| set.layout)));
    let stage = vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE).name(c"main");
    Ok(vk::ComputePipelineCreateInfo::default()
        .stage(stage.module(shader_module(gpu, spirv)?))
        .layout(gpu.pipeline_layout(&sets)?))
}

pub fn create(gpu: &Gpu, info: vk::ComputePipelineCreateInfo) -> Result<Pipeline> {
    let created = unsafe { gpu.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None) };
    let handle = unsafe { gpu.own(created.map_err(|(_, error)| error)?[0], ash::Device::destroy_pipeline) };
    Ok(Pipeline { handle, layout: info.layout })
}

/// Each invocation's result. `before_submit` runs once the dispatch is recorded.
pub fn dispatch(gpu: &Gpu, pipeline: Pipeline, set: Option<Set>, before_submit: impl FnOnce()) -> Result<Vec<u32>> {
    let out = gpu.buffer(&[0u32; 64])?;
    gpu.run(Family::Graphics, |commands| {
        commands.barrier();
        commands.bind(pipeline, &[out]);
        commands.push(pipeline, &ramp());
        set.inspect(|set| set.bind(commands, vk::PipelineBindPoint::COMPUTE, pipeline));
        commands.dispatch([1, 1, 1]);
        before_submit();
    })?;
    Ok(out.read())
}

pub fn run(gpu: &Gpu, body: &str, set: Option<Set>) -> Result<Vec<u32>> {
    dispatch(gpu, create(gpu, describe(gpu, &assemble(body)?, set)?)?, set, || {})
}

/// Checks a shader that needs no descriptors.
pub fn gives(uses: Uses, body: &str, expected: impl FnMut(u32) -> u32) -> Result<()> {
    assert_eq!(run(&uses.gpu()?, body, None)?, words(64, expected));
    Ok(())
}
