//! The ladder. Each step uses a little more of the GPU than those before it, and checks what comes out.

use std::array::from_fn;

use anyhow::{Result, bail, ensure};
use ash::vk::{self, BuildAccelerationStructureFlagsKHR as BuildFlags, ShaderStageFlags as Stages};
use ochre_cli::demo::Demo;
use ochre_cli::say;
use ochre_client::{Commands, Family, Geometry, Gpu, GraphicsInfo, Image, Instance, PipelineInfo};

pub struct Step {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&Gpu) -> Result<()>,
}

const fn step(name: &'static str, about: &'static str, run: fn(&Gpu) -> Result<()>) -> Step {
    Step { name, about, run }
}

pub const LADDER: &[Step] = &[
    step("device", "Opens the device, and says what it is", describe),
    step("submit", "Sets an event from each queue", submit),
    step("small-copy", "Copies a few words, which the command processor does", |gpu| copy(gpu, 16)),
    step("large-copy", "Copies a megabyte, which a shader does", |gpu| copy(gpu, 1 << 18)),
    step("compute", "Runs a shader that stores squares, on each queue", compute),
    step("shared-memory", "The compute demo: barriers, atomics and shared memory", |gpu| demo(gpu, Demo::Compute)),
    step("image-copy", "Copies into a tiled image, and a part of it back", image_copy),
    step("image-blit", "Magnifies an image through a sampler", image_blit),
    step("clear", "Clears a colour and a depth attachment", clear),
    step("draw", "Draws a triangle with a vertex shader", |gpu| draw(gpu, Stages::VERTEX, 1)),
    step("multisample", "Draws it with four samples, and resolves", |gpu| draw(gpu, Stages::VERTEX, 4)),
    step("mesh", "Draws it with a mesh shader", |gpu| draw(gpu, Stages::MESH_EXT, 1)),
    step("task", "The mesh demo: a task shader, on a second ring", |gpu| demo(gpu, Demo::Mesh)),
    step("ray-query", "Builds acceleration structures, and queries them", ray_query),
    step("ray-pipeline", "The ray-tracing demo: all six stages", |gpu| demo(gpu, Demo::Rays)),
    step("graph", "The graph demo: recursion and mesh nodes", |gpu| demo(gpu, Demo::Graph)),
];

/// Of every image here, and of a workgroup in `shaders.spvasm`.
const SIDE: u32 = 64;
const BACKGROUND: u32 = 0x8040_2010;
/// What the shaders give the triangle.
const PAINT: u32 = 0xff99_33ff;

fn shaders() -> Result<Vec<u32>> {
    Ok(ochre_spirv_asm::assemble(include_str!("shaders.spvasm"))?)
}

/// A different word for each index.
fn pattern(index: u32) -> u32 {
    (index + 1).wrapping_mul(0x9e37_79b9)
}

/// `expected` gives each index's word, unless any will do.
fn compare(words: &[u32], expected: impl Fn(u32) -> Option<u32>) -> Result<()> {
    let pairs = (0..).zip(words).filter_map(|(index, &word)| Some((index, word, expected(index)?)));
    let mut wrong = pairs.filter(|(_, word, expected)| word != expected);
    let Some((index, word, expected)) = wrong.next() else { return Ok(()) };
    let (count, all) = (1 + wrong.count(), words.len());
    bail!("{count} of {all} words are wrong. The first, number {index}, is {word:#010x} and not {expected:#010x}")
}

fn describe(gpu: &Gpu) -> Result<()> {
    let mut driver = vk::PhysicalDeviceDriverProperties::default();
    let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
    // SAFETY: the calls are valid.
    let memory = unsafe {
        gpu.instance.get_physical_device_properties2(gpu.physical, &mut chain);
        gpu.instance.get_physical_device_memory_properties(gpu.physical)
    };
    let vk::PhysicalDeviceProperties { vendor_id, device_id, device_type, .. } = gpu.properties();
    let heaps = Vec::from_iter(memory.memory_heaps_as_slice().iter().map(|heap| heap.size >> 20));
    say!("{}, PCI id {vendor_id:04x}:{device_id:04x}", gpu.name())?;
    say!("{}", driver.driver_info_as_c_str()?.to_string_lossy())?;
    if device_type == vk::PhysicalDeviceType::CPU {
        say!("No real card is being tested. That needs a Radeon RX 7000, and the right to open its render node.")?;
    }
    say!("Heaps of {heaps:?} MiB")
}

