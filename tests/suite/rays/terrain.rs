//! A landscape under a camera: a scene of any size whose every ray must hit.

use anyhow::Result;
use ash::vk::{BuildAccelerationStructureFlagsKHR as Flags, ShaderStageFlags as Stages};

use super::scene::{Model, Placement, Scene};
use super::{HIT, Linking, NOTHING, Push, Querying, Tracer, WIDTH, build, top_of};
use crate::support::gpu;

fn height(x: f32, z: f32) -> f32 {
    0.05 * ((9.0 * x).sin() * (7.0 * z).cos() + 0.3 * (31.0 * x + 23.0 * z).sin())
}

/// Makes four submissions: the build, then the same rays through a query, a pipeline, and one linked from a library.
pub fn build_and_trace(triangles: usize, flags: Flags) -> Result<()> {
    let (gpu, cells) = (gpu()?, (triangles / 2).isqrt() + 1);
    let corner = |column: usize, row: usize| {
        let [x, z] = [column, row].map(|index| 4.0 * index as f32 / cells as f32 - 2.0);
        [x, height(x, z), z]
    };
    let cell = |index: usize| {
        let [a, b, c, d] = [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(x, z)| corner(index % cells + x, index / cells + z));
        [[a, b, c], [c, b, d]]
    };
    let model = Model { triangles: [(0..cells * cells).flat_map(cell).collect(), Vec::new()], boxes: Vec::new() };
    let transform = std::array::from_fn(|row| std::array::from_fn(|column| f32::from(row == column)));
    let scene = Scene { models: vec![model], placements: vec![Placement { model: Some(0), transform, mask: 1 }] };
    let push = Push { structure: top_of(&build(&gpu, &scene, flags, &[])?).address, ..Push::default() };

    let ray = |index: u32| {
        let [x, z] = [index % WIDTH, index / WIDTH].map(|step| (step as f32 + 0.37) / WIDTH as f32 * 3.0 - 1.5);
        [[0.1, 1.0, -2.5, 0.0], [x - 0.1, -1.0, z + 2.5, 9.0]]
    };
    let rays = Vec::from_iter((0..WIDTH * WIDTH).map(ray));
    let groups = [&[(Stages::RAYGEN_KHR, c"generate")][..], &[HIT], &[HIT]];
    for tracer in [
        Tracer::query(&gpu, Querying::default())?,
        Tracer::pipeline(&gpu, &groups, Linking::Alone)?,
        Tracer::pipeline(&gpu, &groups, Linking::FromLibrary)?,
    ] {
        for (found, [from, along]) in tracer.trace(&gpu, push, &rays)?.into_iter().zip(&rays) {
            let [x, y, z] = std::array::from_fn(|axis| from[axis] + found.t * along[axis]);
            assert!(
                found.identity != NOTHING && (y - height(x, z)).abs() < 2.0 / cells as f32,
                "{found:?} at {x}, {z}"
            );
        }
    }
    Ok(())
}

#[test]
fn of_a_thousand_triangles() -> Result<()> {
    build_and_trace(1000, Flags::PREFER_FAST_TRACE)
}

#[test]
fn of_a_hundred_thousand_triangles() -> Result<()> {
    build_and_trace(100_000, Flags::PREFER_FAST_TRACE)
}
