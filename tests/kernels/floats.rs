//! Each float function of `OpenCL.std`, in each format, against libm in f64.
//!
//! The bounds are OpenCL's. libm's own error, mostly under 1 ulp of an f64, counts against the kernel.

use std::f64::consts::PI;

use anyhow::{Result, ensure};

use crate::launch::Device;
use crate::numbers::{Format, Integer, random_rows};
use crate::source::{Map, Source};

const INT: Integer = Integer { bits: 32, signed: true };
/// Correctly rounded.
const ROUNDED: f64 = 0.5;
/// What OpenCL asks of the `half_` functions.
const HALF: f64 = 8192.0;

/// A name, its operands, the most ulps that it may be off, and its value. `None` is undefined.
///
/// In the operands, `a`, `b` and `c` are floats and `n` an integer. `p` points to a float and `q` to an integer, and
/// the value is then what is written there, if the name ends in `*`. An `i` marks an integer result.
type Case = (&'static str, &'static str, f64, fn([f64; 3], Format) -> Option<f64>);

macro_rules! cases {
    ($($name:literal $operands:literal $ulps:expr, |$($argument:pat_param),*| $value:expr;)*) => {
        &[$(($name, $operands, $ulps, |[$($argument,)* ..], _| Option::from($value)),)*]
    };
}

fn sinpi(x: f64) -> f64 {
    let turn = x.abs() % 2.0;
    let quarters = (2.0 * turn).round();
    let (sine, cosine) = libm::sincos(PI * (turn - quarters / 2.0));
    ([sine, cosine, -sine, -cosine][quarters as usize % 4] + 0.0) * 1f64.copysign(x)
}

fn cospi(x: f64) -> f64 {
    let turn = x.abs() % 2.0;
    if turn < 0.25 { libm::cos(PI * turn) } else { sinpi(0.5 - turn) + 0.0 }
}

/// One Newton step undoes the rounding of the exponent.
fn rootn(x: f64, n: f64) -> f64 {
    let rough = libm::pow(x.abs(), 1.0 / n);
    let lost = (-n).mul_add(1.0 / n, 1.0) / n * libm::log(x.abs());
    let root = if rough.is_normal() { rough.mul_add(lost, rough) } else { rough };
    match n % 2.0 {
        0.0 if n == 0.0 || x < 0.0 => f64::NAN,
        0.0 => root,
        _ => root.copysign(x),
    }
}

fn powr(x: f64, y: f64) -> f64 {
    if x < 0.0 || (y * libm::log(x)).is_nan() { f64::NAN } else { libm::pow(x.abs(), y) }
}

/// Either zero may come from a comparison of two.
fn unless_zeros(x: f64, y: f64, value: f64) -> Option<f64> {
    (x != 0.0 || y != 0.0).then_some(value)
}

fn quotient(x: f64, y: f64) -> Option<f64> {
    let (rest, quotient) = libm::remquo(x, y);
    (!rest.is_nan()).then_some((quotient % 128).into())
}

const EXACT: &[Case] = cases! {
    "ceil" "a" 0.0, |x| x.ceil();
    "floor" "a" 0.0, |x| x.floor();
    "trunc" "a" 0.0, |x| x.trunc();
    "rint" "a" 0.0, |x| x.round_ties_even();
    "round" "a" 0.0, |x| x.round();
    "fabs" "a" 0.0, |x| x.abs();
    "copysign" "a b" 0.0, |x, y| x.copysign(y);
    "sign" "a" 0.0, |x| if x.is_nan() { 0.0 } else if x == 0.0 { x } else { x.signum() };
    "fma" "a b c" ROUNDED, |x, y, z| x.mul_add(y, z);
    "mad" "a b c" ROUNDED, |x, y, z| x.mul_add(y, z);
    "fdim" "a b" ROUNDED, |x, y| libm::fdim(x, y);
    "fmax" "a b" 0.0, |x, y| unless_zeros(x, y, x.max(y));
    "fmin" "a b" 0.0, |x, y| unless_zeros(x, y, x.min(y));
    "fmax_common" "a b" 0.0, |x, y| unless_zeros(x, y, x.max(y));
    "fmin_common" "a b" 0.0, |x, y| unless_zeros(x, y, x.min(y));
    "fclamp" "a b c" 0.0, |x, low, high| Some(x.max(low).min(high)).filter(|&it| it != 0.0);
    "maxmag" "a b" 0.0, |x, y| unless_zeros(x, y, if x.abs() > y.abs() { x } else if y.abs() > x.abs() { y } else { x.max(y) });
    "minmag" "a b" 0.0, |x, y| unless_zeros(x, y, if x.abs() < y.abs() { x } else if y.abs() < x.abs() { y } else { x.min(y) });
    "step" "a b" 0.0, |edge, x| if x < edge { 0.0 } else { 1.0 };
    "fmod" "a b" 0.0, |x, y| x % y;
    "OpFRem" "a b" 0.0, |x, y| x % y;
    "OpFMod" "a b" ROUNDED, |x, y| (if x % y != 0.0 && (x < 0.0) != (y < 0.0) { x % y + y } else { x % y }).copysign(y);
    "remainder" "a b" 0.0, |x, y| libm::remainder(x, y);
    "remquo" "a b q" 0.0, |x, y| libm::remainder(x, y);
    "remquo*" "a b q" 0.0, |x, y| quotient(x, y);
    "modf" "a p" 0.0, |x| libm::modf(x).0;
    "modf*" "a p" 0.0, |x| x.trunc();
    "fract*" "a p" 0.0, |x| x.floor();
    "frexp" "a q" 0.0, |x| libm::frexp(x).0;
    "frexp*" "a q" 0.0, |x| if x.is_finite() { libm::frexp(x).1.into() } else { 0.0 };
    "ldexp" "a n" ROUNDED, |x, n| libm::ldexp(x, n as i32);
    "logb" "a" 0.0, |x| if x == 0.0 { f64::NEG_INFINITY } else if x.is_finite() { libm::ilogb(x).into() } else { x.abs() };
    "ilogb" "a i" 0.0, |x| f64::from(if x.is_nan() { i32::MAX } else { libm::ilogb(x) });
    "nan" "n" 0.0, |_| f64::NAN;
};

