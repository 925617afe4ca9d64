//! Multisampling, sample shading, coarse shading and the counting of samples.

use ash::vk::LineRasterizationModeKHR as LineMode;
use ochre_hw::regs::*;
use ochre_stages::SMOOTHING_SAMPLES;

use super::Draw;
use crate::command::stream::Stream;
use crate::graphics::MAX_COARSE_SAMPLES;
use crate::graphics::samples::{EDGE, MAX_SAMPLES, SampleLocations};

/// `SpiBarycCntl::pos_float_location`.
const AT_SAMPLE: u32 = 2;
/// The pixels of a quad, each of which has its own sample locations.
const QUAD: usize = 4;

impl Draw<'_> {
    /// Bresenham and smooth lines cover whole pixels, however many samples those have.
    fn coverage_samples(&self) -> u32 {
        match self.state.line_mode_of(self.primitive) {
            Some(LineMode::BRESENHAM) => 1,
            Some(LineMode::RECTANGULAR_SMOOTH) => SMOOTHING_SAMPLES,
            _ => self.state.samples,
        }
    }
}

pub fn rate(draw: &Draw, stream: &mut Stream) {
    let samples = draw.coverage_samples();
    let (log2, is_multisampled) = (samples.ilog2(), samples > 1);
    let is_smooth = draw.state.line_mode_of(draw.primitive) == Some(LineMode::RECTANGULAR_SMOOTH);
    let shades_samples = is_multisampled && !is_smooth && draw.shaders.is_per_sample;
    stream.set(DbEqaa {
        max_anchor_samples: log2,
        ps_iter_samples: if shades_samples { log2 } else { 0 },
        mask_export_num_samples: log2,
        alpha_to_mask_num_samples: log2,
        overrasterization_amount: if is_smooth { log2 } else { 0 },
        high_quality_intersections: true,
        incoherent_eqaa_reads: true,
        static_anchor_associations: true,
        ..Default::default()
    });
    let coverage = PaScModeCntl0 {
        msaa_enable: is_multisampled,
        vport_scissor_enable: true,
        line_stipple_enable: draw.state.has_stipple,
        alternate_rbs_per_tile: true,
    };
    let walk = PaScModeCntl1 {
        ps_iter_sample: shades_samples,
        walk_align8_prim_fits_st: true,
        walk_fence_enable: true,
        walk_fence_size: 3,
        supertile_walk_order_enable: true,
        tile_walk_order_enable: true,
        multi_shader_engine_prim_discard_enable: true,
        force_eov_cntdwn_enable: true,
        force_eov_rez_enable: true,
        out_of_order_water_mark: 7,
        ..Default::default()
    };
    stream.set_registers(PaScModeCntl0::REG, &[coverage.bits(), walk.bits()]);
    stream.set(SpiBarycCntl { pos_float_location: if shades_samples { AT_SAMPLE } else { 0 }, ..Default::default() });

    let has_depth_target = draw.formats.has_depth || draw.formats.has_stencil;
    if !has_depth_target {
        // The depth block takes its sample count from here even so, for coarse shading and for occlusion queries.
        stream.set(DbZInfo { num_samples: log2, ..Default::default() });
    }
    stream.set(DbRenderControl {
        // With more, the scan converter and the depth block can hang. The limits are those of PAL and RADV.
        max_allowed_tiles_in_wave: match draw.state.samples {
            8 => 6,
            4 => 13,
            _ => 0,
        },
        depth_compress_disable: has_depth_target,
        stencil_compress_disable: has_depth_target,
        ..Default::default()
    });

    let counting = DbCountControl {
        perfect_zpass_counts: true,
        disable_conservative_zpass_counts: true,
        sample_rate: log2,
        zpass_enable: 1,
        slice_even_enable: 1,
        slice_odd_enable: 1,
        zpass_increment_disable: false,
    };
    stream.set(if draw.graphics.counts_samples { counting } else { DbCountControl::default() });
}

pub fn fragment_size(Draw { state, shaders, .. }: &Draw, stream: &mut Stream) {
    let mut combiners = PaClVrsCntl::default();
    // A vertex shader gives a primitive's rate with its provoking vertex.
    let exported = if shaders.mesh_primitive.is_some() { &mut combiners.primitive } else { &mut combiners.vertex };
    *exported = state.shading_rate.with_primitive;
    if state.sample_shading
        || state.has_locations
        || state.samples > MAX_COARSE_SAMPLES
        || !shaders.allows_coarse_shading
    {
        combiners.sample_iteration = RateCombiner::REPLACE;
    }
    stream.set(state.shading_rate.of_draw);
    stream.set(combiners);
}

pub fn locations(draw: &Draw, stream: &mut Stream) {
    let samples = draw.coverage_samples();
    let is_own = samples == draw.state.samples;
    let locations = if is_own { draw.state.sample_locations() } else { SampleLocations::standard(samples) };
    let ([first_four, last_four], offsets) = (locations.words(), &locations.0[..samples as usize]);
    stream.set_registers(PaScAaSampleLocs::REG, [[first_four, last_four, 0, 0]; QUAD].as_flattened());
    stream.set(PaScAaConfig {
        msaa_num_samples: samples.ilog2(),
        msaa_exposed_samples: samples.ilog2(),
        max_sample_dist: offsets.as_flattened().iter().map(|offset| offset.unsigned_abs()).max().unwrap_or(0).into(),
        covered_centroid_is_center: samples > 1,
        ..Default::default()
    });

    let mut nearest_first: [usize; MAX_SAMPLES] = std::array::from_fn(|sample| sample);
    let nearest_first = &mut nearest_first[..offsets.len()];
    nearest_first.sort_by_key(|&sample| offsets[sample].iter().map(|&offset| i32::from(offset).pow(2)).sum::<i32>());
    let samples = std::array::from_fn(|rank| nearest_first[rank % offsets.len()] as u32);
    stream.set_registers(PaScCentroidPriority::REG, &[PaScCentroidPriority { samples }.bits(); 2]);

    // A primitive that only touches the edge between two pixels can be left out, unless a sample lies on that edge.
    let [xmax_right_exclusion, ymax_bottom_exclusion] = [0, 1].map(|axis| offsets.iter().all(|it| it[axis] != EDGE));
    stream.set(PaSuPrimFilterCntl { xmax_right_exclusion, ymax_bottom_exclusion });
}

pub fn masks(Draw { state, .. }: &Draw, stream: &mut Stream) {
    stream.set_registers(PaScAaMask::REG, &[PaScAaMask { masks: [state.sample_mask & 0xffff; 2] }.bits(); 2]);
    stream.set(DbAlphaToMask { enable: state.alpha_to_coverage, offsets: [3, 1, 0, 2], offset_round: true });
}
