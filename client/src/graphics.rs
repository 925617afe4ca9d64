//! Graphics pipelines, and a canvas to draw on with dynamic rendering.

use std::ffi::CStr;

use anyhow::Result;
use ash::vk::{self, ImageCreateFlags as Create, ImageUsageFlags as Usage};

use crate::{Buffer, Commands, Family, Gpu, Image, Pipeline};

const COLOR: vk::Format = vk::Format::R8G8B8A8_UNORM;

/// An RGBA8 attachment with depth. With more than one sample, it is resolved at the end of each rendering.
#[derive(Clone, Copy)]
pub struct Canvas {
    pub area: vk::Rect2D,
    samples: vk::SampleCountFlags,
    view_mask: u32,
    pub picture: Image,
    pub depth: Image,
    /// The one that the depth attachment is in while it is drawn to.
    pub depth_layout: vk::ImageLayout,
    /// The picture, the colour that is drawn to, and the depth.
    pub views: [vk::ImageView; 3],
}

impl Canvas {
    fn has_stencil(&self) -> bool {
        self.depth.whole().aspect_mask.contains(vk::ImageAspectFlags::STENCIL)
    }
}

/// What differs between the pipelines of the demos and tests.
#[derive(Clone, Copy, Default)]
pub struct GraphicsInfo<'a> {
    /// Each with its module and entry point.
    pub stages: &'a [(vk::ShaderStageFlags, &'a [u32], &'a CStr)],
    pub sets: &'a [vk::DescriptorSetLayout],
    pub vertex_input: vk::PipelineVertexInputStateCreateInfo<'a>,
    pub topology: vk::PrimitiveTopology,
    pub cull: vk::CullModeFlags,
    pub depth_test: Option<vk::CompareOp>,
    pub skipped_samples: u32,
    /// The location of the output that the colour attachment takes.
    pub location: u32,
    /// The pipeline is made as if there were no colour attachment.
    pub lacks_color: bool,
    pub flags: vk::PipelineCreateFlags,
    pub dynamic: &'a [vk::DynamicState],
    pub cache: vk::PipelineCache,
    /// Has the last word on the create info.
    pub adjust: Option<&'a dyn Fn(&mut vk::GraphicsPipelineCreateInfo)>,
}

impl Gpu {
    /// It has a layer for each view up to the last in the mask.
    pub fn canvas(&self, size: [u32; 2], samples: u32, view_mask: u32) -> Result<Canvas> {
        self.canvas_with(size, samples, view_mask, vk::Format::D32_SFLOAT, Usage::empty())
    }

    /// `also` is a further use of the attachments that are drawn to.
    pub fn canvas_with(
        &self,
        [width, height]: [u32; 2],
        samples: u32,
        view_mask: u32,
        depth_format: vk::Format,
        also: Usage,
    ) -> Result<Canvas> {
        let (samples, array_layers) = (vk::SampleCountFlags::from_raw(samples), view_mask.max(1).ilog2() + 1);
        let attachment = |format, samples, usage: Usage| -> Result<_> {
            let usage = usage | also;
            let can_move_samples = format == depth_format && self.has("VK_EXT_sample_locations");
            let flags = if can_move_samples { Create::SAMPLE_LOCATIONS_COMPATIBLE_DEPTH_EXT } else { Create::empty() };
            let info =
                vk::ImageCreateInfo { flags, samples, usage, array_layers, ..Image::info(format, width, height) };
            let image = self.image(info)?;
            Ok((image, self.view(image, vk::ImageViewType::TYPE_2D_ARRAY, image.whole())?))
        };
        let single = vk::SampleCountFlags::TYPE_1;
        let (picture, resolved) = attachment(COLOR, single, Usage::COLOR_ATTACHMENT | Usage::TRANSFER_SRC)?;
        let color = if samples == single { resolved } else { attachment(COLOR, samples, Usage::COLOR_ATTACHMENT)?.1 };
        let (depth, depth_view) = attachment(depth_format, samples, Usage::DEPTH_STENCIL_ATTACHMENT)?;
        let (area, depth_layout) = (vk::Extent2D { width, height }.into(), vk::ImageLayout::GENERAL);
        Ok(Canvas { area, samples, view_mask, picture, depth, depth_layout, views: [resolved, color, depth_view] })
    }

