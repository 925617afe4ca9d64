//! Runs `ochre compile` and `ochre compare` as a user would.

mod support;

use std::fs::File;

use support::{FRACTAL, OCHRE, User, expect};

/// Stores `scale` once, or `twice`. Its names are awkward on purpose.
const STORES: &str = r#"OpCapability Shader  OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "</script><b>" %out  OpExecutionMode %main LocalSize 64 1 1
    %file = OpString "a.comp"  OpSource GLSL 450 %file "if (a <!-- b) store; // </script>"
    OpName %scale "scale"  OpDecorate %scale SpecId 7  OpDecorate %twice SpecId 2
    OpDecorate %out DescriptorSet 0  OpDecorate %out Binding 0
    OpDecorate %block Block  OpMemberDecorate %block 0 Offset 0  OpMemberDecorate %block 1 Offset 64
    %void = OpTypeVoid  %bool = OpTypeBool  %u32 = OpTypeInt 32 0  %f32 = OpTypeFloat 32
    %block = OpTypeStruct %f32 %f32  %whole = OpTypePointer StorageBuffer %block
    %part = OpTypePointer StorageBuffer %f32  %out = OpVariable %whole StorageBuffer  %entry = OpTypeFunction %void
    %n0 = OpConstant %u32 0  %n1 = OpConstant %u32 1  %scale = OpSpecConstant %f32 1.5  %twice = OpSpecConstantFalse %bool
    %main = OpFunction %void None %entry  %start = OpLabel  OpLine %file 1 0
    %first = OpAccessChain %part %out %n0  OpStore %first %scale
    OpSelectionMerge %end None  OpBranchConditional %twice %again %end
    %again = OpLabel  %second = OpAccessChain %part %out %n1  OpStore %second %scale  OpBranch %end
    %end = OpLabel  OpReturn OpFunctionEnd"#;

fn binary(order: fn(u32) -> [u8; 4]) -> Vec<u8> {
    ochre_spirv_asm::assemble(STORES).unwrap().into_iter().flat_map(order).collect()
}

fn user() -> User {
    let user = User::new();
    user.write("a.spv", binary(u32::to_le_bytes));
    user
}

#[test]
fn each_form_can_be_had() {
    let user = user();
    user.expect(&["compile", FRACTAL, "-e", "escape"], 0, "s_endpgm");
    user.expect(&["compile", FRACTAL, "-e", "palette", "--emit", "IR", "-s", "Compute"], 0, "barrier");
    user.expect(&["compile", FRACTAL, "-e", "palette", "--emit", "stats", "--gpu", "gfx1102"], 0, "LDS size: 1024");
    user.expect(&["compile", "a.spv", "--emit", "ir", "--wave", "32"], 0, "wave=32");
    user.expect(&["compile", "a.spv"], 0, "; a.comp:1: if (a <!-- b) store;");
    user.expect(&["compile", "a.spv", "-o", "a.o"], 0, "");
    assert!(user.read("a.o").starts_with(b"\x7fELF"));
}

#[test]
fn every_spelling_of_a_module_gives_the_same_code() {
    let user = user();
    let code = user.expect(&["compile", "a.spv"], 0, "s_endpgm");
    let utf16 = format!("\u{feff}{STORES}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for contents in [binary(u32::to_be_bytes), STORES.into(), utf16] {
        user.write("other", contents);
        let input = File::open(user.home.join("other")).unwrap();
        assert_eq!(expect(user.command(OCHRE, &["compile", "-"]).stdin(input), 0, ""), code);
    }
}

#[test]
fn constants_are_set_by_id_or_name_in_their_own_types() {
    let user = user();
    let listed = user.expect(&["compile", "a.spv", "--list"], 0, "compute");
    assert!(listed.split_whitespace().collect::<String>().ends_with("2boolfalse7scalef321.5"), "{listed}");
    let ir = user.expect(&["compile", "a.spv", "--emit", "ir", "--spec", "scale = 3,2=TRUE"], 0, "");
    assert_eq!(ir.matches("0x40400000").count(), 2, "{ir}");
    user.expect(&["compile", "a.spv", "--spec", "7=big"], 1, "type f32, which cannot hold big");
    user.expect(&["compile", "a.spv", "--spec", "size=1"], 1, "no specialization constant size");
    user.expect(&["compile", ".", "--spec", "size=1"], 1, "no specialization constant size");
}

