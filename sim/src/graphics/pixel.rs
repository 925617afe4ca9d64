//! The pixel stage's state, and what it does with fragments: the tests before or after the shader, and the writes.

use ochre_hw::regs::*;

use super::color::ColorTarget;
use super::coverage::{Pixels, Sampling, lanes_with};
use super::depth::{Candidates, DepthStencil};
use super::exports::PixelExports;
use super::quads::Quads;
use super::rate::{Fragments, add_pixel, of_pixel};
use super::shading::PixelShader;
use super::shape::Shape;
use super::target::Target;
use crate::fault::Result;
use crate::memory::Port;
use crate::registers::Registers;
use crate::shader::{Environment, ROW_LANES, Row, each, vectorised};
use crate::statistics::Statistics;
use crate::texel::rows;

pub struct PixelStage<'j> {
    pub environment: Environment<'j>,
    pub sampling: Sampling,
    pub control: DbShaderControl,
    pub tests_early: bool,
    /// `None` if nothing that it could do would be seen; the hardware then launches no waves.
    pub shader: Option<PixelShader<'j>>,
    depth_stencil: DepthStencil,
    colors: Vec<ColorTarget>,
    alpha_to_mask: Option<DbAlphaToMask>,
    counts_samples: bool,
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
            shader: is_needed
                .then(|| PixelShader::new(environment, registers, slots, sampling.samples as u32))
                .transpose()?,
            sampling,
        })
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.depth_stencil.targets().chain(self.colors.iter().map(|color| &color.target))
    }

    /// Leaves in `masks` the samples that pass. `exported` is the shader's depth and stencil reference, if it gives them.
    #[inline(always)]
    pub fn test(
        &self,
        port: &mut Port,
        work: &mut Statistics,
        (shape, pixels): (&Shape, &Pixels),
        masks: &mut Row,
        [depths, stencil_references]: [Option<&Row>; 2],
    ) -> Result<()> {
        for sample in (0..self.sampling.stored_samples()).take_while(|_| self.depth_stencil.is_active()) {
            let lanes = lanes_with(masks, sample);
            if lanes == 0 {
                continue;
            }
            let depths = match depths {
                Some(exported) => bytemuck::cast_ref(&exported.0),
                None => {
                    let depths = shape.values(shape.depth, &self.sampling.stored_positions(pixels, sample));
                    &each(|lane| depths[lane] as f32)
                }
            };
            let candidates = Candidates { source: &shape.source, pixels, sample, lanes, depths, stencil_references };
            let failed = Row::of_mask(!self.depth_stencil.test(port, &candidates)?);
            *masks = Row::from_fn(|lane| masks.0[lane] & !(failed.0[lane] & 1 << sample));
        }
        if self.counts_samples {
            work.samples_passed += masks.0.iter().map(|mask| u64::from(mask.count_ones())).sum::<u64>();
        }
        Ok(())
    }

    /// The samples that an alpha value covers.
    fn alpha_coverage(&self, state: DbAlphaToMask, pixels: &Pixels, alpha: &Row) -> Row {
        self.sampling.stored(&Row::from_fn(|lane| {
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
        quads: &Quads,
        lanes: u32,
        (exports, index): (&PixelExports, usize),
    ) -> Result<Row> {
        let exported = |component: usize, is_enabled: bool| {
            is_enabled.then(|| exports.depth(index).map(|rows| rows[component])).transpose()
        };
        let depths = exported(0, self.control.z_export_enable && !self.tests_early)?;
        let references = exported(1, self.control.stencil_test_val_export_enable && !self.tests_early)?;
        let sample_masks = exported(2, self.control.mask_export_enable)?.map(|masks| self.sampling.stored(&masks));
        let alpha = self.alpha_to_mask.map(|state| (state, exports.coverage_alpha(index)));
        let mut survivors = Row::ZERO;
        for Fragments { shape, corners, lanes: own } in quads.fragments(index) {
            for (place, shift) in shape.source.rate.pixels() {
                let (pixels, mut masks) =
                    (corners.moved(place), of_pixel(&quads.halves[index].shaded, shift, lanes & own));
                let by_alpha = alpha.as_ref().map(|(state, alpha)| self.alpha_coverage(*state, &pixels, alpha));
                for allowed in sample_masks.iter().chain(&by_alpha) {
                    masks = Row::from_fn(|lane| masks.0[lane] & allowed.0[lane]);
                }
                if !self.tests_early {
                    let exported = [depths.as_ref(), references.as_ref()];
                    vectorised(
                        &mut *port,
                        &mut masks,
                        #[inline(always)]
                        |port, masks| self.test(port, work, (shape, &pixels), masks, exported),
                    )?;
                }
                add_pixel(&mut survivors, shift, &masks);
            }
        }
        Ok(survivors)
    }

    /// Takes the results of a wave's `lanes` to the targets.
    pub fn finish(
        &self,
        port: &mut Port,
        work: &mut Statistics,
        quads: &Quads,
        lanes: u64,
        exports: &PixelExports,
    ) -> Result<()> {
        let is_decided = self.tests_early && !self.control.mask_export_enable && self.alpha_to_mask.is_none();
        for (half, lanes) in (0..2).map(|half| (half, (lanes >> (half * ROW_LANES)) as u32)).filter(|it| it.1 != 0) {
            let survivors = match is_decided {
                true => &quads.halves[half].shaded,
                false => &self.survivors(port, work, quads, lanes, (exports, half))?,
            };
            vectorised(
                &mut *port,
                survivors,
                #[inline(always)]
                |port, survivors| self.write_colors(port, quads, (survivors, lanes), (exports, half)),
            )?;
        }
        Ok(())
    }

    #[inline(always)]
    fn write_colors(
        &self,
        port: &mut Port,
        quads: &Quads,
        (survivors, lanes): (&Row, u32),
        (exports, half): (&PixelExports, usize),
    ) -> Result<()> {
        let (mut color, mut spare) = (rows::ZEROS, rows::ZEROS);
        for target in &self.colors {
            if !exports.color(target.export, half, &mut color) {
                continue;
            }
            let paint =
                target.paint(&color, &mut spare, |second| exports.dual_source(target.export, half, 1, second))?;
            for Fragments { shape, corners, lanes: own } in quads.fragments(half) {
                for (place, shift) in shape.source.rate.pixels() {
                    let masks = of_pixel(survivors, shift, lanes & own);
                    target.write(port, &corners.moved(place), shape.source.layer, &masks, paint)?;
                }
            }
        }
        Ok(())
    }
}
