//! Global, scratch and flat instructions, and the sharing of the scratch ring among waves.

use ochre_hw::isa::{Encoding, Flat, Type};
use parking_lot::Mutex;

use super::transfer::{Places, Space, Transfer};
use crate::fault::{Result, ensure, fault};
use crate::memory::{Access, POISON, Port};
use crate::shader::Launch;
use crate::shader::control::Unit;
use crate::shader::simd::widely;
use crate::shader::wave::{PRIVATE_APERTURE, ROW_LANES, Row, SHARED_APERTURE, lanes_of, mask_where};

/// The scratch ring, in which each running wave has a slot.
#[derive(Clone, Copy, Debug)]
pub struct Scratch {
    pub address: u64,
    pub bytes_per_wave: u32,
    /// Over all shader engines.
    pub waves: u32,
}

/// Which slots a launch is using.
#[derive(Default)]
pub struct ScratchSlots(Mutex<Vec<bool>>);

/// The slots of one workgroup, which are freed with it.
pub struct Lease<'l> {
    owner: &'l ScratchSlots,
    ring: Option<Scratch>,
    slots: Vec<usize>,
}

impl ScratchSlots {
    /// As on the hardware, a workgroup waits until the ring has room for all its waves.
    pub fn acquire(&self, launch: &Launch, waves: usize) -> Result<Lease<'_>> {
        let mut lease = Lease { owner: self, ring: launch.program.scratch, slots: Vec::new() };
        let Some(ring) = lease.ring else { return Ok(lease) };
        ensure!(
            waves <= ring.waves as usize,
            "a workgroup has {waves} waves, but the scratch ring holds {}",
            ring.waves
        );
        loop {
            let mut in_use = self.0.lock();
            in_use.resize(ring.waves as usize, false);
            let free: Vec<usize> = (0..in_use.len()).filter(|&slot| !in_use[slot]).take(waves).collect();
            if free.len() == waves {
                free.iter().for_each(|&slot| in_use[slot] = true);
                lease.slots = free;
                return Ok(lease);
            }
            drop(in_use);
            launch.ensure_wanted()?;
            std::thread::yield_now();
        }
    }
}

impl Lease<'_> {
    /// Spoils the start of each slot. Slots can be large and mostly unused, so spoiling all would be slow.
    pub fn poison(&self, port: &mut Port) {
        static SPOILT: [u32; 4096] = [POISON; _];
        let bytes = self.ring.map_or(0, |ring| size_of_val(&SPOILT).min(ring.bytes_per_wave as usize));
        port.act_as(None);
        for address in self.addresses() {
            // A slot that is not mapped faults if the shader uses it, and with a better message.
            _ = port.write_bytes(address, &bytemuck::cast_slice(&SPOILT)[..bytes]);
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        let address = |slot: usize| self.ring.map(|ring| ring.address + slot as u64 * u64::from(ring.bytes_per_wave));
        self.slots.iter().filter_map(move |&slot| address(slot))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.slots.iter().for_each(|&slot| self.owner.0.lock()[slot] = false);
    }
}

impl Unit<'_, '_> {
    #[inline(always)]
    pub(in crate::shader) fn flat(&mut self, inst: &Flat, transfer: &Transfer) -> Result<()> {
        for (half, exec) in self.wave.active_halves() {
            let low = inst.addr.map_or(&Row::ZERO, |addr| self.wave.vgpr(addr, 0, half));
            match (inst.op.encoding(), inst.base) {
                (Encoding::Scratch, base) => {
                    let base = base.map_or(0, |base| self.wave.scalar(base, Type::B32) as u32);
                    let common = base.wrapping_add_signed(inst.offset.into());
                    let start = match inst.addr.map(|_| low.first_of(exec)) {
                        Some(own) => (exec & low.lanes_where(|other| other != own) == 0).then_some(own),
                        None => Some(0),
                    };
                    if let Some(own) = start
                        && self.scratch_rows(own.wrapping_add(common), exec, half, transfer)?
                    {
                        continue;
                    }
                    let low = inst.addr.map_or(&Row::ZERO, |addr| self.wave.vgpr(addr, 0, half));
                    self.scratch(&low.plus(common), exec, half, transfer)?;
                }
                (Encoding::Global, Some(base)) => {
                    let space =
                        Space::Global(self.wave.scalar(base, Type::B64).wrapping_add_signed(inst.offset.into()));
                    self.transfer(&mut Places { offsets: *low, space, lanes: exec, half }, transfer)?;
                }
                _ => {
                    let high = *self.wave.vgpr(inst.addr.unwrap_or_default(), 1, half);
                    self.by_high_dword(inst, [*low, high], exec, half, transfer)?;
                }
            }
        }
        Ok(())
    }

