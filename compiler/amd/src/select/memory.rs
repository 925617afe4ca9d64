//! Loads, stores and atomics, with as much of each address as possible in the instruction's own fields.

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{CachePolicy, HwRegField, Message};
use ochre_ir::abi::POINTER_HIGH_WORD;
use ochre_ir::{self as ir, Access, AccessFlags, AtomicOp, Clock, IntOp, Space, Type, Value};
use smallvec::SmallVec;

use super::Selector;
use crate::mir::{File, Flags, Op, Operand};

/// The largest constant offset of each family.
const MAX_SCALAR_OFFSET: u32 = (1 << 20) - 1;
const MAX_SHARED_OFFSET: u32 = (1 << 16) - 1;
const MAX_VECTOR_OFFSET: u32 = (1 << 12) - 1;

/// One operation's opcodes for buffer, global, scratch and shared memory.
type BySpace = [Opcode; 4];

const LOADS: [(u8, BySpace); 6] = [
    (1, [BufferLoadU8, GlobalLoadU8, ScratchLoadU8, DsLoadU8]),
    (2, [BufferLoadU16, GlobalLoadU16, ScratchLoadU16, DsLoadU16]),
    (4, [BufferLoadB32, GlobalLoadB32, ScratchLoadB32, DsLoadB32]),
    (8, [BufferLoadB64, GlobalLoadB64, ScratchLoadB64, DsLoadB64]),
    (12, [BufferLoadB96, GlobalLoadB96, ScratchLoadB96, DsLoadB96]),
    (16, [BufferLoadB128, GlobalLoadB128, ScratchLoadB128, DsLoadB128]),
];
const SIGNED_LOADS: [(u8, BySpace); 2] = [
    (1, [BufferLoadI8, GlobalLoadI8, ScratchLoadI8, DsLoadI8]),
    (2, [BufferLoadI16, GlobalLoadI16, ScratchLoadI16, DsLoadI16]),
];
const STORES: [(u8, BySpace); 6] = [
    (1, [BufferStoreB8, GlobalStoreB8, ScratchStoreB8, DsStoreB8]),
    (2, [BufferStoreB16, GlobalStoreB16, ScratchStoreB16, DsStoreB16]),
    (4, [BufferStoreB32, GlobalStoreB32, ScratchStoreB32, DsStoreB32]),
    (8, [BufferStoreB64, GlobalStoreB64, ScratchStoreB64, DsStoreB64]),
    (12, [BufferStoreB96, GlobalStoreB96, ScratchStoreB96, DsStoreB96]),
    (16, [BufferStoreB128, GlobalStoreB128, ScratchStoreB128, DsStoreB128]),
];
const HIGH_HALF_STORES: [(u8, BySpace); 2] = [
    (1, [BufferStoreD16HiB8, GlobalStoreD16HiB8, ScratchStoreD16HiB8, DsStoreB8D16Hi]),
    (2, [BufferStoreD16HiB16, GlobalStoreD16HiB16, ScratchStoreD16HiB16, DsStoreB16D16Hi]),
];

fn look_up(table: &[(u8, BySpace)], access: Access) -> Option<Opcode> {
    let column = match access.space {
        Space::Buffer => 0,
        Space::Global | Space::Constant => 1,
        Space::Scratch => 2,
        Space::Shared => 3,
        Space::Local | Space::Payload | Space::Incoming | Space::Outgoing => return None,
    };
    table.iter().find(|&&(bytes, _)| bytes == access.bytes).map(|(_, opcodes)| opcodes[column])
}

