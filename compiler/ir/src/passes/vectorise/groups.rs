//! Finds the accesses that may be merged.

use super::{Atom, Place, Plan};
use crate::analysis::{Divergence, Uses};
use crate::memory::{Access, AccessFlags, Space};
use crate::op::Op;
use crate::passes::address::split_address;
use crate::ray::RayOp;
use crate::shader::{Inst, Shader, Value};
use crate::stage::RasterOp;

/// These keep the search linear.
const MAX_OPEN_GROUPS: usize = 48;
const MAX_STORE_ATOMS: usize = 256;

pub(super) struct Group {
    pub place: Place,
    /// Its size and alignment mean nothing.
    pub access: Access,
    pub is_store: bool,
    /// Goes through the scalar unit.
    pub is_scalar: bool,
    /// An offset from the place, and the best alignment known, which is that offset's.
    pub anchor: (i64, u32),
    pub atoms: Vec<u32>,
}

struct Planner<'a> {
    shader: &'a Shader,
    plan: Plan,
    open: Vec<Group>,
}

pub(super) fn plan(shader: &Shader, uses: &Uses, divergence: &Divergence, merges: bool) -> Plan {
    let plan = Plan {
        words_read: words_read(shader, uses),
        cuts: vec![0..0; shader.value_count()],
        atoms: Vec::new(),
        chunks: Vec::new(),
    };
    let mut planner = Planner { shader, plan, open: Vec::new() };
    for (value, inst) in shader.iter().filter(|&(value, _)| uses.is_live(value)) {
        match inst.op {
            Op::Load(access) | Op::Store(access) => {
                let is_scalar = access.suits_scalar_unit() && !divergence.is_divergent(value);
                planner.add(value, access, planner.plan.words_read[value.index()], is_scalar, merges);
            }
            Op::Atomic(_, access) | Op::LoadPair(access) | Op::StorePair(access) => {
                planner.close(|group, _| group.access.may_overlap(access));
            }
            // A texel buffer may be the same memory as any other buffer.
            Op::Image(image) if !image.flags.contains(AccessFlags::READ_ONLY) => {
                planner.close(|group, _| group.access.may_overlap(Access::new(Space::Buffer, 4)));
            }
            Op::Barrier(_) | Op::Raster(RasterOp::Demote) => planner.close(|group, _| !group.access.is_read_only()),
            op if op.is_marker() || matches!(op, Op::Clock(_) | Op::Ray(RayOp::Call(_) | RayOp::Return)) => {
                planner.close(|_, _| true)
            }
            _ => {}
        }
    }
    planner.close(|_, _| true);
    planner.plan
}

/// By value: a mask of the words that live instructions read.
fn words_read(shader: &Shader, uses: &Uses) -> Vec<u16> {
    let mut masks = vec![0u16; shader.value_count()];
    for (value, inst) in shader.iter().filter(|&(value, _)| uses.is_live(value)) {
        let mask = match inst.op {
            Op::Extract(first) => u16::MAX >> (16 - inst.ty.words()) << first,
            _ => u16::MAX,
        };
        shader.operands(value).iter().for_each(|operand| masks[operand.index()] |= mask);
    }
    masks
}

/// The place and the constant offset of an access, and whether it may be merged with others at that place.
fn locate(shader: &Shader, inst: &Inst, access: Access) -> (Place, i64, bool) {
    let [base, whole, ..] = inst.args;
    let (offset, constant) = shader.split_constant(whole);
    let end = constant.checked_add(access.bytes.into());
    let cannot_wrap = end.and_then(|end| end.checked_add(offset.map_or(0, |value| shader.bits(value).max))).is_some();
    if access.space == Space::Global {
        let (base, displacement) = split_address(shader, base);
        let (offset, constant) = if cannot_wrap { (offset, constant) } else { (Some(whole), 0) };
        return match i32::try_from(displacement as i64) {
            Ok(displacement) => (Place { base, offset }, i64::from(displacement) + i64::from(constant), true),
            Err(_) => (Place { base: inst.args[0], offset }, constant.into(), true),
        };
    }
    // A load that starts at a negative offset is out of bounds as a whole, even where it reaches past zero.
    let merges = (constant as i32 >= 0 || !access.flags.contains(AccessFlags::ROBUST))
        && (cannot_wrap || !access.flags.contains(AccessFlags::EXACT_BOUNDS));
    (Place { base, offset }, (constant as i32).into(), merges)
}

