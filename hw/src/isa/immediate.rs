//! The structured 16-bit immediates of scalar control instructions.

/// The operand of `s_waitcnt`: how many operations of each kind may still be outstanding afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitCounts {
    /// Vector memory loads, and atomics that return.
    pub vm: u8,
    /// Exports and parameter loads.
    pub exp: u8,
    /// LDS, GDS, scalar memory and messages.
    pub lgkm: u8,
}

impl WaitCounts {
    /// The largest counts, which wait for nothing.
    pub const NONE: WaitCounts = WaitCounts { vm: 63, exp: 7, lgkm: 63 };

    #[inline]
    pub const fn encode(self) -> u16 {
        (self.vm as u16) << 10 | (self.lgkm as u16) << 4 | self.exp as u16
    }

    #[inline]
    pub const fn decode(imm: u16) -> WaitCounts {
        WaitCounts { vm: (imm >> 10) as u8, exp: imm as u8 & 7, lgkm: (imm >> 4) as u8 & 63 }
    }
}

/// The operand of `s_waitcnt_depctr`. Combine waits with [`DepCounters::and`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DepCounters(pub u16);

impl DepCounters {
    pub const NONE: DepCounters = DepCounters(0xffff);
    /// Vector ALU writes of VGPRs.
    pub const VA_VDST: DepCounters = DepCounters(0x0fff);
    /// Vector ALU writes of SGPRs other than VCC.
    pub const VA_SDST: DepCounters = DepCounters(0xf1ff);
    /// Vector ALU reads of SGPRs.
    pub const VA_SSRC: DepCounters = DepCounters(0xfeff);
    /// Memory instructions' reads of VGPRs.
    pub const VM_VSRC: DepCounters = DepCounters(0xffe3);
    /// Vector ALU writes of VCC.
    pub const VA_VCC: DepCounters = DepCounters(0xfffd);
    /// Scalar ALU writes of SGPRs.
    pub const SA_SDST: DepCounters = DepCounters(0xfffe);

    #[inline]
    pub const fn and(self, other: DepCounters) -> DepCounters {
        DepCounters(self.0 & other.0)
    }

    /// Whether this waits for all that `other` waits for.
    #[inline]
    pub const fn covers(self, other: DepCounters) -> bool {
        self.0 & !other.0 == 0
    }

    /// How many vector ALU writes of VGPRs may still be outstanding; 15 does not wait.
    pub const fn va_vdst(self) -> u8 {
        (self.0 >> 12) as u8
    }
}

/// What an `s_delay_alu` hint says that an instruction depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dependency {
    #[default]
    None,
    /// The vector ALU instruction this far back, 1 to 4.
    Valu(u8),
    /// The transcendental instruction this far back, 1 to 3.
    Transcendental(u8),
    FmaAccumulator,
    /// A scalar result that needs this many more cycles, 1 to 3.
    SaluCycles(u8),
}

impl Dependency {
    #[inline]
    const fn encode(self) -> u16 {
        match self {
            Dependency::None => 0,
            Dependency::Valu(distance) => distance as u16,
            Dependency::Transcendental(distance) => 4 + distance as u16,
            Dependency::FmaAccumulator => 8,
            Dependency::SaluCycles(cycles) => 8 + cycles as u16,
        }
    }

    #[inline]
    fn decode(code: u8) -> Option<Dependency> {
        Some(match code {
            0 => Dependency::None,
            1..=4 => Dependency::Valu(code),
            5..=7 => Dependency::Transcendental(code - 4),
            8 => Dependency::FmaAccumulator,
            9..=11 => Dependency::SaluCycles(code - 8),
            _ => return None,
        })
    }
}

/// The operand of `s_delay_alu`: dependencies of the next instruction, and of the one `skip` (0 to 5) after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AluDelay {
    pub first: Dependency,
    pub skip: u8,
    pub second: Dependency,
}

impl AluDelay {
    #[inline]
    pub const fn encode(self) -> u16 {
        self.first.encode() | (self.skip as u16) << 4 | self.second.encode() << 7
    }

    #[inline]
    pub fn decode(imm: u16) -> Option<AluDelay> {
        let (first, second) = (Dependency::decode(imm as u8 & 15)?, Dependency::decode((imm >> 7) as u8 & 15)?);
        let skip = (imm >> 4) as u8 & 7;
        (skip <= 5 && imm >> 11 == 0).then_some(AluDelay { first, skip, second })
    }
}

/// The operand of `s_getreg` and `s_setreg`: a bit field of a hardware register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HwRegField {
    pub register: u8,
    pub offset: u8,
    /// From 1 to 32.
    pub bits: u8,
}

impl HwRegField {
    pub const MODE: u8 = 1;
    pub const SH_MEM_BASES: u8 = 15;
    pub const SHADER_CYCLES: u8 = 29;

    #[inline]
    pub const fn encode(self) -> u16 {
        self.register as u16 | (self.offset as u16) << 6 | (self.bits as u16 - 1) << 11
    }

    #[inline]
    pub const fn decode(imm: u16) -> HwRegField {
        HwRegField { register: imm as u8 & 63, offset: (imm >> 6) as u8 & 31, bits: (imm >> 11) as u8 + 1 }
    }
}

/// The operand of `s_sendmsg` and `s_sendmsg_rtn`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message(pub u16);

impl Message {
    pub const DEALLOC_VGPRS: Message = Message(3);
    pub const GS_ALLOC_REQ: Message = Message(9);
    pub const GET_REALTIME: Message = Message(131);
}
