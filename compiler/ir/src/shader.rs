//! The shader: one array of instructions in program order, and a table of its regions.

use std::ops::{Index, IndexMut, Range};

use crate::bits::Bits;
use crate::info::Info;
use crate::lines::Lines;
use crate::names::named_enum;
use crate::op::{Float, IntOp, Op};

/// An instruction's position, and its result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub u32);

/// An if, block or loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Region(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl Region {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Types give only a size. Operations say how they read the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Void,
    Bool,
    /// 16 bits. The rest of its register is unspecified.
    Half,
    /// 1 to 16 words of 32 bits, the least significant first.
    Words(u8),
}

impl Type {
    pub const WORD: Self = Self::Words(1);
    pub const PAIR: Self = Self::Words(2);

    /// 1 for a Bool or Half.
    pub fn words(self) -> u8 {
        match self {
            Self::Void => 0,
            Self::Bool | Self::Half => 1,
            Self::Words(count) => count,
        }
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u8 {
        /// A float operation that may not be fused or reassociated.
        const EXACT = 1;
        /// A float operation that must treat signed zeros, infinities and NaNs as IEEE 754 does.
        const SPECIALS = 1 << 1;
        /// An `Else` or `End` that no path falls into. It has no arguments.
        const UNREACHED = 1 << 2;
    }
}

/// The greatest [`Shader::size`] that is compiled. It bounds the work that comes before a refusal by a late stage.
pub const MAX_SIZE: usize = 1 << 19;

pub(crate) const INLINE_OPERANDS: usize = 4;

/// A run of [`Shader::lists`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct List {
    pub start: u32,
    pub len: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
    pub(crate) count: u8,
    /// The first few are the operands. A marker with arguments keeps a [`List`] here; see [`Shader::operands`].
    pub args: [Value; INLINE_OPERANDS],
}

impl Inst {
    #[inline]
    pub fn new(op: Op, ty: Type, operands: &[Value]) -> Self {
        let args = std::array::from_fn(|i| operands.get(i).copied().unwrap_or_default());
        debug_assert!(operands.len() <= INLINE_OPERANDS);
        Self { op, ty, flags: Flags::empty(), count: operands.len() as u8, args }
    }

    /// Every operand but a marker's arguments.
    #[inline]
    pub fn operands(&self) -> &[Value] {
        &self.args[..self.count as usize]
    }

    #[inline]
    pub fn operands_mut(&mut self) -> &mut [Value] {
        &mut self.args[..self.count as usize]
    }

    pub(crate) fn set_arguments(&mut self, list: List) {
        [self.args[0], self.args[1]] = [Value(list.start), Value(list.len)];
    }
}

named_enum! {
    pub enum RegionKind {
        If = "if",
        Block = "block",
        Loop = "loop",
    }
}

