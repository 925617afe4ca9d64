//! What the fuzz targets run, with their seeds and mutations. `docs/testing.md` says how to use them.
//!
//! A [`Target`] feeds any bytes to one reader, and to what comes after it. A panic is a finding, even where the driver
//! would catch it. Mutations know their format, so that most inputs get past the first checks.

mod cache;
mod device;
mod ir;
mod random;
mod samples;
mod spirv;

use std::panic;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;

pub use crate::device::FencingAllocator;
pub use crate::samples::Samples;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The input went all the way: to machine code, say, or to the end of its commands.
    Accepted,
    Refused,
    /// It kept the simulator busy for too long, as any endless loop may, and was stopped.
    Stopped,
}

impl Outcome {
    fn of(is_accepted: bool) -> Self {
        if is_accepted { Self::Accepted } else { Self::Refused }
    }
}

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]) -> Outcome,
    pub seeds: fn(&Samples) -> Vec<Vec<u8>>,
    /// Changes the first input in a few places, perhaps with parts of the second.
    mutate: fn(&[u8], &[u8], &mut Rng) -> Vec<u8>,
}

pub use crate::cache::CACHE;
pub use crate::device::{INSTRUCTIONS, PACKETS};
pub use crate::ir::IR;
pub use crate::spirv::SPIRV;

pub const TARGETS: [&Target; 5] = [&SPIRV, &IR, &CACHE, &PACKETS, &INSTRUCTIONS];

impl Target {
    /// `None` if any thread panics meanwhile. A hook counts them, since the simulator catches its own.
    pub fn try_run(&self, input: &[u8]) -> Option<Outcome> {
        static PANICS: AtomicU64 = AtomicU64::new(0);
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let print = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                PANICS.fetch_add(1, Ordering::Relaxed);
                print(info);
            }));
        });
        let before = PANICS.load(Ordering::Relaxed);
        panic::catch_unwind(|| (self.run)(input)).ok().filter(|_| PANICS.load(Ordering::Relaxed) == before)
    }

    pub fn mutant(&self, input: &[u8], donor: &[u8], seed: u64) -> Vec<u8> {
        (self.mutate)(input, donor, &mut Rng::with_seed(seed))
    }

    /// One of an endless, repeatable series of mutants, which takes the seeds in turn.
    pub fn nth_mutant(&self, seeds: &[Vec<u8>], number: u64) -> Vec<u8> {
        let (input, mut rng) = (&seeds[number as usize % seeds.len()], Rng::with_seed(number));
        let donor = if rng.bool() { input } else { &seeds[rng.usize(..seeds.len())] };
        (self.mutate)(input, donor, &mut rng)
    }
}

/// Makes a program of `cargo fuzz` from a [`Target`].
#[macro_export]
macro_rules! for_libfuzzer {
    ($target:expr) => {
        fn deliver(mutant: Vec<u8>, room: &mut [u8]) -> usize {
            let length = mutant.len().min(room.len());
            room[..length].copy_from_slice(&mutant[..length]);
            length
        }

        libfuzzer_sys::fuzz_target!(|input: &[u8]| -> libfuzzer_sys::Corpus {
            match ($target.run)(input) {
                $crate::Outcome::Stopped => libfuzzer_sys::Corpus::Reject,
                _ => libfuzzer_sys::Corpus::Keep,
            }
        });

        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            match seed % 8 {
                0 => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
                _ => deliver($target.mutant(&data[..size], &data[..size], seed.into()), &mut data[..max_size]),
            }
        });

        libfuzzer_sys::fuzz_crossover!(|input: &[u8], donor: &[u8], room: &mut [u8], seed: u32| {
            deliver($target.mutant(input, donor, seed.into()), room)
        });
    };
}
