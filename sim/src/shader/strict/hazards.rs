//! Finds the sequences that gfx11 executes wrongly. The rules are those that ACO and LLVM work around.
//!
//! Time is counted in vector ALU instructions: the first has number 1, and 0 means never.

use ochre_hw::isa::{DepCounters, Flags, Inst, LdsDir, Message, Opcode, RegFile, RegUse, Role, Sgpr, WaitCounts};

use super::{Operands, name};
use crate::fault::{Result, ensure};

const VCC: u128 = 3 << Sgpr::VCC.0;
/// The registers that the mask-write hazard concerns: all before NULL.
const GENERAL: u128 = (1 << Sgpr::NULL.0) - 1;

/// When the vector ALU last touched a VGPR.
#[derive(Clone, Copy, Default)]
struct History {
    written: u32,
    used: u32,
    /// When a transcendental instruction last wrote it, and how many such instructions had run by then.
    transcendental: (u32, u32),
}

pub struct Hazards {
    vgprs: [History; 256],
    /// How many vector ALU instructions have run.
    now: u32,
    /// All up to this one are known to have written their VGPRs.
    drained: u32,
    transcendentals: u32,
    last_transcendental: u32,
    /// Bit `i` is set if the scalar ALU wrote EXEC with exactly `i` vector ALU instructions since.
    exec_writes: u32,
    previous: Opcode,
    previous_valu: Opcode,
    wmma_result: Option<RegUse>,
    /// SGPRs that were read as a lane mask, and those among them that each ALU has overwritten since.
    masks: u128,
    masks_written_by_salu: u128,
    masks_written_by_valu: u128,
    /// VGPRs that loads, stores and LDS accesses may not have read yet.
    memory_sources: [Vec<RegUse>; 3],
}

impl Default for Hazards {
    fn default() -> Self {
        Hazards {
            vgprs: [History::default(); _],
            now: 0,
            drained: 0,
            transcendentals: 0,
            last_transcendental: 0,
            exec_writes: 0,
            previous: Opcode::SEndpgm,
            previous_valu: Opcode::VNop,
            wmma_result: None,
            masks: 0,
            masks_written_by_salu: 0,
            masks_written_by_valu: 0,
            memory_sources: Default::default(),
        }
    }
}

#[inline(always)]
fn vgprs(registers: &[RegUse], writes: bool) -> impl Iterator<Item = usize> + Clone {
    let chosen =
        registers.iter().filter(move |used| used.file == RegFile::Vector && (used.role == Role::Write) == writes);
    chosen.flat_map(|used| used.indices()).map(|index| index % 256)
}

impl Hazards {
    #[inline(always)]
    pub fn check(&mut self, inst: &Inst, operands: &Operands, wave64: bool) -> Result<()> {
        let (op, registers) = (operands.op, &operands.list[..]);
        match inst {
            Inst::Valu(_) | Inst::Dual(_) => self.valu(op, registers, wave64.then_some(&operands.sgprs))?,
            Inst::Salu(inst) => self.salu(op, inst.imm, wave64.then_some(&operands.sgprs))?,
            Inst::LdsDir(inst) => self.lds_direct(inst)?,
            Inst::Smem(_) => self.wait(DepCounters::SA_SDST.and(DepCounters::VA_SDST).and(DepCounters::VA_VCC)),
            Inst::Export(_) => self.wait(DepCounters::VA_VDST.and(DepCounters::VM_VSRC)),
            Inst::Ds(_) => self.memory(2, registers),
            Inst::Buffer(_) | Inst::Flat(_) | Inst::Image(_) => {
                self.wait(DepCounters::SA_SDST);
                self.memory(usize::from(vgprs(registers, true).next().is_none()), registers);
            }
        }
        self.previous = op;
        Ok(())
    }

    /// Applies a wait, whether an instruction names it or implies it.
    #[inline(always)]
    fn wait(&mut self, counters: DepCounters) {
        if counters.covers(DepCounters::VA_VDST) {
            (self.drained, self.masks_written_by_valu) = (self.now, 0);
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
            self.memory_sources.iter_mut().for_each(Vec::clear);
        }
    }

    fn memory(&mut self, kind: usize, registers: &[RegUse]) {
        self.wait(DepCounters::VA_VDST);
        let sources = &mut self.memory_sources[kind];
        for used in registers.iter().filter(|used| used.file == RegFile::Vector) {
            if !sources.contains(used) {
                sources.push(*used);
            }
        }
    }

