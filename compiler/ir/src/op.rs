//! The operations. Where an edge case has a stated result, it is the hardware's, so selection is one to one.

use crate::image::Image;
use crate::memory::{Access, AccessFlags, AtomicOp, Barrier, Space};
use crate::names::named_enum;
use crate::node::NodeOp;
use crate::ray::RayOp;
use crate::shader::{Region, Type};
use crate::stage::{RasterOp, StageOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// What is left of a removed marker.
    Nop,
    /// A Bool (0 or 1), Half or Word. Wider constants are tuples of these.
    Const(u32),
    Undef,
    Input(Input),
    /// `[x]`: what is left of a parameter that proved redundant. Only the builder ever holds one.
    Copy,

    /// `[2 to 4 parts]`: their words, concatenated.
    Tuple,
    /// `[tuple]`: as many words as the result has, from this one on.
    Extract(u8),
    /// `[word]` to Half.
    Low,
    /// `[word]` to Half.
    High,
    /// `[low half, high half]` to Word.
    Pack,
    /// `[half]` to a Word whose upper bits are unspecified.
    Widen,

    /// `[condition, if true, if false]`, of any type.
    Select,
    Int(IntOp),
    /// `[a, b]`, Words or Pairs, to Bool.
    IntCmp(IntCmp),
    /// `[a, b, accumulator]`: adds the products of four bytes.
    Dot4 {
        a_signed: bool,
        b_signed: bool,
        saturate: bool,
    },
    /// `[a, b, accumulator]`: adds the products of two packed f16 to an f32.
    Dot2,
    Float(FloatOp, Float),
    /// `[a, b]` to Bool. Never [`Float::F16x2`].
    FloatCmp(FloatCmp, Float),
    Convert(Convert),

    /// `[base, offset]`. One and two bytes are zero-extended to a Word.
    Load(Access),
    /// `[base, offset, data]`. One and two bytes come from the low end of a Word.
    Store(Access),
    /// `[distance, offset]`: shared-memory elements at `offset` and at the constant `distance` bytes after it, as
    /// one tuple. An element is `access.bytes` (4 or 8) long; the distance is 1 to 255 elements, or 64 times that.
    LoadPair(Access),
    /// `[distance, offset, first, second]`, addressed like [`Op::LoadPair`].
    StorePair(Access),
    /// `[base, offset, data]`, then the expected value for a compare-exchange. Relaxed; gives the old value.
    Atomic(AtomicOp, Access),
    Barrier(Barrier),
    /// Stops the wave for a debugger, even if no lane is active. Without a debugger it does nothing.
    Trap,
    /// A Pair.
    Clock(Clock),
    Lanes(LaneOp),
    Image(Image),
    Stage(StageOp),
    Raster(RasterOp),
    Ray(RayOp),
    Node(NodeOp),

    /// `[condition]`. Always followed by its `Else` and `End`.
    If(Region),
    /// Ends the first arm. Its operands are that arm's arguments.
    Else(Region),
    /// Starts a region that an [`Op::Exit`] can leave.
    Block(Region),
    /// Its operands are the parameters' first values. Only an exit leaves a loop.
    Loop(Region),
    /// Its operands are the arguments of the path that falls into it. A loop repeats from here.
    End(Region),
    /// Goes to the `End` of an enclosing block, with arguments. Always the last thing in its arm or region.
    Exit(Region),
    /// A value merged at the `End` of an if or block, or at the start of a loop, wherever it stands in the array.
    Param {
        region: Region,
        index: u32,
    },
}

impl Op {
    /// Has no place in the program: it is available everywhere.
    pub fn floats(self) -> bool {
        matches!(self, Op::Const(_) | Op::Undef | Op::Input(_))
    }

    pub fn is_marker(self) -> bool {
        matches!(self, Op::If(_) | Op::Else(_) | Op::Block(_) | Op::Loop(_) | Op::End(_) | Op::Exit(_))
    }

