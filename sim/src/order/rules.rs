//! What must lie between two accesses to the same byte.
//!
//! The caches are those of §4.1.1 of the RDNA3 manual. What each packet waits for follows from how PAL, RADV and
//! Linux build their barriers and fences.

use std::fmt;

use ochre_hw::crash::Role;
use ochre_hw::pm4::Opcode;

use super::client::{Client, Gate, Path, Unit, Use};
use super::knowledge::{Cache, Knowledge, Moment};
use crate::command::RingId;
use crate::fault::{Fault, fault};

/// What is demanded beyond what every valid program does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rigour {
    /// Takes every cache to hold every line, and not only those that were read through it.
    pub is_warm: bool,
    /// Takes a shader's loads and stores with GLC for data, although they could be relaxed atomics.
    pub is_pedantic: bool,
}

/// One execution of a packet.
#[derive(Clone, Copy, Debug)]
pub struct Command {
    pub moment: Moment,
    pub ring: RingId,
    pub opcode: Opcode,
    pub address: u64,
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} at {:#x} on {}", self.opcode, self.address, self.ring)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub command: Command,
    pub client: Client,
    pub usage: Use,
    /// The address of the shader instruction, if there is just one.
    pub instruction: Option<u64>,
}

/// The first thing that is lacking between two accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    Wait(Unit),
    Invalidation(Cache),
    /// Of a cache in the colour or depth block, which still has what the bytes held before.
    BackendFlush,
}

impl Access {
    pub fn reads(&self) -> bool {
        self.usage != Use::Write
    }

    pub fn writes(&self) -> bool {
        self.usage != Use::Read
    }

    pub fn is_of(&self, other: &Self) -> bool {
        self.command.moment == other.command.moment
    }

    pub fn has_unit_of(&self, other: &Self) -> bool {
        (self.command.moment.ring, self.client.unit) == (other.command.moment.ring, other.client.unit)
    }

    /// The unit whose finishing ends this access. A backend's reads need no flush.
    pub fn awaited_as(&self) -> Unit {
        if self.client.unit.is_backend() && !self.writes() { Unit::Pixel } else { self.client.unit }
    }

    pub fn is_coherent(&self) -> bool {
        self.client.path == Path::Coherent
    }

    /// Whether both are made to be used at once.
    pub fn cooperates_with(&self, other: &Self, rigour: Rigour) -> bool {
        let is_data = |access: &Self| rigour.is_pedantic && access.client.is_shader() && access.usage != Use::Atomic;
        [self, other].into_iter().all(|access| access.is_coherent() && !is_data(access))
    }

    /// Whether this may look at a word while the command processor writes it, as shaders do with queries.
    fn polls(&self, writer: &Self) -> bool {
        self.is_coherent() && !self.writes() && matches!(writer.client.unit, Unit::Engine | Unit::Posted)
    }

    fn follows_in_order(&self, earlier: &Self) -> bool {
        self.has_unit_of(earlier)
            && match self.client.unit {
                Unit::Color | Unit::Depth | Unit::Posted => true,
                // The engine reads ahead of its own writes.
                Unit::Dma => !self.reads(),
                _ => false,
            }
    }

    /// What this lacks to follow `earlier`, given what is `known` at its gate.
    pub fn lacks(&self, earlier: &Self, known: &Knowledge, rigour: Rigour) -> Option<Missing> {
        let may_overlap = self.cooperates_with(earlier, rigour) || self.polls(earlier) || earlier.polls(self);
        if !self.writes() && !earlier.writes() || self.is_of(earlier) || may_overlap || self.follows_in_order(earlier) {
            return None;
        }
        let (unit, moment) = (earlier.awaited_as(), earlier.command.moment);
        if !known.has_finished(unit, moment) {
            return Some(Missing::Wait(unit));
        }
        self.stale_caches(earlier, known).next().map(Missing::Invalidation)
    }

    /// The caches that this reads through, and that have not been invalidated since `earlier` wrote.
    pub fn stale_caches(&self, earlier: &Self, known: &Knowledge) -> impl Iterator<Item = Cache> {
        let caches = if self.reads() && earlier.writes() { Cache::on(self.client.path) } else { &[] };
        caches.iter().copied().filter(|&cache| !known.is_visible(cache, earlier.client.unit, earlier.command.moment))
    }