fn submit(gpu: &Gpu) -> Result<()> {
    // SAFETY: the calls are valid.
    Family::ALL.into_iter().try_for_each(|family| unsafe {
        let event = gpu.own(gpu.device.create_event(&Default::default(), None)?, ash::Device::destroy_event);
        gpu.run(family, |it| gpu.device.cmd_set_event(it.handle, event, vk::PipelineStageFlags::ALL_COMMANDS))?;
        ensure!(gpu.device.get_event_status(event)?, "the {family:?} queue finished without setting its event");
        Ok(())
    })
}

fn copy(gpu: &Gpu, words: u32) -> Result<()> {
    Family::ALL.into_iter().try_for_each(|family| {
        let from = gpu.buffer(&Vec::from_iter((0..words).map(pattern)))?;
        let to = gpu.buffer(&vec![0u32; words as usize + 2])?;
        let region = vk::BufferCopy { src_offset: 0, dst_offset: 4, size: from.bytes };
        // SAFETY: the region lies in both buffers.
        gpu.run(family, |it| unsafe { gpu.device.cmd_copy_buffer(it.handle, from.handle, to.handle, &[region]) })?;
        compare(&to.read(), |index| Some(if (1..=words).contains(&index) { pattern(index - 1) } else { 0 }))
    })
}

/// Runs `entry` for each pixel of an image, and returns the word that each has stored.
fn per_pixel(gpu: &Gpu, family: Family, entry: &std::ffi::CStr, argument: u64) -> Result<Vec<u32>> {
    let (spirv, sets) = (shaders()?, [gpu.storage_layout(1)?]);
    let pipeline = gpu.pipeline(PipelineInfo { entry, ..PipelineInfo::new(&spirv, &sets) })?;
    let words = gpu.buffer(&[BACKGROUND; (SIDE * SIDE) as usize])?;
    gpu.run(family, |commands| {
        commands.bind(pipeline, &[words]);
        commands.push(pipeline, &[argument]);
        commands.dispatch([SIDE, 1, 1]);
    })?;
    Ok(words.read())
}

fn compute(gpu: &Gpu) -> Result<()> {
    let squares = |family| compare(&per_pixel(gpu, family, c"square", 0)?, |index| Some(index * index));
    Family::ALL.into_iter().try_for_each(squares)
}

/// Fills an image with the pattern, and returns what `then` leaves in the image and region that it names.
fn through_image(gpu: &Gpu, then: impl FnOnce(&Commands, Image) -> (Image, vk::BufferImageCopy)) -> Result<Vec<u32>> {
    let image = gpu.image(Image::info(vk::Format::R8G8B8A8_UNORM, SIDE, SIDE))?;
    let from = gpu.buffer(&Vec::from_iter((0..SIDE * SIDE).map(pattern)))?;
    let to = gpu.buffer(&[0u32; (SIDE * SIDE) as usize])?;
    gpu.run(Family::Graphics, |commands| {
        commands.copy_to_image(from, image, image.level(0));
        commands.barrier();
        let (result, region) = then(commands, image);
        commands.copy_from_image(result, to, region);
    })?;
    Ok(to.read())
}

fn image_copy(gpu: &Gpu) -> Result<()> {
    let (offset, extent) = (vk::Offset3D { x: 5, y: 9, z: 0 }, vk::Extent3D { width: 40, height: 30, depth: 1 });
    let words = through_image(gpu, |_, image| (image, image.level(0).image_offset(offset).image_extent(extent)))?;
    compare(&words, |index| Some(if index < 40 * 30 { pattern((index / 40 + 9) * SIDE + index % 40 + 5) } else { 0 }))
}

