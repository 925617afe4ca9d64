//! Typed helpers, one for each operation.

use super::Builder;
use crate::abi::{MAX_PUSH_CONSTANT_BYTES, UserData};
use crate::image::Image;
use crate::memory::{Access, AccessFlags, AtomicOp, Barrier, Modes, Scope, Semantics, Space};
use crate::node::NodeOp;
use crate::op::{Clock, Convert, Float, FloatCmp, FloatOp, Input, IntCmp, IntOp, LaneOp, Op};
use crate::ray::RayOp;
use crate::shader::{INLINE_OPERANDS, Inst, Type, Value};
use crate::stage::{RasterOp, StageOp};

/// A value, or a number to be made into a constant Word.
pub trait IntoValue: Copy {
    fn into_value(self, builder: &mut Builder) -> Value;
}

impl IntoValue for Value {
    fn into_value(self, _: &mut Builder) -> Value {
        self
    }
}

impl IntoValue for u32 {
    fn into_value(self, builder: &mut Builder) -> Value {
        builder.word(self)
    }
}

macro_rules! binary {
    ($method:ident: $($name:ident => $op:expr,)*) => {$(
        pub fn $name(&mut self, a: impl IntoValue, b: impl IntoValue) -> Value {
            let operands = [a.into_value(self), b.into_value(self)];
            self.$method($op, &operands)
        }
    )*};
}

impl Builder {
    fn make(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.emit(Inst::new(op, ty, operands))
    }

    fn make_float(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let mut inst = Inst::new(op, ty, operands);
        inst.flags = self.float_flags;
        self.emit(inst)
    }

    pub fn undef(&mut self, ty: Type) -> Value {
        self.make(Op::Undef, ty, &[])
    }

    pub fn word(&mut self, bits: u32) -> Value {
        self.make(Op::Const(bits), Type::WORD, &[])
    }

    pub fn bool(&mut self, truth: bool) -> Value {
        self.make(Op::Const(truth.into()), Type::Bool, &[])
    }

    /// A constant Bool, Half, Word or Pair, from the low bits of `bits`.
    pub fn typed_constant(&mut self, ty: Type, bits: u64) -> Value {
        match ty {
            Type::Bool => self.bool(bits & 1 != 0),
            Type::Half => self.make(Op::Const(bits as u32 & 0xffff), ty, &[]),
            Type::PAIR => self.pair(bits as u32, (bits >> 32) as u32),
            _ => self.word(bits as u32),
        }
    }

    /// The nearest float to `number`; in both halves for [`Float::F16x2`].
    pub fn float_constant(&mut self, format: Float, number: f64) -> Value {
        self.typed_constant(format.ty(), crate::eval::nearest(format, number))
    }

    pub fn input(&mut self, input: Input) -> Value {
        self.make(Op::Input(input), if input == Input::DataAddress { Type::PAIR } else { Type::WORD }, &[])
    }

    pub fn user_data(&mut self, data: UserData) -> Value {
        self.input(Input::Driver(data))
    }

    /// The invocation's position in its workgroup, with x varying fastest.
    pub fn local_index(&mut self) -> Value {
        if self.info.workgroup_size[1..] == [1, 1] {
            return self.input(Input::LocalId(0));
        }
        let (wave, lane) = (self.input(Input::WaveId), self.input(Input::LaneId));
        let first = self.mul(wave, self.info.wave_size);
        self.add(first, lane)
    }

    /// Concatenates Words and tuples, up to 16 words in all.
    pub fn tuple(&mut self, parts: &[Value]) -> Value {
        if parts.len() > INLINE_OPERANDS {
            let groups: smallvec::SmallVec<[Value; INLINE_OPERANDS]> =
                parts.chunks(INLINE_OPERANDS).map(|group| self.tuple(group)).collect();
            return self.tuple(&groups);
        }
        match *parts {
            [only] => only,
            _ => self.make(Op::Tuple, Type::Words(parts.iter().map(|&part| self.ty(part).words()).sum()), parts),
        }
    }

