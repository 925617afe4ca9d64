//! What the simulator makes of each register field.
//!
//! A field whose effect is not modelled could hold anything without a test noticing. So unless it is harmless, strict
//! mode holds it to the values that RADV gives it, which are known to work on the chip.

use std::sync::LazyLock;

use hashbrown::HashMap;
use ochre_hw::regs::*;

#[derive(Clone, Copy)]
pub enum Class {
    /// It acts as on the chip, or the values that would not are refused.
    Modelled,
    /// It steers only speed, or matters only to something that is refused.
    Harmless,
    /// It must agree with other state in a way that is neither modelled nor checked.
    Unchecked,
    /// It must match a pattern, which is also given as text.
    Pinned(fn(u32) -> bool, &'static str),
}
use Class::*;

/// A field's name, its first bit and width, and its class.
type Field = (&'static str, (u32, u32), Class);

pub struct Classes {
    info: RegisterInfo,
    /// Whether RADV writes it before any work that it affects, so that its reset value cannot be relied on.
    pub is_required: bool,
    /// Of the bits outside `fields`.
    rest: Class,
    fields: &'static [Field],
}

macro_rules! class {
    ([$pattern:pat]) => {
        Pinned(|value| matches!(value, $pattern), stringify!($pattern))
    };
    ($class:ident) => {
        $class
    };
}

/// Rows are `class: Register, Register { field: class }, ...;`, where a class in brackets is the pattern that pins
/// it. A register that `!` follows is required.
macro_rules! classes {
    ($($rest:tt: $($name:ident $(! $($required:literal)?)? $({ $($field:ident: $class:tt),* })?),*;)*) => {
        &[$($(Classes {
            info: $name::INFO,
            is_required: false $(|| true $(&& $required)?)?,
            rest: class!($rest),
            fields: &[$($((stringify!($field), $name::$field(), class!($class))),*)?],
        },)*)*]
    };
}

#[rustfmt::skip]
static TABLE: &[Classes] = classes! {
    // Dispatches
    Modelled:
        ComputeDispatchInitiator { order_mode: Harmless, tunnel_enable: Harmless, disable_disp_prempt_en: Harmless },
        ComputeStart, ComputeNumThread, ComputePgmLo, ComputePgmHi, ComputeDispatchScratchBaseLo,
        ComputeDispatchScratchBaseHi, ComputePgmRsrc2, ComputeTmpringSize, ComputeUserData, TaCsBcBaseAddr,
        TaCsBcBaseAddrHi,
        ComputePgmRsrc1 { sgprs: Harmless, priority: [0], mem_ordered: [1], fwd_progress: [0] };
    Harmless:
        ComputePerfcountEnable, ComputeResourceLimits!, ComputeDispatchInterleave!, ComputeDispatchTunnel!,
        SqThreadTraceUserdata, ComputePgmRsrc3! { shared_vgpr_cnt: [0] };
    Unchecked: ComputePipelinestatEnable;
    [0]: ComputeUserAccum!;
    [u32::MAX]: ComputeStaticThreadMgmtSe01!;
    // Only for the shader engines that a chip lacks may these be zero.
    [0 | u32::MAX]: ComputeStaticThreadMgmtSe23!, ComputeStaticThreadMgmtSe47!;

    // Geometry
    Modelled:
        SpiShaderPgmLoGs, SpiShaderPgmHiGs, SpiShaderUserDataGs, SpiShaderGsMeshletDim, SpiShaderGsMeshletExpAlloc,
        SpiShaderPgmLoEs, SpiShaderPgmHiEs, TaBcBaseAddr, TaBcBaseAddrHi, VgtMultiPrimIbResetIndx, SpiVsOutConfig,
        SpiTmpringSize, SpiGfxScratchBaseLo, SpiGfxScratchBaseHi, GeMaxOutputPerSubgroup, VgtPrimitiveType,
        GeMinVtxIndx, GeIndxOffset, VgtNumInstances, GeMaxVtxIndx, GeStereoCntl!, GeVrsRate, VgtGsOutPrimType,
        SpiAttributeRingBase, VgtDrawPayloadCntl, VgtDrawInitiator { not_eop: Harmless },
        SpiShaderPgmRsrc1Gs { sgprs: Harmless, priority: [0], mem_ordered: [1], fwd_progress: [0] },
        SpiShaderPgmRsrc2Gs { oc_lds_en: [0], shared_vgpr_cnt: [0] },
        VgtPrimitiveidEn { primitiveid_en: Unchecked, disable_reset_on_eoi: [0] },
        VgtShaderStagesEn {
            ls_en: [0], es_en: [0 | 2], vs_en: [0], dynamic_hs: [0], max_primgrp_in_wave: [2], hs_w32_en: [0],
            vs_w32_en: [0], ngg_wave_id_en: [0]
        },
        VgtIndexType { disable_instance_packing: Harmless },
        GeMultiPrimIbResetEn { disable_for_auto_index: [1] },
        GeCntl {
            break_subgrp_at_eoi: Harmless, packet_to_one_pa: [0], break_primgrp_at_eoi: Harmless,
            prim_grp_size: [1..=256], dis_pg_size_adjust_for_strip: Harmless
        },
        SpiAttributeRingSize { big_page: Unchecked, l1_policy: [1], l2_policy: [0], llc_noalloc: [0] };
    Harmless:
        SpiShaderPgmRsrc4Gs!, SpiShaderPgmRsrc3Gs! { cu_en: [1..] }, GePcAlloc!, VgtReuseOff!,
        SpiShaderPgmRsrc4Hs, SpiShaderPgmRsrc3Hs, SpiShaderPgmLoHs, SpiShaderPgmHiHs, SpiShaderPgmRsrc1Hs,
        SpiShaderPgmRsrc2Hs, SpiShaderUserDataHs, SpiShaderUserAccumLshs, SpiShaderPgmLoLs, SpiShaderPgmHiLs,
        VgtHosMaxTessLevel, VgtHosMinTessLevel, VgtTessDistribution, VgtLsHsConfig, VgtTfParam, VgtTfRingSize,
        VgtHsOffchipParam, VgtTfMemoryBase, VgtTfMemoryBaseHi, VgtStrmoutDrawOpaqueOffset,
        VgtStrmoutDrawOpaqueBufferFilledSize, VgtStrmoutDrawOpaqueVertexStride;
    [0]:
        SpiShaderUserAccumEsgs!, VgtEnhance!, VgtPrimitiveidReset!, VgtInstanceBaseId, GeUserVgprEn!,
        PaClNggCntl! { vertex_reuse_depth: [30], index_buf_edge_flag_ena: Unchecked },
        GeNggSubgrpCntl! { prim_amp_factor: [0..=256] }, VgtGsInstanceCnt! { cnt: [0 | 1] };
    [1]: VgtEsgsRingItemsize!;
    [1 | 2]: SpiShaderIdxFormat!;
    [0x4 | 0x44 | 0x444 | 0x4444]: SpiShaderPosFormat!;
    [0..=256]: VgtGsMaxVertOut;
    [0x1235_5123]: SpiGsThrottleCntl1!;
    [0x1544d]: SpiGsThrottleCntl2!;

    // Rasterisation and pixel shaders
    Modelled:
        SpiShaderPgmLoPs, SpiShaderPgmHiPs, SpiShaderUserDataPs, PaScScreenScissorTl, PaScScreenScissorBr,
        PaScWindowOffset, PaScWindowScissorTl, PaScWindowScissorBr, PaScCliprectRule, PaScGenericScissorTl,
        PaScGenericScissorBr, PaScVportScissorTl, PaScVportScissorBr, PaScVportZmin, PaScVportZmax, PaScVrsOverrideCntl,
        PaClVportXscale, PaClVportXoffset, PaClVportYscale, PaClVportYoffset, PaClVportZscale, PaClVportZoffset,
        SpiPsInputEna, SpiPsInputAddr, SpiInterpControl0, SpiBarycCntl, SpiShaderZFormat, SpiShaderColFormat,
        PaClVteCntl, PaClVrsCntl, PaSuPointSize, PaSuPointMinmax, PaSuLineCntl, PaSuPolyOffsetDbFmtCntl,
        PaSuPolyOffsetClamp, PaSuPolyOffsetScale, PaSuPolyOffsetOffset, PaScCentroidPriority, PaSuVtxCntl,
        PaClGbVertClipAdj, PaClGbVertDiscAdj, PaClGbHorzClipAdj, PaClGbHorzDiscAdj, PaScAaSampleLocs, PaScAaMask,
        SpiShaderPgmRsrc1Ps {
            sgprs: Harmless, priority: [0], cu_group_disable: Harmless, mem_ordered: [1], fwd_progress: [0]
        },
        SpiShaderPgmRsrc2Ps { shared_vgpr_cnt: [0] },
        SpiPsInputCntl { use_default_attr1: Unchecked, attr0_valid: Unchecked, attr1_valid: Unchecked },
        SpiPsInControl { param_gen: Unchecked, bc_optimize_disable: Harmless },
        PaClClipCntl { dx_linear_attr_clip_ena: [1] },
        PaSuScModeCntl { keep_together_enable: Unchecked },
        PaClVsOutCntl { vs_out_misc_side_bus_ena: Unchecked },
        PaScLineStipple { pattern_bit_order: [0] },
        PaScModeCntl0 { alternate_rbs_per_tile: Harmless },
        PaScLineCntl { expand_line_width: [0], last_pixel: [0], dx10_diamond_test_ena: [0], extra_dx_dy_precision: [0] },
        PaScAaConfig { aa_mask_centroid_dtmn: [0], max_sample_dist: [0..=8], msaa_exposed_samples: [0..=3] };
    Harmless:
        SpiShaderPgmRsrc4Ps, SpiShaderPgmRsrc3Ps! { cu_en: [1..] }, SpiShaderReqCtrlPs!, PaScCliprectTl, PaScCliprectBr,
        PaSuHardwareScreenOffset, PaScVrsRateCacheCntl, PaScVrsRateBase, PaScVrsRateBaseExt, PaScVrsRateSizeXy,
        PaSuPrimFilterCntl, PaSuSmallPrimFilterCntl!, PaScBinnerCntl0, PaScBinnerCntl1!, PaScBinnerCntl2!,
        PaScNggModeCntl!, PaScModeCntl1 { ps_iter_sample: Modelled, out_of_order_primitive_enable: [0] };
    [0]:
        SpiShaderUserAccumPs!, PaScTileSteeringOverride!, SpiBarycSsaaCntl!, PaClPointXRad!, PaClPointYRad!,
        PaClPointSize!, PaClPointCullRad!, PaClNaninfCntl!, PaSuLineStippleCntl!, PaSuOverRasterizationCntl!,
        PaStereoCntl!, PaScShaderControl!, PaSuLineStippleValue!, PaScLineStippleState!,
        PaScConservativeRasterizationCntl! { null_squad_aa_mask_enable: [1] };
    [0xaaaa_aaaa]: PaScEdgerule!;
    [0x3f80_0000]: PaSuLineStippleScale!;

    // Depth and colour
    Modelled:
        DbDepthView, DbDepthSizeXy, DbDepthBoundsMin, DbDepthBoundsMax, DbZReadBase, DbStencilReadBase, DbZWriteBase,
        DbStencilWriteBase, DbZReadBaseHi, DbStencilReadBaseHi, DbZWriteBaseHi, DbStencilWriteBaseHi, CbTargetMask,
        CbShaderMask, CbBlendConstant, DbStencilControl, DbStencilrefmask, CbBlendControl, DbDepthControl, DbAlphaToMask,
        CbColorBase, CbColorView, CbColorAttrib, CbColorBaseExt, CbColorAttrib2,
        DbRenderControl {
            stencil_compress_disable: Harmless, depth_compress_disable: Harmless, oreo_mode: Harmless,
            max_allowed_tiles_in_wave: Harmless
        },
        DbRenderOverride { force_hiz_enable: Harmless, force_his_enable: Harmless },
        DbZInfo {
            iterate_flush: Harmless, iterate_256: Harmless, decompress_on_n_zplanes: Harmless, allow_expclear: Harmless,
            zrange_precision: Harmless
        },
        DbStencilInfo {
            iterate_flush: Harmless, iterate_256: Harmless, allow_expclear: Harmless, tile_stencil_disable: Harmless
        },
        DbCountControl {
            zpass_increment_disable: [0], perfect_zpass_counts: Unchecked, disable_conservative_zpass_counts: Unchecked,
            sample_rate: [0..=3], slice_even_enable: [0 | 1], slice_odd_enable: [0 | 1]
        },
        DbEqaa {
            max_anchor_samples: [0..=3], mask_export_num_samples: [0..=3], alpha_to_mask_num_samples: [0..=3],
            high_quality_intersections: [1], incoherent_eqaa_reads: [1], interpolate_comp_z: [0],
            static_anchor_associations: [1]
        },
        CbColorControl { disable_dual_quad: Unchecked },
        DbShaderControl {
            coverage_to_mask_enable: [0], exec_on_hier_fail: Harmless, conservative_z_export: Harmless,
            dual_quad_disable: Unchecked, override_intrinsic_rate_enable: Unchecked, override_intrinsic_rate: [0 | 2]
        },
        CbColorInfo { simple_float: Unchecked, round_mode: Unchecked },
        CbColorFdccControl { block_settings: Harmless, compression_settings: Harmless },
        CbColorAttrib3 { mip0_depth: Unchecked, meta_linear: Harmless, dcc_pipe_aligned: Harmless };
    Harmless:
        DbHtileDataBase, DbHtileDataBaseHi, DbHtileSurface, DbStencilClear, DbDepthClear, DbRmiL2CacheControl!,
        CbRmiGl2CacheControl!, CbFdccControl!, DbSresultsCompareState, DbPreloadControl, CbColorDccBase,
        CbColorDccBaseExt, DbRenderOverride2 { centroid_computation_mode: [1] };
    Unchecked: SxPsDownconvert, SxBlendOptEpsilon, SxBlendOptControl, SxMrtBlendOpt;
    [0]: CbCoverageOutControl!;
    [0xff]: SxPsDownconvertControl!;
};

/// Every register of the table, with its classes.
pub fn all() -> impl Iterator<Item = (Reg, &'static Classes)> {
    TABLE.iter().flat_map(|row| (0..row.info.count).map(move |index| (row.info.at(index), row)))
}

/// Says which part of `value`, if any, is outside what it is pinned to.
pub fn stray(reg: Reg, value: u32) -> Option<String> {
    static BY_ADDRESS: LazyLock<HashMap<Reg, &Classes>> = LazyLock::new(|| all().collect());
    let (row, mut rest) = (BY_ADDRESS.get(&reg)?, value);
    let judge = |name: &str, value: u32, class| match class {
        Pinned(allows, allowed) if !allows(value) => {
            Some(format!("{name} of {reg} is {value:#x}, but its effect is not modelled, and RADV uses only {allowed}"))
        }
        _ => None,
    };
    let in_field = row.fields.iter().find_map(|&(name, (first, width), class)| {
        let mask = u32::MAX >> (32 - width);
        rest &= !(mask << first);
        judge(name, value >> first & mask, class)
    });
    in_field.or_else(|| judge(if row.fields.is_empty() { "the value" } else { "the rest" }, rest, row.rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_register_is_classed_once() {
        for info in ochre_hw::regs::all() {
            let rows = all().filter(|&(reg, _)| reg == info.at(0)).count();
            assert_eq!(rows, 1, "{} needs exactly one row in {}", info.at(0), file!());
        }
    }
}
