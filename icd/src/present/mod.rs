//! Surfaces and swapchains.
//!
//! A swapchain's images are ordinary tiled images. Presenting one has the GPU copy it into rows in system memory, and
//! a thread then hands those rows to the window system. That asks nothing of the window system but shared memory, so it
//! works whichever GPU, if any, drives the display.

mod presenter;
pub mod queue;
mod readback;
mod rotation;
pub mod surface;
pub mod swapchain;
mod window;

use ash::vk;
use ochre_winsys::Placement;

use crate::Result;
use crate::boundary::In;
use crate::device::Device;
use crate::memory::DeviceMemory;
use crate::physical::memory::MEMORY_TYPES;

/// Memory that counts against the application's budget, as it would if the application had allocated it.
fn allocate(device: &Device, bytes: u64, placement: Placement) -> Result<DeviceMemory> {
    let index = MEMORY_TYPES.iter().position(|&it| it == placement).expect("the placement has a memory type");
    let info = vk::MemoryAllocateInfo::default().allocation_size(bytes).memory_type_index(index as u32);
    // SAFETY: it holds no pointers.
    crate::memory::allocate(device, unsafe { In::new(&info) })
}
