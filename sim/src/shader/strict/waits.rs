//! Finds registers that are used while a memory operation may still be writing or reading them.
//!
//! A wait for a count of `n` proves that all but the last `n` operations of an ordered queue are complete, whatever
//! else shares the counter. For an unordered queue, only a wait for zero proves anything.

use ochre_hw::isa::{Encoding, Flags, Inst, Opcode, RegFile, Role, Sgpr};

use super::Waits;
use super::registers::{Listed, REGISTERS, name, numbers_of};
use crate::fault::{Fault, Result, fault};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Counter {
    Vm,
    Vs,
    Lgkm,
    Exp,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Queue {
    Load,
    Store,
    Lds,
    Gds,
    Parameter,
    ColorExport,
    DepthExport,
    PositionExport,
    PrimitiveExport,
    /// Scalar loads and messages.
    Scalar,
    /// A flat load counts as a load and as an LDS access, and either may finish first.
    FlatAsLoad,
    FlatAsLds,
}

impl Queue {
    fn counter(self) -> Counter {
        match self {
            Queue::Load | Queue::FlatAsLoad => Counter::Vm,
            Queue::Store => Counter::Vs,
            Queue::Lds | Queue::Gds | Queue::Scalar | Queue::FlatAsLds => Counter::Lgkm,
            _ => Counter::Exp,
        }
    }

    fn is_ordered(self) -> bool {
        !matches!(self, Queue::Scalar | Queue::FlatAsLoad | Queue::FlatAsLds)
    }

    /// The queue that an instruction joins, if any.
    fn of(inst: &Inst) -> Option<Queue> {
        let vector = |returns| if returns { Queue::Load } else { Queue::Store };
        match inst {
            Inst::Valu(_) | Inst::Dual(_) => None,
            Inst::Salu(inst) => {
                matches!(inst.op, Opcode::SSendmsgRtnB32 | Opcode::SSendmsgRtnB64).then_some(Queue::Scalar)
            }
            Inst::Smem(_) => Some(Queue::Scalar),
            Inst::LdsDir(_) => Some(Queue::Parameter),
            Inst::Ds(inst) => Some(if inst.gds { Queue::Gds } else { Queue::Lds }),
            Inst::Buffer(inst) => {
                inst.op.has(Flags::LOAD | Flags::STORE | Flags::ATOMIC).then(|| vector(inst.returns()))
            }
            Inst::Flat(inst) if inst.op.encoding() == Encoding::Flat && inst.returns() => Some(Queue::FlatAsLoad),
            Inst::Flat(inst) => Some(vector(inst.returns())),
            Inst::Image(inst) => Some(vector(inst.returns())),
            Inst::Export(inst) => Some(match inst.target.0 {
                8 => Queue::DepthExport,
                12..=16 => Queue::PositionExport,
                20 => Queue::PrimitiveExport,
                _ => Queue::ColorExport,
            }),
        }
    }
}

/// Loads count down in order, but those that take different paths may write their registers out of order.
fn return_path(op: Opcode) -> u8 {
    u8::from(op.has(Flags::SAMPLER) || op == Opcode::ImageMsaaLoad) + 2 * u8::from(op.has(Flags::BVH))
}

/// Stores hold no register, so they hold these.
const ANY_STORE: usize = REGISTERS;
const SCRATCH_STORE: usize = REGISTERS + 1;

/// A register that an operation may still write, or export.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Hold {
    register: u16,
    op: Opcode,
    queue: Queue,
    /// How many operations have joined the queue since, if it is ordered.
    later: u8,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Scoreboard(Vec<Hold>);

impl Scoreboard {
    fn holds(&self, register: usize) -> bool {
        self.0.iter().any(|hold| usize::from(hold.register) == register)
    }

    pub fn stores_pending(&self) -> bool {
        self.holds(ANY_STORE)
    }

    pub fn scratch_stores_pending(&self) -> bool {
        self.holds(SCRATCH_STORE)
    }

    pub fn check(&mut self, listed: &Listed) -> Result<()> {
        self.apply(Waits::of(&listed.inst));
        let (op, queue) = (listed.inst.op(), Queue::of(&listed.inst));
        for hold in &self.0 {
            let may_read = hold.op == Opcode::Exp;
            let may_write =
                || queue == Some(hold.queue) && hold.queue.is_ordered() && return_path(op) == return_path(hold.op);
            let register = hold.register.into();
            if listed.reads.contains(register) && !may_read || listed.writes.contains(register) && !may_write() {
                return Err(hold.missing_wait());
            }
        }
        if let Some(queue) = queue {
            self.issue(listed, queue);
        }
        Ok(())
    }

    fn wait(&mut self, counter: Counter, count: u16) {
        self.0.retain(|hold| hold.queue.counter() != counter || u16::from(hold.later) < count);
    }

    fn apply(&mut self, Waits { vm, vs, lgkm, exp, .. }: Waits) {
        for (counter, count) in [(Counter::Vm, vm), (Counter::Vs, vs), (Counter::Lgkm, lgkm), (Counter::Exp, exp)] {
            self.wait(counter, count);
        }
    }

    fn issue(&mut self, listed: &Listed, queue: Queue) {
        let op = listed.inst.op();
        if queue.is_ordered() {
            self.0.iter_mut().filter(|hold| hold.queue == queue).for_each(|hold| hold.later += 1);
            // Issuing stalls while the counter is at its largest value.
            self.wait(queue.counter(), if queue.counter() == Counter::Exp { 7 } else { 63 });
        }
        let registers = listed.registers.iter();
        let held =
            registers.filter(|used| used.role == Role::Write || op == Opcode::Exp && used.file == RegFile::Vector);
        let unnamed = match (queue, op.encoding()) {
            // An export reads its mask as late as its data.
            _ if op == Opcode::Exp => &[Sgpr::EXEC.0 as usize][..],
            (Queue::Store, Encoding::Scratch) => &[ANY_STORE, SCRATCH_STORE],
            (Queue::Store, _) => &[ANY_STORE],
            _ => &[],
        };
        for register in held.flat_map(numbers_of).chain(unnamed.iter().copied()) {
            let new = Hold { register: register as u16, op, queue, later: 0 };
            self.0.retain(|old| old.register != new.register);
            self.0.push(new);
            self.0.extend((queue == Queue::FlatAsLoad).then_some(Hold { queue: Queue::FlatAsLds, ..new }));
        }
    }
}

impl Hold {
    fn missing_wait(self) -> Fault {
        let counter = match self.queue.counter() {
            _ if self.op.encoding() == Encoding::Flat => "vmcnt(0) lgkmcnt",
            Counter::Vm | Counter::Vs => "vmcnt",
            Counter::Lgkm => "lgkmcnt",
            Counter::Exp => "expcnt",
        };
        let (register, user, count) = (name(self.register.into()), self.op.mnemonic(), self.later);
        fault!("missing wait: {register} is still in use by {user}, and needs s_waitcnt {counter}({count})")
    }
}
