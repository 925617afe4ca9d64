//! Emits ALU instructions, copying into registers the operands that an encoding cannot take.

use ochre_hw::WaveSize;
use ochre_hw::isa::{self, Encoding, Opcode, Type};
use ochre_ir::Value;

use super::Selector;
use crate::mir::{File, Flags, Inst, Kind, Mods, Op, Operand, Reg};

/// A scalar opcode in its 32-bit and 64-bit forms.
pub(super) type Sized = [Opcode; 2];

pub(super) const MOVE: Sized = [Opcode::SMovB32, Opcode::SMovB64];
pub(super) const NOT: Sized = [Opcode::SNotB32, Opcode::SNotB64];
pub(super) const AND: Sized = [Opcode::SAndB32, Opcode::SAndB64];
pub(super) const OR: Sized = [Opcode::SOrB32, Opcode::SOrB64];
pub(super) const XOR: Sized = [Opcode::SXorB32, Opcode::SXorB64];
pub(super) const AND_NOT: Sized = [Opcode::SAndNot1B32, Opcode::SAndNot1B64];
pub(super) const OR_NOT: Sized = [Opcode::SOrNot1B32, Opcode::SOrNot1B64];
pub(super) const SELECT: Sized = [Opcode::SCselectB32, Opcode::SCselectB64];

