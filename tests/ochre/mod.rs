//! Tests of what Ochre promises beyond Vulkan: its settings, its messages and its answers to bad input.

mod bad_input;
mod barriers;
mod checker;
mod coverage;
mod disk_cache;
mod exhaustion;
mod features;
mod graphs;
mod images;
mod large_buffers;
mod limits;
mod losses;
mod matrices;
mod meshes;
mod mutable;
mod mutations;
mod names;
mod objects;
mod random_shaders;
mod rays;
mod rounding;
mod samples;
mod scenes;
mod settings;
mod soak;
