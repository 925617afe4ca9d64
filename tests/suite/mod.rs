//! Tests of what Vulkan promises. They use it validly, so they pass on any driver for a Radeon.

pub mod barriers;
mod barycentrics;
mod depth;
mod descriptor_buffers;
pub mod descriptors;
mod dispatch;
mod draws;
pub mod features;
mod feedback;
pub mod images;
pub mod instructions;
mod memory;
pub mod meshes;
pub mod pipelines;
pub mod present;
mod queries;
pub mod rays;
pub mod samples;
pub mod sampling;
mod shading_rates;
mod sharing;
pub mod sync;
mod threads;
mod transfer;
pub mod ycbcr;
