//! Runs plain loops over lanes with the widest vector instructions that the host has.
//!
//! The code to vectorise must be `#[inline(always)]` all the way down, so that it is compiled inside these wrappers.

use super::{Kernel, Step};
use crate::shader::wave::Wave;

/// A kernel that is worth compiling once for each instruction set.
pub trait WideKernel {
    fn run(wave: &mut Wave, step: &Step);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::sync::LazyLock;

    #[derive(Clone, Copy)]
    pub enum Level {
        Baseline,
        Avx2,
        Avx512,
    }

    macro_rules! detected {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }

    pub static LEVEL: LazyLock<Level> =
        LazyLock::new(|| match detected!("avx2" "fma" "bmi1" "bmi2" "lzcnt" "popcnt") {
            true if detected!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl") => Level::Avx512,
            true => Level::Avx2,
            false => Level::Baseline,
        });

    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    pub fn avx2<A, B, R>(a: A, b: B, work: impl FnOnce(A, B) -> R) -> R {
        work(a, b)
    }

    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
    pub fn avx512<A, B, R>(a: A, b: B, work: impl FnOnce(A, B) -> R) -> R {
        work(a, b)
    }
}

/// `K::run` itself would be called through a shim, which is compiled without the caller's features.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn inlined<K: WideKernel>() -> impl FnOnce(&mut Wave, &Step) {
    #[inline(always)]
    |wave, step| K::run(wave, step)
}

/// The best version of a kernel for this host.
pub fn select<K: WideKernel>() -> Kernel {
    #[cfg(target_arch = "x86_64")]
    match *x86::LEVEL {
        // SAFETY: the host has these features.
        x86::Level::Avx512 => return |wave, step| unsafe { x86::avx512(wave, step, inlined::<K>()) },
        // SAFETY: as above.
        x86::Level::Avx2 => return |wave, step| unsafe { x86::avx2(wave, step, inlined::<K>()) },
        x86::Level::Baseline => {}
    }
    K::run
}

/// Calls the best version of `work` for this host.
#[inline(always)]
pub fn vectorised<A, B, R>(a: A, b: B, work: impl FnOnce(A, B) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    match *x86::LEVEL {
        // SAFETY: the host has these features.
        x86::Level::Avx512 => return unsafe { x86::avx512(a, b, work) },
        // SAFETY: as above.
        x86::Level::Avx2 => return unsafe { x86::avx2(a, b, work) },
        x86::Level::Baseline => {}
    }
    work(a, b)
}

/// Makes a vectorised [`Kernel`] from the body of one.
macro_rules! wide {
    (|$wave:ident, $step:ident| $body:expr) => {{
        struct Wide;
        impl $crate::shader::alu::simd::WideKernel for Wide {
            #[inline(always)]
            fn run($wave: &mut $crate::shader::wave::Wave, $step: &$crate::shader::alu::Step) {
                $body
            }
        }
        $crate::shader::alu::simd::select::<Wide>()
    }};
}
pub(super) use wide;
