//! Watches a workgroup for the [watchdog](crate::watchdog), and proves where it can that a wave will never end.
//!
//! A wave that comes back to the same instruction with the same registers, having read nothing meanwhile, must do so
//! for ever. One that polls memory may yet be released, by another wave, another queue or the host, so it gets the
//! whole limit. Waves are probed each time that their workgroup's work has doubled, which costs next to nothing.

use ochre_hw::isa::{Flags, Inst, Opcode};

use super::wave::Wave;
use crate::fault::{Result, ensure};
use crate::watchdog::{self, ATOMIC_LANE_WORK, LAUNCH_WORK, Limit};

const FIRST_PROBE: u64 = 1 << 20;
/// How many turns a probe waits for its wave to come back.
const PROBE_TURNS: u32 = 1024;

/// What some instructions amount to.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    work: u64,
    /// Whether any brings a value into the wave: from memory or from a clock.
    has_input: bool,
}

impl Effort {
    pub fn of(inst: &Inst) -> Self {
        let has_input = match inst {
            Inst::Salu(_) => matches!(inst.op(), Opcode::SGetregB32 | Opcode::SSendmsgRtnB32 | Opcode::SSendmsgRtnB64),
            Inst::Valu(_) | Inst::Dual(_) | Inst::Export(_) => false,
            _ => !inst.op().has(Flags::STORE),
        };
        Self { work: watchdog::work_of(inst), has_input }
    }
}

impl std::ops::AddAssign for Effort {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.work += other.work;
        self.has_input |= other.has_input;
    }
}

/// A wave as it was.
struct Probe {
    index: usize,
    wave: Box<Wave>,
    turns_left: u32,
}

/// Of one workgroup.
#[derive(Default)]
pub struct Progress {
    work: u64,
    /// Below this much work, nothing is checked.
    alarm: u64,
    probe: Option<Probe>,
}

impl Progress {
    pub fn new(limit: Limit) -> Self {
        let alarm = if limit == Limit::OFF { u64::MAX } else { FIRST_PROBE.min(limit.0) };
        Self { work: LAUNCH_WORK, alarm, probe: None }
    }

    pub fn work(&self) -> u64 {
        self.work
    }

    /// `index` is the wave's place in the workgroup.
    #[inline(always)]
    pub fn after_turn(&mut self, limit: Limit, index: usize, wave: &mut Wave, effort: Effort) -> Result<()> {
        self.work += effort.work + ATOMIC_LANE_WORK * std::mem::take(&mut wave.atomic_lanes);
        if self.work < self.alarm { Ok(()) } else { self.check(limit, index, wave, effort.has_input) }
    }

    #[cold]
    fn check(&mut self, limit: Limit, index: usize, wave: &Wave, has_input: bool) -> Result<()> {
        limit.ensure_workgroup(self.work)?;
        let probe = self.probe.take();
        self.probe = match probe {
            None => (!has_input).then(|| Probe { index, wave: Box::new(wave.clone()), turns_left: PROBE_TURNS }),
            Some(probe) if probe.index == index && has_input => None,
            Some(probe) => {
                ensure!(
                    probe.index != index || !is_same(&probe.wave, wave),
                    "hang: a loop can never end, as it changes no register and reads no memory"
                );
                probe.turns_left.checked_sub(1).map(|turns_left| Probe { turns_left, ..probe })
            }
        };
        if self.probe.is_none() {
            self.alarm = self.work.saturating_mul(2).min(limit.0);
        }
        Ok(())
    }
}

fn is_same(a: &Wave, b: &Wave) -> bool {
    a.pc == b.pc && a.mode == b.mode && a.sgprs == b.sgprs && a.rows == b.rows
}
