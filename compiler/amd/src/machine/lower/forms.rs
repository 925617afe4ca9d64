//! Finds the shortest form of a vector instruction, once its registers are known.

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::{self, Dpp, Encoding, Valu};

/// The same operation with its first two sources exchanged.
fn commuted(valu: Valu) -> Option<Valu> {
    let swap_bits = |bits: u8| bits & !3 | (bits & 1) << 1 | bits >> 1 & 1;
    let [a, b, c] = valu.src;
    let (abs, neg, opsel) = (swap_bits(valu.abs), swap_bits(valu.neg), swap_bits(valu.opsel));
    Some(Valu { op: valu.op.swapped()?, src: [b, a, c], abs, neg, opsel, ..valu })
}

/// Rewrites an instruction so that it fits a 32-bit encoding, which dual issue also needs, where that is possible.
#[inline]
pub fn shorten(mut valu: Valu) -> Valu {
    if valu.dpp != Dpp::None {
        return valu;
    }
    let is_single = matches!(valu.op, VAddF32 | VFmaF32);
    match (valu.op, valu.neg) {
        (VAddF32 | VAddF16, 1) => (valu.op, valu.neg) = (if is_single { VSubrevF32 } else { VSubrevF16 }, 0),
        (VAddF32 | VAddF16, 2) => (valu.op, valu.neg) = (if is_single { VSubF32 } else { VSubF16 }, 0),
        (VFmaF32 | VFmaF16, 0) => {
            let [mac, with_addend, with_factor] =
                if is_single { [VFmacF32, VFmaakF32, VFmamkF32] } else { [VFmacF16, VFmaakF16, VFmamkF16] };
            let form = |valu: Valu| match valu.src {
                [a, b, c] if c == valu.dst => Some(Valu { op: mac, src: [a, b, isa::Operand::None], ..valu }),
                [.., isa::Operand::Literal(_)] => Some(Valu { op: with_addend, ..valu }),
                [_, isa::Operand::Literal(_), _] => Some(Valu { op: with_factor, ..valu }),
                _ => None,
            };
            let shorter = |valu: Valu| form(valu).filter(|short| short.opsel == 0 && short.fits_short());
            return shorter(valu).or_else(|| shorter(commuted(valu)?)).unwrap_or(valu);
        }
        _ => {}
    }
    let wants_swap = matches!(valu.op.encoding(), Encoding::Vop2 | Encoding::Vopc)
        && valu.src[0].is_vgpr()
        && !valu.src[1].is_vgpr();
    if wants_swap { commuted(valu).unwrap_or(valu) } else { valu }
}
