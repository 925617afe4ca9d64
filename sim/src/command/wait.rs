//! Waiting on memory, and telling a wait that will never end.

use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::time::Duration;

use ochre_hw::pm4::{WaitFunction, WaitRegMem};

use super::ensure_aligned;
use super::ring::Ring;
use crate::fault::{Result, ensure, fault};
use crate::order::Gate;
use crate::watchdog::{Limit, ensure_not_cancelled};

/// How long a ring may wait while no other is working. Only the host could end such a wait, and the kernel would
/// have reset the GPU by now.
const PATIENCE: Duration = Duration::from_secs(10);

/// A plain wait, during which the scheduler may run another queue.
const PREEMPTIBLE: u32 = 3;

/// The rings of this process that are in a job, and not waiting.
static EXECUTING: AtomicU32 = AtomicU32::new(0);

/// Counts a ring as executing until it is dropped.
pub struct Executing(());

impl Executing {
    pub fn begin() -> Self {
        EXECUTING.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Executing {
    fn drop(&mut self) {
        EXECUTING.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Ring<'_> {
    /// Polls until `is_ready`. `what` completes the phrase "waiting for".
    pub fn wait(&self, what: impl std::fmt::Display, mut is_ready: impl FnMut() -> Result<bool>) -> Result<()> {
        let patience = if self.job.settings.watchdog == Limit::OFF { Duration::MAX } else { PATIENCE };
        let has_ended =
            is_ready()? || poll(&EXECUTING, patience, || ensure_not_cancelled(self.cancel).and_then(|()| is_ready()))?;
        ensure!(has_ended, "hang: nothing has run for {PATIENCE:?} while waiting for {what}");
        fence(Ordering::Acquire);
        Ok(())
    }

    pub fn wait_for_memory(&self, packet: WaitRegMem) -> Result<()> {
        let WaitRegMem { function, address, reference, mask, .. } = packet;
        ensure!(packet.in_memory, "waiting on a register is not modelled");
        ensure!(matches!(packet.operation, 0 | PREEMPTIBLE), "wait operation {} is not modelled", packet.operation);
        ensure_aligned(address, 4)?;
        let mut word = 0u32;
        self.wait(format_args!("{address:#x} & {mask:#x} to be {function:?} {reference:#x}"), || {
            word = self.port().read(address)?;
            holds((word & mask).into(), function, reference.into())
        })?;
        self.order(|timeline| timeline.observe(address, word, Gate::of(packet.engine)));
        Ok(())
    }
}

/// False once `executing` has been zero for as long as `patience`. The caller leaves that count even while it looks, or
/// rings that wait for each other would each take the other's looking for work.
fn poll(executing: &AtomicU32, patience: Duration, mut is_ready: impl FnMut() -> Result<bool>) -> Result<bool> {
    let (mut pause, mut stalled, mut outcome) = (Duration::from_micros(5), Duration::ZERO, Ok(false));
    executing.fetch_sub(1, Ordering::Relaxed);
    while outcome == Ok(false) && stalled < patience {
        std::thread::sleep(pause);
        stalled = if executing.load(Ordering::Relaxed) == 0 { stalled + pause } else { Duration::ZERO };
        pause = (2 * pause).min(Duration::from_millis(1));
        outcome = is_ready();
    }
    executing.fetch_add(1, Ordering::Relaxed);
    outcome
}

pub fn holds(value: u64, function: WaitFunction, reference: u64) -> Result<bool> {
    Ok(match function {
        WaitFunction::ALWAYS => true,
        WaitFunction::LESS => value < reference,
        WaitFunction::LESS_EQUAL => value <= reference,
        WaitFunction::EQUAL => value == reference,
        WaitFunction::NOT_EQUAL => value != reference,
        WaitFunction::GREATER_EQUAL => value >= reference,
        WaitFunction::GREATER => value > reference,
        _ => return Err(fault!("{function:?} is not a comparison")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_given_up_only_while_no_other_ring_works() {
        // The one pause that this allows is the first.
        const PATIENCE: Duration = Duration::from_nanos(1);
        for others in [0, 1] {
            let (executing, mut seen) = (AtomicU32::new(1 + others), Vec::new());
            let third_time = || {
                seen.push(executing.load(Ordering::Relaxed));
                Ok(seen.len() == 3)
            };
            assert_eq!(poll(&executing, PATIENCE, third_time), Ok(others == 1));
            assert!(seen.iter().all(|&count| count == others), "a ring counts as working while it polls");
            assert_eq!(executing.into_inner(), 1 + others);
        }
    }
}
