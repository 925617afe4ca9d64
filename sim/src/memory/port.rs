//! Checked access to GPU memory. A translation that hits the port's cache is a subtraction and two comparisons.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use bytemuck::Pod;
use hashbrown::HashMap;
use ochre_hw::amdgpu::{GemCreate, PAGE_SIZE, va_flag};
use parking_lot::Mutex;

use super::{ADDRESS_MASK, Access, AddressSpace, Buffer, Mapping};
use crate::fault::{Fault, Result, ensure};
use crate::order::{Client, Path, Timeline, Use, Watch};
use crate::shader::{Lanes, Row, lanes_of};

/// What one job may touch. Threads share it.
#[derive(Debug)]
pub struct View {
    space: Arc<AddressSpace>,
    /// The job's buffer list, and the always-resident buffers that it has touched. Holding them keeps every
    /// [`Window`] valid for the life of the view, whatever the application frees meanwhile.
    resident: Mutex<HashMap<u64, Arc<Buffer>>>,
    /// Partially resident pages read the first of these and write the second.
    dummy_pages: Box<[DummyPage; 2]>,
}

#[derive(Debug)]
#[repr(align(4096))]
struct DummyPage(UnsafeCell<[u8; PAGE_SIZE as usize]>);

// SAFETY: one page is never written, and what is written to the other is never used.
unsafe impl Sync for DummyPage {}

impl View {
    pub fn new(space: Arc<AddressSpace>, listed: impl IntoIterator<Item = Arc<Buffer>>) -> Self {
        Self {
            space,
            resident: Mutex::new(listed.into_iter().map(|buffer| (buffer.id, buffer)).collect()),
            dummy_pages: Box::new([(); 2].map(|()| DummyPage(UnsafeCell::new([0; _])))),
        }
    }

    /// A view of nothing but `bytes` zeros at `address`, with every permission: for running one unit on its own.
    pub fn of_zeros(address: u64, bytes: u64) -> std::io::Result<Self> {
        let buffer = Arc::new(Buffer::new(GemCreate { size: bytes, ..GemCreate::default() })?);
        let start = address & ADDRESS_MASK;
        let flags = va_flag::READABLE | va_flag::WRITEABLE | va_flag::EXECUTABLE;
        let space = AddressSpace::default();
        let mapped = space.map(Mapping { range: start..start + bytes, buffer: Some(buffer.clone()), offset: 0, flags });
        mapped.then(|| Self::new(Arc::new(space), [buffer])).ok_or(std::io::ErrorKind::InvalidInput.into())
    }

    /// Opening a port is cheap. It does not see later unmappings of what it has cached, so keep it for one packet.
    pub fn port(&self) -> Port<'_> {
        Port { view: self, cache: [[Window::EMPTY; WAYS]; 3], victim: 0, watch: None }
    }

    /// A port for one packet of a ring. Given the ring's timeline, it checks each access against earlier packets'.
    pub fn port_for<'v>(&'v self, timeline: Option<Timeline<'v>>, client: Client) -> Port<'v> {
        Port { watch: timeline.map(|timeline| Box::new(Watch::new(timeline, self, client))), ..self.port() }
    }

    /// False for the host addresses that stand in for unbound pages.
    pub(crate) fn is_backed(&self, host: usize) -> bool {
        !self.dummy_pages.as_ptr_range().contains(&ptr::without_provenance(host))
    }

    /// Whether L2 keeps what is read at `address`.
    pub(crate) fn is_cached(&self, address: u64) -> bool {
        let flags = self.space.at_or_below(address & ADDRESS_MASK).map_or(0, |mapping| mapping.flags);
        flags & va_flag::MTYPE_UC == 0
    }

    pub fn uses(&self, buffer: &Buffer) -> bool {
        buffer.always_resident() || self.resident.lock().contains_key(&buffer.id)
    }

    /// Those of the buffers that the job may use.
    pub fn mappings(&self) -> impl Iterator<Item = Mapping> {
        self.space.mappings().into_iter().filter(|mapping| mapping.buffer.as_ref().is_some_and(|it| self.uses(it)))
    }

    fn translate(&self, address: u64, access: Access) -> Result<Window<'_>> {
        let (verb, permission) = match access {
            Access::Read => ("read of", va_flag::READABLE),
            Access::Write => ("write to", va_flag::WRITEABLE),
            Access::Execute => ("instruction fetch from", va_flag::EXECUTABLE),
        };
        let refuse = |why: &str| {
            let shown = ochre_hw::address::sign_extended(address);
            Err(Fault::at_address(shown, access == Access::Write, format_args!("{verb} {shown:#x}, which {why}")))
        };
        let mapping = match self.space.at_or_below(address) {
            Some(mapping) if address < mapping.range.end => mapping,
            _ if self.space.was_freed(address) => return refuse("is not mapped any more: its memory was freed"),
            Some(Mapping { range, .. }) if address - range.end < 1 << 20 => {
                let (past, size) = (address - range.end, range.end - range.start);
                return refuse(&format!("is not mapped ({past} bytes past the end of a mapping of {size} bytes)"));
            }
            _ => return refuse("is not mapped"),
        };
        let Some(buffer) = mapping.buffer else {
            let host = self.dummy_pages[usize::from(access == Access::Write)].0.get().cast();
            return Ok(Window { start: address & !(PAGE_SIZE - 1), bytes: PAGE_SIZE, host, view: PhantomData });
        };
        if mapping.flags & permission == 0 || (access == Access::Write && !buffer.writable) {
            return refuse("is mapped without permission for that");
        }
        if !self.uses(&buffer) {
            return refuse(&format!("is in a buffer of {} bytes missing from the submission's list", buffer.size()));
        }
        let host = buffer.host().wrapping_add(mapping.offset as usize);
        self.resident.lock().entry(buffer.id).or_insert(buffer);
        Ok(Window {
            start: mapping.range.start,
            bytes: mapping.range.end - mapping.range.start,
            host,
            view: PhantomData,
        })
    }
}