    /// Loads a word of a fragment's inputs.
    pub fn loads_parameter(self) -> bool {
        matches!(self, Op::Raster(RasterOp::Interpolate(_) | RasterOp::Parameter { .. }))
    }

    /// Must run even if nothing uses its result.
    pub fn has_effect(self) -> bool {
        match self {
            Op::Load(access) | Op::LoadPair(access) => access.is_volatile(),
            Op::Store(_) | Op::StorePair(_) | Op::Atomic(..) | Op::Barrier(_) | Op::Trap => true,
            Op::Image(image) => image.writes() || image.flags.contains(AccessFlags::VOLATILE),
            Op::Stage(op) => op.has_effect(),
            Op::Ray(op) => op.has_effect(),
            Op::Node(op) => op.has_effect(),
            Op::Raster(op) => op.ty() == Type::Void,
            _ => false,
        }
    }

    /// Depends on its operands alone, so that two equal instructions are one value.
    pub fn is_pure(self) -> bool {
        match self {
            Op::Load(access) => access.is_read_only(),
            // What an inactive lane holds is unspecified, so a result from where more lanes ran will do.
            Op::Lanes(op) => matches!(op, LaneOp::CountBelow | LaneOp::QuadPermute(_)),
            Op::Image(image) => image.flags.contains(AccessFlags::READ_ONLY) && !self.has_effect(),
            Op::Stage(StageOp::ReadMeshOutput(_)) | Op::Raster(RasterOp::IsHelper) => false,
            Op::Nop | Op::Param { .. } | Op::Clock(_) | Op::LoadPair(_) | Op::Ray(_) => false,
            _ => !self.has_effect() && !self.is_marker(),
        }
    }

    /// Gives the same result with its first two operands swapped.
    pub fn is_commutative(self) -> bool {
        use IntOp::*;
        match self {
            Op::Int(Add | Mul | MulHighU | MulHighS | MulWideU | MulWideS | And | Or | Xor) => true,
            Op::Int(MinU | MinS | MaxU | MaxS | AddSatU | AddSatS) => true,
            Op::IntCmp(cmp) => matches!(cmp, IntCmp::Eq | IntCmp::Ne),
            Op::Float(op, _) => matches!(op, FloatOp::Add | FloatOp::Mul | FloatOp::Fma | FloatOp::Min | FloatOp::Max),
            _ => false,
        }
    }

    /// Its first operand is the descriptor of an image or a buffer.
    pub fn has_descriptor(self) -> bool {
        matches!(self, Op::Image(_)) || self.access().is_some_and(|access| access.space == Space::Buffer)
    }

    fn access_flags(&mut self) -> Option<&mut AccessFlags> {
        match self {
            Op::Image(image) => Some(&mut image.flags),
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) => Some(&mut access.flags),
            _ => None,
        }
    }

    /// Whether it has [`AccessFlags::NON_UNIFORM`].
    pub fn is_non_uniform(mut self) -> bool {
        self.access_flags().is_some_and(|flags| flags.contains(AccessFlags::NON_UNIFORM))
    }

    pub fn set_non_uniform(&mut self, may_differ: bool) {
        if let Some(flags) = self.access_flags() {
            flags.set(AccessFlags::NON_UNIFORM, may_differ);
        }
    }

    /// The same operation on other memory.
    pub fn with_access(mut self, access: Access) -> Self {
        if let Op::Load(a) | Op::Store(a) | Op::LoadPair(a) | Op::StorePair(a) | Op::Atomic(_, a) = &mut self {
            *a = access;
        }
        self
    }

    pub fn access(self) -> Option<Access> {
        match self {
            Op::Load(a) | Op::Store(a) | Op::LoadPair(a) | Op::StorePair(a) | Op::Atomic(_, a) => Some(a),
            _ => None,
        }
    }
}

