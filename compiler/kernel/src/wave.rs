//! An invocation's place in the launch, and work across lanes.

use ochre_ir::{Input, IntOp, LaneOp, Modes, Reduction, Semantics};

use crate::{Bool, Data, Word, emit, repeat, when};

pub fn input(input: Input) -> Word {
    Word(emit(|b| b.input(input)))
}

pub fn lane() -> Word {
    input(Input::LaneId)
}

/// The position in the whole grid, along one axis.
pub fn invocation(axis: u8) -> Word {
    let size = emit(|b| b.info.workgroup_size[usize::from(axis)]);
    let local = if size > 1 { input(Input::LocalId(axis)) } else { 0.into() };
    input(Input::WorkgroupId(axis)) * size + local
}

/// Waits for the workgroup, and orders its accesses to shared memory.
pub fn synchronise() {
    emit(|b| b.synchronise(Modes::SHARED));
}

/// Orders accesses to device memory, as other workgroups see them.
pub fn fence(semantics: Semantics) {
    emit(|b| b.fence(semantics));
}

fn across_lanes(op: LaneOp, operands: &[ochre_ir::Value]) -> ochre_ir::Value {
    emit(|b| b.lanes(op, operands))
}

impl Word {
    /// The value in the first active lane.
    pub fn first(self) -> Self {
        Self(across_lanes(LaneOp::ReadFirst, &[self.0]))
    }

    /// Runs `work` once for each distinct value, in the lanes that hold it.
    pub fn for_each_distinct(self, work: impl FnOnce(Self)) {
        repeat(|served| {
            let turn = self.first();
            when(turn.eq(self), || {
                work(turn);
                served.take();
            });
        });
    }

    /// The value in a lane on which all agree.
    pub fn of_lane(self, lane: Self) -> Self {
        Self(across_lanes(LaneOp::ReadLane, &[self.0, lane.0]))
    }

    /// The value in an active lane of each lane's own choosing.
    pub fn shuffle(self, lane: Self) -> Self {
        Self(across_lanes(LaneOp::Shuffle, &[self.0, lane.0]))
    }

    /// Combines the active lanes' values.
    pub fn reduce(self, op: Reduction) -> Self {
        let lanes = emit(|b| b.info.wave_size as u8);
        Self(across_lanes(LaneOp::Reduce(op, lanes), &[self.0]))
    }

    /// The sum over the active lanes below this one.
    pub fn sum_below(self) -> Self {
        Self(across_lanes(LaneOp::ExclusiveScan(Reduction::Add), &[self.0]))
    }
}

/// A bit for each lane of a wave of 64.
#[derive(Clone, Copy)]
pub struct Mask(pub crate::Long);

impl Mask {
    /// The active lanes in which `condition` holds.
    pub fn of(condition: Bool) -> Self {
        Self(crate::Long(across_lanes(LaneOp::Ballot, &[condition.0])))
    }

    pub fn count(self) -> Word {
        Word(emit(|b| b.count_lanes(self.0.0)))
    }

    /// How many of the lanes are below this one.
    pub fn count_below(self) -> Word {
        Word(across_lanes(LaneOp::CountBelow, &[self.0.0]))
    }

    pub fn is_empty(self) -> Bool {
        self.0.eq(0u64)
    }

    /// The lowest lane, if there is one.
    pub fn first(self) -> Word {
        let [low, high] = self.0.cast::<[Word; 2]>().map(|half| Word(emit(|b| b.int(IntOp::TrailingZeros, &[half.0]))));
        low.min(high | 32)
    }
}
