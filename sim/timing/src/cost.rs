//! What each instruction waits for, which unit it occupies, and for how long.

use std::ops::Range;

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{AluDelay, DepCounters, Dpp, Flags, Inst, RegFile, Role, Sgpr, Type, WaitCounts, WaveSize};
use smallvec::SmallVec;

/// Registers are numbered: the scalar ones by operand code, then SCC, then the vector ones.
pub(crate) const REGISTERS: usize = FIRST_VGPR as usize + 256 + 16;
pub(crate) const FIRST_VGPR: u16 = 256;
pub(crate) const EXEC: usize = Sgpr::EXEC.0 as usize;
const SCC: u16 = FIRST_VGPR - 1;

const SCALAR_LATENCY: u32 = 2;
const VECTOR_MEMORY_LATENCY: u32 = 320;
/// Of LDS, and of scalar loads that hit their cache.
const NEAR_MEMORY_LATENCY: u32 = 20;
const EXPORT_LATENCY: u32 = 16;

/// The path that a request takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Buffers, images, BVH nodes, and global and scratch memory.
    Vector,
    Scalar,
    Lds,
}

/// The hardware's counts of a wave's unfinished requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counter {
    Vm,
    Vs,
    Lgkm,
    Exp,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Unit {
    Scalar,
    /// Holds the vector ALU for `cycles`.
    Vector {
        cycles: u32,
    },
    /// Passes through the vector ALU to a unit of its own, which takes four cycles for each pass.
    Transcendental {
        passes: u32,
    },
    /// Its data moves at one register of 32 lanes a cycle.
    Request {
        counter: Counter,
        rows: u32,
    },
    /// Takes no time itself.
    Delay(AluDelay),
    /// So many instructions follow in the clause.
    Clause(u32),
    /// Lets so many cycles pass.
    Idle(u32),
}

/// How many operations of each kind may be unfinished when an instruction issues.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waits {
    /// By [`Counter`].
    pub requests: [u8; 4],
    pub alu: DepCounters,
}

/// One instruction, as a [`Timeline`](crate::Timeline) sees it.
#[derive(Clone, Debug)]
pub struct Cost {
    pub(crate) unit: Unit,
    /// From its issue to its result.
    pub(crate) latency: u32,
    pub(crate) waits: Option<Waits>,
    pub(crate) reads: SmallVec<[Range<u16>; 4]>,
    pub(crate) writes: SmallVec<[Range<u16>; 4]>,
    pub(crate) reads_exec: bool,
    /// Where it sends a request, if it loads, stores or is an atomic.
    pub memory: Option<Memory>,
    /// Whether it is `s_waitcnt`, or one of its forms for a single counter.
    pub is_wait: bool,
}

impl Cost {
    pub fn of(inst: &Inst, wave: WaveSize) -> Self {
        let (op, halves) = (inst.op(), u32::from(wave.mask_dwords()));
        let (mut reads, mut writes, mut vgprs) = (SmallVec::new(), SmallVec::new(), [0, 0]);
        inst.registers(wave, |used| {
            let (is_vector, is_write) = (used.file == RegFile::Vector, used.role == Role::Write);
            let first = u16::from(used.first) + if is_vector { FIRST_VGPR } else { 0 };
            vgprs[usize::from(is_write)] += u32::from(is_vector) * u32::from(used.count);
            if is_write { &mut writes } else { &mut reads }.push(first..first + u16::from(used.count));
        });
        reads.extend(op.has(Flags::READS_SCC).then_some(SCC..SCC + 1));
        writes.extend(op.has(Flags::WRITES_SCC).then_some(SCC..SCC + 1));

        // Registers leave and return on separate buses.
        let request = |counter| Unit::Request { counter, rows: (halves * vgprs[0].max(vgprs[1])).max(1) };
        let memory = memory_of(inst);
        let (unit, latency) = match (inst, memory) {
            (_, Some(Memory::Vector)) if writes.is_empty() => (request(Counter::Vs), VECTOR_MEMORY_LATENCY),
            (_, Some(Memory::Vector)) => (request(Counter::Vm), VECTOR_MEMORY_LATENCY),
            (_, Some(_)) => (request(Counter::Lgkm), NEAR_MEMORY_LATENCY),
            (Inst::LdsDir(_), _) => (request(Counter::Exp), NEAR_MEMORY_LATENCY),
            (Inst::Export(_), _) => (request(Counter::Exp), EXPORT_LATENCY),
            (Inst::Valu(inst), _) => vector_alu(op, inst.dpp != Dpp::None, halves),
            (Inst::Dual(_), _) => vector_alu(VAddF32, false, 1),
            (Inst::Salu(inst), _) => match op {
                SDelayAlu => (Unit::Delay(AluDelay::decode(inst.imm).unwrap_or_default()), 0),
                SClause => (Unit::Clause(u32::from(inst.imm & 63) + 1), 0),
                SNop => (Unit::Idle(u32::from(inst.imm & 15) + 1), 0),
                _ => (Unit::Scalar, SCALAR_LATENCY),
            },
            _ => (Unit::Idle(1), 0),
        };
        let is_wait = matches!(op, SWaitcnt | SWaitcntVmcnt | SWaitcntVscnt | SWaitcntLgkmcnt | SWaitcntExpcnt);
        let reads_exec = op.has(Flags::READS_EXEC);
        Self { unit, latency, waits: waits_of(inst), reads, writes, reads_exec, memory, is_wait }
    }
}