/// A value that the launch provides. All are Words but [`Input::DataAddress`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Input {
    /// Along axis 0, 1 or 2.
    LocalId(u8),
    /// Includes the dispatch's base.
    WorkgroupId(u8),
    /// The lane's index in its wave.
    LaneId,
    /// The wave's index in its workgroup.
    WaveId,
    /// The 64-bit address of [`Info::data`](crate::Info::data).
    DataAddress,
    /// Something that the driver supplies. The `expand` pass turns it into [`Input::UserRegister`] or a load.
    Driver(crate::abi::UserData),
    /// The user register that holds this entry of [`Info::user_data`](crate::Info::user_data).
    UserRegister(u8),
    /// A scalar register, as a graphics stage's launch leaves it.
    Scalar(u8),
    /// A vector register, as a graphics stage's launch leaves it.
    Vector(u8),
    /// Two bits for each quad of a fragment wave. The rasteriser may turn a triangle, and these say which of its
    /// vertices then is the one that came first.
    Rotations,
}

named_enum! {
    /// Integer operations on Words, unless stated. Constants stand second in commutative ones.
    pub enum IntOp {
        /// Also on Pairs.
        Add = "add",
        /// Also on Pairs.
        Sub = "sub",
        Mul = "mul",
        MulHighU = "mulhi.u",
        MulHighS = "mulhi.s",
        /// Two Words to a Pair.
        MulWideU = "mulwide.u",
        MulWideS = "mulwide.s",
        /// Divisions and remainders round towards zero, and are gone before the back end.
        DivU = "div.u",
        DivS = "div.s",
        RemU = "rem.u",
        RemS = "rem.s",
        /// The logic operations also work on Bools.
        And = "and",
        Or = "or",
        Xor = "xor",
        Not = "not",
        /// Shifts also work on Pairs. The count is a Word, taken modulo the width.
        Shl = "shl",
        ShrU = "shr.u",
        ShrS = "shr.s",
        MinU = "min.u",
        MinS = "min.s",
        MaxU = "max.u",
        MaxS = "max.s",
        AddSatU = "addsat.u",
        AddSatS = "addsat.s",
        SubSatU = "subsat.u",
        SubSatS = "subsat.s",
        /// `[x, offset, count]`, both taken modulo 32. A count of 0 gives 0.
        FieldU = "field.u",
        FieldS = "field.s",
        /// `[mask, a, b]`: `a & mask | b & !mask`.
        BitSelect = "bitselect",
        BitCount = "bitcount",
        BitReverse = "bitreverse",
        /// -1 for 0.
        LeadingZeros = "clz",
        /// -1 for 0.
        TrailingZeros = "ctz",
    }
}

impl IntOp {
    pub fn operand_count(self) -> usize {
        use IntOp::*;
        match self {
            Not | BitCount | BitReverse | LeadingZeros | TrailingZeros => 1,
            FieldU | FieldS | BitSelect => 3,
            _ => 2,
        }
    }
}

named_enum! {
    /// Greater-than is less-than with the operands swapped.
    pub enum IntCmp {
        Eq = "eq",
        Ne = "ne",
        LtU = "lt.u",
        LeU = "le.u",
        LtS = "lt.s",
        LeS = "le.s",
    }
}

impl IntCmp {
    /// The comparison that, with the operands swapped, gives the opposite result.
    pub fn negated_swapped(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::LtU => Self::LeU,
            Self::LeU => Self::LtU,
            Self::LtS => Self::LeS,
            Self::LeS => Self::LtS,
        }
    }
}

named_enum! {
    pub enum Float {
        F16 = "f16",
        /// Two in a Word. Only for `Add`, `Mul`, `Fma`, `Neg`, `Abs`, `Min`, `Max` and `Saturate`.
        F16x2 = "f16x2",
        F32 = "f32",
        F64 = "f64",
    }
}

impl Float {
    pub fn ty(self) -> Type {
        match self {
            Self::F16 => Type::Half,
            Self::F16x2 | Self::F32 => Type::WORD,
            Self::F64 => Type::PAIR,
        }
    }
}

