//! The machine IR: hardware opcodes on temporaries, in the order in which they will be laid out.
//!
//! Two control-flow graphs share the labels. The *wave* follows real branches, and scalar temporaries live along its
//! edges. Each *lane* has a path of its own: it is switched off at one point and on again at a label, and vector
//! temporaries live along those edges. Every [`Edge`] says which graphs it belongs to, and nothing falls into a label.
//!
//! The form is SSA, with label parameters, except that a scalar may be updated in place by an instruction that has it
//! as both its result and its tied source. EXEC and SCC are not temporaries; opcodes' flags say who touches them.
//!
//! Memory instructions list their sources thus, with [`Operand::NONE`] for one that is absent:
//!
//! | Family | Sources |
//! |---|---|
//! | scalar | base, offset |
//! | shared | address, data, second data |
//! | buffer | descriptor, vector offset, scalar offset, data |
//! | global and scratch | vector address, scalar base, data |
//! | image | descriptor, sampler, [`IMAGE_ADDRESSES`] address operands, data |

mod operand;
mod print;
pub mod verify;

use std::ops::Range;

use ochre_hw::WaveSize;
use ochre_hw::isa::{self, CachePolicy, Dpp, Opcode, OutputScale};
use ochre_ir::{Barrier, Lines};
pub use operand::{File, Kind, Mods, Operand, PerFile, Reg, Temp};

/// How many separate address registers an image instruction can name.
pub const IMAGE_ADDRESSES: usize = 5;

/// How many VGPRs a call may overwrite beyond those that pass values, while it saves scalars.
pub const CALL_TEMPORARIES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u32);

impl Label {
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeKind {
    /// The wave goes, with its active lanes.
    Jump,
    /// A jump that is taken if SCC has this value.
    Branch(bool),
    /// The lanes that the previous instruction switched off go. It costs no code.
    Fork,
    /// All active lanes go. It costs no code.
    Park,
    /// The wave goes, without lanes, if none is active.
    Skip,
    /// The wave goes, without lanes.
    Pass,
}

impl EdgeKind {
    #[inline]
    pub const fn carries(self, file: File) -> bool {
        match self {
            Self::Jump | Self::Branch(_) => true,
            Self::Fork | Self::Park => matches!(file, File::Vector),
            Self::Skip | Self::Pass => matches!(file, File::Scalar),
        }
    }

    pub const fn is_conditional(self) -> bool {
        matches!(self, Self::Branch(_) | Self::Fork | Self::Skip)
    }
}

/// Its instruction's sources are the target's arguments, one for each dword. Edges without lanes have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: Label,
    pub kind: EdgeKind,
    /// The one jump that closes a loop. No argument of it is another parameter of that loop.
    pub is_backward: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Machine(Opcode),
    /// A value that the launch leaves in its result's register.
    Input,
    /// Builds a tuple from one source for each dword. Vector sources need a vector result.
    Copy,
    /// The address of the constant data after the code. Overwrites SCC.
    DataAddress,
    Barrier(Barrier),
    /// Its sources are a code address, `imm` scalar arguments, and the vector arguments, a dword each.
    Call,
    /// Its sources are a code address and the results, a dword each.
    Return,
    Label(Label),
    Edge(Edge),
    Removed,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u16 {
        /// Stays even if nothing reads its results.
        const EFFECT = 1;
        /// The first result has the registers of the last source.
        const TIED = 1 << 1;
        /// As [`Flags::TIED`], but only a wish: it allows a shorter encoding.
        const ACCUMULATES = 1 << 2;
        /// No result may share a register with a source.
        const EARLY_CLOBBER = 1 << 3;
        const PREFERS_VCC = 1 << 4;
        const CLAMP = 1 << 5;
        /// A load from memory that nothing writes.
        const READ_ONLY = 1 << 6;
        const READS_SCC = 1 << 7;
        const WRITES_SCC = 1 << 8;
        /// Nothing is scheduled across it.
        const FENCE = 1 << 9;
        /// A buffer instruction's vector operand is an index, not an offset.
        const INDEXED = 1 << 10;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub op: Op,
    pub flags: Flags,
    pub cache: CachePolicy,
    pub dpp: Dpp,
    pub scale: OutputScale,
    /// For a memory access, as in [`ochre_ir::Access`].
    pub object: u8,
    /// A memory instruction's offset, or a scalar instruction's immediate. An image instruction has its channels here,
    /// then from bit 8 its dimension; an export its target, then from bit 8 whether it is the last and has a row.
    pub imm: i32,
    /// Where its results, followed by its sources, begin in [`Program::operands`].
    pub first: u32,
    defs: u8,
    srcs: u32,
}

impl Inst {
    pub const REMOVED: Self = Self {
        op: Op::Removed,
        flags: Flags::empty(),
        cache: CachePolicy::empty(),
        dpp: Dpp::None,
        scale: OutputScale::One,
        object: 0,
        imm: 0,
        first: 0,
        defs: 0,
        srcs: 0,
    };

    /// The indices of its results and of its sources.
    #[inline]
    pub fn ranges(&self) -> (Range<usize>, Range<usize>) {
        let middle = self.first as usize + usize::from(self.defs);
        (self.first as usize..middle, middle..middle + self.srcs as usize)
    }

