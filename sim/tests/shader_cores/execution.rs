//! Memory, control flow and scheduling.

use std::sync::atomic::Ordering;

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::*;

use crate::rig::*;

#[test]
fn small_loads_extend_or_fill_one_half() {
    for rig in both_sizes() {
        for (op, expected) in [(GlobalLoadI8, 0xffff_ff81), (GlobalLoadU16, 0x8281), (GlobalLoadD16HiI8, 0xff81_0007)] {
            rig.fill(|_| 0x8382_8180);
            assert_eq!(rig.lanes(&[valu(VMovB32, v(2), &[k(7)]), global(op, 2, 1, 1).into()]), rig.each(|_| expected));
        }
    }
}

#[test]
fn buffers_check_each_dword_against_their_size() {
    for rig in both_sizes() {
        rig.fill(|index| index + 1);
        let at_end = |op| Buffer { addr: Vgpr(1), offen: true, ..Buffer::new(op, Vgpr(2), Sgpr(0), 4096 - 40) }.into();
        let code = [at_end(BufferLoadB64), wait(0, 0), at_end(BufferStoreB64), valu(VAddNcU32, v(2), &[v(2), v(3)])];
        let loaded = |index| if index < 10 { 1015 + index } else { 0 };
        assert_eq!(rig.lanes(&code), rig.each(|lane| loaded(lane) + loaded(lane + 1)));
        assert_eq!(rig.dword(DATA_BYTES), 1025);
    }
}

#[test]
fn each_lane_has_its_own_scratch() {
    for mut rig in both_sizes() {
        (rig.threads, rig.groups) = (128, 50);
        let scratch =
            |op, data, offset| Flat { dst: Vgpr(data), data: Vgpr(data), ..Flat::new(op, None, None, offset) }.into();
        let code = [scratch(ScratchStoreB64, 0, 8), control(SBarrier, 0), scratch(ScratchLoadB32, 2, 12)];
        assert_eq!(rig.lanes(&code), rig.each(|thread| 4 * thread));
    }
}

#[test]
fn a_barrier_orders_lds_under_any_schedule() {
    for (mut rig, seed) in [None, Some(1), Some(2)].into_iter().flat_map(|seed| both_sizes().map(|rig| (rig, seed))) {
        (rig.threads, rig.settings.seed) = (256, seed);
        let code = [
            lds(DsStoreB32, 0, 1, 0),
            wait(0, 0),
            control(SBarrier, 0),
            valu(VXorB32, v(3), &[k(1020), v(1)]),
            lds(DsLoadB32, 2, 3, 0),
        ];
        assert_eq!(rig.lanes(&code), rig.each(|thread| 255 - thread));
    }
}

#[test]
fn atomics_from_all_threads_add_up() {
    let mut rig = Rig::new(WaveSize::Wave64);
    rig.groups = 5000;
    let statistics = rig.run(&[valu(VMovB32, v(3), &[k(0)]), global(GlobalAtomicAddU32, 0, 3, 0).into()]).unwrap();
    assert_eq!(rig.dword(0), 5000 * (0..64).sum::<u32>());
    assert_eq!(
        (statistics.waves, statistics.instructions, statistics.compute_invocations),
        (5000, 4 * 5000, 64 * 5000)
    );
}

/// Spins until the first dword equals `turn`, and then adds one to it.
fn take_turn(turn: Operand) -> [Inst; 7] {
    [
        Smem::new(SLoadB32, Sgpr(9), Sgpr(0), 0).into(),
        wait(0, 0),
        salu(SCmpEqU32, Operand::None, &[s(9), turn]),
        control(SCbranchScc0, -5),
        valu(VAddNcU32, v(2), &[k(1), s(9)]),
        valu(VMovB32, v(3), &[k(0)]),
        global(GlobalStoreB32, 2, 3, 0).into(),
    ]
}

#[test]
fn spinning_on_another_wave_or_an_earlier_workgroup_ends() {
    let mut rig = Rig::new(WaveSize::Wave32);
    rig.threads = 256;
    let last_wave_first = [
        valu(VReadfirstlaneB32, s(8), &[v(0)]),
        salu(SLshrB32, s(8), &[s(8), k(5)]),
        salu(SXorB32, s(8), &[s(8), k(7)]),
    ];
    rig.run(&[&last_wave_first[..], &take_turn(s(8))].concat()).unwrap();
    assert_eq!(rig.dword(0), 8);

    let rig = Rig { groups: 3000, ..Rig::new(WaveSize::Wave32) };
    rig.run(&take_turn(s(4))).unwrap();
    assert_eq!(rig.dword(0), 3000);
}

