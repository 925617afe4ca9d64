//! The graphics registers that no command sets. The values are those that RADV gives gfx11, except that binning and the
//! blend optimisations stay off.

use ochre_hw::pm4::{self, Event, EventWrite, WaitStage};
use ochre_hw::regs::*;
use ochre_ir::abi::POINTER_HIGH_WORD;
use ochre_winsys::Engine;

use super::rings::{ATTRIBUTE_RING_UNIT, ATTRIBUTE_UNITS_PER_ENGINE};
use crate::command::flush::drain;
use crate::command::stream::Stream;
use crate::physical::formats::MAX_IMAGE_SIZE;

/// Half of it, in 12.4 fixed point, fills a register field. The same goes for the width of a line.
pub const MAX_POINT_SIZE: f32 = u16::MAX as f32 / 8.0;

const ONE: u32 = 1f32.to_bits();

/// Runs of registers that are zero: features that are not used.
const ZEROS: &[(Reg, usize)] = &[
    (SpiShaderUserAccumPs::REG, 4),
    (SpiShaderUserAccumEsgs::REG, 4),
    (DbHtileDataBase::REG, 1),
    (DbHtileDataBaseHi::REG, 1),
    (DbHtileSurface::REG, 1),
    (CbCoverageOutControl::REG, 1),
    (PaScScreenScissorTl::REG, 1),
    (PaScWindowOffset::REG, 1),
    (PaSuHardwareScreenOffset::REG, 1),
    (PaScTileSteeringOverride::REG, 1),
    (PaScVrsOverrideCntl::REG, 1),
    (PaScVrsRateCacheCntl::REG, 1),
    (PaScShaderControl::REG, 1),
    (PaScBinnerCntl2::REG, 1),
    (PaClPointXRad::REG, 4),
    (PaClNaninfCntl::REG, 2),
    (PaSuOverRasterizationCntl::REG, 2),
    (PaSuLineStippleValue::REG, 2),
    (SpiBarycSsaaCntl::REG, 1),
    (SxPsDownconvert::REG, 2),
    (SxMrtBlendOpt::REG, 8),
    (VgtEnhance::REG, 1),
    (VgtPrimitiveidEn::REG, 1),
    (VgtPrimitiveidReset::REG, 1),
    (VgtReuseOff::REG, 1),
    (VgtInstanceBaseId::REG, 1),
    (GeMinVtxIndx::REG, 2),
    (GeStereoCntl::REG, 1),
    (GeUserVgprEn::REG, 2),
];

/// Registers that are one opaque value.
const VALUES: &[(Reg, u32)] = &[
    (SpiShaderPgmHiEs::REG, POINTER_HIGH_WORD >> 8 & 0xff),
    (SpiShaderPgmHiPs::REG, POINTER_HIGH_WORD >> 8 & 0xff),
    (SpiShaderReqCtrlPs::REG, 7),
    (DbRmiL2CacheControl::REG, 0x002a_0055),
    (CbRmiGl2CacheControl::REG, 0x00aa_0015),
    (CbFdccControl::REG, 0x200),
    (SxPsDownconvertControl::REG, 0xff),
    // Neither colour nor alpha is optimised, for any target.
    (SxBlendOptControl::REG, 0x3333_3333),
    (PaScBinnerCntl0::REG, 0x1004_0123),
    (PaScBinnerCntl1::REG, 0x03ff_0010),
    (PaScNggModeCntl::REG, 0x10),
    // The top-left rule.
    (PaScEdgerule::REG, 0xaaaa_aaaa),
    (PaSuLineStippleScale::REG, ONE),
    (VgtEsgsRingItemsize::REG, 1),
    // Only as many bits as an index has are compared.
    (VgtMultiPrimIbResetIndx::REG, u32::MAX),
    (GeMaxVtxIndx::REG, u32::MAX),
];

pub fn set_defaults(stream: &mut Stream) {
    ZEROS.iter().for_each(|&(first, count)| stream.set_registers(first, &[0; 8][..count]));
    VALUES.iter().for_each(|&(register, value)| stream.set_registers(register, &[value]));
    stream.set(SpiShaderPgmRsrc3Ps { cu_en: 0xff, wave_limit: 0x3f, lds_group_size: 1 });
    stream.set(DbRenderOverride2 { centroid_computation_mode: 1, ..Default::default() });
    stream.set(VgtGsInstanceCnt { cnt: 1, ..Default::default() });
    stream.set(PaClNggCntl { vertex_reuse_depth: 30, ..Default::default() });
    stream.set(PaClVteCntl { vport_ena: [true; 6], vtx_w0_fmt: true, ..Default::default() });
    // Pixel centres at halves, and vertices rounded to even in 1/256ths of a pixel.
    stream.set(PaSuVtxCntl { pix_center: true, round_mode: 2, quant_mode: 5 });
    stream.set(PaSuPointSize { width: 8, height: 8 });
    stream.set(PaSuPointMinmax { min_size: 0, max_size: u16::MAX.into() });
    stream.set(PaSuSmallPrimFilterCntl {
        small_prim_filter_enable: true,
        sc_1xmsaa_compatible_disable: true,
        ..Default::default()
    });
    stream.set(PaScScreenScissorBr { x: MAX_IMAGE_SIZE as i32, y: MAX_IMAGE_SIZE as i32 });
    stream.set(PaScGenericScissorTl { x: 0, y: 0, window_offset_disable: true });
    stream.set(PaScGenericScissorBr { x: MAX_IMAGE_SIZE, y: MAX_IMAGE_SIZE });
    stream.set(PaScCliprectRule { rule: 0xffff });
    stream.set(PaScConservativeRasterizationCntl { null_squad_aa_mask_enable: true, ..Default::default() });
    stream.set(SpiInterpControl0 {
        flat_shade_ena: true,
        pnt_sprite_ena: true,
        pnt_sprite_ovrd: [SpriteSource::S, SpriteSource::T, SpriteSource::ZERO, SpriteSource::ONE],
        pnt_sprite_top_1: false,
    });
}

/// The ring may move only while nothing is being drawn.
pub fn set_attribute_ring(stream: &mut Stream, address: u64) {
    drain(stream, Event::BOTTOM_OF_PIPE_TS, WaitStage::ME, Default::default());
    let size = SpiAttributeRingSize { mem_size: ATTRIBUTE_UNITS_PER_ENGINE - 1, l1_policy: 1, ..Default::default() };
    let throttles = [0x1235_5123, 0x0001_544d];
    stream.set_registers(
        SpiGsThrottleCntl1::REG,
        &[throttles[0], throttles[1], (address / ATTRIBUTE_RING_UNIT) as u32, size.bits()],
    );
}

/// Each ring of a gang is told of the control block while it is idle.
pub fn set_task_rings(stream: &mut Stream, control: u64) {
    let packet = pm4::DispatchTaskStateInit { address: control };
    match stream.engine() {
        Engine::Compute => {
            stream.packet(EventWrite::new(Event::CS_PARTIAL_FLUSH));
            stream.compute_packet(packet);
        }
        Engine::Graphics => {
            stream.packet(EventWrite::new(Event::VS_PARTIAL_FLUSH));
            stream.packet(EventWrite::new(Event::VGT_FLUSH));
            stream.packet(packet);
        }
    }
}
