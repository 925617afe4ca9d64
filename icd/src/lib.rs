//! The Vulkan driver.
//!
//! A function whose documentation starts with a command's name implements that command. Its C entry point is generated:
//! see `boundary` for how pointers arrive, and `object` for what a handle is. The driver trusts the application to
//! follow the specification's valid usage rules, except for SPIR-V and cache data, which it checks.
//!
//! | Modules | Part |
//! |---|---|
//! | `generated`, `lookup`, `boundary`, `object` | From the loader's call to safe code |
//! | `instance`, `physical`, `device` | What a Radeon can do, and opening one |
//! | `memory`, `buffer`, `image`, `format`, `descriptor` | Resources, and how shaders find them |
//! | `pipeline` | What every kind of pipeline shares, with the caches and compute pipelines |
//! | `graphics`, `rays`, `graph` | The other kinds, each with its commands |
//! | `command`, `kernels`, `query`, `event` | Recording, and the driver's own shaders |
//! | `queue`, `preamble`, `sync`, `present` | Submission, waiting and showing |
//! | `debug` | Names, and the account of a lost device |

// Entry points take the parameters that Vulkan gives them.
#![allow(clippy::too_many_arguments)]
#![deny(clippy::print_stderr, reason = "`diagnose!` cannot panic in the host program")]

mod boundary;
mod buffer;
mod command;
mod debug;
mod descriptor;
mod device;
mod error;
mod event;
mod fallible;
mod format;
mod generated;
mod graph;
mod graphics;
mod image;
mod instance;
mod kernels;
mod lookup;
mod memory;
mod object;
mod once;
mod physical;
mod pipeline;
mod preamble;
mod present;
mod private_data;
mod query;
mod queue;
mod rays;
mod sync;
mod time;

use error::{Error, Result};
pub use lookup::vk_icdGetInstanceProcAddr;
