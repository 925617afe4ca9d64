//! The command processor's own packets.

use ochre_hw::amdgpu::ip;
use ochre_hw::pm4::*;

use crate::harness::*;

pub fn write(address: u64, value: u32) -> Vec<u32> {
    let packet = WriteData { destination: Location::MEMORY, address, ..Default::default() };
    packet.encode_with_tail(1).into_iter().chain([value]).collect()
}

pub fn wait_for(address: u64, reference: u32) -> Vec<u32> {
    let function = WaitFunction::EQUAL;
    WaitRegMem { function, in_memory: true, address, reference, mask: !0, ..Default::default() }.encode().into()
}

#[test]
fn gang_members_wait_for_each_other() {
    let mut device = Device::open();
    let at = device.buffer(16);
    let compute = [wait_for(at.address, 1), write(at.address + 4, 2), wait_for(at.address + 8, 3)].concat();
    let graphics = [write(at.address, 1), wait_for(at.address + 4, 2), write(at.address + 8, 3)].concat();
    device.run(&[(ip::COMPUTE, &compute), (ip::GFX, &graphics)]).unwrap();
    assert_eq!(at.read::<[u32; 3]>(0), [1, 2, 3]);
}

#[test]
fn a_fault_in_one_member_stops_the_gang() {
    let mut device = Device::open();
    let at = device.buffer(4);
    assert_lost(device.run(&[(ip::COMPUTE, &wait_for(at.address, 1)), (ip::GFX, &[0xc000_fe00, 0])]), "is unknown");
}

#[test]
fn dma_fills_and_copies_at_odd_sizes() {
    let mut device = Device::open();
    let at = device.buffer(1 << 16);
    let fill =
        DmaData { source: DmaSource::DATA, from: 0x0403_0201, to: at.address, bytes: 20_000, ..Default::default() };
    let copy = DmaData { from: at.address + 1, to: at.address + 32_768, bytes: 19_997, ..Default::default() };
    device.run(&[(ip::COMPUTE, [fill.encode(), copy.encode()].as_flattened())]).unwrap();
    assert_eq!(at.read::<[u8; 4]>(32_768 + 19_994), [4, 1, 2, 0]);
}

#[test]
fn calls_return_and_conditions_skip() {
    let mut device = Device::open();
    let at = device.buffer(32);
    let inner = write(at.address + 4, 1);
    let call =
        IndirectBuffer { address: device.upload(&inner).address, dwords: inner.len() as u32, ..Default::default() };
    let predicate = SetPredication { source: PredicateSource::BOOL_32, run_if_set: true, address: at.address };
    let mut predicated = write(at.address + 16, 1);
    predicated[0] |= PREDICATED;
    let stream = [
        &call.encode()[..],
        &CondExec { address: at.address, dwords: 5 }.encode(),
        &write(at.address + 8, 1),
        &predicate.encode(),
        &write(at.address + 12, 1),
        &predicated,
    ];
    device.run(&[(ip::GFX, &stream.concat())]).unwrap();
    assert_eq!(at.read::<[u32; 5]>(0), [0, 1, 0, 1, 0]);
    assert_lost(device.run(&[(ip::COMPUTE, &IndirectBuffer { valid: true, ..call }.encode())]), "cannot call them");
}

#[test]
fn a_truncated_packet_loses_the_device() {
    assert_lost(Device::open().run(&[(ip::GFX, &write(0, 0)[..3])]), "but its command buffer has 3 left");
}

#[test]
fn a_job_that_another_queue_s_fault_stops_never_seems_to_have_run() {
    // The gang's fault is reported only when its waiting member has woken, which may be after the other job has.
    for _ in 0..20 {
        let mut device = Device::open();
        let (never, gate) = (wait_for(device.buffer(4).address, 1), device.buffer(4));
        let stopped = device.submit(&[(ip::COMPUTE, &never)], &[]).unwrap();
        let faulty = [wait_for(gate.address, 1), write(0, 0)].concat();
        device.submit(&[(ip::COMPUTE, &never), (ip::GFX, &faulty)], &[]).unwrap();
        (0..20).for_each(|_| assert_eq!(device.wait(stopped, 0, 0, 0), Err(libc::ETIME)));
        gate.write(0, &[1u32]);
        assert_lost(device.outcome(stopped), "write to 0x0");
    }
}

#[test]
fn closing_the_device_stops_a_long_list_of_empty_dispatches() {
    let mut device = Device::open();
    let (control, address) = (device.upload(&[0, 0, 0, 0, 0, 0, 1]).address, device.buffer(12).address);
    let list = DispatchTaskmeshIndirectMultiAce { address, count: u32::MAX, ..Default::default() };
    device.close_during(ip::COMPUTE, &DispatchTaskStateInit { address: control }.encode(), &list.encode());
}

const LOOP_DWORDS: u32 = 32;

/// Runs a loop that counts its turns, with room for 100 jumps. `last` is given the loop's address and the count's.
fn run_loop(last: impl Fn(u64, u64) -> Vec<u32>) -> (u64, Outcome) {
    let mut device = Device::with_settings("watchdog=25600");
    let (commands, turns) = (device.buffer(4096), device.buffer(8));
    let count = AtomicMem { op: AtomicOp::ADD_64, address: turns.address, data: 1, ..Default::default() };
    let (mut words, last) = (Vec::from(count.encode()), last(commands.address, turns.address));
    words.resize(LOOP_DWORDS as usize - last.len(), NOP_PAD);
    words.extend(last);
    commands.write(0, &words);
    let outcome = device.run(&[(ip::GFX, &words)]);
    (turns.read(0), outcome)
}

#[test]
fn chains_and_branches_may_jump_as_often_as_the_watchdog_allows() {
    let hang = (101, Err("hang: the commands have jumped 101 times; OCHRE_SIM=watchdog=N changes the limit".into()));
    let chain = |address, _| IndirectBuffer { address, dwords: LOOP_DWORDS, chain: true, valid: true }.encode().into();
    assert_eq!(run_loop(chain), hang);

    // The last turn jumps too, to an empty buffer.
    let branch = CondIndirectBuffer {
        mode: CondIndirectBuffer::IF_THEN_ELSE,
        function: WaitFunction::LESS,
        mask: u64::MAX,
        then_dwords: LOOP_DWORDS,
        ..Default::default()
    };
    let until = |reference| {
        run_loop(|then_address, address| {
            CondIndirectBuffer { address, reference, then_address, ..branch }.encode().into()
        })
    };
    assert_eq!([until(100), until(1000)], [(100, Ok(())), hang]);
}
