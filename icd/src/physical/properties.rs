//! Identity and limits.

use ash::vk;
use ochre_hw::{Chip, WaveSize};
use ochre_ir::abi::{MAX_PUSH_CONSTANT_BYTES, MAX_SETS};
use ochre_rays::function::{ATTRIBUTE_WORDS, Handle};
use ochre_winsys::{Info, PAGE_BYTES};

use super::formats::{MAX_IMAGE_SIZE, MAX_VOLUME_SIZE, SAMPLE_COUNTS};
use super::{PhysicalDevice, graphics};
use crate::boundary::{Enumeration, Out, fixed_string};
use crate::descriptor::buffer::{ADDRESS_SPACE_BYTES, MAX_DESCRIPTOR_BUFFERS, MAX_EMBEDDED_SAMPLERS};
use crate::descriptor::layout::{
    self, MAX_DYNAMIC_BUFFERS, MAX_INLINE_BYTES, MAX_PUSH_DESCRIPTORS, MAX_SET_DESCRIPTORS,
};
use crate::generated::properties::Properties;
use crate::graphics::preamble::MAX_POINT_SIZE;
use crate::graphics::{MAX_COLOR_ATTACHMENTS, MAX_VERTEX_BUFFERS, MAX_VIEWPORTS};
use crate::instance::API_VERSION;
use crate::pipeline::cache;
use crate::rays;

const MAX_INLINE_BLOCKS: u32 = 64;

pub fn driver_uuid() -> [u8; vk::UUID_SIZE] {
    uuid(&[b"ochre", env!("CARGO_PKG_VERSION").as_bytes()])
}

/// `vkGetPhysicalDeviceProperties`
pub fn core(physical: &PhysicalDevice, out: &mut vk::PhysicalDeviceProperties) {
    let info = &physical.adapter.info;
    let number = |text: &str| text.parse().unwrap_or(0);
    let (major, minor) = (number(env!("CARGO_PKG_VERSION_MAJOR")), number(env!("CARGO_PKG_VERSION_MINOR")));
    let (device_type, note) = match info.simulated {
        true => (vk::PhysicalDeviceType::CPU, ", simulated"),
        false => (vk::PhysicalDeviceType::DISCRETE_GPU, ""),
    };
    *out = vk::PhysicalDeviceProperties {
        api_version: API_VERSION,
        driver_version: vk::make_api_version(0, major, minor, number(env!("CARGO_PKG_VERSION_PATCH"))),
        vendor_id: Chip::PCI_VENDOR_ID,
        device_id: info.chip.pci_device_id,
        device_type,
        device_name: fixed_string(format!("AMD Radeon (Ochre {}{note})", info.chip)),
        pipeline_cache_uuid: cache::identity(info.chip).uuid(),
        limits: limits(info),
        sparse_properties: Default::default(),
    };
}

/// `vkGetPhysicalDeviceProperties2`
pub fn all(physical: &PhysicalDevice, mut out: Out<vk::PhysicalDeviceProperties2>) {
    core(physical, &mut out.properties);
    let properties = chained(physical);
    out.chain().for_each(|members| properties.write(members));
}

/// A UUID that depends on `parts` and nothing else.
pub fn uuid(parts: &[&[u8]]) -> [u8; vk::UUID_SIZE] {
    let mut hasher = blake3::Hasher::new();
    parts.iter().for_each(|part| _ = hasher.update(part));
    let mut uuid = [0; vk::UUID_SIZE];
    hasher.finalize_xof().fill(&mut uuid);
    uuid
}

