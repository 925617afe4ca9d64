//! Makes a mesh shader an NGG program. The hardware launches its workgroup in whole waves; after the shader's own
//! code, they ask for room, and export the vertices and primitives a row of lanes at a time.
//!
//! Counts and vertex indices are clamped, so whatever a shader writes, the hardware gets a valid mesh.

mod storage;
mod survey;

use std::collections::BTreeMap;

use ochre_ir::abi::UserData;
use ochre_ir::analysis::Uses;
use ochre_ir::passes::{Pass, Rebuild, rebuild};
use ochre_ir::{
    Access, AccessFlags, Builder, Hint, Input, LaneOp, Modes, Op, RasterOp, Semantics, Shader, Slot, Space, Stage,
    StageOp, Topology, Type, Value, Variable, Varying,
};

use self::storage::Storage;
use self::survey::{Survey, corners};
use crate::interface::GeometryInterface;
use crate::limits::{MAX_MESH_INVOCATIONS, MAX_MESH_OUTPUTS, MAX_SHARED_BYTES};
use crate::link::{Linkage, is_per_primitive};
use crate::state::State;
use crate::task::{after_first_task, lowered_barrier, on_first};
use crate::{Error, check, ngg, rings};

/// The workgroup's x in the low half, and y in the high.
const GROUP_XY: Input = Input::Scalar(4);
const COUNT: Varying = Varying { slot: Slot::Count, word: 0 };
const CULL: Varying = Varying { slot: Slot::CullPrimitive, word: 0 };
const INDICES: Varying = Varying { slot: Slot::Indices, word: 0 };

struct Mesh<'a> {
    linkage: &'a Linkage,
    state: &'a State,
    interface: GeometryInterface,
    survey: Survey,
    storage: Storage,
    has_task: bool,
    /// The vertex and the primitive count.
    counts: Option<[Variable; 2]>,
    /// Where the first invocation leaves the counts, if other waves cannot work them out.
    shared_counts: Option<u32>,
    /// Words that wait for the rest of their parameter or primitive.
    pending: BTreeMap<Varying, Value>,
}

pub(crate) fn lower(
    shader: &Shader,
    has_task: bool,
    linkage: &Linkage,
    state: &State,
    optimise: bool,
) -> Result<(Shader, GeometryInterface), Error> {
    let info = shader.info.mesh;
    check(Stage::Mesh, "output vertices", info.max_vertices, MAX_MESH_OUTPUTS)?;
    check(Stage::Mesh, "output primitives", info.max_primitives, MAX_MESH_OUTPUTS)?;
    check(Stage::Mesh, "invocations", shader.info.invocations(), MAX_MESH_INVOCATIONS)?;
    check(Stage::Mesh, "bytes of payload", info.payload_bytes, rings::MAX_PAYLOAD_BYTES)?;
    let uses = Uses::of(shader);

    let survey = Survey::of(shader, &uses);
    let storage = Storage::plan(shader, linkage, &survey);
    let shares_counts = !info.is_nv && shader.info.waves() > 1 && !survey.has_uniform_counts;
    let shared_counts = shares_counts.then(|| storage.shared_end.next_multiple_of(8));
    let shared_bytes = shared_counts.map_or(storage.shared_end, |start| start + 8);
    check(Stage::Mesh, "bytes of shared memory and outputs", shared_bytes, MAX_SHARED_BYTES)?;

    let state = &State { never_points: state.never_points && info.topology != Topology::Points, ..*state };
    let interface =
        GeometryInterface { mesh: Some(info), ..GeometryInterface::new(&storage.written(), linkage, state, true) };
    let mut pass = Mesh {
        linkage,
        state,
        interface,
        survey,
        storage,
        has_task,
        counts: None,
        shared_counts,
        pending: BTreeMap::new(),
    };
    let mut lowered = rebuild(shader, &uses, optimise, &mut pass);
    lowered.info.shared_bytes = shared_bytes;
    Ok((lowered, interface))
}

fn wave_index(b: &mut Builder) -> Value {
    let wave = ngg::wave_index(b);
    // The mask tells the builder how small it is.
    b.and(wave, b.info.waves().next_power_of_two() - 1)
}

fn thread_index(b: &mut Builder) -> Value {
    if matches!(b.info.workgroup_size, [x, 1, 1] if x.is_multiple_of(b.info.wave_size)) {
        return b.input(Input::LocalId(0));
    }
    let wave = wave_index(b);
    ngg::thread_index(b, wave)
}

/// Runs `body` with the index and the export row of each of `count` elements, of which there are at most `max`.
fn for_each_row(b: &mut Builder, count: Value, max: u32, body: impl FnOnce(&mut Builder, Value, Value)) {
    let (row, first, waves) = (b.declare(Type::WORD), wave_index(b), b.info.waves());
    b.set(row, first);
    let has_one_round = max <= waves * b.info.wave_size;
    let exported = b.begin_block();
    b.begin_loop(Hint::Never);
    let current = if has_one_round { first } else { b.get(row) };
    let index = if has_one_round { thread_index(b) } else { ngg::thread_index(b, current) };
    let is_past = b.le_u(count, index);
    b.exit_if(is_past, exported);
    body(b, index, current);
    if has_one_round {
        b.exit(exported);
    }
    let next = b.add(current, waves);
    b.set(row, next);
    b.end();
    b.end();
}

