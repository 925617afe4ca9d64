//! Data share instructions: LDS accesses, and permutes that use its crossbar.

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::{Ds, Flags, Vgpr};

use super::transfer::{Places, Space, Transfer};
use crate::fault::{Result, ensure};
use crate::shader::control::Unit;
use crate::shader::simd::{shuffled, widely};
use crate::shader::wave::{ROW_LANES, Row, lanes_of, slot};

impl Unit<'_, '_> {
    #[inline(always)]
    pub(in crate::shader) fn data_share(&mut self, inst: &Ds, transfer: &Transfer) -> Result<()> {
        match inst.op {
            DsAddGsRegRtn | DsSubGsRegRtn => return self.geometry_register(inst),
            _ => ensure!(!inst.gds && !inst.op.has(Flags::GDS_ONLY), "GDS is not modelled"),
        }
        if matches!(inst.op, DsAppend | DsConsume) {
            return self.append(inst);
        }
        for (half, exec) in self.wave.active_halves() {
            match inst.op {
                DsSwizzleB32 | DsBpermuteB32 | DsPermuteB32 => self.crossbar(inst, exec, half),
                DsBvhStackRtnB32 => self.bvh_stack(inst, exec, half)?,
                _ => self.lds_access(inst, transfer, exec, half)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn lds_access(&mut self, inst: &Ds, transfer: &Transfer, lanes: u32, half: usize) -> Result<()> {
        let mut addr = *self.wave.vgpr(inst.addr, 0, half);
        if matches!(inst.op, DsLoadAddtidB32 | DsStoreAddtidB32) {
            let base = (self.wave.sgpr(slot::M0) & 0xffff) + (4 * half * ROW_LANES) as u32;
            addr = Row::from_fn(|lane| 4 * lane as u32).opaque().plus(base);
        }
        let places = |offset: u32| Places { offsets: addr.plus(offset), space: Space::Lds, lanes, half };
        if !inst.op.has(Flags::TWO_ADDRESSES) {
            return self.transfer(&mut places(inst.offset.into()), transfer);
        }
        let unit = transfer.bytes * if inst.op.has(Flags::STRIDE64) { 64 } else { 1 };
        let [first, second] = inst.offset.to_le_bytes().map(|offset| u32::from(offset) * unit);
        self.transfer(&mut places(first), transfer)?;
        let rest = transfer.part(transfer.bytes as u8 / 4, transfer.bytes);
        self.transfer(&mut places(second), &Transfer { data: [inst.data[1]; 2], ..rest })
    }

    #[inline(never)]
    fn crossbar(&mut self, inst: &Ds, exec: u32, half: usize) {
        widely!(|unit = self, inst| unit.permute(inst, exec, half))
    }

    /// Permutes stay within each half of a wave64. Reading an inactive lane gives zero.
    #[inline(always)]
    fn permute(&mut self, inst: &Ds, exec: u32, half: usize) {
        let addr = self.wave.vgpr(inst.addr, 0, half);
        let (offset, data) = (u32::from(inst.offset), self.wave.vgpr(inst.data[0], 0, half));
        let addressed = |lane: usize| (addr.0[lane].wrapping_add(offset) / 4) as usize % ROW_LANES;
        let mut active = Row::ZERO;
        active.blend(if inst.op == DsSwizzleB32 { addr } else { data }, exec);
        let result = match inst.op {
            DsSwizzleB32 => shuffled(&active, &swizzle(offset)),
            DsBpermuteB32 => shuffled(&active, &Row::from_fn(|lane| addressed(lane) as u32)),
            _ => lanes_of(exec).fold(Row::ZERO, |mut row, lane| {
                row.0[addressed(lane)] = data.0[lane];
                row
            }),
        };
        self.wave.vgpr_mut(inst.dst, 0, half).blend(&result, exec);
    }

    #[inline(always)]
    pub(super) fn exchange_lds_dword(&mut self, offset: u32, change: impl FnOnce(u32) -> u32) -> Result<u32> {
        self.written_lds.mark(offset as usize..offset as usize + 4, true);
        let Some(stored) = self.lds_element(offset, 4)? else { return Ok(0) };
        let old = bytemuck::pod_read_unaligned(stored);
        stored.copy_from_slice(&change(old).to_le_bytes());
        Ok(old)
    }

    fn broadcast(&mut self, dst: Vgpr, dword: usize, value: u32) {
        for (half, exec) in self.wave.active_halves() {
            self.wave.vgpr_mut(dst, dword, half).blend(&Row([value; _]), exec);
        }
    }

    fn append(&mut self, inst: &Ds) -> Result<()> {
        let count = self.wave.mask(slot::EXEC).count_ones();
        let change = if inst.op == DsAppend { count } else { count.wrapping_neg() };
        let old = self.exchange_lds_dword(inst.offset.into(), |old| old.wrapping_add(change))?;
        self.broadcast(inst.dst, 0, old);
        Ok(())
    }

    /// Only the first active lane supplies a value. Registers from 8 on have 64 bits.
    fn geometry_register(&mut self, inst: &Ds) -> Result<()> {
        let Some((half, exec)) = self.wave.active_halves().next() else { return Ok(()) };
        let amount = i64::from(self.wave.vgpr(inst.data[0], 0, half).0[exec.trailing_zeros() as usize]);
        let register = usize::from(inst.offset >> 2 & 15);
        let old = self.outputs.add_to_counter(register, if inst.op == DsAddGsRegRtn { amount } else { -amount })?;
        (0..1 + register / 8).for_each(|dword| self.broadcast(inst.dst, dword, (old >> (32 * dword)) as u32));
        Ok(())
    }
}

/// The lane that each lane reads under `ds_swizzle_b32`.
#[inline(always)]
fn swizzle(pattern: u32) -> Row {
    let [low, middle, high] = [pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31];
    let rotation = if high & 1 == 0 { middle } else { 32 - middle };
    match pattern >> 13 {
        7 => Row::from_fn(|lane| u32::from((lane as u8).reverse_bits() >> 3) >> low.count_ones() | lane as u32 & low),
        6 => Row::from_fn(|lane| lane as u32 & low | (lane as u32 + rotation) & !low),
        4 | 5 => Row::from_fn(|lane| lane as u32 & !3 | pattern >> (lane % 4 * 2) & 3),
        _ => Row::from_fn(|lane| (lane as u32 & low | middle) ^ high),
    }
}