fn memory_of(inst: &Inst) -> Option<Memory> {
    // The other opcodes of these formats control caches.
    let accesses = inst.op().has(Flags::LOAD | Flags::STORE | Flags::ATOMIC);
    match inst {
        Inst::Smem(_) if accesses => Some(Memory::Scalar),
        Inst::Buffer(_) | Inst::Flat(_) | Inst::Image(_) if accesses => Some(Memory::Vector),
        Inst::Ds(_) => Some(Memory::Lds),
        _ => None,
    }
}

/// The unit and the latency of a vector ALU instruction.
fn vector_alu(op: Opcode, has_dpp: bool, halves: u32) -> (Unit, u32) {
    let info = op.info();
    let has_type = |test: fn(Type) -> bool| test(info.dst) || info.src.into_iter().any(test);
    // The cycles for which one pass holds its unit, and the latency of a pass.
    let (rate, latency) = match op {
        // A wave of either size multiplies one pair of matrices.
        VWmmaI3216x16x16Iu4 => return (Unit::Vector { cycles: 16 }, 16),
        _ if op.has(Flags::WMMA) => return (Unit::Vector { cycles: 32 }, 32),
        _ if has_type(|ty| ty == Type::F64) => (32, if op.has(Flags::TRANSCENDENTAL) { 40 } else { 38 }),
        _ if op.has(Flags::TRANSCENDENTAL) => return (Unit::Transcendental { passes: halves }, 10 + 4 * (halves - 1)),
        VMulLoU32 | VMulHiU32 | VMulHiI32 | VMadU64U32 | VMadI64I32 => (4, 8),
        _ if has_type(Type::is_64_bit) => (2, 6),
        _ => (1, 5),
    };
    let passes = if op.has(Flags::SCALAR_RESULT) || fits_second_alu(op) && !has_dpp { 1 } else { halves };
    (Unit::Vector { cycles: rate * passes }, latency + rate * (passes - 1))
}

/// Whether both halves of a wave64 run at once, one in the ALU that otherwise serves dual issue. The manual has no
/// list; this is the one that ACO's statistics use, less its conditions on `v_fma_mix`.
fn fits_second_alu(op: Opcode) -> bool {
    op.info().dual.is_some_and(|number| number < 16)
        || matches!(op, VFmaF32 | VFmaDx9ZeroF32 | VFmacDx9ZeroF32 | VWritelaneB32 | VMovB16 | VCndmaskB16)
        || matches!(op, VFmaF16 | VFmacF16 | VFmaakF16 | VFmamkF16 | VMulF16 | VAddF16 | VSubF16 | VSubrevF16)
        || matches!(op, VMinF16 | VMaxF16 | VMinI16 | VMaxI16 | VMinU16 | VMaxU16 | VMadI16 | VMadU16 | VMulLoU16)
        || matches!(op, VAddNcI16 | VSubNcI16 | VAddNcU16 | VSubNcU16 | VLshlrevB16 | VLshrrevB16 | VAshrrevI16)
        || matches!(op, VNotB16 | VAndB16 | VOrB16 | VXorB16 | VDot2F16F16 | VDot2F32F16 | VDot2Bf16Bf16 | VDot2F32Bf16)
}

fn waits_of(inst: &Inst) -> Option<Waits> {
    let none = Waits { requests: [u8::MAX; 4], alu: DepCounters::NONE };
    let only = |counter: Counter, count: u16| {
        let mut waits = none;
        waits.requests[counter as usize] = count as u8;
        waits
    };
    Some(match inst {
        Inst::Salu(inst) => match inst.op {
            SWaitcnt => {
                let WaitCounts { vm, exp, lgkm } = WaitCounts::decode(inst.imm);
                // The largest count waits for nothing.
                let exp = if exp == WaitCounts::NONE.exp { u8::MAX } else { exp };
                Waits { requests: [vm, u8::MAX, lgkm, exp], ..none }
            }
            SWaitcntVmcnt => only(Counter::Vm, inst.imm),
            SWaitcntVscnt => only(Counter::Vs, inst.imm),
            SWaitcntLgkmcnt => only(Counter::Lgkm, inst.imm),
            SWaitcntExpcnt => only(Counter::Exp, inst.imm),
            SWaitcntDepctr => Waits { alu: DepCounters(inst.imm), ..none },
            _ => return None,
        },
        Inst::Valu(inst) if inst.wait_exp < WaitCounts::NONE.exp => only(Counter::Exp, inst.wait_exp.into()),
        Inst::LdsDir(inst) => Waits { alu: DepCounters(u16::from(inst.wait_vdst) << 12 | 0xfff), ..none },
        _ => return None,
    })
}
