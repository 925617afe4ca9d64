//! Compiles OpenCL-style kernels from SPIR-V text, runs them on the strict simulator, and checks them against the CPU.

mod control;
mod conversions;
mod floats;
mod images;
mod integers;
mod launch;
mod memory;
mod numbers;
mod refusals;
mod source;
mod vectors;
