//! The checks of `OCHRE_SIM=strict`: what the hardware would get wrong, though an interpreter gets it right.
//!
//! Each wave has a [`Checker`], which sees every instruction before it runs. It follows the path that the wave takes,
//! so it never blames code that does not run, and it carries its state across calls.

mod hazards;
mod waits;

use std::ops::Range;

use hazards::Hazards;
use ochre_hw::isa::{Flags, Inst, Message, Opcode, RegFile, RegUse, Role, Sgpr};
use waits::Scoreboard;

use super::Program;
use super::wave::{Wave, slot};
use crate::fault::{Result, ensure};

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

pub struct Checker {
    /// How many VGPRs the wave has.
    vgprs: usize,
    written: [bool; REGISTERS],
    scoreboard: Scoreboard,
    hazards: Hazards,
}

impl Default for Checker {
    fn default() -> Self {
        Self { vgprs: 0, written: [false; _], scoreboard: Scoreboard::default(), hazards: Hazards::default() }
    }
}

impl Checker {
    pub fn new(program: &Program) -> Self {
        let mut checker = Self { vgprs: program.vgprs as usize, ..Self::default() };
        checker.define(RegFile::Scalar, Sgpr::EXEC.0.into()..128);
        checker
    }

    /// Notes that registers have been written.
    pub fn define(&mut self, file: RegFile, indices: Range<usize>) {
        self.written[numbers(file, indices)].fill(true);
    }

    pub fn stores_pending(&self) -> bool {
        self.scoreboard.stores_pending()
    }

    pub fn check(&mut self, inst: &Inst, registers: &[RegUse], wave: &Wave) -> Result<()> {
        self.scoreboard.check(inst, registers)?;
        self.hazards.check(inst, registers, wave.halves == 2)?;
        // An instruction without active lanes uses no value.
        let uses_values = !only_moves(inst.op()) && (wave.mask(slot::EXEC) != 0 || !inst.op().has(Flags::READS_EXEC));
        for registers in registers {
            if registers.file == RegFile::Vector && registers.indices().end > self.vgprs {
                let last = registers.indices().end - 1;
                ensure!(self.vgprs > 0, "v{last} is used after the VGPRs were deallocated");
                ensure!(false, "v{last} is past the {} VGPRs that the shader declares", self.vgprs);
            }
            for number in numbers_of(registers) {
                match registers.role {
                    Role::Write => self.written[number] = true,
                    _ => {
                        ensure!(self.written[number] || !uses_values, "{} is read, but was never written", name(number))
                    }
                }
            }
        }
        if matches!(inst, Inst::Salu(send) if send.op == Opcode::SSendmsg && Message(send.imm) == Message::DEALLOC_VGPRS)
        {
            ensure!(
                !self.scoreboard.scratch_stores_pending(),
                "deallocating VGPRs frees scratch, which has stores pending"
            );
            self.vgprs = 0;
        }
        Ok(())
    }
}

/// Compilers copy and select undefined values wherever one path into a join leaves a variable unset, and merge bytes
/// into registers that are otherwise empty. The poison that such a copy carries still shows in results.
fn only_moves(op: Opcode) -> bool {
    use Opcode::*;
    matches!(op, SMovB32 | SMovB64 | SCselectB32 | SCselectB64 | VMovB32 | VMovB16 | VCndmaskB32 | VCndmaskB16)
        || matches!(op, VSwapB32 | VSwapB16 | VWritelaneB32 | VPermB32 | VAlignbyteB32 | VPackB32F16 | VBfiB32)
        || matches!(op, SPackLlB32B16 | SPackLhB32B16 | SPackHlB32B16 | SPackHhB32B16)
        || op.has(Flags::READS_M0) && op.mnemonic().contains("rel")
}
