//! Instructions to machine code.
//!
//! This is on the path of pipeline creation, so it checks nothing: see [`Inst::validate`]. Unused fields encode as
//! zero, as LLVM has them.

use super::{
    Buffer, CachePolicy, Dpp, DppControl, Ds, Dual, DualHalf, Encoding, Export, Flags, Flat, Image, Inst, LdsDir,
    Opcode, Operand, Salu, Sgpr, Smem, Type, Valu, Vgpr,
};

pub(super) const DPP8: u32 = 233;
pub(super) const DPP8_FETCH_INACTIVE: u32 = 234;
pub(super) const DPP16: u32 = 250;

/// The words of one instruction, on the stack.
struct Words {
    words: [u32; 3],
    len: usize,
}

impl Words {
    #[inline]
    fn one(word: u32) -> Words {
        Words { words: [word, 0, 0], len: 1 }
    }

    #[inline]
    fn two(low: u32, high: u32) -> Words {
        Words { words: [low, high, 0], len: 2 }
    }

    #[inline]
    fn then(mut self, word: Option<u32>) -> Words {
        if let Some(word) = word {
            self.words[self.len] = word;
            self.len += 1;
        }
        self
    }
}

#[inline]
fn at(value: impl Into<u32>, shift: u32) -> u32 {
    value.into() << shift
}

#[inline]
fn literal(sources: &[Operand]) -> Option<u32> {
    sources.iter().find_map(|source| source.literal())
}

/// A register's number, or zero if the opcode has no such operand.
#[inline]
fn used(register: Vgpr, ty: Type) -> u32 {
    if ty == Type::None { 0 } else { register.0.into() }
}

#[inline]
fn cache_bits(cache: CachePolicy, slc_shift: u32) -> u32 {
    at(cache.contains(CachePolicy::GLC), 14)
        | at(cache.contains(CachePolicy::DLC), 13)
        | at(cache.contains(CachePolicy::SLC), slc_shift)
}

impl Inst {
    /// Appends the instruction's one to three dwords.
    #[inline]
    pub fn encode(&self, code: &mut Vec<u32>) {
        let Words { words, len } = self.words();
        let end = code.len() + len;
        // A copy of constant size compiles to two moves.
        code.extend_from_slice(&words);
        code.truncate(end);
    }

    /// The length of the encoding.
    pub fn dwords(&self) -> usize {
        self.words().len
    }

    fn words(&self) -> Words {
        match self {
            Inst::Salu(inst) => salu(inst),
            Inst::Smem(inst) => smem(inst),
            Inst::Valu(inst) if inst.is_short() => short_valu(inst),
            Inst::Valu(inst) => long_valu(inst),
            Inst::Dual(inst) => dual(inst),
            Inst::LdsDir(inst) => lds_dir(inst),
            Inst::Ds(inst) => ds(inst),
            Inst::Buffer(inst) => buffer(inst),
            Inst::Flat(inst) => flat(inst),
            Inst::Image(inst) => image(inst),
            Inst::Export(inst) => export(inst),
        }
    }
}

fn salu(inst: &Salu) -> Words {
    let info = inst.op.info();
    let (number, imm) = (u32::from(info.number), u32::from(inst.imm));
    let (dst, src0, src1) = (inst.dst.code(), inst.src[0].code(), inst.src[1].code());
    let word = match info.encoding {
        Encoding::Sop2 => 0b10 << 30 | number << 23 | dst << 16 | src1 << 8 | src0,
        Encoding::Sop1 => 0x17d << 23 | dst << 16 | number << 8 | if info.sources() == 0 { imm } else { src0 },
        Encoding::Sopc => 0x17e << 23 | number << 16 | src1 << 8 | src0,
        Encoding::Sopk if inst.op == Opcode::SSetregImm32B32 => 0b1011 << 28 | number << 23 | imm,
        Encoding::Sopk => 0b1011 << 28 | number << 23 | (if info.sources() == 0 { dst } else { src0 }) << 16 | imm,
        _ => 0x17f << 23 | number << 16 | imm,
    };
    Words::one(word).then(literal(&inst.src))
}

