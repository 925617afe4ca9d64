//! The shape of the IR that comes out: what the later passes and the code's quality rely on.

use ochre_ir::{Access, AccessFlags, Float, FloatOp, Op, Shader, Space, Stage};
use ochre_spirv::{EntryFacts, Options, Specialization};

use crate::support::{Source, body, module, optimised, translate};

fn count(shader: &Shader, test: impl Fn(Op) -> bool) -> usize {
    shader.iter().filter(|(_, inst)| test(inst.op)).count()
}

fn stored_constants(shader: &Shader) -> Vec<Option<u32>> {
    shader
        .iter()
        .filter(|(_, inst)| matches!(inst.op, Op::Store(_)))
        .map(|(_, inst)| shader.constant(inst.args[2]))
        .collect()
}

#[test]
fn specialization_reaches_sizes_and_the_choice_of_wave() {
    let wave_size = |facts: &EntryFacts| {
        assert_eq!(
            *facts,
            EntryFacts {
                workgroup_size: [96, 1, 1],
                spirv_version: (1, 6),
                uses_subgroups: false,
                uses_ray_queries: false
            }
        );
        64
    };
    let specialization = &[Specialization { id: 0, bits: 96 }];
    let options = Options { specialization, wave_size: &wave_size, ..Options::new("main", Stage::Compute) };
    let info = ochre_spirv::translate(&module(include_str!("modules/control.spvasm")), &options).unwrap().info;
    assert_eq!((info.workgroup_size, info.wave_size), ([96, 1, 1], 64));
}

#[test]
fn specialization_operations_fold_at_every_width() {
    let declarations =
        "%big = OpSpecConstant %u64 -1000000000000  %seven = OpSpecConstant %u64 7  %byte = OpSpecConstant %u8 200
        %modulo = OpSpecConstantOp %u64 SMod %big %seven  %low = OpSpecConstantOp %u32 UConvert %modulo
        %sum = OpSpecConstantOp %u8 IAdd %byte %byte  %wide = OpSpecConstantOp %u32 SConvert %sum";
    let shader = translate(&Source { declarations, ..body("OpStore %slot %low OpStore %slot %wide") }.words()).unwrap();
    assert_eq!(stored_constants(&shader), [Some(6), Some(-112i32 as u32)]);
}

#[test]
fn a_branch_that_cannot_run_is_not_translated() {
    let text = "OpSelectionMerge %m None OpBranchConditional %true %m %dead %dead = OpLabel OpEmitVertex OpBranch %m %m = OpLabel";
    assert_eq!(count(&translate(&body(text).words()).unwrap(), Op::is_marker), 0);
}

#[test]
fn a_plain_selection_or_switch_needs_no_exit() {
    let text = "OpSelectionMerge %m None OpSwitch %x %c 1 %a 2 %b 3 %b %a = OpLabel OpStore %slot %1 OpBranch %m
        %b = OpLabel OpStore %slot %2 OpBranch %m %c = OpLabel OpStore %slot %3 OpBranch %m %m = OpLabel";
    let shader = translate(&body(text).words()).unwrap();
    assert_eq!(count(&shader, |op| matches!(op, Op::If(_))), 2);
    assert_eq!(count(&shader, |op| matches!(op, Op::Exit(_) | Op::Block(_))), 0);
}

#[test]
fn f16_vectors_stay_packed_through_variables() {
    let declarations = "%pointer = OpTypePointer Private %f16x2  %sum = OpVariable %pointer Private";
    let text =
        "%pair = OpBitcast %f16x2 %x  OpStore %sum %pair  %old = OpLoad %f16x2 %sum  %new = OpFMul %f16x2 %old %pair
        %bits = OpBitcast %u32 %new  OpStore %slot %bits";
    let shader = optimised(translate(&Source { declarations, ..body(text) }.words()).unwrap());
    assert_eq!(count(&shader, |op| op == Op::Float(FloatOp::Mul, Float::F16x2)), 1);
    assert_eq!(count(&shader, |op| matches!(op, Op::Pack | Op::Low | Op::High)), 0);
}

