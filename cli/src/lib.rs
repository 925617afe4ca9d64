//! The demos of the `ochre` command, which the benchmark also runs.

pub mod demo;
