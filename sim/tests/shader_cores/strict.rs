//! Each check of strict mode fires, and is silent once the code is repaired.

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::WaveSize::{Wave32, Wave64};
use ochre_hw::isa::*;

use crate::rig::*;

/// `before` and `after` fault together, but not with `cure` between them, nor outside strict mode.
#[track_caller]
fn assert_needs(wave: WaveSize, before: &[Inst], cure: &[Inst], after: &[Inst], message: &str) {
    let mut rig = Rig::new(wave);
    assert_faults(&rig, &[before, after].concat(), message);
    rig.run(&[before, cure, after].concat()).unwrap();
    rig.settings.strict = false;
    rig.run(&[before, after].concat()).unwrap();
}

fn nop() -> Inst {
    valu(VNop, Operand::None, &[])
}

fn double(source: Operand) -> Inst {
    valu(VAddF32, v(9), &[source, source])
}

fn load(dst: u8) -> Inst {
    global(GlobalLoadB32, dst, 1, 0).into()
}

#[test]
fn loads_need_a_wait_that_counts_later_loads() {
    let message = "v2 is still in use by global_load_b32, and needs s_waitcnt vmcnt(1)";
    assert_needs(Wave32, &[load(2), load(3), wait(2, 0)], &[wait(1, 63)], &[double(v(2))], message);
    assert_needs(Wave32, &[load(2), load(3)], &[wait(1, 63)], &[valu(VMovB32, v(2), &[k(0)])], message);
    assert_needs(Wave32, &[lds(DsLoadB32, 2, 1, 0)], &[wait(63, 0)], &[load(2)], "lgkmcnt(0)");
    Rig::new(Wave32).run(&[load(2), load(2)]).unwrap();
}

#[test]
fn scalar_loads_return_in_any_order() {
    let load = |dst| Smem::new(SLoadB32, Sgpr(dst), Sgpr(0), 0).into();
    assert_needs(Wave32, &[load(8), load(9), wait(0, 1)], &[wait(63, 0)], &[double(s(8))], "s8 is still in use");
}

#[test]
fn a_transcendental_result_needs_time() {
    let (reciprocal, message) = (|dst| valu(VRcpF32, v(dst), &[v(0)]), "v2 comes from a transcendental");
    assert_needs(Wave32, &[reciprocal(2)], &[depctr(DepCounters::VA_VDST)], &[double(v(2))], message);
    assert_needs(Wave32, &[&[reciprocal(2)][..], &[nop(); 5]].concat(), &[nop()], &[double(v(2))], message);
    assert_needs(Wave32, &[reciprocal(2), reciprocal(3)], &[reciprocal(4)], &[double(v(2))], message);
}

#[test]
fn wave64_forwards_partially_across_an_exec_write() {
    let set = |dst| valu(VMovB32, v(dst), &[k(1)]);
    let (before, add) =
        ([set(2), salu(SMovB32, Operand::EXEC, &[k(u32::MAX)]), set(3)], valu(VAddF32, v(4), &[v(2), v(3)]));
    assert_needs(Wave64, &before, &[depctr(DepCounters::VA_VDST)], &[add], "v2 and v3 were written on either side");
    assert_needs(Wave64, &[&before[..], &[nop(); 4]].concat(), &[nop()], &[add], "either side");
    Rig::new(Wave32).run(&[&before[..], &[add]].concat()).unwrap();
}

#[test]
fn wave64_lane_masks_go_stale_when_overwritten() {
    let select = |mask| [salu(SMovB64, mask, &[k(5)]), valu(VCndmaskB32, v(2), &[k(0), v(0), mask])];
    for (mask, writer, cure) in [
        (s(8), salu(SMovB64, s(8), &[k(1)]), DepCounters::SA_SDST),
        (s(8), valu(VCmpEqU32, s(8), &[v(0), v(1)]), DepCounters::VA_SDST),
        (Operand::VCC, valu(VCmpEqU32, Operand::VCC, &[v(0), v(1)]), DepCounters::VA_VCC),
    ] {
        let message = format!("needs s_waitcnt_depctr {:#x}", cure.0);
        assert_needs(Wave64, &[&select(mask)[..], &[writer]].concat(), &[depctr(cure)], &[double(mask)], &message);
    }
    // Saving EXEC over a mask does not make EXEC itself stale.
    let save = [salu(SAndSaveexecB64, s(8), &[k(1)]), control(SCbranchExecz, 0)];
    Rig::new(Wave64).run(&[select(s(8)), save].concat()).unwrap();
}

