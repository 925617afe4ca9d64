//! The `OpenCL.std` extended instructions.

use std::f64::consts::{LOG2_10, LOG10_2, PI};

use ochre_ir::{Float, FloatOp, IntOp, Value};
use spirv::OpenclStd100Op::{self as Function, *};

use super::memory::{Runs, runs};
use super::pointers::Address;
use super::vectors::Components;
use crate::error::{Result, bail, ensure};
use crate::few::Few;
use crate::math::convert::{Number, Rounding, float_to_float, to_f32};
use crate::math::precise::{self, STRICT, exact, exponential, special, trigonometric};
use crate::math::{self, Int, Real, bits, elementary, geometry};
use crate::reader::{Inst, enumerant};
use crate::translate::Translator;
use crate::translate::values::Target;
use crate::types::{Scalar, Shape};

/// Operands that a function lacks repeat its first.
type Floats = for<'e> fn([Real<'e>; 3]) -> Real<'e>;
/// Is given extended operands, their width, and whether they are signed.
type Ints = for<'e> fn([Int<'e>; 3], u8, bool) -> Int<'e>;

/// These work on an f16 as it is.
fn in_any_format(function: Function) -> Option<Floats> {
    Some(match function {
        ceil => |[x, ..]| x.unary(FloatOp::Ceil),
        floor => |[x, ..]| x.unary(FloatOp::Floor),
        trunc => |[x, ..]| x.unary(FloatOp::Trunc),
        rint => |[x, ..]| x.unary(FloatOp::RoundEven),
        round => |[x, ..]| exact::round(x),
        fabs => |[x, ..]| x.abs(),
        copysign => |[x, y, _]| x.with_sign_of(y),
        sign => |[x, ..]| exact::sign(x),
        fma | mad => |[a, b, c]| a.fma(b, c),
        fdim => |[x, y, _]| exact::fdim(x, y),
        fmax | fmax_common => |[x, y, _]| x.max(y),
        fmin | fmin_common => |[x, y, _]| x.min(y),
        fclamp => |[x, low, high]| x.max(low).min(high),
        maxmag => |[x, y, _]| exact::maxmag(x, y),
        minmag => |[x, y, _]| exact::minmag(x, y),
        nextafter => |[x, y, _]| exact::nextafter(x, y),
        step => |[edge, x, _]| elementary::step(edge, x),
        _ => return None,
    })
}

/// As fast as the hardware allows, which it does only for an f32.
fn native(function: Function) -> Option<Floats> {
    Some(match function {
        native_cos => |[x, ..]| elementary::cos(x),
        native_sin => |[x, ..]| elementary::sin(x),
        native_tan => |[x, ..]| elementary::tan(x),
        native_divide => |[x, y, _]| x * y.unary(FloatOp::Rcp),
        native_recip => |[x, ..]| x.unary(FloatOp::Rcp),
        native_rsqrt => |[x, ..]| x.unary(FloatOp::Rsq),
        native_sqrt => |[x, ..]| x.unary(FloatOp::Sqrt),
        native_exp | half_exp => |[x, ..]| elementary::exp(x),
        native_exp2 => |[x, ..]| x.unary(FloatOp::Exp2),
        native_exp10 | half_exp10 => |[x, ..]| elementary::exp2(x * LOG2_10),
        native_log | half_log => |[x, ..]| elementary::log(x),
        native_log2 => |[x, ..]| x.unary(FloatOp::Log2),
        native_log10 | half_log10 => |[x, ..]| elementary::log2(x) * LOG10_2,
        native_powr => |[x, y, _]| elementary::pow(x, y),
        _ => return None,
    })
}

