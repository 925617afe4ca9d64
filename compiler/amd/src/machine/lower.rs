//! Turns the allocator's steps into physical instructions, each in its shortest form.

mod barriers;
mod calls;
mod forms;

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{
    self, Buffer, Ds, Encoding, Export, ExportTarget, Flat, Image, Inst, LdsDir, Salu, Sgpr, Smem, Type, Valu, Vgpr,
};

use super::branches::Branches;
use super::{Class, Code, Node};
use crate::Error;
use crate::mir::{self, EdgeKind, File, Flags, IMAGE_ADDRESSES, Kind, Label, Mods, Op, Operand, Program, Reg};
use crate::regalloc::{Allocation, Place, Step};
use crate::resources::{Resources, within_code_limit};

const MAX_SCRATCH_OFFSET: u32 = 4095;

struct Lowering<'a> {
    program: &'a Program,
    resources: &'a Resources,
    code: &'a mut Code,
    branches: &'a mut Branches,
    /// Where the path that does not take the current detour goes on.
    after_detour: Option<Label>,
    live_across_calls: std::slice::Iter<'a, Vec<Reg>>,
    can_read_stale: Option<bool>,
    copies: u32,
}

/// Fills `code`, and returns how many moves it has.
pub fn lower(
    program: &Program,
    allocation: &Allocation,
    resources: &Resources,
    branches: &mut Branches,
    code: &mut Code,
) -> Result<u32, Error> {
    code.nodes.clear();
    code.has_parameters = false;
    (code.wave, code.label_count) = (Some(program.wave), program.labels.len());
    branches.reset(program);
    code.is_called = resources.frame.is_called;
    let live_across_calls = allocation.live_across_calls.iter();
    let mut lowering = Lowering {
        program,
        resources,
        code,
        branches,
        after_detour: None,
        live_across_calls,
        can_read_stale: None,
        copies: 0,
    };
    lowering.enter();
    // Moves belong to the line of the instruction that they prepare for.
    let mut first_without_line = 0;
    for &step in &allocation.steps {
        lowering.step(step);
        within_code_limit(lowering.code.nodes.len())?;
        if let Step::Inst(position) = step
            && !program.lines.is_empty()
        {
            let (nodes, line) = (&mut lowering.code.nodes, program.lines.id_at(program.insts[position as usize].first));
            nodes.iter_mut().skip(first_without_line).for_each(|node| node.line = line);
            first_without_line = nodes.len();
        }
    }
    Ok(lowering.copies)
}

fn branch_opcode(kind: EdgeKind) -> Option<Opcode> {
    match kind {
        EdgeKind::Jump | EdgeKind::Pass => Some(SBranch),
        EdgeKind::Branch(scc) => Some(if scc { SCbranchScc1 } else { SCbranchScc0 }),
        EdgeKind::Skip => Some(SCbranchExecz),
        EdgeKind::Fork | EdgeKind::Park => None,
    }
}

