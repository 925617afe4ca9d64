//! What an instruction waits for.

use ochre_hw::isa::{DepCounters, Inst, Opcode, WaitCounts};

/// How many operations of each kind may still be unfinished afterwards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Waits {
    pub vm: u16,
    pub vs: u16,
    pub lgkm: u16,
    pub exp: u16,
    /// Whether every earlier memory instruction has at least been sent to its cache or to LDS.
    pub has_sent: bool,
}

impl Waits {
    pub const NONE: Self = Self::all(u16::MAX);

    const fn all(count: u16) -> Self {
        Self { vm: count, vs: count, lgkm: count, exp: count, has_sent: false }
    }

    pub fn of(inst: &Inst) -> Self {
        let none = Self::NONE;
        match inst {
            Inst::Salu(inst) => match inst.op {
                Opcode::SWaitcnt => {
                    let WaitCounts { vm, exp, lgkm } = WaitCounts::decode(inst.imm);
                    Self { vm: vm.into(), exp: exp.into(), lgkm: lgkm.into(), ..none }
                }
                Opcode::SWaitcntVmcnt => Self { vm: inst.imm, ..none },
                Opcode::SWaitcntVscnt => Self { vs: inst.imm, ..none },
                Opcode::SWaitcntExpcnt => Self { exp: inst.imm, ..none },
                Opcode::SWaitcntLgkmcnt => Self { lgkm: inst.imm, ..none },
                Opcode::SWaitcntDepctr => Self { has_sent: DepCounters(inst.imm).covers(DepCounters::VM_VSRC), ..none },
                Opcode::SWaitIdle => Self::all(0),
                _ => none,
            },
            Inst::Valu(inst) if inst.wait_exp < WaitCounts::NONE.exp => Self { exp: inst.wait_exp.into(), ..none },
            _ => none,
        }
    }

    /// Both, with no memory instruction between them.
    pub fn and(self, other: Self) -> Self {
        Self {
            vm: self.vm.min(other.vm),
            vs: self.vs.min(other.vs),
            lgkm: self.lgkm.min(other.lgkm),
            exp: self.exp.min(other.exp),
            has_sent: self.has_sent || other.has_sent,
        }
    }
}
