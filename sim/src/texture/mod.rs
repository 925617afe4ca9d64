//! The texture unit: loads, stores and filtered samples of one lane. The shader cores decode its instructions.
//!
//! Coordinates always come as x, y and z, where z is the slice, layer or cube face, and unused ones are zero.

mod cube;
mod image;
mod sampler;

pub use image::{Coordinates, Image};
pub use sampler::{Detail, Lookup, Sampler};