/// These take an f32 or an f64.
fn accurate(function: Function) -> Option<Floats> {
    use trigonometric::in_half_turns;
    Some(match function {
        sin | half_sin | native_sin => |[x, ..]| trigonometric::sin_cos(x)[0],
        cos | half_cos | native_cos => |[x, ..]| trigonometric::sin_cos(x)[1],
        tan | half_tan | native_tan => |[x, ..]| trigonometric::tan(x),
        sinpi => |[x, ..]| trigonometric::sinpi(x),
        cospi => |[x, ..]| trigonometric::cospi(x),
        tanpi => |[x, ..]| trigonometric::tanpi(x),
        asin => |[x, ..]| trigonometric::asin(x),
        acos => |[x, ..]| trigonometric::acos(x),
        atan => |[x, ..]| trigonometric::atan(x),
        atan2 => |[y, x, _]| trigonometric::atan2(y, x),
        asinpi => |[x, ..]| in_half_turns(trigonometric::asin(x)),
        acospi => |[x, ..]| in_half_turns(trigonometric::acos(x)),
        atanpi => |[x, ..]| in_half_turns(trigonometric::atan(x)),
        atan2pi => |[y, x, _]| in_half_turns(trigonometric::atan2(y, x)),
        sinh => |[x, ..]| exponential::sinh(x),
        cosh => |[x, ..]| exponential::cosh(x),
        tanh => |[x, ..]| exponential::tanh(x),
        asinh => |[x, ..]| exponential::asinh(x),
        acosh => |[x, ..]| exponential::acosh(x),
        atanh => |[x, ..]| exponential::atanh(x),
        exp | half_exp | native_exp => |[x, ..]| exponential::exp(x),
        exp2 | half_exp2 | native_exp2 => |[x, ..]| exponential::exp2(x),
        exp10 | half_exp10 | native_exp10 => |[x, ..]| exponential::exp10(x),
        expm1 => |[x, ..]| exponential::expm1(x),
        log | half_log | native_log => |[x, ..]| exponential::log(x),
        log2 | half_log2 | native_log2 => |[x, ..]| exponential::log2(x),
        log10 | half_log10 | native_log10 => |[x, ..]| exponential::log10(x),
        log1p => |[x, ..]| exponential::log1p(x),
        pow => |[x, y, _]| exponential::pow(x, y),
        powr | half_powr | native_powr => |[x, y, _]| exponential::powr(x, y),
        cbrt => |[x, ..]| exponential::cbrt(x),
        sqrt | half_sqrt | native_sqrt => |[x, ..]| precise::sqrt(x),
        rsqrt | half_rsqrt | native_rsqrt => |[x, ..]| precise::inverse_sqrt(x),
        half_divide | native_divide => |[x, y, _]| precise::divide(x, y),
        half_recip | native_recip => |[x, ..]| precise::divide(x.like(1.0), x),
        hypot => |[x, y, _]| precise::hypot(x, y),
        erf => |[x, ..]| special::erf(x),
        erfc => |[x, ..]| special::erfc(x),
        tgamma => |[x, ..]| special::tgamma(x),
        lgamma => |[x, ..]| special::lgamma(x).0,
        fmod => |[x, y, _]| exact::fmod(x, y),
        remainder => |[x, y, _]| exact::remquo(x, y).0,
        logb => |[x, ..]| exact::logb(x),
        degrees => |[x, ..]| x * (180.0 / PI),
        radians => |[x, ..]| x * (PI / 180.0),
        mix => |[x, y, a]| (y - x).fma(a, x),
        smoothstep => |[low, high, x]| {
            let t = precise::divide(x - low, high - low).unary(FloatOp::Saturate);
            t * t * t.fma(-2.0, 3.0)
        },
        _ => return None,
    })
}

fn least<'e>(a: Int<'e>, b: Int<'e>, signed: bool) -> Int<'e> {
    a.apply(if signed { IntOp::MinS } else { IntOp::MinU }, b)
}

fn most<'e>(a: Int<'e>, b: Int<'e>, signed: bool) -> Int<'e> {
    a.apply(if signed { IntOp::MaxS } else { IntOp::MaxU }, b)
}

fn halved(x: Int, signed: bool) -> Int {
    x.apply(if signed { IntOp::ShrS } else { IntOp::ShrU }, 1)
}

