//! The address of each element of an image, as the texture unit and the render backends compute it.
//!
//! A slice holds a whole mip chain, smallest level first. In large blocks the smallest levels share one block, the tail.
//! None of this is shared with the driver's layout code, so that a mistake cannot hide on both sides.

mod slice;
mod swizzle;

use ochre_hw::Chip;
use ochre_hw::descriptor::{ImageDescriptor, ImageKind};
use ochre_hw::regs::SwizzleMode;
use swizzle::{Equation, SAMPLE, Tiling};

use crate::fault::{Result, ensure, fault};
use crate::shader::{Lanes, Row, each};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Surface {
    pub address: u64,
    pub mode: SwizzleMode,
    pub is_3d: bool,
    pub element_bytes: u32,
    /// The width and height of level 0, in elements: pixels, or compressed blocks.
    pub size: [u32; 2],
    pub levels: u32,
    pub samples_log2: u32,
}

/// One mip level, with all its layers or slices.
#[derive(Clone, Copy)]
pub struct Level {
    address: u64,
    /// Bytes from one block to the next, across, down and in depth. A linear surface's block is one element.
    strides: [u64; 3],
    block_log2: [u32; 3],
    /// Where the level starts within the tail.
    origin: [u32; 3],
    pipe_xor: u32,
    equation: &'static Equation,
}

/// What each lane's coordinate along one axis gives to its address.
pub struct Terms {
    /// To add.
    blocks: Lanes<u64>,
    /// To XOR with the other axes' bits.
    within: Row,
}

impl Level {
    #[inline(always)]
    fn blocks(&self, axis: usize, coordinate: u32) -> u64 {
        u64::from(coordinate >> self.block_log2[axis]).wrapping_mul(self.strides[axis])
    }

    #[inline(always)]
    fn within(&self, axis: usize, coordinate: u32) -> u32 {
        self.equation.term(axis, coordinate.wrapping_add(self.origin[axis]))
    }

    #[inline(always)]
    fn sum(&self, blocks: u64, within: u32) -> u64 {
        self.address.wrapping_add(blocks).wrapping_add((within ^ self.pipe_xor).into())
    }

    /// Coordinates are in elements, and are not checked. `z` is a layer or a slice.
    #[inline(always)]
    pub fn address(&self, x: u32, y: u32, z: u32, sample: u32) -> u64 {
        let within = self.within(0, x) ^ self.within(1, y) ^ self.within(2, z) ^ self.equation.term(SAMPLE, sample);
        self.sum(self.blocks(0, x) + self.blocks(1, y) + self.blocks(2, z), within)
    }

    /// [`Self::address`] for each lane.
    #[inline(always)]
    pub fn addresses(&self, [x, y, z]: [&Row; 3], samples: &Row) -> Lanes<u64> {
        let (mut slices, samples) = (self.terms(2, z), self.equation.terms(SAMPLE, samples));
        slices.within = Row::from_fn(|lane| slices.within.0[lane] ^ samples.0[lane]);
        self.join([&self.terms(0, x), &self.terms(1, y), &slices])
    }

    #[inline(always)]
    pub fn terms(&self, axis: usize, coordinates: &Row) -> Terms {
        Terms {
            blocks: each(|lane| self.blocks(axis, coordinates.0[lane])),
            within: self.equation.terms(axis, &coordinates.plus(self.origin[axis])),
        }
    }

    /// The addresses of sample 0.
    #[inline(always)]
    pub fn join(&self, [x, y, z]: [&Terms; 3]) -> Lanes<u64> {
        each(|lane| {
            let blocks = x.blocks[lane].wrapping_add(y.blocks[lane]).wrapping_add(z.blocks[lane]);
            self.sum(blocks, x.within.0[lane] ^ y.within.0[lane] ^ z.within.0[lane])
        })
    }
}

