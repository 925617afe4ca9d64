//! Finds the sequences that gfx11 executes wrongly. The rules are those that ACO and LLVM work around.
//!
//! An instruction's age is the number of vector ALU instructions since.

use std::collections::VecDeque;

use ochre_hw::isa::{DepCounters, Flags, Inst, LdsDir, Message, Opcode, Sgpr, WaveSize};

use super::Waits;
use super::registers::{FIRST_VGPR, Listed, RegisterSet, name, numbers_of};
use crate::fault::{Result, ensure, fault};

const VCC: u128 = 3 << Sgpr::VCC.0;
/// The registers that the mask-write hazard concerns: all before NULL.
const GENERAL: u128 = (1 << Sgpr::NULL.0) - 1;

/// A vector ALU instruction of this age has finished.
const PIPELINE_DEPTH: usize = 15;

/// A vector ALU instruction that may not have finished.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct InFlight {
    /// The VGPRs that it reads or writes.
    used: RegisterSet,
    /// Those that it was the last to write.
    written: RegisterSet,
    is_transcendental: bool,
    /// The scalar ALU wrote EXEC between this and the next.
    precedes_exec_write: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Hazards {
    /// By age.
    in_flight: VecDeque<InFlight>,
    /// A transcendental instruction has run since the last wait for all results.
    out_of_order: bool,
    after_nop: bool,
    after_cmpx: bool,
    /// What the last vector ALU instruction wrote, if it was WMMA.
    wmma_result: RegisterSet,
    /// SGPRs that were read as a lane mask, and those among them that each ALU has overwritten since.
    masks: u128,
    masks_written_by_salu: u128,
    masks_written_by_valu: u128,
    /// VGPRs that loads, stores and LDS accesses may not have read yet.
    memory_sources: [RegisterSet; 3],
}

impl Hazards {
    pub fn check(&mut self, listed: &Listed, wave: WaveSize) -> Result<()> {
        match &listed.inst {
            Inst::Valu(_) | Inst::Dual(_) => self.valu(listed, wave)?,
            Inst::Salu(inst) => self.salu(listed, inst.imm, wave)?,
            Inst::LdsDir(inst) => self.lds_direct(inst)?,
            Inst::Smem(_) => self.wait(DepCounters::SA_SDST.and(DepCounters::VA_SDST).and(DepCounters::VA_VCC)),
            Inst::Export(_) => self.wait(DepCounters::VA_VDST.and(DepCounters::VM_VSRC)),
            Inst::Ds(_) => self.memory(2, listed),
            Inst::Buffer(_) | Inst::Flat(_) | Inst::Image(_) => {
                self.wait(DepCounters::SA_SDST);
                self.memory(usize::from(listed.writes.is_empty()), listed);
            }
        }
        self.after_nop = listed.inst.op() == Opcode::SNop;
        Ok(())
    }

    /// Applies a wait, whether an instruction names it or implies it.
    fn wait(&mut self, counters: DepCounters) {
        if counters.covers(DepCounters::VA_VDST) {
            self.in_flight.clear();
            (self.out_of_order, self.masks_written_by_valu) = (false, 0);
        }
        if counters.covers(DepCounters::VA_SDST) {
            self.masks_written_by_valu &= VCC;
        }
        if counters.covers(DepCounters::VA_VCC) {
            self.masks_written_by_valu &= !VCC;
        }
        if counters.covers(DepCounters::SA_SDST) {
            self.masks_written_by_salu = 0;
        }
        if counters.covers(DepCounters::VM_VSRC) {
            self.memory_sources = Default::default();
        }
    }

    fn memory(&mut self, kind: usize, listed: &Listed) {
        self.wait(DepCounters::VA_VDST);
        self.memory_sources[kind] |= listed.vgprs();
    }

    /// The hazards that concern SGPRs exist only in wave64.
    fn salu(&mut self, listed: &Listed, imm: u16, wave: WaveSize) -> Result<()> {
        let op = listed.inst.op();
        let Waits { vm, vs, lgkm, .. } = Waits::of(&listed.inst);
        for (sources, _) in self.memory_sources.iter_mut().zip([vm, vs, lgkm]).filter(|&(_, count)| count == 0) {
            *sources = RegisterSet::default();
        }
        match op {
            Opcode::SWaitcntDepctr => self.wait(DepCounters(imm)),
            Opcode::SSendmsg if Message(imm) == Message::DEALLOC_VGPRS => {
                ensure!(self.after_nop, "hazard: the message that deallocates VGPRs needs s_nop before it");
            }
            Opcode::SCbranchScc0 | Opcode::SCbranchScc1 => self.wait(DepCounters::SA_SDST),
            _ if wave == WaveSize::Wave32 => {}
            _ => {
                let (reads, writes) = (listed.reads.sgprs(), listed.writes.sgprs());
                // The scalar ALU itself waits for the vector ALU's writes to the kind of register that it touches.
                for (kind, counter) in [(VCC, DepCounters::VA_VCC), (GENERAL & !VCC, DepCounters::VA_SDST)] {
                    if (reads | writes) & kind != 0 {
                        self.wait(counter);
                    }
                }
                self.mask_read(reads)?;
                if op.has(Flags::READS_VCC) {
                    self.wait(DepCounters::SA_SDST);
                }
                self.masks_written_by_salu |= if writes & self.masks != 0 { writes & GENERAL } else { 0 };
                if let Some(last) = self.in_flight.front_mut() {
                    last.precedes_exec_write |= listed.writes_exec();
                }
            }
        }
        Ok(())
    }

