//! Pointers, layouts, arguments, variables and ids.

use anyhow::Result;
use ochre_compiler::ArgumentKind;

use crate::launch::{Argument, Device, Grid, Kernel, contents};
use crate::source::{Map, Source};

/// `%g`, `%l`, `%p` and `%q` are generic pointers to 10, 20, 30 and 40: in global and local memory, and in two
/// private variables. `%chosen` is the one that `%a` numbers.
const FOUR_POINTERS: &str = "
    %first = OpVariable %private_i32 Function %i32_30 %second = OpVariable %private_i32 Function %i32_40
    %global = OpBitcast %global_i32 %b_at OpStore %global %i32_10
    %local = OpAccessChain %local_i32 %cells %id OpStore %local %i32_20
    %g = OpPtrCastToGeneric %generic_i32 %global %l = OpPtrCastToGeneric %generic_i32 %local
    %p = OpPtrCastToGeneric %generic_i32 %first %q = OpPtrCastToGeneric %generic_i32 %second
    %is0 = OpIEqual %bool %a %i32_0 %is1 = OpIEqual %bool %a %i32_1 %is2 = OpIEqual %bool %a %i32_2
    %pq = OpSelect %generic_i32 %is2 %p %q %lpq = OpSelect %generic_i32 %is1 %l %pq
    %chosen = OpSelect %generic_i32 %is0 %g %lpq";
const CELLS: &str = "%row64 = OpTypeArray %i32 %i32_64\n%cells = OpVariable %local_row64 Workgroup";

#[test]
fn generic_pointers_are_tested_at_run_time() -> Result<()> {
    let ways = [
        "%used = OpCopyObject %generic_i32 %chosen",
        "%number = OpConvertPtrToU %i64 %chosen %used = OpConvertUToPtr %generic_i32 %number",
        "%slot = OpBitcast %global_generic_i32 %c_at OpStore %slot %chosen Volatile %used = OpLoad %generic_i32 %slot",
    ];
    let (mut device, rows) = (Device::open()?, Vec::from_iter((0..64).map(|lane| [lane % 4, 0, 0])));
    for way in ways {
        let mut body = format!(
            "{FOUR_POINTERS} {way} %r0 = OpLoad %i32 %used %more = OpIAdd %i32 %r0 %i32_1 OpStore %used %more
            %r1 = OpLoad %i32 %global %r2 = OpLoad %i32 %local %r3 = OpLoad %i32 %first %r4 = OpLoad %i32 %second
            %r5 = OpGenericPtrMemSemantics %i32 %used\n"
        );
        for (index, (space, class)) in
            (6..).zip([("global", "CrossWorkgroup"), ("local", "Workgroup"), ("private", "Function")])
        {
            body += &format!(
                "%cast{index} = OpGenericCastToPtrExplicit %{space}_i32 %used {class}
                %back{index} = OpPtrCastToGeneric %generic_i32 %cast{index}
                %same{index} = OpPtrEqual %bool %back{index} %chosen %bits{index} = OpConvertPtrToU %i64 %cast{index}
                %r{index} = OpSelect %i64 %same{index} %i64_1 %bits{index}\n"
            );
        }
        let source = Source { declarations: CELLS, body: &body, ..Source::default() };
        let results = ["i32", "i32", "i32", "i32", "i32", "i32", "i64", "i64", "i64"];
        let columns = Map { operands: &["i32"; 3], results: &results, source }.run(&mut device, &rows)?;
        let expected = [
            [10, 11, 20, 30, 40, 0x200, 1, 0, 0],
            [20, 10, 21, 30, 40, 0x100, 0, 1, 0],
            [30, 10, 20, 31, 40, 0, 0, 0, 1],
            [40, 10, 20, 30, 41, 0, 0, 0, 1],
        ];
        for lane in 0..64 {
            assert_eq!(Vec::from_iter(columns.iter().map(|column| column[lane])), expected[lane % 4], "{way}");
        }
    }
    Ok(())
}

