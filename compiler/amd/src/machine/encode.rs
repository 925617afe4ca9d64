//! Writes the binary: instructions with their waits, hints and clauses, then padding and constant data.

use ochre_hw::isa::Opcode::{self, *};
use ochre_hw::isa::{self, AluDelay, Dependency, Inst, Salu};
use ochre_ir::{Lines, Shader};

use super::branches::inverted;
use super::delay::Delays;
use super::{Class, Code, Node};
use crate::binary::Statistics;
use crate::mir::{Label, Reg};

/// The prefetcher reads this far past the last instruction.
const PADDING_DWORDS: usize = 64;
/// Constant data starts on a cache line.
const DATA_ALIGNMENT: usize = 16;
const MAX_CLAUSE: usize = 32;
/// How many instructions can lie between the two that one `s_delay_alu` speaks for.
const MAX_DELAY_SKIP: u32 = 5;

/// A branch whose offset is in the word at `at`, counted from the word at `from`.
struct Fixup {
    node: usize,
    at: usize,
    from: usize,
    target: Label,
}

struct Encoder<'a> {
    words: Vec<u32>,
    lines: Lines,
    statistics: Statistics,
    labels: Vec<usize>,
    fixups: Vec<Fixup>,
    data_fixups: Vec<usize>,
    /// The sorted positions of branches that are too far for a 16-bit offset.
    far_branches: &'a [usize],
    /// An `s_delay_alu` with room for a second hint: its word, its first hint, and the instruction count after it.
    open_delay: Option<(usize, Dependency, u32)>,
}

/// Returns the code with the shader's data after it, its lines, and the figures that come from counting instructions.
pub fn encode(code: &Code, shader: &Shader, with_hints: bool) -> (Vec<u32>, Lines, Statistics) {
    let (data, mut far_branches) = (&shader.info.data, Vec::new());
    loop {
        let mut encoder = Encoder {
            words: Vec::with_capacity(2 * code.nodes.len() + PADDING_DWORDS + DATA_ALIGNMENT + data.len()),
            lines: shader.lines.without_positions(),
            statistics: Statistics::default(),
            labels: vec![0; code.label_count],
            fixups: Vec::new(),
            data_fixups: Vec::new(),
            far_branches: &far_branches,
            open_delay: None,
        };
        encoder.instructions(&code.nodes, with_hints);
        let too_far = encoder.resolve_branches();
        if too_far.is_empty() {
            encoder.append_data(data);
            return (encoder.words, encoder.lines, encoder.statistics);
        }
        far_branches.extend(too_far);
        far_branches.sort_unstable();
    }
}

/// Whether `next` can follow `first` in a clause, which keeps other waves from coming between accesses that are
/// likely to share cache lines.
fn continues_clause(first: &Node, next: &Node) -> bool {
    let is_alike = match (&first.inst, &next.inst) {
        (Inst::Smem(a), Inst::Smem(b)) => {
            a.op.info().src == b.op.info().src && (a.op.info().src[0] == isa::Type::B64 || a.base == b.base)
        }
        (Inst::Buffer(a), Inst::Buffer(b)) => a.resource == b.resource,
        (Inst::Image(a), Inst::Image(b)) => {
            a.resource == b.resource && a.op.has(isa::Flags::SAMPLER) == b.op.has(isa::Flags::SAMPLER)
        }
        (Inst::Flat(a), Inst::Flat(b)) => a.op.encoding() == b.op.encoding(),
        _ => false,
    };
    let kind = |node: &Node| node.inst.op().info().flags & (isa::Flags::LOAD | isa::Flags::STORE);
    let mut has_wait = false;
    next.for_each_wait(|_| has_wait = true);
    is_alike && !has_wait && first.class == next.class && kind(first) == kind(next) && !kind(first).is_empty()
}

