//! The checks of `OCHRE_SIM=strict`: what the hardware would get wrong, though an interpreter gets it right.
//!
//! Each wave has a [`Checker`], which sees code before it runs. It follows the path that the wave takes, so it never
//! blames code that does not run, and it carries its state across calls. Waits and hazards are checked a block at a time
//! (`timing`), and undefined values a run of instructions at a time (`undefined`). What passes between waves is
//! checked for a whole workgroup (`shared`, `fences`).

mod counters;
mod fences;
mod hazards;
mod registers;
mod shared;
mod timing;
mod undefined;
mod waits;

pub use counters::Waits;
pub use fences::{EarlyPayloads, Fences, Published};
pub use registers::Listed;
pub use shared::WrittenLds;
pub use timing::{Timing, Transitions};
pub use undefined::{Footprint, Undefined};

use super::Program;
use crate::fault::Fault;

/// A fault, with the instruction that it is about.
pub type Verdict<'l> = Result<(), (Fault, &'l Listed)>;

#[derive(Default)]
pub struct Checker {
    pub undefined: Undefined,
    pub timing: Timing,
}

impl Checker {
    /// Readies it for a new wave.
    pub fn reset(&mut self, program: &Program, transitions: &mut Transitions) {
        self.undefined.reset(program);
        self.timing = transitions.start(program.vgprs as usize);
    }
}
