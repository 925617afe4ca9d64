//! Ordering, sharing and errors in the kernel interface.

use ochre_hw::Chip;
use ochre_hw::amdgpu::*;
use ochre_hw::pm4::NOP_PAD;
use ochre_sim::exports::ochre_sim_open;

use crate::harness::*;
use crate::packets::{wait_for, write};

fn is_readable(fd: i32, timeout: i32) -> bool {
    // SAFETY: one valid entry.
    unsafe { libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, timeout) == 1 }
}

#[test]
fn each_model_describes_itself() {
    for chip in Chip::ALL {
        let name = std::ffi::CString::new(chip.name()).unwrap();
        let mut device = Device::open();
        // SAFETY: the name is a C string, and the harness closes only the descriptor that it holds last.
        unsafe { libc::close(std::mem::replace(&mut device.fd, ochre_sim_open(name.as_ptr()))) };
        let (mut info, mut config) = (DeviceInfo::default(), 0u32);
        let ask = |query, return_pointer, return_size| {
            device.call(Info { return_pointer, return_size, query, arguments: [0x263e, 1, u32::MAX, 0] }).unwrap()
        };
        ask(query::DEV_INFO, &raw mut info as u64, size_of::<DeviceInfo>() as u32);
        ask(query::READ_MMR_REG, &raw mut config as u64, 4);
        assert_eq!(Chip::from_device_info(&info, config), Some(chip));
        assert_eq!(info.cu_bitmap.as_flattened().iter().map(|mask| mask.count_ones()).sum::<u32>(), chip.compute_units);
    }
    // SAFETY: the name is a C string.
    assert_eq!(unsafe { ochre_sim_open(c"navi99".as_ptr()) }, -libc::ENODEV);
}

#[test]
fn a_job_waits_for_a_point_on_another_ring() {
    let mut device = Device::open();
    let (memory, timeline) = (device.buffer(16), device.syncobj());
    let point = [ChunkSyncobj { handle: timeline, flags: 0, point: 5 }];
    assert_eq!(device.wait(timeline, 5, 0, 0), Err(libc::EINVAL));
    assert_eq!(device.wait(timeline, 5, syncobj_flag::WAIT_FOR_SUBMIT, 0), Err(libc::ETIME));
    let blocked = wait_for(memory.address, 1);
    device.submit(&[(ip::COMPUTE, &blocked)], &[chunk(chunk::SYNCOBJ_TIMELINE_SIGNAL, &point)]).unwrap();
    let second = write(memory.address + 4, 9);
    let done = device.submit(&[(ip::GFX, &second)], &[chunk(chunk::SYNCOBJ_TIMELINE_WAIT, &point)]).unwrap();
    let file = device.call(SyncobjHandleToFd { handle: done, flags: syncobj_flag::SYNC_FILE, ..Default::default() });
    let file = file.unwrap().fd;

    assert_eq!(device.wait(timeline, 3, syncobj_flag::WAIT_AVAILABLE, 0), Ok(()));
    assert_eq!(device.wait(timeline, 3, 0, 0), Err(libc::ETIME));
    assert!(!is_readable(file, 10));
    assert_eq!(memory.read::<u32>(4), 0);

    memory.write(0, &[1u32]);
    assert!(is_readable(file, -1));
    assert_eq!(memory.read::<u32>(4), 9);
    let (handles, mut value) = ([timeline], 0u64);
    device
        .call(SyncobjQuery { handles: pointer(&handles), points: &raw mut value as u64, count: 1, flags: 0 })
        .unwrap();
    assert_eq!(value, 5);
}

#[test]
fn devices_share_buffers_and_sync_objects() {
    let (mut first, mut second) = (Device::open(), Device::open());
    let memory = first.buffer(4096);
    let fd = first.call(PrimeHandleToFd { handle: memory.handle, ..Default::default() }).unwrap().fd;
    assert_eq!(first.call(PrimeFdToHandle { fd, ..Default::default() }).unwrap().handle, memory.handle);
    let imported = second.call(PrimeFdToHandle { fd, ..Default::default() }).unwrap().handle;
    let imported = second.adopt(imported, 4096);

    let done = second.submit(&[(ip::COMPUTE, &write(imported.address, 3))], &[]).unwrap();
    let fd = second.call(SyncobjHandleToFd { handle: done, ..Default::default() }).unwrap().fd;
    let done = first.call(SyncobjFdToHandle { fd, ..Default::default() }).unwrap().handle;
    first.wait(done, 0, 0, FOREVER).unwrap();
    assert_eq!(memory.read::<u32>(0), 3);
}

#[test]
fn the_gpu_writes_lent_host_memory() {
    #[repr(align(4096))]
    struct Page([u32; 1024]);
    let (mut device, mut page) = (Device::open(), Box::new(Page([0; _])));
    let request =
        GemUserptr { address: page.0.as_mut_ptr() as u64, size: 4096, flags: userptr_flag::REGISTER, handle: 0 };
    assert_eq!(device.call(GemUserptr { size: 100, ..request }), Err(libc::EINVAL));
    let lent = device.adopt(device.call(request).unwrap().handle, 4096);
    device.run(&[(ip::GFX, &write(lent.address + 8, 6))]).unwrap();
    assert_eq!(page.0[2], 6);
}

#[test]
fn a_page_fault_loses_the_context_and_is_reported() {
    let mut device = Device::open();
    let memory = device.buffer(4096);
    assert_lost(device.run(&[(ip::GFX, &write(memory.address + 4100, 1))]), "4 bytes past the end");
    assert_eq!(device.submit(&[(ip::GFX, &[NOP_PAD])], &[]), Err(libc::ECANCELED));
    let mut fault = VmFaultInfo::default();
    let return_pointer = &raw mut fault as u64;
    device.call(Info { return_pointer, return_size: 16, query: query::GPUVM_FAULT, ..Default::default() }).unwrap();
    assert_eq!((fault.address, fault.status & fault_status::WRITE), (memory.address + 4096, fault_status::WRITE));
}

#[test]
fn closing_the_device_abandons_a_blocked_job() {
    let (mut device, other) = (Device::open(), Device::open());
    let memory = device.buffer(4);
    let done = device.submit(&[(ip::GFX, &wait_for(memory.address, 1))], &[]).unwrap();
    let fd = device.call(SyncobjHandleToFd { handle: done, ..Default::default() }).unwrap().fd;
    let done = other.call(SyncobjFdToHandle { fd, ..Default::default() }).unwrap().handle;
    drop(device);
    assert_eq!(other.wait(done, 0, 0, FOREVER), Ok(()));
}
