//! Where a mesh shader's outputs wait until they are exported.
//!
//! A constant needs no place. An output stays in a register if the lane that exports an element also computes it. A
//! parameter whose words are written together goes straight to the attribute ring. The rest go to shared memory. Indices
//! are clamped to the array.

use std::collections::{BTreeMap, BTreeSet};

use ochre_ir::{Access, Builder, Input, MeshInfo, Shader, Slot, Space, Type, Value, Variable, Varying};

use super::survey::{OutputAccess, Survey, are_whole, is_own_index};
use crate::link::{Linkage, is_per_primitive};

#[derive(Clone, Copy)]
enum Home {
    Constant(u32),
    Register(Option<Variable>),
    Ring,
    Shared { start: u32, stride: u32 },
}

/// What holds for all the accesses to an output.
#[derive(Clone, Copy)]
struct Accesses {
    constant: Option<u32>,
    stay_in_lane: bool,
}

pub(super) struct Storage {
    homes: BTreeMap<Varying, Home>,
    is_replicated: bool,
    /// The end of what the outputs take of shared memory.
    pub shared_end: u32,
    pub in_shared_memory: bool,
    pub in_ring: bool,
}

/// The length of the array that holds a slot.
fn elements(slot: Slot, mesh: MeshInfo) -> u32 {
    let declared = match slot {
        Slot::Count => 1,
        // Packed writes come four at a time.
        Slot::FlatIndices => (mesh.max_primitives * u32::from(mesh.topology.vertices())).next_multiple_of(4),
        _ if is_per_primitive(slot) => mesh.max_primitives,
        _ => mesh.max_vertices,
    };
    declared.max(1)
}

/// Whether only the fragment shader reads it.
fn is_only_parameter(varying: Varying) -> bool {
    matches!(varying.slot, Slot::Generic | Slot::PerPrimitive | Slot::PrimitiveId)
}

fn summarise(shader: &Shader, linkage: &Linkage, survey: &Survey) -> BTreeMap<Varying, Accesses> {
    let mut all = BTreeMap::new();
    let read = BTreeSet::from_iter(survey.accesses.iter().filter(|it| it.word.is_none()).map(|it| it.varying));
    for &OutputAccess { varying, index, word, .. } in &survey.accesses {
        let is_needed = match varying.slot {
            Slot::Indices => varying.word == 0 || !survey.packs_indices,
            _ => !is_only_parameter(varying) || linkage.slot_with(varying).is_some() || read.contains(&varying),
        };
        if !is_needed {
            continue;
        }
        let length = elements(varying.slot, shader.info.mesh);
        let stay_in_lane = match varying.slot {
            _ if word.is_none() => false,
            Slot::Count | Slot::FlatIndices => false,
            // A lane would export its own flag again for each further primitive, which must be kept if it has none.
            Slot::CullPrimitive if length > shader.info.waves() * shader.info.wave_size => false,
            _ if survey.is_replicated => length <= shader.info.wave_size,
            _ => is_own_index(shader, index, length),
        };
        // Some of a primitive's outputs have a meaning where they are not written.
        let constant = word.filter(|_| !is_per_primitive(varying.slot)).and_then(|word| shader.constant(word));
        let this = Accesses { constant: constant.filter(|_| varying.slot != Slot::Count), stay_in_lane };
        let known: &mut Accesses = all.entry(varying).or_insert(this);
        known.constant = known.constant.filter(|_| known.constant == this.constant);
        known.stay_in_lane &= this.stay_in_lane;
    }
    all
}

