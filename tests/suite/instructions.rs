//! The instructions that the compiler expands into several, on seeded operands, against the host's arithmetic.

use anyhow::{Result, ensure};
use fastrand::Rng;
use half::f16;
use ochre_client::{Family, Gpu};

use crate::support::{Uses, plain_pipeline};

pub const NUMBERS: Uses =
    Uses("VK_KHR_shader_float16_int8 shaderFloat16 shaderFloat64 shaderInt8 shaderInt16 shaderInt64");
pub const CASES: usize = 512;

/// A scalar type's name in the shader: `u8` to `u64`, or `f16` to `f64`.
type Type<'a> = &'a str;

/// Runs `code` on each pair of operands. It finds them in `%a` and `%b`, and leaves `%r`. `%in` and `%out` are their types.
fn evaluate(gpu: &Gpu, [from, to]: [Type; 2], code: &str, operands: &[[u64; 2]]) -> Result<Vec<u64>> {
    let convert = |result: &str, target: Type, source: Type, value: &str| {
        let op = if target == source {
            "CopyObject"
        } else if target[1..] == source[1..] {
            "Bitcast"
        } else {
            "UConvert"
        };
        format!("{result} = Op{op} %{target} {value}\n")
    };
    let cast = |result: &str, target: Type, source: Type, value: &str| {
        let (bits, step) =
            (format!("u{}", if target == "u64" { &source[1..] } else { &target[1..] }), format!("{result}_bits"));
        convert(&step, &bits, source, value) + &convert(result, target, &bits, &step)
    };
    let code = code.replace("%in", &format!("%{from}")).replace("%out", &format!("%{to}"));
    let (a, b, result) =
        (cast("%a", from, "u64", "%first"), cast("%b", from, "u64", "%second"), cast("%result", "u64", to, "%r"));
    let spirv = ochre_spirv_asm::assemble(&format!(
        "OpCapability Shader  OpCapability Int8  OpCapability Int16  OpCapability Int64  OpCapability Float16  OpCapability Float64
        %glsl = OpExtInstImport \"GLSL.std.450\"  OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main \"main\" %id %data  OpExecutionMode %main LocalSize 64 1 1
        OpDecorate %id BuiltIn GlobalInvocationId  OpDecorate %pairs ArrayStride 16  OpDecorate %Data Block
        OpMemberDecorate %Data 0 Offset 0  OpDecorate %data DescriptorSet 0  OpDecorate %data Binding 0
        %void = OpTypeVoid  %signature = OpTypeFunction %void  %u8 = OpTypeInt 8 0  %u16 = OpTypeInt 16 0
        %u32 = OpTypeInt 32 0  %u64 = OpTypeInt 64 0  %f16 = OpTypeFloat 16  %f32 = OpTypeFloat 32  %f64 = OpTypeFloat 64
        %Two = OpTypeStruct %{from} %{from}  %u32x3 = OpTypeVector %u32 3  %pair = OpTypeVector %u64 2
        %pairs = OpTypeRuntimeArray %pair  %Data = OpTypeStruct %pairs  %0 = OpConstant %u32 0  %1 = OpConstant %u32 1
        %id_ptr = OpTypePointer Input %u32x3  %data_ptr = OpTypePointer StorageBuffer %Data  %u64_ptr = OpTypePointer StorageBuffer %u64
        %id = OpVariable %id_ptr Input  %data = OpVariable %data_ptr StorageBuffer
        %main = OpFunction %void None %signature  %entry = OpLabel
        %xyz = OpLoad %u32x3 %id  %x = OpCompositeExtract %u32 %xyz 0
        %first_at = OpAccessChain %u64_ptr %data %0 %x %0  %first = OpLoad %u64 %first_at
        %second_at = OpAccessChain %u64_ptr %data %0 %x %1  %second = OpLoad %u64 %second_at
        {a} {b} {code} {result} OpStore %first_at %result  OpReturn  OpFunctionEnd"
    ))?;
    let (pipeline, buffer) = (plain_pipeline(gpu, &spirv)?, gpu.buffer(operands)?);
    gpu.run(Family::ALL[0], |commands| {
        commands.bind(pipeline, &[buffer]);
        commands.dispatch([operands.len() as u32 / 64, 1, 1]);
    })?;
    Ok(buffer.read::<[u64; 2]>().iter().map(|pair| pair[0]).collect())
}

/// `expected` gives `None` where the result is undefined.
pub fn check(
    gpu: &Gpu,
    types: [Type; 2],
    code: &str,
    operands: &[[u64; 2]],
    expected: impl Fn(u64, u64) -> Option<u64>,
) -> Result<()> {
    let mask = u64::MAX >> (64 - types[1][1..].parse::<u32>()?);
    for (&[a, b], found) in operands.iter().zip(evaluate(gpu, types, code, operands)?) {
        let expected = expected(a, b).map_or(found, |bits| bits & mask);
        ensure!(found == expected, "{code} on {types:?}: {a:#x} and {b:#x} gave {found:#x}, not {expected:#x}");
    }
    Ok(())
}

