//! Draws of vertices, and the state and attachments around them.

use anyhow::Result;
use ash::vk::{self, CompareOp, DynamicState};
use ochre_client::{Commands, GraphicsInfo, clear_color};

use crate::objects::query_pool;
use crate::stages::{PIXELS, SIDE, marks, pipeline, pushed_point, vertex};
use crate::support::{Uses, gpu, words};

fn rect(x: u32, y: u32, width: u32, height: u32) -> vk::Rect2D {
    vk::Rect2D { offset: vk::Offset2D { x: x as i32, y: y as i32 }, extent: vk::Extent2D { width, height } }
}

fn clear(commands: &Commands, rect: vk::Rect2D, aspect_mask: vk::ImageAspectFlags, clear_value: vk::ClearValue) {
    let attachment = vk::ClearAttachment { aspect_mask, color_attachment: 0, clear_value };
    let rect = vk::ClearRect { rect, base_array_layer: 0, layer_count: 1 };
    unsafe { commands.gpu.device.cmd_clear_attachments(commands.handle, &[attachment], &[rect]) };
}

#[test]
fn every_kind_of_draw_gives_its_vertices_the_same_numbers() -> Result<()> {
    let gpu = Uses(
        "multiDrawIndirect drawIndirectFirstInstance VK_KHR_draw_indirect_count drawIndirectCount
        VK_KHR_shader_draw_parameters shaderDrawParameters",
    )
    .gpu()?;
    let canvas = gpu.canvas([SIDE; 2], 1, 0)?;
    let shader = vertex(
        "%row = OpIMul %u32 %InstanceIndex %_64  %pixel = OpIAdd %u32 %row %VertexIndex  %depth = OpCopyObject %u32 %_0
        %draw = OpIMul %u32 %DrawIndex %_1000  %value = OpIAdd %u32 %draw %attribute",
    );
    let bindings = [vk::VertexInputBindingDescription::default().stride(8)];
    let attributes = [vk::VertexInputAttributeDescription::default().format(vk::Format::R16_UINT).offset(4)];
    let vertex_input = vk::PipelineVertexInputStateCreateInfo::default()
        .vertex_binding_descriptions(&bindings)
        .vertex_attribute_descriptions(&attributes);
    let pipeline = pipeline(&gpu, &canvas, &[shader], GraphicsInfo { vertex_input, ..Default::default() })?;
    let (vertices, indices) = (gpu.buffer(&words(32, |i| 100 + i))?, gpu.buffer(&[9u16, 9, 9, 4, 3, 9])?);
    // Two draws, of which the first is empty, and then their count.
    let plain = gpu.buffer(&[0, 0, 0, 0, 2, 2, 5, 3, 2u32])?.handle;
    let indexed = gpu.buffer(&[0, 0, 0, 0, 0, 2, 2, 2, 2, 3, 2u32])?.handle;
    let device = &gpu.device;
    let draws: [(u32, &dyn Fn(vk::CommandBuffer)); 6] = unsafe {
        [
            (0, &|it| device.cmd_draw(it, 2, 2, 5, 3)),
            (0, &|it| device.cmd_draw_indexed(it, 2, 2, 2, 2, 3)),
            (0, &|it| device.cmd_draw_indirect(it, plain, 16, 1, 0)),
            (1, &|it| device.cmd_draw_indexed_indirect(it, indexed, 0, 2, 20)),
            (1, &|it| device.cmd_draw_indirect_count(it, plain, 0, plain, 32, 2, 16)),
            (1, &|it| device.cmd_draw_indexed_indirect_count(it, indexed, 0, indexed, 40, 2, 20)),
        ]
    };
    for (kind, (draw_index, draw)) in draws.into_iter().enumerate() {
        let picture = gpu.paint(&canvas, |commands| unsafe {
            commands.bind_graphics(pipeline, &[]);
            device.cmd_bind_vertex_buffers(commands.handle, 0, &[vertices.handle], &[0]);
            device.cmd_bind_index_buffer(commands.handle, indices.handle, 2, vk::IndexType::UINT16);
            commands.render(&canvas, 0, || {
                device.cmd_draw(commands.handle, 1, 1, 0, 0);
                draw(commands.handle);
                device.cmd_draw(commands.handle, 1, 1, 1, 0);
            });
        })?;
        let drawn = [(3, 5), (3, 6), (4, 5), (4, 6)].map(|(row, x)| (SIDE * row + x, 1000 * draw_index + 101 + 2 * x));
        assert_eq!(marks(&picture), [&[(0, 101), (1, 103)], &drawn[..]].concat(), "draw {kind}");
    }
    Ok(())
}