impl Surface {
    pub fn of_image(image: &ImageDescriptor) -> Result<Self> {
        let format = image.format.info().ok_or_else(|| fault!("image format {:?} is not modelled", image.format))?;
        ensure!(!image.compression, "{NO_COMPRESSION}");
        let has_pitch =
            image.swizzle_mode == SwizzleMode::LINEAR && matches!(image.kind, ImageKind::D1 | ImageKind::D2);
        let width = if has_pitch { image.width.max(image.depth) } else { image.width };
        let (levels, samples_log2) =
            if image.kind.is_multisampled() { (1, image.last_level) } else { (image.max_mip + 1, 0) };
        Ok(Self {
            address: image.base << 8,
            mode: image.swizzle_mode,
            is_3d: image.kind == ImageKind::D3,
            element_bytes: format.bytes(),
            size: [width / format.block()[0] + 1, image.height / format.block()[1] + 1],
            levels,
            samples_log2,
        })
    }

    /// Takes some tens of nanoseconds: keep the result for all the lanes of a wave.
    pub fn level(&self, chip: Chip, level: u32) -> Result<Level> {
        ensure!(level < self.levels, "level {level} is used, but the surface has only {}", self.levels);
        if self.mode == SwizzleMode::LINEAR {
            return self.linear_level(level);
        }
        ensure!(self.element_bytes.is_power_of_two(), "elements of {} bytes cannot be tiled", self.element_bytes);
        let pipes = chip.addr_config.num_pipes;
        let tiling = Tiling::new(self.mode, self.is_3d, pipes, self.element_bytes.ilog2(), self.samples_log2)?;
        let block_log2 = tiling.extent(tiling.block);
        let blocks =
            |level| [0, 1].map(|axis| u64::from(self.padded_size(level)[axis].div_ceil(1 << block_log2[axis])));
        let first_in_tail = (0..self.levels).find(|&level| self.fits_tail(tiling, level)).unwrap_or(self.levels);
        let blocks_from = |first: u32| {
            (first..first_in_tail).map(|level| blocks(level).iter().product::<u64>()).sum::<u64>()
                + u64::from(first <= first_in_tail && first_in_tail < self.levels)
        };
        let pipe_xor = if tiling.pipes > 0 { self.address % (1 << tiling.block) } else { 0 };
        Ok(Level {
            address: self.address - pipe_xor + (blocks_from(level + 1) << tiling.block),
            strides: [1, blocks(level)[0], blocks_from(0)].map(|blocks| blocks << tiling.block),
            block_log2,
            origin: level.checked_sub(first_in_tail).map_or([0; 3], |index| tail_origin(tiling, index)),
            pipe_xor: pipe_xor as u32,
            equation: tiling.equation(),
        })
    }

    /// Memory is set aside as if halving rounded up.
    fn padded_size(&self, level: u32) -> [u32; 2] {
        self.size.map(|size| size.div_ceil(1 << level))
    }

    fn linear_level(&self, level: u32) -> Result<Level> {
        ensure!(self.samples_log2 == 0, "a linear surface cannot be multisampled");
        let element = u64::from(self.element_bytes);
        let row = |level| (u64::from(self.padded_size(level)[0]) * element).next_multiple_of(256);
        let bytes_from = |first: u32| {
            (first..self.levels).map(|level| row(level) * u64::from(self.padded_size(level)[1])).sum::<u64>()
        };
        Ok(Level {
            address: self.address + bytes_from(level + 1),
            strides: [element, row(level), bytes_from(0)],
            block_log2: [0; 3],
            origin: [0; 3],
            pipe_xor: 0,
            equation: &swizzle::LINEAR,
        })
    }