impl Lowering<'_> {
    #[inline]
    fn push(&mut self, inst: impl Into<Inst>) {
        self.code.nodes.push(Node::new(inst.into(), self.program.wave));
    }

    fn for_masks(&self, opcodes: [Opcode; 2]) -> Opcode {
        opcodes[self.program.mask_size() - 1]
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::Inst(position) => self.instruction(&self.program.insts[position as usize]),
            Step::Move { to, from } => self.transfer(to, from),
            Step::Swap(a, b) => {
                self.copies += 1;
                self.push(Valu::new(VSwapB32, a, &[b.into()]));
            }
            Step::SaveExec => {
                self.push(Salu::new(self.for_masks([SMovB32, SMovB64]), Reg::SAVED_EXEC, &[isa::Operand::EXEC]))
            }
            Step::Detour(position) => {
                let Op::Edge(edge) = self.program.insts[position as usize].op else { return };
                let after = self.branches.new_label(self.code);
                self.after_detour = Some(after);
                match branch_opcode(edge.kind) {
                    Some(opcode) => self.branches.branch(self.code, super::branches::inverted(opcode), after),
                    None => self.exchange_lanes(),
                }
            }
        }
    }

    /// Switches between the lanes that a fork keeps and those that it sends away.
    fn exchange_lanes(&mut self) {
        self.push(Salu::new(
            self.for_masks([SXorB32, SXorB64]),
            Reg::EXEC,
            &[isa::Operand::EXEC, Reg::SAVED_EXEC.into()],
        ));
    }

    #[inline]
    fn instruction(&mut self, inst: &mir::Inst) {
        match inst.op {
            Op::Machine(opcode) => self.machine(opcode, inst),
            Op::Label(label) => self.branches.place(self.code, label),
            Op::Edge(edge) => match (branch_opcode(edge.kind), self.after_detour.take()) {
                (Some(opcode), None) => self.branches.branch(self.code, opcode, edge.target),
                (Some(_), Some(after)) => {
                    self.branches.branch(self.code, SBranch, edge.target);
                    self.branches.place(self.code, after);
                }
                (None, Some(_)) => self.exchange_lanes(),
                (None, None) => {}
            },
            Op::Call => self.call(inst),
            Op::Return => self.leave(inst),
            Op::Barrier(barrier) => self.barrier(barrier),
            Op::DataAddress => {
                // Code lies within one 4 GiB window, so the sum never carries.
                let address = self.program.defs(inst)[0].reg;
                self.push(Salu::new(SGetpcB64, address, &[]));
                let add = Salu::new(SAddU32, address, &[address.into(), isa::Operand::Literal(0)]);
                self.code.nodes.push(Node { class: Class::DataOffset, ..Node::new(add.into(), self.program.wave) });
            }
            Op::Copy | Op::Input | Op::Removed => {}
        }
    }

    fn transfer(&mut self, to: Place, from: Place) {
        let vector_temp = self.resources.whole_wave_register(0);
        let source = match (from, to) {
            (Place::Reg(reg), _) => reg.into(),
            (Place::Constant(bits), _) => isa::Operand::b32(bits),
            (Place::Slot(file, slot), Place::Reg(reg)) if reg.file() == file => return self.reload(reg, slot),
            (Place::Slot(file, slot), _) => {
                let temp = if file == File::Scalar { Reg::MOVE_TEMP } else { vector_temp };
                self.reload(temp, slot);
                temp.into()
            }
        };
        match (to, source) {
            (Place::Reg(reg), _) => self.copy(reg, source),
            (Place::Slot(File::Scalar, slot), _) => {
                let (home, lane) = self.resources.spill_lane(slot);
                self.push(Valu::new(VWritelaneB32, home, &[source, isa::Operand::b32(lane)]));
            }
            (Place::Slot(_, slot), isa::Operand::Vgpr(data)) => {
                let store = Flat { data, ..self.scratch_slot(ScratchStoreB32, slot) };
                self.push(store);
            }
            _ => {
                self.copy(vector_temp, source);
                self.transfer(to, Place::Reg(vector_temp));
            }
        }
    }

    fn reload(&mut self, to: Reg, slot: u32) {
        if to.file() == File::Scalar {
            let (home, lane) = self.resources.spill_lane(slot);
            self.push(Valu::new(VReadlaneB32, to, &[home.into(), isa::Operand::b32(lane)]));
        } else {
            let load = Flat { dst: to.vgpr(), ..self.scratch_slot(ScratchLoadB32, slot) };
            self.push(load);
        }
    }

    fn scratch_slot(&mut self, opcode: Opcode, slot: u32) -> Flat {
        self.scratch_at(opcode, self.resources.spill_offset(slot))
    }

    fn scratch_at(&mut self, opcode: Opcode, offset: u32) -> Flat {
        let frame = self.program.uses_stack.then_some(Reg::STACK);
        if offset <= MAX_SCRATCH_OFFSET {
            return Flat::new(opcode, None, frame.map(Reg::sgpr), offset as i16);
        }
        if let Some(frame) = frame {
            // SCC may be in use, so it passes through the sum's lowest bit.
            self.push(Salu::new(SAddcU32, Reg::MOVE_TEMP, &[frame.into(), isa::Operand::b32(offset)]));
            self.push(Salu::new(SBitcmp1B32, isa::Operand::None, &[Reg::MOVE_TEMP.into(), isa::Operand::ZERO]));
            self.push(Salu::new(SBitset0B32, Reg::MOVE_TEMP, &[isa::Operand::ZERO]));
        } else {
            self.push(Salu::new(SMovB32, Reg::MOVE_TEMP, &[isa::Operand::b32(offset)]));
        }
        Flat::new(opcode, None, Some(Reg::MOVE_TEMP.sgpr()), 0)
    }

    fn copy(&mut self, to: Reg, from: isa::Operand) {
        if to.file() == File::Vector {
            self.push(Valu::new(VMovB32, to, &[from]));
        } else if let Some(pair) = self.widen_previous_move(to.sgpr(), from) {
            self.code.nodes.pop();
            return self.push(pair);
        } else if let Some(short) = from.literal().and_then(|bits| i16::try_from(bits as i32).ok()) {
            self.push(Salu { imm: short as u16, ..Salu::new(SMovkI32, to, &[]) });
        } else {
            self.push(Salu::new(SMovB32, to, &[from]));
        }
        self.copies += 1;
    }

    /// The 64-bit move that does this one's work and that of the move before it.
    fn widen_previous_move(&self, to: Sgpr, from: isa::Operand) -> Option<Salu> {
        use isa::Operand::{Inline, Sgpr as Register};
        let Inst::Salu(Salu { op: SMovB32, dst: Register(other), src: [earlier, _], .. }) =
            self.code.nodes.last()?.inst
        else {
            return None;
        };
        let (low, high) = if to < other { (from, earlier) } else { (earlier, from) };
        let is_pair = match (low, high) {
            (Register(low), Register(high)) => low.0 % 2 == 0 && high.0 == low.0 + 1,
            (Inline(low), Inline(high)) => low.as_int().is_some_and(|low| high.as_int() == Some(low >> 32)),
            _ => false,
        };
        (is_pair && to.0 ^ other.0 == 1).then(|| Salu::new(SMovB64, to.min(other), &[low]))
    }

    #[inline]
    fn register(&self, operand: &Operand) -> Reg {
        if operand.kind == Kind::WholeWave { self.resources.whole_wave_register(operand.id) } else { operand.reg }
    }

    #[inline]
    fn source(&self, operand: &Operand, ty: Type) -> isa::Operand {
        match operand.kind {
            Kind::Constant => isa::Operand::constant(operand.bits(), ty).expect("selection made the constant legal"),
            Kind::Undefined if ty == Type::Mask => isa::Operand::NULL,
            Kind::Undefined => isa::Operand::ZERO,
            _ => self.register(operand).into(),
        }
    }

    #[inline]
    fn machine(&mut self, op: Opcode, inst: &mir::Inst) {
        use Encoding::*;
        let (defs, srcs, info) = (self.program.defs(inst), self.program.srcs(inst), op.info());
        let given =
            |index: usize| srcs.get(index).filter(|src| src.kind != Kind::Undefined).map(|src| self.register(src));
        let vgpr = |index: usize| given(index).map_or(Vgpr(0), Reg::vgpr);
        let dst = defs.first().map_or(Reg::new(File::Vector, 0), |def| self.register(def));
        let (cache, offset) = (inst.cache, inst.imm);
        let physical: Inst = match info.encoding {
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vinterp => forms::shorten(self.vector_alu(op, inst)).into(),
            Smem => {
                let soffset = given(1).unwrap_or(Reg::NULL).sgpr();
                self::Smem { soffset, cache, ..self::Smem::new(op, dst.sgpr(), srcs[0].reg.sgpr(), offset) }.into()
            }
            Ds if op == DsBvhStackRtnB32 => {
                let plain = self::Ds::new(op, vgpr(2), offset as u16);
                self::Ds { dst: defs[1].reg.vgpr(), data: [vgpr(0), vgpr(1)], ..plain }.into()
            }
            Ds => self::Ds { dst: dst.vgpr(), data: [vgpr(1), vgpr(2)], ..self::Ds::new(op, vgpr(0), offset as u16) }
                .into(),
            Mubuf => {
                let plain = Buffer::new(op, given(3).unwrap_or(dst).vgpr(), srcs[0].reg.sgpr(), offset as u16);
                let idxen = inst.flags.contains(Flags::INDEXED);
                let (offen, soffset) = (given(1).is_some() && !idxen, self.source(&srcs[2], Type::B32));
                Buffer { addr: vgpr(1), offen, idxen, soffset, cache, ..plain }.into()
            }
            Mimg => {
                let (data, dim) =
                    (given(2 + IMAGE_ADDRESSES).unwrap_or(dst).vgpr(), isa::Dim::ALL[offset as usize >> 8]);
                let is_in_order = |index: usize| given(2 + index).is_none_or(|reg| reg == srcs[2].reg.offset(index));
                Image {
                    addr: std::array::from_fn(|index| vgpr(2 + index)),
                    nsa: op.has(isa::Flags::BVH) || !(0..IMAGE_ADDRESSES).all(is_in_order),
                    sampler: given(1).map_or(Sgpr(0), Reg::sgpr),
                    unorm: given(1).is_none(),
                    cache,
                    ..Image::new(op, dim, data, offset as u8, vgpr(2), srcs[0].reg.sgpr())
                }
                .into()
            }
            Ldsdir => {
                self.code.has_parameters = true;
                LdsDir { op, dst: dst.vgpr(), attribute: offset as u8 / 4, channel: offset as u8 % 4, wait_vdst: 0 }
                    .into()
            }
            Encoding::Exp => {
                let src = std::array::from_fn(|index| given(index).map(Reg::vgpr));
                Export { target: ExportTarget(offset as u8), src, done: offset >> 8 & 1 != 0, row: offset >> 9 != 0 }
                    .into()
            }
            Global | Scratch => {
                let plain = self::Flat::new(op, given(0).map(Reg::vgpr), given(1).map(Reg::sgpr), offset as i16);
                self::Flat { dst: dst.vgpr(), data: vgpr(2), cache, ..plain }.into()
            }
            _ => {
                let src = [0, 1].map(|index| match srcs.get(index) {
                    Some(src) if index < info.sources() => self.source(src, info.src[index]),
                    _ => isa::Operand::None,
                });
                Salu { op, dst: if defs.is_empty() { isa::Operand::None } else { dst.into() }, src, imm: offset as u16 }
                    .into()
            }
        };
        self.push(physical);
    }

    #[inline]
    fn vector_alu(&self, op: Opcode, inst: &mir::Inst) -> Valu {
        let (defs, info) = (self.program.defs(inst), op.info());
        let mut valu = Valu::new(op, self.register(&defs[0]), &[]);
        (valu.dpp, valu.scale, valu.clamp) = (inst.dpp, inst.scale, inst.flags.contains(Flags::CLAMP));
        if op.has(isa::Flags::CARRY_OUT) {
            valu.carry = defs.get(1).map_or(Reg::NULL, |carry| carry.reg).sgpr();
        }
        if defs[0].mods.contains(Mods::HIGH) {
            valu.opsel = Valu::DST_HIGH;
        }
        for (index, src) in self.program.srcs(inst).iter().take(info.sources()).enumerate() {
            valu.src[index] = self.source(src, info.src[index]);
            if !src.mods.is_empty() {
                let bit = |mods: Mods| u8::from(src.mods.contains(mods)) << index;
                valu.neg |= bit(Mods::NEG);
                valu.abs |= bit(Mods::ABS);
                valu.neg_hi |= if info.src[index] == Type::PkF16 { bit(Mods::NEG) } else { 0 };
                valu.opsel |= if src.size() == 1 { bit(Mods::HIGH) } else { 0 };
                valu.opsel_hi = valu.opsel_hi & !bit(Mods::LOW_FOR_HIGH) | bit(Mods::HALF);
            }
        }
        valu
    }
}
