//! Waiting on memory, and telling a wait that will never end.

use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::time::Duration;

use ochre_hw::pm4::{WaitFunction, WaitRegMem};

use super::ring::Ring;
use crate::fault::{Result, ensure, fault};
use crate::order::Gate;
use crate::watchdog::Limit;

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
        let (mut pause, mut stalled) = (Duration::from_micros(5), Duration::ZERO);
        while !is_ready()? {
            ensure!(!self.cancel.load(Ordering::Relaxed), "the job was cancelled");
            let is_patient = stalled < PATIENCE || self.job.settings.watchdog == Limit::OFF;
            ensure!(is_patient, "hang: nothing has run for {PATIENCE:?} while waiting for {what}");
            let others = EXECUTING.fetch_sub(1, Ordering::Relaxed) - 1;
            std::thread::sleep(pause);
            EXECUTING.fetch_add(1, Ordering::Relaxed);
            stalled = if others == 0 { stalled + pause } else { Duration::ZERO };
            pause = (2 * pause).min(Duration::from_millis(1));
        }
        fence(Ordering::Acquire);
        Ok(())
    }

    pub fn wait_for_memory(&self, packet: WaitRegMem) -> Result<()> {
        let WaitRegMem { function, address, reference, mask, .. } = packet;
        ensure!(packet.in_memory, "waiting on a register is not modelled");
        ensure!(matches!(packet.operation, 0 | PREEMPTIBLE), "wait operation {} is not modelled", packet.operation);
        ensure!(address.is_multiple_of(4), "{address:#x} is not aligned to a dword");
        let mut word = 0u32;
        self.wait(format_args!("{address:#x} & {mask:#x} to be {function:?} {reference:#x}"), || {
            word = self.port().read(address)?;
            holds((word & mask).into(), function, reference.into())
        })?;
        self.order(|timeline| timeline.observe(address, word, Gate::of(packet.engine)));
        Ok(())
    }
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
