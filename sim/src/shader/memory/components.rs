//! Where the components of a texel lie in registers.

use ochre_hw::isa::Vgpr;
use ochre_hw::regs::NumberType;

use crate::shader::alu::float::{from_half, round_to_half};
use crate::shader::wave::{Rounding, Wave, lanes_of};
use crate::texel::{Texel, is_integer};

/// How the components of a texel lie in registers: those of `mask`, closed up, and two to a register if `d16`.
#[derive(Clone, Copy)]
pub struct Components {
    pub first: Vgpr,
    pub mask: u8,
    pub d16: bool,
    /// Starts in the high half.
    pub high: bool,
    pub number: NumberType,
}

impl Components {
    pub fn dwords(self) -> usize {
        (self.mask.count_ones() as usize).div_ceil(1 + usize::from(self.d16))
    }

    /// Each component, with its register and its shift.
    #[inline(always)]
    fn places(self) -> impl Iterator<Item = (usize, usize, usize)> {
        (usize::from(self.high)..).zip(lanes_of(self.mask.into())).map(move |(index, component)| match self.d16 {
            true => (component % 4, index / 2, index % 2 * 16),
            false => (component % 4, index, 0),
        })
    }

    #[inline(always)]
    pub fn write(self, wave: &mut Wave, half: usize, lane: usize, texel: Texel) {
        for (component, dword, shift) in self.places() {
            let (register, value) = (&mut wave.vgpr_mut(self.first, dword, half).0[lane], texel[component]);
            *register = if self.d16 { *register & !(0xffff << shift) | self.narrowed(value) << shift } else { value };
        }
    }

    /// Floats are truncated, other formats rounded, and integers saturate.
    fn narrowed(self, value: u32) -> u32 {
        match self.number {
            NumberType::UINT => value.min(0xffff),
            NumberType::SINT => (value as i32).clamp(-0x8000, 0x7fff) as u32 & 0xffff,
            NumberType::FLOAT => round_to_half(f32::from_bits(value), Rounding::TowardZero),
            _ => round_to_half(f32::from_bits(value), Rounding::NearestEven),
        }
    }

    /// Components that are not supplied read as zero.
    #[inline(always)]
    pub fn read(self, wave: &Wave, half: usize, lane: usize) -> Texel {
        let mut texel = [0; 4];
        for (component, dword, shift) in self.places() {
            let value = wave.vgpr(self.first, dword, half).0[lane] >> shift;
            texel[component] = match self.number {
                _ if !self.d16 => value,
                NumberType::SINT => value as i16 as u32,
                number if is_integer(number) => value & 0xffff,
                _ => from_half(value, false).to_bits(),
            };
        }
        texel
    }
}
