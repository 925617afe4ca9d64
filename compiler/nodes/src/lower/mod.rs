//! Makes a node shader an ordinary one, which reaches its payloads by global loads, stores and atomics.
//!
//! Needs a shader that has been through the optimising passes, so that what is known about each count is at its best.

mod input;
mod output;

use std::sync::Arc;

use ochre_ir::analysis::Uses;
use ochre_ir::node::{Launch, MAX_PAYLOAD_BYTES, MAX_PAYLOADS, NodeInfo, NodeOp};
use ochre_ir::passes::{Pass, Rebuild, rebuild};
use ochre_ir::{Access, AccessFlags, Barrier, Builder, Modes, Op, Scope, Semantics, Shader, Space, Stage, Type, Value};
use ochre_kernel::{Data, Long, Place, Word, emit, extend};

use self::input::Received;
use self::output::Producer;
use crate::abi;

/// What the whole shader does, as far as lowering must know it from the start.
struct Survey {
    /// By output: the most payloads that the code can ask for in one workgroup. It saturates in a loop.
    demands: Vec<u32>,
    /// The allocations that are in loops.
    repeated: Vec<Value>,
    writes_input: bool,
    reads_output: bool,
    uses_lanes: bool,
}

impl Survey {
    fn of(shader: &Shader, uses: &Uses, node: &NodeInfo) -> Self {
        let (demands, repeated) = (vec![0; node.outputs.len()], Vec::new());
        let mut survey = Self { demands, repeated, writes_input: false, reads_output: false, uses_lanes: false };
        let mut loops_end = Value(0);
        for (value, inst) in shader.iter().filter(|&(value, _)| uses.is_live(value)) {
            let space = inst.op.access().map(|access| access.space);
            survey.writes_input |= space == Some(Space::Incoming) && !matches!(inst.op, Op::Load(_));
            survey.reads_output |= space == Some(Space::Outgoing) && !matches!(inst.op, Op::Store(_));
            match inst.op {
                Op::Loop(region) => loops_end = loops_end.max(shader[region].end),
                Op::Lanes(_) => survey.uses_lanes = true,
                Op::Node(NodeOp::Allocate(output, scope)) => {
                    let askers = if scope == Scope::Invocation { shader.info.invocations() } else { 1 };
                    let times = if value < loops_end { u32::MAX } else { askers };
                    let demand = &mut survey.demands[usize::from(output)];
                    *demand = shader.bits(inst.args[0]).max.saturating_mul(times).saturating_add(*demand);
                    survey.repeated.extend((value < loops_end).then_some(value));
                }
                _ => {}
            }
        }
        survey
    }
}

struct Lowering<'a> {
    /// As it will be: with its final launch mode, and each output's burst.
    node: &'a NodeInfo,
    survey: &'a Survey,
    started: Option<(Received, Producer<'a>)>,
}

/// A shader of one invocation for one payload is packed, `thread_wave` to a wave, unless it could tell.
pub fn lower(shader: &Shader, node: &NodeInfo, thread_wave: u32, optimise: bool) -> Shader {
    let (uses, info) = (Uses::of(shader), &shader.info);
    let (survey, mut node) = (Survey::of(shader, &uses, node), node.clone());
    let runs_once = matches!(node.launch, Launch::Coalescing(1) | Launch::Static([1, 1, 1]));
    let is_alone = info.stage == Stage::Compute && info.invocations() == 1 && info.shared_bytes == 0;
    let packs = runs_once && is_alone && !survey.uses_lanes && !node.input.tracks_writers;
    if packs {
        node.launch = Launch::Threads(thread_wave);
    }
    for (output, &demand) in node.outputs.iter_mut().zip(&survey.demands) {
        output.burst = Some(demand.min(output.limit) * if packs { thread_wave } else { 1 });
    }
    let mut lowered = rebuild(shader, &uses, optimise, &mut Lowering { node: &node, survey: &survey, started: None });
    lowered.info.node = Some(Arc::new(node));
    lowered
}

fn user_data(data: ochre_ir::abi::UserData) -> Word {
    Word(emit(|b| b.user_data(data)))
}

fn scratch_address() -> Long {
    abi::SCRATCH.map(user_data).cast()
}

fn in_scratch<T>(offset: Word) -> Place<T> {
    Place::<u32>::at(scratch_address()).offset(offset)
}