fn limits(info: &Info) -> vk::PhysicalDeviceLimits {
    vk::PhysicalDeviceLimits {
        max_image_dimension1_d: MAX_IMAGE_SIZE,
        max_image_dimension2_d: MAX_IMAGE_SIZE,
        max_image_dimension3_d: MAX_VOLUME_SIZE,
        max_image_dimension_cube: MAX_IMAGE_SIZE,
        max_image_array_layers: MAX_VOLUME_SIZE,
        max_texel_buffer_elements: 1 << 27,
        max_uniform_buffer_range: u32::MAX,
        max_storage_buffer_range: u32::MAX,
        max_push_constants_size: MAX_PUSH_CONSTANT_BYTES,
        max_memory_allocation_count: u32::MAX,
        max_sampler_allocation_count: 1 << 16,
        buffer_image_granularity: 1,
        max_bound_descriptor_sets: MAX_SETS as u32,
        max_per_stage_descriptor_samplers: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_uniform_buffers: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_storage_buffers: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_sampled_images: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_storage_images: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_input_attachments: MAX_SET_DESCRIPTORS,
        max_per_stage_resources: MAX_SET_DESCRIPTORS,
        max_descriptor_set_samplers: MAX_SET_DESCRIPTORS,
        max_descriptor_set_uniform_buffers: MAX_SET_DESCRIPTORS,
        max_descriptor_set_uniform_buffers_dynamic: MAX_DYNAMIC_BUFFERS as u32 / 2,
        max_descriptor_set_storage_buffers: MAX_SET_DESCRIPTORS,
        max_descriptor_set_storage_buffers_dynamic: MAX_DYNAMIC_BUFFERS as u32 / 2,
        max_descriptor_set_sampled_images: MAX_SET_DESCRIPTORS,
        max_descriptor_set_storage_images: MAX_SET_DESCRIPTORS,
        max_descriptor_set_input_attachments: MAX_SET_DESCRIPTORS,
        max_vertex_input_attributes: ochre_stages::MAX_ATTRIBUTES as u32,
        max_vertex_input_bindings: MAX_VERTEX_BUFFERS as u32,
        max_vertex_input_attribute_offset: u32::MAX,
        max_vertex_input_binding_stride: 2048,
        max_vertex_output_components: 128,
        max_fragment_input_components: 128,
        max_fragment_output_attachments: MAX_COLOR_ATTACHMENTS as u32,
        max_fragment_combined_output_resources: MAX_SET_DESCRIPTORS,
        max_compute_shared_memory_size: info.chip.lds_bytes_per_compute_unit(),
        max_compute_work_group_count: [u32::MAX, 65535, 65535],
        max_compute_work_group_invocations: info.chip.max_workgroup_size(),
        max_compute_work_group_size: [info.chip.max_workgroup_size(); 3],
        sub_pixel_precision_bits: 8,
        sub_texel_precision_bits: 8,
        mipmap_precision_bits: 8,
        max_draw_indexed_index_value: u32::MAX,
        max_draw_indirect_count: u32::MAX,
        max_sampler_lod_bias: 16.0,
        max_sampler_anisotropy: 16.0,
        max_viewports: MAX_VIEWPORTS as u32,
        max_viewport_dimensions: [MAX_IMAGE_SIZE; 2],
        viewport_bounds_range: [-32768.0, 32767.0],
        viewport_sub_pixel_bits: 8,
        min_memory_map_alignment: PAGE_BYTES as usize,
        min_texel_buffer_offset_alignment: 4,
        min_uniform_buffer_offset_alignment: 4,
        min_storage_buffer_offset_alignment: 4,
        min_texel_offset: -32,
        max_texel_offset: 31,
        min_texel_gather_offset: -32,
        max_texel_gather_offset: 31,
        max_framebuffer_width: MAX_IMAGE_SIZE,
        max_framebuffer_height: MAX_IMAGE_SIZE,
        max_framebuffer_layers: MAX_VOLUME_SIZE,
        framebuffer_color_sample_counts: SAMPLE_COUNTS,
        framebuffer_depth_sample_counts: SAMPLE_COUNTS,
        framebuffer_stencil_sample_counts: SAMPLE_COUNTS,
        framebuffer_no_attachments_sample_counts: SAMPLE_COUNTS,
        max_color_attachments: MAX_COLOR_ATTACHMENTS as u32,
        sampled_image_color_sample_counts: SAMPLE_COUNTS,
        sampled_image_integer_sample_counts: SAMPLE_COUNTS,
        sampled_image_depth_sample_counts: SAMPLE_COUNTS,
        sampled_image_stencil_sample_counts: SAMPLE_COUNTS,
        storage_image_sample_counts: SAMPLE_COUNTS,
        max_sample_mask_words: 1,
        timestamp_compute_and_graphics: vk::TRUE,
        timestamp_period: 1e6 / info.timestamp_khz as f32,
        discrete_queue_priorities: 2,
        point_size_range: [0.0, MAX_POINT_SIZE],
        point_size_granularity: 0.125,
        line_width_range: [0.0, 8.0],
        line_width_granularity: 0.125,
        max_clip_distances: 8,
        max_cull_distances: 8,
        max_combined_clip_and_cull_distances: 8,
        max_fragment_dual_src_attachments: 1,
        min_interpolation_offset: -2.0,
        max_interpolation_offset: 2.0,
        sub_pixel_interpolation_offset_bits: 8,
        standard_sample_locations: vk::TRUE,
        optimal_buffer_copy_offset_alignment: 1,
        optimal_buffer_copy_row_pitch_alignment: 1,
        non_coherent_atom_size: 64,
        ..Default::default()
    }
}

