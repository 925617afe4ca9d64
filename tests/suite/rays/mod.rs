//! Acceleration structures, ray queries and ray-tracing pipelines, against brute force on the CPU.

mod copies;
pub mod scene;
pub mod terrain;

use anyhow::Result;
use ash::vk::{self, BuildAccelerationStructureFlagsKHR as Flags, ShaderStageFlags as Stages};
use bytemuck::{Pod, Zeroable};
use fastrand::Rng;
use ochre_client::{
    Family, Geometry, Gpu, Group, Instance, Pipeline, PipelineInfo, RayPipelineInfo, Structure, Tables,
};

use self::scene::{Crossing, Model, Placement, Ray, Scene, random_ray};
use crate::support::{Uses, gpu};

pub const RAYS: Uses = Uses(
    "VK_KHR_acceleration_structure accelerationStructure VK_KHR_deferred_host_operations VK_KHR_pipeline_library
    VK_KHR_ray_query rayQuery VK_KHR_ray_tracing_pipeline rayTracingPipeline rayTraversalPrimitiveCulling
    subgroupSizeControl",
);
const NO_OPAQUE: u32 = 2;
const SKIP_BOXES: u32 = 0x200;
pub const NOTHING: u32 = u32::MAX;
/// A multiple of the query shader's workgroup, and not of a pipeline's tile.
const WIDTH: u32 = 64;

pub const HIT: (Stages, &std::ffi::CStr) = (Stages::CLOSEST_HIT_KHR, c"hit");
const JUDGE: (Stages, &std::ffi::CStr) = (Stages::ANY_HIT_KHR, c"judge");
pub const GROUPS: [Group; 3] =
    [&[(Stages::RAYGEN_KHR, c"generate")], &[HIT, JUDGE], &[HIT, JUDGE, (Stages::INTERSECTION_KHR, c"intersect")]];

