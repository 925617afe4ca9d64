//! Transcendental results that are as wrong as the manual allows, for `OCHRE_SIM=seed=N`.
//!
//! As on the chip, a result depends only on its operand, here mixed with the seed, which is the step's option.

use std::f64::consts::TAU;

use ochre_hw::isa::Opcode::{self, *};

use super::Kernel;
use super::float::Float;
use super::lanewise::{Context, plain};
use super::transcendental::sine;

/// Halves have none, since their 0.51 units in the last place are all but correct rounding.
pub fn kernel(op: Opcode) -> Option<Kernel> {
    Some(match op {
        VRcpF32 | VRcpIflagF32 => plain!(cx, |a: f32| single(cx, a, f64::recip)),
        VSqrtF32 => plain!(cx, |a: f32| single(cx, a, f64::sqrt)),
        VRsqF32 => plain!(cx, |a: f32| single(cx, a, |a| a.sqrt().recip())),
        VExpF32 => plain!(cx, |a: f32| single(cx, a, f64::exp2)),
        VLogF32 => plain!(cx, |a: f32| single(cx, a, f64::log2)),
        // The manual gives these no bound, so they get that of the others.
        VSinF32 => plain!(cx, |a: f32| if a == 0.0 { a } else { turned(cx, a, 0.0) }),
        VCosF32 => plain!(cx, |a: f32| turned(cx, a, 0.25)),
        VRcpF64 => plain!(cx, |a: f64| double(cx, a, a.recip())),
        VSqrtF64 => plain!(cx, |a: f64| double(cx, a, a.sqrt())),
        VRsqF64 => plain!(cx, |a: f64| double(cx, a, a.sqrt().recip())),
        _ => return None,
    })
}

fn noise(cx: Context, operand: u64) -> u64 {
    fastrand::Rng::with_seed(u64::from(cx.option).rotate_left(29) ^ operand).u64(..)
}

/// Either of the two numbers around the exact result, which is an error of under one unit in the last place.
fn single(cx: Context, operand: f32, function: impl Fn(f64) -> f64) -> f32 {
    let exact = function(operand.flushed_if(true).into());
    let nearest = exact as f32;
    let other = if f64::from(nearest) < exact { nearest.next_up() } else { nearest.next_down() };
    let may_differ = f64::from(nearest) != exact && nearest.is_normal() && other.is_normal();
    if may_differ && noise(cx, operand.to_bits().into()) & 1 != 0 { other } else { nearest.flushed_if(true) }
}

fn turned(cx: Context, turns: f32, phase: f64) -> f32 {
    match sine(turns, phase) {
        result if result.abs() == 1.0 || !result.is_normal() => result,
        _ => single(cx, turns, |turns| ((turns.fract() + phase) * TAU).sin()),
    }
}

/// The error is up to 2^29 units in the last place.
fn double(cx: Context, operand: f64, nearest: f64) -> f64 {
    let wrong = f64::from_bits(nearest.to_bits() ^ noise(cx, operand.to_bits()) >> (64 - 29));
    if nearest.is_normal() { wrong } else { nearest }
}
