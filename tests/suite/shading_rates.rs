//! Fragments of several pixels.

use anyhow::Result;
use ash::vk::{self, FragmentShadingRateCombinerOpKHR as Combiner};
use ochre_client::GraphicsInfo;

use crate::stages::{SIDE, Stage, marks, pipeline, vertex};
use crate::support::Uses;

const CAPABILITY: &str = "OpCapability FragmentShadingRateKHR  OpExtension \"SPV_KHR_fragment_shading_rate\"";
/// Base 2 logarithms of the width and height.
const RATES: [[u32; 2]; 4] = [[0, 0], [0, 1], [1, 0], [1, 1]];

/// Covers the pixels from 4 to 6 along both axes, at the rate in the first push constant.
fn square() -> Stage {
    let mut stage = vertex(&format!(
        "%pixel = OpCopyObject %u32 %_{}  %depth = OpCopyObject %u32 %_0  %value = OpCopyObject %u32 %_0",
        5 * SIDE + 5
    ));
    stage.capabilities = CAPABILITY.into();
    stage.header += "  OpDecorate %rate BuiltIn PrimitiveShadingRateKHR";
    stage.declarations += "  %rate = OpVariable %out_u32 Output  %three = OpConstant %f32 3";
    stage.body += "  OpStore %size %three  OpStore %rate %push_0";
    stage
}

/// Writes the bytes: twice the fragment's x, twice its y, its rate, and its coverage or else 1.
fn reporter(reads_coverage: bool) -> Stage {
    let [decoration, variable, last] = match reads_coverage {
        true => [
            "OpDecorate %mask BuiltIn SampleMask  OpDecorate %mask Flat",
            "%masks = OpTypeArray %u32 %_1  %in_masks = OpTypePointer Input %masks  %mask = OpVariable %in_masks Input",
            "%mask_at = OpAccessChain %in_u32 %mask %_0  %last = OpLoad %u32 %mask_at",
        ],
        false => ["", "", "%last = OpCopyObject %u32 %_1"],
    };
    Stage {
        model: "Fragment",
        capabilities: CAPABILITY.into(),
        header: format!(
            "OpExecutionMode %main OriginUpperLeft  OpDecorate %color Location 0  OpDecorate %place BuiltIn FragCoord
            OpDecorate %rate BuiltIn ShadingRateKHR  OpDecorate %rate Flat  {decoration}"
        ),
        declarations: format!(
            "%in_f32x4 = OpTypePointer Input %f32x4  %place = OpVariable %in_f32x4 Input  {variable}
            %rate = OpVariable %in_u32 Input  %color = OpVariable %out_f32x4 Output  %level = OpConstant %f32 {}",
            1.0 / 255.0
        ),
        body: format!(
            "{last}  %at = OpLoad %f32x4 %place  %twice = OpFAdd %f32x4 %at %at  %bits = OpLoad %u32 %rate
            %x = OpCompositeExtract %f32 %twice 0  %y = OpCompositeExtract %f32 %twice 1
            %z = OpConvertUToF %f32 %bits  %w = OpConvertUToF %f32 %last
            %bytes = OpCompositeConstruct %f32x4 %x %y %z %w  %scaled = OpVectorTimesScalar %f32x4 %bytes %level
            OpStore %color %scaled"
        ),
    }
}

fn reports([width, height]: [u32; 2]) -> Vec<(u32, u32)> {
    let twice_centre = |pixel: u32, logarithm: u32| (2 * (pixel >> logarithm) + 1) << logarithm;
    let report = |x, y| twice_centre(x, width) | twice_centre(y, height) << 8 | (width << 2 | height) << 16 | 1 << 24;
    (4..7).flat_map(|y| (4..7).map(move |x| (SIDE * y + x, report(x, y)))).collect()
}

#[test]
fn covered_pixels_share_a_fragment_of_the_combined_rate_unless_it_reads_its_coverage() -> Result<()> {
    let gpu = Uses("VK_KHR_fragment_shading_rate pipelineFragmentShadingRate primitiveFragmentShadingRate largePoints")
        .gpu()?;
    let canvas = gpu.canvas([SIDE; 2], 1, 0)?;
    let info = GraphicsInfo { dynamic: &[vk::DynamicState::FRAGMENT_SHADING_RATE_KHR], ..Default::default() };
    for reads_coverage in [false, true] {
        let pipeline = pipeline(&gpu, &canvas, &[square(), reporter(reads_coverage)], info)?;
        for combiner in [Combiner::KEEP, Combiner::REPLACE, Combiner::MIN, Combiner::MAX, Combiner::MUL] {
            for (draw, primitive) in RATES.into_iter().flat_map(|draw| RATES.map(|primitive| (draw, primitive))) {
                let picture = gpu.paint(&canvas, |commands| {
                    commands.bind_graphics(pipeline, &[]);
                    commands.push(pipeline, &[primitive[0] << 2 | primitive[1]]);
                    commands.set_shading_rate(draw.map(|logarithm| 1 << logarithm), combiner);
                    commands.render(&canvas, 0, || unsafe { gpu.device.cmd_draw(commands.handle, 1, 1, 0, 0) });
                })?;
                let rate = [0, 1].map(|axis| match combiner {
                    _ if reads_coverage => 0,
                    Combiner::KEEP => draw[axis],
                    Combiner::REPLACE => primitive[axis],
                    Combiner::MIN => draw[axis].min(primitive[axis]),
                    _ => draw[axis].max(primitive[axis]),
                });
                assert_eq!(marks(&picture), reports(rate), "{draw:?} {combiner:?} {primitive:?}, {reads_coverage}");
            }
        }
    }
    Ok(())
}
