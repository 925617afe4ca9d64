//! The GLSL.std.450 extended instructions.

use std::f64::consts::PI;

use ochre_ir::{Flags, Float, FloatOp, IntOp, Value};
use spirv::GlslStd450Op as Glsl;

use super::Translator;
use super::values::Target;
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::math::convert::{self, Rounding, flush_if_asked};
use crate::math::{self, Int, Real, bits, elementary, geometry};
use crate::module::Role;
use crate::reader::{Inst, enumerant};
use crate::types::{Scalar, Shape};

/// The functions of one float that only go as far as f32.
fn transcendental(op: Glsl) -> Option<fn(Real) -> Real> {
    Some(match op {
        Glsl::Sin => elementary::sin,
        Glsl::Cos => elementary::cos,
        Glsl::Tan => elementary::tan,
        Glsl::Asin => elementary::asin,
        Glsl::Acos => elementary::acos,
        Glsl::Atan => elementary::atan,
        Glsl::Sinh => elementary::sinh,
        Glsl::Cosh => elementary::cosh,
        Glsl::Tanh => elementary::tanh,
        Glsl::Asinh => elementary::asinh,
        Glsl::Acosh => elementary::acosh,
        Glsl::Atanh => elementary::atanh,
        Glsl::Exp => elementary::exp,
        Glsl::Log => elementary::log,
        Glsl::Exp2 => elementary::exp2,
        Glsl::Log2 => elementary::log2,
        _ => return None,
    })
}

fn square([columns, rows]: [u8; 2]) -> bool {
    columns == rows && rows > 1
}

