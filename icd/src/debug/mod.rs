//! What helps an application's author: names for objects, and an account of a lost device.
//!
//! A fault comes as GPU addresses. `names` turns one into an object, `trail` into a command and `source` into a line of
//! a shader, and `loss` writes the account. On a real GPU, only naming an object costs anything unless asked.

pub mod loss;
pub mod messenger;
pub mod names;
mod registry;
pub mod source;
pub mod trail;
