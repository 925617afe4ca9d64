//! Finds uses of registers that were never written.
//!
//! Reading one is not yet a use: compilers copy, mask and compute with undefined values whose results they discard. So
//! such values are followed through arithmetic, lane by lane, until one decides a branch, EXEC, an address, or what is
//! stored. Where that is in doubt, as when bits of two values are merged, the result counts as defined.

use std::ops::Range;

use ochre_hw::crash;
use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{Dpp, Encoding, Flags, Inst, RegFile, RegUse, Role, Sgpr};

use super::Verdict;
use super::registers::{Listed, REGISTERS, RegisterSet, name, numbers, numbers_of};
use crate::fault::{Result, fault};
use crate::shader::{Program, Stage};

/// The lanes in which a value is undefined, and the register that is to blame. A scalar has all lanes or none.
#[derive(Clone, Copy)]
struct Taint {
    lanes: u64,
    origin: usize,
}

/// The origin of a value that was loaded from outside the workgroup's LDS.
const BEYOND_LDS: usize = REGISTERS;
/// Added to the address of an instruction, the origin of what it loaded from LDS that was never written.
const UNWRITTEN_LDS: usize = BEYOND_LDS + 1;
const CLEAN: Taint = Taint { lanes: 0, origin: 0 };

impl Taint {
    #[inline(always)]
    fn or(self, other: Taint) -> Taint {
        Taint { lanes: self.lanes | other.lanes, origin: if self.lanes != 0 { self.origin } else { other.origin } }
    }

    #[inline(always)]
    fn and(self, other: Taint) -> Taint {
        Taint { lanes: self.lanes & other.lanes, ..self }
    }

    /// For a value that no longer belongs to one lane: undefined only if all of `lanes` were.
    #[inline(always)]
    fn uniform(self, lanes: u64) -> Taint {
        Taint { lanes: if lanes != 0 && self.lanes & lanes == lanes { u64::MAX } else { 0 }, ..self }
    }

    fn forbid(self, lanes: u64, what: &str) -> Result<()> {
        match self.origin {
            _ if self.lanes & lanes == 0 => Ok(()),
            BEYOND_LDS => Err(fault!("{what} depends on a read past the LDS that the shader declares")),
            UNWRITTEN_LDS.. => {
                let load = (self.origin - UNWRITTEN_LDS) as u64;
                let fault = fault!("{what} depends on shared memory that was never written, and was read at {load:#x}");
                Err(fault.at(crash::Role::EarlierInstruction, load))
            }
            register => Err(fault!("{what} depends on {}, which was never written", name(register))),
        }
    }
}

/// The registers of a run of instructions, of which only the last may change EXEC or access memory.
#[derive(Default)]
pub struct Footprint {
    /// Where the run is in its block.
    listed: Range<usize>,
    /// Read before the run writes them.
    inputs: RegisterSet,
    outputs: RegisterSet,
    /// The outputs that are written whatever EXEC is.
    whole_outputs: RegisterSet,
}

impl Footprint {
    /// Adds the instruction at `index`, which must follow the others.
    pub fn extend(&mut self, index: usize, listed: &Listed) {
        self.listed = index - self.listed.len()..index + 1;
        self.inputs |= listed.reads - self.outputs;
        self.outputs |= listed.writes;
        self.whole_outputs |=
            if ignores_exec(listed.inst.op()) { listed.writes } else { listed.writes & RegisterSet::SGPRS };
    }
}

pub struct Undefined {
    /// The registers with any undefined lane.
    tainted: RegisterSet,
    /// Those among them that have never been written.
    untouched: RegisterSet,
    /// The taints of the rest.
    partial: [Taint; REGISTERS],
    scc: Taint,
    /// The lanes that the wave has.
    lanes: u64,
    has_payload: bool,
    /// That of the memory instruction that is running.
    pub address: u64,
}

impl Default for Undefined {
    fn default() -> Self {
        Self {
            tainted: RegisterSet::ALL,
            untouched: RegisterSet::ALL,
            partial: [CLEAN; _],
            scc: CLEAN,
            lanes: 0,
            has_payload: false,
            address: 0,
        }
    }
}

impl Undefined {
    pub(super) fn reset(&mut self, program: &Program) {
        (self.tainted, self.untouched) = (RegisterSet::ALL, RegisterSet::ALL);
        (self.scc, self.lanes) = (CLEAN, u64::MAX >> (64 - program.wave.lanes()));
        self.has_payload = program.stage == Stage::Task;
        self.define(RegFile::Scalar, Sgpr::EXEC.0.into()..128);
    }