fn integer(function: Function) -> Option<Ints> {
    Some(match function {
        s_abs => |[x, ..], _, _| x.abs(),
        u_abs => |[x, ..], _, _| x,
        s_abs_diff | u_abs_diff => |[a, b, _], _, signed| most(a, b, signed) - least(a, b, signed),
        s_add_sat | u_add_sat => |[a, b, _], width, signed| a.saturating_add(b, width, signed),
        s_sub_sat | u_sub_sat => |[a, b, _], width, signed| a.saturating_sub(b, width, signed),
        s_mad_sat | u_mad_sat => |[a, b, c], width, signed| a.saturating_mad(b, c, width, signed),
        s_hadd | u_hadd => |[a, b, _], _, signed| (a & b) + halved(a ^ b, signed),
        s_rhadd | u_rhadd => |[a, b, _], _, signed| (a | b) - halved(a ^ b, signed),
        s_min | u_min => |[a, b, _], _, signed| least(a, b, signed),
        s_max | u_max => |[a, b, _], _, signed| most(a, b, signed),
        s_clamp | u_clamp => |[x, low, high], _, signed| least(most(x, low, signed), high, signed),
        s_mul_hi | u_mul_hi => |[a, b, _], width, signed| a.wide_mul(b, width, signed)[1],
        s_mad_hi | u_mad_hi => |[a, b, c], width, signed| a.wide_mul(b, width, signed)[1] + c,
        s_mul24 | u_mul24 => |[a, b, _], _, _| a * b,
        s_mad24 | u_mad24 => |[a, b, c], _, _| a * b + c,
        clz => |[x, ..], width, _| {
            (x.word((width - 1).into()) - bits::highest_set(x, width, false)).resize(32, width, false)
        },
        ctz => {
            |[x, ..], width, _| bits::lowest_set(x, width).apply(IntOp::MinU, i64::from(width)).resize(32, width, false)
        }
        popcount => |[x, ..], width, _| bits::count(x, width).resize(32, width, false),
        rotate => |[x, count, _], width, _| {
            let mask = i64::from(width) - 1;
            x << (count.bottom() & mask) | x >> (-count.bottom() & mask)
        },
        _ => return None,
    })
}

fn is_signed(function: Function) -> bool {
    matches!(
        function,
        s_abs
            | s_abs_diff
            | s_add_sat
            | s_sub_sat
            | s_mad_sat
            | s_hadd
            | s_rhadd
            | s_min
            | s_max
            | s_clamp
            | s_mul_hi
            | s_mad_hi
    )
}

/// The format that a function is computed in.
fn widened(x: Real) -> Real {
    if x.format == Float::F16 { to_f32(x) } else { x }
}

/// A function's operands, component by component. A scalar goes with each component of a vector.
struct Columns {
    rows: Vec<[Value; 3]>,
    scalars: [Scalar; 3],
}

