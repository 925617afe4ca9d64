//! The address of each element, for the modes that the CPU reads and writes: linear, display and standard.
//!
//! Each bit of an offset within a block is the XOR of a few coordinate bits. So an offset is the XOR of three parts, one
//! for each coordinate, and a copy can work out each part once.

use super::Surface;
use crate::regs::SwizzleMode;

const X: usize = 0;
const Y: usize = 1;
const Z: usize = 2;
const COORDINATE_BITS: usize = 32;

/// The axis that each address bit steps along, from the first bit above the element's own. It goes on past the block.
pub(super) fn axes(mode: SwizzleMode, element_bytes: u32) -> impl Iterator<Item = usize> + Clone {
    let (first_256_bytes, repeating): (&[usize], &[usize]) = match (mode.is_thick(), element_bytes) {
        _ if mode == SwizzleMode::LINEAR => (&[], &[X]),
        (false, 1) => (&[X, X, Y, X, Y, Y, X, Y], &[Y, X]),
        (false, 2) => (&[X, Y, X, Y, X, Y, X], &[Y, X]),
        (false, 4) => (&[X, Y, X, Y, X, Y], &[Y, X]),
        (false, 8) => (&[X, Y, X, X, Y], &[Y, X]),
        (false, _) => (&[X, Y, X, Y], &[Y, X]),
        (true, 1) => (&[X, X, Z, Y, Y, Z, X, Z], &[Y, X, Z]),
        (true, 2) => (&[X, Z, Y, X, Z, Y, Z], &[Y, X, Z]),
        (true, 4) => (&[X, Y, X, Z, Y, Z], &[Y, X, Z]),
        (true, 8) => (&[X, Y, Z, X, Z], &[Y, X, Z]),
        (true, _) => (&[X, Z, Y, Z], &[Y, X, Z]),
    };
    first_256_bytes.iter().chain(repeating.iter().cycle()).copied()
}

/// The offsets of one level's elements from the start of the surface.
pub struct Addresses {
    /// What each bit of each coordinate XORs into the offset within a block.
    flips: [[u32; COORDINATE_BITS]; 3],
    start: u64,
    block: [u32; 3],
    strides: [u64; 3],
    origin: [u32; 3],
}

/// One coordinate's share of an offset.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    added: u64,
    flipped: u32,
}

impl Addresses {
    /// The surface must have been chosen for [`Purpose::Addressable`](super::Purpose) or be linear.
    pub fn new(surface: &Surface, pipes_log2: u32, level: u32) -> Self {
        use SwizzleMode as Mode;
        let (mode, element_log2) = (surface.mode, surface.shape.element_bytes.ilog2() as usize);
        assert!(matches!(mode, Mode::LINEAR | Mode::D_4KB_X | Mode::D_64KB_X | Mode::S_4KB_X | Mode::S_64KB_X));
        let block_log2 = mode.block_log2() as usize;

        // The coordinate bit behind each address bit, were there no pipes.
        let mut used = [0; 3];
        let mut plain = [(0, 0); COORDINATE_BITS];
        for (slot, axis) in plain[element_log2..].iter_mut().zip(axes(mode, surface.shape.element_bytes)) {
            *slot = (axis, used[axis]);
            used[axis] += 1;
        }
        let mut flips = [[0; COORDINATE_BITS]; 3];
        let mut flip = |(axis, bit): (usize, usize), address_bit: usize| flips[axis][bit] ^= 1 << address_bit;
        (element_log2..block_log2).for_each(|bit| flip(plain[bit], bit));

        // The pipe bits start at bit 8. From the highest down, each also takes in the next bits above them all.
        let pipes = (pipes_log2 as usize).min(block_log2 - 8);
        let above = &plain[8 + pipes..];
        for (rank, bit) in (8..8 + pipes).rev().enumerate() {
            let extra = if mode.is_thick() { [above[2 * rank], above[2 * rank + 1]] } else { [above[rank], (Z, rank)] };
            extra.into_iter().for_each(|source| flip(source, bit));
        }
        let strides = [surface.alignment(), surface.row_bytes(level), surface.slab_bytes];
        Self { flips, start: surface.offset(level), block: surface.block, strides, origin: surface.origin(level) }
    }

    pub(super) fn within_block(&self, axis: usize, coordinate: u32) -> u32 {
        let set_bits = self.flips[axis].iter().enumerate().filter(|(bit, _)| coordinate >> bit & 1 != 0);
        set_bits.fold(0, |offset, (_, flip)| offset ^ flip)
    }

    pub fn part(&self, axis: usize, coordinate: u32) -> Part {
        let added = u64::from(coordinate / self.block[axis]) * self.strides[axis];
        Part { added, flipped: self.within_block(axis, coordinate + self.origin[axis]) }
    }

    #[inline]
    pub fn offset(&self, [x, y, z]: [Part; 3]) -> u64 {
        self.start + x.added + y.added + z.added + u64::from(x.flipped ^ y.flipped ^ z.flipped)
    }
}
