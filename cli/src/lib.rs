//! The parts of the `ochre` command that the benchmark shares: the demos, and the way that they print.

pub mod demo;
pub mod text;
