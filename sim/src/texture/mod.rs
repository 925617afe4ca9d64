//! The texture unit: loads, stores and filtered samples, of 32 lanes at once. The shader cores decode its instructions.
//!
//! Coordinates always come as x, y and z, where z is the slice, layer or cube face, and unused ones are zero. Results
//! mean nothing in the lanes that were not asked for.

mod cube;
mod detail;
mod image;
mod mix;
mod sampler;
mod taps;

pub use detail::Detail;
pub use image::{Coordinates, Image};
pub use sampler::{Lookup, Sampler};

pub type Floats = crate::shader::Lanes<f32>;

/// Like the hardware, the unit keeps eight fractional bits of a coordinate and of the level of detail.
const FRACTIONS: f32 = 256.0;
