//! Kernels that move data between lanes, between register files, or through M0.

use ochre_hw::isa::{Dpp, DppControl};

use super::Step;
use super::lanewise::broadcast;
use super::simd::shuffled;
use crate::shader::wave::{ROW_LANES, Row, Wave, has_lane, mask_where, slot};

/// How each lane of a row of 16 picks another. The kernel takes it as a step's constant and option.
#[derive(Clone, Copy)]
pub struct Permutation {
    /// Four bits for each lane.
    pub sources: u64,
    /// The lanes whose source lies within the row.
    pub in_range: u16,
    pub row_mask: u8,
    pub bank_mask: u8,
    pub bound_zero: bool,
    pub fetch_inactive: bool,
    pub from_other_row: bool,
}

impl Permutation {
    /// Reads any lane, and lets every lane write.
    pub fn new(source: impl Fn(u32) -> Option<u32>) -> Permutation {
        let valid = |lane| source(lane).filter(|&source| source < 16);
        Permutation {
            sources: (0..16).map(|lane| u64::from(valid(lane).unwrap_or(0)) << (4 * lane)).sum(),
            in_range: (0..16).map(|lane| u16::from(valid(lane).is_some()) << lane).sum(),
            row_mask: 15,
            bank_mask: 15,
            bound_zero: true,
            fetch_inactive: true,
            from_other_row: false,
        }
    }

    pub fn of(dpp: Dpp) -> Option<Permutation> {
        match dpp {
            Dpp::None => None,
            Dpp::Octet { lanes, fetch_inactive } => {
                let source = |lane: u32| Some(lane & 8 | u32::from(Dpp::octet_lanes(lanes)[lane as usize % 8]));
                Some(Permutation { fetch_inactive, ..Permutation::new(source) })
            }
            Dpp::Row { control, row_mask, bank_mask, bound_zero, fetch_inactive } => {
                let source = |lane: u32| match control {
                    DppControl::QuadPerm(lanes) => Some(lane & 12 | u32::from(lanes) >> (lane % 4 * 2) & 3),
                    DppControl::RowShl(count) => Some(lane + u32::from(count)),
                    DppControl::RowShr(count) => lane.checked_sub(count.into()),
                    DppControl::RowRor(count) => Some(lane.wrapping_sub(count.into()) % 16),
                    DppControl::RowMirror => Some(lane ^ 15),
                    DppControl::RowHalfMirror => Some(lane ^ 7),
                    DppControl::RowShare(source) => Some(source.into()),
                    DppControl::RowXmask(mask) => Some(lane ^ u32::from(mask)),
                };
                Some(Permutation { row_mask, bank_mask, bound_zero, fetch_inactive, ..Permutation::new(source) })
            }
        }
    }

    /// Whether some lanes may be kept from writing.
    pub fn narrows_exec(self) -> bool {
        !self.bound_zero || self.row_mask & self.bank_mask != 15
    }

    pub fn option(self) -> u32 {
        let flags =
            u32::from(self.bound_zero) | u32::from(self.fetch_inactive) << 1 | u32::from(self.from_other_row) << 2;
        flags << 24 | u32::from(self.bank_mask) << 20 | u32::from(self.row_mask) << 16 | u32::from(self.in_range)
    }
}

/// Permutes the first source into the destination, a temporary. Lanes that must not write their result leave EXEC,
/// whose value is kept in `SAVED_EXEC`.
#[inline(always)]
pub fn permute(wave: &mut Wave, step: &Step, sources: u64) {
    let flag = |bit: u32| step.option >> bit & 1 != 0;
    let (bound_zero, fetch_inactive, other_row) = (flag(24), flag(25), if flag(26) { 16 } else { 0 });
    let source = Row::from_fn(
        #[inline(always)]
        |lane| (sources >> (lane % 16 * 4)) as u32 & 15 | (lane as u32 & 16) ^ other_row,
    );
    let banks: u32 = (0..4).map(|bank| u32::from(flag(20 + bank)) * (0x000f_000f << (4 * bank))).sum();
    wave.set_pair(slot::SAVED_EXEC, wave.pair(slot::EXEC));
    for half in 0..wave.halves {
        let exec = wave.exec(half);
        let all_readable = fetch_inactive || exec == u32::MAX;
        let readable = if all_readable {
            u32::MAX
        } else {
            mask_where(|lane| has_lane(exec, source.0[lane] as usize % ROW_LANES))
        };
        let valid = ((step.option & 0xffff) * 0x1_0001) & readable;
        let mut moved = Row::ZERO;
        moved.blend(&shuffled(&wave.rows[usize::from(step.src[0]) + half], &source), valid);
        wave.rows[usize::from(step.dst) + half] = moved;
        let rows: u32 = (0..2).map(|row| u32::from(flag(16 + 2 * half as u32 + row)) * (0xffff << (16 * row))).sum();
        wave.sgprs[usize::from(slot::EXEC) + half] &= rows & banks & if bound_zero { u32::MAX } else { valid };
    }
}

fn lane(wave: &mut Wave, row: u16, lane: u32) -> &mut u32 {
    let lane = lane as usize % (wave.halves * ROW_LANES);
    &mut wave.rows[usize::from(row) + lane / ROW_LANES].0[lane % ROW_LANES]
}

/// With no active lane, this reads lane 0.
pub fn read_first_lane(wave: &mut Wave, step: &Step) {
    broadcast(wave, step);
    let value = *lane(wave, step.src[0], wave.mask(slot::EXEC).trailing_zeros());
    wave.set_sgpr(step.dst as u8, value);
}

pub fn read_lane(wave: &mut Wave, step: &Step) {
    wave.set_pair(slot::CONSTANT, step.constant);
    let value = *lane(wave, step.src[0], wave.sgpr(step.src[1] as u8));
    wave.set_sgpr(step.dst as u8, value);
}

pub fn write_lane(wave: &mut Wave, step: &Step) {
    wave.set_pair(slot::CONSTANT, step.constant);
    *lane(wave, step.dst, wave.sgpr(step.src[1] as u8)) = wave.sgpr(step.src[0] as u8);
}

/// `v_permlane64_b32`, which does nothing in wave32.
pub fn swap_halves(wave: &mut Wave, step: &Step) {
    broadcast(wave, step);
    if wave.halves == 2 {
        let swapped = [1, 0].map(|half| wave.rows[usize::from(step.src[0]) + half]);
        for (half, exec) in wave.active_halves() {
            wave.rows[usize::from(step.dst) + half].blend(&swapped[half], exec);
        }
    }
}
