//! Where an element lies within a block of a tiled surface.
//!
//! Each address bit is the XOR of some coordinate bits, so the offset is the XOR of one term per coordinate.
//! Coordinate bits beyond the block take part too: that is what spreads neighbouring blocks over the memory pipes.

use std::sync::OnceLock;

use ochre_hw::regs::SwizzleMode;

use crate::fault::{Result, ensure, fault};
use crate::shader::Row;
use crate::shader::simd::shuffled;

const X: usize = 0;
const Y: usize = 1;
const Z: usize = 2;
pub const SAMPLE: usize = 3;

/// No equation uses a coordinate bit after this one.
const LAST_BIT: u32 = 10;

/// The first 256 bytes of a block, above the bits of the element, by the logarithm of the element's size.
const THIN_START: [&str; 5] =
    ["x0 x1 y0 x2 y1 y2 x3 y3", "x0 y0 x1 y1 x2 y2 x3", "x0 y0 x1 y1 x2 y2", "x0 y0 x1 x2 y1", "x0 y0 x1 y1"];
const THICK_START: [&str; 5] =
    ["x0 x1 z0 y0 y1 z1 x2 z2", "x0 z0 y0 x1 z1 y1 z2", "x0 y0 x1 z0 y1 z1", "x0 y0 z0 x1 z1", "x0 z0 y0 z1"];
const MULTISAMPLED_START: &str = "x0 y0 x1 y1 x2 y2 x3";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Two-dimensional blocks.
    Display,
    /// Two-dimensional blocks, for colour and depth targets.
    Render,
    /// Three-dimensional blocks.
    Standard,
    /// What the display modes mean in a 3D image.
    ThickDisplay,
}

/// Everything that picks an equation. Sizes and counts are logarithms.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub order: Order,
    pub block: u32,
    /// Zero if the mode does not spread blocks over pipes.
    pub pipes: u32,
    pub element: u32,
    pub samples: u32,
}

pub struct Equation([Table; 4]);

/// What one coordinate gives: by its first five bits, by the next five, and for the last. Tables this small fit in the
/// host's vector registers.
#[derive(Clone, Copy)]
struct Table {
    low: Row,
    high: Row,
    last: u32,
}

/// A linear surface has nothing within a block.
pub static LINEAR: Equation = Equation([Table { low: Row::ZERO, high: Row::ZERO, last: 0 }; 4]);

impl Equation {
    #[inline(always)]
    pub fn term(&self, axis: usize, coordinate: u32) -> u32 {
        let Table { low, high, last } = &self.0[axis];
        low.0[coordinate as usize % 32] ^ high.0[coordinate as usize / 32 % 32] ^ if_last(coordinate, *last)
    }

    /// [`Self::term`] for each lane.
    #[inline(always)]
    pub fn terms(&self, axis: usize, coordinates: &Row) -> Row {
        let Table { low, high, last } = &self.0[axis];
        let coordinates = coordinates.opaque();
        let (low, high) = (shuffled(low, coordinates), shuffled(high, &Row::from_fn(|lane| coordinates.0[lane] / 32)));
        Row::from_fn(|lane| low.0[lane] ^ high.0[lane] ^ if_last(coordinates.0[lane], *last))
    }
}

#[inline(always)]
fn if_last(coordinate: u32, term: u32) -> u32 {
    if coordinate & 1 << LAST_BIT == 0 { 0 } else { term }
}

/// The coordinate bits in one address bit: a mask for each axis.
type Bit = [u32; 4];

impl Tiling {
    pub fn new(mode: SwizzleMode, is_3d: bool, pipes: u32, element: u32, samples: u32) -> Result<Self> {
        use SwizzleMode as M;
        let (order, block, pipes) = match (mode, is_3d) {
            (M::D_256B, false) => (Order::Display, 8, 0),
            (M::D_4KB, false) => (Order::Display, 12, 0),
            (M::D_64KB, false) => (Order::Display, 16, 0),
            (M::D_4KB_X, false) => (Order::Display, 12, pipes),
            (M::D_64KB_X, false) => (Order::Display, 16, pipes),
            (M::D_256KB_X, false) => (Order::Display, 18, pipes),
            (M::Z_64KB_X | M::R_64KB_X, _) => (Order::Render, 16, pipes),
            (M::Z_256KB_X | M::R_256KB_X, _) => (Order::Render, 18, pipes),
            (M::S_4KB, true) => (Order::Standard, 12, 0),
            (M::S_64KB, true) => (Order::Standard, 16, 0),
            (M::S_4KB_X, true) => (Order::Standard, 12, pipes),
            (M::S_64KB_X, true) => (Order::Standard, 16, pipes),
            (M::S_256KB_X, true) => (Order::Standard, 18, pipes),
            (M::D_64KB_X, true) => (Order::ThickDisplay, 16, pipes),
            _ => {
                return Err(fault!(
                    "swizzle mode {mode:?} is not modelled for {} images",
                    if is_3d { "3D" } else { "2D" }
                ));
            }
        };
        ensure!(
            samples == 0 || (order == Order::Render && samples <= 3),
            "{mode:?} cannot hold {} samples",
            1 << samples
        );
        Ok(Self { order, block, pipes, element, samples })
    }