    fn fits_tail(&self, tiling: Tiling, level: u32) -> bool {
        if self.levels == 1 || tiling.block == 8 || self.levels - level > tail_capacity(tiling) {
            return false;
        }
        // The tail's largest level takes half the block. Narrow depth formats enter it with 32-bit ones.
        let is_depth = matches!(self.mode, SwizzleMode::Z_64KB_X | SwizzleMode::Z_256KB_X);
        let tiling = Tiling { element: tiling.element.max(if is_depth { 2 } else { 0 }), ..tiling };
        let [width, height, _] = tiling.extent(tiling.block).map(|log| 1 << log);
        let halves_height = tiling.is_thick() && tiling.block.is_multiple_of(3);
        let [width, height] = if halves_height { [width, height / 2] } else { [width / 2, height] };
        let [own_width, own_height] = self.padded_size(level);
        own_width <= width && own_height <= height
    }
}

pub const NO_COMPRESSION: &str = "compressed surfaces are not modelled; for RADV, set RADV_DEBUG=nodcc,nohiz";

fn tail_capacity(tiling: Tiling) -> u32 {
    let area = if tiling.is_thick() { tiling.block - (tiling.block - 8) / 3 } else { tiling.block };
    if area <= 11 { 1 + (1 << (area - 9)) } else { area - 4 }
}

/// The tail is a Morton curve of 256-byte tiles. Its last seven levels take a tile each, and the rest halve what is left.
fn tail_origin(tiling: Tiling, index: u32) -> [u32; 3] {
    let from_last = tail_capacity(tiling) - 1 - index;
    let tile = if from_last > 6 { 1 << (from_last - 4) } else { from_last };
    let every_other_bit = |first: u32| (0..6).map(|bit| (tile >> (first + 2 * bit) & 1) << bit).sum::<u32>();
    let [width, height, _] = tiling.extent(8);
    [every_other_bit(1) << width, every_other_bit(0) << height, 0]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn surface(mode: SwizzleMode, element_bytes: u32, size: [u32; 2]) -> Surface {
        Surface { address: 0, mode, is_3d: false, element_bytes, size, levels: 1, samples_log2: 0 }
    }

    /// The expected offsets were measured through RADV's host image copy.
    #[test]
    fn coordinate_bits_land_where_radv_puts_them() {
        let level = surface(SwizzleMode::R_64KB_X, 1, [256, 256]).level(Chip::NAVI31, 0).unwrap();
        assert_eq!(std::array::from_fn(|bit| level.address(1 << bit, 0, 0, 0)), [1, 2, 8, 64, 512, 2048, 32768, 12288]);
        assert_eq!(
            std::array::from_fn(|bit| level.address(0, 1 << bit, 0, 0)),
            [4, 16, 32, 128, 768, 1024, 4096, 49152]
        );
        let level = surface(SwizzleMode::D_4KB_X, 1, [64, 64]).level(Chip::NAVI31, 0).unwrap();
        assert_eq!(std::array::from_fn(|bit| level.address(1 << bit, 0, 0, 0)), [1, 2, 8, 64, 512, 2048]);
    }

    #[test]
    fn no_two_elements_of_a_surface_share_an_address() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut tried = 0;
        while tried < 300 {
            let (chip, size) = (Chip::ALL[random.usize(..3)], [random.u32(1..150), random.u32(1..150)]);
            let mut surface = surface(SwizzleMode(random.u8(..32)), 1 << random.u32(..5), size);
            match random.u32(..4) {
                0 => surface.samples_log2 = random.u32(1..4),
                kind => (surface.is_3d, surface.levels) = (kind == 1, size[0].max(size[1]).ilog2() + 1),
            }
            if surface.level(chip, 0).is_err() {
                continue;
            }
            tried += 1;
            let mut seen = hashbrown::HashSet::new();
            for index in 0..surface.levels {
                let (level, [width, height]) =
                    (surface.level(chip, index).unwrap(), size.map(|size| (size >> index).max(1)));
                for (pixel, plane) in (0..width * height)
                    .flat_map(|pixel| (0..2 << surface.samples_log2).map(move |plane| (pixel, plane)))
                {
                    let address = level.address(pixel % width, pixel / width, plane % 2, plane / 2);
                    assert!(seen.insert(address), "{chip} {surface:?}, level {index}");
                }
            }
        }
    }
}