impl Selector<'_> {
    pub(super) fn is_wave64(&self) -> bool {
        self.program.wave == WaveSize::Wave64
    }

    /// The form of `opcode` that works on lane masks.
    pub(super) fn for_masks(&self, opcode: Sized) -> Opcode {
        opcode[usize::from(self.is_wave64())]
    }

    pub(super) fn exec(&self) -> Operand {
        Operand::fixed(Reg::EXEC, self.program.mask_size())
    }

    pub(super) fn constant_mask(&self, is_set: bool) -> Operand {
        Operand::new(Kind::Constant, if is_set { u32::MAX } else { 0 }, self.program.mask_size())
    }

    pub(super) fn new_mask(&mut self) -> Operand {
        self.program.new_temps(File::Scalar, self.program.mask_size())
    }

    /// Appends an instruction whose operands are known to be legal.
    #[inline]
    pub(super) fn push(&mut self, opcode: Opcode, defs: &[Operand], srcs: &[Operand]) -> &mut Inst {
        if opcode.has(isa::Flags::WRITES_SCC) {
            self.scc = None;
        }
        if opcode.has(isa::Flags::WRITES_EXEC) || defs.first().is_some_and(|def| def.reg == Reg::EXEC) {
            self.exec_epoch += 1;
        }
        self.program.push(Op::Machine(opcode), defs, srcs)
    }

    pub(super) fn salu_to(&mut self, opcode: Opcode, defs: &[Operand], srcs: &[Operand]) -> &mut Inst {
        let is_literal = |src: &Operand| src.kind == Kind::Constant && isa::Operand::b32(src.id).literal().is_some();
        match *srcs {
            [a, b] if is_literal(&a) && is_literal(&b) && a.id != b.id => {
                let a = self.copy_to(File::Scalar, a);
                self.push(opcode, defs, &[a, b])
            }
            _ => self.push(opcode, defs, srcs),
        }
    }

    pub(super) fn salu(&mut self, opcode: Opcode, srcs: &[Operand]) -> Operand {
        let def = self.program.new_temps(File::Scalar, opcode.info().dst.dwords(self.program.wave).into());
        self.salu_to(opcode, &[def], srcs);
        def
    }

    pub(super) fn mask_op(&mut self, opcode: Sized, srcs: &[Operand]) -> Operand {
        self.salu(self.for_masks(opcode), srcs)
    }

    /// Emits a vector instruction. Sources beyond the opcode's own are passed through.
    #[inline]
    pub(super) fn valu_to(&mut self, opcode: Opcode, defs: &[Operand], srcs: &[Operand]) -> &mut Inst {
        let info = opcode.info();
        let mut legal = [Operand::NONE; 4];
        legal[..srcs.len()].copy_from_slice(srcs);
        let mut bus_free: u8 = if opcode.has(isa::Flags::ONE_SCALAR_SOURCE) { 1 } else { 2 };
        let (mut literal, mut register) = (None, None);
        // A lane mask comes last and has to be a scalar, so it gets its place on the constant bus first.
        for index in (0..info.sources()).rev() {
            let src = legal[index];
            let fits = match src.kind {
                Kind::Constant => {
                    match isa::Operand::constant(src.bits(), info.src[index]).map(isa::Operand::literal) {
                        Some(None) => continue,
                        Some(bits) if bits == literal => continue,
                        Some(bits) => {
                            bus_free > 0 && literal.is_none() && std::mem::replace(&mut literal, bits).is_none()
                        }
                        None => false,
                    }
                }
                Kind::Scalar | Kind::Fixed => {
                    let key = Some((src.kind, src.id, src.size()));
                    if key == register {
                        continue;
                    }
                    register = register.or(key.filter(|_| bus_free > 0));
                    bus_free > 0
                }
                _ => continue,
            };
            if fits {
                bus_free -= 1;
            } else {
                let is_second_literal = src.kind == Kind::Constant && bus_free > 0;
                legal[index] = self.copy_to(if is_second_literal { File::Scalar } else { File::Vector }, src);
                bus_free -= u8::from(is_second_literal);
            }
        }
        let inst = self.push(opcode, defs, &legal[..srcs.len()]);
        inst.flags.set(Flags::PREFERS_VCC, info.encoding == Encoding::Vopc || opcode.has(isa::Flags::CARRY_OUT));
        inst
    }

    /// Emits a vector instruction into new registers, discarding any carry.
    #[inline]
    pub(super) fn valu(&mut self, opcode: Opcode, srcs: &[Operand]) -> Operand {
        let ty = opcode.info().dst;
        let file = if ty == Type::Mask || opcode.has(isa::Flags::SCALAR_RESULT) { File::Scalar } else { File::Vector };
        let def = self.program.new_temps(file, ty.dwords(self.program.wave).into());
        self.valu_to(opcode, &[def], srcs);
        def
    }

    /// [`Self::valu`] on IR values.
    #[inline]
    pub(super) fn valu_of<const N: usize>(&mut self, opcode: Opcode, values: [Value; N]) -> Operand {
        let srcs = values.map(|value| self.source(value));
        self.valu(opcode, &srcs)
    }

    /// Adds flags to the instruction just emitted.
    pub(super) fn flag_last(&mut self, flags: Flags) {
        if let Some(inst) = self.program.insts.last_mut() {
            inst.flags |= flags;
        }
    }

    /// A value as an ALU source. Small 64-bit integers stay constants.
    #[inline]
    pub(super) fn source(&mut self, value: Value) -> Operand {
        if self.shader.ty(value) == ochre_ir::Type::PAIR
            && let Some(small) =
                self.shader.wide_constant(value).filter(|&bits| isa::Inline::int(bits as i64).is_some())
        {
            return Operand::new(Kind::Constant, small as u32, 2);
        }
        self.operand(value)
    }

    /// A copy of `src` that keeps its modifiers. A one-dword copy that was made a moment ago is shared.
    pub(super) fn copy_to(&mut self, file: File, src: Operand) -> Operand {
        const LOOK_BACK: usize = 24;
        let mods = if src.kind == Kind::Constant && src.size() == 2 { src.mods - Mods::HIGH } else { src.mods };
        let parts = [src.part(0, 1), src.part(src.size() - 1, 1)];
        let parts = &parts[..src.size()];
        let recent =
            self.program.insts.iter().rev().take(LOOK_BACK).take_while(|inst| !inst.flags.contains(Flags::FENCE));
        let shared = recent
            .filter(|inst| inst.op == Op::Copy && self.program.srcs(inst) == parts)
            .map(|inst| self.program.defs(inst)[0])
            .find(|def| def.file() == Some(file));
        shared.unwrap_or_else(|| self.build(file, parts)).with(mods)
    }
}
