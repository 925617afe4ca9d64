//! A Radeon in software, behind the amdgpu ioctls.
//!
//! A driver reaches it through [`exports`], or as a render node under `LD_PRELOAD`. It never knows which driver it
//! serves. Whatever it does not model loses the device with a message; nothing is ignored silently.

mod clock;
mod command;
pub mod exports;
pub mod fault;
mod graphics;
mod kernel;
pub mod memory;
pub mod order;
mod parallel;
#[cfg(not(test))]
mod preload;
mod ray;
pub mod recording;
pub mod registers;
pub mod settings;
pub mod shader;
pub mod statistics;
pub mod surface;
pub mod texel;
pub mod texture;
pub mod watchdog;
