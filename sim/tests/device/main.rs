//! The simulator as a driver sees it: ioctls in, memory out.

mod draws;
mod harness;
mod kernel;
mod packets;
mod refusals;
mod render_node;
