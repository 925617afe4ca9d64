//! Moves data between 32 lanes and memory: all at once if they point into one piece of it, and else lane by lane.

use ochre_hw::WaveSize;
use ochre_hw::isa::{Flags, Inst, Opcode, Type, Vgpr};

use super::atomic::Atomic;
use super::elements::Elements;
use crate::fault::{Result, ensure};
use crate::memory::{Access, Port};
use crate::order::Use;
use crate::shader::alu::simd::widely;
use crate::shader::control::{Unit, not_modelled};
use crate::shader::wave::{ROW_LANES, Row, Wave, lanes_of};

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

impl Places {
    #[inline(always)]
    fn elements<'m, 'v: 'm>(
        &'m mut self,
        port: &mut Port<'v>,
        lds: &'m mut [u8],
        bytes: u32,
        access: Access,
    ) -> Result<Option<Elements<'m>>> {
        match self.space {
            Space::Lds => Ok(Elements::in_slice(lds, &mut self.offsets, self.lanes, bytes)),
            Space::Global(base) => Elements::in_gpu_memory(port, (base, access), &mut self.offsets, self.lanes, bytes),
        }
    }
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
    /// Worked out when an instruction is decoded. For one that does not move data in this way, it means nothing.
    pub fn of(inst: &Inst) -> Transfer {
        let (op, info) = (inst.op(), inst.op().info());
        let size = |ty: Type| u32::from(ty.bytes(WaveSize::Wave32));
        // Outside LDS, the two operands of an atomic are adjacent.
        let global = |dst: Option<Vgpr>, data: Vgpr| {
            let bytes = size(if op.has(Flags::STORE) { info.src[0] } else { info.dst });
            Transfer { op, bytes, dst, data: [data, Vgpr(data.0.wrapping_add(bytes as u8 / 4))] }
        };
        match inst {
            Inst::Buffer(inst) => global(inst.returns().then_some(inst.data), inst.data),
            Inst::Flat(inst) => global(inst.returns().then_some(inst.dst), inst.data),
            Inst::Ds(inst) => {
                let loaded = size(info.dst) >> u8::from(op.has(Flags::TWO_ADDRESSES));
                let bytes = if op.has(Flags::LOAD) { loaded } else { size(info.src[1]) };
                Transfer { op, bytes, dst: (info.dst != Type::None).then_some(inst.dst), data: inst.data }
            }
            _ => global(None, Vgpr(0)),
        }
    }

    fn usage(&self) -> Use {
        match self.dst {
            _ if self.op.has(Flags::ATOMIC) => Use::Atomic,
            Some(_) => Use::Read,
            None => Use::Write,
        }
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

    /// Writes loaded elements to registers: extended, or into one half.
    #[inline(always)]
    pub fn deliver(&self, wave: &mut Wave, dst: Vgpr, rows: &[Row], lanes: u32, half: usize) {
        if self.bytes >= 4 {
            for (dword, row) in rows.iter().enumerate().take(self.bytes as usize / 4) {
                wave.vgpr_mut(dst, dword, half).blend(row, lanes);
            }
            return;
        }
        let sign = if self.op.info().dst.is_signed() { 1 << (8 * self.bytes - 1) } else { 0 };
        let shift = if self.op.has(Flags::HIGH_HALF) { 16 } else { 0 };
        let written = if self.op.has(Flags::D16) { 0xffff << shift } else { u32::MAX };
        let register = wave.vgpr_mut(dst, 0, half);
        let merged = Row::from_fn(|lane| {
            (rows[0].0[lane] ^ sign).wrapping_sub(sign) << shift & written | register.0[lane] & !written
        });
        register.blend(&merged, lanes);
    }
}

