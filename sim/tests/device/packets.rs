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
    assert!(device.run(&[(ip::COMPUTE, &compute), (ip::GFX, &graphics)]));
    assert_eq!(at.read::<[u32; 3]>(0), [1, 2, 3]);
}

#[test]
fn a_fault_in_one_member_stops_the_gang() {
    let mut device = Device::open();
    let at = device.buffer(4);
    assert!(!device.run(&[(ip::COMPUTE, &wait_for(at.address, 1)), (ip::GFX, &[0xc000_fe00, 0])]));
}

#[test]
fn dma_fills_and_copies_at_odd_sizes() {
    let mut device = Device::open();
    let at = device.buffer(1 << 16);
    let fill =
        DmaData { source: DmaSource::DATA, from: 0x0403_0201, to: at.address, bytes: 20_000, ..Default::default() };
    let copy = DmaData { from: at.address + 1, to: at.address + 32_768, bytes: 19_997, ..Default::default() };
    assert!(device.run(&[(ip::COMPUTE, [fill.encode(), copy.encode()].as_flattened())]));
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
    assert!(device.run(&[(ip::GFX, &stream.concat())]));
    assert_eq!(at.read::<[u32; 5]>(0), [0, 1, 0, 1, 0]);
    assert!(!device.run(&[(ip::COMPUTE, &IndirectBuffer { valid: true, ..call }.encode())]));
}

#[test]
fn a_truncated_packet_loses_the_device() {
    assert!(!Device::open().run(&[(ip::GFX, &write(0, 0)[..3])]));
}
