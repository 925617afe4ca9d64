//! The ioctl interface of Linux's amdgpu driver, and the DRM core calls that go with it.
//!
//! Every struct is plain data with the kernel's layout. Pointers are `u64`. Where the kernel has a union of input and
//! output, the struct names the input, and methods read and write the output. Where it has since added
//! members at the end, ours is the older form, which it still takes. `tests/outside_uapi.rs` holds all this to its headers.

mod buffer;
mod info;
mod submit;
mod sync;

pub use buffer::*;
pub use info::*;
pub use submit::*;
pub use sync::*;

/// The argument of an ioctl.
pub trait Ioctl: bytemuck::Pod {
    /// The request to pass to `ioctl`.
    const REQUEST: u64;
    /// The part of the request by which the kernel dispatches; the size may vary with the header's version.
    const NUMBER: u8 = Self::REQUEST as u8;
}

/// Defines `repr(C)` plain-data structs. `= W number` or `= RW number` makes one the argument of an ioctl.
macro_rules! abi {
    ($($(#[$doc:meta])* $name:ident $(= $direction:ident $number:literal)? {
        $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)?
    })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                bytemuck::Zeroable::zeroed()
            }
        }

        $(impl $crate::amdgpu::Ioctl for $name {
            const REQUEST: u64 = $crate::amdgpu::$direction << 30 | (size_of::<Self>() as u64) << 16 | 0x6400 | $number;
        })?
    )*};
}
use abi;

const W: u64 = 1;
const RW: u64 = 3;
