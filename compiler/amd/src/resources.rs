//! Shares out a shader's registers and memory, and works out how many waves then fit.
//!
//! The allocator's VGPRs come first, then the whole-wave registers, then those whose lanes hold spilled scalars.
//! Spilled vectors follow the shader's own scratch memory, and then comes what is saved around calls.

use ochre_hw::{Chip, WaveSize};
use ochre_ir::{FloatMode, Info, Stage};

use crate::Error;
use crate::liveness::Pressure;
use crate::mir::{File, Flags, Inst, Op, PerFile, Program, Reg};
use crate::regalloc::{Allocation, Budget};
use crate::schedule::Unit;

/// What the allocator gets when it is forced to spill.
const FORCED_SPILL: Pressure = PerFile([12, 6]);
/// Registers that the scheduler leaves free, so that tuples find room without moves.
const SLACK: Pressure = PerFile([10, 2]);
/// A shader with many loads gives up a wave or two rather than issue them one at a time, unless it has few.
const MANY_LOADS: usize = 32;
const ROOM_FOR_LOADS: u16 = 10;
const FEW_WAVES: u32 = 10;
/// The width of the `wavesize` field.
const MAX_SCRATCH_GRANULES: u32 = (1 << 15) - 1;

/// These two bound the back end's time and memory.
const MAX_INSTRUCTIONS: u64 = 1 << 20;
/// The sum over all edges of the values that are live there.
pub const MAX_LIVE_ON_EDGES: u64 = 1 << 25;

/// What limits a shader before any register is allocated.
pub struct Limits<'a> {
    pub chip: Chip,
    pub info: &'a Info,
    pub wave: WaveSize,
}

/// Where everything lies, once registers are allocated.
pub struct Resources {
    lanes: u32,
    first_whole_wave: u32,
    first_spill_register: u32,
    first_spill_byte: u32,
    pub frame: Frame,
    pub vgprs: u32,
    pub scratch_bytes_per_wave: u32,
    pub waves_per_workgroup: u32,
    /// Whether a workgroup may be spread over both compute units of a workgroup processor.
    pub spans_compute_units: bool,
}

/// What calls and returns need to know.
pub struct Frame {
    pub is_called: bool,
    pub returns: bool,
    /// Where the reserved registers' first contents are kept.
    pub kept: u32,
    /// Where live registers are saved during a call.
    pub saved: u32,
    /// For each lane.
    pub bytes: u32,
    /// The mode between shaders, and this one's own.
    pub float_modes: [u32; 2],
}

#[inline]
pub fn at_most(what: &'static str, needed: u64, limit: u64) -> Result<(), Error> {
    if needed <= limit { Ok(()) } else { Err(Error::TooLarge { what, needed, limit }) }
}

/// Selection, allocation and lowering can each multiply the code, so each asks this as it goes.
#[inline]
pub fn within_code_limit(instructions: usize) -> Result<(), Error> {
    at_most("machine instructions", instructions as u64, MAX_INSTRUCTIONS)
}

impl<'a> Limits<'a> {
    pub fn new(chip: Chip, info: &'a Info) -> Result<Self, Error> {
        let wave = WaveSize::from_lanes(info.wave_size)
            .ok_or_else(|| Error::Unsupported(format!("waves of {} lanes", info.wave_size)))?;
        let user_registers = match info.stage {
            Stage::Compute => 16,
            Stage::Vertex | Stage::Mesh | Stage::Fragment => 32,
            // Calls leave the hazards that only wave64 has unresolved.
            stage if stage.is_function() && wave == WaveSize::Wave32 => 0,
            stage => return Err(Error::Unsupported(format!("a {stage:?} shader"))),
        };
        let invocations = info.workgroup_size.iter().fold(1u64, |product, &size| product.saturating_mul(size.into()));
        if invocations == 0 {
            return Err(Error::Unsupported("an empty workgroup".into()));
        }
        at_most("invocations in a workgroup", invocations, chip.max_workgroup_size().into())?;
        at_most("bytes of shared memory", info.shared_bytes.into(), chip.lds_bytes_per_compute_unit().into())?;
        at_most("user registers", info.user_data.len() as u64, user_registers)?;
        Ok(Self { chip, info, wave })
    }