fn chained(physical: &PhysicalDevice) -> Properties {
    use vk::{DescriptorType as Descriptor, ShaderStageFlags as Stages, SubgroupFeatureFlags as Subgroup};

    let info = &physical.adapter.info;
    let (chip, version) = (info.chip, env!("CARGO_PKG_VERSION"));
    let size_of_a = |ty| layout::descriptor_bytes(ty, None) as usize;
    Properties {
        device_uuid: uuid(&[physical.adapter.location().as_bytes(), &info.chip.pci_device_id.to_le_bytes()]),
        driver_uuid: driver_uuid(),
        // Khronos has assigned Ochre no driver ID and granted it no conformance version, so both stay zero.
        driver_name: fixed_string("ochre"),
        driver_info: fixed_string(format!("Ochre {version} ({})", info.versions)),

        subgroup_size: ochre_compiler::WaveRequest::REPORTED.lanes(),
        // llama.cpp and others tune their kernels by these. Vector registers are counted for 64 lanes.
        shader_engine_count: chip.shader_engines,
        shader_arrays_per_engine_count: chip.shader_arrays_per_engine(),
        compute_units_per_shader_array: chip.compute_units / (chip.shader_engines * chip.shader_arrays_per_engine()),
        active_compute_unit_count: chip.compute_units,
        simd_per_compute_unit: chip.simds_per_compute_unit(),
        wavefronts_per_simd: chip.max_waves_per_simd(),
        wavefront_size: WaveSize::Wave64.lanes(),
        sgprs_per_simd: chip.sgpr_allocation() * chip.max_waves_per_simd(),
        min_sgpr_allocation: chip.sgpr_allocation(),
        max_sgpr_allocation: chip.sgpr_allocation(),
        sgpr_allocation_granularity: chip.sgpr_allocation(),
        vgprs_per_simd: chip.vgpr_file_size(WaveSize::Wave64),
        min_vgpr_allocation: chip.vgpr_allocation_granule(WaveSize::Wave64),
        max_vgpr_allocation: chip.max_vgprs(),
        vgpr_allocation_granularity: chip.vgpr_allocation_granule(WaveSize::Wave64),

        min_subgroup_size: 32,
        max_execution_graph_depth: ochre_nodes::MAX_DEPTH,
        max_execution_graph_shader_output_nodes: ochre_ir::node::MAX_OUTPUTS,
        max_execution_graph_shader_payload_size: ochre_ir::node::MAX_PAYLOAD_BYTES,
        max_execution_graph_shader_payload_count: ochre_ir::node::MAX_PAYLOADS,
        execution_graph_dispatch_address_alignment: 4,
        max_execution_graph_workgroup_count: [ochre_ir::node::MAX_GRID_SIDE; 3],
        max_execution_graph_workgroups: ochre_ir::node::MAX_GRID,
        max_subgroup_size: 64,
        max_compute_workgroup_subgroups: u32::MAX,
        required_subgroup_size_stages: Stages::COMPUTE | Stages::TASK_EXT | Stages::MESH_EXT,
        subgroup_supported_stages: Stages::COMPUTE
            | rays::pipeline::ALL_STAGES
            | Stages::VERTEX
            | Stages::TASK_EXT
            | Stages::MESH_EXT
            | Stages::FRAGMENT,
        subgroup_supported_operations: Subgroup::BASIC
            | Subgroup::VOTE
            | Subgroup::ARITHMETIC
            | Subgroup::BALLOT
            | Subgroup::SHUFFLE
            | Subgroup::SHUFFLE_RELATIVE
            | Subgroup::CLUSTERED
            | Subgroup::QUAD
            | Subgroup::ROTATE_KHR
            | Subgroup::ROTATE_CLUSTERED_KHR,

        // One field of the mode register serves both 16-bit and 64-bit floats.
        denorm_behavior_independence: vk::ShaderFloatControlsIndependence::TYPE_32_ONLY,
        rounding_mode_independence: vk::ShaderFloatControlsIndependence::TYPE_32_ONLY,
        shader_denorm_flush_to_zero_float16: true,
        shader_denorm_flush_to_zero_float32: true,
        shader_denorm_flush_to_zero_float64: true,
        shader_denorm_preserve_float16: true,
        shader_denorm_preserve_float32: true,
        shader_denorm_preserve_float64: true,
        shader_rounding_mode_rte_float16: true,
        shader_rounding_mode_rte_float32: true,
        shader_rounding_mode_rte_float64: true,
        shader_rounding_mode_rtz_float16: true,
        shader_rounding_mode_rtz_float32: true,
        shader_rounding_mode_rtz_float64: true,
        shader_signed_zero_inf_nan_preserve_float16: true,
        shader_signed_zero_inf_nan_preserve_float32: true,
        shader_signed_zero_inf_nan_preserve_float64: true,

        integer_dot_product4x8_bit_packed_mixed_signedness_accelerated: true,
        integer_dot_product4x8_bit_packed_signed_accelerated: true,
        integer_dot_product4x8_bit_packed_unsigned_accelerated: true,
        integer_dot_product_accumulating_saturating4x8_bit_packed_mixed_signedness_accelerated: true,
        integer_dot_product_accumulating_saturating4x8_bit_packed_signed_accelerated: true,
        integer_dot_product_accumulating_saturating4x8_bit_packed_unsigned_accelerated: true,

        max_per_set_descriptors: MAX_SET_DESCRIPTORS,
        max_push_descriptors: MAX_PUSH_DESCRIPTORS as u32,
        max_combined_image_sampler_descriptor_count: 1,
        max_custom_border_color_samplers: crate::image::border::MAX_BORDER_COLORS,
        block_texel_view_compatible_multiple_layers: false,
        max_update_after_bind_descriptors_in_all_pools: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_update_after_bind_input_attachments: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_update_after_bind_sampled_images: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_update_after_bind_samplers: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_update_after_bind_storage_buffers: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_update_after_bind_storage_images: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_update_after_bind_uniform_buffers: MAX_SET_DESCRIPTORS,
        max_per_stage_update_after_bind_resources: MAX_SET_DESCRIPTORS,
        max_descriptor_set_update_after_bind_input_attachments: MAX_SET_DESCRIPTORS,
        max_descriptor_set_update_after_bind_sampled_images: MAX_SET_DESCRIPTORS,
        max_descriptor_set_update_after_bind_samplers: MAX_SET_DESCRIPTORS,
        max_descriptor_set_update_after_bind_storage_buffers: MAX_SET_DESCRIPTORS,
        max_descriptor_set_update_after_bind_storage_buffers_dynamic: MAX_DYNAMIC_BUFFERS as u32 / 2,
        max_descriptor_set_update_after_bind_storage_images: MAX_SET_DESCRIPTORS,
        max_descriptor_set_update_after_bind_uniform_buffers: MAX_SET_DESCRIPTORS,
        max_descriptor_set_update_after_bind_uniform_buffers_dynamic: MAX_DYNAMIC_BUFFERS as u32 / 2,
        max_inline_uniform_block_size: MAX_INLINE_BYTES,
        max_inline_uniform_total_size: MAX_INLINE_BYTES,
        max_per_stage_descriptor_inline_uniform_blocks: MAX_INLINE_BLOCKS,
        max_per_stage_descriptor_update_after_bind_inline_uniform_blocks: MAX_INLINE_BLOCKS,
        max_descriptor_set_inline_uniform_blocks: MAX_INLINE_BLOCKS,
        max_descriptor_set_update_after_bind_inline_uniform_blocks: MAX_INLINE_BLOCKS,

        combined_image_sampler_descriptor_single_array: true,
        bufferless_push_descriptors: true,
        allow_sampler_image_view_post_submit_creation: true,
        descriptor_buffer_offset_alignment: layout::ALIGNMENT,
        max_descriptor_buffer_bindings: MAX_DESCRIPTOR_BUFFERS as u32,
        max_resource_descriptor_buffer_bindings: MAX_DESCRIPTOR_BUFFERS as u32,
        max_sampler_descriptor_buffer_bindings: MAX_DESCRIPTOR_BUFFERS as u32,
        max_embedded_immutable_sampler_bindings: MAX_SETS as u32,
        max_embedded_immutable_samplers: MAX_EMBEDDED_SAMPLERS,
        max_sampler_descriptor_buffer_range: ADDRESS_SPACE_BYTES,
        max_resource_descriptor_buffer_range: ADDRESS_SPACE_BYTES,
        sampler_descriptor_buffer_address_space_size: ADDRESS_SPACE_BYTES,
        resource_descriptor_buffer_address_space_size: ADDRESS_SPACE_BYTES,
        descriptor_buffer_address_space_size: ADDRESS_SPACE_BYTES,
        sampler_descriptor_size: size_of_a(Descriptor::SAMPLER),
        combined_image_sampler_descriptor_size: size_of_a(Descriptor::COMBINED_IMAGE_SAMPLER),
        sampled_image_descriptor_size: size_of_a(Descriptor::SAMPLED_IMAGE),
        storage_image_descriptor_size: size_of_a(Descriptor::STORAGE_IMAGE),
        input_attachment_descriptor_size: size_of_a(Descriptor::INPUT_ATTACHMENT),
        acceleration_structure_descriptor_size: size_of_a(Descriptor::ACCELERATION_STRUCTURE_KHR),
        uniform_buffer_descriptor_size: size_of_a(Descriptor::UNIFORM_BUFFER),
        robust_uniform_buffer_descriptor_size: size_of_a(Descriptor::UNIFORM_BUFFER),
        storage_buffer_descriptor_size: size_of_a(Descriptor::STORAGE_BUFFER),
        robust_storage_buffer_descriptor_size: size_of_a(Descriptor::STORAGE_BUFFER),
        uniform_texel_buffer_descriptor_size: size_of_a(Descriptor::UNIFORM_TEXEL_BUFFER),
        robust_uniform_texel_buffer_descriptor_size: size_of_a(Descriptor::UNIFORM_TEXEL_BUFFER),
        storage_texel_buffer_descriptor_size: size_of_a(Descriptor::STORAGE_TEXEL_BUFFER),
        robust_storage_texel_buffer_descriptor_size: size_of_a(Descriptor::STORAGE_TEXEL_BUFFER),

        robust_buffer_access_update_after_bind: true,
        robust_storage_buffer_access_size_alignment: 4,
        robust_uniform_buffer_access_size_alignment: 4,
        default_robustness_storage_buffers: vk::PipelineRobustnessBufferBehaviorEXT::DISABLED,
        default_robustness_uniform_buffers: vk::PipelineRobustnessBufferBehaviorEXT::DISABLED,
        default_robustness_vertex_inputs: vk::PipelineRobustnessBufferBehaviorEXT::DISABLED,
        default_robustness_images: vk::PipelineRobustnessImageBehaviorEXT::DISABLED,

        max_buffer_size: physical.memory.largest_allocation(),
        max_memory_allocation_size: physical.memory.largest_allocation(),
        min_imported_host_pointer_alignment: PAGE_BYTES,
        cooperative_matrix_supported_stages: vk::ShaderStageFlags::COMPUTE,
        mesh_and_task_shader_derivatives: true,
        storage_texel_buffer_offset_alignment_bytes: 4,
        storage_texel_buffer_offset_single_texel_alignment: true,
        uniform_texel_buffer_offset_alignment_bytes: 4,
        uniform_texel_buffer_offset_single_texel_alignment: true,
        max_timeline_semaphore_value_difference: u64::MAX,

        max_geometry_count: (1 << 24) - 1,
        max_instance_count: (1 << 24) - 1,
        max_primitive_count: (1 << 29) - 1,
        max_per_stage_descriptor_acceleration_structures: MAX_SET_DESCRIPTORS,
        max_per_stage_descriptor_update_after_bind_acceleration_structures: MAX_SET_DESCRIPTORS,
        max_descriptor_set_acceleration_structures: MAX_SET_DESCRIPTORS,
        max_descriptor_set_update_after_bind_acceleration_structures: MAX_SET_DESCRIPTORS,
        min_acceleration_structure_scratch_offset_alignment: 16,
        shader_group_handle_size: size_of::<Handle>() as u32,
        shader_group_handle_capture_replay_size: size_of::<rays::pipeline::ReplayHandle>() as u32,
        shader_group_handle_alignment: 16,
        shader_group_base_alignment: 16,
        max_shader_group_stride: 1 << 16,
        max_ray_recursion_depth: 31,
        max_ray_dispatch_invocation_count: 1 << 30,
        max_ray_hit_attribute_size: 4 * ATTRIBUTE_WORDS as u32,

        filter_minmax_image_component_mapping: true,
        filter_minmax_single_component_formats: true,
        depth_stencil_swizzle_one_support: true,
        p_copy_src_layouts: &crate::image::host::LAYOUTS,
        p_copy_dst_layouts: &crate::image::host::LAYOUTS,
        optimal_tiling_layout_uuid: uuid(&[version.as_bytes(), &info.chip.addr_config.num_pipes.to_le_bytes()]),
        pipeline_binary_internal_cache: cache::has_disk(),
        pipeline_binary_internal_cache_control: true,
        ..graphics::properties()
    }
}

/// `vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR`
pub fn cooperative_matrices(
    _: &PhysicalDevice,
    out: Enumeration<vk::CooperativeMatrixPropertiesKHR>,
) -> crate::error::Result {
    use vk::ComponentTypeKHR as Type;
    let mut products = [Type::FLOAT16, Type::FLOAT32].map(|sum| (Type::FLOAT16, Type::FLOAT16, sum, false)).to_vec();
    for (a, b) in [Type::UINT8, Type::SINT8].into_iter().flat_map(|a| [(a, Type::UINT8), (a, Type::SINT8)]) {
        // The hardware saturates only as a signed number.
        products.extend([(a, b, Type::UINT32, false), (a, b, Type::SINT32, false), (a, b, Type::SINT32, true)]);
    }
    out.fill(products, |mut out, (a, b, sum, saturates)| {
        (out.m_size, out.n_size, out.k_size, out.scope) = (16, 16, 16, vk::ScopeKHR::SUBGROUP);
        (out.a_type, out.b_type, out.c_type, out.result_type) = (a, b, sum, sum);
        out.saturating_accumulation = saturates.into();
    })
}
