//! A seed with the arithmetic that real shaders seldom have.

use crate::samples::assemble;

/// Each family of arithmetic, on vectors of one width. `%i` and `%f` are the integer and float vectors.
pub fn arithmetic(bits: u32) -> Vec<u32> {
    let mut declarations = format!(
        "%I = OpTypeVector %u{bits} 3  %F = OpTypeVector %f{bits} 3  %B = OpTypeVector %bool 3  %M = OpTypeMatrix %F 3
        %Ints = OpTypeStruct %I %I  %Split = OpTypeStruct %F %I  %u8x4 = OpTypeVector %u8 4"
    );
    let mut body = format!(
        "%i = OpSConvert %I %xyz  %f = OpConvertSToF %F %i  %s = OpDot %f{bits} %f %f  %b = OpFOrdLessThan %B %f %f
        %m = OpOuterProduct %M %f %f  %bytes = OpBitcast %u8x4 %x  %any = OpAny %bool %b  %v = OpConvertUToF %f32x3 %xyz
        %mask = OpGroupNonUniformBallot %u32x4 %3 %any  %w = OpVectorShuffle %f32x4 %v %v 0 4 2 0xffffffff"
    );
    #[rustfmt::skip]
    let instructions = [
        "OpIMul %I %i %i", "OpSMod %I %i %i", "OpUDiv %I %i %i", "OpShiftRightArithmetic %I %i %xyz", "OpBitCount %I %i",
        "OpBitFieldInsert %I %i %i %x %3", "OpBitFieldSExtract %I %i %3 %x", "OpSMulExtended %Ints %i %i",
        "OpIAddCarry %Ints %i %i", "OpSGreaterThan %B %i %i", "OpSelect %F %b %f %f", "OpFMod %F %f %f", "OpIsInf %B %f",
        "OpConvertFToS %I %f", "OpFConvert %f32x3 %f", "OpQuantizeToF16 %f32x3 %v", "OpMatrixTimesMatrix %M %m %m",
        "OpVectorTimesMatrix %F %f %m", "OpVectorTimesScalar %F %f %s", "OpTranspose %M %m", "OpSDot %u64 %i %i",
        "OpSUDotAccSat %u32 %bytes %bytes %x", "OpVectorInsertDynamic %F %f %s %x", "OpCompositeConstruct %F %s %s %s",
        "OpExtInst %M %glsl MatrixInverse %m", "OpExtInst %F %glsl Refract %f %f %s", "OpExtInst %F %glsl Cross %f %f",
        "OpExtInst %Split %glsl FrexpStruct %f", "OpExtInst %F %glsl Ldexp %f %i", "OpExtInst %I %glsl SClamp %i %i %i",
        "OpExtInst %f32x3 %glsl Atan2 %v %v", "OpExtInst %f32x3 %glsl Asin %v", "OpExtInst %F %glsl Step %f %f",
        "OpExtInst %u32 %glsl PackSnorm4x8 %w", "OpExtInst %f32x2 %glsl UnpackHalf2x16 %x", "OpReadClockKHR %u64 %1",
        "OpGroupNonUniformSMin %I %3 ExclusiveScan %i", "OpGroupNonUniformLogicalXor %B %3 ClusteredReduce %b %4",
        "OpGroupNonUniformAllEqual %bool %3 %f", "OpGroupNonUniformRotateKHR %F %3 %f %x %8",
        "OpGroupNonUniformQuadSwap %B %3 %b %1", "OpGroupNonUniformBallotBitCount %u32 %3 InclusiveScan %mask",
    ];
    for (index, instruction) in instructions.iter().enumerate() {
        let ty = instruction.split(' ').nth(1).expect("each has a result type");
        body += &format!(" %r{index} = {instruction}");
        // A volatile load keeps the result alive as far as the back end.
        if !["%bool", "%B", "%M", "%Ints", "%Split"].contains(&ty) {
            declarations +=
                &format!(" %t{index} = OpTypePointer Workgroup {ty}  %v{index} = OpVariable %t{index} Workgroup");
            body += &format!(" OpStore %v{index} %r{index}  %l{index} = OpLoad {ty} %v{index} Volatile");
        }
    }
    let text = format!(
        "OpEntryPoint GLCompute %main \"main\" %id %out  OpExecutionMode %main LocalSize 64 1 1
        ; prelude
        {declarations}  %main = OpFunction %void None %signature  %entry = OpLabel
        %xyz = OpLoad %u32x3 %id  %x = OpCompositeExtract %u32 %xyz 0  {body}  OpReturn  OpFunctionEnd"
    );
    assemble(&text).expect("the text is ours")
}
