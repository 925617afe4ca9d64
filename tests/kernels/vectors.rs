//! The functions of whole vectors, at each length.

use anyhow::Result;
use bytemuck::Pod;
use half::f16;

use crate::launch::{Argument, Device, Grid, Kernel, contents};
use crate::source::Source;

/// Runs one invocation of `body`, which has `%in` and `%out`. Returns 64 elements of that.
fn run<A: Pod, B: Pod>(device: &mut Device, types: [&str; 2], body: &str, input: &[A]) -> Result<Vec<B>> {
    let parameters = &format!("in:global_{} out:global_{}", types[0], types[1]);
    let kernel = Kernel::compile(&Source { parameters, body, ..Source::default() }.assemble()?, "main", Some([1; 3]))?;
    let (input, out) = (device.upload(input)?, device.upload(&[B::zeroed(); 64])?);
    device.run(&kernel, Grid::of(1), &[Argument::Buffer(&input), Argument::Buffer(&out)])?;
    Ok(contents(&out, 64))
}

fn placed<T: Pod>(start: usize, values: impl Iterator<Item = T>) -> Vec<T> {
    let zeros = || std::iter::repeat(T::zeroed());
    zeros().take(start).chain(values).chain(zeros()).take(64).collect()
}

#[test]
fn loads_stores_selects_and_arithmetic() -> Result<()> {
    let (mut device, bytes) = (Device::open()?, Vec::from_iter((0..64u8).map(|index| index.wrapping_mul(77))));
    for n in [2, 3, 4, 8, 16] {
        let body = format!(
            "%a = OpExtInst %i8x{n} %cl vloadn %i64_1 %in {n} %b = OpExtInst %i8x{n} %cl vloadn %i64_2 %in {n}
            %sum = OpIAdd %i8x{n} %a %b %r = OpExtInst %i8x{n} %cl select %a %sum %b %wide = OpSConvert %i16x{n} %r
            %done = OpExtInst %void %cl vstoren %wide %i64_3 %out
            %hint = OpExtInst %void %cl prefetch %in %i64_1"
        );
        let selected = |(a, b): (u8, u8)| i16::from(if b >= 128 { a.wrapping_add(b) } else { a } as i8);
        let expected = placed(3 * n, (0..n).map(|i| (bytes[n + i], bytes[2 * n + i])).map(selected));
        assert_eq!(run::<u8, i16>(&mut device, ["i8", "i16"], &body, &bytes)?, expected, "{n}");
    }
    Ok(())
}

#[test]
fn halves_are_packed_or_aligned() -> Result<()> {
    let (mut device, halves) = (Device::open()?, Vec::from_iter((0..64u8).map(|index| f16::from(index).to_bits())));
    for n in [2usize, 3, 4, 8, 16] {
        for (aligned, stride) in [("", n), ("a", n.next_power_of_two())] {
            // The scale leaves a little more than each half, which rounds up to the next.
            for (suffix, mode, step) in [("", "", 0), ("_r", "!2", 1)] {
                let body = format!(
                    "%v = OpExtInst %f32x{n} %cl vload{aligned}_halfn %i64_1 %in {n}
                    %more = OpVectorTimesScalar %f32x{n} %v %f32_1.00001
                    %done = OpExtInst %void %cl vstore{aligned}_halfn{suffix} %more %i64_2 %out {mode}"
                );
                let expected = placed(2 * stride, halves[stride..][..n].iter().map(|half| half + step));
                assert_eq!(run::<u16, u16>(&mut device, ["f16"; 2], &body, &halves)?, expected, "{body}");
            }
        }
    }
    Ok(())
}

