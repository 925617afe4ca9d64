//! Launches a pixel wave: its parameters in LDS, its inputs in registers, and its exports.

use ochre_hw::regs::*;

use super::exports::{ExportFormats, PixelExports};
use super::interpolation::{Interpolation, Invocations};
use super::meshlet::Meshlet;
use super::pixel::PixelStage;
use super::quads::Quads;
use super::rate::{FragmentMask, Rate};
use super::shape::Source;
use super::stage::{Record, Stage};
use crate::fault::{Result, ensure};
use crate::memory::Port;
use crate::registers::Registers;
use crate::shader::{Environment, ROW_LANES, Row, WaveStart, vectorised};
use crate::statistics::Statistics;

pub struct PixelShader<'j> {
    stage: Stage<'j>,
    user_data: Vec<u32>,
    loads_provoking_vertex: bool,
    interpolation: Interpolation,
    formats: ExportFormats,
    /// How many times each pixel is shaded.
    pub iterations: u32,
    /// The samples that the first of those is for.
    pub first_iteration: FragmentMask,
}

impl<'j> PixelShader<'j> {
    pub fn new(environment: Environment<'j>, registers: &Registers, slots: usize, samples: u32) -> Result<Self> {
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

    #[inline]
    pub fn lanes(&self) -> usize {
        self.stage.lanes()
    }

    #[inline(always)]
    fn set_inputs(&self, stage: &PixelStage, quads: &Quads, start: &mut WaveStart) {
        for &(input, first) in &self.interpolation.inputs {
            for (half, row) in quads.halves.iter().enumerate().take(self.lanes() / ROW_LANES) {
                let mut vgprs = [Row::ZERO; 3];
                for fragments in quads.fragments(half) {
                    let invocations = Invocations { fragments, covered: &row.covered, samples: &row.samples };
                    self.interpolation.input(input, &stage.sampling, invocations, &mut vgprs);
                }
                for (register, values) in (first..first + input.vgprs()).zip(&vgprs) {
                    start.set_vgpr_half(register as u8, half, values);
                }
            }
        }
    }
}

/// What one thread keeps from wave to wave.
pub struct Shading<'a> {
    meshlets: &'a [Meshlet],
    record: Record,
    /// The primitives of the last wave, whose parameters are in `lds`.
    sources: Vec<&'a Source>,
    lds: Vec<u32>,
}

impl<'a> Shading<'a> {
    pub fn new(meshlets: &'a [Meshlet]) -> Self {
        Self { meshlets, record: Record::default(), sources: Vec::new(), lds: Vec::new() }
    }

    /// Returns the lanes that are neither helpers nor killed, and what the wave exported.
    pub fn run<'s>(
        &'s mut self,
        stage: &PixelStage,
        shader: &'s PixelShader,
        port: &mut Port,
        quads: &Quads<'a>,
        work: &mut Statistics,
    ) -> Result<(u64, PixelExports<'s>)> {
        let takes_coverage =
            shader.interpolation.inputs.iter().any(|&(input, _)| input == PixelInputs::SAMPLE_COVERAGE);
        ensure!(
            !takes_coverage || quads.shapes().all(|(shape, _)| shape.source.rate == Rate::FINE),
            "the sample coverage input of a coarse fragment is not modelled"
        );
        let system = [self.load_parameters(shader, quads) | shader.stage.parameter_offset, self.rotations(quads)];
        let ([x, y], mut live) = (quads.halves[0].corners.at(0).0, 0);
        shader.stage.run(port, &mut self.record, ([x as u32, y as u32, 0], 1), &self.lds, |_, start| {
            start.set_sgprs(0, &shader.user_data);
            start.set_sgprs(shader.user_data.len(), &system[..1 + usize::from(shader.loads_provoking_vertex)]);
            live = vectorised(
                quads,
                &mut *start,
                #[inline(always)]
                |quads, start| {
                    shader.set_inputs(stage, quads, start);
                    quads.live()
                },
            );
            start.set_exec(live);
        })?;
        let exports = shader.formats.sort(&self.record.exports);
        let exports = exports.map_err(|fault| fault.within(format_args!("the pixel wave that starts at {x}, {y}")))?;
        let may_kill = stage.control.kill_enable || !stage.environment.settings.strict;
        ensure!(
            may_kill || live & !exports.alive == 0,
            "a pixel shader kills pixels, but DB_SHADER_CONTROL lacks kill_enable"
        );
        *work += self.record.work;
        work.pixel_invocations += u64::from(live.count_ones());
        Ok((live & exports.alive, exports))
    }

    /// Returns the high half of M0, which has a bit for each quad after the first that starts a new primitive.
    fn load_parameters(&mut self, shader: &PixelShader, quads: &Quads<'a>) -> u32 {
        let (mut starts, mut count, mut is_loaded) = (0, 0usize, true);
        for (shape, lanes) in quads.shapes() {
            let is_at = |index: usize| self.sources.get(index).is_some_and(|it| it.primitive == shape.source.primitive);
            if count.checked_sub(1).is_some_and(is_at) {
                continue;
            } else if !is_at(count) {
                self.sources.truncate(count);
                self.sources.push(&shape.source);
                is_loaded = false;
            }
            (starts, count) = (starts | 1 << (lanes.trailing_zeros() / 4), count + 1);
        }
        if !is_loaded || count < self.sources.len() {
            self.sources.truncate(count);
            self.lds.resize(shader.stage.parameter_offset as usize / 4, 0);
            for attribute in 0..shader.interpolation.attribute_count() {
                for source in &self.sources {
                    let meshlet = &self.meshlets[source.primitive[0]];
                    let primitive = &meshlet.primitives[source.primitive[1]];
                    let parameters = shader.interpolation.parameters(attribute, meshlet, primitive, source.is_sprite);
                    self.lds.extend_from_slice(parameters.as_flattened());
                }
            }
        }
        starts >> 1 << 16
    }

    /// Two bits for each quad, which name its primitive's provoking vertex.
    fn rotations(&self, quads: &Quads) -> u32 {
        quads.shapes().fold(0, |rotations, (shape, lanes)| {
            let [meshlet, primitive] = shape.source.primitive;
            let own = u32::MAX >> (32 - lanes.count_ones() / 2) << (lanes.trailing_zeros() / 2);
            rotations | own & (0x5555_5555 * self.meshlets[meshlet].primitives[primitive].rotation as u32)
        })
    }
}
