//! Memory between pages that cannot be touched, so that a stray access of the simulator's ends the process.
//!
//! AddressSanitizer would not do: it sees no bounds in mapped memory, nor an access that leaps into another block.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

const PAGE: usize = 4096;
/// On each side. A lane's offset has 32 bits.
const FENCE: usize = (4 << 30) + PAGE;
const LDS_GRANULE: usize = 512;

/// Zeros whose last byte lies just before a fence.
pub struct Fenced {
    start: *mut u8,
    bytes: usize,
}

impl Fenced {
    pub fn new(bytes: usize) -> Option<Self> {
        let (pages, flags) =
            (bytes.next_multiple_of(PAGE), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let whole = unsafe { libc::mmap(ptr::null_mut(), pages + 2 * FENCE, libc::PROT_NONE, flags, -1, 0) };
        let first_page = Some(whole).filter(|&whole| whole != libc::MAP_FAILED)?.wrapping_byte_add(FENCE);
        let fenced = Self { start: first_page.wrapping_byte_add(pages - bytes).cast(), bytes };
        // SAFETY: the pages are in that mapping.
        (unsafe { libc::mprotect(first_page, pages, libc::PROT_READ | libc::PROT_WRITE) } == 0).then_some(fenced)
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: they are mapped, and ours.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        let pages = self.bytes.next_multiple_of(PAGE);
        // SAFETY: this is the mapping that `new` made.
        unsafe { libc::munmap(self.start.wrapping_sub(pages - self.bytes + FENCE).cast(), pages + 2 * FENCE) };
    }
}

/// Fences each array of bytes that could be a workgroup's LDS, which shaders reach through raw pointers too.
pub struct FencingAllocator;

fn could_be_lds(layout: Layout) -> bool {
    layout.align() == 1 && layout.size().is_multiple_of(LDS_GRANULE)
}

// SAFETY: each block comes from `System` or is a mapping of its own, and goes back to where it came from.
unsafe impl GlobalAlloc for FencingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match could_be_lds(layout) {
            true => {
                Fenced::new(layout.size()).map_or(ptr::null_mut(), |block| std::mem::ManuallyDrop::new(block).start)
            }
            // SAFETY: the caller's promise.
            false => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        match could_be_lds(layout) {
            true => drop(Fenced { start, bytes: layout.size() }),
            // SAFETY: the caller's promise.
            false => unsafe { System.dealloc(start, layout) },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    /// The kernel tells whether a byte can be read, where reading it would end the test.
    #[test]
    fn nothing_beside_a_block_can_be_read() {
        let (block, pipe) = (Fenced::new(LDS_GRANULE).unwrap(), std::io::pipe().unwrap());
        // SAFETY: the kernel checks the address.
        let is_readable =
            |offset| unsafe { libc::write(pipe.1.as_raw_fd(), block.start.wrapping_offset(offset).cast(), 1) } == 1;
        assert_eq!([-4096, 0, 511, 512, u32::MAX as isize].map(is_readable), [false, true, true, false, false]);
    }
}
