//! Weighs the texels around a position, and combines them. Weights are applied in floating point.

use ochre_hw::descriptor::Reduction;
use ochre_hw::format::Encoding;
use ochre_hw::regs::NumberType;

use super::taps::{Step, Taps};
use super::{Floats, Image, Lookup};
use crate::fault::Result;
use crate::shader::{ROW_LANES, Row, each, mask_where, vectorised};
use crate::texel;
use crate::texel::rows::{self, Texels};

/// One or two along an axis, each with its weights and the lanes that take it.
type Steps = [Option<(Step, Floats, u32)>; 2];

/// Weighted texels, combined by a sampler's reduction.
pub struct Mix<'r> {
    reduction: Reduction,
    number: NumberType,
    /// Whether the image is flat, and has four bytes that stand for fractions and are simply blended.
    is_plain: bool,
    result: &'r mut Texels,
    /// The lanes that have had a texel.
    started: u32,
}

impl<'r> Mix<'r> {
    #[inline(always)]
    pub fn new(reduction: Reduction, image: &Image, lookup: &Lookup, result: &'r mut Texels) -> Self {
        let number = image.format.number;
        let is_plain = image.format.encoding == Encoding::Plain([8; 4])
            && matches!(number, NumberType::UNORM | NumberType::SRGB)
            && (image.dimensions(), reduction) == (2, Reduction::BLEND)
            && lookup.reference.is_none()
            && image.met_absent.is_none();
        // Negative zero is the one number that adding changes nothing by.
        *result = rows::splat([(-0f32).to_bits(); 4]);
        Self { reduction, number, is_plain, result, started: 0 }
    }

    #[inline(always)]
    fn add(&mut self, texels: &Texels, weights: &Floats, lanes: u32) {
        if self.reduction != Reduction::BLEND {
            return self.keep_extremes(texels, lanes);
        }
        for (sum, texels) in self.result.iter_mut().zip(texels) {
            let added = Row::from_fn(|lane| {
                let mixed = f32::from_bits(texels.0[lane]) * weights[lane] + f32::from_bits(sum.0[lane]);
                // A lone texel keeps its bits, and may be an integer.
                if weights[lane] == 1.0 { texels.0[lane] } else { mixed.to_bits() }
            });
            sum.blend(&added, lanes);
        }
    }

    #[inline(never)]
    fn keep_extremes(&mut self, texels: &Texels, lanes: u32) {
        let is_less = |a: u32, b: u32| match self.number {
            NumberType::UINT => a < b,
            NumberType::SINT => (a as i32) < b as i32,
            _ => f32::from_bits(a) < f32::from_bits(b),
        };
        for (old, new) in self.result.iter_mut().zip(texels) {
            let (low, high) = if self.reduction == Reduction::MIN { (&*old, new) } else { (new, &*old) };
            let kept = self.started & mask_where(|lane| is_less(low.0[lane], high.0[lane]));
            old.blend(new, lanes & !kept);
        }
        self.started |= lanes;
    }

    /// Adds the texels around one position. `linear` has the lanes that are interpolated along each axis.
    #[inline(never)]
    pub fn probe(
        &mut self,
        taps: &mut Taps,
        position: &[Floats; 3],
        linear: [u32; 3],
        weights: &Floats,
        lanes: u32,
    ) -> Result<()> {
        let is_done = self.is_plain
            && vectorised(
                &mut *self,
                &mut *taps,
                #[inline(always)]
                |mix, taps| mix.add_square(taps, position, (linear[0], lanes), weights),
            )?;
        if is_done { Ok(()) } else { self.add_each_tap(taps, position, linear, weights, lanes) }
    }

    /// Gives what [`Self::add_each_tap`] does, without unpacking each texel on its own. As they are finite, texels of
    /// no weight need not be left out. False if it does not apply.
    #[inline(always)]
    fn add_square(
        &mut self,
        taps: &mut Taps,
        position: &[Floats; 3],
        lanes: (u32, u32),
        scale: &Floats,
    ) -> Result<bool> {
        let (mut square, mut fractions) = (rows::ZEROS, [[0.0; ROW_LANES]; 2]);
        if !taps.read_square(position, lanes, &mut square, &mut fractions)? {
            return Ok(false);
        }
        let [across, down] = &fractions;
        let weights = [
            each(|lane| (1.0 - across[lane]) * (1.0 - down[lane]) * scale[lane]),
            each(|lane| across[lane] * (1.0 - down[lane]) * scale[lane]),
            each(|lane| (1.0 - across[lane]) * down[lane] * scale[lane]),
            each(|lane| across[lane] * down[lane] * scale[lane]),
        ];
        #[inline(always)]
        fn add(sum: &Row, square: &[Row; 4], weights: &[Floats; 4], shift: usize, decode: impl Fn(u32) -> f32) -> Row {
            let mut sum = *sum;
            for (texels, weights) in square.iter().zip(weights) {
                for (lane, weight) in weights.iter().enumerate() {
                    let value = decode(texels.0[lane] >> shift & 0xff);
                    sum.0[lane] = (value * weight + f32::from_bits(sum.0[lane])).to_bits();
                }
            }
            sum
        }
        #[inline(always)]
        fn unorm(byte: u32) -> f32 {
            f32::from_bits(texel::decode_component(byte, 8, NumberType::UNORM))
        }
        for (component, sum) in self.result.iter_mut().enumerate() {
            let added = match texel::number_of(self.number, component) {
                NumberType::SRGB => add(sum, &square, &weights, 8 * component, texel::srgb::decoder()),
                _ => add(sum, &square, &weights, 8 * component, unorm),
            };
            sum.blend(&added, lanes.1);
        }
        Ok(true)
    }

    #[inline(never)]
    fn add_each_tap(
        &mut self,
        taps: &mut Taps,
        position: &[Floats; 3],
        linear: [u32; 3],
        weights: &Floats,
        lanes: u32,
    ) -> Result<()> {
        let mut fractions = [[0.0; ROW_LANES]; 3];
        let first = [0, 1, 2].map(|axis| taps.locate(axis, &position[axis], linear[axis], &mut fractions[axis]));
        vectorised(
            self,
            taps,
            #[inline(always)]
            |mix, taps| {
                let (mut x, mut y, mut z) = ([None, None], [None, None], [None, None]);
                for (axis, steps) in [&mut x, &mut y, &mut z].into_iter().enumerate() {
                    let fractions = &fractions[axis];
                    steps[0] = Some((taps.step(axis, &first[axis], 0), each(|lane| 1.0 - fractions[lane]), lanes));
                    let with_second = lanes & mask_where(|lane| fractions[lane] > 0.0);
                    if with_second != 0 {
                        steps[1] = Some((taps.step(axis, &first[axis], 1), *fractions, with_second));
                    }
                }
                mix.add_taps(taps, [&x, &y, &z], weights)
            },
        )
    }

    #[inline(always)]
    fn add_taps(&mut self, taps: &mut Taps, [x, y, z]: [&Steps; 3], weights: &Floats) -> Result<()> {
        let mut texels = rows::ZEROS;
        for (z, z_weights, z_lanes) in z.iter().flatten() {
            for (y, y_weights, y_lanes) in y.iter().flatten() {
                for (x, x_weights, x_lanes) in x.iter().flatten() {
                    let lanes = x_lanes & y_lanes & z_lanes;
                    taps.read([x, y, z], lanes, &mut texels)?;
                    self.add(
                        &texels,
                        &each(|lane| x_weights[lane] * y_weights[lane] * z_weights[lane] * weights[lane]),
                        lanes,
                    );
                }
            }
        }
        Ok(())
    }
}