named_enum! {
    /// Subtraction is `Add` of a `Neg`. Transcendentals have the hardware's precision, about 1 ulp of an f32 even
    /// for f64, and flush f32 denormals.
    pub enum FloatOp {
        Add = "fadd",
        Mul = "fmul",
        Fma = "fma",
        /// Changes only the sign bit.
        Neg = "fneg",
        /// Changes only the sign bit.
        Abs = "fabs",
        /// Prefers a number to a NaN, and -0 to +0.
        Min = "fmin",
        /// Prefers a number to a NaN, and +0 to -0.
        Max = "fmax",
        /// Clamps to 0..=1. NaN gives 0.
        Saturate = "fsat",
        Floor = "floor",
        Ceil = "ceil",
        Trunc = "trunc",
        RoundEven = "roundeven",
        Fract = "fract",
        Rcp = "rcp",
        Rsq = "rsq",
        Sqrt = "sqrt",
        /// Not for f64, like the next three.
        Exp2 = "exp2",
        Log2 = "log2",
        /// Of an angle in turns.
        Sin = "sin",
        Cos = "cos",
        /// `[x, exponent]`. The exponent is a signed Half for f16, else a Word.
        Ldexp = "ldexp",
        Mantissa = "mantissa",
        /// Gives a signed Half for f16, else a Word.
        Exponent = "exponent",
        /// `[x, y, z]`, f32 only, like the next three: the cube face that a direction hits, as a float.
        CubeFace = "cube.face",
        CubeS = "cube.s",
        CubeT = "cube.t",
        /// Twice the coordinate of largest magnitude.
        CubeMajor = "cube.major",
    }
}

impl FloatOp {
    pub fn operand_count(self) -> usize {
        match self {
            Self::Fma | Self::CubeFace | Self::CubeS | Self::CubeT | Self::CubeMajor => 3,
            Self::Add | Self::Mul | Self::Min | Self::Max | Self::Ldexp => 2,
            _ => 1,
        }
    }
}

named_enum! {
    /// The first five are false for a NaN, and the rest, their negations, are true.
    pub enum FloatCmp {
        Eq = "eq",
        Lt = "lt",
        Le = "le",
        LessOrGreater = "lg",
        Ordered = "ord",
        NotEq = "neq",
        NotLt = "nlt",
        NotLe = "nle",
        NotLessOrGreater = "nlg",
        Unordered = "unord",
    }
}

impl FloatCmp {
    pub fn negated(self) -> Self {
        let all = <Self as crate::Named>::NAMES;
        all[(self as usize + all.len() / 2) % all.len()].0
    }
}

named_enum! {
    /// Floats round by the shader's mode. Conversions to integers truncate and saturate, and NaN gives 0.
    pub enum Convert {
        F16ToF32 = "f32.f16",
        F32ToF16 = "f16.f32",
        /// `[low, high]`: two f32 to two f16 in a Word, rounded towards zero.
        F32ToF16x2Zero = "f16x2.f32.rtz",
        /// `[low, high]`, like the next three. They clamp.
        F32ToUnorm16x2 = "unorm16x2.f32",
        F32ToSnorm16x2 = "snorm16x2.f32",
        U32ToU16x2 = "u16x2.u32",
        S32ToS16x2 = "s16x2.s32",
        F32ToF64 = "f64.f32",
        F64ToF32 = "f32.f64",
        U32ToF32 = "f32.u32",
        S32ToF32 = "f32.s32",
        F32ToU32 = "u32.f32",
        F32ToS32 = "s32.f32",
        U32ToF64 = "f64.u32",
        S32ToF64 = "f64.s32",
        F64ToU32 = "u32.f64",
        F64ToS32 = "s32.f64",
        /// The 16-bit integers here are Halves.
        U16ToF16 = "f16.u16",
        S16ToF16 = "f16.s16",
        F16ToU16 = "u16.f16",
        F16ToS16 = "s16.f16",
    }
}

impl Convert {
    /// Whether it takes two operands, and puts each result in half of a Word.
    pub fn packs(self) -> bool {
        (Self::F32ToF16x2Zero..=Self::S32ToS16x2).contains(&self)
    }