    pub fn pair(&mut self, low: impl IntoValue, high: impl IntoValue) -> Value {
        let parts = [low.into_value(self), high.into_value(self)];
        self.tuple(&parts)
    }

    pub fn extract(&mut self, tuple: Value, index: u8) -> Value {
        self.slice(tuple, index, 1)
    }

    pub fn slice(&mut self, tuple: Value, first: u8, words: u8) -> Value {
        self.make(Op::Extract(first), Type::Words(words), &[tuple])
    }

    /// The low and the high Word of a Pair.
    pub fn split(&mut self, pair: Value) -> [Value; 2] {
        [self.extract(pair, 0), self.extract(pair, 1)]
    }

    pub fn low(&mut self, word: Value) -> Value {
        self.make(Op::Low, Type::Half, &[word])
    }

    pub fn high(&mut self, word: Value) -> Value {
        self.make(Op::High, Type::Half, &[word])
    }

    pub fn pack(&mut self, low: Value, high: Value) -> Value {
        self.make(Op::Pack, Type::WORD, &[low, high])
    }

    /// The upper bits are unspecified.
    pub fn widen(&mut self, half: Value) -> Value {
        self.make(Op::Widen, Type::WORD, &[half])
    }

    pub fn select(&mut self, condition: Value, if_true: impl IntoValue, if_false: impl IntoValue) -> Value {
        let operands = [condition, if_true.into_value(self), if_false.into_value(self)];
        self.make(Op::Select, self.ty(operands[1]), &operands)
    }

    /// Beyond what [`IntOp`] allows, `Mul`, the logic operations, minima and maxima accept Pairs and are expanded.
    pub fn int(&mut self, op: IntOp, operands: &[Value]) -> Value {
        let ty = if matches!(op, IntOp::MulWideU | IntOp::MulWideS) { Type::PAIR } else { self.ty(operands[0]) };
        self.make(Op::Int(op), ty, operands)
    }

    binary! { int:
        add => IntOp::Add,
        sub => IntOp::Sub,
        mul => IntOp::Mul,
        mul_high_u => IntOp::MulHighU,
        and => IntOp::And,
        or => IntOp::Or,
        xor => IntOp::Xor,
        shl => IntOp::Shl,
        shr_u => IntOp::ShrU,
        shr_s => IntOp::ShrS,
        min_u => IntOp::MinU,
        min_s => IntOp::MinS,
        max_u => IntOp::MaxU,
        max_s => IntOp::MaxS,
    }

    pub fn not(&mut self, x: Value) -> Value {
        self.int(IntOp::Not, &[x])
    }

    pub fn negate(&mut self, x: Value) -> Value {
        let zero = self.typed_constant(self.ty(x), 0);
        self.sub(zero, x)
    }

    /// `count` bits of a Word from `offset`, zero- or sign-extended. `count` is below 32.
    pub fn field(&mut self, x: Value, offset: impl IntoValue, count: impl IntoValue, signed: bool) -> Value {
        let operands = [x, offset.into_value(self), count.into_value(self)];
        self.int(if signed { IntOp::FieldS } else { IntOp::FieldU }, &operands)
    }

    pub fn compare(&mut self, cmp: IntCmp, operands: &[Value; 2]) -> Value {
        self.make(Op::IntCmp(cmp), Type::Bool, operands)
    }

    binary! { compare:
        equal => IntCmp::Eq,
        unequal => IntCmp::Ne,
        lt_u => IntCmp::LtU,
        le_u => IntCmp::LeU,
        lt_s => IntCmp::LtS,
        le_s => IntCmp::LeS,
    }

