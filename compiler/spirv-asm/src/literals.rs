//! Encodes numbers, strings and the names of enumerants.

use half::f16;
use rspirv::dr::Operand;
use rspirv::grammar::{LogicalOperand, OperandKind};
use rspirv::spirv;

#[derive(Clone, Copy)]
pub enum Number {
    Int { bits: u32, signed: bool },
    Float { bits: u32 },
}

impl Number {
    pub const WORD: Self = Self::Int { bits: 32, signed: false };

    pub fn parse(self, text: &str, words: &mut Vec<u32>) -> Result<(), String> {
        let (bits, value) = match self {
            Self::Int { bits, signed } => (bits, integer(text, bits.clamp(1, 64), signed)),
            Self::Float { bits: 16 } => (16, float(text).map(|x| f16::from_f64(x).to_bits().into())),
            Self::Float { bits: 32 } => (32, float(text).map(|x| (x as f32).to_bits().into())),
            Self::Float { bits } => (bits, float(text).map(f64::to_bits)),
        };
        let value = value.ok_or_else(|| format!("`{text}` is not a number of {bits} bits"))?;
        words.push(value as u32);
        words.extend((bits > 32).then_some((value >> 32) as u32));
        Ok(())
    }
}

fn without_sign(text: &str) -> (&str, bool) {
    text.strip_prefix('-').map_or((text, false), |digits| (digits, true))
}

fn integer(text: &str, bits: u32, signed: bool) -> Option<u64> {
    let (digits, negative) = without_sign(text);
    let magnitude =
        digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
    let unused = 64 - bits;
    let raised = (if negative { magnitude.wrapping_neg() } else { magnitude }) << unused;
    let extended = if signed { (raised as i64 >> unused) as u64 } else { raised >> unused };
    (magnitude.leading_zeros() >= unused).then_some(extended)
}

/// Decimal, hexadecimal as in C, `inf` or `nan`.
fn float(text: &str) -> Option<f64> {
    let (digits, negative) = without_sign(text);
    let Some(hex) = digits.strip_prefix("0x") else { return text.parse().ok() };
    let (mantissa, exponent) = hex.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mantissa = u64::from_str_radix(&format!("{whole}{fraction}"), 16).ok()? as f64;
    let magnitude = mantissa / 16f64.powi(fraction.len() as i32) * 2f64.powi(exponent.parse().ok()?);
    Some(if negative { -magnitude } else { magnitude })
}

pub fn string(quoted: &str, words: &mut Vec<u32>) -> Result<(), String> {
    let mut source = quoted[1..quoted.len() - 1].bytes();
    let mut bytes = Vec::new();
    while let Some(byte) = source.next() {
        bytes.extend(if byte == b'\\' { source.next() } else { Some(byte) });
    }
    if bytes.contains(&0) {
        return Err("a string holds a zero byte".into());
    }
    bytes.resize((bytes.len() + 1).next_multiple_of(4), 0);
    words.extend(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    Ok(())
}

pub fn decoration_operands(decoration: u32) -> Vec<LogicalOperand> {
    spirv::Decoration::from_u32(decoration).map_or(Vec::new(), |known| Operand::Decoration(known).additional_operands())
}

pub fn enumerant(kind: OperandKind, text: &str) -> Option<u32> {
    macro_rules! by_kind {
        (values: $($value:ident)*; masks: $($mask:ident)*) => {
            match kind {
                OperandKind::Dim => format!("Dim{text}").parse::<spirv::Dim>().ok().map(|dim| dim as u32),
                $(OperandKind::$value => text.parse::<spirv::$value>().ok().map(|value| value as u32),)*
                $(OperandKind::$mask => mask::<spirv::$mask>(text),)*
                _ => None,
            }
        };
    }
    by_kind! {
        values: AccessQualifier AddressingModel BuiltIn Capability Decoration ExecutionMode ExecutionModel FPEncoding
            FPRoundingMode GroupOperation ImageFormat LinkageType MemoryModel PackedVectorFormat SourceLanguage
            FunctionParameterAttribute SamplerAddressingMode SamplerFilterMode StorageClass;
        masks: CooperativeMatrixOperands FPFastMathMode FunctionControl ImageOperands LoopControl MemoryAccess
            SelectionControl
    }
}

/// The grammar's `DontUnroll` is rspirv's `DONT_UNROLL`.
fn mask<Mask: bitflags::Flags<Bits = u32>>(text: &str) -> Option<u32> {
    let bit = |name| Mask::FLAGS.iter().find(|flag| flag.name().replace('_', "").eq_ignore_ascii_case(name));
    text.split('|').try_fold(0, |mask, name| Some(mask | bit(name)?.value().bits()))
}
