//! What is refused says why, and no damage to a kernel makes the compiler panic.

use anyhow::Result;
use ochre_compiler::Request;
use ochre_hw::Chip;
use ochre_ir::Stage;

use crate::launch::Kernel;
use crate::numbers::random_rows;
use crate::source::Source;

#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(message.contains(cause), "{message:?} lacks {cause:?}");
}

#[test]
fn a_request_for_a_shader_never_takes_a_kernel() -> Result<()> {
    let as_shader =
        |words: &[u32]| Ok(ochre_compiler::compile(&Request::new(Chip::NAVI31, words, "main", Stage::Compute))?);
    assert_refused(as_shader(&Source::default().assemble()?), "the Kernel capability");
    let disguised = "OpCapability Shader OpEntryPoint Kernel %main \"main\" OpExecutionMode %main LocalSize 1 1 1
        %void = OpTypeVoid %type = OpTypeFunction %void %main = OpFunction %void None %type %l = OpLabel OpReturn OpFunctionEnd";
    assert_refused(as_shader(&ochre_spirv_asm::assemble(disguised)?), "no Compute entry point");
    Ok(())
}

#[test]
fn what_is_missing_is_named() -> Result<()> {
    let none = Source::default();
    assert_refused(Source { body: "%n = OpExtInst %i32 %cl printf %id", ..none }.compile(), "function printf");
    assert_refused(Source { annotations: "OpCapability Pipes", ..none }.compile(), "the Pipes capability");
    assert_refused(
        Source { annotations: "OpMemoryModel Physical32 OpenCL", ..none }.compile(),
        "Physical32 addressing",
    );
    let imports = Source {
        annotations: "OpDecorate %other LinkageAttributes \"elsewhere\" Import",
        body: "%call = OpFunctionCall %void %other",
        functions: "%other = OpFunction %void None %main_type OpFunctionEnd",
        ..none
    };
    assert_refused(imports.compile(), "\"elsewhere\", which the module imports");
    assert_refused(Source { body: "%call = OpFunctionCall %void %main", ..none }.compile(), "is recursive");
    let sized = Source { annotations: "OpExecutionMode %main LocalSize 8 2 1", ..none }.assemble()?;
    assert_refused(Kernel::compile(&sized, "main", Some([16, 1, 1])), "requires a workgroup of 8x2x1");
    assert_refused(Kernel::compile(&none.assemble()?, "main", Some([0, 1, 1])), "the workgroup size is 0x1x1");
    Ok(())
}

#[test]
fn damaged_kernels_compile_or_are_refused() -> Result<()> {
    let words = Source {
        annotations: "OpDecorate %s FuncParamAttr ByVal OpDecorate %n SaturatedConversion OpExecutionMode %main LocalSize 128 1 1",
        declarations: "%pair = OpTypeStruct %i8 %f32x8 %generic_i32\n%three = OpTypeArray %i32 %i32_3
            %data = OpConstantComposite %three %i32_1 %i32_2 %i32_3\n%table = OpVariable %constant_three UniformConstant %data
            %link = OpVariable %global_constant_three CrossWorkgroup %table\n%cells = OpVariable %local_three Workgroup
            %image = OpTypeImage %void 2D 0 0 0 0 Unknown ReadOnly %both = OpTypeSampledImage %image
            %sampler = OpTypeSampler %edge = OpConstantSampler %sampler Clamp 0 Nearest %event = OpTypeEvent %no = OpConstantNull %event",
        parameters: "out:global_i32 s:private_pair picture:image",
        body: "%x = OpVariable %private_three Function %data %whole = OpLoad %pair %s %v = OpCompositeExtract %f32x8 %whole 1
            %g = OpCompositeExtract %generic_i32 %whole 2 %n = OpConvertFToS %i16x8 %v %w = OpBitcast %i32x4 %n
            %at = OpVectorShuffle %i32x2 %w %w 0 5 %k = OpCompositeExtract %i32 %at 1 OpSwitch %k %one 1 %two 2 %end
            %one = OpLabel %f = OpPhi %f32x8 %v %start %e %two %old = OpAtomicIAdd %i32 %g %i32_1 %i32_0 %k
            %set = OpAtomicFlagTestAndSet %bool %g %i32_1 %i32_0 OpBranchConditional %set %two %end
            %two = OpLabel %t = OpLoad %constant_three %link OpCopyMemorySized %x %t %id
            %e = OpExtInst %f32x8 %cl frexp %v %g %m = OpExtInst %i16x8 %cl shuffle %n %n %o = OpExtInst %i16x8 %cl s_clamp %m %n %n
            %h = OpExtInst %void %cl vstore_halfn %e %id %out %u = OpExtInst %f32x8 %cl select %e %v %o OpBranch %one
            %end = OpLabel %sum = OpGroupIAdd %i32 %i32_2 InclusiveScan %k %p = OpAccessChain %private_i32 %x %sum
            %c = OpAccessChain %local_i32 %cells %i32_0 %copy = OpGroupAsyncCopy %event %i32_2 %c %out %i64_3 %i64_1 %no
            %pic = OpSampledImage %both %picture %edge %texel = OpImageSampleExplicitLod %f32x4 %pic %at Lod %f32_0
            %size = OpExtInst %f32 %cl length %texel %bits = OpBitcast %i32 %size OpStore %p %bits OpCopyMemory %g %p",
        functions: "",
    }
    .assemble()?;
    Kernel::compile(&words, "main", None)?;
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..2 * random_rows() {
        let (mut damaged, position) = (words.clone(), random.usize(5..words.len()));
        damaged[position] = match random.u8(..4) {
            0 => words[position] ^ 1 << random.u32(..32),
            1 => words[position] & !0xffff | random.u32(..400),
            _ => random.u32(..words[3]),
        };
        let outcome =
            std::panic::catch_unwind(|| Kernel::compile(&damaged, "main", None).err().map(|it| it.to_string()));
        let is_clean = outcome.as_ref().is_ok_and(|error| error.as_ref().is_none_or(|it| !it.contains("after `")));
        assert!(is_clean, "word {position} as {:#x}: {outcome:?}", damaged[position]);
    }
    Ok(())
}
