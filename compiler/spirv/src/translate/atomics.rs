//! Atomics and barriers. The IR's atomics are relaxed, so ordering becomes barriers around them.

use ochre_ir::{
    Access, AccessFlags, AtomicOp, Barrier, Flags, Float, FloatOp, Image, ImageOp, Modes, Scope, Semantics, Space,
    Stage, Value,
};
use spirv::{MemorySemantics, Op};

use super::Translator;
use super::memory::access;
use super::pointers::{Place, Pointer};
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::reader::{Id, Inst, enumerant};
use crate::types::{Scalar, Shape};

/// A loop that waits on an atomic load must see others' stores, so neither is ever cached or merged.
const ATOMIC_ACCESS: AccessFlags = AccessFlags::VOLATILE.union(AccessFlags::COHERENT);

#[derive(Clone, Copy)]
enum Action {
    Load,
    Store(Value),
    Update(AtomicOp, Few<Value>),
}

pub fn is_atomic(op: Op) -> bool {
    (Op::AtomicLoad..=Op::AtomicXor).contains(&op)
        || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}

fn operation(op: Op) -> AtomicOp {
    match op {
        Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => AtomicOp::CompareExchange,
        Op::AtomicIIncrement | Op::AtomicIAdd => AtomicOp::Add,
        Op::AtomicIDecrement | Op::AtomicISub => AtomicOp::Sub,
        Op::AtomicSMin => AtomicOp::MinS,
        Op::AtomicUMin => AtomicOp::MinU,
        Op::AtomicSMax => AtomicOp::MaxS,
        Op::AtomicUMax => AtomicOp::MaxU,
        Op::AtomicAnd => AtomicOp::And,
        Op::AtomicOr => AtomicOp::Or,
        Op::AtomicXor => AtomicOp::Xor,
        Op::AtomicFAddEXT => AtomicOp::FloatAdd,
        Op::AtomicFMinEXT => AtomicOp::FloatMin,
        Op::AtomicFMaxEXT => AtomicOp::FloatMax,
        _ => AtomicOp::Exchange,
    }
}

