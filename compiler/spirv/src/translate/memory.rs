//! Loads, stores and copies. A composite in memory is accessed one scalar or vector at a time.

use ochre_ir::{Access, AccessFlags, Scope, Space, Stage, Value};
use smallvec::SmallVec;
use spirv::{MemoryAccess, StorageClass};

use super::Translator;
use super::pointers::{Index, Place, Pointer};
use super::values::{Operand, Registers};
use crate::error::{Result, bail, ensure, error};
use crate::few::Few;
use crate::reader::{Id, Inst};
use crate::types::{Kind, Layout, Shape, TypeId};

/// The bytes of a scalar or vector, the lowest first.
pub type Words = SmallVec<[Value; 8]>;

/// A run of components that one access covers.
#[derive(Clone, Copy)]
struct Piece {
    pointer: Pointer,
    first: usize,
    shape: Shape,
}

/// Divides a scalar or vector into accesses. Small components share one as far as their alignment allows.
fn pieces(pointer: Pointer, shape: Shape) -> impl Iterator<Item = Piece> {
    let (size, mut first) = (shape.scalar.bytes(), 0);
    std::iter::from_fn(move || {
        let left = (shape.len() - first) as u32 * size;
        let pointer = pointer.advanced((first as u32).wrapping_mul(pointer.component_stride.unwrap_or(size)));
        let bytes = match pointer.alignment().max(size).min(left) {
            0 => return None,
            _ if pointer.component_stride.is_some() => size,
            4.. => left / 4 * 4,
            2.. => 2,
            _ => 1,
        };
        let piece = Piece { pointer, first, shape: shape.scalar.times((bytes / size) as u8) };
        first += piece.shape.len();
        Some(piece)
    })
}

/// The access that a pointer makes, to `shape`.
pub fn access(pointer: &Pointer, space: Space, shape: Shape) -> Access {
    let mut flags = match space {
        Space::Buffer => pointer.flags,
        Space::Global => pointer.flags - AccessFlags::NON_UNIFORM,
        Space::Constant => AccessFlags::READ_ONLY,
        _ => pointer.flags & AccessFlags::VOLATILE,
    };
    if flags.contains(AccessFlags::COHERENT) {
        flags -= AccessFlags::READ_ONLY;
    }
    let align = pointer.alignment().max(shape.scalar.bytes()) as u8;
    Access { space, bytes: shape.bytes() as u8, align, flags, object: pointer.object }
}

