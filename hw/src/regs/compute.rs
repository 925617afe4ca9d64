//! Registers of a compute dispatch. They are all that a compute ring has.

use super::registers;
use crate::bits::nested_field;

registers! {
    /// Written by dispatch packets.
    ComputeDispatchInitiator = 0xb800 {
        compute_shader_en: bool = [0], partial_tg_en: bool = [1], force_start_at_000: bool = [2],
        use_thread_dimensions: bool = [5], order_mode: bool = [6], tunnel_enable: bool = [13], cs_w32_en: bool = [15],
        amp_shader_en: bool = [16], disable_disp_prempt_en: bool = [17],
    };
    /// The first workgroup id in x, y and z. A dispatch's size is then the id past its last.
    ComputeStart = 0xb810 [3; 4] (u32);
    /// The workgroup size in x, y and z, and that of the last workgroup under `partial_tg_en`.
    ComputeNumThread = 0xb81c [3; 4] { full: u32 = [0..=15], partial: u32 = [16..=31] };
    ComputePipelinestatEnable = 0xb828 { enable: bool = [0] };
    ComputePerfcountEnable = 0xb82c { enable: bool = [0] };
    /// Address bits 8 to 39.
    ComputePgmLo = 0xb830 (u32);
    /// Address bits 40 to 47.
    ComputePgmHi = 0xb834 (u32);
    /// Address bits 8 to 39.
    ComputeDispatchScratchBaseLo = 0xb840 (u32);
    /// Address bits 40 to 47.
    ComputeDispatchScratchBaseHi = 0xb844 (u32);
    ComputePgmRsrc1 = 0xb848 {
        /// Encoding granules, less one.
        vgprs: u32 = [0..=5],
        sgprs: u32 = [6..=9], priority: u32 = [10..=11], float_mode: u32 = [12..=19], dx10_clamp: bool = [21],
        ieee_mode: bool = [23], fp16_ovfl: bool = [26], wgp_mode: bool = [29], mem_ordered: bool = [30],
        fwd_progress: bool = [31],
    };
    ComputePgmRsrc2 = 0xb84c {
        scratch_en: bool = [0], user_sgpr: u32 = [1..=5], tgid_en: [bool; 3] = [7..=9], tg_size_en: bool = [10],
        tidig_comp_cnt: u32 = [11..=12], lds_size: u32 = [15..=23],
    };
    ComputeResourceLimits = 0xb854 {
        waves_per_sh: u32 = [0..=9], tg_per_cu: u32 = [12..=15], lock_threshold: u32 = [16..=21],
        simd_dest_cntl: bool = [22], force_simd_dist: bool = [23], cu_group_count: u32 = [24..=26],
    };
    /// Masks of the compute units that may run waves, per shader engine.
    ComputeStaticThreadMgmtSe01 = 0xb858 [2; 4] (u32);
    ComputeStaticThreadMgmtSe23 = 0xb864 [2; 4] (u32);
    ComputeStaticThreadMgmtSe47 = 0xb8ac [4; 4] (u32);
    /// `waves` counts per shader engine.
    ComputeTmpringSize = 0xb860 { waves: u32 = [0..=11], wavesize: u32 = [12..=26] };
    ComputeUserAccum = 0xb890 [4; 4] (u32);
    ComputePgmRsrc3 = 0xb8a0 { shared_vgpr_cnt: u32 = [0..=3], inst_pref_size: u32 = [4..=9], image_op: bool = [31] };
    ComputeDispatchInterleave = 0xb8bc (u32);
    ComputeUserData = 0xb900 [16; 4] (u32);
    ComputeDispatchTunnel = 0xb9f4 (u32);
    /// The border colour table, address bits 8 to 39.
    TaCsBcBaseAddr = 0x30e00 (u32);
    TaCsBcBaseAddrHi = 0x30e04 (u32);
    /// Markers for profilers.
    SqThreadTraceUserdata = 0x30d00 [8; 4] (u32);
}

nested_field!(ComputeDispatchInitiator);
