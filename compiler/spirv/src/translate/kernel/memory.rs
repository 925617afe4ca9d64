//! Loads, stores and atomics through a kernel's pointers.

use ochre_ir::{Access, AccessFlags, Hint, Space, Value, Variable};
use smallvec::SmallVec;
use spirv::{MemoryAccess, Op, StorageClass};

use super::pointers::{Address, Region, origin};
use super::types::in_memory;
use super::vectors::Components;
use crate::error::{Result, bail, ensure, error};
use crate::few::Few;
use crate::reader::{Id, Inst};
use crate::translate::Translator;
use crate::translate::pointers::{BEST_ALIGN, Place, Pointer};
use crate::translate::values::{Meaning, Operand};
use crate::types::{Kind, Layout, Scalar, Shape, TypeId};

/// Up to four numbers in a row in memory.
#[derive(Clone, Copy)]
pub struct Run {
    pub offset: u32,
    pub shape: Shape,
}

pub type Runs = SmallVec<[Run; 4]>;

/// The runs of any number of scalars.
pub fn runs(offset: u32, scalar: Scalar, count: u32) -> impl Iterator<Item = Run> {
    let run = move |first: u32| Run {
        offset: offset + first * scalar.bytes(),
        shape: scalar.times((count - first).min(4) as u8),
    };
    (0..count).step_by(4).map(run)
}

/// A scalar, vector or pointer within a value.
#[derive(Clone, Copy)]
pub struct Leaf {
    pub offset: u32,
    pub ty: TypeId,
    /// As memory holds it.
    pub shape: Shape,
}

/// An address in the IR's terms.
#[derive(Clone, Copy)]
struct Route {
    access: Access,
    base: Value,
    offset: Value,
}