/// The base and offset of a global access to scratch memory, at the sum of `parts`.
///
/// Constants go in the base, where the instruction can hold them and neighbours share the rest. That is exact only
/// if the sum cannot wrap, which holds for a constant that is no larger than a payload array.
fn address(b: &mut Builder, parts: [Value; 2]) -> [Value; 2] {
    let (mut offset, mut displacement) = (b.word(0), 0);
    for part in parts {
        let (variable, constant) = match b.split_constant(part) {
            (variable, constant) if constant < MAX_PAYLOADS * MAX_PAYLOAD_BYTES => (variable, constant),
            _ => (Some(part), 0),
        };
        offset = variable.map_or(offset, |variable| b.add(offset, variable));
        displacement += constant;
    }
    let [low, high] = abi::SCRATCH.map(|word| b.user_data(word));
    let (scratch, displacement) = (b.pair(low, high), b.pair(displacement, 0));
    [b.add(scratch, displacement), offset]
}

/// Runs `work` in one invocation, and gives its result to the whole workgroup. `repeats` if this can run twice.
fn once_for_workgroup<const N: usize>(repeats: bool, work: impl FnOnce() -> [Word; N]) -> [Word; N] {
    if emit(|b| b.info.waves()) == 1 {
        return once_for_wave(work);
    }
    let mailbox = Place::<[u32; N]>::shared(1);
    if repeats {
        ochre_kernel::synchronise();
    }
    ochre_kernel::when(Word(emit(Builder::local_index)).eq(0), || mailbox.store(work()));
    ochre_kernel::synchronise();
    mailbox.load().map(Word::first)
}

fn once_for_wave<const N: usize>(work: impl FnOnce() -> [Word; N]) -> [Word; N] {
    let is_elected = ochre_kernel::Bool(emit(|b| b.lanes(ochre_ir::LaneOp::Elect, &[])));
    ochre_kernel::choose(is_elected, work, || [0.into(); N]).map(Word::first)
}

impl Lowering<'_> {
    fn is_packed(&self) -> bool {
        matches!(self.node.launch, Launch::Threads(_))
    }

    /// Payloads are buffer memory now, and packed invocations must not wait for each other.
    fn barrier(&self, mut barrier: Barrier) -> Barrier {
        if self.survey.writes_input || self.survey.reads_output {
            let memory = barrier.memory.max(Scope::Workgroup);
            barrier = Barrier { memory, semantics: Semantics::all(), modes: barrier.modes | Modes::BUFFER, ..barrier };
        }
        Barrier { execution: if self.is_packed() { Scope::Invocation } else { barrier.execution }, ..barrier }
    }

    fn flags(&self, space: Space) -> AccessFlags {
        match space {
            Space::Incoming if !self.survey.writes_input => AccessFlags::READ_ONLY,
            Space::Outgoing if !self.survey.reads_output => AccessFlags::empty(),
            _ => AccessFlags::COHERENT,
        }
    }
}

impl Pass for Lowering<'_> {
    fn begin(&mut self, r: &mut Rebuild) {
        let received = input::receive(r, self.node);
        let producer = extend(&mut r.b, || Producer::new(self.node, &self.survey.demands, r.old.info.invocations()));
        self.started = Some((received, producer));
    }

    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let (received, producer) = self.started.as_ref()?;
        match r.old[value].op {
            Op::Barrier(barrier) => r.b.barrier(self.barrier(barrier)),
            Op::Node(NodeOp::Enqueue) => {}
            Op::Node(op) => {
                let [first, second, ..] = r.mapped(value).args.map(Word);
                return Some(extend(&mut r.b, || match op {
                    NodeOp::Allocate(output, scope) => {
                        let repeats = self.survey.repeated.contains(&value);
                        producer.allocate(output.into(), scope, first, second, repeats).cast::<Long>().0
                    }
                    NodeOp::IsValid(output) => producer.cursor(output.into(), first).ne(abi::NO_CURSOR).0,
                    NodeOp::Recursions => Place::<u32>::constant(user_data(abi::ROUTES)).load().0,
                    NodeOp::FinishWriting => received.finish_writing(self.node.input).0,
                    _ => received.count.0,
                }));
            }
            // What was uniform in a workgroup of one invocation is not in a wave of them.
            op if op.has_descriptor() && self.is_packed() => {
                let mut inst = r.mapped(value);
                inst.op.set_non_uniform(true);
                return Some(r.b.emit(inst));
            }
            op => {
                let access = op.access().filter(|access| matches!(access.space, Space::Incoming | Space::Outgoing))?;
                let (mut inst, b) = (r.mapped(value), &mut r.b);
                let [mut start, offset, ..] = inst.args;
                if access.space == Space::Incoming {
                    start = b.add(received.start.0, start);
                }
                [inst.args[0], inst.args[1]] = address(b, [start, offset]);
                inst.op = op.with_access(Access { space: Space::Global, ..access }.with(self.flags(access.space)));
                return Some(b.emit(inst));
            }
        }
        Some(r.b.undef(Type::Void))
    }

    fn end(&mut self, r: &mut Rebuild) {
        if self.is_packed() {
            r.b.end();
        }
    }
}
