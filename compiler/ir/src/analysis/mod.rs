//! Facts about a finished shader.

mod divergence;
mod scope;
mod uses;

pub use divergence::Divergence;
pub(crate) use scope::uses_out_of_scope;
pub use uses::Uses;
