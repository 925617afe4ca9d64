//! Contexts and command submission.

use super::abi;

/// The kinds of ring.
pub mod ip {
    pub const GFX: u32 = 0;
    pub const COMPUTE: u32 = 1;
    pub const COUNT: usize = 10;
}

/// The most rings that one submission can use.
pub const MAX_GANG: usize = 4;

/// The most command buffers that one submission can give a graphics ring, and a compute ring.
pub const MAX_IBS: [u32; 2] = [192, 125];

/// The longest command buffer: all that the size field of a ring's packet holds.
pub const MAX_IB_DWORDS: u32 = 0xf_ffff;

/// The most buffers that one submission can list.
pub const MAX_LISTED_BUFFERS: usize = 128 << 10;

/// Values of [`Ctx::op`].
pub mod ctx_op {
    pub const ALLOC: u32 = 1;
    pub const FREE: u32 = 2;
    pub const QUERY_STATE2: u32 = 4;
    pub const GET_STABLE_PSTATE: u32 = 5;
    pub const SET_STABLE_PSTATE: u32 = 6;
}

/// Bits of [`Ctx::state`].
pub mod ctx_state {
    pub const RESET: u64 = 1 << 0;
    pub const VRAM_LOST: u64 = 1 << 1;
    pub const GUILTY: u64 = 1 << 2;
}

/// Values of [`CsChunk::id`], with what the chunk holds.
pub mod chunk {
    /// One [`ChunkIb`](super::ChunkIb). Those of one ring run in order; the last chunk's ring leads the gang.
    pub const IB: u32 = 1;
    /// One [`ChunkFence`](super::ChunkFence).
    pub const FENCE: u32 = 2;
    /// [`ChunkDependency`](super::ChunkDependency) entries.
    pub const DEPENDENCIES: u32 = 3;
    /// `u32` handles.
    pub const SYNCOBJ_IN: u32 = 4;
    pub const SYNCOBJ_OUT: u32 = 5;
    /// One [`BoList`](super::BoList).
    pub const BO_HANDLES: u32 = 6;
    /// [`ChunkSyncobj`](super::ChunkSyncobj) entries; point 0 means a binary object.
    pub const SYNCOBJ_TIMELINE_WAIT: u32 = 8;
    pub const SYNCOBJ_TIMELINE_SIGNAL: u32 = 9;
}

/// Bits of [`ChunkIb::flags`].
pub mod ib_flag {
    /// For the constant engine, which these chips lack.
    pub const CE: u32 = 1 << 0;
    pub const PREEMPT: u32 = 1 << 2;
}

abi! {
    Ctx = RW 0x42 { op: u32, flags: u32, id: u32, priority: i32 }
    /// `chunks` points to `num_chunks` pointers, each to a [`CsChunk`].
    Cs = RW 0x44 { ctx_id: u32, bo_list_handle: u32, num_chunks: u32, flags: u32, chunks: u64 }
    /// Returns 1 in `sequence` if the job is still running. `timeout` is an absolute monotonic time in nanoseconds.
    WaitCs = RW 0x49 { sequence: u64, timeout: u64, ip_type: u32, ip_instance: u32, ring: u32, ctx_id: u32 }

    CsChunk { id: u32, dwords: u32, data: u64 }
    ChunkIb { pad: u32, flags: u32, address: u64, bytes: u32, ip_type: u32, ip_instance: u32, ring: u32 }
    /// Where the job's 64-bit sequence number is written when it ends.
    ChunkFence { handle: u32, offset: u32 }
    ChunkDependency { ip_type: u32, ip_instance: u32, ring: u32, ctx_id: u32, sequence: u64 }
    ChunkSyncobj { handle: u32, flags: u32, point: u64 }
    /// In a chunk, `operation` and `list_handle` are ignored. `entries` points to [`BoListEntry`] values.
    BoList { operation: u32, list_handle: u32, count: u32, entry_size: u32, entries: u64 }
    BoListEntry { handle: u32, priority: u32 }
}

impl Ctx {
    /// After `ALLOC`.
    pub fn allocated_id(&self) -> u32 {
        self.op
    }

    /// After `QUERY_STATE2`.
    pub fn state(&self) -> u64 {
        bytemuck::cast([self.op, self.flags])
    }

    /// A reply of an id, a state or a power state.
    pub fn reply(value: u64) -> Self {
        bytemuck::cast([value, 0])
    }
}

impl Cs {
    /// The accepted job's number on its context's ring.
    pub fn sequence(&self) -> u64 {
        bytemuck::cast([self.ctx_id, self.bo_list_handle])
    }

    pub fn with_sequence(sequence: u64) -> Self {
        bytemuck::cast([sequence, 0, 0])
    }
}