impl Storage {
    pub fn plan(shader: &Shader, linkage: &Linkage, survey: &Survey) -> Self {
        let (mut homes, mut shared) = (BTreeMap::new(), Vec::new());
        for (varying, accesses) in summarise(shader, linkage, survey) {
            match accesses {
                Accesses { constant: Some(bits), .. } => _ = homes.insert(varying, Home::Constant(bits)),
                Accesses { stay_in_lane: true, .. } => _ = homes.insert(varying, Home::Register(None)),
                _ => shared.push(varying),
            }
        }
        let mut in_ring = false;
        for slot in linkage.per_vertex.iter().chain(&linkage.per_primitive) {
            if slot.iter().all(|&it| is_only_parameter(it) && shared.contains(&it)) && are_whole(&survey.accesses, slot)
            {
                homes.extend(slot.iter().map(|&varying| (varying, Home::Ring)));
                shared.retain(|varying| !slot.contains(varying));
                in_ring = true;
            }
        }
        let mut end = shader.info.shared_bytes;
        // A vertex's or a primitive's words lie together, so that their accesses merge.
        let array_of = |varying: &Varying| match varying.slot {
            Slot::Count | Slot::FlatIndices => varying.slot,
            slot if is_per_primitive(slot) => Slot::PerPrimitive,
            _ => Slot::Generic,
        };
        for array in [Slot::Generic, Slot::PerPrimitive, Slot::FlatIndices, Slot::Count] {
            let members = shared.iter().filter(|varying| array_of(varying) == array);
            let (first, stride) = (end.next_multiple_of(16), 4 * members.clone().count() as u32);
            for (start, &varying) in (first..).step_by(4).zip(members) {
                homes.insert(varying, Home::Shared { start, stride });
                end = first + stride * elements(array, shader.info.mesh);
            }
        }
        Self {
            homes,
            is_replicated: survey.is_replicated,
            shared_end: end,
            in_shared_memory: !shared.is_empty(),
            in_ring,
        }
    }

    pub fn written(&self) -> BTreeSet<Varying> {
        self.homes.keys().copied().collect()
    }

    pub fn declare(&mut self, b: &mut Builder) {
        for (varying, home) in &mut self.homes {
            if let Home::Register(variable) = home {
                let declared = *variable.insert(b.declare(Type::WORD));
                // A primitive is kept, and has valid vertices, even if nothing is written to it.
                if matches!(varying.slot, Slot::CullPrimitive | Slot::Indices) {
                    let zero = b.word(0);
                    b.set(declared, zero);
                }
            }
        }
    }

    /// Whether shared memory holds the output.
    pub fn is_shared(&self, varying: Varying) -> bool {
        matches!(self.homes.get(&varying), Some(Home::Shared { .. }))
    }

    pub fn is_in_ring(&self, varying: Varying) -> bool {
        matches!(self.homes.get(&varying), Some(Home::Ring))
    }

    /// An index that the shader gives, kept within its array.
    pub fn clamped(b: &mut Builder, varying: Varying, index: Value) -> Value {
        b.min_u(index, elements(varying.slot, b.info.mesh) - 1)
    }

    fn address(b: &mut Builder, index: Value, start: u32, stride: u32) -> Value {
        let offset = b.mul(index, stride);
        b.add(offset, start)
    }

    pub fn write(&self, b: &mut Builder, varying: Varying, index: Value, word: Value) {
        match self.homes.get(&varying) {
            Some(&Home::Register(Some(variable))) if self.is_replicated && elements(varying.slot, b.info.mesh) > 1 => {
                let (lane, index) = (b.input(Input::LaneId), Self::clamped(b, varying, index));
                let (is_own, old) = (b.equal(lane, index), b.get(variable));
                let new = b.select(is_own, word, old);
                b.set(variable, new);
            }
            Some(&Home::Register(Some(variable))) => b.set(variable, word),
            Some(&Home::Shared { start, stride }) => {
                let index = Self::clamped(b, varying, index);
                let address = Self::address(b, index, start, stride);
                b.store(Access::new(Space::Shared, 4), 0, address, word);
            }
            _ => {}
        }
    }

    /// `index` must be within the array.
    pub fn read(&self, b: &mut Builder, varying: Varying, index: Value) -> Option<Value> {
        match *self.homes.get(&varying)? {
            Home::Constant(bits) => Some(b.word(bits)),
            Home::Ring => None,
            Home::Register(variable) => Some(b.get(variable?)),
            Home::Shared { start, stride } => {
                let address = Self::address(b, index, start, stride);
                Some(b.load(Access::new(Space::Shared, 4), 0, address))
            }
        }
    }
}
