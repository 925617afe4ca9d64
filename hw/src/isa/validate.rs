//! The rules that an instruction must obey beyond fitting its Rust type (RDNA3 manual, §3.3.1.3, §7.2.2.3, §7.6).

use super::{
    Dpp, Dual, DualHalf, Encoding, Flags, Inst, Opcode, Operand, RegFile, RegUse, Role, Sgpr, Type, Valu, WaveSize,
};

/// The rule that an instruction breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Illegal(pub &'static str);

impl std::fmt::Display for Illegal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Illegal {}

fn require(holds: bool, problem: &'static str) -> Result<(), Illegal> {
    if holds { Ok(()) } else { Err(Illegal(problem)) }
}

impl Inst {
    /// Checks that the instruction can be encoded, and that the hardware defines what it does.
    pub fn validate(&self, wave: WaveSize) -> Result<(), Illegal> {
        use Encoding::*;
        let info = self.op().info();
        let formats: &[Encoding] = match self {
            Inst::Salu(inst) => {
                require(
                    !inst.dst.is_vgpr() && !inst.src.iter().any(|src| src.is_vgpr()),
                    "a scalar operand is a VGPR",
                )?;
                require(is_sgpr(inst.dst) == (info.dst != Type::None), "the destination does not suit the opcode")?;
                require(sources_present(inst.op, &inst.src), "the sources do not suit the opcode")?;
                one_literal(&inst.src)?;
                &[Sop1, Sop2, Sopc, Sopk, Sopp]
            }
            Inst::Smem(inst) => {
                let lowest = if info.src[0] == Type::B128 { 0 } else { -(1 << 20) };
                require((lowest..1 << 20).contains(&inst.offset), "the offset is out of range")?;
                &[Smem]
            }
            Inst::Valu(inst) => {
                valu(inst, wave)?;
                &[Vop1, Vop2, Vopc, Vop3, Vop3p, Vinterp]
            }
            Inst::Dual(pair) => {
                require(wave == WaveSize::Wave32, "dual issue needs wave32")?;
                pair.validate()?;
                &[Vop1, Vop2, Vopd]
            }
            Inst::LdsDir(inst) => {
                require(inst.attribute <= 32 && inst.channel < 4 && inst.wait_vdst < 16, "a field is out of range")?;
                &[Ldsdir]
            }
            Inst::Ds(inst) => {
                require(inst.gds || !inst.op.has(Flags::GDS_ONLY), "the opcode needs GDS")?;
                &[Ds]
            }
            Inst::Buffer(inst) => {
                require(inst.offset < 1 << 12, "the offset is out of range")?;
                require(
                    matches!(inst.soffset, Operand::Sgpr(_) | Operand::Inline(_)),
                    "soffset is not an SGPR or inline",
                )?;
                &[Mubuf, Mtbuf]
            }
            Inst::Flat(inst) => {
                let lowest = if info.encoding == Flat { 0 } else { -(1 << 12) };
                require((lowest..1 << 12).contains(&inst.offset), "the offset is out of range")?;
                require(inst.addr.is_some() || info.encoding == Scratch, "only scratch can omit the address")?;
                require(inst.base.is_none() || info.encoding != Flat, "flat instructions have no scalar base")?;
                &[Flat, Global, Scratch]
            }
            Inst::Image(inst) => {
                require(!inst.op.has(Flags::GATHER) || inst.dmask.count_ones() == 1, "a gather needs one dmask bit")?;
                require(!inst.op.has(Flags::BVH) || inst.dmask == 15 && inst.r128, "BVH needs dmask 15 and r128")?;
                &[Mimg]
            }
            Inst::Export(inst) => {
                require(matches!(inst.target.0, 0..=8 | 12..=16 | 20..=22), "the export target is reserved")?;
                &[Exp]
            }
        };
        require(formats.contains(&info.encoding), "the opcode belongs to another format")?;
        let mut outcome = Ok(());
        self.registers(wave, |registers| outcome = outcome.and(placement(registers)));
        outcome
    }
}