pub(super) fn atomic_opcode(op: AtomicOp, access: Access, returns: bool) -> Option<Opcode> {
    use AtomicOp::*;
    let [buffer, global, shared, shared_returning] = match (op, access.bytes) {
        (Exchange, 4) => [BufferAtomicSwapB32, GlobalAtomicSwapB32, DsStorexchgRtnB32, DsStorexchgRtnB32],
        (Exchange, 8) => [BufferAtomicSwapB64, GlobalAtomicSwapB64, DsStorexchgRtnB64, DsStorexchgRtnB64],
        (CompareExchange, 4) => [BufferAtomicCmpswapB32, GlobalAtomicCmpswapB32, DsCmpstoreB32, DsCmpstoreRtnB32],
        (CompareExchange, 8) => [BufferAtomicCmpswapB64, GlobalAtomicCmpswapB64, DsCmpstoreB64, DsCmpstoreRtnB64],
        (Add, 4) => [BufferAtomicAddU32, GlobalAtomicAddU32, DsAddU32, DsAddRtnU32],
        (Add, 8) => [BufferAtomicAddU64, GlobalAtomicAddU64, DsAddU64, DsAddRtnU64],
        (Sub, 4) => [BufferAtomicSubU32, GlobalAtomicSubU32, DsSubU32, DsSubRtnU32],
        (Sub, 8) => [BufferAtomicSubU64, GlobalAtomicSubU64, DsSubU64, DsSubRtnU64],
        (MinU, 4) => [BufferAtomicMinU32, GlobalAtomicMinU32, DsMinU32, DsMinRtnU32],
        (MinU, 8) => [BufferAtomicMinU64, GlobalAtomicMinU64, DsMinU64, DsMinRtnU64],
        (MinS, 4) => [BufferAtomicMinI32, GlobalAtomicMinI32, DsMinI32, DsMinRtnI32],
        (MinS, 8) => [BufferAtomicMinI64, GlobalAtomicMinI64, DsMinI64, DsMinRtnI64],
        (MaxU, 4) => [BufferAtomicMaxU32, GlobalAtomicMaxU32, DsMaxU32, DsMaxRtnU32],
        (MaxU, 8) => [BufferAtomicMaxU64, GlobalAtomicMaxU64, DsMaxU64, DsMaxRtnU64],
        (MaxS, 4) => [BufferAtomicMaxI32, GlobalAtomicMaxI32, DsMaxI32, DsMaxRtnI32],
        (MaxS, 8) => [BufferAtomicMaxI64, GlobalAtomicMaxI64, DsMaxI64, DsMaxRtnI64],
        (And, 4) => [BufferAtomicAndB32, GlobalAtomicAndB32, DsAndB32, DsAndRtnB32],
        (And, 8) => [BufferAtomicAndB64, GlobalAtomicAndB64, DsAndB64, DsAndRtnB64],
        (Or, 4) => [BufferAtomicOrB32, GlobalAtomicOrB32, DsOrB32, DsOrRtnB32],
        (Or, 8) => [BufferAtomicOrB64, GlobalAtomicOrB64, DsOrB64, DsOrRtnB64],
        (Xor, 4) => [BufferAtomicXorB32, GlobalAtomicXorB32, DsXorB32, DsXorRtnB32],
        (Xor, 8) => [BufferAtomicXorB64, GlobalAtomicXorB64, DsXorB64, DsXorRtnB64],
        (FloatAdd, 4) => [BufferAtomicAddF32, GlobalAtomicAddF32, DsAddF32, DsAddRtnF32],
        (FloatMin, 4) => [BufferAtomicMinF32, GlobalAtomicMinF32, DsMinF32, DsMinRtnF32],
        (FloatMax, 4) => [BufferAtomicMaxF32, GlobalAtomicMaxF32, DsMaxF32, DsMaxRtnF32],
        (FloatMin, 8) if access.space == Space::Shared => return Some(if returns { DsMinRtnF64 } else { DsMinF64 }),
        (FloatMax, 8) if access.space == Space::Shared => return Some(if returns { DsMaxRtnF64 } else { DsMaxF64 }),
        _ => return None,
    };
    match access.space {
        Space::Buffer => Some(buffer),
        Space::Global => Some(global),
        Space::Shared => Some(if returns { shared_returning } else { shared }),
        _ => None,
    }
}

/// An instruction's sources up to its data, and its constant offset.
pub(super) struct Address {
    pub srcs: SmallVec<[Operand; 8]>,
    offset: i32,
}

impl Address {
    pub fn new(srcs: &[Operand], offset: u32) -> Self {
        Self { srcs: SmallVec::from_slice(srcs), offset: offset as i32 }
    }
}