impl Translator<'_> {
    /// Applies one set of memory operands, and returns the words after it.
    pub(super) fn apply_memory_operands<'w>(
        &mut self,
        pointer: &mut Pointer,
        operands: &'w [u32],
    ) -> Result<&'w [u32]> {
        let Some((&mask, rest)) = operands.split_first() else { return Ok(operands) };
        let (mask, mut rest) = (MemoryAccess::from_bits_retain(mask), rest.iter());
        let mut argument = || rest.next().copied().ok_or_else(|| error!(Invalid, "a memory operand is missing"));
        if mask.contains(MemoryAccess::VOLATILE) {
            pointer.flags |= AccessFlags::VOLATILE | AccessFlags::COHERENT;
        }
        if mask.contains(MemoryAccess::ALIGNED) {
            pointer.assume_aligned(argument()?);
        }
        if mask.contains(MemoryAccess::NONTEMPORAL) {
            pointer.flags |= AccessFlags::STREAMING;
        }
        for shares in [MemoryAccess::MAKE_POINTER_AVAILABLE, MemoryAccess::MAKE_POINTER_VISIBLE] {
            if mask.contains(shares) && self.scope(argument()?)? > Scope::Invocation {
                pointer.flags |= AccessFlags::COHERENT;
            }
        }
        Ok(rest.as_slice())
    }

    pub(super) fn load_instruction(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let ([source], memory_operands) = operands.split()?;
        let mut pointer = self.pointer(source)?;
        self.apply_memory_operands(&mut pointer, memory_operands)?;
        if matches!(pointer.place, Place::Descriptors { .. }) {
            pointer.flags |= self.decorated_flags(target.id) & AccessFlags::NON_UNIFORM;
        }
        let value = self.load(pointer)?;
        self.expect_type(value.ty, target.ty)?;
        self.define(target.id, Operand { ty: target.ty, ..value })
    }

    pub(super) fn store_instruction(&mut self, inst: Inst) -> Result<()> {
        let ([destination, object], memory_operands) = inst.split()?;
        let mut pointer = self.pointer(destination)?;
        self.apply_memory_operands(&mut pointer, memory_operands)?;
        let value = self.operand(object)?;
        self.store(pointer, value)
    }

    pub(super) fn copy_memory(&mut self, inst: Inst) -> Result<()> {
        let ([destination, source], first): ([Id; 2], _) = inst.split()?;
        let (mut destination, mut source) = (self.pointer(destination)?, self.pointer(source)?);
        let second = self.apply_memory_operands(&mut destination, first)?;
        self.apply_memory_operands(&mut source, if second.is_empty() { first } else { second })?;
        let value = self.load(source)?;
        self.store(destination, value)
    }

    fn registers_at(&self, pointer: &Pointer, all: Registers) -> Result<Registers> {
        let part = all.part(pointer.constant, self.types[pointer.pointee].slots());
        part.ok_or_else(|| error!(Invalid, "a pointer lies outside its variable"))
    }

    pub(super) fn pointed_type(&self, pointer: &Pointer) -> TypeId {
        match (self.types[pointer.pointee].kind, pointer.component) {
            (Kind::Vector { component, .. }, Some(_)) => component,
            _ => pointer.pointee,
        }
    }

    /// The type of the component that a pointer names, and its vector's slots and shape.
    fn load_around_component(&mut self, pointer: Pointer) -> Result<(TypeId, Few<Value>, Shape)> {
        let vector = self.load(pointer.whole())?;
        Ok((self.pointed_type(&pointer), Few::of(&self.slots[self.range(vector)]), self.shape(vector.ty)?))
    }

    pub(super) fn load(&mut self, pointer: Pointer) -> Result<Operand> {
        if let Some(index) = pointer.component {
            let (ty, slots, shape) = self.load_around_component(pointer)?;
            let component = self.pick_component(slots, shape, index);
            return Ok(self.value_from(ty, &[component]));
        }
        match pointer.place {
            Place::Registers(all) => self.read_registers(self.registers_at(&pointer, all)?, pointer.pointee),
            Place::Descriptors { array, stride, .. } if self.holds_handles(pointer.pointee) => {
                let value = self.begin_value(pointer.pointee)?;
                self.load_handles(pointer, array, stride)?;
                Ok(value)
            }
            Place::Incoming => Ok(self.load_incoming(pointer.pointee)),
            Place::Texel { .. } => bail!(Invalid, "only atomics can use a texel pointer"),
            _ if pointer.layout == Layout::Words => self.load_words(pointer),
            _ => {
                let value = self.begin_value(pointer.pointee)?;
                self.for_each_leaf(pointer, &mut |this, leaf, shape| this.load_leaf(leaf, shape))?;
                Ok(value)
            }
        }
    }

    pub(super) fn store(&mut self, pointer: Pointer, value: Operand) -> Result<()> {
        if let Some(index) = pointer.component {
            let (ty, slots, shape) = self.load_around_component(pointer)?;
            self.expect_type(value.ty, ty)?;
            let slots = self.replace_component(slots, shape, index, self.slots[value.start as usize]);
            let vector = self.value_from(pointer.pointee, &slots);
            return self.store(pointer.whole(), vector);
        }
        self.expect_type(value.ty, pointer.pointee)?;
        match pointer.place {
            Place::Registers(all) => self.write_registers(self.registers_at(&pointer, all)?, value),
            // This is the store that fills it.
            Place::Table { .. } => Ok(()),
            Place::Memory(space @ (Space::Local | Space::Scratch), base) => {
                self.store_words(pointer, space, base, value)
            }
            _ => {
                let mut next = value.start as usize;
                self.for_each_leaf(pointer, &mut |this, leaf, shape| {
                    let slots = Few::of(&this.slots[next..][..shape.slots()]);
                    next += slots.len();
                    this.store_leaf(leaf, shape, slots)
                })
            }
        }
    }

    /// Visits the scalars and vectors of something in memory, in the order of their slots.
    fn for_each_leaf(
        &mut self,
        pointer: Pointer,
        visit: &mut impl FnMut(&mut Self, Pointer, Shape) -> Result<()>,
    ) -> Result<()> {
        self.budget.spend(1)?;
        let ty = &self.types[pointer.pointee];
        match (ty.shape(), ty.kind) {
            (Some(shape), _) => visit(self, pointer, shape),
            (_, Kind::Pointer { class: StorageClass::PhysicalStorageBuffer, .. }) => visit(self, pointer, Shape::LONG),
            (_, Kind::Struct { .. } | Kind::Matrix { .. } | Kind::Array { length: Some(_), .. }) => {
                (0..self.types.part_count(pointer.pointee)).try_for_each(|index| {
                    let mut part = pointer;
                    self.step(&mut part, Index::Constant(index))?;
                    self.for_each_leaf(part, visit)
                })
            }
            _ => bail!(Invalid, "{} cannot be read or written in this storage", self.types.describe(pointer.pointee)),
        }
    }

    pub(super) fn load_leaf(&mut self, pointer: Pointer, shape: Shape) -> Result<()> {
        if let Place::Interface(cells) = pointer.place {
            return self.load_cells(cells, pointer, shape);
        }
        let mut components = SmallVec::<[Value; 4]>::new();
        for Piece { pointer, shape, .. } in pieces(pointer, shape) {
            let words: Words = if let Place::Memory(space, base) = pointer.place {
                let (access, offset) = (access(&pointer, space, shape), self.offset(&pointer));
                let data = self.b.load(access, base, offset);
                match access.ty().words() {
                    1 => smallvec::smallvec![data],
                    count => (0..count).map(|word| self.b.extract(data, word)).collect(),
                }
            } else {
                ensure!(
                    pointer.variable.is_some() || pointer.constant.is_multiple_of(shape.bytes().min(4)),
                    "a push constant is misaligned"
                );
                let word = |start| {
                    let offset = self.offset(&pointer.advanced(start));
                    self.b.push_constant(offset, shape.bytes().min(4) as u8)
                };
                (0..shape.bytes()).step_by(4).map(word).collect()
            };
            components.extend_from_slice(&self.components_from_words(&words, shape));
        }
        let slots = self.pack(Few::of(&components), shape);
        self.slots.extend_from_slice(&slots);
        Ok(())
    }

    pub(super) fn store_leaf(&mut self, pointer: Pointer, shape: Shape, slots: Few<Value>) -> Result<()> {
        let components = self.unpack(slots, shape);
        if let Place::Interface(cells) = pointer.place {
            return self.store_cells(cells, pointer, shape, components);
        }
        let Place::Memory(
            space
            @ (Space::Buffer | Space::Global | Space::Shared | Space::Payload | Space::Incoming | Space::Outgoing),
            base,
        ) = pointer.place
        else {
            bail!(Invalid, "push constants and uniform data cannot be written");
        };
        ensure!(
            space != Space::Payload || self.options.stage == Stage::Task,
            "only a task shader can write its payload"
        );
        for Piece { pointer, first, shape } in pieces(pointer, shape) {
            let words = self.words_from_components(Few::of(&components[first..][..shape.len()]), shape);
            let (data, offset, mut access) =
                (self.b.tuple(&words), self.offset(&pointer), access(&pointer, space, shape));
            access.flags -= AccessFlags::READ_ONLY;
            self.b.store(access, base, offset, data);
        }
        Ok(())
    }

    /// Loads from a local array or a table, where each slot has Words of its own.
    fn load_words(&mut self, mut pointer: Pointer) -> Result<Operand> {
        let (types, value) = (self.slot_types(pointer.pointee)?, self.begin_value(pointer.pointee)?);
        if let (Place::Table { bytes, .. }, Some(_)) = (pointer.place, pointer.variable) {
            let (offset, last) = (self.offset(&pointer), bytes - self.types[pointer.pointee].size(Layout::Words));
            let in_range = self.b.bits(offset).max <= last;
            (pointer.variable, pointer.constant) =
                (Some(if in_range { offset } else { self.b.min_u(offset, last) }), 0);
        }
        for ty in types {
            let words = Few::from_fn(ty.words().into(), |_| {
                let word = self.load_word(&pointer);
                pointer = pointer.advanced(4);
                word
            });
            let slot = self.slot_from_words(words, ty);
            self.slots.push(slot);
        }
        Ok(value)
    }

    fn load_word(&mut self, pointer: &Pointer) -> Value {
        match (pointer.place, pointer.variable) {
            (Place::Table { start, bytes }, None) => {
                self.b.word(self.b.info.data[(start + pointer.constant % bytes) as usize / 4])
            }
            (Place::Table { start, .. }, _) => {
                let offset = self.offset(&pointer.advanced(start));
                self.b.load_table(offset, 4)
            }
            (Place::Memory(space, base), _) => {
                let offset = self.offset(pointer);
                self.b.load(Access::new(space, 4), base, offset)
            }
            _ => unreachable!("only tables and local arrays are laid out in words"),
        }
    }

    fn store_words(&mut self, mut pointer: Pointer, space: Space, base: Value, value: Operand) -> Result<()> {
        self.budget.spend(self.range(value).len())?;
        for slot in self.range(value) {
            for &word in self.slot_words(self.slots[slot]).iter() {
                let offset = self.offset(&pointer);
                if self.b[word].op != ochre_ir::Op::Undef {
                    self.b.store(Access::new(space, 4), base, offset, word);
                }
                pointer = pointer.advanced(4);
            }
        }
        Ok(())
    }
}