/// These depend on the format's own steps.
const STEPPED: &[Case] = &[
    ("nextafter", "a b", 0.0, |[x, y, _], format| {
        Some(match x {
            _ if x == y || y.is_nan() => y,
            _ if x.is_nan() => x,
            0.0 => format.decode(1).copysign(y),
            _ => format.decode(format.encode(x).wrapping_add_signed(if (x < y) == (x > 0.0) { 1 } else { -1 })),
        })
    }),
    ("fract", "a p", ROUNDED, |[x, ..], format| {
        let below_one = format.decode(format.encode(1.0) - 1);
        Some(if x.is_finite() && x != 0.0 { (x - x.floor()).min(below_one) } else { libm::modf(x).0 })
    }),
];

const ELEMENTARY: &[Case] = cases! {
    "OpFDiv" "a b" 1.0, |x, y| x / y;
    "sqrt" "a" 1.0, |x| x.sqrt();
    "rsqrt" "a" 2.0, |x| 1.0 / x.sqrt();
    "cbrt" "a" 2.0, |x| libm::cbrt(x);
    "hypot" "a b" 4.0, |x, y| libm::hypot(x, y);
    "exp" "a" 3.0, |x| libm::exp(x);
    "exp2" "a" 3.0, |x| libm::exp2(x);
    "exp10" "a" 3.0, |x| libm::pow(10.0, x);
    "expm1" "a" 3.0, |x| libm::expm1(x);
    "log" "a" 3.0, |x| libm::log(x);
    "log2" "a" 3.0, |x| libm::log2(x);
    "log10" "a" 3.0, |x| libm::log10(x);
    "log1p" "a" 2.0, |x| libm::log1p(x);
    "pow" "a b" 16.0, |x, y| libm::pow(x, y);
    "powr" "a b" 16.0, |x, y| powr(x, y);
    "pown" "a n" 16.0, |x, n| libm::pow(x, n);
    "rootn" "a n" 16.0, |x, n| rootn(x, n);
    "sinh" "a" 4.0, |x| libm::sinh(x);
    "cosh" "a" 4.0, |x| libm::cosh(x);
    "tanh" "a" 5.0, |x| libm::tanh(x);
    "asinh" "a" 4.0, |x| libm::asinh(x);
    "acosh" "a" 4.0, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) };
    "atanh" "a" 5.0, |x| libm::atanh(x);
    "erf" "a" 16.0, |x| libm::erf(x);
    "erfc" "a" 16.0, |x| libm::erfc(x);
    "tgamma" "a" 16.0, |x| libm::tgamma(x);
    // OpenCL sets no bound, and near its zeros only the absolute error is small.
    "lgamma" "a" 16.0, |x| Some(libm::lgamma(x)).filter(|log| log.abs() > 0.5 || *log == 0.0);
    "lgamma_r" "a q" 16.0, |x| Some(libm::lgamma(x)).filter(|log| log.abs() > 0.5);
    "lgamma_r*" "a q" 0.0, |x| x.is_finite().then(|| if x <= 0.0 && x == x.trunc() { 0.0 } else { libm::lgamma_r(x).1.into() });
    "degrees" "a" 2.0, |x| x.to_degrees();
    "radians" "a" 2.0, |x| x.to_radians();
};

