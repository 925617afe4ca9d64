//! Machine code to instructions. Fields that an opcode does not use come back with their constructors' values.

use std::fmt;

use super::encode::{DPP8, DPP8_FETCH_INACTIVE, DPP16};
use super::{
    Buffer, CachePolicy, Dim, Dpp, DppControl, Ds, Dual, DualHalf, Encoding, Export, ExportTarget, Flags, Flat, Image,
    Inst, LdsDir, Opcode, Operand, OutputScale, Salu, Sgpr, Smem, Type, Valu, Vgpr,
};

/// Why some words are not an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    Truncated,
    UnknownFormat(u32),
    UnknownOpcode(Encoding, u32),
    ReservedOperand(u32),
    ReservedDppControl(u32),
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            DecodeError::Truncated => write!(f, "the code ends inside an instruction"),
            DecodeError::UnknownFormat(word) => write!(f, "{word:#010x} is in no instruction format"),
            DecodeError::UnknownOpcode(encoding, number) => write!(f, "unknown {encoding:?} opcode {number}"),
            DecodeError::ReservedOperand(code) => write!(f, "reserved operand code {code}"),
            DecodeError::ReservedDppControl(code) => write!(f, "reserved DPP control {code:#x}"),
        }
    }
}

impl std::error::Error for DecodeError {}

type Result<T> = std::result::Result<T, DecodeError>;

/// Decodes the instruction at the start of `code`, and returns it with its length in dwords.
pub fn decode(code: &[u32]) -> Result<(Inst, usize)> {
    let first = *code.first().ok_or(DecodeError::Truncated)?;
    let mut reader = Reader { code, bits: first.into(), fixed: 1, has_tail: false };
    if first >> 30 == 0b11 && first >> 24 != 0xce {
        reader.bits |= u64::from(*code.get(1).ok_or(DecodeError::Truncated)?) << 32;
        reader.fixed = 2;
    }
    let inst = match first >> 24 {
        0x00..=0x7b => reader.short_valu(Encoding::Vop2, reader.field(30, 25))?,
        0x7c..=0x7d => reader.short_valu(Encoding::Vopc, reader.field(24, 17))?,
        0x7e..=0x7f => reader.short_valu(Encoding::Vop1, reader.field(16, 9))?,
        0x80..=0xbf => reader.salu()?,
        0xc8..=0xcb => reader.dual()?,
        0xcc => reader.long_valu(Encoding::Vop3p, reader.field(22, 16))?,
        0xcd => reader.long_valu(Encoding::Vinterp, reader.field(22, 16))?,
        0xce => reader.lds_dir()?,
        0xd4..=0xd7 => reader.long_valu(Encoding::Vop3, reader.field(25, 16))?,
        0xd8..=0xdb => reader.ds()?,
        0xdc..=0xdf => reader.flat()?,
        0xe0..=0xe3 => reader.buffer(opcode(Encoding::Mubuf, reader.field(25, 18))?)?,
        0xe8..=0xeb => reader.buffer(opcode(Encoding::Mtbuf, reader.field(18, 15))?)?,
        0xf0..=0xf3 => reader.image()?,
        0xf4..=0xf7 => reader.smem()?,
        0xf8..=0xfb => reader.export(),
        _ => return Err(DecodeError::UnknownFormat(first)),
    };
    Ok((inst, reader.fixed + usize::from(reader.has_tail)))
}

fn opcode(encoding: Encoding, number: u32) -> Result<Opcode> {
    Opcode::from_number(encoding, number).ok_or(DecodeError::UnknownOpcode(encoding, number))
}

fn dpp_control(code: u32) -> Result<DppControl> {
    let low = code as u8 & 15;
    Ok(match code {
        0..=0xff => DppControl::QuadPerm(code as u8),
        0x101..=0x10f => DppControl::RowShl(low),
        0x111..=0x11f => DppControl::RowShr(low),
        0x121..=0x12f => DppControl::RowRor(low),
        0x140 => DppControl::RowMirror,
        0x141 => DppControl::RowHalfMirror,
        0x150..=0x15f => DppControl::RowShare(low),
        0x160..=0x16f => DppControl::RowXmask(low),
        _ => return Err(DecodeError::ReservedDppControl(code)),
    })
}

struct Reader<'a> {
    code: &'a [u32],
    /// The format's fixed words.
    bits: u64,
    fixed: usize,
    /// Whether a literal, DPP or address dword follows.
    has_tail: bool,
}

