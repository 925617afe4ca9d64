//! Radeon chips as tables.

#![forbid(unsafe_code)]
pub mod amdgpu;
pub mod bits;
pub mod chip;
pub mod crash;
pub mod descriptor;
pub mod environment;
pub mod format;
pub mod isa;
pub mod pm4;
pub mod regs;
pub mod surface;
pub mod word_list;

pub use bits::Layout;
pub use chip::{Chip, WaveSize};
