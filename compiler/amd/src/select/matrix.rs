//! Products that one instruction sums: of two packed pairs, and of 16x16 matrices.

use ochre_hw::isa::Opcode::*;
use ochre_ir::{self as ir, MatrixFormat};

use super::Selector;
use crate::mir::{File, Flags, Mods, Operand};

impl Selector<'_> {
    pub(super) fn dot2(&mut self, inst: &ir::Inst) -> Operand {
        let srcs = [0, 1, 2].map(|index| self.operand(inst.args[index]));
        // An inline constant would stand for the low half alone.
        let srcs = srcs.map(|src| if src.file().is_some() { src } else { self.copy_to(File::Scalar, src) });
        self.valu(VDot2F32F16, &srcs)
    }

    /// The result must not overlap a factor, so it takes the sum's registers.
    pub(super) fn multiply_matrices(&mut self, format: MatrixFormat, inst: &ir::Inst) -> Operand {
        let mut srcs = [0, 1, 2].map(|index| self.vector(inst.args[index]));
        let (signs, saturate) = format.as_bytes().unwrap_or_default();
        srcs.iter_mut().zip(signs).for_each(|(src, is_signed)| src.mods.set(Mods::NEG, is_signed));
        let opcode = match format {
            MatrixFormat::F16ToF32 => VWmmaF3216x16x16F16,
            MatrixFormat::F16ToF16 => VWmmaF1616x16x16F16,
            _ => VWmmaI3216x16x16Iu8,
        };
        let result = self.valu(opcode, &srcs);
        self.flag_last(if saturate { Flags::TIED | Flags::CLAMP } else { Flags::TIED });
        result
    }
}
