//! Draws primitives whose vertices are given in pixels, each with a number that becomes its colour.

use anyhow::Result;
use ash::vk::{self, PrimitiveTopology as Topology, ShaderStageFlags as Stages};
use ochre_client::{Buffer, Canvas, Commands, Gpu, GraphicsInfo, Image, Pipeline};

use super::snippet;
use crate::stages::{SIDE, Stage};

pub const COLOR: vk::Format = vk::Format::R8G8B8A8_UNORM;
pub const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Vertex(pub [f32; 3], pub u32);

/// A triangle over every sample of pixel x of the first row, and over no other sample.
pub fn tile(x: u32, depth: f32, value: u32) -> [Vertex; 3] {
    [[0.0, -30.0], [0.0, 1.0], [1.0, 1.0]].map(|[right, y]| Vertex([x as f32 + right, y, depth], value))
}

/// Tiles on the first pixels, with these values.
pub fn tiles(values: &[u32]) -> Vec<Vertex> {
    (0..).zip(values).flat_map(|(x, &value)| tile(x, 0.5, value)).collect()
}

/// The shaders' bodies are [snippets](snippet) that follow the usual ones, and so can overrule them.
#[derive(Clone, Copy)]
pub struct Drawing<'a> {
    /// It finds the vertex's number in `%value`, and passes it on in `%output`.
    pub vertex: &'a str,
    /// It finds the number in `%value` and its bytes in `%bytes`, which have been stored to `%color`.
    pub fragment: &'a str,
    pub has_color: bool,
    pub samples: u32,
    pub info: GraphicsInfo<'a>,
}

impl<'a> Drawing<'a> {
    pub fn of(topology: Topology, dynamic: &'a [vk::DynamicState]) -> Self {
        Self {
            vertex: "",
            fragment: "",
            has_color: true,
            samples: 1,
            info: GraphicsInfo { topology, dynamic, ..Default::default() },
        }
    }

    pub fn triangles(dynamic: &'a [vk::DynamicState]) -> Self {
        Self::of(Topology::TRIANGLE_LIST, dynamic)
    }

    pub fn testing_depth(mut self, op: vk::CompareOp) -> Self {
        self.info.depth_test = Some(op);
        self
    }

    pub fn adjusted(mut self, adjust: &'a dyn Fn(&mut vk::GraphicsPipelineCreateInfo)) -> Self {
        self.info.adjust = Some(adjust);
        self
    }

    pub fn pipeline(self, gpu: &Gpu, canvas: &Canvas) -> Result<Pipeline> {
        let vertex = format!(
            "OpDecorate %corner Location 0  OpDecorate %number Location 1  OpDecorate %output Location 0
            OpDecorate %position BuiltIn Position  %position = OpVariable %out_f32x4 Output
            %corner = OpVariable %Input*f32x4 Input  %number = OpVariable %in_u32 Input
            %output = OpVariable %out_u32 Output
            %scale = OpConstantComposite %f32x4 %step %step %one %one
            %shift = OpConstantComposite %f32x4 %f32:-1 %f32:-1 %f32:0 %f32:0
            %pixels = OpLoad %f32x4 %corner  %placed = OpExtInst %f32x4 %glsl Fma %pixels %scale %shift
            OpStore %position %placed  %value = OpLoad %u32 %number  OpStore %output %value  {}",
            self.vertex
        );
        let color = "OpDecorate %color Location 0  %color = OpVariable %out_f32x4 Output
            %bytes = OpExtInst %f32x4 %glsl UnpackUnorm4x8 %value  OpStore %color %bytes";
        let fragment = format!(
            "OpExecutionMode %main OriginUpperLeft  OpDecorate %input Location 0  OpDecorate %input Flat
            %input = OpVariable %in_u32 Input  %value = OpLoad %u32 %input  {}  {}",
            if self.has_color { color } else { "" },
            self.fragment
        );
        let assemble = |model, body| snippet::assemble(&Stage { model, body, ..Stage::default() }.text());
        let (vertex, fragment) = (assemble("Vertex", vertex)?, assemble("Fragment", fragment)?);
        let stages = &[(Stages::VERTEX, &vertex[..], c"main"), (Stages::FRAGMENT, &fragment[..], c"main")];
        let bindings = [vk::VertexInputBindingDescription::default().stride(size_of::<Vertex>() as u32)];
        let attribute = vk::VertexInputAttributeDescription::default();
        let attributes = [
            attribute.format(vk::Format::R32G32B32_SFLOAT),
            attribute.location(1).format(vk::Format::R32_UINT).offset(12),
        ];
        let vertex_input = vk::PipelineVertexInputStateCreateInfo::default()
            .vertex_binding_descriptions(&bindings)
            .vertex_attribute_descriptions(&attributes);
        gpu.graphics_pipeline(canvas, GraphicsInfo { stages, vertex_input, ..self.info })
    }

