//! Readings of the GPU's clock and the host's, taken together.

use ash::vk::{self, TimeDomainKHR as Domain};
use ochre_winsys::clock_ns;

use crate::Result;
use crate::boundary::{Enumeration, In};
use crate::device::Device;
use crate::physical::PhysicalDevice;

/// `vkGetPhysicalDeviceCalibrateableTimeDomainsKHR`
pub fn domains(_: &PhysicalDevice, out: Enumeration<Domain>) -> Result {
    out.write([Domain::DEVICE, Domain::CLOCK_MONOTONIC, Domain::CLOCK_MONOTONIC_RAW])
}

/// `vkGetCalibratedTimestampsKHR`
pub fn calibrate(
    device: &Device,
    infos: In<[vk::CalibratedTimestampInfoKHR]>,
    times: &mut [u64],
    deviation_ns: &mut u64,
) -> Result {
    let start = clock_ns(libc::CLOCK_MONOTONIC_RAW);
    for (info, time) in infos.iter().zip(times) {
        *time = match info.time_domain {
            Domain::DEVICE => device.gpu.timestamp()?,
            Domain::CLOCK_MONOTONIC => clock_ns(libc::CLOCK_MONOTONIC),
            _ => clock_ns(libc::CLOCK_MONOTONIC_RAW),
        };
    }
    // Two readings can differ by the time that all took, and by one tick of the slowest clock.
    let tick_ns = 1_000_000u64.div_ceil(device.gpu.info.timestamp_khz.into());
    *deviation_ns = clock_ns(libc::CLOCK_MONOTONIC_RAW) - start + 1 + tick_ns;
    Ok(())
}
