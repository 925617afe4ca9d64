//! Memory instructions. Each kind works out where its lanes point, and leaves the rest to `transfer`.

mod atomic;
mod buffer;
mod bvh;
mod components;
mod elements;
mod flat;
mod image;
mod lds;
mod transfer;

pub use elements::Elements;
pub use flat::{Scratch, ScratchSlots};
pub use transfer::Transfer;
