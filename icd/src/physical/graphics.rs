//! The properties of drawing, and the limits of task and mesh shaders.

use ash::vk::{self, ResolveModeFlags as Resolve};
use ochre_stages::limits::{MAX_MESH_INVOCATIONS, MAX_MESH_OUTPUTS, MAX_SHARED_BYTES, MAX_TASK_INVOCATIONS};
use ochre_stages::rings::MAX_PAYLOAD_BYTES;

use super::PhysicalDevice;
use super::formats::{MAX_VOLUME_SIZE, SAMPLE_COUNTS};
use crate::Result;
use crate::boundary::{Enumeration, Out};
use crate::generated::properties::Properties;
use crate::graphics::MAX_COARSE_SAMPLES;
use crate::graphics::samples::SUBPIXEL_BITS;

const MAX_VIEWS: u32 = 8;
/// Along each axis: mesh workgroups get their numbers in 16 bits.
const MAX_GROUPS: u32 = u16::MAX as u32;
const MAX_TOTAL_GROUPS: u32 = 1 << 22;
/// A mesh shader's outputs may lie in shared memory, so the two divide it, and leave some for indices and counts.
const MESH_OUTPUT_BYTES: u32 = 32 << 10;
const MESH_SHARED_BYTES: u32 = MAX_SHARED_BYTES - MESH_OUTPUT_BYTES - (4 << 10);
/// A single sample is always at the centre.
const PLACED_SAMPLE_COUNTS: vk::SampleCountFlags = vk::SampleCountFlags::from_raw(SAMPLE_COUNTS.as_raw() & !1);
const ONE_PIXEL: vk::Extent2D = vk::Extent2D { width: 1, height: 1 };

