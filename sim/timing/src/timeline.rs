//! Issues one wave's instructions in order, each as early as its operands, its unit and its waits allow.

use std::ops::{Add, Mul, Sub};

use ochre_hw::isa::{DepCounters, Dependency};

use crate::cost::{Cost, EXEC, FIRST_VGPR, Memory, REGISTERS, Unit, Waits};

const JUMP_LATENCY: u64 = 32;
/// Outside a clause, other waves compete for each request. The manual gives no figure, so this is the least there is.
const ARBITRATION: u64 = 1;
/// As many as the widest counter can hold.
const HISTORY: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cycles {
    /// How long the wave takes alone. This decides the speed when there are too few waves to hide it.
    pub latency: u64,
    /// How long it keeps other waves from the vector ALU. This decides the speed when there are enough.
    pub busy: u64,
}

impl Add for Cycles {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { latency: self.latency + other.latency, busy: self.busy + other.busy }
    }
}

impl Sub for Cycles {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { latency: self.latency - other.latency, busy: self.busy - other.busy }
    }
}

impl Mul<u64> for Cycles {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        Self { latency: self.latency * times, busy: self.busy * times }
    }
}

/// When the latest operations of one kind finish.
#[derive(Clone)]
struct History {
    ends: [u64; HISTORY],
    count: usize,
}

impl History {
    const EMPTY: Self = Self { ends: [0; HISTORY], count: 0 };

    #[inline]
    fn push(&mut self, end: u64) {
        self.ends[self.count % HISTORY] = end;
        self.count += 1;
    }

    /// The end of the operation that `later` others have followed.
    #[inline]
    fn end(&self, later: u8) -> u64 {
        let distance = usize::from(later) + 1;
        if distance > self.count.min(HISTORY) { 0 } else { self.ends[(self.count - distance) % HISTORY] }
    }
}

#[derive(Clone)]
pub struct Timeline {
    cycles: Cycles,
    /// When each register has the result of the last ALU instruction that wrote it.
    ready: [u64; REGISTERS],
    vector: History,
    transcendental: History,
    /// By counter. Requests that share one finish in order.
    requests: [History; 4],
    vector_free: u64,
    transcendental_free: u64,
    scalar_end: u64,
    /// Of the last vector instruction that wrote a scalar register.
    mask_end: u64,
    /// What the last `s_delay_alu` named, each with the number of instructions still to come before it applies.
    delays: [Option<(u8, Dependency)>; 2],
    clause_left: u32,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            cycles: Cycles::default(),
            ready: [0; _],
            vector: History::EMPTY,
            transcendental: History::EMPTY,
            requests: [History::EMPTY; _],
            vector_free: 0,
            transcendental_free: 0,
            scalar_end: 0,
            mask_end: 0,
            delays: [None; _],
            clause_left: 0,
        }
    }
}

impl Timeline {
    /// Up to the end of the last issue. A wave may end with stores and exports under way.
    pub fn cycles(&self) -> Cycles {
        self.cycles
    }

    /// Accounts for the last instruction having been a branch that was taken.
    pub fn jump(&mut self) {
        self.cycles.latency += JUMP_LATENCY;
    }