    /// `signed` tells how to read the bytes of `a` and of `b`.
    pub fn dot4(&mut self, [a, b]: [Value; 2], signed: [bool; 2], accumulator: Value, saturate: bool) -> Value {
        self.make(Op::Dot4 { a_signed: signed[0], b_signed: signed[1], saturate }, Type::WORD, &[a, b, accumulator])
    }

    pub fn dot2(&mut self, [a, b]: [Value; 2], accumulator: Value) -> Value {
        self.make_float(Op::Dot2, Type::WORD, &[a, b, accumulator])
    }

    pub fn float(&mut self, op: FloatOp, format: Float, operands: &[Value]) -> Value {
        let ty = if (op, format) == (FloatOp::Exponent, Float::F64) { Type::WORD } else { format.ty() };
        self.make_float(Op::Float(op, format), ty, operands)
    }

    pub fn fadd(&mut self, format: Float, a: Value, b: Value) -> Value {
        self.float(FloatOp::Add, format, &[a, b])
    }

    pub fn fsub(&mut self, format: Float, a: Value, b: Value) -> Value {
        let negated = self.fneg(format, b);
        self.fadd(format, a, negated)
    }

    pub fn fmul(&mut self, format: Float, a: Value, b: Value) -> Value {
        self.float(FloatOp::Mul, format, &[a, b])
    }

    pub fn fneg(&mut self, format: Float, x: Value) -> Value {
        self.float(FloatOp::Neg, format, &[x])
    }

    pub fn fcompare(&mut self, cmp: FloatCmp, format: Float, a: Value, b: Value) -> Value {
        self.make_float(Op::FloatCmp(cmp, format), Type::Bool, &[a, b])
    }

    pub fn convert(&mut self, conversion: Convert, operands: &[Value]) -> Value {
        self.make_float(Op::Convert(conversion), conversion.types().1, operands)
    }

    /// Any size and alignment will do: the `vectorise` pass makes them legal.
    pub fn load(&mut self, access: Access, base: impl IntoValue, offset: impl IntoValue) -> Value {
        let operands = [base.into_value(self), offset.into_value(self)];
        self.make(Op::Load(access), access.ty(), &operands)
    }

    pub fn store(&mut self, access: Access, base: impl IntoValue, offset: impl IntoValue, data: Value) {
        let operands = [base.into_value(self), offset.into_value(self), data];
        self.make(Op::Store(access), Type::Void, &operands);
    }

    /// `data` is the operand, or the new and then the expected value of a compare-exchange.
    pub fn atomic(&mut self, op: AtomicOp, access: Access, base: Value, offset: Value, data: &[Value]) -> Value {
        let operands = [base, offset, data[0], data[data.len() - 1]];
        self.make(Op::Atomic(op, access), access.ty(), &operands[..2 + data.len()])
    }

    pub fn barrier(&mut self, barrier: Barrier) {
        self.make(Op::Barrier(barrier), Type::Void, &[]);
    }

    /// Waits for the workgroup, and lets it see what it has written to these kinds of memory.
    pub fn synchronise(&mut self, modes: Modes) {
        let scope = Scope::Workgroup;
        self.barrier(Barrier { execution: scope, memory: scope, semantics: Semantics::all(), modes });
    }

    /// Orders accesses to buffers as the whole device sees them, and waits for nobody.
    pub fn fence(&mut self, semantics: Semantics) {
        self.barrier(Barrier { execution: Scope::Invocation, memory: Scope::Device, semantics, modes: Modes::BUFFER });
    }

    /// How many lanes a mask holds.
    pub fn count_lanes(&mut self, mask: Value) -> Value {
        (0..self.ty(mask).words()).fold(self.word(0), |sum, index| {
            let word = self.extract(mask, index);
            let count = self.int(IntOp::BitCount, &[word]);
            self.add(sum, count)
        })
    }

    pub fn clock(&mut self, clock: Clock) -> Value {
        self.make(Op::Clock(clock), Type::PAIR, &[])
    }

