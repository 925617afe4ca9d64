//! The pixel stage: bins shapes into tiles, packs their quads into waves, and takes the results to the targets.
//!
//! One thread owns a tile, and handles its shapes in order, so nothing here needs a lock.

use hashbrown::HashMap;
use ochre_hw::regs::*;

use super::color::ColorTarget;
use super::coverage::{Pixel, SampleMask, Sampling, samples_in};
use super::depth::{Candidate, DepthStencil};
use super::exports::{ExportFormats, PixelExports};
use super::interpolation::{Interpolation, Invocation};
use super::meshlet::Meshlet;
use super::rate::{Fragment, FragmentMask, Rate};
use super::shape::{Rect, Shape};
use super::stage::{Record, Stage};
use crate::fault::{Result, ensure};
use crate::memory::Port;
use crate::parallel;
use crate::registers::Registers;
use crate::shader::Environment;
use crate::statistics::Statistics;

const TILE_SIZE: i32 = 32;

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
            port: self.environment.view.port(),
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
        let interpolation = Interpolation::new(registers, slots)?;
        Ok(Self {
            stage: Stage::pixel(environment, registers, interpolation.attribute_count())?,
            user_data: registers
                .user_data::<SpiShaderUserDataPs>(resources.user_sgpr | u32::from(resources.user_sgpr_msb) << 5)?,
            loads_provoking_vertex: registers.get::<SpiShaderPgmRsrc1Ps>()?.load_provoking_vtx,
            interpolation,
            formats: ExportFormats::new(registers)?,
            iterations: if iterates { samples.min(1 << registers.get::<DbEqaa>()?.ps_iter_samples) } else { 1 },
        })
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
            for (first, mut covered) in stage.sampling.quads(shape, tile) {
                let mut passed = [0; 4];
                for (lane, fragment) in first.quad().into_iter().enumerate() {
                    for (pixel, shift) in fragment.pixels() {
                        let mut mask = stage.sampling.stored((covered[lane] >> shift) as SampleMask);
                        if stage.tests_early {
                            mask = stage.test(&mut self.port, &mut self.work, shape, pixel, mask, [None; 2])?;
                        }
                        passed[lane] |= FragmentMask::from(mask) << shift;
                    }
                }
                if stage.control.pre_shader_depth_coverage_enable {
                    covered = passed;
                }
                if let Some(shader) = &stage.shader {
                    self.add_quads(shader, Quad { shape, first, covered, shaded: passed, sample: 0 })?;
                }
            }
        }
        if let Some(shader) = stage.shader.as_ref().filter(|_| !self.quads.is_empty()) {
            self.run_wave(shader)?;
        }
        Ok(std::mem::take(&mut self.work))
    }

    fn add_quads(&mut self, shader: &PixelShader<'_>, quad: Quad<'a>) -> Result<()> {
        ensure!(
            quad.first.rate == Rate::FINE
                || shader.interpolation.inputs.iter().all(|&(input, _)| input != PixelInputs::SAMPLE_COVERAGE),
            "the sample coverage input of a coarse fragment is not modelled"
        );
        let first_iteration = FragmentMask::MAX / ((1 << shader.iterations) - 1);
        for sample in 0..shader.iterations {
            let shaded = quad.shaded.map(|mask| mask & first_iteration << sample);
            if shaded != [0; 4] {
                self.quads.push(Quad { shaded, sample, ..quad });
                if 4 * self.quads.len() == shader.stage.lanes() {
                    self.run_wave(shader)?;
                }
            }
        }
        Ok(())
    }

    fn run_wave(&mut self, shader: &PixelShader<'_>) -> Result<()> {
        let (stage, quads) = (self.stage, &self.quads[..]);
        let is_new = |index: &usize| {
            *index == 0 || quads[*index].shape.source.primitive != quads[index - 1].shape.source.primitive
        };
        let first_quads = || (0..quads.len()).filter(is_new);
        self.lds.resize(shader.stage.parameter_offset as usize / 4, 0);
        for attribute in 0..shader.interpolation.attribute_count() {
            self.lds.extend(
                first_quads()
                    .flat_map(|index| {
                        let source = quads[index].shape.source;
                        let meshlet = &self.meshlets[source.primitive[0]];
                        shader.interpolation.parameters(
                            attribute,
                            meshlet,
                            &meshlet.primitives[source.primitive[1]],
                            source.is_sprite,
                        )
                    })
                    .flatten(),
            );
        }
        let live =
            (0..4 * quads.len()).map(|lane| u64::from(quads[lane / 4].shaded[lane % 4] != 0) << lane).sum::<u64>();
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
                let mut values = [[0; 3]; 64];
                for (values, quad) in values.chunks_mut(4).zip(quads) {
                    for (lane, fragment) in quad.first.quad().into_iter().enumerate() {
                        let covered = if quad.shaded[lane] == 0 { 0 } else { quad.covered[lane] };
                        let invocation = Invocation { shape: quad.shape, fragment, covered, sample: quad.sample };
                        values[lane] = shader.interpolation.input(input, &stage.sampling, invocation);
                    }
                }
                (0..input.vgprs())
                    .for_each(|index| start.set_vgpr((first + index) as u8, |lane| values[lane][index as usize]));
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
        for lane in (0..4 * quads.len()).filter(|lane| (live & exports.alive) >> lane & 1 != 0) {
            let quad = &quads[lane / 4];
            for covered in quad.first.quad()[lane % 4].covered(quad.shaded[lane % 4]) {
                stage.finish_pixel(&mut self.port, &mut self.work, quad.shape, covered, lane, &exports)?;
            }
        }
        self.quads.clear();
        Ok(())
    }
}

