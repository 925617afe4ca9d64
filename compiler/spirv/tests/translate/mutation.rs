//! Damages good modules in seeded ways. The result must be an error or valid IR, and never a panic.

use std::fmt::Write;

use fastrand::Rng;

use crate::support::{Source, module, optimised, translate};

const MUTANTS_PER_MODULE: u64 = 3000;

/// Each family of arithmetic, on vectors of one width. `%i` and `%f` are the integer and float vectors.
fn arithmetic(bits: u32) -> Vec<u32> {
    let declarations = format!(
        "%I = OpTypeVector %u{bits} 3  %F = OpTypeVector %f{bits} 3  %B = OpTypeVector %bool 3  %M = OpTypeMatrix %F 3
        %Ints = OpTypeStruct %I %I  %Split = OpTypeStruct %F %I  %u8x4 = OpTypeVector %u8 4"
    );
    let mut body = format!(
        "%i = OpSConvert %I %xyz  %f = OpConvertSToF %F %i  %s = OpDot %f{bits} %f %f  %b = OpFOrdLessThan %B %f %f
        %m = OpOuterProduct %M %f %f  %bytes = OpBitcast %u8x4 %x  %any = OpAny %bool %b  %v = OpConvertUToF %f32x3 %xyz
        %mask = OpGroupNonUniformBallot %u32x4 %3 %any  %w = OpVectorShuffle %f32x4 %v %v 0 4 2 0xffffffff"
    );
    #[rustfmt::skip]
    let instructions = [
        "OpIMul %I %i %i", "OpSMod %I %i %i", "OpUDiv %I %i %i", "OpShiftRightArithmetic %I %i %xyz", "OpBitCount %I %i",
        "OpBitFieldInsert %I %i %i %x %3", "OpBitFieldSExtract %I %i %3 %x", "OpSMulExtended %Ints %i %i",
        "OpIAddCarry %Ints %i %i", "OpSGreaterThan %B %i %i", "OpSelect %F %b %f %f", "OpFMod %F %f %f", "OpIsInf %B %f",
        "OpConvertFToS %I %f", "OpFConvert %f32x3 %f", "OpQuantizeToF16 %f32x3 %v", "OpMatrixTimesMatrix %M %m %m",
        "OpVectorTimesMatrix %F %f %m", "OpVectorTimesScalar %F %f %s", "OpTranspose %M %m", "OpSDot %u64 %i %i",
        "OpSUDotAccSat %u32 %bytes %bytes %x", "OpVectorInsertDynamic %F %f %s %x", "OpCompositeConstruct %F %s %s %s",
        "OpExtInst %M %glsl MatrixInverse %m", "OpExtInst %F %glsl Refract %f %f %s", "OpExtInst %F %glsl Cross %f %f",
        "OpExtInst %Split %glsl FrexpStruct %f", "OpExtInst %F %glsl Ldexp %f %i", "OpExtInst %I %glsl SClamp %i %i %i",
        "OpExtInst %f32x3 %glsl Atan2 %v %v", "OpExtInst %f32x3 %glsl Asin %v", "OpExtInst %F %glsl Step %f %f",
        "OpExtInst %u32 %glsl PackSnorm4x8 %w", "OpExtInst %f32x2 %glsl UnpackHalf2x16 %x", "OpReadClockKHR %u64 %1",
        "OpGroupNonUniformSMin %I %3 ExclusiveScan %i", "OpGroupNonUniformLogicalXor %B %3 ClusteredReduce %b %4",
        "OpGroupNonUniformAllEqual %bool %3 %f", "OpGroupNonUniformRotateKHR %F %3 %f %x %8",
        "OpGroupNonUniformQuadSwap %B %3 %b %1", "OpGroupNonUniformBallotBitCount %u32 %3 InclusiveScan %mask",
    ];
    for (index, instruction) in instructions.iter().enumerate() {
        writeln!(body, " %r{index} = {instruction}").unwrap();
    }
    Source { declarations: &declarations, body: &body, ..Source::default() }.words()
}