impl Translator<'_> {
    pub(super) fn leaves(&mut self, ty: TypeId) -> Result<Vec<Leaf>> {
        self.begin_value(ty)?;
        let (mut leaves, mut pending) = (Vec::new(), vec![(ty, 0)]);
        while let Some((ty, offset)) = pending.pop() {
            self.budget.spend(1 + self.types.part_count(ty) as usize)?;
            let parts = (0..self.types.part_count(ty)).rev();
            match (self.vector_shape(ty), self.types[ty].kind) {
                (Some(shape), _) => leaves.push(Leaf { offset, ty, shape: shape.of(in_memory(shape.scalar)) }),
                (_, Kind::Pointer { .. }) => leaves.push(Leaf { offset, ty, shape: Shape::LONG }),
                (_, Kind::Array { element, .. }) => {
                    pending.extend(parts.map(|index| (element, offset + index * self.c_type(element).bytes)));
                }
                (_, Kind::Struct { .. }) => {
                    pending.extend(parts.map(|index| {
                        (self.types.members(ty)[index as usize].ty, offset + self.member_offset(ty, index))
                    }))
                }
                _ => bail!(Unsupported, "{} in memory", self.types.describe(ty)),
            }
        }
        Ok(leaves)
    }

    fn route_in(&mut self, address: Address, region: Region) -> Route {
        let (zero, low) = (self.b.word(0), self.b.extract(address.value, 0));
        let (space, base, offset, flags) = match region {
            Region::Global => (Space::Global, address.value, zero, address.flags),
            Region::Shared => (Space::Shared, zero, low, address.flags & AccessFlags::VOLATILE),
            // The frame gives these accesses their true bases.
            Region::Private => (Space::Local, address.origin, low, AccessFlags::empty()),
        };
        let object =
            self.b.constant(address.origin).filter(|&origin| origin < origin::SHARED && space == Space::Global);
        let access = Access {
            space,
            bytes: 0,
            align: address.align.min(BEST_ALIGN) as u8,
            flags,
            object: object.unwrap_or(0) as u8,
        };
        Route { access, base, offset }
    }

    /// Emits `body` for the address's region. If that is unknown, it is tested for each of these but the last.
    fn in_each_region(
        &mut self,
        address: Address,
        regions: &[Region],
        body: &mut dyn FnMut(&mut Self, Route) -> Result<Components>,
    ) -> Result<Components> {
        let route = self.route_in(address, address.region.unwrap_or(regions[0]));
        if address.region.is_some() || regions.len() == 1 {
            return body(self, route);
        }
        let is_here = self.int_formula(address.origin, |origin| regions[0].holds(origin));
        self.b.begin_if(is_here, Hint::None);
        let here = body(self, route)?;
        let types = Vec::from_iter(here.iter().map(|&value| self.b.ty(value)));
        let variables: Vec<Variable> = types.into_iter().map(|ty| self.b.declare(ty)).collect();
        variables.iter().zip(here).for_each(|(&variable, value)| self.b.set(variable, value));
        self.b.begin_else();
        let elsewhere = self.in_each_region(address, &regions[1..], body)?;
        variables.iter().zip(elsewhere).for_each(|(&variable, value)| self.b.set(variable, value));
        self.b.end();
        let merged = variables.iter().map(|&variable| self.b.get(variable)).collect();
        variables.into_iter().for_each(|variable| self.b.forget(variable));
        Ok(merged)
    }

    /// Emits each access that the runs need. Small numbers share one if they make whole, aligned words.
    fn each_access(
        &mut self,
        address: Address,
        runs: &[Run],
        mut emit: impl FnMut(&mut Self, Route, Shape, usize) -> Option<Few<Value>>,
    ) -> Result<Components> {
        self.in_each_region(address, &[Region::Global, Region::Shared, Region::Private], &mut |this, route| {
            this.budget.spend(4 * runs.len())?;
            let (mut results, mut done) = (Components::new(), 0);
            let alignment = |offset: u32| 1u8 << (u32::from(route.access.align) | offset).trailing_zeros();
            for &Run { offset, shape } in runs {
                let is_whole = shape.bytes().is_multiple_of(4) && alignment(offset) >= 4;
                let piece = if is_whole { shape } else { shape.scalar.times(1) };
                for start in (offset..offset + shape.bytes()).step_by(piece.bytes() as usize) {
                    let access = Access { bytes: piece.bytes() as u8, align: alignment(start), ..route.access };
                    let route = Route { access, offset: this.b.add(route.offset, start), ..route };
                    results.extend_from_slice(emit(this, route, piece, done).as_deref().unwrap_or_default());
                    done += piece.len();
                }
            }
            Ok(results)
        })
    }

    pub(super) fn read(&mut self, address: Address, runs: &[Run]) -> Result<Components> {
        self.each_access(address, runs, |this, Route { access, base, offset }, shape, _| {
            let data = this.b.load(access, base, offset);
            let words: Components = (0..access.ty().words()).map(|word| this.b.extract(data, word)).collect();
            Some(this.components_from_words(&words, shape))
        })
    }

    pub(super) fn write(&mut self, address: Address, runs: &[Run], components: &[Value]) -> Result<()> {
        ensure!(!address.flags.contains(AccessFlags::READ_ONLY), "constant memory is written");
        let store = |this: &mut Self, Route { access, base, offset }, shape: Shape, first: usize| {
            let words = this.words_from_components(Few::of(&components[first..][..shape.len()]), shape);
            let data = this.b.tuple(&words);
            this.b.store(access, base, offset, data);
            None
        };
        self.each_access(address, runs, store).map(drop)
    }

    fn runs_of(leaves: &[Leaf]) -> Runs {
        leaves.iter().flat_map(|leaf| runs(leaf.offset, leaf.shape.scalar, leaf.shape.count.into())).collect()
    }

    pub(super) fn read_value(&mut self, address: Address, ty: TypeId) -> Result<Operand> {
        let leaves = self.leaves(ty)?;
        let (components, value) = (self.read(address, &Self::runs_of(&leaves))?, self.begin_value(ty)?);
        let mut rest = &components[..];
        for Leaf { ty, shape, .. } in leaves {
            let own = rest.split_off(..shape.len()).expect("each leaf was read");
            if let Some(class) = self.c_type(ty).class {
                let origin = self.recover_origin(own[0], class);
                self.slots.extend([own[0], origin]);
            } else if self.vector_shape(ty) == Some(shape) {
                self.vector_value(ty, own);
            } else {
                own.iter().for_each(|&byte| self.slots.push(self.b.unequal(byte, 0)));
            }
        }
        Ok(value)
    }

    /// Each leaf's components, as memory holds them.
    pub(super) fn flatten(&mut self, value: Operand, leaves: &[Leaf]) -> Components {
        let (mut components, mut start) = (Components::new(), value.start);
        for &Leaf { ty, shape, .. } in leaves {
            if let Some(class) = self.c_type(ty).class {
                components.push(self.slots[start as usize]);
                self.expose(self.slots[start as usize + 1], class);
            } else {
                let (own, is_bool) = (self.components_in(Operand { ty, start }), self.vector_shape(ty) != Some(shape));
                components.extend(own.into_iter().map(|x| if is_bool { self.b.select(x, 1, 0) } else { x }));
            }
            start += self.types[ty].slots();
        }
        components
    }

    pub(super) fn write_value(&mut self, address: Address, value: Operand) -> Result<()> {
        let leaves = self.leaves(value.ty)?;
        let components = self.flatten(value, &leaves);
        self.write(address, &Self::runs_of(&leaves), &components)
    }

    /// A pointer under one set of memory operands, with its pointee and the words after that set.
    pub(super) fn accessed<'w>(&mut self, id: Id, operands: &'w [u32]) -> Result<(Address, TypeId, &'w [u32])> {
        let (mut address, pointee) = self.address(id)?;
        // The operands mean what they do on a shader's pointer, whose place plays no part.
        let mut pointer = Pointer::new(Place::PushConstants, Layout::Explicit, pointee, 1);
        let rest = self.apply_memory_operands(&mut pointer, operands)?;
        if operands.first().is_some_and(|&mask| mask & MemoryAccess::ALIGNED.bits() != 0) {
            address.align = pointer.alignment();
        }
        address.flags |= pointer.flags;
        Ok((address, pointee, rest))
    }

    fn is_in_registers(&self, pointer: Id) -> bool {
        matches!(self.meaning(pointer), Meaning::Pointer { .. })
    }

    pub(super) fn load_through(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let ([pointer], memory_operands) = operands.split()?;
        if self.is_in_registers(pointer) {
            return self.load_instruction(inst);
        }
        let (address, ..) = self.accessed(pointer, memory_operands)?;
        let value = self.read_value(address, target.ty)?;
        self.define(target.id, value)
    }

    pub(super) fn store_through(&mut self, inst: Inst) -> Result<()> {
        let ([pointer, object], memory_operands) = inst.split()?;
        if self.is_in_registers(pointer) {
            return self.store_instruction(inst);
        }
        let ((address, ..), value) = (self.accessed(pointer, memory_operands)?, self.operand(object)?);
        self.write_value(address, value)
    }

    /// OpenCL has no atomics on private memory.
    pub(super) fn atomic_through(&mut self, inst: Inst) -> Result<()> {
        let has_result = inst.op != Op::AtomicStore;
        let (position, mut operands) = (if has_result { 2 } else { 0 }, inst.operands.to_vec());
        let pointer = *operands.get(position).ok_or_else(|| error!(Invalid, "an operand is missing"))?;
        let ((address, pointee), ty) = (self.address(pointer)?, self.operand(pointer)?.ty);
        ensure!(self.c_pointer(ty)?.0 != StorageClass::UniformConstant, "constant memory is written");
        let old = self.in_each_region(address, &[Region::Global, Region::Shared], &mut |this, route| {
            let mut pointer = Pointer::new(Place::Memory(route.access.space, route.base), Layout::Explicit, pointee, 1);
            (pointer.variable, pointer.object) = (Some(route.offset), route.access.object);
            this.pointers.push(pointer);
            let index = this.pointers.len() as u32 - 1;
            operands[position] = this.spare(0, Meaning::Pointer { ty, index, node: this.dominance.current() });
            this.atomic(Inst { operands: &operands, ..inst })?;
            Ok(if has_result { this.vector(operands[1])?.0 } else { Components::new() })
        })?;
        if has_result { self.define_slots(self.target(inst)?.0, &old) } else { Ok(()) }
    }

    /// A flag is a Word that is exchanged.
    pub(super) fn atomic_flag(&mut self, inst: Inst) -> Result<()> {
        let data = self.spare_word(1, (inst.op == Op::AtomicFlagTestAndSet).into())?;
        if inst.op == Op::AtomicFlagClear {
            let [pointer, scope, semantics] = inst.first()?;
            return self.atomic_through(Inst {
                op: Op::AtomicStore,
                operands: &[pointer, scope, semantics, data],
                ..inst
            });
        }
        let (target, operands) = self.target(inst)?;
        let ([pointer, scope, semantics], word) = (operands.first()?, self.type_of_shape(Shape::WORD)?);
        let operands = [self.spare(2, Meaning::Type(word)), target.id, pointer, scope, semantics, data];
        self.atomic_through(Inst { op: Op::AtomicExchange, operands: &operands, ..inst })?;
        let old = self.word(target.id, false)?;
        let was_set = self.b.unequal(old, 0);
        self.define_components(target, Few::one(was_set), Shape::BOOL)
    }
}
