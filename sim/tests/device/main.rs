//! The simulator as a driver sees it: ioctls in, memory out.

mod harness;
mod kernel;
mod packets;