fn modules() -> Vec<Vec<u32>> {
    let texts = [
        include_str!("modules/control.spvasm"),
        include_str!("modules/memory.spvasm"),
        include_str!("modules/fragment.spvasm"),
        include_str!("modules/mesh.spvasm"),
        include_str!("modules/cooperative.spvasm"),
    ];
    texts.into_iter().map(module).chain([16, 32, 64].map(arithmetic)).collect()
}

fn instructions(words: &[u32]) -> Vec<Vec<u32>> {
    let mut rest = &words[5..];
    std::iter::from_fn(|| rest.split_off(..(*rest.first()? >> 16) as usize).map(<[u32]>::to_vec)).collect()
}

/// Most damage keeps the framing intact, so that it reaches the translator's depths.
fn mutant(words: &[u32], rng: &mut Rng) -> Vec<u32> {
    let mut all = instructions(words);
    for _ in 0..rng.u32(1..4) {
        let (this, other) = (rng.usize(..all.len()), rng.usize(..all.len()));
        let (donor, operand) = (all[other].clone(), rng.usize(..all[this].len()));
        match rng.u32(..12) {
            0 => all.swap(this, other),
            1 => all.insert(this, donor),
            2 => drop(all.remove(this)),
            3 => all[this].truncate(operand + 1),
            4 => all[this][0] = donor[0],
            5 => all[this][0] = all[this][0].wrapping_add_signed(rng.i32(-8..8)),
            6 => all[this][operand] = [0, 1, 5, 64, 1 << 16, 1 << 31, u32::MAX][rng.usize(..7)],
            7 => all[this][operand] ^= 1 << rng.u32(..8),
            8 => all[this][operand] = donor[operand.min(donor.len() - 1)],
            _ => all[this][operand] = rng.u32(..words[3]),
        }
    }
    all.iter_mut().for_each(|inst| inst[0] = inst[0] & 0xffff | (inst.len() as u32) << 16);
    let mut mutant = [words[..5].to_vec(), all.concat()].concat();
    if rng.u32(..16) == 0 {
        let position = rng.usize(..mutant.len());
        mutant[position] ^= 1 << rng.u32(..32);
    }
    mutant
}

#[test]
fn every_truncation_is_refused() {
    for words in modules() {
        optimised(translate(&words).unwrap());
        assert_eq!((0..words.len()).find(|&length| translate(&words[..length]).is_ok()), None);
    }
}

#[test]
fn mutants_give_an_error_or_valid_ir() {
    for (index, words) in modules().iter().enumerate() {
        let survives = |&seed: &u64| {
            let check = || translate(&mutant(words, &mut Rng::with_seed(seed))).map(optimised).is_ok();
            std::panic::catch_unwind(check).unwrap_or_else(|_| panic!("module {index}, seed {seed}"))
        };
        let survivors = (0..MUTANTS_PER_MODULE).filter(survives).count() as u64;
        assert!((MUTANTS_PER_MODULE / 50..MUTANTS_PER_MODULE / 2).contains(&survivors), "module {index}: {survivors}");
    }
}

/// The whole-driver tests' module has an entry point of each ray-tracing stage, and one with ray queries.
#[test]
fn mutants_of_ray_tracing_shaders_give_an_error_or_valid_ir() {
    let text = include_str!("../../../../tests/suite/rays/shaders.spvasm");
    let is_entry = |line: &&str| line.starts_with("OpEntryPoint");
    for entry in text.lines().filter(is_entry) {
        let words = module(&Vec::from_iter(text.lines().filter(|line| !is_entry(line) || *line == entry)).join("\n"));
        optimised(translate(&words).unwrap());
        let is_refused = |&seed: &u64| translate(&mutant(&words, &mut Rng::with_seed(seed))).map(optimised).is_err();
        assert!((0..MUTANTS_PER_MODULE / 4).filter(is_refused).count() > 0, "{entry}");
    }
}