    pub fn lanes(&mut self, op: LaneOp, operands: &[Value]) -> Value {
        let ty = match op {
            LaneOp::Ballot => self.info.mask_type(),
            LaneOp::InverseBallot | LaneOp::Elect => Type::Bool,
            LaneOp::CountBelow => Type::WORD,
            LaneOp::MultiplyMatrices(_) => self.ty(operands[2]),
            _ => self.ty(operands[0]),
        };
        self.make(Op::Lanes(op), ty, operands)
    }

    /// `third` is the sampler or the data.
    pub fn image(&mut self, image: Image, descriptor: Value, address: &[Value], third: Option<Value>) -> Value {
        let operands = [descriptor, self.tuple(address), third.unwrap_or_default()];
        self.make(Op::Image(image), image.ty(), &operands[..2 + usize::from(third.is_some())])
    }

    pub fn stage(&mut self, op: StageOp, operands: &[Value]) -> Value {
        self.make(Op::Stage(op), op.ty(), operands)
    }

    pub fn raster(&mut self, op: RasterOp, operands: &[Value]) -> Value {
        self.make(Op::Raster(op), op.ty(), operands)
    }

    pub fn node(&mut self, op: NodeOp, operands: &[Value]) -> Value {
        self.make(Op::Node(op), op.ty(), operands)
    }

    pub fn ray(&mut self, op: RayOp, operands: &[Value]) -> Value {
        self.make(Op::Ray(op), op.ty(), operands)
    }

    /// The change in an f32 from one pixel of a quad to the next, along axis 0 or 1.
    pub fn derivative(&mut self, x: Value, axis: u8, fine: bool) -> Value {
        let step = 1 << axis;
        let pattern = |far: u8| (0..4).map(|lane| (if fine { lane & !step } else { 0 } | far) << (2 * lane)).sum();
        let [near, far] = [0, step].map(|far| self.lanes(LaneOp::QuadPermute(pattern(far)), &[x]));
        self.fsub(Float::F32, far, near)
    }

    /// Loads 1, 2 or 4 naturally aligned bytes of the push constants.
    pub fn push_constant(&mut self, offset: impl IntoValue, bytes: u8) -> Value {
        let offset = offset.into_value(self);
        let Some(position) = self.constant(offset) else {
            let pointer = self.user_data(UserData::PushConstants);
            return self.load(Access::new(Space::Constant, bytes), pointer, offset);
        };
        if position >= MAX_PUSH_CONSTANT_BYTES {
            return self.word(0);
        }
        let word = self.user_data(UserData::PushWord((position / 4) as u8));
        if bytes == 4 { word } else { self.field(word, position % 4 * 8, u32::from(bytes) * 8, false) }
    }

    /// Declares a private array, and returns its base in [`Space::Local`]. Its accesses are aligned Words.
    pub fn local(&mut self, bytes: u32) -> Value {
        self.shader.info.locals.push(bytes);
        self.word(self.info.locals.len() as u32 - 1)
    }

    /// Stores a constant table with the code, unless an equal one is there, and returns its offset in bytes.
    pub fn table(&mut self, words: &[u32]) -> u32 {
        let data = &mut self.shader.info.data;
        // An unbounded search would take quadratic time, and only saves room.
        let found = (0..data.len())
            .step_by(4)
            .take(1 + (1 << 15) / words.len().max(1))
            .find(|&start| data[start..].starts_with(words));
        let start = found.unwrap_or_else(|| {
            let start = data.len();
            data.extend(words);
            data.resize(data.len().next_multiple_of(4), 0);
            start
        });
        start as u32 * 4
    }

    /// Loads from a [`Builder::table`]. The caller keeps `offset` inside it.
    pub fn load_table(&mut self, offset: Value, bytes: u8) -> Value {
        let address = self.input(Input::DataAddress);
        self.load(Access::new(Space::Global, bytes).with(AccessFlags::READ_ONLY), address, offset)
    }
}