fn image_blit(gpu: &Gpu) -> Result<()> {
    let large = gpu.image(Image::info(vk::Format::R8G8B8A8_UNORM, SIDE, SIDE))?;
    let square = |side: u32| [vk::Offset3D::default(), vk::Offset3D { x: side as i32, y: side as i32, z: 1 }];
    let (layer, layout) = (large.level(0).image_subresource, vk::ImageLayout::GENERAL);
    let region = vk::ImageBlit::default().src_subresource(layer).dst_subresource(layer);
    let regions = [region.src_offsets(square(SIDE / 2)).dst_offsets(square(SIDE))];
    let words = through_image(gpu, |commands, small| {
        let (from, to) = (small.handle, large.handle);
        // SAFETY: the region lies in both images.
        unsafe { gpu.device.cmd_blit_image(commands.handle, from, layout, to, layout, &regions, vk::Filter::NEAREST) };
        commands.barrier();
        (large, large.level(0))
    })?;
    compare(&words, |index| Some(pattern(index / SIDE / 2 * SIDE + index % SIDE / 2)))
}

fn clear(gpu: &Gpu) -> Result<()> {
    let canvas = gpu.canvas([SIDE; 2], 1, 0)?;
    compare(&gpu.paint(&canvas, |commands| commands.render(&canvas, BACKGROUND, || {}))?, |_| Some(BACKGROUND))
}

/// How far a pixel's centre lies inside the triangle's long edge, along a row. No centre lies on that edge.
fn depth_in_triangle(index: u32) -> f32 {
    SIDE as f32 - ((index % SIDE) as f32 + 0.5) - 2.0 * ((index / SIDE) as f32 + 0.5)
}

fn draw(gpu: &Gpu, stage: Stages, samples: u32) -> Result<()> {
    let (spirv, canvas) = (shaders()?, gpu.canvas([SIDE; 2], samples, 0)?);
    let stages = [
        (stage, &spirv[..], if stage == Stages::VERTEX { c"vertex" } else { c"mesh" }),
        (Stages::FRAGMENT, &spirv, c"paint"),
    ];
    let (topology, depth_test) = (vk::PrimitiveTopology::TRIANGLE_LIST, Some(vk::CompareOp::LESS));
    let pipeline =
        gpu.graphics_pipeline(&canvas, GraphicsInfo { stages: &stages, topology, depth_test, ..Default::default() })?;
    let pixels = gpu.paint(&canvas, |commands| {
        commands.render(&canvas, BACKGROUND, || {
            commands.bind_graphics(pipeline, &[]);
            match stage {
                // SAFETY: a pipeline without vertex inputs is bound.
                Stages::VERTEX => unsafe { gpu.device.cmd_draw(commands.handle, 3, 1, 0, 0) },
                _ => commands.draw_meshes([1; 3]),
            }
        });
    })?;
    let is_on_edge = |index| samples > 1 && depth_in_triangle(index).abs() < 1.0;
    let is_mixed = |(index, pixel): (u32, &u32)| !is_on_edge(index) || ![PAINT, BACKGROUND].contains(pixel);
    compare(&pixels, |index| {
        (!is_on_edge(index)).then(|| if depth_in_triangle(index) > 0.0 { PAINT } else { BACKGROUND })
    })?;
    ensure!((0..).zip(&pixels).all(is_mixed), "a pixel on the triangle's edge is not a mix of its samples");
    Ok(())
}

/// The same triangle, in pixels, with a ray through each pixel's centre.
fn ray_query(gpu: &Gpu) -> Result<()> {
    let side = SIDE as f32;
    let corners = [from_fn(|corner| [[0.0, side, 0.0][corner], [0.0, 0.0, side / 2.0][corner], 1.0])];
    let build = |geometry| gpu.prepare_build(&[geometry], BuildFlags::PREFER_FAST_TRACE, None);
    let model = [build(Geometry::Triangles { corners: &corners, is_opaque: true })?];
    let scene =
        [gpu.prepare_build(&[Geometry::Instances(&[Instance::of(model[0].structure)])], BuildFlags::empty(), None)?];
    gpu.run(Family::Compute, |commands| [&model, &scene].into_iter().for_each(|builds| commands.build(builds)))?;
    let hits = per_pixel(gpu, Family::Compute, c"query", scene[0].structure.address)?;
    compare(&hits, |index| Some((depth_in_triangle(index) > 0.0).into()))
}

fn demo(gpu: &Gpu, demo: Demo) -> Result<()> {
    let size = [160, 100];
    demo.check(&demo.on_gpu(gpu, size)?, size)
}
