//! Finds the `s_delay_alu` hints, which let the SIMD run another wave instead of stalling on a recent result.
//!
//! They affect only speed, so the model follows the code as it is laid out and ignores branches.

use ochre_hw::isa::Dependency;

use super::{Class, Node, SCC};
use crate::mir::Reg;

#[derive(Clone, Copy, Default)]
struct Result {
    ready_at: u32,
    /// Its producer's number among the instructions of its unit.
    number: u32,
    unit: Option<Unit>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Transcendental,
    Vector,
    Scalar,
}

pub struct Delays {
    results: [Result; Reg::COUNT],
    cycle: u32,
    vector_count: u32,
    transcendental_count: u32,
}

impl Default for Delays {
    fn default() -> Self {
        Self { results: [Result::default(); Reg::COUNT], cycle: 0, vector_count: 0, transcendental_count: 0 }
    }
}

impl Delays {
    /// Moves past `node`, and returns what it would stall on.
    #[inline]
    pub fn visit(&mut self, node: &Node) -> [Dependency; 2] {
        // Waiting for memory or for the vector ALU takes longer than any of the latencies here.
        const DRAINED: u32 = 32;
        if matches!(node.class, Class::VectorMemory | Class::Shared) || node.depends.va_vdst() == 0 {
            self.cycle += DRAINED;
        }
        let dependencies =
            if node.class.is_valu() || node.class == Class::Salu { self.stall(node) } else { [Dependency::None; 2] };
        let unit = match node.class {
            Class::Transcendental => Some(Unit::Transcendental),
            Class::Valu => Some(Unit::Vector),
            Class::Salu => Some(Unit::Scalar),
            _ => None,
        };
        self.vector_count += u32::from(node.class.is_valu());
        self.transcendental_count += u32::from(unit == Some(Unit::Transcendental));
        let number = if unit == Some(Unit::Transcendental) { self.transcendental_count } else { self.vector_count };
        let (latency, cycles) = node.timing();
        for span in node.writes() {
            self.results[span.registers()].fill(Result { ready_at: self.cycle + latency, number, unit });
        }
        self.cycle += cycles;
        dependencies
    }

    #[inline]
    fn stall(&mut self, node: &Node) -> [Dependency; 2] {
        let mut nearest = [u32::MAX; 3];
        let mut resume_at = self.cycle;
        // SCC is forwarded at once.
        for span in node.reads().iter().filter(|span| span.first != SCC) {
            for result in self.results[span.registers()].iter().filter(|result| result.ready_at > self.cycle) {
                // The scalar ALU waits for a vector result without holding up other waves.
                let Some(unit) = result.unit.filter(|&unit| unit == Unit::Scalar || node.class.is_valu()) else {
                    continue;
                };
                let (distance, reach) = match unit {
                    Unit::Transcendental => (self.transcendental_count - result.number + 1, 3),
                    Unit::Vector => (self.vector_count - result.number + 1, 4),
                    Unit::Scalar => (result.ready_at - self.cycle, 3),
                };
                if distance <= reach {
                    nearest[unit as usize] = nearest[unit as usize].min(distance);
                    resume_at = resume_at.max(result.ready_at);
                }
            }
        }
        if std::mem::replace(&mut self.cycle, resume_at) == resume_at {
            return [Dependency::None; 2];
        }
        // A wait for either vector unit covers a scalar result's one cycle.
        let [transcendental, vector, scalar] = nearest.map(|distance| u8::try_from(distance).ok());
        match (transcendental.map(Dependency::Transcendental), vector.map(Dependency::Valu)) {
            (Some(first), Some(second)) => [first, second],
            (first, second) => {
                [first.or(second).or(scalar.map(Dependency::SaluCycles)).unwrap_or_default(), Dependency::None]
            }
        }
    }
}