fn smem(inst: &Smem) -> Words {
    let head = 0x3d << 26 | at(inst.op.info().number, 18);
    if !inst.op.has(Flags::LOAD) {
        return Words::two(head, 0);
    }
    Words::two(
        head | cache_bits(inst.cache - CachePolicy::SLC, 0) | at(inst.dst.0, 6) | at(inst.base.0 / 2, 0),
        at(inst.soffset.0, 25) | inst.offset as u32 & 0x1f_ffff,
    )
}

impl DppControl {
    pub(super) fn code(self) -> u32 {
        let (base, argument) = match self {
            DppControl::QuadPerm(lanes) => (0, lanes),
            DppControl::RowShl(count) => (0x100, count),
            DppControl::RowShr(count) => (0x110, count),
            DppControl::RowRor(count) => (0x120, count),
            DppControl::RowMirror => (0x140, 0),
            DppControl::RowHalfMirror => (0x141, 0),
            DppControl::RowShare(lane) => (0x150, lane),
            DppControl::RowXmask(mask) => (0x160, mask),
        };
        base | u32::from(argument)
    }
}

/// The first source's field and the trailing dword: DPP moves the source there, so it excludes a literal.
#[inline]
fn first_source(inst: &Valu, src0: u32, dpp_modifiers: u32) -> (u32, Option<u32>) {
    match inst.dpp {
        Dpp::None => (src0, literal(&inst.src)),
        Dpp::Row { control, row_mask, bank_mask, bound_zero, fetch_inactive } => {
            let masks = at(row_mask, 28) | at(bank_mask, 24) | at(bound_zero, 19) | at(fetch_inactive, 18);
            (DPP16, Some(masks | dpp_modifiers << 20 | control.code() << 8 | src0 & 0xff))
        }
        Dpp::Octet { lanes: [a, b, c], fetch_inactive } => {
            (if fetch_inactive { DPP8_FETCH_INACTIVE } else { DPP8 }, Some(u32::from_le_bytes([src0 as u8, a, b, c])))
        }
    }
}

fn short_valu(inst: &Valu) -> Words {
    let info = inst.op.info();
    let number = u32::from(info.number);
    let with_half = |operand: Operand, index: usize| operand.code() | at(inst.opsel >> index & 1, 7);
    let second = Valu::short_second_source(inst.op);
    let (dst, src1) = (with_half(inst.dst, 3) & 0xff, with_half(inst.src[second], second) & 0xff);
    let (neg, abs) = (u32::from(inst.neg), u32::from(inst.abs));
    let (src0, tail) =
        first_source(inst, with_half(inst.src[0], 0), neg & 1 | (abs & 1 | neg & 2) << 1 | (abs & 2) << 2);
    let word = match info.encoding {
        Encoding::Vop1 => 0x3f << 25 | dst << 17 | number << 9 | src0,
        Encoding::Vopc => 0x3e << 25 | number << 17 | src1 << 9 | src0,
        _ => number << 25 | dst << 17 | src1 << 9 | src0,
    };
    Words::one(word).then(tail)
}

fn long_valu(inst: &Valu) -> Words {
    let info = inst.op.info();
    let (src0, tail) = first_source(inst, inst.src[0].code(), 0);
    let src2 = if info.src[2] == Type::None { 0 } else { inst.src[2].code() };
    let dst = if inst.op.has(Flags::WRITES_EXEC) { Operand::EXEC } else { inst.dst };
    let mut low = at(inst.clamp, 15) | dst.code() & 0xff;
    let mut high = at(inst.neg, 29) | src2 << 18 | inst.src[1].code() << 9 | src0;
    match info.encoding {
        Encoding::Vop3p => {
            let opsel_hi = if info.src[2] == Type::None { inst.opsel_hi | 4 } else { inst.opsel_hi };
            low |= 0xcc << 24 | at(info.number, 16) | at(opsel_hi >> 2, 14) | at(inst.opsel, 11);
            low |= at(inst.neg_hi | inst.abs, 8);
            high |= at(opsel_hi & 3, 27);
        }
        Encoding::Vinterp => low |= 0xcd << 24 | at(info.number, 16) | at(inst.opsel, 11) | at(inst.wait_exp, 8),
        _ => {
            low |= 0x35 << 26 | at(info.vop3_number().unwrap_or_default(), 16);
            low |=
                if inst.op.has(Flags::CARRY_OUT) { at(inst.carry.0, 8) } else { at(inst.opsel, 11) | at(inst.abs, 8) };
            high |= (inst.scale as u32) << 27;
        }
    }
    Words::two(low, high).then(tail)
}

