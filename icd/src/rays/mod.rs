//! Ray tracing. The shader code is in `ochre_rays`; this is the Vulkan around it.

pub mod build;
pub mod code;
pub mod create;
pub mod deferred;
pub mod launch;
pub mod pipeline;
pub mod structure;
mod unit;