/// Pipelines with static and dynamic state, clears and draws follow each other at random, so any register that is
/// left stale shows.
#[test]
fn state_holds_through_any_order_of_commands() -> Result<()> {
    const OPS: [CompareOp; 3] = [CompareOp::LESS, CompareOp::GREATER_OR_EQUAL, CompareOp::ALWAYS];
    let gpu = gpu()?;
    let (canvas, device) = (gpu.canvas([SIDE; 2], 1, 0)?, &gpu.device);
    let create = |dynamic| {
        pipeline(
            &gpu,
            &canvas,
            &[pushed_point()],
            GraphicsInfo { depth_test: Some(OPS[0]), dynamic, ..Default::default() },
        )
    };
    let (fixed, dynamic) = (create(&[])?, create(&[DynamicState::SCISSOR, DynamicState::DEPTH_COMPARE_OP])?);
    let mut random = fastrand::Rng::with_seed(3);
    let mut expected = vec![(7, 256); PIXELS];
    let picture = gpu.paint(&canvas, |commands| {
        commands.render(&canvas, 7, || unsafe {
            let (mut scissor, mut op, mut is_dynamic, mut pushed) = (canvas.area, 0, false, [1, 128]);
            commands.bind_graphics(fixed, &[]);
            commands.push(fixed, &pushed);
            for _ in 0..300 {
                let area = rect(random.u32(..32), random.u32(..2), random.u32(1..32), random.u32(1..3));
                let inside = |area: vk::Rect2D, pixel: usize| {
                    let [x, y] =
                        [pixel as i32 % SIDE as i32 - area.offset.x, pixel as i32 / SIDE as i32 - area.offset.y];
                    (x as u32) < area.extent.width && (y as u32) < area.extent.height
                };
                let cleared = expected.iter_mut().enumerate().filter(|(pixel, _)| inside(area, *pixel)).map(|it| it.1);
                match random.u32(..8) {
                    0 => {
                        (scissor, op, is_dynamic) = (canvas.area, 0, false);
                        commands.bind_graphics(fixed, &[]);
                    }
                    1 => {
                        if !std::mem::replace(&mut is_dynamic, true) {
                            commands.bind_graphics(dynamic, &[]);
                        }
                        (scissor, op) = (area, random.usize(..OPS.len()));
                        device.cmd_set_scissor(commands.handle, 0, &[scissor]);
                        device.cmd_set_depth_compare_op(commands.handle, OPS[op]);
                    }
                    2 => {
                        pushed = [random.u32(..), random.u32(..256)];
                        commands.push(fixed, &pushed);
                    }
                    3 => {
                        let color = random.u32(..);
                        clear(commands, area, vk::ImageAspectFlags::COLOR, clear_color(color));
                        cleared.for_each(|pixel| pixel.0 = color);
                    }
                    4 => {
                        let depth = random.u32(..256);
                        let depth_stencil = vk::ClearDepthStencilValue { depth: depth as f32 / 256.0, stencil: 0 };
                        clear(commands, area, vk::ImageAspectFlags::DEPTH, vk::ClearValue { depth_stencil });
                        cleared.for_each(|pixel| pixel.1 = depth);
                    }
                    _ => {
                        let (first, count) = (random.usize(..192), random.usize(..32));
                        device.cmd_draw(commands.handle, count as u32, 1, first as u32, 0);
                        for pixel in (first..first + count).filter(|&pixel| inside(scissor, pixel)) {
                            if [pushed[1] < expected[pixel].1, pushed[1] >= expected[pixel].1, true][op] {
                                expected[pixel] = (pushed[0], pushed[1]);
                            }
                        }
                    }
                }
            }
        });
    })?;
    assert!(picture.iter().eq(expected.iter().map(|(color, _)| color)));
    Ok(())
}

#[test]
fn each_view_is_cleared_and_drawn_in_its_own_layer() -> Result<()> {
    let gpu = Uses("VK_KHR_multiview multiview VK_KHR_dynamic_rendering dynamicRendering").gpu()?;
    let canvas = gpu.canvas([SIDE; 2], 1, 0b101)?;
    let shader = vertex(
        "%pixel = OpCopyObject %u32 %ViewIndex  %depth = OpCopyObject %u32 %_0  %value = OpIAdd %u32 %ViewIndex %_50",
    );
    for (flags, last) in [(Default::default(), 2), (vk::PipelineCreateFlags::VIEW_INDEX_FROM_DEVICE_INDEX, 0)] {
        let pipeline =
            pipeline(&gpu, &canvas, std::slice::from_ref(&shader), GraphicsInfo { flags, ..Default::default() })?;
        let picture = gpu.paint(&canvas, |commands| {
            commands.bind_graphics(pipeline, &[]);
            commands.render(&canvas, 0, || {
                clear(commands, rect(9, 0, 1, 1), vk::ImageAspectFlags::COLOR, clear_color(8));
                unsafe { gpu.device.cmd_draw(commands.handle, 1, 1, 0, 0) };
            });
        })?;
        let expected = [[(0, 50), (9, 8)], [(last, 50 + last), (9, 8)]];
        assert_eq!([marks(&picture[..PIXELS]), marks(&picture[2 * PIXELS..])], expected, "{flags:?}");
    }
    Ok(())
}

