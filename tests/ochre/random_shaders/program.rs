//! A small language that can be both evaluated and written as SPIR-V. Every program's result is fully defined.

pub const INVOCATIONS: u32 = 96;
pub const WORKGROUPS: u32 = 2;
pub const WORDS: usize = 12;
/// Only uniform expressions are assigned to the first few words, so that scalar code is tested too.
pub const UNIFORM_WORDS: usize = 4;
pub const FLAGS: usize = 4;
pub const PUSH_WORDS: u32 = 24;
pub const INPUT_WORDS: u32 = 64;
/// The length of each [`Memory`] that an invocation owns, in words.
pub const OWN_WORDS: u32 = 16;
/// Sizes that end up in registers, behind selects, and in scratch.
pub const ARRAYS: [u32; 3] = [4, 16, 128];

#[derive(Clone, Copy, Debug)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    Shl,
    ShrU,
    ShrS,
    /// The divisor is made positive first.
    DivU,
    DivS,
    RemU,
    RemS,
    MinU,
    MaxS,
}

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Eq,
    Ne,
    LtU,
    GeU,
    LtS,
    GtS,
}

/// On small whole numbers, so that every rounding and fusing gives the same result.
#[derive(Clone, Copy, Debug)]
pub enum FloatOp {
    MulAdd,
    AbsDifference,
    NegatedMinimum,
    Clamp,
}

#[derive(Clone, Copy, Debug)]
pub enum Memory {
    Array(usize),
    Shared,
    /// The invocation's part of the output buffer, in elements of this many bits.
    Output(u32),
    /// Read-only, in elements of this many bits.
    Input(u32),
}

impl Memory {
    pub fn elements(self) -> u32 {
        match self {
            Self::Array(index) => ARRAYS[index],
            Self::Shared => OWN_WORDS,
            Self::Output(bits) => OWN_WORDS * 32 / bits,
            Self::Input(bits) => INPUT_WORDS * 32 / bits,
        }
    }
}

/// An element: `(index & mask) + offset`, which is in bounds.
#[derive(Debug)]
pub struct Place {
    pub memory: Memory,
    pub index: Expr,
    pub mask: u32,
    pub offset: u32,
}

/// Gives 32 bits.
#[derive(Debug)]
pub enum Expr {
    Constant(u32),
    Word(usize),
    Push(u32),
    LocalIndex,
    WorkgroupId,
    /// At 8, 16, 32 or 64 bits. Narrow results are extended, by their sign if `signed`. Wide operands are made of
    /// both inputs, and the result is its two halves XORed.
    Int {
        op: IntOp,
        bits: u32,
        signed: bool,
        operands: Box<[Expr; 2]>,
    },
    /// At 16, 32 or 64 bits, on vectors of two; the second component has its operands rotated.
    Float {
        op: FloatOp,
        bits: u32,
        operands: Box<[Expr; 3]>,
    },
    Field {
        signed: bool,
        offset: u32,
        count: u32,
        of: Box<Expr>,
    },
    BitCount(Box<Expr>),
    Select(Box<(Condition, Expr, Expr)>),
    Load(Box<Place>),
    Subgroup(SubgroupOp, Box<Expr>),
}

#[derive(Clone, Copy, Debug)]
pub enum SubgroupOp {
    First,
    Sum,
    ExclusiveSum,
    InclusiveMax,
    ClusteredXor,
    /// The XOR of the words of a ballot on the lowest bit.
    Ballot,
}

#[derive(Debug)]
pub enum Condition {
    Flag(usize),
    Compare(Comparison, Box<[Expr; 2]>),
    Not(Box<Condition>),
    And(Box<[Condition; 2]>),
    Or(Box<[Condition; 2]>),
    Any(Box<Condition>),
}

#[derive(Debug)]
pub struct Case {
    pub body: Vec<Statement>,
    pub falls_through: bool,
}

#[derive(Debug)]
pub enum Statement {
    Assign(usize, Expr),
    AssignFlag(usize, Condition),
    Store(Place, Expr),
    If(Condition, Vec<Statement>, Vec<Statement>),
    /// Runs `count & 7` times, and sets a word to the counter at the top of each.
    Loop {
        count: Expr,
        word: usize,
        unroll: bool,
        body: Vec<Statement>,
    },
    /// On the selector's two lowest bits. The last case is the default.
    Switch(Expr, Vec<Case>),
    /// Leaves the innermost loop or switch.
    Break,
    Continue,
    Return,
    /// Calls an earlier function.
    Call(usize),
}

/// `main` calls each function in turn. After each call, every invocation takes the last word of the next one,
/// through shared memory. At the end it writes out its words and flags.
#[derive(Debug)]
pub struct Program {
    pub functions: Vec<Vec<Statement>>,
}

/// Words of output for each invocation: what it owns, its variables, and its flags.
pub const OUTPUT_WORDS: u32 = OWN_WORDS + WORDS as u32 + FLAGS as u32;
