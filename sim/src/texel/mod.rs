//! Conversion between stored elements and the four 32-bit components that shaders and blending work with.
//!
//! Components are floats, as bits, unless the format is `UINT` or `SINT`. They are in memory order: descriptors and
//! colour targets apply their own swizzles. An element is a little-endian `u128`.

pub mod access;
pub mod rows;
pub mod srgb;

use half::f16;
use ochre_hw::format::{Encoding, FormatInfo};
use ochre_hw::regs::NumberType;

use crate::fault::{Result, fault};
use crate::memory::Port;
use crate::shader::{Rounding, from_half, round_to_half};

pub type Texel = [u32; 4];

pub fn is_integer(number: NumberType) -> bool {
    matches!(number, NumberType::UINT | NumberType::SINT)
}

/// The value 1 in a component of this type.
pub fn one(number: NumberType) -> u32 {
    if is_integer(number) { 1 } else { 1f32.to_bits() }
}

#[inline]
pub fn read_element(port: &mut Port, address: u64, bytes: u32) -> Result<u128> {
    Ok(match bytes {
        1 => port.read::<u8>(address)?.into(),
        2 => port.read::<u16>(address)?.into(),
        4 => port.read::<u32>(address)?.into(),
        8 => port.read::<u64>(address)?.into(),
        _ => {
            let mut element = [0; 16];
            port.read_bytes(address, &mut element[..bytes as usize])?;
            u128::from_le_bytes(element)
        }
    })
}

#[inline]
pub fn write_element(port: &mut Port, address: u64, bytes: u32, element: u128) -> Result<()> {
    match bytes {
        1 => port.write(address, element as u8),
        2 => port.write(address, element as u16),
        4 => port.write(address, element as u32),
        8 => port.write(address, element as u64),
        _ => port.write_bytes(address, &element.to_le_bytes()[..bytes as usize]),
    }
}

/// Decodes the pixel at `x`, `y` of an image, given the element that holds it. Absent components are 0, 0, 0 and 1.
#[inline]
pub fn decode(format: FormatInfo, element: u128, x: u32, y: u32) -> Texel {
    match format.encoding {
        Encoding::Plain(widths) => decode_plain(widths, format.number, element),
        Encoding::SharedExponent => {
            let scale = power_of_two((element >> 27 & 31) as i32 - 24);
            let component = |index: u32| ((element >> (9 * index) & 511) as f32 * scale).to_bits();
            [component(0), component(1), component(2), 1f32.to_bits()]
        }
        Encoding::Subsampled { luma_first } => {
            let [a, b, c, d] = (element as u32).to_le_bytes();
            let (luma, chroma) = if luma_first { ([a, c], [b, d]) } else { ([b, d], [a, c]) };
            let pixel = u32::from_le_bytes([chroma[0], luma[x as usize % 2], chroma[1], 0]);
            decode_plain([8, 8, 8, 0], format.number, pixel.into())
        }
        Encoding::Compressed(kind) => Block::new(kind, format.number, element).texel(x, y),
    }
}

#[inline]
pub fn encode(format: FormatInfo, texel: Texel) -> Result<u128> {
    match format.encoding {
        Encoding::Plain(widths) => Ok(encode_plain(widths, format.number, texel)),
        Encoding::SharedExponent => Ok(encode_shared_exponent(texel).into()),
        encoding => Err(fault!("the hardware cannot write {encoding:?} formats")),
    }
}

/// Alpha is never in sRGB.
#[inline(always)]
pub fn number_of(number: NumberType, component: usize) -> NumberType {
    if number == NumberType::SRGB && component == 3 { NumberType::UNORM } else { number }
}

/// Rounds to nearest even, and wraps. Unlike a cast, it vectorises, and needs no library call on baseline x86-64.
#[inline(always)]
pub fn round_to_integer(value: f64) -> u32 {
    const NO_FRACTION: f64 = (3u64 << 51) as f64;
    (value + NO_FRACTION).to_bits() as u32
}

/// The quotient by `(1 << width) - 1`, correctly rounded without the time that a division takes.
#[inline(always)]
fn normalise(value: i32, width: u32) -> f32 {
    let most = power_of_two(-(width as i32));
    value as f32 * most + value as f32 * (most / mask(width) as f32)
}

