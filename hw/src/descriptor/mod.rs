//! The resource descriptors that shaders hand to memory instructions.

mod buffer;
mod bvh;
mod image;

pub use buffer::*;
pub use bvh::*;
pub use image::*;

use crate::bits::enumerations;

enumerations! {
    /// What a descriptor routes to one component of a result.
    Select { ZERO = 0, ONE = 1, X = 4, Y = 5, Z = 6, W = 7 }
}

impl Select {
    pub const IDENTITY: [Self; 4] = [Self::X, Self::Y, Self::Z, Self::W];
}
