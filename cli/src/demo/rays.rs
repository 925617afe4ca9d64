//! Path-traced spheres on a floor, before a lattice.
//!
//! The floor and the lattice are triangles, and an any-hit shader cuts the lattice's holes. The spheres are instances of
//! one box with an intersection shader. Each material is a callable shader. The CPU follows the same random paths, but
//! rounds differently, so a path that grazes an edge may go the other way.

use std::array::from_fn;

use anyhow::{Result, ensure};
use ash::vk::{BuildAccelerationStructureFlagsKHR as Flags, ShaderStageFlags as Stages};
use bytemuck::{Pod, Zeroable};
use ochre_client::{Buffer, Commands, Family, Geometry, Gpu, Instance, RayPipelineInfo};

use super::Pixel;
use crate::say;

type Vector = [f32; 3];

const SAMPLES: u32 = 4;
const BOUNCES: u32 = 5;
const EYE: Vector = [0.0, 1.6, -6.0];
const TILT: f32 = 0.2;
const RANGE: std::ops::Range<f32> = 0.002..100.0;
const ZENITH: Vector = [0.3, 0.5, 1.0];
const ROUGHNESS: f32 = 0.03;
/// The part of a lattice's cell that its bars cover.
const BAR: f32 = 0.3;

const MATTE: u32 = 0;
const METAL: u32 = 1;

/// A shader record.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Surface {
    colour: Vector,
    material: u32,
    normal: Vector,
}

/// The floor and the lattice, as the low and high corners of a rectangle.
const PANELS: [([Vector; 2], Surface); 2] = [
    (
        [[-40.0, 0.0, -40.0], [40.0, 0.0, 40.0]],
        Surface { colour: [0.6, 0.55, 0.45], material: MATTE, normal: [0.0, 1.0, 0.0] },
    ),
    (
        [[-3.5, 0.0, 2.5], [3.65, 2.65, 2.5]],
        Surface { colour: [0.8, 0.45, 0.1], material: MATTE, normal: [0.0, 0.0, 1.0] },
    ),
];

/// Each one's centre, which is its radius above the floor, and its surface.
fn spheres() -> impl Iterator<Item = (Vector, Surface)> {
    let small = (0..12).map(|index| {
        let angle = index as f32 * std::f32::consts::TAU / 12.0;
        let colour = from_fn(|channel| 0.5 + 0.42 * (angle + 2.1 * channel as f32).cos());
        ([2.0 * angle.sin(), 0.3, 2.0 * angle.cos()], colour, if index % 3 == 1 { METAL } else { MATTE })
    });
    let all = small.chain([([0.0, 1.0, 0.0], [0.85; 3], METAL)]);
    all.map(|(centre, colour, material)| (centre, Surface { colour, material, normal: [0.0; 3] }))
}

pub fn on_gpu(gpu: &Gpu, size: [u32; 2]) -> Result<Vec<Pixel>> {
    let (trace, picture) = prepare(gpu, size)?;
    gpu.run(Family::Compute, trace)?;
    Ok(picture.read())
}

/// Builds the scene and the pipeline. Returns what records the trace, and the buffer that it fills.
pub fn prepare(gpu: &Gpu, [width, height]: [u32; 2]) -> Result<(impl Fn(&Commands), Buffer<'_>)> {
    let build = |geometry| gpu.prepare_build(&[geometry], Flags::PREFER_FAST_TRACE, None);
    let panels = PANELS
        .map(|([low, high], _)| [[low, [high[0], low[1], low[2]], high], [low, high, [low[0], high[1], high[2]]]]);
    let models = [
        build(Geometry::Triangles { corners: &panels[0], is_opaque: true })?,
        build(Geometry::Triangles { corners: &panels[1], is_opaque: false })?,
        build(Geometry::Boxes(&[[[-1.0; 3], [1.0; 3]]]))?,
    ];
    let [floor, lattice, ball] = models.each_ref().map(|model| Instance::of(model.structure));
    let balls = spheres().map(|([x, radius, z], _)| Instance {
        transform: [[radius, 0.0, 0.0, x], [0.0, radius, 0.0, radius], [0.0, 0.0, radius, z]],
        ..ball
    });
    let numbered = (0..).zip([floor, lattice].into_iter().chain(balls));
    let instances = Vec::from_iter(numbered.map(|(table_offset, instance)| Instance { table_offset, ..instance }));
    let scene = [gpu.prepare_build(&[Geometry::Instances(&instances)], Flags::PREFER_FAST_TRACE, None)?];

    let groups = [
        &[(Stages::RAYGEN_KHR, c"camera")][..],
        &[(Stages::MISS_KHR, c"sky")],
        &[(Stages::CLOSEST_HIT_KHR, c"flat"), (Stages::ANY_HIT_KHR, c"lattice")],
        &[(Stages::CLOSEST_HIT_KHR, c"round"), (Stages::INTERSECTION_KHR, c"sphere")],
        &[(Stages::CALLABLE_KHR, c"matte")],
        &[(Stages::CALLABLE_KHR, c"metal")],
    ];
    let spirv = ochre_spirv_asm::assemble(include_str!("rays.spvasm"))?;
    let pipeline =
        gpu.ray_pipeline(RayPipelineInfo { spirv: &spirv, groups: &groups, depth: 1, ..Default::default() })?;
    let records =
        Vec::from_iter(PANELS.iter().map(|panel| (2, [panel.1])).chain(spheres().map(|sphere| (3, [sphere.1]))));
    let hits = Vec::from_iter(records.iter().map(|(group, surface)| (*group, bytemuck::cast_slice(surface))));
    let tables = gpu.tables(pipeline, [&[(0, &[])], &[(1, &[])], &hits, &[(4, &[]), (5, &[])]])?;

    let picture = gpu.buffer(&vec![0u32; (width * height) as usize])?;
    gpu.run(Family::Compute, |commands| {
        commands.build(&models);
        commands.build(&scene);
    })?;
    let addresses = [scene[0].structure.address, picture.address];
    let trace = move |commands: &Commands| {
        commands.bind_rays(pipeline, &addresses);
        commands.trace(&tables, [width, height, 1]);
    };
    Ok((trace, picture))
}

