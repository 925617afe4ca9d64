//! Buffers, GPU addresses, timelines and submission, over the ioctls of Linux's amdgpu driver.
//!
//! [`adapters`] finds the devices, and opening one gives a [`Gpu`]. A [`Buffer`] is one of its kernel buffers, and a
//! [`Heap`] cuts small blocks from those. A [`Queue`] runs commands, in an order given by points on a [`Timeline`].
//!
//! A real device and the simulator differ only below the `Kernel` trait. Every kernel object frees itself when dropped,
//! and keeps its [`Gpu`] open until then.

#![deny(clippy::print_stderr, reason = "`diagnose!` cannot panic in the host program")]

mod adapter;
mod address;
mod alias;
mod buffer;
mod gpu;
mod heap;
mod kernel;
mod quarantine;
mod queue;
mod ranges;
mod selection;
mod sharing;
mod simulator;
mod span;
mod timeline;
mod versions;

pub use adapter::{Adapter, Info, MemorySizes, adapters};
pub use address::Address;
pub use alias::Alias;
pub use buffer::{Buffer, Placement};
pub use gpu::{Gpu, PageFault};
pub use heap::{Block, Heap};
pub use kernel::Errno;
pub use ochre_hw::amdgpu::PAGE_SIZE as PAGE_BYTES;
pub use queue::{Commands, Engine, Priority, Queue, Streams, Submission};
pub use ranges::Ranges;
pub use span::Span;
pub use timeline::{Point, Timeline, Until, clock_ns};
pub use versions::Versions;

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("out of GPU memory")]
    OutOfMemory,
    #[error("out of host memory")]
    OutOfHostMemory,
    #[error("the GPU address is in use")]
    AddressTaken,
    #[error("the process lacks the privilege")]
    NotPermitted,
    #[error("the device was lost")]
    Lost,
    #[error("{0}")]
    Setup(String),
    #[error("the kernel refused {call}: {errno}")]
    Refused { call: &'static str, errno: Errno },
}

impl From<smallvec::CollectionAllocErr> for Error {
    fn from(_: smallvec::CollectionAllocErr) -> Self {
        Self::OutOfHostMemory
    }
}
