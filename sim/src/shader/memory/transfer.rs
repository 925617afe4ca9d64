//! Moves data between 32 lanes and memory.
//!
//! Lanes nearly always point into one buffer. One check then covers them all, and what is left is a bare copy.

use std::ptr;

use ochre_hw::WaveSize;
use ochre_hw::isa::{Flags, Opcode, Vgpr};

use super::atomic::Atomic;
use crate::fault::{Result, ensure};
use crate::memory::Access;
use crate::shader::alu::simd::vectorised;
use crate::shader::control::Unit;
use crate::shader::wave::{ROW_LANES, Row, lanes_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    /// GPU memory, from this address on.
    Global(u64),
    Lds,
}

/// Where the lanes of half a wave point.
#[derive(Clone, Copy)]
pub struct Places {
    pub offsets: Row,
    pub space: Space,
    pub lanes: u32,
    pub half: usize,
}

/// What an instruction does at each place.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub op: Opcode,
    pub bytes: u32,
    /// Where a load, or an atomic that returns, puts its value.
    pub dst: Option<Vgpr>,
    /// What is stored; for an atomic, its two operands.
    pub data: [Vgpr; 2],
}

impl Transfer {
    /// For an instruction whose two atomic operands are adjacent.
    #[inline(always)]
    pub fn new(op: Opcode, dst: Option<Vgpr>, data: Vgpr) -> Transfer {
        let ty = if op.has(Flags::STORE) { op.info().src[0] } else { op.info().dst };
        let bytes = ty.bytes(WaveSize::Wave32);
        Transfer { op, bytes: bytes.into(), dst, data: [data, Vgpr(data.0.wrapping_add(bytes / 4))] }
    }

    /// The part that covers `bytes` from `dword` on.
    #[inline(always)]
    pub fn part(self, dword: u8, bytes: u32) -> Transfer {
        let advanced = |register: Vgpr| Vgpr(register.0.wrapping_add(dword));
        Transfer { bytes, dst: self.dst.map(advanced), data: [advanced(self.data[0]), self.data[1]], ..self }
    }

    /// Its parts of one dword or less, each with its byte offset. An atomic is never split.
    pub fn parts(self) -> impl Iterator<Item = (u32, Transfer)> {
        let bytes = if self.op.has(Flags::ATOMIC) { self.bytes } else { self.bytes.min(4) };
        (0..self.bytes / bytes).map(move |dword| (4 * dword, self.part(dword as u8, bytes)))
    }
}

/// The least and greatest offsets of the active lanes, of which there must be one.
#[inline(always)]
pub fn span(offsets: &Row, lanes: u32) -> (u32, u32) {
    let (mut least, mut greatest) = (u32::MAX, 0);
    for (offset, active) in offsets.0.iter().zip(&Row::of_mask(lanes).0) {
        least = least.min(offset | !active);
        greatest = greatest.max(offset & active);
    }
    (least, greatest)
}

/// Host memory that holds the element of every lane. Inactive lanes point at the first element.
struct Contiguous {
    host: *mut u8,
    offsets: Row,
    /// All lanes have the same element.
    is_uniform: bool,
}

impl Contiguous {
    /// Whether the lanes' elements follow one another.
    #[inline(always)]
    fn is_dense(&self, bytes: u32) -> bool {
        (0..ROW_LANES).fold(0, |differs, lane| differs | self.offsets.0[lane] ^ (lane as u32 * bytes)) == 0
    }

    /// `T` must be the element's size.
    #[inline(always)]
    fn read<T>(&self, lane: usize) -> T {
        // SAFETY: `Unit::contiguous` checked the element of each lane, and the callers read only integers.
        unsafe { self.host.add(self.offsets.0[lane] as usize).cast::<T>().read_unaligned() }
    }

    #[inline(always)]
    fn gather<const DWORDS: usize>(&self) -> [Row; DWORDS] {
        let mut elements = [[0u32; DWORDS]; ROW_LANES];
        if self.is_uniform {
            elements = [self.read(0); ROW_LANES];
        } else if self.is_dense(4 * DWORDS as u32) {
            // SAFETY: the lanes' elements, which were checked, are exactly these bytes.
            elements = unsafe { self.host.cast::<[[u32; DWORDS]; ROW_LANES]>().read_unaligned() };
        } else {
            for (lane, element) in elements.iter_mut().enumerate() {
                *element = self.read(lane);
            }
        }
        let mut rows = [Row::ZERO; DWORDS];
        for (dword, row) in rows.iter_mut().enumerate() {
            *row = Row::from_fn(|lane| elements[lane][dword]);
        }
        rows
    }