impl PixelStage<'_> {
    /// The samples of `mask` that pass. `exported` is the shader's depth and stencil reference, if it gives them.
    fn test(
        &self,
        port: &mut Port,
        work: &mut Statistics,
        shape: &Shape,
        pixel: Pixel,
        mask: SampleMask,
        exported: [Option<u32>; 2],
    ) -> Result<SampleMask> {
        let mut passed = mask;
        for sample in samples_in(if self.depth_stencil.is_active() { passed } else { 0 }) {
            let point = self.sampling.stored_position(pixel, sample);
            let depth = exported[0].map_or_else(|| shape.depth.at(shape.relative(point)) as f32, f32::from_bits);
            let candidate =
                Candidate { pixel, sample, depth, stencil_reference: exported[1].map(|reference| reference as u8) };
            if !self.depth_stencil.test(port, &shape.source, candidate)? {
                passed &= !(1 << sample);
            }
        }
        if self.counts_samples {
            work.samples_passed += u64::from(passed.count_ones());
        }
        Ok(passed)
    }

    fn finish_pixel(
        &self,
        port: &mut Port,
        work: &mut Statistics,
        shape: &Shape,
        (pixel, mut mask): (Pixel, SampleMask),
        lane: usize,
        exports: &PixelExports,
    ) -> Result<()> {
        let exported = |component: usize, is_enabled: bool| {
            is_enabled.then(|| exports.depth(lane).map(|texel| texel[component])).transpose()
        };
        if let Some(sample_mask) = exported(2, self.control.mask_export_enable)? {
            mask &= self.sampling.stored(sample_mask as SampleMask);
        }
        if let Some(state) = self.alpha_to_mask {
            // The offset dithers in quarters of a sample.
            let dither = (state.offsets[pixel.lane()] as f32 + if state.offset_round { 0.5 } else { 0.0 }) / 4.0;
            let count = exports.coverage_alpha(lane).clamp(0.0, 1.0) * self.sampling.samples as f32 + dither;
            mask &= self.sampling.stored(((1u32 << count as u32) - 1) as SampleMask);
        }
        if !self.tests_early {
            let exported =
                [exported(0, self.control.z_export_enable)?, exported(1, self.control.stencil_test_val_export_enable)?];
            mask = self.test(port, work, shape, pixel, mask, exported)?;
        }
        for target in self.colors.iter().filter(|_| mask != 0) {
            if let Some(sources) = exports.color(target.export, lane) {
                target.write(port, pixel, shape.source.layer, mask, sources)?;
            }
        }
        Ok(())
    }
}
