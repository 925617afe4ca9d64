//! Registers of the geometry engine and its shader stage, which runs vertex and mesh shaders.

use super::{IndexSource, IndexType, OutputPrimitive, Topology, registers};
use crate::bits::nested_field;

registers! {
    SpiShaderPgmRsrc4Gs = 0xb204 {
        cu_en: bool = [0], ph_throttle_en: bool = [14], spi_throttle_en: bool = [15], late_alloc: u32 = [16..=22],
        inst_pref_size: u32 = [23..=28], image_op: bool = [31],
    };
    SpiShaderPgmRsrc3Gs = 0xb21c { cu_en: u32 = [0..=15], wave_limit: u32 = [16..=21] };
    /// Not a program: this pair arrives in s0 and s1.
    SpiShaderPgmLoGs = 0xb220 (u32);
    SpiShaderPgmHiGs = 0xb224 (u32);
    SpiShaderPgmRsrc1Gs = 0xb228 {
        vgprs: u32 = [0..=5], sgprs: u32 = [6..=9], priority: u32 = [10..=11], float_mode: u32 = [12..=19],
        dx10_clamp: bool = [21], ieee_mode: bool = [23], mem_ordered: bool = [25], fwd_progress: bool = [26],
        wgp_mode: bool = [27], gs_vgpr_comp_cnt: u32 = [29..=30], fp16_ovfl: bool = [31],
    };
    SpiShaderPgmRsrc2Gs = 0xb22c {
        scratch_en: bool = [0], user_sgpr: u32 = [1..=5], es_vgpr_comp_cnt: u32 = [16..=17], oc_lds_en: bool = [18],
        lds_size: u32 = [19..=26], user_sgpr_msb: bool = [27], shared_vgpr_cnt: u32 = [28..=31],
    };
    /// Arrives from s8 on.
    SpiShaderUserDataGs = 0xb230 [32; 4] (u32);
    /// Sizes less one.
    SpiShaderGsMeshletDim = 0xb2b0 { num_thread: [u32; 3] = [0..=23], threadgroup_size: u32 = [24..=31] };
    SpiShaderGsMeshletExpAlloc = 0xb2b4 { max_exp_verts: u32 = [0..=8], max_exp_prims: u32 = [9..=17] };
    SpiShaderUserAccumEsgs = 0xb2c8 [4; 4] (u32);
    /// The program, address bits 8 to 39.
    SpiShaderPgmLoEs = 0xb320 (u32);
    SpiShaderPgmHiEs = 0xb324 (u32);

    // Tessellation is not modelled. Its registers are listed so that it is the draw that is refused, by name.
    SpiShaderPgmRsrc4Hs = 0xb404 (u32);
    SpiShaderPgmRsrc3Hs = 0xb41c (u32);
    SpiShaderPgmLoHs = 0xb420 (u32);
    SpiShaderPgmHiHs = 0xb424 (u32);
    SpiShaderPgmRsrc1Hs = 0xb428 (u32);
    SpiShaderPgmRsrc2Hs = 0xb42c (u32);
    SpiShaderUserDataHs = 0xb430 [32; 4] (u32);
    SpiShaderUserAccumLshs = 0xb4c8 [4; 4] (u32);
    SpiShaderPgmLoLs = 0xb520 (u32);
    SpiShaderPgmHiLs = 0xb524 (u32);
    VgtHosMaxTessLevel = 0x28a18 (f32);
    VgtHosMinTessLevel = 0x28a1c (f32);
    VgtTessDistribution = 0x28b50 (u32);
    VgtLsHsConfig = 0x28b58 (u32);
    VgtTfParam = 0x28b6c (u32);
    VgtTfRingSize = 0x30938 (u32);
    VgtHsOffchipParam = 0x3093c (u32);
    VgtTfMemoryBase = 0x30940 (u32);
    VgtTfMemoryBaseHi = 0x30984 (u32);

    /// The border colour table, address bits 8 to 39.
    TaBcBaseAddr = 0x28080 (u32);
    TaBcBaseAddrHi = 0x28084 (u32);
    VgtMultiPrimIbResetIndx = 0x2840c (u32);
    SpiVsOutConfig = 0x286c4 {
        /// Per-vertex attributes, less one.
        vs_export_count: u32 = [1..=5],
        no_pc_export: bool = [7], prim_export_count: u32 = [8..=12],
    };
    /// `waves` counts per shader engine.
    SpiTmpringSize = 0x286e8 { waves: u32 = [0..=11], wavesize: u32 = [12..=26] };
    /// Address bits 8 to 39.
    SpiGfxScratchBaseLo = 0x286ec (u32);
    SpiGfxScratchBaseHi = 0x286f0 (u32);
    /// Components of the primitive export.
    SpiShaderIdxFormat = 0x28708 { components: u32 = [0..=3] };
    /// 4 for each position export that is written, else 0.
    SpiShaderPosFormat = 0x2870c { components: [u32; 5] = [0..=19] };
    /// Written by draw packets.
    VgtDrawInitiator = 0x287f0 { source_select: IndexSource = [0..=1], not_eop: bool = [5], use_opaque: bool = [6] };
    GeMaxOutputPerSubgroup = 0x287fc { max_verts_per_subgroup: u32 = [0..=9] };
    PaClNggCntl = 0x28838 {
        vertex_reuse_off: bool = [0], index_buf_edge_flag_ena: bool = [1], vertex_reuse_depth: u32 = [2..=9],
    };
    VgtEnhance = 0x28a50 (u32);
    VgtPrimitiveidEn = 0x28a84 {
        primitiveid_en: bool = [0], disable_reset_on_eoi: bool = [1], ngg_disable_provok_reuse: bool = [2],
    };
    VgtPrimitiveidReset = 0x28a8c (u32);
    VgtDrawPayloadCntl = 0x28a98 { en_prim_payload: bool = [3], en_vrs_rate: bool = [6] };
    VgtEsgsRingItemsize = 0x28aac (u32);
    VgtReuseOff = 0x28ab4 { reuse_off: bool = [0] };
    VgtStrmoutDrawOpaqueOffset = 0x28b28 (u32);
    VgtStrmoutDrawOpaqueBufferFilledSize = 0x28b2c (u32);
    VgtStrmoutDrawOpaqueVertexStride = 0x28b30 (u32);
    VgtGsMaxVertOut = 0x28b38 (u32);
    GeNggSubgrpCntl = 0x28b4c { prim_amp_factor: u32 = [0..=8], thds_per_subgrp: u32 = [9..=17] };
    VgtShaderStagesEn = 0x28b54 {
        ls_en: u32 = [0..=1], hs_en: bool = [2], es_en: u32 = [3..=4], gs_en: bool = [5], vs_en: u32 = [6..=7],
        dynamic_hs: bool = [8], primgen_en: bool = [13], max_primgrp_in_wave: u32 = [15..=18],
        gs_fast_launch: u32 = [19..=20], hs_w32_en: bool = [21], gs_w32_en: bool = [22], vs_w32_en: bool = [23],
        ngg_wave_id_en: bool = [24], primgen_passthru_en: bool = [25], primgen_passthru_no_msg: bool = [26],
    };
    VgtGsInstanceCnt = 0x28b90 { enable: bool = [0], cnt: u32 = [2..=8], en_max_vert_out_per_gs_instance: bool = [31] };

    VgtPrimitiveType = 0x30908 { topology: Topology = [0..=5] };
    VgtIndexType = 0x3090c { index_type: IndexType = [0..=1], disable_instance_packing: bool = [14] };
    GeMinVtxIndx = 0x30924 (u32);
    GeIndxOffset = 0x30928 (u32);
    GeMultiPrimIbResetEn = 0x3092c { reset_en: bool = [0], match_all_bits: bool = [1], disable_for_auto_index: bool = [2] };
    VgtNumInstances = 0x30934 (u32);
    GeMaxVtxIndx = 0x30964 (u32);
    VgtInstanceBaseId = 0x30968 (u32);
    GeCntl = 0x3096c {
        prims_per_subgrp: u32 = [0..=8], verts_per_subgrp: u32 = [9..=17], break_subgrp_at_eoi: bool = [18],
        packet_to_one_pa: bool = [19], break_primgrp_at_eoi: bool = [20], prim_grp_size: u32 = [21..=29],
        dis_pg_size_adjust_for_strip: bool = [31],
    };
    GeStereoCntl = 0x3097c { en_stereo: bool = [8] };
    GePcAlloc = 0x30980 { oversub_en: bool = [0], num_pc_lines: u32 = [1..=10] };
    GeUserVgprEn = 0x30988 { en_user_vgpr: [bool; 3] = [0..=2] };
    /// The base 2 logarithms of the draw's fragment size.
    GeVrsRate = 0x3098c { rate_x: u32 = [0..=1], rate_y: u32 = [4..=5] };
    VgtGsOutPrimType = 0x30998 { primitive: OutputPrimitive = [0..=5] };
    SpiGsThrottleCntl1 = 0x31110 (u32);
    SpiGsThrottleCntl2 = 0x31114 (u32);
    /// In units of 64 KiB.
    SpiAttributeRingBase = 0x31118 (u32);
    SpiAttributeRingSize = 0x3111c {
        /// Per shader engine, in units of 64 KiB, less one.
        mem_size: u32 = [0..=7],
        big_page: bool = [16], l1_policy: u32 = [17..=18], l2_policy: u32 = [19..=20], llc_noalloc: bool = [21],
    };
}

nested_field!(VgtDrawInitiator);
