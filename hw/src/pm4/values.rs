//! Opcodes, and the named values of packet fields.

use crate::bits::{enumerations, layout, nested_field};

enumerations! {
    Opcode {
        NOP = 0x10, SET_BASE = 0x11, CLEAR_STATE = 0x12, INDEX_BUFFER_SIZE = 0x13, DISPATCH_DIRECT = 0x15,
        DISPATCH_INDIRECT = 0x16, ATOMIC_MEM = 0x1e, SET_PREDICATION = 0x20, COND_EXEC = 0x22, DRAW_INDIRECT = 0x24,
        DRAW_INDEX_INDIRECT = 0x25, INDEX_BASE = 0x26, DRAW_INDEX_2 = 0x27, CONTEXT_CONTROL = 0x28,
        DRAW_INDIRECT_MULTI = 0x2c, DRAW_INDEX_AUTO = 0x2d, NUM_INSTANCES = 0x2f, WRITE_DATA = 0x37,
        DRAW_INDEX_INDIRECT_MULTI = 0x38, WAIT_REG_MEM = 0x3c, INDIRECT_BUFFER = 0x3f, COPY_DATA = 0x40,
        PFP_SYNC_ME = 0x42, EVENT_WRITE = 0x46, RELEASE_MEM = 0x49, DISPATCH_MESH_INDIRECT_MULTI = 0x4c,
        DISPATCH_TASKMESH_GFX = 0x4d, DISPATCH_MESH_DIRECT = 0x4e, DMA_DATA = 0x50, CONTEXT_REG_RMW = 0x51,
        ACQUIRE_MEM = 0x58, LOAD_SH_REG_INDEX = 0x63, SET_CONTEXT_REG = 0x69, SET_SH_REG = 0x76,
        SET_UCONFIG_REG = 0x79, SET_UCONFIG_REG_INDEX = 0x7a, SET_SH_REG_INDEX = 0x9b, LOAD_CONTEXT_REG_INDEX = 0x9f,
        DISPATCH_TASK_STATE_INIT = 0xa9, DISPATCH_TASKMESH_DIRECT_ACE = 0xaa,
        DISPATCH_TASKMESH_INDIRECT_MULTI_ACE = 0xad, EVENT_WRITE_ZPASS = 0xb1, SET_CONTEXT_REG_PAIRS = 0xb8,
        SET_CONTEXT_REG_PAIRS_PACKED = 0xb9, SET_SH_REG_PAIRS = 0xba, SET_SH_REG_PAIRS_PACKED = 0xbb,
        SET_SH_REG_PAIRS_PACKED_N = 0xbd,
    }
    Event {
        CACHE_FLUSH_TS = 4, CS_PARTIAL_FLUSH = 7, VGT_STREAMOUT_SYNC = 8, BREAK_BATCH = 14, VS_PARTIAL_FLUSH = 15,
        PS_PARTIAL_FLUSH = 16, CACHE_FLUSH_AND_INV_TS = 20, PIPELINESTAT_START = 25, PIPELINESTAT_STOP = 26,
        SAMPLE_PIPELINESTAT = 30, VGT_FLUSH = 36, SQ_NON_EVENT = 38, BOTTOM_OF_PIPE_TS = 40,
        FLUSH_AND_INV_DB_DATA_TS = 43, FLUSH_AND_INV_DB_META = 44, FLUSH_AND_INV_CB_DATA_TS = 45,
        FLUSH_AND_INV_CB_META = 46, CS_DONE = 47, PS_DONE = 48, THREAD_TRACE_MARKER = 53,
        PIXEL_PIPE_STAT_CONTROL = 56, PIXEL_PIPE_STAT_DUMP = 57,
    }
    /// The prefetch parser runs ahead of the micro engine, and reads indirect arguments. Compute rings have only `ME`.
    Engine { ME = 0, PFP = 1 }
    /// Where `WriteData` and `CopyData` write.
    Location { REGISTER = 0, MEMORY_SYNC = 1, L2 = 2, GDS = 3, MEMORY = 5 }
    /// What `CopyData` reads.
    CopySource { REGISTER = 0, MEMORY = 1, L2 = 2, GDS = 3, IMMEDIATE = 5, TIMESTAMP = 9 }
    DmaSource { MEMORY = 0, GDS = 1, DATA = 2, L2 = 3 }
    /// `NOWHERE` only prefetches.
    DmaDestination { MEMORY = 0, GDS = 1, NOWHERE = 2, L2 = 3 }
    ReleaseData { NONE = 0, VALUE_32 = 1, VALUE_64 = 2, TIMESTAMP = 3, GDS = 5 }
    WaitFunction { ALWAYS = 0, LESS = 1, LESS_EQUAL = 2, EQUAL = 3, NOT_EQUAL = 4, GREATER_EQUAL = 5, GREATER = 6 }
    /// The pipeline stage that a pixel-wait-sync acquire holds back.
    WaitStage { PRE_DEPTH = 0, PRE_SHADER = 1, PRE_COLOR = 2, PRE_PIXEL_SHADER = 3, PFP = 4, ME = 5 }
    /// The kind of release that a pixel-wait-sync acquire waits for.
    WaitCounter { TIMESTAMP = 0, PIXEL_SHADER = 1, COMPUTE_SHADER = 2 }
    PredicateSource { CLEAR = 0, ZPASS = 1, PRIMCOUNT = 2, BOOL_64 = 3, BOOL_32 = 4 }
    AtomicOp { SWAP_32 = 0x47, CMPSWAP_32 = 0x48, ADD_32 = 0x4f, SUB_32 = 0x50, ADD_64 = 0x6f }
}

impl Event {
    /// The `index` that must accompany this event.
    pub const fn index(self) -> u32 {
        match self {
            Self::PIXEL_PIPE_STAT_CONTROL | Self::PIXEL_PIPE_STAT_DUMP => 1,
            Self::SAMPLE_PIPELINESTAT => 2,
            Self::CS_PARTIAL_FLUSH | Self::VS_PARTIAL_FLUSH | Self::PS_PARTIAL_FLUSH => 4,
            Self::CACHE_FLUSH_TS
            | Self::CACHE_FLUSH_AND_INV_TS
            | Self::BOTTOM_OF_PIPE_TS
            | Self::FLUSH_AND_INV_DB_DATA_TS
            | Self::FLUSH_AND_INV_CB_DATA_TS => 5,
            Self::CS_DONE | Self::PS_DONE => 6,
            _ => 0,
        }
    }
}

impl WaitCounter {
    /// The one that a release of `event` adds to.
    pub const fn of(event: Event) -> Self {
        match event {
            Event::PS_DONE => Self::PIXEL_SHADER,
            Event::CS_DONE => Self::COMPUTE_SHADER,
            _ => Self::TIMESTAMP,
        }
    }
}

layout!(
    /// What `AcquireMem` invalidates and writes back. I is the instruction cache, K scalar, V vector and M metadata.
    CacheControl, 1 {
        gli_inv: u32 = [0..=1], gl1_range: u32 = [2..=3], glm_wb: bool = [4], glm_inv: bool = [5], glk_wb: bool = [6],
        glk_inv: bool = [7], glv_inv: bool = [8], gl1_inv: bool = [9], gl2_range: u32 = [11..=12], gl2_inv: bool = [14],
        gl2_wb: bool = [15],
        /// 0 in parallel, 1 from L0 out, 2 from L2 in.
        seq: u32 = [16..=17],
    }
);
nested_field!(CacheControl);
