//! The calling convention.
//!
//! | Register | Use |
//! |---|---|
//! | `s0`, `s1` | the return address |
//! | `s2` on | uniform arguments |
//! | `v0` on | other arguments, and results |
//! | [`Reg::STACK`] | the start of the running shader's frame in scratch memory |
//!
//! A call keeps EXEC, the stack pointer, the float mode and every inactive lane's VGPRs. The caller saves the rest, and
//! only what is live. Scalars are saved as vectors, since a call has at least one active lane.

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{self, Flat, Salu, Valu};
use ochre_ir::abi::POINTER_HIGH_WORD;

use super::Lowering;
use crate::mir::{self, CALL_TEMPORARIES, File, Kind, Operand, Reg};
use crate::regalloc::{ParallelMove, Place};

const FIRST_SCALAR_ARGUMENT: usize = 2;
const STORES: [Opcode; 4] = [ScratchStoreB32, ScratchStoreB64, ScratchStoreB96, ScratchStoreB128];
const LOADS: [Opcode; 4] = [ScratchLoadB32, ScratchLoadB64, ScratchLoadB96, ScratchLoadB128];

fn vgpr(index: usize) -> Reg {
    Reg::new(File::Vector, index)
}

impl Lowering<'_> {
    pub(super) fn enter(&mut self) {
        if self.program.uses_stack && !self.resources.frame.is_called {
            self.copy(Reg::STACK, isa::Operand::ZERO);
        }
        self.keep_inactive_lanes(STORES);
        self.switch_float_mode(true);
    }

    pub(super) fn call(&mut self, inst: &mir::Inst) {
        let (defs, srcs) = (self.program.defs(inst), self.program.srcs(inst));
        let (scalars, vectors) = srcs[1..].split_at(inst.imm as usize);
        let live = self.live_across_calls.next().expect("the allocator has seen each call");
        let (live_scalars, live_vectors) = live.split_at(live.partition_point(|reg| reg.file() == File::Scalar));
        let live_vectors: Vec<Reg> = live_vectors.iter().copied().chain(self.resources.spill_registers()).collect();
        let scalars_at = self.resources.frame.saved;
        let vectors_at = scalars_at + 4 * live_scalars.len() as u32;
        let batches = || live_scalars.chunks(CALL_TEMPORARIES).zip((scalars_at..).step_by(4 * CALL_TEMPORARIES));
        let temporaries = |first: usize, batch: &[Reg]| Vec::from_iter((first..first + batch.len()).map(vgpr));

        self.access_frame(STORES, &live_vectors, vectors_at);
        self.move_all((0..).map(vgpr).zip(vectors.iter().copied()));
        for (batch, offset) in batches() {
            let temporaries = temporaries(vectors.len(), batch);
            temporaries.iter().zip(batch).for_each(|(&to, &from)| self.copy(to, from.into()));
            self.access_frame(STORES, &temporaries, offset);
        }
        self.move_stack_pointer(SAddU32);
        self.jump(SSwappcB64, srcs[0], scalars);
        self.switch_float_mode(true);
        self.move_stack_pointer(SSubU32);

        let results = defs.first().map_or(0, Operand::size);
        for (batch, offset) in batches() {
            let temporaries = temporaries(results, batch);
            self.access_frame(LOADS, &temporaries, offset);
            batch
                .iter()
                .zip(temporaries)
                .for_each(|(&to, from)| self.push(Valu::new(VReadfirstlaneB32, to, &[from.into()])));
        }
        let wanted = (0..results).filter(|index| defs[0].ends >> index & 1 == 0);
        self.move_all(wanted.map(|index| (defs[0].reg.offset(index), Operand::fixed(vgpr(index), 1))));
        self.access_frame(LOADS, &live_vectors, vectors_at);
    }

    pub(super) fn leave(&mut self, inst: &mir::Inst) {
        let srcs = self.program.srcs(inst);
        self.move_all((0..).map(vgpr).zip(srcs[1..].iter().copied()));
        self.keep_inactive_lanes(LOADS);
        self.jump(SSetpcB64, srcs[0], &[]);
    }

    fn jump(&mut self, opcode: Opcode, target: Operand, arguments: &[Operand]) {
        let address = [(Reg::SAVED_EXEC, target), (Reg::SAVED_EXEC.offset(1), Operand::constant(POINTER_HIGH_WORD))];
        let registers = (FIRST_SCALAR_ARGUMENT..).map(|index| Reg::new(File::Scalar, index));
        self.move_all(registers.zip(arguments.iter().copied()).chain(address));
        self.switch_float_mode(false);
        let link = if opcode == SSwappcB64 { Reg::new(File::Scalar, 0).into() } else { isa::Operand::None };
        self.push(Salu::new(opcode, link, &[Reg::SAVED_EXEC.into()]));
    }

    fn move_stack_pointer(&mut self, opcode: Opcode) {
        let bytes = self.resources.frame.bytes;
        if bytes > 0 {
            self.push(Salu::new(opcode, Reg::STACK, &[Reg::STACK.into(), isa::Operand::b32(bytes)]));
        }
    }

    /// To the shader's own mode, or back to the default that shaders expect of each other.
    fn switch_float_mode(&mut self, to_own: bool) {
        let [default, own] = self.resources.frame.float_modes;
        for (opcode, shift) in [(SRoundMode, 0), (SDenormMode, 4)] {
            if (default ^ own) >> shift & 0xf != 0 {
                self.push(Salu::control(opcode, (if to_own { own } else { default } >> shift & 0xf) as u16));
            }
        }
    }

    /// The reserved registers are written in every lane, where callers may be keeping values.
    fn keep_inactive_lanes(&mut self, opcodes: [Opcode; 4]) {
        let registers: Vec<Reg> = self.resources.reserved_registers().collect();
        if self.resources.frame.returns && !registers.is_empty() {
            let all = isa::Operand::b32(u32::MAX);
            self.push(Salu::new(self.for_masks([SOrSaveexecB32, SOrSaveexecB64]), Reg::SAVED_EXEC, &[all]));
            self.access_frame(opcodes, &registers, self.resources.frame.kept);
            self.push(Salu::new(self.for_masks([SMovB32, SMovB64]), Reg::EXEC, &[Reg::SAVED_EXEC.into()]));
        }
    }

    /// Loads or stores VGPRs, a dword each from `offset` on, with neighbours in one access.
    fn access_frame(&mut self, opcodes: [Opcode; 4], registers: &[Reg], mut offset: u32) {
        for run in registers.chunk_by(|a, b| a.offset(1) == *b).flat_map(|run| run.chunks(opcodes.len())) {
            let (access, first) = (self.scratch_at(opcodes[run.len() - 1], offset), run[0].vgpr());
            self.push(if opcodes == LOADS { Flat { dst: first, ..access } } else { Flat { data: first, ..access } });
            offset += 4 * run.len() as u32;
        }
    }

    fn move_all(&mut self, moves: impl Iterator<Item = (Reg, Operand)>) {
        let (mut parallel, mut steps) = (ParallelMove::default(), Vec::new());
        for (to, from) in moves.filter(|(_, from)| from.kind != Kind::Undefined) {
            let from = if from.kind == Kind::Constant { Place::Constant(from.id) } else { Place::Reg(from.reg) };
            parallel.add(Place::Reg(to), from);
        }
        parallel.flush(&mut steps);
        steps.into_iter().for_each(|step| self.step(step));
    }
}