pub fn properties() -> Properties {
    Properties {
        framebuffer_integer_color_sample_counts: SAMPLE_COUNTS,
        supported_depth_resolve_modes: Resolve::SAMPLE_ZERO | Resolve::AVERAGE | Resolve::MIN | Resolve::MAX,
        supported_stencil_resolve_modes: Resolve::SAMPLE_ZERO | Resolve::MIN | Resolve::MAX,
        independent_resolve: true,
        independent_resolve_none: true,
        max_multiview_view_count: MAX_VIEWS,
        max_multiview_instance_index: i32::MAX as u32,
        max_vertex_attrib_divisor: u32::MAX,
        supports_non_zero_first_instance: true,
        dynamic_primitive_topology_unrestricted: true,
        point_clipping_behavior: vk::PointClippingBehavior::ALL_CLIP_PLANES,
        polygon_mode_point_size: true,
        line_sub_pixel_precision_bits: 4,
        non_strict_single_pixel_wide_lines_use_parallelogram: true,
        non_strict_wide_lines_use_parallelogram: true,
        provoking_vertex_mode_per_pipeline: true,
        early_fragment_sample_mask_test_before_sample_counting: true,
        subgroup_quad_operations_in_all_stages: true,
        dynamic_rendering_local_read_depth_stencil_attachments: true,
        dynamic_rendering_local_read_multisampled_attachments: true,
        max_multi_draw_count: u32::MAX,
        sample_location_sample_counts: PLACED_SAMPLE_COUNTS,
        max_sample_location_grid_size: ONE_PIXEL,
        sample_location_coordinate_range: [0.0, 1.0 - 1.0 / (1 << SUBPIXEL_BITS) as f32],
        sample_location_sub_pixel_bits: SUBPIXEL_BITS,
        variable_sample_locations: true,
        // Stages are always compiled together.
        graphics_pipeline_library_fast_linking: false,
        graphics_pipeline_library_independent_interpolation_decoration: true,

        max_fragment_size: vk::Extent2D { width: 2, height: 2 },
        max_fragment_size_aspect_ratio: 2,
        max_fragment_shading_rate_rasterization_samples: vk::SampleCountFlags::from_raw(MAX_COARSE_SAMPLES),
        max_fragment_shading_rate_coverage_samples: 2 * 2 * MAX_COARSE_SAMPLES,
        primitive_fragment_shading_rate_with_multiple_viewports: true,
        fragment_shading_rate_non_trivial_combiner_ops: true,
        fragment_shading_rate_strict_multiply_combiner: true,
        fragment_shading_rate_with_sample_mask: true,
        fragment_shading_rate_with_shader_depth_stencil_writes: true,

        max_draw_mesh_tasks_count: MAX_GROUPS,
        max_task_work_group_count: [MAX_GROUPS; 3],
        max_task_work_group_total_count: MAX_TOTAL_GROUPS,
        max_task_work_group_invocations: MAX_TASK_INVOCATIONS,
        max_task_work_group_size: [MAX_TASK_INVOCATIONS; 3],
        max_task_payload_size: MAX_PAYLOAD_BYTES,
        max_task_shared_memory_size: MAX_SHARED_BYTES,
        max_task_payload_and_shared_memory_size: MAX_SHARED_BYTES,
        max_task_total_memory_size: MAX_PAYLOAD_BYTES,
        max_task_output_count: MAX_GROUPS,
        max_preferred_task_work_group_invocations: 64,

        max_mesh_work_group_count: [MAX_GROUPS; 3],
        max_mesh_work_group_total_count: MAX_TOTAL_GROUPS,
        max_mesh_work_group_invocations: MAX_MESH_INVOCATIONS,
        max_mesh_work_group_size: [MAX_MESH_INVOCATIONS; 3],
        max_mesh_shared_memory_size: MESH_SHARED_BYTES,
        max_mesh_output_memory_size: MESH_OUTPUT_BYTES,
        max_mesh_payload_and_shared_memory_size: MAX_PAYLOAD_BYTES + MESH_SHARED_BYTES,
        max_mesh_payload_and_output_memory_size: MAX_PAYLOAD_BYTES + MESH_OUTPUT_BYTES,
        max_mesh_total_memory_size: MESH_OUTPUT_BYTES,
        max_mesh_output_components: 128,
        max_mesh_output_vertices: MAX_MESH_OUTPUTS,
        max_mesh_output_primitives: MAX_MESH_OUTPUTS,
        max_mesh_output_layers: MAX_VOLUME_SIZE,
        max_mesh_multiview_view_count: MAX_VIEWS,
        mesh_output_per_vertex_granularity: 1,
        mesh_output_per_primitive_granularity: 1,
        max_preferred_mesh_work_group_invocations: 128,
        prefers_local_invocation_vertex_output: true,
        prefers_local_invocation_primitive_output: true,
        prefers_compact_vertex_output: true,
        ..Properties::NONE
    }
}

/// `vkGetPhysicalDeviceMultisamplePropertiesEXT`
pub fn multisampling(_: &PhysicalDevice, samples: vk::SampleCountFlags, mut out: Out<vk::MultisamplePropertiesEXT>) {
    let can_be_placed = PLACED_SAMPLE_COUNTS.contains(samples);
    out.max_sample_location_grid_size = if can_be_placed { ONE_PIXEL } else { vk::Extent2D::default() };
}

/// `vkGetPhysicalDeviceFragmentShadingRatesKHR`
pub fn shading_rates(_: &PhysicalDevice, out: Enumeration<vk::PhysicalDeviceFragmentShadingRateKHR>) -> Result {
    // Vulkan asks for the widest first, and for every bit to be set for single pixels.
    let [coarse, every_count] = [2 * MAX_COARSE_SAMPLES - 1, u32::MAX].map(vk::SampleCountFlags::from_raw);
    let rates = [(2, 2, coarse), (2, 1, coarse), (1, 2, coarse), (1, 1, every_count)];
    out.fill(rates, |mut out, (width, height, sample_counts)| {
        (out.fragment_size, out.sample_counts) = (vk::Extent2D { width, height }, sample_counts);
    })
}