    #[inline]
    pub fn issue(&mut self, cost: &Cost) {
        if let Unit::Delay(delay) = cost.unit {
            self.delays = [Some((0, delay.first)), Some((delay.skip, delay.second))];
            return;
        }
        // Until then the wave stands aside, and others can issue.
        let mut offered = self.cycles.latency.max(self.take_delays());
        offered = offered.max(cost.waits.map_or(0, |waits| self.end_of(waits)));
        offered = offered.max(if cost.reads_exec { self.ready[EXEC] } else { 0 });
        let operands = cost.reads.iter().flat_map(|range| &self.ready[range.start.into()..range.end.into()]);
        let operands = operands.copied().max().unwrap_or(0);
        let is_in_clause = self.clause_left > 0;
        self.clause_left = self.clause_left.saturating_sub(1);

        let latency = u64::from(cost.latency);
        let (next, result) = match cost.unit {
            Unit::Vector { cycles } => {
                let start = self.enter_vector_alu(offered, operands, cycles.into());
                self.vector.push(start + latency);
                if cost.writes.iter().any(|range| range.start < FIRST_VGPR) {
                    self.mask_end = start + latency;
                }
                (start + 1, start + latency)
            }
            Unit::Transcendental { passes } => {
                let start = self.enter_vector_alu(offered.max(self.transcendental_free), operands, passes.into());
                self.transcendental_free = start + 4 * u64::from(passes);
                self.transcendental.push(start + latency);
                (start + 1, start + latency)
            }
            Unit::Request { counter, rows } => {
                let competes = !is_in_clause && matches!(cost.memory, Some(Memory::Vector | Memory::Scalar));
                let start = offered.max(operands) + if competes { ARBITRATION } else { 0 };
                let queue = &mut self.requests[counter as usize];
                queue.push((start + latency).max(queue.end(0) + u64::from(rows)));
                // Only a wait holds the wave back for the data.
                (start + 1, 0)
            }
            Unit::Scalar => {
                let start = offered.max(operands);
                if !cost.writes.is_empty() {
                    self.scalar_end = start + latency;
                }
                (start + 1, start + latency)
            }
            Unit::Clause(length) => {
                self.clause_left = length;
                (offered + 1, 0)
            }
            Unit::Idle(cycles) => (offered + u64::from(cycles), 0),
            Unit::Delay(_) => unreachable!("handled above"),
        };
        self.cycles.latency = next;
        for range in &cost.writes {
            self.ready[range.start.into()..range.end.into()].fill(result);
        }
    }

    /// Returns when the instruction starts. One that issues before its operands are ready, for want of an
    /// `s_delay_alu`, takes no longer, but it waits inside the ALU and so blocks every other wave.
    #[inline]
    fn enter_vector_alu(&mut self, offered: u64, operands: u64, cycles: u64) -> u64 {
        let entered = offered.max(self.vector_free);
        let start = entered.max(operands);
        self.vector_free = start + cycles;
        self.cycles.busy += self.vector_free - entered;
        start
    }

    /// When the hints that apply to the next instruction let it issue.
    #[inline]
    fn take_delays(&mut self) -> u64 {
        let mut end = 0;
        for delay in &mut self.delays {
            match delay.take() {
                Some((0, Dependency::Valu(distance))) => end = end.max(self.vector.end(distance - 1)),
                Some((0, Dependency::Transcendental(distance))) => end = end.max(self.transcendental.end(distance - 1)),
                Some((0, Dependency::SaluCycles(_))) => end = end.max(self.scalar_end),
                Some((0, Dependency::None | Dependency::FmaAccumulator)) | None => {}
                Some((before, dependency)) => *delay = Some((before - 1, dependency)),
            }
        }
        end
    }

