//! Turns the shader IR into AMD machine code.
//!
//! | Pass | Module | Work |
//! |---|---|---|
//! | `select` | `select` | Chooses and combines instructions, and turns regions into edges and EXEC masks |
//! | `liveness` | `liveness`, `reload` | Finds last uses and register pressure; removes unread code; loads again what would spill |
//! | `schedule` | `schedule` | Moves loads up into batches, without costing a wave |
//! | `allocate` | `regalloc` | Assigns registers, and spills |
//! | `lower` | `machine::lower` | Makes physical instructions; drops needless branches |
//! | `interleave` | `machine::interleave` | Hides ALU latency; pairs for dual issue |
//! | `waits` | `machine::{waits, hazards}` | Waits for memory, and separates hazards |
//! | `encode` | `machine::encode` | Adds clauses and delay hints; writes the binary |
//!
//! Each pass takes time in proportion to the code, and keeps its tables for the thread's next shader.

#![forbid(unsafe_code)]

mod binary;
mod launch_registers;
mod liveness;
mod machine;
mod mir;
mod pipeline;
mod regalloc;
mod reload;
mod resources;
mod schedule;
mod select;

use std::cell::Cell;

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
pub fn compile(shader: &Shader, options: &Options, observer: &mut dyn Observer) -> Result<Binary, Error> {
    thread_local!(static WORKSPACE: Cell<Option<Box<pipeline::Workspace>>> = const { Cell::new(None) });
    // Taken rather than borrowed, so that a panic leaves no half-updated table behind.
    let mut workspace = WORKSPACE.take().unwrap_or_default();
    let binary = workspace.compile(shader, options, observer);
    WORKSPACE.set(Some(workspace).filter(|workspace| binary.is_ok() && workspace.is_worth_keeping()));
    binary
}

/// Makes a reused table `len` copies of `value`.
fn refill<T: Clone>(table: &mut Vec<T>, len: usize, value: T) {
    table.clear();
    table.resize(len, value);
}