fn dot(a: Vector, b: Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn along(origin: Vector, direction: Vector, t: f32) -> Vector {
    from_fn(|axis| origin[axis] + t * direction[axis])
}

fn normalised(vector: Vector) -> Vector {
    vector.map(|x| x / dot(vector, vector).sqrt())
}

fn random(seed: &mut u32) -> f32 {
    *seed = seed.wrapping_mul(747_796_405).wrapping_add(1);
    ((*seed ^ *seed >> 16).wrapping_mul(0x85eb_ca6b) >> 8) as f32 / (1 << 24) as f32
}

fn closest_hit(spheres: &[(Vector, Surface)], origin: Vector, direction: Vector) -> Option<(f32, Surface)> {
    let panels = PANELS.into_iter().enumerate().filter_map(|(index, ([low, high], surface))| {
        let t = dot(along(low, origin, -1.0), surface.normal) / dot(direction, surface.normal);
        let point = along(origin, direction, t);
        let is_inside =
            (0..3).all(|axis| surface.normal[axis] != 0.0 || (low[axis]..high[axis]).contains(&point[axis]));
        let is_solid = index == 0 || point[..2].iter().any(|x| (2.0 * x).rem_euclid(1.0) < BAR);
        (is_inside && is_solid).then_some((t, surface))
    });
    let spheres = spheres.iter().map(|&(centre, surface)| {
        let (from, radius) = (along(origin, centre, -1.0), centre[1]);
        let t = -dot(from, direction) - (dot(from, direction).powi(2) - dot(from, from) + radius * radius).sqrt();
        (t, Surface { normal: along(from, direction, t).map(|x| x / radius), ..surface })
    });
    panels.chain(spheres).filter(|(t, _)| RANGE.contains(t)).min_by(|a, b| a.0.total_cmp(&b.0))
}

fn path(spheres: &[(Vector, Surface)], mut direction: Vector, seed: &mut u32) -> Vector {
    let (mut origin, mut filter) = (EYE, [1.0; 3]);
    for _ in 0..BOUNCES {
        let Some((t, Surface { colour, material, normal })) = closest_hit(spheres, origin, direction) else {
            return from_fn(|channel| filter[channel] * (1.0 + (ZENITH[channel] - 1.0) * direction[1].abs()));
        };
        let (z, (sin, cos)) = (2.0 * random(seed) - 1.0, (random(seed) * std::f32::consts::TAU).sin_cos());
        let (unit, facing) = ([cos * (1.0 - z * z).sqrt(), sin * (1.0 - z * z).sqrt(), z], dot(direction, normal));
        let way = match material {
            MATTE => along(unit, normal, -facing.signum()),
            _ => along(along(direction, normal, -2.0 * facing), unit, ROUGHNESS),
        };
        (origin, direction) = (along(origin, direction, t), normalised(way));
        filter = from_fn(|channel| filter[channel] * colour[channel]);
    }
    [0.0; 3]
}

pub fn check(picture: &[Pixel], expected: &[Pixel]) -> Result<()> {
    let agrees =
        |(drawn, expected): &(&Pixel, &Pixel)| (0..4).all(|channel| drawn[channel].abs_diff(expected[channel]) <= 1);
    let (right, all) = (picture.iter().zip(expected).filter(agrees).count(), expected.len());
    ensure!(right >= all - all / 100, "{} of {all} pixels differ from the CPU's", all - right);
    say!("Checked: {right} of {all} pixels are within one level of the CPU's, and 99% must be")
}

pub fn on_cpu([width, height]: [u32; 2]) -> Vec<Pixel> {
    let spheres = Vec::from_iter(spheres());
    let pixel = |index: u32| {
        let mut seed = index;
        let light = (0..SAMPLES).fold([0.0; 3], |sum, _| {
            let [x, y] = [index % width, index / width].map(|start| (start as f32 + random(&mut seed)) / width as f32);
            along(sum, path(&spheres, normalised([x - 0.5, TILT - y, 1.0]), &mut seed), 1.0 / SAMPLES as f32)
        });
        let [red, green, blue] = light.map(|level| (level.sqrt() * 255.0).round() as u8);
        [red, green, blue, u8::MAX]
    };
    (0..width * height).map(pixel).collect()
}
