//! Compiles IR text. A file in `cases/` holds shaders, each followed by `; expect` and its machine code.
//! `OCHRE_BLESS=1` rewrites the expectations, to be reviewed.

mod common;

use std::fmt::{Display, Write};

use common::{CASE_BREAK, EXPECT, compile, parse};
use ochre_amd::{Binary, Error, Options};
use ochre_hw::Chip;
use ochre_hw::isa::{self, Flags, Inst, Opcode, Operand};
use ochre_ir::Observer;

/// Each instruction with its position in dwords.
fn decode(binary: &Binary) -> Vec<(usize, Inst)> {
    let (mut insts, mut at) = (Vec::new(), 0);
    while at < binary.instructions().len() {
        let (inst, length) = isa::decode(&binary.instructions()[at..]).unwrap();
        insts.push((at, inst));
        at += length;
    }
    insts
}

#[test]
fn cases_give_the_expected_code() {
    for (path, expected) in common::case_files() {
        let cases = expected
            .split(CASE_BREAK)
            .map(common::input_of)
            .map(|input| format!("{input}\n{EXPECT}{}", compile(&parse(input), true, false).disassemble().trim_end()));
        let actual = cases.collect::<Vec<_>>().join(CASE_BREAK) + "\n";
        if std::env::var_os("OCHRE_BLESS").is_some() {
            std::fs::write(&path, &actual).unwrap();
        } else {
            for (expected, actual) in expected.split(CASE_BREAK).zip(actual.split(CASE_BREAK)) {
                assert!(expected == actual, "{} now gives:\n{actual}", path.display());
            }
        }
    }
}

#[test]
fn every_allocation_is_proved_and_every_instruction_is_legal() {
    let mut spills = (0, 0);
    for source in common::all_shaders(300) {
        let shader = parse(&source);
        for (optimise, force_spill) in [(true, false), (false, false), (true, true)] {
            let binary = compile(&shader, optimise, force_spill);
            let insts = decode(&binary);
            assert_eq!(insts.len(), binary.statistics.instructions as usize);
            insts.iter().for_each(|(_, inst)| inst.validate(binary.wave_size).unwrap());
            spills = (spills.0 + binary.statistics.spilled_sgprs, spills.1 + binary.statistics.spilled_vgprs);
        }
    }
    assert!(spills.0 > 500 && spills.1 > 500, "too little was spilled to test anything: {spills:?}");
}

#[test]
fn the_result_does_not_depend_on_earlier_shaders() {
    let shaders: Vec<_> = (0..20).map(|seed| parse(&common::random_shader(seed))).collect();
    let forwards: Vec<_> = shaders.iter().map(|shader| compile(shader, true, false)).collect();
    assert!(shaders.iter().zip(&forwards).rev().all(|(shader, first)| compile(shader, true, false) == *first));
}

/// A shader that has `count` values alive at once.
fn crowded(count: u32, invocations: u32) -> String {
    let mut text = format!("shader \"crowded\" compute wave=32 size={invocations},1,1 shared=4096\n");
    (0..count).for_each(|index| writeln!(text, "%{index} = load shared 4 volatile 0, local_id.x").unwrap());
    (0..count).for_each(|index| writeln!(text, "store shared 4 0, local_id.x, %{index}").unwrap());
    text
}

#[test]
fn values_spill_only_when_the_workgroup_would_not_fit() {
    let statistics = |count, invocations| compile(&parse(&crowded(count, invocations)), true, false).statistics;
    assert_eq!((statistics(250, 32).spilled_vgprs, statistics(250, 32).vgprs), (0, 256));
    assert!((45..50).contains(&statistics(300, 32).spilled_vgprs));
    // Thirty-two waves must share four SIMDs.
    assert_eq!(statistics(250, 1024).vgprs, 192);
    assert!(statistics(250, 1024).scratch_size > 0);
}

