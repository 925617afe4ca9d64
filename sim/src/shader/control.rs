//! Instructions that are more than arithmetic: branches, messages and hardware registers. Memory is passed on.

use std::sync::atomic::{Ordering, fence};

use ochre_hw::crash::Role;
use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::{CachePolicy, Flags, HwRegField, Inst, Message, Operand, RegFile, Salu, Sgpr, Type, Valu, Vgpr};

use super::code::Op;
use super::simd::widely;
use super::strict::{Checker, Fences, WrittenLds};
use super::wave::{FloatMode, PRIVATE_APERTURE, Row, SHARED_APERTURE, Scalar, Wave, slot};
use super::{Launch, Outputs};
use crate::clock;
use crate::fault::{Fault, Result, ensure, fault};
use crate::memory::Port;
use crate::order::Path;
use crate::statistics::Statistics;

/// What a wave does after a block.
#[derive(Clone, Copy)]
pub enum Flow {
    Next,
    Jump(u64),
    Barrier,
    Sleep,
    End,
}

/// A running wave, with all that it can reach.
pub struct Unit<'a, 'v> {
    pub wave: &'a mut Wave,
    /// Present in strict mode.
    pub checker: Option<&'a mut Checker>,
    pub lds: &'a mut [u8],
    /// Only strict mode reads these two.
    pub written_lds: &'a mut WrittenLds,
    pub fences: &'a mut Fences,
    pub port: &'a mut Port<'v>,
    pub launch: &'a Launch<'a>,
    pub outputs: &'a mut dyn Outputs,
    pub statistics: &'a mut Statistics,
    /// The wave's place in its workgroup.
    pub index: usize,
}

pub fn not_modelled() -> Fault {
    fault!("the instruction is not modelled")
}

impl Unit<'_, '_> {
    /// Executes in strict mode, telling its checks what is accessed.
    pub fn execute_watched(&mut self, op: &Op) -> Result<Flow> {
        let path = path(&op.inst);
        let is_followed = self.fences.begin(self.launch, self.index, &op.inst, op.address, path);
        self.port.act_for(self.launch.program.client(path), op.address, is_followed);
        let flow = self.execute(op)?;
        if is_followed {
            self.fences.follow_memory(self.launch, self.port.accesses(), path)?;
        }
        Ok(flow)
    }

    #[inline(always)]
    pub fn execute(&mut self, op: &Op) -> Result<Flow> {
        let transfer = &op.transfer;
        match &op.inst {
            Inst::Salu(inst) => return self.control(inst, op.next),
            Inst::Smem(inst) => self.scalar_memory(inst),
            Inst::Valu(inst) => self.indexed_vector_move(inst),
            Inst::Dual(_) => Err(fault!("dual issue needs wave32")),
            Inst::LdsDir(inst) => widely!(|unit = self, inst| unit.lds_direct(inst)),
            Inst::Ds(inst) => widely!(|unit = self, inst| unit.data_share(inst, transfer)),
            Inst::Buffer(inst) => widely!(|unit = self, inst| unit.buffer(inst, transfer)),
            Inst::Flat(inst) => widely!(|unit = self, inst| unit.flat(inst, transfer)),
            Inst::Image(inst) if inst.op.has(Flags::BVH) => self.intersect(inst),
            Inst::Image(inst) => self.image(inst),
            Inst::Export(inst) => self.export(inst),
        }
        .map(|()| Flow::Next)
    }

    #[inline(always)]
    fn control(&mut self, inst: &Salu, next: u64) -> Result<Flow> {
        let wave = &*self.wave;
        let taken = match inst.op {
            SBranch => true,
            SCbranchScc0 => wave.sgpr(slot::SCC) == 0,
            SCbranchScc1 => wave.sgpr(slot::SCC) != 0,
            SCbranchVccz => wave.mask(slot::VCC) == 0,
            SCbranchVccnz => wave.mask(slot::VCC) != 0,
            SCbranchExecz => wave.mask(slot::EXEC) == 0,
            SCbranchExecnz => wave.mask(slot::EXEC) != 0,
            SBarrier => return Ok(Flow::Barrier),
            // Pixel waves run in primitive order, so there is no ordered section to leave.
            SEndpgm | SEndpgmOrderedPsDone => return Ok(Flow::End),
            _ => return self.rare_control(inst, next),
        };
        Ok(if taken { Flow::Jump(branch_target(inst, next)) } else { Flow::Next })
    }