#[test]
fn memory_gets_its_places_and_flags() {
    let shader = translate(&module(include_str!("modules/memory.spvasm"))).unwrap();
    assert_eq!(shader.info.data, [1, 2, 3, 4, 8, 4, 3, 2]);
    assert_eq!((shader.info.shared_bytes, &shader.info.locals[..]), (80, &[60][..]));
    let flags = AccessFlags::NON_UNIFORM | AccessFlags::VOLATILE;
    let copies = |op| matches!(op, Op::Store(access) if access.space == Space::Buffer && access.flags.contains(flags) && access.object != 0);
    // Six floats of a row-major matrix, three bytes at an odd offset, three halves and an address.
    assert_eq!(count(&shader, copies), 6 + 2 + 2 + 1);
}

#[test]
fn small_whole_powers_are_products() {
    for exponent in 1..=16 {
        let declarations = &format!("%base = OpConstant %f32 -3.0  %exponent = OpConstant %f32 {exponent}.0");
        let text =
            "%power = OpExtInst %f32 %glsl Pow %base %exponent  %bits = OpBitcast %u32 %power  OpStore %slot %bits";
        let shader = translate(&Source { declarations, ..body(text) }.words()).unwrap();
        let is_product = matches!(exponent, 1..=6 | 8 | 16);
        assert_eq!(stored_constants(&shader) == [Some((-3f32).powi(exponent).to_bits())], is_product, "{exponent}");
    }
}

#[test]
fn buffers_may_overlap_only_at_one_binding_or_if_aliased() {
    let may_overlap = |decorations: &str| {
        let header = &format!("OpDecorate %other DescriptorSet 0 {decorations}");
        let declarations = "%other = OpVariable %buffer_ptr StorageBuffer";
        let text = "OpStore %slot %1  %word = OpAccessChain %word_ptr %other %0 %0  OpStore %word %2";
        let shader = translate(&Source { header, declarations, ..body(text) }.words()).unwrap();
        let stores = shader.iter().filter_map(|(_, inst)| if let Op::Store(it) = inst.op { Some(it) } else { None });
        stores.fold(u64::MAX, |common, access| common & Access::overlapping(access.object)) != 0
    };
    assert!(!may_overlap("OpDecorate %other Binding 1"));
    assert!(may_overlap("OpDecorate %other Binding 0"));
    assert!(may_overlap("OpDecorate %other Binding 1  OpDecorate %other Aliased"));
}

#[test]
fn a_physical_pointer_moves_by_all_64_bits_of_an_element() {
    let declarations = "%far_ptr = OpTypePointer PhysicalStorageBuffer %u32  %u32x2 = OpTypeVector %u32 2
        %start = OpConstant %u64 0x1000  %far = OpConstant %u64 0x100000000";
    let text = "%base = OpConvertUToPtr %far_ptr %start  %moved = OpPtrAccessChain %far_ptr %base %far
        %address = OpConvertPtrToU %u64 %moved  %halves = OpBitcast %u32x2 %address
        %high = OpCompositeExtract %u32 %halves 1  OpStore %slot %high";
    let header = "OpDecorate %far_ptr ArrayStride 4";
    let shader = translate(&Source { header, declarations, ..body(text) }.words()).unwrap();
    assert_eq!(stored_constants(&shader), [Some(4)]);
}

#[test]
fn a_chosen_pointer_keeps_what_its_variable_asks() {
    let text = "%other = OpAccessChain %word_ptr %out %0 %1  %is_first = OpIEqual %bool %x %0
        %chosen = OpSelect %word_ptr %is_first %other %slot  OpStore %chosen %x";
    let (coherent, volatile) = (AccessFlags::COHERENT, AccessFlags::VOLATILE);
    for (header, asked) in [
        ("", AccessFlags::empty()),
        ("OpDecorate %out Coherent", coherent),
        ("OpDecorate %out Volatile", coherent | volatile),
    ] {
        let shader = translate(&Source { header, ..body(text) }.words()).unwrap();
        assert_eq!(count(&shader, |op| matches!(op, Op::Store(it) if it.flags & (coherent | volatile) == asked)), 1);
    }
}
