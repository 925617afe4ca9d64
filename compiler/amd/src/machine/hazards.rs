//! Separates the sequences that gfx11 does not interlock.
//!
//! | Hazard | Sequence |
//! |---|---|
//! | Transcendental use | its result is read within 5 vector instructions, at most one of them transcendental |
//! | Partial forwarding, wave64 | two VGPRs, written either side of a scalar write of EXEC, are soon read together |
//! | Mask write, wave64 | an SGPR is read as a lane mask, then written, then read |
//! | Parameter load | its destination is still in use by the vector ALU, or by a memory instruction |
//! | Permlane | it is the next vector instruction after a `v_cmpx` |
//! | WMMA | a factor is the result of a WMMA that is the previous vector instruction |
//!
//! The rules are those of LLVM's `GCNHazardRecognizer` and of ACO's `README-ISA.md`. The allocator keeps the result of
//! `v_mad_u64_u32` clear of its sources, and the encoder pads the end of the code.

use ochre_hw::WaveSize;
use ochre_hw::isa::{DepCounters, Flags, Inst, Sgpr};
use smallvec::SmallVec;

use super::flow::{self, State};
use super::{Class, Code, Node, Span};

/// A vector result is forgotten once this many vector instructions have followed it.
const HISTORY: u8 = 8;
const VCC: u128 = 0b11 << Sgpr::VCC.0;
const GENERAL: u128 = (1 << Sgpr::GENERAL) - 1;

/// A recent write of VGPRs by the vector ALU, with counts of what has followed it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Write {
    span: Span,
    vector_insts: u8,
    /// Starts at [`Write::SETTLED`] unless this is a transcendental's result.
    transcendentals: u8,
    exec_writes: u8,
}

impl Write {
    const SETTLED: u8 = 2;
}

#[derive(Default)]
struct Hazards {
    is_wave64: bool,
    writes: SmallVec<[Write; 16]>,
    /// Whether any of `writes` can still be part of a hazard without a further write of EXEC.
    is_alert: bool,
    follows_cmpx: bool,
    /// The VGPRs that the previous vector instruction wrote, if it was a WMMA. Each bit stands for four.
    matrix_results: u64,
    /// SGPRs that were read as lane masks; and those that were then written, by each ALU.
    masks: u128,
    masks_written_by_salu: u128,
    masks_written_by_valu: u128,
}

impl Clone for Hazards {
    fn clone(&self) -> Self {
        Self { writes: SmallVec::from_slice(&self.writes), ..*self }
    }
}

pub fn resolve(code: &mut Code) {
    flow::sweep(code, Hazards { is_wave64: code.wave() == WaveSize::Wave64, ..Hazards::default() });
    if code.has_parameters {
        flow::sweep(code, InUse::default());
    }
}

/// The VGPRs that earlier instructions may still be using. A parameter load does not wait for them by itself.
#[derive(Clone, Default, PartialEq, Eq)]
struct InUse {
    by_valu: [u64; 4],
    by_memory: [u64; 4],
}

impl State for InUse {
    fn merge(&mut self, other: &Self) -> bool {
        let union = |a: [u64; 4], b: [u64; 4]| std::array::from_fn(|word| a[word] | b[word]);
        let merged =
            Self { by_valu: union(self.by_valu, other.by_valu), by_memory: union(self.by_memory, other.by_memory) };
        std::mem::replace(self, merged) != *self
    }

    fn visit(&mut self, node: &mut Node) {
        const NO_WAIT: u8 = 15;
        if let Inst::LdsDir(load) = &mut node.inst {
            let take_if_used = |set: &mut [u64; 4]| {
                let is_used = set[usize::from(load.dst.0 / 64)] >> (load.dst.0 % 64) & 1 != 0;
                is_used.then(|| *set = [0; 4]).is_some()
            };
            node.depends = if take_if_used(&mut self.by_memory) { DepCounters::VM_VSRC } else { DepCounters::NONE };
            load.wait_vdst = if take_if_used(&mut self.by_valu) { 0 } else { NO_WAIT };
            return;
        }
        // Each of the two kinds waits for the other's operands to be read.
        let (users, waited_for) = match node.class {
            Class::Valu | Class::Transcendental => (&mut self.by_valu, &mut self.by_memory),
            Class::VectorMemory | Class::Shared => (&mut self.by_memory, &mut self.by_valu),
            _ => return,
        };
        *waited_for = [0; 4];
        for register in
            node.reads().iter().chain(node.writes()).filter(|span| span.is_vector()).flat_map(|span| span.registers())
        {
            users[register / 64 % 4] |= 1 << (register % 64);
        }
    }
}

/// The scalar registers among `spans`.
#[inline]
fn scalars<'a>(spans: impl IntoIterator<Item = &'a Span>) -> u128 {
    let scalars = spans.into_iter().filter(|span| span.first <= Sgpr::EXEC_HI.0.into());
    scalars.fold(0, |set, span| set | ((1 << span.count) - 1) << span.first)
}

/// The groups of four VGPRs that `spans` touch.
fn quartets<'a>(spans: impl Iterator<Item = &'a Span>) -> u64 {
    spans.flat_map(|span| span.registers()).fold(0, |set, register| set | 1 << (register / 4 % 64))
}

impl Hazards {
    /// Makes `node` wait for every result of the vector ALU.
    fn drain(&mut self, node: &mut Node) {
        node.depends = DepCounters::VA_VDST;
        self.writes.clear();
        self.masks_written_by_valu = 0;
    }