impl Translator<'_> {
    pub(super) fn scope(&mut self, id: Id) -> Result<Scope> {
        Ok(match enumerant!(Scope, self.literal(id)?)? {
            spirv::Scope::Invocation => Scope::Invocation,
            // A called shader runs in its caller's lane.
            spirv::Scope::Subgroup | spirv::Scope::ShaderCallKHR => Scope::Subgroup,
            spirv::Scope::Workgroup => Scope::Workgroup,
            _ => Scope::Device,
        })
    }

    /// A barrier that orders memory and waits for nobody.
    fn ordering(&mut self, scope: Id, semantics: Id) -> Result<Barrier> {
        use MemorySemantics as Bits;
        let bits = Bits::from_bits_retain(self.literal(semantics)?);
        let both = Bits::ACQUIRE_RELEASE | Bits::SEQUENTIALLY_CONSISTENT;
        let (mut semantics, mut modes) = (Semantics::empty(), Modes::empty());
        semantics.set(Semantics::ACQUIRE, bits.intersects(Bits::ACQUIRE | both));
        semantics.set(Semantics::RELEASE, bits.intersects(Bits::RELEASE | both));
        modes.set(Modes::BUFFER, bits.intersects(Bits::UNIFORM_MEMORY | Bits::CROSS_WORKGROUP_MEMORY));
        modes.set(Modes::SHARED, bits.contains(Bits::WORKGROUP_MEMORY));
        if matches!(self.options.stage, Stage::Task | Stage::Mesh) {
            modes.set(Modes::PAYLOAD, bits.intersects(Bits::WORKGROUP_MEMORY | Bits::OUTPUT_MEMORY));
            modes.set(Modes::OUTPUT, bits.contains(Bits::OUTPUT_MEMORY));
        }
        modes.set(Modes::IMAGE, bits.contains(Bits::IMAGE_MEMORY));
        Ok(Barrier { execution: Scope::Invocation, memory: self.scope(scope)?, semantics, modes })
    }

    fn emit_barrier(&mut self, barrier: Barrier) {
        if !barrier.semantics.is_empty() && !barrier.modes.is_empty() && barrier.memory > Scope::Invocation {
            self.b.barrier(barrier);
        } else if barrier.execution > Scope::Invocation {
            self.b.barrier(Barrier {
                memory: Scope::Invocation,
                semantics: Semantics::empty(),
                modes: Modes::empty(),
                ..barrier
            });
        }
    }

    pub(super) fn barrier_instruction(&mut self, inst: Inst) -> Result<()> {
        let mut barrier;
        if inst.op == Op::MemoryBarrier {
            let [scope, semantics] = inst.first()?;
            barrier = self.ordering(scope, semantics)?;
        } else {
            let [execution, scope, semantics] = inst.first()?;
            barrier =
                Barrier { execution: self.scope(execution)?.min(Scope::Workgroup), ..self.ordering(scope, semantics)? };
            if matches!(self.options.stage, Stage::Task | Stage::Mesh) && barrier.execution == Scope::Workgroup {
                // Here a control barrier orders outputs without saying so.
                let (memory, modes) =
                    (barrier.memory.max(Scope::Workgroup), barrier.modes | Modes::OUTPUT | Modes::PAYLOAD);
                barrier = Barrier { memory, semantics: Semantics::all(), modes, ..barrier };
            } else if self.module.has_bare_barriers()
                && self.options.stage == Stage::Compute
                && barrier.semantics.is_empty()
            {
                barrier =
                    Barrier { memory: Scope::Workgroup, semantics: Semantics::all(), modes: Modes::SHARED, ..barrier };
            }
        }
        self.emit_barrier(barrier);
        Ok(())
    }

    pub(super) fn atomic(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = match inst.op {
            Op::AtomicStore => (None, inst),
            _ => self.target(inst).map(|(target, operands)| (Some(target), operands))?,
        };
        let ([pointer, scope, semantics], operands) = (operands.first()?, operands.skip(3));
        let pointer = self.pointer(pointer)?;
        let shape = self.shape(pointer.pointee)?;
        if shape.count > 1 || shape.bytes() < 4 || shape.scalar == Scalar::Bool {
            bail!(Unsupported, "an atomic on {shape}");
        }
        let action = match inst.op {
            Op::AtomicLoad => Action::Load,
            Op::AtomicStore => Action::Store(self.atomic_data(operands, shape)?[0]),
            op => Action::Update(operation(op), self.atomic_data(operands, shape)?),
        };
        let mut ordering = self.ordering(scope, semantics)?;
        ordering.modes |= match pointer.place {
            Place::Memory(Space::Buffer | Space::Global, _) => Modes::BUFFER,
            Place::Memory(Space::Shared, _) => Modes::SHARED,
            Place::Memory(Space::Incoming | Space::Outgoing, _) => Modes::BUFFER,
            Place::Memory(Space::Payload, _) if self.options.stage == Stage::Task => Modes::PAYLOAD,
            Place::Texel { .. } => Modes::IMAGE,
            _ => bail!(Invalid, "an atomic is not in a buffer, an image, shared memory or a task's payload"),
        };
        self.emit_barrier(Barrier { semantics: ordering.semantics & Semantics::RELEASE, ..ordering });
        let old = match pointer.place {
            Place::Memory(space, base) => {
                let offset = self.offset(&pointer);
                self.atomic_in_memory(action, access(&pointer, space, shape), base, offset)
            }
            _ => self.atomic_on_texel(action, &pointer, shape)?,
        };
        self.emit_barrier(Barrier { semantics: ordering.semantics & Semantics::ACQUIRE, ..ordering });
        target.map_or(Ok(()), |target| self.define_components(target, Few::one(old), shape))
    }

    fn atomic_in_memory(&mut self, action: Action, mut access: Access, base: Value, offset: Value) -> Value {
        access.flags -= AccessFlags::READ_ONLY;
        let is_cached = matches!(access.space, Space::Buffer | Space::Global);
        let plain = access.with(if is_cached { ATOMIC_ACCESS } else { AccessFlags::VOLATILE });
        let mut exchange = |op, data| self.exchange_until_done(op, plain, [base, offset, data]);
        match (action, access.bytes) {
            (Action::Update(AtomicOp::FloatAdd, data), 8) => exchange(FloatOp::Add, data[0]),
            (Action::Update(AtomicOp::FloatMin, data), 8) if is_cached => exchange(FloatOp::Min, data[0]),
            (Action::Update(AtomicOp::FloatMax, data), 8) if is_cached => exchange(FloatOp::Max, data[0]),
            (Action::Update(op, data), _) => self.b.atomic(op, access, base, offset, &data),
            (Action::Load, _) => self.b.load(plain, base, offset),
            (Action::Store(data), _) => {
                self.b.store(plain, base, offset, data);
                data
            }
        }
    }

    fn atomic_on_texel(&mut self, action: Action, pointer: &Pointer, shape: Shape) -> Result<Value> {
        let Place::Texel { dim, descriptor, address } = pointer.place else { unreachable!("the place was checked") };
        let (op, data, flags) = match action {
            Action::Load => (ImageOp::Load, None, ATOMIC_ACCESS),
            Action::Store(data) => (ImageOp::Store, Some(data), ATOMIC_ACCESS),
            Action::Update(AtomicOp::FloatAdd, _) => bail!(Unsupported, "an atomic float addition on an image"),
            Action::Update(op, data) => (ImageOp::Atomic(op), Some(self.b.tuple(&data)), AccessFlags::empty()),
        };
        let (channels, flags) = ((1 << (shape.bytes() / 4)) - 1, flags | (pointer.flags - AccessFlags::READ_ONLY));
        Ok(self.b.image(Image { channels, flags, ..Image::new(op, dim) }, descriptor, &[address], data))
    }

    /// `operands` are those after the first semantics.
    fn atomic_data(&mut self, operands: Inst, shape: Shape) -> Result<Few<Value>> {
        let op = operation(operands.op);
        let wants_float = matches!(op, AtomicOp::FloatAdd | AtomicOp::FloatMin | AtomicOp::FloatMax);
        ensure!(
            op == AtomicOp::Exchange || wants_float == shape.format().is_ok(),
            "this atomic cannot work on {shape}"
        );
        match operands.op {
            Op::AtomicIIncrement | Op::AtomicIDecrement => {
                Ok(Few::one(self.b.typed_constant(shape.scalar.ir_type(), 1)))
            }
            _ if op == AtomicOp::CompareExchange => {
                let [_, new, expected] = operands.first()?;
                Ok(Few::of(&[self.slots_of(new, shape)?[0], self.slots_of(expected, shape)?[0]]))
            }
            _ => self.slots_of(operands.first::<1>()?[0], shape),
        }
    }

    /// An f64 operation that the hardware has no atomic for.
    fn exchange_until_done(&mut self, op: FloatOp, access: Access, [base, offset, data]: [Value; 3]) -> Value {
        self.b.float_flags = Flags::EXACT | Flags::SPECIALS;
        let (seen, first) = (self.b.declare(access.ty()), self.b.load(access, base, offset));
        self.b.set(seen, first);
        self.b.repeat(|b, done| {
            let expected = b.get(seen);
            let new = b.float(op, Float::F64, &[expected, data]);
            let found = b.atomic(AtomicOp::CompareExchange, access, base, offset, &[new, expected]);
            b.set(seen, found);
            let stored = b.equal(found, expected);
            b.exit_if(stored, done);
        });
        let old = self.b.get(seen);
        self.b.forget(seen);
        old
    }
}
