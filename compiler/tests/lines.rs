//! Source lines reach the binary, and change nothing in it.

use ochre_compiler::{Binary, Request, compile};
use ochre_hw::Chip;
use ochre_ir::Stage;

const TEXT: &str = "// added by the compiler\n#line 1\nx = load;\nreturn x * x;\n\tstore = square(x) ^ 5;\n";

/// `at` gives the instruction that starts a line.
fn build(header: &str, declarations: &str, at: impl Fn(u32) -> String) -> Binary {
    let [first, second, third] = [1, 2, 3].map(at);
    let text = format!(
        "OpCapability Shader {header} OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main \"main\" %id %out  OpExecutionMode %main LocalSize 64 1 1
        OpDecorate %id BuiltIn LocalInvocationIndex  OpDecorate %out DescriptorSet 0  OpDecorate %out Binding 0
        OpDecorate %block Block  OpMemberDecorate %block 0 Offset 0  OpDecorate %words ArrayStride 4
        %void = OpTypeVoid  %u32 = OpTypeInt 32 0  %words = OpTypeRuntimeArray %u32  %block = OpTypeStruct %words
        %in = OpTypePointer Input %u32  %whole = OpTypePointer StorageBuffer %block  %word = OpTypePointer StorageBuffer %u32
        %id = OpVariable %in Input  %out = OpVariable %whole StorageBuffer
        %n0 = OpConstant %u32 0  %n1 = OpConstant %u32 1  %n2 = OpConstant %u32 2  %n3 = OpConstant %u32 3
        %n5 = OpConstant %u32 5  %entry = OpTypeFunction %void  %unary = OpTypeFunction %u32 %u32 {declarations}
        %main = OpFunction %void None %entry  %start = OpLabel
        {first} %i = OpLoad %u32 %id  %slot = OpAccessChain %word %out %n0 %i  %x = OpLoad %u32 %slot
        {third} %y = OpFunctionCall %u32 %square %x  %z = OpBitwiseXor %u32 %y %n5  OpStore %slot %z
        OpReturn OpFunctionEnd
        %square = OpFunction %u32 None %unary  %p = OpFunctionParameter %u32  %body = OpLabel
        {second} %q = OpIMul %u32 %p %p  OpReturnValue %q OpFunctionEnd"
    );
    let words = ochre_spirv_asm::assemble(&text).unwrap();
    compile(&Request::new(Chip::NAVI31, &words, "main", Stage::Compute)).unwrap()
}

/// The comment that last came before each of some instructions.
fn comments(binary: &Binary) -> [String; 4] {
    let text = binary.disassemble();
    ["buffer_load", "v_mul_lo", "v_xor", "buffer_store"].map(|mnemonic| {
        let before = &text[..text.find(mnemonic).unwrap()];
        before.lines().rfind(|line| line.starts_with(';')).unwrap_or_default().to_owned()
    })
}

#[test]
fn both_kinds_of_debug_information_give_lines_through_a_call() {
    let plain = build("", "", |_| String::new());
    assert!(plain.lines.is_empty());
    let (head, tail) = TEXT.split_at(40);
    let core = format!("%file = OpString \"a.comp\" OpSource GLSL 450 %file \"{head}\" OpSourceContinued \"{tail}\"");
    let extended = format!(
        "%debug = OpExtInstImport \"NonSemantic.Shader.DebugInfo.102\"
        %name = OpString \"a.comp\"  %head = OpString \"{head}\"  %tail = OpString \"{tail}\""
    );
    let source = "%file = OpExtInst %void %debug 35 %name %head  %more = OpExtInst %void %debug 102 %tail";
    for binary in [
        build(&core, "", |line| format!("OpLine %file {line} 0")),
        build(&extended, source, |n| format!("%at{n} = OpExtInst %void %debug 103 %file %n{n} %n{n} %n0 %n0")),
    ] {
        assert_eq!(binary.code, plain.code);
        let store = "; a.comp:3: store = square(x) ^ 5;";
        assert_eq!(comments(&binary), ["; a.comp:1: x = load;", "; a.comp:2: return x * x;", store, store]);
    }
}

#[test]
fn a_file_name_cannot_leave_its_comment() {
    let binary = build("%file = OpString \"a\ns_endpgm\"", "", |line| format!("OpLine %file {line} 0"));
    assert_eq!(comments(&binary)[0], "; a\\ns_endpgm:1");
}

#[test]
fn a_line_in_no_file_is_passed_over() {
    assert!(build("", "", |line| format!("OpLine %u32 {line} 0")).lines.is_empty());
}
