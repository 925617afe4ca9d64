//! GPU memory: buffers, the page tables that give them addresses, and checked access through those tables.
//!
//! A job sees an [`AddressSpace`] through a [`View`], which adds its buffer list. Each thread opens its own [`Port`] on
//! the view. Every access is checked for a mapping, for permission and for residency, so nothing that the GPU is told to
//! do can touch other host memory.

mod buffer;
mod port;
mod space;

pub use buffer::{Buffer, Metadata};
pub use ochre_hw::address::ADDRESS_MASK;
pub use port::{Port, View, Window};
pub use space::{AddressSpace, Mapping};

/// In strict mode, what registers and memory hold before they are written: as a float a NaN, and as an offset out of range.
pub const POISON: u32 = 0x7fed_fbad;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Execute,
}

impl From<Access> for crate::order::Use {
    fn from(access: Access) -> Self {
        if access == Access::Write { Self::Write } else { Self::Read }
    }
}
