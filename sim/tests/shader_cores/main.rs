//! The shader cores, given machine code. Expected values are worked out by hand or by plain Rust.

mod arithmetic;
mod execution;
mod fences;
mod rig;
mod strict;
mod watchdog;
