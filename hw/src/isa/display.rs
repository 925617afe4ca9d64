//! Instructions as text, in the syntax of `llvm-mc -mcpu=gfx1100 -mattr=+real-true16`, which assembles it to the
//! bytes that [`Inst::encode`] gives.

use std::fmt::{self, Display, Formatter, Result, Write};

use super::{
    AluDelay, Buffer, CachePolicy, DepCounters, Dependency, Dpp, DppControl, Ds, DualHalf, Encoding, Export, Flags,
    Flat, HwRegField, Image, Inline, Inst, LdsDir, Message, Opcode, Operand, OutputScale, Salu, Sgpr, Smem, Special,
    Type, Valu, Vgpr, WaitCounts, WaveSize,
};

impl Inst {
    /// The instruction as assembly. The wave size decides how wide lane masks and WMMA tiles are.
    pub fn display(&self, wave: WaveSize) -> impl Display + use<> {
        let inst = *self;
        fmt::from_fn(move |f| Printer { f, wave, separator: " " }.inst(&inst))
    }
}

/// `count` registers, or a constant read as `ty`.
fn operand(operand: Operand, ty: Type, count: u8) -> impl Display {
    let range = |f: &mut Formatter, file: &str, first: u8, count: u8| match count {
        0 | 1 => write!(f, "{file}{first}"),
        _ => write!(f, "{file}[{first}:{}]", u32::from(first) + u32::from(count) - 1),
    };
    fmt::from_fn(move |f| match operand {
        Operand::None => f.write_str("off"),
        Operand::Vgpr(Vgpr(first)) => range(f, "v", first, count),
        Operand::Sgpr(register) => match register {
            Sgpr::VCC => f.write_str(if count > 1 { "vcc" } else { "vcc_lo" }),
            Sgpr::EXEC => f.write_str(if count > 1 { "exec" } else { "exec_lo" }),
            Sgpr::VCC_HI => f.write_str("vcc_hi"),
            Sgpr::EXEC_HI => f.write_str("exec_hi"),
            Sgpr::NULL => f.write_str("null"),
            Sgpr::M0 => f.write_str("m0"),
            Sgpr(first) if register >= Sgpr::TTMP0 => range(f, "ttmp", first - Sgpr::TTMP0.0, count),
            Sgpr(first) => range(f, "s", first, count),
        },
        Operand::Inline(inline) => match (inline.as_int(), f64::from_bits(inline.bits(Type::F64))) {
            (Some(value), _) => write!(f, "{value}"),
            (None, value) if ty.is_64_bit() => write!(f, "{value:?}"),
            (None, value) => write!(f, "{:?}", value as f32),
        },
        Operand::Literal(bits) => {
            // Left to itself, the assembler would choose the inline constant.
            let value = if ty == Type::F64 { u64::from(bits) << 32 } else { bits.into() };
            let has_inline = [value, bits.into()].iter().any(|&value| Inline::of(value, ty).is_some());
            if has_inline { write!(f, "lit({bits:#x})") } else { write!(f, "{bits:#x}") }
        }
        Operand::Special(special) => f.write_str(match special {
            Special::SharedBase => "src_shared_base",
            Special::SharedLimit => "src_shared_limit",
            Special::PrivateBase => "src_private_base",
            Special::PrivateLimit => "src_private_limit",
            Special::Scc => "src_scc",
        }),
    })
}

fn list<T: Display>(items: impl Iterator<Item = T> + Clone, separator: &str) -> impl Display {
    fmt::from_fn(move |f| {
        items
            .clone()
            .enumerate()
            .try_for_each(|(index, item)| write!(f, "{}{item}", if index > 0 { separator } else { "" }))
    })
}

fn dependency(dependency: Dependency) -> impl Display {
    fmt::from_fn(move |f| match dependency {
        Dependency::None => f.write_str("NO_DEP"),
        Dependency::Valu(distance) => write!(f, "VALU_DEP_{distance}"),
        Dependency::Transcendental(distance) => write!(f, "TRANS32_DEP_{distance}"),
        Dependency::FmaAccumulator => f.write_str("FMA_ACCUM_CYCLE_1"),
        Dependency::SaluCycles(cycles) => write!(f, "SALU_CYCLE_{cycles}"),
    })
}

