//! The text of each compiled shader assembles, under `llvm-mc-22`, to the code that runs.

mod common;

use std::io::Write;
use std::process::{Command, Stdio};

use ochre_amd::Binary;

/// The encoding of each instruction in the binaries' text.
fn assemble(binaries: &[&Binary], lanes: u32) -> Vec<Vec<u8>> {
    let features = format!("-mattr=+real-true16,+wavefrontsize{lanes}");
    let mut command = Command::new("llvm-mc-22");
    command.args(["-triple=amdgcn", "-mcpu=gfx1100", "-show-encoding", &features]);
    let mut assembler = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("llvm-mc-22 is installed");
    let text: String = binaries.iter().map(|binary| binary.disassemble()).collect();
    assembler.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let listing = assembler.wait_with_output().unwrap();
    assert!(listing.status.success(), "llvm-mc-22 refused the text");
    let bytes = |list: &str| list.split(',').map(|byte| u8::from_str_radix(&byte[2..4], 16).unwrap()).collect();
    String::from_utf8(listing.stdout)
        .unwrap()
        .split("encoding: [")
        .skip(1)
        .map(|rest| bytes(rest.split(']').next().unwrap()))
        .collect()
}

#[test]
fn llvm_mc_agrees_on_the_bytes_and_the_count() {
    let shaders: Vec<_> = common::all_shaders(100).iter().map(|source| common::parse(source)).collect();
    let binaries: Vec<_> =
        shaders.iter().flat_map(|shader| [false, true].map(|spill| common::compile(shader, true, spill))).collect();
    for lanes in [32, 64] {
        let binaries: Vec<_> = binaries.iter().filter(|binary| binary.wave_size.lanes() == lanes).collect();
        let mut theirs = assemble(&binaries, lanes).into_iter();
        for binary in binaries {
            let assembled: Vec<u8> = theirs.by_ref().take(binary.statistics.instructions as usize).flatten().collect();
            let ours: Vec<u8> = binary.instructions().iter().flat_map(|word| word.to_le_bytes()).collect();
            assert!(assembled == ours, "llvm-mc-22 disagrees on:\n{}", binary.disassemble());
        }
        assert_eq!(theirs.count(), 0);
    }
}
