//! Random compute shaders must give what a plain evaluation on the CPU gives.
//!
//! `OCHRE_TEST_SEEDS=100..2000` runs other seeds, and a failure leaves its SPIR-V text in the temporary folder.

mod evaluate;
mod generate;
mod program;
mod spirv;

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use ochre_client::{Family, Gpu, PipelineInfo};

use self::evaluate::{Inputs, evaluate};
use self::program::{INPUT_WORDS, OUTPUT_WORDS, PUSH_WORDS, WORKGROUPS};
use crate::support::{gpu, in_child, words};

fn check(gpu: &Gpu, seed: u64, program: &program::Program, text: &str) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut word = |_| rng.u32(..) >> [0, 0, 16, 28][rng.usize(..4)];
    let inputs = Inputs { push: words(PUSH_WORDS, &mut word), buffer: words(INPUT_WORDS, &mut word) };
    let (spirv, sets) = (ochre_spirv_asm::assemble(text)?, [gpu.storage_layout(2)?]);
    for wave_size in [32, 64] {
        let expected = evaluate(program, &inputs, wave_size);
        let pipeline =
            gpu.pipeline(PipelineInfo { subgroup_size: Some(wave_size), ..PipelineInfo::new(&spirv, &sets) })?;
        let (input, output) = (gpu.buffer(&inputs.buffer)?, gpu.buffer(&vec![0u32; expected.len()])?);
        gpu.run(Family::Compute, |commands| {
            commands.bind(pipeline, &[input, output]);
            commands.push(pipeline, &inputs.push);
            commands.dispatch([WORKGROUPS, 1, 1]);
        })?;
        for (index, (actual, expected)) in (0..).zip(output.read::<u32>().into_iter().zip(expected)) {
            let (invocation, word) = (index / OUTPUT_WORDS, index % OUTPUT_WORDS);
            ensure!(
                actual == expected,
                "wave{wave_size}, invocation {invocation}, word {word}: {actual:#x}, not {expected:#x}"
            );
        }
    }
    Ok(())
}

fn check_seeds(seeds: Range<u64>) -> Result<()> {
    let seeds = match std::env::var("OCHRE_TEST_SEEDS") {
        Ok(text) => {
            let (first, end) = text.split_once("..").context("OCHRE_TEST_SEEDS is FIRST..END")?;
            first.trim().parse()?..end.trim().parse()?
        }
        Err(_) => seeds,
    };
    let mut failures = Vec::new();
    for seed in seeds {
        let program = generate::generate(seed);
        let text = spirv::spirv(&program);
        if let Err(error) = check(&gpu()?, seed, &program, &text) {
            let path = std::env::temp_dir().join(format!("ochre-random-{seed}.spvasm"));
            std::fs::write(&path, text)?;
            failures.push(format!("seed {seed}: {error} ({})", path.display()));
        }
    }
    ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}

fn check_with(switches: &str, seeds: Range<u64>) -> Result<()> {
    in_child(
        &[("OCHRE_DEBUG", switches)],
        || check_seeds(seeds),
        |output| assert!(output.contains("1 passed"), "{output}"),
    )
}

#[test]
fn optimised() -> Result<()> {
    check_with("validate", 0..120)
}

#[test]
fn unoptimised() -> Result<()> {
    check_with("validate,noopt", 100..140)
}

#[test]
fn spilling() -> Result<()> {
    check_with("validate,spill", 120..180)
}
