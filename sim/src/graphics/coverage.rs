//! Which samples of a 2 by 2 quad of fragments a shape covers.

use ochre_hw::regs::*;

use super::rate::{Fragment, FragmentMask};
use super::shape::{PIXEL, Point, Rect, Shape};
use crate::fault::{Result, ensure};
use crate::registers::Registers;

pub const MAX_SAMPLES: usize = 8;

/// One bit for each sample of a pixel.
pub type SampleMask = u8;

pub fn samples_in(mask: SampleMask) -> impl Iterator<Item = usize> {
    let mut left = mask;
    std::iter::from_fn(move || {
        let sample = (left != 0).then(|| left.trailing_zeros() as usize);
        left &= left.wrapping_sub(1);
        sample
    })
}

/// One pixel of the screen.
#[derive(Clone, Copy, Debug)]
pub struct Pixel(pub [i32; 2]);

impl Pixel {
    #[inline]
    pub fn lane(self) -> usize {
        (self.0[0] & 1 | (self.0[1] & 1) << 1) as usize
    }

    #[inline]
    pub fn centre(self) -> Point {
        self.0.map(|coordinate| i64::from(coordinate) * PIXEL + PIXEL / 2)
    }
}

pub struct Sampling {
    pub samples: usize,
    /// Set when a pixel is written whole or not at all, whatever the targets hold: all of their samples. So it is
    /// with thin lines in a multisampled target, and with smooth lines, whose samples only inform the shader.
    whole_pixel: Option<SampleMask>,
    /// From the centre, for each pixel of a quad.
    offsets: [[Point; MAX_SAMPLES]; 4],
    enabled: [SampleMask; 4],
    centroid_order: [u32; MAX_SAMPLES],
    covered_centroid_is_centre: bool,
}

impl Sampling {
    /// `stored` is the sample count of each target.
    pub fn new(registers: &Registers, stored: &[usize]) -> Result<Self> {
        let config = registers.get::<PaScAaConfig>()?;
        let samples = 1 << config.msaa_num_samples;
        ensure!(samples <= MAX_SAMPLES, "{samples} samples a pixel are not modelled");
        ensure!(config.coverage_to_shader_select == 0, "inner coverage is not modelled");
        let is_whole = samples == 1 || registers.get::<DbEqaa>()?.overrasterization_amount > 0;
        let expected = if is_whole { stored.first().copied().unwrap_or(1) } else { samples };
        ensure!(
            stored.iter().all(|&count| count == expected),
            "{samples} samples are rasterised into targets that have {stored:?}"
        );
        let mut sampling = Self {
            samples,
            whole_pixel: is_whole.then_some(SampleMask::MAX >> (MAX_SAMPLES - expected)),
            offsets: [[[0; 2]; _]; _],
            enabled: [0; 4],
            centroid_order: if samples > 1 { registers.get::<PaScCentroidPriority>()?.samples } else { [0; _] },
            covered_centroid_is_centre: config.covered_centroid_is_center,
        };
        let is_multisampled = samples > 1 && registers.get::<PaScModeCntl0>()?.msaa_enable;
        for lane in 0..4 {
            sampling.enabled[lane] =
                registers.at::<PaScAaMask>(lane as u32 / 2)?.masks[lane % 2] as SampleMask & sampling.all();
            for sample in (0..samples).filter(|_| is_multisampled) {
                let sixteenths = registers.at::<PaScAaSampleLocs>((4 * lane + sample / 4) as u32)?.offsets;
                sampling.offsets[lane][sample] =
                    [0, 1].map(|axis| i64::from(sixteenths[sample % 4 * 2 + axis]) * PIXEL / 16);
            }
        }
        Ok(sampling)
    }

    pub fn all(&self) -> SampleMask {
        SampleMask::MAX >> (MAX_SAMPLES - self.samples)
    }

    #[inline]
    pub fn position(&self, pixel: Pixel, sample: usize) -> Point {
        let (centre, offset) = (pixel.centre(), self.offsets[pixel.lane()][sample]);
        [centre[0] + offset[0], centre[1] + offset[1]]
    }

    /// The targets' samples that stand for these of the rasteriser.
    #[inline]
    pub fn stored(&self, mask: SampleMask) -> SampleMask {
        self.whole_pixel.map_or(mask, |all| if mask & self.all() == 0 { 0 } else { all })
    }

    /// Where the depth of one of the targets' samples is taken.
    #[inline]
    pub fn stored_position(&self, pixel: Pixel, sample: usize) -> Point {
        if self.whole_pixel.is_some() { pixel.centre() } else { self.position(pixel, sample) }
    }

    /// A coarse fragment that is partly covered takes the centroid of its first covered pixel.
    pub fn centroid(&self, fragment: Fragment, mask: FragmentMask) -> Point {
        let is_whole = fragment.pixels().all(|(_, shift)| (mask >> shift) as SampleMask == self.all());
        let is_centred = is_whole && (self.covered_centroid_is_centre || self.samples == 1);
        let Some((pixel, covered)) = fragment.covered(mask).next().filter(|_| !is_centred) else {
            return fragment.centre();
        };
        let mut order = self.centroid_order.iter().map(|&sample| sample as usize % MAX_SAMPLES);
        let nearest = order.find(|sample| covered >> sample & 1 != 0);
        nearest.map_or(pixel.centre(), |sample| self.position(pixel, sample))
    }

    #[inline]
    fn coverage(&self, shape: &Shape, pixel: Pixel) -> SampleMask {
        let is_lit = shape.stipple.is_none_or(|stipple| {
            let bit = stipple.bit.at(shape.relative(pixel.centre())).max(0.0) as u32;
            stipple.pattern >> (bit % 16) & 1 != 0
        });
        if !is_lit || !shape.outline.bounds.contains(pixel.0) {
            return 0;
        }
        let covered = (0..self.samples)
            .map(|sample| SampleMask::from(shape.outline.covers(self.position(pixel, sample))) << sample);
        covered.sum::<SampleMask>() & self.enabled[pixel.lane()]
    }

    /// The quads of `tile` in which the shape covers anything, each by its top left fragment.
    pub fn quads<'a>(
        &'a self,
        shape: &'a Shape,
        tile: Rect,
    ) -> impl Iterator<Item = (Fragment, [FragmentMask; 4])> + 'a {
        let (Rect { min, max }, rate) = (shape.outline.bounds.intersect(tile), shape.source.rate);
        let starts = move |axis: usize| (min[axis] & -2 << rate.0[axis]..max[axis]).step_by(2 << rate.0[axis]);
        starts(1).flat_map(move |y| starts(0).map(move |x| Pixel([x, y]))).filter_map(move |corner| {
            let first = Fragment { corner, rate };
            let masks = first.quad().map(|fragment| {
                fragment.pixels().map(|(pixel, shift)| FragmentMask::from(self.coverage(shape, pixel)) << shift).sum()
            });
            (masks != [0; 4]).then_some((first, masks))
        })
    }
}