    pub fn is_thick(self) -> bool {
        matches!(self.order, Order::Standard | Order::ThickDisplay)
    }

    /// The logarithms of the width, height and depth that fill `1 << bytes` bytes.
    pub fn extent(self, bytes: u32) -> [u32; 3] {
        let thin = |bytes: u32| {
            let pixels = bytes - self.element - self.samples;
            let width = (pixels + (self.samples + 1) % 2) / 2;
            [width, pixels - width, 0]
        };
        if self.samples > 0 {
            return thin(bytes);
        }
        let mut extent = if self.is_thick() { THICK_256_BYTES[self.element as usize] } else { thin(8) };
        (8..bytes).for_each(|bit| extent[self.growing_axis(bit)] += 1);
        extent
    }

    /// The axis along which an address bit doubles a block in the plain modes.
    fn growing_axis(self, bit: u32) -> usize {
        if self.is_thick() { [X, Z, Y][bit as usize % 3] } else { [Y, X][bit as usize % 2] }
    }

    pub fn equation(self) -> &'static Equation {
        static BUILT: [OnceLock<Box<Equation>>; 4 * 6 * 6 * 5 * 4] = [const { OnceLock::new() }; _];
        let Self { order, block, pipes, element, samples } = self;
        let slot = &BUILT[((((order as u32 * 6 + block / 2 - 4) * 6 + pipes) * 5 + element) * 4 + samples) as usize];
        slot.get_or_init(|| {
            let bits = self.bits();
            let entry = |axis: usize, coordinate: usize| {
                let is_set = |bit: &Bit| (bit[axis] & coordinate as u32).count_ones() & 1;
                bits.iter().rev().fold(0, |high, bit| high << 1 | is_set(bit)) << element
            };
            Box::new(Equation(std::array::from_fn(|axis| Table {
                low: Row::from_fn(|low| entry(axis, low)),
                high: Row::from_fn(|high| entry(axis, 32 * high)),
                last: entry(axis, 1 << LAST_BIT),
            })))
        })
    }

    /// The address bits above those of the element.
    fn bits(self) -> Vec<Bit> {
        let samples = (0..self.samples).map(|bit| term(SAMPLE, bit));
        let start = match self.samples {
            0 if self.is_thick() => THICK_START[self.element as usize],
            0 => THIN_START[self.element as usize],
            _ => MULTISAMPLED_START,
        };
        let mut bits: Vec<Bit> = samples.chain(parse(start)).take(8 - self.element as usize).collect();
        match self.order {
            Order::Display | Order::Standard => bits.extend((8..self.block).map(|bit| self.regular_bit(bit))),
            Order::Render => bits.extend(self.listed_bits('R')),
            Order::ThickDisplay => bits.extend(self.listed_bits('D')),
        }
        bits
    }

    /// The plain modes interleave the axes. Spreading XORs each pipe bit with higher bits, taken in reverse order.
    fn regular_bit(self, bit: u32) -> Bit {
        let plain = |bit: u32| term(self.growing_axis(bit), self.extent(bit)[self.growing_axis(bit)]);
        let pipes = self.pipes.min(self.block - 8);
        let Some(reversed) = (pipes + 7).checked_sub(bit) else { return plain(bit) };
        let others = if self.is_thick() {
            [plain(8 + pipes + 2 * reversed), plain(9 + pipes + 2 * reversed)]
        } else {
            [plain(8 + pipes + reversed), term(Z, reversed)]
        };
        others.into_iter().fold(plain(bit), join)
    }

    fn listed_bits(self, order: char) -> impl Iterator<Item = Bit> {
        let [pipes, kilobytes, samples, bytes] =
            [self.pipes, self.block - 10, self.samples, self.element].map(|log| 1 << log);
        let key = format!("{pipes} {order}{kilobytes} {samples} {bytes}:");
        let line = include_str!("equations.txt").lines().find_map(|line| line.strip_prefix(&key));
        parse(line.expect("the table covers every chip and every tiling that `new` accepts"))
    }
}

const THICK_256_BYTES: [[u32; 3]; 5] = [[3, 2, 3], [2, 2, 3], [2, 2, 2], [2, 1, 2], [1, 1, 2]];

fn term(axis: usize, bit: u32) -> Bit {
    std::array::from_fn(|own| u32::from(own == axis) << bit)
}

fn join(a: Bit, b: Bit) -> Bit {
    std::array::from_fn(|axis| a[axis] ^ b[axis])
}

/// Reads address bits such as `x0 y4x9y9`.
fn parse(text: &'static str) -> impl Iterator<Item = Bit> {
    text.split_whitespace().map(|word| {
        let axes = word.chars().filter_map(|letter| "xyz".find(letter));
        let bits = word.split(char::is_alphabetic).filter_map(|digits| digits.parse().ok());
        axes.zip(bits).map(|(axis, bit)| term(axis, bit)).fold([0; 4], join)
    })
}
