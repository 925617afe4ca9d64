//! The pixel stage: bins shapes into tiles, packs their quads into waves, and takes the results to the targets.
//!
//! One thread owns a tile, and handles its shapes in order, so nothing here needs a lock.

use hashbrown::HashMap;
use ochre_hw::regs::*;
use smallvec::SmallVec;

use super::color::ColorTarget;
use super::coverage::{Pixel, Pixels, SampleMask, Sampling, samples_in};
use super::depth::{Candidates, DepthStencil};
use super::exports::{ExportFormats, PixelExports};
use super::interpolation::{Interpolation, Invocations};
use super::meshlet::Meshlet;
use super::rate::{Fragment, FragmentMask, Fragments, Rate};
use super::shape::{Rect, Shape};
use super::stage::{Record, Stage};
use crate::fault::{Result, ensure};
use crate::memory::Port;
use crate::parallel;
use crate::registers::Registers;
use crate::shader::{Environment, ROW_LANES, Row, each, lanes_of, mask_where, vectorised, whole_quads};
use crate::statistics::Statistics;

const TILE_SIZE: i32 = 32;
/// The quads across and down that are rasterised at once, which fill a row of lanes.
const BLOCK_QUADS: [i32; 2] = [4, 2];
const ROW_QUADS: usize = ROW_LANES / 4;

pub struct PixelStage<'j> {
    environment: Environment<'j>,
    sampling: Sampling,
    depth_stencil: DepthStencil,
    colors: Vec<ColorTarget>,
    control: DbShaderControl,
    alpha_to_mask: Option<DbAlphaToMask>,
    tests_early: bool,
    counts_samples: bool,
    /// `None` if nothing that it could do would be seen; the hardware then launches no waves.
    shader: Option<PixelShader<'j>>,
}

struct PixelShader<'j> {
    stage: Stage<'j>,
    user_data: Vec<u32>,
    loads_provoking_vertex: bool,
    interpolation: Interpolation,
    formats: ExportFormats,
    /// How many times each pixel is shaded.
    iterations: usize,
    /// The samples that the first of those is for.
    first_iteration: FragmentMask,
}

/// Four lanes of a wave.
#[derive(Clone, Copy)]
struct Quad<'a> {
    shape: &'a Shape,
    first: Fragment,
    covered: [FragmentMask; 4],
    /// The targets' samples that this iteration of sample shading is responsible for.
    shaded: [FragmentMask; 4],
    sample: usize,
}

/// The quads of half a wave, lane by lane.
struct Half<'q, 'a> {
    quads: &'q [Quad<'a>],
    corners: Pixels,
    /// Empty in helper lanes.
    covered: Row,
    shaded: Row,
    samples: Row,
}

impl<'q, 'a> Half<'q, 'a> {
    #[inline(always)]
    fn new(quads: &'q [Quad<'a>]) -> Self {
        let mut half =
            Self { quads, corners: Pixels([[0; _]; 2]), covered: Row::ZERO, shaded: Row::ZERO, samples: Row::ZERO };
        for (index, quad) in quads.iter().enumerate().take(ROW_QUADS) {
            for own in 0..4 {
                let lane = 4 * index + own;
                [half.corners.0[0][lane], half.corners.0[1][lane]] = quad.first.in_quad(own).0;
                half.covered.0[lane] = if quad.shaded[own] == 0 { 0 } else { quad.covered[own] };
                (half.shaded.0[lane], half.samples.0[lane]) = (quad.shaded[own], quad.sample as u32);
            }
        }
        half
    }

    /// In order. Only a later shape can cover what an earlier one does.
    #[inline(always)]
    fn by_shape(&self) -> impl Iterator<Item = Fragments<'_>> {
        let mut end = 0;
        self.quads.chunk_by(|a, b| std::ptr::eq(a.shape, b.shape)).map(move |quads| {
            let (start, count) = (end, 4 * quads.len());
            end += count;
            Fragments { shape: quads[0].shape, corners: &self.corners, lanes: u32::MAX >> (ROW_LANES - count) << start }
        })
    }
}

/// One pixel's [`SampleMask`] from each [`FragmentMask`] in `lanes`.
#[inline(always)]
fn of_pixel(masks: &Row, shift: i32, lanes: u32) -> Row {
    let active = Row::of_mask(lanes);
    Row::from_fn(|lane| masks.0[lane] >> shift & u32::from(SampleMask::MAX) & active.0[lane])
}

