//! The gfx1100 instruction set: opcodes, machine instructions, and their binary and text forms.
//!
//! [`Opcode`] and all that is known about each opcode come from one table, `gfx11.txt`. An [`Inst`] has physical
//! operands. It encodes, decodes, lists the registers it touches, and prints as text that `llvm-mc` assembles to the
//! same bytes. Field positions follow chapter 15 of AMD's RDNA3 manual.

mod decode;
mod display;
mod encode;
mod immediate;
mod inst;
mod opcode;
mod operand;
mod registers;
mod validate;

pub use crate::chip::WaveSize;
pub use decode::{DecodeError, decode};
pub use immediate::{AluDelay, DepCounters, Dependency, HwRegField, Message, WaitCounts};
pub use inst::{
    Buffer, CachePolicy, Dim, Dpp, DppControl, Ds, Dual, DualHalf, Export, ExportTarget, Flat, Image, Inst, LdsDir,
    OutputScale, Salu, Smem, Valu,
};
pub use opcode::{AtomicOp, Condition, Encoding, Flags, OpInfo, Opcode, Type};
pub use operand::{Inline, Operand, Sgpr, Special, Vgpr};
pub use registers::{RegFile, RegUse, Role};
pub use validate::Illegal;
