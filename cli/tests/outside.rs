//! The command with programs that are not ours: glslang, llvm-objdump and the Vulkan loader.

mod support;

use support::{OCHRE, User, expect};

const GLSL: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint words[]; };
const uint primes[] = uint[](2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71);
void main() {
    words[gl_GlobalInvocationID.x] *= primes[words[0]];
}
";

#[test]
fn llvm_objdump_finds_in_the_object_file_what_the_listing_shows() {
    let user = User::new();
    user.write("a.comp", GLSL);
    expect(&mut user.command("glslangValidator", &["-V", "-g", "a.comp", "-o", "a.spv"]), 0, "");
    let listing = user.expect(&["compile", "a.spv"], 0, "; a.comp:6: words[gl_GlobalInvocationID.x] *= primes");
    user.expect(&["compile", "a.spv", "-o", "a.o"], 0, "");
    let dump = expect(&mut user.command("llvm-objdump-22", &["-d", "a.o"]), 0, "<main>:");
    let mnemonic = |line: &str| line.split_whitespace().next().map(String::from);
    let ours = listing.lines().filter(|line| !line.starts_with(';')).filter_map(mnemonic);
    let theirs = dump.lines().filter(|line| line.starts_with('\t')).filter_map(mnemonic);
    assert_eq!(Vec::from_iter(ours), Vec::from_iter(theirs), "{dump}");
}

#[test]
fn the_loader_sees_ochre_only_while_it_is_registered() {
    let user = User::new();
    let sees_ochre = || expect(&mut user.command("vulkaninfo", &["--summary"]), 0, "llvmpipe").contains("Ochre");
    expect(&mut user.command(OCHRE, &["install", "--prefix", ".local"]), 0, "");
    let installed = |command| expect(&mut user.command(user.home.join(".local/bin/ochre"), &[command]), 0, "");
    assert!(!sees_ochre());
    installed("register");
    assert!(sees_ochre());
    installed("unregister");
    assert!(!sees_ochre());
}
