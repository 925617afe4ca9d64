//! Makes a task shader a compute shader that leaves a mesh grid and a payload in the task rings.
//!
//! - Launching ends the shader, wherever it stands. A path with no launch launches nothing.
//! - `TaskCountNV` is a shared variable that starts at zero, and the shader ends by launching that many workgroups.
//! - A payload that is used with atomics, or in pieces under 32 bits, lives in shared memory, and the whole
//!   workgroup copies it out, unless nothing is launched. Any other payload is accessed in the ring.

use ochre_ir::abi::{FIRST_TASK_STRIDE, UserData};
use ochre_ir::analysis::Uses;
use ochre_ir::passes::{Pass, Rebuild, rebuild};
use ochre_ir::{
    Access, AccessFlags, Barrier, Builder, Input, Inst, Label, LaneOp, Modes, Op, Scope, Semantics, Shader, Space,
    Stage, StageOp, Type, Value, Variable,
};

use crate::limits::{MAX_SHARED_BYTES, MAX_TASK_INVOCATIONS};
use crate::state::State;
use crate::{Error, check, ngg, rings};

struct Task<'a> {
    state: &'a State,
    /// Where the payload is in shared memory, if it is there.
    shared_payload: Option<u32>,
    /// Where `TaskCountNV` is in shared memory.
    count: Option<u32>,
    /// The block that a launch leaves, and the grid's x, y and z.
    launch: Option<(Label, [Variable; 3])>,
}

pub fn lower(shader: &Shader, state: &State, optimise: bool) -> Result<Shader, Error> {
    let payload_bytes = shader.info.mesh.payload_bytes;
    check(Stage::Task, "invocations", shader.info.invocations(), MAX_TASK_INVOCATIONS)?;
    check(Stage::Task, "bytes of payload", payload_bytes, rings::MAX_PAYLOAD_BYTES)?;
    let needs_shared = shader.iter().any(|(_, inst)| {
        let awkward = |access: Access| access.bytes < 4 || matches!(inst.op, Op::Atomic(..));
        inst.op.access().is_some_and(|access| access.space == Space::Payload && awkward(access))
    });
    // `share` needs a word before the payload.
    let mut shared_bytes = shader.info.shared_bytes.max(if needs_shared { 4 } else { 0 });
    let mut reserve = |bytes: u32| {
        let start = shared_bytes.next_multiple_of(16);
        shared_bytes = start + bytes.next_multiple_of(4);
        start
    };
    let (shared_payload, count) =
        (needs_shared.then(|| reserve(payload_bytes)), shader.info.mesh.is_nv.then(|| reserve(4)));
    check(Stage::Task, "bytes of shared memory", shared_bytes, MAX_SHARED_BYTES)?;
    let mut pass = Task { state, shared_payload, count, launch: None };
    let mut lowered = rebuild(shader, &Uses::of(shader), optimise, &mut pass);
    (lowered.info.stage, lowered.info.shared_bytes) = (Stage::Compute, shared_bytes);
    Ok(lowered)
}

/// The same barrier, for outputs that live in shared memory and a payload that lives in `payload`.
pub(crate) fn lowered_barrier(b: &mut Builder, barrier: Barrier, payload: Modes) -> Value {
    let mut modes = barrier.modes - Modes::PAYLOAD - Modes::OUTPUT;
    modes.set(Modes::SHARED, barrier.modes.intersects(Modes::SHARED | Modes::OUTPUT));
    modes |= if barrier.modes.contains(Modes::PAYLOAD) { payload } else { Modes::empty() };
    b.emit(Inst::new(Op::Barrier(Barrier { modes, ..barrier }), Type::Void, &[]))
}

/// Adds `firstTask` to the workgroup's x.
pub(crate) fn after_first_task(b: &mut Builder, x: Value) -> Value {
    let (table, draw) = (b.user_data(UserData::FirstTask), b.user_data(UserData::DrawIndex));
    let offset = b.mul(draw, FIRST_TASK_STRIDE);
    let first = b.load(Access::new(Space::Constant, 4), table, offset);
    b.add(x, first)
}

fn shared_word() -> Access {
    Access::new(Space::Shared, 4)
}

/// This workgroup's number among all that the ring has served.
fn ring_counter(b: &mut Builder) -> Value {
    let number = (0..3).rev().fold(b.word(0), |outer, axis| {
        let (size, id) = (b.user_data(UserData::GridSize(axis)), b.input(Input::WorkgroupId(axis)));
        let scaled = b.mul(outer, size);
        b.add(scaled, id)
    });
    let first = b.user_data(UserData::TaskRingEntry);
    b.add(first, number)
}

fn payload(b: &mut Builder) -> Value {
    let counter = ring_counter(b);
    rings::payload(b, counter, b.info.mesh.payload_bytes)
}

/// Runs `body` in the invocation, or the wave, whose `index` is 0.
pub(crate) fn on_first(b: &mut Builder, index: Value, body: impl FnOnce(&mut Builder)) {
    let is_first = b.equal(index, 0);
    b.if_then(is_first, body);
}

fn on_first_invocation(b: &mut Builder, body: impl FnOnce(&mut Builder)) {
    let index = b.local_index();
    on_first(b, index, body);
}

