//! Applies a formula from [`math`] to an instruction's operands, after checking their types.

use ochre_ir::{Float, Value};

use super::Translator;
use super::values::Target;
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::math::geometry::{Matrix, Vector};
use crate::math::{self, Emitter, Int, Real};
use crate::reader::{Id, Inst};
use crate::types::{Kind, Scalar, Shape, TypeId};

/// A matrix's slots by column. A scalar or vector is a single column.
pub type Columns = Few<Few<Value>>;

/// A float scalar, vector or matrix type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Grid {
    pub format: Float,
    pub columns: u8,
    pub rows: u8,
}

pub fn reals(emitter: &dyn Emitter, format: Float, slots: Few<Value>) -> Vector<'_> {
    slots.map(|slot| Real::new(emitter, format, slot))
}

impl Translator<'_> {
    #[inline]
    pub(super) fn int_formula(&mut self, x: Value, formula: impl FnOnce(Int) -> Int) -> Value {
        math::with(&mut self.b, |e| formula(Int::new(e, x)).value)
    }

    /// The first `N` operands, which all have this shape.
    #[inline]
    fn alike<const N: usize>(&mut self, inst: Inst, shape: Shape) -> Result<[Few<Value>; N]> {
        let mut operands = [Few::one(Value::default()); N];
        for (slots, id) in operands.iter_mut().zip(inst.first::<N>()?) {
            *slots = self.slots_of(id, shape)?;
        }
        Ok(operands)
    }

    /// The shape of the first operand.
    #[inline]
    pub(super) fn operand_shape(&mut self, inst: Inst) -> Result<Shape> {
        let operand = self.operand(inst.first::<1>()?[0])?;
        self.shape(operand.ty)
    }

    /// Works on each component of Booleans or integers of one shape.
    #[inline]
    pub(super) fn each_int<const N: usize, R: Copy>(
        &mut self,
        inst: Inst,
        shape: Shape,
        formula: impl Fn([Int; N]) -> R,
    ) -> Result<Few<R>> {
        let operands = self.alike::<N>(inst, shape)?;
        Ok(math::with(&mut self.b, |e| Few::from_fn(shape.len(), |i| formula(operands.map(|x| Int::new(e, x[i]))))))
    }

    /// The operands have the result's type. The formula is also given their width.
    #[inline]
    pub(super) fn ints<const N: usize>(
        &mut self,
        target: Target,
        inst: Inst,
        formula: impl Fn([Int; N], u8) -> Int,
    ) -> Result<()> {
        let shape = self.shape(target.ty)?;
        let bits = shape.int_bits()?;
        let results = self.each_int(inst, shape, |operands| formula(operands, bits).value)?;
        self.define_slots(target, &results)
    }

    /// Like [`Translator::ints`], with the operands extended to 32 bits.
    pub(super) fn extended_ints<const N: usize>(
        &mut self,
        target: Target,
        inst: Inst,
        signed: bool,
        formula: impl Fn([Int; N]) -> Int,
    ) -> Result<()> {
        self.ints(target, inst, |operands, bits| formula(operands.map(|x| x.extend(bits, signed))))
    }

    /// From an integer of any width to a Word, which is then sign-extended to the result's width.
    pub(super) fn int_query(&mut self, target: Target, inst: Inst, formula: impl Fn(Int, u8) -> Int) -> Result<()> {
        let shape = self.operand_shape(inst)?;
        let (from, to) = (shape.int_bits()?, self.shape(target.ty)?.int_bits()?);
        let results = self.each_int(inst, shape, |[x]| formula(x, from).resize(32, to, true).value)?;
        self.define_components(target, results, shape.of(Scalar::Int(to)))
    }

    pub(super) fn bools<const N: usize>(
        &mut self,
        target: Target,
        inst: Inst,
        formula: impl Fn([Int; N]) -> Int,
    ) -> Result<()> {
        let shape = self.shape(target.ty)?.of(Scalar::Bool);
        let results = self.each_int(inst, shape, |operands| formula(operands).value)?;
        self.define_components(target, results, shape)
    }

    /// Works on whole vectors of the result's type.
    #[inline]
    pub(super) fn vectors<const N: usize>(
        &mut self,
        target: Target,
        inst: Inst,
        formula: impl FnOnce([Vector; N]) -> Vector,
    ) -> Result<()> {
        let shape = self.shape(target.ty)?;
        let (format, operands) = (shape.format()?, self.alike::<N>(inst, shape)?);
        self.use_float_controls(target.id, format);
        let slots = math::with(&mut self.b, |e| formula(operands.map(|x| reals(e, format, x))).map(|x| x.value));
        self.define_slots(target, &slots)
    }

    /// Works on each slot of floats of the result's type, so on f16 two at a time.
    #[inline]
    pub(super) fn floats<const N: usize>(
        &mut self,
        target: Target,
        inst: Inst,
        formula: impl Fn([Real; N]) -> Real,
    ) -> Result<()> {
        self.vectors(target, inst, |operands| Few::from_fn(operands[0].len(), |i| formula(operands.map(|x| x[i]))))
    }

    /// Works on each single component of floats of one shape.
    pub(super) fn each_float<const N: usize, R: Copy>(
        &mut self,
        inst: Inst,
        shape: Shape,
        formula: impl Fn([Real; N]) -> R,
    ) -> Result<Few<R>> {
        let format = shape.format()?;
        let operands = self.alike::<N>(inst, shape)?.map(|slots| self.unpack(slots, shape));
        Ok(math::with(&mut self.b, |e| {
            Few::from_fn(shape.len(), |i| formula(operands.map(|x| Real::new(e, format, x[i]))))
        }))
    }

    /// From floats to Booleans.
    pub(super) fn float_test<const N: usize>(
        &mut self,
        target: Target,
        inst: Inst,
        formula: impl Fn([Real; N]) -> Int,
    ) -> Result<()> {
        let shape = self.operand_shape(inst)?;
        self.use_float_controls(target.id, shape.format()?);
        let results = self.each_float(inst, shape, |operands| formula(operands).value)?;
        self.define_components(target, results, shape.of(Scalar::Bool))
    }

    /// From vectors of one shape to a scalar.
    pub(super) fn measure<const N: usize>(
        &mut self,
        target: Target,
        inst: Inst,
        formula: impl FnOnce([Vector; N]) -> Real,
    ) -> Result<()> {
        let shape = self.operand_shape(inst)?;
        let (format, operands) = (shape.format()?, self.alike::<N>(inst, shape)?);
        self.use_float_controls(target.id, format);
        let result = math::with(&mut self.b, |e| formula(operands.map(|x| reals(e, format, x))).value);
        self.define_components(target, Few::one(result), shape.scalar.times(1))
    }

    pub(super) fn grid(&self, ty: TypeId) -> Result<Grid> {
        let (column, columns) = match self.types[ty].kind {
            Kind::Matrix { column, columns } => (column, columns),
            _ => (ty, 1),
        };
        let shape = self.shape(column)?;
        Ok(Grid { format: shape.format()?, columns, rows: shape.count })
    }

    fn columns(&mut self, id: Id) -> Result<(Columns, Grid)> {
        let operand = self.operand(id)?;
        let (grid, slots) = (self.grid(operand.ty)?, &self.slots[self.range(operand)]);
        let height = slots.len() / usize::from(grid.columns);
        Ok((Few::from_fn(grid.columns.into(), |column| Few::of(&slots[column * height..][..height])), grid))
    }

    /// Works on scalars, vectors and matrices of one format. `result` is given each operand's columns and rows, and
    /// gives the result's if they fit together.
    pub(super) fn matrices<const N: usize>(
        &mut self,
        target: Target,
        inst: Inst,
        result: impl FnOnce([[u8; 2]; N]) -> Option<[u8; 2]>,
        formula: impl FnOnce([Matrix; N]) -> Matrix,
    ) -> Result<()> {
        let Grid { format, columns, rows } = self.grid(target.ty)?;
        let (mut operands, mut sizes) = ([Few::one(Few::one(Value::default())); N], [[0; 2]; N]);
        for (i, id) in inst.first::<N>()?.into_iter().enumerate() {
            let (slots, grid) = self.columns(id)?;
            ensure!(grid.format == format, "%{id} has another float type than the result");
            (operands[i], sizes[i]) = (slots, [grid.columns, grid.rows]);
        }
        if result(sizes) != Some([columns, rows]) {
            bail!(Invalid, "operands with columns and rows {sizes:?} do not give {}", self.types.describe(target.ty));
        }
        self.use_float_controls(target.id, format);
        let columns = math::with(&mut self.b, |e| {
            formula(operands.map(|m| m.map(|column| reals(e, format, column)))).map(|column| column.map(|x| x.value))
        });
        let value = self.begin_value(target.ty)?;
        columns.iter().for_each(|column| self.slots.extend_from_slice(column));
        self.define(target.id, value)
    }
}
