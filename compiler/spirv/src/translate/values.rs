//! What each id stands for, and checked ways to read and define ids.

use std::ops::Range;

use ochre_ir::{Type as IrType, Value, Variable};

use super::Translator;
use super::dominance::Node;
use crate::error::{Error, Result, bail, ensure, error};
use crate::few::Few;
use crate::limits;
use crate::reader::{Id, Inst};
use crate::types::{Kind, Shape, TypeId};

/// Ids past the module's bound, which name the operands of an instruction that is passed on in other terms.
pub const SPARE_IDS: usize = 3;

#[derive(Clone, Copy)]
pub enum Meaning {
    None,
    Type(TypeId),
    Value(Operand, Node),
    /// Indexes [`Translator::pointers`].
    Pointer {
        ty: TypeId,
        index: u32,
        node: Node,
    },
    /// A global variable that gets its place when it is first used. Holds its declaration's position.
    Unplaced(u32),
}

/// A value: its type's number of [`Translator::slots`], from `start`.
#[derive(Clone, Copy)]
pub struct Operand {
    pub ty: TypeId,
    pub start: u32,
}

/// An instruction's result.
#[derive(Clone, Copy)]
pub struct Target {
    pub ty: TypeId,
    pub id: Id,
}

/// Builder variables for consecutive slots.
#[derive(Clone, Copy, Default)]
pub struct Registers {
    first: Option<Variable>,
    count: u32,
}

impl Registers {
    /// `None` if the range does not lie within these.
    pub fn part(self, start: u32, count: u32) -> Option<Self> {
        (start.checked_add(count)? <= self.count).then(|| Self { first: self.first.map(|v| v.offset(start)), count })
    }

    /// Adds variables that were declared right after these.
    pub fn join(self, next: Self) -> Self {
        Self { first: self.first.or(next.first), count: self.count + next.count }
    }

    pub fn iter(self) -> impl Iterator<Item = Variable> {
        (0..self.count).filter_map(move |i| Some(self.first?.offset(i)))
    }
}

