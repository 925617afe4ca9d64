//! Opcodes and their static properties.

use super::WaveSize;

include!(concat!(env!("OUT_DIR"), "/opcodes.rs"));

/// The instruction format in which an opcode has its number. VOP1, VOP2 and VOPC opcodes also fit VOP3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    /// Exists only as half of a dual-issue pair.
    Vopd,
    Vinterp,
    Ldsdir,
    Ds,
    Mubuf,
    Mtbuf,
    Mimg,
    Flat,
    Global,
    Scratch,
    Exp,
}

/// The type of an operand. For loads and stores, the type in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    None,
    B8,
    I8,
    U8,
    B16,
    I16,
    U16,
    F16,
    Bf16,
    B32,
    I32,
    U32,
    F32,
    B64,
    I64,
    U64,
    F64,
    B96,
    B128,
    B256,
    B512,
    /// Two 16-bit integers.
    PkI16,
    PkF16,
    PkBf16,
    /// One bit per lane, in scalar registers.
    Mask,
    /// A 16×16 WMMA accumulator, spread over the wave.
    Tile,
}

impl Type {
    /// The size in bytes, per lane for vector operands.
    #[inline]
    pub const fn bytes(self, wave: WaveSize) -> u8 {
        use Type::*;
        match self {
            None => 0,
            B8 | I8 | U8 => 1,
            B16 | I16 | U16 | F16 | Bf16 => 2,
            B32 | I32 | U32 | F32 | PkI16 | PkF16 | PkBf16 => 4,
            B64 | I64 | U64 | F64 => 8,
            B96 => 12,
            B128 => 16,
            B256 => 32,
            B512 => 64,
            Mask => 4 * wave.mask_dwords(),
            Tile => 32 / wave.mask_dwords(),
        }
    }

    /// How many registers hold the operand.
    #[inline]
    pub const fn dwords(self, wave: WaveSize) -> u8 {
        self.bytes(wave).div_ceil(4)
    }

    /// Whether an ALU operand of this type is half a register.
    #[inline]
    pub const fn is_16_bit(self) -> bool {
        matches!(self, Type::B16 | Type::I16 | Type::U16 | Type::F16 | Type::Bf16)
    }

    #[inline]
    pub const fn is_64_bit(self) -> bool {
        matches!(self, Type::B64 | Type::I64 | Type::U64 | Type::F64)
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::Bf16 | Type::F32 | Type::F64 | Type::PkF16 | Type::PkBf16)
    }

    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Type::I8 | Type::I16 | Type::I32 | Type::I64)
    }
}

