//! The watchdog ends what would never end, and nothing else.

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::*;
use ochre_sim::watchdog::Limit;

use crate::rig::*;

fn limited(limit: u64) -> Rig {
    let mut rig = Rig::new(WaveSize::Wave32);
    rig.settings.watchdog = Limit(limit);
    rig
}

/// Three units of work for each turn of the loop.
fn count_to(end: u32) -> [Inst; 4] {
    [
        salu(SMovB32, s(8), &[k(0)]),
        salu(SAddU32, s(8), &[s(8), k(1)]),
        salu(SCmpEqU32, Operand::None, &[s(8), k(end)]),
        control(SCbranchScc0, -4),
    ]
}

#[track_caller]
fn assert_hangs(rig: &Rig, code: &[Inst], message: &str) {
    let fault = rig.run(code).expect_err(message).to_string();
    assert!(fault.contains(message), "{fault}");
}

#[test]
fn a_loop_that_repeats_its_state_is_proved_endless() {
    let flipping = [salu(SMovB32, s(8), &[k(0)]), salu(SXorB32, s(8), &[s(8), k(1)]), control(SBranch, -2)];
    let rig = Rig { threads: 256, ..Rig::new(WaveSize::Wave32) };
    assert_hangs(&rig, &flipping, "can never end, as it changes no register and reads no memory\n  in `s_branch");
}

#[test]
fn a_loop_that_counts_or_polls_gets_the_whole_limit() {
    let rig = limited(3_100_000);
    rig.run(&count_to(1_000_000)).unwrap();
    assert_hangs(&rig, &count_to(1_100_000), "still running after 3100000 units");
    let polling = [Smem::new(SLoadB32, Sgpr(9), Sgpr(0), 0).into(), wait(0, 0), control(SBranch, -4)];
    assert_hangs(&rig, &polling, "still running after 3100000 units");
}

#[test]
fn many_workgroups_may_do_far_more_than_one() {
    Rig { groups: 500, ..limited(1000) }.run(&count_to(300)).unwrap();
    assert_hangs(&Rig { groups: 2000, ..limited(1000) }, &count_to(300), "shaders are still running");
    assert_hangs(&Rig { groups: u32::MAX, ..limited(1000) }, &[], "[4294967295, 1, 1] workgroups are too many");
}
