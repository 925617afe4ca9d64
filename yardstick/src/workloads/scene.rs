//! Layers of squares that fill the screen, each with a depth, a tint and a turned, bilinearly filtered texture of its own.

use std::array::from_fn;
use std::mem::offset_of;

use anyhow::{Result, ensure};
use ash::vk::{self, Format, ShaderStageFlags as Stages};
use bytemuck::{Pod, Zeroable};
use ochre_client::{Family, Gpu, GraphicsInfo, Image};

use super::Timer;

const LAYERS: usize = 3;
/// The side of a square, in pixels.
const SIDE: u32 = 40;
const TEXTURE_SIDE: u32 = 512;
/// Vulkan lets a filter have few bits of weight.
const TOLERANCE: f32 = 3.0;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Vertex {
    position: [f32; 4],
    tint: [f32; 4],
    uv: [f32; 2],
}

struct Square {
    corner: [u32; 2],
    depth: f32,
    tint: [f32; 4],
    /// The texture coordinates of the corner, and their change for each pixel across.
    mapping: [[f32; 2]; 2],
}

impl Square {
    fn uv(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let [[u, v], [du, dv]] = self.mapping;
        [u + du * x - dv * y, v + dv * x + du * y]
    }

    fn vertices(&self, size: [u32; 2]) -> [Vertex; 6] {
        [[0, 0], [SIDE, 0], [0, SIDE], [0, SIDE], [SIDE, 0], [SIDE, SIDE]].map(|offset| {
            let [x, y] = from_fn(|axis| 2.0 * (self.corner[axis] + offset[axis]) as f32 / size[axis] as f32 - 1.0);
            Vertex {
                position: [x, y, self.depth, 1.0],
                tint: self.tint,
                uv: self.uv(offset.map(|pixels| pixels as f32)),
            }
        })
    }
}

/// `size` must be a whole number of squares.
pub fn run(timer: &mut Timer, size @ [width, height]: [u32; 2]) -> Result<()> {
    let (gpu, mut random) = (timer.gpu, fastrand::Rng::with_seed(2));
    let (columns, cells) = (width / SIDE, width / SIDE * (height / SIDE));
    let squares = Vec::from_iter((0..cells).cycle().take(LAYERS * cells as usize).map(|cell| Square {
        corner: [cell % columns * SIDE, cell / columns * SIDE],
        depth: random.f32(),
        tint: from_fn(|_| 0.5 + random.f32() / 2.0),
        mapping: [from_fn(|_| random.f32()), from_fn(|_| (2.0 * random.f32() - 1.0) / TEXTURE_SIDE as f32)],
    }));
    let vertices = Vec::from_iter(squares.iter().flat_map(|square| square.vertices(size)));
    let texels = Vec::from_iter((0..TEXTURE_SIDE * TEXTURE_SIDE).map(|_| random.u32(..).to_le_bytes()));

    let (canvas, buffer, texture) = (gpu.canvas(size, 1, 0)?, gpu.buffer(&vertices)?, [upload(gpu, &texels)?]);
    let spirv = ochre_spirv_asm::assemble(include_str!("scene.spvasm"))?;
    let kind = vk::DescriptorType::COMBINED_IMAGE_SAMPLER;
    let attributes = [
        (0, Format::R32G32B32A32_SFLOAT, offset_of!(Vertex, position)),
        (1, Format::R32G32B32A32_SFLOAT, offset_of!(Vertex, tint)),
        (2, Format::R32G32_SFLOAT, offset_of!(Vertex, uv)),
    ]
    .map(|(location, format, at)| vk::VertexInputAttributeDescription {
        location,
        binding: 0,
        format,
        offset: at as u32,
    });
    let bindings = [vk::VertexInputBindingDescription::default().stride(size_of::<Vertex>() as u32)];
    let info = GraphicsInfo {
        stages: &[(Stages::VERTEX, &spirv, c"vertex"), (Stages::FRAGMENT, &spirv, c"pixel")],
        sets: &[gpu.set_layout(&[(kind, 1)], vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR)?],
        vertex_input: vk::PipelineVertexInputStateCreateInfo::default()
            .vertex_binding_descriptions(&bindings)
            .vertex_attribute_descriptions(&attributes),
        topology: vk::PrimitiveTopology::TRIANGLE_LIST,
        depth_test: Some(vk::CompareOp::LESS),
        ..Default::default()
    };
    let pipeline = gpu.graphics_pipeline(&canvas, info)?;
    let pusher = ash::khr::push_descriptor::Device::new(&gpu.instance, &gpu.device);
    let writes = [vk::WriteDescriptorSet::default().descriptor_type(kind).image_info(&texture)];
    timer.measure(|commands| {
        commands.barrier();
        commands.bind_graphics(pipeline, &[]);
        // SAFETY: the pipeline takes this texture and these vertices.
        commands.render(&canvas, 0, || unsafe {
            pusher.cmd_push_descriptor_set(
                commands.handle,
                vk::PipelineBindPoint::GRAPHICS,
                pipeline.layout,
                0,
                &writes,
            );
            gpu.device.cmd_bind_vertex_buffers(commands.handle, 0, &[buffer.handle], &[0]);
            gpu.device.cmd_draw(commands.handle, vertices.len() as u32, 1, 0, 0);
        });
    })?;

    let picture = gpu.paint(&canvas, |_| {})?;
    let is_wrong = |&(index, pixel): &(u32, &u32)| {
        let [x, y] = [index % width, index / width];
        let stack = squares.iter().skip((y / SIDE * columns + x / SIDE) as usize).step_by(cells as usize);
        let nearest = stack.min_by(|a, b| a.depth.total_cmp(&b.depth)).expect("every cell has squares");
        let texel = filter(&texels, nearest.uv([x, y].map(|pixels| (pixels % SIDE) as f32 + 0.5)));
        let error = |channel: usize| f32::from(pixel.to_le_bytes()[channel]) - texel[channel] * nearest.tint[channel];
        (0..4).any(|channel| error(channel).abs() > TOLERANCE)
    };
    let wrong = (0..).zip(&picture).filter(is_wrong).count();
    ensure!(wrong == 0, "{wrong} of {} pixels differ from the CPU's", picture.len());
    Ok(())
}