impl Translator<'_> {
    #[inline]
    pub(super) fn meaning(&self, id: Id) -> Meaning {
        self.meanings.get(id as usize).copied().unwrap_or(Meaning::None)
    }

    #[inline]
    pub(super) fn assign(&mut self, id: Id, meaning: Meaning) -> Result<()> {
        let bound = self.module.bound();
        match self.meanings[..bound].get_mut(id as usize) {
            None => bail!(Invalid, "%{id} is not below the id bound, {bound}"),
            Some(Meaning::Type(_)) => bail!(Invalid, "%{id} is defined twice"),
            Some(entry) => *entry = meaning,
        }
        Ok(())
    }

    /// Gives one of the [`SPARE_IDS`] a meaning.
    pub(super) fn spare(&mut self, which: usize, meaning: Meaning) -> Id {
        let id = self.module.bound() + which;
        self.meanings[id] = meaning;
        id as Id
    }

    pub(super) fn spare_value(&mut self, which: usize, value: Operand) -> Id {
        self.spare(which, Meaning::Value(value, self.dominance.current()))
    }

    #[inline]
    pub(super) fn ty(&self, id: Id) -> Result<TypeId> {
        let Meaning::Type(ty) = self.meaning(id) else { bail!(Invalid, "%{id} is not a type") };
        Ok(ty)
    }

    /// An instruction's result, and the instruction with only the operands after it.
    #[inline]
    pub(super) fn target<'i>(&self, inst: Inst<'i>) -> Result<(Target, Inst<'i>)> {
        let ([ty, id], operands) = inst.split()?;
        Ok((Target { ty: self.ty(ty)?, id }, Inst { operands, ..inst }))
    }

    #[inline]
    pub(super) fn shape(&self, ty: TypeId) -> Result<Shape> {
        self.types[ty].shape().ok_or_else(|| error!(Invalid, "{} is not a scalar or vector", self.types.describe(ty)))
    }

    pub(super) fn expect_shape(&self, ty: TypeId, shape: Shape) -> Result<()> {
        ensure!(self.types[ty].shape() == Some(shape), "expected {shape}, found {}", self.types.describe(ty));
        Ok(())
    }

    #[inline]
    pub(super) fn expect_type(&self, found: TypeId, expected: TypeId) -> Result<()> {
        let matches = self.types[found].structure == self.types[expected].structure;
        ensure!(matches, "expected {}, found {}", self.types.describe(expected), self.types.describe(found));
        Ok(())
    }

    #[inline]
    pub(super) fn operand(&mut self, id: Id) -> Result<Operand> {
        match self.meaning(id) {
            Meaning::Value(operand, node) if self.dominance.dominates(node) => Ok(operand),
            Meaning::Pointer { .. } | Meaning::Unplaced(_) => self.pointer_as_value(id),
            _ => Err(self.unusable(id)),
        }
    }

    #[cold]
    pub(super) fn unusable(&self, id: Id) -> Error {
        match self.meaning(id) {
            Meaning::None => error!(Invalid, "%{id} is used, but no value of that name is defined before"),
            Meaning::Type(_) => error!(Invalid, "the type %{id} is used as a value"),
            _ => error!(Invalid, "the definition of %{id} does not dominate this use"),
        }
    }

    #[inline]
    pub(super) fn operand_of(&mut self, id: Id, ty: TypeId) -> Result<Operand> {
        let operand = self.operand(id)?;
        self.expect_type(operand.ty, ty)?;
        Ok(operand)
    }

    #[inline]
    pub(super) fn range(&self, operand: Operand) -> Range<usize> {
        operand.start as usize..(operand.start + self.types[operand.ty].slots()) as usize
    }

    /// The slots of a scalar or vector, and its shape.
    #[inline]
    pub(super) fn any_slots(&mut self, id: Id) -> Result<(Few<Value>, Shape)> {
        let operand = self.operand(id)?;
        let shape = self.shape(operand.ty)?;
        Ok((Few::from_fn(shape.slots(), |i| self.slots[operand.start as usize + i]), shape))
    }

    #[inline]
    pub(super) fn slots_of(&mut self, id: Id, shape: Shape) -> Result<Few<Value>> {
        let (slots, found) = self.any_slots(id)?;
        ensure!(found == shape, "%{id} is {found}, where {shape} is needed");
        Ok(slots)
    }

    /// One value for each component, and the shape.
    pub(super) fn any_components(&mut self, id: Id) -> Result<(Few<Value>, Shape)> {
        let (slots, shape) = self.any_slots(id)?;
        Ok((self.unpack(slots, shape), shape))
    }

    pub(super) fn components_of(&mut self, id: Id, shape: Shape) -> Result<Few<Value>> {
        let slots = self.slots_of(id, shape)?;
        Ok(self.unpack(slots, shape))
    }

    pub(super) fn component(&mut self, slots: Few<Value>, shape: Shape, index: usize) -> Value {
        match index {
            _ if !shape.is_packed() => slots[index],
            _ if index % 2 == 1 => self.b.high(slots[index / 2]),
            _ if index + 1 < shape.len() => self.b.low(slots[index / 2]),
            _ => slots[index / 2],
        }
    }

    #[inline]
    pub(super) fn unpack(&mut self, slots: Few<Value>, shape: Shape) -> Few<Value> {
        if shape.is_packed() { Few::from_fn(shape.len(), |i| self.component(slots, shape, i)) } else { slots }
    }

    #[inline]
    pub(super) fn pack(&mut self, components: Few<Value>, shape: Shape) -> Few<Value> {
        if !shape.is_packed() {
            return components;
        }
        Few::from_fn(shape.slots(), |i| match components.get(2 * i + 1) {
            Some(&high) => self.b.pack(components[2 * i], high),
            None => components[2 * i],
        })
    }

    /// An integer scalar of any width, with that width.
    #[inline]
    pub(super) fn integer(&mut self, id: Id) -> Result<(Value, u8)> {
        let (slots, shape) = self.any_slots(id)?;
        ensure!(shape.count == 1, "%{id} is {shape}, where an integer is needed");
        Ok((slots[0], shape.int_bits()?))
    }

    /// An integer scalar of any width, as a Word.
    #[inline]
    pub(super) fn word(&mut self, id: Id, signed: bool) -> Result<Value> {
        let (value, bits) = self.integer(id)?;
        Ok(if bits == 32 { value } else { self.int_formula(value, |x| x.resize(bits, 32, signed)) })
    }

    /// An integer constant, after specialization.
    pub(super) fn literal(&mut self, id: Id) -> Result<u32> {
        let (value, bits) = self.integer(id)?;
        let number = self.b.wide_constant(value).ok_or_else(|| error!(Invalid, "%{id} is not a constant"))?;
        u32::try_from(number & u64::MAX >> (64 - bits)).map_err(|_| error!(TooLarge, "the constant %{id} is {number}"))
    }

    /// The three integer constants that an instruction's operands start with.
    pub(super) fn extent(&mut self, operands: Inst) -> Result<[u32; 3]> {
        let [x, y, z] = operands.first()?;
        Ok([self.literal(x)?, self.literal(y)?, self.literal(z)?])
    }

    /// Makes room for a value, whose slots the caller then pushes.
    #[inline]
    pub(super) fn begin_value(&mut self, ty: TypeId) -> Result<Operand> {
        let count = self.types[ty].slots();
        if count > limits::VALUE_SCALARS {
            bail!(TooLarge, "a value of {} has more than {} scalars", self.types.describe(ty), limits::VALUE_SCALARS);
        }
        self.budget.spend(count as usize)?;
        Ok(Operand { ty, start: self.slots.len() as u32 })
    }

    #[inline]
    pub(super) fn define(&mut self, id: Id, operand: Operand) -> Result<()> {
        debug_assert!(self.range(operand).end <= self.slots.len());
        self.assign(id, Meaning::Value(operand, self.dominance.current()))
    }

    /// The caller has checked that the slots suit the type.
    #[inline]
    pub(super) fn value_from(&mut self, ty: TypeId, slots: &[Value]) -> Operand {
        debug_assert_eq!(self.types[ty].slots() as usize, slots.len());
        let start = self.slots.len() as u32;
        slots.iter().for_each(|&slot| self.slots.push(slot));
        Operand { ty, start }
    }

    #[inline]
    pub(super) fn define_slots(&mut self, target: Target, slots: &[Value]) -> Result<()> {
        let operand = self.value_from(target.ty, slots);
        self.define(target.id, operand)
    }

    /// Checks the result's type too.
    pub(super) fn define_components(&mut self, target: Target, components: Few<Value>, shape: Shape) -> Result<()> {
        self.expect_shape(target.ty, shape)?;
        let slots = self.pack(components, shape);
        self.define_slots(target, &slots)
    }

    /// The shapes of a result that is a struct of two scalars or vectors.
    pub(super) fn member_shapes(&self, ty: TypeId) -> Result<[Shape; 2]> {
        let [first, second] = self.types.members(ty) else {
            bail!(Invalid, "{} is not a struct of two members", self.types.describe(ty));
        };
        Ok([self.shape(first.ty)?, self.shape(second.ty)?])
    }

    pub(super) fn define_members(
        &mut self,
        target: Target,
        members: [Few<Value>; 2],
        shapes: [Shape; 2],
    ) -> Result<()> {
        let value = self.begin_value(target.ty)?;
        for (components, shape) in members.into_iter().zip(shapes) {
            let slots = self.pack(components, shape);
            self.slots.extend_from_slice(&slots);
        }
        self.define(target.id, value)
    }

    /// A value that is all undefined, or all zero.
    pub(super) fn filled(&mut self, ty: TypeId, zero: bool) -> Result<Operand> {
        let value = self.begin_value(ty)?;
        let steps = self.types.for_each_slot(ty, &mut |slot, owner| {
            // A variable may lie at offset 0 of shared memory.
            let is_shared_pointer = matches!(owner.kind, Kind::Pointer { class: spirv::StorageClass::Workgroup, .. });
            let null = if is_shared_pointer { u64::MAX } else { 0 };
            self.slots.push(if zero && slot.words() <= 2 {
                self.b.typed_constant(slot, null)
            } else {
                self.b.undef(slot)
            });
        });
        self.budget.spend(steps)?;
        Ok(value)
    }

    pub(super) fn slot_types(&mut self, ty: TypeId) -> Result<smallvec::SmallVec<[IrType; 16]>> {
        self.begin_value(ty)?;
        let mut types = smallvec::SmallVec::new();
        self.budget.spend(self.types.for_each_slot(ty, &mut |slot, _| types.push(slot)))?;
        Ok(types)
    }

    pub(super) fn declare_registers(&mut self, ty: TypeId) -> Result<Registers> {
        self.begin_value(ty)?;
        let mut registers = Registers::default();
        let steps = self.types.for_each_slot(ty, &mut |slot, _| {
            registers = registers.join(Registers { first: Some(self.b.declare(slot)), count: 1 });
        });
        self.budget.spend(steps)?;
        Ok(registers)
    }

    pub(super) fn read_registers(&mut self, registers: Registers, ty: TypeId) -> Result<Operand> {
        let value = self.begin_value(ty)?;
        registers.iter().for_each(|variable| self.slots.push(self.b.get(variable)));
        Ok(value)
    }

    pub(super) fn write_registers(&mut self, registers: Registers, value: Operand) -> Result<()> {
        self.budget.spend(registers.count as usize)?;
        registers.iter().zip(self.range(value)).for_each(|(variable, slot)| self.b.set(variable, self.slots[slot]));
        Ok(())
    }

    pub(super) fn forget_registers(&mut self, registers: Registers) {
        registers.iter().for_each(|variable| self.b.forget(variable));
    }
}