/// The immediate of a scalar instruction, by name where it has one.
fn immediate(op: Opcode, imm: u16) -> impl Display {
    fmt::from_fn(move |f| match op {
        Opcode::SWaitcnt if WaitCounts::decode(imm).encode() == imm && imm != WaitCounts::NONE.encode() => {
            let (counts, none) = (WaitCounts::decode(imm), WaitCounts::NONE);
            let named = [("vm", counts.vm, none.vm), ("exp", counts.exp, none.exp), ("lgkm", counts.lgkm, none.lgkm)];
            let waits = named.into_iter().filter(|(_, count, most)| count < most);
            list(waits.map(|(name, count, _)| format!("{name}cnt({count})")), " ").fmt(f)
        }
        Opcode::SDelayAlu if let Some(AluDelay { first, skip, second }) = AluDelay::decode(imm) => {
            write!(f, "instid0({})", dependency(first))?;
            match skip {
                0 => {}
                1 => f.write_str(" | instskip(NEXT)")?,
                _ => write!(f, " | instskip(SKIP_{})", skip - 1)?,
            }
            if second == Dependency::None { Ok(()) } else { write!(f, " | instid1({})", dependency(second)) }
        }
        Opcode::SWaitcntDepctr if imm != DepCounters::NONE.0 && imm & 0xe0 == 0xe0 => {
            let counters = [
                ("va_vdst", DepCounters::VA_VDST),
                ("va_sdst", DepCounters::VA_SDST),
                ("va_ssrc", DepCounters::VA_SSRC),
                ("vm_vsrc", DepCounters::VM_VSRC),
                ("va_vcc", DepCounters::VA_VCC),
                ("sa_sdst", DepCounters::SA_SDST),
            ];
            // The assembler clears the two reserved bits of a symbolic operand, so the names go in a comment.
            let waits = counters.into_iter().filter(|(_, counter)| imm | counter.0 != u16::MAX);
            write!(f, "{imm:#06x} /* {} */", list(waits.map(|(name, _)| name), " "))
        }
        Opcode::SGetregB32 | Opcode::SSetregB32 | Opcode::SSetregImm32B32 => {
            let HwRegField { register, offset, bits } = HwRegField::decode(imm);
            write!(f, "hwreg({register}, {offset}, {bits})")
        }
        Opcode::SSendmsg if imm == Message::DEALLOC_VGPRS.0 => f.write_str("sendmsg(MSG_DEALLOC_VGPRS)"),
        Opcode::SSendmsg if imm == Message::GS_ALLOC_REQ.0 => f.write_str("sendmsg(MSG_GS_ALLOC_REQ)"),
        _ if op.has(Flags::BRANCH) => write!(f, "{}", imm as i16),
        _ if imm < 10 => write!(f, "{imm}"),
        _ => write!(f, "{imm:#x}"),
    })
}

struct Printer<'a, 'b> {
    f: &'a mut Formatter<'b>,
    wave: WaveSize,
    /// What goes before the next operand.
    separator: &'static str,
}

impl Printer<'_, '_> {
    fn item(&mut self, item: impl Display) -> Result {
        write!(self.f, "{}{item}", std::mem::replace(&mut self.separator, ", "))
    }

    /// An operand, unless the opcode lacks it.
    fn typed(&mut self, value: impl Into<Operand>, ty: Type) -> Result {
        if ty == Type::None { Ok(()) } else { self.item(operand(value.into(), ty, ty.dwords(self.wave))) }
    }

    /// Registers, or `off` if there are none.
    fn registers(&mut self, first: Option<impl Into<Operand>>, count: u8) -> Result {
        self.item(operand(first.filter(|_| count > 0).map_or(Operand::None, Into::into), Type::B32, count))
    }

    fn flags(&mut self, flags: &[(bool, &str)]) -> Result {
        flags.iter().filter(|(set, _)| *set).try_for_each(|(_, name)| write!(self.f, " {name}"))
    }

    fn number(&mut self, name: &str, value: impl Into<i32>) -> Result {
        match value.into() {
            0 => Ok(()),
            value => write!(self.f, " {name}:{value}"),
        }
    }

    fn cache(&mut self, cache: CachePolicy) -> Result {
        let bits = [(CachePolicy::GLC, "glc"), (CachePolicy::SLC, "slc"), (CachePolicy::DLC, "dlc")];
        self.flags(&bits.map(|(bit, name)| (cache.contains(bit), name)))
    }

