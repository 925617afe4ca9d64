//! Turns work that would never end into a fault, as the kernel's time-out does on a real GPU.
//!
//! A time limit would lose honest jobs, since the simulator is thousands of times slower than the chip, and by how much
//! depends on the host. So this counts work, in units of about one arithmetic instruction. An honest long job has many
//! workgroups, while an endless one is stuck in a single workgroup. The tight limit is therefore on each workgroup, and
//! the limit on a command or a job is far wider.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use ochre_hw::isa::Inst;

use crate::fault::{Result, ensure};

/// One wave needs seconds for this on the chip, which is about when the kernel gives up.
const DEFAULT: u64 = 2_000_000_000;
/// About how many workgroups the chip runs at once.
const WHOLE_GPU: u64 = 1000;
/// Of starting a workgroup.
pub const LAUNCH_WORK: u64 = 64;
/// Of each lane of an atomic, beside the instruction. A wave that waits for another usually polls with one lane.
pub const ATOMIC_LANE_WORK: u64 = 2;
/// Of moving to another command buffer.
const JUMP_WORK: u64 = 256;

/// The most work that one workgroup may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit(pub u64);

/// The work of executing an instruction once.
pub fn work_of(inst: &Inst) -> u64 {
    match inst {
        Inst::Image(_) => 128,
        Inst::Salu(_) | Inst::Valu(_) | Inst::Dual(_) => 1,
        _ => 16,
    }
}

/// For every loop that a packet can make long, as closing the device waits for its jobs to stop.
pub fn ensure_not_cancelled(cancel: &AtomicBool) -> Result<()> {
    ensure!(!cancel.load(Ordering::Relaxed), "the job was cancelled");
    Ok(())
}

impl Limit {
    pub const OFF: Self = Self(u64::MAX);

    pub fn ensure_workgroup(self, work: u64) -> Result<()> {
        ensure!(work <= self.0, "hang: a workgroup is still running after {} units of work{}", self.0, Advice);
        Ok(())
    }

    /// For all the workgroups of a dispatch or a draw.
    pub fn ensure_command(self, work: u64) -> Result<()> {
        let most = self.0.saturating_mul(WHOLE_GPU);
        ensure!(work <= most, "hang: shaders are still running after {most} units of work{Advice}");
        Ok(())
    }

    /// Refuses at once a grid that would reach the limit even if its shader did nothing. Bad indirect arguments give those.
    pub fn ensure_grid(self, counts: &[u32], what: &str, per_workgroup: u64) -> Result<()> {
        let groups = counts.iter().map(|&count| u64::from(count)).fold(1, u64::saturating_mul) / per_workgroup;
        let can_end = self.ensure_command(groups.saturating_mul(LAUNCH_WORK)).is_ok();
        ensure!(can_end, "hang: {counts:?} {what} are too many ever to finish{Advice}");
        Ok(())
    }

    /// Only a ring that jumps can run for ever. `instructions` are those of its shaders so far.
    pub fn ensure_ring(self, jumps: u64, instructions: u64) -> Result<()> {
        ensure!(jumps.saturating_mul(JUMP_WORK) <= self.0, "hang: the commands have jumped {jumps} times{Advice}");
        self.ensure_command(instructions)
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self(DEFAULT)
    }
}

/// `off`, or a number such as `5e9`. Zero is off too.
impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text.parse::<f64>() {
            Ok(units) if units >= 1.0 => Ok(Self(units as u64)),
            Ok(0.0) => Ok(Self::OFF),
            _ if text == "off" => Ok(Self::OFF),
            _ => Err("is neither \"off\" nor a positive number"),
        }
    }
}

struct Advice;

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("; OCHRE_SIM=watchdog=N changes the limit")
    }
}