#[test]
fn samples_that_pass_are_counted_and_resolved() -> Result<()> {
    let gpu = Uses("occlusionQueryPrecise").gpu()?;
    let (canvas, device) = (gpu.canvas([SIDE; 2], 4, 0)?, &gpu.device);
    let info = GraphicsInfo { skipped_samples: 0b0100, depth_test: Some(CompareOp::LESS), ..Default::default() };
    let pipeline = pipeline(&gpu, &canvas, &[pushed_point()], info)?;
    let pool =
        query_pool(&gpu, vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::OCCLUSION).query_count(1))?;
    let (copied, flags) = (gpu.buffer(&[0u64])?, vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT);
    let picture = gpu.paint(&canvas, |commands| unsafe {
        commands.bind_graphics(pipeline, &[]);
        commands.push(pipeline, &[200u32, 10]);
        commands.render(&canvas, 0, || {
            device.cmd_draw(commands.handle, 2, 1, 0, 0);
            device.cmd_begin_query(commands.handle, pool, 0, vk::QueryControlFlags::PRECISE);
            clear(commands, rect(0, 5, 8, 8), vk::ImageAspectFlags::COLOR, clear_color(0));
            device.cmd_draw(commands.handle, 7, 1, 0, 0);
            device.cmd_end_query(commands.handle, pool, 0);
            device.cmd_draw(commands.handle, 8, 1, 0, 0);
        });
        device.cmd_copy_query_pool_results(commands.handle, pool, 0, 1, copied.handle, 0, 8, flags);
    })?;
    let mut counted = [0u64];
    unsafe { device.get_query_pool_results(pool, 0, &mut counted, flags)? };
    assert_eq!([counted[0], copied.read()[0]], [5 * 3; 2]);
    assert_eq!(marks(&picture), Vec::from_iter((0..8).map(|pixel| (pixel, 150))));
    Ok(())
}

#[test]
fn a_condition_skips_draws_and_clears_but_not_load_operations() -> Result<()> {
    let gpu = Uses("VK_EXT_conditional_rendering conditionalRendering").gpu()?;
    let canvas = gpu.canvas([SIDE; 2], 1, 0)?;
    let pipeline = pipeline(&gpu, &canvas, &[pushed_point()], GraphicsInfo::default())?;
    for (background, (predicate, is_inverted)) in (1..).zip([(0, false), (5, false), (0, true), (5, true)]) {
        let predicates = gpu.buffer(&[predicate, u32::MAX])?;
        let picture = gpu.paint(&canvas, |commands| {
            commands.bind_graphics(pipeline, &[]);
            commands.push(pipeline, &[20u32, 0]);
            commands.conditionally(predicates, is_inverted, || {
                commands.render(&canvas, background, || {
                    unsafe { gpu.device.cmd_draw(commands.handle, 1, 1, 0, 0) };
                    clear(commands, rect(1, 0, 1, 1), vk::ImageAspectFlags::COLOR, clear_color(30));
                });
            });
        })?;
        let expected = if (predicate != 0) != is_inverted { [20, 30, background] } else { [background; 3] };
        assert_eq!(picture[..3], expected, "{predicate}, inverted: {is_inverted}");
    }
    Ok(())
}