named_enum! {
    /// The author's wish to unroll a loop or flatten an if.
    #[derive(Default)]
    pub enum Hint {
        #[default]
        None = "none",
        Always = "always",
        Never = "never",
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RegionData {
    pub kind: RegionKind,
    pub hint: Hint,
    pub begin: Value,
    /// An if's `Else`. Otherwise the same as `end`.
    pub middle: Value,
    pub end: Value,
    pub(crate) params: List,
    pub(crate) edges: List,
}

impl RegionData {
    pub fn contains(&self, position: Value) -> bool {
        self.begin <= position && position <= self.end
    }
}

#[derive(Clone, Debug)]
pub struct Shader {
    pub info: Info,
    /// By value.
    pub lines: Lines,
    pub(crate) insts: Vec<Inst>,
    pub(crate) bits: Vec<Bits>,
    /// A region whose marker became [`Op::Nop`] keeps its entry.
    pub(crate) regions: Vec<RegionData>,
    pub(crate) lists: Vec<Value>,
    /// Whether every value is used only in its own scope, as after any pass.
    pub(crate) scoped: bool,
    /// How often the builder has looked at a variable on a path to a merge.
    pub(crate) merge_work: usize,
}

impl Shader {
    pub(crate) fn new(info: Info, capacity: usize) -> Self {
        let (insts, bits) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        Self {
            info,
            lines: Lines::default(),
            insts,
            bits,
            regions: Vec::new(),
            lists: Vec::new(),
            scoped: false,
            merge_work: 0,
        }
    }

    /// Counts dead instructions too.
    pub fn value_count(&self) -> usize {
        self.insts.len()
    }

    /// Instructions, the arguments of regions, and a share of the work of finding those. Nesting multiplies the last two.
    #[inline]
    pub fn size(&self) -> usize {
        self.insts.len() + self.lists.len() + self.merge_work / 4
    }

    /// The builder and the passes then stop short, to bound their time and memory. What they leave must not be used.
    #[inline]
    pub fn is_too_large(&self) -> bool {
        self.size() > MAX_SIZE
    }

    pub fn region_count(&self) -> usize {
        self.regions.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Value, &Inst)> {
        self.range(Value(0)..Value(self.insts.len() as u32))
    }

    pub fn range(&self, range: Range<Value>) -> impl DoubleEndedIterator<Item = (Value, &Inst)> {
        (range.start.0..range.end.0).map(Value).zip(&self.insts[range.start.index()..range.end.index()])
    }

    /// An instruction's operands, or a marker's arguments, one for each of its region's parameters.
    #[inline]
    pub fn operands(&self, value: Value) -> &[Value] {
        let inst = &self[value];
        match inst.op {
            Op::Else(_) | Op::Loop(_) | Op::End(_) | Op::Exit(_) => {
                self.list(List { start: inst.args[0].0, len: inst.args[1].0 })
            }
            _ => inst.operands(),
        }
    }

    pub fn params(&self, region: Region) -> &[Value] {
        self.list(self[region].params)
    }

    /// The markers that pass arguments to the region's parameters, in program order.
    pub fn edges(&self, region: Region) -> &[Value] {
        self.list(self[region].edges)
    }

    /// What a parameter receives along each of [`Shader::edges`].
    pub fn incoming(&self, region: Region, index: u32) -> impl Iterator<Item = Value> {
        self.edges(region).iter().map(move |&edge| self.operands(edge)[index as usize])
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self[value].ty
    }

    /// What is known about a Word.
    #[inline]
    pub fn bits(&self, value: Value) -> Bits {
        self.bits[value.index()]
    }

    /// The value of a constant Bool, Half or Word.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u32> {
        if let Op::Const(bits) = self[value].op { Some(bits) } else { None }
    }

    /// Like [`Shader::constant`], but also for a Pair.
    #[inline]
    pub fn wide_constant(&self, value: Value) -> Option<u64> {
        let inst = &self[value];
        match inst.op {
            Op::Const(bits) => Some(bits.into()),
            Op::Tuple if inst.ty == Type::PAIR => {
                Some(u64::from(self.constant(inst.args[0])?) | u64::from(self.constant(inst.args[1])?) << 32)
            }
            _ => None,
        }
    }

    /// A constant as a float, unless it is a denormal.
    pub fn float_value(&self, format: Float, value: Value) -> Option<f64> {
        crate::eval::decode(format, self.wide_constant(value)?)
    }

    /// The operands of `value`, if it is an `op`.
    #[inline]
    pub fn as_op(&self, value: Value, op: Op) -> Option<[Value; INLINE_OPERANDS]> {
        (self[value].op == op).then(|| self[value].args)
    }

    /// `(x, c)` if `value` is `op(x, c)` with a constant `c`.
    #[inline]
    pub fn as_op_with_constant(&self, value: Value, op: IntOp) -> Option<(Value, u32)> {
        let [x, c, ..] = self.as_op(value, Op::Int(op))?;
        Some((x, self.constant(c)?))
    }

    /// Splits a Word into a variable part and a constant whose wrapping sum it is.
    pub fn split_constant(&self, value: Value) -> (Option<Value>, u32) {
        match (self.constant(value), self.as_op_with_constant(value, IntOp::Add)) {
            (Some(constant), _) => (None, constant),
            (_, Some((x, constant))) => (Some(x), constant),
            _ => (Some(value), 0),
        }
    }

    fn list(&self, list: List) -> &[Value] {
        &self.lists[list.start as usize..][..list.len as usize]
    }

    pub(crate) fn add_list(&mut self, values: impl IntoIterator<Item = Value>) -> List {
        let start = self.lists.len();
        self.lists.extend(values);
        List { start: start as u32, len: (self.lists.len() - start) as u32 }
    }

    #[inline]
    pub(crate) fn push(&mut self, inst: Inst, bits: Bits) -> Value {
        self.insts.push(inst);
        self.bits.push(bits);
        Value(self.insts.len() as u32 - 1)
    }
}

impl Index<Value> for Shader {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

impl IndexMut<Value> for Shader {
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.insts[value.index()]
    }
}

impl Index<Region> for Shader {
    type Output = RegionData;

    #[inline]
    fn index(&self, region: Region) -> &RegionData {
        &self.regions[region.index()]
    }
}
