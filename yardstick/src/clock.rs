//! Times a piece of work.

use std::time::Instant;

use anyhow::Result;

#[derive(Clone, Copy)]
pub struct Seconds {
    pub wall: f64,
    /// Of all the process's threads.
    pub cpu: f64,
}

impl Seconds {
    pub const ENDLESS: Self = Self { wall: f64::INFINITY, cpu: f64::INFINITY };

    /// Each clock's least.
    fn min(self, other: Self) -> Self {
        Self { wall: self.wall.min(other.wall), cpu: self.cpu.min(other.cpu) }
    }
}

pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Seconds)> {
    let cpu = || {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
        now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9
    };
    let (cpu_start, wall_start) = (cpu(), Instant::now());
    let result = work()?;
    Ok((result, Seconds { wall: wall_start.elapsed().as_secs_f64(), cpu: cpu() - cpu_start }))
}

/// The least that `work` takes on each clock, in so many runs.
pub fn fastest(runs: u32, work: impl Fn() -> Result<()>) -> Result<Seconds> {
    (0..runs).try_fold(Seconds::ENDLESS, |least, _| Ok(least.min(timed(&work)?.1)))
}
