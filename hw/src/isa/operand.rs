//! Registers and constants, as instructions name them.

use super::Type;

/// A scalar register, or the first of several, by its operand code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sgpr(pub u8);

impl Sgpr {
    /// General registers are numbered below this.
    pub const GENERAL: u8 = 106;
    /// `vcc_lo`, or all of VCC in a 64-bit operand.
    pub const VCC: Sgpr = Sgpr(106);
    pub const VCC_HI: Sgpr = Sgpr(107);
    pub const TTMP0: Sgpr = Sgpr(108);
    /// Reads as zero and discards writes.
    pub const NULL: Sgpr = Sgpr(124);
    pub const M0: Sgpr = Sgpr(125);
    /// `exec_lo`, or all of EXEC in a 64-bit operand.
    pub const EXEC: Sgpr = Sgpr(126);
    pub const EXEC_HI: Sgpr = Sgpr(127);
}

/// A vector register, or the first of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vgpr(pub u8);

/// A constant that fits in the operand field. Its value depends on the operand's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inline(u8);

const FIRST_FLOAT: u8 = 240;
/// ±0.5, ±1, ±2, ±4 and 1/2π.
const INLINE_F16: [u64; 9] = [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118];
const INLINE_BF16: [u64; 9] = [0x3f00, 0xbf00, 0x3f80, 0xbf80, 0x4000, 0xc000, 0x4080, 0xc080, 0x3e22];
const INLINE_F32: [u64; 9] =
    [0x3f000000, 0xbf000000, 0x3f800000, 0xbf800000, 0x40000000, 0xc0000000, 0x40800000, 0xc0800000, 0x3e22f983];
const INLINE_F64: [u64; 9] = [
    0x3fe0 << 48,
    0xbfe0 << 48,
    0x3ff0 << 48,
    0xbff0 << 48,
    0x4000 << 48,
    0xc000 << 48,
    0x4010 << 48,
    0xc010 << 48,
    0x3fc45f306dc9c882,
];

impl Inline {
    pub const ZERO: Inline = Inline(128);

    /// The integers from −16 to 64 are inline.
    #[inline]
    pub const fn int(value: i64) -> Option<Inline> {
        match value {
            0..=64 => Some(Inline(128 + value as u8)),
            -16..=-1 => Some(Inline((192 - value) as u8)),
            _ => None,
        }
    }

    /// The inline constant that reads as `bits` in an operand of type `ty`.
    #[inline]
    pub fn of(bits: u64, ty: Type) -> Option<Inline> {
        let unused = 64 - Self::width(ty);
        Inline::int(((bits << unused) as i64) >> unused).or_else(|| {
            let index = Self::floats(ty).iter().position(|&float| float == bits << unused >> unused)?;
            Some(Inline(FIRST_FLOAT + index as u8))
        })
    }

    /// The value that an operand of type `ty` reads, zero-extended.
    #[inline]
    pub fn bits(self, ty: Type) -> u64 {
        let bits = match self.as_int() {
            Some(value) => value as u64,
            None => Self::floats(ty)[usize::from(self.0 - FIRST_FLOAT)],
        };
        bits & (u64::MAX >> (64 - Self::width(ty)))
    }

    /// The value, unless it is one of the floating-point constants.
    #[inline]
    pub const fn as_int(self) -> Option<i64> {
        match self.0 {
            128..=192 => Some(self.0 as i64 - 128),
            193..=208 => Some(192 - self.0 as i64),
            _ => None,
        }
    }

    #[inline]
    const fn width(ty: Type) -> u32 {
        match ty {
            _ if ty.is_16_bit() => 16,
            _ if ty.is_64_bit() || matches!(ty, Type::Mask) => 64,
            _ => 32,
        }
    }

    /// 16-bit integer operands see the low half of the f32 constants. Packed floats see zero in their high half.
    #[inline]
    const fn floats(ty: Type) -> &'static [u64; 9] {
        match ty {
            Type::F16 | Type::PkF16 => &INLINE_F16,
            Type::Bf16 | Type::PkBf16 => &INLINE_BF16,
            _ if ty.is_64_bit() => &INLINE_F64,
            _ => &INLINE_F32,
        }
    }
}

