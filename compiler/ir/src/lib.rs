//! The shader IR, its builder and its passes.

#![forbid(unsafe_code)]
