//! Atomics on floats and on 64-bit numbers. Every invocation offers its x to one number, which starts at 20.

use anyhow::Result;
use ash::vk::{self, DescriptorType as Type, Format};
use ochre_client::Image;

use super::cases;
use super::compute::{Item, Set, buffer, filled, run, viewed};
use crate::support::Uses;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Buffer,
    Shared,
    Image,
}

fn atomic(uses: Uses, place: Place, ty: &str, op: &str) -> Result<()> {
    let gpu = uses.gpu()?;
    let bits = &ty[1..];
    let mut header = match op {
        "FAddEXT" => "OpCapability AtomicFloat32AddEXT  OpExtension \"SPV_EXT_shader_atomic_float_add\"".into(),
        "FMaxEXT" => {
            format!("OpCapability AtomicFloat{bits}MinMaxEXT  OpExtension \"SPV_EXT_shader_atomic_float_min_max\"")
        }
        _ => String::new(),
    };
    let (more, start, [widen, narrow]) = match ty {
        "f32" => ("", 20f32.to_bits().into(), ["ConvertUToF", "ConvertFToU"]),
        "f64" => (" OpCapability Float64", 20f64.to_bits(), ["ConvertUToF", "ConvertFToU"]),
        _ => (" OpCapability Int64  OpCapability Int64Atomics", 20, ["UConvert"; 2]),
    };
    header += more;
    let (pointer, binding) = match place {
        Place::Image => {
            let (format, spelled) =
                if ty == "f32" { (Format::R32_SFLOAT, "R32f") } else { (Format::R64_UINT, "R64ui") };
            if ty != "f32" {
                header += " OpCapability Int64ImageEXT  OpExtension \"SPV_EXT_shader_image_int64\"";
            }
            let info =
                Image::info(format, 1, 1).usage(vk::ImageUsageFlags::STORAGE | vk::ImageUsageFlags::TRANSFER_DST);
            let pointer = format!(
                "%Image = OpTypeImage %{ty} 2D 0 0 0 2 {spelled}
                %binding0 = OpVariable %UniformConstant*Image UniformConstant
                %origin = OpConstantNull %u32x2  %at = OpImageTexelPointer %Image*{ty} %binding0 %origin %_0"
            );
            (pointer, (Type::STORAGE_IMAGE, viewed(&gpu, filled(&gpu, info, &[&[start]])?)?))
        }
        _ => {
            let in_buffer = format!(
                "OpDecorate %Block Block  OpMemberDecorate %Block 0 Offset 0  %Block = OpTypeStruct %{ty}
                %binding0 = OpVariable %StorageBuffer*Block StorageBuffer
                %at = OpAccessChain %StorageBuffer*{ty} %binding0 %_0"
            );
            let shared = format!("%at = OpVariable %Workgroup*{ty} Workgroup  OpStore %at %{ty}:20");
            let pointer = if place == Place::Buffer { in_buffer } else { shared };
            (pointer, (Type::STORAGE_BUFFER, buffer(&gpu, &[start])?))
        }
    };
    // The low half of a result is what the invocation found, and the high half what the last one left.
    let last = if place == Place::Image { "OpAtomicLoad" } else { "OpLoad" };
    let scope = if place == Place::Image { "%_2 %_0" } else { "" };
    let body = format!(
        "{header}  {pointer}  OpControlBarrier %_2 %_2 %_2376  %own = Op{widen} %{ty} %x
        %old = OpAtomic{op} %{ty} %at %_2 %_0 %own  OpControlBarrier %_2 %_2 %_2376  %new = {last} %{ty} %at {scope}
        %low = Op{narrow} %u32 %old  %high = Op{narrow} %u32 %new  %result = OpBitFieldInsert %u32 %low %high %_16 %_16"
    );
    let results = run(&gpu, &body, Some(Set::of(&gpu, &[(binding.0, &[binding.1])])?))?;
    let (left, found) = (results[0] >> 16, results.iter().map(|result| result & 0xffff));
    let total = 20 + (0..64).sum::<u32>();
    assert!(found.clone().any(|old| old == 20), "{results:x?}");
    match op {
        "Exchange" => assert_eq!(found.sum::<u32>() + left, total),
        "FMaxEXT" => assert_eq!(left, 63),
        _ => assert_eq!(left, total),
    }
    Ok(())
}