    pub fn graphics_pipeline(&self, canvas: &Canvas, info: GraphicsInfo) -> Result<Pipeline> {
        let layout = self.pipeline_layout(info.sets)?;
        let stage = |&(stage, spirv, entry)| -> Result<_> {
            Ok(vk::PipelineShaderStageCreateInfo::default().stage(stage).module(self.module(spirv)?).name(entry))
        };
        let stages = info.stages.iter().map(stage).collect::<Result<Vec<_>>>()?;
        self.graphics_pipeline_from(
            vk::GraphicsPipelineCreateInfo::default().stages(&stages).layout(layout),
            canvas,
            info,
        )
    }

    /// Adds the fixed-function state to `create`.
    pub(crate) fn graphics_pipeline_from(
        &self,
        create: vk::GraphicsPipelineCreateInfo,
        canvas: &Canvas,
        info: GraphicsInfo,
    ) -> Result<Pipeline> {
        let vk::Extent2D { width, height } = canvas.area.extent;
        let viewports = [vk::Viewport::default().width(width as f32).height(height as f32).max_depth(1.0)];
        let (scissors, sample_mask) = ([canvas.area], [!info.skipped_samples]);
        let written = if info.lacks_color { Default::default() } else { vk::ColorComponentFlags::RGBA };
        let blend = [vk::PipelineColorBlendAttachmentState::default().color_write_mask(written)];

        let assembly = vk::PipelineInputAssemblyStateCreateInfo::default().topology(info.topology);
        let viewport = vk::PipelineViewportStateCreateInfo::default().viewports(&viewports).scissors(&scissors);
        let raster = vk::PipelineRasterizationStateCreateInfo::default().cull_mode(info.cull).line_width(1.0);
        let samples = vk::PipelineMultisampleStateCreateInfo::default()
            .rasterization_samples(canvas.samples)
            .sample_mask(&sample_mask);
        let depth = vk::PipelineDepthStencilStateCreateInfo::default()
            .depth_test_enable(info.depth_test.is_some())
            .depth_write_enable(true)
            .depth_compare_op(info.depth_test.unwrap_or_default());
        let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&blend);
        let dynamic = vk::PipelineDynamicStateCreateInfo::default().dynamic_states(info.dynamic);
        let (colors, locations) = ([if info.lacks_color { vk::Format::UNDEFINED } else { COLOR }], [info.location]);
        let mut locations = vk::RenderingAttachmentLocationInfoKHR::default().color_attachment_locations(&locations);
        let create = if info.location == 0 { create } else { create.push_next(&mut locations) };
        let mut rendering = vk::PipelineRenderingCreateInfo::default()
            .color_attachment_formats(&colors)
            .depth_attachment_format(canvas.depth.info.format)
            .stencil_attachment_format(if canvas.has_stencil() { canvas.depth.info.format } else { Default::default() })
            .view_mask(canvas.view_mask);
        let mut create = create
            .flags(info.flags)
            .vertex_input_state(&info.vertex_input)
            .input_assembly_state(&assembly)
            .viewport_state(&viewport)
            .rasterization_state(&raster)
            .multisample_state(&samples)
            .depth_stencil_state(&depth)
            .color_blend_state(&blend)
            .dynamic_state(&dynamic)
            .push_next(&mut rendering);
        info.adjust.inspect(|adjust| adjust(&mut create));
        // SAFETY: the call is valid if the shaders are, and Ochre checks those.
        unsafe {
            let created =
                self.device.create_graphics_pipelines(info.cache, &[create], None).map_err(|(_, error)| error)?;
            Ok(Pipeline { handle: self.own(created[0], ash::Device::destroy_pipeline), layout: create.layout })
        }
    }

    /// Records commands that draw on the canvas, runs them, and returns its layers' pixels.
    pub fn paint(&self, canvas: &Canvas, record: impl FnOnce(&Commands)) -> Result<Vec<u32>> {
        let vk::ImageCreateInfo { extent, array_layers, .. } = canvas.picture.info;
        let pixels = self.buffer(&vec![0u32; (extent.width * extent.height * array_layers) as usize])?;
        self.run(Family::Graphics, |commands| {
            record(commands);
            commands.barrier();
            commands.copy_from_image(canvas.picture, pixels, canvas.picture.level(0));
        })?;
        Ok(pixels.read())
    }
}

