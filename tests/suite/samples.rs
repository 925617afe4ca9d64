//! The samples of a pixel: where they lie, and which of them a fragment covers.

use anyhow::Result;
use ash::vk::{self, DynamicState, SampleCountFlags};
use ochre_client::GraphicsInfo;

use crate::stages::{SIDE, fragment, marks, pipeline, pushed_point};
use crate::support::Uses;

pub const OPAQUE: u32 = 0xff00_00c8;

/// An alpha of zero, and then of one, each drawn plain, made one, turned into coverage, and both.
pub fn alphas() -> Result<Vec<u32>> {
    let gpu = Uses(
        "alphaToOne VK_EXT_extended_dynamic_state3 extendedDynamicState3AlphaToOneEnable
        extendedDynamicState3AlphaToCoverageEnable",
    )
    .gpu()?;
    let canvas = gpu.canvas([SIDE; 2], 4, 0)?;
    let states = ash::ext::extended_dynamic_state3::Device::new(&gpu.instance, &gpu.device);
    let dynamic = &[DynamicState::ALPHA_TO_ONE_ENABLE_EXT, DynamicState::ALPHA_TO_COVERAGE_ENABLE_EXT];
    let pipeline = pipeline(&gpu, &canvas, &[pushed_point()], GraphicsInfo { dynamic, ..Default::default() })?;
    gpu.paint(&canvas, |commands| {
        commands.bind_graphics(pipeline, &[]);
        commands.render(&canvas, 0, || unsafe {
            for (pixel, (to_one, to_coverage)) in
                (0..).zip([(false, false), (true, false), (false, true), (true, true)])
            {
                states.cmd_set_alpha_to_one_enable(commands.handle, to_one);
                states.cmd_set_alpha_to_coverage_enable(commands.handle, to_coverage);
                for (column, alpha) in [(0, 0), (4, 0xff)] {
                    commands.push(pipeline, &[alpha << 24 | 200u32, 0]);
                    gpu.device.cmd_draw(commands.handle, 1, 1, column + pixel, 0);
                }
            }
        });
    })
}

/// RADV 26.2 loses the eighth pixel: its epilog exports the alpha in another word than its whole shaders do.
#[test]
fn alpha_becomes_one_after_it_has_given_the_coverage() -> Result<()> {
    assert_eq!(alphas()?[..7], [200, OPAQUE, 0, 0, OPAQUE, OPAQUE, OPAQUE]);
    Ok(())
}