fn is_sgpr(operand: Operand) -> bool {
    matches!(operand, Operand::Sgpr(_))
}

fn sources_present(op: Opcode, sources: &[Operand]) -> bool {
    sources.iter().zip(op.info().src).all(|(&source, ty)| (source == Operand::None) == (ty == Type::None))
}

fn one_literal<'a>(sources: impl IntoIterator<Item = &'a Operand>) -> Result<(), Illegal> {
    let mut literals = sources.into_iter().filter_map(|source| source.literal());
    let first = literals.next();
    require(literals.all(|literal| Some(literal) == first), "there are two different literals")
}

fn placement(registers: RegUse) -> Result<(), Illegal> {
    let RegUse { file, first, count, .. } = registers;
    if file == RegFile::Vector {
        return require(registers.indices().end <= 256, "registers run past v255");
    }
    require(first % count.next_power_of_two().min(4) == 0, "scalar registers are misaligned")?;
    // VCC ends the first range (RDNA3 manual, section 3.3.1). ACO loads tuples that reach into it.
    let bounds = [Sgpr::TTMP0.0, Sgpr::NULL.0, Sgpr::EXEC.0, 128];
    let end = bounds.into_iter().find(|&bound| bound > first).unwrap_or(0);
    require(registers.indices().end <= end.into(), "scalar registers run out of their range")
}

/// Counts the distinct values that come over the scalar bus. Registers of different widths count apart unless they
/// start together, and one literal read at two widths counts twice.
fn scalar_values(sources: impl Iterator<Item = (Operand, Type)> + Clone) -> usize {
    let values = sources.filter_map(|(source, ty)| match source {
        Operand::Sgpr(Sgpr::NULL) => None,
        Operand::Sgpr(_) | Operand::Special(_) => Some((source, false)),
        Operand::Literal(_) => Some((source, ty.is_64_bit())),
        _ => None,
    });
    values.clone().enumerate().filter(|&(index, value)| !values.clone().take(index).any(|seen| seen == value)).count()
}

