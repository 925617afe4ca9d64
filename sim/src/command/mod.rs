//! The command processor: runs a job's PM4 on graphics and compute rings.
//!
//! Each packet finishes before the next starts, and memory has no caches; in strict mode, [`crate::order`] is told what
//! the chip would have waited for. The rings of a gang run on separate threads, as they wait for each other.

mod compute;
mod draw;
mod events;
mod ring;
mod task;
mod transfer;
mod wait;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use ochre_hw::Chip;
use ochre_hw::amdgpu::{ChunkIb, ip};
use ring::Ring;

use crate::fault::{Fault, Result, ensure, fault};
use crate::memory::View;
use crate::order::Submission;
use crate::settings::Settings;
use crate::shader::EarlyPayloads;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RingId {
    pub ip: u32,
    pub index: u32,
}

impl RingId {
    pub fn has_graphics(self) -> bool {
        self.ip == ip::GFX
    }
}

impl fmt::Display for RingId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.has_graphics() { f.write_str("the graphics ring") } else { write!(f, "compute ring {}", self.index) }
    }
}

pub fn thread_for(ring: RingId) -> thread::Builder {
    thread::Builder::new().name(format!("ochre-ring-{}.{}", ring.ip, ring.index))
}

pub struct Job {
    pub chip: Chip,
    pub settings: Settings,
    pub view: View,
    /// The gang: at least one ring, each with its command buffers.
    pub rings: Vec<(RingId, Vec<ChunkIb>)>,
    /// Only in strict mode.
    pub order: Option<Submission>,
}

/// Why a job did not finish.
pub enum Stopped {
    Fault(Fault),
    Cancelled,
}

impl Job {
    /// Gives up once `cancel` is set. The first fault sets it, which stops the rest of the gang.
    pub fn run(&self, cancel: &AtomicBool) -> Result<(), Stopped> {
        if self.settings.record {
            crate::recording::save(self);
        }
        let (first_fault, early_payloads) = (std::sync::OnceLock::new(), EarlyPayloads::default());
        let fail = |fault| {
            if !cancel.swap(true, Ordering::AcqRel) {
                first_fault.get_or_init(|| fault);
            }
        };
        let run = |(id, buffers): &(RingId, Vec<ChunkIb>)| {
            let result = catch_unwind(AssertUnwindSafe(|| Ring::new(*id, self, cancel, &early_payloads).run(buffers)));
            if let Err(fault) = result.unwrap_or_else(|_| Err(fault!("the simulator panicked; this is its own bug"))) {
                fail(fault);
            }
        };
        thread::scope(|scope| {
            for member in &self.rings[1..] {
                if let Err(error) = thread_for(member.0).spawn_scoped(scope, || run(member)) {
                    fail(fault!("the host has no thread for {}: {error}", member.0));
                }
            }
            run(&self.rings[0]);
        });
        if let Some(Err(fault)) = self.order.as_ref().map(Submission::finish) {
            fail(fault);
        }
        match first_fault.into_inner() {
            Some(fault) => Err(Stopped::Fault(fault)),
            None if cancel.load(Ordering::Acquire) => Err(Stopped::Cancelled),
            None => Ok(()),
        }
    }
}

fn ensure_aligned(address: u64, bytes: u64) -> Result<()> {
    ensure!(address.is_multiple_of(bytes), "{address:#x} is not aligned to {bytes} bytes");
    Ok(())
}