    #[inline(always)]
    fn scatter<T>(&self, lanes: u32, element: impl Fn(usize) -> T) {
        for lane in lanes_of(lanes) {
            // SAFETY: `Unit::contiguous` checked the element of each lane for writing, and `T` has its size.
            unsafe { ptr::write_unaligned(self.host.add(self.offsets.0[lane] as usize).cast(), element(lane)) };
        }
    }
}

impl Unit<'_, '_> {
    #[inline(never)]
    pub(super) fn transfer(&mut self, places: &Places, transfer: Transfer) -> Result<()> {
        if places.lanes == 0 {
            return Ok(());
        }
        match transfer.dst {
            _ if transfer.op.has(Flags::ATOMIC) => self.atomics(places, transfer),
            Some(dst) => vectorised(
                self,
                places,
                #[inline(always)]
                |unit, places| unit.load(places, transfer, dst),
            ),
            None => vectorised(
                self,
                places,
                #[inline(always)]
                |unit, places| unit.store(places, transfer),
            ),
        }
    }

    #[inline(always)]
    fn contiguous(&mut self, places: &Places, bytes: u32, access: Access) -> Result<Option<Contiguous>> {
        let (least, greatest) = span(&places.offsets, places.lanes);
        let length = u64::from(greatest - least) + u64::from(bytes);
        let host = match places.space {
            Space::Lds => self.lds.get_mut(least as usize..least as usize + length as usize).map(<[u8]>::as_mut_ptr),
            Space::Global(base) => {
                let first = base.wrapping_add(least.into());
                self.port.window(first, access)?.host(first, length)
            }
        };
        let active = Row::of_mask(places.lanes);
        let offsets = Row::from_fn(|lane| places.offsets.0[lane].wrapping_sub(least) & active.0[lane]);
        Ok(host.map(|host| Contiguous { host, offsets, is_uniform: least == greatest }))
    }

    #[inline(always)]
    fn load(&mut self, places: &Places, transfer: Transfer, dst: Vgpr) -> Result<()> {
        let Some(memory) = self.contiguous(places, transfer.bytes, Access::Read)? else {
            return self.load_each(places, transfer, dst);
        };
        let (lanes, half) = (places.lanes, places.half);
        match transfer.bytes {
            1 => self.deliver(transfer, dst, &[Row::from_fn(|lane| memory.read::<u8>(lane).into())], lanes, half),
            2 => self.deliver(transfer, dst, &[Row::from_fn(|lane| memory.read::<u16>(lane).into())], lanes, half),
            4 => self.deliver(transfer, dst, &memory.gather::<1>(), lanes, half),
            8 => self.deliver(transfer, dst, &memory.gather::<2>(), lanes, half),
            12 => self.deliver(transfer, dst, &memory.gather::<3>(), lanes, half),
            _ => self.deliver(transfer, dst, &memory.gather::<4>(), lanes, half),
        }
        Ok(())
    }

    #[inline(never)]
    fn load_each(&mut self, places: &Places, transfer: Transfer, dst: Vgpr) -> Result<()> {
        let (bytes, mut rows) = (transfer.bytes, [Row::ZERO; 4]);
        for lane in lanes_of(places.lanes) {
            let (mut element, offset) = ([0u32; 4], places.offsets.0[lane]);
            let wanted = &mut bytemuck::bytes_of_mut(&mut element)[..bytes as usize];
            match places.space {
                Space::Global(base) => self.port.read_bytes(base.wrapping_add(offset.into()), wanted)?,
                Space::Lds => {
                    match (self.lds.get(offset as usize..offset as usize + wanted.len()), &mut self.checker) {
                        (Some(stored), _) => wanted.copy_from_slice(stored),
                        (None, Some(checker)) => {
                            let first = usize::from(dst.0);
                            checker.undefined.loaded_beyond_lds(
                                first..first + wanted.len().div_ceil(4),
                                places.half * ROW_LANES + lane,
                            );
                        }
                        (None, None) => {}
                    }
                }
            }
            rows.iter_mut().zip(element).for_each(|(row, dword)| row.0[lane] = dword);
        }
        self.deliver(transfer, dst, &rows, places.lanes, places.half);
        Ok(())
    }

    /// Writes loaded elements to registers: extended, or into one half.
    #[inline(always)]
    pub(super) fn deliver(&mut self, transfer: Transfer, dst: Vgpr, rows: &[Row], lanes: u32, half: usize) {
        if transfer.bytes >= 4 {
            for (dword, row) in rows.iter().enumerate().take(transfer.bytes as usize / 4) {
                self.wave.vgpr_mut(dst, dword, half).blend(row, lanes);
            }
            return;
        }
        let op = transfer.op;
        let sign = if op.info().dst.is_signed() { 1 << (8 * transfer.bytes - 1) } else { 0 };
        let shift = if op.has(Flags::HIGH_HALF) { 16 } else { 0 };
        let written = if op.has(Flags::D16) { 0xffff << shift } else { u32::MAX };
        let register = self.wave.vgpr_mut(dst, 0, half);
        let merged = Row::from_fn(|lane| {
            (rows[0].0[lane] ^ sign).wrapping_sub(sign) << shift & written | register.0[lane] & !written
        });
        register.blend(&merged, lanes);
    }