#[test]
fn mistakes_are_answered_with_what_to_do() {
    let user = user();
    user.expect(&["compile", FRACTAL], 1, "-e NAME or -s STAGE among escape (compute), palette (compute)");
    user.expect(&["compile", FRACTAL, "-e", "main"], 1, "no entry point matches");
    user.expect(&["compile", FRACTAL, "--gpu", "navi10"], 2, "navi33");
    user.expect(&["compile", "missing.spv"], 1, "missing.spv: No such file");
    user.expect(&["compile", ".", "--emit", "isa"], 1, "name one module");
    user.expect(&["compile", "a.spv", "-o", "./a.spv"], 1, "would overwrite");
    user.expect(&["compile", "a.spv", "-o", "b.spv"], 1, "the output is not SPIR-V");
    user.expect(&["compile", "a.spv", "--workgroup", "8"], 1, "only an OpenCL-style kernel takes --workgroup");
    for (contents, advice) in [
        (&b"#version 450\nvoid main() {}\n"[..], "glslangValidator -V"),
        (b"", "it is empty"),
        (
            STORES.replace("GLCompute", "TessellationControl").as_bytes(),
            "tessellation_control shaders are not supported",
        ),
        (b"DXBC\0\0\0\0", "not SPIR-V, which starts"),
        (b"\x03\x02\x23\x07\0", "not a whole number of words"),
    ] {
        user.write("bad", contents);
        user.expect(&["compile", "bad"], 1, advice);
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let user = user();
    for arguments in [&["compile", "a.spv"][..], &["compile", "."], &["completions", "bash"], &["demo", "--width=8"]] {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(expect(user.command(OCHRE, arguments).stdout(writer), 0, ""), "");
    }
    user.write("bad.spv", "");
    let (_, writer) = std::io::pipe().unwrap();
    let mut command = user.command(OCHRE, &["compile", "."]);
    expect(command.env("OCHRE_DUMP", "passes").stderr(writer), 1, "Total of 1");
}

#[test]
fn a_folder_is_compiled_past_its_bad_files_and_runs_are_compared() {
    let user = User::new();
    for folder in ["old", "new"] {
        user.write(&format!("{folder}/deep/a.SPV"), binary(u32::to_le_bytes));
        user.write(&format!("{folder}/fractal.spvasm"), std::fs::read(FRACTAL).unwrap());
        user.write(&format!("{folder}/notes.txt"), "not a module");
    }
    user.write("old/\x1b[2J.spv", STORES);
    user.write("new/\x1b[2J.spv", "");
    user.expect(&["compile", "old"], 0, "Total of 5");
    user.expect(&["compile", "old", "-e", "paint"], 0, "Total of 1");
    user.expect(&["compile", "old", "-o", "old.csv"], 0, "");
    user.expect(&["compile", "new", "-o", "new.csv", "--spec", "2=true"], 1, "1 of 5 shaders did not compile");

    user.expect(&["compare", "old.csv", "old.csv"], 0, "both runs: 5. No statistic changed.");
    let report = user.expect(&["compare", "old.csv", "new.csv", "--by", "vmem"], 0, "both runs: 4.");
    let words = Vec::from_iter(report.split_whitespace()).join(" ");
    assert!(words.contains("deep/a.SPV, </script><b> (compute) 1 2 +100.00%"), "{report}");
    assert!(words.contains("first run (1): \\u{1b}[2J.spv, </script><b> (compute): it is empty"), "{report}");
    user.expect(&["compare", "old.csv", FRACTAL], 1, "make the file with");
}

#[test]
fn the_page_holds_every_pass_and_keeps_names_as_text() {
    let page = user().expect(&["compile", "a.spv", "--emit", "html"], 0, "");
    assert!(!page.contains("<b>") && !page.contains("<!--"));
    let blocks = page.split("application/json\"").skip(1).map(|rest| {
        let json = rest.split_once('>').unwrap().1.split_once("</script>").unwrap().0;
        serde_json::from_str::<serde_json::Value>(json).unwrap()
    });
    let [summary, steps @ ..] = &Vec::from_iter(blocks)[..] else { panic!("the page has no data") };
    assert_eq!(summary["entry"], "</script><b>");
    assert_eq!(summary["passes"].as_array().unwrap().len(), steps.len());
    assert_eq!([&summary["passes"][0][0], &summary["passes"][steps.len() - 1][0]], ["translate", "encode"]);
    assert_eq!(steps.last().unwrap()["sources"][0][1], "a.comp:1: if (a <!-- b) store; // </script>");
}
