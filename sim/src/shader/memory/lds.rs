//! Data share instructions: LDS accesses, permutes that use its crossbar, and the ray-tracing stack.

use ochre_hw::isa::Opcode::*;
use ochre_hw::isa::{Ds, Flags, Type, Vgpr};

use super::transfer::{Places, Space, Transfer};
use crate::fault::{Result, ensure};
use crate::ray::NO_NODE;
use crate::shader::control::Unit;
use crate::shader::wave::{ROW_LANES, Row, has_lane, lanes_of, slot};

const STACK_IS_EMPTY: u32 = u32::MAX - 1;

impl Unit<'_, '_> {
    pub(in crate::shader) fn data_share(&mut self, inst: &Ds) -> Result<()> {
        match inst.op {
            DsAddGsRegRtn | DsSubGsRegRtn => return self.geometry_register(inst),
            _ => ensure!(!inst.gds, "GDS is not modelled"),
        }
        if matches!(inst.op, DsAppend | DsConsume) {
            return self.append(inst);
        }
        for (half, exec) in self.wave.active_halves() {
            let addr = *self.wave.vgpr(inst.addr, 0, half);
            match inst.op {
                DsSwizzleB32 | DsBpermuteB32 | DsPermuteB32 => self.crossbar(inst, &addr, exec, half),
                DsBvhStackRtnB32 => lanes_of(exec).try_for_each(|lane| self.bvh_stack(inst, half, lane))?,
                DsLoadAddtidB32 | DsStoreAddtidB32 => {
                    let base = self.wave.sgpr(slot::M0) & 0xffff;
                    self.lds_access(
                        inst,
                        &Row::from_fn(|lane| base + 4 * (half * ROW_LANES + lane) as u32),
                        exec,
                        half,
                    )?;
                }
                _ => self.lds_access(inst, &addr, exec, half)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn lds_access(&mut self, inst: &Ds, addr: &Row, lanes: u32, half: usize) -> Result<()> {
        let (op, info, size) = (inst.op, inst.op.info(), self.wave.size());
        let is_pair = op.has(Flags::TWO_ADDRESSES);
        let bytes =
            if op.has(Flags::LOAD) { info.dst.bytes(size) >> u8::from(is_pair) } else { info.src[1].bytes(size) };
        let transfer =
            Transfer { op, bytes: bytes.into(), dst: (info.dst != Type::None).then_some(inst.dst), data: inst.data };
        let places = |offset: u32| Places {
            offsets: Row::from_fn(|lane| addr.0[lane].wrapping_add(offset)),
            space: Space::Lds,
            lanes,
            half,
        };
        if !is_pair {
            return self.transfer(&places(inst.offset.into()), transfer);
        }
        let unit = transfer.bytes * if op.has(Flags::STRIDE64) { 64 } else { 1 };
        let [first, second] = inst.offset.to_le_bytes().map(|offset| u32::from(offset) * unit);
        self.transfer(&places(first), transfer)?;
        self.transfer(&places(second), Transfer { data: [inst.data[1]; 2], ..transfer.part(bytes / 4, transfer.bytes) })
    }

    /// Permutes stay within each half of a wave64. Reading an inactive lane gives zero.
    fn crossbar(&mut self, inst: &Ds, addr: &Row, exec: u32, half: usize) {
        let (offset, data) = (usize::from(inst.offset), self.wave.vgpr(inst.data[0], 0, half));
        let addressed = |lane: usize| (addr.0[lane] as usize + offset) / 4 % ROW_LANES;
        let from = |row: &Row, lane: usize| if has_lane(exec, lane) { row.0[lane] } else { 0 };
        let result = match inst.op {
            DsSwizzleB32 => Row::from_fn(|lane| from(addr, swizzled(lane, offset) % ROW_LANES)),
            DsBpermuteB32 => Row::from_fn(|lane| from(data, addressed(lane))),
            _ => lanes_of(exec).fold(Row::ZERO, |mut row, lane| {
                row.0[addressed(lane)] = data.0[lane];
                row
            }),
        };
        self.wave.vgpr_mut(inst.dst, 0, half).blend(&result, exec);
    }

    fn exchange_lds_dword(&mut self, offset: u32, change: impl FnOnce(u32) -> u32) -> Result<u32> {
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

    /// Returns the first child not yet visited and pushes the rest, or else pops. The manual's pseudo-code differs, and
    /// RADV's traversal does not work under it.
    fn bvh_stack(&mut self, inst: &Ds, half: usize, lane: usize) -> Result<()> {
        let operand = |first, dword| self.wave.vgpr(first, dword, half).0[lane];
        let (packed, last_visited) = (operand(inst.addr, 0), operand(inst.data[0], 0));
        let children = [0, 1, 2, 3].map(|dword| operand(inst.data[1], dword));
        let entries = 8 << (inst.offset >> 12 & 3);
        let entry = |depth: u32| (packed >> 18 << 2) + depth % entries * 4 * ROW_LANES as u32;
        let mut depth = packed & 0xffff;

        // Shaders pass a leaf as the last visited node: it is not among the children, so none is taken.
        let after_visited = children.iter().rposition(|&child| child == last_visited).map_or(4, |index| index + 1);
        let unvisited = &children[if last_visited == NO_NODE { 0 } else { after_visited }..];
        let mut fresh = unvisited.iter().filter(|&&child| child != NO_NODE);
        let next = match fresh.next() {
            Some(&nearest) => {
                for &child in fresh.rev() {
                    self.exchange_lds_dword(entry(depth), |_| child)?;
                    depth += 1;
                }
                nearest
            }
            None if depth == 0 => STACK_IS_EMPTY,
            None => {
                depth -= 1;
                self.exchange_lds_dword(entry(depth), |_| NO_NODE)?
            }
        };
        self.wave.vgpr_mut(inst.addr, 0, half).0[lane] = packed & !0xffff | depth & 0xffff;
        self.wave.vgpr_mut(inst.dst, 0, half).0[lane] = next;
        Ok(())
    }
}

/// The lane that `lane` reads under `ds_swizzle_b32`.
fn swizzled(lane: usize, pattern: usize) -> usize {
    let [low, middle, high] = [pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31];
    match pattern >> 13 {
        7 => usize::from((lane as u8).reverse_bits() >> 3) >> low.count_ones() | lane & low,
        6 => lane & low | (lane + if high & 1 == 0 { middle } else { 32 - middle }) & !low,
        4 | 5 => lane & !3 | pattern >> (lane % 4 * 2) & 3,
        _ => (lane & low | middle) ^ high,
    }
}