    fn simds(&self, spans_compute_units: bool) -> u32 {
        self.chip.simds_per_compute_unit() << u32::from(spans_compute_units)
    }

    pub fn lds_bytes(&self) -> u32 {
        self.info.shared_bytes.next_multiple_of(self.chip.lds_allocation_granule())
    }

    /// How many waves can share a SIMD. Only whole workgroups are resident.
    pub fn waves_per_simd(&self, vgprs: u32, spans_compute_units: bool) -> u32 {
        let simds = self.simds(spans_compute_units);
        let by_registers = self.chip.waves_per_simd(self.wave, vgprs) * simds / self.info.waves();
        let lds = self.chip.lds_bytes_per_compute_unit() << u32::from(spans_compute_units);
        let workgroups = by_registers.min(lds.checked_div(self.lds_bytes()).unwrap_or(u32::MAX));
        (workgroups * self.info.waves()).div_ceil(simds)
    }

    /// The most VGPRs that cost no more waves than `vgprs` do, and that let a workgroup fit at all.
    fn free_up_to(&self, vgprs: u16) -> u16 {
        let waves = self.waves_per_simd(vgprs.into(), true).max(self.info.waves().div_ceil(self.simds(true)));
        self.chip.vgpr_budget(self.wave, waves) as u16
    }

    /// How far the scheduler may raise the pressure.
    pub fn scheduling_limit(&self, program: &Program, pressure: Pressure) -> Pressure {
        let reserved = program.whole_wave_registers;
        let needed = pressure[File::Vector] + reserved;
        let is_load = |inst: &&Inst| Unit::of(inst) == Some(Unit::Vector) && !inst.flags.contains(Flags::EFFECT);
        let can_spare_waves = needed > self.free_up_to(1) && self.waves_per_simd(needed.into(), true) > FEW_WAVES;
        let wants_room = can_spare_waves && program.insts.iter().filter(is_load).count() >= MANY_LOADS;
        let vector = self.free_up_to(needed + if wants_room { ROOM_FOR_LOADS } else { 0 }) - reserved;
        PerFile([File::Scalar.capacity() - SLACK[File::Scalar], vector - SLACK[File::Vector]])
    }

    /// `reserved` VGPRs are kept from the allocator.
    pub fn budget(&self, program: &Program, pressure: Pressure, reserved: u16, force_spill: bool) -> Budget {
        let vectors = |wanted: u16| self.free_up_to(wanted.saturating_add(reserved)).saturating_sub(reserved).max(1);
        let scalars = if program.uses_stack { Reg::STACK.index() as u16 } else { File::Scalar.capacity() };
        let (target, spill_above): (Pressure, Pressure) = match force_spill {
            true => (FORCED_SPILL, FORCED_SPILL),
            false => [pressure[File::Vector], u16::MAX].map(|wanted| PerFile([scalars, vectors(wanted)])).into(),
        };
        // Registers that cost this shader no waves could still serve another one that shares the SIMD.
        let ample = (u32::from(pressure[File::Vector]) * 3 / 2 + 8)
            .next_multiple_of(self.chip.vgpr_allocation_granule(self.wave));
        let mut initial: Pressure = target;
        initial[File::Vector] = ample.saturating_sub(reserved.into()).clamp(1, target[File::Vector].into()) as u16;
        Budget { initial, target, spill_above, alternate_banks: self.wave == WaveSize::Wave32 }
    }

    pub fn max_vgprs(&self) -> u32 {
        self.free_up_to(u16::MAX).into()
    }