fn dual(Dual { x, y }: &Dual) -> Words {
    let sources =
        |half: &DualHalf| (half.src[Valu::short_second_source(half.op)].code() & 0xff) << 9 | half.src[0].code();
    let number = |half: &DualHalf| half.op.info().dual.unwrap_or_default();
    Words::two(
        0x32 << 26 | at(number(x), 22) | at(number(y), 17) | sources(x),
        at(x.dst.0, 24) | at(y.dst.0 >> 1, 17) | sources(y),
    )
    .then(literal(&x.src).or(literal(&y.src)))
}

fn lds_dir(inst: &LdsDir) -> Words {
    let attribute = at(inst.attribute, 10) | at(inst.channel, 8);
    Words::one(0xce << 24 | at(inst.op.info().number, 20) | at(inst.wait_vdst, 16) | attribute | at(inst.dst.0, 0))
}

fn ds(inst: &Ds) -> Words {
    let info = inst.op.info();
    Words::two(
        0x36 << 26 | at(info.number, 18) | at(inst.gds, 17) | at(inst.offset, 0),
        used(inst.dst, info.dst) << 24
            | used(inst.data[1], info.src[2]) << 16
            | used(inst.data[0], info.src[1]) << 8
            | used(inst.addr, info.src[0]),
    )
}

fn buffer(inst: &Buffer) -> Words {
    let info = inst.op.info();
    let head = match info.encoding {
        Encoding::Mtbuf => 0x3a << 26 | at(inst.format, 19) | at(info.number, 15),
        _ => 0x38 << 26 | at(info.number, 18),
    };
    if !inst.op.has(Flags::LOAD | Flags::STORE | Flags::ATOMIC) {
        return Words::two(head, 0);
    }
    let addressing = at(inst.idxen, 23) | at(inst.offen, 22) | at(inst.addr.0 * inst.addr_dwords().min(1), 0);
    Words::two(
        head | cache_bits(inst.cache, 12) | at(inst.offset, 0),
        inst.soffset.code() << 24 | addressing | at(inst.tfe, 21) | at(inst.resource.0 / 4, 16) | at(inst.data.0, 8),
    )
}

fn flat(inst: &Flat) -> Words {
    let info = inst.op.info();
    let segment = match info.encoding {
        Encoding::Scratch => 1,
        Encoding::Global => 2,
        _ => 0,
    };
    Words::two(
        0x37 << 26 | at(info.number, 18) | segment << 16 | cache_bits(inst.cache, 15) | inst.offset as u32 & 0x1fff,
        at(if inst.returns() { inst.dst.0 } else { 0 }, 24)
            | at(info.encoding == Encoding::Scratch && inst.addr.is_some(), 23)
            | at(inst.base.unwrap_or(Sgpr::NULL).0, 16)
            | used(inst.data, info.src[0]) << 8
            | at(inst.addr.unwrap_or_default().0, 0),
    )
}

fn image(inst: &Image) -> Words {
    let widths = at(inst.d16, 17) | at(inst.a16, 16) | at(inst.r128, 15);
    let shape = at(inst.dmask, 8) | at(inst.unorm, 7) | (inst.dim as u32) << 2 | at(inst.nsa, 0);
    let sampler = if inst.op.has(Flags::SAMPLER) { inst.sampler.0 / 4 } else { 0 };
    let descriptors = at(sampler, 26) | at(inst.resource.0 / 4, 16);
    let scattered = || inst.addr_runs().skip(1).zip([0, 8, 16, 24]).map(|((first, _), shift)| at(first.0, shift)).sum();
    Words::two(
        0x3c << 26 | at(inst.op.info().number, 18) | widths | cache_bits(inst.cache, 12) | shape,
        descriptors | at(inst.lwe, 22) | at(inst.tfe, 21) | at(inst.data.0, 8) | at(inst.addr[0].0, 0),
    )
    .then(inst.nsa.then(scattered))
}

fn export(inst: &Export) -> Words {
    let enabled: u32 = (0..4).map(|index| at(inst.src[index].is_some(), index as u32)).sum();
    Words::two(
        0x3e << 26 | at(inst.row, 13) | at(inst.done, 11) | at(inst.target.0, 4) | enabled,
        u32::from_le_bytes(inst.src.map(|source| source.unwrap_or_default().0)),
    )
}
