//! A short test for each optional feature and extension that no larger test uses.

mod atomics;
pub mod binaries;
mod blending;
mod commands;
mod compute;
mod descriptors;
pub mod drawing;
mod fences;
mod fragments;
mod images;
pub mod instructions;
mod interface;
pub mod layouts;
mod passes;
pub mod raster;
pub mod rays;
mod snippet;
pub mod vertices;

use std::ffi::c_void;

use ash::vk;

/// An extension's device commands, under their own names.
macro_rules! commands_of {
    ($gpu:expr, $vendor:ident::$extension:ident) => {
        ash::$vendor::$extension::Device::new(&$gpu.instance, &$gpu.device)
    };
}
use commands_of;

/// Makes each `name: call;` a test.
macro_rules! cases {
    ($($name:ident: $call:expr;)*) => {$(
        #[test]
        fn $name() -> anyhow::Result<()> {
            $call
        }
    )*};
}
use cases;

/// Puts a structure at the end of a chain.
fn append<T>(chain: &mut *const c_void, structure: *mut T) {
    let mut link = std::ptr::from_mut(chain).cast::<*mut vk::BaseOutStructure>();
    unsafe {
        while !(*link).is_null() {
            link = &raw mut (**link).p_next;
        }
        *link = structure.cast();
        (**link).p_next = std::ptr::null_mut();
    }
}
