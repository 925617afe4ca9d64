//! Stores that pass between waves need each part of their fence, and no more.

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::WaveSize::Wave32;
use ochre_hw::isa::*;

use crate::rig::*;

/// Puts in v2 the offset of a word that belongs to the other of two waves.
fn swap_waves() -> Inst {
    valu(VXorB32, v(2), &[k(128), v(1)])
}

fn two_waves(spans_compute_units: bool) -> Rig {
    let mut rig = Rig { threads: 64, ..Rig::new(Wave32) };
    (rig.program.spans_compute_units, rig.settings.warm) = (spans_compute_units, true);
    rig
}

fn barrier() -> Inst {
    control(SBarrier, 0)
}

fn wait_for_stores(count: u16) -> Inst {
    Salu { imm: count, ..Salu::new(SWaitcntVscnt, Operand::None, &[Operand::NULL]) }.into()
}

fn invalidate(op: Opcode) -> Inst {
    Buffer::new(op, Vgpr(0), Sgpr(0), 0).into()
}

fn coherent(access: Flat) -> Inst {
    Flat { cache: CachePolicy::GLC, ..access }.into()
}

#[test]
fn a_store_to_lds_must_be_sent_before_the_barrier_or_finish_if_the_workgroup_spans_units() {
    let exchange = |fence: &[Inst]| {
        [&[swap_waves(), lds(DsStoreB32, 0, 1, 0)], fence, &[barrier(), lds(DsLoadB32, 3, 2, 0)]].concat()
    };
    let (sent, message) = (depctr(DepCounters::VM_VSRC), "did not wait for its store before the barrier");
    assert_faults(&two_waves(false), &exchange(&[]), message);
    two_waves(false).run(&exchange(&[sent])).unwrap();
    assert_faults(&two_waves(true), &exchange(&[sent]), message);
    two_waves(true).run(&exchange(&[wait(63, 0)])).unwrap();
}

#[test]
fn a_barrier_needs_no_wait_for_stores_that_no_other_wave_uses() {
    let own = [lds(DsStoreB32, 0, 1, 0), global(GlobalStoreB32, 0, 1, 0).into(), barrier(), lds(DsLoadB32, 3, 1, 0)];
    two_waves(true).run(&[&own[..], &[global(GlobalLoadB32, 4, 1, 0).into()]].concat()).unwrap();
    let sum = [swap_waves(), lds(DsAddU32, 0, 1, 0), barrier(), lds(DsAddU32, 0, 2, 0)];
    two_waves(true).run(&sum).unwrap();
}

#[test]
fn a_wait_for_a_count_covers_only_the_earlier_stores() {
    let stores = [0, 256].map(|offset| global(GlobalStoreB32, 0, 1, offset).into());
    let read = |offset| [wait_for_stores(1), swap_waves(), barrier(), global(GlobalLoadB32, 3, 2, offset).into()];
    two_waves(false).run(&[&stores[..], &read(0)].concat()).unwrap();
    assert_faults(&two_waves(false), &[&stores[..], &read(256)].concat(), "did not wait for it before the barrier");
}

#[test]
fn a_workgroup_that_spans_units_invalidates_after_the_barrier() {
    let (start, load) =
        ([swap_waves(), global(GlobalStoreB32, 0, 1, 0).into(), wait_for_stores(0)], global(GlobalLoadB32, 3, 2, 0));
    let exchange = |middle: &[Inst], load: Inst| [&start, middle, &[load]].concat();
    two_waves(false).run(&exchange(&[barrier()], load.into())).unwrap();
    two_waves(true).run(&exchange(&[barrier()], coherent(load))).unwrap();
    two_waves(true).run(&exchange(&[barrier(), invalidate(BufferGl0Inv)], load.into())).unwrap();
    assert_faults(&two_waves(true), &exchange(&[invalidate(BufferGl0Inv), barrier()], load.into()), "buffer_gl0_inv");
}

/// Each workgroup stores a row, signals, and reads the row of the one before. They run in order, as they are short.
fn relay(release: &[Inst], acquire: &[Inst], load: impl Fn(Flat) -> Inst) -> Vec<Inst> {
    let store = [valu(VLshlAddU32, v(2), &[s(4), k(8), v(1)]), global(GlobalStoreB32, 0, 2, 256).into()];
    let signal = [coherent(global(GlobalAtomicAddU32, 0, 1, 2048)), wait(0, 63)];
    [&store, release, &signal, acquire, &[load(global(GlobalLoadB32, 3, 2, 0))]].concat()
}

#[test]
fn workgroups_need_a_wait_before_the_signal_and_both_invalidations_after_it() {
    let mut rig = Rig { groups: 2, ..Rig::new(Wave32) };
    let (release, [l1, l0]) = ([wait_for_stores(0)], [BufferGl1Inv, BufferGl0Inv].map(invalidate));
    assert_faults(&rig, &relay(&[], &[l1, l0], Inst::from), "did not wait for it before it signalled");
    rig.run(&relay(&release, &[], Inst::from)).unwrap();
    rig.settings.warm = true;
    assert_faults(&rig, &relay(&release, &[l0], Inst::from), "buffer_gl1_inv");
    assert_faults(&rig, &relay(&release, &[l1], Inst::from), "buffer_gl0_inv");
    rig.run(&relay(&release, &[l1, l0], Inst::from)).unwrap();
    rig.run(&relay(&release, &[], coherent)).unwrap();
}

#[test]
fn a_load_with_glc_is_taken_to_poll_unless_the_mode_is_pedantic() {
    let mut rig = Rig { groups: 2, ..Rig::new(Wave32) };
    rig.run(&relay(&[], &[], coherent)).unwrap();
    rig.settings.pedantic = true;
    rig.run(&relay(&[wait_for_stores(0)], &[], coherent)).unwrap();
    assert_faults(&rig, &relay(&[], &[], coherent), "did not wait for it before it signalled");
}

#[test]
fn one_wave_signals_for_the_stores_that_a_barrier_has_ordered() {
    let mut rig = Rig { groups: 2, ..two_waves(false) };
    let (release, acquire) = ([wait_for_stores(0), barrier()], [BufferGl1Inv, BufferGl0Inv].map(invalidate));
    rig.run(&relay(&release, &acquire, Inst::from)).unwrap();
    assert_faults(&rig, &relay(&release, &[], Inst::from), "buffer_gl1_inv");
    rig.settings.strict = false;
    rig.run(&relay(&release, &[], Inst::from)).unwrap();
}
