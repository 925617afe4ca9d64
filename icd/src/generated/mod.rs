//! Code that `cargo xtask vulkan` generates from the Vulkan registry.

mod accessors;
pub mod entries;
pub mod extensions;
pub mod features;
pub mod properties;
pub mod vk;
