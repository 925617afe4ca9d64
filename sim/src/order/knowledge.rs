//! What is certain at some place in a ring, however the chip schedules its work.

use super::client::{Path, Unit};

/// A packet's place in time. Each ring counts its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// The tracker's number for the ring.
    pub ring: usize,
    pub time: u64,
}

impl Moment {
    /// The host counts as a ring, whose engine writes all memory before each submission.
    pub const HOST_RING: usize = 0;
}

/// The caches that a reader may find stale. All but L2 write through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Code,
    Scalar,
    Vector,
    /// Behind those three, and shared by a shader array.
    L1,
    L2,
}

impl Cache {
    const COUNT: usize = Self::L2 as usize + 1;

    /// Those before L2.
    pub fn on(path: Path) -> &'static [Self] {
        match path {
            Path::Direct | Path::Coherent => &[],
            Path::Code => &[Self::Code, Self::L1],
            Path::Scalar => &[Self::Scalar, Self::L1],
            Path::Vector => &[Self::Vector, Self::L1],
        }
    }
}

/// For each unit, the time of its latest packet that qualifies. All before it do too.
type Times = [u64; Unit::COUNT];

#[derive(Clone, Copy, Debug, Default)]
struct OfRing {
    finished: Times,
    /// What had finished when each cache was last invalidated.
    visible: [Times; Cache::COUNT],
}

#[derive(Clone, Debug, Default)]
pub struct Knowledge(Vec<OfRing>);

fn raise(times: &mut [u64], others: &[u64]) {
    times.iter_mut().zip(others).for_each(|(time, &other)| *time = other.max(*time));
}

impl Knowledge {
    fn cover(&mut self, rings: usize) {
        self.0.resize(rings.max(self.0.len()), OfRing::default());
    }

    pub fn has_finished(&self, unit: Unit, moment: Moment) -> bool {
        self.0.get(moment.ring).is_some_and(|ring| ring.finished[unit as usize] >= moment.time)
    }

    pub fn is_visible(&self, cache: Cache, unit: Unit, moment: Moment) -> bool {
        self.0.get(moment.ring).is_some_and(|ring| ring.visible[cache as usize][unit as usize] >= moment.time)
    }

    pub fn finish(&mut self, units: &[Unit], moment: Moment) {
        self.cover(moment.ring + 1);
        let finished = &mut self.0[moment.ring].finished;
        units.iter().for_each(|&unit| finished[unit as usize] = moment.time.max(finished[unit as usize]));
    }

    pub fn invalidate(&mut self, cache: Cache) {
        self.0.iter_mut().for_each(|ring| ring.visible[cache as usize] = ring.finished);
    }

    pub fn learn(&mut self, other: &Self) {
        self.cover(other.0.len());
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            raise(&mut own.finished, &other.finished);
            raise(own.visible.as_flattened_mut(), other.visible.as_flattened());
        }
    }
}