/// Numbers of every length, often next to a power of two or to its negation.
fn integers(seed: u64) -> Vec<[u64; 2]> {
    let mut rng = Rng::with_seed(seed);
    let mut number = || {
        let magnitude =
            if rng.bool() { rng.u64(..) >> rng.u32(..64) } else { (1u64 << rng.u32(..64)) + rng.u64(..3) - 1 };
        if rng.u32(..4) == 0 { magnitude.wrapping_neg() } else { magnitude }
    };
    (0..CASES).map(|_| [number(), number()]).collect()
}

fn encode(ty: Type, x: f64) -> u64 {
    match ty {
        "f16" => f16::from_f32(x as f32).to_bits().into(),
        "f32" => (x as f32).to_bits().into(),
        _ => x.to_bits(),
    }
}

pub fn decode(ty: Type, bits: u64) -> f64 {
    match ty {
        "f16" => f16::from_bits(bits as u16).to_f64(),
        "f32" => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The bits above a narrow operand's width are not zero, and must not matter.
#[test]
fn integer_arithmetic_is_exact_at_every_width() -> Result<()> {
    type Reference = fn([u128; 2], [i128; 2], u32) -> Option<i128>;
    let high = |op| format!("%two = Op{op} %Two %a %b  %r = OpCompositeExtract %in %two 1");
    let plain = |op| format!("%r = Op{op} %in %a %b");
    let cases: [(String, Reference); 12] = [
        (plain("UDiv"), |[a, b], _, _| Some(a.checked_div(b)? as i128)),
        (plain("UMod"), |[a, b], _, _| Some(a.checked_rem(b)? as i128)),
        (plain("SDiv"), |_, [a, b], _| a.checked_div(b).filter(|_| b != -1)),
        (plain("SRem"), |_, [a, b], _| a.checked_rem(b).filter(|_| a >= 0 && b > 0)),
        (plain("SMod"), |_, [a, b], _| a.checked_rem(b).filter(|_| a >= 0 && b > 0)),
        (plain("IMul"), |_, [a, b], _| Some(a * b)),
        (high("UMulExtended"), |[a, b], _, bits| Some(((a * b) >> bits) as i128)),
        (high("SMulExtended"), |_, [a, b], bits| Some((a * b) >> bits)),
        (high("IAddCarry"), |[a, b], _, bits| Some(((a + b) >> bits) as i128)),
        (high("ISubBorrow"), |[a, b], _, _| Some((a < b).into())),
        ("%r = OpExtInst %in %glsl SAbs %a".into(), |_, [a, _], _| Some(a.abs())),
        ("%r = OpExtInst %in %glsl SMin %a %b".into(), |_, [a, b], _| Some(a.min(b))),
    ];
    let gpu = NUMBERS.gpu()?;
    for bits in [8, 16, 32, 64] {
        let (ty, unused) = (&format!("u{bits}"), 64 - bits);
        for (code, reference) in &cases {
            check(&gpu, [ty, ty], code, &integers(bits.into()), |a, b| {
                let raised = [a << unused, b << unused];
                let (unsigned, signed) =
                    (raised.map(|x| (x >> unused).into()), raised.map(|x| (x as i64 >> unused).into()));
                reference(unsigned, signed, bits).map(|result| result as u64)
            })?;
        }
    }
    Ok(())
}

#[test]
fn wide_integers_and_floats_convert_with_one_rounding() -> Result<()> {
    let (gpu, operands) = (NUMBERS.gpu()?, integers(1));
    let convert = |op| format!("%r = OpConvert{op} %out %a");
    check(&gpu, ["u64", "f32"], &convert("UToF"), &operands, |a, _| Some((a as f32).to_bits().into()))?;
    check(&gpu, ["u64", "f32"], &convert("SToF"), &operands, |a, _| Some((a as i64 as f32).to_bits().into()))?;
    check(&gpu, ["u64", "f64"], &convert("UToF"), &operands, |a, _| Some((a as f64).to_bits()))?;
    check(&gpu, ["u64", "f64"], &convert("SToF"), &operands, |a, _| Some((a as i64 as f64).to_bits()))?;
    for ty in ["f16", "f32", "f64"] {
        let floats: Vec<_> = operands.iter().map(|&[a, _]| [encode(ty, a as i64 as f64 / 3.0), 0]).collect();
        let finite = |a| Some(decode(ty, a)).filter(|x| x.is_finite());
        check(&gpu, [ty, "u64"], &convert("FToS"), &floats, |a, _| Some(finite(a)? as i64 as u64))?;
        check(&gpu, [ty, "u64"], &convert("FToU"), &floats, |a, _| Some(finite(a).filter(|&x| x >= 0.0)? as u64))?;
    }
    Ok(())
}

/// Each function has its range of operands, and an absolute and a relative error that Vulkan allows an f32.
#[test]
fn elementary_functions_are_as_precise_as_vulkan_asks() -> Result<()> {
    type Function = (&'static str, fn(f64, f64) -> f64, [f64; 2], f64, f64);
    const ULP: f64 = f32::EPSILON as f64;
    #[rustfmt::skip]
    let functions: [Function; 15] = [
        ("Asin %a", |x, _| x.asin(), [-1.0, 1.0], 0.0, 2048.0 * ULP),
        ("Acos %a", |x, _| x.acos(), [-1.0, 1.0], 0.0, 2048.0 * ULP),
        ("Atan %a", |x, _| x.atan(), [-8.0, 8.0], 0.0, 2048.0 * ULP),
        ("Atan2 %a %b", f64::atan2, [-8.0, 8.0], 0.0, 2048.0 * ULP),
        ("Atan2 %a %b", f64::atan2, [-3e38, 3e38], 0.0, 2048.0 * ULP),
        ("Sin %a", |x, _| x.sin(), [-3.0, 3.0], 4096.0 * ULP, 0.0),
        ("Cos %a", |x, _| x.cos(), [-3.0, 3.0], 4096.0 * ULP, 0.0),
        ("Exp %a", |x, _| x.exp(), [-4.0, 4.0], 0.0, 6.0 * ULP),
        ("Log %a", |x, _| x.ln(), [0.01, 100.0], 4.0 * ULP, 3.0 * ULP),
        ("Sinh %a", |x, _| x.sinh(), [-4.0, 4.0], 4.0 * ULP, 8.0 * ULP),
        ("Cosh %a", |x, _| x.cosh(), [-4.0, 4.0], 0.0, 8.0 * ULP),
        ("Tanh %a", |x, _| x.tanh(), [-100.0, 100.0], 4.0 * ULP, 0.0),
        ("Asinh %a", |x, _| x.asinh(), [-8.0, 8.0], 8.0 * ULP, 4.0 * ULP),
        ("Acosh %a", |x, _| x.acosh(), [1.5, 8.0], 8.0 * ULP, 4.0 * ULP),
        ("Atanh %a", |x, _| x.atanh(), [-0.9, 0.9], 8.0 * ULP, 4.0 * ULP),
    ];
    let (gpu, mut rng) = (NUMBERS.gpu()?, Rng::with_seed(2));
    for (call, function, [low, high], absolute, relative) in functions {
        let mut number = || encode("f32", low + (high - low) * rng.f64());
        let operands: Vec<_> = (0..CASES).map(|_| [number(), number()]).collect();
        for (pair, found) in
            operands.iter().zip(evaluate(&gpu, ["f32"; 2], &format!("%r = OpExtInst %in %glsl {call}"), &operands)?)
        {
            let ([a, b], found) = (pair.map(|bits| decode("f32", bits)), decode("f32", found));
            let exact = function(a, b);
            ensure!(
                (found - exact).abs() <= absolute + relative * exact.abs(),
                "{call} of {a} and {b} is {exact}, not {found}"
            );
        }
    }
    Ok(())
}

/// Vulkan asks only an f32's precision of these, but programs that use f64 expect its own.
#[test]
fn f64_division_and_roots_keep_their_precision() -> Result<()> {
    let (gpu, mut rng) = (NUMBERS.gpu()?, Rng::with_seed(3));
    let mut number = || ((1.0 + rng.f64()) * 2f64.powi(rng.i32(-100..100))).to_bits();
    let operands: Vec<_> = (0..CASES).map(|_| [number(), number()]).collect();
    type Function = (&'static str, fn(f64, f64) -> f64);
    let functions: [Function; 3] = [
        ("%r = OpFDiv %in %a %b", |a, b| a / b),
        ("%r = OpExtInst %in %glsl Sqrt %a", |a, _| a.sqrt()),
        ("%r = OpExtInst %in %glsl InverseSqrt %a", |a, _| a.sqrt().recip()),
    ];
    for (code, function) in functions {
        for (&[a, b], found) in operands.iter().zip(evaluate(&gpu, ["f64"; 2], code, &operands)?) {
            let exact = function(f64::from_bits(a), f64::from_bits(b)).to_bits();
            ensure!(found.abs_diff(exact) <= 2, "{code}: {a:#x} and {b:#x} gave {found:#x}, not {exact:#x}");
        }
    }
    Ok(())
}
