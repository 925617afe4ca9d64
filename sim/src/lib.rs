//! A Radeon in software, behind the amdgpu ioctls.
//!
//! A driver reaches it through [`exports`], or as a render node under `LD_PRELOAD`. It never knows which driver it
//! serves. Whatever it does not model loses the device with a message; nothing is ignored silently.
//!
//! `kernel` turns a submission into a job, and `command` runs its packets. These set `registers`, and launch work on the
//! [`shader`] cores, directly or through `graphics`. The cores use the `texture` and `ray` units, and images are
//! addressed by `surface` and converted by `texel`. Every access goes through [`memory`], which keeps it within the job's
//! buffers and, in strict mode, shows it to [`order`].

#![deny(clippy::print_stderr, reason = "`diagnose!` cannot panic in the host program")]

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
mod registers;
pub mod settings;
pub mod shader;
pub mod statistics;
mod surface;
mod texel;
mod texture;
pub mod watchdog;
