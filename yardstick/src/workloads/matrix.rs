//! A matrix product, tiled through shared memory. The elements are small integers, so every sum is exact in any order.

use anyhow::{Result, ensure};
use ochre_client::PipelineInfo;

use super::Timer;

/// The rows and columns of the product that one workgroup computes.
const TILE: usize = 32;

pub fn run(timer: &mut Timer, size: usize) -> Result<()> {
    let (gpu, mut random) = (timer.gpu, fastrand::Rng::with_seed(1));
    let [a, b] = [(); 2].map(|()| Vec::from_iter((0..size * size).map(|_| f32::from(random.i8(-8..=8)))));
    let buffers = [gpu.buffer(&a)?, gpu.buffer(&b)?, gpu.buffer(&vec![0f32; size * size])?];
    let spirv = ochre_spirv_asm::assemble(include_str!("matrix.spvasm"))?;
    let sets = [gpu.storage_layout(buffers.len())?];
    let pipeline = gpu.pipeline(PipelineInfo { constants: &[size as u32 / 4], ..PipelineInfo::new(&spirv, &sets) })?;
    timer.measure(|commands| {
        commands.bind(pipeline, &buffers);
        commands.dispatch([size / TILE, size / TILE, 1].map(|groups| groups as u32));
    })?;

    // Freivalds' test: a wrong element shows in the product with a random vector.
    let probe = Vec::from_iter((0..size).map(|_| f64::from(random.u16(1..))));
    let is_right = times(&buffers[2].read(), &probe) == times(&a, &times(&b, &probe));
    ensure!(is_right, "the product differs from the CPU's");
    Ok(())
}

/// A matrix is stored as rows of 4 by 4 blocks, and each block by columns.
fn times(matrix: &[f32], vector: &[f64]) -> Vec<f64> {
    let element = |row: usize, column: usize| matrix[row / 4 * 4 * vector.len() + 4 * column + row % 4];
    let dot = |row| vector.iter().enumerate().map(|(column, x)| f64::from(element(row, column)) * x).sum();
    (0..vector.len()).map(dot).collect()
}
