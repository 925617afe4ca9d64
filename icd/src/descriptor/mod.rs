//! Descriptors. A set is plain GPU memory that holds the hardware's descriptors, and a shader gets a pointer to it.
//!
//! Dynamic buffers are the exception: they stay on the CPU until they are bound with their offsets.

pub mod buffer;
pub mod layout;
pub mod pool;
pub mod template;
pub mod write;
