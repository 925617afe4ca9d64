//! Instructions that only move slots about.

use ochre_ir::Value;
use spirv::Op;

use super::Translator;
use super::values::{Meaning, Operand, Target};
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::limits;
use crate::reader::{Id, Inst};
use crate::types::{Kind, Scalar, Shape, TypeId};

/// The place that literal indices name within a composite.
struct Part {
    /// The innermost type that has whole slots.
    ty: TypeId,
    start: u32,
    /// Within that type, if it is a vector.
    component: Option<(Shape, usize)>,
}

impl Translator<'_> {
    pub(super) fn composite(&mut self, target: Target, inst: Inst) -> Result<()> {
        match inst.op {
            // No instruction could use it, but it may be declared.
            Op::Undef if self.types[target.ty].slots() > limits::VALUE_SCALARS => Ok(()),
            Op::Undef => {
                let value = self.filled(target.ty, false)?;
                self.define(target.id, value)
            }
            Op::Select => self.select(target, inst),
            Op::CompositeConstruct => self.construct(target, inst.operands),
            Op::CompositeConstructReplicateEXT => self.replicate(target, inst),
            Op::CompositeExtract => self.extract(target, inst),
            Op::CompositeInsert => self.insert(target, inst),
            Op::VectorShuffle => self.shuffle(target, inst),
            Op::VectorExtractDynamic => {
                let [vector, index] = inst.first()?;
                let ((slots, shape), index) = (self.any_slots(vector)?, self.word(index, false)?);
                let component = self.pick_component(slots, shape, index);
                self.define_components(target, Few::one(component), shape.scalar.times(1))
            }
            Op::VectorInsertDynamic => {
                let ([vector, component, index], shape) = (inst.first()?, self.shape(target.ty)?);
                let (slots, index) = (self.slots_of(vector, shape)?, self.word(index, false)?);
                let component = self.slots_of(component, shape.scalar.times(1))?[0];
                let slots = self.replace_component(slots, shape, index, component);
                self.define_slots(target, &slots)
            }
            _ => self.copy_object(target, inst.first::<1>()?[0]),
        }
    }

    pub(super) fn copy_object(&mut self, target: Target, source: Id) -> Result<()> {
        if let Meaning::Pointer { .. } | Meaning::Unplaced(_) = self.meaning(source) {
            let pointer = self.pointer(source)?;
            return self.define_pointer(target, pointer);
        }
        let value = self.operand_of(source, target.ty)?;
        self.define(target.id, Operand { ty: target.ty, ..value })
    }

    /// An index that is out of range gives some component.
    pub(super) fn pick_component(&mut self, slots: Few<Value>, shape: Shape, index: Value) -> Value {
        if let Some(index) = self.b.constant(index) {
            return self.component(slots, shape, index as usize % shape.len());
        }
        let components = self.unpack(slots, shape);
        self.choose(&components, index)
    }

    /// The same, from components that are not packed.
    pub(super) fn choose(&mut self, components: &[Value], index: Value) -> Value {
        (1..).zip(&components[1..]).fold(components[0], |chosen, (position, &component)| {
            let is_this = self.b.equal(index, position);
            self.b.select(is_this, component, chosen)
        })
    }

    /// An index that is out of range replaces nothing.
    pub(super) fn replace(&mut self, components: &mut [Value], index: Value, new: Value) {
        for (position, component) in (0..).zip(components) {
            let is_this = self.b.equal(index, position);
            if self.b.constant(is_this) != Some(0) {
                *component = self.b.select(is_this, new, *component);
            }
        }
    }

    pub(super) fn replace_component(
        &mut self,
        slots: Few<Value>,
        shape: Shape,
        index: Value,
        new: Value,
    ) -> Few<Value> {
        let mut components = self.unpack(slots, shape);
        self.replace(&mut components, index, new);
        self.pack(components, shape)
    }

    pub(super) fn construct(&mut self, target: Target, parts: &[Id]) -> Result<()> {
        if let Kind::Vector { shape, .. } = self.types[target.ty].kind {
            let mut all = smallvec::SmallVec::<[Value; 4]>::new();
            for &part in parts {
                let (components, found) = self.any_components(part)?;
                ensure!(found.scalar == shape.scalar, "%{part} is {found}, which cannot be part of {shape}");
                all.extend_from_slice(&components);
            }
            ensure!(all.len() == shape.len(), "{} components are given for {shape}", all.len());
            return self.define_components(target, Few::of(&all), shape);
        }
        if self.types[target.ty].traits.cooperative.is_some() {
            return self.fill_matrix(target, parts);
        }
        let count = self.types.part_count(target.ty);
        let is_composite = count > 0 || matches!(self.types[target.ty].kind, Kind::Struct { .. });
        let fits = is_composite && parts.len() == count as usize;
        ensure!(fits, "{} parts are given for {}", parts.len(), self.types.describe(target.ty));
        // Reading a pointer may add slots, so all are read before the first is copied.
        let read = |(index, &part)| self.operand_of(part, self.types.part(target.ty, index)?.0);
        let operands = (0..).zip(parts).map(read).collect::<Result<smallvec::SmallVec<[Operand; 16]>>>()?;
        let value = self.begin_value(target.ty)?;
        operands.into_iter().for_each(|part| self.slots.extend_from_within(self.range(part)));
        self.define(target.id, value)
    }

    pub(super) fn replicate(&mut self, target: Target, inst: Inst) -> Result<()> {
        let count = self.types[target.ty].shape().map_or(self.types.part_count(target.ty), |shape| shape.count.into());
        self.budget.spend(count as usize)?;
        self.construct(target, &vec![inst.first::<1>()?[0]; count as usize])
    }

    fn locate(&self, mut ty: TypeId, indices: &[u32]) -> Result<Part> {
        let mut start = 0;
        for (position, &index) in indices.iter().enumerate() {
            if let Kind::Vector { shape, .. } = self.types[ty].kind {
                let fits = index < shape.count.into() && position + 1 == indices.len();
                ensure!(fits, "{shape} has no part {:?}", &indices[position..]);
                return Ok(Part { ty, start, component: Some((shape, index as usize)) });
            }
            if let Some(shape) = self.paired_elements(ty) {
                ensure!(position + 1 == indices.len(), "a scalar is indexed");
                let (pair, offset) = self.types.part(ty, index / 2)?;
                return Ok(Part { ty: pair, start: start + offset, component: Some((shape, index as usize % 2)) });
            }
            let (part, offset) = self.types.part(ty, index)?;
            (ty, start) = (part, start + offset);
        }
        Ok(Part { ty, start, component: None })
    }

    fn extract(&mut self, target: Target, inst: Inst) -> Result<()> {
        let ([composite], indices) = inst.split()?;
        let whole = self.operand(composite)?;
        let part = self.locate(whole.ty, indices)?;
        let start = whole.start + part.start;
        let Some((shape, index)) = part.component else {
            self.expect_type(part.ty, target.ty)?;
            return self.define(target.id, Operand { ty: target.ty, start });
        };
        let component = self.component(Few::of(&self.slots[start as usize..][..shape.slots()]), shape, index);
        self.define_components(target, Few::one(component), shape.scalar.times(1))
    }

    fn insert(&mut self, target: Target, inst: Inst) -> Result<()> {
        let ([object, composite], indices) = inst.split()?;
        let whole = self.operand_of(composite, target.ty)?;
        let part = self.locate(whole.ty, indices)?;
        let new = match part.component {
            None => self.operand_of(object, part.ty)?,
            Some((shape, index)) => {
                let old = Few::of(&self.slots[(whole.start + part.start) as usize..][..shape.slots()]);
                let mut components = self.unpack(old, shape);
                components[index] = self.slots_of(object, shape.scalar.times(1))?[0];
                let slots = self.pack(components, shape);
                self.value_from(part.ty, &slots)
            }
        };
        let (value, new) = (self.begin_value(target.ty)?, self.range(new));
        self.slots.extend_from_within(self.range(whole));
        self.slots.copy_within(new, (value.start + part.start) as usize);
        self.define(target.id, value)
    }

    fn shuffle(&mut self, target: Target, inst: Inst) -> Result<()> {
        let (([first, second], picks), shape) = (inst.split()?, self.shape(target.ty)?);
        let sources @ [(_, a), (_, b)] = [self.any_slots(first)?, self.any_slots(second)?];
        let fits = a.scalar == shape.scalar && b.scalar == shape.scalar && picks.len() == shape.len();
        ensure!(fits, "{} components of {a} and {b} do not make {shape}", picks.len());
        let components = Few::try_from_fn(shape.len(), |i| match picks[i] as usize {
            _ if picks[i] == u32::MAX => Ok(self.b.undef(shape.scalar.ir_type())),
            pick if pick < a.len() => Ok(self.component(sources[0].0, a, pick)),
            pick if pick < a.len() + b.len() => Ok(self.component(sources[1].0, b, pick - a.len())),
            pick => bail!(Invalid, "{a} and {b} have no component {pick}"),
        })?;
        self.define_components(target, components, shape)
    }

    fn select(&mut self, target: Target, inst: Inst) -> Result<()> {
        let [condition, if_true, if_false] = inst.first()?;
        let (conditions, condition_shape) = self.any_slots(condition)?;
        ensure!(condition_shape.scalar == Scalar::Bool, "the condition is {condition_shape}");
        if conditions.iter().any(|&other| other != conditions[0]) {
            let shape = self.shape(target.ty)?;
            ensure!(shape.count == condition_shape.count, "{condition_shape} cannot select from {shape}");
            let (a, b) = (self.components_of(if_true, shape)?, self.components_of(if_false, shape)?);
            let components = Few::from_fn(shape.len(), |i| self.b.select(conditions[i], a[i], b[i]));
            return self.define_components(target, components, shape);
        }
        let (a, b) = (self.operand_of(if_true, target.ty)?, self.operand_of(if_false, target.ty)?);
        let value = self.begin_value(target.ty)?;
        for (a, b) in self.range(a).zip(self.range(b)) {
            self.slots.push(self.b.select(conditions[0], self.slots[a], self.slots[b]));
        }
        self.define(target.id, value)
    }
}