impl Commands<'_> {
    /// Clears the canvas to `background` and the farthest depth, and then records draws on it.
    pub fn render(&self, canvas: &Canvas, background: u32, draw: impl FnOnce()) {
        let [resolved, color, depth] = canvas.views;
        let cleared = |view, value| {
            let attachment =
                vk::RenderingAttachmentInfo::default().image_view(view).image_layout(vk::ImageLayout::GENERAL);
            attachment.load_op(vk::AttachmentLoadOp::CLEAR).clear_value(value)
        };
        let mut colors = [cleared(color, clear_color(background))];
        if color != resolved {
            colors[0] = colors[0].resolve_mode(vk::ResolveModeFlags::AVERAGE).resolve_image_view(resolved);
            colors[0].resolve_image_layout = vk::ImageLayout::GENERAL;
        }
        let farthest = vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 1.0, stencil: 0 } };
        let depth = cleared(depth, farthest).image_layout(canvas.depth_layout);
        let info = vk::RenderingInfo::default().render_area(canvas.area).layer_count(1).view_mask(canvas.view_mask);
        let info = if canvas.has_stencil() { info.stencil_attachment(&depth) } else { info };
        // SAFETY: the buffer is being recorded, and the canvas lives as long as the `Gpu`.
        unsafe {
            self.gpu.device.cmd_begin_rendering(self.handle, &info.color_attachments(&colors).depth_attachment(&depth))
        };
        draw();
        // SAFETY: as above.
        unsafe { self.gpu.device.cmd_end_rendering(self.handle) };
    }

    /// Like [`Commands::bind`], for a graphics pipeline.
    pub fn bind_graphics(&self, pipeline: Pipeline, buffers: &[Buffer]) {
        self.bind_at(vk::PipelineBindPoint::GRAPHICS, pipeline, buffers);
    }

    /// `combiner` joins this size with each primitive's own.
    pub fn set_shading_rate(&self, [width, height]: [u32; 2], combiner: vk::FragmentShadingRateCombinerOpKHR) {
        let extension = ash::khr::fragment_shading_rate::Device::new(&self.gpu.instance, &self.gpu.device);
        let (size, ops) = (vk::Extent2D { width, height }, [combiner, vk::FragmentShadingRateCombinerOpKHR::KEEP]);
        // SAFETY: the buffer is being recorded.
        unsafe { (extension.fp().cmd_set_fragment_shading_rate_khr)(self.handle, &size, &ops) }
    }

    pub fn draw_meshes(&self, [x, y, z]: [u32; 3]) {
        let meshes = ash::ext::mesh_shader::Device::new(&self.gpu.instance, &self.gpu.device);
        // SAFETY: the buffer is being recorded.
        unsafe { meshes.cmd_draw_mesh_tasks(self.handle, x, y, z) }
    }
}

/// The clear value that gives a pixel these four bytes.
pub fn clear_color(pixel: u32) -> vk::ClearValue {
    vk::ClearValue { color: vk::ClearColorValue { float32: pixel.to_le_bytes().map(|level| f32::from(level) / 255.0) } }
}