impl Selector<'_> {
    /// Splits off a constant of at most `limit`. Unless the hardware's own sum `wraps`, the IR's must be known not to.
    fn split_offset(&self, offset: Value, limit: u32, wraps: bool) -> (Option<Value>, u32) {
        match self.shader.split_constant(offset) {
            (None, constant) if constant <= limit => (None, constant),
            (Some(x), constant)
                if constant <= limit && (wraps || self.shader.bits(x).max.checked_add(constant).is_some()) =>
            {
                (Some(x), constant)
            }
            _ => (Some(offset), 0),
        }
    }

    /// Splits a 64-bit address into a base and a constant within `range`.
    fn split_base(&self, base: Value, range: std::ops::RangeInclusive<i64>) -> (Value, i32) {
        let split = self.shader.as_op(base, ir::Op::Int(IntOp::Add)).filter(|_| self.shader.ty(base) == Type::PAIR);
        let split = split.and_then(|[x, constant, ..]| Some((x, self.shader.wide_constant(constant)? as i64)));
        split.filter(|(_, constant)| range.contains(constant)).map_or((base, 0), |(x, constant)| (x, constant as i32))
    }

    /// A uniform base as a 64-bit address in scalar registers.
    fn scalar_address(&mut self, space: Space, base: Value) -> Operand {
        if space != Space::Constant {
            return self.scalar_register(base);
        }
        let mut recent = self.tables.pointers.iter().rev().take(8);
        if let Some((_, cached)) =
            recent.find(|&&(pointer, cached)| pointer == base && self.is_available(cached, u32::MAX))
        {
            return cached.operand;
        }
        let address = self.build(File::Scalar, &[self.part(base, 0), Operand::constant(POINTER_HIGH_WORD)]);
        self.tables.pointers.push((base, self.cached(address)));
        address
    }

    fn vector_or_zero(&mut self, value: Option<Value>) -> Operand {
        match value {
            Some(value) => self.vector(value),
            None => self.copy_to(File::Vector, Operand::ZERO),
        }
    }

    fn address(&mut self, access: Access, base: Value, offset: Value) -> Address {
        match access.space {
            Space::Shared => {
                let (variable, constant) = self.split_offset(offset, MAX_SHARED_OFFSET, true);
                Address::new(&[self.vector_or_zero(variable)], constant)
            }
            Space::Buffer => self.buffer_address(access, base, offset),
            Space::Global | Space::Constant => self.global_address(access.space, base, offset),
            _ => {
                let (variable, constant) = self.split_offset(offset, MAX_VECTOR_OFFSET, false);
                let srcs = match variable {
                    Some(variable) if self.program.uses_stack && self.is_vector(variable) => {
                        [self.vector(variable), self.stack_address(base, None)]
                    }
                    _ if self.program.uses_stack => [Operand::NONE, self.stack_address(base, variable)],
                    Some(variable) if self.is_vector(variable) => [self.vector(variable), Operand::NONE],
                    Some(variable) => [Operand::NONE, self.scalar_register(variable)],
                    None => [Operand::NONE; 2],
                };
                Address::new(&srcs, constant)
            }
        }
    }

    /// The vector offset wraps with the constant, but the bounds check cannot be trusted to. The scalar offset neither
    /// wraps nor is checked.
    fn buffer_address(&mut self, access: Access, descriptor: Value, offset: Value) -> Address {
        let descriptor = self.scalar_register(descriptor);
        let is_scalar = !self.is_vector(offset) && !access.flags.contains(AccessFlags::ROBUST);
        let is_exact = access.flags.contains(AccessFlags::EXACT_BOUNDS);
        let (variable, constant) = self.split_offset(offset, MAX_VECTOR_OFFSET, !is_scalar && !is_exact);
        let (vector, scalar) = match variable {
            Some(variable) if is_scalar => (Operand::NONE, self.scalar_register(variable)),
            Some(variable) => (self.vector(variable), Operand::ZERO),
            None => (Operand::NONE, Operand::ZERO),
        };
        Address::new(&[descriptor, vector, scalar], constant)
    }

    fn global_address(&mut self, space: Space, base: Value, offset: Value) -> Address {
        let (variable, constant) = self.split_offset(offset, MAX_VECTOR_OFFSET, false);
        let limit = i64::from(MAX_VECTOR_OFFSET);
        let (base, base_constant) = self.split_base(base, -limit - 1..=limit - i64::from(constant));
        let srcs = if !self.is_vector(base) {
            [self.vector_or_zero(variable), self.scalar_address(space, base)]
        } else if space == Space::Global && variable.is_none() {
            [self.vector(base), Operand::NONE]
        } else {
            let high = if space == Space::Constant { Operand::constant(POINTER_HIGH_WORD) } else { self.part(base, 1) };
            let variable = variable.map_or(Operand::ZERO, |variable| self.part(variable, 0));
            let sum = self.program.new_temps(File::Vector, 2);
            self.add_wide(sum, false, [self.part(base, 0), high], [variable, Operand::ZERO]);
            [sum, Operand::NONE]
        };
        Address::new(&srcs, constant.wrapping_add_signed(base_constant))
    }

    pub(super) fn push_access(
        &mut self,
        opcode: Opcode,
        access: Access,
        defs: &[Operand],
        address: &Address,
    ) -> &mut crate::mir::Inst {
        let inst = self.push(opcode, defs, &address.srcs);
        let is_load = opcode.has(ochre_hw::isa::Flags::LOAD);
        (inst.imm, inst.object) = (address.offset, access.object);
        inst.flags.set(Flags::EFFECT, !is_load || access.is_volatile());
        inst.flags.set(Flags::FENCE, access.is_volatile());
        inst.flags.set(Flags::READ_ONLY, access.is_read_only());
        // A load must be told to miss the nearer caches. Stores always do, but the bit shows that they may race.
        inst.cache.set(CachePolicy::GLC, access.flags.intersects(AccessFlags::COHERENT | AccessFlags::VOLATILE));
        inst.cache.set(CachePolicy::SLC, access.flags.contains(AccessFlags::STREAMING));
        inst
    }

    pub(super) fn load(&mut self, value: Value, access: Access, inst: &ir::Inst) -> Option<Operand> {
        let [base, offset, ..] = inst.args;
        if access.suits_scalar_unit() && !self.divergence.is_divergent(value) {
            return Some(self.scalar_load(access, base, offset));
        }
        let (opcode, address) = (look_up(&LOADS, access)?, self.address(access, base, offset));
        let def = self.program.new_temps(File::Vector, inst.ty.words().into());
        self.push_access(opcode, access, &[def], &address);
        Some(def)
    }

    /// The scalar unit loads powers of two, so other sizes are loaded in pieces: more could cross into another page.
    fn scalar_load(&mut self, access: Access, base: Value, offset: Value) -> Operand {
        let (variable, constant) = self.split_offset(offset, MAX_SCALAR_OFFSET / 2, false);
        let (base, base_constant) = self.split_base(base, 0..=i64::from(MAX_SCALAR_OFFSET / 4));
        let srcs =
            [self.scalar_address(access.space, base), variable.map_or(Operand::NONE, |x| self.scalar_register(x))];
        let opcodes = match access.space {
            Space::Buffer => [SBufferLoadB32, SBufferLoadB64, SBufferLoadB128, SBufferLoadB256, SBufferLoadB512],
            _ => [SLoadB32, SLoadB64, SLoadB128, SLoadB256, SLoadB512],
        };
        let size = usize::from(access.bytes / 4);
        let loaded = if access.space == Space::Buffer { size.next_power_of_two() } else { size };
        let def = self.program.new_temps(File::Scalar, loaded);
        let mut done = 0;
        while done < loaded {
            let order = (loaded - done).ilog2() as usize;
            let address = Address::new(&srcs, constant + base_constant as u32 + 4 * done as u32);
            self.push_access(opcodes[order], access, &[def.part(done, 1 << order)], &address).cache =
                CachePolicy::empty();
            done += 1 << order;
        }
        def.part(0, size)
    }

    /// Makes a narrow load extend its own sign, if `field.s` with these operands is its only user.
    pub(super) fn sign_extending_load(&mut self, [load, offset, count, _]: [Value; 4]) -> Option<Operand> {
        let ir::Op::Load(access) = self.shader[load].op else { return None };
        let is_whole =
            self.shader.constant(offset) == Some(0) && self.shader.constant(count) == Some(8 * u32::from(access.bytes));
        let opcode = look_up(&SIGNED_LOADS, access).filter(|_| is_whole)?;
        self.amendable(load)?.op = Op::Machine(opcode);
        Some(self.operand(load))
    }

    pub(super) fn store(&mut self, access: Access, inst: &ir::Inst) -> Option<Operand> {
        let [base, offset, data, _] = inst.args;
        let widened_high =
            self.shader.as_op(data, ir::Op::Widen).and_then(|[half, ..]| self.shader.as_op(half, ir::Op::High));
        let shifted = self.shader.as_op_with_constant(data, IntOp::ShrU).filter(|&(_, count)| count == 16);
        let high_half = widened_high.map(|[word, ..]| word).or(shifted.map(|(word, _)| word));
        let (opcode, data) = match look_up(&HIGH_HALF_STORES, access).zip(high_half) {
            Some(from_high_half) => from_high_half,
            None => (look_up(&STORES, access)?, data),
        };
        let mut address = self.address(access, base, offset);
        address.srcs.push(self.vector(data));
        self.push_access(opcode, access, &[], &address);
        Some(Operand::NONE)
    }

    pub(super) fn shared_pair(&mut self, access: Access, inst: &ir::Inst) -> Option<Operand> {
        let [distance, offset, first, second] = inst.args;
        let (distance, element) = (self.shader.constant(distance)?, u32::from(access.bytes));
        let (variable, constant) = self.shader.split_constant(offset);
        // Each offset has eight bits, and counts elements or groups of 64.
        let encode = |start: u32| {
            [element, 64 * element].into_iter().enumerate().find_map(|(form, unit)| {
                let end = start.checked_add(distance)?;
                (start.is_multiple_of(unit) && end.is_multiple_of(unit) && end / unit < 256)
                    .then(|| (form, (start / unit) | (end / unit) << 8))
            })
        };
        let (variable, (form, offsets)) = match encode(constant) {
            Some(encoded) => (variable, encoded),
            None => (Some(offset), encode(0)?),
        };
        let is_load = matches!(inst.op, ir::Op::LoadPair(_));
        let opcodes = match (is_load, element) {
            (true, 4) => [DsLoad2addrB32, DsLoad2addrStride64B32],
            (true, _) => [DsLoad2addrB64, DsLoad2addrStride64B64],
            (false, 4) => [DsStore2addrB32, DsStore2addrStride64B32],
            (false, _) => [DsStore2addrB64, DsStore2addrStride64B64],
        };
        let mut address = Address::new(&[self.vector_or_zero(variable)], offsets);
        if is_load {
            let def = self.program.new_temps(File::Vector, inst.ty.words().into());
            self.push_access(opcodes[form], access, &[def], &address);
            return Some(def);
        }
        address.srcs.extend([first, second].map(|data| self.vector(data)));
        self.push_access(opcodes[form], access, &[], &address);
        Some(Operand::NONE)
    }

    pub(super) fn atomic(&mut self, value: Value, op: AtomicOp, access: Access, inst: &ir::Inst) -> Option<Operand> {
        let [base, offset, data, expected] = inst.args;
        let is_shared = access.space == Space::Shared;
        let returns = self.uses.count(value) > 0 || is_shared && op == AtomicOp::Exchange;
        let (opcode, mut address) = (atomic_opcode(op, access, returns)?, self.address(access, base, offset));
        match op {
            AtomicOp::CompareExchange if is_shared => {
                address.srcs.extend([data, expected].map(|value| self.vector(value)))
            }
            AtomicOp::CompareExchange => {
                let mut parts = self.parts(data);
                parts.extend(self.parts(expected));
                address.srcs.push(self.build(File::Vector, &parts));
            }
            _ => address.srcs.push(self.vector(data)),
        }
        let def = returns.then(|| self.program.new_temps(File::Vector, usize::from(access.bytes / 4)));
        let emitted = self.push_access(opcode, access, def.as_slice(), &address);
        emitted.cache.set(CachePolicy::GLC, returns);
        emitted.flags.set(Flags::TIED, returns && access.space == Space::Buffer);
        emitted.flags |= Flags::FENCE;
        Some(def.unwrap_or(Operand::NONE))
    }

    pub(super) fn clock(&mut self, clock: Clock) -> Operand {
        let cycles = HwRegField { register: HwRegField::SHADER_CYCLES, offset: 0, bits: 20 };
        let (opcode, size, imm) = match clock {
            Clock::Wave => (SGetregB32, 1, cycles.encode()),
            Clock::Device => (SSendmsgRtnB64, 2, Message::GET_REALTIME.0),
        };
        let def = self.program.new_temps(File::Scalar, size);
        let inst = self.push(opcode, &[def], &[]);
        inst.imm = imm.into();
        inst.flags |= Flags::FENCE;
        if size == 1 { self.build(File::Scalar, &[def, Operand::ZERO]) } else { def }
    }
}
