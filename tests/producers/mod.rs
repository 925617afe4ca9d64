//! The same shaders, as glslang and SPIRV-Tools shape them with many options. All compile, and one is also run.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ochre_client::Gpu;
use ochre_compiler::{Request, Switches};

use crate::support::{gpu, plain_pipeline, run_workgroup, words};

const SOURCES: [&str; 5] = ["tangle.comp", "skin.vert", "shade.frag", "fan.mesh", "bounce.rgen"];
const GLSLANG_OPTIONS: [&str; 4] = ["-Od", "-g", "-gVS", "-Os"];
const OPTIMISER_OPTIONS: [&str; 11] = [
    "-O",
    "-Os",
    "--merge-return",
    "--wrap-opkill --merge-return --inline-entry-points-exhaustive --merge-blocks",
    "--ssa-rewrite --if-conversion",
    "--freeze-spec-const --ssa-rewrite --loop-unroll-partial=2",
    "--ssa-rewrite --loop-unswitch --loop-peeling",
    "--scalar-replacement=0 --convert-local-access-chains",
    "--combine-access-chains --copy-propagate-arrays",
    "--upgrade-memory-model",
    "--compact-ids --strip-debug",
];

/// What `tangle.comp` leaves in a lane's sum and ring.
fn tangle(x: u32) -> (u32, [u32; 4]) {
    let (mut sum, mut pair, mut ring) = (x, [1, 2], [0; 4]);
    for step in 0..6 {
        match (sum + step) % 5 {
            2 => continue,
            0 => pair = [pair[1] + step, pair[0] + step],
            3 => ring[step as usize % 4] ^= sum,
            _ => {}
        }
        sum = if (sum + step) % 5 < 2 { sum + pair[0] } else { sum * 3 + 1 };
        if sum % 7 == 0 && step >= 2 {
            continue;
        }
        let spares = step * 3..(step * 3 + 1).next_multiple_of(4);
        sum += spares.map(|spare| [2, 3, 5, 7, 11, 13, 17, 19][(x + spare) as usize % 8]).sum::<u32>();
        if sum > 900 {
            break;
        }
    }
    (sum, ring)
}

fn produce(tool: &str, options: &str, inputs: &[PathBuf], output: PathBuf) -> Result<PathBuf> {
    let mut command = Command::new(tool);
    command.args(options.split_whitespace()).args(inputs).arg("-o").arg(&output);
    let result = command.output().with_context(|| format!("{tool} is not installed"))?;
    ensure!(
        result.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&[result.stdout, result.stderr].concat())
    );
    Ok(output)
}

/// Compiles each entry point, runs the compute shader if there is one, and returns how many there are.
fn check(gpu: &Gpu, path: &Path) -> Result<usize> {
    let spirv: Vec<u32> = bytemuck::pod_collect_to_vec(&std::fs::read(path)?);
    let entries = ochre_compiler::entry_points(&spirv)?;
    for entry in &entries {
        let request = Request::new("navi31".parse()?, &spirv, &entry.name, entry.stage.context("an unknown stage")?);
        ochre_compiler::compile(&Request { switches: Switches { validate: true, ..request.switches }, ..request })?;
    }
    if entries.iter().any(|entry| entry.model == "GLCompute") {
        let (pipeline, out) = (plain_pipeline(gpu, &spirv)?, gpu.buffer(&[0u32; 64])?);
        run_workgroup(gpu, pipeline, out)?;
        ensure!(out.read::<u32>() == words(64, |x| tangle(63 - x).0 + tangle(x).1[x as usize % 4]), "wrong results");
    }
    Ok(entries.len())
}

#[test]
fn every_shape_of_our_shaders_compiles() -> Result<()> {
    let (gpu, folder) = (gpu()?, tempfile::tempdir()?);
    let check =
        |path: &Path, made_by: &str| check(&gpu, path).with_context(|| format!("{}, from {made_by}", path.display()));
    for glslang in GLSLANG_OPTIONS {
        let mut modules = Vec::new();
        for name in SOURCES {
            let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("producers").join(name);
            let options = format!("--target-env vulkan1.3 {glslang}");
            modules.push(produce("glslang", &options, &[source], folder.path().join(name))?);
            check(&modules[modules.len() - 1], glslang)?;
        }
        let linked = produce("spirv-link", "--target-env vulkan1.3", &modules, folder.path().join("linked"))?;
        assert_eq!(check(&linked, glslang)?, SOURCES.len());
        // Once is enough for these, and on a linked module with `-gVS`, spirv-opt itself fails.
        for options in OPTIMISER_OPTIONS.iter().filter(|_| glslang == "-Od") {
            let optimised =
                produce("spirv-opt", options, std::slice::from_ref(&linked), folder.path().join("optimised"))?;
            check(&optimised, &format!("{glslang} and {options}"))?;
        }
    }
    Ok(())
}
