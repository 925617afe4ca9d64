//! Each kind of fault is refused with its cause, and nothing within the limits is.

use ochre_ir::Stage;
use ochre_ir::layout::PipelineLayout;
use ochre_spirv::{ErrorKind, Options, limits};

use crate::support::{Source, body, translate};

#[track_caller]
fn refused(words: &[u32], kind: ErrorKind, cause: &str) {
    let error = translate(words).map(drop).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error}");
}

fn declaring(declarations: &str) -> Vec<u32> {
    Source { declarations, ..Source::default() }.words()
}

fn repeat(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|i| line(i) + "\n").collect()
}

#[test]
fn damaged_headers_and_framing() {
    let changed = |position: usize, word: u32| {
        let mut words = body("").words();
        words[position] = word;
        words
    };
    refused(&[], ErrorKind::Invalid, "ends inside its header");
    refused(&changed(0, 1), ErrorKind::Invalid, "magic number");
    refused(&changed(0, 0x0302_2307), ErrorKind::Invalid, "not in this machine's order");
    refused(&changed(1, 0x1_0700), ErrorKind::Unsupported, "version 1.7");
    refused(&changed(3, 2), ErrorKind::Invalid, "not below the id bound");
    refused(&changed(3, u32::MAX), ErrorKind::TooLarge, "id bound");
    refused(&changed(5, 15), ErrorKind::Invalid, "the word count is 0 (OpEntryPoint at word 5)");
    refused(&changed(5, 0x1_fffe), ErrorKind::Invalid, "unknown opcode 65534");
}

#[test]
fn bad_operands() {
    for (text, cause) in [
        ("%a = OpIAdd %u32 %x %nothing", "no value of that name is defined"),
        ("%a = OpIAdd %u32 %x %u32", "is used as a value"),
        ("%a = OpIAdd %u32 %x %xyz", "is i32x3, where i32 is needed"),
        ("%a = OpFAdd %u32 %x %x", "i32 is not a float type"),
        ("%a = OpIAdd %u32 %x", "an operand is missing"),
        ("OpStore %slot %true", "expected i32, found bool"),
        ("OpStore %id %xyz", "cannot be written"),
        ("%a = OpCompositeExtract %u32 %xyz 3", "i32x3 has no part [3]"),
        ("%a = OpAccessChain %word_ptr %out %x %x", "index is not a constant"),
        ("%a = OpBitcast %u64 %x", "the bits of i32 do not make i64"),
    ] {
        refused(&body(text).words(), ErrorKind::Invalid, cause);
    }
}

#[test]
fn broken_structure() {
    let branch = "%c = OpIEqual %bool %x %0 OpSelectionMerge %m None OpBranchConditional %c %a %b";
    for (text, cause) in [
        ("OpBranch %a %a = OpLabel OpBranch %b %b = OpLabel OpBranch %a %c = OpLabel".into(), "paths meet at block"),
        ("OpBranch %x %a = OpLabel".into(), "is not a block of this function"),
        ("%a = OpLabel".into(), "has no terminator"),
        ("%r = OpFunctionCall %void %main".into(), "is recursive"),
        (
            format!("{branch} %a = OpLabel %y = OpNot %u32 %x OpBranch %m %b = OpLabel OpBranch %m %m = OpLabel OpStore %slot %y"),
            "does not dominate",
        ),
        (
            format!("{branch} %a = OpLabel OpBranch %m %b = OpLabel OpBranch %m %m = OpLabel %y = OpPhi %u32 %x %a"),
            "there is no value for block",
        ),
        (
            "OpSelectionMerge %m None OpSwitch %x %a 1 %b %a = OpLabel OpBranch %b %b = OpLabel OpBranch %a %m = OpLabel".into(),
            "in a circle",
        ),
    ] {
        refused(&body(&text).words(), ErrorKind::Invalid, cause);
    }
}

#[test]
fn unsupported_features_are_named() {
    let headed = |header| Source { header, ..Source::default() }.words();
    refused(&headed("OpCapability Kernel"), ErrorKind::Unsupported, "the Kernel capability");
    refused(&headed("%cl = OpExtInstImport \"OpenCL.std\""), ErrorKind::Unsupported, "\"OpenCL.std\"");
    refused(&declaring("%t = OpTypeInt 24 0"), ErrorKind::Unsupported, "24-bit");
    refused(&declaring("%t = OpTypeVector %u32 8"), ErrorKind::Unsupported, "8 components");
    refused(&body("OpEmitVertex").words(), ErrorKind::Unsupported, "OpEmitVertex");
}