/// Adds a vertex, clamped to `last`, to a primitive's word, which has ten bits for each.
fn with_corner(b: &mut Builder, packed: Value, corner: u8, vertex: Value, last: Value) -> Value {
    let inside = b.min_u(vertex, last);
    let moved = b.shl(inside, 10 * u32::from(corner));
    b.or(packed, moved)
}

impl Mesh<'_> {
    /// Some outputs have a meaning when they are not written.
    fn initialise(&self, b: &mut Builder) {
        let zero = b.word(0);
        let arrays = [(COUNT, 1), (CULL, b.info.mesh.max_primitives)];
        let shared: Vec<_> = arrays.into_iter().filter(|array| self.storage.is_shared(array.0)).collect();
        for &(varying, length) in &shared {
            let count = b.word(length);
            for_each_row(b, count, length, |b, index, _| self.storage.write(b, varying, index, zero));
        }
        if !shared.is_empty() {
            b.synchronise(Modes::SHARED);
        }
    }

    /// The vertex and the primitive count, once every output can be read.
    fn final_counts(&self, b: &mut Builder) -> [Value; 2] {
        let (info, zero) = (b.info.mesh, b.word(0));
        let own = self.counts.map_or([zero; 2], |counts| counts.map(|count| b.get(count)));
        let both = Access { align: 8, ..Access::new(Space::Shared, 8) };
        if let Some(address) = self.shared_counts {
            let (index, data) = (thread_index(b), b.tuple(&own));
            on_first(b, index, |b| b.store(both, 0, address, data));
        }
        // One wave may export a primitive whose parameters another has stored.
        let shares_ring = self.storage.in_ring && b.info.waves() > 1;
        if shares_ring {
            b.fence(Semantics::RELEASE);
        }
        if shares_ring || self.shared_counts.is_some() || self.storage.in_shared_memory {
            b.synchronise(Modes::SHARED);
        }
        let counts = match self.shared_counts {
            _ if info.is_nv => [b.word(info.max_vertices), self.storage.read(b, COUNT, zero).unwrap_or(zero)],
            Some(address) => {
                let loaded = b.load(both, 0, address);
                b.split(loaded)
            }
            None => own,
        };
        let [vertices, primitives] =
            [(counts[0], info.max_vertices), (counts[1], info.max_primitives)].map(|(count, max)| {
                let uniform = b.lanes(LaneOp::ReadFirst, &[count]);
                b.min_u(uniform, max)
            });
        let least = b.min_u(vertices, primitives);
        let is_empty = b.equal(least, 0);
        [vertices, primitives].map(|count| b.select(is_empty, 0, count))
    }

    fn write(&mut self, b: &mut Builder, varying: Varying, index: Value, word: Value) -> Option<()> {
        let is_corner = varying.slot == Slot::Indices && self.survey.packs_indices;
        let group = match self.linkage.slot_with(varying) {
            _ if is_corner => corners(b.info.mesh),
            Some(slot) if self.storage.is_in_ring(varying) => slot,
            _ => {
                self.storage.write(b, varying, index, word);
                return Some(());
            }
        };
        self.pending.insert(varying, word);
        if !group.iter().all(|member| self.pending.contains_key(member)) {
            return Some(());
        }
        if is_corner {
            let (last, zero) = (self.last_vertex(b)?, b.word(0));
            let packed = group.iter().fold(zero, |packed, it| with_corner(b, packed, it.word, self.pending[it], last));
            self.storage.write(b, INDICES, index, packed);
        } else {
            let mut output = |_: &mut Builder, it| group.contains(&it).then(|| self.pending[&it]);
            let index = Storage::clamped(b, varying, index);
            ngg::store_parameters(b, self.linkage, is_per_primitive(varying.slot), index, &mut output);
        }
        self.pending.retain(|member, _| !group.contains(member));
        Some(())
    }

    /// The highest index that a primitive may have, while the shader's own code runs.
    fn last_vertex(&self, b: &mut Builder) -> Option<Value> {
        let count = match self.survey.vertex_count {
            Some(count) => b.word(count),
            None => b.get(self.counts?[0]),
        };
        let last = b.sub(count, 1);
        Some(b.min_u(last, b.info.mesh.max_vertices.max(1) - 1))
    }

    /// The word that exports a primitive. Its top bit culls.
    fn packed_primitive(&self, b: &mut Builder, index: Value, vertices: Value) -> Value {
        let (corners, last, zero) = (b.info.mesh.topology.vertices(), b.sub(vertices, 1), b.word(0));
        let packed = if self.survey.packs_indices {
            self.storage.read(b, INDICES, index).unwrap_or(zero)
        } else {
            (0..corners).fold(zero, |packed, corner| {
                let first = b.mul(index, u32::from(corners));
                let position = b.add(first, u32::from(corner));
                let flat = self.storage.read(b, Varying::new(Slot::FlatIndices, 0), position);
                let vertex = flat.or_else(|| self.storage.read(b, Varying::new(Slot::Indices, corner), index));
                vertex.map_or(packed, |vertex| with_corner(b, packed, corner, vertex, last))
            })
        };
        let culled = self.storage.read(b, CULL, index).map(|cull| b.shl(cull, 31));
        culled.map_or(packed, |culled| b.or(packed, culled))
    }
}