    fn mask_read(&self, reads: u128) -> Result<()> {
        let stale = reads & (self.masks_written_by_salu | self.masks_written_by_valu);
        let cure = match () {
            () if stale & self.masks_written_by_salu != 0 => DepCounters::SA_SDST,
            () if stale & VCC != 0 => DepCounters::VA_VCC,
            () => DepCounters::VA_SDST,
        };
        ensure!(
            stale == 0,
            "hazard: {} was read as a lane mask and then overwritten, and needs s_waitcnt_depctr {:#06x} before it is read",
            name(stale.trailing_zeros() as usize),
            cure.0
        );
        Ok(())
    }

    fn valu(&mut self, listed: &Listed, wave: WaveSize) -> Result<()> {
        let op = listed.inst.op();
        ensure!(
            !(self.after_cmpx && op.has(Flags::PERMLANE)),
            "hazard: a permlane needs another VALU instruction after v_cmpx"
        );
        if op.has(Flags::WMMA) {
            let mut matrices = listed.registers.iter().take(2).flat_map(numbers_of);
            let overlaps = matrices.any(|number| self.wmma_result.contains(number));
            ensure!(!overlaps, "hazard: A or B overlaps the previous WMMA result, and needs v_nop between them");
        }
        self.transcendental_use(listed.reads)?;
        if wave == WaveSize::Wave64 {
            self.partial_forwarding(listed.reads)?;
            self.valu_masks([listed.reads.sgprs(), listed.masks, listed.writes.sgprs()])?;
        }

        let (written, is_transcendental) = (listed.writes - RegisterSet::SGPRS, op.has(Flags::TRANSCENDENTAL));
        self.in_flight.truncate(PIPELINE_DEPTH - 1);
        self.in_flight.iter_mut().for_each(|earlier| earlier.written = earlier.written - written);
        self.in_flight.push_front(InFlight {
            used: listed.vgprs(),
            written,
            is_transcendental,
            precedes_exec_write: false,
        });
        self.out_of_order |= is_transcendental;
        self.after_cmpx = op.has(Flags::WRITES_EXEC);
        self.wmma_result = if op.has(Flags::WMMA) { written } else { RegisterSet::default() };
        self.wait(DepCounters::VM_VSRC);
        Ok(())
    }

    fn transcendental_use(&self, reads: RegisterSet) -> Result<()> {
        let recent = self.in_flight.iter().take(6).filter(|earlier| earlier.is_transcendental);
        match recent.take(2).find_map(|earlier| (earlier.written & reads).first()).map(name) {
            Some(register) => Err(fault!(
                "hazard: {register} comes from a transcendental instruction, and needs s_waitcnt_depctr 0x0fff before it is read"
            )),
            None => Ok(()),
        }
    }

    fn partial_forwarding(&self, reads: RegisterSet) -> Result<()> {
        let source = |earlier: &InFlight| (earlier.written & reads).first();
        for (age, late) in self.in_flight.iter().take(5).enumerate().filter_map(|(age, it)| Some((age, source(it)?))) {
            let before = self.in_flight.iter().skip(age + 1).take(3);
            if let Some(early) = before.skip_while(|earlier| !earlier.precedes_exec_write).find_map(source) {
                let [early, late] = [early, late].map(name);
                return Err(fault!(
                    "hazard: {early} and {late} were written on either side of a write to EXEC, and need \
                     s_waitcnt_depctr 0x0fff before they are read together"
                ));
            }
        }
        Ok(())
    }

    fn valu_masks(&mut self, [reads, masks, writes]: [u128; 3]) -> Result<()> {
        self.mask_read(reads)?;
        if writes != 0 {
            self.wait(DepCounters::SA_SDST);
        }
        // Reading any other SGPR displaces the masks from the cache that goes stale.
        if reads & (GENERAL | 1 << Sgpr::M0.0) != 0 {
            self.masks = 0;
        }
        self.masks_written_by_valu |= if writes & self.masks != 0 { writes } else { 0 };
        self.masks |= masks & GENERAL;
        Ok(())
    }

    fn lds_direct(&mut self, inst: &LdsDir) -> Result<()> {
        let (index, wait) = (usize::from(inst.dst.0), usize::from(inst.wait_vdst));
        if let Some(age) = self.in_flight.iter().position(|earlier| earlier.used.contains(FIRST_VGPR + index)) {
            // Transcendental instructions finish out of order, so with one about only a wait for zero is sure.
            let distance = if self.in_flight.range(..=age).any(|earlier| earlier.is_transcendental) { 0 } else { age };
            ensure!(
                wait <= distance,
                "hazard: the vector ALU may still be using v{index}, so wait_vdst must be at most {distance}"
            );
        }
        if wait == 0 {
            self.wait(DepCounters::VA_VDST);
        } else if !self.out_of_order {
            self.in_flight.truncate(wait);
        }
        let busy = self.memory_sources.iter().any(|sources| sources.contains(FIRST_VGPR + index));
        ensure!(!busy, "hazard: a memory instruction may still be using v{index}, which needs s_waitcnt_depctr 0xffe3");
        Ok(())
    }
}
