//! A small Vulkan client, for the demos and the tests. It makes only public calls, so it works with any driver.
//!
//! A [`Driver`] is opened as a [`Gpu`], to which each module adds the methods for one kind of object, as it does to
//! [`Commands`] for recording. Whatever a `Gpu` creates lives until the `Gpu` is dropped.

mod buffer;
mod commands;
mod driver;
mod features;
mod gpu;
mod graph;
mod graphics;
mod image;
mod pipeline;
mod rays;
mod structure;

pub use buffer::Buffer;
pub use commands::Commands;
pub use driver::{DRIVER_FILE, Driver, LIBRARY_FOLDER, SIMULATOR_FILE, find_library, manifest};
pub use features::features_of;
pub use gpu::{Family, Gpu};
pub use graph::{GraphInfo, GraphInput, NodeInfo, Scratch, ScratchSizes};
pub use graphics::{Canvas, GraphicsInfo, clear_color};
pub use image::Image;
pub use pipeline::{Pipeline, PipelineInfo};
pub use rays::{Entry, Group, RayPipelineInfo, Tables};
pub use structure::{Build, Geometry, Instance, Structure};
