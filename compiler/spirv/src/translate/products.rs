//! Dot products and matrix products.

use ochre_ir::Value;
use spirv::Op;

use super::Translator;
use super::values::Target;
use crate::error::{Result, ensure};
use crate::few::Few;
use crate::math::geometry::{self, dot, transform};
use crate::math::{self, Real, convert};
use crate::reader::Inst;
use crate::types::{Scalar, Shape};

const BYTES: Shape = Scalar::Int(8).times(4);

impl Translator<'_> {
    pub(super) fn float_product(&mut self, target: Target, inst: Inst) -> Result<()> {
        match inst.op {
            Op::Dot if inst.operands.len() > 2 => self.mixed_dot(target, inst),
            Op::Dot => self.measure(target, inst, |[a, b]| dot(a, b)),
            // Part of a cooperative matrix.
            Op::MatrixTimesScalar
                if let Some(shape @ Shape { scalar: Scalar::Int(_), .. }) = self.types[target.ty].shape() =>
            {
                let factor = self.slots_of(inst.first::<2>()?[1], shape.scalar.times(1))?[0];
                self.ints(target, inst, |[x], _| x * x.with(factor))
            }
            Op::VectorTimesScalar | Op::MatrixTimesScalar => self.matrices(
                target,
                inst,
                |[m, factor]| (factor == [1, 1]).then_some(m),
                |[m, factor]| m.map(|column| column.map(|x| x * factor[0][0])),
            ),
            Op::VectorTimesMatrix => self.matrices(
                target,
                inst,
                |[v, [columns, rows]]| (v == [1, rows]).then_some([1, columns]),
                |[v, m]| Few::one(geometry::pack(m.map(|column| dot(v[0], column)))),
            ),
            Op::OuterProduct => self.matrices(
                target,
                inst,
                |[a, b]| (a[0] == 1 && b[0] == 1).then_some([b[1], a[1]]),
                |[a, b]| geometry::unpack(b[0]).map(|factor| a[0].map(|x| x * factor)),
            ),
            Op::Transpose => {
                self.matrices(target, inst, |[[columns, rows]]| Some([rows, columns]), |[m]| geometry::transpose(m))
            }
            _ => self.matrices(
                target,
                inst,
                |[a, b]| (a[0] == b[1]).then_some([b[0], a[1]]),
                |[a, b]| b.map(|column| transform(a, column)),
            ),
        }
    }

    /// Adds the products of two f16 pairs to an f16 or f32.
    fn mixed_dot(&mut self, target: Target, inst: Inst) -> Result<()> {
        let ([a, b, accumulator], shape) = (inst.first()?, self.shape(target.ty)?.scalar.times(1));
        let pairs = [self.slots_of(a, Scalar::F16.times(2))?[0], self.slots_of(b, Scalar::F16.times(2))?[0]];
        let (format, accumulator) = (shape.format()?, self.slots_of(accumulator, shape)?[0]);
        self.use_float_controls(target.id, format);
        let sum = math::with(&mut self.b, |e| {
            let wide = convert::to_f32(Real::new(e, format, accumulator));
            convert::float_to_float(wide.emit(wide.format, |b| b.dot2(pairs, wide.value)), format).value
        });
        self.define_components(target, Few::one(sum), shape)
    }

    pub(super) fn integer_dot(&mut self, target: Target, inst: Inst) -> Result<()> {
        let ([first, second], result) = (inst.first()?, self.shape(target.ty)?.scalar.times(1));
        let signed = [!matches!(inst.op, Op::UDot | Op::UDotAccSat), matches!(inst.op, Op::SDot | Op::SDotAccSat)];
        let accumulator = match inst.op {
            Op::SDot | Op::UDot | Op::SUDot => None,
            _ => Some(self.slots_of(inst.first::<3>()?[2], result)?[0]),
        };
        let (a, shape) = self.any_slots(first)?;
        let b = self.slots_of(second, shape)?;
        let (from, to) = (shape.int_bits()?, result.int_bits()?);
        ensure!(shape.count > 1 || from == 32, "{shape} is neither a vector nor packed bytes");

        let sum = if shape == BYTES || shape == Shape::WORD {
            let words = [a, b].map(|components| self.words_from_components(components, shape)[0]);
            if let (Some(accumulator), 32) = (accumulator, to) {
                let sum = self.b.dot4(words, signed, accumulator, true);
                return self.define_components(target, Few::one(sum), result);
            }
            let zero = self.b.word(0);
            let sum = self.b.dot4(words, signed, zero, false);
            self.int_formula(sum, |sum| sum.resize(32, to, signed[0]))
        } else {
            self.int_formula(a[0], |any| {
                let widened = |x: Value, side: usize| any.with(x).resize(from, to, signed[side]);
                a.zip(b, |a, b| widened(a, 0) * widened(b, 1)).reduce(|sum, product| sum + product)
            })
        };
        let total =
            self.int_formula(sum, |sum| accumulator.map_or(sum, |x| sum.saturating_add(sum.with(x), to, signed[0])));
        self.define_components(target, Few::one(total), result)
    }
}
