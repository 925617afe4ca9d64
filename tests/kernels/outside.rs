//! Compiles OpenCL C with clang and llvm-spirv, and runs each of its kernels on the strict simulator.

#[allow(dead_code, reason = "the other kernel tests use the rest")]
mod launch;

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use launch::{Argument, Device, Grid, Kernel, contents};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/checks.cl");
const WORKGROUP: u32 = 96;
const WORKGROUPS: u32 = 2;
const OFFSET: u64 = 1 << 33;
/// What a work-item leaves if it comes to its kernel's end. A failed check leaves its line.
const PASSED: i32 = -1;

fn spirv(flags: &[&str]) -> Result<Vec<u32>> {
    let arguments = ["-c", "-target", "spir64", "-cl-std=CL2.0", "-emit-llvm", "-o", "-", SOURCE];
    let mut clang = Command::new("clang-22").args(arguments).args(flags).stdout(Stdio::piped()).spawn()?;
    let bitcode = clang.stdout.take().context("clang has no output")?;
    let output =
        Command::new("llvm-spirv-22").args(["-", "-o", "-"]).stdin(bitcode).stderr(Stdio::inherit()).output()?;
    ensure!(clang.wait()?.success() && output.status.success(), "the source does not compile");
    Ok(bytemuck::pod_collect_to_vec(&output.stdout))
}

fn check(flags: &[&str]) -> Result<()> {
    let (spirv, mut device, items) = (spirv(flags)?, Device::open()?, (WORKGROUP * WORKGROUPS) as usize);
    let entries = ochre_compiler::entry_points(&spirv)?;
    ensure!(!entries.is_empty(), "there is no kernel");
    // `Record`, with a tag of 7, a position of (1, 2, 3) and a count of 9.
    let record: [u32; 12] = [7, 0, 0, 0, 1f32.to_bits(), 2f32.to_bits(), 3f32.to_bits(), 0, 9, 0, 0, 0];
    for entry in entries {
        let kernel = Kernel::compile(&spirv, &entry.name, Some([WORKGROUP, 1, 1])).context(entry.name.clone())?;
        let (verdicts, numbers) = (device.upload(&vec![0i32; items])?, device.upload(&Vec::from_iter(0..1024i32))?);
        let room = device.upload(&vec![0u8; 64 * items])?;
        let [a, b, c] = [&verdicts, &numbers, &room].map(Argument::Buffer);
        let arguments = [a, b, c, Argument::Local(4 * WORKGROUP), Argument::Bytes(bytemuck::bytes_of(&record))];
        device
            .run(&kernel, Grid { offset: [OFFSET, 0, 0], ..Grid::of(WORKGROUPS) }, &arguments)
            .context(entry.name.clone())?;
        for (item, verdict) in contents::<i32>(&verdicts, items).into_iter().enumerate() {
            ensure!(verdict == PASSED, "{} fails at line {verdict} in work-item {item}", entry.name);
        }
    }
    Ok(())
}

#[test]
fn unoptimised_with_debug_information() -> Result<()> {
    check(&["-O0", "-g"])
}

#[test]
fn optimised() -> Result<()> {
    check(&["-O2"])
}