    #[inline]
    fn track_matrices(&mut self, node: &mut Node) {
        let previous = std::mem::take(&mut self.matrix_results);
        if node.inst.op().has(Flags::WMMA) {
            node.needs_vector_nop |=
                previous & quartets(node.reads().iter().filter(|span| span.is_vector()).take(2)) != 0;
            self.matrix_results = quartets(node.writes().iter());
        }
    }

    fn reads_too_soon(&self, node: &Node) -> bool {
        let read = || self.writes.iter().filter(|write| node.reads().iter().any(|span| span.overlaps(write.span)));
        let is_split = |first: &Write, second: &Write| {
            first.span != second.span
                && first.exec_writes > second.exec_writes
                && second.vector_insts < 5
                && first.vector_insts <= second.vector_insts + 3
        };
        read().any(|write| {
            write.transcendentals < Write::SETTLED && write.vector_insts < 6
                || write.exec_writes > 0 && read().any(|second| is_split(write, second))
        })
    }

    #[inline]
    fn record_vector(&mut self, node: &Node) {
        let is_transcendental = node.class == Class::Transcendental;
        self.is_alert = is_transcendental;
        self.writes.retain(|write| {
            write.vector_insts += 1;
            write.transcendentals = (write.transcendentals + u8::from(is_transcendental)).min(Write::SETTLED);
            self.is_alert |= write.transcendentals < Write::SETTLED || write.exec_writes > 0;
            let is_replaced = write.transcendentals == Write::SETTLED && node.writes().contains(&write.span);
            write.vector_insts < HISTORY && !is_replaced
        });
        if self.is_wave64 || is_transcendental {
            let transcendentals = if is_transcendental { 0 } else { Write::SETTLED };
            let spans = node.writes().iter().filter(|span| span.is_vector());
            self.writes.extend(spans.map(|&span| Write { span, vector_insts: 0, transcendentals, exec_writes: 0 }));
        }
        self.follows_cmpx = node.writes_exec;
    }

    #[inline]
    fn track_masks(&mut self, node: &mut Node) {
        let (read, written) = (scalars(node.reads()), scalars(node.writes()));
        let is_scalar = !node.class.is_valu();
        for (registers, counter) in [(VCC, DepCounters::VA_VCC), (GENERAL, DepCounters::VA_SDST)] {
            let is_stale = read & self.masks_written_by_valu & registers != 0;
            // The scalar ALU waits by itself for vector writes to the kind of register that it touches.
            if is_stale || is_scalar && (read | written) & registers != 0 {
                node.depends = if is_scalar { node.depends } else { node.depends.and(counter) };
                self.masks_written_by_valu &= !registers;
            }
        }
        if read & self.masks_written_by_salu != 0 {
            node.depends = node.depends.and(DepCounters::SA_SDST);
            self.masks_written_by_salu = 0;
        }
        if is_scalar {
            self.masks_written_by_salu |= if written & self.masks != 0 { written } else { 0 };
            return;
        }
        if written != 0 {
            self.masks_written_by_salu = 0;
        }
        // A vector instruction that reads another SGPR pushes the masks out of the pipeline.
        if read & (GENERAL | VCC) != 0 {
            self.masks = scalars(node.reads().iter().filter(|span| span.is_lane_mask));
        } else if written & self.masks != 0 {
            self.masks_written_by_valu |= written;
        }
    }
}

impl State for Hazards {
    fn merge(&mut self, other: &Self) -> bool {
        let summary = |this: &Self| {
            (
                this.writes.len(),
                (this.follows_cmpx, this.matrix_results),
                this.masks,
                this.masks_written_by_salu,
                this.masks_written_by_valu,
            )
        };
        let before = summary(self);
        for write in &other.writes {
            if !self.writes.contains(write) {
                self.writes.push(*write);
            }
        }
        self.is_alert |= other.is_alert;
        self.follows_cmpx |= other.follows_cmpx;
        self.matrix_results |= other.matrix_results;
        self.masks |= other.masks;
        self.masks_written_by_salu |= other.masks_written_by_salu;
        self.masks_written_by_valu |= other.masks_written_by_valu;
        summary(self) != before
    }

    #[inline]
    fn visit(&mut self, node: &mut Node) {
        node.depends = DepCounters::NONE;
        match node.class {
            Class::Valu | Class::Transcendental => {
                // Paths with no vector instruction on them could otherwise merge histories without bound.
                if self.is_alert && self.reads_too_soon(node) || self.writes.len() > 64 {
                    self.drain(node);
                }
                node.needs_vector_nop = self.follows_cmpx && node.inst.op().has(Flags::PERMLANE);
                self.track_matrices(node);
                self.record_vector(node);
            }
            Class::Control if node.leaves_shader() => {
                node.needs_vector_nop = std::mem::take(&mut self.follows_cmpx);
                if !self.writes.is_empty() {
                    self.drain(node);
                }
            }
            Class::Salu if node.writes_exec && self.is_wave64 => {
                // One write of EXEC between two results is as bad as many.
                if self.writes.iter().any(|write| write.exec_writes == 0) {
                    self.writes.iter_mut().for_each(|write| write.exec_writes = (write.exec_writes + 1).min(HISTORY));
                }
                self.is_alert = true;
            }
            // These wait for the ALUs by themselves.
            Class::VectorMemory | Class::Shared => {
                self.writes.clear();
                self.masks_written_by_valu = 0;
            }
            Class::ScalarMemory => (self.masks_written_by_salu, self.masks_written_by_valu) = (0, 0),
            _ => {}
        }
        if self.is_wave64
            && (node.class.is_valu() || matches!(node.class, Class::Salu | Class::DataOffset | Class::Branch(_)))
        {
            self.track_masks(node);
        }
    }
}
