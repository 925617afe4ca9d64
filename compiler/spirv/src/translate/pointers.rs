//! Pointers, which are resolved while translating: a place, a byte offset and what is known about both.
//!
//! A pointer becomes slots only where it is stored, selected or merged, and is rebuilt from them where it is used.

use ochre_ir::abi::UserData;
use ochre_ir::layout::BUFFER_DESCRIPTOR_BYTES;
use ochre_ir::{AccessFlags, Dim, Space, Value};
use spirv::{Decoration, Op, StorageClass};

use super::Translator;
use super::interface::Cells;
use super::values::{Meaning, Operand, Registers, Target};
use super::variables::access_flags;
use crate::error::{Result, bail, ensure, error};
use crate::few::Few;
use crate::math::{self, Int};
use crate::reader::{Id, Inst};
use crate::types::{Kind, Layout, MatrixLayout, Scalar, Shape, TypeId};

/// The least alignment of a buffer's start.
pub const BUFFER_ALIGN: u32 = 4;
/// No access gains from more.
pub const BEST_ALIGN: u32 = 16;
/// The word of a buffer descriptor that holds its size in bytes.
pub const DESCRIPTOR_SIZE_WORD: u8 = 2;

#[derive(Clone, Copy)]
pub enum Place {
    /// A variable that only constants index. Offsets count slots.
    Registers(Registers),
    /// A variable that always holds one constant. These are its bytes in the shader's data.
    Table {
        start: u32,
        bytes: u32,
    },
    /// With the space's base operand.
    Memory(Space, Value),
    PushConstants,
    /// The whole array of a node's input payloads.
    Incoming,
    /// Descriptors, of which none is loaded yet. Offsets are into the memory that `array` points to.
    Descriptors {
        array: UserData,
        stride: u32,
        /// Even those that the shader does not use.
        is_valid: bool,
    },
    /// An input or output. Offsets are those of [`Layout::Natural`].
    Interface(Cells),
    /// What `OpImageTexelPointer` gives, for atomics.
    Texel {
        dim: Dim,
        descriptor: Value,
        address: Value,
    },
}

#[derive(Clone, Copy)]
pub struct Pointer {
    pub place: Place,
    pub layout: Layout,
    /// With [`Pointer::component`], the vector.
    pub pointee: TypeId,
    /// The offset is the sum of these two.
    pub variable: Option<Value>,
    pub constant: u32,
    /// An index into a vector whose components have no offsets of their own.
    pub component: Option<Value>,
    /// The alignment that the address would have if `constant` were `anchor`.
    align: u32,
    anchor: u32,
    matrix: MatrixLayout,
    /// The distance between components, in the column of a row-major matrix.
    pub component_stride: Option<u32>,
    pub flags: AccessFlags,
    pub object: u8,
}

impl Pointer {
    pub fn new(place: Place, layout: Layout, pointee: TypeId, align: u32) -> Self {
        Self {
            place,
            layout,
            pointee,
            variable: None,
            constant: 0,
            component: None,
            align,
            anchor: 0,
            matrix: MatrixLayout::default(),
            component_stride: None,
            flags: AccessFlags::empty(),
            object: 0,
        }
    }

    pub fn alignment(&self) -> u32 {
        1 << (self.align | self.constant.wrapping_sub(self.anchor) | BEST_ALIGN).trailing_zeros()
    }

    /// Learns that the address is a multiple of `align`.
    pub fn assume_aligned(&mut self, align: u32) {
        if align.is_power_of_two() && align > self.alignment() {
            (self.align, self.anchor) = (align, self.constant);
        }
    }

    /// Without its [`Pointer::component`].
    pub fn whole(self) -> Self {
        Self { component: None, ..self }
    }