#[test]
fn a_branch_beyond_sixteen_bits_computes_its_target() {
    let mut text = "shader \"long\" compute user=push.0\n%c = eq user.0, 0\nif %c\n".to_owned();
    text += &"store shared 4 volatile 0, local_id.x, local_id.x\n".repeat(17_000);
    let binary = compile(&parse(&(text + "end\n")), true, false);
    let insts = decode(&binary);
    let jump = insts.iter().position(|(_, inst)| inst.op() == Opcode::SSetpcB64).unwrap();
    let (after_getpc, Inst::Salu(add)) = insts[jump - 1] else { panic!("no addition before the jump") };
    assert_eq!(add.src[1], Operand::Literal(4 * (insts.last().unwrap().0 - after_getpc) as u32));
    let (at, Inst::Salu(around)) = insts[jump - 3] else { panic!("no branch around the jump") };
    assert!(around.op.has(Flags::BRANCH) && at + 1 + usize::from(around.imm) == insts[jump + 1].0);
}

#[test]
fn constant_data_follows_the_padding_where_the_code_looks_for_it() {
    let source = "shader \"table\" compute data=11,22,33\n%x = load global 4 read_only data_address, local_id.x\nstore shared 4 0, 0, %x";
    let binary = compile(&parse(source), true, false);
    let insts = decode(&binary);
    let getpc = insts.iter().position(|(_, inst)| inst.op() == Opcode::SGetpcB64).unwrap();
    let (at, Inst::Salu(add)) = insts[getpc + 1] else { panic!("no addition after s_getpc_b64") };
    let data = at + add.src[1].literal().unwrap() as usize / 4;
    assert_eq!(binary.code[data..], [11, 22, 33]);
    assert!(data >= binary.instructions().len() + 64);
}

#[test]
fn what_cannot_be_compiled_is_named() {
    for (source, message) in [
        ("compute size=2048,1,1", "the shader needs 2048 invocations in a workgroup, but the limit is 1024"),
        ("compute shared=70000", "the shader needs 70000 bytes of shared memory, but the limit is 65536"),
        ("compute\n%q = div.u lane_id, local_id.x\nstore shared 4 0, 0, %q", "cannot compile `Int(DivU)`"),
    ] {
        let shader = parse(&format!("shader \"bad\" {source}"));
        let error: Error = ochre_amd::compile(&shader, &Options::new(Chip::NAVI31), &mut ()).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
    // The IR's text cannot say this.
    let mut narrow = parse("shader \"bad\" compute");
    narrow.info.wave_size = 16;
    let error = ochre_amd::compile(&narrow, &Options::new(Chip::NAVI31), &mut ()).unwrap_err();
    assert_eq!(error.to_string(), "the AMD back end cannot compile waves of 16 lanes");
}

/// Eight matrices, each needed at the start and again at the end, do not fit in the scalar registers.
#[test]
fn uniform_data_is_loaded_again_rather_than_spilled() {
    let mut source = String::from("shader \"matrices\" compute user=set.0\n");
    let mut sum = String::from("local_id.x");
    for round in 0..2 {
        for matrix in 0..8 {
            if round == 0 {
                source += &format!("%m{matrix} = load constant 64 read_only user.0, {}\n", 64 * matrix);
            }
            for word in 0..16 {
                let name = format!("%{round}_{matrix}_{word}");
                source += &format!("{name}w = extract {word} %m{matrix}\n{name} = fma f32 {sum}, {sum}, {name}w\n");
                sum = name;
            }
        }
    }
    let binary = compile(&parse(&format!("{source}store scratch 4 0, 0, {sum}")), true, false);
    assert_eq!((binary.statistics.spilled_sgprs, binary.statistics.smem), (0, 16));
}

/// The shader's own private memory leaves room for 64 words of each lane.
#[test]
fn spills_that_cannot_fit_are_refused_before_scheduling() {
    struct LastPass(&'static str);
    impl Observer for LastPass {
        fn after(&mut self, pass: &'static str, _: &dyn Display) {
            self.0 = pass;
        }
    }
    let outcome = |count| {
        let (mut shader, mut last) = (parse(&crowded(count, 32)), LastPass(""));
        shader.info.scratch_bytes = (8 << 20) / 32 - 8 - 4 * 64;
        let result = ochre_amd::compile(&shader, &Options::new(Chip::NAVI31), &mut last);
        (result.err().map(|error| error.to_string()), last.0)
    };
    assert_eq!(outcome(310), (None, "encode"));
    let (error, last) = outcome(330);
    assert!(error.is_some_and(|error| error.contains("private memory")));
    assert_eq!(last, "liveness");
}