#[test]
fn shuffles_and_casts() -> Result<()> {
    let (mut device, words) =
        (Device::open()?, Vec::from_iter((0..64u32).map(|index| index.wrapping_mul(0x0123_4567))));
    for (n, m) in [(2, 16), (4, 4), (8, 2), (16, 8)] {
        for (function, sources, count) in [("shuffle", "%a", n), ("shuffle2", "%a %b", 2 * n)] {
            let body = format!(
                "%a = OpExtInst %i32x{n} %cl vloadn %i64_0 %in {n} %b = OpExtInst %i32x{n} %cl vloadn %i64_1 %in {n}
                %mask = OpExtInst %i32x{m} %cl vloadn %i64_2 %in {m} %r = OpExtInst %i32x{m} %cl {function} {sources} %mask
                %done = OpExtInst %void %cl vstoren %r %i64_0 %out"
            );
            let expected = placed(0, words[2 * m..][..m].iter().map(|&pick| words[pick as usize % count]));
            assert_eq!(run::<u32, u32>(&mut device, ["i32"; 2], &body, &words)?, expected, "{body}");
        }
    }
    let body = "%a = OpExtInst %i32x8 %cl vloadn %i64_0 %in 8 %halves = OpBitcast %f16x16 %a
        %odd = OpVectorShuffle %f16x8 %halves %halves 15 13 11 9 23 21 19 17 %longs = OpBitcast %i64x2 %odd
        %bytes = OpBitcast %i8x16 %longs %changed = OpVectorInsertDynamic %i8x16 %bytes %i8_255 %id
        %done = OpExtInst %void %cl vstoren %changed %i64_0 %out";
    let mut expected = placed(0, words[..8].iter().rev().flat_map(|word| ((word >> 16) as u16).to_le_bytes()));
    expected[0] = 255;
    assert_eq!(run::<u32, u8>(&mut device, ["i32", "i8"], body, &words)?, expected);
    Ok(())
}

#[test]
fn booleans_are_cast_to_masks_and_back() -> Result<()> {
    let (mut device, bytes) = (Device::open()?, Vec::from_iter((0..32u8).map(|index| index.wrapping_mul(77))));
    for n in [8, 16] {
        let body = format!(
            "%a = OpExtInst %i8x{n} %cl vloadn %i64_0 %in {n} %b = OpExtInst %i8x{n} %cl vloadn %i64_1 %in {n}
            %less = OpULessThan %boolx{n} %a %b %mask = OpBitcast %i{n} %less
            %shifted = OpShiftLeftLogical %i{n} %mask %i{n}_1 %flags = OpBitcast %boolx{n} %shifted
            %r = OpSelect %i8x{n} %flags %a %b %done = OpExtInst %void %cl vstoren %r %i64_0 %out"
        );
        let chosen = |i: usize| if i > 0 && bytes[i - 1] < bytes[n + i - 1] { bytes[i] } else { bytes[n + i] };
        assert_eq!(run::<u8, u8>(&mut device, ["i8"; 2], &body, &bytes)?, placed(0, (0..n).map(chosen)), "{n}");
    }
    Ok(())
}

#[test]
fn geometry_neither_overflows_nor_vanishes() -> Result<()> {
    let mut device = Device::open()?;
    for (prefix, scale) in [("", 1.0), ("", 1e30), ("", 1e-30), ("fast_", 1.0)] {
        let body = format!(
            "%a = OpExtInst %f32x4 %cl vloadn %i64_0 %in 4 %b = OpExtInst %f32x4 %cl vloadn %i64_1 %in 4
            %length = OpExtInst %f32 %cl {prefix}length %a %distance = OpExtInst %f32 %cl {prefix}distance %a %b
            %unit = OpExtInst %f32x4 %cl {prefix}normalize %a %cross = OpExtInst %f32x4 %cl cross %unit %b
            %dot = OpDot %f32 %unit %b %none = OpFSub %f32x4 %a %a %still = OpExtInst %f32x4 %cl {prefix}normalize %none
            %all = OpCompositeConstruct %f32x16 %length %distance %dot %f32_0 %unit %cross %still
            %done = OpExtInst %void %cl vstoren %all %i64_0 %out"
        );
        let input = [1.0, 2.0, 2.0, 4.0, 3.0, -2.0, 7.0, -2.0].map(|x: f32| x * scale);
        let found = run::<f32, f32>(&mut device, ["f32"; 2], &body, &input)?;
        let scaled = |values: [f32; 4]| values.map(|x| x * scale);
        let expected = [scaled([5.0, 9.0, 1.0, 0.0]), [0.2, 0.4, 0.4, 0.8], scaled([3.6, -0.2, -1.6, 0.0]), [0.0; 4]];
        let is_close = |(found, expected): (&f32, &f32)| (found - expected).abs() <= 2e-6 * expected.abs();
        assert!(found.iter().zip(expected.as_flattened()).all(is_close), "{found:?} at {scale}");
    }
    Ok(())
}
