//! A trefoil knot of meshlets. The task shader drops those that face away or lie off the screen.
//!
//! The shaders in `knot.spvasm` place vertices with integers, on sixteenths of a pixel, and give each meshlet one
//! depth. So Vulkan's rules fix every pixel, and a plain rasteriser can check them all.

use std::array::from_fn;
use std::f64::consts::TAU;

use anyhow::Result;
use ash::vk::{self, ShaderStageFlags as Stages};
use bytemuck::{Pod, Zeroable};
use ochre_client::{Gpu, GraphicsInfo};

use super::Pixel;

/// Meshlets along the tube, and around it.
const MESHLETS: [usize; 2] = [64, 8];
/// A meshlet is a square of this many vertices each way.
const SIDE: usize = 8;
const MESHLETS_PER_TASK: usize = 32;
/// One, in the fixed point of the model and of the camera.
const ONE: f64 = 4096.0;
const SUBPIXELS: i32 = 16;
const TUBE_RADIUS: f64 = 0.17;
const BACKGROUND: Pixel = [16, 18, 28, 255];

type Vector = [f64; 3];
type Fixed = [i32; 4];

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Camera {
    columns: [Fixed; 3],
    /// In subpixels, as is the size of `ONE` on the screen.
    half_size: [i32; 2],
    scale: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Bounds {
    /// The centre and the radius.
    sphere: Fixed,
    /// The mean normal, and how far that can point away before every triangle does.
    cone: Fixed,
}

#[derive(Default)]
struct Model {
    bounds: Vec<Bounds>,
    vertices: Vec<[Fixed; SIDE * SIDE]>,
    /// Three vertices and a colour.
    triangles: Vec<Fixed>,
}

fn mix(a: Vector, b: Vector, times: f64) -> Vector {
    from_fn(|i| a[i] + times * b[i])
}

fn dot(a: Vector, b: Vector) -> f64 {
    (0..3).map(|i| a[i] * b[i]).sum()
}

fn unit_cross(a: Vector, b: Vector) -> Vector {
    let product = from_fn(|i| a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
    mix([0.0; 3], product, dot(product, product).sqrt().recip())
}

fn fixed([x, y, z]: Vector, w: f64) -> Fixed {
    [x, y, z, w].map(|it| (it * ONE).round() as i32)
}

/// A point of the tube and its normal, by turns along and around it.
fn surface([along, around]: [f64; 2]) -> [Vector; 2] {
    let spine =
        |t: f64| [t.sin() + 2.0 * (2.0 * t).sin(), t.cos() - 2.0 * (2.0 * t).cos(), (3.0 * t).sin()].map(|it| it / 3.0);
    let centre = spine(TAU * along);
    let forward = mix(spine(TAU * along + 1e-6), centre, -1.0);
    let side = unit_cross(forward, [0.0, 0.0, 1.0]);
    let (sin, cos) = (TAU * around).sin_cos();
    let normal = mix(side.map(|it| it * cos), unit_cross(side, forward), sin);
    [mix(centre, normal, TUBE_RADIUS), normal]
}

fn shade(meshlet: usize, normal: Vector) -> i32 {
    let light = dot(normal, [-0.4, -0.6, -0.69]).max(0.0);
    let (along, around) = (meshlet / MESHLETS[1], meshlet % MESHLETS[1]);
    let paint = [[0.85, 0.56, 0.14], [0.7, 0.3, 0.12]][(along + around) % 2];
    let [red, green, blue] =
        paint.map(|level: f64| (255.0 * (level * (0.2 + 0.8 * light) + 0.4 * light.powi(24))) as u8);
    i32::from_le_bytes([red, green, blue, 255])
}

impl Model {
    fn new() -> Self {
        let mut model = Self::default();
        for meshlet in 0..MESHLETS[0] * MESHLETS[1] {
            let corner = [meshlet / MESHLETS[1], meshlet % MESHLETS[1]];
            let at = |steps: [f64; 2]| {
                surface(from_fn(|i| (corner[i] as f64 + steps[i] / (SIDE - 1) as f64) / MESHLETS[i] as f64))
            };
            let points: [_; SIDE * SIDE] = from_fn(|i| at([(i / SIDE) as f64, (i % SIDE) as f64]));
            let [centre, axis] = at([(SIDE - 1) as f64 / 2.0; 2]);
            let distances = points.iter().map(|[point, _]| mix(*point, centre, -1.0)).map(|offset| dot(offset, offset));
            let spread = points.iter().map(|[_, normal]| dot(*normal, axis).min(1.0).acos()).fold(0.0, f64::max);
            let (radius, margin) = (distances.fold(0.0, f64::max).sqrt(), 0.01);
            model
                .bounds
                .push(Bounds { sphere: fixed(centre, radius + margin), cone: fixed(axis, spread.sin() + margin) });
            model.vertices.push(points.map(|[point, _]| fixed(point, 0.0)));
            for first in (0..SIDE * (SIDE - 1)).filter(|first| first % SIDE != SIDE - 1) {
                for corners in [[first, first + SIDE, first + 1], [first + 1, first + SIDE, first + SIDE + 1]] {
                    let [a, b, c] = corners.map(|corner| points[corner][0]);
                    let color = shade(meshlet, unit_cross(mix(b, a, -1.0), mix(c, a, -1.0)));
                    model.triangles.push(from_fn(|i| corners.get(i).map_or(color, |&corner| corner as i32)));
                }
            }
        }
        model
    }
}

impl Camera {
    /// Looks along z at the tilted knot, closely enough to cut off its top and its bottom.
    fn new(size: [u32; 2]) -> Self {
        let half_size = size.map(|pixels| pixels as i32 * SUBPIXELS / 2);
        let (scale, (sin, cos)) = (f64::from(half_size[0]) * 0.8, 0.5f64.sin_cos());
        let columns = [[1.0, 0.0, 0.0], [0.0, cos, sin], [0.0, -sin, cos]];
        let columns = columns.map(|[x, y, z]| [x * scale, y * scale, z * ONE, 0.0].map(|it| it as i32));
        Self { columns, half_size, scale: scale as i32 }
    }

    fn project(&self, point: Fixed) -> Fixed {
        from_fn(|row| (0..3).map(|column| self.columns[column][row] * point[column]).sum::<i32>() >> 12)
    }

    fn may_see(&self, &Bounds { sphere, cone }: &Bounds) -> bool {
        let (centre, reach) = (self.project(sphere), (sphere[3] * self.scale) >> 12);
        self.project(cone)[2] < cone[3] && (0..2).all(|axis| centre[axis].abs() < self.half_size[axis] + reach)
    }
}

pub fn on_gpu(gpu: &Gpu, size: [u32; 2]) -> Result<Vec<Pixel>> {
    let (model, canvas) = (Model::new(), gpu.canvas(size, 1, 0)?);
    let spirv = &ochre_spirv_asm::assemble(include_str!("knot.spvasm"))?[..];
    let info = GraphicsInfo {
        stages: &[
            (Stages::TASK_EXT, spirv, c"cull"),
            (Stages::MESH_EXT, spirv, c"expand"),
            (Stages::FRAGMENT, spirv, c"paint"),
        ],
        sets: &[gpu.storage_layout(3)?],
        cull: vk::CullModeFlags::BACK,
        depth_test: Some(vk::CompareOp::LESS),
        ..Default::default()
    };
    let pipeline = gpu.graphics_pipeline(&canvas, info)?;
    let buffers = [gpu.buffer(&model.bounds)?, gpu.buffer(&model.vertices)?, gpu.buffer(&model.triangles)?];
    let picture = gpu.paint(&canvas, |commands| {
        commands.render(&canvas, u32::from_le_bytes(BACKGROUND), || {
            commands.bind_graphics(pipeline, &buffers);
            commands.push(pipeline, &[Camera::new(size)]);
            commands.draw_meshes([(model.bounds.len() / MESHLETS_PER_TASK) as u32, 1, 1]);
        });
    })?;
    Ok(picture.into_iter().map(u32::to_le_bytes).collect())
}

/// Whether a pixel's centre lies inside a front face, or on its top or left edge.
fn covers(corners: [[i32; 2]; 3], pixel: [i32; 2]) -> bool {
    let [x, y] = pixel.map(|it| i64::from(it * SUBPIXELS + SUBPIXELS / 2));
    (0..3).all(|edge| {
        let [[x0, y0], [x1, y1]] = [corners[edge], corners[(edge + 1) % 3]].map(|corner| corner.map(i64::from));
        let is_top_or_left = y1 > y0 || (y1 == y0 && x1 < x0);
        (y1 - y0) * (x - x0) - (x1 - x0) * (y - y0) + i64::from(is_top_or_left) > 0
    })
}

pub fn on_cpu(size @ [width, height]: [u32; 2]) -> Vec<Pixel> {
    let (model, camera) = (Model::new(), Camera::new(size));
    let mut picture = vec![BACKGROUND; (width * height) as usize];
    let mut seen: Vec<_> = (0..model.bounds.len()).filter(|&meshlet| camera.may_see(&model.bounds[meshlet])).collect();
    seen.sort_by_key(|&meshlet| (camera.project(model.bounds[meshlet].sphere)[2], meshlet));
    // Of fragments at one depth the first stays, so painting all in reverse gives what the depth test does.
    let count = model.triangles.len() / model.bounds.len();
    for &meshlet in seen.iter().rev() {
        let points =
            model.vertices[meshlet].map(|it| from_fn(|axis| camera.project(it)[axis] + camera.half_size[axis]));
        for triangle in model.triangles[meshlet * count..][..count].iter().rev() {
            let corners: [[i32; 2]; 3] = from_fn(|i| points[triangle[i] as usize]);
            let span = |axis: usize| {
                let [a, b, c] = corners.map(|corner| corner[axis] / SUBPIXELS);
                a.min(b).min(c).max(0)..=a.max(b).max(c).min(size[axis] as i32 - 1)
            };
            for [x, y] in span(1).flat_map(|y| span(0).map(move |x| [x, y])).filter(|&pixel| covers(corners, pixel)) {
                picture[(y * width as i32 + x) as usize] = triangle[3].to_le_bytes();
            }
        }
    }
    picture
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn culling_drops_over_a_third_of_the_meshlets() {
        let (model, camera) = (Model::new(), Camera::new([1024, 640]));
        let seen = model.bounds.iter().filter(|bounds| camera.may_see(bounds)).count();
        assert!((model.bounds.len() / 3..model.bounds.len() * 2 / 3).contains(&seen), "{seen}");
    }
}
