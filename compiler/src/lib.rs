//! Compiles SPIR-V to AMD machine code.

#![forbid(unsafe_code)]