    fn inst(&mut self, inst: &Inst) -> Result {
        if !matches!(inst, Inst::Dual(_)) {
            self.f.write_str(inst.op().mnemonic())?;
        }
        match inst {
            Inst::Salu(inst) => self.salu(inst),
            Inst::Smem(inst) => self.smem(inst),
            Inst::Valu(inst) => self.valu(inst),
            Inst::Dual(pair) => {
                self.dual_half(&pair.x)?;
                self.f.write_str(" :: ")?;
                self.dual_half(&pair.y)
            }
            Inst::LdsDir(inst) => self.lds_dir(inst),
            Inst::Ds(inst) => self.ds(inst),
            Inst::Buffer(inst) => self.buffer(inst),
            Inst::Flat(inst) => self.flat(inst),
            Inst::Image(inst) => self.image(inst),
            Inst::Export(inst) => self.export(inst),
        }
    }

    fn salu(&mut self, &Salu { op, dst, src, imm }: &Salu) -> Result {
        let info = op.info();
        let has_immediate = match info.encoding {
            Encoding::Sopk | Encoding::Sopp => !op.has(Flags::NO_IMMEDIATE),
            _ => matches!(op, Opcode::SSendmsgRtnB32 | Opcode::SSendmsgRtnB64),
        };
        if let (Opcode::SSetregImm32B32, Operand::Literal(bits)) = (op, src[0]) {
            return write!(self.f, " {}, {bits:#x}", immediate(op, imm));
        }
        if op == Opcode::SSetregB32 {
            self.item(immediate(op, imm))?;
            return self.typed(src[0], Type::B32);
        }
        self.typed(dst, info.dst)?;
        self.typed(src[0], info.src[0])?;
        self.typed(src[1], info.src[1])?;
        if has_immediate { self.item(immediate(op, imm)) } else { Ok(()) }
    }

    fn smem(&mut self, inst: &Smem) -> Result {
        if !inst.op.has(Flags::LOAD) {
            return Ok(());
        }
        self.typed(inst.dst, inst.op.info().dst)?;
        self.typed(inst.base, inst.op.info().src[0])?;
        if inst.soffset == Sgpr::NULL {
            self.item(inst.offset)?;
        } else {
            self.typed(inst.soffset, Type::B32)?;
            self.number("offset", inst.offset)?;
        }
        self.cache(inst.cache)
    }

    /// Operand `index` of a vector instruction, 3 being the destination, with its half and modifiers.
    fn valu_operand(&mut self, inst: &Valu, index: usize) -> Result {
        let info = inst.op.info();
        let (value, ty) = if index == 3 { (inst.dst, info.dst) } else { (inst.src[index], info.src[index]) };
        let bit = |mask: u8| mask >> index & 1 != 0;
        let is_implied_literal =
            inst.op.has(Flags::LITERAL_FACTOR) && index == 1 || inst.op.has(Flags::LITERAL_ADDEND) && index == 2;
        let mut text = match value {
            _ if ty == Type::None => return Ok(()),
            Operand::Literal(bits) if is_implied_literal => format!("{bits:#x}"),
            _ => operand(value, ty, ty.dwords(self.wave)).to_string(),
        };
        if value.is_vgpr() && ty.is_16_bit() {
            text += if bit(inst.opsel) { ".h" } else { ".l" };
        }
        if bit(inst.abs) {
            text = format!("|{text}|");
        }
        if bit(inst.neg) && (info.encoding != Encoding::Vop3p || inst.op.has(Flags::MIXED)) {
            let is_constant = matches!(value, Operand::Inline(_) | Operand::Literal(_));
            text = if is_constant { format!("neg({text})") } else { format!("-{text}") };
        }
        self.item(text)
    }

    /// A modifier with one bit per listed operand, unless it has its default value.
    fn operand_bits(
        &mut self,
        name: &str,
        mask: u8,
        default: u8,
        operands: impl Iterator<Item = usize> + Clone,
    ) -> Result {
        if operands.clone().all(|index| (mask ^ default) >> index & 1 == 0) {
            return Ok(());
        }
        write!(self.f, " {name}:[{}]", list(operands.map(|index| mask >> index & 1), ","))
    }