impl Unit<'_, '_> {
    #[inline(always)]
    pub(super) fn transfer(&mut self, places: &mut Places, transfer: &Transfer) -> Result<()> {
        if places.lanes == 0 {
            return Ok(());
        }
        if let (Space::Lds, Some(checker)) = (places.space, &mut self.checker) {
            self.written_lds.follow(&mut checker.undefined, transfer, &places.offsets, places.lanes, places.half);
            self.fences.follow_lds(places.offsets.runs(places.lanes, transfer.bytes as usize), transfer.usage())?;
        }
        match transfer.dst {
            _ if transfer.op.has(Flags::ATOMIC) => self.atomics(places, transfer),
            Some(dst) => self.load(places, transfer, dst),
            None => self.store(places, transfer),
        }
    }

    #[inline(never)]
    fn load(&mut self, places: &mut Places, transfer: &Transfer, dst: Vgpr) -> Result<()> {
        widely!(|unit = self, places| unit.load_all(places, transfer, dst))
    }

    #[inline(never)]
    fn store(&mut self, places: &mut Places, transfer: &Transfer) -> Result<()> {
        widely!(|unit = self, places| unit.store_all(places, transfer))
    }

    #[inline(always)]
    fn load_all(&mut self, places: &mut Places, transfer: &Transfer, dst: Vgpr) -> Result<()> {
        let (lanes, half) = (places.lanes, places.half);
        let Some(memory) = places.elements(self.port, self.lds, transfer.bytes, Access::Read)? else {
            return self.load_each(places, transfer, dst);
        };
        let (wave, mut staged) = (&mut *self.wave, None);
        let (rows, step) = match lanes == u32::MAX && transfer.bytes >= 4 {
            true => (&mut wave.rows[Wave::row_of(dst, wave.halves) + half..], wave.halves),
            false => (&mut staged.insert([Row::ZERO; 4])[..], 1),
        };
        // SAFETY: each read has the size of the elements.
        unsafe {
            match transfer.bytes {
                1 => rows[0] = memory.read_narrow::<u8>(),
                2 => rows[0] = memory.read_narrow::<u16>(),
                4 => memory.read::<1>(rows, step),
                8 => memory.read::<2>(rows, step),
                12 => memory.read::<3>(rows, step),
                16 => memory.read::<4>(rows, step),
                _ => return Err(not_modelled()),
            }
        }
        if let Some(rows) = &staged {
            transfer.deliver(wave, dst, rows, lanes, half);
        }
        Ok(())
    }

    #[inline(never)]
    fn load_each(&mut self, places: &Places, transfer: &Transfer, dst: Vgpr) -> Result<()> {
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
        transfer.deliver(self.wave, dst, &rows, places.lanes, places.half);
        Ok(())
    }

    #[inline(always)]
    fn store_all(&mut self, places: &mut Places, transfer: &Transfer) -> Result<()> {
        let (half, shift) = (places.half, if transfer.op.has(Flags::HIGH_HALF) { 16 } else { 0 });
        let Some(memory) = places.elements(self.port, self.lds, transfer.bytes, Access::Write)? else {
            return self.store_each(places, transfer, shift);
        };
        let data = |dword| self.wave.vgpr(transfer.data[0], dword, half);
        let rows = [data(0), data(1), data(2), data(3)];
        // SAFETY: the elements were found for writing, and each write has their size.
        unsafe {
            match transfer.bytes {
                1 => memory.write_each(|lane| (rows[0].0[lane] >> shift) as u8),
                2 => memory.write_each(|lane| (rows[0].0[lane] >> shift) as u16),
                4 => memory.write::<1>(rows),
                8 => memory.write::<2>(rows),
                12 => memory.write::<3>(rows),
                16 => memory.write::<4>(rows),
                _ => return Err(not_modelled()),
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn store_each(&mut self, places: &Places, transfer: &Transfer, shift: u32) -> Result<()> {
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
    fn atomics(&mut self, places: &Places, transfer: &Transfer) -> Result<()> {
        let (bytes, half) = (transfer.bytes, places.half);
        let atomic = Atomic::new(transfer.op, bytes, self.wave.mode, places.space == Space::Lds)?;
        let mut rows = [Row::ZERO; 2];
        self.wave.atomic_lanes += u64::from(places.lanes.count_ones());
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
            transfer.deliver(self.wave, dst, &rows, places.lanes, half);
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
    #[inline]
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
