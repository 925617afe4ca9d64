//! Modules at the compiler's limits run on a small stack, and those beyond them are refused in little memory.

use anyhow::{Result, anyhow};
use ash::vk;
use ochre_client::{Family, Gpu, Pipeline, PipelineInfo};

use crate::support::{Shader, gpu, in_child, words};

const STACK_BYTES: usize = 256 << 10;
const MOST_KIB: u64 = 1 << 20;

fn lines(count: u32, line: impl Fn(u32) -> String) -> String {
    (0..count).map(|i| line(i) + "\n").collect()
}

fn module(declarations: &str, body: &str, functions: &str) -> Result<Vec<u32>> {
    Ok(ochre_spirv_asm::assemble(&(Shader { declarations, body, ..Shader::default() }.text() + "\n" + functions))?)
}

fn create_on_a_small_stack(gpu: &Gpu, spirv: &[u32]) -> Result<Pipeline> {
    let sets = [gpu.storage_layout(1)?];
    std::thread::scope(|scope| {
        let create = || gpu.pipeline(PipelineInfo::new(spirv, &sets));
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, create)?;
        thread.join().map_err(|_| anyhow!("the thread panicked"))?
    })
}

/// In a process of its own, which an overflow of the stack would end.
fn runs(spirv: impl FnOnce() -> Result<Vec<u32>>, expected: impl FnMut(u32) -> u32) -> Result<()> {
    let body = || {
        let (gpu, spirv) = (gpu()?, spirv()?);
        let (pipeline, out) = (create_on_a_small_stack(&gpu, &spirv)?, gpu.buffer(&[0u32; 64])?);
        gpu.run(Family::Compute, |commands| {
            commands.bind(pipeline, &[out]);
            commands.dispatch([1, 1, 1]);
        })?;
        assert_eq!(out.read::<u32>(), words(64, expected));
        Ok(())
    };
    in_child(&[], body, |_| {})
}

fn check_peak_memory() -> Result<()> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    assert!(peak.is_some_and(|kib: u64| kib < MOST_KIB), "{peak:?} KiB");
    Ok(())
}

fn refused(spirv: impl FnOnce() -> Result<Vec<u32>>, cause: &str) -> Result<()> {
    let body = || {
        let refusal = create_on_a_small_stack(&gpu()?, &spirv()?).err().and_then(|error| error.downcast().ok());
        assert_eq!(refusal, Some(vk::Result::ERROR_UNKNOWN));
        check_peak_memory()
    };
    in_child(&[], body, |output| assert!(output.contains(cause), "{output}"))
}

const COUNTER: &str = "%private_ptr = OpTypePointer Private %u32  %count = OpVariable %private_ptr Private %_0";
const COUNTED: &str = "%result = OpLoad %u32 %count";

fn count(i: u32) -> String {
    format!(
        "%old{i} = OpLoad %u32 %count  %new{i} = OpIAdd %u32 %old{i} %_1  OpStore %count %new{i}  OpStore %slot %new{i}"
    )
}

/// Lane x enters 32x of them at most, and counts each.
fn selections(depth: u32) -> Result<Vec<u32>> {
    let down = lines(depth, |i| {
        format!(
            "%c{i} = OpULessThan %bool %_{i} %reach  OpSelectionMerge %m{i} None  OpBranchConditional %c{i} %a{i} %m{i}
            %a{i} = OpLabel  {}",
            count(i)
        )
    });
    let up = lines(depth, |i| format!("OpBranch %m{0}  %m{0} = OpLabel", depth - 1 - i));
    module(COUNTER, &format!("%reach = OpIMul %u32 %x %_32  {down} {up} {COUNTED}"), "")
}