/// A range of GPU addresses that is contiguous in host memory, and cleared for one kind of access.
#[derive(Clone, Copy, Debug)]
pub struct Window<'v> {
    start: u64,
    bytes: u64,
    host: *mut u8,
    view: PhantomData<&'v View>,
}

// SAFETY: a window only describes memory that its view shares among threads.
unsafe impl Send for Window<'_> {}
// SAFETY: as above.
unsafe impl Sync for Window<'_> {}

impl Window<'_> {
    pub const EMPTY: Self = Self { start: 0, bytes: 0, host: ptr::null_mut(), view: PhantomData };

    /// The host address of `bytes` bytes at `address`, if they all lie in the window. It is valid while the view lives.
    #[inline(always)]
    pub fn host(&self, address: u64, bytes: u64) -> Option<*mut u8> {
        let offset = (address & ADDRESS_MASK).wrapping_sub(self.start);
        (offset < self.bytes && bytes <= self.bytes - offset).then(|| self.host.wrapping_add(offset as usize))
    }

    /// How much of the window lies before `address`, which must be inside it.
    #[inline]
    pub fn bytes_before(&self, address: u64) -> u64 {
        (address & ADDRESS_MASK) - self.start
    }

    /// How much of the window lies at and after `address`, which must be inside it.
    #[inline]
    pub fn bytes_from(&self, address: u64) -> u64 {
        self.start + self.bytes - (address & ADDRESS_MASK)
    }
}

const WAYS: usize = 8;

/// One thread's way into a [`View`], with its own cache of translations.
pub struct Port<'v> {
    view: &'v View,
    /// For each kind of access. The first is the one used last.
    cache: [[Window<'v>; WAYS]; 3],
    /// The way that was replaced last.
    victim: usize,
    /// Only in strict mode.
    watch: Option<Box<Watch<'v>>>,
}

/// What strict mode is told of accesses. Those made through a bare [`Window`] are the caller's to note.
impl Port<'_> {
    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        self.watch.is_some()
    }

    /// Says who makes the next accesses, or with `None` that they need no barriers.
    #[inline(always)]
    pub fn act_as(&mut self, client: impl Into<Option<Client>>) {
        if let Some(watch) = &mut self.watch {
            (watch.client, watch.instruction, watch.keeps_accesses) = (client.into(), None, false);
        }
    }

    /// As [`Self::act_as`], for the shader instruction at an address. It may ask to have its [accesses](Self::accesses).
    #[inline(always)]
    pub fn act_for(&mut self, client: Client, instruction: u64, keeps_accesses: bool) {
        if let Some(watch) = &mut self.watch {
            (watch.client, watch.instruction, watch.keeps_accesses) = (Some(client), Some(instruction), keeps_accesses);
            watch.accesses.clear();
        }
    }

    pub fn accesses(&self) -> &[(Range<u64>, Use)] {
        self.watch.as_ref().map_or(&[], |watch| &watch.accesses)
    }

    pub fn note_invalidation(&mut self) {
        self.watch.iter_mut().for_each(|watch| watch.has_invalidated = true);
    }

    #[inline(always)]
    pub fn note(&mut self, address: u64, host: *mut u8, bytes: usize, usage: Use) -> Result<()> {
        if self.is_watched() { self.note_each(address, host, &Row::ZERO, 1, bytes, usage) } else { Ok(()) }
    }

    /// Notes `bytes` bytes at each lane's offset from `address`, which is `host` in host memory.
    #[inline(never)]
    pub fn note_each(
        &mut self,
        address: u64,
        host: *mut u8,
        offsets: &Row,
        lanes: u32,
        bytes: usize,
        usage: Use,
    ) -> Result<()> {
        let Some(watch) = &mut self.watch else { return Ok(()) };
        let Some(client) = watch.client else { return Ok(()) };
        let client = if usage == Use::Atomic { Client { path: Path::Coherent, ..client } } else { client };
        for Range { start, end } in offsets.runs(lanes, bytes) {
            let run = host.addr().wrapping_add(start)..host.addr().wrapping_add(end);
            watch.touch(address.wrapping_add(start as u64), run, client, usage)?;
        }
        Ok(())
    }
}

