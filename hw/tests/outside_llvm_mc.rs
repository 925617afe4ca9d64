//! Every opcode, with random operands and modifiers, encodes as `llvm-mc-22` assembles its text.

mod random_isa;

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};

use ochre_hw::isa::WaveSize;

/// The encoding of each line of `source`, or the assembler's complaint.
fn assemble(source: &[String], wave: WaveSize) -> Vec<Result<Vec<u8>, String>> {
    let mut child = Command::new("llvm-mc-22")
        .args(["-triple=amdgcn", "-mcpu=gfx1100", "-show-encoding"])
        .arg(format!("-mattr=+real-true16,+wavefrontsize{}", wave.lanes()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("llvm-mc-22 is installed");
    // The assembler reads all its input before it writes.
    child.stdin.take().unwrap().write_all(source.join("\n").as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    let errors: HashMap<usize, &str> = stderr
        .lines()
        .filter(|line| line.contains(": error: "))
        .filter_map(|line| line.strip_prefix("<stdin>:")?.split_once(':'))
        .map(|(line, message)| (line.parse().unwrap(), message))
        .collect();
    let mut encodings = stdout.lines().filter_map(|line| line.split_once("encoding: [")).map(|(_, bytes)| {
        bytes.trim_end_matches(']').split(',').map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap()).collect()
    });
    (1..=source.len())
        .map(|line| errors.get(&line).map_or_else(|| Ok(encodings.next().unwrap()), |error| Err(error.to_string())))
        .collect()
}

#[test]
fn every_opcode_agrees_with_llvm_mc() {
    let mut disagreements = Vec::new();
    for wave in [WaveSize::Wave32, WaveSize::Wave64] {
        let instructions = random_isa::instructions(3, wave, 24);
        let source: Vec<String> = instructions.iter().map(|inst| inst.display(wave).to_string()).collect();
        for ((inst, text), theirs) in instructions.iter().zip(&source).zip(assemble(&source, wave)) {
            let mut code = Vec::new();
            inst.encode(&mut code);
            let ours: Vec<u8> = code.iter().flat_map(|word| word.to_le_bytes()).collect();
            if theirs.as_ref() != Ok(&ours) {
                disagreements.push(format!("{text} => ours {ours:02x?}, theirs {theirs:02x?}"));
            }
        }
    }
    assert!(disagreements.is_empty(), "{} disagreements:\n{}", disagreements.len(), disagreements.join("\n"));
}
