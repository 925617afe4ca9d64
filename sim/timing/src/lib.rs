//! A model of the cycles that one gfx11 wave takes, for comparing two compilers' code.
//!
//! A [`Cost`] is what one instruction needs and occupies. A [`Timeline`] issues such instructions in order, as if the
//! wave had a SIMD to itself. It sees only machine code, so it cannot tell who compiled it. The simulator feeds it the
//! instructions that a wave executes, and the benchmark those of a whole shader.
//!
//! The rules are from sections 5.2, 5.6 and 5.7 of AMD's RDNA3 manual, and the latencies from LLVM's `GFX11SpeedModel`.
//! Caches, register banks and other waves are left out, and nothing here has been checked against a chip.
#![forbid(unsafe_code)]

mod cost;
mod timeline;

pub use cost::{Cost, Memory};
pub use timeline::{Cycles, Timeline};