#[inline(always)]
fn mask(width: u32) -> u32 {
    u32::MAX >> (32 - width)
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

#[inline]
fn decode_plain(widths: [u8; 4], number: NumberType, mut element: u128) -> Texel {
    // The commonest format gets code of its own, in which the widths and the type are constants.
    if widths == [8; 4] && number == NumberType::UNORM {
        return (element as u32).to_le_bytes().map(|byte| decode_component(byte.into(), 8, NumberType::UNORM));
    }
    let mut texel = [0, 0, 0, one(number)];
    for (index, width) in widths.map(u32::from).into_iter().enumerate().take_while(|&(_, width)| width > 0) {
        texel[index] = decode_component(element as u32 & mask(width), width, number_of(number, index));
        element >>= width;
    }
    texel
}

#[inline]
fn encode_plain(widths: [u8; 4], number: NumberType, texel: Texel) -> u128 {
    let mut element = 0;
    for index in (0..4).rev().filter(|&index| widths[index] > 0) {
        let width = widths[index].into();
        element = element << width
            | u128::from(encode_component(texel[index], width, number_of(number, index)) & mask(width));
    }
    element
}

#[inline(always)]
pub fn decode_component(bits: u32, width: u32, number: NumberType) -> u32 {
    let signed = (bits << (32 - width)) as i32 >> (32 - width);
    let value = match number {
        NumberType::UINT => return bits,
        NumberType::SINT => return signed as u32,
        NumberType::UNORM => normalise(bits as i32, width),
        NumberType::SNORM => normalise(signed, width - 1).max(-1.0),
        NumberType::USCALED => bits as f32,
        NumberType::SSCALED => signed as f32,
        NumberType::SRGB => srgb::decoder()(bits),
        _ if width == 32 => return bits,
        // The narrower floats are halves without a sign, and with fewer mantissa bits.
        _ => from_half(bits << 15u32.saturating_sub(width), false),
    };
    value.to_bits()
}

/// Out-of-range values saturate, and NaN is zero unless the format has one.
#[inline(always)]
pub fn encode_component(component: u32, width: u32, number: NumberType) -> u32 {
    let (value, unsigned_max) = (f32::from_bits(component), mask(width));
    let signed_max = (unsigned_max >> 1) as i32;
    let scaled =
        |value: f32, max: u32| if value.is_nan() { 0 } else { round_to_integer(f64::from(value) * f64::from(max)) };
    match number {
        NumberType::UINT => component.min(unsigned_max),
        NumberType::SINT => (component as i32).clamp(-signed_max - 1, signed_max) as u32,
        NumberType::UNORM => scaled(value.clamp(0.0, 1.0), unsigned_max),
        NumberType::SNORM => scaled(value.clamp(-1.0, 1.0), signed_max as u32),
        NumberType::USCALED => (value as u32).min(unsigned_max),
        NumberType::SSCALED => (value as i32).clamp(-signed_max - 1, signed_max) as u32,
        NumberType::SRGB => srgb::encode(value),
        _ if width == 32 => component,
        _ if width == 16 => round_to_half(value, Rounding::NearestEven),
        _ if value.is_nan() => unsigned_max,
        _ if value.is_sign_negative() => 0,
        _ => {
            // These round towards zero, so nothing finite becomes infinite.
            let nearest = f16::from_f32(value);
            u32::from(nearest.to_bits() - u16::from(nearest.to_f32() > value)) >> (15 - width)
        }
    }
}

fn encode_shared_exponent(texel: Texel) -> u32 {
    const LARGEST: f32 = 65408.0;
    let color = [0, 1, 2]
        .map(|index| f32::from_bits(texel[index]))
        .map(|value| if value > 0.0 { value.min(LARGEST) } else { 0.0 });
    let mantissa = |value: f32, exponent: i32| (value * power_of_two(24 - exponent) + 0.5) as u32;
    let brightest = color.into_iter().fold(0.0, f32::max);
    let exponent = (0..31).find(|&exponent| mantissa(brightest, exponent) < 512).unwrap_or(31);
    color.into_iter().rev().fold(exponent as u32, |high, value| high << 9 | mantissa(value, exponent))
}

/// The sixteen pixels of a compressed block.
enum Block {
    Bytes([u32; 16], NumberType),
    /// With this many components each.
    Floats([f32; 48], usize),
}

impl Block {
    fn new(kind: u8, number: NumberType, element: u128) -> Self {
        let block = element.to_le_bytes();
        let bytes = |decoder: fn(&[u8], &mut [u8], usize)| {
            let mut pixels = [0u32; 16];
            decoder(&block, bytemuck::cast_slice_mut(&mut pixels), 16);
            Self::Bytes(pixels, number)
        };
        let floats = |components: usize, decoder: fn(&[u8], &mut [f32], usize, bool)| {
            let mut pixels = [0.0; 48];
            decoder(&block, &mut pixels, 4 * components, number == NumberType::SNORM);
            Self::Floats(pixels, components)
        };
        match kind {
            1 => bytes(bcdec_rs::bc1),
            2 => bytes(bcdec_rs::bc2),
            3 => bytes(bcdec_rs::bc3),
            4 => floats(1, bcdec_rs::bc4_float),
            5 => floats(2, bcdec_rs::bc5_float),
            6 => floats(3, bcdec_rs::bc6h_float),
            _ => bytes(bcdec_rs::bc7),
        }
    }

    /// Takes a pixel's place in the image.
    fn texel(&self, x: u32, y: u32) -> Texel {
        let pixel = (y % 4 * 4 + x % 4) as usize;
        match *self {
            Self::Bytes(ref pixels, number) => decode_plain([8; 4], number, pixels[pixel].into()),
            Self::Floats(ref pixels, components) => {
                let mut texel = [0.0, 0.0, 0.0, 1.0];
                texel[..components].copy_from_slice(&pixels[pixel * components..][..components]);
                texel.map(f32::to_bits)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ochre_hw::format::Format;

    use super::*;

    fn decoded(format: Format, element: u128) -> [f32; 4] {
        decode(format.info().unwrap(), element, 0, 0).map(f32::from_bits)
    }

    fn encoded(format: Format, color: [f32; 4]) -> u128 {
        encode(format.info().unwrap(), color.map(f32::to_bits)).unwrap()
    }

    #[test]
    fn known_values() {
        assert_eq!(decoded(Format::R5G6B5_UNORM, 0x07e0), [0.0, 1.0, 0.0, 1.0]);
        assert_eq!(decoded(Format::RG8_SNORM, 0x7f80), [-1.0, 1.0, 0.0, 1.0]);
        assert_eq!(decoded(Format::R11G11B10_FLOAT, 0x3c0 | 0x200 << 22), [1.0, 0.0, 2.0, 1.0]);
        assert_eq!(decoded(Format::BC1_UNORM, 0xf800), [1.0, 0.0, 0.0, 1.0]);
        assert_eq!(encoded(Format::RGBA8_SRGB, [0.5, 2.0, f32::NAN, 0.5]), 0x8000_ffbc);
        assert_eq!(encoded(Format::R11G11B10_FLOAT, [1e9, -1.0, 0.0, 0.0]), 0x7bf);
        assert_eq!(encoded(Format::RGB9E5_FLOAT, [1.0, 0.5, 0.0, 0.0]), 16 << 27 | 128 << 9 | 256);
    }

    #[test]
    fn normalising_gives_what_dividing_would() {
        for width in [1, 2, 4, 5, 6, 7, 8, 9, 10, 15, 16] {
            for value in 0..=1 << width {
                assert_eq!(normalise(value, width), value as f32 / mask(width) as f32, "{value} in {width} bits");
            }
        }
    }

    #[test]
    fn storing_what_was_loaded_changes_no_value() {
        let mut random = fastrand::Rng::with_seed(5);
        for format in (0..=u8::MAX).filter_map(|number| Format(number).info()).filter(|format| format.block() == [1, 1])
        {
            for _ in 0..500 {
                let texel = decode(format, random.u128(..), 0, 0);
                if is_integer(format.number) || !texel.iter().any(|&bits| f32::from_bits(bits).is_nan()) {
                    assert_eq!(decode(format, encode(format, texel).unwrap(), 0, 0), texel, "{format:?}");
                }
            }
        }
    }
}