fn valu(inst: &Valu, wave: WaveSize) -> Result<(), Illegal> {
    let (op, info) = (inst.op, inst.op.info());
    require(sources_present(op, &inst.src), "the sources do not suit the opcode")?;
    let dst_suits = match info.dst {
        Type::None => inst.dst == Operand::None,
        _ if op.has(Flags::WRITES_EXEC) => inst.dst == Operand::EXEC,
        ty if ty == Type::Mask || op.has(Flags::SCALAR_RESULT) => is_sgpr(inst.dst),
        _ => inst.dst.is_vgpr(),
    };
    require(dst_suits, "the destination does not suit the opcode")?;
    require(!op.has(Flags::SHORT_ONLY) || inst.fits_short(), "the opcode has no VOP3 form")?;
    require(!op.has(Flags::CARRY_OUT) || inst.abs | inst.opsel == 0, "an opcode with a carry has no abs or opsel")?;
    require(info.src[2] != Type::Mask || is_sgpr(inst.src[2]), "the lane mask is not an SGPR")?;
    for (flag, index) in [(Flags::LITERAL_FACTOR, 1), (Flags::LITERAL_ADDEND, 2)] {
        require(!op.has(flag) || inst.src[index].literal().is_some(), "the opcode needs a literal")?;
    }

    // For each source, whether it must be a VGPR (true) or must not (false).
    let wants_vgpr = match op {
        Opcode::VReadlaneB32 | Opcode::VPermlane16B32 | Opcode::VPermlanex16B32 => {
            [Some(true), Some(false), Some(false)]
        }
        Opcode::VWritelaneB32 => [Some(false), Some(false), None],
        Opcode::VMovrelsB32 | Opcode::VMovrelsdB32 | Opcode::VMovrelsd2B32 => [Some(true), None, None],
        Opcode::VMqsadU32U8 => [None, None, Some(true)],
        _ if op.has(Flags::SCALAR_RESULT | Flags::PERMLANE | Flags::WRITES_SOURCE) => [Some(true), None, None],
        _ if op.has(Flags::WMMA) => {
            [Some(true), Some(true), (!matches!(inst.src[2], Operand::Inline(_))).then_some(true)]
        }
        _ if info.encoding == Encoding::Vinterp => [Some(true); 3],
        _ if inst.dpp != Dpp::None => [Some(true), (info.sources() > 1).then_some(true), None],
        _ => [None; 3],
    };
    let files_suit = inst.src.iter().zip(wants_vgpr).all(|(source, wants)| wants.is_none_or(|v| v == source.is_vgpr()));
    require(files_suit, "a source is in the wrong register file")?;
    if inst.dpp != Dpp::None {
        require(op.allows_dpp(), "the opcode has no DPP form")?;
        require(inst.src.iter().all(|source| source.literal().is_none()), "DPP excludes a literal")?;
    }

    one_literal(&inst.src)?;
    // Implied VCC shares its slot with no named operand.
    let implied = [(Flags::READS_VCC, Sgpr::VCC_HI.into()), (Flags::READS_M0, Operand::M0)];
    let implied = implied.into_iter().filter(|&(flag, _)| op.has(flag)).map(|(_, register)| (register, Type::B32));
    let limit = if op.has(Flags::ONE_SCALAR_SOURCE) { 1 } else { 2 };
    require(scalar_values(inst.src.into_iter().zip(info.src).chain(implied)) <= limit, "too many scalar sources")?;

    if op.has(Flags::EARLY_CLOBBER) {
        let (mut reads, mut overlaps) = (Vec::new(), false);
        Inst::Valu(*inst).registers(wave, |registers| match registers.role {
            Role::Write => {
                overlaps |= registers.file == RegFile::Vector && reads.iter().any(|&r| registers.overlaps(r))
            }
            _ => reads.push(registers),
        });
        require(!overlaps, "the destination overlaps a source")?;
    }
    Ok(())
}

impl DualHalf {
    /// The VGPR on each of the three read ports.
    fn ports(&self) -> [Option<u8>; 3] {
        let vgpr = |operand| if let Operand::Vgpr(register) = operand { Some(register.0) } else { None };
        let third = if self.op.has(Flags::ACCUMULATES) { self.dst.into() } else { self.src[2] };
        [self.src[0], self.src[1], third].map(vgpr)
    }
}

impl Dual {
    /// Checks that the two operations can issue together, in this order. It does not check their independence.
    pub fn validate(&self) -> Result<(), Illegal> {
        let Dual { x, y } = self;
        require(x.op.info().dual.is_some_and(|n| n < 16) && y.op.info().dual.is_some(), "an opcode cannot dual-issue")?;
        for half in [x, y] {
            require(sources_present(half.op, &half.src), "the sources do not suit the opcode")?;
            let second_is_vgpr = half.op.info().sources() < 2 || half.src[Valu::short_second_source(half.op)].is_vgpr();
            require(second_is_vgpr, "a second source is not a VGPR")?;
            require(half.op != Opcode::VCndmaskB32 || half.src[2] == Operand::VCC, "the lane mask is not VCC")?;
        }
        require((x.dst.0 ^ y.dst.0) & 1 == 1, "the destinations are both even or both odd")?;
        let banks = x.ports().into_iter().zip(y.ports()).zip([3, 3, 1]);
        let conflict = banks.into_iter().any(|((a, b), bank)| a.zip(b).is_some_and(|(a, b)| (a ^ b) & bank == 0));
        require(!conflict, "two sources share a VGPR bank")?;
        let sources = x.src.iter().chain(&y.src);
        one_literal(sources.clone())?;
        require(scalar_values(sources.map(|&source| (source, Type::B32))) <= 2, "too many scalar sources")
    }
}
