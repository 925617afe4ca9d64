//! The least that a driver must do, on the simulator's C interface.

use std::ptr;

use bytemuck::Pod;
use ochre_hw::amdgpu::*;
use ochre_hw::crash::Record;
use ochre_sim::exports::*;
use parking_lot::Mutex;

use crate::packets::write;

pub const FOREVER: i64 = i64::MAX;

/// The error is what lost the device.
pub type Outcome<T = ()> = Result<T, String>;

#[track_caller]
pub fn assert_lost<T>(outcome: Outcome<T>, cause: &str) {
    let found = outcome.err();
    assert!(found.as_ref().is_some_and(|found| found.contains(cause)), "{found:?} lacks {cause:?}");
}

pub struct Device {
    pub fd: i32,
    pub context: u32,
    next_address: u64,
    buffers: Vec<BoListEntry>,
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub handle: u32,
    pub address: u64,
    host: *mut u8,
}

pub fn pointer<T>(values: &[T]) -> u64 {
    values.as_ptr() as u64
}

pub fn chunk<T>(id: u32, entries: &[T]) -> CsChunk {
    CsChunk { id, dwords: size_of_val(entries) as u32 / 4, data: pointer(entries) }
}

impl Buffer {
    pub fn read<T: Pod>(self, offset: usize) -> T {
        // SAFETY: tests stay within their buffers, which stay mapped.
        unsafe { self.host.add(offset).cast::<T>().read_volatile() }
    }

    pub fn write<T: Pod>(self, offset: usize, values: &[T]) {
        // SAFETY: as in `read`.
        unsafe { self.host.add(offset).cast::<T>().copy_from(values.as_ptr(), values.len()) }
    }
}

impl Device {
    pub fn open() -> Self {
        Self::with_settings("")
    }

    /// `words` are those of `OCHRE_SIM`.
    pub fn with_settings(words: &str) -> Self {
        static ENVIRONMENT: Mutex<()> = Mutex::new(());
        let _lock = ENVIRONMENT.lock();
        // SAFETY: the environment is read only through the standard library, which locks it. The model may be null.
        let fd = unsafe {
            std::env::set_var("OCHRE_SIM", words);
            ochre_sim_open(ptr::null())
        };
        let mut device = Self { fd, context: 0, next_address: 0xffff_8000_0000_0000, buffers: Vec::new() };
        device.context = device.call(Ctx { op: ctx_op::ALLOC, ..Default::default() }).unwrap().allocated_id();
        device
    }

    pub fn call<T: Ioctl>(&self, mut argument: T) -> Result<T, i32> {
        // SAFETY: tests keep alive whatever their arguments point to.
        match unsafe { ochre_sim_ioctl(self.fd, T::REQUEST, ptr::from_mut(&mut argument).cast()) } {
            0 => Ok(argument),
            error => Err(-error),
        }
    }

    pub fn buffer(&mut self, size: u64) -> Buffer {
        let handle = self.call(GemCreate { size, domains: domain::GTT, ..Default::default() }).unwrap().handle();
        self.adopt(handle, size)
    }

    /// Maps a buffer for both sides, leaves a gap after it, and lists it in every submission.
    pub fn adopt(&mut self, handle: u32, size: u64) -> Buffer {
        let (address, size) = (self.next_address, size.next_multiple_of(PAGE_SIZE));
        self.next_address = (address + size + 1).next_multiple_of(1 << 20);
        let flags = va_flag::READABLE | va_flag::WRITEABLE | va_flag::EXECUTABLE;
        self.call(GemVa { handle, operation: va_op::MAP, flags, address, size, ..Default::default() }).unwrap();
        self.buffers.push(BoListEntry { handle, priority: 0 });
        let offset = self.call(GemMmap { handle_or_offset: handle.into() }).map(|reply| reply.handle_or_offset);
        let host = offset.map_or(ptr::null_mut(), |offset| ochre_sim_mmap(self.fd, size as usize, offset).cast());
        Buffer { handle, address, host }
    }

    pub fn upload(&mut self, words: &[u32]) -> Buffer {
        let buffer = self.buffer(size_of_val(words) as u64);
        buffer.write(0, words);
        buffer
    }

    pub fn syncobj(&self) -> u32 {
        self.call(SyncobjCreate::default()).unwrap().handle
    }

    pub fn wait(&self, handle: u32, point: u64, flags: u32, timeout: i64) -> Result<(), i32> {
        let (handles, points) = ([handle], [point]);
        let (handles, points) = (pointer(&handles), pointer(&points));
        self.call(SyncobjTimelineWait { handles, points, timeout, count: 1, flags, ..Default::default() }).map(drop)
    }

    /// Submits a gang. Returns a sync object that signals when it ends, unless `extra` has signals of its own.
    pub fn submit(&mut self, streams: &[(u32, &[u32])], extra: &[CsChunk]) -> Result<u32, i32> {
        let mut command_buffer = |&(ip_type, words): &(u32, &[u32])| {
            [ChunkIb {
                address: self.upload(words).address,
                bytes: size_of_val(words) as u32,
                ip_type,
                ..Default::default()
            }]
        };
        let command_buffers: Vec<_> = streams.iter().map(&mut command_buffer).collect();
        let count = self.buffers.len() as u32;
        let list = [BoList { count, entry_size: 8, entries: pointer(&self.buffers), ..Default::default() }];
        let done = [self.syncobj()];
        let mut chunks = vec![chunk(chunk::BO_HANDLES, &list)];
        // The kernel takes one chunk of signals.
        if extra.iter().all(|chunk| chunk.id != chunk::SYNCOBJ_TIMELINE_SIGNAL) {
            chunks.push(chunk(chunk::SYNCOBJ_OUT, &done));
        }
        chunks.extend(command_buffers.iter().map(|entry| chunk(chunk::IB, entry)).chain(extra.iter().copied()));
        let pointers: Vec<u64> = chunks.iter().map(|chunk| ptr::from_ref(chunk) as u64).collect();
        let num_chunks = pointers.len() as u32;
        self.call(Cs { ctx_id: self.context, num_chunks, chunks: pointer(&pointers), ..Default::default() })?;
        Ok(done[0])
    }

    /// Runs a gang to its end.
    pub fn run(&mut self, streams: &[(u32, &[u32])]) -> Outcome {
        let done = self.submit(streams, &[]).unwrap();
        self.outcome(done)
    }

    /// Waits for a sync object, and then asks whether the context has survived.
    pub fn outcome(&self, done: u32) -> Outcome {
        self.wait(done, 0, 0, FOREVER).unwrap();
        if self.call(Ctx { op: ctx_op::QUERY_STATE2, id: self.context, ..Default::default() }).unwrap().state() == 0 {
            return Ok(());
        }
        let mut record = Record::EMPTY;
        assert!(ochre_sim_crash_record(self.fd, &mut record));
        Err(record.cause().into())
    }

    /// Closes the device once it has come to `endless`, after `before`. That must not wait for the job's end.
    pub fn close_during(mut self, ip: u32, before: &[u32], endless: &[u32]) {
        let started = self.buffer(4);
        let done = self.submit(&[(ip, &[before, &write(started.address, 1), endless].concat())], &[]).unwrap();
        while started.read::<u32>(0) == 0 {
            assert_eq!(self.wait(done, 0, 0, 0), Err(libc::ETIME));
        }
        // A thread that keeps polling is made to nap, which gives a packet that is not endless the time to show that.
        (0..32).for_each(|_| assert_eq!(self.wait(done, 0, 0, 0), Err(libc::ETIME)));
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { ochre_sim_close(self.fd) }
    }
}
