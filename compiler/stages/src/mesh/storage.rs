//! Where a mesh shader's outputs wait until they are exported.
//!
//! An output that each invocation writes only for its own vertex or primitive stays in a register. The rest go to
//! shared memory, with their indices clamped to the array.

use std::collections::{BTreeMap, BTreeSet};

use ochre_ir::{
    Access, Builder, Input, IntOp, MeshInfo, Op, Shader, Slot, Space, StageOp, Type, Value, Variable, Varying,
};

use crate::link::{Linkage, is_per_primitive};

#[derive(Clone, Copy)]
enum Home {
    Register(Option<Variable>),
    Shared { start: u32, stride: u32, last: u32 },
}

pub(super) struct Storage {
    homes: BTreeMap<Varying, Home>,
    /// The end of what the outputs take of shared memory.
    pub shared_end: u32,
    pub in_shared_memory: bool,
}

/// Whether `value` is what [`Builder::local_index`] makes.
fn is_own_index(shader: &Shader, value: Value) -> bool {
    let is = |value: Value, input: Input| shader[value].op == Op::Input(input);
    let is_wave_start = |value: Value| {
        let shifted = shader.as_op_with_constant(value, IntOp::Shl);
        shifted.is_some_and(|(wave, count)| is(wave, Input::WaveId) && count == shader.info.wave_size.ilog2())
    };
    match shader.as_op(value, Op::Int(IntOp::Add)) {
        Some([start, lane, ..]) => is_wave_start(start) && is(lane, Input::LaneId),
        None if shader.info.invocations() == 1 && shader.constant(value) == Some(0) => true,
        None if shader.info.waves() == 1 && is(value, Input::LaneId) => true,
        None => shader.info.workgroup_size[1..] == [1, 1] && is(value, Input::LocalId(0)),
    }
}

/// The length of the array that holds a slot.
fn elements(slot: Slot, mesh: MeshInfo) -> u32 {
    match slot {
        Slot::Count => 1,
        // Packed writes come four at a time.
        Slot::FlatIndices => (mesh.max_primitives * u32::from(mesh.topology.vertices())).next_multiple_of(4),
        _ if is_per_primitive(slot) => mesh.max_primitives,
        _ => mesh.max_vertices,
    }
}

impl Storage {
    pub fn plan(shader: &Shader, linkage: &Linkage) -> Self {
        let (mut written, mut shared) = (BTreeSet::new(), BTreeSet::new());
        for (_, inst) in shader.iter() {
            match inst.op {
                Op::Stage(StageOp::ReadMeshOutput(varying)) => _ = shared.insert(varying),
                Op::Stage(StageOp::MeshOutput(varying)) => {
                    let is_generic = matches!(varying.slot, Slot::Generic | Slot::PerPrimitive | Slot::PrimitiveId);
                    let is_own =
                        is_own_index(shader, inst.args[0]) && !matches!(varying.slot, Slot::Count | Slot::FlatIndices);
                    if !is_generic || linkage.passes_on(varying) {
                        if is_own { &mut written } else { &mut shared }.insert(varying);
                    }
                }
                _ => {}
            }
        }
        let mut homes: BTreeMap<_, _> = written.into_iter().map(|varying| (varying, Home::Register(None))).collect();
        let mut end = shader.info.shared_bytes;
        // A vertex's or a primitive's words lie together, so that their accesses merge.
        let array_of = |varying: &Varying| match varying.slot {
            Slot::Count | Slot::FlatIndices => varying.slot,
            slot if is_per_primitive(slot) => Slot::PerPrimitive,
            _ => Slot::Generic,
        };
        for array in [Slot::Generic, Slot::PerPrimitive, Slot::FlatIndices, Slot::Count] {
            let members: Vec<Varying> = shared.iter().copied().filter(|varying| array_of(varying) == array).collect();
            let (stride, count) = (4 * members.len() as u32, elements(array, shader.info.mesh).max(1));
            let first = end.next_multiple_of(16);
            for (start, varying) in (first..).step_by(4).zip(members) {
                homes.insert(varying, Home::Shared { start, stride, last: count - 1 });
                end = first + stride * count;
            }
        }
        Self { homes, shared_end: end, in_shared_memory: !shared.is_empty() }
    }

    pub fn written(&self) -> BTreeSet<Varying> {
        self.homes.keys().copied().collect()
    }

    pub fn declare(&mut self, b: &mut Builder) {
        for (varying, home) in &mut self.homes {
            if let Home::Register(variable) = home {
                let declared = *variable.insert(b.declare(Type::WORD));
                if varying.slot == Slot::CullPrimitive {
                    let keep = b.word(0);
                    b.set(declared, keep);
                }
            }
        }
    }

    /// Whether shared memory holds the output.
    pub fn is_shared(&self, varying: Varying) -> bool {
        matches!(self.homes.get(&varying), Some(Home::Shared { .. }))
    }

    fn address(b: &mut Builder, index: Value, start: u32, stride: u32, last: u32) -> Value {
        let inside = b.min_u(index, last);
        let offset = b.mul(inside, stride);
        b.add(offset, start)
    }

    pub fn write(&self, b: &mut Builder, varying: Varying, index: Value, word: Value) {
        match self.homes.get(&varying) {
            Some(&Home::Register(Some(variable))) => b.set(variable, word),
            Some(&Home::Shared { start, stride, last }) => {
                let address = Self::address(b, index, start, stride, last);
                b.store(Access::new(Space::Shared, 4), 0, address, word);
            }
            _ => {}
        }
    }

    pub fn read(&self, b: &mut Builder, varying: Varying, index: Value) -> Option<Value> {
        match *self.homes.get(&varying)? {
            Home::Register(variable) => Some(b.get(variable?)),
            Home::Shared { start, stride, last } => {
                let address = Self::address(b, index, start, stride, last);
                Some(b.load(Access::new(Space::Shared, 4), 0, address))
            }
        }
    }
}