/// The reverse of [`of_pixel`], into masks that lack that pixel.
#[inline(always)]
fn add_pixel(masks: &mut Row, shift: i32, samples: &Row) {
    *masks = Row::from_fn(|lane| masks.0[lane] | samples.0[lane] << shift);
}

impl<'j> PixelStage<'j> {
    pub fn new(environment: Environment<'j>, registers: &Registers, slots: usize) -> Result<Self> {
        let colors = ColorTarget::all(registers, environment.chip)?;
        let depth_stencil = DepthStencil::new(registers, environment.chip)?;
        let targets = colors.iter().map(|color| &color.target).chain(depth_stencil.targets());
        let sampling = Sampling::new(registers, &targets.map(|target| target.samples).collect::<Vec<_>>())?;
        let control = registers.get::<DbShaderControl>()?;
        let alpha_to_mask =
            Some(registers.or_zero::<DbAlphaToMask>()).filter(|state| state.enable && !control.alpha_to_mask_disable);
        let affects_tests = control.kill_enable
            || control.z_export_enable
            || control.stencil_test_val_export_enable
            || control.mask_export_enable
            || alpha_to_mask.is_some();
        let prefers_early = matches!(control.z_order, ZOrder::EARLY_THEN_LATE | ZOrder::EARLY_THEN_RE_Z);
        let is_needed = affects_tests || control.exec_on_noop || !colors.is_empty();
        Ok(Self {
            environment,
            depth_stencil,
            colors,
            control,
            alpha_to_mask,
            tests_early: !is_needed || control.depth_before_shader || (prefers_early && !affects_tests),
            counts_samples: registers.or_zero::<DbCountControl>().zpass_enable != 0,
            shader: is_needed.then(|| PixelShader::new(environment, registers, slots, sampling.samples)).transpose()?,
            sampling,
        })
    }

    pub fn draw(&self, meshlets: &[Meshlet], shapes: &[Shape]) -> Result<Statistics> {
        let start = |_| TileWorker {
            stage: self,
            meshlets,
            record: Record::default(),
            port: self.environment.port(),
            quads: Vec::new(),
            lds: Vec::new(),
            work: Statistics::default(),
        };
        let results =
            parallel::map(&bin(shapes), usize::MAX, start, |worker, (tile, shapes)| worker.draw(*tile, shapes))?;
        Ok(results.into_iter().sum())
    }
}

impl<'j> PixelShader<'j> {
    fn new(environment: Environment<'j>, registers: &Registers, slots: usize, samples: usize) -> Result<Self> {
        let resources = registers.get::<SpiShaderPgmRsrc2Ps>()?;
        let iterates = samples > 1 && registers.get::<PaScModeCntl1>()?.ps_iter_sample;
        let iterations = if iterates { samples.min(1 << registers.get::<DbEqaa>()?.ps_iter_samples) } else { 1 };
        let interpolation = Interpolation::new(registers, slots)?;
        Ok(Self {
            stage: Stage::pixel(environment, registers, interpolation.attribute_count())?,
            user_data: registers
                .user_data::<SpiShaderUserDataPs>(resources.user_sgpr | u32::from(resources.user_sgpr_msb) << 5)?,
            loads_provoking_vertex: registers.get::<SpiShaderPgmRsrc1Ps>()?.load_provoking_vtx,
            interpolation,
            formats: ExportFormats::new(registers)?,
            iterations,
            first_iteration: FragmentMask::MAX / ((1 << iterations) - 1),
        })
    }

    /// The VGPRs of an input, in each half of the wave.
    fn input(&self, input: PixelInputs, sampling: &Sampling, halves: &[Half; 2]) -> [[Row; 3]; 2] {
        let mut values = [[Row::ZERO; 3]; 2];
        vectorised(
            halves,
            &mut values,
            #[inline(always)]
            |halves, values| {
                for (half, vgprs) in halves.iter().zip(values) {
                    for fragments in half.by_shape() {
                        let invocations = Invocations { fragments, covered: &half.covered, samples: &half.samples };
                        self.interpolation.input(input, sampling, invocations, vgprs);
                    }
                }
            },
        );
        values
    }
}