bitflags::bitflags! {
    /// What an opcode does beyond reading its sources and writing its result.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u64 {
        const READS_SCC = 1 << 0;
        const WRITES_SCC = 1 << 1;
        /// Reads VCC without naming it as an operand.
        const READS_VCC = 1 << 2;
        const READS_EXEC = 1 << 3;
        const WRITES_EXEC = 1 << 4;
        const READS_M0 = 1 << 5;
        /// The first two sources can be exchanged.
        const COMMUTATIVE = 1 << 6;
        const TRANSCENDENTAL = 1 << 7;
        /// Reads its destination.
        const ACCUMULATES = 1 << 8;
        /// Also writes its first source.
        const WRITES_SOURCE = 1 << 9;
        /// Writes a lane mask beside its result.
        const CARRY_OUT = 1 << 10;
        /// A vector operation whose result goes to a scalar register.
        const SCALAR_RESULT = 1 << 11;
        /// The destination must not overlap a source.
        const EARLY_CLOBBER = 1 << 12;
        /// Has no VOP3 form.
        const SHORT_ONLY = 1 << 13;
        const NO_DPP = 1 << 14;
        /// The second source is always a literal.
        const LITERAL_FACTOR = 1 << 15;
        /// The third source is always a literal.
        const LITERAL_ADDEND = 1 << 16;
        /// Reads at most one scalar value, where others read two.
        const ONE_SCALAR_SOURCE = 1 << 17;
        const PERMLANE = 1 << 18;
        const WMMA = 1 << 19;
        /// `opsel_hi` chooses between f32 and f16 for each source.
        const MIXED = 1 << 20;
        /// Writes the half of its destination that the mnemonic names.
        const HALF_RESULT = 1 << 21;
        /// The immediate is an offset in dwords from the next instruction.
        const BRANCH = 1 << 22;
        const NO_IMMEDIATE = 1 << 23;
        const LOAD = 1 << 24;
        const STORE = 1 << 25;
        const ATOMIC = 1 << 26;
        /// Moves 16-bit register halves, and leaves the other half alone.
        const D16 = 1 << 27;
        const HIGH_HALF = 1 << 28;
        /// Converts between a buffer's format and 32- or 16-bit components.
        const FORMAT = 1 << 29;
        const COMPONENTS_1 = 1 << 30;
        const COMPONENTS_2 = 1 << 31;
        const COMPONENTS_3 = 1 << 32;
        const COMPONENTS_4 = 1 << 33;
        /// Has two 8-bit offsets, counted in elements.
        const TWO_ADDRESSES = 1 << 34;
        const STRIDE64 = 1 << 35;
        const GDS_ONLY = 1 << 36;
        const SAMPLER = 1 << 37;
        /// Returns one component of four texels or samples.
        const GATHER = 1 << 38;
        const COMPARE = 1 << 39;
        const GRADIENTS = 1 << 40;
        /// Takes a level of detail or a mip level.
        const LOD = 1 << 41;
        const BIAS = 1 << 42;
        const LOD_ZERO = 1 << 43;
        const OFFSET = 1 << 44;
        const LOD_CLAMP = 1 << 45;
        const G16 = 1 << 46;
        /// Moves texels without format conversion.
        const PACKED = 1 << 47;
        const SIGN_EXTEND = 1 << 48;
        const BVH = 1 << 49;
    }
}

/// The operation of an atomic opcode. Signedness and width come from its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Swap,
    CompareSwap,
    Add,
    Sub,
    ReverseSub,
    /// Subtracts, stopping at zero.
    ClampedSub,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// Clears the bits of one operand, then sets those of the other.
    MaskOr,
    /// Adds one, wrapping to zero after the operand.
    Increment,
    /// Subtracts one, wrapping to the operand after zero.
    Decrement,
}

bitflags::bitflags! {
    /// The outcomes for which a vector comparison is true. This is also the low part of its opcode number.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Condition: u8 {
        const LESS = 1;
        const EQUAL = 2;
        const GREATER = 4;
        const UNORDERED = 8;
    }
}

/// One row of the instruction table.
#[derive(Clone, Copy, Debug)]
pub struct OpInfo {
    pub mnemonic: &'static str,
    pub encoding: Encoding,
    pub number: u16,
    pub dst: Type,
    pub src: [Type; 3],
    pub flags: Flags,
    /// The VOPD opcode number. Numbers from 16 fit only the second half of a pair.
    pub dual: Option<u8>,
    pub atomic: Option<AtomicOp>,
}

/// Opcode numbers per encoding: VOP3 has the widest field.
const NUMBERS: usize = 1024;
const ENCODINGS: usize = Encoding::Exp as usize + 1;

static BY_NUMBER: [[Option<Opcode>; NUMBERS]; ENCODINGS] = {
    let mut table = [[None; NUMBERS]; ENCODINGS];
    let mut index = 0;
    while index < COUNT {
        let (op, info) = (ALL[index], &INFO[index]);
        table[info.encoding as usize][info.number as usize] = Some(op);
        if let Some(number) = info.dual {
            table[Encoding::Vopd as usize][number as usize] = Some(op);
        }
        if let Some(number) = info.vop3_number() {
            table[Encoding::Vop3 as usize][number as usize] = Some(op);
        }
        index += 1;
    }
    table
};

impl OpInfo {
    /// The opcode's number in the VOP3 encoding, if it has one.
    #[inline]
    pub const fn vop3_number(&self) -> Option<u16> {
        match self.encoding {
            _ if self.flags.contains(Flags::SHORT_ONLY) => None,
            Encoding::Vopc | Encoding::Vop3 => Some(self.number),
            Encoding::Vop2 => Some(self.number + 256),
            Encoding::Vop1 => Some(self.number + 384),
            _ => None,
        }
    }