impl<'v> Port<'v> {
    /// The window around `address`. To serve a whole wave, ask once and try each lane with [`Window::host`].
    #[inline(always)]
    pub fn window(&mut self, address: u64, access: Access) -> Result<Window<'v>> {
        let latest = self.cache[access as usize][0];
        if latest.host(address, 1).is_some() { Ok(latest) } else { self.find_window(address, access) }
    }

    fn find_window(&mut self, address: u64, access: Access) -> Result<Window<'v>> {
        let ways = &mut self.cache[access as usize];
        let way = match ways.iter().position(|window| window.host(address, 1).is_some()) {
            Some(way) => way,
            None => {
                self.victim = self.victim % (WAYS - 1) + 1;
                ways[self.victim] = self.view.translate(address & ADDRESS_MASK, access)?;
                self.victim
            }
        };
        let window = ways[way];
        ways.swap(0, way);
        Ok(window)
    }

    /// False for an unbound page of a partially resident range.
    pub fn is_resident(&mut self, address: u64) -> Result<bool> {
        Ok(self.window(address, Access::Read)?.host != self.view.dummy_pages[0].0.get().cast())
    }

    /// Those of `lanes` whose addresses are not [resident](Self::is_resident).
    pub fn absent(&mut self, addresses: &Lanes<u64>, lanes: u32) -> Result<u32> {
        lanes_of(lanes).try_fold(0, |absent, lane| Ok(absent | u32::from(!self.is_resident(addresses[lane])?) << lane))
    }

    /// Reads a value at any alignment.
    #[inline(always)]
    pub fn read<T: Pod>(&mut self, address: u64) -> Result<T> {
        if let Some(host) = self.window(address, Access::Read)?.host(address, size_of::<T>() as u64) {
            self.note(address, host, size_of::<T>(), Use::Read)?;
            // SAFETY: the window covers these bytes, and any bits are a `T`.
            return Ok(unsafe { host.cast::<T>().read_unaligned() });
        }
        let mut value = T::zeroed();
        self.read_bytes(address, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
    }

    /// Where a value can be read in pieces, at any alignment: in place, or else in `copy`.
    #[inline(always)]
    pub fn locate<T: Pod>(&mut self, address: u64, copy: &mut T) -> Result<*const T> {
        match self.window(address, Access::Read)?.host(address, size_of::<T>() as u64) {
            Some(host) => self.note(address, host, size_of::<T>(), Use::Read).map(|()| host.cast_const().cast()),
            None => self.read_bytes(address, bytemuck::bytes_of_mut(copy)).map(|()| ptr::from_ref(copy)),
        }
    }

    /// Writes a value at any alignment.
    #[inline(always)]
    pub fn write<T: Pod>(&mut self, address: u64, value: T) -> Result<()> {
        match self.window(address, Access::Write)?.host(address, size_of::<T>() as u64) {
            Some(host) => {
                self.note(address, host, size_of::<T>(), Use::Write)?;
                // SAFETY: the window covers these bytes, and is writable.
                unsafe { host.cast::<T>().write_unaligned(value) }
            }
            None => self.write_bytes(address, bytemuck::bytes_of(&value))?,
        }
        Ok(())
    }

    pub fn read_bytes(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.copy_out(address, bytes, Access::Read)
    }

    /// Reads instructions.
    pub fn fetch(&mut self, address: u64, words: &mut [u32]) -> Result<()> {
        self.copy_out(address, bytemuck::cast_slice_mut(words), Access::Execute)
    }

    fn copy_out(&mut self, address: u64, bytes: &mut [u8], access: Access) -> Result<()> {
        self.for_each_piece(address, bytes.len(), access, |host, piece| {
            // SAFETY: a window covers the piece, and no Rust reference points into GPU memory.
            unsafe { ptr::copy_nonoverlapping(host, bytes[piece.clone()].as_mut_ptr(), piece.len()) }
        })
    }

    pub fn write_bytes(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.for_each_piece(address, bytes.len(), Access::Write, |host, piece| {
            // SAFETY: a writable window covers the piece, and no Rust reference points into GPU memory.
            unsafe { ptr::copy_nonoverlapping(bytes[piece.clone()].as_ptr(), host, piece.len()) }
        })
    }

    fn for_each_piece(
        &mut self,
        address: u64,
        length: usize,
        access: Access,
        mut visit: impl FnMut(*mut u8, Range<usize>),
    ) -> Result<()> {
        let mut done = 0;
        while done < length {
            let at = address.wrapping_add(done as u64);
            let window = self.window(at, access)?;
            let end = length.min(done + window.bytes_from(at) as usize);
            let host = window.host.wrapping_add(window.bytes_before(at) as usize);
            self.note(at, host, end - done, access.into())?;
            visit(host, done..end);
            done = end;
        }
        Ok(())
    }

    #[inline]
    pub fn atomic_u32(&mut self, address: u64) -> Result<&'v AtomicU32> {
        // SAFETY: `aligned` gives an aligned, writable address that lives as long as the view.
        self.aligned(address, 4).map(|host| unsafe { AtomicU32::from_ptr(host.cast()) })
    }

    #[inline]
    pub fn atomic_u64(&mut self, address: u64) -> Result<&'v AtomicU64> {
        // SAFETY: as in `atomic_u32`.
        self.aligned(address, 8).map(|host| unsafe { AtomicU64::from_ptr(host.cast()) })
    }

    #[inline]
    fn aligned(&mut self, address: u64, bytes: u64) -> Result<*mut u8> {
        let host = self.window(address, Access::Write)?.host(address, bytes).unwrap_or_default();
        let is_aligned = !host.is_null() && host.addr().is_multiple_of(bytes as usize);
        ensure!(is_aligned, "atomic access to {address:#x}, which is not a multiple of {bytes}");
        self.note(address, host, bytes as usize, Use::Atomic).map(|()| host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const READ_WRITE: u32 = va_flag::READABLE | va_flag::WRITEABLE;

    fn buffer(pages: u64) -> Arc<Buffer> {
        Arc::new(Buffer::new(GemCreate { size: pages * PAGE_SIZE, ..GemCreate::default() }).unwrap())
    }

    fn pages(buffer: Option<&Arc<Buffer>>, first: u64, count: u64, flags: u32) -> Mapping {
        Mapping { range: first * PAGE_SIZE..(first + count) * PAGE_SIZE, buffer: buffer.cloned(), offset: 0, flags }
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let (listed, unlisted) = (buffer(1), buffer(1));
        let space = Arc::new(AddressSpace::default());
        assert!(space.map(pages(Some(&listed), 1, 1, va_flag::READABLE)));
        assert!(space.map(pages(Some(&unlisted), 3, 1, READ_WRITE)));
        assert!(!space.map(pages(Some(&listed), 3, 1, READ_WRITE)));
        assert!(!space.map(pages(Some(&listed), 8, 2, READ_WRITE)));
        let view = View::new(space, [listed]);
        let mut port = view.port();
        assert_eq!(port.read::<u32>(0x1ffc), Ok(0));
        let message = |result: Result<()>| result.unwrap_err().to_string();
        assert!(
            message(port.read::<u32>(0x1ffe).map(drop)).starts_with("read of 0x2000, which is not mapped (0 bytes")
        );
        assert!(message(port.write(0x1000, 0u8)).contains("without permission"));
        assert!(message(port.fetch(0x1000, &mut [0])).contains("without permission"));
        assert!(message(port.write(0x3000, 0u8)).contains("missing from the submission's list"));
    }

    #[test]
    fn replacing_the_middle_keeps_both_ends() {
        let whole = buffer(3);
        let space = Arc::new(AddressSpace::default());
        assert!(space.map(pages(Some(&whole), 1, 3, READ_WRITE)));
        let view = View::new(space.clone(), [whole]);
        view.port().write(0x3000, 7u32).unwrap();
        assert!(space.replace(pages(None, 2, 1, va_flag::PRT)));
        let mut port = view.port();
        port.write(0x1ffe, 0x1111_2222u32).unwrap();
        assert_eq!(port.read::<u32>(0x1ffe), Ok(0x2222));
        assert_eq!(port.read::<u32>(0xffff_0000_0000_3000), Ok(7));
    }
}