    #[inline(always)]
    fn get(&self, number: usize) -> Taint {
        match self.tainted.contains(number) {
            false => CLEAN,
            true if self.untouched.contains(number) => Taint { lanes: self.lanes, origin: number },
            true => self.partial[number],
        }
    }

    #[inline(always)]
    fn set(&mut self, number: usize, taint: Taint) {
        self.partial[number] = taint;
        self.tainted.set(number, taint.lanes != 0);
        self.untouched.set(number, false);
    }

    /// Notes that registers have been written.
    pub fn define(&mut self, file: RegFile, indices: Range<usize>) {
        numbers(file, indices).for_each(|number| self.set(number, CLEAN));
    }

    /// RADV's BVH builder reads past its LDS and discards the value, so that too is an error only once it is used.
    pub fn loaded_beyond_lds(&mut self, indices: Range<usize>, lane: usize) {
        for number in numbers(RegFile::Vector, indices) {
            self.set(number, Taint { lanes: 1 << lane, origin: BEYOND_LDS }.or(self.get(number)));
        }
    }

    #[inline]
    pub fn loaded_unwritten_lds(&mut self, vgpr: usize, lanes: u64) {
        for number in numbers(RegFile::Vector, vgpr..vgpr + 1).filter(|_| lanes != 0) {
            self.set(number, Taint { lanes, origin: UNWRITTEN_LDS + self.address as usize }.or(self.get(number)));
        }
    }

    /// The lanes of a VGPR that come from [such a load](Self::loaded_unwritten_lds).
    #[inline]
    pub fn holding_unwritten_lds(&self, vgpr: usize) -> u64 {
        let mut taints = numbers(RegFile::Vector, vgpr..vgpr + 1).map(|number| self.get(number));
        taints.find(|taint| taint.origin >= UNWRITTEN_LDS).map_or(0, |taint| taint.lanes)
    }

    /// An operand is undefined where all its dwords are: vectors are often stored with some components unset.
    #[inline(always)]
    fn of(&self, operand: &RegUse) -> Taint {
        numbers_of(operand).map(|number| self.get(number)).reduce(Taint::and).unwrap_or(CLEAN)
    }