/// Has the workgroup copy `count` pieces of `bytes` each, from `start` in the payload.
fn copy_out(b: &mut Builder, shared: u32, start: u32, count: u32, bytes: u8) {
    if count == 0 {
        return;
    }
    let (ring, piece, first) = (payload(b), b.declare(Type::WORD), b.local_index());
    let invocations = b.info.invocations();
    b.set(piece, first);
    b.repeat(|b, copied| {
        let index = b.get(piece);
        let is_past = b.le_u(count, index);
        b.exit_if(is_past, copied);
        let offset = b.mul(index, u32::from(bytes));
        let (from, to, next) = (b.add(offset, shared + start), b.add(offset, start), b.add(index, invocations));
        let data = b.load(Access { align: bytes, ..Access::new(Space::Shared, bytes) }, 0, from);
        b.store(Access { align: bytes, ..Access::new(Space::Buffer, bytes) }, ring, to, data);
        b.set(piece, next);
        if count <= invocations {
            b.exit(copied);
        }
    });
}

impl Pass for Task<'_> {
    fn begin(&mut self, r: &mut Rebuild) {
        let b = &mut r.b;
        let zero = b.word(0);
        // Worked out here, it is shared by every branch that needs it.
        payload(b);
        if let Some(count) = self.count {
            on_first_invocation(b, |b| b.store(shared_word(), 0, count, zero));
            b.synchronise(Modes::SHARED);
            if let Some((old, _)) = r.old.iter().find(|(_, inst)| inst.op == Op::Input(Input::WorkgroupId(0))) {
                let x = b.input(Input::WorkgroupId(0));
                let x = after_first_task(b, x);
                r.replace(old, x);
            }
        }
        let grid = [(); 3].map(|()| r.b.declare(Type::WORD));
        grid.iter().for_each(|&axis| r.b.set(axis, zero));
        self.launch = Some((r.b.begin_block(), grid));
    }

    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let (mut inst, b) = (r.mapped(value), &mut r.b);
        match inst.op {
            Op::Stage(StageOp::Launch) => {
                let (label, grid) = self.launch?;
                grid.into_iter().zip(inst.args).for_each(|(axis, size)| b.set(axis, size));
                b.exit(label);
            }
            Op::Stage(StageOp::MeshOutput(_)) => b.store(shared_word(), 0, self.count?, inst.args[1]),
            Op::Stage(StageOp::ReadMeshOutput(_)) => return Some(b.load(shared_word(), 0, self.count?)),
            Op::Stage(StageOp::Builtin(builtin)) => return ngg::draw_parameter(b, builtin, self.state),
            Op::Barrier(barrier) => {
                let payload = if self.shared_payload.is_some() { Modes::SHARED } else { Modes::BUFFER };
                return Some(lowered_barrier(b, barrier, payload));
            }
            op => {
                let access = op.access().filter(|access| access.space == Space::Payload)?;
                let space = if let Some(start) = self.shared_payload {
                    inst.args[1] = b.add(inst.args[1], start);
                    Space::Shared
                } else {
                    inst.args[0] = payload(b);
                    Space::Buffer
                };
                inst.op = op.with_access(Access { space, object: 0, align: access.align.min(16), ..access });
                return Some(b.emit(inst));
            }
        }
        Some(b.undef(Type::Void))
    }

    fn end(&mut self, r: &mut Rebuild) {
        let (b, Some((_, grid))) = (&mut r.b, self.launch) else { return };
        b.end();
        if self.count.is_some() || self.shared_payload.is_some() {
            b.synchronise(Modes::SHARED);
        }
        let [x, y, z] = match self.count {
            Some(count) => [b.load(shared_word(), 0, count), b.word(1), b.word(1)],
            None => grid.map(|axis| b.get(axis)),
        };
        let least = [y, z].into_iter().fold(x, |least, size| b.min_u(least, size));
        let is_empty = b.equal(least, 0);
        let bytes = b.info.mesh.payload_bytes.next_multiple_of(4);
        if let Some(shared) = self.shared_payload {
            // Only the first invocation's grid counts, so in other waves it cannot be trusted to be empty.
            let least = if b.info.waves() == 1 || self.count.is_some() {
                b.lanes(LaneOp::ReadFirst, &[least])
            } else {
                share(b, least)
            };
            let launches = b.unequal(least, 0);
            b.if_then(launches, |b| {
                copy_out(b, shared, 0, bytes / 16, 16);
                copy_out(b, shared, bytes / 16 * 16, bytes % 16 / 4, 4);
            });
        }
        if bytes > 0 {
            let (execution, memory) = (Scope::Workgroup, Scope::Device);
            b.barrier(Barrier { execution, memory, semantics: Semantics::RELEASE, modes: Modes::BUFFER });
        }
        on_first_invocation(b, |b| {
            let counter = ring_counter(b);
            // The ready bit flips each time that the ring wraps.
            let ready = b.field(counter, rings::TASK_RING_ENTRIES.ilog2(), 1, false);
            let (x, entry) = (b.select(is_empty, 0, x), rings::draw_entry(b, counter));
            let data = b.tuple(&[x, y, z, ready]);
            b.store(Access::new(Space::Buffer, 16).with(AccessFlags::COHERENT), entry, 0, data);
        });
    }
}

/// The first invocation's `word`, in every wave. It passes through the start of shared memory, whose variables are dead.
fn share(b: &mut Builder, word: Value) -> Value {
    on_first_invocation(b, |b| b.store(shared_word(), 0, 0, word));
    b.synchronise(Modes::SHARED);
    b.load(shared_word(), 0, 0)
}
