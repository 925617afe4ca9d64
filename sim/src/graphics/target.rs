//! Addressing of one colour, depth or stencil target.

use ochre_hw::Chip;

use super::coverage::Pixels;
use crate::fault::{Result, fault};
use crate::shader::{Lanes, Row, lanes_of, mask_where};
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
    #[inline(always)]
    pub fn addresses(&self, pixels: &Pixels, layer: u32, sample: usize, lanes: u32) -> Result<Lanes<u64>> {
        let ([x, y], [width, height]): ([Row; 2], _) = (bytemuck::cast(pixels.0), self.size);
        if let Some(lane) = lanes_of(lanes & mask_where(|lane| (x.0[lane] >= width) | (y.0[lane] >= height))).next() {
            let [x, y] = pixels.at(lane).0;
            return Err(fault!("pixel {x}, {y} passed the scissors, but its target is {width} by {height}"));
        }
        let layers = Row([(self.first_layer + layer).min(self.last_layer); _]);
        Ok(self.level.addresses([&x, &y, &layers], &Row([sample as u32; _])))
    }
}
