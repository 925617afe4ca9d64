//! Turns a function of one lane into a kernel. The function's types say how operands are read and written.
//!
//! `f32` and `f64` flush denormals as the wave's mode says. `bool` is a bit of a lane mask. A result `(T, bool)` also
//! writes a carry.

use super::Step;
use super::float::Float;
use super::simd::shuffled;
use crate::shader::wave::{FloatMode, ROW_LANES, Row, Wave, mask_where, slot};

/// What a lane function may know beside its operands.
#[derive(Clone, Copy)]
pub struct Context {
    pub mode: FloatMode,
    pub option: u32,
    /// The lane's number in the wave.
    pub lane: u32,
}

pub trait Source: Copy {
    type Place<'w>: Copy;

    fn locate(wave: &Wave, operand: u16, half: usize) -> Self::Place<'_>;
    fn read(place: &Self::Place<'_>, lane: usize, mode: FloatMode) -> Self;
}

pub trait Outcome: Copy {
    const DWORDS: usize;
    /// Where the lane mask goes, if there is one.
    fn mask_slot(_: &Step) -> Option<u8> {
        None
    }
    fn split(self, mode: FloatMode) -> (u64, bool);
}

macro_rules! lane_types {
    ($($type:ty, $dwords:literal, |$bits:ident, $mode:pat_param| $read:expr, |$value:ident| $write:expr;)*) => {$(
        impl Source for $type {
            type Place<'w> = [&'w Row; $dwords];

            #[inline(always)]
            fn locate(wave: &Wave, operand: u16, half: usize) -> Self::Place<'_> {
                let mut rows = [&wave.rows[usize::from(operand) + half]; $dwords];
                rows[$dwords - 1] = &wave.rows[usize::from(operand) + half + ($dwords - 1) * wave.halves];
                rows
            }

            #[inline(always)]
            fn read(rows: &Self::Place<'_>, lane: usize, $mode: FloatMode) -> Self {
                let $bits = u64::from(rows[$dwords - 1].0[lane]) << 32 | u64::from(rows[0].0[lane]);
                $read
            }
        }

        impl Outcome for $type {
            const DWORDS: usize = $dwords;

            #[inline(always)]
            fn split(self, $mode: FloatMode) -> (u64, bool) {
                let $value = self;
                ($write, false)
            }
        }
    )*};
}

lane_types! {
    u32, 1, |bits, _| bits as u32, |value| value.into();
    i32, 1, |bits, _| bits as i32, |value| (value as u32).into();
    u64, 2, |bits, _| bits, |value| value;
    i64, 2, |bits, _| bits as i64, |value| value as u64;
    f32, 1, |bits, mode| f32::from_bits(bits as u32).flushed_if(mode.single().flush_inputs),
        |value| value.flushed_if(mode.single().flush_results).to_bits().into();
    f64, 2, |bits, mode| f64::from_bits(bits).flushed_if(mode.half_and_double().flush_inputs),
        |value| value.flushed_if(mode.half_and_double().flush_results).to_bits();
}

/// The float in one lane of the reader's quad, whether that lane is active or not.
#[derive(Clone, Copy)]
pub struct InQuad<const LANE: usize>(pub f32);

impl<const LANE: usize> Source for InQuad<LANE> {
    type Place<'w> = Row;

    #[inline(always)]
    fn locate(wave: &Wave, operand: u16, half: usize) -> Row {
        shuffled(&wave.rows[usize::from(operand) + half], &Row::from_fn(|lane| (lane & !3 | LANE) as u32))
    }

    #[inline(always)]
    fn read(row: &Row, lane: usize, mode: FloatMode) -> Self {
        Self(f32::read(&[row], lane, mode))
    }
}

impl Source for () {
    type Place<'w> = ();

    #[inline(always)]
    fn locate(_: &Wave, _: u16, _: usize) {}

    #[inline(always)]
    fn read((): &(), _: usize, _: FloatMode) {}
}

impl Source for bool {
    type Place<'w> = Row;

    #[inline(always)]
    fn locate(wave: &Wave, operand: u16, half: usize) -> Row {
        *Row::of_mask(wave.sgprs[usize::from(operand) + half]).opaque()
    }

    #[inline(always)]
    fn read(mask: &Row, lane: usize, _: FloatMode) -> bool {
        mask.0[lane] != 0
    }
}

impl Outcome for bool {
    const DWORDS: usize = 0;