    /// The picture that `record` draws on a blank canvas, with the pipeline and the vertices bound.
    pub fn paint(self, gpu: &Gpu, vertices: &[Vertex], record: impl FnOnce(&Pen)) -> Result<Vec<u32>> {
        let canvas = gpu.canvas([SIDE; 2], self.samples, 0)?;
        paint_with(gpu, &canvas, self.pipeline(gpu, &canvas)?, vertices, record)
    }
}

pub fn paint_with(
    gpu: &Gpu,
    canvas: &Canvas,
    pipeline: Pipeline,
    vertices: &[Vertex],
    record: impl FnOnce(&Pen),
) -> Result<Vec<u32>> {
    let vertices = gpu.buffer(vertices)?;
    gpu.paint(canvas, |commands| {
        commands.barrier();
        commands.render(canvas, 0, || record(&Pen::new(commands, pipeline, vertices)));
    })
}

/// A command buffer that is ready to draw.
pub struct Pen<'a> {
    pub commands: &'a Commands<'a>,
    pub handle: vk::CommandBuffer,
    pub pipeline: Pipeline,
}

impl<'a> Pen<'a> {
    pub fn new(commands: &'a Commands<'a>, pipeline: Pipeline, vertices: Buffer) -> Self {
        commands.bind_graphics(pipeline, &[]);
        unsafe { commands.gpu.device.cmd_bind_vertex_buffers(commands.handle, 0, &[vertices.handle], &[0]) };
        Self { commands, handle: commands.handle, pipeline }
    }

    pub fn draw(&self, first: u32, count: u32) {
        unsafe { self.commands.gpu.device.cmd_draw(self.handle, count, 1, first, 0) }
    }

    pub fn triangle(&self, index: u32) {
        self.draw(3 * index, 3);
    }
}

/// An attachment of a canvas's size, for what a canvas cannot do.
pub fn attachment(gpu: &Gpu, info: vk::ImageCreateInfo<'static>) -> Result<(Image, vk::ImageView)> {
    use vk::ImageUsageFlags as Usage;
    let usage = if info.format == COLOR { Usage::COLOR_ATTACHMENT } else { Usage::DEPTH_STENCIL_ATTACHMENT };
    let image = gpu.image(info.usage(info.usage | usage))?;
    let kind = if info.array_layers > 1 { vk::ImageViewType::TYPE_2D_ARRAY } else { vk::ImageViewType::TYPE_2D };
    Ok((image, gpu.view(image, kind, image.whole())?))
}

pub fn sheet(format: vk::Format) -> vk::ImageCreateInfo<'static> {
    Image::info(format, SIDE, SIDE)
}

pub fn cleared(view: vk::ImageView) -> vk::RenderingAttachmentInfo<'static> {
    vk::RenderingAttachmentInfo::default().image_view(view).image_layout(GENERAL).load_op(vk::AttachmentLoadOp::CLEAR)
}

/// Draws the vertices with dynamic rendering to other attachments than a canvas's.
pub fn render_to(gpu: &Gpu, info: vk::RenderingInfo, pipeline: Pipeline, vertices: &[Vertex]) -> Result<()> {
    let (buffer, area) = (gpu.buffer(vertices)?, vk::Extent2D { width: SIDE, height: SIDE }.into());
    gpu.run(ochre_client::Family::Graphics, |commands| unsafe {
        commands.barrier();
        gpu.device.cmd_begin_rendering(commands.handle, &info.render_area(area).layer_count(info.layer_count.max(1)));
        Pen::new(commands, pipeline, buffer).draw(0, vertices.len() as u32);
        gpu.device.cmd_end_rendering(commands.handle);
    })
}
