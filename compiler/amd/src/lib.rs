//! Turns the shader IR into AMD machine code.

#![forbid(unsafe_code)]

mod binary;

use ochre_hw::Chip;
use ochre_ir::{Observer, Shader};

pub use binary::{Binary, Statistic, Statistics};

/// The passes that [`compile`] reports to its observer, in order.
pub const PASSES: &[&str] = &["select", "liveness", "schedule", "allocate", "lower", "interleave", "waits", "encode"];

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub chip: Chip,
    /// Whether to combine, schedule and pair instructions.
    pub optimise: bool,
    /// Leaves the allocator so few registers that most shaders spill.
    pub force_spill: bool,
    /// Verifies the machine IR and proves the register allocation.
    pub validate: bool,
}

impl Options {
    pub fn new(chip: Chip) -> Self {
        Self { chip, optimise: true, force_spill: false, validate: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the AMD back end cannot compile {0}")]
    Unsupported(String),
    #[error("the shader needs {needed} {what}, but the limit is {limit}")]
    TooLarge { what: &'static str, needed: u64, limit: u64 },
    /// A fault in the compiler, found by [`Options::validate`].
    #[error("invalid code after `{pass}`: {fault}")]
    Invalid { pass: &'static str, fault: String },
}

/// Compiles a shader that has been through the IR's lowering passes.
pub fn compile(shader: &Shader, _options: &Options, _observer: &mut dyn Observer) -> Result<Binary, Error> {
    Err(Error::Unsupported(format!("`{}`: it selects no instructions", shader.info.name)))
}