/// Each goes round until its own counter reaches `%rounds`. The innermost counts.
fn loops(depth: u32, rounds: &str) -> Result<Vec<u32>> {
    let down = lines(depth, |i| {
        format!(
            "OpBranch %b{i}  %b{i} = OpLabel  OpBranch %h{i}  %h{i} = OpLabel  %i{i} = OpPhi %u32 %_0 %b{i} %j{i} %k{i}
            OpLoopMerge %m{i} %k{i} Unroll  OpBranch %a{i}  %a{i} = OpLabel"
        )
    });
    let up = lines(depth, |i| {
        let i = depth - 1 - i;
        format!(
            "OpBranch %k{i}  %k{i} = OpLabel  %j{i} = OpIAdd %u32 %i{i} %_1  %c{i} = OpULessThan %bool %j{i} %rounds
            OpBranchConditional %c{i} %h{i} %m{i}  %m{i} = OpLabel"
        )
    });
    module(COUNTER, &format!("%rounds = {rounds}  {down} {} {up} {COUNTED}", count(0)), "")
}

/// Each function gives the count to `step` as its last operand, and then calls the next so many times.
fn calls(depth: u32, times: u32, step: &str) -> Result<Vec<u32>> {
    let function = |i| {
        let call = |n| format!("%r{i}_{n} = OpFunctionCall %void %f{}", i + 1);
        let calls = lines(if i + 1 < depth { times } else { 0 }, call);
        format!(
            "%f{i} = OpFunction %void None %signature  %l{i} = OpLabel  %old{i} = OpLoad %u32 %count
            %new{i} = {step} %old{i}  OpStore %count %new{i}  {calls} OpReturn  OpFunctionEnd"
        )
    };
    let declarations = format!("{COUNTER}  %one = OpConstant %u32 1  %large = OpConstant %u32 1000000");
    module(
        &declarations,
        &format!("OpStore %count %x  %r = OpFunctionCall %void %f0  {COUNTED}"),
        &lines(depth, function),
    )
}

fn types(depth: u32) -> Result<Vec<u32>> {
    let level = |i| format!("%t{0} = OpTypeStruct %t{i}  %k{0} = OpConstantComposite %t{0} %k{i}", i + 1);
    let (top, path) = (depth - 1, " 0".repeat(depth as usize));
    let declarations = format!(
        "%t0 = OpTypeStruct %u32  %k0 = OpConstantComposite %t0 %_7  {}
        %shared_ptr = OpTypePointer Workgroup %t{top}  %shared = OpVariable %shared_ptr Workgroup",
        lines(top, level)
    );
    let body = format!(
        "OpStore %shared %k{top}  OpControlBarrier %_2 %_2 %_264
        %whole = OpLoad %t{top} %shared  %result = OpCompositeExtract %u32 %whole {path}"
    );
    module(&declarations, &body, "")
}

#[test]
fn selections_nest_to_the_limit() -> Result<()> {
    runs(|| selections(2040), |x| 32 * x)
}

#[test]
fn loops_nest_to_the_limit() -> Result<()> {
    runs(|| loops(1020, "OpLoad %u32 %slot"), |_| 1)
}

#[test]
fn calls_nest_to_the_limit() -> Result<()> {
    runs(|| calls(4090, 1, "OpIAdd %u32 %one"), |x| x + 4090)
}

#[test]
fn types_nest_to_the_limit() -> Result<()> {
    runs(|| types(255), |_| 7)
}

#[test]
fn unrolling_stops_before_it_blows_up() -> Result<()> {
    let spirv = loops(20, "OpCopyObject %u32 %_8")?;
    create_on_a_small_stack(&gpu()?, &spirv).map(drop)
}

#[test]
fn a_switch_has_thousands_of_cases() -> Result<()> {
    let (targets, cases) = (lines(4000, |i| format!("{i} %a{i}")), |i| {
        format!("%a{i} = OpLabel  OpStore %count %_{}  OpBranch %m", 3 * i)
    });
    let body =
        format!("OpSelectionMerge %m None  OpSwitch %x %m {targets} {}  %m = OpLabel  {COUNTED}", lines(4000, cases));
    runs(|| module(COUNTER, &body, ""), |x| 3 * x)
}

#[test]
fn long_chains_of_values_and_of_constants_need_no_stack() -> Result<()> {
    const LINKS: u32 = 20_000;
    let spirv = || {
        let constants = lines(LINKS, |i| format!("%k{} = OpSpecConstantOp %u32 IAdd %k{i} %_1", i + 1));
        let values = lines(LINKS, |i| format!("%p{i} = OpIMul %u32 %v{i} %v{i}  %v{} = OpIAdd %u32 %p{i} %x", i + 1));
        let body = format!("%v0 = OpCopyObject %u32 %k{LINKS}  {values}  %result = OpCopyObject %u32 %v{LINKS}");
        module(&format!("%k0 = OpSpecConstant %u32 0  {constants}"), &body, "")
    };
    runs(spirv, |x| (0..LINKS).fold(LINKS, |value, _| value.wrapping_mul(value).wrapping_add(x)))
}

