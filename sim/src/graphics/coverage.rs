//! Which samples of its pixels a shape covers.

use ochre_hw::regs::*;

use super::rate::{Fragment, FragmentMask};
use super::shape::{PIXEL, Point, Points, Rect, Shape};
use crate::fault::{Result, ensure};
use crate::registers::Registers;
use crate::shader::{Row, each, mask_where};

pub const MAX_SAMPLES: usize = 8;

/// One bit for each sample of a pixel.
pub type SampleMask = u8;

/// The lanes whose [`SampleMask`]s have a sample.
#[inline(always)]
pub fn lanes_with(masks: &Row, sample: usize) -> u32 {
    masks.lanes_where(|mask| mask & 1 << sample != 0)
}

/// One pixel of the screen.
#[derive(Clone, Copy, Debug)]
pub struct Pixel(pub [i32; 2]);

impl Pixel {
    #[inline(always)]
    pub fn lane(self) -> usize {
        (self.0[0] & 1 | (self.0[1] & 1) << 1) as usize
    }

    #[inline(always)]
    pub fn centre(self) -> Point {
        let Self([x, y]) = self;
        [i64::from(x) * PIXEL + PIXEL / 2, i64::from(y) * PIXEL + PIXEL / 2]
    }
}

/// The column and the row of a pixel for each lane. Both are signed.
#[derive(Clone, Copy)]
pub struct Pixels(pub [Row; 2]);

impl Pixels {
    #[inline(always)]
    pub fn at(&self, lane: usize) -> Pixel {
        Pixel([self.0[0].0[lane] as i32, self.0[1].0[lane] as i32])
    }

    #[inline(always)]
    pub fn moved(&self, [right, down]: [i32; 2]) -> Self {
        Self([self.0[0].opaque().plus(right as u32), self.0[1].opaque().plus(down as u32)])
    }

    #[inline(always)]
    fn centres(&self) -> Points {
        [each(|lane| self.at(lane).centre()[0] as i32), each(|lane| self.at(lane).centre()[1] as i32)]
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

    #[inline(always)]
    pub fn all(&self) -> SampleMask {
        SampleMask::MAX >> (MAX_SAMPLES - self.samples)
    }

    #[inline(always)]
    pub fn position(&self, pixel: Pixel, sample: usize) -> Point {
        let (centre, offset) = (pixel.centre(), self.offsets[pixel.lane()][sample]);
        [centre[0] + offset[0], centre[1] + offset[1]]
    }

    /// How many samples a pixel of the targets has.
    #[inline(always)]
    pub fn stored_samples(&self) -> usize {
        self.whole_pixel.map_or(self.samples, |all| all.count_ones() as usize)
    }

    /// The targets' samples that stand for these [`SampleMask`]s of the rasteriser.
    #[inline(always)]
    pub fn stored(&self, masks: &Row) -> Row {
        let (masks, own) = (masks.opaque(), u32::from(self.all()));
        match self.whole_pixel.map(u32::from) {
            Some(all) => Row::from_fn(|lane| if masks.0[lane] & own == 0 { 0 } else { all }),
            None => Row::from_fn(|lane| masks.0[lane] & own),
        }
    }

    #[inline(always)]
    fn positions(&self, pixels: &Pixels, sample: usize) -> Points {
        if self.samples == 1 {
            return pixels.centres();
        }
        let position = |lane| self.position(pixels.at(lane), sample);
        [each(|lane| position(lane)[0] as i32), each(|lane| position(lane)[1] as i32)]
    }

    /// Where the depth of one of the targets' samples is taken.
    #[inline(always)]
    pub fn stored_positions(&self, pixels: &Pixels, sample: usize) -> Points {
        if self.whole_pixel.is_some() { pixels.centres() } else { self.positions(pixels, sample) }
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

    /// A [`SampleMask`] for each pixel. Only those within `area` have any. Without one, all are inside the outline.
    #[inline(always)]
    pub fn coverage(&self, shape: &Shape, pixels: &Pixels, area: Option<Rect>) -> Row {
        let mut masks = Row([self.all().into(); _]);
        if let Some(area) = area {
            let inside = mask_where(|lane| area.contains(pixels.at(lane).0));
            for sample in 0..self.samples {
                let missed = Row::of_mask(!(inside & shape.outline.covers(&self.positions(pixels, sample))));
                masks = Row::from_fn(|lane| masks.0[lane] & !(missed.0[lane] & 1 << sample));
            }
        }
        if shape.stipple.is_some() || self.enabled != [self.all(); 4] {
            self.apply_patterns(shape, pixels, &mut masks);
        }
        masks
    }

    /// Applies a line's stipple and the sample mask.
    #[inline(never)]
    fn apply_patterns(&self, shape: &Shape, pixels: &Pixels, masks: &mut Row) {
        *masks = Row::from_fn(|lane| masks.0[lane] & u32::from(self.enabled[pixels.at(lane).lane()]));
        if let Some(stipple) = shape.stipple {
            let bits = shape.values(stipple.bit, &pixels.centres());
            masks.blend(&Row::ZERO, mask_where(|lane| stipple.pattern >> (bits[lane] as u32 % 16) & 1 == 0));
        }
    }
}