    #[inline(always)]
    fn mask_slot(step: &Step) -> Option<u8> {
        Some(step.dst as u8)
    }

    #[inline(always)]
    fn split(self, _: FloatMode) -> (u64, bool) {
        (0, self)
    }
}

impl<T: Outcome> Outcome for (T, bool) {
    const DWORDS: usize = T::DWORDS;

    #[inline(always)]
    fn mask_slot(step: &Step) -> Option<u8> {
        Some(step.carry)
    }

    #[inline(always)]
    fn split(self, mode: FloatMode) -> (u64, bool) {
        (self.0.split(mode).0, self.1)
    }
}

#[inline(always)]
pub fn broadcast(wave: &mut Wave, step: &Step) {
    if let Some(slot) = step.broadcast {
        let row = Row([if slot == slot::CONSTANT { step.constant as u32 } else { wave.sgpr(slot) }; ROW_LANES]);
        (wave.rows[0], wave.rows[1]) = (row, row);
    }
}

/// Applies `function` to all lanes, and keeps the results of the active ones. Mask bits of other lanes become zero.
#[inline(always)]
pub fn for_each_lane<A: Source, B: Source, C: Source, R: Outcome>(
    wave: &mut Wave,
    step: &Step,
    function: impl Fn(Context, A, B, C) -> R,
) {
    broadcast(wave, step);
    let (mode, option) = (wave.mode, step.option);
    for half in 0..wave.halves {
        let exec = wave.exec(half);
        let mut mask = 0;
        if exec != 0 {
            let [a, b, c] = step.src;
            let (a, b, c) = (A::locate(wave, a, half), B::locate(wave, b, half), C::locate(wave, c, half));
            let (mut low, mut high) = (Row::ZERO, Row::ZERO);
            mask = mask_where(
                #[inline(always)]
                |lane| {
                    let context = Context { mode, option, lane: (half * ROW_LANES + lane) as u32 };
                    let result =
                        function(context, A::read(&a, lane, mode), B::read(&b, lane, mode), C::read(&c, lane, mode));
                    let (bits, flag) = result.split(mode);
                    (low.0[lane], high.0[lane]) = (bits as u32, (bits >> 32) as u32);
                    flag
                },
            );
            let dst = usize::from(step.dst) + half;
            if R::DWORDS > 0 {
                wave.rows[dst].blend(&low, exec);
            }
            if R::DWORDS > 1 {
                wave.rows[dst + wave.halves].blend(&high, exec);
            }
        }
        if let Some(slot) = R::mask_slot(step) {
            wave.sgprs[usize::from(slot) + half] = mask & exec;
        }
    }
}

/// The body of a kernel, from a lane function of one to three operands that may first name its [`Context`].
macro_rules! each_lane {
    ($wave:ident, $step:ident, $cx:pat_param, |$a:ident: $A:ty| $body:expr) => {
        $crate::shader::alu::lanewise::each_lane!($wave, $step, $cx, |$a: $A, _b: (), _c: ()| $body)
    };
    ($wave:ident, $step:ident, $cx:pat_param, |$a:ident: $A:ty, $b:ident: $B:ty| $body:expr) => {
        $crate::shader::alu::lanewise::each_lane!($wave, $step, $cx, |$a: $A, $b: $B, _c: ()| $body)
    };
    ($wave:ident, $step:ident, $cx:pat_param, |$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| $body:expr) => {
        $crate::shader::alu::lanewise::for_each_lane(
            $wave,
            $step,
            #[inline(always)]
            |$cx: $crate::shader::alu::lanewise::Context, $a: $A, $b: $B, $c: $C| $body,
        )
    };
}

/// A kernel that is compiled for each instruction set: for operations that are common, and that vectorise.
macro_rules! fast {
    ($cx:ident, $($function:tt)*) => {
        $crate::shader::alu::simd::wide!(|wave, step| $crate::shader::alu::lanewise::each_lane!(wave, step, $cx, $($function)*))
    };
    ($($function:tt)*) => { $crate::shader::alu::lanewise::fast!(_cx, $($function)*) };
}

/// A kernel that is compiled once.
macro_rules! plain {
    ($cx:ident, $($function:tt)*) => {
        (|wave, step| $crate::shader::alu::lanewise::each_lane!(wave, step, $cx, $($function)*)) as $crate::shader::alu::Kernel
    };
    ($($function:tt)*) => { $crate::shader::alu::lanewise::plain!(_cx, $($function)*) };
}

pub(super) use {each_lane, fast, plain};
