//! Buffer instructions and scalar loads: addressing and range checks as in §8 and §9 of the RDNA3 manual.

use std::sync::atomic::{Ordering, fence};

use ochre_hw::Layout;
use ochre_hw::descriptor::{BoundsCheck, BufferDescriptor, Select};
use ochre_hw::format::Format;
use ochre_hw::isa::{Buffer, Encoding, Flags, Opcode, Smem, Type};

use super::components::Components;
use super::transfer::{Places, Space, Transfer};
use crate::fault::{Result, ensure, fault};
use crate::shader::control::Unit;
use crate::shader::wave::{ROW_LANES, Row, Scalar, each, mask_where};
use crate::texel::access;
use crate::texel::rows;

/// The operands of half a wave.
struct Addressing<'d> {
    buffer: &'d BufferDescriptor,
    soffset: u32,
    indices: Row,
    offsets: Row,
    half: usize,
}

impl Addressing<'_> {
    /// Where `bytes` bytes lie, `skip` bytes into each lane's access. Only lanes that are in range remain.
    fn places(&self, exec: u32, skip: u32, bytes: u32) -> (Places, u32) {
        let &BufferDescriptor { address, stride, swizzle, num_records, index_stride, .. } = self.buffer;
        let (element_log2, group_log2) = (swizzle + 1, index_stride + 3);
        let end = |lane: usize| u64::from(self.offsets.0[lane]) + u64::from(skip + bytes);
        let is_record = |lane: usize| self.indices.0[lane] < num_records;
        let in_range = mask_where(|lane| match self.buffer.bounds_check {
            _ if is_null(self.buffer) => false,
            BoundsCheck::STRUCTURED => is_record(lane),
            BoundsCheck::DISABLED => num_records != 0,
            BoundsCheck::RAW if swizzle == 0 || stride == 0 => {
                end(lane) + u64::from(self.soffset) <= num_records.into()
            }
            _ => is_record(lane) && end(lane) <= stride.into(),
        });
        let offsets = Row::from_fn(|lane| {
            let (index, offset) = (self.indices.0[lane], self.offsets.0[lane].wrapping_add(skip));
            if swizzle == 0 {
                return index.wrapping_mul(stride).wrapping_add(offset);
            }
            let (within_group, within_element) = (index % (1 << group_log2), offset % (1 << element_log2));
            let group = (index >> group_log2).wrapping_mul(stride).wrapping_add(offset - within_element) << group_log2;
            group.wrapping_add((within_group << element_log2) + within_element)
        });
        let space = Space::Global(address + u64::from(self.soffset));
        (Places { offsets, space, lanes: exec & in_range, half: self.half }, exec & !in_range)
    }
}

fn is_null(buffer: &BufferDescriptor) -> bool {
    buffer.format == Format::INVALID && !buffer.add_tid
}

impl Unit<'_, '_> {
    pub(in crate::shader) fn scalar_memory(&mut self, inst: &Smem) -> Result<()> {
        if !inst.op.has(Flags::LOAD) {
            fence(Ordering::SeqCst);
            return Ok(());
        }
        let info = inst.op.info();
        let dwords = usize::from(info.dst.dwords(self.wave.size()));
        let offset = (self.wave.scalar(inst.soffset, Type::B32) & !3).wrapping_add_signed((inst.offset & !3).into());
        let (base, in_range) = match info.src[0] {
            Type::B64 => (self.wave.scalar(inst.base, Type::B64), dwords),
            _ => {
                ensure!(inst.offset >= 0, "a scalar buffer load has a negative offset");
                let buffer = BufferDescriptor::unpack(self.wave.sgprs_from(inst.base));
                let size = u64::from(buffer.stride.max(1)) * u64::from(buffer.num_records);
                (buffer.address, size.saturating_sub(offset).div_ceil(4).min(dwords as u64) as usize)
            }
        };
        let first = usize::from(Scalar::destination(inst.dst.into()));
        let (loaded, beyond) = self.wave.sgprs[first..first + dwords].split_at_mut(in_range);
        if !beyond.is_empty() {
            beyond.fill(0);
        }
        let address = (base & !3).wrapping_add(offset);
        if self.port.is_watched() {
            // Compilers round these loads up to a power of two, so only a little over half is sure to be wanted.
            self.port.read_bytes(address, bytemuck::cast_slice_mut(&mut loaded[..in_range.min(dwords / 2 + 1)]))?;
            self.port.act_as(None);
        }
        // A copy of a known size needs no call.
        match in_range {
            1 => loaded.copy_from_slice(&self.port.read::<[u32; 1]>(address)?),
            2 => loaded.copy_from_slice(&self.port.read::<[u32; 2]>(address)?),
            4 => loaded.copy_from_slice(&self.port.read::<[u32; 4]>(address)?),
            8 => loaded.copy_from_slice(&self.port.read::<[u32; 8]>(address)?),
            _ => self.port.read_bytes(address, bytemuck::cast_slice_mut(loaded))?,
        }
        Ok(())
    }