impl Translator<'_> {
    pub(super) fn library_call(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let (function, operands) = (enumerant!(OpenclStd100Op, operands.first::<2>()?[1])?, operands.skip(2));
        self.b.float_flags = STRICT;
        let is_single = self.vector_shape(target.ty).is_some_and(|shape| shape.scalar == Scalar::F32);
        if let Some(formula) = in_any_format(function) {
            return self.on_floats(target, operands, &formula);
        } else if let Some(formula) = native(function).filter(|_| is_single).or(accurate(function)) {
            return self.float_function(target, operands, formula);
        } else if let Some(formula) = integer(function) {
            return self.integer_function(target, operands, formula, is_signed(function));
        }
        match function {
            ldexp | pown | rootn => self.with_exponent(target, operands, function),
            fract | modf | frexp | sincos | remquo | lgamma_r => self.with_second_result(target, operands, function),
            ilogb | nan | s_upsample | u_upsample | bitselect | select => {
                self.mixed_function(target, operands, function)
            }
            cross | distance | length | normalize | fast_distance | fast_length | fast_normalize => {
                self.geometric_function(target, operands, function)
            }
            shuffle | shuffle2 => self.shuffle_by_mask(target, operands),
            vloadn | vload_half | vload_halfn | vloada_halfn => self.load_vector(target, operands, function),
            vstoren | vstore_half | vstore_half_r | vstore_halfn | vstore_halfn_r | vstorea_halfn | vstorea_halfn_r => {
                self.store_vector(operands, function)
            }
            prefetch => Ok(()),
            _ => bail!(Unsupported, "the OpenCL.std function {function:?}"),
        }
    }

    fn operand_columns(&mut self, operands: &[u32], count: usize) -> Result<Columns> {
        ensure!((1..=3).contains(&operands.len()), "the function cannot take {} operands", operands.len());
        let mut columns = Columns { rows: vec![[Value::default(); 3]; count], scalars: [Scalar::Bool; 3] };
        for column in 0..3 {
            let id = *operands.get(column).unwrap_or(&operands[0]);
            let (components, shape) = self.vector(id)?;
            ensure!([1, count].contains(&shape.len()), "%{id} is {shape}, where {count} components are needed");
            columns.scalars[column] = shape.scalar;
            columns.rows.iter_mut().zip(components.iter().cycle()).for_each(|(row, &value)| row[column] = value);
        }
        Ok(columns)
    }

    /// For operands that all have the result's scalar.
    fn alike_columns(&mut self, operands: &[u32], shape: Shape) -> Result<Vec<[Value; 3]>> {
        let Columns { rows, scalars } = self.operand_columns(operands, shape.len())?;
        ensure!(scalars == [shape.scalar; 3], "an operand does not go with {shape}");
        Ok(rows)
    }

    fn on_floats(&mut self, target: Target, inst: Inst, formula: &dyn Fn([Real; 3]) -> Real) -> Result<()> {
        let shape = self.expect_vector(target.ty)?;
        let (format, rows) = (shape.format()?, self.alike_columns(inst.operands, shape)?);
        self.b.float_flags = STRICT;
        let results: Components = math::with(&mut self.b, |e| {
            rows.into_iter().map(|row| formula(row.map(|x| Real::new(e, format, x))).value).collect()
        });
        self.define_vector(target, &results, shape.scalar)
    }

    /// An f16 goes through f32.
    pub(super) fn float_function(&mut self, target: Target, inst: Inst, formula: Floats) -> Result<()> {
        self.on_floats(target, inst, &|operands| float_to_float(formula(operands.map(widened)), operands[0].format))
    }

    fn integer_function(&mut self, target: Target, inst: Inst, formula: Ints, signed: bool) -> Result<()> {
        let shape = self.expect_vector(target.ty)?;
        let (width, rows) = (shape.int_bits()?, self.alike_columns(inst.operands, shape)?);
        let results: Components = math::with(&mut self.b, |e| {
            let apply =
                |row: [Value; 3]| formula(row.map(|x| Int::new(e, x).extend(width, signed)), width, signed).value;
            rows.into_iter().map(apply).collect()
        });
        self.define_vector(target, &results, shape.scalar)
    }

    fn with_exponent(&mut self, target: Target, inst: Inst, function: Function) -> Result<()> {
        let shape = self.expect_vector(target.ty)?;
        let (format, Columns { rows, scalars }) =
            (shape.format()?, self.operand_columns(&inst.first::<2>()?, shape.len())?);
        ensure!(scalars[..2] == [shape.scalar, Scalar::WORD], "{function:?} takes {shape} and 32-bit integers");
        let results: Components = math::with(&mut self.b, |e| {
            let apply = |[x, n, _]: [Value; 3]| {
                let (x, n) = (widened(Real::new(e, format, x)), Int::new(e, n));
                let result = match function {
                    ldexp => x.scale(n),
                    pown => exponential::pown(x, n),
                    _ => exponential::rootn(x, n),
                };
                float_to_float(result, format).value
            };
            rows.into_iter().map(apply).collect()
        });
        self.define_vector(target, &results, shape.scalar)
    }

    /// The last operand points to where the second result goes.
    fn with_second_result(&mut self, target: Target, inst: Inst, function: Function) -> Result<()> {
        let (shape, count) = (self.expect_vector(target.ty)?, 1 + usize::from(function == remquo));
        let (address, _) = self.address(inst.skip(count).first::<1>()?[0])?;
        let (format, rows) = (shape.format()?, self.alike_columns(&inst.operands[..count], shape)?);
        let (results, others): (Components, Components) = math::with(&mut self.b, |e| {
            let apply = |row: [Value; 3]| {
                let [x, y, _] = row.map(|x| Real::new(e, format, x));
                let floats = |[a, b]: [Real; 2]| (float_to_float(a, format).value, float_to_float(b, format).value);
                let mixed = |(a, b): (Real, Int)| (float_to_float(a, format).value, b.value);
                match function {
                    fract => floats(exact::fract(x)),
                    modf => floats(elementary::split_fraction(x)),
                    sincos => floats(trigonometric::sin_cos(widened(x))),
                    frexp => mixed(x.frexp()),
                    remquo => mixed(exact::remquo(widened(x), widened(y))),
                    _ => mixed(special::lgamma(widened(x))),
                }
            };
            rows.into_iter().map(apply).unzip()
        });
        let scalar = if matches!(function, fract | modf | sincos) { shape.scalar } else { Scalar::WORD };
        let address = Address { align: scalar.bytes(), ..address };
        self.write(address, &Runs::from_iter(runs(0, scalar, shape.count.into())), &others)?;
        self.define_vector(target, &results, shape.scalar)
    }

    /// Those whose operands have other types than their result, or either kind of number.
    fn mixed_function(&mut self, target: Target, inst: Inst, function: Function) -> Result<()> {
        let shape = self.expect_vector(target.ty)?;
        let Columns { rows, scalars } = self.operand_columns(inst.operands, shape.len())?;
        let fits = match (function, shape.scalar, scalars) {
            (ilogb, Scalar::WORD, [Scalar::Float(_), ..]) | (nan, Scalar::Float(_), _) => true,
            (s_upsample | u_upsample, Scalar::Int(width), [high, low, _]) => [high, low] == [Scalar::Int(width / 2); 2],
            (bitselect, Scalar::Int(_) | Scalar::Float(_), _) => scalars == [shape.scalar; 3],
            (select, _, [a, b, Scalar::Int(_)]) => [a, b] == [shape.scalar; 2],
            _ => false,
        };
        ensure!(fits, "{function:?} cannot give {shape} from these operands");
        let [first_width, _, last_width] = scalars.map(|scalar| 8 * scalar.bytes() as u8);
        let results: Components = math::with(&mut self.b, |e| {
            let apply = |row: [Value; 3]| {
                let [a, b, c] = row.map(|x| Int::new(e, x));
                match (function, shape.scalar, scalars[0]) {
                    (ilogb, _, Scalar::Float(format)) => exact::ilogb(a.as_real(format)).value,
                    (nan, Scalar::Float(format), _) => e.builder().float_constant(format, f64::NAN),
                    (bitselect, Scalar::Float(format), _) => {
                        let [a, b, c] = [a, b, c].map(|x| x.as_real(format));
                        a.with_bits(bits::select(c.bits(), b.bits(), a.bits())).value
                    }
                    (bitselect, ..) => bits::select(c, b, a).value,
                    // A vector's condition is its top bit.
                    (select, ..) if shape.count > 1 => b.when(c.extend(last_width, true).is_negative(), a).value,
                    (select, ..) => b.when(c.extend(last_width, false).differs(0), a).value,
                    _ if first_width == 32 => b.with_top(a).value,
                    _ => (a << i64::from(first_width) | b.extend(first_width, false)).value,
                }
            };
            rows.into_iter().map(apply).collect()
        });
        self.define_vector(target, &results, shape.scalar)
    }

    fn geometric_function(&mut self, target: Target, inst: Inst, function: Function) -> Result<()> {
        let shape = self.operand_shape(inst)?;
        ensure!(function != cross || shape.count >= 3, "{shape} has no cross product");
        let (format, rows) = (shape.format()?, self.alike_columns(inst.operands, shape)?);
        let results = math::with(&mut self.b, |e| {
            let [a, b] =
                [0, 1].map(|column| Few::from_fn(rows.len(), |i| widened(Real::new(e, format, rows[i][column]))));
            let difference = || a.zip(b, |a, b| a - b);
            let results = match function {
                length => Few::one(precise::length(a)),
                distance => Few::one(precise::length(difference())),
                fast_length => Few::one(geometry::length(a)),
                fast_distance => Few::one(geometry::length(difference())),
                normalize | fast_normalize => precise::normalize(a),
                _ => {
                    let product = geometry::cross(a, b);
                    Few::from_fn(a.len(), |i| product.get(i).copied().unwrap_or(a[0].like(0.0)))
                }
            };
            results.map(|x| float_to_float(x, format).value)
        });
        self.define_vector(target, &results, shape.scalar)
    }

    fn shuffle_by_mask(&mut self, target: Target, inst: Inst) -> Result<()> {
        let (sources, mask) = inst.operands.split_at(inst.operands.len().saturating_sub(1));
        let ((components, scalar), (picks, shape)) = (self.concatenate(sources)?, self.vector(mask[0])?);
        shape.int_bits()?;
        let pick = |pick| {
            let index = self.int_formula(pick, |pick| pick.bottom() & (components.len() as i64 - 1));
            self.choose(&components, index)
        };
        let results: Components = picks.into_iter().map(pick).collect();
        self.define_vector(target, &results, scalar)
    }

    /// Where `vload` or `vstore` finds `count` scalars, from its offset and pointer.
    fn vector_place(&mut self, inst: Inst, stored: Shape, is_aligned: bool) -> Result<(Address, Runs)> {
        let [offset, pointer] = inst.first()?;
        let (offset, (address, _)) = (self.size_operand(offset)?, self.address(pointer)?);
        let stride = if is_aligned { stored.bytes().next_power_of_two() } else { stored.bytes() };
        let address = Address { align: if is_aligned { stride } else { stored.scalar.bytes() }, ..address };
        ensure!(stored.scalar != Scalar::Bool, "{stored} is not in memory");
        Ok((self.displaced(address, offset, stride), runs(0, stored.scalar, stored.count.into()).collect()))
    }

    fn load_vector(&mut self, target: Target, inst: Inst, function: Function) -> Result<()> {
        let shape = self.expect_vector(target.ty)?;
        let stored = if function == vloadn { shape } else { shape.of(Scalar::F16) };
        let (address, runs) = self.vector_place(inst, stored, function == vloada_halfn)?;
        let mut components = self.read(address, &runs)?;
        if function != vloadn {
            self.convert_all(&mut components, Number::Float(Float::F16), shape.format()?, Rounding::Default);
        }
        self.define_vector(target, &components, shape.scalar)
    }

    fn store_vector(&mut self, inst: Inst, function: Function) -> Result<()> {
        let (mut components, mut shape) = self.vector(inst.first::<1>()?[0])?;
        if function != vstoren {
            let rounding = inst.operands.get(3).map_or(Ok(Rounding::Default), |&mode| self.rounding_mode(mode))?;
            self.convert_all(&mut components, Number::Float(shape.format()?), Float::F16, rounding);
            shape = shape.of(Scalar::F16);
        }
        let (address, runs) =
            self.vector_place(inst.skip(1), shape, matches!(function, vstorea_halfn | vstorea_halfn_r))?;
        self.write(address, &runs, &components)
    }
}