/// Compilers give such an atomic to one lane. Whatever the order, each value that the word takes is found once.
#[test]
fn integer_atomics_on_one_word_form_a_chain() -> Result<()> {
    const START: u32 = 0x0f0f_0f0f;
    type Change = fn(u32, u32) -> u32;
    let changes: [(&str, Change); 9] = [
        ("IAdd", u32::wrapping_add),
        ("ISub", u32::wrapping_sub),
        ("UMin", u32::min),
        ("UMax", u32::max),
        ("SMin", |a, b| (a as i32).min(b as i32) as u32),
        ("SMax", |a, b| (a as i32).max(b as i32) as u32),
        ("And", |a, b| a & b),
        ("Or", |a, b| a | b),
        ("Xor", |a, b| a ^ b),
    ];
    let gpu = Uses("").gpu()?;
    for ((op, change), factor) in changes.into_iter().flat_map(|change| [(change, 0), (change, 0x9e37_79b9u32)]) {
        let operand = |x: u32| x.wrapping_mul(factor).wrapping_add(0x8123_4567);
        let word = gpu.buffer(&[START])?;
        let body = format!(
            "OpDecorate %Block Block  OpMemberDecorate %Block 0 Offset 0  %Block = OpTypeStruct %u32
            %binding0 = OpVariable %StorageBuffer*Block StorageBuffer  %at = OpAccessChain %StorageBuffer*u32 %binding0 %_0
            %scaled = OpIMul %u32 %x %u32:{factor}  %own = OpIAdd %u32 %scaled %u32:0x81234567
            %third = OpUMod %u32 %x %_3  %goes = OpINotEqual %bool %third %_0  OpBranch %test  %test = OpLabel
            OpSelectionMerge %after None  OpBranchConditional %goes %going %after
            %going = OpLabel  %old = OpAtomic{op} %u32 %at %_1 %_0 %own  OpBranch %after
            %after = OpLabel  %result = OpPhi %u32 %old %going %_0 %test"
        );
        let set = Set::of(&gpu, &[(Type::STORAGE_BUFFER, &[Item::Buffer(word.whole())])])?;
        let results = (0..).zip(run(&gpu, &body, Some(set))?).filter(|(x, _)| x % 3 != 0);
        let (mut found, mut left): (Vec<u32>, Vec<u32>) =
            results.map(|(x, old)| (old, change(old, operand(x)))).unzip();
        found.extend(word.read::<u32>());
        left.push(START);
        found.sort_unstable();
        left.sort_unstable();
        assert_eq!(found, left, "{op} with factor {factor}");
    }
    Ok(())
}

cases! {
    buffer_f32_exchange:
        atomic(Uses("VK_EXT_shader_atomic_float shaderBufferFloat32Atomics"), Place::Buffer, "f32", "Exchange");
    buffer_f32_add:
        atomic(Uses("VK_EXT_shader_atomic_float shaderBufferFloat32AtomicAdd"), Place::Buffer, "f32", "FAddEXT");
    buffer_f32_max: atomic(
        Uses("VK_EXT_shader_atomic_float VK_EXT_shader_atomic_float2 shaderBufferFloat32AtomicMinMax"),
        Place::Buffer,
        "f32",
        "FMaxEXT",
    );
    buffer_f64_exchange: atomic(
        Uses("VK_EXT_shader_atomic_float shaderBufferFloat64Atomics shaderFloat64"),
        Place::Buffer,
        "f64",
        "Exchange",
    );
    buffer_u64_add:
        atomic(Uses("VK_KHR_shader_atomic_int64 shaderBufferInt64Atomics shaderInt64"), Place::Buffer, "u64", "IAdd");
    shared_f32_exchange:
        atomic(Uses("VK_EXT_shader_atomic_float shaderSharedFloat32Atomics"), Place::Shared, "f32", "Exchange");
    shared_f32_add:
        atomic(Uses("VK_EXT_shader_atomic_float shaderSharedFloat32AtomicAdd"), Place::Shared, "f32", "FAddEXT");
    shared_f32_max: atomic(
        Uses("VK_EXT_shader_atomic_float VK_EXT_shader_atomic_float2 shaderSharedFloat32AtomicMinMax"),
        Place::Shared,
        "f32",
        "FMaxEXT",
    );
    shared_f64_exchange: atomic(
        Uses("VK_EXT_shader_atomic_float shaderSharedFloat64Atomics shaderFloat64"),
        Place::Shared,
        "f64",
        "Exchange",
    );
    shared_f64_max: atomic(
        Uses("VK_EXT_shader_atomic_float VK_EXT_shader_atomic_float2 shaderSharedFloat64AtomicMinMax shaderFloat64"),
        Place::Shared,
        "f64",
        "FMaxEXT",
    );
    shared_u64_add: atomic(Uses("shaderSharedInt64Atomics shaderInt64"), Place::Shared, "u64", "IAdd");
    image_f32_exchange:
        atomic(Uses("VK_EXT_shader_atomic_float shaderImageFloat32Atomics"), Place::Image, "f32", "Exchange");
    image_u64_add: atomic(
        Uses("VK_EXT_shader_image_atomic_int64 shaderImageInt64Atomics shaderInt64"),
        Place::Image,
        "u64",
        "IAdd",
    );
}