    #[inline(always)]
    fn store(&mut self, places: &Places, transfer: Transfer) -> Result<()> {
        let memory = self.contiguous(places, transfer.bytes, Access::Write)?;
        let data = |dword| &self.wave.vgpr(transfer.data[0], dword, places.half).0;
        let [a, b, c, d] = [data(0), data(1), data(2), data(3)];
        let shift = if transfer.op.has(Flags::HIGH_HALF) { 16 } else { 0 };
        match (memory, transfer.bytes) {
            (Some(memory), 1) => memory.scatter(places.lanes, |lane| (a[lane] >> shift) as u8),
            (Some(memory), 2) => memory.scatter(places.lanes, |lane| (a[lane] >> shift) as u16),
            // SAFETY: the elements of all lanes, which were checked, are exactly these bytes.
            (Some(memory), 4) if memory.is_dense(4) && places.lanes == u32::MAX => unsafe {
                memory.host.cast::<[u32; ROW_LANES]>().write_unaligned(*a)
            },
            (Some(memory), 4) => memory.scatter(places.lanes, |lane| a[lane]),
            (Some(memory), 8) => memory.scatter(places.lanes, |lane| [a[lane], b[lane]]),
            (Some(memory), 12) => memory.scatter(places.lanes, |lane| [a[lane], b[lane], c[lane]]),
            (Some(memory), _) => memory.scatter(places.lanes, |lane| [a[lane], b[lane], c[lane], d[lane]]),
            (None, _) => return self.store_each(places, transfer, shift),
        }
        Ok(())
    }

    #[inline(never)]
    fn store_each(&mut self, places: &Places, transfer: Transfer, shift: u32) -> Result<()> {
        for lane in lanes_of(places.lanes) {
            let element =
                [0, 1, 2, 3].map(|dword| self.wave.vgpr(transfer.data[0], dword, places.half).0[lane] >> shift);
            let (bytes, offset) = (&bytemuck::bytes_of(&element)[..transfer.bytes as usize], places.offsets.0[lane]);
            match places.space {
                Space::Global(base) => self.port.write_bytes(base.wrapping_add(offset.into()), bytes)?,
                Space::Lds => {
                    self.lds_element(offset, transfer.bytes)?.map_or((), |stored| stored.copy_from_slice(bytes))
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn atomics(&mut self, places: &Places, transfer: Transfer) -> Result<()> {
        let (bytes, half) = (transfer.bytes, places.half);
        let atomic = Atomic::new(transfer.op, bytes, self.wave.mode, places.space == Space::Lds)?;
        let mut rows = [Row::ZERO; 2];
        for lane in lanes_of(places.lanes) {
            let operands = transfer.data.map(|first| self.lane_value(first, bytes, half, lane));
            let offset = places.offsets.0[lane];
            let old = match places.space {
                Space::Global(base) => atomic.at(self.port, base.wrapping_add(offset.into()), operands)?,
                Space::Lds => {
                    ensure!(
                        offset.is_multiple_of(bytes),
                        "atomic access to LDS at {offset}, which is not a multiple of {bytes}"
                    );
                    self.lds_element(offset, bytes)?.map_or(0, |stored| atomic.in_place(stored, operands))
                }
            };
            (rows[0].0[lane], rows[1].0[lane]) = (old as u32, (old >> 32) as u32);
        }
        if let Some(dst) = transfer.dst {
            self.deliver(transfer, dst, &rows, places.lanes, half);
        }
        Ok(())
    }

    /// A 4- or 8-byte value in one lane.
    #[inline(always)]
    pub(super) fn lane_value(&self, first: Vgpr, bytes: u32, half: usize, lane: usize) -> u64 {
        let dword = |index| u64::from(self.wave.vgpr(first, index, half).0[lane]);
        if bytes == 8 { dword(1) << 32 | dword(0) } else { dword(0) }
    }

    /// Beyond the workgroup's LDS, the hardware reads zero and drops writes.
    pub(super) fn lds_element(&mut self, offset: u32, bytes: u32) -> Result<Option<&mut [u8]>> {
        let size = self.lds.len();
        let element = self.lds.get_mut(offset as usize..offset as usize + bytes as usize);
        ensure!(
            element.is_some() || self.checker.is_none(),
            "access to {bytes} bytes of LDS at {offset}, past the {size} bytes that the shader declares"
        );
        Ok(element)
    }
}