    /// Whether it reads its own lanes, and neither scales nor clamps its result.
    pub fn is_plain(&self) -> bool {
        self.dpp == Dpp::None && self.scale == OutputScale::One && !self.flags.contains(Flags::CLAMP)
    }

    #[inline]
    pub fn opcode(&self) -> Option<Opcode> {
        if let Op::Machine(opcode) = self.op { Some(opcode) } else { None }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TempInfo {
    pub file: File,
    /// The tuple that the temporary was created in, and its position there.
    pub tuple_size: u8,
    pub tuple_offset: u8,
}

#[derive(Clone, Debug)]
pub struct LabelInfo {
    pub params: Range<u32>,
    pub is_loop: bool,
    /// The header of the innermost loop around the label, other than itself.
    pub outer_loop: Option<Label>,
}

#[derive(Debug)]
pub struct Program {
    pub wave: WaveSize,
    pub insts: Vec<Inst>,
    pub operands: Vec<Operand>,
    pub temps: Vec<TempInfo>,
    pub labels: Vec<LabelInfo>,
    /// By [`Inst::first`], which stays with an instruction when it moves.
    pub lines: Lines,
    /// Control flow without loops, from which every lane that enters comes out at the end. Until scheduling moves them,
    /// these are positions of instructions.
    pub asides: Vec<Range<u32>>,
    /// How many [`Kind::WholeWave`] registers it uses.
    pub whole_wave_registers: u16,
    /// How many VGPRs the launch may write.
    pub launch_vgprs: u16,
    /// Whether it calls or is called, so that its scratch memory starts at [`Reg::STACK`].
    pub uses_stack: bool,
}

impl Default for Program {
    fn default() -> Self {
        let (insts, operands, temps, labels) = Default::default();
        Self {
            wave: WaveSize::Wave32,
            insts,
            operands,
            temps,
            labels,
            lines: Lines::default(),
            asides: Vec::new(),
            whole_wave_registers: 0,
            launch_vgprs: 0,
            uses_stack: false,
        }
    }
}

impl Program {
    /// Empties the program, and keeps its memory.
    pub fn reset(&mut self, wave: WaveSize) {
        self.insts.clear();
        self.operands.clear();
        self.temps.clear();
        self.labels.clear();
        self.asides.clear();
        (self.wave, self.whole_wave_registers) = (wave, 0);
    }

    /// How many dwords a lane mask has.
    #[inline]
    pub fn mask_size(&self) -> usize {
        self.wave.lanes() as usize / 32
    }

    #[inline]
    pub fn new_temps(&mut self, file: File, size: usize) -> Operand {
        let first = Temp(self.temps.len() as u32);
        self.temps.extend((0..size as u8).map(|tuple_offset| TempInfo { file, tuple_size: size as u8, tuple_offset }));
        Operand::temps_of(file, first, size)
    }

    /// Appends an instruction with the flags that its opcode implies.
    #[inline]
    pub fn push(&mut self, op: Op, defs: &[Operand], srcs: &[Operand]) -> &mut Inst {
        let mut flags = Flags::empty();
        match op {
            Op::Machine(opcode) => {
                let writes_fixed = |def: &Operand| def.kind == Kind::WholeWave || def.reg == Reg::EXEC;
                let is_fence = opcode.has(isa::Flags::WRITES_EXEC) || defs.iter().any(writes_fixed);
                flags.set(Flags::FENCE | Flags::EFFECT, is_fence);
                flags.set(Flags::READS_SCC, opcode.has(isa::Flags::READS_SCC));
                flags.set(Flags::WRITES_SCC, opcode.has(isa::Flags::WRITES_SCC));
                flags.set(Flags::EARLY_CLOBBER, opcode.has(isa::Flags::EARLY_CLOBBER));
            }
            Op::Copy | Op::Removed => {}
            Op::Input => flags = Flags::FENCE,
            Op::DataAddress => flags = Flags::WRITES_SCC,
            Op::Barrier(_) | Op::Call | Op::Return | Op::Label(_) | Op::Edge(_) => flags = Flags::FENCE | Flags::EFFECT,
        }
        let first = self.operands.len() as u32;
        self.operands.extend_from_slice(defs);
        self.operands.extend_from_slice(srcs);
        self.insts.push_mut(Inst { op, flags, first, defs: defs.len() as u8, srcs: srcs.len() as u32, ..Inst::REMOVED })
    }

    #[inline]
    pub fn defs(&self, inst: &Inst) -> &[Operand] {
        &self.operands[inst.ranges().0]
    }

    #[inline]
    pub fn srcs(&self, inst: &Inst) -> &[Operand] {
        &self.operands[inst.ranges().1]
    }

    #[inline]
    pub fn operands_mut(&mut self, inst: &Inst) -> (&mut [Operand], &mut [Operand]) {
        let (defs, srcs) = inst.ranges();
        self.operands[defs.start..srcs.end].split_at_mut(defs.len())
    }

    #[inline]
    pub fn file(&self, temp: Temp) -> File {
        self.temps[temp.index()].file
    }

    #[inline]
    pub fn params(&self, label: Label) -> impl Iterator<Item = Temp> + use<> {
        self.labels[label.index()].params.clone().map(Temp)
    }
}