#[test]
fn deeper_selections_are_refused() -> Result<()> {
    refused(|| selections(2050), "nested more than")
}

#[test]
fn deeper_types_are_refused() -> Result<()> {
    refused(|| types(256), "types are nested")
}

#[test]
fn inlining_that_blows_up_is_refused() -> Result<()> {
    refused(|| calls(40, 2, "OpUMod %u32 %large"), "with its calls inlined")
}

#[test]
fn a_greater_id_bound_is_refused() -> Result<()> {
    let spirv = || types(1).map(|words| [&words[..3], &[0x40_0001], &words[4..]].concat());
    refused(spirv, "id bound")
}

#[test]
fn a_longer_module_is_refused() -> Result<()> {
    const NOP: u32 = 1 << 16;
    refused(|| types(1).map(|words| [words, vec![NOP; 1 << 24]].concat()), "words long")
}

/// Each case adds its number and falls into the next.
#[test]
fn a_thousand_cases_fall_through() -> Result<()> {
    let case = |i| {
        format!(
            "%a{i} = OpLabel  %old{i} = OpLoad %u32 %count  %sum{i} = OpIAdd %u32 %old{i} %_{i}
            %new{i} = OpBitwiseXor %u32 %sum{i} %x  OpStore %count %new{i}  OpBranch %a{}",
            i + 1
        )
    };
    let (targets, cases) = (lines(1000, |i| format!("{i} %a{i}")), lines(1000, case));
    let body =
        format!("OpSelectionMerge %a1000 None  OpSwitch %x %a1000 {targets} {cases}  %a1000 = OpLabel  {COUNTED}");
    runs(|| module(COUNTER, &body, ""), |x| (x..1000).fold(0, |count, i| (count + i) ^ x))
}

/// Declares `%v0` and so on, of 1,000 words each, and `%other`, a constant of their type. Then fills them with `%x`.
fn arrays(count: u32) -> [String; 2] {
    let variables = lines(count, |i| format!("%v{i} = OpVariable %array_ptr Private"));
    let declarations = format!(
        "%Array = OpTypeArray %u32 %_1000  %array_ptr = OpTypePointer Private %Array  %other = OpConstantNull %Array {variables}"
    );
    let fill = lines(count, |i| format!("OpStore %v{i} %filled"));
    [declarations, format!("%filled = OpCompositeConstructReplicateEXT %Array %x  {fill}")]
}

fn skipped_if_zero(i: u32) -> String {
    format!(
        "%w{i} = OpLoad %u32 %slot  %c{i} = OpINotEqual %bool %w{i} %_0
        OpSelectionMerge %m{i} None  OpBranchConditional %c{i} %a{i} %m{i}  %a{i} = OpLabel"
    )
}

#[test]
fn variables_that_nesting_multiplies_are_refused() -> Result<()> {
    let ([declarations, fill], change) = (arrays(10), lines(10, |i| format!("OpStore %v{i} %other")));
    let (down, up) =
        (lines(2000, skipped_if_zero), lines(2000, |i| format!("OpBranch %m{0}  %m{0} = OpLabel", 1999 - i)));
    let body = format!("{fill} {down} {change} {up}  %result = OpCopyObject %u32 %x");
    refused(|| module(&declarations, &body, ""), "merged values")
}

