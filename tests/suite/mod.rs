//! Tests of what Vulkan promises. They use it validly, so they pass on any driver for a Radeon.

mod descriptor_buffers;
pub mod descriptors;
mod dispatch;
mod draws;
pub mod images;
pub mod instructions;
mod memory;
pub mod meshes;
pub mod pipelines;
mod queries;
pub mod rays;
mod shading_rates;
mod sharing;
pub mod sync;
mod threads;
mod transfer;
