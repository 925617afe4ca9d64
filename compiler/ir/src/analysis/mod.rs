//! Facts about a finished shader.

mod divergence;
mod uses;

pub use divergence::Divergence;
pub use uses::Uses;
