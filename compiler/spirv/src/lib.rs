//! Translates SPIR-V to the shader IR.

#![forbid(unsafe_code)]