    /// The private memory of a wave whose lanes each need so much.
    fn scratch_per_wave(&self, bytes_per_lane: u64) -> Result<u32, Error> {
        let granule = u64::from(self.chip.scratch_granule());
        let bytes = (bytes_per_lane * u64::from(self.wave.lanes())).next_multiple_of(granule);
        at_most("bytes of private memory for each wave", bytes, granule * u64::from(MAX_SCRATCH_GRANULES))?;
        Ok(bytes as u32)
    }

    /// Refuses, before the slow passes, a shader whose spills cannot fit however registers are allocated.
    pub fn check_room_to_spill(&self, live_vectors: usize) -> Result<(), Error> {
        let spilled = (live_vectors as u64).saturating_sub(self.chip.max_vgprs().into());
        self.scratch_per_wave(u64::from(self.info.scratch_bytes) + 4 * spilled).map(drop)
    }

    pub fn resources(&self, program: &Program, allocation: &Allocation) -> Result<Resources, Error> {
        let (lanes, [scalar_slots, vector_slots]) = (self.wave.lanes(), allocation.slots.0);
        let first_whole_wave: u32 = allocation.registers[File::Vector].max(program.launch_vgprs).into();
        // A move into a vector's slot may pass through the first whole-wave register.
        let first_spill_register = first_whole_wave + u32::from(program.whole_wave_registers).max(vector_slots.min(1));
        let vgprs = first_spill_register + scalar_slots.div_ceil(lanes);

        let first_spill_byte = u64::from(self.info.scratch_bytes).next_multiple_of(4);
        let is_called = self.info.stage.is_function();
        let returns = is_called && program.insts.iter().any(|inst| inst.op == Op::Return);
        let kept = first_spill_byte + 4 * u64::from(vector_slots);
        let saved = kept + if returns { 4 * u64::from(vgprs - first_whole_wave) } else { 0 };
        let most_live = allocation.live_across_calls.iter().map(Vec::len).max();
        let saved_words = most_live.map_or(0, |live| live as u64 + u64::from(vgprs - first_spill_register));
        let scratch = self.scratch_per_wave(saved + 4 * saved_words)?;
        Ok(Resources {
            lanes,
            first_whole_wave,
            first_spill_register,
            first_spill_byte: first_spill_byte as u32,
            frame: Frame {
                is_called,
                returns,
                kept: kept as u32,
                saved: saved as u32,
                bytes: scratch / lanes,
                float_modes: [
                    if is_called { FloatMode::default() } else { self.info.float_mode },
                    self.info.float_mode,
                ]
                .map(crate::launch_registers::float_mode),
            },
            vgprs,
            scratch_bytes_per_wave: scratch,
            waves_per_workgroup: self.info.waves(),
            // Within one compute unit, barriers need not invalidate a cache.
            spans_compute_units: self.waves_per_simd(vgprs, false) < self.waves_per_simd(vgprs, true),
        })
    }
}

impl Resources {
    pub fn whole_wave_register(&self, index: u32) -> Reg {
        Reg::new(File::Vector, (self.first_whole_wave + index) as usize)
    }

    /// The register and lane of a scalar's spill slot.
    pub fn spill_lane(&self, slot: u32) -> (Reg, u32) {
        (Reg::new(File::Vector, (self.first_spill_register + slot / self.lanes) as usize), slot % self.lanes)
    }

    /// The scratch offset of a vector's spill slot.
    pub fn spill_offset(&self, slot: u32) -> u32 {
        self.first_spill_byte + 4 * slot
    }

    /// The VGPRs that are not the allocator's.
    pub fn reserved_registers(&self) -> impl Iterator<Item = Reg> {
        (self.first_whole_wave..self.vgprs).map(|index| Reg::new(File::Vector, index as usize))
    }

    /// The VGPRs whose lanes hold spilled scalars.
    pub fn spill_registers(&self) -> impl Iterator<Item = Reg> {
        self.reserved_registers().skip((self.first_spill_register - self.first_whole_wave) as usize)
    }

    /// How many VGPRs are not the allocator's.
    pub fn reserved_vgprs(&self) -> u32 {
        self.vgprs - self.first_whole_wave
    }
}