    fn valu(&mut self, inst: &Valu) -> Result {
        let (op, info) = (inst.op, inst.op.info());
        let has_two_forms = info.encoding != Encoding::Vop3 && info.vop3_number().is_some();
        self.f.write_str(match (inst.dpp, inst.is_short()) {
            (Dpp::None, _) if !has_two_forms => "",
            (Dpp::None, true) => "_e32",
            (Dpp::None, false) => "_e64",
            (_, true) => "_dpp",
            (_, false) => "_e64_dpp",
        })?;
        if !op.has(Flags::WRITES_EXEC) {
            self.valu_operand(inst, 3)?;
        }
        if op.has(Flags::CARRY_OUT) {
            self.typed(inst.carry, Type::Mask)?;
        }
        (0..3).try_for_each(|index| self.valu_operand(inst, index))?;

        let sources = 0..info.sources();
        match info.encoding {
            Encoding::Vop3p => {
                let mixed = op.has(Flags::MIXED);
                self.operand_bits("op_sel", inst.opsel, 0, sources.clone())?;
                self.operand_bits("op_sel_hi", inst.opsel_hi, if mixed { 0 } else { 7 }, sources.clone())?;
                self.operand_bits("neg_lo", if mixed { 0 } else { inst.neg }, 0, sources.clone())?;
                self.operand_bits("neg_hi", inst.neg_hi, 0, sources)?;
            }
            _ if op.has(Flags::PERMLANE) => self.operand_bits("op_sel", inst.opsel, 0, 0..2)?,
            // VGPRs show their half themselves, so only other operands need this.
            _ if (0..3).any(|index| inst.opsel >> index & 1 != 0 && !inst.src[index].is_vgpr()) => {
                let halves = sources.chain((info.dst != Type::Mask).then_some(3));
                self.operand_bits("op_sel", inst.opsel, 0, halves)?;
            }
            _ => {}
        }
        self.flags(&[
            (inst.clamp, "clamp"),
            (inst.scale == OutputScale::Two, "mul:2"),
            (inst.scale == OutputScale::Four, "mul:4"),
            (inst.scale == OutputScale::Half, "div:2"),
        ])?;
        if info.encoding == Encoding::Vinterp {
            write!(self.f, " wait_exp:{}", inst.wait_exp)?;
        }
        self.dpp(inst.dpp)
    }

    fn dpp(&mut self, dpp: Dpp) -> Result {
        match dpp {
            Dpp::None => Ok(()),
            Dpp::Octet { lanes, fetch_inactive } => {
                write!(self.f, " dpp8:[{}]", list(Dpp::octet_lanes(lanes).into_iter(), ","))?;
                self.flags(&[(fetch_inactive, "fi:1")])
            }
            Dpp::Row { control, row_mask, bank_mask, bound_zero, fetch_inactive } => {
                match control {
                    DppControl::QuadPerm(lanes) => {
                        write!(self.f, " quad_perm:[{}]", list((0..4).map(|lane| lanes >> (2 * lane) & 3), ","))
                    }
                    DppControl::RowShl(count) => write!(self.f, " row_shl:{count}"),
                    DppControl::RowShr(count) => write!(self.f, " row_shr:{count}"),
                    DppControl::RowRor(count) => write!(self.f, " row_ror:{count}"),
                    DppControl::RowMirror => self.f.write_str(" row_mirror"),
                    DppControl::RowHalfMirror => self.f.write_str(" row_half_mirror"),
                    DppControl::RowShare(lane) => write!(self.f, " row_share:{lane}"),
                    DppControl::RowXmask(mask) => write!(self.f, " row_xmask:{mask}"),
                }?;
                write!(self.f, " row_mask:{row_mask:#x} bank_mask:{bank_mask:#x}")?;
                self.flags(&[(bound_zero, "bound_ctrl:1"), (fetch_inactive, "fi:1")])
            }
        }
    }

    fn dual_half(&mut self, half: &DualHalf) -> Result {
        write!(self.f, "v_dual_{}", &half.op.mnemonic()["v_".len()..])?;
        self.separator = " ";
        let named = [3, 0, 1, 2].into_iter().filter(|&index| index == 3 || half.op.info().src[index] != Type::Mask);
        named.into_iter().try_for_each(|index| self.valu_operand(&half.alone(), index))
    }