#[test]
fn draws_of_one_command_are_numbered_and_may_lie_apart() -> Result<()> {
    let gpu = Uses("VK_EXT_multi_draw multiDraw").gpu()?;
    let (canvas, multi) = (gpu.canvas([SIDE; 2], 1, 0)?, ash::ext::multi_draw::Device::new(&gpu.instance, &gpu.device));
    let shader = vertex(
        "%pixel = OpCopyObject %u32 %VertexIndex  %depth = OpCopyObject %u32 %_0  %value = OpIAdd %u32 %DrawIndex %_1",
    );
    let pipeline = pipeline(&gpu, &canvas, &[shader], GraphicsInfo::default())?;
    // The first, the count and the vertex offset, which plain draws must step over.
    let (draws, indices) = ([[1, 1, 10], [0, 0, 0], [3, 2, 20u32]], gpu.buffer(&words(5, |i| 2 * i))?);
    let picture = gpu.paint(&canvas, |commands| unsafe {
        commands.bind_graphics(pipeline, &[]);
        gpu.device.cmd_bind_index_buffer(commands.handle, indices.handle, 0, vk::IndexType::UINT32);
        commands.render(&canvas, 0, || {
            (multi.fp().cmd_draw_multi_ext)(commands.handle, 3, draws.as_ptr().cast(), 1, 0, 12);
            for offset in [std::ptr::null(), &40] {
                (multi.fp().cmd_draw_multi_indexed_ext)(commands.handle, 3, draws.as_ptr().cast(), 1, 0, 12, offset);
            }
            gpu.device.cmd_draw(commands.handle, 1, 1, 60, 0);
        });
    })?;
    let expected = [(1, 1), (3, 3), (4, 3), (12, 1), (26, 3), (28, 3), (42, 1), (46, 3), (48, 3), (60, 1)];
    assert_eq!(marks(&picture), expected);
    Ok(())
}

#[test]
fn a_restart_drops_the_unfinished_primitive_of_a_list() -> Result<()> {
    let gpu = Uses("VK_EXT_primitive_topology_list_restart primitiveTopologyListRestart").gpu()?;
    let (canvas, indices) = (gpu.canvas([SIDE; 2], 1, 0)?, gpu.buffer(&[1, u16::MAX, 10, 13, 20, u16::MAX])?);
    let (topology, dynamic) = (vk::PrimitiveTopology::LINE_LIST, &[DynamicState::PRIMITIVE_RESTART_ENABLE]);
    let pipeline =
        pipeline(&gpu, &canvas, &[pushed_point()], GraphicsInfo { topology, dynamic, ..Default::default() })?;
    let picture = gpu.paint(&canvas, |commands| unsafe {
        commands.bind_graphics(pipeline, &[]);
        commands.push(pipeline, &[7u32, 0]);
        gpu.device.cmd_bind_index_buffer(commands.handle, indices.handle, 0, vk::IndexType::UINT16);
        gpu.device.cmd_set_primitive_restart_enable(commands.handle, true);
        commands.render(&canvas, 0, || gpu.device.cmd_draw_indexed(commands.handle, 6, 1, 0, 0, 0));
    })?;
    assert_eq!(marks(&picture), [(10, 7), (11, 7), (12, 7)]);
    Ok(())
}

#[test]
fn attributes_of_three_narrow_components_are_packed_and_may_be_reversed() -> Result<()> {
    let gpu = gpu()?;
    let (canvas, bytes) = (gpu.canvas([SIDE; 2], 1, 0)?, gpu.buffer(&[1u8, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0])?);
    let shader = vertex(
        "%pixel = OpCopyObject %u32 %VertexIndex  %depth = OpCopyObject %u32 %_0  %four = OpLoad %u32x4 %narrow
        %floats = OpConvertUToF %f32x4 %four  %levels = OpVectorTimesScalar %f32x4 %floats %level
        %packed = OpExtInst %u32 %glsl PackUnorm4x8 %levels  %next = OpLoad %u32 %after  %value = OpIMul %u32 %packed %next",
    )
    .with(
        "",
        "OpDecorate %narrow Location 0  OpDecorate %after Location 1",
        "%u32x4 = OpTypeVector %u32 4  %in_u32x4 = OpTypePointer Input %u32x4  %level = OpConstant %f32 0.0039215686
        %narrow = OpVariable %in_u32x4 Input  %after = OpVariable %in_u32 Input",
    );
    let formats = [
        (vk::Format::R16G16B16_UINT, 6, [[1, 2, 3, 1], [4, 5, 6, 1]]),
        (vk::Format::R8G8B8_UINT, 3, [[1, 0, 2, 1], [0, 3, 0, 1]]),
        (vk::Format::B8G8R8_UINT, 9, [[2, 0, 1, 1], [0, 6, 0, 1u8]]),
    ];
    for (format, stride, expected) in formats {
        let (binding, attribute) =
            (vk::VertexInputBindingDescription::default(), vk::VertexInputAttributeDescription::default());
        let bindings = [binding.stride(stride), binding.binding(1)];
        let attributes = [attribute.format(format), attribute.location(1).binding(1).format(vk::Format::R8_UINT)];
        let vertex_input = vk::PipelineVertexInputStateCreateInfo::default()
            .vertex_binding_descriptions(&bindings)
            .vertex_attribute_descriptions(&attributes);
        let pipeline = pipeline(
            &gpu,
            &canvas,
            std::slice::from_ref(&shader),
            GraphicsInfo { vertex_input, ..Default::default() },
        )?;
        let picture = gpu.paint(&canvas, |commands| unsafe {
            commands.bind_graphics(pipeline, &[]);
            gpu.device.cmd_bind_vertex_buffers(commands.handle, 0, &[bytes.handle; 2], &[0; 2]);
            commands.render(&canvas, 0, || gpu.device.cmd_draw(commands.handle, 2, 1, 0, 0));
        })?;
        assert_eq!(picture[..2], expected.map(u32::from_le_bytes), "{format:?}");
    }
    Ok(())
}

