//! A device's memory by GPU address, learnt from the calls that map it.

use std::ffi::{c_int, c_ulong};
use std::ptr;

use ochre_hw::address::ADDRESS_MASK;
use ochre_hw::amdgpu::{GemMmap, GemVa, Ioctl, va_op};

pub struct Memory {
    fd: c_int,
    /// Latest last, each with the mutator's own mapping once it has needed one.
    mappings: Vec<(GemVa, Option<usize>)>,
}

impl Memory {
    pub fn new(fd: c_int) -> Self {
        Self { fd, mappings: Vec::new() }
    }

    /// Unmapping needs no notice, since a driver submits only what it has mapped since.
    pub fn update(&mut self, call: GemVa) {
        if matches!(call.operation, va_op::MAP | va_op::REPLACE) {
            self.mappings.push((call, None));
        }
    }

    fn word(&mut self, address: u64) -> *mut u32 {
        let offset_in = |call: &GemVa| address.wrapping_sub(call.address) & ADDRESS_MASK;
        let found = self.mappings.iter_mut().rfind(|(call, _)| offset_in(call) < call.size);
        let (call, host) = found.unwrap_or_else(|| panic!("{address:#x} is not mapped"));
        // SAFETY: the request has this argument, and a new mapping disturbs nothing.
        let host = *host.get_or_insert_with(|| unsafe {
            let mut reply = GemMmap { handle_or_offset: call.handle.into() };
            let refused = crate::pass_on(self.fd, GemMmap::REQUEST as c_ulong, (&raw mut reply).cast()) != 0;
            let (access, offset) = (libc::PROT_READ | libc::PROT_WRITE, (reply.handle_or_offset + call.offset) as i64);
            let host = libc::mmap64(ptr::null_mut(), call.size as usize, access, libc::MAP_SHARED, self.fd, offset);
            assert!(!refused && host != libc::MAP_FAILED, "the buffer at {address:#x} cannot be mapped");
            host.expose_provenance()
        });
        ptr::with_exposed_provenance_mut(host + offset_in(call) as usize)
    }

    pub fn read(&mut self, address: u64, dwords: usize) -> Vec<u32> {
        // SAFETY: each word is in a mapping that is never removed.
        (address..).step_by(4).take(dwords).map(|address| unsafe { self.word(address).read() }).collect()
    }

    pub fn write(&mut self, address: u64, words: &[u32]) {
        // SAFETY: as in `read`.
        (address..).step_by(4).zip(words).for_each(|(address, &word)| unsafe { self.word(address).write(word) });
    }
}