impl Translator<'_> {
    pub(super) fn extended(&mut self, inst: Inst) -> Result<()> {
        use Glsl::*;
        let (r, operands) = self.target(inst)?;
        let ([set, op], i) = (operands.first()?, operands.skip(2));
        ensure!(self.module.role(set) == Role::GlslSet, "%{set} is not an instruction set");
        let op = enumerant!(GlslStd450Op, op)?;
        if matches!(op, Atan2 | Pow) || transcendental(op).is_some() {
            ensure!(self.shape(r.ty)?.format()? != Float::F64, "{op:?} does not take f64");
        }
        match op {
            Round | RoundEven => self.floats(r, i, |[x]| x.unary(FloatOp::RoundEven)),
            Trunc => self.floats(r, i, |[x]| x.unary(FloatOp::Trunc)),
            Floor => self.floats(r, i, |[x]| x.unary(FloatOp::Floor)),
            Ceil => self.floats(r, i, |[x]| x.unary(FloatOp::Ceil)),
            Fract => self.floats(r, i, |[x]| x.unary(FloatOp::Fract)),
            FAbs => self.floats(r, i, |[x]| flush_if_asked(x.abs())),
            FSign => self.floats(r, i, |[x]| elementary::sign(x)),
            Radians => self.floats(r, i, |[x]| x * (PI / 180.0)),
            Degrees => self.floats(r, i, |[x]| x * (180.0 / PI)),
            Sqrt => self.floats(r, i, |[x]| elementary::sqrt(x)),
            InverseSqrt => self.floats(r, i, |[x]| elementary::inverse_sqrt(x)),
            Atan2 => self.floats(r, i, |[y, x]| elementary::atan2(y, x)),
            Pow => self.floats(r, i, |[x, y]| elementary::pow(x, y)),
            FMin => self.floats(r, i, |[a, b]| a.min(b)),
            FMax => self.floats(r, i, |[a, b]| a.max(b)),
            FClamp => self.floats(r, i, |[x, low, high]| x.max(low).min(high)),
            NMin => self.floats(r, i, |[a, b]| a.flagged(Flags::SPECIALS, || a.min(b))),
            NMax => self.floats(r, i, |[a, b]| a.flagged(Flags::SPECIALS, || a.max(b))),
            NClamp => self.floats(r, i, |[x, low, high]| x.flagged(Flags::SPECIALS, || x.max(low).min(high))),
            FMix => self.floats(r, i, |[x, y, a]| elementary::mix(x, y, a)),
            Step => self.floats(r, i, |[edge, x]| elementary::step(edge, x)),
            SmoothStep => self.floats(r, i, |[low, high, x]| elementary::smooth_step(low, high, x)),
            Fma => self.floats(r, i, |[a, b, c]| a.fma(b, c)),
            Ldexp => self.ldexp(r, i),
            InterpolateAtCentroid | InterpolateAtSample | InterpolateAtOffset => self.interpolate_at(r, i, op),
            Modf | ModfStruct | Frexp | FrexpStruct => self.split_float(r, i, op),

            SAbs => self.extended_ints(r, i, true, |[x]| x.abs()),
            SSign => self.extended_ints(r, i, true, |[x]| x.apply(IntOp::MaxS, -1).apply(IntOp::MinS, 1)),
            UMin => self.extended_ints(r, i, false, |[a, b]| a.apply(IntOp::MinU, b)),
            SMin => self.extended_ints(r, i, true, |[a, b]| a.apply(IntOp::MinS, b)),
            UMax => self.extended_ints(r, i, false, |[a, b]| a.apply(IntOp::MaxU, b)),
            SMax => self.extended_ints(r, i, true, |[a, b]| a.apply(IntOp::MaxS, b)),
            UClamp => {
                self.extended_ints(r, i, false, |[x, low, high]| x.apply(IntOp::MaxU, low).apply(IntOp::MinU, high))
            }
            SClamp => {
                self.extended_ints(r, i, true, |[x, low, high]| x.apply(IntOp::MaxS, low).apply(IntOp::MinS, high))
            }
            FindILsb => self.int_query(r, i, bits::lowest_set),
            FindSMsb | FindUMsb => self.int_query(r, i, |x, width| bits::highest_set(x, width, op == FindSMsb)),

            Length => self.measure(r, i, |[v]| geometry::length(v)),
            Distance => self.measure(r, i, |[a, b]| geometry::length(a.zip(b, |a, b| a - b))),
            Normalize => self.vectors(r, i, |[v]| geometry::normalize(v)),
            FaceForward => {
                self.vectors(r, i, |[normal, incident, other]| geometry::face_forward(normal, incident, other))
            }
            Reflect => self.vectors(r, i, |[incident, normal]| geometry::reflect(incident, normal)),
            Refract => self.refract(r, i),
            Cross => {
                self.expect_shape(r.ty, self.shape(r.ty)?.scalar.times(3))?;
                self.vectors(r, i, |[a, b]| geometry::cross(a, b))
            }
            Determinant => self.matrices(
                r,
                i,
                |[m]| square(m).then_some([1, 1]),
                |[m]| Few::one(Few::one(geometry::determinant(m))),
            ),
            MatrixInverse => self.matrices(r, i, |[m]| square(m).then_some(m), |[m]| geometry::inverse(m)),

            PackSnorm4x8 | PackUnorm4x8 => self.pack_normalized(r, i, 8, op == PackSnorm4x8),
            PackSnorm2x16 | PackUnorm2x16 => self.pack_normalized(r, i, 16, op == PackSnorm2x16),
            UnpackSnorm4x8 | UnpackUnorm4x8 => self.unpack_to_f32(r, i, Scalar::Int(8), op == UnpackSnorm4x8),
            UnpackSnorm2x16 | UnpackUnorm2x16 => self.unpack_to_f32(r, i, Scalar::Int(16), op == UnpackSnorm2x16),
            UnpackHalf2x16 => self.unpack_to_f32(r, i, Scalar::F16, false),
            PackHalf2x16 => self.pack_halves(r, i),
            PackDouble2x32 | UnpackDouble2x32 => self.conversion(r, Inst { op: spirv::Op::Bitcast, ..i }),
            _ => match transcendental(op) {
                Some(function) => self.floats(r, i, |[x]| function(x)),
                None => bail!(Unsupported, "{op:?}, in a {:?} shader", self.options.stage),
            },
        }
    }

    fn ldexp(&mut self, target: Target, inst: Inst) -> Result<()> {
        let ([x, exponent], shape) = (inst.first()?, self.shape(target.ty)?);
        let (floats, (exponents, exponent_shape)) = (self.components_of(x, shape)?, self.any_slots(exponent)?);
        let (format, width) = (shape.format()?, exponent_shape.int_bits()?);
        ensure!(exponent_shape.count == shape.count, "{shape} is scaled by {exponent_shape}");
        self.use_float_controls(target.id, format);
        let results = math::with(&mut self.b, |e| {
            floats.zip(exponents, |x, exponent| {
                let exponent = Int::new(e, exponent).extend(width, true);
                let too_wide = width > if format == Float::F16 { 16 } else { 32 };
                Real::new(e, format, x)
                    .scale(if too_wide { exponent.saturate(16, true).bottom() } else { exponent })
                    .value
            })
        });
        self.define_components(target, results, shape)
    }

    /// The second result is a struct's member, or goes through a pointer.
    fn split_float(&mut self, target: Target, inst: Inst, op: Glsl) -> Result<()> {
        let destination = match op {
            Glsl::Modf | Glsl::Frexp => Some(self.pointer(inst.first::<2>()?[1])?),
            _ => None,
        };
        let second_type = destination.map(|pointer| self.pointed_type(&pointer));
        let shapes @ [shape, second] = match second_type {
            Some(ty) => [self.shape(target.ty)?, self.shape(ty)?],
            None => self.member_shapes(target.ty)?,
        };
        self.use_float_controls(target.id, shape.format()?);
        let results = if matches!(op, Glsl::Modf | Glsl::ModfStruct) {
            ensure!(second == shape, "the whole part of {shape} is not {second}");
            self.each_float(inst, shape, |[x]| elementary::split_fraction(x).map(|part| part.value))?
        } else {
            let width = second.int_bits()?;
            ensure!(second.count == shape.count, "the exponent of {shape} is not {second}");
            self.each_float(inst, shape, |[x]| [x.unary(FloatOp::Mantissa).value, x.exponent(width).value])?
        };
        let parts = [0, 1].map(|part| results.map(|pair| pair[part]));
        let Some((pointer, ty)) = destination.zip(second_type) else {
            return self.define_members(target, parts, shapes);
        };
        let slots = self.pack(parts[1], second);
        let value = self.value_from(ty, &slots);
        self.store(pointer, value)?;
        self.define_components(target, parts[0], shape)
    }

    /// Older modules give the ratio as an f32, whatever the vectors' type.
    fn refract(&mut self, target: Target, inst: Inst) -> Result<()> {
        let (eta, shape) = self.any_components(inst.first::<3>()?[2])?;
        let (from, to) = (shape.format()?, self.shape(target.ty)?.format()?);
        self.vectors(target, inst, |[incident, normal]| {
            geometry::refract(incident, normal, convert::float_to_float(normal[0].emit(from, |_| eta[0]), to))
        })
    }

    fn pack_normalized(&mut self, target: Target, inst: Inst, width: u8, signed: bool) -> Result<()> {
        let shape = Scalar::Int(width).times(32 / width);
        self.use_float_controls(target.id, Float::F32);
        let fields =
            self.each_float(inst, shape.of(Scalar::F32), |[x]| convert::to_normalized(x, width, signed).value)?;
        self.define_reinterpreted(target, fields, shape)
    }

    /// Rounding towards zero takes one instruction, and is allowed unless the shader asks otherwise.
    fn pack_halves(&mut self, target: Target, inst: Inst) -> Result<()> {
        let floats = self.slots_of(inst.first::<1>()?[0], Scalar::F32.times(2))?;
        self.use_float_controls(target.id, Float::F32);
        let nearest = self.float_defaults.nearest_f16;
        let word: Value = math::with(&mut self.b, |e| {
            let pair = [0, 1].map(|i| Real::new(e, Float::F32, floats[i]));
            let rounded = |x| convert::narrow(x, Float::F16, Rounding::NearestEven);
            if nearest { Real::pack(pair.map(rounded)).value } else { convert::pack_towards_zero(pair).value }
        });
        self.define_components(target, Few::one(word), Shape::WORD)
    }

    fn unpack_to_f32(&mut self, target: Target, inst: Inst, field: Scalar, signed: bool) -> Result<()> {
        let shape = field.times((4 / field.bytes()) as u8);
        let word = self.slots_of(inst.first::<1>()?[0], Shape::WORD)?;
        let fields = self.components_from_words(&word, shape);
        self.use_float_controls(target.id, Float::F32);
        let floats = math::with(&mut self.b, |e| {
            fields.map(|x| match field {
                Scalar::Int(width) => convert::from_normalized(Int::new(e, x), width, signed).value,
                _ => convert::to_f32(Real::new(e, Float::F16, x)).value,
            })
        });
        self.define_components(target, floats, shape.of(Scalar::F32))
    }
}
