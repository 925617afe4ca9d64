//! The passes that work on physical instructions, from the end of allocation to the binary.

pub mod branches;
pub mod delay;
pub mod encode;
pub mod flow;
pub mod hazards;
pub mod interleave;
pub mod lower;
pub mod waits;

use std::fmt;
use std::ops::Range;

use ochre_hw::WaveSize;
use ochre_hw::isa::{self, DepCounters, Encoding, Flags, Inst, Opcode, RegFile, Role, Salu, Sgpr, WaitCounts};
use ochre_ir::{Barrier, LineId};

use crate::mir::Label;

/// Registers are numbered by operand code, as in [`crate::mir::Reg`]. SCC has its own code too.
const SCC: u16 = isa::Special::Scc as u16;
const FIRST_VGPR: u16 = 256;

/// Consecutive registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    first: u16,
    count: u8,
    is_lane_mask: bool,
}

impl Span {
    #[inline]
    fn registers(self) -> Range<usize> {
        usize::from(self.first)..usize::from(self.first) + usize::from(self.count)
    }

    #[inline]
    fn is_vector(self) -> bool {
        self.first >= FIRST_VGPR
    }

    #[inline]
    fn overlaps(self, other: Self) -> bool {
        self.first < other.first + u16::from(other.count) && other.first < self.first + u16::from(self.count)
    }
}

/// Which part of the machine runs a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Salu,
    Valu,
    Transcendental,
    ScalarMemory,
    VectorMemory,
    Shared,
    Parameter,
    /// Any other instruction. Nothing moves across it.
    Control,
    Label(Label),
    /// The instruction is a branch whose offset is still to be found.
    Branch(Label),
    /// The instruction is the addition that makes the address of the constant data.
    DataOffset,
    /// Becomes the waits that it needs, and no instruction.
    Fence(Barrier),
}

impl Class {
    #[inline]
    fn is_valu(self) -> bool {
        matches!(self, Self::Valu | Self::Transcendental)
    }

    #[inline]
    fn is_memory(self) -> bool {
        matches!(self, Self::ScalarMemory | Self::VectorMemory | Self::Shared | Self::Parameter)
    }
}

/// An instruction with the registers that it touches, and the waits that must come before it.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    inst: Inst,
    class: Class,
    /// The reads, then the writes.
    spans: [Span; 10],
    read_count: u8,
    span_count: u8,
    writes_exec: bool,
    wait: WaitCounts,
    waits_for_stores: bool,
    depends: DepCounters,
    needs_vector_nop: bool,
    line: LineId,
}

impl Node {
    #[inline]
    fn marker(class: Class, inst: Inst) -> Self {
        Self {
            inst,
            class,
            spans: [Span::default(); 10],
            read_count: 0,
            span_count: 0,
            writes_exec: false,
            wait: WaitCounts::NONE,
            waits_for_stores: false,
            depends: DepCounters::NONE,
            needs_vector_nop: false,
            line: LineId::NONE,
        }
    }

    fn without_inst(class: Class) -> Self {
        Self::marker(class, Salu::control(Opcode::SNop, 0).into())
    }

    #[inline]
    fn new(inst: Inst, wave: WaveSize) -> Self {
        let opcode = inst.op();
        let class = match inst {
            Inst::Salu(_)
                if matches!(
                    opcode,
                    Opcode::SGetregB32
                        | Opcode::SSendmsgRtnB64
                        | Opcode::SGetpcB64
                        | Opcode::SSwappcB64
                        | Opcode::SSetpcB64
                ) =>
            {
                Class::Control
            }
            Inst::Salu(_) if opcode.encoding() != Encoding::Sopp => Class::Salu,
            Inst::Valu(_) if opcode.has(Flags::TRANSCENDENTAL) => Class::Transcendental,
            Inst::Valu(_) | Inst::Dual(_) => Class::Valu,
            Inst::Smem(_) => Class::ScalarMemory,
            Inst::Ds(_) => Class::Shared,
            Inst::LdsDir(_) => Class::Parameter,
            _ if opcode.has(Flags::LOAD | Flags::STORE | Flags::ATOMIC) => Class::VectorMemory,
            _ => Class::Control,
        };
        let mut node = Self::marker(class, inst);
        let scc = Span { first: SCC, count: 1, is_lane_mask: false };
        if opcode.has(Flags::READS_SCC) {
            node.touch(scc, false);
        }
        inst.registers(wave, |used| {
            let first = u16::from(used.first) + if used.file == RegFile::Vector { FIRST_VGPR } else { 0 };
            node.writes_exec |= used.role == Role::Write && first == Sgpr::EXEC.0.into();
            node.touch(
                Span { first, count: used.count, is_lane_mask: used.role == Role::ReadMask },
                used.role == Role::Write,
            );
        });
        if opcode.has(Flags::WRITES_SCC) {
            node.touch(scc, true);
        }
        node
    }