    /// Checks the run of `block` that has this footprint.
    #[inline(always)]
    pub fn check<'l>(&mut self, footprint: &Footprint, block: &'l [Listed], exec: u64) -> Verdict<'l> {
        let mut suspects = footprint.inputs;
        suspects |= footprint.outputs;
        if (suspects & self.tainted).is_empty() && self.scc.lanes == 0 {
            return Ok(());
        }
        self.check_suspects(footprint, block, exec)
    }

    /// Undefined lanes outside EXEC reach no result. If there are no others, the run just defines what it writes.
    fn check_suspects<'l>(&mut self, footprint: &Footprint, block: &'l [Listed], exec: u64) -> Verdict<'l> {
        let mut undefined = self.scc.lanes;
        (footprint.inputs & self.tainted).for_each(|number| undefined |= self.get(number).lanes);
        if exec == 0 || undefined & exec != 0 {
            return block[footprint.listed.clone()].iter().try_for_each(|listed| {
                self.follow(&listed.inst, &listed.registers, exec).map_err(|fault| (fault, listed))
            });
        }
        self.tainted = self.tainted - if exec == self.lanes { footprint.outputs } else { footprint.whole_outputs };
        (footprint.outputs & self.tainted).for_each(|number| {
            let old = self.get(number);
            self.set(number, Taint { lanes: old.lanes & !exec, ..old });
        });
        Ok(())
    }

    fn follow(&mut self, inst: &Inst, registers: &[RegUse], exec: u64) -> Result<()> {
        let op = inst.op();
        let sources = registers.iter().filter(|used| used.role != Role::Write).map(|used| self.of(used));
        let mut taint = sources.clone().fold(if op.has(Flags::READS_SCC) { self.scc } else { CLEAN }, Taint::or);
        if taint.lanes != 0 {
            taint = match inst {
                Inst::Salu(_) if op.has(Flags::BRANCH) || matches!(op, SSetpcB64 | SSwappcB64) => {
                    return taint.forbid(1, "the branch");
                }
                Inst::Valu(inst) if inst.dpp != Dpp::None || op.has(Flags::PERMLANE) => taint.uniform(self.lanes),
                _ if merges(op) && sources.clone().count() < op.info().sources() => CLEAN,
                Inst::Salu(_) | Inst::Valu(_) if merges(op) => sources.reduce(Taint::and).unwrap_or(CLEAN),
                Inst::Salu(_) | Inst::Valu(_) if !is_opaque(op) => taint,
                Inst::Salu(_) | Inst::Valu(_) | Inst::Dual(_) | Inst::Export(_) => CLEAN,
                Inst::Buffer(_) if op.has(Flags::LOAD) && self.only_strays_in_range(registers) => taint,
                _ => self.memory(inst, registers, exec).map(|()| CLEAN)?,
            };
        }
        let lanes = if ignores_exec(op) { self.lanes } else { exec };
        for written in registers.iter().filter(|used| used.role == Role::Write) {
            if written.file == RegFile::Scalar {
                let taint = if op.has(Flags::READS_EXEC) { taint.uniform(exec) } else { taint.uniform(self.lanes) };
                taint.forbid(u64::from(written.first >= Sgpr::EXEC.0), "EXEC")?;
                numbers_of(written).for_each(|number| self.set(number, taint));
                continue;
            }
            // Writing half a register says nothing of the other half.
            let keeps = op.info().dst.is_16_bit() || op.has(Flags::HALF_RESULT);
            for number in numbers_of(written) {
                let old = self.get(number);
                let new = Taint { lanes: taint.lanes & lanes & if keeps { old.lanes } else { u64::MAX }, ..taint };
                self.set(number, new.or(Taint { lanes: old.lanes & !lanes, ..old }));
            }
        }
        if op.has(Flags::WRITES_SCC) {
            self.scc = taint.uniform(self.lanes);
        }
        Ok(())
    }

    /// Whether all that is undefined in a buffer load is an offset from unwritten LDS. The descriptor's range makes that
    /// safe, and kernels fill the unused rows of a tile so. What is loaded is then undefined in its turn.
    fn only_strays_in_range(&self, registers: &[RegUse]) -> bool {
        registers.iter().filter(|used| used.role != Role::Write).all(|used| {
            let taint = self.of(used);
            taint.lanes == 0 || used.file == RegFile::Vector && taint.origin >= UNWRITTEN_LDS
        })
    }

    /// Spills, shared memory and the indexed attribute ring may hold undefined values, so there only the address counts.
    #[cold]
    fn memory(&self, inst: &Inst, registers: &[RegUse], exec: u64) -> Result<()> {
        let op = inst.op();
        let reads = registers.iter().filter(|used| used.role != Role::Write);
        let checked = match op.encoding() {
            _ if matches!(op, DsSwizzleB32 | DsPermuteB32 | DsBpermuteB32) => 0,
            Encoding::Ds => 1,
            Encoding::Scratch => reads.clone().count() - op.info().sources(),
            _ if matches!(inst, Inst::Buffer(store) if store.idxen && op.has(Flags::STORE)) => {
                reads.clone().count() - 1
            }
            // A payload is copied whole, with its padding and the members that were not set.
            _ if self.has_payload && matches!(inst, Inst::Buffer(_)) && op.has(Flags::STORE) => {
                let is_copy = reads.clone().next_back().is_some_and(|data| self.of(data).origin >= UNWRITTEN_LDS);
                reads.clone().count() - usize::from(is_copy)
            }
            _ => usize::MAX,
        };
        let lanes = if op.has(Flags::READS_EXEC) { exec } else { 1 };
        reads.take(checked).try_for_each(|operand| self.of(operand).forbid(lanes, "the memory access"))
    }
}

/// Whether an instruction writes lanes outside EXEC, or one that it names.
fn ignores_exec(op: Opcode) -> bool {
    op.has(Flags::WMMA) || matches!(op, VWritelaneB32 | LdsParamLoad | LdsDirectLoad)
}

/// Whether each bit of the result may come from just one of the sources.
fn merges(op: Opcode) -> bool {
    matches!(op, SCselectB32 | SCselectB64 | SAndB32 | SAndB64 | SOrB32 | SOrB64 | SAndNot1B32 | SAndNot1B64)
        || matches!(op, VCndmaskB32 | VCndmaskB16 | VAndB32 | VOrB32 | VAndOrB32 | VLshlOrB32 | VBfiB32)
        || matches!(op, VPermB32 | VAlignbitB32 | VAlignbyteB32 | VPackB32F16 | VCvtPkRtzF16F32)
        || matches!(op, SPackLlB32B16 | SPackLhB32B16 | SPackHlB32B16 | SPackHhB32B16)
}

/// Whether the result comes from lanes or registers other than those that the operands suggest.
fn is_opaque(op: Opcode) -> bool {
    op.has(Flags::READS_M0 | Flags::WRITES_SOURCE | Flags::WMMA)
        || matches!(op, VReadlaneB32 | VWritelaneB32)
        || op.encoding() == Encoding::Vinterp
}