#[test]
fn a_generic_pointer_that_a_loop_and_a_call_pass_on_is_resolved() -> Result<()> {
    let functions = "%bump = OpFunction %void None %bump_type %cell = OpFunctionParameter %generic_i32 %entry = OpLabel
        %old = OpLoad %i32 %cell %new = OpIMul %i32 %old %i32_3 OpStore %cell %new OpReturn OpFunctionEnd";
    let body = "%x = OpVariable %private_i32 Function %i32_1 %holder = OpVariable %private_generic_i32 Function
        %p = OpPtrCastToGeneric %generic_i32 %x OpStore %holder %p OpBranch %loop
        %loop = OpLabel %i = OpPhi %i32 %i32_0 %start %next %loop
        %held = OpLoad %generic_i32 %holder %call = OpFunctionCall %void %bump %held
        %next = OpIAdd %i32 %i %i32_1 %more = OpULessThan %bool %next %n OpBranchConditional %more %loop %after
        %after = OpLabel %result = OpLoad %i32 %x OpStore %out %result";
    let (declarations, parameters) = ("%bump_type = OpTypeFunction %void %generic_i32", "out:global_i32 n:i32");
    let kernel = Source { declarations, parameters, body, functions, ..Source::default() }.compile()?;
    let (statistics, code) = (kernel.binary.statistics, kernel.binary.disassemble());
    assert!((statistics.vmem, statistics.scratch_size) == (1, 0) && !code.contains("ds_"), "{code}");

    let mut device = Device::open()?;
    let out = device.upload(&[0u32])?;
    device.run(&kernel, Grid::of(1), &[Argument::Buffer(&out), Argument::Bytes(&5u32.to_le_bytes())])?;
    assert_eq!(contents::<u32>(&out, 1), [243]);
    Ok(())
}

#[test]
fn ids_and_sizes_pass_32_bits() -> Result<()> {
    const BUILT_INS: [&str; 4] = ["GlobalInvocationId", "GlobalSize", "GlobalOffset", "WorkgroupId"];
    let mut annotations =
        String::from("OpDecorate %linear BuiltIn GlobalLinearId OpDecorate %lane BuiltIn LocalInvocationIndex");
    let mut declarations = String::from("%linear = OpVariable %input_i64 Input\n%lane = OpVariable %input_i64 Input\n");
    let mut body = String::from("%index = OpLoad %i64 %lane %start5 = OpIMul %i64 %index %i64_5\n");
    body += "%row = OpPtrAccessChain %global_i64x3 %out %start5\n";
    for (i, name) in BUILT_INS.iter().enumerate() {
        annotations += &format!(" OpDecorate %in{i} BuiltIn {name}");
        declarations += &format!("%in{i} = OpVariable %input_i64x3 Input\n");
        body += &format!(
            "%v{i} = OpLoad %i64x3 %in{i} %to{i} = OpPtrAccessChain %global_i64x3 %row %i32_{i} OpStore %to{i} %v{i}\n"
        );
    }
    body += "%flat = OpLoad %i64 %linear %last = OpPtrAccessChain %global_i64 %row %i32_4 %i32_0 OpStore %last %flat";
    let source = Source {
        annotations: &annotations,
        declarations: &declarations,
        parameters: "out:global_i64x3",
        body: &body,
        functions: "",
    };
    let size = [8, 4, 2];
    let kernel = Kernel::compile(&source.assemble()?, "main", Some(size))?;

    let (mut device, workgroups) = (Device::open()?, [0xc000_0001, 3, 5]);
    let grid =
        Grid { offset: [7, u64::from(u32::MAX) - 9, 5 << 40], workgroups, first: workgroups.map(|count| count - 1) };
    let out = device.upload(&[0u64; 64 * 20])?;
    device.run(&kernel, grid, &[Argument::Buffer(&out)])?;
    for (lane, found) in (0..).zip(contents::<[[u64; 4]; 5]>(&out, 64)) {
        let along = |value: &dyn Fn(usize) -> u64| [value(0), value(1), value(2), 0];
        let local = [lane % 8, lane / 8 % 4, lane / 32];
        let position = along(&|axis| u64::from(grid.first[axis]) * u64::from(size[axis]) + local[axis]);
        let total = along(&|axis| u64::from(workgroups[axis]) * u64::from(size[axis]));
        let linear = (position[2] * total[1] + position[1]) * total[0] + position[0];
        let (id, group) = (along(&|axis| position[axis] + grid.offset[axis]), along(&|axis| grid.first[axis].into()));
        assert_eq!(found, [id, total, along(&|axis| grid.offset[axis]), group, [linear, 0, 0, 0]]);
    }
    Ok(())
}

#[test]
fn an_index_reaches_past_4_gib() -> Result<()> {
    let body = "%cell = OpPtrAccessChain %global_i32 %base %id %low = OpUConvert %i32 %id OpStore %cell %low";
    let kernel = Source { parameters: "base:global_i32", body, ..Source::default() }.compile()?;
    let (mut device, first) = (Device::open()?, (3u64 << 32) - 20);
    let out = device.upload(&[0u32; 64])?;
    let base = (out.address() - 4 * first).to_le_bytes();
    device.run(&kernel, Grid { offset: [first, 0, 0], ..Grid::of(1) }, &[Argument::Bytes(&base)])?;
    assert_eq!(contents::<u32>(&out, 64), Vec::from_iter((first..first + 64).map(|id| id as u32)));
    Ok(())
}

