//! Bins shapes into tiles, and rasterises each tile's shapes block by block into waves.
//!
//! One thread owns a tile, and handles its shapes in order, so nothing here needs a lock.

use hashbrown::HashMap;

use super::coverage::Pixels;
use super::meshlet::Meshlet;
use super::pixel::PixelStage;
use super::quads::{QuadRow, Quads};
use super::rate::{Rate, add_pixel};
use super::shading::Shading;
use super::shape::{Overlap, Rect, Shape};
use crate::fault::Result;
use crate::memory::Port;
use crate::parallel;
use crate::shader::{ROW_LANES, Row, vectorised, whole_quads};
use crate::statistics::Statistics;

const TILE_SIZE: i32 = 32;
/// The fragments across and down that are rasterised at once, which fill a row of lanes.
const BLOCK_SIZE: [i32; 2] = [8, 4];

/// Each lane's column and row in a block. Tiled surfaces of 32-bit elements keep their pixels in the same order.
static PLACES: [Row; 2] = {
    let (mut places, mut lane) = ([Row::ZERO; 2], 0);
    while lane < ROW_LANES as u32 {
        places[0].0[lane as usize] = lane & 1 | lane >> 1 & 2 | lane >> 2 & 4;
        places[1].0[lane as usize] = lane >> 1 & 1 | lane >> 2 & 2;
        lane += 1;
    }
    places
};

pub fn draw(stage: &PixelStage, meshlets: &[Meshlet], shapes: &[Shape]) -> Result<Statistics> {
    let start = |_| Worker {
        stage,
        port: stage.environment.port(),
        quads: Quads::new(),
        shading: Shading::new(meshlets),
        work: Statistics::default(),
    };
    let results = parallel::map(&bin(shapes), usize::MAX, start, |worker, (tile, shapes)| worker.draw(*tile, shapes))?;
    Ok(results.into_iter().sum())
}

/// The tiles that anything touches, in the order first touched, each with its shapes in order.
fn bin(shapes: &[Shape]) -> Vec<(Rect, Vec<&Shape>)> {
    let (mut tiles, mut numbers) = (Vec::<(Rect, Vec<&Shape>)>::new(), HashMap::new());
    for shape in shapes {
        let Rect { min, max } = shape.outline.bounds;
        let starts = |axis: usize| (min[axis] & -TILE_SIZE..max[axis]).step_by(TILE_SIZE as usize);
        for min in starts(1).flat_map(|y| starts(0).map(move |x| [x, y])) {
            let tile = Rect { min, max: min.map(|start| start + TILE_SIZE) };
            if shape.outline.overlap(tile) != Overlap::None {
                let number = *numbers.entry(min).or_insert_with(|| {
                    tiles.push((tile, Vec::new()));
                    tiles.len() - 1
                });
                tiles[number].1.push(shape);
            }
        }
    }
    tiles
}

struct Worker<'a, 'j> {
    stage: &'a PixelStage<'j>,
    port: Port<'j>,
    /// The wave being filled.
    quads: Quads<'a>,
    shading: Shading<'a>,
    work: Statistics,
}

impl<'a> Worker<'a, '_> {
    fn draw(&mut self, tile: Rect, shapes: &[&'a Shape]) -> Result<Statistics> {
        let first = shapes[0];
        let bounds = shapes.iter().fold(first.outline.bounds, |bounds, shape| bounds.union(shape.outline.bounds));
        self.stage.targets().for_each(|it| it.prefetch(&mut self.port, bounds.intersect(tile), first.source.layer));
        for &shape in shapes {
            vectorised(
                &mut *self,
                shape,
                #[inline(always)]
                |worker, shape| worker.draw_shape(shape, shape.outline.bounds.intersect(tile)),
            )?;
        }
        if self.quads.lanes() > 0 {
            self.run_wave()?;
        }
        Ok(std::mem::take(&mut self.work))
    }

    #[inline(always)]
    fn draw_shape(&mut self, shape: &'a Shape, area: Rect) -> Result<()> {
        let Rate(rate) = shape.source.rate;
        let size = [BLOCK_SIZE[0] << rate[0], BLOCK_SIZE[1] << rate[1]];
        // An aligned block is one run of memory, which is worth more blocks unless a single one would do.
        let start = |axis: usize| match area.min[axis] & -2 << rate[axis] {
            quad if area.max[axis] <= quad + size[axis] => quad,
            _ => area.min[axis] & -size[axis],
        };
        let (left, mut y) = (start(0), start(1));
        while y < area.max[1] {
            let mut x = left;
            while x < area.max[0] {
                let block = Rect { min: [x, y], max: [x + size[0], y + size[1]] };
                let overlap = shape.outline.overlap(block);
                if overlap != Overlap::None {
                    let is_whole = overlap == Overlap::Whole && block.intersect(area) == block;
                    self.draw_block(shape, block.min, (!is_whole).then_some(area))?;
                }
                x += size[0];
            }
            y += size[1];
        }
        Ok(())
    }

    /// `area` is `None` if the shape covers the whole block.
    #[inline(always)]
    fn draw_block(&mut self, shape: &'a Shape, [x, y]: [i32; 2], area: Option<Rect>) -> Result<()> {
        let (stage, rate @ Rate([width, height])) = (self.stage, shape.source.rate);
        let (across, down) = (PLACES[0].opaque(), PLACES[1].opaque());
        let corners =
            Pixels([Row::from_fn(|lane| across.0[lane] << width), Row::from_fn(|lane| down.0[lane] << height)]);
        let corners = corners.moved([x, y]);
        let (mut covered, mut passed) = (Row::ZERO, Row::ZERO);
        for (place, shift) in rate.pixels() {
            let pixels = corners.moved(place);
            let samples = stage.sampling.coverage(shape, &pixels, area);
            let mut stored = stage.sampling.stored(&samples);
            if stage.tests_early {
                stage.test(&mut self.port, &mut self.work, (shape, &pixels), &mut stored, [None; 2])?;
            }
            add_pixel(&mut covered, shift, &samples);
            add_pixel(&mut passed, shift, &stored);
        }
        let Some(shader) = &stage.shader else { return Ok(()) };
        let covered = if stage.control.pre_shader_depth_coverage_enable { &passed } else { &covered };
        for sample in 0..shader.iterations {
            let shaded = Row::from_fn(|lane| passed.0[lane] & shader.first_iteration << sample);
            let mut quads = whole_quads(shaded.lanes_where(|mask| mask != 0).into()) as u32 & 0x1111_1111;
            if quads == 0 {
                continue;
            }
            let covered = Row::from_fn(|lane| if shaded.0[lane] == 0 { 0 } else { covered.0[lane] });
            let block = QuadRow { corners, covered, shaded, samples: Row([sample; _]) };
            while quads != 0 {
                self.quads.take(shape, &block, &mut quads, shader.lanes());
                if self.quads.lanes() == shader.lanes() {
                    self.run_wave()?;
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn run_wave(&mut self) -> Result<()> {
        let shader = self.stage.shader.as_ref().expect("quads are gathered only for a shader");
        let (live, exports) = self.shading.run(self.stage, shader, &mut self.port, &self.quads, &mut self.work)?;
        self.stage.finish(&mut self.port, &mut self.work, &self.quads, live, &exports)?;
        self.quads.clear();
        Ok(())
    }
}