/// Read-only values with an operand code of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Special {
    SharedBase = 235,
    SharedLimit = 236,
    PrivateBase = 237,
    PrivateLimit = 238,
    Scc = 253,
}

/// An ALU operand. Its width comes from the opcode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operand {
    #[default]
    None,
    Sgpr(Sgpr),
    Vgpr(Vgpr),
    Inline(Inline),
    /// A dword after the instruction. All literals of one instruction must be equal.
    Literal(u32),
    Special(Special),
}

impl Operand {
    pub const ZERO: Operand = Operand::Inline(Inline::ZERO);
    pub const VCC: Operand = Operand::Sgpr(Sgpr::VCC);
    pub const EXEC: Operand = Operand::Sgpr(Sgpr::EXEC);
    pub const M0: Operand = Operand::Sgpr(Sgpr::M0);
    pub const NULL: Operand = Operand::Sgpr(Sgpr::NULL);
    pub(super) const LITERAL_CODE: u32 = 255;

    /// A 32-bit constant, inline if possible.
    #[inline]
    pub fn b32(bits: u32) -> Operand {
        Inline::of(bits.into(), Type::B32).map_or(Operand::Literal(bits), Operand::Inline)
    }

    /// The operand of type `ty` that reads as `bits`, inline if possible. Only 64-bit values can fail to fit.
    #[inline]
    pub fn constant(bits: u64, ty: Type) -> Option<Operand> {
        if let Some(inline) = Inline::of(bits, ty) {
            return Some(Operand::Inline(inline));
        }
        match ty {
            Type::F64 => (bits as u32 == 0).then_some(Operand::Literal((bits >> 32) as u32)),
            // Only values on which zero and sign extension agree.
            _ if ty.is_64_bit() => (bits < 1 << 31).then_some(Operand::Literal(bits as u32)),
            _ if ty.is_16_bit() => Some(Operand::Literal(bits as u32 & 0xffff)),
            _ => Some(Operand::Literal(bits as u32)),
        }
    }

    /// The 9-bit source code. Its low bits also serve the narrower fields.
    #[inline]
    pub const fn code(self) -> u32 {
        match self {
            Operand::None => 0,
            Operand::Sgpr(Sgpr(code)) | Operand::Inline(Inline(code)) => code as u32,
            Operand::Vgpr(Vgpr(index)) => 256 + index as u32,
            Operand::Literal(_) => Self::LITERAL_CODE,
            Operand::Special(special) => special as u32,
        }
    }

    /// The operand with a 9-bit source code, other than a literal or a DPP marker.
    pub const fn from_code(code: u32) -> Option<Operand> {
        Some(match code {
            0..=127 => Operand::Sgpr(Sgpr(code as u8)),
            128..=208 | 240..=248 => Operand::Inline(Inline(code as u8)),
            235 => Operand::Special(Special::SharedBase),
            236 => Operand::Special(Special::SharedLimit),
            237 => Operand::Special(Special::PrivateBase),
            238 => Operand::Special(Special::PrivateLimit),
            253 => Operand::Special(Special::Scc),
            256..=511 => Operand::Vgpr(Vgpr(code as u8)),
            _ => return None,
        })
    }

    #[inline]
    pub const fn is_vgpr(self) -> bool {
        matches!(self, Operand::Vgpr(_))
    }

    #[inline]
    pub const fn literal(self) -> Option<u32> {
        if let Operand::Literal(bits) = self { Some(bits) } else { None }
    }
}

impl From<Sgpr> for Operand {
    fn from(register: Sgpr) -> Operand {
        Operand::Sgpr(register)
    }
}

impl From<Vgpr> for Operand {
    fn from(register: Vgpr) -> Operand {
        Operand::Vgpr(register)
    }
}
