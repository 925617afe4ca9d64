//! How an image lies in memory, by the rules of AMD's address library for gfx11.
//!
//! An image is made of blocks of 256 bytes to 256 KiB. A slab is one block deep, and holds every mip level of its layer
//! or slices, smallest first. The smallest levels share a single block, the tail.

mod address;
mod choice;

pub use address::{Addresses, Part};
pub use choice::Purpose;

use crate::regs::SwizzleMode;

pub const MAX_LEVELS: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimensions {
    One,
    Two,
    Three,
}

/// An image's size. An element is a pixel, or a block of compressed pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub dimensions: Dimensions,
    /// A power of two, up to 16.
    pub element_bytes: u32,
    /// The width and height of level 0 in elements, then its slices or layers.
    pub size: [u32; 3],
    pub levels: u32,
    pub samples: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Surface {
    pub shape: Shape,
    pub mode: SwizzleMode,
    /// In elements.
    pub block: [u32; 3],
    pub slab_bytes: u64,
    /// `shape.levels` if there is no tail.
    first_in_tail: u32,
    /// Where each level starts in a slab.
    offsets: [u64; MAX_LEVELS],
}

/// A smaller surface, one level of which lies exactly where a level of one slab of another does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alias {
    /// To add to the other surface's address. Its low bits are the slab's pipe bits.
    pub offset: u64,
    pub shape: Shape,
    pub level: u32,
}

impl SwizzleMode {
    fn block_log2(self) -> u32 {
        match self {
            Self::LINEAR | Self::D_256B => 8,
            Self::S_4KB | Self::D_4KB | Self::S_4KB_X | Self::D_4KB_X => 12,
            Self::Z_256KB_X | Self::S_256KB_X | Self::D_256KB_X | Self::R_256KB_X => 18,
            _ => 16,
        }
    }

    fn is_for_depth(self) -> bool {
        matches!(self, Self::Z_64KB_X | Self::Z_256KB_X)
    }

    /// Whether blocks are more than one slice deep.
    fn is_thick(self) -> bool {
        matches!(self, Self::S_4KB | Self::S_64KB | Self::S_4KB_X | Self::S_64KB_X | Self::S_256KB_X)
    }
}

impl Surface {
    pub fn new(shape: Shape, mode: SwizzleMode) -> Self {
        let block = block_size(mode, mode.block_log2(), shape.element_bytes, shape.samples);
        let mut surface = Self { shape, mode, block, slab_bytes: 0, first_in_tail: shape.levels, offsets: [0; _] };
        if let Some(first) = (0..shape.levels).find(|&level| surface.can_start_tail(level)) {
            (surface.first_in_tail, surface.slab_bytes) = (first, surface.alignment());
        }
        for level in (0..surface.first_in_tail).rev() {
            let [across, down] = surface.blocks(level);
            surface.offsets[level as usize] = surface.slab_bytes;
            surface.slab_bytes += u64::from(across) * u64::from(down) * surface.alignment();
        }
        surface
    }

    /// The size of a block.
    pub fn alignment(&self) -> u64 {
        1 << self.mode.block_log2()
    }

    pub fn bytes(&self) -> u64 {
        self.slab_bytes * u64::from(self.shape.size[2].div_ceil(self.block[2]))
    }

    /// Where a level starts in the first slab.
    pub fn offset(&self, level: u32) -> u64 {
        self.offsets[level as usize]
    }

    /// The bytes from one row of a level's blocks to the next. In a linear surface, that is a row of elements.
    pub fn row_bytes(&self, level: u32) -> u64 {
        u64::from(self.blocks(level)[0]) * self.alignment()
    }

    /// A shape in which `level` is `size` elements large and, in every slab, lies where it does in this surface.
    ///
    /// Halving level 0 can give too little when a compressed image is viewed as its blocks: 22 pixels are 6 blocks, and
    /// two levels down 5 pixels are 2, but the hardware would work out 1. Level 0 can often claim its own padding.
    pub fn stretched(&self, level: u32, size: [u32; 2]) -> Option<Shape> {
        let mut shape = self.shape;
        for (whole, wanted) in shape.size.iter_mut().zip(size).filter(|(_, wanted)| *wanted > 1) {
            *whole = (*whole).max(wanted << level);
        }
        let place = |it: &Self| (it.slab_bytes, it.offset(level), it.row_bytes(level), it.origin(level));
        (shape == self.shape || place(&Self::new(shape, self.mode)) == place(self)).then_some(shape)
    }

    /// Whether one descriptor can give a level this size: it can be stretched, or it lies in one slab.
    pub fn can_view_whole(&self, level: u32, [width, height, depth]: [u32; 3]) -> bool {
        depth <= self.block[2] || self.stretched(level, [width, height]).is_some()
    }

