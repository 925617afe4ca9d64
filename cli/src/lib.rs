//! The demos of the `ochre` command, one of which the benchmark also times.

pub mod demo;