impl Planner<'_> {
    fn close(&mut self, mut chosen: impl FnMut(&Group, &[Atom]) -> bool) {
        let mut index = 0;
        while let Some(group) = self.open.get(index) {
            if chosen(group, &self.plan.atoms) {
                super::chunks::pack(&mut self.plan, self.open.remove(index));
            } else {
                index += 1;
            }
        }
    }

    fn add(&mut self, value: Value, access: Access, words_read: u16, is_scalar: bool, merges: bool) {
        let inst = &self.shader[value];
        let is_store = matches!(inst.op, Op::Store(_));
        let (place, offset, mergeable) = locate(self.shader, inst, access);
        let alone = !merges || !mergeable || access.is_volatile();
        let needs_alignment = matches!(access.space, Space::Shared | Space::Scratch);
        let atom_bytes = access.bytes.min(if needs_alignment { access.align.min(4) } else { 4 });
        let is_own = |group: &Group| {
            let kind = Access { bytes: group.access.bytes, align: group.access.align, ..access };
            !alone && (group.place, group.access, group.is_store, group.is_scalar) == (place, kind, is_store, is_scalar)
        };

        self.close(|group, atoms| {
            let mut members = group.atoms.iter().map(|&atom| &atoms[atom as usize]);
            let touches = |atom: &Atom| {
                atom.offset < offset + i64::from(access.bytes) && offset < atom.offset + i64::from(atom.bytes)
            };
            match (group.is_store, is_store) {
                _ if !group.access.may_overlap(access) => false,
                _ if access.is_volatile() || group.access.space != access.space => group.is_store || is_store || alone,
                // Even a store beside them ends a group of loads. Letting them pass it gains nothing in real shaders.
                (false, _) => is_store,
                (true, _) if group.place != place || group.atoms.len() > MAX_STORE_ATOMS => true,
                // An atom of the same size and place is simply overwritten.
                (true, _) if is_own(group) => members.any(|atom| {
                    touches(atom) && (atom.bytes != atom_bytes || (atom.offset - offset) % i64::from(atom_bytes) != 0)
                }),
                (true, _) => members.any(touches),
            }
        });

        let index = self.open.iter().rposition(is_own).unwrap_or_else(|| {
            if self.open.len() == MAX_OPEN_GROUPS {
                super::chunks::pack(&mut self.plan, self.open.remove(0));
            }
            let known_zeros = place.offset.map_or(32, |value| self.shader.bits(value).trailing_zeros());
            let anchor = (0, if needs_alignment { 1 << known_zeros.min(6) } else { 1 });
            self.open.push(Group { place, access, is_store, is_scalar, anchor, atoms: Vec::new() });
            self.open.len() - 1
        });
        let (group, atoms) = (&mut self.open[index], &mut self.plan.atoms);
        if u32::from(access.align) > group.anchor.1 {
            group.anchor = (offset, access.align.into());
        }
        let first = atoms.len() as u32;
        let needed = |&start: &u8| is_store || access.is_volatile() || words_read >> (start / 4) & 1 != 0;
        for in_access in (0..access.bytes).step_by(atom_bytes.into()).filter(needed) {
            atoms.push(Atom { offset: offset + i64::from(in_access), bytes: atom_bytes, in_access, home: None });
        }
        group.atoms.extend(first..atoms.len() as u32);
        self.plan.cuts[value.index()] = first..atoms.len() as u32;
        if alone {
            super::chunks::pack(&mut self.plan, self.open.remove(index));
        }
    }
}
