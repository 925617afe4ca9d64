//! Atomics and barriers. The IR's atomics are relaxed, so ordering becomes barriers around them.

use ochre_ir::{Access, AccessFlags, AtomicOp, Barrier, Flags, Float, FloatOp, Modes, Scope, Semantics, Space, Value};
use spirv::{MemorySemantics, Op};

use super::Translator;
use super::memory::access;
use super::pointers::Place;
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::reader::{Id, Inst, enumerant};
use crate::types::{Scalar, Shape};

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
            spirv::Scope::Subgroup => Scope::Subgroup,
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
        modes.set(Modes::BUFFER, bits.contains(Bits::UNIFORM_MEMORY));
        modes.set(Modes::SHARED, bits.contains(Bits::WORKGROUP_MEMORY));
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
            if self.module.has_bare_barriers() && barrier.semantics.is_empty() {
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
        let Place::Memory(space @ (Space::Buffer | Space::Global | Space::Shared), base) = pointer.place else {
            bail!(Invalid, "an atomic is not in a buffer or shared memory");
        };
        let shape = self.shape(pointer.pointee)?;
        if shape.count > 1 || shape.bytes() < 4 || shape.scalar == Scalar::Bool {
            bail!(Unsupported, "an atomic on {shape}");
        }
        let (mut access, offset) = (access(&pointer, space, shape), self.offset(&pointer));
        access.flags -= AccessFlags::READ_ONLY;
        // The waits of a lock must see each other's writes, so these are never cached or merged.
        let plain = access.with(if space == Space::Shared {
            AccessFlags::VOLATILE
        } else {
            AccessFlags::VOLATILE | AccessFlags::COHERENT
        });

        let mut ordering = self.ordering(scope, semantics)?;
        ordering.modes |= if space == Space::Shared { Modes::SHARED } else { Modes::BUFFER };
        self.emit_barrier(Barrier { semantics: ordering.semantics & Semantics::RELEASE, ..ordering });
        let old = if inst.op == Op::AtomicLoad {
            self.b.load(plain, base, offset)
        } else {
            let data = self.atomic_data(operands, shape)?;
            match operation(inst.op) {
                _ if inst.op == Op::AtomicStore => {
                    self.b.store(plain, base, offset, data[0]);
                    data[0]
                }
                AtomicOp::FloatAdd if access.bytes == 8 => {
                    self.exchange_until_done(FloatOp::Add, plain, [base, offset, data[0]])
                }
                op @ (AtomicOp::FloatMin | AtomicOp::FloatMax) if access.bytes == 8 && space != Space::Shared => {
                    let op = if op == AtomicOp::FloatMin { FloatOp::Min } else { FloatOp::Max };
                    self.exchange_until_done(op, plain, [base, offset, data[0]])
                }
                op => self.b.atomic(op, access, base, offset, &data),
            }
        };
        self.emit_barrier(Barrier { semantics: ordering.semantics & Semantics::ACQUIRE, ..ordering });
        target.map_or(Ok(()), |target| self.define_components(target, Few::one(old), shape))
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