impl Encoder<'_> {
    #[inline]
    fn emit(&mut self, inst: Inst) {
        inst.encode(&mut self.words);
        self.statistics.instructions += 1;
    }

    fn control(&mut self, opcode: Opcode, imm: u16) {
        self.emit(Salu::control(opcode, imm).into());
    }

    fn instructions(&mut self, nodes: &[Node], with_hints: bool) {
        let mut delays = Delays::default();
        let mut clause_end = 0;
        for (position, node) in nodes.iter().enumerate() {
            self.lines.mark(4 * self.words.len() as u32, node.line);
            node.for_each_wait(|wait| self.emit(wait));
            if with_hints && node.has_inst() {
                self.hint(delays.visit(node));
            }
            if position >= clause_end && matches!(node.class, Class::ScalarMemory | Class::VectorMemory) {
                let followers = nodes[position + 1..]
                    .iter()
                    .take(MAX_CLAUSE - 1)
                    .take_while(|next| continues_clause(node, next))
                    .count();
                clause_end = position + 1 + followers;
                // Stores return nothing that a wave could be waiting for.
                if followers > 0 && with_hints && !node.writes().is_empty() {
                    self.control(SClause, followers as u16);
                }
                let is_scalar = node.class == Class::ScalarMemory;
                *(if is_scalar { &mut self.statistics.smem_clauses } else { &mut self.statistics.vmem_clauses }) += 1;
            }
            match node.class {
                Class::Label(label) => (self.labels[label.index()], self.open_delay) = (self.words.len(), None),
                Class::Branch(target) => self.branch(position, node.inst.op(), target),
                Class::Fence(_) => {}
                _ => self.emit(node.inst),
            }
            let statistics = &mut self.statistics;
            match node.class {
                Class::Valu | Class::Transcendental => statistics.valu += 1,
                Class::Salu => statistics.salu += 1,
                Class::ScalarMemory => statistics.smem += 1,
                Class::VectorMemory => statistics.vmem += 1,
                Class::DataOffset => self.data_fixups.push(self.words.len() - 1),
                _ => {}
            }
            statistics.vopd += u32::from(matches!(node.inst, Inst::Dual(_)));
        }
        self.statistics.code_size = 4 * self.words.len() as u32;
    }

    #[inline]
    fn hint(&mut self, [first, second]: [Dependency; 2]) {
        if first == Dependency::None {
            return;
        }
        let count = self.statistics.instructions;
        match self
            .open_delay
            .take()
            .filter(|&(.., since)| second == Dependency::None && count - since <= MAX_DELAY_SKIP)
        {
            Some((at, earlier, since)) => {
                self.words[at] |=
                    u32::from(AluDelay { first: earlier, skip: (count - since) as u8, second: first }.encode());
            }
            None => {
                self.open_delay = (second == Dependency::None).then_some((self.words.len(), first, count + 1));
                self.control(SDelayAlu, AluDelay { first, skip: 0, second }.encode());
            }
        }
    }

    /// A far branch computes its target in the reserved pair. It may overwrite SCC, which no label expects.
    fn branch(&mut self, node: usize, opcode: Opcode, target: Label) {
        const FAR_JUMP_DWORDS: u16 = 4;
        self.statistics.branches += 1;
        self.open_delay = None;
        if self.far_branches.binary_search(&node).is_err() {
            self.fixups.push(Fixup { node, at: self.words.len(), from: self.words.len() + 1, target });
            return self.control(opcode, 0);
        }
        if opcode != SBranch {
            self.control(inverted(opcode), FAR_JUMP_DWORDS);
        }
        let address = Reg::SAVED_EXEC;
        self.emit(Salu::new(SGetpcB64, address, &[]).into());
        self.fixups.push(Fixup { node, at: self.words.len() + 1, from: self.words.len(), target });
        self.emit(Salu::new(SAddU32, address, &[address.into(), isa::Operand::Literal(0)]).into());
        self.emit(Salu::new(SSetpcB64, isa::Operand::None, &[address.into()]).into());
    }

    /// Fills in the offsets. If any does not fit, returns every near branch that might not once the others have grown.
    fn resolve_branches(&mut self) -> Vec<usize> {
        let distance = |fixup: &Fixup| self.labels[fixup.target.index()] as isize - fixup.from as isize;
        let is_near = |fixup: &&Fixup| fixup.at < fixup.from;
        if self.fixups.iter().filter(is_near).any(|fixup| i16::try_from(distance(fixup)).is_err()) {
            let at_risk = self
                .fixups
                .iter()
                .filter(is_near)
                .filter(|fixup| distance(fixup).abs() > isize::from(i16::MAX) * 7 / 8);
            return at_risk.map(|fixup| fixup.node).collect();
        }
        for fixup in &self.fixups {
            self.words[fixup.at] |=
                if is_near(&fixup) { u32::from(distance(fixup) as u16) } else { (4 * distance(fixup)) as u32 };
        }
        Vec::new()
    }

    fn append_data(&mut self, data: &[u32]) {
        let start = (self.words.len() + PADDING_DWORDS).next_multiple_of(DATA_ALIGNMENT);
        Inst::from(Salu::control(SCodeEnd, 0)).encode(&mut self.words);
        self.words.resize(start, self.words[self.words.len() - 1]);
        self.words.extend_from_slice(data);
        for &literal in &self.data_fixups {
            // `s_getpc_b64` gave the address of the addition, whose literal is its second word.
            self.words[literal] = 4 * (start - (literal - 1)) as u32;
        }
    }
}
