//! Addressing of one colour, depth or stencil target.

use ochre_hw::Chip;

use super::coverage::Pixel;
use crate::fault::{Result, ensure};
use crate::surface::{Level, Surface};

pub struct Target {
    pub samples: usize,
    level: Level,
    size: [u32; 2],
    first_layer: u32,
    last_layer: u32,
}

impl Target {
    pub fn new(chip: Chip, surface: Surface, level: u32, [first_layer, last_layer]: [u32; 2]) -> Result<Self> {
        let size = surface.size.map(|size| size.div_ceil(1 << level));
        Ok(Self {
            level: surface.level(chip, level)?,
            samples: 1 << surface.samples_log2,
            size,
            first_layer,
            last_layer,
        })
    }

    /// Layers past the view's last go to the last. The scissor must keep pixels inside, as nothing else does.
    #[inline]
    pub fn address(&self, Pixel([x, y]): Pixel, layer: u32, sample: usize) -> Result<u64> {
        let (x, y, [width, height]) = (x as u32, y as u32, self.size);
        ensure!(x < width && y < height, "pixel {x}, {y} passed the scissors, but its target is {width} by {height}");
        Ok(self.level.address(x, y, (self.first_layer + layer).min(self.last_layer), sample as u32))
    }
}
