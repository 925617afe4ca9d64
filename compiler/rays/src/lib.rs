//! The shader code behind ray tracing, written with [`ochre_kernel`].
//!
//! | Module | Job |
//! |---|---|
//! | [`mod@format`] | What an acceleration structure looks like in memory |
//! | [`build`] | The kernels that build, update and copy one |
//! | [`walk`] | The loop that finds what a ray hits |
//! | [`query`] | Ray queries, which put that loop in the application's shader |
//! | [`pipeline`] | The launch prolog and the traversal shader |
//! | [`function`] | How the shaders of a pipeline call each other |
//! | [`link`] | Which of those calls are replaced by their callees |

#![forbid(unsafe_code)]

pub mod build;
pub mod format;
pub mod function;
mod geometry;
mod inline;
pub mod link;
pub mod pipeline;
pub mod query;
pub mod stack;
pub mod walk;

pub use geometry::{Matrix, Vector};