    /// Serves 64-bit addresses, taking together the lanes that lie in the same 4 GiB.
    #[inline(always)]
    fn by_high_dword(
        &mut self,
        inst: &Flat,
        [low, high]: [Row; 2],
        mut left: u32,
        half: usize,
        transfer: &Transfer,
    ) -> Result<()> {
        while left != 0 {
            let first = high.first_of(left);
            let lanes = left & high.lanes_where(|other| other == first);
            left &= !lanes;
            match (inst.op.encoding(), u64::from(first) << 32) {
                (Encoding::Flat, PRIVATE_APERTURE) => {
                    self.scratch(&low.plus(inst.offset as u32), lanes, half, transfer)?
                }
                (Encoding::Flat, SHARED_APERTURE) => {
                    let offsets = low.plus(inst.offset as u32);
                    self.transfer(&mut Places { offsets, space: Space::Lds, lanes, half }, transfer)?;
                }
                (_, base) => {
                    let space = Space::Global(base.wrapping_add_signed(inst.offset.into()));
                    self.transfer(&mut Places { offsets: low, space, lanes, half }, transfer)?;
                }
            }
        }
        Ok(())
    }

    /// In scratch, the same dword of all lanes lies together. So where all lanes have the same `start`, as in spills,
    /// this can usually move whole rows. Returns whether it did.
    #[inline(always)]
    fn scratch_rows(&mut self, start: u32, lanes: u32, half: usize, transfer: &Transfer) -> Result<bool> {
        let wave_lanes = self.wave.size().lanes();
        let end = (u64::from(start) + u64::from(transfer.bytes)) * u64::from(wave_lanes);
        let is_inside = self.launch.program.scratch.is_some_and(|ring| end <= ring.bytes_per_wave.into());
        if !is_inside || !(start | transfer.bytes).is_multiple_of(4) {
            return Ok(false);
        }
        let address = self.wave.scratch + u64::from(start * wave_lanes);
        let window = self.port.window(address, if transfer.dst.is_some() { Access::Read } else { Access::Write })?;
        let Some(host) = window.host(address, (transfer.bytes * wave_lanes).into()) else { return Ok(false) };
        for dword in 0..transfer.bytes as usize / 4 {
            let place = host.cast::<Row>().wrapping_add(dword * self.wave.halves + half);
            // SAFETY: the window covers the row. No other wave has it, so inactive lanes may be written back.
            unsafe {
                let mut row = place.read_unaligned();
                match transfer.dst {
                    Some(dst) => self.wave.vgpr_mut(dst, dword, half).blend(&row, lanes),
                    None => {
                        row.blend(self.wave.vgpr(transfer.data[0], dword, half), lanes);
                        place.write_unaligned(row);
                    }
                }
            }
        }
        Ok(true)
    }

    fn scratch(&mut self, starts: &Row, lanes: u32, half: usize, transfer: &Transfer) -> Result<()> {
        widely!(|unit = self, starts| unit.scratch_dwords(starts, lanes, half, transfer))
    }

    #[inline(always)]
    fn scratch_dwords(&mut self, starts: &Row, lanes: u32, half: usize, transfer: &Transfer) -> Result<()> {
        let ring =
            self.launch.program.scratch.ok_or_else(|| fault!("the shader uses scratch, but does not enable it"))?;
        let wave_lanes = self.wave.size().lanes();
        // No other wave has this memory.
        self.port.act_as(None);
        if self.checker.is_some() {
            let (last, size) =
                (lanes_of(lanes).map(|lane| starts.0[lane]).fold(0, u32::max), ring.bytes_per_wave / wave_lanes);
            ensure!(
                u64::from(last) + u64::from(transfer.bytes) <= size.into(),
                "access to {} bytes of scratch at {}, past the {size} bytes that each lane has",
                transfer.bytes,
                last as i32
            );
        }
        let straddling = lanes & mask_where(|lane| starts.0[lane] % 4 + transfer.bytes.min(4) > 4);
        ensure!(straddling == 0, "scratch accesses that straddle dwords are not modelled");
        for (skip, part) in transfer.parts() {
            let offsets = Row::from_fn(|lane| {
                let offset = starts.0[lane].wrapping_add(skip);
                (offset & !3).wrapping_mul(wave_lanes).wrapping_add(4 * (half * ROW_LANES + lane) as u32 + offset % 4)
            });
            self.transfer(&mut Places { offsets, space: Space::Global(self.wave.scratch), lanes, half }, &part)?;
        }
        Ok(())
    }
}