    fn lds_dir(&mut self, inst: &LdsDir) -> Result {
        self.typed(inst.dst, Type::B32)?;
        if inst.op == Opcode::LdsParamLoad {
            self.item(format_args!("attr{}.", inst.attribute))?;
            self.f.write_char(['x', 'y', 'z', 'w'][usize::from(inst.channel & 3)])?;
        }
        write!(self.f, " wait_vdst:{}", inst.wait_vdst)
    }

    fn ds(&mut self, inst: &Ds) -> Result {
        let info = inst.op.info();
        self.typed(inst.dst, info.dst)?;
        [inst.addr, inst.data[0], inst.data[1]]
            .into_iter()
            .zip(info.src)
            .try_for_each(|(reg, ty)| self.typed(reg, ty))?;
        if inst.op.has(Flags::TWO_ADDRESSES) {
            self.number("offset0", inst.offset & 0xff)?;
            self.number("offset1", inst.offset >> 8)?;
        } else {
            self.number("offset", inst.offset)?;
        }
        self.flags(&[(inst.gds, "gds")])
    }

    fn buffer(&mut self, inst: &Buffer) -> Result {
        if !inst.op.has(Flags::LOAD | Flags::STORE | Flags::ATOMIC) {
            return Ok(());
        }
        self.registers(Some(inst.data), inst.data_dwords())?;
        self.registers(Some(inst.addr), inst.addr_dwords())?;
        self.typed(inst.resource, Type::B128)?;
        self.typed(inst.soffset, Type::B32)?;
        if inst.op.encoding() == Encoding::Mtbuf {
            write!(self.f, " format:{}", inst.format)?;
        }
        self.flags(&[(inst.idxen, "idxen"), (inst.offen, "offen")])?;
        self.number("offset", inst.offset)?;
        self.cache(inst.cache)?;
        self.flags(&[(inst.tfe, "tfe")])
    }

    fn flat(&mut self, inst: &Flat) -> Result {
        let info = inst.op.info();
        if inst.returns() {
            self.typed(inst.dst, info.dst)?;
        }
        self.registers(inst.addr, inst.addr_dwords())?;
        self.typed(inst.data, info.src[0])?;
        if info.encoding != Encoding::Flat {
            self.registers(inst.base, inst.base_dwords())?;
        }
        self.number("offset", inst.offset)?;
        self.cache(inst.cache)
    }

    fn image(&mut self, inst: &Image) -> Result {
        self.registers(Some(inst.data), inst.data_dwords())?;
        let runs: Vec<_> = inst.addr_runs().map(|(first, count)| operand(first.into(), Type::B32, count)).collect();
        if inst.nsa {
            self.item(format_args!("[{}]", list(runs.iter(), ", ")))?;
        } else {
            self.item(&runs[0])?;
        }
        self.registers(Some(inst.resource), inst.resource_dwords())?;
        if inst.op.has(Flags::BVH) {
            return self.flags(&[(inst.a16, "a16")]);
        }
        if inst.op.has(Flags::SAMPLER) {
            self.typed(inst.sampler, Type::B128)?;
        }
        let dim = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"][inst.dim as usize];
        write!(self.f, " dmask:{:#x} dim:SQ_RSRC_IMG_{dim}", inst.dmask)?;
        self.flags(&[(inst.unorm, "unorm")])?;
        self.cache(inst.cache)?;
        self.flags(&[(inst.r128, "r128"), (inst.a16, "a16"), (inst.tfe, "tfe"), (inst.lwe, "lwe"), (inst.d16, "d16")])
    }

    fn export(&mut self, inst: &Export) -> Result {
        match inst.target.0 {
            target @ 0..=7 => write!(self.f, " mrt{target}"),
            8 => self.f.write_str(" mrtz"),
            target @ 12..=16 => write!(self.f, " pos{}", target - 12),
            20 => self.f.write_str(" prim"),
            target @ 21..=22 => write!(self.f, " dual_src_blend{}", target - 21),
            target => write!(self.f, " invalid_target_{target}"),
        }?;
        inst.src.into_iter().try_for_each(|source| self.registers(source, 1))?;
        self.flags(&[(inst.done, "done"), (inst.row, "row_en")])
    }
}
