//! A Julia set. A pixel's colour is its rank by the steps that it takes to escape.
//!
//! The shaders in `fractal.spvasm` forbid contraction, so each float operation rounds exactly as the CPU's does.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use ochre_client::{Family, Gpu, PipelineInfo};

use super::Pixel;

/// Also the shaders' workgroup size, and the number of bins in the histogram.
const STEPS: u32 = 256;
const C: [f32; 2] = [-0.8, 0.156];
const VIEW_WIDTH: f32 = 3.3;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Parameters {
    width: u32,
    pixels: u32,
    corner: [f32; 2],
    c: [f32; 2],
    pixel_size: f32,
}

impl Parameters {
    fn new([width, height]: [u32; 2]) -> Self {
        let pixel_size = VIEW_WIDTH / width as f32;
        let corner = [width, height].map(|extent| -0.5 * pixel_size * extent as f32);
        Self { width, pixels: width * height, corner, c: C, pixel_size }
    }
}

pub fn on_gpu(gpu: &Gpu, size: [u32; 2]) -> Result<Vec<Pixel>> {
    let parameters = Parameters::new(size);
    let spirv = ochre_spirv_asm::assemble(include_str!("fractal.spvasm"))?;
    let sets = [gpu.storage_layout(2)?];
    let pipeline = |entry| gpu.pipeline(PipelineInfo { entry, ..PipelineInfo::new(&spirv, &sets) });
    let groups = parameters.pixels.div_ceil(STEPS);
    let passes = [(pipeline(c"escape")?, groups), (pipeline(c"palette")?, 1), (pipeline(c"paint")?, groups)];
    let picture = gpu.buffer(&vec![0u32; parameters.pixels as usize])?;
    let table = gpu.buffer(&[0u32; STEPS as usize])?;
    gpu.run(Family::Compute, |commands| {
        for (pipeline, groups) in passes {
            commands.bind(pipeline, &[picture, table]);
            commands.push(pipeline, &[parameters]);
            commands.dispatch([groups, 1, 1]);
            commands.barrier();
        }
    })?;
    Ok(picture.read())
}

pub fn on_cpu(size: [u32; 2]) -> Vec<Pixel> {
    let Parameters { width, pixels, corner, c, pixel_size } = Parameters::new(size);
    let escape = |index: u32| {
        let start = [(index % width) as f32 * pixel_size + corner[0], (index / width) as f32 * pixel_size + corner[1]];
        let orbit = std::iter::successors(Some(start), |&[x, y]| Some([x * x - y * y + c[0], (x + x) * y + c[1]]));
        orbit.take(STEPS as usize - 1).take_while(|[x, y]| x * x + y * y < 4.0).count()
    };
    let steps: Vec<_> = (0..pixels).map(escape).collect();
    let mut histogram = [0; STEPS as usize];
    steps.iter().for_each(|&step| histogram[step] += 1);
    let colour = |step: usize| {
        let rank = histogram[..step].iter().sum::<u32>() / (pixels / 255 + 1);
        let next_power = |power: u32| power * rank / 255;
        let (square, fourth) = (next_power(rank), next_power(next_power(next_power(rank))));
        [square, fourth * 13 / 16, fourth * fourth * fourth / (255 * 400), 255].map(|level| level as u8)
    };
    let palette: Vec<_> = (0..STEPS as usize).map(colour).collect();
    steps.into_iter().map(|step| palette[step]).collect()
}
