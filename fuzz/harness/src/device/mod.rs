//! The simulator, through its ioctls. Any submission may lose the device, but none may panic, outlast the closing of the
//! device, or touch host memory outside its buffers, each of which is [fenced](fence).

mod fence;
mod instructions;
mod packets;

use std::ptr;
use std::sync::Mutex;
use std::time::Duration;

use ochre_hw::amdgpu::*;
use ochre_sim::exports::{ochre_sim_close, ochre_sim_ioctl, ochre_sim_open};
use ochre_sim::recording::{Memory, Recording};

use self::fence::Fenced;
pub use self::fence::FencingAllocator;
pub use self::instructions::INSTRUCTIONS;
pub use self::packets::PACKETS;
use crate::Outcome;

const PATIENCE: Duration = Duration::from_millis(100);
const MOST_BUFFERS: usize = 64;
const MOST_BUFFER_BYTES: u64 = 256 << 20;
/// Where the first command buffer goes, and the distance to the next.
const COMMANDS: [u64; 2] = [0x7000_0000_0000, 1 << 24];
const ANY_ACCESS: u32 = va_flag::READABLE | va_flag::WRITEABLE | va_flag::EXECUTABLE;

struct Device {
    fd: i32,
    /// Unmapped after the device is closed, which stops its jobs.
    buffers: Vec<(BoListEntry, Fenced)>,
}

fn pointer<T>(values: &[T]) -> u64 {
    values.as_ptr() as u64
}

fn chunk<T>(id: u32, entries: &[T]) -> CsChunk {
    CsChunk { id, dwords: size_of_val(entries) as u32 / 4, data: pointer(entries) }
}

impl Device {
    fn open(is_strict: bool) -> Self {
        // Otherwise another thread could change the mode before the simulator has read it.
        static OPENING: Mutex<()> = Mutex::new(());
        let _turn = OPENING.lock();
        // SAFETY: only Rust code reads the environment here, and that takes a lock. A null model is allowed.
        let fd = unsafe {
            std::env::set_var("OCHRE_SIM", if is_strict { "strict" } else { "" });
            ochre_sim_open(ptr::null())
        };
        assert!(fd >= 0, "the simulator cannot be opened");
        Self { fd, buffers: Vec::new() }
    }

    fn call<T: Ioctl>(&self, mut argument: T) -> Result<T, i32> {
        // SAFETY: the callers keep alive whatever their arguments point to.
        match unsafe { ochre_sim_ioctl(self.fd, T::REQUEST, ptr::from_mut(&mut argument).cast()) } {
            0 => Ok(argument),
            error => Err(-error),
        }
    }

    fn map(&mut self, &Memory { address, bytes: size, flags, ref runs }: &Memory) -> Option<()> {
        let fits = size <= MOST_BUFFER_BYTES && self.buffers.len() < MOST_BUFFERS;
        let mut host = fits.then(|| Fenced::new(size as usize))??;
        for (offset, words) in runs {
            let run: &[u8] = bytemuck::cast_slice(words);
            host.bytes().get_mut(offset.checked_mul(4)?..)?.get_mut(..run.len())?.copy_from_slice(run);
        }
        let lent = GemUserptr { address: pointer(host.bytes()), size, flags: userptr_flag::REGISTER, handle: 0 };
        let handle = self.call(lent).ok()?.handle;
        self.buffers.push((BoListEntry { handle, priority: 0 }, host));
        let address = ochre_hw::address::sign_extended(address);
        self.call(GemVa { handle, operation: va_op::MAP, flags, address, size, ..Default::default() }).map(drop).ok()
    }

    /// Returns the context, and a sync object that signals when the job ends.
    fn submit(&mut self, recording: &Recording) -> Option<(u32, u32)> {
        recording.memory.iter().try_for_each(|memory| self.map(memory))?;
        let mut command_buffers = Vec::new();
        for (index, (ip_type, words)) in (0..).zip(&recording.commands) {
            let (address, bytes) = (COMMANDS[0] + index * COMMANDS[1], size_of_val(&words[..]) as u64);
            let runs = vec![(0, words.clone())];
            self.map(&Memory { address, bytes: bytes.next_multiple_of(PAGE_SIZE), flags: ANY_ACCESS, runs })?;
            command_buffers.push([ChunkIb { address, bytes: bytes as u32, ip_type: *ip_type, ..Default::default() }]);
        }
        let ctx_id = self.call(Ctx { op: ctx_op::ALLOC, ..Default::default() }).ok()?.allocated_id();
        let done = [self.call(SyncobjCreate::default()).ok()?.handle];
        let entries = Vec::from_iter(self.buffers.iter().map(|buffer| buffer.0));
        let (count, entry_size) = (entries.len() as u32, size_of::<BoListEntry>() as u32);
        let list = [BoList { count, entry_size, entries: pointer(&entries), ..Default::default() }];
        let mut chunks = vec![chunk(chunk::BO_HANDLES, &list), chunk(chunk::SYNCOBJ_OUT, &done)];
        chunks.extend(command_buffers.iter().map(|entry| chunk(chunk::IB, entry)));
        let pointers = Vec::from_iter(chunks.chunks(1).map(pointer));
        let job = Cs { ctx_id, num_chunks: pointers.len() as u32, chunks: pointer(&pointers), ..Default::default() };
        self.call(job).ok().map(|_| (ctx_id, done[0]))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { ochre_sim_close(self.fd) }
    }
}

fn deadline() -> i64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a time.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    (Duration::new(now.tv_sec as u64, now.tv_nsec as u32) + PATIENCE).as_nanos() as i64
}

fn replay(recording: &Recording, is_strict: bool) -> Outcome {
    let mut device = Device::open(is_strict);
    let Some((id, done)) = device.submit(recording) else { return Outcome::Refused };
    let (handles, timeout) = ([done], deadline());
    if device.call(SyncobjWait { handles: pointer(&handles), count: 1, timeout, ..Default::default() }).is_err() {
        return Outcome::Stopped;
    }
    let state = device.call(Ctx { op: ctx_op::QUERY_STATE2, id, ..Default::default() });
    Outcome::of(state.is_ok_and(|reply| reply.state() == 0))
}
