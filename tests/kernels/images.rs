//! Images and samplers as arguments, literal samplers, and size queries.

use anyhow::Result;
use ochre_hw::Layout;
use ochre_hw::descriptor::{AddressMode, Filter, ImageDescriptor, ImageKind, SamplerDescriptor, Select};
use ochre_hw::format::Format;
use ochre_hw::regs::SwizzleMode;

use crate::launch::{Argument, Device, Grid, contents};
use crate::source::Source;

const WIDTH: usize = 64;

/// Of one f32 a texel, in rows with no padding.
fn linear(address: u64, height: u32) -> [u32; 8] {
    let select = [Select::X, Select::ZERO, Select::ZERO, Select::ONE];
    let (kind, swizzle_mode, format) = (ImageKind::D2, SwizzleMode::LINEAR, Format::R32_FLOAT);
    let (base, width, height) = (address >> 8, WIDTH as u32 - 1, height - 1);
    ImageDescriptor { base, kind, swizzle_mode, format, select, width, height, ..Default::default() }.pack()
}

#[test]
fn images_are_read_sampled_and_written() -> Result<()> {
    let reads = [
        "OpImageRead %f32x4 %source %at",
        "OpImageSampleExplicitLod %f32x4 %with_border %shifted Lod %f32_0",
        "OpImageSampleExplicitLod %f32x4 %with_edge %shifted Lod %f32_0",
        "OpImageSampleExplicitLod %f32x4 %with_repeat %normalized Lod %f32_0",
        "OpImageSampleExplicitLod %f32x4 %with_given %between Lod %f32_0",
    ];
    let mut body = String::from(
        "%x = OpUConvert %i32 %id %at = OpCompositeConstruct %i32x2 %x %i32_1
        %left = OpISub %i32 %x %i32_3 %shifted = OpCompositeConstruct %i32x2 %left %i32_1
        %real = OpConvertSToF %f32 %x %between = OpCompositeConstruct %f32x2 %real %f32_1.5
        %u = OpExtInst %f32 %cl fma %real %f32_0.015625 %f32_0.5078125 %normalized = OpCompositeConstruct %f32x2 %u %f32_0.75
        %with_border = OpSampledImage %both %source %border %with_edge = OpSampledImage %both %source %edge
        %with_repeat = OpSampledImage %both %source %repeat %with_given = OpSampledImage %both %source %given
        %half = OpImageRead %f16x4 %source %at %to = OpCompositeConstruct %i32x2 %x %i32_5 OpImageWrite %target %to %half\n",
    );
    for (row, read) in reads.iter().enumerate() {
        body += &format!(
            "%t{row} = {read} %to{row} = OpCompositeConstruct %i32x2 %x %i32_{row} OpImageWrite %target %to{row} %t{row}\n"
        );
    }
    let declarations = "%read = OpTypeImage %void 2D 0 0 0 0 Unknown ReadOnly %both = OpTypeSampledImage %read
        %written = OpTypeImage %void 2D 0 0 0 0 Unknown WriteOnly %sampler = OpTypeSampler
        %border = OpConstantSampler %sampler Clamp 0 Nearest %edge = OpConstantSampler %sampler ClampToEdge 0 Nearest
        %repeat = OpConstantSampler %sampler Repeat 1 Nearest";
    let parameters = "source:read target:written given:sampler";
    let kernel = Source { declarations, parameters, body: &body, ..Source::default() }.compile()?;

    let (mut device, texels) =
        (Device::open()?, Vec::from_iter((0..2 * WIDTH).map(|index| (index * 7 % 90 + 1) as f32)));
    let (source, target) = (device.upload(&texels)?, device.upload(&[0f32; 6 * WIDTH])?);
    let (address_modes, filter) = ([AddressMode::CLAMP_LAST_TEXEL; 3], Filter::BILINEAR);
    let sampler = SamplerDescriptor {
        address_modes,
        unnormalized: true,
        mag_filter: filter,
        min_filter: filter,
        ..Default::default()
    };
    let descriptors: [&[u32]; 3] = [&linear(source.address(), 2), &linear(target.address(), 6), &sampler.pack()];
    device.run(&kernel, Grid::of(1), &descriptors.map(|words| Argument::Bytes(bytemuck::cast_slice(words))))?;

    let (found, row) = (contents::<[f32; WIDTH]>(&target, 6), &texels[WIDTH..]);
    for x in 0..WIDTH {
        let (edge, blend) = (row[x.saturating_sub(3)], (row[x.saturating_sub(1)] + row[x]) / 2.0);
        let expected = [row[x], if x < 3 { 0.0 } else { edge }, edge, row[(x + WIDTH / 2) % WIDTH], blend, row[x]];
        assert_eq!(Vec::from_iter(found.iter().map(|row| row[x])), expected, "at {x}");
    }
    Ok(())
}

#[test]
fn sizes_follow_the_level() -> Result<()> {
    let source = Source {
        declarations: "%volume = OpTypeImage %void 3D 0 0 0 0 Unknown ReadOnly
            %layers = OpTypeImage %void 2D 0 1 0 0 Unknown WriteOnly",
        parameters: "a:volume b:layers out:global_i64x8",
        body: "%level = OpUMod %i64 %id %i64_6 %narrow = OpImageQuerySizeLod %i32x3 %a %level
            %first = OpUConvert %i64x3 %narrow %second = OpImageQuerySizeLod %i64x3 %b %level
            %levels = OpImageQueryLevels %i64 %a %all = OpCompositeConstruct %i64x8 %first %second %levels %level
            %own = OpPtrAccessChain %global_i64x8 %out %id OpStore %own %all",
        ..Source::default()
    };
    let mut device = Device::open()?;
    let out = device.upload(&[[0u64; 8]; 64])?;
    let plain = ImageDescriptor::unpack(&linear(out.address(), 1));
    let whole = ImageDescriptor { width: 99, height: 19, depth: 6, last_level: 5, max_mip: 5, ..plain };
    let descriptors = [ImageKind::D3, ImageKind::D2_ARRAY].map(|kind| ImageDescriptor { kind, ..whole }.pack());
    let [a, b] = descriptors.each_ref().map(|words| Argument::Bytes(bytemuck::cast_slice(words)));
    device.run(&source.compile()?, Grid::of(1), &[a, b, Argument::Buffer(&out)])?;
    for (level, found) in (0..6).cycle().zip(contents::<[u64; 8]>(&out, 64)) {
        let [width, height, depth] = [100, 20, 7].map(|size: u64| (size >> level).max(1));
        assert_eq!(found, [width, height, depth, width, height, 7, 6, level]);
    }
    Ok(())
}