    /// The operand's and the result's type.
    pub fn types(self) -> (Type, Type) {
        use Convert::*;
        match self {
            F16ToF32 => (Type::Half, Type::WORD),
            F32ToF16 => (Type::WORD, Type::Half),
            F32ToF16x2Zero | F32ToUnorm16x2 | F32ToSnorm16x2 | U32ToU16x2 | S32ToS16x2 => (Type::WORD, Type::WORD),
            U32ToF32 | S32ToF32 | F32ToU32 | F32ToS32 => (Type::WORD, Type::WORD),
            F32ToF64 | U32ToF64 | S32ToF64 => (Type::WORD, Type::PAIR),
            F64ToF32 | F64ToU32 | F64ToS32 => (Type::PAIR, Type::WORD),
            U16ToF16 | S16ToF16 | F16ToU16 | F16ToS16 => (Type::Half, Type::Half),
        }
    }
}

named_enum! {
    pub enum Clock {
        Wave = "wave",
        Device = "device",
    }
}

/// Operations across the active lanes of a wave. A mask is a Word in wave32 and a Pair in wave64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaneOp {
    /// `[bool]` to a mask. Inactive lanes give 0.
    Ballot,
    /// `[uniform mask]` to each lane's own bit.
    InverseBallot,
    /// True in the first active lane.
    Elect,
    /// `[mask]`: how many of its bits lie below this lane.
    CountBelow,
    /// `[word]` of the first active lane.
    ReadFirst,
    /// `[word, lane]`, where all lanes name the same one.
    ReadLane,
    /// `[word, lane]`.
    Shuffle,
    /// `[word]` of the lane whose index is this one's XOR the constant.
    ShuffleXor(u8),
    /// `[word]`: lane `i` of each quad reads the lane in bits `2i..2i+2` of the constant.
    QuadPermute(u8),
    /// `[x]`, a Half (floats only), Word or Pair, over aligned clusters of this many lanes.
    Reduce(Reduction, u8),
    InclusiveScan(Reduction),
    ExclusiveScan(Reduction),
    /// `[a, b, c]`: `a * b + c` for 16x16 matrices, with every lane active. Lane `i` holds row `i % 16` of `a` and
    /// that column of `b`, packed. Word `j` of `c` is in column `i % 16` and row `j * (lanes / 16) + i / 16`.
    MultiplyMatrices(MatrixFormat),
}

named_enum! {
    /// The types of the two factors, and of the sum.
    pub enum MatrixFormat {
        F16ToF32 = "f32.f16",
        /// Each sum lies in the low half of a word.
        F16ToF16 = "f16.f16",
        U8U8 = "u8.u8",
        S8U8 = "s8.u8",
        U8S8 = "u8.s8",
        S8S8 = "s8.s8",
        /// These four saturate as signed numbers.
        U8U8Saturating = "u8.u8.sat",
        S8U8Saturating = "s8.u8.sat",
        U8S8Saturating = "u8.s8.sat",
        S8S8Saturating = "s8.s8.sat",
    }
}

impl MatrixFormat {
    pub fn of_bytes([a_signed, b_signed]: [bool; 2], saturate: bool) -> Self {
        let index = usize::from(a_signed) + 2 * usize::from(b_signed) + 4 * usize::from(saturate);
        <Self as crate::Named>::NAMES[Self::U8U8 as usize + index].0
    }

    /// The reverse of [`MatrixFormat::of_bytes`]. `None` for floats.
    pub fn as_bytes(self) -> Option<([bool; 2], bool)> {
        let index = (self as u8).checked_sub(Self::U8U8 as u8)?;
        Some(([index & 1 != 0, index & 2 != 0], index & 4 != 0))
    }
}

named_enum! {
    pub enum Reduction {
        Add = "add",
        Mul = "mul",
        MinU = "min.u",
        MinS = "min.s",
        MaxU = "max.u",
        MaxS = "max.s",
        And = "and",
        Or = "or",
        Xor = "xor",
        FloatAdd = "fadd",
        FloatMul = "fmul",
        FloatMin = "fmin",
        FloatMax = "fmax",
    }
}