#[test]
fn arguments_have_the_layout_of_c() -> Result<()> {
    let source = Source {
        annotations: "OpDecorate %packed CPacked OpDecorate %s FuncParamAttr ByVal",
        declarations: "%packed = OpTypeStruct %i8 %i32\n%outer = OpTypeStruct %i8 %i16x3 %packed %i64",
        parameters: "byte:i8 s:private_outer wide:i16x16 room:local_i64 out:global_i64",
        body: "%p = OpAccessChain %private_i32 %s %i32_2 %i32_1 %unaligned = OpLoad %i32 %p Aligned 1
            %whole = OpLoad %outer %s %third = OpCompositeExtract %i16 %whole 1 2 %long = OpCompositeExtract %i64 %whole 3
            %own = OpPtrAccessChain %local_i64 %room %id OpStore %own %id OpControlBarrier %i32_2 %i32_2 %i32_272
            %far = OpPtrAccessChain %local_i64 %room %i32_63 %e = OpLoad %i64 %far
            %pick = OpVectorExtractDynamic %i16 %wide %byte
            %a = OpUConvert %i64 %unaligned %b = OpUConvert %i64 %third %c = OpUConvert %i64 %pick
            %all = OpCompositeConstruct %i64x8 %a %b %long %c %e %a %a %a
            %done = OpExtInst %void %cl vstoren %all %i64_0 %out",
        functions: "",
    };
    let kernel = source.compile()?;
    let places = Vec::from_iter(kernel.signature.arguments.iter().map(|it| (it.kind, it.offset, it.bytes)));
    use ArgumentKind::*;
    assert_eq!(places, [(Value, 48, 1), (Value, 56, 32), (Value, 96, 32), (Local, 128, 4), (Address, 136, 8)]);

    let (mut device, bytes) = (Device::open()?, Vec::from_iter(0..32u8));
    let out = device.upload(&[0u64; 8])?;
    let value = || Argument::Bytes(&bytes);
    device.run(
        &kernel,
        Grid::of(1),
        &[Argument::Bytes(&[13]), value(), value(), Argument::Local(512), Argument::Buffer(&out)],
    )?;
    assert_eq!(contents::<u64>(&out, 5), [0x1413_1211, 0x0d0c, 0x1f1e_1d1c_1b1a_1918, 0x1b1a, 63]);
    Ok(())
}

#[test]
fn program_scope_variables_start_as_declared() -> Result<()> {
    let source = Source {
        declarations: "%bytes = OpTypeArray %i8 %i32_3\n%abc = OpConstantComposite %bytes %i8_5 %i8_6 %i8_7
            %table = OpVariable %constant_bytes UniformConstant %abc
            %pointed = OpVariable %constant_bytes UniformConstant %abc
            %count = OpVariable %global_i32 CrossWorkgroup %i32_100
            %inner = OpSpecConstantOp %constant_i8 InBoundsPtrAccessChain %pointed %i32_0 %i32_2
            %link = OpVariable %global_constant_i8 CrossWorkgroup %inner",
        body: "%p = OpAccessChain %constant_i8 %table %a %r0 = OpLoad %i8 %p
            %q = OpLoad %constant_i8 %link %r1 = OpLoad %i8 %q
            %generic = OpPtrCastToGeneric %generic_i32 %count %r2 = OpAtomicIIncrement %i32 %generic %i32_1 %i32_0",
        ..Source::default()
    };
    let rows = Vec::from_iter((0..64).map(|lane| [lane % 3, 0, 0]));
    let mut columns =
        Map { operands: &["i32"], results: &["i8", "i8", "i32"], source }.run(&mut Device::open()?, &rows)?;
    columns[2].sort_unstable();
    assert_eq!(columns, [rows.iter().map(|row| row[0] + 5).collect(), vec![7; 64], Vec::from_iter(100..164)]);
    Ok(())
}

