//! Addressing of one colour, depth or stencil target.

use ochre_hw::Chip;

use super::coverage::Pixels;
use super::shape::Rect;
use crate::fault::{Result, fault};
use crate::memory::{Access, Port};
use crate::shader::{Row, lanes_of, simd, vectorised};
use crate::surface::{Level, Surface};
use crate::texel::access::Near;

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

    /// The pixels must be in one tile. The scissor must keep them inside the target, as nothing else does.
    #[inline(always)]
    pub fn locate(&self, Pixels([x, y]): &Pixels, layer: u32, sample: usize, lanes: u32) -> Result<Near> {
        let [width, height] = self.size;
        if let Some(lane) = lanes_of(lanes & (x.lanes_where(|x| x >= width) | y.lanes_where(|y| y >= height))).next() {
            let [x, y] = [x, y].map(|row| row.0[lane] as i32);
            return Err(fault!("pixel {x}, {y} passed the scissors, but its target is {width} by {height}"));
        }
        let slice = self.level.slice_around([x.first_of(lanes), y.first_of(lanes), self.layer(layer)], sample as u32);
        Ok(Near { base: slice.base, offsets: slice.offsets(x, y) })
    }

    /// Layers past the view's last go to the last.
    #[inline(always)]
    fn layer(&self, layer: u32) -> u32 {
        (self.first_layer + layer).min(self.last_layer)
    }

    /// Asks the host to fetch an area of a tile into its cache. A tile is too scattered for it to foresee that.
    pub fn prefetch(&self, port: &mut Port, area: Rect, layer: u32) {
        // In the usual tiling, a cache line of dwords is a square of this side.
        const SIDE: u32 = 4;
        let ([left, top], [right, bottom]) = (area.min.map(|it| it as u32 / SIDE * SIDE), area.max.map(|it| it as u32));
        let Ok(window) = port.window(self.level.address(left, top, self.layer(layer), 0), Access::Read) else { return };
        vectorised(
            &self.level.slice_around([left, top, self.layer(layer)], 0),
            window,
            #[inline(always)]
            |slice, window| {
                let x = Row::from_fn(|lane| left + SIDE * (lane as u32 % 8));
                for top in (top..bottom).step_by(4 * SIDE as usize) {
                    let y = Row::from_fn(|lane| top + SIDE * (lane as u32 / 8));
                    let offsets = slice.offsets(&x, &y);
                    for lane in lanes_of(x.lanes_where(|x| x < right) & y.lanes_where(|y| y < bottom)) {
                        if let Some(line) = window.host(slice.base.wrapping_add(offsets.0[lane].into()), 1) {
                            simd::prefetch(line);
                        }
                    }
                }
            },
        );
    }
}