    #[inline(always)]
    pub(in crate::shader) fn buffer(&mut self, inst: &Buffer, transfer: &Transfer) -> Result<()> {
        if !inst.op.has(Flags::LOAD | Flags::STORE | Flags::ATOMIC) {
            if inst.op == Opcode::BufferGl1Inv {
                self.port.note_invalidation();
            }
            fence(Ordering::SeqCst);
            return Ok(());
        }
        let buffer = BufferDescriptor::unpack(self.wave.sgprs_from(inst.resource));
        let soffset = self.wave.scalar(inst.soffset, Type::B32) as u32;
        let is_plain = !inst.idxen && !inst.tfe && !inst.op.has(Flags::FORMAT);
        let is_raw =
            buffer.bounds_check == BoundsCheck::RAW && buffer.swizzle == 0 && !buffer.add_tid && !is_null(&buffer);
        // The common case needs one comparison per lane: with the last offset at which the whole access is in range.
        let room = buffer.num_records.checked_sub(soffset).filter(|_| is_plain && is_raw);
        let last_offset = room.and_then(|room| room.checked_sub(transfer.bytes));
        for (half, exec) in self.wave.active_halves() {
            ensure!(buffer.kind == 0, "the resource is not a buffer descriptor");
            let own = if inst.offen { self.wave.vgpr(inst.addr, inst.idxen.into(), half) } else { &Row::ZERO };
            let offsets = own.plus(inst.offset.into());
            match last_offset {
                Some(last) if exec & offsets.lanes_where(|offset| offset > last) == 0 => {
                    let space = Space::Global(buffer.address + u64::from(soffset));
                    self.transfer(&mut Places { offsets, space, lanes: exec, half }, transfer)?;
                }
                _ => self.checked_access(inst, transfer, &offsets, exec, half)?,
            }
        }
        Ok(())
    }

    /// Any access, with each dword of each lane checked on its own.
    #[inline(never)]
    fn checked_access(
        &mut self,
        inst: &Buffer,
        transfer: &Transfer,
        &offsets: &Row,
        exec: u32,
        half: usize,
    ) -> Result<()> {
        let buffer = BufferDescriptor::unpack(self.wave.sgprs_from(inst.resource));
        let soffset = self.wave.scalar(inst.soffset, Type::B32) as u32;
        let own = if inst.idxen { self.wave.vgpr(inst.addr, 0, half) } else { &Row::ZERO };
        let thread = |lane| if buffer.add_tid { (half * ROW_LANES + lane) as u32 } else { 0 };
        let indices = Row::from_fn(|lane| own.0[lane].wrapping_add(thread(lane)));
        let addressing = Addressing { buffer: &buffer, soffset, indices, offsets, half };
        if inst.op.has(Flags::FORMAT) {
            return self.formatted(inst, &addressing, exec);
        }
        ensure!(!inst.tfe, "the residency of unformatted loads is not modelled");
        for (skip, part) in transfer.parts() {
            let (mut places, beyond) = addressing.places(exec, skip, part.bytes);
            self.transfer(&mut places, &part)?;
            if let Some(dst) = part.dst {
                part.deliver(self.wave, dst, &[Row::ZERO; 2], beyond, half);
            }
        }
        Ok(())
    }

    fn formatted(&mut self, inst: &Buffer, addressing: &Addressing, exec: u32) -> Result<()> {
        let is_typed = inst.op.encoding() == Encoding::Mtbuf;
        let format = if is_typed { Format(inst.format) } else { addressing.buffer.format };
        let info = match format {
            // Nothing is in range of a null descriptor, so any format will do.
            Format::INVALID if is_null(addressing.buffer) => Format::R32_UINT.info(),
            _ => format.info(),
        };
        let info = info.ok_or_else(|| fault!("buffer format {format:?} is not modelled"))?;
        let select = if is_typed { Select::IDENTITY } else { addressing.buffer.select };
        let (places, beyond) = addressing.places(exec, 0, info.bytes());
        let Space::Global(base) = places.space else { unreachable!("buffers are in GPU memory") };
        let (d16, high) = (inst.op.has(Flags::D16), inst.op.has(Flags::HIGH_HALF));
        let components =
            Components { first: inst.data, mask: (1 << inst.op.components()) - 1, d16, high, number: info.number };
        let (addresses, half) = (each(|lane| base + u64::from(places.offsets.0[lane])), addressing.half);
        if self.checker.is_some() {
            let alignment = info.buffer_alignment();
            let misaligned = places.lanes & mask_where(|lane| addresses[lane] & u64::from(alignment - 1) != 0);
            ensure!(
                misaligned == 0,
                "an element of format {format:?} is at {:#x}, which is not a multiple of {alignment}",
                addresses[misaligned.trailing_zeros() as usize]
            );
        }
        if !inst.op.has(Flags::LOAD) {
            let mut elements = rows::ZEROS;
            rows::encode(info, rows::unselect(select, &components.read(self.wave, half)), &mut elements)?;
            return access::write(self.port, &addresses, places.lanes, info.bytes(), &elements);
        }
        let (mut elements, mut texels) = (rows::ZEROS, rows::ZEROS);
        access::read(self.port, &addresses, places.lanes, info.bytes(), &mut elements)?;
        rows::decode(info, &elements, [&Row::ZERO; 2], &mut texels);
        if beyond != 0 {
            rows::blend(&mut texels, &rows::ZEROS, beyond);
        }
        rows::select(select, info.number, &mut texels);
        components.write(self.wave, half, exec, &texels);
        if inst.tfe {
            components.write_absence(self.wave, half, exec, self.port.absent(&addresses, places.lanes)?);
        }
        Ok(())
    }
}
