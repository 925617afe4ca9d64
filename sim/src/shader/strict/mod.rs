//! The checks of `OCHRE_SIM=strict`: what the hardware would get wrong, though an interpreter gets it right.
//!
//! Each wave has a [`Checker`], which sees every instruction before it runs. It follows the path that the wave takes,
//! so it never blames code that does not run, and it carries its state across calls.

mod hazards;
mod undefined;
mod waits;

use std::ops::Range;

use hazards::Hazards;
use ochre_hw::isa::{Inst, Message, Opcode, RegFile, RegUse, Sgpr, WaveSize};
use smallvec::SmallVec;
use undefined::Undefined;
use waits::Scoreboard;

use super::Program;
use super::wave::{Wave, slot};
use crate::fault::{Result, ensure, fault};

/// What registers and LDS hold before they are written: as a float a NaN, and as an offset out of range.
pub const POISON: u32 = 0x7fed_fbad;

/// Scalar and vector registers in one numbering.
const REGISTERS: usize = 128 + 256;

#[inline(always)]
fn numbers(file: RegFile, indices: Range<usize>) -> Range<usize> {
    let first = if file == RegFile::Vector { 128 } else { 0 };
    (first + indices.start).min(REGISTERS)..(first + indices.end).min(REGISTERS)
}

#[inline(always)]
fn numbers_of(registers: &RegUse) -> Range<usize> {
    numbers(registers.file, registers.indices())
}

fn name(number: usize) -> String {
    match Sgpr(number as u8) {
        _ if number >= 128 => format!("v{}", number - 128),
        Sgpr::VCC => "vcc_lo".into(),
        Sgpr::VCC_HI => "vcc_hi".into(),
        Sgpr::M0 => "m0".into(),
        _ => format!("s{number}"),
    }
}

/// A set of registers, by their common numbers.
#[derive(Clone, Copy, Default)]
struct RegisterSet([u64; REGISTERS / 64]);

impl RegisterSet {
    #[inline(always)]
    fn set(&mut self, number: usize, present: bool) {
        let word = &mut self.0[number / 64];
        *word = *word & !(1 << (number % 64)) | u64::from(present) << (number % 64);
    }

    #[inline(always)]
    fn intersects(&self, other: &RegisterSet) -> bool {
        self.0.iter().zip(&other.0).fold(0, |common, (a, b)| common | a & b) != 0
    }
}

/// The registers of an instruction, summarised when it is decoded, so that most checks are one intersection.
pub struct Operands {
    op: Opcode,
    pub list: SmallVec<[RegUse; 6]>,
    all: RegisterSet,
    /// The SGPRs that it reads in any way, reads as a lane mask, and writes.
    sgprs: [u128; 3],
    /// The index after its last VGPR.
    vgpr_end: usize,
}

impl Operands {
    pub fn of(inst: &Inst, wave: WaveSize) -> Operands {
        let mut operands =
            Operands { op: inst.op(), list: SmallVec::new(), all: RegisterSet::default(), sgprs: [0; 3], vgpr_end: 0 };
        inst.registers(wave, |used| {
            operands.list.push(used);
            numbers_of(&used).for_each(|number| operands.all.set(number, true));
            match used.file {
                RegFile::Scalar => operands.sgprs[used.role as usize] |= ((1 << used.count) - 1) << (used.first % 128),
                RegFile::Vector => operands.vgpr_end = operands.vgpr_end.max(used.indices().end),
            }
        });
        operands.sgprs[0] |= operands.sgprs[1];
        operands
    }
}

pub struct Checker {
    /// How many VGPRs the wave has.
    vgprs: usize,
    undefined: Undefined,
    scoreboard: Scoreboard,
    hazards: Hazards,
}

impl Checker {
    pub fn new(program: &Program) -> Self {
        Self {
            vgprs: program.vgprs as usize,
            undefined: Undefined::new(program.wave),
            scoreboard: Scoreboard::default(),
            hazards: Hazards::default(),
        }
    }

    /// Notes that registers have been written.
    pub fn define(&mut self, file: RegFile, indices: Range<usize>) {
        self.undefined.define(file, indices);
    }

    /// Notes that a lane of some VGPRs was loaded from outside the workgroup's LDS.
    pub fn loaded_beyond_lds(&mut self, indices: Range<usize>, lane: usize) {
        self.undefined.loaded_beyond_lds(indices, lane);
    }

    pub fn stores_pending(&self) -> bool {
        self.scoreboard.stores_pending()
    }

    #[inline(always)]
    pub fn check(&mut self, inst: &Inst, operands: &Operands, wave: &Wave) -> Result<()> {
        if operands.vgpr_end > self.vgprs {
            let last = operands.vgpr_end - 1;
            return Err(match self.vgprs {
                0 => fault!("v{last} is used after the VGPRs were deallocated"),
                declared => fault!("v{last} is past the {declared} VGPRs that the shader declares"),
            });
        }
        if matches!(inst, Inst::Salu(send) if send.op == Opcode::SSendmsg && Message(send.imm) == Message::DEALLOC_VGPRS)
        {
            ensure!(
                !self.scoreboard.scratch_stores_pending(),
                "deallocating VGPRs frees scratch, which has stores pending"
            );
            self.vgprs = 0;
        }
        self.scoreboard.check(inst, operands)?;
        self.hazards.check(inst, operands, wave.halves == 2)?;
        self.undefined.check(inst, operands, wave.mask(slot::EXEC))
    }
}