/// The tiles that anything touches, in the order first touched, each with its shapes in order.
fn bin(shapes: &[Shape]) -> Vec<(Rect, Vec<&Shape>)> {
    let (mut tiles, mut numbers) = (Vec::<(Rect, Vec<&Shape>)>::new(), HashMap::new());
    for shape in shapes {
        let Rect { min, max } = shape.outline.bounds;
        let starts = |axis: usize| (min[axis] & -TILE_SIZE..max[axis]).step_by(TILE_SIZE as usize);
        for min in starts(1).flat_map(|y| starts(0).map(move |x| [x, y])) {
            let tile = Rect { min, max: min.map(|start| start + TILE_SIZE) };
            if shape.outline.may_touch(tile) {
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

struct TileWorker<'a, 'j> {
    stage: &'a PixelStage<'j>,
    meshlets: &'a [Meshlet],
    record: Record,
    port: Port<'j>,
    /// The wave being filled.
    quads: Vec<Quad<'a>>,
    lds: Vec<u32>,
    work: Statistics,
}

impl<'a> TileWorker<'a, '_> {
    fn draw(&mut self, tile: Rect, shapes: &[&'a Shape]) -> Result<Statistics> {
        let stage = self.stage;
        for &shape in shapes {
            let (area, Rate(rate)) = (shape.outline.bounds.intersect(tile), shape.source.rate);
            let size = [0, 1].map(|axis| (2 * BLOCK_QUADS[axis]) << rate[axis]);
            let starts = |axis: usize| (area.min[axis] & -2 << rate[axis]..area.max[axis]).step_by(size[axis] as usize);
            for y in starts(1) {
                for x in starts(0)
                    .filter(|&x| shape.outline.may_touch(Rect { min: [x, y], max: [x + size[0], y + size[1]] }))
                {
                    vectorised(
                        &mut *self,
                        shape,
                        #[inline(always)]
                        |worker, shape| worker.draw_block(shape, [x, y], area),
                    )?;
                }
            }
        }
        if let Some(shader) = stage.shader.as_ref().filter(|_| !self.quads.is_empty()) {
            self.run_wave(shader)?;
        }
        Ok(std::mem::take(&mut self.work))
    }

    #[inline(always)]
    fn draw_block(&mut self, shape: &'a Shape, [x, y]: [i32; 2], area: Rect) -> Result<()> {
        let (stage, rate @ Rate([width, height])) = (self.stage, shape.source.rate);
        let first_of = |quad: usize| {
            let [across, down] = [quad as i32 % BLOCK_QUADS[0], quad as i32 / BLOCK_QUADS[0]];
            Fragment { corner: Pixel([x + ((2 * across) << width), y + ((2 * down) << height)]), rate }
        };
        let corners = Pixels::from_fn(|lane| first_of(lane / 4).in_quad(lane));
        let (mut covered, mut passed) = (Row::ZERO, Row::ZERO);
        for (place, shift) in rate.pixels() {
            let pixels = corners.moved(place);
            let samples = stage.sampling.coverage(shape, &pixels, area);
            let mut stored = stage.stored(&samples);
            if stage.tests_early {
                stage.test(&mut self.port, &mut self.work, (shape, &pixels), &mut stored, [None; 2])?;
            }
            add_pixel(&mut covered, shift, &samples);
            add_pixel(&mut passed, shift, &stored);
        }
        let Some(shader) = &stage.shader else { return Ok(()) };
        let covered = if stage.control.pre_shader_depth_coverage_enable { &passed } else { &covered };
        let live = mask_where(|lane| passed.0[lane] != 0);
        for quad in lanes_of(whole_quads(live.into()) as u32 & 0x1111_1111).map(|lane| lane / 4) {
            let (covered, shaded) = (covered.0.as_chunks().0[quad], passed.0.as_chunks().0[quad]);
            self.add_quads(shader, Quad { shape, first: first_of(quad), covered, shaded, sample: 0 })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_quads(&mut self, shader: &PixelShader<'_>, quad: Quad<'a>) -> Result<()> {
        ensure!(
            quad.first.rate == Rate::FINE
                || shader.interpolation.inputs.iter().all(|&(input, _)| input != PixelInputs::SAMPLE_COVERAGE),
            "the sample coverage input of a coarse fragment is not modelled"
        );
        for sample in 0..shader.iterations {
            let shaded = quad.shaded.map(|mask| mask & shader.first_iteration << sample);
            if shaded != [0; 4] {
                self.quads.push(Quad { shaded, sample, ..quad });
                if 4 * self.quads.len() == shader.stage.lanes() {
                    self.run_wave(shader)?;
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn run_wave(&mut self, shader: &PixelShader<'_>) -> Result<()> {
        let (stage, quads) = (self.stage, &self.quads[..]);
        let is_new = |index: &usize| {
            *index == 0 || quads[*index].shape.source.primitive != quads[index - 1].shape.source.primitive
        };
        let first_quads = || (0..quads.len()).filter(is_new);
        let sources: SmallVec<[_; 2 * ROW_QUADS]> = first_quads().map(|index| &quads[index].shape.source).collect();
        self.lds.resize(shader.stage.parameter_offset as usize / 4, 0);
        for attribute in 0..shader.interpolation.attribute_count() {
            for source in &sources {
                let meshlet = &self.meshlets[source.primitive[0]];
                let primitive = &meshlet.primitives[source.primitive[1]];
                let parameters = shader.interpolation.parameters(attribute, meshlet, primitive, source.is_sprite);
                self.lds.extend_from_slice(parameters.as_flattened());
            }
        }
        let (low, high) = quads.split_at(quads.len().min(ROW_QUADS));
        let halves = &[Half::new(low), Half::new(high)];
        let [low, high] = halves.each_ref().map(|half| u64::from(mask_where(|lane| half.shaded.0[lane] != 0)));
        let live = high << ROW_LANES | low;
        let [x, y] = quads[0].first.corner.0;
        shader.stage.run(&mut self.port, &mut self.record, ([x as u32, y as u32, 0], 1), &self.lds, |_, start| {
            let new_primitives = first_quads().skip(1).map(|index| 1 << (15 + index)).sum::<u32>();
            let rotations = quads.iter().rev().fold(0, |later, quad| {
                let [meshlet, primitive] = quad.shape.source.primitive;
                later << 2 | self.meshlets[meshlet].primitives[primitive].rotation as u32
            });
            let system = [new_primitives | shader.stage.parameter_offset, rotations];
            start.set_exec(live);
            start.set_sgprs(0, &shader.user_data);
            start.set_sgprs(shader.user_data.len(), &system[..1 + usize::from(shader.loads_provoking_vertex)]);
            for &(input, first) in &shader.interpolation.inputs {
                let values = shader.input(input, &stage.sampling, halves);
                for index in 0..input.vgprs() {
                    let rows = [&values[0][index as usize], &values[1][index as usize]];
                    start.set_vgpr((first + index) as u8, |lane| rows[lane / ROW_LANES % 2].0[lane % ROW_LANES]);
                }
            }
        })?;
        let exports = shader.formats.sort(&self.record.exports);
        let exports = exports.map_err(|fault| fault.within(format_args!("the pixel wave that starts at {x}, {y}")))?;
        let may_kill = stage.control.kill_enable || !stage.environment.settings.strict;
        ensure!(
            may_kill || live & !exports.alive == 0,
            "a pixel shader kills pixels, but DB_SHADER_CONTROL lacks kill_enable"
        );
        self.work += self.record.work;
        self.work.pixel_invocations += u64::from(live.count_ones());
        for (index, half) in halves.iter().enumerate() {
            let lanes = ((live & exports.alive) >> (index * ROW_LANES)) as u32;
            if lanes != 0 {
                vectorised(
                    &mut self.port,
                    &mut self.work,
                    #[inline(always)]
                    |port, work| stage.finish(port, work, half, lanes, (&exports, index)),
                )?;
            }
        }
        self.quads.clear();
        Ok(())
    }
}

impl PixelStage<'_> {
    #[inline(always)]
    fn stored(&self, masks: &Row) -> Row {
        Row::from_fn(|lane| self.sampling.stored(masks.0[lane] as SampleMask).into())
    }

    /// Leaves in `masks` the samples that pass. `exported` is the shader's depth and stencil reference, if it gives them.
    fn test(
        &self,
        port: &mut Port,
        work: &mut Statistics,
        (shape, pixels): (&Shape, &Pixels),
        masks: &mut Row,
        [depths, stencil_references]: [Option<&Row>; 2],
    ) -> Result<()> {
        if self.depth_stencil.is_active() {
            vectorised(
                port,
                &mut *masks,
                #[inline(always)]
                |port, masks| {
                    for (sample, lanes) in samples_in(masks) {
                        let depths = match depths {
                            Some(exported) => bytemuck::cast_ref(&exported.0),
                            None => {
                                let depths = shape.values(shape.depth, &self.sampling.stored_positions(pixels, sample));
                                &each(|lane| depths[lane] as f32)
                            }
                        };
                        let source = &shape.source;
                        let candidates = Candidates { source, pixels, sample, lanes, depths, stencil_references };
                        let failed = Row::of_mask(!self.depth_stencil.test(port, &candidates)?);
                        *masks = Row::from_fn(|lane| masks.0[lane] & !(failed.0[lane] & 1 << sample));
                    }
                    Result::<()>::Ok(())
                },
            )?;
        }
        if self.counts_samples {
            work.samples_passed += masks.0.iter().map(|mask| u64::from(mask.count_ones())).sum::<u64>();
        }
        Ok(())
    }

    /// The samples that an alpha value covers.
    fn alpha_coverage(&self, state: DbAlphaToMask, pixels: &Pixels, alpha: &Row) -> Row {
        self.stored(&Row::from_fn(|lane| {
            // The offset dithers in quarters of a sample.
            let dither =
                (state.offsets[pixels.at(lane).lane()] as f32 + if state.offset_round { 0.5 } else { 0.0 }) / 4.0;
            let count = f32::from_bits(alpha.0[lane]).clamp(0.0, 1.0) * self.sampling.samples as f32 + dither;
            (1 << count as u32) - 1
        }))
    }

    /// A [`FragmentMask`] for each of `lanes`, of the samples that the shader's exports and the late tests leave.
    #[inline(never)]
    fn survivors(
        &self,
        port: &mut Port,
        work: &mut Statistics,
        half: &Half,
        lanes: u32,
        (exports, index): (&PixelExports, usize),
    ) -> Result<Row> {
        let exported = |component: usize, is_enabled: bool| {
            is_enabled.then(|| exports.depth(index).map(|rows| rows[component])).transpose()
        };
        let depths = exported(0, self.control.z_export_enable && !self.tests_early)?;
        let references = exported(1, self.control.stencil_test_val_export_enable && !self.tests_early)?;
        let sample_masks = exported(2, self.control.mask_export_enable)?.map(|masks| self.stored(&masks));
        let alpha = self.alpha_to_mask.map(|state| (state, exports.coverage_alpha(index)));
        let mut survivors = Row::ZERO;
        for Fragments { shape, corners, lanes: own } in half.by_shape() {
            for (place, shift) in shape.source.rate.pixels() {
                let (pixels, mut masks) = (corners.moved(place), of_pixel(&half.shaded, shift, lanes & own));
                let by_alpha = alpha.as_ref().map(|(state, alpha)| self.alpha_coverage(*state, &pixels, alpha));
                for allowed in sample_masks.iter().chain(&by_alpha) {
                    masks = Row::from_fn(|lane| masks.0[lane] & allowed.0[lane]);
                }
                if !self.tests_early {
                    self.test(port, work, (shape, &pixels), &mut masks, [depths.as_ref(), references.as_ref()])?;
                }
                add_pixel(&mut survivors, shift, &masks);
            }
        }
        Ok(survivors)
    }

    /// Takes the results of `lanes`, in one half of a wave, to the targets.
    #[inline(always)]
    fn finish(
        &self,
        port: &mut Port,
        work: &mut Statistics,
        half: &Half,
        lanes: u32,
        (exports, index): (&PixelExports, usize),
    ) -> Result<()> {
        let is_decided = self.tests_early && !self.control.mask_export_enable && self.alpha_to_mask.is_none();
        let survivors =
            if is_decided { &half.shaded } else { &self.survivors(port, work, half, lanes, (exports, index))? };
        for target in &self.colors {
            let Some(color) = &exports.color(target.export, index) else { continue };
            let paint = &target.paint(color, || exports.dual_source(target.export, index, 1))?;
            for Fragments { shape, corners, lanes: own } in half.by_shape() {
                for (place, shift) in shape.source.rate.pixels() {
                    let masks = of_pixel(survivors, shift, lanes & own);
                    target.write(port, &corners.moved(place), shape.source.layer, &masks, paint)?;
                }
            }
        }
        Ok(())
    }
}