    fn rare_control(&mut self, inst: &Salu, next: u64) -> Result<Flow> {
        let (source, dst) = (self.wave.scalar(inst.src[0], inst.op.info().src[0]), Scalar::destination(inst.dst));
        let (imm, wave) = (u32::from(inst.imm), &mut *self.wave);
        match inst.op {
            // The program counter has 48 bits, and gfx11 extends it with zeros.
            SGetpcB64 | SSwappcB64 | SCallB64 => {
                wave.set_pair(dst, next & crate::memory::ADDRESS_MASK);
                match inst.op {
                    SSwappcB64 => return jump(source),
                    SCallB64 => return jump(branch_target(inst, next)),
                    _ => {}
                }
            }
            SSetpcB64 => return jump(source),
            SSleep => return Ok(Flow::Sleep),
            // No debugger is attached.
            SCbranchCdbgsys | SCbranchCdbguser | SCbranchCdbgsysOrUser | SCbranchCdbgsysAndUser => {}
            SWaitcntVscnt => fence(Ordering::SeqCst),
            SRoundMode => wave.mode.0 = wave.mode.0 & !0xf | imm & 0xf,
            SDenormMode => wave.mode.0 = wave.mode.0 & !0xf0 | (imm & 0xf) << 4,
            SGetregB32 => {
                let field = HwRegField::decode(inst.imm);
                let value = self.hardware_register(field.register)?;
                self.wave.set_sgpr(dst, (value & field_mask(field)) >> field.offset);
            }
            SSetregB32 | SSetregImm32B32 => {
                let field = HwRegField::decode(inst.imm);
                ensure!(
                    field.register == HwRegField::MODE,
                    "writing hardware register {} is not modelled",
                    field.register
                );
                let mode = wave.mode.0 & !field_mask(field) | (source as u32) << field.offset & field_mask(field);
                ensure!(mode & !FloatMode::MODELLED == 0, "traps are not modelled, and MODE {mode:#x} enables them");
                wave.mode.0 = mode;
            }
            SSendmsg => match Message(inst.imm) {
                Message::DEALLOC_VGPRS => {}
                Message::GS_ALLOC_REQ => self.outputs.allocate(wave.sgpr(slot::M0))?,
                Message(other) => return Err(fault!("message {other} is not modelled")),
            },
            SSendmsgRtnB32 if Message(inst.imm) == Message::GET_REALTIME => wave.set_sgpr(dst, clock::ticks() as u32),
            SSendmsgRtnB64 if Message(inst.imm) == Message::GET_REALTIME => wave.set_pair(dst, clock::ticks()),
            SMovrelsB32 | SMovrelsB64 | SMovreldB32 | SMovreldB64 | SMovrelsd2B32 => self.indexed_scalar_move(inst)?,
            SCodeEnd => return Err(fault!("the wave ran past the end of its code")),
            STrap => return Err(fault!("the shader stopped itself with a trap").at(Role::Trap, next - 4)),
            SSethalt | SSetkill | SSendmsghalt => return Err(fault!("the shader stopped itself")),
            _ => return Err(not_modelled()),
        }
        Ok(Flow::Next)
    }

    fn hardware_register(&self, register: u8) -> Result<u32> {
        Ok(match register {
            HwRegField::MODE => self.wave.mode.0,
            HwRegField::SHADER_CYCLES => self.wave.instructions as u32 & 0xf_ffff,
            HwRegField::SH_MEM_BASES => (SHARED_APERTURE >> 32 | PRIVATE_APERTURE >> 48) as u32,
            _ => return Err(fault!("reading hardware register {register} is not modelled")),
        })
    }

