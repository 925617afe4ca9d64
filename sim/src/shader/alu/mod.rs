//! Scalar and vector arithmetic, as threaded code.
//!
//! Each instruction is lowered once to one or more [`Step`]s. The usual vector instruction is a single step. Modifiers,
//! DPP and 16-bit operands add steps before and after it, so that each operation is written once, on 32-bit lanes.

mod cross_lane;
pub mod float;
mod half;
mod integer;
mod lanewise;
mod lower;
mod perturbed;
mod real;
mod scalar;
pub mod simd;
pub mod transcendental;
mod wmma;

pub use lower::Lowering;

use super::wave::{Wave, slot};

pub type Kernel = fn(&mut Wave, &Step);

/// One call of a kernel. An operand is an index into the wave's rows or its scalar file, as the kernel expects.
#[derive(Clone, Copy)]
pub struct Step {
    pub kernel: Kernel,
    /// What [`slot::CONSTANT`] stands for.
    constant: u64,
    /// Means whatever the kernel says.
    option: u32,
    dst: u16,
    src: [u16; 3],
    /// Where a carry goes.
    carry: u8,
    /// The scalar that a vector kernel first copies to every lane of [`Step::BROADCAST`].
    broadcast: Option<u8>,
}

impl Step {
    /// The first row of the file.
    const BROADCAST: u16 = 0;

    fn new(kernel: Kernel, dst: u16, src: [u16; 3]) -> Step {
        Step { kernel, constant: 0, option: 0, dst, src, carry: slot::DISCARD, broadcast: None }
    }
}
