//! The sRGB curve, as tables: a power for each component is too slow.

use std::sync::LazyLock;

/// Anything darker is stored as zero.
const DARKEST: u32 = (1f32 / 8192.0).to_bits();
const ONE: u32 = 1f32.to_bits();
/// Floats that differ only in so many low bits are stored as at most two different bytes.
const LOW_BITS: u32 = 16;

static DECODED: LazyLock<[f32; 256]> = LazyLock::new(|| {
    std::array::from_fn(|byte| match byte as f64 / 255.0 {
        dark @ ..=0.04045 => dark / 12.92,
        value => ((value + 0.055) / 1.055).powf(2.4),
    } as f32)
});

/// For each value of the high bits: the first byte, and the least low bits that give the next.
static STEPS: LazyLock<Vec<(u32, u32)>> = LazyLock::new(|| {
    let step = |first: u32| {
        let byte = by_formula(f32::from_bits(first));
        let is_same = |low: u32| by_formula(f32::from_bits(first + low)) == byte;
        let last = (0..LOW_BITS).rev().fold(0, |low, bit| if is_same(low | 1 << bit) { low | 1 << bit } else { low });
        (byte, last + 1)
    };
    (DARKEST..=ONE).step_by(1 << LOW_BITS).map(step).collect()
});

fn by_formula(value: f32) -> u32 {
    let curved = if value < 0.003_130_8 { value * 12.92 } else { 1.055 * value.powf(1.0 / 2.4) - 0.055 };
    super::round_to_integer(f64::from(curved) * 255.0)
}

/// Takes the low byte. One decoder serves many values, with a single check that the table has been made.
#[inline(always)]
pub fn decoder() -> impl Fn(u32) -> f32 + Copy {
    let table = &*DECODED;
    move |byte| table[byte as usize % 256]
}

/// Out-of-range values saturate, and NaN is zero.
#[inline(always)]
pub fn encode(value: f32) -> u32 {
    let above = value.max(f32::from_bits(DARKEST)).min(1.0).to_bits() - DARKEST;
    let (byte, next) = STEPS[(above >> LOW_BITS) as usize];
    byte + u32::from(above % (1 << LOW_BITS) >= next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_follows_the_formula() {
        for value in (0..=ONE).step_by(997).map(f32::from_bits) {
            assert_eq!(encode(value), by_formula(value), "{value}");
        }
        assert_eq!([-1.0, f32::NAN, 1.0, 7.0].map(encode), [0, 0, 255, 255]);
        assert!((0..256).all(|byte| encode(decoder()(byte)) == byte));
    }
}
