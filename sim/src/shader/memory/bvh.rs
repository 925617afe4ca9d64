//! The instructions of BVH traversal: intersections, which go to the ray unit, and the stack in LDS.

use ochre_hw::isa::{Ds, Image, Opcode};

use crate::fault::Result;
use crate::ray::{Bvh, NO_NODE, Ray};
use crate::shader::alu::float::from_half;
use crate::shader::control::Unit;
use crate::shader::simd::widely;
use crate::shader::wave::{ROW_LANES, Row, lanes_of};

const STACK_IS_EMPTY: u32 = u32::MAX - 1;

impl Unit<'_, '_> {
    #[inline(never)]
    pub(in crate::shader) fn intersect(&mut self, inst: &Image) -> Result<()> {
        widely!(|unit = self, inst| unit.intersect_lanes(inst))
    }

    #[inline(always)]
    fn intersect_lanes(&mut self, inst: &Image) -> Result<()> {
        if self.wave.active_halves().next().is_none() {
            return Ok(());
        }
        let bvh = Bvh::new(self.wave.sgprs_from(inst.resource))?;
        let is_wide = inst.op == Opcode::ImageBvh64IntersectRay;
        for (half, exec) in self.wave.active_halves() {
            // The pointer's low dword, its high dword, the extent, the origin, the direction and its inverse.
            let (mut rows, mut next) = ([&Row::ZERO; 12], 0);
            for (first, count) in inst.addr_runs() {
                for dword in 0..count {
                    rows[next] = self.wave.vgpr(first, dword.into(), half);
                    next += 1 + usize::from(next == 0 && !is_wide);
                }
            }
            let pointer = |lane: usize| u64::from(rows[1].0[lane]) << 32 | u64::from(rows[0].0[lane]);
            let (mut results, mut copy) = ([Row::ZERO; 4], [0; _]);
            let mut keep =
                |lane: usize, result: [u32; 4]| (0..4).for_each(|dword| results[dword].0[lane] = result[dword]);
            // Taking each kind of node in turn spares the host a branch that it cannot predict.
            let boxes = exec & rows[0].lanes_where(Bvh::is_full_box);
            for lane in lanes_of(boxes) {
                keep(lane, bvh.intersect_full_box(self.port, pointer(lane), &ray(&rows, lane, inst.a16), &mut copy)?);
            }
            for lane in lanes_of(exec & !boxes) {
                keep(lane, bvh.intersect_other(self.port, pointer(lane), &ray(&rows, lane, inst.a16))?);
            }
            for (dword, row) in results.iter().enumerate() {
                self.wave.vgpr_mut(inst.data, dword, half).blend(row, exec);
            }
            self.statistics.ray_nodes += u64::from(exec.count_ones());
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn bvh_stack(&mut self, inst: &Ds, exec: u32, half: usize) -> Result<()> {
        widely!(|unit = self, inst| unit.push_or_pop(inst, exec, half))
    }

    /// Returns the first child not yet visited and pushes the rest, or else pops. The manual's pseudo-code differs, and
    /// RADV's traversal does not work under it.
    #[inline(always)]
    fn push_or_pop(&mut self, inst: &Ds, exec: u32, half: usize) -> Result<()> {
        let (mut packed, last_visited) = (*self.wave.vgpr(inst.addr, 0, half), *self.wave.vgpr(inst.data[0], 0, half));
        let entries = 8 << (inst.offset >> 12 & 3);
        let entry = |packed: u32| (packed >> 18 << 2) + packed % entries * 4 * ROW_LANES as u32;
        let moved = |packed: u32, by: i16| packed & !0xffff | u32::from((packed as u16).wrapping_add_signed(by));

        // Shaders pass a leaf as the last visited node: it is not among the children, so none is taken.
        let (mut unvisited, mut fresh) = (last_visited.lanes_where(|node| node == NO_NODE), [0; 4]);
        let resumed = !unvisited;
        for index in 0..4 {
            let children = self.wave.vgpr(inst.data[1], index, half);
            let is_last = Row::from_fn(|lane| children.0[lane] ^ last_visited.0[lane]).lanes_where(|bits| bits == 0);
            fresh[index] = exec & unvisited & children.lanes_where(|child| child != NO_NODE);
            fresh.iter_mut().for_each(|lanes| *lanes &= !(is_last & resumed));
            unvisited |= is_last;
        }
        let (mut next, mut has_next) = (Row([STACK_IS_EMPTY; _]), 0);
        for (index, lanes) in fresh.into_iter().enumerate().rev() {
            for lane in lanes_of(lanes & has_next) {
                self.exchange_lds_dword(entry(packed.0[lane]), |_| next.0[lane])?;
                packed.0[lane] = moved(packed.0[lane], 1);
            }
            next.blend(self.wave.vgpr(inst.data[1], index, half), lanes);
            has_next |= lanes;
        }
        for lane in lanes_of(exec & !has_next & packed.lanes_where(|packed| packed & 0xffff != 0)) {
            packed.0[lane] = moved(packed.0[lane], -1);
            next.0[lane] = self.exchange_lds_dword(entry(packed.0[lane]), |_| NO_NODE)?;
        }
        self.wave.vgpr_mut(inst.addr, 0, half).blend(&packed, exec);
        self.wave.vgpr_mut(inst.dst, 0, half).blend(&next, exec);
        Ok(())
    }
}

/// With `halves`, each component of the direction shares a dword with its inverse.
#[inline(always)]
fn ray(rows: &[&Row; 12], lane: usize, halves: bool) -> Ray {
    let float = |index: usize| f32::from_bits(rows[index].0[lane]);
    let half = |index: usize, shift: u32| from_half(rows[index].0[lane] >> shift, false);
    let (direction, inverse_direction) = match halves {
        true => ([half(6, 0), half(7, 0), half(8, 0)], [half(6, 16), half(7, 16), half(8, 16)]),
        false => ([float(6), float(7), float(8)], [float(9), float(10), float(11)]),
    };
    Ray { extent: float(2), origin: [float(3), float(4), float(5)], direction, inverse_direction }
}