    fn end_of(&self, Waits { requests, alu }: Waits) -> u64 {
        let requests = self.requests.iter().zip(requests).map(|(queue, allowed)| queue.end(allowed));
        let allowed = if alu.va_vdst() == DepCounters::NONE.va_vdst() { u8::MAX } else { alu.va_vdst() };
        let masks = alu.covers(DepCounters::VA_SDST) || alu.covers(DepCounters::VA_VCC);
        let results = [
            self.vector.end(allowed),
            if allowed == 0 { self.transcendental.end(0) } else { 0 },
            if masks { self.mask_end } else { 0 },
            if alu.covers(DepCounters::SA_SDST) { self.scalar_end } else { 0 },
        ];
        requests.chain(results).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use ochre_hw::isa::Opcode::{self, *};
    use ochre_hw::isa::WaveSize::{self, Wave32, Wave64};
    use ochre_hw::isa::{AluDelay, Buffer, Dual, DualHalf, Inst, Salu, Sgpr, Valu, Vgpr, WaitCounts};

    use super::*;

    /// The latency and the busy cycles.
    fn run(wave: WaveSize, code: &[Inst]) -> (u64, u64) {
        let mut timeline = Timeline::default();
        code.iter().for_each(|inst| timeline.issue(&Cost::of(inst, wave)));
        (timeline.cycles().latency, timeline.cycles().busy)
    }

    fn alu(op: Opcode, dst: u8, source: u8) -> Inst {
        Valu::new(op, Vgpr(dst), &[Vgpr(source).into(); 2][..op.info().sources()]).into()
    }

    fn delay(first: Dependency, skip: u8, second: Dependency) -> Inst {
        Salu::control(SDelayAlu, AluDelay { first, skip, second }.encode()).into()
    }

    fn load(dst: u8) -> Inst {
        Buffer::new(BufferLoadB32, Vgpr(dst), Sgpr(0), 0).into()
    }

    fn wait(vm: u8) -> Inst {
        Salu::control(SWaitcnt, WaitCounts { vm, ..WaitCounts::NONE }.encode()).into()
    }

    #[test]
    fn wave64_issues_twice_unless_the_second_alu_has_the_operation() {
        let three = |op| [alu(op, 1, 0), alu(op, 2, 0), alu(op, 3, 0)];
        assert_eq!(run(Wave32, &three(VXorB32)), (3, 3));
        // They start at 0, 2 and 4.
        assert_eq!(run(Wave64, &three(VXorB32)), (5, 6));
        assert_eq!(run(Wave64, &three(VAddF32)), (3, 3));
        // At a quarter of the rate: 0, 8 and 16.
        assert_eq!(run(Wave64, &three(VMulLoU32)), (17, 24));
    }

    #[test]
    fn a_dual_issue_pair_takes_one_cycle() {
        let half = |dst, source| DualHalf::new(VMovB32, Vgpr(dst), &[Vgpr(source).into()]);
        assert_eq!(run(Wave32, &[Dual { x: half(2, 0), y: half(3, 1) }.into()]), (1, 1));
    }

    #[test]
    fn a_hint_frees_the_alu_during_a_dependency_but_does_not_shorten_it() {
        let (first, second, hint) = (alu(VAddF32, 1, 0), alu(VAddF32, 2, 1), Dependency::Valu(1));
        // The second starts at 5 either way. Without the hint it sits in the ALU from 1.
        assert_eq!(run(Wave32, &[first, second]), (6, 6));
        assert_eq!(run(Wave32, &[first, delay(hint, 0, Dependency::None), second]), (6, 2));
        // The hint's second half reaches the instruction after the next, which starts at 10.
        assert_eq!(run(Wave32, &[first, delay(hint, 1, hint), second, alu(VAddF32, 3, 2)]), (11, 3));
        // A needless hint costs the same wait.
        assert_eq!(run(Wave32, &[first, delay(hint, 0, Dependency::None), alu(VAddF32, 2, 0)]), (6, 2));
    }

    #[test]
    fn transcendentals_overlap_other_arithmetic_but_not_each_other() {
        assert_eq!(run(Wave32, &[alu(VRcpF32, 1, 0), alu(VAddF32, 2, 0)]), (2, 2));
        assert_eq!(run(Wave32, &[alu(VRcpF32, 1, 0), alu(VRcpF32, 2, 0)]), (5, 2));
        // The second pass starts at 4, and its result comes at 14.
        let hazard = Salu::control(SWaitcntDepctr, DepCounters::VA_VDST.0).into();
        assert_eq!(run(Wave64, &[alu(VRcpF32, 1, 0), hazard, alu(VAddF32, 2, 1)]), (16, 3));
    }

    #[test]
    fn clustered_loads_share_their_latency() {
        // Each load starts a cycle late and takes 320, and each wait takes one more.
        assert_eq!(run(Wave32, &[load(1), wait(0), load(2), wait(0)]), (644, 0));
        // They start at 1 and 3, and end at 321 and 323.
        assert_eq!(run(Wave32, &[load(1), load(2), wait(0)]), (324, 0));
        assert_eq!(run(Wave32, &[load(1), load(2), wait(1)]), (322, 0));
        // In a clause they start at 1, 2 and 3; outside one, at 1, 3 and 5.
        assert_eq!(run(Wave32, &[Salu::control(SClause, 2).into(), load(1), load(2), load(3), wait(0)]), (324, 0));
        assert_eq!(run(Wave32, &[load(1), load(2), load(3), wait(0)]), (326, 0));
    }

    #[test]
    fn stores_hold_up_only_a_wait_for_stores() {
        let store = Buffer::new(BufferStoreB32, Vgpr(1), Sgpr(0), 0).into();
        assert_eq!(run(Wave32, &[store, wait(0)]), (3, 0));
        assert_eq!(run(Wave32, &[store, Salu::control(SWaitcntVscnt, 0).into()]), (322, 0));
    }
}