#[test]
fn attributes_need_only_their_components_aligned() -> Result<()> {
    let gpu = gpu()?;
    // Every 16-bit component is below 256 too, so it fits a pixel's byte.
    let data = Vec::from_iter((0..64u8).map(|index| if index % 2 == 0 { index + 1 } else { 0 }));
    let (canvas, buffer) = (gpu.canvas([SIDE; 2], 1, 0)?, gpu.buffer(&data)?);
    let shader = vertex(
        "%pixel = OpCopyObject %u32 %VertexIndex  %depth = OpCopyObject %u32 %_0  %four = OpLoad %u32x4 %narrow
        %floats = OpConvertUToF %f32x4 %four  %levels = OpVectorTimesScalar %f32x4 %floats %level
        %value = OpExtInst %u32 %glsl PackUnorm4x8 %levels",
    )
    .with(
        "",
        "OpDecorate %narrow Location 0",
        "%u32x4 = OpTypeVector %u32 4  %in_u32x4 = OpTypePointer Input %u32x4  %level = OpConstant %f32 0.0039215686
        %narrow = OpVariable %in_u32x4 Input",
    );
    let formats: [(_, usize, &[usize]); _] = [
        (vk::Format::R8G8_UINT, 1, &[0, 1]),
        (vk::Format::B8G8R8A8_UINT, 1, &[2, 1, 0, 3]),
        (vk::Format::R16G16_UINT, 2, &[0, 1]),
        (vk::Format::R16G16B16A16_UINT, 2, &[0, 1, 2, 3]),
    ];
    let strides = [&[][..], &[vk::DynamicState::VERTEX_INPUT_BINDING_STRIDE]];
    for (format, size, order) in formats {
        for (dynamic, offset, static_stride) in [(strides[0], 0, 12), (strides[0], size, 12 + size), (strides[1], 0, 0)]
        {
            let bindings = [vk::VertexInputBindingDescription::default().stride(static_stride as u32)];
            let attributes = [vk::VertexInputAttributeDescription::default().format(format).offset(offset as u32)];
            let vertex_input = vk::PipelineVertexInputStateCreateInfo::default()
                .vertex_binding_descriptions(&bindings)
                .vertex_attribute_descriptions(&attributes);
            let info = GraphicsInfo { vertex_input, dynamic, ..Default::default() };
            let pipeline = pipeline(&gpu, &canvas, std::slice::from_ref(&shader), info)?;
            // One vertex each: aligned, then with the buffer misaligned, then the stride, and then aligned again.
            let draws = [(0, 12), (size, 12), (0, 12 + size), (4, 12)]
                .map(|(start, stride)| (start, if dynamic.is_empty() { static_stride } else { stride }));
            let picture = gpu.paint(&canvas, |commands| unsafe {
                commands.bind_graphics(pipeline, &[]);
                commands.render(&canvas, 0, || {
                    for (index, (start, stride)) in (0..).zip(draws) {
                        let (starts, strides) = ([start as u64], [stride as u64]);
                        let strides = (!dynamic.is_empty()).then_some(&strides[..]);
                        gpu.device.cmd_bind_vertex_buffers2(
                            commands.handle,
                            0,
                            &[buffer.handle],
                            &starts,
                            None,
                            strides,
                        );
                        gpu.device.cmd_draw(commands.handle, 1, 1, index, 0);
                    }
                });
            })?;
            for (index, (start, stride)) in draws.into_iter().enumerate() {
                let stored = |place: &usize| data[start + offset + index * stride + place * size];
                let expected = std::array::from_fn(|channel| order.get(channel).map_or((channel == 3).into(), stored));
                assert_eq!(picture[index].to_le_bytes(), expected, "{format:?} at {start} + {offset}, stride {stride}");
            }
        }
    }
    Ok(())
}
