//! The register values that tell the hardware how to start a shader's waves.

use ochre_hw::regs::{
    ComputePgmRsrc1, ComputePgmRsrc2, ComputePgmRsrc3, Register, SpiShaderPgmRsrc1Gs, SpiShaderPgmRsrc1Ps,
    SpiShaderPgmRsrc2Gs, SpiShaderPgmRsrc2Ps, SpiShaderPgmRsrc4Gs, SpiShaderPgmRsrc4Ps,
};
use ochre_ir::{Float, FloatMode, Stage};

use crate::resources::{Limits, Resources};
use crate::select::Launch;

const PREFETCH_BYTES: u32 = 128;
const MAX_PREFETCHES: u32 = 63;
/// A geometry wave's first VGPRs describe its primitive, and from this one on its vertex.
const FIRST_VERTEX_VGPR: u32 = 5;

/// Two bits each: rounding of f32, then of f16 and f64; then their denormals.
pub fn float_mode(mode: FloatMode) -> u32 {
    let keeps = |format| mode.keeps_denormals(format);
    let controls = [mode.f32.round_to_zero, mode.f16_f64.round_to_zero, keeps(Float::F32), keeps(Float::F64)];
    controls.iter().rev().fold(0, |bits, &is_set| bits << 2 | if is_set { 0b11 } else { 0 })
}

/// The values of [`Binary::rsrc1`](crate::Binary::rsrc1), `rsrc2` and `rsrc3`.
pub fn values(limits: &Limits, resources: &Resources, launch: Launch, code_bytes: u32) -> [u32; 3] {
    let vgprs = resources.vgprs.div_ceil(limits.wave.vgpr_encoding_granule()) - 1;
    let (float_mode, dx10_clamp, mem_ordered) = (float_mode(limits.info.float_mode), true, true);
    let (scratch_en, wgp_mode) = (resources.scratch_bytes_per_wave > 0, resources.spans_compute_units);
    let user_count = limits.info.user_data.len() as u32;
    let (user_sgpr, user_sgpr_msb) = (user_count % 32, user_count >= 32);
    let lds_size = limits.lds_bytes() / limits.chip.lds_encoding_granule();
    let inst_pref_size = code_bytes.div_ceil(PREFETCH_BYTES).min(MAX_PREFETCHES);
    match limits.info.stage {
        Stage::Vertex | Stage::Mesh => {
            let last_of = |first: u32| (launch.vector_inputs >> first & 0xf).checked_ilog2().unwrap_or(0);
            let (gs_vgpr_comp_cnt, es_vgpr_comp_cnt) = (last_of(0), last_of(FIRST_VERTEX_VGPR));
            [
                SpiShaderPgmRsrc1Gs {
                    vgprs,
                    float_mode,
                    dx10_clamp,
                    mem_ordered,
                    wgp_mode,
                    gs_vgpr_comp_cnt,
                    ..Default::default()
                }
                .bits(),
                SpiShaderPgmRsrc2Gs {
                    scratch_en,
                    user_sgpr,
                    user_sgpr_msb,
                    es_vgpr_comp_cnt,
                    lds_size,
                    ..Default::default()
                }
                .bits(),
                SpiShaderPgmRsrc4Gs { inst_pref_size, ..Default::default() }.bits(),
            ]
        }
        Stage::Fragment => [
            SpiShaderPgmRsrc1Ps {
                vgprs,
                float_mode,
                dx10_clamp,
                mem_ordered,
                load_provoking_vtx: launch.rotations,
                ..Default::default()
            }
            .bits(),
            SpiShaderPgmRsrc2Ps { scratch_en, user_sgpr, user_sgpr_msb, ..Default::default() }.bits(),
            SpiShaderPgmRsrc4Ps { inst_pref_size, ..Default::default() }.bits(),
        ],
        _ => {
            let (tgid_en, tg_size_en, tidig_comp_cnt) = (launch.workgroup_id, launch.wave_id, launch.last_local_axis);
            [
                ComputePgmRsrc1 { vgprs, float_mode, dx10_clamp, mem_ordered, wgp_mode, ..Default::default() }.bits(),
                ComputePgmRsrc2 { scratch_en, user_sgpr, tgid_en, tg_size_en, tidig_comp_cnt, lds_size }.bits(),
                ComputePgmRsrc3 { inst_pref_size, ..Default::default() }.bits(),
            ]
        }
    }
}