    pub fn advanced(self, bytes: u32) -> Self {
        Self { constant: self.constant.wrapping_add(bytes), ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Index {
    Constant(u32),
    Word(Value),
}

impl Translator<'_> {
    #[inline]
    pub(super) fn pointer(&mut self, id: Id) -> Result<Pointer> {
        match self.meaning(id) {
            Meaning::Pointer { index, node, .. } if self.dominance.dominates(node) => Ok(self.pointers[index as usize]),
            Meaning::Unplaced(position) => self.place_global(position),
            Meaning::Value(value, node) if self.dominance.dominates(node) => self.pointer_from_value(id, value),
            _ => Err(self.unusable(id)),
        }
    }

    /// Adds what the result's decorations say.
    pub(super) fn define_pointer(&mut self, target: Target, mut pointer: Pointer) -> Result<()> {
        self.pointer_type(target.ty)?;
        pointer.flags |= self.decorated_flags(target.id);
        self.pointers.push(pointer);
        let index = self.pointers.len() as u32 - 1;
        self.assign(target.id, Meaning::Pointer { ty: target.ty, index, node: self.dominance.current() })
    }

    pub(super) fn decorated_flags(&self, id: Id) -> AccessFlags {
        self.module.decorations(id).map(|decoration| access_flags(decoration.kind)).collect()
    }

    pub(super) fn pointer_type(&self, ty: TypeId) -> Result<(StorageClass, TypeId)> {
        let Kind::Pointer { class, pointee } = self.types[ty].kind else {
            bail!(Invalid, "{} is not a pointer", self.types.describe(ty));
        };
        Ok((class, self.ty(pointee)?))
    }

    fn pointer_from_value(&mut self, id: Id, value: Operand) -> Result<Pointer> {
        let (class, pointee) = self.pointer_type(value.ty)?;
        let slots = &self.slots[self.range(value)];
        let mut pointer = match (class, slots) {
            (StorageClass::PhysicalStorageBuffer, &[address]) => {
                Pointer::new(Place::Memory(Space::Global, address), Layout::Explicit, pointee, 1)
            }
            (StorageClass::StorageBuffer, [descriptor @ .., offset]) => {
                let pointer =
                    Pointer::new(Place::Memory(Space::Buffer, self.b.tuple(descriptor)), Layout::Explicit, pointee, 1);
                let flags = AccessFlags::NON_UNIFORM | self.options.robustness.storage_buffers.flags();
                Pointer { variable: Some(*offset), flags, ..pointer }
            }
            (StorageClass::Workgroup, &[offset]) => {
                let pointer = Pointer::new(
                    Place::Memory(Space::Shared, self.b.word(0)),
                    self.storage.shared_layout(),
                    pointee,
                    1,
                );
                Pointer { variable: Some(offset), ..pointer }
            }
            _ => bail!(Invalid, "%{id} points to {class:?} storage, but not into a known variable"),
        };
        if class != StorageClass::PhysicalStorageBuffer {
            pointer.flags |= self.strictest_flags();
        }
        pointer.flags |= self.decorated_flags(id);
        Ok(pointer)
    }

    pub(super) fn pointer_as_value(&mut self, id: Id) -> Result<Operand> {
        let pointer = self.pointer(id)?;
        let Meaning::Pointer { ty, .. } = self.meaning(id) else { return Err(self.unusable(id)) };
        let pointer = self.bind(pointer)?;
        let offset = self.offset(&pointer);
        Ok(match (self.pointer_type(ty)?.0, pointer.place) {
            (StorageClass::PhysicalStorageBuffer, Place::Memory(Space::Global, base)) => {
                let address = self.add_to_address(base, offset);
                self.value_from(ty, &[address])
            }
            (StorageClass::StorageBuffer, Place::Memory(Space::Buffer, descriptor)) => {
                let [a, b, c, d] = [0, 1, 2, 3].map(|word| self.b.extract(descriptor, word));
                self.value_from(ty, &[a, b, c, d, offset])
            }
            (StorageClass::Workgroup, Place::Memory(Space::Shared, _)) => self.value_from(ty, &[offset]),
            (class, _) => bail!(Invalid, "%{id} is used as a value, which this pointer to {class:?} storage cannot be"),
        })
    }

    fn add_to_address(&mut self, address: Value, offset: Value) -> Value {
        let offset = self.b.pair(offset, 0);
        self.b.add(address, offset)
    }

    #[inline]
    pub(super) fn offset(&mut self, pointer: &Pointer) -> Value {
        match (pointer.variable, pointer.constant) {
            (None, constant) => self.b.word(constant),
            (Some(variable), 0) => variable,
            (Some(variable), constant) => self.b.add(variable, constant),
        }
    }

    /// Loads the descriptor, if the pointer is to a whole buffer.
    #[inline]
    pub(super) fn bind(&mut self, pointer: Pointer) -> Result<Pointer> {
        let Place::Descriptors { array, is_valid, .. } = pointer.place else { return Ok(pointer) };
        ensure!(matches!(self.types[pointer.pointee].kind, Kind::Struct { .. }), "an array of buffers is used whole");
        let descriptor = self.load_descriptor(array, pointer, BUFFER_DESCRIPTOR_BYTES);
        let bound =
            Pointer::new(Place::Memory(Space::Buffer, descriptor), Layout::Explicit, pointer.pointee, BUFFER_ALIGN);
        // A valid descriptor bounds every load, so none can fault.
        let is_safe = is_valid && pointer.flags.contains(AccessFlags::READ_ONLY);
        let flags = if is_safe { pointer.flags } else { pointer.flags - AccessFlags::ALWAYS_THERE };
        Ok(Pointer { flags, object: pointer.object, ..bound })
    }

    pub(super) fn advance(&mut self, pointer: &mut Pointer, index: Index, stride: u32) -> Result<()> {
        match index {
            Index::Constant(index) => pointer.constant = pointer.constant.wrapping_add(index.wrapping_mul(stride)),
            Index::Word(_) if pointer.layout == Layout::Slots => bail!(Invalid, "a pointer is used before it is made"),
            Index::Word(index) => {
                let scaled = self.b.mul(index, stride);
                pointer.align = 1 << (pointer.align | self.b.bits(scaled).maybe).trailing_zeros();
                pointer.variable = Some(pointer.variable.map_or(scaled, |variable| self.b.add(variable, scaled)));
            }
        }
        Ok(())
    }

    /// The distance between the elements of an array, or between what a pointer type points to.
    fn stride(&self, layout: Layout, container: TypeId, element: TypeId) -> Result<u32> {
        if layout != Layout::Explicit {
            return Ok(self.types[element].size(layout));
        }
        let stride = self.types[container].traits.array_stride;
        stride.ok_or_else(|| error!(Invalid, "{} has no ArrayStride", self.types.describe(container)))
    }

    /// Moves a pointer to a member, element, column or component.
    pub(super) fn step(&mut self, pointer: &mut Pointer, index: Index) -> Result<()> {
        let (ty, layout) = (pointer.pointee, pointer.layout);
        // A bounded index tells the middle end which parts of a private array or matrix it can reach.
        let index = match (index, self.types.part_count(ty), pointer.place) {
            (Index::Word(word), count @ 1.., Place::Memory(Space::Local, _)) => {
                Index::Word(self.b.min_u(word, count - 1))
            }
            _ => index,
        };
        let (part, stride) = match (self.types[ty].kind, pointer.place) {
            _ if pointer.component.is_some() => bail!(Invalid, "a scalar is indexed"),
            (Kind::Struct { .. }, _) => {
                let Index::Constant(index) = index else { bail!(Invalid, "a struct's index is not a constant") };
                self.types.part(ty, index)?;
                let member = self.types.members(ty)[index as usize];
                *pointer = self.bind(*pointer)?.advanced(member.offsets[layout as usize]);
                (pointer.pointee, pointer.matrix) = (member.ty, member.matrix);
                pointer.flags |= member.flags;
                return Ok(());
            }
            (Kind::Payloads { .. }, _) => {
                let index = self.index_value(index);
                *pointer = self.nth_payload(*pointer, index)?;
                return Ok(());
            }
            (Kind::Array { element, .. }, Place::Descriptors { stride, .. }) => (element, stride),
            (Kind::Array { element, .. }, Place::Interface(cells)) if cells.awaits_index() => {
                (pointer.pointee, pointer.place) = (element, Place::Interface(cells.at(self.index_value(index))));
                return Ok(());
            }
            (Kind::Array { element, .. }, _) => (element, self.stride(layout, ty, element)?),
            (Kind::Matrix { column, .. }, _) if layout != Layout::Explicit => (column, self.types[column].size(layout)),
            (Kind::Matrix { column, .. }, _) if pointer.matrix.row_major => {
                pointer.component_stride = Some(pointer.matrix.stride);
                (column, self.shape(column)?.scalar.bytes())
            }
            (Kind::Matrix { column, .. }, _) => (column, pointer.matrix.stride),
            (Kind::Vector { component, shape }, _) => {
                let has_offsets = matches!(layout, Layout::Natural | Layout::Explicit)
                    || (matches!(index, Index::Constant(_)) && !shape.is_packed());
                if !has_offsets {
                    pointer.component = Some(self.index_value(index));
                    return Ok(());
                }
                (component, pointer.component_stride.take().unwrap_or(self.types[component].size(layout)))
            }
            _ => bail!(Invalid, "{} cannot be indexed", self.types.describe(ty)),
        };
        // An index out of range is undefined, but must not reach a variable of another type.
        let count = self.types[ty].shape().map_or(self.types.part_count(ty).max(1), |shape| shape.count.into());
        let index = match (index, &mut pointer.place) {
            (Index::Constant(index), Place::Registers(_) | Place::Interface(_)) => Index::Constant(index % count),
            (Index::Word(_), Place::Interface(cells)) => {
                cells.spread(stride, count);
                index
            }
            _ => index,
        };
        pointer.pointee = part;
        self.advance(pointer, index, stride)
    }

    fn index_value(&mut self, index: Index) -> Value {
        match index {
            Index::Constant(index) => self.b.word(index),
            Index::Word(index) => index,
        }
    }

    #[inline]
    fn index(&mut self, id: Id) -> Result<Index> {
        let index = self.word(id, true)?;
        Ok(match self.b.constant(index) {
            Some(constant) => Index::Constant(constant),
            None if self.b[index].op == ochre_ir::Op::Undef => Index::Constant(0),
            None => Index::Word(index),
        })
    }

    /// Moves the base of a pointer to physical memory, which can go backwards and further than an offset can.
    fn displace(&mut self, pointer: &mut Pointer, base: Value, index: Id, stride: u32) -> Result<()> {
        let (index, bits) = self.integer(index)?;
        let moved = math::with(&mut self.b, |e| {
            let index = Int::new(e, index);
            let distance = match bits {
                64 => index * i64::from(stride),
                _ => index.extend(bits, true).apply(ochre_ir::IntOp::MulWideS, i64::from(stride)),
            };
            (Int::new(e, base) + distance).value
        });
        pointer.place = Place::Memory(Space::Global, moved);
        pointer.align = 1 << (pointer.align | stride).trailing_zeros();
        Ok(())
    }

    pub(super) fn access_chain(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let ([base], mut indices) = operands.split()?;
        let mut pointer = self.pointer(base)?;
        if inst.op == Op::PtrAccessChain {
            let ([_, element], rest) = operands.split()?;
            self.step_sideways(&mut pointer, base, element)?;
            indices = rest;
        }
        for &id in indices {
            match (pointer.place, self.types[pointer.pointee].kind) {
                (Place::Memory(Space::Global, base), Kind::Array { element, .. }) if self.integer(id)?.1 == 64 => {
                    let stride = self.stride(pointer.layout, pointer.pointee, element)?;
                    self.displace(&mut pointer, base, id, stride)?;
                    pointer.pointee = element;
                    continue;
                }
                (Place::Descriptors { .. }, _) if self.module.has(id, Decoration::NonUniform) => {
                    pointer.flags |= AccessFlags::NON_UNIFORM;
                }
                _ => {}
            }
            let mut index = self.index(id)?;
            if self.paired_elements(pointer.pointee).is_some() {
                let element = self.index_value(index);
                let halves = [self.b.shr_u(element, 1), self.b.and(element, 1)];
                let [pair, half] = halves.map(|part| self.b.constant(part).map_or(Index::Word(part), Index::Constant));
                self.step(&mut pointer, pair)?;
                index = half;
            }
            self.step(&mut pointer, index)?;
        }
        self.define_pointer(target, pointer)
    }

    /// Treats the pointee as an element of an array, and moves to another.
    fn step_sideways(&mut self, pointer: &mut Pointer, base: Id, element: Id) -> Result<()> {
        let (index, (whole, bits)) = (self.index(element)?, self.integer(element)?);
        // Only in physical memory does the high word of an index count.
        let is_long = bits == 64 && matches!(pointer.place, Place::Memory(Space::Global, _));
        let stays = if is_long { self.b.wide_constant(whole) == Some(0) } else { matches!(index, Index::Constant(0)) };
        if stays {
            return Ok(());
        }
        let stride = match pointer.place {
            Place::Descriptors { stride, .. } => stride,
            Place::Memory(Space::Buffer | Space::Global | Space::Shared, _) => self.element_stride(base, pointer)?,
            _ => bail!(Invalid, "%{base} does not point into a buffer or shared memory"),
        };
        match pointer.place {
            Place::Memory(Space::Global, address) => self.displace(pointer, address, element, stride),
            _ => self.advance(pointer, index, stride),
        }
    }

    fn element_stride(&self, id: Id, pointer: &Pointer) -> Result<u32> {
        match self.meaning(id) {
            Meaning::Pointer { ty, .. } | Meaning::Value(Operand { ty, .. }, _) => {
                // A difference of pointers need not have a stride, and then counts whole pointees.
                Ok(self
                    .stride(pointer.layout, ty, pointer.pointee)
                    .unwrap_or(self.types[pointer.pointee].size(pointer.layout)))
            }
            _ => Err(self.unusable(id)),
        }
    }

    pub(super) fn array_length(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let [buffer, member] = operands.first()?;
        let mut array = self.pointer(buffer)?;
        self.step(&mut array, Index::Constant(member))?;
        let (Place::Memory(Space::Buffer, descriptor), Kind::Array { element, .. }) =
            (array.place, self.types[array.pointee].kind)
        else {
            bail!(Invalid, "member {member} of %{buffer} is not an array in a buffer");
        };
        let (stride, start) = (self.stride(array.layout, array.pointee, element)?, self.offset(&array));
        let (size, shape) = (self.b.extract(descriptor, DESCRIPTOR_SIZE_WORD), self.shape(target.ty)?);
        let bits = shape.int_bits()?;
        let length = self.int_formula(size, |size| {
            let bytes = size.apply(ochre_ir::IntOp::SubSatU, size.with(start));
            bytes.quotient(size.word(stride), false).resize(32, bits, false)
        });
        self.define_components(target, Few::one(length), shape.scalar.times(1))
    }

    /// Defines how many elements one offset or address lies past another.
    pub(super) fn define_distance(&mut self, target: Target, [a, b]: [Value; 2], stride: u32) -> Result<()> {
        let (bits, bytes) = (self.shape(target.ty)?.int_bits()?, self.b.sub(a, b));
        let distance = self.int_formula(bytes, |bytes| {
            let width = if bytes.is_pair() { 64 } else { 32 };
            bytes.quotient(bytes.like(stride.into()), true).resize(width, bits, true)
        });
        self.define_components(target, Few::one(distance), Scalar::Int(bits).times(1))
    }

    pub(super) fn compare_pointers(&mut self, inst: Inst) -> Result<()> {
        let (target, operands) = self.target(inst)?;
        let [first, second] = operands.first()?;
        let (pointer, a) = (self.pointer(first)?, self.operand(first)?);
        let b = self.operand_of(second, a.ty)?;
        let pairs: smallvec::SmallVec<[_; 5]> =
            self.range(a).zip(self.range(b)).map(|(a, b)| (self.slots[a], self.slots[b])).collect();
        if inst.op == Op::PtrDiff {
            let (a, b) = pairs[pairs.len() - 1];
            return self.define_distance(target, [a, b], self.element_stride(first, &pointer)?);
        }
        let same = pairs.into_iter().fold(self.b.bool(true), |all, (a, b)| {
            let same = self.b.equal(a, b);
            self.b.and(all, same)
        });
        let result = if inst.op == Op::PtrEqual { same } else { self.b.not(same) };
        self.define_components(target, Few::one(result), Shape::BOOL)
    }
}