    /// Describes one slab of a level that cannot be [`stretched`](Self::stretched). The surface must have [`Addresses`].
    pub fn alias(&self, pipes_log2: u32, level: u32, slab: u32, [width, height, depth]: [u32; 3]) -> Alias {
        let size = [width, height];
        let (size, levels, alias_level): ([u32; 2], _, _) = match level.checked_sub(self.first_in_tail) {
            // A place in the tail depends only on the index, as long as the whole surface fits there.
            Some(index) => {
                let room = self.tail_size(self.shape.element_bytes);
                ([0, 1].map(|axis| (size[axis] << index).min(room[axis])), (index + 1).max(2), index)
            }
            None if [0, 1].map(|axis| size[axis].div_ceil(self.block[axis])) == self.blocks(level) => (size, 1, 0),
            // Halving this rounds down to the wanted size, and up to the size that decides the layout.
            None => ([0, 1].map(|axis| size[axis] + self.padded_size(level)[axis]), 2, 1),
        };
        let pipe_bits = Addresses::new(self, pipes_log2, level).within_block(2, slab * self.block[2]);
        let is_volume = self.shape.dimensions == Dimensions::Three;
        let slices = if is_volume { depth.min(self.block[2]) << alias_level } else { 1 };
        let height = if self.shape.dimensions == Dimensions::One { 1 } else { size[1] };
        Alias {
            offset: u64::from(slab) * self.slab_bytes + self.offset(level) + u64::from(pipe_bits),
            shape: Shape { size: [size[0], height, slices], levels, ..self.shape },
            level: alias_level,
        }
    }

    /// A level is given room as if each halving rounded up.
    fn padded_size(&self, level: u32) -> [u32; 2] {
        [0, 1].map(|axis| self.shape.size[axis].div_ceil(1 << level))
    }

    fn blocks(&self, level: u32) -> [u32; 2] {
        [0, 1].map(|axis| self.padded_size(level)[axis].div_ceil(self.block[axis]))
    }

    fn can_start_tail(&self, level: u32) -> bool {
        // Depth and stencil must enter the tail at the same level, so narrow formats count as 32-bit ones.
        let element_bytes = self.shape.element_bytes.max(if self.mode.is_for_depth() { 4 } else { 1 });
        let fits =
            || self.padded_size(level).into_iter().zip(self.tail_size(element_bytes)).all(|(size, room)| size <= room);
        self.shape.levels > 1 && self.mode.block_log2() > 8 && self.shape.levels - level <= self.tail_levels() && fits()
    }

    /// The size of the largest level that a tail can hold: half a block.
    fn tail_size(&self, element_bytes: u32) -> [u32; 2] {
        let [width, height, _] = block_size(self.mode, self.mode.block_log2(), element_bytes, 1);
        if self.mode.is_thick() && self.mode.block_log2().is_multiple_of(3) {
            [width, height / 2]
        } else {
            [width / 2, height]
        }
    }

    fn tail_levels(&self) -> u32 {
        let block = self.mode.block_log2();
        match if self.mode.is_thick() { block - (block - 8) / 3 } else { block } {
            area @ ..=11 => 1 + (1 << (area - 9)),
            area => area - 4,
        }
    }

    /// The element of the tail at which a level starts, or zero for a level outside it.
    fn origin(&self, level: u32) -> [u32; 3] {
        let Some(index) = level.checked_sub(self.first_in_tail) else { return [0; 3] };
        let place = self.tail_levels() - 1 - index;
        // The number of a 256-byte tile, whose bits alternate between y and x.
        let tile: u32 = if place > 6 { (16 << place) / 256 } else { place };
        let mut origin = [0; 3];
        let tile_size = block_size(self.mode, 8, self.shape.element_bytes, 1);
        for bit in (0..12).filter(|bit| tile >> bit & 1 != 0) {
            let axis = 1 - bit % 2;
            origin[axis] += tile_size[axis] << (bit / 2);
        }
        origin
    }
}

/// The width, height and depth of the elements in the first `1 << bytes_log2` bytes of a block.
fn block_size(mode: SwizzleMode, bytes_log2: u32, element_bytes: u32, samples: u32) -> [u32; 3] {
    let elements_log2 = bytes_log2 - element_bytes.ilog2() - samples.ilog2();
    if mode == SwizzleMode::LINEAR || mode.is_thick() {
        let mut size = [1; 3];
        address::axes(mode, element_bytes).take(elements_log2 as usize).for_each(|axis| size[axis] *= 2);
        return size;
    }
    // An odd bit goes to the width, unless the samples have already taken one from the height's side.
    let width_log2 = (elements_log2 + 1 - samples.ilog2() % 2) / 2;
    [1 << width_log2, 1 << (elements_log2 - width_log2), 1]
}

#[cfg(test)]
mod tests;
