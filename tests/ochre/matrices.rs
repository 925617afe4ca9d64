//! Cooperative matrix products and mixed dot products, on small whole numbers that every format holds exactly.

use anyhow::Result;
use fastrand::Rng;
use half::f16;
use ochre_client::{Family, PipelineInfo};

use crate::support::{Shader, Uses, gpu, plain_pipeline};

const SIDE: usize = 16;
/// Room for a matrix of any element type.
const MATRIX_WORDS: usize = SIDE * SIDE;

fn encode(ty: &str, numbers: &[i32]) -> Vec<u32> {
    let bytes = |&number: &i32| match ty {
        "u8" => vec![number as u8],
        "f16" => f16::from_f32(number as f32).to_le_bytes().to_vec(),
        "f32" => (number as f32).to_le_bytes().to_vec(),
        _ => number.to_le_bytes().to_vec(),
    };
    let mut bytes: Vec<u8> = numbers.iter().flat_map(bytes).collect();
    bytes.resize(4 * MATRIX_WORDS, 0);
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// The second product takes the first one's result as its sum.
#[test]
fn products_are_right_in_every_format_layout_and_wave_size() -> Result<()> {
    let (gpu, mut rng) = (gpu()?, Rng::with_seed(1));
    let signed = "MatrixASignedComponentsKHR|MatrixBSignedComponentsKHR";
    for (factor, sum, operands) in [("f16", "f32", ""), ("f16", "f16", ""), ("u8", "u32", signed)] {
        for (layout, wave) in [(0, 32), (0, 64), (1, 32), (1, 64)] {
            let stride = |ty: &str| SIDE * ty[1..].parse::<usize>().unwrap_or(0) / 32;
            let (factor_stride, sum_stride) = (stride(factor), stride(sum));
            let declarations = &format!(
                "%u8 = OpTypeInt 8 0  %f16 = OpTypeFloat 16  %A = OpTypeCooperativeMatrixKHR %{factor} %_3 %_16 %_16 %_0
                %B = OpTypeCooperativeMatrixKHR %{factor} %_3 %_16 %_16 %_1  %C = OpTypeCooperativeMatrixKHR %{sum} %_3 %_16 %_16 %_2"
            );
            let body = &format!(
                "%a_at = OpAccessChain %word_ptr %out %_0 %_256  %a = OpCooperativeMatrixLoadKHR %A %a_at %_{layout} %_{factor_stride}
                %b_at = OpAccessChain %word_ptr %out %_0 %_512  %b = OpCooperativeMatrixLoadKHR %B %b_at %_{layout} %_{factor_stride}
                %c_at = OpAccessChain %word_ptr %out %_0 %_768  %c = OpCooperativeMatrixLoadKHR %C %c_at %_{layout} %_{sum_stride}
                %once = OpCooperativeMatrixMulAddKHR %C %a %b %c {operands}  %twice = OpCooperativeMatrixMulAddKHR %C %a %b %once {operands}
                %d_at = OpAccessChain %word_ptr %out %_0 %_1024  OpCooperativeMatrixStoreKHR %d_at %twice %_{layout} %_{sum_stride}
                %result = OpCooperativeMatrixLengthKHR %u32 %C"
            );
            let [a, b, c] = [(); 3].map(|()| (0..SIDE * SIDE).map(|_| rng.i32(-5..=5)).collect::<Vec<_>>());
            let at = |row, column| if layout == 0 { row * SIDE + column } else { column * SIDE + row };
            let mut expected = c.clone();
            for (row, column) in (0..SIDE * SIDE).map(|i| (i / SIDE, i % SIDE)) {
                expected[at(row, column)] += 2 * (0..SIDE).map(|k| a[at(row, k)] * b[at(k, column)]).sum::<i32>();
            }

            let (spirv, sets) =
                (Shader { declarations, body, ..Shader::default() }.assemble()?, [gpu.storage_layout(1)?]);
            let pipeline =
                gpu.pipeline(PipelineInfo { subgroup_size: Some(wave), ..PipelineInfo::new(&spirv, &sets) })?;
            let blank = encode(sum, &[]);
            let buffer =
                gpu.buffer(&[blank.clone(), encode(factor, &a), encode(factor, &b), encode(sum, &c), blank].concat())?;
            gpu.run(Family::ALL[0], |commands| {
                commands.bind(pipeline, &[buffer]);
                commands.dispatch([1, 1, 1]);
            })?;
            let words = buffer.read::<u32>();
            assert_eq!(words[0], MATRIX_WORDS as u32 / wave);
            assert_eq!(
                words[4 * MATRIX_WORDS..],
                encode(sum, &expected),
                "{factor} to {sum}, layout {layout}, wave{wave}"
            );
        }
    }
    Ok(())
}

/// `sum` is the type of the number that is added to, and of the result.
fn mixed_dot_product(uses: Uses, opcode: u32, sum: &str) -> Result<()> {
    let declarations = "%f16 = OpTypeFloat 16  %f16x2 = OpTypeVector %f16 2  %two = OpConstant %f16 2
        %twos = OpConstantComposite %f16x2 %two %two";
    // The assembler's grammar lacks the instructions, so a dot product with a third operand stands in for them.
    let body = &format!(
        "%word = OpLoad %u32 %slot  %pair = OpBitcast %f16x2 %word  %start = OpConvertUToF %{sum} %x
        %sum = OpDot %{sum} %pair %twos %start  %result = OpConvertFToU %u32 %sum"
    );
    let mut spirv = Shader { declarations, body, ..Shader::default() }.assemble()?;
    spirv.iter_mut().filter(|word| **word == 6 << 16 | 148).for_each(|word| *word = 6 << 16 | opcode);
    let gpu = uses.gpu()?;
    let pipeline = plain_pipeline(&gpu, &spirv)?;
    let buffer = gpu.buffer(&encode("f16", &(0..128).collect::<Vec<_>>()))?;
    gpu.run(Family::ALL[0], |commands| {
        commands.bind(pipeline, &[buffer]);
        commands.dispatch([1, 1, 1]);
    })?;
    assert_eq!(buffer.read::<u32>()[..64], (0..64).map(|x| x + 2 * (4 * x + 1)).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_mixed_dot_product_adds_to_an_f32() -> Result<()> {
    let uses =
        Uses("VK_VALVE_shader_mixed_float_dot_product shaderMixedFloatDotProductFloat16AccFloat32 shaderFloat16");
    mixed_dot_product(uses, 6916, "f32")
}

#[test]
fn a_mixed_dot_product_adds_to_an_f16() -> Result<()> {
    let uses =
        Uses("VK_VALVE_shader_mixed_float_dot_product shaderMixedFloatDotProductFloat16AccFloat16 shaderFloat16");
    mixed_dot_product(uses, 6917, "f16")
}