/// The first exit leaves 200 values in registers. They are then spilled, so each later exit has to load them all.
#[test]
fn moves_that_allocation_multiplies_are_refused() -> Result<()> {
    let load = |name: &str, count| lines(count, |i| format!("%{name}{i} = OpLoad %u32 %slot Volatile"));
    let store = |name: &str, count| lines(count, |i| format!("OpStore %slot %{name}{i} Volatile"));
    let exit = |i| format!("{}  OpBranch %end  %m{i} = OpLabel", skipped_if_zero(i).replace("%slot", "%slot Volatile"));
    let body = format!(
        "{}  OpSelectionMerge %end None  OpSwitch %_0 %first  %first = OpLabel  {}  {} {}  {}  OpBranch %end
        %end = OpLabel  {}  %result = OpCopyObject %u32 %x",
        load("kept", 200),
        exit(0),
        load("passing", 240),
        store("passing", 240),
        lines(8000, |i| exit(i + 1)),
        store("kept", 200),
    );
    refused(|| module("", &body, ""), "machine instructions")
}

#[test]
fn values_that_live_across_too_many_branches_are_refused() -> Result<()> {
    let load = |i| format!("%p{i} = OpAccessChain %word_ptr %out %_0 %_{i}  %l{i} = OpLoad %u32 %p{i}");
    let branch = |i| format!("{}  OpStore %slot %x  OpBranch %m{i}  %m{i} = OpLabel", skipped_if_zero(i));
    let (loads, stores) = (lines(5000, load), lines(5000, |i| format!("OpStore %p{} %l{i}", 4999 - i)));
    let body = format!("{loads} {} {stores}  %result = OpCopyObject %u32 %x", lines(4000, branch));
    refused(|| module("", &body, ""), "live values")
}

/// Each division becomes dozens of instructions, but only in a late pass.
#[test]
fn growth_in_a_pass_is_refused() -> Result<()> {
    refused(|| calls(17, 2, "OpSDiv %u32 %large"), "`expand` makes more than")
}

#[test]
fn more_live_values_than_sixteen_bits_count_are_refused() -> Result<()> {
    let declarations = "%Array = OpTypeArray %u32 %_40000  %array_ptr = OpTypePointer Private %Array
        %private_ptr = OpTypePointer Private %u32  %from = OpVariable %array_ptr Private  %to = OpVariable %array_ptr Private";
    let body = "%in = OpAccessChain %private_ptr %from %x  OpStore %in %x  %all = OpLoad %Array %from  OpStore %to %all
        %at = OpAccessChain %private_ptr %to %x  %result = OpLoad %u32 %at";
    refused(|| module(declarations, body, ""), "private memory")
}

/// Each turn moves every variable to the one before it, so a lane's own value takes as many turns to reach the first.
#[test]
fn divergence_travels_through_hundreds_of_phis() -> Result<()> {
    const PHIS: u32 = 500;
    let phis = lines(PHIS, |i| format!("%v{i} = OpPhi %u32 %_0 %before %v{} %head", i + 1));
    let body = format!(
        "%v{PHIS} = OpCopyObject %u32 %x  OpBranch %before  %before = OpLabel  OpBranch %head  %head = OpLabel  {phis}
        %turn = OpPhi %u32 %_0 %before %next %head  %next = OpIAdd %u32 %turn %_1  %more = OpULessThan %bool %turn %_{PHIS}
        OpLoopMerge %end %head None  OpBranchConditional %more %head %end  %end = OpLabel  %result = OpCopyObject %u32 %v0"
    );
    runs(|| module("", &body, ""), |x| x)
}

/// On the way into the loop, each of the values is in the place of every other.
#[test]
fn an_allocation_with_thousands_of_equal_values_is_proved_in_little_memory() -> Result<()> {
    const PHIS: u32 = 8000;
    let phis = lines(PHIS, |i| format!("%v{i} = OpPhi %u32 %_0 %before %w{i} %head"));
    let turn = lines(PHIS, |i| format!("%w{i} = OpLoad %u32 %slot Volatile  OpStore %slot %v{i} Volatile"));
    let body = format!(
        "OpBranch %before  %before = OpLabel  OpBranch %head  %head = OpLabel  {phis} {turn}
        %more = OpULessThan %bool %x %w0  OpLoopMerge %end %head None  OpBranchConditional %more %head %end
        %end = OpLabel  %result = OpCopyObject %u32 %x"
    );
    let compile = || create_on_a_small_stack(&gpu()?, &module("", &body, "")?).and_then(|_| check_peak_memory());
    in_child(&[("OCHRE_DEBUG", "validate")], compile, |_| {})
}
