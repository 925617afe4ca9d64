//! Registers of the depth and colour blocks. Surface bases hold address bits 8 to 39; their `Hi` and `Ext` the rest.

use super::{
    BlendFactor, BlendFunction, ColorFormat, ColorMode, CompareFunction, ComponentSwap, DepthFormat, NumberType,
    StencilOp, SwizzleMode, ZOrder, registers,
};

registers! {
    DbRenderControl = 0x28000 {
        depth_clear_enable: bool = [0], stencil_clear_enable: bool = [1], stencil_compress_disable: bool = [5],
        depth_compress_disable: bool = [6], oreo_mode: u32 = [16..=17], max_allowed_tiles_in_wave: u32 = [20..=23],
    };
    DbCountControl = 0x28004 {
        zpass_increment_disable: bool = [0], perfect_zpass_counts: bool = [1],
        disable_conservative_zpass_counts: bool = [2], sample_rate: u32 = [4..=6], zpass_enable: u32 = [8..=11],
        slice_even_enable: u32 = [24..=27], slice_odd_enable: u32 = [28..=31],
    };
    DbDepthView = 0x28008 {
        slice_start: u32 = [0..=12], slice_max: u32 = [13..=23], z_read_only: bool = [24],
        stencil_read_only: bool = [25], mipid: u32 = [26..=29], slice_max_hi: u32 = [30..=31],
    };
    DbRenderOverride = 0x2800c {
        force_hiz_enable: u32 = [0..=1], force_his_enable: [u32; 2] = [2..=5], disable_viewport_clamp: bool = [16],
    };
    DbRenderOverride2 = 0x28010 {
        disable_zmask_expclear_optimization: bool = [5], disable_smem_expclear_optimization: bool = [6],
        decompress_z_on_flush: bool = [8], centroid_computation_mode: u32 = [27..=28],
    };
    DbHtileDataBase = 0x28014 (u32);
    /// The size of level 0, less one.
    DbDepthSizeXy = 0x2801c { x_max: u32 = [0..=13], y_max: u32 = [16..=29] };
    DbDepthBoundsMin = 0x28020 (f32);
    DbDepthBoundsMax = 0x28024 (f32);
    DbStencilClear = 0x28028 (u32);
    DbDepthClear = 0x2802c (f32);
    DbZInfo = 0x28040 {
        format: DepthFormat = [0..=1], num_samples: u32 = [2..=3], sw_mode: SwizzleMode = [4..=8],
        iterate_flush: bool = [11], maxmip: u32 = [16..=19], iterate_256: bool = [20],
        decompress_on_n_zplanes: u32 = [23..=26], allow_expclear: bool = [27], tile_surface_enable: bool = [29],
        zrange_precision: bool = [31],
    };
    DbStencilInfo = 0x28044 {
        has_stencil: bool = [0], sw_mode: SwizzleMode = [4..=8], iterate_flush: bool = [11], iterate_256: bool = [20],
        allow_expclear: bool = [27], tile_stencil_disable: bool = [29],
    };
    DbZReadBase = 0x28048 (u32);
    DbStencilReadBase = 0x2804c (u32);
    DbZWriteBase = 0x28050 (u32);
    DbStencilWriteBase = 0x28054 (u32);
    DbZReadBaseHi = 0x28068 (u32);
    DbStencilReadBaseHi = 0x2806c (u32);
    DbZWriteBaseHi = 0x28070 (u32);
    DbStencilWriteBaseHi = 0x28074 (u32);
    DbHtileDataBaseHi = 0x28078 (u32);
    DbRmiL2CacheControl = 0x2807c (u32);
    /// The components that each target lets through.
    CbTargetMask = 0x28238 { components: [u32; 8] = [0..=31] };
    /// The components that the shader writes to each target. Exports go to the non-zero entries, in order.
    CbShaderMask = 0x2823c { components: [u32; 8] = [0..=31] };
    CbRmiGl2CacheControl = 0x28410 (u32);
    /// Red, green, blue and alpha.
    CbBlendConstant = 0x28414 [4; 4] (f32);
    CbFdccControl = 0x28424 (u32);
    CbCoverageOutControl = 0x28428 { coverage_out_enable: bool = [0] };
    /// Each face has operations for stencil fail, depth pass and depth fail.
    DbStencilControl = 0x2842c { front: [StencilOp; 3] = [0..=11], back: [StencilOp; 3] = [12..=23] };
    /// Front, then back.
    DbStencilrefmask = 0x28430 [2; 4] {
        test_value: u32 = [0..=7], mask: u32 = [8..=15], write_mask: u32 = [16..=23], op_value: u32 = [24..=31],
    };
    SxPsDownconvertControl = 0x28750 (u32);
    SxPsDownconvert = 0x28754 (u32);
    SxBlendOptEpsilon = 0x28758 (u32);
    SxBlendOptControl = 0x2875c (u32);
    SxMrtBlendOpt = 0x28760 [8; 4] (u32);
    CbBlendControl = 0x28780 [8; 4] {
        color_srcblend: BlendFactor = [0..=4], color_comb_fcn: BlendFunction = [5..=7],
        color_destblend: BlendFactor = [8..=12], alpha_srcblend: BlendFactor = [16..=20],
        alpha_comb_fcn: BlendFunction = [21..=23], alpha_destblend: BlendFactor = [24..=28],
        separate_alpha_blend: bool = [29], enable: bool = [30], disable_rop3: bool = [31],
    };
    DbDepthControl = 0x28800 {
        stencil_enable: bool = [0], z_enable: bool = [1], z_write_enable: bool = [2], depth_bounds_enable: bool = [3],
        zfunc: CompareFunction = [4..=6], backface_enable: bool = [7], stencilfunc: CompareFunction = [8..=10],
        stencilfunc_bf: CompareFunction = [20..=22],
    };
    DbEqaa = 0x28804 {
        max_anchor_samples: u32 = [0..=2], ps_iter_samples: u32 = [4..=6], mask_export_num_samples: u32 = [8..=10],
        alpha_to_mask_num_samples: u32 = [12..=14], high_quality_intersections: bool = [16],
        incoherent_eqaa_reads: bool = [17], interpolate_comp_z: bool = [18], static_anchor_associations: bool = [20],
        overrasterization_amount: u32 = [24..=26],
    };
    CbColorControl = 0x28808 {
        disable_dual_quad: bool = [0], mode: ColorMode = [4..=6],
        /// A truth table in which the source is 0xcc and the destination 0xaa.
        rop3: u32 = [16..=23],
    };
    DbShaderControl = 0x2880c {
        z_export_enable: bool = [0], stencil_test_val_export_enable: bool = [1], z_order: ZOrder = [4..=5],
        kill_enable: bool = [6], coverage_to_mask_enable: bool = [7], mask_export_enable: bool = [8],
        exec_on_hier_fail: bool = [9], exec_on_noop: bool = [10], alpha_to_mask_disable: bool = [11],
        depth_before_shader: bool = [12], conservative_z_export: u32 = [13..=14], dual_quad_disable: bool = [15],
        pre_shader_depth_coverage_enable: bool = [23], override_intrinsic_rate_enable: bool = [25],
        override_intrinsic_rate: u32 = [26..=28],
    };
    DbHtileSurface = 0x28abc (u32);
    DbSresultsCompareState = 0x28ac0 [2; 4] (u32);
    DbPreloadControl = 0x28ac8 (u32);
    DbAlphaToMask = 0x28b70 { enable: bool = [0], offsets: [u32; 4] = [8..=15], offset_round: bool = [16] };
    CbColorBase = 0x28c60 [8; 60] (u32);
    CbColorView = 0x28c6c [8; 60] { slice_start: u32 = [0..=12], slice_max: u32 = [13..=25], mip_level: u32 = [26..=29] };
    CbColorInfo = 0x28c70 [8; 60] {
        format: ColorFormat = [0..=4], number_type: NumberType = [8..=10], comp_swap: ComponentSwap = [11..=12],
        blend_clamp: bool = [15], blend_bypass: bool = [16], simple_float: bool = [17], round_mode: bool = [18],
    };
    CbColorAttrib = 0x28c74 [8; 60] { num_fragments: u32 = [0..=1], force_dst_alpha_1: bool = [2] };
    CbColorFdccControl = 0x28c78 [8; 60] {
        block_settings: u32 = [0..=21], fdcc_enable: bool = [22], compression_settings: u32 = [23..=29],
    };
    CbColorDccBase = 0x28c94 [8; 60] (u32);
    CbColorBaseExt = 0x28e40 [8; 4] (u32);
    CbColorDccBaseExt = 0x28ea0 [8; 4] (u32);
    /// Sizes less one.
    CbColorAttrib2 = 0x28ec0 [8; 4] { mip0_height: u32 = [0..=13], mip0_width: u32 = [14..=27], max_mip: u32 = [28..=31] };
    CbColorAttrib3 = 0x28ee0 [8; 4] {
        mip0_depth: u32 = [0..=12], meta_linear: bool = [13], color_sw_mode: SwizzleMode = [14..=18],
        /// Dimensions, less one.
        resource_type: u32 = [24..=25],
        dcc_pipe_aligned: bool = [30],
    };
}
