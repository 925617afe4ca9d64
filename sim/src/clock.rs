//! The GPU's timestamp counter, which follows the host's monotonic clock.

pub const KILOHERTZ: u32 = 100_000;

pub fn ticks() -> u64 {
    monotonic_nanoseconds() / u64::from(1_000_000 / KILOHERTZ)
}

/// The clock in which ioctl timeouts are given.
pub fn monotonic_nanoseconds() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
