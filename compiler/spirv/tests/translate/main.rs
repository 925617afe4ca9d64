//! What the translator accepts and refuses. The values that its code computes are checked by the whole-driver tests.

mod errors;
mod lowering;
mod stages;
mod support;
mod truncation;