#[test]
fn copies_move_exactly_their_bytes() -> Result<()> {
    const ROW: usize = 1100;
    let mut device = Device::open()?;
    let bytes = Vec::from_iter((0..ROW).map(|index| (index % 251 + 1) as u8));
    for (size, known) in [("%i64_23", Some(23)), ("%i64_1091", Some(1091)), ("%id", None)] {
        let body = format!(
            "%buffer = OpVariable %private_row Function %middle = OpBitcast %private_i8 %buffer
            %to = OpPtrAccessChain %global_i8 %out %id %i32_1
            OpCopyMemorySized %middle %in {size} OpCopyMemorySized %to %middle {size}"
        );
        let (declarations, parameters) = ("%row = OpTypeArray %i8 %i32_1100", "in:constant_i8 out:global_row");
        let kernel = Source { declarations, parameters, body: &body, ..Source::default() }.compile()?;
        let (input, out) = (device.upload(&bytes)?, device.upload(&vec![0u8; 64 * ROW])?);
        device.run(&kernel, Grid::of(1), &[Argument::Buffer(&input), Argument::Buffer(&out)])?;
        for (lane, row) in contents::<u8>(&out, 64 * ROW).chunks(ROW).enumerate() {
            let count = known.unwrap_or(lane);
            assert_eq!(row, [&[0], &bytes[..count], &vec![0; ROW - 1 - count]].concat(), "{size}");
        }
    }
    Ok(())
}

/// This is how llvm-spirv writes a `memset`.
#[test]
fn a_copy_from_zeros_takes_no_scratch_unless_they_can_change() -> Result<()> {
    const ROW: usize = 1100;
    let mut device = Device::open()?;
    for (change, first) in [("", 0), ("OpStore %zeros %i8_9", 9)] {
        let body = format!(
            "%buffer = OpVariable %private_row Function %null %zeros = OpBitcast %private_i8 %buffer {change}
            %to = OpPtrAccessChain %global_i8 %out %id %i32_0 OpCopyMemorySized %to %zeros %i64_1099"
        );
        let declarations = "%row = OpTypeArray %i8 %i32_1100\n%null = OpConstantNull %row";
        let kernel =
            Source { declarations, parameters: "out:global_row", body: &body, ..Source::default() }.compile()?;
        assert_eq!(kernel.binary.scratch_bytes_per_wave == 0, change.is_empty());
        let out = device.upload(&vec![7u8; 64 * ROW])?;
        device.run(&kernel, Grid::of(1), &[Argument::Buffer(&out)])?;
        assert_eq!(contents::<u8>(&out, 64 * ROW), [&[first][..], &[0; ROW - 2], &[7]].concat().repeat(64));
    }
    Ok(())
}

#[test]
fn a_workgroup_of_several_waves_reduces_scans_and_broadcasts() -> Result<()> {
    let body =
        "%own = OpPtrAccessChain %global_i32x8 %data %id %in = OpLoad %i32x8 %own %x = OpCompositeExtract %i32 %in 0
        %a = OpGroupIAdd %i32 %i32_2 Reduce %x %b = OpGroupIAdd %i32 %i32_2 ExclusiveScan %x
        %c = OpGroupSMin %i32 %i32_2 InclusiveScan %x %d = OpGroupBroadcast %i32 %i32_2 %x %i64_140
        %real = OpConvertSToF %f64 %x %most = OpGroupFMax %f64 %i32_2 Reduce %real %e = OpConvertFToS %i32 %most
        %last = OpIEqual %bool %id %i64_149 %any = OpGroupAny %bool %i32_2 %last %all = OpGroupAll %bool %i32_2 %last
        %f = OpSelect %i32 %any %i32_1 %i32_0 %g = OpSelect %i32 %all %i32_1 %i32_0
        %out = OpCompositeConstruct %i32x8 %x %a %b %c %d %e %f %g OpStore %own %out";
    let annotations = "OpExecutionMode %main LocalSize 150 1 1";
    let kernel = Source { annotations, parameters: "data:global_i32x8", body, ..Source::default() }.compile()?;
    let (mut device, values) = (Device::open()?, Vec::from_iter((0..150).map(|lane| lane * 37 % 101 - lane)));
    let data = device.upload(&Vec::from_iter(values.iter().map(|&value| [value; 8])))?;
    device.run(&kernel, Grid::of(1), &[Argument::Buffer(&data)])?;
    for (lane, found) in contents::<[i32; 8]>(&data, 150).into_iter().enumerate() {
        let (sum, before) = (values.iter().sum(), values[..lane].iter().sum());
        let (least, most) = (*values[..=lane].iter().min().unwrap(), *values.iter().max().unwrap());
        assert_eq!(found, [values[lane], sum, before, least, values[140], most, 1, 0]);
    }
    Ok(())
}
