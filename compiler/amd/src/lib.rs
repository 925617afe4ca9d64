//! Turns the shader IR into AMD machine code.

#![forbid(unsafe_code)]
