//! Wave matrix multiply-accumulate: D = A·B + C, all 16 by 16.
//!
//! Lane `i` holds row `i` of A and column `i` of B, and each further 16 lanes must repeat them. In C and D, each 16
//! lanes hold one matrix row, and rows go across the wave before they go to the next register. A 16-lane group takes A
//! and B from its own lanes, so inputs that are not repeated give wrong results, as on the hardware.

use ochre_hw::isa::Opcode;

use super::float::{from_half, round_to_half, to_bfloat};
use super::integer::dot;
use super::lanewise::broadcast;
use super::simd::wide;
use super::{Kernel, Step};
use crate::shader::wave::{ROW_LANES, Rounding, Wave};

/// Bits of the step's option, beside `neg` in bits 0 to 2 and `neg_hi` in bits 3 to 5.
pub const HIGH_HALF: u32 = 1 << 6;
pub const CLAMP: u32 = 1 << 7;

pub fn kernel(op: Opcode) -> Kernel {
    match op {
        Opcode::VWmmaF3216x16x16F16 => wide!(|wave, step| floats::<false, false>(wave, step)),
        Opcode::VWmmaF1616x16x16F16 => wide!(|wave, step| floats::<false, true>(wave, step)),
        Opcode::VWmmaF3216x16x16Bf16 => floats::<true, false>,
        Opcode::VWmmaBf1616x16x16Bf16 => floats::<true, true>,
        Opcode::VWmmaI3216x16x16Iu8 => wide!(|wave, step| integers::<8>(wave, step)),
        _ => integers::<4>,
    }
}

/// Computes all of D before writing any, since it may overlap the inputs. `group` maps 16 lanes of C to those of D.
#[inline(always)]
fn accumulate(wave: &mut Wave, step: &Step, mut group: impl FnMut(&Wave, usize, &mut [[u32; 16]])) {
    broadcast(wave, step);
    let (groups, registers) = (2 * wave.halves, 8 / wave.halves);
    let stride = if step.src[2] == Step::BROADCAST { 0 } else { wave.halves };
    let mut tiles = [[[0; 16]; 8]; 4];
    for (index, tile) in tiles[..groups].iter_mut().enumerate() {
        for (register, lanes) in tile[..registers].iter_mut().enumerate() {
            *lanes = sixteen(wave, usize::from(step.src[2]) + register * stride, index);
        }
        group(wave, index, &mut tile[..registers]);
    }
    for (index, tile) in tiles[..groups].iter().enumerate() {
        for (register, lanes) in tile[..registers].iter().enumerate() {
            let row = &mut wave.rows[usize::from(step.dst) + register * wave.halves + index / 2];
            row.0.as_chunks_mut().0[index % 2] = *lanes;
        }
    }
}

/// One group of 16 lanes of the register at `row`.
#[inline(always)]
fn sixteen(wave: &Wave, row: usize, group: usize) -> [u32; 16] {
    wave.rows[row + group / 2].0.as_chunks::<{ ROW_LANES / 2 }>().0[group % 2]
}

/// Whether a group holds the same matrix of halves as the one before, as it should.
#[inline(always)]
fn repeats_previous(wave: &Wave, first_row: usize, group: usize) -> bool {
    let Some(previous) = group.checked_sub(1) else { return false };
    let mut differences = [0; 16];
    for pair in 0..8 {
        let row = first_row + pair * wave.halves;
        let (own, other) = (sixteen(wave, row, group), sixteen(wave, row, previous));
        for lane in 0..16 {
            differences[lane] |= own[lane] ^ other[lane];
        }
    }
    differences == [0; 16]
}

#[inline(always)]
fn floats<const BFLOAT: bool, const NARROW_RESULT: bool>(wave: &mut Wave, step: &Step) {
    let widen = |bits: u32| if BFLOAT { f32::from_bits(bits << 16) } else { from_half(bits, false) };
    let option = |bit: usize| step.option >> bit & 1;
    let shift = if step.option & HIGH_HALF != 0 { 16 } else { 0 };
    let old =
        |wave: &Wave, register: usize, group| sixteen(wave, usize::from(step.dst) + register * wave.halves, group);
    // Indexed by k, then by A's row or B's column.
    let mut inputs = [[[0f32; 16]; 16]; 2];
    accumulate(
        wave,
        step,
        #[inline(always)]
        |wave, group, tile| {
            for (source, matrix) in inputs.iter_mut().enumerate() {
                if repeats_previous(wave, step.src[source].into(), group) {
                    continue;
                }
                let signs = option(source) << 15 | option(3 + source) << 31;
                for pair in 0..8 {
                    let lanes = sixteen(wave, usize::from(step.src[source]) + pair * wave.halves, group);
                    for (lane, bits) in lanes.into_iter().enumerate() {
                        matrix[2 * pair][lane] = widen(bits ^ signs);
                        matrix[2 * pair + 1][lane] = widen((bits ^ signs) >> 16);
                    }
                }
            }
            // Four rows at a time, since each sum is a chain in which every step waits for the last.
            for (index, registers) in tile.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let mut sums = [[0f32; 16]; 4];
                for (sum, &bits) in sums.as_flattened_mut().iter_mut().zip(registers.as_flattened()) {
                    let bits = if NARROW_RESULT { widen(bits >> shift).to_bits() } else { bits };
                    *sum = f32::from_bits(bits & !(option(5) << 31) ^ option(2) << 31);
                }
                for (a, b) in inputs[0].iter().zip(&inputs[1]) {
                    for (register, sums) in sums.iter_mut().enumerate() {
                        let factor = a[((4 * index + register) * 2 * wave.halves + group) % 16];
                        for column in 0..16 {
                            sums[column] = factor.mul_add(b[column], sums[column]);
                        }
                    }
                }
                for (register, (lanes, sums)) in registers.iter_mut().zip(sums).enumerate() {
                    let kept = old(wave, 4 * index + register, group);
                    for (column, sum) in sums.into_iter().enumerate() {
                        let narrow = if BFLOAT { to_bfloat(sum) } else { round_to_half(sum, Rounding::NearestEven) };
                        let merged = kept[column] & !(0xffff << shift) | narrow << shift;
                        lanes[column] = if NARROW_RESULT { merged } else { sum.to_bits() };
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn integers<const BITS: u32>(wave: &mut Wave, step: &Step) {
    accumulate(
        wave,
        step,
        #[inline(always)]
        |wave, group, tile| {
            for (register, lanes) in tile.iter_mut().enumerate() {
                let row = (register * 2 * wave.halves + group) % 16;
                let mut sums = [0; 16];
                for dword in 0..BITS as usize / 2 {
                    let input =
                        |source: usize| sixteen(wave, usize::from(step.src[source]) + dword * wave.halves, group);
                    let (a, b) = (input(0)[row], input(1));
                    for column in 0..16 {
                        sums[column] += dot::<BITS>(a, b[column], step.option);
                    }
                }
                for (lane, sum) in lanes.iter_mut().zip(sums) {
                    let start = *lane as i32;
                    *lane = if step.option & CLAMP != 0 { start.saturating_add(sum) } else { start.wrapping_add(sum) }
                        as u32;
                }
            }
        },
    );
}