pub fn shaders() -> Result<Vec<u32>> {
    Ok(ochre_spirv_asm::assemble(include_str!("shaders.spvasm"))?)
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Push {
    pub structure: u64,
    pub rays: u64,
    pub results: u64,
    pub flags: u32,
    pub accepting_bit: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Found {
    pub t: f32,
    pub identity: u32,
    pub sum: u32,
    unused: u32,
}

/// Ways to make a pipeline of the same groups, which leave a driver more or less free to inline them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Linking {
    Alone,
    WithAnotherRayGeneration,
    FromLibrary,
}

impl Linking {
    pub const ALL: [Self; 3] = [Self::Alone, Self::WithAnotherRayGeneration, Self::FromLibrary];

    pub fn pipeline(self, gpu: &Gpu, groups: &[Group]) -> Result<Pipeline> {
        let (spirv, more) = (shaders()?, [groups, &[&[(Stages::RAYGEN_KHR, c"start")]]].concat());
        let info = RayPipelineInfo { spirv: &spirv, groups, depth: 1, ..Default::default() };
        match self {
            Self::Alone => gpu.ray_pipeline(info),
            Self::WithAnotherRayGeneration => gpu.ray_pipeline(RayPipelineInfo { groups: &more, ..info }),
            Self::FromLibrary => {
                let flags = vk::PipelineCreateFlags::LIBRARY_KHR;
                let library = gpu.ray_pipeline(RayPipelineInfo { flags, ..info })?;
                gpu.ray_pipeline(RayPipelineInfo { groups: &[], libraries: &[library.handle], ..info })
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Querying {
    /// Runs a second query after each candidate of the first.
    pub interleaves: bool,
    /// Leaves no room there for a stack.
    pub fills_shared_memory: bool,
    pub subgroup_size: Option<u32>,
}

/// A way to trace rays.
#[derive(Clone, Copy)]
pub enum Tracer {
    Query(Pipeline),
    Pipeline(Pipeline, Tables),
}

impl Tracer {
    pub fn query(gpu: &Gpu, Querying { interleaves, fills_shared_memory, subgroup_size }: Querying) -> Result<Self> {
        let (spirv, constants) = (shaders()?, &[interleaves.into(), if fills_shared_memory { 8 << 10 } else { 1 }]);
        let info = PipelineInfo { entry: c"query", constants, subgroup_size, ..PipelineInfo::new(&spirv, &[]) };
        Ok(Self::Query(gpu.pipeline(info)?))
    }

    /// `groups` are for ray generation, triangles and boxes. The miss shader is null.
    pub fn pipeline(gpu: &Gpu, groups: &[Group; 3], linking: Linking) -> Result<Self> {
        let pipeline = linking.pipeline(gpu, groups)?;
        let mut tables = gpu.tables(pipeline, [&[(0, &[])], &[], &[(1, &[]), (2, &[])], &[]])?;
        tables[1] = tables[0].device_address(gpu.buffer(&[0u8; 64])?.address);
        Ok(Self::Pipeline(pipeline, tables))
    }

    pub fn trace(self, gpu: &Gpu, push: Push, rays: &[Ray]) -> Result<Vec<Found>> {
        let (results, rows) = (gpu.buffer(&vec![Found::zeroed(); rays.len()])?, rays.len() as u32 / WIDTH);
        let push = Push { rays: gpu.buffer(rays)?.address, results: results.address, ..push };
        gpu.run(Family::Compute, |commands| match self {
            Self::Query(pipeline) => {
                commands.bind(pipeline, &[]);
                commands.push(pipeline, &[push]);
                commands.dispatch([rows, 1, 1]);
            }
            Self::Pipeline(pipeline, tables) => {
                commands.bind_rays(pipeline, &push);
                commands.trace(&tables, [WIDTH, rows, 1]);
            }
        })?;
        Ok(results.read())
    }
}

/// Each tracer must find everything on each ray's way exactly once, and the closest triangle that is opaque or odd.
pub fn check(gpu: &Gpu, tracers: &[Tracer], scene: &Scene, top: Structure, rng: &mut Rng) -> Result<usize> {
    let rays = Vec::from_iter((0..3 * WIDTH).map(|_| random_ray(rng)));
    let expected = Vec::from_iter(rays.iter().map(|&ray| scene.crossings(ray)));
    let push = Push { structure: top.address, ..Push::default() };
    for (index, tracer) in tracers.iter().enumerate() {
        let all = tracer.trace(gpu, Push { flags: NO_OPAQUE, ..push }, &rays)?;
        let closest = tracer.trace(gpu, Push { flags: SKIP_BOXES, accepting_bit: 1, ..push }, &rays)?;
        for (((ray, crossings), all), closest) in rays.iter().zip(&expected).zip(all).zip(closest) {
            let Some(crossings) = crossings else { continue };
            let sum = crossings.iter().fold(0u32, |sum, crossing| sum.wrapping_add(crossing.identity));
            assert_eq!((all.identity, all.sum), (NOTHING, sum), "tracer {index} on {ray:?}");

            let counts = |it: &Crossing| it.t.filter(|_| it.is_opaque || it.identity & 1 != 0);
            let least = crossings.iter().filter_map(counts).reduce(f64::min);
            let own = crossings.iter().find(|crossing| crossing.identity == closest.identity).and_then(counts);
            let reported = (closest.identity != NOTHING).then_some(f64::from(closest.t));
            let agrees = |t: Option<f64>| t.zip(least).map_or(t == least, |(t, least)| (t - least).abs() < 1e-3);
            assert!(agrees(own) && agrees(reported), "tracer {index}: {closest:?} is not at {least:?} on {ray:?}");
        }
    }
    Ok(expected.iter().flatten().map(Vec::len).sum())
}

pub fn geometries(model: &Model) -> Vec<Geometry<'_>> {
    let triangles = |index: usize| Geometry::Triangles { corners: &model.triangles[index], is_opaque: index == 0 };
    if model.boxes.is_empty() { vec![triangles(0), triangles(1)] } else { vec![Geometry::Boxes(&model.boxes)] }
}

/// The scene's models and then its top level, each built afresh or by updating its like in `earlier`.
pub fn build(gpu: &Gpu, scene: &Scene, flags: Flags, earlier: &[Structure]) -> Result<Vec<Structure>> {
    let prepare = |(index, model)| gpu.prepare_build(&geometries(model), flags, earlier.get::<usize>(index).copied());
    let models = scene.models.iter().enumerate().map(prepare).collect::<Result<Vec<_>>>()?;
    let place = |&Placement { model, transform, mask }| Instance {
        structure: model.map_or(0, |model| models[model].structure.address),
        table_offset: model.is_some_and(|model| !scene.models[model].boxes.is_empty()).into(),
        transform,
        mask,
    };
    let instances = Vec::from_iter(scene.placements.iter().map(place));
    let top = [gpu.prepare_build(&[Geometry::Instances(&instances)], flags, earlier.last().copied())?];
    gpu.run(Family::Compute, |commands| [&models[..], &top].iter().for_each(|builds| commands.build(builds)))?;
    Ok(models.iter().chain(&top).map(|build| build.structure).collect())
}

pub fn top_of(structures: &[Structure]) -> Structure {
    structures[structures.len() - 1]
}

/// Traces scenes with degenerate, duplicate, huge and inactive primitives in every way, after an `edit` of each.
pub fn check_random_scenes(edit: impl Fn(&mut Scene)) -> Result<()> {
    let (gpu, mut rng) = (gpu()?, Rng::with_seed(1));
    let mut tracers = Vec::new();
    for (interleaves, fills_shared_memory, lanes) in [(false, false, 64), (true, false, 32), (true, true, 64)] {
        tracers.push(Tracer::query(&gpu, Querying { interleaves, fills_shared_memory, subgroup_size: Some(lanes) })?);
    }
    for linking in Linking::ALL {
        tracers.push(Tracer::pipeline(&gpu, &GROUPS, linking)?);
    }
    let scenes: [(&[usize], usize); 4] =
        [(&[0], 0), (&[0, 1, 2, 3, 5], 7), (&[31, 33, 64, 65, 9], 70), (&[700, 1500], 3)];
    for (sizes, instances) in scenes {
        for flags in [Flags::PREFER_FAST_BUILD, Flags::PREFER_FAST_TRACE] {
            let mut scene = Scene::random(&mut rng, sizes, instances);
            edit(&mut scene);
            let top = top_of(&build(&gpu, &scene, flags, &[])?);
            let crossed = check(&gpu, &tracers, &scene, top, &mut rng)?;
            assert!(crossed > 0 || instances == 0, "no ray was checked");
        }
    }
    Ok(())
}

#[test]
fn random_scenes_give_the_hits_of_brute_force() -> Result<()> {
    check_random_scenes(|_| ())
}

#[test]
fn a_ray_that_overflows_the_stack_meets_each_primitive_once() -> Result<()> {
    let (gpu, mut rng) = (RAYS.gpu()?, Rng::with_seed(2));
    let mut scene = Scene::random(&mut rng, &[0], 1);
    scene.models[0].boxes = vec![[[-2.0; 3], [2.0; 3]]; 1100];
    scene.placements = vec![scene.placements[0]; 5];
    let top = top_of(&build(&gpu, &scene, Flags::empty(), &[])?);
    assert!(check(&gpu, &[Tracer::query(&gpu, Querying::default())?], &scene, top, &mut rng)? > 100 * 5500);
    Ok(())
}

#[test]
fn an_update_follows_what_has_moved() -> Result<()> {
    let (gpu, mut rng) = (gpu()?, Rng::with_seed(3));
    let (tracer, mut scene) =
        (Tracer::pipeline(&gpu, &GROUPS, Linking::Alone)?, Scene::random(&mut rng, &[1, 40, 300, 50], 12));
    let mut structures = build(&gpu, &scene, Flags::ALLOW_UPDATE, &[])?;
    for _ in 0..2 {
        scene = scene.moved(&mut rng);
        structures = build(&gpu, &scene, Flags::ALLOW_UPDATE, &structures)?;
        assert!(check(&gpu, &[tracer], &scene, top_of(&structures), &mut rng)? > 0);
    }
    Ok(())
}

#[test]
fn libraries_recurse_31_levels_deep_and_keep_their_built_ins() -> Result<()> {
    const FACTORS: [u32; 3] = [3, 5, 7];
    let (gpu, spirv) = (RAYS.and(Uses("rayTracingPipelineTraceRaysIndirect")).gpu()?, shaders()?);
    let top =
        top_of(&build(&gpu, &Scene { models: vec![Model::default()], placements: Vec::new() }, Flags::empty(), &[])?);
    let base = RayPipelineInfo { spirv: &spirv, depth: 31, ..Default::default() };
    let library = |groups, threads| {
        gpu.ray_pipeline(RayPipelineInfo { groups, threads, flags: vk::PipelineCreateFlags::LIBRARY_KHR, ..base })
    };
    let first = library(&[&[(Stages::RAYGEN_KHR, c"start")]], 0)?;
    let second = library(
        &[&[(Stages::MISS_KHR, c"recurse")], &[(Stages::CALLABLE_KHR, c"scale")], &[(Stages::CALLABLE_KHR, c"scale")]],
        2,
    )?;
    let pipeline =
        gpu.ray_pipeline(RayPipelineInfo { libraries: &[first.handle, second.handle], shaders: &[2], ..base })?;
    let callables = [(0, &FACTORS[..1]), (3, &FACTORS[1..2]), (4, &FACTORS[2..])];
    let [generation, miss, hit, callable] = gpu.tables(pipeline, [&[(1, &[])], &[(2, &[])], &[], &callables])?;

    let (results, size) = (gpu.buffer(&[[0u32; 4]; 48])?, gpu.buffer(&[45u32, 1, 1])?);
    gpu.run(Family::Graphics, |commands| unsafe {
        commands.bind_rays(pipeline, &Push { structure: top.address, results: results.address, ..Push::default() });
        gpu.rays().cmd_trace_rays_indirect(commands.handle, &generation, &miss, &hit, &callable, size.address);
    })?;
    let expected = |x: u32| {
        let step = |number: u32, left: u32| number.wrapping_mul(FACTORS[left as usize % 3]).wrapping_add(x % 31 - left);
        if x < 45 { [x % 31, (1..=x % 31).fold(x, step), 0, 0] } else { [0; 4] }
    };
    assert_eq!(results.read::<[u32; 4]>(), Vec::from_iter((0..48).map(expected)));
    Ok(())
}
