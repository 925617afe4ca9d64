//! Addresses within one layer or slice of a level, as 32-bit offsets, which vectorise twice as well as addresses.

use super::Level;
use super::swizzle::SAMPLE;
use crate::shader::Row;

/// Offsets start here, so that they can reach both ways.
const MIDDLE: u32 = 1 << 31;

/// The elements of one sample and slice that lie within 2 GiB of a chosen one.
pub struct Slice<'l> {
    level: &'l Level,
    /// What offsets count from.
    pub base: u64,
    /// To add to the axes' blocks.
    start: u32,
    /// To XOR with their bits within a block.
    within: u32,
}

/// What each lane's column or row gives to its offset, as in [`Terms`](super::Terms).
pub struct NearTerms {
    blocks: Row,
    within: Row,
}

impl Level {
    #[inline(always)]
    pub fn slice_around(&self, [x, y, z]: [u32; 3], sample: u32) -> Slice<'_> {
        let skipped = self.blocks(0, x).wrapping_add(self.blocks(1, y));
        Slice {
            level: self,
            base: self.address.wrapping_add(self.blocks(2, z)).wrapping_add(skipped).wrapping_sub(MIDDLE.into()),
            start: MIDDLE.wrapping_sub(skipped as u32),
            within: self.pipe_xor ^ self.within(2, z) ^ self.equation.term(SAMPLE, sample),
        }
    }

    #[inline(always)]
    pub fn near_terms(&self, axis: usize, coordinates: &Row) -> NearTerms {
        let (coordinates, shift, stride) = (coordinates.opaque(), self.block_log2[axis], self.strides[axis] as u32);
        NearTerms {
            blocks: Row::from_fn(|lane| (coordinates.0[lane] >> shift).wrapping_mul(stride)),
            within: self.equation.terms(axis, &coordinates.plus(self.origin[axis])),
        }
    }
}

impl Slice<'_> {
    #[inline(always)]
    pub fn join(&self, x: &NearTerms, y: &NearTerms) -> Row {
        Row::from_fn(|lane| {
            let blocks = x.blocks.0[lane].wrapping_add(y.blocks.0[lane]).wrapping_add(self.start);
            blocks.wrapping_add(x.within.0[lane] ^ y.within.0[lane] ^ self.within)
        })
    }

    #[inline(always)]
    pub fn offsets(&self, x: &Row, y: &Row) -> Row {
        self.join(&self.level.near_terms(0, x), &self.level.near_terms(1, y))
    }
}

#[cfg(test)]
mod tests {
    use ochre_hw::Chip;
    use ochre_hw::regs::SwizzleMode;

    use super::*;
    use crate::surface::Surface;

    #[test]
    fn offsets_give_the_same_addresses_even_in_the_largest_surfaces() {
        let mut random = fastrand::Rng::with_seed(11);
        for (mode, samples_log2) in [(SwizzleMode::LINEAR, 0), (SwizzleMode::D_4KB_X, 0), (SwizzleMode::R_64KB_X, 3)] {
            let (address, size) = (0x8000_0100, [1 << 14; 2]);
            let surface = Surface { address, mode, is_3d: false, element_bytes: 16, size, levels: 1, samples_log2 };
            let level = surface.level(Chip::NAVI31, 0).unwrap();
            for _ in 0..100 {
                let (place, sample) = ([(); 3].map(|()| random.u32(32..16_000)), random.u32(..1 << samples_log2));
                let [x, y] = [0, 1].map(|axis| Row::from_fn(|_| place[axis] - 32 + random.u32(..64)));
                let slice = level.slice_around(place, sample);
                let expected = level.addresses([&x, &y, &Row([place[2]; _])], &Row([sample; _]));
                assert_eq!(slice.offsets(&x, &y).0.map(|offset| slice.base.wrapping_add(offset.into())), expected);
            }
        }
    }
}