    /// How many source slots the opcode uses.
    #[inline]
    pub const fn sources(&self) -> usize {
        match self.src {
            [Type::None, Type::None, Type::None] => 0,
            [_, Type::None, Type::None] => 1,
            [_, _, Type::None] => 2,
            _ => 3,
        }
    }
}

impl Opcode {
    pub const COUNT: usize = COUNT;

    pub fn all() -> &'static [Opcode] {
        &ALL
    }

    #[inline]
    pub const fn info(self) -> &'static OpInfo {
        &INFO[self as usize]
    }

    #[inline]
    pub const fn mnemonic(self) -> &'static str {
        self.info().mnemonic
    }

    #[inline]
    pub const fn encoding(self) -> Encoding {
        self.info().encoding
    }

    /// Whether the opcode has any of `flags`.
    #[inline]
    pub const fn has(self, flags: Flags) -> bool {
        self.info().flags.intersects(flags)
    }

    pub fn from_number(encoding: Encoding, number: u32) -> Option<Opcode> {
        *BY_NUMBER[encoding as usize].get(number as usize)?
    }

    /// Whether the opcode can be combined with a DPP lane selection.
    pub fn allows_dpp(self) -> bool {
        let info = self.info();
        !self.has(Flags::NO_DPP) && !info.dst.is_64_bit() && !info.src.iter().any(|ty| ty.is_64_bit())
    }

    /// How many components a formatted buffer access moves.
    pub fn components(self) -> u8 {
        let counts = [Flags::COMPONENTS_1, Flags::COMPONENTS_2, Flags::COMPONENTS_3, Flags::COMPONENTS_4];
        counts.iter().position(|&flag| self.has(flag)).map_or(0, |index| index as u8 + 1)
    }

    /// The condition of a vector comparison other than a class test.
    pub fn condition(self) -> Option<Condition> {
        let info = self.info();
        (info.encoding == Encoding::Vopc && info.src[0] == info.src[1])
            .then(|| Condition::from_bits_retain(info.number as u8) & self.outcomes())
    }

    fn outcomes(self) -> Condition {
        if self.info().src[0].is_float() { Condition::all() } else { Condition::UNORDERED.complement() }
    }

    /// The vector comparison of the same type with another condition.
    fn with_condition(self, condition: Condition) -> Option<Opcode> {
        let family = self.info().number - u16::from(self.condition()?.bits());
        Opcode::from_number(Encoding::Vopc, u32::from(family) + u32::from((condition & self.outcomes()).bits()))
    }

    /// The vector comparison with the opposite result.
    pub fn inverted(self) -> Option<Opcode> {
        self.with_condition(self.condition()?.complement())
    }

    /// The `v_cmpx` form of a vector comparison.
    pub fn writing_exec(self) -> Option<Opcode> {
        let info = self.info();
        Opcode::from_number(Encoding::Vopc, u32::from(info.number) | 128).filter(|_| info.encoding == Encoding::Vopc)
    }

    /// The opcode that gives the same result with the first two sources exchanged.
    pub fn swapped(self) -> Option<Opcode> {
        use Opcode::*;
        const MIRRORS: [(Opcode, Opcode); 9] = [
            (VSubF32, VSubrevF32),
            (VSubF16, VSubrevF16),
            (VSubNcU32, VSubrevNcU32),
            (VSubCoU32, VSubrevCoU32),
            (VSubCoCiU32, VSubrevCoCiU32),
            (SCmpGtI32, SCmpLtI32),
            (SCmpGeI32, SCmpLeI32),
            (SCmpGtU32, SCmpLtU32),
            (SCmpGeU32, SCmpLeU32),
        ];
        if self.has(Flags::COMMUTATIVE) {
            return Some(self);
        }
        if let Some(condition) = self.condition() {
            let order = Condition::LESS | Condition::GREATER;
            let one_sided = (condition & order).bits().count_ones() == 1;
            return self.with_condition(if one_sided { condition ^ order } else { condition });
        }
        MIRRORS.iter().find_map(|&(a, b)| (self == a).then_some(b).or((self == b).then_some(a)))
    }
}
