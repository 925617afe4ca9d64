//! Execution graphs, built from ordinary shaders, dispatches and memory.
//!
//! Each node has a queue of payloads in the application's scratch memory. [`lower`] makes a node's allocations into
//! atomic additions to those queues, and has its workgroups find their own payloads. [`Graph::link`] sorts the queues
//! into levels, so that payloads only ever go deeper. Between steps, the kernel in [`scheduler`] chooses a level, and
//! launches as many of its workgroups as are sure to find room for their outputs.
//!
//! A node's code does not depend on the graph that it joins, so linking compiles nothing.

#![forbid(unsafe_code)]

pub mod abi;
mod graph;
mod lower;
pub mod scheduler;

pub use graph::{Graph, LinkError, MAX_DEPTH, Node, ScratchLayout, ScratchSizes, plain};
pub use lower::lower;

/// The name under which lowered nodes are dumped.
pub const PASS: &str = "node";