impl Pass for Mesh<'_> {
    fn begin(&mut self, r: &mut Rebuild) {
        for (old, inst) in r.old.iter() {
            let b = &mut r.b;
            let new = match inst.op {
                Op::Input(Input::WaveId) => wave_index(b),
                // As for the wave, this can save the clamps on indices.
                Op::Input(Input::LaneId) if b.info.invocations() <= b.info.wave_size / 2 => {
                    let lane = b.input(Input::LaneId);
                    b.and(lane, b.info.invocations().next_power_of_two() - 1)
                }
                Op::Input(Input::WorkgroupId(0)) if b.info.mesh.is_nv && !self.has_task => {
                    let x = ngg::input_field(b, GROUP_XY, 0, 16);
                    after_first_task(b, x)
                }
                Op::Input(Input::WorkgroupId(2)) => ngg::input_field(b, ngg::RING_OFFSET, 16, 16),
                Op::Input(Input::WorkgroupId(axis)) => ngg::input_field(b, GROUP_XY, 16 * u32::from(axis), 16),
                _ => continue,
            };
            r.replace(old, new);
        }
        let b = &mut r.b;
        self.storage.declare(b);
        self.initialise(b);
        let (counts, zero) = ([(); 2].map(|()| b.declare(Type::WORD)), b.word(0));
        counts.iter().for_each(|&count| b.set(count, zero));
        self.counts = Some(counts);
        let (invocations, index) = (b.info.invocations(), thread_index(b));
        let all_lanes_run = self.survey.is_replicated || invocations.is_multiple_of(b.info.wave_size);
        let exists = if all_lanes_run { b.bool(true) } else { b.lt_u(index, invocations) };
        b.begin_if(exists, Hint::Never);
    }

    fn rewrite(&mut self, r: &mut Rebuild, value: Value) -> Option<Value> {
        let (mut inst, b) = (r.mapped(value), &mut r.b);
        let [first, second, ..] = inst.args;
        match inst.op {
            Op::Stage(StageOp::Builtin(builtin)) => return ngg::draw_parameter(b, builtin, self.state),
            Op::Stage(StageOp::MeshCounts) => {
                self.counts?.into_iter().zip([first, second]).for_each(|(count, to)| b.set(count, to))
            }
            Op::Stage(StageOp::MeshOutput(varying)) => self.write(b, varying, first, second)?,
            Op::Stage(StageOp::ReadMeshOutput(varying)) => {
                let index = Storage::clamped(b, varying, first);
                return self.storage.read(b, varying, index);
            }
            Op::Barrier(mut barrier) => {
                if self.storage.in_ring && barrier.modes.contains(Modes::OUTPUT) {
                    barrier.modes |= Modes::BUFFER;
                }
                return Some(lowered_barrier(b, barrier, Modes::empty()));
            }
            op => {
                let access = op.access().filter(|access| access.space == Space::Payload)?;
                inst.args[0] = if self.has_task {
                    let counter = b.user_data(UserData::TaskRingEntry);
                    rings::payload(b, counter, b.info.mesh.payload_bytes)
                } else {
                    // The access is valid as long as it never runs. If it does, the null descriptor gives zero.
                    let zero = b.word(0);
                    b.tuple(&[zero; 4])
                };
                // Another queue wrote it during this draw, so no cache near this wave can be trusted.
                inst.op = op.with_access(Access { space: Space::Buffer, flags: AccessFlags::COHERENT, ..access });
                return Some(b.emit(inst));
            }
        }
        Some(b.undef(Type::Void))
    }

    fn end(&mut self, r: &mut Rebuild) {
        let (b, info) = (&mut r.b, r.old.info.mesh);
        b.end();
        let [vertices, primitives] = self.final_counts(b);
        let wave = wave_index(b);
        on_first(b, wave, |b| {
            let high = b.shl(primitives, 12);
            let request = b.or(high, vertices);
            b.raster(RasterOp::Allocate, &[request]);
        });
        for_each_row(b, vertices, info.max_vertices, |b, index, row| {
            let mut output = |b: &mut Builder, varying| self.storage.read(b, varying, index);
            ngg::store_parameters(b, self.linkage, false, index, &mut output);
            self.interface.export_positions(b, self.state, Some(row), &mut output);
        });
        for_each_row(b, primitives, info.max_primitives, |b, index, row| {
            let mut output = |b: &mut Builder, varying| self.storage.read(b, varying, index);
            ngg::store_parameters(b, self.linkage, true, index, &mut output);
            let payload = self.interface.primitive_payload(b, self.state, &mut output);
            let packed = self.packed_primitive(b, index, vertices);
            ngg::export_primitive(b, packed, payload, Some(row));
        });
    }
}
