//! Finds registers that are used while a memory operation may still be writing or reading them.
//!
//! A wait for a count of `n` proves that all but the last `n` operations of an ordered queue are complete, whatever
//! else shares the counter. For an unordered queue, only a wait for zero proves anything.

use ochre_hw::isa::{Encoding, Flags, Inst, Opcode, RegFile, RegUse, Role, WaitCounts};

use super::{Operands, REGISTERS, RegisterSet, name, numbers_of};
use crate::fault::{Fault, Result, fault};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Counter {
    Vm,
    Vs,
    Lgkm,
    Exp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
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

const QUEUES: [(Queue, Counter); 12] = [
    (Queue::Load, Counter::Vm),
    (Queue::Store, Counter::Vs),
    (Queue::Lds, Counter::Lgkm),
    (Queue::Gds, Counter::Lgkm),
    (Queue::Parameter, Counter::Exp),
    (Queue::ColorExport, Counter::Exp),
    (Queue::DepthExport, Counter::Exp),
    (Queue::PositionExport, Counter::Exp),
    (Queue::PrimitiveExport, Counter::Exp),
    (Queue::Scalar, Counter::Lgkm),
    (Queue::FlatAsLoad, Counter::Vm),
    (Queue::FlatAsLds, Counter::Lgkm),
];

impl Queue {
    fn is_ordered(self) -> bool {
        !matches!(self, Queue::Scalar | Queue::FlatAsLoad | Queue::FlatAsLds)
    }

    /// The queue that an instruction joins, if any.
    #[inline(always)]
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

/// An operation that was issued, by its place in its queue. Place zero is always complete.
#[derive(Clone, Copy)]
struct Ticket {
    place: u32,
    op: Opcode,
    queue: Queue,
}

const NO_TICKET: Ticket = Ticket { place: 0, op: Opcode::SNop, queue: Queue::Load };

pub struct Scoreboard {
    issued: [u32; QUEUES.len()],
    complete: [u32; QUEUES.len()],
    /// The last operation to write each register, or to export it.
    tickets: [Ticket; REGISTERS],
    /// The registers whose tickets are not yet known to be complete.
    watched: RegisterSet,
    last_scratch_store: u32,
}

impl Default for Scoreboard {
    fn default() -> Self {
        Self {
            issued: [0; _],
            complete: [0; _],
            tickets: [NO_TICKET; _],
            watched: RegisterSet::default(),
            last_scratch_store: 0,
        }
    }
}

impl Scoreboard {
    pub fn stores_pending(&self) -> bool {
        self.issued[Queue::Store as usize] > self.complete[Queue::Store as usize]
    }

    pub fn scratch_stores_pending(&self) -> bool {
        self.last_scratch_store > self.complete[Queue::Store as usize]
    }

    #[inline(always)]
    fn wait(&mut self, counter: Counter, count: u32) {
        for (queue, _) in
            QUEUES.into_iter().filter(|&(queue, own)| own == counter && (count == 0 || queue.is_ordered()))
        {
            let complete = &mut self.complete[queue as usize];
            *complete = self.issued[queue as usize].saturating_sub(count).max(*complete);
        }
    }

    /// A counter cannot exceed its largest value, so waiting for that is no wait, but issuing stalls at it.
    fn limit(counter: Counter) -> u32 {
        if counter == Counter::Exp { 7 } else { 63 }
    }

    #[inline(always)]
    fn apply_waits(&mut self, inst: &Inst) {
        match inst {
            Inst::Salu(inst) => match (inst.op, u32::from(inst.imm)) {
                (Opcode::SWaitcnt, _) => {
                    let WaitCounts { vm, exp, lgkm } = WaitCounts::decode(inst.imm);
                    self.wait(Counter::Vm, vm.into());
                    self.wait(Counter::Exp, exp.into());
                    self.wait(Counter::Lgkm, lgkm.into());
                }
                (Opcode::SWaitcntVmcnt, count) => self.wait(Counter::Vm, count),
                (Opcode::SWaitcntVscnt, count) => self.wait(Counter::Vs, count),
                (Opcode::SWaitcntExpcnt, count) => self.wait(Counter::Exp, count),
                (Opcode::SWaitcntLgkmcnt, count) => self.wait(Counter::Lgkm, count),
                (Opcode::SWaitIdle, _) => self.complete = self.issued,
                _ => {}
            },
            Inst::Valu(inst) if inst.wait_exp < 7 => self.wait(Counter::Exp, inst.wait_exp.into()),
            _ => {}
        }
    }

    #[inline(always)]
    fn is_pending(&self, ticket: Ticket) -> bool {
        let pending_in = |queue: Queue| ticket.place > self.complete[queue as usize];
        pending_in(ticket.queue) || ticket.queue == Queue::FlatAsLoad && pending_in(Queue::FlatAsLds)
    }

    #[inline(always)]
    pub fn check(&mut self, inst: &Inst, operands: &Operands) -> Result<()> {
        self.apply_waits(inst);
        let queue = Queue::of(inst);
        if self.watched.intersects(&operands.all) {
            self.ensure_free(operands.op, queue, &operands.list)?;
        }
        if let Some(queue) = queue {
            self.issue(operands.op, queue, &operands.list);
        }
        Ok(())
    }

    fn ensure_free(&mut self, op: Opcode, queue: Option<Queue>, registers: &[RegUse]) -> Result<()> {
        for registers in registers {
            for number in numbers_of(registers) {
                let ticket = self.tickets[number];
                let is_harmless = || match registers.role {
                    Role::Write => {
                        queue == Some(ticket.queue)
                            && ticket.queue.is_ordered()
                            && return_path(op) == return_path(ticket.op)
                    }
                    _ => ticket.op == Opcode::Exp,
                };
                if !self.is_pending(ticket) {
                    self.watched.set(number, false);
                } else if !is_harmless() {
                    return Err(self.missing_wait(number, ticket));
                }
            }
        }
        Ok(())
    }

    fn issue(&mut self, op: Opcode, queue: Queue, registers: &[RegUse]) {
        self.issued[queue as usize] += 1;
        self.issued[Queue::FlatAsLds as usize] = self.issued[Queue::FlatAsLoad as usize];
        let (place, counter) = (self.issued[queue as usize], QUEUES[queue as usize].1);
        if queue.is_ordered() {
            let complete = &mut self.complete[queue as usize];
            *complete = place.saturating_sub(Self::limit(counter)).max(*complete);
        }
        if op.encoding() == Encoding::Scratch && queue == Queue::Store {
            self.last_scratch_store = place;
        }
        let is_held = |held: &&RegUse| held.role == Role::Write || op == Opcode::Exp && held.file == RegFile::Vector;
        for number in registers.iter().filter(is_held).flat_map(numbers_of) {
            self.tickets[number] = Ticket { place, op, queue };
            self.watched.set(number, true);
        }
    }

    #[cold]
    fn missing_wait(&self, number: usize, Ticket { place, op, queue }: Ticket) -> Fault {
        let count = if queue.is_ordered() { self.issued[queue as usize] - place } else { 0 };
        let counter = match QUEUES[queue as usize].1 {
            _ if queue == Queue::FlatAsLoad => "vmcnt(0) lgkmcnt",
            Counter::Vm | Counter::Vs => "vmcnt",
            Counter::Lgkm => "lgkmcnt",
            Counter::Exp => "expcnt",
        };
        fault!(
            "missing wait: {} is still in use by {}, and needs s_waitcnt {counter}({count})",
            name(number),
            op.mnemonic()
        )
    }
}
