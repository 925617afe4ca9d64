//! Tests Ochre through public Vulkan calls, on a strict simulator, with no loader.

// Every unsafe block here is a Vulkan call, and the `outside` tests have the validation layer check those.
#![allow(clippy::undocumented_unsafe_blocks)]

mod objects;
mod ochre;
mod stages;
mod suite;
mod support;
