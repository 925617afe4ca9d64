//! Radeon chips as tables: the facts that the driver, its compiler and the simulator must agree on.
//!
//! | Module | Describes |
//! |---|---|
//! | [`chip`] | The models, and what each can do |
//! | [`isa`] | Shader instructions |
//! | [`pm4`], [`regs`] | Command packets, and the registers that they write |
//! | [`descriptor`], [`mod@format`] | What shaders are told of buffers, images and samplers |
//! | [`surface`] | How images lie in memory. The simulator works that out by itself |
//! | [`amdgpu`], [`address`] | The kernel's ioctls, and the addresses that they map |
//!
//! Packets, registers and descriptors are all [`Layout`]s, which pack, unpack and print. Nothing here touches a device.
//!
//! The driver and the simulator share no other crate, so this one also has the [`crash`] record that passes between
//! them, the way that both read their settings, [`environment`] and [`word_list`], and their [`diagnostic`] messages.

#![forbid(unsafe_code)]
#![deny(clippy::print_stderr, reason = "`diagnose!` cannot panic in the host program")]

pub mod address;
pub mod amdgpu;
pub mod bits;
pub mod chip;
pub mod crash;
pub mod descriptor;
pub mod diagnostic;
pub mod environment;
pub mod format;
pub mod isa;
pub mod pm4;
pub mod regs;
pub mod surface;
pub mod word_list;

pub use bits::Layout;
pub use chip::{Chip, WaveSize};