const CIRCULAR: &[Case] = cases! {
    "sin" "a" 4.0, |x| libm::sin(x);
    "cos" "a" 4.0, |x| libm::cos(x);
    "tan" "a" 5.0, |x| libm::tan(x);
    "sincos" "a p" 4.0, |x| libm::sin(x);
    "sincos*" "a p" 4.0, |x| libm::cos(x);
    "sinpi" "a" 4.0, |x| sinpi(x);
    "cospi" "a" 4.0, |x| cospi(x);
    "tanpi" "a" 6.0, |x| sinpi(x) / cospi(x);
    "asin" "a" 4.0, |x| libm::asin(x);
    "acos" "a" 4.0, |x| libm::acos(x);
    "atan" "a" 5.0, |x| libm::atan(x);
    "atan2" "a b" 6.0, |y, x| libm::atan2(y, x);
    "asinpi" "a" 5.0, |x| libm::asin(x) / PI;
    "acospi" "a" 5.0, |x| libm::acos(x) / PI;
    "atanpi" "a" 5.0, |x| libm::atan(x) / PI;
    "atan2pi" "a b" 6.0, |y, x| libm::atan2(y, x) / PI;
};

/// Each is tried as `half_` and as `native_`, on moderate numbers.
const QUICK: &[Case] = cases! {
    "cos" "a" HALF, |x| x.cos();
    "sin" "a" HALF, |x| x.sin();
    "tan" "a" HALF, |x| x.tan();
    "divide" "a b" HALF, |x, y| x / y;
    "recip" "a" HALF, |x| x.recip();
    "rsqrt" "a" HALF, |x| x.sqrt().recip();
    "sqrt" "a" HALF, |x| x.sqrt();
    "exp" "a" HALF, |x| x.exp();
    "exp2" "a" HALF, |x| x.exp2();
    "exp10" "a" HALF, |x| 10f64.powf(x);
    "log" "a" HALF, |x| x.ln();
    "log2" "a" HALF, |x| x.log2();
    "log10" "a" HALF, |x| x.log10();
    "powr" "a b" HALF, |x, y| x.powf(y);
};

/// OpenCL bounds only their absolute error, so they too get moderate numbers.
const BLENDS: &[Case] = cases! {
    "mix" "a b c" 8.0, |x, y, a| (a < 1.0).then_some(x + (y - x) * a);
    "smoothstep" "a b c" 16.0, |low, high, x| (low < high).then(|| {
        let t = ((x - low) / (high - low)).clamp(0.0, 1.0);
        t * t * (3.0 - 2.0 * t)
    });
};

/// In ulps. A zero must have the right sign, and an infinity stands for anything beyond the largest number.
fn error(format: Format, found: f64, exact: f64) -> f64 {
    let beyond = libm::ldexp(1.0, format.max_exponent()).min(f64::MAX);
    match (found, exact) {
        _ if found.is_nan() && exact.is_nan() || found.to_bits() == exact.to_bits() => 0.0,
        _ if found.is_nan() || exact.is_nan() || found == exact => f64::INFINITY,
        _ if exact.is_infinite() && format != Format::F64 => f64::INFINITY,
        _ => (found.clamp(-beyond, beyond) - exact.clamp(-beyond, beyond)).abs() / format.ulp(exact),
    }
}

fn rows(format: Format, has_integer: bool) -> Vec<[u64; 3]> {
    let (mut random, edges) = (fastrand::Rng::with_seed(2), format.edges());
    let exponents = [0, 1, -1, 2, -2, 3, -3, 1 << 24 | 1, i32::MAX, i32::MIN].map(|n| INT.encode(n.into()));
    let seconds = if has_integer { &exponents[..] } else { &edges };
    let mut rows = Vec::from_iter(edges.iter().flat_map(|&a| seconds.iter().map(move |&b| [a, b, a])));
    for _ in 0..random_rows() {
        let [a, b, c] = [(); 3].map(|()| format.draw(&mut random));
        let reach = 1 << random.u32(..12);
        rows.push([a, if has_integer { INT.encode(random.i128(-reach..=reach)) } else { b }, c]);
    }
    rows
}

fn moderate_rows(format: Format, _: bool) -> Vec<[u64; 3]> {
    let mut random = fastrand::Rng::with_seed(3);
    (0..256).map(|_| [(); 3].map(|()| format.encode(0.3 + random.f64()))).collect()
}

