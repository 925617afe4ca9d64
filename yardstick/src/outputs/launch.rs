//! Puts invented inputs on the device, launches a pipeline once, and reads everything back.

use anyhow::{Context, Result};
use ash::vk::{self, DescriptorType as Type, PipelineBindPoint as BindPoint, ShaderStageFlags as Stage};

use super::inputs::{Image, Inputs, Resource, TARGET_SIDE};
use super::rays;
use crate::objects::{Buffer, Objects};
use crate::pipeline::{DEPTH_FORMAT, Pipeline};
use crate::rig::{Launch, Rig};

const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;

struct Run<'a> {
    rig: &'a Rig,
    objects: Objects<'a>,
    inputs: &'a Inputs,
    /// Holds the inputs' bytes.
    buffer: Buffer,
    /// The images that shaders may write.
    written: Vec<(vk::Image, &'a Image)>,
}

/// Returns the inputs' bytes as the pipeline has left them.
pub unsafe fn run(rig: &Rig, pipeline: &Pipeline, inputs: &Inputs) -> Result<Vec<u8>> {
    let objects = Objects::new(rig.gpu);
    let buffer = objects.buffer(inputs.bytes.len() as u64)?;
    buffer.write(0, &inputs.bytes);
    let mut run = Run { rig, objects, inputs, buffer, written: Vec::new() };
    rig.record(|| {
        run.write_descriptors(pipeline)?;
        let targets = inputs.targets.iter().map(|target| run.upload(target)).collect::<Result<Vec<_>>>()?;
        rig.barrier();
        run.launch(pipeline, &targets)?;
        rig.barrier();
        for &(handle, image) in &run.written {
            rig.gpu.device.cmd_copy_image_to_buffer(rig.commands, handle, GENERAL, buffer.handle, &copies(image));
        }
        rig.barrier();
        Ok(())
    })?;
    Ok(buffer.read(inputs.bytes.len()))
}

fn copies(Image { shape, offsets }: &Image) -> Vec<vk::BufferImageCopy> {
    let layers = vk::ImageSubresourceLayers::default().aspect_mask(shape.aspect()).layer_count(shape.layers);
    let copy = |(level, &offset)| {
        let copy = vk::BufferImageCopy::default().buffer_offset(offset).image_extent(shape.extent(level));
        copy.image_subresource(layers.mip_level(level))
    };
    (0..).zip(offsets).map(copy).collect()
}

impl<'a> Run<'a> {
    unsafe fn upload(&mut self, image: &'a Image) -> Result<vk::ImageView> {
        let Rig { gpu, commands, .. } = *self.rig;
        let (handle, view) = self.objects.image(commands, &image.shape)?;
        gpu.device.cmd_copy_buffer_to_image(commands, self.buffer.handle, handle, GENERAL, &copies(image));
        self.written.extend((image.shape.usage != vk::ImageUsageFlags::SAMPLED).then_some((handle, image)));
        Ok(view)
    }

    /// Integers cannot be filtered, and depths are compared.
    unsafe fn sampler(&self, format: vk::Format) -> Result<vk::Sampler> {
        let info = vk::SamplerCreateInfo::default().max_lod(vk::LOD_CLAMP_NONE);
        let linear = info.mag_filter(vk::Filter::LINEAR).min_filter(vk::Filter::LINEAR);
        let info = match format {
            vk::Format::R32G32B32A32_SINT | vk::Format::R32G32B32A32_UINT => info,
            DEPTH_FORMAT => linear.compare_enable(true).compare_op(vk::CompareOp::LESS),
            _ => linear.mipmap_mode(vk::SamplerMipmapMode::LINEAR),
        };
        Ok(self.objects.own(self.rig.gpu.device.create_sampler(&info, None)?, ash::Device::destroy_sampler))
    }

    unsafe fn write_descriptors(&mut self, pipeline: &Pipeline) -> Result<()> {
        let (layout, inputs) = (pipeline.layout, self.inputs);
        for ((&(set, binding), &(kind, count)), resources) in layout.bindings.iter().zip(&inputs.resources) {
            let (mut buffers, mut images, mut structures) = (Vec::new(), Vec::new(), Vec::new());
            let image_info = vk::DescriptorImageInfo::default().image_layout(GENERAL);
            for resource in resources {
                match resource {
                    Resource::Buffer(range) => {
                        let info = vk::DescriptorBufferInfo::default().buffer(self.buffer.handle);
                        buffers.push(info.offset(range.start).range(range.end - range.start));
                    }
                    Resource::Image(image) => {
                        images.push(
                            image_info.image_view(self.upload(image)?).sampler(self.sampler(image.shape.format)?),
                        );
                    }
                    _ if kind == Type::SAMPLER => images.push(image_info.sampler(self.sampler(vk::Format::UNDEFINED)?)),
                    _ => structures.push(rays::build(self.rig, &self.objects, &inputs.scene)?),
                }
            }
            let (buffers, images) = (cycled(buffers, count), cycled(images, count));
            let structures = cycled(structures, count);
            let mut structures =
                vk::WriteDescriptorSetAccelerationStructureKHR::default().acceleration_structures(&structures);
            let write = vk::WriteDescriptorSet::default().dst_set(layout.sets[set as usize]).dst_binding(binding);
            let write = write.descriptor_type(kind).buffer_info(&buffers).image_info(&images).descriptor_count(count);
            let write = if kind == Type::ACCELERATION_STRUCTURE_KHR { write.push_next(&mut structures) } else { write };
            self.rig.gpu.device.update_descriptor_sets(&[write], &[]);
        }
        Ok(())
    }

    unsafe fn launch(&self, pipeline: &Pipeline, targets: &[vk::ImageView]) -> Result<()> {
        let (rig @ &Rig { gpu, commands, .. }, inputs) = (self.rig, self.inputs);
        let vertices = (self.buffer.handle, inputs.vertices);
        let launch = Launch { push_constants: &inputs.push_constants, vertices, targets, side: TARGET_SIDE };
        match pipeline.layout.bind_point() {
            BindPoint::COMPUTE => rig.with_bound(pipeline, launch, || gpu.device.cmd_dispatch(commands, 2, 1, 1)),
            BindPoint::RAY_TRACING_KHR => {
                let [raygen, miss, hit, callable] = &rays::tables(rig, &self.objects, pipeline)?;
                let rays = gpu.rays.as_ref().context("no ray tracing")?;
                rig.with_bound(pipeline, launch, || {
                    rays.cmd_trace_rays(commands, raygen, miss, hit, callable, 16, 16, 1)
                });
            }
            _ if pipeline.layout.stages.contains(Stage::MESH_EXT) => {
                let mesh = gpu.mesh.as_ref().context("no mesh shaders")?;
                rig.with_bound(pipeline, launch, || mesh.cmd_draw_mesh_tasks(commands, 2, 1, 1));
            }
            _ => {
                let indices = self.objects.buffer(size_of_val(&inputs.indices[..]) as u64)?;
                indices.write(0, &inputs.indices);
                gpu.device.cmd_bind_index_buffer(commands, indices.handle, 0, vk::IndexType::UINT16);
                let count = inputs.indices.len() as u32;
                rig.with_bound(pipeline, launch, || gpu.device.cmd_draw_indexed(commands, count, 1, 0, 0, 0));
            }
        }
        Ok(())
    }
}

fn cycled<T: Clone>(values: Vec<T>, count: u32) -> Vec<T> {
    values.into_iter().cycle().take(count as usize).collect()
}