#[test]
fn some_neighbours_need_an_instruction_between_them() {
    let permute = valu(VPermlane16B32, v(2), &[v(0), k(0), k(0)]);
    assert_needs(Wave32, &[valu(VCmpxEqU32, Operand::EXEC, &[v(0), v(0)])], &[nop()], &[permute], "after v_cmpx");
    let deallocate = control(SSendmsg, Message::DEALLOC_VGPRS.0 as i16);
    assert_needs(Wave32, &[], &[control(SNop, 0)], &[deallocate], "needs s_nop");
    assert_faults(&Rig::new(Wave32), &[control(SNop, 0), deallocate, double(v(0))], "after the VGPRs were deallocated");
    let multiply = |dst, a| valu(VWmmaI3216x16x16Iu4, v(dst), &[v(a), v(0), k(0)]);
    assert_needs(Wave32, &[multiply(8, 0)], &[nop()], &[multiply(16, 10)], "previous WMMA result");
}

#[test]
fn parameter_loads_wait_for_earlier_users_of_their_register() {
    let load = |wait_vdst| Inst::from(LdsDir { op: LdsParamLoad, dst: Vgpr(1), attribute: 0, channel: 0, wait_vdst });
    let m0 = salu(SMovB32, Operand::M0, &[k(0)]);
    assert_needs(Wave32, &[m0, nop()], &[nop()], &[load(2)], "wait_vdst must be at most 1");
    assert_needs(Wave32, &[m0, lds(DsStoreB32, 0, 1, 0)], &[depctr(DepCounters::VM_VSRC)], &[load(0)], "0xffe3");
    assert_needs(Wave32, &[m0, load(0)], &[control(SWaitcnt, -8)], &[double(v(1))], "expcnt(0)");
}

#[test]
fn a_shader_keeps_within_what_it_declares() {
    let rig = Rig::new(Wave32);
    assert_faults(&rig, &[valu(VLshlrevB64, v(47), &[k(1), v(0)])], "v48 is past the 48 VGPRs");
    assert_faults(&rig, &[lds(DsStoreB32, 0, 1, 900)], "LDS at 1024, past the 1024 bytes");
    let copy_out = [lds(DsLoadB32, 2, 1, 900), wait(0, 0), global(GlobalStoreB32, 2, 1, 0).into()];
    assert_faults(&rig, &copy_out, "depends on a read past the LDS");
    assert_faults(&rig, &[Flat::new(ScratchStoreB64, None, None, 12).into()], "scratch at 12, past the 16 bytes");
    rig.run(&[lds(DsStoreB32, 0, 1, 896), Flat::new(ScratchStoreB64, None, None, 8).into()]).unwrap();
}

#[test]
fn undefined_values_are_followed_to_their_use() {
    let store = [double(v(7)), global(GlobalStoreB32, 9, 1, 0).into()];
    let (define, message) = (valu(VMovB32, v(7), &[k(0)]), "the memory access depends on v7, which was never written");
    assert_needs(Wave32, &[], &[define], &store, message);
    let exec = |lanes| salu(SMovB32, Operand::EXEC, &[k(lanes)]);
    assert_needs(Wave32, &[exec(1), define, exec(3)], &[define], &store, message);
    let branch = [salu(SCmpEqU32, Operand::None, &[s(5), k(0)]), control(SCbranchScc0, 0)];
    assert_needs(Wave32, &[], &[salu(SMovB32, s(5), &[k(0)])], &branch, "the branch depends on s5");
    assert_needs(Wave64, &[], &[define], &[valu(VCmpxEqU32, Operand::EXEC, &[k(0), v(7)])], "EXEC depends on v7");
    Rig::new(Wave32).run(&[double(v(7))]).unwrap();
    let insert_byte = valu(VPermB32, v(7), &[v(7), k(1), k(0x0706_0500)]);
    Rig::new(Wave32).run(&[insert_byte, global(GlobalStoreB8, 7, 1, 0).into()]).unwrap();
}

#[test]
fn illegal_instructions_and_missing_padding_are_faults() {
    let mut rig = Rig::new(Wave32);
    assert_faults(&rig, &[valu(VMadU64U32, v(0), &[v(0), v(1), k(0)])], "the destination overlaps a source");
    rig.program.address = END - 64;
    assert_faults(&rig, &[], "pad the shader's end");
}

#[test]
fn a_formatted_element_must_be_aligned_to_its_size_or_to_a_dword() {
    use ochre_hw::format::Format;
    for (format, aligned, misaligned) in [(Format::RG8_UINT, 2, 1), (Format::RGBA16_UINT, 4, 2)] {
        let fetch = |offset| {
            let load = Buffer::new(TbufferLoadFormatX, Vgpr(2), Sgpr(0), offset);
            [Buffer { format: format.0, ..load }.into(), wait(0, 0)]
        };
        let mut rig = Rig::new(Wave32);
        rig.run(&fetch(aligned)).unwrap();
        assert_faults(&rig, &fetch(misaligned), &format!("is not a multiple of {aligned}"));
        rig.settings.strict = false;
        rig.run(&fetch(misaligned)).unwrap();
    }
}