#[test]
fn samples_are_shaded_and_interpolated_where_they_are_put() -> Result<()> {
    const STANDARD: [[u8; 2]; 4] = [[6, 2], [14, 6], [2, 10], [10, 14]];
    const CUSTOM: [[u8; 2]; 4] = [[1, 15], [8, 3], [15, 8], [5, 1]];
    let gpu = Uses(
        "sampleRateShading VK_EXT_sample_locations VK_EXT_extended_dynamic_state3 extendedDynamicState3SampleMask
        extendedDynamicState3SampleLocationsEnable",
    )
    .gpu()?;
    let states = ash::ext::extended_dynamic_state3::Device::new(&gpu.instance, &gpu.device);
    let placing = ash::ext::sample_locations::Device::new(&gpu.instance, &gpu.device);
    let canvas = gpu.canvas([SIDE; 2], 4, 0)?;
    let dynamic =
        &[DynamicState::SAMPLE_LOCATIONS_EXT, DynamicState::SAMPLE_LOCATIONS_ENABLE_EXT, DynamicState::SAMPLE_MASK_EXT];
    // One sample in four is written, so sixteenths come out of the resolve as they are.
    let reporting = |source: &str| {
        let shader = fragment(&format!(
            "%own = OpLoad %f32x2 %position  %other = {source}
            %both = OpCompositeConstruct %f32x4 %own %other  %levels = OpVectorTimesScalar %f32x4 %both %scale
            %word = OpExtInst %u32 %glsl PackUnorm4x8 %levels"
        ));
        let shader = shader.with(
            "OpCapability SampleRateShading  OpCapability InterpolationFunction",
            "OpDecorate %position BuiltIn SamplePosition  OpDecorate %within BuiltIn PointCoord  OpDecorate %within Sample",
            &format!(
                "%f32x2 = OpTypeVector %f32 2  %in_f32x2 = OpTypePointer Input %f32x2  %scale = OpConstant %f32 {}
                %position = OpVariable %in_f32x2 Input  %within = OpVariable %in_f32x2 Input",
                64.0 / 255.0
            ),
        );
        pipeline(&gpu, &canvas, &[pushed_point(), shader], GraphicsInfo { dynamic, ..Default::default() })
    };
    // Vulkan lets a shader ask for another sample only at the standard locations.
    let pipelines =
        [reporting("OpExtInst %f32x2 %glsl InterpolateAtSample %within %push_2")?, reporting("OpLoad %f32x2 %within")?];
    let locations = CUSTOM.map(|[x, y]| vk::SampleLocationEXT { x: f32::from(x) / 16.0, y: f32::from(y) / 16.0 });
    let info = vk::SampleLocationsInfoEXT::default()
        .sample_locations_per_pixel(SampleCountFlags::TYPE_4)
        .sample_location_grid_size(vk::Extent2D { width: 1, height: 1 })
        .sample_locations(&locations);
    let picture = gpu.paint(&canvas, |commands| {
        commands.render(&canvas, 0, || unsafe {
            (placing.fp().cmd_set_sample_locations_ext)(commands.handle, &info);
            for (is_custom, pipeline) in [false, true].into_iter().zip(pipelines) {
                commands.bind_graphics(pipeline, &[]);
                states.cmd_set_sample_locations_enable(commands.handle, is_custom);
                for sample in 0..4 {
                    commands.push(pipeline, &[0, 0, 3 - sample]);
                    states.cmd_set_sample_mask(commands.handle, SampleCountFlags::TYPE_4, &[1 << sample]);
                    gpu.device.cmd_draw(commands.handle, 1, 1, 4 * u32::from(is_custom) + sample, 0);
                }
            }
        });
    })?;
    let expected = [[0, 1, 2, 3].map(|it| [STANDARD[it], STANDARD[3 - it]]), CUSTOM.map(|it| [it; 2])];
    assert_eq!(picture[..8], bytemuck::cast::<_, [u32; 8]>(expected));
    Ok(())
}

#[test]
fn coverage_can_leave_out_the_samples_that_fail_the_depth_test() -> Result<()> {
    let gpu = Uses("VK_EXT_post_depth_coverage").gpu()?;
    let canvas = gpu.canvas([SIDE; 2], 4, 0)?;
    let info = GraphicsInfo { depth_test: Some(vk::CompareOp::LESS), ..Default::default() };
    let cover = pipeline(&gpu, &canvas, &[pushed_point()], GraphicsInfo { skipped_samples: 0b1001, ..info })?;
    // Two samples are written, which halves what is reported.
    let body =
        "%mask_at = OpAccessChain %in_u32 %mask %_0  %bits = OpLoad %u32 %mask_at  %word = OpIMul %u32 %bits %_2";
    for (mode, expected) in [("", 0b1111), ("OpExecutionMode %main PostDepthCoverage", 0b1001)] {
        let reporter = fragment(body).with(
            "OpCapability SampleMaskPostDepthCoverage  OpExtension \"SPV_KHR_post_depth_coverage\"",
            &format!(
                "OpExecutionMode %main EarlyFragmentTests  {mode}
                OpDecorate %mask BuiltIn SampleMask  OpDecorate %mask Flat"
            ),
            "%masks = OpTypeArray %u32 %_1  %in_masks = OpTypePointer Input %masks  %mask = OpVariable %in_masks Input",
        );
        let behind = pipeline(&gpu, &canvas, &[pushed_point(), reporter], info)?;
        let picture = gpu.paint(&canvas, |commands| {
            commands.render(&canvas, 0, || {
                for (pipeline, depth) in [(cover, 10u32), (behind, 20)] {
                    commands.bind_graphics(pipeline, &[]);
                    commands.push(pipeline, &[0, depth]);
                    unsafe { gpu.device.cmd_draw(commands.handle, 1, 1, 0, 0) };
                }
            });
        })?;
        assert_eq!(marks(&picture), [(0, expected)], "{mode}");
    }
    Ok(())
}