impl Reader<'_> {
    fn field(&self, high: u32, low: u32) -> u32 {
        (self.bits >> low & ((2 << (high - low)) - 1)) as u32
    }

    fn byte(&self, high: u32, low: u32) -> u8 {
        self.field(high, low) as u8
    }

    fn flag(&self, bit: u32) -> bool {
        self.field(bit, bit) != 0
    }

    fn vgpr(&self, low: u32, present: bool) -> Vgpr {
        Vgpr(if present { self.byte(low + 7, low) } else { 0 })
    }

    fn cache(&self, slc_bit: u32) -> CachePolicy {
        let bit = |bit, policy| if self.flag(bit) { policy } else { CachePolicy::empty() };
        bit(14, CachePolicy::GLC) | bit(13, CachePolicy::DLC) | bit(slc_bit, CachePolicy::SLC)
    }

    fn tail(&mut self) -> Result<u32> {
        self.has_tail = true;
        self.code.get(self.fixed).copied().ok_or(DecodeError::Truncated)
    }

    fn source(&mut self, code: u32, ty: Type) -> Result<Operand> {
        match code {
            _ if ty == Type::None => Ok(Operand::None),
            Operand::LITERAL_CODE => self.tail().map(Operand::Literal),
            _ => Operand::from_code(code).ok_or(DecodeError::ReservedOperand(code)),
        }
    }

    fn salu(&mut self) -> Result<Inst> {
        let op = match self.field(31, 23) {
            0x17f => opcode(Encoding::Sopp, self.field(22, 16)),
            0x17e => opcode(Encoding::Sopc, self.field(22, 16)),
            0x17d => opcode(Encoding::Sop1, self.field(15, 8)),
            0x160..=0x17c => opcode(Encoding::Sopk, self.field(27, 23)),
            _ => opcode(Encoding::Sop2, self.field(29, 23)),
        }?;
        let info = op.info();
        let (src0, imm) = match info.encoding {
            _ if op == Opcode::SSetregImm32B32 => (Operand::LITERAL_CODE, self.field(15, 0)),
            _ if matches!(op, Opcode::SSendmsgRtnB32 | Opcode::SSendmsgRtnB64) => (0, self.field(7, 0)),
            _ if op.has(Flags::NO_IMMEDIATE) => (0, 0),
            Encoding::Sopk | Encoding::Sopp => (self.field(22, 16), self.field(15, 0)),
            _ => (self.field(7, 0), 0),
        };
        let dst = self.source(self.field(22, 16), info.dst)?;
        let src = [self.source(src0, info.src[0])?, self.source(self.field(15, 8), info.src[1])?];
        Ok(Salu { op, dst, src, imm: imm as u16 }.into())
    }

    fn smem(&self) -> Result<Inst> {
        let op = opcode(Encoding::Smem, self.field(25, 18))?;
        if !op.has(Flags::LOAD) {
            return Ok(Smem::new(op, Sgpr(0), Sgpr(0), 0).into());
        }
        let offset = (self.field(52, 32) << 11) as i32 >> 11;
        let (dst, base, soffset) = (Sgpr(self.byte(12, 6)), Sgpr(self.byte(5, 0) * 2), Sgpr(self.byte(63, 57)));
        Ok(Smem { op, dst, base, soffset, offset, cache: self.cache(12) - CachePolicy::SLC }.into())
    }

    /// The first source and the lane selection that its field may announce.
    fn first_source(&mut self, code: u32, ty: Type) -> Result<(Operand, Dpp)> {
        if ty == Type::None || ![DPP8, DPP8_FETCH_INACTIVE, DPP16].contains(&code) {
            return Ok((self.source(code, ty)?, Dpp::None));
        }
        let word = self.tail()?;
        let [register, a, b, c] = word.to_le_bytes();
        let dpp = match code {
            DPP16 => Dpp::Row {
                control: dpp_control(word >> 8 & 0x1ff)?,
                row_mask: c >> 4,
                bank_mask: c & 15,
                bound_zero: b & 8 != 0,
                fetch_inactive: b & 4 != 0,
            },
            _ => Dpp::Octet { lanes: [a, b, c], fetch_inactive: code == DPP8_FETCH_INACTIVE },
        };
        Ok((Vgpr(register).into(), dpp))
    }

    fn valu_destination(&self, op: Opcode, field: u8) -> Operand {
        match op.info().dst {
            Type::None => Operand::None,
            _ if op.has(Flags::WRITES_EXEC) => Operand::EXEC,
            ty if ty == Type::Mask || op.has(Flags::SCALAR_RESULT) => Sgpr(field & 127).into(),
            _ => Vgpr(field).into(),
        }
    }

    /// The sources of VOP1, VOP2, VOPC and each half of VOPD, with the implied literal or VCC.
    fn short_sources(&mut self, op: Opcode, src0: Operand, vsrc1: Vgpr) -> Result<[Operand; 3]> {
        Ok(match op.info().src {
            [_, Type::None, _] => [src0, Operand::None, Operand::None],
            [_, _, Type::Mask] => [src0, vsrc1.into(), Operand::VCC],
            _ if op.has(Flags::LITERAL_FACTOR) => [src0, Operand::Literal(self.tail()?), vsrc1.into()],
            _ if op.has(Flags::LITERAL_ADDEND) => [src0, vsrc1.into(), Operand::Literal(self.tail()?)],
            _ => [src0, vsrc1.into(), Operand::None],
        })
    }

    fn short_valu(&mut self, encoding: Encoding, number: u32) -> Result<Inst> {
        let op = opcode(encoding, number)?;
        let info = op.info();
        let (src0, dpp) = self.first_source(self.field(8, 0), info.src[0])?;
        let dst = self.valu_destination(op, if encoding == Encoding::Vopc { Sgpr::VCC.0 } else { self.byte(24, 17) });
        let mut inst = Valu { dpp, ..Valu::new(op, dst, &self.short_sources(op, src0, self.vgpr(9, true))?) };
        let operands = inst.src.iter_mut().chain([&mut inst.dst]).zip(info.src.into_iter().chain([info.dst]));
        for (index, (operand, ty)) in operands.enumerate() {
            if let Operand::Vgpr(Vgpr(register)) = operand
                && ty.is_16_bit()
            {
                inst.opsel |= *register >> 7 << index;
                *register &= 127;
            }
        }
        if let Dpp::Row { .. } = dpp {
            let (modifiers, present) = ((self.tail()? >> 20) as u8, (1 << info.sources().min(2)) - 1);
            inst.neg = (modifiers & 1 | modifiers >> 1 & 2) & present;
            inst.abs = (modifiers >> 1 & 1 | modifiers >> 2 & 2) & present;
        }
        Ok(inst.into())
    }

    fn long_valu(&mut self, encoding: Encoding, number: u32) -> Result<Inst> {
        let op = opcode(encoding, number)?;
        let info = op.info();
        let (src0, dpp) = self.first_source(self.field(40, 32), info.src[0])?;
        let src = [src0, self.source(self.field(49, 41), info.src[1])?, self.source(self.field(58, 50), info.src[2])?];
        let present = (1 << info.sources()) - 1;
        let mut inst = Valu::new(op, self.valu_destination(op, self.byte(7, 0)), &src);
        (inst.dpp, inst.clamp, inst.neg) = (dpp, self.flag(15), self.byte(63, 61) & present);
        match encoding {
            Encoding::Vop3p => {
                inst.opsel = self.byte(13, 11) & present;
                inst.opsel_hi = self.byte(14, 14) << 2 | self.byte(60, 59) | 7 & !present;
                *if op.has(Flags::MIXED) { &mut inst.abs } else { &mut inst.neg_hi } = self.byte(10, 8) & present;
            }
            Encoding::Vinterp => (inst.opsel, inst.wait_exp) = (self.byte(14, 11), self.byte(10, 8)),
            _ => {
                if op.has(Flags::CARRY_OUT) {
                    inst.carry = Sgpr(self.byte(14, 8));
                } else {
                    (inst.opsel, inst.abs) =
                        (self.byte(14, 11) & (present | Valu::DST_HIGH), self.byte(10, 8) & present);
                }
                let scales = [OutputScale::One, OutputScale::Two, OutputScale::Four, OutputScale::Half];
                inst.scale = scales[self.field(60, 59) as usize];
                inst.force_long = inst.fits_short();
            }
        }
        Ok(inst.into())
    }

    fn dual(&mut self) -> Result<Inst> {
        let (numbers, x_dst) = ([self.field(25, 22), self.field(21, 17)], self.byte(63, 56));
        let y_dst = self.byte(55, 49) << 1 | !x_dst & 1;
        let mut half = |number, dst, low| {
            let op = opcode(Encoding::Vopd, number)?;
            let src0 = self.source(self.field(low + 8, low), Type::B32)?;
            Ok(DualHalf { op, dst: Vgpr(dst), src: self.short_sources(op, src0, self.vgpr(low + 9, true))? })
        };
        Ok(Dual { x: half(numbers[0], x_dst, 0)?, y: half(numbers[1], y_dst, 32)? }.into())
    }

    fn lds_dir(&self) -> Result<Inst> {
        let op = opcode(Encoding::Ldsdir, self.field(21, 20))?;
        let (attribute, channel) =
            if op == Opcode::LdsParamLoad { (self.byte(15, 10), self.byte(9, 8)) } else { (0, 0) };
        Ok(LdsDir { op, dst: self.vgpr(0, true), attribute, channel, wait_vdst: self.byte(19, 16) }.into())
    }

    fn ds(&self) -> Result<Inst> {
        let op = opcode(Encoding::Ds, self.field(25, 18))?;
        let [addr, data0, data1] = [0, 1, 2].map(|i| self.vgpr(32 + 8 * i, op.info().src[i as usize] != Type::None));
        let dst = self.vgpr(56, op.info().dst != Type::None);
        Ok(Ds { op, dst, addr, data: [data0, data1], offset: self.field(15, 0) as u16, gds: self.flag(17) }.into())
    }

    fn buffer(&self, op: Opcode) -> Result<Inst> {
        if !op.has(Flags::LOAD | Flags::STORE | Flags::ATOMIC) {
            return Ok(Buffer::new(op, Vgpr(0), Sgpr(0), 0).into());
        }
        let (offen, idxen, soffset) = (self.flag(54), self.flag(55), self.field(63, 56));
        Ok(Inst::Buffer(Buffer {
            addr: self.vgpr(32, offen || idxen),
            soffset: Operand::from_code(soffset).ok_or(DecodeError::ReservedOperand(soffset))?,
            offen,
            idxen,
            format: if op.encoding() == Encoding::Mtbuf { self.byte(25, 19) } else { 0 },
            tfe: self.flag(53),
            cache: self.cache(12),
            ..Buffer::new(op, self.vgpr(40, true), Sgpr(self.byte(52, 48) * 4), self.field(11, 0) as u16)
        }))
    }

    fn flat(&self) -> Result<Inst> {
        let segments = [Encoding::Flat, Encoding::Scratch, Encoding::Global];
        let encoding = *segments.get(self.field(17, 16) as usize).ok_or(DecodeError::UnknownFormat(self.code[0]))?;
        let op = opcode(encoding, self.field(24, 18))?;
        let addr = (encoding != Encoding::Scratch || self.flag(55)).then(|| self.vgpr(32, true));
        // EXEC_HI cannot be a base, and like NULL stands for none.
        let base = Some(Sgpr(self.byte(54, 48))).filter(|base| ![Sgpr::NULL, Sgpr::EXEC_HI].contains(base));
        let mut inst = Flat::new(op, addr, base, (self.field(12, 0) << 3) as i16 >> 3);
        inst.cache = self.cache(15);
        (inst.dst, inst.data) = (self.vgpr(56, inst.returns()), self.vgpr(40, op.info().src[0] != Type::None));
        Ok(inst.into())
    }

    fn image(&mut self) -> Result<Inst> {
        let op = opcode(Encoding::Mimg, self.field(25, 18))?;
        let (dim, resource) = (Dim::ALL[self.field(4, 2) as usize], Sgpr(self.byte(52, 48) * 4));
        let mut inst = Image {
            nsa: self.flag(0),
            sampler: Sgpr(if op.has(Flags::SAMPLER) { self.byte(62, 58) * 4 } else { 0 }),
            unorm: self.flag(7),
            r128: self.flag(15),
            a16: self.flag(16),
            d16: self.flag(17),
            tfe: self.flag(53),
            lwe: self.flag(54),
            cache: self.cache(12),
            ..Image::new(op, dim, self.vgpr(40, true), self.byte(11, 8), self.vgpr(32, true), resource)
        };
        if inst.nsa {
            let runs = inst.addr_runs().count();
            inst.addr[1..runs].copy_from_slice(&self.tail()?.to_le_bytes().map(Vgpr)[..runs - 1]);
        }
        Ok(inst.into())
    }

    fn export(&self) -> Inst {
        let src = [0, 1, 2, 3].map(|index| self.flag(index).then(|| self.vgpr(32 + 8 * index, true)));
        Export { target: ExportTarget(self.byte(9, 4)), src, done: self.flag(11), row: self.flag(13) }.into()
    }
}
