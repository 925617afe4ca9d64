//! The quads of a pixel wave, gathered lane by lane from the blocks that are rasterised.

use super::coverage::Pixels;
use super::rate::Fragments;
use super::shape::Shape;
use crate::shader::{ROW_LANES, Row};

pub const ROW_QUADS: usize = ROW_LANES / 4;

/// Eight quads: a block, or half a wave. The masks are [`FragmentMask`](super::rate::FragmentMask)s.
#[derive(Clone, Copy)]
pub struct QuadRow {
    pub corners: Pixels,
    /// Empty in helper lanes.
    pub covered: Row,
    /// The targets' samples that this iteration of sample shading is responsible for.
    pub shaded: Row,
    /// The number of that iteration.
    pub samples: Row,
}

pub struct Quads<'a> {
    pub halves: [QuadRow; 2],
    count: usize,
    /// Each shape in order, with its first quad. Only a later shape can cover what an earlier one does.
    shapes: Vec<(&'a Shape, usize)>,
}

impl<'a> Quads<'a> {
    pub fn new() -> Self {
        let empty =
            QuadRow { corners: Pixels([Row::ZERO; 2]), covered: Row::ZERO, shaded: Row::ZERO, samples: Row::ZERO };
        Self { halves: [empty; 2], count: 0, shapes: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.count = 0;
        self.shapes.clear();
    }

    #[inline(always)]
    pub fn lanes(&self) -> usize {
        4 * self.count
    }

    /// Moves quads of a block here, until it has none left or this has `room` lanes. `quads` has a bit at each one's
    /// first lane.
    #[inline(always)]
    pub fn take(&mut self, shape: &'a Shape, block: &QuadRow, quads: &mut u32, room: usize) {
        if self.shapes.last().is_none_or(|&(last, _)| !std::ptr::eq(last, shape)) {
            self.shapes.push((shape, self.count));
        }
        let mut count = self.count;
        if quads.count_ones() as usize == ROW_QUADS && count.is_multiple_of(ROW_QUADS) {
            self.halves[count / ROW_QUADS] = *block;
            (self.count, *quads) = (count + ROW_QUADS, 0);
            return;
        }
        while *quads != 0 && 4 * count < room {
            let (from, half) =
                (quads.trailing_zeros() as usize / 4 % ROW_QUADS, &mut self.halves[count / ROW_QUADS % 2]);
            let to = count % ROW_QUADS;
            for axis in 0..2 {
                half.corners.0[axis].0.as_chunks_mut::<4>().0[to] = block.corners.0[axis].0.as_chunks().0[from];
            }
            half.covered.0.as_chunks_mut::<4>().0[to] = block.covered.0.as_chunks().0[from];
            half.shaded.0.as_chunks_mut::<4>().0[to] = block.shaded.0.as_chunks().0[from];
            half.samples.0.as_chunks_mut::<4>().0[to] = block.samples.0.as_chunks().0[from];
            (count, *quads) = (count + 1, *quads & (*quads - 1));
        }
        self.count = count;
    }

    /// The lanes that are not helpers.
    #[inline(always)]
    pub fn live(&self) -> u64 {
        let [low, high] = &self.halves;
        let [low, high] = [low.shaded.lanes_where(|mask| mask != 0), high.shaded.lanes_where(|mask| mask != 0)];
        (u64::from(high) << ROW_LANES | u64::from(low)) & lanes_below(self.count)
    }

    /// Each shape, with its lanes of the wave.
    #[inline(always)]
    pub fn shapes(&self) -> impl Iterator<Item = (&'a Shape, u64)> {
        self.shapes.iter().enumerate().map(|(index, &(shape, first))| {
            let end = self.shapes.get(index + 1).map_or(self.count, |next| next.1);
            (shape, lanes_below(end) & !lanes_below(first))
        })
    }

    /// The same for one half.
    #[inline(always)]
    pub fn fragments(&self, half: usize) -> impl Iterator<Item = Fragments<'_>> {
        let corners = &self.halves[half].corners;
        let shapes = self.shapes().map(move |(shape, lanes)| (shape, (lanes >> (half * ROW_LANES)) as u32));
        shapes.filter(|&(_, lanes)| lanes != 0).map(move |(shape, lanes)| Fragments { shape, corners, lanes })
    }
}

#[inline(always)]
fn lanes_below(quad: usize) -> u64 {
    !u64::MAX.unbounded_shl(4 * quad as u32)
}
