//! Chooses an image's swizzle mode.

use super::{Dimensions, Shape, Surface};
use crate::regs::SwizzleMode as Mode;

/// What an image's layout must allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Color,
    /// Colour whose elements the CPU can find: see [`Addresses`](super::Addresses).
    Addressable,
    /// A 3D image whose slices can be viewed as layers.
    Slices,
    DepthOrStencil,
    Linear,
}

impl Surface {
    /// Takes the largest block that wastes little, since larger blocks spread over more memory channels.
    pub fn choose(shape: Shape, purpose: Purpose) -> Self {
        let (smallest, larger): (Mode, &[Mode]) = match (purpose, shape.dimensions) {
            (Purpose::DepthOrStencil, _) => (Mode::Z_64KB_X, &[]),
            _ if shape.samples > 1 => (Mode::R_64KB_X, &[]),
            (Purpose::Linear, _) | (Purpose::Addressable, Dimensions::One) => (Mode::LINEAR, &[]),
            (_, Dimensions::One) | (Purpose::Slices, _) => (Mode::LINEAR, &[Mode::R_64KB_X]),
            (Purpose::Addressable, Dimensions::Two) => (Mode::D_4KB_X, &[Mode::D_64KB_X]),
            (Purpose::Color, Dimensions::Two) => (Mode::D_4KB_X, &[Mode::R_64KB_X]),
            (_, Dimensions::Three) => (Mode::S_4KB_X, &[Mode::S_64KB_X]),
        };
        larger.iter().map(|&mode| Self::new(shape, mode)).fold(Self::new(shape, smallest), |best, next| {
            if 2 * next.bytes() <= 3 * best.bytes() { next } else { best }
        })
    }

    /// This surface, or one of larger blocks, in which the most levels [can be viewed whole](Self::can_view_whole).
    pub fn viewable(self, size: impl Fn(u32) -> [u32; 3]) -> Self {
        let larger: &[Mode] = match self.mode {
            Mode::D_4KB_X | Mode::D_64KB_X => &[Mode::D_64KB_X, Mode::D_256KB_X],
            Mode::S_4KB_X | Mode::S_64KB_X => &[Mode::S_64KB_X, Mode::S_256KB_X],
            _ => &[],
        };
        let misses = |it: &Self| (0..it.shape.levels).filter(|&level| !it.can_view_whole(level, size(level))).count();
        let others = larger.iter().map(|&mode| Self::new(self.shape, mode));
        others.fold(self, |best, next| if misses(&next) < misses(&best) { next } else { best })
    }
}
