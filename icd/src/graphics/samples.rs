//! Where a pixel's samples lie. Every pixel has the same locations.

use ash::vk;
use ochre_hw::regs::{PaScAaSampleLocs, Register};

pub const MAX_SAMPLES: usize = 8;
/// Locations are in sixteenths of a pixel.
pub const SUBPIXEL_BITS: u32 = 4;
/// The offset of a pixel's top or left edge.
pub const EDGE: i8 = -8;

/// Vulkan's standard locations. Those of `n` samples start at `n - 1`.
#[rustfmt::skip]
const STANDARD: [[i8; 2]; 15] = [
    [0, 0],
    [4, 4], [-4, -4],
    [-2, -6], [6, -2], [-6, 2], [2, 6],
    [1, -3], [-1, 3], [5, 1], [-3, -5], [-5, 5], [-7, -1], [3, 7], [7, -7],
];

/// Each sample's x and y from the pixel's centre. Those that the pixel lacks are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SampleLocations(pub [[i8; 2]; MAX_SAMPLES]);

impl SampleLocations {
    pub fn standard(samples: u32) -> Self {
        STANDARD[samples as usize - 1..][..samples as usize].iter().copied().collect()
    }

    pub fn custom(locations: &[vk::SampleLocationEXT]) -> Self {
        let offset = |coordinate: f32| ((coordinate * (1 << SUBPIXEL_BITS) as f32) as i8).clamp(0, 15) + EDGE;
        locations.iter().map(|location| [location.x, location.y].map(offset)).collect()
    }

    /// The first four and the last four, as the rasteriser and shaders take them.
    pub fn words(&self) -> [u32; 2] {
        let coordinates = self.0.as_flattened();
        [0, 8].map(|first| PaScAaSampleLocs { offsets: std::array::from_fn(|i| coordinates[first + i].into()) }.bits())
    }
}

impl FromIterator<[i8; 2]> for SampleLocations {
    fn from_iter<I: IntoIterator<Item = [i8; 2]>>(offsets: I) -> Self {
        let mut locations = Self::default();
        super::state::fill(&mut locations.0, 0, offsets);
        locations
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locations_round_down_to_sixteenths_and_stay_in_their_pixel() {
        let given = [[0.0, 0.9375], [0.53, 0.49], [-3.0, 1e9]].map(|[x, y]| vk::SampleLocationEXT { x, y });
        let locations = SampleLocations::custom(&given);
        assert_eq!(locations.0[..4], [[-8, 7], [0, -1], [-8, 7], [0, 0]]);
        assert_eq!(locations.words(), [0x0078_f078, 0]);
    }
}
