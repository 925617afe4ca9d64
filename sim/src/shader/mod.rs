//! The gfx1100 shader cores.
//!
//! A [`Launch`] is one shader with its state. A [`Core`] runs one of its workgroups at a time, on the calling thread;
//! [`ComputeDispatch`] spreads a grid of them over threads. Code is predecoded into basic blocks (`code`), in which
//! arithmetic is a list of vectorised steps (`alu`). Every instruction completes at once, so results cannot show a
//! missing wait or a hazard: `strict` looks for those.

mod alu;
mod code;
mod control;
mod dispatch;
mod graphics;
mod memory;
mod meter;
mod progress;
mod strict;
mod wave;
mod workgroup;

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(crate) use alu::float::{from_half, round_to_half};
pub(crate) use alu::simd::{self, vectorised};
pub(crate) use alu::transcendental::log2;
pub use dispatch::ComputeDispatch;
pub use graphics::{Export, NoOutputs, Outputs};
pub(crate) use memory::Elements;
pub use memory::Scratch;
use memory::ScratchSlots;
use ochre_hw::{Chip, WaveSize};
pub use strict::EarlyPayloads;
pub use wave::{FloatMode, Lanes, ROW_LANES, Rounding, Row, each, lanes_of, mask_where, whole_quads};
pub use workgroup::{Core, WaveStart, Workgroup};

use crate::fault::{Result, ensure};
use crate::memory::{ADDRESS_MASK, Port, View};
use crate::order::{Client, Path, Timeline, Unit};
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Compute,
    Task,
    Vertex,
    Mesh,
    Pixel,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A shader, as its registers describe it.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    pub stage: Stage,
    pub address: u64,
    pub wave: WaveSize,
    /// How many VGPRs it declares.
    pub vgprs: u32,
    pub mode: FloatMode,
    pub lds_bytes: u32,
    pub scratch: Option<Scratch>,
    /// The table of custom border colours, if the job has named one.
    pub border_colors: Option<u64>,
    /// Whether a workgroup's waves may be on both compute units of a workgroup processor.
    pub spans_compute_units: bool,
}

impl Program {
    #[inline(always)]
    fn client(&self, path: Path) -> Client {
        let unit = match self.stage {
            Stage::Compute | Stage::Task => Unit::Compute,
            Stage::Vertex | Stage::Mesh => Unit::Geometry,
            Stage::Pixel => Unit::Pixel,
        };
        Client::shader(unit, path)
    }
}

/// What all shaders of a job share.
#[derive(Clone, Copy)]
pub struct Environment<'j> {
    pub chip: Chip,
    pub settings: Settings,
    pub view: &'j View,
    /// Once this is set, running shaders give up with a fault.
    pub cancel: &'j AtomicBool,
    /// The ring's, in strict mode.
    pub timeline: Option<Timeline<'j>>,
    pub early_payloads: &'j EarlyPayloads,
}

impl<'j> Environment<'j> {
    /// A port for the current packet. It fetches indices until it is told to act as another client.
    pub fn port(&self) -> Port<'j> {
        self.view.port_for(self.timeline, Client::INDICES)
    }
}

/// A shader in use by one dispatch or draw. Its code must not change meanwhile. Threads share it.
pub struct Launch<'j> {
    pub environment: Environment<'j>,
    pub program: Program,
    /// Tells cores to compare their predecoded code with memory again.
    id: u64,
    scratch_slots: ScratchSlots,
    published: strict::Published,
    abandoned: AtomicBool,
    /// Of its workgroups, for the watchdog.
    work: AtomicU64,
}

impl<'j> Launch<'j> {
    pub fn new(environment: Environment<'j>, program: Program) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (id, program) =
            (NEXT_ID.fetch_add(1, Ordering::Relaxed), Program { address: program.address & ADDRESS_MASK, ..program });
        let (scratch_slots, published, abandoned, work) = Default::default();
        Self { environment, program, id, scratch_slots, published, abandoned, work }
    }

    /// Stops all its workgroups: after one faults, others might wait for it for ever.
    pub fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }

    fn charge(&self, work: u64) -> Result<()> {
        self.environment.settings.watchdog.ensure_command(self.work.fetch_add(work, Ordering::Relaxed) + work)
    }

    fn ensure_wanted(&self) -> Result<()> {
        let stopped = self.abandoned.load(Ordering::Relaxed) || self.environment.cancel.load(Ordering::Relaxed);
        ensure!(!stopped, "the {} shader at {:#x} was stopped", self.program.stage, self.program.address);
        Ok(())
    }
}
