//! Global, scratch and flat instructions, and the sharing of the scratch ring among waves.

use ochre_hw::isa::{Encoding, Flat, Type};
use parking_lot::Mutex;

use super::transfer::{Places, Space, Transfer, span};
use crate::fault::{Result, ensure, fault};
use crate::shader::Launch;
use crate::shader::control::Unit;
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
    pub(in crate::shader) fn flat(&mut self, inst: &Flat) -> Result<()> {
        let transfer = Transfer::new(inst.op, inst.returns().then_some(inst.dst), inst.data);
        let encoding = inst.op.encoding();
        for (half, exec) in self.wave.active_halves() {
            let low = *inst.addr.map_or(&Row::ZERO, |addr| self.wave.vgpr(addr, 0, half));
            match (encoding, inst.base, inst.addr) {
                (Encoding::Scratch, base, _) => {
                    let base = base.map_or(0, |base| self.wave.scalar(base, Type::B32) as u32);
                    self.scratch(&low, base.wrapping_add_signed(inst.offset.into()), exec, half, transfer)?;
                }
                (Encoding::Global, Some(base), _) => {
                    let space =
                        Space::Global(self.wave.scalar(base, Type::B64).wrapping_add_signed(inst.offset.into()));
                    self.transfer(&Places { offsets: low, space, lanes: exec, half }, transfer)?;
                }
                (_, _, addr) => {
                    let high = *self.wave.vgpr(addr.unwrap_or_default(), 1, half);
                    self.by_high_dword(inst, [low, high], exec, half, transfer)?;
                }
            }
        }
        Ok(())
    }

    /// Serves 64-bit addresses, taking together the lanes that lie in the same 4 GiB.
    fn by_high_dword(
        &mut self,
        inst: &Flat,
        [low, high]: [Row; 2],
        mut left: u32,
        half: usize,
        transfer: Transfer,
    ) -> Result<()> {
        while let Some(first) = lanes_of(left).next() {
            let lanes = left & mask_where(|lane| high.0[lane] == high.0[first]);
            left &= !lanes;
            match (inst.op.encoding(), u64::from(high.0[first]) << 32) {
                (Encoding::Flat, PRIVATE_APERTURE) => self.scratch(&low, inst.offset as u32, lanes, half, transfer)?,
                (Encoding::Flat, SHARED_APERTURE) => {
                    let offsets = Row::from_fn(|lane| low.0[lane].wrapping_add(inst.offset as u32));
                    self.transfer(&Places { offsets, space: Space::Lds, lanes, half }, transfer)?;
                }
                (_, base) => {
                    let space = Space::Global(base.wrapping_add_signed(inst.offset.into()));
                    self.transfer(&Places { offsets: low, space, lanes, half }, transfer)?;
                }
            }
        }
        Ok(())
    }

    /// In scratch, the same dword of all lanes lies together.
    fn scratch(&mut self, own: &Row, common: u32, lanes: u32, half: usize, transfer: Transfer) -> Result<()> {
        let ring =
            self.launch.program.scratch.ok_or_else(|| fault!("the shader uses scratch, but does not enable it"))?;
        let wave_lanes = self.wave.size().lanes();
        let starts = Row::from_fn(|lane| own.0[lane].wrapping_add(common));
        if self.checker.is_some() {
            let (last, size) = (span(&starts, lanes).1, ring.bytes_per_wave / wave_lanes);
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
            self.transfer(&Places { offsets, space: Space::Global(self.wave.scratch), lanes, half }, part)?;
        }
        Ok(())
    }
}
