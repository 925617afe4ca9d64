//! Calls that the kernel refuses. Each differs in one thing from a call that it takes.

use libc::{EACCES, EFAULT, EINVAL, ENOENT, EPERM};
use ochre_hw::amdgpu::*;
use ochre_hw::pm4::NOP_PAD;

use crate::harness::*;

const UNUSED_HANDLE: u32 = 999;

/// An error number, and a change to an argument that causes it.
type Edit<'a, T> = (i32, &'a dyn Fn(&mut T));

/// Checks that each edit makes `valid` fail in its way, and that it then succeeds as it is.
fn refuses<T: Ioctl + std::fmt::Debug>(device: &Device, valid: T, edits: &[Edit<T>]) -> T {
    for (errno, edit) in edits {
        let mut edited = valid;
        edit(&mut edited);
        assert_eq!(device.call(edited).err(), Some(*errno), "{edited:?}");
    }
    device.call(valid).unwrap()
}

#[test]
fn buffers_and_mappings() {
    let device = Device::open();
    let create = GemCreate { size: PAGE_SIZE, domains: domain::VRAM, ..Default::default() };
    let (encrypted, contiguous) = (1 << 10, 1 << 5);
    let edits: [Edit<GemCreate>; _] = [
        (EINVAL, &|it| it.flags = encrypted),
        (EINVAL, &|it| it.flags = contiguous),
        (EINVAL, &|it| it.domains |= domain::GDS),
        (EINVAL, &|it| (it.domains, it.flags) = (domain::GDS, gem_flag::VM_ALWAYS_VALID)),
        (libc::ENOMEM, &|it| it.size = 1 << 40),
    ];
    let handle = refuses(&device, create, &edits).handle();

    let (operation, address, size) = (va_op::MAP, 0xffff_ffff_ffbe_f000, PAGE_SIZE);
    let map = GemVa { handle, operation, flags: va_flag::READABLE, address, size, ..Default::default() };
    let edits: [Edit<GemVa>; _] = [
        (EINVAL, &|it| it.address += PAGE_SIZE),
        (EINVAL, &|it| it.address = 0xf000),
        (EINVAL, &|it| it.address = 1 << 47),
        (EINVAL, &|it| it.address -= 256),
        (EINVAL, &|it| it.offset = PAGE_SIZE),
        (EINVAL, &|it| it.flags |= va_flag::PRT),
        (EINVAL, &|it| it.flags |= 1 << 10),
        (ENOENT, &|it| it.handle = UNUSED_HANDLE),
        (ENOENT, &|it| it.operation = va_op::UNMAP),
    ];
    refuses(&device, map, &edits);
    assert_eq!(device.call(map), Err(EINVAL));

    let resident = device.call(GemCreate { flags: gem_flag::VM_ALWAYS_VALID, ..create }).unwrap().handle();
    let export = PrimeHandleToFd { handle, ..Default::default() };
    refuses(&device, export, &[(EINVAL, &|it| it.flags = 1), (EPERM, &|it| it.handle = resident)]);
    refuses(&device, GemClose { handle, pad: 0 }, &[(EINVAL, &|it| it.handle = UNUSED_HANDLE)]);
}

#[test]
fn host_memory() {
    use libc::{MAP_PRIVATE, MAP_SHARED, PROT_NONE, PROT_READ, PROT_WRITE};
    const READ_WRITE: i32 = PROT_READ | PROT_WRITE;
    // Two pages, of which the first can always be written.
    let pages = |sharing, second| {
        // SAFETY: a new mapping disturbs no other, and only its own page is changed.
        unsafe {
            let first = libc::mmap(std::ptr::null_mut(), 8192, READ_WRITE, sharing | libc::MAP_ANONYMOUS, -1, 0);
            assert_eq!(libc::mprotect(first.wrapping_byte_add(4096), 4096, second), 0);
            first as u64
        }
    };
    let (device, flags) = (Device::open(), userptr_flag::ANONONLY | userptr_flag::REGISTER | userptr_flag::VALIDATE);
    let edits: [Edit<GemUserptr>; _] = [
        (EINVAL, &|it| it.flags |= 1 << 4),
        (EACCES, &|it| it.flags = userptr_flag::ANONONLY),
        // Shared memory has a file behind it.
        (EPERM, &|it| it.address = pages(MAP_SHARED, READ_WRITE)),
        (EFAULT, &|it| it.address = pages(MAP_PRIVATE, PROT_NONE)),
        (EFAULT, &|it| it.address = PAGE_SIZE),
        (EFAULT, &|it| it.size = PAGE_SIZE.wrapping_neg()),
        (EPERM, &|it| it.flags = flags),
    ];
    let (address, flags) = (pages(MAP_PRIVATE, PROT_READ), flags | userptr_flag::READONLY);
    refuses(&device, GemUserptr { address, size: 8192, flags, handle: 0 }, &edits);
}

