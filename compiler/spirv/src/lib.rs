//! Translates SPIR-V to the shader IR.

#![forbid(unsafe_code)]
#![allow(unused)]

mod error;
mod options;

pub use error::{Error, ErrorKind};
pub use options::{EntryFacts, EntryPoint, Options, Robustness, Specialization};

/// Translates one entry point, and the functions that it calls.
pub fn translate(words: &[u32], options: &Options) -> Result<ochre_ir::Shader, Error> {
    error::bail!(Unsupported, "the translator is not written yet")
}

/// Lists a module's entry points.
pub fn entry_points(words: &[u32]) -> Result<Vec<EntryPoint>, Error> {
    error::bail!(Unsupported, "the translator is not written yet")
}
