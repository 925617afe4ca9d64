//! The address of each element, for the modes that the CPU reads and writes: linear, display, standard and depth.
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

/// The depth mode follows no short rule: these are the address bits from 8 up that each bit of x, y and z flips.
#[rustfmt::skip]
fn depth_flips(pipes_log2: u32, element_bytes: u32) -> [&'static [u8]; 3] {
    match (pipes_log2, element_bytes) {
        (3, 1) => [&[0x00, 0x00, 0x00, 0x00, 0x02, 0x80, 0x0c, 0x21, 0x40], &[0x00, 0x00, 0x00, 0x00, 0x03, 0x04, 0x90, 0x41, 0x20], &[0x04, 0x02]],
        (3, 2) => [&[0x00, 0x00, 0x00, 0x00, 0x02, 0x80, 0x14, 0x21, 0x40], &[0x00, 0x00, 0x00, 0x08, 0x03, 0x04, 0xc0, 0x21], &[0x04, 0x02]],
        (3, 4) => [&[0x00, 0x00, 0x00, 0x08, 0x02, 0x80, 0x24, 0x41], &[0x00, 0x00, 0x00, 0x10, 0x03, 0x04, 0xc0, 0x21], &[0x04, 0x02]],
        (4, 1) => [&[0x00, 0x00, 0x00, 0x00, 0x02, 0x08, 0x90, 0x24, 0x41], &[0x00, 0x00, 0x00, 0x00, 0x03, 0x04, 0x80, 0x48, 0x01], &[0x04, 0x02]],
        (4, 2) => [&[0x00, 0x00, 0x00, 0x00, 0x02, 0x08, 0xa0, 0x44, 0x01], &[0x00, 0x00, 0x00, 0x10, 0x03, 0x04, 0x80, 0x48, 0x01], &[0x04, 0x02]],
        (4, 4) => [&[0x00, 0x00, 0x00, 0x10, 0x02, 0x08, 0xc0, 0x04, 0x01], &[0x00, 0x00, 0x00, 0x20, 0x03, 0x04, 0x80, 0x48, 0x01], &[0x04, 0x02]],
        (5, 1) => [&[0x00, 0x00, 0x00, 0x00, 0x02, 0x08, 0x80, 0x30, 0x04, 0x01], &[0x00, 0x00, 0x00, 0x00, 0x03, 0x04, 0x10, 0xc0, 0x08, 0x01], &[0x04, 0x02]],
        (5, 2) => [&[0x00, 0x00, 0x00, 0x00, 0x02, 0x08, 0x80, 0x50, 0x04, 0x01], &[0x00, 0x00, 0x00, 0x20, 0x03, 0x04, 0x10, 0x80, 0x08, 0x01], &[0x04, 0x02]],
        (5, 4) => [&[0x00, 0x00, 0x00, 0x20, 0x02, 0x08, 0x80, 0x10, 0x04, 0x01], &[0x00, 0x00, 0x00, 0x40, 0x03, 0x04, 0x10, 0x80, 0x08, 0x01], &[0x04, 0x02]],
        other => panic!("no chip has these pipes and depth formats: {other:?}"),
    }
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
    /// The surface must have one sample, and not be in a render mode, as [`Purpose::Color`](super::Purpose) may choose.
    pub fn new(surface: &Surface, pipes_log2: u32, level: u32) -> Self {
        use SwizzleMode as Mode;
        let (mode, element_log2) = (surface.mode, surface.shape.element_bytes.ilog2() as usize);
        assert!(surface.shape.samples == 1 && mode != Mode::R_64KB_X);
        let regular_bits = if mode.is_for_depth() { 8 } else { mode.block_log2() as usize };

        // The coordinate bit behind each address bit, were there no pipes.
        let mut used = [0; 3];
        let mut plain = [(0, 0); COORDINATE_BITS];
        for (slot, axis) in plain[element_log2..].iter_mut().zip(axes(mode, surface.shape.element_bytes)) {
            *slot = (axis, used[axis]);
            used[axis] += 1;
        }
        let mut flips = [[0; COORDINATE_BITS]; 3];
        let mut flip = |(axis, bit): (usize, usize), address_bit: usize| flips[axis][bit] ^= 1 << address_bit;
        (element_log2..regular_bits).for_each(|bit| flip(plain[bit], bit));

        // The pipe bits start at bit 8. From the highest down, each also takes in the next bits above them all.
        let pipes = (pipes_log2 as usize).min(regular_bits - 8);
        let above = &plain[8 + pipes..];
        for (rank, bit) in (8..8 + pipes).rev().enumerate() {
            let extra = if mode.is_thick() { [above[2 * rank], above[2 * rank + 1]] } else { [above[rank], (Z, rank)] };
            extra.into_iter().for_each(|source| flip(source, bit));
        }
        if mode.is_for_depth() {
            for (axis, upper) in flips.iter_mut().zip(depth_flips(pipes_log2, surface.shape.element_bytes)) {
                axis.iter_mut().zip(upper).for_each(|(flip, &upper)| *flip ^= u32::from(upper) << 8);
            }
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
