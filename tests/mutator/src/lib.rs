//! Removes one wait, hazard fix or flush from what a driver submits, to show whether strict mode notices.
//!
//! It is preloaded before the simulator, and sees only the ioctls between that and the driver. Neither knows of it.
//! `OCHRE_MUTATE` says what to do with the places that it finds, which it numbers in order:
//!
//! | Value | Effect |
//! |---|---|
//! | `list` | Prints `mutation: KIND; PLACE` for each |
//! | `remove=N` | Removes the Nth |
//! | `trap=N` | Puts `s_trap` there, to show whether any wave reaches it |

mod memory;
mod packets;
mod shaders;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_int, c_ulong, c_void};
use std::sync::{LazyLock, Mutex, PoisonError};

use memory::Memory;
use ochre_hw::amdgpu::{ChunkIb, Cs, CsChunk, GemVa, Ioctl, chunk};

/// One thing that can be removed.
struct Mutation {
    kind: &'static str,
    place: String,
    address: u64,
    /// What is there without it.
    words: Vec<u32>,
}

#[derive(Default)]
struct State {
    /// By file descriptor.
    devices: BTreeMap<c_int, Memory>,
    /// Commands and code may be submitted many times, but count once.
    seen: BTreeSet<(c_int, u64, Vec<u32>)>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

/// # Safety
/// As for `ioctl`.
unsafe fn pass_on(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    type Call = unsafe extern "C" fn(c_int, c_ulong, *mut c_void) -> c_int;
    // SAFETY: the next definition of this name has this type.
    static NEXT: LazyLock<Call> = LazyLock::new(|| unsafe {
        std::mem::transmute::<*mut c_void, Call>(libc::dlsym(libc::RTLD_NEXT, c"ioctl".as_ptr()))
    });
    // SAFETY: the caller's promise.
    unsafe { NEXT(fd, request, argument) }
}

/// # Safety
/// As for libc's function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let state = || STATE.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the request gives the argument's type, and the caller vouches for the pointers in it.
    unsafe {
        if request == GemVa::REQUEST as c_ulong {
            state().devices.entry(fd).or_insert_with(|| Memory::new(fd)).update(argument.cast::<GemVa>().read());
        } else if request == Cs::REQUEST as c_ulong {
            let Cs { chunks, num_chunks, .. } = argument.cast::<Cs>().read();
            let chunks = (0..num_chunks as usize).map(|index| **(chunks as *const *const CsChunk).add(index));
            let buffers = chunks.filter(|it| it.id == chunk::IB).map(|it| *(it.data as *const ChunkIb));
            state().submit(fd, buffers);
        }
        pass_on(fd, request, argument)
    }
}

impl State {
    fn submit(&mut self, fd: c_int, buffers: impl Iterator<Item = ChunkIb>) {
        let Some(memory) = self.devices.get_mut(&fd) else { return };
        let (mut walk, mut rings) = (packets::Walk::default(), BTreeSet::new());
        for buffer in buffers {
            let part = if rings.insert(buffer.ip_type) { "preamble" } else { "commands" };
            walk.buffer(memory, part, buffer.address, buffer.bytes / 4);
        }
        for &address in &walk.shaders {
            shaders::find(memory, address, &mut walk.mutations);
        }
        let wanted = std::env::var("OCHRE_MUTATE").unwrap_or_default();
        for Mutation { kind, place, address, words } in walk.mutations {
            let number = self.seen.len();
            if !self.seen.insert((fd, address, words.clone())) {
                continue;
            } else if wanted == "list" {
                eprintln!("mutation: {kind}; {place}");
            } else if wanted == format!("remove={number}") {
                memory.write(address, &words);
            } else if wanted == format!("trap={number}") {
                memory.write(address, &shaders::trap());
            }
        }
    }
}