#[test]
fn an_endless_loop_can_be_cancelled() {
    let mut rig = Rig::new(WaveSize::Wave32);
    rig.settings.watchdog = ochre_sim::watchdog::Limit::OFF;
    std::thread::scope(|scope| {
        let running = scope.spawn(|| rig.run(&[global(GlobalStoreB32, 1, 1, 0).into(), control(SBranch, -1)]));
        while rig.dword(4) == 0 {
            std::thread::yield_now();
        }
        rig.cancel.store(true, Ordering::Relaxed);
        assert!(running.join().unwrap().unwrap_err().to_string().contains("was stopped"));
    });
}

#[test]
fn calls_return() {
    let rig = Rig::new(WaveSize::Wave32);
    let code = [
        Salu { imm: 2, ..Salu::new(SCallB64, s(8), &[]) }.into(),
        valu(VAddNcU32, v(2), &[k(1), v(2)]),
        control(SBranch, 2),
        valu(VMovB32, v(2), &[v(1)]),
        salu(SSetpcB64, Operand::None, &[s(8)]),
    ];
    assert_eq!(rig.lanes(&code), rig.each(|lane| 4 * lane + 1));
}

#[test]
fn rewritten_code_is_decoded_again() {
    let rig = Rig::new(WaveSize::Wave32);
    assert_eq!([1, 2, 1].map(|value| rig.lanes(&[valu(VMovB32, v(2), &[k(value)])])[0]), [1, 2, 1]);
}

#[test]
fn a_fault_names_the_shader_and_the_instruction() {
    let mut rig = Rig::new(WaveSize::Wave32);
    rig.settings.strict = false;
    let fault = rig.run(&[valu(VMovB32, v(3), &[k(0x4000_0000)]), global(GlobalLoadB32, 2, 3, 0).into()]).unwrap_err();
    assert_eq!(
        fault.to_string(),
        "read of 0x40110000, which is not mapped\n  in `global_load_b32 v2, v3, s[0:1]`\n  \
         in the compute shader at 0x100000, offset 0x8, wave 0 of workgroup [0, 0, 0]"
    );
    rig.view.port().write(CODE + 64, u32::MAX).unwrap();
    assert!(
        rig.run(&[control(SBranch, 14)]).unwrap_err().to_string().contains("0xffffffff is in no instruction format")
    );
}

#[test]
fn the_bvh_stack_visits_children_in_order() {
    const NONE: u32 = u32::MAX;
    let rig = Rig::new(WaveSize::Wave32);
    // The last visited node, the children, and the node to visit next.
    let visits = [
        (NONE, [8, 16, NONE, 24], 8),
        (8, [1, 2, 3, 4], 16),
        (40, [32, 40, 48, NONE], 48),
        (NONE, [NONE; 4], 24),
        (NONE, [NONE; 4], NONE - 1),
    ];
    let mut code = vec![valu(VLshlrevB32, v(3), &[k(18), v(0)])];
    for (last, children, next) in visits {
        code.extend(
            (4..).zip([last].into_iter().chain(children)).map(|(index, node)| valu(VMovB32, v(index), &[k(node)])),
        );
        code.push(Ds { dst: Vgpr(2), data: [Vgpr(4), Vgpr(5)], ..Ds::new(DsBvhStackRtnB32, Vgpr(3), 0) }.into());
        code.push(wait(0, 0));
        assert_eq!(rig.lanes(&code), rig.each(|_| next));
    }
}

/// It has a result and no size, so as a load it would pass any check of its bounds.
#[test]
fn an_instruction_of_the_global_data_share_is_no_load() {
    let mut rig = Rig::new(WaveSize::Wave32);
    rig.settings.strict = false;
    let fault = rig.run(&[Ds { gds: false, ..Ds::new(DsOrderedCount, Vgpr(1), 1024) }.into()]).unwrap_err();
    assert!(fault.to_string().contains("GDS is not modelled"), "{fault}");
}
