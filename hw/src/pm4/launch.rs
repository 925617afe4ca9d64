//! Every packet of one compute dispatch, for programs that use a ring without Vulkan.

use super::{AcquireMem, CacheControl, DispatchDirect, Event, EventWrite, NOP_PAD, Packet, set_registers};
use crate::address::base_registers;
use crate::regs::*;
use crate::{Chip, WaveSize};

/// Command buffers are padded to a multiple of this.
const PADDED_DWORDS: usize = 8;
/// How much work a shader engine gets before the next has its turn. It steers only speed.
const INTERLEAVE: u32 = 64;

/// A dispatch that relies on nothing that ran before it, and whose results are in memory when its packets end.
#[derive(Clone, Copy, Debug)]
pub struct ComputeLaunch<'a> {
    /// Aligned to 256 bytes, as is `scratch_address`.
    pub code_address: u64,
    pub rsrc1: ComputePgmRsrc1,
    pub rsrc2: ComputePgmRsrc2,
    pub rsrc3: ComputePgmRsrc3,
    pub wave: WaveSize,
    pub scratch_address: u64,
    pub scratch_size: ComputeTmpringSize,
    /// From 1 to 16 words.
    pub user_data: &'a [u32],
    pub workgroup_size: [u32; 3],
    /// The id of the first workgroup.
    pub start: [u32; 3],
    /// The id past the last.
    pub end: [u32; 3],
}

impl ComputeLaunch<'_> {
    /// A whole command buffer for a compute ring.
    pub fn encode(&self, chip: Chip) -> Vec<u32> {
        let caches = CacheControl {
            gli_inv: 1,
            glk_inv: true,
            glv_inv: true,
            gl1_inv: true,
            gl2_inv: true,
            gl2_wb: true,
            glm_inv: true,
            glm_wb: true,
            ..Default::default()
        };
        let flush = AcquireMem::everywhere(caches).encode();
        let units = [0, 1, 2, 3, 4, 5, 6, 7].map(|engine| if engine < chip.shader_engines { u32::MAX } else { 0 });
        let registers: [(Reg, &[u32]); _] = [
            (ComputeStaticThreadMgmtSe01::REG, &units[..2]),
            (ComputeStaticThreadMgmtSe23::REG, &units[2..4]),
            (ComputeStaticThreadMgmtSe47::REG, &units[4..]),
            (ComputeResourceLimits::REG, &[0]),
            (ComputeDispatchInterleave::REG, &[INTERLEAVE]),
            (ComputeDispatchTunnel::REG, &[0]),
            (ComputeUserAccum::REG, &[0; 4]),
            (ComputePgmLo::REG, &base_registers(self.code_address)),
            (ComputePgmRsrc1::REG, &[self.rsrc1.bits(), self.rsrc2.bits()]),
            (ComputePgmRsrc3::REG, &[self.rsrc3.bits()]),
            (ComputeDispatchScratchBaseLo::REG, &base_registers(self.scratch_address)),
            (ComputeTmpringSize::REG, &[self.scratch_size.bits()]),
            (ComputeNumThread::REG, &self.workgroup_size),
            (ComputeStart::REG, &self.start),
            (ComputeUserData::REG, self.user_data),
        ];
        let cs_w32_en = self.wave == WaveSize::Wave32;
        let initiator = ComputeDispatchInitiator { compute_shader_en: true, cs_w32_en, ..Default::default() };

        let mut stream = Vec::from(flush);
        for (first, values) in registers {
            stream.extend(set_registers(first, values.len()));
            stream.extend(values);
        }
        stream.extend(DispatchDirect { groups: self.end, initiator }.encode());
        stream.extend(EventWrite::new(Event::CS_PARTIAL_FLUSH).encode());
        stream.extend(flush);
        stream.resize(stream.len().next_multiple_of(PADDED_DWORDS), NOP_PAD);
        stream
    }
}
