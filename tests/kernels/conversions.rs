//! Every source, destination, rounding mode and saturation: all values of 8 and 16 bits, and a sample of wider ones.

use std::fmt::Write;

use anyhow::{Result, ensure};

use crate::launch::Device;
use crate::numbers::{Format, Integer, Rounding, random_rows};
use crate::source::{Map, Source};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Number {
    Int(Integer),
    Float(Format),
}

impl Number {
    fn all() -> impl Iterator<Item = Self> {
        Integer::all().map(Self::Int).chain(Format::ALL.map(Self::Float))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Int(integer) => integer.name(),
            Self::Float(format) => format.name(),
        }
    }

    fn values(self) -> Vec<u64> {
        let (mut random, count) = (fastrand::Rng::with_seed(1), 4 * random_rows());
        match self {
            Self::Int(Integer { bits: bits @ ..32, .. }) => (0..1 << bits).collect(),
            Self::Float(Format::F16) => (0..1 << 16).collect(),
            Self::Int(integer) => (0..count).map(|_| integer.draw(&mut random)).collect(),
            Self::Float(format) => {
                // The floats at and beside a narrower format's ties.
                let ties = (0..count).map(|_| {
                    let narrower = Format::ALL[random.usize(..format as usize)];
                    let below = narrower.decode(narrower.draw(&mut random));
                    let tie = below + (narrower.ulp(below) / 2.0).copysign(below);
                    format.encode(tie) + random.u64(..3) - 1
                });
                let ties = Vec::from_iter(ties);
                (0..count).map(|_| format.draw(&mut random)).chain(format.edges()).chain(ties).collect()
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Conversion {
    from: Number,
    to: Number,
    rounding: Option<(Rounding, &'static str)>,
    saturates: bool,
}

impl Conversion {
    fn all(from: Number) -> Vec<Self> {
        let mut all = Vec::new();
        for to in Number::all().filter(|&to| to != from) {
            let are_integers = matches!([from, to], [Number::Int(_), Number::Int(_)]);
            for rounding in Rounding::NAMED.into_iter().filter(|_| !are_integers).map(Some).chain([None]) {
                let saturations = [false, true].into_iter().filter(|&it| !it || matches!(to, Number::Int(_)));
                all.extend(saturations.map(|saturates| Self { from, to, rounding, saturates }));
            }
        }
        all
    }

    fn opcode(self) -> &'static str {
        let pick = |integer: Integer, signed, unsigned| if integer.signed { signed } else { unsigned };
        match (self.from, self.to) {
            (Number::Int(from), Number::Int(to)) if self.saturates && from.signed != to.signed => {
                pick(from, "SatConvertSToU", "SatConvertUToS")
            }
            (Number::Int(from), Number::Int(_)) => pick(from, "SConvert", "UConvert"),
            (Number::Int(from), _) => pick(from, "ConvertSToF", "ConvertUToF"),
            (_, Number::Int(to)) => pick(to, "ConvertFToS", "ConvertFToU"),
            _ => "FConvert",
        }
    }

    /// `None` where OpenCL leaves it undefined.
    fn expected(self, bits: u64) -> Option<u64> {
        let rounding = self.rounding.map(|(rounding, _)| rounding);
        let to_float = |format, near, rest| Some(rounding.unwrap_or(Rounding::Nearest).to_float(format, near, rest));
        match (self.from, self.to) {
            (Number::Int(from), Number::Int(to)) => {
                Some(to.encode(if self.saturates { to.saturate(from.decode(bits)) } else { from.decode(bits) }))
            }
            (Number::Int(from), Number::Float(to)) => {
                let number = from.decode(bits);
                to_float(to, number as f64, (number - number as f64 as i128) as f64)
            }
            (Number::Float(from), Number::Float(to)) => to_float(to, from.decode(bits), 0.0),
            (Number::Float(from), Number::Int(to)) => {
                let whole = match (rounding.unwrap_or(Rounding::Zero), from.decode(bits)) {
                    (Rounding::Nearest, number) => number.round_ties_even(),
                    (Rounding::Zero, number) => number.trunc(),
                    (Rounding::Up, number) => number.ceil(),
                    (Rounding::Down, number) => number.floor(),
                };
                let nearest = to.saturate(whole as i128);
                (self.saturates || nearest == whole as i128 && !whole.is_nan()).then(|| to.encode(nearest))
            }
        }
    }
}

fn check(sources: impl Iterator<Item = Number>) -> Result<()> {
    let mut device = Device::open()?;
    for from in sources {
        let (conversions, values) = (Conversion::all(from), from.values());
        let (mut annotations, mut body) = (String::new(), String::new());
        for (index, conversion) in conversions.iter().enumerate() {
            writeln!(body, "%r{index} = Op{} %{} %a", conversion.opcode(), conversion.to.name())?;
            if let Some((_, mode)) = conversion.rounding {
                writeln!(annotations, "OpDecorate %r{index} FPRoundingMode {mode}")?;
            }
            if conversion.saturates && !conversion.opcode().starts_with("Sat") {
                writeln!(annotations, "OpDecorate %r{index} SaturatedConversion")?;
            }
        }
        let results = Vec::from_iter(conversions.iter().map(|conversion| conversion.to.name()));
        let source = Source { annotations: &annotations, body: &body, ..Source::default() };
        let rows = Vec::from_iter(values.iter().map(|&value| [value, 0, 0]));
        let columns = Map { operands: &[from.name()], results: &results, source }.run(&mut device, &rows)?;
        for (conversion, column) in conversions.into_iter().zip(columns) {
            for (&value, found) in values.iter().zip(column) {
                let expected = conversion.expected(value).unwrap_or(found);
                let is_nan = |bits| matches!(conversion.to, Number::Float(format) if format.decode(bits).is_nan());
                let agrees = found == expected || is_nan(found) && is_nan(expected);
                ensure!(agrees, "{conversion:?} of {value:#x} gives {found:#x}, not {expected:#x}");
            }
        }
    }
    Ok(())
}

#[test]
fn from_integers() -> Result<()> {
    check(Integer::all().map(Number::Int))
}

#[test]
fn from_floats() -> Result<()> {
    check(Format::ALL.into_iter().map(Number::Float))
}

#[test]
fn halves_are_loaded_and_stored_in_each_mode() -> Result<()> {
    let mut device = Device::open()?;
    for format in [Format::F32, Format::F64] {
        let (ty, values) = (format.name(), Number::Float(format).values());
        let mut body =
            String::from("%halves = OpVariable %private_four Function %p = OpBitcast %private_f16 %halves\n");
        for (index, (_, mode)) in Rounding::NAMED.iter().enumerate() {
            writeln!(body, "%s{index} = OpExtInst %void %cl vstore_half_r %a %i64_{index} %p !{index} ; {mode}")?;
        }
        for index in 0..4 {
            writeln!(body, "%r{index} = OpExtInst %{ty} %cl vload_half %i64_{index} %p")?;
        }
        let source = Source { declarations: "%four = OpTypeArray %f16 %i32_4", body: &body, ..Source::default() };
        let rows = Vec::from_iter(values.iter().map(|&value| [value, 0, 0]));
        let columns = Map { operands: &[ty], results: &[ty; 4], source }.run(&mut device, &rows)?;
        for ((rounding, _), column) in Rounding::NAMED.into_iter().zip(columns) {
            for (&value, found) in values.iter().zip(column) {
                let expected = Format::F16.decode(rounding.to_float(Format::F16, format.decode(value), 0.0));
                let agrees = found == format.encode(expected) || format.decode(found).is_nan() && expected.is_nan();
                ensure!(agrees, "{rounding:?} of {value:#x} gives {found:#x}, not {expected}");
            }
        }
    }
    Ok(())
}
