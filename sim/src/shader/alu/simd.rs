//! Runs plain loops over lanes with the widest vector instructions that the host has.
//!
//! The code to vectorise must be `#[inline(always)]` all the way down, so that it is compiled inside these wrappers.

use super::{Kernel, Step};
use crate::shader::wave::{ROW_LANES, Row, Wave, lanes_of};

/// A kernel that is worth compiling once for each instruction set.
pub trait WideKernel {
    fn run(wave: &mut Wave, step: &Step);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    use std::sync::LazyLock;

    use super::{Row, Step, Wave, WideKernel};

    #[derive(Clone, Copy, PartialEq)]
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

    macro_rules! wrappers {
        ($($call:ident, $kernel:ident, $features:literal;)*) => {$(
            #[target_feature(enable = $features)]
            pub fn $call<A, B, R>(a: A, b: B, work: impl FnOnce(A, B) -> R) -> R {
                work(a, b)
            }

            #[target_feature(enable = $features)]
            pub fn $kernel<K: WideKernel>(wave: &mut Wave, step: &Step) {
                K::run(wave, step)
            }
        )*};
    }

    wrappers! {
        avx2, avx2_kernel, "avx2,fma,bmi1,bmi2,lzcnt,popcnt";
        avx512, avx512_kernel, "avx2,fma,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512cd,avx512dq,avx512vl";
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn shuffled(values: &Row, sources: &Row) -> Row {
        // SAFETY: both types are 128 bytes, in which any bits are valid.
        unsafe {
            let [[low, high], [first, second]] = transmute::<[Row; 2], [[__m512i; 2]; 2]>([*values, *sources]);
            let halves = [_mm512_permutex2var_epi32(low, first, high), _mm512_permutex2var_epi32(low, second, high)];
            transmute::<[__m512i; 2], Row>(halves)
        }
    }

    /// # Safety
    /// As for [`super::store_lanes`].
    #[inline]
    #[target_feature(enable = "avx512f")]
    pub unsafe fn store_lanes(first: *mut u32, values: &Row, lanes: u32) {
        // SAFETY: both types are 128 bytes, and a masked store does not touch the other lanes.
        unsafe {
            let [low, high] = transmute::<Row, [__m512i; 2]>(*values);
            _mm512_mask_storeu_epi32(first.cast(), lanes as u16, low);
            _mm512_mask_storeu_epi32(first.wrapping_add(16).cast(), (lanes >> 16) as u16, high);
        }
    }

    #[inline]
    #[target_feature(enable = "sse2")]
    pub fn transposed([a, b, c, d]: [__m128i; 4]) -> [__m128i; 4] {
        let (first, second) = (_mm_unpacklo_epi32(a, b), _mm_unpacklo_epi32(c, d));
        let (third, fourth) = (_mm_unpackhi_epi32(a, b), _mm_unpackhi_epi32(c, d));
        let (x, y) = (_mm_unpacklo_epi64(first, second), _mm_unpackhi_epi64(first, second));
        [x, y, _mm_unpacklo_epi64(third, fourth), _mm_unpackhi_epi64(third, fourth)]
    }
}

/// Each lane takes the value of the lane that it names in `sources`, modulo 32.
#[inline(always)]
pub fn shuffled(values: &Row, sources: &Row) -> Row {
    #[cfg(target_arch = "x86_64")]
    if let x86::Level::Avx512 = *x86::LEVEL {
        // SAFETY: the host has these features.
        return unsafe { x86::shuffled(values, sources) };
    }
    Row::from_fn(|lane| values.0[sources.0[lane] as usize % ROW_LANES])
}

/// Writes some lanes of a row to memory, at any alignment.
///
/// # Safety
/// A row of dwords from `first` on must be writable.
#[inline(always)]
pub unsafe fn store_lanes(first: *mut u32, values: &Row, lanes: u32) {
    // SAFETY: as the caller promises, and the host has the features.
    unsafe {
        match () {
            () if lanes == u32::MAX => first.cast::<Row>().write_unaligned(*values),
            #[cfg(target_arch = "x86_64")]
            () if *x86::LEVEL == x86::Level::Avx512 => x86::store_lanes(first, values, lanes),
            () => lanes_of(lanes).for_each(|lane| first.add(lane).write_unaligned(values.0[lane])),
        }
    }
}

/// A hint that the host will soon use this address.
#[inline(always)]
pub fn prefetch(address: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
    };
}

#[inline(always)]
pub fn transposed(square: [[u32; 4]; 4]) -> [[u32; 4]; 4] {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2.
    return bytemuck::cast(unsafe { x86::transposed(bytemuck::cast(square)) });
    #[cfg(not(target_arch = "x86_64"))]
    std::array::from_fn(|column| square.map(|row| row[column]))
}

/// The best version of a kernel for this host.
pub fn select<K: WideKernel>() -> Kernel {
    type AnyKernel = unsafe fn(&mut Wave, &Step);
    let kernel: AnyKernel = match () {
        #[cfg(target_arch = "x86_64")]
        () if *x86::LEVEL == x86::Level::Avx512 => x86::avx512_kernel::<K>,
        #[cfg(target_arch = "x86_64")]
        () if *x86::LEVEL == x86::Level::Avx2 => x86::avx2_kernel::<K>,
        () => K::run,
    };
    // SAFETY: all that makes it unsafe is its need for features, which the host has.
    unsafe { std::mem::transmute::<AnyKernel, Kernel>(kernel) }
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
    baseline(a, b, work)
}

#[inline(never)]
fn baseline<A, B, R>(a: A, b: B, work: impl FnOnce(A, B) -> R) -> R {
    work(a, b)
}

/// Evaluates a body with the best instructions of this host. The two named arguments reach it in registers.
macro_rules! widely {
    (|$a:ident = $first:expr, $b:ident| $body:expr) => {
        $crate::shader::simd::vectorised(
            $first,
            $b,
            #[inline(always)]
            |$a, $b| $body,
        )
    };
}
pub(crate) use widely;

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