    /// The cache in which this may find what memory held before the host wrote it, up to the moment `submitted`.
    pub fn stale_since(&self, submitted: Moment, known: &Knowledge, uses_l2: impl Fn() -> bool) -> Option<Cache> {
        let is_stale = |cache: &Cache| self.reads() && !known.is_visible(*cache, Unit::Engine, submitted);
        let near = Cache::on(self.client.path).iter().copied().find(is_stale);
        near.or_else(|| Some(Cache::L2).filter(|cache| is_stale(cache) && uses_l2()))
    }

    fn describe(&self) -> String {
        let noun = match self.usage {
            Use::Read if self.client.path == Path::Code => "instruction fetch",
            Use::Read => "read",
            Use::Write => "write",
            Use::Atomic => "atomic operation",
        };
        format!("{noun} by {}", self.client.name())
    }

    /// Says that this access to `address` lacks something after `earlier`.
    pub fn conflict(&self, address: u64, earlier: &Self, missing: Missing) -> Fault {
        let lack = match missing {
            Missing::Wait(_) if earlier.command.ring != self.command.ring => {
                format!("nothing makes {} wait for that on {}", self.command.ring, earlier.command.ring)
            }
            Missing::Wait(unit) if self.client.gate == Gate::Prefetcher => {
                format!("nothing holds back the prefetch parser (PFP_SYNC_ME) until {}", completion(unit))
            }
            Missing::Wait(unit) => format!("nothing waits until {}", completion(unit)),
            Missing::Invalidation(cache) => format!("{} is not invalidated after that has finished", name(cache)),
            Missing::BackendFlush => format!("the cache of {} is not invalidated", self.client.name()),
        };
        let (later, first) = (self.describe(), earlier.describe());
        let fault = fault!("missing barrier: at {address:#x}, this {later} follows an earlier {first}, but {lack}");
        earlier.blame(fault.at(Role::Data, address))
    }

    pub fn stale_from_host(&self, address: u64, cache: Cache) -> Fault {
        let (access, cache) = (self.describe(), name(cache));
        fault!(
            "missing flush: at {address:#x}, this {access} may miss what the host wrote, as {cache} has not been \
             invalidated since the submission"
        )
        .at(Role::Data, address)
    }

    /// Says that the kernel's fence does not cover this.
    pub fn outlives_submission(&self) -> Fault {
        let (access, completion) = (self.describe(), completion(self.awaited_as()));
        self.blame(fault!(
            "missing wait: the submission can end during a {access}, as nothing waits until {completion}"
        ))
    }

    /// Names this as the earlier of the two accesses of a fault.
    fn blame(&self, fault: Fault) -> Fault {
        let fault = fault.after(self.command).at(Role::EarlierPacket, self.command.address);
        self.instruction.into_iter().fold(fault, |fault, address| fault.at(Role::EarlierInstruction, address))
    }
}

fn completion(unit: Unit) -> &'static str {
    match unit {
        Unit::Prefetcher | Unit::Engine => "that packet has run",
        Unit::Dma => "the DMA engine is idle (DMA_DATA with sync)",
        Unit::Compute => "dispatches have finished (CS_PARTIAL_FLUSH)",
        Unit::Geometry => "vertex and mesh shaders have finished (VS_PARTIAL_FLUSH)",
        Unit::Pixel => "draws have finished (PS_PARTIAL_FLUSH)",
        Unit::Color => "the colour cache is flushed (CACHE_FLUSH_AND_INV_TS)",
        Unit::Depth => "the depth cache is flushed (CACHE_FLUSH_AND_INV_TS)",
        Unit::Posted => "it has landed (an end-of-pipe event)",
    }
}

fn name(cache: Cache) -> &'static str {
    match cache {
        Cache::Code => "the instruction cache (GLI_INV)",
        Cache::Scalar => "the scalar cache (GLK_INV)",
        Cache::Vector => "the vector cache (GLV_INV)",
        Cache::L1 => "the L1 cache (GL1_INV)",
        Cache::L2 => "the L2 cache (GL2_INV)",
    }
}