    /// The hazards that concern SGPRs exist only in wave64, so wave32 passes no `sgprs`.
    #[inline(always)]
    fn salu(&mut self, op: Opcode, imm: u16, sgprs: Option<&[u128; 3]>) -> Result<()> {
        match op {
            Opcode::SWaitcntDepctr => self.wait(DepCounters(imm)),
            Opcode::SWaitcnt => {
                let counts = WaitCounts::decode(imm);
                [(0, counts.vm), (2, counts.lgkm)]
                    .into_iter()
                    .filter(|wait| wait.1 == 0)
                    .for_each(|(kind, _)| self.memory_sources[kind].clear());
            }
            Opcode::SWaitcntVscnt if imm == 0 => self.memory_sources[1].clear(),
            Opcode::SSendmsg if Message(imm) == Message::DEALLOC_VGPRS => {
                ensure!(
                    self.previous == Opcode::SNop,
                    "hazard: the message that deallocates VGPRs needs s_nop before it"
                );
            }
            Opcode::SCbranchScc0 | Opcode::SCbranchScc1 => self.wait(DepCounters::SA_SDST),
            _ => {
                let Some(&[reads, _, writes]) = sgprs else { return Ok(()) };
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
                self.exec_writes |= u32::from(writes >> Sgpr::EXEC.0 != 0);
            }
        }
        Ok(())
    }

    #[inline(always)]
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

    #[inline(always)]
    fn valu(&mut self, op: Opcode, registers: &[RegUse], sgprs: Option<&[u128; 3]>) -> Result<()> {
        let after_cmpx = self.previous_valu.has(Flags::WRITES_EXEC);
        ensure!(
            !(after_cmpx && op.has(Flags::PERMLANE)),
            "hazard: a permlane needs another VALU instruction after v_cmpx"
        );
        if let Some(result) = self.wmma_result.take().filter(|_| op.has(Flags::WMMA)) {
            let overlaps = registers.iter().take(2).any(|matrix| matrix.overlaps(result));
            ensure!(!overlaps, "hazard: A or B overlaps the previous WMMA result, and needs v_nop between them");
        }
        if self.last_transcendental > self.drained && self.now - self.last_transcendental <= 5 {
            self.transcendental_use(registers)?;
        }
        if let Some(&sgprs) = sgprs {
            if self.exec_writes & 0xfe != 0 {
                self.partial_forwarding(registers)?;
            }
            self.valu_masks(sgprs)?;
        }

        (self.now, self.exec_writes, self.previous_valu) = (self.now + 1, self.exec_writes << 1, op);
        let is_transcendental = op.has(Flags::TRANSCENDENTAL);
        if is_transcendental {
            (self.transcendentals, self.last_transcendental) = (self.transcendentals + 1, self.now);
        }
        for used in registers.iter().filter(|used| used.file == RegFile::Vector) {
            for index in used.indices() {
                let history = &mut self.vgprs[index % 256];
                history.used = self.now;
                if used.role == Role::Write {
                    history.written = self.now;
                    history.transcendental = if is_transcendental { (self.now, self.transcendentals) } else { (0, 0) };
                }
            }
        }
        if op.has(Flags::WMMA) {
            self.wmma_result = registers.last().copied();
        }
        self.wait(DepCounters::VM_VSRC);
        Ok(())
    }

    fn transcendental_use(&self, registers: &[RegUse]) -> Result<()> {
        for index in vgprs(registers, false) {
            let (when, count) = self.vgprs[index].transcendental;
            ensure!(
                when <= self.drained || self.now - when > 5 || self.transcendentals - count > 1,
                "hazard: v{index} comes from a transcendental instruction, and needs s_waitcnt_depctr 0x0fff before it is read"
            );
        }
        Ok(())
    }

    fn partial_forwarding(&self, registers: &[RegUse]) -> Result<()> {
        let recent = vgprs(registers, false).map(|index| (index, self.vgprs[index].written));
        let recent = recent.filter(|&(_, when)| when > self.drained && self.now - when < 8);
        for (late, second) in recent.clone().filter(|&(_, when)| self.now - when < 5) {
            for (early, first) in recent.clone().filter(|&(_, when)| when < second && second - when <= 3) {
                let between = self.exec_writes >> (self.now - second + 1) & !(u32::MAX << (second - first));
                ensure!(
                    between == 0,
                    "hazard: v{early} and v{late} were written on either side of a write to EXEC, and need \
                     s_waitcnt_depctr 0x0fff before they are read together"
                );
            }
        }
        Ok(())
    }

    #[inline(always)]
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
        let (index, wait) = (inst.dst.0, u32::from(inst.wait_vdst));
        let used = self.vgprs[usize::from(index)].used;
        // Transcendental instructions finish out of order, so with one about only a wait for zero is sure.
        let distance = if self.last_transcendental >= used { 0 } else { self.now - used };
        ensure!(
            used <= self.drained || self.now - used >= 15 || wait <= distance,
            "hazard: the vector ALU may still be using v{index}, so wait_vdst must be at most {distance}"
        );
        if wait == 0 {
            self.wait(DepCounters::VA_VDST);
        } else if wait < 15 && self.last_transcendental <= self.drained {
            self.drained = self.drained.max(self.now.saturating_sub(wait));
        }
        let busy = self.memory_sources.iter().flatten().any(|source| source.indices().contains(&index.into()));
        ensure!(!busy, "hazard: a memory instruction may still be using v{index}, which needs s_waitcnt_depctr 0xffe3");
        Ok(())
    }
}
