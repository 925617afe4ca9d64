//! What the tests share: a device, shaders written in a few lines, and child processes.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Once;

use anyhow::{Result, ensure};
use ash::vk;
use ochre_client::{Buffer, Driver, Family, Gpu, Pipeline, PipelineInfo, SIMULATOR_FILE, find_library};

/// Set for a child process, whose environment is then left as its parent made it. `loader` picks [`Driver::Loader`].
const CHILD: &str = "OCHRE_TEST_CHILD";
/// Tests must compile what they ask for, and must leave the user's own caches alone.
const SETTINGS: [(&str, &str); 4] = [
    ("OCHRE_DEVICE", "sim"),
    ("OCHRE_SIM", "strict,warm,pedantic"),
    ("OCHRE_CACHE_SIZE", "0"),
    ("MESA_SHADER_CACHE_DISABLE", "true"),
];

pub fn driver() -> Driver {
    static ENVIRONMENT: Once = Once::new();
    ENVIRONMENT.call_once(|| {
        if !is_child() {
            // Every test comes through here before it loads anything that reads the environment.
            SETTINGS.iter().for_each(|(name, value)| unsafe { std::env::set_var(name, value) });
        }
    });
    if std::env::var(CHILD).is_ok_and(|kind| kind == "loader") { Driver::Loader } else { Driver::Ochre }
}

/// The library's path, for `LD_PRELOAD`.
pub fn simulator() -> Result<String> {
    Ok(find_library(SIMULATOR_FILE)?.display().to_string())
}

/// A device with every extension and feature. A test that uses it counts for none of them.
pub fn gpu() -> Result<Gpu> {
    Gpu::open(driver())
}

/// The extensions and features that a test uses, spelled as in Vulkan, between spaces.
///
/// A name counts as tested if it is in a string literal that is given directly to this. The outside tests then take it
/// away, to see that the test does need it.
#[derive(Clone, Copy)]
pub struct Uses<T = &'static str>(pub T);

/// Names that a child process leaves out of its devices, although its tests use them.
pub const WITHDRAWN: &str = "OCHRE_TEST_WITHDRAWN";
/// What the shaders and helpers of the tests need, beside [`Gpu::BASICS`].
const HELPERS: &str = "hostQueryReset multiview shaderDrawParameters";

impl<T: AsRef<str>> Uses<T> {
    pub fn and(&self, more: Uses<impl AsRef<str>>) -> Uses<String> {
        Uses(format!("{} {}", self.0.as_ref(), more.0.as_ref()))
    }

    /// A device with only these, so the validation layer reports any use of a name that is missing here.
    pub fn gpu(&self) -> Result<Gpu> {
        let own = Vec::from_iter(self.0.as_ref().split_whitespace());
        println!("<{} uses {}>", test_name(), own.join(" "));
        let withdrawn = std::env::var(WITHDRAWN).unwrap_or_default();
        let names = [Gpu::BASICS, HELPERS].into_iter().flat_map(str::split_whitespace).chain(own);
        Gpu::open_with(driver(), &names.filter(|&name| !withdrawn.split(' ').any(|it| it == name)).collect())
    }
}

/// The Vulkan error that a call failed with.
pub fn error_code<T>(outcome: Result<T>) -> Option<vk::Result> {
    outcome.err()?.downcast().ok()
}

/// One of the structures that extend the device's properties.
pub fn properties<T: vk::ExtendsPhysicalDeviceProperties2 + Default>(gpu: &Gpu) -> T {
    let mut extension = T::default();
    let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut extension);
    unsafe { gpu.instance.get_physical_device_properties2(gpu.physical, &mut chain) };
    extension
}

pub fn test_name() -> String {
    std::thread::current().name().unwrap_or_default().into()
}

pub fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// A new process for this program's tests that match `filter`.
pub fn tests_command(filter: &str, driver: Driver, variables: &[(&str, &str)]) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([filter, "--nocapture"]).env(CHILD, if driver == Driver::Loader { "loader" } else { "direct" });
    // Another test whose name starts with this one's would add its own output to what is checked.
    command.args((filter == test_name()).then_some("--exact"));
    command.envs(SETTINGS).envs(variables.iter().copied());
    Ok(command)
}

/// A new process for the one test that has this full name.
pub fn test_command(name: &str, driver: Driver, variables: &[(&str, &str)]) -> Result<Command> {
    let mut command = tests_command(name, driver, variables)?;
    command.args((name != test_name()).then_some("--exact"));
    Ok(command)
}

/// Runs [`tests_command`], and returns all that the tests print. They must pass.
pub fn run_tests(filter: &str, driver: Driver, variables: &[(&str, &str)]) -> Result<String> {
    output_of_passing(&mut tests_command(filter, driver, variables)?)
}

fn output_of_passing(tests: &mut Command) -> Result<String> {
    let output = tests.output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success() && !text.contains("ok. 0 passed"), "{}\n{text}", output.status);
    Ok(text)
}

/// Runs `body` with this process's settings but no other test beside it, even where the whole suite is a child.
pub fn alone(body: impl FnOnce() -> Result<()>) -> Result<()> {
    const ALONE: &str = "OCHRE_TEST_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return body();
    }
    let mut command = Command::new(std::env::current_exe()?);
    let text = output_of_passing(command.args([&test_name(), "--exact", "--nocapture"]).env(ALONE, "1"))?;
    // The outside tests read what it prints.
    print!("{text}");
    ensure!(text.contains("ok. 1 passed"));
    Ok(())
}