fn upload(gpu: &Gpu, texels: &[[u8; 4]]) -> Result<vk::DescriptorImageInfo> {
    let info = Image::info(Format::R8G8B8A8_UNORM, TEXTURE_SIDE, TEXTURE_SIDE);
    let (image, source) = (gpu.image(info.usage(info.usage | vk::ImageUsageFlags::SAMPLED))?, gpu.buffer(texels)?);
    gpu.run(Family::Graphics, |commands| commands.copy_to_image(source, image, image.level(0)))?;
    let bilinear = vk::SamplerCreateInfo::default().mag_filter(vk::Filter::LINEAR).min_filter(vk::Filter::LINEAR);
    // SAFETY: the sampler is new, and is destroyed as one.
    let sampler = unsafe { gpu.own(gpu.device.create_sampler(&bilinear, None)?, ash::Device::destroy_sampler) };
    let image_view = gpu.view(image, vk::ImageViewType::TYPE_2D, image.whole())?;
    Ok(vk::DescriptorImageInfo { sampler, image_view, image_layout: vk::ImageLayout::GENERAL })
}

/// In levels, from 0 to 255. The texture repeats.
fn filter(texels: &[[u8; 4]], uv: [f32; 2]) -> [f32; 4] {
    let [across, down] = uv.map(|coordinate| {
        let place = coordinate * TEXTURE_SIDE as f32 - 0.5;
        [place.floor(), place.floor() + 1.0].map(|tap| (tap as i32 as u32 % TEXTURE_SIDE, 1.0 - (tap - place).abs()))
    });
    let taps = down.map(|(y, dy)| across.map(|(x, dx)| (texels[(y * TEXTURE_SIDE + x) as usize], dx * dy)));
    from_fn(|channel| taps.as_flattened().iter().map(|(texel, weight)| f32::from(texel[channel]) * weight).sum())
}
