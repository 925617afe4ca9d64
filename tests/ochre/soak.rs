//! Eight threads create, record, submit and destroy on one device, and nothing piles up.

use std::fmt;
use std::sync::{RwLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::scenes::CONCURRENT;
use crate::support::{gpu, in_child};

const THREADS: u64 = 8;
/// How long to go on after the shortest run.
const SECONDS: &str = "OCHRE_TEST_SOAK_SECONDS";
const ROUNDS_PER_SAMPLE: usize = 6 * CONCURRENT.len();
/// A short run ends while each thread's buffers and caches are still filling. A long one gets no such allowance.
const FILLING_BYTES: usize = 3 << 20;
const FILLING_ROUNDS: usize = 40_000;
/// Each of the driver's three heaps may or may not be keeping a spare buffer, and each queue a ring of scratch memory.
const DESCRIPTOR_SLACK: usize = 5;

/// What the process holds.
#[derive(Clone, Copy)]
pub struct Footprint {
    /// From `malloc`, which also has the simulator's sync objects, contexts and page tables.
    pub heap_bytes: usize,
    /// The simulator keeps one for each buffer.
    pub descriptors: usize,
    resident_pages: usize,
}

impl Footprint {
    pub fn now() -> Result<Self> {
        let (heap, pages) = (unsafe { libc::mallinfo2() }, std::fs::read_to_string("/proc/self/statm")?);
        Ok(Self {
            heap_bytes: heap.uordblks + heap.hblkhd,
            descriptors: std::fs::read_dir("/proc/self/fd")?.count(),
            resident_pages: pages.split(' ').nth(1).context("statm is too short")?.parse()?,
        })
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { heap_bytes, descriptors, resident_pages } = self;
        write!(f, "{} KiB of heap, {} KiB resident, {descriptors} descriptors", heap_bytes >> 10, 4 * resident_pages)
    }
}

/// The simulator's caches of decoded code take thousands of rounds to fill, and are then emptied. So the heap has grown
/// only if the last quarter of the run never comes down to the most that the first half held.
fn assert_flat(samples: &[Footprint]) {
    let heap = |it: &&Footprint| it.heap_bytes;
    let extremes =
        |part: &[Footprint]| [part.iter().min_by_key(heap), part.iter().max_by_key(heap)].map(|it| *it.unwrap());
    let quarters =
        [0, 1, 2, 3].map(|index| extremes(&samples[index * samples.len() / 4..(index + 1) * samples.len() / 4]));
    quarters.iter().for_each(|[least, most]| println!("ran a quarter between {least} and {most}"));
    let [[_, first], [_, second], _, [last, _]] = quarters;
    let slack = if samples.len() * ROUNDS_PER_SAMPLE < FILLING_ROUNDS { FILLING_BYTES } else { 0 };
    assert!(last.heap_bytes <= first.heap_bytes.max(second.heap_bytes) + slack, "the heap grows");
    assert!(samples.iter().all(|it| it.descriptors <= samples[0].descriptors + DESCRIPTOR_SLACK), "buffers pile up");
}

fn soak(length: Duration) -> Result<()> {
    let (gpu, start, pause) = (&gpu()?, Instant::now(), &RwLock::new(()));
    let (sender, rounds) = mpsc::sync_channel(0);
    std::thread::scope(move |scope| {
        for seed in 0..THREADS {
            let (sender, mut random) = (sender.clone(), fastrand::Rng::with_seed(seed));
            let mut round = move || {
                let (_running, (name, run)) = (pause.read(), CONCURRENT[random.usize(..CONCURRENT.len())]);
                run(&unsafe { gpu.share() }).context(name)
            };
            scope.spawn(move || while sender.send(round()).is_ok() {});
        }
        drop(sender);
        let sample = || {
            rounds.iter().take(ROUNDS_PER_SAMPLE).collect::<Result<()>>()?;
            let _between_rounds = pause.write();
            Footprint::now()
        };
        let mut samples = Vec::new();
        while samples.len() < 4 || start.elapsed() < length {
            samples.push(sample()?);
        }
        println!("ran {} rounds in {:.0?}", samples.len() * ROUNDS_PER_SAMPLE, start.elapsed());
        assert_flat(&samples);
        Ok(())
    })
}

#[test]
fn eight_threads_get_right_results_in_flat_memory() -> Result<()> {
    let seconds = std::env::var(SECONDS).map_or(Ok(0), |text| text.trim().parse()).context(SECONDS)?;
    // The simulator counts leaks only when it has a call to refuse.
    in_child(
        &[("OCHRE_SIM", "strict,fail=0")],
        || soak(Duration::from_secs(seconds)),
        |output| {
            assert!(!output.contains("leaked"), "{output}");
            output.lines().filter(|line| line.starts_with("ran ")).for_each(|line| println!("{line}"));
        },
    )
}
