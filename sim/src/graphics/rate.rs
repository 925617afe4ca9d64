//! Variable-rate shading: how many pixels share one run of the pixel shader.
//!
//! A primitive's rate starts as the draw's, and passes through a chain of combiners that each bring in another source.

use ochre_hw::regs::*;

use super::coverage::{Pixel, Pixels, SampleMask};
use super::shape::{PIXEL, Point, Points, Shape};
use crate::fault::{Result, ensure};
use crate::registers::Registers;
use crate::shader::{Row, each};

/// The base 2 logarithms of a fragment's width and height in pixels. Neither is over 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rate(pub [u8; 2]);

impl Rate {
    pub const FINE: Self = Self([0; 2]);

    fn clamped(logarithms: [u32; 2]) -> Self {
        Self(logarithms.map(|logarithm| logarithm.min(1) as u8))
    }

    /// From the low four bits, as in exports: two for the height, then two for the width.
    pub fn decode(bits: u32) -> Self {
        Self::clamped([bits >> 2 & 3, bits & 3])
    }

    /// Each pixel's place in a fragment, with the position of its byte in a [`FragmentMask`].
    #[inline(always)]
    pub fn pixels(self) -> impl Iterator<Item = ([i32; 2], i32)> {
        let Self([width, height]) = self;
        (0..1 << (width + height)).map(move |n: i32| ([n & i32::from(width), n >> width], 8 * n))
    }

    fn combine(self, mode: RateCombiner, other: Self) -> Self {
        Self::clamped([0, 1].map(|axis| {
            let (own, other) = (u32::from(self.0[axis]), u32::from(other.0[axis]));
            match mode {
                RateCombiner::KEEP => own,
                RateCombiner::REPLACE => other,
                RateCombiner::MIN => own.min(other),
                RateCombiner::MAX => own.max(other),
                _ => own + other,
            }
        }))
    }
}

/// The rates that the geometry stage exported for a primitive.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExportedRates {
    pub provoking_vertex: Rate,
    pub primitive: Rate,
}

pub struct Combiners {
    draw: Rate,
    modes: PaClVrsCntl,
    forced: PaScVrsOverrideCntl,
    exports_mask: bool,
}

impl Combiners {
    pub fn new(registers: &Registers) -> Result<Self> {
        let (mut modes, forced) = (registers.or_zero::<PaClVrsCntl>(), registers.or_zero::<PaScVrsOverrideCntl>());
        ensure!(!forced.vrs_surface_enable, "shading rate images are not modelled");
        let all = [modes.vertex, modes.primitive, modes.surface, modes.sample_iteration, forced.combiner_mode];
        ensure!(all.iter().all(|mode| mode.name().is_some()), "{all:?} are not all shading rate combiners");
        let outputs = registers.get::<PaClVsOutCntl>()?;
        if outputs.bypass_vtx_rate_combiner {
            modes.vertex = RateCombiner::KEEP;
        }
        if outputs.bypass_prim_rate_combiner {
            modes.primitive = RateCombiner::KEEP;
        }
        let GeVrsRate { rate_x, rate_y } = registers.or_zero();
        let has_draw_rate = registers.or_zero::<VgtDrawPayloadCntl>().en_vrs_rate;
        Ok(Self {
            draw: if has_draw_rate { Rate::clamped([rate_x, rate_y]) } else { Rate::FINE },
            modes,
            forced,
            exports_mask: registers.get::<DbShaderControl>()?.mask_export_enable,
        })
    }

    pub fn rate(&self, exported: ExportedRates) -> Rate {
        // An exported sample mask has room for one pixel only.
        if self.exports_mask {
            return Rate::FINE;
        }
        self.draw
            .combine(self.modes.vertex, exported.provoking_vertex)
            .combine(self.modes.primitive, exported.primitive)
            .combine(self.modes.surface, Rate::FINE)
            .combine(self.modes.sample_iteration, Rate::FINE)
            .combine(self.forced.combiner_mode, Rate::decode(self.forced.vrs_rate))
    }
}

/// A [`SampleMask`] for each pixel of a fragment, a byte each, row by row.
pub type FragmentMask = u32;

/// One pixel's [`SampleMask`] from each [`FragmentMask`] in `lanes`.
#[inline(always)]
pub fn of_pixel(masks: &Row, shift: i32, lanes: u32) -> Row {
    let active = Row::of_mask(lanes);
    Row::from_fn(|lane| masks.0[lane] >> shift & u32::from(SampleMask::MAX) & active.0[lane])
}

/// The reverse of [`of_pixel`], into masks that lack that pixel.
#[inline(always)]
pub fn add_pixel(masks: &mut Row, shift: i32, samples: &Row) {
    *masks = Row::from_fn(|lane| masks.0[lane] | samples.0[lane] << shift);
}

/// The pixels that one lane shades.
#[derive(Clone, Copy)]
pub struct Fragment {
    pub corner: Pixel,
    pub rate: Rate,
}

impl Fragment {
    #[inline(always)]
    pub fn centre(self) -> Point {
        let along = |axis: usize| i64::from(self.corner.0[axis]) * PIXEL + ((PIXEL / 2) << self.rate.0[axis]);
        [along(0), along(1)]
    }

    /// Each pixel, with the position of its byte in a [`FragmentMask`].
    #[inline]
    pub fn pixels(self) -> impl Iterator<Item = (Pixel, i32)> {
        let Pixel([x, y]) = self.corner;
        self.rate.pixels().map(move |([right, down], shift)| (Pixel([x + right, y + down]), shift))
    }

    /// Each pixel that has any samples in `mask`, with those.
    #[inline]
    pub fn covered(self, mask: FragmentMask) -> impl Iterator<Item = (Pixel, SampleMask)> {
        self.pixels().map(move |(pixel, shift)| (pixel, (mask >> shift) as SampleMask)).filter(|&(_, mask)| mask != 0)
    }
}

/// The fragments of one shape in some of 32 lanes. No two have a sample in common.
#[derive(Clone, Copy)]
pub struct Fragments<'a> {
    pub shape: &'a Shape,
    pub corners: &'a Pixels,
    pub lanes: u32,
}

impl Fragments<'_> {
    #[inline(always)]
    pub fn at(self, lane: usize) -> Fragment {
        Fragment { corner: self.corners.at(lane), rate: self.shape.source.rate }
    }

    #[inline(always)]
    pub fn centres(self) -> Points {
        [each(|lane| self.at(lane).centre()[0] as i32), each(|lane| self.at(lane).centre()[1] as i32)]
    }
}