#[test]
fn options_that_do_not_fit_say_what_the_module_has() {
    let message = |options| ochre_spirv::translate(&body("").words(), &options).map(drop).unwrap_err().to_string();
    assert!(message(Options::new("mian", Stage::Compute)).ends_with("\"mian\"; the module has \"main\" (GLCompute)"));
    let layout = Some(PipelineLayout::default());
    assert!(message(Options { layout, ..Options::new("main", Stage::Compute) }).contains("set 0, binding 0"));
}

/// Each would be placed when the next asks for its value, by a recursion as deep as the chain is long.
#[test]
fn initializers_cannot_form_a_chain() {
    let chain = repeat(3, |i| format!("%v{} = OpVariable %p Output %v{i}", i + 1));
    let header = "OpDecorate %v3 BuiltIn Layer";
    let declarations = &format!("%p = OpTypePointer Output %u32  %v0 = OpVariable %p Output {chain}");
    let words = Source { header, declarations, ..body("OpStore %v3 %x") }.words();
    refused(&words, ErrorKind::Invalid, "is not a constant");
}

#[test]
fn absurd_sizes() {
    let array = "%n = OpConstant %u32 0x7fffffff  %a = OpTypeArray %u32 %n  %b = OpTypeArray %a %n";
    refused(&declaring(&format!("{array} %c = OpConstantNull %b")), ErrorKind::TooLarge, "scalars");
    refused(
        &declaring(&format!("{array} %p = OpTypePointer Private %b %v = OpVariable %p Private")),
        ErrorKind::TooLarge,
        "bytes",
    );
    let declarations = &format!("{array} %p = OpTypePointer Workgroup %a %v = OpVariable %p Workgroup");
    let words = Source { declarations, body: "%e = OpAccessChain %word_ptr %v %x", ..Source::default() }.words();
    refused(&words, ErrorKind::TooLarge, "workgroup variables");
    let words = Source { header: "OpExecutionMode %main LocalSize 65536 65536 1", ..Source::default() }.words();
    refused(&words, ErrorKind::TooLarge, "65536x65536x1");
}

#[test]
fn types_nest_up_to_the_limit() {
    let nested = |depth| {
        let types = repeat(depth - 1, |i| format!("%t{} = OpTypeStruct %t{i}", i + 1));
        let variable = format!(
            "%p = OpTypePointer Workgroup %t{0} %v = OpVariable %p Workgroup %z = OpConstantNull %t{0}",
            depth - 1
        );
        let declarations = &format!("%t0 = OpTypeStruct %u32 {types} {variable}");
        Source { declarations, body: "OpStore %v %z", ..Source::default() }.words()
    };
    assert_eq!(translate(&nested(limits::TYPE_DEPTH as usize)).unwrap().info.shared_bytes, 4);
    refused(&nested(limits::TYPE_DEPTH as usize + 1), ErrorKind::TooLarge, "types are nested");
}

/// SPIR-V allows 1,023 levels.
#[test]
fn control_flow_nests_up_to_the_limit() {
    let nested = |depth| {
        let down = repeat(depth, |i| {
            format!("OpSelectionMerge %m{i} None OpBranchConditional %c %a{i} %m{i} %a{i} = OpLabel")
        });
        let up = repeat(depth, |i| format!("OpBranch %m{0} %m{0} = OpLabel", depth - 1 - i));
        body(&format!("%c = OpIEqual %bool %x %0 {down} OpStore %slot %x {up}")).words()
    };
    translate(&nested(1023)).unwrap().verify_types().unwrap();
    refused(&nested(limits::NESTING), ErrorKind::TooLarge, "nested more than");
}

#[test]
fn inlining_cannot_blow_up() {
    let function = |i: usize, calls: String| {
        format!("%fn{i} = OpFunction %void None %signature %l{i} = OpLabel {calls} OpReturn OpFunctionEnd")
    };
    let twice = |i| format!("%a{i} = OpFunctionCall %void %fn{0} %b{i} = OpFunctionCall %void %fn{0}", i + 1);
    let functions = &(repeat(60, |i| function(i, twice(i))) + &function(60, String::new()));
    let words = Source { functions, ..body("%r = OpFunctionCall %void %fn0") }.words();
    refused(&words, ErrorKind::TooLarge, "with its calls inlined");
    // Nothing calls them here.
    translate(&Source { functions, ..Source::default() }.words()).unwrap();
}