/// Runs `body` in a process of its own with `variables` set, and has `check` look at what that printed.
pub fn in_child(variables: &[(&str, &str)], body: impl FnOnce() -> Result<()>, check: impl FnOnce(&str)) -> Result<()> {
    if is_child() {
        return body();
    }
    check(&run_tests(&test_name(), Driver::Ochre, variables)?);
    Ok(())
}

/// A compute shader of 64 invocations, given as the parts that differ from one test to the next.
///
/// `%out` is a storage buffer of words at set 0, binding 0, and `%push` is 64 words of push constants. The body finds
/// its global x in `%x`, and leaves in `%result` the word to store at `%out[%x]`. `%_N` is the constant N.
#[derive(Default)]
pub struct Shader<'a> {
    /// Further global variables that the body uses.
    pub interface: &'a str,
    pub decorations: &'a str,
    pub declarations: &'a str,
    pub body: &'a str,
}

impl Shader<'_> {
    pub fn assemble(&self) -> Result<Vec<u32>> {
        Ok(ochre_spirv_asm::assemble(&self.text())?)
    }

    pub fn text(&self) -> String {
        let Self { interface, decorations, declarations, body } = self;
        let constants = constants_of(&format!("{declarations} {body} %_0 %_64"));
        format!(
            "; Version: 1.5
            OpCapability Shader  OpCapability GroupNonUniform  OpCapability PhysicalStorageBufferAddresses
            OpCapability ImageQuery  OpCapability SampledBuffer  OpCapability ImageBuffer
            OpMemoryModel PhysicalStorageBuffer64 GLSL450
            OpEntryPoint GLCompute %main \"main\" %id %out %push {interface}
            OpExecutionMode %main LocalSize 64 1 1
            OpDecorate %id BuiltIn GlobalInvocationId
            OpDecorate %words ArrayStride 4  OpDecorate %Words Block  OpMemberDecorate %Words 0 Offset 0
            OpDecorate %push_words ArrayStride 4  OpDecorate %Push Block  OpMemberDecorate %Push 0 Offset 0
            OpDecorate %out DescriptorSet 0  OpDecorate %out Binding 0
            {decorations}
            %void = OpTypeVoid  %bool = OpTypeBool  %u32 = OpTypeInt 32 0  %f32 = OpTypeFloat 32
            %u32x2 = OpTypeVector %u32 2  %u32x3 = OpTypeVector %u32 3
            {constants}
            %words = OpTypeRuntimeArray %u32  %Words = OpTypeStruct %words
            %push_words = OpTypeArray %u32 %_64  %Push = OpTypeStruct %push_words
            %buffer_ptr = OpTypePointer StorageBuffer %Words  %word_ptr = OpTypePointer StorageBuffer %u32
            %push_ptr = OpTypePointer PushConstant %Push  %push_word_ptr = OpTypePointer PushConstant %u32
            %input3_ptr = OpTypePointer Input %u32x3  %signature = OpTypeFunction %void
            %id = OpVariable %input3_ptr Input
            %out = OpVariable %buffer_ptr StorageBuffer
            %push = OpVariable %push_ptr PushConstant
            {declarations}
            %main = OpFunction %void None %signature  %entry = OpLabel
            %xyz = OpLoad %u32x3 %id  %x = OpCompositeExtract %u32 %xyz 0
            %slot = OpAccessChain %word_ptr %out %_0 %x
            {body}
            OpStore %slot %result  OpReturn  OpFunctionEnd"
        )
    }
}

/// Declares each `%_N` of some SPIR-V text as the constant N.
pub fn constants_of(text: &str) -> String {
    let numbers = BTreeSet::from_iter(text.split_whitespace().filter_map(|word| word.strip_prefix("%_")));
    numbers.iter().map(|n| format!("%_{n} = OpConstant %u32 {n}\n")).collect()
}

/// A compute pipeline whose one descriptor is a storage buffer, as a plain [`Shader`]'s is.
pub fn plain_pipeline(gpu: &Gpu, spirv: &[u32]) -> Result<Pipeline> {
    gpu.pipeline(PipelineInfo::new(spirv, &[gpu.storage_layout(1)?]))
}

/// Runs one workgroup on such a buffer.
pub fn run_workgroup(gpu: &Gpu, pipeline: Pipeline, buffer: Buffer) -> Result<()> {
    gpu.run(Family::Compute, |commands| {
        commands.bind(pipeline, &[buffer]);
        commands.dispatch([1, 1, 1]);
    })
}

/// Sets each word to `word * push[0] + x`, so the order of dispatches shows in the result.
pub fn multiply_add() -> Shader<'static> {
    let body = "%old = OpLoad %u32 %slot
        %at = OpAccessChain %push_word_ptr %push %_0 %_0  %factor = OpLoad %u32 %at
        %scaled = OpIMul %u32 %old %factor  %result = OpIAdd %u32 %scaled %x";
    Shader { body, ..Shader::default() }
}

pub fn words(count: u32, word: impl FnMut(u32) -> u32) -> Vec<u32> {
    (0..count).map(word).collect()
}

/// What the simulator did for one submission.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub instructions: u64,
    pub bvh_nodes: u64,
}

/// Reads the lines that `OCHRE_SIM=stats` printed for the submissions that ran shaders.
pub fn work(output: &str) -> Vec<Work> {
    let before = |line: &str, unit: &str| line.split_once(unit)?.0.rsplit(' ').next()?.parse().ok();
    let read = |line| {
        Some(Work { instructions: before(line, " instructions")?, bvh_nodes: before(line, " BVH").unwrap_or(0) })
    };
    output.lines().filter_map(read).filter(|work| work.instructions > 0).collect()
}
