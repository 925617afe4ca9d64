//! Vectors of any length. Those of 8 or 16 are *wide*: arrays of scalars, so that shorter ones stay small and quick.

use ochre_ir::{IntOp, Value};
use smallvec::SmallVec;
use spirv::Op;

use crate::error::{Result, ensure, error};
use crate::few::Few;
use crate::reader::{Id, Inst};
use crate::translate::Translator;
use crate::translate::values::{Meaning, Operand, SPARE_IDS, Target};
use crate::types::{Scalar, Shape, TypeId};

pub type Components = SmallVec<[Value; 16]>;

pub fn is_componentwise(op: Op) -> bool {
    let ranges = [Op::ConvertFToU..=Op::SatConvertUToS, Op::SNegate..=Op::VectorTimesScalar, Op::IsNan..=Op::BitCount];
    ranges.iter().any(|range| range.contains(&op))
}

impl Translator<'_> {
    /// That of a scalar or of any vector.
    pub(super) fn vector_shape(&self, ty: TypeId) -> Option<Shape> {
        self.types[ty].shape().or(self.c_type(ty).wide)
    }

    pub(super) fn expect_vector(&self, ty: TypeId) -> Result<Shape> {
        self.vector_shape(ty).ok_or_else(|| error!(Invalid, "{} is not a scalar or vector", self.types.describe(ty)))
    }

    /// Of a value that has a [`Translator::vector_shape`].
    pub(super) fn components_in(&mut self, value: Operand) -> Components {
        let slots = &self.slots[self.range(value)];
        match self.types[value.ty].shape() {
            Some(shape) => Components::from_slice(&self.unpack(Few::of(slots), shape)),
            None => Components::from_slice(slots),
        }
    }

    pub(super) fn vector(&mut self, id: Id) -> Result<(Components, Shape)> {
        let value = self.operand(id)?;
        let shape = self.expect_vector(value.ty)?;
        Ok((self.components_in(value), shape))
    }

    /// The caller has checked that the components suit the type.
    pub(super) fn vector_value(&mut self, ty: TypeId, components: &[Value]) -> Operand {
        let Some(shape) = self.types[ty].shape() else { return self.value_from(ty, components) };
        let slots = self.pack(Few::of(components), shape);
        self.value_from(ty, &slots)
    }

    /// Checks the result's type too.
    pub(super) fn define_vector(&mut self, target: Target, components: &[Value], scalar: Scalar) -> Result<()> {
        let shape = self.expect_vector(target.ty)?;
        let fits = shape.scalar == scalar && shape.len() == components.len();
        ensure!(fits, "{} of {} do not make {shape}", components.len(), scalar.times(1));
        let value = self.vector_value(target.ty, components);
        self.define(target.id, value)
    }

    fn wide_operand(&self, id: Id) -> Option<Operand> {
        let Meaning::Value(value, _) = self.meaning(id) else { return None };
        self.c_type(value.ty).wide.map(|_| value)
    }

    /// As its result, or as one of its first two operands.
    pub(super) fn has_wide_vector(&self, inst: Inst) -> bool {
        self.target(inst).is_ok_and(|(target, operands)| {
            self.c_type(target.ty).wide.is_some()
                || operands.operands.iter().take(2).any(|&id| self.wide_operand(id).is_some())
        })
    }

    /// Applies an instruction for scalars to each component in turn.
    pub(super) fn each_component(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let (shape, mut results) = (self.expect_vector(target.ty)?, Components::new());
        let op = if inst.op == Op::VectorTimesScalar { Op::FMul } else { inst.op };
        let mut ids = [&[self.types[self.types.part(target.ty, 0)?.0].id, target.id], operands.operands].concat();
        let mut wide = SmallVec::<[(usize, Operand); SPARE_IDS]>::new();
        for (position, &id) in operands.operands.iter().enumerate().take(SPARE_IDS) {
            if self.wide_operand(id).is_some() {
                wide.push((position, self.operand(id)?));
            }
        }
        for index in 0..shape.count.into() {
            for &(position, whole) in &wide {
                let (ty, offset) = self.types.part(whole.ty, index)?;
                ids[2 + position] = self.spare_value(position, Operand { ty, start: whole.start + offset });
            }
            self.compute_in_kernel(Inst { op, operands: &ids, ..inst })?;
            results.push(self.slots_of(target.id, shape.scalar.times(1))?[0]);
        }
        self.define_vector(target, &results, shape.scalar)
    }

    /// The components of all these vectors, which have one kind of scalar.
    pub(super) fn concatenate(&mut self, ids: &[Id]) -> Result<(Components, Scalar)> {
        let (first, rest) = ids.split_first().ok_or_else(|| error!(Invalid, "an operand is missing"))?;
        let (mut all, shape) = self.vector(*first)?;
        for &id in rest {
            let (components, other) = self.vector(id)?;
            ensure!(other.scalar == shape.scalar, "%{id} is {other}, which does not go with {shape}");
            all.extend(components);
        }
        Ok((all, shape.scalar))
    }

    /// The instructions that move or combine components.
    pub(super) fn rearrange(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let sources = match inst.op {
            Op::CompositeConstruct if self.c_type(target.ty).wide.is_none() => return self.execute(inst),
            Op::CompositeConstruct => operands.operands,
            Op::VectorShuffle | Op::VectorInsertDynamic => &operands.first::<2>()?,
            _ => &operands.first::<1>()?,
        };
        let (mut components, scalar) = self.concatenate(sources)?;
        match inst.op {
            Op::VectorShuffle => {
                let undefined = self.b.undef(scalar.ir_type());
                let pick = |&pick: &u32| components.get(pick as usize).copied().unwrap_or(undefined);
                components = operands.operands[2..].iter().map(pick).collect();
            }
            Op::VectorExtractDynamic => {
                let index = self.word(operands.first::<2>()?[1], false)?;
                components = smallvec::smallvec![self.choose(&components, index)];
            }
            Op::VectorInsertDynamic => {
                let index = self.word(operands.first::<3>()?[2], false)?;
                let new = components.pop().expect("there are two operands");
                self.replace(&mut components, index, new);
            }
            Op::Any | Op::All => {
                ensure!(scalar == Scalar::Bool, "the operand is not of Booleans");
                let op = if inst.op == Op::Any { IntOp::Or } else { IntOp::And };
                components = components.into_iter().reduce(|a, b| self.b.int(op, &[a, b])).into_iter().collect();
            }
            _ => {}
        }
        self.define_vector(target, &components, scalar)
    }

    /// The same bits as another shape. Each is a whole number of words, or else one is Booleans and the other their
    /// mask. SPIR-V has no such cast, but llvm-spirv passes LLVM's on.
    pub(super) fn recast(&mut self, components: &[Value], from: Shape, to: Shape) -> Result<Components> {
        let is_mask_of =
            |mask: Shape, flags: Shape| flags.scalar == Scalar::Bool && mask == Scalar::Int(flags.count).times(1);
        let bits = (0..from.count.max(to.count)).map(|index| 1u32 << index);
        if is_mask_of(to, from) {
            let mask = bits.zip(components).fold(self.b.word(0), |mask, (bit, &flag)| {
                let own = self.b.select(flag, bit, 0);
                self.b.or(mask, own)
            });
            return Ok(smallvec::smallvec![mask]);
        }
        if is_mask_of(from, to) {
            return Ok(bits.map(|bit| self.int_formula(components[0], |x| (x & i64::from(bit)).differs(0))).collect());
        }
        let fits = from.bytes() == to.bytes() && from.scalar != Scalar::Bool && to.scalar != Scalar::Bool;
        ensure!(fits, "the bits of {from} do not make {to}");
        let (mut words, mut results) = (Components::new(), Components::new());
        for group in components.chunks(4) {
            words.extend(self.words_from_components(Few::of(group), from.scalar.times(group.len() as u8)));
        }
        let group = to.scalar.times(to.count.min(4));
        for words in words.chunks(group.bytes() as usize / 4) {
            results.extend_from_slice(&self.components_from_words(words, group));
        }
        Ok(results)
    }

    pub(super) fn define_recast(&mut self, target: Target, components: &[Value], from: Shape) -> Result<()> {
        let to = self.expect_vector(target.ty)?;
        let components = self.recast(components, from, to)?;
        self.define_vector(target, &components, to.scalar)
    }
}