fn check(cases: &[Case], formats: &[Format], prefix: &str, rows: fn(Format, bool) -> Vec<[u64; 3]>) -> Result<()> {
    let (mut device, mut failures) = (Device::open()?, Vec::new());
    for (&(name, operands, ulps, reference), format) in
        cases.iter().flat_map(|case| formats.iter().map(move |&it| (case, it)))
    {
        let (ty, has_integer, is_written) = (format.name(), operands.contains('n'), name.ends_with('*'));
        let pointee = if operands.contains('q') { "i32" } else { ty };
        let returned = if operands.contains('i') { "i32" } else { ty };
        let ids = operands.replace('n', "b").replace('q', "p").replace(" i", "").replace(' ', " %");
        let call = match name.trim_end_matches('*') {
            opcode if opcode.starts_with("Op") => format!("{opcode} %{returned} %{ids}"),
            function => format!("OpExtInst %{returned} %cl {prefix}{function} %{ids}"),
        };
        let (result, result_type) = if is_written { ("%w", pointee) } else { ("%v", returned) };
        let body = format!(
            "%p = OpVariable %private_{pointee} Function %v = {call} %w = OpLoad %{pointee} %p
            %r0 = OpCopyObject %{result_type} {result}"
        );
        let (types, rows) = ([ty, if has_integer { "i32" } else { ty }, ty], rows(format, has_integer));
        let source = Source { body: &body, ..Source::default() };
        let found = Map { operands: &types, results: &[result_type], source }.run(&mut device, &rows)?.remove(0);

        let decode = |ty, bits| if ty == "i32" { INT.decode(bits) as f64 } else { format.decode(bits) };
        let errors = rows.iter().zip(found).filter_map(|(row, found)| {
            let (operands, found) = ([0, 1, 2].map(|i| decode(types[i], row[i])), decode(result_type, found));
            let exact = reference(operands, format)?;
            Some((error(if result_type == "i32" { Format::F64 } else { format }, found, exact), operands, found, exact))
        });
        let (worst, operands, found, exact) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("some row is defined");
        println!("{prefix}{name} {ty}: {worst:.2} ulp");
        // cl_khr_fp16 asks 2 ulp of most. Through f32, all do better.
        if worst > if format == Format::F16 { ulps.min(1.0) } else { ulps } {
            failures.push(format!("{prefix}{name} of {operands:?} in {ty} is {found:e}, not {exact:e}: {worst} ulp"));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[test]
fn exact_functions() -> Result<()> {
    check(&[EXACT, STEPPED].concat(), &Format::ALL, "", rows)
}

#[test]
fn elementary_functions() -> Result<()> {
    check(ELEMENTARY, &Format::ALL, "", rows)
}

#[test]
fn circular_functions() -> Result<()> {
    check(CIRCULAR, &Format::ALL, "", rows)
}

#[test]
fn quick_functions_and_blends() -> Result<()> {
    check(QUICK, &Format::ALL, "half_", moderate_rows)?;
    check(QUICK, &Format::ALL, "native_", moderate_rows)?;
    check(BLENDS, &Format::ALL, "", moderate_rows)
}

#[test]
fn division_and_roots_of_f64_are_correctly_rounded() -> Result<()> {
    const CASES: &[Case] = cases! {
        "OpFDiv" "a b" ROUNDED, |x, y| Some(x / y).filter(|it| !it.is_subnormal() && *it != 0.0);
        "sqrt" "a" ROUNDED, |x| x.sqrt();
    };
    check(CASES, &[Format::F64], "", rows)
}

#[test]
fn relations() -> Result<()> {
    type Relation = (&'static str, fn(f64, f64, Format) -> bool);
    const RELATIONS: [Relation; 8] = [
        ("IsNan %bool %a", |x, _, _| x.is_nan()),
        ("IsInf %bool %a", |x, _, _| x.is_infinite()),
        ("IsFinite %bool %a", |x, _, _| x.is_finite()),
        ("IsNormal %bool %a", |x, _, format| x.is_finite() && x.abs() >= libm::ldexp(1.0, 2 - format.max_exponent())),
        ("SignBitSet %bool %a", |x, _, _| x.is_sign_negative()),
        ("LessOrGreater %bool %a %b", |x, y, _| x.partial_cmp(&y).is_some_and(|order| order.is_ne())),
        ("Ordered %bool %a %b", |x, y, _| x.partial_cmp(&y).is_some()),
        ("Unordered %bool %a %b", |x, y, _| x.partial_cmp(&y).is_none()),
    ];
    let mut device = Device::open()?;
    for format in Format::ALL {
        let line = |(i, (test, _)): (usize, &Relation)| {
            format!("%t{i} = Op{test} %r{i} = OpSelect %i32 %t{i} %i32_1 %i32_0\n")
        };
        let (body, rows) = (String::from_iter(RELATIONS.iter().enumerate().map(line)), rows(format, false));
        let source = Source { body: &body, ..Source::default() };
        let columns = Map { operands: &[format.name(); 2], results: &["i32"; 8], source }.run(&mut device, &rows)?;
        for ((test, holds), column) in RELATIONS.into_iter().zip(columns) {
            for (&[a, b, _], found) in rows.iter().zip(column) {
                ensure!(found == holds(format.decode(a), format.decode(b), format).into(), "{test} of {a:#x}, {b:#x}");
            }
        }
    }
    Ok(())
}
