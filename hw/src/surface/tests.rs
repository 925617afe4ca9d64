use std::collections::HashSet;

use super::*;

const NAVI31_PIPES_LOG2: u32 = 5;

fn offset(addresses: &Addresses, at: [u32; 3]) -> u64 {
    addresses.offset([0, 1, 2].map(|axis| addresses.part(axis, at[axis])))
}

/// Element bytes, size, total bytes, and the offset of each coordinate bit.
type Measured = (u32, [u32; 3], u64, [&'static [u64]; 3]);

#[test]
fn layouts_equal_those_measured_through_radv() {
    let measured: [Measured; _] = [
        (
            1,
            [64, 64, 64],
            262144,
            [&[1, 2, 64, 512, 4096, 34816], &[8, 16, 256, 2048, 20480, 66560], &[4, 32, 128, 1024, 12288, 133120]],
        ),
        (2, [64, 64, 1], 8192, [&[2, 8, 32, 128, 512, 2048], &[4, 16, 64, 256, 1024, 6144], &[]]),
        (
            4,
            [64, 64, 64],
            1048576,
            [
                &[4, 16, 512, 4096, 34816, 66560],
                &[8, 64, 256, 2048, 20480, 132096],
                &[32, 128, 1024, 12288, 264192, 524800],
            ],
        ),
        (8, [64, 64, 1], 32768, [&[8, 32, 64, 512, 2048, 5120], &[16, 128, 256, 1024, 10240, 16896], &[]]),
        (
            16,
            [64, 64, 64],
            4194304,
            [
                &[16, 512, 4096, 34816, 66560, 131328],
                &[64, 256, 2048, 20480, 263168, 524800],
                &[32, 128, 1024, 12288, 1050624, 2097664],
            ],
        ),
    ];
    for (element_bytes, size, bytes, offsets) in measured {
        let dimensions = if size[2] > 1 { Dimensions::Three } else { Dimensions::Two };
        let surface =
            Surface::choose(Shape { dimensions, element_bytes, size, levels: 1, samples: 1 }, Purpose::Addressable);
        assert_eq!(surface.bytes(), bytes);
        let addresses = Addresses::new(&surface, NAVI31_PIPES_LOG2, 0);
        for (axis, expected) in offsets.into_iter().enumerate() {
            let along = |bit: usize| offset(&addresses, std::array::from_fn(|other| u32::from(other == axis) << bit));
            assert_eq!(Vec::from_iter((0..expected.len()).map(along)), expected, "{element_bytes} bytes, axis {axis}");
        }
    }
}

/// A compressed image with all its levels, and its size in pixels.
fn random_compressed(random: &mut fastrand::Rng) -> (Surface, [u32; 2]) {
    let largest = random.choice([40, 300, 900]).unwrap();
    let pixels = [random.u32(1..largest), random.u32(1..largest)];
    let shape = Shape {
        dimensions: if random.bool() { Dimensions::Two } else { Dimensions::Three },
        element_bytes: 8 << random.u32(..2),
        size: [pixels[0].div_ceil(4), pixels[1].div_ceil(4), random.u32(1..4000 / largest)],
        levels: pixels[0].max(pixels[1]).ilog2() + 1,
        samples: 1,
    };
    (Surface::choose(shape, if random.u8(..4) == 0 { Purpose::Linear } else { Purpose::Addressable }), pixels)
}

fn blocks_at(pixels: [u32; 2], level: u32) -> [u32; 2] {
    pixels.map(|pixels| (pixels >> level).max(1).div_ceil(4))
}

fn with_depth([width, height]: [u32; 2], depth: u32) -> [u32; 3] {
    [width, height, depth]
}

#[test]
fn every_level_of_a_volume_of_up_to_1055_slices_can_be_viewed_whole() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..3000 {
        let (pixels, depth) = ([random.u32(1..=8192), random.u32(1..=8192)], 1055 >> random.u32(..10));
        let size = |level| with_depth(blocks_at(pixels, level), (depth >> level).max(1));
        let (element_bytes, levels) = (8 << random.u32(..2), pixels[0].max(pixels[1]).max(depth).ilog2() + 1);
        let shape = Shape { dimensions: Dimensions::Three, element_bytes, size: size(0), levels, samples: 1 };
        let surface = Surface::choose(shape, Purpose::Addressable).viewable(size);
        assert!((0..levels).all(|level| surface.can_view_whole(level, size(level))), "{pixels:?}, {surface:?}");
    }
}

#[test]
fn every_element_has_a_place_of_its_own() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let (surface, pixels) = random_compressed(&mut random);
        let mut seen = HashSet::new();
        for level in 0..surface.shape.levels {
            let (addresses, [width, height]) =
                (Addresses::new(&surface, NAVI31_PIPES_LOG2, level), blocks_at(pixels, level));
            for index in 0..width * height {
                let at = offset(&addresses, [index % width, index / width, surface.shape.size[2] - 1]);
                assert!(at < surface.bytes() && seen.insert(at), "{surface:?}, level {level}");
            }
        }
    }
}

#[test]
fn a_stretched_level_has_the_wanted_size_and_the_same_addresses() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..1000 {
        let (surface, pixels) = random_compressed(&mut random);
        let is_volume = surface.shape.dimensions == Dimensions::Three;
        let depth = |level| (surface.shape.size[2] >> if is_volume { level } else { 0 }).max(1);
        let whole_size = |level| with_depth(blocks_at(pixels, level), depth(level));
        let surface = surface.viewable(whole_size);
        for level in (0..surface.shape.levels).filter(|_| surface.mode != SwizzleMode::LINEAR) {
            let size = blocks_at(pixels, level);
            let Some(shape) = surface.stretched(level, size) else {
                assert!(surface.can_view_whole(level, whole_size(level)), "{surface:?}, level {level}");
                continue;
            };
            assert_eq!([0, 1].map(|axis| (shape.size[axis] >> level).max(1)), size, "{surface:?}, level {level}");
            let at = [size[0], size[1], shape.size[2]].map(|extent| random.u32(..extent));
            let [stretched, original] =
                [Surface::new(shape, surface.mode), surface].map(|it| Addresses::new(&it, NAVI31_PIPES_LOG2, level));
            assert_eq!(offset(&stretched, at), offset(&original, at), "{surface:?}, level {level}");
        }
    }
}

#[test]
fn an_alias_has_the_wanted_size_and_the_same_addresses() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let (surface, pixels) = random_compressed(&mut random);
        let level = random.u32(..surface.shape.levels);
        let size = blocks_at(pixels, level);
        let [x, y, z] = [size[0], size[1], surface.shape.size[2]].map(|extent| random.u32(..extent));
        let alias =
            surface.alias(NAVI31_PIPES_LOG2, level, z / surface.block[2], with_depth(size, surface.shape.size[2]));
        assert_eq!(
            [0, 1].map(|axis| (alias.shape.size[axis] >> alias.level).max(1)),
            size,
            "{surface:?}, level {level}"
        );

        let within = Addresses::new(&Surface::new(alias.shape, surface.mode), NAVI31_PIPES_LOG2, alias.level);
        let pipe_bits = alias.offset % surface.alignment();
        let through_alias = alias.offset - pipe_bits + (offset(&within, [x, y, z % surface.block[2]]) ^ pipe_bits);
        assert_eq!(
            through_alias,
            offset(&Addresses::new(&surface, NAVI31_PIPES_LOG2, level), [x, y, z]),
            "{surface:?}, level {level}"
        );
    }
}