    #[inline]
    fn touch(&mut self, span: Span, is_write: bool) {
        self.spans[usize::from(self.span_count)] = span;
        self.span_count += 1;
        self.read_count += u8::from(!is_write);
    }

    #[inline]
    fn reads(&self) -> &[Span] {
        &self.spans[..self.read_count.into()]
    }

    #[inline]
    fn writes(&self) -> &[Span] {
        &self.spans[self.read_count.into()..self.span_count.into()]
    }

    /// Whether another shader runs next, which knows nothing of what is in flight.
    fn leaves_shader(&self) -> bool {
        self.class == Class::Control && matches!(self.inst.op(), Opcode::SSwappcB64 | Opcode::SSetpcB64)
    }

    fn has_inst(&self) -> bool {
        !matches!(self.class, Class::Label(_) | Class::Fence(_))
    }

    /// The instructions that must come first.
    #[inline]
    fn for_each_wait(&self, mut visit: impl FnMut(Inst)) {
        if self.wait != WaitCounts::NONE {
            visit(Salu::control(Opcode::SWaitcnt, self.wait.encode()).into());
        }
        if self.waits_for_stores {
            visit(Salu::new(Opcode::SWaitcntVscnt, isa::Operand::None, &[isa::Operand::NULL]).into());
        }
        if self.depends != DepCounters::NONE {
            visit(Salu::control(Opcode::SWaitcntDepctr, self.depends.0).into());
        }
        if self.needs_vector_nop {
            visit(isa::Valu::new(Opcode::VNop, isa::Operand::None, &[]).into());
        }
    }

    /// The cycles until its results can be read, and the cycles for which it keeps its unit busy.
    #[inline]
    fn timing(&self) -> (u32, u32) {
        use Opcode::*;
        match self.class {
            Class::Valu | Class::Transcendental => {
                let opcode = self.inst.op();
                let info = opcode.info();
                match (info.dst, info.src[0]) {
                    (isa::Type::F64, _) | (_, isa::Type::F64) => (22, 16),
                    _ if self.class == Class::Transcendental => (10, 1),
                    _ if matches!(opcode, VMulLoU32 | VMulHiU32 | VMulHiI32 | VMadU64U32 | VMadI64I32) => (8, 4),
                    (dst, src) if dst.is_64_bit() || src.is_64_bit() => (6, 2),
                    _ => (5, 1),
                }
            }
            Class::ScalarMemory | Class::Shared | Class::Parameter => (32, 1),
            Class::VectorMemory => (320, 1),
            _ => (2, 1),
        }
    }
}

/// A shader in physical instructions.
#[derive(Default)]
pub struct Code {
    pub wave: Option<WaveSize>,
    pub nodes: Vec<Node>,
    pub label_count: usize,
    pub has_parameters: bool,
    pub is_called: bool,
}

impl Code {
    fn wave(&self) -> WaveSize {
        self.wave.unwrap_or(WaveSize::Wave32)
    }

    /// Asks the instruction set whether every instruction is legal.
    pub fn verify(&self) -> Result<(), String> {
        self.nodes.iter().try_for_each(|node| {
            node.inst.validate(self.wave()).map_err(|fault| format!("{fault}: {}", node.inst.display(self.wave())))
        })
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.nodes.iter().try_for_each(|node| {
            let mut waits = Vec::new();
            node.for_each_wait(|wait| waits.push(wait));
            waits.iter().try_for_each(|wait| writeln!(f, "    {}", wait.display(self.wave())))?;
            match node.class {
                Class::Label(label) => writeln!(f, "L{}:", label.0),
                Class::Branch(label) => writeln!(f, "    {} L{}", node.inst.op().mnemonic(), label.0),
                Class::Fence(barrier) => writeln!(f, "    ; {barrier:?}"),
                _ => writeln!(f, "    {}", node.inst.display(self.wave())),
            }
        })
    }
}
