//! Registers of clipping, rasterisation and the pixel shader's launch.

use super::{ExportFormat, PolygonMode, RateCombiner, SpriteSource, registers};

registers! {
    SpiShaderPgmRsrc4Ps = 0xb004 { cu_en: u32 = [0..=15], inst_pref_size: u32 = [16..=21], image_op: bool = [31] };
    SpiShaderPgmRsrc3Ps = 0xb01c { cu_en: u32 = [0..=15], wave_limit: u32 = [16..=21], lds_group_size: u32 = [22..=23] };
    /// Address bits 8 to 39.
    SpiShaderPgmLoPs = 0xb020 (u32);
    SpiShaderPgmHiPs = 0xb024 (u32);
    SpiShaderPgmRsrc1Ps = 0xb028 {
        vgprs: u32 = [0..=5], sgprs: u32 = [6..=9], priority: u32 = [10..=11], float_mode: u32 = [12..=19],
        dx10_clamp: bool = [21], ieee_mode: bool = [23], cu_group_disable: bool = [24], mem_ordered: bool = [25],
        fwd_progress: bool = [26], load_provoking_vtx: bool = [27], fp16_ovfl: bool = [29],
    };
    SpiShaderPgmRsrc2Ps = 0xb02c {
        scratch_en: bool = [0], user_sgpr: u32 = [1..=5], extra_lds_size: u32 = [8..=15], user_sgpr_msb: bool = [27],
        shared_vgpr_cnt: u32 = [28..=31],
    };
    SpiShaderUserDataPs = 0xb030 [32; 4] (u32);
    SpiShaderReqCtrlPs = 0xb0c0 (u32);
    SpiShaderUserAccumPs = 0xb0c8 [4; 4] (u32);

    PaScScreenScissorTl = 0x28030 { x: i32 = [0..=15], y: i32 = [16..=31] };
    PaScScreenScissorBr = 0x28034 { x: i32 = [0..=15], y: i32 = [16..=31] };
    PaScWindowOffset = 0x28200 { x: i32 = [0..=15], y: i32 = [16..=31] };
    PaScWindowScissorTl = 0x28204 { x: u32 = [0..=14], y: u32 = [16..=30], window_offset_disable: bool = [31] };
    PaScWindowScissorBr = 0x28208 { x: u32 = [0..=14], y: u32 = [16..=30] };
    /// A truth table over being inside each of the four clip rectangles; 0xffff passes everything.
    PaScCliprectRule = 0x2820c { rule: u32 = [0..=15] };
    PaScCliprectTl = 0x28210 [4; 8] { x: u32 = [0..=14], y: u32 = [16..=30] };
    PaScCliprectBr = 0x28214 [4; 8] { x: u32 = [0..=14], y: u32 = [16..=30] };
    PaScEdgerule = 0x28230 (u32);
    PaSuHardwareScreenOffset = 0x28234 { x: u32 = [0..=8], y: u32 = [16..=24] };
    PaScGenericScissorTl = 0x28240 { x: u32 = [0..=14], y: u32 = [16..=30], window_offset_disable: bool = [31] };
    PaScGenericScissorBr = 0x28244 { x: u32 = [0..=14], y: u32 = [16..=30] };
    PaScVportScissorTl = 0x28250 [16; 8] { x: u32 = [0..=14], y: u32 = [16..=30], window_offset_disable: bool = [31] };
    PaScVportScissorBr = 0x28254 [16; 8] { x: u32 = [0..=14], y: u32 = [16..=30] };
    PaScVportZmin = 0x282d0 [16; 8] (f32);
    PaScVportZmax = 0x282d4 [16; 8] (f32);
    PaScTileSteeringOverride = 0x2835c (u32);
    PaScVrsOverrideCntl = 0x283d0 {
        combiner_mode: RateCombiner = [0..=2], vrs_rate: u32 = [4..=7], vrs_surface_enable: bool = [12],
    };
    PaScVrsRateCacheCntl = 0x283e4 (u32);
    PaScVrsRateBase = 0x283f0 (u32);
    PaScVrsRateBaseExt = 0x283f4 (u32);
    PaScVrsRateSizeXy = 0x283f8 (u32);
    PaClVportXscale = 0x2843c [16; 24] (f32);
    PaClVportXoffset = 0x28440 [16; 24] (f32);
    PaClVportYscale = 0x28444 [16; 24] (f32);
    PaClVportYoffset = 0x28448 [16; 24] (f32);
    PaClVportZscale = 0x2844c [16; 24] (f32);
    PaClVportZoffset = 0x28450 [16; 24] (f32);
    SpiPsInputCntl = 0x28644 [32; 4] {
        /// The attribute ring slot. With bit 5 set, `default_val` is used instead, unless `flat_shade` is set too:
        /// that asks for the three vertices' own values.
        offset: u32 = [0..=5],
        /// Bit 0 is w; bit 1 is x, y and z.
        default_val: u32 = [8..=9],
        flat_shade: bool = [10], rotate_pc_ptr: bool = [11], prim_attr: bool = [12], pt_sprite_tex: bool = [17],
        fp16_interp_mode: bool = [19], use_default_attr1: bool = [20], default_val_attr1: u32 = [21..=22],
        attr0_valid: bool = [24], attr1_valid: bool = [25],
    };
    /// Which inputs are loaded, as [`PixelInputs`](super::PixelInputs) bits.
    SpiPsInputEna = 0x286cc { inputs: u32 = [0..=15] };
    /// Which inputs have VGPRs set aside.
    SpiPsInputAddr = 0x286d0 { inputs: u32 = [0..=15] };
    SpiInterpControl0 = 0x286d4 {
        flat_shade_ena: bool = [0], pnt_sprite_ena: bool = [1], pnt_sprite_ovrd: [SpriteSource; 4] = [2..=13],
        pnt_sprite_top_1: bool = [14],
    };
    SpiPsInControl = 0x286d8 {
        num_interp: u32 = [0..=5], param_gen: bool = [6], num_prim_interp: u32 = [9..=13],
        bc_optimize_disable: bool = [14], ps_w32_en: bool = [15],
    };
    SpiBarycSsaaCntl = 0x286dc (u32);
    SpiBarycCntl = 0x286e0 {
        /// 0 centre, 1 centroid, 2 sample.
        pos_float_location: u32 = [16..=17],
        pos_float_ulc: bool = [20], front_face_all_bits: bool = [24],
    };
    SpiShaderZFormat = 0x28710 { format: ExportFormat = [0..=3] };
    /// In order of export: targets that the shader does not write have no entry.
    SpiShaderColFormat = 0x28714 { formats: [ExportFormat; 8] = [0..=31] };
    PaClPointXRad = 0x287d4 (f32);
    PaClPointYRad = 0x287d8 (f32);
    PaClPointSize = 0x287dc (f32);
    PaClPointCullRad = 0x287e0 (f32);
    PaClClipCntl = 0x28810 {
        clip_disable: bool = [16], dx_clip_space_def: bool = [19], dx_rasterization_kill: bool = [22],
        dx_linear_attr_clip_ena: bool = [24], zclip_near_disable: bool = [26], zclip_far_disable: bool = [27],
    };
    PaSuScModeCntl = 0x28814 {
        cull_front: bool = [0], cull_back: bool = [1],
        /// Clockwise is the front.
        face: bool = [2],
        poly_mode: u32 = [3..=4], polymode_front_ptype: PolygonMode = [5..=7], polymode_back_ptype: PolygonMode = [8..=10],
        poly_offset_front_enable: bool = [11], poly_offset_back_enable: bool = [12], poly_offset_para_enable: bool = [13],
        provoking_vtx_last: bool = [19], keep_together_enable: bool = [24],
    };
    PaClVteCntl = 0x28818 {
        /// Scale and offset for x, then y, then z.
        vport_ena: [bool; 6] = [0..=5],
        vtx_xy_fmt: bool = [8], vtx_z_fmt: bool = [9], vtx_w0_fmt: bool = [10],
    };
    PaClVsOutCntl = 0x2881c {
        clip_dist_ena: u32 = [0..=7], cull_dist_ena: u32 = [8..=15], use_vtx_point_size: bool = [16],
        use_vtx_render_target_indx: bool = [18], use_vtx_viewport_indx: bool = [19], vs_out_misc_vec_ena: bool = [21],
        vs_out_ccdist_vec_ena: [bool; 2] = [22..=23], vs_out_misc_side_bus_ena: bool = [24],
        use_vtx_vrs_rate: bool = [28], bypass_vtx_rate_combiner: bool = [29], bypass_prim_rate_combiner: bool = [30],
    };
    PaClNaninfCntl = 0x28820 (u32);
    PaSuLineStippleCntl = 0x28824 (u32);
    PaSuLineStippleScale = 0x28828 (f32);
    PaSuPrimFilterCntl = 0x2882c { xmax_right_exclusion: bool = [30], ymax_bottom_exclusion: bool = [31] };
    PaSuSmallPrimFilterCntl = 0x28830 { small_prim_filter_enable: bool = [0], filter_disable: [bool; 4] = [1..=4], sc_1xmsaa_compatible_disable: bool = [6] };
    PaSuOverRasterizationCntl = 0x2883c (u32);
    PaStereoCntl = 0x28840 (u32);
    PaClVrsCntl = 0x28848 {
        vertex: RateCombiner = [0..=2], primitive: RateCombiner = [3..=5], surface: RateCombiner = [6..=8],
        sample_iteration: RateCombiner = [9..=11],
    };
    /// Point and line sizes are halves, in 12.4 fixed point.
    PaSuPointSize = 0x28a00 { height: u32 = [0..=15], width: u32 = [16..=31] };
    PaSuPointMinmax = 0x28a04 { min_size: u32 = [0..=15], max_size: u32 = [16..=31] };
    PaSuLineCntl = 0x28a08 { width: u32 = [0..=15] };
    PaScLineStipple = 0x28a0c {
        line_pattern: u32 = [0..=15], repeat_count: u32 = [16..=23], pattern_bit_order: bool = [28],
        /// 0 never, 1 at each line, 2 at each strip.
        auto_reset_cntl: u32 = [29..=30],
    };
    PaScModeCntl0 = 0x28a48 {
        msaa_enable: bool = [0], vport_scissor_enable: bool = [1], line_stipple_enable: bool = [2],
        alternate_rbs_per_tile: bool = [5],
    };
    PaScModeCntl1 = 0x28a4c {
        walk_size: bool = [0], walk_alignment: bool = [1], walk_align8_prim_fits_st: bool = [2],
        walk_fence_enable: bool = [3], walk_fence_size: u32 = [4..=6], supertile_walk_order_enable: bool = [7],
        tile_walk_order_enable: bool = [8], ps_iter_sample: bool = [16],
        multi_shader_engine_prim_discard_enable: bool = [17], force_eov_cntdwn_enable: bool = [25],
        force_eov_rez_enable: bool = [26], out_of_order_primitive_enable: bool = [27],
        out_of_order_water_mark: u32 = [28..=30],
    };
    PaSuPolyOffsetDbFmtCntl = 0x28b78 { neg_num_db_bits: i32 = [0..=7], db_is_float_fmt: bool = [8] };
    PaSuPolyOffsetClamp = 0x28b7c (f32);
    /// Front, then back. Sixteen times the slope factor.
    PaSuPolyOffsetScale = 0x28b80 [2; 8] (f32);
    PaSuPolyOffsetOffset = 0x28b84 [2; 8] (f32);
    /// Sample numbers, nearest the centre first.
    PaScCentroidPriority = 0x28bd4 [2; 4] { samples: [u32; 8] = [0..=31] };
    PaScLineCntl = 0x28bdc {
        expand_line_width: bool = [9], last_pixel: bool = [10], perpendicular_endcap_ena: bool = [11],
        dx10_diamond_test_ena: bool = [12], extra_dx_dy_precision: bool = [13],
    };
    PaScAaConfig = 0x28be0 {
        /// A logarithm, as are the other sample counts.
        msaa_num_samples: u32 = [0..=2],
        aa_mask_centroid_dtmn: bool = [4], max_sample_dist: u32 = [13..=16], msaa_exposed_samples: u32 = [20..=22],
        coverage_to_shader_select: u32 = [26..=27], covered_centroid_is_center: bool = [29],
    };
    PaSuVtxCntl = 0x28be4 { pix_center: bool = [0], round_mode: u32 = [1..=2], quant_mode: u32 = [3..=5] };
    PaClGbVertClipAdj = 0x28be8 (f32);
    PaClGbVertDiscAdj = 0x28bec (f32);
    PaClGbHorzClipAdj = 0x28bf0 (f32);
    PaClGbHorzDiscAdj = 0x28bf4 (f32);
    /// Four registers for each pixel of a quad. Each holds x and y of four samples, in sixteenths from the centre.
    PaScAaSampleLocs = 0x28bf8 [16; 4] { offsets: [i32; 8] = [0..=31] };
    /// The sample mask of each pixel, one register for each row of a quad.
    PaScAaMask = 0x28c38 [2; 4] { masks: [u32; 2] = [0..=31] };
    PaScShaderControl = 0x28c40 (u32);
    PaScBinnerCntl0 = 0x28c44 (u32);
    PaScBinnerCntl1 = 0x28c48 (u32);
    PaScConservativeRasterizationCntl = 0x28c4c {
        over_rast_enable: bool = [0], over_rast_sample_select: u32 = [1..=4], under_rast_enable: bool = [5],
        under_rast_sample_select: u32 = [6..=9], pbb_uncertainty_region_enable: bool = [10],
        null_squad_aa_mask_enable: bool = [20], coverage_aa_mask_enable: bool = [21], prez_aa_mask_enable: bool = [22],
        postz_aa_mask_enable: bool = [23], centroid_sample_override: bool = [24],
    };
    PaScNggModeCntl = 0x28c50 (u32);
    PaScBinnerCntl2 = 0x28c54 (u32);
    PaSuLineStippleValue = 0x30a00 (u32);
    PaScLineStippleState = 0x30a04 (u32);
}