    /// The first registers of an indexed move's source and destination, once M0 is added. Constants stay as they are.
    fn indexed(&mut self, inst: Inst, file: RegFile, [source, dst]: [Operand; 2]) -> Result<[Operand; 2]> {
        let (m0, op) = (self.wave.sgpr(slot::M0), inst.op());
        let offsets = match op {
            SMovrelsB32 | SMovrelsB64 | VMovrelsB32 => [m0, 0],
            SMovreldB32 | SMovreldB64 | VMovreldB32 => [0, m0],
            VMovrelsdB32 => [m0, m0],
            _ => [m0 & 0x3ff, m0 >> 16 & 0x3ff],
        };
        let limit = if file == RegFile::Scalar { Sgpr::GENERAL.into() } else { self.launch.program.vgprs.min(256) };
        let moved = |operand: Operand, offset: u32| {
            let index = (operand.code() & 0xff).saturating_add(offset);
            ensure!(
                offset == 0 || index < limit,
                "M0 is {m0:#x}, which indexes past the {limit} registers that there are"
            );
            Operand::from_code(operand.code() + offset).filter(|_| offset > 0).map_or(Ok(operand), Ok)
        };
        let operands = [moved(source, offsets[0])?, moved(dst, offsets[1])?];
        if let Some(checker) = &mut self.checker {
            let first = operands[1].code() as usize & 0xff;
            checker.undefined.define(file, first..first + usize::from(op.info().dst.dwords(self.wave.size())));
        }
        Ok(operands)
    }

    fn indexed_scalar_move(&mut self, inst: &Salu) -> Result<()> {
        let [source, dst] = self.indexed((*inst).into(), RegFile::Scalar, [inst.src[0], inst.dst])?;
        let (ty, dst) = (inst.op.info().dst, Scalar::destination(dst));
        let value = self.wave.scalar(source, ty);
        if ty.is_64_bit() {
            self.wave.set_pair(dst, value)
        } else {
            self.wave.set_sgpr(dst, value as u32)
        }
        Ok(())
    }

    fn indexed_vector_move(&mut self, inst: &Valu) -> Result<()> {
        let is_plain = inst.dpp == Default::default() && inst.abs | inst.neg == 0;
        if !inst.op.has(Flags::READS_M0) || !is_plain {
            return Err(not_modelled());
        }
        let [source, dst] = self.indexed((*inst).into(), RegFile::Vector, [inst.src[0], inst.dst])?;
        let dst = Vgpr(dst.code() as u8);
        for (half, exec) in self.wave.active_halves() {
            let old = *self.wave.vgpr(dst, 0, half);
            let value = match source {
                Operand::Vgpr(register) => *self.wave.vgpr(register, 0, half),
                scalar => Row([self.wave.scalar(scalar, Type::B32) as u32; _]),
            };
            self.wave.vgpr_mut(dst, 0, half).blend(&value, exec);
            if let (VSwaprelB32, Operand::Vgpr(register)) = (inst.op, source) {
                self.wave.vgpr_mut(register, 0, half).blend(&old, exec);
            }
        }
        Ok(())
    }
}

/// The way that an instruction takes to memory, if it goes there.
fn path(inst: &Inst) -> Path {
    let (cache, usual) = match inst {
        Inst::Smem(inst) => (inst.cache, Path::Scalar),
        Inst::Buffer(inst) => (inst.cache, Path::Vector),
        Inst::Flat(inst) => (inst.cache, Path::Vector),
        Inst::Image(inst) => (inst.cache, Path::Vector),
        _ => return Path::Direct,
    };
    if cache.contains(CachePolicy::GLC) { Path::Coherent } else { usual }
}

#[inline(always)]
fn branch_target(inst: &Salu, next: u64) -> u64 {
    next.wrapping_add_signed(4 * i64::from(inst.imm as i16))
}

fn jump(target: u64) -> Result<Flow> {
    ensure!(target.is_multiple_of(4), "the jump's target, {target:#x}, is not aligned");
    Ok(Flow::Jump(target & crate::memory::ADDRESS_MASK))
}

fn field_mask(field: HwRegField) -> u32 {
    u32::MAX >> (32 - field.bits) << field.offset
}
