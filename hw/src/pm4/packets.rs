//! The bodies of packets. A field whose name ends in `_reg` holds a [`Reg::offset`](crate::regs::Reg::offset).

use std::fmt;

use super::values::*;
use super::{Header, Packet};
use crate::bits::{Layout, layout};
use crate::regs::{ComputeDispatchInitiator, VgtDrawInitiator};

/// Defines packets as `Name = OPCODE, body dwords { fields }`. Where two share an opcode, the longer comes first.
macro_rules! packets {
    ($($(#[$doc:meta])* $name:ident = $opcode:ident, $dwords:literal $fields:tt)*) => {
        $(
            layout!($(#[$doc])* $name, $dwords $fields);

            impl Packet for $name {
                const OPCODE: Opcode = Opcode::$opcode;
                type Encoded = [u32; 1 + $dwords];

                #[inline]
                fn encode_with_tail(self, tail: usize) -> Self::Encoded {
                    let mut words = [Header::new(Self::OPCODE, $dwords + tail).bits(); 1 + $dwords];
                    words[1..].copy_from_slice(&self.pack());
                    words
                }
            }
        )*

        /// Prints the fields of a body, and returns the dwords that follow them.
        pub(super) fn describe_body<'a>(
            opcode: Opcode,
            body: &'a [u32],
            f: &mut fmt::Formatter,
        ) -> Result<&'a [u32], fmt::Error> {
            $(if opcode == Opcode::$opcode && let Some(tail) = body.get($dwords..) {
                return write!(f, " {}", $name::unpack(body)).map(|()| tail);
            })*
            Ok(body)
        }
    };
}

packets! {
    /// Jumps to one of two command buffers: the first if `(*address & mask) function reference`.
    CondIndirectBuffer = INDIRECT_BUFFER, 13 {
        mode: u32 = [0..=1], function: WaitFunction = [8..=10], address: u64 = 1[0..=63], mask: u64 = 3[0..=63],
        reference: u64 = 5[0..=63], then_address: u64 = 7[0..=63], then_dwords: u32 = 9[0..=19],
        else_address: u64 = 10[0..=63], else_dwords: u32 = 12[0..=19],
    }
    /// Calls a command buffer or, with `chain`, jumps to it.
    IndirectBuffer = INDIRECT_BUFFER, 3 {
        address: u64 = [0..=63], dwords: u32 = 2[0..=19], chain: bool = 2[20], valid: bool = 2[23],
    }
    /// Skips `dwords` if the dword at `address` is zero.
    CondExec = COND_EXEC, 4 { address: u64 = [0..=63], dwords: u32 = 3[0..=13] }
    /// Decides whether predicated packets run: they do if the value being non-zero equals `run_if_set`.
    SetPredication = SET_PREDICATION, 3 {
        run_if_set: bool = [8], source: PredicateSource = [16..=18], address: u64 = 1[0..=63],
    }
    ContextControl = CONTEXT_CONTROL, 2 {
        load: u32 = [0..=30], update_load: bool = [31], shadow: u32 = 1[0..=30], update_shadow: bool = 1[31],
    }
    /// Resets every context register.
    ClearState = CLEAR_STATE, 1 { command: u32 = [0..=3] }
    ContextRegRmw = CONTEXT_REG_RMW, 3 { target_reg: u32 = [0..=15], mask: u32 = 1[0..=31], value: u32 = 2[0..=31] }
    LoadShRegIndex = LOAD_SH_REG_INDEX, 4 {
        address: u64 = [0..=63], first_reg: u32 = 2[0..=15], pairs: bool = 2[31], count: u32 = 3[0..=13],
    }
    LoadContextRegIndex = LOAD_CONTEXT_REG_INDEX, 4 {
        address: u64 = [0..=63], first_reg: u32 = 2[0..=15], pairs: bool = 2[31], count: u32 = 3[0..=13],
    }

    /// Followed by the dwords to write.
    WriteData = WRITE_DATA, 3 {
        destination: Location = [8..=11], one_address: bool = [16], confirm: bool = [20], engine: Engine = [30..=31],
        address: u64 = 1[0..=63],
    }
    CopyData = COPY_DATA, 5 {
        source: CopySource = [0..=3], destination: Location = [8..=11], is_64_bit: bool = [16], confirm: bool = [20],
        engine: Engine = [30..=31],
        /// An address, a register's dword address or the data.
        from: u64 = 1[0..=63],
        to: u64 = 3[0..=63],
    }
    /// Copies or fills memory. Later packets wait for it only under `sync`.
    DmaData = DMA_DATA, 6 {
        engine: Engine = [0], destination: DmaDestination = [20..=21], source: DmaSource = [29..=30], sync: bool = [31],
        /// An address, or the dword to repeat.
        from: u64 = 1[0..=63],
        to: u64 = 3[0..=63], bytes: u32 = 5[0..=25], from_register: bool = 5[26], to_register: bool = 5[27],
        fixed_source: bool = 5[28], fixed_destination: bool = 5[29], raw_wait: bool = 5[30], no_confirm: bool = 5[31],
    }
    AtomicMem = ATOMIC_MEM, 8 {
        op: AtomicOp = [0..=6], command: u32 = [8..=11], address: u64 = 1[0..=63], data: u64 = 3[0..=63],
        compare: u64 = 5[0..=63], loop_interval: u32 = 7[0..=12],
    }

    /// Stalls until `(*address & mask) function reference`.
    WaitRegMem = WAIT_REG_MEM, 6 {
        function: WaitFunction = [0..=2], in_memory: bool = [4], operation: u32 = [6..=7], engine: Engine = [8..=9],
        address: u64 = 1[0..=63], reference: u32 = 3[0..=31], mask: u32 = 4[0..=31], poll_interval: u32 = 5[0..=15],
    }
    /// Holds the prefetch parser until the micro engine has caught up.
    PfpSyncMe = PFP_SYNC_ME, 1 { unused: u32 = [0..=31] }
    /// An event that writes counters to `address`, or takes its setting from it.
    EventWriteAddress = EVENT_WRITE, 3 { event: Event = [0..=5], index: u32 = [8..=11], address: u64 = 1[0..=63] }
    EventWrite = EVENT_WRITE, 1 { event: Event = [0..=5], index: u32 = [8..=11] }
    /// Writes each render backend's count of passed samples, 16 bytes apart.
    EventWriteZpass = EVENT_WRITE_ZPASS, 2 { address: u64 = [0..=63] }
    /// When `event` has drained through the pipeline, acts on caches and then writes.
    ReleaseMem = RELEASE_MEM, 7 {
        event: Event = [0..=5], index: u32 = [8..=11], glm_wb: bool = [12], glm_inv: bool = [13], glv_inv: bool = [14],
        gl1_inv: bool = [15], gl2_inv: bool = [20], gl2_wb: bool = [21], seq: u32 = [22..=23], glk_wb: bool = [24],
        glk_inv: bool = [30],
        /// Counts towards a pixel-wait-sync `AcquireMem`.
        pws_enable: bool = [31],
        through_l2: bool = 1[16],
        /// 3 sends the data after earlier writes are confirmed.
        interrupt: u32 = 1[24..=26],
        data_select: ReleaseData = 1[29..=31], address: u64 = 2[0..=63], data: u64 = 4[0..=63],
    }
    /// Acts on caches. With both `pws_enable` bits it first waits for the `pws_count`th latest release.
    AcquireMem = ACQUIRE_MEM, 7 {
        pws_stage: WaitStage = [11..=13], pws_counter: WaitCounter = [14..=15], pws_enable2: bool = [17],
        pws_count: u32 = [18..=23],
        /// Without pixel wait sync: act in the micro engine, not in the prefetch parser.
        in_me: bool = [31],
        /// In units of 256 bytes, as is `base`.
        size: u64 = 1[0..=56],
        base: u64 = 3[0..=55], poll_interval: u32 = 5[0..=15], pws_enable: bool = 5[31], caches: CacheControl = 6[0..=31],
    }

    DispatchDirect = DISPATCH_DIRECT, 4 { groups: [u32; 3] = [0..=95], initiator: ComputeDispatchInitiator = 3[0..=31] }
    /// The form for compute rings. `address` must be a multiple of 4.
    DispatchIndirectCompute = DISPATCH_INDIRECT, 3 {
        address: u64 = [0..=63], initiator: ComputeDispatchInitiator = 2[0..=31],
    }
    /// The form for the graphics ring: `offset` counts from `SetBase`.
    DispatchIndirect = DISPATCH_INDIRECT, 2 { offset: u32 = [0..=31], initiator: ComputeDispatchInitiator = 1[0..=31] }
    /// With `index` 1, the base of indirect arguments: of dispatches if the header has `compute`, else of draws.
    SetBase = SET_BASE, 3 { index: u32 = [0..=3], address: u64 = 1[0..=63] }

    NumInstances = NUM_INSTANCES, 1 { count: u32 = [0..=31] }
    IndexBase = INDEX_BASE, 2 { address: u64 = [0..=63] }
    IndexBufferSize = INDEX_BUFFER_SIZE, 1 { indices: u32 = [0..=31] }
    DrawIndexAuto = DRAW_INDEX_AUTO, 2 { count: u32 = [0..=31], initiator: VgtDrawInitiator = 1[0..=31] }
    /// Indices past `max_indices` read as zero.
    DrawIndex2 = DRAW_INDEX_2, 5 {
        max_indices: u32 = [0..=31], address: u64 = 1[0..=63], count: u32 = 3[0..=31],
        initiator: VgtDrawInitiator = 4[0..=31],
    }
    DrawIndirect = DRAW_INDIRECT, 4 {
        offset: u32 = [0..=31], first_vertex_reg: u32 = 1[0..=15], first_instance_reg: u32 = 2[0..=15],
        initiator: VgtDrawInitiator = 3[0..=31],
    }
    DrawIndexIndirect = DRAW_INDEX_INDIRECT, 4 {
        offset: u32 = [0..=31], first_vertex_reg: u32 = 1[0..=15], first_instance_reg: u32 = 2[0..=15],
        initiator: VgtDrawInitiator = 3[0..=31],
    }
    DrawIndirectMulti = DRAW_INDIRECT_MULTI, 9 {
        offset: u32 = [0..=31], first_vertex_reg: u32 = 1[0..=15], first_instance_reg: u32 = 2[0..=15],
        draw_index_reg: u32 = 3[0..=15], count_indirect: bool = 3[30], draw_index_enable: bool = 3[31],
        count: u32 = 4[0..=31], count_address: u64 = 5[0..=63], stride: u32 = 7[0..=31],
        initiator: VgtDrawInitiator = 8[0..=31],
    }
    DrawIndexIndirectMulti = DRAW_INDEX_INDIRECT_MULTI, 9 {
        offset: u32 = [0..=31], first_vertex_reg: u32 = 1[0..=15], first_instance_reg: u32 = 2[0..=15],
        draw_index_reg: u32 = 3[0..=15], count_indirect: bool = 3[30], draw_index_enable: bool = 3[31],
        count: u32 = 4[0..=31], count_address: u64 = 5[0..=63], stride: u32 = 7[0..=31],
        initiator: VgtDrawInitiator = 8[0..=31],
    }

    DispatchMeshDirect = DISPATCH_MESH_DIRECT, 4 { groups: [u32; 3] = [0..=95], initiator: VgtDrawInitiator = 3[0..=31] }
    DispatchMeshIndirectMulti = DISPATCH_MESH_INDIRECT_MULTI, 8 {
        offset: u32 = [0..=31], groups_reg: u32 = 1[0..=15], draw_index_reg: u32 = 1[16..=31], mode1: bool = 2[27],
        groups_enable: bool = 2[28], count_indirect: bool = 2[30], draw_index_enable: bool = 2[31],
        count: u32 = 3[0..=31], count_address: u64 = 4[0..=63], stride: u32 = 6[0..=31],
        initiator: VgtDrawInitiator = 7[0..=31],
    }
    /// Names the task rings' control block: 64-bit write, read and dealloc counters, entry count, draw ring address.
    DispatchTaskStateInit = DISPATCH_TASK_STATE_INIT, 2 { address: u64 = [0..=63] }
    /// The compute ring's half of a task and mesh draw.
    DispatchTaskmeshDirectAce = DISPATCH_TASKMESH_DIRECT_ACE, 5 {
        groups: [u32; 3] = [0..=95], initiator: ComputeDispatchInitiator = 3[0..=31], ring_entry_reg: u32 = 4[0..=15],
    }
    DispatchTaskmeshIndirectMultiAce = DISPATCH_TASKMESH_INDIRECT_MULTI_ACE, 10 {
        address: u64 = [0..=63], ring_entry_reg: u32 = 2[0..=15], count_indirect: bool = 3[1],
        draw_index_enable: bool = 3[2], groups_enable: bool = 3[3], draw_index_reg: u32 = 3[16..=31],
        groups_reg: u32 = 4[0..=15], count: u32 = 5[0..=31], count_address: u64 = 6[0..=63], stride: u32 = 8[0..=31],
        initiator: ComputeDispatchInitiator = 9[0..=31],
    }
    /// The graphics ring's half: draws what one task packet launches.
    DispatchTaskmeshGfx = DISPATCH_TASKMESH_GFX, 3 {
        groups_reg: u32 = [0..=15], ring_entry_reg: u32 = [16..=31], linear_dispatch: bool = 1[28], mode1: bool = 1[29],
        groups_enable: bool = 1[30], initiator: VgtDrawInitiator = 2[0..=31],
    }
}

impl CondIndirectBuffer {
    /// The `mode` that has both targets.
    pub const IF_THEN_ELSE: u32 = 2;
}

impl EventWrite {
    pub const fn new(event: Event) -> Self {
        Self { event, index: event.index() }
    }
}

impl EventWriteAddress {
    /// Has each render backend in the mask write its count of samples 16 bytes after the one before.
    pub const fn occlusion_layout(render_backends: u64) -> Self {
        let (event, stride_of_16_bytes) = (Event::PIXEL_PIPE_STAT_CONTROL, 2 << 9);
        Self { event, index: event.index(), address: render_backends << 11 | stride_of_16_bytes }
    }
}

impl AcquireMem {
    /// Acts on `caches` over the whole address space.
    pub fn everywhere(caches: CacheControl) -> Self {
        Self { size: (1 << 56) - 1, poll_interval: 10, caches, ..Self::default() }
    }
}
