//! Specialization constants as text. The module's declaration decides what a value means, so `1` can be a float.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use half::f16;
use ochre_cli::text;
use ochre_compiler::{ConstantType, SpecConstant, Specialization};

/// `CONSTANT=VALUE`.
#[derive(Clone)]
pub struct Assignment {
    constant: String,
    value: String,
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.rsplit_once('=').map(|(constant, value)| (constant.trim(), value.trim())) {
            None | Some(("", _) | (_, "")) => Err("write an id or a name, `=` and a value, as in 0=64"),
            Some((constant, value)) => Ok(Self { constant: constant.into(), value: value.to_lowercase() }),
        }
    }
}

impl Assignment {
    fn sets(&self, constant: &SpecConstant) -> bool {
        self.constant == constant.name || self.constant.parse() == Ok(constant.id)
    }
}

/// Catches a misspelt constant, which would otherwise keep its default unnoticed.
pub fn ensure_known(assignments: &[Assignment], constants: &[SpecConstant]) -> Result<()> {
    match assignments.iter().find(|assignment| !constants.iter().any(|constant| assignment.sets(constant))) {
        Some(unknown) => bail!("there is no specialization constant {}; --list shows a module's", unknown.constant),
        None => Ok(()),
    }
}

/// Of two assignments to one constant, the later counts.
pub fn values(assignments: &[Assignment], constants: &[SpecConstant]) -> Result<Vec<Specialization>> {
    let value = |constant: &SpecConstant| {
        let Assignment { constant: name, value } = assignments.iter().rfind(|it| it.sets(constant))?;
        let bits = parse(value, constant.ty).with_context(|| {
            format!("constant {name} is of type {}, which cannot hold {value}", type_name(constant.ty))
        });
        Some(bits.map(|bits| Specialization { id: constant.id, bits }))
    };
    constants.iter().filter_map(value).collect()
}

pub fn table(constants: &[SpecConstant]) -> String {
    let row = |it: &SpecConstant| vec![it.id.to_string(), it.name.clone(), type_name(it.ty), show(it.default, it.ty)];
    text::table(4, &["Constant", "Name", "Type", "Default"], constants.iter().map(row))
}

fn type_name(ty: ConstantType) -> String {
    match ty {
        ConstantType::Bool => "bool".into(),
        ConstantType::Int { bits, signed } => format!("{}{bits}", if signed { 'i' } else { 'u' }),
        ConstantType::Float { bits } => format!("f{bits}"),
    }
}

fn parse(text: &str, ty: ConstantType) -> Option<u64> {
    let mask = |bits: u32| u64::MAX >> (64 - bits);
    match (ty, text.strip_prefix("0x")) {
        (ConstantType::Bool, _) => match text {
            "true" | "1" => Some(1),
            "false" | "0" => Some(0),
            _ => None,
        },
        (ConstantType::Int { bits, .. } | ConstantType::Float { bits }, Some(digits)) => {
            u64::from_str_radix(digits, 16).ok().filter(|&raw| raw <= mask(bits))
        }
        (ConstantType::Int { bits, signed }, None) => {
            let least = if signed { -(1i128 << (bits - 1)) } else { 0 };
            let number = text.parse().ok().filter(|number| (least..least + (1 << bits)).contains(number))?;
            Some(number as u64 & mask(bits))
        }
        (ConstantType::Float { bits }, None) => {
            let number: f64 = text.parse().ok()?;
            let (raw, rounded) = match bits {
                16 => (f16::from_f64(number).to_bits().into(), f16::from_f64(number).to_f64()),
                32 => ((number as f32).to_bits().into(), (number as f32).into()),
                _ => (number.to_bits(), number),
            };
            (rounded.is_finite() == number.is_finite()).then_some(raw)
        }
    }
}

fn show(raw: u64, ty: ConstantType) -> String {
    match ty {
        ConstantType::Bool => (raw != 0).to_string(),
        ConstantType::Int { bits, signed: true } => ((raw << (64 - bits)) as i64 >> (64 - bits)).to_string(),
        ConstantType::Int { .. } => raw.to_string(),
        ConstantType::Float { bits: 16 } => format!("{:?}", f16::from_bits(raw as u16)),
        ConstantType::Float { bits: 32 } => format!("{:?}", f32::from_bits(raw as u32)),
        ConstantType::Float { .. } => format!("{:?}", f64::from_bits(raw)),
    }
}

#[cfg(test)]
mod tests {
    use super::ConstantType::{Bool, Float, Int};
    use super::*;

    #[test]
    fn values_follow_their_types_and_print_back() {
        for (text, ty, raw) in [
            ("true", Bool, 1),
            ("-128", Int { bits: 8, signed: true }, 0x80),
            ("18446744073709551615", Int { bits: 64, signed: false }, u64::MAX),
            ("1.5", Float { bits: 16 }, 0x3e00),
            ("1.0", Float { bits: 32 }, 0x3f80_0000),
            ("-inf", Float { bits: 64 }, 0xfff << 52),
        ] {
            assert_eq!((parse(text, ty), show(raw, ty).as_str()), (Some(raw), text));
        }
        assert_eq!(parse("0xffffffff", Int { bits: 32, signed: true }), Some(0xffff_ffff));
    }

    #[test]
    fn a_value_that_does_not_fit_is_refused() {
        let (signed, unsigned) = (Int { bits: 8, signed: true }, Int { bits: 8, signed: false });
        let cases = [("2", Bool), ("128", signed), ("-1", unsigned), ("0x100", unsigned), ("1.5", signed)];
        for (text, ty) in cases.into_iter().chain([("70000", Float { bits: 16 })]) {
            assert_eq!(parse(text, ty), None, "{text}");
        }
    }
}