#[test]
fn sync_objects_and_contexts() {
    let device = Device::open();
    let create = SyncobjCreate { handle: 0, flags: syncobj_flag::CREATE_SIGNALED };
    let list @ [handle] = [refuses(&device, create, &[(EINVAL, &|it| it.flags = 2)]).handle];
    let (handles, count, mut value) = (pointer(&list), 1, 0u64);
    let wait = SyncobjWait { handles, count, ..Default::default() };
    refuses(&device, wait, &[(EINVAL, &|it| it.flags = syncobj_flag::WAIT_AVAILABLE)]);
    let wait = SyncobjTimelineWait { handles, count, ..Default::default() };
    refuses(&device, wait, &[(EINVAL, &|it| it.flags = 1 << 4)]);
    let query = SyncobjQuery { handles, points: &raw mut value as u64, count, flags: 0 };
    refuses(&device, query, &[(EINVAL, &|it| it.flags = 2), (EINVAL, &|it| it.count = 0)]);
    let transfer = SyncobjTransfer { source: handle, destination: device.syncobj(), ..Default::default() };
    refuses(&device, transfer, &[(EINVAL, &|it| it.pad = 1), (EINVAL, &|it| it.flags = syncobj_flag::WAIT_ALL)]);
    let export = SyncobjHandleToFd { handle, ..Default::default() };
    refuses(&device, export, &[(EINVAL, &|it| it.pad = 1), (EINVAL, &|it| it.point = 1), (EINVAL, &|it| it.flags = 4)]);
    refuses(&device, SyncobjTimelineSignal { handles, count, ..Default::default() }, &[(EINVAL, &|it| it.flags = 1)]);
    refuses(&device, SyncobjReset { handles, count, pad: 0 }, &[(EINVAL, &|it| it.pad = 1)]);
    let destroy = SyncobjDestroy { handle, pad: 0 };
    refuses(&device, destroy, &[(EINVAL, &|it| it.pad = 1), (EINVAL, &|it| it.handle = UNUSED_HANDLE)]);

    let state = Ctx { op: ctx_op::QUERY_STATE2, id: device.context, ..Default::default() };
    refuses(&device, state, &[(EINVAL, &|it| it.flags = 1), (EINVAL, &|it| it.id = UNUSED_HANDLE)]);
}

#[test]
fn submissions() {
    let mut device = Device::open();
    let (nop, signal) = (device.upload(&[NOP_PAD; 8]), [ChunkSyncobj { handle: device.syncobj(), flags: 0, point: 1 }]);
    let graphics = ChunkIb { address: nop.address, bytes: 32, ..Default::default() };
    let compute = |ring| ChunkIb { ip_type: ip::COMPUTE, ring, ..graphics };
    let entries = vec![BoListEntry { handle: nop.handle, priority: 0 }; MAX_LISTED_BUFFERS + 1];
    let list =
        |count| [BoList { count: count as u32, entry_size: 8, entries: pointer(&entries), ..Default::default() }];
    let submit = |buffers: &[ChunkIb], listed: usize, extra: &[CsChunk]| {
        let list = list(listed);
        let buffers = buffers.iter().map(|buffer| chunk(chunk::IB, std::slice::from_ref(buffer)));
        let chunks = Vec::from_iter(buffers.chain([chunk(chunk::BO_HANDLES, &list)]).chain(extra.iter().copied()));
        let pointers = Vec::from_iter(chunks.iter().map(|chunk| std::ptr::from_ref(chunk) as u64));
        let (num_chunks, chunks) = (pointers.len() as u32, pointer(&pointers));
        device.call(Cs { ctx_id: device.context, num_chunks, chunks, ..Default::default() }).is_ok()
    };
    let takes = |buffers: &[ChunkIb]| submit(buffers, 1, &[]);
    assert!(takes(&[graphics; 192]) && !takes(&[graphics; 193]) && !takes(&[]));
    assert!(takes(&[compute(3); 125]) && !takes(&[compute(3); 126]) && !takes(&[compute(4)]));
    let gang = [compute(0), compute(1), compute(2), compute(3), graphics];
    assert!(takes(&gang[1..]) && !takes(&gang));
    let flagged = |flags| ChunkIb { flags, ..graphics };
    assert!(takes(&[flagged(ib_flag::PREEMPT)]) && !takes(&[flagged(ib_flag::PREEMPT); 2]));
    assert!(!takes(&[flagged(ib_flag::CE)]) && !takes(&[ChunkIb { bytes: 4 << 20, ..graphics }]));
    assert!(submit(&[graphics], MAX_LISTED_BUFFERS, &[]) && !submit(&[graphics], MAX_LISTED_BUFFERS + 1, &[]));
    assert!(!submit(&[graphics], 1, &[chunk(chunk::BO_HANDLES, &list(1))]));
    let signal = chunk(chunk::SYNCOBJ_TIMELINE_SIGNAL, &signal);
    assert!(submit(&[graphics], 1, &[signal]) && !submit(&[graphics], 1, &[signal; 2]));
}
